"""Word one result's `Conclusion` as an `Answer`.

The headline states the conclusion. The points then say who is affected, by how much, how many
people that is, how sure it is, and what to do next. The small print gives the metric's technical
name, and says whom the answer leaves out. `results.conclusion_of` decides the conclusion.
"""

import math
from collections.abc import Iterator

from fairsect._core.reasons import Why
from fairsect._core.text import counted
from fairsect.analyses.audit.four_fifths import four_fifths_sentences, hidden_breach_sentence
from fairsect.analyses.audit.results import Audit, ConclusionKind, conclusion_of, excess_count
from fairsect.analyses.comparison.findings import shares_metric_with_other_models
from fairsect.analyses.like_for_like.answer import next_step_after_controls, points_on_controls
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.findings import backward_aucs, poorly_ranked
from fairsect.auditing.results import AffectedGroup, Finding, Result, Subgroup
from fairsect.render.answer import Answer, KeyPoint, join_sentences, sentence, with_confidence
from fairsect.render.blocks import Tone
from fairsect.render.notation import format_value, join_words, subgroup_name
from fairsect.render.outline import RenderOptions
from fairsect.reporting.findings import (
    below_min_size,
    clear_findings,
    clear_most_affected,
    headline_group,
)
from fairsect.reporting.phrases import (
    among_clause,
    direction_sentence,
    disparity_clause,
    next_step_for_gap,
    next_step_without_gap,
    phrases_for,
    stratum_clause,
)
from fairsect.reporting.sentences import (
    assumed_direction,
    excess_phrase,
    excess_without_unit,
    group_figures,
    missing_value_sentences,
    not_ruled_out,
    omitted_subgroup_sentences,
)

# The ROC AUC of a score that ranks people at random.
_CHANCE_AUC = 0.5


def result_answer(
    result: Result,
    audit: Audit,
    options: RenderOptions,
    *,
    is_main: bool = False,
    states_direction: bool = False,
) -> Answer:
    """The answer for one result.

    Args:
        result: The result to word.
        audit: The audit that the result belongs to.
        options: How much to say, and to whom.
        is_main: Whether this is the audit's main answer, which is never cut, and which ends with
            the next step.
        states_direction: Whether to say which outcome is taken as good. A report says that once.
    """
    writer = _PointWriter(result, audit, options)
    points = list(writer.evidence(with_certainty=is_main or not options.is_text_summary))
    if states_direction:
        points[1:1] = assumed_direction(result, audit, options)
    if is_main:
        points += writer.closing_points()
    elif options.compact:
        points = [*points[:1], *(point for point in points[1:] if point.is_vital)]
    headline = result_headline(
        result,
        audit,
        names_model=shares_metric_with_other_models(result, audit),
        names_metric=options.is_technical,
    )
    small_print = _small_print(result, audit, options, states_direction=states_direction)
    tone: Tone | None = "alert" if result.conclusion == "gap" else None
    return Answer(headline, points, join_sentences(small_print), tone)


def brief_answer(result: Result, audit: Audit, options: RenderOptions) -> Answer:
    """The headline and the main evidence alone, for a list in which a title names the result."""
    points = _PointWriter(result, audit, options).evidence(with_certainty=False)
    return Answer(result_headline(result, audit, names_model=False), list(points))


def result_headline(
    result: Result, audit: Audit, *, names_model: bool, names_metric: bool = False
) -> str:
    """A result's conclusion in one sentence, optionally naming its model and its base metric."""
    words, conclusion = phrases_for(audit, result), conclusion_of(result)
    if conclusion.groups:
        claim = ", and ".join(
            disparity_clause(words, group.key, group.side) for group in conclusion.groups
        )
    else:
        claim = _claim_without_a_group(conclusion.kind, result, audit)
    if names_metric and (name := _technical_name(result, audit)):
        names_one_group = (
            conclusion.kind is ConclusionKind.STANDS_OUT and len(conclusion.groups) == 1
        )
        # The claim avoids a double negative by speaking of the opposite outcome, so the side of
        # the rate itself has to be given: "were hired more often (a lower false negative rate)".
        if words.counts_a_negative and names_one_group:
            name = f"a {conclusion.groups[0].side} {name}"
        claim = f"{claim} ({name})"
    model = f"under {result.model}" if names_model else ""
    strata = stratum_clause(result)
    if result.is_pooled:
        strata = f"with the same {join_words(audit.control)}"
    return sentence(model, strata, among_clause(words), claim)


