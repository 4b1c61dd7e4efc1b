"""The 80% rule in a policy, each subgroup's verdict, the rows needed, and many cases."""

import math

import numpy as np
import pandas as pd
import pytest
from media import in_order
from scipy.stats import beta
from statistical.coverage.gate import GateScenario, false_fails

import fairsect

IMPACT = {"impact_at_least": 0.8}
AROUND = {"meta": "max:one-vs-mean", "at_most": 0.1}


def frame(times=1, **subgroups):
    """Each subgroup is (selected, not selected) and perhaps how many have no decision."""
    rows = [
        (name, decision, n * times)
        for name, counts in subgroups.items()
        for decision, n in zip((1, 0, None), counts, strict=False)
    ]
    return pd.DataFrame(rows, columns=["g", "p", "n"])


def case(data, rule, **options):
    rule = {"metric": "selection_rate", "rationale": "Why."} | rule
    policy = {"sensitive": "g", "prediction": "p", "count": "n", "rule": [rule]}
    return fairsect.check(data, policy | options).rules[0].cases[0]


def verdicts(case):
    return {each.key["g"]: each.verdict for each in case.subgroups}


@pytest.mark.parametrize(
    ("b", "verdict"), [((4500, 5500), "pass"), ((3000, 7000), "fail"), ((40, 60), "inconclusive")]
)
def test_the_80_percent_rule_agrees_with_the_audit(b, verdict):
    data = frame(a=(5000, 5000), b=b)
    found = case(data, IMPACT)
    assert (found.verdict, found.value) == (verdict, pytest.approx(b[0] / sum(b) / 0.5))
    [_, own] = fairsect.audit(data, sensitive="g", prediction="p", count="n").results[0].subgroups
    assert own.four_fifths == {"pass": "met", "fail": "breach"}.get(verdict, verdict)
    assert found.subgroups[1].interval == own.impact_interval
    assert [each.key["g"] for each in found.failing] == ["b"] * (verdict == "fail")


def test_the_80_percent_rule_is_of_the_favourable_decision():
    data = frame(a=(1000, 9000), b=(500, 9500))
    assert case(data, IMPACT).verdict == "fail"
    harmful = case(data, IMPACT, adverse=True)
    assert (harmful.verdict, harmful.value) == ("pass", pytest.approx(0.9 / 0.95))


def test_another_floor_and_a_named_reference():
    data = frame(a=(5000, 5000), b=(4300, 5700), c=(6000, 4000))
    assert case(data, IMPACT).verdict == "fail"
    assert case(data, IMPACT, reference={"g": "a"}).verdict == "pass"
    assert case(data, {"impact_at_least": 0.9}, reference={"g": "a"}).verdict == "fail"


@pytest.mark.parametrize("judge", ["interval", "estimate"])
@pytest.mark.parametrize(
    "others",
    [
        {"b": (5000, 5000, 3000)},  # At worst 5,000 of 13,000, which is 0.77 of a's rate.
        {"b": (5000, 5000), "c": (0, 0, 50)},
        {"unknown": (5000, 5000)},
    ],
)
def test_missing_data_earns_no_pass_under_the_80_percent_rule(others, judge):
    found = case(frame(a=(5000, 5000), **others), IMPACT | {"judge": judge})
    assert (found.verdict, found.rows_needed) == ("inconclusive", None)


@pytest.mark.parametrize("counts", [(900, 0), (0, 900)])
def test_one_decision_for_all_clears_nobody(counts):
    for rule in (IMPACT, AROUND):
        found = case(frame(a=counts, b=counts), rule)
        assert (found.verdict, found.share_cleared or 0) == ("inconclusive", 0)


