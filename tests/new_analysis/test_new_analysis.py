"""An analysis that is defined outside the package needs only one line each in `api` and `cli`."""

import ast
from pathlib import Path

import lowest_rate
import pytest
from media import words_of

import fairsect
from fairsect import api
from fairsect.cli import app

# Of 100 people each, 30 in the north and 60 in the south are hired. The islet's one person is not.
CSV = "site,hired,n\nnorth,1,30\nnorth,0,70\nsouth,1,60\nsouth,0,40\nislet,0,1\n"
COLUMNS = {"sensitive": "site", "prediction": "hired", "count": "n"}
FLAGS = "--sensitive site --prediction hired --count n"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(api.PUBLIC_NAMES, "lowest_rate", ("lowest", "LowestReport"))
    app.add_command(lowest_rate.COMMAND)
    yield
    del app.app["lowest"]


def test_python_gets_every_output(write):
    report = fairsect.lowest(write(CSV), **COLUMNS)
    assert isinstance(report, fairsect.LowestReport)
    assert "lowest" in dir(fairsect)
    assert (report.to_dict()["key"], report.to_dict()["rate"]) == ({"site": "islet"}, 0)
    assert "islet has the lowest rate" in report.to_text()
    assert report.to_pandas().to_dict("records") == [{"site": "islet", "rate": 0}]
    assert report.to_csv().split() == ["site,rate", "islet,0.0"]
    assert report.to_metrics() == {"rate": 0}


def test_its_page_and_markdown_withhold_by_default(write):
    report = fairsect.lowest(write(CSV), **COLUMNS)
    for output in (words_of(report.to_html()), report.to_markdown()):
        assert "north has the lowest rate, at 30.0%" in output
        assert "withheld for 1 person" in output
        assert "islet" not in output


def test_hide_below_withholds_from_the_report_itself(write):
    report = fairsect.lowest(write(CSV), **COLUMNS, hide_below=5)
    assert (report.key, report.rate, report.withheld.rows_left_out) == ({"site": "north"}, 0.3, 1)
    outputs = [report.to_json(), report.to_text(all=True), report.to_csv(), report.to_html()]
    assert not [output for output in outputs if "islet" in output]


def test_the_command_line_gets_text_json_and_a_page(run, write, tmp_path):
    data, page = write(CSV), tmp_path / "page.html"
    text = run("lowest", data, FLAGS, "--html", page)
    assert text.status == 0
    assert "islet has the lowest rate" in text.words
    assert "north has the lowest rate" in words_of(page.read_text(encoding="utf-8"))
    assert run("lowest", data, FLAGS, "--hide-below 5 --json -").json["rate"] == 0.3


def test_the_command_has_help_and_refuses_bad_input(run, write):
    assert lowest_rate.COMMAND.help in run("--help").words
    assert "--hide-below" in run("lowest --help").out
    refused = run("lowest", write(CSV), "--sensitive region --prediction hired")
    assert refused.status == 2
    assert "region" in refused.err


def test_type_checkers_see_each_public_name_from_the_module_that_defines_it():
    root = ast.parse(Path(fairsect.__file__).read_text(encoding="utf-8"))
    [for_type_checkers] = [node.body for node in root.body if isinstance(node, ast.If)]
    exported = {(line.module, name.asname) for line in for_type_checkers for name in line.names}
    listed = {(module, name) for module, names in api.PUBLIC_NAMES.items() for name in names}
    listed |= {("fairsect", name) for name in api.PUBLIC_MODULES}
    assert exported == {(module, name) for module, name in listed if module != "lowest_rate"}
    assert {name for _, name in exported} == set(fairsect.__all__)
