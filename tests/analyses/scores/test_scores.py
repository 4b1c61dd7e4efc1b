"""The score itself: calibration, ROC AUC from the sums by band, and every cut-off."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from media import brief, in_order
from samples import GAP, by_key, random_rows, result, scores
from scipy.special import expit
from score_answers import answer_of, verdict
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from statistical.coverage.calibration import RiskScenario, replicate_risks

import fairsect
from fairsect import FairsectError, datasets
from fairsect.analyses.scores.cutoff_answer import curve_headline
from fairsect.analyses.scores.findings import CalibrationState, Dependence, disadvantages
from fairsect.sources import grouping, scan

COLUMNS = {"sensitive": "g", "score": "s", "label": "y"}
QUICK = {"meta": GAP, "uncertainty": "none"}
# A is calibrated, and B's risk is overstated threefold.
THREEFOLD = {
    "g": list("AABB"),
    "s": [0.5, 0.5, 0.3, 0.3],
    "y": [1, 0] * 2,
    "n": [500, 500, 100, 900],
}


def people(size=4000, seed=0):
    """`z` is the logit of the true risk, and `s` that risk."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=size)
    y = (rng.random(size) < expit(z)).astype(int)
    frame = pd.DataFrame({"g": rng.choice(list("abc"), size), "z": z, "s": expit(z), "y": y})
    return frame.assign(w=rng.uniform(0.2, 3, size), h=rng.choice(list("uv"), size))


def test_a_threefold_risk_is_named_and_a_true_one_is_not(run, write):
    path = write(pd.DataFrame(THREEFOLD).to_csv(index=False))
    command = ("audit", path, "--sensitive g --score s --label y --count n")
    headline = run(*command).words.partition(". ")[0]
    assert in_order(headline, "g is B", "overstates", "“y”", "3.0 times")
    gap, error, auc = run(*command, "--json -").json["results"]
    a, b = gap["calibration"]["subgroups"]
    assert (a["miscalibrated"], b["miscalibrated"]) == (None, "overstated")
    assert (a["observed_over_expected"], b["observed_over_expected"]) == pytest.approx((1, 1 / 3))
    assert [each["key"] for each in gap["findings"] + error["findings"]] == [{"g": "B"}] * 2
    assert [each["value"] for each in gap["subgroups"]] == pytest.approx([0, 0.2])
    debiased = np.sqrt(200**2 - 1000 * 0.3 * 0.7) / 1000
    assert [each["value"] for each in error["subgroups"]] == pytest.approx([0, debiased])
    assert (auc["metric"], auc["calibration"]) == ("roc_auc", None)
    assert all(each["interval"][0] > each["noise_floor"] for each in gap["scores"][:2])


def test_calibration_follows_its_formula_with_weights_counts_and_missing_values():
    frame = random_rows(1, 300).assign(g=lambda f: f.race, s=lambda f: f.s + 1e-4 * f.w)
    frame.loc[:9, "s"], frame.loc[5:19, "y"] = np.nan, np.nan
    gap, error, _ = fairsect.audit(frame, **COLUMNS, weight="w", count="n", **QUICK).results
    seen = frame.dropna().assign(
        excess=lambda f: f.w * f.n * (f.s - f.y), weight=lambda f: f.w * f.n
    )
    seen["noise"] = seen.w**2 * seen.n * seen.s * (1 - seen.s)
    tenths = seen.groupby(["g", (seen.s * 10).astype(int)])[["excess", "weight", "noise"]].sum()
    whole = tenths.groupby("g").sum()
    assert by_key(gap) == pytest.approx((whole.excess / whole.weight).to_dict())
    squares = ((tenths.excess**2 - tenths.noise) / tenths.weight).groupby("g").sum() / whole.weight
    assert by_key(error) == pytest.approx(np.sqrt(squares.clip(0)).to_dict(), abs=1e-4)
    assert sum(each.people for each in gap.left_out) == frame.n[:20].sum()


