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
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import methodcaller

import narwhals as nw
import numpy as np

from fairsect._core.errors import option_name
from fairsect._core.subgroups import Floats
from fairsect.metrics.rates import CLUSTERED_RATES
from fairsect.sources.cells import ValueTexts, merge_value_texts
from fairsect.sources.coded_rows import CLUSTER, SUBGROUP, Amount, CodedRows, SubgroupCodes, add_up
from fairsect.sources.files.paths import File
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan, attribute_name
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
    NEGATIVE,
    PEOPLE,
    POSITIVE,
    WITH_ANY_ROW,
    WITH_COMPLETE_ROW,
    WITH_INCOMPLETE_ROW,
    Statistic,
    model_pairs,
)
from fairsect.table.sums import Table, merge

# More amounts than this take further queries, which bounds the memory that each cluster needs.
MAX_AMOUNTS = 20
# Up to this many pairs of a cluster and a subgroup are kept in memory, for all the levels to share.
MAX_CACHED_PAIRS = 2_000_000

_PEOPLE_IN_ROW: Amount = methodcaller("people")
# The columns that count the people, and the clusters that span several subgroups.
_PEOPLE, _SPANNING = "people", "spanning"

# By column of a query's result, a sum for each of the table's subgroups.
_Totals = Mapping[str, Floats]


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
    amounts = {WITH_ANY_ROW: _PEOPLE_IN_ROW, WITH_COMPLETE_ROW: _PEOPLE_IN_ROW}
    if table[INCOMPLETE].any():
        amounts[WITH_COMPLETE_ROW] = methodcaller("completeness", complete=True)
        amounts[WITH_INCOMPLETE_ROW] = methodcaller("completeness", complete=False)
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
            entries = {
                (label, decision): methodcaller("confusion_entry", model, class_, label, decision)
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
            correct = methodcaller("correctness", model, correct=True)
            wrong = methodcaller("correctness", model, correct=False)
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
            amount = methodcaller("disagreement", models, None if label == ANY_LABEL else label)
            yield [_Ratio(CLUSTER_DISAGREEMENTS, (pair_index, label), (amount,), (amount,))]


def _means(table: Table) -> Iterator[list[_Ratio]]:
    """Each mean metric, and the mean residual of each score whose calibration is checked."""
    for index in range(len(table.design.means)):
        denominator = methodcaller("mean_denominator", index)
        numerator = methodcaller("mean_numerator", index)
        yield [_Ratio(CLUSTER_MEANS, (index,), (denominator,), (numerator,))]
    for index in range(len(table.design.calibrated)):
        denominator = methodcaller("residual_denominator", index)
        numerator = methodcaller("residual_numerator", index)
        yield [_Ratio(CLUSTER_RESIDUALS, (index,), (denominator,), (numerator,))]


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
        self._terms = {_PEOPLE: columns[_PEOPLE_IN_ROW]} if _PEOPLE_IN_ROW in columns else {}
        for ratio in ratios:
            if not ratio.denominator:
                continue
            denominator = add_up(columns[amount] for amount in ratio.denominator)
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
