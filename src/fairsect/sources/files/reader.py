"""Opening files as sources of rows, in a private DuckDB connection.

A file's format is detected from its content, and never from its name. A file that DuckDB cannot
read as it is, such as a pipe, a workbook or text in UTF-16, is first copied to a scratch file. The
connection loads no extensions, and the copies last only as long as the connection.
"""

import os
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import narwhals as nw

from fairsect._core import progress
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import counted, matching_positions, quote
from fairsect.sources.files.delimited import Delimited
from fairsect.sources.files.formats import Connection, Json, OpenFile, Parquet, sql_literal
from fairsect.sources.files.paths import (
    File,
    copy_pipe,
    detect_compression,
    open_bytes,
    scratch_file,
)
from fairsect.sources.files.text import Header, as_plain_text, find_header
from fairsect.sources.files.workbooks import write_sheet_as_csv
from fairsect.sources.layout import Layout
from fairsect.sources.source import FILE, Source, column_alias

# How much of a file's start is used to find its format and its header.
SAMPLE_BYTES = 1 << 18
# A larger file has a query to itself, and its first rows are checked before all are grouped.
LARGE_BYTES = 1 << 22
# Past this, DuckDB keeps its sums in a temporary folder.
MEMORY_MEGABYTES = max(1024, 256 * (os.cpu_count() or 1))

# What reading a damaged or inaccessible file may raise.
READ_ERRORS = (OSError, duckdb.Error, EOFError, UnicodeError, zlib.error)

_PARQUET_SIGNATURE = b"PAR1"
# A ZIP archive (.xlsx, .ods), or an OLE file (.xls).
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


class Reader:
    """A DuckDB connection, with the scratch files that last as long as it does.

    Attributes:
        copies: The scratch files that have been made so far.
    """

    def __init__(self, layout: Layout, connection: Connection, cleanup: ExitStack) -> None:
        self.copies: list[Path] = []
        self._layout = layout
        self._connection = connection
        self._cleanup = cleanup

    def open(self, file: File) -> OpenFile:
        """Detect a file's format, and copy the file if DuckDB cannot read it as it is."""
        layout, name = self._layout, file.name
        path = file.path
        if not file.is_on_disk:
            path = file.copy or copy_pipe(file, self._new_scratch_file())
        start = _read_start(path)
        if start.startswith(_PARQUET_SIGNATURE):
            return OpenFile(file, name, path, Parquet.detect(self._connection, path))

        notes = []
        is_sheet = start.startswith(_WORKBOOK_SIGNATURES)
        if is_sheet:
            workbook, path = path, self._new_scratch_file()
            if sheet := write_sheet_as_csv(workbook, name, layout.sheet, layout.columns, path):
                name = f"sheet {quote(sheet)} of {name}"
                notes.append(f"Read the sheet {quote(sheet)}.")
            start = _read_start(path)

        # DuckDB skips a byte-order mark in CSV, but not in JSON.
        drop_bom = bool(_JSON_START.match(_decode(start)))
        text = as_plain_text(path, name, self._new_scratch_file, drop_bom=drop_bom)
        if text.encoding != "UTF-8":
            notes.append(f"Text was read as {text.encoding}.")
        sample = _decode(start if text.path == path else _read_start(text.path))
        partition_columns = [column for column, _ in file.partition]
        in_file = [
            column for column in layout.columns if not matching_positions(column, partition_columns)
        ]
        if _JSON_START.match(sample):
            json = Json.detect(self._connection, name, text.path, in_file)
            return OpenFile(file, name, text.path, json, tuple(notes))

        header = _checked_header(sample, name, layout, in_file)
        if header.title_rows:
            notes.insert(0, f"Skipped {counted(header.title_rows, 'line')} above the table.")
        delimited = Delimited(header, detect_compression(text.path), is_sheet)
        return OpenFile(file, name, text.path, delimited, tuple(notes), text.lines)

    def source(self, name: str, files: Sequence[OpenFile]) -> Source:
        """The rows of files with one `batch_key`, with a column for each of their partitions."""
        source = files[0].format.source(self._connection, name, files)
        source.connection = self._connection
        for position, (column, _) in enumerate(files[0].file.partition):
            if not matching_positions(column, source.columns):
                values = [opened.file.partition[position][1] for opened in files]
                _add_partition_column(source, column, values)
        return source

    def spill_to_disk(self) -> None:
        """Let DuckDB use a temporary folder when a query outgrows its memory limit."""
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fairsect-"))
        self._connection.execute(f"SET temp_directory = {sql_literal(folder)}")

    def lift_memory_limit(self) -> None:
        """Restore DuckDB's default limit. Spilling a group for each person doubles the time."""
        self._connection.execute("RESET memory_limit")

    def _new_scratch_file(self) -> Path:
        self.copies.append(self._cleanup.enter_context(scratch_file()))
        return self.copies[-1]


