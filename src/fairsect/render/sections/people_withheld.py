"""The warning that a report withholds so many people that its answer may not hold for everyone."""

from fairsect.auditing.alternatives import Alternatives
from fairsect.auditing.results import Provenance
from fairsect.explaining.explanation import Explanation
from fairsect.policy.check import Check
from fairsect.render.blocks import Blocks, Card, Paragraph
from fairsect.render.sections import Room, section
from fairsect.render.wording import withheld as wording
from fairsect.render.wording.answer import said

_UNSEEN = "A gap among them would go unseen here."


@section("", Provenance, place=3)
def many_are_withheld(data: Provenance, room: Room) -> Blocks:
    if (withheld := data.withheld) and withheld.is_much:
        sentences = [
            wording.why(withheld, clusters=bool(data.cluster), control=data.control),
            "The verdicts still rest on everyone." if isinstance(data, Check) else _UNSEEN,
            wording.remedy(withheld, "--hide-below 0"),
        ]
        title = wording.headline(withheld, "the rows" if data.cluster else "the people")
        yield Card(title, [Paragraph(said(sentences))], "alert")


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
