"""Small files that share a query give what they give when each is read alone."""

import gzip

import numpy as np
import pandas as pd
import pytest
from samples import random_rows

import fairsect
from fairsect import FairsectError
from fairsect.sources import assemble, grouping
from fairsect.sources.files import reader
from fairsect.sources.files import reader as batches

FRAME = random_rows(0)
PARTS = [part for _, part in FRAME.groupby(np.arange(len(FRAME)) % 3)]
BY_RACE = {"sensitive": "race", "label": "y", "prediction": "p"}
SCORED = {"sensitive": "g", "score": "s", "threshold": 0.5}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The folder's table or refusal, which must be the same either way, and who was read alone."""

    def outcome(options):
        try:
            table = fairsect.tabulate(tmp_path, **options)
        except FairsectError as error:
            return str(error)
        sums = {statistic.name: values.tolist() for statistic, values in table.statistics.items()}
        return table, table.intake, sums

    def read(**options):
        alone, one_file = [], reader.file_source

        def watched(file, layout):
            alone.append(file.path.stem)
            return one_file(file, layout)

        with monkeypatch.context() as patch:
            patch.setattr(reader, "file_source", watched)
            batched = outcome(options)
        with monkeypatch.context() as patch:
            patch.setattr(batches, "MAX_FILES", 1)
            patch.setattr(assemble, "FEW_CELLS", 0)
            assert batched == outcome(options)
        return (batched if isinstance(batched, str) else batched[0]), alone

    return read


@pytest.fixture
def files(write):
    return lambda *contents: [write(content, f"{n}.csv") for n, content in enumerate(contents)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"score": "s", "threshold": [0.3, 0.6], "weight": "w", "count": "n"},
        {"prediction": None, "score": "s", "metric": ["brier", "mean=w"]},
        {"multiclass": True, "where": ["s>0.2", "sex!=F"], "bin": {"w": [1]}, "control": "w"},
        {"score": "s", "threshold": list(np.arange(1, 10) / 10)},
    ],
)
def test_one_query_serves_them_all(read, files, options):
    files(*(part.to_csv(index=False) for part in PARTS))
    assert read(**BY_RACE | options) == (fairsect.tabulate(FRAME, **BY_RACE | options), [])


@pytest.mark.parametrize("kind", ["csv", "parquet", "json", "hidden place"])
def test_partitions(read, tmp_path, kind):
    frame = FRAME.assign(site=np.resize(["o'k", "b", None], len(FRAME)), file=1)
    for site, part in frame.groupby(frame.site.fillna("__HIVE_DEFAULT_PARTITION__")):
        (folder := tmp_path / f"site={site}").mkdir()
        rows, path = part.drop(columns="site"), folder / "part"
        if kind == "json":
            rows.to_json(path, orient="records", lines=site != "b")
        elif kind == "hidden place":
            rows.assign(File_Index=0).to_parquet(path, index=False)
        else:
            getattr(rows, f"to_{kind}")(path, index=False)
    table, alone = read(**BY_RACE, control="site")
    assert table == fairsect.tabulate(frame, **BY_RACE, control="site")
    assert len(alone) == 3 * (kind == "hidden place")


def test_parquet_files_keep_their_own_types(read, tmp_path):
    for name, scores in enumerate([[0, 1], [1, 0], [0.4, 0.45], [0.45, 0.4]]):
        pd.DataFrame({"g": ["a", "b"], "s": scores}).to_parquet(tmp_path / str(name))
    table, alone = read(**SCORED | {"threshold": 0.42})
    assert alone == []
    assert table.confusion("s>=0.42")[0, :, 0, 0, 1].tolist() == [2, 2]


