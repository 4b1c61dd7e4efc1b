"""Copies, as plain UTF-8 text, of what DuckDB cannot read where it lies."""

import csv
import io
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from fairsect.errors import FairsectError
from fairsect.sources.header import MAX_TITLE_ROWS
from fairsect.sources.paths import File
from fairsect.text import as_text, find, fold, listing, quote

# Decoding holds the whole text in memory.
MAX_DECODED_BYTES = 1 << 30

_ENCODINGS = {"utf_8": None, "utf_16": "UTF-16", "cp1252": "Windows-1252"}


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


def decode(stream: IO[bytes], name: str, target: Path) -> str | None:
    """Write the text with one kind of line end, and return its encoding unless that was UTF-8."""
    from charset_normalizer import from_bytes

    content = stream.read(MAX_DECODED_BYTES + 1)
    too_large = len(content) > MAX_DECODED_BYTES
    match = (
        None
        if too_large
        else from_bytes(content, cp_isolation=list(_ENCODINGS), threshold=1).best()
    )
    if match is None or "\0" in str(match)[:100]:
        problem = (
            "over 1 GiB, and not plain UTF-8"
            if too_large
            else "not text in UTF-8, UTF-16 or Windows-1252"
        )
        raise FairsectError(f"{name} is {problem}.", "save it as CSV in UTF-8, or as Parquet.")
    target.write_text(io.StringIO(str(match), newline=None).read(), encoding="utf-8", newline="")
    return _ENCODINGS.get(match.encoding)


def sheet_as_text(
    path: Path, name: str, sheet: str | None, wanted: Sequence[str], target: Path
) -> str | None:
    """Write the sheet that is named, or that fits, as CSV. Return its name if there are others."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names

        def rows(each: str, most: int | None = None) -> list[list[Any]]:
            cells = workbook.get_sheet_by_name(each, load_merged_cells=True)
            table = cells.to_python(skip_empty_area=False, nrows=most)
            # A cell merged down several rows is the value of each of them.
            for (top, left), (bottom, _) in cells.merged_cell_ranges:
                for row in table[top + 1 : bottom + 1]:
                    row[left : left + 1] = table[top][left : left + 1]
            return table

        if sheet is None:
            fits = {each: _fit(rows(each, MAX_TITLE_ROWS + 1), wanted) for each in names}
            fitting = [each for each in names if fits[each] == max(fits.values())]
            if len(fitting) > 1 and max(fits.values()):
                raise FairsectError(
                    f"several sheets of {name} have these columns: {listing(fitting)}.",
                    "name one with --sheet.",
                )
            sheet = fitting[0]
        sheet = names[find(sheet, names, "sheet")]
        with target.open("w", encoding="utf-8", newline="") as copy:
            csv.writer(copy).writerows(map(as_text, row) for row in rows(sheet))
    except CalamineError as error:
        raise FairsectError(
            f"{name} is not a workbook that can be read: {quote(str(error))}.",
            "save it as .xlsx without a password, or as CSV.",
        ) from None
    return sheet if len(names) > 1 else None


def _fit(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> int:
    names = set(map(fold, wanted))
    return max(
        (len(names & {fold(as_text(cell) or "") for cell in row}) for row in rows), default=0
    )
