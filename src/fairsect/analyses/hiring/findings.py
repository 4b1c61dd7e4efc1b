"""What a hiring audit concludes, and which gap it leads with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.hiring.assessments import Assessment
from fairsect.analyses.hiring.impact_tables import judged
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    Category,
    Compared,
    HiringAudit,
    ImpactTable,
    JobComparison,
)
from fairsect.auditing.direction import connotation_of
from fairsect.auditing.impact import is_below_four_fifths

# From the gravest down.
HiringVerdict = Literal[
    "adverse",
    "within_jobs",
    "in_some_jobs",
    "not_within_jobs",
    "significant",
    "perhaps",
    "too_few",
    "against_tiny",
    "none",
    "undefined",
]
_VERDICTS = get_args(HiringVerdict)
_READINGS = ("below_and_significant", "significant_only", "too_few_to_tell")


@dataclass(frozen=True)
class Disparity:
    line: Category | JobComparison
    reference: NamedKey | None

    @property
    def is_flagged(self) -> bool:
        """By the customary test, which allows for no other comparison."""
        return self.line.reading in ("below_and_significant", "significant_only")

    @property
    def stands(self) -> bool:
        """Whether it is more than chance gives among the audit's comparisons."""
        return self.line.clear_gap is not None

    @property
    def is_adverse(self) -> bool:
        return self.line.reading == "below_and_significant"

    @property
    def is_sure(self) -> bool:
        """Whether a gap that stands is also below four-fifths."""
        return self.line.clear_gap is not None and is_below_four_fifths(
            self.line.clear_gap.impact_ratio
        )

    @property
    def p_value(self) -> float:
        """That of the gap that stands, if one does."""
        return (self.line.clear_gap or self.line).p_value or 0


@dataclass(frozen=True)
class HiringConclusion:
    verdict: HiringVerdict
    about: Assessment
    lead: Disparity | None = None

    @property
    def is_alarming(self) -> bool:
        return self.verdict in ("adverse", "within_jobs", "in_some_jobs")


def disparities(
    audit: HiringAudit, about: Assessment, *, within_jobs: bool = False
) -> list[Disparity]:
    """The categories that are below four-fifths or significantly lower, the gravest first.

    A tiny reference both invents gaps and hides real ones, so these are against a larger one.
    """
    pooled = [each for each in audit.across_jobs if each.assessment == about.name]
    tables = pooled if within_jobs else [table.steady for table in audit.tables_of(about)]
    return _gravest_first(tables)


def against_tiny(audit: HiringAudit, about: Assessment) -> list[Disparity]:
    """The same by the rule's own ratios, in the tables whose reference is tiny."""
    return _gravest_first([t for t in audit.tables_of(about) if t.without_tiny_reference])


def _gravest_first(tables: Sequence[Compared | AcrossJobs]) -> list[Disparity]:
    def gravity(gap: Disparity) -> tuple[int, float]:
        reading = gap.line.reading
        rank = _READINGS.index(reading) if reading in _READINGS else len(_READINGS)
        return rank, gap.line.p_value or 0

    found = (Disparity(line, table.reference) for table in tables for line in table.categories)
    return sorted((d for d in found if d.line.reading in _READINGS or d.stands), key=gravity)


def sought_after(audit: HiringAudit) -> list[Assessment]:
    """All but the classes that sound like a harm, in which a lower rate is no disadvantage."""
    return [
        about
        for about in audit.assessments
        if about.kind != "class" or connotation_of(about.name.partition(" = ")[2]) != "harm"
    ] or list(audit.assessments)


def conclude(audit: HiringAudit) -> HiringConclusion:
    """The gravest of the assessments' conclusions. Of equals, the whole process leads."""
    return min(
        (_conclusion(audit, each) for each in sought_after(audit)),
        key=lambda each: (
            _VERDICTS.index(each.verdict),
            not (each.lead and each.lead.is_adverse),
            each.about.kind != "funnel",
            each.lead.p_value if each.lead else 0,
        ),
    )


