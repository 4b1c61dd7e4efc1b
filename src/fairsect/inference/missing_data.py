"""How far what is not known could raise a score."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fairsect._core.arrays import ALPHA
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, may_be_unknown
from fairsect._core.text import fold
from fairsect.inference.counts import simultaneous_box
from fairsect.inference.sampling import count_model, sampling_model
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.box import Box, Interval
from fairsect.metrics.adjusted import Adjusted, TwoWayFit, left_out_totals, possible_sums
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import PEOPLE, ROWS, WEIGHT

# MERGED from inference.across_strata.unseen:
# How far the left-out rows could move the adjusted rates.


def share_unseen(rates: Adjusted) -> float:
    """The largest share of a subgroup that is left out, where it is compared with others."""
    if not len(rates.included):
        return 0
    fit, lost, _ = _with_everyone(rates)
    lost, everyone = (((1 - fit.mix) * each).sum(axis=0) for each in (lost, fit.weights))
    return float((lost / everyone).max())


def possible_rates(rates: Adjusted, intervals: Box) -> tuple[Box, Box]:
    """The range of the adjusted rates whatever those rows held, and that of their `intervals`."""
    shifts, fit = possible_shifts(rates), rates.fit
    values = np.append(fit.overall + fit.effects, fit.overall)
    both = np.column_stack([values, 1 - values])

    def shifted(box: Box) -> Box:
        ends = zip(vars(box).values(), vars(shifts).values(), strict=True)
        return Box(*(np.clip(end + shift, *rates.span) for end, shift in ends))

    return shifted(Box(both[:-1], both[:-1], both[-1], both[-1])), shifted(intervals)


def possible_shifts(rates: Adjusted) -> Box:
    """The least and the most that those rows could add to each rate, and to the overall one.

    Rows that are added to a fit move it by their residuals, times their pull in the new fit. A
    subgroup is lowest where its own rows count against it and its neighbours' rows for them.
    """
    everyone, lost, strata = _with_everyone(rates)
    seen, was_seen = rates.fit, np.isin(strata, rates.fitted_strata)
    expected = np.tile(seen.overall + seen.effects, (len(strata), 1))
    expected[was_seen] = seen.fitted
    hits, misses = rates.cells(lambda each: possible_sums(each)[WEIGHT].T)[:, strata]
    rows, columns = np.nonzero(lost)
    residuals = np.stack([hits * (1 - expected), misses * -expected])[:, rows, columns]
    designs = [(everyone, everyone.stratum_influence)]
    if not (rates.metric.is_distribution and np.allclose(hits, misses)):
        # Such a row may be outside the denominator, and those inside then pull harder.
        mix = everyone.mix.copy()
        mix[was_seen] = seen.mix
        designs.append((seen, mix @ seen.pull.T))
        residuals = np.vstack([residuals, np.zeros(len(rows))])
    shifts = np.empty((2, len(seen.effects) + 1))
    for place in range(len(seen.effects) + 1):
        pulls = [np.full(len(rows), 1 / fit.total) for fit, _ in designs]
        if place < len(seen.effects):
            for pull, (fit, by_stratum) in zip(pulls, designs, strict=True):
                pull += fit.pull[place, columns] - by_stratum[rows, place]
        moves = np.concatenate([pull * residuals for pull in pulls])
        shifts[:, place] = moves.min(axis=0).sum(), moves.max(axis=0).sum()
    low, high = np.stack([shifts, -shifts[::-1]], axis=-1)
    return Box(low[:-1], high[:-1], low[-1], high[-1])


def _with_everyone(rates: Adjusted) -> tuple[TwoWayFit, Floats, Indices]:
    """The design if every left-out row counted, those rows' weights, and the strata of both."""
    lost = rates.cells(lambda each: left_out_totals(each)[WEIGHT])
    weights = rates.cells(lambda each: each.denominators) + lost
    strata = np.flatnonzero(weights.any(axis=1))
    return TwoWayFit(weights[strata], np.zeros_like(weights[strata])), lost[strata], strata


