"""The exception and the warning that fairsect raises, and how their messages name options.

A message names an option in the way that the caller would write it: `min_size` in Python, and
--min-size on the command line. An entry point declares its style with `naming_options`, and the
code that builds a message calls `option_name` or `option_with`.
"""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


class FairsectError(ValueError):
    """The error raised for invalid usage or input. It is a subclass of `ValueError`.

    Attributes:
        problem: What is wrong.
        hint: How to fix the problem. Options are named as the caller would write them.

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
    """A warning about a result that has no report to explain it, such as why a score is NaN.

    Examples:
        >>> import fairsect, warnings
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     fairsect.score(None, [1, 0], sensitive_features=["F", "F"], meta="max:one-vs-all")
        nan
        >>> caught[0].category
        <class 'fairsect.FairsectWarning'>
    """

    __module__ = "fairsect"


@dataclass(frozen=True)
class _Caller:
    """How the current caller writes the names of options."""

    on_command_line: bool = False
    # The called function's parameter names, by the audit option that each one stands for.
    parameter_names: Mapping[str, str] = field(default_factory=dict)


_IN_PYTHON = _Caller()
_caller = ContextVar("caller", default=_IN_PYTHON)


def option_name(name: str) -> str:
    """Return an option's name as the caller would write it: `min_size` or --min-size."""
    caller = _caller.get()
    if caller.on_command_line:
        return as_flag(name)
    return f"`{caller.parameter_names.get(name, name)}`"


def option_with(name: str, value: str) -> str:
    """Return an option and its value, ready to paste: --bin age=30 or bin='age=30'."""
    caller = _caller.get()
    if not caller.on_command_line:
        return f"{caller.parameter_names.get(name, name)}={value!r}"
    # repr() makes control characters visible, so that they cannot act on the terminal.
    quoted = shlex.quote(value) if value.isprintable() else repr(value)
    return f"{as_flag(name)} {quoted}"


def as_flag(name: str) -> str:
    """Return the command-line flag for an option: --min-size for `min_size`."""
    return f"--{name.replace('_', '-')}"


@contextmanager
def naming_options(*, on_command_line: bool = False, **parameter_names: str) -> Iterator[None]:
    """Set how the messages that are built inside the `with` block name options.

    Args:
        on_command_line: Whether to write options as command-line flags.
        **parameter_names: The name of each option that the called function spells differently
            from an audit, as in `sensitive="sensitive_features"`.
    """
    token = _caller.set(_Caller(on_command_line, parameter_names))
    try:
        yield
    finally:
        _caller.reset(token)
