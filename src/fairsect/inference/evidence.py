"""Confidence intervals, noise floors and tests of equality for the scores of one set of rates.

Sampling noise makes rates look unequal, so a score is biased upward, and an interval centred on it
would undercover. `Evidence` therefore builds a score's interval in two steps:

1. Projection. The sampling model gives simultaneous intervals for all the rates (a `Box`), and
   the score is bounded over that box. For plain counts this is valid at any sample size, but it is
   conservative.
2. Tightening by simulation, for the meta-metrics that allow it. This step is fairsect's own
   construction, and its coverage is measured rather than proven.

The noise floor and the test of equality both use draws under the null hypothesis that all
subgroups have the same rate. The posterior draws serve only `estimates`.

The functions after the class process many sets of rates in batches, because a small set costs more
in Python calls than in arithmetic. Batching changes no digit: each set keeps its own draws.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairsect._core.arrays import ALPHA
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference import draws
from fairsect.inference.draws import (
    MAX_SIMULATED_SUBGROUPS,
    MAX_SIMULATED_TERMS,
    SubgroupTests,
    quantile,
)
from fairsect.inference.sampling import sampling_model
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.verdict import Basis, RawScore
from fairsect.meta import MetaMetric, MutualInformation, Profile
from fairsect.meta.box import Box, Interval
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.options.declarations import Method, ScoreOptions

# A score with more gaps than this gets no interval. It is the number of pairs of 10,000 subgroups.
MAX_BOUNDED_GAPS = 50_000_000
# A noise floor uses fewer draws to keep draws × terms within this limit. If that leaves fewer than
# MIN_FLOOR_DRAWS, there is no noise floor.
MAX_FLOOR_TERMS = 20_000_000
MIN_FLOOR_DRAWS = 5
# The limits on a batch, whose draws are all in memory together: sets of rates, and their cells.
MAX_MEMBERS = 32
MAX_CELLS = 1_000
# At most this many subgroups are named as the cause of a wide interval.
MAX_NAMED_CAUSES = 5


@dataclass(frozen=True)
class Bounds:
    """A score's interval and its basis. The `note` says why it is absent or not the usual one."""

    interval: Interval | None
    basis: Basis | None
    note: str | None = None


