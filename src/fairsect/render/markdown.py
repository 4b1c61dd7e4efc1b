"""Render blocks as GitHub-flavoured Markdown, for a comment on a pull request.

All text is escaped, so that a user's value never becomes markup, a link or a mention. Folds are
written out in full, and charts are left out.
"""

import re
from collections.abc import Iterable, Iterator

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
    Span,
    TextTable,
    Verbatim,
    Words,
    printable,
    spans,
)

# What needs a backslash: Markdown's punctuation, an underscore at the edge of a word, and the
# punctuation in "://" and "www.", from which GitHub would make a link.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;"})
# GitHub links a mention or a reference even if it is escaped, but not across a word joiner.
_MENTION = re.compile(r"(?<=[@#])(?=\w)")
# The start of a line, such as "1." or ">", that would open a list, a quotation or a heading.
# A decimal such as "0.05" opens nothing.
_OPENS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?!\d))|(?=[-+=>]))")


def render_markdown(blocks: Iterable[Block]) -> str:
    """The blocks as a Markdown document."""
    return "\n\n".join(_paragraphs(blocks)) + "\n"


def _paragraphs(blocks: Iterable[Block]) -> Iterator[str]:
    """The Markdown of each block, with nested blocks flattened."""
    for block in blocks:
        match block:
            case Heading(text):
                yield f"{'####' if block.minor else '###'} {_line(text)}"
            case Paragraph(words):
                yield _line(words)
            case Verbatim(text):
                yield f"    {printable(text)}"
            case Bullets(items):
                yield _list(items)
            case Definitions(meanings):
                yield _list([f"{term}: ", *spans(words)] for term, words in meanings.items())
            case TextTable():
                yield "\n".join(_table(block))
            case Card(title, inner) | Fold(title, inner):
                if title:
                    yield f"#### {_line(title)}"
                yield from _paragraphs(inner)
            case Appendix(inner):
                yield from _paragraphs(inner)
            case Chart():
                pass
            case _:
                raise TypeError(f"Markdown cannot draw {type(block).__name__}")


def _list(items: Iterable[Words]) -> str:
    return "\n".join(f"- {_line(item)}" for item in items)


def _table(table: TextTable) -> Iterator[str]:
    """The lines of a pipe table. A row's remark goes under its name, in the same cell."""

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    columns = table.columns
    yield line(_line(table.headers[column]) for column in columns)
    yield line("--:" if column else "---" for column in columns)
    for row in table.rows:
        name, *figures = (_line(row.cell(column)) for column in columns)
        yield line([f"{name}<br>{_line(row.remark)}" if row.remark else name, *figures])


def _line(words: Words) -> str:
    """Styled text as one escaped line."""
    return _OPENS_A_BLOCK.sub(r"\1\\", "".join(map(_span, spans(words))).strip())


def _span(span: Span) -> str:
    """Escape one span, and make it bold if its style is "strong" or "flag"."""
    text = _MARKUP.sub(r"\\\g<0>", printable(span.text)).translate(_ENTITIES)
    text = _MENTION.sub("&NoBreak;", text)
    if span.style in ("strong", "flag") and (core := text.strip()):
        # Emphasis cannot start or end with a space, so any spaces stay outside the asterisks.
        return text.replace(core, f"**{core}**", 1)
    return text
