"""What a public function is given as data: rows to read, or tables of sums."""

from typing import Any

from fairsect.errors import FairsectError
from fairsect.sources.layout import ReadOptions, read_layout
from fairsect.sources.tabulate import read_table
from fairsect.table import Design, Table, merge
from fairsect.text import listing


class Input:
    """Knows its design at once, so that the other options can be checked before it is read."""

    def __init__(self, data: Any, options: ReadOptions) -> None:
        self.parts = list(data) if isinstance(data, list | tuple) else [data]
        tables = [part for part in self.parts if isinstance(part, Table)]
        if not self.parts:
            raise FairsectError("there is no data.", "give at least one file or frame.")
        if 0 < len(tables) < len(self.parts):
            raise FairsectError(
                "tables of sums and rows cannot be mixed.", "tabulate the rows first."
            )
        self._content = _rolled_up(merge(tables), options) if tables else read_layout(options)

    @property
    def design(self) -> Design:
        return self._content.design

    def read(self) -> Table:
        if isinstance(self._content, Table):
            return self._content
        return read_table(self.parts, self._content)


def _rolled_up(table: Table, options: ReadOptions) -> Table:
    given = [name for name, value in options.items() if value is not None and value is not False]
    if fixed := [name for name in given if name not in ("sensitive", "control")]:
        raise FairsectError(
            f"a table of sums has already been read, so it cannot take {listing(fixed)}.",
            "give such options to tabulate.",
        )
    if not given:
        return table
    return table.roll_up(options.get("sensitive"), control=options.get("control"))
