"""What a model is held to, and the rows that it is held to it on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from fairsect._core.errors import FairsectError
from fairsect._core.levels import CASE_SENSITIVE_RULES
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups
from fairsect._core.text import as_text, as_tuple, counted, parse_assignments
from fairsect.meta import MetaMetric, meta_metric
from fairsect.metrics.catalogue import require_rate
from fairsect.metrics.disaggregated import find_reference
from fairsect.metrics.rates import (
    RateMetric,
    same_for_either_class,
)
from fairsect.sources.outcomes import OutcomeColumn, resolve
from fairsect.sources.row_arrays import check_length, read_weights, subgroups_of_rows


@dataclass(frozen=True)
class Goal:
    """A meta-metric of a base metric, or the larger of two for equalized odds."""

    metrics: tuple[RateMetric, ...]
    meta: MetaMetric
    reference: Mapping[str, object]

    @classmethod
    def read(cls, metric: str, meta: str | MetaMetric, reference: object = None) -> Self:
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
    def is_symmetric(self) -> bool:
        """Whether the score is the same whichever class is called positive."""
        return same_for_either_class(self.metrics) and self.meta.is_symmetric

    def reference_in(self, subgroups: Subgroups) -> Key | None:
        """Also checks that the meta-metric names only what these subgroups have."""
        self.meta.check(subgroups)
        return find_reference(subgroups, self.reference) if self.reference else None

    def positive_class(
        self, classes: NDArray[Any], pos_label: object, *, guess: bool = True
    ) -> Any:
        """As in an audit, unclear labels need `pos_label`, unless a `guess` changes no score."""
        texts = [as_text(each) or "" for each in classes]
        named = tuple(as_text(each) or "" for each in as_tuple(pos_label))
        try:
            [meaning] = resolve(
                [OutcomeColumn("y", "", frozenset(texts), named, "pos_label")], CASE_SENSITIVE_RULES
            )
        except FairsectError as error:
            if guess and pos_label is None and self.is_symmetric:
                return classes[-1]
            raise FairsectError(error.problem, "name the positive class with pos_label.") from None
        positive = [
            each for each, text in zip(classes, texts, strict=True) if text in meaning.positive
        ]
        # Labels may be all negative, as in a small fold.
        return positive[0] if positive else None


@dataclass(frozen=True, eq=False)
class People:
    """Each row's subgroup, whether its label is positive, and its weight."""

    subgroups: Subgroups
    subgroup_of: Indices
    positive: NDArray[np.bool_]
    weights: Floats
    weighted: bool

    @classmethod
    def read(cls, features: Any, positive: NDArray[np.bool_], sample_weight: Any) -> Self:
        if features is None:
            subgroup_of, subgroups = np.zeros(len(positive), np.intp), Subgroups((), ((),))
        else:
            subgroup_of, subgroups = subgroups_of_rows(features)
        check_length("sensitive_features", len(subgroup_of), len(positive))
        weights = read_weights(sample_weight, len(positive))
        return cls(subgroups, subgroup_of, positive, weights, sample_weight is not None)

    @cached_property
    def cell_of(self) -> Indices:
        """Each row's place among the (subgroup, label) cells."""
        return 2 * self.subgroup_of + self.positive

    def by_cell(self, amounts: Floats) -> Floats:
        """Amounts added up, shaped (subgroup, label)."""
        sums = np.bincount(self.cell_of, amounts, 2 * len(self.subgroups))
        return sums.astype(np.float64, copy=False).reshape(-1, 2)

    def confusion(self, selected: NDArray[Any], power: int = 1) -> Floats:
        """A power of the weights, added up by (subgroup, label, decision).

        `selected` is each row's decision, or its probability of a positive one.
        """
        weights = self.weights if power == 1 else self.weights**power
        if selected.dtype != bool:
            return np.stack([self.by_cell(weights * side) for side in (1 - selected, selected)], -1)
        sums = np.bincount(2 * self.cell_of + selected, weights, 4 * len(self.subgroups))
        return sums.astype(np.float64, copy=False).reshape(-1, 2, 2)

    @cached_property
    def cell_weights(self) -> Floats:
        return self.by_cell(self.weights)

    @cached_property
    def shares(self) -> Floats:
        """The weights, normalised to add up to 1."""
        shares: Floats = self.weights / self.weights.sum()
        return shares

    @cached_property
    def person(self) -> float:
        """The weight of one person: 1, unless the weights were scaled down, as to a sum of 1."""
        return min(1.0, float(self.weights[self.weights > 0].mean()))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.cell_weights.sum(axis=0).all())

    def require_both_classes(self) -> None:
        if not self.has_both_classes:
            raise FairsectError("only one class has any weight.", "give rows of both classes.")

    def attribute_columns(self) -> Any:
        """Each row's attributes, as `sensitive_features` that read back as these subgroups."""
        keys = pd.DataFrame(
            self.subgroups.keys, columns=self.subgroups.attributes, dtype="category"
        )
        return keys.iloc[self.subgroup_of].reset_index(drop=True)

    def take(self, rows: Indices) -> "People":
        parts = (self.subgroup_of[rows], self.positive[rows], self.weights[rows])
        return People(self.subgroups, *parts, self.weighted)


def labels_read(rate: RateMetric) -> list[int]:
    """The labels of those who could be in the rate's denominator, with 1 for the positive one."""
    return sorted({label for label, _ in (*rate.numerator, *rate.rest)})


def two_classes(y: NDArray[Any]) -> NDArray[Any]:
    check_labelled(y)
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


def check_labelled(y: Any) -> None:
    if missing := np.asarray(pd.isna(y)).sum():
        raise FairsectError(
            f"y is missing (NaN or None) in {counted(missing, 'row')}.",
            "give only the rows that have a label.",
        )
