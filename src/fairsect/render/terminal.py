"""Blocks as a terminal's text. Users' text is only ever passed as text, never as markup."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fairsect.render.blocks import (
    Appendix,
    Block,
    Bullets,
    Card,
    Chart,
    Definitions,
    Fold,
    Heading,
    Paragraph,
    TextRow,
    TextTable,
    Verbatim,
    Words,
    printable,
    spans,
)

_Lines = Iterator[RenderableType]
_WIDEST_FIGURE = 24


def render_text(blocks: Iterable[Block], *, width: int = 80, styled: bool = False) -> str:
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
    for lines in _spaced(blocks):
        console.print(lines)
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def _spaced(blocks: Iterable[Block], before: Block | None = None) -> _Lines:
    """A blank line parts two blocks, but not a heading from the words under it."""
    for block in blocks:
        if lines := list(_drawn(block)):
            is_text = isinstance(block, Paragraph | Bullets | Definitions)
            if before and not (block.attached or (isinstance(before, Heading) and is_text)):
                yield Text()
            yield from lines
            before = block


def _drawn(block: Block) -> _Lines:
    match block:
        case Heading(text):
            yield _text(text, "bold")
        case Paragraph(words) | Verbatim(words):
            yield _text(words)
        case Bullets(items):
            yield from map(_bullet, items)
        case Definitions(meanings):
            yield from (_bullet([f"{term}: ", *spans(words)]) for term, words in meanings.items())
        case TextTable():
            yield _Aligned(block)
        case Card("", blocks) | Appendix(blocks):
            yield from _spaced(blocks)
        case Card(title, blocks):
            yield _text(title, "bold")
            for each in blocks:
                yield from [_indented(each.words)] if isinstance(each, Paragraph) else _drawn(each)
        case Fold(title, blocks):
            yield _text(title, "bold") if block.major else _text(f"{title}:")
            yield from _spaced(blocks, Heading(title))
        case Chart():
            pass
        case _:
            raise TypeError(f"a terminal cannot draw {type(block).__name__}")


def _text(words: Words, style: str = "") -> Text:
    parts = ((printable(each.text), "bold" * (each.style == "strong")) for each in spans(words))
    return Text.assemble(*parts, style=style, overflow="fold")


def _indented(words: Words, style: str = "") -> Padding:
    return Padding(_text(words, style), (0, 0, 0, 2))


def _bullet(words: Words) -> Table:
    grid = Table.grid()
    grid.add_column(no_wrap=True, width=2)
    grid.add_column(overflow="fold")
    grid.add_row("-", _text(words))
    return grid


@dataclass(frozen=True)
class _Aligned:
    """A first column that wraps with an indent, and figures that stay whole."""

    table: TextTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> _Lines:
        rows, columns = [TextRow(self.table.headers), *self.table.rows], self.table.columns
        lines = [[_text(row.cell(column)).plain for column in columns] for row in rows]
        widths = _fitted(lines, options.max_width)
        for row, cells in zip(rows, lines, strict=True):
            name, *figures = cells
            wrapped = [_hanging(name, widths[0], console)]
            wrapped += map(partial(_wrapped, console=console), figures, widths[1:])
            for first, *others in zip_longest(*wrapped, fillvalue=""):
                padded = (
                    " " * (2 + width - cell_len(cell)) + cell
                    for cell, width in zip(others, widths[1:], strict=True)
                )
                line = first + " " * (widths[0] - cell_len(first)) + "".join(padded)
                yield _text(line, "underline" if row is rows[0] else "")
            if row.remark:
                yield _indented(row.remark, "dim")
            if row.details:
                yield from _drawn(row.details)


def _fitted(lines: Sequence[Sequence[str]], room: int) -> list[int]:
    """The columns' widths. To fit, the headers wrap first, and then the widest cells."""
    columns = list(zip(*lines, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    room -= 2 * (len(widths) - 1)
    for place, (header, *cells) in reversed(list(enumerate(columns))):
        narrowest = max(map(cell_len, [*header.split(), *cells]))
        widths[place] = max(widths[place] - max(sum(widths) - room, 0), narrowest)
    # No figure is as wide as this, so only words wrap.
    while sum(widths) > room and max(widths[1:], default=0) > max(_WIDEST_FIGURE, widths[0]):
        widths[widths.index(max(widths), 1)] -= 1
    widths[0] = min(widths[0], max(room - sum(widths[1:]), 12))
    while sum(widths) > room and max(widths[1:], default=0) > _WIDEST_FIGURE:
        widths[widths.index(max(widths[1:]), 1)] -= 1
    return widths


def _wrapped(words: str, width: int, console: Console) -> list[str]:
    if cell_len(words) <= width:
        return [words]
    return [line.plain.rstrip() for line in _text(words).wrap(console, width)]


def _hanging(words: str, width: int, console: Console) -> list[str]:
    if cell_len(words) <= width:
        return [words]
    first, *rest = _wrapped(words, width - 2, console)
    return [first, *(f"  {line}" for line in rest)]
