"""Numbers written as text, and the words for a missing value, in files and in frames."""

import json
import math

import duckdb
import ibis
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import audit, by_key, result, tallies

import fairsect
from fairsect import FairsectError
from fairsect.sources.outcomes import parse_number

SEPARATORS = {"commas": ",", "semicolons": ";", "tabs": "\t"}
ENGINES = ["pandas", "polars", "arrow", "duckdb", "ibis", "spark"]
# Those in which each reading of a number takes its own way.
FEW = ["commas", "semicolons", "pandas"]


@pytest.fixture(params=[*SEPARATORS, "jsonl", "xlsx", *ENGINES])
def source(request, tmp_path):
    """Turns columns into one kind of source, in which text stays text."""
    kind, path = request.param, tmp_path / f"data.{request.param}"

    def source(**columns):
        frame = pd.DataFrame(columns, dtype=object)
        if kind in SEPARATORS:
            frame.to_csv(path, sep=SEPARATORS[kind], index=False)
        elif kind == "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
        elif kind == "xlsx":
            book = openpyxl.Workbook()
            for row in [list(columns), *frame.values.tolist()]:
                book.active.append(row)
            book.save(path)
        return {
            "pandas": lambda: frame,
            "polars": lambda: pl.LazyFrame(columns),
            "arrow": lambda: pa.table(columns),
            "duckdb": lambda: duckdb.from_arrow(pa.table(columns)),
            "ibis": lambda: ibis.memtable(pa.table(columns)),
            "spark": lambda: request.getfixturevalue("spark").createDataFrame(pa.table(columns)),
        }.get(kind, lambda: path)()

    return source


def only(*kinds):
    return pytest.mark.parametrize("source", kinds, indirect=True)


def read(source, cells, **options):
    """Each cell's number, as the mean of a subgroup of its own."""
    names = [f"row {i}" for i in range(len(cells))]
    data = source(g=names, x=list(cells), p=[1] * len(cells))
    means = by_key(audit(data, label=None, metric="mean=x", **options).results[0])
    return [means.get(name) for name in names]


POINTS = {
    "12.000": 12,
    "0.125": 0.125,
    " .5": 0.5,
    "+1.": 1,
    "1.234E+02": 123.4,
    "−3": -3,
    "007": 7,
    "1,234,567": 1234567,
    "1,234.5": 1234.5,
    "12,34,567": 1234567,
    "1'234.5": 1234.5,
    "12 000": 12000,
    "\u00a08\u202f000.25 ": 8000.25,
}
COMMAS = {
    "12,000": 12,
    "0,125": 0.125,
    ",5": 0.5,
    "-1,5e-1": -0.15,
    "1234,567": 1234.567,
    "1.234.567": 1234567,
    "1.234,5": 1234.5,
    "1 234,5": 1234.5,
    "40": 40,
}
NO_NUMBERS = ["1_000", "0x10", "+-1", "1e", "1d", "nan(1)", "1,2,3", "1.23.456", "1 2", "5%", "-"]


@pytest.mark.parametrize(
    ("cells", "decimal"),
    [
        (POINTS, None),
        (COMMAS, None),
        (POINTS | {"12,000": 12000}, "."),
        (COMMAS | {"12.000": 12000}, ","),
    ],
)
def test_every_source_reads_the_same_numbers(source, cells, decimal):
    assert read(source, cells, decimal=decimal) == pytest.approx(list(cells.values()))


def test_python_reads_them_too():
    for decimal, cells in ((".", POINTS), (",", COMMAS)):
        assert [parse_number(cell, decimal) for cell in cells] == list(cells.values())
    assert [parse_number(cell) for cell in ("1.000", "1,000", "0,5", "-Inf")] == [
        *(1, None, 0.5, -math.inf)
    ]
    assert {parse_number(cell) for cell in NO_NUMBERS} == {None}


@only("commas", "pandas")
def test_no_engine_reads_more_than_the_grammar(source):
    with pytest.raises(FairsectError, match=f"not a number, .* in {len(NO_NUMBERS)} rows"):
        read(source, ["1", *NO_NUMBERS])


def test_counts_in_doubt(source):
    data = source(g=list("MMFF"), p=[1, 0, 1, 0], n=["12.000", "8.000", "11.000", "9.000"])
    with pytest.raises(FairsectError, match=r"(?s)'n'.*'(12|8|11|9)\.000'.*decimal=','"):
        audit(data, label=None, count="n")
    report = audit(data, label=None, count="n", decimal=",")
    assert tallies(result(report)) == {"M": (12_000, 20_000), "F": (11_000, 20_000)}


