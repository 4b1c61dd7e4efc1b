"""The three tables of each assessment, overall and by job."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Subgroups
from fairsect._core.text import as_tuple, counted, number_text, quote, snap_to_decimal
from fairsect.analyses.hiring.assessments import Assessment, AssessmentCounts, Mask
from fairsect.analyses.hiring.categories import CategoryGrid, View
from fairsect.analyses.hiring.impact_tables import (
    Conventions,
    across_jobs,
    compare_categories,
    is_clearly_lower,
    ratio_allowed,
    uncompared,
    withheld,
)
from fairsect.analyses.hiring.options import HiringCall
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    BlankEffect,
    Category,
    Compared,
    Disclosures,
    HiringAudit,
    ImpactTable,
)
from fairsect.auditing.base_report import RowFilter, UsageCounts, UserWording
from fairsect.options.declarations import WordOptions, alpha_of
from fairsect.table.sums import Table

# MERGED from auditing.hiring.blanks:
# Whether the meaning of a blank result could change a reading.
#
# Blanks are left out of the tables, as if those people were never assessed. But many exports record
# only one of the outcomes. So the tables are worked out again with every blank as each outcome.


_OUTCOMES: dict[Literal["not_selected", "selected"], list[int]] = {
    "not_selected": [0, 1],
    "selected": [1, 0],
}


def blank_effect(
    counted: AssessmentCounts,
    tables: Sequence[ImpactTable],
    tables_of: Callable[[Floats], Sequence[ImpactTable]],
) -> BlankEffect | None:
    """The clearest change, if there is any. `tables_of` makes the `tables` from other counts."""
    found = []
    for outcome, column in _OUTCOMES.items() if counted.no_result.any() else ():
        completed = tables_of(counted.counts + np.outer(counted.no_result, column))
        for table, other in zip(tables, completed, strict=True):
            for before, after in ((table.steady, other.steady), (table, other)):
                for old, new in _changed(before, after):
                    effect = BlankEffect(
                        counted.assessment.name,
                        outcome,
                        new.key,
                        before.reference,
                        old.impact_ratio if old else None,
                        after.reference,
                        new.impact_ratio,
                    )
                    is_finding = new.is_flagged or bool(old and old.is_flagged)
                    shift = abs((new.impact_ratio or 0) - (effect.impact_ratio or 0))
                    is_by_tiny = after is not other.steady or before is not table.steady
                    order = not is_finding, outcome, is_by_tiny, new.is_tiny, len(new.key), -shift
                    found.append((order, effect))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _changed(before: Compared, after: Compared) -> Iterator[tuple[Category | None, Category]]:
    """A category all of whose results are blank has no line `before`."""
    for new in after.categories:
        old = next((line for line in before.categories if line.key == new.key), None)
        if _concern(old) != _concern(new):
            yield old, new


def _concern(line: Category | None) -> str | None:
    """A reading, unless it is that nothing is amiss."""
    return None if line is None or line.reading in ("reference", "not_below") else line.reading


# MERGED from auditing.hiring.withheld_cells:
# The people whom the summary to publish leaves out, so that no figure on it gives their results.
#
# The rule asks for EEO-1's categories, however small. It does not ask for a cell of sex by race
# that
# has a value outside them, so a small one is withheld. Blanking its row would not be enough: the
# row
# for White, less those for White men and White women, gives the result of one White non-binary
# applicant. So such people are left out of the EEO-1 rows too.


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
    for counts in assessed:
        people = grid.by_job(counts.subgroups, counts.counts.sum(axis=1)).sum(axis=0)
        cells = small_in_data | small(people)
        poolable = outside_sex ^ outside_race
        is_in_funnel = counts.assessment.kind in ("stage", "funnel")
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


# MERGED from auditing.hiring.bias_audit:
# The three tables of each assessment, overall and by job.


# Jobs × assessments. Each has three tables.
MAX_JOB_ASSESSMENTS = 5_000
_REQUIRED = ("auditor", "audit_date", "distribution_date", "data_source", "data_explanation")
# Reads a column of scores again, at the median of all but some subgroups.
ScoreWithout = Callable[[str, Callable[[Subgroups], Mask]], AssessmentCounts]


def audit_hiring(
    table: Table,
    assessed: Sequence[AssessmentCounts],
    call: HiringCall,
    *,
    unknown: Mapping[str, Sequence[str]],
    public_minimum: int,
    score_without: ScoreWithout | None,
) -> HiringAudit:
    """The `table` is by sex, race and perhaps ethnicity, within each job. It has all the rows.

    `unknown` has each column's values that the user named as such. The summary to publish withholds
    what the rule does not ask for, under `public_minimum` people. A table of sums has no
    scores, and so no `score_without`.
    """
    grid = CategoryGrid(table, unknown)

    def audited(grid: CategoryGrid, call: HiringCall) -> HiringAudit:
        return _audit_and_summary(table, grid, assessed, call, public_minimum, score_without)

    audit = audited(grid, call)
    if not call.hide_below:
        return audit
    lines = [line for impact_table in audit.tables for line in impact_table.categories]
    if any(line.small for line in lines) and not call.exclude_small:
        audit = replace(audit, excluding_small=audited(grid, replace(call, exclude_small=True)))
    if not all(line.may_be_reference for line in lines):
        more = {name: [*unknown[name], *grid.spellings[name].barred] for name in grid.spellings}
        audit = replace(audit, eeo1_only=audited(CategoryGrid(table, more), call))
    return audit


def _audit_and_summary(
    table: Table,
    grid: CategoryGrid,
    assessed: Sequence[AssessmentCounts],
    call: HiringCall,
    public_minimum: int,
    score_without: ScoreWithout | None,
) -> HiringAudit:
    auditor = _Auditor(table, grid, call, len(assessed), public_minimum)
    _check(assessed, len(grid.jobs), call)
    audit = auditor.audit(assessed, [None] * len(assessed))
    if grid.job:
        by_job = [auditor.by_job(each, audit.tables_of(each.assessment)) for each in assessed]
        audit = replace(
            audit,
            job_tables=tuple(table for tables, _ in by_job for table in tables),
            across_jobs=tuple(answer for _, answers in by_job for answer in answers),
        )
    hidden = list(withheld_cells(table, grid, assessed, public_minimum))
    cells = np.any([each.cells for each in hidden], axis=0)
    if not (left_out := int(people_by_cell(table, grid)[cells].sum())):
        return audit

    if score_without:
        assessed = [
            _at_public_median(each, cells.in_no_table, grid, score_without)
            for each, cells in zip(assessed, hidden, strict=True)
        ]
    public = auditor.audit(assessed, hidden)
    draft = audit.draft or public.draft
    missing = max(audit.missing, public.missing, key=len)
    audit, public = (
        replace(each, draft=draft, missing=missing, left_out_of_summary=left_out)
        for each in (audit, public)
    )
    return replace(audit, public=public)


def _at_public_median(
    counted: AssessmentCounts, cells: Mask, grid: CategoryGrid, score_without: ScoreWithout
) -> AssessmentCounts:
    """Half of all the scores are above their median, which would give away those of the `cells`."""

    def left_out(subgroups: Subgroups) -> Mask:
        return cells[grid.places(subgroups)]

    is_left_out = left_out(counted.subgroups)
    moves_median = counted.counts[is_left_out].any() and counted.counts[~is_left_out].any()
    if counted.assessment.kind == "median" and moves_median:
        return score_without(counted.assessment.column or "", left_out)
    return counted


@dataclass(frozen=True)
class _Auditor:
    """Makes the tables of one export, with everyone or without the withheld cells."""

    table: Table
    grid: CategoryGrid
    call: HiringCall
    assessments: int
    public_minimum: int

    @cached_property
    def chosen(self) -> Conventions:
        # With one sex or one race, two of the tables are the same and the third has no test.
        varied = all(len(self.grid.spellings[name]) > 1 for name in self.grid.levels)
        tables = self.assessments * (3 if varied else 1)
        return Conventions(self.call.exclude_small, alpha_of(self.call.confidence), tables)

    def audit(
        self, assessed: Sequence[AssessmentCounts], hidden: Sequence[WithheldCells | None]
    ) -> HiringAudit:
        """It has no tables by job."""
        table, call, grid = self.table, self.call, self.grid
        assessed = [self._without(*pair) for pair in zip(assessed, hidden, strict=True)]
        tables: list[ImpactTable] = []
        effects = []
        for step, cells in zip(assessed, hidden, strict=True):
            tables_of = partial(self._three_tables, step, cells)
            three = tables_of(step.counts)
            tables += (
                replace(one, ratio_allowed=ratio_allowed(one.steady, self.chosen.alpha))
                for one in three
            )
            if not call.leave_out_blanks and (effect := blank_effect(step, three, tables_of)):
                effects.append(effect)

        summary = Disclosures(**{f.name: getattr(call, f.name) for f in fields(Disclosures)})
        excludes = call.exclude_small and any(c.small for t in tables for c in t.categories)
        needed = (*_REQUIRED, "justification") if excludes else _REQUIRED
        missing = tuple(name for name in needed if not getattr(summary, name))
        people, tests = int(table.people.sum()), as_tuple(table.intake.options.get("where"))
        largest, cells = max(zip(assessed, hidden, strict=True), key=lambda p: p[0].counts.sum())
        listed = largest.without(cells.cells[grid.places(largest.subgroups)]) if cells else largest
        values = tuple(grid.values(people, listed))
        is_unsettled = any(column.keeps_a_draft for column in values)
        is_unclear = any(counts.assessment.unclear for counts in assessed)
        return HiringAudit(
            sex=grid.sex,
            race=grid.race,
            ethnicity=grid.ethnicity,
            job=grid.job,
            people=UsageCounts(people, int(largest.counts.sum())),
            where=RowFilter(tests, table.intake.rows_removed) if tests else None,
            values=values,
            assessments=tuple(counts.assessment for counts in assessed),
            tables=tuple(tables),
            job_tables=(),
            across_jobs=(),
            summary=summary,
            missing=missing,
            draft=bool(missing or effects) or is_unclear or is_unsettled,
            exclude_small=call.exclude_small,
            confidence=call.confidence,
            hide_below=call.hide_below,
            words=UserWording(**WordOptions.among(vars(call))),
            notes=tuple(self._notes(assessed)),
            map=as_tuple(table.intake.options.get("map")),
            leave_out_blanks=call.leave_out_blanks,
            blank_effects=tuple(effects),
        )

    def by_job(
        self, counted: AssessmentCounts, overall: Sequence[ImpactTable]
    ) -> tuple[list[ImpactTable], list[AcrossJobs]]:
        """Each job's three tables, and for each of the `overall` ones an answer across the jobs."""
        cube = self.grid.by_job(counted.subgroups, counted.counts)
        everyone, by_view, answers = cube.sum(axis=(1, 2, 3)), [], []
        none_selected = _none_selected(counted.assessment)
        for view, whole in zip(self.grid.views, overall, strict=True):
            counts = view.add_up(cube)
            tables = [
                replace(
                    self._table(counted.assessment, view, of_job, people, none_selected),
                    job={self.grid.job or "": job},
                )
                for job, of_job, people in zip(self.grid.jobs, counts, everyone, strict=True)
                if people
            ]
            present = counts[:, counts.any(axis=(0, 2))]
            answers.append(across_jobs(whole, present, tables, self.chosen))
            by_view.append(tables)
        return [table for three in zip(*by_view, strict=True) for table in three], answers

    def _without(self, counted: AssessmentCounts, hidden: WithheldCells | None) -> AssessmentCounts:
        if hidden is None:
            return counted
        places = self.grid.places(counted.subgroups)
        kept = counted.without(hidden.in_no_table[places])
        # The median may be the score of someone who is withheld.
        if kept.counts[hidden.cells[places]].any() or not kept.counts.any():
            return replace(kept, assessment=replace(kept.assessment, median=None))
        return kept

    def _three_tables(
        self, counted: AssessmentCounts, hidden: WithheldCells | None, counts: Floats
    ) -> list[ImpactTable]:
        cells, tables = self.grid.by_job(counted.subgroups, counts).sum(axis=0), []
        for view in self.grid.views:
            if hidden is None or not hidden.cells.any():
                reason = _none_selected(counted.assessment)
                table = self._table(
                    counted.assessment, view, view.add_up(cells), cells.sum(), reason
                )
                is_known = view.cells.any(axis=0)
                unknown, known = cells[~is_known].sum(axis=0), cells[is_known].sum(axis=0)
                if len(view.attributes) == 1 and is_clearly_lower(unknown, known, self.chosen):
                    table = replace(table, unknown_is_lower=True)
            else:
                table = self._table(
                    counted.assessment,
                    view,
                    view.add_up(cells * ~hidden.left_out_of(view, self.grid)[..., None]),
                    cells.sum(),
                    Why.NONE_SELECTED_AMONG_COMPARED(),
                    has_withheld=(view.cells & hidden.cells).sum(axis=(1, 2)) > 0,
                )
                is_unknown = ~view.cells.any(axis=0) & ~hidden.cells
                table = replace(table, unknown=int(cells[is_unknown].sum()))
            tables.append(table)
        return tables

    def _table(
        self,
        assessment: Assessment,
        view: View,
        counts: Floats,
        everyone: float,
        none_selected: str,
        has_withheld: Mask | None = None,
    ) -> ImpactTable:
        lines = []
        for place, (key, eligible) in enumerate(zip(view.keys, view.may_be_reference, strict=True)):
            if counts[place].any():
                lines.append(
                    uncompared(key, counts[place], everyone, self.chosen, may_be_reference=eligible)
                )
            elif has_withheld is not None and has_withheld[place]:
                lines.append(withheld(key, self.public_minimum, may_be_reference=eligible))
        table, steady = compare_categories(lines, self.chosen, none_selected)
        return ImpactTable(
            **vars(table),
            assessment=assessment.name,
            attributes=view.attributes,
            unknown=int(everyone - counts.sum()),
            without_tiny_reference=steady,
        )

    def _notes(self, assessed: Sequence[AssessmentCounts]) -> Iterator[str]:
        intake, call = self.table.intake, self.call
        yield from intake.notes
        if intake.blank_rows:
            yield f"Skipped {counted(intake.blank_rows, 'blank row')}."
        if len(call.prediction) > 1 and not call.multiclass:
            yield (
                "Each --prediction is audited by itself. If they are stages, name them with "
                "--stage, so that each is audited among those who reached it."
            )
        for stage in (counts.assessment for counts in assessed):
            if stage.passed_after_refusal:
                yield (
                    f"{counted(stage.passed_after_refusal, 'person', 'people')} passed "
                    f"{quote(stage.name)} after a refusal at an earlier stage, and so count as "
                    "having reached it. Check that the stages are named in order."
                )


