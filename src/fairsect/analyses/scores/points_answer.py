"""Points and deciles: whether one score means the same for all, and the outcomes at each score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairsect._core.text import counted, number_text
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.findings import has_decisions, outcomes_by_score
from fairsect.analyses.scores.results import OutcomeCurve, OutcomeRate, OutcomesByScore, ScoreAudit
from fairsect.auditing.results import Finding
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.render.answer import KeyPoint, interval_header, join_sentences, sentence
from fairsect.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Fold,
    Paragraph,
    Span,
    TextRow,
    TextTable,
)
from fairsect.render.notation import (
    format_count,
    format_number,
    format_p_value,
    format_percent,
    format_rate_interval,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    MOST_RESULTS_ON_A_PAGE,
    RenderOptions,
    section,
)
from fairsect.reporting import sentences
from fairsect.reporting.phrases import Phrases, next_step_without_gap, phrases_for
from fairsect.reporting.sentences import not_ruled_out

MOST_SCORES, MOST_COLUMNS = 3, 3
_UNLIKE = "One score does not mean the same for everyone."


@section("The outcome at each score")
def at_each_score(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    """Beside decisions it was not asked for, and its figures are among the details."""
    if not options.is_full_text and not has_decisions(audit):
        for outcomes in outcomes_by_score(audit)[: 2 if options.is_page else 1]:
            yield _side_by_side(outcomes, audit, options)


@section("Every subgroup's outcome at each score")
def every_subgroup_at_each_score(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    for outcomes in outcomes_by_score(audit)[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]:
        rows = [
            _row(curve, p)
            for curve in (*outcomes.subgroups, outcomes.overall)
            for p in curve.points
        ]
        shown = rows[: options.row_limit()]
        sizes = "rows" if audit.cluster else "people"
        headers = [" / ".join(audit.sensitive), "score", "observed", interval_header(audit), sizes]
        table = TextTable(headers, [*shown, *options.more_rows(shown, rows)])
        yield Fold(_title(outcomes, audit), [table], major=True)


def same_score_cards(audit: ScoreAudit, options: RenderOptions, *, leads: bool) -> Blocks:
    """Whether one score means the same for all. If it `leads`, it is the report's main answer."""
    every = outcomes_by_score(audit)
    for outcomes in (shown := every[: options.row_limit(MOST_SCORES)]):
        result = outcomes.same_score
        points = list(_points(result, audit, options))
        if has_decisions(audit) and options.is_text_summary and not leads:
            # The decisions have the answer, so this is its finding and its first figures.
            found = [_headline(outcomes, audit), points[0].text]
            if result.conclusion == "gap":
                found.append(_UNLIKE)
            yield Paragraph(KeyPoint("Calibration", join_sentences(found)).words)
            continue
        small = []
        if outcomes is every[0]:
            small = list(_small_print(outcomes, audit))
            if result.conclusion == "gap":
                step = f"{_UNLIKE} Review it before it is used."
                points.append(KeyPoint("Next", step))
            elif result.gap_allowed and leads and not audit.every_cutoff:
                points.append(next_step_without_gap())
        blocks: list[Block] = [
            Bullets([point.words for point in points]),
            Paragraph(Span(join_sentences(small), "soft")),
        ]
        yield Card(
            _headline(outcomes, audit),
            blocks if small else blocks[:1],
            "alert" if result.conclusion == "gap" else None,
        )
    if hidden := every[len(shown) :]:
        gaps = sum(outcomes.same_score.conclusion == "gap" for outcomes in hidden)
        more = f"{len(hidden):,} more scores: {gaps or 'none'} with a clear gap at the same score"
        yield Paragraph(f"See {options.elsewhere} for {more}.")


def _words(result: PooledResult, audit: ScoreAudit) -> Phrases:
    """With clusters, the sizes here are of rows."""
    words = phrases_for(audit, result)
    if not audit.cluster:
        return words
    return replace(words, clustered=False, words=replace(words.words, people="rows"))


def _clear_findings(result: PooledResult) -> list[Finding]:
    """The largest gap first."""
    clear = (finding for finding in result.findings if finding.clear)
    return sorted(clear, key=lambda finding: -abs(finding.difference))


def _headline(outcomes: OutcomesByScore, audit: ScoreAudit) -> str:
    result = outcomes.same_score
    words, same = phrases_for(audit, result), f"at the same “{result.model}”"
    if result.conclusion == "cannot_compare":
        return f"Whether the subgroups' outcomes differ {same} is untested."
    if result.conclusion != "gap":
        subgroup = "subgroup checked" if outcomes.subgroups_excluded else "subgroup"
        return sentence(same, f"no {subgroup} clearly differs in {words.share}")
    if not (found := _clear_findings(result)):
        return sentence(same, f"the subgroups differ in {words.share}")
    return sentence(
        same, f"{words.group(found[0].key)} {words.how_often(found[0].side)} than others"
    )


