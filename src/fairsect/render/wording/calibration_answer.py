"""Whose chance of the outcome a model over- or understates, how sure that is, and what to do."""

from collections.abc import Iterator

from fairsect._core.text import counted
from fairsect.auditing.results import Audit
from fairsect.auditing.score_results import RiskCheck
from fairsect.metrics.rates import BASE_RATE
from fairsect.render.concluding.risk_findings import (
    ModelCalibration,
    RiskState,
    areas_of,
    contrary_point,
    furthest_point,
    is_backward,
    unranked,
)
from fairsect.render.wording import sentences
from fairsect.render.wording.answer import KeyPoint, Telling, said, sentence, with_confidence
from fairsect.render.wording.not_ruled_out import LABEL
from fairsect.render.wording.notation import amount, first_of, gap, joined, percent, who
from fairsect.render.wording.phrases import phrases, positive_means

# From this factor up, an error is said in times and not in per cent.
_TIMES = 1.5
_MOST_NAMED = 3
# A column that holds one of these is itself the name of the outcome.
_YES = frozenset(["1", "1.0", "true", "yes", "y", "t"])


def chance(audit: Audit) -> str:
    """What the scores estimate. It is "the risk" only of a harm."""
    if audit.valence.label == "harm" or audit.valence.label_harms:
        return "the risk"
    if audit.words.label_means:
        return f"the chance of {phrases(audit).label.subject}"
    positive = (
        v for column in audit.values if column.column == audit.label for v in column.positive
    )
    is_flag = all(value.lower() in _YES for value in positive)
    return f"the chance of “{audit.label if is_flag else positive_means(audit, audit.label)}”"


def headline(score: ModelCalibration, audit: Audit, *, names_model: bool) -> str:
    words, model = phrases(audit), f"the score “{score.model}”" if names_model else "the model"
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


def points(score: ModelCalibration, audit: Audit, telling: Telling) -> Iterator[KeyPoint]:
    calibration, off = score.calibration, score.miscalibrated
    everyone = [_figures(calibration.overall, audit)]
    if score.state is RiskState.OFF_FOR_SOME:
        yield KeyPoint(phrases(audit).name(off[0].key), _figures(off[0], audit))
        for kind in ("overstated", "understated", "uneven"):
            if named := [_in_short(check) for check in off[1:] if check.miscalibrated == kind]:
                label = "off at some scores" if kind == "uneven" else kind
                label = f"Also {label}" if kind == off[0].miscalibrated else label.capitalize()
                yield KeyPoint(label, f"{telling.listed(named)}.", is_vital=True)
        if calibration.overall.miscalibrated:
            everyone.append("That is more than chance too.")
    yield KeyPoint("Everyone", said(everyone))
    if calibration.untested:
        yield KeyPoint("Why", f"There is no test, because {calibration.untested}.", is_vital=True)
    elif len(calibration.subgroups) > 1 and score.state is not RiskState.OFF_FOR_SOME:
        yield from _between_subgroups(score, audit)
    if score.is_off:
        yield KeyPoint("How sure", said(_how_sure(score, audit)))
    elif not calibration.untested:
        yield KeyPoint(LABEL, said(_not_ruled_out(score, audit)), is_vital=True)
    if left_out := said(_left_out(score, audit)):
        yield KeyPoint("Missing values", left_out, is_vital=True)


def in_brief(score: ModelCalibration, audit: Audit) -> str:
    """Of a score with no finding, where the audit is about something else."""
    if score.calibration.untested:
        return f"“{score.model}” is untested, because {score.calibration.untested}."
    found = f"No clear error in “{score.model}”."
    return said([found, *_not_ruled_out(score, audit), *_left_out(score, audit)])


def next_step(score: ModelCalibration, audit: Audit) -> KeyPoint:
    if is_backward(score.model, audit):
        step = "Turn the score or the label round, and audit again."
    elif score.state is RiskState.UNTESTED:
        step = "Do not act on these figures alone, since they could be chance."
    elif not score.is_off:
        step = "If an error of that size would matter, gather more data and audit again."
    elif score.is_close:
        step = "The error is real but small. Decide whether it matters here."
    else:
        step = said(_remedy(score, audit))
    return KeyPoint("Next", step)


