"""A source's rows as numbers, for a later pass that must know each row's subgroup and outcome.

In the main pass, Python decides what each raw value means: its level, and whether it is positive.
A later pass, for clusters or for cut-offs, needs those decisions inside the engine. It does not
work them out again. It tests each cell against lists of the raw values that the main pass recorded
in its `ValueTexts`, so the passes cannot disagree.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

import narwhals as nw

from fairsect._core.errors import FairsectError, option_name
from fairsect.sources.cells import ValueTexts
from fairsect.sources.expressions import is_among
from fairsect.sources.plan import (
    INCOMPLETE_FLAG,
    LABEL,
    Plan,
    decision_name,
    lacking_name,
    moment_name,
    sum_name,
)
from fairsect.sources.source import Frame
from fairsect.table.statistics import (
    MISSING,
    NEGATIVE,
    PARTIAL_TOTALS,
    PEOPLE,
    POSITIVE,
    ROWS,
    WEIGHT,
)
from fairsect.table.sums import Table

CLUSTER, SUBGROUP = "cluster", "subgroup"

# What one row adds to a sum, as a call of one of the methods of `CodedRows`.
Amount = Callable[["CodedRows"], nw.Expr]


class SubgroupCodes:
    """An integer code for each subgroup of a table, in mixed radix: one digit for each attribute.

    Attributes:
        strides: The place value of each attribute's digit.
        index_of: The table's index of the subgroup with each code.
    """

    def __init__(self, table: Table) -> None:
        self._rules = table.design.level_rules
        # The missing value sorts first, and so has the digit 0, which needs no test for null.
        levels = [
            sorted({self._rules.fold(value or "") for value in values})
            for values in zip(*table.subgroups.keys, strict=True)
        ]
        self._digits = [{level: digit for digit, level in enumerate(names)} for names in levels]
        radices = [len(names) for names in levels]
        self.strides = [math.prod(radices[:position]) for position in range(len(radices))]
        if math.prod(radices) >= 2**63:
            raise FairsectError(
                f"the attributes have more than 2⁶³ possible combinations, which is the limit "
                f"with {option_name('cluster')}.",
                "audit fewer attributes at a time.",
            )
        self.index_of = {
            sum(self.digit(i, value) * self.strides[i] for i, value in enumerate(key)): index
            for index, key in enumerate(table.subgroups.keys)
        }

    def digit(self, position: int, level: str | None) -> int:
        """A level's digit. Only rows with a count of 0 have a level that the table lacks."""
        return self._digits[position].get(self._rules.fold(level or ""), 0)


class CodedAttributes:
    """Rows that have the columns of `Plan.attributes`, and a way to give each its subgroup code."""

    def __init__(self, plan: Plan, texts: ValueTexts, codes: SubgroupCodes, rows: Frame) -> None:
        self.source = plan.source
        self._plan = plan
        self._layout = plan.layout
        self._texts = texts
        self._codes = codes
        self._rows = rows
        self._schema = rows.collect_schema()

    def select(self, *kept: str, **columns: nw.Expr) -> Frame:
        """The rows with these columns, each attribute's digit, and the code in `SUBGROUP`."""
        digits = {key: self._digit(i, key) for i, key in enumerate(self._plan.attributes)}
        strides = zip(digits, self._codes.strides, strict=True)
        subgroup = add_up(nw.col(key) * stride for key, stride in strides)
        return self._rows.select(*kept, **digits, **columns).with_columns(**{SUBGROUP: subgroup})

    def _digit(self, position: int, key: str) -> nw.Expr:
        """An expression for one attribute's digit.

        The digit is built four bits at a time. So 4,096 levels take 45 membership tests, and need
        neither a test for each level nor a join.
        """
        rules, attribute = self._layout.level_rules, self._layout.attributes[position]
        digit_of = {
            raw: self._codes.digit(position, rules.rename(attribute, text))
            for raw, text in self._texts[key].items()
        }
        terms = []
        for shift in range(0, max(1, *digit_of.values()).bit_length(), 4):
            values_by_bits = defaultdict(list)
            for raw, digit in digit_of.items():
                values_by_bits[digit & (0b1111 << shift)].append(raw)
            term = nw.lit(0)
            for bits, values in values_by_bits.items():
                if bits:
                    term = nw.when(self._holds(key, values)).then(bits).otherwise(term)
            terms.append(term.cast(nw.Int64))
        return add_up(terms)

    def _holds(self, key: str, values: Sequence[object]) -> nw.Expr:
        """Whether a key's cell is one of these raw values, which the main pass fetched."""
        column, dtype = nw.col(key), self._schema[key]
        if not values:
            return is_among(column, values)
        # The main pass groups the decisions of many models as text.
        if dtype not in (nw.String, nw.Object) and all(isinstance(value, str) for value in values):
            column = column.cast(nw.String)
        elif isinstance(dtype, nw.Datetime) and self.source.frame.implementation.is_polars():
            column = column.cast(nw.Datetime("us", dtype.time_zone))  # Python's precision.
        return is_among(column, values)


