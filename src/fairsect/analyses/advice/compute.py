"""Try a drafted policy on the user's data: whether the data can settle it, and its verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from fairsect.analyses.advice.feasibility import feasibility
from fairsect.analyses.advice.results import Advice, Feasibility, Standing
from fairsect.analyses.gate.compute import check_table, policy_settings
from fairsect.analyses.gate.policy import Policy
from fairsect.analyses.gate.results import RuleVerdict
from fairsect.analyses.gate.rules.score_limit import ScoreLimit
from fairsect.analyses.gate.suppression import CheckRedactor
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.provenance import provenance_of
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.reporting.redaction import Redactor
from fairsect.reporting.suppression import without_small_cells
from fairsect.reporting.withheld import ADVICE_NOTE
from fairsect.sources.inputs import Input
from fairsect.table.design import Design
from fairsect.table.sums import Table

AdviceT = TypeVar("AdviceT", bound=Advice)


def try_on_data(advice: AdviceT, policy: Policy, source: Input) -> AdviceT:
    """Return the advice with its `feasibility`, `standings` and `data` filled in.

    With `hide_below`, the figures leave out the small subgroups, and the verdicts cover everyone.
    """
    settings = policy_settings(policy, source.design, source.outcome_options)
    whole = source.read()
    below = settings.hide_below or 0
    shown = without_small_cells(whole, settings.metrics, below) or whole
    all_rates = list(settings.rates(shown))

    simulated = None
    if advice.at_most is not None:
        simulated = _feasibility_of_first_rule(policy, all_rates, shown.design, settings)

    run_check = partial(check_table, policy=policy, settings=settings, notes=())
    check = CheckRedactor(run_check, whole, settings.metrics).redacted(below) or run_check(whole)
    rules = check.rules
    if simulated:
        # The simulation has already spoken of the first rule, so the other rules are listed first.
        rules = (*rules[1:], rules[0])
    return replace(
        advice,
        feasibility=simulated,
        standings=tuple(_standing(rule) for rule in rules),
        data=_describe_data(whole, shown, all_rates, settings),
    )


def _feasibility_of_first_rule(
    policy: Policy, all_rates: Sequence[Disaggregated], design: Design, settings: Settings
) -> Feasibility | None:
    """Simulate the `at_most` rule, which is drafted first. Only a rate can be simulated."""
    rule = policy.rules[0]
    assert isinstance(rule, ScoreLimit)
    if not rule.metrics[0].is_rate:
        return None
    method = "auto" if settings.uncertainty == "none" else settings.uncertainty
    evidences = (
        Evidence(rates, method, settings.seed, settings.alpha)
        for rates in all_rates
        if rates.metric in rule.metrics and rates.model in rule.models(design)
    )
    return feasibility(evidences, rule.meta, rule.at_most)


def _standing(rule: RuleVerdict) -> Standing:
    """Summarise a rule's verdict. More rows settle a rule only if they settle all its cases."""
    needs = [case.rows_needed for case in rule.cases if case.verdict == "inconclusive"]
    rows_needed = None
    if rule.verdict == "inconclusive" and all(needs):
        rows_needed = max(rows for rows in needs if rows)
    harms = [harm for case in rule.cases if case.guard for harm in case.guard.harms]
    distinct_groups = {tuple(harm.key.items()): harm.key for harm in harms}
    return Standing(rule.statement, rule.verdict, rows_needed, tuple(distinct_groups.values()))


def _describe_data(
    whole: Table, shown: Table, all_rates: list[Disaggregated], settings: Settings
) -> Provenance:
    """Describe the rows that were read, with an account of any that are withheld."""
    if shown is whole:
        return provenance_of(whole, settings, all_rates)

    def describe(table: Table) -> Provenance:
        return provenance_of(table, settings, all_rates, [ADVICE_NOTE])

    redactor = Redactor(describe, whole, settings.metrics)
    return redactor.with_account(describe(shown), shown, settings.hide_below or 0)
