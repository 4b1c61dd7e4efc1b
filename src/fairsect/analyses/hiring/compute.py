"""Assemble a `HiringAudit` from the counts of each assessment.

`compute_audit` builds each assessment's three tables (by sex, by race or ethnicity, and by both),
overall and for each job, with the statistics of impact_tables.py. It also records what keeps the
public summary a draft, which includes a sensitivity analysis of blank results (`_blank_effect`).

The same computation can run several times, for different versions of the audit:

- with everyone, which is the auditor's version;
- without the cells that the public summary withholds, which is stored as `public`;
- under `hide_below`, with the changes of options that might be suggested if the request has to be
  refused, which are stored as `excluding_small`, `eeo1_only` and `eeo1_only_excluding_small`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Subgroups
from fairsect._core.text import as_tuple, counted, number_text, quote, snap_to_decimal
from fairsect.analyses.hiring.assessments import AssessmentCounts, Mask
from fairsect.analyses.hiring.categories import CategoryGrid, GridView
from fairsect.analyses.hiring.cell_suppression import (
    WithheldCells,
    find_withheld_cells,
    public_minimum,
)
from fairsect.analyses.hiring.impact_tables import (
    Significance,
    compare_across_jobs,
    compare_categories,
    compare_without_tiny_reference,
    has_adverse_impact,
    lowest_ratio_bound,
    new_category,
    withheld_category,
)
from fairsect.analyses.hiring.options import HiringCall
from fairsect.analyses.hiring.phrases import better_side
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    Assessment,
    BlankEffect,
    BlankOutcome,
    Category,
    Disclosures,
    GuidelineReading,
    HiringAudit,
    ImpactTable,
    RatioTable,
)
from fairsect.auditing.base_report import RowFilter, UsageCounts, UserWording
from fairsect.options.declarations import WordOptions, alpha_of
from fairsect.table.sums import Table

# What one blank adds to the counts of (selected, not selected).
_IMPUTATIONS: dict[BlankOutcome, tuple[int, int]] = {"not_selected": (0, 1), "selected": (1, 0)}

# The limit on jobs × assessments. Each combination has three tables.
MAX_JOB_ASSESSMENTS = 5_000
# The items without which the public summary is a draft.
REQUIRED_ITEMS = ("auditor", "audit_date", "distribution_date", "data_source", "data_explanation")

# Reads a score column again, and counts it against a median that leaves out some subgroups. The
# arguments are the column's name and a function that marks those subgroups.
RecountScores = Callable[[str, Callable[[Subgroups], Mask]], AssessmentCounts]


def compute_audit(
    table: Table,
    tallies: Sequence[AssessmentCounts],
    call: HiringCall,
    *,
    unknown: Mapping[str, Sequence[str]],
    recount_scores: RecountScores | None,
) -> HiringAudit:
    """Return the audit of these assessments, before `hide_below` is applied.

    Args:
        table: All the rows, by sex, race and optionally ethnicity, with the job as the control.
        tallies: The counts of each assessment.
        call: The user's options.
        unknown: For each sensitive column, the values that the user named as unknown.
        recount_scores: None if the input was a saved table, which has no scores.
    """
    grid = CategoryGrid(table, unknown)
    _check_assessments([tally.assessment for tally in tallies], len(grid.jobs), call)
    builder = _AuditBuilder(table, grid, tallies, call, recount_scores)
    audit = builder.build()
    if not call.hide_below:
        return audit

    rows = [row for impact_table in audit.tables for row in impact_table.categories]
    excluding_small = replace(builder, call=replace(call, exclude_small=True))
    if any(row.small for row in rows) and not call.exclude_small:
        audit = replace(audit, excluding_small=excluding_small.build())
    if not all(row.may_be_reference for row in rows):
        more_unknown = {
            column: [*unknown[column], *categories.never_reference]
            for column, categories in grid.categories.items()
        }
        eeo1_grid = CategoryGrid(table, more_unknown)
        audit = replace(audit, eeo1_only=replace(builder, grid=eeo1_grid).build())
        if audit.excluding_small:
            with_both = replace(excluding_small, grid=eeo1_grid).build()
            audit = replace(audit, eeo1_only_excluding_small=with_both)
    return audit


@dataclass(frozen=True)
class _AuditBuilder:
    """Builds the audit of one export, under one set of options."""

    table: Table
    grid: CategoryGrid
    tallies: Sequence[AssessmentCounts]
    call: HiringCall
    recount_scores: RecountScores | None

    @cached_property
    def significance(self) -> Significance:
        # With only one sex or one race, two of the tables are the same and the third has no test.
        grid = self.grid
        both_vary = len(grid.categories[grid.sex]) > 1 and len(grid.categories[grid.race]) > 1
        tables_per_assessment = 3 if both_vary else 1
        n_tables = len(self.tallies) * tables_per_assessment
        return Significance(alpha_of(self.call.confidence), n_tables)

    def build(self) -> HiringAudit:
        """Return the auditor's version, with its tables by job and any public version."""
        audit = self._overall_audit(self.tallies, [None] * len(self.tallies))
        if self.grid.job:
            audit = self._with_jobs(audit)
        return self._with_public_version(audit)

    def _overall_audit(
        self, tallies: Sequence[AssessmentCounts], withheld: Sequence[WithheldCells | None]
    ) -> HiringAudit:
        """Return an audit of all the jobs together.

        `withheld` has the cells to leave out of each assessment, or None to count everyone.
        """
        call, grid, intake = self.call, self.grid, self.table.intake
        tables: list[ImpactTable] = []
        blank_effects: list[BlankEffect] = []
        for tally, cells in zip(tallies, withheld, strict=True):
            make_tables = partial(self._three_tables, tally, cells)
            three_tables = make_tables(tally.counts)
            for table in three_tables:
                bound = lowest_ratio_bound(table.for_findings, self.significance.alpha)
                tables.append(replace(table, ratio_allowed=bound))
            if call.leave_out_blanks:
                continue
            if effect := _blank_effect(tally, three_tables, make_tables):
                blank_effects.append(effect)

        assessments = tuple(tally.assessment for tally in tallies)
        n_people = int(self.table.people.sum())
        largest = int(np.argmax([tally.counts.sum() for tally in tallies]))
        published = tallies[largest]
        if cells := withheld[largest]:
            published = published.without(cells.cells[grid.cells_of(published.subgroups)])
        values = tuple(grid.describe_values(n_people, published))
        conditions = as_tuple(intake.options.get("where"))
        disclosures = {item.name: getattr(call, item.name) for item in fields(Disclosures)}
        missing = _missing_items(call, tables)
        is_draft = (
            bool(missing or blank_effects)
            or any(assessment.unclear for assessment in assessments)
            or any(column.needs_mapping for column in values)
        )
        return HiringAudit(
            sex=grid.sex,
            race=grid.race,
            ethnicity=grid.ethnicity,
            job=grid.job,
            people=UsageCounts(n_people, int(tallies[largest].counts.sum())),
            where=RowFilter(conditions, intake.rows_removed) if conditions else None,
            values=values,
            assessments=assessments,
            tables=tuple(tables),
            job_tables=(),
            across_jobs=(),
            summary=Disclosures(**disclosures),
            missing=missing,
            draft=is_draft,
            exclude_small=call.exclude_small,
            confidence=call.confidence,
            hide_below=call.hide_below,
            words=UserWording(**WordOptions.among(vars(call))),
            notes=tuple(self._notes(assessments)),
            map=as_tuple(intake.options.get("map")),
            leave_out_blanks=call.leave_out_blanks,
            blank_effects=tuple(blank_effects),
            protects_unknowns=grid.has_answers_as_unknown,
        )

    def _with_jobs(self, audit: HiringAudit) -> HiringAudit:
        """Add each job's three tables for each assessment, and the analyses across the jobs."""
        job_tables: list[ImpactTable] = []
        across_jobs: list[AcrossJobs] = []
        for tally in self.tallies:
            cell_counts = self.grid.sum_by_job(tally.subgroups, tally.counts)
            assessed_by_job = cell_counts.sum(axis=(1, 2, 3))
            overall_tables = audit.tables_of(tally.assessment)
            tables_by_view = []
            for view, overall in zip(self.grid.views, overall_tables, strict=True):
                counts = view.add_up(cell_counts)
                tables = list(self._job_tables(tally.assessment, view, counts, assessed_by_job))
                tables_by_view.append(tables)
                # The overall table has rows only for the categories that occur.
                occurring = counts[:, counts.any(axis=(0, 2))]
                across_jobs.append(
                    compare_across_jobs(overall, occurring, tables, self.significance)
                )
            for tables_of_job in zip(*tables_by_view, strict=True):
                job_tables += tables_of_job
        return replace(audit, job_tables=tuple(job_tables), across_jobs=tuple(across_jobs))

    def _job_tables(
        self, assessment: Assessment, view: GridView, counts: Floats, assessed_by_job: Floats
    ) -> Iterator[ImpactTable]:
        """Yield a table for each job that assessed anyone. `counts` is (job, category, 2)."""
        reason = _why_none_selected(assessment)
        for job, job_counts, assessed in zip(self.grid.jobs, counts, assessed_by_job, strict=True):
            if assessed:
                table = self._table(assessment, view, job_counts, assessed, reason)
                yield replace(table, job={self.grid.job or "": job})

    def _with_public_version(self, audit: HiringAudit) -> HiringAudit:
        """Attach a second audit without the cells that the summary withholds, if there are any."""
        people = self.grid.sum_by_cell(self.table.subgroups, self.table.people)
        minimum = public_minimum(self.call.hide_below)
        withheld = list(find_withheld_cells(self.grid, people, self.tallies, minimum))
        ever_withheld = np.any([cells.cells for cells in withheld], axis=0)
        n_left_out = int(people[ever_withheld].sum())
        if not n_left_out:
            return audit

        public_tallies = [
            self._public_tally(tally, cells)
            for tally, cells in zip(self.tallies, withheld, strict=True)
        ]
        public = self._overall_audit(public_tallies, withheld)
        # The two versions must agree on whether the summary is ready to publish.
        draft = audit.draft or public.draft
        missing = max(audit.missing, public.missing, key=len)
        public = replace(public, draft=draft, missing=missing, left_out_of_summary=n_left_out)
        return replace(
            audit, draft=draft, missing=missing, left_out_of_summary=n_left_out, public=public
        )

    def _public_tally(self, tally: AssessmentCounts, withheld: WithheldCells) -> AssessmentCounts:
        """Return an assessment's counts without the people who are in no public table."""

        def is_left_out(subgroups: Subgroups) -> Mask:
            return withheld.in_no_table[self.grid.cells_of(subgroups)]

        if tally.assessment.kind == "median" and self.recount_scores:
            # Half of all scores are above their median, so subtraction would reveal the results of
            # the people left out. The public median is therefore of the remaining people.
            left_out = is_left_out(tally.subgroups)
            if tally.counts[left_out].any() and tally.counts[~left_out].any():
                tally = self.recount_scores(tally.assessment.column or "", is_left_out)

        public = tally.without(is_left_out(tally.subgroups))
        is_withheld = withheld.cells[self.grid.cells_of(public.subgroups)]
        if public.counts[is_withheld].any() or not public.counts.any():
            # The median could be the score of someone who is withheld.
            return replace(public, assessment=replace(public.assessment, median=None))
        return public

    def _three_tables(
        self, tally: AssessmentCounts, withheld: WithheldCells | None, counts: Floats
    ) -> list[ImpactTable]:
        """Return an assessment's three tables, from `counts` shaped (subgroup, 2)."""
        assessment, views = tally.assessment, self.grid.views
        cell_counts = self.grid.sum_by_cell(tally.subgroups, counts)
        if withheld is not None and withheld.cells.any():
            return [self._public_table(assessment, view, cell_counts, withheld) for view in views]
        return [self._full_table(assessment, view, cell_counts) for view in views]

    def _full_table(
        self, assessment: Assessment, view: GridView, cell_counts: Floats
    ) -> ImpactTable:
        """Return a table of everyone, from `cell_counts` shaped (sex, race, 2).

        The tables by sex and by race also test the people of unknown category against the rest.
        """
        reason = _why_none_selected(assessment)
        table = self._table(assessment, view, view.add_up(cell_counts), cell_counts.sum(), reason)
        if len(view.attributes) == 1:
            known = cell_counts[view.known_cells].sum(axis=0)
            unknown = cell_counts[~view.known_cells].sum(axis=0)
            if has_adverse_impact(unknown, known, self.significance):
                return replace(table, unknown_is_lower=True)
        return table

    def _public_table(
        self, assessment: Assessment, view: GridView, cell_counts: Floats, withheld: WithheldCells
    ) -> ImpactTable:
        """Return a table without the withheld cells, from `cell_counts` shaped (sex, race, 2)."""
        is_counted = ~withheld.left_out_of(view, self.grid)
        table = self._table(
            assessment,
            view,
            view.add_up(cell_counts * is_counted[..., None]),
            cell_counts.sum(),
            Why.NONE_SELECTED_AMONG_COMPARED(),
            has_withheld_cell=(view.cells & withheld.cells).sum(axis=(1, 2)) > 0,
        )
        is_unknown = ~view.known_cells & ~withheld.cells
        return replace(table, unknown=int(cell_counts[is_unknown].sum()))

    def _table(
        self,
        assessment: Assessment,
        view: GridView,
        counts: Floats,
        n_assessed: float,
        why_none_selected: str,
        has_withheld_cell: Mask | None = None,
    ) -> ImpactTable:
        """Return a table with its ratios and tests, from `counts` shaped (category, 2).

        A category with nobody in it has no row. If `has_withheld_cell` shows that it is empty only
        because its people were left out, it has a row that is marked as withheld.
        """
        rows = []
        for position, key in enumerate(view.keys):
            may_be_reference = view.may_be_reference[position]
            if counts[position].any():
                row = new_category(
                    key,
                    counts[position],
                    n_assessed,
                    exclude_small=self.call.exclude_small,
                    may_be_reference=may_be_reference,
                )
                rows.append(row)
            elif has_withheld_cell is not None and has_withheld_cell[position]:
                minimum = public_minimum(self.call.hide_below)
                rows.append(withheld_category(key, minimum, may_be_reference=may_be_reference))

        ratios = compare_categories(rows, self.significance, why_none_selected)
        without_tiny = None
        if ratios.reference is not None:
            without_tiny = compare_without_tiny_reference(
                rows, self.significance, why_none_selected
            )
        return ImpactTable(
            ratios.categories,
            ratios.reference,
            ratios.undefined,
            assessment=assessment.name,
            attributes=view.attributes,
            unknown=int(n_assessed - counts.sum()),
            without_tiny_reference=without_tiny,
        )

    def _notes(self, assessments: Sequence[Assessment]) -> Iterator[str]:
        intake = self.table.intake
        yield from intake.notes
        if intake.blank_rows:
            yield f"Skipped {counted(intake.blank_rows, 'blank row')}."
        if len(self.call.prediction) > 1 and not self.call.multiclass:
            yield (
                "Each --prediction is audited by itself. If they are stages, name them with "
                "--stage, so that each is audited among those who reached it."
            )
        for stage in assessments:
            if stage.passed_after_refusal:
                people = counted(stage.passed_after_refusal, "person", "people")
                if self.call.hide_below:  # The number could include people who are withheld.
                    people = "One or more people"
                yield (
                    f"{people} passed {quote(stage.name)} after a refusal at an earlier stage, and "
                    "so count as having reached it. Check that the stages are named in order."
                )


