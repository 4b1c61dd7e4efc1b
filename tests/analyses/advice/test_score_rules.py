"""The rules that `advise` drafts for a probability, and the remedies that it offers."""

import pandas as pd
import pytest
from samples import counts

import fairsect
from fairsect import FairsectError

# 1% of each group have the outcome. `low` puts the risk of b at a third of that.
RARE = pd.DataFrame(
    [
        (group, 0.01, low, label, n)
        for group, low in (("a", 0.01), ("b", 0.01 / 3))
        for label, n in ((1, 400), (0, 39_600))
    ],
    columns=["g", "right", "low", "y", "n"],
)
COLUMNS = {"sensitive": "g", "label": "y", "count": "n"}
ANSWERS = {"harm": "denied", "pattern": "isolated", "gap": "absolute", "size": "equal"}


@pytest.mark.parametrize(("score", "status"), [("right", 0), ("low", 1)])
def test_the_advised_rule_fails_a_rare_risk_that_is_understated(run, write, score, status):
    data = write(RARE.to_csv(index=False))
    policy = data.with_name("policy.toml")
    columns = f"--sensitive g --label y --count n --score {score}"
    advice = run("advise", data, columns, "--json - --policy", policy).json
    [rule] = advice["policy"]["rule"]
    assert (rule["metric"], rule["each_between"]) == ("observed_over_expected", [0.8, 1.25])
    assert advice["standings"][0]["verdict"] == ["pass", "fail"][status]
    assert run("check", data, "--policy", policy).status == status


def test_answers_add_a_rule_that_compares_the_subgroups():
    advice = fairsect.advise(RARE, **COLUMNS, **ANSWERS, score="low", at_most=0.02)
    metrics = [rule["metric"] for rule in advice.policy["rule"]]
    assert metrics == ["calibration_gap", "observed_over_expected"]
    assert [standing.verdict for standing in advice.standings] == ["pass", "fail"]
    assert "true positive rate" in advice.blind_to[0]


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": "low"},
        {"baseline": "low>=0.005", "threshold": 0.005, "impact_at_least": 0.8, **ANSWERS},
    ],
)
def test_the_baselines_own_calibration_is_not_judged(options):
    advice = fairsect.advise(**COLUMNS, **options, score=["low", "right"], each_between="0.5,inf")
    [case] = fairsect.check(RARE, advice.policy).rules[-1].cases
    assert (case.model, case.verdict) == ("right", "pass")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "low", "each_between": "1.25,0.8"}, "two numbers that rise"),
        ({"score": "low", "each_between": 0.8}, "two numbers that rise"),
        ({"score": "low", "at_most": 0.1}, "is missing"),
        ({"score": "low", "impact_at_least": 0.8}, "not yet a decision"),
        ({"prediction": "y", "harm": "flagged", "favourable": True}, "for a harm"),
    ],
)
def test_a_rule_that_cannot_be_drafted_is_refused(options, message):
    with pytest.raises(FairsectError, match=message):
        fairsect.advise(RARE, **COLUMNS, **options)


@pytest.mark.parametrize(("column", "favourable"), [("p", True), ("denied", None)])
def test_a_denial_states_the_direction_unless_the_column_says_otherwise(
    tmp_path, column, favourable
):
    options = {"prediction": column, "at_most": 0.1, "policy": tmp_path / "policy.toml"}
    assert fairsect.advise(**ANSWERS, **COLUMNS, **options).policy.get("favourable") is favourable


@pytest.mark.parametrize(("sizes", "min_size"), [([5000, 5000, 10], 100), ([60, 60, 60], None)])
def test_each_remedy_lets_a_fair_model_pass(sizes, min_size):
    data = counts("abc", [n // 2 for n in sizes], sizes, "g")
    options = ANSWERS | {"harm": "unequal-access", "sensitive": "g", "prediction": "p"}

    def tried(**remedy):
        return fairsect.advise(data, count="n", **options | {"at_most": 0.1} | remedy).feasibility

    found = tried()
    assert (found.can_pass, found.min_size_needed) == (False, min_size)
    assert tried(at_most=found.limit_needed).can_pass
    assert tried(min_size=100).can_pass == bool(min_size)
