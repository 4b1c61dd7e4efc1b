"""Complementary suppression: which further rows must go, so that subtraction gives no small one.

Each row that is shown by sex or by race is an equation: its cells add up to it. Take those rows as
the nodes of a graph, and each cell that is not shown as an edge between its sex and its race. The
rows that are not shown give no equation, and are all one node. What a reader can get by adding and
subtracting rows is then the cells of a cut. So a small cell is safe where every cut through it
holds enough people, which is a maximum flow.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.hiring.hiring_results import Category, ImpactTable
from fairsect.table.assessments import Assessment

# A category's key, in a form that a set can hold.
Row = frozenset[tuple[str, str | None]]


def row_of(key: NamedKey) -> Row:
    return frozenset(key.items())


class _Cell(NamedTuple):
    """The people of one sex and one race. Either may be unknown, and then the cell has no row."""

    sex: Category | None
    race: Category | None
    line: Category | None
    people: int


class Subtraction:
    """What can be had from one assessment's three tables, about groups of under `below` people."""

    def __init__(self, about: Assessment, tables: Sequence[ImpactTable], below: int) -> None:
        self._below, self._kind = below, about.kind
        self._cells = [cell for cell in _cells(tables) if cell.people > 0]
        # A category outside EEO-1 may count people of its own whose combinations are withheld.
        withheld = {item for c in tables[2].categories if c.withheld for item in c.key.items()}
        self._small = [
            (cell, line)
            for cell in self._cells
            for line in filter(None, [cell.line] if cell.line else [cell.sex, cell.race])
            if (line.applicants or 0) < below
            or (not cell.line and not line.may_be_reference and row_of(line.key) <= withheld)
        ]
        # The rows by sex and by race come before their cells, and the larger before the smaller.
        self._lines = sorted(
            (line for table in tables for line in table.categories if not line.withheld),
            key=lambda line: (len(line.key), -(line.applicants or 0)),
        )

    def complement(self, hidden: Collection[Row], needed: Collection[Row]) -> set[Row]:
        """The rows to withhold beside the `hidden`, none of them `needed` and none to spare.

        Where no choice is enough, it is all those that could go.
        """
        if not any(self.exposed(hidden)):
            return set()
        rows = [row_of(line.key) for line in self._lines]
        spare = [row for row in rows if row not in hidden and row not in needed]
        chosen = {*hidden, *spare}
        if not any(self.exposed(chosen)):
            for row in spare:
                if not any(self.exposed(chosen - {row})):
                    chosen.remove(row)
        return chosen.difference(hidden)

    def exposed(self, hidden: Collection[Row]) -> Iterator[Category]:
        """The small categories that subtraction gives, alone or with too few other people."""
        from scipy.sparse import csgraph, csr_matrix  # Slow to import.

        nodes: dict[object, int] = {}

        def ends(cell: _Cell) -> tuple[int, int]:
            sex, race = self._node(cell.sex, "sex", hidden), self._node(cell.race, "race", hidden)
            return nodes.setdefault(sex, len(nodes)), nodes.setdefault(race, len(nodes))

        people = Counter[tuple[int, int]]()
        for cell in self._cells:
            # At the next stage, those of whom nothing is known are counted by themselves.
            is_counted = self._kind == "stage" and not (cell.sex or cell.race)
            if not is_counted and (not cell.line or row_of(cell.line.key) in hidden):
                people[ends(cell)] += cell.people
        capacities = np.zeros((len(nodes), len(nodes)), np.int32)
        for edge, count in people.items():
            capacities[edge] = min(count, self._below)
        capacities += capacities.T
        _, joined = csgraph.connected_components(csr_matrix(capacities >= self._below))
        graph = csr_matrix(capacities)
        for cell, line in self._small:
            sex, race = ends(cell)
            if joined[sex] == joined[race]:
                continue
            if csgraph.maximum_flow(graph, sex, race).flow_value < self._below:
                yield line

    def _node(self, line: Category | None, column: str, hidden: Collection[Row]) -> object:
        if line and row_of(line.key) not in hidden:
            return row_of(line.key)
        if not line and self._kind == "stage":  # The next stage says how many are unknown.
            return column, "unknown"
        # About half are above a median, so there the total is one more equation.
        return column if self._kind == "median" else None


def _cells(tables: Sequence[ImpactTable]) -> Iterator[_Cell]:
    by_sex, by_race, by_both = tables
    sexes, races = ({row_of(c.key): c for c in table.categories} for table in (by_sex, by_race))
    rest = {row: line.applicants or 0 for row, line in (sexes | races).items()}
    for line in (line for line in by_both.categories if line.applicants):
        sex, race = (frozenset([item]) for item in line.key.items())
        rest[sex] -= line.applicants or 0
        rest[race] -= line.applicants or 0
        yield _Cell(sexes[sex], races[race], line, line.applicants or 0)
    yield from (_Cell(line, None, None, rest[row]) for row, line in sexes.items())
    yield from (_Cell(None, line, None, rest[row]) for row, line in races.items())
    yield _Cell(None, None, None, by_sex.unknown - sum(rest[row] for row in races))
