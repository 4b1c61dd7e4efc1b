"""Blocks as Markdown, for a pull request. Users' text never becomes markup, a link or a mention."""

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

# An underscore inside a word is no emphasis. GitHub makes links of bare addresses.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;"})
# GitHub finds @name and #12 even where they are escaped, but not across a word joiner.
_MENTION = re.compile(r"(?<=[@#])(?=\w)")
_OPENS_A_BLOCK = re.compile(r"^(\d+(?=[.)])|(?=[-+=>]))")


def render_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(_paragraphs(blocks)) + "\n"


def _paragraphs(blocks: Iterable[Block]) -> Iterator[str]:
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
                yield from [f"#### {_line(title)}"] if title else ()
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
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    columns = table.columns
    yield line(_line(table.headers[column]) for column in columns)
    yield line("--:" if column else "---" for column in columns)
    for row in table.rows:
        name, *figures = (_line(row.cell(column)) for column in columns)
        yield line([f"{name}<br>{_line(row.remark)}" if row.remark else name, *figures])


def _line(words: Words) -> str:
    return _OPENS_A_BLOCK.sub(r"\1\\", "".join(map(_span, spans(words))).strip())


def _span(span: Span) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(span.text)).translate(_ENTITIES)
    text = _MENTION.sub("&NoBreak;", text)
    if span.style in ("strong", "flag") and (core := text.strip()):
        return text.replace(core, f"**{core}**", 1)
    return text
