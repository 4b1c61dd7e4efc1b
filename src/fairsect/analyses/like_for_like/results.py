"""The like-for-like result of an audit with controls. The fields are the keys of its JSON."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import BaseAudit
from fairsect.auditing.results import Result, Score, Subgroup
from fairsect.inference.stratified_tests import PooledTest
from fairsect.meta.box import Interval

Change = Literal["narrows", "stays", "widens", "reverses"]


class ControlEffect(Enum):
    """What the data shows the controls to do to one subgroup's gap."""

    # The raw gap could be chance, so there is nothing to account for.
    NO_RAW_GAP = auto()
    # Only the adjusted gap is clear, and it is wider than the raw one or on the other side.
    HIDES = auto()
    ACCOUNTS_FOR_NONE = auto()
    # The gap narrows, and what is left is clear.
    ACCOUNTS_FOR_PART = auto()
    # The gap clearly narrows, and what is left could be chance.
    ACCOUNTS_FOR_MUCH = auto()
    # The data allows both no adjusted gap and the whole of the raw one.
    UNSETTLED = auto()
    REVERSES = auto()


@dataclass(frozen=True, kw_only=True)
class AdjustedSubgroup(Subgroup):
    """Its `value` and `interval` are adjusted. Its counts are those of the raw rate."""

    raw_value: float | None
    raw_interval: Interval | None
    # How many of its people share a stratum with another subgroup.
    people_compared: float | None


@dataclass(frozen=True, kw_only=True)
class AdjustedScore(Score):
    # The score of the same subgroups' raw rates.
    raw_value: float | None


@dataclass(frozen=True)
class ExplainedGap:
    """One subgroup's rate minus everyone else's, before and after the controls."""

    key: NamedKey
    raw: float
    # Whether a gap is more than chance, allowing for the number of subgroups.
    raw_is_clear: bool
    adjusted: float
    adjusted_is_clear: bool
    interval: Interval | None
    change: Change
    # The part of the raw gap that the controls account for, if it is clear and narrows or stays.
    share: float | None

    @property
    def effect(self) -> ControlEffect:
        """Every sentence about the controls follows from this, so that none contradicts another."""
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
    """A subgroup's rate minus the others' in one stratum, and what the pooled fit expects."""

    stratum: NamedKey
    key: NamedKey
    gap: float
    expected: float
    people: float
    others: float


@dataclass(frozen=True)
class StrataDisagreement:
    """The test that the gaps are the same in all strata, and those that are clearly out of line."""

    p_value: float
    clear: bool
    strata: tuple[StratumGap, ...]


@dataclass(frozen=True, kw_only=True)
class PooledResult(Result):
    """One model under one base metric over all the strata, so its `stratum` is empty."""

    subgroups: tuple[AdjustedSubgroup, ...]
    scores: tuple[AdjustedScore, ...]
    # Why no subgroup has an adjusted rate.
    undefined: str | None
    # How many strata there are, and how many hold two subgroups that take part.
    strata: int
    strata_compared: int
    test: PooledTest | None
    explained: ExplainedGap | None
    disagreement: StrataDisagreement | None
    # Whether the fit put some rate outside its range. It is shown at the nearest end.
    clipped: bool

    @property
    def is_pooled(self) -> bool:
        return True


class PooledAudit(BaseAudit):
    """An audit with its like-for-like results, which are None without controls."""

    pooled: tuple[PooledResult, ...] | None

    @property
    def every_result(self) -> tuple[Result, ...]:
        """The pooled ones, and then those of each stratum, unless these are withheld."""
        if self.withheld and self.withheld.pooled_only:
            return self.results
        return (*(self.pooled or ()), *self.results)
