"""The pass that sums over clusters, for cluster-robust (sandwich) variances.

Every rate and mean is a ratio p = Σy / Σm, where y and m are one cluster's numerator and
denominator. Its cluster-robust variance rests on

    Σ(y − pm)² = Σy² − 2p·Σym + p²·Σm²

So for each ratio and subgroup the table keeps four *moments*: the number of clusters with m > 0,
Σm², Σym and Σy². A query finds them with two group-bys: by cluster, to total each cluster's
amounts, and then by subgroup, to sum their products. The table holds no cluster's identifier.

A cluster such as a site may have rows in several subgroups, and squares of its totals cannot be
added afterwards. The moments are therefore kept at one *level* for each subset of the attributes
that vary within clusters, so that the table can be rolled up exactly.

This is a second pass because two spellings of a value must be one subgroup before a cluster's rows
are added. In the main pass, Python decides each raw value's subgroup and whether it is positive.
`CodedRows` repeats those decisions inside the engine, by testing each cell against the raw values
that the main pass recorded, so the passes cannot disagree. `score_cuts` does the same through
`CodedAttributes`.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats
from fairsect.metrics.rates import CLUSTERED_RATES
from fairsect.sources.expressions import is_among
from fairsect.sources.files.paths import File
from fairsect.sources.grouping import ValueTexts, merge_value_texts
from fairsect.sources.layout import Layout
from fairsect.sources.plan import (
    INCOMPLETE_FLAG,
    LABEL,
    Plan,
    attribute_name,
    decision_name,
    lacking_name,
    moment_name,
    sum_name,
)
from fairsect.sources.reopening import data_changed_error, reopen
from fairsect.sources.source import Frame, Source, fetch
from fairsect.table.design import axis_lengths, check_levels, levels
from fairsect.table.statistics import (
    ANY_LABEL,
    CLUSTER_DISAGREEMENTS,
    CLUSTER_MEANS,
    CLUSTER_PEOPLE,
    CLUSTER_RATES,
    CLUSTER_RESIDUALS,
    INCOMPLETE,
    MISSING,
    NEGATIVE,
    PARTIAL_TOTALS,
    PEOPLE,
    POSITIVE,
    ROWS,
    WEIGHT,
    WITH_ANY_ROW,
    WITH_COMPLETE_ROW,
    WITH_INCOMPLETE_ROW,
    Statistic,
    model_pairs,
)
from fairsect.table.sums import Table, merge

CLUSTER, SUBGROUP = "cluster", "subgroup"

# What one row adds to a sum, as a call of one of the methods of `CodedRows`.
Amount = Callable[["CodedRows"], nw.Expr]

# More amounts than this take further queries, which bounds the memory that each cluster needs.
MAX_AMOUNTS = 20
# Up to this many pairs of a cluster and a subgroup are kept in memory, for all the levels to share.
MAX_CACHED_PAIRS = 2_000_000

# The columns that count the people, and the clusters that span several subgroups.
_PEOPLE, _SPANNING = "people", "spanning"

# By column of a query's result, a sum for each of the table's subgroups.
_Totals = Mapping[str, Floats]


def with_cluster_sums(
    table: Table, parts: Sequence[tuple[File | Source, ValueTexts]], layout: Layout
) -> Table:
    """Read the rows again, and return the table with its moments over clusters.

    Each part comes with what the main pass made of its raw values.
    """
    codes, design = SubgroupCodes(table), table.design
    digit_columns = {name: attribute_name(i) for i, name in enumerate(layout.attributes)}
    statistics: dict[Statistic, Floats] = {}
    with reopen([part for part, _ in parts], layout, "the clusters", many_groups=True) as opened:
        sources = []
        for source, indices in opened:
            texts = merge_value_texts([parts[index][1] for index in indices])
            plan = Plan(source, layout)
            sources.append(CodedRows(plan, texts, table, codes, alone=len(opened) == 1))

        for ratios in _ratios_by_query(table):
            query = _Query(ratios, list(digit_columns.values()), codes)
            rows = query.rows(sources)
            # If no cluster is in two subgroups, as is usual for people, this is the only level.
            by_level = [query.totals(rows, split_by=[])]
            if by_level[0][_SPANNING].any():
                rows = query.cached(rows)
                if not design.varying:
                    design = replace(design, varying=_varying_attributes(rows, digit_columns))
            check_levels(design, table.subgroups, table.classes)
            for attributes in levels(design.varying)[1:]:
                by_level.append(query.totals(rows, [digit_columns[name] for name in attributes]))
            _check_same_people(by_level[-1], table)

            lengths = axis_lengths(design, table.subgroups, table.classes)
            for ratio in ratios:
                if ratio.statistic not in statistics:
                    statistics[ratio.statistic] = np.zeros(ratio.statistic.shape(lengths))
                for level, totals in enumerate(by_level):
                    subgroup_last = np.moveaxis(statistics[ratio.statistic][level], 0, -1)
                    subgroup_last[ratio.index] = query.moments(ratio, totals)
    return merge([replace(table, design=design, statistics={**table.statistics, **statistics})])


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
        subgroup = _add_up(nw.col(key) * stride for key, stride in strides)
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
        return _add_up(terms)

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

    def disagreement(self, models: tuple[str, str], label: int) -> nw.Expr:
        """A row's weight if two models' decisions differ and it has the `label`, or `ANY_LABEL`."""
        first, second = models
        decides = self._has_decision
        only_first = decides(first, "", POSITIVE) & decides(second, "", NEGATIVE)
        only_second = decides(second, "", POSITIVE) & decides(first, "", NEGATIVE)
        differ = only_first | only_second
        if label != ANY_LABEL:
            differ = differ & self._has_label("", label)
        return self._weight_if(differ)

    def mean_numerator(self, index: int) -> nw.Expr:
        """A row's weighted value of one of `Layout.means`."""
        if not self._mean_reads_class(index):
            return nw.col(moment_name(0, index, 0))
        return _add_up(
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


@dataclass(frozen=True, eq=False)
class _Ratio:
    """A ratio whose moments the table keeps.

    Attributes:
        statistic: The table's array that holds the moments.
        index: Their position in that array, after the level and the subgroup.
        denominator: The amounts that add up to m.
        numerator: The amounts that add up to y, or None if only the clusters are counted.
    """

    statistic: Statistic
    index: tuple[int | slice, ...]
    denominator: tuple[Amount, ...]
    numerator: tuple[Amount, ...] | None = None


class _Query:
    """The two group-bys for some ratios.

    The query sums the product of each pair of a cluster's amounts. Rates share their amounts, so a
    few products give the moments of all of them: Σm² is the sum over all the pairs in m, and so on.
    """

    def __init__(
        self, ratios: Sequence[_Ratio], digit_columns: Sequence[str], codes: SubgroupCodes
    ) -> None:
        self._digit_columns = digit_columns
        self._codes = codes
        self._names = _name_amounts(ratios)
        columns = {amount: nw.col(name) for amount, name in self._names.items()}
        # What each cluster adds to its subgroup, as expressions over the cluster's totals.
        self._terms: dict[str, nw.Expr] = {}
        if CodedRows.people in columns:
            self._terms[_PEOPLE] = columns[CodedRows.people]
        for ratio in ratios:
            if not ratio.denominator:
                continue
            denominator = _add_up(columns[amount] for amount in ratio.denominator)
            self._terms[self._count_name(ratio)] = (denominator > 0).cast(nw.Float64)
            if ratio.numerator is not None:
                for a, b in product((*ratio.denominator, *ratio.numerator), repeat=2):
                    self._terms[self._product_name(a, b)] = columns[a] * columns[b]

    def rows(self, sources: Sequence[CodedRows]) -> Frame:
        """The amounts of all the sources' rows, in one frame, since a cluster may span sources."""
        amounts = {name: amount for amount, name in self._names.items()}
        frames = [source.frame(amounts) for source in sources]
        if len(frames) > 1 and len({coded.source.engine_key for coded in sources}) > 1:
            frames = [_to_pandas(self._by_cluster_and_subgroup(frame)) for frame in frames]
        while len(frames) > 1:  # In pairs, or the query would nest too deep.
            frames = [nw.concat(frames[i : i + 2]) for i in range(0, len(frames), 2)]
        return frames[0]

    def cached(self, rows: Frame) -> Frame:
        """The same sums in a small frame in memory, if possible, to save a pass for each level."""
        if isinstance(rows, nw.DataFrame):
            return self._by_cluster_and_subgroup(rows)
        if rows.implementation.is_ibis() or rows.implementation.is_spark_like():
            return rows
        head = self._by_cluster_and_subgroup(rows).head(MAX_CACHED_PAIRS + 1)
        pairs = head.collect() if rows.implementation.is_polars() else _to_pandas(head)
        return pairs if len(pairs) <= MAX_CACHED_PAIRS else rows

    def totals(self, rows: Frame, split_by: Sequence[str]) -> _Totals:
        """Run the query for one level, at which clusters are split by these digit columns.

        A cluster that still spans several subgroups counts in the subgroup with the lowest code.
        """
        subgroup = nw.col(SUBGROUP)
        clusters = rows.group_by(CLUSTER, *split_by).agg(
            subgroup.min(), subgroup.max().alias("last"), nw.col(*self._names.values()).sum()
        )
        terms = self._terms | {_SPANNING: (subgroup != nw.col("last")).cast(nw.Float64)}
        sums = clusters.select(SUBGROUP, **terms).group_by(SUBGROUP).agg(nw.col(*terms).sum())
        result = fetch(sums)
        index_of = self._codes.index_of
        indices = [index_of.get(int(str(code)), -1) for code in result.pop(SUBGROUP)]
        if -1 in indices:
            raise data_changed_error(option_name("cluster"))
        totals = np.zeros((len(result), len(index_of)))
        totals[:, indices] = np.array(list(result.values()), float)
        return dict(zip(result, totals, strict=True))

    def moments(self, ratio: _Ratio, totals: _Totals) -> Floats:
        """The clusters, Σm², Σym and Σy², shaped (4, subgroup). A count alone is (subgroup,)."""
        zeros = np.zeros_like(totals[_SPANNING])
        clusters = totals.get(self._count_name(ratio), zeros)
        m, y = ratio.denominator, ratio.numerator
        if y is None:
            return clusters

        def sum_of_products(first: Sequence[Amount], second: Sequence[Amount]) -> Floats:
            return sum((totals[self._product_name(a, b)] for a, b in product(first, second)), zeros)

        squares = sum_of_products(m, m), sum_of_products(y, m), sum_of_products(y, y)
        return np.stack([clusters, *squares])

    def _by_cluster_and_subgroup(self, rows: Frame) -> Frame:
        groups = rows.group_by(CLUSTER, SUBGROUP, *self._digit_columns)
        return groups.agg(nw.col(*self._names.values()).sum())

    def _count_name(self, ratio: _Ratio) -> str:
        return "_".join(["any", *sorted(self._names[amount] for amount in ratio.denominator)])

    def _product_name(self, a: Amount, b: Amount) -> str:
        return "_".join(sorted([self._names[a], self._names[b]]))


def _check_same_people(totals: _Totals, table: Table) -> None:
    """Refuse to go on if this pass counts other people than the main pass did."""
    if _PEOPLE in totals and not np.allclose(totals[_PEOPLE], table.expanded_rows, 1e-12, 0):
        raise data_changed_error(option_name("cluster"))


def _ratios_by_query(table: Table) -> Iterator[list[_Ratio]]:
    """Share all the ratios out among queries, keeping together those that have common amounts."""
    query: list[_Ratio] = []
    for block in (_cluster_counts(table), *_rates(table), *_disagreements(table), *_means(table)):
        if query and len(_name_amounts([*query, *block])) > MAX_AMOUNTS:
            yield query
            query = []
        query += block
    yield query


def _name_amounts(ratios: Sequence[_Ratio]) -> dict[Amount, str]:
    """A column name for each distinct amount of these ratios."""
    names: dict[Amount, str] = {}
    for ratio in ratios:
        for amount in (*ratio.denominator, *(ratio.numerator or ())):
            names.setdefault(amount, f"x{len(names)}")
    return names


def _cluster_counts(table: Table) -> list[_Ratio]:
    """The number of clusters with any row, with a complete row, and with an incomplete row."""
    amounts: dict[int, Amount] = dict.fromkeys([WITH_ANY_ROW, WITH_COMPLETE_ROW], CodedRows.people)
    if table[INCOMPLETE].any():
        amounts[WITH_COMPLETE_ROW] = partial(CodedRows.completeness, complete=True)
        amounts[WITH_INCOMPLETE_ROW] = partial(CodedRows.completeness, complete=False)
    return [_Ratio(CLUSTER_PEOPLE, (index,), (amount,)) for index, amount in amounts.items()]


def _rates(table: Table) -> Iterator[list[_Ratio]]:
    """For each model and class, the rates, whose amounts are entries of its confusion matrix."""
    design = table.design
    # With many classes, accuracy is about the class as a whole, and is not one against the rest.
    overall_rates = [
        index
        for index, rate in enumerate(CLUSTERED_RATES)
        if design.multiclass and rate.correct_outcome is not None
    ]
    for model_index, model in enumerate(design.models):
        occurs = table.confusion(model)[PEOPLE].any(axis=0)  # Shaped (class, label, decision).
        for class_index, class_ in enumerate(table.classes):
            entry = partial(CodedRows.confusion_entry, model=model, class_=class_)
            entries = {
                (label, decision): partial(entry, label=label, decision=decision)
                for label, decision in np.argwhere(occurs[class_index]).tolist()
            }
            block = []
            for rate_index, rate in enumerate(CLUSTERED_RATES):
                if rate_index in overall_rates:
                    continue
                numerator = tuple(entries[cell] for cell in rate.cells_of(0) if cell in entries)
                rest = tuple(entries[cell] for cell in rate.cells_of(1) if cell in entries)
                index = (model_index, class_index, rate_index)
                block.append(_Ratio(CLUSTER_RATES, index, numerator + rest, numerator))
            yield block
        for rate_index in overall_rates:
            correct = partial(CodedRows.correctness, model=model, correct=True)
            wrong = partial(CodedRows.correctness, model=model, correct=False)
            every_class = (model_index, slice(None), rate_index)
            yield [_Ratio(CLUSTER_RATES, every_class, (correct, wrong), (correct,))]


def _disagreements(table: Table) -> Iterator[list[_Ratio]]:
    """The rows where two models disagree, for paired intervals of unweighted binary decisions."""
    design = table.design
    if design.multiclass or design.weighted or design.soft_models:
        return
    labels = (NEGATIVE, POSITIVE) if design.labelled else ()
    for pair_index, models in enumerate(model_pairs(design.models)):
        for label in (*labels, ANY_LABEL):
            amount = partial(CodedRows.disagreement, models=models, label=label)
            yield [_Ratio(CLUSTER_DISAGREEMENTS, (pair_index, label), (amount,), (amount,))]


def _means(table: Table) -> Iterator[list[_Ratio]]:
    """Each mean metric, and the mean residual of each score whose calibration is checked."""
    for index in range(len(table.design.means)):
        denominator = partial(CodedRows.mean_denominator, index=index)
        numerator = partial(CodedRows.mean_numerator, index=index)
        yield [_Ratio(CLUSTER_MEANS, (index,), (denominator,), (numerator,))]
    for index in range(len(table.design.calibrated)):
        denominator = partial(CodedRows.residual_denominator, index=index)
        numerator = partial(CodedRows.residual_numerator, index=index)
        yield [_Ratio(CLUSTER_RESIDUALS, (index,), (denominator,), (numerator,))]


def _varying_attributes(rows: Frame, digit_columns: Mapping[str, str]) -> tuple[str, ...]:
    """The attributes that take two values within some cluster."""
    names = list(digit_columns.values())
    extremes = rows.group_by(CLUSTER).agg(
        nw.col(*names).min(), *(nw.col(name).max().alias(f"last_{name}") for name in names)
    )
    ranges = extremes.select(**{name: nw.col(f"last_{name}") - nw.col(name) for name in names})
    widest = fetch(ranges.select(nw.col(*names).max()))
    return tuple(attribute for attribute, name in digit_columns.items() if widest[name][0])


def _to_pandas(rows: Frame) -> Frame:
    return rows.lazy().collect(backend="pandas")


def _add_up(terms: Iterable[nw.Expr]) -> nw.Expr:
    """The sum of one or more expressions, from left to right."""
    return reduce(operator.add, terms)
