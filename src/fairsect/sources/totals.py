"""Rows of totals, which would count everyone twice or pass for a subgroup.

A name alone proves nothing: a disability can be total. So the figures have their say.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError, option_with
from fairsect._core.subgroups import Floats, Key, factorize, sum_by_bin
from fairsect._core.text import listing, matching_positions, normalise_text, quote
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan, as_texts
from fairsect.sources.source import Frame, Source, alias

# MERGED from sources.summaries.totals:
# Rows of totals, which would count everyone twice or pass for a subgroup.


_TOTAL = (
    r"(?:(?:grand|sub|overall)[ _-]?)?totals?"
    r"|(?:sous-|sub)?total(?:e|es)?(?: g[eé]n[eé]ral| geral)?"
    r"|(?:eind|sub)?totaal|totalt|totale complessivo|insgesamt|zusammen|gesamt(?:ergebnis|summe)?"
    r"|ergebnis|(?:zwischen)?summe|summa|sum|suma|razem|ogółem|итого?|всего|[合总総小][计計]"
)
# "Total" itself, and "F Total" as a pivot table writes it.
_SURELY = re.compile(rf"(?:(?P<part>.+?)[ _(:,-]+)??(?:{_TOTAL})[ :)*]*")
_PERHAPS = re.compile(
    rf"\(?(?:{_TOTAL}|all|alle|both|overall|everyone|combined|ensemble|tous|todos|persons|_?t)"
    r"(?:[ _(:,-]+(?!other)(?P<part>.+?))?[ :)*]*"
)
_AVERAGE = re.compile(r"(?:average|avg|overall|mean|median|durchschnitt|mittelwert|moyenne)[ .:]*")
# Published counts are rounded, or have small cells withheld.
_ROUNDING = 0.02
_MAX_SUSPECTS = 100


@dataclass(frozen=True, eq=False)
class Labelled:
    """Groups of rows: their attributes and outcomes by column, and what they add up to."""

    name: str
    labels: Mapping[str, Sequence[str | None]]
    rows: Floats
    people: Floats
    # The sums of the weights, and of the values that are averaged.
    amounts: Sequence[Floats]

    @classmethod
    def join(cls, parts: Sequence["Labelled"]) -> "Labelled":
        shared = [c for c in parts[0].labels if all(c in part.labels for part in parts)]
        figures = np.hstack([[part.rows, part.people, *part.amounts] for part in parts])
        labels = {c: [value for part in parts for value in part.labels[c]] for c in shared}
        return cls("the data", labels, figures[0], figures[1], list(figures[2:]))

    def row(self, index: int) -> str:
        return ",".join(values[index] or "" for values in self.labels.values())


@lru_cache(maxsize=4096)
def may_be_total(value: str | None) -> bool:
    name = normalise_text(value or "")
    return len(name) < 100 and any(each.fullmatch(name) for each in (_SURELY, _PERHAPS, _AVERAGE))


def check_named_totals(data: Labelled, layout: Layout) -> None:
    for column in data.labels if layout.count else layout.attributes:
        values = data.labels[column]
        distinct = dict.fromkeys(filter(None, values))
        suspects = list(filter(may_be_total, distinct))
        if len(suspects) in (0, len(distinct)) or matching_positions(column, layout.categorical):
            continue
        is_total = _counts_others if layout.count else _sums_up_others
        for value in sorted(suspects, key=lambda each: (len(each), each))[:_MAX_SUSPECTS]:
            if is_total(data, layout, column, value, frozenset(suspects)):
                raise _refusal(
                    f"{data.name} has a row of totals, with {quote(value)} in column "
                    f"{quote(column)}: {quote(data.row(values.index(value)), 80)}.",
                    f"{column}!={value}",
                    column,
                )


def _counts_others(
    data: Labelled, layout: Layout, column: str, value: str, suspects: frozenset[str]
) -> bool:
    """In a table of counts: a sure name must be larger than its parts, and others their sum."""
    surely = _SURELY.fullmatch(normalise_text(value))
    name = surely or _PERHAPS.fullmatch(normalise_text(value))
    if not name:
        return False
    others = [data.labels[a] for a in layout.attributes if a != column and a in data.labels]
    everywhere: Counter[str] = Counter()
    beside: dict[Key, Counter[str]] = defaultdict(Counter)
    for own, people, *key in zip(data.labels[column], data.people.tolist(), *others, strict=True):
        if own == value or own not in suspects:
            for counts in (everywhere, beside[tuple(key)]):
                counts[own or ""] += people
    part = [each for each in everywhere if normalise_text(each) == name["part"]]

    def covers(counts: Mapping[str, float]) -> bool:
        size = counts[value]
        parts = [n for each, n in counts.items() if each != value and (each in part or not part)]
        known = sum(parts) - (0 if part else counts.get("", 0))
        equal = any(abs(size - whole) <= _ROUNDING * size for whole in (sum(parts), known))
        if surely:
            return equal or size > max(parts, default=0) or bool(name["part"] and not part)
        return equal and size > 0 and (bool(part) or len(counts.keys() - {value, ""}) > 1)

    return covers(everywhere) or all(covers(c) for c in beside.values() if value in c)


def _sums_up_others(
    data: Labelled, layout: Layout, column: str, value: str, suspects: frozenset[str]
) -> bool:
    """Among rows of people: it stands alone, or its numbers are the sum of the others'."""
    codes, distinct = factorize(data.labels[column])
    own, ordinary = distinct.index(value), np.array([each not in suspects for each in distinct])
    rows = sum_by_bin(codes, data.rows, len(distinct))
    surely = _SURELY.fullmatch(normalise_text(value))
    if surely and surely["part"] in {None, *(normalise_text(each or "") for each in distinct)}:
        attributes = zip(*(data.labels[name] for name in layout.attributes), strict=True)
        alone = rows[own] == len(
            {key for key, c in zip(attributes, codes, strict=True) if c == own}
        )
    else:
        is_average = layout.means and _AVERAGE.fullmatch(normalise_text(value))
        alone = bool(is_average and rows[own] == 1 and (rows[ordinary] > 1).all())
    sums = (sum_by_bin(codes, amount, len(distinct)) for amount in data.amounts)
    few = 2 * rows[own] <= rows[ordinary].sum()
    return alone or (few and any(_equal(each[own], each[ordinary].sum()) for each in sums))


