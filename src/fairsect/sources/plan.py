"""The columns that a layout asks of a source's rows: keys to group by, sums, and checks."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import narwhals as nw

from fairsect.errors import FairsectError
from fairsect.sources.expressions import Field
from fairsect.sources.layout import Layout
from fairsect.sources.source import Frame, Source
from fairsect.table import PEOPLE, SQUARED_WEIGHT, WEIGHT
from fairsect.text import quote

LABEL = "label"
INCOMPLETE = "incomplete"

# Above this a float no longer counts exactly.
MAX_COUNT = 2.0**53
# The square of a weight must be a float too.
MAX_WEIGHT = 1e100


def sum_name(measure: int, soft: int | None = None, side: int = 0) -> str:
    """The column for a measure, or for the part of it that a soft score sends to one side."""
    return f"sum{measure}" if soft is None else f"sum{measure}_{soft}_{side}"


@dataclass(frozen=True)
class Check:
    """Rows that make the input unusable. `problem` has a place for an example."""

    name: str
    column: str
    flag: nw.Expr
    problem: str
    hint: str
    flags_blank_rows: bool = False


class Plan:
    """Named expressions over one source. `rows()` has them as columns."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self.source = source
        self.layout = layout
        aliases = dict.fromkeys(a for column in layout.columns for a in source.locate(column))
        self.frame = source.frame.select(list(aliases))
        self._schema = self.frame.collect_schema()
        self._numbers: dict[str, nw.Expr] = {}
        self.checks: list[Check] = []
        for column in layout.columns:
            self._check_copies_agree(column)

        self.attributes = {f"a{i}": self._attribute(a) for i, a in enumerate(layout.attributes)}
        self.label = {} if layout.label is None else {LABEL: self.field(layout.label).raw}
        cuts = sorted(layout.thresholds)
        decisions = [self.field(column).raw for column in layout.predictions]
        if cuts:
            decisions += [self.field(s).band(self._number(s), cuts) for s in layout.scores]
        self.decisions = {f"d{i}": decision for i, decision in enumerate(decisions)}
        self.sums = self._sums()

    def field(self, column: str) -> Field:
        alias = self.source.locate(column)[0]
        if self._schema[alias].is_nested() or self._holds_containers(alias):
            raise FairsectError(
                f"column {quote(column)} of {self.source.name} holds lists or records.",
                "give it one plain value in each row.",
            )
        return Field(alias, self._schema[alias], self.source.has_decimal_commas(column))

    def _holds_containers(self, alias: str) -> bool:
        """pandas has no type for them, so look at a few cells."""
        if self._schema[alias] != nw.Object:
            return False
        return not all(isinstance(cell, Hashable) for cell in self.frame[alias].head(100))

    def parsed(self) -> Frame:
        """The used columns, with those that hold numbers parsed once."""
        return self.frame.with_columns(**self._numbers) if self._numbers else self.frame

    def rows(self, *, flag_incomplete: bool) -> Frame:
        """`flag_incomplete` marks the rows that lack a decision, for keys that do not show it."""
        columns = self.attributes | self.label | self.decisions | self.sums
        columns |= {check.name: check.flag.cast(nw.Int64) for check in self.checks}
        if flag_incomplete:
            lacking = [self.field(column).is_missing for column in self.layout.predictions]
            lacking += [self._number(column).is_null() for column in self.layout.scores]
            columns[INCOMPLETE] = nw.any_horizontal(lacking, ignore_nulls=True)
        return self.parsed().select(**columns)

    def _check(
        self, column: str, flag: nw.Expr, problem: str, hint: str, *, blanks: bool = False
    ) -> None:
        name = f"check{len(self.checks)}"
        self.checks.append(Check(name, column, flag.fill_null(False), problem, hint, blanks))

    def _check_copies_agree(self, column: str) -> None:
        first = self.field(column)
        for alias in self.source.locate(column)[1:]:
            copy = Field(alias, self._schema[alias])
            if first.is_numeric and copy.is_numeric:
                differ = first.number.fill_null(-math.inf) != copy.number.fill_null(-math.inf)
            else:
                differ = first.text != copy.text
            self._check(
                column, differ, "appears twice, and the two differ", "rename or remove one of them."
            )

    def _number(self, column: str) -> nw.Expr:
        field = self.field(column)
        name = f"number_{field.alias}"
        if name not in self._numbers:
            self._numbers[name] = field.number
            if not field.is_numeric:
                mark = "comma" if field.decimal_commas else "point"
                self._check(
                    column,
                    nw.col(name).is_null() & ~field.is_missing,
                    "holds a value that is not a number, such as {example},",
                    f"write plain numbers with a decimal {mark}, and no units or thousands marks.",
                )
        return nw.col(name)

    def _attribute(self, column: str) -> nw.Expr:
        field, edges = self.field(column), self.layout.bins.get(column)
        return field.band(self._number(column), edges) if edges else field.raw

    def _amount(self, column: str, *, whole: bool) -> nw.Expr:
        """A count or a weight. A bad one is counted here, since a sum would skip a null."""
        number = self._number(column)
        filled = number.fill_null(0.0)
        bad = (filled < 0) | (filled > (MAX_COUNT if whole else MAX_WEIGHT))
        noun, expected = ("count", "a whole number") if whole else ("weight", "a finite number")
        if whole:
            bad = bad | (filled != filled.round())
        hint = f"give every row {expected}, 0 or more."
        self._check(column, bad, f"holds an impossible {noun}, such as {{example}},", hint)
        self._check(column, number.is_null(), f"has no {noun}", hint, blanks=True)
        return nw.when(bad).then(0.0).otherwise(filled)

    def _sums(self) -> dict[str, nw.Expr]:
        """Only the measures that differ: without a count people are rows, and so on."""
        layout = self.layout
        measures: dict[int, nw.Expr] = {}
        people = nw.lit(1.0)
        if layout.count is not None:
            people = measures[PEOPLE] = self._amount(layout.count, whole=True)
        if layout.weight is not None:
            weight = self._amount(layout.weight, whole=False)
            measures |= {WEIGHT: weight * people, SQUARED_WEIGHT: weight * weight * people}
        sums = {sum_name(measure): amount for measure, amount in measures.items()}
        for index, column in enumerate(layout.scores if layout.soft else ()):
            score = self._number(column).fill_null(0.0)
            self._check(
                column,
                (score < 0) | (score > 1),
                "holds a score that is no probability, such as {example},",
                "--soft needs scores from 0 to 1. Cut other scores with --threshold.",
            )
            chance = score.clip(0.0, 1.0)
            for measure, amount in ({PEOPLE: people} | measures).items():
                sums[sum_name(measure, index, 0)] = (1 - chance) * amount
                sums[sum_name(measure, index, 1)] = chance * amount
        return sums
