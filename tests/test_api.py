"""`fairsect.score`, the report's forms, and what importing costs."""

import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from media import in_order
from samples import GAP, audit, rows

import fairsect
from fairsect import FairsectError, FairsectWarning

SEX, RACE = list("FFFFMMMM"), [1, 1, 2, 2, 1, 1, 2, 2]
Y, P = [1] * 8, [1, 1, 1, 0, 1, 0, 0, 0]
BOTH = {"sex": SEX, "race": RACE}


def gap(*arrays, **options):
    return fairsect.score(*arrays, **({"meta": GAP, "sensitive_features": SEX} | options))


def tensor(values):
    import torch

    return torch.tensor(values)


@pytest.mark.parametrize(
    "convert",
    [
        *(list, tuple, np.array, pd.Series, pl.Series, pa.array, pd.DataFrame, pd.array),
        pytest.param(tensor, marks=pytest.mark.needs("torch")),
    ],
)
def test_kinds_of_array(convert):
    score = gap(convert(Y), convert(P), sample_weight=convert([1, 1, 1, 5] * 2), metric="tpr")
    assert type(score) is float
    assert score == pytest.approx(3 / 8 - 1 / 8)


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        *((convert(SEX), 0.5) for convert in (np.array, pd.Series, pl.Series, pd.Categorical)),
        *((convert(BOTH), 1) for convert in (dict, pd.DataFrame, pl.DataFrame, pa.table)),
        (list(zip(SEX, RACE, strict=True)), 1),
        (np.column_stack([SEX, RACE]), 1),
        (np.rec.fromarrays([SEX, RACE], names=["sex", "race"]), 1),
        (["nan"] * 2 + [math.nan, None] * 3, 1 - 2 / 6),
    ],
)
def test_kinds_of_sensitive_features(features, expected):
    assert gap(Y, P, sensitive_features=features) == pytest.approx(expected)


def test_options_of_score():
    chances = [0.9, 0.9, 0.6, 0.4, 0.6, 0.2, 0.2, 0.2]
    assert gap(None, chances, threshold=0.6) == 3 / 4 - 1 / 4
    assert gap(None, chances, soft=True) == pytest.approx(0.7 - 0.3)
    assert gap(P, None) == 3 / 4 - 1 / 4
    assert gap(None, list("aabcbccc"), pos_label="a") == 2 / 4
    against = {"sensitive_features": BOTH, "reference": {"sex": "F", "race": 2}}
    assert gap(None, P, meta="l1:one-vs-reference", **against) == 0.5 + 0 + 0.5


def test_series_in_different_orders_are_never_paired_by_position():
    shuffled = pd.Series(P).iloc[::-1]
    for arrays in ({"sample_weight": pd.Series(Y)}, {"sensitive_features": pd.DataFrame(BOTH)}):
        with pytest.raises(FairsectError, match="same index labels in different orders"):
            gap(None, shuffled, **arrays)
    with pytest.raises(FairsectError, match="same index labels in different orders"):
        gap(pd.Series(Y), shuffled.to_frame())
    with pytest.raises(FairsectError, match="same index labels in different orders"):
        fairsect.meta_metric(GAP)(shuffled, sizes=pd.Series(Y))


def test_a_test_split_pairs_with_fresh_predictions():
    labels = pd.Series(Y, index=[40, 3, 17, 5, 99, 1, 2, 60])
    assert gap(labels, pd.Series(P), metric="tpr") == 0.5


def test_arrays_of_the_wrong_shape():
    with pytest.raises(FairsectError, match=r"'y_pred' has 7 values and .* has 8"):
        gap(Y, P[1:])
    with pytest.raises(FairsectError, match=r"'y_pred' is shaped \(8, 2\)"):
        gap(Y, np.ones((8, 2)))


def test_an_undefined_score_is_nan_with_its_reason():
    with pytest.warns(FairsectWarning, match="false_positive_rate is undefined.*nobody labelled"):
        assert math.isnan(gap(Y, P, metric="equalized_odds"))


def test_score_says_when_it_leaves_rows_out():
    with pytest.warns(FairsectWarning, match="Left out 1 row.*1 from F"):
        assert gap(Y, [1, 1, 1, None, 1, 0, 0, 0]) == 1 - 1 / 4


@pytest.mark.parametrize("convert", ["to_pandas", "to_polars"])
def test_frames(convert):
    frame = rows("a: 11 10; b: 00 01; missing: 10").rename(columns={"g": "value"})
    report = audit(frame, sensitive="value", metric="tpr", meta=[GAP, "differential-fairness"])
    subgroups = pl.DataFrame(getattr(report, convert)())
    assert subgroups.select("model", "value_", "numerator", "denominator", "value").rows() == [
        ("p", "a", 1, 2, 0.5),
        ("p", "b", 0, 0, None),
        ("p", None, 0, 1, 0),
    ]
    scores = pl.DataFrame(getattr(report, convert)("scores"))
    assert scores.select("meta", "value").rows() == [
        (GAP, 0.5),
        ("differential-fairness", math.inf),
    ]


def test_a_report_prints_and_saves(tmp_path):
    report = audit(rows("a: 11 10; b: 00 01"), json=tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
    assert in_order(str(report), "4 rows", "used all")


def test_the_input_frame_is_not_changed():
    frame = rows("a: 11 10; b: 00 01").set_axis([7, 7, 2, 1])
    copy = frame.copy()
    audit(frame)
    pd.testing.assert_frame_equal(frame, copy)


def test_scoring_rates_loads_no_heavy_library():
    program = """
import sys, fairsect
fairsect.audit, fairsect.meta_metric("l2:one-vs-all")([0.1, 0.2])
print(*sorted({"duckdb", "matplotlib", "sklearn", "pandas", "torch", "numpy"} & set(sys.modules)))
"""
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert loaded.stdout.split() == ["numpy"]
