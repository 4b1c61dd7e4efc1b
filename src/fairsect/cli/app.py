"""The commands, their flags, and the exit status of each outcome.

Most commands read files, call one public function and print its report. Each of those is described
by the `COMMAND` in its analysis's options.py, and is listed in `ANALYSES`. The other three
(`advise`, `tabulate` and `demo`) are written out here.

Cyclopts reads a command's flags from its function's signature. `with_flags` builds that signature
from the same declarations that the Python functions use, so that the two cannot disagree.

The exit status is 1 only when a rule fails, so that CI cannot mistake a crash for an unfair model.
"""

import inspect
import io
import re
import sys
import textwrap
import traceback
from collections.abc import Callable, Sequence
from dataclasses import MISSING
from importlib import import_module
from typing import Annotated, Any, Literal, TypeVar, get_origin

from cyclopts import App, CycloptsError, Group, Parameter, Token, UnusedCliTokensError

import fairsect
from fairsect._core.errors import FairsectError, as_flag, naming_options
from fairsect.analyses.advice.options import AnswerOptions
from fairsect.cli.demo import DEMOS
from fairsect.cli.output import (
    announce_files,
    library_options,
    print_report,
    progress_line,
    redirect_to_null,
    terminal_width,
    write_stderr,
    write_stdout,
)
from fairsect.options import kinds
from fairsect.options.declarations import (
    GROUPS,
    BaselineOptions,
    FileOptions,
    FrameOptions,
    JsonOptions,
    ReadOptions,
    TabulateCall,
    TerminalOptions,
)
from fairsect.options.kinds import Option
from fairsect.options.mechanism import Command, Options

Function = TypeVar("Function", bound=Callable[..., int])

_HEADINGS = {name: Group(name, sort_key=position) for position, name in enumerate(GROUPS)}

# The modules whose `COMMAND` is a command of fairsect.
ANALYSES = (
    "fairsect.analyses.audit.options",
    "fairsect.analyses.search.options",
    "fairsect.analyses.gate.options",
    "fairsect.analyses.hiring.options",
)

DONE = 0
BAD_INPUT = 2
INTERRUPTED = 130
STATUS = {"pass": DONE, "fail": 1, "inconclusive": 3}

Files = Annotated[list[str], Parameter(name="FILE", metavar="FILE...")]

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


@naming_options(on_command_line=True)
def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, print any error with its hint, and return the exit status."""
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
    except BaseException as error:  # Python would exit with 1, which means that a rule failed.
        return _report_unexpected(error)
    return status or DONE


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


def add_command(command: Command) -> None:
    """Add an analysis's command. The analysis itself is imported only when the command runs."""

    @with_flags(command.options, TerminalOptions)
    def run(files: Files, /, **given: Any) -> int:
        with progress_line():
            report = getattr(fairsect, command.function)(files, **library_options(given))
        print_report(report, given)
        announce_files(given)
        return STATUS[report.verdict] if command.exits_with_verdict else DONE

    # Cyclopts takes a command's help from its function's docstring.
    run.__doc__ = f"{command.help}\n\nArgs:\n    files: {command.files_help}\n"
    app.command(run, name=command.name)


for module in ANALYSES:
    add_command(import_module(module).COMMAND)


@app.command
@with_flags(AnswerOptions, ReadOptions, BaselineOptions, FrameOptions, JsonOptions, TerminalOptions)
def advise(
    files: Annotated[list[str] | None, Parameter(name="FILE")] = None, /, **given: Any
) -> int:
    """Choose a meta-metric, and write the policy. At a terminal it asks for what is missing.

    Args:
        files: Your data, to see whether its sizes can settle the rule.
    """
    from fairsect.cli.interview import ask_for_missing_options

    options = ask_for_missing_options(library_options(given), files)
    with progress_line():
        report = fairsect.advise(files, **options)
    print_report(report, given)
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
    write_stdout(table_text(table, output, terminal_width()))
    return DONE


@app.command
@with_flags(FileOptions, TerminalOptions)
def demo(name: Literal["compas", "adult", "hiring"] = "compas", /, **given: Any) -> int:
    """Audit bundled data, offline.

    Args:
        name: compas for ProPublica's risk scores, adult for seven models compared, or hiring for a
            hiring audit of made-up applicants.
    """
    example = DEMOS[name]
    # The example's own command line is parsed, so the command that is printed is the one that ran.
    _, parsed, _ = app.parse_args(example.arguments)
    function = getattr(fairsect, example.command.function)
    print_report(function(parsed.args[0], **parsed.kwargs, **library_options(given)), given)

    intro = f"{example.credit} For your own data, adapt this command:"
    closing = f"\n{textwrap.fill(intro, terminal_width())}\n{example.command_line}\n"
    if given.get("json") == "-":
        sys.stderr.write(closing)
    else:
        write_stdout(closing)
    announce_files(given)
    return DONE


def _report_unexpected(error: BaseException) -> int:
    """Report an exception that is no `FairsectError`, and return its exit status."""
    if _was_interrupted(error):
        return INTERRUPTED
    if isinstance(error, SystemExit):
        return error.code if isinstance(error.code, int) and error.code != 1 else BAD_INPUT
    if isinstance(error, MemoryError):
        return _refuse("the memory ran out.", "audit fewer models or attributes at a time.")
    if isinstance(error, OSError):
        redirect_to_null(sys.stdout)
        return _refuse(f"{error}.", "check that the disk has room.")
    write_stderr("".join(traceback.format_exception(error)))
    return _refuse("fairsect stopped on a fault of its own.", "please report the lines above.")


def _was_interrupted(error: BaseException) -> bool:
    """Return whether Ctrl-C caused an exception. A library may have wrapped it in another."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def _refuse(problem: str, hint: str) -> int:
    """Print an error and its hint, and return the exit status for bad input."""
    from fairsect.render.blocks import printable

    write_stderr(f"error: {printable(problem)}\nhint: {printable(hint)}\n")
    return BAD_INPUT
