"""One reading policy: each test runs on every kind of file, frame and array."""

import json
import math
from datetime import date, datetime

import duckdb
import ibis
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from notes import mentions
from samples import audit, by_key, random_rows, result, tallies

import fairsect
from fairsect import FairsectError

KINDS = [
    *("csv", "tsv", "parquet", "arrow", "polars", "polars lazy", "lists"),
    *("jsonl", "xlsx", "duckdb", "ibis", "spark"),
    *("pandas", "pandas nullable", "pandas arrow", "pandas object"),
]


def with_types(table):
    """Some engines refuse a column that has no type."""
    return table.cast(
        pa.schema(
            field.with_type(pa.string()) if field.type == pa.null() else field
            for field in table.schema
        )
    )


def nullable(columns):
    with np.errstate(invalid="ignore"):  # pandas 2 tries infinity as an integer.
        return pd.DataFrame(columns).convert_dtypes()


@pytest.fixture(params=KINDS)
def source(request, tmp_path):
    """Turns columns, given as lists, into one kind of source."""

    def source(**columns):
        kind, table = request.param, pa.table(columns)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        if kind in ("csv", "tsv"):
            pd.DataFrame(columns).to_csv(path, sep="," if kind == "csv" else "\t", index=False)
        elif kind == "parquet":
            pq.write_table(table, path)
        elif kind == "jsonl":
            path.write_text("".join(json.dumps(r, default=str) + "\n" for r in table.to_pylist()))
        elif kind == "xlsx":
            pd.DataFrame(columns).to_excel(path, index=False)
        return {
            "duckdb": lambda: duckdb.from_arrow(table),
            "ibis": lambda: ibis.memtable(with_types(table)),
            "spark": lambda: (
                request.getfixturevalue("spark").createDataFrame(with_types(table)).repartition(3)
            ),
            "arrow": lambda: table,
            "polars": lambda: pl.DataFrame(table),
            "polars lazy": lambda: pl.DataFrame(table).lazy(),
            "lists": lambda: columns,
            "pandas": lambda: pd.DataFrame(columns),
            "pandas nullable": lambda: nullable(columns),
            "pandas arrow": lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
            "pandas object": lambda: pd.DataFrame(columns, dtype=object),
        }.get(kind, lambda: path)()

    return source


def test_sums_equal_those_of_a_plain_group_by(source):
    frame = random_rows(0)
    report = audit(
        source(**frame.to_dict("list")),
        sensitive=["sex", "race"],
        score="s",
        threshold=[0.5, 0.3],
        weight="w",
        count="n",
        metric="tpr",
    )
    positives = frame[frame.y == 1]
    weights, keys = positives.w * positives.n, [positives.sex, positives.race]
    decisions = {"p": positives.p, "s>=0.5": positives.s >= 0.5, "s>=0.3": positives.s >= 0.3}
    assert [each.model for each in report.results] == list(decisions)
    for each in report.results:
        numerators = (weights * decisions[each.model]).groupby(keys).sum()
        assert by_key(each, "numerator") == pytest.approx(numerators.to_dict())
        assert by_key(each, "denominator") == pytest.approx(weights.groupby(keys).sum().to_dict())
        assert by_key(each, "people") == positives.n.groupby(keys).sum().to_dict()


def test_soft_counts(source):
    data = source(
        g=list("aaabb"), y=[1, 1, 0, 1, 1], s=[0.9, 0.5, 0.2, 1.0, None], w=[1, 3, 1, 2, 1]
    )
    options = {"prediction": None, "score": "s", "soft": True, "metric": ["tpr", "ppv"]}
    tpr, ppv = audit(data, **options).results
    assert by_key(tpr) == pytest.approx({"a": 0.7, "b": 1})
    assert by_key(ppv) == pytest.approx({"a": 1.4 / 1.6, "b": 1})
    assert by_key(audit(data, weight="w", **options).results[0])["a"] == pytest.approx(2.4 / 4)


