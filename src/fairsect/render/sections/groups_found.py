"""The groups that a search found: the harmed first, and apart from the favoured."""

from collections.abc import Iterator, Sequence
from functools import partial

from fairsect._core.text import counted
from fairsect.auditing.search import Group, Search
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
from fairsect.render.concluding.search_findings import by_topic, first_groups, first_topic
from fairsect.render.sections import Room, section
from fairsect.render.wording import notation, search_answer
from fairsect.render.wording.answer import interval_header, plain_title, said, with_confidence
from fairsect.render.wording.notation import amount, percent, where

MOST_TOPICS, MOST_FOLDED_ON_A_PAGE = 3, 50
# By whether they are worse off: the title, and how many of each topic the summary lists.
_KINDS = {
    True: ("Worse off than everyone else", 8),
    None: ("Different from everyone else", 8),
    False: ("Better off than everyone else", 3),
}


@section("", Search, place=10)
def clearest_group(search: Search, room: Room) -> Blocks:
    groups, telling = first_topic(search), room.telling
    points = search_answer.points(groups, search, telling)
    blocks: list[Block] = [
        Bullets([point.words for point in points]),
        Paragraph(Span(said(search_answer.small_print(groups, search, telling)), "soft")),
    ]
    yield Card(search_answer.headline(groups, search), blocks, "alert" if groups else None)


@section("", Search, place=15)
def groups_found(search: Search, room: Room) -> Blocks:
    if room is not Room.EVERYTHING:
        yield from _by_kind(search, room)


@section("Every group", Search, place=30, is_detail=True)
def every_group(search: Search, room: Room) -> Blocks:
    yield from _by_kind(search, room)


def _by_kind(search: Search, room: Room) -> Blocks:
    has_several = len({each.model for each in search.searched}) > 1
    for worse_off, (title, most) in _KINDS.items():
        topics = by_topic([group for group in search.groups if group.worse_off is worse_off])
        shown = topics[: room.most(MOST_TOPICS)]
        if shown and room is Room.PAGE:
            yield Heading(title)
        for groups in shown:
            topic = notation.topic(groups[0])
            plain = plain_title(groups[0], search, names_model=has_several)
            yield Heading(plain if room is Room.PAGE else f"{title}. {topic}", minor=True)
            if room is Room.PAGE and worse_off is not False and groups is shown[0]:
                yield _chart(first_groups(groups, most), search)
            yield _table(groups, search, room, room.most(most))
        if hidden := sum(map(len, topics[len(shown) :])):
            yield Paragraph(f"{counted(hidden, 'more group')} like these: see {room.elsewhere}.")
    if search.groups:
        yield Paragraph(
            Span(
                "Each p is corrected for all the groups tried. (+n) counts the narrower groups "
                "that are much like a group, and are folded under it.",
                "soft",
            )
        )


def _chart(groups: Sequence[Group], search: Search) -> Chart:
    from fairsect.render.plots.result_plots import found_groups

    return Chart(
        partial(found_groups, groups),
        f"Each dot is a group's rate, and its line is where the true rate lies, "
        f"{with_confidence(search)}. The cross is the rate of everyone outside that group.",
    )


def _table(groups: Sequence[Group], search: Search, room: Room, most: int | None) -> TextTable:
    shown = first_groups(groups, most)
    rows = [row for group in shown for row in _rows(group, search, room)]
    size = "out of" if groups[0].base_metric.among else "people"
    size = "clusters" if search.cluster else size
    headers = ["group, strongest first", "rate", interval_header(search), "others", size, "p"]
    return TextTable(headers, rows + room.more_rows(shown, groups), (2,), attached=True)


def _rows(group: Group, search: Search, room: Room, prefix: str = "") -> Iterator[TextRow]:
    cells = [
        prefix + where(group.key) + (f" (+{len(group.folded)})" if group.folded else ""),
        percent(group.value),
        notation.rate_interval(group.interval) if room.is_page else "",
        percent(group.rest),
        amount(group.people),
        f"{group.p_value:.3f}",
    ]
    narrower = None
    if room is Room.APPENDIX and group.folded:
        title = f"{counted(len(group.folded), 'narrower group')} much like it"
        narrower = Fold(title, [_table(group.folded, search, room, MOST_FOLDED_ON_A_PAGE)])
    yield TextRow(cells, details=narrower)
    for each in group.folded if room is Room.EVERYTHING else ():
        yield from _rows(each, search, room, "+ ")
