"""Decide what a hiring audit concludes, as data. answer.py puts the conclusion into words.

An audit makes many comparisons, so the customary uncorrected test often flags a category by chance.
`conclude` therefore reports evidence of adverse impact only for a *clear* gap: one that is
significant after a Bonferroni correction for the whole audit. Each assessment gets a `Verdict`, and
the most serious verdict is the audit's.

The findings use each table's `for_findings` ratios, which set aside a tiny reference. The rule's
own ratios against a tiny reference are reported as a caveat.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.hiring.impact_tables import covered_categories
from fairsect.analyses.hiring.results import (
    FLAGGED_READINGS,
    AcrossJobs,
    Assessment,
    BlankEffect,
    Category,
    HiringAudit,
    ImpactTable,
    JobComparison,
    RatioTable,
)
from fairsect.auditing.direction import connotation_of
from fairsect.auditing.impact import is_below_four_fifths

# The readings that are worth reporting, from the most serious down.
_CONCERNING_READINGS = ("below_and_significant", "significant_only", "too_few_to_tell")


class Verdict(IntEnum):
    """What an assessment shows, from the most serious down. The first that applies is chosen."""

    # A clear gap below four-fifths, for a category that is also clearly lower within the same jobs
    # or that cannot be compared within jobs.
    ADVERSE_IMPACT = auto()
    # A clear gap below four-fifths within the same jobs.
    ADVERSE_WITHIN_JOBS = auto()
    # Some single jobs have a clear gap below four-fifths.
    ADVERSE_IN_SOME_JOBS = auto()
    # A clear gap below four-fifths overall, but no clear gap for that category within the same
    # jobs. Within one assessment, this takes precedence over ADVERSE_IN_SOME_JOBS.
    NOT_WITHIN_JOBS = auto()
    # A clear gap that is not below four-fifths.
    SIGNIFICANT_GAP = auto()
    # Only the uncorrected test flags a category.
    FLAGGED_UNCORRECTED = auto()
    # A ratio is below four-fifths, but is not significant by either test.
    TOO_FEW_TO_TELL = auto()
    # The only gaps are against a tiny reference.
    ONLY_AGAINST_TINY = auto()
    NO_GAP = auto()
    # No table has impact ratios.
    UNDEFINED = auto()


@dataclass(frozen=True)
class Disparity:
    """A category that is below four-fifths of the reference, or significantly below another."""

    assessment: Assessment
    # A row of an overall table, or a comparison within the same jobs.
    category: Category | JobComparison
    reference: NamedKey | None

    @property
    def is_flagged(self) -> bool:
        """Whether the category is significantly below the reference, by the uncorrected test."""
        return self.category.reading in FLAGGED_READINGS

    @property
    def is_flagged_and_below(self) -> bool:
        """Whether the category is flagged, and its ratio is also below four-fifths."""
        return self.category.reading == "below_and_significant"

    @property
    def is_clear(self) -> bool:
        """Whether the category has a gap that is significant after the Bonferroni correction."""
        return self.category.clear_gap is not None

    @property
    def is_clear_and_below(self) -> bool:
        """Whether the category has a clear gap, and that gap's ratio is below four-fifths."""
        gap = self.category.clear_gap
        return gap is not None and is_below_four_fifths(gap.impact_ratio)

    @property
    def p_value(self) -> float:
        """The p-value of the clear gap if there is one, or else that against the reference."""
        return (self.category.clear_gap or self.category).p_value or 0


@dataclass(frozen=True)
class HiringConclusion:
    """Everything that the headline of a hiring audit states.

    Attributes:
        verdict: The most serious of the assessments' verdicts.
        assessment: The assessment that has this verdict.
        lead: The disparity that supports the verdict, if the verdict rests on one.
        against_tiny: The disparities in the rule's own ratios, where the reference is tiny.
        unsettled_reference: A value that might be an EEO-1 category but has not been mapped to one.
            It cannot be the reference meanwhile, so a gap to it would be missed.
        blank_effect: An example of how blank results could change a finding.
        lowest_bound_table: The table with the lowest `ratio_allowed`. It is None if no table has a
            bound, or if unsettled blanks or values make the bounds unreliable.
    """

    verdict: Verdict
    assessment: Assessment
    lead: Disparity | None
    against_tiny: Sequence[Disparity]
    unsettled_reference: str | None
    blank_effect: BlankEffect | None
    lowest_bound_table: ImpactTable | None

    @property
    def is_alarming(self) -> bool:
        """Whether the audit found evidence of adverse impact."""
        return self.verdict <= Verdict.ADVERSE_IN_SOME_JOBS

    @property
    def clear_lead(self) -> Disparity | None:
        """The leading disparity, if it is significant after the Bonferroni correction."""
        return self.lead if self.lead and self.lead.is_clear else None


