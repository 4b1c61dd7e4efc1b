"""The gate: each rule's verdict on a table of sums."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import describe
from fairsect._core.text import as_tuple, listing, matching_positions, quote
from fairsect._core.version import VERSION
from fairsect.analyses.audit.compute import assemble_audit
from fairsect.analyses.gate.policy import Policy
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.analyses.gate.rules.base import Audited
from fairsect.analyses.like_for_like.compute import for_meta_metrics, pooled_evaluations
from fairsect.auditing.evaluation import Evaluation, evaluations_of
from fairsect.auditing.settings import Settings, model_names, read_settings
from fairsect.inference.sample_size import min_sizes_to_try
from fairsect.inference.verdict import worst
from fairsect.meta import meta_metric
from fairsect.options.mechanism import Given
from fairsect.table.design import Design
from fairsect.table.sums import Table

if TYPE_CHECKING:
    from fairsect.analyses.gate.rules.base import Rule


# MERGED from policy.check:
# The gate: each rule's verdict on a table of sums.


# Up to this many times today's rows, gathering them is a better remedy than setting anyone aside.
_FEW_MORE_ROWS = 3


def policy_settings(policy: Policy, design: Design, recorded: Given | None = None) -> Settings:
    """The audit's settings, with every metric and meta-metric that the policy names anywhere.

    A saved table has `recorded` the options on its outcomes, which a policy need not repeat.
    """
    options = {**(recorded or {}), **policy.options}
    options["metric"] = policy.metrics
    options["meta"] = [*policy.metas, *as_tuple(options.get("meta"))]
    settings = read_settings(design, **options)
    columns = model_names(design, options)
    for number, rule in enumerate(policy.rules, 1):
        try:
            rule.models(_with_models(design, columns))
            rule.check_pooling(design)
            rule.check_direction(settings)
        except FairsectError as error:
            problem = f"in rule {number} of the policy, {error.problem}"
            raise FairsectError(problem, error.hint) from None
    if settings.uncertainty == "none" and any(rule.judge == "interval" for rule in policy.rules):
        raise FairsectError(
            "uncertainty is none, but a rule is judged on its interval.",
            'leave uncertainty out, or give each rule judge = "estimate".',
        )
    return settings


def _with_models(design: Design, more: Iterable[str]) -> Design:
    return replace(design, models=tuple(dict.fromkeys([*design.models, *more])))


def check_table(table: Table, policy: Policy, settings: Settings, notes: Iterable[str]) -> Check:
    entries, pooled = _entries(table, policy, settings)
    audit = assemble_audit(table, settings, entries, pooled, notes)
    rules = []
    for rule in policy.rules:
        audited = _audited(rule, policy, table, settings, entries, pooled)
        rules.append(_with_settling_min_size(_rule_verdict(rule, audited), rule, policy, audited))
    return Check(
        **vars(audit),
        verdict=worst(rule.verdict for rule in rules),
        rules=tuple(rules),
        policy=policy.as_data(),
        version=VERSION,
        table_sha256=table.sha256(),
        incomplete_sha256=table.incomplete_sha256(),
        unjudged_models=_unjudged_models(policy, rules, table.design, entries),
    )


def _entries(
    table: Table, policy: Policy, settings: Settings
) -> tuple[list[Evaluation], list[Evaluation]]:
    """Those of each stratum, and the pooled ones."""
    entries: list[Evaluation] = []
    pooled: list[Evaluation] = []
    for metric in settings.metrics:
        # A rule's meta-metric may not fit another metric's subgroups, as with OWA weights.
        own = [meta for rule in policy.rules if metric in rule.metrics for meta in rule.metas]
        own += map(meta_metric, as_tuple(policy.options.get("meta")))
        metas = tuple(meta for meta in settings.metas if meta in own or meta not in policy.metas)
        narrowed = replace(settings, metrics=(metric,), metas=metas)
        entries += (strata := list(evaluations_of(table, narrowed)))
        pooled += pooled_evaluations(table, narrowed, strata)
    return entries, pooled


def _with_settling_min_size(
    verdict: RuleVerdict, rule: "Rule", policy: Policy, audited: Audited
) -> RuleVerdict:
    """Judge an open rule again without its tiniest subgroups, unless a few more rows would do."""
    table, open_cases = audited.table, [c for c in verdict.cases if c.verdict == "inconclusive"]
    few_rows = _FEW_MORE_ROWS * table.expanded_rows.sum()
    is_near = all(case.rows_needed and case.rows_needed < few_rows for case in open_cases)
    if verdict.verdict != "inconclusive" or is_near:
        return verdict
    for size in min_sizes_to_try([entry.rates for entry in audited.entries]):
        settings = replace(
            audited.settings,
            min_size=size,
            metrics=rule.metrics,
            metas=rule.metas,
            largest_subset=0,
        )
        try:
            trial = _audited(rule, policy, table, settings, *_entries(table, policy, settings))
            cases = list(rule.cases(replace(trial, is_trial=True)))
        except FairsectError:  # OWA weights fit only one number of subgroups.
            continue
        if worst(case.verdict for case in cases) != "inconclusive":
            offered = (
                replace(case, settling_min_size=size) if case.verdict == "inconclusive" else case
                for case in verdict.cases
            )
            return replace(verdict, cases=tuple(offered))
    return verdict


def _unjudged_models(
    policy: Policy, verdicts: Sequence[RuleVerdict], design: Design, entries: Sequence[Evaluation]
) -> tuple[str, ...]:
    limited = [metric for rule in policy.rules for metric in rule.metrics]
    measured = (entry.rates.model for entry in entries if entry.rates.metric in limited)
    named = [policy.options.get("baseline"), *(rule.baseline_model for rule in policy.rules)]
    baselines = [str(name) for name in named if name]
    judged = {case.model for verdict in verdicts for case in verdict.cases}
    models = dict.fromkeys([*(() if design.labels_alone else design.models), *measured])
    return tuple(m for m in models if m not in judged and not matching_positions(m, baselines))


def _audited(
    rule: "Rule",
    policy: Policy,
    table: Table,
    settings: Settings,
    in_strata: Sequence[Evaluation],
    pooled: Sequence[Evaluation],
) -> Audited:
    metrics = rule.metrics
    entries = for_meta_metrics(rule.metas, pooled) if rule.pooled else in_strata
    models = rule.models(_with_models(table.design, (entry.rates.model for entry in entries)))
    of_metrics = [entry for entry in entries if entry.rates.metric in metrics]
    judged = [entry for entry in of_metrics if entry.rates.model in models]
    scored = dict.fromkeys(entry.rates.model for entry in of_metrics)
    for model in (model for model in models if rule.model and model not in scored):
        raise FairsectError(
            f"{quote(rule.name)} judges the model {quote(model)}, which has no {rule.metric}.",
            f"choose from {listing(scored)}, or name another metric.",
        )
    rules = max(1, sum(each.judge == "interval" for each in policy.rules))
    return Audited(table, settings, judged, of_metrics, chances=max(1, rules * len(judged)))


def _rule_verdict(rule: "Rule", audited: Audited) -> RuleVerdict:
    cases = tuple(rule.cases(audited))
    verdict = worst(case.verdict for case in cases)
    statement = f"{rule.statement}, like for like" if rule.pooled else rule.statement
    return RuleVerdict(rule.as_data(), verdict, deciding_reason(cases), cases, statement)


def deciding_reason(cases: Sequence[Case]) -> str:
    """The reason of the worst case, after whatever tells that case from the others."""
    verdict = worst(case.verdict for case in cases)
    deciding = max((c for c in cases if c.verdict == verdict), key=lambda case: case.value or 0)
    which = [
        *(
            f"{part.rstrip('_')} {getattr(deciding, part)}"
            for part in ("model", "metric", "class_")
            if len({getattr(case, part) for case in cases}) > 1
        ),
        *(f"{name} = {describe([value])}" for name, value in deciding.stratum.items()),
    ]
    return f"for {', '.join(which)}, {deciding.reason}" if which else deciding.reason
