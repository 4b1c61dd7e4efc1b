"""Compare each score with the true outcomes, whichever base metrics the user asked for.

`score_checks` chooses the check, or says why none is possible. A probability is checked for
calibration, by `auditing.calibration`.

Any other score, such as points or deciles, promises no outcome rate and so has no calibration. It
is checked here for *sufficiency*: people with the same score should have the outcome equally often
in every subgroup. Two things are computed from the table's score bins (its `bands`):

- each subgroup's outcome rate at each score, with Clopper–Pearson intervals;
- the generalised Cochran–Mantel–Haenszel test of equal outcome rates, with narrow ranges of the
  score as the strata. The like-for-like analysis runs that test.

With clusters, the table has no cluster sums by bin. The variances therefore assume the worst case,
an intra-class correlation of 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, NamedKey, Subgroups
from fairsect._core.text import as_tuple, number_text
from fairsect.analyses.like_for_like.compute import pooled_result
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.results import OutcomeCurve, OutcomeRate, OutcomesByScore, ScoreCheck
from fairsect.auditing.calibration import calibration_of, merge_small_bins
from fairsect.auditing.direction import OutcomeDirection
from fairsect.auditing.results import Calibration, Result, plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.counts import clopper_pearson, effective_counts
from fairsect.meta.box import Interval
from fairsect.metrics.adjusted import adjust_for_strata
from fairsect.metrics.calibration import (
    AUTOMATIC_CALIBRATION,
    describe_out_of_range_scores,
    residual_moments,
)
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.clustering import MAX_SHARED_FRACTION, MIN_CLUSTERS
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.rates import BASE_RATE
from fairsect.metrics.values import values_of
from fairsect.table.statistics import (
    CONFUSION,
    MEASURES,
    NEGATIVE,
    OFFSET,
    PEOPLE,
    POSITIVE,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
    Bands,
    band_widths,
)
from fairsect.table.sums import Table

# A curve has a point for each bin if there are at most this many, and otherwise for each decile.
_MAX_CURVE_POINTS = 30
_DECILES = 10
# The test's strata must be so narrow that the subgroups' scores hardly differ within a stratum.
_MIN_STRATA, _MAX_STRATA = 30, 100
_EFFECTIVE_SIZE_PER_STRATUM = 10
# The outcome rate of fewer people is not shown, because it could reveal their outcomes.
_MIN_PEOPLE_PER_POINT = 5
# The largest share of the people that may be in one bin which holds different scores.
_MAX_SHARE_IN_MIXED_BIN = 0.25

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

    every_model = dict.fromkeys(result.model for result in results)
    checks = []
    for score in scores:
        models = tuple(model for model in every_model if is_made_from(model, score))
        check = ScoreCheck(score, models, calibrations.get(score))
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


def score_range_name(low: float, high: float) -> str:
    """A range of scores as "3 to 5", or as "3" if it is a single score."""
    first, last = number_text(low), number_text(high)
    return first if first == last else f"{first} to {last}"


def is_made_from(model: str, column: str) -> bool:
    """Whether a model is this column, or a decision cut from it such as "risk>=0.5"."""
    return model == column or model.startswith((f"{column}>=", f"{column}:top"))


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
    if _bins_are_too_coarse(bands):
        return replace(check, unchecked=Why.CROWDED_SCORES())
    return replace(check, by_score=_outcomes_by_score(table, score, settings, n_scores))


def _bins_are_too_coarse(bands: Bands) -> bool:
    """Whether one bin mixes the different scores of so many people that the test would mislead.

    For example, all the scores from 100,001 to 100,099 fall in one bin.
    """
    cells = bands.labelled
    bin_of_cell = np.unique(cells.edges, return_inverse=True)[1]
    people = np.bincount(bin_of_cell, cells.sums[PEOPLE])
    is_mixed = np.bincount(bin_of_cell, cells.sums[OFFSET]) > 0
    return bool((is_mixed & (people > _MAX_SHARE_IN_MIXED_BIN * people.sum())).any())


def _outcomes_by_score(
    table: Table, score: str, settings: Settings, n_scores: int
) -> OutcomesByScore | None:
    """Compute the outcome curves and the test, or return None if no subgroup is large enough.

    The table must have no controls. As for calibration, the test is at level α/2, with a Bonferroni
    correction for the `n_scores` scores.
    """
    cells, n_subgroups = table.bands[score].labelled, len(table.subgroups)
    # The sizes are numbers of people, or of clusters if the design has them.
    min_point_size = max(_MIN_PEOPLE_PER_POINT, settings.hide_below or 0)
    sizes = cells.by_subgroup(n_subgroups)[PEOPLE]
    design_effects, rows_per_unit, untested = np.ones(n_subgroups), np.ones(n_subgroups), None
    if table.design.cluster:
        n_clusters, design_effects, untested = _cluster_design(table, score)
        rows_per_unit = np.maximum(design_effects, divide(sizes, n_clusters))
        sizes = n_clusters

    is_included = sizes >= max(min_point_size, settings.min_size)
    cells = cells.take(is_included[cells.subgroups])
    if not cells.sums[WEIGHT].any():
        return None
    # Multiplying Σw² by the design effect divides the effective sample size (Σw)²/Σw² by it.
    inflated = cells.sums.copy()
    inflated[SQUARED_WEIGHT] *= design_effects[cells.subgroups]
    cells = replace(cells, sums=inflated)

    alpha = None if untested or settings.uncertainty == "none" else settings.alpha
    sums, ranges = _sum_by_range(cells, n_subgroups, _MAX_CURVE_POINTS, _DECILES)
    keys = [table.subgroups.named(index) for index in np.flatnonzero(is_included).tolist()]
    min_rows = min_point_size * rows_per_unit[is_included]
    everyone = sums.sum(axis=1, keepdims=True)
    [overall] = _outcome_curves([{}], everyone, ranges, min_rows.max(keepdims=True), alpha)
    same_score = _test_at_same_score(table, score, cells, settings, n_scores)
    return OutcomesByScore(
        overall=overall,
        subgroups=tuple(_outcome_curves(keys, sums[:, is_included], ranges, min_rows, alpha)),
        subgroups_excluded=int(np.count_nonzero(sizes[~is_included])),
        same_score=_without_inference(same_score, untested) if untested else same_score,
    )


def _cluster_design(table: Table, score: str) -> tuple[Floats, Floats, str | None]:
    """Return each subgroup's number of clusters and design effect, and any reason not to test.

    With an intra-class correlation of 1, the design effect is Σm² / Σw², where m is a cluster's
    total weight in the subgroup and w is a row's weight. Both arrays are shaped (subgroup,).
    """
    moments = residual_moments(table, score)
    assert moments is not None
    # The first level takes each cluster whole, and the last splits it by subgroup.
    n_clusters, cluster_squares = moments[-1, :, :2].T
    n_whole_clusters, whole_cluster_squares = moments[0, :, 0].sum(), moments[0, :, 1].sum()
    row_squares = table.bands[score].labelled.by_subgroup(len(n_clusters))[SQUARED_WEIGHT]
    design_effects = np.maximum(divide(cluster_squares, row_squares), 1)
    if whole_cluster_squares > (1 + MAX_SHARED_FRACTION) * cluster_squares.sum():
        # Clusters span subgroups, whose rates are then correlated. The variance of a difference is
        # still at most twice the sum of the two variances.
        design_effects *= 2
    untested = Why.TOO_FEW_CLUSTERS(least=MIN_CLUSTERS) if n_whole_clusters < MIN_CLUSTERS else None
    return n_clusters, design_effects, untested


def _sum_by_range(
    cells: Bands, n_subgroups: int, max_bins: int, n_quantiles: int
) -> tuple[Floats, list[Interval]]:
    """Add up the bins into ranges of the score.

    Each bin is a range if there are at most `max_bins`. Otherwise the bins are grouped into at most
    `n_quantiles` ranges with about equally many people.

    Returns:
        The sums, shaped (measure, subgroup, range, label), and each range's lowest and highest
        score.
    """
    edges, bin_of_cell = np.unique(cells.edges, return_inverse=True)
    range_of_bin: Indices = np.arange(len(edges))
    if len(edges) > max_bins:
        people = np.bincount(bin_of_cell, cells.sums[PEOPLE])
        mid_quantiles = (np.cumsum(people) - people / 2) / people.sum()
        range_of_bin = np.unique(np.floor(n_quantiles * mid_quantiles), return_inverse=True)[1]

    is_single_score = np.bincount(bin_of_cell, cells.sums[OFFSET]) == 0
    upper_edges = np.where(is_single_score, edges, edges + band_widths(edges))
    first_bins = np.flatnonzero(np.diff(range_of_bin, prepend=-1))
    # Rounding removes the floating-point error of adding a bin's width to its edge.
    highs = [float(f"{high:.12g}") for high in np.maximum.reduceat(upper_edges, first_bins)]
    ranges = list(zip(edges[first_bins].tolist(), highs, strict=True))

    flat_index = 2 * (cells.subgroups * len(ranges) + range_of_bin[bin_of_cell]) + cells.labels
    size = 2 * n_subgroups * len(ranges)
    sums = [np.bincount(flat_index, cells.sums[measure], size) for measure in MEASURES]
    return np.array(sums, float).reshape(len(MEASURES), n_subgroups, len(ranges), 2), ranges


def _outcome_curves(
    keys: list[NamedKey],
    sums: Floats,
    ranges: list[Interval],
    min_rows: Floats,
    alpha: float | None,
) -> Iterator[OutcomeCurve]:
    """Yield each subgroup's outcome rates, merging neighbouring ranges that have too few people.

    Args:
        keys: The subgroups.
        sums: Shaped (measure, subgroup, range, label).
        ranges: Each range's lowest and highest score.
        min_rows: The fewest rows that a point needs, shaped (subgroup,).
        alpha: One minus the level of the Clopper–Pearson intervals, or None for no intervals. They
            use effective counts, and are not corrected for their number.
    """
    point_of_range = merge_small_bins(sums[PEOPLE].sum(axis=-1), min_rows)
    for subgroup, key in enumerate(keys):
        occupied = np.flatnonzero(sums[WEIGHT, subgroup].any(axis=-1))
        if not len(occupied):
            continue
        starts = np.flatnonzero(np.diff(point_of_range[subgroup, occupied], prepend=-1))
        first_ranges, last_ranges = occupied[starts], np.maximum.reduceat(occupied, starts)
        merged = np.add.reduceat(sums[:, subgroup, occupied], starts, axis=1)
        people = merged[PEOPLE].sum(axis=-1)
        observed = (merged[WEIGHT, :, POSITIVE] / merged[WEIGHT].sum(axis=-1)).tolist()
        intervals: list[Interval | None] = [None] * len(starts)
        if alpha:
            lows, highs = clopper_pearson(effective_counts(merged), alpha)
            bounds = zip(lows[:, POSITIVE].tolist(), highs[:, POSITIVE].tolist(), strict=True)
            intervals = list(bounds)
        points = (
            OutcomeRate(
                low=ranges[first_ranges[point]][0],
                high=ranges[last_ranges[point]][1],
                people=plain_number(people[point]),
                observed=observed[point],
                interval=intervals[point],
            )
            for point in range(len(starts))
        )
        yield OutcomeCurve(key, tuple(points))


def _test_at_same_score(
    table: Table, score: str, cells: Bands, settings: Settings, n_scores: int
) -> PooledResult:
    """Run the Cochran–Mantel–Haenszel test on the base rate, stratified by the score."""
    alpha = settings.alpha / 2 / n_scores
    # Either side may be the one that is scored unfairly, so neither is called worse off.
    settings = replace(
        settings,
        metas=(),
        outcome_direction=OutcomeDirection("unknown", None, None),
        finding_alpha=alpha,
        results_alpha=alpha,
    )
    stratified = _table_stratified_by_score(table, score, cells)
    rates = adjust_for_strata(list(rates_of(stratified, [BASE_RATE], trusting_labels=True)))
    result = pooled_result(rates, settings, None, 1)
    if result.disagreement:  # A single stratum may have too few people to be shown.
        result = replace(result, disagreement=replace(result.disagreement, strata=()))
    return result


def _table_stratified_by_score(table: Table, score: str, cells: Bands) -> Table:
    """Build the table that the rows would give with ranges of the score as the control."""
    # Kish's effective sample size, so that a stratum of clustered rows gets more rows.
    squared_weight = cells.sums[SQUARED_WEIGHT].sum(keepdims=True)
    effective_size = divide(cells.sums[WEIGHT].sum() ** 2, squared_weight)[0]
    n_strata = int(np.clip(effective_size // _EFFECTIVE_SIZE_PER_STRATUM, _MIN_STRATA, _MAX_STRATA))
    sums, ranges = _sum_by_range(cells, len(table.subgroups), n_strata, n_strata)

    strata, subgroups = np.nonzero(sums[PEOPLE].any(axis=-1).T)
    by_cell = sums[:, subgroups, strata]
    # The base rate reads only the labels, so the label can stand in for the decision.
    confusion = np.zeros((len(MEASURES), 1, len(strata), 1, 2, 2))
    for label in (NEGATIVE, POSITIVE):
        confusion[:, 0, :, 0, label, label] = by_cell[..., label]
    names = [score_range_name(low, high) for low, high in ranges]
    keys = tuple(
        (names[stratum], *table.subgroups.keys[subgroup])
        for stratum, subgroup in zip(strata, subgroups, strict=True)
    )
    # The clusters' design effects are already in Σw², so they act as weights.
    design = replace(
        table.design,
        control=(score,),
        models=(score,),
        weighted=table.design.weighted or bool(table.design.cluster),
        cluster=None,
        varying=(),
    )
    statistics = {TOTALS: by_cell.sum(axis=-1), CONFUSION: confusion}
    return Table(
        design, Subgroups(design.attributes, keys), table.classes, statistics, table.intake
    )


def _without_inference(result: PooledResult, reason: str) -> PooledResult:
    """Keep a result's rates, and replace its tests and intervals by the reason to have none."""
    return replace(
        result,
        conclusion="cannot_compare",
        p_value=None,
        p_value_undefined=reason,
        test=None,
        findings=(),
        disagreement=None,
        gap_allowed=None,
        ratio_allowed=None,
        subgroups=tuple(replace(subgroup, interval=None) for subgroup in result.subgroups),
    )
