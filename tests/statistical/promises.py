"""How often each fault may occur, and the binomial test of whether that promise is broken."""

from collections import Counter
from dataclasses import dataclass, field

from scipy.stats import binom

from statistical.trials import Fault

# The most that each may be, as a share of the samples that could show it. A few harms may
# be missed, since even two tests of equal power disagree on the samples near their threshold.
PROMISES = {
    Fault.FALSE_FINDING: 0.07,
    Fault.MISSED_HARM: 0.10,
    Fault.ABOVE_GAP_ALLOWED: 0.07,
    Fault.FALSE_PASS: 0.07,
    Fault.CONTRADICTION: 0,
}
# The level of the one-sided test. It is taken after each round, so with four rounds a promise that
# is only just kept is called broken in at most 0.4% of runs.
LEVEL = 0.001


@dataclass(frozen=True)
class Plan:
    """The samples drawn by the end of each round.

    A further round is run only while some count is more than `slack` above its promise.
    """

    samples: tuple[int, ...]
    slack: int


SLICE = Plan((3, 8, 16, 32), slack=1)
WHOLE = Plan((60, 120, 240, 480), slack=0)


@dataclass
class Tally:
    fault: Fault
    samples: int = 0
    seeds: list[int] = field(default_factory=list)
    reasons: Counter = field(default_factory=Counter)

    def add(self, seed, reasons):
        self.samples += 1
        if reasons:
            self.seeds.append(seed)
            self.reasons.update(set(reasons))

    @property
    def count(self):
        return len(self.seeds)

    @property
    def excess(self):
        return self.count - PROMISES[self.fault] * self.samples

    @property
    def is_broken(self):
        return binom.sf(self.count - 1, self.samples, PROMISES[self.fault]) < LEVEL

    def __str__(self):
        reasons = "; ".join(f"{reason} × {times}" for reason, times in self.reasons.most_common(4))
        return (
            f"{self.fault.value} in {self.count} of {self.samples} samples, where "
            f"{PROMISES[self.fault]:.0%} is allowed. Seeds {self.seeds[:5]}: {reasons}"
        )


def measure(scenario, plan):
    """A tally of each fault."""
    tallies = {fault: Tally(fault) for fault in Fault}
    for start, stop in zip((0, *plan.samples), plan.samples, strict=False):
        for seed in range(start, stop):
            for fault, reasons in scenario.trial(seed).items():
                tallies[fault].add(seed, reasons)
        is_settled = all(tally.excess <= plan.slack for tally in tallies.values())
        if is_settled or broken(tallies):
            break
    return tallies


def broken(tallies):
    return [tally for tally in tallies.values() if tally.is_broken]
