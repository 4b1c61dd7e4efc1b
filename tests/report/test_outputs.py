"""Charts as functions, tables for a notebook, CSV, and the command that repeats a call."""

import csv
import io
import re
import shlex
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from samples import GAP, WORKED_KEYS, audit, counts, random_rows, rows

import fairsect
from fairsect import FairsectError, charts

FRAME = counts(WORKED_KEYS[:3], [100, 300, 500], [1000] * 3).assign(y=1, q=[1, 0, 0, 1, 1, 1])
OPTIONS = {"sensitive": ["sex", "race"], "label": "y", "prediction": ["p", "q"], "count": "n"}
REPORT = fairsect.audit(FRAME, metric="selection_rate", **OPTIONS)
RESULT = REPORT.results[0]


def points(axes, markers):
    return [
        (line.get_xdata()[0], line.get_ydata()[0])
        for line in axes.lines
        if line.get_marker() in markers and len(line.get_xdata())
    ]


def test_each_chart_makes_its_own_axes_or_takes_yours():
    pyplot.switch_backend("agg")
    found = fairsect.search(FRAME, **OPTIONS).groups
    scored = {"g": list("ab") * 20, "s": [0.2, 0.6] * 20, "y": [0, 1, 1, 0] * 10}
    of_scores = fairsect.audit(scored, sensitive="g", score="s", label="y", every_cutoff=True)
    for name in charts.__all__:
        given = {
            "reliability_curves": of_scores,
            "against_share_selected": of_scores,
            "found_groups": found,
            "gap_parts": fairsect.explain([[1], [0]], sensitive_features=["a", "b"]),
            "model_ranks": REPORT,
            "accuracy_against_fairness": REPORT,
        }.get(name, RESULT)
        assert isinstance(getattr(charts, name)(given), Axes)
        mine = Figure((7, 7)).subplots()
        assert getattr(charts, name)(given, ax=mine) is mine
        assert mine.figure.get_figwidth() == 7
    pyplot.close("all")


def test_the_charts_draw_the_figures():
    assert points(charts.subgroup_rates(RESULT, ax=Figure().subplots()), "oD") == [
        (0.1, 0),
        (0.3, 1),
        (0.5, 2),
    ]
    grid = charts.attribute_grid(RESULT, ax=Figure().subplots())
    assert [text.get_text() for text in grid.texts if text.get_text()[-1] in "%y"] == [
        "10.0%",
        "30.0%",
        "50.0%",
        "nobody",
    ]
    assert sum(bool(patch.get_hatch()) for patch in grid.patches) == 1
    tradeoff = charts.accuracy_against_fairness(
        REPORT, meta="max:one-vs-all", ax=Figure().subplots()
    )
    assert [*sum(points(tradeoff, "os"), ())] == pytest.approx([0.4, 0.3, 0.9, 0.6])


def test_a_chart_with_nothing_to_draw():
    alone = audit(rows("a: 11; b: 10"))
    with pytest.raises(FairsectError, match="two such attributes"):
        charts.attribute_grid(alone.results[0])
    with pytest.raises(FairsectError, match="compares no models"):
        charts.model_ranks(alone)


def test_four_threads_write_the_same_page_and_change_no_setting():
    frame = counts("非b", [10, 30], [50, 50], "g")
    report = audit(frame, label=None, count="n")
    expected = report.to_html()
    with matplotlib.rc_context({"font.size": 31, "svg.fonttype": "path", "text.color": "red"}):
        settings, filters = matplotlib.rcParams.copy(), list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            pages = list(pool.map(lambda _: report.to_html(), range(8)))
        assert (matplotlib.rcParams.copy(), warnings.filters) == (settings, filters)
    assert set(pages) == {expected}


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("{home}/private/-a b.csv", "'./-a b.csv'"),
        ("~/private/*.csv", "'*.csv'"),
        ("{home}/private/", "private"),
        ("{home}/", "."),
    ],
)
@pytest.mark.usefixtures("without_charts")
def test_a_page_names_files_but_not_their_folders(tmp_path, monkeypatch, given, shown):
    home = tmp_path / "alice"
    (home / "private").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    rows("a: 11; b: 10").to_csv(home / "private" / "-a b.csv")
    policy = tmp_path / "rules.toml"
    policy.write_text(
        'sensitive = "g"\nprediction = "p"\n[[rule]]\nmetric = "selection_rate"\n'
        f'meta = "{GAP}"\nat_most = 0.1\nrationale = "Why."'
    )
    page = fairsect.check(given.format(home=home), policy).to_html()
    [command] = re.findall("<pre>(.*)</pre>", page.replace("&#39;", "'"))
    assert command == f"fairsect check {shown} --policy rules.toml"
    assert not re.search(f"alice|{re.escape(tmp_path.name)}", page)


def test_notebook_tables():
    frame = rows("<b>: 11 10; $x$: 00 01")
    options = {"sensitive": "g", "prediction": "p"}
    rule = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 1, "rationale": "Why."}
    shown = fairsect.audit(frame, **options)._repr_html_()
    assert "&lt;b&gt;</th>" in shown
    assert "<style" not in shown
    assert "<table>" in fairsect.search(FRAME, **OPTIONS)._repr_html_()
    assert (
        "PASS: no two subgroups" in fairsect.check(frame, options | {"rule": [rule]})._repr_html_()
    )


def test_a_spreadsheet_runs_nothing():
    names = ["=1+1", "+1", "-2+3", "@SUM(A1)"]
    report = audit({"=g": names, "p": [1, 0, 1, 0]}, sensitive="=g", label=None)
    table = list(csv.DictReader(io.StringIO(report.to_csv())))
    assert {row["'=g"] for row in table} == {f"'{name}" for name in names}
    assert sorted(float(row["value"]) for row in table) == [0, 0, 1, 1]


def test_the_command_repeats_a_python_call(run, write):
    path = write(random_rows(0).rename(columns={"race": "it's; $x"}).to_csv(), "a b.csv")
    report = fairsect.audit(
        path,
        sensitive=["it's; $x", "n"],
        bin={"n": [1, 2.5]},
        label="y",
        label_positive=False,
        score="s",
        threshold=[-1, 0.5],
        meta=fairsect.meta_metric("max:one-vs-reference"),
        reference={"it's; $x": "A", "n": "<1"},
        adverse=True,
        seed=3,
    )
    assert run(shlex.split(report.command)[1:], "--json -").json == report.to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--html out --json out", "same file"),
        ("--html -", "standard output"),
        ("--html no/out --json out", "folder does not exist"),
    ],
)
def test_no_file_is_written_if_one_cannot_be(run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    done = run("demo", options)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert message in done.err
