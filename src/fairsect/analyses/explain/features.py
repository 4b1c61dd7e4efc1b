"""Read the user's model or contributions, and group the model's columns into the user's features.

`contributions` works on the columns that the final model takes, but the report speaks of the
features that the user passed in. Contributions are additive, so a feature's contribution is the sum
over the columns that were made from it, such as its one-hot columns. Columns made from the same
several features form one joint feature, named like "age & hours".

`read_model` is the entry point. It returns the contributions by column, and the `Features` that
group them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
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
from fairsect.analyses.explain.pipelines import (
    Origins,
    feature_names,
    split_pipeline,
    transform_and_trace,
)
from fairsect.sources.row_arrays import check_length, default_positives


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
