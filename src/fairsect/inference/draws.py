"""Seeded Monte Carlo draws from counts, and the quantiles, p-values and tests that use them.

A *sampler* turns counts shaped (subgroup, outcome) into draws shaped (draw, subgroup, ...):

- `permute` draws from the exact permutation distribution, under the null hypothesis that all
  subgroups have the same rate.
- `parametric_bootstrap` approximates that null distribution when the counts are fractional.
- `plausible_rates` and `sampling_errors` describe the uncertainty in the observed rates. They are
  used to tighten a score's exact bounds.

Samplers are called through `draw`, with a generator from `Stream`. The draws then depend only on
the counts and the seed, and not on the subgroups' names or on what else has been drawn.

`max_t_tests` tests each subgroup's rate against everyone else's by the likelihood-ratio (G)
statistic, and uses null draws to control the family-wise error rate. `unadjusted_p_values` needs no
draws, and leaves the correction to its caller.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fairsect._core.arrays import STABLE_DIGITS, divide, round_half_stably, round_significant
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import g_statistic
from fairsect.meta.profile import take

DRAWS = 1000
# A large table gets fewer draws, to keep draws × cells within this limit, but at least MIN_DRAWS.
MAX_DRAWN_CELLS = 5_000_000
MIN_DRAWS = 99
# Beyond these limits, an interval keeps to its exact bounds, and models are not bootstrapped.
MAX_SIMULATED_SUBGROUPS = 2_000
MAX_SIMULATED_TERMS = 50_000

# NumPy's hypergeometric samplers refuse this many people or more.
HYPERGEOMETRIC_LIMIT = 10**9
# Beyond this many subgroups, `_permute_by_bernoulli` is the faster way to permute.
_MANY_SUBGROUPS = 2_000
# How many numbers `in_chunks` lets its caller work on at once.
_CHUNK_SIZE = 1 << 22

# A function of the counts, a generator and the number of draws.
Sampler = Callable[[Floats, Generator, int], Floats]

# The normal quantile of a 95% Wilson interval.
_WILSON_Z = 1.96
# The χ² approximation needs every expected count to be at least this.
_MIN_EXPECTED_COUNT = 5


class Stream(Enum):
    """Independent streams of random numbers, one for each use, so that no use affects another.

    `Stream.NULL(seed)` returns a new generator at the start of that stream.
    """

    NULL = 0
    PLAUSIBLE = 1
    ERRORS = 2
    BOOTSTRAP = 3
    STUDENT = 4
    PAIRED = 5
    POSTERIOR = 6

    def __call__(self, seed: int) -> Generator:
        return np.random.default_rng([seed, self.value])


@dataclass(frozen=True, eq=False)
class SubgroupTests:
    """Each included subgroup tested against the rest. Every array is shaped (subgroup,).

    Attributes:
        signed_statistic: The test statistic, positive where the subgroup is above the rest.
        significant: Whether the test rejects, after correcting for the number of subgroups.
        lows: A rough lower bound on the subgroup's rate, or on its effect if rates are adjusted.
            The bounds serve only to order the significant subgroups.
        highs: The matching upper bound.
    """

    signed_statistic: Floats
    significant: NDArray[np.bool_]
    lows: Floats
    highs: Floats


def affordable_draws(cells: int) -> int:
    """Return the number of draws to make of a table with this many cells."""
    return min(DRAWS, max(MIN_DRAWS, MAX_DRAWN_CELLS // cells))


def draw(sampler: Sampler, counts: Floats, rng: Generator, draws: int) -> Floats:
    """Call a sampler on the subgroups sorted by their counts, and restore their order afterwards.

    The sort ensures that renaming or reordering the subgroups changes no result.
    """
    # The sort and NumPy's samplers branch on ties, which rounding errors must not decide.
    counts = round_significant(counts, STABLE_DIGITS)
    order = np.lexsort(counts.T)
    drawn: Floats = take(sampler(counts[order], rng, draws), np.argsort(order), axis=1)
    return drawn


def in_chunks(sampler: Sampler, counts: Floats, rng: Generator, width: int) -> Iterator[Floats]:
    """Yield `DRAWS` draws in chunks that fit in memory, if each draw needs `width` numbers."""
    step = max(1, _CHUNK_SIZE // width)
    for start in range(0, DRAWS, step):
        yield draw(sampler, counts, rng, min(step, DRAWS - start))


def round_counts(counts: Floats) -> Floats:
    """Round effective counts, shaped (..., outcome), to whole counts with a sum of at least 1.

    Each subgroup's size is rounded first, and then its cumulative counts. The rounded counts
    therefore add up to the rounded size.
    """
    if not (counts % 1).any() and counts.any(axis=-1).all():
        return counts
    sizes = counts.sum(axis=-1, keepdims=True)
    cumulative = round_half_stably(
        counts.cumsum(axis=-1) / sizes * np.maximum(round_half_stably(sizes), 1)
    )
    rounded: Floats = np.diff(cumulative, axis=-1, prepend=0)
    return rounded


def rounded_sizes(counts: Floats) -> Indices:
    """Return each subgroup's size as an integer of at least 1, from (subgroup, outcome) counts."""
    sizes: Indices = round_counts(counts).sum(axis=1).astype(np.int64)
    return sizes


