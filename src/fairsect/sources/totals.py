"""Refusing summary tables whose rows would be misread as people: rows of totals, and pivot tables.

A row of totals would count everyone twice, or pass for a subgroup. Three kinds are recognised:

- A row *named* as a total, such as "Total", "F Total" or "All", in any of several languages. A name
  alone proves nothing, since a disability can be total, so the figures must support it.
- In a table of counts, a subtotal whose labels are blank, as SQL's ROLLUP writes it.
- A row with no attribute at all, which says "Total" in another column or holds a column's sum.

In a pivot table, a blank cell stands for the label above it, and would be misread as missing. Real
missing values are scattered, so the checks look for the exact pattern of such an outline:

    race   sex  count
    Asian  F    12
           M    9       <- Asian, and not of unknown race

The checks read the cells of the main group-by, and run a further query only on suspicion. Naming a
column as `categorical` turns them off for that column.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, pairwise
from typing import Self

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError, option_with
from fairsect._core.subgroups import Floats, Key, factorize, sum_by_bin
from fairsect._core.text import listing, matching_positions, normalise_text, quote
from fairsect.sources.grouping import Cells, Texts, as_texts
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan
from fairsect.sources.source import Frame, Source, column_alias
from fairsect.table.statistics import PEOPLE, WEIGHT

# How many rows of people are examined for the pattern of a pivot table.
_EXAMINED_ROWS = 100_000

# Nobody types a longer table by hand, and a second look at this many rows is quick.
MAX_ROWS_FOR_SECOND_LOOK = 100_000
# How much of the top of a table of counts is fetched.
SAMPLED_CELLS = 200_000

_TOTAL_WORDS = (
    r"(?:(?:grand|sub|overall)[ _-]?)?totals?"
    r"|(?:sous-|sub)?total(?:e|es)?(?: g[eé]n[eé]ral| geral)?"
    r"|(?:eind|sub)?totaal|totalt|totale complessivo|insgesamt|zusammen|gesamt(?:ergebnis|summe)?"
    r"|ergebnis|(?:zwischen)?summe|summa|sum|suma|razem|ogółem|итого?|всего|[合总総小][计計]"
)
# "Total" itself, or "F Total" as a pivot table writes it. The group "part" is then "f".
_LIKELY_TOTAL = re.compile(rf"(?:(?P<part>.+?)[ _(:,-]+)??(?:{_TOTAL_WORDS})[ :)*]*")
# Names such as "All" or "Both sexes", which need stronger support from the figures.
_POSSIBLE_TOTAL = re.compile(
    rf"\(?(?:{_TOTAL_WORDS}|all|alle|both|overall|everyone|combined|ensemble|tous|todos|persons"
    r"|_?t)(?:[ _(:,-]+(?!other)(?P<part>.+?))?[ :)*]*"
)
_AVERAGE = re.compile(r"(?:average|avg|overall|mean|median|durchschnitt|mittelwert|moyenne)[ .:]*")
# Published counts are rounded, or have small cells withheld, so a total may be this far off.
_COUNT_TOLERANCE = 0.02
# These limits bound the work on a strange file.
_MAX_SUSPECTS = 100
_MAX_BLANK_PATTERNS = 64
_MAX_UNLABELLED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class RowGroups:
    """Groups of rows with equal values. Each list and array has one entry for each group.

    Attributes:
        name: The source's name, for messages.
        values: By column, the values of the attributes and the outcomes.
        rows: The number of rows.
        people: The number of people.
        amounts: The sums of the weights, and of each value that is averaged.
    """

    name: str
    values: Mapping[str, Sequence[str | None]]
    rows: Floats
    people: Floats
    amounts: Sequence[Floats]

    @classmethod
    def from_cells(cls, name: str, cells: Cells, layout: Layout) -> Self:
        """The groups of one source's main grouping."""
        values: dict[str, Sequence[str | None]] = {}
        values.update(zip(layout.attributes, zip(*cells.keys, strict=True), strict=True))
        values.update(cells.outcomes)
        if layout.count:
            for score, reached in cells.cutoffs_reached.items():
                values[score] = [str(count) if count >= 0 else None for count in reached.tolist()]
        amounts = [cells.sums[WEIGHT]] if layout.weight else []
        amounts += [moments[0, 0] for moments in cells.moments if moments.shape[1] == 1]
        return cls(name, values, cells.rows, cells.sums[PEOPLE], amounts)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The groups of several sources, with the columns that all of them have."""
        shared = [name for name in parts[0].values if all(name in part.values for part in parts)]
        values = {name: [value for part in parts for value in part.values[name]] for name in shared}
        figures = np.hstack([[part.rows, part.people, *part.amounts] for part in parts])
        return cls("the data", values, figures[0], figures[1], list(figures[2:]))

    def example_row(self, index: int) -> str:
        """One group's values, quoted as a line of CSV."""
        return quote(",".join(values[index] or "" for values in self.values.values()), 80)


