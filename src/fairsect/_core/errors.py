"""The one error and the one warning that fairsect raises."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

# MERGED from _core.errors:
# The one error and the one warning that fairsect raises.


class FairsectError(ValueError):
    """Bad usage or input. It is a `ValueError`, and names options as the caller would write them.

    Attributes:
        problem: What is wrong.
        hint: What would mend it.

    Examples:
        >>> import fairsect
        >>> try:
        ...     fairsect.audit({"sex": ["F", "M"], "p": [1, 0]}, sensitive="sexx", prediction="p")
        ... except fairsect.FairsectError as error:
        ...     print(error.hint)
        did you mean 'sex'?
    """

    __module__ = "fairsect"

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(problem, hint)
        self.problem = problem
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.problem}\nhint: {self.hint}"


class FairsectWarning(UserWarning):
    """Something that a bare number or a fitted model cannot say, such as why a score is NaN.

    Examples:
        >>> import fairsect, warnings
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     fairsect.score(None, [1, 0], sensitive_features=["F", "F"], meta="max:one-vs-all")
        nan
        >>> caught[0].category
        <class 'fairsect.FairsectWarning'>
    """

    __module__ = "fairsect"


# MERGED from _core.option_names:
# An error names an option as its caller would write it: `min_size` in Python, else --min-size.


@dataclass(frozen=True)
class _Caller:
    on_command_line: bool = False
    # What the function that was called has in place of an audit's options.
    own_names: Mapping[str, str] = field(default_factory=dict)


_IN_PYTHON = _Caller()
_caller = ContextVar("caller", default=_IN_PYTHON)


def option_name(name: str) -> str:
    caller = _caller.get()
    return as_flag(name) if caller.on_command_line else f"`{caller.own_names.get(name, name)}`"


def option_with(name: str, value: str) -> str:
    """The option with a value, ready to paste."""
    caller = _caller.get()
    if caller.on_command_line:
        return f"{as_flag(name)} {shlex.quote(value) if value.isprintable() else repr(value)}"
    return f"{caller.own_names.get(name, name)}={value!r}"


def as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@contextmanager
def naming_options(*, on_command_line: bool = False, **own_names: str) -> Iterator[None]:
    token = _caller.set(_Caller(on_command_line, own_names))
    try:
        yield
    finally:
        _caller.reset(token)
