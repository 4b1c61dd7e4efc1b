"""The sums over clusters: a group-by on the cluster, and then one on the subgroup."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import narwhals as nw
import numpy as np

from fairsect._core.option_names import option_name
from fairsect._core.subgroups import Floats
from fairsect.sources.cells import Readings
from fairsect.sources.clusters.coded_rows import (
    CLUSTER,
    SUBGROUP,
    Amount,
    CodedRows,
    SubgroupCodes,
    joined_readings,
)
from fairsect.sources.clusters.wanted_sums import EVERYONE, Wanted, amounts_of, queries
from fairsect.sources.files.paths import File
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan
from fairsect.sources.reopening import changed_while_read, reopened
from fairsect.sources.source import Frame, Source, fetch
from fairsect.table.cluster_levels import check_levels, levels
from fairsect.table.design import axis_lengths
from fairsect.table.statistics import Statistic
from fairsect.table.sums import Table, merge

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