def _points(result: PooledResult, audit: ScoreAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    words = _words(result, audit)
    for finding in _clear_findings(result):
        adjusted, overall = (
            format_percent(result.subgroup(finding.key).value),
            format_percent(finding.pooled),
        )
        figures = [f"With everyone's mix of scores, {adjusted} against {overall} overall."]
        if also := [subgroup_name(key) for key in finding.also]:
            figures.append(f"Also {finding.side}: {options.listed(also)}.")
        yield KeyPoint(words.name(finding.key), join_sentences(figures))
    if result.disagreement and result.disagreement.clear:
        yield KeyPoint("By score", "The gaps are not the same at every score.")
    if result.conclusion == "cannot_compare":
        yield KeyPoint("Why", f"There is no test, because {result.p_value_undefined}.")
    elif result.conclusion == "gap":
        yield KeyPoint(
            "How sure", "This is more than chance, allowing for the number of subgroups."
        )
    else:
        yield not_ruled_out(result, words)
    of_score = [r for r in audit.results if r.model == result.model and not r.stratum]
    for area in (r for r in of_score if r.metric == ROC_AUC.name and r.overall is not None):
        yield KeyPoint(
            "Ranking", f"ROC AUC is {format_number(area.overall)} for everyone together."
        )
        if left_out := join_sentences(sentences.missing_value_sentences(area)):
            yield KeyPoint("Missing values", left_out)


def _small_print(outcomes: OutcomesByScore, audit: ScoreAudit) -> Iterator[str]:
    yield (
        "The scores are not from 0 to 1, so they are read as points, and an error that everyone "
        "shares cannot be seen. If they are percentages or logits, give probabilities."
    )
    if outcomes.same_score.p_value is not None:
        test = format_p_value(outcomes.same_score.p_value)
        yield f"The test of a gap on average over the scores has {test}."
    if excluded := outcomes.subgroups_excluded:
        yield f"It leaves out {counted(excluded, 'subgroup')} with too few people."
    if audit.control:
        yield f"These figures are over every {join_words(audit.control)} together."
    if audit.cluster:
        yield "The test takes a cluster's rows to be all alike, and ROC AUC is not checked."


def _side_by_side(outcomes: OutcomesByScore, audit: ScoreAudit, options: RenderOptions) -> Fold:
    """Those with a finding and then the largest, at the scores where they have enough people."""
    found = [finding.key for finding in _clear_findings(outcomes.same_score)]
    ranked = sorted(
        outcomes.subgroups, key=lambda c: (c.key not in found, -sum(p.people for p in c.points))
    )
    shown = ranked[: options.row_limit(MOST_COLUMNS)]
    rows = [
        TextRow(
            [
                _scores(point),
                *(_rate_at(point, curve.points) for curve in (*shown, outcomes.overall)),
            ]
        )
        for point in outcomes.overall.points
    ]
    table = TextTable(["score", *(subgroup_name(curve.key) for curve in shown), "(everyone)"], rows)
    notes = []
    if any("" in row.cells for row in rows):
        notes.append("A blank has too few people.")
    if len(shown) < len(ranked):
        notes.append(f"See {options.elsewhere} for the other subgroups.")
    blocks: list[Block] = (
        [table, Paragraph(Span(join_sentences(notes), "soft"))] if notes else [table]
    )
    return Fold(_title(outcomes, audit), blocks, open=True, major=True)


def _title(outcomes: OutcomesByScore, audit: ScoreAudit) -> str:
    share = phrases_for(audit, outcomes.same_score).share
    return f"At each value of “{outcomes.same_score.model}”, {share}"


def _rate_at(scores: OutcomeRate, points: Sequence[OutcomeRate]) -> str:
    same = (point for point in points if (point.low, point.high) == (scores.low, scores.high))
    return next((format_percent(point.observed) for point in same), "")


def _scores(point: OutcomeRate) -> str:
    return " to ".join(dict.fromkeys(map(number_text, (point.low, point.high))))


def _row(curve: OutcomeCurve, point: OutcomeRate) -> TextRow:
    figures = (
        format_percent(point.observed),
        format_rate_interval(point.interval),
        format_count(point.people),
    )
    return TextRow([subgroup_name(curve.key) or "(everyone)", _scores(point), *figures])
