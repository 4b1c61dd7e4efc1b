"""The shape of a disparity (Monnier et al., section 5.1).

Rates at a few levels and rates spread over a range are competing explanations of the counts. The
one under which the counts are likelier wins, after paying for each level that it may place freely.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairsect._core.subgroups import Floats, Indices

Shape = Literal["isolated", "blocks", "spread", "noise"]

# Rates count as one level while they differ by about one of these shares of the whole range.
# Without that, enough rows would show any real data to be a spread.
LEVEL_WIDTHS = (0.015, 0.05)
MOST_LEVELS = 4
# How sure it must be of a subgroup's level, and of the shape, in odds.
PLACED_ODDS, SURE_ODDS = 4, 10

_STEPS = 20


@dataclass(frozen=True, eq=False)
class PatternFit:
    shape: Shape
    sure: bool
    # For each subgroup its level, counted from the lowest, or −1 if it is too small to place.
    levels: Indices


def fit_shape(values: Floats, noise: Floats) -> PatternFit:
    """The shape of values with normal noise, which are known to differ by more than that."""
    if len(values) == 2:
        return PatternFit("blocks", True, np.argsort(np.argsort(values)))
    low, high = sorted([(values + noise).min(), (values - noise).max()])
    span = max(high - low, 2 * noise.min())
    narrow, wide = (noise**2 + (width * span) ** 2 for width in LEVEL_WIDTHS)

    best = {"spread": (_spread_evidence(values, wide, low, high), np.zeros(len(values), int))}
    doubt = -math.inf
    for evidence, chances in _level_fits(values, (narrow, wide), low, high, span):
        placed = chances.max(axis=1) >= PLACED_ODDS / (PLACED_ODDS + 1)
        levels = np.where(placed, chances.argmax(axis=1), -1)
        shape = _shape_of(np.bincount(levels[placed]), len(values))
        if shape and (shape not in best or evidence > best[shape][0]):
            best[shape] = evidence, levels
        elif len(set(levels[placed])) < 2:
            # A second level that nobody is sure to be on names no shape, but still competes.
            doubt = max(doubt, evidence)
    winner, *others = sorted(best, key=lambda shape: -best[shape][0])
    sure = best[winner][0] - max([doubt, *(best[o][0] for o in others)]) >= math.log(SURE_ODDS)
    return PatternFit(winner, sure, best[winner][1])  # type: ignore[arg-type]


def _shape_of(members: Indices, subgroups: int) -> str | None:
    """What levels with these many members amount to, if anything."""
    *others, main = sorted(members[members > 0].tolist()) or [0]
    if not others:
        return None
    if main >= 2 * sum(others) and (max(others) == 1 or sum(others) <= subgroups / 10):
        return "isolated"
    return "blocks" if max(others) >= 2 and len(others) < subgroups // 2 else None


def _densities(values: Floats, variances: Floats, centres: Floats) -> Floats:
    """Each value's normal density around each centre, shaped (..., value, centre)."""
    squares = (values[:, None] - centres[..., None, :]) ** 2 / variances[..., None]
    densities: Floats = np.exp(-squares / 2) / np.sqrt(2 * np.pi * variances[..., None]) + 1e-300
    return densities


def _spread_evidence(values: Floats, variances: Floats, low: float, high: float) -> float:
    """The log-likelihood of the best even or bell-shaped spread, less the price of its two ends."""
    steps = np.linspace(-1, 1, 21)
    profiles = np.stack([np.ones(len(steps)), np.exp(-((2.5 * steps) ** 2) / 2)], axis=1)
    profiles /= profiles.sum(axis=0)
    offsets = np.outer([0.6, 0.8, 1, 1.2, 1.6], steps) * (high - low) / 2
    likelihoods = [
        np.log(_densities(values, variances, centre + offsets) @ profiles).sum(axis=1)
        for centre in ((low + high) / 2, np.average(values, weights=1 / variances))
    ]
    return float(np.max(likelihoods)) - math.log(len(values))


def _level_fits(
    values: Floats, each_variances: Sequence[Floats], low: float, high: float, span: float
) -> list[tuple[float, Floats]]:
    """For 2 levels and up, from a few starts: the evidence, and each subgroup's chance of each."""
    starts = []
    for variances in each_variances:
        middle = np.average(values, weights=1 / variances)
        starts += [np.linspace(low, high, count) for count in range(2, MOST_LEVELS + 1)]
        starts += [np.sort(each) for each in ([low, middle], [middle, high], [low, middle, high])]
    variances = np.repeat(each_variances, len(starts) // len(each_variances), axis=0)
    # What each level's membership, precision and centre are sums of.
    terms = np.stack([np.ones(variances.shape), 1 / variances, values / variances], axis=1)
    used = np.arange(MOST_LEVELS) < np.array([len(start) for start in starts])[:, None]
    centres = np.zeros(used.shape)
    centres[used] = np.concatenate(starts)
    shares = used / used.sum(axis=1, keepdims=True)
    # Expectation-maximisation, for all the starts at once.
    for _ in range(_STEPS):
        joint = _densities(values, variances, centres) * shares[:, None]
        chances = joint / joint.sum(axis=2, keepdims=True)
        members, precisions, totals = (terms @ chances).swapaxes(0, 1)
        precisions = precisions + 1e-300
        centres, shares = totals / precisions, members / len(values)
    # A level pays for the share of the range that it could have lain in, and did not.
    prices = np.maximum(np.log(span * np.sqrt(precisions / (2 * np.pi))), 0).sum(axis=1)
    prices += (used.sum(axis=1) - 1) * math.log(len(values)) / 2
    evidence = np.log(joint.sum(axis=2)).sum(axis=1) - prices
    return [
        (float(each), own[:, np.argsort(order)])
        for each, own, order in zip(evidence, chances, centres, strict=True)
    ]
