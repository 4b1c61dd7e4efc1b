"""Whose chance of the outcome a model over- or understates, how sure that is, and what to do."""

from collections.abc import Iterator, Sequence
from functools import partial

from fairsect._core.reasons import Why
from fairsect._core.text import counted
from fairsect.analyses.scores.findings import (
    ModelCalibration,
    RiskState,
    areas_of,
    calibrations,
    contrary_point,
    furthest_point,
    has_decisions,
    is_backward,
    unranked,
)
from fairsect.analyses.scores.results import ScoreAudit
from fairsect.auditing.results import CalibrationCheck
from fairsect.metrics.rates import BASE_RATE
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.render.answer import (
    KeyPoint,
    interval_header,
    join_sentences,
    sentence,
    with_confidence,
)
from fairsect.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Chart,
    Fold,
    Paragraph,
    Span,
    TextRow,
    TextTable,
)
from fairsect.render.notation import (
    format_count,
    format_gap,
    format_number,
    format_percent,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    MOST_RESULTS_ON_A_PAGE,
    RenderOptions,
    section,
)
from fairsect.reporting import sentences
from fairsect.reporting.phrases import phrases_for, positive_definition
from fairsect.reporting.sentences import NOT_RULED_OUT

# MERGED from render.wording.calibration_answer:
# Whose chance of the outcome a model over- or understates, how sure that is, and what to do.


# From this factor up, an error is said in times and not in per cent.
_TIMES = 1.5
_MOST_NAMED = 3
# A column that holds one of these is itself the name of the outcome.
_YES = frozenset(["1", "1.0", "true", "yes", "y", "t"])


def chance(audit: ScoreAudit) -> str:
    """What the scores estimate. It is "the risk" only of a harm."""
    if audit.outcome_direction.label == "harm" or audit.outcome_direction.label_harms:
        return "the risk"
    if audit.words.label_means:
        return f"the chance of {phrases_for(audit).label.subject}"
    positive = (
        v for column in audit.values if column.column == audit.label for v in column.positive
    )
    is_flag = all(value.lower() in _YES for value in positive)
    return f"the chance of “{audit.label if is_flag else positive_definition(audit, audit.label)}”"


def headline_calibration_answer(
    score: ModelCalibration, audit: ScoreAudit, *, names_model: bool
) -> str:
    words, model = phrases_for(audit), f"the score “{score.model}”" if names_model else "the model"
    if score.state is RiskState.UNTESTED:
        return f"Whether {model} is calibrated is untested."
    if score.state is RiskState.NO_CLEAR_SIGN and not score.calibration.subgroups:
        return f"For {words.people} in general, {model} does not clearly misstate {chance(audit)}."
    if score.state is RiskState.NO_CLEAR_SIGN:
        subgroup = "subgroup checked" if score.calibration.subgroups_excluded else "subgroup"
        return f"For no {subgroup} does {model} clearly over- or understate {chance(audit)}."
    worst = (
        score.calibration.overall
        if score.state is RiskState.OFF_FOR_EVERYONE
        else score.miscalibrated[0]
    )
    whom = words.group(worst.key) if worst.key else f"{words.people} in general"
    if worst.miscalibrated == "uneven":
        return f"For {whom}, {model} is miscalibrated: it misstates {chance(audit)} at some scores."
    verb, opposite = "overstates", "understates"
    if worst.miscalibrated == "understated":
        verb, opposite = opposite, verb
    claim = f"For {whom}, {model} {verb} {chance(audit)}{_how_much(worst)}"
    if contrary_point(worst):
        return f"{claim} on average, but {opposite} it at some scores."
    return f"{claim}."


