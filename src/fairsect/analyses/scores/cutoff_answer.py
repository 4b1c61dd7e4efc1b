"""Whether a finding depends on the cut-off, and where two models cross."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from fairsect._core.text import number_text
from fairsect.analyses.scores.findings import (
    Dependence,
    Disadvantage,
    disadvantages,
    meets_four_fifths,
    rated_points,
)
from fairsect.analyses.scores.results import CutoffCurve, CutoffPoint, EveryCutoff, Lead, ScoreAudit
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.meta.box import Interval
from fairsect.render.answer import KeyPoint, capitalised, join_sentences
from fairsect.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Chart,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
)
from fairsect.render.notation import (
    format_number,
    format_percent,
    format_ratio,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    MOST_RESULTS_ON_A_PAGE,
    RenderOptions,
    section,
)
from fairsect.reporting.measures import measure_named
from fairsect.reporting.phrases import (
    among_clause,
    direction_sentence,
    disparity_clause,
    phrases_for,
)

# MERGED from render.wording.cutoff_answer:
# Whether a finding depends on the cut-off, and where two models cross.


_MOST_RANGES, _MOST_RUNS = 2, 4
_LEADS = {
    Dependence.ALWAYS_CLEAR: "The gap is clear at every cut-off tested",
    Dependence.ALWAYS: "The finding points one way at every cut-off tested",
    Dependence.SOMEWHERE: "The finding depends on the cut-off",
    Dependence.REVERSES: "The finding reverses with the cut-off",
}


def finding(curve: CutoffCurve, audit: ScoreAudit) -> str:
    standings = {meets_four_fifths(point) for point, _ in rated_points(curve)}
    if len(standings) > 1 and disadvantages(curve):
        return f"{_who_is_behind(curve, audit)} Whether the 80% rule is met depends on the cut-off."
    return _who_is_behind(curve, audit)


def _who_is_behind(curve: CutoffCurve, audit: ScoreAudit) -> str:
    """On the subgroup that is clearly behind over the widest range."""
    words = phrases_for(audit, curve.base_metric)
    if curve.tested is None:
        return f"Whether the finding depends on the cut-off is untested, because {curve.untested}."
    if not (found := disadvantages(curve)):
        shown = " that can be shown" * bool(audit.withheld)
        return f"At no cut-off tested is a subgroup{shown} clearly behind in {words.figure}."
    first = found[0]
    clause = disparity_clause(words, first.finding.key, first.side)
    said_of = ", ".join(filter(None, [among_clause(words), f"{clause} {_when(first, curve)}"]))
    if first.dependence is not Dependence.REVERSES and any(each.other_ranges for each in found):
        return f"For some subgroups the finding reverses with the cut-off, but {said_of}."
    return f"{_LEADS[first.dependence]}: {said_of}."


def in_short(curve: CutoffCurve, audit: ScoreAudit) -> str:
    """The same, after the base metric's name."""
    if curve.tested is None:
        return f"Untested, because {curve.untested}."
    if not (found := disadvantages(curve)):
        return "No subgroup is clearly behind at any cut-off tested."
    name = phrases_for(audit).name(found[0].finding.key)
    return f"It is {found[0].side} for {name} {_when(found[0], curve)}."


def _when(found: Disadvantage, curve: CutoffCurve) -> str:
    if found.dependence is Dependence.ALWAYS_CLEAR:
        return "throughout"
    if found.dependence is Dependence.ALWAYS:
        return f"throughout, and clearly so with {_shares(found.ranges)} selected"
    if found.dependence is Dependence.SOMEWHERE:
        return f"{_where(found.ranges, curve)}, and not clearly elsewhere"
    return f"{_where(found.ranges, curve)}, and the opposite {_where(found.other_ranges, curve)}"


def more_of(curve: CutoffCurve, options: RenderOptions) -> Iterator[KeyPoint]:
    found = disadvantages(curve)
    rest = sorted(found[1:], key=lambda other: not other.other_ranges)
    for side in dict.fromkeys(other.side for other in rest):
        if curve.worse:
            label = "Also behind"
        else:
            label = f"Also {side}" if side == found[0].side else f"At the other end, {side}"
        others = [_in_short(other) for other in rest if other.side == side]
        yield KeyPoint(label, f"{options.listed(others)}.")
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
        names = join_words([f"“{model}”" for model in models], "nor")
        return f"Neither {names} is clearly the fairer at any share selected."
    if len(turns) == 1:
        return (
            f"“{leads[0].fairer}” is clearly fairer than “{leads[0].than}” with {_of(leads)} "
            "selected, and nowhere clearly less fair."
        )
    first, *later = turns
    then = (f"“{turn[0].fairer}” with {_of(turn)}" for turn in later)
    each_turn = join_words([f"“{first[0].fairer}” is the fairer with {_of(first)} selected", *then])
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
    least, most = format_ratio(min(ratios)), format_ratio(max(ratios))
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
    yield KeyPoint(label, join_sentences(text))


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
    return f"{'cut-off' if count == 1 else 'cut-offs'} {join_words(named)}"


