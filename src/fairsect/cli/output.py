"""What the command line writes: the report, the paths of its files, and a progress line.

A report goes to standard output as text, unless `--json -` or `--markdown -` puts that form there
instead. No failure to write may change the exit status to 1, which is kept for a failed rule.
"""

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

# Tables need at least the first width, and lines longer than the second are hard to read.
MIN_WIDTH = 60
MAX_WIDTH = 100
# Work that finishes sooner shows no progress line.
PATIENCE_SECONDS = 1.0

# The options that accept "-" for standard output.
_PIPEABLE = ("json", "markdown")
# The options that accept only a file, and what to call each file.
_FILE_ONLY = {"html": "report", "findings": "auditor's page", "xlsx": "workbook"}


def library_options(given: Given) -> dict[str, Any]:
    """Return the options for the public function, without those about standard output."""
    for name in _FILE_ONLY:
        if given.get(name) == "-":
            raise FairsectError(f"--{name} cannot go to standard output.", "give it a file's path.")
    piped = _piped_forms(given)
    if len(piped) > 1:
        raise FairsectError(
            "--json and --markdown cannot both go to standard output.", "give one a file's path."
        )
    return {
        name: value
        for name, value in given.items()
        if name not in TerminalOptions.declared and name not in piped
    }


def print_report(report: "Document", given: Given) -> None:
    """Write the report to standard output, as text or in the form that was given "-"."""
    if piped := _piped_forms(given):
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Programs read these forms as UTF-8, and on Windows a pipe has the local code page.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        write_stdout(getattr(report, f"to_{piped[0]}")())
        return
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    show_all = TerminalOptions.read(given).all
    write_stdout(report.to_text(all=show_all, width=terminal_width(), styled=styled))


def announce_files(given: Given) -> None:
    """Say where each page or workbook was written, unless a program is reading the output."""
    written = [name for name in _FILE_ONLY if name in given]
    if not written or _piped_forms(given):
        return
    from fairsect.render.blocks import printable

    lines = ["\n"]
    for name in written:
        path = Path(given[name]).absolute()
        lines.append(f"The {_FILE_ONLY[name]} is in {printable(str(path))}\n")
    write_stdout("".join(lines))


def terminal_width() -> int:
    """Return the width to wrap text at."""
    return max(MIN_WIDTH, min(shutil.get_terminal_size().columns, MAX_WIDTH))


def write_stdout(content: str) -> None:
    """Write to standard output. A reader that stops early, such as `head`, is no error."""
    try:
        sys.stdout.write(content)
        sys.stdout.flush()
    except OSError as error:
        redirect_to_null(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise FairsectError(
                f"cannot write to standard output: {error.strerror}.", "send it somewhere else."
            ) from None


def write_stderr(content: str) -> None:
    """Write to standard error, and ignore a failure, since there is nowhere left to report it."""
    try:
        print(content, end="", file=sys.stderr, flush=True)
    except OSError:
        redirect_to_null(sys.stderr)


def redirect_to_null(stream: TextIO) -> None:
    """Discard a broken stream, or Python would fail to flush it at exit and change the status."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def progress_line() -> Iterator[None]:
    """Show the elapsed time and the current stage of long work, if standard error is a terminal."""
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

    def show_stage(name: str, share_done: Callable[[], float | None]) -> None:
        display.update(task, stage=_Stage(name, share_done))

    token = progress.listener.set(show_stage)
    delayed_start = threading.Timer(PATIENCE_SECONDS, display.live.start)
    delayed_start.start()
    try:
        yield
    finally:
        progress.listener.reset(token)
        delayed_start.cancel()
        delayed_start.join()
        display.live.stop()


@dataclass(frozen=True)
class _Stage:
    """The text of the progress line.

    The display converts it to a string at each refresh. The share that is done can therefore grow
    while the main thread is blocked in a query.
    """

    name: str
    share_done: Callable[[], float | None]

    def __str__(self) -> str:
        share = self.share_done()
        return self.name if share is None else f"{share:.0%}  {self.name}"


def _piped_forms(given: Given) -> list[str]:
    """Return the forms that were asked to replace the text on standard output."""
    return [name for name in _PIPEABLE if given.get(name) == "-"]
