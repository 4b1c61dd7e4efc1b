"""Standard output in a code page, as a pipe has on Windows."""

import io
import json
import sys

import pytest

from fairsect.cli import main

ROWS = "g,p,n\n女性,1,20\n女性,0,80\nMāori é,1,60\nMāori é,0,40\n"
POLICY = """
[[rule]]
metric = "selection_rate"
meta = "max:one-vs-all"
at_most = 0.1
rationale = "Gaps ≤ 0.1."
"""


@pytest.fixture
def piped(write, tmp_path, monkeypatch):
    """Run a command, and give its exit status and the bytes of its output."""
    write(ROWS), write(POLICY, "policy.toml")
    monkeypatch.chdir(tmp_path)

    def piped(command):
        words = command.replace("DATA", "data.csv --sensitive g --prediction p --count n").split()
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252"))
        status = main(words)
        sys.stdout.flush()
        return status, pipe.getvalue()

    return piped


def test_markdown_is_the_utf8_that_a_file_gets(piped, tmp_path):
    piped("check DATA --policy policy.toml --markdown summary.md")
    status, output = piped("check DATA --policy policy.toml --markdown -")
    assert status == 1
    assert output.decode("utf-8").splitlines() == (
        (tmp_path / "summary.md").read_text(encoding="utf-8").splitlines()
    )
    assert "女性" in output.decode("utf-8")


@pytest.mark.parametrize(
    "command", ["audit DATA", "search DATA", "check DATA --policy policy.toml"]
)
def test_json_is_utf8(piped, command):
    content = json.loads(piped(f"{command} --json -")[1].decode("utf-8"))
    assert "Māori é" in json.dumps(content, ensure_ascii=False)


@pytest.mark.parametrize(
    "command", ["audit DATA --all", "search DATA", "tabulate DATA -o 表.json", "audit --help"]
)
def test_text_for_people_keeps_to_the_code_page(piped, command):
    status, output = piped(command)
    assert status == 0
    assert output.decode("cp1252").strip()
