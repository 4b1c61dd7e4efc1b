"""Opening all the sources together, for a pass that cannot treat them one at a time.

A cluster may have rows in several files, and a quantile is of all the scores. Such a pass is made
in addition to the main pass, so a pipe must first be copied to disk.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect.sources.files.paths import File, copy_pipe, scratch_file
from fairsect.sources.layout import Layout
from fairsect.sources.source import Source
from fairsect.sources.where import select_rows


@contextmanager
def readable_twice(parts: Sequence[Any]) -> Iterator[list[Any]]:
    """Yield the parts, with a temporary copy on disk of each pipe."""
    with ExitStack() as scratch_files:
        readable = list(parts)
        for index, part in enumerate(parts):
            if isinstance(part, File) and not (part.is_on_disk or part.copy):
                target = scratch_files.enter_context(scratch_file())
                readable[index] = replace(part, copy=copy_pipe(part, target))
        yield readable


@contextmanager
def reopen(
    parts: Sequence[File | Source], layout: Layout, subject: str, *, many_groups: bool = False
) -> Iterator[list[tuple[Source, list[int]]]]:
    """Yield sources of the rows that pass `where`, each with the indices of its parts.

    Each frame is a source, and all the files of one format are a single source.

    Args:
        parts: The files and the frames.
        layout: How they are read.
        subject: What the progress display says is being read.
        many_groups: Whether a query will have a group for each person, and so needs more memory.
    """
    sources = [(copy(part), [i]) for i, part in enumerate(parts) if isinstance(part, Source)]
    for source, _ in sources:
        if source.unfiltered is None:
            select_rows(source, layout)
    files = {index: part for index, part in enumerate(parts) if isinstance(part, File)}
    if not files:
        yield sources
        return
    from fairsect.sources.files.reader import open_reader  # DuckDB is slow to import.

    with open_reader(subject, layout) as reader:
        reader.spill_to_disk()
        if many_groups:
            reader.lift_memory_limit()
        opened = {index: reader.open(file) for index, file in files.items()}
        by_key = defaultdict(list)
        for index, file in opened.items():
            by_key[file.batch_key].append(index)
        batches = list(by_key.values())
        while batches:
            indices = batches.pop(0)
            source = reader.source(opened[indices[0]].name, [opened[index] for index in indices])
            if len(indices) > 1 and source.hides_file_index:
                batches += [[index] for index in indices]
                continue
            select_rows(source, layout)
            sources.append((source, indices))
        yield sources


def data_changed_error(feature: str) -> FairsectError:
    """The error for a feature whose second pass saw other rows than its first."""
    return FairsectError(
        f"{feature} reads the rows twice, and they were not the same the second time.",
        "save them in a file that nothing is writing to, and audit that.",
    )
