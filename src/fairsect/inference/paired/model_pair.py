"""Two models under one base metric on the same rows, and whether they can be paired."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, sum_by_bin
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired.joint_counts import (
    adjusted_counts,
    clustered_paired_sizes,
    squared_disagreements,
    weighted_paired_sizes,
)
from fairsect.inference.ranking import outcomes_of
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.sampling.counts import CountModel
from fairsect.meta import MetaMetric
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import CLUSTER_DISAGREEMENTS, MAX_JOINT_MODELS, WEIGHT
from fairsect.table.sums import Table


@dataclass(frozen=True, eq=False)
class ModelPair:
    """A model and its baseline.

    `cells` holds the people whom both decided, by the model's outcome and then the baseline's.
    It is shaped (subgroup, 2, 2), where outcome 0 is the rate's numerator.
    """

    model: Evidence
    baseline: Evidence
    cells: Floats | None = None
    # Where the rows come in clusters: each subgroup's `squared_disagreements`. With sample
    # weights: Σw² over its disagreements, which a table does not keep.
    squares: Floats | None = None
    why_no_cells: str | None = None
    # Whether the cells are not people, but what two adjusted rates are worth.
    is_adjusted: bool = False

    @classmethod
    def in_table(cls, table: Table, model: Evidence, baseline: Evidence) -> Self:
        table = table.for_metric(model.rates.metric.name)
        if reason := _why_unpairable(model, baseline) or _why_not_kept(table):
            return cls(model, baseline, why_no_cells=reason)
        if isinstance(model.sampling, AdjustedRatesModel):
            return cls._over_strata(table, model, baseline)
        both = model.rates, baseline.rates
        squares = squared_disagreements(table, *both) if table.design.cluster else None
        return cls(model, baseline, _cells(table, *both), squares)

    @classmethod
    def _over_strata(cls, table: Table, model: Evidence, baseline: Evidence) -> Self:
        first, second = model.sampling, baseline.sampling
        assert isinstance(first, AdjustedRatesModel)
        assert isinstance(second, AdjustedRatesModel)
        rates, other = first.rates, second.rates
        if table.design.weighted:
            why = Why.NO_PAIRING_FOR(what="adjusted rates with sample weights")
            return cls(model, baseline, why_no_cells=why)
        own, others = (each.cells(lambda s: s.denominators) for each in (rates, other))
        if not np.array_equal(own, others):
            why = Why.NO_PAIRING_FOR(what="adjusted rates of different rows")
            return cls(model, baseline, why_no_cells=why)
        assert rates.raw
        assert other.raw
        raw = cls.in_table(
            table.roll_up(control=()), model.for_rates(rates.raw), baseline.for_rates(other.raw)
        )
        if raw.why_unpaired:
            return cls(model, baseline, why_no_cells=raw.why_unpaired)
        raw_sizes = raw.counts.sum(axis=(1, 2))[np.isin(rates.raw.included, rates.included)]
        everyone = np.arange(len(table.subgroups))
        cells = _cells(table, *(replace(r.strata[0], members=everyone) for r in (rates, other)))
        differ = rates.fitted_cells(lambda s: cells[s.members, 0, 1] + cells[s.members, 1, 0])
        counts = adjusted_counts(first, second, differ, raw_sizes)
        why = Why.NO_PAIRING_FOR(what="rates fitted far outside 0 to 1")
        return cls(model, baseline, counts, why_no_cells=why, is_adjusted=counts is not None)

    def why_unpaired_under(self, meta: MetaMetric) -> str | None:
        if self.is_adjusted and math.isfinite(meta.span[0]):
            return Why.NO_PAIRING_FOR(what="this meta-metric of adjusted rates")
        return self.why_unpaired

    @cached_property
    def why_unpaired(self) -> str | None:
        """What rules out a paired interval under every meta-metric."""
        if self.is_adjusted:
            return None
        if reason := _why_unpairable(self.model, self.baseline):
            return reason
        if self.cells is None or (self.model.rates.clustering and self.squares is None):
            return self.why_no_cells or Why.NO_PAIRING_FOR(what="rates without joint counts")
        alike = np.array_equal(self.model.rates.included, self.baseline.rates.included)
        return None if alike else Why.OTHER_SUBGROUPS()

    @cached_property
    def counts(self) -> Floats:
        """The independent people that the cells are worth, in the subgroups that take part."""
        assert self.cells is not None
        if self.is_adjusted:
            return self.cells
        both, part = (self.model, self.baseline), self.model.rates.included
        first, second = (each.rates.sums[WEIGHT, part] for each in both)
        own_sizes = np.array([each.count_model.paired_sizes for each in both])
        sizes = own_sizes.min(axis=0)
        if (clustering := self.model.rates.clustering) and self.squares is not None:
            most = clustered_paired_sizes(self.cells, self.squares, clustering.cluster_kish_sizes)[
                part
            ]
            # With no row that both decided, the models' own sizes say all.
            sizes = np.where(most > 0, np.minimum(sizes, most), sizes)
        elif self.model.rates.weighted:
            squares = None if self.squares is None else self.squares[part]
            for each, own in zip(both, own_sizes, strict=True):
                most = weighted_paired_sizes(self.cells[part], each.count_model.sums, own, squares)
                sizes = np.minimum(sizes, most)
        return complete_joint_counts(self.cells[part], first, second, sizes)


def complete_joint_counts(cells: Floats, first: Floats, second: Floats, sizes: Floats) -> Floats:
    """The cells with the people whom only one model decided, scaled to these sizes.

    `first` and `second` are each model's own sums by outcome. The other model is given its own
    rate on those people, so both rates stay as they are, and the models agree there only by
    chance. At the smaller of the two models' sizes, that overstates the variance of a difference.
    """
    first_alone, second_alone = first - cells.sum(axis=-1), second - cells.sum(axis=-2)
    first, second = (each / each.sum(axis=-1, keepdims=True) for each in (first, second))
    cells = cells + np.maximum(first_alone, 0)[..., None] * second[..., None, :]
    cells = cells + first[..., None] * np.maximum(second_alone, 0)[..., None, :]
    scaled: Floats = cells * (sizes / cells.sum(axis=(-2, -1)))[..., None, None]
    return scaled


def _why_unpairable(model: Evidence, baseline: Evidence) -> str | None:
    rates = model.rates
    if model.method == "none":
        return Why.NO_UNCERTAINTY()
    for each in (model, baseline):
        if each.sampling.unavailable_reason:
            return each.sampling.unavailable_reason
        if each.rates.clustering and not each.sampling.independent:
            return Why.NO_PAIRING_FOR(what="subgroups that share clusters")
    if model.method == "exact":
        return Why.EXACT_ASKED()
    if not rates.metric.is_rate:
        return Why.NOT_A_SHARE(metric=rates.metric.words)
    if not rates.metric.has_fixed_denominator:
        return Why.OWN_DENOMINATOR(metric=rates.metric.words)
    if rates.all_classes:
        return Why.NO_PAIRING_FOR(what="all the classes at once")
    for sampling in (model.sampling, baseline.sampling):
        if isinstance(sampling, CountModel) and sampling.paired_sizes is None:
            return Why.NO_PAIRING_FOR(what=sampling.kind)
    return None


def _why_not_kept(table: Table) -> str | None:
    if table.design.soft_models:
        return Why.NO_PAIRING_FOR(what="soft counts")
    if table.joint is None:
        return Why.NO_JOINT_DECISIONS(models=MAX_JOINT_MODELS)
    if table.design.cluster and CLUSTER_DISAGREEMENTS not in table.statistics:
        return Why.NO_PAIRING_FOR(what="clusters with sample weights or many classes")
    return None


def _cells(table: Table, model: Disaggregated, baseline: Disaggregated) -> Floats:
    """Those who are in both models' denominators."""
    assert table.joint is not None
    joint = table.joint.within(model.members)
    first, second = (outcomes_of(table, rates, joint.codes) for rates in (model, baseline))
    places = np.searchsorted(model.members, joint.codes[:, 0]) * 4 + first * 2 + second
    known = (first >= 0) & (second >= 0)
    return sum_by_bin(places[known], joint.weights[known], 4 * len(model.members)).reshape(-1, 2, 2)
