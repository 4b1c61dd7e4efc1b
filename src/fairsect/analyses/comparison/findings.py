"""Decide what a report says about its models. The answer and the sections only word it.

`decide` picks one of four decisions, in this order:

1. `IncompleteModels`: some model has more missing values, so no comparison is sound.
2. `CalibrationConflict`: calibration favours one model, and the decisions favour another.
3. `BaselineComparison`: the user named a baseline.
4. `ModelChoice`: which model to use.

Against a baseline, a model is *fairer* only if it has an advantage (see `choice`). If its lead does
not count, as with levelling down, it is only *more even*. Likewise, a model whose gaps widen
because some subgroups gain is *less even*, and not less fair.

The functions at the end decide what goes with a decision: which meta-metric to show, which
levelling down to warn of, and which subgroups to name as behind.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from fairsect.analyses.comparison.choice import (
    CalibrationConflict,
    FairnessLead,
    ModelChoice,
    calibration_conflict,
    choose,
    default_meta,
    fairness_leads,
    first_lead_by_pair,
    is_untested,
)
from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison, compared_names
from fairsect.auditing.results import Result, Subgroup
from fairsect.reporting.findings import adversely_affected, clear_findings, worst_first


@dataclass(frozen=True)
class IncompleteModels:
    """The models that have significantly more missing values than another model."""

    models: tuple[str, ...]


class ChangeKind(Enum):
    """The main thing to say of a model against the baseline, in the order of the headline."""

    LESS_FAIR = auto()
    FAIRER = auto()
    # The model gives everyone the same decision.
    CONSTANT = auto()

    # In the next three, the model is more even.
    NEARLY_CONSTANT = auto()
    LEVELS_DOWN = auto()
    MORE_EVEN_WITH_UNKNOWN_DIRECTION = auto()

    # In the next three, the model is less even.
    LESS_EVEN_WITH_UNKNOWN_DIRECTION = auto()
    # Some subgroups gain in the base metric whose gap widens, but some lose in another.
    GAINS_AND_LOSSES = auto()
    ONLY_GAINS = auto()

    NO_CLEAR_CHANGE = auto()


@dataclass(frozen=True)
class AgainstBaseline:
    """One model compared with the baseline. It can be both worse and better, in different scores.

    Attributes:
        model: The model's name.
        worse: The baseline's lead over the model, if it has one.
        better: The model's lead over the baseline, if it has one.
        is_constant: Whether the model gives everyone the same decision.
        has_losers: Whether some subgroup is significantly worse off, in any base metric.
    """

    model: str
    worse: FairnessLead | None
    better: FairnessLead | None
    is_constant: bool
    has_losers: bool

    @property
    def is_less_fair(self) -> bool:
        return self.worse is not None and not self.worse.levels_down

    @property
    def is_fairer(self) -> bool:
        return self.better is not None and self.better.is_advantage and not self.is_constant

    @property
    def kind(self) -> ChangeKind:
        if self.is_constant:
            return ChangeKind.CONSTANT
        if self.is_less_fair:
            return ChangeKind.LESS_FAIR
        if self.is_fairer:
            return ChangeKind.FAIRER
        if self.better:
            if self.better.is_nearly_constant:
                return ChangeKind.NEARLY_CONSTANT
            if self.better.needs_direction:
                return ChangeKind.MORE_EVEN_WITH_UNKNOWN_DIRECTION
            return ChangeKind.LEVELS_DOWN
        if self.worse:
            if self.worse.needs_direction:
                return ChangeKind.LESS_EVEN_WITH_UNKNOWN_DIRECTION
            return ChangeKind.GAINS_AND_LOSSES if self.has_losers else ChangeKind.ONLY_GAINS
        return ChangeKind.NO_CLEAR_CHANGE


@dataclass(frozen=True)
class BaselineComparison:
    """Every other model compared with the baseline, starting with those that are less fair."""

    baseline: str
    others: tuple[AgainstBaseline, ...]

    @property
    def leads(self) -> list[FairnessLead]:
        """The leads in score that the conclusions rest on."""
        return [lead for other in self.others for lead in (other.worse, other.better) if lead]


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
    """Decide among models that cover the same people."""
    if conflict := calibration_conflict(audit):
        return conflict
    return _compare_with_baseline(audit, baseline) if baseline else choose(audit)


def _compare_with_baseline(audit: ComparisonAudit, baseline: str) -> BaselineComparison:
    """Decide how each of the other models differs from the baseline."""
    leads = first_lead_by_pair(audit)
    with_losers = {
        changes.model
        for comparison in audit.comparisons
        for changes in comparison.subgroup_changes
        if changes.lost
    }
    others = [
        AgainstBaseline(
            model,
            worse=leads.get((baseline, model)),
            better=leads.get((model, baseline)),
            is_constant=model in audit.comparisons[0].constant,
            has_losers=model in with_losers,
        )
        for model in compared_names(audit)
        if model != baseline
    ]
    others.sort(key=lambda other: (not other.is_less_fair, not other.worse, not other.better))
    return BaselineComparison(baseline, tuple(others))


class BaselineAdvice(Enum):
    """What the reader should do next about a `BaselineComparison`."""

    DO_NOT_CHOOSE = auto()
    # In the next two, the baseline's small gaps mean little, so each model is judged by itself.
    BASELINE_IS_CONSTANT = auto()
    BASELINE_IS_NEARLY_CONSTANT = auto()
    REJECT_CONSTANT_MODELS = auto()
    KEEP_THE_BASELINE = auto()
    CHECK_BEFORE_SWITCHING = auto()
    DECIDE_THE_TRADE_OFF = auto()
    WEIGH_THE_ERRORS = auto()
    STATE_THE_DIRECTION = auto()
    REVIEW_THE_LOSSES = auto()
    WEIGH_THE_GAINS = auto()
    JUDGE_THE_POSSIBLE_CHANGE = auto()


def baseline_advice(compared: BaselineComparison, audit: ComparisonAudit) -> BaselineAdvice:
    """Decide the next step after a comparison with the baseline."""
    others = compared.others
    if is_untested(audit):
        return BaselineAdvice.DO_NOT_CHOOSE
    if compared.baseline in audit.comparisons[0].constant:
        return BaselineAdvice.BASELINE_IS_CONSTANT
    if all(other.is_constant for other in others):
        return BaselineAdvice.REJECT_CONSTANT_MODELS
    if any(other.worse and other.worse.is_nearly_constant for other in others):
        return BaselineAdvice.BASELINE_IS_NEARLY_CONSTANT
    if all(other.is_less_fair and not other.is_fairer for other in others):
        return BaselineAdvice.KEEP_THE_BASELINE
    if any(other.is_fairer and not other.is_less_fair for other in others):
        return BaselineAdvice.CHECK_BEFORE_SWITCHING
    if any(other.is_fairer for other in others):
        return BaselineAdvice.DECIDE_THE_TRADE_OFF
    if any(lead.is_nearly_constant for lead in compared.leads):
        return BaselineAdvice.WEIGH_THE_ERRORS
    if any(lead.needs_direction for lead in compared.leads):
        return BaselineAdvice.STATE_THE_DIRECTION
    if any(other.has_losers for other in others):
        return BaselineAdvice.REVIEW_THE_LOSSES
    if any(other.worse for other in others):
        return BaselineAdvice.WEIGH_THE_GAINS
    return BaselineAdvice.JUDGE_THE_POSSIBLE_CHANGE


def is_lost_to_correction(audit: ComparisonAudit) -> bool:
    """Whether an interval excludes 0, though no lead survives the correction for base metrics."""
    if fairness_leads(audit.comparisons):
        return False
    return any(
        difference.interval and not difference.interval[0] <= 0 <= difference.interval[1]
        for comparison in audit.comparisons
        for difference in comparison.differences
    )


def pooled_view(audit: ComparisonAudit) -> ComparisonAudit:
    """A copy of an audit with controls, in which the like-for-like results replace the strata's."""
    # `ComparisonAudit` only declares these fields' types, and its subclass `Audit` defines them. A
    # type checker would therefore refuse them as keywords of `replace`.
    fields: dict[str, Any] = {
        "results": audit.pooled or (),
        "comparisons": audit.pooled_comparisons or (),
        "rankings": audit.pooled_rankings or (),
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
