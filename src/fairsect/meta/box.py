"""Simultaneous confidence intervals for the subgroups' rates.

Together the intervals form a box (a hyperrectangle) that contains the vector of true rates with the
stated confidence. The smallest and largest values of a meta-metric over the box are therefore a
confidence interval for its true score. This is known as the projection method.
"""

from dataclasses import dataclass

import numpy as np

from fairsect._core.subgroups import Floats

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Box:
    """Confidence intervals that hold simultaneously for every subgroup's rate and the pooled rate.

    Attributes:
        low: The subgroups' lower limits, shaped (subgroup, outcome).
        high: The subgroups' upper limits, shaped (subgroup, outcome).
        pooled_low: The lower limits for all the subgroups pooled, shaped (outcome,).
        pooled_high: The upper limits for all the subgroups pooled, shaped (outcome,).
    """

    low: Floats
    high: Floats
    pooled_low: Floats
    pooled_high: Floats

    def trial_rates(self, plausible: Floats) -> Floats:
        """Return points of the box at which a score is likely to be near its minimum or maximum.

        A grid of target rates spans the intervals. For each target, one point has every rate as
        close to the target as its interval allows, and another has every rate as far away as
        possible. The `plausible` points are added too, clipped to the box.

        Args:
            plausible: Further rates to try, shaped (draw, subgroup).

        Returns:
            Rates of the first outcome, shaped (point, subgroup).
        """
        low, high = self.low[:, 0], self.high[:, 0]
        grid = np.quantile(np.concatenate([low, high]), np.linspace(0, 1, 41))
        # If all the intervals overlap, this target is inside every one of them.
        most_central = (low.max() + high.min()) / 2
        targets = np.append(grid, most_central)[:, None]
        closest = np.clip(targets, low, high)
        farthest = np.where((low + high) / 2 < targets, low, high)
        return np.concatenate([closest, farthest, np.clip(plausible, low, high)])


def closest_points(
    first: tuple[Floats, Floats], second: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """Return the point of each interval that is closest to the other interval.

    Each interval is a (low, high) pair of arrays, and all four arrays broadcast together. Where two
    intervals overlap, the two points are equal.
    """
    first_low, first_high = first
    second_low, second_high = second
    in_first = np.minimum(np.maximum(second_low, first_low), first_high)
    in_second = np.minimum(np.maximum(in_first, second_low), second_high)
    return in_first, in_second
