"""`fairsect.advise`, which recommends what to measure and drafts a policy, and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.saving import check_destination, write_atomically
from fairsect.analyses.advice import answer
from fairsect.analyses.advice.compute import try_on_data
from fairsect.analyses.advice.drafting import (
    DEFAULT_RANGE,
    GOOD_OUTCOME_RATIONALE,
    draft_policy,
    good_outcome_rule,
    metrics_to_read,
    read_limits,
)
from fairsect.analyses.advice.options import AdviseCall
from fairsect.analyses.advice.questions import (
    is_uncut_score,
    recommend,
    recommend_for_score,
    stated_direction,
)
from fairsect.analyses.advice.results import Advice
from fairsect.analyses.gate.compute import policy_settings
from fairsect.options.declarations import PolicyOptions
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.outline import Outline
from fairsect.reporting.documents import Audience, Document, Outputs
from fairsect.sources.inputs import Input, as_parts
from fairsect.sources.layout_rules import read_layout

OUTLINE = Outline(summary=[answer.recommendation, answer.on_the_data, answer.next_step])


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
