"""Which values of the label and prediction columns count as positive."""

import math
import re
from enum import IntEnum
from functools import lru_cache

from fairsect._core.text import (
    SPACES,
    normalise_text,
)

# MERGED from sources.numbers:
# The one grammar of numbers written as text. Python and every engine run the same patterns.


OTHER_MARK = {".": ",", ",": "."}
MINUS = "\u2212"
# These never mark decimals, so they group thousands under either mark.
_GROUPERS = " \u00a0\u2009\u202f'\u2019"
_SIGN = f"[-+{MINUS}]?"


class Form(IntEnum):
    """What one cell says of its column's decimal mark. A whole number says nothing."""

    POINT = 1  # 0.125, 12.5 or 1,234,567
    COMMA = 2
    # 12.000 is twelve or twelve thousand.
    POINT_IN_DOUBT = 3
    COMMA_IN_DOUBT = 4


def _whole_cell(pattern: str) -> str:
    return f"^[{SPACES}]*{_SIGN}(?:{pattern})[{SPACES}]*$"


def _grammar(mark: str) -> str:
    other, fraction = OTHER_MARK[mark], f"(?:[{mark}][0-9]*)?"
    plain = f"(?:[0-9]+{fraction}|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    # In India the groups before the last have two digits.
    indian = "|(?:,[0-9]{2})+,[0-9]{3}" if other == "," else ""
    groups = f"(?:[{other}][0-9]{{3}})+|(?:[{_GROUPERS}][0-9]{{3}})+{indian}"
    return _whole_cell(f"{plain}|[1-9][0-9]{{0,2}}(?:{groups}){fraction}|(?i:inf|infinity)")


# By decimal mark: the cells that are numbers, and the characters that add nothing to their value.
GRAMMAR = {mark: _grammar(mark) for mark in OTHER_MARK}
PADDING = {mark: f"[{SPACES}{_GROUPERS}{other}]" for mark, other in OTHER_MARK.items()}
IN_DOUBT = _whole_cell("[1-9][0-9]{0,2}[.,][0-9]{3}")


def parse_number(text: str, decimal: str | None = None) -> float | None:
    """The number that a text spells, if it does.

    With no `decimal` mark either is read. One text has no column to settle a doubt, so 1.000 is
    one, as in Python, and 1,000 is no number.
    """
    if decimal is None and "," in text and re.match(IN_DOUBT, text):
        return None
    for mark in decimal or OTHER_MARK:
        if re.match(GRAMMAR[mark], text):
            return float(re.sub(PADDING[mark], "", text).replace(mark, ".").replace(MINUS, "-"))
    return None


@lru_cache(maxsize=4096)
def number_in(value: str) -> float | None:
    """The number that a value spells, if it does."""
    number = parse_number(normalise_text(value))
    return number if number is not None and math.isfinite(number) else None