def test_a_model_that_is_equally_wrong_for_everyone_is_said_to_be_wrong():
    frame = people().assign(s=lambda f: expit(f.z + 1))
    report = fairsect.audit(frame, **COLUMNS)
    assert verdict(report) == (CalibrationState.OFF_FOR_EVERYONE, {}, "overstated")
    assert brief(report).startswith(answer_of(report).headline)
    rule = {"metric": "calibration_gap", "meta": GAP, "at_most": 0.1, "rationale": "One meaning."}
    check = fairsect.check(frame, COLUMNS | {"rule": [rule]})
    assert check.verdict == "pass"
    assert in_order(brief(check), "overstates", "“y”")


def test_true_risks_do_not_clear_a_gap_in_something_else():
    frame = people().assign(p=lambda f: (f.g == "a").astype(int))
    options = COLUMNS | {"prediction": "p", "metric": ["calibration_gap", "selection_rate"]}
    report = fairsect.audit(frame, **options, meta=GAP)
    text = brief(report)
    assert verdict(report)[0] is CalibrationState.NO_CLEAR_ERROR
    assert text.index("less often") < text.index(answer_of(report).headline)
    assert "Nothing here calls for action" not in text


def test_no_model_is_chosen_for_being_equally_wrong():
    frame = people().assign(even=0.9, s=lambda f: expit(f.z + 0.5 * (f.g == "b")))
    text = brief(fairsect.audit(frame, **COLUMNS | {"score": ["even", "s"]}, meta=GAP))
    assert in_order(text, "in general", "“even”", "overstates", "1.8 times")
    assert "best choice" not in text


@pytest.mark.parametrize("metric", ["calibration_gap", "calibration_error"])
def test_a_rule_fails_on_a_gap_in_calibration(metric):
    rule = {"metric": metric, "meta": GAP, "at_most": 0.05, "rationale": "One meaning."}
    assert fairsect.check(THREEFOLD, COLUMNS | {"count": "n", "rule": [rule]}).verdict == "fail"


def test_scores_that_are_right_on_average_and_too_sure_are_uneven():
    frame = people().assign(s=lambda f: expit(np.where(f.g == "b", 4, 1) * f.z))
    report = fairsect.audit(frame, **COLUMNS, metric="calibration_error", meta=GAP)
    assert report.to_pandas("calibration").miscalibrated.fillna("").tolist() == ["", "uneven", ""]


def test_repeating_each_persons_row_adds_no_evidence():
    frame = people(600).assign(id=range(600))
    once, repeated = (
        fairsect.audit(rows, **COLUMNS, meta=GAP, **options).results[0].calibration.subgroups[0]
        for rows, options in ((frame, {}), (pd.concat([frame] * 5), {"cluster": "id"}))
    )
    assert repeated.people == once.people
    assert repeated.interval == pytest.approx(once.interval, abs=0.01)
    with pytest.raises(FairsectError, match=r"calibration_error .*ratio of sums.*`cluster`"):
        fairsect.audit(frame, **COLUMNS, cluster="id", metric="calibration_error")


