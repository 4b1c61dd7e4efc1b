"""The decisions behind an explanation's report. `answer` and `sections` only word and lay them out.

`findings_of` decides what to say of the subgroup that the report opens with: whether its gap is
significant, which features' parts to name, and what the proxy tests show. If no gap is significant,
it also bounds the gaps that remain possible, since finding nothing is not an all-clear.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fairsect.analyses.explain.results import Explanation, FeaturePart, SubgroupGap
from fairsect.auditing.conclusion import large_subgroups

# The answer names at most this many features in one sentence.
MAX_NAMED_FEATURES = 3
_MAX_DECIMALS = 8
# For a larger gap in log-odds, the odds ratio is too extreme to be worth printing.
_MAX_GAP_FOR_ODDS_RATIO = 5


class GapKind(Enum):
    """What the leading subgroup's gap shows."""

    SIGNIFICANT = auto()
    NOT_SIGNIFICANT = auto()
    # The gap is not significant, and is 0 at the report's number of decimals.
    ROUNDS_TO_ZERO = auto()


class ProxyKind(Enum):
    """What the proxy tests show for the leading subgroup."""

    FOUND = auto()
    NONE_FOUND = auto()
    UNTESTED = auto()


@dataclass(frozen=True)
class GapBound:
    """How large a gap remains possible, in a report with no significant gap.

    Attributes:
        largest_gap: The furthest that any large subgroup's interval reaches from 0, or None if no
            subgroup has an interval.
        n_uncovered: The number of subgroups that this bound leaves out.
    """

    largest_gap: float | None
    n_uncovered: int


@dataclass(frozen=True)
class Findings:
    """What the answer says.

    Attributes:
        subgroup: The subgroup that the report opens with.
        kind: Whether its gap is significant.
        odds_ratio: exp(gap), if the score is in log-odds and the gap is not extreme.
        main_parts: The largest parts that have the sign of the gap, and do not round to 0.
        opposing_part: The largest part of the other sign, if it is as large as any of `main_parts`.
        proxy_kind: Whether any feature is a possible proxy for the subgroup.
        bound: How large a gap remains possible, or None if the gap is significant.
    """

    subgroup: SubgroupGap
    kind: GapKind
    odds_ratio: float | None
    main_parts: list[FeaturePart]
    opposing_part: FeaturePart | None
    proxy_kind: ProxyKind
    bound: GapBound | None

    @property
    def largest_part(self) -> FeaturePart:
        """The part that goes furthest in the direction of the gap."""
        gap = self.subgroup.gap or 0
        return max(self.subgroup.parts, key=lambda part: part.value * gap)


def findings_of(explanation: Explanation) -> Findings | None:
    """Decide what the answer says, or return None if every subgroup is withheld."""
    subgroup = explanation.leading
    if subgroup is None:
        return None
    gap, decimals = subgroup.gap or 0, display_decimals(explanation)

    if subgroup.clear:
        kind = GapKind.SIGNIFICANT
    elif round(gap, decimals):
        kind = GapKind.NOT_SIGNIFICANT
    else:
        kind = GapKind.ROUNDS_TO_ZERO

    visible_parts = [part for part in subgroup.parts if round(part.value, decimals)]
    main_parts = [part for part in visible_parts if part.value * gap > 0][:MAX_NAMED_FEATURES]
    opposing_part = next((part for part in visible_parts if part.value * gap < 0), None)
    if not main_parts or (opposing_part and abs(opposing_part.value) < abs(main_parts[-1].value)):
        opposing_part = None

    has_odds_ratio = explanation.scale == "log-odds" and abs(gap) < _MAX_GAP_FOR_ODDS_RATIO
    return Findings(
        subgroup=subgroup,
        kind=kind,
        odds_ratio=math.exp(gap) if has_odds_ratio else None,
        main_parts=main_parts,
        opposing_part=opposing_part,
        proxy_kind=_proxy_kind(subgroup),
        bound=None if subgroup.clear else _gap_bound(explanation),
    )


def display_decimals(explanation: Explanation) -> int:
    """Return the number of decimals for all of a report's scores, which have no fixed range.

    It gives three significant digits to the report's largest gap or part.
    """
    sizes = [abs(subgroup.gap or 0) for subgroup in explanation.subgroups]
    sizes += [abs(subgroup.parts[0].value) for subgroup in explanation.subgroups if subgroup.parts]
    decimals = 2 - math.floor(math.log10(max(sizes) or 1))
    return min(max(decimals, 0), _MAX_DECIMALS)


def _proxy_kind(subgroup: SubgroupGap) -> ProxyKind:
    if subgroup.proxies:
        return ProxyKind.FOUND
    if any(part.reveals is not None for part in subgroup.parts):
        return ProxyKind.NONE_FOUND
    return ProxyKind.UNTESTED


def _gap_bound(explanation: Explanation) -> GapBound:
    """Bound the gaps of the large subgroups, as an audit does. A tiny one would allow any gap."""
    with_interval = [subgroup for subgroup in explanation.subgroups if subgroup.interval]
    people = np.array([subgroup.people for subgroup in with_interval], float)
    covered = [with_interval[index] for index in large_subgroups(people, explanation.rows)]
    ends = [abs(end) for subgroup in covered for end in subgroup.interval or ()]
    return GapBound(max(ends, default=None), len(explanation.subgroups) - len(covered))
