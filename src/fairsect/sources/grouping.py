"""The one group-by over the rows, and the limits on what it may return."""

from collections.abc import Sequence
from itertools import compress

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.text import quote
from fairsect.sources.banding import EDGE, STEPS
from fairsect.sources.frames import in_arrow
from fairsect.sources.plan import (
    INCOMPLETE,
    LABEL,
    WHICH_SCORE,
    Plan,
)
from fairsect.sources.source import Fetched, Frame
from fairsect.table.design import MAX_SUBGROUPS, fewer_values_hint
from fairsect.table.joint import MAX_JOINT_MODELS

MAX_CELLS = 2_000_000
PROBED_ROWS = 150_000

SIZE = "rows"


class TooManyBandsError(FairsectError):
    """The subgroups and the bands of a score make more cells than the limit."""


def group_rows(plan: Plan, *, with_bands: bool = True) -> list[Fetched]:
    """The sums by raw value. Each grouping covers all the rows, and some decisions or a score."""
    _probe(plan)
    banded = list(plan.layout.banded if with_bands else ())
    results = _group_decisions_with_bands(plan, banded) or [
        *(_group_jointly(plan) or _group_by_decision(plan)),
        *_group_bands(plan, banded, with_decisions=False),
    ]
    if plan.source.unfiltered is None:
        plan.source.check_complete(int(np.array(results[0][SIZE]).sum()))
    return results


def _probe(plan: Plan) -> None:
    """Refuse a column of IDs from the first rows, without the cost of grouping them all."""
    source = plan.source
    if not (
        source.is_large
        or (isinstance(source.frame, nw.DataFrame) and len(source.frame) > MAX_CELLS)
    ):
        return
    head = plan.rows(flag_incomplete=False).head(PROBED_ROWS)
    keys = [*plan.attributes, *plan.label, *list(plan.decisions)[:1]]
    cells = source.fetch(head.select(keys).unique())
    subgroups = set(zip(*(cells[name] for name in plan.attributes), strict=True))
    if max(len(subgroups), *(len(set(cells[name])) for name in keys)) > MAX_SUBGROUPS:
        raise _too_many(cells, plan, f"{MAX_SUBGROUPS:,} subgroups or classes")


def _group(plan: Plan, rows: Frame, keys: Sequence[str], more: Sequence[str] = ()) -> Fetched:
    totals = [nw.col(name).sum() for name in (*plan.sums, *plan.flags, *more)]
    keys = [*plan.source.by, *plan.attributes, *plan.label, *keys]
    if not plan.sums:  # Arrow's threads would add fractions in no fixed order.
        rows = in_arrow(rows.select(*keys, *plan.flags, *more), floats=(EDGE, STEPS))
        if more and rows.implementation.is_polars():  # It streams many cells twice as fast.
            rows = rows.lazy()
    cells = rows.group_by(*keys).agg(nw.len().alias(SIZE), *totals)
    return plan.source.fetch(cells.head(MAX_CELLS + 1))


def _group_jointly(plan: Plan) -> list[Fetched] | None:
    """All decisions in one grouping, unless that makes too many cells."""
    if len(plan.decisions) > MAX_JOINT_MODELS:
        return None
    flagged = not plan.keys_show_missing
    keys = [*plan.decisions, *([INCOMPLETE] if flagged else [])]
    result = _group(plan, plan.rows(flag_incomplete=flagged), keys)
    # Each file of a batch may be within the limit by itself.
    if len(result[SIZE]) > MAX_CELLS and len(plan.decisions) > 1 and not plan.source.by:
        return None
    return [_within_limit(result, plan)]


def _group_decisions_with_bands(plan: Plan, scores: Sequence[str]) -> list[Fetched] | None:
    """The first score's bands as the main grouping, unless other models would multiply them."""
    has_one_decision = len(plan.decisions) <= 1
    if not scores or not (has_one_decision or len(plan.layout.design.models) <= 2):
        return None
    try:
        return _group_bands(plan, scores, with_decisions=True)
    except TooManyBandsError:
        if has_one_decision:
            raise
        return None


def _group_bands(plan: Plan, scores: Sequence[str], *, with_decisions: bool) -> list[Fetched]:
    return _group_scores_together(plan, scores, with_decisions=with_decisions) or [
        _group_with_bands(plan, score, is_main=with_decisions and place == 0)
        for place, score in enumerate(scores)
    ]


