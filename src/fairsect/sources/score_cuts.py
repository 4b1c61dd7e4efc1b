"""Finding the cut-offs that depend on the data: the top share of a score, and its median.

Both are exact weighted quantiles of all the sources together. They are found in any engine, and in
bounded memory, by refining a histogram:

1. A group-by puts the scores in intervals of equal width on a logarithmic scale, so that their
   range need not be known. It returns each interval's lowest and highest score, weight and rows.
2. The interval that holds the quantile is split by another group-by, until it holds one score.

Most data takes two passes. People with equal scores always get the same decision, so the share that
is selected may differ from the share that was asked for.
"""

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
from fairsect.sources.clusters import SUBGROUP, CodedAttributes, SubgroupCodes
from fairsect.sources.files.paths import File
from fairsect.sources.grouping import ValueTexts, merge_value_texts
from fairsect.sources.layout import Layout, ScoreCut
from fairsect.sources.plan import Plan
from fairsect.sources.reopening import data_changed_error, reopen
from fairsect.sources.source import Frame, Source
from fairsect.table.sums import Table

# Each first interval spans 0.4% of its scores, so any data has fewer than a million of them.
INTERVALS_PER_LOG_UNIT = 256
# An interval is split into this many, or into its single scores if it has no more rows than this.
SPLIT_INTO = 1 << 16

_SCORE_COLUMN, _WEIGHT_COLUMN = "score", "weight"
# The columns of an array of intervals.
_LOW, _HIGH, _WEIGHT, _ROWS = range(4)
_MAX_FLOAT = sys.float_info.max
# Shares that are closer than this differ only by rounding.
_TOLERANCE = 1e-12

# A source, and a frame of its scores and weights. No score is missing, and no weight is 0.
_Scores = tuple[Source, Frame]


@dataclass(frozen=True)
class Exclusion:
    """Subgroups whose scores must not influence a cut-off.

    Attributes:
        table: The table of the main pass.
        subgroups: A mask of its subgroups that are excluded.
        texts: For each part of the data, what the main pass made of its raw values.
    """

    table: Table
    subgroups: NDArray[np.bool_]
    texts: Sequence[ValueTexts]

    def other_rows(self, plan: Plan, part_indices: Sequence[int], **columns: nw.Expr) -> Frame:
        """These columns of the rows that are not excluded, in a source made of these parts."""
        codes = SubgroupCodes(self.table)
        texts = merge_value_texts([self.texts[index] for index in part_indices])
        rows = plan.parsed(for_deferred_checks=False).with_columns(**plan.attributes, **columns)
        rows = CodedAttributes(plan, texts, codes, rows).select(*columns)
        excluded = [code for code, index in codes.index_of.items() if self.subgroups[index]]
        return rows.filter(~nw.col(SUBGROUP).is_in(excluded))


@dataclass(frozen=True)
class _Quantile:
    """A weighted quantile, by the inverted distribution function, with its neighbours.

    Attributes:
        value: The lowest score s such that at least the given share of the weight has a score ≤ s.
        previous: The next lower score that somebody has, if any.
        next: The next higher score that somebody has, if any.
        share_below: The share of the weight with a score < s.
        share_up_to: The share of the weight with a score ≤ s.
    """

    value: float
    previous: float | None
    next: float | None
    share_below: float
    share_up_to: float


