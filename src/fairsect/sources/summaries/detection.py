"""When to look for totals and pivot tables. Most sources give no cause for a second query."""

import narwhals as nw
import numpy as np

from fairsect.sources.plan import Plan, as_texts
from fairsect.sources.source import Frame, Source
from fairsect.sources.summaries.pivot import check_labels_repeated, check_no_headings
from fairsect.sources.summaries.totals import (
    Labelled,
    blank_in_a_total,
    check_blank_subtotals,
    check_named_totals,
    check_unlabelled_total,
    may_be_total,
)

# Nobody types or pivots a longer table, and a second look at this many rows is quick.
FEW_ROWS = 100_000
SAMPLED_CELLS = 200_000


def check_no_summaries(plan: Plan, data: Labelled, blank_rows: int) -> None:
    layout = plan.layout
    first_rows = _first_rows(plan, data) if layout.count else {}
    if not plan.source.is_remote:  # Their rows have no order.
        if first_rows:
            check_labels_repeated(plan.source, layout, first_rows)
        elif not layout.count:
            check_no_headings(plan, data, blank_rows)
    check_named_totals(data, layout)
    if layout.count:
        check_blank_subtotals(data, layout)
    for alias, name in _unread_columns(plan).items() if first_rows else ():
        if any(map(may_be_total, set(first_rows.get(alias, ())))):
            check_named_totals(_counts_by(plan, alias, name), layout)

    if all(None in data.labels[name] for name in blank_in_a_total(layout)):
        _check_unlabelled_rows(plan, data, blank_rows)


def _check_unlabelled_rows(plan: Plan, data: Labelled, blank_rows: int) -> None:
    layout = plan.layout
    attributes = zip(*(data.labels[name] for name in blank_in_a_total(layout)), strict=True)
    unlabelled = np.array([not any(key) for key in attributes], bool)
    rows, unlabelled_rows = (int(r.sum()) - blank_rows for r in (data.rows, data.rows[unlabelled]))
    figures = [data.people, *data.amounts] if layout.count else data.amounts
    half = any(abs(each[unlabelled].sum()) >= 0.49 * abs(each.sum()) > 0 for each in figures)
    if 0 < unlabelled_rows < rows and (half or rows <= FEW_ROWS):
        check_unlabelled_total(plan, rows)


def _unread_columns(plan: Plan) -> dict[str, str]:
    """By alias, the columns that the rows are not grouped by."""
    source, layout = plan.source, plan.layout
    grouped = (*layout.attributes, layout.label, *layout.outputs, layout.count, layout.weight)
    read = {alias for name in filter(None, grouped) for alias in source.locate(name)}
    names = zip(source.fields(), source.columns, strict=True)
    return {f.alias: name for f, name in names if f.alias not in read and not f.is_numeric}


def _first_rows(plan: Plan, data: Labelled) -> dict[str, list[str | None]]:
    """The top of a table of counts, unless the sums already show that all is well."""
    source = plan.source
    has_blanks = any(None in values for values in data.labels.values())
    if not (has_blanks or plan.layout.where or _unread_columns(plan)):
        return {}
    cells = source.ask(_texts, source, SAMPLED_CELLS // len(source.texts()))
    return {alias: as_texts(values) for alias, values in cells.items() if alias not in source.by}


def _texts(source: Source, most: int) -> Frame:
    frame = source.frame if source.unfiltered is None else source.unfiltered
    return frame.head(most).select(*source.by, **source.texts())


def _counts_by(plan: Plan, alias: str, name: str) -> Labelled:
    source = plan.source
    people = plan.field(plan.layout.count or "").number.fill_null(0.0)
    rows = source.frame.select(value=source.texts()[alias], people=people)
    found = source.fetch(rows.group_by("value").agg(nw.col("people").sum(), nw.len()))
    sizes = np.array([found["len"], found["people"]], np.float64)
    return Labelled(source.name, {name: as_texts(found["value"])}, sizes[0], sizes[1], [])
