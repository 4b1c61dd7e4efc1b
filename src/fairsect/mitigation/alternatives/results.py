"""The record of a search for a fairer model, and the decisions that are made from it.

The *plain* model is the user's model, trained without regard to fairness. A *candidate* is that
model at one fairness setting. Each candidate is fitted twice. Its first fit is a `Trial`, measured
on the *choosing rows* and used to choose. Its final fit is a `Candidate`, measured on the separate
*reporting rows*, so that the reported figures are not biased by the ranking.

- `Alternatives` is the record. Its fields, and those of the classes within it, are the JSON's keys.
- `ChoiceRule` chooses one candidate, from its accuracy and its fairness score.
- `outcome_of` decides what the reporting rows show about that choice, and `why_plain_was_kept`
  gives the reason if the choice fell on the plain model.
- The remaining functions select the models, subgroups and metrics that the answer names.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.results import ModelComparison
from fairsect.auditing.results import Result, SelectedSubgroup, Withheld
from fairsect.inference.paired import Change
from fairsect.inference.verdict import RawScore, Verdict, exceeds
from fairsect.meta.box import Interval
from fairsect.reporting.findings import adversely_affected

# Why a candidate was or was not chosen. A "less accurate" or "less fair" candidate qualified, but
# lost. A "ruled out" candidate won on the choosing rows, but was vetoed on the reporting rows.
Standing = Literal[
    "chosen",
    "over the limit",
    "too costly",
    "not needed",
    "constant",
    "no score",
    "less accurate",
    "less fair",
    "levels down",
    "ruled out: levels down",
    "ruled out: too costly",
]
LEVELS_DOWN: frozenset[Standing] = frozenset({"levels down", "ruled out: levels down"})

# The default accuracy cost is the smaller of an absolute amount and a fraction of the plain model's
# lead over random selection. The second matters for a rare class, where that lead is small.
DEFAULT_COST = 0.01
FRACTION_OF_LEAD = 0.1


@dataclass(frozen=True)
class Trial:
    """The figures that the choice is based on: a candidate's first fit, on the choosing rows."""

    accuracy: float
    selected: float
    score: float | None
    # Whether the model is constant or nearly constant.
    decides_nothing: bool
    # Whether a test of equal rates across the subgroups is not significant.
    within_chance: bool = False
    # Whether it scores lower than the plain model mainly by making subgroups worse off.
    levels_down: bool = False
    # The estimate of the true score, or None if there is none. `score` is the raw score.
    estimate: float | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """One setting's final model, measured on the reporting rows.

    Each change is this model's figure minus the plain model's, and is None for the plain model.
    """

    name: str
    # A penalised classifier has a strength. A booster has a training limit, unless it is plain.
    strength: float | None
    limit: float | None
    # None if there was only one setting, and so no choice to make.
    choosing: Trial | None
    # None for a plain model that is only the baseline, and could not be chosen.
    standing: Standing | None
    accuracy: float
    accuracy_interval: Interval
    accuracy_change: float | None
    accuracy_change_interval: Interval | None
    # The share of people who get the positive decision.
    selected: float
    recall: float | None
    auc: float | None
    # The fairness score of the decisions, and its change.
    score: RawScore
    change: Change | None
    lowest_impact_ratio: float | None
    # The verdict of the score against the user's limit, if there is one.
    verdict: Verdict | None
    # Whether it is on the Pareto frontier of accuracy and score.
    on_frontier: bool
    # Why the model is constant or nearly constant, if it is.
    decides_nothing: str | None
    # Whether it scores lower than the plain model mainly by making subgroups worse off.
    levels_down: bool
    # Whether training met its `limit`, if it had one.
    limit_met: bool | None
    # The name of the first earlier candidate that gives every reporting row the same score.
    same_as: str | None
    # Sentences that report any limit or share that training missed.
    notes: tuple[str, ...]

    @property
    def is_clearly_fairer(self) -> bool:
        """Whether the whole confidence interval of the change in score is below 0."""
        return bool(self.change and self.change.interval and self.change.interval[1] < 0)


@dataclass(frozen=True)
class RowsUsed:
    """The number of rows in each split. The `choosing` rows are a part of the `training` rows."""

    training: int
    choosing: int
    reporting: int


