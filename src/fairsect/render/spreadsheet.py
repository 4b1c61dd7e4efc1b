"""Writing columns as the sheets of an Excel workbook, in which no text is ever a formula."""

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

# A column's width, in characters. Longer text is wrapped.
_MIN_WIDTH = 10
_MAX_WIDTH = 70
_PADDING = 2
# With three decimals, a smaller number would be shown as 0.000.
_SMALLEST_IN_DECIMALS = 0.0005
# XML cannot hold lone surrogates, or these two noncharacters.
_INVALID_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_BOLD = Font(bold=True)
_WRAPPED = Alignment(wrap_text=True, vertical="top")


def write_sheets(sheets: Mapping[str, Columns], file: IO[bytes]) -> None:
    """Write a workbook with one sheet for each title, under a bold and frozen header row."""
    book = Workbook(write_only=True)
    for title, columns in sheets.items():
        _fill_sheet(book.create_sheet(title), columns)
    book.save(file)


def _fill_sheet(sheet: Any, columns: Columns) -> None:
    sheet.freeze_panes = "A2"
    for position, (name, values) in enumerate(columns.items(), 1):
        longest = max(len(text) for text in (name, *values) if isinstance(text, str))
        width = min(max(longest + _PADDING, _MIN_WIDTH), _MAX_WIDTH)
        sheet.column_dimensions[get_column_letter(position)].width = width

    header = [_text_cell(sheet, name) for name in columns]
    for cell in header:
        cell.font = _BOLD
    sheet.append(header)
    for row in zip(*columns.values(), strict=True):
        sheet.append([_cell(sheet, value) for value in row])


def _cell(sheet: Any, value: object) -> Any:
    """Return a value's cell. Excel has no infinity or NaN, so those are written as text."""
    if isinstance(value, float) and math.isfinite(value):
        cell = WriteOnlyCell(sheet, value)
        cell.number_format = "0.0E+00" if 0 < abs(value) < _SMALLEST_IN_DECIMALS else "0.000"
        return cell
    if isinstance(value, str | float):
        return _text_cell(sheet, str(value))
    return value


def _text_cell(sheet: Any, text: str) -> Any:
    text = _INVALID_IN_XML.sub("\ufffd", printable(text))
    cell = WriteOnlyCell(sheet, text)
    # Without this type, openpyxl would take "=1+1" for a formula and "#N/A" for an error.
    cell.data_type = "s"
    # The prefix keeps the cell as text even after someone edits it.
    cell.quotePrefix = not text[:1].isalpha()
    if len(text) > _MAX_WIDTH:
        cell.alignment = _WRAPPED
    return cell
