"""The rows stay in their engine, and are read once."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import audit, by_key, random_rows

from fairsect import FairsectError

FRAME = random_rows(0).assign(**{f"m{i}": np.arange(300) % (i + 2) == 0 for i in range(20)})
MODELS = [["p"], [f"m{i}" for i in range(20)]]


def check(source, models):
    report = audit(source, sensitive="race", prediction=models, metric="selection_rate")
    for model, result in zip(models, report.results, strict=True):
        assert by_key(result) == pytest.approx(FRAME.groupby("race")[model].mean().to_dict())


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
    [result] = audit(frame, sensitive="race", metric="selection_rate").results
    expected = frame.groupby("race", dropna=False).p.mean()
    assert list(by_key(result).values()) == pytest.approx(expected.tolist())


def test_rows_do_not_leave_spark_for_a_metric_that_needs_them(spark):
    frame = spark.createDataFrame(pd.DataFrame({"g": ["a"], "y": [1], "p": [0.5]}))
    with pytest.raises(FairsectError, match="roc_auc needs the rows in memory"):
        audit(frame, metric="auc")