def test_exactly_four_fifths_is_not_below():
    assert case(frame(a=(5, 5), b=(4, 6)), IMPACT | {"judge": "estimate"}).verdict == "pass"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"impact_at_least": 80}, "impact_at_least cannot be 80"),
        (IMPACT | {"meta": "max:one-vs-all"}, "unknown key 'meta'"),
        (IMPACT | AROUND, "has both"),
        (IMPACT | {"metric": "tpr"}, "is for the selection rate"),
        ({"meta": "max:one-vs-all"}, "has no .*at_most"),
    ],
)
def test_a_rule_has_one_limit_that_fits(rule, message):
    with pytest.raises(fairsect.FairsectError, match=message):
        case(frame(a=(5, 5), b=(4, 6)), rule)


def test_a_subgroups_own_gap_is_bounded_by_mover():
    """By the formula, from SciPy's beta quantiles."""
    found = case(frame(a=(2000, 3000), b=(1640, 2360), c=(9, 11)), AROUND)
    assert (found.verdict, verdicts(found)) == (
        "inconclusive",
        {"a": "pass", "b": "pass", "c": "inconclusive"},
    )
    assert found.share_cleared == pytest.approx(9000 / 9020)
    own, rest = 1640 / 4000, 2009 / 5020
    margin = math.hypot(beta.ppf(0.95, 1641, 2360) - own, rest - beta.ppf(0.05, 2009, 3012))
    assert found.subgroups[1].interval[1] == pytest.approx(5020 / 9020 * (own - rest + margin))
    assert found.subgroups[1].value == pytest.approx(own - 3649 / 9020)


@pytest.mark.parametrize("options", [{}, {"uncertainty": "exact"}])
@pytest.mark.parametrize(
    ("meta", "limit"),
    [
        ("max:one-vs-mean", 0.1),
        ("max:one-vs-mean:ratio", 0.2),
        ("max:one-vs-mean:log-ratio", 0.25),
        ("max:one-vs-unweighted-mean", 0.2),
        ("max:one-vs-reference", 0.1),
        ("max:one-vs-reference:ratio", 0.2),
        ("max:one-vs-mean:size", 0.07),
    ],
)
def test_only_the_subgroup_that_is_far_out_fails(meta, limit, options):
    data = frame(a=(20_000, 20_000), b=(10_000, 10_000), c=(1000, 9000))
    data = pd.concat([data, frame(**dict.fromkeys("defgh", (10_000, 10_000)))])
    found = case(data, {"meta": meta, "at_most": limit}, reference={"g": "a"}, **options)
    assert verdicts(found) == dict.fromkeys("abdefgh", "pass") | {"c": "fail"}
    assert max(each.value for each in found.subgroups) == pytest.approx(found.value)
    assert all(s.interval[0] <= s.value <= s.interval[1] for s in found.subgroups)
    assert found.share_cleared == pytest.approx(16 / 17)


def test_a_subgroup_that_lost_rows_is_not_cleared():
    found = case(frame(a=(50_000, 50_000), b=(2000, 2000, 2000), c=(3000, 3000)), AROUND)
    assert verdicts(found) == {"a": "pass", "b": "inconclusive", "c": "pass"}
    assert found.share_cleared == pytest.approx(106 / 112)


@pytest.mark.parametrize("meta", ["max:one-vs-all", "mean:one-vs-mean:size"])
def test_pairs_and_means_do_not_split(meta):
    found = case(frame(a=(5, 5), b=(4, 6)), {"meta": meta, "at_most": 0.1})
    assert (found.subgroups, found.share_cleared) == (None, None)


@pytest.mark.parametrize(
    "rule",
    [
        *(IMPACT, AROUND, {"meta": "max:one-vs-all", "at_most": 0.1}),
        {"meta": "mutual-information", "at_most": 0.002},
        {"meta": "differential-fairness", "at_most": 0.25},
    ],
)
@pytest.mark.parametrize(("c", "verdict"), [((20, 30), "pass"), ((10, 40), "fail")])
def test_the_rows_needed_settle_it_and_far_fewer_do_not(rule, c, verdict):
    sizes = {"a": (20, 30), "b": (20, 30), "c": c}
    growth = 1 + case(frame(**sizes), rule).rows_needed / 150
    settled = case(frame(math.ceil(growth), **sizes), rule)
    assert (settled.verdict, settled.rows_needed) == (verdict, None)
    assert case(frame(max(1, int(growth / 6)), **sizes), rule).verdict == "inconclusive"


