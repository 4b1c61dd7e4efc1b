"""Decide what the audit at every cut-off shows. `cutoffs` has already run the tests.

- `disadvantages` decides which subgroups are behind, and how that depends on the cut-off.
- `points_with_ratios` and `meets_four_fifths` decide where the 80% rule is met.
- `leads_in_turn` decides whether two models cross, so that each is the fairer somewhere.
"""

from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.scores.cutoffs import TESTED_SHARES
from fairsect.analyses.scores.results import (
    CutoffCurve,
    CutoffFinding,
    CutoffPoint,
    EveryCutoff,
    Lead,
)
from fairsect.auditing.impact import FOUR_FIFTHS
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Side


class Dependence(Enum):
    """How a subgroup's gap depends on the cut-off."""

    # The gap is significant at both ends of the tested range, and keeps its sign between them.
    CLEAR_THROUGHOUT = auto()
    # The gap has the same sign at every cut-off, but is significant over only part of the range.
    SAME_SIDE_THROUGHOUT = auto()
    # The gap is significant over part of the range, and vanishes or changes sign elsewhere.
    SOMEWHERE = auto()
    # The gap is significant in one direction at some cut-offs, and in the other at others.
    REVERSES = auto()


@dataclass(frozen=True)
class Disadvantage:
    """A subgroup whose rate is significantly on one side of everyone else's at some cut-offs.

    Attributes:
        key: The subgroup.
        side: The worse side or, if neither is worse, the side with the wider ranges.
        ranges: The ranges of the share selected over which the subgroup is on that side.
        opposite_ranges: The ranges over which it is significantly on the other side.
        dependence: The summary of those ranges.
    """

    key: NamedKey
    side: Side
    ranges: tuple[Interval, ...]
    opposite_ranges: tuple[Interval, ...]
    dependence: Dependence


def disadvantages(curve: CutoffCurve) -> list[Disadvantage]:
    """The subgroups that are significantly behind somewhere, the widest ranges first."""
    candidates = [_disadvantage(finding, curve) for finding in curve.findings]
    behind = [candidate for candidate in candidates if candidate.ranges]
    return sorted(behind, key=lambda disadvantage: -_total_width(disadvantage.ranges))


def _disadvantage(finding: CutoffFinding, curve: CutoffCurve) -> Disadvantage:
    side = curve.worse
    if side is None:
        side = "lower" if _total_width(finding.lower) >= _total_width(finding.higher) else "higher"
    if side == "lower":
        ranges, opposite = finding.lower, finding.higher
    else:
        ranges, opposite = finding.higher, finding.lower

    if opposite:
        dependence = Dependence.REVERSES
    elif ranges == (curve.tested,):
        dependence = Dependence.CLEAR_THROUGHOUT
    elif finding.always:
        dependence = Dependence.SAME_SIDE_THROUGHOUT
    else:
        dependence = Dependence.SOMEWHERE
    return Disadvantage(finding.key, side, ranges, opposite, dependence)


def _total_width(ranges: tuple[Interval, ...]) -> float:
    # The tiny term makes a range of a single cut-off count for more than no range.
    return sum(high - low + 1e-9 for low, high in ranges)


def points_with_ratios(curve: CutoffCurve) -> list[CutoffPoint]:
    """The points at which the 80% rule is judged, from the lowest cut-off up.

    They are those within `TESTED_SHARES` that have an impact ratio, or else all that have one.
    """
    points = [point for point in reversed(curve.points) if point.reported_ratio is not None]
    low, high = TESTED_SHARES
    return [point for point in points if low <= point.share_selected <= high] or points


def meets_four_fifths(point: CutoffPoint) -> bool:
    """Whether the reported ratio is at least 0.8, and no subgroup is significantly in breach.

    The second condition covers the small subgroups that the reported ratio leaves out.
    """
    return (point.reported_ratio or 0) >= FOUR_FIFTHS and not point.breach


def four_fifths_depends_on_cutoff(curve: CutoffCurve) -> bool:
    """Whether the 80% rule is met at some cut-offs but not at others."""
    return len({meets_four_fifths(point) for point in points_with_ratios(curve)}) > 1


def leads_in_turn(
    cutoffs: EveryCutoff, first: CutoffCurve, second: CutoffCurve
) -> list[list[Lead]]:
    """Two models' leads over each other, grouped into consecutive leads of the same model.

    With no group, neither model is ever significantly fairer. With two or more, the models cross.
    """
    models = {first.model, second.model}
    leads = [
        lead
        for lead in cutoffs.leads
        if lead.metric == second.metric and {lead.fairer, lead.than} == models
    ]
    return [list(group) for _, group in groupby(leads, key=lambda lead: lead.fairer)]


def main_curves(cutoffs: EveryCutoff) -> list[CutoffCurve]:
    """Each score's curve under the first base metric, which the answer is about."""
    return [curve for curve in cutoffs.curves if curve.metric == cutoffs.curves[0].metric]
