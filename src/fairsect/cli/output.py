"""Sending a report where the options say."""

import io
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from fairsect._core import progress
from fairsect._core.errors import FairsectError
from fairsect.options.declarations import TerminalOptions
from fairsect.options.mechanism import Given

if TYPE_CHECKING:
    from fairsect.reporting.documents import Document


# MERGED from cli.output:
# Sending a report where the options say.


# Longer lines are hard to read, however wide the terminal.
MAX_WIDTH = 100
# The options that take only a file, and what each writes.
_FILES = {"html": "report", "findings": "auditor's page", "xlsx": "workbook"}


def for_library(given: Given) -> dict[str, Any]:
    """The options without those that are about standard output."""
    for name in _FILES:
        if given.get(name) == "-":
            raise FairsectError(f"--{name} cannot go to standard output.", "give it a file's path.")
    piped = _piped(given)
    if piped[1:]:
        raise FairsectError(
            "--json and --markdown cannot both go to standard output.", "give one a file's path."
        )
    return {
        name: value
        for name, value in given.items()
        if name not in TerminalOptions.declared and name not in piped
    }


def _piped(given: Given) -> list[str]:
    """The forms that are to take the text's place on standard output."""
    return [name for name in ("json", "markdown") if given.get(name) == "-"]


def announce(given: Given) -> None:
    paths = {what: Path(given[name]).absolute() for name, what in _FILES.items() if name in given}
    if paths and not _piped(given):
        from fairsect.render.blocks import printable

        lines = (f"The {what} is in {printable(str(path))}\n" for what, path in paths.items())
        emit("\n" + "".join(lines))


def width() -> int:
    return max(60, min(shutil.get_terminal_size().columns, MAX_WIDTH))


def emit(content: str) -> None:
    """Write to standard output. A reader that stops early must not change the exit status."""
    try:
        sys.stdout.write(content)
        sys.stdout.flush()
    except OSError as error:
        abandon(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise FairsectError(
                f"cannot write to standard output: {error.strerror}.", "send it somewhere else."
            ) from None


def complain(content: str) -> None:
    """Write to standard error, if that can be done."""
    try:
        print(content, end="", file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def abandon(stream: TextIO) -> None:
    """Python would fail again as it flushes at exit, and change the exit status."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(report: "Document", given: Given) -> None:
    if piped := _piped(given):
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Programs read these forms as UTF-8, and on Windows a pipe has the local code page.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        emit(getattr(report, f"to_{piped[0]}")())
        return
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    emit(report.to_text(all=TerminalOptions.read(given).all, width=width(), styled=styled))


# MERGED from cli.progress_line:
# A line on the terminal that says what long work is doing.


# Work that is done sooner shows nothing.
PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class _Stage:
    """Worded anew at each refresh, since a query's share grows while the query blocks."""

    name: str
    share_done: Callable[[], float | None]

    def __str__(self) -> str:
        share = self.share_done()
        return self.name if share is None else f"{share:.0%}  {self.name}"


@contextmanager
def progress_line() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    display = Progress(
        TimeElapsedColumn(),
        TextColumn("{task.fields[stage]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = display.add_task("", total=None, stage="Working")
    token = progress.listener.set(lambda *stage: display.update(task, stage=_Stage(*stage)))
    patience = threading.Timer(PATIENCE_SECONDS, display.live.start)
    patience.start()
    try:
        yield
    finally:
        progress.listener.reset(token)
        patience.cancel()
        patience.join()
        display.live.stop()
