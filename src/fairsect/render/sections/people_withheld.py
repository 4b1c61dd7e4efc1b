"""The warning that a report leaves out so many people that its answer may not hold for everyone."""

from fairsect.auditing.alternatives import Alternatives
from fairsect.auditing.results import Audit, Provenance
from fairsect.explaining.explanation import Explanation
from fairsect.policy.check import Check
from fairsect.render.blocks import Blocks, Card, Paragraph
from fairsect.render.concluding.coverage import gap_set_aside, partly_withheld
from fairsect.render.sections import Room, section
from fairsect.render.wording import withheld as wording
from fairsect.render.wording.answer import said
from fairsect.render.wording.notation import amount, first_of, percent, who
from fairsect.render.wording.phrases import phrases

_MOST_NAMED = 3
_UNSEEN = "A gap among them would go unseen here."


@section("", Provenance, place=3)
def many_are_withheld(data: Provenance, room: Room) -> Blocks:
    if (withheld := data.withheld) and withheld.is_much:
        sentences = [
            wording.why(withheld, clusters=bool(data.cluster), control=data.control),
            "The verdicts still rest on everyone." if isinstance(data, Check) else _UNSEEN,
            wording.remedy(withheld, "--hide-below 0"),
        ]
        everyone = "the rows" if data.cluster else "the people"
        title = wording.headline(withheld, everyone, partly_withheld(data))
        yield Card(title, [Paragraph(said(sentences))], "alert")


@section("", Audit, place=3)
def many_are_set_aside(audit: Audit, room: Room) -> Blocks:
    if (lost := gap_set_aside(audit)) is None:
        return
    words = phrases(audit, lost.result)
    whom = words.units if audit.cluster else words.among
    least = f"The minimum size of {amount(audit.min_size)}"
    names = first_of(
        [who(subgroup.key) for subgroup in lost.subgroups], _MOST_NAMED, "other subgroup"
    )
    remedy = f"To compare them too, lower the minimum{room.telling.option('--min-size')}."
    yield Card(
        f"{least} sets aside {percent(lost.share)} of {whom}.",
        [Paragraph(said([f"They are in {names}.", _UNSEEN, remedy]))],
        "alert",
    )


@section("", Provenance, place=3)
def strata_are_withheld(data: Provenance, room: Room) -> Blocks:
    if room.is_page and data.withheld and data.withheld.pooled_only:
        yield Paragraph(wording.no_single_stratum(data.withheld, data.control))


@section("", Explanation, place=3)
@section("", Alternatives, place=3)
def many_rows_are_withheld(report: Explanation | Alternatives, room: Room) -> Blocks:
    if (withheld := report.withheld) and withheld.is_much:
        sentences = [wording.why(withheld), _UNSEEN, wording.remedy(withheld, "hide_below=0")]
        everyone = "the people" if isinstance(report, Explanation) else "the reporting rows"
        yield Card(wording.headline(withheld, everyone), [Paragraph(said(sentences))], "alert")
