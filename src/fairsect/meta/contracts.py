"""The shapes that the methods of a user's own part must return, and errors that say so."""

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
    """What one method returns. Left unchecked, a wrong shape may broadcast into a wrong score."""

    method: str
    # The shapes that will do, given the method's arguments. The first is the usual one.
    shapes: Callable[..., list[Shape]]
    returns: str
    hint: str

    def enforced(self, method: Callable[..., Array]) -> Callable[..., Array]:
        @wraps(method)
        def checked(part: Any, *arguments: Any, **named: Any) -> Array:
            who = f"the {self.method} method of {type(part).__name__}"
            try:
                result = method(part, *arguments, **named)
            except FairsectError:
                raise
            except (TypeError, ValueError) as error:
                # Code that was written for one profile fails so on a batch, as in float(array).
                raise FairsectError(
                    f"{who} must return {self.returns}, and failed with {error!r}.", self.hint
                ) from error
            array = result if is_array_api_obj(result) else np.asarray(result)
            shapes = self.shapes(*arguments, *named.values())
            if array.dtype == object or tuple(array.shape) not in shapes:
                raise FairsectError(
                    f"{who} must return {self.returns}, shaped {shapes[0]}, and returned "
                    f"{_described(result, array)}.",
                    self.hint,
                )
            return result if isinstance(result, tuple) else array  # Bounds are a plain pair.

        return checked


def _described(result: object, array: Array) -> str:
    if array.dtype == object:
        return "None" if result is None else f"a {type(result).__name__}"
    return f"an array shaped {tuple(array.shape)}" if array.ndim else "a single float"


_LAST_AXIS = (
    "intervals score many profiles at once. Reduce only the last axis, with axis=-1, and return "
    "that array, without float()."
)

EVALUATE = Contract(
    "evaluate", lambda profile: [profile.batch_shape], "a score for each profile", _LAST_AXIS
)
EXACT_BOUNDS = Contract(
    "exact_bounds", lambda *_: [(2,)], "two scores", "return the least and then the greatest."
)
AGGREGATE = Contract(
    "aggregate", lambda gaps: [tuple(gaps.shape[:-1])], "a score for each profile", _LAST_AXIS
)
BASELINE = Contract(
    "baseline",
    lambda profile: [profile.batch_shape, (*profile.batch_shape, 1)],
    "a rate for each profile",
    _LAST_AXIS,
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
