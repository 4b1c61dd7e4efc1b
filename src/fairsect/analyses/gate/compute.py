"""Judge a policy's rules on a table of sums.

`policy_settings` checks the policy against the table's design, before any row is read.
`check_table` then audits the table and asks each rule for its cases.

A check passes only if every case of every rule passes. That is an intersection–union test (Berger,
1982), which needs no correction for multiple comparisons. One case is enough to fail a check, so
failures are Bonferroni-corrected: α is divided among the rules, and then among each rule's cases.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple, listing, matching_positions, quote
from fairsect._core.version import VERSION
from fairsect.analyses.audit.compute import assemble_audit
from fairsect.analyses.gate.policy import Policy
from fairsect.analyses.gate.reasons import rule_reason, with_reason
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.analyses.gate.rules.base import Rule, RuleInputs
from fairsect.analyses.like_for_like.compute import for_meta_metrics, pooled_evaluations
from fairsect.auditing.evaluation import Evaluation, evaluations_of
from fairsect.auditing.settings import Settings, model_names, read_settings
from fairsect.inference.limits import min_sizes_to_try
from fairsect.inference.verdict import worst
from fairsect.meta import meta_metric
from fairsect.options.mechanism import Given
from fairsect.table.design import Design
from fairsect.table.sums import Table

# If fewer new rows than this multiple of the sample would settle a rule, no `min_size` is
# suggested: gathering the rows is better than leaving anyone unjudged.
_AFFORDABLE_GROWTH = 3


@dataclass(frozen=True)
class _Evaluations:
    """Every model's results within each stratum, and pooled over the strata."""

    by_stratum: list[Evaluation]
    pooled: list[Evaluation]


def policy_settings(policy: Policy, design: Design, recorded: Given | None = None) -> Settings:
    """Return the audit's settings, with every metric and meta-metric that the policy names.

    `recorded` holds the options that a saved table remembers, which a policy need not repeat.

    Raises:
        FairsectError: If a rule does not fit the design, as when it names an unknown model.
    """
    options = {**(recorded or {}), **policy.options}
    options["metric"] = policy.metrics
    options["meta"] = [*policy.metas, *as_tuple(options.get("meta"))]
    settings = read_settings(design, **options)
    with_every_model = _with_models(design, model_names(design, options))
    for number, rule in enumerate(policy.rules, 1):
        try:
            rule.models(with_every_model)
            rule.check_pooling(design)
            rule.check_direction(settings)
        except FairsectError as error:
            problem = f"in rule {number} of the policy, {error.problem}"
            raise FairsectError(problem, error.hint) from None
    if settings.uncertainty == "none" and not all(rule.on_estimate for rule in policy.rules):
        raise FairsectError(
            "uncertainty is none, but a rule is judged on its interval.",
            'leave uncertainty out, or give each rule judge = "estimate".',
        )
    return settings


def check_table(table: Table, policy: Policy, settings: Settings, notes: Iterable[str]) -> Check:
    """Audit the table, and judge every rule of the policy on the results."""
    settings = settings.for_table(table)
    evaluations = _evaluate(table, policy, settings)
    audit = assemble_audit(table, settings, evaluations.by_stratum, evaluations.pooled, notes)
    verdicts = [
        _judge_rule(rule, policy, _rule_inputs(rule, policy, table, settings, evaluations))
        for rule in policy.rules
    ]
    return Check(
        **vars(audit),
        verdict=worst(rule.verdict for rule in verdicts),
        rules=tuple(verdicts),
        policy=policy.as_data(),
        version=VERSION,
        table_sha256=table.sha256(),
        incomplete_sha256=table.incomplete_sha256(),
        unjudged_models=_unjudged_models(policy, verdicts, table.design, evaluations.by_stratum),
    )


def _evaluate(table: Table, policy: Policy, settings: Settings) -> _Evaluations:
    """Evaluate each base metric, leaving out the meta-metrics that only other metrics' rules use.

    A rule's meta-metric may not fit another metric. For example, ordered weights (OWA) need a
    fixed number of subgroups, and metrics can differ in how many subgroups have a value.
    """
    by_stratum: list[Evaluation] = []
    pooled: list[Evaluation] = []
    for metric in settings.metrics:
        wanted = [meta for rule in policy.rules if metric in rule.metrics for meta in rule.metas]
        wanted += map(meta_metric, as_tuple(policy.options.get("meta")))
        metas = tuple(meta for meta in settings.metas if meta in wanted or meta not in policy.metas)
        metric_settings = replace(settings, metrics=(metric,), metas=metas)
        strata = list(evaluations_of(table, metric_settings))
        by_stratum += strata
        pooled += pooled_evaluations(table, metric_settings, strata)
    return _Evaluations(by_stratum, pooled)


