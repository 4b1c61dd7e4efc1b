"""A source of rows: a data frame or a file, still in the engine that holds it."""

import math
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, TypeVar, cast

import narwhals as nw
import numpy as np
from array_api_compat import is_torch_array
from narwhals.dtypes import DType

from fairsect._core.arrays import check_same_order
from fairsect._core.errors import FairsectError
from fairsect._core.text import counted, matching_positions, quote, suggestion
from fairsect.sources.expressions import Field

# MERGED from sources.source:
# A source of rows: a data frame or a file, still in the engine that holds it.


Frame = Any  # A Narwhals DataFrame or LazyFrame.
# A query's small result, by column.
Fetched = dict[str, list[object]]
T = TypeVar("T")

# The column that tells the files of a batch apart.
FILE = "file"


class MustBeReadAloneError(Exception):
    """The queries that a batch of files shares cannot settle this."""


def alias(position: int) -> str:
    """Queries know columns by position, so that no name is ever read as SQL or as a pattern."""
    return f"c{position}"


class Source:
    """Rows in a `frame` whose columns are aliased, and the names that those columns had."""

    def __init__(self, name: str, columns: Sequence[str], frame: Frame) -> None:
        self.name = name
        self.columns = tuple(columns)
        self.frame = frame
        # The rows before --where, if it has narrowed `frame`.
        self.unfiltered: Frame | None = None
        self._has_nan = has_nan(frame)
        self.is_partition = False
        # Of a file.
        self.connection: object = None
        self.notes: tuple[str, ...] = ()
        # More than one in a batch of files.
        self.parts = 1
        # A file that is worth a look at its first rows, and one that may have none.
        self.is_large = self.may_be_empty = False

    @property
    def is_remote(self) -> bool:
        """Whether its rows live in an engine that they may not be able to leave."""
        engine = self.frame.implementation
        return bool(engine.is_ibis() or engine.is_spark_like())

    @property
    def engine(self) -> object:
        """What the sources that can share a query have in common."""
        engine = self.frame.implementation
        # A relation may be of any connection, and an Ibis table of any database.
        own = engine.is_duckdb() or engine.is_ibis()
        return (self.connection or self) if own else (engine, type(self.frame))

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that a query must keep, for `split` to share its result out."""
        return (FILE,) if self.parts > 1 else ()

    def split(self, result: Fetched) -> list[Fetched]:
        """Each part's own rows of a result."""
        if not self.by:
            return [result]
        places: list[list[int]] = [[] for _ in range(self.parts)]
        for place, part in enumerate(result[FILE]):
            places[cast(int, part)].append(place)
        return [{name: [cells[p] for p in own] for name, cells in result.items()} for own in places]

    def narrow(self, frame: Frame) -> None:
        self.unfiltered, self.frame = self.frame, frame

    def locate(self, column: str) -> list[str]:
        """The aliases of the columns of that name: one, unless the name appears twice."""
        if found := matching_positions(column, self.columns):
            return [alias(position) for position in found]
        raise FairsectError(f"{self.name} has no column {quote(column)}.", self._hint(column))

    def _hint(self, column: str) -> str:
        return suggestion(column, self.columns)

    def field(self, alias: str, dtype: DType) -> Field:
        is_ibis = self.frame.implementation.is_ibis()
        return Field(alias, dtype, can_strip=not is_ibis, has_nan=self._has_nan)

    def fields(self) -> list[Field]:
        schema = self.frame.collect_schema()
        return [self.field(alias(i), schema[alias(i)]) for i in range(len(self.columns))]

    def texts(self) -> dict[str, nw.Expr]:
        """By alias, the cells of each column that holds words or numbers."""
        words = (nw.String, nw.Categorical, nw.Enum, nw.Object)
        return {
            each.alias: each.text if each.dtype in words else each.raw
            for each in self.fields()
            if each.dtype in words or each.is_numeric or each.dtype in (nw.Date, nw.Datetime)
        }

    @property
    def is_blank(self) -> nw.Expr:
        return nw.all_horizontal([each.is_empty for each in self.fields()], ignore_nulls=True)

    def count_blank_rows(self) -> int:
        """It needs every column, so ask only on suspicion."""
        if self.is_partition:  # Each row has its folder's values.
            return 0
        counts = self.ask(Source._blank_rows, self)["rows"]
        return sum(int(str(count or 0)) for count in counts)

    def _blank_rows(self, _: int) -> Frame:
        return self.sums(self.frame, {"rows": self.is_blank.cast(nw.Int64)})

    def sums(self, rows: Frame, columns: Mapping[str, nw.Expr]) -> Frame:
        """One row of sums, or one for each part."""
        rows, sums = rows.select(*self.by, **columns), nw.col(*columns).sum()
        return rows.group_by(*self.by).agg(sums) if self.by else rows.select(sums)

    def check_complete(self, rows: int) -> None:
        """Refuse to go on if the `rows` that a query saw are not all that there are."""

    def ask(self, query: Callable[[T, int], Frame], about: T, most: int = 1) -> Fetched:
        """The `most` first rows of a query that keeps `by`, so that a batch can share it."""
        return self.fetch(query(about, most))

    def fetch(self, query: Frame) -> Fetched:
        """Run a query whose result is small. Null is None."""
        return fetch(query)


def fetch(query: Frame) -> Fetched:
    engine = query.implementation
    if engine.is_duckdb() or engine.is_spark_like():
        # Their own ways need no pyarrow.
        native = query.to_native()
        rows = native.fetchall() if engine.is_duckdb() else native.collect()
        return {name: [row[i] for row in rows] for i, name in enumerate(query.columns)}
    result = query
    if isinstance(query, nw.LazyFrame):
        result = query.collect(engine="streaming") if engine.is_polars() else query.collect()
    return {
        column.name: [
            None if null else value
            for value, null in zip(column.to_list(), column.is_null().to_list(), strict=True)
        ]
        for column in result.iter_columns()
    }


def has_nan(frame: Frame) -> bool:
    if not frame.implementation.is_ibis():
        return True
    ibis = sys.modules["ibis"]
    return bool(ibis.get_backend(frame.to_native()).has_operation(ibis.expr.operations.IsNan))


# MERGED from sources.frames:
# A data frame of any engine as a source of rows.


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


# MERGED from sources.bare_arrays:
# Plain arrays as a source of rows.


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
