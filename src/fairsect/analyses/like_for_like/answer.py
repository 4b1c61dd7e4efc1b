"""Word what a like-for-like result adds to the audit's answer, and lay out its tables.

The audit words the headline and the main evidence, as for any result. This module adds one
subgroup's gap before and after the controls, the caveats on pooling, and the next step. What is
said about the gap follows from `ExplainedGap.effect`.

The "Like for like" section of the full output gives the tests of equality and of heterogeneity,
each subgroup's raw and adjusted rate, and the audit's panel of scores.
"""

from collections.abc import Callable, Iterator, Sequence

from fairsect._core.reasons import Why
from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.analyses.like_for_like.results import (
    AdjustedSubgroup,
    ControlEffect,
    ExplainedGap,
    PooledAudit,
    PooledResult,
)
from fairsect.auditing.base_report import BaseAudit
from fairsect.auditing.results import Subgroup
from fairsect.metrics.metric import Metric
from fairsect.render.answer import KeyPoint, interval_header, join_sentences, with_confidence
from fairsect.render.blocks import Blocks, Fold, Paragraph, Span, TextRow, TextTable
from fairsect.render.notation import (
    above_or_below,
    count_people,
    format_count,
    format_interval,
    format_number,
    format_p_value,
    format_percent,
    format_points,
    format_value,
    join_at_most,
    join_words,
    key_conditions,
    size_header,
    subgroup_name,
)
from fairsect.render.outline import MOST_RESULTS_ON_A_PAGE, RenderOptions, Section
from fairsect.reporting.findings import equality_is_rejected, strongest_results, worst_first
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import (
    result_title,
    subgroup_estimate,
    subgroup_estimate_sentences,
    unscored_sentences,
    worse_side_sentences,
)

_MAX_NAMED_STRATA = 2
_MAX_NAMED_SUBGROUPS = 3
# The answer mentions the people who have nobody to be compared with if their share exceeds this.
_NOTABLE_UNCOMPARED_SHARE = 0.05

_TEST_NAMES = {
    "cochran-mantel-haenszel": "Cochran–Mantel–Haenszel test",
    "permutation": "permutation within strata",
    "wald": "Wald test",
}
# On a page: how many results start unfolded, and how many outlying strata each result lists.
_OPEN_RESULTS = 2
_MAX_OUTLIERS_ON_A_PAGE = 20


def points_on_controls(result: PooledResult, audit: PooledAudit) -> Iterator[KeyPoint]:
    """Yield a point on what the controls account for, and one on what pooling leaves out."""
    gap, controls = result.explained, join_words(audit.control)
    if gap and (gap.raw_is_clear or gap.adjusted_is_clear):
        sentences = [
            _before_and_after(gap, result.base_metric, audit),
            *_effect_of_controls(gap, result, controls),
        ]
        yield KeyPoint(f"Before and after allowing for {controls}", join_sentences(sentences))
    if not result.undefined:
        text = join_sentences([*caveats(result, controls), *_disconnected_subgroups(result)])
        if text:
            yield KeyPoint("Bear in mind", text, is_vital=True)


def caveats(result: PooledResult, controls: str) -> Iterator[str]:
    """Say if the gaps differ between strata, or if many people have nobody to be compared with."""
    disagreement = result.disagreement
    if disagreement and disagreement.clear:
        yield f"One figure does not fit all: the gaps differ by {controls}."
        for outlier in disagreement.strata[:_MAX_NAMED_STRATA]:
            stratum, name = key_conditions(outlier.stratum), subgroup_name(outlier.key)
            gap = above_or_below(result.base_metric, outlier.gap)
            yield f"Where {stratum}, {name} is {gap} the others."
    included = [subgroup for subgroup in result.subgroups if subgroup.is_ranked]
    everyone = sum(subgroup.people or 0 for subgroup in included)
    uncompared = everyone - sum(subgroup.people_compared or 0 for subgroup in included)
    if uncompared > _NOTABLE_UNCOMPARED_SHARE * everyone:
        yield (
            f"The gaps do not rest on the {_people_or_clusters(uncompared, result)} "
            f"({format_percent(uncompared / everyone)}) with nobody of another subgroup to be "
            "compared with."
        )


def next_step_after_controls(result: PooledResult, audit: PooledAudit) -> KeyPoint | None:
    """Return what to do about a gap that is significant before or after the controls, if any."""
    gap, controls = result.explained, join_words(audit.control)
    if result.conclusion == "gap":
        if gap is None or not gap.adjusted_is_clear:
            step = f"The subgroups differ with the same {controls}, so review these decisions."
        elif gap.effect in (ControlEffect.ACCOUNTS_FOR_NONE, ControlEffect.ACCOUNTS_FOR_PART):
            step = f"The gap remains with the same {controls}, so review these decisions."
        else:
            step = f"This gap shows with the same {controls}, so review these decisions."
    elif gap is None or not gap.raw_is_clear:
        return None
    elif gap.effect is ControlEffect.ACCOUNTS_FOR_MUCH:
        step = f"Much of the raw gap goes with {controls}, so ask whether that is itself fair."
    elif gap.effect is ControlEffect.ACCOUNTS_FOR_NONE:
        step = f"The raw gap is clear, and is not accounted for by {controls}. Find its cause."
    else:
        step = (
            "The raw gap is clear, so do not take it as explained. Gather more data on people "
            f"with the same {controls}."
        )
    return KeyPoint("Next", step)


