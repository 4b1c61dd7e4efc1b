"""Complementary suppression: withhold further rows, so that subtraction reveals no small one.

Withholding a small row is not enough. If the tables show Female, and every row of women except
Asian women, then a reader gets the Asian women's results by subtraction.

This module uses the network-flow formulation of cell suppression in a two-way table:

- Each row that is shown by sex or by race is an equation, because its cells add up to it. These
  rows are the nodes of a graph. Rows that are not shown give no equation, and share a single node.
- Each cell that is not shown is an edge between the node of its sex and the node of its race. The
  edge's capacity is the cell's number of people.
- By adding and subtracting rows, a reader can isolate only the cells of a cut of this graph.

So a small cell is safe if every cut through it holds enough people. By the max-flow min-cut
theorem, that is so if the maximum flow between the cell's two nodes reaches the minimum group size.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.hiring.results import Assessment, Category, ImpactTable

# A category's key, in a hashable form.
RowId = frozenset[tuple[str, str | None]]


def row_id(key: NamedKey) -> RowId:
    return frozenset(key.items())


class _Cell(NamedTuple):
    """The people of one sex and one race, with their rows in the three tables.

    If their sex or race is unknown, that row is None, and so is `intersection`.
    """

    sex: Category | None
    race: Category | None
    intersection: Category | None
    people: int


class DisclosureGraph:
    """What subtraction can reveal about groups of under `minimum` people, in one assessment.

    `tables` are the assessment's tables by sex, by race or ethnicity, and by both.
    """

    def __init__(self, assessment: Assessment, tables: Sequence[ImpactTable], minimum: int) -> None:
        self._minimum = minimum
        self._kind = assessment.kind
        self._cells = [cell for cell in _cells_of(tables) if cell.people > 0]
        self._sensitive = list(_sensitive_cells(self._cells, tables[2], minimum))
        # The order in which to try showing rows again: totals before cells, and larger ones first.
        self._rows = sorted(
            (row for table in tables for row in table.categories if not row.withheld),
            key=lambda row: (len(row.key), -(row.applicants or 0)),
        )

    def complementary_rows(
        self, hidden: Collection[RowId], required: Collection[RowId]
    ) -> set[RowId]:
        """Return the rows to withhold in addition to `hidden`. None of them is in `required`.

        The method is greedy: withhold every row that may go, and then show each one again if that
        exposes nobody. If withholding all of them is not enough, all of them are returned, and
        `exposed_categories` tells the caller so.
        """
        if self._is_safe(hidden):
            return set()
        rows = [row_id(row.key) for row in self._rows]
        optional = [row for row in rows if row not in hidden and row not in required]
        withheld = {*hidden, *optional}
        if self._is_safe(withheld):
            for row in optional:
                if self._is_safe(withheld - {row}):
                    withheld.remove(row)
        return withheld.difference(hidden)

    def exposed_categories(self, hidden: Collection[RowId]) -> Iterator[Category]:
        """Yield the small categories that subtraction isolates, alone or with too few others."""
        from scipy.sparse import csgraph, csr_matrix  # Slow to import.

        node_numbers: dict[object, int] = {}

        def edge_of(cell: _Cell) -> tuple[int, int]:
            sex_node = self._node(cell.sex, "sex", hidden)
            race_node = self._node(cell.race, "race", hidden)
            for node in (sex_node, race_node):
                node_numbers.setdefault(node, len(node_numbers))
            return node_numbers[sex_node], node_numbers[race_node]

        people_by_edge = Counter[tuple[int, int]]()
        for cell in self._cells:
            if not self._is_shown(cell, hidden):
                people_by_edge[edge_of(cell)] += cell.people
        capacities = np.zeros((len(node_numbers), len(node_numbers)), np.int32)
        for edge, people in people_by_edge.items():
            capacities[edge] = min(people, self._minimum)
        capacities += capacities.T  # The graph is undirected.
        graph = csr_matrix(capacities)

        # Nodes that are joined by a path of full-capacity edges need no flow computation.
        _, components = csgraph.connected_components(csr_matrix(capacities >= self._minimum))
        for cell, category in self._sensitive:
            source, sink = edge_of(cell)
            if components[source] == components[sink]:
                continue
            if csgraph.maximum_flow(graph, source, sink).flow_value < self._minimum:
                yield category

    def _is_safe(self, hidden: Collection[RowId]) -> bool:
        return not any(self.exposed_categories(hidden))

    def _is_shown(self, cell: _Cell, hidden: Collection[RowId]) -> bool:
        """Return whether a reader is given a cell's results directly."""
        if cell.intersection:
            return row_id(cell.intersection.key) not in hidden
        # The next stage's counts of unknowns give the results of people who are unknown in both.
        return self._kind == "stage" and not cell.sex and not cell.race

    def _node(self, row: Category | None, axis: str, hidden: Collection[RowId]) -> object:
        """Return the graph's node for a row by sex or by race. `row` is None for unknown."""
        if row and row_id(row.key) not in hidden:
            return row_id(row.key)
        if not row and self._kind == "stage":
            # The next stage says how many people are unknown, which is one more equation.
            return axis, "unknown"
        if self._kind == "median":
            # About half of the people are above a median, so each axis's total is an equation too.
            return axis
        return None


def _cells_of(tables: Sequence[ImpactTable]) -> Iterator[_Cell]:
    """Yield every cell of sex by race. The cells with an unknown value are found by subtraction."""
    by_sex, by_race, by_both = tables
    sexes = {row_id(row.key): row for row in by_sex.categories}
    races = {row_id(row.key): row for row in by_race.categories}
    # For each sex and each race, the people who are in no row of the table by both.
    remainder = {key: row.applicants or 0 for key, row in (sexes | races).items()}
    for row in by_both.categories:
        if row.applicants:
            sex, race = (frozenset([item]) for item in row.key.items())
            remainder[sex] -= row.applicants
            remainder[race] -= row.applicants
            yield _Cell(sexes[sex], races[race], row, row.applicants)
    for sex, row in sexes.items():
        yield _Cell(row, None, None, remainder[sex])
    for race, row in races.items():
        yield _Cell(None, row, None, remainder[race])
    yield _Cell(None, None, None, by_sex.unknown - sum(remainder[race] for race in races))


def _sensitive_cells(
    cells: Sequence[_Cell], by_both: ImpactTable, minimum: int
) -> Iterator[tuple[_Cell, Category]]:
    """Yield each cell that must be protected, with the category that it would expose."""
    withheld_values = {
        item for row in by_both.categories if row.withheld for item in row.key.items()
    }
    for cell in cells:
        category = cell.intersection or cell.sex or cell.race
        if category is None:
            continue
        # In the public summary, a row outside EEO-1 may count people whose cells are withheld.
        # They make up that row's remainder.
        holds_withheld_people = (
            cell.intersection is None
            and not category.may_be_reference
            and row_id(category.key) <= withheld_values
        )
        if (category.applicants or 0) < minimum or holds_withheld_people:
            yield cell, category
