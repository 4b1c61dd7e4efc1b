"""A check in plain words: each rule as a sentence, what was found, and what to do."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey
from fairsect._core.text import as_tuple, counted
from fairsect.analyses.gate import findings
from fairsect.analyses.gate.findings import LimitKind, RuleLimit, has_new_gap, result_of
from fairsect.analyses.gate.results import (
    Case,
    Check,
    Failing,
    Guard,
    NewHarm,
    Remedy,
    RuleVerdict,
    SubgroupVerdict,
)
from fairsect.analyses.like_for_like import answer
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.auditing.left_out import describe_left_out
from fairsect.auditing.results import Result, Score
from fairsect.inference.sample_size import MAX_GROWTH
from fairsect.inference.verdict import Verdict
from fairsect.metrics.metric import Metric
from fairsect.render.answer import KeyPoint, capitalised, join_sentences, sentence, with_confidence
from fairsect.render.notation import (
    format_number,
    format_percent,
    format_value,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    RenderOptions,
)
from fairsect.reporting.findings import clear_findings, clear_most_affected
from fairsect.reporting.measures import Measure, measure_of
from fairsect.reporting.phrases import Phrases, among_clause, phrases_for, stratum_clause
from fairsect.reporting.sentences import ratio_as_percent
from fairsect.reporting.withheld import verdict_coverage_note

# The worst first.
PAST: dict[Verdict, str] = {"fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
_RELEASE: dict[Verdict, str] = {
    "fail": "The release may not go ahead.",
    "inconclusive": "The release is not cleared: the data cannot show that every rule is met.",
    "pass": "The release may go ahead.",
}
_LIES: dict[Verdict, str] = {
    "fail": "all beyond",
    "inconclusive": "on both sides of",
    "pass": "all within",
}
# What to do, and how at the command line.
_REMEDIES = {
    Remedy.CHECK_THE_MODEL: ("Check its threshold, and which value is positive", ""),
    Remedy.FIND_OUTCOMES: (
        "Find the outcomes of some people with each decision, or limit only who is selected",
        "selection_rate",
    ),
    Remedy.COARSER_CONTROLS: ("Use coarser controls, so that the subgroups meet", ""),
    Remedy.MORE_CLUSTERS: (
        "Gather rows from more clusters: more rows from the same ones will not settle it",
        "",
    ),
    Remedy.SUPPLY_VALUES: (
        "Supply the missing values or, if they are missing at random, whatever the subgroup and "
        "the decision, keep only the other rows",
        "--where 'COLUMN!='",
    ),
    Remedy.SUPPLY_ATTRIBUTE: ("Supply that attribute for more people", ""),
    Remedy.RENAME_A_CODE: (
        "Supply that attribute for more people or, if a value such as NA is a real code, give it "
        "another name",
        "--map COLUMN:NA=NAME",
    ),
}


def headline(check: Check) -> str:
    return f"{check.verdict.upper()}. {_RELEASE[check.verdict]}"


def tally(check: Check) -> str:
    verdicts = Counter(rule.verdict for rule in check.rules)
    counts = ", ".join(f"{verdicts[v]} {past}" for v, past in PAST.items() if verdicts[v])
    return f"Of {counted(len(check.rules), 'rule')}: {counts}."


def next_step(check: Check) -> KeyPoint:
    failed = (case for rule in check.rules for case in rule.cases if case.verdict == "fail")
    of_decisions = all(case.base_metric.reads_decisions for case in failed)
    steps: dict[Verdict, str] = {
        "fail": f"Change the model{' or its threshold' if of_decisions else ''}, and check again.",
        "inconclusive": "Settle each open rule, or record who accepts the risk.",
        "pass": "Keep this report as the record, and check again as the model or the data changes.",
    }
    if check.verdict == "pass" and newly_harmed(check):
        return KeyPoint("Next", "No rule stops the change above. Decide whether you accept it.")
    return KeyPoint("Next", steps[check.verdict])


def newly_harmed(check: Check) -> list[KeyPoint]:
    """Each clear new harm, the surest first, whether or not it fails its rule."""
    found: dict[object, tuple[NewHarm, KeyPoint]] = {}
    for rule in check.rules:
        for case in rule.cases:
            for harm in findings.distinct(case.guard.harms if case.guard else ()):
                key = case.scope_key, rule.baseline, tuple(harm.key.items())
                found.setdefault(key, (harm, _new_harm(harm, case, rule, check)))
    surest_first = sorted(
        found.values(), key=lambda f: (not f[0].fails, not f[0].is_own_loss, -f[0].at_least)
    )
    return [point for _, point in surest_first]


def _new_harm(harm: NewHarm, case: Case, rule: RuleVerdict, check: Check) -> KeyPoint:
    # Where neither side is known to be the worse one, a gap is not known to be a harm.
    label = "New harm" if result_of(case, check).worse and harm.is_own_loss else "New gap"
    models = f"from {rule.baseline} to {case.model}"
    scope = (
        f"with the same {join_words(check.control)}"
        if rule.terms.get("pooled")
        else stratum_clause(case)
    )
    change = sentence(models, scope, findings.change(harm, case, check))
    if len({judged.metric for rule in check.rules for judged in rule.cases}) > 1:
        return KeyPoint(label, f"{change} That is in {phrases_for(check, case).figure}.")
    return KeyPoint(label, change)


def unjudged_models(check: Check) -> Iterator[KeyPoint]:
    if check.unjudged_models:
        yield KeyPoint("Not judged", f"No rule covers {join_at_most(check.unjudged_models, 4)}.")


def outside_the_rules(check: Check) -> Iterator[KeyPoint]:
    """A `metric` or `meta` beside the policy, or at its top, looks as if it had been judged."""
    ignored = [
        f"{name} = {value}"
        for name in ("metric", "meta")
        for value in as_tuple(check.policy.get(name))
    ]
    if ignored:
        yield KeyPoint(
            "Gates nothing",
            f"The verdict ignores what was given outside the rules: {'; '.join(ignored)}. To gate "
            "on that, put it in a rule of the policy.",
        )


def beside_a_gap(check: Check) -> KeyPoint:
    """For a pass, where some case's result shows more than chance."""
    cases = ((case, rule.terms.get("baseline")) for rule in check.rules for case in rule.cases)
    may_be_new = any(has_new_gap(case, check, baseline) for case, baseline in cases)
    gap = "There is a real gap" if may_be_new else "A real gap remains"
    return KeyPoint("A pass is not equality", f"{gap}, as its rule says below.")


