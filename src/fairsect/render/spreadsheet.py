"""Columns as the sheets of a workbook. Users' text stays text, and is never a formula."""

import math
import re
from collections.abc import Mapping
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from fairsect.render.blocks import printable
from fairsect.render.exports import Columns

_WIDEST = 70
# XML cannot hold these.
_NOT_CHARACTERS = re.compile("[\ud800-\udfff\ufffe\uffff]")
_BOLD, _WRAPPED = Font(bold=True), Alignment(wrap_text=True, vertical="top")


def write_sheets(sheets: Mapping[str, Columns], file: IO[bytes]) -> None:
    book = Workbook(write_only=True)
    for title, columns in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        for place, (name, cells) in enumerate(columns.items(), 1):
            longest = max(len(each) for each in (name, *cells) if isinstance(each, str))
            sheet.column_dimensions[get_column_letter(place)].width = min(
                max(longest, 8) + 2, _WIDEST
            )
        header = [_cell(sheet, name) for name in columns]
        for cell in header:
            cell.font = _BOLD
        sheet.append(header)
        for row in zip(*columns.values(), strict=True):
            sheet.append([_cell(sheet, value) for value in row])
    book.save(file)


def _cell(sheet: Any, value: object) -> Any:
    if isinstance(value, float) and math.isfinite(value):
        cell = WriteOnlyCell(sheet, value)
        cell.number_format = "0.0E+00" if 0 < abs(value) < 0.0005 else "0.000"
        return cell
    if not isinstance(value, str | float):
        return value
    text = _NOT_CHARACTERS.sub("\ufffd", printable(str(value)))
    cell = WriteOnlyCell(sheet, text)
    # Or openpyxl would take =1+1 for a formula and #N/A for an error. The prefix outlasts editing.
    cell.data_type, cell.quotePrefix = "s", not text[:1].isalpha()
    if len(text) > _WIDEST:
        cell.alignment = _WRAPPED
    return cell
