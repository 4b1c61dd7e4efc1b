"""Small-cell suppression for `hide_below`: withhold the figures of categories with few people.

The ratios and findings are computed from everyone, and withholding must change none of them.
`without_small_categories` works in three steps:

1. Choose the rows to withhold: those under `hide_below` people (primary suppression), and those
   from which subtraction would give the results of so few (complementary suppression, in
   cell_suppression.py). People of unknown sex or race count as such a group only if the audit
   `protects_unknowns`.
2. Raise an error if a small category would still be exposed, for example because it is the
   reference or has a finding. The error suggests only remedies that have been checked to work.
3. Copy the audit without those rows, and without the totals that include them.

The copy goes through allowlists of fields, so a new field cannot be published without review.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from fairsect._core.allowlist import carry_over
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why
from fairsect._core.text import quote
from fairsect.analyses.hiring import findings
from fairsect.analyses.hiring.cell_suppression import (
    DisclosureGraph,
    RowId,
    people_in_no_row,
    row_id,
)
from fairsect.analyses.hiring.findings import Disparity, Verdict
from fairsect.analyses.hiring.impact_tables import lowest_ratio_bound, withheld_category
from fairsect.analyses.hiring.phrases import category_name
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    Assessment,
    BlankEffect,
    Category,
    HiringAudit,
    ImpactTable,
    RatioTable,
)
from fairsect.options.declarations import alpha_of
from fairsect.render.notation import count_people

# A hiring audit is computed from everyone, so it is copied through these allowlists of the fields
# that reveal no withheld category's result. A field that is in none of them is refused.
_AUDIT_FIELDS = """
    sex race ethnicity job people where summary missing draft exclude_small confidence hide_below
    words notes map leave_out_blanks left_out_of_summary protects_unknowns
"""
_VALUES_FIELDS = "column unknown unknown_assessed merged outside_eeo1 has_eeo1 unsettled ticked"
# `positive` and `negative` say only which statuses occur, and not who has them or how many do.
_ASSESSMENT_FIELDS = "name kind positive negative column pass_mark lower_is_better"
_TABLE_FIELDS = "assessment attributes unknown job ratio_allowed unknown_is_lower"
_REFERENCE_FIELDS = "reference undefined"
_ACROSS_JOBS_FIELDS = "assessment attributes reference undefined jobs_standing_out"
# These three are allowed only for a category that is shown.
_CATEGORY_FIELDS = """
    key applicants selected rate small impact_ratio excluded z p_value shortfall below_four_fifths
    significant significant_among_all reading may_be_reference withheld clear_gap
"""
_JOB_COMPARISON_FIELDS = """
    key impact_ratio odds_ratio odds_ratio_interval chi_squared p_value breslow_day_p_value
    jobs_differ significant_among_all reading permutation_p_value clear_gap
"""
_BLANK_EFFECT_FIELDS = """
    assessment counted_as key reference impact_ratio reference_with_blanks impact_ratio_with_blanks
"""


class Leak(Enum):
    """A way in which a small category's result could be inferred from what is shown."""

    IS_REFERENCE = auto()
    IS_REFERENCE_WITHIN_JOBS = auto()
    IS_COMPARED_WITH = auto()
    NOBODY_SELECTED = auto()
    HAS_FINDING = auto()
    SUBTRACTION = auto()
    SUBTRACTION_OF_UNKNOWNS = auto()
    LATER_TABLE = auto()


LEAK_EXPLANATIONS = {
    Leak.IS_REFERENCE: "it is the reference, so the other categories' ratios would reveal its rate",
    Leak.IS_REFERENCE_WITHIN_JOBS: "it is the reference within the same jobs",
    Leak.IS_COMPARED_WITH: "a finding compares another category with it",
    Leak.NOBODY_SELECTED: "the rule's ratios would reveal that nobody in it was selected",
    Leak.HAS_FINDING: "its rate is significantly below another's, and that finding would be lost",
    Leak.SUBTRACTION: (
        "subtraction would give its results, unless a reference or a row with a finding were "
        "withheld too"
    ),
    Leak.SUBTRACTION_OF_UNKNOWNS: (
        "subtraction would give their results, from figures that must be shown"
    ),
    Leak.LATER_TABLE: (
        "a later table gives its results, in a row that is a reference or has a finding"
    ),
}


class Exposure(NamedTuple):
    """A small category that withholding cannot protect."""

    assessment: str
    category: Category
    leak: Leak
    # If only the category's people of unknown sex or race are exposed, their number.
    unknown_people: int | None = None


