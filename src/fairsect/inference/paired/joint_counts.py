"""How often two models give the same people each pair of outcomes."""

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

# MERGED from inference.paired.joint_counts:
# How often two models give the same people each pair of outcomes.


# In the subgroup where they count most. With none seen, the exact bound is 3.7 disagreements.
_ADDED_TO_A_SUM = 4


@dataclass(frozen=True, eq=False)
class JointCounts:
    """Counts shaped (sample, subgroup, first model's outcome, second's). Outcome 0 is a hit.

    The variances come from the counts with one disagreement added each way (Bonett and Price),
    so that a subgroup in which the models happened to agree still has noise.
    """

    cells: Floats

    def both_ways(self) -> "JointCounts":
        """These samples, and then the same with the models swapped."""
        return JointCounts(np.concatenate([self.cells, self.cells.swapaxes(-2, -1)]))

    @cached_property
    def sizes(self) -> Floats:
        sizes: Floats = self.cells.sum(axis=(-2, -1))
        return sizes

    @cached_property
    def hits(self) -> Floats:
        """Shaped (model, sample, subgroup), like the rates and their variances."""
        return np.stack([self.cells[..., 0, :].sum(axis=-1), self.cells[..., 0].sum(axis=-1)])

    @cached_property
    def change(self) -> Floats:
        """The first model's rate minus the second's."""
        change: Floats = (self.hits[0] - self.hits[1]) / self.sizes
        return change

    @cached_property
    def smoothed(self) -> Floats:
        return (self.hits + 1) / (self.sizes + 2)

    @cached_property
    def variances(self) -> Floats:
        return self.smoothed * (1 - self.smoothed) / (self.sizes + 2)

    @cached_property
    def covariance(self) -> Floats:
        both = self.cells[..., 0, 0] / (self.sizes + 2)
        covariance: Floats = (both - self.smoothed.prod(axis=0)) / (self.sizes + 2)
        return covariance

    @cached_property
    def change_variance(self) -> Floats:
        variance: Floats = self.variances.sum(axis=0) - 2 * self.covariance
        return variance

    def variance_of_sum(self, coefficients: Floats) -> Floats:
        """Of the changes times these. A sum needs only a few added disagreements in all."""
        squares, disagreements = coefficients**2, self.cells[..., 0, 1] + self.cells[..., 1, 0]
        smoothed_change = self.smoothed[0] - self.smoothed[1]
        seen = disagreements / self.sizes**2 - smoothed_change**2 / (self.sizes + 2)
        added = _ADDED_TO_A_SUM * (squares / self.sizes**2).max(axis=-1)
        each_by_itself = (squares * self.change_variance).sum(axis=-1)
        variance: Floats = np.minimum(each_by_itself, (squares * seen).sum(axis=-1) + added)
        return variance


# MERGED from inference.paired.weighted:
# What rows with sample weights are worth for the difference between two models.
#
# Its variance is about Σw² over the rows where they disagree, which may be the heavy ones. So the
# models' own effective sizes would not do.


# Few disagreements can miss the heavy rows, so this many of a typical weight are added.
ADDED = 2


def weighted_paired_sizes(
    cells: Floats, sums: Floats, sizes: Floats, squares: Floats | None
) -> Floats:
    """One model's effective `sizes`, lowered as the disagreements are heavier than its other rows.

    `sums` are that model's, and `squares` are Σw² over the disagreements, if those are known.
    """
    totals = sums.sum(axis=-1)
    # Whoever the other model did not decide may be a disagreement too.
    differing = np.maximum(totals[WEIGHT] - cells[..., 0, 0] - cells[..., 1, 1], 0)
    if squares is None:
        squares = max_squared_weights(differing, totals)
    typical = totals[WEIGHT] / sizes
    heaviness = (squares + ADDED * typical**2) / (differing + ADDED * typical)
    lowered: Floats = totals[WEIGHT] / np.maximum(heaviness, typical)
    return lowered


def max_squared_weights(weight: Floats, totals: Floats) -> Floats:
    """The most that Σw² can be over some rows of this weight, given the `totals` of all the rows.

    It is reached if those rows are equally heavy, and the others equally light.
    """
    people, everyone = totals[PEOPLE], totals[WEIGHT]
    share = np.minimum(weight / everyone, 1)
    spread = np.maximum(people * totals[SQUARED_WEIGHT] / everyone**2 - 1, 0)
    excess = (spread + np.sqrt(spread**2 + 4 * spread * share * (1 - share))) / 2
    # They are at least one row, which bounds a small weight more closely.
    most: Floats = np.minimum(everyone**2 / people * (share + excess), weight**2)
    return most


