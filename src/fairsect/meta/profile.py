"""`Profile`, the input of every meta-metric, and the array arithmetic that scores it.

A profile holds the subgroups' rates and sizes. Monnier et al. (2026) call the rates the "benefit
vector". A `Profile` may also hold a batch of such vectors along leading axes, such as the draws of
a simulation, which are then scored together.

The functions here work on NumPy arrays and on other array API libraries, such as torch. The
meta-metrics are written with them, so the same code scores an audit and gives the gradients of a
training penalty. Where a formula is singular at 0, its function replaces the zeros in the input as
well as the results in the output. Masking only the output would still let an infinite or NaN
gradient through.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Indices, Subgroups

Array = Any

# The relative tolerance within which two double-precision numbers count as equal.
ROUNDING = 1e-12
# `take` treats a batch as large once it has this many times more entries than there are indices.
_LARGE_BATCH = 16


@dataclass(frozen=True, eq=False)
class Profile:
    """The rates and sizes of two or more subgroups, or a batch of these along leading axes.

    Args:
        shares: The rates, shaped (..., subgroup, class), with none undefined. The last axis has
            length 1 for a single rate. For a multiclass prediction it holds each class's share.
        sizes: The rates' denominators, shaped (subgroup,) or (..., subgroup).
        subgroups: The subgroups' keys, if they are known.
        reference: The position of the reference subgroup, for one-vs-reference.

    Examples:
        >>> from fairsect import meta
        >>> import numpy as np
        >>> profile = meta.Profile(np.array([[0.25], [0.5]]), np.array([30.0, 10.0]))
        >>> profile.rates.tolist(), profile.population_shares.tolist()
        ([0.25, 0.5], [0.75, 0.25])
        >>> profile.outcomes.tolist()
        [[0.25, 0.75], [0.5, 0.5]]
    """

    shares: Array
    sizes: Array
    subgroups: Subgroups | None = None
    reference: int | None = None

    def __len__(self) -> int:
        """Return the number of subgroups."""
        return int(self.shares.shape[-2])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the leading axes, which is () for a single profile."""
        return tuple(self.shares.shape[:-2])

    @property
    def rates(self) -> Array:
        """The subgroups' rates, shaped (..., subgroup). A multiclass profile raises an error."""
        if self.shares.shape[-1] != 1:
            raise FairsectError(
                "this meta-metric compares one rate, and cannot take several classes at once.",
                "score each class against the rest, or use a direct meta-metric.",
            )
        return self.shares[..., 0]

    @property
    def outcomes(self) -> Array:
        """Each subgroup's distribution of outcomes, shaped (..., subgroup, outcome).

        A single rate r gives the two outcomes (r, 1 − r).
        """
        if self.shares.shape[-1] > 1:
            return self.shares
        # Stacking along the first axis keeps each outcome contiguous in memory. NumPy's reductions
        # would be slow if the two outcomes were interleaved.
        xp = namespace(self.shares)
        return xp.moveaxis(xp.stack([self.rates, 1 - self.rates]), 0, -1)

    @cached_property
    def population_shares(self) -> Array:
        """Each subgroup's size as a fraction of the total, shaped like `sizes`."""
        return self.sizes / namespace(self.sizes).sum(self.sizes, axis=-1, keepdims=True)

    @cached_property
    def _pooled_shares(self) -> Array:
        return weighted_mean(self.shares, self.sizes[..., None], axis=-2)

    def pooled(self, by_outcome: Array) -> Array:
        """Average over the subgroups, weighting them by size.

        `by_outcome` is shaped (..., subgroup, outcome), and the result (..., 1, outcome).
        """
        if by_outcome is self.shares:  # Cached, since several meta-metrics need it.
            return self._pooled_shares
        return weighted_mean(by_outcome, self.sizes[..., None], axis=-2)

    def keyed(self, needed_by: str) -> Subgroups:
        """Return the subgroups' keys, or raise an error saying that `needed_by` requires them."""
        if self.subgroups is None:
            raise FairsectError(
                f"{needed_by} needs to know which subgroup is which.",
                "pass keys=[{'sex': 'F', 'race': 'A'}, ...] with the rates.",
            )
        return self.subgroups

    def flat(self) -> "Profile":
        """Return the same profiles as a batch with exactly one leading axis."""
        if len(self.batch_shape) == 1:
            return self
        xp = namespace(self.shares)
        shares = xp.reshape(self.shares, (-1, *self.shares.shape[-2:]))
        sizes = self.sizes if self.sizes.ndim == 1 else xp.reshape(self.sizes, (-1, len(self)))
        return replace(self, shares=shares, sizes=sizes)

    def rows(self, rows: Indices) -> "Profile":
        """Select profiles by position from a batch with one leading axis."""
        sizes = self.sizes if self.sizes.ndim == 1 else take(self.sizes, rows, axis=0)
        return replace(self, shares=take(self.shares, rows, axis=0), sizes=sizes)

    def only(self, indices: Indices) -> "Profile":
        """Select subgroups by position. If the reference is not selected, it becomes None."""
        selected = indices.tolist()
        return Profile(
            take(self.shares, indices, axis=-2),
            take(self.sizes, indices),
            None if self.subgroups is None else self.subgroups.take(selected),
            selected.index(self.reference) if self.reference in selected else None,
        )


