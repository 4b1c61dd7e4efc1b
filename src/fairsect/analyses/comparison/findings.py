"""Decide what a report says about its models. The answer and the sections only word it.

`decide` picks one of four decisions, in this order:

1. `IncompleteModels`: some model has more missing values, so no comparison is sound.
2. `CalibrationConflict`: calibration favours one model, and the decisions favour another.
3. `BaselineComparison`: the user named a baseline.
4. `ModelChoice`: which model to use.

The other functions decide what goes with that: which meta-metric to show, which levelling down to
warn of, and which subgroups to name as behind.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairsect.analyses.comparison.baseline import BaselineComparison, compare_with_baseline
from fairsect.analyses.comparison.choice import (
    CalibrationConflict,
    ModelChoice,
    calibration_conflict,
    choose,
)
from fairsect.analyses.comparison.leads import FairnessLead, default_meta, fairness_leads
from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison
from fairsect.auditing.results import Result, Subgroup
from fairsect.reporting.findings import adversely_affected, clear_findings, worst_first


@dataclass(frozen=True)
class IncompleteModels:
    """The models that have significantly more missing values than another model."""

    models: tuple[str, ...]


Decision = IncompleteModels | CalibrationConflict | BaselineComparison | ModelChoice


def decide(audit: ComparisonAudit) -> Decision:
    """Decide the answer on the models. An audit with controls needs `pooled_view` first."""
    incomplete = [model for comparison in audit.comparisons for model in comparison.incomplete]
    if incomplete:
        return IncompleteModels(tuple(dict.fromkeys(incomplete)))
    return _weigh_the_leads(audit, audit.comparisons[0].baseline)


def _weigh_the_leads(
    audit: ComparisonAudit, baseline: str | None
) -> CalibrationConflict | BaselineComparison | ModelChoice:
    if conflict := calibration_conflict(audit):
        return conflict
    return compare_with_baseline(audit, baseline) if baseline else choose(audit)


def pooled_view(audit: ComparisonAudit) -> ComparisonAudit:
    """A copy of an audit with controls, in which the like-for-like results replace the strata's."""
    # `ComparisonAudit` only declares these fields' types, and its subclass `Audit` defines them. A
    # type checker would therefore refuse them as keywords of `replace`.
    fields: dict[str, Any] = {
        "results": audit.pooled or (),
        "comparisons": audit.pooled_comparisons or (),
        "pooled": None,
    }
    return replace(audit, control=(), **fields)


def compares_models(audit: ComparisonAudit) -> bool:
    """Whether the audit compares models over everyone, rather than within each stratum."""
    return bool(audit.comparisons) and not audit.control


def is_about_calibration(audit: ComparisonAudit) -> bool:
    """Whether the audit is about what the scores mean, and about no decisions.

    No model is then chosen for its small gaps, which a score that is wrong for everyone has too.
    """
    metrics = [result.base_metric for result in audit.results]
    checks_points = any(check.by_score for check in audit.score_checks or ())
    checks_meaning = checks_points or any(metric.is_calibration for metric in metrics)
    return checks_meaning and not any(metric.is_rate for metric in metrics)


def shares_metric_with_other_models(result: Result, audit: ComparisonAudit) -> bool:
    """Whether other models have this base metric too, so that a sentence must name the model."""
    return any(result.metric == comparison.metric for comparison in audit.comparisons)


def advised_meta(audit: ComparisonAudit, comparison: ModelComparison) -> str:
    """The meta-metric that the decision rests on, which the table and the chart of models show."""
    if not comparison.stratum:
        for lead in _weigh_the_leads(audit, comparison.baseline).leads:
            if lead.comparison is comparison:
                return lead.meta
    return default_meta(comparison)


def levelling_down_to_mention(
    audit: ComparisonAudit, offered: Sequence[str] = ()
) -> list[FairnessLead]:
    """The leads by levelling down that a reader could mistake for a reason, one for each model.

    They are the leads over the baseline or an `offered` model, and the significant leads of an
    offered model. A lead that is not significant counts only if the table of models shows it.
    """
    first = audit.comparisons[0]
    meta = advised_meta(audit, first)
    significant = [lead for lead in fairness_leads(audit.comparisons) if lead.levels_down]
    in_table = [
        FairnessLead(first, meta, lead.model, lead.than, levels_down=True)
        for lead in (*first.levelled_down, *first.may_level_down)
        if meta in lead.metas and (first.baseline or lead.model in first.winners[meta])
    ]
    candidates = [first.baseline] if first.baseline else offered
    leads = [lead for lead in (*significant, *in_table) if lead.than in candidates]
    leads += [lead for lead in significant if lead.fairer in offered]
    by_model: dict[str, FairnessLead] = {}
    for lead in leads:
        if lead.fairer not in first.constant:
            by_model.setdefault(lead.fairer, lead)
    return list(by_model.values())


def clearly_behind(result: Result) -> list[Subgroup]:
    """The subgroups that are significantly worse off or adversely affected, the worst first."""
    if result.worse is None:
        return []
    keys = [key for finding in clear_findings(result) for key in (finding.key, *finding.also)]
    keys += [subgroup.key for subgroup in adversely_affected(result.subgroups)]
    return [subgroup for subgroup in worst_first(result) if subgroup.key in keys]


def count_strata_with_leads(audit: ComparisonAudit) -> Counter[tuple[str, str]]:
    """For each pair (fairer, less fair), count the strata in which that lead is significant."""
    leads = dict.fromkeys(
        (lead.fairer, lead.than, tuple(lead.comparison.stratum.values()))
        for lead in fairness_leads(audit.comparisons)
    )
    return Counter((fairer, than) for fairer, than, _ in leads)
