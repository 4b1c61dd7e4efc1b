"""The suite itself: its truths are right, and a planted fault breaks each promise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

from fairsect.auditing import evaluation
from fairsect.cli import app
from fairsect.inference.subgroup_bounds import GapBounds
from statistical import commands, contradictions, regression
from statistical.__main__ import print_table
from statistical.populations import Population, Sampling, members
from statistical.promises import Plan, Tally, broken, measure
from statistical.scenarios import CHECKS, EVERYTHING, SCENARIOS, TANGLED
from statistical.trials import Fault
from statistical.truth import breaks, outcomes, true_rates

BY_NAME = {str(scenario): scenario for scenario in SCENARIOS}
# Every round is run, until a promise is broken.
FEW = Plan((4, 8, 16, 32), slack=-1)
TARGET = Population().target_key


def test_no_two_scenarios_share_a_name():
    assert len(BY_NAME) == len(SCENARIOS)


@pytest.mark.parametrize("metric", ["selection_rate", "true_positive_rate", "calibration_gap"])
def test_a_confounded_population_is_fair_only_like_for_like(metric):
    assert not true_rates(TANGLED, metric=metric, adjusted=True).differ
    assert true_rates(TANGLED, metric=metric).differ == (metric != "calibration_gap")


def test_the_planted_effects_have_their_stated_sizes():
    population = Population(harm=0.25, understated=1.6)
    new, old = (true_rates(population, model) for model in ("new", "old"))
    assert new.value(TARGET) == pytest.approx(0.75 * new.value({"sex": "Male"}))
    assert not old.differ
    ratios = true_rates(population, metric="observed_over_expected")
    assert (ratios.value(TARGET), ratios.value({"sex": "Male"})) == pytest.approx((1.6, 1))


def test_the_true_auc_is_scikit_learns():
    cells = TANGLED.cells[members(TANGLED.cells, TARGET)]
    expected = roc_auc_score(cells.label, cells.score, sample_weight=cells.share)
    assert true_rates(TANGLED, "score", "roc_auc").value(TARGET) == pytest.approx(expected)


def test_a_sample_gives_the_truth_only_with_its_weights():
    population = replace(TANGLED, harm=0.5)
    sample = replace(EVERYTHING, people=60_000).draw(population, np.random.default_rng(0))
    women = sample[(sample.sex == "Female") & sample.new.notna()]
    truth = true_rates(population).value({"sex": "Female"})
    selected = women.new.astype(float)
    assert np.average(selected, weights=women.weight) == pytest.approx(truth, abs=0.01)
    assert abs(selected.mean() - truth) > 0.03


@pytest.mark.parametrize("scenario", [s for s in CHECKS if "only just" in s.name], ids=str)
def test_a_rule_at_its_limit_is_on_the_side_that_its_name_says(scenario):
    is_met = scenario.name.split("only just ")[1].startswith(("met", "allowed"))
    assert breaks(scenario.population, scenario.rule) != is_met


@pytest.mark.parametrize("sampling", [Sampling(500), replace(EVERYTHING, people=500)])
def test_the_regression_agrees_with_statsmodels(sampling):
    sample = sampling.draw(TANGLED, np.random.default_rng(0)).dropna(subset="new")
    design = np.column_stack([members(sample, TARGET), pd.get_dummies(sample.job)]).astype(float)
    outcome = outcomes(sample, "new", "selection_rate")
    gap, sandwich, _ = regression.fit(sample, outcome, design)

    rows = np.repeat(np.arange(len(sample)), sample.n)
    people = sample.person if "person" in sample else np.arange(len(rows))
    model = sm.WLS(outcome.to_numpy()[rows], design[rows], sample.get("weight", 1.0))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": people, "use_correction": False})
    assert (gap, sandwich) == pytest.approx((fit.params[0], fit.bse[0]))


@pytest.mark.parametrize(("count", "is_broken"), [(16, False), (17, True)])
def test_a_promise_is_broken_only_beyond_simulation_error(count, is_broken):
    """Of 100 samples at 7%, 16 or more has a chance of 0.0016, and 17 or more of 0.0006."""
    assert Tally(Fault.FALSE_FINDING, 100, list(range(count))).is_broken == is_broken


def broken_by(name):
    return {tally.fault for tally in broken(measure(BY_NAME[name], FEW))}


def answers_to(scenario):
    return (scenario.answer(scenario.sample(seed), seed) for seed in range(1, 10))


def override(monkeypatch, **options):
    """Plant a fault: fairsect takes these options in place of the user's. None drops one."""
    for name in ("from_python", "from_command_line"):

        def faulty(command, sample, given, run=getattr(commands, name)):  # noqa: B008
            changed = {key: value for key, value in (given | options).items() if value}
            return run(command, sample, changed)

        monkeypatch.setattr(commands, name, faulty)


