"""Blocks as one HTML file that needs nothing else, or as a notebook's output."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fairsect.render.blocks import RIGHT_TO_LEFT, Block, Chart, TextTable, Words, printable, spans

# A cell that is a phrase or a long name, and no figure. It may be broken anywhere.
_WORDS = re.compile(r"[^\W\d].{17}|.*[^\s\d.,%/-]{13}|.*\w{16}")
_LONG_NAME = re.compile(r"\w{32,}")
_MOST_FIGURES_ON_A_PHONE = 5


def render_page(title: str, summary: Words, blocks: Iterable[Block]) -> str:
    from fairsect.render.canvas import as_svg

    numbers = count()

    def svg(chart: Chart) -> Markup:
        # Matplotlib escapes the text in it.
        return Markup(as_svg(chart.plot, str(next(numbers))))

    template = _environment().get_template("page.html")
    return template.render(title=title, summary=summary, blocks=blocks, svg=svg, is_page=True)


def render_fragment(blocks: Iterable[Block]) -> str:
    return _environment().get_template("notebook.html").render(blocks=blocks, is_page=False)


class _Column(NamedTuple):
    """`place` counts a phone's columns of figures, on which a stacked one takes none of its own."""

    number: int
    place: int
    is_stacked: bool
    is_words: bool


def _columns(table: TextTable) -> list[_Column]:
    columns: list[_Column] = []
    drawn = table.columns
    stacked = table.stacked if len(drawn) - 1 > _MOST_FIGURES_ON_A_PHONE else ()
    for number in drawn:
        place = columns[-1].place if columns else -1
        is_stacked = number in stacked and place > 0 and not columns[-1].is_stacked
        cells = ("".join(span.text for span in spans(row.cell(number))) for row in table.rows)
        is_words = any(_WORDS.match(cell) for cell in cells)
        columns.append(_Column(number, place + (not is_stacked), is_stacked, is_words))
    return columns


def _as_text(value: object) -> object:
    if isinstance(value, Markup):
        return value
    text = _LONG_NAME.sub(lambda name: name[0].replace("_", "_<wbr>"), str(_as_plain_text(value)))
    return Markup(RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", text))


def _as_plain_text(value: object) -> Markup:
    """For a title or an attribute, which can hold no element."""
    return escape(printable(str(value)))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fairsect.render"),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        spans=spans, columns_of=_columns, kind=lambda block: type(block).__name__
    )
    environment.filters["plain"] = _as_plain_text
    return environment