class _Plan(NamedTuple):
    """The rows to withhold, by assessment, and the small categories that would stay exposed."""

    hidden: dict[str, set[RowId]]
    exposures: list[Exposure]


def without_small_categories(audit: HiringAudit) -> HiringAudit:
    """Return a copy of the audit that reveals no result of a category under `hide_below` people.

    Raises:
        FairsectError: If that cannot be done without changing a ratio or losing a finding.
    """
    minimum = audit.hide_below
    if not minimum:
        return audit
    hidden, exposures = _plan(audit, minimum)
    if audit.public and not exposures:
        exposures = _plan(audit.public, minimum).exposures
    if exposures:
        raise _cannot_withhold_error(audit, exposures[0], minimum)

    return carry_over(
        audit,
        _AUDIT_FIELDS,
        values=tuple(carry_over(values, _VALUES_FIELDS) for values in audit.values),
        assessments=tuple(_copy_assessments(audit, hidden, minimum)),
        tables=tuple(
            _copy_table(audit, table, hidden[table.assessment], minimum) for table in audit.tables
        ),
        job_tables=tuple(_copy_job_tables(audit, hidden, minimum)),
        across_jobs=tuple(
            _copy_across_jobs(analysis, hidden[analysis.assessment])
            for analysis in audit.across_jobs
        ),
        blank_effects=tuple(
            _copy_blank_effect(audit, effect, hidden[effect.assessment])
            for effect in audit.blank_effects
        ),
        public=without_small_categories(audit.public) if audit.public else None,
        excluding_small=None,
        eeo1_only=None,
        eeo1_only_excluding_small=None,
    )


# Step 1: choosing the rows.


def _plan(audit: HiringAudit, minimum: int) -> _Plan:
    """Choose the rows to withhold, and find the small categories that they would not protect.

    Within a group of linked assessments, a row that is withheld once stays withheld, because a
    later table would reveal it. So a complementary row must not be one that a later table needs.
    """
    exposures = [item for table in audit.tables for item in _exposed_by_ratios(table, minimum)]
    exposures += _exposed_by_findings(audit, minimum)
    required = {item.name: _required_rows(audit, item, minimum) for item in audit.assessments}

    hidden: dict[str, set[RowId]] = {}
    for linked in _linked_assessments(audit):
        rows: set[RowId] = set()
        for position, assessment in enumerate(linked):
            tables = audit.tables_of(assessment)
            small = _small_rows(tables, minimum)
            still_required = {row for later in linked[position:] for row in required[later.name]}
            graph = DisclosureGraph(
                assessment, tables, minimum, protects_unknowns=audit.protects_unknowns
            )
            rows = rows | {row_id(category.key) for category in small}
            rows = rows | graph.complementary_rows(rows, still_required)
            hidden[assessment.name] = rows

            for category, people in graph.exposed_groups(rows):
                if _is_small(category, minimum) or not audit.protects_unknowns:
                    exposures.append(Exposure(assessment.name, category, Leak.SUBTRACTION))
                else:
                    leak = Leak.SUBTRACTION_OF_UNKNOWNS
                    exposures.append(Exposure(assessment.name, category, leak, people))
            for category in small:
                if row_id(category.key) in still_required:
                    exposures.append(Exposure(assessment.name, category, Leak.LATER_TABLE))
    return _Plan(hidden, exposures)


def _linked_assessments(audit: HiringAudit) -> list[list[Assessment]]:
    """Group the assessments whose counts reveal one another's: the stages, or one column's."""
    groups: dict[str | None, list[Assessment]] = {}
    for assessment in audit.assessments:
        column = None if assessment.is_in_funnel else assessment.column
        groups.setdefault(column, []).append(assessment)
    return list(groups.values())


def _required_rows(audit: HiringAudit, assessment: Assessment, minimum: int) -> set[RowId]:
    """Return the rows that must be shown: references and rows with a finding, unless small."""
    tables = audit.tables_of(assessment)
    rows = {row_id(gap.category.key) for gap in _all_disparities(audit, assessment)}
    rows.update(_other_references(audit, assessment))
    for table in tables:
        references = (table.reference, table.for_findings.reference)
        rows.update(row_id(key) for key in references if key)
    return rows - {row_id(category.key) for category in _small_rows(tables, minimum)}


def _all_disparities(audit: HiringAudit, assessment: Assessment) -> list[Disparity]:
    return [
        *findings.overall_disparities(audit, assessment),
        *findings.disparities_within_jobs(audit, assessment),
        *findings.disparities_against_tiny(audit, assessment),
    ]


