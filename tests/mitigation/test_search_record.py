"""What the search's record says of the labels, the features and the models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from media import brief, in_full, in_order
from samples import GAP, biased_rows
from scipy import sparse
from search_records import outcome, record_of
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from fairsect import FairsectError, FairsectWarning
from fairsect.mitigation import FairBoostingClassifier, FairLogisticRegression, tradeoff
from fairsect.mitigation.alternatives.answer import MORE_TREES_ADVICE, search_answer
from fairsect.mitigation.alternatives.results import (
    Outcome,
    costs_more_than_allowed,
    more_trees_may_help,
)
from fairsect.mitigation.estimator import attributes_among
from fairsect.mitigation.goal import People
from fairsect.render.outline import FULL_TEXT

VALUES, Y, A = biased_rows(size=2000)
X = pd.DataFrame(VALUES, columns=["merit", "years in post", "hours", "postcode"])
WORDS = np.where(Y, "approved", "denied")
TREES = LGBMClassifier(n_estimators=6, num_leaves=4, learning_rate=0.3, n_jobs=1, verbose=-1)
LINEAR = FairLogisticRegression(meta=GAP)


def search(model=LINEAR, X=X, y=Y, **options):
    return tradeoff(model, X, y, **{"sensitive_features": A} | options)


@pytest.mark.parametrize(("model", "options"), [(TREES, {}), (LINEAR, {"adverse": True})])
def test_unclear_labels_need_the_positive_class_named(model, options):
    with pytest.raises(FairsectError, match="name the positive class with pos_label"):
        search(model, y=WORDS, **options)


def test_a_penalised_sweep_of_unclear_labels_says_nothing_of_who_is_harmed():
    options = {"y": WORDS, "strengths": [0, 0.5], "cost_at_most": 0.5}
    guessed, named = search(**options), search(pos_label="approved", **options)
    assert guessed.plain.decisions.value == pytest.approx(named.plain.decisions.value)
    assert [point.lowest_impact_ratio for point in guessed.points] == [None, None]
    assert guessed.to_dict()["audit"] is None
    assert (outcome(named), outcome(guessed)) == (Outcome.ALTERNATIVE_FOUND, Outcome.SMALLER_GAPS)
    for claim in (
        "alternative was found",
        "Clearly better off",
        "Adverse impact",
        "Positive means",
    ):
        assert (claim in in_full(named), claim in in_full(guessed)) == (True, False), claim
    assert "pos_label" in guessed.to_html()
    with pytest.raises(FairsectError, match="pos_label"):
        _ = guessed.audit


MALE, B = (A.sex == "M") * 1.0, (A.race == "B") * 1.0


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (X.assign(constant=1, rare=np.arange(len(X)) == 7, lists=[[0]] * len(X)), ()),
        (X.assign(nearly=MALE.where(X.index != 1001, 2)), ()),
        (X.assign(Sex=X.merit), ("sex",)),
        (X.assign(gender=A.sex.astype("category"), origin=A.race), ("sex", "race")),
        (np.column_stack([X, 3 * B - 1]), ("race",)),
        (np.column_stack([X, B]).tolist(), ("race",)),
        (sparse.coo_matrix(np.column_stack([X, MALE])), ("sex",)),
        (pl.DataFrame({"merit": X.merit.tolist(), "g": A.sex.tolist()}), ("sex",)),
    ],
)
def test_an_attribute_is_found_among_the_features(features, expected):
    lacking = A.assign(race=A.race.where(A.index % 9 > 0))
    assert attributes_among(features, People.read(lacking, Y == 1, None)) == expected


def test_the_record_says_when_the_models_can_decide_by_an_attribute():
    with pytest.warns(FairsectWarning, match="X holds the sensitive 'sex',") as caught:
        found = search(TREES, X.assign(male=MALE), limits=[0.1])
    assert len(caught) == 1
    assert record_of(found).sensitive_in_features == ("sex",)
    assert in_order(brief(found), "features", "sex", "models")
    assert "No model is given the subgroups" not in in_full(found)


def test_a_pipeline_s_features_are_those_that_it_passes_on():
    steps = make_column_transformer((OneHotEncoder(), ["race"]), ("passthrough", ["merit"]))
    record = search(make_pipeline(steps, LINEAR), X.join(A), strengths=[0]).to_dict()
    assert (record["features"], record["sensitive_in_features"]) == (["merit", "race"], ["race"])
    assert "('passthrough', 'passthrough', ['merit'])" in record["estimator"]


def test_the_record_has_the_features_and_the_settings_that_were_changed():
    trees = XGBClassifier(n_estimators=3, subsample=0.7, reg_lambda=9, n_jobs=1, eta=0.5)
    found = search(trees, limits=[0.1], selection_share=0.4)
    record = found.to_dict()
    assert record["estimator"] == (
        "FairBoostingClassifier(estimator=XGBClassifier(n_estimators=3, n_jobs=1, reg_lambda=9, "
        "subsample=0.7, eta=0.5), selection_share=0.4)"
    )
    assert (record["features"], record["sensitive_in_features"]) == (list(X), [])
    assert in_order(found.to_html(), "4", "merit, years in post, hours, postcode")
    assert "No model is given the subgroups" in in_full(found)


def test_limits_that_gave_one_model_are_shown_once():
    with pytest.warns(FairsectWarning, match=r"training limit.* 0\.002 "):
        found = search(TREES, limits=[0.002, 0.001], at_most=0.002, selection_share=0.3)
    first, second = (point.model.decision_function(X) for point in found.points[1:])
    assert (first == second).all()
    candidates = found.to_dict()["candidates"]
    assert [each["same_as"] for each in candidates] == [None, None, "trained to 0.002"]
    assert [each["limit_met"] for each in candidates] == [None, False, False]
    assert in_order(in_full(found), "2 models", "3 settings")
    assert in_order(in_full(found), "same", "“trained to 0.001”")
    assert more_trees_may_help(record_of(found))
    assert in_full(found).count(MORE_TREES_ADVICE) == 2  # In the answer, and under the table.


def test_the_words_say_what_each_figure_is_of():
    found = search(strengths=[0, 0.5], cost_at_most=0.5, adverse=True)
    assert in_full(found).count("lowest impact ratio of those not selected") == 2
    assert "compare the shares that are not selected" in in_full(found)
    flattered = replace(found.best, choosing=replace(found.best.choosing, accuracy=1))
    dear = replace(found, points=(found.plain, flattered), cost_at_most=0)
    for result, is_over in ((found, False), (dear, True)):
        record = record_of(result)
        assert costs_more_than_allowed(record, record.best) == is_over
        assert ("greater loss" in in_full(result)) == is_over


def test_an_unclear_change_says_when_its_interval_is_unpaired():
    found = search(metric="ppv", strengths=[0, 0.5], cost_at_most=0.5)
    plain = replace(found.plain, choosing=replace(found.plain.choosing, score=None))
    answer = in_full(replace(found, points=(plain, found.points[1]), plain=plain))
    change = found.points[1].change
    assert not change.paired
    assert in_order(answer, "unpaired", change.interval_note)


def test_the_hint_for_a_continuous_attribute_can_be_followed():
    model = FairBoostingClassifier(TREES, at_most=None)
    with pytest.raises(FairsectError, match=r"pandas.qcut\(values, 3\)"):
        model.fit(X, Y, sensitive_features=X.hours)
    assert model.fit(X, Y, sensitive_features=pd.qcut(X.hours, 3)).fairness_.decisions.value > 0
    with pytest.raises(AttributeError, match="keep deciding with this model's predict"):
        _ = model.predict_proba


def test_weights_keep_the_paired_interval():
    weights = np.random.default_rng(0).uniform(0.99, 1.01, len(Y))
    plain, found = (
        search(strengths=[0.5], cost_at_most=0.5, sample_weight=each) for each in (None, weights)
    )
    assert found.best.change.interval == pytest.approx(plain.best.change.interval, abs=0.02)
    assert outcome(found) is Outcome.ALTERNATIVE_FOUND

    weights = np.random.default_rng(0).lognormal(0, 0.5, len(Y))
    found = search(strengths=[0, 1], sample_weight=weights)
    _, rows = train_test_split(np.arange(len(Y)), test_size=0.3, random_state=0, stratify=Y)
    before, after = (point.model.predict(X.iloc[rows]) == Y[rows] for point in found.points)
    gained, shares = 1.0 * after - before, weights[rows] / weights[rows].sum()
    error = np.linalg.norm(shares * (gained - shares @ gained))
    sandwich = shares @ gained + np.array([-1.96, 1.96]) * error
    assert found.points[1].accuracy_change_interval == pytest.approx(sandwich, abs=0.004)


@pytest.mark.parametrize(("change", "has_cost"), [(-0.0003, True), (0.0, False)])
def test_a_loss_of_accuracy_that_rounds_to_zero_is_still_a_cost(change, has_cost):
    record = record_of(search(strengths=[0, 0.5], cost_at_most=0.5))
    chosen = replace(record.best, accuracy_change=change)
    headline = search_answer(replace(record, candidates=(record.plain, chosen)), FULL_TEXT).headline
    assert ("under 0.1 points" in headline, "no loss" in headline) == (has_cost, not has_cost)