def _rule_inputs(
    rule: Rule, policy: Policy, table: Table, settings: Settings, evaluations: _Evaluations
) -> RuleInputs:
    """Select the evaluations that a rule judges, and count the tests that share α."""
    if rule.pooled:
        available = list(for_meta_metrics(rule.metas, evaluations.pooled))
    else:
        available = evaluations.by_stratum
    models = rule.models(_with_models(table.design, (item.rates.model for item in available)))
    metrics = rule.metrics
    of_any_model = [item for item in available if item.rates.metric in metrics]
    measured_models = dict.fromkeys(item.rates.model for item in of_any_model)
    for model in models:
        if rule.model and model not in measured_models:
            raise FairsectError(
                f"{quote(rule.name)} judges the model {quote(model)}, which has no {rule.metric}.",
                f"choose from {listing(measured_models)}, or name another metric.",
            )
    judged = [item for item in of_any_model if item.rates.model in models]
    n_interval_rules = max(1, sum(not other.on_estimate for other in policy.rules))
    n_tests = max(1, n_interval_rules * len(judged))
    return RuleInputs(table, settings, judged, of_any_model, n_tests)


def _judge_rule(rule: Rule, policy: Policy, inputs: RuleInputs) -> RuleVerdict:
    cases = [with_reason(case) for case in rule.cases(inputs)]
    verdict = worst(case.verdict for case in cases)
    if verdict == "inconclusive" and not _few_more_rows_would_settle(cases, inputs.table):
        size = _settling_min_size(rule, policy, inputs)
        cases = [
            replace(case, settling_min_size=size) if case.verdict == "inconclusive" else case
            for case in cases
        ]
    statement = f"{rule.statement}, like for like" if rule.pooled else rule.statement
    return RuleVerdict(rule.as_data(), verdict, rule_reason(cases), tuple(cases), statement)


def _few_more_rows_would_settle(cases: Sequence[Case], table: Table) -> bool:
    affordable = _AFFORDABLE_GROWTH * table.expanded_rows.sum()
    needs = [case.rows_needed for case in cases if case.verdict == "inconclusive"]
    return all(rows and rows < affordable for rows in needs)


def _settling_min_size(rule: Rule, policy: Policy, inputs: RuleInputs) -> int | None:
    """Judge the rule again without its smallest subgroups, to find a `min_size` that settles it."""
    table = inputs.table
    for size in min_sizes_to_try([evaluation.rates for evaluation in inputs.evaluations]):
        settings = replace(
            inputs.settings,
            min_size=size,
            metrics=rule.metrics,
            metas=rule.metas,
            largest_subset=0,
        )
        try:
            trial = _rule_inputs(rule, policy, table, settings, _evaluate(table, policy, settings))
            cases = list(rule.cases(replace(trial, is_trial=True)))
        except FairsectError:  # Ordered weights (OWA) fit only one number of subgroups.
            continue
        if worst(case.verdict for case in cases) != "inconclusive":
            return size
    return None


def _unjudged_models(
    policy: Policy,
    verdicts: Sequence[RuleVerdict],
    design: Design,
    evaluations: Sequence[Evaluation],
) -> tuple[str, ...]:
    """Return the models that no rule judges, and that are not a baseline."""
    limited_metrics = [metric for rule in policy.rules for metric in rule.metrics]
    models = [] if design.labels_alone else list(design.models)
    models += [item.rates.model for item in evaluations if item.rates.metric in limited_metrics]
    named = [policy.options.get("baseline"), *(rule.baseline_model for rule in policy.rules)]
    baselines = [str(name) for name in named if name]
    judged = {case.model for verdict in verdicts for case in verdict.cases}
    return tuple(
        model
        for model in dict.fromkeys(models)
        if model not in judged and not matching_positions(model, baselines)
    )


def _with_models(design: Design, more_models: Iterable[str]) -> Design:
    return replace(design, models=tuple(dict.fromkeys([*design.models, *more_models])))
