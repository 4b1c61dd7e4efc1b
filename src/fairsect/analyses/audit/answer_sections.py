"""The sections that show the results' answers, and the warnings that only an audit has.

The summary has an answer for at most three results, and a notice of how many others there are. The
details have the answers for those others.
"""

import math
from collections.abc import Sequence

from fairsect._core.text import counted
from fairsect.analyses.audit.answer import brief_answer, result_answer
from fairsect.analyses.audit.findings import (
    answered_results,
    largest_loss_to_min_size,
    outside_model_comparison,
    summary_results,
)
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.scores.findings import backward_aucs
from fairsect.auditing.results import Result
from fairsect.render.answer import join_sentences
from fairsect.render.blocks import Blocks, Bullets, Card, Paragraph, Span, Words
from fairsect.render.notation import (
    format_count,
    format_gap,
    format_number,
    format_percent,
    join_at_most,
    join_attributes,
    subgroup_name,
)
from fairsect.render.outline import MOST_RESULTS_ON_A_PAGE, RenderOptions, section
from fairsect.reporting.alerts import also_backward_sentence
from fairsect.reporting.findings import has_clear_disparity
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import result_title
from fairsect.reporting.withheld import UNSEEN_GAP

_MAX_NAMED = 3


@section()
def min_size_warning(audit: Audit, options: RenderOptions) -> Blocks:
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
def backward_scores_warning(audit: Audit, options: RenderOptions) -> Blocks:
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


def result_cards(audit: Audit, options: RenderOptions, *, main: Result | None) -> Blocks:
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


def other_findings(audit: Audit, options: RenderOptions, *, after_summary: bool) -> Blocks:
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
