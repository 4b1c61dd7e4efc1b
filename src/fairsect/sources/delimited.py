"""CSV and its relatives as a source of rows."""

import glob
import gzip
from pathlib import Path
from typing import IO, cast

import duckdb
import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

from fairsect.errors import FairsectError
from fairsect.sources.expressions import Field
from fairsect.sources.header import BLANKS, Header
from fairsect.sources.source import Frame, Source, alias
from fairsect.text import SPACES, counted, quote

MAX_REJECTED_LINES = 100_000


class NotPlainTextError(Exception):
    """The file is not UTF-8 with one kind of line end, so it must be decoded first."""


def pattern(path: Path) -> str:
    """DuckDB reads every path as a pattern."""
    return glob.escape(str(path.absolute()))


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzip(path) else path.open("rb")


class DelimitedSource(Source):
    """A text file, with every cell read as text: guessing types would merge codes 01 and 1."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, name: str, path: Path, header: Header
    ) -> None:
        relation = connection.read_csv(
            pattern(path),
            auto_detect=False,
            header=not header.is_given,
            skiprows=header.rows_above,
            sep=header.separator,
            quotechar='"',
            escapechar='"',
            columns={alias(position): "VARCHAR" for position in range(len(header.columns))},
            compression="gzip" if is_gzip(path) else "none",
            hive_partitioning=False,
            store_rejects=True,
            rejects_limit=MAX_REJECTED_LINES,
        )
        # DuckDB's own cast is many times as fast as a pattern, and unused ones are never run.
        spaces = duckdb.ConstantExpression(SPACES)
        casts = (
            f"coalesce(try_cast({c} AS DOUBLE), try_cast(trim({c}, {spaces}) AS DOUBLE)) {c}_cast"
            for c in relation.columns
        )
        super().__init__(
            name, header.columns, nw.from_native(relation.select(", ".join(["*", *casts])))
        )
        self._connection, self._path, self._header = connection, path, header
        self._decimal_commas = set(map(alias, header.decimal_commas))
        if header.title_rows:
            self.notes.append(f"Skipped {counted(header.title_rows, 'line')} above the table.")

    def _hint(self, column: str) -> str:
        hint = super()._hint(column)
        looks_headless = hint.startswith("choose") and not self._header.is_given
        return (
            hint + " If the file has no header, name its columns with --columns." * looks_headless
        )

    def field(self, alias: str, dtype: DType) -> Field:
        if alias in self._decimal_commas:
            return Field(alias, dtype, decimal_commas=True)
        return Field(alias, dtype, cast_alias=f"{alias}_cast")

    def check_complete(self, rows: int) -> None:
        """Two stray quotation marks make one valid cell of all the rows between them."""
        with open_bytes(self._path) as file:
            chunks = iter(lambda: file.read(1 << 18), b"")
            lines = sum(np.count_nonzero(np.frombuffer(chunk, np.uint8) == 10) for chunk in chunks)
        if lines <= self._header.rows_above + (not self._header.is_given) + rows:
            return
        separator, last = self._header.separator, len(self._header.columns) - 1
        cell = f"[^{separator}\n]*"
        flags = []
        for position in range(last + 1):
            start, whole, end = (
                f"{cell}(?:[{separator}]{cell}){{{count}}}"
                for count in (last - position, last, position)
            )
            # A few commas around one line break are more likely an address.
            least = 0 if separator == "\t" or last >= 3 else 1
            flags.append(
                nw.col(alias(position)).str.contains(f"^{start}\n(?:{whole}\n){{{least},}}{end}$")
            )
        if last and last < 1000:
            suspects = self.frame.filter(nw.any_horizontal(flags, ignore_nulls=True))
            for [text] in filter(
                None, self.fetch(suspects.select(*map(alias, range(last + 1))).head(1)).values()
            ):
                if "\n" in str(text):
                    raise FairsectError(
                        f"in {self.name}, a quoted cell holds what look like whole rows: "
                        f"{quote(str(text), longest=60)}.",
                        "remove the stray quotation mark at its start, or quote that cell alone.",
                    )

    def fetch(self, query: Frame) -> dict[str, list[object]]:
        try:
            result = super().fetch(query)
        except duckdb.InvalidInputException as error:
            # This is how DuckDB reports a second kind of line end.
            if "state machine reached an invalid state" in str(error):
                raise NotPlainTextError from error
            raise
        self._check_rejected_lines()
        return result

    def _check_rejected_lines(self) -> None:
        """DuckDB sets aside the lines that do not fit. Only blank ones may be passed over."""
        rejects = self._connection.sql(
            "SELECT line, error_type, csv_line FROM reject_errors ORDER BY line"
        ).fetchall()
        self._connection.execute("DELETE FROM reject_errors")
        for line, kind, text in rejects:
            if not text.strip(BLANKS) and len(rejects) < MAX_REJECTED_LINES:
                continue
            where = f"line {line:,} of {self.name}"
            cells = counted(len(self._header.columns), "cell")
            if kind == "INVALID ENCODING":
                raise NotPlainTextError
            problem = {
                "MISSING COLUMNS": f"has fewer than the header's {cells}",
                "TOO MANY COLUMNS": f"has more than the header's {cells}",
                "UNQUOTED VALUE": "has a quotation mark that is not closed at the end of its cell",
            }.get(kind, f"cannot be read ({kind.lower()})")
            raise FairsectError(
                f"{where} {problem}: {quote(text.strip(), longest=60)}.",
                "mend or remove that line. A value that holds the separator needs double quotes.",
            )
