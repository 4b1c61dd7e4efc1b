"""The parts of a report that describe its data, rather than its results.

First come the warnings that can change how a whole report should be read, and so go before its
answer. Then come the head of a page, the "Method and data" and "How it was made" sections, and the
closing note. They read only `Provenance`. An analysis passes in whatever is particular to it.
"""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime
from typing import Any, TypeVar

from fairsect._core.text import counted, listing
from fairsect._core.version import VERSION
from fairsect.auditing.base_report import Cutoff, Provenance
from fairsect.options.signatures import files_in, without_folders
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
from fairsect.render.outline import MOST_ROWS_ON_A_PAGE, RenderOptions, Section, section
from fairsect.reporting.findings import incomplete_rows
from fairsect.reporting.phrases import phrases_for, positive_definition

# Two models select "the same share" if their shares are within this distance.
_SHARE_TOLERANCE = 0.02

ReportT = TypeVar("ReportT", bound=Provenance)

_MAX_FILES_NAMED = 3
_MAX_VALUES_LISTED = 20


@section()
def unknown_direction_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """Warn that the positive decision sounds like a harm, and the user did not say if it is."""
    if data.direction != "unknown":
        return
    if options.is_technical:
        how = "with --adverse if it is one, or --favourable if not"
    else:
        how = "with the decision marked as adverse or as favourable"
    title = (
        f"“{data.outcome_direction.harm_word}” sounds like a harm, so nobody is called worse off."
    )
    text = f"This names both ends, and leaves out the 80% rule. Run it again {how}."
    yield Card(title, [Paragraph(text)], "alert")


@section()
def backward_decisions_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """Warn that a model's positive decision makes the positive label clearly less likely.

    That usually means that the label was read the wrong way round.
    """
    if not data.backward:
        return
    first, *others = data.backward
    outcome = positive_definition(data, data.label)
    title = f"Check this first: a positive “{first.model}” makes “{outcome}” less likely."
    sentences = [
        f"That outcome has a rate of {format_percent(first.if_positive)} after a positive "
        f"decision, and {format_percent(first.if_negative)} after a negative one.",
        also_backward_sentence([other.model for other in others], options),
        "Error rates, accuracy and calibration assume that the decision predicts the outcome, so "
        "they read backward.",
        "Unless the decision itself changes the outcome, make the other outcome the positive "
        f"label{options.hint('--label-positive')}.",
    ]
    yield Card(title, [Paragraph(join_sentences(sentences))], "alert")


def also_backward_sentence(models: Sequence[str], options: RenderOptions) -> str:
    """A sentence that names the further models that are backward, or "" if there are none."""
    return f"The same holds for {options.listed(models, ', ')}." if models else ""


@section()
def unequal_shares_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """Warn that models which were cut to select the same share do not, because of tied scores."""
    # The name of such a model ends in the share that was asked for, after a colon.
    cutoffs_by_target: dict[str, list[Cutoff]] = {}
    for cutoff in data.cutoffs or ():
        cutoffs_by_target.setdefault(cutoff.model.rpartition(":")[2], []).append(cutoff)
    for cutoffs in cutoffs_by_target.values():
        fewest = min(cutoffs, key=lambda cutoff: cutoff.share)
        most = max(cutoffs, key=lambda cutoff: cutoff.share)
        if most.share - fewest.share > _SHARE_TOLERANCE:
            text = (
                f"Many people tie at a cut-off, so {fewest.model} selects "
                f"{format_percent(fewest.share)} and {most.model} selects "
                f"{format_percent(most.share)}. Selecting fewer narrows most gaps."
            )
            yield Card("The models do not select the same share.", [Paragraph(text)], "alert")
            return


def page_subtitle(data: Provenance, command: str | None) -> Words:
    """The paragraph under a page's title: who was audited, what the columns mean, and when.

    Args:
        data: The report.
        command: The command line that repeats the report. The files are named from it.
    """
    sentences = [with_full_stop(data.words.purpose), _population_sentence(data, command)]
    if data.where:
        sentences.append(f"Only the rows where {join_words(data.where.tests)} are audited.")
    sentences += [_decision_sentence(data), _label_sentence(data)]
    if author := data.words.prepared_by:
        sentences.append(f"Prepared by {author} on {format_date(_today())}.")
    else:
        sentences.append(f"Prepared on {format_date(_today())}.")
    rows_lost = data.rows.read - data.rows.used
    if not rows_lost:
        return join_sentences(sentences)
    lost = f"{counted(rows_lost, 'row')} had to be left out of {_results_losing_rows(data)}: see "
    return join_sentences([*sentences, lost]), Span("the method", link="method-and-data"), "."