@only("semicolons", "tabs", "xlsx", "pandas")
@pytest.mark.parametrize(
    "options",
    [{"weight": "x"}, {"metric": "mean=x"}, {"score": "x", "threshold": 9}, {"bin": "x=9"}],
)
def test_any_number_can_be_in_doubt(source, options):
    data = source(g=["a", "b"], p=[1, 0], x=["500", "1.500"])
    with pytest.raises(FairsectError, match=r"(?s)'1\.500'.*decimal="):
        audit(data, label=None, sensitive="x" if "bin" in options else "g", **options)


@only(*FEW)
@pytest.mark.parametrize(
    ("cells", "decimal", "shown"),
    [
        (["12,000", "500"], None, "12,000"),
        (["12,000", "1,234,567"], None, "12,000"),
        (["12.000", "0,5"], None, "(12.000|0,5)"),
        (["12.000", "0,5", "1.5"], None, "0,5"),
        (["0.5", "0,5"], None, "0,5"),
        (["0.5", "1"], ",", "0.5"),
        (["12,5", "1"], ".", "12,5"),
    ],
)
def test_marks_that_do_not_agree(source, cells, decimal, shown):
    with pytest.raises(FairsectError, match=f"(?s)'{shown}'.*decimal="):
        read(source, cells, decimal=decimal)


@only("commas")
def test_commas_between_cells_settle_the_point(source):
    assert read(source, ["12.345", "500"]) == [12.345, 500]


@pytest.mark.parametrize(("far_down", "mean"), [("0.5", 1.5), ("0,5", None)])
def test_the_whole_column_decides(write, far_down, mean):
    path = write("g;p;x\n" + "a;1;1.500\n" * 50_000 + f"b;0;{far_down}\n")
    if mean is None:
        with pytest.raises(FairsectError, match=r"'1\.500'.* in 50,000 rows"):
            audit(path, label=None, metric="mean=x")
    else:
        assert by_key(audit(path, label=None, metric="mean=x").results[0])["a"] == mean


@only("semicolons", "pandas")
@pytest.mark.parametrize("one", ["1.000", "1,000"])
def test_a_probability_is_never_a_thousand(source, one):
    data = source(g=["a", "a"], s=[one, "0"])
    report = audit(data, label=None, prediction=None, score="s", soft=True)
    assert by_key(result(report)) == {"a": 0.5}


@only("xlsx", "jsonl")
def test_a_true_number_is_never_in_doubt(source):
    assert read(source, [12.345, 500]) == [12.345, 500]
    assert read(source, [12.345, "12.345"], decimal=",") == [12.345, 12345]
    with pytest.raises(FairsectError, match=r"'8\.000'"):
        read(source, [12.5, "8.000"])


WORDS = ["None", "<NA>", "\\N", "#VALUE!", "#DIV/0!", "NaT", "NULL", "."]


@only("commas", "xlsx", "jsonl", "polars")
def test_words_for_a_missing_value(source):
    cells = ["approved", "denied", "-", *WORDS]
    report = audit(source(g=["a"] * len(cells), p=cells), label=None, positive="approved")
    assert tallies(result(report)) == {"a": (1, 2)}
    assert report.rows.read - report.rows.used == len(WORDS) + 1
    assert read(source, ["2", *WORDS]) == [2] + [None] * len(WORDS)


@pytest.mark.parametrize(
    ("cells", "options", "tally"),
    [
        (["None", "Mild", "Severe", "NA"], {"positive": "none"}, (1, 3)),
        (["+", "-", "-", "NA"], {"positive": "+"}, (1, 3)),
        (["+", "-", "-", "NA"], {"positive": "-"}, (2, 3)),
        (["1", "1", "1", "None"], {"positive": 1}, (3, 3)),
    ],
)
def test_such_a_word_can_be_a_class(cells, options, tally):
    report = audit({"g": ["a"] * 4, "p": cells}, label=None, metric="selection_rate", **options)
    assert tallies(report.results[0]) == {"a": tally}


def test_none_is_a_class_among_several():
    data = {"g": ["a"] * 4, "p": ["None", "None", "Severe", "<NA>"]}
    table = fairsect.tabulate(data, sensitive="g", prediction="p", multiclass=True, where="p!=")
    assert set(table.classes) == {"None", "Severe"}


@pytest.mark.parametrize(("cells", "positive"), [(["Flag", "None"], "flag"), (["1", "-"], None)])
def test_a_word_that_may_be_the_only_negative_is_refused(cells, positive):
    with pytest.raises(FairsectError, match=f"'{cells[1]}' may mean negative or missing"):
        audit({"g": ["a", "b"], "p": cells}, label=None, positive=positive)


@only("semicolons", "pandas")
def test_where_compares_the_same_numbers(source):
    data = source(g=list("abb"), p=[1, 0, 1], x=["900", "12.000", "8.000"])
    with pytest.raises(FairsectError, match=r"(?s)'12\.000'.*decimal="):
        audit(data, label=None, where="x>10")
    assert tallies(result(audit(data, label=None, where="x>9000", decimal=","))) == {"b": (0, 1)}
