"""Bounds on score(first) − score(second) from joint counts: one recipe for each form of score.

Resampling the rows does not give these. Near a fair model, noise scrambles the signs of the gaps,
and a percentile bootstrap misses the truth in most samples. So each recipe bounds what the signs
could be.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairsect._core.arrays import z_above
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import Ends
from fairsect.inference.paired.joint_counts import JointCounts
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.contrasts import Contrasts, ScoreForm

# The pairs of 1,000 subgroups.
MAX_CONTRASTS = 500_000
# How many numbers are worked on at once.
_BLOCK = 1 << 19

# The upper end for each sample, which is too low with the given chance.
Recipe = Callable[[JointCounts, Contrasts, float], Floats]


def why_no_recipe(meta: MetaMetric, profile: Profile, alpha: float) -> str | None:
    if meta.has_form:
        fits = meta.count_contrasts(profile) <= MAX_CONTRASTS
    elif meta.is_seminorm and alpha / 2 < 1 / draws.DRAWS:
        return Why.LEVEL_TOO_HIGH()
    elif meta.is_seminorm:
        fits = meta.count_terms(profile) <= draws.MAX_SIMULATED_TERMS
        fits &= len(profile) <= draws.MAX_SIMULATED_SUBGROUPS
    else:
        return Why.NO_PAIRING_FOR(what="this meta-metric")
    return None if fits else Why.TOO_MANY_TO_PAIR()


def paired_interval(
    meta: MetaMetric, profile: Profile, cells: Floats, alpha: float, seed: int = 0
) -> Ends:
    """The interval for each sample of `JointCounts` cells. The profile gives the sizes and keys."""
    form = meta.form if meta.has_form else None
    if form is None:
        reach = np.array([_distance(meta, profile, each, alpha / 2, seed) for each in cells])
        return -reach, reach
    if form is ScoreForm.INFORMATION:
        upper_end = partial(_information, shares=profile.population_shares)
    else:
        upper_end = partial(_RECIPES[form], contrasts=meta.contrasts(profile))  # type: ignore[call-arg]
    blocks = math.ceil(len(cells) * meta.count_contrasts(profile) / _BLOCK)
    # The lower end is minus the upper end with the models swapped.
    high, swapped = np.hstack(
        [
            upper_end(JointCounts(block).both_ways(), error=alpha / 2).reshape(2, -1)
            for block in np.array_split(cells, min(blocks, len(cells)))
        ]
    )
    return -swapped, high


@dataclass(frozen=True, eq=False)
class _Scale:
    """Both models' rates on the scale where the contrasts are taken, by the delta method."""

    counts: JointCounts
    # Shaped (model, sample, subgroup): the smoothed rates, and their derivatives.
    values: Floats
    slopes: Floats
    # Estimates of first − second, of which the least favourable is taken.
    changes: Sequence[Floats]
    is_curved: bool = False

    @property
    def variances(self) -> Floats:
        return self.slopes**2 * self.counts.variances

    @property
    def change_variance(self) -> Floats:
        shared = self.slopes.prod(axis=0) * self.counts.covariance
        variance: Floats = self.variances.sum(axis=0) - 2 * shared
        return variance


def _plain(counts: JointCounts) -> _Scale:
    first, second = rates = counts.smoothed
    return _Scale(counts, rates, np.ones_like(rates), (first - second, counts.change))


def _logarithmic(counts: JointCounts, *, of_misses: bool = False) -> _Scale:
    chances = 1 - counts.smoothed if of_misses else counts.smoothed
    first, second = values = np.log(chances)
    # Smoothing hides much of a large ratio of few people, so it is tried with counts cut too.
    sharpened = np.log(np.maximum(chances * (counts.sizes + 2) - 1.6, 0.3))
    changes = (first - second, sharpened[0] - sharpened[1])
    return _Scale(counts, values, (-1 if of_misses else 1) / chances, changes, is_curved=True)


