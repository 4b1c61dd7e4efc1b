"""The results of a hiring audit, as plain data.

A `HiringAudit` has a list of `Assessment`s, and three `ImpactTable`s for each. A table has a
`Category` for each row. If the applicants' jobs are known, every job has the same three tables, and
an `AcrossJobs` combines the jobs for each of the three.

The fields are the keys of the JSON, which docs/json.md describes, so their names and order are
fixed. A new field must also be reviewed in the allowlists of suppression.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import RowFilter, UsageCounts, UserWording
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.meta.box import Interval

# "median" is a score better than the median, and "funnel" is all the stages together. A score with
# a pass mark is a "decision".
AssessmentKind = Literal["median", "decision", "class", "stage", "funnel"]

# How the Uniform Guidelines (29 CFR 1607.4D) classify an impact ratio and its test:
#
#                           significantly lower        not significantly lower
#     below four-fifths     "below_and_significant"    "too_few_to_tell"
#     at least four-fifths  "significant_only"         "not_below"
GuidelineReading = Literal[
    "reference", "below_and_significant", "too_few_to_tell", "significant_only", "not_below"
]
FLAGGED_READINGS: tuple[GuidelineReading, ...] = ("below_and_significant", "significant_only")

BlankOutcome = Literal["not_selected", "selected"]


@dataclass(frozen=True)
class Assessment:
    """One way of being selected, with the totals of the people who faced it."""

    name: str
    kind: AssessmentKind
    # Each count, and the median, is None where it is withheld.
    assessed: int | None
    selected: int | None
    # How many people reached the assessment but have no result. They are in none of its tables.
    no_result: int | None
    median: float | None = None
    # The statuses that counted as selected, and as not selected. A blank is "".
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    # The number of people with each status that counted as not selected only by default, such as
    # "On hold": it is not plainly a rejection, and the user did not name it as one.
    unclear: Mapping[str, int | None] = field(default_factory=dict)
    # How many people passed this stage although an earlier stage had rejected them.
    passed_after_refusal: int | None = 0
    # The column that the results were read from. A funnel has none.
    column: str | None = None
    # The worst score that passes, if the user gave a threshold.
    pass_mark: float | None = None
    lower_is_better: bool = False

    @property
    def label(self) -> str:
        """The name without its column, such as "Coach" for the class "style = Coach"."""
        return self.name.removeprefix(f"{self.column} = ")

    @property
    def is_of_scores(self) -> bool:
        """Whether it compares a score with the median or with a pass mark."""
        return self.kind == "median" or self.pass_mark is not None

    @property
    def is_in_funnel(self) -> bool:
        """Whether it is a stage, or all the stages together."""
        return self.kind in ("stage", "funnel")


@dataclass(frozen=True)
class ClearGap:
    """A gap that is significant after a Bonferroni correction for all tables and category pairs."""

    # The higher category. This is the reference if the gap to the reference is significant, and
    # otherwise another of the larger EEO-1 categories.
    against: NamedKey
    impact_ratio: float
    # Before the correction.
    p_value: float


@dataclass(frozen=True)
class Category:
    """One row of a table. If `excluded` gives a reason, the row has no ratio and no test."""

    key: NamedKey
    # These three are None if the row is withheld.
    applicants: int | None
    selected: int | None
    rate: float | None
    # Whether the category has under 2% of the people assessed.
    small: bool | None = None
    # The rate divided by the reference's rate.
    impact_ratio: float | None = None
    excluded: str | None = None
    # The pooled two-sample z statistic, and Fisher's exact two-sided test, against the reference.
    z: float | None = None
    p_value: float | None = None
    # How many more people would have been selected at the reference's rate.
    shortfall: float | None = None
    below_four_fifths: bool | None = None
    # Whether `p_value` is significant, without and with the Bonferroni correction.
    significant: bool | None = None
    significant_among_all: bool | None = None
    reading: GuidelineReading | None = None
    # True for an EEO-1 category. In a column that has none, true for every value except "NA".
    may_be_reference: bool = True
    withheld: bool | None = optional()
    clear_gap: ClearGap | None = optional()

    @property
    def is_flagged(self) -> bool:
        """Whether the rate is significantly below the reference's, by the uncorrected test."""
        return self.reading in FLAGGED_READINGS

    @property
    def is_tiny(self) -> bool:
        """Whether the category has under 2% of the people assessed, or fewer than 30 people."""
        return bool(self.small) or (self.applicants or 0) < MIN_PEOPLE


@dataclass(frozen=True)
class RatioTable:
    """Categories, each compared with one reference."""

    categories: tuple[Category, ...]
    # If there are no ratios, `reference` is None and `undefined` gives the reason.
    reference: NamedKey | None
    undefined: str | None

    def category(self, key: NamedKey | None) -> Category:
        """Return the row with this key."""
        return next(category for category in self.categories if category.key == key)


@dataclass(frozen=True)
class ImpactTable(RatioTable):
    """One of the rule's tables for one assessment: by sex, by race or ethnicity, or by both."""

    assessment: str
    attributes: tuple[str, ...]
    # How many of the people assessed are left out because their category is unknown.
    unknown: int
    # If the reference is tiny: the same rows, compared with the highest of the larger categories.
    without_tiny_reference: RatioTable | None
    # {job column: job} if the table covers a single job.
    job: NamedKey | None = optional()
    # A lower confidence bound on the lowest true ratio among the table's largest categories.
    ratio_allowed: float | None = None
    # True if the rate of the people of unknown category is below four-fifths of everyone else's,
    # and the gap is significant after the correction. Otherwise None.
    unknown_is_lower: bool | None = optional()

    @property
    def for_findings(self) -> RatioTable:
        """The ratios that the findings use: those without a tiny reference, if there is one.

        A tiny category can have the highest rate by chance. Comparing with it would create false
        gaps, and would leave the tests too little power to detect real ones.
        """
        return self.without_tiny_reference or self


