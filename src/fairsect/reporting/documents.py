"""The forms that any report can take: text, JSON, a page, Markdown and tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from fairsect._core import progress, strict_json
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.saving import StrPath, check_destination, write_whole
from fairsect._core.text import counted, quote, suggestion
from fairsect.auditing.provenance import provenance
from fairsect.auditing.results import Provenance
from fairsect.auditing.settings import Settings, read_settings
from fairsect.metrics.calibration import AUTOMATIC_CALIBRATION
from fairsect.options.declarations import PAGE_HIDE_BELOW
from fairsect.render import exports, terminal
from fairsect.render.blocks import Paragraph, Words
from fairsect.render.markdown import render_markdown
from fairsect.render.outline import (
    FULL_TEXT,
    NOTEBOOK,
    PAGE_SUMMARY,
    TEXT_SUMMARY,
    Outline,
    blocks_of,
)
from fairsect.reporting import long_table
from fairsect.reporting.alerts import backward_decisions_warning, unequal_shares_warning
from fairsect.reporting.long_table import flat_numbers
from fairsect.reporting.provenance import data_and_method, page_subtitle
from fairsect.reporting.redaction import Deferred, withheld_report
from fairsect.table.sums import Table

# A terminal's summary that is longer than this, at 80 columns, is drawn again in its compact form.
MOST_LINES = 70


def table_text(table: Table, path: str, width: int) -> str:
    """What `fairsect tabulate` says of the table that it wrote."""
    wrote = Paragraph(f"Wrote the sums of {counted(len(table.subgroups), 'subgroup')} to {path}.")
    sections = [
        backward_decisions_warning,
        unequal_shares_warning,
        data_and_method(),
    ]
    data = blocks_of(sections, provenance(table, read_settings(table.design)), TEXT_SUMMARY)
    return terminal.render_text([wrote], width=width) + terminal.render_text(data, width=width)


# MERGED from api.documents:
# The forms that any report can take: text, JSON, a page, Markdown and tables.


def _saved(content: str, path: StrPath | None) -> str:
    if path is not None:
        write_whole(path, content)
    return content


class Document:
    """A report's fields are those of its JSON. Print it to read it."""

    _outline: ClassVar[Outline[Any]]

    def to_dict(self) -> dict[str, Any]:
        """The JSON, as Python data.

        Returns:
            Dicts, lists, text and numbers.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.to_dict()["rows"]
            {'read': 4, 'used': 4}
        """
        return strict_json.to_dict(self._content)

    def to_json(self, path: StrPath | None = None) -> str:
        """The report as strict JSON.

        Args:
            path: Where to write it too, whole or not at all.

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
        return _saved(strict_json.to_json(self._content), path)

    def to_text(self, *, all: bool = False, width: int = 80, styled: bool = False) -> str:
        """What the command line prints.

        Args:
            all: Cut nothing short.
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
        blocks = list(self._outline.blocks(self._content, FULL_TEXT if all else TEXT_SUMMARY))
        if not all and terminal.render_text(blocks).count("\n") > MOST_LINES:
            blocks = list(self._outline.blocks(self._content, replace(TEXT_SUMMARY, compact=True)))
        return terminal.render_text(blocks, width=width, styled=styled)

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _as_asked(self) -> Self:
        """Without the figures that `hide_below` withholds, if it was not made without them."""
        return self

    @property
    def _content(self) -> Any:
        """The result that its text and its JSON are of."""
        return self


