"""The 80% rule: each subgroup's rate of the favourable decision, over the reference's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairsect._core.levels import may_be_unknown
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.auditing.results import (
    FourFifths,
    ImpactReference,
    SelectedSubgroup,
    Subgroup,
    plain_number,
)
from fairsect.inference.counts import Ends, clopper_pearson
from fairsect.inference.draws import round_counts
from fairsect.inference.evidence import Evidence
from fairsect.inference.missing_data import too_many_missing
from fairsect.inference.two_proportions import (
    fisher_p_values,
    ratio_lower_bounds,
    ratio_upper_bounds,
)
from fairsect.meta.aggregators import tie_indicator
from fairsect.meta.arrays import ROUNDING
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import WEIGHT

# MERGED from auditing.impact:
# The 80% rule: each subgroup's rate of the favourable decision, over the reference's.


FOUR_FIFTHS = 0.8

# The highest of many small subgroups' rates is mostly luck. So a reference needs MIN_PEOPLE, and
# either MIN_SHARE of everyone or AMPLE_PEOPLE.
MIN_PEOPLE, MIN_SHARE, AMPLE_PEOPLE = 30, 0.02, 500


@dataclass(frozen=True, eq=False)
class ImpactRatios:
    """The impact ratios of the subgroups that take part. Their bounds are found on first use.

    Without uncertainty, only the left-out rows widen them.
    """

    evidence: Evidence
    # The favourable one.
    outcome: int
    # The places of those that may be the reference, and of the one that is.
    candidates: Indices
    reference: int
    values: Floats
    # The chance of a false breach, among all the subgroups.
    breach_alpha: float

    @property
    def error(self) -> float:
        """A charge could arise from any subgroup against any candidate, so they share its error.

        A lone candidate counts twice, which makes its tests the customary two-sided ones.
        """
        return self.breach_alpha / (max(2, len(self.candidates)) * (len(self.values) - 1))

    @cached_property
    def highs(self) -> Floats:
        low, high = _ends(self.evidence, self.outcome, self.error, self.breach_alpha)
        ends = ratio_upper_bounds(high, low, self.candidates, exact=self.evidence.method != "auto")
        return np.maximum(ends, self.values)

    @cached_property
    def seen_lows(self) -> Floats:
        """Of the rows that were seen."""
        return np.minimum(self._least(self.evidence, self.evidence, self.candidates), self.values)

    @property
    def lows(self) -> Floats:
        """They hold whatever the left-out rows held, so that missing data never earns `met`."""
        return np.minimum(self.seen_lows, self._with_left_out[0])

    @property
    def lowest_possible(self) -> float:
        """Of any subgroup, even one whose rows were all left out."""
        return min(float(self.lows.min()), self._with_left_out[1])

    @cached_property
    def _with_left_out(self) -> tuple[Floats | float, float]:
        evidence, rates = self.evidence, self.evidence.rates
        if rates.left_out is None or rates.left_out.possible is None:
            return (0, 0) if too_many_missing(rates) else (np.inf, np.inf)
        against, for_ = (
            evidence.for_rates(rates.completed(o)) for o in (1 - self.outcome, self.outcome)
        )
        places = np.searchsorted(for_.rates.included, rates.included)
        # A subgroup that lost its rows might have been the reference.
        candidates = np.union1d(places[self.candidates], _candidates(for_.rates))
        lows = self._least(against, for_, candidates)
        return lows[places], float(lows.min())

    def _least(self, own: Evidence, others: Evidence, candidates: Indices) -> Floats:
        # `met` must hold against every candidate, so no correction for their number is due.
        (low, _), (_, high) = (_ends(e, self.outcome, e.alpha, e.alpha) for e in (own, others))
        return ratio_lower_bounds(low, high, candidates, exact=own.method != "auto")


def ratios_of(
    evidence: Evidence,
    *,
    adverse: bool | None,
    breach_alpha: float | None = None,
) -> ImpactRatios | str:
    """The ratios, or why there are none."""
    rates = evidence.rates
    if rates.all_classes or rates.class_ is not None:
        return Why.NO_FAVOURABLE_CLASS()
    if adverse is None:
        return Why.NO_DIRECTION()
    outcome = int(adverse)
    if len(rates.included) < 2:
        return rates.too_few
    named = rates.reference is not None
    candidates = _candidates(rates)
    if not len(candidates):
        return Why.NO_REFERENCE() if named else Why.ALL_UNKNOWN()
    favourable, people = rates.shares[rates.included, outcome], rates.people[rates.included]
    if not favourable[candidates].any():
        among = "the reference subgroup" if named else "a subgroup that may be the reference"
        anyone = rates.shares[rates.denominators > 0, outcome].any()
        return Why.NOBODY_FAVOURED(who=f"nobody in {among}" if anyone else "nobody")
    # Of subgroups that tie, the largest is the surest.
    highest = tie_indicator(favourable[candidates], favourable[candidates].max())
    place = int(candidates[(highest * people[candidates]).argmax()])
    values = favourable / favourable[place]
    return ImpactRatios(
        evidence, outcome, candidates, place, values, breach_alpha or evidence.alpha
    )


def impact_ratios(
    evidence: Evidence, *, adverse: bool | None
) -> tuple[ImpactReference, dict[int, dict[str, Any]]]:
    """The reference, and by subgroup the fields that a `SelectedSubgroup` adds."""
    rates, ratios = evidence.rates, ratios_of(evidence, adverse=adverse)
    if isinstance(ratios, str):
        return ImpactReference(None, None, None, ratios), {}
    place, people = ratios.reference, rates.people[rates.included]
    favourable = rates.shares[rates.included, ratios.outcome]
    fields = _ratio_fields(ratios)
    if evidence.method != "none" and not evidence.sampling.unavailable_reason:
        fields = [own | tested for own, tested in zip(fields, _tests(ratios), strict=True)]
    clustering = rates.clustering
    reference = ImpactReference(
        key=rates.named(place),
        favourable_rate=float(favourable[place]),
        people=plain_number(people[place]),
        undefined=None,
        chosen="highest" if rates.reference is None else "named",
        rows=plain_number(clustering.rows[rates.included[place]]) if clustering else None,
    )
    return reference, dict(zip(rates.included.tolist(), fields, strict=True))


def _ratio_fields(ratios: ImpactRatios) -> list[dict[str, Any]]:
    """For each subgroup that takes part, what can be said without a test."""
    rates = ratios.evidence.rates
    people, favourable = rates.people[rates.included], rates.shares[rates.included, ratios.outcome]
    shortfalls = np.maximum(people * (favourable[ratios.reference] - favourable), 0).round(6)
    return [
        {
            "impact_ratio": ratio,
            "below_four_fifths": is_below_four_fifths(ratio),
            "shortfall": plain_number(n),
        }
        for ratio, n in zip(ratios.values.tolist(), shortfalls.tolist(), strict=True)
    ]


def _candidates(rates: Disaggregated) -> Indices:
    """The places of the subgroups that may be the reference. Their rates have no say."""
    keys = rates.subgroups.take(rates.included).keys
    if rates.reference is not None:
        return np.flatnonzero([key == rates.reference for key in keys])
    people = rates.people[rates.included]
    known = np.array([not any(map(may_be_unknown, key)) for key in keys])
    enough = known & (people >= MIN_PEOPLE)
    large = enough & (people >= min(round(MIN_SHARE * rates.people.sum(), 6), AMPLE_PEOPLE))
    return np.flatnonzero(next((each for each in (large, enough) if each.sum() >= 2), known))


def _tests(ratios: ImpactRatios) -> Iterator[dict[str, Any]]:
    """What the evidence says of each ratio."""
    counts = round_counts(ratios.evidence.count_model.two_sample_counts)[
        :, [ratios.outcome, 1 - ratios.outcome]
    ]
    one_sided, two_sided = fisher_p_values(counts, counts[ratios.reference])
    # A breach may rest on a larger candidate than the reference, and is adverse impact too.
    is_significant = one_sided <= ratios.error / ratios.evidence.n_results
    significant = is_significant | (ratios.highs < FOUR_FIFTHS - ROUNDING)
    columns = (
        a.tolist() for a in (ratios.values, ratios.lows, ratios.highs, significant, two_sided)
    )
    for index, (ratio, low, high, clear, p_value) in enumerate(zip(*columns, strict=True)):
        yield {
            "impact_interval": (low, high),
            "four_fifths": _verdict(low, high),
            "adverse_impact": clear and is_below_four_fifths(ratio),
            "p_value": None if index == ratios.reference else p_value,
        }


def _ends(evidence: Evidence, outcome: int, error: float, alpha: float) -> tuple[Ends, Ends]:
    """The favourable rates with their lower ends, and with their upper ends.

    Each end errs by `error` or, for the exact method, all of them together by `alpha`.
    """
    shares = evidence.rates.shares[evidence.rates.included]
    if evidence.method == "auto":
        low, high = clopper_pearson(evidence.count_model.counts, 2 * error)
    elif evidence.method == "exact":
        low, high = evidence.box(alpha).low, evidence.box(alpha).high
    else:
        low = high = shares
    return (shares[:, outcome], low[:, outcome]), (shares[:, outcome], high[:, outcome])


def is_below_four_fifths(ratio: float) -> bool:
    return ratio < FOUR_FIFTHS - ROUNDING


def _verdict(low: float, high: float) -> FourFifths:
    return (
        "breach"
        if is_below_four_fifths(high)
        else "inconclusive"
        if is_below_four_fifths(low)
        else "met"
    )


# MERGED from auditing.subgroup_rates:
# Each subgroup's rate, with its interval and, for a selection rate, its impact ratio.


def subgroups_of(
    evidence: Evidence, *, adverse: bool | None
) -> tuple[tuple[Subgroup, ...], ImpactReference | None]:
    rates = evidence.rates
    kind: type[Subgroup] = Subgroup
    reference, impacts = None, dict[int, dict[str, Any]]()
    if rates.metric.has_impact_ratios:
        kind = SelectedSubgroup
        reference, impacts = impact_ratios(evidence, adverse=adverse)
    intervals = []
    if evidence.method != "none" and not evidence.sampling.unavailable_reason:
        lows, highs = evidence.sampling.subgroup_intervals(evidence.alpha)
        intervals = list(zip(lows.tolist(), highs.tolist(), strict=True))

    numerators, denominators = rates.sums[WEIGHT, :, 0].tolist(), rates.denominators.tolist()
    people = rates.people.tolist()
    bounds = [None] * len(people) if rates.error_bounds is None else rates.error_bounds.tolist()
    subgroups = []
    for index, shares in enumerate(rates.shares.tolist()):
        defined = [None if math.isnan(share) else share for share in shares]
        value = None if rates.all_classes else defined[0]
        by_class = dict(zip(rates.outcomes, defined, strict=True)) if rates.all_classes else None
        subgroup = kind(
            key=rates.subgroups.named(index),
            numerator=None
            if rates.all_classes or not rates.metric.is_rate
            else plain_number(numerators[index]),
            denominator=plain_number(denominators[index]),
            people=plain_number(people[index]),
            value=value,
            interval=intervals[index] if intervals and value is not None else None,
            excluded=rates.excluded[index],
            distribution=by_class,
            rows=plain_number(rates.clustering.rows[index]) if rates.clustering else None,
            error_bound=None if value is None else bounds[index],
            **impacts.get(index, {}),
        )
        subgroups.append(subgroup)
    return tuple(subgroups), reference
