"""The sums over clusters, against pandas' own two group-bys, from every kind of source."""

import io
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fairsect
from fairsect import FairsectError
from fairsect.metrics.catalogue import measure, read_metrics

COLUMNS = {"sensitive": ["sex", "age"], "label": "y", "prediction": "p", "cluster": "id"}


def visits(rows=400, people=60):
    """People keep their sex, but change their age band and their month. Some values are missing."""
    rng = np.random.default_rng(0)
    person = rng.integers(people, size=rows)
    frame = pd.DataFrame(
        {
            "id": person + 987_654_321,
            "sex": np.array(["F", "M", None])[person % 3],
            "age": 20 + person % 5 * 10 + rng.integers(8, size=rows),
            "month": rng.integers(1, 3, rows),
            "s": rng.random(rows).round(2),
            "w": rng.integers(1, 9, rows) / 4,
            "n": rng.integers(0, 3, rows),
            "kind": rng.choice(list("abc"), rows),
            "guess": rng.choice(list("abc"), rows),
        }
    )
    for name in "yp":
        frame[name] = np.where(rng.random(rows) < 0.05, np.nan, rng.random(rows) < person / people)
    frame.loc[::37, "s"] = np.nan
    return frame


FRAME = visits()
OPTIONS = COLUMNS | {"bin": {"age": [35, 55]}}
BANDED = FRAME.assign(age=pd.cut(FRAME.age, [0, 35, 55, 99], right=False).cat.codes)


@pytest.fixture(scope="module")
def table():
    return fairsect.tabulate(FRAME, **OPTIONS)


def by_hand(frame, by, y, m):
    """For each group: the clusters with any m, Σm², Σym and Σy²."""
    each = frame.assign(y=y, m=m).groupby(["id", *by], dropna=False)[["y", "m"]].sum()
    terms = {"c": each.m > 0, "mm": each.m**2, "ym": each.y * each.m, "yy": each.y**2}
    return pd.DataFrame(terms).groupby(by, dropna=False).sum().to_numpy(float)


def moments(rates):
    return rates.clustering.moments[-1, :, 0]


Y, P, S = FRAME.y, FRAME.p, FRAME.s
BOTH = Y.notna() & P.notna()


@pytest.mark.parametrize(
    ("metric", "options", "y", "m"),
    [
        ("selection_rate", {}, P == 1, P.notna()),
        ("fnr", {}, (Y == 1) & (P == 0), (Y == 1) & BOTH),
        ("fpr", {"positive": 0}, (Y == 1) & (P == 0), (Y == 1) & BOTH),
        ("npv", {"weight": "w"}, ((Y == 0) & (P == 0)) * FRAME.w, ((P == 0) & BOTH) * FRAME.w),
        ("error_rate", {"count": "n"}, ((Y != P) & BOTH) * FRAME.n, BOTH * FRAME.n),
        ("base_rate", {}, Y == 1, Y.notna()),
        ("selection_rate", {"prediction": None}, Y == 1, Y.notna()),
        ("selection_rate", {"label": None}, P == 1, P.notna()),
        (
            "ppv",
            {"score": "s", "threshold": [0.2, 0.5]},
            (S >= 0.5) & (Y == 1),
            (S >= 0.5) & (Y >= 0),
        ),
        ("tpr", {"score": "s", "soft": True}, S * (Y == 1), S.notna() & (Y == 1)),
        ("brier", {"prediction": "s"}, (S - Y) ** 2, (S - Y).notna()),
        ("mean=s", {"weight": "w"}, S * FRAME.w, S.notna() * FRAME.w),
    ],
)
def test_the_moments_are_those_of_two_group_bys(metric, options, y, m):
    table = fairsect.tabulate(FRAME, **OPTIONS | options, metric=metric)
    *_, rates = measure(table, read_metrics(metric))
    np.testing.assert_allclose(moments(rates), by_hand(BANDED, ["sex", "age"], y, m))
    if rates.metric.is_rate:  # Most people are in two age bands, and must count once.
        np.testing.assert_allclose(moments(rates.roll_up([0])), by_hand(BANDED, ["sex"], y, m))


