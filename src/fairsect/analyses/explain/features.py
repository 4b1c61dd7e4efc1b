"""Read the user's model or contributions, and group the model's columns into the user's features.

`read_model` is the entry point. It returns the contributions by column, and the `Features` that
group them. Contributions are additive, so a feature's contribution is the sum over the columns that
were made from it.

A scikit-learn pipeline can turn one feature into many columns, or several features into one.
`transform_and_trace` finds each column's *origin*: the user's features that it was made from.

| step                 | output column | origin           | reported as |
| -------------------- | ------------- | ---------------- | ----------- |
| `OneHotEncoder`      | job_clerk     | ("job",)         | job         |
| `PolynomialFeatures` | age hours     | ("age", "hours") | age & hours |
| `PCA`                | pca0          | ("PCA pca0",)    | PCA pca0    |

As the last row shows, a column that cannot be traced becomes a feature itself, under a new name.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Indices, factorize
from fairsect._core.text import counted, listing, quote
from fairsect.analyses.explain.contributions import (
    Contributions,
    column_names,
    given_contributions,
    in_user_spelling,
    model_contributions,
)
from fairsect.sources.row_arrays import check_length, default_positives

# The origin of each column, in order.
Origins = list[tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Features:
    """The features that a gap is split among.

    Attributes:
        names: The name of each feature.
        feature_of_column: For each of the model's columns, the position of its feature in `names`.
        value_readers: For each feature, a function that returns its value in every row, for the
            proxy test. It is None if no single column holds those values.
        notes: What the user should know about how the model was read.
    """

    names: list[str]
    feature_of_column: Indices
    value_readers: list[Callable[[], Any] | None]
    notes: tuple[str, ...] = ()

    def sum_columns(self, contributions: Any) -> Any:
        """Sum dense or sparse contributions shaped (row, column) into the shape (row, feature)."""
        columns = np.arange(len(self.feature_of_column))
        membership = sparse.csr_array((np.ones(len(columns)), (columns, self.feature_of_column)))
        return contributions @ membership


def read_model(model: Any, X: Any, given: Any, pos_label: object) -> tuple[Contributions, Features]:
    """Return the contributions and the features of a model, or of the `given` contributions.

    The contributions may also be passed in place of the model. If there are both, the model only
    supplies the names of the classes and its positive class.
    """
    if given is None and _looks_like_contributions(model):
        model, given = None, model
    _, estimator = split_pipeline(model)
    classes = getattr(estimator, "classes_", None)
    user_chose_class = pos_label is not None or getattr(estimator, "pos_label", None) is not None
    if pos_label is None:
        # fairsect's classifiers know their positive class, which may be the first of the two.
        pos_label = getattr(estimator, "pos_label_", None)

    if given is None:
        contributions, features = _read_fitted_model(model, X, pos_label)
    else:
        contributions, features = _read_given_contributions(given, X, classes, pos_label)

    if user_chose_class or classes is None or contributions.class_ in default_positives(classes):
        return contributions, features
    note = (
        f"The score is of {quote(contributions.class_ or '')} only because that is the last class. "
        "To explain the other, name it with pos_label."
    )
    return contributions, replace(features, notes=(*features.notes, note))


def split_pipeline(model: Any) -> tuple[list[Any], Any]:
    """Return a model's preprocessing steps and its final estimator.

    Nested pipelines, fitted parameter searches and frozen estimators are unwrapped. A model that is
    none of these has no steps.
    """
    if isinstance(model, FrozenEstimator):
        return split_pipeline(model.estimator)
    if hasattr(model, "best_estimator_"):
        return split_pipeline(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [], model
    # A resampler has no `transform`, because it acts only in training.
    steps = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
    inner_steps, estimator = split_pipeline(model[-1])
    return [*steps, *inner_steps], estimator


def feature_names(X: Any, fallback: Sequence[str] | None) -> list[str]:
    """Name X's columns: by its header, else by `fallback` if the length fits, else x0, x1, ..."""
    if not (hasattr(X, "shape") or isinstance(X, Sequence)):
        raise FairsectError(
            f"the features cannot be read from a {type(X).__name__}.",
            "give X as a frame, an array or a sparse matrix.",
        )
    names = column_names(X)
    if names is None:
        shape = np.shape(X)
        n_columns = shape[1] if len(shape) > 1 else 1
        if fallback is not None and len(fallback) == n_columns:
            return list(map(str, fallback))
        return [f"x{index}" for index in range(n_columns)]
    header = pd.Index(names)
    if repeated := header[header.duplicated()].tolist():
        raise FairsectError(
            f"X has several columns {listing(repeated)}.", "give each column a different name."
        )
    return names


