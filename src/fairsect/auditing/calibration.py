"""Test whether predicted probabilities are calibrated, overall and within each subgroup.

Each subgroup's outcomes are compared with its own probabilities, and not with other subgroups.
With O the observed and E the expected number of outcomes, there are three tests:

1. Calibration in the large. The probabilities are "overstated" or "understated" if the
   Clopper–Pearson interval for O excludes E.
2. The debiased binned calibration error. They are "uneven" if its interval excludes 0.
3. An exact binomial test at each point of the reliability curve. They are also "uneven" if one
   rejects. This finds an error among the lowest probabilities, which the second test loses in the
   larger noise of the other bins.

A weighted Bonferroni correction keeps the chance that any of these tests errs within α/2. The
other half of α is left for the audit's comparisons between subgroups.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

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

# The shares of α for the check of everyone, and for the checks of all the subgroups together.
_OVERALL_SHARE = 1 / 8
_SUBGROUPS_SHARE = 3 / 8
# How one check's share is divided among its three tests.
_MEAN_TEST_SHARE = 2 / 3
_ERROR_TEST_SHARE = 1 / 6
_POINT_TESTS_SHARE = 1 / 6
# A point of a reliability curve needs at least this many people.
_MIN_POINT_SIZE = 20


def calibration_of(
    evidence: Evidence, *, n_results: int = 1, hide_below: int | None = None
) -> Calibration | None:
    """Check the calibration of everyone and of each subgroup that is large enough.

    Args:
        evidence: The evidence on a base metric's values.
        n_results: The number of results that the tests are Bonferroni-corrected for.
        hide_below: The threshold for small-cell suppression, which applies to a curve's points.

    Returns:
        The checks, or None if the values have no predicted probabilities.
    """
    rates = evidence.rates
    if not isinstance(rates, Values) or rates.risks is None or not rates.denominators.any():
        return None
    untested = evidence.sampling.unavailable_reason
    if evidence.method == "none":
        untested = Why.NO_UNCERTAINTY()
    alpha = None if untested else evidence.alpha
    min_point_size = max(_MIN_POINT_SIZE, hide_below or 0)
    people_left_out = rates.people_left_out

    overall_clustering = None
    if rates.clustering:
        overall_clustering = rates.clustering.rolled_up((), lambda sums: sums.sum(1, keepdims=True))
    [overall] = _check_groups(
        keys=[{}],
        people=np.array([rates.total_people]),
        people_left_out=people_left_out.sum(keepdims=True),
        bins=rates.risks.everyone,
        clustering=overall_clustering,
        alpha=alpha,
        share_of_alpha=_OVERALL_SHARE / n_results,
        min_point_size=min_point_size,
    )

    # This is not `rates.included`: a subgroup whose probabilities are all 0 has no O/E ratio, and
    # so can be excluded from the scores, but it can still be miscalibrated.
    checked = np.flatnonzero((rates.denominators > 0) & ~rates.is_too_small(rates.people))
    checks = _check_groups(
        keys=[rates.subgroups.named(index) for index in range(len(rates.subgroups))],
        people=rates.people,
        people_left_out=people_left_out,
        bins=rates.risks,
        clustering=rates.clustering,
        alpha=alpha,
        share_of_alpha=_SUBGROUPS_SHARE / n_results / max(len(checked), 1),
        min_point_size=min_point_size,
    )
    is_miscalibrated = any(check.miscalibrated for check in (overall, *checks))
    if is_miscalibrated and len(rates.included) > 1:
        for index in rates.included[evidence.subgroup_tests().significant]:
            checks[index] = replace(checks[index], stands_out=True)
    return Calibration(
        score=rates.model,
        overall=overall,
        subgroups=tuple(checks[index] for index in checked),
        untested=untested,
        subgroups_excluded=len(checks) - len(checked),
    )


def merge_small_bins(people: Floats, min_people: Floats) -> Indices:
    """Merge each group's neighbouring bins, from the lowest up, until each has enough people.

    For example, bins of [5, 20, 30, 5] people with a minimum of 20 give [0, 0, 1, 1]. A group with
    too few people in total gets a single merged bin.

    Args:
        people: The size of each bin, shaped (group, bin).
        min_people: The minimum size of a merged bin, shaped (group,).

    Returns:
        The index of the merged bin that each bin belongs to, shaped (group, bin).
    """
    people_remaining = people[:, ::-1].cumsum(axis=1)[:, ::-1]
    merged = np.zeros(people.shape, np.intp)
    people_so_far = people[:, 0]
    for index in range(1, people.shape[1]):
        starts_new = (people_so_far >= min_people) & (people_remaining[:, index] >= min_people)
        merged[:, index] = merged[:, index - 1] + starts_new
        people_so_far = np.where(starts_new, 0, people_so_far) + people[:, index]
    return merged


def _check_groups(
    *,
    keys: Sequence[NamedKey],
    people: Floats,
    people_left_out: Floats,
    bins: RangeSums,
    clustering: Clustering | None,
    alpha: float | None,
    share_of_alpha: float,
    min_point_size: int,
) -> list[CalibrationCheck]:
    """Check each group, from `bins` shaped (group, bin). The other arrays are shaped (group,).

    The intervals have the level 1 − `alpha`, and each group is tested at `alpha` times
    `share_of_alpha`. If `alpha` is None, there are no tests or intervals.
    """
    calibration_errors = np.sqrt(np.maximum(bins.squared_error, 0))
    expected, observed = bins.totals.mean_scores, bins.totals.observed_rates

    # A group of n people gets a curve of at most √n / 2 points.
    point_sizes = np.maximum(2 * np.sqrt(bins.totals.people), min_point_size)
    points = bins.regrouped(merge_small_bins(bins.people, point_sizes))
    is_shown = (points.people >= min_point_size) & (points.weight > 0)
    effective_points = points
    if clustering:
        effective_points = points.inflated(bin_design_effects(points, clustering))

    verdicts: list[Miscalibration | None] = [None] * len(keys)
    ratio_intervals: Sequence[Interval | None] = [None] * len(keys)
    error_intervals: Sequence[Interval | None] = [None] * len(keys)
    if alpha:
        verdicts = _test_groups(
            bins, effective_points, is_shown, clustering, alpha * share_of_alpha
        )
        rate_bounds = _outcome_rate_bounds(bins.totals, alpha, clustering)
        ratio_intervals = _as_intervals(*divide(rate_bounds, expected))
        error_intervals = _as_intervals(*calibration_error_intervals(bins, alpha, clustering))

    is_subgroups = bool(keys[0])
    if clustering and is_subgroups:
        # All of a point's rows could be one person's, so it needs enough clusters as well.
        min_clusters = divide(points.weight**2, max_cluster_squared_weights(points, clustering))
        is_shown &= min_clusters.round(6) >= min_point_size
    curves = _reliability_curves(points, effective_points, is_shown, alpha)

    checks = []
    for index, key in enumerate(keys):
        has_ratio = expected[index] > MIN_MEAN_SCORE
        check = CalibrationCheck(
            key=key,
            people=plain_number(people[index]),
            people_left_out=plain_number(people_left_out[index]),
            expected=float(expected[index]),
            observed=float(observed[index]),
            observed_over_expected=float(observed[index] / expected[index]) if has_ratio else None,
            interval=ratio_intervals[index] if has_ratio else None,
            calibration_error=None if clustering else float(calibration_errors[index]),
            error_interval=error_intervals[index],
            miscalibrated=verdicts[index],
            stands_out=False,
            curve=curves[index],
        )
        checks.append(check)
    return checks


def _test_groups(
    bins: RangeSums,
    points: RangeSums,
    is_tested_point: NDArray[np.bool_],
    clustering: Clustering | None,
    alpha: float,
) -> list[Miscalibration | None]:
    """Run the module's three tests on each group. `alpha` is the total for one group."""
    lows, highs = _outcome_rate_bounds(bins.totals, alpha * _MEAN_TEST_SHARE, clustering)
    # The test uses only the interval's lower end, whose error is half of the interval's.
    error_lows, _ = calibration_error_intervals(bins, 2 * alpha * _ERROR_TEST_SHARE, clustering)
    has_wrong_point = _has_miscalibrated_point(points, is_tested_point, alpha * _POINT_TESTS_SHARE)

    verdicts: list[Miscalibration | None] = []
    for index, expected in enumerate(bins.totals.mean_scores):
        if highs[index] < expected:
            verdicts.append("overstated")
        elif lows[index] > expected:
            verdicts.append("understated")
        elif error_lows[index] > 0 or has_wrong_point[index]:
            verdicts.append("uneven")
        else:
            verdicts.append(None)
    return verdicts


