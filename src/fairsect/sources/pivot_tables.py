"""Refusing a pivot table whose blank cells stand for the label above them.

    race   sex  count
    Asian  F    12
           M    9       <- Asian, and not of unknown race

Read as it stands, such a table would put most people in the missing level. Real missing values are
scattered, so the checks look for the exact pattern of an outline. `categorical` turns them off.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from fairsect._core.errors import FairsectError, option_with
from fairsect._core.subgroups import Floats, Key
from fairsect._core.text import matching_positions, quote
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan
from fairsect.sources.source import Source, column_alias

_EXAMINED_ROWS = 100_000


def check_counts_are_not_pivoted(
    source: Source, layout: Layout, first_rows: Mapping[str, Sequence[str | None]]
) -> None:
    """Refuse a table of counts in outline form. `first_rows` holds its first cells, by alias."""
    read_columns = {source.aliases_of(name)[0]: name for name in layout.columns}
    attributes = {source.aliases_of(name)[0] for name in layout.attributes}
    numbers = (layout.count, layout.weight, *layout.scores, *(name for name, _ in layout.means))
    number_aliases = {source.aliases_of(n)[0] for n in numbers if n and n not in layout.attributes}
    # The outline's labels are the other filled columns, up to the last column that is read.
    aliases = [column_alias(position) for position in range(len(source.columns))]
    last_read = max(aliases.index(alias) for alias in read_columns)
    label_aliases = [
        alias
        for alias in aliases[: last_read + 1]
        if alias not in number_aliases and any(first_rows.get(alias, ()))
    ]
    rows = [row for row in zip(*(first_rows[a] for a in label_aliases), strict=True) if any(row)]
    for position, alias in enumerate(label_aliases):
        if alias not in read_columns or matching_positions(read_columns[alias], layout.categorical):
            continue
        if _is_outline(rows, position, is_often_missing=alias not in attributes):
            raise _pivot_table_error(source, read_columns[alias])


def check_people_are_not_pivoted(
    plan: Plan, values_by_column: Mapping[str, Sequence[str | None]], rows: Floats, blank_rows: int
) -> None:
    """Refuse rows of people in which each value of an attribute stands once, above some blanks.

    `values_by_column` and `rows` give the values and the number of rows of each cell.
    """
    source, layout = plan.source, plan.layout
    for name in layout.attributes:
        values = [value for value in values_by_column[name] if value]
        is_filled = np.array([bool(value) for value in values_by_column[name]])
        blanks = rows[~is_filled].sum() - blank_rows
        min_blanks = len(values) if len(layout.attributes) > 1 else len(values) + 1
        each_stands_once = len(set(values)) == rows[is_filled].sum()
        if not (len(values) >= 2 and each_stands_once and blanks >= min_blanks):
            continue
        if matching_positions(name, layout.categorical):
            continue
        top = source.frame.head(_EXAMINED_ROWS).select(empty=plan.field(name).is_empty)
        is_empty = source.fetch(top)["empty"]
        if not is_empty[0] and all(above or below for above, below in pairwise(is_empty)):
            raise _pivot_table_error(source, name)


def _is_outline(rows: Sequence[Key], position: int, *, is_often_missing: bool) -> bool:
    """Whether the blanks of the column at `position` continue the label above them.

    They do if the column has such a blank, no label is written twice under one heading, and filling
    the blanks downward makes no two rows equal. In a column that `is_often_missing`, such as an
    outcome, a blank counts only if the cells to its left are blank too.
    """
    previous: Key = (None,) * len(rows[0])
    written_headings, filled_rows = set(), set()
    has_continuation = False
    for row in rows:
        last_filled = max(index for index, cell in enumerate(row) if cell)
        filled_down = tuple(row[index] or previous[index] for index in range(last_filled))
        filled = (*filled_down, *row[last_filled:])
        heading = filled[: position + 1]
        if row[position]:
            if heading in written_headings:
                return False
            written_headings.add(heading)
        elif position < last_filled:
            if not previous[position] or heading != previous[: position + 1]:
                return False
            if not (is_often_missing and any(row[:position])):
                has_continuation = True
        if filled in filled_rows:
            return False
        filled_rows.add(filled)
        previous = filled
    return has_continuation


def _pivot_table_error(source: Source, column: str) -> FairsectError:
    return FairsectError(
        f"{source.name} looks like a pivot table: column {quote(column)} gives each value once, "
        "and is blank in the rows below it.",
        "fill in the blanks, in Excel with Report Layout > Repeat All Item Labels. If the "
        f"values really are missing, say so with {option_with('categorical', column)}.",
    )
