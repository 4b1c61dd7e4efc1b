"""One result's answer: who, how much, how many, how sure, and what to do next."""

import math
from collections.abc import Iterator, Sequence

from fairsect._core.reasons import Why
from fairsect._core.text import counted
from fairsect.analyses.audit.findings import (
    Conclusion,
    conclusion_of,
    gap_set_aside,
    outside_model_comparison,
    summary_results,
)
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.choice import shares_metric_with_other_models
from fairsect.analyses.like_for_like import answer
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.findings import backward_areas, unranked
from fairsect.auditing.results import Affected, Finding, Result, Subgroup
from fairsect.render.answer import KeyPoint, join_sentences, sentence, with_confidence
from fairsect.render.blocks import Block, Blocks, Bullets, Card, Paragraph, Span, Words
from fairsect.render.notation import (
    format_count,
    format_number,
    format_percent,
    format_value,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    MOST_RESULTS_ON_A_PAGE,
    RenderOptions,
    section,
)
from fairsect.reporting import impact, sentences
from fairsect.reporting import sentences as reporting_sentences
from fairsect.reporting.alerts import also_backward_sentence
from fairsect.reporting.findings import (
    below_min_size,
    clear_findings,
    clear_most_affected,
    excess_count,
    first_adverse_impact,
    has_clear_disparity,
    headline_group,
    standouts,
)
from fairsect.reporting.phrases import (
    Phrases,
    among_clause,
    direction_sentence,
    disparity_clause,
    next_step_for_gap,
    next_step_without_gap,
    phrases_for,
    stratum_clause,
)
from fairsect.reporting.sentences import (
    excess_phrase,
    group_figures,
    largest_possible_gap_sentence,
    not_checked,
    not_ruled_out,
)
from fairsect.reporting.withheld import UNSEEN_GAP


@section()
def backward_scores(audit: Audit, options: RenderOptions) -> Blocks:
    if audit.backward:  # Their decisions show it.
        return
    areas = backward_areas(audit)
    if backward := list(areas):
        title = f"Check this first: a higher “{backward[0]}” makes the outcome less likely."
        also = f" {also_backward_sentence(backward[1:], options)}".rstrip()
        why = (
            f"Its ROC AUC is {format_number(areas[backward[0]])}, where chance gives 0.5.{also} This "
            "report takes a high score to predict the positive label, so turn one of them round."
        )
        yield Card(title, [Paragraph(why)], "alert")


_MOST_NAMED = 3


@section()
def many_are_set_aside(audit: Audit, options: RenderOptions) -> Blocks:
    if (lost := gap_set_aside(audit)) is None:
        return
    words = phrases_for(audit, lost.result)
    whom = words.units if audit.cluster else words.among
    least = f"The minimum size of {format_count(audit.min_size)}"
    names = join_at_most(
        [subgroup_name(subgroup.key) for subgroup in lost.subgroups], _MOST_NAMED, "other subgroup"
    )
    remedy = f"To compare them too, lower the minimum{options.hint('--min-size')}."
    yield Card(
        f"{least} sets aside {format_percent(lost.share)} of {whom}.",
        [Paragraph(join_sentences([f"They are in {names}.", UNSEEN_GAP, remedy]))],
        "alert",
    )


# MERGED from render.wording.audit_answer:
# One result's answer: who, how much, how many, how sure, and what to do next.


_END = {"lower": "lowest", "higher": "highest"}
_SAYS_OF_THE_FIGURE = {
    Conclusion.UNEQUAL: "differs between the subgroups, but none is clearly {standing}",
    Conclusion.STRATA_DISAGREE: "shows no clear difference overall, but the gaps vary by {control}",
    Conclusion.UNTESTED: "could not be tested for differences between the subgroups",
    Conclusion.ALL_EQUAL: "is the same in every subgroup {equal_in}",
    Conclusion.NO_CLEAR_DIFFERENCE: "shows no clear difference between the subgroups",
    Conclusion.NOTHING_TO_COMPARE: "cannot be compared between the subgroups",
}