def levelling_down(check: Check) -> Iterator[KeyPoint]:
    """No rule need limit it, and it must not be missed under a pass."""
    for rule in check.rules:
        limit = RuleLimit.of(rule)
        for case in (each for each in rule.cases if each.levels_down and limit):
            baseline = limit.baseline if limit else None
            old, new = (
                format_value(case.base_metric, result_of(case, check, model).overall)
                for model in (baseline, case.model)
            )
            moves = f"{phrases_for(check, case).figure} goes from {old} under {baseline} to {new}"
            only = f"{case.model} has smaller gaps only because people are worse off"
            yield KeyPoint("Levelling down", f"{only}. {sentence(stratum_clause(case), moves)}")


def demand(rule: RuleVerdict, check: Check) -> str:
    """What must hold, as in "no subgroup may be more than 15 points from the overall rate"."""
    limit = RuleLimit.of(rule)
    if limit is None or not rule.cases:
        return rule.statement
    case = Judged(rule.cases[0], rule, limit, check)
    control = join_words(check.control)
    scope = f"with the same {control}, " if rule.terms.get("pooled") else f"for each {control}, "
    scope = scope if control else ""
    if limit.kind is LimitKind.IMPACT:
        often = f"at least {100 * limit.floor:g}% as often as {case.reference}"
        return f"{scope}every subgroup must get the good outcome {often}"
    metrics = dict.fromkeys(each.base_metric for each in rule.cases)
    figures = "; ".join(phrases_for(check, metric).measure for metric in metrics)
    metric = case.case.base_metric
    if limit.kind is LimitKind.RANGE:
        return f"{scope}every subgroup's {metric.noun} must be {_range(limit, metric)} ({figures})"
    if limit.kind is LimitKind.SCORE:
        return f"{scope}{case.measure.at_most(limit.ceiling)} ({figures})"
    margin = case.measure.limit(limit.ceiling)
    words = f"{case.measure.name} may be at most {margin} above that under {limit.baseline}"
    guard = next((judged.guard for judged in rule.cases if judged.guard), Guard(None))
    if guarded := findings.demand(guard, metric, has_direction=case.result.worse is not None):
        words += f", and {guarded}"
    return f"{scope}{words} ({figures})"


