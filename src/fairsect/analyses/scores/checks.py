"""Points and deciles: the share with the outcome at each score, and whether subgroups differ in it.

The test is the like-for-like one (Cochran–Mantel–Haenszel), with the score as the control.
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
from fairsect.table.bands import OFFSET, Bands, band_widths
from fairsect.table.statistics import (
    CONFUSION,
    MEASURES,
    NEGATIVE,
    PEOPLE,
    POSITIVE,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table

# MERGED from auditing.outcomes_by_score:
# Points and deciles: the share with the outcome at each score, and whether subgroups differ in it.


# Up to so many scores are each shown. More are joined into deciles.
_MOST_SHOWN, _DECILES = 30, 10
# The test's strata are so narrow that the subgroups' scores hardly differ within one.
_MOST_STRATA = 100
# No rate is shown of fewer people, since it would tell their outcomes.
_FEWEST_PEOPLE = 5
# A band that holds different scores, and this share of the people, hides too much of them.
_CROWDED = 0.25


def is_crowded(bands: Bands) -> bool:
    """Whether the bands are too coarse to hold the score equal, as for 100,001 to 100,099."""
    cells = bands.labelled
    band = np.unique(cells.edges, return_inverse=True)[1]
    people, offsets = (np.bincount(band, cells.sums[amount]) for amount in (PEOPLE, OFFSET))
    return bool(((offsets > 0) & (people > _CROWDED * people.sum())).any())


def outcomes_by_score(
    table: Table, score: str, settings: Settings, n_results: int
) -> OutcomesByScore | None:
    """Of a table with no controls. Half of α is split over `n_results`, as for calibration."""
    cells, count = table.bands[score].labelled, len(table.subgroups)
    fewest = max(_FEWEST_PEOPLE, settings.hide_below or 0)
    people = cells.by_subgroup(count)[PEOPLE]
    effects, rows_each, too_few = np.ones(count), np.ones(count), None
    if table.design.cluster:
        clusters, effects, too_few = _clusters(table, score)
        people, rows_each = clusters, np.maximum(effects, divide(people, clusters))
    is_shown = people >= max(fewest, settings.min_size)
    cells = cells.take(is_shown[cells.subgroups])
    if not cells.sums[WEIGHT].any():
        return None
    sums = cells.sums.copy()
    sums[SQUARED_WEIGHT] *= effects[cells.subgroups]
    cells = replace(cells, sums=sums)

    alpha = None if too_few or settings.uncertainty == "none" else settings.alpha
    by_range, ends = _by_range(cells, count, _MOST_SHOWN, _DECILES)
    keys = [table.subgroups.named(place) for place in np.flatnonzero(is_shown).tolist()]
    enough = fewest * rows_each[is_shown]
    [overall] = _curves(
        [{}], by_range.sum(axis=1, keepdims=True), ends, enough.max(keepdims=True), alpha
    )
    same_score = _at_the_same_score(table, score, cells, settings, n_results, too_few)
    subgroups = _curves(keys, by_range[:, is_shown], ends, enough, alpha)
    too_small = int(np.count_nonzero(people[~is_shown]))
    return OutcomesByScore(overall, tuple(subgroups), too_small, same_score)


def _clusters(table: Table, score: str) -> tuple[Floats, Floats, str | None]:
    """Each subgroup's clusters, its design effect if their rows are alike, and why no test."""
    moments = residual_moments(table, score)
    assert moments is not None
    clusters, squares = moments[-1, :, :2].T
    rows = table.bands[score].labelled.by_subgroup(len(clusters))
    effects = np.maximum(divide(squares, rows[SQUARED_WEIGHT]), 1)
    if moments[0, :, 1].sum() > (1 + MAX_SHARED_FRACTION) * squares.sum():
        effects *= 2  # The variance of a difference is at most twice the sum of the two variances.
    are_few = moments[0, :, 0].sum() < MIN_CLUSTERS
    return clusters, effects, Why.TOO_FEW_CLUSTERS(least=MIN_CLUSTERS) if are_few else None


def _by_range(cells: Bands, count: int, most: int, quantiles: int) -> tuple[Floats, list[Interval]]:
    """Sums shaped (measure, subgroup, range, label), and each range's lowest and highest score.

    Each band is a range if there are at `most` so many. Otherwise they are cut at quantiles.
    """
    edges, band = np.unique(cells.edges, return_inverse=True)
    ranges: Indices = np.arange(len(edges))
    if len(edges) > most:
        people = np.bincount(band, cells.sums[PEOPLE])
        middles = (np.cumsum(people) - people / 2) / people.sum()
        ranges = np.unique(np.floor(quantiles * middles), return_inverse=True)[1]
    is_one_score = np.bincount(band, cells.sums[OFFSET]) == 0
    tops = np.where(is_one_score, edges, edges + band_widths(edges))
    firsts = np.flatnonzero(np.diff(ranges, prepend=-1))
    highs = (float(f"{top:.12g}") for top in np.maximum.reduceat(tops, firsts))
    ends = list(zip(edges[firsts].tolist(), highs, strict=True))
    bins = 2 * (cells.subgroups * len(ends) + ranges[band]) + cells.labels
    sums = [np.bincount(bins, cells.sums[measure], 2 * count * len(ends)) for measure in MEASURES]
    return np.array(sums, float).reshape(len(MEASURES), count, len(ends), 2), ends


