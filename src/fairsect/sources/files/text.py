"""Preparing a text file for DuckDB: its encoding, its line ends, its separator and its header.

`as_plain_text` gives DuckDB what it needs: UTF-8, with one kind of line end.

`find_header` locates the table. DuckDB's own sniffer is not used, because where a later row has
more cells, or a name holds commas, it takes the rows above for a title and drops them unreported.
Here the column names that the user asked for identify the header.
"""

import codecs
import csv
import io
import math
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from charset_normalizer import from_bytes

from fairsect._core.errors import FairsectError
from fairsect._core.text import SPACES, fold
from fairsect.sources.files.paths import open_bytes

# In order of preference. Windows-1252 is last because nearly any bytes are valid in it.
ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
SEPARATORS = ",\t;|"
# A line of only these characters is blank.
BLANKS = SPACES + SEPARATORS
MAX_TITLE_ROWS = 100
SAMPLED_ROWS = 1000

_BLOCK_BYTES = 1 << 18
_LINE_FEED, _RETURN = ord("\n"), ord("\r")
_SAVE_AS_UTF_8 = "save it as CSV in UTF-8, or as Parquet."
# After decoding with "surrogateescape": a byte that was not UTF-8, and a character that was.
_INVALID_BYTE = re.compile("[\udc80-\udcff]")
_VALID_NON_ASCII = re.compile("[^\0-\x7f\udc80-\udcff]")


@dataclass(frozen=True)
class PlainText:
    """A file in UTF-8, with its number of lines and the name of its original encoding."""

    path: Path
    lines: int
    encoding: str


@dataclass(frozen=True)
class Header:
    """Where the table in a delimited file starts, and what its columns are.

    Attributes:
        separator: The character between cells.
        rows_above: The number of rows above the table.
        title_rows: How many of those rows are not blank.
        columns: The columns' names.
        is_given: Whether the user gave the names, because the file has no header row.
        cells: The number of cells in the table's first row, less any padding past the columns.
    """

    separator: str
    rows_above: int
    title_rows: int
    columns: tuple[str, ...]
    is_given: bool
    cells: int

    @property
    def lines_before_data(self) -> int:
        """The number of lines before the first row of data."""
        return self.rows_above if self.is_given else self.rows_above + 1


@dataclass(frozen=True)
class _ByteSummary:
    """What one pass over a file's bytes found.

    Attributes:
        lines: The number of lines, up to the first NUL byte if there is one.
        mixes_line_ends: Whether it has more than one of LF, CR and CRLF.
        sample: The first block that is not all ASCII. Earlier blocks show nothing of the encoding.
        holds_nul: Whether it has a NUL byte, as UTF-16 and binary files do.
    """

    lines: int
    mixes_line_ends: bool
    sample: bytes
    holds_nul: bool


def as_plain_text(
    path: Path, name: str, new_scratch_file: Callable[[], Path], *, drop_bom: bool = False
) -> PlainText:
    """The file itself if DuckDB can read it, or else a converted copy.

    With `drop_bom`, a file with a byte-order mark is copied too.
    """
    summary = _summarise_bytes(path)
    encoding = _detect_encoding(summary.sample)
    if summary.holds_nul and encoding != "utf_16":
        raise _nul_byte_error(name, summary.lines)
    if encoding in (None, "cp1252"):
        _check_not_partly_utf_8(path, name)
    if encoding is None:
        raise FairsectError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252.", _SAVE_AS_UTF_8)
    has_unwanted_bom = drop_bom and summary.sample.startswith(codecs.BOM_UTF8)
    if encoding != "utf_8" or summary.mixes_line_ends or has_unwanted_bom:
        path = _copy_as_utf_8(path, encoding, new_scratch_file())
        summary = _summarise_bytes(path)
    if summary.holds_nul:
        raise _nul_byte_error(name, summary.lines)
    return PlainText(path, summary.lines, ENCODINGS[encoding])


def find_header(
    text: str, wanted: Sequence[str], given: Sequence[str] = (), *, required: Sequence[str] = ()
) -> Header | None:
    """Find the separator and the first row that holds the most `wanted` names.

    Args:
        text: The start of the file.
        wanted: The names of the columns that will be read.
        given: The names of all the columns, if the file has no header. The table then starts at
            the first row with that many cells.
        required: A first row that has all these names is the header, whatever follows it.

    Returns:
        The header, or None if the text has no row at all.
    """
    if not given and (header := _header_in_first_row(text, set(map(fold, required)))):
        return header
    wanted_names = set(map(fold, wanted))
    rows_by_separator = {separator: _parse_rows(text, separator) for separator in SEPARATORS}

    def fit(candidate: tuple[str, int]) -> tuple[int, int]:
        """How well a row fits. Ties go to a row of several cells, and then to the first row."""
        separator, index = candidate
        row = rows_by_separator[separator][index]
        if given:
            return _filled_width(row) <= len(given) <= len(row), min(len(row), 2)
        names = [fold(cell) for cell in row if cell.strip(SPACES)]
        return len(wanted_names.intersection(names)), min(len(names), 2)

    candidates = [
        (separator, index)
        for index in range(MAX_TITLE_ROWS + 1)
        for separator, rows in rows_by_separator.items()
        if index < len(rows) and _filled_width(rows[index])
    ]
    if not candidates:
        return None
    separator, index = max(candidates, key=fit)
    rows = rows_by_separator[separator]
    first_row = rows[index]
    names, data_rows = (list(given), rows[index:]) if given else (first_row, rows[index + 1 :])
    width = _table_width(names, data_rows)
    return Header(
        separator=separator,
        rows_above=index,
        title_rows=sum(1 for row in rows[:index] if _filled_width(row)),
        columns=tuple(name.strip(SPACES) for name in names[:width]),
        is_given=bool(given),
        cells=max(_filled_width(first_row), min(len(first_row), width)),
    )


