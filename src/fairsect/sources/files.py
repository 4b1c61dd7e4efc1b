"""CSV, TSV and Parquet files as sources of rows, read by DuckDB."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import narwhals as nw

from fairsect.errors import FairsectError
from fairsect.sources.header import BLANKS, find_header
from fairsect.sources.source import Frame, Source, alias
from fairsect.text import counted, quote

SAMPLE_BYTES = 1 << 18
MAX_REJECTED_LINES = 100_000

_SAVE_AS_UTF8 = "save it as CSV in UTF-8, or as Parquet."


@contextmanager
def file_source(path: Path, wanted: Sequence[str]) -> Iterator[Source]:
    """The file's rows. `wanted` are the columns to be read, which help to find the header."""
    name = f"file {quote(str(path))}"
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise FairsectError(f"{name} {problem}.", "give the path of a CSV, TSV or Parquet file.")
    try:
        with path.open("rb") as file:
            sample = file.read(SAMPLE_BYTES)
    except OSError as error:
        raise FairsectError(
            f"{name} cannot be opened: {error.strerror}.", "check its permissions."
        ) from None
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    with duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        # DuckDB reads every path as a pattern.
        pattern = glob.escape(str(path.absolute()))
        try:
            if sample.startswith(b"PAR1"):
                yield _parquet_source(connection, name, pattern)
            else:
                yield DelimitedSource(connection, name, pattern, sample, wanted)
        except duckdb.Error as error:
            raise _unreadable(name, error) from None


def _parquet_source(connection: duckdb.DuckDBPyConnection, name: str, pattern: str) -> Source:
    relation = connection.read_parquet(pattern, hive_partitioning=False)
    # DuckDB renames columns whose names repeat, so the names come from the file's own schema.
    schema = connection.table_function("parquet_schema", [pattern]).select("name, num_children")
    columns, nested = [], 0
    for field, children in schema.fetchall()[1:]:
        if nested == 0:
            columns.append(field)
        nested = max(nested - 1, 0) + (children or 0)
    aliased = relation.select(", ".join(f"#{i + 1} AS {alias(i)}" for i in range(len(columns))))
    return Source(name, columns, nw.from_native(aliased))


class DelimitedSource(Source):
    """A text file, with every cell read as text: guessing types would merge codes 01 and 1."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        name: str,
        pattern: str,
        sample: bytes,
        wanted: Sequence[str],
    ) -> None:
        if b"\0" in sample[:100]:
            raise FairsectError(f"{name} is not UTF-8 text or Parquet.", _SAVE_AS_UTF8)
        header = find_header(sample.decode("utf-8-sig", errors="replace"), wanted)
        if header is None:
            raise FairsectError(f"{name} is empty.", "give a file with a header and some rows.")
        relation = connection.read_csv(
            pattern,
            auto_detect=False,
            header=True,
            skiprows=header.rows_above,
            sep=header.separator,
            quotechar='"',
            escapechar='"',
            columns={alias(position): "VARCHAR" for position in range(len(header.columns))},
            compression="none",
            hive_partitioning=False,
            store_rejects=True,
            rejects_limit=MAX_REJECTED_LINES,
        )
        super().__init__(name, header.columns, nw.from_native(relation))
        self._connection = connection
        self._decimal_commas = {alias(position) for position in header.decimal_commas}

    def has_decimal_commas(self, column: str) -> bool:
        return self.locate(column)[0] in self._decimal_commas

    def fetch(self, query: Frame) -> dict[str, list[object]]:
        result = super().fetch(query)
        self._check_rejected_lines()
        return result

    def _check_rejected_lines(self) -> None:
        """DuckDB sets aside the lines that do not fit. Only blank ones may be passed over."""
        rejects = self._connection.sql(
            "SELECT line, error_type, csv_line FROM reject_errors ORDER BY line"
        ).fetchall()
        for line, kind, text in rejects:
            if not text.strip(BLANKS) and len(rejects) < MAX_REJECTED_LINES:
                continue
            where = f"line {line:,} of {self.name}"
            cells = counted(len(self.columns), "cell")
            if kind == "INVALID ENCODING":
                raise FairsectError(f"{where} is not UTF-8 text.", _SAVE_AS_UTF8)
            problem = {
                "MISSING COLUMNS": f"has fewer than the header's {cells}",
                "TOO MANY COLUMNS": f"has more than the header's {cells}",
                "UNQUOTED VALUE": "has a quotation mark that is not closed at the end of its cell",
            }.get(kind, f"cannot be read ({kind.lower()})")
            raise FairsectError(
                f"{where} {problem}: {quote(text.strip(), longest=60)}.",
                "mend or remove that line. A value that holds the separator needs double quotes.",
            )
        self._connection.execute("DELETE FROM reject_errors")


def _unreadable(name: str, error: duckdb.Error) -> FairsectError:
    if "state machine reached an invalid state" in str(error):
        return FairsectError(
            f"{name} mixes different line ends.", "save it with one kind of line end."
        )
    cause = str(error).splitlines()[0]
    return FairsectError(f"{name} cannot be read: {cause}", "check that it is whole.")
