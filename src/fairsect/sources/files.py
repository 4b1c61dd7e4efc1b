"""Files as sources of rows. DuckDB reads them, in a private connection and scratch folder."""

import os
import re
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

import duckdb
import narwhals as nw

from fairsect import progress
from fairsect.errors import FairsectError
from fairsect.sources import conversions
from fairsect.sources.delimited import (
    DelimitedSource,
    NotPlainTextError,
    is_gzip,
    open_bytes,
    pattern,
)
from fairsect.sources.header import find_header
from fairsect.sources.layout import Layout
from fairsect.sources.paths import File
from fairsect.sources.source import Source, aliased
from fairsect.text import counted, matching, quote

T = TypeVar("T")
Connection = duckdb.DuckDBPyConnection

SAMPLE_BYTES = 1 << 18
LARGE_BYTES = 1 << 22
# Past this, DuckDB works in the scratch folder.
MEMORY_MEGABYTES = max(1024, 256 * (os.cpu_count() or 1))

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')


def read_file(file: File, layout: Layout, use: Callable[[Source], T]) -> T:
    """What `use` makes of the file's rows, which last only as long as that call."""
    with (
        tempfile.TemporaryDirectory(prefix="fairsect-") as folder,
        _connect(folder, layout) as connection,
    ):
        progress.stage(f"Reading {file.name}", lambda: _share_done(connection))
        reader = _Reader(file, layout, connection, Path(folder))
        try:
            try:
                return use(reader.source())
            except NotPlainTextError:
                reader.decode()
                return use(reader.source())
        except NotPlainTextError:
            cause = "it is not plain text"
        except OSError as error:
            cause = error.strerror or str(error)
        except (duckdb.Error, EOFError, zlib.error) as error:
            cause = str(error).splitlines()[0].replace(str(reader.path.absolute()), str(file.path))
    raise FairsectError(
        f"{file.name} cannot be read: {cause.rstrip('.')}.", "check that it is whole and readable."
    )


def _connect(folder: str, layout: Layout) -> Connection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": folder,
        "memory_limit": f"{MEMORY_MEGABYTES}MB",
    }
    if layout.weight or layout.soft or layout.means:
        # Threads would add fractions in a different order each time, and change the last digits.
        config["threads"] = 1
    connection = duckdb.connect(config=config)
    connection.execute(f"SET enable_progress_bar = {progress.listener.get() is not None}")
    connection.execute("SET enable_progress_bar_print = false")
    return connection


def _share_done(connection: Connection) -> float | None:
    try:
        percent = connection.query_progress()
    except duckdb.Error:  # The work ended while the display was asking.
        return None
    return percent / 100 if percent >= 0 else None


class _Reader:
    """`path` is the file itself, or a copy of it that DuckDB can read."""

    def __init__(self, file: File, layout: Layout, connection: Connection, scratch: Path) -> None:
        self.file, self.layout, self.connection, self.scratch = file, layout, connection, scratch
        self.path, self.name = file.path, file.name
        self.notes: list[str] = []

    def decode(self) -> None:
        with open_bytes(self.path) as stream:
            self.path = self.scratch / "decoded"
            if encoding := conversions.decode(stream, self.name, self.path):
                self.notes.append(f"Text was read as {encoding}.")

    def source(self) -> Source:
        if self.path == self.file.path and (self.file.is_standard_input or not self.path.is_file()):
            self.path = conversions.spool(self.file, self.scratch / "piped")
        with open_bytes(self.path) as stream:
            sample = stream.read(SAMPLE_BYTES)
        if sample.startswith(_WORKBOOK):
            workbook, self.path = self.path, self.scratch / "sheet"
            sheet = conversions.sheet_as_text(
                workbook, self.name, self.layout.sheet, self.layout.columns, self.path
            )
            if sheet is not None:
                self.name = f"sheet {quote(sheet)} of {self.name}"
                self.notes.append(f"Read the sheet {quote(sheet)}.")
            return self.source()
        if sample.startswith(b"PAR1"):
            source = _parquet_source(self.connection, self.name, pattern(self.path))
        elif b"\0" in sample[:100] or sample.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise NotPlainTextError
        elif _JSON.match(sample):
            source = self._json_source(sample)
        else:
            source = self._delimited_source(sample)
        source.notes += self.notes
        source.is_large = self.path.stat().st_size > LARGE_BYTES
        source.may_be_empty = self.file.is_part
        for name, value in self.file.partition:
            if not matching(name, source.columns):
                source.add_constant(name, value)
        return source

    def _delimited_source(self, sample: bytes) -> Source:
        text = sample.decode("utf-8-sig", errors="replace")
        header = find_header(text, self.layout.columns, self.layout.header)
        if header is None:
            raise FairsectError(
                f"{self.name} is empty.", "give a file with a header and some rows."
            )
        if header.is_given and header.cells != len(header.columns):
            raise FairsectError(
                f"{self.name} has {counted(header.cells, 'cell')} in a row, "
                f"and --columns names {len(header.columns)}.",
                "name every column, in order.",
            )
        if "\ufffd" in "".join(header.columns) and self.path.name != "decoded":
            raise NotPlainTextError
        return DelimitedSource(self.connection, self.name, self.path, header)

    def _json_source(self, sample: bytes) -> Source:
        """Every value is read as text, as in a CSV file."""
        if sample.startswith(b"\xef\xbb\xbf"):
            raise NotPlainTextError
        compression: Literal["gzip", "none"] = "gzip" if is_gzip(self.path) else "none"
        objects = "read_json_objects($path, format = 'auto', compression = $compression)"
        given = {"path": pattern(self.path), "compression": compression}
        first_keys = (
            f"SELECT DISTINCT unnest(json_keys(json)) FROM (FROM {objects} LIMIT 20000) ORDER BY 1"
        )
        keys = [key for (key,) in self.connection.execute(first_keys, given).fetchall()]
        relation = self.connection.read_json(
            pattern(self.path),
            columns=dict.fromkeys(keys, "VARCHAR"),
            format="auto",
            compression=compression,
            hive_partitioning=False,
        )
        # Python writes a missing number as NaN.
        frame = aliased(relation)
        cells = {name: nw.when(nw.col(name) != "NaN").then(name) for name in frame.columns}
        return Source(self.name, keys, frame.select(**cells))


def _parquet_source(connection: Connection, name: str, files: str) -> Source:
    # A file's statistics leave NaN out, and DuckDB would otherwise trust them that there is none.
    literal = duckdb.ConstantExpression(files)
    relation = connection.sql(
        f"FROM read_parquet({literal}, hive_partitioning = false, can_have_nan = true)"
    )
    # DuckDB renames columns whose names repeat, so the names come from the file's own schema.
    schema = connection.table_function("parquet_schema", [files]).select("name, num_children")
    columns, nested = [], 0
    for field, children in schema.fetchall()[1:]:
        if nested == 0:
            columns.append(field)
        nested = max(nested - 1, 0) + (children or 0)
    return Source(name, columns, aliased(relation))
