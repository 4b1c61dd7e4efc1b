"""The like-for-like result of an audit with controls, and its parts.

The fields are the keys of the JSON, which docs/json.md describes. A *raw* figure ignores the
controls, and an *adjusted* figure comes from the two-way fixed-effects model of `metrics.adjusted`.
"Clear" means statistically significant.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import BaseAudit
from fairsect.auditing.results import Result, Score, Subgroup
from fairsect.inference.stratified_tests import PooledTest
from fairsect.meta.box import Interval

# How the estimate of a gap changes when it is adjusted, whether or not the change is significant.
Change = Literal["narrows", "stays", "widens", "reverses"]


class ControlEffect(Enum):
    """What the evidence shows about the controls' effect on one subgroup's gap."""

    # The raw gap is not significant, so there is nothing to account for.
    NO_RAW_GAP = auto()
    # Only the adjusted gap is significant, and it is wider than the raw gap or on the other side.
    HIDES = auto()

    # In the remaining cases, the raw gap is significant.
    # The gap stays or widens.
    ACCOUNTS_FOR_NONE = auto()
    # The gap narrows, but what remains is significant.
    ACCOUNTS_FOR_PART = auto()
    # The adjusted gap is not significant, and its interval excludes the raw gap.
    ACCOUNTS_FOR_MUCH = auto()
    # The data is consistent both with no adjusted gap and with the whole of the raw gap.
    UNSETTLED = auto()
    # The adjusted gap is significant and on the other side, as in Simpson's paradox.
    REVERSES = auto()


@dataclass(frozen=True, kw_only=True)
class AdjustedSubgroup(Subgroup):
    """A subgroup whose `value` and `interval` are adjusted. Its counts belong to `raw_value`."""

    raw_value: float | None
    raw_interval: Interval | None
    # How many of its people share a stratum with another subgroup.
    people_compared: float | None


@dataclass(frozen=True, kw_only=True)
class AdjustedScore(Score):
    """A score of the adjusted rates. `raw_value` is the score of the same subgroups' raw rates."""

    raw_value: float | None


@dataclass(frozen=True)
class ExplainedGap:
    """One subgroup's rate minus everyone else's, before and after adjusting for the controls.

    Attributes:
        raw_is_clear: Whether the raw gap is significant, corrected for the number of subgroups.
        adjusted_is_clear: The same for the adjusted gap.
        interval: The interval of the adjusted gap.
        share: The share of the raw gap that the controls account for. It is None unless the raw
            gap is significant, and narrows or stays.
    """

    key: NamedKey
    raw: float
    raw_is_clear: bool
    adjusted: float
    adjusted_is_clear: bool
    interval: Interval | None
    change: Change
    share: float | None

    @property
    def effect(self) -> ControlEffect:
        """The conclusion about the controls. Every sentence on the gap follows from this."""
        if not self.raw_is_clear:
            is_hidden = self.adjusted_is_clear and self.change in ("widens", "reverses")
            return ControlEffect.HIDES if is_hidden else ControlEffect.NO_RAW_GAP
        if self.change in ("stays", "widens"):
            return ControlEffect.ACCOUNTS_FOR_NONE
        if self.adjusted_is_clear:
            is_reversed = self.change == "reverses"
            return ControlEffect.REVERSES if is_reversed else ControlEffect.ACCOUNTS_FOR_PART
        if self.interval is None or self.interval[0] <= self.raw <= self.interval[1]:
            return ControlEffect.UNSETTLED
        return ControlEffect.ACCOUNTS_FOR_MUCH


@dataclass(frozen=True)
class StratumGap:
    """A subgroup's rate minus everyone else's, within one stratum.

    Attributes:
        gap: The observed gap.
        expected: The gap that the pooled fit predicts for this stratum.
        people: The subgroup's size in this stratum.
        others: The size of the rest of the stratum.
    """

    stratum: NamedKey
    key: NamedKey
    gap: float
    expected: float
    people: float
    others: float


@dataclass(frozen=True)
class StrataDisagreement:
    """The test of heterogeneity, whose null hypothesis is that all strata have the same gaps.

    `strata` lists the gaps that are significantly out of line with the pooled fit.
    """

    p_value: float
    clear: bool
    strata: tuple[StratumGap, ...]


@dataclass(frozen=True, kw_only=True)
class PooledResult(Result):
    """One model under one base metric, over all the strata. Its `stratum` is empty.

    Attributes:
        undefined: Why no subgroup has an adjusted rate, or None if some have.
        strata: The number of strata.
        strata_compared: The number of strata that contain at least two included subgroups.
        test: The test behind `p_value`, such as Cochran–Mantel–Haenszel.
        explained: How much of one subgroup's gap the controls account for.
        disagreement: The test of whether the gaps differ between strata, if that can be tested.
        clipped: Whether the linear fit put some rate outside its possible range. Such a rate is
            shown at the nearest end of the range.
    """

    subgroups: tuple[AdjustedSubgroup, ...]
    scores: tuple[AdjustedScore, ...]
    undefined: str | None
    strata: int
    strata_compared: int
    test: PooledTest | None
    explained: ExplainedGap | None
    disagreement: StrataDisagreement | None
    clipped: bool

    @property
    def is_pooled(self) -> bool:
        return True


class PooledAudit(BaseAudit):
    """An audit with its like-for-like results, which are None without controls."""

    pooled: tuple[PooledResult, ...] | None

    @property
    def every_result(self) -> tuple[Result, ...]:
        """The pooled results, and then those of the single strata unless they are withheld."""
        if self.withheld and self.withheld.pooled_only:
            return self.results  # The pooled results have replaced those of the strata.
        return (*(self.pooled or ()), *self.results)
