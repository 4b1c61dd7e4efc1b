"""Each subgroup's rate with its interval and, for a selection rate, the 80% (four-fifths) rule.

A subgroup's *impact ratio* is its rate of the favourable decision divided by a reference's rate.
The reference is named by the user, or else is the *candidate* with the highest rate. The candidates
are the subgroups that are large enough and have no unknown attribute.

The highest observed rate may be highest by chance. So a ratio's interval is for the subgroup's true
rate divided by the highest true rate of any candidate. Its ends are MOVER bounds (Zou and Donner,
2008) built from one-sided Clopper–Pearson bounds, and they give one of three verdicts:

- "breach" if the upper bound is below 0.8. Any subgroup could breach against any candidate, so the
  upper bounds are Bonferroni-corrected over the subgroup–candidate pairs.
- "met" if the lower bound is at least 0.8. That must hold against every candidate, which makes it
  an intersection–union test that needs no correction. It must also hold whatever the outcomes of
  the rows with missing values were.
- "inconclusive" otherwise.

*Adverse impact* is a weaker finding than a breach: the observed ratio is below 0.8, and Fisher's
exact test shows the subgroup's rate to be below the reference's.
"""

import math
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
from fairsect.inference.counts import (
    RatesAndEnds,
    clopper_pearson,
    fisher_p_values,
    ratio_lower_bounds,
    ratio_upper_bounds,
)
from fairsect.inference.draws import round_counts
from fairsect.inference.estimates import estimate_subgroups
from fairsect.inference.evidence import Evidence
from fairsect.inference.missing_data import too_many_missing
from fairsect.meta.aggregators import tie_indicator
from fairsect.meta.box import Interval
from fairsect.meta.profile import ROUNDING
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import FOUR_FIFTHS
from fairsect.table.statistics import WEIGHT

# The highest of many small subgroups' rates is mostly luck. So a candidate for the reference needs
# MIN_PEOPLE, and also either MIN_SHARE of everyone or AMPLE_PEOPLE.
MIN_PEOPLE = 30
MIN_SHARE = 0.02
AMPLE_PEOPLE = 500

# The values of some of the fields that `SelectedSubgroup` adds to `Subgroup`, by name.
ImpactFields = dict[str, Any]


@dataclass(frozen=True, eq=False)
class ImpactRatios:
    """The impact ratios of the included subgroups, with bounds that are computed on first use.

    Arrays and positions refer to the included subgroups. If the method of uncertainty is "none",
    the bounds allow only for the left-out rows.

    Attributes:
        evidence: The evidence on the selection rates.
        outcome: The index of the favourable outcome.
        candidates: The positions of the subgroups that may be the reference.
        reference: The position of the reference.
        values: The observed ratios.
        breach_alpha: The allowed probability of a false breach in any subgroup.
    """

    evidence: Evidence
    outcome: int
    candidates: Indices
    reference: int
    values: Floats
    breach_alpha: float

    @property
    def pair_alpha(self) -> float:
        """`breach_alpha`, Bonferroni-corrected over the subgroup–candidate pairs.

        A single candidate counts twice, which makes its tests the customary two-sided ones.
        """
        return self.breach_alpha / (max(2, len(self.candidates)) * (len(self.values) - 1))

    @cached_property
    def highs(self) -> Floats:
        """Simultaneous upper bounds on the ratios, from the observed rows."""
        lower, upper = _rate_bounds(self.evidence, self.outcome, self.pair_alpha, self.breach_alpha)
        is_exact = self.evidence.method != "auto"
        bounds = ratio_upper_bounds(upper, lower, self.candidates, exact=is_exact)
        return np.maximum(bounds, self.values)

    @cached_property
    def seen_lows(self) -> Floats:
        """Lower bounds on the ratios, from the observed rows."""
        bounds = self._lower_bounds(self.evidence, self.evidence, self.candidates)
        return np.minimum(bounds, self.values)

    @property
    def lows(self) -> Floats:
        """Lower bounds that allow for the left-out rows, so missing data never earns "met"."""
        by_subgroup, _ = self._worst_case_lows
        return np.minimum(self.seen_lows, by_subgroup)

    @property
    def lowest_possible(self) -> float:
        """The lowest bound of any subgroup, including one whose rows were all left out."""
        _, lowest = self._worst_case_lows
        return min(float(self.lows.min()), lowest)

    @cached_property
    def _worst_case_lows(self) -> tuple[Floats | float, float]:
        """Worst-case (Manski) lower bounds: for each included subgroup, and over all subgroups.

        The left-out rows count as unfavourable in a ratio's numerator, and as favourable in its
        denominator. If the table has no sums for that, the bounds are 0 where many rows are left
        out, and are otherwise infinite, so that they have no effect.
        """
        evidence, rates = self.evidence, self.evidence.rates
        if rates.left_out is None or rates.left_out.possible is None:
            return (0, 0) if too_many_missing(rates) else (np.inf, np.inf)
        worst = evidence.for_rates(rates.with_left_out_as(1 - self.outcome))
        best = evidence.for_rates(rates.with_left_out_as(self.outcome))
        # With their left-out rows, more subgroups may be included, and may be the reference.
        positions = np.searchsorted(best.rates.included, rates.included)
        candidates = np.union1d(positions[self.candidates], _reference_candidates(best.rates))
        lows = self._lower_bounds(worst, best, candidates)
        return lows[positions], float(lows.min())

    def _lower_bounds(
        self, numerators: Evidence, denominators: Evidence, candidates: Indices
    ) -> Floats:
        """Return each subgroup's smallest lower bound against any candidate, uncorrected."""
        alpha = self.evidence.alpha
        lower, _ = _rate_bounds(numerators, self.outcome, alpha, alpha)
        _, upper = _rate_bounds(denominators, self.outcome, alpha, alpha)
        return ratio_lower_bounds(lower, upper, candidates, exact=numerators.method != "auto")


