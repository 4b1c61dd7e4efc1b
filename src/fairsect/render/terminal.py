"""Render blocks as text for a terminal, using Rich to wrap lines.

Rich's markup is switched off, so a user's value is only ever shown as text. Folds are written out
in full, and charts are left out. Tables are laid out here rather than by Rich, so that a narrow
terminal wraps the headers and names and never breaks a figure.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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

_Renderables = Iterator[RenderableType]

# Widths are in terminal columns. No number exceeds _MAX_FIGURE_WIDTH, so a wider cell holds words.
_MAX_FIGURE_WIDTH = 24
_MIN_NAME_WIDTH = 12
_COLUMN_GAP = 2
_INDENT = 2


def render_text(blocks: Iterable[Block], *, width: int = 80, styled: bool = False) -> str:
    """The blocks as lines of at most `width` cells, with ANSI codes only if `styled`."""
    output = io.StringIO()
    console = Console(
        file=output,
        width=width,
        force_terminal=styled,
        force_jupyter=False,
        color_system="standard" if styled else None,
        markup=False,
        emoji=False,
        highlight=False,
    )
    for renderable in _draw_blocks(blocks):
        console.print(renderable)
    return "".join(line.rstrip() + "\n" for line in output.getvalue().splitlines())


def _draw_blocks(blocks: Iterable[Block], previous: Block | None = None) -> _Renderables:
    """Draw blocks with a blank line between them, except between a heading and its text."""
    for block in blocks:
        renderables = list(_draw_block(block))
        if not renderables:
            continue
        is_text = isinstance(block, Paragraph | Bullets | Definitions)
        is_attached = block.attached or (is_text and isinstance(previous, Heading))
        if previous and not is_attached:
            yield Text()
        yield from renderables
        previous = block


def _draw_block(block: Block) -> _Renderables:
    match block:
        case Heading(text):
            yield _text(text, "bold")
        case Paragraph(words) | Verbatim(words):
            yield _text(words)
        case Bullets(items):
            yield from map(_bullet, items)
        case Definitions(meanings):
            for term, meaning in meanings.items():
                yield _bullet([f"{term}: ", *spans(meaning)])
        case TextTable():
            yield _AlignedTable(block)
        case Card("", blocks) | Appendix(blocks):
            yield from _draw_blocks(blocks)
        case Card(title, blocks):
            yield _text(title, "bold")
            for part in blocks:
                if isinstance(part, Paragraph):
                    yield _indented(part.words)
                else:
                    yield from _draw_block(part)
        case Fold(title, blocks):
            yield _text(title, "bold") if block.major else _text(f"{title}:")
            yield from _draw_blocks(blocks, previous=Heading(title))
        case Chart():
            pass
        case _:
            raise TypeError(f"a terminal cannot draw {type(block).__name__}")


def _text(words: Words, style: str = "") -> Text:
    """Convert `Words` to Rich text. Of the spans' styles, only "strong" shows, as bold."""
    parts = [
        (printable(span.text), "bold" if span.style == "strong" else "") for span in spans(words)
    ]
    return Text.assemble(*parts, style=style, overflow="fold")


def _indented(words: Words, style: str = "") -> Padding:
    return Padding(_text(words, style), (0, 0, 0, _INDENT))


def _bullet(words: Words) -> Table:
    """A list item whose later lines are indented to line up with its first."""
    grid = Table.grid()
    grid.add_column(no_wrap=True, width=_INDENT)
    grid.add_column(overflow="fold")
    grid.add_row("-", _text(words))
    return grid


@dataclass(frozen=True)
class _AlignedTable:
    """A Rich renderable for a table, with the names on the left and the figures right-aligned."""

    table: TextTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> _Renderables:
        header, columns = TextRow(self.table.headers), self.table.columns
        rows = [header, *self.table.rows]
        cells_by_row = [[_text(row.cell(column)).plain for column in columns] for row in rows]
        widths = _column_widths(cells_by_row, options.max_width)
        for row, cells in zip(rows, cells_by_row, strict=True):
            for line in _row_lines(cells, widths, console):
                yield _text(line, "underline" if row is header else "")
            if row.remark:
                yield _indented(row.remark, "dim")
            if row.details:
                yield from _draw_block(row.details)


def _column_widths(cells_by_row: Sequence[Sequence[str]], max_width: int) -> list[int]:
    """Choose the columns' widths so that the table fits `max_width`, if it can.

    The first row holds the headers, and the first column holds the names. Each step below narrows
    the table only as far as is still needed.
    """
    columns = list(zip(*cells_by_row, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    available = max_width - _COLUMN_GAP * (len(widths) - 1)

    def narrow_widest_column(down_to: int) -> None:
        while sum(widths) > available and max(widths[1:], default=0) > down_to:
            widths[widths.index(max(widths[1:]), 1)] -= 1

    # Wrap the headers between their words, starting from the right.
    for index in reversed(range(len(columns))):
        header, *cells = columns[index]
        narrowest = max(map(cell_len, [*header.split(), *cells]))
        excess = max(sum(widths) - available, 0)
        widths[index] = max(widths[index] - excess, narrowest)
    # Wrap any column of words that is wider than the names.
    narrow_widest_column(down_to=max(_MAX_FIGURE_WIDTH, widths[0]))
    # Wrap the names.
    widths[0] = min(widths[0], max(available - sum(widths[1:]), _MIN_NAME_WIDTH))
    # Wrap the columns of words further.
    narrow_widest_column(down_to=_MAX_FIGURE_WIDTH)
    return widths


def _row_lines(cells: Sequence[str], widths: Sequence[int], console: Console) -> Iterator[str]:
    """The lines of one row, with each cell wrapped and padded to its column's width."""
    wrapped = [_wrap_with_indent(cells[0], widths[0], console)]
    for cell, width in zip(cells[1:], widths[1:], strict=True):
        wrapped.append(_wrap(cell, width, console))
    for name, *figures in zip_longest(*wrapped, fillvalue=""):
        line = name + " " * (widths[0] - cell_len(name))
        for figure, width in zip(figures, widths[1:], strict=True):
            line += " " * (_COLUMN_GAP + width - cell_len(figure)) + figure
        yield line


def _wrap(text: str, width: int, console: Console) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [line.plain.rstrip() for line in _text(text).wrap(console, width)]


def _wrap_with_indent(text: str, width: int, console: Console) -> list[str]:
    """Wrap text with a hanging indent, so that a long name does not look like two rows."""
    if cell_len(text) <= width:
        return [text]
    first, *rest = _wrap(text, width - _INDENT, console)
    return [first, *(" " * _INDENT + line for line in rest)]
