"""Each score set against the label, whichever base metrics were asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.text import as_tuple
from fairsect.auditing.outcomes_by_score import is_crowded, outcomes_by_score
from fairsect.auditing.results import Result
from fairsect.auditing.risk_checks import calibration_of
from fairsect.auditing.score_results import Calibration, ScoreCheck
from fairsect.auditing.settings import Settings
from fairsect.metrics.calibration import UNASKED_CALIBRATION, scores_outside
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.values import values_of
from fairsect.table.sums import Table

R = TypeVar("R", bound=Result)


def score_checks(
    table: Table, settings: Settings, results: Sequence[Result]
) -> tuple[ScoreCheck, ...]:
    """Probabilities get their calibration, and points their outcomes by score."""
    options = table.intake.options
    scores = dict.fromkeys([*table.design.banded, *as_tuple(options.get("score"))])
    if not (scores and options.get("label")):
        return ()
    if table.design.control:
        table = table.roll_up(control=())
    peers = len(scores)
    calibrations = {r.model: r.calibration for r in results if r.calibration and not r.stratum}
    if not calibrations:
        calibrations = dict(_unasked_calibrations(table, settings, peers))
    checks = []
    for score in scores:
        cuts = (f"{score}>=", f"{score}:top")
        models = (r.model for r in results if r.model == score or r.model.startswith(cuts))
        check = ScoreCheck(score, tuple(dict.fromkeys(models)), calibrations.get(score))
        if not check.calibration and (check.models or score in table.bands):
            check = _without_calibration(check, table, settings, peers)
        if check.calibration or check.by_score or check.unchecked:
            checks.append(check)
    return tuple(checks)


def with_calibrations(results: Sequence[R], checks: Sequence[ScoreCheck]) -> tuple[R, ...]:
    """A score's first result carries its calibration, where no result of its own does."""
    marked = list(results)
    for check in checks:
        places = [n for n, r in enumerate(marked) if r.model in check.models and not r.stratum]
        if places and not any(marked[place].calibration for place in places):
            marked[places[0]] = replace(marked[places[0]], calibration=check.calibration)
    return tuple(marked)


def _unasked_calibrations(
    table: Table, settings: Settings, peers: int
) -> Iterator[tuple[str, Calibration]]:
    for values in values_of(table, UNASKED_CALIBRATION, settings.min_size, None):
        are_decisions = np.isin(table.bands[values.model].scored.edges, (0, 1)).all()
        evidence = settings.evidence(values)
        calibration = calibration_of(evidence, peers=peers, hide_below=settings.hide_below)
        if calibration and not are_decisions:
            yield values.model, calibration


def _without_calibration(
    check: ScoreCheck, table: Table, settings: Settings, peers: int
) -> ScoreCheck:
    """With the outcomes by score, or else why probabilities, if it may hold any, go unchecked."""
    design, score = table.design, check.score
    thresholds = as_tuple(table.intake.options.get("threshold"))
    bands = table.bands.get(score)
    are_points = not all(0 <= threshold <= 1 for threshold in thresholds)
    if bands is None and (are_points or table.intake.graded_labels):
        return check
    if not design.labelled:
        return replace(check, unchecked=Why.LABEL_UNREAD())
    if bands is None:
        was_read_for = score in (*design.banded, *design.calibrated)
        return replace(check, unchecked=Why.TOO_MANY_BANDS() if was_read_for else Why.NO_BANDS())
    if bands.are_stray_probabilities and not are_points:
        return replace(check, unchecked=Why.STRAY_SCORES(scores=scores_outside(bands)))
    lacks_cluster_sums = design.cluster and score not in design.calibrated
    if bands.are_probabilities:
        return replace(check, unchecked=Why.NO_BANDS() if lacks_cluster_sums else None)
    named = read_metrics(settings.metric)
    if named and (design.models or not all(metric.is_rate for metric in named)):
        return check  # The audit is of something else than what the points mean.
    if lacks_cluster_sums or is_crowded(bands):
        reason = Why.NO_BANDS() if lacks_cluster_sums else Why.CROWDED_SCORES()
        return replace(check, unchecked=reason)
    return replace(check, by_score=outcomes_by_score(table, score, settings, peers))
