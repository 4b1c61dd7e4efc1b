"""Detect sensitive attributes among a model's features.

A model that has an attribute as a feature can treat people differently by that attribute, which
the law forbids in some fields. An attribute counts as a feature in two cases:

- A column has the attribute's name, ignoring case.
- A column is functionally dependent on the attribute: it is constant within each level, but not
  constant overall. This finds a renamed copy, a recoding and one-hot columns.

Columns that are merely correlated with an attribute (proxies) are not detected.
"""

import warnings
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from fairsect._core.errors import FairsectWarning
from fairsect._core.subgroups import Indices
from fairsect._core.text import listing
from fairsect.analyses.explain.contributions import column_names
from fairsect.mitigation.goal import People

# Columns are first tested on about this many rows. Few pass, so all of X seldom has to be read.
SCREENING_ROWS = 500
# A dependence that rests on fewer rows than this could be chance.
MIN_ROWS = 10


def attributes_among(X: Any, people: People, columns: Indices | None = None) -> tuple[str, ...]:
    """Return the names of the attributes that are among these columns of X, by default all."""
    names, table = column_names(X) or [], _as_table(X)
    if columns is None:
        columns = np.arange(table.shape[1])
    # A frame's default column names are only positions, so they are not compared.
    feature_names = {
        names[column].casefold() for column in columns if names and not names[column].isdigit()
    }
    attributes = []
    for position, attribute in enumerate(people.subgroups.attributes):
        levels = np.array([key[position] for key in people.subgroups.keys], object)
        codes = pd.factorize(levels)[0][people.subgroup_of]
        if attribute.casefold() in feature_names or _determines_a_column(codes, table, columns):
            attributes.append(attribute)
    return tuple(attributes)


def warn_of_attributes(X: Any, people: People) -> None:
    """Warn if any sensitive attribute is among the features."""
    if attributes := attributes_among(X, people):
        message = (
            f"X holds the sensitive {listing(attributes)}, so the model may treat people "
            "differently by that, which the law forbids in some fields. Fair training needs the "
            "attributes only as sensitive_features: leave them out of X."
        )
        warnings.warn(message, FairsectWarning, stacklevel=3)


def _determines_a_column(codes: Indices, table: Any, columns: Indices) -> bool:
    """Return whether any of these columns is a non-constant function of the attribute.

    `codes` holds each row's level of the attribute. Rows with a missing level (−1) are ignored.
    """
    known = np.flatnonzero(codes >= 0)
    n_levels = codes.max() + 1
    # The first row of a level can take any value, so only the other rows are evidence.
    if len(known) - n_levels < MIN_ROWS:
        return False
    screening_rows = known[:: max(len(known) // SCREENING_ROWS, 1)]
    for rows in (screening_rows, known):
        values = _comparable_values(table, rows, columns)
        _, first_of_level, level_of = np.unique(codes[rows], return_index=True, return_inverse=True)
        is_determined = _count_mismatches(values, first_of_level[level_of]) == 0
        columns = columns[is_determined]
        if not len(columns):
            return False
    # A constant column is determined by anything, so enough rows must match the first row's value
    # and enough must differ from it.
    differing = _count_mismatches(values, np.zeros(len(known), np.intp))[is_determined]
    return bool((np.minimum(differing, len(known) - differing) >= MIN_ROWS).any())


def _count_mismatches(values: Any, partners: Indices) -> Any:
    """For each column of `values`, count the rows i that differ from row partners[i]."""
    return np.ravel((values != values[partners]).sum(axis=0))


def _as_table(X: Any) -> Any:
    """Return X as a CSR array, a pandas frame or a two-dimensional NumPy array."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()})
    table = np.asarray(X) if hasattr(X, "shape") else np.array(X, object)
    return table.reshape(len(table), -1)


def _comparable_values(table: Any, rows: Indices, columns: Indices) -> Any:
    """Return these rows and columns as numbers, which are equal where the original values are."""
    if sparse.issparse(table):
        return table[:, columns][rows]
    is_frame = isinstance(table, pd.DataFrame)
    values = table.iloc[rows, columns] if is_frame else table[np.ix_(rows, columns)]
    if not is_frame and values.dtype.kind in "biuf":
        return values
    # A pipeline may take columns of lists or mappings, which cannot be factorised. Such a column
    # keeps these initial codes, which differ in every row.
    codes = np.repeat(np.arange(len(rows))[:, None], len(columns), axis=1)
    for position, (_, column) in enumerate(pd.DataFrame(values).items()):
        with suppress(TypeError):
            codes[:, position] = pd.factorize(column)[0]
    return codes
