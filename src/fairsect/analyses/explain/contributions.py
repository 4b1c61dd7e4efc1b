"""A model's score for each row, and what each of its columns adds to that."""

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

BRING_YOUR_OWN = "give its SHAP values, or any that add up to its scores, as contributions."


@dataclass(frozen=True, eq=False)
class Contributions:
    """`of(rows)` is shaped (row, column), and adds up to those rows' scores less a constant."""

    scores: Floats
    of: Callable[[Indices], Any]
    width: int
    attribution: Attribution
    scale: Scale
    class_: str | None
    # What the model calls its columns, if anything.
    names: Sequence[str] | None = None


@dataclass(frozen=True)
class _Output:
    """Which of a model's outputs is explained. A single one is of the last of two classes."""

    place: int
    sign: float
    class_: str | None

    @classmethod
    def chosen(cls, outputs: int, classes: Any, pos_label: object) -> "_Output":
        if classes is None and pos_label is None and outputs <= 2:
            return cls(outputs - 1, 1.0, None)
        every = range(max(outputs, 2)) if classes is None else classes
        names = [as_text(each) or "" for each in every]
        if len(names) != max(outputs, 2):
            raise FairsectError("the model has no one score for each class.", BRING_YOUR_OWN)
        if pos_label is None and len(names) > 2:
            raise FairsectError(
                f"there is a score for each of {listing(names)}.", "name one with pos_label."
            )
        place = 1 if pos_label is None else find_position(as_text(pos_label) or "", names, "class")
        if outputs == 1:
            return cls(0, 1.0 if place else -1.0, names[place])
        return cls(place, 1.0, names[place])

    def of(self, scores: Any) -> Floats:
        columns: Floats = np.asarray(scores, float).reshape(len(scores), -1)
        return self.sign * columns[:, self.place]


def contributions_of(model: Any, X: Any, pos_label: object) -> Contributions:
    """Of a linear model or a booster. `X` is what that model itself takes."""
    lightgbm, xgboost = sys.modules.get("lightgbm"), sys.modules.get("xgboost")
    # Whoever has such a model has imported its library, and may not have the other.
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    booster = getattr(booster, "booster_", booster)
    if lightgbm and isinstance(booster, lightgbm.Booster):
        found = _of_lightgbm(model, booster, X, pos_label)
    elif xgboost and isinstance(booster, xgboost.Booster):
        found = _of_xgboost(model, booster, X, pos_label)
    elif hasattr(model, "coef_"):
        return _of_linear(model, X, pos_label)
    else:
        raise FairsectError(
            f"a {type(model).__name__} is not a linear model, LightGBM or XGBoost.", BRING_YOUR_OWN
        )
    # Fair boosting bends the scores, and so gives no probabilities that they could be the odds of.
    is_bent = hasattr(model, "classes_") and not hasattr(model, "predict_proba")
    return replace(found, scale="margin") if is_bent else found


def given_contributions(given: Any, X: Any, classes: Any, pos_label: object) -> Contributions:
    """An array, a frame, one array for each class, or an object with `values`, as SHAP's is."""
    names = column_names(given) or getattr(given, "feature_names", None)
    values = given if sparse.issparse(given) else _as_numbers(given)
    if values.ndim == 3 and isinstance(given, list | tuple):
        values = np.moveaxis(values, 0, -1)
    output = _Output.chosen(values.shape[2] if values.ndim == 3 else 1, classes, pos_label)
    values = values[..., output.place] if values.ndim == 3 else values
    values = output.sign * (sparse.csr_array(values) if sparse.issparse(values) else values)
    scores = np.ravel(values.sum(axis=1))
    if names is None and np.shape(X)[1:] == (values.shape[1] - 1,):
        # A booster's own end in the intercept.
        last = values @ (np.arange(values.shape[1]) == values.shape[1] - 1)
        values = values[:, :-1] if np.allclose(last, last[0]) else values
    names = None if names is None else list(map(str, names))
    if names == list(map(str, range(values.shape[1]))):  # A frame's default says nothing.
        names = None
    figures = (scores, values.__getitem__, values.shape[1])
    return Contributions(*figures, "given", "as given", output.class_, names)


def column_names(X: Any) -> list[str] | None:
    """Of a frame of any library."""
    names = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", None)
    return None if names is None else list(map(str, names))


def spelled_as(own: Sequence[str], names: Sequence[str]) -> list[str]:
    """These names in the user's `own` spelling, since LightGBM writes _ for a space."""
    spellings = {name.replace(" ", "_"): name for name in own} | {name: name for name in own}
    return [spellings.get(name, name) for name in names]


def _as_numbers(given: Any) -> Floats:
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


