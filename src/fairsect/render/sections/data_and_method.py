"""What was read, and how the figures were made."""

from collections.abc import Iterator

from fairsect._core.text import counted, listing
from fairsect._core.version import VERSION
from fairsect.auditing.results import Audit, Provenance
from fairsect.auditing.search import Search
from fairsect.policy.check import Check
from fairsect.render.blocks import (
    Blocks,
    Bullets,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Verbatim,
    Words,
)
from fairsect.render.command import without_folders
from fairsect.render.concluding.coverage import incomplete_rows
from fairsect.render.sections import MOST_ROWS_ON_A_PAGE, Room, section
from fairsect.render.wording.answer import ended, said
from fairsect.render.wording.notation import amount, crossed, joined, persons, who


@section("Method and data", Provenance, place=20)
def data_and_method(data: Provenance, room: Room) -> Blocks:
    if not room.is_page:
        rest = room.is_brief and _in_the_details(data)
        yield Paragraph(
            said([*_what_was_read(data, room), f"{room.elsewhere} adds {rest}." if rest else ""])
        )
        yield from (Paragraph(f"Note: {note}", attached=True) for note in data.notes)
        return
    yield Bullets([*_what_was_read(data, room), *data.notes])


@section("Method and data", Check, place=21)
def hashes(check: Check, room: Room) -> Blocks:
    made = "" if room.is_page else f"fairsect {check.version}, seed {check.seed}. "
    if check.table_sha256 is None:
        why = "since a guess at the withheld figures could be tested against it"
        yield Paragraph(f"{made}The table's hash is left out, {why}.", attached=True)
    for lead, digest in (
        (f"{made}The SHA-256 of the table of sums is", check.table_sha256),
        ("and that of the incomplete rows' sums is", check.incomplete_sha256),
    ):
        if digest:
            yield Paragraph(lead, attached=True)
            yield Paragraph(Span(digest, "code"), attached=True)


@section("", Provenance, place=1)
def own_title(data: Provenance, room: Room) -> Blocks:
    """A page has its own head."""
    if data.words.title and not room.is_page:
        yield Heading(data.words.title)


@section("", Provenance, place=22)
def last_words(data: Provenance, room: Room) -> Blocks:
    if room.is_page:
        limits = (
            "These figures measure how unequal the results are on this data. They do not say why, "
            "or whether that is lawful."
        )
        yield Paragraph(Span(limits, "soft"))
        return
    author = data.words.prepared_by and f"Prepared by {data.words.prepared_by}"
    if signed := said([ended(data.words.purpose), ended(author)]):
        yield Paragraph(signed, attached=True)


def _in_the_details(report: Provenance) -> str:
    if isinstance(report, Check):
        return "the reasons in full"
    if isinstance(report, Audit):
        return "the details"
    return "the narrower groups" if any(g.folded for g in getattr(report, "groups", ())) else ""


@section("How it was made", Provenance, place=90, is_detail=True)
def how_it_was_made(data: Provenance, room: Room) -> Blocks:
    if not room.is_page:
        return
    yield Bullets(list(_method(data)))
    if shown := data.left_out[:MOST_ROWS_ON_A_PAGE]:
        rows = [TextRow([who(each.key), amount(each.rows), amount(each.people)]) for each in shown]
        rows += room.more_rows(shown, data.left_out)
        table = TextTable(["subgroup", "rows", "people"], rows)
        yield Fold("The rows left out, by subgroup", [table])
    if command := getattr(data, "command", None):
        command = without_folders(command)
        saved = ", once what was given in Python is saved under the name in capitals"
        piped = ", with the same data piped in"
        provisos = saved * ("YOUR-" in command) + piped * (" - " in command)
        yield Paragraph(f"This command repeats it in the folder of its files{provisos}:")
        yield Verbatim(command)


def _what_was_read(data: Provenance, room: Room) -> Iterator[str]:
    used = "all" if data.rows.used == data.rows.read else f"{data.rows.used:,}"
    people = "" if data.people == data.rows else f", for {persons(data.people.used)}"
    if data.cluster:
        people = f", in {counted(data.people.read, 'cluster')} by {data.cluster}"
    everywhere, anywhere = incomplete_rows(data)
    if everywhere < anywhere:
        used += " in every result"
    within = f", within each {crossed(data.control)}" if data.control else ""
    yield (
        f"Read {counted(data.rows.read, 'row')} and used {used}{people}. "
        f"Subgroups are by {crossed(data.sensitive)}{within}."
    )
    if not data.cluster:
        yield f"It is assumed that no one appears twice{room.telling.option('see --cluster')}."
    alike: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for values in data.values:
        alike.setdefault((values.positive, values.negative), []).append(values.column)
    for sides, columns in alike.items():
        positive, negative = (listing(side, 20) or "none" for side in sides)
        if data.withheld and not sides[1]:  # They are not listed: one may be a withheld person's.
            negative = "any other value"
        if data.withheld and not any(sides):
            continue
        yield f"In {joined(columns)}, positive is {positive} and negative is {negative}."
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
                counted(report.min_size, "cluster") if report.cluster else persons(report.min_size)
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