def test_ignored_clusters_give_false_findings(monkeypatch):
    override(monkeypatch, cluster=None)
    assert Fault.FALSE_FINDING in broken_by("audit: fair, clusters")


def test_ignored_weights_give_false_findings_of_miscalibration(monkeypatch):
    override(monkeypatch, weight=None)
    name = "audit: calibrated score, weights tied to the outcome"
    assert Fault.FALSE_FINDING in broken_by(name)


def test_ignoring_an_attribute_and_most_rows_misses_harms(monkeypatch):
    override(monkeypatch, sensitive=["sex"], where=["job=clerk"])
    assert Fault.MISSED_HARM in broken_by("search: harm")


def test_too_narrow_a_bound_is_below_the_true_gap(monkeypatch):
    monkeypatch.setattr(evaluation, "gap_bounds", lambda *_: GapBounds(0.1, None))
    monkeypatch.setattr(contradictions, "in_audit", lambda answer: [])  # It would be seen first.
    assert Fault.ABOVE_GAP_ALLOWED in broken_by("audit: harm, 80 people")


def test_dropping_blank_decisions_gives_false_passes(monkeypatch):
    override(monkeypatch, where=["new!="])
    assert Fault.FALSE_PASS in broken_by("check: largest gap, refusals left blank")


def test_a_wrong_exit_status_is_a_contradiction(monkeypatch):
    monkeypatch.setitem(app.STATUS, "fail", 0)
    assert broken_by("check: largest gap, broken") == {Fault.CONTRADICTION}


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("audit: harm", "less often", "more often"),
        ("audit: harm", "Female", "Male"),
        ("search: harm", "Black", "White"),
        ("audit: understated risk", "understates", "overstates"),
        ("audit: fair", "Next:", "Nothing here calls for action."),
        ("audit: fair", "Not ruled out", ""),
        ("audit: new model harms, weights", "is clearly less fair", "is clearly fairer"),
        ("audit: fair, confounded, control", "job: none with a", "job: 1 with a clear gap, a"),
        ("check: largest gap, broken", "FAIL", "PASS"),
    ],
)
def test_changed_words_are_a_contradiction(name, right, wrong):
    """This also fails when fairsect's wording has moved away from what the suite reads."""
    scenario = BY_NAME[name]
    answer = next(answer for answer in answers_to(scenario) if right in answer.text)
    changed = replace(answer, text=answer.text.replace(right, wrong))
    found = [[*contradictions.in_any(a), *scenario.contradictions(a)] for a in (answer, changed)]
    assert [bool(reasons) for reasons in found] == [False, True]


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("hiring: harm", contradictions.says_adverse_impact),
        ("audit: new model harms, no baseline", contradictions.prefers_a_model),
    ],
)
def test_the_findings_that_only_the_text_holds_are_read(name, says):
    assert any(map(says, answers_to(BY_NAME[name])))


def test_the_whole_run_exits_with_1_only_for_a_broken_promise(monkeypatch, capsys):
    scenario, plan = BY_NAME["search: fair"], Plan((4,), slack=0)
    assert print_table([scenario], [measure(scenario, plan)]) == 0
    monkeypatch.setattr(contradictions, "in_any", lambda answer: ["planted"])
    assert print_table([scenario], [measure(scenario, plan)]) == 1
    assert "contradictions in 4 of 4 samples" in capsys.readouterr().out
