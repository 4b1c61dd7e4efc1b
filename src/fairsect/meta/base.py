"""`MetaMetric`, the base class of every meta-metric.

A subclass has to implement only `evaluate`. The other methods and properties have defaults, and
tell the rest of fairsect what else the meta-metric supports:

- **Intervals** use `exact_bounds` or `explored_bounds`, and properties such as `can_tighten`.
- **Comparisons of two models** use `form` and `contrasts`.
- **Reports** break a score down with `contributions`, `extremes`, `by_subgroup` and `by_group`.
- **Training** minimises the differentiable version that `relaxed` returns.
- The `count_` methods estimate the cost of this work, so that callers can avoid what is too slow.

Calling a meta-metric validates plain arrays of rates and sizes, and scores them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from array_api_compat import is_array_api_obj

from fairsect._core.arrays import check_same_order
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, NamedKey, Subgroups
from fairsect.meta.box import Box, Interval
from fairsect.meta.contrasts import Contrasts, ScoreForm
from fairsect.meta.part import EVALUATE, EXACT_BOUNDS, Part
from fairsect.meta.profile import ROUNDING, Array, Profile, asarray_like, namespace, take


class Extremes(NamedTuple):
    """The outcome that determines a score, and the subgroups least and most likely to get it."""

    outcome: int
    lower: int
    higher: int


@dataclass(frozen=True)
class GroupValue:
    """The score of one group of subgroups.

    Attributes:
        conditions: The group consists of everyone who meets at least one of these.
        share: The group's share of the population.
        value: The group's score.
    """

    conditions: tuple[NamedKey, ...]
    share: float
    value: float


class MetaMetric(Part, ABC):
    """Summarises the subgroups' rates in one score, which is 0 at parity and grows with disparity.

    To define a meta-metric, subclass this and implement `evaluate`. Its confidence interval is then
    found by `explored_bounds`, which is approximate. For an exact interval, also implement
    `exact_bounds` and set `has_exact_bounds = True`. To support multiclass predictions, use
    `profile.outcomes` instead of `profile.rates`.

    Examples:
        >>> from fairsect import meta
        >>> class Variance(meta.MetaMetric):
        ...     def evaluate(self, profile):
        ...         return profile.rates.var(axis=-1)
        >>> Variance().name, round(Variance()([0.1, 0.5]), 4)  # 0.2²
        ('variance', 0.04)
    """

    _CONTRACTS = (EVALUATE, EXACT_BOUNDS)

    # Whether the score uses each subgroup's whole distribution of outcomes, and so can take a
    # multiclass prediction.
    direct: ClassVar[bool] = True
    # Whether the score grows as the square of a small gap, as a divergence does.
    is_quadratic: ClassVar[bool] = False
    # Whether an audit reports bias amplification: the decisions' score minus the labels' score.
    measures_amplification: ClassVar[bool] = False
    # If the name takes an argument after "=", an example to show in hints. See `parse`.
    example_argument: ClassVar[str | None] = None

    @classmethod
    def parse(cls, argument: str) -> Self:
        """Build the meta-metric from the text after "=" in its name, by default its only field."""
        return cls(argument)  # type: ignore[call-arg]

    @property
    def description(self) -> str:
        """One sentence that says what the score measures."""
        return f"The meta-metric {self.name}."

    @property
    def needs_sizes(self) -> bool:
        """Whether the score depends on the absolute sizes, and not only on their proportions."""
        return False

    @property
    def needs_reference(self) -> bool:
        """Whether the user must name a reference subgroup."""
        return False

    @property
    def span(self) -> tuple[float, float]:
        """The lowest and the highest rate that the meta-metric accepts."""
        return 0, 1

    @property
    def is_relative(self) -> bool:
        """Whether rates are compared by their ratio, which is unstable when a rate is near 0."""
        return False

    @property
    def is_symmetric(self) -> bool:
        """Whether the score is unchanged when every rate r is replaced by 1 − r."""
        return False

    @property
    def counts_by_size(self) -> bool:
        """Whether each subgroup is weighted in proportion to its size."""
        return False

    @property
    def is_weighted(self) -> bool:
        """Whether some subgroups may have more weight than others."""
        return True

    @property
    def can_tighten(self) -> bool:
        """Whether simulation can narrow the exact bounds while keeping their coverage."""
        return False

    @property
    def form(self) -> ScoreForm | None:
        """How the score is computed from its `contrasts`. It applies only if `has_form`."""
        return None

    def contrasts(self, profile: Profile) -> Contrasts:
        """Return the linear contrasts for `form`. They may depend on sizes, but not on rates."""
        raise NotImplementedError

    @abstractmethod
    def evaluate(self, profile: Profile) -> Array:
        """Compute the score.

        Args:
            profile: Two or more subgroups with defined rates, or a batch of such profiles.

        Returns:
            The score of each profile, shaped `profile.batch_shape`.
        """

    def count_gaps(self, profile: Profile) -> int:
        """Return the number of gaps that `exact_bounds` has to compute."""
        return 0

    def count_terms(self, profile: Profile) -> int:
        """Estimate the number of terms that `evaluate` computes for one profile."""
        return len(profile) * int(profile.shares.shape[-1])

    def count_contrasts(self, profile: Profile) -> int:
        """Estimate the number of coefficients in the `contrasts`."""
        return max(self.count_gaps(profile), self.count_terms(profile))

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        """Bound the score over the rates' intervals. Implement this if you set `has_exact_bounds`.

        Args:
            profile: The observed rates and sizes.
            box: Simultaneous confidence intervals. `low` and `high` are shaped (subgroup, outcome),
                and `pooled_low` and `pooled_high`, for the pooled rate, are shaped (outcome,).

        Returns:
            A lower and an upper bound that hold for all rates inside the intervals.
        """
        raise NotImplementedError

    def explored_bounds(self, profile: Profile, box: Box, plausible: Floats) -> Interval:
        """Approximate the score's range over the intervals, by evaluating it at trial points.

        Args:
            profile: The observed rates and sizes.
            box: The intervals, as for `exact_bounds`. `Box.trial_rates` chooses the points.
            plausible: Further rates to try, shaped (draw, subgroup).

        Returns:
            The lowest and the highest score found. The true range may be wider, but not narrower.
        """
        scores = self.evaluate(replace(profile, shares=box.trial_rates(plausible)[..., None]))
        # At parity, a user's formula may leave a rounding error instead of exactly 0.
        scores = np.where(np.abs(scores) < ROUNDING, 0, scores)
        return float(scores.min()), float(scores.max())

    def unsmoothed(self) -> tuple["MetaMetric", float]:
        """Return this meta-metric without smoothing, and the pseudo-count added per subgroup."""
        return self, 0.0

    def relaxed(self) -> "MetaMetric":
        """Return the version to train with, in which a part that has no gradient is replaced."""
        return self

    def contributions(self, profile: Profile) -> Floats:
        """Attribute a score to the subgroups. The default of all zeros singles out no subgroup.

        Args:
            profile: A single profile, not a batch.

        Returns:
            Each subgroup's contribution, shaped (subgroup,). Only the proportions matter.
        """
        return np.zeros(len(profile))

    def extremes(self, profile: Profile) -> Extremes | None:
        """Return the outcome and the pair of subgroups that determine the score, or None."""
        return None

    def by_subgroup(self, profile: Profile) -> Floats | None:
        """Return a score for each subgroup, shaped (subgroup,), or None if there are none."""
        return None

    def by_group(self, profile: Profile, most: int | None = None) -> list[GroupValue] | None:
        """Return the scores of the `most` worst groups of subgroups, or None if there are none."""
        return None

    def __call__(
        self,
        rates: Array,
        sizes: Array | None = None,
        *,
        keys: Iterable[object] | None = None,
        attributes: Sequence[str] | None = None,
        reference: int | None = None,
    ) -> Array:
        """Score one profile of rates, or a batch of profiles along leading axes.

        A subgroup whose rate is NaN or whose size is 0 is left out. If fewer than two subgroups
        remain, the score is NaN. A torch tensor of rates gives a tensor with gradients.

        Args:
            rates: The subgroups' rates, shaped (..., subgroup).
            sizes: The rates' denominators, shaped (subgroup,) or like `rates`. Equal by default.
            keys: A tuple or a mapping for each subgroup, for the parts that need keys.
            attributes: The names of the values in tuple keys.
            reference: The position of the reference subgroup, for one-vs-reference.

        Returns:
            A float for one profile, or an array in the shape of the batch.

        Raises:
            FairsectError: If a rate or a size is out of range, the shapes do not match, or the
                meta-metric needs an argument that was not given.

        Examples:
            >>> import fairsect
            >>> widest = fairsect.meta_metric("max:one-vs-all")
            >>> widest([[0.25, 0.5, 1.0], [0.5, 0.5, 0.5]]).tolist()
            [0.75, 0.0]
        """
        check_same_order([("rates", rates), ("sizes", sizes)])
        subgroups = None if keys is None else Subgroups.from_keys(keys, attributes)
        if subgroups is not None:
            self.check(subgroups)
        if sizes is None and self.needs_sizes:
            raise FairsectError(f"{self.name} needs the subgroups' sizes.", "pass sizes=.")
        if reference is None and self.needs_reference:
            raise FairsectError(
                f"{self.name} needs a reference subgroup.", "pass its position as reference=."
            )
        profile = _validated_profile(rates, sizes, subgroups, reference, self.span)
        scores = self.evaluate_defined(profile)
        return float(scores) if namespace(scores) is np and scores.ndim == 0 else scores

    def evaluate_defined(self, profile: Profile) -> Array:
        """Score each profile of a batch, leaving out its subgroups with a NaN rate or a size of 0.

        The result is shaped like the batch. It is NaN for a profile that is left with fewer than
        two subgroups, or without a reference subgroup that the meta-metric needs.
        """
        xp = namespace(profile.shares)
        flat = profile.flat()
        is_defined = ~xp.isnan(flat.shares[..., 0]) & (flat.sizes > 0)
        if flat.batch_shape == (0,):
            # The batch is empty. Summing gives an empty result of the right shape and type.
            return xp.sum(profile.shares, axis=(-2, -1))
        if self._can_score(profile) and bool(xp.all(is_defined)):
            return self.evaluate(profile)

        # Score together the profiles that have the same pattern of defined subgroups.
        patterns, pattern_indices = np.unique(is_defined.tolist(), axis=0, return_inverse=True)
        order = np.argsort(pattern_indices, kind="stable")
        rows_by_pattern = np.split(order, np.cumsum(np.bincount(pattern_indices))[:-1])
        scores = []
        for pattern, rows in zip(patterns, rows_by_pattern, strict=True):
            batch = flat.rows(rows).only(np.flatnonzero(pattern))
            if self._can_score(batch):
                scores.append(self.evaluate(batch))
            else:
                scores.append(asarray_like([math.nan] * len(rows), profile.shares))
        in_original_order = take(xp.concat(scores), np.argsort(order))
        return xp.reshape(in_original_order, profile.batch_shape)

    def _can_score(self, profile: Profile) -> bool:
        lacks_reference = self.needs_reference and profile.reference is None
        return len(profile) >= 2 and not lacks_reference


def _validated_profile(
    rates: Array,
    sizes: Array | None,
    subgroups: Subgroups | None,
    reference: int | None,
    span: tuple[float, float],
) -> Profile:
    """Check a user's arguments and build a profile. `span` is the range of the allowed rates."""
    rates = _as_float_array(rates, "rates")
    xp = namespace(rates)
    count = rates.shape[-1]
    lowest, highest = span
    if bool(xp.any((rates < lowest) | (rates > highest) | xp.isinf(rates))):
        if highest == 1:
            allowed = "from 0 to 1"
        elif lowest == 0:
            allowed = "finite and not negative"
        else:
            allowed = "finite"
        raise FairsectError("a rate is out of range.", f"give rates that are {allowed}, or NaN.")
    sizes = asarray_like(
        np.ones(count) if sizes is None else _as_float_array(sizes, "sizes"), rates
    )
    if tuple(sizes.shape) not in ((count,), tuple(rates.shape)):
        raise FairsectError(
            f"the sizes are shaped {tuple(sizes.shape)} and the rates {tuple(rates.shape)}.",
            "give one size for each subgroup, or one for each rate.",
        )
    if not bool(xp.all(xp.isfinite(sizes) & (sizes >= 0))):
        raise FairsectError("a size is negative, infinite or missing.", "give sizes of 0 or more.")
    if subgroups is not None and len(subgroups) != count:
        raise FairsectError(
            f"there are {len(subgroups)} keys for {count} subgroups.", "give one key for each."
        )
    if reference is not None and reference not in range(count):
        raise FairsectError(
            f"there is no subgroup at position {reference!r}.",
            f"give a reference from 0 to {count - 1}.",
        )
    return Profile(rates[..., None], sizes, subgroups, reference)


def _as_float_array(values: Array, what: str) -> Array:
    """Convert numbers to a float array whose last axis is the subgroups.

    Single precision is kept, so that later comparisons can allow for its larger rounding error.
    """
    hint = "give one number for each subgroup."
    try:
        array = values if is_array_api_obj(values) else np.asarray(values)
        xp = namespace(array)
        if array.dtype not in (xp.float32, xp.float64):
            array = xp.astype(array, xp.float64)
    except (TypeError, ValueError):
        raise FairsectError(f"the {what} are not an array of numbers.", hint) from None
    if array.ndim == 0 or array.shape[-1] == 0:
        raise FairsectError(f"the {what} have no axis of subgroups.", hint)
    return array
