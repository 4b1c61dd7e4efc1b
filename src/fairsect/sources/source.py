"""A `Source` of rows: a data frame, a file or some arrays, still in the engine that holds it.

A source wraps a Narwhals frame, so that one query serves every engine. Its columns are renamed c0,
c1 and so on, and the user's names are kept beside the frame. No name is therefore ever read as SQL
or as a pattern, and two columns may have the same name.

`frame_source` and `array_source` make sources from objects in memory, and `files.reader` makes them
from files. A source may be a *batch* of several files, which are its *parts*. Its queries then keep
the column `FILE`, so that each file's results can be told apart.
"""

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

# A Narwhals DataFrame or LazyFrame.
Frame = Any
# A query's small result, by column, with None for null.
QueryResult = dict[str, list[object]]
NamedArrays = Sequence[tuple[str, Any]]
T = TypeVar("T")

# The column that holds the index of each row's file in a batch.
FILE = "file"


class MustBeReadAloneError(Exception):
    """A file of a batch needs a query that the batch cannot share."""


class Source:
    """The rows of a frame, a file or a batch of files.

    Attributes:
        name: What messages call the source.
        columns: The user's names for the columns, in order.
        frame: The rows, with aliased columns.
        unfiltered: The rows before `where`, or None if no filter has been applied.
        connection: The DuckDB connection that reads the files, if these are files.
        notes: What the user should know about how a file was read.
        part_count: The number of files in a batch, and otherwise 1.
        is_partition: Whether a column comes from folder names, as in region=north/.
        is_large: Whether the first rows of a file are worth checking before all are grouped.
        may_be_empty: Whether having no rows is no error, as for one file of a folder.
    """

    def __init__(self, name: str, columns: Sequence[str], frame: Frame) -> None:
        self.name = name
        self.columns = tuple(columns)
        self.frame = frame
        self.unfiltered: Frame | None = None
        self.connection: object = None
        self.notes: tuple[str, ...] = ()
        self.part_count = 1
        self.is_partition = False
        self.is_large = False
        self.may_be_empty = False
        self._has_nan = _engine_has_nan(frame)

    @property
    def is_remote(self) -> bool:
        """Whether the rows are in a database or a cluster, and may be too many to bring here."""
        engine = self.frame.implementation
        return bool(engine.is_ibis() or engine.is_spark_like())

    @property
    def engine_key(self) -> object:
        """A value that is equal for sources that can be combined in one query."""
        engine = self.frame.implementation
        # A relation may be of any connection, and an Ibis table of any database.
        if engine.is_duckdb() or engine.is_ibis():
            return self.connection or self
        return engine, type(self.frame)

    @property
    def part_columns(self) -> tuple[str, ...]:
        """The columns that a query must keep for `split_by_part`: `FILE` in a batch, else none."""
        return (FILE,) if self.part_count > 1 else ()

    @property
    def hides_file_index(self) -> bool:
        """Whether a column has the name by which DuckDB tells files apart, which bars a batch."""
        return any(name.lower() == "file_index" for name in self.columns)

    def split_by_part(self, result: QueryResult) -> list[QueryResult]:
        """Split a query's result into one result for each part."""
        if not self.part_columns:
            return [result]
        rows_by_part: list[list[int]] = [[] for _ in range(self.part_count)]
        for row, part in enumerate(result[FILE]):
            rows_by_part[cast(int, part)].append(row)
        return [
            {name: [cells[row] for row in rows] for name, cells in result.items()}
            for rows in rows_by_part
        ]

    def narrow(self, frame: Frame) -> None:
        """Replace the rows with those that pass `where`."""
        self.unfiltered, self.frame = self.frame, frame

    def aliases_of(self, column: str) -> list[str]:
        """The aliases of the columns with this name: one, unless the name appears twice."""
        if positions := matching_positions(column, self.columns):
            return [column_alias(position) for position in positions]
        raise FairsectError(
            f"{self.name} has no column {quote(column)}.", self._missing_column_hint(column)
        )

    def _missing_column_hint(self, column: str) -> str:
        return suggestion(column, self.columns)

    def field(self, alias: str, dtype: DType) -> Field:
        """The expressions for one column. Each file format adds what it knows of its cells."""
        is_ibis = self.frame.implementation.is_ibis()
        return Field(alias, dtype, can_strip=not is_ibis, has_nan=self._has_nan)

    def fields(self) -> list[Field]:
        """The fields of all the columns, in order."""
        schema = self.frame.collect_schema()
        aliases = map(column_alias, range(len(self.columns)))
        return [self.field(alias, schema[alias]) for alias in aliases]

    def printable_cells(self) -> dict[str, nw.Expr]:
        """By alias, the cells of each column that holds text, numbers or dates."""
        cells = {}
        for field in self.fields():
            if field.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object):
                cells[field.alias] = field.text
            elif field.is_numeric or field.dtype in (nw.Date, nw.Datetime):
                cells[field.alias] = field.raw
        return cells

    @property
    def is_blank(self) -> nw.Expr:
        """Whether every cell of a row is empty."""
        return nw.all_horizontal([field.is_empty for field in self.fields()], ignore_nulls=True)

    def count_blank_rows(self) -> int:
        """The number of blank rows. This reads every column, so call it only on suspicion."""
        if self.is_partition:  # Each row has its folder's values.
            return 0
        counts = self.fetch_shared(Source._blank_rows_query, self)["rows"]
        return sum(int(str(count or 0)) for count in counts)

    def _blank_rows_query(self, _limit: int) -> Frame:
        return self.column_sums(self.frame, {"rows": self.is_blank.cast(nw.Int64)})

    def column_sums(self, rows: Frame, columns: Mapping[str, nw.Expr]) -> Frame:
        """A query for the sums of these expressions, with one row for each part."""
        rows = rows.select(*self.part_columns, **columns)
        sums = nw.col(*columns).sum()
        if self.part_columns:
            return rows.group_by(*self.part_columns).agg(sums)
        return rows.select(sums)

    def check_complete(self, rows: int) -> None:
        """Refuse to go on if a query saw fewer `rows` than there are. Only text files can tell."""

    def fetch(self, query: Frame) -> QueryResult:
        """Run a query whose result is small."""
        return fetch(query)

    def fetch_shared(
        self, build_query: Callable[[T, int], Frame], argument: T, limit: int = 1
    ) -> QueryResult:
        """Run `build_query(argument, limit)`, a query that the files of a batch can share.

        A batch runs the query once for all its files, and remembers the result by `build_query`.
        So pass a named function, whose query keeps `part_columns` and has up to `limit` rows.
        """
        return self.fetch(build_query(argument, limit))