def test_many_classes():
    options = {"label": "kind", "prediction": "guess", "multiclass": True}
    table = fairsect.tabulate(FRAME, sensitive="sex", cluster="id", **options)
    right, *_, of_c = measure(table, read_metrics(["accuracy", "tpr"]))
    hit, is_c = FRAME.kind == FRAME.guess, FRAME.kind == "c"
    np.testing.assert_allclose(moments(right), by_hand(FRAME, ["sex"], hit, 1))
    np.testing.assert_allclose(moments(of_c), by_hand(FRAME, ["sex"], hit & is_c, is_c))
    whole = fairsect.audit(table, metric="selection_rate", meta="mutual-information").results[0]
    assert [each.people for each in whole.subgroups] == [20, 20, 20]


def test_more_models_than_one_query_takes():
    models = {f"p{shift}": np.roll(FRAME.p, shift) for shift in range(9)}
    options = {"sensitive": "sex", "label": "y", "prediction": list(models), "cluster": "id"}
    table = fairsect.tabulate(pl.from_pandas(FRAME.assign(**models)).lazy(), **options)
    *_, last = measure(table, read_metrics("selection_rate"))
    expected = by_hand(FRAME, ["sex"], models["p8"] == 1, ~np.isnan(models["p8"]))
    np.testing.assert_allclose(moments(last), expected)


def in_ibis(frame):
    import ibis

    return ibis.memtable(pa.Table.from_pandas(frame))


ENGINES = {
    "arrays": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "categories": lambda frame: frame.astype({"sex": "category", "id": "category"}),
    "arrow": pa.Table.from_pandas,
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "duckdb": lambda frame: duckdb.from_df(frame),
    "ibis": in_ibis,
}


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine(engine, table):
    assert fairsect.tabulate(ENGINES[engine](FRAME), **OPTIONS).sha256() == table.sha256()


def test_spark(spark):
    frame = FRAME[["id", "sex", "month"]]
    rows = spark.createDataFrame(pa.Table.from_pandas(frame))
    table = fairsect.tabulate(rows, sensitive="sex", prediction="month", positive=1, cluster="id")
    [rates] = measure(table, read_metrics("selection_rate"))
    np.testing.assert_allclose(moments(rates), by_hand(frame, ["sex"], frame.month == 1, 1))


@pytest.mark.parametrize("engines", [("arrays", "arrays"), ("duckdb", "duckdb"), ("lazy", "arrow")])
def test_a_person_in_several_frames(engines, table):
    halves = FRAME[:200], FRAME[200:].astype({"id": float})
    parts = [ENGINES[name](half) for name, half in zip(engines, halves, strict=True)]
    assert fairsect.tabulate(parts, **OPTIONS).sha256() == table.sha256()


def test_a_person_in_several_files_of_several_formats(tmp_path, table):
    FRAME[:90].to_csv(tmp_path / "a.csv", index=False)
    FRAME[90:180].astype({"id": float}).to_csv(tmp_path / "b.csv", index=False)
    untidy = FRAME[180:200].assign(id=lambda f: " " + f.id.astype(str), sex=FRAME.sex.str.lower())
    (tmp_path / "c.csv").write_text(untidy.to_csv(index=False, sep=";") + ";" * 10 + "\n")
    FRAME[200:300].to_parquet(tmp_path / "d.parquet")
    FRAME[300:].to_json(tmp_path / "e.jsonl", orient="records", lines=True)
    FRAME[:0].to_csv(tmp_path / "empty.csv", index=False)
    assert fairsect.tabulate(tmp_path, **OPTIONS).sha256() == table.sha256()


def test_a_pipe_with_where_and_unknown(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FRAME.to_csv().encode())))
    options = {"sensitive": "kind", "prediction": "p", "cluster": "id"}
    piped = fairsect.tabulate("-", **options, where="month=1", unknown=["a", "b"])
    kept = FRAME[FRAME.month == 1].assign(kind=FRAME.kind.where(FRAME.kind == "c"))
    assert piped.people.tolist() == kept.groupby("kind", dropna=False).id.nunique().tolist()
    assert piped == fairsect.tabulate(kept, **options)
    with pytest.raises(FairsectError, match="clusters span subgroups"):
        fairsect.audit(piped, unknown=["a", "b", "c"])


