import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from media import in_order
from rich.cells import cell_len
from samples import counts, rows, worked_table

WORKED = "--sensitive sex --sensitive race --prediction p --count n"
SMALL = "--sensitive g --label y --prediction p"


@pytest.fixture
def save(write):
    return lambda frame: write(frame.to_csv(index=False))


def test_propublicas_figures(run, data_folder):
    done = run(
        "audit",
        data_folder / "compas-two-years.csv",
        "--sensitive race --label two_year_recid --score decile_score --threshold 5",
        "--adverse --metric fpr",
    )
    assert done.status == 0
    assert re.search(r"African-American +44\.8%", done.out)
    assert re.search(r"Caucasian +23\.5%", done.out)


def test_json(run, save):
    path = save(rows("a: 11 10; b: 10 10; missing: 00"))
    done = run(
        "audit",
        path,
        SMALL,
        "--metric recall --json -",
        "--meta max:ratio:one-vs-all --meta differential-fairness",
    )
    report = done.json
    assert (done.status, done.err) == (0, "")
    assert (report["schema"], report["rows"], report["notes"]) == (1, {"read": 5, "used": 5}, [])
    assert report["values"][0] == {"column": "y", "positive": ["1"], "negative": ["0"]}
    [result] = report["results"]
    about = {"model": "p", "metric": "true_positive_rate", "stratum": {}, "overall": 0.25}
    assert about.items() <= result.items()
    defined = {"key": {"g": "a"}, "numerator": 1, "denominator": 2, "value": 0.5, "excluded": None}
    undefined = {"key": {"g": None}, "value": None, "excluded": "nobody labelled positive"}
    assert defined.items() <= result["subgroups"][0].items()
    assert undefined.items() <= result["subgroups"][2].items()
    assert [(score["meta"], score["value"], score["undefined"]) for score in result["scores"]] == [
        ("max:one-vs-all:ratio", 1, None),
        ("differential-fairness", "inf", None),
    ]


def test_the_default_panel(run, save):
    results = run("audit", save(rows("a: 11 00; b: 10 01")), SMALL, "--json -").json["results"]
    metrics = ["selection_rate", "true_positive_rate", "false_positive_rate"]
    assert [result["metric"] for result in results] == metrics
    assert [score["meta"] for score in results[0]["scores"]] == [
        *("max:one-vs-all", "mean:one-vs-all", "threshold=0.1:one-vs-all", "max:one-vs-mean"),
        *("mean:one-vs-mean:size", "mutual-information", "differential-fairness"),
        "subgroup-fairness",
    ]


def test_every_score_with_every_threshold_is_a_model(run, write):
    path = write("g,age,s,t\na,20,-2,5\nb,50,1,3\n")
    report = run(
        "audit",
        path,
        "--sensitive age --bin age=25,45 --score s --score t",
        "--threshold -1 --threshold 4.5 --json -",
    ).json
    rates = {r["model"]: [s["value"] for s in r["subgroups"]] for r in report["results"]}
    assert rates == {"s>=-1": [0, 1], "s>=4.5": [0, 0], "t>=-1": [1, 1], "t>=4.5": [1, 0]}
    assert report["rankings"][0]["ranks"] == {"s>=-1": 3, "s>=4.5": 1, "t>=-1": 1, "t>=4.5": 3}


def test_the_finding_comes_first(run, save):
    frame = worked_table().assign(n=lambda table: table.n * 10)
    first = " ".join(run("audit", save(frame), WORKED).out.split("\n\n")[0].split())
    assert in_order(first.split(".")[0], "sex", "F", "less often")
    assert in_order(first, "sex = F", "130 of 500", "26.0%", "50.0%", "120 fewer")
    assert in_order(first, "F / A", "10 of 100", "10.0%", "40 fewer")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--metric selection_rate", "Worse off: b,"),
        ("--metric selection_rate --adverse", "Worse off: a,"),
        ("--metric base_rate --adverse", "Worse off: a,"),
        ("--metric tpr", "Worse off: b,"),
        ("--metric fpr --adverse", "Worse off: a,"),
        ("--metric fnr", "Worse off: b,"),
        ("--metric fnr --adverse", "Worse off: a,"),
        ("--metric tnr", "Worse off: b,"),
        ("--metric accuracy --adverse", "Worse off: b,"),
        ("--metric error_rate --adverse", "Worse off: b,"),
        ("--metric ppv", "Lowest: b,"),
    ],
)
def test_who_is_worse_off(run, save, options, expected):
    frame = rows("a: 11 11 11 11 10 01 00; b: 11 10 10 10 01 00 00").assign(n=1000)
    done = run("audit", save(frame), SMALL, "--count n", options)
    assert expected in done.words
    assert ("worse off" in done.words.lower()) == ("Worse off" in expected)


