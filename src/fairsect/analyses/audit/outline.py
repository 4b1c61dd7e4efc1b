"""The order of an audit's sections, the cards that hold its answers, and its own warnings.

`OUTLINE`, at the end, lists the sections. The summary has the warnings, the answers, the main
tables and the account of the data. The order of the answers depends on what the audit found:
`results.choose_emphasis` decides that order, and `_answers` applies it.

The summary has an answer for at most three results, and a notice of how many others there are. The
details have the answers for those others.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from fairsect._core.text import counted
from fairsect.analyses.audit.answer import brief_answer, result_answer
from fairsect.analyses.audit.results import (
    Audit,
    answered_results,
    choose_emphasis,
    largest_loss_to_min_size,
    outside_model_comparison,
    summary_results,
)
from fairsect.analyses.audit.score_sections import (
    detailed_panel,
    every_score,
    glossary,
    score_summary,
)
from fairsect.analyses.audit.sections import (
    ResultSection,
    attribute_subsets,
    every_subgroup,
    for_each_result,
    subgroup_summary,
)
from fairsect.analyses.comparison.sections import (
    model_details,
    models_card,
    models_under_other_metrics,
    models_within_strata,
)
from fairsect.analyses.like_for_like.answer import like_for_like_section
from fairsect.analyses.scores.findings import backward_aucs
from fairsect.analyses.scores.sections import (
    calibration_cards,
    calibration_details,
    calibration_summary,
    cutoff_card,
    cutoff_details,
    cutoff_summary,
    same_score_cards,
    same_score_details,
    same_score_summary,
)
from fairsect.auditing.results import Result
from fairsect.render.answer import join_sentences
from fairsect.render.blocks import Blocks, Bullets, Card, Paragraph, Span, Words
from fairsect.render.notation import (
    count_people,
    format_count,
    format_gap,
    format_number,
    format_percent,
    join_at_most,
    join_attributes,
    subgroup_name,
)
from fairsect.render.outline import MOST_RESULTS_ON_A_PAGE, Outline, RenderOptions, Section, section
from fairsect.reporting.findings import has_clear_disparity
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.provenance import (
    also_backward_sentence,
    backward_decisions_warning,
    closing_note,
    data_and_method,
    how_it_was_made,
    unequal_shares_warning,
    unknown_direction_warning,
    user_title,
)
from fairsect.reporting.sentences import result_title
from fairsect.reporting.withheld import UNSEEN_GAP, pooled_only_notice, withheld_warning

_MAX_NAMED = 3

like_for_like = like_for_like_section(detailed_panel)


def detail_sections(*, after_summary: bool) -> list[Section[Audit]]:
    """The sections that only the full output and a page's appendix have.

    Args:
        after_summary: Whether the audit's summary comes before them, so that they need not repeat
            its answers and charts. A check has a summary of verdicts instead.
    """
    return [
        Section(partial(_other_findings, after_summary=after_summary), "Every finding"),
        model_details,
        cutoff_details,
        Section(
            partial(calibration_details, with_charts=not after_summary),
            "Calibration of every subgroup",
        ),
        same_score_details,
        for_each_result(
            ResultSection(partial(every_subgroup, after_summary=after_summary), "Every subgroup"),
            every_score,
            attribute_subsets,
        ),
        glossary,
        how_it_was_made(_method_notes),
    ]


@section()
def _min_size_warning(audit: Audit, options: RenderOptions) -> Blocks:
    """Warn that no gap was found, but `min_size` excludes enough people to hide a gap."""
    loss = largest_loss_to_min_size(audit)
    if loss is None:
        return
    words = phrases_for(audit, loss.result)
    title = (
        f"The minimum size of {format_count(audit.min_size)} sets aside "
        f"{format_percent(loss.share)} of {words.units if audit.cluster else words.among}."
    )
    names = [subgroup_name(subgroup.key) for subgroup in loss.subgroups]
    sentences = [
        f"They are in {join_at_most(names, _MAX_NAMED, 'other subgroup')}.",
        UNSEEN_GAP,
        f"To compare them too, lower the minimum{options.hint('--min-size')}.",
    ]
    yield Card(title, [Paragraph(join_sentences(sentences))], "alert")


@section()
def _direction_warning(audit: Audit, options: RenderOptions) -> Blocks:
    """Warn of an unknown direction, if any of the audit's figures depends on the direction."""
    if audit.every_cutoff or any(result.base_metric.needs_direction for result in audit.results):
        yield from unknown_direction_warning.build(audit, options)