def _before_and_after(gap: ExplainedGap, metric: Metric, audit: PooledAudit) -> str:
    """State the raw gap, and the adjusted gap with its interval."""
    raw, adjusted = above_or_below(metric, gap.raw), above_or_below(metric, gap.adjusted)
    claim = (
        f"{subgroup_name(gap.key)} is {raw} everyone else as the figures stand, and {adjusted} "
        "like for like"
    )
    if gap.interval is None:
        return f"{claim}."
    low, high = (_signed_gap(metric, end) for end in gap.interval)
    return f"{claim} ({low} to {high}, {with_confidence(audit)})."


def _effect_of_controls(gap: ExplainedGap, result: PooledResult, controls: str) -> Iterator[str]:
    """Say how much of the raw gap the controls account for."""
    differences = f"differences in {controls}"
    match gap.effect:
        case ControlEffect.NO_RAW_GAP:
            return
        case ControlEffect.HIDES:
            yield f"The raw {result.base_metric.noun}s hide it."
        case ControlEffect.ACCOUNTS_FOR_NONE:
            if gap.change == "stays":
                yield f"So {differences} account for next to none of it."
            else:
                yield f"So {differences} account for none of it: it is wider."
            if not gap.adjusted_is_clear:
                yield "The like-for-like figure is only less certain: alone, it could be chance."
        case ControlEffect.UNSETTLED:
            yield (
                f"The data cannot tell how much of it {differences} account for: the like-for-like "
                "gap could be chance, or as large as the raw one."
            )
        case ControlEffect.REVERSES:
            yield f"So it reverses: {differences} hide a gap the other way."
        case ControlEffect.ACCOUNTS_FOR_PART | ControlEffect.ACCOUNTS_FOR_MUCH:
            yield from _share_accounted_for(gap, result, controls)


def _share_accounted_for(gap: ExplainedGap, result: PooledResult, controls: str) -> Iterator[str]:
    """Give the share of a gap that the controls account for, with the cautions that it needs."""
    # There is no share if the estimate of the gap reverses.
    share = "all" if gap.share is None else f"about {gap.share:.0%}"
    strata_disagree = result.disagreement is not None and result.disagreement.clear
    if strata_disagree and not gap.adjusted_is_clear:
        yield (
            f"So differences in {controls} account for {share} of it, but only on average: gaps "
            f"remain for single values of {controls}."
        )
        return
    yield f"So differences in {controls} account for {share} of it."
    if not gap.adjusted_is_clear and gap.change == "reverses":
        yield "The reversal could be chance."
    elif not gap.adjusted_is_clear:
        yield "What is left could be chance."
    yield "That does not make it fair: those differences may reflect unequal chances."


def _disconnected_subgroups(result: PooledResult) -> Iterator[str]:
    """Name the subgroups that have no adjusted rate because they share no stratum with the rest."""
    disconnected = [
        subgroup
        for subgroup in result.subgroups
        if Why.NO_SHARED_STRATUM.explains(subgroup.excluded)
    ]
    if not disconnected:
        return
    names = [subgroup_name(subgroup.key) for subgroup in disconnected]
    size = _people_or_clusters(sum(subgroup.people or 0 for subgroup in disconnected), result)
    yield (
        f"This comparison says nothing of {join_at_most(names, _MAX_NAMED_SUBGROUPS, 'other')} "
        f"({size}), who share no stratum with the rest."
    )


def _introduction(audit: PooledAudit) -> Blocks:
    yield Paragraph(
        f"Here people are compared only with those of the same {join_words(audit.control)}, and "
        "those comparisons are pooled. An adjusted figure is what a subgroup would have with "
        "everyone's mix of these. It comes from a linear model, and its interval is approximate. A "
        "control can itself result from unfair treatment, so a gap that it accounts for is not "
        "thereby fair."
    )


def like_for_like_section(
    score_blocks: Callable[[PooledResult, PooledAudit, RenderOptions], Blocks],
) -> Section[PooledAudit]:
    """The tests and tables of each pooled result that has adjusted rates.

    `score_blocks` lays out one result's scores, which the audit does alike for all its results.
    """

    def build(audit: PooledAudit, options: RenderOptions) -> Blocks:
        pooled = [result for result in audit.pooled or () if not result.undefined]
        shown = strongest_results(pooled, options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE))
        for position, result in enumerate(shown):
            blocks = [*_rate_blocks(result, audit, options), *score_blocks(result, audit, options)]
            yield Fold(result_title(result), blocks, open=position < _OPEN_RESULTS, major=True)
        if n_hidden := len(pooled) - len(shown):
            more = counted(n_hidden, "more like-for-like result")
            yield Paragraph(f"See {options.elsewhere} for the tables of {more}.")

    return Section(build, "Like for like", _introduction)


