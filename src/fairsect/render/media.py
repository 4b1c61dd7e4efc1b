"""A report in each medium."""

from fairsect._core.text import counted
from fairsect.auditing.provenance import provenance
from fairsect.auditing.results import Provenance
from fairsect.auditing.settings import read_settings
from fairsect.render.blocks import Paragraph
from fairsect.render.drawing import terminal
from fairsect.render.outline import outline
from fairsect.render.sections import Room
from fairsect.render.wording import page_head
from fairsect.table.sums import Table

# At 80 columns. Past it, the later findings are cut to their first point.
MOST_LINES = 70


def as_terminal_text(report: object, *, everything: bool, width: int, styled: bool) -> str:
    blocks = list(outline(report, Room.EVERYTHING if everything else Room.BRIEF))
    if not everything and terminal.text_of(blocks).count("\n") > MOST_LINES:
        blocks = list(outline(report, Room.TERSE))
    return terminal.text_of(blocks, width=width, styled=styled)


def as_page(report: Provenance, command: str | None) -> str:
    from fairsect.render.drawing.html import page_of

    summary = page_head.summary(report, command)
    return page_of(page_head.title(report), summary, outline(report, Room.PAGE))


def as_notebook_output(report: Provenance) -> str:
    from fairsect.render.drawing.html import fragment_of

    return fragment_of(outline(report, Room.NOTEBOOK))


def table_text(table: Table, path: str, width: int) -> str:
    """What `fairsect tabulate` says of the table that it wrote."""
    wrote = Paragraph(f"Wrote the sums of {counted(len(table.subgroups), 'subgroup')} to {path}.")
    data = outline(provenance(table, read_settings(table.design)), Room.BRIEF)
    return terminal.text_of([wrote], width=width) + terminal.text_of(data, width=width)
