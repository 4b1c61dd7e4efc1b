"""The wording that the auditor's report and the public summary share.

This module names categories, tables and assessments, formats ratios and p-values, and writes the
sentences that describe an assessment or an unsettled part of the data. It draws no conclusions.
"""

from collections.abc import Iterator, Sequence
from datetime import date

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import listing, number_text, snap_to_decimal
from fairsect.analyses.hiring.categories import RACES, SEXES, eeo1_category
from fairsect.analyses.hiring.results import (
    Assessment,
    BlankEffect,
    CategoryValues,
    GuidelineReading,
    HiringAudit,
    ImpactTable,
)
from fairsect.auditing.base_report import UserWording
from fairsect.metrics.rates import FOUR_FIFTHS
from fairsect.render.answer import capitalised
from fairsect.render.notation import (
    count_people,
    format_count,
    format_date,
    format_number,
    format_percent,
    join_words,
    subgroup_name,
)
from fairsect.reporting.phrases import Phrases, event_from_phrase
from fairsect.sources.layout import is_date, parse_condition

# The readings that a report mentions, from the most serious down.
READING_NAMES: dict[GuidelineReading | None, str] = {
    "below_and_significant": "below four-fifths and significant",
    "significant_only": "significant, but not below four-fifths",
    "too_few_to_tell": "below four-fifths, but too few to tell",
}
NO_LEGAL_ADVICE = "fairsect computes figures, and gives no legal advice."
MAX_UNCLEAR_STATUSES = 30

_NUMBER_RELATIONS = {"<": "is under", "<=": "is at most", ">": "is over", ">=": "is at least"}
_DATE_RELATIONS = {
    "<": "is before",
    "<=": "is on or before",
    ">": "is after",
    ">=": "is on or after",
}


# Names of categories and tables.


def official_name(audit: HiringAudit, column: str, value: str) -> str:
    """Return the EEO-1 name for a value, or the value itself if it is outside EEO-1."""
    return eeo1_category(value, SEXES if column == audit.sex else RACES) or value


def official_key(audit: HiringAudit, key: NamedKey | None) -> NamedKey:
    """Return a category's key with EEO-1 names in place of the export's spellings."""
    return {
        column: official_name(audit, column, value) if value else value
        for column, value in (key or {}).items()
    }


def category_name(audit: HiringAudit, key: NamedKey | None) -> str:
    """Return a category's name for a table or a list, such as "Female / Asian"."""
    return subgroup_name(official_key(audit, key))


def category_people(audit: HiringAudit, key: NamedKey | None) -> str:
    """Return a category's name for a sentence, such as "Asian Female applicants"."""
    race_first = dict(reversed(official_key(audit, key).items()))
    return _people_phrases(audit).group(race_first)


def count_applicants(audit: HiringAudit, count: int) -> str:
    """Return a phrase such as "120 applicants", with the user's word for them if one was given."""
    return _people_phrases(audit).count(count)


def table_name(audit: HiringAudit, attributes: Sequence[str]) -> str:
    """Return what a table is broken down by, to follow the word "by"."""
    if len(attributes) > 1:
        return "sex and race or ethnicity"
    return "sex" if attributes[0] == audit.sex else "race or ethnicity"


def list_references(audit: HiringAudit, tables: Sequence[ImpactTable]) -> str:
    """List the references and their sizes, as in "Asian (12 people) and Male (50 people)"."""
    references = [table.category(table.reference) for table in tables]
    return join_words(
        [f"{category_name(audit, row.key)} ({count_people(row.applicants)})" for row in references]
    )


def _people_phrases(audit: HiringAudit) -> Phrases:
    return Phrases(words=UserWording(people=audit.words.people or "applicants"))


# Names and descriptions of assessments.


