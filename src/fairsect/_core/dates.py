"""Patterns that recognise dates written as text, and the periods that dates can be binned by.

A column must hold ISO 8601 dates, such as 2026-03-01, to be binned. The other patterns detect dates
in other formats, so that an error or a warning can point them out.
"""

import re
from typing import Literal, get_args

from fairsect._core.errors import option_with

Period = Literal["day", "week", "month", "quarter", "year"]
PERIODS: tuple[Period, ...] = get_args(Period)
# How the option `bin` divides a column: numbers at the given edges, or dates by a period.
Cut = tuple[float, ...] | Period

# The two public patterns also run inside the data engines, so they use only syntax that all the
# engines support. A time may follow the date.
ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[ T])"
YEAR_LAST = "^[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{2}){1,2}(?:$|[ T])"
DATE_LENGTH = len("2026-03-01")
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_FORMS = (
    "^[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}(?:$|[ T])",
    rf"(?i)^(?:[0-9]{{1,2}}[- ]{_MONTH_NAME}|{_MONTH_NAME} [0-9]{{1,2}}),?[- ][0-9]{{2,4}}\b",
)


def looks_like_date(value: object) -> bool:
    """Whether a value is written as a date, such as "1/3/2026", "2026.3.1" or "1 Mar 2026"."""
    return any(re.match(pattern, str(value)) for pattern in (YEAR_LAST, *_OTHER_FORMS))


def date_binning_hint(column: str) -> str:
    """Return the hint that suggests binning a column that has too many distinct dates."""
    example = option_with("bin", f"{column}=month")
    return f"cut it into periods, as in {example} (or day, week, quarter or year)"
