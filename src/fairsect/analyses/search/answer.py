"""A search's answer. Its `groups` are those of one topic that lead, the strongest first."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from fairsect._core.text import counted
from fairsect.analyses.search.results import Group, Search
from fairsect.auditing.left_out import describe_left_out
from fairsect.render import notation
from fairsect.render.answer import (
    KeyPoint,
    interval_header,
    join_sentences,
    sentence,
    with_confidence,
)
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
    format_count,
    format_percent,
    join_words,
    key_conditions,
    subgroup_name,
)
from fairsect.render.outline import (
    RenderOptions,
    section,
)
from fairsect.reporting.findings import partly_withheld_metrics
from fairsect.reporting.phrases import (
    among_clause,
    direction_sentence,
    disparity_clause,
    next_step_for_gap,
    next_step_without_gap,
    phrases_for,
    plain_title,
    stratum_clause,
)
from fairsect.reporting.sentences import excess_phrase, group_figures, widest_not_ruled_out
from fairsect.reporting.withheld import search_withheld_note

# MERGED from render.concluding.search_findings:
# What a search leads with.


def by_topic(groups: Iterable[Group]) -> list[list[Group]]:
    """Those of one model, base metric, stratum and class together, in the order given."""
    together: dict[object, list[Group]] = {}
    for group in groups:
        together.setdefault(group.scope_key, []).append(group)
    return list(together.values())


def first_topic(search: Search) -> list[Group]:
    """The strongest group and those like it: the harmed, or else those that differ or gain."""
    # One person's outcome says nothing of a group, however rare that outcome is.
    several = [group for group in search.groups if group.people > 1]
    for worse_off in (True, None, False):
        if topics := by_topic(group for group in several if group.worse_off is worse_off):
            return topics[0]
    return []


def other_end(first: Group, search: Search) -> Group | None:
    """The strongest group on the other side of the same figure."""
    alike = (group for group in search.groups if group.scope_key == first.scope_key)
    return next((group for group in alike if group.side != first.side and group.people > 1), None)


def in_other_strata(first: Group, search: Search) -> list[Group]:
    """The strongest group on the same side of the same figure, in each other stratum."""
    alike = (
        group
        for group in search.groups
        if (group.model, group.metric, group.class_) == (first.model, first.metric, first.class_)
        if group.side == first.side and group.stratum != first.stratum and group.people > 1
    )
    return [groups[0] for groups in by_topic(alike)]


def first_groups(groups: Sequence[Group], most: int | None) -> list[Group]:
    """The strongest, in their order. The most severe is never among those that are cut."""
    kept = sorted(range(len(groups)), key=lambda place: not groups[place].most_severe)[:most]
    return [groups[place] for place in sorted(kept)]


def only_through(group: Group, inner: Group) -> bool:
    """Whether it holds the inner group, and without that is within chance of everyone else."""
    if not group.key.items() < inner.key.items() or group.people <= inner.people:
        return False
    rate = (group.numerator - inner.numerator) / max(group.denominator - inner.denominator, 1e-12)
    error = math.sqrt(group.rest * (1 - group.rest) / (group.people - inner.people))
    return (rate - group.rest) * (1 if group.side == "higher" else -1) <= 2 * error


def excess_in(group: Group, search: Search) -> float:
    """How many of it lie on its side beyond those at the overall rate."""
    overall = next(each.overall for each in search.searched if each.scope_key == group.scope_key)
    return abs(group.value - (overall or 0)) * (group.rows or group.people)


# MERGED from render.wording.search_answer:
# A search's answer. Its `groups` are those of one topic that lead, the strongest first.


def headline(groups: Sequence[Group], search: Search) -> str:
    if groups:
        first, words = groups[0], phrases_for(search, groups[0])
        model = f"under {first.model}" * (len({each.model for each in search.searched}) > 1)
        found = sentence(
            model,
            stratum_clause(first),
            among_clause(words),
            disparity_clause(words, first.key, first.side),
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


def points_search_answer(
    groups: Sequence[Group], search: Search, options: RenderOptions
) -> Iterator[KeyPoint]:
    if not _tried(search):
        yield KeyPoint("Next", "Gather more data, and search again.")
        return
    if not groups:
        yield from _without_a_finding(search)
        return
    first, words = groups[0], phrases_for(search, groups[0])
    wider = [each for each in groups if only_through(each, first)]
    groups = [each for each in groups if each not in wider]
    most = max(groups, key=lambda group: excess_in(group, search)) if first.worse_off else first
    yield KeyPoint("The clearest", _figures(first, search))
    if words.counts_a_negative:
        yield KeyPoint("What is counted", f"{words.share}.")
    yield from _other_end(first, search, options)
    if most is not first:
        yield KeyPoint(
            f"Most {'rows' if search.cluster else 'people'} affected", _figures(most, search)
        )
    named_above = (first, most, other_end(first, search) if words.direction_clause else None)
    others = [group for group in groups if group not in named_above]
    if first.worse_off and (severe := next((g for g in others if g.most_severe), None)):
        others.remove(severe)
        yield KeyPoint("Clearest large gap", _figures(severe, search))
    if named := [f"{words.name(each.key)} ({format_percent(each.value)})" for each in others]:
        how = {True: "worse off", False: "better off", None: "different"}[first.worse_off]
        yield KeyPoint(f"Also clearly {how}", f"{options.listed(named)}.")
    if named := [words.name(each.key) for each in wider]:
        without = f"Without {words.name(first.key)}, the gap for {join_words(named, 'or')} could be chance."
        yield KeyPoint("Only through that group", without)
    if elsewhere := in_other_strata(first, search):
        named = [
            f"{words.name(g.key)} ({format_percent(g.value)}) {stratum_clause(g)}"
            for g in elsewhere
        ]
        yield KeyPoint(f"Clearly {first.side} elsewhere", f"{options.listed(named)}.")
    yield KeyPoint(
        "How sure", f"This is more than chance, allowing for all {_tried(search):,} tests."
    )
    yield from _missing_values(search)
    yield next_step_for_gap(search, options)


def _without_a_finding(search: Search) -> Iterator[KeyPoint]:
    bounded = [topic for topic in search.searched if topic.gap_allowed is not None]
    if bounded:
        yield widest_not_ruled_out(bounded, search)
    if unjudged := sum(not topic.tried for topic in search.searched):
        figures_left = f"{unjudged:,} of the {len(search.searched):,} figures"
        yield KeyPoint("Not judged", f"No group could be tested in {figures_left}.")
    yield from _missing_values(search)
    unchecked = f"attributes other than {join_words(search.sensitive)}"
    if search.depth < len(search.sensitive):
        unchecked += f"; groups by more than {counted(search.depth, 'attribute')}"
    yield KeyPoint("Not checked", f"{unchecked}.")
    if bounded:
        yield next_step_without_gap()
    else:
        yield KeyPoint("Next", "No size of gap is ruled out. Gather more data, and search again.")


def _missing_values(search: Search) -> Iterator[KeyPoint]:
    if lost := search.left_out:
        largest = f"The largest loss is {lost[0].size:,} from {subgroup_name(lost[0].key)}."
        text = f"It leaves out {describe_left_out(lost)} with a missing value. {largest}"
        yield KeyPoint("Missing values", text, is_vital=True)


def _other_end(first: Group, search: Search, options: RenderOptions) -> Iterator[KeyPoint]:
    """Unless the direction is known, the other end may be the one that is worse off."""
    words, end = phrases_for(search, first), other_end(first, search)
    if not words.direction_clause:
        return
    if words.harms is None:
        nobody = "No group is clearly on the other side."
        yield KeyPoint("The other end", _figures(end, search) if end else nobody)
    elif search.direction == "assumed":
        harmed = end if first.worse_off else first
        then = "the two ends change places"
        if harmed:
            then = f"then {words.name(harmed.key)} ({format_percent(harmed.value)}) is worse off"
        if_a_harm = f"If it is a harm{options.hint('--adverse')}"
        yield KeyPoint("Assumed", f"{sentence(words.direction_clause)} {sentence(if_a_harm, then)}")


def small_print(groups: Sequence[Group], search: Search, options: RenderOptions) -> Iterator[str]:
    if groups and search.direction in ("adverse", "favourable"):
        yield direction_sentence(phrases_for(search, groups[0]), options)
    depth = counted(min(search.depth, len(search.sensitive)), "attribute")
    harmed = sum(bool(group.worse_off) for group in search.groups)
    found = f", {len(search.groups):,} stood out" * bool(search.groups)
    found += f", {harmed:,} of them as worse off" * bool(harmed)
    tests = f"{counted(_tried(search), 'test')} of groups by up to {depth}"
    yield f"In {tests}{found}." if found else f"The search made {tests}."
    if metrics := partly_withheld_metrics(search):
        yield search_withheld_note(metrics)


def _tried(search: Search) -> int:
    return sum(each.tried for each in search.searched)


def _figures(group: Group, search: Search) -> str:
    words = phrases_for(search, group)
    excess = excess_in(group, search) if group.worse_off and not search.weighted else 0
    count = excess_phrase(excess, group.side, words, rows=bool(search.cluster))
    return (
        f"{words.name(group.key)}, {group_figures(group, words, weighted=search.weighted)} against "
        f"{format_percent(group.rest)} for everyone else{count and f': {count} than at the overall rate'}."
    )


# MERGED from render.sections.groups_found:
# The groups that a search found: the harmed first, and apart from the favoured.


MOST_TOPICS, MOST_FOLDED_ON_A_PAGE = 3, 50
# By whether they are worse off: the title, and how many of each topic the summary lists.
_KINDS = {
    True: ("Worse off than everyone else", 8),
    None: ("Different from everyone else", 8),
    False: ("Better off than everyone else", 3),
}


@section()
def clearest_group(search: Search, options: RenderOptions) -> Blocks:
    groups = first_topic(search)
    points = points_search_answer(groups, search, options)
    blocks: list[Block] = [
        Bullets([point.words for point in points]),
        Paragraph(Span(join_sentences(small_print(groups, search, options)), "soft")),
    ]
    yield Card(headline(groups, search), blocks, "alert" if groups else None)


@section()
def groups_found(search: Search, options: RenderOptions) -> Blocks:
    if not options.is_full_text:
        yield from _by_kind(search, options)


@section("Every group")
def every_group(search: Search, options: RenderOptions) -> Blocks:
    yield from _by_kind(search, options)


def _by_kind(search: Search, options: RenderOptions) -> Blocks:
    has_several = len({each.model for each in search.searched}) > 1
    for worse_off, (title, most) in _KINDS.items():
        topics = by_topic([group for group in search.groups if group.worse_off is worse_off])
        shown = topics[: options.row_limit(MOST_TOPICS)]
        if shown and options.is_page_summary:
            yield Heading(title)
        for groups in shown:
            topic = notation.scope_title(groups[0])
            plain = plain_title(groups[0], search, names_model=has_several)
            yield Heading(plain if options.is_page_summary else f"{title}. {topic}", minor=True)
            if options.is_page_summary and worse_off is not False and groups is shown[0]:
                yield _chart(first_groups(groups, most), search)
            yield _table(groups, search, options, options.row_limit(most))
        if hidden := sum(map(len, topics[len(shown) :])):
            yield Paragraph(f"{counted(hidden, 'more group')} like these: see {options.elsewhere}.")
    if search.groups:
        yield Paragraph(
            Span(
                "Each p is corrected for all the groups tried. (+n) counts the narrower groups "
                "that are much like a group, and are folded under it.",
                "soft",
            )
        )


def _chart(groups: Sequence[Group], search: Search) -> Chart:
    from fairsect.analyses.search.charts import found_groups

    return Chart(
        partial(found_groups, groups),
        f"Each dot is a group's rate, and its line is where the true rate lies, "
        f"{with_confidence(search)}. The cross is the rate of everyone outside that group.",
    )


def _table(
    groups: Sequence[Group], search: Search, options: RenderOptions, most: int | None
) -> TextTable:
    shown = first_groups(groups, most)
    rows = [row for group in shown for row in _rows(group, search, options)]
    size = "out of" if groups[0].base_metric.among else "people"
    size = "clusters" if search.cluster else size
    headers = ["group, strongest first", "rate", interval_header(search), "others", size, "p"]
    return TextTable(headers, rows + options.more_rows(shown, groups), (2,), attached=True)


def _rows(
    group: Group, search: Search, options: RenderOptions, prefix: str = ""
) -> Iterator[TextRow]:
    cells = [
        prefix + key_conditions(group.key) + (f" (+{len(group.folded)})" if group.folded else ""),
        format_percent(group.value),
        notation.format_rate_interval(group.interval) if options.is_page else "",
        format_percent(group.rest),
        format_count(group.people),
        f"{group.p_value:.3f}",
    ]
    narrower = None
    if options.is_appendix and group.folded:
        title = f"{counted(len(group.folded), 'narrower group')} much like it"
        narrower = Fold(title, [_table(group.folded, search, options, MOST_FOLDED_ON_A_PAGE)])
    yield TextRow(cells, details=narrower)
    for each in group.folded if options.is_full_text else ():
        yield from _rows(each, search, options, "+ ")
