"""The base classes of every report, which give it text, JSON, a page, Markdown and frames.

An analysis's report class inherits its fields from the analysis's result, and its outputs from one
of these three classes. It supplies the members that are listed beside them:

    Document     text and JSON                      `_outline`, `_content`
    Shareable    also a page, Markdown and frames   also `_heading`, `_long_table`
    Tabular      the same, for a table of sums      only `_outline` and `_long_table`

**Withholding.** Every output is made from `_content(audience)`, which is abstract, so a report
class that says nothing about withholding cannot be instantiated. There are two rules:

1. If the user gave `hide_below`, the report object itself is made without the small figures. Then
   neither its attributes nor any output can show them.
2. If they did not, `_content(Audience.PUBLIC)` withholds them, at `PAGE_HIDE_BELOW` people.

`Tabular._from_table` follows both rules for any analysis of a table of sums.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from fairsect._core import progress, strict_json
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.saving import StrPath, check_destination, write_atomically
from fairsect._core.text import counted
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.provenance import provenance_of
from fairsect.auditing.settings import Settings, read_settings
from fairsect.metrics.calibration import AUTOMATIC_CALIBRATION
from fairsect.options.declarations import PAGE_HIDE_BELOW
from fairsect.render import terminal
from fairsect.render.blocks import Paragraph, Words
from fairsect.render.exports import Columns, LongTable, as_csv, flat_numbers, wide_columns
from fairsect.render.markdown import render_markdown
from fairsect.render.outline import (
    FULL_TEXT,
    NOTEBOOK,
    PAGE_SUMMARY,
    TEXT_SUMMARY,
    Outline,
    blocks_of,
)
from fairsect.reporting.provenance import (
    backward_decisions_warning,
    data_and_method,
    page_subtitle,
    unequal_shares_warning,
)
from fairsect.reporting.redaction import Redactor
from fairsect.table.sums import Table

# A terminal's summary that is longer than this, at 80 columns, is drawn again in its compact form.
MOST_LINES = 70

D = TypeVar("D", bound="Document")
T = TypeVar("T")


class Audience(Enum):
    """Who reads an output. The value is the threshold that applies if `hide_below` is not given."""

    # Whoever ran the analysis, and so has the data: text, notebooks, JSON, frames and CSV.
    CALLER = 0
    # Anyone to whom a page or Markdown is handed on.
    PUBLIC = PAGE_HIDE_BELOW


class Document(ABC):
    """A report that can be printed or written as JSON. Its fields are the keys of that JSON."""

    _outline: ClassVar[Outline[Any]]

    @abstractmethod
    def _content(self, audience: Audience) -> Any:
        """Return the result without the figures that must be withheld from this audience."""

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON as Python data.

        Returns:
            Dicts, lists, text and numbers.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.to_dict()["rows"]
            {'read': 4, 'used': 4}
        """
        return strict_json.to_dict(self._content(Audience.CALLER))

    def to_json(self, path: StrPath | None = None) -> str:
        """Return the report as strict JSON.

        Args:
            path: A file to write it to as well. A failed write leaves no partial file.

        Returns:
            The JSON, as text.

        Raises:
            FairsectError: If the file cannot be written.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> import json
            >>> json.loads(report.to_json())["results"][0]["overall"]
            0.75
        """
        return _saved(strict_json.to_json(self._content(Audience.CALLER)), path)

    def to_text(self, *, all: bool = False, width: int = 80, styled: bool = False) -> str:
        """Return the text that the command line prints.

        Args:
            all: Give every detail, and cut no table short.
            width: The longest line, in characters.
            styled: Add a terminal's codes for bold and colour.

        Returns:
            The text.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> "75.0%" in report.to_text()
            True
        """
        content = self._content(Audience.CALLER)
        blocks = list(self._outline.blocks(content, FULL_TEXT if all else TEXT_SUMMARY))
        if not all and terminal.render_text(blocks).count("\n") > MOST_LINES:
            blocks = list(self._outline.blocks(content, replace(TEXT_SUMMARY, compact=True)))
        return terminal.render_text(blocks, width=width, styled=styled)

    def __repr__(self) -> str:
        return self.to_text().rstrip()


