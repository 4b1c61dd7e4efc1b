"""What a search finds. The fields are the keys of its JSON, which docs/json.md describes."""

from dataclasses import dataclass

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.results import LeftOut, MeasuredRates, NotCovered, Withheld
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Scope, Side


@dataclass(frozen=True)
class Group(Scope):
    """A group whose rate differs significantly from everyone else's.

    Attributes:
        key: Only the attributes that define the group, with their values.
        people: The number of people, or of clusters, in the denominator.
        value: The group's rate.
        interval: The Clopper–Pearson interval of that rate, with no correction for the search.
        rest: The rate of everyone outside the group.
        side: Whether `value` is lower or higher than `rest`.
        worse_off: Whether that is the worse side, or None if neither side is worse.
        statistic: The G statistic of the group against the rest.
        p_value: The p-value, corrected for every group that the search tested.
        most_severe: Whether an audit of the same rates would name this group as its finding.
        folded: The significant groups within this one that add little to it, strongest first.
        rows: With clusters, the number of rows in the denominator.
    """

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
    most_severe: bool = False
    folded: tuple["Group", ...] = ()
    rows: float | None = optional()


@dataclass(frozen=True)
class Searched(MeasuredRates):
    """One model, base metric, stratum and class that was searched. `tried` counts its groups.

    If no group of more than one person was found, `gap_allowed`, `ratio_allowed` and `not_covered`
    say how large a gap remains possible, as in an audit's `Result`.
    """

    overall: float | None
    tried: int
    left_out: tuple[LeftOut, ...]
    people: float | None
    gap_allowed: float | None = None
    ratio_allowed: Interval | None = None
    not_covered: NotCovered | None = None
    withheld: Withheld | None = optional()


@dataclass(frozen=True)
class Search(Provenance):
    """The result of a search.

    Attributes:
        depth: The largest number of attributes that may define a group.
        searched: Each set of rates that was searched.
        groups: The significant groups, with the strongest evidence first.
    """

    depth: int
    searched: tuple[Searched, ...]
    groups: tuple[Group, ...]

    @property
    def measured_rates(self) -> tuple[Searched, ...]:
        """The same as `searched`."""
        return self.searched
