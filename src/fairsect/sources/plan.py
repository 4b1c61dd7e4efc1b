"""The columns that a layout asks of a source's rows: keys to group by, sums, and checks."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np

from fairsect._core.dates import Cut
from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.subgroups import factorize
from fairsect._core.text import as_text, as_tuple, number_text, quote
from fairsect.metrics.means import MeanMetric
from fairsect.sources.expressions import (
    Field,
    date_faults,
    date_key,
    lacks_identifier,
    period_names,
)
from fairsect.sources.layout import Layout
from fairsect.sources.missing_values import missing_among_classes
from fairsect.sources.number_parsing import Form
from fairsect.sources.source import Frame, Source
from fairsect.table.bands import (
    FINEST_NEAR_0,
    FINEST_NEAR_1,
    LARGEST_SCORE,
    MORE_DIGITS_FROM,
    NO_SCORE,
)
from fairsect.table.statistics import NEGATIVE, PEOPLE, POSITIVE, ROWS, SQUARED_WEIGHT, WEIGHT

# MERGED from sources.banding:
# Each row's band of a score, worked out inside the query. `table.bands` describes the bands.


SCORE, EDGE, STEPS = "score", "edge", "steps"
# A score's place in its band is a whole number of steps. Whole numbers add up to the same in any
# order, so an engine may use all its threads.
STEPS_IN_A_BAND = 1_000_000

# From, to, and the bands in one unit. The first that fits holds, and spares the row a logarithm.
_USUAL = ((0.1, 0.9, 100.0), (0.01, 0.99, 1000.0))
# So that a logarithm's last digit cannot put a score in the bands of the wrong decade.
_NUDGE = 1e-12


def with_band(rows: Frame, *, single_precision: bool, weight: nw.Expr | None) -> Frame:
    """The rows with their EDGE and their weighted STEPS above it, from the column SCORE.

    An edge is a whole number over the bands in one unit. That is the very float which its decimal
    spells, so a score reaches an edge just when it reaches that threshold.
    """
    names = (SCORE, "per_unit", "scaled", "nearest", "whole")
    score, per_unit, scaled, nearest, whole = map(nw.col, names)
    large = score.clip(-LARGEST_SCORE, LARGEST_SCORE)
    edge = nearest / per_unit
    steps = _rounded((scaled - whole) * STEPS_IN_A_BAND)
    if single_precision:  # As for a threshold: 0.7 is 0.69999999, which must still reach 0.7.
        edge = edge.clip(-3e38, 3e38).cast(nw.Float32).cast(nw.Float64)
        steps = nw.when(score == edge).then(0.0).otherwise(steps)
    else:  # No float holds a tenth, so an edge of 1,000 or more may be a last digit too high.
        large = large + large.abs() * 5e-16
    rows = rows.with_columns(nw.when(score.abs() >= 1000).then(large).otherwise(score).alias(SCORE))
    distance = _distance(score)
    # An eager engine would work it out at each use, and a lazy one only for the rows that need it.
    if isinstance(rows, nw.DataFrame):
        rows, distance = rows.with_columns(distance=distance), nw.col("distance")
    for name, column in {
        "per_unit": _bands_in_a_unit(score, distance),
        "scaled": score * per_unit,
        "nearest": _rounded(scaled),
        "whole": nearest - (score < edge).cast(nw.Float64),
        STEPS: steps if weight is None else steps * weight,
        EDGE: whole / per_unit,
    }.items():
        rows = rows.with_columns(**{name: column})
    return rows


def _distance(score: nw.Expr) -> nw.Expr:
    """From 0 or, just under 1, from 1."""
    under_one = (1 - score) * (1 + _NUDGE) + FINEST_NEAR_1 * (score > 1 - 1e-15).cast(nw.Float64)
    from_zero = (score - score.abs() * _NUDGE).abs() + FINEST_NEAR_0
    return nw.when((score >= 0.5) & (score < 1)).then(under_one).otherwise(from_zero)


def _bands_in_a_unit(score: nw.Expr, distance: nw.Expr) -> nw.Expr:
    power = distance.log(10).floor().cast(nw.Float64) * -1
    for least in MORE_DIGITS_FROM:
        power = power + (distance >= 10.0**least).cast(nw.Float64)
    bands = 10.0**power
    for low, high, usual in reversed(_USUAL):
        bands = nw.when((score >= low) & (score < high)).then(usual).otherwise(bands)
    return bands


def _rounded(numbers: nw.Expr) -> nw.Expr:
    return (numbers + 0.5).floor().cast(nw.Float64)


# MERGED from sources.plan:
# The columns that a layout asks of a source's rows: keys to group by, sums, and checks.


LABEL = "label"
INCOMPLETE = "incomplete"
GRADED_LABELS = "graded"
WHICH_SCORE = "which_score"

# Above this a float no longer counts exactly.
MAX_COUNT = 2.0**53
# Their squares and products must be floats too.
MAX_WEIGHT = 1e50
MAX_VALUE = 1e40
_MARK_IN_DOUBT = "leaves its decimal mark in doubt, with a value such as {example},"


def sum_name(measure: int, soft: int | None = None, side: int = 0) -> str:
    """The column for a measure, or for the part of it that a soft score sends to one side."""
    return f"sum{measure}" if soft is None else f"sum{measure}_{soft}_{side}"


def moment_name(moment: int, mean: int, side: int) -> str:
    return f"moment{moment}_{mean}_{side}"


def lacking_name(measure: int, of: str) -> str:
    """The column for a measure of the rows that lack a soft score, or a mean's value."""
    return f"lacking{measure}_{of}"


