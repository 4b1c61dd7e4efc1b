"""Helpers for the text of values, names and options.

- **Converting** a cell or a number to text: `as_text`, `number_text`, `snap_to_decimal`.
- **Comparing** spellings, from the strictest form to the loosest: `normalise_text`, `fold`,
  `lookalike_form`. The rules for the levels of an attribute, in `levels.py`, are built on these.
- **Looking up** a name in any spelling: `matching_positions`, `find_position`, `suggestion`.
- **Recognising** dates. A column must hold ISO 8601 dates, such as 2026-03-01, to be binned by
  period. `looks_like_date` detects other formats, so that a message can point them out.
- **Writing** values into messages: `quote`, `listing`, `counted`.
- **Parsing** the values of options: `as_tuple` and the functions after it.
"""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with

# The type of an option that takes one name, several names or none.
Names = str | Iterable[str] | None

# The white space that is stripped from values. It is listed in full because the data engines
# differ in what they strip by default.
SPACES = " \t\r\n\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
TRUTH_VALUES = {"true": "1", "false": "0"}

_INTEGER_WITH_DECIMALS = re.compile(r"(-?[0-9]+)\.0+")
_TIMESTAMP = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}")
_LEADING_NUMBER = re.compile(r"(<|>=)?(-?[0-9]+(?:\.[0-9]+)?)")

Period = Literal["day", "week", "month", "quarter", "year"]
PERIODS: tuple[Period, ...] = get_args(Period)
# How the option `bin` divides a column: numbers at the given edges, or dates by a period.
Cut = tuple[float, ...] | Period

# `ISO_DATE` and `YEAR_LAST` also run inside the data engines, so they use only syntax that all
# the engines support. A time may follow the date.
ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[ T])"
YEAR_LAST = "^[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{2}){1,2}(?:$|[ T])"
DATE_LENGTH = len("2026-03-01")
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE_FORMS = (
    "^[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}(?:$|[ T])",
    rf"(?i)^(?:[0-9]{{1,2}}[- ]{_MONTH_NAME}|{_MONTH_NAME} [0-9]{{1,2}}),?[- ][0-9]{{2,4}}\b",
)


