"""The arrays that come with a model's features, each with one value for each row."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fairsect._core.arrays import check_same_order
from fairsect._core.errors import FairsectError
from fairsect._core.levels import CASE_SENSITIVE_RULES, DEFAULT_RULES
from fairsect._core.subgroups import Floats, Indices, Subgroups, factorize_rows, sum_by_bin
from fairsect._core.text import as_text, counted
from fairsect.sources.attributes import check_not_continuous
from fairsect.sources.outcomes import OutcomeColumn, resolve
from fairsect.sources.source import feature_columns, paired_columns

# MERGED from sources.row_arrays:
# The arrays that come with a model's features, each with one value for each row.


def take_rows(X: Any, rows: Indices) -> Any:
    """Some rows of a list, an array, a frame, or a sparse matrix in any format."""
    from sklearn.utils import _safe_indexing, indexable  # Slow to import.

    return _safe_indexing(indexable(X)[0], rows)


def read_weights(sample_weight: Any, rows: int) -> Floats:
    weights = np.array(1.0 if sample_weight is None else sample_weight, float)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise FairsectError(
            f"sample_weight is shaped {weights.shape}, and there are {rows:,} rows.",
            "give one weight for each row.",
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise FairsectError(
            "a sample weight is negative, infinite or missing, or all the weights are zero.",
            "give finite weights of 0 or more.",
        )
    return weights


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise FairsectError(
            f"{name} has {counted(length, 'row')}, and the others have {rows:,}.",
            "give each array one value for each row.",
        )


def check_aligned(features: Any, **arrays: Any) -> None:
    columns = [] if features is None else feature_columns(features)
    check_same_order([*arrays.items(), *columns])


def evident_positives(classes: Iterable[object]) -> frozenset[str]:
    """Those that an audit would take as positive unasked: none, of approved and denied."""
    texts = frozenset(as_text(each) or "" for each in classes)
    try:
        [meaning] = resolve([OutcomeColumn("y", "", texts, (), "pos_label")], CASE_SENSITIVE_RULES)
    except FairsectError:
        return frozenset()
    return frozenset(meaning.positive) & texts


# MERGED from sources.row_subgroups:
# Each row's subgroup, for training, under the same reading as an audit's.


def subgroups_of_rows(features: Any, *, check: bool = True) -> tuple[Indices, Subgroups]:
    """The place of each row among the sorted subgroups. `check` refuses continuous attributes."""
    import pandas as pd

    named = feature_columns(features)
    columns, levels, spellings = [], [], []
    for (name, _), series in zip(named, paired_columns(named), strict=True):
        codes, distinct = pd.factorize(series)
        texts = [*map(as_text, distinct), None]  # pandas codes a missing value as −1.
        people: dict[str, float] = {}
        counts = sum_by_bin(codes % len(texts), np.ones(len(codes)), len(texts))
        for text, count in zip(texts, counts.tolist(), strict=True):
            if text is not None:
                people[text] = people.get(text, 0) + count
        if check and series.dtype != "category":
            _check_discrete(name, people)
        columns.append(codes % len(texts))
        levels.append(texts)
        spellings.append(people)
    as_written, first = factorize_rows(columns, len(columns[0]))
    written = [
        tuple(level[column[row]] for level, column in zip(levels, columns, strict=True))
        for row in first
    ]
    places, keys = DEFAULT_RULES.distinct_keys(written, spellings)
    return places[as_written], Subgroups(tuple(name for name, _ in named), keys)


def _check_discrete(name: str, people: dict[str, float]) -> None:
    try:
        check_not_continuous(name, people)
    except FairsectError as error:  # Its hint names an audit's options, which these calls lack.
        raise FairsectError(
            error.problem,
            "cut it into bands first, as with pandas.qcut(values, 3), or keep each value apart "
            "with values.astype('category').",
        ) from None
