"""Where each score is cut, for a share selected or for the median. A cut is of the whole data."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_meant, quote
from fairsect.sources.cells import Readings
from fairsect.sources.clusters.coded_rows import (
    SUBGROUP,
    CodedAttributes,
    SubgroupCodes,
    joined_readings,
)
from fairsect.sources.files.paths import File
from fairsect.sources.layout import Layout, ScoreCut
from fairsect.sources.plan import Plan
from fairsect.sources.quantiles import SCORE, WEIGHT, Quantile, Scores, between, quantiles
from fairsect.sources.reopening import reopened
from fairsect.sources.source import Frame, Source
from fairsect.table.sums import Table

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
        median = as_meant(_finite(median) / 2 + _finite(higher) / 2)
    return ScoreCut(edge, _finite(median))


def _finite(score: float) -> float:
    """JSON has no infinity."""
    return min(max(score, -sys.float_info.max), sys.float_info.max) + 0.0
