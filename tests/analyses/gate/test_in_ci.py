"""What a check gives a CI job: Markdown, flat numbers, and its reasons under pytest."""

import html
import math
import os
import posixpath
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import fairsect

RULE = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.1, "rationale": "Why."}


def rows(first="a", second="b"):
    """One subgroup has 80% selected, and the other 20%."""
    return {"g": [first] * 2 + [second] * 2, "p": [1, 0, 1, 0], "n": [800, 200, 200, 800]}


def check(data, **rule):
    policy = {"sensitive": "g", "prediction": "p", "count": "n", "rule": [RULE | rule]}
    return fairsect.check(data, policy)


def as_html(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


@pytest.mark.parametrize(
    "text",
    [
        *("<img src=x>", "[a](b)", "![a](b)", "*a* _b_ `c` ~~d~~", "a | b", "&amp; \\*", "# a"),
        *("1. a", "- a", "> a", "@octocat #12", "https://a.example www.b.example", "$a$"),
    ],
)
def test_users_text_stays_text_in_markdown(text):
    audit = fairsect.audit(rows(text), sensitive="g", prediction="p", count="n")
    plain = fairsect.audit(rows("0 a"), sensitive="g", prediction="p", count="n")
    for report, usual in (
        (check(rows(text), name=text, rationale=text), check(rows())),
        (audit, plain),
    ):
        markdown = report.to_markdown()
        page, usual_page = as_html(markdown), as_html(usual.to_markdown())
        assert re.findall(r"<\w+", page) == re.findall(r"<\w+", usual_page)
        assert text in html.unescape(page).replace("\N{WORD JOINER}", "")
        assert not re.search(r"[@#]\w|https://|www\.|(?<!\\)\$", markdown)


def test_the_command_writes_markdown_and_keeps_its_status(run, write, tmp_path):
    data = write(pd.DataFrame(rows()).to_csv(index=False))
    policy = write("[[rule]]\n" + "".join(f"{k} = {v!r}\n" for k, v in RULE.items()), "p.toml")
    words = ["check", data, "--policy", policy, "--sensitive g --prediction p --count n"]
    assert run(*words, "--markdown", tmp_path / "pr.md").status == 1
    piped = run(*words, "--markdown -")
    assert (piped.status, piped.out) == (1, (tmp_path / "pr.md").read_text())
    assert "FAIL" in piped.out.splitlines()[0]
    assert "cannot both" in run(*words, "--markdown - --json -").err
    assert "same file" in run(*words, "--markdown", tmp_path / "x", "--json", tmp_path / "x").err


def test_the_step_summary_is_appended_to_and_other_files_are_replaced(run, write, monkeypatch):
    data = write(pd.DataFrame(rows()).to_csv(index=False))
    policy = write("[[rule]]\n" + "".join(f"{k} = {v!r}\n" for k, v in RULE.items()), "p.toml")
    words = ["check", data, "--policy", policy, "--sensitive g --prediction p --count n"]
    earlier = "| tests |\n| --- |\n| 12 passed |"
    summary, other = write(earlier, "summary"), write(earlier, "other.md")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    monkeypatch.chdir(summary.parent)
    assert run(*words, "--markdown", other).status == 1
    assert run(*words, "--markdown summary").status == 1
    audit = fairsect.audit(rows(), sensitive="g", prediction="p", count="n").to_markdown(summary)
    assert other.read_text() == run(*words, "--markdown -").out
    assert summary.read_text() == "\n\n".join([earlier, other.read_text(), audit])


def test_markdown_withholds_a_few_people():
    report = check(rows("few") | {"n": [4, 0, 0, 900]}, judge="estimate")
    assert "few (100.0% of 4 people)" in " ".join(report.to_text().split())
    assert "few (" not in report.to_markdown()


def test_flat_numbers_are_the_reports():
    numbers = check(rows(), name="Equal access!").to_metrics()
    assert (numbers["passed"], numbers["failed"], numbers["Equal_access_/failed"]) == (0, 1, 1)
    assert numbers["p/selection_rate/max_one-vs-all/value"] == pytest.approx(0.6)
    assert numbers["p/selection_rate/lowest_impact_ratio"] == pytest.approx(0.25)
    assert numbers["p/selection_rate/g_b/value"] == pytest.approx(0.2)


@pytest.mark.parametrize("call", [fairsect.audit, fairsect.search])
def test_flat_keys_are_those_that_mlflow_takes(call):
    """Its rule: at most 250 word characters, dots, dashes and slashes, that make a normal path."""
    names = ["a+", "a*", "../..", "é" * 300, "é" * 301, None]
    frame = pd.DataFrame([(n, s) for n in names for s in (0.1, 0.9)], columns=["g", "../s"])
    frame["n"] = [900, 100, 100, 900] * 3
    numbers = call(frame, sensitive="g", score="../s", threshold=0.5, count="n").to_metrics()
    for key, value in numbers.items():
        assert re.fullmatch(r"[/\w.\-]{1,250}", key)
        assert posixpath.normpath(key) == key
        assert not key.startswith(("..", "/"))
        assert type(value) is float
        assert not math.isnan(value)
        assert not any(other.startswith(f"{key}/") for other in numbers)
    own = [v for k, v in numbers.items() if "/g_" in k and v in (0.1, 0.9)]
    assert sorted(own) == [0.1] * 3 + [0.9] * 3


def test_an_undefined_figure_has_no_key():
    numbers = check(rows("a", "a")).to_metrics()
    assert numbers["passed"] == 0
    assert not any("one-vs-all" in key for key in numbers)


def test_a_failed_assert_shows_the_reasons_in_full(write):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    policy = {"sensitive": "g", "prediction": "p", "count": "n", "rule": [RULE]}
    test = write(
        f"import fairsect\ndef test_gate():\n    assert fairsect.check({rows()}, {policy})\n",
        "test_gate.py",
    )
    plugin = project["entry-points"]["pytest11"]["fairsect"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", plugin, "--tb=short", test.name],
        cwd=test.parent,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    shown = [line.removeprefix("E").strip() for line in done.stdout.splitlines()]
    assert all(line.strip() in shown for line in check(rows()).to_text().splitlines())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_thresholds_get_short_names_that_are_true(dtype):
    tenths = np.arange(1, 10)
    data = {"g": ["a"] * 9 + ["b"] * 9, "s": np.tile(tenths / 10, 2).astype(dtype)}
    thresholds = np.arange(0.1, 0.95, 0.1).astype(dtype)
    report = fairsect.audit(
        data, sensitive="g", score="s", threshold=thresholds, uncertainty="none"
    )
    assert [result.model for result in report.results] == [f"s>=0.{n}" for n in tenths]
    assert [result.overall for result in report.results] == pytest.approx((10 - tenths) / 9)


def test_a_threshold_keeps_the_digits_that_matter():
    thresholds = [0.6, 0.1 * 6, 0.7312345678901234]
    data = {"g": list("aabb"), "s": [0.1, *thresholds]}
    report = fairsect.audit(data, sensitive="g", score="s", threshold=thresholds)
    assert {r.model: r.overall for r in report.results} == {
        "s>=0.6": 0.75,
        "s>=0.6000000000000001": 0.5,
        "s>=0.7312345678901234": 0.25,
    }