@contextmanager
def open_reader(subject: str, layout: Layout) -> Iterator[Reader]:
    """Yield a `Reader`, while the progress display says that `subject` is being read."""
    with ExitStack() as cleanup, _connect(layout) as connection:
        progress.stage(f"Reading {subject}", lambda: _share_done(connection))
        try:
            yield Reader(layout, connection, cleanup)
        except RuntimeError as error:
            # DuckDB's own failures have subclasses. It turns Ctrl-C into a bare RuntimeError.
            if type(error) is RuntimeError:
                connection.interrupt()
                raise KeyboardInterrupt from error
            raise


@contextmanager
def file_source(file: File, layout: Layout) -> Iterator[Source]:
    """Yield one file's rows. A failure to read them in the block becomes a `FairsectError`."""
    with open_reader(file.name, layout) as reader:
        try:
            opened = reader.open(file)
            source = reader.source(opened.name, [opened])
            source.notes = opened.notes
            source.may_be_empty = file.is_part
            source.is_large = opened.path.stat().st_size > LARGE_BYTES
            if source.is_large:
                reader.spill_to_disk()
            yield source
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            # The message should name the user's file, and not a scratch copy.
            path_read = reader.copies[-1] if reader.copies else file.path
            cause = cause.replace(str(path_read.absolute()), str(file.path))
            raise FairsectError(
                f"{file.name} cannot be read: {cause.rstrip('.')}.",
                "check that it is whole and readable.",
            ) from None


def is_workbook(path: Path) -> bool:
    """Whether a file starts as a spreadsheet does."""
    return _read_start(path, 4).startswith(_WORKBOOK_SIGNATURES)


def _read_start(path: Path, size: int = SAMPLE_BYTES) -> bytes:
    with open_bytes(path) as stream:
        return stream.read(size)


def _decode(start: bytes) -> str:
    return start.decode("utf-8-sig", errors="replace")


def _checked_header(sample: str, name: str, layout: Layout, required: Sequence[str]) -> Header:
    header = find_header(sample, layout.columns, layout.header, required=required)
    if header is None:
        raise FairsectError(f"{name} is empty.", "give a file with a header and some rows.")
    if header.is_given and header.cells != len(header.columns):
        raise FairsectError(
            f"{name} has {counted(header.cells, 'cell')} in a row, "
            f"and {option_name('columns')} names {len(header.columns)}.",
            "name every column, in order.",
        )
    return header


def _add_partition_column(source: Source, column: str, values: list[str | None]) -> None:
    """Add a column that holds, for each row, the value in its file's folder name."""
    if len(set(values)) > 1:
        value = f"{sql_literal(values)}[{FILE}::INT + 1]"
    else:
        value = sql_literal(values[0])
    selection = f"*, ({value})::VARCHAR AS {column_alias(len(source.columns))}"
    source.frame = nw.from_native(source.frame.to_native().select(selection))
    source.columns = (*source.columns, column)
    source.is_partition = True


def _connect(layout: Layout) -> Connection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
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
    """The progress of the running query from 0 to 1, or None if it is not known."""
    try:
        percent = connection.query_progress()
    except duckdb.Error:  # The work ended while the display was asking.
        return None
    return percent / 100 if percent >= 0 else None
