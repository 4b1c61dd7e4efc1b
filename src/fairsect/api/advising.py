"""The choice of a meta-metric, and its policy."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.saving import check_destination, write_whole
from fairsect.advice.drafting import (
    GOOD_OUTCOME_RATIONALE,
    USUAL_RANGE,
    draft_policy,
    good_outcome_rule,
    metrics_of,
    read_limits,
    standing_of,
)
from fairsect.advice.feasibility import feasibility
from fairsect.advice.questions import (
    is_uncut_score,
    recommend,
    recommend_for_score,
    stated_direction,
)
from fairsect.api.inputs import Input, as_parts
from fairsect.api.outputs import Outputs
from fairsect.api.reports import AdviceReport
from fairsect.api.signatures import takes
from fairsect.auditing.provenance import provenance
from fairsect.inference.evidence import Evidence
from fairsect.options.declarations import AdviseCall, PolicyOptions
from fairsect.options.mechanism import Given
from fairsect.policy.check import check_table, policy_settings
from fairsect.policy.reading import Policy
from fairsect.render.withholding.redaction import with_account, withheld_report
from fairsect.render.withholding.small_cells import without_small_cells
from fairsect.render.wording.withheld import IN_A_CHECK
from fairsect.sources.layout_rules import read_layout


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
        write_whole(policy, drafted.as_toml())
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
    checked = withheld_report(check, whole, settings.metrics, below) or check(whole)
    # The simulation speaks of the first rule, so its standing comes after the others'.
    rules = (*checked.rules[1:], checked.rules[0]) if report.feasibility else checked.rules
    report = replace(report, standings=tuple(map(standing_of, rules)))
    if table is whole:
        return replace(report, data=provenance(table, settings, every_rates))
    data = provenance(table, settings, every_rates, [IN_A_CHECK])
    return replace(report, data=with_account(data, whole, table, below))