def _other_references(audit: HiringAudit, assessment: Assessment) -> dict[RowId, Leak]:
    """Return the rows that serve as a reference outside the rule's tables, and how each does."""
    references = {}
    for gap in _all_disparities(audit, assessment):
        if gap.category.clear_gap:
            references[row_id(gap.category.clear_gap.against)] = Leak.IS_COMPARED_WITH
    for analysis in findings.across_jobs_of(audit, assessment):
        if analysis.reference:
            references[row_id(analysis.reference)] = Leak.IS_REFERENCE_WITHIN_JOBS
    return references


def _small_rows(tables: Sequence[ImpactTable], minimum: int) -> list[Category]:
    return [row for table in tables for row in table.categories if _is_small(row, minimum)]


def _is_small(category: Category, minimum: int) -> bool:
    return category.applicants is not None and category.applicants < minimum


# Step 2: refusing a request that cannot be met.


def _exposed_by_ratios(table: ImpactTable, minimum: int) -> Iterator[Exposure]:
    """Yield the small categories whose results follow from the other rows' ratios."""
    for ratios in (table, table.for_findings):
        if ratios.reference and _is_small(ratios.category(ratios.reference), minimum):
            yield Exposure(table.assessment, ratios.category(ratios.reference), Leak.IS_REFERENCE)

    highest_rate = table.category(table.reference).rate if table.reference else None
    compared = [row for row in table.categories if not Why.UNDER_TWO_PERCENT.explains(row.excluded)]
    nobody_selected = not any(row.selected for row in compared)
    for row in compared:
        if row.selected or not _is_small(row, minimum):
            continue
        # If a single selection would have made this category the reference, a reader who sees
        # another reference knows that it had none.
        one_would_lead = (
            highest_rate and row.may_be_reference and highest_rate * (row.applicants or 0) < 1
        )
        if one_would_lead or nobody_selected:
            yield Exposure(table.assessment, row, Leak.NOBODY_SELECTED)


def _exposed_by_findings(audit: HiringAudit, minimum: int) -> Iterator[Exposure]:
    """Yield the small categories that the auditor's answer would have to name."""
    headline_names_flags = findings.conclude(audit).verdict is Verdict.FLAGGED_UNCORRECTED
    for assessment in audit.assessments:
        named = [
            gap.category.key
            for gap in _all_disparities(audit, assessment)
            if gap.is_clear or (headline_names_flags and gap.is_flagged)
        ]
        references = _other_references(audit, assessment)
        for category in _small_rows(audit.tables_of(assessment), minimum):
            if category.key in named:
                yield Exposure(assessment.name, category, Leak.HAS_FINDING)
            elif leak := references.get(row_id(category.key)):
                yield Exposure(assessment.name, category, leak)


def _cannot_withhold_error(audit: HiringAudit, exposure: Exposure, minimum: int) -> FairsectError:
    """Return the error for an exposure, with the remedies that would make the request possible."""
    category = exposure.category
    name = category_name(audit, category.key)
    if exposure.unknown_people is None:
        name = f"{name} ({count_people(category.applicants)})"
    else:
        # In the public summary, a row outside EEO-1 also counts people whose cells are withheld.
        unknown = "unknown" if category.may_be_reference else "unknown or withheld"
        attribute = "race or ethnicity" if audit.sex in category.key else "sex"
        people = count_people(exposure.unknown_people)
        name = f"{people} of {unknown} {attribute} in the row for {name}"
    if len(audit.assessments) > 1:
        name = f"{name} in {quote(exposure.assessment)}"
    return FairsectError(
        f"{option_name('hide_below')} cannot withhold {name}: {LEAK_EXPLANATIONS[exposure.leak]}.",
        _remedies(audit, minimum),
    )


def _remedies(audit: HiringAudit, minimum: int) -> str:
    """Return each single change of options that would work, or else a combination that would."""
    leave_out = f"leave out {option_name('hide_below')}"
    exclude = (
        f"take the categories under 2% out of the ratios with {option_name('exclude_small')}, "
        "as the rule allows"
    )
    unknown = f"count the values outside EEO-1 as unknown with {option_name('unknown')}"
    changes = [(audit.excluding_small, exclude), (audit.eeo1_only, unknown)]
    both = (audit.eeo1_only_excluding_small, f"{exclude}, and also {unknown}")

    working = [change for version, change in changes if _can_withhold(version, minimum)]
    if not working and _can_withhold(audit.eeo1_only_excluding_small, minimum):
        working = [both[1]]
    alternatives = "".join(f" Or {change}." for change in working)
    if lower := _highest_workable_minimum(audit, minimum):
        return f"{leave_out}, or lower it to {lower:,}.{alternatives}"
    if working:
        return f"{leave_out}.{alternatives}"
    for version, change in (*changes, both):
        if version and (lower := _highest_workable_minimum(version, minimum)):
            return f"{leave_out}. Or lower it to {lower:,}, and also {change}."
    return f"{leave_out}. No other remedy was found."


