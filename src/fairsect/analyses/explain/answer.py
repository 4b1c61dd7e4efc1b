"""Where a model's gaps come from."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from fairsect._core.text import counted, quote
from fairsect._core.version import VERSION
from fairsect.analyses.explain.gap_words import UNITS, Amounts, first_parts
from fairsect.analyses.explain.results import PROXY_AUC, Explanation, SubgroupGap
from fairsect.auditing.conclusion import large_subgroups
from fairsect.render.answer import interval_header
from fairsect.render.blocks import (
    Blocks,
    Bullets,
    Card,
    Chart,
    Fold,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import (
    count_people,
    format_count,
    join_at_most,
    join_attributes,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    RenderOptions,
    section,
)
from fairsect.reporting.withheld import withheld_rows_warning

TITLE = "Where the gaps in score come from"
# In a terminal, and on a page.
MOST_SUBGROUPS, MOST_PARTS = (10, 40), (6, 20)
MOST_NAMED = 3


def summary(report: Explanation) -> str:
    return (
        f"{counted(report.rows, 'row')}, in subgroups by {join_attributes(report.sensitive)}. "
        f"{_scale(report)}"
    )


@section()
def many_rows_are_withheld(report: Explanation, options: RenderOptions) -> Blocks:
    return withheld_rows_warning(report.withheld, "the people")


@section()
def gap_answer(report: Explanation, options: RenderOptions) -> Blocks:
    if (subgroup := report.leading) is None:
        yield Card("The subgroups are too small to show a gap between any two.", [])
        return
    amounts = Amounts.of(report)
    points = Bullets([*_points(report, subgroup, amounts), *_beyond(report, subgroup, amounts)])
    yield Card(_headline(report, subgroup), [points], "alert" if subgroup.clear else None)
    if options.is_page:
        from fairsect.analyses.explain.charts import gap_parts

        caption = "The bars under the first add up to it. One that points left lowers the score."
        yield Chart(partial(gap_parts, report, subgroup), caption)
    elif options.is_text_summary:
        yield _parts(subgroup, amounts, MOST_PARTS[0])


@section("Each subgroup")
def gap_of_each(report: Explanation, options: RenderOptions) -> Blocks:
    ranked, amounts = report.worst_first, Amounts.of(report)
    most = MOST_SUBGROUPS[options.is_page] if options.is_text_summary or options.is_page else None
    shown = ranked[:most]
    rows = [
        TextRow(
            [
                subgroup_name(each.key),
                format_count(each.people),
                amounts.signed(each.gap or 0) + " *"[bool(each.clear)],
                amounts.interval(each),
            ],
            strong=each is report.leading,
        )
        for each in shown
    ]
    elsewhere = "the JSON" if options.is_page else "to_text(all=True)"
    if rows:
        headers = ["subgroup", "people", "gap ", interval_header(report)]
        yield TextTable(headers, rows, stacked=[3])
        said = "* More than chance explains, allowing for the number of subgroups."
        if len(ranked) > len(shown):
            said += f" {counted(len(ranked) - len(shown), 'more subgroup')}: see {elsewhere}."
        yield Paragraph(Span(said, "soft"), attached=True)
    for each in () if options.is_text_summary else shown:
        parts = _parts(each, amounts, MOST_PARTS[1] if options.is_page else None)
        yield Fold(f"{subgroup_name(each.key)}, by feature", [parts])


@section("How to read this")
def gap_method(report: Explanation, options: RenderOptions) -> Blocks:
    said = [
        "This describes how the model scores people, and shows no cause. Features overlap, so a "
        "part is not what would change without that feature: others often carry the same "
        "information.",
        *([] if options.is_page else [summary(report)]),
        *_sampling(report),
        *report.notes,
    ]
    yield Bullets(said if options.is_text_summary else [*said, *_method(report)])


def _headline(report: Explanation, subgroup: SubgroupGap) -> str:
    mean = "everyone's mean"
    if report.class_ is not None:
        mean += f" for the class {quote(report.class_)}"
    if not subgroup.clear:
        return f"No subgroup shown scores clearly above or below {mean}."
    gap, name = subgroup.gap or 0, subgroup_name(subgroup.key)
    largest = max(subgroup.parts, key=lambda part: part.value * gap)
    return (
        f"The model scores {name} {'below' if gap < 0 else 'above'} {mean}, and the "
        f"largest part of that gap is in {largest.feature}."
    )


def _points(report: Explanation, subgroup: SubgroupGap, amounts: Amounts) -> Iterator[Words]:
    gap = subgroup.gap or 0
    size = f"{amounts.size(gap)} {'lower' if gap < 0 else 'higher'}, in {UNITS[report.scale]}"
    if subgroup.interval:
        size += f" ({interval_header(report)} {amounts.interval(subgroup)})"
    if subgroup.clear:
        said = f"These {count_people(subgroup.people)} score on average {size}."
        if report.scale == "log-odds" and abs(gap) < 5:
            said += (
                f" So the model gives them about {math.exp(gap):.2f} times a typical person's odds."
            )
    elif not round(gap, amounts.decimals):
        said = f"The nearest is {subgroup_name(subgroup.key)}, whose gap rounds to 0."
    else:
        said = f"The nearest is {subgroup_name(subgroup.key)}: {size}. That may be chance."
    yield Span("The gap. ", "strong"), said

    seen = [part for part in subgroup.parts if round(part.value, amounts.decimals)]
    along = [part for part in seen if part.value * gap > 0][:MOST_NAMED]
    against = [part for part in seen if part.value * gap < 0][:1]
    if along:
        said = (
            join_words([f"{part.feature} ({amounts.signed(part.value)})" for part in along]) + "."
        )
        for part in (part for part in against if abs(part.value) >= abs(along[-1].value)):
            said += f" {part.feature} works the other way ({amounts.signed(part.value)})."
        yield Span("Its largest parts. ", "strong"), said

    if proxies := subgroup.proxies:
        names = join_at_most([part.feature for part in proxies], MOST_NAMED)
        tells = "tells" if len(proxies) == 1 else "each tell"
        said = f"{names} {tells} something of who is in this subgroup."
    elif any(part.reveals is not None for part in subgroup.parts):
        said = (
            "No single feature that was tested clearly tells who is in this subgroup, though "
            "several together may."
        )
    else:
        return
    yield Span("Possible proxies. ", "strong"), said


def _beyond(report: Explanation, subgroup: SubgroupGap, amounts: Amounts) -> Iterator[Words]:
    """What the leading subgroup's figures leave unsaid."""
    if not subgroup.clear:
        yield Span("Not ruled out. ", "strong"), " ".join(_still_possible(report, amounts))
    elif report.direction in ("assumed", "unknown"):
        sentences = []
        if other := report.other_end:
            gap = amounts.signed(other.gap or 0)
            sentences.append(f"At the other end is {subgroup_name(other.key)} ({gap}).")
        if report.direction == "assumed":
            sentences.append("A high score is taken as good. If it is not, give adverse=True.")
        else:
            sentences.append(
                f"{quote(report.class_ or '')} sounds like a harm, so neither end is called worse "
                "off. Give adverse=True or favourable=True."
            )
        yield Span("Direction. ", "strong"), " ".join(sentences)


