"""Copying one sheet of a workbook (.xlsx, .xls, .ods) out as CSV, which is then read as usual.

The sheet is the one that the user names, or else the one whose header has the most of the wanted
columns. Calamine loads a sheet as one dense rectangle, so the extent of an .xlsx sheet is checked
first: one cell typed far from the table would otherwise take gigabytes.
"""

import csv
import datetime
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import as_text, find_position, fold, listing, quote
from fairsect.sources.files.paths import open_bytes
from fairsect.sources.files.text import MAX_TITLE_ROWS

# Text is written trimmed, so this prefix tells the true number 12.345 from text that looks like it.
NUMBER_PREFIX = " "

# If a sheet's rectangle has more cells than this, at least one in a hundred must be filled.
MAX_SPARSE_CELLS = 3_000_000

# The XML of a cell that has a value. The groups are its column letters and its row number.
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)>(?!</)')


def write_sheet_as_csv(
    path: Path, name: str, sheet: str | None, wanted: Sequence[str], target: Path
) -> str | None:
    """Write one sheet to `target`, and return the sheet's name if the workbook has others.

    Args:
        path: The workbook.
        name: What messages call it.
        sheet: The sheet that the user named, if any.
        wanted: The columns that will be read, by which a sheet is chosen.
        target: The CSV file to write.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with open_bytes(path) as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = [s.name for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if sheet is not None:
            sheet = sheets[find_position(sheet, sheets, "sheet")]
        _check_no_stray_cells(path, name, [sheet] if sheet else sheets)
        sheet = sheet or _choose_sheet(workbook, sheets, name, wanted)
        with target.open("w", encoding="utf-8", newline="") as copy:
            csv.writer(copy).writerows(map(_cell_text, row) for row in _rows(workbook, sheet))
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise FairsectError(
            f"{name} is not a workbook that can be read: {quote(str(error))}.",
            "save it as .xlsx without a password, or as CSV.",
        ) from None
    return sheet if len(sheets) > 1 else None


def _choose_sheet(workbook: Any, sheets: Sequence[str], name: str, wanted: Sequence[str]) -> str:
    """The sheet with the most wanted names in one of its first rows. A tie is refused."""
    if not sheets:
        raise FairsectError(f"{name} is empty: it has no sheet of cells.", "give it some rows.")
    if len(sheets) == 1:
        return sheets[0]
    wanted_names = set(map(fold, wanted))
    names_found = dict.fromkeys(sheets, 0)
    for sheet in sheets:
        for row in _rows(workbook, sheet, limit=MAX_TITLE_ROWS + 1):
            names = {fold(as_text(cell) or "") for cell in row}
            names_found[sheet] = max(names_found[sheet], len(names & wanted_names))
    most = max(names_found.values())
    best = [sheet for sheet in sheets if names_found[sheet] == most]
    if len(best) > 1 and most > 0:
        raise FairsectError(
            f"several sheets of {name} have these columns: {listing(best)}.",
            f"name one with {option_name('sheet')}.",
        )
    return best[0]


def _rows(workbook: Any, sheet: str, limit: int | None = None) -> list[list[Any]]:
    """A sheet's rows. An error such as #N/A is empty, and a merged cell fills all its rows."""
    from python_calamine import MergedCellsNotSupported

    try:
        cells = workbook.get_sheet_by_name(sheet, load_merged_cells=True)
        merged_ranges = cells.merged_cell_ranges
    except MergedCellsNotSupported:  # .ods
        cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False)
        merged_ranges = []
    rows: list[list[Any]] = cells.to_python(skip_empty_area=False, nrows=limit)
    for (top, left), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell_text(cell: object) -> str | None:
    """A cell as text. Midnight is dropped from a date, and a true number gets `NUMBER_PREFIX`."""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time.min:
        cell = cell.date()
    text = as_text(cell)
    return NUMBER_PREFIX + text if text and type(cell) in (int, float) else text


def _check_no_stray_cells(path: Path, name: str, sheets: Sequence[str]) -> None:
    """Refuse an .xlsx sheet whose few cells span a huge rectangle, without loading the sheet."""
    with open_bytes(path) as file:
        if not zipfile.is_zipfile(file):
            return
        archive = zipfile.ZipFile(file)
        for sheet, member in _sheet_members(archive).items():
            if sheet not in sheets:
                continue
            with archive.open(member) as xml:
                filled, last_row, last_column = _extent(xml)
            if last_row * _column_number(last_column) > max(MAX_SPARSE_CELLS, 100 * filled):
                raise FairsectError(
                    f"sheet {quote(sheet)} of {name} has a stray cell far from the others: "
                    f"its {filled:,} cells reach to {last_column}{last_row}.",
                    "delete the rows and columns outside the table, "
                    f"or name another sheet with {option_name('sheet')}.",
                )


def _sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """By sheet name, the member of an .xlsx archive that holds the sheet's XML."""
    workbook_xml, relationships_xml = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    members = set(archive.namelist())
    if not {workbook_xml, relationships_xml} <= members:
        return {}
    workbook = ElementTree.fromstring(archive.read(workbook_xml))
    member_by_id = {
        link.get("Id"): "xl/" + link.get("Target", "").lstrip("/").removeprefix("xl/")
        for link in ElementTree.fromstring(archive.read(relationships_xml))
    }
    return {
        sheet.get("name", ""): member_by_id[value]
        for sheet in workbook.iterfind(".//{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id") and member_by_id.get(value) in members
    }


def _extent(xml: IO[bytes]) -> tuple[int, int, str]:
    """The approximate number of filled cells, the last filled row, and the last column's name."""
    filled = last_row = 0
    columns = {b""}
    overlap = b""  # Blocks overlap, so that a cell is not missed at a boundary.
    while block := xml.read(1 << 20):
        cells = _FILLED_CELL.findall(overlap + block)
        overlap = block[-200:]
        filled += len(cells)
        last_row = max([last_row, *(int(row) for _, row in cells)])
        columns.update(letters for letters, _ in cells)
    return filled, last_row, max(columns, key=lambda letters: (len(letters), letters)).decode()


def _column_number(letters: str) -> int:
    """A column's number from its letters: A is 1, Z is 26, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
