"""An option that is given beside a policy takes effect, or is refused."""

import pytest
import tomli_w
from releases import release
from samples import GAP

import fairsect
from fairsect import FairsectError

# The gaps between a and b are 30 points under old, none under prod, and 15 under cand.
MODELS = release((10_000, 10_000), old=(0.2, 0.5), prod=(0.5, 0.5), cand=(0.35, 0.5))
OPTIONS = {"sensitive": "g", "prediction": ["old", "prod", "cand"], "count": "n"}
RULE = {"metric": "selection_rate", "rationale": "Why."}
NO_WORSE = RULE | {"meta": GAP, "worse_by_at_most": 0.02, "model": "cand"}
AT_MOST = RULE | {"meta": GAP, "at_most": 0.2, "model": "cand"}
IMPACT = RULE | {"impact_at_least": 0.75, "model": "cand"}


def policy(rule, **options):
    return OPTIONS | options | {"rule": [rule]}


@pytest.mark.parametrize("at_the_top", [{}, {"baseline": "old"}, {"baseline": "prod"}])
@pytest.mark.parametrize("in_the_rule", [{}, {"baseline": "old"}])
def test_the_baseline_that_is_given_is_the_one_that_judges(run, write, at_the_top, in_the_rule):
    written = write(tomli_w.dumps(policy(NO_WORSE | in_the_rule, **at_the_top)), "policy.toml")
    data = write(MODELS.to_csv(index=False))
    done = run("check", data, "--policy", written, "--baseline prod --json -")
    [rule] = done.json["rules"]
    assert (done.status, rule["baseline"]) == (1, "prod")
    assert rule["cases"][0]["value"] == pytest.approx(0.15)
    was_replaced = any("replaced its own" in note for note in done.json["notes"])
    assert was_replaced == ("old" in (at_the_top | in_the_rule).values())
    assert fairsect.check(MODELS, done.json["policy"]).verdict == "fail"


def test_a_baseline_of_none_is_not_given():
    report = fairsect.check(MODELS, policy(NO_WORSE, baseline="old"), baseline=None)
    assert (report.verdict, report.policy["baseline"], report.notes) == ("pass", "old", ())


def test_the_only_model_that_is_judged_cannot_be_the_baseline():
    with pytest.raises(FairsectError, match="no other model"):
        fairsect.check(MODELS, policy(NO_WORSE, baseline="old"), baseline="cand")


@pytest.mark.parametrize(
    ("written", "given", "ratio"),
    [
        ({"adverse": True}, {"adverse": False}, 0.35 / 0.5),
        ({"adverse": True}, {"favourable": True}, 0.35 / 0.5),
        ({"favourable": True}, {"adverse": True}, 0.5 / 0.65),
        ({"reference": {"g": "b"}}, {"reference": {"g": "a"}}, 1),
    ],
)
def test_an_option_replaces_the_policys_own_or_its_opposite(written, given, ratio):
    report = fairsect.check(MODELS, policy(IMPACT, **written), **given)
    assert report.rules[0].cases[0].value == pytest.approx(ratio)
    assert [note.endswith("replaced its own.") for note in report.notes] == [True]
    assert fairsect.check(MODELS, report.policy).rules == report.rules


def test_the_command_does_not_name_a_policy_whose_switch_was_turned_off(write):
    written = write(tomli_w.dumps(policy(IMPACT, adverse=True)), "policy.toml")
    assert "policy.toml" in fairsect.check(MODELS, written).command
    assert "policy.toml" not in fairsect.check(MODELS, written, adverse=False).command


@pytest.mark.parametrize(
    "given",
    [
        {"prediction": ["prod", "cand", "old"]},
        {"score": "old", "threshold": 0.5},
        {"score": "old", "select": 0.3},
    ],
)
def test_a_model_that_is_added_is_judged_or_refused(given):
    columns = {"prediction": ["prod", "cand"]}
    with pytest.raises(FairsectError, match=r"add 'old.*no rule would judge"):
        fairsect.check(MODELS, policy(AT_MOST, **columns), **given)
    assert fairsect.check(
        MODELS, policy(AT_MOST | {"model": None}, **columns), **given
    ).verdict == ("fail")


def test_a_further_cut_of_a_score_is_judged_or_refused():
    written = policy(AT_MOST | {"model": "cand>=0.5"}, prediction=None, score="cand", threshold=0.5)
    with pytest.raises(FairsectError, match="no rule would judge"):
        fairsect.check(MODELS, written, select=0.3)
    with pytest.raises(FairsectError, match="no model"):
        fairsect.check(MODELS, written, threshold=0.6)


def test_the_policys_own_models_that_no_rule_judges_are_listed():
    report = fairsect.check(MODELS, policy(NO_WORSE, baseline="old"))
    assert (report.verdict, report.unjudged_models) == ("pass", ("prod",))


@pytest.mark.parametrize(
    "given",
    [{"metric": "tpr"}, {"meta": "max:one-vs-mean"}, {"baseline": "old"}, {"reference": "g=a"}],
)
def test_an_option_that_no_rule_uses_says_so(given):
    report = fairsect.check(MODELS, policy(AT_MOST, label="y"), **given)
    assert ["No rule uses it" in note for note in report.notes] == [True]


@pytest.mark.parametrize(("name", "value"), [("metric", "tpr"), ("meta", "max:one-vs-mean")])
def test_the_first_lines_say_that_a_metric_outside_the_rules_gates_nothing(name, value):
    def first_lines(report):
        return " ".join(report.to_text().split("\n\n")[0].split())

    written = policy(AT_MOST, label="y")
    assert "Gates nothing" not in first_lines(fairsect.check(MODELS, written))
    beside = fairsect.check(MODELS, written, **{name: value})
    at_the_top = fairsect.check(MODELS, written | {name: value})
    for report in beside, at_the_top:
        assert f"{name} = {value}" in first_lines(report).partition("Gates nothing")[2]


def test_a_meta_metric_that_is_given_is_taken_of_every_metric():
    report = fairsect.check(MODELS, policy(AT_MOST, label="y"), metric="tpr", meta=GAP)
    assert {score.meta for result in report.results for score in result.scores} == {GAP}
    assert all(result.scores for result in report.results)


def test_a_reference_that_nothing_has_is_refused():
    with pytest.raises(FairsectError, match="no effect"):
        fairsect.check(MODELS, policy(AT_MOST | {"metric": "tpr"}, label="y"), reference="g=a")