class CodedRows(CodedAttributes):
    """One source's rows, with their clusters. Each public method but `frame` gives an `Amount`."""

    def __init__(
        self, plan: Plan, texts: ValueTexts, table: Table, codes: SubgroupCodes, *, alone: bool
    ) -> None:
        """Unless the source is read `alone`, cluster identifiers are compared as text."""
        self._table = table
        layout, has_blank_rows = plan.layout, bool(table.intake.blank_rows)
        cluster = plan.field(layout.cluster or "")
        columns = {CLUSTER: cluster.identifier(layout.level_rules, as_text=not alone)}
        for index, score in enumerate(layout.calibrated):
            columns[f"score{index}"] = plan.number(score)
        if has_blank_rows:  # The main pass has refused any other row with no cluster.
            columns["blank"] = cluster.is_empty
        needs_flag = not plan.keys_show_missing and bool(table[PARTIAL_TOTALS].any())
        rows = plan.rows(flag_incomplete=needs_flag, **columns)
        if has_blank_rows:
            rows = rows.filter(~nw.col("blank"))
        if layout.count:
            rows = rows.filter(nw.col(sum_name(PEOPLE)) > 0)
        super().__init__(plan, texts, codes, rows)

    def frame(self, amounts: Mapping[str, Amount]) -> Frame:
        """The rows with `CLUSTER`, `SUBGROUP`, each attribute's digit, and these amounts."""
        return self.select(CLUSTER, **{name: amount(self) for name, amount in amounts.items()})

    def people(self) -> nw.Expr:
        """The number of people that a row stands for."""
        return nw.col(sum_name(PEOPLE)) if self._layout.count else nw.lit(1.0)

    def completeness(self, *, complete: bool) -> nw.Expr:
        """1 for the complete rows and 0 for the others, or the reverse if not `complete`."""
        flags = [self._is_missing(key) for key in (*self._plan.label, *self._plan.decisions)]
        if INCOMPLETE_FLAG in self._schema:
            flags.append(nw.col(INCOMPLETE_FLAG))
        is_incomplete = reduce(operator.or_, flags)
        return (~is_incomplete if complete else is_incomplete).cast(nw.Float64)

    def confusion_entry(self, model: str, class_: str, label: int, decision: int) -> nw.Expr:
        """A row's weight in one entry of a model's confusion matrix."""
        has_label = self._has_label(class_, label)
        if model not in self._table.design.soft_models:
            return self._weight_if(has_label & self._has_decision(model, class_, decision))
        index = self._layout.scores.index(model)
        if decision == MISSING:
            return self._weight_if(has_label) * nw.col(lacking_name(ROWS, f"soft{index}"))
        measure = WEIGHT if self._layout.weight else PEOPLE
        return has_label.cast(nw.Float64) * nw.col(sum_name(measure, index, decision))

    def correctness(self, model: str, *, correct: bool) -> nw.Expr:
        """A row's weight if its class is predicted correctly, or wrongly if not `correct`."""
        matches = (
            self._has_label(class_, POSITIVE) & self._has_decision(model, class_, POSITIVE)
            for class_ in self._table.classes
        )
        is_correct = nw.any_horizontal(matches, ignore_nulls=True)
        is_known = ~self._has_label("", MISSING) & ~self._has_decision(model, "", MISSING)
        return self._weight_if(is_correct if correct else is_known & ~is_correct)

    def disagreement(self, models: tuple[str, str], label: int | None) -> nw.Expr:
        """A row's weight if two models' decisions differ, and if it has the `label` when given."""
        first, second = models
        decides = self._has_decision
        only_first = decides(first, "", POSITIVE) & decides(second, "", NEGATIVE)
        only_second = decides(second, "", POSITIVE) & decides(first, "", NEGATIVE)
        differ = only_first | only_second
        return self._weight_if(differ if label is None else differ & self._has_label("", label))

    def mean_numerator(self, index: int) -> nw.Expr:
        """A row's weighted value of one of `Layout.means`."""
        if not self._mean_reads_class(index):
            return nw.col(moment_name(0, index, 0))
        return add_up(
            self._has_label("", side).cast(nw.Float64) * nw.col(moment_name(0, index, side))
            for side in (NEGATIVE, POSITIVE)
        )

    def mean_denominator(self, index: int) -> nw.Expr:
        """A row's weight if it has a value for one of `Layout.means`."""
        is_known = nw.col(lacking_name(ROWS, f"mean{index}")) == 0
        if self._mean_reads_class(index):
            is_known = is_known & ~self._has_label("", MISSING)
        return self._weight_if(is_known)

    def residual_numerator(self, index: int) -> nw.Expr:
        """A row's weighted score − label. Only probabilities use it, so clipping is safe."""
        score = nw.col(f"score{index}").fill_null(0.0).clip(0.0, 1.0)
        label = self._has_label("", POSITIVE).cast(nw.Float64)
        return self.residual_denominator(index) * (score - label)

    def residual_denominator(self, index: int) -> nw.Expr:
        """A row's weight if it has a label and one of the scores in `Layout.calibrated`."""
        return self._weight_if(~nw.col(f"score{index}").is_null() & ~self._has_label("", MISSING))

    def _mean_reads_class(self, index: int) -> bool:
        _, metric = self._layout.means[index]
        return metric.label == "class"

    def _weight_if(self, condition: nw.Expr) -> nw.Expr:
        indicator = condition.cast(nw.Float64)
        if self._layout.weight:
            return indicator * nw.col(sum_name(WEIGHT))
        return indicator * self.people() if self._layout.count else indicator

    def _has_label(self, class_: str, side: int) -> nw.Expr:
        """Whether the label is `NEGATIVE`, `POSITIVE` or `MISSING`, for one class if multiclass."""
        if not self._layout.label_is_class:
            return nw.lit(side == NEGATIVE)
        return self._is_on_side(LABEL, side, self._positive_test(self._layout.label or "", class_))

    def _has_decision(self, model: str, class_: str, side: int) -> nw.Expr:
        """The same as `_has_label`, for a model's decision."""
        layout = self._layout
        if layout.labels_alone:
            return self._has_label(class_, side)
        if model in layout.decisions:
            key = decision_name(layout.decisions.index(model))
            return self._is_on_side(key, side, self._positive_test(model, class_))
        score = next(score for score in layout.scores if model in layout.cuts_of(score))
        key = decision_name(len(layout.decisions) + layout.scores.index(score))
        rank = list(layout.cuts_of(score)).index(model)
        return self._is_on_side(key, side, lambda reached: int(reached) > rank)

    def _positive_test(self, column: str, class_: str) -> Callable[[str], bool]:
        """A function that says whether a text of this column is positive, or is of this class."""
        if self._layout.multiclass:
            return lambda text: self._layout.level_rules.same(text, class_)
        positive = self._table.intake.meanings[column].positive
        return lambda text: text in positive

    def _is_on_side(self, key: str, side: int, is_positive: Callable[[str], bool]) -> nw.Expr:
        if side == MISSING:
            return self._is_missing(key)
        values = [
            raw
            for raw, text in self._texts[key].items()
            if text is not None and is_positive(text) == (side == POSITIVE)
        ]
        return self._holds(key, values)

    def _is_missing(self, key: str) -> nw.Expr:
        known = [raw for raw, text in self._texts[key].items() if text is not None]
        return ~self._holds(key, known)


def add_up(terms: Iterable[nw.Expr]) -> nw.Expr:
    """The sum of one or more expressions, from left to right."""
    return reduce(operator.add, terms)