def _of_linear(model: Any, X: Any, pos_label: object) -> Contributions:
    classes = getattr(model, "classes_", None)
    slopes = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    if classes is None and len(slopes) > 1 and pos_label is None:
        raise FairsectError("the model has several outputs.", "give one's place as pos_label.")
    output = _Output.chosen(len(slopes), classes, pos_label)
    # The model checks X first, against the columns that it was fitted on.
    own = output.of((model.predict if classes is None else model.decision_function)(X))
    features = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X, float)
    slope = output.sign * slopes[output.place]
    scores = features @ slope
    scale: Scale = "margin"
    if differ_by_a_constant(own, scores):
        scores = own
        if classes is None:
            scale = "prediction"
        elif len(classes) == 2 and _gives_log_odds(model, X, output.sign * own):
            scale = "log-odds"
    elif classes is None:  # A generalised linear model adds up before its link.
        scores = scores + np.ravel(getattr(model, "intercept_", 0.0))[output.place]
    else:
        raise FairsectError("the model's scores are not linear in its coef_.", BRING_YOUR_OWN)

    def of(rows: Indices) -> Any:
        return features[rows] @ sparse.diags_array(slope)

    return Contributions(scores, of, len(slope), "coefficients", scale, output.class_)


def _gives_log_odds(model: Any, X: Any, margins: Floats) -> bool:
    """Told by trying, on the rows nearest the cut-off, where no probability rounds to 0 or 1."""
    if not hasattr(model, "predict_proba"):
        return False
    rows = np.argsort(np.abs(margins))[:100]
    chances = model.predict_proba(take_rows(X, rows))[:, 1]
    return differ_by_a_constant(margins[rows], logit(chances))


def _of_lightgbm(model: Any, booster: Any, X: Any, pos_label: object) -> Contributions:
    names, given = booster.feature_name(), column_names(X)
    if given and (wanted := spelled_as(given, names)) != given and sorted(wanted) == sorted(given):
        # LightGBM itself would pair them by position, and say nothing.
        raise FairsectError(
            "X's columns are in another order than the model's.",
            f"order them as in training: {listing(wanted, 50)}.",
        )
    X = sparse.csr_matrix(X) if sparse.issparse(X) else X
    outputs = booster.num_model_per_iteration()
    output = _Output.chosen(outputs, getattr(model, "classes_", None), pos_label)
    header = booster.model_to_string(num_iteration=1).partition("\nTree=0")[0]
    # A random forest predicts its trees' mean, but its raw scores and contributions are their sum.
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    divisor = rounds if "average_output" in header.splitlines() else 1

    def of(rows: Indices) -> Any:
        found = booster.predict(take_rows(X, rows), pred_contrib=True)
        if isinstance(found, np.ndarray):
            found = found.reshape(len(rows), outputs, -1).swapaxes(0, 1)
        elif outputs == 1:
            found = [found]
        return output.sign * found[output.place][:, :-1] / divisor

    objective = re.search(r"(?m)^objective=(.*)", header)
    scale = _BOOSTERS_SCALES.get(objective[1].strip() if objective else "", "margin")
    scores = output.of(booster.predict(X, raw_score=True)) / divisor
    own_names = None if names[0] == "Column_0" else names
    return Contributions(scores, of, len(names), "TreeSHAP", scale, output.class_, own_names)


def _of_xgboost(model: Any, booster: Any, X: Any, pos_label: object) -> Contributions:
    import xgboost

    settings = getattr(model, "estimator", model)
    reading = {
        "missing": getattr(settings, "missing", np.nan),
        "feature_types": getattr(settings, "feature_types", None),
        "enable_categorical": True,
    }
    # After early stopping an estimator predicts with its best rounds, and a bare booster with all.
    rounds = 0 if model is booster else getattr(model, "best_iteration", -1) + 1
    options = {"iteration_range": (0, rounds), "validate_features": column_names(X) is not None}
    margins = booster.predict(xgboost.DMatrix(X, **reading), output_margin=True, **options)
    outputs = margins.size // len(margins)
    output = _Output.chosen(outputs, getattr(model, "classes_", None), pos_label)

    def of(rows: Indices) -> Any:
        chosen = xgboost.DMatrix(take_rows(X, rows), **reading)
        found = booster.predict(chosen, pred_contribs=True, **options)
        return output.sign * found.reshape(len(rows), outputs, -1)[:, output.place, :-1]

    learner = json.loads(booster.save_config())["learner"]
    scale = _BOOSTERS_SCALES.get(learner["objective"]["name"], "margin")
    is_linear = learner["gradient_booster"]["name"] == "gblinear"
    attribution: Attribution = "coefficients" if is_linear else "TreeSHAP"
    about = (output.class_, booster.feature_names)
    return Contributions(output.of(margins), of, booster.num_features(), attribution, scale, *about)


_BOOSTERS_SCALES: dict[str, Scale] = {
    "binary sigmoid:1": "log-odds",
    "cross_entropy": "log-odds",
    "binary:logistic": "log-odds",
    "binary:logitraw": "log-odds",
    "reg:logistic": "log-odds",
    "regression": "prediction",
    "regression_l1": "prediction",
    "huber": "prediction",
    "quantile": "prediction",
    "reg:squarederror": "prediction",
    "reg:absoluteerror": "prediction",
    "reg:pseudohubererror": "prediction",
    "reg:quantileerror": "prediction",
}


def differ_by_a_constant(first: Floats, second: Floats) -> bool:
    """To the precision of a booster, which may be single."""
    if not np.isfinite(second).all():
        return False
    return bool(np.ptp(first - second) <= 1e-3 * np.ptp(first) + 1e-5 * (1 + np.abs(first).max()))
