"""The rates: each is a ratio of two sums of cells of the confusion matrix.

To add one, put it in `RATE_METRICS`. What it needs of the data follows from its cells.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, product
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import quote
from fairsect.metrics.metric import Direction, LabelUse, Metric
from fairsect.table.design import Design
from fairsect.table.statistics import MISSING, NEGATIVE, POSITIVE, WEIGHT
from fairsect.table.sums import Table

# MERGED from metrics.rates:
# The rates: each is a ratio of two sums of cells of the confusion matrix.


# The cells of a confusion matrix, as (label, prediction).
Cell = tuple[int, int]
TN, FP, FN, TP = (0, 0), (0, 1), (1, 0), (1, 1)
_CELL_NAMES = {TP: "TP", TN: "TN", FP: "FP", FN: "FN"}


@dataclass(frozen=True, kw_only=True)
class RateMetric(Metric):
    """The share of `numerator` among the `numerator` and `rest` cells of a confusion matrix."""

    numerator: tuple[Cell, ...]
    rest: tuple[Cell, ...]
    # What is said of those in the numerator, and of the rest.
    outcomes: tuple[str, str]
    span: tuple[float, float] = (0, 1)

    is_rate = True

    @property
    def formula(self) -> str:
        def total(cells: tuple[Cell, ...]) -> str:
            names = " + ".join(name for cell, name in _CELL_NAMES.items() if cell in cells)
            return {1: names, len(_CELL_NAMES): "all"}.get(len(cells), f"({names})")

        return f"{total(self.numerator)} / {total(self.numerator + self.rest)}"

    @cached_property
    def label(self) -> LabelUse:
        return "class" if any(label == MISSING for label, _ in self._decided_by_one()) else "none"

    @cached_property
    def reads_decisions(self) -> bool:
        return any(decision == MISSING for _, decision in self._decided_by_one())

    @property
    def has_fixed_denominator(self) -> bool:
        cells = {*self.numerator, *self.rest}
        return cells == {(label, 1 - decision) for label, decision in cells}

    @property
    def has_impact_ratios(self) -> bool:
        return self.is_distribution and self.reads_decisions

    @property
    def is_distribution(self) -> bool:
        return self._halves in (({TP, FP}, {TN, FN}), ({TP, FN}, {TN, FP}))

    @property
    def correct_outcome(self) -> int | None:
        """The outcome of a right decision, where it only tells right from wrong."""
        right, wrong = {TP, TN}, {FP, FN}
        return (
            self._halves.index(right) if self._halves in ((right, wrong), (wrong, right)) else None
        )

    def require(self, design: Design) -> None:
        needs_label = self.label != "none"
        if needs_label and not design.labelled:
            raise FairsectError(
                f"{self.name} needs the true outcomes.",
                f"name their column with {option_name('label')}.",
            )
        # With no model, the labels stand in for the decisions.
        if not design.models or (design.labels_alone and needs_label and self.reads_decisions):
            raise FairsectError(
                f"{self.name} needs a model's decisions.",
                f"name their column with {option_name('prediction')} or {option_name('score')}.",
            )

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

    @cached_property
    def possible_outcomes(self) -> dict[Cell, set[int | None]]:
        """What each cell's people may count as, where a label or a prediction can be missing too.

        0 is the numerator, 1 the rest, and None outside the denominator.
        """
        outcome = dict.fromkeys(self.numerator, 0) | dict.fromkeys(self.rest, 1)
        could_be = {NEGATIVE: [NEGATIVE], POSITIVE: [POSITIVE], MISSING: [NEGATIVE, POSITIVE]}
        return {
            (label, prediction): set(
                map(outcome.get, product(could_be[label], could_be[prediction]))
            )
            for label, prediction in product(could_be, could_be)
        }

    def cells_of(self, outcome: int) -> list[Cell]:
        """The cells whose people have this outcome, whatever their missing values were."""
        return [cell for cell, may in self.possible_outcomes.items() if may == {outcome}]

    def open_cells(self, outcome: int | None = None) -> list[Cell]:
        """The cells whose outcome a missing value decides, or those of them that may be this."""
        return [
            cell
            for cell, may in self.possible_outcomes.items()
            if len(may) > 1 and (outcome is None or outcome in may)
        ]

    def complement(
        self, name: str, aliases: tuple[str, ...], better: Direction, description: str
    ) -> "RateMetric":
        """One minus this rate."""
        return replace(
            self,
            name=name,
            aliases=aliases,
            better=better,
            description=description,
            numerator=self.rest,
            rest=self.numerator,
            outcomes=self.outcomes[::-1],
        )

    @property
    def _halves(self) -> tuple[set[Cell], set[Cell]]:
        return set(self.numerator), set(self.rest)

    def _decided_by_one(self) -> list[Cell]:
        """The cells that lack one value, and whose outcome that value decides."""
        return [cell for cell in self.open_cells() if cell != (MISSING, MISSING)]


def same_for_either_class(metrics: Iterable[RateMetric]) -> bool:
    """Whether calling the other class positive leaves these rates, or their complements."""
    splits = {frozenset(map(frozenset, (each.numerator, each.rest))) for each in metrics}
    return splits == {
        frozenset(frozenset((1 - label, 1 - decision) for label, decision in side) for side in each)
        for each in splits
    }


_PREDICTED = ("predicted positive", "predicted negative")
_LABELLED = ("labelled positive", "labelled negative")

SELECTION_RATE = RateMetric(
    "selection_rate",
    aliases=("statistical_parity", "demographic_parity"),
    description="The share of people who get the positive decision.",
    numerator=(TP, FP),
    rest=(TN, FN),
    outcomes=("selected", "not selected"),
    better=Direction.WITH_POSITIVES,
)
TPR = RateMetric(
    "true_positive_rate",
    aliases=("tpr", "recall", "equal_opportunity"),
    description="The share of people with a positive true outcome whom the model also calls "
    "positive.",
    numerator=(TP,),
    rest=(FN,),
    among=_LABELLED[0],
    outcomes=_PREDICTED,
    better=Direction.WITH_POSITIVES,
)
FPR = RateMetric(
    "false_positive_rate",
    aliases=("fpr", "predictive_equality"),
    description="The share of people with a negative true outcome whom the model calls positive.",
    numerator=(FP,),
    rest=(TN,),
    among=_LABELLED[1],
    outcomes=_PREDICTED,
    better=Direction.WITH_POSITIVES,
)
PPV = RateMetric(
    "positive_predictive_value",
    aliases=("ppv", "precision", "predictive_parity"),
    description="The share of positive decisions that are right.",
    numerator=(TP,),
    rest=(FP,),
    among=_PREDICTED[0],
    outcomes=_LABELLED,
)
NPV = RateMetric(
    "negative_predictive_value",
    aliases=("npv",),
    description="The share of negative decisions that are right.",
    numerator=(TN,),
    rest=(FN,),
    among=_PREDICTED[1],
    outcomes=_LABELLED[::-1],
)
ACCURACY = RateMetric(
    "accuracy",
    description="The share of decisions that are right.",
    numerator=(TP, TN),
    rest=(FP, FN),
    outcomes=("predicted correctly", "predicted wrongly"),
    better=Direction.HIGHER,
)
ERROR_RATE = ACCURACY.complement(
    "error_rate", (), Direction.LOWER, "The share of decisions that are wrong."
)
BASE_RATE = RateMetric(
    "base_rate",
    aliases=("prevalence",),
    description="The share of people with a positive true outcome.",
    numerator=(TP, FN),
    rest=(TN, FP),
    outcomes=_LABELLED,
    better=Direction.WITH_POSITIVES,
)

RATE_METRICS = (
    SELECTION_RATE,
    TPR,
    FPR,
    TPR.complement(
        "false_negative_rate",
        ("fnr",),
        Direction.WITH_NEGATIVES,
        "The share of people with a positive true outcome whom the model calls negative.",
    ),
    FPR.complement(
        "true_negative_rate",
        ("tnr",),
        Direction.WITH_NEGATIVES,
        "The share of people with a negative true outcome whom the model also calls negative.",
    ),
    PPV,
    NPV,
    PPV.complement(
        "false_discovery_rate",
        ("fdr",),
        Direction.NEITHER,
        "The share of positive decisions that are wrong.",
    ),
    NPV.complement(
        "false_omission_rate",
        ("for",),
        Direction.NEITHER,
        "The share of negative decisions that are wrong.",
    ),
    ACCURACY,
    ERROR_RATE,
    BASE_RATE,
)

# The rates whose sums over clusters a table keeps, in the order in which it stores them. They give
# those of their complements too.
CLUSTERED_RATES = (SELECTION_RATE, TPR, FPR, PPV, NPV, ACCURACY, BASE_RATE)


# MERGED from metrics.decisions:
# Signs, in the sums, that a model's decisions cannot be judged.


# Labels follow the decision where they are this many times rarer on one side than on the other.
SELECTIVE_LABELS = 20


def constant_decision(
    table: Table, model: str, members: Indices | slice = slice(None)
) -> str | None:
    """The decision that a model gives everyone, if there is such a one."""
    if model not in table.design.models:
        return None
    table = table.for_metric(SELECTION_RATE.name)
    by_decision = table.confusion(model, members)[WEIGHT].sum(axis=(0, 2))
    if table.design.multiclass:
        given = list(map(quote, compress(table.classes, by_decision[:, POSITIVE])))
    else:
        given = list(compress(["negative", "positive"], by_decision[0]))
    return given[0] if len(given) == 1 else None


def degenerate_decisions_reason(table: Table, model: str) -> str | None:
    """Treating everyone alike scores as perfectly fair, and is usually a mistaken threshold."""
    if decision := constant_decision(table, model):
        return f"is {decision} for everyone"
    if model in table.intake.off_scale:
        return "has a threshold for probabilities, on a file whose scores are nearly all above 1"
    return None


def unlabelled_decision(confusion: Floats) -> int | None:
    """The decision, if any, after which the label is all but never known, as it is after a refusal.

    The sums are shaped (subgroup, label, prediction).
    """
    decided = confusion.sum(axis=0)[:, :MISSING]
    if not decided.sum(axis=0).all():
        return None
    labelled = decided[:MISSING].sum(axis=0) / decided.sum(axis=0)
    return int(labelled.argmin()) if labelled.min() * SELECTIVE_LABELS < labelled.max() else None