@section()
def user_title(data: Provenance, options: RenderOptions) -> Blocks:
    """The title that the user gave. A page shows that title in its head instead."""
    if data.words.title and not options.is_page:
        yield Heading(data.words.title)


def data_and_method(details: Callable[[Any], str] | None = None) -> Section[Provenance]:
    """Make the section that says how many rows were read and how their values were taken.

    Args:
        details: Names what the full output adds to a summary, such as "the reasons in full".
            It returns "" if the full output adds nothing.
    """

    def build(data: Provenance, options: RenderOptions) -> Blocks:
        sentences = list(_reading_sentences(data, options))
        if options.is_page:
            yield Bullets([*sentences, *data.notes])
            return
        if options.is_text_summary and details and (added := details(data)):
            sentences.append(f"{options.elsewhere} adds {added}.")
        yield Paragraph(join_sentences(sentences))
        for note in data.notes:
            yield Paragraph(f"Note: {note}", attached=True)

    return Section(build, "Method and data")


def how_it_was_made(method_notes: Callable[[ReportT], Iterable[str]]) -> Section[ReportT]:
    """Make a page's last section: the methods, the rows left out, and the command to repeat it.

    Args:
        method_notes: Describes the analysis's statistical methods, one bullet at a time.
    """

    def build(data: ReportT, options: RenderOptions) -> Blocks:
        if not options.is_page:
            return
        version = f"Made by fairsect {VERSION}, with the random seed {data.seed}."
        yield Bullets([*method_notes(data), version])
        if data.left_out:
            yield Fold("The rows left out, by subgroup", [_left_out_table(data, options)])
        if command := getattr(data, "command", None):
            yield from _repeat_command(without_folders(command))

    return Section(build, "How it was made")


@section()
def closing_note(data: Provenance, options: RenderOptions) -> Blocks:
    """The limits of the figures on a page, or the purpose and the author in text."""
    if options.is_page:
        limits = (
            "These figures measure how unequal the results are on this data. They do not say why, "
            "or whether that is lawful."
        )
        yield Paragraph(Span(limits, "soft"))
        return
    sentences = [with_full_stop(data.words.purpose)]
    if data.words.prepared_by:
        sentences.append(with_full_stop(f"Prepared by {data.words.prepared_by}"))
    if text := join_sentences(sentences):
        yield Paragraph(text, attached=True)


def _population_sentence(data: Provenance, command: str | None) -> str:
    """As in "7,214 defendants in compas.csv, compared by sex and race."."""
    population = phrases_for(data).count(data.people.read)
    if data.cluster:
        population = f"{counted(data.rows.read, 'row')} from {population}"
    attributes = join_words(data.sensitive)
    files = files_in(command) if command else []
    if not files:
        return f"{population}, compared by {attributes}."
    source = counted(len(files), "file") if len(files) > _MAX_FILES_NAMED else join_words(files)
    return f"{population} in {source}, compared by {attributes}."


def _decision_sentence(data: Provenance) -> str:
    """What a positive decision is in the data, or "" if no figure rests on one."""
    if data.labels_alone:
        return "There is no model here: this is about the recorded outcomes themselves."
    deciding = (rates for rates in data.measured_rates if rates.base_metric.reads_decisions)
    models = list(dict.fromkeys(rates.model for rates in deciding))
    if not models or data.classes:
        return ""
    words = phrases_for(data)
    if len(models) == 1:
        return f"Here {words.decision.subject} means {positive_definition(data, models[0])}."
    return f"{len(models):,} models each decided which {words.people} {words.decision.happened}."


def _label_sentence(data: Provenance) -> str:
    """What a positive label is in the data, or "" if there is no two-valued label."""
    if data.classes or not any(values.column == data.label for values in data.values):
        return ""
    outcome = "a positive true outcome"
    if data.words.label_means:
        outcome = phrases_for(data).label.subject
    return sentence(f"{outcome} means {positive_definition(data, data.label)}")


