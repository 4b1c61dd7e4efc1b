"""The declared options, as a command's flags."""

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

Command = TypeVar("Command", bound=Callable[..., int])

_HEADINGS = {name: Group(name, sort_key=place) for place, name in enumerate(GROUPS)}


def with_flags(*models: type[Options]) -> Callable[[Command], Command]:
    """Put the models' options in place of a command's `**given`, which gets only those typed."""
    options = [each for model in models for each in model.declared.values() if each.name != "data"]

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        parameters = [*own, *map(_flag, options)]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def _flag(option: Option) -> inspect.Parameter:
    parsed: Any = option.kind.parsed
    if option.kind is kinds.Choice and option.default is not None:
        parsed = Literal[option.choices]
    shown = Parameter(
        help=_help(option),
        metavar=option.metavar or option.kind.metavar,
        group=_HEADINGS.get(option.group or ""),
        converter=_whole_number if parsed is int else None,
        allow_leading_hyphen=option.kind is kinds.Destination,
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.default is MISSING else option.default,
        annotation=Annotated[parsed | None if option.default is None else parsed, shown],
    )


def _help(option: Option) -> str:
    sentences = [
        re.sub(r"`(\w+)`", lambda name: as_flag(name[1]), option.help),
        option.on_command_line,
        f"The default is {option.default}." if type(option.default) in (int, str) else "",
        "May be repeated." if get_origin(option.kind.parsed) is list else "",
    ]
    return " ".join(filter(None, sentences))


def _whole_number(_: type, tokens: Sequence[Token]) -> int:
    """Cyclopts would round 1.5 to 2."""
    try:
        return int(tokens[0].value)
    except ValueError:
        raise ValueError("give a whole number.") from None