@pytest.mark.parametrize("engine", ["arrays", "arrow", "lazy", "duckdb"])
def test_attributes_of_any_type(engine):
    day = pd.Timestamp("2026-03-01") + pd.to_timedelta(FRAME.id % 2, "D")
    frame = FRAME.assign(day=day, old=FRAME.id % 3 == 0, share=(FRAME.id % 5 / 10).astype("f4"))
    names = ["day", "old", "share"]
    table = fairsect.tabulate(ENGINES[engine](frame), sensitive=names, prediction="p", cluster="id")
    assert table.people.tolist() == frame.groupby(names).id.nunique().tolist()


def test_a_table_rolls_up_and_saves_without_its_identifiers(tmp_path, table):
    fairsect.save_table(fairsect.tabulate(FRAME, **OPTIONS, control="month"), tmp_path / "table")
    assert "987654" not in (tmp_path / "table").read_text()
    loaded = fairsect.load_table(tmp_path / "table")
    assert loaded.roll_up(control=()).sha256() == table.sha256()
    for kept in ("sex", "month"):
        alone = fairsect.tabulate(FRAME, **COLUMNS | {"sensitive": kept})
        assert loaded.roll_up(kept, control=()) == alone


def test_tables_add_only_when_they_are_said_to_be_disjoint(table):
    one_band = BANDED.groupby("id").age.transform("nunique") == 1
    a, b = (fairsect.tabulate(FRAME[side], **OPTIONS) for side in (one_band, ~one_band))
    for add in (lambda: a + b, lambda: sum([a, b]), lambda: fairsect.audit([a, b])):
        with pytest.raises(FairsectError, match=r"(?s)may share clusters of 'id'.*`disjoint`"):
            add()
    added = fairsect.tabulate([a, b], disjoint=True)
    assert added.sha256() == table.sha256()
    assert any("--disjoint" in note for note in fairsect.search(added).notes)
    with pytest.raises(FairsectError, match="cluster is 'id' in one and None"):
        fairsect.tabulate([a, fairsect.tabulate(FRAME, **OPTIONS | {"cluster": None})])


@pytest.mark.parametrize("missing", ["", "NULL", " "])
def test_a_row_without_a_cluster_is_refused(write, missing):
    path = write(f"id,sex,p\n1,F,1\n{missing},M,0\n,,\nx,M,1\n")
    options = {"sensitive": "sex", "prediction": "p", "cluster": "id"}
    with pytest.raises(FairsectError, match=r"(?s)names no cluster in 1 row.*where='id!='"):
        fairsect.tabulate(path, **options)
    assert fairsect.tabulate(path, **options, where="id!=").people.tolist() == [1, 1]


def test_what_clusters_cannot_be_had_for():
    with pytest.raises(FairsectError, match=r"roc_auc .*ratio of sums.*`cluster`"):
        fairsect.audit(FRAME, **OPTIONS | {"prediction": "s"}, metric="auc")
    many = {name: [0, 1] for name in "abcdefgp"} | {"id": [1, 1]}
    with pytest.raises(FairsectError, match="7 attributes vary within a cluster"):
        fairsect.tabulate(many, sensitive=list("abcdefg"), prediction="p", cluster="id")


@pytest.mark.parametrize(("keep_case", "people"), [(False, 30), (True, 60)])
def test_an_identifier_in_another_letter_case_is_the_same_person(keep_case, people):
    ids = [f"{letter}{n}" for letter in "cC" for n in range(1, 31)]
    data = {"id": ids, "g": ["a", "b"] * 30, "p": [0, 1, 1] * 20}
    report = fairsect.audit(data, sensitive="g", prediction="p", cluster="id", keep_case=keep_case)
    assert report.people.read == people
