"""A public function's call: the signature that accepts it, and the command line that repeats it.

Both are generated from the function's declared options.

    @takes(AuditCall)
    def audit(call: AuditCall, given: Given) -> Report: ...

Callers, `help` and type checkers see `audit(data, *, sensitive=None, ...)`. The function's body
receives the options twice: validated and with their defaults in `call`, and as the caller wrote
them in `given`.

`command_line` writes the options of a call, from Python or from a shell, as the flags that give the
same result. A report records that command. `without_folders` and `files_in` prepare it for a page
that will be shared.
"""

import inspect
import os
import shlex
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING
from functools import wraps
from inspect import Parameter
from itertools import takewhile
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast, get_origin

from fairsect._core.errors import FairsectError, as_flag
from fairsect._core.text import as_text, as_tuple, quote, suggestion
from fairsect.metrics.row_metrics import function_metric
from fairsect.options import kinds
from fairsect.options.declarations import FileOptions, MarkdownOptions
from fairsect.options.kinds import Option
from fairsect.options.mechanism import Given, Options
from fairsect.options.validation import validated

P = ParamSpec("P")
Call = TypeVar("Call", bound=Options)
Returned = TypeVar("Returned")

# In a command line, this stands for data that was not a file, such as a data frame.
PLACEHOLDER = "YOUR-DATA.csv"
# The data is given without a flag, and where a report was written does not affect its content.
_NOT_FLAGS = {"data", *FileOptions.declared, *MarkdownOptions.declared}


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


def command_line(name: str, call: Options, given: Given) -> str:
    """Return the command that repeats a call, quoted for a POSIX shell.

    Args:
        name: The command's name, such as "audit".
        call: The validated options, whose declarations set the order of the flags.
        given: The options as the caller wrote them. Only these become flags.
    """
    data = given["data"]
    parts = data if isinstance(data, list | tuple) else [data]
    files = [
        _as_argument(os.fspath(part)) if isinstance(part, str | os.PathLike) else PLACEHOLDER
        for part in parts
    ]
    words = ["fairsect", name, *dict.fromkeys(files)]
    for option in call.declared.values():
        if option.name not in _NOT_FLAGS:
            words += _flag_words(option, given.get(option.name))
    return shlex.join(words)


def without_folders(command: str) -> str:
    """Return the command with only the names of its files, since a path may reveal its user."""
    words = shlex.split(command)
    file_positions = range(2, 2 + len(_file_arguments(words)))
    for position, word in enumerate(words):
        if position in file_positions or words[position - 1] == "--policy":
            words[position] = _file_name(word)
        elif word.startswith("--policy="):
            words[position] = f"--policy={_file_name(word.removeprefix('--policy='))}"
    return shlex.join(words)


def files_in(command: str) -> list[str]:
    """Return the names of the files that a command reads, without their folders."""
    arguments = _file_arguments(shlex.split(command))
    return [_file_name(path) for path in arguments if path not in (PLACEHOLDER, "-")]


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


def _file_arguments(words: list[str]) -> list[str]:
    """Return the words between `fairsect NAME` and the first flag."""
    return list(takewhile(lambda word: not word.startswith("--"), words[2:]))


def _file_name(path: str) -> str:
    """Return a path's last part, or "." for the home folder, whose name is its user's."""
    if os.path.expanduser(Path(path)) == os.path.expanduser("~"):  # noqa: PTH111
        return "."
    return _as_argument(Path(path).name or ".")


def _as_argument(path: str) -> str:
    """Return a path in a form that cannot be taken for a flag. "-" is standard input."""
    return f"./{path}" if path.startswith("-") and path != "-" else path


def _flag_words(option: Option, value: Any) -> list[str]:
    """Return the words that give an option this value. The flag is repeated for each item."""
    flag = as_flag(option.name)
    if option.kind.parsed is bool:
        return [flag] if value else []
    words = []
    for item in _flag_values(option, value):
        text = item if isinstance(item, str) else as_text(item) or ""
        words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return words


def _flag_values(option: Option, value: Any) -> tuple[Any, ...]:
    """Return a Python value as the command line would spell it, with one item for each flag."""
    if isinstance(value, Mapping) and option.kind in (kinds.AttributeValues, kinds.NewNames):
        value = validated(option, value)
    elif option.kind is kinds.MetricNames:
        value = [name for metric in as_tuple(value) for name in _metric_names(metric)]
    elif isinstance(value, Mapping):
        value = [f"{name}={_comma_separated(item)}" for name, item in value.items()]
    values = as_tuple(value)
    if option.kind.parsed is str and len(values) > 1:  # Such a flag cannot be repeated.
        return (_comma_separated(values),)
    return values


def _metric_names(metric: Any) -> list[Any]:
    """Return the names of a metric, or of a dict of functions.

    A function is written as `name()`, which the command line refuses. With its bare name, a
    built-in metric of that name could run in its place.
    """
    if isinstance(metric, Mapping):
        return [f"{name}()" for name in metric]
    return [function_metric(metric).name if callable(metric) else metric]


def _comma_separated(values: Any) -> str:
    return ",".join(as_text(value) or "" for value in as_tuple(values))