def _summarise_bytes(path: Path) -> _ByteSummary:
    feeds = returns = pairs = 0
    sample = block = nul = b""
    with open_bytes(path) as stream:
        for block in _blocks(stream):
            if not sample and not block.isascii():
                sample = block
            block, nul, _ = block.partition(b"\0")
            codes = np.frombuffer(block, np.uint8)
            is_feed = codes == _LINE_FEED
            feeds += int(np.count_nonzero(is_feed))
            if _RETURN in block:
                is_return = codes == _RETURN
                returns += int(np.count_nonzero(is_return))
                pairs += int(np.count_nonzero(is_return[:-1] & is_feed[1:]))
            if nul:
                break
    lines = feeds + returns - pairs
    if nul or not block.endswith((b"\n", b"\r")):  # The last line has no line end.
        lines += 1
    kinds_of_line_end = sum(count > 0 for count in (feeds - pairs, returns - pairs, pairs))
    return _ByteSummary(lines, kinds_of_line_end > 1, sample, bool(nul))


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Read a stream in blocks, extending each so that it ends inside no character or CRLF."""
    while block := stream.read(_BLOCK_BYTES):
        tail = bytearray(block[-1:])
        while (tail[-1] > 127 or tail[-1] == _RETURN) and len(tail) < _BLOCK_BYTES:
            more = stream.read(2)  # Two bytes at a time keep UTF-16 aligned.
            if not more:
                break
            tail += more
        yield block + tail[1:]


def _detect_encoding(sample: bytes) -> str | None:
    """The first of `ENCODINGS` in which the sample is valid, or None."""
    matches = from_bytes(
        sample, cp_isolation=list(ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=list(ENCODINGS).index, default=None)


def _check_not_partly_utf_8(path: Path, name: str) -> None:
    """Refuse UTF-8 with a stray byte. Reading it as Windows-1252 would turn every é into Ã©."""
    invalid_line = valid_line = 0
    with open_bytes(path) as stream, io.TextIOWrapper(stream, "utf_8", "surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if line.isascii():
                continue
            if not invalid_line and _INVALID_BYTE.search(line):
                invalid_line = number
            if not valid_line and _VALID_NON_ASCII.search(line):
                valid_line = number
            if invalid_line and valid_line:
                raise FairsectError(
                    f"line {invalid_line:,} of {name} holds a byte that is not UTF-8, "
                    f"and line {valid_line:,} holds text that is.",
                    "mend that line, and save the file as UTF-8.",
                )


def _nul_byte_error(name: str, line: int) -> FairsectError:
    return FairsectError(
        f"{name} is not plain text: line {line:,} holds a NUL byte.",
        f"remove it if it is a stray one, or else {_SAVE_AS_UTF_8}",
    )


def _copy_as_utf_8(path: Path, encoding: str, target: Path) -> Path:
    """Copy text with LF line ends. An invalid byte is kept, so that DuckDB can report its line."""
    codec = "utf_8_sig" if encoding == "utf_8" else encoding
    with (
        open_bytes(path) as stream,
        io.TextIOWrapper(stream, codec, "surrogateescape") as text,
        target.open("w", encoding="utf_8", errors="surrogateescape", newline="") as copy,
    ):
        shutil.copyfileobj(text, copy)
    return target


def _header_in_first_row(text: str, required: set[str]) -> Header | None:
    """The quick path for most files, which start with their header."""
    for separator in SEPARATORS:
        for row in _parse_rows(text, separator, limit=1):
            if required and 1 < len(row) == _filled_width(row) and required <= set(map(fold, row)):
                columns = tuple(name.strip(SPACES) for name in row)
                return Header(separator, 0, 0, columns, is_given=False, cells=len(row))
    return None


def _table_width(names: Sequence[str], data_rows: Sequence[Sequence[str]]) -> int:
    """The number of columns. Spreadsheets pad a header with empty cells that rows may lack."""
    whole_rows = data_rows[:-1]  # The sample may end in the middle of its last row.
    if whole_rows and all(len(row) >= len(names) for row in whole_rows if _filled_width(row)):
        return len(names)
    return min(len(names), max(map(_filled_width, [names, *data_rows])))


def _parse_rows(text: str, separator: str, limit: int = SAMPLED_ROWS) -> list[list[str]]:
    rows: list[list[str]] = []
    # The sample may end inside a long quoted cell. The rows before that are enough.
    with suppress(csv.Error):
        lines = io.StringIO(text, newline="")
        rows += islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), limit)
    return rows


def _filled_width(row: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return max((count for count, cell in enumerate(row, 1) if cell.strip(BLANKS)), default=0)