# MERGED from inference.paired.clustered:
# What rows that come in clusters are worth for the difference between two models.


def squared_disagreements(table: Table, model: Disaggregated, baseline: Disaggregated) -> Floats:
    """By subgroup, Σe² over clusters, where e counts the rows on which the models disagree."""
    assert isinstance(model.metric, RateMetric)
    pair = next(
        place
        for place, names in enumerate(model_pairs(table.design.models))
        if set(names) == {model.model, baseline.model}
    )
    label, *others = {label for label, _ in (*model.metric.numerator, *model.metric.rest)}
    slot = ANY_LABEL if others else label
    squares: Floats = table[CLUSTER_DISAGREEMENTS][-1, model.members, pair, slot, -1]
    return squares


def clustered_paired_sizes(cells: Floats, squares: Floats, cluster_kish_sizes: Floats) -> Floats:
    """The rows over a design effect that takes a cluster's disagreements to point one way.

    The models' own design effects would not do: they may disagree only on regular customers.
    Few disagreements can miss the large clusters, so two whole clusters of them are added.
    """
    rows, up, down = cells.sum(axis=(-2, -1)), cells[..., 0, 1], cells[..., 1, 0]
    typical = divide(rows, cluster_kish_sizes)
    # The second term is the noise in the number of rows, which divides the difference.
    spread = squares + divide((up - down) ** 2, cluster_kish_sizes) + 2 * typical**2
    sizes: Floats = divide(rows, np.maximum(divide(spread, up + down + 2 * typical), 1))
    return sizes


# MERGED from inference.paired.adjusted_counts:
# Two models' adjusted rates, as joint counts of independent subgroups that are no more precise.
#
# The paired recipes then apply as they stand.


def adjusted_counts(
    model: AdjustedRatesModel,
    baseline: AdjustedRatesModel,
    disagreements: Floats,
    raw_sizes: Floats,
) -> Floats | None:
    """Shaped (subgroup, 2, 2). None where rates are fitted so far outside 0 to 1 that no counts do.

    Args:
        disagreements: The rows on which the two differ, in each cell of the fit.
        raw_sizes: What each subgroup's rows are worth for a difference, without the controls.
    """
    fit = model.rates.fit
    rows = fit.weights.sum(axis=0)
    first, second = (each.rates.profile.rates for each in (model, baseline))
    change = first - second
    share = np.maximum(disagreements.sum(axis=0) / rows, np.abs(change))

    # A row's difference is −1, 0 or 1. Two more disagreements give noise where none was seen.
    padded = disagreements + 2 * fit.weights / rows
    sizes = raw_sizes / _inflation(fit, padded, padded.sum(axis=0) / rows**2)
    for noise, rates in ((model, first), (baseline, second)):
        smoothed = (np.clip(rates, 0, 1) * sizes + 1) / (sizes + 2)
        if_independent = smoothed * (1 - smoothed) / sizes
        sizes = sizes / _inflation(fit, noise.cells.variances, if_independent)

    # Both rates move inward together until their disagreements fit, which keeps their difference.
    first_only, second_only = (share + change) / 2, (share - change) / 2
    both = np.clip(first - first_only, 0, np.maximum(1 - share, 0))
    if (share > 1).any() or (np.abs(both + first_only - first) > 0.5 / np.sqrt(sizes)).any():
        return None
    cells = np.stack([both, first_only, second_only, 1 - share - both], axis=-1)
    counts: Floats = (cells * sizes[:, None]).reshape(-1, 2, 2)
    return counts


def _inflation(fit: TwoWayFit, variances: Floats, if_independent: Floats) -> Floats:
    """What independent rates' variances must be multiplied by, to cover that of every contrast.

    Each subgroup first bears its own, so that one which few strata link costs the others nothing.
    """
    covariance = fit.covariance(variances, with_overall=True)
    own = np.maximum(covariance.diagonal() / if_independent, 1)
    scale = (own * if_independent) ** -0.5
    # A contrast of the rates is one of the standardised rates that is at right angles to `scale`.
    contrasts = np.eye(len(scale)) - np.outer(scale, scale) / (scale @ scale)
    standard = contrasts @ (covariance * np.outer(scale, scale)) @ contrasts
    inflation: Floats = own * max(np.linalg.eigvalsh(standard)[-1], 1)
    return inflation
