"""Reading the arrays that training and explanations take, each with one value for each row.

These callers need every row's subgroup, and not a table of sums. They apply the same `LevelRules`
as an audit with no options, so a model is trained on the very subgroups that it is audited on.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fairsect._core.arrays import check_same_order
from fairsect._core.errors import FairsectError
from fairsect._core.levels import CASE_SENSITIVE_RULES, DEFAULT_RULES
from fairsect._core.subgroups import Floats, Indices, Subgroups, factorize_rows
from fairsect._core.text import as_text, counted
from fairsect.sources.outcomes import OutcomeColumn, resolve_positives
from fairsect.sources.source import feature_columns, paired_columns
from fairsect.sources.tabulate import check_not_continuous


def subgroups_of_rows(features: Any, *, check: bool = True) -> tuple[Indices, Subgroups]:
    """Find each row's subgroup from `sensitive_features`.

    Args:
        features: One array, a table of them, or a mapping of them.
        check: Whether to refuse an attribute that looks continuous.

    Returns:
        Each row's index into the subgroups, shaped (row,), and the sorted subgroups.
    """
    import pandas as pd

    named = feature_columns(features)
    code_columns, text_columns, spellings = [], [], []
    for (name, _), series in zip(named, paired_columns(named), strict=True):
        codes, distinct = pd.factorize(series)
        # pandas codes a missing value as −1, which the modulo sends to the None at the end.
        texts = [*map(as_text, distinct), None]
        codes = codes % len(texts)
        people: dict[str, float] = {}
        for text, count in zip(
            texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True
        ):
            if text is not None:
                people[text] = people.get(text, 0) + count
        if check and series.dtype != "category":
            _check_discrete(name, people)
        code_columns.append(codes)
        text_columns.append(texts)
        spellings.append(people)

    raw_key_of_row, first_rows = factorize_rows(code_columns, len(code_columns[0]))
    raw_keys = [
        tuple(texts[codes[row]] for texts, codes in zip(text_columns, code_columns, strict=True))
        for row in first_rows
    ]
    subgroup_of_raw_key, keys = DEFAULT_RULES.distinct_keys(raw_keys, spellings)
    return subgroup_of_raw_key[raw_key_of_row], Subgroups(tuple(name for name, _ in named), keys)


def read_weights(sample_weight: Any, rows: int) -> Floats:
    """Validate `sample_weight`, which may be None or one number, and return one for each row."""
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


def default_positives(classes: Iterable[object]) -> frozenset[str]:
    """The classes that an audit takes as positive by default.

    For 0 and 1 that is {"1"}. For "approved" and "denied" it is the empty set.
    """
    texts = frozenset(as_text(value) or "" for value in classes)
    try:
        [meaning] = resolve_positives(
            [OutcomeColumn("y", "", texts, (), "pos_label")], CASE_SENSITIVE_RULES
        )
    except FairsectError:
        return frozenset()
    return meaning.positive


def take_rows(X: Any, rows: Indices) -> Any:
    """Select rows of a list, an array, a frame, or a sparse matrix in any format."""
    from sklearn.utils import _safe_indexing, indexable  # Slow to import.

    return _safe_indexing(indexable(X)[0], rows)


def check_length(name: str, length: int, rows: int) -> None:
    """Refuse an array whose length is not the number of rows."""
    if length != rows:
        raise FairsectError(
            f"{name} has {counted(length, 'row')}, and the others have {rows:,}.",
            "give each array one value for each row.",
        )


def check_aligned(features: Any, **arrays: Any) -> None:
    """Refuse pandas inputs whose indexes show that their rows are in different orders."""
    columns = [] if features is None else feature_columns(features)
    check_same_order([*arrays.items(), *columns])


def _check_discrete(name: str, people: dict[str, float]) -> None:
    try:
        check_not_continuous(name, people)
    except FairsectError as error:  # Its hint names an audit's options, which these callers lack.
        raise FairsectError(
            error.problem,
            "cut it into bands first, as with pandas.qcut(values, 3), or keep each value apart "
            "with values.astype('category').",
        ) from None