@section()
def _backward_scores_warning(audit: Audit, options: RenderOptions) -> Blocks:
    """Warn that a score's ROC AUC is well below 0.5, so that it is probably the wrong way round."""
    aucs = backward_aucs(audit)
    if not aucs or audit.backward:  # Backward decisions have already had a warning.
        return
    first, *others = aucs
    title = f"Check this first: a higher “{first}” makes the outcome less likely."
    sentences = [
        f"Its ROC AUC is {format_number(aucs[first])}, where chance gives 0.5.",
        also_backward_sentence(others, options),
        "This report takes a high score to predict the positive label, so reverse one of them.",
    ]
    yield Card(title, [Paragraph(join_sentences(sentences))], "alert")


@section()
def _answers(audit: Audit, options: RenderOptions) -> Blocks:
    """The answers on the cut-offs, calibration, the models and the results, the main one first."""
    emphasis = choose_emphasis(audit)
    on_scores = [
        (emphasis.cutoffs, cutoff_card),
        (emphasis.calibration, calibration_cards),
        (emphasis.calibration, same_score_cards),
    ]
    for is_main, cards in on_scores:
        if is_main:
            yield from cards(audit, options, is_main=True)
    yield from unequal_shares_warning.build(audit, options)
    scores_lead = emphasis.calibration or bool(audit.every_cutoff)
    yield from models_card(audit, options, scores_lead=scores_lead)
    yield from models_within_strata.build(audit, options)
    yield from _result_cards(audit, options, main=emphasis.main_result)
    for is_main, cards in on_scores:
        if not is_main:
            yield from cards(audit, options, is_main=False)


def _result_cards(audit: Audit, options: RenderOptions, *, main: Result | None) -> Blocks:
    """The summary's answers, of which `main` is given in full, and notices of the other results."""
    results = answered_results(audit)
    directed = (result for result in results if phrases_for(audit, result).direction_clause)
    first_directed = next(directed, None)
    for result in results:
        yield result_answer(
            result,
            audit,
            options,
            is_main=result is main,
            states_direction=result is first_directed,
        ).card()
    if options.is_full_text:  # The other results' answers follow in the details.
        return
    others = outside_model_comparison(audit, _results_outside_summary(audit))
    if overall := [result for result in others if not result.stratum]:
        yield Paragraph(_notice(overall, audit, options))
    if in_strata := [result for result in others if result.stratum]:
        yield Paragraph(_notice(in_strata, audit, options))


def _other_findings(audit: Audit, options: RenderOptions, *, after_summary: bool) -> Blocks:
    """The answers for all the results or, `after_summary`, for those that the summary lacks."""
    results = _results_outside_summary(audit) if after_summary else audit.every_result
    if not options.is_page:
        for result in results:
            yield result_answer(result, audit, options).card()
        return
    if results:
        disparities_first = sorted(results, key=lambda result: not has_clear_disparity(result))
        shown = disparities_first[: options.row_limit()]
        items = [_list_item(result, audit, options) for result in shown]
        yield Bullets([*items, *options.more(shown, results)])
    if len(audit.results) > MOST_RESULTS_ON_A_PAGE:
        text = (
            f"The sections below have the {MOST_RESULTS_ON_A_PAGE} strongest results. "
            "The JSON has them all."
        )
        yield Paragraph(Span(text, "soft"))


