"""Get each row's score from a model, and each input column's additive contribution to that score.

| source                    | a column's contribution to a row's score                        |
| ------------------------- | --------------------------------------------------------------- |
| a linear model            | the coefficient times the column's value                        |
| LightGBM or XGBoost trees | its TreeSHAP value (Lundberg et al., 2020), from that library   |
| the user                  | as given, such as SHAP values of any other model                |

In each case a row's contributions sum to its score, minus a constant that all rows share (the
intercept, or SHAP's base value). The constant cancels in a gap, so it is dropped. Contributions add
up only before a model's link function, so a classifier's score is its log-odds or its raw margin,
and never a probability.

The columns here are those that the final model takes. `features` maps them to the user's features.
"""

import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import as_text, find_position, listing
from fairsect.analyses.explain.results import Attribution, Scale
from fairsect.sources.row_arrays import take_rows

GIVE_CONTRIBUTIONS_HINT = (
    "give its SHAP values, or any values that add up to its scores, as contributions."
)

# The scale of a booster's raw score, by the name of its objective. Any other gives a "margin".
_SCALE_OF_OBJECTIVE: dict[str, Scale] = {
    # LightGBM
    "binary sigmoid:1": "log-odds",
    "cross_entropy": "log-odds",
    "regression": "prediction",
    "regression_l1": "prediction",
    "huber": "prediction",
    "quantile": "prediction",
    # XGBoost
    "binary:logistic": "log-odds",
    "binary:logitraw": "log-odds",
    "reg:logistic": "log-odds",
    "reg:squarederror": "prediction",
    "reg:absoluteerror": "prediction",
    "reg:pseudohubererror": "prediction",
    "reg:quantileerror": "prediction",
}


@dataclass(frozen=True, eq=False)
class Contributions:
    """Every row's score, and a function that computes the contributions of chosen rows.

    Attributes:
        scores: The score of every row, shaped (row,).
        for_rows: Takes positions of rows, and returns their contributions as a dense or sparse
            array shaped (row, column). It is a function because TreeSHAP is slow.
        n_columns: The number of the model's input columns.
        attribution: The method that gives the contributions.
        scale: The unit of the scores.
        class_: The class that a high score favours, if it is known.
        names: The names that the model or the given contributions have for the columns, if any.
    """

    scores: Floats
    for_rows: Callable[[Indices], Any]
    n_columns: int
    attribution: Attribution
    scale: Scale
    class_: str | None
    names: Sequence[str] | None = None


def model_contributions(model: Any, X: Any, pos_label: object) -> Contributions:
    """Return the contributions of a linear model or a booster. `X` is that model's direct input."""
    # A user who has a booster has imported its library. The other library may not be installed.
    lightgbm, xgboost = sys.modules.get("lightgbm"), sys.modules.get("xgboost")
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    booster = getattr(booster, "booster_", booster)
    if lightgbm and isinstance(booster, lightgbm.Booster):
        contributions = _lightgbm_contributions(model, booster, X, pos_label)
    elif xgboost and isinstance(booster, xgboost.Booster):
        contributions = _xgboost_contributions(model, booster, X, pos_label)
    elif hasattr(model, "coef_"):
        return _linear_contributions(model, X, pos_label)
    else:
        raise FairsectError(
            f"a {type(model).__name__} is not a linear model, LightGBM or XGBoost.",
            GIVE_CONTRIBUTIONS_HINT,
        )
    # A classifier without probabilities, such as `FairBoostingClassifier`, has no log-odds either.
    if hasattr(model, "classes_") and not hasattr(model, "predict_proba"):
        return replace(contributions, scale="margin")
    return contributions


def given_contributions(given: Any, X: Any, classes: Any, pos_label: object) -> Contributions:
    """Read contributions that the user computed. A row's score is the sum of its contributions.

    `given` is an array or a frame shaped (row, column), an array shaped (row, column, class), a
    list of one array per class, or an object with such `values`, like a `shap.Explanation`.
    """
    names = column_names(given) or getattr(given, "feature_names", None)
    values = sparse.csr_array(given) if sparse.issparse(given) else _as_float_array(given)
    if values.ndim == 3:
        if isinstance(given, list | tuple):
            values = np.moveaxis(values, 0, -1)
        output = _choose_output(values.shape[2], classes, pos_label)
        values = values[..., output.index]
    else:
        output = _choose_output(1, classes, pos_label)
    values = output.sign * values
    scores = np.ravel(values.sum(axis=1))

    # LightGBM and XGBoost return one more column than X has, which is the constant base value.
    n_columns = values.shape[1]
    if names is None and np.shape(X)[1:] == (n_columns - 1,):
        # A matrix product selects the column from a dense and a sparse array alike.
        last_column = values @ (np.arange(n_columns) == n_columns - 1)
        if np.allclose(last_column, last_column[0]):
            values = values[:, :-1]
            n_columns -= 1

    if names is not None:
        names = list(map(str, names))
    if names == list(map(str, range(n_columns))):  # A frame's default labels name no feature.
        names = None
    return Contributions(
        scores, values.__getitem__, n_columns, "given", "as given", output.class_, names
    )


