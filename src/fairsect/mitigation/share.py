"""The share of people selected: reading it, and the cut-off that gives it."""

import numpy as np
from scipy.optimize import brentq

from fairsect._core.subgroups import Floats
from fairsect.meta.part import checked_number

# How far a model may stray from the plain one's share: in all, and as a part of the rarer decision.
LEEWAY, RELATIVE_LEEWAY = 0.015, 0.1


def read_share(share: object) -> float | None:
    if share is None:
        return None
    expected = "between 0 and 1, such as 0.3 for 30%"
    return checked_number(share, lambda s: 0 < s < 1, "selection_share", expected)


def share_above_zero(scores: Floats, weights: Floats) -> float:
    # Rounded, so that everyone is exactly 1.
    return round(float(weights @ (scores > 0) / weights.sum()), 12)


def near(share: float) -> tuple[float, float]:
    """The least and the greatest share that count as keeping this one."""
    leeway = min(LEEWAY, RELATIVE_LEEWAY * min(share, 1 - share))
    return share - leeway, share + leeway


def cutoff_within(scores: Floats, weights: Floats, least: float, most: float) -> float:
    """0 if that selects a share in this range, and otherwise the cut-off at its nearer end."""
    share = share_above_zero(scores, weights)
    if least <= share <= most:
        return 0.0
    return cutoff_at(scores, weights, least if share < least else most)


def cutoff_at(scores: Floats, weights: Floats, share: float) -> float:
    """The cut-off for which `scores > cutoff` selects the weight nearest to this share.

    Equal scores are treated alike. It lies halfway between two scores, so rounding moves nobody.
    A share between 0 and 1 never gives everyone the same decision, unless all scores are equal.
    """
    levels, totals = _levels(scores, weights)
    if len(levels) == 1 or not 0 < share < 1:
        return float(levels[0] - 1 if share > 0.5 else levels[-1] + 1)
    first = min(max(int(np.searchsorted(totals, (1 - share) * totals[-1])) - 1, 0), len(levels) - 2)
    above = 1 - totals[:-1][first : first + 2] / totals[-1]
    # Rounded, so that weights and repeated rows settle a draw the same way.
    last = first + int(np.abs(above - share).round(12).argmin())
    low, high = float(levels[last]), float(levels[last + 1])
    return middle if (middle := (low + high) / 2) < high else low


def soft_cutoff(logits: Floats, weights: Floats, share: float, temperature: float) -> float:
    """The cut-off at which the mean of sigmoid((logit − cut-off) / temperature) is this share."""
    if not (weights.any() and np.isfinite(logits).all()):
        return 0.0
    halves, shares = logits / (2 * temperature), weights / weights.sum()
    # sigmoid(2x) is (1 + tanh x) / 2, which is several times as quick.
    half: float = brentq(
        lambda half: shares @ np.tanh(halves - half) + 1 - 2 * share,
        halves.min() - 20,
        halves.max() + 20,
        maxiter=500,
    )
    return 2 * temperature * half


def _levels(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct scores that have any weight, in order, and the weight up to and with each."""
    if weights.min() == weights.max():  # Boosting asks in every round, and this sort is quicker.
        ordered, totals = np.sort(scores), np.arange(1.0, len(scores) + 1)
    else:
        order = np.flatnonzero(weights)[np.argsort(scores[weights > 0])]
        ordered, totals = scores[order], weights[order].cumsum()
    ends = np.append(ordered[1:] != ordered[:-1], True)
    return ordered[ends], totals[ends]