def check_blank_subtotals(data: Labelled, layout: Layout) -> None:
    """Counts with blank labels that each add up the labelled ones, as SQL's ROLLUP writes them."""
    open_to_doubt = [a for a in layout.attributes if not matching_positions(a, layout.categorical)]
    if not any(None in data.labels[name] for name in open_to_doubt):
        return
    columns = list(data.labels)
    keys = list(zip(*data.labels.values(), strict=True))
    blanks_of, patterns = factorize([tuple(value is None for value in key) for key in keys])
    for index, pattern in enumerate(patterns[:64]):
        blank = [name for name, is_blank in zip(columns, pattern, strict=True) if is_blank]
        if not (doubted := [name for name in blank if name in open_to_doubt]):
            continue
        filled = [not any(a and b for a, b in zip(pattern, p, strict=True)) for p in patterns]
        own, parts = blanks_of == index, np.array(filled)[blanks_of]
        if parts.sum() <= own.sum() or data.people[own].sum() != data.people[parts].sum():
            continue
        rest = [tuple(v for v, b in zip(key, pattern, strict=True) if not b) for key in keys]
        codes, distinct = factorize(rest)
        surplus = sum_by_bin(codes, data.people * own - data.people * parts, len(distinct))
        if data.people[own].any() and not surplus.any():
            raise _refusal(
                f"{data.name} has a row of totals, whose count adds up the others and whose "
                f"{listing(blank)} is blank: {quote(data.row(int(own.argmax())), 80)}.",
                f"{doubted[0]}!=",
                doubted[0],
            )


def blank_in_a_total(layout: Layout) -> list[str]:
    """The attributes that a row of totals leaves empty. One that is a number may hold its sum."""
    words = [name for name in layout.attributes if not isinstance(layout.bins.get(name), tuple)]
    return words or list(layout.attributes)


def check_unlabelled_total(plan: Plan, rows: int) -> None:
    """A row with no attribute that is called a total, or holds the sum of a column."""
    layout, source = plan.layout, plan.source
    if any(matching_positions(name, layout.categorical) for name in layout.attributes):
        return
    found = source.ask(_unlabelled_rows, plan, 20_000)
    numbers, classes = _figures(layout)
    sums = {}
    # The sum of two or three small numbers is too often a third by chance.
    if numbers and rows > (2 if layout.count else 4):
        sums = source.ask(_column_sums, plan)
    figures = {*numbers, *classes}
    cells = [as_texts(found[name]) for name in found if name not in {*figures, *source.by}]
    names = Counter(cell for column in cells for cell in column)
    for index, row in enumerate(zip(*cells, strict=True)):
        named = any(c and names[c] == 1 and _is_total_itself(c) for c in row)
        summed = {n for n in figures & sums.keys() if _equal(found[n][index], sums[n][0], times=2)}
        # A row with an outcome of its own is somebody's, whatever its other numbers add up to.
        has_outcome = any(found[n][index] is not None for n in classes.keys() - summed)
        if named or (summed & numbers.keys() and not has_outcome):
            blank = blank_in_a_total(layout)
            raise _refusal(
                f"{source.name} has a row of totals, whose {listing(blank)} is blank: "
                f"{quote(','.join(cell or '' for cell in row), 80)}.",
                f"{blank[0]}!=",
                blank[0],
            )


def _figures(layout: Layout) -> tuple[dict[str, str], dict[str, str]]:
    """The columns of numbers and those of outcomes, by their names in a query."""
    numbers = (layout.count, layout.weight, *layout.scores, *(c for c, _ in layout.means))
    return (
        {f"number{i}": column for i, column in enumerate(numbers) if column},
        {f"class{i}": c for i, c in enumerate((layout.label, *layout.decisions)) if c},
    )


