"""The composed meta-metric: aggregate ∘ weight ∘ compare."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Subgroups
from fairsect._core.text import as_tuple
from fairsect.meta.aggregators import Aggregator, Max, Mergeable
from fairsect.meta.arrays import Array, asarray_like, namespace, one_where
from fairsect.meta.base import MetaMetric
from fairsect.meta.box import Box, Interval, nearest
from fairsect.meta.comparisons import (
    BLOCK,
    Baseline,
    Comparison,
    OneVsAll,
    OneVsMean,
    OneVsReference,
    OneVsUnweightedMean,
    Pairs,
)
from fairsect.meta.contrasts import Contrasts, ScoreForm
from fairsect.meta.gaps import Difference, Gap
from fairsect.meta.part import Part, settle
from fairsect.meta.profile import Profile
from fairsect.meta.shortcuts import Shortcut, shortcut
from fairsect.meta.weights import Distance, InverseSize, Size, Weight

# MERGED from meta.composed:
# The composed meta-metric: aggregate ∘ weight ∘ compare.


# Past these, a score with no closed form is refused. They are the pairs of about 30,000 subgroups
# and, for an aggregator that must hold all its gaps at once, of about 7,000.
MAX_GAPS = 450_000_000
MAX_GAPS_AT_ONCE = 25_000_000

_WEIGHT_ORDER: dict[type[Weight], int] = {Size: 0, InverseSize: 1, Distance: 2}

GapsOf = Callable[[Profile, Pairs], Array]


@dataclass(frozen=True)
class Composed(MetaMetric):
    """Compares the subgroups, weights the gaps, and aggregates them. Lower is fairer.

    The score is aggregator(weight × gap(a, b)) over the comparison's pairs of rates (a, b).

    Args:
        aggregator: How the gaps become one score.
        comparison: What each subgroup's rate is set against.
        gap: How far apart two rates are.
        weights: How much each gap counts. They multiply, and are rescaled to a mean of 1.

    Raises:
        FairsectError: If a part is of the wrong kind, or a weight for pairs meets a baseline.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Mean(), meta.OneVsMean(), weights=[meta.Size()])
        >>> score.name
        'mean:one-vs-mean:size'
        >>> round(score([0.1, 0.5], sizes=[30, 10]), 4)  # (30 × 0.1 + 10 × 0.3) / 40
        0.15
    """

    aggregator: Aggregator
    comparison: Comparison
    gap: Gap = field(default_factory=Difference)
    weights: Sequence[Weight] = ()

    direct = False

    def __post_init__(self) -> None:
        weights = as_tuple(self.weights)
        slots = [(self.aggregator, Aggregator), (self.comparison, Comparison), (self.gap, Gap)]
        for part, kind in [*slots, *((weight, Weight) for weight in weights)]:
            if not isinstance(part, kind):
                raise FairsectError(
                    f"{part!r} is not an instance of {kind.__name__}.",
                    "write Composed(Max(), OneVsAll(), gap=Ratio(), weights=[Size()]).",
                )
        for weight in weights:
            if weight.pairs_only and isinstance(self.comparison, Baseline):
                raise FairsectError(
                    f"the weight {weight.name} is for pairs of subgroups, "
                    f"and {self.comparison.name} compares no pairs.",
                    "use one-vs-all or one-vs-reference, or leave the weight out.",
                )
        last = len(_WEIGHT_ORDER)
        ordered = sorted(weights, key=lambda w: (_WEIGHT_ORDER.get(type(w), last), w.name))
        settle(self, weights=tuple(ordered))

    @property
    def parts(self) -> tuple[Part, ...]:
        """The aggregator, the comparison, the gap and the weights."""
        return self.aggregator, self.comparison, self.gap, *self.weights

    @cached_property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts if part != Difference())

    @property
    def description(self) -> str:
        what = self.aggregator.phrase.replace("{gap}", self.gap.noun)
        weights = " and by ".join(weight.phrase for weight in self.weights)
        return f"{what} {self.comparison.phrase}{weights and ', weighted by '}{weights}."

    @property
    def needs_reference(self) -> bool:
        return self.comparison.needs_reference

    @property
    def span(self) -> tuple[float, float]:
        return 0 if self.is_relative else -math.inf, math.inf

    @property
    def is_relative(self) -> bool:
        return self.gap != Difference()

    @property
    def is_symmetric(self) -> bool:
        return self.has_exact_bounds and not self.is_relative

    @property
    def counts_by_size(self) -> bool:
        return any(weight.counts_by_size for weight in self.weights)

    @property
    def is_weighted(self) -> bool:
        return bool(self.weights)

    @cached_property
    def has_exact_bounds(self) -> bool:
        return all(part.has_exact_bounds for part in self.parts)

    @property
    def is_seminorm(self) -> bool:
        return self.has_exact_bounds and self.aggregator.is_seminorm and not self.is_relative

    @property
    def can_tighten(self) -> bool:
        return self.is_seminorm

    @property
    def has_form(self) -> bool:
        return self.form is not None

    @property
    def form(self) -> ScoreForm | None:
        parts = (self.aggregator, self.comparison, self.gap)
        if not (self.has_exact_bounds and all(part.has_form for part in parts)):
            return None
        if not self.is_relative:
            return self.aggregator.form
        # The logarithm of a mean is no sum of logarithms.
        is_of_pairs = not (self.weights or isinstance(self.comparison, Baseline))
        return self.gap.form if is_of_pairs and self.aggregator.form is ScoreForm.LARGEST else None

    def contrasts(self, profile: Profile) -> Contrasts:
        contrasts = self.comparison.contrasts(profile)
        factors = np.ones(len(contrasts))
        if self.weights:
            factors = np.hstack([self._weights(profile, p) for p in self.comparison.pairs(profile)])
            factors = factors / factors.mean()
        # What a gap of 1 scores by itself: 1, or one over their number for a mean.
        return contrasts.times(factors * self.aggregator.aggregate(np.eye(1, len(factors))[0]))

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        if self.weights or self.comparison != OneVsAll():
            return None
        return shortcut(self.aggregator, self.gap)

    def check(self, subgroups: Subgroups) -> None:
        for part in self.parts:
            part.check(subgroups)

    def relaxed(self) -> "Composed":
        return replace(self, aggregator=self.aggregator.relaxed())

    def evaluate(self, profile: Profile) -> Array:
        if fast := self._shortcut:
            return fast.score(profile.rates)
        xp = namespace(profile.shares)
        flat = profile.flat()
        size, step = flat.batch_shape[0], max(1, BLOCK // max(1, self.comparison.count(profile)))
        blocks = (np.arange(start, min(start + step, size)) for start in range(0, size, step))
        parts = [flat] if size <= step else map(flat.rows, blocks)
        scores = [self._fold(part, self._gaps) for part in parts]
        return xp.reshape(xp.concat(scores), profile.batch_shape)

    def count_gaps(self, profile: Profile) -> int:
        return self.comparison.count(profile)

    def count_terms(self, profile: Profile) -> int:
        return max(super().count_terms(profile), 0 if self._shortcut else self.count_gaps(profile))

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        def extreme_gaps(profile: Profile, pairs: Pairs) -> Floats:
            low, high = box.low[pairs.first, 0], box.high[pairs.first, 0]
            other_low, other_high = self.comparison.second_bounds(box, pairs)
            gap = self.gap.between
            least = gap(*nearest((low, high), (other_low, other_high)))
            return np.stack([least, np.maximum(gap(low, other_high), gap(high, other_low))])

        least, greatest = self._fold(profile, extreme_gaps)
        return float(least), float(greatest)

    def _fold(self, profile: Profile, gaps_of: GapsOf) -> Array:
        """Weight and aggregate the gaps that `gaps_of` gives for each block of pairs."""
        xp = namespace(profile.shares)
        count = self._checked_count(profile)
        if count == 0:
            return asarray_like(np.full(profile.batch_shape, math.nan), profile.shares)
        mean_weight = self._mean_weight(profile, count)
        blocks = (terms for _, terms in self._terms(profile, gaps_of, mean_weight))
        if count > BLOCK and isinstance(self.aggregator, Mergeable):
            parts = [(self.aggregator.aggregate(t), t.shape[-1] / count) for t in blocks]
            scores = xp.stack([score for score, _ in parts], axis=-1)
            score = self.aggregator.merge(
                scores, asarray_like([share for _, share in parts], scores)
            )
        else:
            first, *rest = blocks
            terms = xp.concat([first, *rest], axis=-1) if rest else first
            score = self.aggregator.aggregate(terms)
        # Weights that are all 0 cannot be rescaled to a mean of 1.
        return (
            xp.where(mean_weight[..., 0] == 0, asarray_like(math.nan, score), score)
            if self.weights
            else score
        )

    def contributions(self, profile: Profile) -> Floats:
        if fast := self._shortcut:
            return fast.contributions(profile.rates)
        score = float(self.evaluate(profile))
        mean_weight = self._mean_weight(profile, self.comparison.count(profile))
        blocks = self._terms(profile, self._gaps, mean_weight)
        credits: Iterator[tuple[Pairs, Floats]]
        if math.isinf(score):
            credits = ((pairs, np.isinf(terms).astype(float)) for pairs, terms in blocks)
        elif isinstance(self.aggregator, Mergeable):
            credits = ((pairs, self.aggregator.influence(t, score)) for pairs, t in blocks)
        else:
            every_term = np.concatenate([terms for _, terms in blocks])
            credits = self._by_block(profile, self.aggregator.influence(every_term, score))
        totals = np.zeros(len(profile))
        for pairs, credit in credits:
            totals += np.bincount(pairs.first, credit, len(profile))
            # The reference is in every gap, so naming it would say nothing.
            if pairs.second is not None and not self.needs_reference:
                totals += np.bincount(pairs.second, credit, len(profile))
        return totals

    def _by_block(self, profile: Profile, values: Floats) -> Iterator[tuple[Pairs, Floats]]:
        for pairs in self.comparison.pairs(profile):
            yield pairs, values[: len(pairs)]
            values = values[len(pairs) :]

    def _gaps(self, profile: Profile, pairs: Pairs) -> Array:
        gaps = self.gap(*self.comparison.sides(profile, pairs))
        if bool(namespace(gaps).any(gaps < 0)):
            raise FairsectError(
                f"the gap {self.gap.name} is negative.", "return its absolute value."
            )
        return gaps

    def _terms(
        self, profile: Profile, gaps_of: GapsOf, mean_weight: Array
    ) -> Iterator[tuple[Pairs, Array]]:
        unit = one_where(mean_weight == 0, mean_weight)
        for pairs in self.comparison.pairs(profile):
            weights = self._weights(profile, pairs) / unit if self.weights else None
            yield pairs, self.aggregator.weighted(gaps_of(profile, pairs), weights)

    def _weights(self, profile: Profile, pairs: Pairs) -> Array:
        return math.prod(
            asarray_like(w.weigh(profile, pairs), profile.shares) for w in self.weights
        )

    def _mean_weight(self, profile: Profile, count: int) -> Array:
        if not self.weights:
            return asarray_like([1.0], profile.shares)
        xp = namespace(profile.shares)
        blocks = (self._weights(profile, pairs) for pairs in self.comparison.pairs(profile))
        return sum(xp.sum(block, axis=-1, keepdims=True) for block in blocks) / count

    def _checked_count(self, profile: Profile) -> int:
        count = self.comparison.count(profile)
        limit = MAX_GAPS if isinstance(self.aggregator, Mergeable) else MAX_GAPS_AT_ONCE
        if count > limit:
            raise FairsectError(
                f"{self.name} has {count:,} gaps for these {len(profile):,} subgroups, "
                f"and its limit is {limit:,}.",
                "compare with one-vs-mean, or use fewer subgroups.",
            )
        return count


# MERGED from meta.splitting:
# Scores that are the largest of one gap for each subgroup, and so split among the subgroups.


@dataclass(frozen=True, eq=False)
class SubgroupDecomposition:
    """A subgroup's own score is factor × gap(its rate, shares · rates)."""

    gap: Gap
    shares: Floats
    factors: Floats
    # Whether shares · rates is the pooled rate.
    is_pooled: bool


def decompose_by_subgroup(meta: MetaMetric, profile: Profile) -> SubgroupDecomposition | None:
    """None for pairs, where one subgroup that is far out would count against all the others."""
    if not (isinstance(meta, Composed) and meta.has_exact_bounds and meta.aggregator == Max()):
        return None
    match meta.comparison:
        case OneVsMean():
            shares = profile.population_shares
        case OneVsUnweightedMean():
            shares = np.full(len(profile), 1 / len(profile))
        case OneVsReference():
            shares = 1.0 * (np.arange(len(profile)) == profile.reference)
        case _:
            return None
    [pairs], factors = meta.comparison.pairs(profile), np.zeros(len(profile))
    factors[pairs.first] = np.prod([each.weigh(profile, pairs) for each in meta.weights], axis=0)
    factors /= factors[pairs.first].mean()
    return SubgroupDecomposition(meta.gap, shares, factors, meta.comparison == OneVsMean())