class Shareable(Document):
    """A report that can also be a page or a table."""

    def to_html(self, path: StrPath | None = None) -> str:
        """One page that needs no other file and no network.

        Unless `hide_below` was given, it withholds the figures of fewer than 5 people.

        Args:
            path: Where to write it too, whole or not at all.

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
        return _saved(self._page(), path)

    def to_markdown(self, path: StrPath | None = None) -> str:
        """A summary for a pull request. It withholds what `to_html` does.

        Args:
            path: Where to write it too, whole or not at all.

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
        """The rows of `to_pandas`, safe to open in a spreadsheet.

        Args:
            path: Where to write it too, whole or not at all.
            rows: What each row stands for. An audit has "subgroups" or "scores", a search
                "groups", and a check "rules" or an audit's. The first is the default. With
                controls, an audit has "pooled" and "pooled_scores" too, and where it took them,
                "calibration", "by_score" and "cutoffs".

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
        return _saved(exports.as_csv(self._columns(rows)), path)

    def _repr_html_(self) -> str:
        from fairsect.render.html import render_fragment

        return render_fragment(self._outline.blocks(self._content, NOTEBOOK))

    def to_pandas(self, rows: str | None = None) -> Any:
        """The figures, for pandas.

        Args:
            rows: What each row stands for. An audit has "subgroups" or "scores", a search
                "groups", and a check "rules" or an audit's. The first is the default. With
                controls, an audit has "pooled" and "pooled_scores" too, and where it took them,
                "calibration", "by_score" and "cutoffs".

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
        """The figures, for Polars.

        Args:
            rows: What each row stands for. An audit has "subgroups" or "scores", a search
                "groups", and a check "rules" or an audit's. The first is the default. With
                controls, an audit has "pooled" and "pooled_scores" too, and where it took them,
                "calibration", "by_score" and "cutoffs".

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

    def _shown(self, default: int) -> Any:
        """Its content, without the figures of fewer people than `hide_below` or else `default`."""
        raise NotImplementedError

    def _heading(self) -> tuple[str, Words]:
        """A page's title, and what stands under it."""
        raise NotImplementedError

    def _kinds(self) -> exports.Kinds:
        raise NotImplementedError

    def _page(self) -> str:
        from fairsect.render.html import render_page

        return render_page(
            *self._heading(), self._outline.blocks(self._shown(PAGE_HIDE_BELOW), PAGE_SUMMARY)
        )

    def _markdown(self) -> str:
        return render_markdown(self._outline.blocks(self._shown(PAGE_HIDE_BELOW), TEXT_SUMMARY))

    def _columns(self, rows: str | None) -> exports.Columns:
        kinds = self._kinds()
        rows = rows or next(iter(kinds))
        if rows not in kinds:
            raise FairsectError(f"there are no rows {quote(rows)}.", suggestion(rows, kinds))
        return kinds[rows](self._content)


# MERGED from api.outputs:
# Writing a report to the files that a call names.


D = TypeVar("D", bound=Document)


class Outputs:
    """The files that a report will go to, checked before any long work."""

    def __init__(
        self,
        json: StrPath | None,
        html: StrPath | None = None,
        *,
        inputs: Sequence[object],
        others: Mapping[str, StrPath | None] | None = None,
    ) -> None:
        """The `others` are by the name of a form that the report's `to_NAME` writes."""
        self.json, self.html, self.others = json, html, others or {}
        taken: dict[Path, str] = {}
        for name, path in {"json": json, "html": html, **self.others}.items():
            if path is not None:
                check_destination(path, inputs)
                if (first := taken.setdefault(Path(path).resolve(), name)) != name:
                    raise FairsectError(
                        f"{option_name(first)} and {option_name(name)} name the same file.",
                        "give each its own.",
                    )

    def write(self, report: D) -> D:
        """Every report leaves by this way, so no output can have what `hide_below` withholds."""
        report = report._as_asked()
        if self.html is not None and isinstance(report, Shareable):
            progress.stage("Drawing the report")
            report.to_html(self.html)
        for name, path in self.others.items():
            if path is not None:
                getattr(report, f"to_{name}")(path)
        if self.json is not None:
            report.to_json(self.json)
        return report


class Tabular(Shareable, Provenance):
    """A report on a table of sums."""

    command: str | None
    # What a page shows, or None if that is all of it. With `hide_below`, there is no other report.
    _for_a_page: Deferred[Provenance | None] | None

    @classmethod
    def _of(
        cls, analyse: Callable[[Table], Provenance], table: Table, settings: Settings, command: str
    ) -> Self:
        """What `analyse` makes of the table, less what `hide_below` withholds."""
        unasked = [AUTOMATIC_CALIBRATION] if table.bands else []
        metrics = (*settings.metrics, *settings.cutoff_metrics, *unasked)
        withhold = partial(withheld_report, analyse, table, metrics)
        if settings.hide_below is not None:
            found, for_a_page = withhold(settings.hide_below) or analyse(table), None
        else:
            found = analyse(table)
            for_a_page = Deferred(partial(withhold, PAGE_HIDE_BELOW, found))
        fields: dict[str, Any] = {**vars(found), "command": command, "_for_a_page": for_a_page}
        return cls(**fields)

    def to_metrics(self) -> dict[str, float]:
        """The figures as one flat dict, for `mlflow.log_metrics` and the like.

        Returns:
            Numbers, under keys such as model/metric/meta-metric/value. An undefined one has no key.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.to_metrics()["hired/selection_rate/max_one-vs-all/value"]
            0.5
        """
        return flat_numbers(self)

    def _shown(self, default: int) -> Self:
        shown = self._for_a_page.value if default and self._for_a_page else None
        if shown is None:
            return self
        fields: dict[str, Any] = {**vars(shown), "_for_a_page": None}
        return replace(self, **fields)

    def _kinds(self) -> exports.Kinds:
        return long_table.kinds(self)

    def _heading(self) -> tuple[str, Words]:
        shown = self._shown(PAGE_HIDE_BELOW)
        return shown.words.title or self._outline.page_title, page_subtitle(shown, self.command)
