"""One source's rows as numbers: a cluster, a subgroup, and the amounts to add up."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from operator import methodcaller

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats
from fairsect.metrics.rates import CLUSTERED_RATES
from fairsect.sources.expressions import identifier
from fairsect.sources.files.paths import File
from fairsect.sources.grouping import Readings
from fairsect.sources.layout import Layout
from fairsect.sources.plan import INCOMPLETE as INCOMPLETE_COLUMN
from fairsect.sources.plan import LABEL, Plan, lacking_name, moment_name, sum_name
from fairsect.sources.reopening import changed_while_read, reopened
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

# MERGED from sources.clusters.coded_rows:
# One source's rows as numbers: a cluster, a subgroup, and the amounts to add up.


CLUSTER, SUBGROUP = "cluster", "subgroup"

Amount = Callable[["CodedRows"], nw.Expr]


class SubgroupCodes:
    """A number for each subgroup of a table, with one digit for each attribute."""

    def __init__(self, table: Table) -> None:
        self._fold = table.design.level_rules.fold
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
        new_name = partial(self._layout.level_rules.rename, self._layout.attributes[position])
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
            **{CLUSTER: identifier(field, as_text=not alone, rules=plan.layout.level_rules)},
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
        flags += [nw.col(INCOMPLETE_COLUMN)] if INCOMPLETE_COLUMN in self._schema else []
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
        common = self._layout.level_rules.fold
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


# MERGED from sources.clusters.wanted_sums:
# What is summed within each cluster, for each of the table's statistics over clusters.


# More than this take further queries, which bounds the memory that each cluster needs.
MAX_AMOUNTS = 20

EVERYONE: Amount = methodcaller("people")


@dataclass(frozen=True, eq=False)
class Wanted:
    """The moments over clusters of y and m, which are sums of amounts. Without y, only a count."""

    statistic: Statistic
    # Where it goes, after the level and the subgroup.
    place: tuple[int | slice, ...]
    m: tuple[Amount, ...]
    y: tuple[Amount, ...] | None = None


def queries(table: Table) -> Iterator[list[Wanted]]:
    """What each query is for. The first counts everyone."""
    query: list[Wanted] = []
    for block in (_people(table), *_rates(table), *_disagreements(table), *_means(table)):
        if query and len(amounts_of([*query, *block])) > MAX_AMOUNTS:
            yield query
            query = []
        query += block
    yield query


def amounts_of(wanted: Sequence[Wanted]) -> dict[Amount, str]:
    """Each with a name for its column."""
    amounts = dict.fromkeys(amount for each in wanted for amount in (*each.m, *(each.y or ())))
    return {amount: f"x{index}" for index, amount in enumerate(amounts)}


def _people(table: Table) -> list[Wanted]:
    counted = {WITH_ANY_ROW: EVERYONE, WITH_COMPLETE_ROW: EVERYONE}
    if table[INCOMPLETE].any():
        counted[WITH_COMPLETE_ROW] = methodcaller("completeness", complete=True)
        counted[WITH_INCOMPLETE_ROW] = methodcaller("completeness", complete=False)
    return [Wanted(CLUSTER_PEOPLE, (place,), (amount,)) for place, amount in counted.items()]


def _rates(table: Table) -> Iterator[list[Wanted]]:
    design = table.design
    for index, model in enumerate(design.models):
        occurs = table.confusion(model)[PEOPLE].any(axis=0)
        for place, class_ in enumerate(table.classes):
            cells = {
                (label, decision): methodcaller("cell", model, class_, label, decision)
                for label, decision in np.argwhere(occurs[place]).tolist()
            }
            block = []
            for slot, rate in enumerate(CLUSTERED_RATES):
                y, rest = (tuple(cells[c] for c in rate.cells_of(o) if c in cells) for o in (0, 1))
                if not (design.multiclass and rate.correct_outcome is not None):
                    block.append(Wanted(CLUSTER_RATES, (index, place, slot), y + rest, y))
            yield block
        for slot, rate in enumerate(CLUSTERED_RATES):
            # A class is right or wrong as a whole, and not against the rest.
            if design.multiclass and rate.correct_outcome is not None:
                right, wrong = (methodcaller("correctness", model, right=r) for r in (True, False))
                yield [Wanted(CLUSTER_RATES, (index, slice(None), slot), (right, wrong), (right,))]


def _disagreements(table: Table) -> Iterator[list[Wanted]]:
    """For paired intervals, which take plain counts of binary decisions."""
    design = table.design
    if design.multiclass or design.weighted or design.soft_models:
        return
    labels = (NEGATIVE, POSITIVE) if design.labelled else ()
    for index, models in enumerate(model_pairs(design.models)):
        for slot in (*labels, ANY_LABEL):
            rows = (methodcaller("disagreement", models, None if slot == ANY_LABEL else slot),)
            yield [Wanted(CLUSTER_DISAGREEMENTS, (index, slot), rows, rows)]


def _means(table: Table) -> Iterator[list[Wanted]]:
    for index in range(len(table.design.means)):
        m, y = (methodcaller(f"mean_{part}", index) for part in ("denominator", "numerator"))
        yield [Wanted(CLUSTER_MEANS, (index,), (m,), (y,))]
    for index in range(len(table.design.calibrated)):
        m, y = (methodcaller(f"residual_{part}", index) for part in ("denominator", "numerator"))
        yield [Wanted(CLUSTER_RESIDUALS, (index,), (m,), (y,))]


# MERGED from sources.clusters.two_levels:
# The sums over clusters: a group-by on the cluster, and then one on the subgroup.


# Up to this many pairs of a cluster and a subgroup are kept in memory, for all levels to share.
MAX_KEPT = 2_000_000

# By column, with a number for each of the table's subgroups.
Totals = Mapping[str, Floats]

_SPANNING, _ROWS = "spanning", "rows"


def with_clusters(
    table: Table, parts: Sequence[tuple[File | Source, Readings]], layout: Layout
) -> Table:
    """The table with its sums over clusters. Each part has what the first reading made of it."""
    codes, digits = SubgroupCodes(table), {n: f"a{i}" for i, n in enumerate(layout.attributes)}
    design, statistics = table.design, dict[Statistic, Floats]()
    with reopened([part for part, _ in parts], layout, "the clusters", many_groups=True) as opened:
        sources = [
            (s, joined_readings([parts[place][1] for place in places])) for s, places in opened
        ]
        coded = [
            CodedRows(Plan(source, layout), readings, table, codes, alone=len(sources) == 1)
            for source, readings in sources
        ]
        for query in map(_Query, queries(table)):
            rows = query.rows(coded, list(digits.values()))
            # Where no cluster is in two subgroups, as with most people, this is the only level.
            found = [query.totals(rows, [], codes)]
            if found[0][_SPANNING].any():
                rows = query.kept(rows, list(digits.values()))
                design = replace(design, varying=design.varying or _varying(rows, digits))
            check_levels(design, table.subgroups, table.classes)
            for apart in levels(design.varying)[1:]:
                found.append(query.totals(rows, [digits[name] for name in apart], codes))
            if _ROWS in found[-1] and not np.allclose(
                found[-1][_ROWS], table.expanded_rows, 1e-12, 0
            ):
                raise changed_while_read(option_name("cluster"))
            lengths = axis_lengths(design, table.subgroups, table.classes)
            for (level, totals), each in product(enumerate(found), query.wanted):
                if each.statistic not in statistics:
                    statistics[each.statistic] = np.zeros(each.statistic.shape(lengths))
                target = np.moveaxis(statistics[each.statistic][level], 0, -1)
                target[each.place] = query.moments(each, totals)
    return merge([replace(table, design=design, statistics={**table.statistics, **statistics})])


class _Query:
    """Sums the products of a cluster's amounts, from which any ratio's moments follow."""

    def __init__(self, wanted: Sequence[Wanted]) -> None:
        self.wanted = wanted
        self._names = names = amounts_of(wanted)
        self._terms = {_ROWS: nw.col(names[EVERYONE])} if EVERYONE in names else {}
        for each in (each for each in wanted if each.m):
            total = reduce(operator.add, (nw.col(names[amount]) for amount in each.m))
            self._terms[self._presence(each.m)] = (total > 0).cast(nw.Float64)
            for a, b in product((*each.m, *each.y), repeat=2) if each.y is not None else ():
                self._terms[self._product(a, b)] = nw.col(names[a]) * nw.col(names[b])

    def rows(self, sources: Sequence[CodedRows], digits: Sequence[str]) -> Frame:
        """Those of all the sources, in one engine."""
        frames = [each.frame({n: amount for amount, n in self._names.items()}) for each in sources]
        if len(frames) == 1:
            return frames[0]
        if len({each.source.engine for each in sources}) > 1:
            frames = [_in_pandas(self._by_pair(frame, digits)) for frame in frames]
        while len(frames) > 1:  # In pairs, or the query would nest too deep.
            frames = [nw.concat(frames[i : i + 2]) for i in range(0, len(frames), 2)]
        return frames[0]

    def kept(self, rows: Frame, digits: Sequence[str]) -> Frame:
        """The same sums in fewer rows, if that spares reading the source once for each level."""
        if isinstance(rows, nw.DataFrame):
            return self._by_pair(rows, digits)
        if rows.implementation.is_ibis() or rows.implementation.is_spark_like():
            return rows
        first = self._by_pair(rows, digits).head(MAX_KEPT + 1)
        pairs = first.collect() if rows.implementation.is_polars() else _in_pandas(first)
        return pairs if len(pairs) <= MAX_KEPT else rows

    def totals(self, rows: Frame, apart: Sequence[str], codes: SubgroupCodes) -> Totals:
        """A cluster that is in several of the subgroups counts in one of them."""
        subgroup = nw.col(SUBGROUP)
        clusters = rows.group_by(CLUSTER, *apart).agg(
            subgroup.min(), subgroup.max().alias("last"), nw.col(*self._names.values()).sum()
        )
        terms = self._terms | {_SPANNING: (subgroup != nw.col("last")).cast(nw.Float64)}
        sums = clusters.select(SUBGROUP, **terms).group_by(SUBGROUP).agg(nw.col(*terms).sum())
        result = fetch(sums)
        places = [codes.places.get(int(str(code)), -1) for code in result.pop(SUBGROUP)]
        if -1 in places:
            raise changed_while_read(option_name("cluster"))
        found = np.zeros((len(result), len(codes.places)))
        found[:, places] = np.array(list(result.values()), float)
        return dict(zip(result, found, strict=True))

    def moments(self, each: Wanted, totals: Totals) -> Floats:
        """Shaped (moment, subgroup), or (subgroup,) for a count alone."""
        nothing = np.zeros_like(totals[_SPANNING])
        clusters = totals.get(self._presence(each.m), nothing)
        if each.y is None:
            return clusters
        squares = (
            sum((totals[self._product(a, b)] for a, b in product(*pair)), nothing)
            for pair in ((each.m, each.m), (each.y, each.m), (each.y, each.y))
        )
        return np.stack([clusters, *squares])

    def _by_pair(self, rows: Frame, digits: Sequence[str]) -> Frame:
        return rows.group_by(CLUSTER, SUBGROUP, *digits).agg(nw.col(*self._names.values()).sum())

    def _presence(self, amounts: Sequence[Amount]) -> str:
        return "_".join(["any", *sorted(self._names[amount] for amount in amounts)])

    def _product(self, a: Amount, b: Amount) -> str:
        return "_".join(sorted([self._names[a], self._names[b]]))


def _varying(rows: Frame, digits: Mapping[str, str]) -> tuple[str, ...]:
    """The attributes that have two values within some cluster."""
    names = list(digits.values())
    ends = rows.group_by(CLUSTER).agg(
        nw.col(*names).min(), *(nw.col(name).max().alias(f"last_{name}") for name in names)
    )
    ranges = ends.select(**{name: nw.col(f"last_{name}") - nw.col(name) for name in names})
    widest = fetch(ranges.select(nw.col(*names).max()))
    return tuple(attribute for attribute, name in digits.items() if widest[name][0])


def _in_pandas(rows: Frame) -> Frame:
    return rows.lazy().collect(backend="pandas")
