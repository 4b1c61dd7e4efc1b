"""A model's columns gathered into the user's features, each with its values."""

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
    contributions_of,
    given_contributions,
    spelled_as,
)
from fairsect.sources.row_arrays import check_length, default_positives

# MERGED from explaining.lineage:
# The model inside a pipeline, and which of the user's features each of its columns comes from.


# For each column, the features that it is made from, or else a name of its own.
Origins = list[tuple[str, ...]]


def unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The steps that prepare the features, and the model that takes what they give."""
    if isinstance(model, FrozenEstimator):
        return unwrapped(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unwrapped(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [], model
    steps, last = unwrapped(model[-1])
    # A sampler, which has no transform, acts only in training.
    return [*(step for _, step in model.steps[:-1] if hasattr(step, "transform")), *steps], last


def traced(steps: Sequence[Any], X: Any, names: Sequence[str]) -> tuple[Any, Origins]:
    """What the steps make of X, and where each of its columns comes from."""
    origins: Origins = [(name,) for name in names]
    for step in steps:
        X = step.transform(X)
        origins = _after(step, origins, np.shape(X)[-1], type(step).__name__, column_names(X))
    return X, origins


def _after(
    step: Any, origins: Origins, width: int, title: str, names: Sequence[str] | None = None
) -> Origins:
    """If the step does not say, its columns stand for themselves, under any names they have."""
    if len(set(origins)) == 1:
        return origins[:1] * width
    found = _said_by(step, origins, title)
    if found is not None and len(found) == width:
        return found
    return [(name,) for name in names or (f"{title} {place}" for place in range(width))]


def _said_by(step: Any, origins: Origins, title: str) -> Origins | None:
    if step in (None, "passthrough") or _is_elementwise(step):
        return origins
    if isinstance(step, ColumnTransformer):
        return _of_columns(step, origins)
    if isinstance(step, Pipeline):
        found: Origins | None = origins
        for _, each in step.steps:
            found = found and _said_by(each, found, title)
        return found
    if isinstance(step, FeatureUnion):
        kept = [(name, each) for name, each in step.transformer_list if each != "drop"]
        parts = [_said_by(each, origins, name) for name, each in kept]
        return [origin for part in parts for origin in part or ()] if all(parts) else None
    return _by_output_names(step, origins, title)


def _of_columns(step: Any, origins: Origins) -> Origins:
    places = pd.DataFrame([range(len(origins))], columns=getattr(step, "feature_names_in_", None))
    found: Origins = []
    for name, transformer, columns in step.transformers_:
        if width := step.output_indices_[name].stop - step.output_indices_[name].start:
            taken = np.ravel(_safe_indexing(places, columns, axis=1))
            found += _after(transformer, [origins[place] for place in taken], width, name)
    return found


def _by_output_names(step: Any, origins: Origins, title: str) -> Origins | None:
    """Asked with marks for names, since `a_b_c` may be from `a` as well as from `a_b`."""
    step = copy(step)
    vars(step).pop("feature_names_in_", None)  # Or it would refuse other names.
    try:
        names = step.get_feature_names_out([f"\x02{place}\x03" for place in range(len(origins))])
    except (AttributeError, ValueError):
        return None
    found: Origins = []
    for name in map(str, names):
        places = map(int, re.findall(r"\x02(\d+)\x03", name))
        features = dict.fromkeys(feature for place in places for feature in origins[place])
        found.append(tuple(features) or (f"{title} {name}",))
    return found


def _is_elementwise(step: Any) -> bool:
    return hasattr(step, "func") and (step.func is None or isinstance(step.func, np.ufunc))


# MERGED from explaining.features:
# A model's columns gathered into the user's features, each with its values.


@dataclass(frozen=True, eq=False)
class Features:
    names: list[str]
    # The feature of each of the model's columns.
    feature_of: Indices
    # Each one's value in every row, if X has that.
    readers: list[Callable[[], Any] | None]
    notes: tuple[str, ...] = ()

    def summed(self, by_column: Any) -> Any:
        """Contributions shaped (row, column), as (row, feature)."""
        columns = np.arange(len(self.feature_of))
        return by_column @ sparse.csr_array((np.ones(len(columns)), (columns, self.feature_of)))


def read_model(model: Any, X: Any, given: Any, pos_label: object) -> tuple[Contributions, Features]:
    if given is None and _are_contributions(model):
        model, given = None, model
    last = unwrapped(model)[1]
    classes = getattr(last, "classes_", None)
    # A fair classifier knows its positive class, which may be the first.
    is_named = pos_label is not None or getattr(last, "pos_label", None) is not None
    own = getattr(last, "pos_label_", None) if pos_label is None else pos_label
    found, features = (
        _of_model(model, X, own) if given is None else _of_given(given, X, classes, own)
    )
    if is_named or classes is None or found.class_ in default_positives(classes):
        return found, features
    note = (
        f"The score is of {quote(found.class_ or '')} only because that is the last class. To "
        "explain the other, name it with pos_label."
    )
    return found, replace(features, notes=(*features.notes, note))


def _of_model(model: Any, X: Any, pos_label: object) -> tuple[Contributions, Features]:
    if model is None or X is None:
        raise FairsectError(
            "explain needs a fitted model and its features, or contributions.",
            "call explain(model, X, sensitive_features=A).",
        )
    steps, last = unwrapped(model)
    with asking_the_model():
        if isinstance(last, BaseEstimator):
            check_is_fitted(last)
        names = names_of(X, getattr(model, "feature_names_in_", None))
        prepared, origins = traced(steps, X, names)
        found = contributions_of(last, prepared, pos_label)
    if found.width != len(origins):
        raise FairsectError(
            f"the model takes {counted(found.width, 'column')}, and gets {len(origins):,}.",
            "give the features that it was fitted on.",
        )
    if not steps and found.names and column_names(X) is None:
        names = list(found.names)
        origins = [(name,) for name in names]

    def of(rows: Indices) -> Any:
        with asking_the_model():
            return found.of(rows)

    return replace(found, of=of), _gathered(origins, X, names, prepared)


@contextmanager
def asking_the_model() -> Iterator[None]:
    """Each library has errors of its own for a model that is unfitted, or features that are off."""
    try:
        yield
    except (FairsectError, Warning, MemoryError):
        raise
    except Exception as error:
        raise FairsectError(
            f"the model cannot be explained on X: {str(error).partition('Stack trace')[0].strip()}",
            "give a fitted model and the features that it takes, as a frame or an array. Or give "
            "its SHAP values as contributions.",
        ) from error


def _are_contributions(model: Any) -> bool:
    is_table = isinstance(model, list | tuple) or hasattr(model, "shape")
    return is_table or (hasattr(model, "values") and not hasattr(model, "predict"))


def _of_given(
    given: Any, X: Any, classes: Any, pos_label: object
) -> tuple[Contributions, Features]:
    if X is None and hasattr(given, "feature_names"):
        X = getattr(given, "data", None)
    found = given_contributions(given, X, classes, pos_label)
    if X is None:
        names = found.names or [f"x{place}" for place in range(found.width)]
        return found, _gathered([(name,) for name in names], None, [], None)
    names = names_of(X, found.names)
    check_length("X", np.shape(X)[0], len(found.scores))
    if len(found.names or names) != found.width:
        raise FairsectError(
            f"there are contributions for {counted(found.width, 'feature')}, and names for "
            f"{len(found.names or names):,}.",
            "give a column of contributions for each of X's, or name their columns in a frame.",
        )
    own = spelled_as(names, found.names or names)
    return found, _gathered([(name,) for name in own], X, names, None)


def names_of(X: Any, otherwise: Sequence[str] | None) -> list[str]:
    if not (hasattr(X, "shape") or isinstance(X, Sequence)):
        raise FairsectError(
            f"the features cannot be read from a {type(X).__name__}.",
            "give X as a frame, an array or a sparse matrix.",
        )
    if (names := column_names(X)) is None:
        width = (*np.shape(X), 1)[1]
        if otherwise is not None and len(otherwise) == width:
            return list(map(str, otherwise))
        return [f"x{place}" for place in range(width)]
    if repeated := pd.Index(names)[pd.Index(names).duplicated()].tolist():
        raise FairsectError(f"X has several columns {listing(repeated)}.", "name each its own.")
    return names


def _gathered(origins: Origins, X: Any, names: Sequence[str], prepared: Any) -> Features:
    feature_of, distinct = factorize([tuple(sorted(each)) for each in origins])
    first = np.unique(feature_of, return_index=True)[1].tolist()
    columns, places = np.bincount(feature_of), {name: place for place, name in enumerate(names)}
    readers: list[Callable[[], Any] | None] = []
    for place, origin in enumerate(distinct):
        if len(origin) == 1 and origin[0] in places:
            readers.append(partial(_column, X, places[origin[0]]))
        elif prepared is not None and columns[place] == 1:
            readers.append(partial(_column, prepared, first[place]))
        else:
            readers.append(None)
    notes = []
    untraced = [name for origin in distinct for name in origin if name not in places]
    if untraced and prepared is not None:
        notes.append(
            f"The pipeline does not say which features make {listing(untraced, 3)}, so its own "
            "columns stand for them."
        )
    return Features([" & ".join(origins[at]) for at in first], feature_of, readers, tuple(notes))


def _column(X: Any, place: int) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, place]
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return frame[:, place].to_numpy()
    if sparse.issparse(X):
        return sparse.csr_array(X)[:, [place]].toarray()[:, 0]
    table = X if isinstance(X, np.ndarray) else np.array(X, object)
    return np.asarray(table).reshape(len(table), -1)[:, place]
