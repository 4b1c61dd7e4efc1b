"""Word the comparison of a score with the true outcomes as an `Answer`.

For a probability, `calibration_answer` says whose chance of the outcome the score over- or
understates. Its points give the expected and observed rates, how sure the finding is or what is not
ruled out, and the next step. `findings` decides all of those.

For points or deciles, `same_score_answer` says whether people with the same score have the outcome
equally often in every subgroup. The `conclusion` of the Cochran–Mantel–Haenszel test decides that.
"""

from collections.abc import Iterator
from dataclasses import replace

from fairsect._core.reasons import Why
from fairsect._core.text import counted
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.findings import (
    CalibrationAdvice,
    CalibrationState,
    ModelCalibration,
    auc_results,
    calibration_advice,
    calibrations,
    contrary_point,
    furthest_point,
    has_decisions,
    poorly_ranked_by,
)
from fairsect.analyses.scores.results import OutcomesByScore, ScoreAudit
from fairsect.auditing.results import CalibrationCheck
from fairsect.metrics.rates import BASE_RATE
from fairsect.render.answer import Answer, KeyPoint, join_sentences, sentence, with_confidence
from fairsect.render.notation import (
    format_count,
    format_gap,
    format_number,
    format_p_value,
    format_percent,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions
from fairsect.reporting.findings import clear_findings
from fairsect.reporting.phrases import (
    Phrases,
    next_step_without_gap,
    phrases_for,
    positive_definition,
)
from fairsect.reporting.sentences import (
    NOT_RULED_OUT,
    missing_value_sentences,
    not_ruled_out,
    omitted_subgroup_sentences,
)

# A summary gives the answers for this many scores, and counts the rest.
MAX_SCORES_IN_SUMMARY = 3
_MAX_SUBGROUPS_NAMED = 3
# From this factor up, an error is given as "2.0 times" rather than "by 20%".
_MIN_FACTOR_IN_TIMES = 1.5
# If these are a label's positive values, then the column's name is the name of the outcome.
_YES_VALUES = frozenset(["1", "1.0", "true", "yes", "y", "t"])

_MEANING_OF_A_GAP = "One score does not mean the same for everyone."
_SIGNIFICANT_AMONG_SUBGROUPS = "This is more than chance, allowing for the number of subgroups."
_KIND_LABELS = {
    "overstated": "overstated",
    "understated": "understated",
    "uneven": "off at some scores",
}
_NEXT_STEPS = {
    CalibrationAdvice.REVERSE_THE_SCORE: "Reverse the score or the label, and audit again.",
    CalibrationAdvice.DO_NOT_ACT_UNTESTED: (
        "Do not act on these figures alone, since they could be chance."
    ),
    CalibrationAdvice.GATHER_MORE_DATA: (
        "If an error of that size would matter, gather more data and audit again."
    ),
    CalibrationAdvice.WEIGH_A_SMALL_ERROR: (
        "The error is real but small. Decide whether it matters here."
    ),
    CalibrationAdvice.RECALIBRATE_BY_SUBGROUP: (
        "Recalibrate by subgroup before the scores are read as probabilities."
    ),
    CalibrationAdvice.RECALIBRATE: (
        "Recalibrate the model before its scores are read as probabilities."
    ),
}
# How to make a check possible, by the reason why it was not.
_REMEDIES = {
    Why.NO_BANDS: "tabulate the rows again",
    Why.LABEL_UNREAD: "for probabilities, add --metric calibration_gap",
    Why.CROWDED_SCORES: "subtract the lowest score from them all",
}


def calibration_answer(
    score: ModelCalibration,
    audit: ScoreAudit,
    options: RenderOptions,
    *,
    is_first: bool,
    is_main: bool,
) -> Answer:
    """The answer for a score that is a probability.

    Only the first score (`is_first`) has a next step and small print. `is_main` says that this is
    the audit's main answer.
    """
    is_prominent = is_first and (is_main or bool(score.results))
    points = list(_calibration_evidence(score, audit, options))
    if options.is_text_summary and not is_prominent:
        points = [points[0], *(point for point in points[1:] if point.is_vital)]
    if is_first and _gives_next_step(score, audit, is_main=is_main):
        points.append(KeyPoint("Next", _next_step(score, audit)))
    small_print = ""
    if is_prominent or (is_first and not options.is_text_summary):
        small_print = join_sentences(_calibration_small_print(score, audit))
    names_model = len(audit.score_checks or ()) > 1 or not score.results
    headline = calibration_headline(score, audit, names_model=names_model)
    return Answer(headline, points, small_print, "alert" if score.is_off else None)


def calibration_headline(score: ModelCalibration, audit: ScoreAudit, *, names_model: bool) -> str:
    """A score's calibration in one sentence."""
    words, chance = phrases_for(audit), estimated_quantity(audit)
    model = f"the score “{score.model}”" if names_model else "the model"
    if score.state is CalibrationState.UNTESTED:
        return f"Whether {model} is calibrated is untested."
    if score.state is CalibrationState.NO_CLEAR_ERROR:
        if not score.calibration.subgroups:
            return f"For {words.people} in general, {model} does not clearly misstate {chance}."
        subgroup = "subgroup checked" if score.calibration.subgroups_excluded else "subgroup"
        return f"For no {subgroup} does {model} clearly over- or understate {chance}."

    check = score.main_check
    group = words.group(check.key) if check.key else f"{words.people} in general"
    if check.miscalibrated == "uneven":
        return f"For {group}, {model} is miscalibrated: it misstates {chance} at some scores."
    if check.miscalibrated == "overstated":
        verb, opposite = "overstates", "understates"
    else:
        verb, opposite = "understates", "overstates"
    size = _error_size(check)
    error = f"{verb} {chance} {size}" if size else f"{verb} {chance}"
    if contrary_point(check):
        return f"For {group}, {model} {error} on average, but {opposite} it at some scores."
    return f"For {group}, {model} {error}."


def calibration_note(score: ModelCalibration, audit: ScoreAudit) -> KeyPoint:
    """A short note, in place of an answer, on a score that was checked unasked and is not off."""
    if reason := score.calibration.untested:
        return KeyPoint("Calibration", f"“{score.model}” is untested, because {reason}.")
    sentences = [
        f"No clear error in “{score.model}”.",
        *_possible_errors(score, audit),
        *_missing_values(score, audit),
    ]
    return KeyPoint("Calibration", join_sentences(sentences))


def unchecked_notes(audit: ScoreAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    """A note for each reason why some scores could not be checked, with any remedy."""
    scores_by_reason: dict[str, list[str]] = {}
    for check in audit.score_checks or ():
        if check.unchecked:
            scores_by_reason.setdefault(check.unchecked, []).append(f"“{check.score}”")
    for reason, scores in scores_by_reason.items():
        remedies = [remedy for why, remedy in _REMEDIES.items() if why.explains(reason)]
        hint = options.hint(remedies[0]) if remedies else ""
        names = join_at_most(scores, MAX_SCORES_IN_SUMMARY)
        yield KeyPoint("Calibration", f"Not checked for {names}, because {reason}{hint}.")


def estimated_quantity(audit: ScoreAudit) -> str:
    """What the scores estimate: "the chance of “repaid”" or, only for a harm, "the risk"."""
    if audit.outcome_direction.label == "harm" or audit.outcome_direction.label_harms:
        return "the risk"
    if audit.words.label_means:
        return f"the chance of {phrases_for(audit).label.subject}"
    labels = [column for column in audit.values if column.column == audit.label]
    if all(value.lower() in _YES_VALUES for column in labels for value in column.positive):
        return f"the chance of “{audit.label}”"
    return f"the chance of “{positive_definition(audit, audit.label)}”"


def format_observed_over_expected(ratio: float | None) -> str:
    """The ratio of observed to expected outcomes, to two decimal places."""
    return "undefined" if ratio is None else f"{ratio:,.2f}"


def _error_size(check: CalibrationCheck) -> str:
    """The average error as "3.0 times" or "by 12%", or "" if one rate is practically 0."""
    low, high = sorted((check.expected, check.observed))
    if low < 1e-6 * high:
        return ""
    if high >= _MIN_FACTOR_IN_TIMES * low:
        return f"{high / low:,.1f} times"
    return f"by {100 * (high - low) / check.observed:.2g}%"


def _calibration_evidence(
    score: ModelCalibration, audit: ScoreAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The figures behind the headline, and their limits."""
    calibration = score.calibration
    is_off_for_some = score.state is CalibrationState.OFF_FOR_SOME
    everyone = _expected_and_observed(calibration.overall, audit)
    if is_off_for_some:
        yield from _miscalibrated_subgroups(score, audit, options)
        if calibration.overall.miscalibrated:
            everyone = join_sentences([everyone, "That is more than chance too."])
    yield KeyPoint("Everyone", everyone)

    if calibration.untested:
        yield KeyPoint("Why", f"There is no test, because {calibration.untested}.", is_vital=True)
    else:
        if len(calibration.subgroups) > 1 and not is_off_for_some:
            yield from _between_subgroups(score, audit)
        if score.is_off:
            yield KeyPoint("How sure", join_sentences(_certainty(score, audit)))
        else:
            possible = join_sentences(_possible_errors(score, audit))
            yield KeyPoint(NOT_RULED_OUT, possible, is_vital=True)
    if missing := join_sentences(_missing_values(score, audit)):
        yield KeyPoint("Missing values", missing, is_vital=True)


def _miscalibrated_subgroups(
    score: ModelCalibration, audit: ScoreAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The worst subgroup in full, and then a list of the others for each kind of error."""
    worst, *others = score.miscalibrated
    yield KeyPoint(phrases_for(audit).name(worst.key), _expected_and_observed(worst, audit))
    for kind, description in _KIND_LABELS.items():
        names = [_name_with_rates(check) for check in others if check.miscalibrated == kind]
        if names:
            is_like_worst = kind == worst.miscalibrated
            label = f"Also {description}" if is_like_worst else description.capitalize()
            yield KeyPoint(label, f"{options.listed(names)}.", is_vital=True)


def _expected_and_observed(check: CalibrationCheck, audit: ScoreAudit) -> str:
    """One group's two rates, and any point of its curve that the averages would hide."""
    words = phrases_for(audit)
    group = words.count(check.people)
    if audit.cluster:
        group = f"the rows in {group}"
    expected, observed = format_percent(check.expected), format_percent(check.observed)
    if audit.weighted:
        observed = f"a weighted {observed}"
    sentences = [
        f"Of {group}, {observed} {words.label.happened}, where the scores expected {expected}."
    ]
    point = furthest_point(check) if check.miscalibrated == "uneven" else contrary_point(check)
    if point:
        sentences.append(
            f"But of those scored around {format_percent(point.expected)}, it was "
            f"{format_percent(point.observed)}."
        )
    return join_sentences(sentences)


def _name_with_rates(check: CalibrationCheck) -> str:
    name = subgroup_name(check.key)
    if check.miscalibrated == "uneven":  # The averages agree, so they would show nothing.
        return name
    expected, observed = format_percent(check.expected), format_percent(check.observed)
    return f"{name} ({expected} expected, {observed} observed)"


def _between_subgroups(score: ModelCalibration, audit: ScoreAudit) -> Iterator[KeyPoint]:
    """Whether the size of the error differs between the subgroups."""
    if score.standing_out and (score.results or score.is_off):
        names = join_words(list(dict.fromkeys(map(subgroup_name, score.standing_out))))
        is_adjusted = audit.control and score.results
        controls = f"with the same {join_words(audit.control)}" if is_adjusted else ""
        text = sentence(f"the size of its error differs for {names}", controls)
        yield KeyPoint("Between subgroups", text)
    elif score.is_off:
        yield KeyPoint("Between subgroups", "It is not clearly worse for any one of them.")


def _certainty(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    """That the error is significant, with the interval for observed over expected."""
    if score.state is CalibrationState.OFF_FOR_EVERYONE:
        yield "This is more than chance."
    else:
        yield _SIGNIFICANT_AMONG_SUBGROUPS
    check = score.main_check
    if check.interval and check.miscalibrated != "uneven":
        low, high = map(format_observed_over_expected, check.interval)
        claim = f"the outcome is {low} to {high} times as common as the scores expect"
        yield sentence(with_confidence(audit), claim)


def _possible_errors(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    """How large an error remains possible, where none is significant."""
    possible = score.possible_errors
    typical = format_gap(BASE_RATE, possible.typical_error)
    if possible.ratios:
        low, high = map(format_observed_over_expected, possible.ratios)
        group = "A subgroup" if score.calibration.subgroups else "Everyone together"
        yield (
            f"{group} could have {low} to {high} times the outcomes expected, and single scores "
            f"could typically be {typical} off."
        )
    else:
        yield f"Single scores could typically be {typical} off."
    if possible.subgroups_not_covered:
        subgroups = counted(possible.subgroups_not_covered, "subgroup")
        if possible.share_not_covered > 1e-9:
            share = f"{format_percent(possible.share_not_covered)} of {phrases_for(audit).units}"
            yield f"Nothing can be said of {subgroups} with too little data ({share})."
        else:
            yield f"Nothing can be said of {subgroups} with too little data."


def _missing_values(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    if score.results:
        yield from missing_value_sentences(score.results[0])
    elif left_out := score.calibration.overall.people_left_out:
        if audit.cluster:
            people = f"rows of up to {format_count(left_out)} clusters"
        else:
            people = phrases_for(audit).count(left_out)
        yield f"It leaves out {people} with no score or no label."


def _gives_next_step(score: ModelCalibration, audit: ScoreAudit, *, is_main: bool) -> bool:
    """Whether this answer gives a next step, or leaves that to the models' or cut-offs' answer."""
    has_better_rival = any(other.is_better_than(score) for other in calibrations(audit))
    if has_better_rival and has_decisions(audit):
        return False
    return score.is_off or (is_main and not audit.every_cutoff)


def _next_step(score: ModelCalibration, audit: ScoreAudit) -> str:
    advice = calibration_advice(score, audit)
    if advice is CalibrationAdvice.DISTRUST_THE_RANKING:
        return join_sentences(_poor_ranking_advice(score, audit))
    sentences = [_NEXT_STEPS[advice]]
    recalibrating = (CalibrationAdvice.RECALIBRATE, CalibrationAdvice.RECALIBRATE_BY_SUBGROUP)
    if advice in recalibrating and not auc_results(score.model, audit):
        sentences.append("That cannot mend a poor ranking (ROC AUC), which is not checked here.")
    return join_sentences(sentences)


def _poor_ranking_advice(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    keys = [subgroup.key for subgroup in poorly_ranked_by(score.model, audit)]
    names = [subgroup_name(key) for key in keys]
    subgroups = join_at_most(names, _MAX_SUBGROUPS_NAMED, "other subgroup")
    yield (
        f"Do not rely on the scores for {subgroups}: they rank people poorly there, which "
        "recalibrating would not mend."
    )
    if any(check.key not in keys for check in score.miscalibrated):
        yield "For the others, recalibrate before the scores are read as probabilities."


def _calibration_small_print(score: ModelCalibration, audit: ScoreAudit) -> Iterator[str]:
    happened = phrases_for(audit).label.happened
    yield f"A calibrated score is the share of those given it who {happened}."
    if audit.control:
        yield f"These figures are over every {join_words(audit.control)} together."
    if audit.cluster:
        yield (
            "With clusters, the tests at single scores are cautious and can miss more, and ROC AUC "
            "is not checked."
        )
    if score.results:
        yield from omitted_subgroup_sentences(score.results[0])


def same_score_answer(
    outcomes: OutcomesByScore,
    audit: ScoreAudit,
    options: RenderOptions,
    *,
    is_first: bool,
    is_main: bool,
) -> Answer:
    """The answer for a score that is points. The flags are as for `calibration_answer`."""
    result = outcomes.same_score
    has_gap = result.conclusion == "gap"
    points = list(_same_score_evidence(result, audit, options))
    small_print = ""
    if is_first:
        small_print = join_sentences(_same_score_small_print(outcomes, audit))
        if has_gap:
            points.append(KeyPoint("Next", f"{_MEANING_OF_A_GAP} Review it before it is used."))
        elif result.gap_allowed and is_main and not audit.every_cutoff:
            points.append(next_step_without_gap())
    headline = _same_score_headline(outcomes, audit)
    return Answer(headline, points, small_print, "alert" if has_gap else None)


def same_score_note(
    outcomes: OutcomesByScore, audit: ScoreAudit, options: RenderOptions
) -> KeyPoint:
    """The headline and its first figures, for a summary whose answer is about the decisions."""
    result = outcomes.same_score
    sentences = [
        _same_score_headline(outcomes, audit),
        next(_same_score_evidence(result, audit, options)).text,
    ]
    if result.conclusion == "gap":
        sentences.append(_MEANING_OF_A_GAP)
    return KeyPoint("Calibration", join_sentences(sentences))


def _same_score_headline(outcomes: OutcomesByScore, audit: ScoreAudit) -> str:
    result = outcomes.same_score
    words, score = phrases_for(audit, result), f"“{result.model}”"
    if result.conclusion == "cannot_compare":
        return f"Whether the subgroups' outcomes differ at the same {score} is untested."
    if result.conclusion == "no_clear_gap":
        subgroup = "subgroup checked" if outcomes.subgroups_excluded else "subgroup"
        return f"At the same {score}, no {subgroup} clearly differs in {words.share}."
    findings = clear_findings(result)
    if not findings:
        return f"At the same {score}, the subgroups differ in {words.share}."
    group, how_often = words.group(findings[0].key), words.how_often(findings[0].side)
    return f"At the same {score}, {group} {how_often} than others."


def _same_score_evidence(
    result: PooledResult, audit: ScoreAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The significant subgroups' adjusted rates, how sure the test is, and the score's ROC AUC."""
    words = _same_score_phrases(result, audit)
    for finding in clear_findings(result):
        adjusted = format_percent(result.subgroup(finding.key).value)
        overall = format_percent(finding.pooled)
        sentences = [f"With everyone's mix of scores, {adjusted} against {overall} overall."]
        if others := [subgroup_name(key) for key in finding.also]:
            sentences.append(f"Also {finding.side}: {options.listed(others)}.")
        yield KeyPoint(words.name(finding.key), join_sentences(sentences))
    if result.disagreement and result.disagreement.clear:
        yield KeyPoint("By score", "The gaps are not the same at every score.")

    if result.conclusion == "cannot_compare":
        yield KeyPoint("Why", f"There is no test, because {result.p_value_undefined}.")
    elif result.conclusion == "gap":
        yield KeyPoint("How sure", _SIGNIFICANT_AMONG_SUBGROUPS)
    else:
        yield not_ruled_out(result, words)

    for auc in auc_results(result.model, audit):
        if auc.stratum or auc.overall is None:
            continue
        yield KeyPoint("Ranking", f"ROC AUC is {format_number(auc.overall)} for everyone together.")
        if missing := join_sentences(missing_value_sentences(auc)):
            yield KeyPoint("Missing values", missing)


def _same_score_phrases(result: PooledResult, audit: ScoreAudit) -> Phrases:
    """The phrases for this result, whose sizes count rows even if the audit's count clusters."""
    words = phrases_for(audit, result)
    if not audit.cluster:
        return words
    return replace(words, clustered=False, words=replace(words.words, people="rows"))


def _same_score_small_print(outcomes: OutcomesByScore, audit: ScoreAudit) -> Iterator[str]:
    yield (
        "The scores are not from 0 to 1, so they are read as points, and an error that everyone "
        "shares cannot be seen. If they are percentages or logits, give probabilities."
    )
    if outcomes.same_score.p_value is not None:
        p_value = format_p_value(outcomes.same_score.p_value)
        yield f"The test of a gap on average over the scores has {p_value}."
    if excluded := outcomes.subgroups_excluded:
        yield f"It leaves out {counted(excluded, 'subgroup')} with too few people."
    if audit.control:
        yield f"These figures are over every {join_words(audit.control)} together."
    if audit.cluster:
        yield "The test takes a cluster's rows to be all alike, and ROC AUC is not checked."
