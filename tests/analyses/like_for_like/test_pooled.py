"""The like-for-like result of an audit with controls."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from media import brief, cards, in_order
from samples import GAP, by_key, scores
from statsmodels.stats.contingency_tables import StratifiedTable
from strata_samples import BERKELEY, COLUMNS, JOBS, as_counts, as_frame, people_in_strata

import fairsect
from fairsect._core.reasons import Why
from fairsect.analyses.audit.results import ConclusionKind, conclusion_of
from fairsect.analyses.like_for_like.results import ControlEffect


def audit(data, **options):
    """Audit either counts by stratum, or a frame with one row for each person."""
    defaults = COLUMNS | {"meta": GAP, "subsets": "none"}
    if isinstance(data, dict):
        return fairsect.audit(as_frame(data), **defaults | options)
    return fairsect.audit(data, **defaults | {"count": None} | options)


def pooled(data, **options):
    [result] = audit(data, **options).pooled
    return result


def regression(frame, outcome, weights=1.0):
    """Each subgroup's mean prediction over everyone's strata, and the fit."""
    strata, groups = pd.get_dummies(frame.c, dtype=float), pd.get_dummies(frame.g, dtype=float)
    weights = pd.Series(weights, frame.index)
    fit = sm.WLS(outcome, pd.concat([strata, groups.iloc[:, 1:]], axis=1), weights).fit()
    level = np.average(strata @ fit.params[strata.columns], weights=weights)
    return {name: level + fit.params.get(name, 0) for name in groups}, fit


@pytest.fixture(scope="module")
def jobs():
    return audit(JOBS)


def test_berkeley():
    report = audit(BERKELEY)
    [result], adjusted = report.pooled, by_key(report.pooled[0])
    assert by_key(result, "raw_value") == pytest.approx({"M": 0.445, "F": 0.304}, abs=5e-4)
    assert adjusted["F"] - adjusted["M"] == pytest.approx(0.0184, abs=5e-5)
    peer = StratifiedTable(list(as_counts(BERKELEY))).test_null_odds(correction=False)
    assert (result.test.statistic, result.p_value) == pytest.approx((peer.statistic, peer.pvalue))
    assert (round(result.test.statistic, 3), round(result.p_value, 3)) == (1.525, 0.217)
    assert not any(finding.clear for finding in result.findings)
    gap = result.explained
    assert (gap.key, gap.change, gap.share) == ({"g": "F"}, "reverses", None)
    assert gap.raw == pytest.approx(557 / 1835 - 1198 / 2691)
    [odd] = result.disagreement.strata
    assert (odd.stratum, odd.key) == ({"c": "A"}, {"g": "F"})
    assert odd.gap == pytest.approx(89 / 108 - 512 / 825)
    assert gap.effect is ControlEffect.ACCOUNTS_FOR_MUCH
    assert conclusion_of(result).kind is ConclusionKind.STRATA_DISAGREE
    assert in_order(brief(report), "F", "14.2 points below", "1.8 points above")
    assert "only on average" in brief(report)


def test_a_gap_too_small_to_see_in_any_of_thirty_jobs(jobs):
    [result] = jobs.pooled
    assert not any(finding.clear for result in jobs.results for finding in result.findings)
    assert by_key(result) == pytest.approx({"M": 0.5, "F": 0.35})
    assert result.test.statistic == pytest.approx(26.93, abs=5e-3)
    assert [(finding.key, finding.clear) for finding in result.findings] == [({"g": "F"}, True)]
    assert (result.explained.share, result.disagreement.clear) == (pytest.approx(0), False)
    [score] = result.scores
    assert 0.05 < score.interval[0] < 0.15 < score.interval[1] < 0.25
    # Half of all normal errors are within 0.6745 standard deviations.
    assert score.noise_floor == pytest.approx(0.6745 * np.sqrt(0.425 * 0.575 / 300), rel=0.12)


def test_the_strata_do_not_bury_it(jobs):
    lines = jobs.to_text().splitlines()
    assert in_order(lines[0], "same c", "g", "F", "less")
    assert len(lines) < 45
    assert "job 17" not in brief(jobs)
    assert "job 17" in jobs.to_text(all=True)


def test_the_page_leads_with_it():
    page = audit({name: {"M": (50, 100), "F": (35, 100)} for name in "ABCD"}).to_html()
    tone, headline, _ = cards(page)[0]
    assert tone == "alert"
    assert in_order(headline, "same c", "g", "F")
    assert page.index('id="like-for-like"') < page.index('id="every-subgroup"')


def test_json_frames_and_flat_numbers(jobs):
    [data] = json.loads(jobs.to_json())["pooled"]
    assert (data["model"], data["metric"], data["stratum"]) == ("p", "selection_rate", {})
    assert [subgroup["value"] for subgroup in data["subgroups"]] == pytest.approx([0.35, 0.5])
    frame = jobs.to_pandas("pooled")
    assert (frame.g.tolist(), frame.people.tolist()) == (["F", "M"], [600, 600])
    assert jobs.to_pandas("pooled_scores").raw_value.tolist() == pytest.approx([0.15])
    assert pickle.loads(pickle.dumps(jobs)) == jobs
    assert "pooled" not in audit(BERKELEY, control=None).to_dict()


@pytest.mark.parametrize("weight", [None, "w"])
def test_tiny_cells_agree_with_a_regression(weight):
    frame = people_in_strata(0)
    options = {"weight": weight, "min_size": 20, "uncertainty": "none", "label": "y"}
    report = audit(frame, score="s", metric=["tpr", "mean_score"], threshold=0.5, **options)
    weights = frame.w if weight else pd.Series(1.0, frame.index)
    found = {(result.model, result.metric): by_key(result) for result in report.pooled}
    assert found["s", "mean_score"] == pytest.approx(regression(frame, frame.s, weights)[0])
    positives = frame[frame.y == 1]
    expected = regression(positives, positives.p, weights[positives.index])[0]
    assert found["p", "true_positive_rate"] == pytest.approx(expected)


def test_a_mean_has_the_robust_errors_of_a_regression():
    frame = people_in_strata(1, 1500, 100)
    frame = frame[frame.g.isin(["b", "c"])].groupby("c").filter(lambda rows: len(rows) > 1)
    result = pooled(frame, prediction=None, metric="mean=s", uncertainty="exact")
    error = regression(frame, frame.s)[1].HC2_se["c"]
    low, high = result.explained.interval
    # The test's variance is no less than the one if the subgroups were alike.
    assert 1.96 * error <= (high - low) / 2 <= 1.1 * 1.96 * error
    assert result.test.name == "wald"


def test_each_class_is_pooled():
    frame = people_in_strata(2, 300, 8).assign(p=lambda rows: (rows.p + rows.y).astype(str))
    report = audit(frame, multiclass=True, meta=[GAP, "differential-fairness"], uncertainty="none")
    assert [result.class_ for result in report.pooled] == ["0", "1", "2"]
    for result in report.pooled:
        assert by_key(result) == pytest.approx(
            regression(frame, frame.p.eq(result.class_) * 1.0)[0]
        )


def test_one_stratum_changes_nothing():
    report = audit({"only": {"a": (0, 8), "b": (30, 100), "c": (45, 90)}})
    [result], [plain] = report.pooled, report.results
    assert by_key(result) == pytest.approx(by_key(plain))
    for adjusted, usual in zip(result.subgroups, plain.subgroups, strict=True):
        assert adjusted.raw_interval == usual.interval
        assert adjusted.interval == pytest.approx(usual.interval, abs=2e-3)


@pytest.mark.parametrize(
    ("women", "change", "share", "effect", "keyword"),
    [
        ([(60, 100), (60, 300)], "narrows", 2 / 3, ControlEffect.ACCOUNTS_FOR_PART, "about 67%"),
        ([(150, 300), (10, 100)], "stays", 0, ControlEffect.ACCOUNTS_FOR_NONE, "next to none"),
        ([(200, 500), (0, 100)], "widens", None, ControlEffect.ACCOUNTS_FOR_NONE, "wider"),
        ([(90, 100), (150, 300)], "reverses", None, ControlEffect.HIDES, "hide"),
        ([(85, 100), (405, 900)], "reverses", None, ControlEffect.REVERSES, "reverses"),
    ],
)
def test_how_much_the_controls_account_for(women, change, share, effect, keyword):
    report = audit({"x": {"M": (210, 300), "F": women[0]}, "y": {"M": (30, 100), "F": women[1]}})
    gap = report.pooled[0].explained
    assert gap.effect is effect
    assert keyword in brief(report)
    if effect is ControlEffect.HIDES:  # Both have 60% overall.
        assert (gap.raw, gap.raw_is_clear, gap.share) == (0, False, None)
    else:
        assert (gap.change, gap.share) == (change, pytest.approx(share))


def test_gaps_that_cancel_are_not_called_parity():
    strata = {f"j{n}": {"M": (10, 20), "F": (14 if n % 2 else 6, 20)} for n in range(40)}
    report = audit(strata, uncertainty="exact")
    assert (scores(report.pooled[0])[GAP], report.pooled[0].disagreement.clear) == (0, True)
    assert in_order(brief(report), "gaps differ", "c")


def test_a_subgroup_that_shares_no_stratum_has_no_adjusted_rate():
    apart = {"G": {"X": (1, 50)}, "H": {"Y": (5, 9), "Z": (1, 9)}}
    report = audit(BERKELEY | apart)
    adjusted = by_key(report.pooled[0])
    assert (adjusted["X"], adjusted["Y"], adjusted["Z"]) == (None, None, None)
    assert adjusted["F"] - adjusted["M"] == pytest.approx(0.0184, abs=5e-5)
    assert by_key(report.pooled[0], "raw_value")["X"] == 0.02
    assert in_order(brief(report), "X", "Y", "Z", "68 people", "no stratum")


def test_what_cannot_be_pooled_says_why():
    report = audit({"x": {"M": (5, 9)}, "y": {"F": (1, 9)}})
    [result] = report.pooled
    assert (result.p_value, scores(result), by_key(result)["F"]) == (None, {GAP: None}, None)
    assert Why.NOTHING_SHARED.explains(result.undefined)
    assert result.undefined in brief(report)
    auc = pooled(
        people_in_strata(3, 200, 2), prediction=None, score="s", label="y", metric="roc_auc"
    )
    assert Why.NO_AVERAGE.explains(auc.undefined)


def test_a_rate_fitted_below_zero_keeps_its_whole_gap():
    strata = {"x": {"M": (80, 100), "F": (40, 100)}, "y": {"M": (0, 2000)}}
    result = pooled(strata, meta=[GAP, "differential-fairness"])
    assert (by_key(result)["F"], result.clipped) == (0, True)
    assert scores(result) == {GAP: pytest.approx(0.4), "differential-fairness": np.inf}


def test_a_person_seen_in_every_stratum_counts_once():
    people = pd.DataFrame(
        {"id": range(400), "g": ["F", "M"] * 200, "p": [1, 1, 0, 1, 0, 0, 1, 1] * 50}
    )
    months = pd.concat([people.assign(c=f"m{month}") for month in range(6)])
    once, often = pooled(people.assign(c="m")), pooled(months, cluster="id")
    assert by_key(often, "people") == by_key(often, "people_compared") == {"F": 200, "M": 200}
    assert by_key(often, "rows") == {"F": 1200, "M": 1200}
    for repeated, single in zip(often.subgroups, once.subgroups, strict=True):
        assert repeated.interval == pytest.approx(single.interval, abs=0.003)
    few = audit(months[months.id < 12], cluster="id")
    assert (few.pooled[0].p_value, few.pooled[0].scores[0].interval) == (None, None)
    assert Why.TOO_FEW_CLUSTERS.explains(few.pooled[0].p_value_undefined)
    assert in_order(brief(few), "untested", "20 clusters")


def test_a_tiny_stratum_with_labels_for_one_decision_keeps_its_rows():
    frame = people_in_strata(4, 300, 60).astype({"y": float})
    frame.loc[::4, "y"] = np.nan
    report = audit(frame, label="y", metric="tpr", uncertainty="none")
    positives = frame[frame.y == 1]
    assert any(result.unjudged for result in report.results)
    assert by_key(report.pooled[0]) == pytest.approx(regression(positives, positives.p)[0])
    frame.loc[frame.p == 0, "y"] = np.nan
    result = pooled(frame, label="y", metric="tpr", uncertainty="none")
    assert Why.SELECTIVE_LABELS.explains(result.undefined)


def test_a_withheld_cell_is_in_no_pooled_figure():
    strata = {f"j{n}": {"M": (4, 6), "F": (0, 6)} for n in range(4)}
    strata |= {"j4": {"M": (4, 6), "F": (1, 1), "X": (0, 2)}}
    result = pooled(strata, hide_below=5)
    assert by_key(result, "people") == {"F": 24, "M": 30, "X": None}
    assert by_key(result, "raw_value") == {"F": 0, "M": pytest.approx(4 / 6), "X": None}
    assert pooled(BERKELEY, hide_below=110).disagreement.strata == ()
    assert pooled(BERKELEY, hide_below=2000).explained is None


def test_weights_put_no_raw_rate_above_one():
    """Sums in another order differ in their last digit, and 1 − rate then has no logarithm."""
    for seed in range(10):
        rng = np.random.default_rng(seed)
        g = np.resize(["a", "b"], 200)
        data = {"g": g, "job": rng.choice(list("uvwxyz"), 200), "w": rng.lognormal(size=200)}
        data["p"] = (g == "a") | (rng.random(200) < 0.5)
        options = {"prediction": "p", "weight": "w", "meta": "mutual-information"}
        report = fairsect.audit(data, sensitive="g", control="job", uncertainty="none", **options)
        assert 1 - 1e-12 < report.pooled[0].subgroups[0].raw_value <= 1
