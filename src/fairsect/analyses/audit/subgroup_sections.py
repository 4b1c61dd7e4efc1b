"""The tables and charts of each subgroup's value, with its interval and its size.

The summary shows a result's subgroups from the worst to the best, or only the two ends if there are
many. The details show every subgroup, including those that are excluded or withheld.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from fairsect._core.reasons import Why
from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.analyses.audit.findings import tabulated_results
from fairsect.analyses.audit.result_sections import result_section
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.like_for_like.sections import adjusted_table
from fairsect.auditing.results import Result, Subgroup
from fairsect.render.answer import interval_header, join_sentences, sentence, with_confidence
from fairsect.render.blocks import (
    Blocks,
    Chart,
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
    format_p_value,
    format_value,
    join_words,
)
from fairsect.render.outline import APPENDIX, MOST_ROWS_ON_A_PAGE, RenderOptions
from fairsect.reporting.findings import equality_is_rejected, extreme_subgroups, worst_first
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import unscored_sentences, worse_side_sentences

# The most subgroups that a summary lists in full and, of more, how many of the worst and the best.
_TEXT_SUMMARY_LIMITS = (10, 4, 1)
_PAGE_SUMMARY_LIMITS = (10, 5, 2)
# A summary has no chart of fewer subgroups than this, because the table says it all.
_MIN_SUBGROUPS_TO_CHART = 3


def _summary_intro(audit: Audit) -> Blocks:
    yield Paragraph(
        f"A subgroup is everyone who shares the same {join_words(audit.sensitive)}. The fewer "
        "people it has, the less its figure can be trusted, and the wider its interval."
    )


@result_section("The subgroups that matter", intro=_summary_intro)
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
        yield _table(result, audit, shown, options.more_rows(shown, result.subgroups))
        return
    if shown:
        yield _table(result, audit, shown)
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
            yield replace(_table(result, audit, ranked), attached=False)
        yield from _unscored_remarks(result, options)
        return
    if ranked:
        if not (after_summary and _summary_has_chart(result, audit)):
            yield _rates_chart(result, audit, ranked)
        yield _appendix_table(result, audit, ranked)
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


def _appendix_table(result: Result, audit: Audit, subgroups: Sequence[Subgroup]) -> TextTable:
    shown = subgroups[:MOST_ROWS_ON_A_PAGE]
    return _table(result, audit, shown, APPENDIX.more_rows(shown, subgroups))


def _table(
    result: Result, audit: Audit, subgroups: Sequence[Subgroup], more: Sequence[TextRow] = ()
) -> TextTable:
    """A row for each subgroup, followed by the rows in `more`."""
    if isinstance(result, PooledResult):
        return adjusted_table(result, audit, subgroups, more)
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
        cells: list[Words] = [label, value, format_interval(metric, subgroup.interval), size]
        if audit.cluster:
            cells.append(format_count(subgroup.people))
        return TextRow(cells, strong=subgroup.key in finding_keys)

    if audit.cluster:
        size_headers = ["rows", "clusters"]
    elif shows_fraction:
        size_headers = ["count"]
    else:
        size_headers = ["out of" if metric.among else "people"]
    headers = [" / ".join(subgroups[0].key), metric.noun, interval_header(audit), *size_headers]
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
