"""Word a search's `Conclusion` as an `Answer`, and list the groups that were found.

If groups were found, the points give their figures, how sure the finding is, and the next step.
Otherwise the points say how large a gap remains possible and what was not checked, because finding
nothing is not an all-clear. `results.conclusion_of` decides which groups are named.

The tables list the worse-off groups first, and apart from the favoured ones. Within each kind,
there is a table for each model, base metric, stratum and class. The summary shows the first few
rows of the first few tables. The full output shows every group, including the folded ones.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fairsect._core.text import counted
from fairsect.analyses.search.results import (
    Conclusion,
    ConclusionKind,
    Group,
    NamedGroups,
    Search,
    by_scope,
    conclusion_of,
    count_tests,
    excess_count,
    groups_to_show,
    has_several_models,
)
from fairsect.auditing.provenance import describe_left_out
from fairsect.render.answer import (
    Answer,
    KeyPoint,
    interval_header,
    join_sentences,
    sentence,
    with_confidence,
)
from fairsect.render.blocks import (
    Blocks,
    Chart,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Tone,
)
from fairsect.render.notation import (
    format_count,
    format_percent,
    format_rate_interval,
    join_words,
    key_conditions,
    scope_title,
    size_header,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions, section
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

# The label of the remaining groups, by the value of `worse_off`.
_OTHERS_LABELS = {
    True: "Also clearly worse off",
    None: "Also clearly different",
    False: "Also clearly better off",
}
_MAX_SUMMARY_TABLES_PER_KIND = 3
_MAX_FOLDED_ON_A_PAGE = 50
_TABLE_FOOTNOTE = (
    "Each p is corrected for all the groups tried. (+n) counts the narrower groups that are much "
    "like a group, and are folded under it."
)


class _Kind(NamedTuple):
    """The groups with one value of `worse_off`, and how a summary lists them."""

    worse_off: bool | None
    title: str
    summary_rows: int
    has_chart: bool


_KINDS = (
    _Kind(True, "Worse off than everyone else", summary_rows=8, has_chart=True),
    _Kind(None, "Different from everyone else", summary_rows=8, has_chart=True),
    _Kind(False, "Better off than everyone else", summary_rows=3, has_chart=False),
)


@section()
def answer_card(search: Search, options: RenderOptions) -> Blocks:
    """The answer that opens the report."""
    yield search_answer(search, options).card()


@section()
def groups_found(search: Search, options: RenderOptions) -> Blocks:
    """The summary's tables. The full text omits them, since `every_group` follows at once."""
    if not options.is_full_text:
        yield from every_group.build(search, options)


@section("Every group")
def every_group(search: Search, options: RenderOptions) -> Blocks:
    """The tables of the groups that were found, with as many rows as `options` allows."""
    for kind in _KINDS:
        yield from _tables_of_kind(kind, search, options)
    if search.groups:
        yield Paragraph(Span(_TABLE_FOOTNOTE, "soft"))


def search_answer(search: Search, options: RenderOptions) -> Answer:
    """Return the answer that opens a search's report."""
    conclusion = conclusion_of(search)
    if conclusion.groups:
        points = list(_points_on_groups(conclusion.groups, search, options))
    elif conclusion.kind is ConclusionKind.UNTESTED:
        points = [KeyPoint("Next", "Gather more data, and search again.")]
    else:
        points = list(_points_without_groups(search))
    small_print = join_sentences(_small_print(conclusion, search, options))
    tone: Tone | None = "alert" if conclusion.groups else None
    return Answer(_headline(conclusion, search), points, small_print, tone)


def _headline(conclusion: Conclusion, search: Search) -> str:
    if conclusion.groups:
        group = conclusion.groups.clearest
        words = phrases_for(search, group)
        claim = sentence(
            f"under {group.model}" if has_several_models(search) else "",
            stratum_clause(group),
            among_clause(words),
            disparity_clause(words, group.key, group.side),
        )
        if conclusion.kind is ConclusionKind.BETTER_OFF:
            return f"No group is clearly worse off. {claim}"
        return claim
    match conclusion.kind:
        case ConclusionKind.UNTESTED if search.withheld:
            return "Too few groups are large enough to be shown, so nothing was tested here."
        case ConclusionKind.UNTESTED if search.cluster:
            return "Nothing was tested: too few clusters, or no group to compare with anyone else."
        case ConclusionKind.UNTESTED:
            return "No group could be compared with anyone else, so nothing was tested."
        case ConclusionKind.ONLY_INDIVIDUALS:
            return "Only groups of one person stand out."
        case ConclusionKind.NO_CLEAR_DIFFERENCE if search.withheld:
            return (
                "Of the groups that can be shown, none differs from the rest by more than chance."
            )
        case ConclusionKind.NO_CLEAR_DIFFERENCE:
            return "No group differs from everyone else by more than chance."
    raise AssertionError(f"{conclusion.kind} must name a group")


