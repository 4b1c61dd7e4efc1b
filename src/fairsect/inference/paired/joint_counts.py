"""Joint counts of two models' outcomes: their moments, and their effective sample sizes.

A subgroup's joint counts are a 2 × 2 table of the first model's outcome against the second's, where
outcome 0 is a hit. The two cells off the diagonal are the *discordant* people, or disagreements.

`JointCounts` gives the smoothed rates, variances and covariances that the paired methods need. It
assumes independent, unweighted people. The functions after it reduce other data to that case, by
scaling the counts down to an effective sample size:

- `weighted_paired_sizes` for sample weights;
- `clustered_paired_sizes` for clusters;
- `adjusted_joint_counts` for rates that are adjusted for controls.

These three reductions are fairsect's own. They are approximate, and lean to the conservative side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.metrics.adjusted import TwoWayFit
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import RateMetric
from fairsect.table.statistics import (
    ANY_LABEL,
    CLUSTER_DISAGREEMENTS,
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


def squared_disagreements(table: Table, model: Disaggregated, baseline: Disaggregated) -> Floats:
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


def clustered_paired_sizes(cells: Floats, squares: Floats, cluster_kish_sizes: Floats) -> Floats:
    """Return each subgroup's number of rows, divided by the design effect of a paired difference.

    The models' own design effects would not do, because the models may disagree only in the largest
    clusters. This design effect assumes that all the disagreements in a cluster point the same way:

        (Σe² + d²·Σm² + 2s²) / (Σe + 2s),   with s = Σm² / Σm

    A cluster has m rows, of which e are discordant, and d is the difference in rates. The term in d
    is the noise in the number of rows. The terms in s add two typical, wholly discordant clusters.

    Args:
        cells: The joint counts of rows, shaped (subgroup, 2, 2).
        squares: Σe², from `squared_disagreements`.
        cluster_kish_sizes: Kish's effective number of clusters, (Σm)² / Σm².
    """
    rows, up, down = cells.sum(axis=(-2, -1)), cells[..., 0, 1], cells[..., 1, 0]
    typical = divide(rows, cluster_kish_sizes)
    from_row_count = divide((up - down) ** 2, cluster_kish_sizes)
    clustered = squares + from_row_count + _PSEUDO_DISAGREEMENTS * typical**2
    design_effect = divide(clustered, up + down + _PSEUDO_DISAGREEMENTS * typical)
    sizes: Floats = divide(rows, np.maximum(design_effect, 1))
    return sizes


def adjusted_joint_counts(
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
