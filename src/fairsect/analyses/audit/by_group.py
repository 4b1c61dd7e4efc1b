"""`Report.by_group`: the raw values as a pandas frame, laid out like fairlearn's `MetricFrame`.

A table of sums keeps each key as text. The frame's index turns that text back into the values of
the user's column, through the table's `AttributeType`s, so that `by_group.loc[(1, "F")]` works.

This module imports pandas, so the report imports this module only when the frame is asked for.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
import pandas as pd

from fairsect._core.subgroups import Indices, Key
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.like_for_like.results import AdjustedSubgroup
from fairsect.auditing.results import Result
from fairsect.table.design import AttributeType


def by_group_frame(audit: Audit, types: Mapping[str, AttributeType]) -> pd.DataFrame:
    """Return the raw value of each subgroup (the rows) under each base metric (the columns).

    An attribute that is not in `types` is given as text.
    """
    # The results for the single classes hold every share of a multiclass distribution.
    results = [result for result in audit.results if not result.is_all_classes]
    # If the strata are too small to show, the audit has only results that pool them.
    is_pooled = any(result.is_pooled for result in results)
    attributes = audit.sensitive if is_pooled else (*audit.control, *audit.sensitive)

    columns: dict[tuple[str, str, str], dict[Key, float | None]] = {}
    for result in results:
        column = columns.setdefault((result.model, result.metric, result.class_ or ""), {})
        column.update(_raw_values(result))
    measured = [key for column in columns.values() for key in column]
    # A subgroup that has no usable row is in no result, and is listed only in `left_out`.
    incomplete = [tuple(left_out.key[name] for name in attributes) for left_out in audit.left_out]
    keys = list(dict.fromkeys([*measured, *incomplete]))
    index, order = _sorted_index(keys, attributes, types)

    # NumPy turns None, which is an undefined or a withheld value, into NaN.
    values = np.array([[column.get(key) for key in keys] for column in columns.values()], float)
    values = values.reshape(len(columns), len(keys)).T
    return pd.DataFrame(values[order], index=index, columns=_column_index(list(columns)))


def _raw_values(result: Result) -> dict[Key, float | None]:
    """Return each subgroup's unadjusted value, under a key that starts with the stratum."""
    values = {}
    for subgroup in result.subgroups:
        key = (*result.stratum.values(), *subgroup.key.values())
        if isinstance(subgroup, AdjustedSubgroup):
            values[key] = subgroup.raw_value
        else:
            values[key] = subgroup.value
    return values


def _column_index(labels: Sequence[tuple[str, str, str]]) -> pd.Index:
    """Return the columns' names, from the model, the metric and the class ("" if none) of each.

    The metric is always a level. The model is a level only if some metric was measured for several
    models, and the class only if some metric was measured by class.
    """
    metrics = [metric for _, metric, _ in labels]
    models_and_metrics = {(model, metric) for model, metric, _ in labels}
    has_models = len(models_and_metrics) > len(set(metrics))
    has_classes = any(class_ for _, _, class_ in labels)
    if not (has_models or has_classes):
        return pd.Index(metrics)
    is_level = (has_models, True, has_classes)
    return pd.MultiIndex.from_tuples(
        [tuple(compress(label, is_level)) for label in labels],
        names=list(compress(("model", "metric", "class"), is_level)),
    )


def _sorted_index(
    keys: Sequence[Key], attributes: Sequence[str], types: Mapping[str, AttributeType]
) -> tuple[pd.Index, Indices]:
    """Return the sorted index of these keys, and the position in `keys` of each of its entries."""
    levels = []
    codes = np.empty((len(attributes), len(keys)), np.intp)
    for position, attribute in enumerate(attributes):
        texts = [key[position] for key in keys]
        level, code_of = _sorted_level(texts, types.get(attribute))
        levels.append(level)
        codes[position] = [code_of[text] for text in texts]
    order = np.lexsort(codes[::-1])  # `lexsort` sorts by its last row first.
    codes = codes[:, order]
    if len(attributes) == 1:
        return levels[0].take(codes[0]).rename(attributes[0]), order
    return pd.MultiIndex(levels, list(codes), names=attributes), order


def _sorted_level(
    texts: Iterable[str | None], type_: AttributeType | None
) -> tuple[pd.Index, dict[str | None, int]]:
    """Return an attribute's distinct values, sorted with NaN last, and each text's position."""
    distinct = set(texts)
    known = sorted(text for text in distinct if text is not None)
    level = pd.Index(known)
    # A value that `map` renamed has no original, and its whole attribute is then text.
    if type_ is not None and all(text in type_.values for text in known):
        level = pd.Index([type_.values[text] for text in known], tupleize_cols=False)
        if type_.categories is not None:
            level = pd.CategoricalIndex(level, list(type_.categories), ordered=type_.ordered)
        # Values that have no order, such as members of an enum, stay in the order of their texts.
        with suppress(TypeError):
            order = level.argsort()
            level, known = level.take(order), [known[position] for position in order]

    if None in distinct:
        if level.dtype.kind in "biu":  # NaN would otherwise turn these values into floats.
            level = level.astype(object)
        level = level.insert(len(level), np.nan)
    return level, {text: code for code, text in enumerate([*known, None])}
