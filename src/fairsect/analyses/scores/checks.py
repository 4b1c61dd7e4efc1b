"""Compare each score with the true outcomes, whichever base metrics the user asked for.

A probability is checked for calibration (`auditing.calibration`). Any other score, such as points
or deciles, is checked for equal outcome rates at the same score (`points`). If neither check is
possible, the result says why. This module only chooses the check.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.text import as_tuple
from fairsect.analyses.scores.points import bins_are_too_coarse, compute_outcomes_by_score
from fairsect.analyses.scores.results import ScoreCheck
from fairsect.auditing.calibration import calibration_of
from fairsect.auditing.results import Calibration, Result
from fairsect.auditing.settings import Settings
from fairsect.metrics.calibration import AUTOMATIC_CALIBRATION, describe_out_of_range_scores
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.values import values_of
from fairsect.table.sums import Table

ResultT = TypeVar("ResultT", bound=Result)


def score_checks(
    table: Table, settings: Settings, results: Sequence[Result]
) -> tuple[ScoreCheck, ...]:
    """Check each score over all the strata, reusing any calibration that `results` have."""
    options = table.intake.options
    scores = dict.fromkeys([*table.design.banded, *as_tuple(options.get("score"))])
    if not (scores and options.get("label")):
        return ()
    if table.design.control:
        table = table.roll_up(control=())
    n_scores = len(scores)
    calibrations = {
        result.model: result.calibration
        for result in results
        if result.calibration and not result.stratum
    }
    if not calibrations:
        calibrations = _automatic_calibrations(table, settings, n_scores)

    checks = []
    for score in scores:
        check = ScoreCheck(score, _models_from(score, results), calibrations.get(score))
        if not check.calibration and (check.models or score in table.bands):
            check = _check_without_calibration(check, table, settings, n_scores)
        if check.calibration or check.by_score or check.unchecked:
            checks.append(check)
    return tuple(checks)


def with_calibrations(
    results: Sequence[ResultT], checks: Sequence[ScoreCheck]
) -> tuple[ResultT, ...]:
    """Attach each score's calibration to its first unstratified result, unless one has it."""
    updated = list(results)
    for check in checks:
        indices = [
            index
            for index, result in enumerate(updated)
            if result.model in check.models and not result.stratum
        ]
        if indices and not any(updated[index].calibration for index in indices):
            updated[indices[0]] = replace(updated[indices[0]], calibration=check.calibration)
    return tuple(updated)


def _models_from(score: str, results: Sequence[Result]) -> tuple[str, ...]:
    """The models that are this score or decisions cut from it, such as "risk>=0.5"."""
    prefixes = (f"{score}>=", f"{score}:top")
    models = dict.fromkeys(result.model for result in results)
    return tuple(model for model in models if model == score or model.startswith(prefixes))


def _automatic_calibrations(
    table: Table, settings: Settings, n_scores: int
) -> dict[str, Calibration]:
    """The calibration of each probability, for an audit that has no calibration metric."""
    calibrations = {}
    for values in values_of(table, AUTOMATIC_CALIBRATION, settings.min_size, None):
        # A column of only 0 and 1 holds decisions, which do not claim to be probabilities.
        is_binary = np.isin(table.bands[values.model].scored.edges, (0, 1)).all()
        evidence = settings.evidence(values)
        calibration = calibration_of(evidence, n_results=n_scores, hide_below=settings.hide_below)
        if calibration and not is_binary:
            calibrations[values.model] = calibration
    return calibrations


def _check_without_calibration(
    check: ScoreCheck, table: Table, settings: Settings, n_scores: int
) -> ScoreCheck:
    """Add the outcomes by score, or the reason why the score is unchecked.

    The check comes back unchanged if the reader would expect no check, as for a regression.
    """
    design, score = table.design, check.score
    bands = table.bands.get(score)
    thresholds = as_tuple(table.intake.options.get("threshold"))
    is_cut_as_points = not all(0 <= threshold <= 1 for threshold in thresholds)

    if bands is None and (is_cut_as_points or table.intake.graded_labels):
        return check
    if not design.labelled:
        return replace(check, unchecked=Why.LABEL_UNREAD())
    if bands is None:
        was_to_be_binned = score in (*design.banded, *design.calibrated)
        reason = Why.TOO_MANY_BANDS() if was_to_be_binned else Why.NO_BANDS()
        return replace(check, unchecked=reason)
    if bands.are_stray_probabilities and not is_cut_as_points:
        strays = describe_out_of_range_scores(bands)
        return replace(check, unchecked=Why.STRAY_SCORES(scores=strays))

    lacks_cluster_sums = design.cluster and score not in design.calibrated
    if bands.are_probabilities:
        return replace(check, unchecked=Why.NO_BANDS() if lacks_cluster_sums else None)

    # The score is points. It is not checked if the user chose metrics that are about something
    # else: decisions that were already made, or anything but a rate.
    chosen = read_metrics(settings.metric)
    if chosen and (design.models or not all(metric.is_rate for metric in chosen)):
        return check
    if lacks_cluster_sums:
        return replace(check, unchecked=Why.NO_BANDS())
    if bins_are_too_coarse(bands):
        return replace(check, unchecked=Why.CROWDED_SCORES())
    return replace(check, by_score=compute_outcomes_by_score(table, score, settings, n_scores))
