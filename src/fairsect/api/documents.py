"""The forms that any report can take: text, JSON, a page, Markdown and tables."""

from typing import Any, Self

from fairsect._core.errors import FairsectError
from fairsect._core.saving import StrPath, write_whole
from fairsect._core.text import quote, suggestion
from fairsect.render import media
from fairsect.render.blocks import Words
from fairsect.render.drawing.markdown import markdown_of
from fairsect.render.exports import records, strict_json
from fairsect.render.outline import outline
from fairsect.render.sections import Room
from fairsect.render.withholding.redaction import IN_A_PAGE


def _saved(content: str, path: StrPath | None) -> str:
    if path is not None:
        write_whole(path, content)
    return content


class Document:
    """A report's fields are those of its JSON. Print it to read it."""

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
        return media.as_terminal_text(self._content, everything=all, width=width, styled=styled)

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
        return _saved(records.as_csv(self._columns(rows)), path)

    def _repr_html_(self) -> str:
        return media.as_notebook_output(self._content)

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

    def _kinds(self) -> records.Kinds:
        raise NotImplementedError

    def _page(self) -> str:
        from fairsect.render.drawing.html import page_of

        return page_of(*self._heading(), outline(self._shown(IN_A_PAGE), Room.PAGE))

    def _markdown(self) -> str:
        return markdown_of(outline(self._shown(IN_A_PAGE), Room.BRIEF))

    def _columns(self, rows: str | None) -> records.Columns:
        kinds = self._kinds()
        rows = rows or next(iter(kinds))
        if rows not in kinds:
            raise FairsectError(f"there are no rows {quote(rows)}.", suggestion(rows, kinds))
        return kinds[rows](self._content)