def check_no_summary_rows(plan: Plan, groups: RowGroups, blank_rows: int) -> None:
    """Run every check for totals and for pivot tables on one source."""
    source, layout = plan.source, plan.layout
    has_row_order = not source.is_remote
    if layout.count:
        first_rows = _first_rows(plan, groups)
        if first_rows and has_row_order:
            _check_counts_are_not_pivoted(source, layout, first_rows)
        check_no_named_totals(groups, layout)
        _check_no_blank_subtotals(groups, layout)
        if first_rows:
            _check_no_totals_in_unread_columns(plan, first_rows)
    else:
        if has_row_order:
            _check_people_are_not_pivoted(plan, groups, blank_rows)
        check_no_named_totals(groups, layout)
    _check_no_unlabelled_total(plan, groups, blank_rows)


def check_no_named_totals(groups: RowGroups, layout: Layout) -> None:
    """Refuse a value that is named like a total, and whose figures are those of a total."""
    columns = groups.values if layout.count else layout.attributes
    for column in columns:
        values = groups.values[column]
        distinct = set(filter(None, values))
        suspects = frozenset(filter(_is_named_like_a_total, distinct))
        if not suspects or suspects == distinct or matching_positions(column, layout.categorical):
            continue
        is_total = _is_total_of_counts if layout.count else _is_total_of_people
        for value in sorted(suspects, key=lambda name: (len(name), name))[:_MAX_SUSPECTS]:
            if is_total(groups, layout, column, value, suspects):
                raise _totals_error(
                    f"{groups.name} has a row of totals, with {quote(value)} in column "
                    f"{quote(column)}: {groups.example_row(values.index(value))}.",
                    column,
                    value,
                )


@lru_cache(maxsize=4096)
def _is_named_like_a_total(value: str | None) -> bool:
    name = normalise_text(value or "")
    patterns = (_LIKELY_TOTAL, _POSSIBLE_TOTAL, _AVERAGE)
    return len(name) < 100 and any(pattern.fullmatch(name) for pattern in patterns)


def _is_total_of_counts(
    groups: RowGroups, layout: Layout, column: str, value: str, suspects: frozenset[str]
) -> bool:
    """Whether a value in a table of counts is a total of the column's other values.

    A likely name needs only a count larger than any other value's, and a possible name needs a
    count equal to their sum. That must hold overall, or within every combination of the other
    attributes where the value occurs.
    """
    likely = _LIKELY_TOTAL.fullmatch(normalise_text(value))
    name = likely or _POSSIBLE_TOTAL.fullmatch(normalise_text(value))
    if not name:
        return False
    others = [groups.values[a] for a in layout.attributes if a != column and a in groups.values]
    overall: Counter[str] = Counter()
    by_other_values: dict[Key, Counter[str]] = defaultdict(Counter)
    for cell, people, *key in zip(
        groups.values[column], groups.people.tolist(), *others, strict=True
    ):
        if cell == value or cell not in suspects:
            overall[cell or ""] += people
            by_other_values[tuple(key)][cell or ""] += people
    # For "F Total", the spellings of "F".
    named_parts = [cell for cell in overall if normalise_text(cell) == name["part"]]

    def is_total_in(counts: Mapping[str, float]) -> bool:
        size = counts[value]
        parts = [
            count
            for cell, count in counts.items()
            if cell != value and (cell in named_parts or not named_parts)
        ]
        # A total may or may not include the people whose value is missing.
        missing = 0 if named_parts else counts.get("", 0)
        sums = sum(parts), sum(parts) - missing
        is_sum = any(abs(size - total) <= _COUNT_TOLERANCE * size for total in sums)
        if likely:
            is_subtotal_of_another_column = bool(name["part"]) and not named_parts
            return is_sum or size > max(parts, default=0) or is_subtotal_of_another_column
        has_parts = bool(named_parts) or len(counts.keys() - {value, ""}) > 1
        return is_sum and size > 0 and has_parts

    if is_total_in(overall):
        return True
    return all(is_total_in(counts) for counts in by_other_values.values() if value in counts)


