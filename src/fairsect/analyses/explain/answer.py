"""Decide what an explanation's report says, and word it as an `Answer`.

`findings_of` decides what to say of the subgroup that the report opens with: whether its gap is
significant, which features' parts to name, and what the proxy tests show. If no gap is significant,
it also bounds the gaps that remain possible, since finding nothing is not an all-clear.

`explanation_answer` words those findings. The tables and the chart use its `ScoreFormat` and
`shortened_parts` too, so that all three agree.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fairsect._core.text import counted, quote
from fairsect.analyses.explain.results import Explanation, FeaturePart, Scale, SubgroupGap
from fairsect.auditing.evaluation import large_subgroups
from fairsect.render.answer import Answer, KeyPoint, interval_header, join_sentences
from fairsect.render.notation import count_people, join_at_most, join_words, subgroup_name

# The answer names at most this many features in one sentence.
MAX_NAMED_FEATURES = 3
_MAX_DECIMALS = 8
# For a larger gap in log-odds, the odds ratio is too extreme to be worth printing.
_MAX_GAP_FOR_ODDS_RATIO = 5

# Each of these completes the phrase "0.5 lower, in ...".
_UNITS: dict[Scale, str] = {
    "log-odds": "log-odds",
    "margin": "the model's raw score",
    "prediction": "the model's prediction",
    "as given": "the units of the contributions",
}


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
        opposing_part: The largest part of the other sign, if it is at least as large as the
            smallest of `main_parts`.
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


class ScoreFormat:
    """Formats one report's gaps and parts, all with the same number of decimals."""

    def __init__(self, explanation: Explanation) -> None:
        self.unit = _UNITS[explanation.scale]
        self._decimals = _display_decimals(explanation)

    def unsigned(self, value: float) -> str:
        """The absolute value, as in "1.07"."""
        return f"{abs(value):,.{self._decimals}f}"

    def signed(self, value: float) -> str:
        """The value with its sign, as in "+1.07". A value that rounds to 0 has no sign."""
        if not round(value, self._decimals):
            return self.unsigned(0)
        return f"{value:+,.{self._decimals}f}"

    def interval(self, subgroup: SubgroupGap) -> str:
        """The interval of a subgroup's gap, as in "-1.12 to -1.02", or "" if it has none."""
        return " to ".join(map(self.signed, subgroup.interval or ()))


def explanation_answer(explanation: Explanation) -> Answer:
    """Return the answer that opens an explanation's report."""
    findings = findings_of(explanation)
    if findings is None:
        return Answer("The subgroups are too small to show a gap between any two.")
    return Answer(
        _headline(findings, explanation),
        list(_points(findings, explanation)),
        tone="alert" if findings.kind is GapKind.SIGNIFICANT else None,
    )


def findings_of(explanation: Explanation) -> Findings | None:
    """Decide what the answer says, or return None if every subgroup is withheld."""
    subgroup = explanation.leading
    if subgroup is None:
        return None
    gap, decimals = subgroup.gap or 0, _display_decimals(explanation)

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


def shortened_parts(subgroup: SubgroupGap, limit: int | None) -> Sequence[FeaturePart]:
    """Return the `limit` largest parts and the sum of the rest, which still add up to the gap."""
    # A single part over the limit takes no more room than a row for the rest would.
    if limit is None or len(subgroup.parts) <= limit + 1:
        return subgroup.parts
    rest = subgroup.parts[limit:]
    name = f"({counted(len(rest), 'other feature')})"
    total = math.fsum(part.value for part in rest)
    return [*subgroup.parts[:limit], FeaturePart(name, total, reveals=None, possible_proxy=None)]


def _display_decimals(explanation: Explanation) -> int:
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


def _headline(findings: Findings, explanation: Explanation) -> str:
    mean = "everyone's mean"
    if explanation.class_ is not None:
        mean = f"everyone's mean for the class {quote(explanation.class_)}"
    if findings.kind is not GapKind.SIGNIFICANT:
        return f"No subgroup shown scores clearly above or below {mean}."
    side = "below" if (findings.subgroup.gap or 0) < 0 else "above"
    return (
        f"The model scores {subgroup_name(findings.subgroup.key)} {side} {mean}, and the largest "
        f"part of that gap is in {findings.largest_part.feature}."
    )


