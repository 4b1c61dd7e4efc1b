"""Whether subgroups of the user's sizes can settle an `at_most` rule, whatever the model.

This is a power analysis by simulation. It keeps the subgroups' sizes, and replaces their outcomes.

- Can the rule pass? Samples are drawn from a perfectly fair model, in which every subgroup has the
  pooled rate. The rule can pass if the upper end of the score's interval is within the limit in at
  least 80% of the samples.
- Can the rule fail? Several very unfair models are tried. The rule can fail if the lower end of the
  interval is above the limit for any of them.

If the rule cannot pass, the simulation is repeated to find a sample size, a limit and a `min_size`
with which it would.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect.analyses.advice.results import Feasibility
from fairsect.analyses.gate.reasons import obstacle_clause
from fairsect.analyses.gate.rules.obstacles import coverage_obstacle
from fairsect.inference import draws
from fairsect.inference.evidence import Evidence
from fairsect.inference.missing_data import cannot_exceed_one
from fairsect.inference.sample_size import min_sizes_to_try, rates_from_counts
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.metrics.disaggregated import Disaggregated

# The share of a fair model's samples that must pass.
POWER = 0.8
# The multiples of the user's sample that are tried.
GROWTH_FACTORS = (2, 4, 10, 30, 100, 1000)

_N_SAMPLES = 21
_N_SAMPLES_PER_GROWTH_FACTOR = 5


def feasibility(evidences: Iterable[Evidence], meta: MetaMetric, limit: float) -> Feasibility:
    """Return the feasibility of the rule's hardest case. `evidences` has one item for each case."""
    simulations = []
    for evidence in evidences:
        rates = evidence.rates
        if not rates.takes(meta):
            continue
        _, why_no_score = rates.score(meta)
        if undefined := why_no_score or evidence.sampling.unavailable_reason:
            return Feasibility(
                *rates.scope_fields, can_pass=False, can_fail=False, undefined=undefined
            )
        simulation = _Simulation(evidence, meta)
        if obstacle := coverage_obstacle(rates):
            return Feasibility(
                *rates.scope_fields,
                can_pass=False,
                can_fail=simulation.can_fail(limit),
                obstacle=obstacle_clause(obstacle),
            )
        simulations.append(simulation)

    # One sample is enough to see which case has the widest interval.
    hardest = max(simulations, key=lambda simulation: simulation.fair_upper_ends(n_samples=1)[0])
    upper_ends = hardest.fair_upper_ends()
    pass_rate = _pass_rate(upper_ends, limit)
    rates = hardest.rates
    sizes = rates.people[rates.included]
    result = Feasibility(
        *rates.scope_fields,
        can_pass=pass_rate >= POWER,
        can_fail=hardest.can_fail(limit),
        fair_passes=pass_rate,
        fair_upper_end=float(np.median(upper_ends)),
        smallest=rates.named(int(sizes.argmin())),
        smallest_people=float(sizes.min()),
    )
    if result.can_pass:
        return replace(result, rows_needed=1)
    others = [simulation for simulation in simulations if simulation is not hardest]
    return replace(
        result,
        rows_needed=_growth_needed(hardest, limit),
        limit_needed=_limit_needed(upper_ends, rates, meta),
        min_size_needed=_min_size_needed([hardest, *others], limit),
    )