def _is_total_of_people(
    groups: RowGroups, layout: Layout, column: str, value: str, suspects: frozenset[str]
) -> bool:
    """Whether a value among rows of individual people marks a total.

    "Total" does if no two of its rows are in one subgroup, and "Average" does if it is the only
    value with a single row. Any suspect does if it has few rows, whose weights or averaged values
    add up to those of all the ordinary rows.
    """
    codes, distinct = factorize(groups.values[column])
    suspect = distinct.index(value)
    is_ordinary = np.array([cell not in suspects for cell in distinct])
    rows = sum_by_bin(codes, groups.rows, len(distinct))
    likely = _LIKELY_TOTAL.fullmatch(normalise_text(value))
    if likely and likely["part"] in {None, *(normalise_text(cell or "") for cell in distinct)}:
        keys = zip(*(groups.values[name] for name in layout.attributes), strict=True)
        subgroups = {key for key, code in zip(keys, codes, strict=True) if code == suspect}
        if rows[suspect] == len(subgroups):
            return True
    elif layout.means and _AVERAGE.fullmatch(normalise_text(value)):
        is_only_single_row = rows[suspect] == 1 and (rows[is_ordinary] > 1).all()
        if is_only_single_row:
            return True
    if 2 * rows[suspect] > rows[is_ordinary].sum():
        return False
    for amounts in groups.amounts:
        sums = sum_by_bin(codes, amounts, len(distinct))
        if _nearly_equal(sums[suspect], sums[is_ordinary].sum()):
            return True
    return False


def _check_no_blank_subtotals(groups: RowGroups, layout: Layout) -> None:
    """Refuse rows whose labels are blank and whose counts are the sums of the labelled rows.

    For each pattern of blank columns, the rows with that pattern are compared with the rows that
    fill those columns, within every combination of the remaining columns.
    """
    checked = [
        name for name in layout.attributes if not matching_positions(name, layout.categorical)
    ]
    if not any(None in groups.values[name] for name in checked):
        return
    keys = list(zip(*groups.values.values(), strict=True))
    pattern_of, patterns = factorize([tuple(value is None for value in key) for key in keys])
    is_blank = np.array(patterns)  # Shaped (pattern, column).
    people = groups.people
    for index, pattern in enumerate(patterns[:_MAX_BLANK_PATTERNS]):
        blank_columns = list(compress(groups.values, pattern))
        blank_attributes = [name for name in blank_columns if name in checked]
        if not blank_attributes:
            continue
        is_subtotal = pattern_of == index
        is_part = ~(is_blank & is_blank[index]).any(axis=1)[pattern_of]
        if is_part.sum() <= is_subtotal.sum() or people[is_subtotal].sum() != people[is_part].sum():
            continue
        is_filled = [not blank for blank in pattern]
        codes, distinct = factorize([tuple(compress(key, is_filled)) for key in keys])
        surplus = sum_by_bin(codes, people * is_subtotal - people * is_part, len(distinct))
        if people[is_subtotal].any() and not surplus.any():
            raise _totals_error(
                f"{groups.name} has a row of totals, whose count adds up the others and whose "
                f"{listing(blank_columns)} is blank: "
                f"{groups.example_row(int(is_subtotal.argmax()))}.",
                blank_attributes[0],
            )


