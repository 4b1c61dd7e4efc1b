"""A source of rows: a data frame or a file, still in the engine that holds it."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw

from fairsect.errors import FairsectError
from fairsect.text import matching, quote, suggestion

Frame = Any  # A Narwhals DataFrame or LazyFrame.


def alias(position: int) -> str:
    """Queries know columns by position, so that no name is ever read as SQL or as a pattern."""
    return f"c{position}"


class Source:
    """Rows in a `frame` whose columns are aliased, and the names that those columns had."""

    def __init__(self, name: str, columns: Sequence[str], frame: Frame) -> None:
        self.name = name
        self.columns = tuple(columns)
        self.frame = frame
        self.notes: list[str] = []

    def locate(self, column: str) -> list[str]:
        """The aliases of the columns of that name: one, unless the name appears twice."""
        if found := matching(column, self.columns):
            return [alias(position) for position in found]
        raise FairsectError(
            f"{self.name} has no column {quote(column)}.", suggestion(column, self.columns)
        )

    def has_decimal_commas(self, column: str) -> bool:
        return False

    def check_complete(self, rows: int) -> None:
        """Refuse to go on if the `rows` that a query saw are not all that there are."""

    def fetch(self, query: Frame) -> dict[str, list[object]]:
        """Run a query whose result is small. Null is None."""
        if query.implementation is nw.Implementation.DUCKDB:
            # Collecting would need pyarrow.
            rows = query.to_native().fetchall()
            return {name: [row[i] for row in rows] for i, name in enumerate(query.columns)}
        result = query.collect() if isinstance(query, nw.LazyFrame) else query
        return {
            column.name: [
                None if null else value
                for value, null in zip(column.to_list(), column.is_null().to_list(), strict=True)
            ]
            for column in result.iter_columns()
        }


def frame_source(data: Any, name: str) -> Source:
    """A pandas, Polars or Arrow frame. Narwhals refuses repeated names, so the aliases go first."""
    if nw.dependencies.is_pandas_dataframe(data):
        columns = list(data.columns)
        data = data.copy(deep=False)
        data.columns = [alias(position) for position in range(len(columns))]
        data.index = range(len(data))
        frame = nw.from_native(data)
    elif hasattr(data, "rename_columns"):
        columns = data.column_names
        renamed = data.rename_columns([alias(position) for position in range(len(columns))])
        frame = nw.from_arrow(renamed, backend="pyarrow")
    else:
        frame = nw.from_native(data, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            raise FairsectError(
                f"a {type(data).__name__} cannot be audited.",
                "pass a path, a data frame, or a dict of arrays by column name.",
            )
        columns = frame.collect_schema().names()
        frame = frame.rename({column: alias(i) for i, column in enumerate(columns)})
    return Source(name, [str(column) for column in columns], frame)