def _still_possible(report: Explanation, amounts: Amounts) -> Iterator[str]:
    """As in an audit, the bound is of the large subgroups, since any tiny one allows a vast gap."""
    bounded = [subgroup for subgroup in report.subgroups if subgroup.interval]
    people = np.array([subgroup.people for subgroup in bounded], float)
    covered = [bounded[place] for place in large_subgroups(people, report.rows)]
    if covered:
        widest = max(abs(end) for subgroup in covered for end in subgroup.interval or ())
        yield f"Gaps of up to {amounts.size(widest)} remain possible, in {UNITS[report.scale]}."
    if left := len(report.subgroups) - len(covered):
        yield f"Nothing can be said of {counted(left, 'small subgroup')}."


def _parts(subgroup: SubgroupGap, amounts: Amounts, most: int | None) -> TextTable:
    rows = [
        TextRow(
            [
                part.feature,
                amounts.signed(part.value),
                "" if part.reveals is None else f"{part.reveals:.2f}",
                Span("possible proxy", "flag") if part.possible_proxy else "",
            ]
        )
        for part in first_parts(subgroup, most)
    ]
    whole = TextRow(["whole gap", amounts.signed(subgroup.gap or 0)], strong=True)
    return TextTable(["feature", "part", "reveals (AUC)", ""], [*rows, whole], stacked=[3])


def _scale(report: Explanation) -> str:
    of_class = "" if report.class_ is None else f" of {quote(report.class_)}"
    score = {
        "log-odds": f"the log-odds{of_class}",
        "margin": f"the model's raw score{of_class}, which is no probability",
        "prediction": "the model's prediction",
        "as given": "the sum of the contributions that were given",
    }[report.scale]
    if report.direction in ("adverse", "favourable"):
        score += f", and a high one is {'harmful' if report.adverse else 'good'}"
    mean = "weighted mean" if report.weighted else "mean"
    return f"The score is {score}. Gaps are in its {mean}, not in decisions."


def _sampling(report: Explanation) -> Iterator[str]:
    if report.rows_explained < report.rows:
        error, own = max(each.sampling_error or 0 for each in report.subgroups), ""
        if (first := report.leading) and 0 < (first.sampling_error or 0) < error:
            own = f" ({first.sampling_error:.1g} for {subgroup_name(first.key)})"
        yield (
            f"The gaps are of all the rows. Their parts come from a sample of "
            f"{report.rows_explained:,}, and may be off by up to about {error:.1g}{own}. "
            "max_rows=None uses every row."
        )


def _method(report: Explanation) -> Iterator[str]:
    source = {
        "coefficients": "its coefficient times its value",
        "TreeSHAP": "its TreeSHAP value",
        "given": "as given",
    }[report.attribution]
    yield (
        "A feature's part is its mean contribution in the subgroup, minus its mean contribution in "
        f"everyone. Its contribution to a row's score is {source}."
    )
    yield (
        "“Reveals” is how well the feature alone tells the subgroup from everyone else, on rows "
        "that it did not learn from: 0.5 is a coin's toss, and 1 is certainty. A possible proxy "
        f"has {PROXY_AUC:g} or more, and more than chance would give any feature here. It may also "
        "be a sound reason for a decision. Several features together may reveal more than any one."
    )
    yield (
        f"Each row is taken for a different person. Made by fairsect {VERSION}, with the random "
        f"seed {report.seed}."
    )
