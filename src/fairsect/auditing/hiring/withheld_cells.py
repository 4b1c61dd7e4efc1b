"""The people whom the summary to publish leaves out, so that no figure on it gives their results.

The rule asks for EEO-1's categories, however small. It does not ask for a cell of sex by race that
has a value outside them, so a small one is withheld. Blanking its row would not be enough: the row
for White, less those for White men and White women, gives the result of one White non-binary
applicant. So such people are left out of the EEO-1 rows too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairsect._core.subgroups import Floats
from fairsect.auditing.hiring.category_grid import CategoryGrid, View
from fairsect.table.assessments import AssessmentCounts, Mask
from fairsect.table.sums import Table


@dataclass(frozen=True, eq=False)
class WithheldCells:
    """Of one assessment. The masks are shaped (sex, race)."""

    cells: Mask
    # Those that are together enough to count in the row of their own category outside EEO-1.
    in_table_by_sex: Mask
    in_table_by_race: Mask

    @property
    def in_no_table(self) -> Mask:
        return self.cells & ~self.in_table_by_sex & ~self.in_table_by_race

    def left_out_of(self, view: View, grid: CategoryGrid) -> Mask:
        if view.attributes == (grid.sex,):
            return self.cells & ~self.in_table_by_sex
        return self.cells & ~self.in_table_by_race if len(view.attributes) == 1 else self.cells


def withheld_cells(
    table: Table, grid: CategoryGrid, assessed: Sequence[AssessmentCounts], below: int
) -> Iterator[WithheldCells]:
    """For each assessment. Only numbers of people have a say, and never their results in it."""
    outside_sex = grid.is_outside_eeo1(grid.sex)[:, None]
    outside_race = grid.is_outside_eeo1(grid.race)[None, :]

    def small(people: Floats) -> Mask:
        return (outside_sex | outside_race) & (people > 0) & (people < below)

    small_in_data = small(people_by_cell(table, grid))
    earlier_stage: WithheldCells | None = None
    for counted in assessed:
        people = grid.by_job(counted.subgroups, counted.counts.sum(axis=1)).sum(axis=0)
        cells = small_in_data | small(people)
        poolable = outside_sex ^ outside_race
        is_in_funnel = counted.assessment.kind in ("stage", "funnel")
        # How many reach a stage, or pass them all, tells how an earlier stage ended.
        if is_in_funnel and earlier_stage:
            cells = cells | earlier_stage.cells
            poolable = poolable & ~earlier_stage.in_no_table
        pooled = cells & poolable
        found = WithheldCells(
            cells,
            pooled & outside_sex & ((people * pooled).sum(axis=1, keepdims=True) >= below),
            pooled & outside_race & ((people * pooled).sum(axis=0, keepdims=True) >= below),
        )
        earlier_stage = found if is_in_funnel else earlier_stage
        yield found


def people_by_cell(table: Table, grid: CategoryGrid) -> Floats:
    people: Floats = grid.by_job(table.subgroups, table.people).sum(axis=0)
    return people