# MERGED from inference.limits.worst_case:
# How far what is not known could raise a score.


# The share of a subgroup that may be left out where nothing bounds what its rows held.
MAX_MISSING_SHARE = 0.01
_SIZE_STEPS = 8


def subgroups_with_missing_rows(rates: Disaggregated) -> Indices:
    """Those that lost people, and would take part with them. The largest share comes first."""
    lost, everyone = rates.people_left_out, rates.people + rates.people_left_out
    places = np.flatnonzero((lost > 0) & ~rates.is_too_small(everyone))
    return places[np.lexsort((-lost[places], -lost[places] / everyone[places]))]


def too_many_missing(rates: Disaggregated) -> bool:
    """Of its people, or of its weight where that is known."""
    if rates.left_out is None:
        return False
    if isinstance(rates, Adjusted) and share_unseen(rates) > MAX_MISSING_SHARE:
        return True
    places = subgroups_with_missing_rows(rates)
    lost = rates.left_out.totals[[PEOPLE, WEIGHT]][:, places]
    seen = np.stack([rates.people, rates.denominators])[:, places]
    too_many = lost > MAX_MISSING_SHARE * (seen + lost)
    # A cluster that lost one row of many is still seen.
    return bool((too_many[1] if rates.clustering else too_many).any())


def mostly_unknown_attribute(
    rates: Disaggregated, is_unknown: Callable[[str | None], bool] = may_be_unknown
) -> str | None:
    """An attribute that is not known for half of the people, and so was hardly compared.

    By default a mark such as NA is taken for unknown, though it may be a real code.
    """
    people = rates.people + rates.people_left_out
    # As an attribute's only value, None is a program's word for missing.
    blanks = set() if rates.stratum else {"none"}
    for name, values in zip(
        rates.subgroups.attributes, zip(*rates.subgroups.keys, strict=True), strict=True
    ):
        unknown = np.array([is_unknown(value) for value in values])
        only_blanks = {fold(value or "") for value in compress(values, ~unknown)} <= blanks
        if only_blanks or 2 * people[unknown].sum() >= people.sum():
            return name
    return None


def worst_case_score(
    rates: Disaggregated, meta: MetaMetric, value: float, upper_end: float | None, alpha: float
) -> float | None:
    """The most that the score, or its `upper_end`, could be. None if the rows have no bound.

    Each subgroup's rate may lie anywhere from all its left-out rows counting against it to all
    counting for it. An upper end lies between the score and its exact bound, so it is raised by
    the more that either of those two grows.
    """
    if (possible := _possibilities(rates, meta, alpha)) is None:
        return None
    profiles, around_points, around_boxes = possible
    try:
        highest = max(_upper_bound(meta, profile, around_points) for profile in profiles)
    except FairsectError:  # OWA weights fit only one number of subgroups.
        return math.inf
    if upper_end is None:
        return max(highest, value)
    ceiling = max(_upper_bound(meta, profile, around_boxes) for profile in profiles)
    before = _upper_bound(meta, rates.profile, sampling_model(rates).box(alpha))
    growth = max(highest - value, ceiling - before if math.isfinite(before) else 0)
    return max(upper_end, min(upper_end + growth, ceiling))


def best_case_score(rates: Disaggregated, meta: MetaMetric, value: float) -> float | None:
    """The least that the left-out rows could make of the score. None if they have no bound."""
    if (possible := _possibilities(rates, meta, ALPHA)) is None:
        return None
    profiles, around_points, _ = possible
    try:
        lows = [_bounds(meta, profile, around_points)[0] for profile in profiles]
    except FairsectError:  # OWA weights fit only one number of subgroups.
        return 0
    return min(value, *(0 if math.isnan(low) else low for low in lows))


