"""A search's answer. Its `groups` are those of one topic that lead, the strongest first."""

from collections.abc import Iterator, Sequence

from fairsect._core.text import counted
from fairsect.auditing.search import Group, Search
from fairsect.render.concluding.search_findings import excess_in, only_through
from fairsect.render.wording.answer import (
    KeyPoint,
    Telling,
    among,
    find_the_cause,
    sentence,
    stance,
    stands_out,
    within,
)
from fairsect.render.wording.audit_answer import figures, more_or_fewer
from fairsect.render.wording.notation import joined, percent
from fairsect.render.wording.phrases import phrases


def headline(groups: Sequence[Group], search: Search) -> str:
    if groups:
        first, words = groups[0], phrases(search, groups[0])
        model = f"under {first.model}" * (len({each.model for each in search.searched}) > 1)
        found = sentence(
            model, within(first), among(words), stands_out(words, first.key, first.side)
        )
        return "No group is clearly worse off. " * (first.worse_off is False) + found
    if not _tried(search) and search.withheld:
        return "Too few groups are large enough to be shown, so nothing was tested here."
    if not _tried(search) and search.cluster:
        return "Nothing was tested: too few clusters, or no group to set against anyone else."
    if not _tried(search):
        return "No group could be set against anyone else, so nothing was tested."
    if search.groups:
        return "Only groups of one person stand out."
    if search.withheld:
        return "Of the groups that can be shown, none differs from the rest by more than chance."
    return "No group differs from everyone else by more than chance."


def points(groups: Sequence[Group], search: Search, telling: Telling) -> Iterator[KeyPoint]:
    if not _tried(search):
        yield KeyPoint("Next", "Gather more data, and search again.")
        return
    if not groups:
        unseen = (
            "That does not show the decisions to be fair: a gap in a small group can go unseen."
        )
        yield KeyPoint("Next", f"{unseen} Search again as the data grows.")
        return
    first, words = groups[0], phrases(search, groups[0])
    wider = [each for each in groups if only_through(each, first)]
    groups = [each for each in groups if each not in wider]
    most = max(groups, key=lambda group: excess_in(group, search)) if first.worse_off else first
    yield KeyPoint("The clearest", _figures(first, search))
    if most is not first:
        yield KeyPoint("Most people affected", _figures(most, search))
    others = [each for each in groups if each is not first and each is not most]
    if named := [f"{words.name(each.key)} ({percent(each.value)})" for each in others]:
        how = {True: "worse off", False: "better off", None: "different"}[first.worse_off]
        yield KeyPoint(f"Also clearly {how}", f"{telling.listed(named)}.")
    if named := [words.name(each.key) for each in wider]:
        without = (
            f"Without {words.name(first.key)}, the gap for {joined(named, 'or')} could be chance."
        )
        yield KeyPoint("Only through that group", without)
    yield KeyPoint(
        "How sure", f"This is more than chance, allowing for all {_tried(search):,} tests."
    )
    yield find_the_cause(telling)


def small_print(groups: Sequence[Group], search: Search, telling: Telling) -> Iterator[str]:
    for first in groups[:1]:
        yield stance(phrases(search, first), telling)
    depth = counted(min(search.depth, len(search.sensitive)), "attribute")
    harmed = sum(bool(group.worse_off) for group in search.groups)
    found = f", {len(search.groups):,} stood out" * bool(search.groups)
    found += f", {harmed:,} of them as worse off" * bool(harmed)
    tests = f"{counted(_tried(search), 'test')} of groups by up to {depth}"
    yield f"In {tests}{found}." if found else f"The search made {tests}."


def _tried(search: Search) -> int:
    return sum(each.tried for each in search.searched)


def _figures(group: Group, search: Search) -> str:
    words = phrases(search, group)
    excess = excess_in(group, search) if group.worse_off and not search.weighted else 0
    count = more_or_fewer(excess, group.side, words, rows=bool(search.cluster))
    return (
        f"{words.name(group.key)}, {figures(group, words, weighted=search.weighted)} against "
        f"{percent(group.rest)} for everyone else{count and f': {count} than at the overall rate'}."
    )
