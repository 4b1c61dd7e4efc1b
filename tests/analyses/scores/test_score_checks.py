"""A score is set against the label whatever else is audited, be it a probability or points."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from media import brief, in_full, in_order
from samples import GAP
from scipy.special import expit
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

import fairsect
from fairsect import FairsectError, datasets
from fairsect.analyses.comparison.choice import CalibrationConflict
from fairsect.analyses.comparison.findings import decide, pooled_view
from fairsect.sources import grouping

COLUMNS = {"sensitive": "g", "score": "s", "label": "y"}


@pytest.fixture(scope="module")
def patients():
    """`s` is alike in both subgroups and understates b's chance 1.6 times. `right` is true."""
    rng, size = np.random.default_rng(1), 40_000
    frame = pd.DataFrame({"g": rng.choice(list("ab"), size), "s": rng.beta(2, 40, size)})
    frame["right"] = frame.s * np.where(frame.g == "b", 1.6, 1)
    return frame.assign(
        y=(rng.random(size) < frame.right).astype(int),
        p=(frame.s > 0.05).astype(int),
        w=rng.uniform(0.5, 2, size),
        h=rng.choice(list("uv"), size),
        site=rng.integers(50, size=size),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.05},
        {"threshold": [0.05, 0.1], "weight": "w"},
        {"threshold": 0.05, "prediction": "p", "metric": "tpr"},
        {"threshold": 0.05, "control": "h"},
        {"threshold": 0.05, "cluster": "site"},
        {"select": 0.2},
        {"soft": True},
        {"metric": "brier"},
        {"metric": "mean_score"},
        {"metric": "mse", "weight": "w", "control": "h"},
        {"metric": "mae", "cluster": "site"},
        {"metric": "auc", "control": "h"},
        {"every_cutoff": True, "cluster": "site"},
    ],
    ids=str,
)
def test_calibration_is_reported_whatever_else_is_audited(patients, options):
    report = fairsect.audit(patients, **COLUMNS, meta=GAP, **options)
    found = report.to_pandas("calibration").set_index("g")
    weights = patients.w if "weight" in options else 1
    sums = patients[["y", "s"]].mul(weights, axis=0).groupby(patients.g).sum()
    assert found.observed_over_expected.to_dict() == pytest.approx((sums.y / sums.s).to_dict())
    assert found.miscalibrated.fillna("").to_dict() == {"a": "", "b": "understated"}
    assert in_order(brief(report), "g is b", "understates")


def test_it_adds_no_result_and_reaches_the_json_and_the_page(patients, tmp_path):
    report = fairsect.audit(patients, **COLUMNS, threshold=0.05, meta=GAP, html=tmp_path / "a.html")
    results = report.to_dict()["results"]
    assert [each["metric"][:4] for each in results] == ["sele", "true", "fals"]
    assert results[0]["calibration"]["subgroups"][1]["miscalibrated"] == "understated"
    assert "understates" in (tmp_path / "a.html").read_text()


def test_beside_a_mean_it_changes_no_hash_and_survives_saving(patients, tmp_path):
    options = {**COLUMNS, "metric": "mean_score"}
    table = fairsect.tabulate(patients.assign(y=patients.y.map({0: "no", 1: "yes"})), **options)
    without = fairsect.tabulate(patients.assign(y=patients.site), **options)
    assert (list(table.bands), list(without.bands)) == (["s"], [])
    assert table.sha256() == without.sha256()
    assert (table + without).people.sum() == 2 * len(patients)
    fairsect.save_table(table, tmp_path / "table.json")
    [check] = fairsect.audit(tmp_path / "table.json", meta=GAP).score_checks
    assert [each.miscalibrated for each in check.calibration.subgroups] == [None, "understated"]


@pytest.mark.parametrize(
    "call",
    [
        lambda d: fairsect.audit(d, sensitive="g", score="s", label="right", metric="mse"),
        lambda d: fairsect.audit(d.assign(s=d.s * 900), **COLUMNS, metric="mean_score"),
        lambda d: fairsect.search(d, **COLUMNS, threshold=0.05),
        lambda d: fairsect.score(d.y, d.s, sensitive_features=d.g, meta=GAP, metric="mse"),
        lambda d: fairsect.score(d.y, d.s, sensitive_features=d.g, meta=GAP, threshold=0.05),
    ],
    ids=["regression", "points", "search", "score of a mean", "score of a rate"],
)
def test_no_bands_are_summed_where_no_calibration_is_reported(patients, call, monkeypatch):
    monkeypatch.setattr(
        grouping.Plan, "_with_score_bin", lambda *_, **__: pytest.fail("It has bands.")
    )
    call(patients)