def result_headline(
    result: Result, audit: Audit, *, names_model: bool, names_metric: bool = False
) -> str:
    """`names_metric` adds the base metric's usual name."""
    words, conclusion = phrases_for(audit, result), conclusion_of(result)
    control = join_words(audit.control)
    scope = (
        f"under {result.model}" * names_model,
        f"with the same {control}" if isinstance(result, PooledResult) else stratum_clause(result),
        among_clause(words),
    )
    if found := standouts(result):
        claim = ", and ".join(disparity_clause(words, group.key, group.side) for group in found)
    elif result.worse and (group := first_adverse_impact(result)):
        claim = disparity_clause(words, group.key, result.worse)
    elif conclusion is Conclusion.BETTER_OFF and result.other_end:
        claim = disparity_clause(words, result.other_end.key, result.other_end.side)
    elif conclusion is Conclusion.UNEQUAL and result.is_all_classes:
        claim = f"{words.measure} differs between the subgroups"  # The single classes say for whom.
    else:
        figure = words.share if words.condition else words.measure
        standing = "worse off" if result.worse else "apart"
        equal_in = "compared" if below_min_size(result).subgroups else "of this data"
        claim = f"{figure} " + _SAYS_OF_THE_FIGURE[conclusion].format(
            control=control, standing=standing, equal_in=equal_in
        )
        if result.withheld and conclusion is Conclusion.NO_CLEAR_DIFFERENCE:
            claim += " that can be shown"
    if names_metric and (name := usual_name(result, audit)):
        # The claim is about the opposite outcome, so the rate's own side is given too.
        sides = [group.side for group in found] if words.counts_a_negative else []
        claim += f" (a {sides[0]} {name})" if len(sides) == 1 else f" ({name})"
    return sentence(*scope, claim)


def points_audit_answer(
    result: Result, audit: Audit, options: RenderOptions, *, in_full: bool
) -> Iterator[KeyPoint]:
    """`in_full` adds how sure it is."""
    words = phrases_for(audit, result)
    if standouts(result):
        found = [*_who(result, audit, words, options)]
        is_headline = headline_group(result) is not clear_most_affected(result)
        at = 0 if is_headline else len(found)
        yield from [*found[:at], *_hidden(result, words), *found[at:]]
        if words.counts_a_negative:
            yield KeyPoint("What is counted", f"{words.share}.", is_vital=True)
        if in_full:
            yield KeyPoint("How sure", join_sentences(_how_sure(result, audit)))
    else:
        yield from _without_a_standout(result, audit, words)
        yield from _hidden(result, words)
    if result.model not in backward_areas(audit):
        yield from _poor_ranking(result, options)
    if rule := join_sentences(impact.four_fifths_sentences(result, audit.alpha)):
        yield KeyPoint("The 80% rule", rule)
    if isinstance(result, PooledResult):
        yield from answer.points(result, audit)
    if left_out := join_sentences(sentences.missing_value_sentences(result)):
        yield KeyPoint("Missing values", left_out, is_vital=True)


def small_print(
    result: Result, audit: Audit, options: RenderOptions, *, first: bool
) -> Iterator[str]:
    """The figure's usual name, and whom the answer says nothing of."""
    words, metric = phrases_for(audit, result), result.base_metric
    # An assumed direction is a point of the answer, and an unknown one stands above it.
    is_said = audit.direction == "unknown" or (audit.direction == "assumed" and result.worse)
    if first and not is_said:
        yield direction_sentence(words, options)
    if not options.is_technical and (name := usual_name(result, audit)):
        yield f"This figure is called the {name}."
    if result.findings and not result.worse and metric.is_loss:
        is_checked = any(check.calibration for check in audit.score_checks or ())
        hint = options.hint("for whose risk is misstated, use --metric calibration_gap")
        yield (
            "A higher value is not by itself worse: even a calibrated model loses more where the "
            f"outcome varies more{'' if is_checked else hint}."
        )
    yield from sentences.omitted_subgroup_sentences(result)


def usual_name(result: Result, audit: Audit) -> str:
    """The base metric's name, where that adds to the plain words for it."""
    metric = result.base_metric
    is_plain = audit.labels_alone or metric.needs_rows or getattr(metric, "column", None)
    return "" if is_plain else metric.words


def closing_points(result: Result, audit: Audit, options: RenderOptions) -> Iterator[KeyPoint]:
    """For the result that leads the audit."""
    if result.conclusion == "no_clear_gap":
        yield not_checked(audit, options)
    yield next_step(result, audit, options)


def next_step(result: Result, audit: Audit, options: RenderOptions) -> KeyPoint:
    control = join_words(audit.control)
    match conclusion_of(result):
        case Conclusion.STRATA_DISAGREE:
            step = f"Look at each {control} by itself (see {options.elsewhere})."
        case _ if isinstance(result, PooledResult) and (
            after_controls := answer.next_step(result, audit)
        ):
            return after_controls
        case _ if result.conclusion == "gap":
            return next_step_for_gap(audit, options)
        case Conclusion.UNTESTED:
            step = "Take these figures as proof of neither a gap nor its absence."
        case Conclusion.NOTHING_TO_COMPARE:
            step = _what_would_allow_a_comparison(result, options)
        case _ if result.gap_allowed is None:
            how = options.hint("--uncertainty auto")
            step = f"To see how large a gap remains possible, audit with intervals{how}."
        case _:
            return next_step_without_gap()
    return KeyPoint("Next", step)


