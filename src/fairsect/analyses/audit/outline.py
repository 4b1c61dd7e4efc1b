"""The order of an audit's sections.

The summary has the warnings, the answers, the main tables and the account of the data. The order of
the answers depends on what the audit found: `choose_emphasis` decides that order, and `_answers`
applies it.
"""

from collections.abc import Iterator
from functools import partial

from fairsect._core.text import counted
from fairsect.analyses.audit.answer_sections import (
    backward_scores_warning,
    min_size_warning,
    other_findings,
    result_cards,
)
from fairsect.analyses.audit.findings import choose_emphasis
from fairsect.analyses.audit.result_sections import ResultSection, for_each_result
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.audit.score_sections import every_score, glossary, score_summary
from fairsect.analyses.audit.subgroup_sections import (
    every_subgroup,
    subgroup_summary,
)
from fairsect.analyses.audit.subset_sections import attribute_subsets
from fairsect.analyses.comparison.detail_sections import model_details
from fairsect.analyses.comparison.sections import (
    models_card,
    models_under_other_metrics,
    models_within_strata,
)
from fairsect.analyses.like_for_like.sections import like_for_like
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
from fairsect.render.blocks import Blocks
from fairsect.render.notation import count_people
from fairsect.render.outline import Outline, RenderOptions, Section, section
from fairsect.reporting.alerts import (
    backward_decisions_warning,
    unequal_shares_warning,
    unknown_direction_warning,
)
from fairsect.reporting.provenance import closing_note, data_and_method, how_it_was_made, user_title
from fairsect.reporting.withheld import pooled_only_notice, withheld_warning


def detail_sections(*, after_summary: bool) -> list[Section[Audit]]:
    """The sections that only the full output and a page's appendix have.

    Args:
        after_summary: Whether the audit's summary comes before them, so that they need not repeat
            its answers and charts. A check has a summary of verdicts instead.
    """
    return [
        Section(partial(other_findings, after_summary=after_summary), "Every finding"),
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
def _direction_warning(audit: Audit, options: RenderOptions) -> Blocks:
    """Warn of an unknown direction, if any of the audit's figures depends on the direction."""
    if audit.every_cutoff or any(result.base_metric.needs_direction for result in audit.results):
        yield from unknown_direction_warning.build(audit, options)


@section()
def _answers(audit: Audit, options: RenderOptions) -> Blocks:
    """The answers on the cut-offs, calibration, the models and the results, the main one first."""
    emphasis = choose_emphasis(audit)
    on_scores = [
        (emphasis.cutoffs, cutoff_card),
        (emphasis.calibration, calibration_cards),
        (emphasis.calibration, same_score_cards),
    ]
    for leads, cards in on_scores:
        if leads:
            yield from cards(audit, options, leads=True)
    yield from unequal_shares_warning.build(audit, options)
    scores_lead = emphasis.calibration or bool(audit.every_cutoff)
    yield from models_card(audit, options, scores_lead=scores_lead)
    yield from models_within_strata.build(audit, options)
    yield from result_cards(audit, options, main=emphasis.main_result)
    for leads, cards in on_scores:
        if not leads:
            yield from cards(audit, options, leads=False)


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
        min_size_warning,
        pooled_only_notice,
        _direction_warning,
        backward_scores_warning,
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