def with_quantile_cuts(
    parts: Sequence[File | Source], layout: Layout, exclusion: Exclusion | None = None
) -> Layout:
    """Read the scores, and return the layout with its `quantile_cuts`."""
    probabilities = [1 - share for share in layout.shares]
    if layout.at_median:
        probabilities.append(0.5)
    cuts = {}
    with reopen(parts, layout, "the scores") as sources:
        plans = [(Plan(source, layout), indices) for source, indices in sources]
        for score in layout.scores:
            scores = [_scores_of(plan, indices, score, exclusion) for plan, indices in plans]
            quantiles = _quantiles(scores, probabilities)
            if not quantiles:
                nobody = "nobody with a weight above 0" if layout.weight else "nobody"
                raise FairsectError(
                    f"{nobody} has a score in column {quote(score)}, so it cannot be cut.",
                    "check that the column named is the right one.",
                )
            for share, quantile in zip(layout.shares, quantiles, strict=False):
                cuts[layout.share_model(score, share)] = _cut_nearest_to_share(quantile, share)
            if layout.at_median:
                cut = _cut_above_median(quantiles[-1])
                if layout.lower_is_better:  # Report the median with its own sign.
                    cut = ScoreCut(cut.edge, _finite(-cut.value))
                cuts[layout.median_model(score)] = cut
    return replace(layout, quantile_cuts=cuts)


def _scores_of(
    plan: Plan, part_indices: Sequence[int], column: str, exclusion: Exclusion | None
) -> _Scores:
    score = plan.field(column).number
    if plan.layout.lower_is_better:
        score = score * -1
    columns = {_SCORE_COLUMN: score, _WEIGHT_COLUMN: plan.row_weight}
    if exclusion:
        rows = exclusion.other_rows(plan, part_indices, **columns)
    else:
        rows = plan.parsed(for_deferred_checks=False).with_columns(**columns)
    has_score, has_weight = ~nw.col(_SCORE_COLUMN).is_null(), nw.col(_WEIGHT_COLUMN) > 0
    return plan.source, rows.select(*columns).filter(has_score, has_weight)


def _cut_nearest_to_share(quantile: _Quantile, share: float) -> ScoreCut:
    """Select all or none of those who tie at the quantile, whichever comes nearer to the share.

    Everyone gets the same decision only if all the scores are equal.
    """
    excess_with_ties = 1 - quantile.share_below - share
    shortfall_without_ties = share - (1 - quantile.share_up_to)
    is_nearer_without = shortfall_without_ties < excess_with_ties - _TOLERANCE
    if quantile.next is not None and (quantile.previous is None or is_nearer_without):
        return ScoreCut(_midpoint(quantile.value, quantile.next), _finite(quantile.next))
    edge = -math.inf if quantile.previous is None else _midpoint(quantile.previous, quantile.value)
    return ScoreCut(edge, _finite(quantile.value))


def _cut_above_median(quantile: _Quantile) -> ScoreCut:
    """Select the scores strictly above the median, and report the usual median."""
    median = quantile.value
    if median == math.inf:
        raise FairsectError("half the scores or more are infinite.", "mend them, or blank them.")
    if quantile.next is None:
        return ScoreCut(math.inf, _finite(median))
    edge = _midpoint(median, quantile.next)
    if abs(quantile.share_up_to - 0.5) <= _TOLERANCE:  # The median lies between two scores.
        median = snap_to_decimal(_finite(median) / 2 + _finite(quantile.next) / 2)
    return ScoreCut(edge, _finite(median))


def _quantiles(parts: Sequence[_Scores], probabilities: Sequence[float]) -> list[_Quantile]:
    """The quantile at each probability, or an empty list if nobody has a score."""
    score = nw.col(_SCORE_COLUMN)
    log_size = score.abs().clip(sys.float_info.min, _MAX_FLOAT).log()
    # This key separates negative from positive scores, and gives each infinity its own interval.
    sign = (
        (score > 0.0).cast(nw.Int32)
        + (score > _MAX_FLOAT).cast(nw.Int32)
        - (score < -_MAX_FLOAT).cast(nw.Int32)
    )
    intervals = _intervals(parts, magnitude=(log_size * INTERVALS_PER_LOG_UNIT).round(), sign=sign)
    if not len(intervals):
        return []
    quantiles = []
    for probability in probabilities:
        index = _interval_holding(intervals, probability)
        while intervals[index, _LOW] < intervals[index, _HIGH]:
            finer = _split_interval(parts, intervals, index)
            intervals = np.concatenate([intervals[:index], finer, intervals[index + 1 :]])
            index = _interval_holding(intervals, probability)
        cumulative = np.append(0, intervals[:, _WEIGHT].cumsum())
        quantiles.append(
            _Quantile(
                value=float(intervals[index, _LOW]),
                previous=float(intervals[index - 1, _HIGH]) if index else None,
                next=float(intervals[index + 1, _LOW]) if index + 1 < len(intervals) else None,
                share_below=float(cumulative[index] / cumulative[-1]),
                share_up_to=float(cumulative[index + 1] / cumulative[-1]),
            )
        )
    return quantiles


