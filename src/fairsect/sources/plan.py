"""The query plan for one source: the keys to group by, the amounts to sum, and the checks.

A `Plan` turns a `Layout` into named expressions. It runs no query: `grouping` does that. The
columns of `Plan.rows` are:

    a0, a1, …    keys   each attribute's raw value, bin or date
    label        key    the raw label, if the label is a class
    d0, d1, …    keys   each raw prediction, then the number of cut-offs that each score reaches
    incomplete   key    whether the row lacks a value that the other keys do not show
    sum…         sums   people, weights and squared weights, and their split by each soft score
    moment…      sums   Σwx, Σw²x and Σw²x², for the mean and the variance of each mean metric
    lacking…     sums   the rows that lack a soft score or a mean's value
    check…       sums   the rows that each `RowCheck` flags

`Plan.binned_rows` adds a score's bin (`EDGE`) and its place in that bin (`STEPS`).

Bad values are counted in the same group-by as everything else, so valid data is read only once.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import quote
from fairsect.metrics.values import MeanMetric
from fairsect.sources.expressions import (
    MAX_EXACT_INTEGER,
    Field,
    date_checks,
    date_key,
    missing_words_for_classes,
)
from fairsect.sources.layout import Layout
from fairsect.sources.outcomes import MarkUse
from fairsect.sources.source import Frame, Source
from fairsect.table.statistics import (
    FINEST_NEAR_0,
    FINEST_NEAR_1,
    LARGEST_SCORE,
    MORE_DIGITS_FROM,
    NEGATIVE,
    NO_SCORE,
    PEOPLE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT,
    WEIGHT,
)

# The columns that `_add_bin_columns` reads and adds.
SCORE, EDGE, STEPS = "score", "edge", "steps"
# A score's distance above its edge is a whole number of steps. Whole numbers have the same sum in
# any order, so an engine may use all its threads.
STEPS_PER_BIN = 1_000_000

# The lowest score, the upper limit and the bins per unit of the ranges where most scores lie. The
# first range that fits applies, and spares the row a logarithm.
_COMMON_RANGES = ((0.1, 0.9, 100.0), (0.01, 0.99, 1000.0))
# Stops the rounding error of a logarithm from putting a score in the bins of the wrong decade.
_NUDGE = 1e-12

LABEL = "label"
INCOMPLETE_FLAG = "incomplete"
# The number of numeric labels that are neither 0 nor 1.
GRADED_LABELS = "graded"
WHICH_SCORE = "which_score"

# The squares and products of weights and values must not overflow.
MAX_WEIGHT = 1e50
MAX_VALUE = 1e40


@dataclass(frozen=True)
class RowCheck:
    """A test for rows that make the input unusable.

    Attributes:
        name: The query column that counts the flagged rows.
        column: The user's column that is tested.
        flag: True for the rows that fail.
        problem: The middle of the error message, with a place for an {example}.
        hint: The remedy.
        flags_blank_rows: Whether blank rows are flagged too, and must be subtracted.
        is_error: Whether the flagged rows are an error, given the names of all the checks that
            flagged some row.
        only_after: The name of a cheaper check. If it is given, this check is left out of the
            group-by, and is run only if the cheaper check flags a row.
    """

    name: str
    column: str
    flag: nw.Expr
    problem: str
    hint: str
    flags_blank_rows: bool = False
    is_error: Callable[[set[str]], bool] = lambda _: True
    only_after: str | None = None

    @property
    def summand(self) -> nw.Expr:
        """The flag as 0 or 1."""
        return self.flag.cast(nw.Int64)


class Plan:
    """The expressions that a layout needs from one source.

    Attributes:
        frame: The source's rows, with only the columns that are read.
        attributes: The attributes' keys, by query column.
        label: The label's key, or nothing if the label is not a class.
        decisions: The keys of the predictions and of the cut scores.
        sums: The amounts to add up.
        checks: The tests for bad rows. Building an expression registers the checks that it needs.
    """

    def __init__(self, source: Source, layout: Layout) -> None:
        self.source = source
        self.layout = layout
        aliases = dict.fromkeys(a for column in layout.columns for a in source.aliases_of(column))
        casts = [source.field(alias, nw.String()).cast_alias for alias in aliases]
        self.frame = source.frame.select(*aliases, *filter(None, casts), *source.part_columns)
        self.checks: list[RowCheck] = []
        self._schema = self.frame.collect_schema()
        self._fields: dict[str, Field] = {}
        self._numbers: dict[str, nw.Expr] = {}
        self._mark_uses: dict[str, nw.Expr] = {}
        self._deferred_mark_uses: dict[str, nw.Expr] = {}
        self._mark_checks: dict[str, list[RowCheck]] = {}
        for column in layout.columns:
            self._check_duplicates_agree(column)

        self.attributes = {
            attribute_name(index): self._attribute_key(column)
            for index, column in enumerate(layout.attributes)
        }
        self.label = {LABEL: self.field(layout.label or "").raw} if layout.label_is_class else {}
        decisions = [self.field(column).raw for column in layout.decisions]
        if layout.cuts_scores:
            decisions += [self._cutoffs_reached(score) for score in layout.scores]
        self.decisions = {decision_name(index): key for index, key in enumerate(decisions)}
        measures = self._measures()
        self.sums = {sum_name(measure): amount for measure, amount in measures.items()}
        self._add_soft_sums(measures)
        self._add_moments(measures)
        self._missing_flags = self._missing_value_flags()
        if layout.cluster:
            self._check_has_cluster(layout.cluster)

    @property
    def keys_show_missing(self) -> bool:
        """Whether the label and the decisions show by themselves which rows are incomplete."""
        layout = self.layout
        has_uncut_bins = any(
            not (layout.cuts_scores and score in layout.scores) for score in layout.binned_scores
        )
        return not (layout.soft or layout.means or layout.row_metrics or has_uncut_bins)

    @property
    def check_flags(self) -> dict[str, nw.Expr]:
        """The checks that the main group-by counts, by query column."""
        return {check.name: check.summand for check in self.checks if not check.only_after}

    @property
    def row_weight(self) -> nw.Expr:
        """The weight of a row of `parsed()` in a rate: its weight times its count."""
        return self.sums.get(sum_name(WEIGHT), self.sums.get(sum_name(PEOPLE), nw.lit(1.0)))

    def field(self, column: str) -> Field:
        """The field of one of the user's columns."""
        if column not in self._fields:
            self._fields[column] = self._make_field(column)
        return self._fields[column]

    def number(self, column: str) -> nw.Expr:
        """The column of `parsed()` that holds this column as floats. Text is parsed only once."""
        field = self.field(column)
        name = f"number_{field.alias}"
        if name not in self._numbers:
            self._numbers[name] = field.number
            if not field.is_numeric:
                self._check_is_number(column, nw.col(name))
                if not (field.decimal or self._is_probability(column)):
                    self._check_decimal_mark(column, nw.col(name))
        return nw.col(name)

    def decimal_mark_checks(self, column: str) -> list[RowCheck]:
        """Parse a column as numbers, and return only its checks of the decimal mark.

        A comparison in `where` needs no more, because it has its own rules for words among numbers.
        """
        self.number(column)
        return self._mark_checks.get(self.field(column).alias, [])

    def parsed(self, *, for_deferred_checks: bool = True) -> Frame:
        """`frame`, with the parsed numbers and the columns that the decimal-mark checks read."""
        frame = self.frame.with_columns(**self._numbers) if self._numbers else self.frame
        # Binding the patterns of a deferred check takes longer than reading a small file.
        mark_uses = self._mark_uses | (self._deferred_mark_uses if for_deferred_checks else {})
        return frame.with_columns(**mark_uses) if mark_uses else frame

    def rows(self, *, flag_incomplete: bool, **extra_columns: nw.Expr) -> Frame:
        """The rows, ready for the group-by, with the columns that the module's docstring lists."""
        columns = self.attributes | self.label | self.decisions | self.sums
        columns |= self.check_flags | extra_columns
        if flag_incomplete:
            columns[INCOMPLETE_FLAG] = nw.any_horizontal(self._missing_flags, ignore_nulls=True)
        return self.parsed(for_deferred_checks=False).select(*self.source.part_columns, **columns)

    def binned_rows(self, score: str, *, flag_incomplete: bool) -> Frame:
        """`rows`, with each row's bin of one score."""
        rows = self.rows(flag_incomplete=flag_incomplete, **{SCORE: self.number(score)})
        return self._with_score_bin(rows, single_precision=self.field(score).dtype == nw.Float32)

    def stacked_binned_rows(self, scores: Sequence[str], *, flag_incomplete: bool) -> Frame:
        """`binned_rows` for several double-precision scores, in long form.

        Each row appears once for each score, and `WHICH_SCORE` holds the score's index as text.
        """
        # An engine may drop the nulls that it stacks, so a placeholder stands in for them.
        columns = {str(i): self.number(score).fill_null(NO_SCORE) for i, score in enumerate(scores)}
        rows = self.rows(flag_incomplete=flag_incomplete, **columns)
        index = [name for name in rows.collect_schema() if name not in columns]
        rows = rows.unpivot(list(columns), index=index, variable_name=WHICH_SCORE, value_name=SCORE)
        score = nw.col(SCORE)
        rows = rows.with_columns(nw.when(score != NO_SCORE).then(score).alias(SCORE))
        return self._with_score_bin(rows, single_precision=False)

    def labelled_rows(self) -> Frame:
        """The rows that have a label, with what a metric that needs the rows in memory reads.

        The columns are the attributes, the label, "weight", "count" and `INCOMPLETE_FLAG`, and for
        each of `Layout.outputs` its value ("output0") and whether it has one ("known0").
        """
        layout, label = self.layout, self.field(self.layout.label or "")
        columns = self.attributes | {LABEL: label.raw}
        for index, column in enumerate(layout.outputs):
            if column in layout.scores or column in layout.measured_scores:
                output, is_missing = self.number(column), self.number(column).is_null()
            else:
                output, is_missing = self.field(column).raw, self.field(column).is_missing
            columns |= {f"output{index}": output, f"known{index}": ~is_missing}
        for name, amounts in (("weight", layout.weight), ("count", layout.count)):
            columns[name] = nw.lit(1.0) if amounts is None else self.number(amounts)
        columns[INCOMPLETE_FLAG] = nw.any_horizontal(self._missing_flags, ignore_nulls=True)
        return self.parsed().filter(~label.is_missing).select(**columns).filter(nw.col("count") > 0)

    # Fields and keys

    def _make_field(self, column: str) -> Field:
        source, layout = self.source, self.layout
        alias = source.aliases_of(column)[0]
        if self._schema[alias].is_nested() or self._holds_containers(alias):
            raise FairsectError(
                f"column {quote(column)} of {source.name} holds lists or records.",
                "give it one plain value in each row.",
            )
        field = replace(source.field(alias, self._schema[alias]), decimal=layout.decimal)
        class_columns = list(layout.decisions)
        if layout.label is not None and layout.label_is_class:
            class_columns.append(layout.label)
        if any(source.aliases_of(name)[0] == alias for name in class_columns):
            return replace(field, missing_words=missing_words_for_classes(layout))
        return field

    def _holds_containers(self, alias: str) -> bool:
        """Whether a pandas column of objects starts with lists or dicts, which have no type."""
        if self._schema[alias] != nw.Object:
            return False
        return not all(isinstance(cell, Hashable) for cell in self.frame[alias].head(100))

    def _attribute_key(self, column: str) -> nw.Expr:
        """An attribute's raw value or, if `bin` cuts it, the number of its bin or its date key."""
        field, cut = self.field(column), self.layout.bins.get(column)
        if not cut:
            return field.raw
        if isinstance(cut, str):
            for flag, problem, hint in date_checks(field, cut):
                self._add_check(column, flag, problem, hint)
            return date_key(field, cut)
        return field.edges_reached(self.number(column), cut)

    def _cutoffs_reached(self, score: str) -> nw.Expr:
        """How many cut-offs a score reaches. This one key gives the decision at each cut-off."""
        cuts = self.layout.cuts_of(score)
        exact = [edge for model, edge in cuts.items() if model in self.layout.quantile_cuts]
        number = self.number(score) * -1 if self.layout.lower_is_better else self.number(score)
        return self.field(score).edges_reached(number, cuts.values(), exact)

    def _with_score_bin(self, rows: Frame, *, single_precision: bool) -> Frame:
        weights = [sum_name(m) for m in (WEIGHT, PEOPLE) if sum_name(m) in self.sums]
        weight = nw.col(weights[0]) if weights else None
        return _add_bin_columns(rows, single_precision=single_precision, weight=weight)

    def _missing_value_flags(self) -> list[nw.Expr]:
        """For each output, and for a label that a metric other than a rate reads: is it missing?"""
        layout = self.layout
        averaged = [column for column, _ in layout.means]
        numbers = dict.fromkeys([*layout.scores, *layout.measured_scores, *averaged])
        others = [column for column in layout.predictions if column not in numbers]
        if layout.label and any(m.label != "none" and not m.is_rate for m in layout.metrics):
            others.append(layout.label)
        flags = [self.number(column).is_null() for column in numbers]
        return flags + [self.field(column).is_missing for column in others]

    # Sums

    def _measures(self) -> dict[int, nw.Expr]:
        """A row's people, weight and squared weight, leaving out those that equal another.

        With no `count` the people are the rows, and with no `weight` the weights are the people.
        """
        layout = self.layout
        measures = {}
        people = nw.lit(1.0)
        if layout.count is not None:
            people = self._valid_amount(layout.count, is_count=True)
            measures[PEOPLE] = people
        if layout.weight is not None:
            weight = self._valid_amount(layout.weight, is_count=False)
            measures[WEIGHT] = weight * people
            measures[SQUARED_WEIGHT] = weight * weight * people
        return measures

    def _add_soft_sums(self, measures: dict[int, nw.Expr]) -> None:
        """Add the expected counts: a row with score p is p positive and 1 − p negative."""
        if not self.layout.soft:
            return
        for index, column in enumerate(self.layout.scores):
            probability = self._probability(column, option_name("soft"))
            is_known = self._add_lacking_sums(f"soft{index}", [column], measures)
            for measure, amount in ({PEOPLE: nw.lit(1.0)} | measures).items():
                self.sums[sum_name(measure, index, NEGATIVE)] = (is_known - probability) * amount
                self.sums[sum_name(measure, index, POSITIVE)] = probability * amount

    def _add_moments(self, measures: dict[int, nw.Expr]) -> None:
        """Add Σwx, Σw²x and Σw²x² for each mean metric's row value x and the weights w."""
        label = self.layout.label or ""
        people = measures.get(PEOPLE, nw.lit(1.0))
        weight, squared_weight = measures.get(WEIGHT, people), measures.get(SQUARED_WEIGHT, people)
        for index, (column, metric) in enumerate(self.layout.means):
            needed = [column, label] if metric.label == "number" else [column]
            is_known = self._add_lacking_sums(f"mean{index}", needed, measures)
            for side, row_value in enumerate(self._row_values(column, metric)):
                value = is_known * row_value
                self.sums[moment_name(0, index, side)] = value * weight
                self.sums[moment_name(1, index, side)] = value * squared_weight
                self.sums[moment_name(2, index, side)] = value * value * squared_weight
            if metric.label == "number":
                number = self.number(label).fill_null(0.0)
                self.sums[GRADED_LABELS] = ((number != 0) & (number != 1)).cast(nw.Int64)

    def _add_lacking_sums(
        self, subject: str, columns: Sequence[str], measures: dict[int, nw.Expr]
    ) -> nw.Expr:
        """Add the sums of the rows that lack any of these numbers. Return 1 for the other rows."""
        missing = [self.number(column).is_null() for column in columns]
        lacks = nw.any_horizontal(missing, ignore_nulls=True).cast(nw.Float64)
        self.sums[lacking_name(ROWS, subject)] = lacks
        for measure, amount in measures.items():
            self.sums[lacking_name(measure, subject)] = lacks * amount
        return 1 - lacks

    def _row_values(self, column: str, metric: MeanMetric) -> list[nw.Expr]:
        """The value that a mean metric averages, such as a row's squared error.

        Which label is positive is decided only after the query. So a value that depends on the
        label's class is computed twice: for a negative label, and for a positive one.
        """
        if metric.reads_probabilities:
            score = self._probability(column, metric.name)
        else:
            score = self._bounded_number(column)
        if metric.label == "class":
            return [metric.row_value(score, label) for label in (NEGATIVE, POSITIVE)]
        label = self._bounded_number(self.layout.label or "") if metric.label == "number" else None
        return [metric.row_value(score, label)]

    # Checked values. A bad value is flagged, and replaced by one that cannot upset the query.

    def _valid_amount(self, column: str, *, is_count: bool) -> nw.Expr:
        """A count or a weight. A missing one is flagged too, since a sum would silently skip it."""
        number = self.number(column)
        amount = number.fill_null(0.0)
        if is_count:
            noun, hint = "count", "give every row a whole number, 0 or more."
            is_fraction = amount != amount.clip(0.0, MAX_EXACT_INTEGER).round()
            is_bad = (amount < 0) | (amount > MAX_EXACT_INTEGER) | is_fraction
        else:
            noun, hint = "weight", "give every row a finite number, 0 or more."
            is_bad = (amount < 0) | (amount > MAX_WEIGHT)
        self._add_check(column, is_bad, f"holds an impossible {noun}, such as {{example}},", hint)
        self._add_check(column, number.is_null(), f"has no {noun}", hint, flags_blank_rows=True)
        return nw.when(is_bad).then(0.0).otherwise(amount)

    def _bounded_number(self, column: str) -> nw.Expr:
        number = self.number(column).fill_null(0.0)
        self._add_check(
            column,
            number.abs() > MAX_VALUE,
            "holds a number too large for a mean, such as {example},",
            "mend it, or leave the cell empty.",
        )
        return number.clip(-MAX_VALUE, MAX_VALUE)

    def _probability(self, column: str, needed_by: str) -> nw.Expr:
        score = self.number(column).fill_null(0.0)
        self._add_check(
            column,
            (score < 0) | (score > 1),
            "holds a score that is not a probability, such as {example},",
            f"{needed_by} needs scores from 0 to 1. Cut other scores with "
            f"{option_name('threshold')}.",
        )
        return score.clip(0.0, 1.0)

    # Checks

    def _add_check(self, column: str, flag: nw.Expr, problem: str, hint: str, **extra: Any) -> str:
        """Register a `RowCheck`, and return its name."""
        name = f"check{len(self.checks)}"
        self.checks.append(RowCheck(name, column, flag.fill_null(False), problem, hint, **extra))
        return name

    def _check_duplicates_agree(self, column: str) -> None:
        """Two columns may have one name only if they hold the same values."""
        first = self.field(column)
        for alias in self.source.aliases_of(column)[1:]:
            duplicate = self.source.field(alias, self._schema[alias])
            if first.is_numeric and duplicate.is_numeric:
                differ = first.number.fill_null(-math.inf) != duplicate.number.fill_null(-math.inf)
            else:
                differ = first.text != duplicate.text
            self._add_check(
                column, differ, "appears twice, and the two differ", "rename or remove one of them."
            )

    def _check_has_cluster(self, column: str) -> None:
        self._add_check(
            column,
            self.field(column).lacks_identifier,
            "names no cluster",
            "give every row its cluster, or keep only the rows that have one with "
            f"{option_with('where', column + '!=')}.",
            flags_blank_rows=True,
        )

    def _check_is_number(self, column: str, number: nw.Expr) -> None:
        field = self.field(column)
        if field.decimal:
            decimal = option_with("decimal", field.decimal)
            hint = f"write plain numbers as {decimal} says, with no units."
        else:
            where = option_name("where")
            hint = f"write plain numbers with no units, or leave those rows out with {where}."
        flag = nw.when(number.is_null()).then(~field.is_missing).otherwise(False)
        self._add_check(
            column, flag, "holds a value that is not a number, such as {example},", hint
        )

    def _check_decimal_mark(self, column: str, number: nw.Expr) -> None:
        """Require one decimal mark throughout a column of text.

        The two marks may not be mixed. An ambiguous cell such as "1.500" is accepted only if some
        other cell, such as "0.25", shows that its mark is the decimal one.
        """
        field = self.field(column)
        if column == self.layout.count:  # Nobody writes a count with three decimals.
            field = replace(field, expects_points=False)
        name = f"mark_{field.alias}"
        has_unusual_numbers = None
        if field.expects_points and field.cast_alias:
            # The numbers that DuckDB parsed leave no doubt, so the full test is seldom needed.
            flag = nw.col(field.cast_alias).is_null() & ~number.is_null()
            has_unusual_numbers = self._add_check(column, flag, "", "", is_error=lambda _: False)
            self._deferred_mark_uses[name] = field.mark_use(number)
        else:
            self._mark_uses[name] = field.mark_use(number)
        problem = "leaves its decimal mark in doubt, with a value such as {example},"
        hint = (
            f"give {option_with('decimal', ',')} if 1.500 is fifteen hundred, "
            f"or {option_with('decimal', '.')} if 1,500 is."
        )

        def add(use: MarkUse, is_error: Callable[[set[str]], bool]) -> str:
            flag = nw.col(name) == use.value
            extra = {"is_error": is_error, "only_after": has_unusual_numbers}
            return self._add_check(column, flag, problem, hint, **extra)

        first_check = len(self.checks)
        has_points = add(MarkUse.POINT, lambda _: False)
        has_commas = add(MarkUse.COMMA, lambda flagged: has_points in flagged)
        add(MarkUse.AMBIGUOUS_POINT, lambda flagged: has_points not in flagged)
        add(MarkUse.AMBIGUOUS_COMMA, lambda flagged: has_commas not in flagged)
        self._mark_checks[field.alias] = self.checks[first_check:]

    def _is_probability(self, column: str) -> bool:
        """Whether a column must lie from 0 to 1, so that "1.000" can only be one."""
        layout = self.layout
        return (
            any(name == column and metric.reads_probabilities for name, metric in layout.means)
            or (layout.needs_probabilities and column in layout.binned_scores)
            or (layout.soft and column in layout.scores)
        )


