"""Word the audit at every cut-off as an `Answer`.

For one score, the headline says who is behind and whether that depends on the cut-off. For several
scores, it says which is the fairer at equal shares selected, and whether they cross.
`findings` decides both.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from fairsect._core.text import number_text
from fairsect.analyses.scores.compute import score_range_name
from fairsect.analyses.scores.findings import (
    Dependence,
    Disadvantage,
    disadvantages,
    four_fifths_depends_on_cutoff,
    leads_in_turn,
    main_curves,
    meets_four_fifths,
    points_with_ratios,
)
from fairsect.analyses.scores.results import CutoffCurve, CutoffPoint, EveryCutoff, Lead, ScoreAudit
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.meta.box import Interval
from fairsect.render.answer import Answer, KeyPoint, join_sentences
from fairsect.render.notation import format_ratio, join_words, subgroup_name
from fairsect.render.outline import RenderOptions
from fairsect.reporting.phrases import (
    among_clause,
    direction_sentence,
    disparity_clause,
    phrases_for,
)
from fairsect.reporting.sentences import measure_named

_MAX_CURVES_IN_SUMMARY = 4
# With more ranges of the share selected, or of the cut-offs, a sentence gives only their extent.
_MAX_SHARE_RANGES = 2
_MAX_CUTOFF_RANGES = 4

_HEADLINES = {
    Dependence.CLEAR_THROUGHOUT: "The gap is clear at every cut-off tested: {claim}.",
    Dependence.SAME_SIDE_THROUGHOUT: "The finding points one way at every cut-off tested: {claim}.",
    Dependence.SOMEWHERE: "The finding depends on the cut-off: {claim}.",
    Dependence.REVERSES: "The finding reverses with the cut-off: {claim}.",
}


def cutoff_answer(
    cutoffs: EveryCutoff, audit: ScoreAudit, options: RenderOptions, *, is_main: bool
) -> Answer:
    """The answer on every cut-off. If it `is_main`, it also says which outcome is good."""
    curves = main_curves(cutoffs)
    first, words = curves[0], phrases_for(audit, curves[0].base_metric)
    small_print = list(_small_print(first))
    if is_main:
        small_print.append(direction_sentence(words, options))

    if len(curves) == 1:
        headline = curve_headline(first, audit)
        points = list(curve_points(first, options))
        points += _curves_in_brief(cutoffs.curves[1:], cutoffs, audit, options)
    else:
        headline, *other_pairs = (_which_is_fairer(cutoffs, first, other) for other in curves[1:])
        shown = other_pairs[: options.row_limit(_MAX_CURVES_IN_SUMMARY - 1)]
        points = [KeyPoint("Also", text) for text in shown]
        other_metrics = [curve for curve in cutoffs.curves if curve not in curves]
        points += _curves_in_brief([*curves, *other_metrics], cutoffs, audit, options)
        measure = measure_named(cutoffs.meta, words.metric)
        small_print.insert(0, f"The models are compared by {measure.name}, in {words.figure}.")
    has_gap = any(disadvantages(curve) for curve in cutoffs.curves)
    return Answer(headline, points, join_sentences(small_print), "alert" if has_gap else None)


def curve_headline(curve: CutoffCurve, audit: ScoreAudit) -> str:
    """Who is behind over the widest range of one curve, and whether the 80% rule varies."""
    words, behind = phrases_for(audit, curve.base_metric), disadvantages(curve)
    if curve.tested is None:
        return f"Whether the finding depends on the cut-off is untested, because {curve.untested}."
    if not behind:
        subgroup = "a subgroup that can be shown" if audit.withheld else "a subgroup"
        return f"At no cut-off tested is {subgroup} clearly behind in {words.figure}."

    first = behind[0]
    claim = f"{disparity_clause(words, first.key, first.side)} {_where_behind(first, curve)}"
    if among := among_clause(words):
        claim = f"{among}, {claim}"
    some_reverse = any(other.dependence is Dependence.REVERSES for other in behind)
    if some_reverse and first.dependence is not Dependence.REVERSES:
        sentences = [f"For some subgroups the finding reverses with the cut-off, but {claim}."]
    else:
        sentences = [_HEADLINES[first.dependence].format(claim=claim)]
    if four_fifths_depends_on_cutoff(curve):
        sentences.append("Whether the 80% rule is met depends on the cut-off.")
    return join_sentences(sentences)


def curve_points(curve: CutoffCurve, options: RenderOptions) -> Iterator[KeyPoint]:
    """The subgroups that a curve's headline leaves out, and where the 80% rule is met."""
    behind = disadvantages(curve)
    # Reversals come first, so that cutting a long list does not hide them.
    others = sorted(behind[1:], key=lambda other: other.dependence is not Dependence.REVERSES)
    for side in dict.fromkeys(other.side for other in others):
        if curve.worse:
            label = "Also behind"
        elif side == behind[0].side:
            label = f"Also {side}"
        else:
            label = f"At the other end, {side}"
        names = [_name_with_ranges(other) for other in others if other.side == side]
        yield KeyPoint(label, f"{options.listed(names)}.")
    yield from _four_fifths_rule(curve, "The 80% rule")


