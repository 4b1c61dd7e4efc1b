"""Rows of totals, which would count everyone twice or pass for a subgroup.

A name alone proves nothing: a disability can be total. So the figures have their say.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_with
from fairsect._core.subgroups import Floats, Key, factorize, totals
from fairsect._core.text import listing, matching, plain, quote
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan, as_texts
from fairsect.sources.source import Frame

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
    name = plain(value or "")
    return len(name) < 100 and any(each.fullmatch(name) for each in (_SURELY, _PERHAPS, _AVERAGE))


def check_named_totals(data: Labelled, layout: Layout) -> None:
    for column in data.labels if layout.count else layout.attributes:
        values = data.labels[column]
        distinct = dict.fromkeys(filter(None, values))
        suspects = list(filter(may_be_total, distinct))
        if len(suspects) in (0, len(distinct)) or matching(column, layout.categorical):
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
    surely = _SURELY.fullmatch(plain(value))
    name = surely or _PERHAPS.fullmatch(plain(value))
    if not name:
        return False
    others = [data.labels[a] for a in layout.attributes if a != column and a in data.labels]
    everywhere: Counter[str] = Counter()
    beside: dict[Key, Counter[str]] = defaultdict(Counter)
    for own, people, *key in zip(data.labels[column], data.people.tolist(), *others, strict=True):
        if own == value or own not in suspects:
            for counts in (everywhere, beside[tuple(key)]):
                counts[own or ""] += people
    part = [each for each in everywhere if plain(each) == name["part"]]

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
    rows = totals(codes, data.rows, len(distinct))
    surely = _SURELY.fullmatch(plain(value))
    if surely and surely["part"] in {None, *(plain(each or "") for each in distinct)}:
        attributes = zip(*(data.labels[name] for name in layout.attributes), strict=True)
        alone = rows[own] == len(
            {key for key, c in zip(attributes, codes, strict=True) if c == own}
        )
    else:
        is_average = layout.means and _AVERAGE.fullmatch(plain(value))
        alone = bool(is_average and rows[own] == 1 and (rows[ordinary] > 1).all())
    sums = (totals(codes, amount, len(distinct)) for amount in data.amounts)
    few = 2 * rows[own] <= rows[ordinary].sum()
    return alone or (few and any(_equal(each[own], each[ordinary].sum()) for each in sums))


def check_blank_subtotals(data: Labelled, layout: Layout) -> None:
    """Counts with blank labels that each add up the labelled ones, as SQL's ROLLUP writes them."""
    open_to_doubt = [a for a in layout.attributes if not matching(a, layout.categorical)]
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
        surplus = totals(codes, data.people * own - data.people * parts, len(distinct))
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
    if any(matching(name, layout.categorical) for name in layout.attributes):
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
    return bool((name := _SURELY.fullmatch(plain(cell)[:200])) and not name["part"])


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
