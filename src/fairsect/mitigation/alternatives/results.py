"""The record of a search for a fairer model. Its fields are the keys of its JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fairsect._core.strict_json import optional
from fairsect.analyses.audit.results import Audit
from fairsect.auditing.results import Withheld
from fairsect.inference.estimate import Estimate
from fairsect.inference.paired import Change
from fairsect.inference.verdict import Verdict, exceeds
from fairsect.meta.box import Interval

# MERGED from auditing.alternatives:
# The record of a search for a fairer model. Its fields are the keys of its JSON.


# What the rule made of a candidate. Those "less accurate" or "less fair" qualified, and lost.
# One that is "ruled out" won on the choosing rows, and its refit failed on the reporting rows.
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
    """A candidate on the rows that the choice is made on."""

    accuracy: float
    selected: float
    score: float | None
    # Whether it is constant, or as good as constant.
    decides_nothing: bool
    # Whether a test of equality finds its subgroups' rates no further apart than chance explains.
    within_chance: bool = False
    # Whether it scores lower than the plain model mostly by making subgroups worse off.
    levels_down: bool = False


@dataclass(frozen=True)
class Candidate:
    """One setting's model on the reporting rows. Each change is from the plain model's figure."""

    name: str
    strength: float | None
    limit: float | None
    choosing: Trial | None
    # None for a plain model that only stands as the baseline.
    standing: Standing | None
    accuracy: float
    accuracy_interval: Interval
    accuracy_change: float | None
    accuracy_change_interval: Interval | None
    selected: float
    recall: float | None
    auc: float | None
    score: Estimate
    change: Change | None
    lowest_impact_ratio: float | None
    verdict: Verdict | None
    on_frontier: bool
    decides_nothing: str | None
    levels_down: bool
    # Whether training met its `limit`, if it had one.
    limit_met: bool | None
    # The first candidate that gives every reporting row the same score, if another does.
    same_as: str | None
    # What training fell short of.
    notes: tuple[str, ...]

    @property
    def is_clearly_fairer(self) -> bool:
        return bool(self.change and self.change.interval and self.change.interval[1] < 0)


@dataclass(frozen=True)
class RowsUsed:
    """The `choosing` rows are a part of the `training` rows, which a first fit does without."""

    training: int
    choosing: int
    reporting: int


@dataclass(frozen=True)
class Alternatives:
    estimator: str
    features: tuple[str, ...]
    sensitive: tuple[str, ...]
    # Those of them that are among the features.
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
    # The plain model first.
    candidates: tuple[Candidate, ...]
    # Of the plain model and the chosen one, on the reporting rows. It says who is harmed, so there
    # is none if `positive` was only a guess.
    audit: Audit | None
    # Of the reporting rows. The choice and the verdicts still rest on everyone.
    withheld: Withheld | None = optional()

    @property
    def adverse(self) -> bool:
        return self.audit is not None and self.audit.adverse

    @property
    def knows_direction(self) -> bool:
        """Whether anyone can be called worse off."""
        return self.audit is not None and self.audit.direction != "unknown"

    @property
    def distinct(self) -> list[Candidate]:
        """The plain one, and one for each other model: the chosen one, or else the first."""
        kept: dict[str, Candidate] = {}
        for each in self.candidates:
            if each.same_as is None or each is self.best:
                kept[each.same_as or each.name] = each
        return [self.plain, *(each for each in kept.values() if each is not self.plain)]

    def alike(self, candidate: Candidate) -> list[Candidate]:
        """The others that came out as the same model."""
        first = candidate.same_as or candidate.name
        return [c for c in self.candidates if (c.same_as or c.name) == first and c is not candidate]

    @property
    def plain(self) -> Candidate:
        return self.candidates[0]

    @property
    def best(self) -> Candidate | None:
        return next((each for each in self.candidates if each.standing == "chosen"), None)


# MERGED from mitigation.alternative_search.choice:
# The rule that chooses among the candidates.


# With no limit, a fairer model may cost this much accuracy. A rare class has little to lose, so it
# may cost no more than this part of the plain model's lead over a lottery either.
USUAL_COST, PART_OF_THE_LEAD = 0.01, 0.1


@dataclass(frozen=True)
class ChoiceRule:
    """The most accurate within a limit or, without one, the fairest. Either, within a cost."""

    at_most: float | None
    cost_at_most: float | None

    def standings(
        self, trials: Sequence[Trial], plain: Trial, vetoes: Sequence[Standing | None] = ()
    ) -> list[Standing]:
        """The trials rank the candidates. The first that has no veto against it is chosen."""
        faults = [self._fault(trial, plain) for trial in trials]
        qualified = [place for place, fault in enumerate(faults) if fault is None]
        best = None
        for place in sorted(qualified, key=lambda place: self._rank(trials[place])):
            faults[place] = vetoes[place] if vetoes else None
            if faults[place] is None:
                best = place
                break
        lost: Standing = "less fair" if self.at_most is None else "less accurate"
        return [
            "chosen" if place == best else fault or ("constant" if trial.decides_nothing else lost)
            for place, (trial, fault) in enumerate(zip(trials, faults, strict=True))
        ]

    def veto(self, levels_down: bool, accuracy_change: Interval | None) -> Standing | None:
        """What the reporting rows clearly show against a refit, which can differ from its trial."""
        if levels_down:
            return "ruled out: levels down"
        if self.cost_at_most is None or accuracy_change is None:
            return None
        return "ruled out: too costly" if exceeds(-accuracy_change[1], self.cost_at_most) else None

    def _fault(self, trial: Trial, plain: Trial) -> Standing | None:
        if trial.score is None:
            return "no score"
        if self.at_most is not None and exceeds(trial.score, self.at_most):
            return "over the limit"
        if self.at_most is None and plain.within_chance and trial is not plain:
            return "not needed"  # It would spend accuracy on noise.
        most = math.inf if self.cost_at_most is None else self.cost_at_most
        if exceeds(plain.accuracy - trial.accuracy, most):
            return "too costly"
        return "levels down" if trial.levels_down else None

    def _rank(self, trial: Trial) -> tuple[bool, float, float]:
        """A constant is fair by every score, so it comes last."""
        score, error = round(trial.score or 0, 12), -trial.accuracy
        return trial.decides_nothing, *((score, error) if self.at_most is None else (error, score))


def usual_cost(plain: Trial, base_rate: float) -> float:
    by_lot = plain.selected * base_rate + (1 - plain.selected) * (1 - base_rate)
    return float(f"{min(USUAL_COST, PART_OF_THE_LEAD * max(plain.accuracy - by_lot, 0)):.2g}")
