"""The commands."""

import io
import os
import sys
import textwrap
from collections.abc import Sequence
from itertools import chain
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

import fairsect
from fairsect.cli import demo as demos
from fairsect.cli.options import Output, Reading, Scoring
from fairsect.cli.output import json_path, show, width
from fairsect.errors import FairsectError

DONE, BAD_INPUT = 0, 2

app = App(
    name="fairsect",
    help="Audit a model's decisions for intersectional fairness.",
    version=fairsect.__version__,
    default_parameter=Parameter(negative=(), show_default=False, json_list=False, json_dict=False),
    help_format="plaintext",
    result_action="return_value",
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=True,
)

Files = Annotated[list[str], Parameter(name="FILE", metavar="FILE...")]


@app.command
def audit(
    files: Files,
    /,
    *,
    reading: Reading = Reading(),
    scoring: Scoring = Scoring(),
    output: Output = Output(),
) -> int:
    """Show each subgroup's rate, and the fairness score under each meta-metric.

    Args:
        files: CSV, TSV or Parquet files, whose rows are audited together.
    """
    show(fairsect.audit(files, **vars(reading), **vars(scoring), json=json_path(output)), output)
    return DONE


@app.command
def demo(*, output: Output = Output()) -> int:
    """Audit ProPublica's COMPAS scores by sex, race and age band, offline."""
    _, arguments, _ = app.parse_args(list(chain(*demos.COMMAND)))
    status = audit(*arguments.args, **arguments.kwargs, output=output)
    print(
        "",
        textwrap.fill(demos.CREDIT, width()),
        "",
        "To audit your own data, adapt the command that this ran:",
        "",
        demos.printed_command(),
        sep="\n",
        file=sys.stderr if output.json == "-" else sys.stdout,
    )
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int | None = app(sys.argv[1:] if arguments is None else list(arguments))
        sys.stdout.flush()
    except CycloptsError as error:
        return _refuse(str(error), "see the command's --help.")
    except FairsectError as error:
        return _refuse(error.problem, error.hint)
    except BrokenPipeError:
        # The reader has had enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    return status or DONE


def _refuse(problem: str, hint: str) -> int:
    from fairsect.render.console import printable

    print(f"error: {printable(problem)}", f"hint: {printable(hint)}", sep="\n", file=sys.stderr)
    return BAD_INPUT
