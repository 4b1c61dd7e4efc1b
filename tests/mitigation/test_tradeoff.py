import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import GAP, biased_rows
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairsect
from fairsect import FairsectError, FairsectWarning
from fairsect.mitigation import FairLogisticRegression, tradeoff

X, Y, A = biased_rows(size=4000)
MODEL = FairLogisticRegression(meta=GAP)


@pytest.fixture(scope="module")
def swept():
    pipeline = make_pipeline(StandardScaler(), MODEL)
    return tradeoff(pipeline, X, Y, sensitive_features=A, strengths=[0, 0.1, 0.3, 1], at_most=0.3)


def test_it_measures_on_rows_that_it_did_not_fit(swept):
    train, test = train_test_split(np.arange(len(Y)), test_size=0.3, random_state=0, stratify=Y)
    assert swept.points[0].model[0].mean_ == pytest.approx(X[train].mean(axis=0))
    for point in swept.points:
        decisions = point.model.predict(X[test])
        exact = stats.binomtest(int((decisions == Y[test]).sum()), len(test))
        assert (point.accuracy, *point.accuracy_interval) == pytest.approx(
            (exact.statistic, *exact.proportion_ci())
        )
        gap = np.ptp(A.iloc[test].assign(p=decisions).groupby(list(A)).p.mean())
        assert point.decisions.value == pytest.approx(gap)


def test_the_frontier_and_the_best(swept):
    def beaten(point):
        return any(
            o.accuracy >= point.accuracy and o.decisions.value < point.decisions.value
            for o in swept.points
        )

    assert set(swept.frontier) == {point for point in swept.points if not beaten(point)}
    within = [point for point in swept.points if point.decisions.value <= 0.3]
    assert 0 < len(within) < len(swept.points)
    assert swept.best is max(within, key=lambda point: point.accuracy)
    assert swept.verdict == ("pass" if swept.best.decisions.interval[1] <= 0.3 else "inconclusive")
    assert f"({swept.verdict})" in repr(swept)


def test_the_plot(swept):
    axes = swept.plot(Figure().subplots())
    [frontier] = [line for line in axes.lines if line.get_label().startswith("frontier")]
    assert frontier.get_ydata().tolist() == [point.accuracy for point in swept.frontier]


def test_a_limit_that_no_strength_meets():
    with pytest.warns(FairsectWarning, match="No strength brought"):
        found = tradeoff(MODEL, X, Y, sensitive_features=A, strengths=[0], at_most=0.01)
    assert (found.best, found.verdict) == (None, "fail")


def test_weights_and_a_missing_attribute():
    attributes = A.assign(race=A.race.replace("B", None))
    weights = np.where(Y, 3.0, 1.0)
    [point] = tradeoff(
        MODEL, X, Y, sensitive_features=attributes, strengths=[0], sample_weight=weights
    ).points
    assert point.model.predict(X).mean() > Y.mean() + 0.1
    whole = fairsect.score(
        Y, point.model.predict(X), sensitive_features=attributes, meta=GAP, sample_weight=weights
    )
    assert point.decisions.interval[0] < whole < point.decisions.interval[1]


def test_an_estimator_without_a_strength():
    with pytest.raises(FairsectError, match="no single strength"):
        tradeoff(LogisticRegression(), X, Y, sensitive_features=A)
