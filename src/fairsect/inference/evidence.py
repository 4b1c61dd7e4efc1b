"""The intervals, noise floors and equality test of one set of rates."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairsect._core.arrays import ALPHA
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference import draws
from fairsect.inference.draws import MAX_SIMULATED_SUBGROUPS, MAX_SIMULATED_TERMS, quantile
from fairsect.inference.estimate import Basis, Estimate
from fairsect.inference.sampling import sampling_model
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.subgroup_tests import SubgroupTests
from fairsect.meta import MetaMetric, MutualInformation, Profile
from fairsect.meta.box import Box, Interval
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.options.declarations import Method, ScoreOptions

# MERGED from inference.stacking:
# Many sets of rates at once. A small one costs more in calls than in arithmetic.
#
# A batch changes no digit: each member keeps its own draws, and its own row of any array.


# A batch's draws are all in memory together.
MAX_MEMBERS, MAX_CELLS = 32, 1_000


def in_batches(every_rates: Iterable[Disaggregated]) -> Iterator[list[Disaggregated]]:
    """In their order. A large set of rates is a batch by itself."""
    batch: list[Disaggregated] = []
    cells = 0
    for rates in every_rates:
        if batch and (len(batch) == MAX_MEMBERS or cells + rates.sums[0].size > MAX_CELLS):
            yield batch
            batch, cells = [], 0
        batch.append(rates)
        cells += rates.sums[0].size
    if batch:
        yield batch


def evaluate_each(meta: MetaMetric, profiles: Sequence[Profile]) -> list[float]:
    """The score of each profile, with one call for all that have the same subgroups."""
    # Only a formula that is known to us is trusted to treat a stack as it does its rows.
    if len(profiles) == 1 or not meta.has_exact_bounds:
        return [float(meta.evaluate(profile)) for profile in profiles]
    alike = defaultdict(list)
    for place, profile in enumerate(profiles):
        alike[profile.subgroups, profile.reference, profile.shares.shape].append(place)
    scores = np.empty(len(profiles))
    for places in alike.values():
        shares = np.array([profiles[place].shares for place in places])
        sizes = np.array([profiles[place].sizes for place in places])
        scores[places] = meta.evaluate(replace(profiles[places[0]], shares=shares, sizes=sizes))
    values: list[float] = scores.tolist()
    return values


# MERGED from inference.evidence:
# The intervals, noise floors and equality test of one set of rates.


# Past this, there are no bounds: the pairs of 10,000 subgroups.
MAX_BOUNDED_GAPS = 50_000_000
# A costly score's noise floor uses fewer draws.
MAX_FLOOR_TERMS, MIN_FLOOR_DRAWS = 20_000_000, 5


@dataclass(frozen=True)
class Bounds:
    """A score's interval and what it rests on. The `note` says why it is not the usual one."""

    interval: Interval | None
    basis: Basis | None
    note: str | None = None


