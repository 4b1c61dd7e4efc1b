"""The rule that chooses among the candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairsect.auditing.alternatives import Standing, Trial
from fairsect.inference.limits.verdict import exceeds
from fairsect.meta.box import Interval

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
