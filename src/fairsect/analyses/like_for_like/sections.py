"""The "Like for like" section of an audit's full output, and the table of adjusted rates.

For each pooled result, the section gives the tests of equality and of heterogeneity, each
subgroup's raw and adjusted rate, and each meta-metric's raw and adjusted score.
"""

from collections.abc import Iterator, Sequence

from fairsect._core.reasons import Why
from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.analyses.like_for_like.answer import people_or_clusters, signed_gap
from fairsect.analyses.like_for_like.results import AdjustedSubgroup, PooledAudit, PooledResult
from fairsect.auditing.base_report import BaseAudit
from fairsect.auditing.results import Subgroup
from fairsect.render.answer import interval_header, join_sentences
from fairsect.render.blocks import Blocks, Fold, Paragraph, Span, TextRow, TextTable
from fairsect.render.notation import (
    above_or_below,
    format_count,
    format_interval,
    format_number,
    format_p_value,
    format_score_interval,
    format_value,
    join_words,
    key_conditions,
    subgroup_name,
)
from fairsect.render.outline import MOST_RESULTS_ON_A_PAGE, RenderOptions, section
from fairsect.reporting.findings import equality_is_rejected, strongest_results, worst_first
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import (
    result_title,
    score_driver_sentences,
    unscored_sentences,
    wide_interval_sentences,
    worse_side_sentences,
)

_TEST_NAMES = {
    "cochran-mantel-haenszel": "Cochran–Mantel–Haenszel test",
    "permutation": "permutation within strata",
    "wald": "Wald test",
}
# On a page: how many results start unfolded, and how many outlying strata each result lists.
_OPEN_RESULTS = 2
_MAX_OUTLIERS_ON_A_PAGE = 20


def _introduction(audit: PooledAudit) -> Blocks:
    yield Paragraph(
        f"Here people are compared only with those of the same {join_words(audit.control)}, and "
        "those comparisons are pooled. An adjusted figure is what a subgroup would have with "
        "everyone's mix of these. It comes from a linear model, and its interval is approximate. A "
        "control can itself result from unfair treatment, so a gap that it accounts for is not "
        "thereby fair."
    )


@section("Like for like", intro=_introduction)
def like_for_like(audit: PooledAudit, options: RenderOptions) -> Blocks:
    """The tests and tables of each pooled result that has adjusted rates."""
    pooled = [result for result in audit.pooled or () if not result.undefined]
    shown = strongest_results(pooled, options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE))
    for position, result in enumerate(shown):
        blocks = [*_rate_blocks(result, audit, options), *_score_blocks(result, audit)]
        yield Fold(result_title(result), blocks, open=position < _OPEN_RESULTS, major=True)
    if n_hidden := len(pooled) - len(shown):
        more = counted(n_hidden, "more like-for-like result")
        yield Paragraph(f"See {options.elsewhere} for the tables of {more}.")


def adjusted_table(
    result: PooledResult, audit: BaseAudit, subgroups: Sequence[Subgroup], more: Sequence[TextRow]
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
            format_interval(metric, subgroup.interval),
            format_count(subgroup.people),
        ]
        rows.append(TextRow(cells, strong=subgroup.key in clear_keys))
    size = "out of" if metric.among else "people"
    if audit.cluster:
        size = "clusters"
    headers = [" / ".join(subgroups[0].key), "raw", "like for like", interval_header(audit), size]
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
        yield adjusted_table(result, audit, shown, options.more_rows(shown, ranked))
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
        size = people_or_clusters(outlier.people, result)
        yield (
            f"Where {stratum}, {name} ({size}) is {above_or_below(metric, outlier.gap)} the "
            f"others, against {signed_gap(metric, outlier.expected)} from the pooled rates."
        )
    if n_hidden := len(disagreement.strata) - len(shown):
        yield f"The JSON has {counted(n_hidden, 'more such stratum', 'more such strata')}."


def _score_blocks(result: PooledResult, audit: PooledAudit) -> Blocks:
    """The table of each meta-metric's raw and adjusted score, and remarks on wide intervals."""
    rows = []
    for score in result.scores:
        cells = [
            score.meta,
            format_number(score.raw_value),
            format_number(score.value),
            format_score_interval(score.interval),
            "" if score.noise_floor is None else format_number(score.noise_floor),
        ]
        rows.append(TextRow(cells, join_sentences(score_driver_sentences(score))))
    if rows:
        headers = ["meta-metric", "raw", "adjusted", interval_header(audit), "noise floor"]
        yield TextTable(headers, rows)
    for remark in wide_interval_sentences(result, result.scores):
        yield Paragraph(Span(remark, "soft"))
