"""Files as sources of rows. DuckDB reads them, in a private connection."""

import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import narwhals as nw

from fairsect._core import progress
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import counted, matching_positions, quote
from fairsect.sources.files.delimited import Delimited
from fairsect.sources.files.formats import Connection, Json, OpenFile, Parquet, literal
from fairsect.sources.files.paths import File, compression, open_bytes, scratch_file, spool
from fairsect.sources.files.text import find_header, plain_text
from fairsect.sources.files.workbooks import sheet_as_text
from fairsect.sources.layout import Layout
from fairsect.sources.source import FILE, Source, alias

# MERGED from sources.files.opening:
# Finding a file's format, and copying the file where DuckDB cannot read it as it is.


SAMPLE_BYTES = 1 << 18

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def open_file(
    file: File, layout: Layout, connection: Connection, scratch: Callable[[], Path]
) -> OpenFile:
    """`scratch` gives a new file for each copy."""
    path, name = file.path if file.is_on_disk else file.copy or spool(file, scratch()), file.name
    notes = []
    start = _start(path)
    if start.startswith(b"PAR1"):
        return OpenFile(file, name, path, Parquet.of(connection, path))
    if is_sheet := start.startswith(_WORKBOOK):
        workbook, path = path, scratch()
        if sheet := sheet_as_text(workbook, name, layout.sheet, layout.columns, path):
            name = f"sheet {quote(sheet)} of {name}"
            notes.append(f"Read the sheet {quote(sheet)}.")
        start = _start(path)

    # DuckDB passes over a byte-order mark only in CSV.
    text = plain_text(path, name, scratch, drop_mark=bool(_JSON.match(_decoded(start))))
    if text.encoding != "UTF-8":
        notes.append(f"Text was read as {text.encoding}.")
    first_text = _decoded(start if text.path == path else _start(text.path))
    partitions = [column for column, _ in file.partition]
    wanted = [column for column in layout.columns if not matching_positions(column, partitions)]
    if _JSON.match(first_text):
        json = Json.of(connection, name, text.path, wanted)
        return OpenFile(file, name, text.path, json, tuple(notes))

    header = find_header(first_text, layout.columns, layout.header, enough=wanted)
    if header is None:
        raise FairsectError(f"{name} is empty.", "give a file with a header and some rows.")
    if header.is_given and header.cells != len(header.columns):
        raise FairsectError(
            f"{name} has {counted(header.cells, 'cell')} in a row, "
            f"and {option_name('columns')} names {len(header.columns)}.",
            "name every column, in order.",
        )
    if header.title_rows:
        notes.insert(0, f"Skipped {counted(header.title_rows, 'line')} above the table.")
    delimited = Delimited(header, compression(text.path), is_sheet)
    return OpenFile(file, name, text.path, delimited, tuple(notes), text.lines)


def is_workbook(path: Path) -> bool:
    return _start(path, 4).startswith(_WORKBOOK)


def _start(path: Path, size: int = SAMPLE_BYTES) -> bytes:
    with open_bytes(path) as stream:
        return stream.read(size)


def _decoded(start: bytes) -> str:
    return start.decode("utf-8-sig", errors="replace")


# MERGED from sources.files.reader:
# Files as sources of rows. DuckDB reads them, in a private connection.


LARGE_BYTES = 1 << 22
# Past this, DuckDB keeps its sums in a temporary folder.
MEMORY_MEGABYTES = max(1024, 256 * (os.cpu_count() or 1))

# What a file that is damaged or out of reach may raise.
UNREADABLE = (OSError, duckdb.Error, EOFError, UnicodeError, zlib.error)


class Reader:
    """A connection, and the copies of files that last as long as it does."""

    def __init__(self, layout: Layout, connection: Connection, scratch: ExitStack) -> None:
        self._layout, self._connection, self._scratch = layout, connection, scratch
        self.copies: list[Path] = []

    def open(self, file: File) -> OpenFile:
        return open_file(file, self._layout, self._connection, self._scratch_file)

    def source(self, name: str, files: Sequence[OpenFile]) -> Source:
        """The rows of files that have one format, and partitions of the same names."""
        source = files[0].format.source(self._connection, name, files)
        source.connection = self._connection
        for position, (column, _) in enumerate(files[0].file.partition):
            if not matching_positions(column, source.columns):
                _add_partition(source, column, [f.file.partition[position][1] for f in files])
        return source

    def spill_to_disk(self) -> None:
        folder = self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="fairsect-"))
        self._connection.execute(f"SET temp_directory = {literal(folder)}")

    def lift_memory_limit(self) -> None:
        """To DuckDB's own. A group for each person would otherwise go to disk at twice the time."""
        self._connection.execute("RESET memory_limit")

    def _scratch_file(self) -> Path:
        self.copies.append(self._scratch.enter_context(scratch_file()))
        return self.copies[-1]


@contextmanager
def reading(name: str, layout: Layout) -> Iterator[Reader]:
    with ExitStack() as scratch, _connect(layout) as connection:
        progress.stage(f"Reading {name}", lambda: _share_done(connection))
        try:
            yield Reader(layout, connection, scratch)
        except RuntimeError as error:
            # DuckDB's own failures have classes of their own. It turns Ctrl-C into this bare one.
            if type(error) is RuntimeError:
                connection.interrupt()
                raise KeyboardInterrupt from error
            raise


@contextmanager
def file_source(file: File, layout: Layout) -> Iterator[Source]:
    """One file's rows, which last only as long as the block."""
    with reading(file.name, layout) as reader:
        try:
            opened = reader.open(file)
            source = reader.source(opened.name, [opened])
            source.notes, source.may_be_empty = opened.notes, file.is_part
            source.is_large = opened.path.stat().st_size > LARGE_BYTES
            if source.is_large:
                reader.spill_to_disk()
            yield source
        except UNREADABLE as error:
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            read = reader.copies[-1] if reader.copies else file.path
            cause = cause.replace(str(read.absolute()), str(file.path))
            raise FairsectError(
                f"{file.name} cannot be read: {cause.rstrip('.')}.",
                "check that it is whole and readable.",
            ) from None


def _add_partition(source: Source, column: str, values: list[str | None]) -> None:
    """A column with each file's value."""
    value = f"{literal(values)}[{FILE}::INT + 1]" if len(set(values)) > 1 else literal(values[0])
    added = f"*, ({value})::VARCHAR AS {alias(len(source.columns))}"
    source.frame = nw.from_native(source.frame.to_native().select(added))
    source.columns, source.is_partition = (*source.columns, column), True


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
    try:
        percent = connection.query_progress()
    except duckdb.Error:  # The work ended while the display was asking.
        return None
    return percent / 100 if percent >= 0 else None
