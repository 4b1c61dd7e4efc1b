"""Calibration: the answer, each subgroup's observed over expected, and the reliability curves."""

from collections.abc import Sequence
from functools import partial

from fairsect._core.reasons import Why
from fairsect.auditing.results import Audit
from fairsect.auditing.score_results import RiskCheck
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.policy.check import Check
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
from fairsect.render.concluding.risk_findings import (
    ModelCalibration,
    calibration_leads,
    calibrations,
    has_decisions,
)
from fairsect.render.sections import MOST_RESULTS_ON_A_PAGE, Room, section
from fairsect.render.wording import calibration_answer
from fairsect.render.wording.answer import KeyPoint, interval_header, said, with_confidence
from fairsect.render.wording.calibration_answer import chance, ratio_text
from fairsect.render.wording.notation import amount, figure, first_of, percent, who

MOST_MODELS = 3
_REMEDIES = {
    Why.NO_BANDS: "tabulate the rows again",
    Why.LABEL_UNREAD: "for probabilities, add --metric calibration_gap",
    Why.CROWDED_SCORES: "subtract the lowest score from them all",
}


@section("", Audit, place=6)
def calibration_first(audit: Audit, room: Room) -> Blocks:
    if calibration_leads(audit):
        yield from _answer(audit, room)


@section("", Audit, place=11)
def calibration_later(audit: Audit, room: Room) -> Blocks:
    if not calibration_leads(audit):
        yield from _answer(audit, room)


def _answer(audit: Audit, room: Room) -> Blocks:
    every = calibrations(audit)
    names_model = len(audit.score_checks or ()) > 1
    for score in (shown := every[: room.most(MOST_MODELS)]):
        if score.results or score.is_off:
            names = names_model or not score.results
            yield _card(score, audit, room, names_model=names, is_first=score is every[0])
        else:
            yield Paragraph(
                KeyPoint("Calibration", calibration_answer.in_brief(score, audit)).words
            )
    if hidden := every[len(shown) :]:
        off = sum(score.is_off for score in hidden)
        more = f"{len(hidden):,} more scores' calibration: {off or 'none'} clearly off"
        yield Paragraph(f"See {room.elsewhere} for {more}.")
    if len(every) > 1 and (every[0].results or not room.is_brief):
        yield _side_by_side(every, audit, room)
    yield from _unchecked(audit, room)


def _unchecked(audit: Audit, room: Room) -> Blocks:
    by_reason: dict[str, list[str]] = {}
    for check in audit.score_checks or ():
        if check.unchecked:
            by_reason.setdefault(check.unchecked, []).append(f"“{check.score}”")
    for reason, scores in by_reason.items():
        remedy = next((how for why, how in _REMEDIES.items() if why.explains(reason)), None)
        how = room.telling.option(remedy) if remedy else ""
        text = f"Not checked for {first_of(scores, MOST_MODELS)}, because {reason}{how}."
        yield Paragraph(KeyPoint("Calibration", text).words)


@section("", Check, place=19)
def calibration_beside_the_verdict(check: Check, room: Room) -> Blocks:
    """A rule that compares the subgroups is met by a model that is equally wrong for them all."""
    every = calibrations(check)
    has_range = any(
        "each_between" in rule.terms and case.base_metric.is_calibration
        for rule in check.rules
        for case in rule.cases
    )
    for score in [score for score in every if score.is_off][: room.most(MOST_MODELS)]:
        found = [calibration_answer.headline(score, check, names_model=len(every) > 1)]
        if not score.results:
            found.append("No rule limits that.")
        elif not has_range:
            found.append("The rules limit only how far the subgroups differ in that.")
        yield Paragraph(KeyPoint("Calibration", said(found)).words)


def _intro(audit: Audit) -> Blocks:
    yield Paragraph(
        "Of the people whom a calibrated model gives 30%, about 30% have the outcome. Observed "
        f"over expected is then 1. Under 1 {chance(audit)} is overstated, and over 1 it is "
        "understated."
    )


@section("Expected and observed", Audit, place=14, intro=_intro)
def expected_and_observed(audit: Audit, room: Room) -> Blocks:
    if room is not Room.EVERYTHING:
        # Where it was not asked for, a terminal's summary has no room for its table.
        every = [
            score
            for score in calibrations(audit)
            if score.results or (score.is_off and room.is_page)
        ]
        for score in every[: 2 if room.is_page else 1]:
            yield _figures(score, audit, room, room.most(6, page=8))


