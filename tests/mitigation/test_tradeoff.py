from dataclasses import replace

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


def constructed(swept, at_most, *points):
    """A trade-off of points (accuracy, score), each ± 0.05, with their places as strengths."""
    template = swept.points[0]

    def point(place, accuracy, score):
        undefined = "there is only one subgroup" if np.isnan(score) else None
        interval = None if undefined else (score - 0.05, score + 0.05)
        measured = replace(template.decisions, value=score, interval=interval, undefined=undefined)
        own = {"name": f"strength {place}", "strength": place, "choosing": None}
        return replace(template, **own, accuracy=accuracy, score=measured)

    made = tuple(point(place, *each) for place, each in enumerate(points))
    return replace(swept, points=made, at_most=at_most)


# Point 2 is beaten by point 1 on accuracy, and point 4 by point 3 on the score alone.
POINTS = [(0.9, 0.5), (0.85, 0.3), (0.8, 0.35), (0.75, 0.1), (0.75, 0.12)]


def test_the_frontier_leaves_out_points_that_are_beaten_or_have_no_score(swept):
    found = constructed(swept, None, *POINTS, (0.99, np.nan))
    assert [point.strength for point in found.frontier] == [3, 1, 0]


@pytest.mark.parametrize(
    ("limit", "best", "verdict", "reason"),
    [
        (0.56, 0, "pass", "strength 0, the interval, 0.45 to 0.55, lies within"),
        (0.4, 1, "pass", "strength 1, the interval, 0.25 to 0.35, lies within"),
        # Point 3 would pass, but the verdict is on the model that is handed over.
        (0.31, 1, "inconclusive", "strength 1, the interval, 0.25 to 0.35, reaches both sides"),
        (0.2, 3, "pass", "strength 3, the interval, 0.05 to 0.15, lies within"),
        (0.06, None, "inconclusive", "strength 3, the interval, 0.05 to 0.15, reaches both sides"),
        (0.04, None, "fail", "strength 3, the interval, 0.05 to 0.15, lies above"),
    ],
)
def test_the_best_and_the_verdict_of_constructed_points(swept, limit, best, verdict, reason):
    found = constructed(swept, limit, *POINTS)
    assert found.best is (None if best is None else found.points[best])
    assert found.verdict == verdict
    assert reason in found.reason
    assert f"({verdict})" in repr(found)


def test_it_does_not_fail_while_a_point_has_no_score(swept):
    found = constructed(swept, 0.04, *POINTS, (0.99, np.nan))
    assert (found.best, found.verdict) == (None, "inconclusive")
    assert found.to_pandas().verdict.tolist() == ["fail"] * 5 + ["inconclusive"]


@pytest.mark.parametrize(
    ("errors", "verdict"), [(-4, "fail"), (-1, "inconclusive"), (1, "inconclusive"), (4, "pass")]
)
@pytest.mark.filterwarnings("ignore:No strength brought")
def test_the_verdict_on_a_known_gap(errors, verdict):
    """The feature is the label, which 70% of men have and 30% of women.

    The limit is some standard errors from the held-out gap. A 95% interval reaches at least 1.96 of
    them, and joining two 97.5% intervals reaches about 2.24·√2 = 3.2.
    """
    rows = np.arange(4000)
    male = rows % 2 == 1
    y = rows // 2 % 10 < np.where(male, 7, 3)
    test = held_out(y)
    men, women = y[test][male[test]], y[test][~male[test]]
    gap = men.mean() - women.mean()
    limit = gap + errors * np.sqrt(men.var() / len(men) + women.var() / len(women))
    found = tradeoff(MODEL, y[:, None], y, sensitive_features=male, strengths=[0], at_most=limit)
    assert found.points[0].decisions.value == pytest.approx(gap)
    assert (found.best is not None, found.verdict) == (errors > 0, verdict)


def test_a_stronger_penalty_buys_the_limit_with_accuracy(swept):
    plain, best = swept.points[0], swept.best
    assert best.decisions.value <= 0.3 < plain.decisions.value
    assert best.accuracy < plain.accuracy


def test_a_constant_end_of_the_sweep_shows_in_its_row_and_gives_no_warning():
    found = tradeoff(MODEL, 0 * X, Y, sensitive_features=A, strengths=[1], at_most=0.5)
    assert found.verdict == "inconclusive"
    assert found.points[0].decides_nothing in found.reason


