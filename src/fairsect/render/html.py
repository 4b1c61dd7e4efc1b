"""Render blocks as a self-contained HTML page, or as a fragment for a notebook.

The markup is in the Jinja templates beside this module. Every value that a template prints goes
through `_escape_text`, so users' text never becomes markup.
"""

import re
from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fairsect.render.blocks import RIGHT_TO_LEFT, Block, Chart, TextTable, Words, printable, spans

# A table cell that holds a phrase or a long name rather than a figure, and so may wrap anywhere.
_WORDY_CELL = re.compile(r"[^\W\d].{17}|.*[^\s\d.,%/-]{13}|.*\w{16}")
# A name that is so long that it must be allowed to wrap at its underscores.
_LONG_NAME = re.compile(r"\w{32,}")
_MAX_FIGURE_COLUMNS_ON_A_PHONE = 5


def render_page(title: str, summary: Words, blocks: Iterable[Block]) -> str:
    """A whole page, with its styles and charts inline. `summary` goes under the title."""
    from fairsect.render.canvas import as_svg

    chart_numbers = count()

    def svg(chart: Chart) -> Markup:
        # This is safe to mark as markup, because Matplotlib escapes the text in an SVG.
        return Markup(as_svg(chart.plot, str(next(chart_numbers))))

    template = _environment().get_template("page.html")
    return template.render(title=title, summary=summary, blocks=blocks, svg=svg, is_page=True)


def render_fragment(blocks: Iterable[Block]) -> str:
    """HTML for a notebook's output cell, without charts."""
    return _environment().get_template("notebook.html").render(blocks=blocks, is_page=False)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fairsect.render"),
        autoescape=True,
        finalize=_escape_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        spans=spans, columns_of=_layout_columns, kind=lambda block: type(block).__name__
    )
    environment.filters["plain"] = _escape_plain
    return environment


def _escape_text(value: object) -> Markup:
    """Escape a value, let its long names wrap, and isolate its right-to-left text."""
    if isinstance(value, Markup):
        return value
    text = _LONG_NAME.sub(lambda name: name[0].replace("_", "_<wbr>"), str(_escape_plain(value)))
    return Markup(RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", text))


def _escape_plain(value: object) -> Markup:
    """Escape a value for a title or an attribute, where no element is allowed."""
    return escape(printable(str(value)))


class _Column(NamedTuple):
    """How a template lays out one column of a table.

    Attributes:
        number: The column's index in the table.
        place: Its position on a phone. A stacked column shares the previous column's position.
        is_stacked: Whether a phone shows it under the previous column.
        is_words: Whether it holds text that may wrap, rather than figures.
    """

    number: int
    place: int
    is_stacked: bool
    is_words: bool


def _layout_columns(table: TextTable) -> list[_Column]:
    """Lay out the non-empty columns. They are stacked only if a phone cannot fit them all."""
    numbers = table.columns
    is_too_wide = len(numbers) - 1 > _MAX_FIGURE_COLUMNS_ON_A_PHONE
    columns: list[_Column] = []
    place = -1
    for number in numbers:
        # Nothing is stacked under the names, nor under a column that is itself stacked.
        can_stack = place > 0 and not columns[-1].is_stacked
        is_stacked = is_too_wide and can_stack and number in table.stacked
        if not is_stacked:
            place += 1
        cells = ("".join(span.text for span in spans(row.cell(number))) for row in table.rows)
        is_words = any(_WORDY_CELL.match(cell) for cell in cells)
        columns.append(_Column(number, place, is_stacked, is_words))
    return columns