def as_text(value: object) -> str | None:
    """Convert a cell to stripped text, or to None if the cell is empty, null or NaN."""
    if value is None:
        return None
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else number_text(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    text = unicodedata.normalize("NFC", str(value)).strip(SPACES)
    return text or None


def number_text(number: float | np.floating) -> str:
    """Return the shortest text that parses back to the same number, with "5" for 5.0."""
    return str(number + 0.0).removesuffix(".0")


def snap_to_decimal(number: float) -> float:
    """Return the short decimal that a float approximates, or else the float unchanged.

    This undoes an error of arithmetic (0.1 × 6 = 0.6000000000000001) or of storage in single
    precision (0.6000000238418579). Both examples become 0.6.
    """
    ten_digits = float(f"{number:.10g}")
    if abs(ten_digits - number) <= 1e-14 * abs(number):
        return ten_digits
    six_digits = float(f"{number:.6g}")
    fits_single_precision = abs(six_digits) < 1e38
    if fits_single_precision and float(np.float32(six_digits)) == number:
        return six_digits
    return number


def normalise_text(text: str, *, keep_case: bool = False) -> str:
    """Apply Unicode NFKC normalisation, strip spaces, and fold case unless `keep_case` is true."""
    text = unicodedata.normalize("NFKC", text).strip(SPACES)
    return text if keep_case else text.casefold()


def fold(text: str, *, keep_case: bool = False) -> str:
    """Return the canonical form that all the spellings of a value share.

    The text goes through `normalise_text`. Differences in how programs write a value are then
    removed: "1.0" and "True" become "1", "False" becomes "0", a timestamp with a time zone is
    converted to UTC, and a time of midnight is dropped.
    """
    text = normalise_text(text, keep_case=True)
    if integer := _INTEGER_WITH_DECIMALS.fullmatch(text):
        return integer[1]
    if _TIMESTAMP.match(text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            if moment.tzinfo:
                moment = moment.astimezone(UTC).replace(tzinfo=None)
            return str(moment).removesuffix(" 00:00:00")
    caseless = text.casefold()
    if caseless in TRUTH_VALUES:
        return TRUTH_VALUES[caseless]
    return text if keep_case else caseless


def lookalike_form(text: str, *, keep_case: bool = False) -> str:
    """Return a coarser form than `fold`, for detecting values that are probably the same.

    It also ignores inner spaces, underscores, a final full stop and trailing decimal zeros. So
    "high risk" matches "high_risk.", and "0.5" matches "0.50".
    """
    text = fold(text, keep_case=keep_case)
    text = re.sub(r"^(-?[0-9]+\.[0-9]*[1-9])0+$", r"\1", text)
    text = re.sub(r"[\s_]|\.$", "", text)
    return fold(text, keep_case=keep_case)


def natural_order(value: str | None) -> tuple[int, float, bool, str, str]:
    """Return a sort key that puts numbers first, then words, and the missing value last.

    Values that start with a number are sorted by that number, so bins come in their natural order:
    "<25", "25-45", ">=45".
    """
    if value is None:
        return 2, 0, False, "", ""
    if number := _LEADING_NUMBER.match(value):
        return 0, float(number[2]), number[1] != "<", value.casefold(), value
    return 1, 0, False, value.casefold(), value


def matching_positions(name: str, names: Sequence[str]) -> list[int]:
    """Return the positions of `name` in `names`: exact matches, or else other spellings of it."""
    exact = [position for position, candidate in enumerate(names) if candidate == name]
    if exact:
        return exact
    folded = fold(name)
    return [position for position, candidate in enumerate(names) if fold(candidate) == folded]


def find_position(name: str, names: Sequence[str], kind: str) -> int:
    """Return the position of `name` in `names`, or raise an error unless exactly one matches.

    `kind` is the noun for the error message, such as "column".
    """
    positions = matching_positions(name, names)
    if len(positions) != 1:
        raise FairsectError(f"there is no {kind} {quote(name)}.", suggestion(name, names))
    return positions[0]


def suggestion(name: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Return a hint for a name that is not among `choices`.

    The hint offers the closest choice. If no choice is close, it lists the choices and ends with
    the sentence `otherwise`.
    """
    by_folded = {normalise_text(choice): choice for choice in choices if choice}
    if "," in name and all(normalise_text(part) in by_folded for part in name.split(",")):
        return "give one at a time: repeat the option, or in Python pass a list."
    if nearest := difflib.get_close_matches(normalise_text(name), by_folded, n=1):
        return f"did you mean {quote(by_folded[nearest[0]])}?"
    return f"choose from {listing(by_folded.values(), most=20)}. {otherwise}".rstrip()


def looks_like_date(value: object) -> bool:
    """Whether a value is written as a date, such as "1/3/2026", "2026.3.1" or "1 Mar 2026"."""
    return any(re.match(pattern, str(value)) for pattern in (YEAR_LAST, *_OTHER_DATE_FORMS))


def date_binning_hint(column: str) -> str:
    """Return the hint that suggests binning a column that has too many distinct dates."""
    example = option_with("bin", f"{column}=month")
    return f"cut it into periods, as in {example} (or day, week, quarter or year)"


def quote(text: str, longest: int = 200) -> str:
    """Return text in quotes, with control characters escaped, cut after `longest` characters."""
    return repr(text if len(text) <= longest else text[:longest] + "...")


def listing(values: Iterable[str], most: int = 6) -> str:
    """Join the first `most` values in quotes, and say how many more there are."""
    values = list(values)
    shown = ", ".join(quote(value, longest=60) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(number: float, singular: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    if round(number) == 1:
        return f"1 {singular}"
    return f"{number:,.0f} {plural or singular + 's'}"


def as_tuple(value: object) -> tuple[Any, ...]:
    """Return as a tuple the values of an option that may be given once, repeatedly or not at all.

    A mapping counts as a single value, since iterating over it would drop its values. A set is
    sorted, because its order would otherwise change from run to run.
    """
    if value is None:
        return ()
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=lambda item: natural_order(str(item))))
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return tuple(value)
    return (value,)


def as_ordered_tuple(values: object, name: str) -> tuple[Any, ...]:
    """Like `as_tuple`, but refuse a set, a mapping or a data frame, since the order matters."""
    if isinstance(values, set | frozenset | Mapping) or hasattr(values, "columns"):
        raise FairsectError(
            f"{name} cannot be a {type(values).__name__}.", "give a list, in the order you mean."
        )
    return as_tuple(values)


def parse_assignments(value: object, option: str, example: str) -> dict[str, Any]:
    """Parse an option that is a mapping, or one or more `NAME=VALUE` texts, into a dict.

    A text without "=", or a repeated name, raises an error whose hint shows `example`.
    """
    if isinstance(value, Mapping):
        return {str(name): item for name, item in value.items()}
    parsed = {}
    for text in map(str, as_tuple(value)):
        name, equals_sign, item = text.partition("=")
        if not equals_sign or name in parsed:
            raise FairsectError(
                f"{option_name(option)} cannot take {quote(text)}.",
                f"give it once for each column, as in {option_with(option, example)}.",
            )
        parsed[name] = item
    return parsed


def split_renaming(text: str) -> tuple[str, str]:
    """Split `COL:OLD=NEW` into `COL:OLD` and `NEW`.

    Either name may be a bin such as `>=45`, so the split is at the last "=" that does not follow
    "<" or ">". If there is no such sign, the split is at the last "=" of all.
    """
    parts = re.fullmatch(r"(.*:.*[^<>])=(.*)", text, re.S) or re.fullmatch(r"(.*:.*)=(.*)", text)
    if not parts:
        raise FairsectError(
            f"{option_name('map')} cannot take {quote(text)}.",
            f"give a column, a value and its new name, as in {option_with('map', 'sex:1=Male')}.",
        )
    return parts[1], parts[2]


def whole_number(value: Any, option: str, least: int = 0) -> int:
    """Return an option's value as an int, or raise an error unless it is an integer ≥ `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FairsectError(
            f"{option} cannot be {value!r}.", f"give a whole number, {least} or more."
        )
    return int(value)