def column_alias(position: int) -> str:
    """The name that queries use for the column at this position."""
    return f"c{position}"


def frame_source(data: Any, name: str) -> Source:
    """Wrap a data frame of any engine, without copying its rows.

    Narwhals refuses repeated column names, so engines that allow them rename their columns first.
    """
    if nw.dependencies.is_pandas_dataframe(data):
        index_names = [n for n in data.index.names if n is not None and n not in data.columns]
        data = data.reset_index(index_names) if index_names else data.copy(deep=False)
        columns = list(data.columns)
        data.columns = _aliases(columns)
        data.index = range(len(data))
        frame = nw.from_native(data)
    elif nw.dependencies.is_duckdb_relation(data):
        columns = data.columns
        frame = aliased_relation(data)
    elif hasattr(data, "toDF"):  # Spark
        columns = data.columns
        frame = nw.from_native(data.toDF(*_aliases(columns)))
    elif hasattr(data, "rename_columns"):  # Arrow
        columns = data.column_names
        table = nw.from_arrow(data.rename_columns(_aliases(columns)), backend="pyarrow").to_native()
        # Arrow cannot group by a column whose chunks have different dictionaries.
        frame = nw.from_native(table.unify_dictionaries())
    else:
        frame = nw.from_native(data, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            raise FairsectError(
                f"a {type(data).__name__} cannot be audited.",
                "pass a path, a data frame, or a dict of arrays by column name.",
            )
        columns = frame.collect_schema().names()
        frame = frame.rename(dict(zip(columns, _aliases(columns), strict=True)))
    engine = frame.implementation
    if engine.is_duckdb() or (engine.is_ibis() and _engine_has_nan(frame)):
        frame = _with_nan_as_null(frame)
    return Source(name, [str(column) for column in columns], frame)


def aliased_relation(relation: Any) -> Frame:
    """A DuckDB relation as a frame, with its columns under their aliases."""
    columns = []
    for position, dtype in enumerate(relation.types):
        cell = f"#{position + 1}"
        if str(dtype) == "TIMESTAMP WITH TIME ZONE":
            # Convert to UTC. With a time zone, DuckDB would need pytz and use the machine's zone.
            cell = f"make_timestamp(epoch_us({cell}))"
        columns.append(f"{cell} AS {column_alias(position)}")
    return nw.from_native(relation.select(", ".join(columns)))


def fetch(query: Frame) -> QueryResult:
    """Run a query in its engine, and bring its small result into Python lists."""
    engine = query.implementation
    if engine.is_duckdb() or engine.is_spark_like():  # Their native methods need no pyarrow.
        native = query.to_native()
        rows = native.fetchall() if engine.is_duckdb() else native.collect()
        return {name: [row[i] for row in rows] for i, name in enumerate(query.columns)}
    result = query
    if isinstance(query, nw.LazyFrame):
        result = query.collect(engine="streaming") if engine.is_polars() else query.collect()
    return {
        column.name: [
            None if is_null else value
            for value, is_null in zip(column.to_list(), column.is_null().to_list(), strict=True)
        ]
        for column in result.iter_columns()
    }


def to_arrow_if_faster(rows: Frame, float_columns: Container[str] = ()) -> Frame:
    """Move a large pandas frame whose text is stored in Arrow to Arrow, which groups it faster.

    The move turns NaN into null, so it is made only if all the floats are in `float_columns`.
    """
    if not rows.implementation.is_pandas() or len(rows) < 100_000:
        return rows
    dtypes = [dtype for name, dtype in rows.to_native().dtypes.items() if name not in float_columns]
    not_in_arrow = [dtype for dtype in dtypes if getattr(dtype, "storage", None) != "pyarrow"]
    if len(not_in_arrow) == len(dtypes) or any(dtype.kind not in "biu" for dtype in not_in_arrow):
        return rows
    import pyarrow as pa

    table = rows.to_arrow()
    if table.nbytes >= 2**31:
        return rows
    # Only text with 32-bit offsets takes Arrow's fast path.
    fields = (f.with_type(pa.string()) if f.type == pa.large_string() else f for f in table.schema)
    return nw.from_native(table.cast(pa.schema(fields)))


def array_source(arrays: NamedArrays, title: str = "the data") -> Source:
    """Wrap arrays, lists or series of one length, which are paired by position."""
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(paired_columns(arrays))), copy=False)
    frame.columns = [name for name, _ in arrays]
    return frame_source(frame, title)


