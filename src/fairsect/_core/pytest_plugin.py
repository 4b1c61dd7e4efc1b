"""Shows the whole report under a failed `assert report`, which pytest would cut to one line.

pytest loads this by itself wherever fairsect is installed, so it imports nothing heavy.
"""

import sys
from traceback import walk_tb
from typing import Any

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call: Any) -> None:
    reports = sys.modules.get("fairsect.analyses.gate.report")
    if reports and call.excinfo and isinstance(error := call.excinfo.value, AssertionError):
        *_, (frame, _) = walk_tb(error.__traceback__)
        # pytest keeps what an assert computed among the frame's locals.
        for value in {id(each): each for each in frame.f_locals.values()}.values():
            if isinstance(value, reports.CheckReport) and not value:
                error.add_note(f"\n{value!r}")
