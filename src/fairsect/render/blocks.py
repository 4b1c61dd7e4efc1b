"""The blocks that a report is made of: headings, paragraphs, lists, tables, cards and charts.

Sections yield blocks, and the terminal, Markdown and HTML renderers draw them. Every string in a
block is plain text and never markup, because it may hold a user's column names or values. Each
renderer passes that text through `printable`, and escapes it for the medium.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

# Control characters, and the marks that reverse the direction of the text after them.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_RTL_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
# A run of text in a right-to-left script, such as Hebrew or Arabic. A renderer must isolate the
# run, or the figures that follow it are displayed on its other side.
RIGHT_TO_LEFT = re.compile(rf"{_RTL_LETTER}(?:[-0-9 .,'\u200c]*{_RTL_LETTER})*")


@dataclass(frozen=True)
class Span:
    """A piece of text with one style.

    The style "flag" marks bad news, "soft" marks small print, and "term" marks a term that is
    being defined.
    """

    text: str
    style: Literal["strong", "flag", "soft", "term", "code"] | None = None
    # The anchor of a heading that the text links to, on a page.
    link: str = ""


# How a card is marked: as a warning, or with the verdict of a check.
Tone = Literal["alert", "pass", "fail", "inconclusive"]
# Text with optional styles. The parts of a sequence are joined without spaces.
Words = str | Span | Sequence[str | Span]


def spans(words: Words) -> list[Span]:
    """Convert any form of `Words` to a list of spans, dropping empty strings."""
    parts = [words] if isinstance(words, str | Span) else words
    return [part if isinstance(part, Span) else Span(part) for part in parts if part]


@dataclass(frozen=True)
class Block:
    """The base class of everything that a renderer can draw."""

    _: KW_ONLY
    # Whether a terminal leaves no blank line between the previous block and this block.
    attached: bool = False


Blocks = Iterator[Block]


@dataclass(frozen=True)
class Heading(Block):
    """The title of a section or, if `minor`, of a part of a section."""

    text: str
    minor: bool = False
    # The HTML id. A page's table of contents lists the headings that have an anchor.
    anchor: str = ""


@dataclass(frozen=True)
class Paragraph(Block):
    words: Words


@dataclass(frozen=True)
class Bullets(Block):
    items: Sequence[Words]


@dataclass(frozen=True)
class Definitions(Block):
    """A list of terms with their meanings."""

    meanings: Mapping[str, Words]


@dataclass(frozen=True)
class Verbatim(Block):
    """Text to copy, such as a command."""

    text: str


@dataclass(frozen=True)
class TextRow:
    """One row of a table.

    Attributes:
        cells: A name, and then its figures. The last columns may be omitted.
        remark: Text that is shown under the row.
        details: A block that is shown under the row, after the remark.
        strong: Whether a page highlights the row as a finding.
    """

    cells: Sequence[Words]
    remark: Words = ""
    details: Block | None = None
    strong: bool = False

    def cell(self, column: int) -> Words:
        """The cell in this column, or "" if the row omits it."""
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class TextTable(Block):
    """A table with names in the first column, and right-aligned figures in the others."""

    headers: Sequence[str]
    rows: Sequence[TextRow]
    # The columns that a narrow page may place under the previous column, to fit a phone.
    stacked: Sequence[int] = ()

    @property
    def columns(self) -> list[int]:
        """The indices of the columns to draw. A column that is empty in every row is skipped."""
        indices = range(len(self.headers))
        return [column for column in indices if any(row.cell(column) for row in self.rows)]


@dataclass(frozen=True)
class Card(Block):
    """A titled box that sets an answer or a warning apart from the rest of the report."""

    title: str
    blocks: Sequence[Block]
    tone: Tone | None = None


@dataclass(frozen=True)
class Fold(Block):
    """Blocks under a title, which the reader can fold away where the medium allows."""

    title: str
    blocks: Sequence[Block]
    open: bool = False
    # Whether the title is styled as a heading.
    major: bool = False


@dataclass(frozen=True)
class Appendix(Block):
    """The details after a summary. A page folds them by heading, and prints them on request."""

    blocks: Sequence[Block]

    @property
    def parts(self) -> list[tuple[Heading | None, list[Block]]]:
        """The blocks grouped by major heading. Blocks before the first heading come under None."""
        parts: list[tuple[Heading | None, list[Block]]] = [(None, [])]
        for block in self.blocks:
            if isinstance(block, Heading) and not block.minor:
                parts.append((block, []))
            else:
                parts[-1][1].append(block)
        return [(heading, blocks) for heading, blocks in parts if blocks]


@dataclass(frozen=True)
class Chart(Block):
    """A chart, which `plot(ax=...)` draws on Matplotlib axes. Only a page shows charts."""

    plot: Callable[..., object]
    caption: str


def printable(text: str) -> str:
    """Escape the characters that could move the cursor, change colour or start a new line."""
    # `ascii` gives the escape sequence between quotes.
    return _UNSAFE_CHARACTER.sub(lambda match: ascii(match[0]).strip("'"), text)
