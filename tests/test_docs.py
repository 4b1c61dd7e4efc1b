"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import fairsect

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def loans(tmp_path, monkeypatch):
    rng, size = np.random.default_rng(0), 4000
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["Female", "Male"], size),
            "race": rng.choice(["Black", "White", "Asian"], size),
            "age": rng.integers(18, 80, size),
            "region": rng.choice(["North", "South"], size),
            "score": rng.random(size).round(3),
        }
    )
    frame["repaid"] = (rng.random(size) < frame.score).astype(int)
    frame["approved"] = (frame.score > 0.5).astype(int)
    monkeypatch.chdir(tmp_path)
    frame.to_csv("loans.csv", index=False)
    [policy] = blocks(ROOT / "docs" / "gate.md", "toml")
    Path("policy.toml").write_text(policy)


@pages_with("python")
def test_python_examples(page):
    matplotlib.use("agg")
    names = {"__name__": __name__}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    assert any("fairsect" in block for block in blocks(page, "python"))
    pyplot.close("all")


@pages_with("sh")
def test_commands(page, run):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for line in lines:
        if line.startswith("fairsect "):
            done = run(shlex.split(line, comments=True)[1:])
            assert (done.status, done.err) == (0, ""), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_site_builds_in_strict_mode(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "site"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", ["audit", "search", "check", "advise", "tabulate", "demo"])
def test_the_reference_has_every_option(run, command):
    options = set(re.findall(r"--[a-z-]+", run(command, "--help").out))
    assert len(options) >= 3
    assert options <= set(re.findall(r"--[a-z-]+", (ROOT / "docs" / "cli.md").read_text()))


@pytest.mark.parametrize("module", ["", "meta", "study", "datasets", "charts", "mitigation"])
def test_the_reference_has_every_public_name(module):
    names = (getattr(fairsect, module) if module else fairsect).__all__
    assert set(names) <= set(re.findall(r"\w+", (ROOT / "docs" / "python.md").read_text()))
