"""The examples in the README and the docs run, show their real output, and link to real pages."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import docs_output
import matplotlib
import metrics_table
import numpy as np
import pandas as pd
import pytest
from docs_output import PAGES, ROOT, PageRunner, blocks, excerpt
from matplotlib import pyplot

import fairsect

LABELS = {
    "loans.csv": "repaid",
    "defendants.csv": "two_year_recid",
    "compas.csv": "two_year_recid",
    "adult.csv": "high_income",
}
# The labels of the people who are in each metric's denominator.
DENOMINATORS = {
    "selection_rate": [0, 1],
    "true_positive_rate": [1],
    "false_positive_rate": [0],
    "false_negative_rate": [1],
    "calibration_gap": [0, 1],
}
AGE_BINS = {"<25": (0, 24), "25 to <45": (25, 44), ">=45": (45, 200)}
# Options whose effect on a rate `count_checked_rates` does not work out.
UNCHECKED_OPTIONS = {
    "where",
    "weight",
    "positive",
    "label_positive",
    "soft",
    "multiclass",
    "select",
}


def pages_with_examples():
    for page in PAGES:
        if any(blocks(page, language) for language in ("python", "console", "sh")):
            needs_torch = "import torch" in "".join(blocks(page, "python"))
            marks = [pytest.mark.needs("torch")] if needs_torch else []
            yield pytest.param(page, marks=marks, id=page.name)


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    with chdir(folder):
        docs_output.write_example_files()
    return folder


@pytest.fixture
def frames(example_folder, tmp_path, monkeypatch):
    """Move to a copy of the example files, and give those with a label as data frames."""
    shutil.copytree(example_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name, value in docs_output.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return {name: pd.read_csv(name) for name in LABELS}


def count_checked_rates(report, frames):
    """Compare the rates in a report on an example file with pandas's, and count them."""
    checked = 0
    for name, frame in frames.items():
        if report["rows"]["read"] != len(frame):
            continue
        for result in report["results"]:
            column, _, threshold = result["model"].partition(">=")
            if result["metric"] not in DENOMINATORS or column not in frame:
                continue
            counted = frame[frame[LABELS[name]].isin(DENOMINATORS[result["metric"]])]
            outcome = counted[column] >= float(threshold or 1)
            if result["metric"] == "false_negative_rate":
                outcome = ~outcome
            if result["metric"] == "calibration_gap":
                outcome = counted[column] - counted[LABELS[name]]
            for subgroup in result["subgroups"]:
                rows = counted
                for attribute, value in (result["stratum"] | subgroup["key"]).items():
                    if attribute == "age":
                        rows = rows[rows.age.between(*AGE_BINS[value])]
                    else:
                        rows = rows[rows[attribute].astype(str) == value]
                if subgroup["value"] is not None:
                    expected = np.average(outcome[rows.index], weights=rows.get("people"))
                    assert subgroup["value"] == pytest.approx(expected)
                    checked += 1
    return checked


def count_checked_comments(source, variables):
    """A line that ends in a comment of one number has that value, to the digits shown."""
    claims = re.findall(r"^(\S.*\))  # (\d+\.\d+)$", source, flags=re.M)
    for expression, shown in claims:
        assert eval(expression, variables) == pytest.approx(float(shown), abs=0.0005), expression
    return len(claims)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples(page, frames, monkeypatch, request):
    """The examples run, the page shows their real output, and their rates agree with pandas."""
    if re.search(r"load_(adult|compas)\(", "".join(blocks(page, "python"))):
        request.getfixturevalue("data_folder")  # Skip the page, and never download.
    checked, real_audit = [], fairsect.audit

    def audit(*data, **options):
        report = real_audit(*data, **options)
        if not UNCHECKED_OPTIONS & set(options):
            checked.append(count_checked_rates(report.to_dict(), frames))
        return report

    def command(words):
        options = {word[2:].replace("-", "_") for word in words if word.startswith("--")}
        has_rates = words[0] in ("audit", "check") and not (UNCHECKED_OPTIONS | {"help"}) & options
        if has_rates and "json" not in options:
            words = [*words, "--json", "result.json"]
        status, out, err = docs_output.run_fairsect(words)
        if has_rates and status != docs_output.BAD_INPUT:
            target = words[words.index("--json") + 1]
            report = json.loads(out if target == "-" else Path(target).read_text())
            checked.append(count_checked_rates(report, frames))
            if words[1] in frames and set(DENOMINATORS) & {r["metric"] for r in report["results"]}:
                assert checked[-1], words
        return status, out, err

    matplotlib.use("agg")
    monkeypatch.setattr(fairsect, "audit", audit)
    runner, text = PageRunner(command), page.read_text()
    assert runner.refreshed(text) == text, f"run python scripts/docs_output.py {page}"
    pyplot.close("all")

    source, variables = "\n".join(blocks(page, "python")), runner.variables
    stated = count_checked_comments(source, variables) + len(re.findall("^assert ", source, re.M))
    if source or checked:
        assert sum(checked) + stated, "no figure on this page is compared with an independent one"