def _has_miscalibrated_point(
    points: RangeSums, is_tested: NDArray[np.bool_], alpha: float
) -> NDArray[np.bool_]:
    """Return, for each group, whether an exact binomial test rejects at some point of its curve.

    `points` and `is_tested` are shaped (group, point). The tests are Bonferroni-corrected for the
    largest number of points that any group has.
    """
    tested = points.take(is_tested)
    n_tests = max(is_tested.sum(axis=1).max(), 1)
    lows, highs = _outcome_rate_bounds(tested, alpha / n_tests)
    rejects = np.zeros_like(is_tested)
    rejects[is_tested] = (highs < tested.mean_scores) | (lows > tested.mean_scores)
    return np.asarray(rejects.any(axis=1))


def _reliability_curves(
    points: RangeSums, effective_points: RangeSums, is_shown: NDArray[np.bool_], alpha: float | None
) -> list[tuple[CurvePoint, ...]]:
    """Return each group's curve of the points that are shown. The arrays are (group, point).

    The intervals come from `effective_points`, which allow for any clusters.
    """
    shown = points.take(is_shown)  # One flat array, in the order of the groups.
    intervals: Sequence[Interval | None] = [None] * len(shown.people)
    if alpha:
        intervals = _as_intervals(*_outcome_rate_bounds(effective_points.take(is_shown), alpha))
    columns = shown.people, shown.mean_scores.tolist(), shown.observed_rates.tolist(), intervals
    all_points = (
        CurvePoint(plain_number(people), expected, observed, interval)
        for people, expected, observed, interval in zip(*columns, strict=True)
    )
    return [tuple(islice(all_points, length)) for length in is_shown.sum(axis=1).tolist()]


def _outcome_rate_bounds(
    sums: RangeSums, alpha: float, clustering: Clustering | None = None
) -> Floats:
    """Return Clopper–Pearson intervals for the outcome rates, at their effective sample sizes.

    The arrays of `sums` are shaped (n,). The result is shaped (2, n): the lower and upper ends.
    """
    lows, highs = clopper_pearson(effective_outcome_counts(sums, alpha, clustering), alpha)
    return np.stack([lows[..., 0], highs[..., 0]])


def _as_intervals(lows: Floats, highs: Floats) -> list[Interval]:
    return list(zip(lows.tolist(), highs.tolist(), strict=True))