def _what_would_allow_a_comparison(result: Result, options: RenderOptions) -> str:
    if result.unjudged:
        return "Go by the selection rate, or gather the true outcomes after both decisions."
    if result.withheld:
        return "Gather more people in the small subgroups, or go by a report that shows them."
    if isinstance(result, PooledResult) and sum(bool(s.people) for s in result.subgroups) > 1:
        if Why.NOTHING_SHARED.explains(result.undefined):
            return "Hold less equal, so that some stratum has two subgroups to compare."
        return f"Go by the results for the single strata (see {options.elsewhere})."
    set_aside = sum(Why.TOO_SMALL.explains(subgroup.excluded) for subgroup in result.subgroups)
    if set_aside and set_aside + sum(subgroup.is_ranked for subgroup in result.subgroups) >= 2:
        return f"Let smaller subgroups count{options.hint('--min-size')}, or gather more data."
    return "Gather data that covers at least two subgroups, and audit again."


def _who(
    result: Result, audit: Audit, words: Phrases, options: RenderOptions
) -> Iterator[KeyPoint]:
    most, findings = clear_most_affected(result), clear_findings(result)
    if most and all(most.key != finding.key for finding in findings):
        text = _against_overall(most, most.excess, result, audit, words)
        yield KeyPoint("Most people affected", f"{words.name(most.key)}, {text}")
    for finding in findings:
        yield _finding(finding, result, audit, words, options)
        others = [result.subgroup(key) for key in finding.also if not most or key != most.key]
        if named := [
            f"{subgroup_name(s.key)} ({format_value(words.metric, s.value)})" for s in others
        ]:
            label = f"Also clearly {'worse off' if result.worse else finding.side}"
            yield KeyPoint(label, f"{options.listed(named)}.")
    if result.base_metric.needs_direction and not result.worse:
        # Either end may be the one that is worse off.
        for end in (finding for finding in result.findings if not finding.clear):
            value = format_value(words.metric, result.subgroup(end.key).value)
            text = f"{subgroup_name(end.key)} is {end.side} ({value}), which could be chance."
            yield KeyPoint("The other end", text, is_vital=True)


def _finding(
    finding: Finding, result: Result, audit: Audit, words: Phrases, options: RenderOptions
) -> KeyPoint:
    subgroup, most = result.subgroup(finding.key), clear_most_affected(result)
    excess = excess_count(result, subgroup)
    if most and most.key != finding.key and options.is_technical:
        # A terminal is short of lines, and the point before has said more of whom, and than what.
        count = " ".join(_excess(excess, result, audit, words).split()[:2])
        text = f"{_figures(subgroup, result, audit, words)}{count and f': {count}'}."
    else:
        text = _against_overall(subgroup, excess, result, audit, words, finding.pooled)
    # It is the surest to be far out, and a smaller subgroup may lie further.
    if beyond := len(finding.more_extreme):
        label = "Clearest large gap" if result.worse else f"Clearly {finding.side}"
        largest = max(result.subgroup(key).people or 0 for key in finding.more_extreme)
        kind = "smaller" if largest < (subgroup.people or 0) else "other"
        lie = counted(beyond, f"{kind} subgroup is", f"{kind} subgroups are")
        text += f" {lie} {finding.side} still, on weaker evidence."
    else:
        label = "Most severe" if result.worse else _END[finding.side].capitalize()
    if most and most.key == finding.key:
        both = "Most people affected" + ", and most severe" * (not beyond)
        label = both if finding.also else "Worse off"
    tie = f" (tied with {counted(finding.ties, 'other')})" if finding.ties else ""
    return KeyPoint(label, f"{subgroup_name(finding.key)}{tie}, {text}")


def _against_overall(
    group: Subgroup | Affected,
    excess: float,
    result: Result,
    audit: Audit,
    words: Phrases,
    pooled: float | None = None,
) -> str:
    """`pooled` is the rate of the scored subgroups, which may not be everyone's."""
    own, count = _figures(group, result, audit, words), _excess(excess, result, audit, words)
    if pooled is not None and not math.isclose(pooled, result.overall or 0) and not count:
        return f"{own} against {format_value(words.metric, pooled)} in the subgroups compared."
    than = count and f": {count} than at that rate"
    return f"{own} against {format_value(words.metric, result.overall)} overall{than}."