def _largest(scales: Sequence[_Scale], contrasts: Contrasts, error: float) -> Floats:
    """The first score is some c·a, and the second is at least any contrast of b.

    So each c gives two bounds: its own change c·(a − b), and its excess over the second model's
    surest contrast h. The second rules out every c that is too small to set the first score.
    """
    h_value, h_variance, h_covariances = _surest(scales, contrasts, error)
    z_change, z_excess = z_above(0.8 * error), z_above(0.1 * error / len(contrasts) / len(scales))

    def bounds(scale: _Scale) -> Iterator[Floats]:
        changes = np.array([contrasts.of(change) for change in scale.changes])
        change_margin = z_change * np.sqrt(contrasts.variances(scale.change_variance))
        own, variance = contrasts.of(scale.values[0]), contrasts.variances(scale.variances[0])
        covariance = contrasts.of(h_covariances * scale.slopes[0])
        for sign in (1, -1):
            noise = np.sqrt(np.maximum(variance + h_variance - 2 * sign * covariance, 0))
            by_change = (sign * changes).max(axis=0) + change_margin
            # What smoothing hid of the change, it hid of the excess too.
            hidden = (sign * changes).max(axis=0) - sign * changes[0] if scale.is_curved else 0
            by_excess = sign * own + hidden - h_value + z_excess * noise
            yield np.minimum(by_change, by_excess).max(axis=1)

    upper: Floats = np.max([each for scale in scales for each in bounds(scale)], axis=0)
    return upper


def _surest(
    scales: Sequence[_Scale], contrasts: Contrasts, error: float
) -> tuple[Floats, Floats, Floats]:
    """Of the second model's contrast with the highest lower end: its value and variance, and its
    covariance with each of the first model's rates.
    """
    values = np.hstack([contrasts.of(scale.values[1]) for scale in scales])
    variances = np.hstack([contrasts.variances(scale.variances[1]) for scale in scales])
    best = (np.abs(values) - z_above(error / 4) * np.sqrt(variances)).argmax(axis=1, keepdims=True)
    signs = (np.arange(values.shape[1]) == best) * _sign(values)
    slopes = sum(
        contrasts.combined(own) * scale.slopes[1]
        for own, scale in zip(np.hsplit(signs, len(scales)), scales, strict=True)
    )
    value, variance = (np.take_along_axis(each, best, axis=1) for each in (values, variances))
    return np.abs(value), variance, slopes * scales[0].counts.covariance


