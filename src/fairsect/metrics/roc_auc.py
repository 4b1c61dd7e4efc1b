"""ROC AUC: exactly where the rows are at hand, and else from the sums by band of the score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, combine
from fairsect.metrics.metric import Direction
from fairsect.metrics.row_metrics import totals_of_rows
from fairsect.metrics.values import BandMetric, Computed, within
from fairsect.table.bands import OFFSET, Bands, band_widths
from fairsect.table.statistics import MEASURES, PEOPLE, ROWS, SQUARED_WEIGHT, WEIGHT, Rows
from fairsect.table.sums import Table


@dataclass(frozen=True)
class RocAuc(BandMetric):
    formula = "P(a positive's score > a negative's), with ties counted as ½"
    words = "ROC AUC"
    prefers_rows = True

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        return totals_of_rows(table, model) if table.rows else super().totals(table, model)

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        cells = _as_cells(table.rows, model) if table.rows else table.bands[model].labelled
        for members in strata:
            own = within(cells, members)
            areas, bounds, sides = _areas(own, len(members))
            [everyone], [bound], _ = _areas(replace(own, subgroups=0 * own.subgroups), 1)
            absent = [" labelled negative" if any_ else " labelled positive" for any_ in sides[1]]
            yield Computed(
                areas,
                float(everyone),
                tuple(
                    Why.NOBODY(among=among) if np.isnan(area) else None
                    for area, among in zip(areas, absent, strict=True)
                ),
                # An interval then allows for the most that the bands could hide, as well.
                errors=_standard_errors(areas, *sides) + bounds / 2,
                df=np.maximum(totals[PEOPLE, members], 5),
                error_bounds=None if table.rows else np.append(bounds, bound),
            )


ROC_AUC = RocAuc(
    "roc_auc",
    aliases=("auc",),
    description="How often the model scores a positive case above a negative one.",
    span=(0, 1),
    better=Direction.HIGHER,
)


def _as_cells(rows: Rows, model: str) -> Bands:
    """Each row by itself, with its rank for an edge."""
    rows = rows.of(model)
    ranks = np.unique(rows.outputs[model], return_inverse=True)[1]
    measures = np.stack([rows.counts * rows.weights**measure for measure in MEASURES])
    return Bands(rows.subgroups, ranks, rows.positive.astype(np.intp), measures)  # type: ignore[arg-type]


def _areas(cells: Bands, count: int) -> tuple[Floats, Floats, Floats]:
    """Each subgroup's area, the most that it can be off, and Kish's size of either class."""
    is_exact = len(cells.sums) <= OFFSET
    ranks = cells.edges if is_exact else np.unique(cells.edges, return_inverse=True)[1]
    band, first = combine([cells.subgroups, ranks], len(ranks))  # type: ignore[list-item]
    subgroup = cells.subgroups[first]

    def by_label(amount: int) -> Floats:
        sums = np.bincount(2 * band + cells.labels, cells.sums[amount], 2 * len(first))
        return np.asarray(sums, float).reshape(-1, 2).T

    def by_subgroup(*amounts: Floats) -> Floats:
        return np.array([np.bincount(subgroup, each, count) for each in amounts], float)

    misses, hits = weights = by_label(WEIGHT)
    sides = by_subgroup(*weights)
    # As shares of their subgroups, so that a heavy one leaves a light one its digits.
    misses, hits = divide(weights, sides[:, subgroup])
    below = np.cumsum(misses) - misses - (np.cumsum(sides[0] > 0) - (sides[0] > 0))[subgroup]
    won, doubt = np.full(len(first), 0.5), np.zeros(len(first))
    if not is_exact:
        widths = band_widths(cells.edges[first])
        places = np.clip(divide(by_label(OFFSET), weights) / widths, 0, 1)
        won, doubt = _within_a_band(places, by_label(ROWS))
        # Just under 1, a band holds so few floats that its places do not tell them all apart.
        doubt = np.where(widths < 1e-13 * cells.edges[first], np.maximum(won, 1 - won), doubt)
    areas, bounds = by_subgroup(hits * (below + misses * won), hits * misses * doubt)
    areas = np.where(sides.all(axis=0), np.clip(areas.round(12), 0, 1), np.nan)
    return areas, bounds, divide(sides**2, by_subgroup(*by_label(SQUARED_WEIGHT)))


def _within_a_band(places: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """How often a positive outranks a negative of its own band, and the most that can be off.

    `places` are either class's mean place in the band, from 0 to 1. Where the positives lead by d,
    they win at least d of the pairs, and about ½ + d if both classes are spread out.
    """
    lead = (places[1] - places[0]).round(9)
    spread = np.sqrt(np.maximum(2 - divide(np.ones(1), rows).sum(axis=0), 0) / 8)
    won = 0.5 + 0.5 * np.where(spread > 0, np.tanh(divide(lead, spread)), np.sign(lead))
    least, most = np.maximum(lead, 0), np.minimum(1 + lead, 1)
    won = np.clip(won, least, most)
    # A class has one score there if it has one row, or if its mean is the edge itself.
    is_known = ((rows <= 1) | (places == 0)).all(axis=0)
    won = np.where(is_known, 0.5 + 0.5 * np.sign(lead), won)
    return won, np.where(is_known, 0, np.maximum(won - least, most - won))


def _standard_errors(areas: Floats, negatives: Floats, positives: Floats) -> Floats:
    """Hanley and McNeil's."""
    fewer = np.minimum(negatives, positives)
    # Pulled inward, so that an area of 0 or 1 from a few people has an error too.
    a = (areas * fewer + 1) / (fewer + 2)
    # Their formula is for a score that ranks the right way. Its mirror image is just as unsure.
    a = np.maximum(a, 1 - a)
    spreads = (
        a * (1 - a)
        + (positives - 1) * (a / (2 - a) - a * a)
        + (negatives - 1) * (2 * a * a / (1 + a) - a * a)
    )
    return np.sqrt(divide(spreads, positives * negatives))
