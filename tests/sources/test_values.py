"""What labels, predictions and attributes mean."""

import numpy as np
import pytest
from notes import mentions
from samples import audit, by_key, result, rows, tallies

from fairsect import FairsectError, tabulate
from fairsect.sources import grouping
from fairsect.table import design


def columns(y, p):
    return {"g": ["a"] * len(y), "y": y, "p": p}


def meanings(report):
    return {each.column: (set(each.positive), set(each.negative)) for each in report.values}


@pytest.mark.parametrize(
    ("yes", "no"),
    [(1, 0), (1, -1), (True, False), ("1.0", "0.0"), ("TRUE", "false"), ("Y", "n"), ("Yes", "NO")],
)
def test_common_spellings_need_no_positive(yes, no):
    report = audit(columns([yes, yes, yes, no], [1, 1, 0, 0]))
    assert tallies(result(report, "true_positive_rate")) == {"a": (2, 3)}
    assert meanings(report)["y"] == ({str(yes)}, {str(no)})


def test_zero_can_be_the_positive():
    report = audit(rows("a: 11 11 10 00 01"), positive=0)
    assert by_key(result(report, "true_positive_rate")) == {"a": 1 / 2}


@pytest.mark.parametrize(
    ("y", "p", "options", "expected"),
    [
        (["hi", "lo"], ["HI", "mid"], {"positive": ["hi", "mid"]}, (["hi"], ["HI", "mid"])),
        (
            ["good", "bad"],
            ["ok", "no"],
            {"positive": "ok", "label_positive": "good"},
            (["good"], ["ok"]),
        ),
        (["ok", "bad"], ["bad", "bad"], {"positive": "ok"}, (["ok"], [])),
        ([1, 0], ["High", "Low"], {"positive": "High"}, (["1"], ["High"])),
        ([1, 2], [1, 1], {"positive": 2}, (["2"], [])),
        ([1, 2], [1, 1], {"label_positive": 2}, (["2"], ["1"])),
        ([0, 0], [1, 1], {"positive": 0}, (["0"], [])),
        ([True, False], [1, 0], {"positive": 0}, (["False"], ["0"])),
        ([1, 0], [-1, 1], {"positive": -1}, (["1"], ["-1"])),
        (["2.0", "1.0"], [2, 1], {"positive": 2}, (["2.0"], ["2"])),
        (["yes", "Y"], ["yes", "maybe"], {"positive": "yes"}, (["Y", "yes"], ["yes"])),
        (["F", "N"], ["F", "P"], {"positive": "F"}, (["F"], ["F"])),
    ],
)
def test_each_column_is_resolved_by_itself(y, p, options, expected):
    report = audit(columns(y, p), **options)
    assert tuple(list(each.positive) for each in report.values) == expected


@pytest.mark.parametrize(
    ("y", "p", "options", "message"),
    [
        (["granted", "refused"], ["granted", "refused"], {}, "'granted', 'refused'.*positive="),
        ([1, 2], [1, 2], {}, r"'1', '2'\), so the positive one is unclear"),
        ([1, 0, -1], [1, 0, 1], {}, "3 values.*`multiclass`"),
        ([">50K.", "<=50K."], [">50K", "<=50K"], {"positive": ">50K"}, r"'y'.*'<=50K\.', '>50K\.'"),
        ([">50K.", ">50K"], [">50K", "no"], {"positive": ">50K"}, "another spelling"),
        ([1, 0, 1], [0.2, 0.7, 0.9], {}, "`score`"),
        ([1, 0, 1], [0.2, 0.7, 1.0], {"positive": 1}, "`score`"),
        ([1, 0, 1], [0.2, 0.7, 0.9], {"multiclass": True}, "`score`"),
        ([1, 0], [1, 0], {"positive": "granted"}, "`positive` names 'granted', but"),
        (["a", "b"], ["a", "b"], {"positive": ["a", "c"]}, "`positive` names 'c', but"),
        (["a", "b"], [1, 0], {"label_positive": "c"}, "`label_positive` names 'c'"),
        (["a.", "b."], ["a", "b"], {"multiclass": True}, "share no class"),
        (["a", "a"], ["a", "a"], {"multiclass": True}, "only one class"),
    ],
)
def test_unclear_values(y, p, options, message):
    with pytest.raises(FairsectError, match=f"(?s){message}"):
        audit(columns(y, p), **options)


def test_each_file_is_resolved_by_itself(write):
    first = write("g,y\na,>50K\nb,<=50K\n", "train.csv")
    second = write("g,y\na,>50K.\nb,<=50K.\n", "test.csv")
    with pytest.raises(FairsectError, match=r"test\.csv.*'<=50K\.', '>50K\.'"):
        audit([first, second], prediction=None, positive=">50K")
    report = audit([first, second], prediction=None, positive=[">50K", ">50K."])
    assert tallies(result(report)) == {"a": (2, 2), "b": (0, 2)}


@pytest.mark.parametrize(
    "values",
    [
        np.tile(np.arange(18, 80), 3),
        np.random.default_rng(0).random(200),
        np.arange(200),
        [0.31, 0.57, 0.92],
        [*np.tile(np.arange(18, 80), 3), "?"],
    ],
)
def test_a_continuous_attribute_points_to_bins(values):
    data = {"g": values, "p": np.arange(len(values)) % 2}
    with pytest.raises(FairsectError, match=r"(?s)'g' looks continuous.*bin='g=.*categorical='g'"):
        audit(data, label=None)
    report = audit(data, label=None, categorical="g")
    assert len(result(report).subgroups) == len(set(values))


