"""Sending a report where the options say."""

import os
import shutil
import sys
from typing import TYPE_CHECKING

from fairsect.cli.options import Output

if TYPE_CHECKING:
    from fairsect.report import Report

# Longer lines are hard to read, however wide the terminal.
MAX_WIDTH = 100


def json_path(output: Output) -> str | None:
    return None if output.json == "-" else output.json


def width() -> int:
    return max(60, min(shutil.get_terminal_size().columns, MAX_WIDTH))


def show(report: "Report", output: Output) -> None:
    if output.json == "-":
        sys.stdout.write(report.to_json())
        return
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    sys.stdout.write(report.to_text(all=output.all, width=width(), styled=styled))
