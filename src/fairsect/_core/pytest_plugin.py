"""A pytest plugin that prints a gate's whole report when `assert report` fails.

Without the plugin, pytest would shorten the report to one line. pytest loads this module in every
project where fairsect is installed, so the module must not import anything heavy.
"""

import sys
from traceback import walk_tb
from typing import Any

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call: Any) -> None:
    """Add every failed `CheckReport` in the asserting frame to the error, as a note."""
    # If the gate has not been imported, the test cannot have made a report.
    gate_report = sys.modules.get("fairsect.analyses.gate.report")
    if gate_report is None or not call.excinfo:
        return
    error = call.excinfo.value
    if not isinstance(error, AssertionError):
        return
    innermost_frame, _ = list(walk_tb(error.__traceback__))[-1]
    # pytest stores the values that an assert computed among the frame's local variables, so the
    # same report may be there under several names.
    distinct_values = {id(value): value for value in innermost_frame.f_locals.values()}
    for value in distinct_values.values():
        if isinstance(value, gate_report.CheckReport) and not value:
            error.add_note(f"\n{value!r}")
