"""A workbook's sheet, copied out as CSV."""

import csv
import datetime
import re
import zipfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import as_text, find_position, fold, listing, quote
from fairsect.sources.files.paths import open_bytes
from fairsect.sources.files.text import MAX_TITLE_ROWS

# Text is written trimmed, so this tells the true number 12.345 from text that looks like it.
NUMBER_PREFIX = " "

# A sheet is loaded as one rectangle. Past this many cells, one in a hundred must be filled.
MAX_SPARSE_CELLS = 3_000_000

_FILLED_CELL = re.compile(rb'[<:]c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)>(?!</)')


def sheet_as_text(
    path: Path, name: str, sheet: str | None, wanted: Sequence[str], target: Path
) -> str | None:
    """Write the sheet that is named, or that fits, as CSV. Return its name if there are others."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with open_bytes(path) as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if sheet is not None:
            sheet = names[find_position(sheet, names, "sheet")]
        _check_no_stray_cells(path, name, [sheet] if sheet else names)
        sheet = sheet or _fitting_sheet(workbook, names, name, wanted)
        with target.open("w", encoding="utf-8", newline="") as copy:
            csv.writer(copy).writerows(map(_cell_text, row) for row in _rows(workbook, sheet))
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise FairsectError(
            f"{name} is not a workbook that can be read: {quote(str(error))}.",
            "save it as .xlsx without a password, or as CSV.",
        ) from None
    return sheet if len(names) > 1 else None


def _fitting_sheet(workbook: Any, names: Sequence[str], name: str, wanted: Sequence[str]) -> str:
    def fit(sheet: str) -> int:
        rows = _rows(workbook, sheet, MAX_TITLE_ROWS + 1)
        headers = ({fold(as_text(cell) or "") for cell in row} for row in rows)
        return max((len(header.intersection(map(fold, wanted))) for header in headers), default=0)

    if not names:
        raise FairsectError(f"{name} is empty: it has no sheet of cells.", "give it some rows.")
    fits = {sheet: fit(sheet) for sheet in names} if names[1:] else {names[0]: 0}
    fitting = [sheet for sheet in names if fits[sheet] == max(fits.values())]
    if len(fitting) > 1 and max(fits.values()):
        raise FairsectError(
            f"several sheets of {name} have these columns: {listing(fitting)}.",
            f"name one with {option_name('sheet')}.",
        )
    return fitting[0]


def _rows(workbook: Any, sheet: str, most: int | None = None) -> list[list[Any]]:
    """An error such as #N/A is an empty cell."""
    from python_calamine import MergedCellsNotSupported

    try:
        cells = workbook.get_sheet_by_name(sheet, load_merged_cells=True)
        merges = cells.merged_cell_ranges
    except MergedCellsNotSupported:  # .ods
        cells, merges = workbook.get_sheet_by_name(sheet, load_merged_cells=False), []
    table: list[list[Any]] = cells.to_python(skip_empty_area=False, nrows=most)
    # A cell merged down several rows is the value of each of them.
    for (top, left), (bottom, _) in merges:
        for row in table[top + 1 : bottom + 1]:
            row[left : left + 1] = table[top][left : left + 1]
    return table


def _cell_text(cell: object) -> str | None:
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time.min:
        cell = cell.date()
    text = as_text(cell)
    return NUMBER_PREFIX + text if text and type(cell) in (int, float) else text


def _check_no_stray_cells(path: Path, name: str, sheets: Sequence[str]) -> None:
    """One cell typed far from the table would take gigabytes, so look before a sheet is loaded."""
    with open_bytes(path) as file:
        if not zipfile.is_zipfile(file):
            return
        archive = zipfile.ZipFile(file)
        for sheet, part in _sheet_parts(archive).items():
            if sheet not in sheets:
                continue
            with archive.open(part) as xml:
                filled, row, letters = _extent(xml)
            columns = reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)
            if row * columns > max(MAX_SPARSE_CELLS, 100 * filled):
                raise FairsectError(
                    f"sheet {quote(sheet)} of {name} has a stray cell far from the others: "
                    f"its {filled:,} cells reach to {letters.decode()}{row}.",
                    "delete the rows and columns outside the table, "
                    f"or name another sheet with {option_name('sheet')}.",
                )


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where an .xlsx archive keeps each sheet."""
    listings = ["xl/workbook.xml", "xl/_rels/workbook.xml.rels"]
    members = set(archive.namelist())
    if not members.issuperset(listings):
        return {}
    book, links = (ElementTree.fromstring(archive.read(part)) for part in listings)
    parts = {
        link.get("Id"): "xl/" + link.get("Target", "").lstrip("/").removeprefix("xl/")
        for link in links
    }
    return {
        sheet.get("name", ""): parts[link]
        for sheet in book.iterfind(".//{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id") and parts.get(link) in members
    }


def _extent(xml: IO[bytes]) -> tuple[int, int, bytes]:
    """How many cells are filled, and the last row and column that have one."""
    filled, last_row, columns, tail = 0, 0, {b""}, b""
    while block := xml.read(1 << 20):
        cells = _FILLED_CELL.findall(tail + block)
        filled, tail = filled + len(cells), block[-200:]
        last_row = max([last_row, *(int(row) for _, row in cells)])
        columns.update(letters for letters, _ in cells)
    return filled, last_row, max(columns, key=lambda letters: (len(letters), letters))
