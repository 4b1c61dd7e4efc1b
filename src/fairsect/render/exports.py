"""Results as plain data: strict JSON, and records for data frames."""

import csv
import io
from collections.abc import Callable, Mapping
from typing import Any

Columns = dict[str, list[Any]]
# The kinds of row that a report has, the default first.
Kinds = Mapping[str, Callable[[Any], Columns]]


def as_csv(columns: Columns) -> str:
    """A spreadsheet runs text that starts like a formula, so such text gets a leading quote."""

    def inert(cell: object) -> object:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
            else cell
        )

    page = io.StringIO()
    rows = (columns, *zip(*columns.values(), strict=True))
    csv.writer(page).writerows(map(inert, row) for row in rows)
    return page.getvalue()
