"""Small-cell suppression for the public summary: leave out small categories outside EEO-1.

The rule asks for the figures of every EEO-1 category, however small. It does not ask for a cell of
sex by race that has a value outside EEO-1, so the summary withholds such a cell if it has fewer
than 5 people. Blanking its row would not be enough. The row for White, minus the rows for White men
and White women, would give the result of a single White non-binary applicant. So the people in a
withheld cell are left out of the EEO-1 rows too.

`find_withheld_cells` chooses the cells, and compute.py then computes a second audit without them.
`for_the_public` returns that audit, after checking that it has the same findings as the full one.
The user's own `hide_below` is a separate mechanism, in suppression.py.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.subgroups import Floats
from fairsect._core.text import quote
from fairsect.analyses.hiring.assessments import AssessmentCounts, Mask
from fairsect.analyses.hiring.category_grid import CategoryGrid, GridView
from fairsect.analyses.hiring.phrases import category_name, format_ratio
from fairsect.analyses.hiring.results import Category, HiringAudit, ImpactTable
from fairsect.options.declarations import PAGE_HIDE_BELOW
from fairsect.render.notation import count_people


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
                f"count them as unknown with {option_name('unknown')}, or show their results with "
                f"{option_with('hide_below', '0')}.",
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
