"""Differential fairness, a worst-case ratio between the subgroups' outcome probabilities.

A model is ε-differentially fair if, for every outcome y and all subgroups sᵢ and sⱼ,

    exp(−ε) ≤ P(y | sᵢ) / P(y | sⱼ) ≤ exp(ε)

The score is the smallest such ε. See Foulds, Islam, Keya and Pan, "An Intersectional Definition of
Fairness" (ICDE 2020), Definition II.1.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect._core.text import number_text
from fairsect.meta.aggregators import tie_indicator
from fairsect.meta.base import Extremes, MetaMetric
from fairsect.meta.box import Box, Interval
from fairsect.meta.comparisons import OneVsAll
from fairsect.meta.contrasts import Contrasts, ScoreForm
from fairsect.meta.gaps import LogRatio
from fairsect.meta.part import checked_number, set_frozen_fields
from fairsect.meta.profile import Array, Profile, namespace


@dataclass(frozen=True)
class DifferentialFairness(MetaMetric):
    """`differential-fairness`: ε, the largest |ln P(y|sᵢ) − ln P(y|sⱼ)|. Lower is fairer.

    The maximum is over all outcomes y and all pairs of subgroups sᵢ and sⱼ (Foulds et al. 2020).

    Args:
        smoothing: The total pseudo-count c of additive (Dirichlet) smoothing. With K outcomes,
            P(y|s) is estimated as (N_ys + c/K) / (N_s + c). Smoothing keeps ε finite, but ε can
            then be above 0 for equal rates if the subgroups differ in size.

    Raises:
        FairsectError: If `smoothing` is not a finite number of 0 or more.

    Examples:
        >>> from fairsect import meta
        >>> round(meta.DifferentialFairness()([0.2, 0.4]), 4)  # ln(0.4 / 0.2)
        0.6931
    """

    smoothing: float = 0.0

    example_argument = "1"
    has_exact_bounds = True
    can_tighten = True
    is_relative = True
    is_symmetric = True
    measures_amplification = True
    has_form = True
    form = ScoreForm.LARGEST_LOG_OF_EITHER

    def __post_init__(self) -> None:
        smoothing = checked_number(
            self.smoothing, lambda c: c >= 0, "the smoothing of ε", "of 0 or more"
        )
        set_frozen_fields(self, smoothing=smoothing)

    @property
    def name(self) -> str:
        smoothing = f"={number_text(self.smoothing)}" if self.smoothing else ""
        return f"differential-fairness{smoothing}"

    @property
    def description(self) -> str:
        smoothed = ", smoothed toward equal chances" if self.smoothing else ""
        return f"The largest log ratio of two subgroups' chances of any outcome{smoothed}."

    @property
    def needs_sizes(self) -> bool:
        return self.smoothing > 0

    def evaluate(self, profile: Profile) -> Array:
        epsilons = _epsilon_by_outcome(self._probabilities(profile))
        return namespace(profile.shares).max(epsilons, axis=-1)

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        """Bound the true ε, without smoothing, which a smoothed score estimates.

        For each outcome, the log ratio is at least that of the highest lower limit to the lowest
        upper limit. It is at most the largest log ratio of one subgroup's upper limit to another
        subgroup's lower limit. Both bounds are then maximised over the outcomes.
        """
        lowest_high = box.high.min(axis=0)
        lower = LogRatio()(np.maximum(box.low.max(axis=0), lowest_high), lowest_high)
        # A subgroup is never compared with itself, so the subgroup with the highest upper limit is
        # compared with the second highest.
        second_highest, highest = np.partition(box.high, -2, axis=0)[-2:]
        highest_other = np.where(box.high == highest, second_highest, highest)
        upper = LogRatio()(np.maximum(highest_other, box.low), box.low)
        return float(lower.max()), float(upper.max())

    def contrasts(self, profile: Profile) -> Contrasts:
        """Return all pairwise contrasts, which describe ε without smoothing."""
        return OneVsAll().contrasts(profile)

    def count_contrasts(self, profile: Profile) -> int:
        return OneVsAll().count(profile)

    def unsmoothed(self) -> tuple[MetaMetric, float]:
        if not self.smoothing:
            return self, self.smoothing
        return replace(self, smoothing=0), self.smoothing

    def by_subgroup(self, profile: Profile) -> Floats:
        """Return each subgroup's ε: its largest log ratio to any other subgroup, on any outcome."""
        probabilities = self._probabilities(profile)
        to_lowest = LogRatio()(probabilities, probabilities.min(axis=0))
        to_highest = LogRatio()(probabilities, probabilities.max(axis=0))
        epsilons: Floats = np.maximum(to_lowest, to_highest).max(axis=1)
        return epsilons

    def extremes(self, profile: Profile) -> Extremes:
        """Return the outcome and the pair of subgroups that determine ε.

        Among tied subgroups the largest is chosen, because its rate is the most precise.
        """
        probabilities = self._probabilities(profile)
        epsilons = _epsilon_by_outcome(probabilities)
        outcome = int(tie_indicator(epsilons, epsilons.max()).argmax())
        rates = probabilities[:, outcome]
        lower = int((tie_indicator(rates, rates.min()) * profile.sizes).argmax())
        higher = int((tie_indicator(rates, rates.max()) * profile.sizes).argmax())
        return Extremes(outcome, lower, higher)

    def contributions(self, profile: Profile) -> Floats:
        """Attribute the score equally to the two subgroups that `extremes` returns."""
        _, lower, higher = self.extremes(profile)
        return np.bincount([lower, higher], minlength=len(profile)).astype(float)

    def _probabilities(self, profile: Profile) -> Array:
        """Return P(y|s) after any smoothing, shaped (..., subgroup, outcome)."""
        outcomes = profile.outcomes
        if not self.smoothing:
            return outcomes
        sizes = profile.sizes[..., None]
        return (outcomes * sizes + self.smoothing / outcomes.shape[-1]) / (sizes + self.smoothing)


def _epsilon_by_outcome(probabilities: Array) -> Array:
    """Return ln(max P(y|s) / min P(y|s)) over the subgroups s, shaped (..., outcome)."""
    xp = namespace(probabilities)
    return LogRatio()(xp.max(probabilities, axis=-2), xp.min(probabilities, axis=-2))