def test_the_rows_needed_for_a_mean():
    """Two means of n values that vary by 1 differ by about ±2 √(2 / n), which is 0.1 at n = 800."""
    data = {"g": np.repeat(["a", "b"], 50), "x": np.resize([1.0, -1.0], 100)}
    rule = {"metric": "mean=x", "meta": "max:one-vs-all", "at_most": 0.1, "rationale": "Why."}
    [found] = fairsect.check(data, {"sensitive": "g", "rule": [rule]}).rules[0].cases
    assert 1500 < found.rows_needed < 3 * 1600


def test_an_inconclusive_check_says_who_is_cleared_and_what_would_settle_it():
    rule = AROUND | {"metric": "selection_rate", "rationale": "Why."}
    policy = {"sensitive": "g", "prediction": "p", "count": "n", "rule": [rule]}
    data = frame(a=(2000, 3000), b=(1960, 2940), c=(40, 60), few=(1, 2))
    report = fairsect.check(data, policy)
    words = " ".join(report.to_text().split())
    assert verdicts(report.rules[0].cases[0])["few"] == "inconclusive"
    assert in_order(words, "Why it is open", "few (3 people)")
    assert in_order(words, f"{report.rules[0].cases[0].rows_needed:,}", "rows")
    assert "few" not in verdicts(fairsect.check(data, policy, hide_below=5).rules[0].cases[0])


def test_a_higher_confidence_asks_for_more():
    data = frame(a=(250, 250), b=(240, 260))
    rule = {"meta": "max:one-vs-all", "at_most": 0.1}
    # The gap is 0.02 with a standard error of 0.0316: 1.96 of those stay within 0.1, and 3.29 not.
    assert case(data, rule).verdict == "pass"
    assert case(data, rule, confidence=0.999).verdict == "inconclusive"


@pytest.mark.parametrize("rule", ["max:one-vs-all", "impact"])
def test_many_strata_at_the_limit_do_not_fail_by_their_number(rule):
    """Uncorrected, 40 strata that each fail 2% of the time would fail 55% of the time."""
    assert false_fails(GateScenario(rule, (500, 500), strata=40), replications=8) <= 1 / 8


def test_one_bad_stratum_of_many_still_fails():
    scenario = GateScenario("max:one-vs-all", (500, 500), reach=0, strata=30)
    hits, sizes = scenario.sample(np.random.default_rng(0))
    hits[7] = 350, 100
    failed = [c for c in scenario.check(hits, sizes).rules[0].cases if c.verdict == "fail"]
    assert [each.stratum for each in failed] == [{"stratum": "s7"}]


def test_the_rows_needed_allow_for_a_subgroup_that_grows_past_min_size():
    sizes = {"a": (40, 60), "b": (40, 60), "few": (8, 12)}
    rule = {"meta": "max:one-vs-all", "at_most": 0.1}
    growth = 1 + case(frame(**sizes), rule, min_size=30).rows_needed / 220
    assert case(frame(math.ceil(growth), **sizes), rule, min_size=30).verdict == "pass"


def test_a_case_that_a_few_people_keep_open_suggests_min_size():
    policy = {"sensitive": "g", "prediction": "p", "count": "n"}
    policy["rule"] = [IMPACT | {"metric": "selection_rate", "rationale": "Why."}]
    data = frame(a=(5000, 5000), b=(5000, 5000), few=(0, 1))
    words = " ".join(fairsect.check(data, policy).to_text().split())
    assert in_order(words, "lowest", "few (1 person)", "0%")
    assert "min_size = 100" in words
    assert fairsect.check(data, policy, min_size=100).verdict == "pass"