@pytest.mark.parametrize("engine", ["pandas", "polars", "parquet"])
def test_two_scores_with_blanks_have_the_sums_of_each_alone(patients, engine, tmp_path):
    frame = pd.concat([patients] * 3, ignore_index=True)  # Enough for Arrow to group them.
    frame = frame.assign(s=frame.s.mask(frame.site == 0), right=frame.right.mask(frame.site == 1))
    frame.to_parquet(path := tmp_path / "a.parquet")
    data = {"pandas": frame, "polars": pl.read_parquet(path), "parquet": path}[engine]
    table = fairsect.tabulate(data, **COLUMNS | {"score": ["s", "right"]}, threshold=0.05)
    assert table.people.tolist() == frame.groupby("g").size().tolist()
    for score in ("s", "right"):
        selected = table.confusion(f"{score}>=0.05")[0, :, 0, :, 1].sum(axis=-1)
        assert selected.tolist() == (frame[score] >= 0.05).groupby(frame.g).sum().tolist()
        cells = table.bands[score].scored
        totals = np.bincount(cells.subgroups, cells.edges * cells.sums[0] + cells.sums[-1])
        assert totals == pytest.approx(frame.groupby("g")[score].sum().to_numpy())


def test_a_calibrated_score_is_not_cleared(patients):
    few = patients[:3].assign(g="c")
    frame = pd.concat([patients[:2000], few]).assign(s=lambda f: f.right)
    for options in ({}, {"threshold": 0.05}):
        report = fairsect.audit(frame, **COLUMNS, meta=GAP, **options)
        large = report.to_pandas("calibration")[:2]
        assert in_order(brief(report), f"{large.low.min():.2f}", f"{large.high.max():.2f} times")
        assert in_order(brief(report), "1 subgroup", "too little data")


@pytest.mark.parametrize("scored", [0, 10])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.05}])
def test_those_without_a_score_count_in_the_share_that_is_not_judged(patients, scored, options):
    frame = patients[:4000].assign(s=lambda f: f.right)
    frame.loc[:999, "g"] = "c"
    frame.loc[scored:999, "s"] = None
    frame.loc[1000:1199, "s"] = None  # These are in subgroups that are judged.
    report = fairsect.audit(frame, **COLUMNS, meta=GAP, **options)
    assert in_order(brief(report), "1 subgroup", "too little data", "25.0%")


@pytest.mark.parametrize("hide_below", [None, 5])
def test_an_error_beyond_chance_is_not_called_chance_beside_a_tiny_subgroup(hide_below):
    """b's scores say 10% and 50% where the truth is 24% and 36%, and the others' are exact."""
    cells = [(g, s, 1000 * s, 1000) for g in "acd" for s in (0.1, 0.5)]
    cells += [("b", 0.1, 48, 200), ("b", 0.5, 72, 200), ("e", 0.5, 1, 3)]
    rows = [(g, s, int(n < positive)) for g, s, positive, size in cells for n in range(size)]
    frame = pd.DataFrame(rows, columns=["g", "s", "y"])
    report = fairsect.audit(frame, **COLUMNS, meta=GAP, hide_below=hide_below)
    error = np.sqrt(0.14**2 - (0.1 * 0.9 + 0.5 * 0.5) / 2 / 200)
    assert "is miscalibrated" in brief(report)
    panel = brief(report).partition("calibration error (0 is equal)")[2]
    assert f"({GAP}) {error:.3f}" in panel  # The score has no mark of doubt.
    assert "no clear gap (calibration error)" not in brief(report)


def test_a_check_reports_it_and_keeps_its_hash(patients):
    rule = {"metric": "selection_rate", "meta": GAP, "at_most": 0.1, "rationale": "Why."}
    policy = COLUMNS | {"threshold": 0.05, "rule": [rule]}
    check = fairsect.check(patients, policy)
    # The same decisions from other scores.
    other = fairsect.check(patients.assign(s=np.where(patients.s >= 0.05, 0.9, 0.01)), policy)
    assert (check.verdict, check.table_sha256) == ("pass", other.table_sha256)
    assert "understates" in brief(check)


