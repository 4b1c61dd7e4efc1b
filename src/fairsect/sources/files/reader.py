"""Opening files as sources of rows in a private DuckDB connection, alone or in batches.

A file's format is detected from its content, and never from its name. A file that DuckDB cannot
read as it is, such as a pipe, a workbook or text in UTF-16, is first copied to a scratch file. The
connection loads no extensions, and the copies last only as long as the connection.

Setting up a query takes longer than reading a small file. So `scan_small_files` reads many files of
one format in one query, which keeps each file's sums apart, and still checks each file by itself. A
file that fails a check, or that needs a query of its own, is left for the caller to read alone with
`file_source`. Every error therefore names the file and the line.
"""

import os
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any

import duckdb
import narwhals as nw
from narwhals.dtypes import DType

from fairsect._core import progress
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import counted, matching_positions, quote
from fairsect.sources.expressions import Field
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
from fairsect.sources.grouping import MAX_CELLS, group_rows
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan
from fairsect.sources.scan import Scan, scan_from_results
from fairsect.sources.source import (
    FILE,
    Frame,
    MustBeReadAloneError,
    QueryResult,
    Source,
    column_alias,
)
from fairsect.sources.where import Selection, select_rows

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

# The limits on a batch. A copy of each file may be open, and macOS allows 256 open files.
MAX_FILES = 128
MAX_BYTES = 1 << 25

_REASONS_TO_READ_ALONE = (MustBeReadAloneError, FairsectError, *READ_ERRORS)

# What the filter did to a file, and its scan if it has rows.
_FileResult = tuple[Selection, Scan | None]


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


def scan_small_files(parts: Sequence[Any], layout: Layout) -> Iterator[_FileResult | None]:
    """For each part in turn, yield its result, or None if it must still be read alone."""
    keeps_rows = layout.row_metrics or layout.max_rows_kept
    for chunk in _chunks(parts):
        files = {index: part for index, part in enumerate(chunk) if _size_if_small(part)}
        results = {}
        if len(files) > 1 and not keeps_rows:
            results = dict(_scan_chunk(files, layout))
        for index in range(len(chunk)):
            yield results.get(index)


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


def _chunks(parts: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Split the parts into consecutive chunks, ending each at `MAX_FILES` or `MAX_BYTES`."""
    start = size = 0
    for end, part in enumerate(parts, 1):
        size += _size_if_small(part)
        if size >= MAX_BYTES or end - start == MAX_FILES or end == len(parts):
            yield parts[start:end]
            start, size = end, 0


def _size_if_small(part: Any) -> int:
    """The size in bytes of a small file on disk, and 0 for any other part."""
    size = part.path.stat().st_size if isinstance(part, File) and part.is_on_disk else 0
    return size if size <= LARGE_BYTES else 0


def _scan_chunk(files: dict[int, File], layout: Layout) -> Iterator[tuple[int, _FileResult]]:
    """Sort the files into batches of one format, and yield the index and result of those read."""
    name = counted(len(files), "file")
    with open_reader(name, layout) as reader:
        batches: dict[object, dict[int, OpenFile]] = defaultdict(dict)
        for index, file in files.items():
            with suppress(*_REASONS_TO_READ_ALONE):
                # Copying a workbook's sheet takes longer than its query, so it gains nothing here.
                if not _read_start(file.path, 4).startswith(_WORKBOOK_SIGNATURES):
                    opened = reader.open(file)
                    batches[opened.batch_key][index] = opened
        for batch in batches.values():
            if len(batch) > 1:
                with suppress(*_REASONS_TO_READ_ALONE):
                    yield from _scan_batch(reader.source(name, list(batch.values())), batch, layout)


def _scan_batch(
    source: Source, files: dict[int, OpenFile], layout: Layout
) -> Iterator[tuple[int, _FileResult]]:
    """Filter and group the files together, and then check each file's share of the cells."""
    if source.hides_file_index:
        return
    source.part_count = len(files)
    selections = select_rows(source, layout)
    plan = Plan(source, layout)
    groupings = [source.split_by_part(result) for result in group_rows(plan)]
    shared_results: dict[object, list[QueryResult]] = {}
    for part, (index, file) in enumerate(files.items()):
        selection = selections[part]
        file_plan = copy(plan)
        file_plan.source = _FileInBatch(source, part, file, shared_results)
        results = [by_part[part] for by_part in groupings]
        with suppress(MustBeReadAloneError, FairsectError):
            scan = None if selection.keeps_none else scan_from_results(file_plan, results)
            yield index, (selection, scan)


class _FileInBatch(Source):
    """A view of one file of a batch, for the checks that expect a source.

    A query that can be shared is run once for the whole batch, and this file gets its own rows of
    the result. Any other query makes the file be read alone.
    """

    def __init__(
        self,
        batch: Source,
        part: int,
        file: OpenFile,
        shared_results: dict[object, list[QueryResult]],
    ) -> None:
        vars(self).update(vars(batch))
        self.name = file.name
        self.notes = file.notes
        self.may_be_empty = file.file.is_part
        self._batch = batch
        self._part = part
        self._shared_results = shared_results

    def field(self, alias: str, dtype: DType) -> Field:
        return self._batch.field(alias, dtype)

    def fetch(self, query: Frame) -> QueryResult:
        raise MustBeReadAloneError

    def fetch_shared(
        self, build_query: Callable[[Any, int], Frame], argument: Any, limit: int = 1
    ) -> QueryResult:
        if build_query not in self._shared_results:
            result = self._batch.fetch_shared(build_query, argument, MAX_CELLS)
            is_whole = len(result[FILE]) < MAX_CELLS
            self._shared_results[build_query] = self.split_by_part(result) if is_whole else []
        by_part = self._shared_results[build_query]
        if not by_part:
            raise MustBeReadAloneError
        return {name: cells[:limit] for name, cells in by_part[self._part].items()}