def _figures(group: Subgroup | Affected, result: Result, audit: Audit, words: Phrases) -> str:
    if isinstance(result, PooledResult):
        value = format_value(words.metric, group.value)
        return f"at {value} like for like ({words.count(group.people)})"
    return group_figures(group, words, weighted=audit.weighted)


def _excess(excess: float, result: Result, audit: Audit, words: Phrases) -> str:
    # Weights need not be in people.
    excess = 0 if audit.weighted else excess
    return excess_phrase(excess, result.worse, words, rows=bool(audit.cluster))


def _how_sure(result: Result, audit: Audit) -> Iterator[str]:
    yield "This is more than chance."
    key, most = standouts(result)[0].key, headline_group(result)
    interval = most.interval if most else None
    if interval is None and len(key) == len(audit.sensitive):
        interval = result.subgroup(key).interval
    if interval:
        low, high = (format_value(result.base_metric, end) for end in interval)
        true = f"the true {result.base_metric.noun} for {subgroup_name(key)}"
        yield sentence(with_confidence(audit), f"{true} is {low} to {high}")


def _without_a_standout(result: Result, audit: Audit, words: Phrases) -> Iterator[KeyPoint]:
    conclusion = conclusion_of(result)
    if result.conclusion == "no_clear_gap":
        yield not_ruled_out(result, words)
    if conclusion is Conclusion.NOTHING_TO_COMPARE:
        yield KeyPoint("Why", _why_nothing(result))
    elif conclusion is Conclusion.BETTER_OFF and (end := result.other_end):
        ahead = _against_overall(result.subgroup(end.key), 0, result, audit, words, end.pooled)
        yield KeyPoint("Clearly better off", f"{subgroup_name(end.key)}, {ahead}")
    elif conclusion is Conclusion.ALL_EQUAL:
        scored = [each for each in result.subgroups if each.is_ranked]
        value = format_value(words.metric, scored[0].value)
        yield KeyPoint("The figures", f"All {len(scored):,} subgroups compared are at {value}.")
    elif conclusion is Conclusion.UNTESTED and not result.findings and result.p_value_undefined:
        yield KeyPoint("Why", sentence(result.p_value_undefined))
    has_other_finding = conclusion in (Conclusion.ADVERSE_IMPACT, Conclusion.STRATA_DISAGREE)
    for finding in () if has_other_finding else result.findings:
        own = _against_overall(
            result.subgroup(finding.key), 0, result, audit, words, finding.pooled
        )
        doubt = "That is untested" if finding.clear is None else "That could be chance"
        if finding.clear is None and result.p_value_undefined:
            doubt += f", because {result.p_value_undefined}"
        label = "The strongest sign"
        if not result.worse or conclusion is Conclusion.BETTER_OFF:
            label += f" on the {finding.side} side"
        yield KeyPoint(label, f"{subgroup_name(finding.key)}, {own} {doubt}.")
    if conclusion is Conclusion.UNEQUAL:
        yield KeyPoint("How sure", "Taken together, the subgroups differ by more than chance.")


def _poor_ranking(result: Result, options: RenderOptions) -> Iterator[KeyPoint]:
    """That the subgroups are alike in ROC AUC, or one is lower, does not say that it is useless."""
    poorly = unranked(result)
    backward = [s for s in poorly if s.interval and s.interval[1] < 0.5]
    for label, subgroups, how in (
        ("Ranked backward", backward, "There, the outcome is less common at higher scores"),
        (
            "Hardly ranked",
            [s for s in poorly if s not in backward],
            "There, the scores may do no better than chance (0.5)",
        ),
    ):
        if subgroups:
            names = options.listed([subgroup_name(subgroup.key) for subgroup in subgroups])
            yield KeyPoint(label, f"{names}. {how}.", is_vital=True)


def _why_nothing(result: Result) -> str:
    if result.unjudged:
        return f"Error rates cannot be judged, because {result.unjudged}."
    if isinstance(result, PooledResult) and result.undefined:
        return f"There is no like-for-like answer, because {result.undefined}."
    if result.withheld:
        return "Too few subgroups are large enough to be shown."
    return "Fewer than two subgroups take part, so there is nothing to compare."


