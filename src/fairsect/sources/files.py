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
from fairsect.sources.layout import Layout
from fairsect.sources.source import Frame, Source, alias
from fairsect.text import counted, quote

SAMPLE_BYTES = 1 << 18
MAX_REJECTED_LINES = 100_000

_SAVE_AS_UTF8 = "save it as CSV in UTF-8, or as Parquet."


@contextmanager
def file_source(path: Path, layout: Layout) -> Iterator[Source]:
    """The file's rows, for as long as the context lasts."""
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
    if layout.weight or layout.soft:
        # Threads would add fractions in a different order each time, and change the last digits.
        config["threads"] = 1
    with duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            if sample.startswith(b"PAR1"):
                yield _parquet_source(connection, name, _pattern(path))
            else:
                yield DelimitedSource(connection, name, path, sample, layout.columns)
        except duckdb.Error as error:
            raise _unreadable(name, error) from None


def _pattern(path: Path) -> str:
    """DuckDB reads every path as a pattern."""
    return glob.escape(str(path.absolute()))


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
        path: Path,
        sample: bytes,
        wanted: Sequence[str],
    ) -> None:
        if b"\0" in sample[:100]:
            raise FairsectError(f"{name} is not UTF-8 text or Parquet.", _SAVE_AS_UTF8)
        header = find_header(sample.decode("utf-8-sig", errors="replace"), wanted)
        if header is None:
            raise FairsectError(f"{name} is empty.", "give a file with a header and some rows.")
        relation = connection.read_csv(
            _pattern(path),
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
        self._connection, self._path, self._header = connection, path, header
        if header.title_rows:
            self.notes.append(f"Skipped {counted(header.title_rows, 'line')} above a header.")

    def has_decimal_commas(self, column: str) -> bool:
        return self.locate(column)[0] in map(alias, self._header.decimal_commas)

    def check_complete(self, rows: int) -> None:
        """Two stray quotation marks make one valid cell of all the rows between them."""
        with self._path.open("rb") as file:
            lines = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 22), b""))
        if lines <= self._header.rows_above + 1 + rows:
            return
        separator, last = self._header.separator, len(self.columns) - 1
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
            for [text] in filter(None, self.fetch(suspects.head(1)).values()):
                if "\n" in str(text):
                    raise FairsectError(
                        f"in {self.name}, a quoted cell holds what look like whole rows: "
                        f"{quote(str(text), longest=60)}.",
                        "remove the stray quotation mark at its start, or quote that cell alone.",
                    )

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