def _group_with_bands(plan: Plan, score: str, *, is_main: bool) -> Fetched:
    layout = plan.layout
    flagged = is_main and not plan.keys_show_missing
    # Where nothing else can be missing but the label, the band shows it at no cost.
    shown = flagged and layout.outputs == (score,) and not (layout.soft or layout.means)
    keys = [*(plan.decisions if is_main else ()), *[INCOMPLETE] * (flagged and not shown), EDGE]
    rows = plan.banded_rows(score, flag_incomplete=INCOMPLETE in keys)
    result = _group(plan, rows, keys, [STEPS])
    if len(result[SIZE]) > MAX_CELLS:
        raise TooManyBandsError(
            f"the subgroups and the bands of {quote(score)} make more than {MAX_CELLS:,} "
            "combinations, which is the limit.",
            "audit fewer attributes at a time, or round the score to two digits.",
        )
    if shown:
        result[INCOMPLETE] = [edge is None for edge in result[EDGE]]
    return result


def _group_scores_together(
    plan: Plan, scores: Sequence[str], *, with_decisions: bool
) -> list[Fetched] | None:
    """The bands of several scores from one reading of a file, unless they make too many cells."""
    is_streamed = plan.frame.implementation.is_duckdb()
    if len(scores) < 2 or not is_streamed or any(plan.field(s).dtype == nw.Float32 for s in scores):
        return None
    flagged = with_decisions and not plan.keys_show_missing
    keys = list(plan.decisions) if with_decisions else []
    if flagged:
        keys.append(INCOMPLETE)
    rows = plan.stacked_banded_rows(scores, flag_incomplete=flagged)
    result = _group(plan, rows, [*keys, WHICH_SCORE, EDGE], [STEPS])
    if len(result[SIZE]) > MAX_CELLS:
        return None
    which = result.pop(WHICH_SCORE)
    masks = ([name == str(place) for name in which] for place in range(len(scores)))
    return [
        {name: list(compress(cells, is_of_score)) for name, cells in result.items()}
        for is_of_score in masks
    ]


def _group_by_decision(plan: Plan) -> list[Fetched]:
    """One grouping for each decision. An engine that streams its rows still reads them once."""
    rows = plan.rows(flag_incomplete=True)
    if isinstance(rows, nw.DataFrame):
        return [_within_limit(_group(plan, rows, [d, INCOMPLETE]), plan) for d in plan.decisions]
    stacked = rows.with_columns(nw.col(*plan.decisions).cast(nw.String).fill_null("")).unpivot(
        list(plan.decisions),
        index=[name for name in rows.collect_schema() if name not in plan.decisions],
        variable_name="decision",
        value_name="value",
    )
    result = _group(plan, stacked, ["decision", "value", INCOMPLETE])
    too_many, decided_by = len(result[SIZE]) > MAX_CELLS, result.pop("decision")
    results = []
    for decision in plan.decisions:
        own = [name == decision for name in decided_by]
        results.append({name: list(compress(cells, own)) for name, cells in result.items()})
        results[-1][decision] = results[-1].pop("value")
    if too_many:
        raise _too_many(max(results, key=lambda part: len(part[SIZE])), plan)
    return results


def _within_limit(result: Fetched, plan: Plan) -> Fetched:
    if len(result[SIZE]) > MAX_CELLS:
        raise _too_many(result, plan)
    return result


def _too_many(result: Fetched, plan: Plan, limit: str = "") -> FairsectError:
    limit = limit or f"{MAX_CELLS:,} combinations of values"
    layout = plan.layout
    columns: dict[str, str | None] = dict(zip(plan.attributes, layout.attributes, strict=True))
    columns |= {LABEL: layout.label} | dict(zip(plan.decisions, layout.decisions, strict=False))
    values = {name: len(set(result[name])) for name in columns if name in result}
    widest = max(values, key=values.__getitem__)
    return FairsectError(
        f"there are more than {limit}, which is the limit: "
        f"column {quote(str(columns[widest]))} holds at least {values[widest]:,} values.",
        fewer_values_hint(str(columns[widest]), result[widest])
        if widest in plan.attributes
        else f"if these are scores, read them with {option_name('score')} and "
        f"{option_name('threshold')}.",
    )
