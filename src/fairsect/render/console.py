"""Laying text out for a terminal. Users' text is only ever passed as text, never as markup."""

import io
import re
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

# Control characters, and the marks that reverse the direction of what follows.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

BLANK = Text("")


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


def columns(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A first column that wraps, and figures that stay whole."""
    table = Table(box=None, padding=(0, 0, 0, 2), pad_edge=False, header_style="underline")
    table.add_column(text(headers[0]), overflow="fold")
    for header in headers[1:]:
        table.add_column(text(header), justify="right", no_wrap=True, overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    return table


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