def subgroups_of(
    evidence: Evidence, *, adverse: bool | None, with_estimates: bool = True
) -> tuple[tuple[Subgroup, ...], ImpactReference | None]:
    """Return every subgroup's figures and, for a selection rate, the impact ratios' reference.

    `adverse` says whether the positive decision is a harm, and is None if that is unknown.
    Without `with_estimates`, no subgroup has an estimate, and no posterior draws are made.
    """
    rates = evidence.rates
    subgroup_type: type[Subgroup] = Subgroup
    reference = None
    impact_fields: dict[int, ImpactFields] = {}
    if rates.metric.has_impact_ratios:
        subgroup_type = SelectedSubgroup
        reference, impact_fields = impact_ratios(evidence, adverse=adverse)

    intervals = subgroup_intervals(evidence)
    estimates = estimate_subgroups(evidence, intervals) if with_estimates else {}
    has_numerators = rates.metric.is_rate and not rates.all_classes
    numerators = rates.sums[WEIGHT, :, 0].tolist()
    denominators, people = rates.denominators.tolist(), rates.people.tolist()
    errors = [None] * len(people) if rates.error_bounds is None else rates.error_bounds.tolist()
    subgroups = []
    for index, row in enumerate(rates.shares.tolist()):
        shares = [None if math.isnan(share) else share for share in row]
        if rates.all_classes:
            value, distribution = None, dict(zip(rates.outcomes, shares, strict=True))
        else:
            value, distribution = shares[0], None
        subgroup = subgroup_type(
            key=rates.subgroups.named(index),
            numerator=plain_number(numerators[index]) if has_numerators else None,
            denominator=plain_number(denominators[index]),
            people=plain_number(people[index]),
            value=value,
            interval=intervals[index] if intervals and value is not None else None,
            excluded=rates.excluded[index],
            estimate=estimates.get(index),
            distribution=distribution,
            rows=plain_number(rates.clustering.rows[index]) if rates.clustering else None,
            error_bound=None if value is None else errors[index],
            **impact_fields.get(index, {}),
        )
        subgroups.append(subgroup)
    return tuple(subgroups), reference


def has_intervals(evidence: Evidence) -> bool:
    """Return whether intervals were asked for, and the sampling model can give them."""
    return evidence.method != "none" and not evidence.sampling.unavailable_reason


def subgroup_intervals(evidence: Evidence) -> list[Interval]:
    """Return every subgroup's uncorrected interval, or an empty list if there are no intervals."""
    if not has_intervals(evidence):
        return []
    lows, highs = evidence.sampling.subgroup_intervals(evidence.alpha)
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def impact_ratios(
    evidence: Evidence, *, adverse: bool | None
) -> tuple[ImpactReference, dict[int, ImpactFields]]:
    """Apply the 80% rule. Return the reference, and each included subgroup's fields by index."""
    rates, ratios = evidence.rates, ratios_of(evidence, adverse=adverse)
    if isinstance(ratios, str):
        return ImpactReference(None, None, None, undefined=ratios), {}
    fields = _observed_fields(ratios)
    if has_intervals(evidence):
        for observed, inferred in zip(fields, _inferred_fields(ratios), strict=True):
            observed.update(inferred)
    index = rates.included[ratios.reference]
    reference = ImpactReference(
        key=rates.named(ratios.reference),
        favourable_rate=float(rates.shares[index, ratios.outcome]),
        people=plain_number(rates.people[index]),
        undefined=None,
        chosen="highest" if rates.reference is None else "named",
        rows=plain_number(rates.clustering.rows[index]) if rates.clustering else None,
    )
    return reference, dict(zip(rates.included.tolist(), fields, strict=True))


