"""Turning declared options into a command's flags.

Cyclopts reads a command's flags from its function's signature. `with_flags` builds that signature
from the same declarations that the Python functions use, so that the two cannot disagree.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import MISSING
from typing import Annotated, Any, Literal, TypeVar, get_origin

from cyclopts import Group, Parameter, Token

from fairsect._core.errors import as_flag
from fairsect.options import kinds
from fairsect.options.declarations import GROUPS
from fairsect.options.kinds import Option
from fairsect.options.mechanism import Options

Function = TypeVar("Function", bound=Callable[..., int])

_HEADINGS = {name: Group(name, sort_key=position) for position, name in enumerate(GROUPS)}


def with_flags(*groups: type[Options]) -> Callable[[Function], Function]:
    """Return a decorator that declares a flag for each option of these groups, except `data`.

    The function's last parameter must be `**given`. It receives only the flags that were typed.
    """
    options = [option for group in groups for option in group.declared.values()]
    flags = [_flag(option) for option in options if option.name != "data"]

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named_parameters, _given = signature.parameters.values()
        parameters = [*named_parameters, *flags]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return function

    return decorate


def _flag(option: Option) -> inspect.Parameter:
    """Return the keyword-only parameter from which Cyclopts makes an option's flag."""
    value_type: Any = option.kind.parsed
    if option.kind is kinds.Choice and option.default is not None:
        value_type = Literal[option.choices]
    settings = Parameter(
        help=_help(option),
        metavar=option.metavar or option.kind.metavar,
        group=_HEADINGS.get(option.group or ""),
        converter=_parse_whole_number if value_type is int else None,
        allow_leading_hyphen=option.kind is kinds.Destination,
    )
    if option.default is None:
        value_type = value_type | None
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.default is MISSING else option.default,
        annotation=Annotated[value_type, settings],
    )


def _help(option: Option) -> str:
    """Return an option's help, with each option that it names in backticks spelt as a flag."""
    sentences = [re.sub(r"`(\w+)`", lambda name: as_flag(name[1]), option.help)]
    if option.on_command_line:
        sentences.append(option.on_command_line)
    if type(option.default) in (int, str):  # Not a bool, which is a subclass of int.
        sentences.append(f"The default is {option.default}.")
    if get_origin(option.kind.parsed) is list:
        sentences.append("May be repeated.")
    return " ".join(sentences)


def _parse_whole_number(_: type, tokens: Sequence[Token]) -> int:
    """Parse an integer, and refuse 1.5, which Cyclopts would round to 2."""
    try:
        return int(tokens[0].value)
    except ValueError:
        raise ValueError("give a whole number.") from None
