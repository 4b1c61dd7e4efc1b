"""The choice of a meta-metric, and its policy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why
from fairsect._core.saving import check_destination, write_atomically
from fairsect.analyses.advice.compute import (
    GOOD_OUTCOME_RATIONALE,
    GROWTH,
    RANGE_METRIC,
    USUAL_RANGE,
    Advice,
    Feasibility,
    Standing,
    draft_policy,
    feasibility,
    good_outcome_rule,
    metrics_of,
    read_limits,
    standing_of,
)
from fairsect.analyses.advice.options import AdviseCall
from fairsect.analyses.advice.questions import (
    is_uncut_score,
    recommend,
    recommend_for_score,
    stated_direction,
)
from fairsect.analyses.gate.compute import check_table, policy_settings
from fairsect.analyses.gate.policy import Policy
from fairsect.analyses.gate.suppression import CheckRedactor
from fairsect.auditing.provenance import provenance_of
from fairsect.inference.evidence import Evidence
from fairsect.options.declarations import PolicyOptions
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.answer import capitalised
from fairsect.render.blocks import Blocks, Bullets, Heading, Paragraph
from fairsect.render.notation import (
    count_people,
    format_number,
    format_percent,
    scope_title,
    subgroup_name,
)
from fairsect.render.outline import (
    Outline,
    RenderOptions,
    section,
)
from fairsect.reporting.documents import Audience, Document, Outputs
from fairsect.reporting.provenance import data_and_method
from fairsect.reporting.redaction import Redactor
from fairsect.reporting.suppression import without_small_cells
from fairsect.reporting.withheld import ADVICE_NOTE
from fairsect.sources.inputs import Input, as_parts
from fairsect.sources.layout_rules import read_layout

# MERGED from render.sections.recommendation:
# The meta-metric that `advise` recommends, and why.


@section("The advice")
def recommendation(advice: Advice, options: RenderOptions) -> Blocks:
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
        yield from data_and_method().build(advice.data, options)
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
    group = subgroup_name(standing.new_gaps[0])
    return f"{found} But the gap of {group} has clearly grown: fairsect check gives the figures."


def _feasibility(found: Feasibility) -> Iterator[str]:
    if found.undefined:
        lacks = "interval" if Why.TOO_FEW_CLUSTERS.explains(found.undefined) else "score"
        yield f"No. {scope_title(found)} has no {lacks}, because {found.undefined}."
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
    reaches = "has no upper end" if end == inf else f"reaches {format_number(end)}"
    yield (
        f"On these sizes a perfectly fair model passes {format_percent(found.fair_passes)} of the time, "
        f"and its interval typically {reaches}."
    )
    if not found.can_pass:
        rows = f"about {found.rows_needed:,}" if found.rows_needed else f"more than {GROWTH[-1]:,}"
        yield f"It would take {rows} times the rows."
        if found.smallest:
            people = count_people(found.smallest_people, found.base_metric)
            yield f"The smallest subgroup is {subgroup_name(found.smallest)} ({people})."
    if found.limit_needed:
        yield f"On today's rows it would pass a limit of {found.limit_needed:g}."
    if size := found.min_size_needed:
        yield f"It would pass with --min-size {size}, which leaves smaller subgroups unjudged."


# MERGED from api.reports:
# The reports of an audit, a search, a check and advice.


OUTLINE = Outline(summary=[recommendation])


@dataclass(frozen=True, repr=False)
class AdviceReport(Document, Advice):
    """What `fairsect.advise` returns.

    Examples:
        >>> import fairsect
        >>> advice = fairsect.advise(harm="flagged", pattern="blocks", gap="absolute", size="equal")
        >>> advice.metric, advice.adverse
        ('false_positive_rate', True)
    """

    _outline = OUTLINE

    def _content(self, audience: Audience) -> Advice:
        """Advice has no page, and `_tried_on` made it without what `hide_below` withholds."""
        return self


# MERGED from api.advising:
# The choice of a meta-metric, and its policy.


@takes(AdviseCall)
def advise(call: AdviseCall, given: Given) -> AdviceReport:
    """The base metric and meta-metric that fit four answers, with their reasons and blind spots.

    For a `score` with a `label` that makes no decision, it drafts a rule on calibration, which
    needs no answers. The options that it shares with `audit` are for the data, and go into the
    policy.

    Returns:
        The advice. With a limit it holds a policy, and with data whether they can settle it.

    Raises:
        FairsectError: If an answer is missing or wrong, or the policy would replace a file.

    Examples:
        >>> import fairsect
        >>> answers = dict(harm="denied", pattern="isolated", gap="absolute", size="equal")
        >>> advice = fairsect.advise(**answers)
        >>> advice.metric, advice.meta
        ('true_positive_rate', 'max:one-vs-mean')
    """
    data, policy, json = call.data, call.policy, call.json
    options = PolicyOptions.among(given)
    of_score = is_uncut_score(options)
    choose = recommend_for_score if of_score else recommend
    advice = choose(vars(call), adverse=stated_direction(options))
    parts = [] if data is None else as_parts(data)
    outputs = Outputs(json, inputs=parts)
    if policy is not None:
        check_destination(policy, parts, overwrite=call.overwrite)
        if json is not None and Path(json).resolve() == Path(policy).resolve():
            raise FairsectError(
                f"{option_name('policy')} and {option_name('json')} name the same file.",
                "give each its own.",
            )
    limits = read_limits(vars(call))
    if of_score:
        limits.setdefault("each_between", list(USUAL_RANGE))
    report = AdviceReport(**vars(advice) | limits)
    if not limits:
        if parts or policy is not None:
            raise FairsectError(
                f"{option_name('at_most')} is missing, and a rule needs a limit.",
                f"give the largest acceptable score, or else {option_name('worse_by_at_most')} or "
                f"{option_name('impact_at_least')}.",
            )
        return outputs.write(report)

    metrics = metrics_of(advice, limits, options)
    source = Input(data, options, metrics) if parts else None
    # What is written must run in check as it stands.
    needs_columns = policy is not None or (call.baseline is not None and not source)
    layout = read_layout(options, metrics) if needs_columns else None
    design = source.design if source else layout.design if layout else None
    drafted = draft_policy(advice, limits, options, design)
    report = replace(report, policy=drafted.as_data())
    if good_outcome_rule(advice, limits):
        report = replace(report, why=(*report.why, GOOD_OUTCOME_RATIONALE))
    if source:
        report = _tried_on(source, drafted, report)
    if policy is not None and layout:
        policy_settings(drafted, layout.design)
        write_atomically(policy, drafted.as_toml())
        report = replace(report, policy_file=str(policy))
    return outputs.write(report)


def _tried_on(source: Input, policy: Policy, report: AdviceReport) -> AdviceReport:
    settings = policy_settings(policy, source.design, source.outcome_options)
    whole = source.read()
    below = settings.hide_below or 0
    table = without_small_cells(whole, settings.metrics, below) or whole
    every_rates = list(settings.rates(table))
    # Only counts can be simulated.
    if report.at_most is not None and policy.rules[0].metrics[0].is_rate:
        rule = policy.rules[0]
        method = "auto" if settings.uncertainty == "none" else settings.uncertainty
        evidences = (
            Evidence(each, method, settings.seed, settings.alpha)
            for each in every_rates
            if each.metric in rule.metrics and each.model in rule.models(table.design)
        )
        report = replace(report, feasibility=feasibility(evidences, rule.metas[0], report.at_most))
    check = partial(check_table, policy=policy, settings=settings, notes=())
    checked = CheckRedactor(check, whole, settings.metrics).redacted(below) or check(whole)
    # The simulation speaks of the first rule, so its standing comes after the others'.
    rules = (*checked.rules[1:], checked.rules[0]) if report.feasibility else checked.rules
    report = replace(report, standings=tuple(map(standing_of, rules)))
    if table is whole:
        return replace(report, data=provenance_of(table, settings, every_rates))
    describe_data = partial(
        provenance_of, settings=settings, every_rates=every_rates, notes=[ADVICE_NOTE]
    )
    redactor = Redactor(describe_data, whole, settings.metrics)
    return replace(report, data=redactor.with_account(describe_data(table), table, below))