def _range(limit: RuleLimit, metric: Metric) -> str:
    """As the user wrote it."""
    floor, ceiling = (
        f"{100 * end:g}%" if metric.is_rate else f"{end:g}" for end in (limit.floor, limit.ceiling)
    )
    if math.isinf(limit.floor):
        return "anything" if math.isinf(limit.ceiling) else f"at most {ceiling}"
    return f"at least {floor}" if math.isinf(limit.ceiling) else f"from {floor} to {ceiling}"


def case_label(case: Case, rule: RuleVerdict, check: Check) -> str:
    """What tells it from the rule's other cases."""
    several = {
        part: len({getattr(each, part) for each in rule.cases}) > 1 for part in ("model", "metric")
    }
    words = phrases_for(check, case)
    parts = (
        f"under {case.model}" * several["model"],
        stratum_clause(case),
        f"for class {case.class_}" * (case.class_ is not None),
        (among_clause(words) or f"in {words.figure}") * several["metric"],
    )
    return f"{capitalised(', '.join(filter(None, parts)) or 'all classes')} ({case.verdict})"


def points(
    case: Case, rule: RuleVerdict, check: Check, options: RenderOptions
) -> Iterator[KeyPoint]:
    limit = RuleLimit.of(rule)
    if limit is None:
        yield KeyPoint("Found", sentence(case.reason))
        return
    on_everyone = case.verdict
    if case.verdict_shown:
        # The figures are of those who are shown, so the sentences on them follow their verdict.
        shown = "be inconclusive" if case.verdict_shown == "inconclusive" else case.verdict_shown
        covers = "The verdict also covers people whose figures are withheld."
        yield KeyPoint("Withheld", f"{covers} Without them, as below, it would {shown}.")
        case = replace(case, verdict=case.verdict_shown)
    judged = Judged(case, rule, limit, check)
    guard = case.guard or Guard(None)
    gap = "A real gap" if has_new_gap(case, check, limit.baseline) else "A real gap remains"
    withheld = judged.result.withheld.subgroups if judged.result.withheld else 0
    cure = "To settle it for those shown" if withheld else "To settle it"
    too_small = findings.too_small(guard, case, check, options, withheld)
    parts = {
        "Fails the guard": findings.failures(guard, case, check, options),
        "Found": judged.found(),
        "Who would fail it" if case.verdict_shown else "Who fails it": judged.failing(options),
        "Why it is open": judged.obstacle(options),
        gap: judged.beside_a_disparity(),
        "Too small to judge": too_small if case.verdict == "pass" else (),
        "Cleared": judged.cleared(),
        "Bear in mind": judged.caveats(options),
        cure: judged.cure(options) if case.verdict == on_everyone else (),
    }
    yield from (
        KeyPoint(label, text) for label, own in parts.items() if (text := join_sentences(own))
    )


