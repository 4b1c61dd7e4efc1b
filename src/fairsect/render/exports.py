"""The long table of a report's figures, and the exports that are views of it.

An analysis lists its figures once, as a `LongTable`. Each `Row` holds the figures of one thing,
such as a subgroup's rate or a rule's verdict, and rows of different kinds have different figures.
There are three views:

* `wide_columns` gives the rows of one kind as columns, for pandas, Polars or a workbook.
* `as_csv` writes such columns as text.
* `flat_numbers` gives one dict of numbers, for experiment trackers such as MLflow.

A figure is exported only if a `Frame` names it as a column, or its row names it as tracked.
"""

import csv
import io
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from fairsect._core.errors import FairsectError
from fairsect._core.text import quote, suggestion

# The values of each column, by its name.
Columns = dict[str, list[Any]]
# The parts of a key in `flat_numbers`, which are joined with slashes.
KeyPath = tuple[str, ...]

# MLflow refuses a longer key.
LONGEST_KEY = 250

_FORMULA_STARTS = ("=", "+", "-", "@")
_SIGNS = {">=": "_ge_", "<=": "_le_", ">": "_gt_", "<": "_lt_"}


class Row(NamedTuple):
    """The figures of one thing.

    Attributes:
        kind: The name of the frame that the row belongs to. If the table has no frame of that
            name, the row is only in `flat_numbers`.
        figures: The row's values by name, with those that say what it is about, such as the
            model. A column that the row lacks is None.
        key: The row's value of each attribute, such as `{"sex": "F"}`.
        path: How the row's keys start in `flat_numbers`.
        tracked: The names of the figures that `flat_numbers` gives.
    """

    kind: str
    figures: Mapping[str, Any]
    key: Mapping[str, str | None] = {}
    path: KeyPath = ()
    tracked: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Frame:
    """The columns of one kind of row: first the labels, then the attributes, then the figures.

    Attributes:
        labels: The names in `Row.figures` that say what a row is about, such as "model".
        attributes: The names in `Row.key`. Users choose these, so one that is also the name of
            another column gets a trailing underscore.
        figures: The other names in `Row.figures`.
        reserved: Further names that an attribute's column must not have.
    """

    labels: Sequence[str] = ()
    attributes: Sequence[str] = ()
    figures: Sequence[str]
    reserved: Sequence[str] = ()


@dataclass(frozen=True)
class LongTable:
    """All the figures of a report. The first of its `frames` is the default one."""

    frames: Mapping[str, Frame]
    rows: Sequence[Row]


def figures_of(result: Any, **more: Any) -> dict[str, Any]:
    """Return a dataclass's fields as a row's figures, with its `interval` as "low" and "high"."""
    low, high = getattr(result, "interval", None) or (None, None)
    return {**vars(result), "low": low, "high": high, **more}


def value_and_interval(result: Any) -> tuple[str, ...]:
    """Return the tracked names of a value and of its interval, if it has an interval."""
    return ("value", "low", "high") if result.interval else ("value",)


def wide_columns(table: LongTable, kind: str | None = None) -> Columns:
    """Return the rows of one kind as columns. The default kind is the table's first frame."""
    kind = kind or next(iter(table.frames))
    if kind not in table.frames:
        raise FairsectError(f"there are no rows {quote(kind)}.", suggestion(kind, table.frames))
    frame = table.frames[kind]
    rows = [row for row in table.rows if row.kind == kind]

    columns = {name: _column(rows, name) for name in frame.labels}
    for attribute in frame.attributes:
        name = attribute
        while name in columns or name in frame.figures or name in frame.reserved:
            name += "_"
        columns[name] = [row.key.get(attribute) for row in rows]
    return columns | {name: _column(rows, name) for name in frame.figures}


def as_csv(columns: Columns) -> str:
    """Return the columns as CSV that is safe to open in a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_never_a_formula, columns))
    for row in zip(*columns.values(), strict=True):
        writer.writerow(map(_never_a_formula, row))
    return text.getvalue()


def flat_numbers(table: LongTable) -> dict[str, float]:
    """Return the tracked figures under keys such as "hired/selection_rate/sex_F/value".

    An undefined figure has no key, so that no tracker draws it as 0. A key that is too long, or
    that two figures would share, ends in a checksum of its original parts.
    """
    figures = {(*row.path, name): row.figures[name] for row in table.rows for name in row.tracked}
    safe_part = cache(_safe_part)
    keys = {path: "/".join(map(safe_part, path)) for path in figures}
    uses = Counter(keys.values())

    numbers = {}
    for path, value in figures.items():
        if value is None:
            continue
        key = keys[path]
        if uses[key] > 1 or len(key) > LONGEST_KEY:
            suffix = f"_{zlib.crc32(ascii(path).encode()):08x}"
            key = key[: LONGEST_KEY - len(suffix)] + suffix
        numbers[key] = float(value)
    return numbers


def _column(rows: Sequence[Row], name: str) -> list[Any]:
    values = (row.figures.get(name) for row in rows)
    # A reason is a subclass of str that also carries a code. A frame holds only its text.
    return [str(value) if isinstance(value, str) else value for value in values]


def _never_a_formula(cell: object) -> object:
    """Put a quote before text that a spreadsheet would run as a formula (CSV injection)."""
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def _safe_part(part: str) -> str:
    """Make part of a key safe as a file's name, since a tracker may keep a file for each key."""
    part = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]], part)
    return re.sub(r"[^\w.-]+|^\.+|^$", "_", part)
