"""The sensitive attributes that are among a model's features, which it may then decide by."""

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

# Nearly every column is ruled out on these rows, so the whole of X is seldom read.
FIRST_ROWS = 500
# With fewer rows on either side of a column's values, it could follow an attribute by chance.
MIN_ROWS = 10


def attributes_among(X: Any, people: People, columns: Indices | None = None) -> tuple[str, ...]:
    """Those that share a name with one of these columns, or that fix its value in every row.

    The second finds a copy under another name, a recoding, and one-hot columns.
    """
    names, table = column_names(X) or [], _as_table(X)
    if columns is None:
        columns = np.arange(table.shape[1])
    # A frame's default names are its columns' places, and say nothing.
    named = {names[at].casefold() for at in columns if names and not names[at].isdigit()}
    found = []
    for place, attribute in enumerate(people.subgroups.attributes):
        values = np.array([key[place] for key in people.subgroups.keys], object)
        codes = pd.factorize(values)[0][people.subgroup_of]
        if attribute.casefold() in named or _fixes_any(codes, table, columns):
            found.append(attribute)
    return tuple(found)


def warn_of_attributes(X: Any, people: People) -> None:
    if found := attributes_among(X, people):
        message = (
            f"X holds the sensitive {listing(found)}, so the model may treat people differently "
            "by that, which the law forbids in some fields. Fair training needs the attributes "
            "only as sensitive_features: leave them out of X."
        )
        warnings.warn(message, FairsectWarning, stacklevel=3)


def _fixes_any(codes: Indices, table: Any, columns: Indices) -> bool:
    """Among the rows whose attribute is known, which are those with a code of 0 or more."""
    known = np.flatnonzero(codes >= 0)
    if len(known) - (codes.max() + 1) < MIN_ROWS:
        return False
    for rows in (known[:: max(len(known) // FIRST_ROWS, 1)], known):
        values = _comparable(table, rows, columns)
        _, first, own = np.unique(codes[rows], return_index=True, return_inverse=True)
        is_fixed = _differences(values, first[own]) == 0
        if not len(columns := columns[is_fixed]):
            return False
    others = _differences(values, np.zeros(len(known), np.intp))[is_fixed]
    return bool((np.minimum(others, len(known) - others) >= MIN_ROWS).any())


def _differences(values: Any, partners: Indices) -> Any:
    """By column, how many rows differ from their partner."""
    return np.ravel((values != values[partners]).sum(axis=0))


def _as_table(X: Any) -> Any:
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()})
    table = np.asarray(X) if hasattr(X, "shape") else np.array(X, object)
    return table.reshape(len(table), -1)


def _comparable(table: Any, rows: Indices, columns: Indices) -> Any:
    """These cells, as numbers that are equal where the cells are."""
    if sparse.issparse(table):
        return table[:, columns][rows]
    is_frame = isinstance(table, pd.DataFrame)
    cells = table.iloc[rows, columns] if is_frame else table[np.ix_(rows, columns)]
    if not is_frame and cells.dtype.kind in "biuf":
        return cells
    codes = np.repeat(np.arange(len(rows))[:, None], len(columns), axis=1)
    for place, (_, column) in enumerate(pd.DataFrame(cells).items()):
        with suppress(TypeError):  # A pipeline may take lists or mappings, which are no attribute.
            codes[:, place] = pd.factorize(column)[0]
    return codes
