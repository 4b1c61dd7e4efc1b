"""The sections on each result's subgroups, and on each subset of the attributes.

`subgroup_summary` shows a result's subgroups from the worst to the best, or only the two ends if
there are many. `every_subgroup` shows them all, including those that are excluded or withheld,
with each subgroup's estimate beside its raw value.

`attribute_subsets` compares each attribute alone with the attributes together. For every subset of
them, it gives the impact ratios under the 80% rule, differential fairness (ε; Foulds et al., 2020)
and subgroup fairness (γ; Kearns et al., 2018).

These are `ResultSection`s, whose function takes one result as well as the audit. `for_each_result`
turns some of them into an ordinary `Section` for an outline.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from fairsect._core.reasons import Why
from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.analyses.audit.four_fifths import (
    Grouping,
    describe_evidence,
    describe_reference,
    hidden_breach_sentence,
    subgroup_verdict,
    subset_verdict,
)
from fairsect.analyses.audit.results import Audit, group_level_scores, is_tiny, tabulated_results
from fairsect.analyses.comparison.findings import shares_metric_with_other_models
from fairsect.analyses.like_for_like.answer import adjusted_table
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.auditing.results import GroupScore, Result, SelectedSubgroup, Subgroup, Subset
from fairsect.render.answer import interval_header, join_sentences, sentence, with_confidence
from fairsect.render.blocks import (
    Block,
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
    format_count,
    format_interval,
    format_number,
    format_p_value,
    format_percent,
    format_ratio,
    format_score_interval,
    format_value,
    group_size,
    join_attributes,
    join_words,
    key_conditions,
    size_header,
    subgroup_name,
)
from fairsect.render.outline import (
    APPENDIX,
    MOST_RESULTS_ON_A_PAGE,
    MOST_ROWS_ON_A_PAGE,
    RenderOptions,
    Section,
    Verbosity,
    blocks_of,
)
from fairsect.reporting.findings import (
    MOST_SUBGROUPS,
    adversely_affected,
    equality_is_rejected,
    extreme_subgroups,
    lowest_impact_ratio,
    sorted_by_impact,
    strongest_results,
    worst_first,
)
from fairsect.reporting.phrases import phrases_for, plain_title
from fairsect.reporting.sentences import (
    result_title,
    subgroup_estimate,
    subgroup_estimate_sentences,
    unscored_sentences,
    worse_side_sentences,
)

BuildForResult = Callable[[Result, Audit, RenderOptions], Blocks]
Intro = Callable[[Audit], Iterable[Block]]

# The most subgroups that a summary lists in full and, of more, how many of the worst and the best.
_TEXT_SUMMARY_LIMITS = (10, 4, 1)
_PAGE_SUMMARY_LIMITS = (10, 5, 2)
# A summary has no chart of fewer subgroups than this, because the table says it all.
_MIN_SUBGROUPS_TO_CHART = 3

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


@dataclass(frozen=True)
class ResultSection:
    """A part of the report on one result. A page shows its title and intro once for all results."""

    build: BuildForResult
    title: str
    intro: Intro | None = None


def result_section(
    title: str, *, intro: Intro | None = None
) -> Callable[[BuildForResult], ResultSection]:
    """Make a `ResultSection` of a function from a result, its audit and the options to blocks."""
    return lambda build: ResultSection(build, title, intro)


def for_each_result(*parts: ResultSection) -> Section[Audit]:
    """Make a section that builds these parts for each result that is shown.

    A page has a heading for each part, with the results under it. The other media have a heading
    for each result, with the parts under it.
    """

    def build(audit: Audit, options: RenderOptions) -> Blocks:
        if not options.is_page:
            return _folds(parts, audit, options)
        sections = [Section(partial(_folds, [part]), part.title, part.intro) for part in parts]
        return blocks_of(sections, audit, options)

    return Section(build)


def _folds(parts: Sequence[ResultSection], audit: Audit, options: RenderOptions) -> Blocks:
    """One titled fold for each result that is shown, unless the parts have nothing to say of it."""
    if options.verbosity is Verbosity.FULL:
        shown = strongest_results(audit.results, options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE))
    else:
        shown = tabulated_results(audit, is_page=options.is_page)
    for result in shown:
        blocks = [block for part in parts for block in part.build(result, audit, options)]
        if not blocks:
            continue
        if options.is_page_summary:
            names_model = shares_metric_with_other_models(result, audit)
            title = plain_title(result, audit, names_model=names_model)
        else:
            title = result_title(result)
        yield Fold(title, blocks, open=not options.is_appendix, major=True)


def _subgroups_intro(audit: Audit) -> Blocks:
    yield Paragraph(
        f"A subgroup is everyone who shares the same {join_words(audit.sensitive)}. The fewer "
        "people it has, the less its figure can be trusted, and the wider its interval."
    )


@result_section("The subgroups that matter", intro=_subgroups_intro)
def subgroup_summary(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    """A short table of one result's subgroups and, on a page, a chart."""
    if options.is_full_text:  # The details have every subgroup.
        return
    ranked = worst_first(result)
    limits = _PAGE_SUMMARY_LIMITS if options.is_page else _TEXT_SUMMARY_LIMITS
    shown = extreme_subgroups(result, ranked, limits)
    if options.is_page and len(shown) >= _MIN_SUBGROUPS_TO_CHART:
        yield _rates_chart(result, audit, ranked)
    if len(shown) < len(ranked):
        # The count of omitted rows includes the subgroups that are not scored.
        yield _subgroup_table(result, audit, shown, options.more_rows(shown, result.subgroups))
        return
    if shown:
        yield _subgroup_table(result, audit, shown)
    yield from _unscored_remarks(result, options)


