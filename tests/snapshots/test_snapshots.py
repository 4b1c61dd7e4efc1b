"""One report of each kind, word for word. Other tests assert codes and figures instead.

After a deliberate change of wording, run `pytest tests/snapshots --update-snapshots` and read the
diff.
"""

import shlex
from contextlib import chdir
from pathlib import Path

import pytest
from docs_output import write_example_files

FOLDER = Path(__file__).parent

POLICY = """
sensitive = ["sex", "race"]
label = "high_income"
prediction = ["boost", "dct"]
count = "people"
favourable = true

[[rule]]
metric = "false_positive_rate"
meta = "mean:one-vs-mean:size"
baseline = "boost"
worse_by_at_most = 0.01
rationale = "A release must not spread errors more unevenly."

[[rule]]
metric = "true_positive_rate"
meta = "max:one-vs-mean"
at_most = 0.3
rationale = "No subgroup may be overlooked."
"""
DEFENDANTS = "defendants.csv --label two_year_recid --score decile_score --adverse"
ADULT = "adult.csv --count people --sensitive sex --favourable"
LOANS = "loans.csv --sensitive sex --sensitive race --label repaid"
COMMANDS = {
    "gap": f"audit {DEFENDANTS} --threshold 5 --sensitive sex --sensitive race --metric fpr",
    "no_clear_gap": f"audit {LOANS} --prediction approved --metric tpr",
    "calibration": f"audit {LOANS} --score score",
    "every_cutoff": f"audit {DEFENDANTS} --sensitive race --every-cutoff",
    "like_for_like": f"audit {ADULT} --prediction boost --control marital_status",
    "models": f"audit {ADULT} --sensitive race --label high_income --metric tpr "
    "--prediction boost --prediction rf --prediction dct",
    "withheld": f"audit {ADULT} --sensitive race --prediction boost --hide-below 60",
    "search": f"search {DEFENDANTS} --threshold 5 --sensitive sex --sensitive race --metric fpr",
    "check": "check adult.csv --policy release.toml",
    "advice": "advise --harm denied --pattern isolated --gap absolute --size equal",
    "hiring": "hiring applicants.csv --sex gender --race race_ethnicity --stage screen "
    "--stage interview --stage offer --positive Passed --positive Hired",
}


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    (folder / "release.toml").write_text(POLICY)
    with chdir(folder):
        write_example_files()
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def test_the_wording_is_unchanged(name, example_folder, run, monkeypatch, pytestconfig):
    monkeypatch.chdir(example_folder)
    printed = run(shlex.split(COMMANDS[name]))
    assert printed.out, printed.err
    snapshot = FOLDER / f"{name}.txt"
    if pytestconfig.getoption("update_snapshots"):
        snapshot.write_text(printed.out, encoding="utf-8")
        pytest.skip("updated")
    assert printed.out == snapshot.read_text(encoding="utf-8")
