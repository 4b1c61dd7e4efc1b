"""From what the user names to the files that it stands for."""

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

# MERGED from sources.files.paths:
# From what the user names to the files that it stands for.


STANDARD_INPUT = "-"

# Lock files, backups and folder settings, which programs leave beside the data.
_LITTER = re.compile(
    r"~\$.*|\.~lock\..*|.*~|#.*#|\._.*|\.DS_Store|(Thumbs|ehthumbs)\.db|desktop\.ini|Icon\r"
    r"|_SUCCESS|.*\.crc|.*:Zone\.Identifier|.*_\$folder\$",
    re.IGNORECASE,
)
_TABLE_LOGS = {
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/*.metadata.json",
}


@dataclass(frozen=True)
class File:
    path: Path
    # Whether it came from a folder or a pattern, where writers leave files with no rows.
    is_part: bool = False
    # What the folders above it say of all its rows, as in region=north/.
    partition: tuple[tuple[str, str | None], ...] = ()
    # Of a pipe that must be read twice.
    copy: Path | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return "standard input" if self.is_standard_input else f"file {quote(str(self.path))}"

    @property
    def is_standard_input(self) -> bool:
        return str(self.path) == STANDARD_INPUT

    @property
    def is_on_disk(self) -> bool:
        """A pipe can be read only once, so it must not be looked into."""
        return self.path.is_file() and not self.is_standard_input

    @property
    def is_table(self) -> bool:
        return self.is_on_disk and is_table_file(self.path)


def expand(parts: Iterable[Any]) -> list[Any]:
    """The parts, with each path, folder or pattern as its files."""
    expanded = [each for part in parts for each in _files(part)]
    # A shell expands its patterns to litter too.
    expanded = [each for each in expanded if not _is_litter(each)] or expanded
    seen = set()
    for number, part in enumerate(expanded, 1):
        is_file = isinstance(part, File)
        if (identity := part.path.resolve() if is_file else id(part)) in seen:
            raise FairsectError(
                f"{part.name if is_file else f'part {number} of the data'} is given twice, "
                "which would count its people twice.",
                "give it once.",
            )
        seen.add(identity)
    _check_not_versioned(part for part in expanded if isinstance(part, File))
    return expanded


def check_no_copies(parts: Iterable[Any]) -> None:
    """Refuse files with the same bytes. Only those of one size and start are read through."""
    files = [part for part in parts if isinstance(part, File) and part.is_on_disk]
    for trait in (_size, _start, _digest):
        # The same rows in another partition are other people.
        alike: dict[object, list[File]] = {}
        for file in files:
            alike.setdefault((file.partition, trait(file.path)), []).append(file)
        files = [file for group in alike.values() if len(group) > 1 for file in group]
    if files:
        raise FairsectError(
            f"{files[0].name} and {files[1].name} are copies of each other, "
            "which would count their people twice.",
            "remove one. If they do hold different people, join their rows in one file.",
        )


def _size(path: Path) -> int:
    return path.stat().st_size


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.sha256(file.read(1 << 16)).digest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _files(part: Any) -> Iterator[Any]:
    if not isinstance(part, str | os.PathLike) or isinstance(part, File):
        yield part
        return
    # Path.expanduser would take Excel's ~$a.xlsx for a user's name, and raise.
    path = Path(os.path.expanduser(part))  # noqa: PTH111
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
    below = {file: file.relative_to(root) for file in files}
    files = [file for file in files if not _is_hidden(below[file])]
    if not files:
        problem = "holds no files" if path.is_dir() else "does not exist"
        raise FairsectError(f"{quote(str(path))} {problem}.", "check the path.")
    for file in files:
        folders = (folder.partition("=") for folder in below[file].parts[:-1])
        partition = [(unquote(name), unquote(value)) for name, equals, value in folders if equals]
        yield File(
            file,
            True,
            tuple((n, None if v == "__HIVE_DEFAULT_PARTITION__" else v) for n, v in partition),
        )


def _in_folder(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _is_hidden(path: Path) -> bool:
    """Writers mark their own files, such as _SUCCESS and checksums, in this way."""
    folders = [folder for folder in path.parts[:-1] if "=" not in folder]
    marked = any(name.startswith(("_", ".")) for name in (*folders, path.name))
    return marked or _is_litter(File(path))


def _is_litter(part: Any) -> bool:
    return isinstance(part, File) and bool(_LITTER.fullmatch(part.path.name))


def _check_not_versioned(files: Iterable[File]) -> None:
    """These tables keep their old files, and only their log says which ones count."""
    parents = {file.path.parent for file in files if file.path.suffix == ".parquet"}
    folders = {parent.resolve() for parent in parents}
    for folder in sorted({each for own in folders for each in (own, *own.parents)}):
        for kind, log in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207
                raise FairsectError(
                    f"{quote(str(folder))} is {kind} table, "
                    "whose files include rows since changed or deleted.",
                    "open it with Spark, Polars or DuckDB, and audit that frame in Python.",
                )


# MERGED from sources.files.streams:
# A file's bytes, and the copies of them that are made while it is read.


@contextmanager
def scratch_file() -> Iterator[Path]:
    """A file with no name in any folder, so that it is gone however the process ends."""
    with tempfile.TemporaryFile() as file:
        descriptor = Path(f"/dev/fd/{file.fileno()}")
        if descriptor.exists():
            yield descriptor
            return
    # Windows has no path to such a file.
    with tempfile.TemporaryDirectory(prefix="fairsect-") as folder:
        yield Path(folder, "copy")


def spool(file: File, target: Path) -> Path:
    """A pipe can be read only once, so it is copied."""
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
    """The file's content, unpacked if it is gzipped."""
    is_gzip = compression(path) == "gzip"
    with path.open("rb") as file:
        file.seek(0)
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzip else file


def compression(path: Path) -> str:
    """By a name that every version of DuckDB takes."""
    with path.open("rb") as file:
        file.seek(0)  # On macOS, all who open a scratch file share one position in it.
        return "gzip" if file.read(2) == b"\x1f\x8b" else "uncompressed"


def pattern(path: Path) -> str:
    """DuckDB reads every path as a pattern."""
    return glob.escape(str(path.absolute()))
