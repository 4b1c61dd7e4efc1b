"""The sections of a search's report: its answer, and the tables of the groups that were found.

The worse-off groups are listed first, and apart from the favoured ones. Within each kind, there is
a table for each model, base metric, stratum and class. The summary shows the first few rows of the
first few tables. The full output shows every group, including those folded under a broader one.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fairsect._core.text import counted
from fairsect.analyses.search.answer import search_answer
from fairsect.analyses.search.findings import by_scope, groups_to_show, has_several_models
from fairsect.analyses.search.results import Group, Search
from fairsect.render.answer import interval_header, with_confidence
from fairsect.render.blocks import Blocks, Chart, Fold, Heading, Paragraph, Span, TextRow, TextTable
from fairsect.render.notation import (
    format_count,
    format_percent,
    format_rate_interval,
    key_conditions,
    scope_title,
)
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting.phrases import plain_title


class _Kind(NamedTuple):
    """The groups with one value of `worse_off`, and how a summary lists them."""

    worse_off: bool | None
    title: str
    summary_rows: int
    has_chart: bool


_KINDS = (
    _Kind(True, "Worse off than everyone else", summary_rows=8, has_chart=True),
    _Kind(None, "Different from everyone else", summary_rows=8, has_chart=True),
    _Kind(False, "Better off than everyone else", summary_rows=3, has_chart=False),
)
_MAX_SUMMARY_TABLES_PER_KIND = 3
_MAX_FOLDED_ON_A_PAGE = 50
_TABLE_FOOTNOTE = (
    "Each p is corrected for all the groups tried. (+n) counts the narrower groups that are much "
    "like a group, and are folded under it."
)


@section()
def answer_card(search: Search, options: RenderOptions) -> Blocks:
    """The answer that opens the report."""
    yield search_answer(search, options).card()


@section()
def groups_found(search: Search, options: RenderOptions) -> Blocks:
    """The summary's tables. The full text omits them, since `every_group` follows at once."""
    if not options.is_full_text:
        yield from _all_kinds(search, options)


@section("Every group")
def every_group(search: Search, options: RenderOptions) -> Blocks:
    """The same tables for the full output, where `options` allows more rows."""
    yield from _all_kinds(search, options)


def _all_kinds(search: Search, options: RenderOptions) -> Blocks:
    for kind in _KINDS:
        yield from _tables_of_kind(kind, search, options)
    if search.groups:
        yield Paragraph(Span(_TABLE_FOOTNOTE, "soft"))


def _tables_of_kind(kind: _Kind, search: Search, options: RenderOptions) -> Blocks:
    """A headed table for each scope that has groups of this kind. A page also charts the first."""
    scopes = by_scope(group for group in search.groups if group.worse_off is kind.worse_off)
    shown = scopes[: options.row_limit(_MAX_SUMMARY_TABLES_PER_KIND)]
    if shown and options.is_page_summary:
        yield Heading(kind.title)
    for position, groups in enumerate(shown):
        if options.is_page_summary:
            title = plain_title(groups[0], search, names_model=has_several_models(search))
            yield Heading(title, minor=True)
            if kind.has_chart and position == 0:
                yield _chart(groups_to_show(groups, kind.summary_rows), search)
        else:
            yield Heading(f"{kind.title}. {scope_title(groups[0])}", minor=True)
        yield _table(groups, search, options, options.row_limit(kind.summary_rows))
    if n_hidden := sum(len(groups) for groups in scopes[len(shown) :]):
        yield Paragraph(f"{counted(n_hidden, 'more group')} like these: see {options.elsewhere}.")


def _chart(groups: Sequence[Group], search: Search) -> Chart:
    from fairsect.analyses.search.charts import found_groups  # Loads Matplotlib.

    return Chart(
        partial(found_groups, groups),
        "Each dot is a group's rate, and its line is where the true rate lies, "
        f"{with_confidence(search)}. The cross is the rate of everyone outside that group.",
    )


def _table(
    groups: Sequence[Group], search: Search, options: RenderOptions, max_rows: int | None
) -> TextTable:
    """Tabulate the groups of one scope, ending with a count of any that do not fit."""
    shown = groups_to_show(groups, max_rows)
    rows = [row for group in shown for row in _rows(group, search, options)]
    size = "out of" if groups[0].base_metric.among else "people"
    if search.cluster:
        size = "clusters"
    headers = ["group, strongest first", "rate", interval_header(search), "others", size, "p"]
    return TextTable(headers, rows + options.more_rows(shown, groups), stacked=(2,), attached=True)


def _rows(
    group: Group, search: Search, options: RenderOptions, prefix: str = ""
) -> Iterator[TextRow]:
    """Yield a group's row, with the groups that are folded under it if this is the full output.

    A page puts those groups in a table that unfolds. Text gives them rows that start with "+".
    """
    name = prefix + key_conditions(group.key)
    if group.folded:
        name += f" (+{len(group.folded)})"
    cells = [
        name,
        format_percent(group.value),
        format_rate_interval(group.interval) if options.is_page else "",
        format_percent(group.rest),
        format_count(group.people),
        f"{group.p_value:.3f}",
    ]
    details = None
    if options.is_appendix and group.folded:
        title = f"{counted(len(group.folded), 'narrower group')} much like it"
        details = Fold(title, [_table(group.folded, search, options, _MAX_FOLDED_ON_A_PAGE)])
    yield TextRow(cells, details=details)
    if options.is_full_text:
        for narrower in group.folded:
            yield from _rows(narrower, search, options, prefix="+ ")
