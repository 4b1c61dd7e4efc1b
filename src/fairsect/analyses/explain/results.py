"""What `explain` finds. The fields are the keys of its JSON, which docs/explain.md describes."""

import math
from dataclasses import dataclass
from typing import Literal

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.direction import DecisionDirection
from fairsect.auditing.results import Withheld
from fairsect.meta.box import Interval

# A "margin" is a raw score, on no scale that is known to mean more.
Scale = Literal["log-odds", "margin", "prediction", "as given"]
Attribution = Literal["coefficients", "TreeSHAP", "given"]

# A possible proxy tells a subgroup from everyone else with at least this AUC.
PROXY_AUC = 0.6


@dataclass(frozen=True)
class FeaturePart:
    """A feature's mean contribution to the score in one subgroup, minus that in everyone."""

    feature: str
    value: float
    # The AUC with which the feature alone tells the subgroup from the others, if it was tested.
    reveals: float | None
    possible_proxy: bool | None


@dataclass(frozen=True)
class SubgroupGap:
    """A subgroup's mean `score` minus everyone's. One that is `withheld` has only its key."""

    key: NamedKey
    people: int | None = None
    score: float | None = None
    gap: float | None = None
    interval: Interval | None = None
    # Whether the gap is more than chance, allowing for the number of subgroups.
    clear: bool | None = None
    # The largest first. They add up to the gap.
    parts: tuple[FeaturePart, ...] = ()
    rows_explained: int | None = None
    # About how far a part may be from what all the rows would give.
    sampling_error: float | None = None
    withheld: bool = False

    @property
    def proxies(self) -> list[FeaturePart]:
        """The possible proxies, the most revealing first."""
        marked = (part for part in self.parts if part.possible_proxy)
        return sorted(marked, key=lambda part: -(part.reveals or 0))


@dataclass(frozen=True)
class Explanation:
    sensitive: tuple[str, ...]
    features: tuple[str, ...]
    attribution: Attribution
    scale: Scale
    # The class that a higher score speaks for, if the model names one.
    class_: str | None
    rows: int
    rows_explained: int
    overall: float | None
    weighted: bool
    # The two options as given, and what they and the class's name come to.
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
        """Those that have figures: first the clearly worse off, the surest to be far at the top.

        Where the direction is unknown, the lowest come first.
        """
        sign = -1 if self.adverse else 1

        def standing(each: SubgroupGap) -> tuple[int, float]:
            gap = sign * (each.gap or 0)
            if each.clear and each.interval and gap < 0:
                return 0, max(sign * end for end in each.interval)
            return 1, gap

        return sorted((each for each in self.subgroups if not each.withheld), key=standing)

    @property
    def leading(self) -> SubgroupGap | None:
        """The subgroup to look at first: one with a clear gap, or else the surest to have any."""
        ranked = self.worst_first
        clear = [subgroup for subgroup in ranked if subgroup.clear]
        worse_off = [subgroup for subgroup in clear if ((subgroup.gap or 0) > 0) == self.adverse]
        if worse_off and self.direction != "unknown":
            return worse_off[0]
        return max(clear or ranked, key=_least_size, default=None)

    @property
    def other_end(self) -> SubgroupGap | None:
        """The subgroup that is most surely on the other side of the mean from the `leading` one."""
        side = (self.leading and self.leading.gap) or 0
        clear = (subgroup for subgroup in self.subgroups if subgroup.clear)
        return max((s for s in clear if (s.gap or 0) * side < 0), key=_least_size, default=None)


def _least_size(subgroup: SubgroupGap) -> float:
    return max(subgroup.interval[0], -subgroup.interval[1]) if subgroup.interval else -math.inf
