"""Array arithmetic that works on NumPy arrays and on other array API libraries, such as torch.

The meta-metrics are written with these helpers, so that the same code scores an audit and gives the
gradients of a training penalty.

Where a function is singular at 0, its helper replaces the zeros in the input as well as the results
in the output. Masking only the output would still let an infinite or NaN gradient through.
"""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

Array = Any

# The relative tolerance within which two double-precision numbers count as equal.
ROUNDING = 1e-12
# `take` treats a batch as large once it has this many times more entries than there are indices.
_LARGE_BATCH = 16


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
