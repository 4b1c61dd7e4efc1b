"""Choose which cells of sex by race to withhold, so that subtraction reveals no small group.

Blanking a small row is not enough. The row for White, minus the rows for White men and White women,
would give the result of a single White non-binary applicant. There are two remedies:

1. **The public summary, by default.** The rule asks for every EEO-1 category's figures, however
   small, but not for a cell that has a value outside EEO-1. `find_withheld_cells` chooses such
   cells if they have fewer than 5 people, and compute.py computes a second audit without those
   people. `for_the_public` returns that audit, after checking that no finding has changed.
2. **Every output, under `hide_below`.** No ratio may change, so nobody is left out. Instead,
   `DisclosureGraph` chooses further rows to withhold (complementary suppression), and
   suppression.py blanks them. If the audit `protects_unknowns`, the graph also covers people whose
   sex or race is unknown. They have no row by sex and race, but the same subtraction would give
   their results.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.subgroups import Floats, NamedKey
from fairsect._core.text import quote
from fairsect.analyses.hiring.assessments import AssessmentCounts, Mask
from fairsect.analyses.hiring.categories import CategoryGrid, GridView
from fairsect.analyses.hiring.phrases import category_name, format_ratio
from fairsect.analyses.hiring.results import Assessment, Category, HiringAudit, ImpactTable
from fairsect.options.declarations import PAGE_HIDE_BELOW
from fairsect.render.notation import count_people

# A category's key, in a hashable form.
RowId = frozenset[tuple[str, str | None]]


@dataclass(frozen=True, eq=False)
class WithheldCells:
    """The cells that the summary withholds in one assessment. Every mask is shaped (sex, race).

    Withheld people still count in the row of their own category outside EEO-1, if there are enough
    of them together. For example, 3 White and 2 Black non-binary applicants make a row of 5 in the
    table by sex.
    """

    cells: Mask
    # The withheld cells that count in the table by sex, and those that count in the table by race.
    in_table_by_sex: Mask
    in_table_by_race: Mask

    @property
    def in_no_table(self) -> Mask:
        return self.cells & ~self.in_table_by_sex & ~self.in_table_by_race

    def left_out_of(self, view: GridView, grid: CategoryGrid) -> Mask:
        """Return the cells that one of the three tables does not count."""
        if view.attributes == (grid.sex,):
            return self.cells & ~self.in_table_by_sex
        if view.attributes == (grid.race,):
            return self.cells & ~self.in_table_by_race
        return self.cells


def public_minimum(hide_below: int | None) -> int:
    """Return the size under which the summary leaves out a cell outside EEO-1.

    `hide_below` can lower this size but not raise it, because leaving more people out would change
    the ratios, which `hide_below` must never do.
    """
    return PAGE_HIDE_BELOW if hide_below is None else min(hide_below, PAGE_HIDE_BELOW)


def find_withheld_cells(
    grid: CategoryGrid, people_in_data: Floats, tallies: Sequence[AssessmentCounts], minimum: int
) -> Iterator[WithheldCells]:
    """Yield the cells to withhold in each assessment.

    A cell outside EEO-1 is withheld if it has fewer than `minimum` people in the data
    (`people_in_data`, shaped (sex, race)) or in the assessment. The choice never depends on the
    people's results in that assessment, so it reveals nothing about them.
    """
    outside_sex = grid.is_outside_eeo1(grid.sex)[:, None]
    outside_race = grid.is_outside_eeo1(grid.race)[None, :]

    def is_small_and_outside(people: Floats) -> Mask:
        return (outside_sex | outside_race) & (people > 0) & (people < minimum)

    small_in_data = is_small_and_outside(people_in_data)
    previous_stage: WithheldCells | None = None
    for tally in tallies:
        people = grid.sum_by_cell(tally.subgroups, tally.counts.sum(axis=1))
        cells = small_in_data | is_small_and_outside(people)
        # A cell that is outside EEO-1 on both axes is pooled into neither row.
        may_be_pooled = outside_sex ^ outside_race
        if tally.assessment.is_in_funnel and previous_stage:
            # The number who reach this stage would reveal the results of the previous one.
            cells = cells | previous_stage.cells
            may_be_pooled = may_be_pooled & ~previous_stage.in_no_table
        pooled = cells & may_be_pooled
        enough_of_sex = (people * pooled).sum(axis=1, keepdims=True) >= minimum
        enough_of_race = (people * pooled).sum(axis=0, keepdims=True) >= minimum
        withheld = WithheldCells(
            cells,
            in_table_by_sex=pooled & outside_sex & enough_of_sex,
            in_table_by_race=pooled & outside_race & enough_of_race,
        )
        if tally.assessment.is_in_funnel:
            previous_stage = withheld
        yield withheld


def for_the_public(audit: HiringAudit) -> HiringAudit:
    """Return the version of an audit from which the public summary is written.

    Raises:
        FairsectError: If leaving out the withheld people would change a finding.
    """
    if audit.public is None:
        return audit
    # With no EEO-1 category in a column, the summary is only a draft, and the check does not apply.
    if not all(column.has_eeo1 for column in audit.values):
        return audit.public
    for table, public_table in zip(audit.tables, audit.public.tables, strict=True):
        if change := _first_changed_finding(table, public_table):
            full, public = change
            raise FairsectError(
                f"the summary would leave out {count_people(audit.left_out_of_summary)} of small "
                "categories outside EEO-1, so as not to reveal their results, but that moves the "
                f"ratio of {category_name(audit, full.key)} in {quote(table.assessment)} across "
                f"four-fifths, from {format_ratio(full.impact_ratio)} to "
                f"{format_ratio(public.impact_ratio)}.",
                f"show their results with {option_with('hide_below', '0')}, or count them as "
                f"unknown with {option_name('unknown')}, after which subtraction can reveal their "
                "results.",
            )
    return audit.public


def _first_changed_finding(
    table: ImpactTable, public_table: ImpactTable
) -> tuple[Category, Category] | None:
    """Find an EEO-1 category whose ratio crosses four-fifths, and is significant when below it.

    The result is its row in the full table and its row in the public table, or None.
    """
    versions = [(table, public_table), (table.for_findings, public_table.for_findings)]
    for full_ratios, public_ratios in versions:
        for public in public_ratios.categories:
            if public.impact_ratio is None:
                continue
            full = full_ratios.category(public.key)
            is_finding = "below_and_significant" in (full.reading, public.reading)
            crosses = {full.below_four_fifths, public.below_four_fifths} == {True, False}
            if full.may_be_reference and is_finding and crosses:
                return full, public
    return None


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


class SmallGroup(NamedTuple):
    """A cell of too few people, and the narrowest row that counts them.

    The row has more people than the cell if the cell's sex or race is unknown.
    """

    category: Category
    people: int


class DisclosureGraph:
    """What subtraction can reveal about groups of under `minimum` people, in one assessment.

    This is the network-flow formulation of cell suppression in a two-way table:

    - Each row that is shown by sex or by race is an equation, because its cells add up to it. These
      rows are the graph's nodes. Rows that are not shown give no equation, and share a single node.
    - Each cell that is not shown is an edge between the node of its sex and the node of its race.
      The edge's capacity is the cell's number of people.
    - By adding and subtracting rows, a reader can isolate only the cells of a cut of this graph.

    So a small cell is safe if every cut through it holds at least `minimum` people. By the max-flow
    min-cut theorem, that is so if the maximum flow between the cell's two nodes reaches `minimum`.

    `tables` are the assessment's tables by sex, by race or ethnicity, and by both. With
    `protects_unknowns`, a small cell of unknown sex or race is protected even in a large row.
    """

    def __init__(
        self,
        assessment: Assessment,
        tables: Sequence[ImpactTable],
        minimum: int,
        *,
        protects_unknowns: bool,
    ) -> None:
        self._minimum = minimum
        self._kind = assessment.kind
        self._cells = [cell for cell in _cells_of(tables) if cell.people > 0]
        self._sensitive = list(
            _sensitive_cells(self._cells, tables[2], minimum, protects_unknowns=protects_unknowns)
        )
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
        `exposed_groups` tells the caller so.
        """
        if self.is_safe(hidden):
            return set()
        rows = [row_id(row.key) for row in self._rows]
        optional = [row for row in rows if row not in hidden and row not in required]
        withheld = {*hidden, *optional}
        if self.is_safe(withheld):
            for row in optional:
                if self.is_safe(withheld - {row}):
                    withheld.remove(row)
        return withheld.difference(hidden)

    def exposed_groups(self, hidden: Collection[RowId]) -> Iterator[SmallGroup]:
        """Yield the small groups that subtraction isolates, alone or with too few others."""
        if not self._sensitive:
            return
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
        for cell, group in self._sensitive:
            source, sink = edge_of(cell)
            if components[source] == components[sink]:
                continue
            if csgraph.maximum_flow(graph, source, sink).flow_value < self._minimum:
                yield group

    def is_safe(self, hidden: Collection[RowId]) -> bool:
        """Return whether withholding these rows protects every small group."""
        return not any(self.exposed_groups(hidden))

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
    cells: Sequence[_Cell], by_both: ImpactTable, minimum: int, *, protects_unknowns: bool
) -> Iterator[tuple[_Cell, SmallGroup]]:
    """Yield each cell that must be protected, with the group that it would expose."""
    withheld_values = {
        item for row in by_both.categories if row.withheld for item in row.key.items()
    }
    for cell in cells:
        category = cell.intersection or cell.sex or cell.race
        if category is None or cell.people >= minimum:
            continue
        # In the public summary, a row outside EEO-1 may count people whose cells are withheld.
        # They make up that row's remainder.
        holds_withheld_people = (
            not category.may_be_reference and row_id(category.key) <= withheld_values
        )
        if protects_unknowns or (category.applicants or 0) < minimum or holds_withheld_people:
            yield cell, SmallGroup(category, cell.people)


def people_in_no_row(tables: Sequence[ImpactTable]) -> int:
    """Return how many people of an assessment have both an unknown sex and an unknown race."""
    return sum(cell.people for cell in _cells_of(tables) if not cell.sex and not cell.race)