def _curves(
    keys: list[NamedKey], sums: Floats, ends: list[Interval], enough: Floats, alpha: float | None
) -> Iterator[OutcomeCurve]:
    """Scores that too few of a subgroup have are joined to their neighbours."""
    places = merge_small_bins(sums[PEOPLE].sum(axis=-1), enough)
    for subgroup, key in enumerate(keys):
        held = np.flatnonzero(sums[WEIGHT, subgroup].any(axis=-1))
        firsts = np.flatnonzero(np.diff(places[subgroup, held], prepend=-1))
        if not len(held):
            continue
        joined = np.add.reduceat(sums[:, subgroup, held], firsts, axis=1)
        intervals: list[Interval | None] = [None] * len(firsts)
        if alpha:
            lows, highs = clopper_pearson(effective_counts(joined), alpha)
            intervals = list(
                zip(lows[:, POSITIVE].tolist(), highs[:, POSITIVE].tolist(), strict=True)
            )
        points = map(
            OutcomeRate,
            (ends[place][0] for place in held[firsts]),
            (ends[place][1] for place in np.maximum.reduceat(held, firsts)),
            map(plain_number, joined[PEOPLE].sum(axis=-1)),
            (joined[WEIGHT, :, POSITIVE] / joined[WEIGHT].sum(axis=-1)).tolist(),
            intervals,
        )
        yield OutcomeCurve(key, tuple(points))


def _at_the_same_score(
    table: Table, score: str, cells: Bands, settings: Settings, n_results: int, too_few: str | None
) -> PooledResult:
    """The pooled base rate of the table that the score would have given as a control."""
    # With clusters a stratum needs more rows, to hold enough that are independent.
    sizes = divide(cells.sums[WEIGHT].sum() ** 2, cells.sums[SQUARED_WEIGHT].sum(keepdims=True))
    most = int(np.clip(sizes[0] // _DECILES, _MOST_SHOWN, _MOST_STRATA))
    sums, ends = _by_range(cells, len(table.subgroups), most, most)
    strata, subgroups = np.nonzero(sums[PEOPLE].any(axis=-1).T)
    by_cell = sums[:, subgroups, strata]
    confusion = np.zeros((len(MEASURES), 1, len(strata), 1, 2, 2))
    for label in (NEGATIVE, POSITIVE):
        confusion[:, 0, :, 0, label, label] = by_cell[..., label]
    names = [" to ".join(dict.fromkeys(map(number_text, pair))) for pair in ends]
    keys = ((names[s], *table.subgroups.keys[g]) for s, g in zip(strata, subgroups, strict=True))
    design = replace(
        table.design,
        control=(score,),
        models=(score,),
        weighted=table.design.weighted or bool(table.design.cluster),
        cluster=None,
        varying=(),
    )
    statistics = {TOTALS: by_cell.sum(axis=-1), CONFUSION: confusion}
    stratified = Table(
        design, Subgroups(design.attributes, tuple(keys)), table.classes, statistics, table.intake
    )
    # Either side may be the one that is scored unfairly, so neither is called worse.
    settings = replace(
        settings,
        metas=(),
        outcome_direction=OutcomeDirection("unknown", None, None),
        finding_alpha=settings.alpha / 2 / n_results,
        results_alpha=settings.alpha / 2 / n_results,
    )
    rates = adjust_for_strata(list(rates_of(stratified, [BASE_RATE], trusting_labels=True)))
    result = pooled_result(rates, settings, None, 1)
    if result.disagreement:  # A single stratum may hold too few people to show.
        result = replace(result, disagreement=replace(result.disagreement, strata=()))
    if not too_few:
        return result
    return replace(
        result,
        conclusion="cannot_compare",
        p_value=None,
        p_value_undefined=too_few,
        test=None,
        findings=(),
        disagreement=None,
        gap_allowed=None,
        ratio_allowed=None,
        subgroups=tuple(replace(subgroup, interval=None) for subgroup in result.subgroups),
    )


# MERGED from auditing.score_checks:
# Each score set against the label, whichever base metrics were asked for.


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
    n_results = len(scores)
    calibrations = {r.model: r.calibration for r in results if r.calibration and not r.stratum}
    if not calibrations:
        calibrations = dict(_unasked_calibrations(table, settings, n_results))
    checks = []
    for score in scores:
        cuts = (f"{score}>=", f"{score}:top")
        models = (r.model for r in results if r.model == score or r.model.startswith(cuts))
        check = ScoreCheck(score, tuple(dict.fromkeys(models)), calibrations.get(score))
        if not check.calibration and (check.models or score in table.bands):
            check = _without_calibration(check, table, settings, n_results)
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
    table: Table, settings: Settings, n_results: int
) -> Iterator[tuple[str, Calibration]]:
    for values in values_of(table, AUTOMATIC_CALIBRATION, settings.min_size, None):
        are_decisions = np.isin(table.bands[values.model].scored.edges, (0, 1)).all()
        evidence = settings.evidence(values)
        calibration = calibration_of(evidence, n_results=n_results, hide_below=settings.hide_below)
        if calibration and not are_decisions:
            yield values.model, calibration


def _without_calibration(
    check: ScoreCheck, table: Table, settings: Settings, n_results: int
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
        return replace(
            check, unchecked=Why.STRAY_SCORES(scores=describe_out_of_range_scores(bands))
        )
    lacks_cluster_sums = design.cluster and score not in design.calibrated
    if bands.are_probabilities:
        return replace(check, unchecked=Why.NO_BANDS() if lacks_cluster_sums else None)
    named = read_metrics(settings.metric)
    if named and (design.models or not all(metric.is_rate for metric in named)):
        return check  # The audit is of something else than what the points mean.
    if lacks_cluster_sums or is_crowded(bands):
        reason = Why.NO_BANDS() if lacks_cluster_sums else Why.CROWDED_SCORES()
        return replace(check, unchecked=reason)
    return replace(check, by_score=outcomes_by_score(table, score, settings, n_results))
