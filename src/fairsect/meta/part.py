"""What meta-metrics and their parts share: a name, and the grammar of its arguments."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar
from urllib.parse import unquote

import numpy as np
from array_api_compat import is_array_api_obj

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Subgroups
from fairsect._core.text import number_text, quote
from fairsect.meta.arrays import Array

# MERGED from meta.contracts:
# The shapes that the methods of a user's own part must return, and errors that say so.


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
        def checked_number(part: Any, *arguments: Any, **named: Any) -> Array:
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

        return checked_number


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


# MERGED from meta.part:
# What meta-metrics and their parts share: a name, and the grammar of its arguments.


class Part:
    """A frozen piece of a meta-metric, named after its class and its dataclass fields.

    `TrimmedMean(0.1)` is `trimmed-mean=0.1`, unless the class sets `name` itself.
    """

    # Promises about the formula, on which intervals rest. A subclass may change the formula, so it
    # inherits none of them: each class makes its own.
    _PROMISES = ("has_exact_bounds", "is_seminorm", "is_symmetric", "can_tighten", "has_form")
    # What the methods that a user's subclass writes must return.
    _CONTRACTS: ClassVar[tuple[Contract, ...]] = ()

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        for promise in cls._PROMISES:
            if promise not in vars(cls):
                setattr(cls, promise, False)
        if cls.__module__.startswith("fairsect."):
            return
        for contract in cls._CONTRACTS:
            if inspect.isfunction(method := vars(cls).get(contract.method)):
                setattr(cls, contract.method, contract.enforced(method))

    @property
    def has_exact_bounds(self) -> bool:
        """Whether a score's range over the rates' intervals can be worked out, and not only tried.

        An aggregator must then never fall as a gap grows, a gap never fall as its rates part, a
        weight not read the rates, and a meta-metric have `exact_bounds`.
        """
        return False

    @property
    def is_seminorm(self) -> bool:
        """Whether it obeys the triangle inequality, so a score is off by at most its error's."""
        return False

    @property
    def has_form(self) -> bool:
        """Whether its `form` holds or, for a comparison, its `contrasts` do."""
        return False

    @property
    def name(self) -> str:
        """The canonical name."""
        word = re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", type(self).__name__).lower()
        values: tuple[object, ...] = (
            dataclasses.astuple(self) if dataclasses.is_dataclass(self) else ()
        )
        texts = [number_text(v) if isinstance(v, int | float) else escape(str(v)) for v in values]
        return f"{word}={','.join(texts)}" if texts else word

    def check(self, subgroups: Subgroups) -> None:
        """Refuse to go on if this names an attribute or a subgroup that is not in the data."""

    def __str__(self) -> str:
        return self.name


def escape(text: str | None) -> str:
    """An attribute or a value inside a name. The missing value is empty."""
    return re.sub("[%:,@&+=]", lambda mark: f"%{ord(mark[0]):02X}", text or "")


def unescape(text: str) -> str | None:
    return unquote(text.strip()) or None


def checked_number(
    value: object, valid: Callable[[float], bool], what: str, expected: str
) -> float:
    """A part's numeric argument, as a finite float."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) and valid(number)):
        raise FairsectError(f"{what} cannot be {quote(str(value))}.", f"give a number {expected}.")
    return number


def settle(part: Part, **fields: object) -> None:
    """Put a frozen part's fields in their normal form, so that equal parts compare equal."""
    for field, value in fields.items():
        object.__setattr__(part, field, value)