class _Simulation:
    """The score's interval for one case, with the real subgroup sizes and simulated outcomes."""

    def __init__(self, evidence: Evidence, meta: MetaMetric) -> None:
        self.rates = evidence.rates
        self._evidence = evidence
        self._meta = meta
        self._count_model = evidence.count_model

    def fair_upper_ends(self, *, growth: int = 1, n_samples: int = _N_SAMPLES) -> Floats:
        """Return the interval's upper end in each sample from a fair model: shape (n_samples,).

        Each sample has `growth` times the user's rows.
        """
        sums = self.rates.sums[:, self.rates.included] * growth
        sampler = self._count_model.null_sampler(sums)
        rng = np.random.default_rng(self._evidence.seed)
        samples = sampler(self._count_model.counts_of(sums), rng, n_samples)
        return np.array([self._interval(counts)[1] for counts in samples])

    def can_pass_with_min_size(self, min_size: int, limit: float) -> bool:
        """Return whether a fair model would pass if the smaller subgroups were excluded."""
        rates = replace(self.rates, min_size=min_size)
        if rates.why_unscored(self._meta):
            return False
        upper_ends = _Simulation(self._evidence.for_rates(rates), self._meta).fair_upper_ends()
        return _pass_rate(upper_ends, limit) >= POWER

    def can_fail(self, limit: float) -> bool:
        """Return whether any very unfair model, or the user's model, would fail."""
        observed = self._count_model.counts
        sizes = draws.rounded_sizes(observed).astype(float)
        samples = []
        for rates in _unfair_rates(sizes):
            successes = np.round(sizes * rates)
            samples.append(np.column_stack([successes, sizes - successes]))
        highest_lower_end = max(self._interval(counts)[0] for counts in [*samples, observed])
        return exceeds(highest_lower_end, limit)

    def _interval(self, counts: Floats) -> Interval:
        """Return the score's interval for counts of shape (included subgroups, outcomes)."""
        rates = rates_from_counts(self.rates, counts)
        value, _ = rates.score(self._meta)
        estimate = self._evidence.for_rates(rates).score_bounds(self._meta, value or 0.0)
        return estimate.interval or (0, math.inf)


def _unfair_rates(sizes: Floats) -> list[Floats]:
    """Return extreme rates for each pattern of disparity. Each array has the shape of `sizes`."""
    n_subgroups = len(sizes)
    # The largest subgroup has rank 0.
    ranks = np.argsort(np.argsort(-sizes))
    # The largest, second largest or smallest subgroup is at 1 and the rest at 0, or the reverse.
    isolated = [(ranks == rank).astype(float) for rank in (0, 1, n_subgroups - 1)]
    isolated += [1 - rates for rates in isolated]
    blocks = (ranks % 2).astype(float)
    even_spread = ranks / (n_subgroups - 1)
    geometric_spread = 0.5 ** (ranks + 1.0)
    return [*isolated, blocks, even_spread, 1 - even_spread, geometric_spread]


def _pass_rate(upper_ends: Floats, limit: float) -> float:
    return float(np.mean([not exceeds(end, limit) for end in upper_ends]))


def _growth_needed(simulation: _Simulation, limit: float) -> int | None:
    """Return the first of `GROWTH_FACTORS` at which a fair model would pass, if any."""
    for growth in GROWTH_FACTORS:
        ends = simulation.fair_upper_ends(growth=growth, n_samples=_N_SAMPLES_PER_GROWTH_FACTOR)
        if _pass_rate(ends, limit) >= POWER:
            return growth
    return None


def _limit_needed(upper_ends: Floats, rates: Disaggregated, meta: MetaMetric) -> float | None:
    """Return the lowest limit that a fair model would pass, rounded up to two significant digits.

    The result is None if that limit is infinite, or so high that no model could break it.
    """
    end = float(np.quantile(upper_ends, POWER, method="higher"))
    if not 0 < end < math.inf:
        return None
    scale = 10 ** (1 - math.floor(math.log10(end)))
    limit = float(math.ceil(end * scale) / scale)
    if limit >= 1 and cannot_exceed_one(rates, meta):
        return None
    return limit


def _min_size_needed(simulations: Sequence[_Simulation], limit: float) -> int | None:
    """Return the first `min_size` with which a fair model would pass in every case, if any."""
    for size in min_sizes_to_try([simulation.rates for simulation in simulations]):
        if all(simulation.can_pass_with_min_size(size, limit) for simulation in simulations):
            return size
    return None