def _parsed_figures(plan: Plan) -> dict[str, nw.Expr]:
    return {n: plan.field(c).number for each in _figures(plan.layout) for n, c in each.items()}


def _unlabelled_rows(plan: Plan, most: int) -> Frame:
    source = plan.source
    empty = [plan.field(name).is_empty for name in blank_in_a_total(plan.layout)]
    rows = source.frame.filter(nw.all_horizontal(empty, ignore_nulls=True))
    return rows.head(most).select(*source.by, **source.texts(), **_parsed_figures(plan))


def _column_sums(plan: Plan, _: int) -> Frame:
    return plan.source.sums(plan.source.frame, _parsed_figures(plan))


def _is_total_itself(cell: str) -> bool:
    return bool((name := _SURELY.fullmatch(normalise_text(cell)[:200])) and not name["part"])


def _equal(part: object, whole: object, times: int = 1) -> bool:
    """Equal, apart from the rounding of a sum that a spreadsheet shows."""
    a, b = np.array([part, whole], np.float64)
    return bool(a and np.isfinite(a) and abs(times * a - b) <= 1e-5 * abs(b))


def _refusal(problem: str, test: str, column: str) -> FairsectError:
    return FairsectError(
        problem,
        f"remove such rows, or leave them out with {option_with('where', test)}. "
        f"If they are people like the rest, say so with {option_with('categorical', column)}.",
    )


# MERGED from sources.summaries.pivot:
# Pivot tables, which write a label once and leave it blank in the rows that it also covers.


def check_labels_repeated(
    source: Source, layout: Layout, first_rows: Mapping[str, Sequence[str | None]]
) -> None:
    """Refuse a table of counts whose blanks stand for the label above, not for a missing one."""
    read = {source.locate(name)[0]: name for name in layout.columns}
    numbers = (layout.count, layout.weight, *layout.scores, *(name for name, _ in layout.means))
    figures = {source.locate(name)[0] for name in numbers if name and name not in layout.attributes}
    attributes = {source.locate(name)[0] for name in layout.attributes}
    order = [alias(position) for position in range(len(source.columns))]
    # The labels stand left of the figures, unless the figures come first.
    last = max(map(order.index, read))
    labels = [a for a in order[: last + 1] if a not in figures and any(first_rows.get(a, ()))]
    rows = [row for row in zip(*(first_rows[a] for a in labels), strict=True) if any(row)]
    for position, own in enumerate(labels):
        if own not in read or matching_positions(read[own], layout.categorical):
            continue
        if _is_outlined(rows, position, outer_blank=own not in attributes):
            raise _refusal_pivot(source, read[own])


def check_no_headings(plan: Plan, data: Labelled, blank_rows: int) -> None:
    """Without counts rows may repeat, so each value must stand once, at the head of some blanks."""
    source, layout = plan.source, plan.layout
    for name in layout.attributes:
        values = [value for value in data.labels[name] if value]
        filled = np.array([bool(value) for value in data.labels[name]])
        blanks = data.rows[~filled].sum() - blank_rows + (len(layout.attributes) > 1)
        once = len(set(values)) == data.rows[filled].sum()
        if once and 2 <= len(values) < blanks and not matching_positions(name, layout.categorical):
            top = source.frame.head(100_000).select(empty=plan.field(name).is_empty)
            empty = source.fetch(top)["empty"]
            if not empty[0] and all(a or b for a, b in pairwise(empty)):
                raise _refusal_pivot(source, name)


def _refusal_pivot(source: Source, column: str) -> FairsectError:
    return FairsectError(
        f"{source.name} looks like a pivot table: column {quote(column)} gives each value once, "
        "and is blank in the rows below it.",
        "fill in the blanks, in Excel with Report Layout > Repeat All Item Labels. If the "
        f"values really are missing, say so with {option_with('categorical', column)}.",
    )


def _is_outlined(rows: Sequence[Key], position: int, *, outer_blank: bool) -> bool:
    """Whether no label is written twice under one heading, and filling down repeats no row.

    With `outer_blank`, a blank counts only under blanks to its left: outcomes are often missing.
    """
    above: Key = (None,) * len(rows[0])
    written, whole, continued = set(), set(), False
    for row in rows:
        depth = max(index for index, cell in enumerate(row) if cell)
        filled = tuple(c or (above[i] if i < depth else None) for i, c in enumerate(row))
        heading = filled[: position + 1]
        if row[position]:
            if heading in written:
                return False
            written.add(heading)
        elif position < depth:
            if not (above[position] and heading == above[: position + 1]):
                return False
            continued |= not (outer_blank and any(row[:position]))
        if filled in whole:
            return False
        whole.add(filled)
        above = filled
    return continued


# MERGED from sources.summaries.detection:
# When to look for totals and pivot tables. Most sources give no cause for a second query.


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
    for column, name in _unread_columns(plan).items() if first_rows else ():
        if any(map(may_be_total, set(first_rows.get(column, ())))):
            check_named_totals(_counts_by(plan, column, name), layout)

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
