"""Laying text out for a terminal. Users' text is only ever passed as text, never as markup."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

# Control characters, and the marks that reverse the direction of what follows.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

BLANK = Text("")

Parts = Iterator[RenderableType]


def printable(words: str) -> str:
    """Text that cannot move the cursor, change colour or start a line of its own."""
    return _UNSAFE.sub(lambda mark: ascii(mark[0])[1:-1], words)


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style=style, overflow="fold")


def heading(words: str) -> Text:
    return text(words, "bold")


def indented(words: str, style: str = "") -> Padding:
    return Padding(text(words, style), (0, 0, 0, 2))


def bullet(*parts: Text) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True, width=1)
    grid.add_column(overflow="fold")
    grid.add_row("-", Text.assemble(*parts))
    return grid


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    # Shown indented under the row.
    remark: str = ""


@dataclass(frozen=True)
class Columns:
    """A first column that wraps with an indent, and figures that stay whole. Empty ones go."""

    headers: Sequence[str]
    rows: Sequence[Row]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Parts:
        table = [[*map(printable, row.cells), *[""] * len(self.headers)] for row in self.rows]
        table.insert(0, list(map(printable, self.headers)))
        used = [i for i in range(1, len(self.headers)) if any(cells[i] for cells in table[1:])]
        widths = {i: max(cell_len(cells[i]) for cells in table) + 2 for i in used}
        room = max(options.max_width - sum(widths.values()), 12)
        first = min(room, max(cell_len(cells[0]) for cells in table))
        for cells, row in zip(table, [None, *self.rows], strict=True):
            name, *rest = _hanging(cells[0], first, console)
            figures = "".join(" " * (widths[i] - cell_len(cells[i])) + cells[i] for i in used)
            yield text(name + " " * (first - cell_len(name)) + figures, "" if row else "underline")
            yield from map(text, rest)
            if row and row.remark:
                yield indented(row.remark, "dim")


def _hanging(words: str, width: int, console: Console) -> list[str]:
    if cell_len(words) <= width:
        return [words]
    first, *rest = (line.plain.rstrip() for line in text(words).wrap(console, width - 2))
    return [first, *(f"  {line}" for line in rest)]


def render(parts: Iterable[RenderableType], *, width: int = 80, styled: bool = False) -> str:
    page = io.StringIO()
    console = Console(
        file=page,
        width=width,
        force_terminal=styled,
        force_jupyter=False,
        color_system="standard" if styled else None,
        markup=False,
        emoji=False,
        highlight=False,
    )
    for part in parts:
        console.print(part)
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())