def _conclusion(audit: HiringAudit, about: Assessment) -> HiringConclusion:
    tables = audit.tables_of(about)
    pooled = [each for each in audit.across_jobs if each.assessment == about.name]
    overall, within = (disparities(audit, about, within_jobs=each) for each in (False, True))
    compared = [line.key for each in pooled for line in each.categories if line.reading]
    compared += [each.reference for each in pooled if each.reference]
    lower = [each.line.key for each in within if each.stands]
    sure, sure_within = (
        sorted((each for each in gaps if each.is_sure), key=lambda each: each.p_value)
        for gaps in (overall, within)
    )
    both = sorted([*overall, *within], key=lambda each: not each.is_adverse)
    leads: dict[HiringVerdict, list[Disparity]] = {
        "adverse": [d for d in sure if d.line.key in lower or d.line.key not in compared],
        "within_jobs": sure_within,
        "not_within_jobs": sure,
        "significant": [each for each in both if each.stands],
        "perhaps": [each for each in both if each.is_flagged],
        "too_few": overall,
        "against_tiny": against_tiny(audit, about),
    }
    for verdict, found in leads.items():
        if verdict == "significant" and any(each.jobs_standing_out for each in pooled):
            return HiringConclusion("in_some_jobs", about)
        if found:
            return HiringConclusion(verdict, about, found[0])
    return HiringConclusion(
        "undefined" if all(table.undefined for table in tables) else "none", about
    )


def barred_as_reference(audit: HiringAudit) -> list[str]:
    """The values that may be EEO-1's, but that nobody is compared with until they are named.

    Those under 2% are left out, since the findings would set them aside as references anyway.
    """
    lines = (line for table in audit.tables_of(audit.largest)[:2] for line in table.categories)
    larger = {item for line in lines if not line.small for item in line.key.items()}
    return [
        value
        for column in audit.values
        for value in column.unsettled
        if column.has_eeo1 and (column.column, value) in larger
    ]


def least_ruled_out(audit: HiringAudit) -> ImpactTable | None:
    """The table in which the data allows the lowest ratio. What is unsettled rules out none."""
    if audit.blank_effects or barred_as_reference(audit):
        return None
    tables = [table for about in sought_after(audit) for table in audit.tables_of(about)]
    bounded = [table for table in tables if table.ratio_allowed is not None]
    return min(bounded, key=lambda table: table.ratio_allowed or 0, default=None)


def not_judged(table: ImpactTable) -> list[Category]:
    """The categories of which the table's `ratio_allowed` says nothing."""
    keys = [line.key for line in judged(table.steady)] if table.ratio_allowed is not None else []
    return [line for line in table.categories if line.key not in keys]


def above_the_reference(audit: HiringAudit, about: Assessment) -> list[Category]:
    """The categories outside EEO-1 whose rate is significantly above the reference's."""
    lines = (line for table in audit.tables_of(about)[:2] for line in table.steady.categories)
    return [line for line in lines if line.significant and (line.impact_ratio or 0) > 1]


def lowest_of_the_larger(table: ImpactTable) -> Category | None:
    lines = [c for c in table.categories if c.impact_ratio is not None and not c.is_tiny]
    return min(lines, key=lambda line: line.impact_ratio or 0) if lines[1:] else None


def identifiable(audit: HiringAudit, below: int) -> list[tuple[str, Category]]:
    """The published categories of so few people that a reader might know them.

    Each comes once, with the name of the assessment in which it is smallest.
    """
    few = [
        (table.assessment, line)
        for table in (audit.public or audit).tables
        for line in table.categories
        if not line.withheld and (line.applicants or 0) < below
    ]
    smallest: dict[object, tuple[str, Category]] = {}
    for assessment, line in sorted(few, key=lambda pair: pair[1].applicants or 0):
        smallest.setdefault(tuple(line.key.items()), (assessment, line))
    return list(smallest.values())
