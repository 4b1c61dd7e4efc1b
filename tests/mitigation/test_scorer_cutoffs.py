"""`fairness_scorer` at a threshold, and at a share."""

import numpy as np
import pytest
import sklearn
from samples import GAP, biased_rows
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.tree import DecisionTreeClassifier

from fairsect import FairsectError, FairsectWarning
from fairsect.mitigation import fairness_scorer

X, Y, A = biased_rows(size=1000)
MODEL = LogisticRegression().fit(X, Y)
CHANCES = MODEL.predict_proba(X)[:, 1]


def gap(decisions):
    return np.ptp(A.assign(p=decisions).groupby(list(A)).p.mean())


def scored(model=MODEL, y=Y, sample_weight=None, **options):
    scorer = fairness_scorer(GAP, **options)
    return -scorer(model, X, y, sensitive_features=A, sample_weight=sample_weight)


def test_a_threshold_is_on_the_probability_or_else_the_margin():
    assert scored(threshold=0.3) == pytest.approx(gap(CHANCES >= 0.3))
    assert scored(threshold=CHANCES[0]) == pytest.approx(gap(CHANCES[0] <= CHANCES))
    ridge = RidgeClassifier().fit(X, Y)
    assert scored(ridge, threshold=-0.2) == pytest.approx(gap(ridge.decision_function(X) >= -0.2))


def test_a_share_is_of_the_positive_class_and_by_weight():
    ranks = CHANCES.argsort().argsort()
    assert scored(selection_share=0.2) == pytest.approx(gap(ranks >= 800))
    assert scored(selection_share=0.2, pos_label=0) == pytest.approx(gap(ranks < 200))
    weights = np.where(ranks >= 900, 1.0, 1 / 9)  # The top tenth weighs half.
    rates = A.assign(p=weights * (ranks >= 900), w=weights).groupby(list(A)).sum()
    found = scored(selection_share=0.5, sample_weight=weights)
    assert found == pytest.approx(np.ptp(rates.p / rates.w))


def test_a_share_that_equal_scores_rule_out():
    stump = DecisionTreeClassifier(max_depth=1).fit(X, Y)
    with pytest.warns(FairsectWarning, match=f"selects {stump.predict(X).mean():.1%}, not 5.0%"):
        assert scored(stump, selection_share=0.05) == pytest.approx(gap(stump.predict(X)))


def test_in_a_search():
    scorer, rows = fairness_scorer(GAP, selection_share=0.2), np.arange(len(Y))
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            LogisticRegression(), {"tol": [1e-4]}, scoring=scorer, cv=[(rows, rows)]
        )
        search.fit(X, Y, sensitive_features=A)
    assert -search.best_score_ == pytest.approx(gap(np.quantile(CHANCES, 0.8) < CHANCES))


def test_bad_input():
    for options, problem in (
        ({"selection_share": 30}, "between 0 and 1"),
        ({"threshold": np.nan}, "threshold cannot be"),
        ({"threshold": 0.5, "selection_share": 0.5}, "both set the cut-off"),
    ):
        with pytest.raises(FairsectError, match=problem):
            fairness_scorer(GAP, **options)
    words = np.where(Y, "approved", "denied")
    with pytest.raises(FairsectError, match="pos_label"):
        scored(LogisticRegression().fit(X, words), words, selection_share=0.2)
    with pytest.raises(FairsectError, match="no scores to cut"):
        scored(OutputCodeClassifier(MODEL, random_state=0).fit(X, Y), threshold=0.5)