@dataclass(frozen=True)
class Alternatives:
    """The whole search: its settings, its candidates, the choice and the verdict."""

    estimator: str
    features: tuple[str, ...]
    sensitive: tuple[str, ...]
    # The sensitive attributes that are among the features.
    sensitive_in_features: tuple[str, ...]
    metric: str
    meta: str
    positive: str
    selection_share: float | None
    at_most: float | None
    cost_at_most: float | None
    # The fewest people in a subgroup that counts in `lowest_impact_ratio`.
    impact_min_size: int
    rows: RowsUsed
    random_state: int | None
    confidence: float
    version: str
    chosen: str | None
    verdict: Verdict
    reason: str
    notes: tuple[str, ...]
    # The plain model comes first.
    candidates: tuple[Candidate, ...]
    # The audit of the plain and the chosen model, on the reporting rows. An audit says who is
    # harmed, so there is none if the positive class was only a guess.
    audit: Audit | None
    # The small subgroups left out of the figures. The choice and the verdicts still use all rows.
    withheld: Withheld | None = optional()

    @property
    def adverse(self) -> bool:
        """Whether the positive decision harms the person."""
        return self.audit is not None and self.audit.adverse

    @property
    def knows_direction(self) -> bool:
        """Whether it is known which decision is the good one, so that harm can be reported."""
        return self.audit is not None and self.audit.direction != "unknown"

    @property
    def distinct(self) -> list[Candidate]:
        """One candidate for each distinct model, with the plain model first.

        Of the settings that gave the same model, the chosen one is listed, or else the first.
        """
        by_model: dict[str, Candidate] = {}
        for candidate in self.candidates:
            if candidate.same_as is None or candidate is self.best:
                by_model[candidate.same_as or candidate.name] = candidate
        others = [candidate for candidate in by_model.values() if candidate is not self.plain]
        return [self.plain, *others]

    def alike(self, candidate: Candidate) -> list[Candidate]:
        """Return the other candidates whose settings gave the same model as this one."""
        model = candidate.same_as or candidate.name
        return [
            other
            for other in self.candidates
            if other is not candidate and (other.same_as or other.name) == model
        ]

    @property
    def plain(self) -> Candidate:
        return self.candidates[0]

    @property
    def best(self) -> Candidate | None:
        """The chosen candidate, if any qualified."""
        for candidate in self.candidates:
            if candidate.standing == "chosen":
                return candidate
        return None


@dataclass(frozen=True)
class ChoiceRule:
    """A limit on the fairness score and a limit on the loss of accuracy. Either may be None.

    With a limit on the score, the rule takes the most accurate candidate within that limit. Without
    one, it takes the fairest. In both cases a candidate may cost no more accuracy than is allowed,
    and may not level down. Candidates are ranked on the choosing rows. The reporting rows can only
    veto a candidate, in which case the next in rank is chosen.

    "Fairest" goes by the estimate of the true score, which noise sways less than the raw score. If
    a candidate that qualifies has no estimate, all are ranked by their raw scores, since the two
    figures cannot be compared. A limit always applies to the raw score: estimates are shrunk toward
    parity, and would let through more models that are truly over the limit.
    """

    at_most: float | None
    cost_at_most: float | None

    def standings(
        self, trials: Sequence[Trial], plain: Trial, vetoes: Sequence[Standing | None] = ()
    ) -> list[Standing]:
        """Return each candidate's standing. At most one is "chosen".

        Args:
            trials: The candidates, measured on the choosing rows.
            plain: The plain model's trial, which the costs are measured from.
            vetoes: Each candidate's `veto`, if there are any.
        """
        standings = [self._disqualification(trial, plain) for trial in trials]
        qualified = [index for index, standing in enumerate(standings) if standing is None]
        have_estimates = all(trials[index].estimate is not None for index in qualified)
        qualified.sort(key=lambda index: self._sort_key(trials[index], have_estimates))
        for index in qualified:
            veto = vetoes[index] if vetoes else None
            standings[index] = veto or "chosen"
            if veto is None:
                break
        return [
            standing or self._why_outranked(trial)
            for trial, standing in zip(trials, standings, strict=True)
        ]

    def veto(self, levels_down: bool, accuracy_change: Interval | None) -> Standing | None:
        """Return why the reporting rows rule out a candidate's refit, or None if they do not.

        A refit can differ from its trial. It is vetoed if it levels down, or if the whole interval
        of its change in accuracy is a greater loss than is allowed.
        """
        if levels_down:
            return "ruled out: levels down"
        if self.cost_at_most is None or accuracy_change is None:
            return None
        smallest_loss = -accuracy_change[1]
        return "ruled out: too costly" if exceeds(smallest_loss, self.cost_at_most) else None

    def _disqualification(self, trial: Trial, plain: Trial) -> Standing | None:
        """Return the first reason why a candidate does not qualify, or None if it qualifies."""
        if trial.score is None:
            return "no score"
        if self.at_most is not None and exceeds(trial.score, self.at_most):
            return "over the limit"
        if self.at_most is None and plain.within_chance and trial is not plain:
            return "not needed"  # Closing gaps that could be noise would waste accuracy.
        allowed_cost = math.inf if self.cost_at_most is None else self.cost_at_most
        if exceeds(plain.accuracy - trial.accuracy, allowed_cost):
            return "too costly"
        return "levels down" if trial.levels_down else None

    def _sort_key(self, trial: Trial, have_estimates: bool) -> tuple[bool, float, float]:
        """Sort the best first. A nearly constant model is trivially fair, so it sorts last."""
        score = round(trial.score or 0, 12)
        if self.at_most is not None:
            return trial.decides_nothing, -trial.accuracy, score
        if have_estimates:
            score = round(trial.estimate or 0, 12)
        return trial.decides_nothing, score, -trial.accuracy

    def _why_outranked(self, trial: Trial) -> Standing:
        if trial.decides_nothing:
            return "constant"
        return "less fair" if self.at_most is None else "less accurate"