class Evidence:
    """What one set of rates shows under its sampling model.

    Draws are made on first use, shared by all meta-metrics, and fixed by the seed alone.
    """

    def __init__(
        self,
        rates: Disaggregated,
        method: Method = ScoreOptions.uncertainty,
        seed: int = ScoreOptions.seed,
        alpha: float = ALPHA,
        n_results: int = 1,
    ) -> None:
        """`n_results` is how many sets of rates, this one included, a group could be named in."""
        self.rates = rates
        self.seed = seed
        self.alpha = alpha
        self.n_results = n_results
        self.sampling = sampling_model(rates)
        # Only the exact bounds hold however the subgroups depend on each other.
        self.method = "exact" if method == "auto" and not self.sampling.independent else method
        self._asked = method
        self._scores: dict[tuple[str, Profile], Floats] = {}
        self._boxes: dict[float, Box] = {}
        self._standouts: dict[float, SubgroupTests] = {}

    @property
    def count_model(self) -> CountModel:
        """The sampling model, where the base metric is known to be a share of people."""
        assert isinstance(self.sampling, CountModel)
        return self.sampling

    def for_rates(self, rates: Disaggregated) -> "Evidence":
        """The evidence of other rates, weighed in the same way."""
        # A roll-up may share fewer clusters. Made-up counts cannot say, and stand for these rates.
        method = self._asked if rates.clustering else self.method
        return Evidence(rates, method, self.seed, self.alpha, self.n_results)

    def box(self, alpha: float | None = None) -> Box:
        alpha = alpha or self.alpha
        if alpha not in self._boxes:
            self._boxes[alpha] = self.sampling.box(alpha)
        return self._boxes[alpha]

    def score_bounds(self, meta: MetaMetric, value: float, alpha: float | None = None) -> Bounds:
        """The interval of a score that is defined."""
        profile, alpha = self.rates.profile, alpha or self.alpha
        if reason := self.sampling.unavailable_reason:
            return Bounds(None, None, reason)
        if meta.count_gaps(profile) > MAX_BOUNDED_GAPS:
            return Bounds(None, None, f"there are more than {MAX_BOUNDED_GAPS:,} gaps to bound")
        if not meta.has_exact_bounds:
            estimate = self._explored(meta, alpha)
        elif meta.is_relative and (self.box(alpha).low < 0).any():
            return Bounds(None, None, "a value may be negative, and then has no ratio")
        elif (plain := meta.unsmoothed()[0]) is not meta:
            estimate = self._bounded(plain, float(plain.evaluate(profile)), alpha)
        else:
            estimate = self._bounded(meta, value, alpha)
        if estimate.interval is None:
            return estimate
        low, high = estimate.interval
        interval = min(low, value), max(high, value)
        if approximation := self.sampling.approximation:
            note = "; ".join(filter(None, (approximation, estimate.note)))
            return Bounds(interval, "approximate", note)
        return Bounds(interval, estimate.basis, estimate.note)

    def score(self, meta: MetaMetric) -> Estimate:
        """The score, with all that is known of its uncertainty."""
        return self.around(meta, *self.rates.score(meta))

    def around(self, meta: MetaMetric, value: float | None, undefined: str | None) -> Estimate:
        """The same, for a score that has been taken already."""
        if value is None or self.method == "none":
            return Estimate(meta.name, meta.description, value, undefined)
        bounds, floor = self.score_bounds(meta, value), self.noise_floor(meta)
        too_costly = floor is None and not self.sampling.unavailable_reason
        notes = (bounds.note, "there are too many terms for a noise floor" if too_costly else None)
        note = "; ".join(filter(None, notes)) or None
        return Estimate(
            meta.name, meta.description, value, None, bounds.interval, bounds.basis, note, floor
        )

    def interval_estimate(
        self, meta: MetaMetric, value: float | None, undefined: str | None, alpha: float
    ) -> Estimate:
        """A score that has been taken already, with only its interval, at another level."""
        if value is None or self.method == "none":
            return Estimate(meta.name, meta.description, value, undefined)
        ends = self.score_bounds(meta, value, alpha)
        return Estimate(
            meta.name, meta.description, value, None, ends.interval, ends.basis, ends.note
        )

    def noise_floor(self, meta: MetaMetric) -> float | None:
        """The median score of a fair model on these sizes, unless that is too much work."""
        most = MAX_FLOOR_TERMS // meta.count_terms(self.rates.profile)
        if most < MIN_FLOOR_DRAWS or self.sampling.unavailable_reason:
            return None
        null = self._null
        if most < len(null.shares):
            null = replace(null, shares=null.shares[:most])
        if meta.is_relative and (null.shares < 0).any():  # A mean's draws, which have no ratio.
            null = replace(null, shares=np.maximum(null.shares, 0))
        floor = quantile(self._evaluate(meta, null), 0.5)
        return None if math.isnan(floor) else floor

    def equality_test(self) -> tuple[float, None] | tuple[None, str]:
        """The p-value of "all subgroups are equal", or why there is none."""
        if len(self.rates.included) < 2:
            return None, self.rates.too_few
        if reason := self.sampling.why_no_exact_test(drawing=self.method != "none"):
            return None, reason
        information = MutualInformation()
        observed = np.array(information.evaluate(self.rates.profile))
        return float(
            draws.monte_carlo_p_values(observed, self._evaluate(information, self._null))
        ), None

    def subgroup_tests(self, alpha: float | None = None) -> SubgroupTests:
        alpha = alpha or self.alpha / self.n_results
        if alpha not in self._standouts:
            seed = None if self.method == "none" else self.seed
            self._standouts[alpha] = self.sampling.subgroup_tests(seed, alpha)
        return self._standouts[alpha]

    @cached_property
    def clear_disparity(self) -> Profile:
        """The same subgroups, in the order of their rates, spread over a clearly unfair range."""
        profile = self.rates.profile
        ranks = np.argsort(np.lexsort((profile.sizes, profile.shares[:, 0])))
        spread = np.linspace(*self.sampling.clear_disparity(), len(profile))
        return self.profile_with_rates(spread[ranks])

    @cached_property
    def _null(self) -> Profile:
        return replace(self.rates.profile, shares=self.sampling.null_shares(self.seed))

    @cached_property
    def _plausible(self) -> Profile:
        return self.profile_with_rates(self.sampling.plausible_rates(self.seed))

    @cached_property
    def _deviations(self) -> Profile:
        return self.profile_with_rates(self._plausible.rates - self.rates.profile.rates)

    @cached_property
    def _errors(self) -> Profile:
        return self.profile_with_rates(self.sampling.sampling_errors(self.seed))

    def profile_with_rates(self, rates: Floats) -> Profile:
        return replace(self.rates.profile, shares=rates[..., None])

    def _evaluate(self, meta: MetaMetric, drawn: Profile) -> Floats:
        if (key := (meta.name, drawn)) not in self._scores:
            self._scores[key] = meta.evaluate(drawn)
        return self._scores[key]

    def _explored(self, meta: MetaMetric, alpha: float) -> Bounds:
        profile = self.rates.profile
        if self.rates.all_classes:
            return Bounds(None, None, "your own meta-metric has no bounds over many classes")
        if meta.count_terms(profile) > MAX_SIMULATED_TERMS:
            return Bounds(None, None, "your own part has too many terms here to explore")
        low, high = meta.explored_bounds(profile, self.box(alpha), self._plausible.rates)
        if math.isnan(low) or math.isnan(high):
            return Bounds(None, None, "your own part is undefined for some plausible rates")
        note = "your own part is bounded by trying rates within the exact intervals"
        return Bounds((low, high), "approximate", note)

    def _bounded(self, meta: MetaMetric, value: float, alpha: float) -> Bounds:
        profile = self.rates.profile
        low, high = meta.exact_bounds(profile, self.box(alpha))
        tightens = meta.can_tighten
        if self.method == "exact" or self.rates.all_classes or not tightens or math.isinf(value):
            return Bounds((low, high), "exact")
        if (
            len(profile) > MAX_SIMULATED_SUBGROUPS
            or meta.count_terms(profile) > MAX_SIMULATED_TERMS
        ):
            note = (
                "there are too many subgroups or groups to tighten the exact bounds by simulation"
            )
            return Bounds((low, high), "exact", note)
        # The draws do not reach so far into the tails.
        if alpha / 4 < 1 / draws.DRAWS:
            return Bounds((low, high), "exact")

        plausible = self._evaluate(meta, self._plausible)
        if np.isfinite(plausible).all():
            # Plausible rates are pulled inward, which can put their scores below the estimate.
            high = min(high, quantile(plausible, 1 - alpha / 2) + max(0, value - plausible.mean()))
        if meta.is_seminorm:
            # The errors are simulated in two ways, since one alone lost coverage.
            reach = quantile(self._evaluate(meta, self._deviations), 1 - alpha / 4)
            # The second way can only lower the end, and the exact bound may be higher already.
            if value - reach > low:
                reach = max(reach, quantile(self._evaluate(meta, self._errors), 1 - alpha / 4))
            low = max(low, value - reach)
        elif meta.is_quadratic:
            noise = quantile(self._evaluate(meta, self._null), 1 - alpha / 4)
            low = max(low, max(0, math.sqrt(value) - math.sqrt(noise)) ** 2)
        return Bounds((low, float(high)), "simulated")