@dataclass(frozen=True)
class JobComparison:
    """One category compared with the reference, stratified by job (Mantel–Haenszel).

    The figures are None if no job has both categories and somebody selected from them.
    """

    key: NamedKey
    impact_ratio: float | None = None
    odds_ratio: float | None = None
    odds_ratio_interval: Interval | None = None
    # The Cochran–Mantel–Haenszel test.
    chi_squared: float | None = None
    p_value: float | None = None
    # The Breslow–Day test that the odds ratio is the same in every job.
    breslow_day_p_value: float | None = None
    # Whether that test is significant after a Bonferroni correction for the table's categories.
    # None if the jobs are too small for the test.
    jobs_differ: bool | None = None
    significant_among_all: bool | None = None
    reading: GuidelineReading | None = None
    # Decides in place of a significant `p_value` if the counts are too small for the χ² test.
    permutation_p_value: float | None = optional()
    clear_gap: ClearGap | None = optional()


@dataclass(frozen=True)
class AcrossJobs:
    """One of an assessment's three tables, stratified by job."""

    assessment: str
    attributes: tuple[str, ...]
    reference: NamedKey | None
    undefined: str | None
    # The generalised Cochran–Mantel–Haenszel test that all categories have the same rate within
    # each job. `freedom` is its degrees of freedom.
    chi_squared: float | None = None
    freedom: int | None = None
    p_value: float | None = None
    categories: tuple[JobComparison, ...] = ()
    # The jobs whose own table has a ratio below four-fifths that is significant after a Bonferroni
    # correction for all the jobs, tables and pairs.
    jobs_standing_out: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class CategoryValues:
    """How the values of a sex, race or ethnicity column were interpreted."""

    column: str
    # The number of people with each value that was taken as unknown. A blank is "".
    unknown: Mapping[str, int]
    # The same within the largest assessment, so that they add up to its tables' unknown counts.
    unknown_assessed: Mapping[str, int]
    # From each alternative spelling of a category to the spelling that is its key.
    merged: Mapping[str, str] = field(default_factory=dict)
    outside_eeo1: tuple[str, ...] = ()
    # False if no value is an EEO-1 category, in which case others may be the reference.
    has_eeo1: bool = True
    # The values outside EEO-1 that might stand for an EEO-1 category, such as a numeric code.
    unsettled: tuple[str, ...] = ()
    # The values that list several races.
    ticked: tuple[str, ...] = ()

    @property
    def needs_mapping(self) -> bool:
        """Whether the summary is a draft until the user maps some values or marks them unknown."""
        return bool(self.unsettled) or not self.has_eeo1


@dataclass(frozen=True)
class BlankEffect:
    """An example of how an assessment's blank results could change a category's reading."""

    assessment: str
    counted_as: BlankOutcome
    # The remaining fields are None if they would involve a withheld category.
    key: NamedKey | None = None
    # With the blanks left out, as in the tables.
    reference: NamedKey | None = None
    impact_ratio: float | None = None
    # With every blank counted as `counted_as`.
    reference_with_blanks: NamedKey | None = None
    impact_ratio_with_blanks: float | None = None


@dataclass(frozen=True)
class Disclosures:
    """The items of the public summary that the user supplies, since the data cannot."""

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
    """Everything that a hiring audit computed, with the settings that it used."""

    # The names of the columns.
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
    # The options that the public summary still needs.
    missing: tuple[str, ...]
    # Whether the summary lacks an item, or has an unsettled status, blank or category.
    draft: bool
    exclude_small: bool
    confidence: float
    hide_below: int | None
    words: UserWording
    notes: tuple[str, ...]
    # The renamings that the user asked for, such as "sex:1=Male".
    map: tuple[str, ...]
    leave_out_blanks: bool
    blank_effects: tuple[BlankEffect, ...]
    # How many people the public summary leaves out, so as not to reveal their results.
    left_out_of_summary: int = 0
    # The same audit without those people, if there are any.
    public: "HiringAudit | None" = field(default=None, compare=False)
    # The same audit with `exclude_small`, with the values outside EEO-1 taken as unknown, and with
    # both. If `hide_below` must be refused, these show which change would be worth suggesting.
    excluding_small: "HiringAudit | None" = field(default=None, compare=False)
    eeo1_only: "HiringAudit | None" = field(default=None, compare=False)
    eeo1_only_excluding_small: "HiringAudit | None" = field(default=None, compare=False)
    # Whether `hide_below` also protects a few people of unknown sex or race. It does so only if the
    # user's options made an answer such as "Non-binary" unknown, because a reader could recognise
    # those people. People who left a blank or declined to answer belong to no such category.
    protects_unknowns: bool = field(default=False, compare=False)

    @property
    def largest(self) -> Assessment:
        """The assessment in which the most people were assessed."""
        return max(self.assessments, key=lambda assessment: assessment.assessed or 0)

    def assessment(self, name: str) -> Assessment:
        """Return the assessment with this name."""
        return next(assessment for assessment in self.assessments if assessment.name == name)

    def tables_of(self, assessment: Assessment) -> list[ImpactTable]:
        """Return an assessment's tables: by sex, by race or ethnicity, and by both."""
        return [table for table in self.tables if table.assessment == assessment.name]