def _missing_items(call: HiringCall, tables: Sequence[ImpactTable]) -> tuple[str, ...]:
    """Return the names of the options that the public summary needs, and the user did not give."""
    required = list(REQUIRED_ITEMS)
    if call.exclude_small and any(row.small for table in tables for row in table.categories):
        required.append("justification")  # 6 RCNY 5-301(d).
    return tuple(name for name in required if not getattr(call, name))


def _why_none_selected(assessment: Assessment) -> str:
    """Return the reason to give for a table of this assessment in which nobody was selected."""
    if assessment.selected:
        return Why.NONE_SELECTED_AMONG_COMPARED()
    if assessment.median is None:
        return Why.NONE_SELECTED()
    median = number_text(snap_to_decimal(assessment.median))
    return Why.NO_SPREAD(median=median, side=better_side(assessment))


def _check_assessments(assessments: Sequence[Assessment], n_jobs: int, call: HiringCall) -> None:
    """Raise an error if the assessments are empty, repeated, too many or ambiguous."""
    if not any(assessment.assessed for assessment in assessments):
        raise FairsectError(
            "nobody has a result, so there is nothing to audit.",
            "check that the columns named are the right ones.",
        )
    uses = Counter(assessment.name for assessment in assessments)
    if repeated := [name for name, count in uses.items() if count > 1]:
        raise FairsectError(
            f"{quote(repeated[0])} is named more than once.",
            f"name it with only one of {option_name('prediction')}, {option_name('stage')} and "
            f"{option_name('score')}.",
        )
    if n_jobs * len(assessments) > MAX_JOB_ASSESSMENTS:
        raise FairsectError(
            f"there are {n_jobs:,} jobs and {counted(len(assessments), 'assessment')}, and the "
            f"limit on their product is {MAX_JOB_ASSESSMENTS:,}.",
            f"give {option_name('job')} a column of job groups, or audit fewer stages at a time.",
        )
    for assessment in assessments:
        rejects_nobody = (
            assessment.kind != "class" and assessment.positive and not assessment.negative
        )
        if rejects_nobody and assessment.no_result and not call.leave_out_blanks:
            raise FairsectError(
                f"column {quote(assessment.column or '')} rejects nobody, and is blank for "
                f"{counted(assessment.no_result, 'person', 'people')}: a blank may mean not "
                "selected.",
                f"if it does, add {option_with('not_selected', '')}. If they were not assessed, "
                f"add {option_name('leave_out_blanks')}.",
            )