def test_means(source):
    data = source(
        g=list("aaabbb"),
        y=[1, 0, 1, 0, None, 1],
        s=[0.9, 0.5, 0.0, 0.2, 0.3, math.nan],
        w=[1, 3, 2, 2, 1, 1],
    )
    metrics = ["mean_score", "mae", "mse", "brier", "log_loss", "mean=w"]
    report = audit(data, prediction=None, score="s", weight="w", metric=metrics)
    squares = (0.01 + 3 * 0.25 + 2) / 6
    losses = -(math.log(0.9) + 3 * math.log(0.5) + 2 * math.log(2**-52)) / 6
    expected = [
        (2.4 / 6, 0.7 / 3),
        (3.6 / 6, 0.2),
        (squares, 0.04),
        (squares, 0.04),
        (losses, -math.log(0.8)),
        (14 / 6, 6 / 4),
    ]
    assert np.array([list(by_key(each).values()) for each in report.results]) == pytest.approx(
        np.array(expected)
    )
    assert report.rows.used == 4


def test_bands_of_a_score(source):
    edges = [-1230.0, -0.35, 0.0, 1e-30, 0.001, 0.1, 0.57, 0.99, 0.999999, 1.0, 8.15, 620.0, 1230.0]
    below = [-1240, -0.36, 9.9e-4, 0.099, 0.56, 0.989, 0.9999989, 8.14, 619, 1220]
    just_under = [e - abs(e) * 1e-13 for e in edges if e not in (0, 1e-30, 1)]
    scores = [*edges, *just_under, math.inf, None]
    data = source(g=["a"] * len(scores), s=scores, y=[1] * len(scores))
    bands = fairsect.tabulate(data, sensitive="g", score="s", label="y", metric="auc").bands["s"]
    assert bands.scored.edges.tolist() == sorted([*edges, *below, 1e40])
    means = bands.scored.edges + bands.scored.sums[-1]
    assert means[:-1] == pytest.approx(sorted(edges + just_under), rel=1e-9, abs=0)
    assert bands.sums[0].tolist() == [1] * len(scores)


def test_a_score_at_the_threshold_is_positive(source):
    data = source(g=["a"] * 4, y=[1, 1, 1, 0], s=[0.9, 0.7, 0.2, 0.1])
    tpr, fpr = audit(data, prediction=None, score="s", threshold=0.7, metric=["tpr", "fpr"]).results
    assert (tallies(tpr), tallies(fpr)) == ({"a": (2, 3)}, {"a": (0, 1)})


def test_sample_weights(source):
    report = audit(source(g=list("aabb"), p=[1, 0, 1, 0], w=[4, 1, 1, 4]), label=None, weight="w")
    assert report.results[0].scores[0].value == pytest.approx(3 / 5)


def test_missing_is_a_level_and_words_for_it_are_values(source):
    report = audit(source(g=["NA", "None", "", None, " ", "?"], p=[1, 0, 1, 0, 0, 1]), label=None)
    assert tallies(result(report)) == {"?": (1, 1), "NA": (1, 1), "None": (0, 1), None: (1, 3)}


def test_null_and_nan_are_one_missing_level(source):
    report = audit(source(g=[1.0, math.nan, None, 2.0], p=[1, 0, 1, 0]), label=None)
    found = {key and float(key): tally for key, tally in tallies(result(report)).items()}
    assert found == {1: (1, 1), 2: (0, 1), None: (1, 2)}


def test_codes_keep_their_zeros(source):
    report = audit(source(g=["01", "1", "F"], p=[1, 0, 1]), label=None)
    assert by_key(result(report)) == {"01": 1, "1": 0, "F": 1}


@pytest.mark.parametrize("mark", ["_", "&", ",", " ", " / "])
def test_keys_are_never_joined(source, mark):
    data = source(a=[f"p{mark}q", "p"], b=["r", f"q{mark}r"], p=[1, 0])
    [only] = audit(data, sensitive=["a", "b"], label=None).results
    assert (len(only.subgroups), only.scores[0].value) == (2, 1)


def test_spellings_merge_into_the_commonest(source):
    data = source(g=["male", "Male ", " Male", "MALE", "Jose\u0301", "José"], p=[1, 1, 0, 0, 1, 0])
    report = audit(data, label=None)
    assert tallies(result(report)) == {"José": (1, 2), "Male": (2, 4)}
    [note] = report.notes
    assert "'MALE', 'male' into 'Male'" in note
    apart = audit(data, label=None, keep_case=True)
    assert set(by_key(result(apart))) == {"José", "MALE", "Male", "male"}
    assert apart.notes == ()


def test_column_names_match_apart_from_case_and_spaces(source):
    report = audit(source(**{" G ": ["a", "b"], "P": [1, 0]}), label=None)
    assert [subgroup.key for subgroup in result(report).subgroups] == [{"g": "a"}, {"g": "b"}]