@pytest.mark.parametrize("count", [3, 300])
def test_it_fits_80_columns(run, save, count):
    keys = [
        (f"{'非常に長い名前' * (i % 5)}{i}x", "a rather long name " * (i % 4)) for i in range(count)
    ]
    selected = np.linspace(1_000_000, 9_000_000, count).astype(int)
    path = save(counts(keys, selected, [10_000_000] * count))
    short, whole = (run("audit", path, WORKED, extra).out for extra in ("", "--all"))
    assert max(map(cell_len, (short + whole).splitlines())) <= 80
    assert "…" not in whole
    assert len(short.splitlines()) <= 90
    assert ("295 more" in short) == (count == 300)
    assert all(f"{k / 1e7:.1%}" in whole for k in selected)


def test_left_out_rows_and_undefined_subgroups_are_shown(run, write):
    words = run("audit", write("g,y,p\na,1,1\nb,1,0\nb,,1\nc,0,1\n"), SMALL).words
    assert in_order(words, "4 rows", "used 3", "every result")
    assert in_order(words, "1 row", "missing", "1 from b")
    assert in_order(words, "y and p", "positive", "'1'", "negative", "'0'")
    assert in_order(words, "Undefined", "nobody labelled positive", " c.")
    assert in_order(words, "two subgroups", "compare")


def test_a_finding_is_held_against_those_who_are_scored(run, save):
    frame = counts("abc", [500, 600, 0], [1000, 1000, 900], "g")
    words = run("audit", save(frame), "--sensitive g --prediction p --count n --min-size 950").words
    assert in_order(words, "a, 500 of 1,000", "50.0%", "55.0%", "compared")
    assert in_order(words, "1 subgroup", "too small")


def test_rare_rates_are_not_rounded_away(run, save):
    frame = counts("ab", [100, 400], [10**7] * 2, "g")
    words = run("audit", save(frame), "--sensitive g --prediction p --count n").words
    assert in_order(words, "100 of 10,000,000", "0.001%", "0.0025%", "150 fewer")


def test_a_weighted_score_is_no_percentage(run, save):
    out = run("audit", save(worked_table()), WORKED, "--meta l2:one-vs-all:size").out
    assert re.search(r"l2:one-vs-all:size.* 1\.405$", out, flags=re.M)


def test_multiclass_and_strata(run, write):
    path = write(
        "c,g,y,p\n" + "".join(f"{c},{g},r,r\n{c},{g},s,t\n" for c in range(5) for g in "ab")
    )
    short, whole = (run("audit", path, SMALL, "--multiclass --control c", x) for x in ("", "--all"))
    assert in_order(whole.out, "Selection rate", "c = 0", "all classes")
    assert in_order(short.words, "more results", "of c")


def test_users_text_stays_text(run, write):
    path = write('g,p\n[bold red]x[/],1\n"\x1b[2Jy\nerror: z",0\n:smile:,1\n')
    out = run("audit", path, "--sensitive g --prediction p").out
    assert "[bold red]x[/]" in out
    assert ":smile:" in out
    assert r"\x1b[2Jy\nerror: z" in out
    assert "\x1b" not in out + run("audit", path, "--sensitive p --prediction g").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sensitive rase --prediction p", "did you mean 'race'?"),
        ("--sensitive sex --prediction race", "--positive B"),
        ("--sensitive sex --prediction p --weight sex", "column 'sex'"),
        (f"{WORKED} --meta max:one-vs-mean:distance", "compares no pairs"),
        (f"{WORKED} --meta owa=0.5,0.5:one-vs-all", "6 gaps"),
        ("--sensitive sex --score p", "--soft"),
        ("--sensitiv sex", "--sensitive"),
        ("--sensitive sex --score p --threshold high", "--threshold"),
        ("--prediction p", "--sensitive"),
    ],
)
def test_bad_input(run, save, tmp_path, options, message):
    done = run("audit", save(worked_table()), options, "--json", tmp_path / "out.json")
    assert (done.status, done.out) == (2, "")
    assert re.fullmatch(r"error: .+\nhint: .+\n", done.err)
    assert message in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_json_goes_to_a_file_beside_the_terminal_output(run, save, tmp_path):
    target = tmp_path / "out.json"
    target.write_text("old")
    target.chmod(0o600)
    done = run("audit", save(worked_table()), WORKED, "--json", target)
    assert json.loads(target.read_text())["people"] == {"read": 100, "used": 100}
    assert target.stat().st_mode & 0o777 == 0o600
    assert "max:one-vs-all" in done.out


def test_json_never_replaces_the_input(run, save, tmp_path):
    path = save(worked_table())
    assert "is an input" in run("audit", path, WORKED, "--json", path).err
    assert path.read_text().startswith("sex,race")
    assert "folder does not exist" in run("audit", path, WORKED, "--json", tmp_path / "a" / "b").err


def test_the_demo_prints_the_command_that_repeats_it(run):
    demo = run("demo")
    report, _, command = demo.out.rpartition("\nfairsect ")
    again = run(shlex.split(command.replace("\\\n", "")))
    assert (demo.status, again.status) == (0, 0)
    assert report.startswith(again.out)
    assert "7,214 people" in again.words
    assert "ProPublica" in report
    assert len(run("demo --json -").json["results"][0]["subgroups"]) == 34


def test_as_a_program_on_a_terminal_without_unicode():
    done = subprocess.run(
        [sys.executable, "-m", "fairsect", "demo"],
        capture_output=True,
        env={"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"805 of 1,795" in done.stdout
