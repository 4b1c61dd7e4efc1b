"""Plain arrays as a source of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from array_api_compat import is_torch_array

from fairsect._core.errors import FairsectError
from fairsect._core.pairing import check_same_order
from fairsect._core.text import counted, quote
from fairsect.sources.frames import frame_source
from fairsect.sources.source import Source

NamedArrays = Sequence[tuple[str, Any]]


def array_source(arrays: NamedArrays, title: str = "the data") -> Source:
    """Arrays, lists or series of one length, paired by position."""
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(paired_columns(arrays))), copy=False)
    frame.columns = [name for name, _ in arrays]
    return frame_source(frame, title)


def paired_columns(arrays: NamedArrays) -> list[Any]:
    """The arrays as pandas series of one length."""
    check_same_order(arrays)
    columns = [_series(name, array) for name, array in arrays]
    for (name, _), column in zip(arrays, columns, strict=True):
        if len(column) != len(columns[0]):
            raise FairsectError(
                f"{quote(name)} has {counted(len(column), 'value')} and "
                f"{quote(arrays[0][0])} has {len(columns[0]):,}.",
                "give each array one value for each row.",
            )
    return columns


def feature_columns(features: Any) -> NamedArrays:
    """The columns of `sensitive_features`: one array, a table of them, or a mapping of them."""
    import pandas as pd

    if isinstance(features, pd.Index):
        levels = enumerate(features.names)
        names = [f"sensitive_feature_{i}" if name is None else str(name) for i, name in levels]
        return [(name, pd.Series(features.get_level_values(i))) for i, name in enumerate(names)]
    if isinstance(features, np.ndarray) and features.dtype.names:
        features = {name: features[name] for name in features.dtype.names}
    if isinstance(features, Mapping | pd.DataFrame):
        return [(str(name), column) for name, column in features.items()]
    wrapped = nw.from_native(features, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame):
        return [(column.name, column.to_native()) for column in wrapped.iter_columns()]
    if isinstance(wrapped, nw.Series):
        return [(str(wrapped.name or "sensitive_feature_0"), features)]
    table = _as_array(features)
    columns = table.T if table.ndim == 2 else [table]
    return [(f"sensitive_feature_{position}", column) for position, column in enumerate(columns)]


def _as_array(values: Any) -> Any:
    if is_torch_array(values):
        # NumPy takes no gradients, no other device, and no bfloat16.
        tensor: Any = values.detach().cpu()
        narrow = tensor.is_floating_point() and tensor.element_size() < 4
        return np.asarray(tensor.float() if narrow else tensor)
    if isinstance(values, Sequence):
        if len(values) and is_torch_array(values[0]):
            return np.array([_as_array(each) for each in values])
        # As objects, or NumPy would turn a NaN among strings into the word "nan".
        return np.array(values, dtype=object)
    return values if hasattr(values, "isna") else np.asanyarray(values)


def _series(name: str, values: Any) -> Any:
    import pandas as pd

    if isinstance(values, pd.Index):
        values = values.to_frame(index=False, allow_duplicates=True)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series) and wrapped.dtype in (nw.Categorical, nw.Enum):
        return pd.Series(wrapped.cast(nw.String).to_numpy(), dtype="category")
    array = _as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 0:
        raise FairsectError(
            f"{quote(name)} is of type {type(array.item()).__name__}, and not a column of values.",
            "give a list, an array or a series, with one value for each row.",
        )
    if array.ndim != 1:
        raise FairsectError(
            f"{quote(name)} is shaped {tuple(array.shape)}.", "give one value for each row."
        )
    return pd.Series(array, copy=False).infer_objects()