def _none_selected(assessment: Assessment) -> str:
    """Why a table in which nobody was selected has no ratios."""
    if assessment.selected:
        return Why.NONE_SELECTED_AMONG_COMPARED()
    if assessment.median is None:
        return Why.NONE_SELECTED()
    side = "below" if assessment.lower_is_better else "above"
    return Why.NO_SPREAD(median=number_text(snap_to_decimal(assessment.median)), side=side)


def _check(assessed: Sequence[AssessmentCounts], jobs: int, call: HiringCall) -> None:
    assessments = [each.assessment for each in assessed]
    if not any(each.assessed for each in assessments):
        raise FairsectError(
            "nobody has a result, so there is nothing to audit.",
            "check that the columns named are the right ones.",
        )
    if twice := [name for name, uses in Counter(a.name for a in assessments).items() if uses > 1]:
        raise FairsectError(
            f"{quote(twice[0])} is named more than once.",
            f"name it with only one of {option_name('prediction')}, {option_name('stage')} and "
            f"{option_name('score')}.",
        )
    if jobs * len(assessed) > MAX_JOB_ASSESSMENTS:
        raise FairsectError(
            f"there are {jobs:,} jobs and {counted(len(assessed), 'assessment')}, and the limit on "
            f"their product is {MAX_JOB_ASSESSMENTS:,}.",
            f"give {option_name('job')} a column of job groups, or audit fewer stages at a time.",
        )
    for each in assessments:
        refuses_nobody = each.kind != "class" and each.positive and not each.negative
        if refuses_nobody and each.no_result and not call.leave_out_blanks:
            raise FairsectError(
                f"column {quote(each.column or '')} refuses nobody, and is blank for "
                f"{counted(each.no_result, 'person', 'people')}: a blank may mean not selected.",
                f"if it does, add {option_with('not_selected', '')}. If they were not assessed, "
                f"add {option_name('leave_out_blanks')}.",
            )
