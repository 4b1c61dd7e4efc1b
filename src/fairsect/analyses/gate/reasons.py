"""The wording of why a case has its verdict, and of what would settle it.

The rules decide as data (see `gate.results`), and this module words that data for every output.
A *clause* has no capital letter or full stop, and gives figures on the policy's scale (0.1). The
clauses of a case make up its `reason`, which the JSON and `--all` show. A *sentence* is for the
summary on a terminal or a page. It is usually the same clause; where the summary names groups or
uses the metric's unit (10 points), the two forms stand together here.

An example of a reason, made of a test, an obstacle and the left-out rows:

    the interval, 0.01 to 0.06, lies within the limit of 0.1, but allowing for the rows left out, as
    much as 0.14 is not ruled out; it left out 300 rows with a missing value: 300 from b

The missing-data bounds are conservative, and include sampling error. So a reason says what a bound
does not rule out, and never that the left-out rows could bring that figure about.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import assert_never

from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey, describe
from fairsect._core.text import counted, quote
from fairsect.analyses.gate.results import (
    Case,
    FailingGroup,
    Guard,
    LimitTest,
    NewHarm,
    Obstacle,
    ObstacleCode,
    RangeTest,
    Remedy,
    distinct_harms,
)
from fairsect.auditing.provenance import describe_left_out
from fairsect.inference.missing_data import MAX_MISSING_SHARE
from fairsect.inference.verdict import (
    Verdict,
    beside,
    estimate_clause,
    interval_clause,
    no_interval_clause,
    undefined_clause,
    worst,
)
from fairsect.metrics.metric import Metric
from fairsect.render.answer import sentence
from fairsect.render.notation import count_people, format_gap, format_value, subgroup_name
from fairsect.render.outline import RenderOptions
from fairsect.reporting.phrases import Phrases
from fairsect.reporting.sentences import Measure
from fairsect.reporting.withheld import reason_among_the_shown

# A function that joins names into one phrase, and cuts a long list.
JoinNames = Callable[[Sequence[str]], str]

LEVELS_DOWN = "it scores better only because people are worse off: no subgroup clearly gains"
NO_SINGLE_SUBGROUP = "the subgroups show this together, and none can be singled out"
NO_SINGLE_SUBGROUP_SHOWN = "no subgroup that is large enough to show can be singled out"

_HALF_ITS_CHANCE = "over half its chance of the good outcome"
_MAX_NAMES_IN_A_REASON = 4
# This list is longer than others, since any of its groups could be one that was shut out.
_MAX_TOO_SMALL_NAMES = 16

# What to do, and the option or metric that does it, if any.
_REMEDIES: dict[Remedy, tuple[str, str | None]] = {
    Remedy.CHECK_THE_MODEL: ("Check its threshold, and which value is positive", None),
    Remedy.FIND_OUTCOMES: (
        "Find the outcomes of some people with each decision, or limit only who is selected",
        "selection_rate",
    ),
    Remedy.COARSER_CONTROLS: ("Use coarser controls, so that the subgroups meet", None),
    Remedy.MORE_CLUSTERS: (
        "Gather rows from more clusters: more rows from the same ones will not settle it",
        None,
    ),
    Remedy.SUPPLY_VALUES: (
        "Supply the missing values or, if they are missing at random, whatever the subgroup and "
        "the decision, keep only the other rows",
        "--where 'COLUMN!='",
    ),
    Remedy.SUPPLY_ATTRIBUTE: ("Supply that attribute for more people", None),
    Remedy.RENAME_A_CODE: (
        "Supply that attribute for more people or, if a value such as NA is a real code, give it "
        "another name",
        "--map COLUMN:NA=NAME",
    ),
}


# The reason of a case and of a rule


def with_reason(case: Case) -> Case:
    """Return the case with its `reason` written from its other fields."""
    reason = "; ".join(_reason_clauses(case))
    if case.verdict_shown:
        reason = reason_among_the_shown(reason, case.verdict, case.verdict_shown)
    return replace(case, reason=reason)


def rule_reason(cases: Sequence[Case]) -> str:
    """Return the reason of the worst case, after the words that tell it from the other cases."""
    verdict = worst(case.verdict for case in cases)
    worst_cases = [case for case in cases if case.verdict == verdict]
    deciding = max(worst_cases, key=lambda case: case.value or 0)
    labels = []
    for word, attribute in (("model", "model"), ("metric", "metric"), ("class", "class_")):
        if len({getattr(case, attribute) for case in cases}) > 1:
            labels.append(f"{word} {getattr(deciding, attribute)}")
    labels += [f"{name} = {describe([level])}" for name, level in deciding.stratum.items()]
    if labels:
        return f"for {', '.join(labels)}, {deciding.reason}"
    return deciding.reason


def withheld_sentences(verdict_shown: Verdict) -> str:
    """Explain that the figures below, which leave people out, would give another verdict."""
    would = "be inconclusive" if verdict_shown == "inconclusive" else verdict_shown
    return (
        "The verdict also covers people whose figures are withheld. "
        f"Without them, as below, it would {would}."
    )


def _reason_clauses(case: Case) -> Iterator[str]:
    verdict, guard = case.verdict_of_figures, case.guard
    if guard and guard.failures:
        yield f"a group is {_newly_harmed(guard)}"
    yield from _test_and_obstacle_clauses(case)
    if isinstance(case.test, LimitTest) and case.test.why_unpaired:
        yield f"the interval is unpaired, because {case.test.why_unpaired}"
    if case.levels_down:
        yield LEVELS_DOWN
    if case.failing:
        groups = [_failing_group(group) for group in case.failing]
        yield f"it fails on the evidence of {_first_few(groups)}"
    elif verdict == "fail":
        yield NO_SINGLE_SUBGROUP
    if verdict == "pass" and guard and guard.too_small:
        groups = [subgroup_name(group.key) for group in guard.too_small]
        yield f"too small for the guard to judge: {_first_few(groups)}"
    yield from coverage_clauses(case, _first_few)


def _test_and_obstacle_clauses(case: Case) -> list[str]:
    obstacles = [obstacle_clause(obstacle) for obstacle in case.obstacles]
    if case.test is None:
        return obstacles
    if isinstance(case.test, RangeTest):
        test = _range_test_clause(case.test)
    else:
        test = _limit_test_clause(case.test, case)
    if case.test_verdict == "pass" and obstacles:
        return [f"{test}, but {obstacles[0]}", *obstacles[1:]]
    return [test, *obstacles]


def coverage_clauses(case: Case, join_names: JoinNames) -> Iterator[str]:
    """Say which rows and which subgroups are not in the case's figures."""
    if case.left_out:
        losses = [f"{loss.size:,} from {subgroup_name(loss.key)}" for loss in case.left_out]
        rows = describe_left_out(case.left_out)
        yield f"it left out {rows} with a missing value: {join_names(losses)}"
    if case.excluded:
        subgroups = [f"{subgroup_name(key)} ({cause})" for key, cause in case.excluded]
        yield f"{counted(len(subgroups), 'subgroup')} took no part: {join_names(subgroups)}"