class _Judgement(NamedTuple):
    """One assessment's verdict."""

    verdict: Verdict
    assessment: Assessment
    lead: Disparity | None = None


def conclude(audit: HiringAudit) -> HiringConclusion:
    """Return the audit's conclusion: the most serious verdict of any assessment, with caveats."""
    assessments = favourable_assessments(audit)
    verdict, leading, lead = min((_judge(audit, item) for item in assessments), key=_priority)

    unsettled_reference = _unsettled_reference(audit)
    effects = [effect for effect in audit.blank_effects if effect.assessment == leading.name]
    blank_effect = next(iter(effects or audit.blank_effects), None)
    lowest_bound_table = None
    if blank_effect is None and unsettled_reference is None:
        tables = [table for item in assessments for table in audit.tables_of(item)]
        bounded = [table for table in tables if table.ratio_allowed is not None]
        lowest_bound_table = min(bounded, key=lambda table: table.ratio_allowed or 0, default=None)

    return HiringConclusion(
        verdict,
        leading,
        lead,
        against_tiny=[gap for item in assessments for gap in disparities_against_tiny(audit, item)],
        unsettled_reference=unsettled_reference,
        blank_effect=blank_effect,
        lowest_bound_table=lowest_bound_table,
    )


def favourable_assessments(audit: HiringAudit) -> list[Assessment]:
    """Return the assessments in which a lower rate is a disadvantage.

    This leaves out a class that sounds like a harm, such as "Reject", unless nothing would remain.
    """
    favourable = [
        assessment
        for assessment in audit.assessments
        if assessment.kind != "class" or connotation_of(assessment.label) != "harm"
    ]
    return favourable or list(audit.assessments)


def overall_disparities(audit: HiringAudit, assessment: Assessment) -> list[Disparity]:
    """Return the disparities in an assessment's three tables, from the most serious down."""
    return _disparities(assessment, [table.for_findings for table in audit.tables_of(assessment)])


def disparities_within_jobs(audit: HiringAudit, assessment: Assessment) -> list[Disparity]:
    """Return an assessment's disparities when stratified by job, from the most serious down."""
    return _disparities(assessment, across_jobs_of(audit, assessment))


def disparities_against_tiny(audit: HiringAudit, assessment: Assessment) -> list[Disparity]:
    """Return the disparities in the rule's own ratios, in the tables whose reference is tiny."""
    tables = [table for table in audit.tables_of(assessment) if table.without_tiny_reference]
    return _disparities(assessment, tables)


def across_jobs_of(audit: HiringAudit, assessment: Assessment) -> list[AcrossJobs]:
    """Return an assessment's three analyses across jobs, or none if there is no job column."""
    return [analysis for analysis in audit.across_jobs if analysis.assessment == assessment.name]


def jobs_with_adverse_impact(audit: HiringAudit, assessment: Assessment) -> list[str | None]:
    """Return the jobs that show adverse impact by themselves, in any of the three tables."""
    analyses = across_jobs_of(audit, assessment)
    return list(dict.fromkeys(job for analysis in analyses for job in analysis.jobs_standing_out))


def uncovered_categories(table: ImpactTable) -> list[Category]:
    """Return the categories of which the table's lower bound, `ratio_allowed`, says nothing."""
    if table.ratio_allowed is None:
        return list(table.categories)
    covered = [row.key for row in covered_categories(table.for_findings)]
    return [row for row in table.categories if row.key not in covered]


def lowest_possible_odds_ratio(audit: HiringAudit, assessment: Assessment) -> float | None:
    """Return the lowest confidence limit of a Mantel–Haenszel odds ratio, or None if there is none.

    Only the categories that `ratio_allowed` covers count. One with no interval counts as 0.
    """
    tables = audit.tables_of(assessment)
    uncovered = [row.key for table in tables for row in uncovered_categories(table)]
    limits = [
        comparison.odds_ratio_interval[0] if comparison.odds_ratio_interval else 0.0
        for analysis in across_jobs_of(audit, assessment)
        for comparison in analysis.categories
        if comparison.key not in uncovered
    ]
    return min(limits, default=None)


def above_the_reference(audit: HiringAudit, assessment: Assessment) -> list[Category]:
    """Return the categories outside EEO-1 whose rate is significantly above the reference's."""
    by_sex, by_race, _ = audit.tables_of(assessment)
    rows = [*by_sex.for_findings.categories, *by_race.for_findings.categories]
    return [row for row in rows if row.significant and (row.impact_ratio or 0) > 1]


def identifiable_categories(audit: HiringAudit, minimum: int) -> list[tuple[str, Category]]:
    """Return the published categories of fewer than `minimum` people, from the smallest up.

    A reader might recognise these people. Each category is listed once, with the name of the
    assessment in which it is smallest.
    """
    small_rows = [
        (table.assessment, row)
        for table in (audit.public or audit).tables
        for row in table.categories
        if not row.withheld and (row.applicants or 0) < minimum
    ]
    smallest: dict[object, tuple[str, Category]] = {}
    for assessment, row in sorted(small_rows, key=lambda pair: pair[1].applicants or 0):
        smallest.setdefault(tuple(row.key.items()), (assessment, row))
    return list(smallest.values())