@pytest.mark.parametrize("name", ['a"; DROP TABLE x; --', "^.*$", "*", "c1", "rows", "a.b"])
def test_a_column_name_stays_a_name(source, name):
    report = audit(source(**{name: ["a", "b"], "p": [1, 0]}), sensitive=name, label=None)
    assert by_key(result(report)) == {"a": 1, "b": 0}


def test_an_edge_belongs_to_the_band_above(source):
    data = source(g=[100, 9, 9.5, 10, 99.9, None], p=[1, 0, 1, 1, 1, 0])
    report = audit(data, label=None, bin={"g": [9.5, 100]})
    assert list(tallies(result(report)).items()) == [
        ("<9.5", (0, 1)),
        ("9.5 to <100", (3, 3)),
        (">=100", (1, 1)),
        (None, (0, 1)),
    ]


@pytest.mark.parametrize("models", [2, 11])
def test_a_row_is_left_out_only_of_what_needs_its_missing_value(source, models):
    predictions = {f"m{i}": [1, 0, 1, 1, i % 2, 1] for i in range(models - 1)}
    predictions["last"] = ["1", "0", " N/A ", "1", "0", "1"]
    data = source(
        g=list("aaabbc"), y=[1, 0, 1, None, 1, 1], s=[0.9, 0.1, 0.9, 0.9, 0.9, None], **predictions
    )
    report = audit(
        data, prediction=list(predictions), score="s", threshold=0.5, metric="selection_rate"
    )
    assert (report.rows.read, report.rows.used) == (6, 4)
    assert [(each.key["g"], each.rows) for each in report.left_out] == [("a", 1), ("c", 1)]
    assert mentions(report.notes[:1], "2 rows")
    *whole, last, cut = report.results
    assert [(tallies(each), each.left_out) for each in whole] == [
        ({"a": (2, 3), "b": (1 + i % 2, 2), "c": (1, 1)}, ()) for i in range(models - 1)
    ]
    assert tallies(last) == {"a": (1, 2), "b": (1, 2), "c": (1, 1)}
    assert tallies(cut) == {"a": (2, 3), "b": (2, 2)}
    assert [[(x.key["g"], x.rows) for x in each.left_out] for each in (last, cut)] == [
        [("a", 1)],
        [("c", 1)],
    ]


def test_a_blank_row_is_skipped_but_one_with_an_id_is_left_out(source):
    data = source(
        id=["1", None, "3", "4"], g=["a", None, None, "b"], p=[1, None, None, 0], w=[1, None, 1, 1]
    )
    report = audit(data, label=None, weight="w")
    assert (report.rows.read, report.rows.used, report.people.read) == (3, 2, 3)
    assert mentions(report.notes, "1 blank row")
    assert by_key(result(report)) == {"a": 1, "b": 0}


@pytest.mark.parametrize(
    ("option", "values", "message"),
    [
        ("weight", [1, -1], "impossible weight, such as '-1'"),
        ("weight", [1, math.inf], "impossible weight, such as '(inf|Infinity)'"),
        ("weight", [1, None], "has no weight in 1 row"),
        ("weight", [1, math.nan], "has no weight in 1 row"),
        ("weight", ["1", "NA"], "has no weight in 1 row"),
        ("weight", ["1", "heavy"], "not a number, such as 'heavy'"),
        ("count", [1, 1.5], "impossible count, such as '1.5'"),
        ("count", [1, math.inf], "impossible count"),
        ("count", [1, None], "has no count"),
    ],
)
def test_bad_weights_and_counts(source, option, values, message):
    with pytest.raises(FairsectError, match=f"column 'w' .*{message}"):
        audit(source(g=["a", "b"], p=[1, 0], w=values), label=None, **{option: "w"})


def test_numbers_written_as_text(source):
    data = source(g=["a"] * 6, s=[" .5", "+1.", "5E-1", "0.49", "NA", "-inf"])
    report = audit(data, label=None, prediction=None, score="s", threshold=0.5)
    assert (tallies(result(report)), report.rows.used) == ({"a": (3, 5)}, 5)


def test_soft_scores_must_be_probabilities(source):
    with pytest.raises(FairsectError, match=r"probability.*'7'"):
        audit(source(g=["a", "b"], y=[1, 0], s=[1, 7]), prediction=None, score="s", soft=True)


