"""The search for groups whose rate really differs from everyone else's."""

from dataclasses import dataclass

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.results import LeftOut, MeasuredRates, NotCovered, Withheld
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Scope, Side


@dataclass(frozen=True)
class Group(Scope):
    """A group that differs from the `rest`, and the narrower ones that are much like it."""

    key: NamedKey
    numerator: float
    denominator: float
    people: float
    value: float
    interval: Interval
    rest: float
    side: Side
    worse_off: bool | None
    statistic: float
    p_value: float
    # Whether it is the subgroup that an audit names first, as the surest to be far out.
    most_severe: bool = False
    folded: tuple["Group", ...] = ()
    # With clusters: the rows that its people have in the denominator.
    rows: float | None = optional()


@dataclass(frozen=True)
class Searched(MeasuredRates):
    """One set of rates that was searched."""

    overall: float | None
    tried: int
    left_out: tuple[LeftOut, ...]
    people: float | None
    # Where no group was found, as in an audit's result with no clear gap.
    gap_allowed: float | None = None
    ratio_allowed: Interval | None = None
    not_covered: NotCovered | None = None
    withheld: Withheld | None = optional()


@dataclass(frozen=True)
class Search(Provenance):
    depth: int
    searched: tuple[Searched, ...]
    groups: tuple[Group, ...]

    @property
    def measured_rates(self) -> tuple[Searched, ...]:
        """The same as `searched`."""
        return self.searched
