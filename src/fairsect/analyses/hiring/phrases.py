"""The parts of a hiring audit in words, for the public and for the auditor alike."""

from collections.abc import Iterator, Sequence
from datetime import date

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import listing, number_text, snap_to_decimal
from fairsect.analyses.hiring.assessments import Assessment
from fairsect.analyses.hiring.categories import RACES, SEXES, eeo_category
from fairsect.analyses.hiring.results import (
    BlankEffect,
    CategoryValues,
    GuidelineReading,
    HiringAudit,
    ImpactTable,
)
from fairsect.auditing.base_report import UserWording
from fairsect.auditing.impact import FOUR_FIFTHS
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

READINGS: dict[GuidelineReading | None, str] = {
    "below_and_significant": "below four-fifths and significant",
    "significant_only": "significant, but not below four-fifths",
    "too_few_to_tell": "below four-fifths, but too few to tell",
}
NO_ADVICE = "fairsect computes figures, and gives no legal advice."
_OF_NUMBERS = {"<": "is under", "<=": "is at most", ">": "is over", ">=": "is at least"}
_OF_DATES = {"<": "is before", "<=": "is on or before", ">": "is after", ">=": "is on or after"}


def people_words(audit: HiringAudit) -> Phrases:
    return Phrases(words=UserWording(people=audit.words.people or "applicants"))


def eeo_name(audit: HiringAudit, column: str, value: str) -> str:
    """EEO-1's name for a category, whichever way the export spelt it."""
    return eeo_category(value, SEXES if column == audit.sex else RACES) or value


def eeo_names(audit: HiringAudit, key: NamedKey | None) -> NamedKey:
    return {name: value and eeo_name(audit, name, value) for name, value in (key or {}).items()}


def group(audit: HiringAudit, key: NamedKey | None) -> str:
    """As in "Asian Female applicants"."""
    return people_words(audit).group(dict(reversed(eeo_names(audit, key).items())))


def short_name(audit: HiringAudit, key: NamedKey | None) -> str:
    return subgroup_name(eeo_names(audit, key))


def table_name(audit: HiringAudit, attributes: Sequence[str]) -> str:
    if len(attributes) > 1:
        return "sex and race or ethnicity"
    return "sex" if attributes[0] == audit.sex else "race or ethnicity"


def better_side(assessment: Assessment) -> str:
    """Which side of the median is the good one."""
    return "below" if assessment.lower_is_better else "above"


def _pass_mark(assessment: Assessment) -> str:
    better = "less" if assessment.lower_is_better else "more"
    return f"{number_text(assessment.pass_mark or 0.0)} or {better}"


def outcome(audit: HiringAudit, assessment: Assessment) -> str:
    """What is said of those who were selected: "scored above the median"."""
    kinds = [each.kind for each in audit.assessments]
    own, source = audit.words.decision_means, _source(audit, assessment)
    if assessment.kind == "median" and assessment.lower_is_better:
        return f"scored better (lower) than the median{source}"
    if assessment.kind == "median":
        return f"scored above the median{source}"
    if assessment.pass_mark is not None:
        return f"scored {_pass_mark(assessment)}{source}"
    if assessment.kind == "class":
        return f"were classed as “{_own_name(assessment)}”{source}"
    if assessment.kind == "stage":
        return f"passed the stage “{_own_name(assessment)}”"
    if assessment.kind == "funnel":
        return "passed all the stages"
    if kinds.count("decision") > 1 or "median" in kinds:
        return f"were selected by “{assessment.name}”"
    return event_from_phrase(own, "decision").happened if own else "were selected"


def title_of(audit: HiringAudit, assessment: Assessment) -> str:
    name, source = _own_name(assessment), _source(audit, assessment)
    if assessment.pass_mark is not None:
        return f"Scores of {_pass_mark(assessment)}{source}"
    if assessment.kind == "stage":
        stages = [each.name for each in audit.assessments if each.kind == "stage"]
        return f"Stage {stages.index(assessment.name) + 1}: {name}"
    return {
        "median": f"Scores {better_side(assessment)} the median{source}",
        "class": f"Classed as “{name}”{source}",
        "decision": "Selection" + f" by “{name}”" * (len(audit.assessments) > 1),
        "funnel": "All the stages",
    }[assessment.kind]


def _own_name(assessment: Assessment) -> str:
    """A class or a status without its column."""
    return assessment.name.removeprefix(f"{assessment.column} = ")


def _source(audit: HiringAudit, assessment: Assessment) -> str:
    """The column of a score or a class, where the audit has several."""
    kind = "class" if assessment.kind == "class" else "median"
    columns = {each.column for each in audit.assessments if each.kind == kind}
    return f" in “{assessment.column}”" * (len(columns) > 1)


