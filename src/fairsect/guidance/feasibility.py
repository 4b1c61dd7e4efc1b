"""Whether subgroups of these sizes can settle a rule at all, whatever the model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fairsect.inference import draws
from fairsect.inference.bounds import Interval
from fairsect.inference.evidence import Evidence, Method
from fairsect.meta import MetaMetric
from fairsect.rates import Rates
from fairsect.subgroups import Floats, NamedKey

TRIALS = 21
GROWTH = (2, 4, 10, 30, 100, 1000)
# The share of a fair model's samples that must pass.
RELIABLY = 0.8


@dataclass(frozen=True)
class Feasibility:
    """Of the rates that the rule covers, those whose sizes make it hardest to settle."""

    model: str
    metric: str
    stratum: NamedKey
    class_: str | None
    can_pass: bool
    can_fail: bool
    undefined: str | None = None
    # For a perfectly fair model: how often it passes, and its interval's typical upper end.
    fair_passes: float | None = None
    fair_upper_end: float | None = None
    # How many times the rows would let it pass reliably, if up to 1,000 times would.
    rows_needed: int | None = None
    smallest: NamedKey | None = None
    smallest_people: float | None = None


def feasibility(
    every_rates: Iterable[Rates], meta: MetaMetric, limit: float, method: Method, seed: int
) -> Feasibility:
    candidates = []
    for rates in filter(lambda rates: rates.takes(meta), every_rates):
        if undefined := rates.score(meta)[1]:
            return Feasibility(*rates.topic, can_pass=False, can_fail=False, undefined=undefined)
        candidates.append(_Trial(rates, meta, method, seed))
    hardest = max(candidates, key=lambda trial: trial.upper_ends(1, 1)[0])
    ends = hardest.upper_ends(1, TRIALS)
    passes = float(np.mean(ends <= limit))
    enough = (n for n in GROWTH if np.mean(hardest.upper_ends(n, 5) <= limit) >= RELIABLY)
    rates = hardest.rates
    smallest = int(rates.people[rates.included].argmin())
    return Feasibility(
        *rates.topic,
        can_pass=passes >= RELIABLY,
        can_fail=hardest.highest_lower_end() > limit,
        fair_passes=passes,
        fair_upper_end=float(np.median(ends)),
        rows_needed=1 if passes >= RELIABLY else next(enough, None),
        smallest=rates.named(smallest),
        smallest_people=float(rates.people[rates.included[smallest]]),
    )


class _Trial:
    """Made-up outcomes for the same subgroups."""

    def __init__(self, rates: Rates, meta: MetaMetric, method: Method, seed: int) -> None:
        self.rates, self._meta, self._seed = rates, meta, seed
        self._method: Method = "auto" if method == "none" else method
        self._counts = draws.whole(Evidence(rates).counts)

    def upper_ends(self, growth: int, trials: int) -> Floats:
        deals = draws.deal(self._counts * growth, np.random.default_rng(self._seed), trials)
        return np.array([self._interval(counts)[1] for counts in deals])

    def highest_lower_end(self) -> float:
        """Over the starkest models: each of the patterns, over the whole range of rates."""
        sizes = self._counts.sum(axis=1)
        by_size = np.argsort(np.argsort(-sizes))
        lone = [by_size == place for place in (0, 1, len(sizes) - 1)]
        even = by_size / (len(sizes) - 1)
        profiles = [
            *lone,
            *(~each for each in lone),
            by_size % 2,
            even,
            1 - even,
            0.5 ** (by_size + 1.0),
        ]
        hits = [np.round(sizes * rates) for rates in profiles]
        stark = [np.column_stack([each, sizes - each]) for each in hits]
        stark.append(self._counts)
        return max(self._interval(counts)[0] for counts in stark)

    def _interval(self, counts: Floats) -> Interval:
        subgroups = self.rates.subgroups.take(self.rates.included)
        sums = np.stack([counts] * len(self.rates.sums))
        rates = replace(self.rates, subgroups=subgroups, sums=sums, weighted=False, min_size=1)
        value = rates.score(self._meta)[0] or 0.0
        estimate = Evidence(rates, self._method, self._seed).estimate(self._meta, value)
        return estimate.interval or (0, math.inf)