def _first_rows(plan: Plan, groups: RowGroups) -> dict[str, Texts]:
    """The top of a table of counts by alias, or nothing if the groups show that all is well."""
    source = plan.source
    has_blanks = any(None in values for values in groups.values.values())
    if not (has_blanks or plan.layout.where or _unread_text_columns(plan)):
        return {}
    limit = SAMPLED_CELLS // len(source.printable_cells())
    top = source.fetch_shared(_first_rows_query, source, limit)
    return {name: as_texts(cells) for name, cells in top.items() if name not in source.part_columns}


def _first_rows_query(source: Source, limit: int) -> Frame:
    frame = source.frame if source.unfiltered is None else source.unfiltered
    return frame.head(limit).select(*source.part_columns, **source.printable_cells())


def _unread_text_columns(plan: Plan) -> dict[str, str]:
    """By alias, the names of the columns that are not numbers and that the audit does not use."""
    source, layout = plan.source, plan.layout
    used = (*layout.attributes, layout.label, *layout.outputs, layout.count, layout.weight)
    used_aliases = {alias for name in used if name for alias in source.aliases_of(name)}
    return {
        field.alias: name
        for field, name in zip(source.fields(), source.columns, strict=True)
        if field.alias not in used_aliases and not field.is_numeric
    }


def _check_no_totals_in_unread_columns(plan: Plan, first_rows: Mapping[str, Texts]) -> None:
    """Refuse a total such as region = "All", which doubles the counts even if region is unused."""
    source = plan.source
    for alias, name in _unread_text_columns(plan).items():
        if not any(map(_is_named_like_a_total, set(first_rows.get(alias, ())))):
            continue
        count = plan.field(plan.layout.count or "").number.fill_null(0.0)
        query = source.frame.select(value=source.printable_cells()[alias], people=count)
        sums = source.fetch(query.group_by("value").agg(nw.col("people").sum(), nw.len()))
        rows, people = np.array([sums["len"], sums["people"]], np.float64)
        groups = RowGroups(source.name, {name: as_texts(sums["value"])}, rows, people, [])
        check_no_named_totals(groups, plan.layout)


def _check_no_unlabelled_total(plan: Plan, groups: RowGroups, blank_rows: int) -> None:
    """Look at the rows with no attribute, if the source is small or they hold half of a sum."""
    layout = plan.layout
    attributes = _attributes_blank_in_a_total(layout)
    if not all(None in groups.values[name] for name in attributes):
        return
    if any(matching_positions(name, layout.categorical) for name in layout.attributes):
        return
    keys = zip(*(groups.values[name] for name in attributes), strict=True)
    is_unlabelled = np.array([not any(key) for key in keys], bool)
    rows = int(groups.rows.sum()) - blank_rows
    unlabelled_rows = int(groups.rows[is_unlabelled].sum()) - blank_rows
    figures = [groups.people, *groups.amounts] if layout.count else groups.amounts
    hold_half = any(
        abs(sums[is_unlabelled].sum()) >= 0.49 * abs(sums.sum()) > 0 for sums in figures
    )
    if 0 < unlabelled_rows < rows and (hold_half or rows <= MAX_ROWS_FOR_SECOND_LOOK):
        _examine_unlabelled_rows(plan, rows)


def _examine_unlabelled_rows(plan: Plan, row_count: int) -> None:
    """Refuse a row with no attribute that says "Total" somewhere, or holds the sum of a column."""
    layout, source = plan.layout, plan.source
    unlabelled = source.fetch_shared(_unlabelled_rows_query, plan, _MAX_UNLABELLED_ROWS)
    numbers, outcomes = _number_columns(layout).keys(), _outcome_columns(layout).keys()
    figures = numbers | outcomes
    column_sums = {}
    # The sum of two or three small numbers is too often a third by chance.
    if numbers and row_count > (2 if layout.count else 4):
        column_sums = source.fetch_shared(_column_sums_query, plan)
    texts = [
        as_texts(cells)
        for name, cells in unlabelled.items()
        if name not in figures and name not in source.part_columns
    ]
    occurrences = Counter(cell for column in texts for cell in column)
    for index, row in enumerate(zip(*texts, strict=True)):
        says_total = any(cell and occurrences[cell] == 1 and _is_total_word(cell) for cell in row)
        # A column's sum includes its row of totals, and is therefore twice the total.
        summed = {
            name
            for name in figures & column_sums.keys()
            if _nearly_equal(unlabelled[name][index], column_sums[name][0], times=2)
        }
        # A row with an outcome of its own is a person, whatever its other numbers add up to.
        has_outcome = any(unlabelled[name][index] is not None for name in outcomes - summed)
        if says_total or (summed & numbers and not has_outcome):
            blank = _attributes_blank_in_a_total(layout)
            raise _totals_error(
                f"{source.name} has a row of totals, whose {listing(blank)} is blank: "
                f"{quote(','.join(cell or '' for cell in row), 80)}.",
                blank[0],
            )


