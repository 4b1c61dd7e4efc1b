"""Checks on the shapes that the methods of a user-defined part return.

Confidence intervals score many simulated profiles in one batch. A method that was written for a
single profile may then return an array of the wrong shape, which NumPy could silently broadcast
into a wrong score. `Part` therefore wraps each such method of a user's subclass in its `Contract`,
which raises an error that names the method and says how to fix it. Built-in parts are not wrapped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from fairsect._core.errors import FairsectError
from fairsect.meta.arrays import Array

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Contract:
    """The requirement on the return value of one method.

    Attributes:
        method: The name of the method.
        shapes: A function of the method's arguments that lists the allowed shapes. An error
            message shows the first shape.
        returns: What the method must return, in words.
        hint: How to fix a method that breaks the contract.
    """

    method: str
    shapes: Callable[..., list[Shape]]
    returns: str
    hint: str

    def wrap(self, method: Callable[..., Array]) -> Callable[..., Array]:
        """Return a version of `method` that checks its result against this contract."""

        @wraps(method)
        def checked_method(part: Any, *args: Any, **kwargs: Any) -> Array:
            requirement = (
                f"the {self.method} method of {type(part).__name__} must return {self.returns}"
            )
            try:
                result = method(part, *args, **kwargs)
            except FairsectError:
                raise
            except (TypeError, ValueError) as error:
                # Code for a single profile, such as float(array), raises these when given a batch.
                raise FairsectError(
                    f"{requirement}, and failed with {error!r}.", self.hint
                ) from error
            array = result if is_array_api_obj(result) else np.asarray(result)
            shapes = self.shapes(*args, *kwargs.values())
            if array.dtype == object or tuple(array.shape) not in shapes:
                raise FairsectError(
                    f"{requirement}, shaped {shapes[0]}, and returned "
                    f"{_describe_result(result, array)}.",
                    self.hint,
                )
            # `exact_bounds` returns a tuple, which must stay a tuple.
            return result if isinstance(result, tuple) else array

        return checked_method


def _describe_result(result: object, array: Array) -> str:
    """Describe a return value for an error message. `array` is that value as an array."""
    if result is None:
        return "None"
    if array.dtype == object:
        return f"a {type(result).__name__}"
    if array.ndim == 0:
        return "a single float"
    return f"an array shaped {tuple(array.shape)}"


_LAST_AXIS_HINT = (
    "intervals score many profiles at once. Reduce only the last axis, with axis=-1, and return "
    "that array, without float()."
)

EVALUATE = Contract(
    "evaluate", lambda profile: [profile.batch_shape], "a score for each profile", _LAST_AXIS_HINT
)
EXACT_BOUNDS = Contract(
    "exact_bounds", lambda *_: [(2,)], "two scores", "return the least and then the greatest."
)
AGGREGATE = Contract(
    "aggregate", lambda gaps: [tuple(gaps.shape[:-1])], "a score for each profile", _LAST_AXIS_HINT
)
BASELINE = Contract(
    "baseline",
    lambda profile: [profile.batch_shape, (*profile.batch_shape, 1)],
    "a rate for each profile",
    _LAST_AXIS_HINT,
)
BETWEEN = Contract(
    "between",
    lambda a, b: [np.broadcast_shapes(a.shape, b.shape)],
    "a gap for each pair of rates",
    "work element by element, as in abs(a - b).",
)
WEIGH = Contract(
    "weigh",
    lambda profile, pairs: [(len(pairs),), (*profile.batch_shape, len(pairs))],
    "a weight for each gap",
    "turn a value for each subgroup into one for each gap with pairs.product(values).",
)
