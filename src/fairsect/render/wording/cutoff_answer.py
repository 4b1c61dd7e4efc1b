"""Whether a finding depends on the cut-off, and where two models cross."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from fairsect._core.text import number_text
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.results import Audit
from fairsect.auditing.score_results import CutoffCurve, CutoffPoint, EveryCutoff, Lead
from fairsect.meta.box import Interval
from fairsect.render.concluding.risk_findings import (
    Dependence,
    Disadvantage,
    disadvantages,
    meets_four_fifths,
    rated_points,
)
from fairsect.render.wording.answer import KeyPoint, Telling, among, said, stands_out
from fairsect.render.wording.notation import joined, ratio, who
from fairsect.render.wording.phrases import phrases

_MOST_RANGES, _MOST_RUNS = 2, 4
_LEADS = {
    Dependence.ALWAYS_CLEAR: "The gap is clear at every cut-off tested",
    Dependence.ALWAYS: "The finding points one way at every cut-off tested",
    Dependence.SOMEWHERE: "The finding depends on the cut-off",
    Dependence.REVERSES: "The finding reverses with the cut-off",
}


def finding(curve: CutoffCurve, audit: Audit) -> str:
    standings = {meets_four_fifths(point) for point, _ in rated_points(curve)}
    if len(standings) > 1 and disadvantages(curve):
        return f"{_who_is_behind(curve, audit)} Whether the 80% rule is met depends on the cut-off."
    return _who_is_behind(curve, audit)


def _who_is_behind(curve: CutoffCurve, audit: Audit) -> str:
    """On the subgroup that is clearly behind over the widest range."""
    words = phrases(audit, curve.base_metric)
    if curve.tested is None:
        return f"Whether the finding depends on the cut-off is untested, because {curve.untested}."
    if not (found := disadvantages(curve)):
        shown = " that can be shown" * bool(audit.withheld)
        return f"At no cut-off tested is a subgroup{shown} clearly behind in {words.figure}."
    first = found[0]
    clause = stands_out(words, first.finding.key, first.side)
    said_of = ", ".join(filter(None, [among(words), f"{clause} {_when(first, curve)}"]))
    if first.dependence is not Dependence.REVERSES and any(each.other_ranges for each in found):
        return f"For some subgroups the finding reverses with the cut-off, but {said_of}."
    return f"{_LEADS[first.dependence]}: {said_of}."


def in_short(curve: CutoffCurve, audit: Audit) -> str:
    """The same, after the base metric's name."""
    if curve.tested is None:
        return f"Untested, because {curve.untested}."
    if not (found := disadvantages(curve)):
        return "No subgroup is clearly behind at any cut-off tested."
    name = phrases(audit).name(found[0].finding.key)
    return f"It is {found[0].side} for {name} {_when(found[0], curve)}."


def _when(found: Disadvantage, curve: CutoffCurve) -> str:
    if found.dependence is Dependence.ALWAYS_CLEAR:
        return "throughout"
    if found.dependence is Dependence.ALWAYS:
        return f"throughout, and clearly so with {_shares(found.ranges)} selected"
    if found.dependence is Dependence.SOMEWHERE:
        return f"{_where(found.ranges, curve)}, and not clearly elsewhere"
    return f"{_where(found.ranges, curve)}, and the opposite {_where(found.other_ranges, curve)}"


def more_of(curve: CutoffCurve, telling: Telling) -> Iterator[KeyPoint]:
    found = disadvantages(curve)
    rest = sorted(found[1:], key=lambda other: not other.other_ranges)
    for side in dict.fromkeys(other.side for other in rest):
        if curve.worse:
            label = "Also behind"
        else:
            label = f"Also {side}" if side == found[0].side else f"At the other end, {side}"
        others = [_in_short(other) for other in rest if other.side == side]
        yield KeyPoint(label, f"{telling.listed(others)}.")
    yield from four_fifths(curve)


def crossing(cutoffs: EveryCutoff, models: Sequence[str], metric: str) -> str:
    """Of two models, at equal shares selected."""
    leads = [
        each
        for each in cutoffs.leads
        if each.metric == metric and {each.fairer, each.than} == set(models)
    ]
    turns = [list(run) for _, run in groupby(leads, key=lambda each: each.fairer)]
    if not turns:
        names = joined([f"“{model}”" for model in models], "nor")
        return f"Neither {names} is clearly the fairer at any share selected."
    if len(turns) == 1:
        return (
            f"“{leads[0].fairer}” is clearly fairer than “{leads[0].than}” with {_of(leads)} "
            "selected, and nowhere clearly less fair."
        )
    first, *later = turns
    then = (f"“{turn[0].fairer}” with {_of(turn)}" for turn in later)
    each_turn = joined([f"“{first[0].fairer}” is the fairer with {_of(first)} selected", *then])
    return f"The models cross: {each_turn}."


