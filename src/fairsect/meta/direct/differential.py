"""Differential fairness (Foulds, Islam, Keya and Pan, ICDE 2020)."""

from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect._core.text import number_text
from fairsect.meta.aggregators import tie_indicator
from fairsect.meta.arrays import Array, namespace
from fairsect.meta.base import Extremes, MetaMetric
from fairsect.meta.box import Box, Interval
from fairsect.meta.comparisons import OneVsAll
from fairsect.meta.contrasts import Contrasts, ScoreForm
from fairsect.meta.gaps import LogRatio
from fairsect.meta.part import checked_number, settle
from fairsect.meta.profile import Profile


@dataclass(frozen=True)
class DifferentialFairness(MetaMetric):
    """`differential-fairness`: ε, the largest |ln P(y|sᵢ) − ln P(y|sⱼ)|. Lower is fairer.

    It ranges over all pairs of subgroups s and all outcomes y.

    Args:
        smoothing: With c, P(y|s) = (N_ys + c/K) / (N_s + c) over K outcomes. That keeps ε finite,
            but it is then above 0 at parity wherever the sizes are unequal.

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
        settle(self, smoothing=smoothing)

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
        return namespace(profile.shares).max(_by_outcome(self._chances(profile)), axis=-1)

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        """Of the unsmoothed ε, which a smoothed one estimates."""
        lowest_high = box.high.min(axis=0)
        least = LogRatio()(np.maximum(box.low.max(axis=0), lowest_high), lowest_high)
        second, first = np.partition(box.high, -2, axis=0)[-2:]
        highest_other = np.where(box.high == first, second, first)
        greatest = LogRatio()(np.maximum(highest_other, box.low), box.low)
        return float(least.max()), float(greatest.max())

    def contrasts(self, profile: Profile) -> Contrasts:
        """Of the unsmoothed ε too."""
        return OneVsAll().contrasts(profile)

    def count_contrasts(self, profile: Profile) -> int:
        return OneVsAll().count(profile)

    def unsmoothed(self) -> tuple[MetaMetric, float]:
        return (replace(self, smoothing=0) if self.smoothing else self), self.smoothing

    def by_subgroup(self, profile: Profile) -> Floats:
        """Each subgroup's own ε: its largest against any other."""
        chances = self._chances(profile)
        ends = [LogRatio()(chances, end) for end in (chances.min(axis=0), chances.max(axis=0))]
        own: Floats = np.max(ends, axis=(0, 2))
        return own

    def extremes(self, profile: Profile) -> Extremes:
        """The pair that sets ε. Of tied subgroups it takes the largest, which is the surest."""
        chances = self._chances(profile)
        by_outcome = _by_outcome(chances)
        outcome = int(tie_indicator(by_outcome, by_outcome.max()).argmax())
        column = chances[:, outcome]
        lower, higher = (
            int((tie_indicator(column, end) * profile.sizes).argmax())
            for end in (column.min(), column.max())
        )
        return Extremes(outcome, lower, higher)

    def contributions(self, profile: Profile) -> Floats:
        _, lower, higher = self.extremes(profile)
        return np.bincount([lower, higher], minlength=len(profile)).astype(float)

    def _chances(self, profile: Profile) -> Array:
        outcomes = profile.outcomes
        if not self.smoothing:
            return outcomes
        sizes = profile.sizes[..., None]
        return (outcomes * sizes + self.smoothing / outcomes.shape[-1]) / (sizes + self.smoothing)


def _by_outcome(chances: Array) -> Array:
    xp = namespace(chances)
    return LogRatio()(xp.max(chances, axis=-2), xp.min(chances, axis=-2))
