"""Each subgroup's rate, with its interval and size."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.analyses.audit.findings import grid_of, tabulated_results
from fairsect.analyses.audit.result_sections import result_section
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.like_for_like.tables import adjusted_table
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.results import GroupScore, Result, SelectedSubgroup, Subgroup, Subset
from fairsect.render import notation
from fairsect.render.answer import interval_header, sentence, with_confidence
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
    format_count,
    format_number,
    format_percent,
    format_ratio,
    format_score_interval,
    format_value,
    group_size,
    join_attributes,
    join_words,
    key_conditions,
    subgroup_name,
)
from fairsect.render.outline import (
    APPENDIX,
    MOST_ROWS_ON_A_PAGE,
    RenderOptions,
)
from fairsect.reporting import impact, sentences
from fairsect.reporting.findings import (
    MOST_SUBGROUPS,
    adversely_affected,
    all_or_none,
    extreme_subgroups,
    group_level_scores,
    lowest_impact_ratio,
    sorted_by_impact,
    worst_first,
)
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import unscored_sentences

# MERGED from render.sections.each_subgroup:
# Each subgroup's rate, with its interval and size.

# How many subgroups a summary lists in full and, of more, how many of the worst and of the best.
IN_BRIEF, IN_A_SUMMARY = (10, 4, 1), (10, 5, 2)


def _intro(audit: Audit) -> Blocks:
    yield Paragraph(
        f"A subgroup is everyone who shares the same {notation.join_words(audit.sensitive)}. The fewer "
        "people it has, the less its figure can be trusted, and the wider its interval."
    )


@result_section("The subgroups that matter", intro=_intro)
def subgroups_that_matter(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    if options.is_full_text:
        return
    ranked = worst_first(result)
    shown = extreme_subgroups(result, ranked, IN_A_SUMMARY if options.is_page else IN_BRIEF)
    if options.is_page and len(shown) > 2:
        yield _chart(result, audit, extreme_subgroups(result, ranked), ranked)
    if len(shown) < len(ranked):
        yield _table(result, audit, shown, options.more_rows(shown, result.subgroups))
        return
    if shown:
        yield _table(result, audit, shown, ())
    yield from (Paragraph(remark, attached=True) for remark in unscored_sentences(result, options))


def every_subgroup(
    result: Result, audit: Audit, options: RenderOptions, *, after_summary: bool
) -> Blocks:
    if result.is_all_classes:
        return
    yield Paragraph(" ".join(_overall(result, audit)))
    ranked = worst_first(result)
    if options.is_page:
        yield from _in_full(result, audit, ranked, after_summary=after_summary)
        return
    if ranked:
        yield replace(_table(result, audit, ranked, ()), attached=False)
    yield from (Paragraph(remark, attached=True) for remark in unscored_sentences(result, options))


def _overall(result: Result, audit: Audit) -> Iterator[str]:
    words = phrases_for(audit, result)
    is_withheld = result.withheld and result.overall is None and not result.unjudged
    yield sentence(words.measure)
    yield f"Overall {'withheld' if is_withheld else format_value(result.base_metric, result.overall)}."
    yield from sentences.worse_side_sentences(result, words)
    yield from sentences.equality_test_sentences(result, audit.alpha)


def _table(
    result: Result, audit: Audit, subgroups: Sequence[Subgroup], more: Sequence[TextRow]
) -> TextTable:
    if isinstance(result, PooledResult):
        return adjusted_table(result, audit, subgroups, more)
    metric = result.base_metric
    has_counts = metric.is_rate and not audit.weighted
    found = [finding.key for finding in result.findings if finding.clear]

    def row(subgroup: Subgroup) -> TextRow:
        name = describe(subgroup.key.values())
        if subgroup.withheld:
            return TextRow([name, Span("withheld", "soft")])
        why = subgroup.excluded and Span(f" (not scored: it has {subgroup.excluded})", "soft")
        cells: list[Words] = [
            (name, why or ""),
            format_value(metric, subgroup.value),
            notation.format_interval(metric, subgroup.interval),
        ]
        sizes = [subgroup.rows, subgroup.people] if audit.cluster else [subgroup.people]
        cells.append(
            (f"{format_count(subgroup.numerator or 0)}/" * has_counts, format_count(sizes[0]))
        )
        cells += map(format_count, sizes[1:])
        return TextRow(cells, strong=subgroup.key in found)

    attributes = " / ".join(subgroups[0].key)
    size = "count" if has_counts else "out of" if metric.among else "people"
    headers = [attributes, metric.noun, interval_header(audit), size]
    if audit.cluster:
        headers[-1:] = ["rows", "clusters"]
    return TextTable(headers, [*map(row, subgroups), *more], attached=True)


def _in_full(
    result: Result, audit: Audit, ranked: Sequence[Subgroup], *, after_summary: bool
) -> Blocks:
    from fairsect.analyses.audit.charts import attribute_grid

    def table(subgroups: Sequence[Subgroup]) -> list[TextTable]:
        first = subgroups[:MOST_ROWS_ON_A_PAGE]
        return [_table(result, audit, first, APPENDIX.more_rows(first, subgroups))]

    if ranked:
        is_charted = len(ranked) > 2 and any(
            result is r for r in tabulated_results(audit, is_page=True)
        )
        if not (after_summary and is_charted):
            yield _chart(result, audit, extreme_subgroups(result, ranked), ranked)
        yield from table(ranked)
    if excluded := [each for each in result.subgroups if each.excluded]:
        title = f"{counted(len(excluded), 'subgroup')} that could not be scored"
        yield Fold(title, table(excluded), open=len(excluded) <= 3)
    if withheld := [each for each in result.subgroups if each.withheld]:
        yield Fold(f"{counted(len(withheld), 'subgroup')} too small to show", table(withheld))
    if grid := grid_of(result):
        yield Heading(" against ".join(grid.attributes), minor=True)
        yield Chart(
            partial(attribute_grid, result),
            f"Each cell gives its {result.base_metric.noun} and how many it is out of. "
            "Darker is higher, and a cell of under 20 is left white. A hatched cell has no "
            "figure." + " Only the most common values are drawn." * grid.is_cut,
        )
        yield Fold("The grid's figures", table(list(grid.cells.values())))


def _chart(
    result: Result, audit: Audit, shown: Sequence[Subgroup], ranked: Sequence[Subgroup]
) -> Chart:
    from fairsect.analyses.audit.charts import subgroup_rates

    return Chart(partial(subgroup_rates, result), " ".join(_caption(result, audit, shown, ranked)))


def _caption(
    result: Result, audit: Audit, shown: Sequence[Subgroup], ranked: Sequence[Subgroup]
) -> Iterator[str]:
    first = "highest" if result.worse == "higher" else "lowest"
    adjusted = ", like for like" * isinstance(result, PooledResult)
    yield f"Each dot is a subgroup{adjusted}, the {first} first."
    if shown[0].interval:
        yield f"Its line holds the true {result.base_metric.noun}, {with_confidence(audit)}."
    if any(finding.clear for finding in result.findings):
        yield (
            "A diamond marks the finding: the subgroup that is surest to be far out, which a tiny "
            "one seldom is."
        )
    if len(shown) < len(ranked):
        yield f"These are the {len(shown)} of {len(ranked):,} that are surest to be at either end."


# MERGED from render.sections.alone_and_together:
# The 80% rule, ε and γ, for all the attributes together and for fewer.


MOST_SUBSETS_WITH_RATIOS = 14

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
_MEASURES: dict[Literal["epsilon", "gamma"], tuple[str, str]] = {
    "epsilon": ("ε", "reach a high ε by chance alone"),
    "gamma": ("γ", "can never reach a high γ"),
}


def _intro_alone_and_together(_: Audit) -> Blocks:
    yield Paragraph(
        "A model can look fair by each attribute alone, and still fail people at their "
        "intersection."
    )
    yield Definitions(_TERMS)


@result_section("Attributes alone and together", intro=_intro_alone_and_together)
def alone_and_together(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    if not options.is_page:
        if result.impact_reference and result.class_ is None and not result.is_all_classes:
            yield from _impact_ratios(result, audit, options)
        yield from _subsets(result, audit, options)
    elif result.subsets or result.impact_reference:
        yield from (Paragraph(Span(s, "flag")) for s in impact.hidden_breach_sentences(result))
        yield from _subsets(result, audit, options)
        if result.impact_reference and not result.impact_reference.key:
            yield Paragraph(impact.describe_reference(result.impact_reference))
        levels: list[Result | Subset] = [*result.subsets[:-1][:MOST_SUBSETS_WITH_RATIOS], result]
        for level in (each for each in levels if sorted_by_impact(each.subgroups)):
            title = f"Impact ratios by {join_attributes(tuple(level.subgroups[0].key))}"
            yield Fold(title, list(_impact_ratios(level, audit, options)), open=not result.subsets)
        yield from _own_scores(result, options)


def _impact_ratios(level: Result | Subset, audit: Audit, options: RenderOptions) -> Blocks:
    reference, ratios = level.impact_reference, sorted_by_impact(level.subgroups)
    words = impact.describe_reference(reference)
    is_highest = reference and reference.chosen == "highest"
    if options.is_page and is_highest and any(each.impact_interval for each in ratios):
        words += (
            " The intervals allow for another large subgroup truly having the highest rate, so a "
            "ratio of 1 can be inconclusive."
        )
    yield Paragraph(Span(words, "soft"))

    def row(subgroup: SelectedSubgroup) -> TextRow:
        cells: list[Words] = [
            describe(subgroup.key.values()),
            format_ratio(subgroup.impact_ratio or 0),
            "-".join(map(format_ratio, subgroup.impact_interval or ())),
            Span(impact.subgroup_verdict(subgroup), "flag" if subgroup.adverse_impact else None),
        ]
        if not subgroup.adverse_impact:
            return TextRow(cells)
        return TextRow(cells, f"{impact.describe_evidence(subgroup, weighted=audit.weighted)}.")

    if shown := ratios[: options.row_limit(appendix=MOST_SUBGROUPS)]:
        rows = [*map(row, shown), *options.more_rows(shown, ratios)]
        headers = ["subgroup", "impact", interval_header(audit), "80% rule"]
        yield TextTable(headers, rows, attached=True)


def _subsets(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    def row(subset: Subset) -> TextRow:
        epsilon, gamma = subset.scores
        lowest, verdict = lowest_impact_ratio(subset.subgroups), impact.subset_verdict(subset)
        is_bad = subset.four_fifths == "breach" or adversely_affected(subset.subgroups)
        return TextRow(
            [
                join_attributes(subset.attributes),
                format_number(epsilon.value),
                format_score_interval(epsilon.interval),
                format_number(gamma.value),
                format_score_interval(gamma.interval) if options.is_page else "",
                "" if lowest is None else format_ratio(lowest),
                Span(verdict, "flag") if is_bad else verdict,
            ]
        )

    # All the attributes together come last. A page lists the others even if that has no score.
    if any(s.value is not None or options.is_page for x in result.subsets[-1:] for s in x.scores):
        scores = ["epsilon", interval_header(audit), "gamma", interval_header(audit)]
        headers = ["by fewer attributes", *scores, "impact", "80% rule"]
        yield TextTable(headers, list(map(row, result.subsets)), stacked=(2, 4))
        yield from (Paragraph(Span(each, "soft"), attached=True) for each in _infinities(result))


def _infinities(result: Result) -> Iterator[str]:
    """Whose doing each infinite ε is."""
    by_cause: dict[tuple[bool, str], list[str]] = {}
    for subset in (each for each in result.subsets if each.scores[0].value == math.inf):
        cause, is_tiny = "a group too small to show", True
        for first in all_or_none(subset.subgroups)[:1]:
            size = group_size(first, result.base_metric)
            cause = f"{subgroup_name(first.key)} ({size}) is at {format_percent(first.value)}"
            is_tiny = _is_tiny(first)
        by_cause.setdefault((is_tiny, cause), []).append(join_attributes(subset.attributes))
    for (is_tiny, cause), levels in by_cause.items():
        why = f"only because of a tiny group: {cause}" if is_tiny else f"because {cause}"
        yield f"By {join_words(levels)}, ε is infinite {why}."


def _is_tiny(subgroup: Subgroup) -> bool:
    return (subgroup.people or 0) < MIN_PEOPLE


def _own_row(group: GroupScore, against_the_tiny: Container[tuple[str, ...]]) -> TextRow:
    is_swayed = group.value == math.inf and tuple(group.key) in against_the_tiny
    remark = Span(" (set by a tiny group)" * is_swayed, "soft")
    return TextRow(
        [
            key_conditions(group.key),
            format_percent(group.share),
            (format_number(group.value), remark),
        ]
    )


def _own_scores(result: Result, options: RenderOptions) -> Blocks:
    from fairsect.analyses.audit.charts import group_scores

    levels = [subset.subgroups for subset in result.subsets] or [result.subgroups]
    tiny = {tuple(each[0].key) for each in levels if all(map(_is_tiny, all_or_none(each)))}
    for measure, (letter, caveat) in _MEASURES.items():
        if groups := group_level_scores(result, measure):
            yield Heading(f"Each group's own {letter}, against its size", minor=True)
            yield Chart(
                partial(group_scores, result, measure),
                f"Higher is further from equal. Small groups, on the left, {caveat}.",
            )
            shown = groups[:MOST_ROWS_ON_A_PAGE]
            rows = [_own_row(group, tiny) for group in shown]
            among = result.base_metric.among
            share = f"share of those {among}" if among else "share of people"
            headers = ["group", share, f"its own {letter}"]
            table = TextTable(headers, rows + options.more_rows(shown, groups))
            yield Fold(f"The figures for {counted(len(groups), 'group')}", [table])
