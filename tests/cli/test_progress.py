import io
import sys
import threading

from fairsect._core import progress
from fairsect.cli import output


class Terminal(io.StringIO):
    drawn = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        if "50%" in self.getvalue():
            self.drawn.set()


def test_long_work_shows_its_stage_and_then_clears_the_line(monkeypatch):
    terminal = Terminal()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(output, "PATIENCE_SECONDS", 0)
    with output.progress_line():
        for item in progress.track("Scoring", "ab"):
            assert item == "a" or terminal.drawn.wait(30)
    assert "50%  Scoring" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[2K")


def test_quick_work_shows_nothing(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(output, "PATIENCE_SECONDS", 3600)
    with output.progress_line():
        progress.stage("Scoring")
    assert terminal.getvalue() == ""
