"""How one column's cells are read inside a query, in the same way by every engine."""

from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

from fairsect.text import SPACES

# In label, prediction and number columns. In attributes they are ordinary values.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "?")

_NUMBER = r"^[+-]?(?:(?:[0-9]+{point}?[0-9]*|{point}[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)$"


@dataclass(frozen=True)
class Field:
    """One column of a source."""

    alias: str
    dtype: DType
    decimal_commas: bool = False
    # Ibis strips only its own choice of characters.
    can_strip: bool = True
    # A column where the engine has read the cells as numbers.
    cast_alias: str | None = None

    @property
    def is_numeric(self) -> bool:
        return self.dtype.is_numeric() or self.dtype == nw.Boolean

    @property
    def raw(self) -> nw.Expr:
        return nw.col(self.alias)

    @property
    def text(self) -> nw.Expr:
        """The cells as trimmed text, with null as empty."""
        cells = self.raw.fill_nan(None) if self.dtype.is_float() else self.raw
        text = cells.cast(nw.String).fill_null("").str
        return (
            text.strip_chars(SPACES)
            if self.can_strip
            else text.replace_all(f"^[{SPACES}]+|[{SPACES}]+$", "")
        )

    @property
    def is_empty(self) -> nw.Expr:
        if self.dtype.is_float():
            return self.raw.fill_nan(None).is_null()
        if self.dtype in (nw.String, nw.Object, nw.Categorical, nw.Enum):
            return self.raw.is_null() | (self.text == "")
        return self.raw.is_null()

    @property
    def is_missing(self) -> nw.Expr:
        if self.is_numeric:
            return self.is_empty
        missing = self.raw.is_null() | self.text.str.to_lowercase().is_in(MISSING_WORDS)
        if self.dtype != nw.String:
            return missing
        # A streaming engine then skips the work on text for the commonest values.
        return nw.when(self.raw.is_in(["0", "1"]).fill_null(False)).then(False).otherwise(missing)

    @property
    def number(self) -> nw.Expr:
        """The cells as floats. Null where a cell is missing or is no number."""
        if self.is_numeric:
            return self.raw.cast(nw.Float64).fill_nan(None)
        if self.cast_alias:
            return nw.col(self.cast_alias).fill_nan(None)
        text = self.text.str.to_lowercase()
        readable = text.str.contains(_NUMBER.format(point="," if self.decimal_commas else r"\."))
        if self.decimal_commas:
            text = text.str.replace_all(",", ".", literal=True)
        return nw.when(readable).then(text).otherwise(nw.lit("nan")).cast(nw.Float64).fill_nan(None)

    def band(self, number: nw.Expr, edges: Sequence[float]) -> nw.Expr:
        """How many of the edges this field's `number` reaches, or −1 where it is missing."""
        if self.dtype == nw.Float32:
            # In single precision 0.7 is 0.69999999, which must still reach an edge of 0.7.
            edges = [float(np.float32(edge)) for edge in edges]
        reached = _total([(number >= edge).cast(nw.Int32) for edge in edges])
        return nw.when(number.is_null()).then(nw.lit(-1, nw.Int32)).otherwise(reached)


def _total(terms: Sequence[nw.Expr]) -> nw.Expr:
    """Added in halves. `sum_horizontal` is slower, and nests too deep for hundreds of terms."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


def is_missing_word(value: str | None) -> bool:
    """`Field.is_missing`, for a value that a query has returned."""
    return (value or "").lower() in MISSING_WORDS