def estimate_batch(evidences: Sequence[Evidence], meta: MetaMetric) -> list[Estimate]:
    """What `score` gives for each of a batch."""
    usual = [each for each in evidences if not each.rates.why_unscored(meta)]
    scores = evaluate_each(meta, [each.rates.profile for each in usual])
    values = {each: v for each, v in zip(usual, scores, strict=True) if not math.isnan(v)}
    return [e.around(meta, values[e], None) if e in values else e.score(meta) for e in evidences]


# MERGED from inference.width:
# Whether an interval is too wide to say much, and whose fault that is.


MOST_NAMED = 5


def wide_interval_causes(
    evidences: Sequence[Evidence], meta: MetaMetric, intervals: Sequence[Interval | None]
) -> list[Indices | None]:
    """For each, the places of the subgroups that make its interval wide, or None if it is not."""
    factor = 4 if meta.is_quadratic else 2
    ends = {each: own for each, own in zip(evidences, intervals, strict=True) if own}
    wide = {each for each, (_, high) in ends.items() if not math.isfinite(high)}
    # Scores have no common unit, so a width is held against the score of a clear disparity.
    doubtful = [each for each, (low, high) in ends.items() if factor * low < high < math.inf]
    yardsticks = evaluate_each(meta, [each.clear_disparity for each in doubtful])
    for each, yardstick in zip(doubtful, yardsticks, strict=True):
        if not ends[each][1] - ends[each][0] <= yardstick:
            wide.add(each)
    return [_culprits(each, meta, ends[each][1]) if each in wide else None for each in evidences]


def _culprits(evidence: Evidence, meta: MetaMetric, high: float) -> Indices:
    box, profile = evidence.box(), evidence.rates.profile
    every_outcome = evidence.rates.all_classes or (meta.direct and meta.is_relative)
    outcomes = slice(None if every_outcome else 1)
    doubt = (box.high - box.low)[:, outcomes]
    if math.isinf(high) and not box.low[:, outcomes].all():
        doubt = doubt * (box.low[:, outcomes] == 0)
    elif meta.is_relative:
        doubt = np.log(box.high / np.maximum(box.low, 1e-300))[:, outcomes]
    blame = doubt.max(axis=1) * (profile.sizes if meta.counts_by_size else 1)
    named = np.argsort(-blame.round(9), kind="stable")[:MOST_NAMED]
    return np.compress(blame[named] > (0 if math.isinf(high) else blame.max() / 2), named)