def column_names(X: Any) -> list[str] | None:
    """Return the column names of a frame from any library, or None if `X` is not a frame."""
    # An Arrow table's `columns` are its data.
    attribute = "column_names" if hasattr(type(X), "column_names") else "columns"
    names = getattr(X, attribute, None)
    return None if names is None else list(map(str, names))


def in_user_spelling(names: Sequence[str], user_names: Sequence[str]) -> list[str]:
    """Restore the spaces in `names` that LightGBM has replaced with underscores."""
    spellings = {name.replace(" ", "_"): name for name in user_names}
    spellings |= {name: name for name in user_names}
    return [spellings.get(name, name) for name in names]


def differ_by_a_constant(first: Floats, second: Floats) -> bool:
    """Whether `first - second` is constant, to a tolerance that allows for single precision."""
    if not np.isfinite(second).all():
        return False
    tolerance = 1e-3 * np.ptp(first) + 1e-5 * (1 + np.abs(first).max())
    return bool(np.ptp(first - second) <= tolerance)


@dataclass(frozen=True)
class _Output:
    """The model output that is explained: its position, its sign, and the class that it favours."""

    index: int
    sign: float
    class_: str | None

    def select(self, scores: Any) -> Floats:
        """Take this output from scores shaped (row,) or (row, output)."""
        columns: Floats = np.asarray(scores, float).reshape(len(scores), -1)
        return self.sign * columns[:, self.index]


def _choose_output(n_outputs: int, classes: Any, pos_label: object) -> _Output:
    """Choose the output that scores `pos_label`, which defaults to the second of two classes.

    A binary classifier has a single output, which favours its second class. The score of its first
    class is the negative of that output. If `classes` is None, the classes are numbered from 0.
    """
    if classes is None and pos_label is None and n_outputs <= 2:
        return _Output(n_outputs - 1, 1.0, None)
    n_classes = max(n_outputs, 2)
    labels = range(n_classes) if classes is None else classes
    names = [as_text(label) or "" for label in labels]
    if len(names) != n_classes:
        raise FairsectError(
            "the model does not have one score for each class.", GIVE_CONTRIBUTIONS_HINT
        )
    if pos_label is None and n_classes > 2:
        raise FairsectError(
            f"there is a score for each of {listing(names)}.", "name one with pos_label."
        )
    index = 1 if pos_label is None else find_position(as_text(pos_label) or "", names, "class")
    if n_outputs == 1:
        return _Output(0, 1.0 if index == 1 else -1.0, names[index])
    return _Output(index, 1.0, names[index])


def _linear_contributions(model: Any, X: Any, pos_label: object) -> Contributions:
    """Return coefficient times value, after checking that the scores are linear in `coef_`."""
    classes = getattr(model, "classes_", None)
    is_regressor = classes is None
    dense_coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    coefficients_by_output = np.atleast_2d(dense_coef)
    if is_regressor and len(coefficients_by_output) > 1 and pos_label is None:
        raise FairsectError(
            "the model has several outputs.", "give the position of one as pos_label."
        )
    output = _choose_output(len(coefficients_by_output), classes, pos_label)

    # Call the model first, so that it checks X against the columns that it was fitted on.
    predict = model.predict if is_regressor else model.decision_function
    model_scores = output.select(predict(X))
    matrix = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X, float)
    coefficients = output.sign * coefficients_by_output[output.index]
    linear_scores = matrix @ coefficients

    scale: Scale = "margin"
    if differ_by_a_constant(model_scores, linear_scores):
        scores = model_scores
        if classes is None:
            scale = "prediction"
        elif len(classes) == 2 and _margins_are_log_odds(model, X, output.sign * model_scores):
            scale = "log-odds"
    elif is_regressor:
        # A generalised linear model is additive before its link, so explain its linear predictor.
        scores = linear_scores + np.ravel(getattr(model, "intercept_", 0.0))[output.index]
    else:
        raise FairsectError(
            "the model's scores are not linear in its coef_.", GIVE_CONTRIBUTIONS_HINT
        )

    def for_rows(rows: Indices) -> Any:
        return matrix[rows] @ sparse.diags_array(coefficients)

    return Contributions(scores, for_rows, len(coefficients), "coefficients", scale, output.class_)


