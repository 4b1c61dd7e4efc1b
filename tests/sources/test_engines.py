"""The rows stay in their engine, and are read once."""

import sqlite3
from contextlib import closing

import duckdb
import ibis
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import audit, by_key, random_rows, result, tallies

import fairsect
from fairsect import FairsectError
from fairsect.table.storage import save_table

FRAME = random_rows(0).assign(**{f"m{i}": np.arange(300) % (i + 2) == 0 for i in range(20)})
MODELS = [["p"], [f"m{i}" for i in range(20)]]


def check(source, models):
    report = audit(source, sensitive="race", prediction=models, metric="selection_rate")
    for model, each in zip(models, report.results, strict=True):
        assert by_key(each) == pytest.approx(FRAME.groupby("race")[model].mean().to_dict())


@pytest.mark.parametrize("models", MODELS)
def test_polars(models):
    seen = []

    def watch(batch):
        seen.append(len(batch))
        return batch

    check(pl.from_pandas(FRAME).lazy().map_batches(watch), models)
    assert sum(seen) == len(FRAME)


@pytest.mark.parametrize("models", MODELS)
def test_duckdb(models):
    with duckdb.connect() as connection:
        connection.register("rows", FRAME)
        connection.execute("CREATE SEQUENCE seen")
        check(connection.sql("FROM rows WHERE nextval('seen') > 0"), models)
        assert connection.sql("SELECT currval('seen')").fetchall() == [(len(FRAME),)]


@pytest.mark.parametrize("models", MODELS)
def test_spark(spark, models):
    seen = spark.sparkContext.accumulator(0)
    rows = spark.sparkContext.parallelize(FRAME.astype(object).values.tolist(), 4)
    counted = rows.map(lambda row: seen.add(1) or row)
    check(spark.createDataFrame(counted, spark.createDataFrame(FRAME).schema), models)
    assert seen.value == len(FRAME)


def test_a_long_pandas_frame_with_missing_values():
    frame = (
        FRAME.iloc[np.tile(np.arange(300), 600)]
        .replace({"race": {"C": None}})
        .astype({"p": "Int64"})
    )
    frame.iloc[::7, frame.columns.get_loc("p")] = None
    [each] = audit(frame, sensitive="race", metric="selection_rate").results
    expected = frame.groupby("race", dropna=False).p.mean()
    assert list(by_key(each).values()) == pytest.approx(expected.tolist())


def test_rows_do_not_leave_spark_for_a_metric_that_needs_them(spark):
    frame = spark.createDataFrame(pd.DataFrame({"g": ["a"], "y": [1], "p": [0.5]}))
    with pytest.raises(FairsectError, match=r"max\(\) needs the rows in memory"):
        audit(frame, metric=max)


@pytest.mark.filterwarnings("ignore:fetch_arrow_table")
@pytest.mark.parametrize("read", [str, duckdb.read_parquet, ibis.read_parquet, pl.scan_parquet])
def test_nan_that_parquets_statistics_leave_out(tmp_path, read):
    nan = np.nan
    columns = {"g": [1, 2, 1, 2, nan, 1], "s": [0.1, nan, 0.2, 0.3, 0.4, 0.1]}
    columns |= {
        "y": [1, 1, 0, 1, 1, nan],
        "w": [1, 1, 2, nan, 1, 1],
        "t": [np.inf, 0, 0, 0, 0, nan],
    }
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    data = read(str(tmp_path / "rows.parquet"))
    options = {"prediction": None, "score": "s", "threshold": 0.5, "metric": "fnr"}
    expected = {"1": (1, 1), "2": (1, 1), None: (1, 1)}
    assert tallies(audit(data, **options).results[0]) == expected
    for where, removed in {"s<0.5": 1, "s>0": 1, "w!=": 1, "g=1": 3, "t>0": 5}.items():
        assert audit(data, where=where, **options).where.rows_removed == removed
    with pytest.raises(FairsectError, match="has no weight in 1 row"):
        audit(data, weight="w", **options)


def test_arrow_chunks_with_different_dictionaries():
    chunks = [pa.array(list(each)).dictionary_encode() for each in ("ab", "ca")]
    data = pa.table({"g": pa.chunked_array(chunks), "p": [1, 0, 1, 0]})
    assert by_key(result(audit(data, label=None))) == {"a": 0.5, "b": 0, "c": 1}
    assert by_key(result(audit(data, label=None, where="g!=b"))) == {"a": 0.5, "c": 1}


@pytest.mark.filterwarnings("ignore:The .future.infer_string. option")
def test_ibis_on_sqlite(tmp_path, request):
    frame = pd.DataFrame({"g": list("aaaab"), "s": [0.0, None, 0.7, 0.3, 0.9]})
    frame["text"] = ["0", "NA", "0.7", ".3", "0.9"]
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        frame.to_sql("people", connection)
    backend = ibis.sqlite.connect(tmp_path / "db")
    request.addfinalizer(backend.disconnect)
    table = backend.table("people")
    for score in ("s", "text"):
        report = audit(table, label=None, prediction=None, score=score, threshold=0.5, where="g=a")
        assert tallies(result(report)) == {"a": (1, 3)}


def test_one_instant_in_any_time_zone(tmp_path):
    frame = pd.DataFrame({"g": pd.to_datetime(["2026-03-01 12:00+01:00"] * 2), "p": [1, 0]})
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_csv(tmp_path / "rows.csv")
    assert by_key(result(audit(tmp_path / "rows.parquet", label=None))) == {
        "2026-03-01 11:00:00": 0.5
    }
    report = audit([tmp_path, frame, duckdb.from_df(frame)], label=None)
    assert list(tallies(result(report)).values()) == [(4, 8)]


def test_a_named_index_is_a_column():
    check(FRAME.set_index(["race", "sex"]), ["p"])


@pytest.mark.needs("torch")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_tensors_and_a_multiindex(dtype):
    import torch

    scores = torch.tensor([0.9, 0.8, 0.9, 0.1], dtype=getattr(torch, dtype), requires_grad=True)
    index = pd.MultiIndex.from_arrays([list("aabb"), list("xxyy")], names=["g", None])
    for y_pred, features in [(scores, index), (list(scores), torch.tensor([0, 0, 1, 1]))]:
        options = {"sensitive_features": features, "meta": "max:one-vs-all", "threshold": 0.5}
        assert fairsect.score(None, y_pred, **options) == 0.5
    y_true, y_pred = pd.Series([1, 1, 1, 1], index), pd.Series([1, 1, 1, 0])
    assert fairsect.score(y_true, y_pred, sensitive_features=index, meta="max:one-vs-all") == 0.5


@pytest.mark.parametrize("multiclass", [False, True])
def test_a_table_saved_from_polars_has_the_same_bytes_in_any_order_of_rows(tmp_path, multiclass):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"g": rng.choice(list("abcdefgh"), 200), "p": rng.integers(2, size=200)})
    saved = set()
    for seed in range(5):
        rows = frame.sample(fraction=1, shuffle=True, seed=seed)
        table = fairsect.tabulate(rows, sensitive="g", prediction="p", multiclass=multiclass)
        save_table(table, tmp_path / "table.json")
        saved.add((tmp_path / "table.json").read_bytes())
    assert len(saved) == 1
