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
    why = "They are in subgroups that are too small to show, so a gap among them goes unseen here."
    if isinstance(data, Check):
        why = "They are in subgroups that are too small to show. The verdicts still rest on them."
    text = f"{why} {wording.remedy(withheld)}"
    yield Card(wording.headline(withheld, data), [Paragraph(text)], "alert")