def _points_on_groups(
    groups: NamedGroups, search: Search, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The points of an answer that names groups."""
    clearest = groups.clearest
    words = phrases_for(search, clearest)
    yield KeyPoint("The clearest", _figures(clearest, search))
    if words.counts_a_negative:
        yield KeyPoint("What is counted", f"{words.share}.")
    others = groups.others
    if words.direction_clause:  # Which end is worse off depends on the decision's direction.
        yield from _other_end(groups, search, options)
        others = [group for group in others if group is not groups.other_end]
    if groups.most_affected:
        label = "Most rows affected" if search.cluster else "Most people affected"
        yield KeyPoint(label, _figures(groups.most_affected, search))
    if groups.most_severe:
        yield KeyPoint("Clearest large gap", _figures(groups.most_severe, search))
    if others:
        names = [_name_and_rate(group, search) for group in others]
        yield KeyPoint(_OTHERS_LABELS[clearest.worse_off], f"{options.listed(names)}.")
    if groups.only_through_clearest:
        broader = join_words([words.name(g.key) for g in groups.only_through_clearest], "or")
        text = f"Without {words.name(clearest.key)}, the gap for {broader} could be chance."
        yield KeyPoint("Only through that group", text)
    if groups.in_other_strata:
        names = [f"{_name_and_rate(g, search)} {stratum_clause(g)}" for g in groups.in_other_strata]
        yield KeyPoint(f"Clearly {clearest.side} elsewhere", f"{options.listed(names)}.")
    yield KeyPoint(
        "How sure", f"This is more than chance, allowing for all {count_tests(search):,} tests."
    )
    yield from _missing_values(search)
    yield next_step_for_gap(search, options)


def _other_end(groups: NamedGroups, search: Search, options: RenderOptions) -> Iterator[KeyPoint]:
    """Name the group at the other end if the direction is unknown, or is only assumed."""
    words, other_end = phrases_for(search, groups.clearest), groups.other_end
    if words.harms is None:
        text = "No group is clearly on the other side."
        if other_end:
            text = _figures(other_end, search)
        yield KeyPoint("The other end", text)
    elif search.direction == "assumed":
        would_be_worse_off = other_end if groups.clearest.worse_off else groups.clearest
        consequence = "the two ends change places"
        if would_be_worse_off:
            consequence = f"then {_name_and_rate(would_be_worse_off, search)} is worse off"
        alternative = sentence(f"If it is a harm{options.hint('--adverse')}", consequence)
        yield KeyPoint("Assumed", f"{sentence(words.direction_clause)} {alternative}")


def _points_without_groups(search: Search) -> Iterator[KeyPoint]:
    """The points of a search that found nothing: what remains possible, and what was not tested."""
    bounded = [rates for rates in search.searched if rates.gap_allowed is not None]
    if bounded:
        yield widest_not_ruled_out(bounded, search)
    if n_untested := sum(not rates.tried for rates in search.searched):
        untested = f"{n_untested:,} of the {len(search.searched):,} figures"
        yield KeyPoint("Not judged", f"No group could be tested in {untested}.")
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
    if search.left_out:
        largest = search.left_out[0]
        text = (
            f"The search leaves out {describe_left_out(search.left_out)} with a missing value. "
            f"The largest loss is {largest.size:,} from {subgroup_name(largest.key)}."
        )
        yield KeyPoint("Missing values", text, is_vital=True)


def _small_print(conclusion: Conclusion, search: Search, options: RenderOptions) -> Iterator[str]:
    """The direction if it is known, how many groups were tested and found, and any withholding."""
    if conclusion.groups and search.direction in ("adverse", "favourable"):
        yield direction_sentence(phrases_for(search, conclusion.groups.clearest), options)
    depth = counted(min(search.depth, len(search.sensitive)), "attribute")
    tests = f"{counted(count_tests(search), 'test')} of groups by up to {depth}"
    n_found = len(search.groups)
    n_worse_off = sum(bool(group.worse_off) for group in search.groups)
    if n_worse_off:
        yield f"In {tests}, {n_found:,} stood out, {n_worse_off:,} of them as worse off."
    elif n_found:
        yield f"In {tests}, {n_found:,} stood out."
    else:
        yield f"The search made {tests}."
    if metrics := partly_withheld_metrics(search):
        yield search_withheld_note(metrics)


def _name_and_rate(group: Group, search: Search) -> str:
    return f"{phrases_for(search, group).name(group.key)} ({format_percent(group.value)})"


def _figures(group: Group, search: Search) -> str:
    """A group's rate against everyone else's and, if it is worse off, its excess count."""
    words = phrases_for(search, group)
    figures = group_figures(group, words, weighted=search.weighted)
    comparison = (
        f"{words.name(group.key)}, {figures} against {format_percent(group.rest)} for everyone else"
    )
    # Weights need not be in units of people, so a weighted excess is not a count.
    if group.worse_off and not search.weighted:
        excess = excess_count(group, search)
        if count := excess_phrase(excess, group.side, words, rows=bool(search.cluster)):
            return f"{comparison}: {count} than at the overall rate."
    return f"{comparison}."


def _tables_of_kind(kind: _Kind, search: Search, options: RenderOptions) -> Blocks:
    """A headed table for each scope that has groups of this kind. A page also charts the first."""
    scopes = by_scope(group for group in search.groups if group.worse_off is kind.worse_off)
    shown = scopes[: options.row_limit(_MAX_SUMMARY_TABLES_PER_KIND)]
    if shown and options.is_page_summary:
        yield Heading(kind.title)
    for position, groups in enumerate(shown):
        if options.is_page_summary:
            title = plain_title(groups[0], search, names_model=has_several_models(search))
            yield Heading(title, minor=True)
            if kind.has_chart and position == 0:
                yield _chart(groups_to_show(groups, kind.summary_rows), search)
        else:
            yield Heading(f"{kind.title}. {scope_title(groups[0])}", minor=True)
        yield _table(groups, search, options, options.row_limit(kind.summary_rows))
    if n_hidden := sum(len(groups) for groups in scopes[len(shown) :]):
        yield Paragraph(f"{counted(n_hidden, 'more group')} like these: see {options.elsewhere}.")


def _chart(groups: Sequence[Group], search: Search) -> Chart:
    from fairsect.analyses.search.charts import found_groups  # Loads Matplotlib.

    return Chart(
        partial(found_groups, groups),
        "Each dot is a group's rate, and its line is where the true rate lies, "
        f"{with_confidence(search)}. The cross is the rate of everyone outside that group.",
    )


def _table(
    groups: Sequence[Group], search: Search, options: RenderOptions, max_rows: int | None
) -> TextTable:
    """Tabulate the groups of one scope, ending with a count of any that do not fit."""
    shown = groups_to_show(groups, max_rows)
    rows = [row for group in shown for row in _rows(group, search, options)]
    size = size_header(groups[0].base_metric, clustered=bool(search.cluster))
    headers = ["group, strongest first", "rate", interval_header(search), "others", size, "p"]
    return TextTable(headers, rows + options.more_rows(shown, groups), stacked=(2,), attached=True)


def _rows(
    group: Group, search: Search, options: RenderOptions, prefix: str = ""
) -> Iterator[TextRow]:
    """Yield a group's row, with the groups that are folded under it if this is the full output.

    A page puts those groups in a table that unfolds. Text gives them rows that start with "+".
    """
    name = prefix + key_conditions(group.key)
    if group.folded:
        name += f" (+{len(group.folded)})"
    cells = [
        name,
        format_percent(group.value),
        format_rate_interval(group.interval) if options.is_page else "",
        format_percent(group.rest),
        format_count(group.people),
        f"{group.p_value:.3f}",
    ]
    details = None
    if options.is_appendix and group.folded:
        title = f"{counted(len(group.folded), 'narrower group')} much like it"
        details = Fold(title, [_table(group.folded, search, options, _MAX_FOLDED_ON_A_PAGE)])
    yield TextRow(cells, details=details)
    if options.is_full_text:
        for narrower in group.folded:
            yield from _rows(narrower, search, options, prefix="+ ")
