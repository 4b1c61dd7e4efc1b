"""The grammar of numbers written as text, with either decimal mark.

Python and every engine run the same regular expressions, so a cell has the same value wherever it
is read. The grammar accepts a sign, an exponent, thousands separators (1,234.5, 1.234,5, 1 234 and
the Indian 12,34,567) and infinity.

A cell such as "12.000" is ambiguous: twelve, or twelve thousand. `MarkUse` classifies each cell, so
that the other cells of the column can settle the question.
"""

import math
import re
from enum import IntEnum
from functools import lru_cache

from fairsect._core.text import SPACES, normalise_text

MINUS = "\u2212"
_OTHER_MARK = {".": ",", ",": "."}
# Spaces and apostrophes never mark decimals, so they separate thousands under either mark.
_THOUSANDS_SEPARATORS = " \u00a0\u2009\u202f'\u2019"


class MarkUse(IntEnum):
    """What one cell shows about its column's decimal mark. A whole number shows nothing."""

    POINT = 1  # 0.125, 12.5 or 1,234,567
    COMMA = 2  # 0,125, 12,5 or 1.234.567
    AMBIGUOUS_POINT = 3  # 12.000
    AMBIGUOUS_COMMA = 4  # 12,000


def _whole_cell(pattern: str) -> str:
    """Anchor a pattern to the whole cell, allowing a sign and surrounding spaces."""
    return f"^[{SPACES}]*[-+{MINUS}]?(?:{pattern})[{SPACES}]*$"


def _number_pattern(mark: str) -> str:
    """The pattern of a cell that is a number with this decimal mark."""
    other_mark = _OTHER_MARK[mark]
    fraction = f"(?:[{mark}][0-9]*)?"
    ungrouped = f"(?:[0-9]+{fraction}|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    groups = f"(?:[{other_mark}][0-9]{{3}})+|(?:[{_THOUSANDS_SEPARATORS}][0-9]{{3}})+"
    if other_mark == ",":  # In India the groups before the last have two digits.
        groups += "|(?:,[0-9]{2})+,[0-9]{3}"
    return _whole_cell(f"{ungrouped}|[1-9][0-9]{{0,2}}(?:{groups}){fraction}|(?i:inf|infinity)")


# By decimal mark: the cells that are numbers, and the characters that add nothing to their value.
NUMBER_PATTERNS = {mark: _number_pattern(mark) for mark in _OTHER_MARK}
PADDING_PATTERNS = {
    mark: f"[{SPACES}{_THOUSANDS_SEPARATORS}{other_mark}]"
    for mark, other_mark in _OTHER_MARK.items()
}
AMBIGUOUS_PATTERN = _whole_cell("[1-9][0-9]{0,2}[.,][0-9]{3}")


def parse_number(text: str, decimal: str | None = None) -> float | None:
    """The number that a text spells, or None if it spells none.

    With no `decimal` mark, either mark is accepted. A single text has no column to settle an
    ambiguity, so "1.000" is one, as in Python, and "1,000" is not a number.
    """
    if decimal is None and "," in text and re.match(AMBIGUOUS_PATTERN, text):
        return None
    for mark in decimal or _OTHER_MARK:
        if re.match(NUMBER_PATTERNS[mark], text):
            digits = re.sub(PADDING_PATTERNS[mark], "", text)
            return float(digits.replace(mark, ".").replace(MINUS, "-"))
    return None


@lru_cache(maxsize=4096)
def finite_number(value: str) -> float | None:
    """The finite number that a value spells, in any Unicode form, or None."""
    number = parse_number(normalise_text(value))
    return number if number is not None and math.isfinite(number) else None
