"""Adding, rolling up, comparing and saving tables of sums."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import by_key, random_rows, result, rows, tallies

import fairsect
from fairsect import FairsectError, tabulate
from fairsect.table.statistics import STATISTICS, Statistic

BINARY = {"sensitive": "g", "label": "y", "prediction": "p"}


def test_tables_add_up_to_the_table_of_all_rows():
    first, second = rows("a: 11 10; b: 00"), rows("b: 01 11; missing: 10")
    total = tabulate(first, **BINARY) + tabulate(second, **BINARY)
    assert total == tabulate(pd.concat([first, second]), **BINARY)
    assert total != tabulate(first, **BINARY)
    assert tallies(result(fairsect.audit(total))) == {"a": (1, 2), "b": (2, 3), None: (0, 1)}


def test_shards_give_the_same_report_as_the_whole():
    frame = random_rows(0).astype({"y": float})
    frame.loc[::17, "y"] = None
    frame.loc[:40, "race"] = frame.race.str.lower()
    options = {"sensitive": "race", "control": "sex", "label": "y", "prediction": "p", "count": "n"}
    total = sum(tabulate(frame[start : start + 30], **options) for start in range(0, 300, 30))
    assert fairsect.audit(total).to_dict() == fairsect.audit(frame, **options).to_dict()


def test_tables_with_different_classes_add():
    first = pd.DataFrame({"g": list("aab"), "y": list("rsr"), "p": list("rrs")})
    second = pd.DataFrame({"g": list("bbc"), "y": list("tSs"), "p": list("tts")})
    options = BINARY | {"multiclass": True}
    total = tabulate(first, **options) + tabulate(second, **options)
    assert total == tabulate(pd.concat([first, second]), **options)
    report = fairsect.audit(total, metric="fpr")
    assert tallies(result(report, "false_positive_rate", class_="t")) == {
        "a": (0, 2),
        "b": (1, 2),
        "c": (0, 1),
    }


@pytest.mark.parametrize(
    "kept",
    [
        {"sensitive": ["sex"]},
        {"sensitive": ["race", "sex"]},
        {"sensitive": ["race"], "control": ["sex"]},
    ],
)
def test_rolling_up_equals_reading_fewer_attributes(kept):
    frame, options = random_rows(1), {"label": "y", "prediction": "p", "weight": "w"}
    table = tabulate(frame, sensitive=["sex", "race"], **options)
    assert table.roll_up(**kept) == tabulate(frame, **kept, **options)
    from_rows = fairsect.audit(frame, **kept, **options).results[0]
    assert by_key(fairsect.audit(table, **kept).results[0]) == pytest.approx(by_key(from_rows))


def test_a_table_pickles():
    table = tabulate(rows("a: 11 10; b: 00"), **BINARY)
    assert pickle.loads(pickle.dumps(table)) == table


def test_a_mismatch_with_a_table_is_refused_and_named():
    frame = rows("a: 11 10; b: 00")
    table = tabulate(frame, **BINARY)
    with pytest.raises(FairsectError, match=r"models.*'p'.*'y'"):
        table + tabulate(frame, sensitive="g", label="y")
    with pytest.raises(FairsectError, match=r"(?s)'y'.*positive.*negative.*`positive`"):
        table + tabulate(frame, **BINARY, positive=0)
    with pytest.raises(FairsectError, match=r"positive\W+0"):
        fairsect.audit(table, positive=0)
    with pytest.raises(FairsectError, match=r"attribute.*'h'"):
        table.roll_up("h")


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({}, {"label": "z"}, "label.*'y'.*'z'"),
        ({"weight": "w"}, {"weight": "v"}, "weight.*'w'.*'v'"),
        ({"positive": 0}, {"words": ("False", "True")}, "'False'.*positive.*negative"),
        ({}, {"words": ("ok", "denied"), "positive": "denied"}, "positive.*'1'.*'denied'"),
    ],
)
def test_tables_with_different_columns_or_meanings_do_not_add(first, second, named):
    with pytest.raises(FairsectError, match=named):
        shard(**first) + shard(**second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"words": ("no", "yes"), "label": "Y", "count": "w"}),
        ({"positive": 1}, {"words": ("False", "True")}),
        ({"words": ("a", ">5"), "positive": ">5"}, {"words": ("a.", ">5."), "positive": ">5."}),
    ],
)
def test_tables_that_only_spell_things_differently_add(first, second):
    total = shard(**first) + shard(**second)
    assert tallies(result(fairsect.audit(total))) == {"a": (2, 4), "b": (0, 2)}


def shard(words=(0, 1), **options):
    """Return a small table whose negative and positive outcomes are spelled as `words`."""
    frame = rows("a: 11 10; b: 00").assign(z=1, w=1, v=2)
    frame[["y", "p"]] = frame[["y", "p"]].map(lambda outcome: words[outcome])
    return tabulate(frame, **BINARY | options)


def test_tables_differ_where_only_the_joint_decisions_do():
    """Each model selects one of two people. The models agree in only one of the tables."""
    agreeing, differing = (
        tabulate({"g": ["a", "a"], "p": [1, 0], "q": q}, sensitive="g", prediction=["p", "q"])
        for q in ([1, 0], [0, 1])
    )
    assert agreeing.sha256() == differing.sha256()
    assert agreeing != differing


def test_a_new_statistic_needs_only_its_declaration(monkeypatch, tmp_path):
    extra = Statistic("extra", (2, "subgroup"))
    monkeypatch.setitem(STATISTICS, "extra", extra)
    plain = tabulate(
        {"g": [*"aab"], "h": [*"xyx"], "p": [1, 0, 1]}, sensitive=[*"gh"], prediction="p"
    )
    table = replace(
        plain, statistics={**plain.statistics, extra: np.array([[1.0, 2, 4], [0, 1, 0]])}
    )
    fairsect.save_table((table + table).roll_up("g"), tmp_path / "table")
    assert fairsect.load_table(tmp_path / "table")[extra].tolist() == [[6, 8], [2, 0]]
    assert table != plain
    assert table.sha256() != plain.sha256()