@dataclass(frozen=True)
class Judged:
    """The sentences about one case of a rule."""

    case: Case
    rule: RuleVerdict
    limit: RuleLimit
    check: Check

    @property
    def result(self) -> Result:
        return result_of(self.case, self.check)

    @property
    def words(self) -> Phrases:
        return phrases_for(self.check, self.case)

    @property
    def measure(self) -> Measure:
        return measure_of(self._score(self.result), self.case.base_metric)

    @property
    def reference(self) -> str:
        divisor = self.result.impact_reference
        is_named = divisor and divisor.chosen == "named"
        return (
            subgroup_name(divisor.key)
            if is_named and divisor and divisor.key
            else "the best placed"
        )

    @property
    def _subject(self) -> SubgroupVerdict | None:
        """The subgroup whose own figure is given, where the rule splits by subgroup.

        That is the surest to fail, since the most extreme figure is mostly that of a few people.
        """
        case, subgroups = self.case, self.case.subgroups or ()
        first = [subgroup.key for subgroup in case.failing[:1]]
        surest = next((s for s in subgroups if s.key in first and s.verdict == "fail"), None)
        if self.limit.kind is LimitKind.SCORE:
            sets_the_score = surest and math.isclose(surest.value or 0, case.value or 0)
            return None if sets_the_score else surest
        return surest or next(
            (subgroup for subgroup in subgroups if subgroup.value == case.value), None
        )

    @property
    def _score_verdict(self) -> Verdict | None:
        """What the figure alone shows, without the guard or any doubt."""
        value, interval = self.case.value, self.case.interval
        if value is not None and self.rule.judge == "estimate":
            interval = value, value
        return self.limit.verdict_on(*interval) if interval else None

    def found(self) -> Iterator[str]:
        case, subject = self.case, self._subject
        if case.value is None or (case.decides_nothing and case.verdict != "fail"):
            return
        models = {result.model for result in self.check.results if result.metric == case.metric}
        is_one_of_many = models - {case.model} and len({c.model for c in self.rule.cases}) == 1
        found = self._of_subgroup(subject) if subject else self._of_all(case.value)
        yield sentence(f"under {case.model}" if is_one_of_many else "", found)
        if self.rule.judge == "estimate":
            yield "It is judged on this point estimate alone, with no allowance for chance."
        elif interval := subject.interval if subject else case.interval:
            yield from self._true_figure(*interval)
        if not subject:
            yield from self._whose_it_is()

    def _of_subgroup(self, subject: SubgroupVerdict) -> str:
        kind, number = self.limit.kind, self._number(subject.value or 0)
        name, size = subgroup_name(subject.key), self._size(subject.people)
        if kind is LimitKind.SCORE:
            gap = self.measure.amount(subject.value, beside=self.limit.ceiling)
            return f"the gap of {name} is {gap}"
        if subject.verdict == "fail":
            if kind is LimitKind.IMPACT:
                return f"{name} gets it {number} as often"
            return f"the {self.case.base_metric.noun} of {name} is {number}"
        if kind is LimitKind.IMPACT:
            return f"the lowest subgroup, {name} ({size}), gets it {number} as often"
        return f"the subgroup that is least sure to meet it, {name} ({size}), is at {number}"

    def _of_all(self, value: float) -> str:
        if self.limit.kind is LimitKind.IMPACT:
            return f"the lowest subgroup gets it {self._number(value)} as often"
        if self.limit.kind is LimitKind.RANGE:
            return f"the subgroup that is least sure to meet it is at {self._number(value)}"
        if self.limit.kind is LimitKind.SCORE:
            return f"{self.measure.name} is {self.measure.amount(value, beside=self.limit.ceiling)}"
        baseline = result_of(self.case, self.check, self.limit.baseline)
        old, new = (self._score(result).value for result in (baseline, self.result))
        # After a sentence on the guard, "it" would be taken for that group's gap.
        what = self.measure.name if self.case.guard and self.case.guard.failures else "it"
        return (
            f"{what} goes from {self.measure.number(old)} to {self.measure.amount(new)}, a change "
            f"of {self._number(value)}"
        )

    def _true_figure(self, low: float, high: float) -> Iterator[str]:
        lies = _LIES[self.limit.verdict_on(low, high)]
        if math.isinf(low) and math.isinf(high):
            true = "the true figure has no finite bound"
        elif math.isinf(high):
            true = f"the true figure is {self._number(low)} or more, {lies} the limit"
        elif math.isinf(low):
            true = f"the true figure is {self._number(high)} or less, {lies} the limit"
        else:
            true = (
                f"the true figure is {self._number(low)} to {self._number(high)}, {lies} the limit"
            )
        yield sentence(with_confidence(self.check), true)
        if math.isinf(high):
            yield self._why_unbounded()

    def _why_unbounded(self) -> str:
        if self.limit.kind is LimitKind.IMPACT:
            return "It has no upper end, since the rate that it is divided by could be 0."
        wide = self._score(self.result).wide if self.limit.meta else None
        if wide is None or not wide.subgroups:
            return "The data gives it no upper end."
        few = join_at_most([self._sized(key) for key in wide.subgroups], 3)
        return f"It has no upper end: it takes a ratio to a figure that could be 0 for {few}."

    def _whose_it_is(self) -> Iterator[str]:
        """A largest gap is often a tiny subgroup's, and would be taken for that of those named."""
        case = self.case
        names_subgroups = case.failing or (case.verdict == "inconclusive" and case.share_cleared)
        if not (self.limit.meta and self.measure.bounds_each and names_subgroups):
            return
        score = self._score(self.result)
        setters = [contributor.key for contributor in score.contributors]
        named_first = [subgroup.key for subgroup in case.failing[: len(setters)]]
        if any(key not in named_first for key in setters):
            named = join_at_most([self._sized(key) for key in setters], 2)
            yield f"That figure of {self.measure.amount(score.value)} is set by {named}."

    def failing(self, options: RenderOptions) -> Iterator[str]:
        if self.case.verdict != "fail" or self._score_verdict != "fail":
            return
        # A group of fewer attributes is there only for the guard, which has named it.
        subgroups = [
            subgroup
            for subgroup in self.case.failing
            if len(subgroup.key) == len(self.check.sensitive)
        ]
        if named := list(map(self._failing, subgroups)):
            yield f"{options.listed(named)}."
            divisor = self.result.impact_reference
            if self.limit.kind is LimitKind.IMPACT and divisor and divisor.key:
                yield f"Each is set against {subgroup_name(divisor.key)}."
            elif self.limit.kind is LimitKind.SCORE and self.result.overall is not None:
                yield f"Overall it is {self._value(self.result.overall)}."
        elif self.case.failing:
            return
        elif not self.result.withheld:
            yield "The subgroups show this together, and none can be singled out."
        else:
            yield "No subgroup that is large enough to show can be singled out."

    def obstacle(self, options: RenderOptions) -> Iterator[str]:
        case = self.case
        if case.verdict != "inconclusive":
            return
        if case.guard and case.guard.hidden:
            named = [self.words.name(key) for key in case.guard.hidden]
            yield f"The rows left out could hide a new harm to {options.listed(named)}."
        elif case.guard and case.guard.vanished:
            named = [self.words.name(key) for key in case.guard.vanished]
            yield (
                f"This rate exists under {self.limit.baseline}, but not under {case.model}, for "
                f"{options.listed(named)}. They all get the same decision now, so see whether they "
                "are shut out."
            )
        elif case.obstacle and not case.too_wide and self.limit.is_overturned(case):
            what = "a subgroup" if self.limit.kind is LimitKind.RANGE else "it"
            reach = self._number(case.worst_case or 0)
            yield f"The rows left out could take {what} to {reach}, which is beyond the limit."
        elif case.obstacle:
            yield sentence(case.obstacle)
        undecided = [each for each in case.subgroups or () if each.verdict == "inconclusive"]
        if undecided and case.share_cleared:
            undecided.sort(key=lambda each: -each.people)
            named = [f"{subgroup_name(each.key)} ({self._size(each.people)})" for each in undecided]
            yield f"The data cannot tell for {options.listed(named)}."
        elif case.share_cleared == 1:
            yield "Each subgroup is cleared by itself, but not yet all of them at once."

    def beside_a_disparity(self) -> Iterator[str]:
        """Why a pass and a clear finding are both true."""
        result, most = self.result, clear_most_affected(self.result)
        found = [result.subgroup(each.key) for each in clear_findings(result)]
        group = next(iter(found), most)
        if self.case.verdict != "pass" or group is None:
            return
        rates = f"{self._value(group.value)} against {self._value(result.overall)} overall"
        yield f"{subgroup_name(group.key)} is at {rates}, which is more than chance."
        if has_new_gap(self.case, self.check, self.limit.baseline):
            yield "The rule passes since no change is shown to be beyond its limits."
        elif self.limit.kind is LimitKind.NO_WORSE:
            yield f"The rule passes since it limits only the change from {self.limit.baseline}."
        elif self.limit.kind is LimitKind.RANGE:
            yield "The rule passes since it limits each subgroup's own figure, and not the gaps."
        elif self.limit.kind is LimitKind.IMPACT or self.measure.bounds_each:
            yield "The rule passes since it allows a gap of that size."
        else:
            yield "The rule passes since it limits one figure for all the subgroups, and not each."

    def cleared(self) -> Iterator[str]:
        if self.case.verdict != "pass" and (share := self.case.share_cleared):
            yield f"{format_percent(share)} of the {self.words.among} are in subgroups that meet it."

    def caveats(self, options: RenderOptions) -> Iterator[str]:
        case, result = self.case, self.result
        if case.levels_down:
            yield "It scores better only because people are worse off: no subgroup clearly gains."
        if isinstance(result, PooledResult):
            yield from answer.caveats(result, join_words(self.check.control))
        if case.left_out:
            losses = [f"{each.size:,} from {subgroup_name(each.key)}" for each in case.left_out]
            rows = describe_left_out(case.left_out)
            yield f"It left out {rows} with a missing value: {options.listed(losses)}."
        if absent := [f"{subgroup_name(key)} ({why})" for key, why in case.absent]:
            yield f"{counted(len(absent), 'subgroup')} took no part: {options.listed(absent)}."
        if result.withheld and case.verdict != "pass" and not case.verdict_shown:
            is_pooled = bool(self.check.control) and not case.stratum
            yield verdict_coverage_note(result.withheld, is_pooled=is_pooled)

    def cure(self, options: RenderOptions) -> Iterator[str]:
        case = self.case
        if case.too_wide and case.rows_needed:
            whose = ", from new people," if self.check.cluster else ""
            yield f"About {counted(case.rows_needed, 'more row')} like these{whose} should do."
        elif case.too_wide and (case.remedy or case.obstacle):
            yield "More rows alone would not do."
        elif case.too_wide:
            yield f"Even {MAX_GROWTH:,.0f} times the rows might not do."
        if size := case.settling_min_size:
            option = options.hint(f"min_size = {size}")
            yield (
                f"Setting aside the subgroups of fewer than {size:,} {self.words.among}{option} "
                "gives a verdict on the others, and leaves those unjudged."
            )
        if case.remedy is Remedy.SUPPLY_VALUES and case.too_wide:
            yield "The missing values are needed too."
        elif case.remedy is Remedy.SUPPLY_VALUES and self._is_not_missing_at_random:
            yield "Supply the missing values."
        elif case.remedy:
            what, how = _REMEDIES[case.remedy]
            yield f"{what}{how and options.hint(how)}."

    @property
    def _is_not_missing_at_random(self) -> bool:
        """Then to keep only the other rows would pass the rule by dropping the group in doubt."""
        lost_a_subgroup = any(Why.ALL_LEFT_OUT.explains(why) for _, why in self.case.absent)
        return lost_a_subgroup or bool(self.case.guard and self.case.guard.hidden)

    def _score(self, result: Result) -> Score:
        return next(each for each in result.scores if each.meta == self.limit.meta)

    def _number(self, value: float) -> str:
        """The figure that is judged, or an end of its interval."""
        limit = self.limit.nearest(value)
        if self.limit.kind is LimitKind.IMPACT:
            return ratio_as_percent(value, limit)
        if self.limit.kind is LimitKind.RANGE:
            write = format_percent if self.case.base_metric.is_rate else format_number
            return write(value, limit=limit if math.isfinite(limit) else None)
        sign = "+" if self.limit.kind is LimitKind.NO_WORSE and 0 < value < math.inf else ""
        return sign + self.measure.number(value, beside=limit)

    def _value(self, value: float | None) -> str:
        return format_value(self.case.base_metric, value)

    def _size(self, people: float) -> str:
        return findings.size_of(people, self.words)

    def _sized(self, key: NamedKey) -> str:
        return f"{subgroup_name(key)} ({self._size(self.result.subgroup(key).people or 0)})"

    def _failing(self, subgroup: Failing) -> str:
        if subgroup.value is None:
            return f"{subgroup_name(subgroup.key)} ({self._size(subgroup.people)})"
        if self.limit.kind is LimitKind.IMPACT:
            ratio = self._number(subgroup.value)
            return (
                f"{subgroup_name(subgroup.key)} ({self._size(subgroup.people)}, {ratio} as often)"
            )
        facts = f"{self._value(subgroup.value)} of {self.words.count(subgroup.people)}"
        if not self.case.base_metric.is_rate or self.check.cluster or self.check.weighted:
            facts = f"{self._size(subgroup.people)}, at {self._value(subgroup.value)}"
        elif self.words.condition:
            facts = f"{self._value(subgroup.value)} of {subgroup.people:,.0f}"
        if self.limit.kind is LimitKind.NO_WORSE:
            before = result_of(self.case, self.check, self.limit.baseline).subgroup(subgroup.key)
            if before.value is not None:
                facts += f", from {self._value(before.value)}"
        return f"{subgroup_name(subgroup.key)} ({facts})"
