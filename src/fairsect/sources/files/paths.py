"""From the paths that the user names to files, and from a file to its bytes.

A path may be a file, a folder, a glob pattern, a pipe, or "-" for standard input. This module
guards against counting people twice: a file given twice, a copy of a file, or the old files of a
versioned table. It also makes the temporary copies that some files need.
"""

import glob
import gzip
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

from fairsect._core.errors import FairsectError
from fairsect._core.text import quote
from fairsect.table.storage import is_table_file

STANDARD_INPUT = "-"

# Lock files, backups and folder settings, which programs leave beside the data.
_JUNK_NAME = re.compile(
    r"~\$.*|\.~lock\..*|.*~|#.*#|\._.*|\.DS_Store|(Thumbs|ehthumbs)\.db|desktop\.ini|Icon\r"
    r"|_SUCCESS|.*\.crc|.*:Zone\.Identifier|.*_\$folder\$",
    re.IGNORECASE,
)
# The pattern of the transaction log of each kind of versioned table.
_TABLE_LOGS = {
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/*.metadata.json",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# The column names and values in a file's Hive-style folders, as in region=north/.
Partition = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class File:
    """A file or a pipe that has not yet been opened.

    Attributes:
        path: Where it is, or "-" for standard input.
        is_part: Whether it came from a folder or a pattern, where a file may have no rows.
        partition: The values that its folders give to all its rows.
        copy: A copy on disk, if it is a pipe that must be read twice.
    """

    path: Path
    is_part: bool = False
    partition: Partition = ()
    copy: Path | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """What messages call the file."""
        return "standard input" if self.is_standard_input else f"file {quote(str(self.path))}"

    @property
    def is_standard_input(self) -> bool:
        return str(self.path) == STANDARD_INPUT

    @property
    def is_on_disk(self) -> bool:
        """Whether it is a regular file. A pipe can be read only once, so it must not be sampled."""
        return self.path.is_file() and not self.is_standard_input

    @property
    def is_table(self) -> bool:
        """Whether it is a saved table of sums."""
        return self.is_on_disk and is_table_file(self.path)


def expand_paths(parts: Iterable[Any]) -> list[Any]:
    """Replace each path, folder or pattern with its `File`s. Frames and tables pass through."""
    expanded = []
    for part in parts:
        if isinstance(part, str | os.PathLike) and not isinstance(part, File):
            expanded += _files_at(part)
        else:
            expanded.append(part)
    # A shell's patterns match junk files too. A junk name that stands alone was meant.
    wanted = [part for part in expanded if not (isinstance(part, File) and _is_junk(part.path))]
    expanded = wanted or expanded
    _check_given_once(expanded)
    _check_not_versioned(part for part in expanded if isinstance(part, File))
    return expanded


def check_no_copies(parts: Iterable[Any]) -> None:
    """Refuse two files with the same bytes, unless they are in different partitions.

    A file is read to its end only if another has the same size and the same start.
    """
    suspects = [part for part in parts if isinstance(part, File) and part.is_on_disk]
    for fingerprint in (_size, _digest_of_start, _digest):
        groups: dict[object, list[File]] = {}
        for file in suspects:
            groups.setdefault((file.partition, fingerprint(file.path)), []).append(file)
        suspects = [file for group in groups.values() if len(group) > 1 for file in group]
    if suspects:
        raise FairsectError(
            f"{suspects[0].name} and {suspects[1].name} are copies of each other, "
            "which would count their people twice.",
            "remove one. If they do hold different people, join their rows in one file.",
        )


@contextmanager
def scratch_file() -> Iterator[Path]:
    """A temporary file with no name in any folder, so that it is gone however the process ends."""
    with tempfile.TemporaryFile() as file:
        descriptor = Path(f"/dev/fd/{file.fileno()}")
        if descriptor.exists():
            yield descriptor
            return
    # Windows has no path to such a file.
    with tempfile.TemporaryDirectory(prefix="fairsect-") as folder:
        yield Path(folder, "copy")


def copy_pipe(file: File, target: Path) -> Path:
    """Copy a pipe or standard input to `target`, and return `target`."""
    if file.is_standard_input and (sys.stdin is None or sys.stdin.isatty()):
        raise FairsectError("nothing is piped to standard input.", "name a file in place of -.")
    with target.open("wb") as copy:
        if file.is_standard_input:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with file.path.open("rb") as pipe:
                shutil.copyfileobj(pipe, copy)
    return target


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's content, decompressing it if it is gzipped."""
    is_gzip = detect_compression(path) == "gzip"
    with path.open("rb") as file:
        file.seek(0)
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzip else file


def detect_compression(path: Path) -> str:
    """A file's compression, by a name that every version of DuckDB accepts."""
    with path.open("rb") as file:
        file.seek(0)  # On macOS, all who open a scratch file share one position in it.
        return "gzip" if file.read(2) == b"\x1f\x8b" else "uncompressed"


def duckdb_path(path: Path) -> str:
    """A path with its wildcards escaped, since DuckDB reads every path as a pattern."""
    return glob.escape(str(path.absolute()))


def _files_at(location: str | os.PathLike[str]) -> list[File]:
    """The file, or the visible files in the folder or matching the pattern, in sorted order."""
    # Path.expanduser would take Excel's ~$a.xlsx for a user's name, and raise.
    path = Path(os.path.expanduser(location))  # noqa: PTH111
    if str(path) == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return [File(path)]
    if path.is_dir():
        root, matches = path, [path]
    else:
        root = next((parent for parent in path.parents if not glob.has_magic(str(parent))), path)
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    paths: set[Path] = set()
    for match in matches:
        if match.is_dir():
            paths.update(inner for inner in match.rglob("*") if inner.is_file())
        else:
            paths.add(match)
    files = []
    for file in sorted(paths):
        relative = file.relative_to(root)
        if not _is_hidden(relative):
            files.append(File(file, is_part=True, partition=_partition_of(relative)))
    if not files:
        problem = "holds no files" if path.is_dir() else "does not exist"
        raise FairsectError(f"{quote(str(path))} {problem}.", "check the path.")
    return files


def _partition_of(relative: Path) -> Partition:
    pairs = []
    for folder in relative.parts[:-1]:
        name, equals, encoded = folder.partition("=")
        if equals:
            value = unquote(encoded)
            pairs.append((unquote(name), None if value == _NULL_PARTITION else value))
    return tuple(pairs)


def _is_hidden(relative: Path) -> bool:
    """Whether a file is junk, or its name or a folder's starts with "_" or ".", as logs' do."""
    folders = [folder for folder in relative.parts[:-1] if "=" not in folder]
    is_marked = any(name.startswith(("_", ".")) for name in (*folders, relative.name))
    return is_marked or _is_junk(relative)


def _is_junk(path: Path) -> bool:
    return bool(_JUNK_NAME.fullmatch(path.name))


def _check_given_once(parts: Iterable[Any]) -> None:
    seen = set()
    for number, part in enumerate(parts, 1):
        identity = part.path.resolve() if isinstance(part, File) else id(part)
        if identity in seen:
            name = part.name if isinstance(part, File) else f"part {number} of the data"
            raise FairsectError(
                f"{name} is given twice, which would count its people twice.", "give it once."
            )
        seen.add(identity)


def _check_not_versioned(files: Iterable[File]) -> None:
    """Refuse a Delta, Hudi or Iceberg table, where only the log says which files are current."""
    parents = {file.path.parent for file in files if file.path.suffix == ".parquet"}
    folders = {parent.resolve() for parent in parents}
    ancestors = {ancestor for folder in folders for ancestor in folder.parents}
    for folder in sorted(folders | ancestors):
        for kind, log in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207
                raise FairsectError(
                    f"{quote(str(folder))} is {kind} table, "
                    "whose files include rows since changed or deleted.",
                    "open it with Spark, Polars or DuckDB, and audit that frame in Python.",
                )


def _size(path: Path) -> int:
    return path.stat().st_size


def _digest_of_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.sha256(file.read(1 << 16)).digest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