def permute(counts: Floats, rng: Generator, draws: int) -> Floats:
    """Draw the counts, shaped (draw, subgroup, outcome), after randomly permuting the outcomes.

    A permutation keeps the subgroups' sizes and the outcomes' totals. Each outcome in turn is
    dealt to the remaining people by a multivariate hypergeometric draw. With a billion people or
    more, multinomial draws are used instead.
    """
    counts = round_counts(counts)
    sizes = counts.sum(axis=1).astype(np.int64)
    totals = counts.sum(axis=0).astype(np.int64)
    if sizes.sum() >= HYPERGEOMETRIC_LIMIT:
        return rng.multinomial(sizes, totals / totals.sum(), (draws, len(sizes))).astype(float)
    permuted = np.empty((draws, *counts.shape))
    if len(sizes) > _MANY_SUBGROUPS:
        permuted[..., 0] = [_permute_by_bernoulli(sizes, totals[0], rng) for _ in range(draws)]
    else:
        permuted[..., 0] = rng.multivariate_hypergeometric(sizes, totals[0], draws)
    remaining = sizes - permuted[..., 0].astype(np.int64)
    for outcome, total in enumerate(totals[1:-1], start=1):
        drawn = np.array([rng.multivariate_hypergeometric(people, total) for people in remaining])
        permuted[..., outcome] = drawn
        remaining -= drawn
    permuted[..., -1] = remaining
    return permuted


def parametric_bootstrap(counts: Floats, rng: Generator, draws: int, *, pooled: Floats) -> Floats:
    """Draw independent multinomial counts, shaped (draw, subgroup, outcome), at the pooled rates.

    This replaces `permute` for effective counts. One person is added to each outcome of `pooled`
    (Laplace smoothing), so that a rare outcome still varies between the draws.
    """
    smoothed = round_significant(pooled, STABLE_DIGITS) + 1
    sizes, probabilities = rounded_sizes(counts), smoothed / smoothed.sum()
    return rng.multinomial(sizes, probabilities, (draws, len(sizes))).astype(float)


def plausible_rates(counts: Floats, rng: Generator, draws: int) -> Floats:
    """Draw true rates that are consistent with the counts, shaped (draw, subgroup).

    For k hits among n people, the rate is drawn from an equal mixture of Beta(k, n − k + 1) and
    Beta(k + 1, n − k). These are the distributions behind the two Clopper–Pearson limits, and their
    mixture is the mid-P confidence distribution.
    """
    shape = (draws, len(counts))
    hits = rng.standard_gamma(counts[:, 0], shape)
    misses = rng.standard_gamma(counts[:, 1], shape)
    # A beta variate is a ratio of gammas. One extra person is a hit in half of the draws.
    extra = rng.standard_exponential(shape)
    rates: Floats = (hits + extra * (rng.random(shape) < 0.5)) / (hits + misses + extra)
    return rates


def sampling_errors(counts: Floats, rng: Generator, draws: int) -> Floats:
    """Draw binomial sampling errors of the rates, shaped (draw, subgroup).

    The true rate is taken to be (k + 1) / (n + 2), so that a rate of 0 or 1 has an error too.
    """
    sizes = rounded_sizes(counts)
    true_rates = (counts[:, 0] + 1) / (counts.sum(axis=1) + 2)
    errors: Floats = rng.binomial(sizes, true_rates, (draws, len(counts))) / sizes - true_rates
    return errors


def quantile(draws: Floats, level: float) -> float:
    """Return the Monte Carlo quantile: the ⌈level · (B + 1)⌉-th smallest of B draws."""
    rank = math.ceil(level * (len(draws) + 1) - 1e-9)
    return float(np.sort(draws)[min(rank, len(draws)) - 1])


def monte_carlo_p_values(observed: Floats, null: Floats) -> Floats:
    """Return (b + 1) / (B + 1) for each observed statistic, where b of B null draws reach it.

    The statistics must not be negative. `null` is shaped (draw,).
    """
    # A draw with the same counts in another order must tie, despite rounding errors.
    below = np.searchsorted(np.sort(null), observed * (1 - 1e-9))
    return (1.0 + len(null) - below) / (len(null) + 1)