def points_calibration_answer(
    score: ModelCalibration, audit: ScoreAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    calibration, off = score.calibration, score.miscalibrated
    everyone = [_figures(calibration.overall, audit)]
    if score.state is RiskState.OFF_FOR_SOME:
        yield KeyPoint(phrases_for(audit).name(off[0].key), _figures(off[0], audit))
        for kind in ("overstated", "understated", "uneven"):
            if named := [_in_short(check) for check in off[1:] if check.miscalibrated == kind]:
                label = "off at some scores" if kind == "uneven" else kind
                label = f"Also {label}" if kind == off[0].miscalibrated else label.capitalize()
                yield KeyPoint(label, f"{options.listed(named)}.", is_vital=True)
        if calibration.overall.miscalibrated:
            everyone.append("That is more than chance too.")
    yield KeyPoint("Everyone", join_sentences(everyone))
    if calibration.untested:
        yield KeyPoint("Why", f"There is no test, because {calibration.untested}.", is_vital=True)
    elif len(calibration.subgroups) > 1 and score.state is not RiskState.OFF_FOR_SOME:
        yield from _between_subgroups(score, audit)
    if score.is_off:
        yield KeyPoint("How sure", join_sentences(_how_sure(score, audit)))
    elif not calibration.untested:
        yield KeyPoint(NOT_RULED_OUT, join_sentences(_not_ruled_out(score, audit)), is_vital=True)
    if left_out := join_sentences(_left_out(score, audit)):
        yield KeyPoint("Missing values", left_out, is_vital=True)


def in_brief(score: ModelCalibration, audit: ScoreAudit) -> str:
    """Of a score with no finding, where the audit is about something else."""
    if score.calibration.untested:
        return f"“{score.model}” is untested, because {score.calibration.untested}."
    found = f"No clear error in “{score.model}”."
    return join_sentences([found, *_not_ruled_out(score, audit), *_left_out(score, audit)])


def next_step(score: ModelCalibration, audit: ScoreAudit) -> KeyPoint:
    if is_backward(score.model, audit):
        step = "Turn the score or the label round, and audit again."
    elif score.state is RiskState.UNTESTED:
        step = "Do not act on these figures alone, since they could be chance."
    elif not score.is_off:
        step = "If an error of that size would matter, gather more data and audit again."
    elif score.is_close:
        step = "The error is real but small. Decide whether it matters here."
    else:
        step = join_sentences(_remedy(score, audit))
    return KeyPoint("Next", step)


def _remedy(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    """Recalibrating keeps the order of the scores, so it helps only where they rank people."""
    areas = areas_of(score.model, audit)
    # A score can be useful over all the strata, and yet rank nobody within one.
    if poorly := [
        subgroup_name(s.key) for area in areas if not area.stratum for s in unranked(area)
    ]:
        yield (
            f"Do not rely on the scores for {join_at_most(poorly, _MOST_NAMED, 'other subgroup')}: "
            "they rank people poorly there, which recalibrating would not mend."
        )
        if any(subgroup_name(check.key) not in poorly for check in score.miscalibrated):
            yield "For the others, recalibrate before the scores are read as probabilities."
        return
    if score.state is RiskState.OFF_FOR_SOME:
        yield "Recalibrate by subgroup before the scores are read as probabilities."
    else:
        yield "Recalibrate the model before its scores are read as probabilities."
    if not areas:
        yield "That cannot mend a poor ranking (ROC AUC), which is not checked here."


def small_print(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    words = phrases_for(audit)
    yield f"A calibrated score is the share of those given it who {words.label.happened}."
    if audit.control:
        yield f"These figures are over every {join_words(audit.control)} together."
    if audit.cluster:
        yield (
            "With clusters, the tests at single scores are cautious and can miss more, and ROC AUC "
            "is not checked."
        )
    if score.results:
        yield from sentences.omitted_subgroup_sentences(score.results[0])


def ratio_text(ratio: float | None) -> str:
    return "undefined" if ratio is None else f"{ratio:,.2f}"


def _not_ruled_out(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    allowed = score.errors_allowed
    typical = f"single scores could typically be {format_gap(BASE_RATE, allowed.typical_error)} off"
    if allowed.ratios:
        low, high = map(ratio_text, allowed.ratios)
        whose = "A subgroup" if score.calibration.subgroups else "Everyone together"
        yield sentence(
            f"{whose} could have {low} to {high} times the outcomes expected", f"and {typical}"
        )
    else:
        yield sentence(typical)
    if allowed.subgroups_not_covered:
        subgroups = counted(allowed.subgroups_not_covered, "subgroup")
        share = f"{format_percent(allowed.share_not_covered)} of {phrases_for(audit).units}"
        size = f" ({share})" if allowed.share_not_covered > 1e-9 else ""
        yield f"Nothing can be said of {subgroups} with too little data{size}."


def _left_out(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    if score.results:
        yield from sentences.missing_value_sentences(score.results[0])
    elif people := score.calibration.overall.people_left_out:
        whom = (
            f"rows of up to {format_count(people)} clusters"
            if audit.cluster
            else phrases_for(audit).count(people)
        )
        yield f"It leaves out {whom} with no score or no label."


def _how_much(check: CalibrationCheck) -> str:
    low, high = sorted((check.expected, check.observed))
    if low < 1e-6 * high:
        return ""
    if high >= _TIMES * low:
        return f" {high / low:,.1f} times"
    return f" by {100 * (high - low) / check.observed:.2g}%"


def _figures(check: CalibrationCheck, audit: ScoreAudit) -> str:
    words = phrases_for(audit)
    whom = (
        f"the rows in {words.count(check.people)}" if audit.cluster else words.count(check.people)
    )
    observed = (
        f"a weighted {format_percent(check.observed)}"
        if audit.weighted
        else format_percent(check.observed)
    )
    text = (
        f"Of {whom}, {observed} {words.label.happened}, where the scores expected "
        f"{format_percent(check.expected)}."
    )
    if point := furthest_point(check) if check.miscalibrated == "uneven" else contrary_point(check):
        text += (
            f" But of those scored around {format_percent(point.expected)}, it was "
            f"{format_percent(point.observed)}."
        )
    return text


def _in_short(check: CalibrationCheck) -> str:
    if check.miscalibrated == "uneven":
        return subgroup_name(check.key)
    return f"{subgroup_name(check.key)} ({format_percent(check.expected)} expected, {format_percent(check.observed)} observed)"


def _between_subgroups(score: ModelCalibration, audit: ScoreAudit) -> Iterator[KeyPoint]:
    if score.standing_out and (score.results or score.is_off):
        is_adjusted = audit.control and score.results
        like = f", with the same {join_words(audit.control)}" if is_adjusted else ""
        names = join_words(list(dict.fromkeys(map(subgroup_name, score.standing_out))))
        yield KeyPoint("Between subgroups", f"The size of its error differs for {names}{like}.")
    elif score.is_off:
        yield KeyPoint("Between subgroups", "It is not clearly worse for any one of them.")


def _how_sure(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    if score.state is RiskState.OFF_FOR_EVERYONE:
        worst = score.calibration.overall
        yield "This is more than chance."
    else:
        worst = score.miscalibrated[0]
        yield "This is more than chance, allowing for the number of subgroups."
    if worst.interval and worst.miscalibrated != "uneven":
        low, high = map(ratio_text, worst.interval)
        times = f"the outcome is {low} to {high} times as common as the scores expect"
        yield sentence(with_confidence(audit), times)


# MERGED from render.sections.risk_and_outcome:
# Calibration: the answer, each subgroup's observed over expected, and the reliability curves.


MOST_MODELS = 3
_REMEDIES = {
    Why.NO_BANDS: "tabulate the rows again",
    Why.LABEL_UNREAD: "for probabilities, add --metric calibration_gap",
    Why.CROWDED_SCORES: "subtract the lowest score from them all",
}


def calibration_cards(audit: ScoreAudit, options: RenderOptions, *, leads: bool) -> Blocks:
    """The answer on each score's calibration. If it `leads`, it is the report's main answer."""
    every = calibrations(audit)
    names_model = len(audit.score_checks or ()) > 1
    for score in (shown := every[: options.row_limit(MOST_MODELS)]):
        if score.results or score.is_off:
            names = names_model or not score.results
            yield _card(
                score, audit, options, names_model=names, is_first=score is every[0], leads=leads
            )
        else:
            yield Paragraph(KeyPoint("Calibration", in_brief(score, audit)).words)
    if hidden := every[len(shown) :]:
        off = sum(score.is_off for score in hidden)
        more = f"{len(hidden):,} more scores' calibration: {off or 'none'} clearly off"
        yield Paragraph(f"See {options.elsewhere} for {more}.")
    if len(every) > 1 and (every[0].results or not options.is_text_summary):
        yield _side_by_side(every, audit, options)
    yield from _unchecked(audit, options)


def _unchecked(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    by_reason: dict[str, list[str]] = {}
    for check in audit.score_checks or ():
        if check.unchecked:
            by_reason.setdefault(check.unchecked, []).append(f"“{check.score}”")
    for reason, scores in by_reason.items():
        remedy = next((how for why, how in _REMEDIES.items() if why.explains(reason)), None)
        how = options.hint(remedy) if remedy else ""
        text = f"Not checked for {join_at_most(scores, MOST_MODELS)}, because {reason}{how}."
        yield Paragraph(KeyPoint("Calibration", text).words)


def _intro(audit: ScoreAudit) -> Blocks:
    yield Paragraph(
        "Of the people whom a calibrated model gives 30%, about 30% have the outcome. Observed "
        f"over expected is then 1. Under 1 {chance(audit)} is overstated, and over 1 it is "
        "understated."
    )


@section("Expected and observed", intro=_intro)
def expected_and_observed(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    if not options.is_full_text:
        # Where it was not asked for, a terminal's summary has no room for its table.
        every = [
            score
            for score in calibrations(audit)
            if score.results or (score.is_off and options.is_page)
        ]
        for score in every[: 2 if options.is_page else 1]:
            yield _figures_risk_and_outcome(
                score, audit, options, options.row_limit(6, page=8), with_chart=options.is_page
            )


def every_calibration(audit: ScoreAudit, options: RenderOptions, *, with_charts: bool) -> Blocks:
    """Each score's full table. A page adds charts on request, where its summary has none."""
    with_chart = with_charts and options.is_page
    for score in calibrations(audit)[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]:
        yield _figures_risk_and_outcome(
            score, audit, options, options.row_limit(), with_chart=with_chart
        )


def _card(
    score: ModelCalibration,
    audit: ScoreAudit,
    options: RenderOptions,
    *,
    names_model: bool,
    is_first: bool,
    leads: bool,
) -> Card:
    points = list(points_calibration_answer(score, audit, options))
    if options.is_text_summary and not (is_first and (leads or score.results)):
        points[1:] = [point for point in points[1:] if point.is_vital]
    # Where a better calibrated score makes decisions too, the answer on the models says what next.
    has_better = any(other.is_better_than(score) for other in calibrations(audit))
    is_weighed = has_better and has_decisions(audit)
    if is_first and not is_weighed and (score.is_off or (leads and not audit.every_cutoff)):
        points.append(next_step(score, audit))
    blocks: list[Block] = [Bullets([point.words for point in points])]
    if is_first and (leads or score.results or not options.is_text_summary):
        small = join_sentences(small_print(score, audit))
        blocks.append(Paragraph(Span(small, "soft")))
    headline = headline_calibration_answer(score, audit, names_model=names_model)
    return Card(headline, blocks, "alert" if score.is_off else None)


def _side_by_side(
    every: Sequence[ModelCalibration], audit: ScoreAudit, options: RenderOptions
) -> TextTable:
    """The best calibrated first."""
    areas = {
        r.model: r.overall for r in audit.results if r.base_metric == ROC_AUC and not r.stratum
    }
    ranked = sorted(every, key=lambda score: score.calibration.overall.calibration_error or 0)

    def row(score: ModelCalibration) -> TextRow:
        overall, area = score.calibration.overall, areas.get(score.model)
        numbers = (
            "" if value is None else format_number(value)
            for value in (overall.calibration_error, area)
        )
        off = "untested" if score.calibration.untested else f"{len(score.miscalibrated):,}"
        return TextRow([score.model, ratio_text(overall.observed_over_expected), *numbers, off])

    shown = ranked[: options.row_limit(12)]
    headers = ["model", "observed / expected", "calibration error", "ROC AUC", "subgroups off"]
    return TextTable(headers, [*map(row, shown), *options.more_rows(shown, ranked)])


def _figures_risk_and_outcome(
    score: ModelCalibration,
    audit: ScoreAudit,
    options: RenderOptions,
    most: int | None,
    *,
    with_chart: bool,
) -> Fold:
    ranked = score.worst_first
    rows = [*map(_row, ranked[:most]), *options.more_rows(ranked[:most], ranked)]
    headers = [" / ".join(audit.sensitive), "expected", "observed", "ratio"]
    table = TextTable(
        [*headers, interval_header(audit), "clusters" if audit.cluster else "people"],
        [*rows, _row(score.calibration.overall)],
    )
    blocks: list[Block] = [table]
    if with_chart and score.calibration.overall.curve:
        blocks.insert(0, _chart(score, audit))
    return Fold(f"Observed over expected, for {score.model}", blocks, open=True, major=True)


def _row(check: CalibrationCheck) -> TextRow:
    cells = [
        subgroup_name(check.key) or "(everyone)",
        format_percent(check.expected),
        format_percent(check.observed),
        ratio_text(check.observed_over_expected),
        " to ".join(map(ratio_text, check.interval or ())),
        format_count(check.people),
    ]
    return TextRow(cells, strong=bool(check.miscalibrated))


def _chart(score: ModelCalibration, audit: ScoreAudit) -> Chart:
    from fairsect.analyses.scores.charts import reliability_curves

    caption = (
        "Each dot is the people in one range of the score. Under the dashed line "
        f"{chance(audit)} is overstated, and above it understated."
    )
    if score.calibration.overall.curve[0].interval:
        caption += f" Its upright line holds its true value, {with_confidence(audit)}."
    return Chart(partial(reliability_curves, audit, score.model), caption)
