"""Each subgroup's gap from the overall rate, and how it changes from a baseline to a model."""

from dataclasses import dataclass

import numpy as np

from fairsect._core.arithmetic import z_above
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import Ends
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits.own_gaps import gaps_from_overall
from fairsect.inference.paired.model_pair import ModelPair
from fairsect.inference.sampling.count_models import CountModel

_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class GapChanges:
    """For the subgroups at these `places`, which take part under both models.

    `gaps` are the model's rates minus its overall rate, and `changes` are those minus the
    baseline's. Both are shaped (3, subgroup): the lower end, the value and the upper end.
    """

    places: Indices
    gaps: Floats
    changes: Floats


def gap_changes(pair: ModelPair, error: float) -> GapChanges:
    """Each end errs by `error`.

    A gap is (1 − share) × (the subgroup's rate − everyone else's). The changes in those two rates
    are bounded by profile likelihood, and combined by MOVER (Zou and Donner).
    """
    model, baseline = pair.model, pair.baseline
    places, new, old = np.intersect1d(
        model.rates.included, baseline.rates.included, return_indices=True
    )
    if len(places) < 2 or any(side.sampling.unavailable_reason for side in (model, baseline)):
        return GapChanges(places[:0], np.empty((3, 0)), np.empty((3, 0)))
    gaps = gaps_from_overall(model, error)[:, new]
    gaps_before = gaps_from_overall(baseline, error)[:, old]
    if not pair.why_unpaired:
        below, above = _margins(pair.counts, model, new, error)
    elif isinstance(model.sampling, CountModel):
        counts = _most_discordant(model.counted.counts[new], baseline.counted.counts[old])
        below, above = _margins(counts, model, new, error)
    else:  # Margins that are added hold under any correlation.
        below, above = np.diff(gaps, axis=0) + np.diff(gaps_before, axis=0)[::-1]
    change = gaps[1] - gaps_before[1]
    return GapChanges(places, gaps, np.stack([change - below, change, change + above]))


def _margins(counts: Floats, model: Evidence, places: Indices, error: float) -> Ends:
    """Below and above each change, from joint counts shaped (subgroup, 2, 2)."""
    weights = model.rates.profile.population_shares[places]
    weights = weights / weights.sum()
    others = _of_the_others(counts, weights) / model.sampling.pooled_inflation
    own_below, own_above = _paired_margins(counts, error)
    others_below, others_above = _paired_margins(others, error)
    combine = np.add if model.method == "exact" else np.hypot
    return (
        (1 - weights) * combine(own_below, others_above),
        (1 - weights) * combine(own_above, others_below),
    )


def _of_the_others(counts: Floats, weights: Floats) -> Floats:
    """For each subgroup, the joint counts of all the others, at their effective sample size."""
    sizes = counts.sum(axis=(1, 2))
    cells, variances = counts * (weights / sizes)[:, None, None], weights**2 / sizes
    their_size = (1 - weights) ** 2 / np.maximum(variances.sum() - variances, 1e-300)
    scale = their_size / (1 - weights)
    others: Floats = np.maximum(cells.sum(axis=0) - cells, 0) * scale[:, None, None]
    return others


def _most_discordant(first: Floats, second: Floats) -> Floats:
    """The joint counts in which two models with these counts disagree most (Fréchet's bound).

    A difference varies most there, so this holds whatever the true pairing. It is exact where one
    model selects nobody.
    """
    sizes = np.minimum(first.sum(axis=1), second.sum(axis=1))
    p, q = (counts[:, 0] / counts.sum(axis=1) for counts in (first, second))
    both = np.maximum(p + q - 1, 0)
    cells = np.stack([both, p - both, q - both, 1 - p - q + both], axis=-1)
    joint: Floats = (np.maximum(cells, 0) * sizes[:, None]).reshape(-1, 2, 2)
    return joint


def _paired_margins(counts: Floats, error: float) -> Ends:
    """How far the profile-likelihood interval of a paired difference reaches below and above."""
    sizes = counts.sum(axis=(1, 2))
    up, down = counts[:, 0, 1] / sizes, counts[:, 1, 0] / sizes
    allowed = z_above(error) ** 2 / (2 * sizes)
    return _margin_above(down, up, allowed), _margin_above(up, down, allowed)


def _margin_above(up: Floats, down: Floats, allowed: Floats) -> Floats:
    """By bisection. `allowed` is the loss of log-likelihood, per person, at the interval's end."""
    from scipy.special import rel_entr  # Slow to import.

    seen = np.stack([up, down, np.maximum(1 - up - down, 0)])
    low, high = up - down, np.ones_like(up)
    for _ in range(_BISECTIONS):
        change = (low + high) / 2
        # The likeliest share that goes down, given this change, is the root of a quadratic.
        linear = (2 - up + down) * change - up - down
        root = np.sqrt(np.maximum(linear**2 + 8 * down * change * (1 - change), 0))
        fitted_down = (root - linear) / 4
        fitted = np.stack([fitted_down + change, fitted_down, 1 - 2 * fitted_down - change])
        is_within = rel_entr(seen, np.maximum(fitted, 1e-300)).sum(axis=0) <= allowed
        low, high = np.where(is_within, change, low), np.where(is_within, high, change)
    margin: Floats = high - (up - down)
    return margin