def assessment_name(audit: HiringAudit, assessment: Assessment) -> str:
    """Return an assessment's name for use within a sentence, such as "stage 2: interview"."""
    in_column = _in_column(audit, assessment)
    if assessment.pass_mark is not None:
        return f"scores of {_passing_scores(assessment)}{in_column}"
    if assessment.kind == "median":
        return f"scores {better_side(assessment)} the median{in_column}"
    if assessment.kind == "class":
        return f"classed as “{assessment.label}”{in_column}"
    if assessment.kind == "stage":
        stages = [other.name for other in audit.assessments if other.kind == "stage"]
        return f"stage {stages.index(assessment.name) + 1}: {assessment.label}"
    if assessment.kind == "funnel":
        return assessment.name
    return f"selection by “{assessment.label}”" if len(audit.assessments) > 1 else "selection"


def assessment_title(audit: HiringAudit, assessment: Assessment) -> str:
    """Return an assessment's name for a heading."""
    return capitalised(assessment_name(audit, assessment))


def outcome_phrase(audit: HiringAudit, assessment: Assessment) -> str:
    """Return what happened to the people who were selected, such as "scored above the median"."""
    in_column = _in_column(audit, assessment)
    if assessment.kind == "median" and assessment.lower_is_better:
        return f"scored better (lower) than the median{in_column}"
    if assessment.kind == "median":
        return f"scored above the median{in_column}"
    if assessment.pass_mark is not None:
        return f"scored {_passing_scores(assessment)}{in_column}"
    if assessment.kind == "class":
        return f"were classed as “{assessment.label}”{in_column}"
    if assessment.kind == "stage":
        return f"passed the stage “{assessment.label}”"
    if assessment.kind == "funnel":
        return "passed all the stages"
    kinds = [other.kind for other in audit.assessments]
    if kinds.count("decision") > 1 or "median" in kinds:
        return f"were selected by “{assessment.name}”"
    if audit.words.decision_means:
        return event_from_phrase(audit.words.decision_means, "decision").happened
    return "were selected"


def better_side(assessment: Assessment) -> str:
    """Return the side of the median on which the better scores lie: "above" or "below"."""
    return "below" if assessment.lower_is_better else "above"


def describe_assessment(audit: HiringAudit, assessment: Assessment) -> Iterator[str]:
    """Yield sentences on who was assessed, what counted as selected, and who had no result."""
    outcome = outcome_phrase(audit, assessment)
    if assessment.selected is not None and assessment.assessed:
        assessed = count_applicants(audit, assessment.assessed)
        among = "who reached it" if assessment.kind == "stage" else "assessed"
        rate = format_percent(assessment.selected / assessment.assessed)
        yield f"Of {assessed} {among}, {format_count(assessment.selected)} ({rate}) {outcome}."
    elif assessment.kind == "median":
        yield f"The rate is the share who {outcome}."
    if assessment.lower_is_better:
        yield "A lower score is better."
    if assessment.median is not None:
        median = number_text(snap_to_decimal(assessment.median))
        side = better_side(assessment)
        yield f"The median is {median}, and a score equal to it is not {side} it."
    if assessment.negative:
        positive = listing(assessment.positive, 20) or "none of the statuses"
        negative = listing([status or "(blank)" for status in assessment.negative], 20)
        yield f"Selected means {positive}, and not selected means {negative}."
    lacking = {"median": "score", "funnel": "final result"}.get(assessment.kind, "result")
    if assessment.no_result is None:
        yield f"Anyone with no {lacking} is left out, and their number is withheld."
    elif assessment.no_result:
        yield f"Left out for having no {lacking}: {count_people(assessment.no_result)}."


def _passing_scores(assessment: Assessment) -> str:
    pass_mark = number_text(assessment.pass_mark or 0.0)
    return f"{pass_mark} or less" if assessment.lower_is_better else f"{pass_mark} or more"


def _in_column(audit: HiringAudit, assessment: Assessment) -> str:
    """Return " in “column”" if the audit has several columns of scores or of classes, or ""."""
    kind = "class" if assessment.kind == "class" else "median"
    columns = {other.column for other in audit.assessments if other.kind == kind}
    return f" in “{assessment.column}”" if len(columns) > 1 else ""


