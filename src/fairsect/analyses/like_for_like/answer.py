"""What a like-for-like result adds, in words."""

from collections.abc import Iterator, Sequence

from fairsect._core.reasons import Why
from fairsect._core.text import counted
from fairsect.analyses.like_for_like.results import (
    AdjustedScore,
    ControlEffect,
    ExplainedGap,
    PooledAudit,
    PooledResult,
)
from fairsect.analyses.like_for_like.tables import adjusted_table
from fairsect.metrics.metric import Metric
from fairsect.render import notation
from fairsect.render.answer import KeyPoint, interval_header, join_sentences, with_confidence
from fairsect.render.blocks import Blocks, Fold, Paragraph, Span, TextRow, TextTable
from fairsect.render.notation import (
    count_people,
    format_number,
    format_score_interval,
    format_value,
    join_words,
    key_conditions,
    subgroup_name,
)
from fairsect.render.outline import (
    MOST_RESULTS_ON_A_PAGE,
    RenderOptions,
    section,
)
from fairsect.reporting import sentences
from fairsect.reporting.findings import equality_is_rejected, strongest_results, worst_first
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import unscored_sentences

# MERGED from render.wording.controlled:
# What a like-for-like result adds, in words.


MOST_NAMED = 3
# From this share of the people, it is said that some have nobody to be compared with.
_WORTH_SAYING = 0.05
_TESTS = {
    "cochran-mantel-haenszel": "Cochran–Mantel–Haenszel test",
    "permutation": "permutation within strata",
    "wald": "Wald test",
}


def points(result: PooledResult, audit: PooledAudit) -> Iterator[KeyPoint]:
    """What the controls account for, and what one figure for all the strata leaves unsaid."""
    gap, control = result.explained, join_words(audit.control)
    if gap and (gap.raw_is_clear or gap.adjusted_is_clear):
        explained = join_sentences(_explained(gap, result, audit))
        yield KeyPoint(f"Before and after allowing for {control}", explained)
    if not result.undefined and (
        unsaid := join_sentences([*caveats(result, control), *_not_compared(result)])
    ):
        yield KeyPoint("Bear in mind", unsaid, is_vital=True)


def caveats(result: PooledResult, control: str) -> Iterator[str]:
    """What one figure for all the strata can hide."""
    if (found := result.disagreement) and found.clear:
        yield f"One figure does not fit all: the gaps differ by {control}."
        for gap in found.strata[:2]:
            far = notation.above_or_below(result.base_metric, gap.gap)
            yield f"Where {key_conditions(gap.stratum)}, {subgroup_name(gap.key)} is {far} the others."
    scored = [each for each in result.subgroups if each.is_ranked]
    everyone = sum(each.people or 0 for each in scored)
    alone = everyone - sum(each.people_compared or 0 for each in scored)
    if alone > _WORTH_SAYING * everyone:
        yield (
            f"The gaps do not rest on the {_size(alone, result)} "
            f"({notation.format_percent(alone / everyone)}) with "
            "nobody of another subgroup to be compared with."
        )


def disagreement(result: PooledResult, most: int | None) -> Iterator[str]:
    if not any(each.interval for each in result.subgroups) or result.strata_compared < 2:
        return
    if (found := result.disagreement) is None:
        yield "The strata are too small to tell whether the gaps differ among them."
        return
    p_value = notation.format_p_value(found.p_value)
    if found.clear:
        yield f"The gaps differ among the strata by more than chance ({p_value})."
    else:
        yield f"The gaps do not clearly differ among the strata ({p_value})."
    for gap in (shown := found.strata[:most]):
        yield (
            f"Where {key_conditions(gap.stratum)}, {subgroup_name(gap.key)} ({_size(gap.people, result)}) is "
            f"{notation.above_or_below(result.base_metric, gap.gap)} the others, against "
            f"{_signed(result.base_metric, gap.expected)} from the pooled rates."
        )
    if hidden := len(found.strata) - len(shown):
        yield f"The JSON has {counted(hidden, 'more such stratum', 'more such strata')}."


