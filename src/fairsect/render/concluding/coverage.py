"""Whom a report's figures leave out, and which figures those are."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairsect._core.reasons import Why
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.left_out import fewest_rows_lost, totals_of
from fairsect.auditing.results import Audit, Provenance, Result, Subgroup, Withheld
from fairsect.auditing.search import Search, Searched
from fairsect.metrics.metric import Metric
from fairsect.render.concluding.selection import overarching


@dataclass(frozen=True)
class SetAside:
    """The subgroups that `min_size` keeps out of a result, and their `share` of its people."""

    result: Result
    subgroups: tuple[Subgroup, ...]
    share: float

    @property
    def is_much(self) -> bool:
        """Whether they are many of the people, or one of them is large enough to show a gap."""
        has_sizeable = any((subgroup.people or 0) >= MIN_PEOPLE for subgroup in self.subgroups)
        return has_sizeable or self.share > Withheld.MUCH


def set_aside(result: Result) -> SetAside:
    """The largest first."""
    small = [s for s in result.subgroups if Why.TOO_SMALL.explains(s.excluded)]
    small.sort(key=lambda subgroup: -(subgroup.people or 0))
    lost, everyone = (sum(s.people or 0 for s in among) for among in (small, result.subgroups))
    return SetAside(result, tuple(small), lost / everyone if everyone else 0)


def gap_set_aside(audit: Audit) -> SetAside | None:
    """Of the results with no clear gap, the one in which `min_size` could most easily hide one."""
    quiet = (set_aside(r) for r in overarching(audit) if r.conclusion == "no_clear_gap")
    return max((lost for lost in quiet if lost.is_much), key=lambda lost: lost.share, default=None)


def incomplete_rows(data: Provenance) -> tuple[int, int]:
    """How many the result that uses the most of them leaves out, and how many any result does."""
    anywhere, _ = totals_of(data.left_out)
    if not isinstance(data, Audit | Search):
        return anywhere, anywhere
    losses = ((result, result.left_out) for result in _results_of(data))
    return fewest_rows_lost(losses, anywhere), anywhere


def partly_withheld(data: Provenance) -> list[Metric]:
    """The base metrics that withhold a subgroup which is large enough to count in others."""
    if not (isinstance(data, Audit | Search) and data.withheld):
        return []
    partly = {tuple(key.values()) for key in data.withheld.partly or ()}
    metrics = (
        result.base_metric
        for result in _results_of(data)
        if result.withheld and any(tuple(key.values()) in partly for key in result.withheld.keys)
    )
    return list(dict.fromkeys(metrics))


def _results_of(report: Audit | Search) -> Sequence[Result | Searched]:
    return report.results if isinstance(report, Audit) else report.searched