def small_print(curve: CutoffCurve) -> Iterator[str]:
    yield "Selected means having a score at or above the cut-off."
    if curve.tested:
        yield (
            f"The tests cover {_shares([curve.tested])} selected, and allow for the number of "
            "cut-offs and subgroups. They rule no gap out: audit a chosen threshold for that."
        )
    if any(point.telling_ratio != point.lowest_impact_ratio for point in curve.points):
        yield f"The lowest ratio is among the subgroups of {MIN_PEOPLE} people or more."


def four_fifths(curve: CutoffCurve, *, names_model: bool = False) -> Iterator[KeyPoint]:
    """Which cut-offs meet the rule, and which clearly breach it."""
    if not (rated := rated_points(curve)):
        return
    points, ratios = [point for point, _ in rated], [lowest for _, lowest in rated]
    least, most = ratio(min(ratios)), ratio(max(ratios))
    extent = f"is {least}" if least == most else f"runs from {least} to {most}"
    text = [
        f"The lowest ratio {extent}.",
        f"On these rows the rule is met at {_cutoffs(points, meets_four_fifths)}.",
    ]
    if any(point.breach for point in points):
        text.append(f"It is clearly breached at {_cutoffs(points, lambda p: bool(p.breach))}.")
    elif curve.tested and not all(map(meets_four_fifths, points)):
        was_tested = any(point.breach is not None for point in points)
        text.append("No breach is more than chance." if was_tested else "Breaches are untested.")
    label = f"The 80% rule, for {curve.model}" if names_model else "The 80% rule"
    yield KeyPoint(label, said(text))


def _cutoffs(points: Sequence[CutoffPoint], holds: Callable[[CutoffPoint], bool]) -> str:
    """As in "cut-offs 2 to 4 and 9"."""
    runs = [[number_text(p.cutoff) for p in run] for is_so, run in groupby(points, holds) if is_so]
    count = sum(map(len, runs))
    if len(points) > 1 and count in (0, len(points)):
        span = f"from {number_text(points[0].cutoff)} to {number_text(points[-1].cutoff)}"
        return f"{'every' if count else 'no'} cut-off {span}"
    if not runs:
        return "no cut-off"
    if len(runs) > _MOST_RUNS:
        return (
            f"{count} of the {len(points)} cut-offs, scattered from {runs[0][0]} to {runs[-1][-1]}"
        )
    named = [part for run in runs for part in (run if len(run) < 3 else [f"{run[0]} to {run[-1]}"])]
    return f"{'cut-off' if count == 1 else 'cut-offs'} {joined(named)}"


def _in_short(found: Disadvantage) -> str:
    where = f"with {_shares(found.ranges)} selected"
    if found.dependence is Dependence.ALWAYS_CLEAR:
        where = "at every cut-off tested"
    if found.other_ranges:
        where += f", and the opposite with {_shares(found.other_ranges)}"
    return f"{who(found.finding.key)} ({where})"


def _where(ranges: Sequence[Interval], curve: CutoffCurve) -> str:
    """As in "with 10-40% selected (cut-offs 0.8 to 0.35)"."""
    cutoffs = {point.share_selected: number_text(point.cutoff) for point in curve.points}
    if len(ranges) > _MOST_RANGES:
        return f"with {_shares(ranges)} selected"
    ends = [" to ".join(dict.fromkeys(cutoffs[end] for end in own)) for own in ranges]
    plural = "s" * (len(ends) > 1 or " to " in ends[0])
    return f"with {_shares(ranges)} selected (cut-off{plural} {joined(ends)})"


def _of(leads: Sequence[Lead]) -> str:
    return _shares([each.shares for each in leads])


def _shares(ranges: Sequence[Interval]) -> str:
    def whole(share: float) -> str:
        return f"{100 * share:.0f}" if 0.01 <= share <= 0.99 else f"{100 * share:.4g}"

    if len(ranges) > _MOST_RANGES:
        return f"some shares from {whole(ranges[0][0])}% to {whole(ranges[-1][1])}%"
    return joined([" to ".join(dict.fromkeys(f"{whole(end)}%" for end in own)) for own in ranges])
