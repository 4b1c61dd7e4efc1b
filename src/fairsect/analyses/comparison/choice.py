"""Decide which differences between models are reasons to prefer one, and which model to recommend.

A *lead* is a statistically significant difference in fairness or accuracy. Meeting the 80% rule,
where the other model breaches it, is also a lead in fairness. An *advantage* is a lead that counts.
These leads do not count:

- a lead in fairness by levelling down, where some subgroups lose and none gains;
- a lead in fairness by giving almost everyone the same decision, which by itself narrows most gaps;
- a lead in accuracy that comes from missing a rare outcome.

`choose` looks for a model over which no other has an advantage. If every model is beaten in some
way, it names the trade-off instead. It never weighs accuracy against fairness, which only the
reader can do.

`calibration_conflict` finds a further trade-off, with or without a baseline: one model's score is
the better calibrated, while the decisions favour another model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import permutations, product
from typing import Literal

from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison, compared_names
from fairsect.analyses.scores.findings import calibration_by_model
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
        is_nearly_constant: Whether the fairer model gives almost everyone the same decision. It is
            false if the lead levels down.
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
        self.fairness_leads = {
            pair: lead for pair, lead in first_lead_by_pair(audit).items() if lead.is_advantage
        }
        self.nearly_constant = [
            (lead.fairer, lead.than)
            for lead in fairness_leads(audit.comparisons)
            if lead.is_nearly_constant
        ]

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


class ChoiceKind(Enum):
    """The outcome of the choice among models."""

    # Fewer than two models have a score, or all give everyone the same decision.
    NOTHING_TO_RANK = auto()
    UNTESTED = auto()
    # Every other model with a score gives everyone the same decision.
    ONLY_ONE_DECIDES = auto()
    # One model has an advantage over each of the others, and none has an advantage over it.
    ONE_BEST = auto()
    # The data does not separate the models of the shortlist.
    SHORTLIST = auto()
    # The model is the more accurate, and the rival is the fairer.
    ACCURACY_OR_FAIRNESS = auto()
    # The model and the rival are each the fairer by some measure.
    ONE_MEASURE_OR_ANOTHER = auto()


@dataclass(frozen=True)
class ModelChoice:
    """The recommended model, the two sides of a trade-off, or a shortlist.

    Attributes:
        kind: Which of those it is.
        model: The recommended model, or the first side of a trade-off.
        lead: That model's advantage in a score, if it has one.
        rival: The second side of a trade-off.
        rivals_lead: The rival's advantage in a score. A rival without one meets the 80% rule, which
            the model breaches.
        shortlist: The models that stay in the running if none is ahead, the most accurate first.
    """

    kind: ChoiceKind
    model: str = ""
    lead: FairnessLead | None = None
    rival: str = ""
    rivals_lead: FairnessLead | None = None
    shortlist: tuple[str, ...] = ()

    @property
    def offered(self) -> list[str]:
        """The models that the answer leaves the reader to use."""
        return [*self.shortlist, *(name for name in (self.model, self.rival) if name)]

    @property
    def leads(self) -> list[FairnessLead]:
        """The leads in score that the choice rests on."""
        return [lead for lead in (self.lead, self.rivals_lead) if lead]


def choose(audit: ComparisonAudit) -> ModelChoice:
    """Find a model that no other has an advantage over, or else what the choice turns on."""
    first = audit.comparisons[0]
    scored = [model for model in compared_names(audit) if _has_a_score(model, audit)]
    models = [model for model in scored if model not in first.constant]
    if len(scored) < 2 or not models:
        return ModelChoice(ChoiceKind.NOTHING_TO_RANK)
    if len(models) == 1:
        return ModelChoice(ChoiceKind.ONLY_ONE_DECIDES, models[0])
    if is_untested(audit):
        return ModelChoice(ChoiceKind.UNTESTED)

    models.sort(key=lambda model: -(first.accuracy.get(model) or 0))
    advantages = Advantages(audit)

    def not_beaten_by(rivals: Sequence[str]) -> list[str]:
        return [
            model
            for model in models
            if not any(advantages.has_any(rival, model) for rival in rivals)
        ]

    unbeaten = not_beaten_by(models)
    if not unbeaten:
        return _trade_off(models, advantages)
    # A model stays in the running if only models that are themselves beaten have beaten it.
    shortlist = not_beaten_by(unbeaten)
    if len(shortlist) > 1:
        return ModelChoice(ChoiceKind.SHORTLIST, shortlist=tuple(shortlist))
    best = shortlist[0]
    leads = (advantages.fairness_leads.get((best, other)) for other in models)
    return ModelChoice(ChoiceKind.ONE_BEST, best, next(filter(None, leads), None))


def _has_a_score(model: str, audit: ComparisonAudit) -> bool:
    return any(
        model in comparison.accuracy and model not in comparison.unscored
        for comparison in audit.comparisons
    )


def _trade_off(models: Sequence[str], advantages: Advantages) -> ModelChoice:
    """Find the first of the models that has an advantage over a rival which is fairer than it."""

    def is_less_fair_than_some(model: str) -> bool:
        return any(advantages.is_fairer(other, model) for other in models)

    rivals = sorted(models, key=is_less_fair_than_some)
    for model, rival in product(models, rivals):
        if not advantages.is_fairer(rival, model):
            continue
        rivals_lead = advantages.fairness_leads.get((rival, model))
        if lead := advantages.fairness_leads.get((model, rival)):
            return ModelChoice(ChoiceKind.ONE_MEASURE_OR_ANOTHER, model, lead, rival, rivals_lead)
        if (model, rival) in advantages.more_accurate:
            return ModelChoice(ChoiceKind.ACCURACY_OR_FAIRNESS, model, None, rival, rivals_lead)
    # The advantages form a longer cycle, which no pair of models can explain.
    return ModelChoice(ChoiceKind.SHORTLIST, shortlist=tuple(models))


class ChoiceAdvice(Enum):
    """What the reader should do next about a `ModelChoice`."""

    DO_NOT_CHOOSE = auto()
    STATE_THE_DIRECTION = auto()
    DECIDE_THE_TRADE_OFF = auto()
    REVIEW_THE_GAP = auto()
    GATHER_MORE_DATA = auto()
    DRAW_NO_CONCLUSION = auto()


def choice_advice(choice: ModelChoice, audit: ComparisonAudit) -> ChoiceAdvice:
    """Decide the next step after a choice."""
    results = [result for result in audit.results if result.model in choice.offered]
    if choice.kind in (ChoiceKind.NOTHING_TO_RANK, ChoiceKind.UNTESTED):
        return ChoiceAdvice.DO_NOT_CHOOSE
    if any(lead.needs_direction for lead in fairness_leads(audit.comparisons)):
        return ChoiceAdvice.STATE_THE_DIRECTION
    if choice.rival:
        return ChoiceAdvice.DECIDE_THE_TRADE_OFF
    if any(result.conclusion == "gap" for result in results):
        return ChoiceAdvice.REVIEW_THE_GAP
    if any(result.gap_allowed is not None for result in results):
        return ChoiceAdvice.GATHER_MORE_DATA
    return ChoiceAdvice.DRAW_NO_CONCLUSION


@dataclass(frozen=True)
class CalibrationConflict:
    """One model's score is the better calibrated, while the decisions favour its rival.

    Attributes:
        calibrated: The model whose score is the better calibrated.
        rival: The other model.
        ahead_in: What the rival is ahead in.
        lead: The rival's lead in a score. A rival that is ahead in parity without one meets the 80%
            rule, which the calibrated model breaches.
    """

    calibrated: str
    rival: str
    ahead_in: Literal["parity", "accuracy"]
    lead: FairnessLead | None = None

    @property
    def leads(self) -> list[FairnessLead]:
        """The leads in score that the conflict rests on."""
        return [self.lead] if self.lead else []


def calibration_conflict(audit: ComparisonAudit) -> CalibrationConflict | None:
    """Find a conflict that involves the baseline, or a model that `choose` would offer.

    Where base rates differ between subgroups, a calibrated score generally cannot also give them
    equal rates. A lead in parity over a better calibrated model is then a trade-off, not a win.
    """
    first, calibration = audit.comparisons[0], calibration_by_model(audit)
    if len(calibration) < 2 or not first.base_metric.is_rate or is_untested(audit):
        return None
    candidates = [first.baseline] if first.baseline else choose(audit).offered
    models = [
        model
        for model in compared_names(audit)
        if model in calibration and model not in first.constant
    ]
    pairs = [
        (calibrated, rival)
        for calibrated, rival in permutations(models, 2)
        if calibrated in candidates or rival in candidates
        if calibration[calibrated].is_better_than(calibration[rival])
    ]
    # A candidate that is the worse calibrated matters most, since the reader might use it.
    pairs.sort(key=lambda pair: pair[1] not in candidates)

    advantages, leads = Advantages(audit), first_lead_by_pair(audit)
    for calibrated, rival in pairs:
        lead = leads.get((rival, calibrated))
        if lead or advantages.is_fairer(rival, calibrated):
            return CalibrationConflict(calibrated, rival, "parity", lead)
    for calibrated, rival in pairs:
        if candidates == [rival] and (rival, calibrated) in advantages.more_accurate:
            return CalibrationConflict(calibrated, rival, "accuracy")
    return None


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
    return {result.model: status for result in results if (status := four_fifths_status(result))}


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


def largest_possible_lead(
    comparison: ModelComparison, meta: str, offered: Sequence[str]
) -> float | None:
    """The most by which, within the intervals, any model could score better than an offered model.

    It is None unless the difference of every such pair has an interval.
    """
    upper_bounds: dict[tuple[str, str], float] = {}
    for difference in comparison.differences:
        if difference.meta == meta and difference.interval:
            low, high = difference.interval
            upper_bounds[difference.model, difference.baseline] = high
            upper_bounds[difference.baseline, difference.model] = -low
    rivals = set(comparison.accuracy) - {*comparison.constant, *comparison.unscored}
    pairs = [(model, rival) for model, rival in product(offered, rivals) if model != rival]
    if not pairs or not all(pair in upper_bounds for pair in pairs):
        return None
    return max(upper_bounds[pair] for pair in pairs)
