"""What each format of file provides, and the SQL that they share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import duckdb
import narwhals as nw
from narwhals.dtypes import DType

from fairsect._core.errors import FairsectError
from fairsect._core.text import matching_positions, quote
from fairsect.sources.expressions import Field
from fairsect.sources.files.paths import File, compression, pattern
from fairsect.sources.source import FILE, Source, alias, aliased

# MERGED from sources.files.formats:
# What each format of file provides, and the SQL that they share.


Connection = duckdb.DuckDBPyConnection


class Format(Hashable, Protocol):
    """All that DuckDB must be told to read a file. Files of equal formats can share a query."""

    def source(self, connection: Connection, name: str, files: Sequence["OpenFile"]) -> Source:
        """The files' rows. The column `FILE` holds the place of each row's file."""


@dataclass(frozen=True)
class OpenFile:
    file: File
    name: str
    # The file itself, or a copy of it that DuckDB can read.
    path: Path
    format: Format
    notes: tuple[str, ...] = ()
    # Of text.
    lines: int = 0


def read_with(
    connection: Connection, function: str, files: Sequence[OpenFile], **options: object
) -> duckdb.DuckDBPyRelation:
    """What one of DuckDB's readers makes of the files, with `FILE` as the last column."""
    given = (f"{name} = {literal(value)}" for name, value in options.items())
    paths = literal([pattern(each.path) for each in files])
    reader = f"{function}({paths}, hive_partitioning = false, {', '.join(given)})"
    return connection.sql(f"SELECT *, file_index AS {FILE} FROM {reader}")


def literal(value: object) -> str:
    """A value in SQL. A query with parameters would be run at once, and keep all its rows."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


# MERGED from sources.files.parquet:
# Parquet as a source of rows.


@dataclass(frozen=True)
class Parquet:
    # DuckDB renames columns whose names repeat, so the names come from the file's own schema.
    columns: tuple[str, ...]
    # In one query, later files would be cast to the types of the first.
    schema: tuple[Any, ...]

    @classmethod
    def of(cls, connection: Connection, path: Path) -> "Parquet":
        fields = "name, num_children, * EXCLUDE (file_name)"
        query = f"SELECT {fields} FROM parquet_schema({literal(pattern(path))})"
        schema = connection.execute(query).fetchall()[1:]
        columns, nested = [], 0
        for name, children, *_ in schema:
            if nested == 0:
                columns.append(name)
            nested = max(nested - 1, 0) + (children or 0)
        return cls(tuple(columns), tuple(schema))

    def source(self, connection: Connection, name: str, files: Sequence[OpenFile]) -> Source:
        # A file's statistics leave NaN out, and DuckDB would otherwise trust them that it has none.
        frame = aliased(read_with(connection, "read_parquet", files, can_have_nan=True))
        return Source(name, self.columns, frame.rename({alias(len(self.columns)): FILE}))


# MERGED from sources.files.json_lines:
# JSON Lines, or one array of objects, as a source of rows.


SAMPLED_ROWS = 20_000

# A value as text, and as a number if it is a true one. Python writes a missing number as NaN.
_CELLS = """
    CASE WHEN starts_with({0}, '"') THEN nullif({0} ->> '$', 'NaN')
    ELSE nullif({0}::VARCHAR, 'NaN') END AS {1},
    try_cast(CASE WHEN NOT starts_with({0}, '"') THEN nullif({0}::VARCHAR, 'NaN') END AS DOUBLE)
    AS {1}_cast
"""


@dataclass(frozen=True)
class Json:
    columns: tuple[str, ...]
    compression: str

    @classmethod
    def of(cls, connection: Connection, name: str, path: Path, wanted: Sequence[str]) -> "Json":
        keys = _keys(connection, path, f"LIMIT {SAMPLED_ROWS}")
        if not all(matching_positions(column, keys) for column in wanted):
            keys = _keys(connection, path)
        return cls(tuple(_without_twins(keys, wanted, name)), compression(path))

    def source(self, connection: Connection, name: str, files: Sequence[OpenFile]) -> Source:
        columns = dict.fromkeys(self.columns, "JSON")
        options = {"columns": columns, "format": "auto", "compression": self.compression}
        relation = read_with(connection, "read_json", files, **options)
        # DuckDB 1.4 cannot bind a position inside these expressions, so the aliases go first.
        names = [*(f"value{i}" for i in range(len(self.columns))), FILE]
        values = relation.select(", ".join(f"#{i} AS {each}" for i, each in enumerate(names, 1)))
        cells = [_CELLS.format(each, alias(i)) for i, each in enumerate(names[:-1])]
        return JsonSource(
            name, self.columns, nw.from_native(values.select(", ".join([*cells, FILE])))
        )


class JsonSource(Source):
    """Every value is read as text, as in a CSV file."""

    def field(self, alias: str, dtype: DType) -> Field:
        field, cast = super().field(alias, dtype), f"{alias}_cast"
        return replace(field, cast_alias=cast) if cast in self.frame.columns else field


def _keys(connection: Connection, path: Path, limit: str = "") -> list[str]:
    objects = "read_json_objects($path, format = 'auto', compression = $compression)"
    query = f"SELECT DISTINCT unnest(json_keys(json)) FROM (FROM {objects} {limit}) ORDER BY 1"
    given = {"path": pattern(path), "compression": compression(path)}
    return [key for (key,) in connection.execute(query, given).fetchall() if key]


def _without_twins(keys: Sequence[str], wanted: Sequence[str], name: str) -> list[str]:
    """DuckDB cannot read both `ID` and `id`, so of such twins only the one in use is kept."""
    kept = {key.lower(): key for key in keys}
    used: dict[str, str] = {}
    for key in (
        keys[position] for column in wanted for position in matching_positions(column, keys)
    ):
        if used.setdefault(key.lower(), key) != key:
            raise FairsectError(
                f"{name} has the keys {quote(used[key.lower()])} and {quote(key)}, "
                "which differ only in letter case.",
                "use one of them, spelled exactly, or rename the other.",
            )
    return list((kept | used).values())