class Evidence:
    """Statistical inference for one set of rates under its sampling model.

    Random draws are made on first use, and are shared by all meta-metrics. They depend only on the
    rates and the seed.

    Args:
        rates: One base metric in every subgroup.
        method: "auto" tightens the exact bounds by simulation, "exact" keeps the exact bounds, and
            "none" gives no intervals. "auto" becomes "exact" if the subgroups are dependent.
        seed: The seed of all draws.
        alpha: One minus the confidence level.
        n_results: The number of results, including this one, in which a subgroup could be named.
            The subgroup tests are Bonferroni-corrected for this number.
    """

    def __init__(
        self,
        rates: Disaggregated,
        method: Method = ScoreOptions.uncertainty,
        seed: int = ScoreOptions.seed,
        alpha: float = ALPHA,
        n_results: int = 1,
    ) -> None:
        self.rates = rates
        self.seed = seed
        self.alpha = alpha
        self.n_results = n_results
        self.sampling = sampling_model(rates)
        # Only the exact bounds hold under any dependence between the subgroups.
        self.method = "exact" if method == "auto" and not self.sampling.independent else method
        self._requested_method = method
        self._drawn_scores: dict[tuple[str, Profile], Floats] = {}
        self._boxes: dict[float, Box] = {}
        self._subgroup_tests: dict[float, SubgroupTests] = {}

    @property
    def count_model(self) -> CountModel:
        """The sampling model, for a caller who knows that the base metric is a share of people."""
        assert isinstance(self.sampling, CountModel)
        return self.sampling

    def for_rates(self, rates: Disaggregated) -> "Evidence":
        """Return the evidence of other rates, with the same method, seed and level."""
        # Clustered rates decide for themselves whether their subgroups are dependent: a roll-up may
        # share fewer clusters. Hypothetical counts have no clusters, and inherit this decision.
        method = self._requested_method if rates.clustering else self.method
        return Evidence(rates, method, self.seed, self.alpha, self.n_results)

    def box(self, alpha: float | None = None) -> Box:
        """Return simultaneous intervals for the included subgroups' rates and the pooled rate."""
        alpha = alpha or self.alpha
        if alpha not in self._boxes:
            self._boxes[alpha] = self.sampling.box(alpha)
        return self._boxes[alpha]

    def score(self, meta: MetaMetric) -> RawScore:
        """Return a meta-metric's score, with its interval and noise floor."""
        return self.with_uncertainty(meta, *self.rates.score(meta))

    def with_uncertainty(
        self, meta: MetaMetric, value: float | None, undefined: str | None
    ) -> RawScore:
        """Add the interval and the noise floor to a score that is already computed."""
        score = self.with_interval(meta, value, undefined, self.alpha)
        if value is None or self.method == "none" or self.sampling.unavailable_reason:
            return score
        floor = self.noise_floor(meta)
        if floor is not None:
            return replace(score, noise_floor=floor)
        if self._max_floor_draws(meta) < MIN_FLOOR_DRAWS:
            note = "there are too many terms for a noise floor"
        else:
            note = "there is no noise floor, since a fair model's score would usually be undefined"
        return replace(score, interval_note=_join_notes(score.interval_note, note))

    def with_interval(
        self, meta: MetaMetric, value: float | None, undefined: str | None, alpha: float
    ) -> RawScore:
        """Add only an interval, at level 1 − alpha, to a score that is already computed."""
        if value is None or self.method == "none":
            return RawScore(meta.name, meta.description, value, undefined)
        bounds = self.score_bounds(meta, value, alpha)
        return RawScore(
            meta.name, meta.description, value, None, bounds.interval, bounds.basis, bounds.note
        )

    def score_bounds(self, meta: MetaMetric, value: float, alpha: float | None = None) -> Bounds:
        """Return the confidence interval for a defined score, extended to contain its `value`."""
        profile, alpha = self.rates.profile, alpha or self.alpha
        if reason := self.sampling.unavailable_reason:
            return Bounds(None, None, reason)
        if meta.count_gaps(profile) > MAX_BOUNDED_GAPS:
            return Bounds(None, None, f"there are more than {MAX_BOUNDED_GAPS:,} gaps to bound")
        if not meta.has_exact_bounds:
            bounds = self._bounds_by_search(meta, alpha)
        elif meta.is_relative and (self.box(alpha).low < 0).any():
            return Bounds(None, None, "a value may be negative, and then has no ratio")
        elif (unsmoothed := meta.unsmoothed()[0]) is not meta:
            # A smoothed score estimates the unsmoothed one, and so takes its bounds.
            unsmoothed_value = float(unsmoothed.evaluate(profile))
            bounds = self._bounds_by_projection(unsmoothed, unsmoothed_value, alpha)
        else:
            bounds = self._bounds_by_projection(meta, value, alpha)
        if bounds.interval is None:
            return bounds
        low, high = bounds.interval
        interval = min(low, value), max(high, value)
        if approximation := self.sampling.approximation:
            return Bounds(interval, "approximate", _join_notes(approximation, bounds.note))
        return Bounds(interval, bounds.basis, bounds.note)

    def noise_floor(self, meta: MetaMetric) -> float | None:
        """Return the median score over the null draws, or None if that cannot be computed.

        This is the typical score of a perfectly fair model at these sample sizes.
        """
        max_draws = self._max_floor_draws(meta)
        if max_draws < MIN_FLOOR_DRAWS or self.sampling.unavailable_reason:
            return None
        null = self._null_draws
        if max_draws < len(null.shares):
            null = replace(null, shares=null.shares[:max_draws])
        if meta.is_relative and (null.shares < 0).any():  # A negative draw of a mean has no ratio.
            null = replace(null, shares=np.maximum(null.shares, 0))
        floor = quantile(self._score_draws(meta, null), 0.5)
        return None if math.isnan(floor) else floor

    def equality_test(self) -> tuple[float, None] | tuple[None, str]:
        """Test that all subgroups have the same rate. Return (p-value, None) or (None, why not).

        The statistic is the mutual information of subgroup and outcome, which is proportional to
        the G statistic. For plain counts this is a Monte Carlo permutation test, and is exact. For
        clustered counts it is a parametric bootstrap.
        """
        if len(self.rates.included) < 2:
            return None, self.rates.too_few_subgroups_reason
        if reason := self.sampling.why_no_exact_test(drawing=self.method != "none"):
            return None, reason
        information = MutualInformation()
        observed = np.array(information.evaluate(self.rates.profile))
        null = self._score_draws(information, self._null_draws)
        return float(draws.monte_carlo_p_values(observed, null)), None

    def subgroup_tests(self, alpha: float | None = None) -> SubgroupTests:
        """Test each subgroup against the rest. The default family-wise error is α / `n_results`."""
        alpha = alpha or self.alpha / self.n_results
        if alpha not in self._subgroup_tests:
            seed = None if self.method == "none" else self.seed
            self._subgroup_tests[alpha] = self.sampling.subgroup_tests(seed, alpha)
        return self._subgroup_tests[alpha]

    @cached_property
    def posterior(self) -> Profile | str:
        """The posterior draws of the true rates as a batch of profiles, or why there are none."""
        if len(self.rates.included) < 2:
            return self.rates.too_few_subgroups_reason
        if self.method == "none":
            return Why.NO_UNCERTAINTY()
        if reason := self.sampling.why_no_posterior:
            return reason
        shares = self.sampling.posterior_shares(self.seed)
        return Why.NOT_FITTED() if shares is None else replace(self.rates.profile, shares=shares)

    @property
    def estimate_undefined(self) -> str | None:
        """Why there are no posterior draws, and so no estimates at all. None if there are draws."""
        return self.posterior if isinstance(self.posterior, str) else None

    @cached_property
    def clear_disparity(self) -> Profile:
        """A benchmark profile with an obvious disparity, for judging whether an interval is wide.

        The subgroups keep their sizes and their order, and their rates are spread evenly over the
        sampling model's `clear_disparity` range.
        """
        profile = self.rates.profile
        ranks = np.argsort(np.lexsort((profile.sizes, profile.shares[:, 0])))
        spread = np.linspace(*self.sampling.clear_disparity(), len(profile))
        return self.profile_with_rates(spread[ranks])

    def profile_with_rates(self, rates: Floats) -> Profile:
        """Return the profile of the same subgroups with other rates, shaped (..., subgroup)."""
        return replace(self.rates.profile, shares=rates[..., None])

    def _bounds_by_projection(self, meta: MetaMetric, value: float, alpha: float) -> Bounds:
        """Bound the score over the simultaneous intervals, and tighten the bounds if possible."""
        profile = self.rates.profile
        low, high = meta.exact_bounds(profile, self.box(alpha))
        can_tighten = meta.can_tighten and not self.rates.all_classes and not math.isinf(value)
        if self.method == "exact" or not can_tighten:
            return Bounds((low, high), "exact")
        if (
            len(profile) > MAX_SIMULATED_SUBGROUPS
            or meta.count_terms(profile) > MAX_SIMULATED_TERMS
        ):
            note = (
                "there are too many subgroups or groups to tighten the exact bounds by simulation"
            )
            return Bounds((low, high), "exact", note)
        if alpha / 4 < 1 / draws.DRAWS:  # The draws do not reach so far into the tails.
            return Bounds((low, high), "exact")
        high = self._tighten_upper_end(meta, value, high, alpha)
        low = self._tighten_lower_end(meta, value, low, alpha)
        return Bounds((low, high), "simulated")

    def _tighten_upper_end(
        self, meta: MetaMetric, value: float, high: float, alpha: float
    ) -> float:
        """Lower the exact upper bound to the 1 − α/2 quantile of the plausible rates' scores.

        Plausible rates are shrunk toward ½, which can put their mean score below the observed
        score. Any such shortfall is added to the quantile.
        """
        scores = self._score_draws(meta, self._plausible_draws)
        if np.isfinite(scores).all():
            shortfall = max(0, value - scores.mean())
            high = min(high, quantile(scores, 1 - alpha / 2) + shortfall)
        return float(high)

    def _tighten_lower_end(self, meta: MetaMetric, value: float, low: float, alpha: float) -> float:
        """Raise the exact lower bound by using the triangle inequality.

        A seminorm satisfies score(true rates) ≥ score(observed rates) − score(errors), and
        score(errors) is replaced by its simulated 1 − α/4 quantile. Mutual information is roughly
        the square of a seminorm, so its bound is (√score − √q)², where q is the 1 − α/4 quantile
        of the null draws' scores.
        """
        level = 1 - alpha / 4
        if meta.is_seminorm:
            # The errors are simulated in two ways, and the larger quantile is used. One simulation
            # alone lost coverage.
            margin = quantile(self._score_draws(meta, self._plausible_deviations), level)
            # The second simulation can only widen the margin. Skip it if the exact bound wins.
            if value - margin > low:
                margin = max(margin, quantile(self._score_draws(meta, self._error_draws), level))
            return max(low, value - margin)
        if meta.is_quadratic:
            noise = quantile(self._score_draws(meta, self._null_draws), level)
            return max(low, max(0, math.sqrt(value) - math.sqrt(noise)) ** 2)
        return low

    def _bounds_by_search(self, meta: MetaMetric, alpha: float) -> Bounds:
        """Bound a custom meta-metric approximately, by evaluating it at points in the box."""
        profile = self.rates.profile
        if self.rates.all_classes:
            return Bounds(None, None, "a custom meta-metric has no bounds for all classes at once")
        if meta.count_terms(profile) > MAX_SIMULATED_TERMS:
            return Bounds(None, None, "the custom meta-metric has too many terms to bound")
        low, high = meta.explored_bounds(profile, self.box(alpha), self._plausible_draws.rates)
        if math.isnan(low) or math.isnan(high):
            return Bounds(
                None, None, "the custom meta-metric is undefined for some plausible rates"
            )
        note = "the custom meta-metric is bounded by trying rates within the exact intervals"
        return Bounds((low, high), "approximate", note)

    def _max_floor_draws(self, meta: MetaMetric) -> int:
        return MAX_FLOOR_TERMS // meta.count_terms(self.rates.profile)

    def _score_draws(self, meta: MetaMetric, drawn: Profile) -> Floats:
        """Return the score of each draw, shaped (draw,), and cache it."""
        key = meta.name, drawn
        if key not in self._drawn_scores:
            self._drawn_scores[key] = meta.evaluate(drawn)
        return self._drawn_scores[key]

    @cached_property
    def _null_draws(self) -> Profile:
        return replace(self.rates.profile, shares=self.sampling.null_shares(self.seed))

    @cached_property
    def _plausible_draws(self) -> Profile:
        return self.profile_with_rates(self.sampling.plausible_rates(self.seed))

    @cached_property
    def _plausible_deviations(self) -> Profile:
        return self.profile_with_rates(self._plausible_draws.rates - self.rates.profile.rates)

    @cached_property
    def _error_draws(self) -> Profile:
        return self.profile_with_rates(self.sampling.sampling_errors(self.seed))