def _hidden(result: Result, words: Phrases) -> Iterator[KeyPoint]:
    attributes, found = "the attributes", list(impact.hidden_breach_sentences(result))
    how = "Hidden"
    if hidden := result.hidden_intersection:
        how = "Largely hidden" if any(each.clear for each in hidden.alone) else how
        group, *alone = (
            f"{subgroup_name(each.key)} is at {format_value(words.metric, each.value)}"
            for each in (hidden.group, *hidden.alone)
        )
        attributes = join_words([name for each in hidden.alone for name in each.key])
        overall = format_value(words.metric, result.overall)
        found.insert(0, f"{group} against {overall} overall, but {join_words(alone)}.")
    if found:
        yield KeyPoint(f"{how} if {attributes} are taken one at a time", join_sentences(found))


# MERGED from render.sections.headlines:
# An audit's answer, for each result that leads and then for the others.


def result_cards(audit: Audit, options: RenderOptions, *, main: Result | None) -> Blocks:
    led = summary_results(audit)
    # Calibration has an answer of its own, for which it is not enough that the subgroups agree.
    shown = [result for result in led if result.stratum or not result.base_metric.is_calibration]
    # The first result that has a good outcome says which it is.
    sided = next((result for result in shown if phrases_for(audit, result).direction_clause), None)
    for result in shown:
        yield _card(result, audit, options, is_first=result is main, says_stance=result is sided)
    if not options.is_full_text:
        others = outside_model_comparison(audit, _others(audit, led))
        yield from map(Paragraph, _notices(others, audit, options))


def other_findings(audit: Audit, options: RenderOptions, *, after_summary: bool) -> Blocks:
    others = _others(audit, summary_results(audit) if after_summary else [])
    if not options.is_page:
        yield from (_card(result, audit, options) for result in others)
    elif others:
        shown = sorted(others, key=lambda result: not has_clear_disparity(result))[
            : options.row_limit()
        ]
        yield Bullets(
            [*(_in_short(r, audit, options) for r in shown), *options.more(shown, others)]
        )
    if options.is_page and len(audit.results) > MOST_RESULTS_ON_A_PAGE:
        strongest = f"The sections below have the {MOST_RESULTS_ON_A_PAGE} strongest results."
        yield Paragraph(Span(f"{strongest} The JSON has them all.", "soft"))


def _others(audit: Audit, shown: Sequence[Result]) -> list[Result]:
    return [result for result in audit.every_result if all(result is not s for s in shown)]


def _notices(others: Sequence[Result], audit: Audit, options: RenderOptions) -> list[str]:
    """What has no answer of its own here, and whether any of it is alarming."""
    notices = []
    for kind, results in (
        ("", [each for each in others if not each.stratum]),
        (f" for single values of {' × '.join(audit.control)}", [r for r in others if r.stratum]),
    ):
        if not results:
            continue
        lead = f"See {options.elsewhere} for {counted(len(results), 'more result')}{kind}"
        gaps = [result for result in results if result.conclusion == "gap"]
        compared = [result for result in results if result.conclusion != "cannot_compare"]
        if gaps:
            found = f"{len(gaps):,} with a clear gap"
            if audit.comparisons:
                models = list(dict.fromkeys(result.model for result in gaps))
                found += f", under {options.listed(models, ', ')}"
            notices.append(f"{lead}: {found}.")
        elif not compared:
            notices.append(f"{lead}, where no comparison could be tested.")
        else:
            notices.append(
                f"{lead}: none with a gap that is clear once their number is allowed for. "
                f"{largest_possible_gap_sentence(results)}"
            )
    return notices


def _card(
    result: Result,
    audit: Audit,
    options: RenderOptions,
    *,
    is_first: bool = False,
    says_stance: bool = False,
) -> Card:
    points = list(
        points_audit_answer(result, audit, options, in_full=is_first or not options.is_text_summary)
    )
    if says_stance:
        points[1:1] = reporting_sentences.assumed_direction(result, audit, options)
    if options.compact and not is_first:
        points[1:] = [point for point in points[1:] if point.is_vital]
    if is_first:
        points += closing_points(result, audit, options)
    blocks: list[Block] = [Bullets([point.words for point in points])] if points else []
    if small := join_sentences(small_print(result, audit, options, first=says_stance)):
        blocks.append(Paragraph(Span(small, "soft")))
    headline = result_headline(
        result,
        audit,
        names_model=shares_metric_with_other_models(result, audit),
        names_metric=options.is_technical,
    )
    return Card(headline, blocks, "alert" if result.conclusion == "gap" else None)


def _in_short(result: Result, audit: Audit, options: RenderOptions) -> Words:
    points = points_audit_answer(result, audit, options, in_full=False)
    headline = result_headline(result, audit, names_model=False)
    facts = join_sentences([headline, *(f"{point.label}: {point.text}" for point in points)])
    return Span(f"{sentences.result_title(result)}. ", "strong"), facts