def _claim_without_a_group(kind: ConclusionKind, result: Result, audit: Audit) -> str:
    """The headline's main clause, for a conclusion that names no group."""
    words = phrases_for(audit, result)
    # If the metric has a condition, the headline has already said whom the share is among.
    metric = words.share if words.condition else words.measure
    match kind:
        case ConclusionKind.UNEQUAL if result.is_all_classes:
            # The results for the single classes say for whom.
            return f"{words.measure} differs between the subgroups"
        case ConclusionKind.UNEQUAL if result.worse:
            return f"{metric} differs between the subgroups, but none is clearly worse off"
        case ConclusionKind.UNEQUAL:
            return f"{metric} differs between the subgroups, but none is clearly apart"
        case ConclusionKind.STRATA_DISAGREE:
            controls = join_words(audit.control)
            return f"{metric} shows no clear difference overall, but the gaps vary by {controls}"
        case ConclusionKind.ALL_EQUAL if below_min_size(result).subgroups:
            return f"{metric} is the same in every subgroup compared"
        case ConclusionKind.ALL_EQUAL:
            return f"{metric} is the same in every subgroup of this data"
        case ConclusionKind.NO_CLEAR_DIFFERENCE if result.withheld:
            return f"{metric} shows no clear difference between the subgroups that can be shown"
        case ConclusionKind.NO_CLEAR_DIFFERENCE:
            return f"{metric} shows no clear difference between the subgroups"
        case ConclusionKind.UNTESTED:
            return f"{metric} could not be tested for differences between the subgroups"
        case ConclusionKind.NOTHING_TO_COMPARE:
            return f"{metric} cannot be compared between the subgroups"
    raise AssertionError(f"{kind} must name a group")


def _technical_name(result: Result, audit: Audit) -> str:
    """The base metric's usual name, or "" if it would add nothing to the plain words."""
    metric = result.base_metric
    if audit.labels_alone or metric.needs_rows or getattr(metric, "column", None):
        return ""
    return metric.words


def _small_print(
    result: Result, audit: Audit, options: RenderOptions, *, states_direction: bool
) -> Iterator[str]:
    """The direction, the metric's name, a caution on losses, and the subgroups left out."""
    # An unknown direction has a warning above the answer, and an assumed one has a point in it.
    is_stated_elsewhere = audit.direction == "unknown" or (
        audit.direction == "assumed" and result.worse
    )
    if states_direction and not is_stated_elsewhere:
        yield direction_sentence(phrases_for(audit, result), options)
    if not options.is_technical and (name := _technical_name(result, audit)):
        yield f"This figure is called the {name}."
    if result.base_metric.is_loss and result.findings and not result.worse:
        hint = ""
        if not any(check.calibration for check in audit.score_checks or ()):
            hint = options.hint("for whose risk is misstated, use --metric calibration_gap")
        yield (
            "A higher value is not by itself worse: even a calibrated model loses more where the "
            f"outcome varies more{hint}."
        )
    yield from omitted_subgroup_sentences(result)