def test_no_rows(source):
    with pytest.raises(FairsectError, match="empty"):
        audit(source(g=[], y=[], p=[]))


def test_an_unknown_column_gets_the_nearest(source):
    with pytest.raises(FairsectError, match=r"no column 'rase'\.\nhint: did you mean 'race'"):
        audit(source(race=["a"], y=[1], p=[1]), sensitive="rase")


def test_several_sources_are_one(source):
    frame = random_rows(1)
    parts = [source(**part.to_dict("list")) for part in (frame[:100], frame[100:].iloc[:, ::-1])]
    options = {"sensitive": ["sex", "race"], "label": "y", "prediction": "p"}
    assert fairsect.tabulate(parts, **options) == fairsect.tabulate(frame, **options)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_single_precision_scores_reach_their_threshold(convert):
    data = convert({"g": ["a", "a"], "s": np.float32([0.7, 0.6])})
    report = audit(data, label=None, prediction=None, score="s", threshold=0.7)
    assert tallies(result(report)) == {"a": (1, 2)}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_an_unused_category_makes_no_subgroup(convert):
    frame = pd.DataFrame(
        {
            "g": pd.Categorical(["a", "b", None, "a"], categories=["a", "b", "unused"]),
            "p": pd.Categorical(["yes", "no", "no", None]),
        }
    )
    assert by_key(result(audit(convert(frame), label=None))) == {"a": 1, "b": 0, None: 0}


@pytest.mark.parametrize("kind", ["csv", "parquet", "pandas", "arrow"])
def test_a_repeated_column_is_used_only_if_the_two_agree(kind, tmp_path):
    def source(second):
        table = pa.table([["a", "b"], [1, 0], second, [0, 0]], names=["g", "p", "p", "p_1"])
        frame = pd.DataFrame(zip("ab", [1, 0], second, strict=True), columns=["g", "p", "p"])
        frame.to_csv(tmp_path / "csv", index=False)
        pq.write_table(table, tmp_path / "parquet")
        return {"pandas": frame, "arrow": table}.get(kind, tmp_path / kind)

    assert by_key(result(audit(source([1, 0]), label=None))) == {"a": 1, "b": 0}
    with pytest.raises(FairsectError, match=r"column 'p' .* appears twice, and the two differ"):
        audit(source([1, 1]), label=None)


def test_where_keeps_the_rows_that_pass_every_test(source):
    rng = np.random.default_rng(0)
    columns = {
        "g": ["a", "b", "Decline"],
        "action": [1, 2, 3, 4, None],
        "rate": ["3.5", "4", "12", "Exempt", None],
        "city": ["Métis", " ME\u0301TIS", "o'k\" = .*", "other", "ok"],
        "s": [0.25, 0.5, 9.0, math.nan, None],
        "day": [date(2026, 2, 28), date(2026, 3, 1), date(2026, 3, 2)],
        "repaid": [True, False, None],
        "p": [0, 1],
    }
    rows = [{c: v[rng.integers(len(v))] for c, v in columns.items()} for _ in range(400)]
    data = source(**{c: [row[c] for row in rows] for c in columns})
    where = ["action!=4", "rate<10", "CITY=métis", "city=o'k\" = .*", "s>0.25", "day<=2026-03-01"]
    report = audit(data, label=None, where=[*where, "repaid!=0"], unknown="decline")
    kept = [
        row
        for row in rows
        if row["action"] != 4
        and row["rate"] in ("3.5", "4")
        and row["city"] not in ("other", "ok")
        and (row["s"] or 0) > 0.25
        and row["day"].day != 2
        and row["repaid"] is not False
    ]
    decisions = {g: [row["p"] for row in kept if row["g"] == g] for g in columns["g"]}
    expected = {g if len(g) == 1 else None: (sum(p), len(p)) for g, p in decisions.items()}
    assert tallies(result(report)) == expected
    assert report.where.rows_removed == len(rows) - len(kept)


def test_unknown_values_fall_into_no_band(source):
    data = source(g=["20", "50", "999", "refused", "NA"], h=[1, 999, 1, 1, 1], p=[1, 0, 1, 1, 0])
    options = {"label": None, "sensitive": ["g", "h"], "bin": {"g": [30], "h": [5]}}
    report = audit(data, unknown=["g=999", "h=999", "Refused"], subsets="none", **options)
    assert tallies(result(report)) == {
        ("<30", "<5"): (1, 1),
        (">=30", None): (0, 1),
        (None, "<5"): (2, 3),
    }
    assert not any("--unknown" in note for note in report.notes)


