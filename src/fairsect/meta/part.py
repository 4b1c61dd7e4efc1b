"""`Part`, the base class of meta-metrics and of their parts, and the checks on a user's parts.

`Part` gives each aggregator, comparison, gap, weight and meta-metric a canonical name, such as
`threshold=0.1`. It also declares the mathematical properties that confidence intervals rely on.

Confidence intervals score many simulated profiles in one batch. A user's method that was written
for a single profile may then return an array of the wrong shape, which NumPy could silently
broadcast into a wrong score. `Part` therefore wraps each such method in its `Contract`, which
raises an error that names the method and says how to fix it. Built-in parts are not wrapped.
"""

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
from fairsect.meta.profile import Array

# Properties of a formula, on which the validity of intervals depends. A subclass may change the
# formula, so these are never inherited: each is False unless the class itself sets it.
_NOT_INHERITED = ("has_exact_bounds", "is_seminorm", "is_symmetric", "can_tighten", "has_form")


class Part:
    """An immutable meta-metric, or an immutable component of a meta-metric.

    A part is named after its class and its dataclass fields, unless the class defines `name`. For
    example, `TrimmedMean(0.1)` is named `trimmed-mean=0.1`.
    """

    # The contracts of the methods that a user's subclass implements.
    _CONTRACTS: ClassVar[tuple["Contract", ...]] = ()

    def __init_subclass__(cls, **options: object) -> None:
        """Reset the properties that are not inherited, and add shape checks to a user's class."""
        super().__init_subclass__(**options)
        for name in _NOT_INHERITED:
            if name not in vars(cls):
                setattr(cls, name, False)
        if cls.__module__.startswith("fairsect."):
            return
        for contract in cls._CONTRACTS:
            method = vars(cls).get(contract.method)
            if inspect.isfunction(method):
                setattr(cls, contract.method, contract.wrap(method))

    @property
    def has_exact_bounds(self) -> bool:
        """Whether guaranteed bounds on the score can be derived from the rates' intervals.

        Otherwise the bounds are found by trying points, which is approximate. To set this:

        - an aggregator must never decrease when a gap increases;
        - a gap must never decrease when its two rates move apart;
        - a weight must not depend on the rates;
        - a meta-metric must implement `exact_bounds`.
        """
        return False

    @property
    def is_seminorm(self) -> bool:
        """Whether the score is a seminorm, and so satisfies the triangle inequality.

        Then |score(estimate) − score(truth)| ≤ score(estimate − truth), so the error of the score
        can be bounded by scoring simulated sampling errors.
        """
        return False

    @property
    def has_form(self) -> bool:
        """Whether the part's `form` is valid or, for a comparison, its `contrasts` are."""
        return False

    @property
    def name(self) -> str:
        """The canonical name, as it is written in a meta-metric's name."""
        hyphenated = re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", type(self).__name__).lower()
        values: tuple[object, ...] = ()
        if dataclasses.is_dataclass(self):
            values = dataclasses.astuple(self)
        if not values:
            return hyphenated
        arguments = [
            number_text(value) if isinstance(value, int | float) else escape(str(value))
            for value in values
        ]
        return f"{hyphenated}={','.join(arguments)}"

    def check(self, subgroups: Subgroups) -> None:
        """Raise an error if the part refers to an attribute or subgroup that is not in the data."""

    def __str__(self) -> str:
        return self.name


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
    shapes: Callable[..., list[tuple[int, ...]]]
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


def escape(text: str | None) -> str:
    """Percent-encode the characters that are separators in a name. A missing value becomes ""."""
    return re.sub("[%:,@&+=]", lambda match: f"%{ord(match[0]):02X}", text or "")


def unescape(text: str) -> str | None:
    """Reverse `escape`, ignoring surrounding spaces."""
    return unquote(text.strip()) or None


def checked_number(
    value: object, valid: Callable[[float], bool], what: str, expected: str
) -> float:
    """Convert an argument to a finite float for which `valid` is true, or raise an error.

    The error reads "{what} cannot be {value}", and its hint "give a number {expected}".
    """
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) and valid(number)):
        raise FairsectError(f"{what} cannot be {quote(str(value))}.", f"give a number {expected}.")
    return number


def set_frozen_fields(part: Part, **fields: object) -> None:
    """Set fields of a frozen dataclass during its construction.

    Parts use this to store their arguments in a normal form, so that equal parts compare equal.
    """
    for field, value in fields.items():
        object.__setattr__(part, field, value)
