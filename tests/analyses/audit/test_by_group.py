"""`Report.by_group`, against fairlearn's `MetricFrame` and a pandas group-by of the same rows."""

import enum
import pickle
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fairlearn.metrics import MetricFrame, selection_rate, true_positive_rate
from pandas.testing import assert_frame_equal, assert_index_equal
from samples import random_rows, rows

import fairsect


def by_group(data, sensitive="g", **options):
    options = {"prediction": "p", "metric": "selection_rate", "uncertainty": "none", **options}
    return fairsect.audit(data, sensitive=sensitive, **options).by_group


def with_keys(keys):
    """Two rows for each of three keys, whose selection rates are 0, 1/2 and 1."""
    return pd.DataFrame({"g": pd.Series(keys).repeat(2), "p": [0, 0, 0, 1, 1, 1]})


@pytest.mark.parametrize(
    ("sensitive", "control"),
    [(["race"], []), (["n"], []), (["n", "sex"], []), (["sex", "n"], ["is_b"])],
)
def test_the_frame_is_fairlearns(sensitive, control):
    frame = random_rows(0, 600).assign(is_b=lambda f: f.race == "B", n=lambda f: 4 * f.n)
    theirs = MetricFrame(
        metrics={"selection_rate": selection_rate, "true_positive_rate": true_positive_rate},
        y_true=frame.y,
        y_pred=frame.p,
        sensitive_features=frame[sensitive],
        control_features=frame[control] if control else None,
    )
    ours = by_group(frame, sensitive, control=control, label="y", metric=["selection_rate", "tpr"])
    assert_frame_equal(ours, theirs.by_group)


@pytest.mark.parametrize(
    "keys",
    [
        [10, -1, 2],
        [2**60 + 1, 2**60, 0],
        [0.5, 1e-5, 2.0],
        ["1", "01", "false"],
        ["b", "10", "2"],
        [date(2026, 3, 1), date(2025, 1, 1), date(2026, 1, 2)],
        pd.to_datetime(["2026-03-01", "2025-01-01", "2026-01-02"]),
        pd.to_datetime(["2026-03-01", "2025-01-01", "2026-01-02"]).tz_localize("Asia/Tokyo"),
        pd.Categorical(["high", "low", "mid"], ["low", "mid", "high", "unused"], ordered=True),
        pd.Categorical([3, 1, 2], [2, 3, 1]),
        pd.cut([70, 5, 30], [0, 9, 50, 100]),
    ],
)
def test_keys_keep_their_types(keys):
    frame = with_keys(keys)
    expected = frame.groupby("g", observed=True).p.mean().to_frame("selection_rate")
    assert_frame_equal(by_group(frame), expected)
    assert_frame_equal(by_group({"g": frame.g, "p": frame.p.to_numpy()}), expected)


@pytest.mark.parametrize(
    "engine",
    [pl.DataFrame, pl.LazyFrame, pa.table, dict, lambda data: duckdb.from_arrow(pa.table(data))],
)
def test_every_engine_keeps_the_types(engine):
    day = date(2026, 1, 2)
    keys = {"n": [10, 2], "flag": [True, False], "x": [1.0, 0.5], "day": [day] * 2, "t": ["01"] * 2}
    frame = by_group(engine({**keys, "p": [1, 0]}), list(keys))
    assert frame.index.tolist() == [(2, False, 0.5, day, "01"), (10, True, 1.0, day, "01")]
    assert [level.dtype.kind for level in frame.index.levels[:3]] == ["i", "b", "f"]
    assert frame.selection_rate.tolist() == [0, 1]


def test_a_polars_enum_keeps_its_order():
    sizes = pl.Series("g", ["high", "low"], pl.Enum(["low", "high"]))
    expected = pd.CategoricalIndex(["low", "high"], ["low", "high"], ordered=True, name="g")
    assert_index_equal(by_group(pl.DataFrame({"g": sizes, "p": [1, 0]})).index, expected)
    assert_index_equal(by_group({"g": sizes, "p": [1, 0]}).index, expected)


def test_keys_that_have_no_order_are_kept():
    Site = enum.Enum("Site", "B C A")
    assert by_group(with_keys(list(Site))).selection_rate.to_dict() == {
        Site.A: 1,
        Site.B: 0,
        Site.C: 0.5,
    }


@pytest.mark.parametrize(
    "keys",
    [
        pd.array([2, None, 1], "Int64"),
        pd.array([True, None, False], "boolean"),
        [2.5, np.nan, 1.5],
        ["b", None, "a"],
        pd.Categorical(["b", None, "a"]),
        pd.to_datetime(["2026-03-01", None, "2025-01-01"]),
    ],
)
def test_the_missing_value_is_nan_and_comes_last(keys):
    data = with_keys(keys).assign(sex="F", site="north")
    alone = by_group(data)
    assert alone.index.isna().tolist() == [False, False, True]
    assert alone.index[:2].tolist() == [keys[2], keys[0]]
    assert str(alone.index[0]) == str(keys[2])  # 1 does not become 1.0.
    assert alone.selection_rate.tolist() == [1, 0, 0.5]

    crossed = by_group(data, ["g", "sex", "site"]).selection_rate
    assert crossed.loc[(keys[0], "F", "north")] == 0
    assert crossed.loc[keys[2]].tolist() == [1]
    assert str(crossed.index[0][0]) == str(keys[2])
    assert crossed.loc[(alone.index[-1], "F", "north")] == 0.5
    assert crossed.index.get_level_values("g").isna().tolist() == [False, False, True]