def _attributes_blank_in_a_total(layout: Layout) -> list[str]:
    """The attributes that a row of totals leaves empty. A binned number may hold its sum."""
    names = [name for name in layout.attributes if not isinstance(layout.bins.get(name), tuple)]
    return names or list(layout.attributes)


def _number_columns(layout: Layout) -> dict[str, str]:
    """The columns that are read as numbers, by their names in the queries below."""
    columns = (layout.count, layout.weight, *layout.scores, *(name for name, _ in layout.means))
    return {f"number{index}": column for index, column in enumerate(columns) if column}


def _outcome_columns(layout: Layout) -> dict[str, str]:
    """The label and the predictions, by their names in the queries below."""
    columns = (layout.label, *layout.decisions)
    return {f"class{index}": column for index, column in enumerate(columns) if column}


def _parsed_figures(plan: Plan) -> dict[str, nw.Expr]:
    columns = _number_columns(plan.layout) | _outcome_columns(plan.layout)
    return {name: plan.field(column).number for name, column in columns.items()}


def _unlabelled_rows_query(plan: Plan, limit: int) -> Frame:
    source = plan.source
    is_empty = [plan.field(name).is_empty for name in _attributes_blank_in_a_total(plan.layout)]
    rows = source.frame.filter(nw.all_horizontal(is_empty, ignore_nulls=True)).head(limit)
    return rows.select(*source.part_columns, **source.printable_cells(), **_parsed_figures(plan))


def _column_sums_query(plan: Plan, _limit: int) -> Frame:
    return plan.source.column_sums(plan.source.frame, _parsed_figures(plan))


def _is_total_word(cell: str) -> bool:
    """Whether a cell is "Total" or the like, with no other word."""
    name = _LIKELY_TOTAL.fullmatch(normalise_text(cell)[:200])
    return name is not None and not name["part"]


def _nearly_equal(total: object, expected: object, times: int = 1) -> bool:
    """Whether `times` × a non-zero total is as expected, apart from a spreadsheet's rounding."""
    shown, target = np.array([total, expected], np.float64)
    return bool(shown and np.isfinite(shown) and abs(times * shown - target) <= 1e-5 * abs(target))


def _totals_error(problem: str, column: str, value: str = "") -> FairsectError:
    condition = option_with("where", f"{column}!={value}")
    return FairsectError(
        problem,
        f"remove such rows, or leave them out with {condition}. "
        f"If they are people like the rest, say so with {option_with('categorical', column)}.",
    )


def _check_counts_are_not_pivoted(
    source: Source, layout: Layout, first_rows: Mapping[str, Sequence[str | None]]
) -> None:
    """Refuse a table of counts in outline form. `first_rows` holds its first cells, by alias."""
    read_columns = {source.aliases_of(name)[0]: name for name in layout.columns}
    attributes = {source.aliases_of(name)[0] for name in layout.attributes}
    numbers = [name for name in _number_columns(layout).values() if name not in layout.attributes]
    number_aliases = {source.aliases_of(name)[0] for name in numbers}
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


def _check_people_are_not_pivoted(plan: Plan, groups: RowGroups, blank_rows: int) -> None:
    """Refuse rows of people in which each value of an attribute stands once, above some blanks."""
    source, layout, rows = plan.source, plan.layout, groups.rows
    for name in layout.attributes:
        values = [value for value in groups.values[name] if value]
        is_filled = np.array([bool(value) for value in groups.values[name]])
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
