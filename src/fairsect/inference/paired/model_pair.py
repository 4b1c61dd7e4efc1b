"""Two models under one base metric on the same rows, and their effective joint counts.

A subgroup's *joint counts* are a 2 × 2 table of the first model's outcome against the second's,
where outcome 0 is a hit. The two cells off the diagonal are the *discordant* people, or
disagreements. `ModelPair.in_table` reads the joint counts from a table. Where pairing is
impossible, `ModelPair.why_unpaired` gives the reason, and callers fall back to unpaired intervals.

`JointCounts` gives the smoothed rates, variances and covariances that the paired methods need. It
assumes independent, unweighted people. `ModelPair.counts` reduces sample weights, clusters and
adjusted rates to that case, by scaling the counts down to an effective sample size. These three
reductions are fairsect's own. They are approximate, and lean to the conservative side.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, sum_by_bin
from fairsect.inference.evidence import Evidence
from fairsect.inference.ranking import outcomes_of
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.sampling.counts import CountModel
from fairsect.meta import MetaMetric
from fairsect.metrics.adjusted import TwoWayFit
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import RateMetric
from fairsect.table.statistics import (
    ANY_LABEL,
    CLUSTER_DISAGREEMENTS,
    MAX_JOINT_MODELS,
    PEOPLE,
    SQUARED_WEIGHT,
    WEIGHT,
    model_pairs,
)
from fairsect.table.sums import Table

# The pseudo-disagreements that are added to a sum over subgroups. If none are observed, the exact
# Poisson upper limit is 3.7.
_PSEUDO_DISAGREEMENTS_PER_SUM = 4
# A few disagreements can miss the heavy rows or large clusters, so this many typical ones are added
# when a design effect is estimated.
_PSEUDO_DISAGREEMENTS = 2


@dataclass(frozen=True, eq=False)
class ModelPair:
    """A model and the baseline that it is compared with.

    Attributes:
        model: The evidence of the model's rates.
        baseline: The evidence of the baseline's rates.
        cells: The weight of the rows that both models decided, shaped (subgroup, model's outcome,
            baseline's outcome). Outcome 0 is a hit. It is None if the joint decisions are unknown.
        squares: With clusters, each subgroup's `_squared_disagreements`. With sample weights, its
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
            squares = _squared_disagreements(table, model.rates, baseline.rates)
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
        counts = _adjusted_joint_counts(model.sampling, baseline.sampling, disagreements, raw_sizes)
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


@dataclass(frozen=True, eq=False)
class JointCounts:
    """Joint counts shaped (sample, subgroup, 2, 2), and their moments.

    A *sample* is one pair of models, so several pairs can be processed at once. Following Bonett
    and Price (2012), the variances add one person to each discordant cell. A subgroup in which the
    models happened to agree therefore still has a variance.

    A property that describes each model is shaped (model, sample, subgroup). The others are shaped
    (sample, subgroup).
    """

    cells: Floats

    def both_ways(self) -> "JointCounts":
        """Return these samples, followed by the same samples with the two models swapped."""
        return JointCounts(np.concatenate([self.cells, self.cells.swapaxes(-2, -1)]))

    @cached_property
    def sizes(self) -> Floats:
        """The number of people, n."""
        sizes: Floats = self.cells.sum(axis=(-2, -1))
        return sizes

    @cached_property
    def hits(self) -> Floats:
        """Each model's number of hits, k."""
        return np.stack([self.cells[..., 0, :].sum(axis=-1), self.cells[..., 0].sum(axis=-1)])

    @cached_property
    def change(self) -> Floats:
        """The first model's observed rate minus the second's."""
        change: Floats = (self.hits[0] - self.hits[1]) / self.sizes
        return change

    @cached_property
    def smoothed(self) -> Floats:
        """Each model's smoothed rate, p = (k + 1) / (n + 2)."""
        return (self.hits + 1) / (self.sizes + 2)

    @cached_property
    def variances(self) -> Floats:
        """The variance of each model's rate, p(1 − p) / (n + 2)."""
        return self.smoothed * (1 - self.smoothed) / (self.sizes + 2)

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of the two rates, (P(both are hits) − p₁p₂) / (n + 2)."""
        both = self.cells[..., 0, 0] / (self.sizes + 2)
        covariance: Floats = (both - self.smoothed.prod(axis=0)) / (self.sizes + 2)
        return covariance

    @cached_property
    def change_variance(self) -> Floats:
        """The Bonett–Price variance of the difference between the two rates."""
        variance: Floats = self.variances.sum(axis=0) - 2 * self.covariance
        return variance

    def variance_of_sum(self, coefficients: Floats) -> Floats:
        """Return the variance of Σ coefficient × change over the subgroups, shaped (sample,).

        Adding two disagreements to every subgroup would overstate the variance of a long sum. The
        alternative is to add four in all, in the subgroup where they count most. The smaller of the
        two variances is returned.
        """
        squares = coefficients**2
        disagreements = self.cells[..., 0, 1] + self.cells[..., 1, 0]
        smoothed_change = self.smoothed[0] - self.smoothed[1]
        observed = disagreements / self.sizes**2 - smoothed_change**2 / (self.sizes + 2)
        added = _PSEUDO_DISAGREEMENTS_PER_SUM * (squares / self.sizes**2).max(axis=-1)
        bonett_price = (squares * self.change_variance).sum(axis=-1)
        variance: Floats = np.minimum(bonett_price, (squares * observed).sum(axis=-1) + added)
        return variance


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


def weighted_paired_sizes(
    cells: Floats, sums: Floats, sizes: Floats, squares: Floats | None
) -> Floats:
    """Lower one model's effective sizes where the discordant rows are heavier than its other rows.

    The variance of a paired difference is about Σw² over the discordant rows, so a model's own
    effective size can overstate the precision. With W the subgroup's total weight and s = W / size,
    the paired size is W / h, where h = max(s, (Σw² + 2s²) / (Σw + 2s)) over the discordant rows.

    Args:
        cells: The joint weights, shaped (subgroup, 2, 2).
        sums: The model's sums, shaped (measure, subgroup, outcome).
        sizes: The model's effective sizes, shaped (subgroup,).
        squares: Σw² over the discordant rows, or None to use its largest possible value.
    """
    totals = sums.sum(axis=-1)
    # A row that the other model did not decide may be discordant too.
    discordant = np.maximum(totals[WEIGHT] - cells[..., 0, 0] - cells[..., 1, 1], 0)
    if squares is None:
        squares = max_squared_weights(discordant, totals)
    typical = totals[WEIGHT] / sizes
    discordant_weight = (squares + _PSEUDO_DISAGREEMENTS * typical**2) / (
        discordant + _PSEUDO_DISAGREEMENTS * typical
    )
    paired_sizes: Floats = totals[WEIGHT] / np.maximum(discordant_weight, typical)
    return paired_sizes


def max_squared_weights(weight: Floats, totals: Floats) -> Floats:
    """Return the largest possible Σw² over a subset of the rows whose total weight is `weight`.

    `totals` holds the count, Σw and Σw² of all the rows, shaped (measure, subgroup). The maximum is
    reached if the subset's rows all have one weight, and the other rows all have another.
    """
    people, total_weight = totals[PEOPLE], totals[WEIGHT]
    share = np.minimum(weight / total_weight, 1)
    # The squared coefficient of variation of the weights.
    cv2 = np.maximum(people * totals[SQUARED_WEIGHT] / total_weight**2 - 1, 0)
    excess = (cv2 + np.sqrt(cv2**2 + 4 * cv2 * share * (1 - share))) / 2
    # The subset has at least one row, which is the tighter bound for a small weight.
    bound: Floats = np.minimum(total_weight**2 / people * (share + excess), weight**2)
    return bound


def clustered_paired_sizes(cells: Floats, squares: Floats, cluster_kish_sizes: Floats) -> Floats:
    """Return each subgroup's number of rows, divided by the design effect of a paired difference.

    The models' own design effects would not do, because the models may disagree only in the largest
    clusters. This design effect assumes that all the disagreements in a cluster point the same way:

        (Σe² + d²·Σm² + 2s²) / (Σe + 2s),   with s = Σm² / Σm

    A cluster has m rows, of which e are discordant, and d is the difference in rates. The term in d
    is the noise in the number of rows. The terms in s add two typical, wholly discordant clusters.

    Args:
        cells: The joint counts of rows, shaped (subgroup, 2, 2).
        squares: Σe², from `_squared_disagreements`.
        cluster_kish_sizes: Kish's effective number of clusters, (Σm)² / Σm².
    """
    rows, up, down = cells.sum(axis=(-2, -1)), cells[..., 0, 1], cells[..., 1, 0]
    typical = divide(rows, cluster_kish_sizes)
    from_row_count = divide((up - down) ** 2, cluster_kish_sizes)
    clustered = squares + from_row_count + _PSEUDO_DISAGREEMENTS * typical**2
    design_effect = divide(clustered, up + down + _PSEUDO_DISAGREEMENTS * typical)
    sizes: Floats = divide(rows, np.maximum(design_effect, 1))
    return sizes


def _squared_disagreements(table: Table, model: Disaggregated, baseline: Disaggregated) -> Floats:
    """Return each subgroup's Σe² over its clusters, where a cluster has e discordant rows."""
    assert isinstance(model.metric, RateMetric)
    pair = next(
        place
        for place, names in enumerate(model_pairs(table.design.models))
        if set(names) == {model.model, baseline.model}
    )
    # The table keeps these sums for each label, and for all labels together.
    labels = {label for label, _ in (*model.metric.numerator, *model.metric.rest)}
    slot = labels.pop() if len(labels) == 1 else ANY_LABEL
    squares: Floats = table[CLUSTER_DISAGREEMENTS][-1, model.members, pair, slot, -1]
    return squares


def _adjusted_joint_counts(
    model: AdjustedRatesModel,
    baseline: AdjustedRatesModel,
    disagreements: Floats,
    raw_sizes: Floats,
) -> Floats | None:
    """Convert two models' adjusted rates to joint counts of independent subgroups.

    The counts reproduce the adjusted rates and the observed share of disagreements. Their sizes are
    scaled down until no contrast between subgroups is more precise than it is in the fit: first for
    the difference between the models, and then for each model's own rates.

    Args:
        model: The first model's sampling model.
        baseline: The second model's sampling model.
        disagreements: The discordant rows in each cell of the fit, shaped (stratum, subgroup).
        raw_sizes: Each subgroup's effective size for pairing, without the controls.

    Returns:
        Counts shaped (subgroup, 2, 2), or None if the fitted rates are so far outside [0, 1] that
        no counts come close to them.
    """
    fit = model.rates.fit
    rows = fit.weights.sum(axis=0)
    first, second = model.rates.profile.rates, baseline.rates.profile.rates
    change = first - second
    discordant = np.maximum(disagreements.sum(axis=0) / rows, np.abs(change))

    # A row's difference is −1, 0 or 1, so a cell's variance is about its number of disagreements.
    padded = disagreements + _PSEUDO_DISAGREEMENTS * fit.weights / rows
    sizes = raw_sizes / _variance_inflation(fit, padded, padded.sum(axis=0) / rows**2)
    for sampling, rates in ((model, first), (baseline, second)):
        smoothed = (np.clip(rates, 0, 1) * sizes + 1) / (sizes + 2)
        if_independent = smoothed * (1 - smoothed) / sizes
        sizes = sizes / _variance_inflation(fit, sampling.cells.variances, if_independent)

    # If the rates leave no room for the disagreements, both rates move inward by the same amount.
    # That keeps their difference, and is allowed up to the largest standard error of a rate.
    first_only, second_only = (discordant + change) / 2, (discordant - change) / 2
    both = np.clip(first - first_only, 0, np.maximum(1 - discordant, 0))
    moved = np.abs(both + first_only - first)
    if (discordant > 1).any() or (moved > 0.5 / np.sqrt(sizes)).any():
        return None
    cells = np.stack([both, first_only, second_only, 1 - discordant - both], axis=-1)
    counts: Floats = (cells * sizes[:, None]).reshape(-1, 2, 2)
    return counts


def _variance_inflation(fit: TwoWayFit, cell_variances: Floats, if_independent: Floats) -> Floats:
    """Return factors for independent rates' variances, to cover every contrast's variance in a fit.

    Each subgroup first gets the ratio of its own two variances, so that a subgroup in few shared
    strata costs the others nothing. All are then multiplied by the largest remaining variance ratio
    of any contrast, which is the largest eigenvalue of the contrasts' standardised covariance.
    The result is shaped (subgroup,), like `if_independent`.
    """
    covariance = fit.covariance(cell_variances, with_overall=True)
    individual = np.maximum(covariance.diagonal() / if_independent, 1)
    scale = (individual * if_independent) ** -0.5
    # In standardised coordinates, the contrasts are the directions that are orthogonal to `scale`.
    projection = np.eye(len(scale)) - np.outer(scale, scale) / (scale @ scale)
    standardised = projection @ (covariance * np.outer(scale, scale)) @ projection
    inflation: Floats = individual * max(np.linalg.eigvalsh(standardised)[-1], 1)
    return inflation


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
    weights = sum_by_bin(cells[in_both], joint.weights[in_both], 4 * len(model.members))
    return weights.reshape(-1, 2, 2)