def _curves_in_brief(
    curves: Sequence[CutoffCurve], cutoffs: EveryCutoff, audit: ScoreAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """A point for each of these curves that there is room for, and a count of the rest."""
    has_several_models = len(main_curves(cutoffs)) > 1
    shown = curves[: options.row_limit(2 if options.compact else _MAX_CURVES_IN_SUMMARY, page=6)]
    for curve in shown:
        if not curve.tested and curve.untested == cutoffs.curves[0].untested:
            continue  # The headline has given this reason.
        title, finding = curve.base_metric.title, _brief_finding(curve, audit)
        if has_several_models:
            yield KeyPoint(f"{title} of {curve.model}", finding)
            yield from _four_fifths_rule(curve, f"The 80% rule, for {curve.model}")
        else:
            yield KeyPoint(title, finding)
    if hidden := curves[len(shown) :]:
        with_gaps = sum(bool(disadvantages(curve)) for curve in hidden) or "none"
        text = f"{len(hidden):,} more, {with_gaps} with a clear gap (see {options.elsewhere})."
        yield KeyPoint("Not shown", text)


def _brief_finding(curve: CutoffCurve, audit: ScoreAudit) -> str:
    """A curve's main finding, to follow the name of its base metric."""
    if curve.tested is None:
        return f"Untested, because {curve.untested}."
    behind = disadvantages(curve)
    if not behind:
        return "No subgroup is clearly behind at any cut-off tested."
    first = behind[0]
    name = phrases_for(audit).name(first.key)
    return f"It is {first.side} for {name} {_where_behind(first, curve)}."


def _which_is_fairer(cutoffs: EveryCutoff, first: CutoffCurve, second: CutoffCurve) -> str:
    """Compare two models at equal shares selected, in one sentence."""
    if reason := first.untested or second.untested:
        return f"Which of {first.model} and {second.model} is fairer is untested: {reason}."
    turns = leads_in_turn(cutoffs, first, second)
    if not turns:
        return (
            f"Neither “{first.model}” nor “{second.model}” is clearly the fairer at any share "
            "selected."
        )

    def shares_of(leads: Sequence[Lead]) -> str:
        has_dips = any(lead.has_dips for lead in leads)
        return _format_shares([lead.shares for lead in leads], has_dips=has_dips)

    lead, shares = turns[0][0], shares_of(turns[0])
    if len(turns) == 1:
        return (
            f"“{lead.fairer}” is clearly fairer than “{lead.than}” with {shares} selected, and "
            "nowhere clearly less fair."
        )
    clauses = [f"“{lead.fairer}” is the fairer with {shares} selected"]
    clauses += [f"“{turn[0].fairer}” with {shares_of(turn)}" for turn in turns[1:]]
    return f"The models cross: {join_words(clauses)}."


def _four_fifths_rule(curve: CutoffCurve, label: str) -> Iterator[KeyPoint]:
    """Which cut-offs meet the 80% rule, and which significantly breach it."""
    points = points_with_ratios(curve)
    if not points:
        return
    ratios = [point.reported_ratio for point in points if point.reported_ratio is not None]
    lowest, highest = format_ratio(min(ratios)), format_ratio(max(ratios))
    if lowest == highest:
        sentences = [f"The lowest ratio is {lowest}."]
    else:
        sentences = [f"The lowest ratio runs from {lowest} to {highest}."]
    meeting = _cutoffs_where(points, meets_four_fifths)
    sentences.append(f"On these rows the rule is met at {meeting}.")
    if any(point.breach for point in points):
        breaching = _cutoffs_where(points, lambda point: bool(point.breach))
        sentences.append(f"It is clearly breached at {breaching}.")
    elif curve.tested and not all(map(meets_four_fifths, points)):
        if any(point.breach is not None for point in points):
            sentences.append("No breach is more than chance.")
        else:
            sentences.append("Breaches are untested.")
    yield KeyPoint(label, join_sentences(sentences))


def _small_print(curve: CutoffCurve) -> Iterator[str]:
    yield "Selected means having a score at or above the cut-off."
    if curve.tested:
        yield (
            f"The tests cover {_format_shares([curve.tested])} selected, and allow for the number "
            "of cut-offs and subgroups. They rule no gap out: audit a chosen threshold for that."
        )
    if any(point.reported_ratio != point.lowest_impact_ratio for point in curve.points):
        yield f"The lowest ratio is among the subgroups of {MIN_PEOPLE} people or more."


def _where_behind(disadvantage: Disadvantage, curve: CutoffCurve) -> str:
    """The cut-offs at which a subgroup is behind, as a phrase that ends a claim."""
    ranges = disadvantage.ranges
    match disadvantage.dependence:
        case Dependence.CLEAR_THROUGHOUT:
            return "throughout"
        case Dependence.SAME_SIDE_THROUGHOUT:
            shares = _format_shares(ranges, has_dips=disadvantage.has_dips)
            return f"throughout, and clearly so with {shares} selected"
        case Dependence.SOMEWHERE:
            return f"{_shares_and_cutoffs(ranges, curve)}, and not clearly elsewhere"
        case Dependence.REVERSES:
            opposite = _shares_and_cutoffs(disadvantage.opposite_ranges, curve)
            return f"{_shares_and_cutoffs(ranges, curve)}, and the opposite {opposite}"


def _name_with_ranges(disadvantage: Disadvantage) -> str:
    """An item for a list of subgroups, as in "Female (with 10% to 40% selected)"."""
    name, shares = subgroup_name(disadvantage.key), _format_shares(disadvantage.ranges)
    if disadvantage.dependence is Dependence.CLEAR_THROUGHOUT:
        return f"{name} (at every cut-off tested)"
    if disadvantage.dependence is Dependence.REVERSES:
        opposite = _format_shares(disadvantage.opposite_ranges)
        return f"{name} (with {shares} selected, and the opposite with {opposite})"
    return f"{name} (with {shares} selected)"


def _cutoffs_where(points: Sequence[CutoffPoint], holds: Callable[[CutoffPoint], bool]) -> str:
    """The cut-offs of the points for which a condition holds, as in "cut-offs 2 to 4 and 9"."""
    stretches = [
        [number_text(point.cutoff) for point in stretch]
        for does_hold, stretch in groupby(points, holds)
        if does_hold
    ]
    count = sum(map(len, stretches))
    extent = f"from {number_text(points[0].cutoff)} to {number_text(points[-1].cutoff)}"
    if count == 0:
        return f"no cut-off {extent}" if len(points) > 1 else "no cut-off"
    if count == 1:
        return f"cut-off {stretches[0][0]}"
    if count == len(points):
        return f"every cut-off {extent}"
    if len(stretches) > _MAX_CUTOFF_RANGES:
        first, last = stretches[0][0], stretches[-1][-1]
        return f"{count} of the {len(points)} cut-offs, scattered from {first} to {last}"
    names = []
    for stretch in stretches:
        names += stretch if len(stretch) < 3 else [f"{stretch[0]} to {stretch[-1]}"]
    return f"cut-offs {join_words(names)}"


def _shares_and_cutoffs(ranges: Sequence[Interval], curve: CutoffCurve) -> str:
    """As in "with 10% to 40% selected (cut-offs 0.8 to 0.35)"."""
    shares = _format_shares(ranges)
    if len(ranges) > _MAX_SHARE_RANGES:
        return f"with {shares} selected"
    cutoff_at = {point.share_selected: point.cutoff for point in curve.points}
    names = [score_range_name(cutoff_at[low], cutoff_at[high]) for low, high in ranges]
    is_one_cutoff = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    noun = "cut-off" if is_one_cutoff else "cut-offs"
    return f"with {shares} selected ({noun} {join_words(names)})"


def _format_shares(ranges: Sequence[Interval], *, has_dips: bool = False) -> str:
    """Ranges of the share selected, as in "10% to 40% and 75%".

    If they are many, or the claim fails at some shares inside them (`has_dips`), the result is
    only their extent, as in "some shares from 10% to 75%".
    """

    def percent(share: float) -> str:
        return f"{100 * share:.0f}%" if 0.01 <= share <= 0.99 else f"{100 * share:.4g}%"

    if has_dips or len(ranges) > _MAX_SHARE_RANGES:
        return f"some shares from {percent(ranges[0][0])} to {percent(ranges[-1][1])}"
    names = []
    for extent in ranges:
        low, high = map(percent, extent)
        names.append(low if low == high else f"{low} to {high}")
    return join_words(names)
