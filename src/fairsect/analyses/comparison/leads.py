"""Decide which differences between two models are reasons to prefer one of them.

A *lead* is a statistically significant difference in fairness or accuracy. An *advantage* is a lead
that counts. These leads do not count:

- a lead in fairness by levelling down, where some subgroups lose and none gains;
- a lead in fairness by giving almost everyone the same decision, which narrows most gaps by itself;
- a lead in accuracy that comes from missing a rare outcome.

Meeting the 80% rule, where the other model breaches it, is also a lead in fairness.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product

from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison
from fairsect.auditing.results import Result
from fairsect.meta.names import MOST_STABLE_META
from fairsect.reporting.findings import FourFifthsStatus, four_fifths_status

# A model is nearly constant if another gives its rarer decision over this many times as often.
_NEARLY_CONSTANT_FACTOR = 10

# The names of the model that is ahead, and of the model that is behind.
Pair = tuple[str, str]


@dataclass(frozen=True)
class FairnessLead:
    """One model scores `fairer` `than` another, under one base metric and meta-metric.

    Attributes:
        levels_down: Whether the lead comes, or may come, from making subgroups worse off.
        is_nearly_constant: Whether, short of that, the fairer model gives almost everyone the same
            decision.
    """

    comparison: ModelComparison
    meta: str
    fairer: str
    than: str
    levels_down: bool = False
    is_nearly_constant: bool = False

    @property
    def is_advantage(self) -> bool:
        return not (self.levels_down or self.is_nearly_constant)

    @property
    def needs_direction(self) -> bool:
        """Whether levelling down depends on the decision's direction, which is unknown."""
        return self.levels_down and bool(self.comparison.may_level_down)


class Advantages:
    """Every advantage that one of an audit's models has over another.

    Attributes:
        more_accurate: The pairs with an advantage in accuracy.
        fairness_leads: For each pair with an advantage in some score, the lead to report.
        nearly_constant: The pairs whose lead in fairness is set aside, because the fairer model is
            nearly constant.
    """

    def __init__(self, audit: ComparisonAudit) -> None:
        self.more_accurate = set(accuracy_advantages(audit.comparisons[0]))
        self.fairness_leads: dict[Pair, FairnessLead] = {}
        self.nearly_constant: list[Pair] = []
        for lead in fairness_leads(audit.comparisons):
            if lead.is_advantage:
                self.fairness_leads.setdefault((lead.fairer, lead.than), lead)
            elif lead.is_nearly_constant:
                self.nearly_constant.append((lead.fairer, lead.than))

        statuses = four_fifths_by_model(audit.results)
        meeting = [model for model, status in statuses.items() if status == "met"]
        breaching = [model for model, status in statuses.items() if status == "breach"]
        self._by_four_fifths = set(product(meeting, breaching))
        with_ratios = [topic for topic in audit.comparisons if topic.base_metric.has_impact_ratios]
        for comparison in with_ratios:
            self._by_four_fifths -= _levelling_pairs(comparison)
        for comparison in with_ratios:
            set_aside = self._by_four_fifths & _nearly_constant_pairs(comparison)
            self._by_four_fifths -= set_aside
            self.nearly_constant += sorted(set_aside)

    def is_fairer(self, model: str, than: str) -> bool:
        """Whether a model has an advantage in some score, or by the 80% rule."""
        return (model, than) in self.fairness_leads or (model, than) in self._by_four_fifths

    def has_any(self, model: str, than: str) -> bool:
        """Whether a model has an advantage in accuracy or in fairness."""
        return (model, than) in self.more_accurate or self.is_fairer(model, than)


def fairness_leads(comparisons: Sequence[ModelComparison]) -> list[FairnessLead]:
    """The significant leads in score. Advantages come first, and then the default meta-metric."""
    leads = []
    for comparison in comparisons:
        levelling = _levelling_pairs(comparison)
        nearly_constant = _nearly_constant_pairs(comparison) - levelling
        for significant in comparison.clearly_fairer:
            pair = significant.fairer, significant.than
            lead = FairnessLead(
                comparison,
                significant.meta,
                *pair,
                levels_down=pair in levelling,
                is_nearly_constant=pair in nearly_constant,
            )
            leads.append(lead)

    def priority(lead: FairnessLead) -> tuple[bool, bool, bool]:
        return lead.levels_down, lead.is_nearly_constant, lead.meta != default_meta(lead.comparison)

    return sorted(leads, key=priority)


def first_lead_by_pair(audit: ComparisonAudit) -> dict[Pair, FairnessLead]:
    """For each pair with a lead in some score, the first in the order of `fairness_leads`."""
    by_pair: dict[Pair, FairnessLead] = {}
    for lead in fairness_leads(audit.comparisons):
        by_pair.setdefault((lead.fairer, lead.than), lead)
    return by_pair


def accuracy_advantages(comparison: ModelComparison) -> list[Pair]:
    """The significant leads in accuracy, except those that come from missing a rare outcome."""
    misleading = set(comparison.accurate_by_missing_more)
    leads = comparison.clearly_more_accurate or ()
    return [(lead.model, lead.than) for lead in leads if lead not in misleading]


def four_fifths_by_model(results: Sequence[Result]) -> dict[str, FourFifthsStatus]:
    """Each model's status under the 80% rule, if its selection rate was audited."""
    statuses = {}
    for result in results:
        if status := four_fifths_status(result):
            statuses[result.model] = status
    return statuses


def default_meta(comparison: ModelComparison) -> str:
    """The meta-metric to show if no lead points to another: the most stable, or else the first."""
    if MOST_STABLE_META in comparison.winners:
        return MOST_STABLE_META
    return next(iter(comparison.winners))


def is_untested(audit: ComparisonAudit) -> bool:
    """Whether no difference in score has an interval, among models that cover the same people."""
    return not any(
        difference.interval
        for comparison in audit.comparisons
        if not comparison.incomplete
        for difference in comparison.differences
    )


def _levelling_pairs(comparison: ModelComparison) -> set[Pair]:
    """The pairs in which the first model levels down, or may do so."""
    leads = (*comparison.levelled_down, *comparison.may_level_down)
    return {(lead.model, lead.than) for lead in leads}


def _nearly_constant_pairs(comparison: ModelComparison) -> set[Pair]:
    """The pairs in which the first model gives almost everyone one decision, unlike the second.

    A model with an advantage in accuracy is exempt, because the outcome may really be that rare.
    """
    if comparison.class_ is not None or not comparison.base_metric.reads_decisions:
        return set()
    rarer_share = {
        model: min(share, 1 - share)
        for model, share in comparison.share_selected.items()
        if share is not None and model not in comparison.constant
    }
    pairs = {
        (model, other)
        for model, other in permutations(rarer_share, 2)
        if _NEARLY_CONSTANT_FACTOR * rarer_share[model] < rarer_share[other]
    }
    return pairs.difference(accuracy_advantages(comparison))
