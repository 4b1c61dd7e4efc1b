"""From what the user names to the files that it stands for."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fairsect.errors import FairsectError
from fairsect.table_file import is_table_file
from fairsect.text import quote

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class File:
    path: Path
    # Whether it came from a folder or a pattern, where writers leave files with no rows.
    is_part: bool = False
    # What the folders above it say of all its rows, as in region=north/.
    partition: tuple[tuple[str, str | None], ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return "standard input" if self.is_standard_input else f"file {quote(str(self.path))}"

    @property
    def is_standard_input(self) -> bool:
        return str(self.path) == STANDARD_INPUT

    @property
    def is_table(self) -> bool:
        # A pipe can be read only once, so it must not be looked into.
        return self.path.is_file() and not self.is_standard_input and is_table_file(self.path)


def expand(parts: Iterable[Any]) -> list[Any]:
    """The parts, with each path, folder or pattern as its files."""
    expanded = [each for part in parts for each in _files(part)]
    seen = set()
    for file in (each for each in expanded if isinstance(each, File)):
        if (resolved := file.path.resolve()) in seen:
            raise FairsectError(
                f"{file.name} is given twice, which would count its people twice.", "give it once."
            )
        seen.add(resolved)
    return expanded


def _files(part: Any) -> Iterator[Any]:
    if not isinstance(part, str | os.PathLike) or isinstance(part, File):
        yield part
        return
    path = Path(part).expanduser()
    if str(path) == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        yield File(path)
        return
    root, found = path, [path]
    if not path.is_dir():
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        root = next((parent for parent in path.parents if not glob.has_magic(str(parent))), path)
    files = sorted(
        {file for each in found for file in (_in_folder(each) if each.is_dir() else [each])}
    )
    files = [file for file in files if not _is_hidden(file.relative_to(root))]
    if not files:
        problem = "holds no files" if path.is_dir() else "does not exist"
        raise FairsectError(f"{quote(str(path))} {problem}.", "check the path.")
    for file in files:
        folders = (folder.partition("=") for folder in file.relative_to(root).parts[:-1])
        partition = [(unquote(name), unquote(value)) for name, equals, value in folders if equals]
        yield File(
            file,
            True,
            tuple((n, None if v == "__HIVE_DEFAULT_PARTITION__" else v) for n, v in partition),
        )


def _in_folder(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise FairsectError(
            f"{quote(str(folder))} is a Delta table, whose files include rows since deleted.",
            "open it with Spark, Polars or DuckDB, and audit that frame in Python.",
        )
    return [path for path in folder.rglob("*") if path.is_file()]


def _is_hidden(path: Path) -> bool:
    """Writers mark their own files, such as _SUCCESS and checksums, in this way."""
    return any(part.startswith(("_", ".")) and "=" not in part for part in path.parts)
