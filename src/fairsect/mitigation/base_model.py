"""Fit a user's own model, and read its scores of the positive class.

The model may be a scikit-learn classifier, a Pipeline, a parameter search, or any object with
`predict_proba` or `decision_function`. It may also be None, which means that X holds the scores.

`raw_output` calls the model, `positive_scores` reduces that output to one score per row, and
`check_ranking` tests that the scores are plausible. `fit_on` fits a model, and passes it the sample
weights and sensitive attributes under whatever keywords its `fit` expects.
"""

import warnings
from inspect import Parameter, signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.subgroups import Floats
from fairsect._core.text import quote
from fairsect.mitigation.fitted import auc
from fairsect.mitigation.goal import People

# The methods that give a model's scores, in order of preference.
SCORE_METHODS = ("predict_proba", "decision_function")
# An AUC above this, on at least this many rows, suggests that the model was trained on those rows.
MEMORISED_AUC = 0.999
MEMORISED_ROWS = 200


def fit_on(model: Any, X: Any, y: Any, people: People) -> None:
    """Fit the model in place, with any sample weights, and with the attributes if it takes them."""
    arguments = {}
    if keyword := _fit_keyword(model, "sensitive_features", must_be_named=True):
        arguments[keyword] = people.attribute_columns()
    if people.weighted:
        keyword = _fit_keyword(model, "sample_weight", must_be_named=False)
        if keyword is None:
            raise FairsectError(
                "the estimator cannot be fitted with sample_weight.",
                "fit it first, on other rows, or leave the weights out.",
            )
        arguments[keyword] = people.weights
    # Metadata routing would refuse the weights unless every step had declared a request for them.
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **arguments)


def raw_output(model: Any, X: Any) -> Any:
    """Return the model's `predict_proba` or else its `decision_function`. With no model, X."""
    return X if model is None else getattr(model, _method(model))(X)


def output_if_fitted(model: Any, X: Any) -> Any:
    """Return the model's `raw_output`, or None if the model has not been fitted.

    The only reliable test is to call the model, because a custom model need not follow
    scikit-learn's convention of ending fitted attributes with an underscore.
    """
    if not hasattr(model, "fit"):
        return raw_output(model, X)
    if hasattr(model, "__sklearn_is_fitted__") and not model.__sklearn_is_fitted__():
        return None
    if not any(hasattr(model, name) for name in (*SCORE_METHODS, "n_features_in_")):
        return None  # A stacking ensemble has neither method until it is fitted.
    method = getattr(model, _method(model))
    try:
        return method(X)
    except (NotFittedError, AttributeError, TypeError):
        return None  # A fitted attribute is missing, or is still None.
    except Exception as error:
        # The model may well be fitted, and refitting it would silently replace the user's model.
        raise FairsectError(
            f"the estimator cannot score X: {error}",
            "give the features that it was fitted on, or fit it first.",
        ) from error


def is_unlabelled_score(model: Any, output: Any) -> bool:
    """Return whether the output is one column of scores from a model that has no `classes_`.

    Nothing then says which class the scores are for, so they are taken to be the positive class's.
    """
    return _columns(model, output).shape[1] == 1 and not hasattr(model, "classes_")


def positive_scores(model: Any, output: Any, classes: NDArray[Any], positive: Any) -> Floats:
    """Return the score of the positive class for each row, from the model's `raw_output`.

    As in scikit-learn, two columns are in the order of the model's classes, and a single column is
    for the second class. A model without `classes_` is the exception: see `is_unlabelled_score`.
    """
    columns = _columns(model, output)
    if is_unlabelled_score(model, columns):
        return columns[:, 0]
    order = list(getattr(model, "classes_", classes))
    if set(order) != set(classes):
        raise FairsectError(
            "the estimator was fitted on other classes.",
            "give y the classes that the estimator was fitted on.",
        )
    if columns.shape[1] == 2:
        return columns[:, order.index(positive)]
    if positive == order[1]:
        return columns[:, 0]
    return 1 - columns[:, 0] if _method(model) == "predict_proba" else -columns[:, 0]


def original_decisions(model: Any, X: Any, positive: Any, default: NDArray[np.bool_]) -> Any:
    """Return where the model's own `predict` is positive, or `default` if it is no classifier."""
    if hasattr(model, "predict") and hasattr(model, "classes_"):
        return np.ravel(model.predict(X)) == positive
    return default


def check_ranking(people: People, scores: Floats, positive: Any, *, came_fitted: bool) -> None:
    """Refuse scores that rank the classes backward, and warn of scores that look memorised.

    The scores are refused if their AUC is more than four standard errors below ½. The standard
    error is that of the Mann–Whitney statistic under the null hypothesis, √((n + 1) / (12·n₁·n₀)).
    `came_fitted` says whether the user fitted the model, and so may have trained it on these rows.
    """
    area = auc(people, scores)
    n_rows, n_positive = len(scores), int(people.positive.sum())
    standard_error = np.sqrt((n_rows + 1) / (12 * n_positive * (n_rows - n_positive)))
    if area < 0.5 - 4 * standard_error:
        raise FairsectError(
            f"the scores run the wrong way: class {quote(str(positive))} has the lower ones "
            f"(AUC {area:.2f}).",
            "give the positive class's scores, and name that class with pos_label. A model of "
            "your own can list the classes of its columns in classes_.",
        )
    if came_fitted and area > MEMORISED_AUC and len(scores) >= MEMORISED_ROWS:
        message = (
            f"The estimator ranks these rows perfectly (AUC {area:.3f}). If it learned from "
            "them, the limit will not hold on new rows: give other rows, or pass it unfitted."
        )
        warnings.warn(message, FairsectWarning, stacklevel=3)


def _method(model: Any) -> str:
    """Return the name of the method that gives the model's scores."""
    for method in SCORE_METHODS:
        if hasattr(model, method):
            return method
    raise FairsectError(
        "the estimator has neither predict_proba nor decision_function.",
        "leave it out, and pass its scores as X.",
    )


def _columns(model: Any, output: Any) -> Floats:
    """Validate the model's output, and return it shaped (row, 1) or (row, 2)."""
    scores: Floats = check_array(output, ensure_2d=False, dtype=float, input_name="scores")
    columns = scores.reshape(len(scores), -1)
    if columns.shape[1] > (1 if model is None else 2):
        raise FairsectError(
            f"the scores have {columns.shape[1]:,} columns.",
            "give a binary classifier as the estimator, or the positive class's score as X.",
        )
    return columns


def _fit_keyword(model: Any, name: str, *, must_be_named: bool) -> str | None:
    """Return the keyword that passes `name` through `model.fit` to the final classifier, or None.

    For a Pipeline that is, for example, "classifier__sample_weight". Unless `must_be_named`, a
    classifier whose `fit` takes `**kwargs` is assumed to accept the argument.
    """
    if isinstance(model, Pipeline):
        step_name, last_step = model.steps[-1]
        keyword = _fit_keyword(last_step, name, must_be_named=must_be_named)
        return None if keyword is None else f"{step_name}__{keyword}"
    parameters = signature(model.fit).parameters
    if name in parameters:
        return name
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    if hasattr(getattr(model, "estimator", None), "fit"):  # A meta-estimator, such as a search.
        return _fit_keyword(model.estimator, name, must_be_named=must_be_named)
    return None if must_be_named else name
