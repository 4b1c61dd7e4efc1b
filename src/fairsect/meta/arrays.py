"""Arithmetic that runs on NumPy arrays and on any other array API library, such as torch.

The helpers mask their input as well as their output, so that gradients stay finite at 0.
"""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

Array = Any

# Two numbers this close, relative to their size, differ only by rounding.
ROUNDING = 1e-12
# A batch is large from this many times the length of the axis that is worked along.
_LARGE_BATCH = 16


def namespace(array: Array) -> Any:
    """The array API functions for this array."""
    # NumPy's own functions follow the standard, and its wrapper is slow to import.
    return np if isinstance(array, np.ndarray | np.generic) else array_namespace(array)


def asarray_like(values: object, model: Array) -> Array:
    """`values` as floats of the same library, precision and device as `model`."""
    if isinstance(values, type(model)):
        return namespace(model).astype(values, model.dtype, copy=False)
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


def take(array: Array, indices: Array, axis: int = -1) -> Array:
    """The entries at NumPy `indices` along an axis."""
    xp = namespace(array)
    axis %= array.ndim
    if xp is np and array.size > _LARGE_BATCH * len(indices) * array.shape[axis]:
        # Indexing lays a large batch innermost in memory. NumPy is slow along a short axis.
        return array[*[slice(None)] * axis, indices]
    return xp.take(array, xp.asarray(indices, device=array.device), axis=axis)


def rounding(array: Array) -> float:
    """The relative error that is put down to rounding at this array's precision."""
    return max(ROUNDING, 4 * float(namespace(array).finfo(array.dtype).eps))


def same(a: Array, b: Array) -> Array:
    """Where two finite arrays differ by rounding at most."""
    xp = namespace(a)
    return xp.abs(a - b) <= rounding(a) * xp.abs(a)


def zero_where(mask: Array, values: Array) -> Array:
    return _fill(mask, 0, values)


def one_where(mask: Array, values: Array) -> Array:
    return _fill(mask, 1, values)


def _fill(mask: Array, number: float, values: Array) -> Array:
    # Most masks are empty, and seeing that costs far less than a copy.
    if type(values) is np.ndarray and np.shape(mask) == values.shape and not np.count_nonzero(mask):
        return values
    return namespace(values).where(mask, asarray_like(number, values), values)


def power(values: Array, exponent: float) -> Array:
    """Non-negative values to a positive power."""
    zero = values == 0
    return zero_where(zero, one_where(zero, values) ** exponent)


def log(values: Array) -> Array:
    """The logarithm, with 0 in place of the logarithm of 0."""
    return namespace(values).log(one_where(values == 0, values))


def scale(values: Array, weights: Array) -> Array:
    """Values times weights, where a weight of 0 silences even an infinite value."""
    xp = namespace(values)
    if bool(xp.any(weights == 0)):
        values = zero_where((weights == 0) & xp.isinf(values), values)
    return values * weights


def weighted_mean(values: Array, weights: Array, axis: int = -1) -> Array:
    """The mean along an axis, which stays as length 1. Exact where all values are equal."""
    xp = namespace(values)
    least = xp.min(values, axis=axis, keepdims=True)
    excess = xp.sum((values - least) * weights, axis=axis, keepdims=True)
    return least + excess / xp.sum(weights, axis=axis, keepdims=True)
