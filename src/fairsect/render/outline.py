"""How much a report says, and the order of its sections.

A section is a function from a report to blocks. An analysis lists its sections in an `Outline`:

    @section("The seed")
    def seed(report: Audit, options: RenderOptions) -> Blocks:
        yield Paragraph(f"The seed is {report.seed}.")

    OUTLINE = Outline(summary=[seed])
"""

from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from fairsect.render.blocks import Appendix, Block, Blocks, Heading, TextRow

Report_contra = TypeVar("Report_contra", contravariant=True)
ReportT = TypeVar("ReportT")

# Past these limits, a page's appendix points to the JSON.
MOST_RESULTS_ON_A_PAGE = 15
MOST_ROWS_ON_A_PAGE = 1000


class Verbosity(Enum):
    """Whether a report gives its summary or all its details."""

    SUMMARY = auto()
    FULL = auto()


class Medium(Enum):
    """Where a report is read. Markdown counts as text."""

    TEXT = auto()
    NOTEBOOK = auto()
    PAGE = auto()


@dataclass(frozen=True)
class RenderOptions:
    """How much a section may say, and to whom.

    Attributes:
        verbosity: Summary or full. A page is a summary, followed by a full appendix.
        medium: Where the report is read.
        name_limit: How many subgroups or models one sentence may list, or None for all.
        compact: Whether a summary must be cut further to fit a terminal's screen.
    """

    verbosity: Verbosity
    medium: Medium
    name_limit: int | None
    compact: bool = False

    @property
    def is_page(self) -> bool:
        return self.medium is Medium.PAGE

    @property
    def is_page_summary(self) -> bool:
        return self.is_page and self.verbosity is Verbosity.SUMMARY

    @property
    def is_appendix(self) -> bool:
        return self.is_page and self.verbosity is Verbosity.FULL

    @property
    def is_text_summary(self) -> bool:
        """Whether this is the short form for a terminal, Markdown or a notebook."""
        return not self.is_page and self.verbosity is Verbosity.SUMMARY

    @property
    def is_full_text(self) -> bool:
        """Whether this is the output of `--all`, in which nothing is cut."""
        return not self.is_page and self.verbosity is Verbosity.FULL

    @property
    def is_technical(self) -> bool:
        """Whether the reader can pass options and knows the usual terms, unlike a page's reader."""
        return not self.is_page

    @property
    def elsewhere(self) -> str:
        """Where the reader can find what was cut."""
        if self.is_page:
            return "the JSON" if self.is_appendix else "the appendix"
        return "to_text(all=True)" if self.medium is Medium.NOTEBOOK else "--all"

    def row_limit(
        self, summary: int = 0, *, page: int | None = None, appendix: int = MOST_ROWS_ON_A_PAGE
    ) -> int | None:
        """How many items of a table or list to show, or None for all of them.

        Args:
            summary: The limit in a summary. A section of the details needs none.
            page: The limit in a page's summary, if that differs.
            appendix: The limit in a page's appendix.
        """
        if self.verbosity is Verbosity.FULL:
            return appendix if self.is_page else None
        return page if self.is_page and page else summary

    def more(self, shown: Sized, items: Sized) -> list[str]:
        """The last item of a list that was cut, or nothing if every item is shown."""
        hidden = len(items) - len(shown)
        return [f"{hidden:,} more: see {self.elsewhere}."] if hidden else []

    def more_rows(self, shown: Sized, rows: Sized) -> list[TextRow]:
        """The last row of a table that was cut, or nothing if every row is shown."""
        hidden = len(rows) - len(shown)
        return [TextRow([f"... {hidden:,} more: see {self.elsewhere}"])] if hidden else []

    def listed(self, names: Sequence[str], separator: str = "; ") -> str:
        """The names in one phrase, cut at `name_limit`."""
        # One name over the limit is kept, since it is shorter than the notice of its absence.
        if self.name_limit is None or len(names) <= self.name_limit + 1:
            return separator.join(names)
        rest = f"and {len(names) - self.name_limit:,} others (see {self.elsewhere})"
        return separator.join([*names[: self.name_limit], rest])

    def hint(self, text: str) -> str:
        """A hint in brackets, such as an option's name, for a reader who can act on it."""
        return f" ({text})" if self.is_technical else ""


TEXT_SUMMARY = RenderOptions(Verbosity.SUMMARY, Medium.TEXT, name_limit=4)
FULL_TEXT = RenderOptions(Verbosity.FULL, Medium.TEXT, name_limit=None)
NOTEBOOK = RenderOptions(Verbosity.SUMMARY, Medium.NOTEBOOK, name_limit=4)
PAGE_SUMMARY = RenderOptions(Verbosity.SUMMARY, Medium.PAGE, name_limit=8)
APPENDIX = RenderOptions(Verbosity.FULL, Medium.PAGE, name_limit=20)


@dataclass(frozen=True)
class Section(Generic[Report_contra]):
    """One part of a report. On a page, its blocks come under its title and its intro."""

    build: Callable[[Report_contra, RenderOptions], Blocks]
    title: str = ""
    intro: Callable[[Report_contra], Iterable[Block]] | None = None


def section(
    title: str = "", *, intro: Callable[[Any], Iterable[Block]] | None = None
) -> Callable[[Callable[[ReportT, RenderOptions], Blocks]], Section[ReportT]]:
    """Make a `Section` of a function from a report and the options to blocks."""
    return lambda build: Section(build, title, intro)


def blocks_of(
    sections: Iterable[Section[ReportT]], report: ReportT, options: RenderOptions
) -> Blocks:
    """The sections' blocks in order. A section with nothing to say gets no title either."""
    last_title = ""
    for part in sections:
        blocks = list(part.build(report, options))
        if blocks and options.is_page:
            if part.title and part.title != last_title:
                last_title = part.title
                yield Heading(part.title, anchor=part.title.lower().replace(" ", "-"))
            if part.intro:
                yield from part.intro(report)
        yield from blocks


@dataclass(frozen=True)
class Outline(Generic[ReportT]):
    """A report's sections. The details are only in `--all` and in a page's appendix."""

    summary: Sequence[Section[ReportT]]
    details: Sequence[Section[ReportT]] = ()
    # The title of a page for which the user gave none.
    page_title: str = "Fairness report"

    def blocks(self, report: ReportT, options: RenderOptions) -> Blocks:
        yield from blocks_of(self.summary, report, options)
        if options.is_full_text:
            yield from blocks_of(self.details, report, options)
        elif options.is_page and (details := list(blocks_of(self.details, report, APPENDIX))):
            yield Appendix(details)
