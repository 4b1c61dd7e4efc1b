"""The rule that each subgroup's own value lies within a range."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from media import brief
from scipy.stats import beta

import fairsect
from fairsect import FairsectError

INF = math.inf


def frame(times=1, **subgroups):
    """Each subgroup is (selected, not selected) and perhaps how many have no decision."""
    rows = [
        (name, decision, n * times)
        for name, counts in subgroups.items()
        for decision, n in zip((1, 0, None), counts, strict=False)
    ]
    return pd.DataFrame(rows, columns=["g", "p", "n"])


def check(data, ends, options=None, **keys):
    rule = {"metric": "selection_rate", "each_between": ends, "rationale": "Why."} | keys
    columns = {"sensitive": "g", "prediction": "p", "count": "n"}
    return fairsect.check(data, columns | (options or {}) | {"rule": [rule]})


def case(*arguments, **keys):
    report = check(*arguments, **keys)
    assert "inf " not in report.to_text(all=True).replace("\n", " ")
    [found] = report.rules[0].cases
    return found


def verdicts(case):
    return {subgroup.key["g"]: subgroup.verdict for subgroup in case.subgroups}


APART = frame(a=(600, 400), b=(300, 700))


@pytest.mark.parametrize(
    ("ends", "verdict", "failing"),
    [
        ([0.2, 0.7], "pass", []),
        ([0.2, INF], "pass", []),
        ([-INF, 0.7], "pass", []),
        ([0.29, INF], "inconclusive", []),
        ([0.5, INF], "fail", ["b"]),
        ([-INF, 0.5], "fail", ["a"]),
        ([0.45, 0.5], "fail", ["b", "a"]),
    ],
)
def test_each_subgroups_interval_decides(ends, verdict, failing):
    found = case(APART, ends)
    assert (found.verdict, [group.key["g"] for group in found.failing]) == (verdict, failing)


def test_the_interval_is_clopper_and_pearsons_and_a_fail_allows_for_the_subgroups():
    exact = beta.ppf(0.025, 300, 701), beta.ppf(0.975, 301, 700)
    assert case(APART, [0.2, INF]).interval == pytest.approx(exact)
    assert exact[1] < 0.335 < beta.ppf(1 - 0.05 / 10, 301, 700)
    assert case(APART, [0.335, INF]).verdict == "fail"
    many = frame(b=(300, 700), **dict.fromkeys("cdefghijk", (600, 400)))
    assert case(many, [0.335, INF]).verdict == "inconclusive"


def test_a_small_subgroup_keeps_it_open_until_it_grows_or_is_set_aside():
    sizes = {"a": (5000, 5000), "b": (5000, 5000), "few": (4, 4)}
    found = case(frame(**sizes), [0.3, INF])
    assert verdicts(found) == {"a": "pass", "b": "pass", "few": "inconclusive"}
    growth = math.ceil(1 + found.rows_needed / 20_008)
    assert case(frame(growth, **sizes), [0.3, INF]).verdict == "pass"
    without = case(frame(**sizes), [0.3, INF], {"min_size": found.settling_min_size})
    assert (without.verdict, "few (fewer than" in without.reason) == ("pass", True)
    assert case(frame(**sizes), [0.3, INF], judge="estimate").verdict == "pass"


@pytest.mark.parametrize("judge", ["interval", "estimate"])
@pytest.mark.parametrize(
    ("b", "ends", "verdict"),
    [
        ((500, 500, 20), [0.4, 0.6], "pass"),
        ((500, 500, 300), [0.4, INF], "inconclusive"),  # At worst 500 of 1,300.
        ((500, 500, 300), [-INF, 0.6], "inconclusive"),
        ((0, 0, 30), [0.4, INF], "inconclusive"),
        ((100, 900, 300), [0.4, INF], "fail"),
    ],
)
def test_missing_values_earn_no_pass(b, ends, verdict, judge):
    found = case(frame(a=(500, 500), b=b), ends, judge=judge)
    assert (found.verdict, found.rows_needed, verdicts(found)["a"]) == (verdict, None, "pass")


@pytest.mark.parametrize(
    ("data", "ends", "options"),
    [
        (APART, [0, 100], {}),
        (APART, [-INF, INF], {}),
        (APART, [0.2, INF], {"min_size": 5000}),
        (frame(a=(900, 0), b=(900, 0)), [0.5, INF], {}),
        (frame(a=(600, 400), unknown=(600, 400)), [0.5, INF], {}),
    ],
)
def test_an_empty_test_is_no_pass(data, ends, options):
    assert check(data, ends, options).verdict == "inconclusive"


def test_a_model_that_selects_nobody_breaks_a_floor():
    assert case(frame(a=(0, 900), b=(0, 900)), [0.2, INF]).verdict == "fail"


def test_it_is_judged_in_each_stratum_or_pooled():
    """Within each site the subgroups are alike, at 20% and at 80%."""
    low, high = frame(a=(900, 3600), b=(100, 400)), frame(a=(400, 100), b=(3600, 900))
    data = pd.concat([low.assign(site="x"), high.assign(site="y")])
    by_site = check(data, [0.4, INF], {"control": "site"}).rules[0].cases
    assert [each.verdict for each in by_site] == ["fail", "pass"]
    pooled = case(data, [0.4, INF], {"control": "site"}, pooled=True)
    assert (pooled.verdict, pooled.value) == ("pass", pytest.approx(0.5))


def test_an_open_end_survives_toml_and_strict_json(run, write):
    rule = 'metric = "selection_rate"\neach_between = [0.5, inf]\nrationale = "Why."'
    policy = write(f'sensitive = "g"\nprediction = "p"\ncount = "n"\n[[rule]]\n{rule}', "p.toml")
    done = run("check", write(APART.to_csv(index=False)), "--policy", policy, "--json -")
    assert (done.status, done.json["rules"][0]["each_between"]) == (1, [0.5, "inf"])
    again = fairsect.check(APART, done.json["policy"])
    assert json.loads(again.to_json())["rules"] == done.json["rules"]
    assert again.to_pandas()["each_between"].tolist() == [[0.5, INF]]


@pytest.mark.parametrize(
    "ends", [0.8, [0.8], [1.25, 0.8], [0.8, math.nan], [0, 1, 2], ["a", 1], [False, True], "08"]
)
def test_a_range_is_two_numbers_that_rise(ends):
    with pytest.raises(FairsectError, match="each_between cannot be"):
        check(APART, ends)


def test_it_takes_no_meta_metric():
    with pytest.raises(FairsectError, match="unknown key 'meta'"):
        check(APART, [0, 0.5], meta="max:one-vs-all")


class TestOnARareOutcome:
    """1% of each group have it."""

    def judge(self, score_of_b, *, unlabelled=0, options=None):
        rows = [
            (group, score, label, n)
            for group, score in (("a", 0.01), ("b", score_of_b))
            for label, n in ((1, 400), (0, 39_600), (np.nan, unlabelled))
        ]
        data = pd.DataFrame(rows, columns=["g", "s", "y", "n"]).assign(w=2.0)
        columns = {"prediction": None, "score": "s", "label": "y"} | (options or {})
        return case(data, [0.8, 1.25], columns, metric="observed_over_expected")

    @pytest.mark.parametrize("options", [{}, {"weight": "w"}])
    @pytest.mark.parametrize(("score", "ratio"), [(0.01 / 3, 3), (0.03, 1 / 3)])
    def test_a_risk_that_is_off_threefold_fails(self, score, ratio, options):
        [failing] = self.judge(score, options=options).failing
        assert (failing.key, failing.value) == ({"g": "b"}, pytest.approx(ratio, rel=1e-4))

    def test_a_calibrated_score_passes(self):
        assert self.judge(0.01, unlabelled=10).verdict == "pass"

    def test_missing_labels_that_could_double_it_do_not(self):
        assert self.judge(0.01, unlabelled=400).verdict == "inconclusive"

    def test_nor_does_a_score_that_expects_nothing(self):
        assert self.judge(0.0).verdict == "inconclusive"


def test_with_a_control_the_one_subgroup_that_is_miscalibrated_is_named():
    rng = np.random.default_rng(0)
    group, site = rng.choice(list("abc"), 30_000), rng.integers(2, size=30_000)
    risk = rng.uniform(0.1, 0.9, 30_000)
    rows = {"g": group, "site": site, "y": rng.random(30_000) < risk}
    rows["p"] = np.where(group == "a", 0.6 * risk, risk)
    rule = {"metric": "observed_over_expected", "each_between": [0.8, 1.25], "rationale": "Why."}
    policy = {"sensitive": "g", "label": "y", "score": "p", "control": "site", "rule": [rule]}
    said = " ".join(fairsect.check(rows, policy).to_text().split())
    assert "Calibration: For people whose g is a," in said


def test_an_audited_calibration_is_not_said_to_be_limited_by_a_rule_on_something_else():
    """The score is 50% for everyone, and 10% have the outcome."""
    rows = {"g": list("aabb"), "s": [0.5] * 4, "y": [1, 0] * 2, "n": [100, 900] * 2}
    columns = {"sensitive": "g", "score": "s", "label": "y", "count": "n"}

    def text(metric):
        rule = {"metric": metric, "meta": "max:one-vs-all", "at_most": 0.2, "rationale": "Equal."}
        return brief(fairsect.check(rows, {"metric": "calibration_gap", "rule": [rule]}, **columns))

    assert "No rule limits that" in text("mean_score")
    assert "limit only how far the subgroups differ" in text("calibration_gap")
