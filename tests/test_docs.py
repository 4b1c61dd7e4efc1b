"""The examples in the README and the docs run, and their links lead somewhere."""

import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import metrics_table
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import fairsect

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


BANDS = {
    "<25": lambda age: age < 25,
    "25 to <45": lambda age: age.between(25, 44),
    ">=45": lambda age: age >= 45,
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.M | re.S)


def pages_with(language):
    pages = [
        pytest.param(page, marks=pytest.mark.needs("torch"))
        if "import torch" in "".join(blocks(page, language))
        else page
        for page in PAGES
        if blocks(page, language)
    ]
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
    shutil.copy(Path(fairsect.__file__).parent / "data" / "applicants.csv", ".")
    [policy] = blocks(ROOT / "docs" / "policy.md", "toml")
    Path("policy.toml").write_text(policy)
    return frame


def rates_checked(report, loans):
    """Hold each rate of a report on all the loans to pandas, and say how many there were."""
    checked = 0
    for found in report["results"] if report["rows"]["read"] == len(loans) else ():
        column, _, threshold = found["model"].partition(">=")
        label = {"selection_rate": [0, 1], "true_positive_rate": [1], "false_positive_rate": [0]}
        label["calibration_gap"] = [0, 1]
        for subgroup in found["subgroups"] if found["metric"] in label else ():
            rows = loans[loans.repaid.isin(label[found["metric"]])]
            for name, value in (found["stratum"] | subgroup["key"]).items():
                rows = rows[BANDS[value](rows.age) if name == "age" else rows[name] == value]
            own = rows[column] >= float(threshold or 1)
            if found["metric"] == "calibration_gap":
                own = rows[column] - rows.repaid
            assert subgroup["value"] == pytest.approx(own.mean())
            checked += 1
    return checked


def check_stated_values(source, names):
    """A line that ends in a comment of one number has that value, to the digits shown."""
    claims = re.findall(r"^(\S.*\))  # (\d+\.\d+)$", source, flags=re.M)
    for expression, shown in claims:
        assert eval(expression, names) == pytest.approx(float(shown), abs=0.0005), expression
    return len(claims)


@pages_with("python")
def test_python_examples(page, loans, monkeypatch):
    """They run, and each page has some result that is held to an independent one."""
    reports, audit = [], fairsect.audit

    def recording(*data, **options):
        reports.append(audit(*data, **options))
        return reports[-1]

    matplotlib.use("agg")
    monkeypatch.setattr(fairsect, "audit", recording)
    names, source = {"__name__": __name__}, "\n".join(blocks(page, "python"))
    exec(compile(source, page.name, "exec"), names)
    pyplot.close("all")
    checked = sum(rates_checked(report.to_dict(), loans) for report in reports)
    checked += check_stated_values(source, names) + len(re.findall("^assert ", source, flags=re.M))
    if page.name == "train.md":
        approved = pd.Series(names["model"].predict(names["X"]) == 1)[loans.repaid == 1]
        gaps = approved.groupby([loans.sex, loans.race]).mean() - approved.mean()
        assert names["model"].fairness_.decisions.value == pytest.approx(gaps.abs().max())
    elif page.name == "uncertainty.md":  # The loans were approved with no regard to anyone.
        assert names["found"].groups == ()
    else:
        assert checked


@pages_with("sh")
def test_commands(page, run, loans):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines):
        if words[:1] != ["fairsect"]:
            continue
        has_rates = words[1] in ("audit", "check") and not {"brier", "--where"} & set(words)
        if has_rates and "--json" not in words:
            words += ["--json", "result.json"]
        done = run(words[1:])
        assert (done.status, done.err) == (0, ""), words
        if has_rates:
            report = json.loads(Path(words[words.index("--json") + 1]).read_text())
            assert rates_checked(report, loans), words


def test_the_gate_blocks_the_tree_as_its_page_says(run):
    page, data = ROOT / "docs" / "gate.md", Path(fairsect.__file__).parent / "data" / "adult.csv"
    [policy], [session] = blocks(page, "toml"), blocks(page, "console")
    command, *shown = session.splitlines()
    Path("adult.csv").write_bytes(data.read_bytes())
    Path("release.toml").write_text(policy)
    done = run(shlex.split(command)[2:])
    assert (done.status, done.out.splitlines()[: len(shown)]) == (1, shown)
    negatives = pd.read_csv(data).query("high_income == 0")
    sizes = negatives.groupby(["sex", "race"]).people.sum()
    for model, mean_gap, white_men in (("boost", 0.029, 0.074), ("dct", 0.050, 0.173)):
        flagged = (
            (negatives[model] * negatives.people).groupby([negatives.sex, negatives.race]).sum()
        )
        gaps = (flagged / sizes - flagged.sum() / sizes.sum()).abs()
        assert np.average(gaps, weights=sizes) == pytest.approx(mean_gap, abs=0.0005)
        assert (flagged / sizes)["Male", "White"] == pytest.approx(white_men, abs=0.0005)
    Path("release.toml").write_text(policy.replace('baseline = "boost"', 'baseline = "dct"'))
    assert run(shlex.split(command)[2:]).status == 0


def test_the_readme_shows_the_demos_first_lines(run):
    [shown] = blocks(ROOT / "README.md", "text")
    assert run("demo").out.startswith(shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def public_names():
    for module in ("", "meta", "study", "datasets", "charts", "mitigation"):
        home = getattr(fairsect, module) if module else fairsect
        for name in home.__all__:
            if callable(getattr(home, name)):
                yield f"{home.__name__}.{name}", getattr(home, name)


def test_the_site_builds_with_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "site"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "site" / "python" / "index.html").read_text()
    assert [name for name, _ in public_names() if f'id="{name}"' not in page] == []


def test_every_public_name_has_an_example_and_says_what_it_takes():
    lacking = []
    for name, value in public_names():
        doc = value.__doc__ or ""
        wanted = [">>> "]
        if inspect.isfunction(value):
            signature = inspect.signature(value)
            wanted += [f"{argument}:" for argument in signature.parameters]
            wanted += ["Returns:"] * (signature.return_annotation is not None)
        lacking += [(name, part) for part in wanted if part not in doc]
    assert lacking == []


@pytest.mark.parametrize(
    "command", ["audit", "search", "check", "advise", "tabulate", "hiring", "demo"]
)
def test_the_reference_has_every_option(run, command):
    options = set(re.findall(r"--[a-z-]+", run(command, "--help").out))
    assert len(options) >= 3
    assert options <= set(re.findall(r"--[a-z-]+", (ROOT / "docs" / "cli.md").read_text()))


def test_the_table_of_base_metrics_is_current():
    page = metrics_table.PAGE.read_text()
    assert "| `accuracy` |  | (TP + TN) / all | higher |" in page
    assert metrics_table.with_table(page) == page, "run make docs"
