"""Where each score is cut, for a share selected or for the median. A cut is of the whole data."""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats
from fairsect._core.text import quote, snap_to_decimal
from fairsect.sources.clusters import SUBGROUP, CodedAttributes, SubgroupCodes, joined_readings
from fairsect.sources.files.paths import File
from fairsect.sources.grouping import Readings
from fairsect.sources.layout import Layout, ScoreCut
from fairsect.sources.plan import Plan
from fairsect.sources.reopening import changed_while_read, reopened
from fairsect.sources.source import Frame, Source
from fairsect.table.sums import Table

# MERGED from sources.quantiles:
# Exact quantiles of a score over all the sources, in any engine and in bounded memory.
#
# A group-by sorts the scores into runs, each with its least and greatest score and its weight. The
# run that holds the quantile is split by the next group-by, until it is one score. The first runs
# are of equal width in the logarithm, so no range need be known. Most data takes two readings.


# The first runs span 0.4% of their scores, and there are under a million of them in any data.
RUNS_PER_LOG = 256
# A run is split into this many, or into its single scores if it has no more rows than that.
SPLIT = 1 << 16

SCORE, WEIGHT = "score", "weight"
_LOW, _HIGH, _WEIGHT, _ROWS = range(4)
_LARGEST = sys.float_info.max
# A source, and its rows' SCORE and WEIGHT. No score is missing, and no weight is 0.
Scores = tuple[Source, Frame]


@dataclass(frozen=True)
class Quantile:
    """The lowest score that at least a given share of the weight does not exceed."""

    value: float
    # The nearest other scores that somebody has.
    lower: float | None
    higher: float | None
    # The shares of the weight that are under it, and that are not over it.
    below: float
    up_to: float


def quantiles(parts: Sequence[Scores], shares: Sequence[float]) -> list[Quantile]:
    """One for each share, or none if nobody has a score."""
    score = nw.col(SCORE)
    magnitude = (score.abs().clip(sys.float_info.min, _LARGEST).log() * RUNS_PER_LOG).round()
    # An infinite score has a run to itself.
    side = sum((score > edge).cast(nw.Int32) for edge in (0.0, _LARGEST))
    side = side - (score < -_LARGEST).cast(nw.Int32)
    runs = _runs(parts, magnitude=magnitude, side=side)
    found = []
    for share in shares if len(runs) else ():
        while runs[place := _holding(runs, share), _LOW] < runs[place, _HIGH]:
            runs = np.concatenate([runs[:place], _split(parts, runs, place), runs[place + 1 :]])
        weights = np.append(0, runs[:, _WEIGHT].cumsum())
        below, up_to = (weights[place : place + 2] / weights[-1]).tolist()
        lower = float(runs[place - 1, _HIGH]) if place else None
        higher = float(runs[place + 1, _LOW]) if place + 1 < len(runs) else None
        found.append(Quantile(float(runs[place, _LOW]), lower, higher, below, up_to))
    return found


def between(low: float, high: float) -> float:
    """A number that `high` reaches and `low` does not, as far from both as can be.

    An engine that takes its numbers as text may lose the last digit of either score itself.
    """
    middle = max(low, -_LARGEST) / 2 + min(high, _LARGEST) / 2
    return middle if low < middle <= high else high


def _holding(runs: Floats, share: float) -> int:
    weights = runs[:, _WEIGHT].cumsum()
    # 0.3 of 1,000 people is a little over 300 in floating point.
    return int(np.searchsorted(weights, share * weights[-1] * (1 - 1e-14)))


def _split(parts: Sequence[Scores], runs: Floats, place: int) -> Floats:
    score, (low, high, _, rows) = nw.col(SCORE), runs[place].tolist()
    start = between(float(runs[place - 1, _HIGH]), low) if place else -math.inf
    within = score >= start
    if place + 1 < len(runs):
        within &= score < between(high, float(runs[place + 1, _LOW]))
    key = score if rows <= SPLIT else ((score - low) / (high - low) * SPLIT).round()
    finer = _runs([(source, frame.filter(within)) for source, frame in parts], key=key)
    if len(finer) < 2 or finer[:, _ROWS].sum() != rows:
        raise changed_while_read("finding a cut-off")
    return finer


def _runs(parts: Iterable[Scores], **keys: nw.Expr) -> Floats:
    """Shaped (run, figure), in order of score, and with no two that overlap."""
    score = nw.col(SCORE)
    figures = {"low": score.min(), "high": score.max(), "sum": nw.col(WEIGHT).sum(), "n": nw.len()}
    runs = np.empty((0, len(figures)))
    for source, frame in parts:
        query = frame.with_columns(**keys).group_by(*keys).agg(**figures).select(*figures)
        own = np.array(list(source.fetch(query).values()), np.float64).T
        runs = _merged(np.concatenate([runs, own])) if len(own) else runs
    return runs


