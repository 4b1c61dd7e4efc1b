"""Text as DuckDB needs it: UTF-8, with one kind of line end."""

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

# MERGED from sources.files.plain_text:
# Text as DuckDB needs it: UTF-8, with one kind of line end.


# Windows-1252 is last because nearly any bytes are valid in it.
ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}

_BLOCK_BYTES = 1 << 18
_LINE_FEED, _RETURN = b"\n\r"
_REMEDY = "save it as CSV in UTF-8, or as Parquet."


@dataclass(frozen=True)
class PlainText:
    path: Path
    lines: int
    # What the text was saved in.
    encoding: str


@dataclass(frozen=True)
class _Survey:
    lines: int
    mixes_line_ends: bool
    # The first block that is not all ASCII: those before it say nothing of the encoding.
    sample: bytes
    # The survey stops there, at the last of the `lines`.
    holds_nul: bool


def plain_text(
    path: Path, name: str, scratch: Callable[[], Path], *, drop_mark: bool = False
) -> PlainText:
    """The file itself, or else a copy. `drop_mark` rules out a byte-order mark too."""
    survey = _survey(path)
    matches = from_bytes(
        survey.sample, cp_isolation=list(ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    encoding = min((match.encoding for match in matches), key=list(ENCODINGS).index, default=None)
    if encoding == "utf_16" or not survey.holds_nul:
        if encoding in (None, "cp1252"):
            _check_no_utf_8(path, name)
        if encoding is None:
            raise FairsectError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252.", _REMEDY)
        has_mark = drop_mark and survey.sample.startswith(codecs.BOM_UTF8)
        if encoding != "utf_8" or survey.mixes_line_ends or has_mark:
            path = _copy(path, encoding, scratch())
            survey = _survey(path)
        if not survey.holds_nul:
            return PlainText(path, survey.lines, ENCODINGS[encoding])
    raise FairsectError(
        f"{name} is not plain text: line {survey.lines:,} holds a NUL byte.",
        f"remove it if it is a stray one, or else {_REMEDY}",
    )


def _survey(path: Path) -> _Survey:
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
    lines = feeds + returns - pairs + bool(nul or not block.endswith((b"\n", b"\r")))
    kinds = sum(count > 0 for count in (feeds - pairs, returns - pairs, pairs))
    return _Survey(lines, kinds > 1, sample, bool(nul))


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """None ends inside a character or a line end."""
    while block := stream.read(_BLOCK_BYTES):
        tail = bytearray(block[-1:])
        while (tail[-1] > 127 or tail[-1] == _RETURN) and len(tail) < _BLOCK_BYTES:
            if not (more := stream.read(2)):
                break
            tail += more
        yield block + tail[1:]


def _check_no_utf_8(path: Path, name: str) -> None:
    """One stray byte must not turn every é of a UTF-8 file into Ã©."""
    stray, decoded = re.compile("[\udc80-\udcff]"), re.compile("[^\0-\x7f\udc80-\udcff]")
    stray_line = decoded_line = 0
    with open_bytes(path) as stream, io.TextIOWrapper(stream, "utf_8", "surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if not line.isascii():
                stray_line = stray_line or number * bool(stray.search(line))
                decoded_line = decoded_line or number * bool(decoded.search(line))
                if stray_line and decoded_line:
                    raise FairsectError(
                        f"line {stray_line:,} of {name} holds a byte that is not UTF-8, "
                        f"and line {decoded_line:,} holds text that is.",
                        "mend that line, and save the file as UTF-8.",
                    )


def _copy(path: Path, encoding: str, target: Path) -> Path:
    """A byte that is not in the encoding stays as it is, for DuckDB to give its line."""
    codec = "utf_8_sig" if encoding == "utf_8" else encoding
    with (
        open_bytes(path) as stream,
        io.TextIOWrapper(stream, codec, "surrogateescape") as text,
        target.open("w", encoding="utf_8", errors="surrogateescape", newline="") as copy,
    ):
        shutil.copyfileobj(text, copy)
    return target


# MERGED from sources.files.header:
# Where a delimited file's header is, and what separates its cells.
#
# DuckDB's own sniffer is not used: where a later row has more cells, or a name holds commas, it
# takes the rows above for a title and drops them unreported. The names that the user asked for say
# which row is the header.


SEPARATORS = ",\t;|"
BLANKS = SPACES + SEPARATORS
MAX_TITLE_ROWS = 100
SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class Header:
    separator: str
    rows_above: int
    # How many of those are not blank.
    title_rows: int
    columns: tuple[str, ...]
    is_given: bool
    # How many cells the first row of the table has, less any padding past the columns.
    cells: int

    @property
    def first_row(self) -> int:
        """How many lines come before the first row of data."""
        return self.rows_above + (not self.is_given)


def find_header(
    text: str, wanted: Sequence[str], given: Sequence[str] = (), *, enough: Sequence[str] = ()
) -> Header | None:
    """The first row that holds the most `wanted` names, or None if there is no row at all.

    With the columns `given`, there is no header, and the table starts at the first row that fits.
    A first row that has all the names of `enough` is the header, whatever follows.
    """
    if not given and (plain := _plain_header(text, set(map(fold, enough)))):
        return plain
    names = set(map(fold, wanted))

    def fit(candidate: tuple[str, int]) -> tuple[int, int]:
        separator, index = candidate
        if given:
            row = readings[separator][index]
            return _filled(row) <= len(given) <= len(row), min(len(row), 2)
        cells = [fold(cell) for cell in readings[separator][index] if cell.strip(SPACES)]
        return len(names.intersection(cells)), min(len(cells), 2)

    readings = {separator: _rows(text, separator) for separator in SEPARATORS}
    candidates = [
        (separator, index)
        for index in range(MAX_TITLE_ROWS + 1)
        for separator, rows in readings.items()
        if index < len(rows) and _filled(rows[index])
    ]
    if not candidates:
        return None
    separator, index = max(candidates, key=fit)
    header, *sample = [*([list(given)] if given else []), *readings[separator][index:]]
    # Spreadsheets pad the header with empty cells that the other rows may lack.
    width = min(len(header), max(map(_filled, [header, *sample])))
    if all(len(row) >= len(header) for row in sample[:-1] if _filled(row)) and len(sample) > 1:
        width = len(header)
    columns = tuple(name.strip(SPACES) for name in header[:width])
    first = readings[separator][index]
    cells = max(_filled(first), min(len(first), width))
    title_rows = sum(bool(_filled(row)) for row in readings[separator][:index])
    return Header(separator, index, title_rows, columns, bool(given), cells)


def _plain_header(text: str, names: set[str]) -> Header | None:
    """Most files start with their header, and then need no look at their other rows."""
    for separator in SEPARATORS:
        for row in _rows(text, separator, 1):
            if names and 1 < len(row) == _filled(row) and names <= set(map(fold, row)):
                columns = tuple(name.strip(SPACES) for name in row)
                return Header(separator, 0, 0, columns, False, len(row))
    return None


def _rows(text: str, separator: str, most: int = SAMPLED_ROWS) -> list[list[str]]:
    rows: list[list[str]] = []
    # The sample may end inside a long quoted cell. The rows before that are enough.
    with suppress(csv.Error):
        lines = io.StringIO(text, newline="")
        rows += islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), most)
    return rows


def _filled(row: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return max((count for count, cell in enumerate(row, 1) if cell.strip(BLANKS)), default=0)
