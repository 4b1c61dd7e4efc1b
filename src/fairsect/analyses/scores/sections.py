"""Lay out the answers, tables and charts of the three analyses of a score.

They come in this order: calibration, the outcomes at each score (for points), and every cut-off.
Each has cards for its answers, a section for the summary, and a section for the details. The
audit's outline places them. The charts are imported only when a page needs them, because Matplotlib
is slow to import.
"""

from collections.abc import Sequence
from functools import partial

from fairsect._core.text import number_text
from fairsect.analyses.scores.calibration_answer import (
    MAX_SCORES_IN_SUMMARY,
    calibration_answer,
    calibration_note,
    estimated_quantity,
    format_observed_over_expected,
    same_score_answer,
    same_score_note,
    unchecked_notes,
)
from fairsect.analyses.scores.compute import score_range_name
from fairsect.analyses.scores.cutoff_answer import curve_headline, curve_points, cutoff_answer
from fairsect.analyses.scores.findings import (
    ModelCalibration,
    calibrations,
    has_decisions,
    main_curves,
    outcomes_by_score,
    overall_aucs,
)
from fairsect.analyses.scores.results import (
    CutoffCurve,
    CutoffPoint,
    OutcomeCurve,
    OutcomeRate,
    OutcomesByScore,
    ScoreAudit,
)
from fairsect.auditing.results import CalibrationCheck
from fairsect.render.answer import capitalised, interval_header, join_sentences, with_confidence
from fairsect.render.blocks import (
    Block,
    Blocks,
    Chart,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
)
from fairsect.render.notation import (
    format_count,
    format_number,
    format_percent,
    format_rate_interval,
    format_ratio,
    subgroup_name,
)
from fairsect.render.outline import MOST_RESULTS_ON_A_PAGE, RenderOptions, section
from fairsect.reporting.findings import clear_findings
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import measure_named

_EVERYONE = "(everyone)"
_MAX_SUBGROUP_COLUMNS = 3
# A table of cut-offs has the rows that come nearest to these shares selected.
_SHARES_FOR_ONE_MODEL = (0.1, 0.3, 0.5, 0.7, 0.9)
_SHARES_FOR_TWO_MODELS = (0.1, 0.5, 0.9)
_SHARES_IN_FULL = tuple(step / 20 for step in range(1, 20))
# The headings and captions of the charts that do not show a meta-metric.
_CHART_TEXTS = {
    "lowest_impact_ratio": (
        "The lowest impact ratio",
        "The rate of the favourable decision in the subgroup that has least of it, over the "
        "reference's. The dashed line is four-fifths.",
    ),
    "accuracy": ("Accuracy", "The share of decisions that would be right."),
}


# Calibration


def calibration_cards(audit: ScoreAudit, options: RenderOptions, *, is_main: bool) -> Blocks:
    """The answer on each score's calibration. `is_main` says that it opens the report."""
    scores = calibrations(audit)
    shown = scores[: options.row_limit(MAX_SCORES_IN_SUMMARY)]
    for index, score in enumerate(shown):
        if score.results or score.is_off:
            yield calibration_answer(
                score, audit, options, is_first=index == 0, is_main=is_main
            ).card()
        else:
            yield Paragraph(calibration_note(score, audit).words)
    if hidden := scores[len(shown) :]:
        n_off = sum(score.is_off for score in hidden) or "none"
        yield Paragraph(
            f"See {options.elsewhere} for {len(hidden):,} more scores' calibration: {n_off} "
            "clearly off."
        )
    if len(scores) > 1 and (scores[0].results or not options.is_text_summary):
        yield _table_of_scores(scores, audit, options)
    for note in unchecked_notes(audit, options):
        yield Paragraph(note.words)


def _calibration_intro(audit: ScoreAudit) -> Blocks:
    yield Paragraph(
        "Of the people whom a calibrated model gives 30%, about 30% have the outcome. Observed "
        f"over expected is then 1. Under 1 {estimated_quantity(audit)} is overstated, and over 1 "
        "it is understated."
    )