def _join_notes(*notes: str | None) -> str:
    return "; ".join(note for note in notes if note)


def in_batches(every_rates: Iterable[Disaggregated]) -> Iterator[list[Disaggregated]]:
    """Group consecutive sets of rates into batches. A large set is a batch by itself."""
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


def raw_scores_of(evidences: Sequence[Evidence], meta: MetaMetric) -> list[RawScore]:
    """Return `evidence.score(meta)` for each member of a batch, scoring the members together."""
    scorable = [evidence for evidence in evidences if not evidence.rates.why_unscored(meta)]
    scores = _score_profiles(meta, [evidence.rates.profile for evidence in scorable])
    values = dict(zip(scorable, scores, strict=True))
    raw_scores = []
    for evidence in evidences:
        value = values.get(evidence, math.nan)
        if math.isnan(value):  # Scoring it alone also gives the reason why it is undefined.
            raw_scores.append(evidence.score(meta))
        else:
            raw_scores.append(evidence.with_uncertainty(meta, value, None))
    return raw_scores


def wide_interval_causes(
    evidences: Sequence[Evidence], meta: MetaMetric, intervals: Sequence[Interval | None]
) -> list[Indices | None]:
    """Find the intervals that are too wide to be informative, and the subgroups that cause that.

    This is a heuristic. An interval is wide if it has no upper end, or if both of these hold:

    - Its upper end is more than twice its lower end, or four times for a quadratic score.
    - Its width exceeds the score of `Evidence.clear_disparity`. Scores have no common unit, so
      this benchmark sets the scale.

    Returns:
        For each evidence, the positions in its profile of the subgroups that make its interval
        wide, or None if the interval is absent or not wide.
    """
    factor = 4 if meta.is_quadratic else 2
    causes: list[Indices | None] = [None] * len(evidences)
    candidates = []
    for place, (evidence, interval) in enumerate(zip(evidences, intervals, strict=True)):
        if interval is None:
            continue
        low, high = interval
        if not math.isfinite(high):
            causes[place] = _least_precise_subgroups(evidence, meta, high)
        elif factor * low < high:
            candidates.append((place, low, high))
    benchmarks = [evidences[place].clear_disparity for place, _, _ in candidates]
    benchmark_scores = _score_profiles(meta, benchmarks)
    for (place, low, high), benchmark in zip(candidates, benchmark_scores, strict=True):
        if not high - low <= benchmark:
            causes[place] = _least_precise_subgroups(evidences[place], meta, high)
    return causes