def _failing_group(group: FailingGroup) -> str:
    name, people = subgroup_name(group.key), counted(group.people, "person", "people")
    if group.value is None:
        return f"{name} ({people})"
    value = f"{group.value:.3g}" if abs(group.value) < 1000 else f"{group.value:,.0f}"
    return f"{name} ({people}, at {value})"


def _first_few(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MAX_NAMES_IN_A_REASON])
    n_more = len(names) - _MAX_NAMES_IN_A_REASON
    return f"{shown}, and {n_more:,} more" if n_more > 0 else shown


# The test that was made


def describe_range(floor: float, ceiling: float, *, unit: str = "") -> str:
    """Return a range in words, such as "from 0.8 to 1.25" or "at least 0.6"."""
    low, high = f"{floor:g}{unit}", f"{ceiling:g}{unit}"
    if math.isinf(floor) == math.isinf(ceiling):
        return f"from {low} to {high}"
    return f"at least {low}" if math.isinf(ceiling) else f"at most {high}"


def _limit_test_clause(test: LimitTest, case: Case) -> str:
    if test.on_estimate:
        assert case.value is not None
        clause = estimate_clause(test.quantity, case.value, test.limit, at_least=test.at_least)
    else:
        assert case.interval is not None
        clause = interval_clause(
            case.interval, test.limit, at_least=test.at_least, is_approximate=test.is_approximate
        )
    if test.baseline is not None:
        clause = f"for the model's score minus that of {test.baseline}, {clause}"
    if test.n_tests:
        clause = f"{clause}, after a Bonferroni correction for {test.n_tests:,} tests"
    return clause


def _range_test_clause(test: RangeTest) -> str:
    figure = "point estimate" if test.on_estimate else "interval"
    allowed = f"what is allowed ({describe_range(test.floor, test.ceiling)})"
    if test.n_failing:
        return f"for {counted(test.n_failing, 'subgroup')}, the {figure} lies outside {allowed}"
    if test.n_inconclusive:
        subgroups = counted(test.n_inconclusive, "subgroup")
        return f"for {subgroups}, the interval is only partly in {allowed}"
    return f"each subgroup's {figure} lies within {allowed}"


# Obstacles to a pass, and their remedies


