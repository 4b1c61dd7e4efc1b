"""What a hiring audit finds. The fields are the keys of its JSON, which docs/json.md describes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.analyses.hiring.assessments import Assessment
from fairsect.auditing.base_report import RowFilter, UsageCounts, UserWording
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.meta.box import Interval

# What a ratio and its test come to, under the Uniform Guidelines.
GuidelineReading = Literal[
    "reference", "below_and_significant", "too_few_to_tell", "significant_only", "not_below"
]


@dataclass(frozen=True)
class ClearGap:
    """A gap that is significant once all the audit's tables and pairs are allowed for."""

    # The reference or, where the gap to it is not that clear, another EEO-1 category.
    against: NamedKey
    impact_ratio: float
    p_value: float


@dataclass(frozen=True)
class Category:
    """One line of a table. Where `excluded` gives a reason, it has no ratio and no test."""

    key: NamedKey
    applicants: int | None
    selected: int | None
    rate: float | None
    # Whether it is under 2% of those assessed.
    small: bool | None = None
    impact_ratio: float | None = None
    excluded: str | None = None
    # Against the reference: the pooled two-sample z, and Fisher's two-sided test.
    z: float | None = None
    p_value: float | None = None
    # How many more would have been selected at the reference's rate.
    shortfall: float | None = None
    below_four_fifths: bool | None = None
    significant: bool | None = None
    # Whether it still is, once all the audit's tables and pairs of categories are allowed for.
    significant_among_all: bool | None = None
    reading: GuidelineReading | None = None
    # Whether it is one of EEO-1's. In a column that has none of those, every value counts as one.
    may_be_reference: bool = True
    withheld: bool | None = optional()
    clear_gap: ClearGap | None = optional()

    @property
    def is_flagged(self) -> bool:
        """Whether it is significantly below the reference, by the customary test."""
        return self.reading in ("below_and_significant", "significant_only")

    @property
    def is_tiny(self) -> bool:
        return bool(self.small) or (self.applicants or 0) < MIN_PEOPLE


@dataclass(frozen=True)
class Compared:
    """Some categories, each held against the EEO-1 category with the highest rate."""

    categories: tuple[Category, ...]
    reference: NamedKey | None
    # Why there are no ratios.
    undefined: str | None

    def category(self, key: NamedKey | None) -> Category:
        return next(each for each in self.categories if each.key == key)


@dataclass(frozen=True)
class ImpactTable(Compared):
    assessment: str
    attributes: tuple[str, ...]
    # Those assessed whose category is not known.
    unknown: int
    # Where the reference is tiny: the same table, against the highest of the larger categories.
    without_tiny_reference: Compared | None
    # The column of the jobs, and this table's.
    job: NamedKey | None = optional()
    # The lowest true ratio that the data allows among its larger categories.
    ratio_allowed: float | None = None
    # True where those of unknown category are clearly below four-fifths of the others' rate.
    unknown_is_lower: bool | None = optional()

    @property
    def steady(self) -> Compared:
        """The comparisons that a few people's luck does not set."""
        return self.without_tiny_reference or self


@dataclass(frozen=True)
class JobComparison:
    """One category against the reference, within each job, by Mantel and Haenszel's methods."""

    key: NamedKey
    impact_ratio: float | None
    odds_ratio: float | None
    odds_ratio_interval: Interval | None
    chi_squared: float | None
    p_value: float | None
    breslow_day_p_value: float | None
    # By that test, allowing for the number of categories. None where the jobs are too small.
    jobs_differ: bool | None
    significant_among_all: bool | None
    reading: GuidelineReading | None
    # Where the people are too few to trust a small `p_value`, this one decides.
    permutation_p_value: float | None = optional()
    clear_gap: ClearGap | None = optional()


@dataclass(frozen=True)
class AcrossJobs:
    """One table's answer over all the jobs. Its test is that all categories fare alike in each."""

    assessment: str
    attributes: tuple[str, ...]
    reference: NamedKey | None
    undefined: str | None
    chi_squared: float | None = None
    freedom: int | None = None
    p_value: float | None = None
    categories: tuple[JobComparison, ...] = ()
    # Those whose own table shows adverse impact, even when all jobs and pairs are allowed for.
    jobs_standing_out: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class CategoryValues:
    """What was made of one column's values."""

    column: str
    # The people with each value that was taken as unknown. A blank is "".
    unknown: Mapping[str, int]
    # The same among those of the largest assessment, so that they add up to its tables' unknowns.
    unknown_assessed: Mapping[str, int]
    # Each other spelling of a category, and the one that is its key.
    merged: Mapping[str, str] = field(default_factory=dict)
    outside_eeo1: tuple[str, ...] = ()
    # False where no value is one of EEO-1's, so that any may be the reference.
    has_eeo1: bool = True
    # Those outside EEO-1 that keep the summary a draft until they are renamed or made unknown.
    unsettled: tuple[str, ...] = ()
    # The values that list several races.
    ticked: tuple[str, ...] = ()

    @property
    def keeps_a_draft(self) -> bool:
        return bool(self.unsettled) or not self.has_eeo1


@dataclass(frozen=True)
class BlankEffect:
    """The clearest case in which an assessment's blank results could change a reading."""

    assessment: str
    counted_as: Literal["not_selected", "selected"]
    # The rest is None where the figures are of a withheld category, or against one.
    key: NamedKey | None = None
    # With the blanks left out, as in the tables.
    reference: NamedKey | None = None
    impact_ratio: float | None = None
    # With the blanks counted.
    reference_with_blanks: NamedKey | None = None
    impact_ratio_with_blanks: float | None = None


@dataclass(frozen=True)
class Disclosures:
    """What only the user can supply for the summary."""

    tool: str | None
    employer: str | None
    auditor: str | None
    audit_date: str | None
    distribution_date: str | None
    data_source: str | None
    data_explanation: str | None
    justification: str | None


@dataclass(frozen=True)
class HiringAudit:
    sex: str
    race: str
    ethnicity: str | None
    job: str | None
    people: UsageCounts
    where: RowFilter | None
    values: tuple[CategoryValues, ...]
    assessments: tuple[Assessment, ...]
    # For each assessment in turn: by sex, by race or ethnicity, and by both.
    tables: tuple[ImpactTable, ...]
    job_tables: tuple[ImpactTable, ...]
    across_jobs: tuple[AcrossJobs, ...]
    summary: Disclosures
    # The options that the summary still needs.
    missing: tuple[str, ...]
    draft: bool
    exclude_small: bool
    confidence: float
    hide_below: int | None
    words: UserWording
    notes: tuple[str, ...]
    # The renamings that were asked for, as in "sex:1=Male".
    map: tuple[str, ...]
    leave_out_blanks: bool
    blank_effects: tuple[BlankEffect, ...]
    # How many people the summary to publish leaves out, so as not to reveal their results.
    left_out_of_summary: int = 0
    # The same audit without those people, if there are any.
    public: "HiringAudit | None" = field(default=None, compare=False)
    # The same audit with `exclude_small`, and with the values outside EEO-1 as unknown. They tell
    # whether either would let `hide_below` work.
    excluding_small: "HiringAudit | None" = field(default=None, compare=False)
    eeo1_only: "HiringAudit | None" = field(default=None, compare=False)

    @property
    def largest(self) -> Assessment:
        return max(self.assessments, key=lambda each: each.assessed or 0)

    def assessment(self, name: str) -> Assessment:
        return next(each for each in self.assessments if each.name == name)

    def tables_of(self, assessment: Assessment) -> list[ImpactTable]:
        return [table for table in self.tables if table.assessment == assessment.name]