@pytest.mark.parametrize(
    "values", [np.tile(np.arange(300), 2), [0.5, 0.75, 1] * 2, [2019, 2020, 2021]]
)
def test_codes_and_few_numbers_are_categories(values):
    report = audit({"g": values, "p": np.arange(len(values)) % 2}, label=None)
    assert [float(key) for key in by_key(result(report))] == sorted(set(values))
    assert any("--bin" in note for note in report.notes) == (len(set(values)) > 20)


def test_rows_left_out_are_counted_in_people():
    report = audit({"g": list("aab"), "p": [1, None, 0], "n": [5, 700, 5]}, label=None, count="n")
    assert (report.people.read, report.left_out[0].people) == (710, 700)
    assert mentions(report.notes[:1], "1 row", "700 people", "missing", "700 from a")


def test_a_threshold_outside_the_scores_is_pointed_out():
    report = audit(rows("a: 11 10; b: 00"), prediction=None, score="p", threshold=50)
    [note] = report.notes
    assert mentions([note], "'p>=50'", "negative", "everyone")


def test_a_pandas_column_of_lists():
    with pytest.raises(FairsectError, match="holds lists or records"):
        audit(rows("a: 11 10").assign(g=[["a"], ["b"]]))


def test_values_that_only_look_alike_are_pointed_out():
    report = audit(rows("Male: 11 10; Male.: 00; Female: 11"))
    assert len(result(report).subgroups) == 3
    [note] = report.notes
    assert mentions([note], "'g'", "'Male'", "'Male.'", "apart")


def test_only_observed_combinations_are_subgroups():
    data = {f"a{i}": np.roll(np.arange(10), i) for i in range(8)}
    report = audit(data | {"p": np.arange(10) % 2}, sensitive=list(data), label=None, meta=None)
    assert len(result(report).subgroups) == 10


@pytest.mark.parametrize(("module", "limit"), [(design, "MAX_SUBGROUPS"), (grouping, "MAX_CELLS")])
def test_an_id_column_is_named_when_past_a_limit(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 5)
    data = {"g": ["a", "b"] * 5, "id": list("qwertyuiop"), "p": [1, 0] * 5}
    with pytest.raises(FairsectError, match="which is the limit: column 'id'"):
        audit(data, sensitive=["g", "id"], label=None)


def test_models_are_grouped_apart_when_together_they_make_too_many_cells(monkeypatch):
    monkeypatch.setattr(grouping, "MAX_CELLS", 7)
    data = {"g": ["a"] * 8} | {f"m{i}": (np.arange(8) >> i) % 2 for i in range(3)}
    report = audit(data, label=None, prediction=["m0", "m1", "m2"])
    assert [tallies(each) for each in report.results] == [{"a": (4, 8)}] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitive": None}, "no sensitive attribute"),
        ({"label": None, "prediction": None}, "nothing to audit"),
        ({"score": "y"}, "`threshold`.*`soft`"),
        ({"threshold": 0.5}, "`score`"),
        ({"score": "y", "threshold": 0.5, "soft": True}, "two different ways"),
        ({"score": "y", "threshold": "nan"}, "`threshold` cannot be 'nan'"),
        ({"control": "g"}, "both sensitive and a control"),
        ({"multiclass": True, "positive": 1}, "`multiclass` takes each class"),
        ({"multiclass": True, "adverse": True}, "`multiclass` has none"),
        ({"bin": "g"}, "`bin` cannot take 'g'"),
        ({"bin": "g=45,25"}, "do not rise"),
        ({"bin": "age=25"}, "not an attribute of this audit"),
        ({"bin": "g=25"}, "not a number, such as 'a'"),
        ({"label": None, "metric": "tpr"}, "needs the true outcomes"),
        ({"prediction": None, "metric": "tpr"}, "needs a model's decisions"),
        ({"metric": "recal"}, "did you mean 'recall'"),
        ({"min_size": -1}, "`min_size` cannot be"),
        ({"sensitive": range(33)}, "33 attributes, and the limit is 32"),
        ({"score": "p", "threshold": range(200)}, "201 models, and the limit is 200"),
        ({"metrics": "tpr"}, "did you mean 'metric'"),
        ({"metric": "tpr,fpr"}, "repeat the option"),
        ({"uncertainty": "bootstrap"}, "'auto', 'exact', 'none'"),
        ({"predictions": "p"}, "did you mean 'prediction'"),
        ({"label": rows("a: 11").y}, "by name, not by their values"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(FairsectError, match=f"(?s){message}"):
        audit(rows("a: 11 00"), **options)


@pytest.mark.parametrize(
    ("y", "p"), [(["01", "02", "10"], [1, 2, 10]), (["a", "b c"], ["a", "b_c"])]
)
def test_a_class_in_two_spellings(y, p):
    with pytest.raises(FairsectError, match="look like two spellings of one"):
        audit(columns(y, p), multiclass=True)


def test_spellings_merge_across_added_tables():
    spellings = [(True, "2026-03-01"), (1, "2026-03-01 00:00:00"), ("TRUE", "2026-03-01T00:00Z")]
    tables = [
        tabulate({"a": [a], "b": [b], "p": [1]}, sensitive=["a", "b"], prediction="p")
        for a, b in spellings
    ]
    assert sum(tables).people.tolist() == [3]