def _blank_effect(
    tally: AssessmentCounts,
    tables: Sequence[ImpactTable],
    make_tables: Callable[[Floats], Sequence[ImpactTable]],
) -> BlankEffect | None:
    """Return the most serious change that an assessment's blanks could make to a reading, or None.

    People with a blank result are left out of the tables, as if they were never assessed. But many
    exports record only one of the two outcomes, and leave the other blank. So the tables are made
    twice more, with every blank as not selected and with every blank as selected. If any category's
    reading changes, the public summary stays a draft until the user says what a blank means.

    Args:
        tally: The assessment's counts.
        tables: Its three tables, with the blanks left out.
        make_tables: Makes the same tables from other counts, shaped (subgroup, 2).
    """
    if not tally.no_result.any():
        return None
    changes: list[tuple[_Rank, BlankEffect]] = []
    for outcome, increment in _IMPUTATIONS.items():
        imputed_tables = make_tables(tally.counts + np.outer(tally.no_result, increment))
        for table, imputed in zip(tables, imputed_tables, strict=True):
            changes += _changed_readings(
                table.for_findings, imputed.for_findings, table.assessment, outcome
            )
            if table.without_tiny_reference or imputed.without_tiny_reference:
                changes += _changed_readings(
                    table, imputed, table.assessment, outcome, tiny_reference=True
                )
    if not changes:
        return None
    _, effect = min(changes, key=lambda change: change[0])
    return effect