def _in_short(found: Disadvantage) -> str:
    where = f"with {_shares(found.ranges)} selected"
    if found.dependence is Dependence.ALWAYS_CLEAR:
        where = "at every cut-off tested"
    if found.other_ranges:
        where += f", and the opposite with {_shares(found.other_ranges)}"
    return f"{subgroup_name(found.finding.key)} ({where})"


def _where(ranges: Sequence[Interval], curve: CutoffCurve) -> str:
    """As in "with 10-40% selected (cut-offs 0.8 to 0.35)"."""
    cutoffs = {point.share_selected: number_text(point.cutoff) for point in curve.points}
    if len(ranges) > _MOST_RANGES:
        return f"with {_shares(ranges)} selected"
    ends = [" to ".join(dict.fromkeys(cutoffs[end] for end in own)) for own in ranges]
    plural = "s" * (len(ends) > 1 or " to " in ends[0])
    return f"with {_shares(ranges)} selected (cut-off{plural} {join_words(ends)})"


def _of(leads: Sequence[Lead]) -> str:
    return _shares([each.shares for each in leads])


def _shares(ranges: Sequence[Interval]) -> str:
    def whole(share: float) -> str:
        return f"{100 * share:.0f}" if 0.01 <= share <= 0.99 else f"{100 * share:.4g}"

    if len(ranges) > _MOST_RANGES:
        return f"some shares from {whole(ranges[0][0])}% to {whole(ranges[-1][1])}%"
    return join_words(
        [" to ".join(dict.fromkeys(f"{whole(end)}%" for end in own)) for own in ranges]
    )


# MERGED from render.sections.across_cutoffs:
# Every cut-off: whether the finding depends on it, and the figures against the share selected.


MOST_CURVES = 4
# The shares selected that a table comes nearest to, in a summary and in full.
_FEW, _MANY = (0.1, 0.3, 0.5, 0.7, 0.9), tuple(step / 20 for step in range(1, 20))


def cutoff_card(audit: ScoreAudit, options: RenderOptions, *, leads: bool) -> Blocks:
    """Whether a finding depends on the cut-off. If it `leads`, it is the report's main answer."""
    if audit.every_cutoff:
        yield _card(audit.every_cutoff, audit, options, leads=leads)