def day_in_words(text: str) -> str:
    return format_date(date.fromisoformat(text))


def rows_kept(tests: Sequence[str]) -> str:
    """The tests of --where, as in "“status” is not “Withdrew”"."""
    values: dict[tuple[str, str], list[str]] = {}
    for test in map(parse_condition, tests):
        relation, value = "is" if test.operator == "=" else "is not", test.value
        if not test.is_ordering:
            value = f"“{value}”" if value else "blank"
        elif is_date(value):
            relation, value = _OF_DATES[test.operator], day_in_words(value)
        else:
            relation = _OF_NUMBERS[test.operator]
        values.setdefault((test.column, relation), []).append(value)
    return join_words(
        [
            f"“{column}” {relation} {join_words(own, 'or' if relation in ('is', 'is not') else 'and')}"
            for (column, relation), own in values.items()
        ]
    )


def account(audit: HiringAudit, assessment: Assessment) -> Iterator[str]:
    """Who was assessed, and what counted as selected."""
    count, selected = people_words(audit).count, assessment.selected
    among = "who reached it" if assessment.kind == "stage" else "assessed"
    if selected is not None and assessment.assessed:
        yield (
            f"Of {count(assessment.assessed)} {among}, {format_count(selected)} "
            f"({format_percent(selected / assessment.assessed)}) {outcome(audit, assessment)}."
        )
    elif assessment.kind == "median":
        yield f"The rate is the share who {outcome(audit, assessment)}."
    if assessment.lower_is_better:
        yield "A lower score is better."
    if assessment.median is not None:
        median, side = number_text(snap_to_decimal(assessment.median)), better_side(assessment)
        yield f"The median is {median}, and a score equal to it is not {side} it."
    if assessment.negative:
        negative = [value or "(blank)" for value in assessment.negative]
        selection = listing(assessment.positive, 20) or "none of the statuses"
        yield f"Selected means {selection}, and not selected means {listing(negative, 20)}."
    if lacking := assessment.no_result:
        what = {"median": "score", "funnel": "final result"}.get(assessment.kind, "result")
        yield f"Left out for having no {what}: {count_people(lacking)}."


def unclear_statuses(audit: HiringAudit) -> str:
    """As in "'On hold' in screen (12 people)"."""
    return join_words(
        [
            f"{listing([status])} in {each.name} ({count_people(people)})"
            for each in audit.assessments
            for status, people in each.unclear.items()
        ][:30]
        + ["others"] * (sum(len(each.unclear) for each in audit.assessments) > 30)
    )


def blank_effect(audit: HiringAudit, effect: BlankEffect) -> str:
    """How many are blank, and a ratio without them and with them."""
    about = audit.assessment(effect.assessment)
    what = "score" if about.kind == "median" or about.pass_mark is not None else "result"
    opening = (
        f"The {what} in “{about.column or about.name}” is blank for {count_people(about.no_result)}"
    )
    if effect.key is None:
        return f"{opening}, which could change a reading that involves a withheld category."
    before, after = (
        impact(ratio) or "undefined"
        for ratio in (effect.impact_ratio, effect.impact_ratio_with_blanks)
    )
    counted_as = "selected" if effect.counted_as == "selected" else "not selected"
    return (
        f"{opening}: the impact ratio of {group(audit, effect.key)} is {before} with them left "
        f"out, and {after} with them counted as {counted_as}."
    )


def unsettled_values(column: CategoryValues) -> str:
    """Why a column's values keep the summary a draft."""
    values = listing(column.unsettled, 12)
    if column.has_eeo1:
        return f"In {column.column}, the EEO-1 category of {values} is not settled."
    if not column.unsettled:
        return f"In {column.column}, every value is unknown."
    return (
        f"In {column.column}, no value is one of EEO-1's categories, so any may be the reference: "
        f"{values}."
    )


def tiny_references(audit: HiringAudit, tables: Sequence[ImpactTable]) -> str:
    """As in "Asian (12 people) and Male / Asian (5 people)"."""
    return join_words(
        [
            f"{short_name(audit, t.reference)} ({count_people(t.category(t.reference).applicants)})"
            for t in tables
        ]
    )


def impact(ratio: float | None) -> str:
    """To three decimals, as in the rule's examples, and never rounded up to four-fifths."""
    if ratio is None:
        return ""
    return format_number(ratio, limit=FOUR_FIFTHS if ratio < FOUR_FIFTHS else None)


def chance(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def with_p(p_value: float | None) -> str:
    return f"p = {chance(p_value)}".replace("= <", "< ")
