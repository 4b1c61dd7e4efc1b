"""CSV and its relatives as a source of rows, with checks that no row is silently lost.

Every cell is read as text, because guessing types would merge the codes "01" and "1", and read a
column of "F" as false. Each column also has a companion, such as c3_cast, in which DuckDB parses
the simple numbers quickly.

A malformed line is an error that gives its number. So are stray quotation marks that would turn
many rows into one cell.
"""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import narwhals as nw
from narwhals.dtypes import DType

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import counted, quote, suggestion
from fairsect.sources.expressions import Field
from fairsect.sources.files.formats import Connection, OpenFile, read_files
from fairsect.sources.files.paths import open_bytes
from fairsect.sources.files.text import BLANKS, Header
from fairsect.sources.files.workbooks import NUMBER_PREFIX
from fairsect.sources.source import Frame, MustBeReadAloneError, QueryResult, Source, column_alias

MAX_REJECTED_LINES = 100_000
# The most that DuckDB lets a pattern repeat.
_MAX_REPEATS = 1000

# DuckDB's cast is many times as fast as the grammar's patterns, which get the cells that it leaves.
# But it also accepts 1_000, +-1 and NaN, so those are ruled out. {0} is a column's alias.
_TRY_CAST = "CASE WHEN NOT contains({0}, '_') THEN try_cast({0} AS DOUBLE) END AS {0}_tried"
_IS_SIMPLE_NUMBER = "NOT isnan({0}_tried) AND ({0}_tried > 0 OR NOT contains({0}, '+-'))"
_IS_WORKBOOK_NUMBER = f"starts_with({{0}}, '{NUMBER_PREFIX}')"


@dataclass(frozen=True)
class Delimited:
    """The format of delimited text. `is_sheet` says that it was copied out of a workbook."""

    header: Header
    compression: str
    is_sheet: bool

    def source(self, connection: Connection, name: str, files: Sequence[OpenFile]) -> Source:
        header = self.header
        columns = {column_alias(position): "VARCHAR" for position in range(len(header.columns))}
        relation = read_files(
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
        # DuckDB never runs the casts of the columns that no query reads as numbers.
        is_trusted = _IS_WORKBOOK_NUMBER if self.is_sheet else _IS_SIMPLE_NUMBER
        keep_if_trusted = f"CASE WHEN {is_trusted} THEN {{0}}_tried END AS {{0}}_cast"
        for template in (_TRY_CAST, keep_if_trusted):
            relation = relation.select(", ".join(["*", *map(template.format, columns)]))
        return DelimitedSource(connection, name, nw.from_native(relation), self, files)


class DelimitedSource(Source):
    """The rows of delimited files. After each query, it checks the lines that DuckDB rejected."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        frame: Frame,
        format: Delimited,
        files: Sequence[OpenFile],
    ) -> None:
        super().__init__(name, format.header.columns, frame)
        self._connection = connection
        self._files = files
        self._header = format.header
        self._is_sheet = format.is_sheet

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

    def fetch(self, query: Frame) -> QueryResult:
        result = super().fetch(query)
        self._check_rejected_lines()
        return result

    def check_complete(self, rows: int) -> None:
        """If there are more lines than rows, refuse a quoted cell that holds whole rows.

        Two stray quotation marks make one valid cell of all the rows between them.
        """
        header = self._header
        if sum(file.lines - header.lines_before_data for file in self._files) <= rows:
            return
        # Among many files, DuckDB drops all that follows an unclosed quote, and does not say so.
        if len(self._files) > 1 and not all(_quotes_close(f.path, header) for f in self._files):
            raise MustBeReadAloneError
        width = len(header.columns)
        if not 1 < width <= _MAX_REPEATS:
            return
        suspects = []
        for position in range(width):
            cell = nw.col(column_alias(position))
            pattern = _swallowed_rows_pattern(header.separator, position, width)
            suspects.append(nw.when(cell.str.contains(pattern)).then(cell))
        query = self.frame.select(cell=nw.coalesce(suspects)).drop_nulls().head(1)
        if examples := self.fetch(query)["cell"]:
            raise FairsectError(
                f"in {self.name}, a quoted cell holds what look like whole rows: "
                f"{quote(str(examples[0]), longest=60)}.",
                "remove the stray quotation mark at its start, or quote that cell alone.",
            )

    def _missing_column_hint(self, column: str) -> str:
        if self._header.is_given:
            return suggestion(column, self.columns)
        no_header = f"If the file has no header, name its columns with {option_name('columns')}."
        return suggestion(column, self.columns, no_header)

    def _check_rejected_lines(self) -> None:
        """Refuse the first line that DuckDB set aside as malformed, unless the line is blank."""
        rejects = self._connection.sql(
            "SELECT line, error_type, csv_line FROM reject_errors ORDER BY line"
        ).fetchall()
        self._connection.execute("DELETE FROM reject_errors")
        # At the limit, DuckDB may have dropped further lines without recording them.
        may_skip_blanks = len(rejects) < MAX_REJECTED_LINES
        for line, kind, text in rejects:
            if text.strip(BLANKS) or not may_skip_blanks:
                raise self._rejected_line_error(line, kind, text)

    def _rejected_line_error(self, line: int, kind: str, text: str) -> FairsectError:
        where, example = f"line {line:,} of {self.name}", quote(text.strip(), longest=60)
        if kind == "INVALID ENCODING":
            return FairsectError(
                f"{where} is not in the encoding of the lines before it: {example}.",
                "mend that line, and save the file as UTF-8.",
            )
        cells = counted(len(self._header.columns), "cell")
        problems = {
            "MISSING COLUMNS": f"has fewer than the header's {cells}",
            "TOO MANY COLUMNS": f"has more than the header's {cells}",
            "UNQUOTED VALUE": "has a quotation mark that is not closed at the end of its cell",
        }
        problem = problems.get(kind, f"cannot be read ({kind.lower()})")
        return FairsectError(
            f"{where} {problem}: {example}.",
            "mend or remove that line. A value that holds the separator needs double quotes.",
        )


def _quotes_close(path: Path, header: Header) -> bool:
    """Whether Python's strict CSV parser accepts a small file's quotation marks."""
    with open_bytes(path) as stream:
        text = stream.read().decode("utf-8-sig", errors="replace")
    if '"' not in text:
        return True
    lines = io.StringIO(text, newline="")
    try:
        for _ in csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return False
    return True


def _swallowed_rows_pattern(separator: str, position: int, width: int) -> str:
    """The pattern of a cell that holds the end of its row, whole rows, and the start of another."""

    def line(separators: int) -> str:
        cell = f"[^{separator}\n]*"
        return f"{cell}(?:[{separator}]{cell}){{{separators}}}"

    row_end, whole_row, row_start = line(width - 1 - position), line(width - 1), line(position)
    # In a narrow file, a few commas around one line break are more likely an address.
    min_whole_rows = 0 if separator == "\t" or width > 3 else 1
    return f"^{row_end}\n(?:{whole_row}\n){{{min_whole_rows},}}{row_start}$"
