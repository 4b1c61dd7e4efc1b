"""From the sums by band of a score to the table that some thresholds would have given."""

from dataclasses import replace
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import as_tuple
from fairsect.metrics.rates import SELECTION_RATE
from fairsect.table.bands import OFFSET, Bands
from fairsect.table.statistics import (
    INCOMPLETE,
    MISSING,
    NEGATIVE,
    PARTIAL_CONFUSION,
    PARTIAL_TOTALS,
    POSITIVE,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table

# Up to so many cut-offs are all taken. Of more, there is one in each step of the share selected.
MOST_CUTOFFS, STEP = 120, 0.02
# Cut-offs × subgroups, past which there are fewer cut-offs.
MOST_CELLS, FEWEST_CUTOFFS = 200_000, 5


def cutoffs_of(table: Table, score: str) -> Floats:
    """The edges of bands that select some but not all, the highest first. Round ones come first."""
    bands = table.bands[score].scored
    edges, place = np.unique(bands.edges, return_inverse=True)
    weights = np.bincount(place, bands.sums[WEIGHT])
    if np.count_nonzero(weights) < 2:
        return np.empty(0)
    edges, weights = edges[weights > 0], weights[weights > 0]
    hundredths = np.arange(1, 101 if bands.are_probabilities else 1) / 100
    shortened = [_shortened(edge, digits) for digits in (1, 2) for edge in edges.tolist()]
    cutoffs = np.unique(np.concatenate([edges, shortened, hundredths, [0]]))
    cutoffs = cutoffs[(cutoffs > edges[0]) & (cutoffs <= edges[-1])]
    most = max(MOST_CELLS // len(table.subgroups), FEWEST_CUTOFFS)
    if len(cutoffs) > min(MOST_CUTOFFS, most):
        shares = weights[::-1].cumsum()[::-1][np.searchsorted(edges, cutoffs)] / weights.sum()
        digits = np.array(
            [len(Decimal(repr(c)).normalize().as_tuple().digits) for c in cutoffs.tolist()]
        )
        typed = np.isin(cutoffs, hundredths)
        if not bands.are_probabilities:
            typed = (digits <= 2) & (np.abs(shares - 0.5) < 0.49)
        typed &= typed.sum() <= min(MOST_CUTOFFS, most // 2)
        typed |= np.isin(cutoffs, as_tuple(table.intake.options.get("threshold")))
        roundest_first = np.lexsort((digits, ~typed))
        steps = (shares // max(STEP, 2 / most))[roundest_first]
        typed[roundest_first[np.unique(steps, return_index=True)[1]]] = True
        cutoffs = cutoffs[typed]
    return np.array(cutoffs[::-1] + 0.0)


def cut_at(table: Table, score: str, cutoffs: Floats) -> Table:
    """With one model for each of the `cutoffs`, and without clusters."""
    bands, count = table.bands[score], len(table.subgroups)
    if not table.design.labelled:
        bands = replace(bands, labels=np.full_like(bands.labels, NEGATIVE))
    scored = bands.scored
    # How many of the cut-offs, from the highest down, a band does not reach.
    missed = np.searchsorted(-cutoffs, -scored.edges)
    sums = _by_label(scored, missed, len(cutoffs) + 1, count)
    confusion = np.empty((OFFSET, len(cutoffs), count, 1, 3, 3))
    confusion[..., 0, :, POSITIVE] = sums.cumsum(axis=1)[:, :-1]
    confusion[..., 0, :, NEGATIVE] = sums[:, ::-1].cumsum(axis=1)[:, -2::-1]
    confusion[..., 0, :, MISSING] = _by_label(bands.take(~bands.has_score), 0, 1, count)
    models = tuple(map(repr, cutoffs.tolist()))
    design = replace(table.design, models=models, soft_models=(), cluster=None, varying=())
    statistics = {each: table[each] for each in (TOTALS, INCOMPLETE, PARTIAL_TOTALS)}
    statistics[PARTIAL_CONFUSION] = confusion
    # Any other rate reads the labels too, and so shows only what the table itself does.
    by_metric = {
        name: cut_at(view, score, cutoffs)
        for name, view in table.by_metric.items()
        if name == SELECTION_RATE.name
    }
    return replace(table, design=design, statistics=statistics, joint=None, by_metric=by_metric)


def _by_label(bands: Bands, step: Indices | int, steps: int, count: int) -> Floats:
    """Shaped (measure, step, subgroup, label)."""
    bins = 3 * (step * count + bands.subgroups) + bands.labels
    sums = [np.bincount(bins, each, 3 * steps * count) for each in bands.sums[:OFFSET]]
    return np.array(sums, float).reshape(OFFSET, steps, count, 3)


def _shortened(edge: float, digits: int) -> float:
    """An edge that is rounded down to one or two digits is an edge too."""
    return float(Context(digits, ROUND_FLOOR).create_decimal(repr(edge)))
