"""What all fair training shares: the fairness goal, the labelled rows and the share selected.

`Goal` says what is measured: a meta-metric of a base metric, such as the largest gap in the
selection rate. `People` holds each row's subgroup, label and weight, and sums rows into *cells*.
A cell is one subgroup and one label. Arrays over cells are shaped (subgroup, label), where label 1
is the positive class, and flatten to the index 2 × subgroup + label. Pickled estimators refer to
both classes, so their names, fields and module must not change.

A model can close its gaps by selecting almost everyone or almost no one, so training holds the
share selected fixed, with a cut-off at a weighted quantile of the scores. In the functions that
place that cut-off, `scores` and `weights` are shaped (row,), a row is selected if its score is
strictly above the cut-off, and a share is a fraction of the total weight.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from sklearn.utils.multiclass import check_classification_targets

from fairsect._core.errors import FairsectError
from fairsect._core.levels import CASE_SENSITIVE_RULES
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups
from fairsect._core.text import as_text, as_tuple, counted, parse_assignments
from fairsect.meta import MetaMetric, meta_metric
from fairsect.meta.part import checked_number
from fairsect.metrics.catalogue import require_rate
from fairsect.metrics.disaggregated import find_reference
from fairsect.metrics.rates import RateMetric, same_for_either_class
from fairsect.sources.outcomes import OutcomeColumn, resolve_positives
from fairsect.sources.row_arrays import check_length, read_weights, subgroups_of_rows
from fairsect.table.statistics import MEASURES

# A share counts as unchanged if it moves by no more than both of these: an absolute amount, and a
# fraction of the share of the rarer decision.
ABSOLUTE_LEEWAY = 0.015
RELATIVE_LEEWAY = 0.1


@dataclass(frozen=True)
class Goal:
    """The fairness score that a model is trained or measured on.

    Attributes:
        metrics: The base metric. Equalized odds has two, the true and false positive rates, and its
            score is the larger of their scores.
        meta: The meta-metric, which reduces the subgroups' rates to one score.
        reference: The reference subgroup's level of each attribute. Empty if there is no reference.
    """

    metrics: tuple[RateMetric, ...]
    meta: MetaMetric
    reference: Mapping[str, object]

    @classmethod
    def read(cls, metric: str, meta: str | MetaMetric, reference: object = None) -> Self:
        """Validate an estimator's `metric`, `meta` and `reference` parameters."""
        rates = require_rate([metric], "training and its scorer take")
        goal = cls(rates, meta_metric(meta), parse_assignments(reference, "reference", "sex=M"))
        if not all(rate.reads_decisions for rate in rates):
            raise FairsectError(
                "the base rate does not depend on the model.", "use selection_rate."
            )
        if goal.meta.needs_reference and not goal.reference:
            raise FairsectError(
                f"{goal.meta.name} needs a reference subgroup.", "pass reference={'sex': 'M'}."
            )
        return goal

    @property
    def needs_labels(self) -> bool:
        """Whether a base metric depends on the labels. The selection rate does not."""
        return any(metric.label != "none" for metric in self.metrics)

    @property
    def is_symmetric(self) -> bool:
        """Whether the score is the same whichever class is called positive."""
        return same_for_either_class(self.metrics) and self.meta.is_symmetric

    def reference_in(self, subgroups: Subgroups) -> Key | None:
        """Return the key of the reference subgroup, or None if the goal has no reference.

        Raises:
            FairsectError: The reference or the meta-metric names a subgroup that is not present.
        """
        self.meta.check(subgroups)
        return find_reference(subgroups, self.reference) if self.reference else None

    def positive_class(
        self, classes: NDArray[Any], pos_label: object, *, guess: bool = True
    ) -> Any:
        """Return the positive class, by the same rules that an audit applies to a label column.

        Labels such as 0/1 or yes/no have an evident positive class. Other labels need `pos_label`,
        unless `guess` is true and the goal is symmetric: then the last class is taken, because the
        choice cannot change the score. The result is None if every class is negative, as can
        happen in a small cross-validation fold.
        """
        texts = [as_text(class_) or "" for class_ in classes]
        named = tuple(as_text(class_) or "" for class_ in as_tuple(pos_label))
        try:
            [meaning] = resolve_positives(
                [OutcomeColumn("y", "", frozenset(texts), named, "pos_label")], CASE_SENSITIVE_RULES
            )
        except FairsectError as error:
            if guess and pos_label is None and self.is_symmetric:
                return classes[-1]
            raise FairsectError(error.problem, "name the positive class with pos_label.") from None
        for class_, text in zip(classes, texts, strict=True):
            if text in meaning.positive:
                return class_
        return None


