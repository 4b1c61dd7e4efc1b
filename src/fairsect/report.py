"""Reports: results, and the forms that they can take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from fairsect.auditing.advice import Advice
from fairsect.auditing.check import Check
from fairsect.auditing.results import Audit
from fairsect.auditing.search import Search
from fairsect.errors import FairsectError
from fairsect.render import plain, records
from fairsect.render.advice_text import advice_parts
from fairsect.render.audit_text import audit_parts
from fairsect.render.check_text import check_parts
from fairsect.render.console import Parts, render
from fairsect.render.search_text import search_parts
from fairsect.saving import StrPath, check_destination, write_whole
from fairsect.text import quote, suggestion


class Document:
    """A report's fields are those of its JSON. Print it to read it."""

    def to_dict(self) -> dict[str, Any]:
        """The JSON, as Python data."""
        return plain.to_dict(self)

    def to_json(self, path: StrPath | None = None) -> str:
        """The JSON as text. With a `path`, it is written there too."""
        content = plain.to_json(self)
        if path is not None:
            write_whole(path, content)
        return content

    def to_text(self, *, all: bool = False, width: int = 80, styled: bool = False) -> str:
        """What the command line prints. With `all`, nothing is cut short."""
        return render(self._parts(all), width=width, styled=styled)

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _parts(self, everything: bool) -> Parts:
        raise NotImplementedError


class Tabular(Document):
    def to_pandas(self, rows: str | None = None) -> Any:
        """A pandas frame. The class says which `rows` it can have."""
        import pandas as pd

        return pd.DataFrame(self._columns(rows))

    def to_polars(self, rows: str | None = None) -> Any:
        """A Polars frame. The class says which `rows` it can have."""
        try:
            import polars as pl
        except ImportError:
            raise FairsectError("Polars is not installed.", "run pip install polars.") from None
        return pl.DataFrame(self._columns(rows), strict=False)

    def _columns(self, rows: str | None) -> records.Columns:
        kinds = records.kinds(self)
        rows = rows or next(iter(kinds))
        if rows not in kinds:
            raise FairsectError(f"there are no rows {quote(rows)}.", suggestion(rows, kinds))
        return kinds[rows](self)


@dataclass(frozen=True, repr=False)
class Report(Tabular, Audit):
    """What `fairsect.audit` returns. Its frames have rows of "subgroups" or of "scores"."""

    def _parts(self, everything: bool) -> Parts:
        return audit_parts(self, everything)


@dataclass(frozen=True, repr=False)
class SearchReport(Tabular, Search):
    """What `fairsect.search` returns. Its frames have rows of "groups"."""

    def _parts(self, everything: bool) -> Parts:
        return search_parts(self, everything)


@dataclass(frozen=True, repr=False)
class CheckReport(Tabular, Check):
    """What `fairsect.check` returns. Its frames have rows of "rules", "subgroups" or "scores"."""

    def _parts(self, everything: bool) -> Parts:
        return check_parts(self, everything)

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert fairsect.check(...)` is a gate."""
        return self.verdict == "pass"


@dataclass(frozen=True, repr=False)
class AdviceReport(Document, Advice):
    """What `fairsect.advise` returns."""

    def _parts(self, everything: bool) -> Parts:
        return advice_parts(self)


D = TypeVar("D", bound=Document)


class Outputs:
    """The files that a report will go to, checked before any long work."""

    def __init__(self, json: StrPath | None, *, inputs: Iterable[object]) -> None:
        self.json = json
        if json is not None:
            check_destination(json, inputs)

    def write(self, report: D) -> D:
        if self.json is not None:
            report.to_json(self.json)
        return report
