"""Two models under one base metric on the same rows, and their effective joint counts.

`ModelPair.in_table` reads the models' joint decisions from a table. `ModelPair.counts` then scales
them to effective sample sizes, allowing for missing decisions, weights, clusters and controls.
Where pairing is impossible, `ModelPair.why_unpaired` gives the reason, and callers fall back to
unpaired intervals.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, sum_by_bin
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired.joint_counts import (
    adjusted_joint_counts,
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
    """A model and the baseline that it is compared with.

    Attributes:
        model: The evidence of the model's rates.
        baseline: The evidence of the baseline's rates.
        cells: The weight of the rows that both models decided, shaped (subgroup, model's outcome,
            baseline's outcome). Outcome 0 is a hit. It is None if the joint decisions are unknown.
        squares: With clusters, each subgroup's `squared_disagreements`. With sample weights, its
            Σw² over the discordant rows, which is known only to a caller who has the rows.
        why_no_cells: Why `cells` is None, if it is.
        is_adjusted: Whether `cells` already holds the effective joint counts of adjusted rates, for
            the included subgroups.
    """

    model: Evidence
    baseline: Evidence
    cells: Floats | None = None
    squares: Floats | None = None
    why_no_cells: str | None = None
    is_adjusted: bool = False

    @classmethod
    def in_table(cls, table: Table, model: Evidence, baseline: Evidence) -> Self:
        """Pair two models by the joint decisions that a table holds."""
        table = table.for_metric(model.rates.metric.name)
        if reason := _why_unpairable(model, baseline) or _why_no_joint_decisions(table):
            return cls(model, baseline, why_no_cells=reason)
        if isinstance(model.sampling, AdjustedRatesModel):
            return cls._of_adjusted_rates(table, model, baseline)
        squares = None
        if table.design.cluster:
            squares = squared_disagreements(table, model.rates, baseline.rates)
        return cls(model, baseline, _joint_cells(table, model.rates, baseline.rates), squares)

    @classmethod
    def _of_adjusted_rates(cls, table: Table, model: Evidence, baseline: Evidence) -> Self:
        """Pair two models' adjusted rates, starting from the pairing of their unadjusted rates."""
        assert isinstance(model.sampling, AdjustedRatesModel)
        assert isinstance(baseline.sampling, AdjustedRatesModel)
        first, second = model.sampling.rates, baseline.sampling.rates
        if table.design.weighted:
            reason = Why.NO_PAIRING_FOR(what="adjusted rates with sample weights")
            return cls(model, baseline, why_no_cells=reason)
        first_rows = first.cells(lambda stratum: stratum.denominators)
        second_rows = second.cells(lambda stratum: stratum.denominators)
        if not np.array_equal(first_rows, second_rows):
            reason = Why.NO_PAIRING_FOR(what="adjusted rates of different rows")
            return cls(model, baseline, why_no_cells=reason)

        assert first.raw
        assert second.raw
        raw = cls.in_table(
            table.roll_up(control=()), model.for_rates(first.raw), baseline.for_rates(second.raw)
        )
        if raw.why_unpaired:
            return cls(model, baseline, why_no_cells=raw.why_unpaired)
        raw_sizes = raw.counts.sum(axis=(1, 2))[np.isin(first.raw.included, first.included)]

        # The joint cells of all the strata are read at once, by widening one stratum to the table.
        whole_table = np.arange(len(table.subgroups))
        cells = _joint_cells(
            table,
            replace(first.strata[0], members=whole_table),
            replace(second.strata[0], members=whole_table),
        )
        discordant = cells[:, 0, 1] + cells[:, 1, 0]
        disagreements = first.fitted_cells(lambda stratum: discordant[stratum.members])
        counts = adjusted_joint_counts(model.sampling, baseline.sampling, disagreements, raw_sizes)
        if counts is None:
            reason = Why.NO_PAIRING_FOR(what="rates fitted far outside 0 to 1")
            return cls(model, baseline, why_no_cells=reason)
        return cls(model, baseline, counts, is_adjusted=True)

    @cached_property
    def why_unpaired(self) -> str | None:
        """Why no meta-metric has a paired interval, or None if the models can be paired."""
        if self.is_adjusted:
            return None
        if reason := _why_unpairable(self.model, self.baseline):
            return reason
        if self.cells is None or (self.model.rates.clustering and self.squares is None):
            return self.why_no_cells or Why.NO_PAIRING_FOR(what="rates without joint counts")
        if not np.array_equal(self.model.rates.included, self.baseline.rates.included):
            return Why.OTHER_SUBGROUPS()
        return None

    def why_unpaired_under(self, meta: MetaMetric) -> str | None:
        """Return why the models cannot be paired under this meta-metric, or None if they can."""
        # A meta-metric with a restricted domain, such as a ratio, reads clipped adjusted rates. The
        # joint counts stand for the unclipped rates.
        if self.is_adjusted and math.isfinite(meta.span[0]):
            return Why.NO_PAIRING_FOR(what="this meta-metric of adjusted rates")
        return self.why_unpaired

    @cached_property
    def counts(self) -> Floats:
        """The effective joint counts of the included subgroups, shaped (subgroup, 2, 2).

        A subgroup's size is the smallest of the two models' effective sizes and, with clusters or
        weights, the effective size of their difference.
        """
        assert self.cells is not None
        if self.is_adjusted:
            return self.cells
        models, included = (self.model, self.baseline), self.model.rates.included
        model_sizes = np.array([evidence.count_model.paired_sizes for evidence in models])
        sizes = model_sizes.min(axis=0)
        clustering = self.model.rates.clustering
        if clustering and self.squares is not None:
            caps = clustered_paired_sizes(self.cells, self.squares, clustering.cluster_kish_sizes)
            cap = caps[included]
            # The cap is 0, and does not apply, if the models have no decided row in common.
            sizes = np.where(cap > 0, np.minimum(sizes, cap), sizes)
        elif self.model.rates.weighted:
            squares = None if self.squares is None else self.squares[included]
            for evidence, separate_sizes in zip(models, model_sizes, strict=True):
                sums = evidence.count_model.sums
                cap = weighted_paired_sizes(self.cells[included], sums, separate_sizes, squares)
                sizes = np.minimum(sizes, cap)
        first, second = (evidence.rates.sums[WEIGHT, included] for evidence in models)
        return complete_joint_counts(self.cells[included], first, second, sizes)


def complete_joint_counts(cells: Floats, first: Floats, second: Floats, sizes: Floats) -> Floats:
    """Add the people whom only one model decided to the joint counts, and scale those to `sizes`.

    The other model is assumed to decide for those people independently, at its own rate. Both rates
    therefore stay as they are. At the smaller of the two models' sizes, this overstates the
    variance of the difference.

    Args:
        cells: The people whom both models decided, shaped (..., subgroup, 2, 2).
        first: All the people whom the first model decided, shaped (..., subgroup, 2).
        second: The same for the second model.
        sizes: The effective sizes, shaped (..., subgroup).
    """
    first_only = np.maximum(first - cells.sum(axis=-1), 0)
    second_only = np.maximum(second - cells.sum(axis=-2), 0)
    first_rates = first / first.sum(axis=-1, keepdims=True)
    second_rates = second / second.sum(axis=-1, keepdims=True)
    cells = cells + first_only[..., None] * second_rates[..., None, :]
    cells = cells + first_rates[..., None] * second_only[..., None, :]
    scaled: Floats = cells * (sizes / cells.sum(axis=(-2, -1)))[..., None, None]
    return scaled


def _why_unpairable(model: Evidence, baseline: Evidence) -> str | None:
    """Return what in the settings, the metric or the sampling model rules out pairing, if any."""
    rates = model.rates
    if model.method == "none":
        return Why.NO_UNCERTAINTY()
    for evidence in (model, baseline):
        if evidence.sampling.unavailable_reason:
            return evidence.sampling.unavailable_reason
        if evidence.rates.clustering and not evidence.sampling.independent:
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


def _why_no_joint_decisions(table: Table) -> str | None:
    """Return why a table lacks the joint sums that pairing needs, or None if it has them."""
    if table.design.soft_models:
        return Why.NO_PAIRING_FOR(what="soft counts")
    if table.joint is None:
        return Why.NO_JOINT_DECISIONS(models=MAX_JOINT_MODELS)
    if table.design.cluster and CLUSTER_DISAGREEMENTS not in table.statistics:
        return Why.NO_PAIRING_FOR(what="clusters with sample weights or many classes")
    return None


def _joint_cells(table: Table, model: Disaggregated, baseline: Disaggregated) -> Floats:
    """Cross-tabulate the rows that are in both models' denominators, shaped (subgroup, 2, 2)."""
    assert table.joint is not None
    joint = table.joint.within(model.members)
    first = outcomes_of(table, model, joint.codes)
    second = outcomes_of(table, baseline, joint.codes)
    cells = np.searchsorted(model.members, joint.codes[:, 0]) * 4 + first * 2 + second
    in_both = (first >= 0) & (second >= 0)
    return sum_by_bin(cells[in_both], joint.weights[in_both], 4 * len(model.members)).reshape(
        -1, 2, 2
    )
