"""The positive class's scores, from a user's model. With no model, X holds them."""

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
from fairsect.mitigation.goal import People
from fairsect.mitigation.performance import auc

# MERGED from mitigation.base_model:
# The positive class's scores, from a user's model. With no model, X holds them.


METHODS = ("predict_proba", "decision_function")
# An AUC this high, on this many rows, is the mark of a model that has memorised them.
MEMORISED_AUC, MEMORISED_ROWS = 0.999, 200


def output_of(model: Any, X: Any) -> Any:
    return X if model is None else getattr(model, _method(model))(X)


def output_if_fitted(model: Any, X: Any) -> Any:
    """What the model gives for X, or None if it has yet to be fitted.

    Only trying tells: a home-made model need not mark what it learned with an underscore.
    """
    if not hasattr(model, "fit"):
        return output_of(model, X)
    if hasattr(model, "__sklearn_is_fitted__") and not model.__sklearn_is_fitted__():
        return None
    if not any(hasattr(model, name) for name in (*METHODS, "n_features_in_")):
        return None  # A stack of models has no such method until it is fitted.
    method = getattr(model, _method(model))
    try:
        return method(X)
    except (NotFittedError, AttributeError, TypeError):
        return None  # What it would have learned is absent, or None.
    except Exception as error:
        # Training it afresh here could swap the user's model for another.
        raise FairsectError(
            f"the estimator cannot score X: {error}",
            "give the features that it was fitted on, or fit it first.",
        ) from error


def is_bare(model: Any, output: Any) -> bool:
    """Whether this is one column of scores, with nothing to say which class they are of."""
    return _columns(model, output).shape[1] == 1 and not hasattr(model, "classes_")


def positive_scores(model: Any, output: Any, classes: NDArray[Any], positive: Any) -> Floats:
    """As in scikit-learn, a model's columns follow its classes, and a single one is of the last."""
    columns = _columns(model, output)
    if is_bare(model, columns):
        return columns[:, 0]
    order = list(getattr(model, "classes_", classes))
    if set(order) != set(classes):
        raise FairsectError("the estimator was fitted on other classes.", "pass y as then.")
    if columns.shape[1] == 2:
        return columns[:, order.index(positive)]
    if positive == order[1]:
        return columns[:, 0]
    return 1 - columns[:, 0] if _method(model) == "predict_proba" else -columns[:, 0]


def own_decisions(model: Any, X: Any, positive: Any, default: NDArray[np.bool_]) -> Any:
    """What the model decides by itself, if it predicts classes."""
    if hasattr(model, "predict") and hasattr(model, "classes_"):
        return np.ravel(model.predict(X)) == positive
    return default


def check_ranking(people: People, scores: Floats, positive: Any, *, came_fitted: bool) -> None:
    """Refuse scores of the wrong class, and warn of scores that are too good to be new rows'."""
    area, positives = auc(people, scores), int(people.positive.sum())
    # The standard error of the AUC of scores that mean nothing.
    error = np.sqrt((len(scores) + 1) / (12 * positives * (len(scores) - positives)))
    if area < 0.5 - 4 * error:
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
    for method in METHODS:
        if hasattr(model, method):
            return method
    raise FairsectError(
        "the estimator has neither predict_proba nor decision_function.",
        "leave it out, and pass its scores as X.",
    )


def _columns(model: Any, output: Any) -> Floats:
    scores: Floats = check_array(output, ensure_2d=False, dtype=float, input_name="scores")
    columns = scores.reshape(len(scores), -1)
    if columns.shape[1] > (1 if model is None else 2):
        raise FairsectError(
            f"the scores have {columns.shape[1]:,} columns.",
            "give a binary classifier as the estimator, or the positive class's score as X.",
        )
    return columns


# MERGED from mitigation.fitting:
# Fitting a user's model on some of the rows: alone, in a Pipeline or in a search.


def fit_on(model: Any, X: Any, y: Any, people: People) -> None:
    """Fit with these people's weights, and with their attributes if the model takes them."""
    given = {}
    if keyword := _keyword(model, "sensitive_features", by_name=True):
        given[keyword] = people.attribute_columns()
    if people.weighted:
        if not (keyword := _keyword(model, "sample_weight", by_name=False)):
            raise FairsectError(
                "the estimator cannot be fitted with sample_weight.",
                "fit it first, on other rows, or leave the weights out.",
            )
        given[keyword] = people.weights
    # Routing would refuse the weights until every step had said whether it wants them.
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **given)


def _keyword(model: Any, name: str, *, by_name: bool) -> str | None:
    """What `fit` calls an argument for the classifier inside. `by_name` discounts `**kwargs`."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        inner = _keyword(last, name, by_name=by_name)
        return inner and f"{step}__{inner}"
    parameters = signature(model.fit).parameters
    if name in parameters:
        return name
    if not any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values()):
        return None
    if hasattr(getattr(model, "estimator", None), "fit"):
        return _keyword(model.estimator, name, by_name=by_name)
    return None if by_name else name
