"""The protocol of all meta-metrics, and the call that scores bare rates."""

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
from fairsect.meta.arrays import ROUNDING, Array, asarray_like, namespace, take
from fairsect.meta.box import Box, Interval
from fairsect.meta.contrasts import Contrasts, ScoreForm
from fairsect.meta.part import EVALUATE, EXACT_BOUNDS, Part
from fairsect.meta.profile import Profile

# MERGED from meta.breakdown:
# What some meta-metrics can tell beside their score.


class Extremes(NamedTuple):
    """The outcome that sets a score, and the subgroups least and most likely to get it."""

    outcome: int
    lower: int
    higher: int


@dataclass(frozen=True)
class GroupValue:
    """One group's own score. The group is everyone who meets any of its `conditions`."""

    conditions: tuple[NamedKey, ...]
    share: float
    value: float


# MERGED from meta.base:
# The protocol of all meta-metrics, and the call that scores bare rates.


class MetaMetric(Part, ABC):
    """Folds the subgroups' rates into one score, which is 0 at parity and grows with disparity.

    A subclass writes `evaluate`, and its interval is then explored, which is approximate. One that
    also writes `exact_bounds` and sets `has_exact_bounds = True` gets an exact interval. To take
    many classes too, read `profile.outcomes` in place of `profile.rates`.

    Examples:
        >>> from fairsect import meta
        >>> class Variance(meta.MetaMetric):
        ...     def evaluate(self, profile):
        ...         return profile.rates.var(axis=-1)
        >>> Variance().name, round(Variance()([0.1, 0.5]), 4)  # 0.2²
        ('variance', 0.04)
    """

    _CONTRACTS = (EVALUATE, EXACT_BOUNDS)

    # Whether it reads each subgroup's whole outcome distribution, and so takes many classes.
    direct: ClassVar[bool] = True
    # Whether it grows as the square of a small gap, as a divergence does.
    is_quadratic: ClassVar[bool] = False
    # Whether the decisions' score less the labels' is reported, as the bias that a model adds.
    measures_amplification: ClassVar[bool] = False
    # An argument to show in a hint, if its name takes one after "=". `parse` reads it.
    example_argument: ClassVar[str | None] = None

    @classmethod
    def parse(cls, argument: str) -> Self:
        """The meta-metric whose name has this text after "=", which is its one field by default."""
        return cls(argument)  # type: ignore[call-arg]

    @property
    def description(self) -> str:
        """What it measures, in one sentence."""
        return f"The meta-metric {self.name}."

    @property
    def needs_sizes(self) -> bool:
        """Whether the sizes themselves matter, and not only their proportions."""
        return False

    @property
    def needs_reference(self) -> bool:
        """Whether a subgroup must be named as the reference."""
        return False

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest rate that it can take."""
        return 0, 1

    @property
    def is_relative(self) -> bool:
        """Whether it compares rates by their ratio, so that a rate near 0 unsettles it."""
        return False

    @property
    def is_symmetric(self) -> bool:
        """Whether the rates of the other outcome, 1 − r, have the same score."""
        return False

    @property
    def counts_by_size(self) -> bool:
        """Whether a subgroup counts in proportion to its size."""
        return False

    @property
    def is_weighted(self) -> bool:
        """Whether some subgroups may count for more than others."""
        return True

    @property
    def can_tighten(self) -> bool:
        """Whether simulation can narrow its exact bounds and keep their coverage."""
        return False

    @property
    def form(self) -> ScoreForm | None:
        """Which recipe bounds the difference of two models' scores, if it `has_form`."""
        return None

    def contrasts(self, profile: Profile) -> Contrasts:
        """The contrasts that its `form` speaks of. They depend on the sizes, and not the rates."""
        raise NotImplementedError

    @abstractmethod
    def evaluate(self, profile: Profile) -> Array:
        """Work out the score.

        Args:
            profile: Two or more subgroups with defined rates, or a batch of such.

        Returns:
            The score of each profile, shaped like the batch.
        """

    def count_gaps(self, profile: Profile) -> int:
        """How many gaps its bounds go through."""
        return 0

    def count_terms(self, profile: Profile) -> int:
        """Roughly how many numbers one evaluation goes through."""
        return len(profile) * int(profile.shares.shape[-1])

    def count_contrasts(self, profile: Profile) -> int:
        """Roughly how many numbers its `contrasts` hold."""
        return max(self.count_gaps(profile), self.count_terms(profile))

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        """Bound the score over the rates' intervals. Write it if you set `has_exact_bounds`.

        Args:
            profile: The observed rates and sizes.
            box: The intervals: `low` and `high`, shaped (subgroup, outcome), and the pooled rate's
                `pooled_low` and `pooled_high`, shaped (outcome,).

        Returns:
            A least and a greatest score, which hold whenever all the intervals do.
        """
        raise NotImplementedError

    def explored_bounds(self, profile: Profile, box: Box, plausible: Floats) -> Interval:
        """Try the score at chosen corners of the rates' intervals, with nothing but `evaluate`.

        Args:
            profile: The observed rates and sizes.
            box: The intervals, as for `exact_bounds`.
            plausible: Further rates to try, shaped (draw, subgroup).

        Returns:
            The least and the greatest score found. The true range can only be wider.
        """
        scores = self.evaluate(replace(profile, shares=box.trial_rates(plausible)[..., None]))
        scores = np.where(np.abs(scores) < ROUNDING, 0, scores)  # What rounding leaves of parity.
        return float(scores.min()), float(scores.max())

    def unsmoothed(self) -> tuple["MetaMetric", float]:
        """The meta-metric that this one estimates, and how many people it adds to each subgroup."""
        return self, 0.0

    def relaxed(self) -> "MetaMetric":
        """The form to train on: itself, unless a part has no gradient."""
        return self

    def contributions(self, profile: Profile) -> Floats:
        """Split a score among the subgroups. By default nobody is named.

        Args:
            profile: One profile, not a batch.

        Returns:
            How much of the score is due to each subgroup, in any unit.
        """
        return np.zeros(len(profile))

    def extremes(self, profile: Profile) -> Extremes | None:
        """The outcome and the two subgroups that set one profile's score, if a pair does."""
        return None

    def by_subgroup(self, profile: Profile) -> Floats | None:
        """Each subgroup's own score, if there is such a thing."""
        return None

    def by_group(self, profile: Profile, most: int | None = None) -> list[GroupValue] | None:
        """The own scores of the `most` worst groups of subgroups, if there are such."""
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
        """Score one profile of rates, giving a float, or a batch of them along leading axes.

        A subgroup whose rate is NaN or whose size is 0 takes no part, and the score of fewer than
        two subgroups is NaN. A torch tensor gives a tensor, with gradients.

        Args:
            rates: One rate for each subgroup, along the last axis.
            sizes: The rates' denominators. Equal by default.
            keys: A tuple or a mapping for each subgroup, for the parts that need them.
            attributes: The names of the values in tuple keys.
            reference: The position of the subgroup for one-vs-reference.

        Returns:
            The score, or one for each profile of the batch.

        Raises:
            FairsectError: If a rate or a size is out of range, the shapes do not fit, or this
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
        profile = _profile(rates, sizes, subgroups, reference, *self.span)
        scores = self.evaluate_defined(profile)
        return float(scores) if namespace(scores) is np and scores.ndim == 0 else scores

    def evaluate_defined(self, profile: Profile) -> Array:
        """Score each profile of a batch over the subgroups that are defined in it."""
        xp = namespace(profile.shares)
        flat = profile.flat()
        defined = ~xp.isnan(flat.shares[..., 0]) & (flat.sizes > 0)
        if flat.batch_shape == (0,):
            return xp.sum(profile.shares, axis=(-2, -1))
        has_reference = not self.needs_reference or profile.reference is not None
        if len(profile) >= 2 and has_reference and bool(xp.all(defined)):
            return self.evaluate(profile)
        patterns, pattern_of = np.unique(defined.tolist(), axis=0, return_inverse=True)
        order = np.argsort(pattern_of, kind="stable")
        batches = np.split(order, np.cumsum(np.bincount(pattern_of))[:-1])
        scores = []
        for pattern, rows in zip(patterns, batches, strict=True):
            part = flat.rows(rows).only(np.flatnonzero(pattern))
            if len(part) < 2 or (self.needs_reference and part.reference is None):
                scores.append(asarray_like([math.nan] * len(rows), profile.shares))
            else:
                scores.append(self.evaluate(part))
        return xp.reshape(take(xp.concat(scores), np.argsort(order)), profile.batch_shape)


def _profile(
    rates: Array,
    sizes: Array | None,
    subgroups: Subgroups | None,
    reference: int | None,
    least: float,
    most: float,
) -> Profile:
    rates = _floats(rates, "rates")
    xp = namespace(rates)
    count = rates.shape[-1]
    if bool(xp.any((rates < least) | (rates > most) | xp.isinf(rates))):
        span = "from 0 to 1" if most == 1 else "finite" if least else "finite and not negative"
        raise FairsectError("a rate is out of range.", f"give rates that are {span}, or NaN.")
    sizes = asarray_like(np.ones(count) if sizes is None else _floats(sizes, "sizes"), rates)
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


def _floats(values: Array, what: str) -> Array:
    """Numbers as an array with a subgroup axis. Single precision stays, to know its rounding."""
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
