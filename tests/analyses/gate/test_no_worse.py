"""The rule that a model is no worse than a baseline."""

import itertools

import pandas as pd
import pytest
from gate_cases import codes
from media import in_order
from releases import MEAN_GAP, release, with_rows
from samples import GAP

import fairsect
from fairsect._core.reasons import Why
from fairsect.analyses.gate.reasons import LEVELS_DOWN
from fairsect.analyses.gate.results import ObstacleCode

OLD = (0.4, 0.5, 0.6)
SAME = release(old=OLD, new=(0.401, 0.5, 0.6))
RULE = {"metric": "selection_rate", "meta": GAP, "baseline": "old", "worse_by_at_most": 0.02}


def check(frame=SAME, options=None, **keys):
    models = [name for name in frame.columns if name not in ("g", "y", "n", "site")]
    policy = {"sensitive": "g", "label": "y", "prediction": models, "count": "n"} | (options or {})
    return fairsect.check(frame, policy | {"rule": [RULE | {"rationale": "Why."} | keys]})


def case(*arguments, **keys):
    [found] = check(*arguments, **keys).rules[0].cases
    return found


@pytest.mark.parametrize(
    ("lowest", "verdict"), [(0.45, "pass"), (0.4, "pass"), (0.382, "inconclusive"), (0.35, "fail")]
)
def test_the_interval_of_the_difference_decides(lowest, verdict):
    report = check(release(old=OLD, new=(lowest, 0.5, 0.6)))
    [found] = report.rules[0].cases
    assert (found.model, report.verdict) == ("new", verdict)
    assert found.value == pytest.approx(0.4 - lowest)
    assert found.interval == report.comparisons[0].differences[0].interval
    assert [each.key for each in found.failing] == [{"g": "a"}] * (verdict == "fail")
    assert (found.rows_needed is None) == (verdict != "inconclusive")


@pytest.mark.parametrize(("new", "warned"), [((0.4, 0.42, 0.44), True), ((0.56, 0.58, 0.6), False)])
def test_a_pass_by_levelling_down_says_so(new, warned):
    found = case(release(old=OLD, new=new))
    assert (found.verdict, found.levels_down) == ("pass", warned)
    assert (LEVELS_DOWN in found.reason) == warned


def test_a_policy_reads_back():
    report = check()
    assert fairsect.check(SAME, report.to_dict()["policy"]).to_dict() == report.to_dict()
    assert report.to_pandas()[["baseline", "worse_by_at_most"]].values.tolist() == [["old", 0.02]]


@pytest.mark.parametrize(("lowest", "verdict"), [(0.382, "pass"), (0.378, "fail")])
def test_about_the_rows_needed_settle_it(lowest, verdict):
    frame = release(old=OLD, new=(lowest, 0.5, 0.6))
    growth = 1 + case(frame).rows_needed / 15_000
    assert case(frame.assign(n=(frame.n * growth * 1.1).round())).verdict == verdict
    assert case(frame.assign(n=(frame.n * growth / 2).round())).verdict == "inconclusive"


def test_it_judges_the_models_that_it_names():
    frame = release(worse=(0.3, 0.5, 0.6), old=OLD, good=OLD)
    verdicts = {each.model: each.verdict for each in check(frame).rules[0].cases}
    assert verdicts == {"worse": "fail", "good": "pass"}
    assert case(frame, model="good").verdict == "pass"


def test_a_fail_allows_for_the_number_of_cases():
    new = (0.3744, 0.5, 0.6)
    assert case(release(old=OLD, new=new)).verdict == "fail"
    many = check(release(old=OLD, **dict.fromkeys("pqrstuv", new)))
    assert {each.verdict for each in many.rules[0].cases} == {"inconclusive"}
    assert {case.test.n_tests for case in many.rules[0].cases} == {7}
    assert in_order(many.rules[0].reason, "Bonferroni", "7")


def test_each_stratum_meets_its_own_baseline():
    north, south = release(old=OLD, new=OLD), release(old=(0.5, 0.5, 0.5), new=OLD)
    frame = pd.concat([north.assign(site="north"), south.assign(site="south")])
    cases = check(frame, {"control": "site"}, metric="equalized_odds").rules[0].cases
    assert [(each.stratum["site"], each.verdict) for each in cases] == (
        [("north", "pass"), ("south", "fail")] * 2
    )


@pytest.mark.parametrize(("lowest", "verdict"), [(0.4, "pass"), (0.2, "fail")])
def test_pooled_rates_are_paired_too(lowest, verdict):
    north, south = release(old=OLD, new=OLD), release(old=OLD, new=(lowest, 0.5, 0.6))
    frame = pd.concat([north.assign(site="north"), south.assign(site="south")])
    found = case(frame.assign(n=frame.n * 10), {"control": "site"}, pooled=True)
    assert (found.verdict, found.value) == (verdict, pytest.approx((0.4 - lowest) / 2))
    assert found.test.why_unpaired is None


@pytest.mark.parametrize("idle", ["old", "new"])
def test_an_idle_model_on_either_side_settles_nothing(idle):
    found = case(release(**{"old": OLD, "new": OLD, idle: (0, 0, 0)}))
    assert (found.verdict, found.decides_nothing, found.rows_needed) == ("inconclusive", True, None)
    code = ObstacleCode.DEGENERATE_BASELINE if idle == "old" else ObstacleCode.DEGENERATE_MODEL
    assert codes(found) == [code]