def test_unknown_keeps_the_type_and_new_names_make_text():
    data = with_keys([1, 2, 9])
    assert by_group(data, unknown="g=9").index[:2].tolist() == [1, 2]
    assert by_group(data, map="g:1=Male").selection_rate.to_dict() == {"2": 0.5, "9": 1, "Male": 0}


def test_bins_are_ordered_categories():
    frame = by_group(with_keys([70, 5, 30]), bin={"g": [9, 50]})
    assert frame.index.tolist() == ["<9", "9 to <50", ">=50"]
    assert frame.index.ordered
    assert frame.selection_rate.tolist() == [0.5, 1, 0]


def test_only_parquet_and_tables_in_memory_have_types(tmp_path):
    data = with_keys([1, 2, 3]).reset_index(drop=True).assign(sex="F")
    data.to_csv(tmp_path / "rows.csv", index=False)
    data.to_parquet(tmp_path / "rows.parquet")
    columns = {"sensitive": ["g", "sex"], "prediction": "p"}
    table = fairsect.tabulate(data[:3], **columns) + fairsect.tabulate(data[3:], **columns)
    fairsect.save_table(table, tmp_path / "sums.json")

    for typed in (tmp_path / "rows.parquet", table, [data[:3], data[3:]]):
        assert by_group(typed).selection_rate.to_dict() == {1: 0, 2: 0.5, 3: 1}
    for text in (tmp_path / "rows.csv", tmp_path / "sums.json", [tmp_path / "rows.csv", data]):
        assert by_group(text).selection_rate.to_dict() == {"1": 0, "2": 0.5, "3": 1}

    from_text = fairsect.tabulate(tmp_path / "rows.csv", **columns)
    assert (table, table.sha256()) == (from_text, from_text.sha256())


def test_parts_with_different_kinds_of_key_give_text():
    parts = [{"g": [1], "p": [1]}, {"g": [date(2026, 1, 2)], "p": [0]}]
    assert by_group(parts).selection_rate.to_dict() == {"1": 1, "2026-01-02": 0}


def test_undefined_is_nan_and_a_small_subgroup_keeps_its_value():
    frame = by_group(rows("a: 11 10 11 11; b: 00 01; c: 10"), label="y", metric="tpr", min_size=2)
    np.testing.assert_array_equal(frame.true_positive_rate, [0.75, np.nan, 0])


@pytest.mark.parametrize("control", [None, "site"])
def test_a_subgroup_with_no_usable_row_is_nan(control):
    data = with_keys([1, 2, 3]).assign(p=[0, 1, None, None, 1, 1], site="north")
    frame = by_group(data, control=control)
    assert frame.index.get_level_values("g").tolist() == [1, 2, 3]
    np.testing.assert_array_equal(frame.selection_rate, [0.5, np.nan, 1])


def test_withheld_is_nan():
    data = {"g": [1, 1, 2, 2, 3], "p": [1, 0, 1, 0, 1], "n": [10, 30, 30, 10, 2]}
    frame = by_group(data, count="n", hide_below=5)
    assert frame.index.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(frame.selection_rate, [0.25, 0.75, np.nan])


def test_several_models_add_a_column_level():
    data = random_rows(1).assign(q=lambda f: 1 - f.p)
    frame = by_group(data, "sex", prediction=["p", "q"], label="y", metric=["tpr", "fpr"])
    assert frame.columns.names == ["model", "metric"]
    assert frame.shape == (2, 4)
    for model in "pq":
        for metric, label in (("true_positive_rate", 1), ("false_positive_rate", 0)):
            expected = data[data.y == label].groupby("sex")[model].mean()
            assert frame[model][metric].to_dict() == pytest.approx(expected.to_dict())


def test_a_score_and_its_decisions_are_one_model():
    options = {"prediction": None, "score": "s", "threshold": 0.5, "label": "y"}
    frame = by_group(random_rows(1), "sex", metric=["tpr", "roc_auc"], **options)
    assert sorted(frame.columns) == ["roc_auc", "true_positive_rate"]


def test_several_classes_add_a_column_level():
    data = random_rows(2).assign(y=lambda f: f.race, p=lambda f: f.race.where(f.p == 1, "A"))
    frame = by_group(data, "sex", label="y", multiclass=True, metric=["selection_rate", "accuracy"])
    assert frame.columns.names == ["metric", "class"]
    shares = pd.crosstab(data.sex, data.p, normalize="index")
    assert_frame_equal(frame["selection_rate"], shares, check_names=False)
    accuracy = (data.y == data.p).groupby(data.sex).mean()
    assert frame["accuracy"].to_dict() == pytest.approx(accuracy.to_dict())


def test_strata_too_small_to_show_leave_the_raw_values_over_all_of_them():
    data = random_rows(3, 400).assign(pair=np.arange(400) // 4)
    report = fairsect.audit(data, sensitive="sex", control="pair", prediction="p", hide_below=5)
    assert report.withheld.pooled_only
    assert report.by_group.selection_rate.to_dict() == pytest.approx(
        data.groupby("sex").p.mean().to_dict()
    )


def test_the_types_survive_a_pickle_and_stay_out_of_the_json():
    data = with_keys([1, 2, 3])
    report = fairsect.audit(data, sensitive="g", prediction="p")
    assert pickle.loads(pickle.dumps(report)).by_group.index.tolist() == [1, 2, 3]
    as_text = fairsect.audit(data.astype({"g": str}), sensitive="g", prediction="p")
    assert report.to_json() == as_text.to_json()