def attribute_texts(values: Sequence[object], edges: Cut | None) -> list[str | None]:
    """What an attribute's column in `Plan.rows` holds, as text."""
    if not edges:
        return as_texts(values)
    if isinstance(edges, str):
        return period_names(values, edges)
    texts = [number_text(edge) for edge in edges]
    between = [f"{low} to <{high}" for low, high in pairwise(texts)]
    names = [f"<{texts[0]}", *between, f">={texts[-1]}", None]  # A missing number has band −1.
    return [names[band] for band in np.array(values, np.intp).tolist()]


def as_texts(values: Sequence[object]) -> list[str | None]:
    codes, distinct = factorize(values)
    texts = [as_text(value) for value in distinct]
    return [texts[code] for code in codes.tolist()]


@dataclass(frozen=True)
class RowCheck:
    """Rows that make the input unusable. `problem` has a place for an example."""

    name: str
    column: str
    flag: nw.Expr
    problem: str
    hint: str
    flags_blank_rows: bool = False
    # Whether its rows are a fault, given the names of all the checks that flag some row.
    is_fault: Callable[[set[str]], bool] = lambda _: True
    # Such a check is left out of the group-by, and made only if this other one flags a row.
    only_after: str | None = None

    @property
    def summand(self) -> nw.Expr:
        return self.flag.cast(nw.Int64)