def _least_precise_subgroups(evidence: Evidence, meta: MetaMetric, high: float) -> Indices:
    """Return the subgroups whose intervals do most to widen a score's interval, the worst first.

    A subgroup's influence is the width of its interval: on the log scale for a ratio, and times
    its size for a size-weighted score. If the upper end `high` is infinite, the causes are the
    subgroups whose intervals reach 0, if there are any.
    """
    box, profile = evidence.box(), evidence.rates.profile
    uses_all_outcomes = evidence.rates.all_classes or (meta.direct and meta.is_relative)
    outcomes = slice(None) if uses_all_outcomes else slice(1)
    widths = (box.high - box.low)[:, outcomes]
    if math.isinf(high) and not box.low[:, outcomes].all():
        widths = widths * (box.low[:, outcomes] == 0)
    elif meta.is_relative:
        widths = np.log(box.high / np.maximum(box.low, 1e-300))[:, outcomes]
    influence = widths.max(axis=1) * (profile.sizes if meta.counts_by_size else 1)
    largest = np.argsort(-influence.round(9), kind="stable")[:MAX_NAMED_CAUSES]
    threshold = 0 if math.isinf(high) else influence.max() / 2
    return np.compress(influence[largest] > threshold, largest)


def _score_profiles(meta: MetaMetric, profiles: Sequence[Profile]) -> list[float]:
    """Score the profiles, with one vectorised call for all that have the same subgroups."""
    # A custom meta-metric cannot be trusted to score a stack of profiles row by row.
    if len(profiles) == 1 or not meta.has_exact_bounds:
        return [float(meta.evaluate(profile)) for profile in profiles]
    places_by_layout = defaultdict(list)
    for place, profile in enumerate(profiles):
        places_by_layout[profile.subgroups, profile.reference, profile.shares.shape].append(place)
    scores = np.empty(len(profiles))
    for places in places_by_layout.values():
        shares = np.array([profiles[place].shares for place in places])
        sizes = np.array([profiles[place].sizes for place in places])
        scores[places] = meta.evaluate(replace(profiles[places[0]], shares=shares, sizes=sizes))
    values: list[float] = scores.tolist()
    return values
