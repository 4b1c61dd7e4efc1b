"""`fairsect.explain`, held to means that pandas takes of each row's contributions."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from matplotlib.figure import Figure
from media import brief, in_order
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC

import fairsect
from fairsect import FairsectError, charts
from fairsect.mitigation import FairBoostingClassifier, FairLogisticRegression

rng, SIZE = np.random.default_rng(0), 1200
GROUP = pd.Series(rng.choice(list("abc"), SIZE, p=[0.5, 0.3, 0.2]), name="group")
X = pd.DataFrame(rng.normal(size=(SIZE, 3)), columns=["hours", "merit", "noise"])
X["hours"] -= 1.5 * (GROUP == "b")
Y = (X.hours + X.merit + rng.normal(size=SIZE) > 0) * 1
LINEAR = LogisticRegression().fit(X, Y)
LIGHT = {"n_estimators": 8, "num_leaves": 6, "n_jobs": 1, "verbose": -1}
EXTREME = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}


def explain(model, X=X, **options):
    return fairsect.explain(model, X, **{"sensitive_features": GROUP} | options)


def gaps_of(values, weights=1.0):
    weights = pd.Series(weights, index=GROUP.index)
    sums = pd.DataFrame(values).mul(weights, axis=0).groupby(GROUP).sum()
    means = sums.div(weights.groupby(GROUP).sum(), axis=0) - sums.sum() / weights.sum()
    return means.to_numpy()


def parts_of(report):
    table = report.to_pandas().pivot(index="group", columns="feature", values="value")
    return table[list(report.features)].to_numpy()


def check_gaps(report, scores, weights=1.0):
    expected = gaps_of(scores, weights)[:, 0]
    assert [each.gap for each in report.subgroups] == pytest.approx(expected, abs=1e-5)
    assert parts_of(report).sum(axis=1) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("weights", [None, np.linspace(0, 3, SIZE)])
def test_a_linear_models_parts_are_coefficients_times_gaps_in_the_features(weights):
    report, weights = explain(LINEAR, sample_weight=weights), 1.0 if weights is None else weights
    assert parts_of(report) == pytest.approx(gaps_of(X, weights) * LINEAR.coef_)
    check_gaps(report, LINEAR.decision_function(X), weights)
    assert any(in_order(note, "1 row", "0") for note in report.notes) == report.weighted
    assert in_order(brief(report), "b", "below", "mean")


def test_the_scale_and_the_class():
    for model, scale, scores in (
        (LogisticRegression(), "log-odds", lambda m: m.decision_function(X)),
        (LinearSVC(), "margin", lambda m: m.decision_function(X)),
        (LinearRegression(), "prediction", lambda m: m.predict(X)),
        (PoissonRegressor(), "margin", lambda m: np.log(m.predict(X))),
        (LGBMRegressor(**LIGHT), "prediction", lambda m: m.predict(X)),
    ):
        report = explain(model.fit(X, Y))
        assert (report.scale, report.overall) == (scale, pytest.approx(scores(model).mean()))
        check_gaps(report, scores(model))
    other = explain(LINEAR, pos_label=0)
    assert (other.class_, other.scale) == ("0", "log-odds")
    check_gaps(other, -LINEAR.decision_function(X))


def test_boosters_in_every_form():
    frame = X.assign(
        kind=pd.Categorical(np.where(X.merit > 0, "x", "y")), noise=X.noise[X.noise > 0]
    )
    light = LGBMClassifier(**LIGHT).fit(frame, Y)
    extreme = xgboost.XGBClassifier(**EXTREME, enable_categorical=True).fit(frame, Y)
    rows = xgboost.DMatrix(frame, enable_categorical=True)
    for models, values in (
        ((light, light.booster_), light.predict(frame, pred_contrib=True)),
        ((extreme, extreme.get_booster()), extreme.get_booster().predict(rows, pred_contribs=True)),
    ):
        for model in models:
            report = explain(model, frame)
            assert (report.scale, report.rows_explained) == ("log-odds", SIZE)
            assert parts_of(report) == pytest.approx(gaps_of(values)[:, :-1], abs=1e-5)
        assert parts_of(explain(values, frame)) == pytest.approx(parts_of(report), abs=1e-5)


def test_a_booster_that_stopped_early_is_explained_as_it_predicts():
    model = xgboost.XGBClassifier(learning_rate=1, early_stopping_rounds=3, n_jobs=1)
    model.fit(X[:600], Y[:600], eval_set=[(X[600:], Y[600:])], verbose=False)
    check_gaps(explain(model), model.predict(X, output_margin=True))


def test_fairsects_own_classifiers():
    for model, scale in (
        (FairBoostingClassifier(LGBMClassifier(**LIGHT), at_most=0.2), "margin"),
        (FairBoostingClassifier(xgboost.XGBClassifier(**EXTREME), at_most=0.2), "margin"),
        (FairLogisticRegression(meta="max:one-vs-all", selection_share=0.3), "log-odds"),
    ):
        report = explain(model.fit(X, Y, sensitive_features=GROUP))
        assert report.scale == scale
        check_gaps(report, model.decision_function(X))


def test_one_class_of_several():
    y = np.digitize(X.hours + X.merit, [-1, 1])
    for model, scores in (
        (LogisticRegression(), lambda m: m.decision_function(X)),
        (LGBMClassifier(**LIGHT), lambda m: m.predict(X, raw_score=True)),
        (xgboost.XGBClassifier(**EXTREME), lambda m: m.predict(X, output_margin=True)),
    ):
        check_gaps(explain(model.fit(X, y), pos_label=1), scores(model)[:, 1])
        with pytest.raises(FairsectError, match="pos_label"):
            explain(model)


@pytest.mark.parametrize("weights", [1.0, np.linspace(0.1, 3, SIZE)])
def test_a_sample_keeps_the_gap_exact_and_says_how_far_its_parts_may_be_off(weights):
    model = LGBMClassifier(**LIGHT).fit(X, Y)
    values = model.predict(X, pred_contrib=True)
    within = []
    for seed in range(10):
        report = explain(model, max_rows=150, seed=seed, sample_weight=weights)
        check_gaps(report, values.sum(axis=1), weights)
        errors = np.abs(parts_of(report) - gaps_of(values, weights)[:, :-1]).max(axis=1)
        within += list(errors / [each.sampling_error for each in report.subgroups])
    assert 0.3 < np.quantile(within, 0.8) < 1
    assert 140 <= report.rows_explained <= 150
    assert in_order(brief(report), "sample", str(report.rows_explained))


def test_features_in_other_containers():
    array = X.to_numpy()
    for model in (LogisticRegression(), LGBMClassifier(**LIGHT)):
        expected = parts_of(explain(model.fit(array, Y), array))
        for given in (sparse.coo_array(array), array.tolist()):
            assert parts_of(explain(model, given)) == pytest.approx(expected)
    assert explain(LINEAR, pl.DataFrame(X.to_dict("list"))).to_dict() == explain(LINEAR).to_dict()


def test_a_pipelines_columns_are_summed_back_to_the_features():
    """The column job_level_x comes from job, and not from job_level."""
    frame = X.assign(job=np.where(X.hours > 0, "level_x", "y"), job_level=np.sign(X.merit))
    frame.loc[::7, "merit"] = np.nan
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (OneHotEncoder(), ["job", "job_level"]),
        (numbers, ["hours", "merit"]),
        remainder="passthrough",
    )
    pipeline = make_pipeline(columns, LogisticRegression())
    search = GridSearchCV(pipeline, {}, cv=2).fit(frame, Y)
    fitted = search.best_estimator_
    by_column = gaps_of(fitted[0].transform(frame) * fitted[-1].coef_)
    report = explain(search, frame)
    assert (report.features, report.notes) == (("job", "job_level", "hours", "merit", "noise"), ())
    expected = [by_column[:, places].sum(axis=1) for places in ([0, 1], [2, 3], [4], [5, 6], [7])]
    assert parts_of(report) == pytest.approx(np.column_stack(expected))


@pytest.mark.parametrize(
    ("step", "features"),
    [
        (SelectKBest(k=2), ["hours", "merit"]),
        (FunctionTransformer(np.tanh), ["hours", "merit", "noise"]),
        (
            PolynomialFeatures(include_bias=False),
            ["hours", "merit", "noise", "hours & merit", "hours & noise", "merit & noise"],
        ),
        (make_union(SelectKBest(k=2), StandardScaler()), ["hours", "merit", "noise"]),
        (PCA(2), ["PCA pca0", "PCA pca1"]),
        (
            FunctionTransformer(lambda X: X.to_numpy()[:, :0:-1]),
            [f"FunctionTransformer {n}" for n in "01"],
        ),
    ],
)
def test_what_a_step_says_of_its_columns(step, features):
    model = make_pipeline(step, LogisticRegression()).fit(X, Y)
    report = explain(model)
    assert list(report.features) == features
    assert any(features[0] in note for note in report.notes) == ("hours" not in features)
    check_gaps(report, model.decision_function(X))


def test_contributions_in_every_form():
    values = X.to_numpy() * [2, 1, 0]
    both = np.stack([-values, values], axis=-1)
    explanation = SimpleNamespace(values=both, data=X.to_numpy(), feature_names=list(X))
    reports = [
        explain(values),
        explain(pd.DataFrame(values)),
        explain(RandomForestClassifier(), contributions=[-values, values]),
        explain(None, X[X.columns[::-1]], contributions=pd.DataFrame(values, columns=X.columns)),
        explain(explanation, None),
    ]
    for report in reports:
        assert (report.scale, report.features) == ("as given", tuple(X))
        assert parts_of(report) == pytest.approx(gaps_of(values))
        assert [part.feature for part in report.leading.proxies] == ["hours"]
    assert {part.possible_proxy for part in explain(values, None).leading.parts} == {None}


def test_a_proxy_need_not_be_used_or_be_in_order():
    """Two normal curves 1.5 apart have an AUC of Φ(1.5/√2) = 0.856."""
    codes = 3 * np.random.default_rng(1).integers(30, size=SIZE) + (GROUP == "c")
    frame = X.assign(postcode=codes, blank=np.where(GROUP == "c", np.nan, X.noise))
    _, b, c = explain(frame.assign(hours=0, postcode=0, blank=0), frame).subgroups
    reveals = {part.feature: part.reveals for part in b.parts}
    assert reveals["hours"] == pytest.approx(0.856, abs=0.03)
    assert {part.feature for part in c.proxies if part.reveals > 0.95} == {"postcode", "blank"}
    assert not {"merit", "noise"} & {part.feature for part in (*b.proxies, *c.proxies)}


def test_noise_is_no_proxy_and_has_no_clear_gap():
    """Small subgroups, and features that take up to a value for each person."""
    flagged = clear = covered = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        group = np.repeat(list("abcde"), [4, 10, 30, 100, 256])
        frame = pd.DataFrame(
            {n: rng.integers(n, size=400).astype(str) for n in (2, 20, 200, 10**6)}
        )
        frame["number"] = rng.normal(size=400)
        report = explain(rng.normal(size=(400, 5)), frame, sensitive_features=group)
        flagged += any(each.proxies for each in report.subgroups)
        clear += any(each.clear for each in report.subgroups)
        covered += sum(each.interval[0] < 0 < each.interval[1] for each in report.subgroups)
    assert (flagged, clear <= 4, 185 <= covered < 200) == (0, True, True)


def test_an_adverse_score_leads_with_the_highest():
    assert explain(LINEAR, pos_label=0, adverse=True).leading.key == {"group": "b"}
    assert explain(LINEAR, pos_label=0).leading.key == {"group": "a"}


def test_the_confidence_sets_the_intervals():
    usual, strict = (explain(LINEAR, confidence=level) for level in (0.95, 0.99))
    widths = [np.ptp(report.subgroups[0].interval) for report in (strict, usual)]
    assert widths[0] / widths[1] == pytest.approx(2.576 / 1.960, rel=0.01)
    assert "95%" not in strict.to_text(all=True)


def test_small_subgroups_are_withheld_and_text_stays_text(tmp_path):
    group = GROUP.where(X.hours.rank() > 3, "=<few>")
    frame = X.rename(columns={"hours": "<b>$hours$"})
    model = LogisticRegression().fit(frame, Y)
    report = explain(model, frame, sensitive_features=group, html=tmp_path / "page.html")
    gap = f"{report.subgroups[0].gap:.2f}"
    assert (report.subgroups[0].people, gap in report.to_text()) == (3, True)
    page = (tmp_path / "page.html").read_text()
    for shared in (page, report.to_markdown()):
        assert ("few>" in shared, "few&gt;" in shared, "<b>$" in shared) == (False,) * 3
        assert "1 subgroup of fewer than 5 people" in shared
    assert "<svg" in page
    assert pd.read_csv(io.StringIO(report.to_csv())).group[0] == "'=<few>"
    hidden = explain(model, frame, sensitive_features=group, hide_below=4)
    few = json.loads(hidden.to_json())["subgroups"][0]
    assert {name for name, value in few.items() if value} == {"key", "withheld"}
    assert gap not in hidden.to_text(all=True)
    assert "too small" in explain(LINEAR, hide_below=SIZE).to_html()


def test_the_bars_add_up():
    values = np.random.default_rng(0).normal(size=(SIZE, 12)) + X[["hours"]].to_numpy()
    report = explain(values, None)
    whole, *parts = charts.gap_parts(report, ax=Figure().subplots()).patches
    assert len(parts) == 8
    expected = gaps_of(values)[1].sum()
    assert [whole.get_width(), sum(b.get_width() for b in parts)] == pytest.approx([expected] * 2)


def test_bad_input():
    light, forest = LGBMClassifier(**LIGHT).fit(X, Y), RandomForestClassifier(2).fit(X, Y)
    for model, features, options, problem in (
        (LogisticRegression(), X, {}, "not fitted"),
        (LGBMClassifier(), X, {}, "not fitted"),
        (forest, X, {}, "not a linear model, LightGBM or XGBoost"),
        (LINEAR, None, {}, "needs a fitted model and its features"),
        (LINEAR, X.iloc[:, :2], {}, "cannot be explained on X"),
        (light, X[X.columns[::-1]], {}, "in another order"),
        (LINEAR, X[1:], {}, "has 1,200 rows"),
        (LINEAR, X[::-1], {}, "different orders"),
        (LINEAR, X, {"sensitive_features": ["a"] * SIZE}, "only one subgroup"),
        (LINEAR, X, {"pos_label": "yes"}, "no class 'yes'"),
        (LINEAR, X, {"max_rows": 0}, "max_rows cannot be"),
        (LINEAR, X, {"confidence": 95}, "cannot be 95"),
        (X.where(X > -3), X, {}, "missing or infinite"),
        (X[::-1], X, {}, "different orders"),
        (light, xgboost.DMatrix(X), {}, "cannot be read from a DMatrix"),
        (X.hours, X, {}, "not a table of numbers"),
        (np.ones((SIZE, 2)), X, {}, "contributions for 2 features"),
    ):
        with pytest.raises(FairsectError, match=problem):
            explain(model, features, **options)


def test_the_class_is_the_model_s_own_and_stands_in_the_headline():
    words = np.where(Y, "approved", "denied")
    fair = make_pipeline(StandardScaler(), FairLogisticRegression(strength=0, pos_label="approved"))
    own = explain(fair.fit(X, words))
    check_gaps(own, -fair.decision_function(X))
    assert in_order(brief(own), "b", "below", "'approved'")
    assert own.notes == explain(LINEAR).notes == ()
    check_gaps(explain(fair, pos_label="denied"), fair.decision_function(X))
    [note] = explain(LogisticRegression().fit(X, words)).notes
    assert in_order(note, "'denied'", "last class", "pos_label")


def test_lightgbm_s_names_are_read_in_the_user_s_spelling():
    spaced = X.rename(columns={"hours": "hours a week"})
    model = LGBMClassifier(**LIGHT).fit(spaced, Y)
    with pytest.raises(FairsectError, match="as in training: 'hours a week', 'merit', 'noise'"):
        explain(model, spaced.iloc[:, ::-1])
    given = model.predict(spaced, pred_contrib=True)[:, :-1]
    report = explain(pd.DataFrame(given, columns=model.feature_name_), spaced)
    assert [part.feature for part in report.leading.proxies] == ["hours a week"]