def test_codes_are_renamed_column_by_column(source):
    data = source(g=[1, 2, 3, 1, None], h=[3, 3, 3, 4, 5], p=[1, 0, 1, 1, 0])
    names = {"g": {1: "Male", 2: "Female"}, "h": {3: "Black", 4: "Black"}}
    options = {"label": None, "sensitive": ["g", "h"], "where": "h=Black", "subsets": "none"}
    assert tallies(result(audit(data, map=names, unknown="g=3", **options))) == {
        ("Male", "Black"): (2, 2),
        ("Female", "Black"): (0, 1),
        (None, "Black"): (1, 1),
    }


def test_totals_in_a_column_that_is_not_read(source):
    data = source(g=list("aaabbb"), site=["x", "y", "Total"] * 2, p=[1] * 6, n=[1, 2, 3, 4, 5, 9])
    with pytest.raises(FairsectError, match="row of totals, with 'Total' in column 'site'"):
        audit(data, label=None, count="n")


def test_one_value_as_each_source_spells_it(source, write):
    day, moment = date(2026, 3, 1), datetime(2026, 3, 1)
    data = source(a=[True, False], b=[day, day], c=[moment, moment], p=[1, 0])
    plain = write("a,b,c,p\n1,2026-03-01T00:00:00,2026-03-01,0\n0,2026-03-01,2026-03-01,0\n")
    table = fairsect.tabulate([data, plain], sensitive=list("abc"), prediction="p")
    assert table.people.tolist() == [2, 2]


def test_a_share_is_cut_at_an_exact_quantile(source):
    scores = [0.5 + n / 7e6 for n in range(8)]
    data = source(
        g=list("ababababaa"), s=[*scores, None, 9.0], n=[1] * 7 + [3, 5, 5], keep=[1] * 9 + [0]
    )
    options = {"label": None, "prediction": None, "score": "s", "count": "n", "where": "keep=1"}
    report = audit(data, select=0.4, **options)
    assert [(c.cutoff, c.share) for c in report.cutoffs] == [(pytest.approx(scores[6], 1e-15), 0.4)]
    assert tallies(report.results[0]) == {"a": (1, 4), "b": (3, 6)}


@pytest.mark.parametrize("cluster", [None, "site"])
def test_thresholded_probabilities_are_set_against_the_label(source, cluster):
    frame = random_rows(0).assign(t=lambda rows: (rows.s / 2).where(rows.index % 7 > 0))
    frame["site"] = frame.index // 2
    options = {"sensitive": "race", "prediction": None, "score": ["s", "t"], "threshold": 0.3}
    report = audit(
        source(**frame.to_dict("list")), metric="selection_rate", cluster=cluster, **options
    )
    assert [check.score for check in report.score_checks] == ["s", "t"]
    for check in report.score_checks:
        scored = frame.dropna(subset=check.score)
        means = scored.groupby("race")[[check.score, "y"]].mean()
        found = [(subgroup.expected, subgroup.observed) for subgroup in check.calibration.subgroups]
        assert np.array(found) == pytest.approx(means.to_numpy())
        selected = (scored[check.score] >= 0.3).groupby(scored.race).mean().to_dict()
        assert by_key(result(report, model=f"{check.score}>=0.3")) == pytest.approx(selected)


def test_a_share_is_cut_again_without_those_withheld(source):
    groups, scores = [*"ab" * 10, "c", "c"], [n / 25 for n in range(1, 23)]
    data = source(g=groups, s=scores, y=[int(n % 3 == 0) for n in range(22)])
    options = {"prediction": None, "score": "s", "select": 0.5, "metric": "selection_rate"}
    report = audit(data, hide_below=5, **options)
    assert [cut.cutoff for cut in report.cutoffs] == [pytest.approx(scores[10])]
    [check] = report.score_checks
    assert [subgroup.key["g"] for subgroup in check.calibration.subgroups] == ["a", "b"]
    assert check.calibration.overall.expected == pytest.approx(np.mean(scores[:20]))
    assert check.calibration.overall.observed == pytest.approx(7 / 20)
