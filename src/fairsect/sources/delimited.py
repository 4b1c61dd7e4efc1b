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
# The most that DuckDB lets a pattern repeat.
_MAX_REPEATS = 1000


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
        if hint.startswith("choose") and not self._header.is_given:
            hint += " If the file has no header, name its columns with --columns."
        return hint

    def field(self, alias: str, dtype: DType) -> Field:
        if alias in self._decimal_commas:
            return Field(alias, dtype, decimal_commas=True)
        # A partition's column is not in the file, and so has no cast.
        cast_alias = f"{alias}_cast"
        return Field(
            alias, dtype, cast_alias=cast_alias if cast_alias in self.frame.columns else None
        )

    def check_complete(self, rows: int) -> None:
        """Two stray quotation marks make one valid cell of all the rows between them."""
        header = self._header
        width = len(header.columns)
        if not 1 < width <= _MAX_REPEATS or _count_lines(self._path) <= header.first_row + rows:
            return
        cells = [nw.col(alias(position)) for position in range(width)]
        suspects = [
            nw.when(cell.str.contains(_swallowed_rows(header.separator, position, width))).then(
                cell
            )
            for position, cell in enumerate(cells)
        ]
        found = self.frame.select(cell=nw.coalesce(suspects)).drop_nulls().head(1)
        for text in self.fetch(found)["cell"]:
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


def _count_lines(path: Path) -> int:
    lines, chunk = 0, b""
    with open_bytes(path) as file:
        for chunk in iter(lambda: file.read(1 << 18), b""):
            lines += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
    return lines + (not chunk.endswith(b"\n"))


def _swallowed_rows(separator: str, position: int, width: int) -> str:
    """The pattern of a cell that holds the end of its row, whole rows, and the start of another."""
    cell = f"[^{separator}\n]*"
    end, whole, start = (
        f"{cell}(?:[{separator}]{cell}){{{separators}}}"
        for separators in (width - 1 - position, width - 1, position)
    )
    # A few commas around one line break are more likely an address.
    least = 0 if separator == "\t" or width > 3 else 1
    return f"^{end}\n(?:{whole}\n){{{least},}}{start}$"
