"""`fairsect.advise`, which recommends what to measure and drafts a policy, and its report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why
from fairsect._core.saving import check_destination, write_atomically
from fairsect.analyses.advice.compute import (
    DEFAULT_RANGE,
    GOOD_OUTCOME_RATIONALE,
    GROWTH_FACTORS,
    RANGE_METRIC,
    draft_policy,
    good_outcome_rule,
    metrics_to_read,
    read_limits,
    try_on_data,
)
from fairsect.analyses.advice.options import AdviseCall
from fairsect.analyses.advice.questions import (
    is_uncut_score,
    recommend,
    recommend_for_score,
    stated_direction,
)
from fairsect.analyses.advice.results import Advice, Feasibility, Standing
from fairsect.analyses.gate.compute import policy_settings
from fairsect.inference.verdict import Verdict
from fairsect.options.declarations import PolicyOptions
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.answer import join_sentences, sentence
from fairsect.render.blocks import Blocks, Bullets, Heading, Paragraph
from fairsect.render.notation import (
    count_people,
    format_number,
    format_percent,
    scope_title,
    subgroup_name,
)
from fairsect.render.outline import Outline, RenderOptions, section
from fairsect.reporting.documents import Audience, Document, Outputs
from fairsect.reporting.provenance import data_and_method
from fairsect.sources.inputs import Input, as_parts
from fairsect.sources.layout import read_layout

_VERBS: dict[Verdict, str] = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}


@section("The advice")
def _recommendation(advice: Advice, options: RenderOptions) -> Blocks:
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
def _on_the_data(advice: Advice, options: RenderOptions) -> Blocks:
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
def _next_step(advice: Advice, options: RenderOptions) -> Blocks:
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


@dataclass(frozen=True, repr=False)
class AdviceReport(Document, Advice):
    """What `fairsect.advise` returns.

    Examples:
        >>> import fairsect
        >>> advice = fairsect.advise(harm="flagged", pattern="blocks", gap="absolute", size="equal")
        >>> advice.metric, advice.adverse
        ('false_positive_rate', True)
    """

    _outline = Outline(summary=[_recommendation, _on_the_data, _next_step])

    def _content(self, audience: Audience) -> Advice:
        """Advice has no page, and `try_on_data` has already applied `hide_below`."""
        return self


@takes(AdviseCall)
def advise(call: AdviseCall, given: Given) -> AdviceReport:
    """Recommend a base metric and a meta-metric from four answers, with reasons and blind spots.

    A `score` with a `label` and no cut-off makes no decisions. For such a score, the advice is a
    rule on calibration, and no answers are needed. The options that `advise` shares with `audit`
    describe the data, and are copied into the policy.

    Returns:
        The advice. If a limit is given, it includes a policy. If data is given too, it says whether
        the data can settle the policy's rules.

    Raises:
        FairsectError: If an answer is missing or wrong, or the policy would replace a file.

    Examples:
        >>> import fairsect
        >>> answers = dict(harm="denied", pattern="isolated", gap="absolute", size="equal")
        >>> advice = fairsect.advise(**answers)
        >>> advice.metric, advice.meta
        ('true_positive_rate', 'max:one-vs-mean')
    """
    options = PolicyOptions.among(given)
    is_for_score = is_uncut_score(options)
    choose = recommend_for_score if is_for_score else recommend
    recommendation = choose(vars(call), adverse=stated_direction(options))

    data_parts = [] if call.data is None else as_parts(call.data)
    outputs = Outputs(call.json, inputs=data_parts)
    _check_policy_destination(call, data_parts)

    limits = read_limits(vars(call))
    if is_for_score:
        limits.setdefault("each_between", list(DEFAULT_RANGE))
    report = AdviceReport(**vars(recommendation), **limits)
    if limits:
        report = _with_policy(report, call, limits, options, has_data=bool(data_parts))
    elif data_parts or call.policy is not None:
        raise FairsectError(
            f"{option_name('at_most')} is missing, and a rule needs a limit.",
            f"give the largest acceptable score, or else {option_name('worse_by_at_most')} or "
            f"{option_name('impact_at_least')}.",
        )
    return outputs.write(report)


def _check_policy_destination(call: AdviseCall, data_parts: Sequence[Any]) -> None:
    """Refuse a policy path that would replace the data, the JSON or, unasked, another file."""
    if call.policy is None:
        return
    check_destination(call.policy, data_parts, overwrite=call.overwrite)
    if call.json is not None and Path(call.json).resolve() == Path(call.policy).resolve():
        raise FairsectError(
            f"{option_name('policy')} and {option_name('json')} name the same file.",
            "give each its own.",
        )


def _with_policy(
    report: AdviceReport,
    call: AdviseCall,
    limits: Mapping[str, Any],
    options: Given,
    *,
    has_data: bool,
) -> AdviceReport:
    """Draft the policy, try it on the data if there is any, and write it if a path was given."""
    metrics = metrics_to_read(report, limits, options)
    source = Input(call.data, options, metrics) if has_data else None
    # A policy file must work in `check` as it stands, so its columns must be named and valid.
    needs_layout = call.policy is not None or (call.baseline is not None and source is None)
    layout = read_layout(options, metrics) if needs_layout else None
    design = None
    if source:
        design = source.design
    elif layout:
        design = layout.design

    policy = draft_policy(report, limits, options, design)
    report = replace(report, policy=policy.as_data())
    if good_outcome_rule(report, limits):
        report = replace(report, why=(*report.why, GOOD_OUTCOME_RATIONALE))
    if source:
        report = try_on_data(report, policy, source)
    if call.policy is not None and layout:
        policy_settings(policy, layout.design)  # Raises any error that `check` would raise.
        write_atomically(call.policy, policy.as_toml())
        report = replace(report, policy_file=str(call.policy))
    return report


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