def cannot_exceed_one(rates: Disaggregated, meta: MetaMetric) -> bool:
    """Whether the score is at most 1 whatever the rates, so that a higher limit tests nothing."""
    if not rates.metric.is_rate or not meta.has_exact_bounds:
        return False
    none = np.zeros((len(rates.included), rates.sums.shape[-1]))
    anything = Box(none, none + 1, none[0], none[0] + 1)
    return not exceeds(_upper_bound(meta, rates.profile, anything), 1)


def _possibilities(
    rates: Disaggregated, meta: MetaMetric, alpha: float
) -> tuple[list[Profile], Box, Box] | None:
    """With the left-out rows: the sizes to try, and the range of the rates and of their ends."""
    left_out = rates.left_out
    if left_out is None or left_out.possible is None:
        return None
    if rates.all_classes and not meta.has_exact_bounds:
        return None
    outcomes = rates.sums.shape[-1]
    everyone = replace(rates, sums=rates.sums + left_out.totals[:ROWS, :, None] / outcomes)
    if isinstance(rates, Adjusted):
        around_points, around_boxes = possible_rates(rates, sampling_model(rates).box(alpha))
        sizes = everyone.denominators[rates.included] / rates.denominators[rates.included]
        profile = replace(rates.profile, sizes=rates.profile.sizes * sizes)
        return (
            list(_at_possible_sizes(profile, 1 / sizes, around_points, meta)),
            around_points,
            around_boxes,
        )
    part = everyone.included
    points, boxes = zip(
        *(_boxes(rates.completed(o), part, alpha) for o in range(outcomes)), strict=True
    )
    around_points = _union(points)
    seen = rates.denominators[part] / everyone.denominators[part]
    profiles = list(_at_possible_sizes(everyone.profile, seen, around_points, meta))
    return profiles, around_points, _union(boxes)


def _boxes(rates: Disaggregated, part: Indices, alpha: float) -> tuple[Box, Box]:
    """These subgroups' rates, and their intervals. Both are NaN for one that has nobody."""
    sums, sampling = rates.sums[:, part], count_model(rates)
    shares, pooled = rates.shares[part], sums[WEIGHT].sum(axis=0) / sums[WEIGHT].sum()
    box = simultaneous_box(sampling.counts_of(sums), sampling.pooled_counts(sums), alpha)
    low, high = (np.where(np.isnan(shares), np.nan, end) for end in (box.low, box.high))
    return Box(shares, shares, pooled, pooled), replace(box, low=low, high=high)


def _union(boxes: Sequence[Box]) -> Box:
    def outermost(end: str) -> Floats:
        pick = np.fmin if end.endswith("low") else np.fmax
        ends: Floats = pick.reduce([getattr(box, end) for box in boxes])
        return ends

    return Box(*map(outermost, ("low", "high", "pooled_low", "pooled_high")))


def _at_possible_sizes(
    profile: Profile, share_seen: Floats, box: Box, meta: MetaMetric
) -> Iterator[Profile]:
    """A left-out row may be outside the denominator, so the sizes are uncertain too.

    A score that counts by size is highest where only the subgroups furthest out are at their
    largest, and one that counts by inverse size where only the others are.
    """
    yield profile
    if meta.is_weighted:
        smallest = np.maximum(share_seen, 1e-6)
        reach = np.maximum(box.high - box.pooled_low, box.pooled_high - box.low).max(axis=1)
        rank = np.argsort(np.argsort(-reach))
        for count in np.unique(np.geomspace(1, len(profile), _SIZE_STEPS).round()):
            for largest in (rank < count, rank >= count):
                yield replace(profile, sizes=profile.sizes * np.where(largest, 1, smallest))


def _upper_bound(meta: MetaMetric, profile: Profile, box: Box) -> float:
    high = _bounds(meta, profile, box)[1]
    return math.inf if math.isnan(high) else high


def _bounds(meta: MetaMetric, profile: Profile, box: Box) -> Interval:
    if meta.has_exact_bounds:
        return meta.exact_bounds(profile, box)
    return meta.explored_bounds(profile, box, profile.rates[None])