def adjusted_table(
    result: PooledResult,
    audit: BaseAudit,
    subgroups: Sequence[Subgroup],
    more: Sequence[TextRow],
    *,
    with_estimates: bool,
) -> TextTable:
    """Tabulate these subgroups' raw and adjusted rates, with significant findings in bold.

    `more` holds any closing rows, which say how many subgroups are not shown.
    """
    metric = result.base_metric
    clear_keys = [finding.key for finding in result.findings if finding.clear]
    rows = []
    for subgroup in subgroups:
        assert isinstance(subgroup, AdjustedSubgroup)
        cells = [
            describe(subgroup.key.values()),
            format_value(metric, subgroup.raw_value),
            format_value(metric, subgroup.value),
            subgroup_estimate(subgroup, metric) if with_estimates else "",
            format_interval(metric, subgroup.interval),
            format_count(subgroup.people),
        ]
        rows.append(TextRow(cells, strong=subgroup.key in clear_keys))
    size = size_header(metric, clustered=bool(audit.cluster))
    headers = [
        " / ".join(subgroups[0].key),
        "raw",
        "like for like",
        "estimate",
        interval_header(audit),
        size,
    ]
    return TextTable(headers, [*rows, *more], attached=True)


def _rate_blocks(result: PooledResult, audit: PooledAudit, options: RenderOptions) -> Blocks:
    """A paragraph on the tests, and then the table of subgroups with its footnotes."""
    metric = result.base_metric
    sentences = []
    if result.overall is not None:
        sentences.append(f"Overall {format_value(metric, result.overall)}.")
    sentences += worse_side_sentences(result, phrases_for(audit, result))
    sentences += _equality_test_sentences(result, audit.alpha)
    max_outliers = options.row_limit(appendix=_MAX_OUTLIERS_ON_A_PAGE)
    sentences += _heterogeneity_sentences(result, max_outliers)
    yield Paragraph(join_sentences(sentences))

    ranked = worst_first(result)
    if shown := ranked[: options.row_limit()]:
        yield adjusted_table(
            result, audit, shown, options.more_rows(shown, ranked), with_estimates=True
        )
    for footnote in subgroup_estimate_sentences(result):
        yield Paragraph(Span(footnote, "soft"), attached=True)
    for footnote in unscored_sentences(result, options):
        yield Paragraph(footnote, attached=True)
    if result.clipped:
        yield Paragraph(
            f"An adjusted {metric.noun} that the fit puts out of range is shown at the nearest "
            "end. Scores of differences take the whole gap.",
            attached=True,
        )


def _equality_test_sentences(result: PooledResult, alpha: float) -> Iterator[str]:
    """Report the test that the subgroups are equal within every stratum."""
    if result.p_value is not None and result.test:
        strata = counted(result.strata_compared, "stratum", "strata")
        test = f"{_TEST_NAMES[result.test.name]}, {format_p_value(result.p_value)}"
        if equality_is_rejected(result, alpha):
            yield f"Over {strata}, the subgroups differ by more than chance ({test})."
        else:
            yield f"Over {strata}, the subgroups do not clearly differ ({test})."
    elif Why.SHARED_CLUSTERS.explains(result.p_value_undefined):
        yield f"There is no p-value, since {result.p_value_undefined}."


def _heterogeneity_sentences(result: PooledResult, max_outliers: int | None) -> Iterator[str]:
    """Report the test that the gaps are the same in all strata, and the strata that stand out."""
    has_intervals = any(subgroup.interval for subgroup in result.subgroups)
    if not has_intervals or result.strata_compared < 2:
        return
    metric, disagreement = result.base_metric, result.disagreement
    if disagreement is None:
        yield "The strata are too small to tell whether the gaps differ among them."
        return
    p_value = format_p_value(disagreement.p_value)
    if disagreement.clear:
        yield f"The gaps differ among the strata by more than chance ({p_value})."
    else:
        yield f"The gaps do not clearly differ among the strata ({p_value})."
    shown = disagreement.strata[:max_outliers]
    for outlier in shown:
        stratum, name = key_conditions(outlier.stratum), subgroup_name(outlier.key)
        size = _people_or_clusters(outlier.people, result)
        yield (
            f"Where {stratum}, {name} ({size}) is {above_or_below(metric, outlier.gap)} the "
            f"others, against {_signed_gap(metric, outlier.expected)} from the pooled rates."
        )
    if n_hidden := len(disagreement.strata) - len(shown):
        yield f"The JSON has {counted(n_hidden, 'more such stratum', 'more such strata')}."


def _people_or_clusters(count: float, result: PooledResult) -> str:
    """Return a size with its unit: "68 people" or, for clustered data, "68 clusters"."""
    is_clustered = any(subgroup.rows is not None for subgroup in result.subgroups)
    return counted(round(count), "cluster") if is_clustered else count_people(count)


def _signed_gap(metric: Metric, gap: float) -> str:
    """Return a gap with its sign and no unit, such as "-3.2". A rate's gap is in points."""
    size = format_points(abs(gap)) if metric.is_rate else format_number(abs(gap))
    return f"-{size}" if gap < 0 else f"+{size}"
