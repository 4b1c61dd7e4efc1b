"""A data frame of any engine as a source of rows."""

import math
from collections.abc import Container
from typing import Any

import narwhals as nw

from fairsect._core.errors import FairsectError
from fairsect.sources.source import Frame, Source, alias, has_nan


def frame_source(data: Any, name: str) -> Source:
    """A frame in any engine. Narwhals refuses repeated names, so the aliases go first."""
    if nw.dependencies.is_pandas_dataframe(data):
        levels = [n for n in data.index.names if n is not None and n not in data.columns]
        data = data.reset_index(levels) if levels else data.copy(deep=False)
        columns = list(data.columns)
        data.columns = [alias(position) for position in range(len(columns))]
        data.index = range(len(data))
        frame = nw.from_native(data)
    elif nw.dependencies.is_duckdb_relation(data):
        columns, frame = data.columns, aliased(data)
    elif hasattr(data, "toDF"):  # Spark
        columns = data.columns
        frame = nw.from_native(data.toDF(*map(alias, range(len(columns)))))
    elif hasattr(data, "rename_columns"):
        columns = data.column_names
        renamed = data.rename_columns([alias(position) for position in range(len(columns))])
        # Arrow cannot group by a column whose chunks have different dictionaries.
        table = nw.from_arrow(renamed, backend="pyarrow").to_native()
        frame = nw.from_native(table.unify_dictionaries())
    else:
        frame = nw.from_native(data, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            raise FairsectError(
                f"a {type(data).__name__} cannot be audited.",
                "pass a path, a data frame, or a dict of arrays by column name.",
            )
        columns = frame.collect_schema().names()
        frame = frame.rename({column: alias(i) for i, column in enumerate(columns)})
    if frame.implementation.is_duckdb() or (frame.implementation.is_ibis() and has_nan(frame)):
        frame = _with_nan_as_null(frame)
    return Source(name, [str(column) for column in columns], frame)


def aliased(relation: Any) -> Frame:
    """A DuckDB relation, with its columns under their aliases."""
    columns = (
        # In UTC: with a time zone it would need pytz, and take the machine's own.
        f"make_timestamp(epoch_us(#{i + 1})) AS {alias(i)}"
        if str(dtype) == "TIMESTAMP WITH TIME ZONE"
        else f"#{i + 1} AS {alias(i)}"
        for i, dtype in enumerate(relation.types)
    )
    return nw.from_native(relation.select(", ".join(columns)))


def in_arrow(rows: Frame, floats: Container[str] = ()) -> Frame:
    """Where pandas keeps its text in Arrow, Arrow groups it several times as fast.

    Only the columns named in `floats` may hold floats, of which NaN becomes null.
    """
    if not rows.implementation.is_pandas() or len(rows) < 100_000:
        return rows
    dtypes = [dtype for name, dtype in rows.to_native().dtypes.items() if name not in floats]
    others = [dtype for dtype in dtypes if getattr(dtype, "storage", None) != "pyarrow"]
    if len(others) == len(dtypes) or any(dtype.kind not in "biu" for dtype in others):
        return rows
    import pyarrow as pa

    table = rows.to_arrow()
    if table.nbytes >= 2**31:
        return rows
    # Only text with 32-bit offsets takes Arrow's fast path.
    fields = (f.with_type(pa.string()) if f.type == pa.large_string() else f for f in table.schema)
    return nw.from_native(table.cast(pa.schema(fields)))


def _with_nan_as_null(frame: Frame) -> Frame:
    """Parquet's statistics leave NaN out, so DuckDB would answer `isnan` without looking."""
    floats = [nw.col(name) for name, dtype in frame.collect_schema().items() if dtype.is_float()]
    kept = [nw.when((x - x == 0) | (x.abs() == math.inf)).then(x) for x in floats]
    return frame.with_columns(kept) if kept else frame