def paired_columns(arrays: NamedArrays) -> list[Any]:
    """The arrays as pandas series, refusing different lengths or indexes in a different order."""
    check_same_order(arrays)
    columns = [_as_series(name, array) for name, array in arrays]
    for (name, _), column in zip(arrays, columns, strict=True):
        if len(column) != len(columns[0]):
            raise FairsectError(
                f"{quote(name)} has {counted(len(column), 'value')} and "
                f"{quote(arrays[0][0])} has {len(columns[0]):,}.",
                "give each array one value for each row.",
            )
    return columns


def feature_columns(features: Any) -> NamedArrays:
    """The named columns of `sensitive_features`: one array, a table, a mapping or an index."""
    import pandas as pd

    if isinstance(features, pd.Index):
        columns = []
        for position, name in enumerate(features.names):
            title = f"sensitive_feature_{position}" if name is None else str(name)
            columns.append((title, pd.Series(features.get_level_values(position))))
        return columns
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
    arrays = table.T if table.ndim == 2 else [table]
    return [(f"sensitive_feature_{position}", array) for position, array in enumerate(arrays)]


def _aliases(columns: Sequence[object]) -> list[str]:
    return [column_alias(position) for position in range(len(columns))]


def _engine_has_nan(frame: Frame) -> bool:
    """Whether the engine can test for NaN. Some databases behind Ibis cannot."""
    if not frame.implementation.is_ibis():
        return True
    ibis = sys.modules["ibis"]
    return bool(ibis.get_backend(frame.to_native()).has_operation(ibis.expr.operations.IsNan))


def _with_nan_as_null(frame: Frame) -> Frame:
    """Replace NaN with null by arithmetic.

    Parquet's statistics leave NaN out, so DuckDB would answer `isnan` without looking at the cells.
    """
    floats = [nw.col(name) for name, dtype in frame.collect_schema().items() if dtype.is_float()]
    without_nan = [nw.when((x - x == 0) | (x.abs() == math.inf)).then(x) for x in floats]
    return frame.with_columns(without_nan) if without_nan else frame


def _as_array(values: Any) -> Any:
    """A tensor, list or array as a NumPy array. A pandas array stays as it is."""
    if is_torch_array(values):
        # NumPy takes no gradients, no other device, and no bfloat16.
        tensor: Any = values.detach().cpu()
        is_half_precision = tensor.is_floating_point() and tensor.element_size() < 4
        return np.asarray(tensor.float() if is_half_precision else tensor)
    if isinstance(values, Sequence):
        if len(values) and is_torch_array(values[0]):
            return np.array([_as_array(item) for item in values])
        # As objects, or NumPy would turn a NaN among strings into the word "nan".
        return np.array(values, dtype=object)
    return values if hasattr(values, "isna") else np.asanyarray(values)


def _as_series(name: str, values: Any) -> Any:
    """One column of values, of any array type, as a pandas series with a default index."""
    import pandas as pd

    if isinstance(values, pd.Index):
        values = values.to_frame(index=False, allow_duplicates=True)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series) and wrapped.dtype in (nw.Categorical, nw.Enum):
        dtype = pd.CategoricalDtype()
        if isinstance(wrapped.dtype, nw.Enum):
            dtype = pd.CategoricalDtype(list(wrapped.dtype.categories), ordered=True)
        return pd.Series(wrapped.cast(nw.String).to_numpy(), dtype=dtype)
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
