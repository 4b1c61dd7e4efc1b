"""What every file format provides, and the two simple formats: Parquet and JSON.

A `Format` holds all that DuckDB must be told to read a file, so files of equal formats can share a
query. CSV and its relatives need more care, and are in `delimited`.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import duckdb
import narwhals as nw
from narwhals.dtypes import DType

from fairsect._core.errors import FairsectError
from fairsect._core.text import matching_positions, quote
from fairsect.sources.expressions import Field
from fairsect.sources.files.paths import File, detect_compression, duckdb_path
from fairsect.sources.source import FILE, Source, aliased_relation, column_alias

Connection = duckdb.DuckDBPyConnection

# The keys of a JSON file are taken from this many objects, unless a wanted key is not among them.
SAMPLED_ROWS = 20_000

# A JSON value as text, and also as a number if it is not a string. Python writes NaN for missing.
_JSON_CELL = """
    CASE WHEN starts_with({value}, '"') THEN nullif({value} ->> '$', 'NaN')
    ELSE nullif({value}::VARCHAR, 'NaN') END AS {alias},
    try_cast(
        CASE WHEN NOT starts_with({value}, '"') THEN nullif({value}::VARCHAR, 'NaN') END AS DOUBLE
    ) AS {alias}_cast
"""


class Format(Hashable, Protocol):
    """How to read a file."""

    def source(self, connection: Connection, name: str, files: Sequence["OpenFile"]) -> Source:
        """The rows of these files. The column `FILE` holds the index of each row's file."""


@dataclass(frozen=True)
class OpenFile:
    """A file whose format is known.

    Attributes:
        file: The file as the user gave it.
        name: What messages call it.
        path: The file itself, or a copy of it that DuckDB can read.
        format: How to read it.
        notes: What the user should know about how it was read.
        lines: The number of lines, if it is delimited text.
    """

    file: File
    name: str
    path: Path
    format: Format
    notes: tuple[str, ...] = ()
    lines: int = 0

    @property
    def batch_key(self) -> Hashable:
        """A value that is equal for files that can share a query."""
        return self.format, tuple(column for column, _ in self.file.partition)


@dataclass(frozen=True)
class Parquet:
    """The Parquet format.

    Attributes:
        columns: The names from the file's own schema, since DuckDB would rename repeated names.
        schema: The full schema. Files may share a query only if it is equal, or else DuckDB would
            cast later files to the types of the first.
    """

    columns: tuple[str, ...]
    schema: tuple[Any, ...]

    @classmethod
    def detect(cls, connection: Connection, path: Path) -> Self:
        """Read a file's schema."""
        fields = "name, num_children, * EXCLUDE (file_name)"
        query = f"SELECT {fields} FROM parquet_schema({sql_literal(duckdb_path(path))})"
        # The schema is a tree, listed depth first. Its first row is the root.
        schema = connection.execute(query).fetchall()[1:]
        columns = []
        nested_fields_left = 0
        for name, children, *_ in schema:
            if nested_fields_left == 0:
                columns.append(name)
            nested_fields_left = max(nested_fields_left - 1, 0) + (children or 0)
        return cls(tuple(columns), tuple(schema))

    def source(self, connection: Connection, name: str, files: Sequence[OpenFile]) -> Source:
        # A file's statistics leave NaN out, and DuckDB would otherwise conclude that it has none.
        frame = aliased_relation(read_files(connection, "read_parquet", files, can_have_nan=True))
        return Source(name, self.columns, frame.rename({column_alias(len(self.columns)): FILE}))


@dataclass(frozen=True)
class Json:
    """JSON Lines, or one array of objects. Every value is read as text, as in a CSV file."""

    columns: tuple[str, ...]
    compression: str

    @classmethod
    def detect(cls, connection: Connection, name: str, path: Path, wanted: Sequence[str]) -> Self:
        """Find a file's keys. The whole file is searched if its start lacks a `wanted` column."""
        keys = _json_keys(connection, path, f"LIMIT {SAMPLED_ROWS}")
        if not all(matching_positions(column, keys) for column in wanted):
            keys = _json_keys(connection, path)
        return cls(tuple(_without_case_duplicates(keys, wanted, name)), detect_compression(path))

    def source(self, connection: Connection, name: str, files: Sequence[OpenFile]) -> Source:
        relation = read_files(
            connection,
            "read_json",
            files,
            columns=dict.fromkeys(self.columns, "JSON"),
            format="auto",
            compression=self.compression,
        )
        # DuckDB 1.4 cannot bind a position inside `_JSON_CELL`, so the columns are named first.
        values = [f"value{position}" for position in range(len(self.columns))]
        named = [f"#{number} AS {value}" for number, value in enumerate([*values, FILE], 1)]
        cells = [_JSON_CELL.format(value=v, alias=column_alias(i)) for i, v in enumerate(values)]
        relation = relation.select(", ".join(named)).select(", ".join([*cells, FILE]))
        return _JsonSource(name, self.columns, nw.from_native(relation))


class _JsonSource(Source):
    """A source whose columns come with their true numbers already parsed."""

    def field(self, alias: str, dtype: DType) -> Field:
        field, cast_alias = super().field(alias, dtype), f"{alias}_cast"
        return replace(field, cast_alias=cast_alias) if cast_alias in self.frame.columns else field


def read_files(
    connection: Connection, function: str, files: Sequence[OpenFile], **options: object
) -> duckdb.DuckDBPyRelation:
    """Call one of DuckDB's readers, such as read_csv, adding `FILE` as the last column."""
    arguments = ", ".join(f"{name} = {sql_literal(value)}" for name, value in options.items())
    paths = sql_literal([duckdb_path(file.path) for file in files])
    reader = f"{function}({paths}, hive_partitioning = false, {arguments})"
    return connection.sql(f"SELECT *, file_index AS {FILE} FROM {reader}")


def sql_literal(value: object) -> str:
    """A value written as SQL, with its quotes escaped.

    Parameters cannot be used, since DuckDB would run such a query at once and keep all its rows.
    """
    if isinstance(value, dict):
        items = (f"{sql_literal(key)}: {sql_literal(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(sql_literal, value)) + "]"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


def _json_keys(connection: Connection, path: Path, limit: str = "") -> list[str]:
    objects = "read_json_objects($path, format = 'auto', compression = $compression)"
    query = f"SELECT DISTINCT unnest(json_keys(json)) FROM (FROM {objects} {limit}) ORDER BY 1"
    parameters = {"path": duckdb_path(path), "compression": detect_compression(path)}
    return [key for (key,) in connection.execute(query, parameters).fetchall() if key]


def _without_case_duplicates(keys: Sequence[str], wanted: Sequence[str], name: str) -> list[str]:
    """Keep one of the keys "ID" and "id", preferring a wanted one. DuckDB cannot read both."""
    used: dict[str, str] = {}
    for column in wanted:
        for position in matching_positions(column, keys):
            key = keys[position]
            first = used.setdefault(key.lower(), key)
            if first != key:
                raise FairsectError(
                    f"{name} has the keys {quote(first)} and {quote(key)}, "
                    "which differ only in letter case.",
                    "use one of them, spelled exactly, or rename the other.",
                )
    by_lower_case = {key.lower(): key for key in keys} | used
    return list(by_lower_case.values())