def attribute_name(index: int) -> str:
    """The query column for one of `Layout.attributes`."""
    return f"a{index}"


def decision_name(index: int) -> str:
    """The query column for one of `Layout.decisions`, which are followed by `Layout.scores`."""
    return f"d{index}"


def sum_name(measure: int, soft: int | None = None, side: int = 0) -> str:
    """The query column for a measure, or for the part that a soft score gives to one decision."""
    return f"sum{measure}" if soft is None else f"sum{measure}_{soft}_{side}"


def moment_name(moment: int, mean: int, side: int) -> str:
    """The query column for one moment of one of `Layout.means`, supposing the label is `side`."""
    return f"moment{moment}_{mean}_{side}"


def lacking_name(measure: int, subject: str) -> str:
    """The query column for a measure of the rows that lack a `subject`: "soft0", "mean1", …"""
    return f"lacking{measure}_{subject}"


def _add_bin_columns(rows: Frame, *, single_precision: bool, weight: nw.Expr | None) -> Frame:
    """Add the columns `EDGE` and `STEPS` (times the weight) for the column `SCORE`.

    Calibration, ROC AUC and the curve of every cut-off come from a fine histogram of each score,
    which the table keeps as `Bands`. The bins do not depend on the data, so that tables can be
    added. Each bin starts at a round decimal, its *edge*, and the bins narrow toward 0 and 1:

        … 0.0011  0.0012 … 0.099  0.1  0.11 … 0.9  0.901 … 0.99  0.9901 … 1  1.01 … 849  850 …

    The steps measure a score's distance above its edge. Their sum gives the bin's mean score.

    With b bins per unit, the edge is floor(score × b) / b. That quotient is exactly the float that
    its decimal spells. The floor is found by rounding and then comparing the score with the edge,
    so a score reaches an edge exactly when it would reach that number as a threshold.
    """
    score, per_unit, scaled = nw.col(SCORE), nw.col("per_unit"), nw.col("scaled")
    nearest, floor = nw.col("nearest"), nw.col("floor")
    large_score = score.clip(-LARGEST_SCORE, LARGEST_SCORE)
    nearest_edge = nearest / per_unit
    steps = _round_half_up((scaled - floor) * STEPS_PER_BIN)
    if single_precision:  # As for a threshold: 0.7 is 0.69999999, which must still reach 0.7.
        nearest_edge = nearest_edge.clip(-3e38, 3e38).cast(nw.Float32).cast(nw.Float64)
        steps = nw.when(score == nearest_edge).then(0.0).otherwise(steps)
    else:  # No float holds a tenth, so an edge of 1,000 or more may be a last digit too high.
        large_score = large_score + large_score.abs() * 5e-16
    adjusted = nw.when(score.abs() >= 1000).then(large_score).otherwise(score)
    rows = rows.with_columns(adjusted.alias(SCORE))

    distance = _distance_from_0_or_1(score)
    # An eager engine would compute it at each use, and a lazy one only for the rows that need it.
    if isinstance(rows, nw.DataFrame):
        rows = rows.with_columns(distance=distance)
        distance = nw.col("distance")
    # Each of these columns uses those before it.
    columns = {
        "per_unit": _bins_per_unit(score, distance),
        "scaled": score * per_unit,
        "nearest": _round_half_up(scaled),
        "floor": nearest - (score < nearest_edge).cast(nw.Float64),
        STEPS: steps if weight is None else steps * weight,
        EDGE: floor / per_unit,
    }
    for name, column in columns.items():
        rows = rows.with_columns(**{name: column})
    return rows


def _distance_from_0_or_1(score: nw.Expr) -> nw.Expr:
    """The distance that sets a bin's width: from 1 for scores in [0.5, 1), and otherwise from 0."""
    from_one = (1 - score) * (1 + _NUDGE) + FINEST_NEAR_1 * (score > 1 - 1e-15).cast(nw.Float64)
    from_zero = (score - score.abs() * _NUDGE).abs() + FINEST_NEAR_0
    return nw.when((score >= 0.5) & (score < 1)).then(from_one).otherwise(from_zero)


def _bins_per_unit(score: nw.Expr, distance: nw.Expr) -> nw.Expr:
    """One over the bin's width: the power of ten that keeps 1 to 3 digits of the distance."""
    power = distance.log(10).floor().cast(nw.Float64) * -1
    for exponent in MORE_DIGITS_FROM:
        power = power + (distance >= 10.0**exponent).cast(nw.Float64)
    per_unit = 10.0**power
    for low, high, common in reversed(_COMMON_RANGES):
        per_unit = nw.when((score >= low) & (score < high)).then(common).otherwise(per_unit)
    return per_unit


def _round_half_up(numbers: nw.Expr) -> nw.Expr:
    return (numbers + 0.5).floor().cast(nw.Float64)