def transform_and_trace(steps: Sequence[Any], X: Any, names: Sequence[str]) -> tuple[Any, Origins]:
    """Apply the fitted steps to X, and return the result with the origin of each of its columns."""
    origins: Origins = [(name,) for name in names]
    for step in steps:
        X = step.transform(X)
        step_name = type(step).__name__
        origins = _origins_after(step, origins, np.shape(X)[-1], step_name, column_names(X))
    return X, origins


def _looks_like_contributions(model: Any) -> bool:
    """Whether the `model` argument is really a table, or an object like a `shap.Explanation`."""
    is_table = isinstance(model, list | tuple) or hasattr(model, "shape")
    return is_table or (hasattr(model, "values") and not hasattr(model, "predict"))


def _read_fitted_model(model: Any, X: Any, pos_label: object) -> tuple[Contributions, Features]:
    """Run X through the model's preprocessing, and take contributions from its final estimator."""
    if model is None or X is None:
        raise FairsectError(
            "explain needs a fitted model and its features, or contributions.",
            "call explain(model, X, sensitive_features=A).",
        )
    steps, estimator = split_pipeline(model)
    with _translate_model_errors():
        if isinstance(estimator, BaseEstimator):
            check_is_fitted(estimator)
        names = feature_names(X, getattr(model, "feature_names_in_", None))
        transformed, origins = transform_and_trace(steps, X, names)
        contributions = model_contributions(estimator, transformed, pos_label)
    if contributions.n_columns != len(origins):
        raise FairsectError(
            f"the model takes {counted(contributions.n_columns, 'column')}, and gets "
            f"{len(origins):,}.",
            "give the features that it was fitted on.",
        )
    # A booster remembers the names that it was fitted on, which an array does not have.
    if not steps and contributions.names and column_names(X) is None:
        names = list(contributions.names)
        origins = [(name,) for name in names]

    def for_rows(rows: Indices) -> Any:
        with _translate_model_errors():
            return contributions.for_rows(rows)

    return replace(contributions, for_rows=for_rows), _group_columns(origins, X, names, transformed)


@contextmanager
def _translate_model_errors() -> Iterator[None]:
    """Turn a model library's error, as for an unfitted model or wrong columns, into our own."""
    try:
        yield
    except (FairsectError, Warning, MemoryError):
        raise
    except Exception as error:
        # XGBoost appends a native stack trace to its messages.
        message = str(error).partition("Stack trace")[0].strip()
        raise FairsectError(
            f"the model cannot be explained on X: {message}",
            "give a fitted model and the features that it takes, as a frame or an array. Or give "
            "its SHAP values as contributions.",
        ) from error


def _read_given_contributions(
    given: Any, X: Any, classes: Any, pos_label: object
) -> tuple[Contributions, Features]:
    """Pair the user's contributions with X's columns: by name if they have names, else in order."""
    if X is None and hasattr(given, "feature_names"):
        X = getattr(given, "data", None)  # A `shap.Explanation` holds the features' values too.
    contributions = given_contributions(given, X, classes, pos_label)
    n_columns = contributions.n_columns
    if X is None:
        names = contributions.names or [f"x{index}" for index in range(n_columns)]
        return contributions, _group_columns([(name,) for name in names], None, [], None)

    names_in_X = feature_names(X, contributions.names)
    check_length("X", np.shape(X)[0], len(contributions.scores))
    names = contributions.names or names_in_X
    if len(names) != n_columns:
        raise FairsectError(
            f"there are contributions for {counted(n_columns, 'feature')}, and names for "
            f"{len(names):,}.",
            "give one column of contributions for each column of X, or name their columns in a "
            "frame.",
        )
    origins: Origins = [(name,) for name in in_user_spelling(names, names_in_X)]
    return contributions, _group_columns(origins, X, names_in_X, None)


def _group_columns(
    origins: Origins, X: Any, names_in_X: Sequence[str], transformed: Any
) -> Features:
    """Make one feature of each set of columns that have the same origin.

    Args:
        origins: For each of the model's columns, the user's features that it was made from.
        X: The user's features, or None if they gave none.
        names_in_X: The names of X's columns.
        transformed: The model's columns, or None if the user gave the contributions.
    """
    feature_of_column, distinct_origins = factorize([tuple(sorted(origin)) for origin in origins])
    first_columns = np.unique(feature_of_column, return_index=True)[1].tolist()
    column_counts = np.bincount(feature_of_column)
    position_in_X = {name: position for position, name in enumerate(names_in_X)}

    value_readers: list[Callable[[], Any] | None] = []
    for feature, origin in enumerate(distinct_origins):
        if len(origin) == 1 and origin[0] in position_in_X:
            value_readers.append(partial(_read_column, X, position_in_X[origin[0]]))
        elif transformed is not None and column_counts[feature] == 1:
            value_readers.append(partial(_read_column, transformed, first_columns[feature]))
        else:
            value_readers.append(None)

    notes = []
    untraced = [name for origin in distinct_origins for name in origin if name not in position_in_X]
    if untraced and transformed is not None:
        notes.append(
            f"The pipeline does not say which features make {listing(untraced, 3)}, so its output "
            "columns are shown instead."
        )
    names = [" & ".join(origins[column]) for column in first_columns]
    return Features(names, feature_of_column, value_readers, tuple(notes))