def _margins_are_log_odds(model: Any, X: Any, margins: Floats) -> bool:
    """Whether a binary classifier's margins match the logit of its probabilities.

    The check uses the 100 rows nearest the decision boundary, whose probabilities are the least
    likely to round to 0 or 1.
    """
    if not hasattr(model, "predict_proba"):
        return False
    rows = np.argsort(np.abs(margins))[:100]
    probabilities = model.predict_proba(take_rows(X, rows))[:, 1]
    return differ_by_a_constant(margins[rows], logit(probabilities))


def _lightgbm_contributions(model: Any, booster: Any, X: Any, pos_label: object) -> Contributions:
    """Return LightGBM's TreeSHAP values. `model` is the `booster` or an estimator that holds it."""
    names = booster.feature_name()
    _check_column_order(X, names)
    if sparse.issparse(X):
        X = sparse.csr_matrix(X)
    n_outputs = booster.num_model_per_iteration()
    output = _choose_output(n_outputs, getattr(model, "classes_", None), pos_label)

    header = booster.model_to_string(num_iteration=1).partition("\nTree=0")[0]
    objective = re.search(r"(?m)^objective=(.*)", header)
    scale = _SCALE_OF_OBJECTIVE.get(objective[1].strip() if objective else "", "margin")
    # A random forest predicts the mean of its trees, but its raw scores and contributions are sums.
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    divisor = rounds if "average_output" in header.splitlines() else 1

    def for_rows(rows: Indices) -> Any:
        # Bring each of LightGBM's layouts to (output, row, column). Sparse input gives one sparse
        # matrix, or a list of them if there are several outputs.
        values = booster.predict(take_rows(X, rows), pred_contrib=True)
        if isinstance(values, np.ndarray):
            values = values.reshape(len(rows), n_outputs, -1).swapaxes(0, 1)
        elif n_outputs == 1:
            values = [values]
        # The last column is the base value.
        return output.sign * values[output.index][:, :-1] / divisor

    return Contributions(
        scores=output.select(booster.predict(X, raw_score=True)) / divisor,
        for_rows=for_rows,
        n_columns=len(names),
        attribution="TreeSHAP",
        scale=scale,
        class_=output.class_,
        names=None if names[0] == "Column_0" else names,  # That is LightGBM's default name.
    )


def _check_column_order(X: Any, model_names: Sequence[str]) -> None:
    """Refuse a frame with reordered columns, which LightGBM would silently read by position."""
    names = column_names(X)
    if not names:
        return
    expected = in_user_spelling(model_names, names)
    if expected != names and sorted(expected) == sorted(names):
        raise FairsectError(
            "X's columns are in another order than the model's.",
            f"order them as in training: {listing(expected, 50)}.",
        )


def _xgboost_contributions(model: Any, booster: Any, X: Any, pos_label: object) -> Contributions:
    """Return XGBoost's TreeSHAP values, or its linear terms if the booster is `gblinear`."""
    import xgboost

    estimator = getattr(model, "estimator", model)  # `FairBoostingClassifier` wraps an estimator.
    matrix_options = {
        "missing": getattr(estimator, "missing", np.nan),
        "feature_types": getattr(estimator, "feature_types", None),
        "enable_categorical": True,
    }
    # After early stopping, an estimator predicts with its best rounds, but a bare booster uses all
    # its rounds. To XGBoost, 0 means all.
    rounds = 0 if model is booster else getattr(model, "best_iteration", -1) + 1
    options = {"iteration_range": (0, rounds), "validate_features": column_names(X) is not None}
    margins = booster.predict(xgboost.DMatrix(X, **matrix_options), output_margin=True, **options)
    n_outputs = margins.size // len(margins)
    output = _choose_output(n_outputs, getattr(model, "classes_", None), pos_label)

    def for_rows(rows: Indices) -> Any:
        matrix = xgboost.DMatrix(take_rows(X, rows), **matrix_options)
        values = booster.predict(matrix, pred_contribs=True, **options)
        # The last column is the base value.
        return output.sign * values.reshape(len(rows), n_outputs, -1)[:, output.index, :-1]

    learner = json.loads(booster.save_config())["learner"]
    is_linear = learner["gradient_booster"]["name"] == "gblinear"
    return Contributions(
        scores=output.select(margins),
        for_rows=for_rows,
        n_columns=booster.num_features(),
        attribution="coefficients" if is_linear else "TreeSHAP",
        scale=_SCALE_OF_OBJECTIVE.get(learner["objective"]["name"], "margin"),
        class_=output.class_,
        names=booster.feature_names,
    )


def _as_float_array(given: Any) -> Floats:
    """Convert the user's dense contributions to an array of two or three dimensions."""
    try:
        values = np.asarray(getattr(given, "values", given), float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim not in (2, 3) or not values.size:
        raise FairsectError(
            "the contributions are not a table of numbers.",
            "give them shaped (row, feature), or (row, feature, class).",
        )
    return values
