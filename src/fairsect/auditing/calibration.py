"""Whose chance of the outcome is misstated. Each subgroup is set against its own scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, NamedKey
from fairsect.auditing.results import (
    Calibration,
    CalibrationCheck,
    CurvePoint,
    Miscalibration,
    plain_number,
)
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.calibration import (
    bin_design_effects,
    calibration_error_intervals,
    effective_outcome_counts,
    max_cluster_squared_weights,
)
from fairsect.meta.box import Interval
from fairsect.metrics.calibration import MIN_MEAN_SCORE
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.risk_sums import RangeSums
from fairsect.metrics.values import Values

# The chance of a false alarm is shared between everyone and the subgroups, and each one's share
# between the tests of the average, of the calibration error and of the curve's single points.
_OF_EVERYONE, _OF_SUBGROUPS = 1 / 8, 3 / 8
_OF_AVERAGE, _OF_ERROR, _OF_POINTS = 2 / 3, 1 / 6, 1 / 6
FEWEST_IN_A_POINT = 20


def calibration_of(
    evidence: Evidence, *, n_results: int = 1, hide_below: int | None = None
) -> Calibration | None:
    """It has half of an audit's chance of a false finding, shared with its `n_results`."""
    rates = evidence.rates
    if not isinstance(rates, Values) or rates.risks is None or not rates.denominators.any():
        return None
    untested = evidence.sampling.unavailable_reason
    untested = Why.NO_UNCERTAINTY() if evidence.method == "none" else untested
    alpha, clustering = None if untested else evidence.alpha, rates.clustering
    together = clustering and clustering.rolled_up((), lambda sums: sums.sum(1, keepdims=True))
    left_out = rates.people_left_out
    checks_of = partial(_checks, alpha=alpha, fewest=max(FEWEST_IN_A_POINT, hide_below or 0))
    [overall] = checks_of(
        [{}],
        np.array([rates.everyone_counted]),
        left_out.sum(keepdims=True),
        rates.risks.everyone,
        together,
        _OF_EVERYONE / n_results,
    )

    # Scores that are all 0 have no ratio, and can be wrong all the same.
    checked = np.flatnonzero((rates.denominators > 0) & ~rates.is_too_small(rates.people))
    keys = list(map(rates.subgroups.named, range(len(rates.subgroups))))
    share = _OF_SUBGROUPS / n_results / max(len(checked), 1)
    checks = list(checks_of(keys, rates.people, left_out, rates.risks, clustering, share))
    is_off = any(check.miscalibrated for check in (overall, *checks))
    if is_off and len(rates.included) > 1:
        for place in rates.included[evidence.subgroup_tests().significant]:
            checks[place] = replace(checks[place], stands_out=True)
    return Calibration(
        score=rates.model,
        overall=overall,
        subgroups=tuple(checks[place] for place in checked),
        untested=untested,
        subgroups_excluded=len(checks) - len(checked),
    )


def _checks(
    keys: Sequence[NamedKey],
    people: Floats,
    people_left_out: Floats,
    risks: RangeSums,
    clustering: Clustering | None,
    share_of_alpha: float,
    *,
    alpha: float | None,
    fewest: int,
) -> Iterator[CalibrationCheck]:
    """Without an `alpha`, nothing is tested. A point of a curve has at least the `fewest`."""
    errors = np.sqrt(np.maximum(risks.squared_error, 0))
    expected, observed = risks.whole.mean_scores, risks.whole.observed_rates
    enough = np.maximum(2 * np.sqrt(risks.whole.people), fewest)
    points = risks.regrouped(merge_small_bins(risks.people, enough))
    shown = (points.people >= fewest) & (points.weight > 0)
    effective = points.inflated(bin_design_effects(points, clustering)) if clustering else points
    verdicts: list[Miscalibration | None] = [None] * len(keys)
    if alpha:
        error = alpha * share_of_alpha
        low, high = _true_rates(risks.whole, error * _OF_AVERAGE, clustering)
        # Only a lower end can raise this alarm, so it takes the error of both ends.
        uneven = calibration_error_intervals(risks, 2 * error * _OF_ERROR, clustering)[0] > 0
        uneven |= _has_wrong_point(effective, shown, error * _OF_POINTS)
        kinds: list[Miscalibration | None] = ["overstated", "understated", "uneven", None]
        verdicts = [
            kinds[k] for k in np.select([high < expected, low > expected, uneven], [0, 1, 2], 3)
        ]
        ratios = divide(_true_rates(risks.whole, alpha, clustering), expected).T.tolist()
        error_ends = np.transpose(calibration_error_intervals(risks, alpha, clustering)).tolist()
    if clustering and keys[0]:  # A point's rows could all be one person's.
        fewest_clusters = divide(points.weight**2, max_cluster_squared_weights(points, clustering))
        shown &= fewest_clusters.round(6) >= fewest
    curves = _curves(points, effective, shown, alpha)
    for place, key in enumerate(keys):
        has_ratio = expected[place] > MIN_MEAN_SCORE
        yield CalibrationCheck(
            key=key,
            people=plain_number(people[place]),
            people_left_out=plain_number(people_left_out[place]),
            expected=float(expected[place]),
            observed=float(observed[place]),
            observed_over_expected=float(observed[place] / expected[place]) if has_ratio else None,
            interval=tuple(ratios[place]) if alpha and has_ratio else None,
            calibration_error=None if clustering else float(errors[place]),
            error_interval=tuple(error_ends[place]) if alpha else None,
            miscalibrated=verdicts[place],
            stands_out=False,
            curve=curves[place],
        )


def _true_rates(risks: RangeSums, error: float, clustering: Clustering | None = None) -> Floats:
    """The ends of the intervals for the share with the outcome."""
    return np.stack(clopper_pearson(effective_outcome_counts(risks, error, clustering), error))[
        ..., 0
    ]


def _has_wrong_point(
    points: RangeSums, tested: NDArray[np.bool_], error: float
) -> NDArray[np.bool_]:
    """Exact binomial tests, with Bonferroni's correction.

    They see an error among the lowest scores, which the calibration error loses in the larger
    noise of the others.
    """
    own, is_wrong = points.take(tested), np.zeros_like(tested)
    low, high = _true_rates(own, error / max(tested.sum(axis=1).max(), 1))
    is_wrong[tested] = (high < own.mean_scores) | (low > own.mean_scores)
    return np.asarray(is_wrong.any(axis=1))


def merge_small_bins(people: Floats, enough: Floats) -> Indices:
    """Joins each row's neighbouring cells until every point has enough people, if the row has."""
    left = people[:, ::-1].cumsum(axis=1)[:, ::-1]
    points, held = np.zeros(people.shape, np.intp), people[:, 0]
    for place in range(1, people.shape[1]):
        starts_anew = (held >= enough) & (left[:, place] >= enough)
        points[:, place] = points[:, place - 1] + starts_anew
        held = held * ~starts_anew + people[:, place]
    return points


def _curves(
    points: RangeSums, effective: RangeSums, shown: NDArray[np.bool_], alpha: float | None
) -> list[tuple[CurvePoint, ...]]:
    own = points.take(shown)
    intervals: list[Interval | None] = [None] * len(own.people)
    if alpha:
        intervals = list(zip(*_true_rates(effective.take(shown), alpha).tolist(), strict=True))
    columns = (own.mean_scores.tolist(), own.observed_rates.tolist(), intervals)
    every = map(CurvePoint, map(plain_number, own.people), *columns)
    return [tuple(next(every) for _ in range(length)) for length in shown.sum(axis=1)]
