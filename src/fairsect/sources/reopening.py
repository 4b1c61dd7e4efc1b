"""All the sources at once, for what no one of them can settle: clusters, and quantiles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect.sources.files.paths import File, scratch_file, spool
from fairsect.sources.layout import Layout
from fairsect.sources.source import Source
from fairsect.sources.where import select_rows


@contextmanager
def readable_twice(parts: Sequence[Any]) -> Iterator[list[Any]]:
    """The parts, with a copy of each pipe."""
    with ExitStack() as copies:
        yield [
            replace(part, copy=spool(part, copies.enter_context(scratch_file())))
            if isinstance(part, File) and not (part.is_on_disk or part.copy)
            else part
            for part in parts
        ]


@contextmanager
def reopened(
    parts: Sequence[File | Source], layout: Layout, what: str, *, many_groups: bool = False
) -> Iterator[list[tuple[Source, list[int]]]]:
    """The rows that `where` keeps: each frame's, and together those of the files of one format.

    Each source comes with the places of its parts.
    """
    sources = [(copy(part), [n]) for n, part in enumerate(parts) if isinstance(part, Source)]
    for source, _ in sources:
        if source.unfiltered is None:
            select_rows(source, layout)
    files = {place: part for place, part in enumerate(parts) if isinstance(part, File)}
    if not files:
        yield sources
        return
    from fairsect.sources.files.reader import reading  # DuckDB is slow to import.

    with reading(what, layout) as reader:
        reader.spill_to_disk()
        if many_groups:
            reader.lift_memory_limit()
        opened = {place: reader.open(file) for place, file in files.items()}
        batches = defaultdict(list)
        for place, each in opened.items():
            batches[each.format, *(name for name, _ in each.file.partition)].append(place)
        waiting = list(batches.values())
        for batch in waiting:
            source = reader.source(opened[batch[0]].name, [opened[place] for place in batch])
            if len(batch) > 1 and "file_index" in map(str.lower, source.columns):
                waiting += [[each] for each in batch]  # That column would hide DuckDB's own.
                continue
            select_rows(source, layout)
            sources.append((source, batch))
        yield sources


def changed_while_read(reader: str) -> FairsectError:
    return FairsectError(
        f"{reader} reads the rows twice, and they were not the same the second time.",
        "save them in a file that nothing is writing to, and audit that.",
    )