@section("Expected and observed", intro=_calibration_intro)
def calibration_summary(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    """The worst subgroups' expected and observed rates, and on a page the reliability curves."""
    if options.is_full_text:
        return
    # A terminal has no room for the table of a calibration that the user did not ask for.
    scores = [
        score
        for score in calibrations(audit)
        if score.results or (score.is_off and options.is_page)
    ]
    for score in scores[: 2 if options.is_page else 1]:
        limit = options.row_limit(6, page=8)
        yield _subgroup_calibration(score, audit, options, limit, with_chart=options.is_page)


def calibration_details(audit: ScoreAudit, options: RenderOptions, *, with_charts: bool) -> Blocks:
    """Each score's table of all the subgroups. `with_charts` adds a page's reliability curves."""
    with_chart = with_charts and options.is_page
    for score in calibrations(audit)[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]:
        limit = options.row_limit()
        yield _subgroup_calibration(score, audit, options, limit, with_chart=with_chart)


def _table_of_scores(
    scores: Sequence[ModelCalibration], audit: ScoreAudit, options: RenderOptions
) -> TextTable:
    """A row for each score, with the lowest overall calibration error first."""
    aucs = overall_aucs(audit)
    ranked = sorted(scores, key=lambda score: score.calibration.overall.calibration_error or 0)
    shown = ranked[: options.row_limit(12)]
    rows = []
    for score in shown:
        overall = score.calibration.overall
        cells = [
            score.model,
            format_observed_over_expected(overall.observed_over_expected),
            "" if overall.calibration_error is None else format_number(overall.calibration_error),
            format_number(aucs[score.model]) if score.model in aucs else "",
            "untested" if score.calibration.untested else f"{len(score.miscalibrated):,}",
        ]
        rows.append(TextRow(cells))
    headers = ["model", "observed / expected", "calibration error", "ROC AUC", "subgroups off"]
    return TextTable(headers, [*rows, *options.more_rows(shown, ranked)])


def _subgroup_calibration(
    score: ModelCalibration,
    audit: ScoreAudit,
    options: RenderOptions,
    row_limit: int | None,
    *,
    with_chart: bool,
) -> Fold:
    """One score's table of subgroups, the worst first and everyone last."""
    shown = score.worst_first[:row_limit]
    rows = [
        *map(_calibration_row, shown),
        *options.more_rows(shown, score.worst_first),
        _calibration_row(score.calibration.overall),
    ]
    attributes, sizes = " / ".join(audit.sensitive), "clusters" if audit.cluster else "people"
    headers = [attributes, "expected", "observed", "ratio", interval_header(audit), sizes]
    blocks: list[Block] = [TextTable(headers, rows)]
    if with_chart and score.calibration.overall.curve:
        blocks.insert(0, _reliability_chart(score, audit))
    return Fold(f"Observed over expected, for {score.model}", blocks, open=True, major=True)


def _calibration_row(check: CalibrationCheck) -> TextRow:
    cells = [
        subgroup_name(check.key) or _EVERYONE,
        format_percent(check.expected),
        format_percent(check.observed),
        format_observed_over_expected(check.observed_over_expected),
        " to ".join(map(format_observed_over_expected, check.interval or ())),
        format_count(check.people),
    ]
    return TextRow(cells, strong=bool(check.miscalibrated))


def _reliability_chart(score: ModelCalibration, audit: ScoreAudit) -> Chart:
    from fairsect.analyses.scores.charts import reliability_curves

    caption = [
        "Each dot is the people in one range of the score.",
        f"Under the dashed line {estimated_quantity(audit)} is overstated, and above it "
        "understated.",
    ]
    if score.calibration.overall.curve[0].interval:
        caption.append(f"A dot's upright line holds its true value, {with_confidence(audit)}.")
    return Chart(partial(reliability_curves, audit, score.model), join_sentences(caption))


# The outcomes at each score


def same_score_cards(audit: ScoreAudit, options: RenderOptions, *, is_main: bool) -> Blocks:
    """The answer on each score that is points. `is_main` says that it opens the report."""
    scores = outcomes_by_score(audit)
    shown = scores[: options.row_limit(MAX_SCORES_IN_SUMMARY)]
    for index, outcomes in enumerate(shown):
        if has_decisions(audit) and options.is_text_summary and not is_main:
            yield Paragraph(same_score_note(outcomes, audit, options).words)
        else:
            answer = same_score_answer(
                outcomes, audit, options, is_first=index == 0, is_main=is_main
            )
            yield answer.card()
    if hidden := scores[len(shown) :]:
        n_gaps = sum(outcomes.same_score.conclusion == "gap" for outcomes in hidden) or "none"
        yield Paragraph(
            f"See {options.elsewhere} for {len(hidden):,} more scores: {n_gaps} with a clear gap "
            "at the same score."
        )


@section("The outcome at each score")
def same_score_summary(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    """A few subgroups' outcome rates side by side. An audit of decisions has only the details."""
    if not options.is_full_text and not has_decisions(audit):
        for outcomes in outcomes_by_score(audit)[: 2 if options.is_page else 1]:
            yield _outcomes_side_by_side(outcomes, audit, options)


@section("Every subgroup's outcome at each score")
def same_score_details(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    """A row for each subgroup and score, with the outcome rate and its interval."""
    sizes = "rows" if audit.cluster else "people"
    headers = [" / ".join(audit.sensitive), "score", "observed", interval_header(audit), sizes]
    for outcomes in outcomes_by_score(audit)[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]:
        curves = (*outcomes.subgroups, outcomes.overall)
        rows = [_outcome_row(curve, point) for curve in curves for point in curve.points]
        shown = rows[: options.row_limit()]
        table = TextTable(headers, [*shown, *options.more_rows(shown, rows)])
        yield Fold(_outcomes_title(outcomes, audit), [table], major=True)


def _outcomes_side_by_side(
    outcomes: OutcomesByScore, audit: ScoreAudit, options: RenderOptions
) -> Fold:
    """A column for each subgroup with a finding, and then for the largest subgroups."""
    significant = [finding.key for finding in clear_findings(outcomes.same_score)]

    def priority(curve: OutcomeCurve) -> tuple[bool, float]:
        return curve.key not in significant, -sum(point.people for point in curve.points)

    shown = sorted(outcomes.subgroups, key=priority)[: options.row_limit(_MAX_SUBGROUP_COLUMNS)]
    rows = []
    for point in outcomes.overall.points:
        rates = [_rate_in_range(curve, point) for curve in (*shown, outcomes.overall)]
        rows.append(TextRow([score_range_name(point.low, point.high), *rates]))
    headers = ["score", *(subgroup_name(curve.key) for curve in shown), _EVERYONE]
    blocks: list[Block] = [TextTable(headers, rows)]

    notes = []
    if any("" in row.cells for row in rows):
        notes.append("A blank has too few people.")
    if len(shown) < len(outcomes.subgroups):
        notes.append(f"See {options.elsewhere} for the other subgroups.")
    if notes:
        blocks.append(Paragraph(Span(join_sentences(notes), "soft")))
    return Fold(_outcomes_title(outcomes, audit), blocks, open=True, major=True)


def _rate_in_range(curve: OutcomeCurve, wanted: OutcomeRate) -> str:
    """A curve's rate in exactly the range of `wanted`, or "" if it merged or lacks that range."""
    for point in curve.points:
        if (point.low, point.high) == (wanted.low, wanted.high):
            return format_percent(point.observed)
    return ""


def _outcome_row(curve: OutcomeCurve, point: OutcomeRate) -> TextRow:
    cells = [
        subgroup_name(curve.key) or _EVERYONE,
        score_range_name(point.low, point.high),
        format_percent(point.observed),
        format_rate_interval(point.interval),
        format_count(point.people),
    ]
    return TextRow(cells)


def _outcomes_title(outcomes: OutcomesByScore, audit: ScoreAudit) -> str:
    share = phrases_for(audit, outcomes.same_score).share
    return f"At each value of “{outcomes.same_score.model}”, {share}"


# Every cut-off


def cutoff_card(audit: ScoreAudit, options: RenderOptions, *, is_main: bool) -> Blocks:
    """The answer on every cut-off. `is_main` says that it opens the report."""
    if audit.every_cutoff:
        yield cutoff_answer(audit.every_cutoff, audit, options, is_main=is_main).card()


@section("At every cut-off")
def cutoff_summary(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    """The first base metric's figures: charts on a page, and otherwise a short table."""
    cutoffs = audit.every_cutoff
    if not (cutoffs and any(curve.points for curve in cutoffs.curves)):
        return
    curves = main_curves(cutoffs)
    if options.is_page:
        yield from _cutoff_charts(curves, [cutoffs.meta, "lowest_impact_ratio", "accuracy"], audit)
    elif not options.is_full_text:
        shares = _SHARES_FOR_ONE_MODEL if len(curves) == 1 else _SHARES_FOR_TWO_MODELS
        yield _cutoff_table(curves[:2], cutoffs.meta, shares)


@section("Every cut-off in full")
def cutoff_details(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    """Each curve's findings and table and, on a page, the charts that the summary lacks."""
    cutoffs = audit.every_cutoff
    if not cutoffs:
        return
    curves = [curve for curve in cutoffs.curves if curve.points]
    for curve in curves[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]:
        blocks: list[Block] = [Paragraph(curve_headline(curve, audit))]
        blocks += [Paragraph(point.words) for point in curve_points(curve, options)]
        blocks.append(_cutoff_table([curve], cutoffs.meta, _SHARES_IN_FULL))
        title = f"{curve.base_metric.title} of {curve.model}, at every cut-off"
        yield Fold(title, blocks, major=True)
    if options.is_page and curves:
        other_metas = [meta for meta in curves[0].points[0].scores if meta != cutoffs.meta]
        yield from _cutoff_charts(main_curves(cutoffs), other_metas, audit)
        for metric in list(dict.fromkeys(curve.metric for curve in curves))[1:]:
            of_metric = [curve for curve in curves if curve.metric == metric]
            yield from _cutoff_charts(of_metric, [cutoffs.meta], audit)


def _cutoff_charts(
    curves: Sequence[CutoffCurve], figures: Sequence[str], audit: ScoreAudit
) -> Blocks:
    """A chart for each figure that is defined at some cut-off. The curves share a base metric."""
    from fairsect.analyses.scores.charts import against_share_selected, figure_at

    metric = curves[0].base_metric
    points = [point for curve in curves for point in curve.points]
    for figure in figures:
        if all(figure_at(point, figure) is None for point in points):
            continue
        if figure in _CHART_TEXTS:
            title, caption = _CHART_TEXTS[figure]
        else:
            title = capitalised(measure_named(figure, metric).name)
            compared = phrases_for(audit, metric).figure
            caption = f"It compares the subgroups in {compared}. Lower is fairer."
        yield Heading(title, minor=True)
        yield Chart(partial(against_share_selected, audit, figure, metric.name), caption)


def _cutoff_table(curves: Sequence[CutoffCurve], meta: str, shares: Sequence[float]) -> TextTable:
    """A row for each curve's cut-offs that come nearest to these shares selected."""
    rows = []
    for curve in curves:
        if curve.points:
            indices = dict.fromkeys(_nearest_point(curve, share) for share in shares)
            rows += [_cutoff_row(curve.model, curve.points[index], meta) for index in indices]
    return TextTable(["cut-off", "selected", "accuracy", "lowest ratio", meta], rows)


def _cutoff_row(model: str, point: CutoffPoint, meta: str) -> TextRow:
    cells = [
        f"{model}>={number_text(point.cutoff)}",
        format_percent(point.share_selected),
        "" if point.accuracy is None else format_percent(point.accuracy),
        "" if point.reported_ratio is None else format_ratio(point.reported_ratio),
        format_number(point.scores[meta]),
    ]
    return TextRow(cells)


def _nearest_point(curve: CutoffCurve, share: float) -> int:
    """The index of the point whose share selected is nearest to `share`."""
    distances = [abs(point.share_selected - share) for point in curve.points]
    return distances.index(min(distances))