def _read_column(X: Any, position: int) -> Any:
    """Return one column of a frame, a sparse matrix, an array or a list of rows."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, position]
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[:, position].to_numpy()
    if sparse.issparse(X):
        return sparse.csr_array(X)[:, [position]].toarray()[:, 0]
    table = X if isinstance(X, np.ndarray) else np.array(X, object)
    return np.asarray(table).reshape(len(table), -1)[:, position]


def _origins_after(
    step: Any,
    inputs: Origins,
    n_outputs: int,
    step_name: str,
    output_names: Sequence[str] | None = None,
) -> Origins:
    """Return the origins of a step's output columns, given the origins of its input columns.

    If the step cannot be traced, each output becomes a feature itself. It keeps its name from
    `output_names`, or else is named after the step, as in "FunctionTransformer 0".
    """
    if len(set(inputs)) == 1:  # Whatever the step does, its outputs can have no other origin.
        return [inputs[0]] * n_outputs
    outputs = _trace_step(step, inputs, step_name)
    if outputs is not None and len(outputs) == n_outputs:
        return outputs
    names = output_names or [f"{step_name} {index}" for index in range(n_outputs)]
    return [(name,) for name in names]


def _trace_step(step: Any, inputs: Origins, step_name: str) -> Origins | None:
    """Return the origins of a step's output columns, or None if the step does not reveal them."""
    if step in (None, "passthrough") or _is_elementwise(step):
        return inputs
    if isinstance(step, ColumnTransformer):
        return _trace_column_transformer(step, inputs)
    if isinstance(step, Pipeline):
        return _trace_pipeline(step, inputs, step_name)
    if isinstance(step, FeatureUnion):
        return _trace_feature_union(step, inputs)
    return _trace_by_output_names(step, inputs, step_name)


def _trace_column_transformer(step: Any, inputs: Origins) -> Origins:
    """Trace each transformer from the columns that it selects, and concatenate the results."""
    # A one-row frame of positions lets scikit-learn resolve any kind of column selector.
    positions = pd.DataFrame([range(len(inputs))], columns=getattr(step, "feature_names_in_", None))
    outputs: Origins = []
    for name, transformer, selector in step.transformers_:
        output_slice = step.output_indices_[name]
        if n_outputs := output_slice.stop - output_slice.start:
            selected = np.ravel(_safe_indexing(positions, selector, axis=1))
            selected_origins = [inputs[position] for position in selected]
            outputs += _origins_after(transformer, selected_origins, n_outputs, name)
    return outputs


def _trace_pipeline(pipeline: Any, inputs: Origins, step_name: str) -> Origins | None:
    """Trace the steps of a nested pipeline one after another."""
    origins = inputs
    for _, step in pipeline.steps:
        outputs = _trace_step(step, origins, step_name)
        if not outputs:
            return outputs
        origins = outputs
    return origins


def _trace_feature_union(union: Any, inputs: Origins) -> Origins | None:
    """Trace each transformer from all the input columns, and concatenate the results."""
    outputs: Origins = []
    for name, transformer in union.transformer_list:
        if transformer == "drop":
            continue
        origins = _trace_step(transformer, inputs, name)
        if not origins:
            return None
        outputs += origins
    return outputs


def _trace_by_output_names(step: Any, inputs: Origins, step_name: str) -> Origins | None:
    """Trace a step by finding the names of its inputs within `get_feature_names_out`.

    The real names would be ambiguous: "job_level_x" could come from "job" or from "job_level". So
    the step is given placeholder names, each an input's position between two control characters.
    """
    step = copy(step)
    vars(step).pop("feature_names_in_", None)  # Otherwise the step would refuse the placeholders.
    placeholders = [f"\x02{position}\x03" for position in range(len(inputs))]
    try:
        output_names = step.get_feature_names_out(placeholders)
    except (AttributeError, ValueError):
        return None
    outputs: Origins = []
    for name in map(str, output_names):
        positions = map(int, re.findall(r"\x02(\d+)\x03", name))
        features = dict.fromkeys(feature for position in positions for feature in inputs[position])
        outputs.append(tuple(features) or (f"{step_name} {name}",))
    return outputs


def _is_elementwise(step: Any) -> bool:
    """Whether the step is a `FunctionTransformer` of the identity or of a NumPy ufunc."""
    return hasattr(step, "func") and (step.func is None or isinstance(step.func, np.ufunc))