def _merged(runs: Floats) -> Floats:
    runs = runs[np.argsort(runs[:, _LOW], kind="stable")]
    reach = np.maximum.accumulate(runs[:, _HIGH])
    starts = np.flatnonzero(np.append(True, runs[1:, _LOW] > reach[:-1]))
    ends = runs[starts, _LOW], np.maximum.reduceat(runs[:, _HIGH], starts)
    return np.column_stack([*ends, np.add.reduceat(runs[:, _WEIGHT:], starts)])


# MERGED from sources.score_cuts:
# Where each score is cut, for a share selected or for the median. A cut is of the whole data.


# Shares that differ by less are equal but for the order of adding.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Without:
    """Some subgroups of a table, and what its reading made of each part's values."""

    table: Table
    subgroups: NDArray[np.bool_]
    readings: Sequence[Readings]

    def rows(self, plan: Plan, places: Sequence[int], **columns: nw.Expr) -> Frame:
        """These columns of everyone else, in the source that holds the parts at `places`."""
        codes = SubgroupCodes(self.table)
        readings = joined_readings([self.readings[place] for place in places])
        rows = plan.parsed(for_every_check=False).with_columns(**plan.attributes, **columns)
        rows = CodedAttributes(plan, readings, codes, rows).select(*columns)
        left_out = [code for code, place in codes.places.items() if self.subgroups[place]]
        return rows.filter(~nw.col(SUBGROUP).is_in(left_out))


def with_cutoffs(
    parts: Sequence[File | Source], layout: Layout, without: Without | None = None
) -> Layout:
    """The layout, once it knows the cuts that depend on the data."""
    cuts = {}
    with reopened(parts, layout, "the scores") as sources:
        plans = [(Plan(source, layout), places) for source, places in sources]
        for score in layout.scores:
            shares = [*(1 - share for share in layout.shares), *[0.5] * layout.at_median]
            found = quantiles([_scores(*plan, score, without) for plan in plans], shares)
            if not found:
                raise FairsectError(
                    f"nobody has a score in column {quote(score)}, so it cannot be cut.",
                    "check that the column named is the right one.",
                )
            for share, quantile in zip(layout.shares, found, strict=False):
                cuts[layout.share_model(score, share)] = _nearest_share(quantile, share)
            if layout.at_median:
                edge, median = _above_median(found[-1])
                median = _finite(-median) if layout.lower_is_better else median
                cuts[layout.median_model(score)] = ScoreCut(edge, median)
    return replace(layout, found_cuts=cuts)


def _scores(plan: Plan, places: Sequence[int], column: str, without: Without | None) -> Scores:
    score = plan.field(column).number
    columns = {SCORE: score * -1 if plan.layout.lower_is_better else score, WEIGHT: plan.row_weight}
    if without:
        rows = without.rows(plan, places, **columns)
    else:
        rows = plan.parsed(for_every_check=False).with_columns(**columns)
    return plan.source, rows.select(*columns).filter(~nw.col(SCORE).is_null(), nw.col(WEIGHT) > 0)


def _nearest_share(quantile: Quantile, share: float) -> ScoreCut:
    """Those who tie at the quantile are all in or all out, whichever is nearer to the share.

    Only where all the scores are equal does everyone get one decision.
    """
    value, lower, higher = quantile.value, quantile.lower, quantile.higher
    too_many, too_few = 1 - quantile.below - share, share - (1 - quantile.up_to)
    if higher is not None and (lower is None or too_few < too_many - _ROUNDING):
        return ScoreCut(between(value, higher), _finite(higher))
    return ScoreCut(-math.inf if lower is None else between(lower, value), _finite(value))


def _above_median(quantile: Quantile) -> ScoreCut:
    median, higher = quantile.value, quantile.higher
    if median == math.inf:
        raise FairsectError("half the scores or more are infinite.", "mend them, or blank them.")
    if higher is None:
        return ScoreCut(math.inf, _finite(median))
    edge = between(median, higher)
    if abs(quantile.up_to - 0.5) <= _ROUNDING:  # Half are on each side of these two scores.
        median = snap_to_decimal(_finite(median) / 2 + _finite(higher) / 2)
    return ScoreCut(edge, _finite(median))


def _finite(score: float) -> float:
    """JSON has no infinity."""
    return min(max(score, -sys.float_info.max), sys.float_info.max) + 0.0
