"""Find the model inside a scikit-learn pipeline, and trace its columns back to the user's features.

A pipeline can turn one feature into many columns, or several features into one. A column's *origin*
is the tuple of the user's features that it was made from. For example:

| step                 | output column | origin            |
| -------------------- | ------------- | ----------------- |
| `OneHotEncoder`      | job_clerk     | ("job",)          |
| `PolynomialFeatures` | age hours     | ("age", "hours")  |
| `PCA`                | pca0          | ("PCA pca0",)     |

As the last row shows, a column that cannot be traced becomes a feature itself, under a new name.
"""

import re
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from fairsect._core.errors import FairsectError
from fairsect._core.text import listing
from fairsect.analyses.explain.contributions import column_names

# The origin of each column, in order.
Origins = list[tuple[str, ...]]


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
