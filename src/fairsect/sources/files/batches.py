"""Reading many small files of one format in one query, which keeps each file's sums apart.

Setting up a query takes longer than reading a small file, so this is much faster than a query for
each. The result is the same, since each file is still checked by itself. A file that fails a check,
or that needs a query of its own, is left for the caller to read alone. Every error therefore comes
from the ordinary path, which names the file and the line.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from narwhals.dtypes import DType

from fairsect._core.errors import FairsectError
from fairsect._core.text import counted
from fairsect.sources.expressions import Field
from fairsect.sources.files.formats import OpenFile
from fairsect.sources.files.paths import File
from fairsect.sources.files.reader import LARGE_BYTES, READ_ERRORS, is_workbook, open_reader
from fairsect.sources.grouping import MAX_CELLS, group_rows
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan
from fairsect.sources.scan import Scan, scan_from_results
from fairsect.sources.source import FILE, Frame, MustBeReadAloneError, QueryResult, Source
from fairsect.sources.where import Selection, select_rows

# A copy of each file may be open, and macOS allows 256 open files.
MAX_FILES = 128
MAX_BYTES = 1 << 25

_REASONS_TO_READ_ALONE = (MustBeReadAloneError, FairsectError, *READ_ERRORS)

# What the filter did to a file, and its scan if it has rows.
_FileResult = tuple[Selection, Scan | None]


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
                if not is_workbook(file.path):  # Copying its sheet takes longer than its query.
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
