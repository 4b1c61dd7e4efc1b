"""Running the group-by that reduces the rows to cells, within a limit on the number of cells.

A *cell* is one combination of raw values of the keys, with its sums. Usually a single group-by on
the attributes, the label and all the decisions is enough. It also gives the joint counts that
paired comparisons of models need. Two cases take several *groupings*, each over all the rows:

- With many models, their combinations would make too many cells, so each has its own grouping.
- Each score that is summed by bin needs a grouping with that score's bin as a key.

The strategies below return None when they would exceed `MAX_CELLS`, and the next is then tried.
"""

from collections.abc import Sequence
from itertools import compress

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import quote
from fairsect.sources.plan import INCOMPLETE_FLAG, LABEL, WHICH_SCORE, Plan
from fairsect.sources.score_bins import EDGE, STEPS
from fairsect.sources.source import Frame, QueryResult, to_arrow_if_faster
from fairsect.table.design import MAX_SUBGROUPS, fewer_values_hint
from fairsect.table.statistics import MAX_JOINT_MODELS

MAX_CELLS = 2_000_000
# How many rows of a large source are checked for a column of identifiers.
PROBED_ROWS = 150_000

# The column of a grouping that holds each cell's number of rows.
ROW_COUNT = "rows"


class TooManyBinsError(FairsectError):
    """The subgroups and the bins of a score make more cells than the limit."""


def group_rows(plan: Plan, *, with_score_bins: bool = True) -> list[QueryResult]:
    """Run the groupings. The first is the main one, and those with score bins have an `EDGE`."""
    _refuse_identifiers_early(plan)
    scores = plan.layout.binned_scores if with_score_bins else ()
    results = _group_decisions_with_bins(plan, scores)
    if results is None:
        results = _group_decisions_jointly(plan) or _group_decisions_separately(plan)
        results += _group_bins(plan, scores, with_decisions=False)
    if plan.source.unfiltered is None:  # Otherwise the filter has made this check.
        plan.source.check_complete(int(np.array(results[0][ROW_COUNT]).sum()))
    return results


def _refuse_identifiers_early(plan: Plan) -> None:
    """Refuse a key with too many values from the first rows, without the cost of grouping all."""
    source = plan.source
    is_large_frame = isinstance(source.frame, nw.DataFrame) and len(source.frame) > MAX_CELLS
    if not (source.is_large or is_large_frame):
        return
    head = plan.rows(flag_incomplete=False).head(PROBED_ROWS)
    keys = [*plan.attributes, *plan.label, *list(plan.decisions)[:1]]
    cells = source.fetch(head.select(keys).unique())
    subgroups = set(zip(*(cells[name] for name in plan.attributes), strict=True))
    most_values = max(len(set(cells[name])) for name in keys)
    if max(len(subgroups), most_values) > MAX_SUBGROUPS:
        raise _too_many_values_error(cells, plan, f"{MAX_SUBGROUPS:,} subgroups or classes")


def _group(
    plan: Plan, rows: Frame, extra_keys: Sequence[str], extra_sums: Sequence[str] = ()
) -> QueryResult:
    """Group by the attributes, the label and the extra keys, fetching up to `MAX_CELLS` + 1."""
    keys = [*plan.source.part_columns, *plan.attributes, *plan.label, *extra_keys]
    sums = [nw.col(name).sum() for name in (*plan.sums, *plan.check_flags, *extra_sums)]
    if not plan.sums:  # Arrow's threads would add fractions in no fixed order.
        rows = rows.select(*keys, *plan.check_flags, *extra_sums)
        rows = to_arrow_if_faster(rows, float_columns=(EDGE, STEPS))
        if extra_sums and rows.implementation.is_polars():  # It streams many cells twice as fast.
            rows = rows.lazy()
    cells = rows.group_by(*keys).agg(nw.len().alias(ROW_COUNT), *sums)
    return plan.source.fetch(cells.head(MAX_CELLS + 1))


def _group_decisions_jointly(plan: Plan) -> list[QueryResult] | None:
    """One grouping by all the decisions, or None if there are too many models or cells."""
    if len(plan.decisions) > MAX_JOINT_MODELS:
        return None
    keys = _decision_keys(plan)
    result = _group(plan, plan.rows(flag_incomplete=INCOMPLETE_FLAG in keys), keys)
    # A batch is refused instead, since each of its files may be within the limit by itself.
    if _is_too_large(result) and len(plan.decisions) > 1 and not plan.source.part_columns:
        return None
    _check_size(result, plan)
    return [result]


def _group_decisions_separately(plan: Plan) -> list[QueryResult]:
    """One grouping for each decision. A lazy engine stacks them, so as to read the rows once."""
    rows = plan.rows(flag_incomplete=True)
    results = []
    if isinstance(rows, nw.DataFrame):
        for decision in plan.decisions:
            results.append(_group(plan, rows, [decision, INCOMPLETE_FLAG]))
            _check_size(results[-1], plan)
        return results
    stacked = rows.with_columns(nw.col(*plan.decisions).cast(nw.String).fill_null("")).unpivot(
        list(plan.decisions),
        index=[name for name in rows.collect_schema() if name not in plan.decisions],
        variable_name="decision",
        value_name="value",
    )
    stacked_result = _group(plan, stacked, ["decision", "value", INCOMPLETE_FLAG])
    for decision in plan.decisions:
        result = _cells_where(stacked_result, "decision", decision)
        result[decision] = result.pop("value")
        results.append(result)
    if _is_too_large(stacked_result):
        raise _too_many_values_error(max(results, key=lambda part: len(part[ROW_COUNT])), plan)
    return results