def _largest_difference(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    return _largest([_plain(counts)], contrasts, error)


def _largest_log(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    return _largest([_logarithmic(counts)], contrasts, error)


def _largest_log_of_either(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    return _largest([_logarithmic(counts), _logarithmic(counts, of_misses=True)], contrasts, error)


def _largest_shortfall(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    """With L the largest log ratio, the difference is exp(−L₂) · (1 − exp(L₂ − L₁))."""
    scale = _logarithmic(counts)
    growth = _largest([scale], contrasts, 0.8 * error)
    # A rate that was never seen may be any fraction of another.
    growth = np.where(counts.hits[0].all(axis=1), growth, np.inf)
    margins = z_above(0.1 * error / len(contrasts)) * np.sqrt(
        contrasts.variances(scale.variances[1])
    )
    second = np.abs(contrasts.of(scale.values[1])) - _sign(growth)[:, None] * margins
    upper: Floats = np.exp(-np.maximum(second.max(axis=1), 0)) * -np.expm1(-growth)
    return upper


def _total(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    """A gap of E + D/2 in place of E − D/2 adds 2·E·sign(D), but never more than |D| either way.

    E is taken at its least favourable, and D as it was seen, with a margin for the whole sum.
    """
    noise = counts.change_variance
    midpoint_variance = np.maximum(counts.variances.mean(axis=0) - noise / 4, noise / 4)
    change = contrasts.of(counts.change)
    midpoint = contrasts.of(counts.hits.mean(axis=0) / counts.sizes)
    margin = z_above(error / 4) * np.sqrt(contrasts.variances(midpoint_variance))
    reach = 2 * (midpoint * _sign(change) + margin)
    seen = np.clip(reach, -np.abs(change), np.abs(change)).sum(axis=1)

    as_seen = counts.variance_of_sum(contrasts.combined(_sign(change) * _sign(reach)))
    # The signs that were seen may cancel where the true ones do not.
    uncancelled = contrasts.leverage
    if contrasts.all_pairs:
        # A subgroup counts by how many lie below it less how many lie above.
        by_rank = np.sort(np.abs(np.linspace(-1, 1, noise.shape[1])))
        uncancelled = uncancelled * by_rank[(uncancelled**2 * noise).argsort().argsort()]
    variance = np.maximum(as_seen, counts.variance_of_sum(uncancelled))
    upper: Floats = seen + z_above(error) * np.sqrt(variance)
    return upper


_RECIPES: dict[ScoreForm, Recipe] = {
    ScoreForm.LARGEST: _largest_difference,
    ScoreForm.TOTAL: _total,
    ScoreForm.LARGEST_LOG: _largest_log,
    ScoreForm.LARGEST_LOG_OF_EITHER: _largest_log_of_either,
    ScoreForm.LARGEST_SHORTFALL: _largest_shortfall,
}


def _information(counts: JointCounts, shares: Floats, error: float) -> Floats:
    """The jackknifed difference, with a variance to second order: the first is 0 at parity."""
    from scipy.special import logit  # Slow to import.

    sizes = counts.sizes
    pooled_size = 1 / (shares**2 / sizes).sum(axis=-1)
    pooled_hits = (counts.hits / sizes) @ shares * pooled_size
    first, second = _entropy(pooled_hits, pooled_size) - _entropy(counts.hits, sizes) @ shares

    rates = counts.smoothed
    spreads = rates * (1 - rates)
    covariance = (counts.cells[..., 0, 0] + 0.5) / (sizes + 2) - rates.prod(axis=0)
    slopes = logit(rates) - logit((pooled_hits + 1) / (pooled_size + 2))[..., None]
    linear = (slopes**2 * spreads).sum(axis=0) - 2 * slopes.prod(axis=0) * covariance
    quadratic = 1 - covariance**2 / spreads.prod(axis=0)
    # The jackknife of a few people is noisier by n / (n − 1).
    variance = (linear / sizes + quadratic / np.maximum(sizes - 1, 1) ** 2) @ shares**2
    upper: Floats = first - second + z_above(error) * np.sqrt(variance)
    return upper


def _entropy(hits: Floats, sizes: Floats) -> Floats:
    """The jackknife's estimate of the entropy of a rate."""
    from scipy.special import entr  # Slow to import.

    def plain(hits: Floats, sizes: Floats) -> Floats:
        rates = np.clip(hits / np.maximum(sizes, 1), 0, 1)
        entropy: Floats = entr(rates) + entr(1 - rates)
        return entropy

    without_one = hits * plain(hits - 1, sizes - 1) + (sizes - hits) * plain(hits, sizes - 1)
    return sizes * plain(hits, sizes) - (sizes - 1) * without_one / sizes


def _distance(meta: MetaMetric, profile: Profile, cells: Floats, error: float, seed: int) -> float:
    """The most that a seminorm could make of a − b: by the triangle inequality, at both ends."""

    def changes(counts: Floats, rng: np.random.Generator, count: int) -> Floats:
        weights = rng.standard_gamma(counts + 0.5, (count, *counts.shape))
        drawn: Floats = (weights[..., 1] - weights[..., 2]) / weights.sum(axis=-1)
        return drawn

    drawn = draws.draw(changes, cells.reshape(-1, 4), draws.Stream.PAIRED(seed), draws.DRAWS)
    return draws.quantile(meta.evaluate(replace(profile, shares=drawn[..., None])), 1 - error)


def _sign(values: Floats) -> Floats:
    return np.where(values < 0, -1.0, 1.0)