@dataclass(frozen=True, eq=False)
class People:
    """The rows that a model is trained or measured on, without their features.

    Attributes:
        subgroups: The distinct subgroups.
        subgroup_of: Each row's index into `subgroups`, shaped (row,).
        positive: Whether each row's label is the positive class, shaped (row,).
        weights: Each row's sample weight, shaped (row,). All are 1 if none were given.
        weighted: Whether sample weights were given.
    """

    subgroups: Subgroups
    subgroup_of: Indices
    positive: NDArray[np.bool_]
    weights: Floats
    weighted: bool

    @classmethod
    def read(cls, features: Any, positive: NDArray[np.bool_], sample_weight: Any) -> Self:
        """Read `sensitive_features` and `sample_weight`. No features means one subgroup."""
        if features is None:
            subgroup_of, subgroups = np.zeros(len(positive), np.intp), Subgroups((), ((),))
        else:
            subgroup_of, subgroups = subgroups_of_rows(features)
        check_length("sensitive_features", len(subgroup_of), len(positive))
        weights = read_weights(sample_weight, len(positive))
        return cls(subgroups, subgroup_of, positive, weights, sample_weight is not None)

    @cached_property
    def cell_of(self) -> Indices:
        """Each row's flat cell index, 2 × subgroup + label."""
        return 2 * self.subgroup_of + self.positive

    def by_cell(self, amounts: Floats) -> Floats:
        """Sum one amount per row within each cell. The result is shaped (subgroup, label)."""
        sums = np.bincount(self.cell_of, amounts, 2 * len(self.subgroups))
        return sums.astype(np.float64, copy=False).reshape(-1, 2)

    def confusion_sums(self, selected: NDArray[Any]) -> Floats:
        """Return the subgroups' confusion matrices of counts, weights and squared weights.

        The result is shaped (measure, subgroup, label, decision), like one model's slice of a
        `Table`. `selected` holds each row's decision, or its probability of a positive decision,
        in which case the row is divided between the two decisions.
        """
        if self.weighted:
            return np.stack([self._confusion(selected, power) for power in MEASURES])
        return np.stack([self._confusion(selected, 1)] * len(MEASURES))

    def _confusion(self, selected: NDArray[Any], power: int) -> Floats:
        """Sum weight ** power by (subgroup, label, decision)."""
        weights = self.weights if power == 1 else self.weights**power
        if selected.dtype != bool:
            rejected = self.by_cell(weights * (1 - selected))
            return np.stack([rejected, self.by_cell(weights * selected)], axis=-1)
        sums = np.bincount(2 * self.cell_of + selected, weights, 4 * len(self.subgroups))
        return sums.astype(np.float64, copy=False).reshape(-1, 2, 2)

    @cached_property
    def cell_weights(self) -> Floats:
        """The total weight of each cell, shaped (subgroup, label)."""
        return self.by_cell(self.weights)

    @cached_property
    def shares(self) -> Floats:
        """The weights, normalised to add up to 1."""
        shares: Floats = self.weights / self.weights.sum()
        return shares

    @cached_property
    def person_weight(self) -> float:
        """The weight that counts as one person: 1, or the mean positive weight if that is less.

        Smoothing adds a number of people to each subgroup. Dividing the weights by this unit keeps
        the smoothing small when they have been normalised, for example to a sum of 1.
        """
        return min(1.0, float(self.weights[self.weights > 0].mean()))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.cell_weights.sum(axis=0).all())

    def require_both_classes(self) -> None:
        if not self.has_both_classes:
            raise FairsectError("only one class has any weight.", "give rows of both classes.")

    def attribute_columns(self) -> Any:
        """Return a pandas frame of each row's attributes, which reads back as these subgroups."""
        keys = pd.DataFrame(
            self.subgroups.keys, columns=self.subgroups.attributes, dtype="category"
        )
        return keys.iloc[self.subgroup_of].reset_index(drop=True)

    def take(self, rows: Indices) -> "People":
        """Return the rows at these positions. `subgroups` is kept whole, so indices still match."""
        return replace(
            self,
            subgroup_of=self.subgroup_of[rows],
            positive=self.positive[rows],
            weights=self.weights[rows],
        )

    def pooled(self) -> "People":
        """Return the same rows as a single subgroup."""
        return replace(
            self, subgroups=Subgroups((), ((),)), subgroup_of=np.zeros_like(self.subgroup_of)
        )


def denominator_labels(rate: RateMetric) -> list[int]:
    """Return the labels (1 is positive) of the people who can be in the rate's denominator.

    For example, this is [1] for the true positive rate and [0, 1] for the selection rate.
    """
    return sorted({label for label, _ in (*rate.numerator, *rate.rest)})


def binary_classes(y: NDArray[Any]) -> NDArray[Any]:
    """Return the two classes of `y`, sorted, or raise an error if there are not exactly two."""
    require_labels(y)
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) == 1:
        raise FairsectError("y holds only one class.", "give rows of both classes.")
    if len(classes) > 2:
        raise FairsectError(
            f"Only binary classification is supported. y holds {len(classes):,} classes.",
            "merge them into two.",
        )
    return classes


