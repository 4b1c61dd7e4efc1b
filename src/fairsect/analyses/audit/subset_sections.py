"""The section that compares each attribute alone with the attributes together.

For every subset of the sensitive attributes, it gives the impact ratios under the 80% rule,
differential fairness (ε; Foulds et al., 2020) and subgroup fairness (γ; Kearns et al., 2018).
"""

import math
from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import Literal

from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.analyses.audit.findings import group_level_scores, is_tiny
from fairsect.analyses.audit.four_fifths import (
    Grouping,
    describe_evidence,
    describe_reference,
    hidden_breach_sentence,
    subgroup_verdict,
    subset_verdict,
)
from fairsect.analyses.audit.result_sections import result_section
from fairsect.analyses.audit.results import Audit
from fairsect.auditing.results import GroupScore, Result, SelectedSubgroup, Subgroup, Subset
from fairsect.render.answer import interval_header, join_sentences
from fairsect.render.blocks import (
    Blocks,
    Chart,
    Definitions,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import (
    format_number,
    format_percent,
    format_ratio,
    format_score_interval,
    group_size,
    join_attributes,
    join_words,
    key_conditions,
    subgroup_name,
)
from fairsect.render.outline import MOST_ROWS_ON_A_PAGE, RenderOptions
from fairsect.reporting.findings import (
    MOST_SUBGROUPS,
    adversely_affected,
    lowest_impact_ratio,
    sorted_by_impact,
)

# Four attributes have this many proper subsets. A page has a table of ratios for no more.
_MAX_SUBSETS_WITH_RATIOS = 14
_TERMS: dict[str, Words] = {
    "The 80% rule": (
        "Each subgroup should get the favourable decision at least 80% as often as the reference "
        "subgroup. That share is its ",
        Span("impact ratio", "term"),
        ". There is ",
        Span("adverse impact", "term"),
        " where the ratio is below 0.8 and the gap to the reference is more than chance. The rule "
        "is breached or met only where the ratio's whole interval says so. The shortfall is how "
        "many more people would get the favourable decision at the reference's rate.",
    ),
    "ε (epsilon)": "How many times likelier an outcome is for one group than for another, on a log "
    "scale: 0.22 matches the 80% rule, and 0.69 is twice as likely. It is infinite if a group "
    "never gets an outcome, which a tiny group easily does by chance.",
    "γ (gamma)": "A group's distance from the overall rate, times its share of the people. It "
    "overlooks small groups.",
}
# Each measure's symbol, and how a group's size biases the measure.
_GROUP_MEASURES: dict[Literal["epsilon", "gamma"], tuple[str, str]] = {
    "epsilon": ("ε", "Small groups, on the left, reach a high ε by chance alone."),
    "gamma": ("γ", "Small groups, on the left, can never reach a high γ."),
}


def _intro(audit: Audit) -> Blocks:
    yield Paragraph(
        "A model can look fair by each attribute alone, and still fail people at their "
        "intersection."
    )
    yield Definitions(_TERMS)


@result_section("Attributes alone and together", intro=_intro)
def attribute_subsets(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    """One result's impact ratios and table of subsets. A page adds each group's own figures."""
    if not options.is_page:
        if result.class_ is None and not result.is_all_classes:
            yield from _impact_ratios(result, audit, options)
        yield from _subsets_table(result, audit, options)
        return
    if not (result.subsets or result.impact_reference):
        return
    if breach := hidden_breach_sentence(result):
        yield Paragraph(Span(breach, "flag"))
    yield from _subsets_table(result, audit, options)
    if result.impact_reference and not result.impact_reference.key:
        yield Paragraph(describe_reference(result.impact_reference))
    # The last subset has all the attributes, so the result itself takes its place.
    groupings: list[Grouping] = [*result.subsets[:-1][:_MAX_SUBSETS_WITH_RATIOS], result]
    for grouping in groupings:
        if sorted_by_impact(grouping.subgroups):
            title = f"Impact ratios by {join_attributes(tuple(grouping.subgroups[0].key))}"
            blocks = list(_impact_ratios(grouping, audit, options))
            yield Fold(title, blocks, open=not result.subsets)
    yield from _group_level_blocks(result, options)


def _impact_ratios(grouping: Grouping, audit: Audit, options: RenderOptions) -> Blocks:
    """The reference, and a table of each group's ratio to the reference."""
    reference, groups = grouping.impact_reference, sorted_by_impact(grouping.subgroups)
    if reference is None:
        return
    sentences = [describe_reference(reference)]
    has_intervals = any(group.impact_interval for group in groups)
    if options.is_page and reference.chosen == "highest" and has_intervals:
        sentences.append(
            "The intervals allow for another large subgroup truly having the highest rate, so a "
            "ratio of 1 can be inconclusive."
        )
    yield Paragraph(Span(join_sentences(sentences), "soft"))
    if shown := groups[: options.row_limit(appendix=MOST_SUBGROUPS)]:
        rows = [_impact_row(group, weighted=audit.weighted) for group in shown]
        headers = ["subgroup", "impact", interval_header(audit), "80% rule"]
        yield TextTable(headers, rows + options.more_rows(shown, groups), attached=True)


def _impact_row(group: SelectedSubgroup, *, weighted: bool) -> TextRow:
    cells: list[Words] = [
        describe(group.key.values()),
        format_ratio(group.impact_ratio or 0),
        "-".join(map(format_ratio, group.impact_interval or ())),
        Span(subgroup_verdict(group), "flag" if group.adverse_impact else None),
    ]
    remark = describe_evidence(group, weighted=weighted) if group.adverse_impact else ""
    return TextRow(cells, remark)


def _subsets_table(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    """A row for each subset of the attributes, with its ε, its γ and its lowest impact ratio."""
    if not result.subsets:
        return
    # The last subset has all the attributes. If it has no score, only a page lists the others.
    if not options.is_page and all(score.value is None for score in result.subsets[-1].scores):
        return
    interval = interval_header(audit)
    headers = ["by fewer attributes", "epsilon", interval, "gamma", interval, "impact", "80% rule"]
    rows = [_subset_row(subset, options) for subset in result.subsets]
    yield TextTable(headers, rows, stacked=(2, 4))
    for remark in _infinite_epsilon_sentences(result):
        yield Paragraph(Span(remark, "soft"), attached=True)


def _subset_row(subset: Subset, options: RenderOptions) -> TextRow:
    epsilon, gamma = subset.scores
    lowest, verdict = lowest_impact_ratio(subset.subgroups), subset_verdict(subset)
    is_flagged = subset.four_fifths == "breach" or adversely_affected(subset.subgroups)
    return TextRow(
        [
            join_attributes(subset.attributes),
            format_number(epsilon.value),
            format_score_interval(epsilon.interval),
            format_number(gamma.value),
            format_score_interval(gamma.interval) if options.is_page else "",
            "" if lowest is None else format_ratio(lowest),
            Span(verdict, "flag") if is_flagged else verdict,
        ]
    )


def _infinite_epsilon_sentences(result: Result) -> Iterator[str]:
    """Name the group that makes each ε infinite. Subsets with one cause share a sentence."""
    subsets_by_cause: dict[str, list[str]] = {}
    for subset in result.subsets:
        epsilon, _ = subset.scores
        if epsilon.value == math.inf:
            cause = _cause_of_infinite_epsilon(subset, result)
            subsets_by_cause.setdefault(cause, []).append(join_attributes(subset.attributes))
    for cause, subsets in subsets_by_cause.items():
        yield f"By {join_words(subsets)}, ε is infinite {cause}."


def _cause_of_infinite_epsilon(subset: Subset, result: Result) -> str:
    """A "because" clause that names the largest group at 0% or 100%."""
    groups = _groups_at_zero_or_one(subset.subgroups)
    if not groups:
        return "only because of a tiny group: a group too small to show"
    largest = max(groups, key=lambda group: group.people or 0)
    size = group_size(largest, result.base_metric)
    fact = f"{subgroup_name(largest.key)} ({size}) is at {format_percent(largest.value)}"
    return f"only because of a tiny group: {fact}" if is_tiny(largest) else f"because {fact}"


def _groups_at_zero_or_one(groups: Sequence[Subgroup]) -> list[Subgroup]:
    """The scored groups at 0% or 100%. Any of them makes ε infinite for the other groups too."""
    return [group for group in groups if group.is_ranked and group.value in (0, 1)]


def _group_level_blocks(result: Result, options: RenderOptions) -> Blocks:
    """For ε and for γ, a chart and a table of each group's own score against its size."""
    from fairsect.analyses.audit.charts import group_scores

    groupings: Sequence[Grouping] = result.subsets or [result]
    # The subsets of attributes in which only a tiny group could make a score infinite.
    set_by_tiny_groups = {
        tuple(grouping.subgroups[0].key)
        for grouping in groupings
        if all(map(is_tiny, _groups_at_zero_or_one(grouping.subgroups)))
    }
    among = result.base_metric.among
    share_header = f"share of those {among}" if among else "share of people"
    for measure, (symbol, caveat) in _GROUP_MEASURES.items():
        groups = group_level_scores(result, measure)
        if not groups:
            continue
        yield Heading(f"Each group's own {symbol}, against its size", minor=True)
        yield Chart(
            partial(group_scores, result, measure), f"Higher is further from equal. {caveat}"
        )
        shown = groups[:MOST_ROWS_ON_A_PAGE]
        rows = [_group_level_row(group, set_by_tiny_groups) for group in shown]
        rows += options.more_rows(shown, groups)
        table = TextTable(["group", share_header, f"its own {symbol}"], rows)
        yield Fold(f"The figures for {counted(len(groups), 'group')}", [table])


def _group_level_row(group: GroupScore, set_by_tiny_groups: Container[tuple[str, ...]]) -> TextRow:
    score: Words = format_number(group.value)
    if group.value == math.inf and tuple(group.key) in set_by_tiny_groups:
        score = format_number(group.value), Span(" (set by a tiny group)", "soft")
    return TextRow([key_conditions(group.key), format_percent(group.share), score])
