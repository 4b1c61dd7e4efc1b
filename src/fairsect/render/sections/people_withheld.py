"""The warning that a report withholds so many people that its answer may not hold for everyone."""

from fairsect.auditing.results import Provenance
from fairsect.policy.check import Check
from fairsect.render.blocks import Blocks, Card, Paragraph
from fairsect.render.sections import Room, section
from fairsect.render.wording import withheld as wording


@section("", Provenance, place=3)
def many_are_withheld(data: Provenance, room: Room) -> Blocks:
    withheld = data.withheld
    if withheld is None or not withheld.is_much:
        return
    so = "A gap among them would go unseen here."
    if isinstance(data, Check):
        so = "The verdicts still rest on everyone."
    text = f"{wording.why(withheld, data)} {so} {wording.remedy(withheld)}"
    yield Card(wording.headline(withheld, data), [Paragraph(text)], "alert")
