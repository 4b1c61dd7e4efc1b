"""The shape of a disparity, chosen by comparing normal mixture models.

The shapes follow section 5.1 of Monnier et al.:

- "isolated": most subgroups share one level, and a few stand apart.
- "blocks": the subgroups fall into a few levels.
- "spread": the rates are spread continuously over a range.

The input is each subgroup's variance-stabilised rate and its standard error. Mixtures with two to
four levels are fitted by expectation–maximisation (EM), and compared with a uniform and a
bell-shaped spread. The model with the highest penalised log-likelihood gives the shape. The
penalties are in the style of the Bayesian information criterion (BIC), and are fairsect's own. The
result is descriptive, and has no guaranteed error rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairsect._core.subgroups import Floats, Indices

# "noise" is for rates that do not differ significantly, to which no shape is fitted.
Shape = Literal["isolated", "blocks", "spread", "noise"]

# The standard deviation of the true rates within one level, as a share of the whole range. Both
# values are tried. Without this allowance, enough rows would show any real data to be a spread.
LEVEL_WIDTHS = (0.015, 0.05)
MAX_LEVELS = 4
# The posterior odds that are needed to assign a subgroup to a level.
ASSIGNMENT_ODDS = 4
# The penalised likelihood ratio, against every rival, that is needed to be sure of a shape.
SURE_ODDS = 10

_EM_STEPS = 20


@dataclass(frozen=True, eq=False)
class PatternFit:
    """The best shape for some rates.

    Attributes:
        shape: The shape with the highest penalised likelihood.
        sure: Whether it beats every rival by `SURE_ODDS`.
        levels: Each subgroup's level, counted from the lowest, or −1 if its level is uncertain.
    """

    shape: Shape
    sure: bool
    levels: Indices


def fit_shape(values: Floats, errors: Floats) -> PatternFit:
    """Choose the shape of values that are already known to differ significantly.

    `values` and their standard `errors` are shaped (subgroup,). The errors are taken to be normal.
    """
    if len(values) == 2:
        return PatternFit("blocks", True, np.argsort(np.argsort(values)))
    # The range of the true values, after moving each value inward by one standard error.
    low, high = sorted([(values + errors).min(), (values - errors).max()])
    span = max(high - low, 2 * errors.min())
    narrow, wide = (errors**2 + (width * span) ** 2 for width in LEVEL_WIDTHS)

    # The best penalised log-likelihood of each shape, and the levels of that fit.
    scores: dict[Shape, float] = {"spread": _spread_score(values, wide, low, high)}
    levels_by_shape: dict[Shape, Indices] = {"spread": np.zeros(len(values), int)}
    shapeless_score = -math.inf
    for score, posteriors in _fit_mixtures(values, (narrow, wide), low, high, span):
        is_assigned = posteriors.max(axis=1) >= ASSIGNMENT_ODDS / (ASSIGNMENT_ODDS + 1)
        levels = np.where(is_assigned, posteriors.argmax(axis=1), -1)
        shape = _classify_levels(np.bincount(levels[is_assigned]), len(values))
        if shape and (shape not in scores or score > scores[shape]):
            scores[shape], levels_by_shape[shape] = score, levels
        elif len(set(levels[is_assigned])) < 2:
            # A mixture with nobody assigned to a second level has no shape, but is still a rival.
            shapeless_score = max(shapeless_score, score)

    winner, *rivals = sorted(scores, key=lambda shape: -scores[shape])
    best_rival = max([shapeless_score, *(scores[rival] for rival in rivals)])
    sure = scores[winner] - best_rival >= math.log(SURE_ODDS)
    return PatternFit(winner, sure, levels_by_shape[winner])


def _classify_levels(level_sizes: Indices, n_subgroups: int) -> Shape | None:
    """Return the shape of levels with these numbers of subgroups, or None if they have no shape.

    The shape is "isolated" if the main level has at least twice as many subgroups as the others
    together, and those others are single subgroups or at most a tenth of all. It is "blocks" if a
    second level has at least two subgroups, and there are at most half as many levels as subgroups.
    """
    occupied = sorted(level_sizes[level_sizes > 0].tolist())
    if len(occupied) < 2:
        return None
    main, others = occupied[-1], occupied[:-1]
    if main >= 2 * sum(others) and (max(others) == 1 or sum(others) <= n_subgroups / 10):
        return "isolated"
    if max(others) >= 2 and len(others) < n_subgroups // 2:
        return "blocks"
    return None


def _spread_score(values: Floats, variances: Floats, low: float, high: float) -> float:
    """Return the penalised log-likelihood of the best uniform or bell-shaped spread of true values.

    A spread is discretised to 21 points, and is tried at five widths and two centres. Its two
    parameters cost the BIC penalty, ln(g) for g subgroups.
    """
    grid = np.linspace(-1, 1, 21)
    uniform, bell = np.ones(len(grid)), np.exp(-((2.5 * grid) ** 2) / 2)
    weights = np.stack([uniform, bell], axis=1)
    weights /= weights.sum(axis=0)
    offsets = np.outer([0.6, 0.8, 1, 1.2, 1.6], grid) * (high - low) / 2
    log_likelihoods = [
        np.log(_normal_densities(values, variances, centre + offsets) @ weights).sum(axis=1)
        for centre in ((low + high) / 2, np.average(values, weights=1 / variances))
    ]
    return float(np.max(log_likelihoods)) - math.log(len(values))


def _fit_mixtures(
    values: Floats, variance_choices: Sequence[Floats], low: float, high: float, span: float
) -> list[tuple[float, Floats]]:
    """Fit normal mixtures with known variances by EM, from several starting points at once.

    Returns:
        For each start, the penalised log-likelihood and the posterior probabilities. These are
        shaped (subgroup, level), with the levels in increasing order.
    """
    starts = []
    for variances in variance_choices:
        mean = np.average(values, weights=1 / variances)
        starts += [np.linspace(low, high, n_levels) for n_levels in range(2, MAX_LEVELS + 1)]
        starts += [np.sort(start) for start in ([low, mean], [mean, high], [low, mean, high])]
    variances = np.repeat(variance_choices, len(starts) // len(variance_choices), axis=0)
    # The sufficient statistics of the M step, shaped (start, 3, subgroup).
    statistics = np.stack([np.ones(variances.shape), 1 / variances, values / variances], axis=1)
    # Arrays of levels are shaped (start, MAX_LEVELS). An unused level has a mixing weight of 0.
    is_used = np.arange(MAX_LEVELS) < np.array([len(start) for start in starts])[:, None]
    centres = np.zeros(is_used.shape)
    centres[is_used] = np.concatenate(starts)
    mixing_weights = is_used / is_used.sum(axis=1, keepdims=True)
    for _ in range(_EM_STEPS):
        joint = _normal_densities(values, variances, centres) * mixing_weights[:, None]
        posteriors = joint / joint.sum(axis=2, keepdims=True)
        members, precisions, weighted_totals = (statistics @ posteriors).swapaxes(0, 1)
        precisions = precisions + 1e-300
        centres, mixing_weights = weighted_totals / precisions, members / len(values)
    # Each centre costs its Occam factor: the Laplace approximation under a uniform prior on the
    # range. Each free mixing weight costs the BIC penalty, ln(g) / 2.
    penalties = np.maximum(np.log(span * np.sqrt(precisions / (2 * np.pi))), 0).sum(axis=1)
    penalties += (is_used.sum(axis=1) - 1) * math.log(len(values)) / 2
    scores = np.log(joint.sum(axis=2)).sum(axis=1) - penalties
    return [
        (float(scores[start]), posteriors[start][:, np.argsort(centres[start])])
        for start in range(len(starts))
    ]


def _normal_densities(values: Floats, variances: Floats, centres: Floats) -> Floats:
    """Return each value's normal density around each centre, shaped (..., value, centre)."""
    squares = (values[:, None] - centres[..., None, :]) ** 2 / variances[..., None]
    densities: Floats = np.exp(-squares / 2) / np.sqrt(2 * np.pi * variances[..., None]) + 1e-300
    return densities