class _Rank(NamedTuple):
    """The sort key of a changed reading. The change with the lowest key is the one to report."""

    is_never_flagged: bool
    counts_blanks_as_selected: bool
    has_tiny_reference: bool
    is_tiny: bool
    n_attributes: int
    negated_change_in_ratio: float


def _changed_readings(
    before: RatioTable,
    after: RatioTable,
    assessment: str,
    outcome: BlankOutcome,
    *,
    tiny_reference: bool = False,
) -> Iterator[tuple[_Rank, BlankEffect]]:
    """Yield each category whose reading changes when the blanks are counted as `outcome`."""
    for new in after.categories:
        # A category whose results are all blank has no row in `before`.
        old = next((row for row in before.categories if row.key == new.key), None)
        if _concern(old) == _concern(new):
            continue
        old_ratio = old.impact_ratio if old else None
        was_flagged = old is not None and old.is_flagged
        rank = _Rank(
            is_never_flagged=not (was_flagged or new.is_flagged),
            counts_blanks_as_selected=outcome == "selected",
            has_tiny_reference=tiny_reference,
            is_tiny=new.is_tiny,
            n_attributes=len(new.key),
            negated_change_in_ratio=-abs((new.impact_ratio or 0) - (old_ratio or 0)),
        )
        effect = BlankEffect(
            assessment,
            counted_as=outcome,
            key=new.key,
            reference=before.reference,
            impact_ratio=old_ratio,
            reference_with_blanks=after.reference,
            impact_ratio_with_blanks=new.impact_ratio,
        )
        yield rank, effect


def _concern(category: Category | None) -> GuidelineReading | None:
    """Return a category's reading if it is below four-fifths or significantly lower, or None."""
    if category is None or category.reading in ("reference", "not_below"):
        return None
    return category.reading
