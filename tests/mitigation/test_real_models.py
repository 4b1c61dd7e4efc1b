"""FairThresholds, the scorer and tradeoff, on models and data as people have them."""

import threading

import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import GAP, biased_rows
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairsect import FairsectError, FairsectWarning
from fairsect.mitigation import FairLogisticRegression, FairThresholds, fairness_scorer, tradeoff
from fairsect.mitigation.fitted import ConstantModelWarning

X, Y, A = biased_rows(size=1000)
SEX = A[["sex"]]
WORDS = np.where(Y, "approved", "denied")
FITTED = LogisticRegression().fit(*biased_rows(1)[:2])
SCORES = FITTED.predict_proba(X)[:, 1]
WEIGHTS = np.where(Y, 3.0, 1.0)

routing = pytest.mark.parametrize("routed", [False, True])


def thresholds(estimator=None, **options):
    return FairThresholds(estimator, **{"meta": GAP, "at_most": 0.05} | options)


def decided(model, X=X, y=Y):
    return model.fit(X, y, sensitive_features=SEX).predict(X, sensitive_features=SEX)


def gap(decisions, attributes):
    return np.ptp(attributes.assign(p=decisions).groupby(list(attributes)).p.mean())


@pytest.fixture(scope="module")
def expected():
    return decided(thresholds(), SCORES)


def test_an_unfitted_forest_is_held_to_the_limit_on_rows_that_it_did_not_learn_from():
    (X, y, A), (X_new, _, A_new) = biased_rows(size=6000), biased_rows(1, 20_000)
    forest = RandomForestClassifier(20, random_state=0)
    model = thresholds(forest).fit(X, y, sensitive_features=A[["sex"]])
    held = model.validation_rows_
    alone = clone(forest).fit(np.delete(X, held, axis=0), np.delete(y, held))
    assert (model.estimator_.predict_proba(X[held]) == alone.predict_proba(X[held])).all()
    sex, found = A[["sex"]].iloc[held], model.fairness_.decisions
    assert found.value == pytest.approx(gap(model.predict(X[held], sensitive_features=sex), sex))
    assert found.value <= 0.05
    new = gap(model.predict(X_new, sensitive_features=A_new.sex), A_new[["sex"]])
    assert found.interval[0] <= new <= min(found.interval[1], 0.09)
    assert not hasattr(forest, "classes_")


def test_a_fitted_forest_on_its_own_training_rows():
    forest = RandomForestClassifier(20, random_state=0).fit(X, Y)
    with pytest.warns(FairsectWarning, match=r"AUC (1\.000|0\.999)"):
        decided(thresholds(forest))


class Wrapper:
    def __init__(self):
        self.lock = threading.Lock()  # Like a session or a connection, it cannot be copied.

    def predict_proba(self, X):
        return FITTED.predict_proba(X)


class OneColumn:
    def predict_proba(self, X):
        return FITTED.predict_proba(X)[:, 1:]


class Reversed:
    classes_ = (1, 0)

    def predict_proba(self, X):
        return FITTED.predict_proba(X)[:, ::-1]


class HomeMade:
    def __init__(self, inner=None):
        self.inner = inner

    def fit(self, X, y):
        self.inner = LogisticRegression().fit(X, y)

    def predict_proba(self, X):
        return self.inner.predict_proba(X)


class Unmarked(HomeMade, BaseEstimator):
    pass


@pytest.mark.parametrize(
    "model", [Wrapper(), OneColumn(), Reversed(), HomeMade(FITTED), Unmarked(FITTED), FITTED]
)
def test_a_fitted_model_is_used_as_it_is_even_in_a_clone(model, expected):
    twin = clone(thresholds(model))
    assert (decided(twin) == expected).all()
    assert twin.estimator_ is model


@pytest.mark.parametrize("model", [HomeMade(), Unmarked()])
def test_a_home_made_model_that_is_not_fitted(model):
    assert (decided(thresholds(model)) == decided(thresholds(LogisticRegression()))).all()
    assert model.inner is None


def test_a_model_that_has_no_predict_proba_until_it_is_fitted():
    stack = StackingClassifier([("only", LogisticRegression())], cv=2)
    assert gap(decided(thresholds(stack)), SEX) < gap(FITTED.predict(X), SEX) / 2


def test_a_fitted_model_is_not_trained_again_when_the_features_are_wrong():
    with pytest.raises(FairsectError, match=r"cannot score X.*3 features"):
        decided(thresholds(Unmarked(FITTED)), X[:, :3])