def _interval_holding(intervals: Floats, probability: float) -> int:
    """The index of the first interval at which the cumulative weight reaches the probability."""
    cumulative = intervals[:, _WEIGHT].cumsum()
    # 0.3 of 1,000 people is a little over 300 in floating point.
    return int(np.searchsorted(cumulative, probability * cumulative[-1] * (1 - 1e-14)))


def _split_interval(parts: Sequence[_Scores], intervals: Floats, index: int) -> Floats:
    """Read one interval's scores again, and group them into narrower intervals."""
    score = nw.col(_SCORE_COLUMN)
    low, high, _, rows = intervals[index].tolist()
    start = _midpoint(float(intervals[index - 1, _HIGH]), low) if index else -math.inf
    is_within = score >= start
    if index + 1 < len(intervals):
        is_within &= score < _midpoint(high, float(intervals[index + 1, _LOW]))
    key = score if rows <= SPLIT_INTO else ((score - low) / (high - low) * SPLIT_INTO).round()
    finer = _intervals([(source, frame.filter(is_within)) for source, frame in parts], key=key)
    if len(finer) < 2 or finer[:, _ROWS].sum() != rows:
        raise data_changed_error("finding a cut-off")
    return finer


def _intervals(parts: Iterable[_Scores], **keys: nw.Expr) -> Floats:
    """Group the scores by these keys into sorted, disjoint intervals, shaped (interval, 4)."""
    score, weight = nw.col(_SCORE_COLUMN), nw.col(_WEIGHT_COLUMN)
    columns = {"low": score.min(), "high": score.max(), "sum": weight.sum(), "n": nw.len()}
    intervals = np.empty((0, len(columns)))
    for source, frame in parts:
        query = frame.with_columns(**keys).group_by(*keys).agg(**columns).select(*columns)
        new_intervals = np.array(list(source.fetch(query).values()), np.float64).T
        if len(new_intervals):
            intervals = _merge_overlapping(np.concatenate([intervals, new_intervals]))
    return intervals


def _merge_overlapping(intervals: Floats) -> Floats:
    """Sort the intervals, and join those that overlap, adding their weights and rows."""
    intervals = intervals[np.argsort(intervals[:, _LOW], kind="stable")]
    highest_so_far = np.maximum.accumulate(intervals[:, _HIGH])
    starts = np.flatnonzero(np.append(True, intervals[1:, _LOW] > highest_so_far[:-1]))
    lows, highs = intervals[starts, _LOW], np.maximum.reduceat(intervals[:, _HIGH], starts)
    return np.column_stack([lows, highs, np.add.reduceat(intervals[:, _WEIGHT:], starts)])


def _midpoint(low: float, high: float) -> float:
    """An edge that `high` reaches and `low` does not, as far from both as possible.

    Neither score is a safe edge, since an engine that takes numbers as text may lose a last digit.
    """
    middle = max(low, -_MAX_FLOAT) / 2 + min(high, _MAX_FLOAT) / 2
    return middle if low < middle <= high else high


def _finite(score: float) -> float:
    """The nearest number that JSON can hold, with 0 in place of −0."""
    return min(max(score, -_MAX_FLOAT), _MAX_FLOAT) + 0.0
