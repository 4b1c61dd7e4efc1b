"""The meta-metric that `advise` recommends, and why."""

from collections.abc import Iterator
from math import inf

from fairsect._core.reasons import Why
from fairsect.advice.drafting import RANGE_METRIC, Advice, Standing
from fairsect.advice.feasibility import GROWTH, Feasibility
from fairsect.render.blocks import Blocks, Bullets, Heading, Paragraph
from fairsect.render.sections import Room, section
from fairsect.render.sections.data_and_method import data_and_method
from fairsect.render.wording.notation import figure, percent, persons, topic, who
from fairsect.render.wording.phrases import capitalised


@section("The advice", Advice, place=10)
def recommendation(advice: Advice, room: Room) -> Blocks:
    if advice.meta:
        yield Heading(f"Use {advice.meta} on {advice.metric}.")
    else:
        yield Heading(f"Hold each subgroup's {advice.metric} within a range.")
    yield Paragraph(advice.description)
    if advice.each_between:
        low, high = advice.each_between
        yield Paragraph(
            f"One rule holds each subgroup's {RANGE_METRIC} from {low:g} to {high:g} "
            "(--each-between)."
        )
    yield Heading("Why it fits")
    yield Bullets(advice.why)
    yield Heading("What it is blind to")
    yield Bullets([f"{capitalised(each)}." for each in advice.blind_to])
    if advice.alternatives:
        yield Heading("The nearest alternatives")
        yield Bullets([f"{each.meta} {each.difference}." for each in advice.alternatives])
    if advice.feasibility and advice.at_most is not None:
        yield Heading(f"Can your data settle a limit of {advice.at_most:g}?")
        yield Paragraph(" ".join(_feasibility(advice.feasibility)))
    if advice.standings:
        yield Heading("On your data today")
        yield Bullets(list(map(_standing, advice.standings)))
    if advice.data:
        yield from data_and_method(advice.data, room)
    if advice.policy_file:
        step = f"Wrote {advice.policy_file}. Edit its rationale, then give it to fairsect check."
    elif advice.policy:
        step = "To write this policy for fairsect check, add --policy."
    else:
        step = (
            "To write a policy for fairsect check, add --policy and a limit: --at-most, "
            "--baseline with --worse-by-at-most, or --impact-at-least 0.8 for the 80% rule."
        )
    yield Paragraph(step)


def _standing(standing: Standing) -> str:
    said = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}[standing.verdict]
    needs = standing.rows_needed and f" About {standing.rows_needed:,} more rows should settle it."
    found = f"The rule that {standing.rule} {said}.{needs or ''}"
    if standing.verdict == "fail" or not standing.new_gaps:
        return found
    group = who(standing.new_gaps[0])
    return f"{found} But the gap of {group} has clearly grown: fairsect check gives the figures."


def _feasibility(found: Feasibility) -> Iterator[str]:
    if found.undefined:
        lacks = "interval" if Why.TOO_FEW_CLUSTERS.explains(found.undefined) else "score"
        yield f"No. {topic(found)} has no {lacks}, because {found.undefined}."
        return
    if found.obstacle:
        yield f"No. Even a fair model would not pass, because {found.obstacle}."
        return
    if found.can_pass and found.can_fail:
        yield "Yes: a fair model would pass, and a very unfair one would fail."
    elif found.can_pass:
        yield "The rule can hardly fail: none of the starkly unfair models tried would break it."
    elif found.can_fail:
        yield "Only one way: a very unfair model would fail, but a fair one may not pass."
    else:
        yield "No: a fair model would often be inconclusive, and so would a starkly unfair one."
    end = found.fair_upper_end
    reaches = "has no upper end" if end == inf else f"reaches {figure(end)}"
    yield (
        f"On these sizes a perfectly fair model passes {percent(found.fair_passes)} of the time, "
        f"and its interval typically {reaches}."
    )
    if not found.can_pass:
        rows = f"about {found.rows_needed:,}" if found.rows_needed else f"more than {GROWTH[-1]:,}"
        yield f"It would take {rows} times the rows."
        if found.smallest:
            people = persons(found.smallest_people, found.base_metric)
            yield f"The smallest subgroup is {who(found.smallest)} ({people})."
    if found.limit_needed:
        yield f"On today's rows it would pass a limit of {found.limit_needed:g}."
    if size := found.min_size_needed:
        yield f"It would pass with --min-size {size}, which leaves smaller subgroups unjudged."
