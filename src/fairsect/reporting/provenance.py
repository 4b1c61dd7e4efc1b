"""What was read, and how the figures were made."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime

from fairsect._core.text import counted, listing
from fairsect._core.version import VERSION
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.gate.results import Check
from fairsect.analyses.search.compute import Search
from fairsect.auditing.results import Provenance
from fairsect.options.command_lines import files_in, without_folders
from fairsect.render.answer import join_sentences, sentence, with_full_stop
from fairsect.render.blocks import (
    Blocks,
    Bullets,
    Card,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Verbatim,
    Words,
)
from fairsect.render.notation import (
    count_people,
    format_count,
    format_date,
    format_percent,
    join_attributes,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    MOST_ROWS_ON_A_PAGE,
    RenderOptions,
    section,
)
from fairsect.reporting.findings import incomplete_rows
from fairsect.reporting.phrases import phrases_for, positive_definition

# MERGED from render.wording.page_head:
# The head of a page: its title, and what the reader must know before any figure.


_MOST_NAMED = 3


def page_title(report: Provenance) -> str:
    if report.words.title:
        return report.words.title
    if isinstance(report, Search):
        return "Which groups fare differently"
    return "Fairness check" if isinstance(report, Check) else "Fairness report"


def page_subtitle(data: Provenance, command: str | None) -> Words:
    files = files_in(command) if command else []
    source = counted(len(files), "file") if files[_MOST_NAMED:] else join_words(files)
    people = phrases_for(data).count(data.people.read)
    if data.cluster:
        people = f"{counted(data.rows.read, 'row')} from {people}"
    if source:
        people += f" in {source}"
    words = [
        with_full_stop(data.words.purpose),
        f"{people}, compared by {join_words(data.sensitive)}.",
    ]
    if data.where:
        words.append(f"Only the rows where {join_words(data.where.tests)} are audited.")
    author = f" by {data.words.prepared_by}" if data.words.prepared_by else ""
    words += [*_columns(data), with_full_stop(f"Prepared{author} on {_today()}")]
    if lost := data.rows.read - data.rows.used:
        words.append(f"{counted(lost, 'row')} had to be left out of {_losing(data)}: see ")
        return join_sentences(words), Span("the method", link="method-and-data"), "."
    return join_sentences(words)


def _losing(data: Provenance) -> str:
    """The results that lose the rows, whether those lack a value or are withheld."""
    everywhere, anywhere = incomplete_rows(data)
    partly = len(data.withheld.partly or ()) if data.withheld else 0
    if everywhere == anywhere and not partly:
        return "every result"
    if everywhere or (data.withheld and data.withheld.subgroups > partly):
        return "some or all results"
    return "some results"


def _columns(data: Provenance) -> Iterator[str]:
    """What the decision and the true outcome are in the data."""
    own, label = data.words, positive_definition(data, data.label)
    scopes = data.results if isinstance(data, Audit) else getattr(data, "searched", ())
    models = list(dict.fromkeys(s.model for s in scopes if s.base_metric.reads_decisions))
    if data.labels_alone:
        yield "There is no model here: this is about the recorded outcomes themselves."
    elif models and not data.classes:
        decision = phrases_for(data).decision.subject
        if len(models) == 1:
            yield sentence(f"here {decision} means {positive_definition(data, models[0])}")
        else:
            words = phrases_for(data)
            which = f"which {words.people} {words.decision.happened}"
            yield f"{len(models):,} models each decided {which}."
    if label and not data.classes and any(each.column == data.label for each in data.values):
        outcome = phrases_for(data).label.subject if own.label_means else "a positive true outcome"
        yield sentence(f"{outcome} means {label}")


def _today() -> str:
    """SOURCE_DATE_EPOCH fixes it, as for any reproducible build."""
    fixed = os.environ.get("SOURCE_DATE_EPOCH", "")
    is_fixed = fixed.isdecimal() and len(fixed) <= 11
    day = datetime.fromtimestamp(int(fixed), UTC).date() if is_fixed else date.today()
    return format_date(day)


# MERGED from render.sections.check_first:
# What can turn a report's answer on its head, and so stands beside it.


# Shares that differ by this are not alike.
_UNEQUAL_SHARES = 0.02


@section()
def unknown_direction_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """A check has no such card: a rule that needs a direction is refused."""
    if data.direction != "unknown" or isinstance(data, Check):
        return
    metrics = [scope.base_metric for scope in data.results] if isinstance(data, Audit) else []
    has_curves = isinstance(data, Audit) and data.every_cutoff
    if isinstance(data, Search) or has_curves or any(m.needs_direction for m in metrics):
        title = f"“{data.valence.harm_word}” sounds like a harm, so nobody is called worse off."
        how = "with --adverse if it is one, or --favourable if not"
        if not options.is_technical:
            how = "with the decision marked as adverse or as favourable"
        rest = f"This names both ends, and leaves out the 80% rule. Run it again {how}."
        yield Card(title, [Paragraph(rest)], "alert")


@section()
def backward_decisions_warning(data: Provenance, options: RenderOptions) -> Blocks:
    if not data.backward:
        return
    first, *others = data.backward
    outcome = f"“{positive_definition(data, data.label)}”"
    title = f"Check this first: a positive “{first.model}” makes {outcome} less likely."
    why = (
        f"That outcome has a rate of {format_percent(first.if_positive)} after a positive decision, and "
        f"{format_percent(first.if_negative)} after a negative one."
        f"{also_backward_sentence([other.model for other in others], options)} Error rates, accuracy and "
        "calibration take the one to predict the other, so they read backward. Unless the decision "
        "itself changes the outcome, make the other outcome the positive label"
        f"{options.hint('--label-positive')}."
    )
    yield Card(title, [Paragraph(why)], "alert")


def also_backward_sentence(models: Sequence[str], options: RenderOptions) -> str:
    return f" So it is with {options.listed(models, ', ')}." if models else ""


@section()
def unequal_shares_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """Models that are cut at one share may not meet at it, where many people tie."""
    by_share: dict[str, dict[str, float]] = {}
    for each in data.cutoffs or ():
        by_share.setdefault(each.model.rpartition(":")[2], {})[each.model] = each.share
    for shares in by_share.values():
        ends = min(shares, key=shares.__getitem__), max(shares, key=shares.__getitem__)
        if shares[ends[1]] - shares[ends[0]] > _UNEQUAL_SHARES:
            selected = join_words(
                [f"{model} selects {format_percent(shares[model])}" for model in ends]
            )
            why = f"Many people tie at a cut-off, so {selected}. Selecting fewer narrows most gaps."
            yield Card("The models do not select the same share.", [Paragraph(why)], "alert")
            return


# MERGED from render.sections.data_and_method:
# What was read, and how the figures were made.


@section("Method and data")
def data_and_method(data: Provenance, options: RenderOptions) -> Blocks:
    if not options.is_page:
        rest = options.is_text_summary and _in_the_details(data)
        yield Paragraph(
            join_sentences(
                [
                    *_what_was_read(data, options),
                    f"{options.elsewhere} adds {rest}." if rest else "",
                ]
            )
        )
        yield from (Paragraph(f"Note: {note}", attached=True) for note in data.notes)
        return
    yield Bullets([*_what_was_read(data, options), *data.notes])


@section()
def user_title(data: Provenance, options: RenderOptions) -> Blocks:
    """A page has its own head."""
    if data.words.title and not options.is_page:
        yield Heading(data.words.title)


@section()
def closing_note(data: Provenance, options: RenderOptions) -> Blocks:
    if options.is_page:
        limits = (
            "These figures measure how unequal the results are on this data. They do not say why, "
            "or whether that is lawful."
        )
        yield Paragraph(Span(limits, "soft"))
        return
    author = data.words.prepared_by and f"Prepared by {data.words.prepared_by}"
    if signed := join_sentences([with_full_stop(data.words.purpose), with_full_stop(author)]):
        yield Paragraph(signed, attached=True)


def _in_the_details(report: Provenance) -> str:
    if isinstance(report, Check):
        return "the reasons in full"
    if isinstance(report, Audit):
        return "the details"
    return "the narrower groups" if any(g.folded for g in getattr(report, "groups", ())) else ""


@section("How it was made")
def how_it_was_made(data: Provenance, options: RenderOptions) -> Blocks:
    if not options.is_page:
        return
    yield Bullets(list(_method(data)))
    if shown := data.left_out[:MOST_ROWS_ON_A_PAGE]:
        rows = [
            TextRow([subgroup_name(each.key), format_count(each.rows), format_count(each.people)])
            for each in shown
        ]
        rows += options.more_rows(shown, data.left_out)
        table = TextTable(["subgroup", "rows", "people"], rows)
        yield Fold("The rows left out, by subgroup", [table])
    if command := getattr(data, "command", None):
        command = without_folders(command)
        saved = ", once what was given in Python is saved under the name in capitals"
        piped = ", with the same data piped in"
        provisos = saved * ("YOUR-" in command) + piped * (" - " in command)
        yield Paragraph(f"This command repeats it in the folder of its files{provisos}:")
        yield Verbatim(command)


def _what_was_read(data: Provenance, options: RenderOptions) -> Iterator[str]:
    used = "all" if data.rows.used == data.rows.read else f"{data.rows.used:,}"
    people = "" if data.people == data.rows else f", for {count_people(data.people.used)}"
    if data.cluster:
        people = f", in {counted(data.people.read, 'cluster')} by {data.cluster}"
    everywhere, anywhere = incomplete_rows(data)
    if everywhere < anywhere:
        used += " in every result"
    within = f", within each {join_attributes(data.control)}" if data.control else ""
    yield (
        f"Read {counted(data.rows.read, 'row')} and used {used}{people}. "
        f"Subgroups are by {join_attributes(data.sensitive)}{within}."
    )
    if not data.cluster:
        yield f"It is assumed that no one appears twice{options.hint('see --cluster')}."
    alike: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for values in data.values:
        alike.setdefault((values.positive, values.negative), []).append(values.column)
    for sides, columns in alike.items():
        positive, negative = (listing(side, 20) or "none" for side in sides)
        if data.withheld and not sides[1]:  # They are not listed: one may be a withheld person's.
            negative = "any other value"
        if data.withheld and not any(sides):
            continue
        yield f"In {join_words(columns)}, positive is {positive} and negative is {negative}."
    if data.labels_alone:
        yield "There is no model: the recorded outcomes themselves are audited."
    if data.classes:
        yield f"The classes are {listing(data.classes, 20)}."
    if data.weighted:
        yield "Rates are weighted by the sample weights."


def _method(report: Provenance) -> Iterator[Words]:
    if isinstance(report, Search):
        yield (
            "Trying many groups turns up some that differ by luck. Each p allows for that: it is "
            "how often a fair model would show any group as extreme as this one. Groups are listed "
            f"if p is at most {report.alpha:g}."
        )
    if isinstance(report, Audit):
        if report.min_size > 1:
            least = (
                counted(report.min_size, "cluster")
                if report.cluster
                else count_people(report.min_size)
            )
            yield f"Subgroups of fewer than {least} were left out of the scores."
        if report.uncertainty != "none" and report.cluster:
            yield (
                "One cluster's rows are alike, so they tell less than independent rows would. The "
                "intervals, the noise floor and p rest on the number of independent rows that "
                "would be as precise, going by how much the clusters differ."
            )
        elif report.uncertainty != "none" and any(r.base_metric.is_rate for r in report.results):
            tightened = ", and is tightened by 1,000 simulations where that is known to be safe"
            yield (
                "For a rate, a subgroup's interval is Clopper and Pearson's. A score's interval "
                f"starts from exact bounds{tightened * (report.uncertainty == 'auto')}. The noise "
                "floor and p come from a permutation test, which shuffles the same outcomes among "
                "the same people; p is how often that gives subgroups this unequal."
            )
        yield (
            "A gap is called clear only if it survives a Bonferroni correction for all the "
            "subgroups, tests and base metrics. No clear gap does not mean no gap."
        )
    yield f"Made by fairsect {VERSION}, with the random seed {report.seed}."
