"""An audit's answer, for each result that leads and then for the others."""

from collections.abc import Sequence

from fairsect._core.text import counted
from fairsect.auditing.results import Audit, Result
from fairsect.policy.check import Check
from fairsect.render.blocks import Block, Blocks, Bullets, Card, Paragraph, Span, Words
from fairsect.render.concluding.risk_findings import calibration_leads
from fairsect.render.concluding.selection import (
    is_alarming,
    is_one_of_several,
    leading,
    uncompared,
)
from fairsect.render.sections import MOST_RESULTS_ON_A_PAGE, Room, section
from fairsect.render.wording import audit_answer, sentences
from fairsect.render.wording.answer import said
from fairsect.render.wording.not_ruled_out import largest_allowed
from fairsect.render.wording.phrases import phrases


@section("", Audit, place=10)
def headlines(audit: Audit, room: Room) -> Blocks:
    led = leading(audit)
    # Calibration has an answer of its own, for which it is not enough that the subgroups agree.
    shown = [result for result in led if result.stratum or not result.base_metric.is_calibration]
    # The first result that has a good outcome says which it is.
    sided = next((result for result in shown if phrases(audit, result).stance), None)
    first = shown[0] if shown and not calibration_leads(audit) else None
    if audit.every_cutoff and first and not (first.base_metric.is_rate or is_alarming(first)):
        first = None  # The cut-offs have answered, and may well call for action.
    for result in shown:
        yield _card(result, audit, room, is_first=result is first, says_stance=result is sided)
    if room is not Room.EVERYTHING:
        others = uncompared(audit, _others(audit, led))
        yield from map(Paragraph, _notices(others, audit, room))


@section("Every finding", Audit, place=28, is_detail=True)
def other_findings(audit: Audit, room: Room) -> Blocks:
    others = _others(audit, [] if isinstance(audit, Check) else leading(audit))
    if not room.is_page:
        yield from (_card(result, audit, room) for result in others)
    elif others:
        shown = sorted(others, key=lambda result: not is_alarming(result))[: room.most(0)]
        yield Bullets([*(_in_short(r, audit, room) for r in shown), *room.more(shown, others)])
    if room.is_page and len(audit.results) > MOST_RESULTS_ON_A_PAGE:
        strongest = f"The sections below have the {MOST_RESULTS_ON_A_PAGE} strongest results."
        yield Paragraph(Span(f"{strongest} The JSON has them all.", "soft"))


def _others(audit: Audit, shown: Sequence[Result]) -> list[Result]:
    return [result for result in audit.every_result if all(result is not s for s in shown)]


def _notices(others: Sequence[Result], audit: Audit, room: Room) -> list[str]:
    """What has no answer of its own here, and whether any of it is alarming."""
    notices = []
    for kind, results in (
        ("", [each for each in others if not each.stratum]),
        (f" for single values of {' × '.join(audit.control)}", [r for r in others if r.stratum]),
    ):
        if not results:
            continue
        lead = f"See {room.elsewhere} for {counted(len(results), 'more result')}{kind}"
        gaps = [result for result in results if result.conclusion == "gap"]
        compared = [result for result in results if result.conclusion != "cannot_compare"]
        if gaps:
            found = f"{len(gaps):,} with a clear gap"
            if audit.comparisons:
                models = list(dict.fromkeys(result.model for result in gaps))
                found += f", under {room.telling.listed(models, ', ')}"
            notices.append(f"{lead}: {found}.")
        elif not compared:
            notices.append(f"{lead}, where no comparison could be tested.")
        else:
            notices.append(
                f"{lead}: none with a gap that is clear once their number is allowed for. "
                f"{largest_allowed(results)}"
            )
    return notices


def _card(
    result: Result, audit: Audit, room: Room, *, is_first: bool = False, says_stance: bool = False
) -> Card:
    telling = room.telling
    points = list(
        audit_answer.points(result, audit, telling, in_full=is_first or not room.is_brief)
    )
    if says_stance:
        points[1:1] = audit_answer.assumed_direction(result, audit, telling)
    if room is Room.TERSE and not is_first:
        points[1:] = [point for point in points[1:] if point.is_vital]
    if is_first:
        points += audit_answer.closing_points(result, audit, telling)
    blocks: list[Block] = [Bullets([point.words for point in points])] if points else []
    if small := said(audit_answer.small_print(result, audit, telling, first=says_stance)):
        blocks.append(Paragraph(Span(small, "soft")))
    headline = audit_answer.headline(
        result,
        audit,
        names_model=is_one_of_several(result, audit),
        names_metric=telling.is_technical,
    )
    return Card(headline, blocks, "alert" if result.conclusion == "gap" else None)


def _in_short(result: Result, audit: Audit, room: Room) -> Words:
    points = audit_answer.points(result, audit, room.telling, in_full=False)
    headline = audit_answer.headline(result, audit, names_model=False)
    facts = said([headline, *(f"{point.label}: {point.text}" for point in points)])
    return Span(f"{sentences.title(result)}. ", "strong"), facts
