"""Many small files of one format in one query, which keeps each file's sums apart.

Each file is still judged by itself. One that is refused, or that needs a query of its own, is left
to be read alone, so that every refusal comes from there and names its file and line.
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
from fairsect.sources.files import reader
from fairsect.sources.files.formats import OpenFile
from fairsect.sources.files.paths import File
from fairsect.sources.files.reader import is_workbook
from fairsect.sources.grouping import MAX_CELLS, group_rows
from fairsect.sources.layout import Layout
from fairsect.sources.plan import Plan
from fairsect.sources.scan import Scan, checked_scan
from fairsect.sources.source import FILE, Fetched, Frame, MustBeReadAloneError, Source
from fairsect.sources.where import Selection, select_rows

# A copy of each may be open, and macOS allows 256 open files.
MAX_FILES = 128
MAX_BYTES = 1 << 25

_LEFT_TO_BE_READ_ALONE = (MustBeReadAloneError, FairsectError, *reader.UNREADABLE)


def read_small_files(
    parts: Sequence[Any], layout: Layout
) -> Iterator[tuple[Selection, Scan | None] | None]:
    """For each part in turn, what was read of it, or None if it is still to be read."""
    for run in _runs(parts):
        files = {place: part for place, part in enumerate(run) if _small_size(part)}
        keeps_rows = layout.row_metrics or layout.most_rows
        done = dict(_read(files, layout)) if len(files) > 1 and not keeps_rows else {}
        yield from map(done.get, range(len(run)))


def _runs(parts: Sequence[Any]) -> Iterator[Sequence[Any]]:
    start = size = 0
    for end, part in enumerate(parts, 1):
        size += _small_size(part)
        if size >= MAX_BYTES or end in (start + MAX_FILES, len(parts)):
            yield parts[start:end]
            start, size = end, 0


def _small_size(part: Any) -> int:
    """0 for anything but a small file."""
    size = part.path.stat().st_size if isinstance(part, File) and part.is_on_disk else 0
    return size if size <= reader.LARGE_BYTES else 0


def _read(
    files: dict[int, File], layout: Layout
) -> Iterator[tuple[int, tuple[Selection, Scan | None]]]:
    name = counted(len(files), "file")
    with reader.reading(name, layout) as shared:
        batches: dict[object, dict[int, OpenFile]] = defaultdict(dict)
        for place, file in files.items():
            with suppress(*_LEFT_TO_BE_READ_ALONE):
                if not is_workbook(file.path):  # Copying its sheet takes longer than its query.
                    opened = shared.open(file)
                    batches[opened.format, *(c for c, _ in file.partition)][place] = opened
        for batch in (each for each in batches.values() if len(each) > 1):
            with suppress(*_LEFT_TO_BE_READ_ALONE):
                yield from _read_batch(shared.source(name, list(batch.values())), batch, layout)


def _read_batch(
    source: Source, files: dict[int, OpenFile], layout: Layout
) -> Iterator[tuple[int, tuple[Selection, Scan | None]]]:
    if "file_index" in map(str.lower, source.columns):  # It would hide DuckDB's own.
        return
    source.parts = len(files)
    selections = select_rows(source, layout)
    plan = Plan(source, layout)
    results = group_rows(plan)
    by_file = zip(*map(source.split, results), strict=True)
    answers: dict[object, list[Fetched]] = {}
    for index, ((place, file), own) in enumerate(zip(files.items(), by_file, strict=True)):
        own_plan, selection = copy(plan), selections[index]
        own_plan.source = _Member(source, index, file, answers)
        with suppress(MustBeReadAloneError, FairsectError):
            yield place, (selection, None if selection.keeps_none else checked_scan(own_plan, own))


class _Member(Source):
    """One file of a batch. What it is asked is asked of the whole batch, once."""

    def __init__(
        self, batch: Source, index: int, file: OpenFile, answers: dict[object, list[Fetched]]
    ) -> None:
        vars(self).update(vars(batch))
        self.name, self.notes, self.may_be_empty = file.name, file.notes, file.file.is_part
        self._batch, self._index, self._answers = batch, index, answers

    def field(self, alias: str, dtype: DType) -> Field:
        return self._batch.field(alias, dtype)

    def ask(self, query: Callable[[Any, int], Frame], about: Any, most: int = 1) -> Fetched:
        if query not in self._answers:
            answer = self._batch.ask(query, about, MAX_CELLS)
            self._answers[query] = self.split(answer) if len(answer[FILE]) < MAX_CELLS else []
        if not self._answers[query]:
            raise MustBeReadAloneError
        return {name: cells[:most] for name, cells in self._answers[query][self._index].items()}

    def fetch(self, query: Frame) -> Fetched:
        raise MustBeReadAloneError