def pooled_test(result: PooledResult, alpha: float) -> Iterator[str]:
    if result.p_value is not None and result.test:
        is_clear = equality_is_rejected(result, alpha)
        differ = "differ by more than chance" if is_clear else "do not clearly differ"
        yield (
            f"Over {counted(result.strata_compared, 'stratum', 'strata')}, the subgroups {differ} "
            f"({_TESTS[result.test.name]}, {notation.format_p_value(result.p_value)})."
        )
    elif Why.SHARED_CLUSTERS.explains(result.p_value_undefined):
        yield f"There is no p-value, since {result.p_value_undefined}."


def _explained(gap: ExplainedGap, result: PooledResult, audit: PooledAudit) -> Iterator[str]:
    control, metric = join_words(audit.control), result.base_metric
    before, after = (notation.above_or_below(metric, each) for each in (gap.raw, gap.adjusted))
    ends = " to ".join(_signed(metric, end) for end in gap.interval or ())
    yield (
        f"{subgroup_name(gap.key)} is {before} everyone else as the figures stand, and {after} like for "
        f"like{ends and f' ({ends}, {with_confidence(audit)})'}."
    )
    strata_disagree = result.disagreement is not None and result.disagreement.clear
    yield from _accounted_for(gap, control, metric, strata_disagree=strata_disagree)


def _accounted_for(
    gap: ExplainedGap, control: str, metric: Metric, *, strata_disagree: bool
) -> Iterator[str]:
    differences = f"differences in {control}"
    part = "all" if gap.share is None else f"about {gap.share:.0%}"
    match gap.effect:
        case ControlEffect.NO_RAW_GAP:
            return
        case ControlEffect.HIDES:
            yield f"The raw {metric.noun}s hide it."
        case ControlEffect.ACCOUNTS_FOR_NONE:
            none = "next to none of it" if gap.change == "stays" else "none of it: it is wider"
            yield f"So {differences} account for {none}."
            if not gap.adjusted_is_clear:
                yield "The like-for-like figure is only less certain: alone, it could be chance."
        case ControlEffect.UNSETTLED:
            yield (
                f"The data cannot tell how much of it {differences} account for: the like-for-like "
                "gap could be chance, or as large as the raw one."
            )
        case ControlEffect.REVERSES:
            yield f"So it reverses: {differences} hide a gap the other way."
        case _ if strata_disagree and not gap.adjusted_is_clear:
            yield (
                f"So {differences} account for {part} of it, but only on average: gaps remain for "
                f"single values of {control}."
            )
        case ControlEffect.ACCOUNTS_FOR_PART | ControlEffect.ACCOUNTS_FOR_MUCH:
            yield f"So {differences} account for {part} of it."
            if not gap.adjusted_is_clear:
                left = "The reversal" if gap.change == "reverses" else "What is left"
                yield f"{left} could be chance."
            yield "That does not make it fair: those differences may reflect unequal chances."


def next_step(result: PooledResult, audit: PooledAudit) -> KeyPoint | None:
    """What to do about a gap that is clear before the controls or after, if there is one."""
    gap, control = result.explained, join_words(audit.control)
    if result.conclusion == "gap":
        if gap is None or not gap.adjusted_is_clear:
            step = f"The subgroups differ with the same {control}, so review these decisions."
        elif gap.effect in (ControlEffect.ACCOUNTS_FOR_NONE, ControlEffect.ACCOUNTS_FOR_PART):
            step = f"The gap remains with the same {control}, so review these decisions."
        else:
            step = f"This gap shows with the same {control}, so review these decisions."
    elif gap is None or not gap.raw_is_clear:
        return None
    elif gap.effect is ControlEffect.ACCOUNTS_FOR_MUCH:
        step = f"Much of the raw gap goes with {control}, so ask whether that is itself fair."
    elif gap.effect is ControlEffect.ACCOUNTS_FOR_NONE:
        step = f"The raw gap is clear, and is not accounted for by {control}. Find its cause."
    else:
        step = (
            f"The raw gap is clear, so do not take it as explained. Gather more data on people "
            f"with the same {control}."
        )
    return KeyPoint("Next", step)


