"""The 80% rule, ε and γ, for all the attributes together and for fewer."""

import math
from collections.abc import Container, Iterator
from functools import partial
from typing import Literal

from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.results import Audit, GroupScore, Result, SelectedSubgroup, Subgroup, Subset
from fairsect.render.blocks import (
    Blocks,
    Chart,
    Definitions,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.concluding.selection import (
    MOST_SUBGROUPS,
    adversely_affected,
    all_or_none,
    by_impact,
    lowest_impact,
    own_scores,
)
from fairsect.render.sections import MOST_ROWS_ON_A_PAGE, Room, section
from fairsect.render.wording import adverse_impact
from fairsect.render.wording.answer import interval_header
from fairsect.render.wording.notation import (
    crossed,
    figure,
    joined,
    percent,
    ratio,
    score_interval,
    size_of,
    where,
    who,
)

MOST_SUBSETS_WITH_RATIOS = 14

_TERMS: dict[str, Words] = {
    "The 80% rule": (
        "Each subgroup should get the favourable decision at least 80% as often as the reference "
        "subgroup. That share is its ",
        Span("impact ratio", "term"),
        ". There is ",
        Span("adverse impact", "term"),
        " where the ratio is below 0.8 and the gap to the reference is more than chance. The rule "
        "is breached or met only where the ratio's whole interval says so. The shortfall is how "
        "many more people would get the favourable decision at the reference's rate.",
    ),
    "ε (epsilon)": "How many times likelier an outcome is for one group than for another, on a log "
    "scale: 0.22 matches the 80% rule, and 0.69 is twice as likely. It is infinite if a group "
    "never gets an outcome, which a tiny group easily does by chance.",
    "γ (gamma)": "A group's distance from the overall rate, times its share of the people. It "
    "overlooks small groups.",
}
_MEASURES: dict[Literal["epsilon", "gamma"], tuple[str, str]] = {
    "epsilon": ("ε", "reach a high ε by chance alone"),
    "gamma": ("γ", "can never reach a high γ"),
}


def _intro(_: Audit) -> Blocks:
    yield Paragraph(
        "A model can look fair by each attribute alone, and still fail people at their "
        "intersection."
    )
    yield Definitions(_TERMS)


@section("Attributes alone and together", Result, place=60, is_detail=True, intro=_intro)
def alone_and_together(result: Result, audit: Audit, room: Room) -> Blocks:
    if not room.is_page:
        if result.impact_reference and result.class_ is None and not result.is_all_classes:
            yield from _impact_ratios(result, audit, room)
        yield from _subsets(result, audit, room)
    elif result.subsets or result.impact_reference:
        yield from (Paragraph(Span(s, "flag")) for s in adverse_impact.hidden_intersections(result))
        yield from _subsets(result, audit, room)
        if result.impact_reference and not result.impact_reference.key:
            yield Paragraph(adverse_impact.reference(result.impact_reference))
        levels: list[Result | Subset] = [*result.subsets[:-1][:MOST_SUBSETS_WITH_RATIOS], result]
        for level in (each for each in levels if by_impact(each.subgroups)):
            title = f"Impact ratios by {crossed(tuple(level.subgroups[0].key))}"
            yield Fold(title, list(_impact_ratios(level, audit, room)), open=not result.subsets)
        yield from _own_scores(result, room)


def _impact_ratios(level: Result | Subset, audit: Audit, room: Room) -> Blocks:
    reference, ratios = level.impact_reference, by_impact(level.subgroups)
    words = adverse_impact.reference(reference)
    is_highest = reference and reference.chosen == "highest"
    if room.is_page and is_highest and any(each.impact_interval for each in ratios):
        words += (
            " The intervals allow for another large subgroup truly having the highest rate, so a "
            "ratio of 1 can be inconclusive."
        )
    yield Paragraph(Span(words, "soft"))

    def row(subgroup: SelectedSubgroup) -> TextRow:
        cells: list[Words] = [
            describe(subgroup.key.values()),
            ratio(subgroup.impact_ratio or 0),
            "-".join(map(ratio, subgroup.impact_interval or ())),
            Span(adverse_impact.verdict(subgroup), "flag" if subgroup.adverse_impact else None),
        ]
        if not subgroup.adverse_impact:
            return TextRow(cells)
        return TextRow(cells, f"{adverse_impact.evidence(subgroup, weighted=audit.weighted)}.")

    if shown := ratios[: room.most(0, appendix=MOST_SUBGROUPS)]:
        rows = [*map(row, shown), *room.more_rows(shown, ratios)]
        headers = ["subgroup", "impact", interval_header(audit), "80% rule"]
        yield TextTable(headers, rows, attached=True)


def _subsets(result: Result, audit: Audit, room: Room) -> Blocks:
    def row(subset: Subset) -> TextRow:
        epsilon, gamma = subset.scores
        lowest, verdict = lowest_impact(subset.subgroups), adverse_impact.worst_verdict(subset)
        is_bad = subset.four_fifths == "breach" or adversely_affected(subset.subgroups)
        return TextRow(
            [
                crossed(subset.attributes),
                figure(epsilon.value),
                score_interval(epsilon.interval),
                figure(gamma.value),
                score_interval(gamma.interval) if room.is_page else "",
                "" if lowest is None else ratio(lowest),
                Span(verdict, "flag") if is_bad else verdict,
            ]
        )

    # All the attributes together come last. A page lists the others even if that has no score.
    if any(s.value is not None or room.is_page for x in result.subsets[-1:] for s in x.scores):
        scores = ["epsilon", interval_header(audit), "gamma", interval_header(audit)]
        headers = ["by fewer attributes", *scores, "impact", "80% rule"]
        yield TextTable(headers, list(map(row, result.subsets)), stacked=(2, 4))
        yield from (Paragraph(Span(each, "soft"), attached=True) for each in _infinities(result))


def _infinities(result: Result) -> Iterator[str]:
    """Whose doing each infinite ε is."""
    by_cause: dict[tuple[bool, str], list[str]] = {}
    for subset in (each for each in result.subsets if each.scores[0].value == math.inf):
        cause, is_tiny = "a group too small to show", True
        for first in all_or_none(subset.subgroups)[:1]:
            size = size_of(first, result.base_metric)
            cause = f"{who(first.key)} ({size}) is at {percent(first.value)}"
            is_tiny = _is_tiny(first)
        by_cause.setdefault((is_tiny, cause), []).append(crossed(subset.attributes))
    for (is_tiny, cause), levels in by_cause.items():
        why = f"only because of a tiny group: {cause}" if is_tiny else f"because {cause}"
        yield f"By {joined(levels)}, ε is infinite {why}."


def _is_tiny(subgroup: Subgroup) -> bool:
    return (subgroup.people or 0) < MIN_PEOPLE


def _own_row(group: GroupScore, against_the_tiny: Container[tuple[str, ...]]) -> TextRow:
    is_swayed = group.value == math.inf and tuple(group.key) in against_the_tiny
    remark = Span(" (set by a tiny group)" * is_swayed, "soft")
    return TextRow([where(group.key), percent(group.share), (figure(group.value), remark)])


def _own_scores(result: Result, room: Room) -> Blocks:
    from fairsect.render.plots.result_plots import group_scores

    levels = [subset.subgroups for subset in result.subsets] or [result.subgroups]
    tiny = {tuple(each[0].key) for each in levels if all(map(_is_tiny, all_or_none(each)))}
    for measure, (letter, caveat) in _MEASURES.items():
        if groups := own_scores(result, measure):
            yield Heading(f"Each group's own {letter}, against its size", minor=True)
            yield Chart(
                partial(group_scores, result, measure),
                f"Higher is further from equal. Small groups, on the left, {caveat}.",
            )
            shown = groups[:MOST_ROWS_ON_A_PAGE]
            rows = [_own_row(group, tiny) for group in shown]
            among = result.base_metric.among
            share = f"share of those {among}" if among else "share of people"
            headers = ["group", share, f"its own {letter}"]
            table = TextTable(headers, rows + room.more_rows(shown, groups))
            yield Fold(f"The figures for {counted(len(groups), 'group')}", [table])