def _judge(audit: HiringAudit, assessment: Assessment) -> _Judgement:
    """Return one assessment's verdict. The cases are described in `Verdict`."""
    overall = overall_disparities(audit, assessment)
    within_jobs = disparities_within_jobs(audit, assessment)
    adverse_overall = _clear_and_below(overall)

    clear_within_jobs = [gap.category.key for gap in within_jobs if gap.is_clear]
    compared_within_jobs = _keys_compared_within_jobs(audit, assessment)
    for gap in adverse_overall:
        key = gap.category.key
        if key in clear_within_jobs or key not in compared_within_jobs:
            return _Judgement(Verdict.ADVERSE_IMPACT, assessment, gap)
    if adverse_within_jobs := _clear_and_below(within_jobs):
        return _Judgement(Verdict.ADVERSE_WITHIN_JOBS, assessment, adverse_within_jobs[0])
    if adverse_overall:
        return _Judgement(Verdict.NOT_WITHIN_JOBS, assessment, adverse_overall[0])
    if jobs_with_adverse_impact(audit, assessment):
        return _Judgement(Verdict.ADVERSE_IN_SOME_JOBS, assessment)

    gaps = sorted([*overall, *within_jobs], key=lambda gap: not gap.is_flagged_and_below)
    if clear := [gap for gap in gaps if gap.is_clear]:
        return _Judgement(Verdict.SIGNIFICANT_GAP, assessment, clear[0])
    if flagged := [gap for gap in gaps if gap.is_flagged]:
        return _Judgement(Verdict.FLAGGED_UNCORRECTED, assessment, flagged[0])
    if overall:
        return _Judgement(Verdict.TOO_FEW_TO_TELL, assessment, overall[0])
    if against_tiny := disparities_against_tiny(audit, assessment):
        return _Judgement(Verdict.ONLY_AGAINST_TINY, assessment, against_tiny[0])
    if all(table.undefined for table in audit.tables_of(assessment)):
        return _Judgement(Verdict.UNDEFINED, assessment)
    return _Judgement(Verdict.NO_GAP, assessment)


def _priority(judgement: _Judgement) -> tuple[Verdict, bool, bool, float]:
    """Return the sort key that chooses the assessment to lead with.

    Ties between verdicts go to a gap that the customary test also finds below four-fifths, then to
    the whole process (which 29 CFR 1607.4C examines first), then to the smallest p-value.
    """
    lead = judgement.lead
    is_flagged_and_below = lead is not None and lead.is_flagged_and_below
    is_whole_process = judgement.assessment.kind == "funnel"
    p_value = lead.p_value if lead else 0
    return judgement.verdict, not is_flagged_and_below, not is_whole_process, p_value


def _disparities(
    assessment: Assessment, tables: Sequence[RatioTable | AcrossJobs]
) -> list[Disparity]:
    """Return the tables' disparities, ordered by reading and then by p-value."""

    def seriousness(gap: Disparity) -> tuple[int, float]:
        rank = len(_CONCERNING_READINGS)
        if gap.category.reading in _CONCERNING_READINGS:
            rank = _CONCERNING_READINGS.index(gap.category.reading)
        return rank, gap.category.p_value or 0

    gaps = [
        Disparity(assessment, category, table.reference)
        for table in tables
        for category in table.categories
        if category.reading in _CONCERNING_READINGS or category.clear_gap
    ]
    return sorted(gaps, key=seriousness)


def _clear_and_below(gaps: Iterable[Disparity]) -> list[Disparity]:
    """Return the clear gaps that are below four-fifths, from the smallest p-value up."""
    return sorted((gap for gap in gaps if gap.is_clear_and_below), key=lambda gap: gap.p_value)


def _keys_compared_within_jobs(audit: HiringAudit, assessment: Assessment) -> list[NamedKey]:
    keys: list[NamedKey] = []
    for analysis in across_jobs_of(audit, assessment):
        keys += [comparison.key for comparison in analysis.categories if comparison.reading]
        if analysis.reference:
            keys.append(analysis.reference)
    return keys


def _unsettled_reference(audit: HiringAudit) -> str | None:
    """Return the first unsettled value that could be the reference if it were mapped to EEO-1.

    A value with under 2% of the people is ignored, since the findings would set it aside anyway.
    """
    by_sex, by_race, _ = audit.tables_of(audit.largest)
    large_keys = [row.key for row in (*by_sex.categories, *by_race.categories) if not row.small]
    for column in audit.values:
        for value in column.unsettled:
            if column.has_eeo1 and {column.column: value} in large_keys:
                return value
    return None