def test_an_unpaired_interval_says_why_in_the_reason():
    unpaired = case(metric="ppv")
    assert unpaired.test.why_unpaired.code is Why.OWN_DENOMINATOR
    assert in_order(unpaired.reason, "unpaired", unpaired.test.why_unpaired)


def test_on_the_estimate():
    frame, options = release(old=OLD, new=(0.382, 0.5, 0.6)), {"uncertainty": "none"}
    assert case(frame, options, judge="estimate").verdict == "pass"
    assert case(frame, options, judge="estimate", worse_by_at_most=0.01).verdict == "fail"


@pytest.mark.parametrize("judge", ["interval", "estimate"])
@pytest.mark.parametrize("meta", [GAP, MEAN_GAP])
@pytest.mark.parametrize(
    "known", [{"old": 1, "y": 1}, {"new": 0, "y": 1}, {"y": 1}, {"old": 1, "new": 0}], ids=str
)
def test_left_out_rows_are_taken_at_their_worst(known, meta, judge):
    keys = {"meta": meta, "metric": "tpr", "judge": judge}
    assert case(with_rows(SAME, g="a", n=3, **known), **keys).verdict == "pass"
    found = case(with_rows(SAME, g="a", n=300, **known), **keys)
    assert found.verdict != "pass"
    assert found.left_out[0].people == 300
    missing = [name for name in ("y", "old", "new") if name not in known]
    for values in itertools.product((0, 1), repeat=len(missing)):
        row = known | dict(zip(missing, values, strict=True))
        whole = case(with_rows(SAME, g="a", n=300, **row), **keys)
        assert (whole.interval or [whole.value])[-1] <= found.worst_case + 1e-9


TWINS = release(old=OLD, new=OLD)


@pytest.mark.parametrize("judge", ["interval", "estimate"])
def test_missing_labels_do_not_stop_a_model_that_agrees_on_every_row(judge):
    keys = {"metric": "tpr", "judge": judge}
    found = case(with_rows(TWINS, g="a", old=1, new=1, n=900), **keys)
    assert (found.verdict, found.value, found.left_out[0].people) == ("pass", 0, 900)
    assert not found.guard.too_small
    for label in (0, 1):
        assert case(with_rows(TWINS, g="a", y=label, old=1, new=1, n=900), **keys).verdict == "pass"


@pytest.mark.parametrize(
    "row",
    [
        {"g": "a", "old": 1, "new": 0},
        {"g": "a", "old": 1},
        {"g": "a", "y": 1},
        {"g": "z", "old": 1, "new": 1},
    ],
    ids=["they disagree", "one decision", "no decision", "a further subgroup"],
)
def test_agreement_on_the_complete_rows_is_not_enough(row):
    report = check(with_rows(TWINS, n=900, **row), metric="tpr")
    assert report.verdict == "inconclusive"
    assert "could take it to" not in report.to_text(width=2000)


def test_a_subgroup_that_the_model_never_decided_stops_a_pass():
    assert case(with_rows(SAME, g="z", y=1, old=1, n=50)).verdict == "inconclusive"


def test_a_margin_above_any_score_tests_nothing():
    assert codes(case(worse_by_at_most=2)) == [ObstacleCode.LIMIT_ABOVE_ANY_SCORE]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"baseline": "olde"}, r"rule 1 .* no baseline model 'olde'(.|\n)*mean 'old'"),
        ({"baseline": None}, "has no baseline"),
        ({"model": "old"}, "no other model"),
        ({"at_most": 0.1}, "has both"),
        ({"worse_by_at_most": None}, "has no .*worse_by_at_most"),
        ({"worse_by_at_most": -0.1}, "cannot be -0.1"),
    ],
)
def test_mistakes_show_before_any_row_is_read(keys, problem):
    with pytest.raises(fairsect.FairsectError, match=problem):
        check(SAME.assign(n="many"), **keys)


def test_both_models_must_have_the_metric():
    with pytest.raises(fairsect.FairsectError, match="needs the mean=y of 'old'"):
        check(options={"metric": "selection_rate"}, metric="mean=y")


def test_levelling_down_is_in_the_first_lines_with_both_rates():
    first = " ".join(
        check(release(old=OLD, new=(0.2, 0.2, 0.2))).to_text().split("\n\n")[0].split()
    )
    assert "Levelling down" in first
    assert in_order(first, "50.0%", "old", "20.0%")


def test_refusing_nearly_everyone_is_no_pass():
    found = case(release(old=OLD, new=(0.001, 0.001, 0.001)))
    assert (found.verdict, codes(found)) == ("inconclusive", [ObstacleCode.ALMOST_NO_GOOD_OUTCOMES])


def test_a_margin_of_one_tests_nothing():
    found = case(
        release(old=OLD, new=(0.1, 0.5, 0.6)), worse_by_at_most=1, group_loses_at_most=False
    )
    assert found.verdict == "inconclusive"


def test_the_policys_baseline_serves_a_rule_without_one():
    rule = {key: value for key, value in RULE.items() if key != "baseline"} | {"rationale": "Why."}
    options = {"sensitive": "g", "prediction": ["old", "new"], "count": "n", "baseline": "old"}
    assert fairsect.check(SAME, options | {"rule": [rule]}).rules[0].baseline == "old"
