"""The command line that repeats a call."""

import os
import shlex
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from fairsect._core.errors import as_flag
from fairsect._core.text import as_text, as_tuple
from fairsect.metrics.row_metrics import function_metric
from fairsect.options import kinds
from fairsect.options.declarations import FileOptions, MarkdownOptions
from fairsect.options.kinds import Option
from fairsect.options.mechanism import Given, Options
from fairsect.options.validation import validated

# MERGED from render.command:
# The command line that repeats a call.


PLACEHOLDER = "YOUR-DATA.csv"
_DESTINATIONS = {*FileOptions.declared, *MarkdownOptions.declared}


def command_line(name: str, call: Options, given: Given) -> str:
    """Data that was not a file stands as a placeholder. Where the report went is left out."""
    data = given["data"]
    parts = data if isinstance(data, list | tuple) else [data]
    files = [
        _argument(os.fspath(part)) if isinstance(part, str | os.PathLike) else PLACEHOLDER
        for part in parts
    ]
    words = [
        word
        for option in call.declared.values()
        if option.name != "data" and option.name not in _DESTINATIONS
        for word in _words(option, given.get(option.name))
    ]
    return shlex.join(["fairsect", name, *dict.fromkeys(files), *words])


def without_folders(command: str) -> str:
    """The command with only the names of its files, since a path tells of its user's machine."""
    words = shlex.split(command)
    files = len(list(takewhile(lambda word: not word.startswith("--"), words)))
    for place, word in enumerate(words):
        if 2 <= place < files or words[place - 1] == "--policy":
            words[place] = _name(word)
        elif word.startswith("--policy="):
            words[place] = f"--policy={_name(word.partition('=')[2])}"
    return shlex.join(words)


def files_in(command: str) -> list[str]:
    """The names of the files that it reads, without their folders."""
    words = takewhile(lambda word: not word.startswith("--"), shlex.split(command)[2:])
    return [_name(word) for word in words if word not in (PLACEHOLDER, "-")]


def _name(path: str) -> str:
    # The home folder's name is its user's.
    is_home = os.path.expanduser(Path(path)) == os.path.expanduser("~")  # noqa: PTH111
    return "." if is_home else _argument(Path(path).name or ".")


def _argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") and path != "-" else path


def _words(option: Option, value: Any) -> Iterator[str]:
    flag = as_flag(option.name)
    if option.kind.parsed is bool:
        yield from [flag] * bool(value)
        return
    if isinstance(value, Mapping) and option.kind in (kinds.AttributeValues, kinds.NewNames):
        value = validated(option, value)
    elif option.kind is kinds.MetricNames:
        value = [name for metric in as_tuple(value) for name in _metric_names(metric)]
    elif isinstance(value, Mapping):
        value = [f"{name}={_joined(item)}" for name, item in value.items()]
    values = as_tuple(value)
    for each in [_joined(values)] if option.kind.parsed is str and values[1:] else values:
        text = each if isinstance(each, str) else as_text(each) or ""
        yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _metric_names(metric: Any) -> list[Any]:
    """A function stands as `name()`, which is refused, lest a built-in of that name run instead."""
    if isinstance(metric, Mapping):
        return [f"{name}()" for name in metric]
    return [function_metric(metric).name if callable(metric) else metric]


def _joined(values: Any) -> str:
    return ",".join(as_text(value) or "" for value in as_tuple(values))