def _group_decisions_with_bins(plan: Plan, scores: Sequence[str]) -> list[QueryResult] | None:
    """Let the first score's grouping by bin be the main grouping too, which saves a pass.

    Returns None if there are no such scores, or if the models would multiply the cells too much.
    """
    has_one_decision = len(plan.decisions) <= 1
    if not scores or not (has_one_decision or len(plan.layout.design.models) <= 2):
        return None
    try:
        return _group_bins(plan, scores, with_decisions=True)
    except TooManyBinsError:
        if has_one_decision:
            raise
        return None


def _group_bins(plan: Plan, scores: Sequence[str], *, with_decisions: bool) -> list[QueryResult]:
    """One grouping by bin for each score. `with_decisions` makes the first the main grouping."""
    if results := _group_bins_stacked(plan, scores, with_decisions=with_decisions):
        return results
    return [
        _group_bins_of_score(plan, score, with_decisions=with_decisions and index == 0)
        for index, score in enumerate(scores)
    ]


def _group_bins_stacked(
    plan: Plan, scores: Sequence[str], *, with_decisions: bool
) -> list[QueryResult] | None:
    """The bins of several scores from one pass of DuckDB, or None if that is not possible."""
    if len(scores) < 2 or not plan.frame.implementation.is_duckdb():
        return None
    if any(plan.field(score).dtype == nw.Float32 for score in scores):
        return None
    keys = _decision_keys(plan) if with_decisions else []
    rows = plan.stacked_binned_rows(scores, flag_incomplete=INCOMPLETE_FLAG in keys)
    result = _group(plan, rows, [*keys, WHICH_SCORE, EDGE], [STEPS])
    if _is_too_large(result):
        return None
    return [_cells_where(result, WHICH_SCORE, str(index)) for index in range(len(scores))]


def _group_bins_of_score(plan: Plan, score: str, *, with_decisions: bool) -> QueryResult:
    layout = plan.layout
    keys = _decision_keys(plan) if with_decisions else []
    # If only the label or this score can be missing, a null edge already marks an incomplete row.
    edge_shows_missing = (
        INCOMPLETE_FLAG in keys and layout.outputs == (score,) and not (layout.soft or layout.means)
    )
    if edge_shows_missing:
        keys.remove(INCOMPLETE_FLAG)
    rows = plan.binned_rows(score, flag_incomplete=INCOMPLETE_FLAG in keys)
    result = _group(plan, rows, [*keys, EDGE], [STEPS])
    if _is_too_large(result):
        raise TooManyBinsError(
            f"the subgroups and the bands of {quote(score)} make more than {MAX_CELLS:,} "
            "combinations, which is the limit.",
            "audit fewer attributes at a time, or round the score to two digits.",
        )
    if edge_shows_missing:
        result[INCOMPLETE_FLAG] = [edge is None for edge in result[EDGE]]
    return result


def _decision_keys(plan: Plan) -> list[str]:
    """All the decisions, and the flag for incomplete rows if the decisions do not show them."""
    if plan.keys_show_missing:
        return list(plan.decisions)
    return [*plan.decisions, INCOMPLETE_FLAG]


def _cells_where(result: QueryResult, key: str, value: str) -> QueryResult:
    """The cells of a stacked result that have one value of a key, without that key's column."""
    mask = [cell == value for cell in result[key]]
    return {name: list(compress(cells, mask)) for name, cells in result.items() if name != key}


def _is_too_large(result: QueryResult) -> bool:
    return len(result[ROW_COUNT]) > MAX_CELLS


def _check_size(result: QueryResult, plan: Plan) -> None:
    if _is_too_large(result):
        raise _too_many_values_error(result, plan)


def _too_many_values_error(result: QueryResult, plan: Plan, limit: str = "") -> FairsectError:
    """The error for too many cells, which blames the column with the most distinct values."""
    limit = limit or f"{MAX_CELLS:,} combinations of values"
    layout = plan.layout
    columns = dict(zip(plan.attributes, layout.attributes, strict=True))
    columns[LABEL] = layout.label or ""
    columns.update(zip(plan.decisions, layout.decisions, strict=False))
    value_counts = {key: len(set(result[key])) for key in columns if key in result}
    widest = max(value_counts, key=value_counts.__getitem__)
    if widest in plan.attributes:
        hint = fewer_values_hint(columns[widest], result[widest])
    else:
        hint = (
            f"if these are scores, read them with {option_name('score')} and "
            f"{option_name('threshold')}."
        )
    return FairsectError(
        f"there are more than {limit}, which is the limit: "
        f"column {quote(columns[widest])} holds at least {value_counts[widest]:,} values.",
        hint,
    )
