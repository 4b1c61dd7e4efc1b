"""`Composed`, the meta-metric that is built from a comparison, a gap, weights and an aggregator.

This is the composition of Monnier et al. (2026), section 3. The comparison gives m pairs of rates
(aᵢ, bᵢ), the weights wᵢ are rescaled to a mean of 1, and

    score = aggregator(w₁ · gap(a₁, b₁), …, wₘ · gap(aₘ, bₘ))

A closed form from `shortcuts.py` is used where there is one. Otherwise the gaps are computed block
by block. The same code bounds the score over confidence intervals, and attributes it to subgroups.

`decompose_by_subgroup` recognises the scores that are a maximum of one term for each subgroup.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Subgroups
from fairsect._core.text import as_tuple
from fairsect.meta.aggregators import Aggregator, Max, Mergeable
from fairsect.meta.base import MetaMetric
from fairsect.meta.box import Box, Interval, closest_points
from fairsect.meta.comparisons import (
    GAPS_PER_BLOCK,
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
from fairsect.meta.part import Part, set_frozen_fields
from fairsect.meta.profile import Array, Profile, asarray_like, namespace, one_where
from fairsect.meta.shortcuts import Shortcut, find_shortcut
from fairsect.meta.weights import Distance, InverseSize, Size, Weight

# A score with no closed form is refused above this many gaps: the pairs of about 30,000 subgroups.
MAX_GAPS = 450_000_000
# The limit for an aggregator that needs all its gaps in memory: the pairs of about 7,000 subgroups.
MAX_GAPS_AT_ONCE = 25_000_000

# The order of the weights in a canonical name. Other weights follow, in order of their names.
_WEIGHT_ORDER: dict[type[Weight], int] = {Size: 0, InverseSize: 1, Distance: 2}

# A function that computes the gaps of one block of pairs, shaped (..., gap).
GapFunction = Callable[[Profile, Pairs], Array]


@dataclass(frozen=True)
class Composed(MetaMetric):
    """A meta-metric that compares the subgroups, weights the gaps and aggregates them.

    The score is aggregator(weight × gap(a, b)) over the comparison's pairs of rates (a, b). Lower
    is fairer.

    Args:
        aggregator: Reduces the gaps to one score.
        comparison: Chooses the rates that are compared.
        gap: Measures the distance between two rates.
        weights: Factors for the gaps. They are multiplied together and rescaled to a mean of 1.

    Raises:
        FairsectError: If a part is of the wrong kind, or a weight that needs pairs of subgroups is
            combined with a `Baseline`.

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
        expected_kinds: list[tuple[object, type[Part]]] = [
            (self.aggregator, Aggregator),
            (self.comparison, Comparison),
            (self.gap, Gap),
        ]
        expected_kinds += [(weight, Weight) for weight in weights]
        for part, kind in expected_kinds:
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
        set_frozen_fields(self, weights=tuple(ordered))

    @property
    def parts(self) -> tuple[Part, ...]:
        """The aggregator, the comparison, the gap and the weights."""
        return self.aggregator, self.comparison, self.gap, *self.weights

    @cached_property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts if part != Difference())

    @property
    def description(self) -> str:
        aggregate = self.aggregator.phrase.replace("{gap}", self.gap.noun)
        if not self.weights:
            return f"{aggregate} {self.comparison.phrase}."
        weights = " and by ".join(weight.phrase for weight in self.weights)
        return f"{aggregate} {self.comparison.phrase}, weighted by {weights}."

    @property
    def needs_reference(self) -> bool:
        return self.comparison.needs_reference

    @property
    def span(self) -> tuple[float, float]:
        # A difference can be taken of any numbers, but a ratio needs values that are not negative.
        lowest = 0 if self.is_relative else -math.inf
        return lowest, math.inf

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
        # A ratio gives contrasts of the log rates only as the largest unweighted gap between two
        # subgroups. The logarithm of a baseline, such as a mean, is not linear in the log rates.
        if self.weights or isinstance(self.comparison, Baseline):
            return None
        return self.gap.form if self.aggregator.form is ScoreForm.LARGEST else None

    def contrasts(self, profile: Profile) -> Contrasts:
        """Return the comparison's contrasts, scaled by the weights and by the aggregator."""
        contrasts = self.comparison.contrasts(profile)
        weights = np.ones(len(contrasts))
        if self.weights:
            blocks = self.comparison.pairs(profile)
            weights = np.hstack([self._raw_weights(profile, pairs) for pairs in blocks])
            weights = weights / weights.mean()
        # Scoring the gaps (1, 0, …, 0) gives the aggregator's factor: 1 / m for a mean, else 1.
        unit_gap = np.eye(1, len(weights))[0]
        return contrasts.scaled(weights * self.aggregator.aggregate(unit_gap))

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        """The closed form of the score, if it has one."""
        if self.weights or self.comparison != OneVsAll():
            return None
        return find_shortcut(self.aggregator, self.gap)

    def check(self, subgroups: Subgroups) -> None:
        for part in self.parts:
            part.check(subgroups)

    def relaxed(self) -> "Composed":
        return replace(self, aggregator=self.aggregator.relaxed())

    def evaluate(self, profile: Profile) -> Array:
        if self._shortcut:
            return self._shortcut.score(profile.rates)
        xp = namespace(profile.shares)
        flat = profile.flat()
        n_profiles = flat.batch_shape[0]
        # Score a large batch in chunks, each with about one block of gaps in all.
        chunk_size = max(1, GAPS_PER_BLOCK // max(1, self.comparison.count(profile)))
        if n_profiles <= chunk_size:
            scores = [self._aggregate(flat, self._gaps)]
        else:
            scores = []
            for start in range(0, n_profiles, chunk_size):
                chunk = flat.rows(np.arange(start, min(start + chunk_size, n_profiles)))
                scores.append(self._aggregate(chunk, self._gaps))
        return xp.reshape(xp.concat(scores), profile.batch_shape)

    def count_gaps(self, profile: Profile) -> int:
        return self.comparison.count(profile)

    def count_terms(self, profile: Profile) -> int:
        gaps = 0 if self._shortcut else self.count_gaps(profile)
        return max(super().count_terms(profile), gaps)

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        """Bound the score by interval arithmetic.

        A gap is smallest at the closest points of its two intervals, and largest at opposite ends.
        The aggregator never decreases when a gap increases, so aggregating the smallest gaps gives
        a lower bound, and aggregating the largest gaps gives an upper bound.
        """

        def gap_bounds(profile: Profile, pairs: Pairs) -> Floats:
            """Return the smallest and the largest value of each gap, shaped (2, gap)."""
            first_low, first_high = box.low[pairs.first, 0], box.high[pairs.first, 0]
            second_low, second_high = self.comparison.second_bounds(box, pairs)
            gap = self.gap.between
            smallest = gap(*closest_points((first_low, first_high), (second_low, second_high)))
            largest = np.maximum(gap(first_low, second_high), gap(first_high, second_low))
            return np.stack([smallest, largest])

        lower, upper = self._aggregate(profile, gap_bounds)
        return float(lower), float(upper)

    def contributions(self, profile: Profile) -> Floats:
        """Attribute the score to the subgroups, by summing the influence of each one's gaps."""
        if self._shortcut:
            return self._shortcut.contributions(profile.rates)
        contributions = np.zeros(len(profile))
        for pairs, influence in self._influences(profile):
            contributions += np.bincount(pairs.first, influence, len(profile))
            # A reference subgroup is in every gap, so its contribution would be uninformative.
            if pairs.second is not None and not self.needs_reference:
                contributions += np.bincount(pairs.second, influence, len(profile))
        return contributions

    def _aggregate(self, profile: Profile, compute_gaps: GapFunction) -> Array:
        """Weight and aggregate the gaps that `compute_gaps` returns for each block of pairs.

        The score is NaN if there are no gaps, or if every weight is 0.
        """
        xp = namespace(profile.shares)
        count = self._checked_count(profile)
        if count == 0:
            return asarray_like(np.full(profile.batch_shape, math.nan), profile.shares)
        mean_weight = self._mean_weight(profile, count)
        blocks = (terms for _, terms in self._weighted_gaps(profile, compute_gaps, mean_weight))
        if count > GAPS_PER_BLOCK and isinstance(self.aggregator, Mergeable):
            block_scores, block_shares = [], []
            for terms in blocks:
                block_scores.append(self.aggregator.aggregate(terms))
                block_shares.append(terms.shape[-1] / count)
            stacked = xp.stack(block_scores, axis=-1)
            score = self.aggregator.merge(stacked, asarray_like(block_shares, stacked))
        else:
            all_blocks = list(blocks)
            terms = all_blocks[0] if len(all_blocks) == 1 else xp.concat(all_blocks, axis=-1)
            score = self.aggregator.aggregate(terms)
        if not self.weights:
            return score
        return xp.where(mean_weight[..., 0] == 0, asarray_like(math.nan, score), score)

    def _influences(self, profile: Profile) -> Iterator[tuple[Pairs, Floats]]:
        """Yield each block of pairs with its gaps' influence on the score, shaped (gap,)."""
        score = float(self.evaluate(profile))
        mean_weight = self._mean_weight(profile, self.comparison.count(profile))
        blocks = self._weighted_gaps(profile, self._gaps, mean_weight)
        if math.isinf(score):
            # An infinite score is attributed equally to the infinite gaps.
            for pairs, terms in blocks:
                yield pairs, np.isinf(terms).astype(float)
        elif isinstance(self.aggregator, Mergeable):
            for pairs, terms in blocks:
                yield pairs, self.aggregator.influence(terms, score)
        else:
            # The aggregator must see all the gaps at once, for example to rank them.
            all_terms = np.concatenate([terms for _, terms in blocks])
            influence = self.aggregator.influence(all_terms, score)
            start = 0
            for pairs in self.comparison.pairs(profile):
                yield pairs, influence[start : start + len(pairs)]
                start += len(pairs)

    def _gaps(self, profile: Profile, pairs: Pairs) -> Array:
        """Compute the observed gaps of a block of pairs, shaped (..., gap)."""
        gaps = self.gap(*self.comparison.sides(profile, pairs))
        if bool(namespace(gaps).any(gaps < 0)):
            raise FairsectError(
                f"the gap {self.gap.name} is negative.", "return its absolute value."
            )
        return gaps

    def _weighted_gaps(
        self, profile: Profile, compute_gaps: GapFunction, mean_weight: Array
    ) -> Iterator[tuple[Pairs, Array]]:
        """Yield each block of pairs with its weighted gaps, shaped (..., gap)."""
        divisor = one_where(mean_weight == 0, mean_weight)
        for pairs in self.comparison.pairs(profile):
            weights = self._raw_weights(profile, pairs) / divisor if self.weights else None
            yield pairs, self.aggregator.weighted(compute_gaps(profile, pairs), weights)

    def _raw_weights(self, profile: Profile, pairs: Pairs) -> Array:
        """Return the product of all the weights for a block of gaps, before any rescaling."""
        return math.prod(
            asarray_like(weight.weigh(profile, pairs), profile.shares) for weight in self.weights
        )

    def _mean_weight(self, profile: Profile, count: int) -> Array:
        """Return the mean raw weight of all `count` gaps, shaped (1,) or (..., 1)."""
        if not self.weights:
            return asarray_like([1.0], profile.shares)
        xp = namespace(profile.shares)
        blocks = (self._raw_weights(profile, pairs) for pairs in self.comparison.pairs(profile))
        return sum(xp.sum(block, axis=-1, keepdims=True) for block in blocks) / count

    def _checked_count(self, profile: Profile) -> int:
        """Return the number of gaps, or raise an error if there are too many to compute."""
        count = self.comparison.count(profile)
        limit = MAX_GAPS if isinstance(self.aggregator, Mergeable) else MAX_GAPS_AT_ONCE
        if count > limit:
            raise FairsectError(
                f"{self.name} has {count:,} gaps for these {len(profile):,} subgroups, "
                f"and its limit is {limit:,}.",
                "compare with one-vs-mean, or use fewer subgroups.",
            )
        return count


@dataclass(frozen=True, eq=False)
class SubgroupDecomposition:
    """A score written as the maximum of one term for each subgroup.

    The term of subgroup i is factors[i] × gap(rates[i], shares · rates).

    Attributes:
        gap: The gap between a subgroup's rate and the common baseline.
        shares: Each subgroup's weight in the baseline, shaped (subgroup,).
        factors: The weight of each subgroup's gap, shaped (subgroup,). A reference has 0.
        is_pooled: Whether the baseline is the pooled rate.
    """

    gap: Gap
    shares: Floats
    factors: Floats
    is_pooled: bool


def decompose_by_subgroup(meta: MetaMetric, profile: Profile) -> SubgroupDecomposition | None:
    """Write a `max` score as one term for each subgroup, or return None if that is not possible.

    One-vs-all is not decomposed, since one outlying subgroup would give all the others large terms.
    """
    if not (isinstance(meta, Composed) and meta.has_exact_bounds and meta.aggregator == Max()):
        return None
    match meta.comparison:
        case OneVsMean():
            shares = profile.population_shares
        case OneVsUnweightedMean():
            shares = np.full(len(profile), 1 / len(profile))
        case OneVsReference():
            shares = (np.arange(len(profile)) == profile.reference).astype(float)
        case _:
            return None
    (pairs,) = meta.comparison.pairs(profile)  # These comparisons yield a single block.
    weights = [weight.weigh(profile, pairs) for weight in meta.weights]
    factors = np.zeros(len(profile))
    factors[pairs.first] = np.prod(weights, axis=0)
    factors /= factors[pairs.first].mean()
    return SubgroupDecomposition(meta.gap, shares, factors, meta.comparison == OneVsMean())
