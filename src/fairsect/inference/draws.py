"""The random draws behind intervals and tests. Each is shaped (draw, subgroup, ...)."""

import math
from collections.abc import Callable, Iterator
from enum import Enum

import numpy as np
from numpy.random import Generator

from fairsect._core.arrays import STABLE_DIGITS, round_half_stably, round_significant
from fairsect._core.subgroups import Floats, Indices
from fairsect.meta.arrays import take

# MERGED from inference.draws:
# The random draws behind intervals and tests. Each is shaped (draw, subgroup, ...).


DRAWS = 1000
# Fewer draws are made of a large table.
MAX_DRAWN_CELLS, MIN_DRAWS = 5_000_000, 99
# Past these, an interval keeps to the exact bounds, and models are not resampled.
MAX_SIMULATED_SUBGROUPS = 2_000
MAX_SIMULATED_TERMS = 50_000

# NumPy's hypergeometric sampler refuses this many people or more.
HYPERGEOMETRIC_LIMIT = 10**9
_MANY_SUBGROUPS = 2_000
# How many numbers are drawn at once where the draws need not be kept.
_CHUNK = 1 << 22

Sampler = Callable[[Floats, Generator, int], Floats]


class Stream(Enum):
    """Each use of random numbers has its own, so that none depends on which others were made."""

    NULL, PLAUSIBLE, ERRORS, BOOTSTRAP, STUDENT, PAIRED = range(6)

    def __call__(self, seed: int) -> Generator:
        return np.random.default_rng([seed, self.value])


def affordable_draws(cells: int) -> int:
    """How many draws to make of a table with so many cells."""
    return min(DRAWS, max(MIN_DRAWS, MAX_DRAWN_CELLS // cells))


def draw(sampler: Sampler, counts: Floats, rng: Generator, draws: int) -> Floats:
    """Sample with the subgroups in order of their counts, so that their names have no say."""
    # The sort and NumPy's samplers branch on ties, which rounding errors must not decide.
    counts = round_significant(counts, STABLE_DIGITS)
    order = np.lexsort(counts.T)
    drawn: Floats = take(sampler(counts[order], rng, draws), np.argsort(order), axis=1)
    return drawn


def in_chunks(sampler: Sampler, counts: Floats, rng: Generator, width: int) -> Iterator[Floats]:
    """All the draws, a few at a time, where each draw takes `width` numbers to process."""
    step = max(1, _CHUNK // width)
    for start in range(0, DRAWS, step):
        yield draw(sampler, counts, rng, min(step, DRAWS - start))


def round_counts(counts: Floats) -> Floats:
    """The nearest whole counts to effective ones, with someone in each subgroup."""
    if not (counts % 1).any() and counts.any(axis=-1).all():
        return counts
    sizes = counts.sum(axis=-1, keepdims=True)
    bounds = round_half_stably(
        counts.cumsum(axis=-1) / sizes * np.maximum(round_half_stably(sizes), 1)
    )
    rounded: Floats = np.diff(bounds, axis=-1, prepend=0)
    return rounded


def rounded_sizes(counts: Floats) -> Indices:
    sizes: Indices = round_counts(counts).sum(axis=1).astype(np.int64)
    return sizes


def permute(counts: Floats, rng: Generator, draws: int) -> Floats:
    """What a fair model could give: random permutations of the outcomes among the people."""
    counts = round_counts(counts)
    sizes, totals = (counts.sum(axis=axis).astype(np.int64) for axis in (1, 0))
    if sizes.sum() >= HYPERGEOMETRIC_LIMIT:
        return rng.multinomial(sizes, totals / totals.sum(), (draws, len(sizes))).astype(float)
    permuted = np.empty((draws, *counts.shape))
    if len(sizes) > _MANY_SUBGROUPS:
        permuted[..., 0] = [_permute_by_bernoulli(sizes, totals[0], rng) for _ in range(draws)]
    else:
        permuted[..., 0] = rng.multivariate_hypergeometric(sizes, totals[0], draws)
    free = sizes - permuted[..., 0].astype(np.int64)
    for outcome, total in enumerate(totals[1:-1], start=1):
        drawn = np.array([rng.multivariate_hypergeometric(places, total) for places in free])
        permuted[..., outcome] = drawn
        free -= drawn
    permuted[..., -1] = free
    return permuted


def _permute_by_bernoulli(sizes: Indices, total: int, rng: Generator) -> Indices:
    """Draw independent Bernoulli outcomes, then flip some at random to restore the total.

    That has the distribution of a permutation, and takes less time for many subgroups.
    """
    hits = rng.binomial(sizes, total / sizes.sum())
    excess = int(hits.sum() - total)
    ends = np.cumsum(hits if excess > 0 else sizes - hits)
    flipped = np.searchsorted(ends, rng.choice(ends[-1], abs(excess), replace=False), "right")
    np.subtract.at(hits, flipped, np.sign(excess))
    return hits


def parametric_bootstrap(counts: Floats, rng: Generator, draws: int, *, pooled: Floats) -> Floats:
    """What a fair model could give where counts are fractions, which cannot be permuted.

    Everyone has the same chances: the `pooled` ones, pulled inward so that a rare outcome keeps
    its noise.
    """
    padded = round_significant(pooled, STABLE_DIGITS) + 1
    sizes, chances = rounded_sizes(counts), padded / padded.sum()
    return rng.multinomial(sizes, chances, (draws, len(sizes))).astype(float)


def plausible_rates(counts: Floats, rng: Generator, draws: int) -> Floats:
    """Rates that could lie behind the counts: an even mix of Clopper and Pearson's two betas."""
    shape = (draws, len(counts))
    hits, misses = (rng.standard_gamma(counts[:, outcome], shape) for outcome in (0, 1))
    extra = rng.standard_exponential(shape)
    rates: Floats = (hits + extra * (rng.random(shape) < 0.5)) / (hits + misses + extra)
    return rates


def sampling_errors(counts: Floats, rng: Generator, draws: int) -> Floats:
    """How far a rate falls from the truth. Pulling the truth inward gives 0 of n an error too."""
    sizes = rounded_sizes(counts)
    truth = (counts[:, 0] + 1) / (counts.sum(axis=1) + 2)
    errors: Floats = rng.binomial(sizes, truth, (draws, len(counts))) / sizes - truth
    return errors


def quantile(draws: Floats, level: float) -> float:
    """The ⌈level · (B + 1)⌉-th smallest of B draws."""
    rank = math.ceil(level * (len(draws) + 1) - 1e-9)
    return float(np.sort(draws)[min(rank, len(draws)) - 1])


def monte_carlo_p_values(observed: Floats, null: Floats) -> Floats:
    """The share of draws, counting the observed one, that reach each observed statistic."""
    # The same counts in another order must reach the observed value, whatever the rounding.
    below = np.searchsorted(np.sort(null), observed * (1 - 1e-9))
    return (1.0 + len(null) - below) / (len(null) + 1)
