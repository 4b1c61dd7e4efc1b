"""Choosing rows with --where, inside the engine.

No engine folds text as attributes are folded. So one query counts the rows by the spellings that
may be a test's value, Python says which of them are, and the filter lists those.
"""

import operator
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.text import counted, listing, quote, suggestion
from fairsect.sources.filters.row_tests import RowTest, is_date
from fairsect.sources.filters.tested_column import (
    NO_VALUE,
    PASSES,
    UNREADABLE,
    Among,
    TestedColumn,
    in_engine,
    is_vacant,
)
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan
from fairsect.sources.renaming import Match
from fairsect.sources.scan import run_checks
from fairsect.sources.source import FILE, Fetched, MustBeReadAloneError, Source

MAX_SPELLINGS = 1_000_000


@dataclass(frozen=True)
class Selection:
    """What the tests did to one source."""

    rows_kept: int = 0
    rows_removed: int = 0
    # The tests whose value a row has.
    matched: frozenset[RowTest] = frozenset()
    # The values of --unknown that a tested column has, since the table may never see them.
    unknown: frozenset[Match] = frozenset()
    # By column, the rows that were removed only for want of a number or a date.
    undecided: Counter[str] = field(default_factory=Counter)
    # Some values of the columns where an `=` found nothing.
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def keeps_none(self) -> bool:
        return bool(self.rows_removed and not self.rows_kept)


def select_rows(source: Source, layout: Layout) -> list[Selection]:
    """Narrow the source to the rows that pass, and blank --unknown in binned attributes.

    There is a selection for each of the source's parts.
    """
    names = [
        *(test.column for test in layout.where),
        *filter(layout.renaming.unknown_in, layout.bins),
    ]
    if not names:
        return [Selection()] * source.parts
    plan = Plan(source, layout)
    columns = {c.alias: c for c in (TestedColumn(plan, name) for name in names)}
    keys = {name: key for column in columns.values() for name, key in column.keys.items()}
    keys["unlabelled"] = is_vacant(plan.field(layout.attributes[0])).cast(nw.Int32)
    keyed = source.frame.with_columns(**keys)
    survey = _survey(plan, keys)
    rows = np.array(survey["rows"], np.int64)
    for column in columns.values():
        column.learn_spellings(survey)

    def surveyed(name: str, values: Collection[object]) -> Any:
        return np.array([value in values for value in survey[name]], bool)

    def passing(among: Among, *states: int) -> Any:
        return reduce(operator.and_, (c.passing(among, states) for c in columns.values()))

    keep = passing(in_engine, PASSES)
    # Blank rows are no one's, so the tests leave them to be skipped as usual.
    flags = ["unlabelled", *(column.missing for column in columns.values())]
    missing = np.all([surveyed(flag, {1}) for flag in flags], axis=0)
    if blank_rows := source.count_blank_rows() if missing.any() else 0:
        if source.by:
            raise MustBeReadAloneError
        rows[missing.argmax()] -= blank_rows
        keep = keep | source.is_blank

    part_of = np.array(survey[FILE] if source.by else np.zeros(len(rows)), np.intp)

    def by_part(chosen: Any) -> list[int]:
        return [int(n) for n in np.bincount(part_of[chosen], rows[chosen], source.parts)]

    undecided = {}
    for column in columns.values():
        for test in column.orderings:
            states = (PASSES, NO_VALUE, UNREADABLE)
            if (passing(surveyed, *states) & column.finds(surveyed, test, UNREADABLE)).any():
                unreadable = passing(in_engine, *states) & column.finds(in_engine, test, UNREADABLE)
                raise _unreadable(source, test, column.examples(keyed.filter(unreadable))[0])
            lacking = passing(surveyed, *states) & column.finds(surveyed, test, NO_VALUE)
            undecided[test.column] = by_part(lacking)

    matched = frozenset(each for c in columns.values() for each in c.matched(surveyed, rows > 0))
    unknown = frozenset(match for c in columns.values() for match in c.unknown_matches())
    examples = {
        test.column: column.examples(source.frame)
        for column in columns.values()
        for test in column.tests
        if test.operator == "=" and test not in matched
    }
    blanked = {name: cell for c in columns.values() for name, cell in c.blanked().items()}
    kept, removed = (by_part(passing(surveyed, PASSES) == side) for side in (True, False))
    source.narrow(
        keyed.filter(keep).with_columns(**blanked).drop(*keys)
        if blanked
        else keyed.filter(keep).drop(*keys)
    )
    return [
        Selection(
            kept[part],
            removed[part],
            matched,
            unknown,
            +Counter({name: counts[part] for name, counts in undecided.items()}),
            {name: values[part] for name, values in examples.items()},
        )
        for part in range(source.parts)
    ]


def _survey(plan: Plan, keys: Mapping[str, nw.Expr]) -> Fetched:
    """How many rows have each combination of the keys."""
    compared = {t.column for t in plan.layout.where if t.is_ordering and not is_date(t.value)}
    checks = {c.name: c for column in sorted(compared) for c in plan.decimal_checks(column)}
    by = plan.source.by
    rows = plan.parsed().select(*by, **keys, **{name: c.summand for name, c in checks.items()})
    groups = rows.group_by(*by, *keys).agg(
        nw.len().alias("rows"), *(nw.col(c).sum() for c in checks)
    )
    survey = plan.source.fetch(groups.head(MAX_SPELLINGS + 1))
    if len(survey["rows"]) > MAX_SPELLINGS:
        raise FairsectError(
            f"{option_name('where')} would have to compare more than {MAX_SPELLINGS:,} spellings, "
            "the limit.",
            "test a column with fewer values.",
        )
    plan.source.check_complete(int(np.array(survey["rows"]).sum()))
    for own in plan.source.split(survey):
        run_checks(plan, checks.values(), own)
    return survey


def check_selections(selections: Sequence[Selection], layout: Layout) -> list[str]:
    """Refuse tests that cannot have been meant, over all sources. The rest are notes."""
    matched = {each for selection in selections for each in selection.matched}
    removed = sum(selection.rows_removed for selection in selections)
    kept = sum(selection.rows_kept for selection in selections)
    notes = []
    for test in layout.where if kept or removed else ():
        if test.is_ordering or test in matched:
            continue
        if test.operator == "=":
            held = [value for each in selections for value in each.examples.get(test.column, ())]
            raise FairsectError(
                f"{option_name('where')} {quote(str(test))} matches no row.",
                suggestion(test.value, held) if held else "every cell of that column is empty.",
            )
        if test.value:
            notes.append(
                f"--where {quote(str(test))} matched none of {counted(kept + removed, 'row')}."
            )
    if removed and not kept:
        raise FairsectError(
            f"{option_name('where')} {listing(map(str, layout.where))} keeps none of "
            f"{counted(removed, 'row')}.",
            "loosen a test. All must hold together, but for several = on one column.",
        )
    undecided = sum((selection.undecided for selection in selections), Counter[str]())
    return notes + [
        f"--where removed {counted(rows, 'row')} with nothing to compare in {quote(column)}."
        for column, rows in undecided.items()
    ]


def _kind(test: RowTest) -> str:
    return "date" if is_date(test.value) else "number"


def _unreadable(source: Source, test: RowTest, examples: Sequence[str]) -> FairsectError:
    form = "dates as 2026-03-01" if is_date(test.value) else "plain numbers"
    return FairsectError(
        f"{option_name('where')} {quote(str(test))} cannot be decided: column {quote(test.column)} "
        "of "
        f"{source.name} holds {listing(examples, most=3)}, which is no {_kind(test)}.",
        f"write {form}, or choose among such values with = or !=.",
    )