def _highest_workable_minimum(audit: HiringAudit, minimum: int) -> int | None:
    """Return the largest lower `hide_below` that would work, if any.

    The candidates are 2 to 10, and the sizes of the small rows. A minimum of 1 withholds nobody.
    """
    sizes = {category.applicants or 0 for category in _small_rows(audit.tables, minimum)}
    for size in sorted(sizes.union(range(2, 11)), reverse=True):
        if 1 < size < minimum and _can_withhold(audit, size):
            return size
    return None


def _can_withhold(audit: HiringAudit | None, minimum: int) -> bool:
    """Return whether a version of the audit exists, and could withhold under this minimum."""
    if audit is None:
        return False
    versions = [audit, audit.public] if audit.public else [audit]
    return not any(_plan(version, minimum).exposures for version in versions)


# Step 3: copying the audit.


def _copy_table(
    audit: HiringAudit, table: ImpactTable, hidden: Collection[RowId], minimum: int
) -> ImpactTable:
    """Return an overall table with its hidden rows blanked, and a bound from the rows shown."""
    all_categories = _all_categories(audit, table)
    without_tiny = table.without_tiny_reference
    if without_tiny is not None:
        rows = _copy_rows(without_tiny, all_categories, hidden, minimum)
        without_tiny = carry_over(without_tiny, _REFERENCE_FIELDS, categories=rows)
    copy = carry_over(
        table,
        f"{_TABLE_FIELDS} {_REFERENCE_FIELDS}",
        categories=_copy_rows(table, all_categories, hidden, minimum),
        without_tiny_reference=without_tiny,
    )
    bound = lowest_ratio_bound(copy.for_findings, alpha_of(audit.confidence))
    return replace(copy, ratio_allowed=bound)


def _copy_rows(
    table: RatioTable, all_categories: Sequence[Category], hidden: Collection[RowId], minimum: int
) -> tuple[Category, ...]:
    """Return a table's rows, with the hidden ones blanked.

    A withheld category gets a row even if none of its people reached this assessment, because its
    absence would reveal that they were all rejected earlier.
    """
    present = {row_id(row.key): row for row in table.categories}
    listed = {}
    for category in all_categories:
        row = row_id(category.key)
        if row in present or row in hidden or _is_small(category, minimum):
            listed[row] = category
    listed.update(present)

    rows = []
    for row, category in listed.items():
        if row in present and row not in hidden:
            rows.append(carry_over(category, _CATEGORY_FIELDS))
        else:
            rows.append(_blank_row(category, minimum))
    return tuple(rows)


def _all_categories(audit: HiringAudit, table: ImpactTable) -> Sequence[Category]:
    """Return the rows of the largest assessment's table by the same attributes."""
    tables = audit.tables_of(audit.largest)
    return next(other.categories for other in tables if other.attributes == table.attributes)


def _blank_row(category: Category, minimum: int) -> Category:
    """Return a row without figures, which says whether it is small or complementary."""
    blank = withheld_category(category.key, minimum, may_be_reference=category.may_be_reference)
    if category.withheld or _is_small(category, minimum):
        return blank
    return replace(blank, excluded=Why.WITHHELD_WITH_OTHERS())