def default_cost(plain: Trial, base_rate: float) -> float:
    """Return the accuracy that a fairer model may cost if the user set neither limit.

    Selecting a share s at random has an accuracy of s·b + (1 − s)·(1 − b), for a base rate b. The
    result is rounded to two significant digits, because the report states it.
    """
    random_accuracy = plain.selected * base_rate + (1 - plain.selected) * (1 - base_rate)
    lead = max(plain.accuracy - random_accuracy, 0)
    return float(f"{min(DEFAULT_COST, FRACTION_OF_LEAD * lead):.2g}")


class Outcome(Enum):
    """What a search found. Of the cases that apply, the first in this order counts."""

    # No candidate was chosen. Without a limit, that happens only if the score is undefined.
    SCORE_UNDEFINED = auto()
    NONE_QUALIFIED = auto()
    # The chosen model gives nearly everyone the same decision.
    CONSTANT = auto()
    PLAIN_KEPT = auto()
    # The interval of the chosen model's change in score does not lie wholly below 0.
    NOT_CLEARLY_FAIRER = auto()
    # The chosen model levels down among the subgroups shown. Such a model is never chosen on all
    # the rows, so this happens only when small subgroups are withheld.
    LEVELS_DOWN_AMONG_SHOWN = auto()
    # The gaps are significantly smaller, but the direction is unknown, so it may be levelling down.
    SMALLER_GAPS = auto()
    ALTERNATIVE_FOUND = auto()


class KeptBecause(Enum):
    """Why the choice fell on the plain model."""

    # Its subgroups' rates do not differ significantly on the choosing rows.
    GAPS_WITHIN_CHANCE = auto()
    # The user gave a limit, and it is the most accurate model within that limit.
    MOST_ACCURATE = auto()
    # A model was ruled out, for levelling down or for its cost on the reporting rows.
    OTHERS_RULED_OUT = auto()
    # No model within the allowed cost was fairer, apart from nearly constant models.
    NONE_FAIRER = auto()


@dataclass(frozen=True)
class NewAdverseImpact:
    """A subgroup with adverse impact under the chosen model only, and its two impact ratios."""

    key: NamedKey
    plain_ratio: float
    chosen_ratio: float


def outcome_of(record: Alternatives) -> Outcome:
    """Decide what the search found."""
    best = record.best
    if best is None:
        return Outcome.SCORE_UNDEFINED if record.at_most is None else Outcome.NONE_QUALIFIED
    if best.decides_nothing:
        return Outcome.CONSTANT
    if best is record.plain:
        return Outcome.PLAIN_KEPT
    if not best.is_clearly_fairer:
        return Outcome.NOT_CLEARLY_FAIRER
    if best.levels_down:
        return Outcome.LEVELS_DOWN_AMONG_SHOWN
    return Outcome.ALTERNATIVE_FOUND if record.knows_direction else Outcome.SMALLER_GAPS