@section("Calibration of every subgroup", Audit, place=38, is_detail=True)
def every_calibration(audit: Audit, room: Room) -> Blocks:
    for score in calibrations(audit)[: room.most(0, appendix=MOST_RESULTS_ON_A_PAGE)]:
        yield _figures(score, audit, room, room.most(0))


def _card(
    score: ModelCalibration, audit: Audit, room: Room, *, names_model: bool, is_first: bool
) -> Card:
    points = list(calibration_answer.points(score, audit, room.telling))
    leads = calibration_leads(audit)
    if room.is_brief and not (is_first and (leads or score.results)):
        points[1:] = [point for point in points[1:] if point.is_vital]
    # Where a better calibrated score makes decisions too, the answer on the models says what next.
    has_better = any(other.is_better_than(score) for other in calibrations(audit))
    is_weighed = has_better and has_decisions(audit)
    if is_first and not is_weighed and (score.is_off or (leads and not audit.every_cutoff)):
        points.append(calibration_answer.next_step(score, audit))
    blocks: list[Block] = [Bullets([point.words for point in points])]
    if is_first and (leads or score.results or not room.is_brief):
        small = said(calibration_answer.small_print(score, audit))
        blocks.append(Paragraph(Span(small, "soft")))
    headline = calibration_answer.headline(score, audit, names_model=names_model)
    return Card(headline, blocks, "alert" if score.is_off else None)


def _side_by_side(every: Sequence[ModelCalibration], audit: Audit, room: Room) -> TextTable:
    """The best calibrated first."""
    areas = {
        r.model: r.overall for r in audit.results if r.base_metric == ROC_AUC and not r.stratum
    }
    ranked = sorted(every, key=lambda score: score.calibration.overall.calibration_error or 0)

    def row(score: ModelCalibration) -> TextRow:
        overall, area = score.calibration.overall, areas.get(score.model)
        numbers = (
            "" if value is None else figure(value) for value in (overall.calibration_error, area)
        )
        off = "untested" if score.calibration.untested else f"{len(score.miscalibrated):,}"
        return TextRow([score.model, ratio_text(overall.observed_over_expected), *numbers, off])

    shown = ranked[: room.most(12)]
    headers = ["model", "observed / expected", "calibration error", "ROC AUC", "subgroups off"]
    return TextTable(headers, [*map(row, shown), *room.more_rows(shown, ranked)])


def _figures(score: ModelCalibration, audit: Audit, room: Room, most: int | None) -> Fold:
    ranked = score.worst_first
    rows = [*map(_row, ranked[:most]), *room.more_rows(ranked[:most], ranked)]
    headers = [" / ".join(audit.sensitive), "expected", "observed", "ratio"]
    table = TextTable(
        [*headers, interval_header(audit), "clusters" if audit.cluster else "people"],
        [*rows, _row(score.calibration.overall)],
    )
    blocks: list[Block] = [table]
    is_charted = room is Room.PAGE or (room is Room.APPENDIX and isinstance(audit, Check))
    if is_charted and score.calibration.overall.curve:
        blocks.insert(0, _chart(score, audit))
    return Fold(f"Observed over expected, for {score.model}", blocks, open=True, major=True)


def _row(check: RiskCheck) -> TextRow:
    cells = [
        who(check.key) or "(everyone)",
        percent(check.expected),
        percent(check.observed),
        ratio_text(check.observed_over_expected),
        " to ".join(map(ratio_text, check.interval or ())),
        amount(check.people),
    ]
    return TextRow(cells, strong=bool(check.miscalibrated))


def _chart(score: ModelCalibration, audit: Audit) -> Chart:
    from fairsect.render.plots.score_plots import reliability_curves

    caption = (
        "Each dot is the people in one range of the score. Under the dashed line "
        f"{chance(audit)} is overstated, and above it understated."
    )
    if score.calibration.overall.curve[0].interval:
        caption += f" Its upright line holds its true value, {with_confidence(audit)}."
    return Chart(partial(reliability_curves, audit, score.model), caption)