class Plan:
    """Named expressions over one source. `rows()` has them as columns."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self.source = source
        self.layout = layout
        aliases = dict.fromkeys(a for column in layout.columns for a in source.locate(column))
        casts = [source.field(each, nw.String()).cast_alias for each in aliases]
        self.frame = source.frame.select(*aliases, *filter(None, casts), *source.by)
        self._schema = self.frame.collect_schema()
        self._fields: dict[str, Field] = {}
        self._numbers: dict[str, nw.Expr] = {}
        self._forms: dict[str, nw.Expr] = {}
        self._later_forms: dict[str, nw.Expr] = {}
        self.checks: list[RowCheck] = []
        for column in layout.columns:
            self._check_copies_agree(column)

        self.attributes = {f"a{i}": self._attribute(a) for i, a in enumerate(layout.attributes)}
        self.label = {LABEL: self.field(layout.label or "").raw} if layout.label_is_class else {}
        decisions = [self.field(column).raw for column in layout.decisions]
        if layout.cuts_scores:
            decisions += map(self._band, layout.scores)
        self.decisions = {f"d{i}": decision for i, decision in enumerate(decisions)}
        self.sums = self._sums()
        self._lacking = self._missing_parts()
        if layout.cluster:
            hint = (
                "give every row its cluster, or keep only the rows that have one with "
                f"{option_with('where', layout.cluster + '!=')}."
            )
            missing = lacks_identifier(self.field(layout.cluster))
            self._check(layout.cluster, missing, "names no cluster", hint, flags_blank_rows=True)

    def field(self, column: str) -> Field:
        if column not in self._fields:
            self._fields[column] = self._field(column)
        return self._fields[column]

    def _field(self, column: str) -> Field:
        alias = self.source.locate(column)[0]
        if self._schema[alias].is_nested() or self._holds_containers(alias):
            raise FairsectError(
                f"column {quote(column)} of {self.source.name} holds lists or records.",
                "give it one plain value in each row.",
            )
        layout = self.layout
        field = replace(self.source.field(alias, self._schema[alias]), decimal=layout.decimal)
        classes = (*layout.decisions, *as_tuple(layout.label if layout.label_is_class else None))
        if any(self.source.locate(each)[0] == alias for each in classes):
            return replace(field, missing_words=missing_among_classes(layout))
        return field

    def _holds_containers(self, alias: str) -> bool:
        """pandas has no type for them, so look at a few cells."""
        if self._schema[alias] != nw.Object:
            return False
        return not all(isinstance(cell, Hashable) for cell in self.frame[alias].head(100))

    def parsed(self, *, for_every_check: bool = True) -> Frame:
        """The used columns, with those that hold numbers parsed once."""
        frame = self.frame.with_columns(**self._numbers) if self._numbers else self.frame
        # Binding a form's patterns takes longer than reading a small file.
        forms = self._forms | (self._later_forms if for_every_check else {})
        return frame.with_columns(**forms) if forms else frame

    @property
    def keys_show_missing(self) -> bool:
        """Whether a grouping by all the decisions shows by itself which rows are incomplete."""
        layout = self.layout
        uncut = set(layout.banded) - set(layout.scores if layout.cuts_scores else ())
        return not (layout.soft or layout.means or layout.row_metrics or uncut)

    @property
    def flags(self) -> dict[str, nw.Expr]:
        """The checks that the group-by counts."""
        return {check.name: check.summand for check in self.checks if not check.only_after}

    @property
    def row_weight(self) -> nw.Expr:
        """How much a row of `parsed()` counts for in a rate."""
        return self.sums.get(sum_name(WEIGHT), self.sums.get(sum_name(PEOPLE), nw.lit(1.0)))

    def rows(self, *, flag_incomplete: bool, **more: nw.Expr) -> Frame:
        columns = self.attributes | self.label | self.decisions | self.sums
        columns |= self.flags | more
        if flag_incomplete:
            columns[INCOMPLETE] = nw.any_horizontal(self._lacking, ignore_nulls=True)
        return self.parsed(for_every_check=False).select(*self.source.by, **columns)

    def number(self, score: str) -> nw.Expr:
        """A score, for one of the further columns of `rows`."""
        return self._number(score)

    def banded_rows(self, score: str, *, flag_incomplete: bool) -> Frame:
        """`rows`, with each one's band of a score."""
        rows = self.rows(flag_incomplete=flag_incomplete, **{SCORE: self._number(score)})
        return self._with_band(rows, single_precision=self.field(score).dtype == nw.Float32)

    def stacked_banded_rows(self, scores: Sequence[str], *, flag_incomplete: bool) -> Frame:
        """Each row once for each of these scores of double precision, which WHICH_SCORE numbers."""
        # An engine may drop the nulls that it stacks.
        columns = {str(i): self._number(s).fill_null(NO_SCORE) for i, s in enumerate(scores)}
        rows = self.rows(flag_incomplete=flag_incomplete, **columns)
        others = [name for name in rows.collect_schema() if name not in columns]
        rows = rows.unpivot(
            list(columns), index=others, variable_name=WHICH_SCORE, value_name=SCORE
        )
        rows = rows.with_columns(
            nw.when(nw.col(SCORE) != NO_SCORE).then(nw.col(SCORE)).alias(SCORE)
        )
        return self._with_band(rows, single_precision=False)

    def _with_band(self, rows: Frame, *, single_precision: bool) -> Frame:
        weights = (nw.col(name) for m in (WEIGHT, PEOPLE) if (name := sum_name(m)) in self.sums)
        return with_band(rows, single_precision=single_precision, weight=next(weights, None))

    def labelled_rows(self) -> Frame:
        """What a metric of the rows needs, and which outputs each row has."""
        layout, label = self.layout, self.field(self.layout.label or "")
        columns = self.attributes | {LABEL: label.raw}
        for index, column in enumerate(layout.outputs):
            if column in layout.scores or column in layout.measured_scores:
                output, missing = self._number(column), self._number(column).is_null()
            else:
                output, missing = self.field(column).raw, self.field(column).is_missing
            columns |= {f"output{index}": output, f"known{index}": ~missing}
        for name, amounts in (("weight", layout.weight), ("count", layout.count)):
            columns[name] = nw.lit(1.0) if amounts is None else self._number(amounts)
        columns[INCOMPLETE] = nw.any_horizontal(self._lacking, ignore_nulls=True)
        labelled = self.parsed().filter(~label.is_missing)
        return labelled.select(**columns).filter(nw.col("count") > 0)

    def _missing_parts(self) -> list[nw.Expr]:
        layout = self.layout
        numbers = dict.fromkeys(
            [*layout.scores, *layout.measured_scores, *(c for c, _ in layout.means)]
        )
        others = [column for column in layout.predictions if column not in numbers]
        if layout.label and any(
            metric.label != "none" and not metric.is_rate for metric in layout.metrics
        ):
            others.append(layout.label)
        return [
            *(self._number(c).is_null() for c in numbers),
            *(self.field(c).is_missing for c in others),
        ]

    def _check(self, column: str, flag: nw.Expr, problem: str, hint: str, **how: Any) -> str:
        name = f"check{len(self.checks)}"
        self.checks.append(RowCheck(name, column, flag.fill_null(False), problem, hint, **how))
        return name

    def _check_copies_agree(self, column: str) -> None:
        first = self.field(column)
        for alias in self.source.locate(column)[1:]:
            copy = self.source.field(alias, self._schema[alias])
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
                self._check_numbers(column, field, nw.col(name))
        return nw.col(name)

    def _check_numbers(self, column: str, field: Field, number: nw.Expr) -> None:
        """Text must be numbers, and the whole column must agree on one decimal mark."""
        self._check(
            column,
            nw.when(number.is_null()).then(~field.is_missing).otherwise(False),
            "holds a value that is not a number, such as {example},",
            f"write plain numbers as {option_with('decimal', field.decimal)} says, with no units."
            if field.decimal
            else "write plain numbers with no units, or leave those rows out with "
            f"{option_name('where')}.",
        )
        if field.decimal or self._is_probability(column):
            return
        if column == self.layout.count:  # Nobody writes a count with three decimals.
            field = replace(field, expects_points=False)
        form = nw.col(f"form_{field.alias}")
        hint = (
            f"give {option_with('decimal', ',')} if 1.500 is fifteen hundred, "
            f"or {option_with('decimal', '.')} if 1,500 is."
        )

        unusual = None
        if field.expects_points and field.cast_alias:  # Plain numbers then leave no doubt.
            flag = nw.col(field.cast_alias).is_null() & ~number.is_null()
            unusual = self._check(column, flag, "", "", is_fault=lambda _: False)
        (self._later_forms if unusual else self._forms)[f"form_{field.alias}"] = field.form(number)

        def check(flagged: Form, is_fault: Callable[[set[str]], bool]) -> str:
            how = {"is_fault": is_fault, "only_after": unusual}
            return self._check(column, form == +flagged, _MARK_IN_DOUBT, hint, **how)

        points = check(Form.POINT, lambda _: False)
        commas = check(Form.COMMA, lambda raised: points in raised)
        check(Form.POINT_IN_DOUBT, lambda raised: points not in raised)
        check(Form.COMMA_IN_DOUBT, lambda raised: commas not in raised)

    def decimal_checks(self, column: str) -> list[RowCheck]:
        """Read a column as numbers, for a comparison that may pass over its words."""
        self._number(column)
        own = (c for c in self.checks if self.field(c.column).alias == self.field(column).alias)
        return [check for check in own if check.problem == _MARK_IN_DOUBT]

    def _is_probability(self, column: str) -> bool:
        """Then 1.000 is one, and anything larger is refused under either mark."""
        by_mean = any(c == column and metric.reads_probabilities for c, metric in self.layout.means)
        by_mean = by_mean or (self.layout.needs_probabilities and column in self.layout.banded)
        return by_mean or (self.layout.soft and column in self.layout.scores)

    def _attribute(self, column: str) -> nw.Expr:
        field, edges = self.field(column), self.layout.bins.get(column)
        if isinstance(edges, str):
            for fault in date_faults(field, edges):
                self._check(column, *fault)
            return date_key(field, edges)
        return field.band(self._number(column), edges) if edges else field.raw

    def _band(self, score: str) -> nw.Expr:
        cuts, found = self.layout.cuts_of(score), self.layout.found_cuts
        exact = [edge for model, edge in cuts.items() if model in found]
        number = self._number(score) * -1 if self.layout.lower_is_better else self._number(score)
        return self.field(score).band(number, cuts.values(), exact)

    def _amount(self, column: str, *, whole: bool) -> nw.Expr:
        """A count or a weight. A bad one is counted here, since a sum would skip a null."""
        number = self._number(column)
        filled = number.fill_null(0.0)
        bad = (filled < 0) | (filled > (MAX_COUNT if whole else MAX_WEIGHT))
        noun, expected = ("count", "a whole number") if whole else ("weight", "a finite number")
        if whole:
            bad = bad | (filled != filled.clip(0.0, MAX_COUNT).round())
        hint = f"give every row {expected}, 0 or more."
        self._check(column, bad, f"holds an impossible {noun}, such as {{example}},", hint)
        self._check(column, number.is_null(), f"has no {noun}", hint, flags_blank_rows=True)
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

        def presence(of: str, *columns: str) -> nw.Expr:
            """1 where a row has all these numbers, and else 0. It sums those that do not."""
            missing = [self._number(column).is_null() for column in columns]
            lacks = nw.any_horizontal(missing, ignore_nulls=True).cast(nw.Float64)
            sums[lacking_name(ROWS, of)] = lacks
            sums.update({lacking_name(m, of): lacks * amount for m, amount in measures.items()})
            return 1 - lacks

        for index, column in enumerate(layout.scores if layout.soft else ()):
            chance, known = (
                self._probability(column, option_name("soft")),
                presence(f"soft{index}", column),
            )
            for measure, amount in ({PEOPLE: people} | measures).items():
                sums[sum_name(measure, index, 0)] = (known - chance) * amount
                sums[sum_name(measure, index, 1)] = chance * amount
        weight, squared = (measures.get(measure, people) for measure in (WEIGHT, SQUARED_WEIGHT))
        for index, (column, metric) in enumerate(layout.means):
            needed = [column, layout.label or ""] if metric.label == "number" else [column]
            known = presence(f"mean{index}", *needed)
            for side, value in enumerate(known * each for each in self._values(column, metric)):
                moments = (value * weight, value * squared, value * value * squared)
                sums |= {moment_name(m, index, side): each for m, each in enumerate(moments)}
            if metric.label == "number":
                label = self._number(layout.label or "").fill_null(0.0)
                sums[GRADED_LABELS] = ((label != 0) & (label != 1)).cast(nw.Int64)
        return sums

    def _values(self, column: str, metric: MeanMetric) -> list[nw.Expr]:
        """Each row's value or, where that depends on its class, its value for either class."""
        if metric.reads_probabilities:
            score = self._probability(column, metric.name)
        else:
            score = self._finite(column)
        if metric.label == "class":
            return [metric.row_value(score, label) for label in (NEGATIVE, POSITIVE)]
        label = self._finite(self.layout.label or "") if metric.label == "number" else None
        return [metric.row_value(score, label)]

    def _finite(self, column: str) -> nw.Expr:
        number = self._number(column).fill_null(0.0)
        problem = "holds a number too large for a mean, such as {example},"
        self._check(column, number.abs() > MAX_VALUE, problem, "mend it, or leave the cell empty.")
        return number.clip(-MAX_VALUE, MAX_VALUE)

    def _probability(self, column: str, needed_by: str) -> nw.Expr:
        score = self._number(column).fill_null(0.0)
        self._check(
            column,
            (score < 0) | (score > 1),
            "holds a score that is no probability, such as {example},",
            f"{needed_by} needs scores from 0 to 1. Cut other scores with "
            f"{option_name('threshold')}.",
        )
        return score.clip(0.0, 1.0)
