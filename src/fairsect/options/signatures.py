"""Giving a public function the signature and the documentation of its declared options.

    @takes(AuditCall)
    def audit(call: AuditCall, given: Given) -> Report: ...

Callers, `help` and type checkers see `audit(data, *, sensitive=None, ...)`. The function's body
receives the options twice: validated and with their defaults in `call`, and as the caller wrote
them in `given`.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING
from functools import wraps
from inspect import Parameter
from typing import Any, ParamSpec, TypeVar, cast, get_origin

from fairsect._core.errors import FairsectError
from fairsect._core.text import quote, suggestion
from fairsect.options.kinds import Option
from fairsect.options.mechanism import Given, Options

P = ParamSpec("P")
Call = TypeVar("Call", bound=Options)
Returned = TypeVar("Returned")


def takes(
    model: Callable[P, Call],
) -> Callable[[Callable[[Call, Given], Returned]], Callable[P, Returned]]:
    """Return a decorator that makes a function of `(call, given)` take the model's options.

    The function's docstring gains an `Args:` section before its `Returns:` section.

    Args:
        model: A subclass of `Options`. It is typed as a callable so that type checkers take the
            decorated function's parameters from its constructor.
    """
    call_class = cast(type[Call], model)
    options = call_class.declared
    positional_first = sorted(options.values(), key=lambda option: option.kw_only)

    def decorate(function: Callable[[Call, Given], Returned]) -> Callable[P, Returned]:
        parameters = [_parameter(option) for option in positional_first]
        signature = inspect.signature(function).replace(parameters=parameters)

        @wraps(function)
        def public(*args: P.args, **kwargs: P.kwargs) -> Returned:
            given = _given_options(options, signature, args, kwargs)
            return function(call_class.read(given), given)

        public.__doc__ = _with_args_section(inspect.getdoc(function) or "", positional_first)
        public.__signature__ = signature  # type: ignore[attr-defined]
        public.__annotations__ = {"return": signature.return_annotation}
        del public.__wrapped__  # Or some tools would document the inner signature.
        return public

    return decorate


def repeatable(value: Any) -> Any:
    """Return a value with its generators turned into lists, so that it can be read again."""
    if isinstance(value, Mapping):
        return {name: repeatable(item) for name, item in value.items()}
    return list(value) if isinstance(value, Iterator) else value


def _given_options(
    options: Mapping[str, Option],
    signature: inspect.Signature,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> dict[str, Any]:
    """Return a call's arguments by name. They keep the caller's order, which a policy records."""
    for name in kwargs:
        if name not in options:
            raise FairsectError(f"there is no option {quote(name)}.", suggestion(name, options))
    arguments = signature.bind(*args, **kwargs).arguments
    # The data may be an iterator or a dict of arrays, and is passed on untouched.
    positional = {name: value for name, value in arguments.items() if not options[name].kw_only}
    keywords = {name: value for name, value in kwargs.items() if name not in positional}
    return {**positional, **repeatable(keywords)}


def _parameter(option: Option) -> Parameter:
    return Parameter(
        option.name,
        Parameter.KEYWORD_ONLY if option.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
        default=Parameter.empty if option.default is MISSING else option.default,
        annotation=option.accepts,
    )


def _with_args_section(docstring: str, options: Sequence[Option]) -> str:
    before, returns, after = docstring.partition("\nReturns:")
    if not returns:
        return docstring
    entries = "".join(_args_entry(option) for option in options)
    return f"{before}\nArgs:\n{entries}{returns}{after}"


def _args_entry(option: Option) -> str:
    """Return an option's lines in a Google-style `Args:` section."""
    sentences = [f"{option.name}: {option.help}"]
    if option.in_python:
        sentences.append(option.in_python)
    elif get_origin(option.kind.parsed) is list:
        sentences.append("May be a list.")
    text = " ".join(sentences)
    return textwrap.fill(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8) + "\n"
