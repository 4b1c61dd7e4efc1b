"""The command line that repeats a call."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING
from functools import wraps
from inspect import Parameter
from typing import Any, ParamSpec, TypeVar, cast, get_origin

from fairsect._core.errors import FairsectError
from fairsect._core.text import quote, suggestion
from fairsect.options.kinds import Option
from fairsect.options.mechanism import Given, Options

# MERGED from api.signatures:
# Giving a public function the signature and the documentation of its options.


P = ParamSpec("P")
Call = TypeVar("Call", bound=Options)
Returned = TypeVar("Returned")


def takes(
    model: Callable[P, Call],
) -> Callable[[Callable[[Call, Given], Returned]], Callable[P, Returned]]:
    """Callers give the model's options. The function gets them validated, and as they were given.

    Its docstring gains an `Args:` section before `Returns:`.
    """
    of_call = cast(type[Call], model)
    options = of_call.declared
    in_order = sorted(options.values(), key=lambda option: option.kw_only)

    def decorate(function: Callable[[Call, Given], Returned]) -> Callable[P, Returned]:
        signature = inspect.signature(function).replace(parameters=[*map(_parameter, in_order)])

        @wraps(function)
        def public(*args: P.args, **kwargs: P.kwargs) -> Returned:
            for name in kwargs:
                if name not in options:
                    problem = f"there is no option {quote(name)}."
                    raise FairsectError(problem, suggestion(name, options))
            arguments = signature.bind(*args, **kwargs).arguments
            # In the caller's order, which a policy keeps.
            positional = {name: arguments[name] for name in arguments if not options[name].kw_only}
            named = {name: value for name, value in kwargs.items() if name not in positional}
            given = positional | repeatable(named)
            return function(of_call.read(given), given)

        arguments = "".join(["\nArgs:\n", *map(_documented, in_order), "\nReturns:"])
        public.__doc__ = (inspect.getdoc(function) or "").replace("\nReturns:", arguments, 1)
        public.__signature__ = signature  # type: ignore[attr-defined]
        public.__annotations__ = {"return": signature.return_annotation}
        del public.__wrapped__  # Or some tools would document the inner signature.
        return public

    return decorate


def repeatable(value: Any) -> Any:
    """An option is read more than once, which would find a generator spent."""
    if isinstance(value, Mapping):
        return {name: repeatable(item) for name, item in value.items()}
    return list(value) if isinstance(value, Iterator) else value


def _parameter(option: Option) -> Parameter:
    return Parameter(
        option.name,
        Parameter.KEYWORD_ONLY if option.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
        default=Parameter.empty if option.default is MISSING else option.default,
        annotation=option.accepts,
    )


def _documented(option: Option) -> str:
    several = "May be a list." if get_origin(option.kind.parsed) is list else ""
    words = " ".join(filter(None, [f"{option.name}:", option.help, option.in_python or several]))
    return textwrap.fill(words, 96, initial_indent=" " * 4, subsequent_indent=" " * 8) + "\n"
