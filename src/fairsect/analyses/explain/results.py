"""The result of `fairsect.explain`: each subgroup's gap in mean score, and the features' parts.

An `Explanation` has one `SubgroupGap` per subgroup, which has one `FeaturePart` per feature. Their
fields are the keys of the JSON, which docs/explain.md describes. `compute` fills them in.
"""

import math
from dataclasses import dataclass
from typing import Literal

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.direction import DecisionDirection
from fairsect.auditing.results import Withheld
from fairsect.meta.box import Interval

# The unit of the score. A "margin" is a raw score that is not known to be log-odds or a prediction.
Scale = Literal["log-odds", "margin", "prediction", "as given"]
# The method that gives a feature's contribution to a row's score.
Attribution = Literal["coefficients", "TreeSHAP", "given"]

# The lowest AUC at which a feature can be marked as a possible proxy.
PROXY_AUC = 0.6


@dataclass(frozen=True)
class FeaturePart:
    """One feature's part of one subgroup's gap.

    Attributes:
        feature: The feature's name.
        value: Its mean contribution to the score in the subgroup, minus that over everyone.
        reveals: The cross-fitted AUC with which the feature alone separates the subgroup from
            everyone else, or None if the feature was not tested.
        possible_proxy: Whether that AUC is at least 0.6 and is statistically significant.
    """

    feature: str
    value: float
    reveals: float | None
    possible_proxy: bool | None


@dataclass(frozen=True)
class SubgroupGap:
    """One subgroup's gap in mean score, and its decomposition.

    Attributes:
        key: The subgroup's values of the attributes.
        people: Its number of rows.
        score: Its mean score.
        gap: Its mean score minus the mean score of everyone, including its own members.
        interval: The Student's t interval of the gap, or None if there are too few people.
        clear: Whether the gap is significant, after a Bonferroni correction over the subgroups.
        parts: Each feature's part, with the largest in absolute value first. They sum to the gap.
        rows_explained: How many of its rows the parts were computed from.
        sampling_error: The margin of error of its least precise part, due to sampling those rows.
        withheld: Whether the subgroup is too small to show. If so, it has only its key.
    """

    key: NamedKey
    people: int | None = None
    score: float | None = None
    gap: float | None = None
    interval: Interval | None = None
    clear: bool | None = None
    parts: tuple[FeaturePart, ...] = ()
    rows_explained: int | None = None
    sampling_error: float | None = None
    withheld: bool = False

    @property
    def proxies(self) -> list[FeaturePart]:
        """The parts of the features that are possible proxies, with the highest AUC first."""
        marked = (part for part in self.parts if part.possible_proxy)
        return sorted(marked, key=lambda part: -(part.reveals or 0))


@dataclass(frozen=True)
class Explanation:
    """The gaps of all the subgroups, with the settings that produced them."""

    sensitive: tuple[str, ...]
    features: tuple[str, ...]
    attribution: Attribution
    scale: Scale
    # The class that a high score favours, if it is known.
    class_: str | None
    # The number of rows in the gaps, and the number that the parts were computed from.
    rows: int
    rows_explained: int
    # Everyone's mean score, or None if every subgroup is withheld.
    overall: float | None
    weighted: bool
    # The two options as the user gave them. Without either, `direction` goes by the class's name.
    adverse: bool
    favourable: bool
    direction: DecisionDirection
    confidence: float
    seed: int
    hide_below: int | None
    notes: tuple[str, ...]
    subgroups: tuple[SubgroupGap, ...]
    withheld: Withheld | None = optional()

    @property
    def worst_first(self) -> list[SubgroupGap]:
        """The subgroups that are not withheld, from the worst off to the best off.

        The subgroups that are significantly worse off come first, in order of how far their
        intervals are from 0. The others follow in order of their gaps. A low score counts as worse
        unless `adverse` is set.
        """
        sign = -1 if self.adverse else 1

        def rank(subgroup: SubgroupGap) -> tuple[int, float]:
            advantage = sign * (subgroup.gap or 0)
            if subgroup.clear and subgroup.interval and advantage < 0:
                return 0, max(sign * end for end in subgroup.interval)
            return 1, advantage

        return sorted((subgroup for subgroup in self.subgroups if not subgroup.withheld), key=rank)

    @property
    def leading(self) -> SubgroupGap | None:
        """The subgroup that the report opens with, or None if every subgroup is withheld.

        It is the first of `worst_first` that is significantly worse off. If there is none, or the
        direction is unknown, it is the subgroup whose interval lies furthest from 0 on either side,
        and a significant gap takes precedence.
        """
        ranked = self.worst_first
        significant = [subgroup for subgroup in ranked if subgroup.clear]
        if self.direction != "unknown":
            for subgroup in significant:
                scores_higher = (subgroup.gap or 0) > 0
                if scores_higher == self.adverse:
                    return subgroup
        return max(significant or ranked, key=_distance_from_zero, default=None)

    @property
    def other_end(self) -> SubgroupGap | None:
        """A subgroup with a significant gap on the other side of the mean from the `leading` one.

        Of several, it is the subgroup whose interval lies furthest from 0.
        """
        leading = self.leading
        if leading is None or not leading.gap:
            return None
        opposite = [
            subgroup
            for subgroup in self.subgroups
            if subgroup.clear and (subgroup.gap or 0) * leading.gap < 0
        ]
        return max(opposite, key=_distance_from_zero, default=None)


def _distance_from_zero(subgroup: SubgroupGap) -> float:
    """How far the gap's interval lies from 0. It is negative if the interval contains 0."""
    if subgroup.interval is None:
        return -math.inf
    low, high = subgroup.interval
    return max(low, -high)