OUTPUT = "Title\n\nAnswer\n- first,\n  wrapped\n- second\n\nTable\n"


@pytest.mark.parametrize(
    ("choice", "shown"),
    [
        ("all", OUTPUT),
        ("lines 1", "Title\n...\n"),
        ("paragraphs 1, -1", "Title\n\n...\n\nTable\n"),
        ("items 2-3", "...\n\nAnswer\n- first,\n  wrapped\n...\n"),
        ('items "first, wrapped"', "...\n- first,\n  wrapped\n...\n"),
    ],
)
def test_excerpts(choice, shown):
    assert excerpt(OUTPUT, choice) == shown


@pytest.mark.parametrize("choice", ["paragraphs 4", "paragraphs -4", 'lines "absent"'])
def test_an_excerpt_that_is_not_there_is_refused(choice):
    with pytest.raises(ValueError, match="is not in this output"):
        excerpt(OUTPUT, choice)


def test_stale_output_is_replaced():
    page = "```python\nprint(6 * 7)\n```\n<!-- output: all -->\n```text\n{}\n```\n"
    assert PageRunner().refreshed(page.format(41)) == page.format(42)


def test_the_gate_blocks_the_tree_as_its_page_says(run, frames):
    policy = blocks(ROOT / "docs" / "gate.md", "toml")[0]
    command = "check adult.csv --policy release.toml"
    Path("release.toml").write_text(policy)
    assert run(command).status == 1
    negatives = frames["adult.csv"].query("high_income == 0")
    sizes = negatives.groupby(["sex", "race"]).people.sum()
    for model, mean_gap, white_men in (("boost", 0.029, 0.074), ("dct", 0.050, 0.173)):
        flagged = (
            (negatives[model] * negatives.people).groupby([negatives.sex, negatives.race]).sum()
        )
        gaps = (flagged / sizes - flagged.sum() / sizes.sum()).abs()
        assert np.average(gaps, weights=sizes) == pytest.approx(mean_gap, abs=0.0005)
        assert (flagged / sizes)["Male", "White"] == pytest.approx(white_men, abs=0.0005)
    Path("release.toml").write_text(policy.replace('baseline = "boost"', 'baseline = "dct"'))
    assert run(command).status == 0


def test_the_tutorials_prose_quotes_the_data(frames):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    prose, defendants = docs_output.BLOCK.sub("", page), frames["defendants.csv"]
    cleared = defendants.query("two_year_recid == 0")
    charged = defendants.query("two_year_recid == 1")
    for threshold in (5, 8):
        risky = cleared.decile_score >= threshold
        subgroup_rate = risky.groupby([cleared.sex, cleared.race]).transform("mean")
        assert f"{100 * (subgroup_rate - risky.mean()).abs().mean():.1f} p" in prose
        assert f"{(charged.decile_score < threshold).mean():.1%}" in prose
    young_women = cleared.query("sex == 'Female' & race == 'Caucasian' & age_cat == 'Less than 25'")
    assert f"{(young_women.decile_score >= 5).sum()} of {len(young_women)}" in prose
    assert re.findall(r"^\$ echo \$\?\n(\d)", page, flags=re.M) == ["1", "3"]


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