def _today() -> date:
    """Today's date, unless SOURCE_DATE_EPOCH fixes it, as it does for reproducible builds."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH", "")
    # A longer number could overflow the range of `datetime`.
    if epoch.isdecimal() and len(epoch) <= 11:
        return datetime.fromtimestamp(int(epoch), UTC).date()
    return date.today()


def _results_losing_rows(data: Provenance) -> str:
    """Which results lose the rows that lack a value or are withheld: every result, or some."""
    lost_everywhere, lost_anywhere = incomplete_rows(data)
    partly_withheld = len(data.withheld.partly or ()) if data.withheld else 0
    if lost_everywhere == lost_anywhere and not partly_withheld:
        return "every result"
    if lost_everywhere or (data.withheld and data.withheld.subgroups > partly_withheld):
        return "some or all results"
    return "some results"


def _reading_sentences(data: Provenance, options: RenderOptions) -> Iterator[str]:
    """How the rows were counted, grouped and interpreted. A page gives each item a bullet."""
    subgroups = join_attributes(data.sensitive)
    if data.control:
        subgroups += f", within each {join_attributes(data.control)}"
    yield f"{_rows_used_sentence(data)} Subgroups are by {subgroups}."
    if not data.cluster:
        yield f"It is assumed that no one appears twice{options.hint('see --cluster')}."
    yield from _positive_value_sentences(data)
    if data.labels_alone:
        yield "There is no model: the recorded outcomes themselves are audited."
    if data.classes:
        yield f"The classes are {listing(data.classes, _MAX_VALUES_LISTED)}."
    if data.weighted:
        yield "Rates are weighted by the sample weights."


def _rows_used_sentence(data: Provenance) -> str:
    """As in "Read 414 rows and used all, for 7,214 people."."""
    read = counted(data.rows.read, "row")
    used = "all" if data.rows.used == data.rows.read else f"{data.rows.used:,}"
    lost_everywhere, lost_anywhere = incomplete_rows(data)
    if lost_everywhere < lost_anywhere:
        used += " in every result"
    if data.cluster:
        clusters = counted(data.people.read, "cluster")
        return f"Read {read} and used {used}, in {clusters} by {data.cluster}."
    if data.people != data.rows:
        return f"Read {read} and used {used}, for {count_people(data.people.used)}."
    return f"Read {read} and used {used}."


def _positive_value_sentences(data: Provenance) -> Iterator[str]:
    """Which values counted as positive and negative. Columns that agree share a sentence."""
    columns_by_values: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for values in data.values:
        columns_by_values.setdefault((values.positive, values.negative), []).append(values.column)
    for (positives, negatives), columns in columns_by_values.items():
        positive = listing(positives, _MAX_VALUES_LISTED) or "none"
        negative = listing(negatives, _MAX_VALUES_LISTED) or "none"
        # A report that withholds drops the lists, since a value may be a withheld person's.
        if data.withheld and not negatives:
            if not positives:
                continue
            negative = "any other value"
        yield f"In {join_words(columns)}, positive is {positive} and negative is {negative}."


def _left_out_table(data: Provenance, options: RenderOptions) -> TextTable:
    shown = data.left_out[:MOST_ROWS_ON_A_PAGE]
    rows = [
        TextRow([subgroup_name(lost.key), format_count(lost.rows), format_count(lost.people)])
        for lost in shown
    ]
    rows += options.more_rows(shown, data.left_out)
    return TextTable(["subgroup", "rows", "people"], rows)


def _repeat_command(command: str) -> Blocks:
    """The command that repeats the report, and what the reader must supply for it to run."""
    clauses = ["This command repeats it in the folder of its files"]
    arguments = shlex.split(command)
    # A placeholder, such as YOUR-DATA.csv, stands for a frame or a policy that was given in Python.
    if any(argument.startswith("YOUR-") for argument in arguments):
        clauses.append("once what was given in Python is saved under the name in capitals")
    if "-" in arguments:
        clauses.append("with the same data piped in")
    yield Paragraph(f"{', '.join(clauses)}:")
    yield Verbatim(command)