def test_with_controls_calibration_is_of_each_stratum_and_of_all():
    frame = people()
    report = fairsect.audit(frame, **COLUMNS, control="h", **QUICK)
    sums = frame.groupby("h")[["y", "s"]].sum()
    found = [
        r.calibration.overall.observed_over_expected
        for r in (*report.results[:2], report.pooled[0])
    ]
    assert found == pytest.approx([*(sums.y / sums.s), sums.y.sum() / sums.s.sum()])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "z", "metric": "calibration_gap"}, "and column 'z' holds scores from"),
        (
            {"score": "z", "metric": "calibration_error", "every_cutoff": True},
            "needs probabilities",
        ),
        ({"label": None, "metric": "calibration_gap"}, "needs the true outcomes"),
        ({"label": None}, "its calibration can be audited"),
        ({"label": None, "metric": "tpr", "every_cutoff": True}, "needs the true outcomes"),
        ({"score": None, "every_cutoff": True}, "applies to scores"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(FairsectError, match=message):
        fairsect.audit(people(50), **COLUMNS | options)


def test_a_table_without_bands_says_what_it_lacks_and_paid_nothing():
    table = fairsect.tabulate(people(50), sensitive="g", label="y", prediction="y")
    assert not table.bands
    for options in ({"metric": "auc"}, {"metric": "calibration_gap"}, {"every_cutoff": True}):
        with pytest.raises(FairsectError, match="no sums by band of a score"):
            fairsect.audit(table, **options)


def test_bands_add_roll_up_and_save(tmp_path):
    frame, options = people(600), COLUMNS | {"sensitive": ["g", "h"], "score": ["s", "t"]}
    frame = frame.assign(t=frame.s**2, y=frame.y.mask(frame.index < 5))
    whole, paths = fairsect.tabulate(frame, **options), [tmp_path / f"{n}.csv" for n in "ab"]
    parts = frame[frame.g == "a"], frame[frame.g != "a"]
    added = sum(fairsect.tabulate(part, **options) for part in parts)
    for part, path in zip(parts, paths, strict=True):
        path.write_text(part.to_csv(index=False) + ",,,,,,\n")
    fairsect.save_table(added, tmp_path / "table.json")
    for table in (
        fairsect.load_table(tmp_path / "table.json"),
        fairsect.tabulate(paths, **options),
    ):
        assert table == whole
        assert table.sha256() == whole.sha256()
    assert whole.roll_up("g") == fairsect.tabulate(frame, **options | {"sensitive": "g"})
    assert whole.sha256() != fairsect.tabulate(frame.assign(t=frame.s), **options).sha256()
    stored = json.loads((tmp_path / "table.json").read_text())
    stored["bands"]["s"]["subgroups"][0] = 99
    (tmp_path / "table.json").write_text(json.dumps(stored))
    with pytest.raises(FairsectError, match="not a whole table"):
        fairsect.load_table(tmp_path / "table.json")


def assert_auc_from_the_table(frame, weight=None, within=0.001):
    table = fairsect.tabulate(frame, **COLUMNS, metric="auc", weight=weight)
    [found] = fairsect.audit(table, **QUICK).results
    parts = [frame, *(own for _, own in frame.groupby("g"))]
    exact = [roc_auc_score(f.y, f.s, sample_weight=f[weight] if weight else None) for f in parts]
    errors = np.abs(np.array([found.overall, *by_key(found).values()]) - exact)
    assert errors.max() <= within
    assert (
        errors <= np.array([found.error_bound, *by_key(found, "error_bound").values()]) + 1e-9
    ).all()
    return found


@pytest.mark.parametrize(
    "scale",
    [
        pytest.param(lambda z: 3 * z, id="logits"),
        pytest.param(lambda z: np.clip(650 + 60 * z, 300, 850), id="300 to 850"),
        pytest.param(lambda z: expit(z / 2 - 9), id="near 0"),
        pytest.param(lambda z: expit(z / 2 + 14), id="near 1"),
        pytest.param(lambda z: expit(40 * z), id="near both"),
        pytest.param(lambda z: -1e6 * np.exp(z), id="large"),
    ],
)
def test_auc_from_the_table(scale):
    assert_auc_from_the_table(people().assign(s=lambda f: scale(f.z)), weight="w")


def test_auc_of_whole_numbers_is_exact_and_within_one_band_is_in_doubt():
    deciles = people().assign(s=lambda f: (10 * f.s).round())
    assert assert_auc_from_the_table(deciles, within=1e-9).error_bound == 0
    crowded = people().assign(s=lambda f: 1e6 + 50 + f.z)
    assert assert_auc_from_the_table(crowded, within=0.5).error_bound == pytest.approx(
        0.5, abs=0.01
    )
    report = fairsect.audit(fairsect.tabulate(crowded, **COLUMNS, metric="auc"), meta=GAP)
    assert report.results[0].subgroups[0].interval == (0, 1)
    assert "ROC AUC is taken from bands of the score" in brief(report)


def test_auc_from_the_table_on_public_data(data_folder):
    compas = datasets.load_compas(folder=data_folder)
    assert_auc_from_the_table(
        pd.DataFrame({"g": compas.race, "s": compas.decile_score, "y": compas.two_year_recid})
    )
    adult = datasets.load_adult("test", folder=data_folder)
    X, y = adult.select_dtypes("number").rank(pct=True), adult.income == ">50K"
    s = LogisticRegression().fit(X, y).predict_proba(X)[:, 1]
    assert_auc_from_the_table(pd.DataFrame({"g": adult.race + adult.sex, "s": s, "y": y}))


def test_auc_is_exact_while_the_rows_can_be_kept(monkeypatch):
    frame = people(500).assign(s=lambda f: 0.5 + f.z / 1e4, y=lambda f: f.y * (f.g != "c"))

    def auc(data):
        return fairsect.audit(data, **COLUMNS, metric="auc", **QUICK).results[0]

    assert auc(frame).overall == pytest.approx(roc_auc_score(frame.y, frame.s), abs=1e-11)
    with monkeypatch.context() as patched:
        patched.setattr(scan, "MAX_ROWS", 400)
        banded = auc([frame[:300], frame[300:]])
    assert banded.error_bound > 0
    assert by_key(banded)["c"] is None
    assert by_key(banded, "excluded")["c"] == "nobody labelled positive"
    monkeypatch.setattr(grouping, "MAX_CELLS", 7)
    assert auc(frame).error_bound is None
    with pytest.raises(FairsectError, match="the subgroups and the bands of 's' make more than 7"):
        fairsect.audit(frame, **COLUMNS)


@pytest.mark.parametrize(
    ("scale", "typed"),
    [
        (lambda s: s.round(2), [0.07, 0.29, 0.57]),
        (lambda s: s.round(1).astype("float32"), [0.1, 0.3, 0.7]),
        (lambda s: np.nextafter(s.round(1), 0), [0.1, 0.5, 0.9]),
        (lambda s: 300 + 550 * s, [500, 620, 700]),
        (lambda s: (8 * s - 4).round(1), [-1.5, 0, 0.3]),
    ],
)
def test_the_curve_agrees_with_an_audit_at_the_same_threshold(scale, typed):
    frame = people(600).assign(s=lambda f: scale(f.s).mask(f.index < 5))
    frame = pl.from_pandas(frame.assign(y=frame.y.mask(frame.index > 590)))
    options = COLUMNS | {
        "weight": "w",
        "uncertainty": "none",
        "metric": ["selection_rate", "positive_predictive_value"],
    }
    options["meta"] = [GAP, "mutual-information"]
    curves = fairsect.audit(frame, **options, every_cutoff=True).to_pandas("cutoffs")
    audit = fairsect.audit(frame, **options, threshold=typed)
    for cutoff in typed:
        model, at = f"s>={cutoff}", curves[curves.cutoff == cutoff].set_index("metric")
        for metric in options["metric"]:
            expected = scores(result(audit, metric, model=model))
            assert at.loc[metric, list(expected)].to_dict() == pytest.approx(
                pd.Series(expected, dtype=float).to_dict(), nan_ok=True
            )
        ratios, own = by_key(result(audit, model=model), "impact_ratio"), at.loc["selection_rate"]
        assert own.lowest_impact_ratio == pytest.approx(min(ratios.values()))
        assert own.accuracy == pytest.approx(audit.comparisons[0].accuracy[model])
        assert own.share_selected == pytest.approx(audit.comparisons[0].share_selected[model])


@pytest.mark.parametrize(
    ("for_b", "dependence", "word"),
    [
        (lambda z: z, None, "no cut-off"),
        (lambda z: z - 1, Dependence.CLEAR_THROUGHOUT, "every cut-off"),
        (lambda z: np.where(z > 0.3, 0.3 + z / 50, z + 0.02), Dependence.SOMEWHERE, "depends"),
        (lambda z: z / 3, Dependence.REVERSES, "reverses"),
    ],
)
def test_it_says_whether_the_finding_depends_on_the_cutoff(for_b, dependence, word):
    frame = people().assign(s=lambda f: np.where(f.g == "b", for_b(f.z), f.z))
    report = fairsect.audit(frame, sensitive="g", score="s", every_cutoff=True, meta=GAP)
    [curve] = report.every_cutoff.curves
    behind, headline = disadvantages(curve), curve_headline(curve, report)
    assert (behind[0].dependence if behind else None) is dependence
    assert ({"g": "b"} in [subgroup.key for subgroup in behind]) == bool(dependence)
    assert brief(report).startswith(headline)
    assert word in headline.partition(":")[0]
    # Where b's scores are bunched, b is ahead at low cut-offs, so another subgroup may be named.
    if dependence in (Dependence.CLEAR_THROUGHOUT, Dependence.SOMEWHERE):
        assert "g is b" in headline


def test_a_gap_that_dips_in_the_middle_is_not_called_clear_at_every_cutoff():
    """At cut-off 3 the rates are 50.1% and 49.9%, and at 2 and 4 they are 30 points apart."""
    rows = {"g": list("aaaabbbb"), "s": [1, 2, 3, 4] * 2}
    rows["n"] = [100, 399, 101, 400, 400, 101, 399, 100]
    options = {"sensitive": "g", "score": "s", "count": "n", "favourable": True}
    assert fairsect.audit(rows, threshold=3, **options).results[0].conclusion == "no_clear_gap"
    report = fairsect.audit(rows, every_cutoff=True, **options)
    [curve] = report.every_cutoff.curves
    [behind] = disadvantages(curve)
    assert behind.ranges == (curve.tested,)
    assert behind.dependence is Dependence.SAME_SIDE_THROUGHOUT
    headline = curve_headline(curve, report)
    assert "g is b" in headline
    assert in_order(headline, "clearly", "some shares", "25%", "75%")


def test_a_lead_that_dips_in_the_middle_is_called_clear_at_only_some_shares():
    """Under `s` the gap all but vanishes with 50% selected. Under `even` there is never a gap."""
    a, b = (
        np.repeat([1, 2, 3, 4], [100, 399, 101, 400]),
        np.repeat([1, 2, 3, 4], [400, 101, 399, 100]),
    )
    rows = {"g": np.repeat(["a", "b"], 1000), "s": np.r_[a, b], "even": np.arange(2000) % 4}
    report = fairsect.audit(rows, sensitive="g", score=["even", "s"], every_cutoff=True)
    [lead] = report.every_cutoff.leads
    assert (lead.fairer, lead.shares, lead.has_dips) == ("even", (0.25, 0.75), True)
    assert in_order(brief(report).partition(". ")[0], "“even”", "some shares", "25%", "75%")


def test_two_models_cross_where_they_change_places():
    """One holds b back above the median, and the other below it."""
    frame = people(12_000)
    is_b, z = frame.g == "b", frame.z
    frame = frame.assign(top=z.mask(is_b & (z > 0), z / 5), low=z.mask(is_b & (z < 0), z * 5))
    report = fairsect.audit(frame, sensitive="g", score=["top", "low"], every_cutoff=True)
    first, second = report.every_cutoff.leads
    assert (first.fairer, second.fairer) == ("low", "top")
    assert 0.3 < first.shares[1] < 0.5 < second.shares[0] < 0.7
    assert in_order(brief(report).partition(". ")[0], "cross", "“low”", "5%", "“top”")


def test_small_subgroups_are_withheld_from_calibration_and_cutoffs():
    few = pd.DataFrame({"g": "tiny", "s": [0.001] * 4, "y": 1})
    frame = pd.concat([people(600), few])
    options = COLUMNS | {"every_cutoff": True, "meta": GAP}
    assert "tiny" in fairsect.audit(frame, **options).to_pandas("calibration").g.tolist()
    report = fairsect.audit(frame, **options, hide_below=5).to_dict()
    assert "tiny" not in json.dumps([report["every_cutoff"], report["results"][0]["calibration"]])
    without = fairsect.audit(people(600), **options).to_dict()
    assert (
        report["every_cutoff"]["curves"][0]["points"]
        == without["every_cutoff"]["curves"][0]["points"]
    )


@pytest.mark.parametrize(
    "scenario", [RiskScenario("20 of 30", "rare"), RiskScenario("4 of 30", "common")], ids=str
)
def test_true_risks_are_seldom_called_wrong(scenario):
    found = replicate_risks(scenario, 100)
    assert found["miscalibrated"] <= 0.07
    assert min(share for what, share in found.items() if what.endswith("covers")) >= 0.92
