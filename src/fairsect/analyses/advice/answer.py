"""The advice in words: the recommendation, what the data can settle, and the next step."""

import math
from collections.abc import Iterator

from fairsect._core.reasons import Why
from fairsect.analyses.advice.drafting import RANGE_METRIC
from fairsect.analyses.advice.feasibility import GROWTH_FACTORS
from fairsect.analyses.advice.results import Advice, Feasibility, Standing
from fairsect.inference.verdict import Verdict
from fairsect.render.answer import join_sentences, sentence
from fairsect.render.blocks import Blocks, Bullets, Heading, Paragraph
from fairsect.render.notation import (
    count_people,
    format_number,
    format_percent,
    scope_title,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting.provenance import data_and_method

_VERBS: dict[Verdict, str] = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}


@section("The advice")
def recommendation(advice: Advice, options: RenderOptions) -> Blocks:
    """What to measure, why that fits, what it misses, and the nearest alternatives."""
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
    yield Bullets([sentence(blind_spot) for blind_spot in advice.blind_to])
    if advice.alternatives:
        yield Heading("The nearest alternatives")
        yield Bullets([f"{other.meta} {other.difference}." for other in advice.alternatives])


@section()
def on_the_data(advice: Advice, options: RenderOptions) -> Blocks:
    """Whether the user's data can settle the rule, and each rule's verdict on it."""
    if advice.feasibility and advice.at_most is not None:
        yield Heading(f"Can your data settle a limit of {advice.at_most:g}?")
        yield Paragraph(join_sentences(_feasibility_sentences(advice.feasibility)))
    if advice.standings:
        yield Heading("On your data today")
        yield Bullets([join_sentences(_standing_sentences(item)) for item in advice.standings])
    if advice.data:
        yield from data_and_method().build(advice.data, options)


@section()
def next_step(advice: Advice, options: RenderOptions) -> Blocks:
    """How to get from the advice to a check."""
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


def _feasibility_sentences(result: Feasibility) -> Iterator[str]:
    if result.undefined:
        lacking = "interval" if Why.TOO_FEW_CLUSTERS.explains(result.undefined) else "score"
        yield f"No. {scope_title(result)} has no {lacking}, because {result.undefined}."
        return
    if result.obstacle:
        yield f"No. Even a fair model would not pass, because {result.obstacle}."
        return

    if result.can_pass and result.can_fail:
        yield "Yes: a fair model would pass, and a very unfair one would fail."
    elif result.can_pass:
        yield "The rule can hardly fail: none of the starkly unfair models tried would break it."
    elif result.can_fail:
        yield "Only one way: a very unfair model would fail, but a fair one may not pass."
    else:
        yield "No: a fair model would often be inconclusive, and so would a starkly unfair one."

    if result.fair_upper_end == math.inf:
        reach = "has no upper end"
    else:
        reach = f"reaches {format_number(result.fair_upper_end)}"
    yield (
        f"On these sizes a perfectly fair model passes {format_percent(result.fair_passes)} of the "
        f"time, and its interval typically {reach}."
    )
    if not result.can_pass:
        yield from _ways_to_pass(result)


def _ways_to_pass(result: Feasibility) -> Iterator[str]:
    """Say what would let a fair model pass: more rows, a higher limit, or a `min_size`."""
    if result.rows_needed:
        yield f"It would take about {result.rows_needed:,} times the rows."
    else:
        yield f"It would take more than {GROWTH_FACTORS[-1]:,} times the rows."
    if result.smallest:
        people = count_people(result.smallest_people, result.base_metric)
        yield f"The smallest subgroup is {subgroup_name(result.smallest)} ({people})."
    if result.limit_needed:
        yield f"On today's rows it would pass a limit of {result.limit_needed:g}."
    if size := result.min_size_needed:
        yield f"It would pass with --min-size {size}, which leaves smaller subgroups unjudged."


def _standing_sentences(standing: Standing) -> Iterator[str]:
    yield f"The rule that {standing.rule} {_VERBS[standing.verdict]}."
    if standing.rows_needed:
        yield f"About {standing.rows_needed:,} more rows should settle it."
    if standing.new_gaps and standing.verdict != "fail":
        group = subgroup_name(standing.new_gaps[0])
        yield f"But the gap of {group} has clearly grown: fairsect check gives the figures."
