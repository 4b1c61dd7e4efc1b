"""The points that a report makes about one case of a rule: what was found, who fails, and why.

`CaseAnswer` holds what all kinds of rule share. Each kind subclasses it in its module in `rules`,
to say what it requires and how its figures are written. The reasons for a verdict are worded in
`gate.reasons`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import counted
from fairsect.analyses.gate import reasons
from fairsect.analyses.gate.results import (
    Case,
    Check,
    FailingGroup,
    RuleVerdict,
    SubgroupVerdict,
    gap_may_be_new,
    result_of,
)
from fairsect.analyses.like_for_like.answer import caveats
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.auditing.results import Result, Score
from fairsect.inference.limits import MAX_GROWTH
from fairsect.inference.verdict import Verdict, verdict_within
from fairsect.meta.box import Interval
from fairsect.render.answer import KeyPoint, join_sentences, sentence, with_confidence
from fairsect.render.notation import (
    format_percent,
    format_value,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions
from fairsect.reporting.findings import clear_findings, clear_most_affected
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import Measure, measure_of
from fairsect.reporting.withheld import verdict_coverage_note

GAP_IS_ALLOWED = "The rule passes since it allows a gap of that size."

_POSITION_OF_INTERVAL: dict[Verdict, str] = {
    "fail": "all beyond the limit",
    "inconclusive": "on both sides of the limit",
    "pass": "all within the limit",
}


class CaseAnswer(ABC):
    """The sentences about one case. A kind of rule implements the abstract methods."""

    def __init__(self, case: Case, rule: RuleVerdict, check: Check) -> None:
        self.case, self.rule, self.check = case, rule, check
        self.metric = case.base_metric
        self.words = phrases_for(check, case)
        # In a report that withholds, the sentences must agree with the figures beside them.
        self.verdict = case.verdict_of_figures

    @cached_property
    def result(self) -> Result:
        """The audit's result that the case was judged on."""
        return result_of(self.case, self.check)

    def points(self, options: RenderOptions) -> Iterator[KeyPoint]:
        """Yield the labelled points about the case, leaving out any with nothing to say."""
        case = self.case
        if case.verdict_shown:
            yield KeyPoint("Withheld", reasons.withheld_sentences(case.verdict_shown))
        for label, sentences in self._labelled_sentences(options):
            if text := join_sentences(sentences):
                yield KeyPoint(label, text)

    # What each kind of rule must say

    @property
    @abstractmethod
    def allowed_range(self) -> Interval:
        """The lowest and highest acceptable values. Either may be infinite."""

    @abstractmethod
    def requirement(self) -> str:
        """Return a clause such as "no two subgroups may be more than 5 points apart"."""

    @abstractmethod
    def format_figure(self, value: float) -> str:
        """Format the value that the rule limits, or an end of its interval."""

    @abstractmethod
    def finding(self, value: float, subgroup: SubgroupVerdict | None) -> str:
        """Return a clause that gives the featured `subgroup`'s figure, or else the case's value."""

    @abstractmethod
    def why_gap_passes(self) -> str:
        """Return the sentence that says how the rule can pass beside a significant gap."""

    # What a kind of rule may change

    def featured_subgroup(self) -> SubgroupVerdict | None:
        """Return the subgroup whose figure is given, if the rule judges each subgroup.

        That is the one that most surely fails, since the most extreme figure usually belongs to a
        few people. If none fails, it is the subgroup whose figure is the case's value.
        """
        if failing := self.surest_failure():
            return failing
        for subgroup in self.case.subgroups or ():
            if subgroup.value == self.case.value:
                return subgroup
        return None

    def why_no_upper_end(self) -> str:
        """Return the sentence that explains an interval with no upper end."""
        return "The data gives it no upper end."

    def source_of_value(self) -> Iterator[str]:
        """Say whose figure the case's value is, if it could be taken for another subgroup's."""
        yield from ()

    def failure_figures(self, group: FailingGroup, value: float) -> str:
        """Return the figures that follow a failing group's name, such as "12.0% of 80 people"."""
        rate = format_value(self.metric, value)
        if not self.metric.is_rate or self.check.cluster or self.check.weighted:
            return f"{self.size(group.people)}, at {rate}"
        if self.words.condition:
            return f"{rate} of {group.people:,.0f}"
        return f"{rate} of {self.words.count(group.people)}"

    def failure_reference(self) -> Iterator[str]:
        """Say what the failing groups' figures should be compared with."""
        yield from ()

    # Helpers for the subclasses

    def surest_failure(self) -> SubgroupVerdict | None:
        """Return the verdict of the first failing group, if that group fails by itself."""
        if not self.case.failing:
            return None
        for subgroup in self.case.subgroups or ():
            if subgroup.key == self.case.failing[0].key and subgroup.verdict == "fail":
                return subgroup
        return None

    def metric_definitions(self) -> str:
        """Return the rule's base metrics in plain words. Equalized odds has two."""
        metrics = dict.fromkeys(case.base_metric for case in self.rule.cases)
        return "; ".join(phrases_for(self.check, metric).measure for metric in metrics)

    def size(self, people: float) -> str:
        """Return a group's size in words, such as "80 people"."""
        return reasons.group_size(people, self.words)

    def name_and_size(self, key: NamedKey, people: float) -> str:
        """Return a phrase such as "F / c (80 people)"."""
        return f"{subgroup_name(key)} ({self.size(people)})"

    # The points

    def _labelled_sentences(self, options: RenderOptions) -> Iterator[tuple[str, Iterator[str]]]:
        case = self.case
        n_withheld = self.result.withheld.subgroups if self.result.withheld else 0
        yield "Fails the guard", reasons.guard_failure_sentences(case, self.words, options)
        yield "Found", self._found()
        if self.verdict == "fail" and case.test_verdict == "fail":
            label = "Who would fail it" if case.verdict_shown else "Who fails it"
            yield label, self._who_fails(options)
        if self.verdict == "inconclusive":
            yield "Why it is open", self._why_inconclusive(options)
        if self.verdict == "pass":
            may_be_new = gap_may_be_new(case, self.rule, self.check)
            label = "A real gap" if may_be_new else "A real gap remains"
            yield label, self._significant_gap(may_be_new=may_be_new)
            too_small = reasons.too_small_sentences(case, self.words, options, n_withheld)
            yield "Too small to judge", too_small
        else:
            yield "Cleared", self._share_cleared()
        yield "Bear in mind", self._caveats(options)
        if not case.verdict_shown:
            label = "To settle it for those shown" if n_withheld else "To settle it"
            yield label, self._remedies(options)

    def _found(self) -> Iterator[str]:
        """Give the figure that was judged, and its interval."""
        case = self.case
        if case.value is None or (case.decides_nothing and self.verdict != "fail"):
            return
        subgroup = self.featured_subgroup()
        finding = self.finding(case.value, subgroup)
        if self._needs_model_name():
            yield sentence(f"under {case.model}", finding)
        else:
            yield sentence(finding)
        interval = subgroup.interval if subgroup else case.interval
        if self.rule.judge == "estimate":
            yield "It is judged on this point estimate alone, with no allowance for chance."
        elif interval:
            yield self._interval_sentence(*interval)
            if math.isinf(interval[1]):
                yield self.why_no_upper_end()
        if subgroup is None:
            yield from self.source_of_value()

    def _needs_model_name(self) -> bool:
        """Whether the audit has other models, and no heading names the one that is judged."""
        case = self.case
        has_other_models = any(
            result.metric == case.metric and result.model != case.model
            for result in self.check.results
        )
        return has_other_models and all(other.model == case.model for other in self.rule.cases)

    def _interval_sentence(self, low: float, high: float) -> str:
        confidence = with_confidence(self.check)
        if math.isinf(low) and math.isinf(high):
            return sentence(confidence, "the true figure has no finite bound")
        if math.isinf(high):
            ends = f"{self.format_figure(low)} or more"
        elif math.isinf(low):
            ends = f"{self.format_figure(high)} or less"
        else:
            ends = f"{self.format_figure(low)} to {self.format_figure(high)}"
        position = _POSITION_OF_INTERVAL[verdict_within(*self.allowed_range, low, high)]
        return sentence(confidence, f"the true figure is {ends}, {position}")

    def _who_fails(self, options: RenderOptions) -> Iterator[str]:
        if not self.case.failing:
            if self.result.withheld:
                yield sentence(reasons.NO_SINGLE_SUBGROUP_SHOWN)
            else:
                yield sentence(reasons.NO_SINGLE_SUBGROUP)
            return
        # A group with fewer attributes comes from the guard, whose point has already named it.
        n_attributes = len(self.check.sensitive)
        subgroups = [group for group in self.case.failing if len(group.key) == n_attributes]
        if subgroups:
            yield f"{options.listed([self._failing_subgroup(group) for group in subgroups])}."
            yield from self.failure_reference()

    def _failing_subgroup(self, group: FailingGroup) -> str:
        if group.value is None:
            return self.name_and_size(group.key, group.people)
        return f"{subgroup_name(group.key)} ({self.failure_figures(group, group.value)})"

    def _why_inconclusive(self, options: RenderOptions) -> Iterator[str]:
        def name_groups(keys: Sequence[NamedKey]) -> str:
            return options.listed([self.words.name(key) for key in keys])

        case = self.case
        if case.obstacles:
            # If there are two, the last is the guard's, which names a group that may be shut out.
            yield reasons.obstacle_sentence(
                case.obstacles[-1], format_figure=self.format_figure, name_groups=name_groups
            )
        undecided = [group for group in case.subgroups or () if group.verdict == "inconclusive"]
        if undecided and case.share_cleared:
            undecided.sort(key=lambda group: -group.people)
            names = [self.name_and_size(group.key, group.people) for group in undecided]
            yield f"The data cannot tell for {options.listed(names)}."
        elif case.share_cleared == 1:
            yield "Each subgroup is cleared by itself, but not yet all of them at once."

    def _significant_gap(self, *, may_be_new: bool) -> Iterator[str]:
        """Name a significant gap under a pass, and say why both are true."""
        result = self.result
        significant = [result.subgroup(finding.key) for finding in clear_findings(result)]
        group = significant[0] if significant else clear_most_affected(result)
        if group is None:
            return
        value = format_value(self.metric, group.value)
        overall = format_value(self.metric, result.overall)
        yield (
            f"{subgroup_name(group.key)} is at {value} against {overall} overall, which is more "
            "than chance."
        )
        if may_be_new:
            yield "The rule passes since no change is shown to be beyond its limits."
        else:
            yield self.why_gap_passes()

    def _share_cleared(self) -> Iterator[str]:
        if self.case.share_cleared:
            share = format_percent(self.case.share_cleared)
            yield f"{share} of the {self.words.among} are in subgroups that meet it."

    def _caveats(self, options: RenderOptions) -> Iterator[str]:
        case, result = self.case, self.result
        if case.levels_down:
            yield sentence(reasons.LEVELS_DOWN)
        if isinstance(result, PooledResult):
            yield from caveats(result, join_words(self.check.control))
        for clause in reasons.coverage_clauses(case, options.listed):
            yield sentence(clause)
        if result.withheld and self.verdict != "pass" and not case.verdict_shown:
            is_pooled = bool(self.check.control) and not case.stratum
            yield verdict_coverage_note(result.withheld, is_pooled=is_pooled)

    def _remedies(self, options: RenderOptions) -> Iterator[str]:
        case = self.case
        if case.too_wide:
            yield self._rows_needed()
        if size := case.settling_min_size:
            hint = options.hint(f"min_size = {size}")
            yield (
                f"Setting aside the subgroups of fewer than {size:,} {self.words.among}{hint} "
                "gives a verdict on the others, and leaves those unjudged."
            )
        if case.remedy:
            yield reasons.remedy_sentence(case.remedy, case, options)

    def _rows_needed(self) -> str:
        case = self.case
        if case.rows_needed:
            rows = counted(case.rows_needed, "more row")
            if self.check.cluster:
                return f"About {rows} like these, from new people, should do."
            return f"About {rows} like these should do."
        if case.remedy or case.obstacles:
            return "More rows alone would not do."
        return f"Even {MAX_GROWTH:,.0f} times the rows might not do."


