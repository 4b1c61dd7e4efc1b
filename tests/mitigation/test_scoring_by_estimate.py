"""`estimate=True` in `fairsect.score` and in `fairness_scorer`."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import GAP, random_rows
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV

import fairsect
from fairsect import FairsectError, FairsectWarning
from fairsect.inference.hierarchical import MAX_SUBGROUPS
from fairsect.mitigation import fairness_scorer


class FromColumn(ClassifierMixin, BaseEstimator):
    """A model whose decisions are a column of X."""

    def __init__(self, column="p"):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return X[self.column].to_numpy()


def by_function(frame, attributes, meta=GAP, **options):
    arrays = {"sensitive_features": frame[attributes], "sample_weight": frame.get("weight")}
    return fairsect.score(frame.y, frame.p, meta=meta, **arrays, **options)


def by_scorer(frame, attributes, meta=GAP, **options):
    arrays = {"sensitive_features": frame[attributes], "sample_weight": frame.get("weight")}
    scorer = pickle.loads(pickle.dumps(fairness_scorer(meta, **options)))
    return -scorer(FromColumn(), frame, frame.y, **arrays)


both_ways = pytest.mark.parametrize("score", [by_function, by_scorer])


@both_ways
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"meta": GAP, "metric": "selection_rate"},
        {"meta": "mean:one-vs-mean:size", "metric": "fpr", "min_size": 8},
        {"meta": "max:one-vs-mean", "metric": "equalized_odds"},
        {"meta": "max:one-vs-reference", "metric": "tpr", "reference": {"sex": "M", "site": 10}},
    ],
)
def test_the_estimate_is_the_audits(score, weighted, options):
    # The draws depend on the subgroups' order, which differs here between numbers and text.
    frame = random_rows(0).assign(site=lambda f: f.n.map({0: 2, 1: 10, 2: 1}))
    if weighted:
        frame["weight"] = frame.w
    columns = {"label": "y", "prediction": "p", "weight": "weight" if weighted else None}
    report = fairsect.audit(frame, sensitive=["sex", "site"], **columns, **options)
    expected = max(result.scores[0].estimate for result in report.results)

    estimate = score(frame, ["sex", "site"], estimate=True, **options)
    assert estimate == pytest.approx(expected, rel=1e-7)
    assert estimate != pytest.approx(score(frame, ["sex", "site"], **options), rel=1e-3)
    shuffled = frame.sample(frac=1, random_state=0)
    assert score(shuffled, ["sex", "site"], estimate=True, **options) == pytest.approx(estimate)


def test_the_estimate_of_several_classes_is_the_largest_of_the_audits():
    frame = random_rows(1).assign(y=lambda f: f.n, p=lambda f: f.n * f.p)
    options = {"multiclass": True, "metric": "selection_rate", "meta": GAP}
    report = fairsect.audit(frame, sensitive=["sex", "race"], label="y", prediction="p", **options)
    estimates = [score.estimate for result in report.results for score in result.scores]
    assert len(estimates) == 4
    assert by_function(frame, ["sex", "race"], estimate=True, **options) == max(estimates)


@both_ways
def test_a_score_with_no_estimate_is_nan_and_never_the_raw_score(score):
    groups = np.arange(2 * (MAX_SUBGROUPS + 1)) // 2
    frame = pd.DataFrame({"g": groups, "y": 1, "p": groups % 2}).astype({"g": "category"})
    assert score(frame, "g") == 1
    with pytest.warns(FairsectWarning, match=f"no estimate.*{MAX_SUBGROUPS:,} subgroups"):
        assert math.isnan(score(frame, "g", estimate=True))


@both_ways
def test_an_undefined_score_has_no_estimate(score):
    frame = random_rows(0).assign(sex="F")
    with pytest.warns(FairsectWarning, match="undefined") as caught:
        assert math.isnan(score(frame, "sex", estimate=True))
    assert len(caught) == 1


@both_ways
def test_text_is_refused_as_the_switch(score):
    with pytest.raises(FairsectError, match="estimate cannot be 'false'"):
        score(random_rows(0), "sex", estimate="false")


def test_a_search_by_the_estimate_chooses_the_truly_fairer_model_more_often():
    """The two models' true largest gaps are 0.1 and 0.3, in 24 subgroups of very unequal size."""
    rng = np.random.default_rng(0)
    size, searches = 600, 30
    levels = {"sex": [0.5, 0.5], "race": [0.6, 0.25, 0.1, 0.05], "age": [0.6, 0.3, 0.1]}
    every_row = [(np.arange(size), np.arange(size))]
    wrong = {False: 0, True: 0}
    for _ in range(searches):
        people = pd.DataFrame({name: rng.choice(len(p), size, p=p) for name, p in levels.items()})
        gaps = {"less fair": 0.3, "fairer": 0.1}
        X = pd.DataFrame(
            {name: rng.binomial(1, 0.5 + gap * (people.sex - 0.5)) for name, gap in gaps.items()}
        )
        for estimate in wrong:
            scoring = fairness_scorer(GAP, estimate=estimate)
            grid = {"column": rng.permutation(list(gaps))}
            search = GridSearchCV(FromColumn(), grid, scoring=scoring, cv=every_row, refit=False)
            with sklearn.config_context(enable_metadata_routing=True):
                search.fit(X, X.fairer, sensitive_features=people)
            wrong[estimate] += search.best_params_["column"] != "fairer"
    assert wrong[False] >= searches / 5
    assert wrong[True] <= wrong[False] / 2
