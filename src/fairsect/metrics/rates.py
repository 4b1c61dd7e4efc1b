"""Rate metrics, such as the selection rate and TPR, defined by cells of the confusion matrix.

A rate is numerator / (numerator + rest), where both parts are sums of cells. TPR, for example, has
the numerator TP and the rest FN. A rate's formula, the columns that it needs and its treatment of
missing values all follow from those cells. To add a rate, put it in `RATE_METRICS`. To work
with clusters, the rate or its complement must also be in `CLUSTERED_RATES`.

The functions at the end detect decisions on which rates would mislead: a model that gives everyone
the same decision, and labels that are observed after only one of the decisions.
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

# A cell of the confusion matrix, as (label, prediction).
Cell = tuple[int, int]
TN, FP, FN, TP = (0, 0), (0, 1), (1, 0), (1, 1)
_CELL_NAMES = {TP: "TP", TN: "TN", FP: "FP", FN: "FN"}

# A rate's two outcomes: a person in the denominator is either in the numerator or in the rest.
NUMERATOR, REST = 0, 1

# The 80% (four-fifths) rule's limit on the ratio between two selection rates.
FOUR_FIFTHS = 0.8

# Labels count as selective if they are observed this many times more often after one decision than
# after the other.
SELECTIVE_LABELS = 20

_PREDICTED = ("predicted positive", "predicted negative")
_LABELLED = ("labelled positive", "labelled negative")


@dataclass(frozen=True, kw_only=True)
class RateMetric(Metric):
    """A proportion of people: numerator / (numerator + rest).

    Attributes:
        numerator: The cells of the confusion matrix in the numerator.
        rest: The other cells in the denominator.
        outcomes: Words for the people in the numerator and in the rest, such as "selected" and
            "not selected".
    """

    numerator: tuple[Cell, ...]
    rest: tuple[Cell, ...]
    outcomes: tuple[str, str]
    span: tuple[float, float] = (0, 1)

    is_rate = True

    @property
    def formula(self) -> str:
        return f"{_sum_text(self.numerator)} / {_sum_text(self.numerator + self.rest)}"

    @cached_property
    def label(self) -> LabelUse:
        # The rate needs the label if a missing label can leave a person's outcome undetermined.
        open_cells = self.open_cells()
        needs_label = (MISSING, NEGATIVE) in open_cells or (MISSING, POSITIVE) in open_cells
        return "class" if needs_label else "none"

    @cached_property
    def reads_decisions(self) -> bool:
        open_cells = self.open_cells()
        return (NEGATIVE, MISSING) in open_cells or (POSITIVE, MISSING) in open_cells

    @property
    def has_fixed_denominator(self) -> bool:
        denominator = {*self.numerator, *self.rest}
        with_decisions_flipped = {(label, 1 - decision) for label, decision in denominator}
        return denominator == with_decisions_flipped

    @property
    def has_impact_ratios(self) -> bool:
        return self.is_distribution and self.reads_decisions

    @property
    def is_distribution(self) -> bool:
        by_decision = ({TP, FP}, {TN, FN})
        by_label = ({TP, FN}, {TN, FP})
        return self.cell_sets in (by_decision, by_label)

    @property
    def correct_outcome(self) -> int | None:
        """The outcome of a correct decision: NUMERATOR for accuracy, REST for the error rate.

        It is None for every other rate.
        """
        correct, wrong = {TP, TN}, {FP, FN}
        if self.cell_sets == (correct, wrong):
            return NUMERATOR
        if self.cell_sets == (wrong, correct):
            return REST
        return None

    @property
    def cell_sets(self) -> tuple[set[Cell], set[Cell]]:
        """The cells of the numerator and of the rest as sets, for comparing two rates."""
        return set(self.numerator), set(self.rest)

    def require(self, design: Design) -> None:
        needs_label = self.label != "none"
        if needs_label and not design.labelled:
            raise FairsectError(
                f"{self.name} needs the true outcomes.",
                f"name their column with {option_name('label')}.",
            )
        # In an audit of labels alone, the labels stand in for the decisions. A rate that compares
        # the two would then be trivially perfect.
        if not design.models or (design.labels_alone and needs_label and self.reads_decisions):
            raise FairsectError(
                f"{self.name} needs a model's decisions.",
                f"name their column with {option_name('prediction')} or {option_name('score')}.",
            )

    def sides(self, confusion: Any) -> tuple[Any, Any]:
        """Return the numerator and the rest, from sums shaped (..., label, prediction).

        `confusion` may be a NumPy array or a torch tensor.
        """
        numerator = sum(confusion[..., label, decision] for label, decision in self.numerator)
        rest = sum(confusion[..., label, decision] for label, decision in self.rest)
        return numerator, rest

    def split(self, confusion: Floats) -> Floats:
        """Return the numerator and the rest as one array, shaped (..., 2)."""
        return np.stack(self.sides(confusion), axis=-1)

    @cached_property
    def possible_outcomes(self) -> dict[Cell, set[int | None]]:
        """The outcomes that are possible in each cell of the 3 × 3 matrix with missing values.

        An outcome is NUMERATOR, REST, or None for a person outside the denominator. Under TPR, a
        person with a missing label and a positive decision is either a TP or an FP, so that cell
        has the possible outcomes {NUMERATOR, None}.
        """
        outcome_of = dict.fromkeys(self.numerator, NUMERATOR) | dict.fromkeys(self.rest, REST)
        could_be = {NEGATIVE: [NEGATIVE], POSITIVE: [POSITIVE], MISSING: [NEGATIVE, POSITIVE]}
        possible: dict[Cell, set[int | None]] = {}
        for label, decision in product(could_be, could_be):
            complete_cells = product(could_be[label], could_be[decision])
            possible[label, decision] = {outcome_of.get(cell) for cell in complete_cells}
        return possible

    def cells_of(self, outcome: int) -> list[Cell]:
        """Return the cells whose people have this outcome, whatever their missing values are."""
        return [cell for cell, possible in self.possible_outcomes.items() if possible == {outcome}]

    def open_cells(self, outcome: int | None = None) -> list[Cell]:
        """Return the cells whose outcome depends on a missing value.

        If `outcome` is given, return only the cells in which that outcome is possible.
        """
        return [
            cell
            for cell, possible in self.possible_outcomes.items()
            if len(possible) > 1 and (outcome is None or outcome in possible)
        ]

    def complement(
        self, name: str, aliases: tuple[str, ...], better: Direction, description: str
    ) -> "RateMetric":
        """Return the metric that equals one minus this rate."""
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


def _sum_text(cells: tuple[Cell, ...]) -> str:
    """Return a sum of cells as it stands in a formula: "TP", "(TP + FN)" or "all"."""
    names = [name for cell, name in _CELL_NAMES.items() if cell in cells]
    if len(names) == len(_CELL_NAMES):
        return "all"
    if len(names) == 1:
        return names[0]
    return f"({' + '.join(names)})"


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

# A table stores cluster sums for these rates, in this order. The sums for their complements can be
# derived from them.
CLUSTERED_RATES = (SELECTION_RATE, TPR, FPR, PPV, NPV, ACCURACY, BASE_RATE)


def same_for_either_class(metrics: Iterable[RateMetric]) -> bool:
    """Return whether these rates are unchanged, up to complements, if the two classes are swapped.

    This is true of the selection rate, and of TPR with FPR. It is false of TPR alone, which would
    become TNR.
    """
    original = set()
    swapped = set()
    for metric in metrics:
        sides = (metric.numerator, metric.rest)
        original.add(frozenset(frozenset(cells) for cells in sides))
        swapped.add(frozenset(_with_classes_swapped(cells) for cells in sides))
    return original == swapped


def _with_classes_swapped(cells: Iterable[Cell]) -> frozenset[Cell]:
    return frozenset((1 - label, 1 - decision) for label, decision in cells)


def constant_decision(
    table: Table, model: str, members: Indices | slice = slice(None)
) -> str | None:
    """Return the decision that a model gives to everyone, or None if its decisions vary.

    The result is "positive", "negative" or a class's name in quotes. `members` restricts the check
    to some of the table's subgroups.
    """
    if model not in table.design.models:
        return None
    table = table.for_metric(SELECTION_RATE.name)
    # Shaped (class, decision).
    weights = table.confusion(model, members)[WEIGHT].sum(axis=(0, 2))
    if table.design.multiclass:
        decisions = [quote(name) for name in compress(table.classes, weights[:, POSITIVE])]
    else:
        decisions = list(compress(["negative", "positive"], weights[0]))
    return decisions[0] if len(decisions) == 1 else None


def degenerate_decisions_reason(table: Table, model: str) -> str | None:
    """Return why a model's decisions look like a mistake, as words that follow its name, or None.

    A model that treats everyone alike scores as perfectly fair, but the usual cause is a threshold
    on the wrong scale.
    """
    if decision := constant_decision(table, model):
        return f"is {decision} for everyone"
    if model in table.intake.off_scale:
        return "has a threshold for probabilities, on a file whose scores are nearly all above 1"
    return None


def unlabelled_decision(confusion: Floats) -> int | None:
    """Return the decision after which the label is almost never observed, or None.

    This detects the selective labels problem. For example, repayment is never observed for people
    who were refused a loan. `confusion` is shaped (subgroup, label, prediction), and its last two
    axes include MISSING.
    """
    # Shaped (label, decision), for the people who have a decision.
    people = confusion.sum(axis=0)[:, :MISSING]
    by_decision = people.sum(axis=0)
    if not by_decision.all():
        return None
    share_labelled = people[:MISSING].sum(axis=0) / by_decision
    if share_labelled.min() * SELECTIVE_LABELS < share_labelled.max():
        return int(share_labelled.argmin())
    return None
