"""Decide whether each model is fairer or less fair than the user's baseline, and what to do.

A model is *fairer* only if it has an advantage (see `leads`). If its lead does not count, as with
levelling down, it is only *more even*. Likewise, a model whose gaps widen because some subgroups
gain is *less even*, and not less fair.
"""

from dataclasses import dataclass
from enum import Enum, auto

from fairsect.analyses.comparison.leads import (
    FairnessLead,
    fairness_leads,
    first_lead_by_pair,
    is_untested,
)
from fairsect.analyses.comparison.results import ComparisonAudit, compared_names


class ChangeKind(Enum):
    """The main thing to say of a model against the baseline, in the order of the headline."""

    LESS_FAIR = auto()
    FAIRER = auto()
    # The model gives everyone the same decision.
    CONSTANT = auto()

    # In these three, the model is more even.
    NEARLY_CONSTANT = auto()
    LEVELS_DOWN = auto()
    MORE_EVEN_WITH_UNKNOWN_DIRECTION = auto()

    # In these three, the model is less even.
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


def compare_with_baseline(audit: ComparisonAudit, baseline: str) -> BaselineComparison:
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
    # In these two, the baseline's small gaps mean little, so each model must be judged by itself.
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