def _results_outside_summary(audit: Audit) -> list[Result]:
    in_summary = {id(result) for result in summary_results(audit)}
    return [result for result in audit.every_result if id(result) not in in_summary]


def _list_item(result: Result, audit: Audit, options: RenderOptions) -> Words:
    """A result's title and brief answer, as one bullet."""
    answer = brief_answer(result, audit, options)
    points = (f"{point.label}: {point.text}" for point in answer.points)
    return Span(f"{result_title(result)}. ", "strong"), join_sentences([answer.headline, *points])


def _notice(results: Sequence[Result], audit: Audit, options: RenderOptions) -> str:
    """Say how many results the summary omits, and whether any of them has a gap."""
    see = f"See {options.elsewhere} for {counted(len(results), 'more result')}"
    if results[0].stratum:
        see += f" for single values of {join_attributes(audit.control)}"
    gaps = [result for result in results if result.conclusion == "gap"]
    if gaps and audit.comparisons:
        models = options.listed(list(dict.fromkeys(result.model for result in gaps)), ", ")
        return f"{see}: {len(gaps):,} with a clear gap, under {models}."
    if gaps:
        return f"{see}: {len(gaps):,} with a clear gap."
    if all(result.conclusion == "cannot_compare" for result in results):
        return f"{see}, where no comparison could be tested."
    return (
        f"{see}: none with a clear gap after correcting for multiple tests. "
        f"{_largest_possible_gap_sentence(results)}"
    )


def _largest_possible_gap_sentence(results: Sequence[Result]) -> str:
    """The largest gap that results with no clear gap allow, if all have bounds in one unit."""
    units = {"points" if result.base_metric.is_rate else result.metric for result in results}
    if len(units) > 1 or any(result.gap_allowed is None for result in results):
        return "That does not rule a gap out."
    largest = max(result.gap_allowed or 0 for result in results)
    if math.isinf(largest):
        return "Gaps of any size remain possible."
    return f"Gaps of up to {format_gap(results[0].base_metric, largest)} remain possible."


def _method_notes(audit: Audit) -> Iterator[str]:
    """Describe the audit's statistical methods to a page's reader."""
    if audit.min_size > 1:
        size = counted(audit.min_size, "cluster") if audit.cluster else count_people(audit.min_size)
        yield f"Subgroups of fewer than {size} were left out of the scores."
    has_intervals = audit.uncertainty != "none"
    if has_intervals and audit.cluster:
        yield (
            "One cluster's rows are alike, so they tell less than independent rows would. The "
            "intervals, the noise floor and p rest on the number of independent rows that would be "
            "as precise, going by how much the clusters differ."
        )
    elif has_intervals and any(result.base_metric.is_rate for result in audit.results):
        score_intervals = "A score's interval starts from exact bounds."
        if audit.uncertainty == "auto":
            score_intervals = (
                "A score's interval starts from exact bounds, and is tightened by 1,000 "
                "simulations where that is known to be safe."
            )
        yield (
            f"For a rate, a subgroup's interval is the Clopper–Pearson interval. {score_intervals} "
            "The noise floor and p come from a permutation test, which shuffles the same outcomes "
            "among the same people; p is how often that gives subgroups this unequal."
        )
    yield (
        "A gap is called clear only if it survives a Bonferroni correction for all the subgroups, "
        "tests and base metrics. No clear gap does not mean no gap."
    )


OUTLINE: Outline[Audit] = Outline(
    summary=[
        user_title,
        backward_decisions_warning,
        withheld_warning(),
        _min_size_warning,
        pooled_only_notice,
        _direction_warning,
        _backward_scores_warning,
        _answers,
        models_under_other_metrics,
        cutoff_summary,
        calibration_summary,
        same_score_summary,
        for_each_result(subgroup_summary),
        score_summary,
        data_and_method(lambda audit: "the details"),
        closing_note,
    ],
    details=[like_for_like, *detail_sections(after_summary=True)],
)