def _remedy(score: ModelCalibration, audit: Audit) -> Iterator[str]:
    """Recalibrating keeps the order of the scores, so it helps only where they rank people."""
    areas = areas_of(score.model, audit)
    # A score can be useful over all the strata, and yet rank nobody within one.
    if poorly := [who(s.key) for area in areas if not area.stratum for s in unranked(area)]:
        yield (
            f"Do not rely on the scores for {first_of(poorly, _MOST_NAMED, 'other subgroup')}: "
            "they rank people poorly there, which recalibrating would not mend."
        )
        if any(who(check.key) not in poorly for check in score.miscalibrated):
            yield "For the others, recalibrate before the scores are read as probabilities."
        return
    if score.state is RiskState.OFF_FOR_SOME:
        yield "Recalibrate by subgroup before the scores are read as probabilities."
    else:
        yield "Recalibrate the model before its scores are read as probabilities."
    if not areas:
        yield "That cannot mend a poor ranking (ROC AUC), which is not checked here."


def small_print(score: ModelCalibration, audit: Audit) -> Iterator[str]:
    words = phrases(audit)
    yield f"A calibrated score is the share of those given it who {words.label.happened}."
    if audit.control:
        yield f"These figures are over every {joined(audit.control)} together."
    if audit.cluster:
        yield (
            "With clusters, the tests at single scores are cautious and can miss more, and ROC AUC "
            "is not checked."
        )
    if score.results:
        yield from sentences.unmentioned(score.results[0])


def ratio_text(ratio: float | None) -> str:
    return "undefined" if ratio is None else f"{ratio:,.2f}"


def _not_ruled_out(score: ModelCalibration, audit: Audit) -> Iterator[str]:
    allowed = score.errors_allowed
    typical = f"single scores could typically be {gap(BASE_RATE, allowed.typical_error)} off"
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
        share = f"{percent(allowed.share_not_covered)} of {phrases(audit).units}"
        size = f" ({share})" if allowed.share_not_covered > 1e-9 else ""
        yield f"Nothing can be said of {subgroups} with too little data{size}."


def _left_out(score: ModelCalibration, audit: Audit) -> Iterator[str]:
    if score.results:
        yield from sentences.left_out(score.results[0])
    elif people := score.calibration.overall.people_left_out:
        whom = (
            f"rows of up to {amount(people)} clusters"
            if audit.cluster
            else phrases(audit).count(people)
        )
        yield f"It leaves out {whom} with no score or no label."


def _how_much(check: RiskCheck) -> str:
    low, high = sorted((check.expected, check.observed))
    if low < 1e-6 * high:
        return ""
    if high >= _TIMES * low:
        return f" {high / low:,.1f} times"
    return f" by {100 * (high - low) / check.observed:.2g}%"


def _figures(check: RiskCheck, audit: Audit) -> str:
    words = phrases(audit)
    whom = (
        f"the rows in {words.count(check.people)}" if audit.cluster else words.count(check.people)
    )
    observed = (
        f"a weighted {percent(check.observed)}" if audit.weighted else percent(check.observed)
    )
    text = (
        f"Of {whom}, {observed} {words.label.happened}, where the scores expected "
        f"{percent(check.expected)}."
    )
    if point := furthest_point(check) if check.miscalibrated == "uneven" else contrary_point(check):
        text += (
            f" But of those scored around {percent(point.expected)}, it was "
            f"{percent(point.observed)}."
        )
    return text


def _in_short(check: RiskCheck) -> str:
    if check.miscalibrated == "uneven":
        return who(check.key)
    return (
        f"{who(check.key)} ({percent(check.expected)} expected, {percent(check.observed)} observed)"
    )


def _between_subgroups(score: ModelCalibration, audit: Audit) -> Iterator[KeyPoint]:
    if score.standing_out and (score.results or score.is_off):
        is_adjusted = audit.control and score.results
        like = f", with the same {joined(audit.control)}" if is_adjusted else ""
        names = joined(list(dict.fromkeys(map(who, score.standing_out))))
        yield KeyPoint("Between subgroups", f"The size of its error differs for {names}{like}.")
    elif score.is_off:
        yield KeyPoint("Between subgroups", "It is not clearly worse for any one of them.")


def _how_sure(score: ModelCalibration, audit: Audit) -> Iterator[str]:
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