def every_subgroup(
    result: Result, audit: Audit, options: RenderOptions, *, after_summary: bool
) -> Blocks:
    """One result's overall value and all its subgroups. `after_summary` avoids a repeated chart."""
    if result.is_all_classes:  # The result for each single class has the rates.
        return
    yield Paragraph(join_sentences(_overall_sentences(result, audit)))
    ranked = worst_first(result)
    if not options.is_page:
        if ranked:
            table = _subgroup_table(result, audit, ranked, with_estimates=True)
            yield replace(table, attached=False)
        yield from _estimate_remarks(result)
        yield from _unscored_remarks(result, options)
        return
    if ranked:
        if not (after_summary and _summary_has_chart(result, audit)):
            yield _rates_chart(result, audit, ranked)
        yield _appendix_table(result, audit, ranked)
        yield from _estimate_remarks(result)
    if excluded := [subgroup for subgroup in result.subgroups if subgroup.excluded]:
        title = f"{counted(len(excluded), 'subgroup')} that could not be scored"
        yield Fold(title, [_appendix_table(result, audit, excluded)], open=len(excluded) <= 3)
    if withheld := [subgroup for subgroup in result.subgroups if subgroup.withheld]:
        title = f"{counted(len(withheld), 'subgroup')} too small to show"
        yield Fold(title, [_appendix_table(result, audit, withheld)])
    yield from _grid_blocks(result, audit)


def _overall_sentences(result: Result, audit: Audit) -> Iterator[str]:
    """What the metric is, its overall value, which side is worse, and the test of equality."""
    words = phrases_for(audit, result)
    yield sentence(words.measure)
    if result.withheld and result.overall is None and not result.unjudged:
        yield "Overall withheld."
    else:
        yield f"Overall {format_value(result.base_metric, result.overall)}."
    yield from worse_side_sentences(result, words)
    yield _equality_test_sentence(result, audit.alpha)


def _equality_test_sentence(result: Result, alpha: float) -> str:
    """Report the omnibus test in words that agree with the result's conclusion, or return ""."""
    if result.p_value is None:
        if Why.NO_EXACT_TEST.explains(result.p_value_undefined):
            return f"There is no p-value, since {result.p_value_undefined}."
        return ""
    test = format_p_value(result.p_value)
    if equality_is_rejected(result, alpha):
        return f"Taken together, the subgroups differ by more than chance ({test})."
    if result.conclusion == "gap":
        return f"The test of all the subgroups at once does not show the gap ({test})."
    if result.p_value <= alpha:  # It is significant alone, but not after the correction.
        test += ", which is one of several tests"
    return f"Taken together, the subgroups' differences could be chance ({test})."


def _unscored_remarks(result: Result, options: RenderOptions) -> Blocks:
    for remark in unscored_sentences(result, options):
        yield Paragraph(remark, attached=True)


def _estimate_remarks(result: Result) -> Blocks:
    for remark in subgroup_estimate_sentences(result):
        yield Paragraph(Span(remark, "soft"), attached=True)


def _appendix_table(result: Result, audit: Audit, subgroups: Sequence[Subgroup]) -> TextTable:
    shown = subgroups[:MOST_ROWS_ON_A_PAGE]
    return _subgroup_table(
        result, audit, shown, APPENDIX.more_rows(shown, subgroups), with_estimates=True
    )


def _subgroup_table(
    result: Result,
    audit: Audit,
    subgroups: Sequence[Subgroup],
    more: Sequence[TextRow] = (),
    *,
    with_estimates: bool = False,
) -> TextTable:
    """A row for each subgroup, followed by the rows in `more`."""
    if isinstance(result, PooledResult):
        return adjusted_table(result, audit, subgroups, more, with_estimates=with_estimates)
    metric = result.base_metric
    # Only an unweighted rate is a ratio of counts, such as 42/60.
    shows_fraction = metric.is_rate and not audit.weighted
    finding_keys = [finding.key for finding in result.findings if finding.clear]

    def row(subgroup: Subgroup) -> TextRow:
        name = describe(subgroup.key.values())
        if subgroup.withheld:
            return TextRow([name, Span("withheld", "soft")])
        label: Words = name
        if subgroup.excluded:
            label = name, Span(f" (not scored: it has {subgroup.excluded})", "soft")
        size = [format_count(subgroup.rows if audit.cluster else subgroup.people)]
        if shows_fraction:  # A narrow page may wrap between the two parts.
            size.insert(0, f"{format_count(subgroup.numerator or 0)}/")
        value = format_value(metric, subgroup.value)
        estimate = subgroup_estimate(subgroup, metric) if with_estimates else ""
        interval = format_interval(metric, subgroup.interval)
        cells: list[Words] = [label, value, estimate, interval, size]
        if audit.cluster:
            cells.append(format_count(subgroup.people))
        return TextRow(cells, strong=subgroup.key in finding_keys)

    if audit.cluster:
        size_headers = ["rows", "clusters"]
    elif shows_fraction:
        size_headers = ["count"]
    else:
        size_headers = [size_header(metric, clustered=False)]
    attributes = " / ".join(subgroups[0].key)
    headers = [attributes, metric.noun, "estimate", interval_header(audit), *size_headers]
    return TextTable(headers, [*map(row, subgroups), *more], attached=True)


