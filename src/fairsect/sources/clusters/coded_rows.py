"""One source's rows as numbers: a cluster, a subgroup, and the amounts to add up."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce

import narwhals as nw

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.text import fold
from fairsect.sources.cells import Readings
from fairsect.sources.clusters.identifiers import identifier
from fairsect.sources.plan import INCOMPLETE, LABEL, Plan, lacking_name, moment_name, sum_name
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

Amount = Callable[["CodedRows"], nw.Expr]


class SubgroupCodes:
    """A number for each subgroup of a table, with one digit for each attribute."""

    def __init__(self, table: Table) -> None:
        self._fold = partial(fold, keep_case=table.design.keep_case)
        # The missing value is 0, since no engine finds a null in a list.
        columns = zip(*table.subgroups.keys, strict=True)
        values = [sorted({self._fold(value or "") for value in each}) for each in columns]
        self._digits = [{value: digit for digit, value in enumerate(each)} for each in values]
        self.strides = [math.prod(map(len, values[:place])) for place in range(len(values))]
        if math.prod(map(len, values)) >= 2**63:
            raise FairsectError(
                f"the attributes have more than 2⁶³ possible combinations, which is the limit "
                f"with {option_name('cluster')}.",
                "audit fewer attributes at a time.",
            )
        self.places = {
            sum(self.digit(i, value) * self.strides[i] for i, value in enumerate(key)): place
            for place, key in enumerate(table.subgroups.keys)
        }

    def digit(self, position: int, value: str | None) -> int:
        """A value that no subgroup has is of rows that count 0."""
        return self._digits[position].get(self._fold(value or ""), 0)


class CodedAttributes:
    """Finds each row's subgroup in a later reading, from what the first made of each raw value."""

    def __init__(self, plan: Plan, readings: Readings, codes: SubgroupCodes, rows: Frame) -> None:
        """The `rows` have the columns of `plan.attributes`."""
        self._plan, self._readings, self._codes, self._rows = plan, readings, codes, rows
        self._layout, self.source, self._schema = plan.layout, plan.source, rows.collect_schema()

    def select(self, *kept: str, **columns: nw.Expr) -> Frame:
        """With the column SUBGROUP, each attribute's digit, and these columns."""
        digits = {name: self._digit(i, name) for i, name in enumerate(self._plan.attributes)}
        terms = zip(digits, self._codes.strides, strict=True)
        subgroup = _sum(nw.col(name) * stride for name, stride in terms)
        return self._rows.select(*kept, **digits, **columns).with_columns(**{SUBGROUP: subgroup})

    def _digit(self, position: int, name: str) -> nw.Expr:
        """Four bits at a time, so that many values take few tests, and no table of them."""
        new_name = partial(self._layout.renaming.name, self._layout.attributes[position])
        digits = {
            raw: self._codes.digit(position, new_name(text))
            for raw, text in self._readings[name].items()
        }
        terms = []
        for shift in range(0, max(1, *digits.values()).bit_length(), 4):
            having = defaultdict(list)
            for raw, digit in digits.items():
                having[digit & 15 << shift].append(raw)
            term = nw.lit(0)
            for part in filter(None, having):
                term = nw.when(self._among(name, having[part])).then(part).otherwise(term)
            terms.append(term.cast(nw.Int64))
        return _sum(terms)

    def _among(self, name: str, values: Sequence[object]) -> nw.Expr:
        column, dtype = nw.col(name), self._schema[name]
        if not values:
            return column.is_null() & ~column.is_null()
        # The decisions of many models were grouped as text.
        if dtype not in (nw.String, nw.Object) and all(isinstance(each, str) for each in values):
            column = column.cast(nw.String)
        elif isinstance(dtype, nw.Datetime) and self.source.frame.implementation.is_polars():
            column = column.cast(nw.Datetime("us", dtype.time_zone))  # The unit of the values.
        return column.is_in(values).fill_null(False)


