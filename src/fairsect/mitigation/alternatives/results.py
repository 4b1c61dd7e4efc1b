"""The record of a search for a fairer model. The fields of these classes are the keys of its JSON.

The *plain* model is the user's model, trained without regard to fairness. A *candidate* is that
model at one fairness setting. Each candidate is fitted twice. Its first fit is a `Trial`, measured
on the *choosing rows* and used to choose. Its final fit is a `Candidate`, measured on the separate
*reporting rows*, so that the reported figures are not biased by the ranking.
"""

from dataclasses import dataclass
from typing import Literal

from fairsect._core.strict_json import optional
from fairsect.analyses.audit.results import Audit
from fairsect.auditing.results import Withheld
from fairsect.inference.estimate import Estimate
from fairsect.inference.paired import Change
from fairsect.inference.verdict import Verdict
from fairsect.meta.box import Interval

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
    score: Estimate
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
