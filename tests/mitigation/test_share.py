"""The share selected: its cut-off, and how the classifiers hold it."""

import numpy as np
import pytest
from samples import GAP, biased_rows
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fairsect import FairsectError
from fairsect.mitigation import FairLogisticRegression, FairMLPClassifier, Fairness, tradeoff
from fairsect.mitigation.fitted import MissedTargetWarning, Performance, warn_of_misses
from fairsect.mitigation.goal import Goal, People, cutoff_for_share, read_share

X, Y, A = biased_rows()


@pytest.mark.parametrize("share", [0, 1, 30, -0.1, np.nan, True, "most", [0.3]])
def test_a_share_is_between_0_and_1(share):
    with pytest.raises(FairsectError, match=r"(?s)selection_share cannot be.*0\.3 for 30%"):
        read_share(share)


@pytest.mark.parametrize(
    ("scores", "share", "cutoff"),
    [
        ([1, 2, 3, 4], 0.25, 3.5),
        ([1, 2, 2, 2, 3], 0.4, 2.5),
        ([1, 2, 2, 2, 3], 0.6, 1.5),
        ([1, 2, 3, 4], 0.01, 3.5),
        ([1, 2, 3, 4], 0.99, 1.5),
        ([1, 2, 3, 4], 0, 5),
        ([2, 2], 0.3, 3),
        ([2, 2], 0.7, 1),
    ],
)
def test_the_cutoff_is_the_nearest_that_treats_equal_scores_alike(scores, share, cutoff):
    assert cutoff_for_share(np.array(scores, float), np.ones(len(scores)), share) == cutoff


def test_a_weight_counts_like_copies_of_its_row():
    rng = np.random.default_rng(0)
    scores, copies = rng.normal(size=50), rng.integers(4, size=50)
    for share in np.linspace(0.05, 0.95, 19):
        repeated = cutoff_for_share(scores.repeat(copies), np.ones(copies.sum()), share)
        assert cutoff_for_share(scores, copies / 7, share) == repeated


def result(**targets):
    goal, people = Goal.read("selection_rate", GAP), People.read(A, Y == 1, None)
    return Fairness.of(goal, people, X[:, 2] > 0.5, X[:, 2], **targets)


def test_the_result_shows_the_share_the_accuracy_and_the_auc():
    selected, found = X[:, 2] > 0.5, result()
    figures = (selected.mean(), np.mean(selected == Y), roc_auc_score(Y, X[:, 2]))
    assert (found.selected, found.accuracy, found.auc) == pytest.approx(figures)
    assert "Selected {:.1%}, accuracy {:.1%}, AUC {:.3f}".format(*figures) in repr(found)
    assert (found.limit_met, result(at_most=1).limit_met) == (None, True)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"at_most": 0.1}, "limit of 0.1"),
        ({"selection_share": 0.3}, "not 30.0%"),
        ({"plain_selected": 0.9}, "90.0%. Set selection_share"),
    ],
)
def test_a_miss_is_reported(target, message):
    assert message in repr(result(**target))
    with pytest.warns(MissedTargetWarning, match=message):
        warn_of_misses(result(**target), "try again")


def network(**options):
    quick = {"hidden_layer_sizes": (8,), "warmup_epochs": 2, "patience": 3, "learning_rate": 0.02}
    return FairMLPClassifier(random_state=0, **quick | options)


both = pytest.mark.parametrize(
    "make", [FairLogisticRegression, pytest.param(network, marks=pytest.mark.needs("torch"))]
)


def gap(decisions):
    return np.ptp(A.assign(p=decisions).groupby(list(A)).p.mean())


@both
@pytest.mark.parametrize("share", [0.15, 0.8])
def test_the_penalty_is_on_the_decisions_at_the_share(make, share):
    plain, fair = (
        make(meta=GAP, strength=strength, selection_share=share).fit(X, Y, sensitive_features=A)
        for strength in (0, 1)
    )
    assert [m.predict(X).mean() for m in (plain, fair)] == pytest.approx([share] * 2, abs=0.001)
    assert gap(fair.predict(X)) < gap(plain.predict(X)) / 3
    assert ((fair.predict_proba(X)[:, 1] > fair.threshold_) == fair.predict(X)).all()


def test_a_share_moves_the_intercept_and_leaves_the_probabilities():
    words = np.where(Y, "approved", "denied")
    model = FairLogisticRegression(strength=0, selection_share=0.2, pos_label="approved")
    theirs = LogisticRegression(tol=1e-8).fit(X, words).predict_proba(X)
    assert model.fit(X, words).predict_proba(X) == pytest.approx(theirs, abs=1e-4)
    approved = theirs[:, 0] > np.quantile(theirs[:, 0], 0.8)
    assert ((model.predict(X) == "approved") == approved).all()
    assert ((X @ model.coef_[0] + model.intercept_ < 0) == approved).all()


@both
@pytest.mark.parametrize("y", [X.sum(axis=1) + Y > 3, X.sum(axis=1) + Y > -0.5])
def test_by_default_nobody_is_levelled_down_or_up(make, y):
    plain = make(strength=0).fit(X, y).predict(X)
    fair = make(meta=GAP, strength=1).fit(X, y, sensitive_features=A)
    assert fair.fairness_.plain_selected == pytest.approx(plain.mean())
    assert fair.predict(X).mean() == pytest.approx(plain.mean(), abs=0.001)
    assert gap(fair.predict(X)) < gap(plain) / 2
    assert (fair.predict_proba(X).argmax(axis=1) == fair.predict(X)).all()


def test_a_share_that_equal_scores_do_not_allow():
    with pytest.warns(MissedTargetWarning, match="20.0%"):
        FairLogisticRegression(strength=0, selection_share=0.2).fit(
            X[:, :1] > 0, Y, sensitive_features=A
        )


def test_at_a_set_share_a_model_need_only_beat_a_lottery():
    """Where half of the labels are positive, selecting 5% can hardly beat a constant."""
    model = FairLogisticRegression(meta=GAP, selection_share=0.05)
    [point] = tradeoff(model, X, Y, sensitive_features=A, strengths=[0]).points
    assert (point.accuracy < 0.6, point.decides_nothing) == (True, None)
    people = People.read(None, np.array([0, 1, 0, 1], bool), None)
    by_lot = Performance.of(people, np.array([0, 0, 1, 1], bool), share_is_set=True)
    assert "50.0%" in by_lot.decides_nothing
