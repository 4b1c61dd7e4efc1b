"""`tradeoff` as the search for a less discriminatory alternative."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from media import in_full, in_order
from samples import GAP, biased_rows
from search_records import outcome, record_of
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import fairsect
from fairsect import FairsectError, FairsectWarning
from fairsect.mitigation import FairBoostingClassifier, FairLogisticRegression, tradeoff
from fairsect.mitigation.alternatives.results import (
    ChoiceRule,
    KeptBecause,
    Outcome,
    Trial,
    default_cost,
    fairer_unchosen_model,
    ruled_out_for_cost,
    why_plain_was_kept,
)

X, Y, A = biased_rows(size=3000)
TRAIN, TEST = train_test_split(np.arange(len(Y)), test_size=0.3, random_state=0, stratify=Y)
MEAN = "mean:one-vs-mean:size"
TREES = LGBMClassifier(n_estimators=20, num_leaves=4, learning_rate=0.3, n_jobs=1, verbose=-1)
LINEAR = FairLogisticRegression(meta=GAP)


def search(model=LINEAR, X=X, y=Y, **options):
    return tradeoff(model, X, y, **{"sensitive_features": A} | options)


def rates(model, rows=TEST):
    return A.iloc[rows].assign(p=model.predict(X[rows])).groupby(list(A)).p.mean()


@pytest.fixture(scope="module")
def boosted():
    return search(TREES, limits=[0.1, 0.03], cost_at_most=0.2)


def test_a_bare_booster_is_set_against_itself(boosted):
    own = LGBMClassifier(**TREES.get_params()).fit(X[TRAIN], Y[TRAIN])
    assert (boosted.plain.model.predict(X) == own.predict(X)).all()
    assert [point.limit for point in boosted.points] == [None, 0.1, 0.03]
    assert boosted.best.limit == 0.03
    assert outcome(boosted) is Outcome.ALTERNATIVE_FOUND
    loss = 100 * (boosted.plain.accuracy - boosted.best.accuracy)
    assert f" {loss:.1f} " in boosted.to_text().partition("\n- ")[0].replace("\n", " ")


def test_each_candidates_figures_are_those_of_the_reporting_rows(boosted):
    plain = boosted.plain.model.predict(X[TEST])
    record = json.loads(boosted.to_json())
    assert record["rows"] == {"training": 2100, "choosing": 630, "reporting": 900}
    for point, candidate in list(zip(boosted.points, record["candidates"], strict=True))[1:]:
        decisions, own = point.model.predict(X[TEST]), rates(point.model)
        assert candidate["lowest_impact_ratio"] == pytest.approx(own.min() / own.max())
        frame = A.iloc[TEST].assign(plain=plain, new=decisions)
        options = {"prediction": ["plain", "new"], "baseline": "plain", "meta": MEAN}
        [difference] = (
            fairsect.audit(frame, sensitive=list(A), **options).comparisons[0].differences
        )
        change = candidate["change"]
        assert change["paired"]
        assert [change["value"], *change["interval"]] == pytest.approx(
            [difference.value, *difference.interval]
        )
        gained = 1.0 * (decisions == Y[TEST]) - (plain == Y[TEST])
        wald = gained.mean() + np.array([-1.96, 1.96]) * gained.std() / 30
        assert candidate["accuracy_change_interval"] == pytest.approx(wald, abs=0.002)


def test_the_reporting_rows_have_no_say_in_the_choice():
    options = {"strengths": [0, 0.1, 0.3, 1], "at_most": 0.3}
    spoiled = X.copy()
    spoiled[TEST] = X[np.roll(TEST, 1)]  # There, every model is now fair and useless.
    first, second = search(**options), search(X=spoiled, **options)
    assert second.plain.decisions.value < 0.3 < first.plain.decisions.value
    assert first.best.strength == second.best.strength > 0
    assert [p.choosing for p in first.points] == [p.choosing for p in second.points]

    fit, choose = train_test_split(TRAIN, test_size=0.3, random_state=0, stratify=Y[TRAIN])
    own = FairLogisticRegression(strength=0).fit(X[fit], Y[fit])
    assert first.plain.choosing.score == pytest.approx(np.ptp(rates(own, choose)))


def test_a_model_that_was_not_chosen_earns_no_pass():
    found = search(strengths=[0, 0.3], at_most=0.9)
    missed = [replace(p, choosing=replace(p.choosing, score=0.95)) for p in found.points]
    found = replace(found, points=tuple(missed), plain=missed[0])
    assert (found.best, found.verdict) == (None, "inconclusive")
    assert "but it was not chosen" in found.reason
    assert outcome(found) is Outcome.NONE_QUALIFIED
    assert fairer_unchosen_model(record_of(found)).name == "strength 0.3"
    assert in_order(in_full(found), "“strength 0.3”", f"{found.points[1].decisions.value:.3f}")


@pytest.mark.parametrize(
    ("rule", "standings"),
    [
        ((0.2, None), "over the limit, chosen, less accurate, constant, no score"),
        ((None, 0.05), "less fair, less fair, chosen, constant, no score"),
        ((None, 0.01), "less fair, chosen, too costly, too costly, no score"),
        ((0.1, 0.01), "over the limit, over the limit, too costly, too costly, no score"),
    ],
)
def test_the_rule(rule, standings):
    figures = [(0.9, 0.3), (0.89, 0.2), (0.87, 0.1), (0.88, 0), (0.99, None)]
    trials = [Trial(accuracy, 0.1, score, score == 0) for accuracy, score in figures]
    assert ", ".join(ChoiceRule(*rule).standings(trials, trials[0])) == standings


@pytest.mark.parametrize(
    ("at_most", "estimates", "standings"),
    [
        (None, (0.25, 0.08, 0.09), "less fair, chosen, less fair"),
        # An estimate is never compared with a raw score.
        (None, (0.25, 0.08, None), "less fair, less fair, chosen"),
        # A limit applies to the raw score.
        (0.15, (0.12, 0.08, 0.09), "over the limit, over the limit, chosen"),
    ],
)
def test_only_the_fairest_goes_by_the_estimate(at_most, estimates, standings):
    trials = [
        Trial(0.9, 0.1, score, False, estimate=estimate)
        for score, estimate in zip((0.3, 0.2, 0.1), estimates, strict=True)
    ]
    assert ", ".join(ChoiceRule(at_most, 0.01).standings(trials, trials[0])) == standings


def test_the_record_shows_the_estimates_only_where_they_chose():
    found = search(strengths=[0, 0.1, 0.3], cost_at_most=0.5)
    estimates = [candidate["choosing"]["estimate"] for candidate in found.to_dict()["candidates"]]
    assert found.best is found.points[np.argmin(estimates)]
    assert in_order(in_full(found), "estimate", *(f"{estimate:.3f}" for estimate in estimates))
    assert "score estimate" not in in_full(search(strengths=[0, 0.3], at_most=0.5))
    assert "score estimate" in in_full(found)


@pytest.mark.parametrize(
    ("accuracy_change", "standings"),
    [
        ((-0.15, -0.08), ["less fair", "chosen", "ruled out: too costly"]),
        ((-0.15, -0.01), ["less fair", "less fair", "chosen"]),
    ],
)
def test_a_refit_that_clearly_costs_too_much_gives_way_to_the_next(accuracy_change, standings):
    found = search(strengths=[0, 0.1, 0.3], cost_at_most=0.02)
    points = [
        replace(point, choosing=Trial(0.8, 0.5, score, False), accuracy_change_interval=change)
        for point, score, change in zip(
            found.points, (0.3, 0.2, 0.1), (None, (-0.03, 0), accuracy_change), strict=True
        )
    ]
    found = replace(found, points=tuple(points), plain=points[0])
    assert list(found.to_pandas().standing) == standings
    is_vetoed = found.best is found.points[1]
    names = [candidate.name for candidate in ruled_out_for_cost(record_of(found))]
    assert names == (["strength 0.3"] if is_vetoed else [])
    assert in_order(in_full(found), "reporting rows", "“strength 0.3”") == is_vetoed


def test_a_rare_class_has_less_accuracy_to_spend():
    """By lot, selecting 2% at a base rate of 2% is 96.08% accurate."""
    assert default_cost(Trial(0.9808, 0.02, 0, False), 0.02) == 0.002
    assert default_cost(Trial(0.8, 0.5, 0, False), 0.5) == 0.01


def test_a_pipeline_at_a_share_with_labels_in_words():
    trees = XGBClassifier(n_estimators=10, max_depth=4, n_jobs=1)
    words, pipeline = np.where(Y, "approved", "denied"), make_pipeline(StandardScaler(), trees)
    options = {"selection_share": 0.3, "limits": [0.05], "cost_at_most": 0.5}
    with pytest.raises(FairsectError, match="pos_label"):
        search(pipeline, y=words, **options)
    found = search(pipeline, y=words, pos_label="approved", **options)
    assert pipeline[-1] is trees
    for point in found.points:
        assert np.mean(point.model.predict(X[TRAIN]) == "approved") == pytest.approx(0.3, abs=0.02)
        assert point.auc > 0.6
    assert found.best.change.interval[1] < 0


def test_default_limits_reach_below_the_one_asked_for():
    found = search(FairBoostingClassifier(TREES, cross_fit=False, soft_costs=False), at_most=0.08)
    limits = [point.limit for point in found.points]
    assert limits[2:] == [0.08, 0.064, 0.052, 0.04, 0.024]
    assert 0.08 < limits[1] < found.plain.choosing.score


def test_a_limit_that_training_missed_is_on_the_record():
    found = search(TREES, limits=[0])
    missed = found.points[1]
    assert missed.limit_met is False
    assert missed.notes[0] in in_full(found)


def test_the_change_under_equalized_odds_is_that_of_the_larger_score():
    found = search(metric="equalized_odds", strengths=[0.3], cost_at_most=0.5, confidence=0.9)
    [point], options = found.points, {"metric": "equalized_odds", "meta": GAP}
    after, before = (
        fairsect.score(
            Y[TEST], p.model.predict(X[TEST]), sensitive_features=A.iloc[TEST], **options
        )
        for p in (point, found.plain)
    )
    assert point.change.value == pytest.approx(after - before)
    assert point.change.interval[0] < after - before < point.change.interval[1]
    assert ("90% interval" in in_full(found), "95%" in in_full(found)) == (True, False)


def test_a_harmful_decision_turns_the_ratios_round():
    [point] = search(strengths=[0], adverse=True).points
    spared = 1 - rates(point.model)
    assert point.lowest_impact_ratio == pytest.approx(spared.min() / spared.max())


def test_no_alternative_is_claimed_where_there_is_no_gap():
    coin = np.random.default_rng(1).integers(2, size=len(Y))
    found = search(sensitive_features=coin, strengths=[0, 0.1, 1])
    assert found.best is found.plain
    assert outcome(found) is Outcome.PLAIN_KEPT
    assert why_plain_was_kept(record_of(found)) is KeptBecause.GAPS_WITHIN_CHANCE
    assert "chance" in found.to_text().partition("\n- ")[0]


def test_the_page_withholds_small_subgroups_and_text_stays_text(tmp_path):
    group = A.sex.to_numpy(object).copy()
    group[TEST[:3]], group[TEST[3:40]] = "few", "<i>some</i>"
    attributes = pd.DataFrame({"plain": group})  # As one of the models is called.
    options = {"sensitive_features": attributes, "strengths": [0, 0.3], "min_size": 2}
    found = pickle.loads(pickle.dumps(search(cost_at_most=0.5, **options)))
    assert "few 3 " in in_full(found)
    page = found.to_html(tmp_path / "page.html")
    assert (">few<" in page, "<i>some" in page, "<svg" in page) == (False, False, True)
    assert "&lt;i&gt;some" in page
    hidden = search(hide_below=50, **options).to_dict()
    assert hidden["impact_min_size"] == 50
    for result in hidden["audit"]["results"]:
        shown = [each["key"]["plain"] for each in result["subgroups"] if each["people"]]
        assert shown == ["F", "M"]


def test_a_warning_of_every_fit_is_given_once():
    group = np.where(np.arange(len(Y)) < 9, "few", A.sex)
    with pytest.warns(FairsectWarning, match="1 subgroup.*'few'") as caught:
        search(TREES, sensitive_features=group, meta=GAP, limits=[0.3, 0.2])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("model", "options", "problem"),
    [
        (TREES, {"strengths": [1]}, "has no strengths"),
        (LINEAR, {"limits": [1]}, "has no limits"),
        (TREES, {"limits": [-1]}, "one of the limits cannot be"),
        (TREES, {"limits": []}, "no limits to try"),
        (TREES, {"selection_share": 30}, "between 0 and 1"),
        (TREES, {"cost_at_most": 1}, "0.01 for one point"),
        (TREES, {"test_size": 1.5}, "cannot be split"),
        (TREES, {"sensitive_features": None}, "needs sensitive_features"),
        (TREES, {"sensitive_features": ["a"] * len(Y)}, "has no score"),
        (LGBMClassifier(objective="cross_entropy"), {}, "an objective of its own"),
        (LGBMClassifier, {}, "no single strength"),
    ],
)
def test_bad_input(model, options, problem):
    with pytest.raises(FairsectError, match=problem):
        search(model, **options)