@pytest.mark.parametrize("more", [{}, {"cluster": "site"}], ids=str)
def test_saved_tables_keep_it_and_add_to_those_without_it(patients, tmp_path, more):
    options, (first, second) = (
        COLUMNS | {"threshold": 0.05} | more,
        (p for _, p in patients.groupby(patients.site < 25)),
    )
    paths = [tmp_path / f"{name}.json" for name in "ab"]
    for part, path in zip((first, second), paths, strict=True):
        fairsect.save_table(fairsect.tabulate(part, **options), path)
    adding = {"disjoint": True} if more else {}
    [check] = fairsect.audit(paths, meta=GAP, **adding).score_checks
    [whole] = fairsect.audit(patients, **options, meta=GAP).score_checks
    assert check.calibration.subgroups[1].interval == pytest.approx(
        whole.calibration.subgroups[1].interval
    )

    older = json.loads(paths[0].read_text())
    del older["design"]["calibrated"], older["bands"]
    older["statistics"].pop("cluster_residuals", None)
    paths[0].write_text(json.dumps(older))
    report = fairsect.audit(paths, meta=GAP, **adding)
    assert report.rows.used == len(patients)
    assert "Calibration: Not checked for “s”" in brief(report)


def test_several_scores_of_a_file_have_the_bands_that_each_has_alone(patients, tmp_path):
    frame = patients[:300].assign(s=lambda f: f.s.mask(f.index < 5))
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    options = COLUMNS | {"threshold": 0.05, "weight": "w"}
    together = fairsect.tabulate(path, **options | {"score": ["s", "right"]})
    for score in ("s", "right"):
        alone = fairsect.tabulate(path, **options | {"score": score})
        assert together.bands[score] == alone.bands[score]


def test_one_persons_label_does_not_reach_a_page(patients):
    def page(label):
        few = patients[:20].assign(g="c", y=[label] + [None] * 19)
        options = COLUMNS | {"threshold": 0.05, "metric": "selection_rate", "meta": GAP}
        return fairsect.audit(pd.concat([patients[:500], few]), **options).to_html()

    assert page(0) == page(1)


def test_too_many_bands_leave_the_audit_of_the_decisions_whole(patients, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_CELLS", 20)
    report = fairsect.audit(patients, **COLUMNS, threshold=0.05, meta=GAP)
    assert report.results[0].overall == pytest.approx((patients.s >= 0.05).mean())
    assert "too many subgroups" in report.score_checks[0].unchecked


@pytest.mark.parametrize("baseline", [None, "s>=0.05", "right>=0.05"])
@pytest.mark.parametrize(
    "more", [{"adverse": True}, {"favourable": True}, {"control": "h"}], ids=str
)
def test_neither_model_is_recommended_where_calibration_and_parity_pull_apart(
    patients, baseline, more
):
    options = COLUMNS | {"score": ["s", "right"], "threshold": 0.05, "baseline": baseline}
    report = fairsect.audit(patients, **options, meta=GAP, **more)
    conflict, text = decide(pooled_view(report) if report.control else report), brief(report)
    assert isinstance(conflict, CalibrationConflict)
    assert (conflict.calibrated, conflict.rival) == ("right>=0.05", "s>=0.05")
    assert in_order(text, "calibration", "right>=0.05", "parity", "s>=0.05")
    assert not re.search("best choice|Keep |Recalibrate", text)


@pytest.mark.parametrize(
    ("label", "options", "estimated"),
    [
        ("repaid", {}, "the chance of “repaid”"),
        ("repaid", {"adverse": True}, "the chance of “repaid”"),
        ("repaid", {"label_means": "paid it back"}, "the chance of the outcome “paid it back”"),
        ("y", {}, "the chance of “y”"),
        ("y", {"adverse": True}, "the risk"),
        ("default", {}, "the risk"),
    ],
)
def test_risk_is_said_only_of_a_harm(patients, label, options, estimated):
    frame = patients.rename(columns={"y": label})
    report = fairsect.audit(frame, **COLUMNS | {"label": label}, meta=GAP, **options)
    assert f"understates {estimated} 1." in brief(report)
    everything = in_full(report) + report.to_html()
    assert bool(re.search(r"(?i)\brisks?\b", everything)) == (estimated == "the risk")


@pytest.mark.parametrize(
    ("stray", "named"), [(1.00001, "1.00001"), (-1e-9, "-1e-09"), (999, "999")]
)
def test_a_stray_probability_is_named_and_not_taken_for_points(patients, stray, named):
    frame = patients[:500].assign(s=lambda f: f.s.mask(f.index == 0, stray))
    with pytest.raises(FairsectError, match=f"a score (above 1|under 0), of [a-z ]+ {named}"):
        fairsect.audit(frame, **COLUMNS)
    assert named in fairsect.audit(frame, **COLUMNS, threshold=0.05).score_checks[0].unchecked


def deciles(shift, size=6000, seed=0):
    """b has higher scores and, at the same score, odds that are e^shift times a's."""
    rng = np.random.default_rng(seed)
    is_b = rng.random(size) < 0.4
    s = np.clip(rng.normal(4.5 + 2 * is_b, 2.5).round(), 1, 10)
    y = rng.random(size) < expit(0.4 * (s - 6) + shift * is_b)
    frame = pd.DataFrame({"g": np.where(is_b, "b", "a"), "s": s, "y": y.astype(int)})
    return frame.assign(w=rng.uniform(0.5, 2, size), h=rng.choice(list("uv"), size), id=range(size))


def same_score(report):
    return report.score_checks[0].by_score.same_score


def test_points_get_their_outcome_rates_a_stratified_test_and_auc():
    frame = deciles(0.4)
    report = fairsect.audit(frame, **COLUMNS, meta=GAP)
    rates = report.to_pandas("by_score").set_index(["g", "score_from"]).observed
    assert rates.to_dict() == pytest.approx(frame.groupby(["g", "s"]).y.mean().to_dict())
    assert report.results[0].overall == pytest.approx(roc_auc_score(frame.y, frame.s))
    # Mantel and Haenszel's statistic, from each score's 2 × 2 table.
    by_score = frame.assign(b=frame.g == "b", by=(frame.g == "b") * frame.y).groupby("s")
    n, b, y, both = by_score.size(), by_score.b.sum(), by_score.y.sum(), by_score.by.sum()
    variance = (b * (n - b) * y * (n - y) / n**2 / (n - 1)).sum()
    statistic = (both - b * y / n).sum() ** 2 / variance
    assert same_score(report).p_value == pytest.approx(chi2.sf(statistic, 1), rel=1e-6, abs=0)


@pytest.mark.parametrize("shift", [0, 0.6])
@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w"}, {"control": "h"}, {"cluster": "id"}, {"every_cutoff": True}],
    ids=str,
)
def test_only_a_difference_at_the_same_score_is_a_finding(shift, options):
    frame = deciles(shift)
    frame.loc[:9, "y"] = None
    if "cluster" in options:
        frame = pd.concat([frame] * 8)
    report = fairsect.audit(frame, **COLUMNS, meta=GAP, **options)
    assert same_score(report).conclusion == ("gap" if shift else "no_clear_gap")
    assert in_order(brief(report), "same “s”", "no subgroup") == (not shift)


