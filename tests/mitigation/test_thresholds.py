import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import GAP, biased_rows
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

import fairsect
from fairsect import FairsectError, FairsectWarning
from fairsect.mitigation import FairThresholds, fairness_scorer
from fairsect.mitigation.fitted import ConstantModelWarning

X, Y, A = biased_rows()
SCORER = LogisticRegression().fit(X, Y)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "metric", "limit"),
    [
        (GAP, "selection_rate", 0.1),
        ("mean:one-vs-mean:size", "tpr", 0.04),
        ("mutual-information", "selection_rate", 0.005),
    ],
)
def test_it_finds_the_best_of_all_cut_offs(seed, name, metric, limit):
    X, y, _ = biased_rows(seed, 600)
    group = np.digitize(X[:, 2], [0.1, 0.9])
    scores = np.digitize(X[:, :3] @ [1.5, 1, 1.5], np.linspace(-3, 4, 11))
    model = FairThresholds(meta=name, metric=metric, at_most=limit, shrinkage=0)
    model.fit(scores, y, sensitive_features=group)

    decisions = scores >= np.array(list(itertools.product(range(13), repeat=3)))[:, group]
    member = np.eye(3)[group] * (y[:, None] if metric == "tpr" else 1)
    values = fairsect.meta_metric(name)(decisions @ member / member.sum(axis=0), member.sum(axis=0))
    best = (decisions == y).mean(axis=1)[values <= limit].max()
    assert model.score(scores, y, sensitive_features=group) == pytest.approx(best, abs=0.004)


@pytest.mark.parametrize(
    ("name", "metric", "limit"),
    [
        (GAP, "equalized_odds", 0.1),
        (GAP, "ppv", 0.03),
        (f"{GAP}:ratio", "selection_rate", 0.2),
        ("threshold=0.05:one-vs-all", "fpr", 0),
        ("differential-fairness=1", "selection_rate", 0.1),
        ("subgroup-fairness", "tpr", 0.005),
    ],
)
def test_the_audit_agrees_that_the_limit_is_met(name, metric, limit):
    weights = np.linspace(0.1, 0.3, len(Y))
    model = FairThresholds(SCORER, meta=name, metric=metric, at_most=limit)
    decisions = model.fit(X, Y, weights, sensitive_features=A).predict(X, sensitive_features=A)
    options = {"sensitive_features": A, "meta": name, "metric": metric, "sample_weight": weights}
    assert (
        fairsect.score(Y, decisions, **options)
        <= limit + 1e-12
        < fairsect.score(Y, SCORER.predict(X), **options)
    )
    assert model.fairness_.decisions.value == pytest.approx(fairsect.score(Y, decisions, **options))
    assert np.mean(decisions == Y) > 0.72


def test_small_subgroups_shrink_to_the_common_cut_off_and_unseen_ones_use_it():
    scores = SCORER.predict_proba(X)[:, 1]
    group, y = A.sex.to_numpy(copy=True), Y.copy()
    low = np.flatnonzero((scores > 0.25) & (scores < 0.35))[:3]
    group[low], y[low] = "tiny", 1

    def fitted(shrinkage):
        with pytest.warns(FairsectWarning, match="1 subgroup.*'tiny'"):
            return FairThresholds(meta=GAP, at_most=1, shrinkage=shrinkage).fit(
                scores, y, sensitive_features=group
            )

    assert fitted(0).thresholds_["tiny",] < 0.35
    model = fitted(50)
    common = model.common_threshold_
    assert model.thresholds_["tiny",] == common
    with pytest.warns(FairsectWarning, match="subgroups that fit did not see"):
        assert model.predict(
            [common, common - 1e-6], sensitive_features=["new", None]
        ).tolist() == [1, 0]


def test_attributes_are_matched_by_name_and_apart_from_case():
    model = FairThresholds(SCORER, meta=GAP, at_most=0.05).fit(X, Y, sensitive_features=A)
    expected = model.predict(X, sensitive_features=A)
    respelled = pd.DataFrame({"race": A.race.str.lower(), "sex": A.sex + " "})
    assert (
        pickle.loads(pickle.dumps(model)).predict(X, sensitive_features=respelled) == expected
    ).all()
    with pytest.raises(FairsectError, match="were 'sex', 'race' in fit"):
        model.predict(X, sensitive_features=A.sex)
    with pytest.raises(FairsectError, match="needs sensitive_features"):
        model.predict(X)


def test_a_decision_function_whose_positive_class_comes_first():
    words = np.where(Y, "granted", "refused")
    model = FairThresholds(
        LinearSVC().fit(X, words), meta=GAP, metric="tpr", at_most=0.05, pos_label="granted"
    )
    decisions = model.fit(X, words, sensitive_features=A).predict(X, sensitive_features=A)
    assert (
        fairsect.score(
            words, decisions, sensitive_features=A, meta=GAP, metric="tpr", pos_label="granted"
        )
        <= 0.05
    )
    assert np.mean(decisions == words) > 0.75


def test_an_unfitted_scorer_in_cross_validation():
    model = FairThresholds(LogisticRegression(), meta=GAP, at_most=0.02)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            model, X, Y, scoring=fairness_scorer(GAP), params={"sensitive_features": A}, cv=2
        )
    plain = fairsect.score(Y, SCORER.predict(X), sensitive_features=A, meta=GAP)
    assert (-plain / 2 < scores).all()


def test_a_limit_that_cannot_be_met():
    y, group = [1] * 30 + [0] * 10 + [1] * 10 + [0] * 10, ["a"] * 40 + ["b"] * 20
    with pytest.raises(FairsectError, match=r"no cut-offs were found.*the lowest is 0\.25"):
        FairThresholds(meta=GAP, metric="accuracy", at_most=0.1).fit(
            np.zeros(60), y, sensitive_features=group
        )


def test_a_limit_that_only_a_constant_meets():
    group = ["a"] * (len(Y) - 2) + ["b", "c"]
    with pytest.warns(ConstantModelWarning):
        FairThresholds(SCORER, meta=GAP, at_most=0, min_size=1).fit(X, Y, sensitive_features=group)


@pytest.mark.parametrize(("scorer", "has_probabilities"), [(SCORER, True), (LinearSVC(), False)])
def test_it_speaks_of_probabilities_only_if_the_scores_are_some(scorer, has_probabilities):
    model = FairThresholds(scorer, meta=GAP, at_most=0.1).fit(X, Y, sensitive_features=A)
    assert ("predict_proba" in repr(model.fairness_)) == has_probabilities
