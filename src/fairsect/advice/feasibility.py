"""Whether subgroups of these sizes can settle a rule at all, whatever the model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.subgroups import Floats, NamedKey
from fairsect.inference import draws
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits.more_rows import min_sizes_to_try, with_counts
from fairsect.inference.limits.verdict import exceeds
from fairsect.inference.limits.worst_case import cannot_exceed_one
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.scope import Scope
from fairsect.policy.doubts import untested

TRIALS = 21
GROWTH = (2, 4, 10, 30, 100, 1000)
# The share of a fair model's samples that must pass.
RELIABLY = 0.8


@dataclass(frozen=True)
class Feasibility(Scope):
    """Of the rates that the rule covers, those whose sizes make it hardest to settle."""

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
    # If it does not pass reliably: a limit, and a `min_size`, that were each tried and would do.
    limit_needed: float | None = None
    min_size_needed: int | None = None
    # Why no model would pass, whatever the sizes.
    obstacle: str | None = None


def feasibility(evidences: Iterable[Evidence], meta: MetaMetric, limit: float) -> Feasibility:
    candidates = []
    for evidence in (each for each in evidences if each.rates.takes(meta)):
        rates = evidence.rates
        if undefined := rates.score(meta)[1] or evidence.sampling.unavailable_reason:
            return Feasibility(
                *rates.scope_fields, can_pass=False, can_fail=False, undefined=undefined
            )
        trial = _Trial(evidence, meta)
        if obstacle := untested(rates):
            can_fail = exceeds(trial.highest_lower_end(), limit)
            return Feasibility(
                *rates.scope_fields, can_pass=False, can_fail=can_fail, obstacle=obstacle
            )
        candidates.append(trial)
    hardest = max(candidates, key=lambda trial: trial.upper_ends(1, 1)[0])
    ends = hardest.upper_ends(1, TRIALS)
    passes = _share_within(ends, limit)
    enough = (n for n in GROWTH if _share_within(hardest.upper_ends(n, 5), limit) >= RELIABLY)
    rates = hardest.rates
    smallest = int(rates.people[rates.included].argmin())
    can_pass = passes >= RELIABLY
    hardest_first = sorted(candidates, key=lambda trial: trial is not hardest)
    return Feasibility(
        *rates.scope_fields,
        can_pass=can_pass,
        can_fail=exceeds(hardest.highest_lower_end(), limit),
        fair_passes=passes,
        fair_upper_end=float(np.median(ends)),
        rows_needed=1 if can_pass else next(enough, None),
        smallest=rates.named(smallest),
        smallest_people=float(rates.people[rates.included[smallest]]),
        limit_needed=None if can_pass else _limit_needed(ends, rates, meta),
        min_size_needed=None if can_pass else _min_size_needed(hardest_first, limit),
    )


def _limit_needed(ends: Floats, rates: Disaggregated, meta: MetaMetric) -> float | None:
    """Rounded up to two digits. None if no limit that tests anything would do."""
    end = float(np.quantile(ends, RELIABLY, method="higher"))
    if not 0 < end < math.inf:
        return None
    scale = 10 ** (1 - math.floor(math.log10(end)))
    limit = float(math.ceil(end * scale) / scale)
    return None if limit >= 1 and cannot_exceed_one(rates, meta) else limit


def _min_size_needed(trials: Sequence["_Trial"], limit: float) -> int | None:
    for size in min_sizes_to_try([trial.rates for trial in trials]):
        if all(trial.passes_reliably_at(size, limit) for trial in trials):
            return size
    return None


def _share_within(ends: Floats, limit: float) -> float:
    return float(np.mean([not exceeds(end, limit) for end in ends]))


class _Trial:
    """Made-up outcomes for the same subgroups."""

    def __init__(self, evidence: Evidence, meta: MetaMetric) -> None:
        self._evidence, self._meta = evidence, meta
        self.rates, self._sampling, self._seed = evidence.rates, evidence.counted, evidence.seed

    def upper_ends(self, growth: int, trials: int) -> Floats:
        sums = self.rates.sums[:, self.rates.included] * growth
        sampler, rng = self._sampling.null_sampler(sums), np.random.default_rng(self._seed)
        samples = sampler(self._sampling.counts_of(sums), rng, trials)
        return np.array([self._interval(counts)[1] for counts in samples])

    def passes_reliably_at(self, min_size: int, limit: float) -> bool:
        rates = replace(self.rates, min_size=min_size)
        if rates.why_unscored(self._meta):
            return False
        ends = _Trial(self._evidence.of(rates), self._meta).upper_ends(1, TRIALS)
        return _share_within(ends, limit) >= RELIABLY

    def highest_lower_end(self) -> float:
        """Over the starkest models: each of the patterns, over the whole range of rates."""
        sizes = draws.whole_sizes(self._sampling.counts).astype(float)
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
        stark.append(self._sampling.counts)
        return max(self._interval(counts)[0] for counts in stark)

    def _interval(self, counts: Floats) -> Interval:
        rates = with_counts(self.rates, counts)
        value = rates.score(self._meta)[0] or 0.0
        estimate = self._evidence.of(rates).estimate(self._meta, value)
        return estimate.interval or (0, math.inf)