def require_labels(y: Any) -> None:
    """Raise an error if any label is missing."""
    if missing := np.asarray(pd.isna(y)).sum():
        raise FairsectError(
            f"y is missing (NaN or None) in {counted(missing, 'row')}.",
            "give only the rows that have a label.",
        )


def non_negative(value: object, name: str) -> float:
    """Validate a parameter that must be a finite number of 0 or more."""
    return checked_number(value, lambda number: number >= 0, name, "of 0 or more")


def above_zero(value: object, name: str) -> float:
    """Validate a parameter that must be a finite number above 0. It may be written as text."""
    return checked_number(value, lambda number: number > 0, name, "above 0")


def read_share(share: object) -> float | None:
    """Validate a `selection_share` parameter, which may be None."""
    if share is None:
        return None
    expected = "between 0 and 1, such as 0.3 for 30%"
    return checked_number(share, lambda value: 0 < value < 1, "selection_share", expected)


def share_above_zero(scores: Floats, weights: Floats) -> float:
    """Return the share that a cut-off of 0 selects."""
    # Rounded, so that selecting everyone gives exactly 1.
    return round(float(weights @ (scores > 0) / weights.sum()), 12)


def share_range_around(share: float) -> tuple[float, float]:
    """Return the lowest and highest shares that count as the same as `share`."""
    leeway = min(ABSOLUTE_LEEWAY, RELATIVE_LEEWAY * min(share, 1 - share))
    return share - leeway, share + leeway


def cutoff_for_share_range(scores: Floats, weights: Floats, lowest: float, highest: float) -> float:
    """Return 0 if that cut-off selects a share in the range, or else the nearer end's cut-off."""
    share = share_above_zero(scores, weights)
    if lowest <= share <= highest:
        return 0.0
    return cutoff_for_share(scores, weights, lowest if share < lowest else highest)


def cutoff_for_share(scores: Floats, weights: Floats, share: float) -> float:
    """Return the cut-off that comes nearest to selecting `share`: a weighted (1 − share) quantile.

    Ties are never split. The cut-off is the midpoint of two adjacent distinct scores, so that a
    rounding error in a score changes no decision. A share strictly between 0 and 1 selects some
    rows and rejects others, unless all the scores are equal.
    """
    distinct, cumulative = _cumulative_weights(scores, weights)
    if len(distinct) == 1 or not 0 < share < 1:
        return float(distinct[0] - 1 if share > 0.5 else distinct[-1] + 1)

    # The best cut-off lies just above one of the two scores that bracket the quantile.
    quantile = int(np.searchsorted(cumulative, (1 - share) * cumulative[-1]))
    first = min(max(quantile - 1, 0), len(distinct) - 2)
    shares_selected = 1 - cumulative[:-1][first : first + 2] / cumulative[-1]
    # Rounded, so that a weighted row and its repeated copies break a tie in the same way.
    last_rejected = first + int(np.abs(shares_selected - share).round(12).argmin())

    below, above = float(distinct[last_rejected]), float(distinct[last_rejected + 1])
    midpoint = (below + above) / 2
    # The midpoint of adjacent floats can round up to the higher score.
    return midpoint if midpoint < above else below


def soft_cutoff(logits: Floats, weights: Floats, share: float, temperature: float) -> float:
    """Solve mean(sigmoid((logit − c) / temperature)) = share for c, by Brent's method.

    The mean is weighted. This is the differentiable counterpart of `cutoff_for_share`.
    """
    if not (weights.any() and np.isfinite(logits).all()):
        return 0.0
    # sigmoid(2x) = (1 + tanh x) / 2, and tanh is several times faster to compute.
    scaled = logits / (2 * temperature)
    normalised_weights = weights / weights.sum()
    scaled_cutoff: float = brentq(
        lambda cutoff: normalised_weights @ np.tanh(scaled - cutoff) + 1 - 2 * share,
        scaled.min() - 20,
        scaled.max() + 20,
        maxiter=500,
    )
    return 2 * temperature * scaled_cutoff


def _cumulative_weights(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the sorted distinct scores that have any weight, and the weight at or below each."""
    if weights.min() == weights.max():
        # Boosting calls this in every round, and a plain sort is faster than an argsort.
        ordered, cumulative = np.sort(scores), np.arange(1.0, len(scores) + 1)
    else:
        order = np.flatnonzero(weights)[np.argsort(scores[weights > 0])]
        ordered, cumulative = scores[order], weights[order].cumsum()
    is_last_of_tie = np.append(ordered[1:] != ordered[:-1], True)
    return ordered[is_last_of_tie], cumulative[is_last_of_tie]