def _copy_job_tables(
    audit: HiringAudit, hidden: Mapping[str, Collection[RowId]], minimum: int
) -> Iterator[ImpactTable]:
    """Yield the jobs' tables. If one job's table has a row to withhold, every job's is blanked.

    The jobs add up to the overall table, so the other jobs would reveal that row by subtraction.
    If the audit `protects_unknowns`, a table is blanked too if subtraction between one job's tables
    would isolate too few people.

    Little is lost: the rule does not ask for these tables, and `across_jobs` summarises them.
    """
    # Pairs of an assessment's name and a table's attributes.
    blanked: set[tuple[str, tuple[str, ...]]] = set()
    tables_by_job: dict[tuple[str, RowId], list[ImpactTable]] = {}
    for table in audit.job_tables:
        tables_by_job.setdefault((table.assessment, row_id(table.job or {})), []).append(table)
        for row in table.categories:
            if _is_small(row, minimum) or row_id(row.key) in hidden[table.assessment]:
                blanked.add((table.assessment, table.attributes))
    if audit.protects_unknowns:
        for (name, _), tables in tables_by_job.items():
            graph = DisclosureGraph(audit.assessment(name), tables, minimum, protects_unknowns=True)
            # The table by sex and race is given up first, and the table by sex last.
            for table in reversed(tables):
                gone = [other for other in tables if (name, other.attributes) in blanked]
                if graph.is_safe({row_id(row.key) for other in gone for row in other.categories}):
                    break
                blanked.add((name, table.attributes))
    for linked in _linked_assessments(audit):
        for earlier, later in pairwise(linked):
            blanked |= {
                (later.name, attributes) for name, attributes in blanked if name == earlier.name
            }

    for table in audit.job_tables:
        if (table.assessment, table.attributes) not in blanked:
            yield table
            continue
        # Every job lists the same categories, since a missing row would reveal a count of 0.
        yield carry_over(
            table,
            _TABLE_FIELDS,
            categories=tuple(_blank_row(row, minimum) for row in _all_categories(audit, table)),
            reference=None,
            undefined=Why.RATIOS_WOULD_REVEAL(),
            without_tiny_reference=None,
        )


def _copy_assessments(
    audit: HiringAudit, hidden: Mapping[str, Collection[RowId]], minimum: int
) -> Iterator[Assessment]:
    """Yield the assessments without the totals that include withheld people's results.

    The rule asks for none of those totals. Subtracting the rows that are shown from any of them
    would give withheld results:

    - People with an `unclear` status were not selected, and may be all who were not.
    - After a stage with withheld rows, the people who are `assessed` or have `no_result` are those
      who passed that stage. In the funnel, these two totals count who passed and then had a blank.
    - `passed_after_refusal` gives a person's results at two stages.

    The same totals would give the results of a few people whose sex and race are both unknown, so
    they are withheld for those people too if the audit `protects_unknowns`.

    Such a total is withheld even if it is 0. Otherwise, withholding it would show that it is not.
    Where no earlier stage is withheld, `assessed` and `no_result` say only who has a result.
    """
    follows_withheld_stage = False
    for assessment in audit.assessments:
        in_no_row = people_in_no_row(audit.tables_of(assessment)) if audit.protects_unknowns else 0
        has_withheld = bool(hidden[assessment.name]) or 0 < in_no_row < minimum
        is_stage = assessment.kind == "stage"
        reveals_earlier_stage = assessment.is_in_funnel and follows_withheld_stage
        hides_readmissions = is_stage and has_withheld
        yield carry_over(
            assessment,
            _ASSESSMENT_FIELDS,
            assessed=None if reveals_earlier_stage else assessment.assessed,
            no_result=None if reveals_earlier_stage else assessment.no_result,
            selected=None if has_withheld else assessment.selected,
            median=None if has_withheld else assessment.median,
            unclear=dict.fromkeys(assessment.unclear) if has_withheld else assessment.unclear,
            passed_after_refusal=None if hides_readmissions else assessment.passed_after_refusal,
        )
        if is_stage and has_withheld:
            follows_withheld_stage = True


def _copy_across_jobs(analysis: AcrossJobs, hidden: Collection[RowId]) -> AcrossJobs:
    """Return an analysis without its hidden rows, and without the overall test if it has any."""
    shown = tuple(
        carry_over(comparison, _JOB_COMPARISON_FIELDS)
        for comparison in analysis.categories
        if row_id(comparison.key) not in hidden
    )
    if len(shown) == len(analysis.categories):
        allowed = f"{_ACROSS_JOBS_FIELDS} chi_squared freedom p_value"
        return carry_over(analysis, allowed, categories=shown)
    return carry_over(
        analysis,
        _ACROSS_JOBS_FIELDS,
        categories=shown,
        chi_squared=None,
        freedom=None,
        p_value=None,
    )


def _copy_blank_effect(
    audit: HiringAudit, effect: BlankEffect, hidden: Collection[RowId]
) -> BlankEffect:
    """Return the effect of blanks, without its figures if they involve a row that is not shown."""
    tables = audit.tables_of(audit.assessment(effect.assessment))
    shown = {row_id(row.key) for table in tables for row in table.categories}.difference(hidden)
    involved = (effect.key, effect.reference, effect.reference_with_blanks)
    if all(row_id(key) in shown for key in involved if key):
        return carry_over(effect, _BLANK_EFFECT_FIELDS)
    return BlankEffect(effect.assessment, effect.counted_as)
