"""Base metrics: the rate that each subgroup gets, as a ratio of two sums."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

import numpy as np

from fairsect.errors import FairsectError
from fairsect.subgroups import Floats
from fairsect.table import Design
from fairsect.text import as_tuple, fold, quote, suggestion

# The cells of a confusion matrix, as (label, prediction).
Cell = tuple[int, int]
TN, FP, FN, TP = (0, 0), (0, 1), (1, 0), (1, 1)

Side = Literal["lower", "higher"]


class Counts(Enum):
    """What the numerator counts, which decides who is worse off."""

    POSITIVES = auto()
    NEGATIVES = auto()
    SUCCESSES = auto()
    MISTAKES = auto()
    NEITHER = auto()


@dataclass(frozen=True)
class BaseMetric:
    """The share of `numerator` among the `numerator` and `rest` cells of a confusion matrix."""

    name: str
    aliases: tuple[str, ...]
    numerator: tuple[Cell, ...]
    rest: tuple[Cell, ...]
    counts: Counts
    # Who is in the denominator, and what is said of those in the numerator and of the rest.
    among: str
    outcomes: tuple[str, str]

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")

    def split(self, confusion: Floats) -> Floats:
        """Sums shaped (..., label, prediction) as (..., 2): the numerator, then the rest."""
        return np.stack(self.sides(confusion), axis=-1)

    def sides(self, confusion: Any) -> tuple[Any, Any]:
        """The numerator and the rest, from an array of any library."""
        numerator, rest = (
            sum(confusion[..., label, prediction] for label, prediction in cells)
            for cells in (self.numerator, self.rest)
        )
        return numerator, rest

    def worse(self, *, adverse: bool) -> Side | None:
        """The side on which a subgroup is worse off, if there is one."""
        sides: dict[Counts, Side] = {
            Counts.POSITIVES: "higher" if adverse else "lower",
            Counts.NEGATIVES: "lower" if adverse else "higher",
            Counts.SUCCESSES: "lower",
            Counts.MISTAKES: "higher",
        }
        return sides.get(self.counts)

    def complement(self, name: str, aliases: tuple[str, ...], counts: Counts) -> "BaseMetric":
        return BaseMetric(
            name, aliases, self.rest, self.numerator, counts, self.among, self.outcomes[::-1]
        )


_PREDICTED = ("predicted positive", "predicted negative")
_LABELLED = ("labelled positive", "labelled negative")

# fmt: off
SELECTION_RATE = BaseMetric(
    "selection_rate", ("statistical_parity", "demographic_parity"),
    (TP, FP), (TN, FN), Counts.POSITIVES, "", ("selected", "not selected"))
TPR = BaseMetric(
    "true_positive_rate", ("tpr", "recall", "equal_opportunity"),
    (TP,), (FN,), Counts.POSITIVES, _LABELLED[0], _PREDICTED)
FPR = BaseMetric(
    "false_positive_rate", ("fpr", "predictive_equality"),
    (FP,), (TN,), Counts.POSITIVES, _LABELLED[1], _PREDICTED)
PPV = BaseMetric(
    "positive_predictive_value", ("ppv", "precision", "predictive_parity"),
    (TP,), (FP,), Counts.NEITHER, _PREDICTED[0], _LABELLED)
NPV = BaseMetric(
    "negative_predictive_value", ("npv",),
    (TN,), (FN,), Counts.NEITHER, _PREDICTED[1], _LABELLED[::-1])
ACCURACY = BaseMetric(
    "accuracy", (),
    (TP, TN), (FP, FN), Counts.SUCCESSES, "", ("predicted correctly", "predicted wrongly"))
BASE_RATE = BaseMetric(
    "base_rate", ("prevalence",),
    (TP, FN), (TN, FP), Counts.POSITIVES, "", _LABELLED)
# fmt: on
ERROR_RATE = ACCURACY.complement("error_rate", (), Counts.MISTAKES)

BASE_METRICS = (
    SELECTION_RATE,
    TPR,
    FPR,
    TPR.complement("false_negative_rate", ("fnr",), Counts.NEGATIVES),
    FPR.complement("true_negative_rate", ("tnr",), Counts.NEGATIVES),
    PPV,
    NPV,
    PPV.complement("false_discovery_rate", ("fdr",), Counts.NEITHER),
    NPV.complement("false_omission_rate", ("for",), Counts.NEITHER),
    ACCURACY,
    ERROR_RATE,
    BASE_RATE,
)

_BY_NAME: dict[str, tuple[BaseMetric, ...]] = {
    **{name: (metric,) for metric in BASE_METRICS for name in (metric.name, *metric.aliases)},
    "equalized_odds": (TPR, FPR),
}


def named_metrics(name: str) -> tuple[BaseMetric, ...]:
    """The base metric of that name, or the two that `equalized_odds` asks for."""
    metrics = _BY_NAME.get(re.sub("[- ]", "_", fold(str(name))))
    if metrics is None:
        raise FairsectError(
            f"there is no base metric {quote(str(name))}.", suggestion(str(name), _BY_NAME)
        )
    return metrics


def choose_metrics(names: str | Iterable[str] | None, design: Design) -> tuple[BaseMetric, ...]:
    """The metrics asked for, or the default ones, checked against what the data holds."""
    metrics = tuple(dict.fromkeys(m for name in as_tuple(names) for m in named_metrics(name)))
    if not metrics:
        has_both = design.labelled and not design.labels_alone
        return (SELECTION_RATE, TPR, FPR) if has_both else (SELECTION_RATE,)
    for metric in metrics:
        if metric != SELECTION_RATE and not design.labelled:
            raise FairsectError(
                f"{metric.name} needs the true outcomes.", "name their column with --label."
            )
        if metric not in (SELECTION_RATE, BASE_RATE) and design.labels_alone:
            raise FairsectError(
                f"{metric.name} needs a model's decisions.",
                "name their column with --prediction or --score.",
            )
    return metrics
