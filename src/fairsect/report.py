"""The report: an audit's results, and the forms that they can take."""

from dataclasses import dataclass
from typing import Any, Literal

from fairsect.auditing.results import Audit
from fairsect.errors import FairsectError
from fairsect.render import plain
from fairsect.render.console import render
from fairsect.render.terminal import audit_parts
from fairsect.saving import StrPath, write_whole
from fairsect.text import quote, suggestion

Rows = Literal["subgroups", "scores"]

_RECORDS = {"subgroups": plain.subgroup_records, "scores": plain.score_records}


@dataclass(frozen=True, repr=False)
class Report(Audit):
    """What `fairsect.audit` returns. Its fields are those of the JSON; print it to read it."""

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
        """What the command line prints. `all` shows every subgroup of every result."""
        return render(audit_parts(self, everything=all), width=width, styled=styled)

    def to_pandas(self, rows: Rows = "subgroups") -> Any:
        """A pandas frame with a row for each subgroup, or each score, of each result."""
        import pandas as pd

        return pd.DataFrame(self._records(rows))

    def to_polars(self, rows: Rows = "subgroups") -> Any:
        """A Polars frame with a row for each subgroup, or each score, of each result."""
        try:
            import polars as pl
        except ImportError:
            raise FairsectError("Polars is not installed.", "run pip install polars.") from None
        return pl.DataFrame(self._records(rows), infer_schema_length=None)

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _records(self, rows: Rows) -> list[dict[str, Any]]:
        if rows not in _RECORDS:
            raise FairsectError(f"there are no rows {quote(rows)}.", suggestion(rows, _RECORDS))
        return _RECORDS[rows](self)