def test_a_fitted_model_in_a_search():
    scoring = {"accuracy": None, "fairness": fairness_scorer(GAP)}
    grid = {"at_most": [0.05, 1]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            thresholds(FITTED), grid, scoring=scoring, refit="fairness", cv=KFold(2)
        ).fit(X, Y, sensitive_features=SEX)
    assert search.best_estimator_.estimator_ is FITTED
    alone = thresholds().fit(SCORES[500:], Y[500:], sensitive_features=SEX[500:])
    decisions = alone.predict(SCORES[:500], sensitive_features=SEX[:500])
    assert search.cv_results_["split0_test_accuracy"][0] == np.mean(decisions == Y[:500])
    assert search.cv_results_["split0_test_fairness"][0] == pytest.approx(
        -gap(decisions, SEX[:500])
    )


def test_a_search_over_the_estimators_own_parameters_leaves_the_original_alone():
    twin = clone(thresholds(FITTED)).set_params(estimator__class_weight={1: 9})
    assert (decided(twin) == decided(thresholds(LogisticRegression(class_weight={1: 9})))).all()
    assert FITTED.class_weight is None


@routing
def test_named_scorers_work_where_the_attributes_are_features(routed):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(male=A.sex == "M")
    model = thresholds(LogisticRegression().fit(frame, Y))
    with sklearn.config_context(enable_metadata_routing=routed):
        params = {"sensitive_features": frame.male}
        found = cross_validate(model, frame, Y, scoring="accuracy", params=params, cv=KFold(2))
    model.fit(frame[500:], Y[500:], sensitive_features=frame.male[500:])
    decisions = model.predict(frame[:500], sensitive_features=frame.male[:500])
    assert found["test_score"][0] == np.mean(decisions == Y[:500])

    model.fit(frame, Y, sensitive_features={"male": A.sex})
    with pytest.raises(FairsectError, match="needs sensitive_features"):
        model.predict(frame)


@pytest.mark.parametrize(("model", "features"), [(None, SCORES), (OneColumn(), X)])
@pytest.mark.parametrize(("y", "positive"), [(WORDS, "approved"), (2 - Y, 1), (Y + 1, 2)])
def test_bare_scores_need_a_clear_positive_class(model, features, y, positive, expected):
    with pytest.raises(FairsectError, match=r"(?s)unclear.*pos_label"):
        decided(thresholds(model), features, y)
    named = decided(thresholds(model, pos_label=positive), features, y)
    assert ((named == positive) == expected).all()


def test_a_clear_positive_class_that_sorts_first(expected):
    assert ((decided(thresholds(), SCORES, np.where(Y, "Yes", "no")) == "Yes") == expected).all()


@pytest.mark.parametrize(("model", "features", "y"), [(None, -SCORES, Y), (Wrapper(), X, WORDS)])
def test_scores_of_the_wrong_class(model, features, y):
    with pytest.raises(FairsectError, match=r"(?s)AUC 0\.[0-4].*pos_label"):
        decided(thresholds(model), features, y)


@routing
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler(), make_pipeline(model)),
        lambda model: GridSearchCV(make_pipeline(model), {}, cv=2),
    ],
)
@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_weights_reach_an_unfitted_model(wrap, routed):
    """They are so large that the L2 penalty, which a scaler would change, counts for nothing."""
    with sklearn.config_context(enable_metadata_routing=routed):
        model = thresholds(wrap(LogisticRegression()))
        model.fit(X, Y, 1e4 * WEIGHTS, sensitive_features=SEX)
    rows = np.delete(np.arange(len(Y)), model.validation_rows_)
    alone = LogisticRegression().fit(X[rows], Y[rows], 1e4 * WEIGHTS[rows])
    assert model.estimator_.predict_proba(X) == pytest.approx(alone.predict_proba(X), abs=0.01)


def test_weights_that_an_unfitted_model_cannot_take():
    with pytest.raises(FairsectError, match="cannot be fitted with sample_weight"):
        thresholds(KNeighborsClassifier()).fit(X, Y, WEIGHTS, sensitive_features=SEX)


@pytest.mark.parametrize(
    "model", [FairLogisticRegression(meta=GAP), thresholds(FairLogisticRegression(meta=GAP))]
)
def test_weights_are_routed_without_a_request(model):
    given = {"sample_weight": WEIGHTS, "sensitive_features": SEX}
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(model)).fit(X, Y, **given)
    assert pipeline[-1].fairness_ == clone(model).fit(X, Y, **given).fairness_


