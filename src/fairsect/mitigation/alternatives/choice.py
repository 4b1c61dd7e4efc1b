"""The rule that chooses one candidate, from its accuracy and its fairness score.

With a limit on the score, the rule takes the most accurate candidate within the limit. Without a
limit, it takes the fairest. In both cases a candidate may cost no more accuracy than is allowed,
and may not level down. Candidates are ranked on the choosing rows. The reporting rows can only veto
a candidate, in which case the next in rank is chosen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairsect.inference.verdict import exceeds
from fairsect.meta.box import Interval
from fairsect.mitigation.alternatives.results import Standing, Trial

# The default accuracy cost is the smaller of an absolute amount and a fraction of the plain model's
# lead over random selection. The second matters for a rare class, where that lead is small.
DEFAULT_COST = 0.01
FRACTION_OF_LEAD = 0.1


@dataclass(frozen=True)
class ChoiceRule:
    """A limit on the fairness score and a limit on the loss of accuracy. Either may be None."""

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
        for index in sorted(qualified, key=lambda index: self._sort_key(trials[index])):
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

    def _sort_key(self, trial: Trial) -> tuple[bool, float, float]:
        """Sort the best first. A nearly constant model is trivially fair, so it sorts last."""
        score = round(trial.score or 0, 12)
        if self.at_most is None:
            return trial.decides_nothing, score, -trial.accuracy
        return trial.decides_nothing, -trial.accuracy, score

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
