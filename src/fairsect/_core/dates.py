"""Dates as text, and the periods that they can be cut into."""

import re
from typing import Literal, get_args

from fairsect._core.errors import option_with

Period = Literal["day", "week", "month", "quarter", "year"]
PERIODS: tuple[Period, ...] = get_args(Period)
# How --bin cuts a column: numbers at edges, or dates by a period.
Cut = tuple[float, ...] | Period

# Every engine runs these patterns. A date may have a time after it.
ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[ T])"
YEAR_LAST = "^[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{2}){1,2}(?:$|[ T])"
DATE_LENGTH = len("2026-03-01")
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_FORMS = (
    "^[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}(?:$|[ T])",
    rf"(?i)^(?:[0-9]{{1,2}}[- ]{_MONTH_NAME}|{_MONTH_NAME} [0-9]{{1,2}}),?[- ][0-9]{{2,4}}\b",
)


def looks_like_date(value: object) -> bool:
    return any(re.match(pattern, str(value)) for pattern in (YEAR_LAST, *_OTHER_FORMS))


def date_binning_hint(column: str) -> str:
    """The hint for a column with too many dates."""
    example = option_with("bin", f"{column}=month")
    return f"cut it into periods, as in {example} (or day, week, quarter or year)"