def _size(count: float, result: PooledResult) -> str:
    is_clustered = any(subgroup.rows is not None for subgroup in result.subgroups)
    return counted(round(count), "cluster") if is_clustered else count_people(count)


def _signed(metric: Metric, gap: float) -> str:
    size = notation.format_gap(metric, gap).removesuffix(" points")
    return f"{'-' if gap < 0 else '+'}{size}"


def _not_compared(result: PooledResult) -> Iterator[str]:
    if apart := [s for s in result.subgroups if Why.NO_SHARED_STRATUM.explains(s.excluded)]:
        names = notation.join_at_most(
            [subgroup_name(each.key) for each in apart], MOST_NAMED, "other"
        )
        yield (
            f"It says nothing of {names} ({_size(sum(s.people or 0 for s in apart), result)}), "
            "who share no stratum with the rest."
        )


# MERGED from render.sections.like_for_like:
# The figures behind the answer across all strata.


def _intro(audit: PooledAudit) -> Blocks:
    yield Paragraph(
        f"Here people are compared only with those of the same {notation.join_words(audit.control)}, "
        "and those comparisons are pooled. An adjusted figure is what a subgroup would have with "
        "everyone's mix of these. It comes from a linear model, and its interval is approximate. A "
        "control can itself result from unfair treatment, so a gap that it accounts for is not "
        "thereby fair."
    )


@section("Like for like", intro=_intro)
def like_for_like(audit: PooledAudit, options: RenderOptions) -> Blocks:
    pooled = [result for result in audit.pooled or () if not result.undefined]
    shown = strongest_results(pooled, options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE))
    for place, result in enumerate(shown):
        blocks = [*_subgroups(result, audit, options), *_scores(result, audit)]
        yield Fold(sentences.result_title(result), blocks, open=place < 2, major=True)
    if hidden := len(pooled) - len(shown):
        more = counted(hidden, "more like-for-like result")
        yield Paragraph(f"See {options.elsewhere} for the tables of {more}.")


def _subgroups(result: PooledResult, audit: PooledAudit, options: RenderOptions) -> Blocks:
    metric, ranked = result.base_metric, worst_first(result)
    parts = [f"Overall {format_value(metric, result.overall)}."] * (result.overall is not None)
    parts += sentences.worse_side_sentences(result, phrases_for(audit, result))
    parts += pooled_test(result, audit.alpha)
    parts += disagreement(result, options.row_limit(appendix=20))
    yield Paragraph(" ".join(parts))
    if shown := ranked[: options.row_limit()]:
        yield adjusted_table(result, audit, shown, options.more_rows(shown, ranked))
    yield from (Paragraph(remark, attached=True) for remark in unscored_sentences(result, options))
    if result.clipped:
        yield Paragraph(
            f"An adjusted {metric.noun} that the fit puts out of range is shown at the nearest "
            "end. Scores of differences take the whole gap.",
            attached=True,
        )


def _scores(result: PooledResult, audit: PooledAudit) -> Blocks:
    def cells(score: AdjustedScore) -> Sequence[str]:
        floor = "" if score.noise_floor is None else format_number(score.noise_floor)
        values = map(format_number, (score.raw_value, score.value))
        return [score.meta, *values, format_score_interval(score.interval), floor]

    rows = [TextRow(cells(s), " ".join(sentences.score_driver_sentences(s))) for s in result.scores]
    if rows:
        headers = ["meta-metric", "raw", "adjusted", interval_header(audit), "noise floor"]
        yield TextTable(headers, rows)
    for remark in sentences.wide_interval_sentences(result, result.scores):
        yield Paragraph(Span(remark, "soft"))