def why_plain_was_kept(record: Alternatives) -> KeptBecause:
    """Decide why the plain model was chosen, given that it was."""
    if plain_is_within_chance(record):
        return KeptBecause.GAPS_WITHIN_CHANCE
    if record.at_most is not None:
        return KeptBecause.MOST_ACCURATE
    if ruled_out_for_levelling_down(record) or ruled_out_for_cost(record):
        return KeptBecause.OTHERS_RULED_OUT
    return KeptBecause.NONE_FAIRER


def plain_is_within_chance(record: Alternatives) -> bool:
    """Whether candidates were passed over because the plain model had no significant gap."""
    return any(candidate.standing == "not needed" for candidate in record.candidates)


def ruled_out_for_levelling_down(record: Alternatives) -> list[Candidate]:
    """Return the candidates that narrow the gaps mostly by making people worse off."""
    return [candidate for candidate in record.candidates if candidate.standing in LEVELS_DOWN]


def ruled_out_for_cost(record: Alternatives) -> list[Candidate]:
    """Return the candidates that won on the choosing rows, but whose refit clearly cost more."""
    return [
        candidate
        for candidate in record.candidates
        if candidate.standing == "ruled out: too costly"
    ]


def fairer_unchosen_model(record: Alternatives) -> Candidate | None:
    """Return a model that is significantly fairer on the reporting rows, if the chosen one is not.

    Of several, it is the most accurate. A model that is nearly constant or levels down is ignored.
    """
    if record.best and record.best.is_clearly_fairer:
        return None
    fairer = [
        candidate
        for candidate in record.candidates
        if candidate.is_clearly_fairer
        and not candidate.decides_nothing
        and not candidate.levels_down
        and candidate.standing not in LEVELS_DOWN
    ]
    return max(fairer, key=lambda candidate: candidate.accuracy, default=None)


def training_missed_a_limit(record: Alternatives) -> bool:
    """Whether any booster ran out of rounds before it reached its training limit."""
    return any(candidate.limit_met is False for candidate in record.candidates)


def more_trees_may_help(record: Alternatives) -> bool:
    """Whether the chosen model missed its training limit, or some did and none was chosen."""
    if record.best is None:
        return training_missed_a_limit(record)
    return record.best.limit_met is False


def costs_more_than_allowed(record: Alternatives, candidate: Candidate) -> bool:
    """Whether the estimated loss of accuracy on the reporting rows is over the allowed cost."""
    loss = -(candidate.accuracy_change or 0)
    return record.cost_at_most is not None and loss > record.cost_at_most


def results_with_a_gap(record: Alternatives) -> list[Result]:
    """Return the results of the reporting rows' audit that have a significant gap."""
    if record.audit is None:
        return []
    return [result for result in record.audit.results if result.conclusion == "gap"]


def searched_comparisons(record: Alternatives) -> list[ModelComparison]:
    """Return the comparisons of the plain and the chosen model on the metrics of the search.

    The audit always has the selection rate too, for its impact ratios. That comparison is left out
    unless the search was on the selection rate.
    """
    comparisons = list(record.audit.comparisons) if record.audit else []
    on_other_metrics = [
        comparison for comparison in comparisons if not comparison.base_metric.has_impact_ratios
    ]
    return on_other_metrics or comparisons


def new_adverse_impacts(record: Alternatives) -> list[NewAdverseImpact]:
    """Return the subgroups whose impact ratio fell, into adverse impact, under the chosen model.

    The chosen model must not be the plain one.
    """
    if record.audit is None:
        return []
    plain, chosen = (
        result for result in record.audit.results if result.base_metric.has_impact_ratios
    )
    impacts = []
    for after in adversely_affected(chosen.subgroups):
        before = plain.subgroup(after.key)
        if not isinstance(before, SelectedSubgroup) or before.adverse_impact:
            continue
        if before.impact_ratio is None or after.impact_ratio is None:
            continue
        if after.impact_ratio < before.impact_ratio:
            impacts.append(NewAdverseImpact(after.key, before.impact_ratio, after.impact_ratio))
    return impacts