def namespace(array: Array) -> Any:
    """Return the module of array API functions for this array's library."""
    # NumPy follows the standard by itself, and its compatibility wrapper is slow to import.
    return np if isinstance(array, np.ndarray | np.generic) else array_namespace(array)


def asarray_like(values: object, model: Array) -> Array:
    """Convert `values` to an array with the same library, dtype and device as `model`."""
    if isinstance(values, type(model)):
        return namespace(model).astype(values, model.dtype, copy=False)
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


def take(array: Array, indices: Array, axis: int = -1) -> Array:
    """Select entries along an axis, using NumPy `indices` whatever the array's library."""
    xp = namespace(array)
    axis %= array.ndim
    if xp is np and array.size > _LARGE_BATCH * len(indices) * array.shape[axis]:
        # Unlike np.take, fancy indexing makes the batch the contiguous axis of the result. Later
        # reductions are then faster, because NumPy is slow along a short contiguous axis.
        leading_axes = [slice(None)] * axis
        return array[*leading_axes, indices]
    return xp.take(array, xp.asarray(indices, device=array.device), axis=axis)


def rounding(array: Array) -> float:
    """Return the relative tolerance for rounding error at this array's precision."""
    return max(ROUNDING, 4 * float(namespace(array).finfo(array.dtype).eps))


def same(a: Array, b: Array) -> Array:
    """Return a mask of where two finite arrays are equal, up to rounding error."""
    xp = namespace(a)
    return xp.abs(a - b) <= rounding(a) * xp.abs(a)


def zero_where(mask: Array, values: Array) -> Array:
    """Return `values`, with 0 wherever `mask` is true."""
    return _fill(mask, 0, values)


def one_where(mask: Array, values: Array) -> Array:
    """Return `values`, with 1 wherever `mask` is true."""
    return _fill(mask, 1, values)


def _fill(mask: Array, number: float, values: Array) -> Array:
    # Most masks are all false, and checking for that is far cheaper than copying the values.
    if type(values) is np.ndarray and np.shape(mask) == values.shape and not np.count_nonzero(mask):
        return values
    return namespace(values).where(mask, asarray_like(number, values), values)


def power(values: Array, exponent: float) -> Array:
    """Raise non-negative values to a positive power. The gradient at 0 is taken to be 0."""
    is_zero = values == 0
    return zero_where(is_zero, one_where(is_zero, values) ** exponent)


def log(values: Array) -> Array:
    """Return the natural logarithm, with ln 0 replaced by 0."""
    return namespace(values).log(one_where(values == 0, values))


def scale(values: Array, weights: Array) -> Array:
    """Multiply values by weights, using the convention that ∞ × 0 = 0."""
    xp = namespace(values)
    if bool(xp.any(weights == 0)):
        values = zero_where((weights == 0) & xp.isinf(values), values)
    return values * weights


def weighted_mean(values: Array, weights: Array, axis: int = -1) -> Array:
    """Return Σ w·x / Σ w along an axis, which is kept with length 1.

    The minimum is subtracted before summing and added back afterwards. The mean of equal values is
    then exactly that value, so a score is exactly 0 at parity.
    """
    xp = namespace(values)
    minimum = xp.min(values, axis=axis, keepdims=True)
    excess = xp.sum((values - minimum) * weights, axis=axis, keepdims=True)
    return minimum + excess / xp.sum(weights, axis=axis, keepdims=True)