def obstacle_clause(obstacle: Obstacle) -> str:
    """Return the clause that says why a case cannot pass."""
    details = obstacle.details
    match obstacle.code:
        case ObstacleCode.DEGENERATE_MODEL:
            return f"the model decides nothing: it {details['cause']}"
        case ObstacleCode.DEGENERATE_BASELINE:
            baseline = quote(details["baseline"])
            return f"the baseline {baseline} decides nothing: it {details['cause']}"
        case ObstacleCode.ALMOST_NO_GOOD_OUTCOMES:
            return "the model gives almost nobody the good outcome, which leaves no room for a gap"
        case ObstacleCode.ALMOST_ONE_DECISION:
            return "the model gives almost everyone one decision, which leaves no room for a gap"

        case ObstacleCode.UNDEFINED_SCORE:
            return undefined_clause(details["cause"])
        case ObstacleCode.NO_SCORE_INTERVAL:
            return no_interval_clause(details["cause"])
        case ObstacleCode.NO_IMPACT_RATIOS:
            return f"there are no impact ratios, because {details['cause']}"
        case ObstacleCode.NO_VALUES:
            return f"no subgroup has a value to judge: they have {' or '.join(details['causes'])}"
        case ObstacleCode.NO_VALUE_INTERVALS:
            return f"the values have no intervals, because {details['cause']}"

        case ObstacleCode.UNADJUSTED_PEOPLE:
            people = counted(details["people"], "person", "people")
            return f"the rule could not judge {people} with no adjusted rate"
        case ObstacleCode.UNKNOWN_ATTRIBUTE:
            name = quote(details["attribute"])
            return f"{name} is not known for half of the people or more, which can hide any gap"
        case ObstacleCode.POOLED_BY_CLASS:
            return (
                "classes are pooled one at a time, and this score of them all together may be "
                "higher"
            )
        case ObstacleCode.NO_FINITE_VALUE:
            return f"there is no finite value for {counted(details['subgroups'], 'subgroup')}"

        case ObstacleCode.LIMIT_ABOVE_ANY_SCORE:
            return "this score is never above 1, so that limit tests nothing (10 points are 0.1)"
        case ObstacleCode.RANGE_HOLDS_ANY_VALUE:
            allowed = describe_range(details["floor"], details["ceiling"])
            return f"every possible value is {allowed}, so that range tests nothing"

        case ObstacleCode.TOO_MANY_MISSING:
            return (
                f"a subgroup lost more than {MAX_MISSING_SHARE:.0%} of its people, who could "
                "change the verdict"
            )
        case ObstacleCode.SUBGROUPS_ALL_MISSING:
            subgroups = counted(details["subgroups"], "subgroup")
            return f"the rows left out leave {subgroups} with no value to judge"
        case ObstacleCode.MISSING_COULD_RAISE:
            if not math.isfinite(details["worst_case"]):
                return "allowing for the rows left out, no upper bound is known"
            worst_case = beside(details["worst_case"], details["limit"])
            return f"allowing for the rows left out, as much as {worst_case} is not ruled out"
        case ObstacleCode.MISSING_COULD_LOWER:
            worst_case = beside(details["worst_case"], details["limit"])
            return f"allowing for the rows left out, as little as {worst_case} is not ruled out"
        case ObstacleCode.MISSING_COULD_LEAVE_RANGE:
            return "allowing for the rows left out, a subgroup outside the range is not ruled out"

        case ObstacleCode.MISSING_COULD_HIDE_HARM:
            return f"the rows left out could hide a group that is {_newly_harmed(details['guard'])}"
        case ObstacleCode.RATE_VANISHED:
            return "a group that had this rate under the baseline has none now, and may be shut out"
        case _:
            assert_never(obstacle.code)


def obstacle_sentence(
    obstacle: Obstacle,
    *,
    format_figure: Callable[[float], str],
    name_groups: Callable[[Sequence[NamedKey]], str],
) -> str:
    """Return the summary's form of `obstacle_clause`, which names groups and uses units."""
    details = obstacle.details
    match obstacle.code:
        case ObstacleCode.MISSING_COULD_RAISE | ObstacleCode.MISSING_COULD_LOWER:
            figure = format_figure(details["worst_case"])
            return (
                f"Allowing for the rows left out gives a conservative bound of {figure}, which is "
                "beyond the limit."
            )
        case ObstacleCode.MISSING_COULD_LEAVE_RANGE if details["worst_case"] is not None:
            figure = format_figure(details["worst_case"])
            return (
                f"Allowing for the rows left out gives one subgroup a conservative bound of "
                f"{figure}, which is beyond the limit."
            )
        case ObstacleCode.MISSING_COULD_HIDE_HARM:
            groups = name_groups(details["guard"].hidden)
            return f"The rows left out could hide a new harm to {groups}."
        case ObstacleCode.RATE_VANISHED:
            return (
                f"This rate exists under {details['baseline']}, but not under {details['model']}, "
                f"for {name_groups(details['guard'].vanished)}. They all get the same decision "
                "now, so see whether they are shut out."
            )
        case _:
            return sentence(obstacle_clause(obstacle))