class Shareable(Document):
    """A report that can also be a page, Markdown or a frame."""

    @abstractmethod
    def _heading(self, content: Any) -> tuple[str, Words]:
        """Return the title and the subtitle of a page that shows this content."""

    @abstractmethod
    def _long_table(self) -> LongTable:
        """Return the figures that the caller may see, from which every frame is made."""

    def to_html(self, path: StrPath | None = None) -> str:
        """Return the report as one page that needs no other file and no network.

        Unless `hide_below` was given, the page withholds the figures of fewer than 5 people.

        Args:
            path: A file to write it to as well. A failed write leaves no partial file.

        Returns:
            The page, as text.

        Raises:
            FairsectError: If the file cannot be written.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> page = report.to_html()  # doctest: +SKIP
        """
        return _saved(self._page(Audience.PUBLIC), path)

    def to_markdown(self, path: StrPath | None = None) -> str:
        """Return a summary for a pull request, which withholds the same figures as `to_html`.

        Args:
            path: A file to write it to as well. A failed write leaves no partial file.

        Returns:
            The Markdown, as text.

        Raises:
            FairsectError: If the file cannot be written.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired", count="n")
            >>> "| --- |" in report.to_markdown()
            True
        """
        return _saved(self._markdown(), path)

    def to_csv(self, path: StrPath | None = None, rows: str | None = None) -> str:
        """Return the rows of `to_pandas` as CSV that is safe to open in a spreadsheet.

        Args:
            path: A file to write it to as well. A failed write leaves no partial file.
            rows: What each row stands for. An audit has "subgroups" or "scores", a search
                "groups", and a check "rules" or an audit's. The first is the default. With
                controls, an audit has "pooled" and "pooled_scores" too. It has "calibration",
                "by_score" and "cutoffs" if it measured those.

        Returns:
            The CSV, as text.

        Raises:
            FairsectError: If there are no such rows, or the file cannot be written.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> len(report.to_csv().splitlines())  # The header, F and M.
            3
        """
        return _saved(as_csv(self._columns(rows)), path)

    def to_pandas(self, rows: str | None = None) -> Any:
        """Return the figures as a pandas frame.

        Args:
            rows: What each row stands for. An audit has "subgroups" or "scores", a search
                "groups", and a check "rules" or an audit's. The first is the default. With
                controls, an audit has "pooled" and "pooled_scores" too. It has "calibration",
                "by_score" and "cutoffs" if it measured those.

        Returns:
            A pandas frame.

        Raises:
            FairsectError: If there are no such rows.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.to_pandas()["value"].tolist()
            [0.5, 1.0]
        """
        import pandas as pd

        return pd.DataFrame(self._columns(rows))

    def to_polars(self, rows: str | None = None) -> Any:
        """Return the figures as a Polars frame.

        Args:
            rows: What each row stands for. An audit has "subgroups" or "scores", a search
                "groups", and a check "rules" or an audit's. The first is the default. With
                controls, an audit has "pooled" and "pooled_scores" too. It has "calibration",
                "by_score" and "cutoffs" if it measured those.

        Returns:
            A Polars frame.

        Raises:
            FairsectError: If there are no such rows, or Polars is not installed.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.to_polars()["value"].to_list()
            [0.5, 1.0]
        """
        try:
            import polars as pl
        except ImportError:
            raise FairsectError("Polars is not installed.", "run pip install polars.") from None
        return pl.DataFrame(self._columns(rows), strict=False)

    def _repr_html_(self) -> str:
        from fairsect.render.html import render_fragment  # Jinja2 is slow to import.

        return render_fragment(self._outline.blocks(self._content(Audience.CALLER), NOTEBOOK))

    def _page(self, audience: Audience) -> str:
        from fairsect.render.html import render_page

        content = self._content(audience)
        return render_page(*self._heading(content), self._outline.blocks(content, PAGE_SUMMARY))

    def _markdown(self) -> str:
        return render_markdown(self._outline.blocks(self._content(Audience.PUBLIC), TEXT_SUMMARY))

    def _columns(self, rows: str | None) -> Columns:
        return wide_columns(self._long_table(), rows)


class Deferred(Generic[T]):
    """A value that is computed on first use, such as the content of a page that is never drawn."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> T:
        return self._compute()

    def __getstate__(self) -> dict[str, T]:
        """Pickle the value, since the computation may hold a user's lambda and rows."""
        return {"value": self.value}