def ratios_of(
    evidence: Evidence, *, adverse: bool | None, breach_alpha: float | None = None
) -> ImpactRatios | str:
    """Choose the reference and return the impact ratios, or the reason why there are none.

    `breach_alpha` defaults to the evidence's α.
    """
    rates = evidence.rates
    if rates.all_classes or rates.class_ is not None:
        return Why.NO_FAVOURABLE_CLASS()
    if adverse is None:
        return Why.NO_DIRECTION()
    if len(rates.included) < 2:
        return rates.too_few_subgroups_reason
    is_named = rates.reference is not None
    candidates = _reference_candidates(rates)
    if not len(candidates):
        return Why.NO_REFERENCE() if is_named else Why.ALL_UNKNOWN()

    outcome = 1 if adverse else 0  # Outcome 0 of a selection rate is the positive decision.
    favourable, people = rates.shares[rates.included, outcome], rates.people[rates.included]
    if not favourable[candidates].any():
        if not rates.shares[rates.denominators > 0, outcome].any():
            return Why.NOBODY_FAVOURED(who="nobody")
        if is_named:
            return Why.NOBODY_FAVOURED(who="nobody in the reference subgroup")
        return Why.NOBODY_FAVOURED(who="nobody in a subgroup that may be the reference")
    # Among candidates that tie for the highest rate, the largest has the most precise rate.
    is_highest = tie_indicator(favourable[candidates], favourable[candidates].max())
    reference = int(candidates[(is_highest * people[candidates]).argmax()])
    values = favourable / favourable[reference]
    alpha = breach_alpha or evidence.alpha
    return ImpactRatios(evidence, outcome, candidates, reference, values, alpha)


def is_below_four_fifths(ratio: float) -> bool:
    """Return whether a ratio is below 0.8 by more than rounding error."""
    return ratio < FOUR_FIFTHS - ROUNDING


def _reference_candidates(rates: Disaggregated) -> Indices:
    """Return the positions of the included subgroups that may be the reference.

    The choice depends on their sizes, and never on their rates. The conditions on size are relaxed
    until at least two subgroups qualify.
    """
    keys = rates.subgroups.take(rates.included).keys
    if rates.reference is not None:
        return np.flatnonzero([key == rates.reference for key in keys])
    people = rates.people[rates.included]
    is_known = np.array([not any(map(may_be_unknown, key)) for key in keys])
    has_min_people = is_known & (people >= MIN_PEOPLE)
    large_size = min(round(MIN_SHARE * rates.people.sum(), 6), AMPLE_PEOPLE)
    is_large = has_min_people & (people >= large_size)
    for qualifies in (is_large, has_min_people):
        if qualifies.sum() >= 2:
            return np.flatnonzero(qualifies)
    return np.flatnonzero(is_known)


def _observed_fields(ratios: ImpactRatios) -> list[ImpactFields]:
    """Return each included subgroup's ratio and shortfall, which need no test."""
    rates = ratios.evidence.rates
    people, favourable = rates.people[rates.included], rates.shares[rates.included, ratios.outcome]
    shortfalls = np.maximum(people * (favourable[ratios.reference] - favourable), 0).round(6)
    return [
        {
            "impact_ratio": ratio,
            "below_four_fifths": is_below_four_fifths(ratio),
            "shortfall": plain_number(shortfall),
        }
        for ratio, shortfall in zip(ratios.values.tolist(), shortfalls.tolist(), strict=True)
    ]


def _inferred_fields(ratios: ImpactRatios) -> list[ImpactFields]:
    """Return each included subgroup's interval, verdict and Fisher's test against the reference."""
    evidence = ratios.evidence
    counts = round_counts(evidence.count_model.two_sample_counts)
    counts = counts[:, [ratios.outcome, 1 - ratios.outcome]]  # The favourable outcome first.
    one_sided, two_sided = fisher_p_values(counts, counts[ratios.reference])
    is_significant = (one_sided <= ratios.pair_alpha / evidence.n_results).tolist()
    lows, highs, p_values = ratios.lows.tolist(), ratios.highs.tolist(), two_sided.tolist()
    fields: list[ImpactFields] = []
    for index, ratio in enumerate(ratios.values.tolist()):
        verdict = _verdict(lows[index], highs[index])
        # A breach is adverse impact even if Fisher's test does not reject, since the breach may
        # rest on a larger candidate than the reference.
        is_clear = is_significant[index] or verdict == "breach"
        fields.append(
            {
                "impact_interval": (lows[index], highs[index]),
                "four_fifths": verdict,
                "adverse_impact": is_clear and is_below_four_fifths(ratio),
                "p_value": None if index == ratios.reference else p_values[index],
            }
        )
    return fields


def _verdict(low: float, high: float) -> FourFifths:
    if is_below_four_fifths(high):
        return "breach"
    return "inconclusive" if is_below_four_fifths(low) else "met"


def _rate_bounds(
    evidence: Evidence, outcome: int, one_sided_alpha: float, simultaneous_alpha: float
) -> tuple[RatesAndEnds, RatesAndEnds]:
    """Return (rates, lower bounds) and (rates, upper bounds) of an outcome, shaped (subgroup,).

    The method "auto" uses Clopper–Pearson bounds that each err with probability `one_sided_alpha`.
    The method "exact" uses intervals that hold together at the level 1 − `simultaneous_alpha`.
    """
    shares = evidence.rates.shares[evidence.rates.included]
    if evidence.method == "auto":
        lows, highs = clopper_pearson(evidence.count_model.counts, 2 * one_sided_alpha)
    elif evidence.method == "exact":
        box = evidence.box(simultaneous_alpha)
        lows, highs = box.low, box.high
    else:
        lows = highs = shares
    return (shares[:, outcome], lows[:, outcome]), (shares[:, outcome], highs[:, outcome])
