"""What a report is made of, in any medium. Every string here is text, and never markup."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

# MERGED from render.blocks:
# What a report is made of, in any medium. Every string here is text, and never markup.


@dataclass(frozen=True)
class Span:
    """Words in a style. A "flag" is bad news, and a "term" is being defined."""

    text: str
    style: Literal["strong", "flag", "soft", "term", "code"] | None = None
    # The anchor of the heading that it points to.
    link: str = ""


Tone = Literal["alert", "pass", "fail", "inconclusive"]
# A sequence runs on, with no spaces put between its parts.
Words = str | Span | Sequence[str | Span]


def spans(words: Words) -> list[Span]:
    parts = [words] if isinstance(words, str | Span) else words
    return [part if isinstance(part, Span) else Span(part) for part in parts if part]


@dataclass(frozen=True)
class Block:
    _: KW_ONLY
    # Whether it belongs to the block before it, with no gap between them.
    attached: bool = False


Blocks = Iterator[Block]


@dataclass(frozen=True)
class Heading(Block):
    text: str
    minor: bool = False
    # A page lists the headings that have one.
    anchor: str = ""


@dataclass(frozen=True)
class Paragraph(Block):
    words: Words


@dataclass(frozen=True)
class Bullets(Block):
    items: Sequence[Words]


@dataclass(frozen=True)
class Definitions(Block):
    meanings: Mapping[str, Words]


@dataclass(frozen=True)
class Verbatim(Block):
    """Text to copy, such as a command."""

    text: str


@dataclass(frozen=True)
class TextRow:
    """A name and its figures. It may stop short of the last columns."""

    cells: Sequence[Words]
    # These two stand under the row.
    remark: Words = ""
    details: Block | None = None
    strong: bool = False

    def cell(self, column: int) -> Words:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class TextTable(Block):
    headers: Sequence[str]
    rows: Sequence[TextRow]
    # The columns that may stand under the one before them, to fit a phone.
    stacked: Sequence[int] = ()

    @property
    def columns(self) -> list[int]:
        """Those that are drawn, since an empty one is not."""
        every = range(len(self.headers))
        return [column for column in every if any(row.cell(column) for row in self.rows)]


@dataclass(frozen=True)
class Card(Block):
    """Blocks that are set apart from the rest."""

    title: str
    blocks: Sequence[Block]
    tone: Tone | None = None


@dataclass(frozen=True)
class Fold(Block):
    """Blocks under a title, which the reader can fold away where the medium allows."""

    title: str
    blocks: Sequence[Block]
    open: bool = False
    # Whether the title is a heading.
    major: bool = False


@dataclass(frozen=True)
class Appendix(Block):
    """What follows the summary. A page folds it by its headings, and prints it only on request."""

    blocks: Sequence[Block]

    @property
    def parts(self) -> list[tuple[Heading | None, list[Block]]]:
        """Each major heading with the blocks under it, after any that stand before the first."""
        parts: list[tuple[Heading | None, list[Block]]] = [(None, [])]
        for block in self.blocks:
            if isinstance(block, Heading) and not block.minor:
                parts.append((block, []))
            else:
                parts[-1][1].append(block)
        return [(heading, blocks) for heading, blocks in parts if blocks]


@dataclass(frozen=True)
class Chart(Block):
    """`plot(ax=...)` draws it on Matplotlib axes. Only a page does."""

    plot: Callable[..., object]
    caption: str


# MERGED from render.printable:
# Users' text, made safe to show.


# Control characters, and the marks that reverse the direction of what follows.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
# Words in Hebrew, Arabic and the like. Unless they are isolated, the figures after them swap sides.
RIGHT_TO_LEFT = re.compile(rf"{_LETTER}(?:[-0-9 .,'\u200c]*{_LETTER})*")


def printable(words: str) -> str:
    """Text that cannot move the cursor, change colour or start a line of its own."""
    return _UNSAFE.sub(lambda mark: ascii(mark[0])[1:-1], words)