class CodedRows(CodedAttributes):
    """Its amounts are expressions over the columns of `Plan.rows`."""

    def __init__(
        self, plan: Plan, readings: Readings, table: Table, codes: SubgroupCodes, *, alone: bool
    ) -> None:
        self._table = table
        field = plan.field(plan.layout.cluster or "")
        rows = plan.rows(
            flag_incomplete=not plan.keys_show_missing and bool(table[PARTIAL_TOTALS].any()),
            **{CLUSTER: identifier(field, as_text=not alone, keep_case=plan.layout.keep_case)},
            **{f"score{i}": plan.number(score) for i, score in enumerate(plan.layout.calibrated)},
            **({"blank": field.is_empty} if table.intake.blank_rows else {}),
        )
        rows = rows.filter(~nw.col("blank")) if table.intake.blank_rows else rows
        rows = rows.filter(nw.col(sum_name(PEOPLE)) > 0) if plan.layout.count else rows
        super().__init__(plan, readings, codes, rows)

    def frame(self, amounts: Mapping[str, Amount]) -> Frame:
        """With the columns CLUSTER and SUBGROUP, each attribute's digit, and these amounts."""
        return self.select(CLUSTER, **{name: amount(self) for name, amount in amounts.items()})

    def people(self) -> nw.Expr:
        return nw.col(sum_name(PEOPLE)) if self._layout.count else nw.lit(1.0)

    def completeness(self, *, complete: bool) -> nw.Expr:
        """1 for the rows that are complete, or else for those that are not."""
        outcomes = [*self._plan.label, *self._plan.decisions]
        flags = [self._side(name, MISSING, lambda _: False) for name in outcomes]
        flags += [nw.col(INCOMPLETE)] if INCOMPLETE in self._schema else []
        lacking = reduce(operator.or_, flags)
        return (~lacking if complete else lacking).cast(nw.Float64)

    def cell(self, model: str, class_: str, label: int, decision: int) -> nw.Expr:
        """The weight that a row has in one cell of a confusion matrix."""
        labelled = self._label(class_, label)
        if model not in self._table.design.soft_models:
            return self._weight_if(labelled & self._decision(model, class_, decision))
        index = self._layout.scores.index(model)
        if decision == MISSING:
            return self._weight_if(labelled) * nw.col(lacking_name(ROWS, f"soft{index}"))
        measure = WEIGHT if self._layout.weight else PEOPLE
        return labelled.cast(nw.Float64) * nw.col(sum_name(measure, index, decision))

    def correctness(self, model: str, *, right: bool) -> nw.Expr:
        """The weight of a row whose class is predicted rightly, or else wrongly."""
        alike = (
            self._label(class_, POSITIVE) & self._decision(model, class_, POSITIVE)
            for class_ in self._table.classes
        )
        agree = nw.any_horizontal(alike, ignore_nulls=True)
        known = ~self._label("", MISSING) & ~self._decision(model, "", MISSING)
        return self._weight_if(agree if right else known & ~agree)

    def disagreement(self, models: tuple[str, str], label: int | None) -> nw.Expr:
        """The weight of a row, with this label if one is given, that two models decide apart."""
        first, second = (
            self._decision(a, "", POSITIVE) & self._decision(b, "", NEGATIVE)
            for a, b in (models, models[::-1])
        )
        differ = first | second
        return self._weight_if(differ if label is None else differ & self._label("", label))

    def mean_numerator(self, index: int) -> nw.Expr:
        if self._layout.means[index][1].label != "class":
            return nw.col(moment_name(0, index, 0))
        return _sum(
            self._label("", side).cast(nw.Float64) * nw.col(moment_name(0, index, side))
            for side in (NEGATIVE, POSITIVE)
        )

    def mean_denominator(self, index: int) -> nw.Expr:
        known = nw.col(lacking_name(ROWS, f"mean{index}")) == 0
        if self._layout.means[index][1].label == "class":
            known = known & ~self._label("", MISSING)
        return self._weight_if(known)

    def residual_numerator(self, index: int) -> nw.Expr:
        """The weighted score − label. Only a probability's is read, so others may be clipped."""
        score = nw.col(f"score{index}").fill_null(0.0).clip(0.0, 1.0)
        return self.residual_denominator(index) * (
            score - self._label("", POSITIVE).cast(nw.Float64)
        )

    def residual_denominator(self, index: int) -> nw.Expr:
        return self._weight_if(~nw.col(f"score{index}").is_null() & ~self._label("", MISSING))

    def _weight_if(self, condition: nw.Expr) -> nw.Expr:
        share = condition.cast(nw.Float64)
        if self._layout.weight:
            return share * nw.col(sum_name(WEIGHT))
        return share * self.people() if self._layout.count else share

    def _label(self, class_: str, side: int) -> nw.Expr:
        if not self._layout.label_is_class:
            return nw.lit(side == NEGATIVE)
        return self._side(LABEL, side, self._is_positive(self._layout.label or "", class_))

    def _decision(self, model: str, class_: str, side: int) -> nw.Expr:
        layout = self._layout
        if layout.labels_alone:
            return self._label(class_, side)
        if model in layout.decisions:
            name = f"d{layout.decisions.index(model)}"
            return self._side(name, side, self._is_positive(model, class_))
        place, rank = next(
            (place, rank)
            for place, score in enumerate(layout.scores, len(layout.decisions))
            for rank, name in enumerate(layout.cuts_of(score))
            if name == model
        )
        return self._side(f"d{place}", side, lambda reached: int(reached) > rank)

    def _is_positive(self, column: str, class_: str) -> Callable[[str], bool]:
        if not self._layout.multiclass:
            return self._table.intake.meanings[column].positive.__contains__
        common = partial(fold, keep_case=self._layout.keep_case)
        return lambda text: common(text) == common(class_)

    def _side(self, name: str, side: int, is_positive: Callable[[str], bool]) -> nw.Expr:
        known = {raw: text for raw, text in self._readings[name].items() if text is not None}
        if side == MISSING:
            return ~self._among(name, list(known))
        return self._among(name, [raw for raw, text in known.items() if is_positive(text) == side])


def joined_readings(parts: Sequence[Readings]) -> Readings:
    return {name: {r: t for part in parts for r, t in part[name].items()} for name in parts[0]}


def _sum(terms: Iterable[nw.Expr]) -> nw.Expr:
    return reduce(operator.add, terms)