def test_every_dialect_mixes(read, files, monkeypatch):
    monkeypatch.setattr(batches, "MAX_FILES", 9)
    texts = [f"g,y,p\né,1,1\nb{n},0,0\n" for n in range(2)]
    dialects = [
        lambda text: text,
        lambda text: text.encode("cp1252"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", ";"),
        lambda text: "Decisions\n\n" + text + " \n,,\n",
        lambda text: text.replace("g,y,p", "g,p,y").replace("1,1", "yes,yes"),
        lambda text: gzip.compress(text.encode()),
    ]
    files(*(dialect(text) for dialect in dialects for text in texts), "g,y,p\n")
    table, _ = read(sensitive="g", label="y", prediction="p")
    assert table.people.tolist() == [8, 8, 16]
    assert (len(table.intake.notes), table.intake.blank_rows) == (3, 2)


def test_each_file_has_its_own_labels_and_decimal_mark(read, files):
    files("g;y;s\na;1;0,7\na;-1;0,2\n", "g;y;s\na;yes;0.7\na;no;0.6\n")
    table, alone = read(**SCORED, label="y")
    assert table.confusion("s>=0.5")[0, 0, 0, :2, :2].tolist() == [[1, 1], [0, 2]]
    assert alone == []


def test_missing_values_and_blank_rows_need_no_query_of_their_own(read, files):
    files(*(f"g,s\na,0.{n}\nb,0.9\nb,\n,0.3\na,0.1\n" + ",\n" * n for n in range(3)))
    table, alone = read(**SCORED)
    assert (table.intake.rows, table.intake.blank_rows, alone) == (15, 3, [])


def test_a_wrong_scale_in_one_file(read, files):
    files("g,s\n" + "a,0.1\nb,0.9\n" * 20, "g,s\na,10\nb,90\n")
    table, alone = read(**SCORED)
    assert (table.intake.off_scale, alone) == (("s>=0.5",), [])


@pytest.mark.parametrize("blank", ["", ",,\n"])
def test_where_accounts_for_every_file(read, files, blank):
    files("g,s,age\na,1,9\n", "g,s,age\na,1,30\nb,0,\n" + blank, "g,s,age\nb,1,40\nb,1,4\n")
    table, _ = read(**SCORED, where="age>18")
    assert (table.intake.rows, table.intake.rows_removed) == (2, 3)
    assert "matches no row" in read(**SCORED, where="g=c")[0]


def test_models_stay_joint_when_only_the_batch_has_too_many_cells(read, files, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_CELLS", 8)
    files(*("g,p,q\n" + "".join(f"{g},{p},{q}\n" for p in "01" for q in "01") for g in "abc"))
    assert read(sensitive="g", prediction=["p", "q"])[0].joint is not None


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a;1;1\nb;0\n", {}, "line 3 of file"),
        ('a;"1;1\nb;1;1\nb;0";1\n', {}, "look like whole rows"),
        ("a;high;1\n", {}, "not a number"),
        ("a;1.500;1\n", {}, "decimal mark in doubt"),
        ("a;1;1.500\n", {"where": "n>1"}, "decimal mark in doubt"),
        ("a;1;65+\n", {"where": "n>1"}, "cannot be decided"),
        ("a;1;2\nb;1;3\nTotal;1;5\n", {"count": "n"}, "row of totals"),
        ("a;0.1;2\nb;0.2;3\na;0.1;1\nb;0.2;1\n;0.6;\n", {}, "row of totals"),
        ("a;1;2\n;0;3\nb;1;4\n;0;5\n;1;6\n", {}, "pivot table"),
        ("a;1;maybe\n", {"label": "n"}, "positive one is unclear"),
        ("a;1;1\n\0", {}, "NUL byte"),
    ],
)
def test_the_first_bad_file_is_named(read, files, rows, options, message):
    good, bad = "g;s;n\n" + "a;0.25;1.0\nb;0.5;0\n" * 9, "g;s;n\n" + rows
    files(good, bad, bad.replace("a;", "c;"), good + "c;0;1\n")
    refusal, _ = read(**SCORED | options)
    assert message in refusal
    assert "1.csv" in refusal


def test_a_file_that_needs_a_query_of_its_own_is_read_alone(read, files):
    files("g,site,s,n\na,x,1,2\nb,y,0,3\n", "g,site,s,n\na,All,1,2\nb,y,0,9\nb,z,0,4\n")
    table, alone = read(**SCORED, count="n")
    assert (table.people.tolist(), alone) == ([4, 16], ["1"])


def test_points_in_one_file_settle_no_doubt_in_another(read, files):
    files('g,s\na,0.5\nb,"1,234.5"\n', 'g,s\na,"0,5"\nb,"1,500"\n')
    assert read(**SCORED)[1] == []
    files('g,s\na,0.5\nb,"1,234.5"\n', 'g,s\na,2\nb,"1,500"\n')
    assert "1.csv' leaves its decimal mark in doubt" in read(**SCORED)[0]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("damage", ['"b,0,1\nb,0,1\n', 'b,"0,1\nb,0,1\n', '"b', ' "b,0,1\n'])
def test_an_unclosed_quote_loses_no_rows_among_many_files(write, damage, weight):
    paths = [write("g,p,w\n" + '"a",1,1\nb,0,1\n' * n, f"{n}.csv") for n in range(1, 40)]
    paths.insert(3, write(f"g,p,w\na,1,1\n{damage}", "cut.csv"))
    with pytest.raises(FairsectError, match=r"line 3 of file .*cut\.csv.* not closed"):
        fairsect.tabulate(paths, sensitive="g", prediction="p", weight=weight)


def test_a_file_of_json_that_was_cut_short_among_many(write):
    row = '{"g": "a", "p": 1}\n'
    paths = [write(row * n, f"{n}.jsonl") for n in range(1, 40)]
    with pytest.raises(FairsectError, match=r"cut\.jsonl"):
        fairsect.tabulate(
            [*paths, write(row + row[:12], "cut.jsonl")], sensitive="g", prediction="p"
        )