class _PointWriter:
    """Writes the bullet points of one result's answer."""

    def __init__(self, result: Result, audit: Audit, options: RenderOptions) -> None:
        self.result = result
        self.audit = audit
        self.options = options
        self.words = phrases_for(audit, result)
        self.conclusion = conclusion_of(result)
        self.most_affected = clear_most_affected(result)

    def evidence(self, *, with_certainty: bool) -> Iterator[KeyPoint]:
        """The figures behind the headline, and their caveats. `with_certainty` adds "How sure"."""
        result, audit = self.result, self.audit
        if self.conclusion.kind is ConclusionKind.STANDS_OUT:
            # The figures of the group that the headline names come first.
            if headline_group(result) is self.most_affected:
                yield from self._groups_that_stand_out()
                yield from self._hidden_intersection()
            else:
                yield from self._hidden_intersection()
                yield from self._groups_that_stand_out()
            if self.words.counts_a_negative:
                yield KeyPoint("What is counted", f"{self.words.share}.", is_vital=True)
            if with_certainty:
                yield self._certainty()
        else:
            yield from self._evidence_without_a_standout()
            yield from self._hidden_intersection()
        if result.model not in backward_aucs(audit):  # A backward score has a separate warning.
            yield from self._poor_ranking()
        if rule := join_sentences(four_fifths_sentences(result, audit.alpha)):
            yield KeyPoint("The 80% rule", rule)
        if isinstance(result, PooledResult):
            yield from points_on_controls(result, audit)
        if missing := join_sentences(missing_value_sentences(result)):
            yield KeyPoint("Missing values", missing, is_vital=True)

    def closing_points(self) -> Iterator[KeyPoint]:
        """The next step and, if no gap was found, what the audit did not look at."""
        if self.result.conclusion == "no_clear_gap":
            yield self._not_checked()
        yield self._next_step()

    def _groups_that_stand_out(self) -> Iterator[KeyPoint]:
        """The group with the most people affected, each finding, and the other significant gaps."""
        result, most = self.result, self.most_affected
        findings = clear_findings(result)
        if most and all(most.key != finding.key for finding in findings):
            figures = self._compared_with_overall(most, most.excess)
            yield KeyPoint("Most people affected", f"{self.words.name(most.key)}, {figures}.")
        for finding in findings:
            yield self._finding(finding)
            others = [
                f"{subgroup_name(key)} ({self._value(result.subgroup(key).value)})"
                for key in finding.also
                if not most or key != most.key
            ]
            if others:
                label = "Also clearly worse off" if result.worse else f"Also clearly {finding.side}"
                yield KeyPoint(label, f"{self.options.listed(others)}.")
        if result.base_metric.needs_direction and not result.worse:
            # With an unknown direction, the group at the other end may be the one worse off.
            for end in result.findings:
                if not end.clear:
                    value = self._value(result.subgroup(end.key).value)
                    name = subgroup_name(end.key)
                    text = f"{name} is {end.side} ({value}), which could be chance."
                    yield KeyPoint("The other end", text, is_vital=True)

    def _finding(self, finding: Finding) -> KeyPoint:
        """The subgroup with the strongest evidence of a large gap on one side."""
        result, most = self.result, self.most_affected
        subgroup = result.subgroup(finding.key)
        excess = excess_count(result, subgroup)
        if most and most.key != finding.key and self.options.is_technical:
            # To save a line, this does not repeat the unit and the overall rate of the last point.
            figures = self._figures(subgroup)
            if not self.audit.weighted and (count := excess_without_unit(excess, result.worse)):
                figures += f": {count}"
        else:
            figures = self._compared_with_overall(subgroup, excess, finding.pooled)
        name = subgroup_name(finding.key)
        if finding.ties:
            name += f" (tied with {counted(finding.ties, 'other')})"
        sentences = [f"{name}, {figures}."]
        if finding.more_extreme:
            largest = max(result.subgroup(key).people or 0 for key in finding.more_extreme)
            kind = "smaller" if largest < (subgroup.people or 0) else "other"
            are = counted(len(finding.more_extreme), f"{kind} subgroup is", f"{kind} subgroups are")
            sentences.append(f"{are} {finding.side} still, on weaker evidence.")
        return KeyPoint(self._finding_label(finding), join_sentences(sentences))

    def _finding_label(self, finding: Finding) -> str:
        """A finding is called the most severe only if no subgroup's value is further out."""
        is_furthest = not finding.more_extreme
        if self.most_affected and self.most_affected.key == finding.key:
            if not finding.also:
                return "Worse off"
            return (
                "Most people affected, and most severe" if is_furthest else "Most people affected"
            )
        if self.result.worse:
            return "Most severe" if is_furthest else "Clearest large gap"
        if is_furthest:
            return "Highest" if finding.side == "higher" else "Lowest"
        return f"Clearly {finding.side}"

    def _certainty(self) -> KeyPoint:
        """That the gap is significant, with the interval of the first group in the headline."""
        result, key = self.result, self.conclusion.groups[0].key
        group = headline_group(result)
        interval = group.interval if group else None
        if interval is None and len(key) == len(self.audit.sensitive):
            interval = result.subgroup(key).interval
        sentences = ["This is more than chance."]
        if interval:
            low, high = map(self._value, interval)
            claim = (
                f"the true {result.base_metric.noun} for {subgroup_name(key)} is {low} to {high}"
            )
            sentences.append(sentence(with_confidence(self.audit), claim))
        return KeyPoint("How sure", join_sentences(sentences))

    def _evidence_without_a_standout(self) -> Iterator[KeyPoint]:
        """The figures for every conclusion but `STANDS_OUT`."""
        result, kind = self.result, self.conclusion.kind
        if result.conclusion == "no_clear_gap":
            yield not_ruled_out(result, self.words)
        if kind is ConclusionKind.NOTHING_TO_COMPARE:
            yield KeyPoint("Why", self._why_nothing_to_compare())
        elif kind is ConclusionKind.BETTER_OFF and result.other_end:
            yield KeyPoint("Clearly better off", self._gap_sentence(result.other_end))
        elif kind is ConclusionKind.ALL_EQUAL:
            scored = [subgroup for subgroup in result.subgroups if subgroup.is_ranked]
            value = self._value(scored[0].value)
            yield KeyPoint("The figures", f"All {len(scored):,} subgroups compared are at {value}.")
        elif kind is ConclusionKind.UNTESTED and not result.findings and result.p_value_undefined:
            yield KeyPoint("Why", sentence(result.p_value_undefined))
        # For these two conclusions, the evidence is in the points on the 80% rule and the strata.
        if kind not in (ConclusionKind.ADVERSE_IMPACT, ConclusionKind.STRATA_DISAGREE):
            yield from map(self._strongest_sign, result.findings)
        if kind is ConclusionKind.UNEQUAL:
            yield KeyPoint("How sure", "Taken together, the subgroups differ by more than chance.")

    def _strongest_sign(self, finding: Finding) -> KeyPoint:
        """A finding that is not significant, or that could not be tested."""
        result = self.result
        if finding.clear is not None:
            doubt = "That could be chance."
        elif result.p_value_undefined:
            doubt = f"That is untested, because {result.p_value_undefined}."
        else:
            doubt = "That is untested."
        label = "The strongest sign"
        if not result.worse or self.conclusion.kind is ConclusionKind.BETTER_OFF:
            label = f"The strongest sign on the {finding.side} side"
        return KeyPoint(label, f"{self._gap_sentence(finding)} {doubt}")

    def _why_nothing_to_compare(self) -> str:
        result = self.result
        if result.unjudged:
            return f"Error rates cannot be judged, because {result.unjudged}."
        if isinstance(result, PooledResult) and result.undefined:
            return f"There is no like-for-like answer, because {result.undefined}."
        if result.withheld:
            return "Too few subgroups are large enough to be shown."
        return "Fewer than two subgroups take part, so there is nothing to compare."

    def _hidden_intersection(self) -> Iterator[KeyPoint]:
        """A gap or a breach of the 80% rule that no single attribute would show."""
        result, hidden = self.result, self.result.hidden_intersection
        breach = hidden_breach_sentence(result)
        if hidden is None:
            if breach:
                yield KeyPoint("Hidden if the attributes are taken one at a time", breach)
            return

        def is_at(group: AffectedGroup) -> str:
            return f"{subgroup_name(group.key)} is at {self._value(group.value)}"

        alone = join_words([is_at(group) for group in hidden.alone])
        gap = f"{is_at(hidden.group)} against {self._value(result.overall)} overall, but {alone}."
        how = "Largely hidden" if any(group.clear for group in hidden.alone) else "Hidden"
        attributes = join_words([attribute for group in hidden.alone for attribute in group.key])
        label = f"{how} if {attributes} are taken one at a time"
        yield KeyPoint(label, join_sentences([gap, breach]))

    def _poor_ranking(self) -> Iterator[KeyPoint]:
        """The subgroups whose ROC AUC is near or below chance, which no gap would reveal."""
        backward, weak = [], []
        for subgroup in poorly_ranked(self.result):
            if subgroup.interval and subgroup.interval[1] < _CHANCE_AUC:
                backward.append(subgroup_name(subgroup.key))
            else:
                weak.append(subgroup_name(subgroup.key))
        if backward:
            names = self.options.listed(backward)
            text = f"{names}. There, the outcome is less common at higher scores."
            yield KeyPoint("Ranked backward", text, is_vital=True)
        if weak:
            names = self.options.listed(weak)
            text = f"{names}. There, the scores may do no better than chance (0.5)."
            yield KeyPoint("Hardly ranked", text, is_vital=True)

    def _not_checked(self) -> KeyPoint:
        """The attributes and the metrics that the audit did not look at, where a gap could lie."""
        audit = self.audit
        attributes = f"attributes other than {join_words(audit.sensitive)}"
        metrics = list(dict.fromkeys(result.base_metric for result in audit.results))
        are_column_means = all(getattr(metric, "column", None) for metric in metrics)
        if audit.labels_alone or are_column_means:  # There is no model to measure in other ways.
            text = f"{attributes}."
        elif audit.label is None:
            hint = self.options.hint("--label")
            text = f"{attributes}; error rates, which need the true outcomes{hint}."
        else:
            measured = join_words([metric.words for metric in metrics])
            text = f"{attributes}; measures other than {measured}."
        return KeyPoint("Not checked", text)

    def _next_step(self) -> KeyPoint:
        result, audit, options = self.result, self.audit, self.options
        kind = self.conclusion.kind
        if kind is ConclusionKind.STRATA_DISAGREE:
            step = f"Look at each {join_words(audit.control)} by itself (see {options.elsewhere})."
            return KeyPoint("Next", step)
        if isinstance(result, PooledResult) and (point := next_step_after_controls(result, audit)):
            return point
        if result.conclusion == "gap":
            return next_step_for_gap(audit, options)
        if kind is ConclusionKind.UNTESTED:
            step = "Take these figures as proof of neither a gap nor its absence."
        elif kind is ConclusionKind.NOTHING_TO_COMPARE:
            step = self._how_to_get_a_comparison()
        elif result.gap_allowed is None:
            hint = options.hint("--uncertainty auto")
            step = f"To see how large a gap remains possible, audit with intervals{hint}."
        else:
            return next_step_without_gap()
        return KeyPoint("Next", step)

    def _how_to_get_a_comparison(self) -> str:
        result, options = self.result, self.options
        if result.unjudged:
            return "Go by the selection rate, or gather the true outcomes after both decisions."
        if result.withheld:
            return "Gather more people in the small subgroups, or go by a report that shows them."
        non_empty = sum(bool(subgroup.people) for subgroup in result.subgroups)
        if isinstance(result, PooledResult) and non_empty > 1:
            if Why.NOTHING_SHARED.explains(result.undefined):
                return "Use fewer or coarser controls, so that some stratum has two subgroups."
            return f"Go by the results for the single strata (see {options.elsewhere})."
        too_small = len(below_min_size(result).subgroups)
        scored = sum(subgroup.is_ranked for subgroup in result.subgroups)
        if too_small and too_small + scored >= 2:
            return f"Let smaller subgroups count{options.hint('--min-size')}, or gather more data."
        return "Gather data that covers at least two subgroups, and audit again."

    def _gap_sentence(self, finding: Finding) -> str:
        """As in "a, 1 of 5 (20.0%) against 40.0% overall.", with no count of people affected."""
        figures = self._compared_with_overall(self.result.subgroup(finding.key), 0, finding.pooled)
        return f"{subgroup_name(finding.key)}, {figures}."

    def _compared_with_overall(
        self, group: Subgroup | AffectedGroup, excess: float, scored_rate: float | None = None
    ) -> str:
        """As in "200 of 1,000 (20.0%) against 40.0% overall: 200 fewer people than at that rate".

        Args:
            group: The group to describe.
            excess: Its excess count, or 0 to give none.
            scored_rate: The rate of the scored subgroups together, which the group was tested
                against. It differs from the overall rate if some subgroups are excluded.
        """
        result, figures = self.result, self._figures(group)
        overall = f"{figures} against {self._value(result.overall)} overall"
        # Weights need not be in units of people, so a weighted excess is not a count.
        if not self.audit.weighted:
            count = excess_phrase(excess, result.worse, self.words, rows=bool(self.audit.cluster))
            if count:
                return f"{overall}: {count} than at that rate"
        if scored_rate is not None and not math.isclose(scored_rate, result.overall or 0):
            return f"{figures} against {self._value(scored_rate)} in the subgroups compared"
        return overall

    def _figures(self, group: Subgroup | AffectedGroup) -> str:
        """A group's value and size. An adjusted rate is not a ratio of counts, so it has none."""
        if self.result.is_pooled:
            return f"at {self._value(group.value)} like for like ({self.words.count(group.people)})"
        return group_figures(group, self.words, weighted=self.audit.weighted)

    def _value(self, value: float | None) -> str:
        return format_value(self.result.base_metric, value)