def test_the_plot(swept):
    axes = swept.plot(Figure().subplots())
    [frontier] = [line for line in axes.lines if line.get_label().startswith("frontier")]
    assert frontier.get_ydata().tolist() == [point.accuracy for point in swept.frontier]


def test_a_limit_that_no_strength_meets():
    with pytest.warns(FairsectWarning, match=r"strength.* 0\.01 "):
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


def held_out(y):
    return train_test_split(np.arange(len(y)), test_size=0.3, random_state=0, stratify=y)[1]


def test_the_share_selected_the_recall_and_the_auc(swept):
    test = held_out(Y)
    for point, row in zip(swept.points, swept.to_pandas().itertuples(), strict=True):
        decisions, chances = point.model.predict(X[test]), point.model.predict_proba(X[test])[:, 1]
        positive, negative = chances[Y[test] == 1], chances[Y[test] == 0]
        assert (row.selected, row.recall, row.auc) == pytest.approx(
            (
                decisions.mean(),
                decisions[Y[test] == 1].mean(),
                np.mean(positive[:, None] > negative),
            )
        )


@pytest.mark.parametrize("metric", ["selection_rate", "equalized_odds"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:No strength brought")
def test_the_verdict_is_that_of_check_on_the_same_rows(metric, weighted):
    weights, test = np.linspace(1, 2, len(Y)) if weighted else None, held_out(Y)
    model = FairLogisticRegression(meta=GAP, metric=metric)
    found = tradeoff(model, X, Y, sensitive_features=A, strengths=[0], sample_weight=weights)
    [point] = found.points
    frame = A.assign(y=Y, p=point.model.predict(X), w=weights).iloc[test]
    low, high = point.decisions.interval
    limits = {
        low - 0.001: "fail",
        low + 0.001: "inconclusive",
        high - 0.001: "inconclusive",
        high + 0.001: "pass",
    }
    rule = {"metric": metric, "meta": GAP, "rationale": "To compare."}
    policy = {"sensitive": list(A), "label": "y", "prediction": "p"}
    policy |= {"weight": "w"} if weighted else {}
    # One rule at a time, since the gate allows for the number of its cases.
    policies = (policy | {"rule": [rule | {"at_most": limit}]} for limit in limits)
    checked = [fairsect.check(frame, policy=each).rules[0].verdict for each in policies]
    assert checked == list(limits.values())
    assert [replace(found, at_most=limit).verdict for limit in limits] == list(limits.values())


def test_a_score_above_the_limit_fails_only_if_its_interval_is_above_it():
    coin = np.random.default_rng(1).integers(2, size=len(Y))
    with pytest.warns(FairsectWarning, match=r"strength.* 0\.001 "):
        found = tradeoff(MODEL, X, Y, sensitive_features=coin, strengths=[0], at_most=0.001)
    score = found.points[0].decisions
    assert score.interval[0] < 0.001 < score.value
    assert found.verdict == "inconclusive"
    assert "reaches both sides" in found.reason


@pytest.mark.parametrize(
    ("refused", "wrongly_approved", "verdict"),
    [(0, 1500, "inconclusive"), (60, 1500, "inconclusive"), (60, 10, "pass"), (900, 600, "pass")],
)
def test_a_model_as_good_as_constant_never_passes(refused, wrongly_approved, verdict):
    """A flag, which is right two times in three, marks those who are refused."""
    rows = np.arange(10_000)
    flag = rows < refused
    y = np.where(flag, rows % 3 == 0, rows >= refused + wrongly_approved)
    model, sex = FairLogisticRegression(meta=GAP, C=100), rows % 2
    found = tradeoff(model, flag[:, None], y, sensitive_features=sex, strengths=[0], at_most=0.1)
    assert found.best.selected == pytest.approx(1 - flag[held_out(y)].mean())
    assert found.best.decisions.interval[1] < 0.1
    assert found.verdict == verdict
    assert ("everyone the same decision" in repr(found)) == (verdict != "pass")


def test_without_a_limit_nothing_passes(swept):
    assert replace(swept, at_most=None).verdict == "inconclusive"