@section("At every cut-off")
def at_every_cutoff(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    if not (audit.every_cutoff and any(curve.points for curve in audit.every_cutoff.curves)):
        return
    first = _of_first_metric(audit.every_cutoff)
    if options.is_page:
        figures = [audit.every_cutoff.meta, "lowest_impact_ratio", "accuracy"]
        yield from _charts(first, figures, audit)
    elif not options.is_full_text:
        yield _table(first[:2], [audit.every_cutoff.meta], _FEW if len(first) < 2 else _FEW[::2])


@section("Every cut-off in full")
def in_full(audit: ScoreAudit, options: RenderOptions) -> Blocks:
    if not audit.every_cutoff:
        return
    curves = [curve for curve in audit.every_cutoff.curves if curve.points]
    for curve in curves[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]:
        points = more_of(curve, options)
        blocks: list[Block] = [Paragraph(finding(curve, audit))]
        blocks += [Paragraph(point.words) for point in points]
        blocks.append(_table([curve], [audit.every_cutoff.meta], _MANY))
        title = f"{curve.base_metric.title} of {curve.model}, at every cut-off"
        yield Fold(title, blocks, major=True)
    if options.is_page and curves:
        first = _of_first_metric(audit.every_cutoff)
        others = [meta for meta in curves[0].points[0].scores if meta != audit.every_cutoff.meta]
        yield from _charts(first, others, audit)
        for metric in list(dict.fromkeys(curve.metric for curve in curves))[1:]:
            own = [curve for curve in curves if curve.metric == metric]
            yield from _charts(own, [audit.every_cutoff.meta], audit)


def _of_first_metric(cutoffs: EveryCutoff) -> list[CutoffCurve]:
    return [curve for curve in cutoffs.curves if curve.metric == cutoffs.curves[0].metric]


def _card(cutoffs: EveryCutoff, audit: ScoreAudit, options: RenderOptions, *, leads: bool) -> Card:
    first = _of_first_metric(cutoffs)
    words = phrases_for(audit, first[0].base_metric)
    small = [*small_print(first[0])]
    if leads:
        small.append(direction_sentence(words, options))
    if len(first) == 1:
        headline = finding(first[0], audit)
        points = [*more_of(first[0], options)]
        others = cutoffs.curves[1:]
    else:
        headline, *pairs = _crossings(cutoffs, first)
        points = [KeyPoint("Also", pair) for pair in pairs[: options.row_limit(MOST_CURVES - 1)]]
        others = (*first, *(curve for curve in cutoffs.curves if curve not in first))
        by = measure_named(cutoffs.meta, words.metric).name
        small.insert(0, f"The models are compared by {by}, in {words.figure}.")
    shown = others[: options.row_limit(2 if options.compact else MOST_CURVES, page=6)]
    for curve in (each for each in shown if each.tested or each.untested != first[0].untested):
        label = curve.base_metric.title + f" of {curve.model}" * (len(first) > 1)
        points.append(KeyPoint(label, in_short(curve, audit)))
        if len(first) > 1:
            points += four_fifths(curve, names_model=True)
    if hidden := others[len(shown) :]:
        behind = sum(bool(disadvantages(curve)) for curve in hidden) or "none"
        more = f"{len(hidden):,} more, {behind} with a clear gap (see {options.elsewhere})."
        points.append(KeyPoint("Not shown", more))
    blocks: list[Block] = [Bullets([point.words for point in points])] if points else []
    blocks.append(Paragraph(Span(join_sentences(small), "soft")))
    return Card(headline, blocks, "alert" if any(map(disadvantages, cutoffs.curves)) else None)


def _crossings(cutoffs: EveryCutoff, curves: Sequence[CutoffCurve]) -> Iterator[str]:
    """The first model against each of the others."""
    for other in curves[1:]:
        if untested := curves[0].untested or other.untested:
            yield f"Which of {curves[0].model} and {other.model} is fairer is untested: {untested}."
        else:
            yield crossing(cutoffs, [curves[0].model, other.model], other.metric)


def _charts(curves: Sequence[CutoffCurve], figures: Sequence[str], audit: ScoreAudit) -> Blocks:
    from fairsect.analyses.scores.charts import against_share_selected, figure_at

    metric, words = curves[0].base_metric, phrases_for(audit, curves[0].base_metric)
    captions = {
        "lowest_impact_ratio": (
            "The lowest impact ratio",
            "The rate of the favourable decision in the subgroup that has least of it, over the "
            "reference's. The dashed line is four-fifths.",
        ),
        "accuracy": ("Accuracy", "The share of decisions that would be right."),
    }
    for name in figures:
        if any(figure_at(point, name) is not None for curve in curves for point in curve.points):
            by = capitalised(measure_named(name, metric).name)
            title, caption = captions.get(
                name, (by, f"It compares the subgroups in {words.figure}. Lower is fairer.")
            )
            yield Heading(title, minor=True)
            yield Chart(partial(against_share_selected, audit, name, metric.name), caption)


def _table(curves: Sequence[CutoffCurve], metas: Sequence[str], near: Sequence[float]) -> TextTable:
    def row(curve: CutoffCurve, point: CutoffPoint) -> TextRow:
        lowest = point.telling_ratio
        cells = [
            f"{curve.model}>={number_text(point.cutoff)}",
            format_percent(point.share_selected),
            "" if point.accuracy is None else format_percent(point.accuracy),
            "" if lowest is None else format_ratio(lowest),
            *(format_number(point.scores[meta]) for meta in metas),
        ]
        return TextRow(cells)

    rows = [
        row(curve, curve.points[place])
        for curve in curves
        for place in dict.fromkeys(_nearest(curve, share) for share in near if curve.points)
    ]
    return TextTable(["cut-off", "selected", "accuracy", "lowest ratio", *metas], rows)


def _nearest(curve: CutoffCurve, share: float) -> int:
    distances = [abs(point.share_selected - share) for point in curve.points]
    return distances.index(min(distances))