class ScoreCaseAnswer(CaseAnswer):
    """What the answers share for the kinds of rule that limit the score of a meta-metric."""

    @cached_property
    def measure(self) -> Measure:
        """The rule's meta-metric in plain words, with its unit."""
        return measure_of(self.score_in(self.result), self.metric)

    def score_in(self, result: Result) -> Score:
        """Return a result's score under the rule's meta-metric."""
        return next(score for score in result.scores if score.meta == self.rule.meta)

    def why_no_upper_end(self) -> str:
        wide = self.score_in(self.result).wide
        if wide is None or not wide.subgroups:
            return super().why_no_upper_end()
        names = join_at_most(self._names_and_sizes(wide.subgroups), 3)
        return f"It has no upper end: it takes a ratio to a figure that could be 0 for {names}."

    def source_of_value(self) -> Iterator[str]:
        # The largest gap often belongs to a tiny subgroup, and not to the subgroups that the
        # report goes on to name as failing or undecided.
        case = self.case
        names_subgroups = case.failing or (self.verdict == "inconclusive" and case.share_cleared)
        if not (self.measure.bounds_each and names_subgroups):
            return
        score = self.score_in(self.result)
        contributors = [contributor.key for contributor in score.contributors]
        named_first = [group.key for group in case.failing[: len(contributors)]]
        if any(key not in named_first for key in contributors):
            names = join_at_most(self._names_and_sizes(contributors), 2)
            yield f"That figure of {self.measure.amount(score.value)} is set by {names}."

    def _names_and_sizes(self, keys: Sequence[NamedKey]) -> list[str]:
        return [self.name_and_size(key, self.result.subgroup(key).people or 0) for key in keys]
