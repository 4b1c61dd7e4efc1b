"""Cut-offs that select a given share of people.

A model can close its gaps by selecting almost everyone or almost no one, so training holds the
share selected fixed. Throughout this module, `scores` and `weights` are shaped (row,), a row is
selected if its score is strictly above the cut-off, and a share is a fraction of the total weight.
"""

import numpy as np
from scipy.optimize import brentq

from fairsect._core.subgroups import Floats
from fairsect.meta.part import checked_number

# A share counts as unchanged if it moves by no more than both of these: an absolute amount, and a
# fraction of the share of the rarer decision.
ABSOLUTE_LEEWAY = 0.015
RELATIVE_LEEWAY = 0.1


def read_share(share: object) -> float | None:
    """Validate a `selection_share` parameter, which may be None."""
    if share is None:
        return None
    expected = "between 0 and 1, such as 0.3 for 30%"
    return checked_number(share, lambda value: 0 < value < 1, "selection_share", expected)


def share_above_zero(scores: Floats, weights: Floats) -> float:
    """Return the share that a cut-off of 0 selects."""
    # Rounded, so that selecting everyone gives exactly 1.
    return round(float(weights @ (scores > 0) / weights.sum()), 12)


def share_range_around(share: float) -> tuple[float, float]:
    """Return the lowest and highest shares that count as the same as `share`."""
    leeway = min(ABSOLUTE_LEEWAY, RELATIVE_LEEWAY * min(share, 1 - share))
    return share - leeway, share + leeway


def cutoff_for_share_range(scores: Floats, weights: Floats, lowest: float, highest: float) -> float:
    """Return 0 if that cut-off selects a share in the range, or else the nearer end's cut-off."""
    share = share_above_zero(scores, weights)
    if lowest <= share <= highest:
        return 0.0
    return cutoff_for_share(scores, weights, lowest if share < lowest else highest)


def cutoff_for_share(scores: Floats, weights: Floats, share: float) -> float:
    """Return the cut-off that comes nearest to selecting `share`: a weighted (1 − share) quantile.

    Ties are never split. The cut-off is the midpoint of two adjacent distinct scores, so that a
    rounding error in a score changes no decision. A share strictly between 0 and 1 selects some
    rows and rejects others, unless all the scores are equal.
    """
    distinct, cumulative = _cumulative_weights(scores, weights)
    if len(distinct) == 1 or not 0 < share < 1:
        return float(distinct[0] - 1 if share > 0.5 else distinct[-1] + 1)

    # The best cut-off lies just above one of the two scores that bracket the quantile.
    quantile = int(np.searchsorted(cumulative, (1 - share) * cumulative[-1]))
    first = min(max(quantile - 1, 0), len(distinct) - 2)
    shares_selected = 1 - cumulative[:-1][first : first + 2] / cumulative[-1]
    # Rounded, so that a weighted row and its repeated copies break a tie in the same way.
    last_rejected = first + int(np.abs(shares_selected - share).round(12).argmin())

    below, above = float(distinct[last_rejected]), float(distinct[last_rejected + 1])
    midpoint = (below + above) / 2
    # The midpoint of adjacent floats can round up to the higher score.
    return midpoint if midpoint < above else below


def soft_cutoff(logits: Floats, weights: Floats, share: float, temperature: float) -> float:
    """Solve mean(sigmoid((logit − c) / temperature)) = share for c, by Brent's method.

    The mean is weighted. This is the differentiable counterpart of `cutoff_for_share`.
    """
    if not (weights.any() and np.isfinite(logits).all()):
        return 0.0
    # sigmoid(2x) = (1 + tanh x) / 2, and tanh is several times faster to compute.
    scaled = logits / (2 * temperature)
    normalised_weights = weights / weights.sum()
    scaled_cutoff: float = brentq(
        lambda cutoff: normalised_weights @ np.tanh(scaled - cutoff) + 1 - 2 * share,
        scaled.min() - 20,
        scaled.max() + 20,
        maxiter=500,
    )
    return 2 * temperature * scaled_cutoff


def _cumulative_weights(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the sorted distinct scores that have any weight, and the weight at or below each."""
    if weights.min() == weights.max():
        # Boosting calls this in every round, and a plain sort is faster than an argsort.
        ordered, cumulative = np.sort(scores), np.arange(1.0, len(scores) + 1)
    else:
        order = np.flatnonzero(weights)[np.argsort(scores[weights > 0])]
        ordered, cumulative = scores[order], weights[order].cumsum()
    is_last_of_tie = np.append(ordered[1:] != ordered[:-1], True)
    return ordered[is_last_of_tie], cumulative[is_last_of_tie]