def _summary_has_chart(result: Result, audit: Audit) -> bool:
    scored = sum(subgroup.is_ranked for subgroup in result.subgroups)
    is_tabulated = any(result is other for other in tabulated_results(audit, is_page=True))
    return is_tabulated and scored >= _MIN_SUBGROUPS_TO_CHART


def _rates_chart(result: Result, audit: Audit, ranked: Sequence[Subgroup]) -> Chart:
    """The dot plot of the subgroups' values, with its caption."""
    from fairsect.analyses.audit.charts import subgroup_rates

    drawn = extreme_subgroups(result, ranked)
    first = "highest" if result.worse == "higher" else "lowest"
    dot = "a subgroup, like for like" if result.is_pooled else "a subgroup"
    caption = [f"Each dot is {dot}, the {first} first."]
    if drawn[0].interval:
        caption.append(
            f"Its line holds the true {result.base_metric.noun}, {with_confidence(audit)}."
        )
    if any(finding.clear for finding in result.findings):
        caption.append(
            "A diamond marks the finding: the subgroup with the strongest evidence of a large gap, "
            "which is seldom a tiny subgroup."
        )
    if len(drawn) < len(ranked):
        caption.append(
            f"These are the {len(drawn)} of {len(ranked):,} that are most certainly high or low."
        )
    return Chart(partial(subgroup_rates, result), join_sentences(caption))


def _grid_blocks(result: Result, audit: Audit) -> Blocks:
    """The heat map of the first two attributes, with its figures in a fold."""
    from fairsect.analyses.audit.charts import MIN_PEOPLE_TO_SHADE, attribute_grid, grid_of

    grid = grid_of(result)
    if grid is None:
        return
    caption = [
        f"Each cell gives its {result.base_metric.noun} and how many it is out of.",
        f"Darker is higher, and a cell of under {MIN_PEOPLE_TO_SHADE} is left white.",
        "A hatched cell has no figure.",
    ]
    if grid.is_cut:
        caption.append("Only the most common values are drawn.")
    yield Heading(" against ".join(grid.attributes), minor=True)
    yield Chart(partial(attribute_grid, result), join_sentences(caption))
    yield Fold("The grid's figures", [_appendix_table(result, audit, list(grid.cells.values()))])


def _subsets_intro(audit: Audit) -> Blocks:
    yield Paragraph(
        "A model can look fair by each attribute alone, and still fail people at their "
        "intersection."
    )
    yield Definitions(_TERMS)


@result_section("Attributes alone and together", intro=_subsets_intro)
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
    """A "because" clause that names the largest group that never gets some outcome."""
    causes = _groups_lacking_an_outcome(subset.subgroups)
    if not causes:
        return "because a group never gets one of the outcomes"
    group, fact = max(causes, key=lambda cause: cause[0].people or 0)
    claim = f"{subgroup_name(group.key)} ({group_size(group, result.base_metric)}) {fact}"
    return f"only because of a tiny group: {claim}" if is_tiny(group) else f"because {claim}"


def _groups_lacking_an_outcome(groups: Sequence[Subgroup]) -> list[tuple[Subgroup, str]]:
    """The scored groups that never get some outcome, each with a predicate that says so.

    Any such group makes ε infinite for the other groups too. A class that no group gets does not.
    """
    scored = [group for group in groups if group.is_ranked]
    occurring = {
        name for group in scored for name, share in (group.distribution or {}).items() if share
    }
    lacking = []
    for group in scored:
        if group.value in (0, 1):
            lacking.append((group, f"is at {format_percent(group.value)}"))
        for name, share in (group.distribution or {}).items():
            if share == 0 and name in occurring:
                lacking.append((group, f"is never “{name}”"))
    return lacking


def _group_level_blocks(result: Result, options: RenderOptions) -> Blocks:
    """For ε and for γ, a chart and a table of each group's own score against its size."""
    from fairsect.analyses.audit.charts import group_scores

    groupings: Sequence[Grouping] = result.subsets or [result]
    # The subsets of attributes in which only a tiny group could make a score infinite.
    set_by_tiny_groups = {
        tuple(grouping.subgroups[0].key)
        for grouping in groupings
        if all(is_tiny(group) for group, _ in _groups_lacking_an_outcome(grouping.subgroups))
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
