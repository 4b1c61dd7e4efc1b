"""A search's answer. Its `groups` are those of one topic that lead, the strongest first."""

from collections.abc import Iterator, Sequence

from fairsect._core.text import counted
from fairsect.auditing.left_out import how_many
from fairsect.auditing.search import Group, Search
from fairsect.render.concluding.coverage import partly_withheld
from fairsect.render.concluding.search_findings import (
    excess_in,
    in_other_strata,
    only_through,
    other_end,
)
from fairsect.render.wording.answer import (
    KeyPoint,
    Telling,
    among,
    find_the_cause,
    sentence,
    stance,
    stands_out,
    within,
    without_a_gap,
)
from fairsect.render.wording.audit_answer import figures, more_or_fewer
from fairsect.render.wording.not_ruled_out import least_certain
from fairsect.render.wording.notation import joined, percent, who
from fairsect.render.wording.phrases import phrases
from fairsect.render.wording.withheld import left_out_of_a_search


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
        yield from _without_a_finding(search)
        return
    first, words = groups[0], phrases(search, groups[0])
    wider = [each for each in groups if only_through(each, first)]
    groups = [each for each in groups if each not in wider]
    most = max(groups, key=lambda group: excess_in(group, search)) if first.worse_off else first
    yield KeyPoint("The clearest", _figures(first, search))
    if words.counts_a_negative:
        yield KeyPoint("What is counted", f"{words.share}.")
    yield from _other_end(first, search, telling)
    if most is not first:
        yield KeyPoint(
            f"Most {'rows' if search.cluster else 'people'} affected", _figures(most, search)
        )
    named_above = (first, most, other_end(first, search) if words.stance else None)
    others = [group for group in groups if group not in named_above]
    if first.worse_off and (severe := next((g for g in others if g.most_severe), None)):
        others.remove(severe)
        yield KeyPoint("Clearest large gap", _figures(severe, search))
    if named := [f"{words.name(each.key)} ({percent(each.value)})" for each in others]:
        how = {True: "worse off", False: "better off", None: "different"}[first.worse_off]
        yield KeyPoint(f"Also clearly {how}", f"{telling.listed(named)}.")
    if named := [words.name(each.key) for each in wider]:
        without = (
            f"Without {words.name(first.key)}, the gap for {joined(named, 'or')} could be chance."
        )
        yield KeyPoint("Only through that group", without)
    if elsewhere := in_other_strata(first, search):
        named = [f"{words.name(g.key)} ({percent(g.value)}) {within(g)}" for g in elsewhere]
        yield KeyPoint(f"Clearly {first.side} elsewhere", f"{telling.listed(named)}.")
    yield KeyPoint(
        "How sure", f"This is more than chance, allowing for all {_tried(search):,} tests."
    )
    yield from _missing_values(search)
    yield find_the_cause(search, telling)


def _without_a_finding(search: Search) -> Iterator[KeyPoint]:
    bounded = [topic for topic in search.searched if topic.gap_allowed is not None]
    if bounded:
        yield least_certain(bounded, search)
    if unjudged := sum(not topic.tried for topic in search.searched):
        figures_left = f"{unjudged:,} of the {len(search.searched):,} figures"
        yield KeyPoint("Not judged", f"No group could be tested in {figures_left}.")
    yield from _missing_values(search)
    unchecked = f"attributes other than {joined(search.sensitive)}"
    if search.depth < len(search.sensitive):
        unchecked += f"; groups by more than {counted(search.depth, 'attribute')}"
    yield KeyPoint("Not checked", f"{unchecked}.")
    if bounded:
        yield without_a_gap()
    else:
        yield KeyPoint("Next", "No size of gap is ruled out. Gather more data, and search again.")


def _missing_values(search: Search) -> Iterator[KeyPoint]:
    if lost := search.left_out:
        largest = f"The largest loss is {lost[0].size:,} from {who(lost[0].key)}."
        text = f"It leaves out {how_many(lost)} with a missing value. {largest}"
        yield KeyPoint("Missing values", text, is_vital=True)


def _other_end(first: Group, search: Search, telling: Telling) -> Iterator[KeyPoint]:
    """Unless the direction is known, the other end may be the one that is worse off."""
    words, end = phrases(search, first), other_end(first, search)
    if not words.stance:
        return
    if words.harms is None:
        nobody = "No group is clearly on the other side."
        yield KeyPoint("The other end", _figures(end, search) if end else nobody)
    elif search.direction == "assumed":
        harmed = end if first.worse_off else first
        then = "the two ends change places"
        if harmed:
            then = f"then {words.name(harmed.key)} ({percent(harmed.value)}) is worse off"
        if_a_harm = f"If it is a harm{telling.option('--adverse')}"
        yield KeyPoint("Assumed", f"{sentence(words.stance)} {sentence(if_a_harm, then)}")


def small_print(groups: Sequence[Group], search: Search, telling: Telling) -> Iterator[str]:
    if groups and search.direction in ("adverse", "favourable"):
        yield stance(phrases(search, groups[0]), telling)
    depth = counted(min(search.depth, len(search.sensitive)), "attribute")
    harmed = sum(bool(group.worse_off) for group in search.groups)
    found = f", {len(search.groups):,} stood out" * bool(search.groups)
    found += f", {harmed:,} of them as worse off" * bool(harmed)
    tests = f"{counted(_tried(search), 'test')} of groups by up to {depth}"
    yield f"In {tests}{found}." if found else f"The search made {tests}."
    if metrics := partly_withheld(search):
        yield left_out_of_a_search(metrics)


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
