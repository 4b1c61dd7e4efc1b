"""How much evidence some sums hold, as counts of people."""

import math
from collections.abc import Iterator

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import Ends

# MERGED from inference.fisher:
# Fisher's exact test and the two-sample z, for many subgroups against one.


# Past this standard deviation, the normal curve stands in for a sum of very many terms.
_NORMAL_FROM = 1000


def fisher_p_values(counts: Floats, reference: Floats) -> Ends:
    """The p-values of whole counts, shaped (subgroup, outcome), against the reference's.

    The first is one-sided, for a lower share of the first outcome. The second is two-sided: the
    chance of all the tables that are no likelier than the observed one.
    """
    distinct, places = np.unique(counts, axis=0, return_inverse=True)
    p_values = np.array([_test(*each, *reference.tolist()) for each in distinct.tolist()])
    lower, two_sided = np.minimum(p_values[places.ravel()], 1).T
    return lower, two_sided


def pooled_z(counts: Floats, reference: Floats) -> list[float | None]:
    """How many standard deviations each share is above the reference's, at their combined rate.

    It is None where everyone in both has the same outcome.
    """
    sizes, size = counts.sum(axis=1), reference.sum()
    combined = (counts[:, 0] + reference[0]) / (sizes + size)
    deviations = np.sqrt(combined * (1 - combined) * (1 / sizes + 1 / size)).tolist()
    gaps = (counts[:, 0] / sizes - reference[0] / size).tolist()
    return [gap / unit if unit else None for gap, unit in zip(gaps, deviations, strict=True)]


def _test(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """For the table [[a, b], [c, d]]. Its margins allow a + s, b − s, c − s and d + s."""
    everyone = a + b + c + d
    expected = (b * c - a * d) / everyone
    deviation = math.sqrt((a + b) * (c + d) * (a + c) * (b + d) / (everyone - 1)) / everyone
    if abs(expected) > 40 * deviation + 200:  # Too far out for a float to hold the tail.
        return float(expected < 0), 0.0
    if deviation > _NORMAL_FROM:
        scale = deviation * math.sqrt(2)
        return math.erfc((expected - 0.5) / scale) / 2, math.erfc((abs(expected) - 0.5) / scale)

    reach = 2 * abs(expected) + 10 * deviation + 20
    first = int(max(-min(a, d), expected - reach))
    s = np.arange(first, int(min(b, c, expected + reach)), dtype=float)
    # Each table's chance follows from its neighbour's, so no large factorial costs precision.
    logs = np.zeros(len(s) + 1)
    np.log((b - s) * (c - s) / ((a + 1 + s) * (d + 1 + s))).cumsum(out=logs[1:])
    chances = np.exp(logs - logs.max())
    total, no_likelier = chances.sum(), logs <= logs[-first] + 1e-9
    return chances[: 1 - first].sum() / total, chances[no_likelier].sum() / total


# MERGED from inference.ratios:
# Bounds on each subgroup's rate over the highest rate among some of the subgroups.


# More contenders than this are merged, on the cautious side, so that time stays linear.
MAX_CONTENDERS = 200


def ratio_lower_bounds(own: Ends, others: Ends, candidates: Indices, *, exact: bool) -> Floats:
    """From each subgroup's (rate, lower end), and its (rate, upper end) as a divisor."""
    least = np.full(len(own[0]), np.inf)
    for members, other in _contenders(others, candidates, np.maximum):
        bounds = mover_ratio_lower_bound(own, other, exact)
        if len(members) == 1:
            bounds[members] = 1
        least = np.minimum(least, bounds)
    least[candidates] = np.minimum(least[candidates], 1)
    return least


def ratio_upper_bounds(own: Ends, others: Ends, candidates: Indices, *, exact: bool) -> Floats:
    """From each subgroup's (rate, upper end), and its (rate, lower end) as a divisor."""
    inverse = np.zeros(len(own[0]))
    inverse[candidates] = 1
    for _, other in _contenders(others, candidates, np.minimum):
        inverse = np.maximum(inverse, mover_ratio_lower_bound(other, own, exact))
    return np.where(inverse > 0, divide(np.ones_like(inverse), inverse), np.inf)


def mover_ratio_lower_bound(top: Ends, bottom: Ends, exact: bool) -> Floats:
    """The lower end for p / q, from (p, its lower end) and (q, its upper end).

    Unless `exact`, it is the θ at which MOVER's lower end for p − θq is 0 (Donner and Zou).
    """
    (p, low), (q, high) = top, bottom
    if exact:
        return divide(low, high)
    own, other = low * (2 * p - low), high * (2 * q - high)
    return divide(own, p * q + np.sqrt(np.maximum((p * q) ** 2 - own * other, 0)))


def _contenders(ends: Ends, candidates: Indices, merge: np.ufunc) -> Iterator[tuple[Indices, Ends]]:
    """The few candidates that can set a bound, each with its (rate, end).

    One whose rate and end are both matched by another's never does. A subgroup is not held against
    itself, so those that are next in line are kept too.
    """
    rates, end = ends
    order = candidates[np.lexsort((-end[candidates], -rates[candidates]))]
    kept = np.zeros(len(order), bool)
    for _ in range(2):
        rest = np.where(kept, -1, end[order])
        kept |= rest > np.maximum.accumulate(np.append(-1, rest[:-1]))
    for members in np.array_split(order[kept], min(kept.sum(), MAX_CONTENDERS)):
        yield members, (merge.reduce(rates[members]), merge.reduce(end[members]))
