"""Each subgroup's rate, with its interval and size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.auditing.pooled_results import AdjustedSubgroup, PooledResult
from fairsect.auditing.results import Audit, Result, Subgroup
from fairsect.policy.check import Check
from fairsect.render.blocks import (
    Blocks,
    Chart,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.concluding.selection import notable, tabled, worst_first
from fairsect.render.grid import grid_of
from fairsect.render.sections import MOST_ROWS_ON_A_PAGE, Room, section
from fairsect.render.wording import notation, sentences
from fairsect.render.wording.answer import interval_header, sentence, with_confidence
from fairsect.render.wording.notation import amount, value_of, who
from fairsect.render.wording.phrases import phrases

MOST_UNSCORED = 5
# How many subgroups a summary lists in full and, of more, how many of the worst and of the best.
IN_BRIEF, IN_A_SUMMARY = (10, 4, 1), (10, 5, 2)


def _intro(audit: Audit) -> Blocks:
    yield Paragraph(
        f"A subgroup is everyone who shares the same {notation.joined(audit.sensitive)}. The fewer "
        "people it has, the less its figure can be trusted, and the wider its interval."
    )


@section("The subgroups that matter", Result, place=15, intro=_intro)
def subgroups_that_matter(result: Result, audit: Audit, room: Room) -> Blocks:
    if room is Room.EVERYTHING:
        return
    ranked = worst_first(result)
    shown = notable(result, ranked, IN_A_SUMMARY if room.is_page else IN_BRIEF)
    if room.is_page and len(shown) > 2:
        yield _chart(result, audit, notable(result, ranked), ranked)
    if len(shown) < len(ranked):
        yield _table(result, audit, shown, room.more_rows(shown, result.subgroups))
        return
    if shown:
        yield _table(result, audit, shown, ())
    yield from (Paragraph(remark, attached=True) for remark in unscored(result, room))


@section("Every subgroup", Result, place=40, is_detail=True)
def each_subgroup(result: Result, audit: Audit, room: Room) -> Blocks:
    if result.is_all_classes:
        return
    yield Paragraph(" ".join(_overall(result, audit)))
    ranked = worst_first(result)
    if room.is_page:
        yield from _in_full(result, audit, ranked)
        return
    if ranked:
        yield replace(_table(result, audit, ranked, ()), attached=False)
    yield from (Paragraph(remark, attached=True) for remark in unscored(result, room))


def _overall(result: Result, audit: Audit) -> Iterator[str]:
    words = phrases(audit, result)
    is_withheld = result.withheld and result.overall is None and not result.unjudged
    yield sentence(words.measure)
    yield f"Overall {'withheld' if is_withheld else value_of(result.base_metric, result.overall)}."
    yield from sentences.direction(result, words)
    yield from sentences.equality(result, audit.alpha)


def _table(
    result: Result, audit: Audit, subgroups: Sequence[Subgroup], more: Sequence[TextRow]
) -> TextTable:
    if isinstance(result, PooledResult):
        return adjusted_table(result, audit, subgroups, more)
    metric = result.base_metric
    has_counts = metric.is_rate and not audit.weighted
    found = [finding.key for finding in result.findings if finding.clear]

    def row(subgroup: Subgroup) -> TextRow:
        name = describe(subgroup.key.values())
        if subgroup.withheld:
            return TextRow([name, Span("withheld", "soft")])
        why = subgroup.excluded and Span(f" (not scored: it has {subgroup.excluded})", "soft")
        cells: list[Words] = [
            (name, why or ""),
            value_of(metric, subgroup.value),
            notation.interval_of(metric, subgroup.interval),
        ]
        sizes = [subgroup.rows, subgroup.people] if audit.cluster else [subgroup.people]
        cells.append((f"{amount(subgroup.numerator or 0)}/" * has_counts, amount(sizes[0])))
        cells += map(amount, sizes[1:])
        return TextRow(cells, strong=subgroup.key in found)

    attributes = " / ".join(subgroups[0].key)
    size = "count" if has_counts else "out of" if metric.among else "people"
    headers = [attributes, metric.noun, interval_header(audit), size]
    if audit.cluster:
        headers[-1:] = ["rows", "clusters"]
    return TextTable(headers, [*map(row, subgroups), *more], attached=True)


def adjusted_table(
    result: PooledResult, audit: Audit, subgroups: Sequence[Subgroup], more: Sequence[TextRow]
) -> TextTable:
    metric, found = result.base_metric, [each.key for each in result.findings if each.clear]

    def row(subgroup: Subgroup) -> TextRow:
        assert isinstance(subgroup, AdjustedSubgroup)
        cells = [
            describe(subgroup.key.values()),
            value_of(metric, subgroup.raw_value),
            value_of(metric, subgroup.value),
            notation.interval_of(metric, subgroup.interval),
            amount(subgroup.people),
        ]
        return TextRow(cells, strong=subgroup.key in found)

    size = "clusters" if audit.cluster else "out of" if metric.among else "people"
    headers = [" / ".join(subgroups[0].key), "raw", "like for like", interval_header(audit), size]
    return TextTable(headers, [*map(row, subgroups), *more], attached=True)


def unscored(result: Result, room: Room) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for subgroup in result.subgroups:
        if subgroup.withheld:
            by_reason.setdefault("Withheld", []).append(who(subgroup.key))
        elif subgroup.excluded:
            undefined = subgroup.value is None
            rate = "" if undefined else f" ({value_of(result.base_metric, subgroup.value)})"
            status = "Undefined and not scored" if undefined else "Not scored"
            reason = f"{status}, having {subgroup.excluded}"
            by_reason.setdefault(reason, []).append(who(subgroup.key) + rate)
    for reason, names in by_reason.items():
        if room is not Room.EVERYTHING and (hidden := names[MOST_UNSCORED:]):
            names[MOST_UNSCORED:] = [f"and {len(hidden):,} more (see {room.elsewhere})"]
        yield f"{reason}: {'; '.join(names)}."


def _in_full(result: Result, audit: Audit, ranked: Sequence[Subgroup]) -> Blocks:
    from fairsect.render.plots.result_plots import attribute_grid

    def table(subgroups: Sequence[Subgroup]) -> list[TextTable]:
        first = subgroups[:MOST_ROWS_ON_A_PAGE]
        return [_table(result, audit, first, Room.APPENDIX.more_rows(first, subgroups))]

    if ranked:
        is_charted = len(ranked) > 2 and any(result is r for r in tabled(audit, is_page=True))
        if isinstance(audit, Check) or not is_charted:
            yield _chart(result, audit, notable(result, ranked), ranked)
        yield from table(ranked)
    if excluded := [each for each in result.subgroups if each.excluded]:
        title = f"{counted(len(excluded), 'subgroup')} that could not be scored"
        yield Fold(title, table(excluded), open=len(excluded) <= 3)
    if withheld := [each for each in result.subgroups if each.withheld]:
        yield Fold(f"{counted(len(withheld), 'subgroup')} too small to show", table(withheld))
    if grid := grid_of(result):
        yield Heading(" against ".join(grid.attributes), minor=True)
        yield Chart(
            partial(attribute_grid, result),
            f"Each cell gives its {result.base_metric.noun} and how many it is out of. "
            "Darker is higher, and a cell of under 20 is left white. A hatched cell has no "
            "figure." + " Only the most common values are drawn." * grid.is_cut,
        )
        yield Fold("The grid's figures", table(list(grid.cells.values())))


def _chart(
    result: Result, audit: Audit, shown: Sequence[Subgroup], ranked: Sequence[Subgroup]
) -> Chart:
    from fairsect.render.plots.result_plots import subgroup_rates

    return Chart(partial(subgroup_rates, result), " ".join(_caption(result, audit, shown, ranked)))


def _caption(
    result: Result, audit: Audit, shown: Sequence[Subgroup], ranked: Sequence[Subgroup]
) -> Iterator[str]:
    first = "highest" if result.worse == "higher" else "lowest"
    adjusted = ", like for like" * isinstance(result, PooledResult)
    yield f"Each dot is a subgroup{adjusted}, the {first} first."
    if shown[0].interval:
        yield f"Its line holds the true {result.base_metric.noun}, {with_confidence(audit)}."
    if any(finding.clear for finding in result.findings):
        yield (
            "A diamond marks the finding: the subgroup that is surest to be far out, which a tiny "
            "one seldom is."
        )
    if len(shown) < len(ranked):
        yield f"These are the {len(shown)} of {len(ranked):,} that are surest to be at either end."
