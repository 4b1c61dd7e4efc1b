"""CSV and its relatives as a source of rows."""

import csv
import io
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import narwhals as nw
from narwhals.dtypes import DType

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import counted, quote, suggestion
from fairsect.sources.expressions import Field
from fairsect.sources.files.formats import Connection, OpenFile, read_with
from fairsect.sources.files.paths import open_bytes
from fairsect.sources.files.text import BLANKS, Header
from fairsect.sources.files.workbooks import NUMBER_PREFIX
from fairsect.sources.source import Fetched, Frame, MustBeReadAloneError, Source, alias

MAX_REJECTED_LINES = 100_000
# The most that DuckDB lets a pattern repeat.
_MAX_REPEATS = 1000

# DuckDB's cast is many times as fast as the grammar's patterns, which get what it leaves. It would
# also take 1_000, +-1 and NaN.
_TRIED = "CASE WHEN NOT contains({0}, '_') THEN try_cast({0} AS DOUBLE) END AS {0}_tried"
_PLAIN = "NOT isnan({0}_tried) AND ({0}_tried > 0 OR NOT contains({0}, '+-'))"
_TYPED = f"starts_with({{0}}, '{NUMBER_PREFIX}')"


@dataclass(frozen=True)
class Delimited:
    header: Header
    compression: str
    is_sheet: bool

    def source(self, connection: Connection, name: str, files: Sequence[OpenFile]) -> Source:
        header = self.header
        columns = {alias(position): "VARCHAR" for position in range(len(header.columns))}
        relation = read_with(
            connection,
            "read_csv",
            files,
            auto_detect=False,
            header=not header.is_given,
            skip=header.rows_above,
            sep=header.separator,
            quote='"',
            escape='"',
            columns=columns,
            compression=self.compression,
            store_rejects=True,
            rejects_limit=MAX_REJECTED_LINES,
        )
        # The casts of columns that are not read as numbers are never run.
        kept = f"CASE WHEN {_TYPED if self.is_sheet else _PLAIN} THEN {{0}}_tried END AS {{0}}_cast"
        for cast in _TRIED, kept:
            relation = relation.select(", ".join(["*", *map(cast.format, columns)]))
        return DelimitedSource(connection, name, nw.from_native(relation), self, files)


class DelimitedSource(Source):
    """Text with every cell read as text: guessing types would merge codes 01 and 1."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        frame: Frame,
        format: Delimited,
        files: Sequence[OpenFile],
    ) -> None:
        super().__init__(name, format.header.columns, frame)
        self._connection, self._files = connection, files
        self._header, self._is_sheet = format.header, format.is_sheet

    def _hint(self, column: str) -> str:
        headless = f"If the file has no header, name its columns with {option_name('columns')}."
        return suggestion(column, self.columns, "" if self._header.is_given else headless)

    def field(self, alias: str, dtype: DType) -> Field:
        field = super().field(alias, dtype)
        if f"{alias}_cast" not in self.frame.columns:  # A partition's column is not in the file.
            return field
        return replace(
            field,
            cast_alias=f"{alias}_cast",
            casts_text=not self._is_sheet,
            expects_points=self._header.separator == "," and not self._is_sheet,
        )

    def check_complete(self, rows: int) -> None:
        """Two stray quotation marks make one valid cell of all the rows between them."""
        header = self._header
        width = len(header.columns)
        if sum(each.lines - header.first_row for each in self._files) <= rows:
            return
        # Among many files, DuckDB drops all that follows an unclosed quote, and does not say so.
        if len(self._files) > 1 and not all(_quotes_close(f.path, header) for f in self._files):
            raise MustBeReadAloneError
        if not 1 < width <= _MAX_REPEATS:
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

    def fetch(self, query: Frame) -> Fetched:
        result = super().fetch(query)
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
                raise FairsectError(
                    f"{where} is not in the encoding of the lines before it: "
                    f"{quote(text.strip(), longest=60)}.",
                    "mend that line, and save the file as UTF-8.",
                )
            problem = {
                "MISSING COLUMNS": f"has fewer than the header's {cells}",
                "TOO MANY COLUMNS": f"has more than the header's {cells}",
                "UNQUOTED VALUE": "has a quotation mark that is not closed at the end of its cell",
            }.get(kind, f"cannot be read ({kind.lower()})")
            raise FairsectError(
                f"{where} {problem}: {quote(text.strip(), longest=60)}.",
                "mend or remove that line. A value that holds the separator needs double quotes.",
            )


def _quotes_close(path: Path, header: Header) -> bool:
    with open_bytes(path) as stream:
        text = stream.read().decode("utf-8-sig", errors="replace")
    lines = io.StringIO(text if '"' in text else "", newline="")
    try:
        deque(csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True), 0)
    except csv.Error:
        return False
    return True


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