def max_t_tests(
    counts: Floats, signed: Floats, null_counts: Floats | None, alpha: float
) -> SubgroupTests:
    """Test each of g subgroups against the rest, at a family-wise error rate of `alpha`.

    The adjusted p-value is the smaller of two:

    - Single-step max-T (Westfall and Young, 1993), which compares G with the null distribution of
      the largest G of any subgroup.
    - Chernoff's bound with a Bonferroni correction, 2g · exp(−G / 2). This is more conservative,
      but it needs no draws, and it can be smaller than one over the number of draws.

    Args:
        counts: Shaped (subgroup, outcome).
        signed: The result of `signed_g_statistics`, shaped (subgroup,).
        null_counts: Null draws shaped (draw, subgroup, outcome), or None to use the bound alone.
        alpha: The family-wise error rate.
    """
    p_values = 2 * len(signed) * np.exp(-np.abs(signed) / 2)
    if null_counts is not None:
        hits, sizes = null_counts[..., 0], null_counts[0].sum(axis=-1)
        null = max_g_statistics(hits, sizes, hits.sum(axis=1), sizes.sum())
        p_values = np.minimum(p_values, monte_carlo_p_values(np.abs(signed), null))
    lows, highs = _wilson_intervals(counts[:, 0], counts.sum(axis=1))
    return SubgroupTests(signed, p_values <= alpha, lows, highs)


def signed_g_statistics(
    counts_of: Callable[[Floats], Floats], group_sums: Floats, total_sums: Floats
) -> Floats:
    """Return each group's G statistic against the rest, with the sign of the difference in rates.

    Args:
        counts_of: The sampling model's conversion of sums to effective counts.
        group_sums: Shaped (measure, group, outcome).
        total_sums: The sums of each group and its rest together. They broadcast to that shape.
    """
    group = counts_of(group_sums)
    rest = counts_of(np.maximum(total_sums - group_sums, 0))
    k, n = group[..., 0], group.sum(axis=-1)
    rest_k, rest_n = rest[..., 0], rest.sum(axis=-1)
    signed: Floats = g_statistic(k, n, rest_k, rest_n) * np.sign(k * rest_n - rest_k * n)
    return signed


def unadjusted_p_values(signed: Floats, counts: Floats, total_counts: Floats) -> Floats:
    """Return the p-value of each group's G statistic, with no correction for multiplicity.

    The p-value comes from the χ² distribution with one degree of freedom. If an expected count is
    below 5, it is Chernoff's bound, 2 exp(−G / 2), which is conservative.

    Args:
        signed: The result of `signed_g_statistics`, shaped (group,).
        counts: Shaped (group, outcome).
        total_counts: The counts of each group and its rest together.
    """
    sizes, total = counts.sum(axis=-1), total_counts.sum(axis=-1)
    min_expected = np.minimum(sizes, total - sizes) * divide(total_counts.min(axis=-1), total)
    by_chi_squared = np.array([math.erfc(math.sqrt(abs(g) / 2)) for g in signed.tolist()])
    by_chernoff = 2 * np.exp(-np.abs(signed) / 2)
    return np.where(min_expected >= _MIN_EXPECTED_COUNT, by_chi_squared, by_chernoff)


def max_g_statistics(hits: Floats, sizes: Floats, total_hits: Floats, total_size: float) -> Floats:
    """Return, for each draw, the largest G statistic of any group against the rest.

    `hits` is shaped (draw, group), `sizes` is shaped (group,) and `total_hits` is shaped (draw,).
    The groups may overlap.
    """
    statistics = g_statistic(hits, sizes, total_hits[:, None] - hits, total_size - sizes)
    largest: Floats = statistics.max(axis=1, initial=0)
    return largest


def _permute_by_bernoulli(sizes: Indices, total: int, rng: Generator) -> Indices:
    """Return each subgroup's hits in one random permutation of `total` hits among the people.

    Everyone gets an independent Bernoulli outcome, and randomly chosen outcomes are then flipped
    to restore the total. By symmetry, the result has the permutation distribution.
    """
    hits = rng.binomial(sizes, total / sizes.sum())
    excess = int(hits.sum() - total)
    flippable = np.cumsum(hits if excess > 0 else sizes - hits)
    people = rng.choice(flippable[-1], abs(excess), replace=False)
    np.subtract.at(hits, np.searchsorted(flippable, people, "right"), np.sign(excess))
    return hits


def _wilson_intervals(k: Floats, n: Floats) -> tuple[Floats, Floats]:
    """Return 95% Wilson score intervals for k of n. Unlike Clopper–Pearson, they need no SciPy."""
    z = _WILSON_Z
    centre = (k + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(divide(k * (n - k), n) + z**2 / 4) / (n + z**2)
    return centre - margin, centre + margin