# The data, and what is unsettled in it.


def describe_conditions(conditions: Sequence[str]) -> str:
    """Return the conditions of `where` in words, as in "“status” is not “Withdrew”"."""
    values_by_relation: dict[tuple[str, str], list[str]] = {}
    for condition in map(parse_condition, conditions):
        if not condition.is_ordering:
            relation = "is" if condition.operator == "=" else "is not"
            value = f"“{condition.value}”" if condition.value else "blank"
        elif is_date(condition.value):
            relation, value = _DATE_RELATIONS[condition.operator], format_iso_date(condition.value)
        else:
            relation, value = _NUMBER_RELATIONS[condition.operator], condition.value
        values_by_relation.setdefault((condition.column, relation), []).append(value)

    clauses = []
    for (column, relation), values in values_by_relation.items():
        conjunction = "or" if relation in ("is", "is not") else "and"
        clauses.append(f"“{column}” {relation} {join_words(values, conjunction)}")
    return join_words(clauses)


def list_unclear_statuses(audit: HiringAudit) -> str:
    """List the unclear statuses, as in "'On hold' in screen (12 people)", or return ""."""
    statuses = []
    for assessment in audit.assessments:
        for status, people in assessment.unclear.items():
            size = "number withheld" if people is None else count_people(people)
            statuses.append(f"{listing([status])} in {assessment.name} ({size})")
    if len(statuses) > MAX_UNCLEAR_STATUSES:
        statuses = [*statuses[:MAX_UNCLEAR_STATUSES], "others"]
    return join_words(statuses)


def describe_blank_effect(audit: HiringAudit, effect: BlankEffect) -> str:
    """Return a sentence with the number of blanks, and a ratio without them and with them."""
    assessment = audit.assessment(effect.assessment)
    noun = "score" if assessment.is_of_scores else "result"
    column = assessment.column or assessment.name
    people = "some people" if assessment.no_result is None else count_people(assessment.no_result)
    if effect.key is None:
        return (
            f"The {noun} in “{column}” is blank for {people}, which could change a finding that "
            "involves a withheld category."
        )
    without_blanks = format_ratio(effect.impact_ratio) or "undefined"
    with_blanks = format_ratio(effect.impact_ratio_with_blanks) or "undefined"
    counted_as = "selected" if effect.counted_as == "selected" else "not selected"
    return (
        f"The {noun} in “{column}” is blank for {people}: the impact ratio of "
        f"{category_people(audit, effect.key)} is {without_blanks} with them left out, and "
        f"{with_blanks} with them counted as {counted_as}."
    )


def describe_unsettled_values(column: CategoryValues) -> str:
    """Return a sentence on why a column's values keep the summary a draft."""
    values = listing(column.unsettled, 12)
    if column.has_eeo1:
        return f"In {column.column}, the EEO-1 category of {values} is not settled."
    if not column.unsettled:
        return f"In {column.column}, every value is unknown."
    return (
        f"In {column.column}, no value is one of EEO-1's categories, so any may be the reference: "
        f"{values}."
    )


# Numbers and dates.


def format_ratio(ratio: float | None) -> str:
    """Format an impact ratio to three decimals, as the rule's examples do, or None as "".

    A ratio below four-fifths is never rounded up to 0.800.
    """
    if ratio is None:
        return ""
    return format_number(ratio, limit=FOUR_FIFTHS if ratio < FOUR_FIFTHS else None)


def p_value_cell(p_value: float | None) -> str:
    """Format a p-value for a table, as "0.045" or "<0.001", or None as ""."""
    if p_value is None:
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def p_value_phrase(p_value: float) -> str:
    """Format a p-value for a sentence, as "p = 0.045" or "p < 0.001"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def format_iso_date(text: str) -> str:
    """Format "2026-03-01" as "1 March 2026"."""
    return format_date(date.fromisoformat(text))