@dataclass(frozen=True, repr=False, eq=False)
class Tabular(Shareable, Provenance):
    """A report on a table of sums. Make one with `_from_table`."""

    # A subclass may name a redactor that says more about whom it withholds.
    _redactor: ClassVar[type[Redactor[Any]]] = Redactor

    # The command line that would repeat the analysis.
    command: str | None = field(default=None, compare=False)
    # The result for the public. Its value is None if the public may see the whole report.
    _for_a_page: Deferred[Provenance | None] | None = field(default=None, compare=False)

    @classmethod
    def _from_table(
        cls, analyse: Callable[[Table], Provenance], table: Table, settings: Settings, command: str
    ) -> Self:
        """Run an analysis on a table, and return its report without what `hide_below` withholds.

        If `hide_below` was not given, the analysis is run again without the small cells when a
        page or Markdown is first asked for.
        """
        metrics = [*settings.metrics, *settings.cutoff_metrics]
        if table.bands:
            metrics.append(AUTOMATIC_CALIBRATION)
        redactor = cls._redactor(analyse, table, metrics)

        for_a_page: Deferred[Provenance | None]
        if settings.hide_below is None:
            result = analyse(table)
            for_a_page = Deferred(partial(redactor.redacted, PAGE_HIDE_BELOW, result))
        else:
            result = redactor.redacted(settings.hide_below) or analyse(table)
            for_a_page = Deferred(lambda: None)
        return cls(**vars(result), command=command, _for_a_page=for_a_page)

    def to_metrics(self) -> dict[str, float]:
        """Return the figures as one flat dict, for `mlflow.log_metrics` and the like.

        Returns:
            Numbers, under keys such as model/metric/meta-metric/value. An undefined one has no key.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.to_metrics()["hired/selection_rate/max_one-vs-all/value"]
            0.5
        """
        return flat_numbers(self._content(Audience.CALLER)._long_table())

    def _content(self, audience: Audience) -> Self:
        if self._for_a_page is None:
            raise TypeError(
                f"This {type(self).__name__} was not made by _from_table, so nothing has withheld "
                "its small subgroups."
            )
        redacted = self._for_a_page.value if audience is Audience.PUBLIC else None
        if redacted is None:
            return self
        return type(self)(
            **vars(redacted), command=self.command, _for_a_page=Deferred(lambda: None)
        )

    def _heading(self, content: Provenance) -> tuple[str, Words]:
        title = content.words.title or self._outline.page_title
        return title, page_subtitle(content, self.command)

    def _columns(self, rows: str | None) -> Columns:
        return wide_columns(self._content(Audience.CALLER)._long_table(), rows)


class Outputs:
    """The files that a report will be written to. They are checked before any long work starts.

    Args:
        json: The path of the JSON, if one is wanted.
        html: The path of the page, if one is wanted.
        inputs: What the analysis reads, which must not be overwritten.
        others: Further paths, each under a NAME for which the report has a `to_NAME` method.
    """

    def __init__(
        self,
        json: StrPath | None,
        html: StrPath | None = None,
        *,
        inputs: Sequence[object],
        others: Mapping[str, StrPath | None] | None = None,
    ) -> None:
        requested = {"json": json, "html": html, **(others or {})}
        self._paths = {form: path for form, path in requested.items() if path is not None}
        form_by_file: dict[Path, str] = {}
        for form, path in self._paths.items():
            check_destination(path, inputs)
            first_form = form_by_file.setdefault(Path(path).resolve(), form)
            if first_form != form:
                raise FairsectError(
                    f"{option_name(first_form)} and {option_name(form)} name the same file.",
                    "give each a different path.",
                )

    def write(self, report: D) -> D:
        """Write every requested file, and return the report."""
        # The JSON comes last, so that it is not written if withholding refuses a page.
        for form in sorted(self._paths, key=lambda form: form == "json"):
            if form == "html":
                progress.stage("Drawing the report")
            getattr(report, f"to_{form}")(self._paths[form])
        return report


def table_text(table: Table, path: str, width: int) -> str:
    """Return what `fairsect tabulate` prints about the table that it saved."""
    wrote = Paragraph(f"Wrote the sums of {counted(len(table.subgroups), 'subgroup')} to {path}.")
    sections = [
        backward_decisions_warning,
        unequal_shares_warning,
        data_and_method(),
    ]
    data = blocks_of(sections, provenance_of(table, read_settings(table.design)), TEXT_SUMMARY)
    return terminal.render_text([wrote], width=width) + terminal.render_text(data, width=width)


def _saved(content: str, path: StrPath | None) -> str:
    """Write the content to the path, if there is one, and return it."""
    if path is not None:
        write_atomically(path, content)
    return content