@routing
def test_a_sweep_of_a_pipeline_with_weights(routed):
    fair = FairLogisticRegression(meta=GAP)
    options = {"sensitive_features": SEX, "strengths": [0], "sample_weight": WEIGHTS}
    with sklearn.config_context(enable_metadata_routing=routed):
        [point] = tradeoff(make_pipeline(StandardScaler(), fair), X, Y, **options).points
    assert point.model.predict(X).mean() > Y.mean() + 0.1


@pytest.mark.parametrize("convert", [sparse.coo_matrix, sparse.coo_array, np.ndarray.tolist])
def test_features_whose_rows_cannot_be_indexed(convert):
    options = {"sensitive_features": SEX, "strengths": [0]}
    dense, other = (tradeoff(FairLogisticRegression(), x, Y, **options) for x in (X, convert(X)))
    assert other.points[0].accuracy == dense.points[0].accuracy
    model = thresholds(LogisticRegression())
    assert (decided(model, convert(X)) == decided(model)).all()


@pytest.mark.parametrize("unseen", ["X", None])
@pytest.mark.parametrize(("rows", "share"), [(350, "35%"), (10, "1%")])
def test_rows_of_an_unseen_subgroup(unseen, rows, share):
    model = thresholds().fit(SCORES, Y, sensitive_features=SEX)
    with pytest.warns(FairsectWarning, match=rf"{rows} of 1,000 rows \({share}\).*did not see"):
        model.predict(SCORES, sensitive_features=[unseen] * rows + list(A.sex[rows:]))


def test_many_rows_of_a_subgroup_that_took_no_part():
    with pytest.warns(FairsectWarning, match="1 subgroup.*'X'"):
        model = thresholds().fit(SCORES, Y, sensitive_features=["X"] * 3 + list(A.sex[3:]))
    with pytest.warns(FairsectWarning, match=r"\(35%\).*saw too little of: 'X'"):
        model.predict(SCORES, sensitive_features=["X"] * 350 + list(A.sex[350:]))


@pytest.mark.parametrize("given", ["model", "probabilities", "logits"])
def test_a_rare_class_keeps_its_recall_or_the_loss_is_said(given):
    rng = np.random.default_rng(0)
    X, sex = rng.normal(size=(8000, 1)), rng.choice(["F", "M"], 8000)
    y = rng.random(8000) < expit(1.8 * X[:, 0] - 4.8)
    scorer = LogisticRegression(class_weight="balanced").fit(X, y)
    own = recall_score(y, scorer.predict(X))
    assert (y.mean(), own) == pytest.approx((0.03, 0.8), rel=0.15)
    model, X = {
        "model": (scorer, X),
        "probabilities": (None, scorer.predict_proba(X)[:, 1]),
        "logits": (None, scorer.decision_function(X)),
    }[given]
    with pytest.warns(FairsectWarning, match=r"recall of the positive.*from 0\.[78].*balanced_acc"):
        thresholds(model).fit(X, y, sensitive_features=sex)
    balanced = thresholds(model, objective="balanced_accuracy").fit(X, y, sensitive_features=sex)
    decisions = balanced.predict(X, sensitive_features=sex)
    assert recall_score(y, decisions) > own - 0.1
    assert balanced.score(X, y, sensitive_features=sex) == balanced_accuracy_score(y, decisions)


class Decider:
    def __init__(self, cutoff=0.5):
        self.cutoff = cutoff

    def predict(self, X):
        return 1 * (FITTED.predict_proba(X)[:, 1] > self.cutoff)


def test_the_scorer_takes_a_home_made_model_and_needs_no_label_for_a_selection_rate():
    for y in (Y, None, np.where(Y, 1, np.nan)):
        found = fairness_scorer(GAP)(Decider(), X, y, sensitive_features=SEX)
        assert found == pytest.approx(-gap(FITTED.predict(X), SEX))


def test_the_scorer_says_when_a_perfect_score_is_that_of_a_constant():
    with pytest.warns(ConstantModelWarning):
        fairness_scorer(GAP)(Decider(1), X, Y, sensitive_features=SEX)


@pytest.mark.parametrize(
    ("y", "message"), [(WORDS, "spell y as the model does"), (np.where(Y, 1, None), "y is missing")]
)
def test_the_scorer_never_counts_a_strange_label_as_negative(y, message):
    with pytest.raises(FairsectError, match=message):
        fairness_scorer(GAP, metric="fpr")(FITTED, X, y, sensitive_features=SEX)