def test_continuous_points_are_held_equal_unless_the_bands_are_too_coarse():
    rng = np.random.default_rng(0)
    z = rng.normal(np.repeat([0, 1], 20_000))
    frame = pd.DataFrame({"g": np.repeat(list("ab"), 20_000), "y": rng.random(40_000) < expit(z)})
    report = fairsect.audit(frame.assign(s=600 + 50 * z), **COLUMNS, meta=GAP)
    assert same_score(report).conclusion == "no_clear_gap"
    assert len(report.score_checks[0].by_score.overall.points) == 10
    [crowded] = fairsect.audit(frame.assign(s=1e6 + 50 + z), **COLUMNS, meta=GAP).score_checks
    assert (crowded.by_score, bool(crowded.unchecked)) == (None, True)


@pytest.mark.parametrize("below", [None, 40])
def test_no_outcome_rate_is_of_a_few_people(below):
    rates = fairsect.audit(deciles(0, 150), **COLUMNS, hide_below=below).to_pandas("by_score")
    assert rates.people.min() >= (below or 5)
    assert rates.people.sum() == 150


def test_a_probability_beside_points_keeps_its_calibration():
    frame = deciles(0).assign(chance=lambda f: f.s / 40)
    checks = fairsect.audit(frame, **COLUMNS | {"score": ["s", "chance"]}, meta=GAP).score_checks
    assert checks[0].by_score
    assert checks[1].calibration.overall.miscalibrated == "understated"


def test_compas_as_deciles_and_at_every_cutoff(data_folder):
    frame = datasets.load_compas(folder=data_folder)
    options = {"sensitive": ["sex", "race"], "label": "two_year_recid", "score": "decile_score"}
    report = fairsect.audit(frame, **options, adverse=True, every_cutoff=True, meta=GAP)
    lower = next(found for found in same_score(report).findings if found.side == "lower")
    assert (lower.clear, lower.key["sex"]) == (True, "Female")
    assert "does not depend" not in brief(report)
    assert in_order(brief(report), "0.26 to 0.94", "met", "9 and 10")