def _points(findings: Findings, explanation: Explanation) -> Iterator[KeyPoint]:
    scores = ScoreFormat(explanation)
    yield KeyPoint("The gap", join_sentences(_gap_sentences(findings, explanation, scores)))
    if findings.main_parts:
        yield KeyPoint("Its largest parts", join_sentences(_part_sentences(findings, scores)))
    if findings.proxy_kind is not ProxyKind.UNTESTED:
        yield KeyPoint("Possible proxies", _proxy_sentence(findings))
    if findings.bound:
        yield KeyPoint("Not ruled out", join_sentences(_bound_sentences(findings.bound, scores)))
    elif explanation.direction in ("assumed", "unknown"):
        yield KeyPoint("Direction", join_sentences(_direction_sentences(explanation, scores)))


def _gap_sentences(
    findings: Findings, explanation: Explanation, scores: ScoreFormat
) -> Iterator[str]:
    """Give the size of the leading subgroup's gap, with its interval."""
    subgroup = findings.subgroup
    name, gap = subgroup_name(subgroup.key), subgroup.gap or 0
    size = f"{scores.unsigned(gap)} {'lower' if gap < 0 else 'higher'}, in {scores.unit}"
    if subgroup.interval:
        size += f" ({interval_header(explanation)} {scores.interval(subgroup)})"

    match findings.kind:
        case GapKind.SIGNIFICANT:
            yield f"These {count_people(subgroup.people)} score on average {size}."
            if (ratio := findings.odds_ratio) is not None:
                yield f"So the model gives them about {ratio:.2f} times a typical person's odds."
        case GapKind.NOT_SIGNIFICANT:
            yield f"The nearest to a clear gap is {name}: {size}. That may be chance."
        case GapKind.ROUNDS_TO_ZERO:
            yield f"The nearest to a clear gap is {name}, whose gap rounds to 0."


def _part_sentences(findings: Findings, scores: ScoreFormat) -> Iterator[str]:
    """Name the features that widen the gap most, and any that narrows it about as much."""
    named = [f"{part.feature} ({scores.signed(part.value)})" for part in findings.main_parts]
    yield f"{join_words(named)}."
    if opposing := findings.opposing_part:
        yield f"{opposing.feature} works the other way ({scores.signed(opposing.value)})."


def _proxy_sentence(findings: Findings) -> str:
    """Name the possible proxies, or say that the tests found none."""
    if findings.proxy_kind is ProxyKind.NONE_FOUND:
        return (
            "No single feature that was tested clearly reveals who is in this subgroup, though "
            "several together may."
        )
    features = [part.feature for part in findings.subgroup.proxies]
    names = join_at_most(features, MAX_NAMED_FEATURES)
    if len(features) == 1:
        return f"{names} partly reveals who is in this subgroup."
    return f"{names} each partly reveal who is in this subgroup."


def _bound_sentences(bound: GapBound, scores: ScoreFormat) -> Iterator[str]:
    """Say how large a gap remains possible, and how many subgroups that bound leaves out."""
    if bound.largest_gap is None:
        yield "No gap has an interval, so gaps of any size remain possible."
        return
    yield f"Gaps of up to {scores.unsigned(bound.largest_gap)} remain possible, in {scores.unit}."
    if bound.n_uncovered:
        yield f"That bound does not cover {counted(bound.n_uncovered, 'small subgroup')}."


def _direction_sentences(explanation: Explanation, scores: ScoreFormat) -> Iterator[str]:
    """Name the opposite subgroup too, when it is not certain that a high score is good or bad."""
    if other := explanation.other_end:
        yield f"At the other end is {subgroup_name(other.key)} ({scores.signed(other.gap or 0)})."
    if explanation.direction == "assumed":
        yield "A high score is taken as good. If it is not, give adverse=True."
    else:
        yield (
            f"{quote(explanation.class_ or '')} sounds like a harm, so neither end is called worse "
            "off. Give adverse=True or favourable=True."
        )