def remedy_sentence(remedy: Remedy, case: Case, options: RenderOptions) -> str:
    """Say what would settle an inconclusive case, other than more rows."""
    if remedy is Remedy.SUPPLY_VALUES:
        if case.too_wide:
            return "The missing values are needed too."
        if _dropping_rows_would_hide_a_group(case):
            return "Supply the missing values."
    action, option = _REMEDIES[remedy]
    return f"{action}{options.hint(option)}." if option else f"{action}."


def _dropping_rows_would_hide_a_group(case: Case) -> bool:
    """Whether keeping only complete rows would pass the rule by dropping the group in doubt."""
    lost_a_subgroup = any(Why.ALL_LEFT_OUT.explains(cause) for _, cause in case.excluded)
    return lost_a_subgroup or bool(case.guard and case.guard.hidden)


# The guard of a no-worse rule


def guard_requirement(guard: Guard, metric: Metric, *, has_direction: bool) -> str | None:
    """Return the clause that says what the guard requires, or None if it is turned off."""
    if guard.limit is None:
        return None
    further = "further behind" if has_direction else "further out"
    requirement = f"no group may clearly be over {_gap_limit(guard.limit, metric)} {further}"
    if guard.tests_halving:
        return f"{requirement} or lose {_HALF_ITS_CHANCE}"
    return requirement


def guard_failure_sentences(case: Case, words: Phrases, options: RenderOptions) -> Iterator[str]:
    """Give the figures of the group that most surely fails the guard, and name the others."""
    guard, metric = case.guard, case.base_metric
    if guard is None or guard.limit is None or not guard.failures:
        return
    first, *others = distinct_harms(guard.failures)
    side = "below" if first.side == "lower" else "above"
    yield f"{harm_clause(first, case, words)}."
    yield f"It is now {format_gap(metric, first.gap)} {side} the overall {metric.noun}."
    if first.beyond_limit:
        limit = _gap_limit(guard.limit, metric)
        yield f"That gap and its growth are both clearly over the limit of {limit}."
    else:
        yield f"It has clearly lost {_HALF_ITS_CHANCE}, and has under half of everyone's."
    if others:
        names = [words.name(harm.key) for harm in others]
        yield f"The guard also fails for {options.listed(names)}."


def too_small_sentences(
    case: Case, words: Phrases, options: RenderOptions, n_withheld: int
) -> Iterator[str]:
    """Name the groups that are too small for the guard, and count the withheld subgroups."""
    guard = case.guard
    if guard is None or guard.limit is None:
        return
    if guard.too_small:
        if options.name_limit:
            options = replace(options, name_limit=max(options.name_limit, _MAX_TOO_SMALL_NAMES))
        groups = options.listed(
            [f"{words.name(g.key)} ({group_size(g.people, words)})" for g in guard.too_small]
        )
        if guard.tests_halving:
            yield f"A new harm that would fail the guard cannot be ruled out for {groups}."
        else:
            limit = _gap_limit(guard.limit, case.base_metric)
            yield f"A new harm of over {limit} cannot be ruled out for {groups}."
    if n_withheld:
        subgroups = counted(n_withheld, "subgroup")
        yield f"The guard can say little of the {subgroups} too small to name."


def harm_clause(harm: NewHarm, case: Case, words: Phrases) -> str:
    """Give a group's rate before and after, beside everyone's, since either may have moved."""
    before, after, overall_before, overall = (
        format_value(case.base_metric, value)
        for value in (harm.baseline_value, harm.value, harm.baseline_overall, harm.overall)
    )
    group = f"{words.name(harm.key)} ({group_size(harm.people, words)})"
    if harm.class_ != case.class_:
        group = f"{group}, for class {harm.class_},"
    return f"{group} goes from {before} to {after}, and everyone from {overall_before} to {overall}"


def group_size(people: float, words: Phrases) -> str:
    """Return a size such as "80 people", or "80 people counted" if a rate covers only some.

    For example, a true positive rate counts only the people labelled positive.
    """
    if not words.condition:
        return words.count(people)
    size = words.count(people) if words.clustered else count_people(people)
    return f"{size} counted"


def _newly_harmed(guard: Guard) -> str:
    if guard.tests_halving:
        return f"newly harmed by more than {guard.limit}, or by {_HALF_ITS_CHANCE}"
    return f"newly harmed by more than {guard.limit}"


def _gap_limit(limit: float, metric: Metric) -> str:
    return Measure("", metric, is_gap=True).limit(limit)
