"""The commands."""

import io
import sys
import textwrap
import traceback
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

import fairsect
from fairsect._core.errors import FairsectError, naming_options
from fairsect.analyses.advice.options import AnswerOptions
from fairsect.analyses.audit.options import AuditCall
from fairsect.analyses.gate.options import CheckCall
from fairsect.analyses.hiring.options import HiringCall
from fairsect.analyses.search.options import SearchCall
from fairsect.cli.demo import DEMOS
from fairsect.cli.flags import with_flags
from fairsect.cli.output import (
    abandon,
    announce,
    complain,
    emit,
    for_library,
    progress_line,
    show,
    width,
)
from fairsect.options.declarations import (
    BaselineOptions,
    FileOptions,
    FrameOptions,
    JsonOptions,
    ReadOptions,
    TabulateCall,
    TerminalOptions,
)

DONE, BAD_INPUT, INTERRUPTED = 0, 2, 130
STATUS = {"pass": DONE, "fail": 1, "inconclusive": 3}

app = App(
    name="fairsect",
    help="Audit a model's decisions for intersectional fairness.",
    version=fairsect.__version__,
    default_parameter=Parameter(negative=(), show_default=False, json_list=False, json_dict=False),
    help_format="plaintext",
    result_action="return_value",
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
)

Files = Annotated[list[str], Parameter(name="FILE", metavar="FILE...")]


@app.command
@with_flags(AuditCall, TerminalOptions)
def audit(files: Files, /, **given: Any) -> int:
    """Show each subgroup's rate, and the fairness score under each meta-metric.

    Args:
        files: Files, folders or saved tables, audited together. - is standard input.
    """
    with progress_line():
        report = fairsect.audit(files, **for_library(given))
    show(report, given)
    announce(given)
    return DONE


@app.command
@with_flags(SearchCall, TerminalOptions)
def search(files: Files, /, **given: Any) -> int:
    """Find the groups whose rate really differs from everyone else's.

    Args:
        files: As for audit.
    """
    with progress_line():
        report = fairsect.search(files, **for_library(given))
    show(report, given)
    announce(given)
    return DONE


@app.command
@with_flags(CheckCall, TerminalOptions)
def check(files: Files, /, **given: Any) -> int:
    """Hold a model to a policy. Exit with 0 for pass, 1 for fail, 3 for inconclusive.

    Args:
        files: As for audit.
    """
    with progress_line():
        report = fairsect.check(files, **for_library(given))
    show(report, given)
    announce(given)
    return STATUS[report.verdict]


@app.command
@with_flags(HiringCall, TerminalOptions)
def hiring(files: Files, /, **given: Any) -> int:
    """Audit a hiring tool under New York City's Local Law 144, and write the summary to publish.

    Args:
        files: The applicants, as for audit.
    """
    with progress_line():
        report = fairsect.hiring_audit(files, **for_library(given))
    show(report, given)
    announce(given)
    return DONE


@app.command
@with_flags(AnswerOptions, ReadOptions, BaselineOptions, FrameOptions, JsonOptions, TerminalOptions)
def advise(
    files: Annotated[list[str] | None, Parameter(name="FILE")] = None, /, **given: Any
) -> int:
    """Choose a meta-metric, and write the policy. At a terminal it asks for what is missing.

    Args:
        files: Your data, to see whether its sizes can settle the rule.
    """
    from fairsect.cli.interview import complete

    options = complete(for_library(given), files)
    with progress_line():
        report = fairsect.advise(files, **options)
    show(report, given)
    return DONE


@app.command
@with_flags(TabulateCall)
def tabulate(
    files: Files,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"], metavar="PATH")],
    **given: Any,
) -> int:
    """Save the table of sums, which the other commands read in place of the rows.

    Args:
        files: As for audit. Saved tables are added up.
        output: Where to write it.
    """
    from fairsect._core.saving import check_destination
    from fairsect.reporting.documents import table_text
    from fairsect.sources.inputs import as_parts

    parts = as_parts(files)
    check_destination(output, parts)
    with progress_line():
        table = fairsect.tabulate(parts, **given)
    fairsect.save_table(table, output)
    emit(table_text(table, output, width()))
    return DONE


@app.command
@with_flags(FileOptions, TerminalOptions)
def demo(name: Literal["compas", "adult", "hiring"] = "compas", /, **given: Any) -> int:
    """Audit bundled data, offline.

    Args:
        name: compas for ProPublica's risk scores, adult for seven models compared, or hiring for a
            hiring audit of made-up applicants.
    """
    chosen = DEMOS[name]
    _, arguments, _ = app.parse_args(chosen.arguments)
    function = fairsect.hiring_audit if chosen.name == "hiring" else fairsect.audit
    show(function(arguments.args[0], **arguments.kwargs, **for_library(given)), given)
    intro = f"{chosen.credit} For your own data, adapt this command:"
    closing = f"\n{textwrap.fill(intro, width())}\n{chosen.command}\n"
    (sys.stderr.write if given.get("json") == "-" else emit)(closing)
    announce(given)
    return DONE


@naming_options(on_command_line=True)
def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status. It is 1 only for a failed rule."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        status: int | None = app(sys.argv[1:] if arguments is None else list(arguments))
    except UnusedCliTokensError as error:
        return _refuse(str(error), "an option takes one value: repeat it for each.")
    except CycloptsError as error:
        return _refuse(str(error), "see the command's --help.")
    except FairsectError as error:
        return _refuse(error.problem, error.hint)
    except BaseException as error:  # Python would exit with 1.
        return _stopped_by(error)
    return status or DONE


def _stopped_by(error: BaseException) -> int:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt):
            return INTERRUPTED
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, SystemExit):
        return error.code if isinstance(error.code, int) and error.code != 1 else BAD_INPUT
    if isinstance(error, MemoryError):
        return _refuse("the memory ran out.", "audit fewer models or attributes at a time.")
    if isinstance(error, OSError):
        abandon(sys.stdout)
        return _refuse(f"{error}.", "check that the disk has room.")
    complain("".join(traceback.format_exception(error)))
    return _refuse("fairsect stopped on a fault of its own.", "please report the lines above.")


def _refuse(problem: str, hint: str) -> int:
    from fairsect.render.blocks import printable

    complain(f"error: {printable(problem)}\nhint: {printable(hint)}\n")
    return BAD_INPUT
