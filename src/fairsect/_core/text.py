"""How values and names are compared, ordered and quoted."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Integral
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with

Names = str | Iterable[str] | None

# Spelled out, because each engine strips other characters by default.
SPACES = " \t\r\n\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"

_WHOLE_WITH_POINT = re.compile(r"(-?[0-9]+)\.0+")
_TIMESTAMP = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}")
TRUTH_VALUES = {"true": "1", "false": "0"}
_LEADING_NUMBER = re.compile(r"(<|>=)?(-?[0-9]+(?:\.[0-9]+)?)")


def as_text(value: object) -> str | None:
    """A cell as text, or None if it is empty, null or NaN."""
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else number_text(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return None if value is None else unicodedata.normalize("NFC", str(value)).strip(SPACES) or None


def number_text(number: float | np.floating) -> str:
    """The shortest text that reads back as the same number: 5, not 5.0."""
    return str(number + 0.0).removesuffix(".0")


def as_meant(number: float) -> float:
    """The short decimal that arithmetic or single precision missed: 0.6 for 0.1 × 6."""
    near, short = (float(f"{number:.{digits}g}") for digits in (10, 6))
    if abs(near - number) <= 1e-14 * abs(number):
        return near
    return short if abs(short) < 1e38 and float(np.float32(short)) == number else number


def plain(text: str, *, keep_case: bool = False) -> str:
    """Text apart from its Unicode form, surrounding spaces and letter case."""
    text = unicodedata.normalize("NFKC", text).strip(SPACES)
    return text if keep_case else text.casefold()


def fold(text: str, *, keep_case: bool = False) -> str:
    """What the spellings of one value have in common, whichever program wrote it."""
    text = plain(text, keep_case=True)
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    if _TIMESTAMP.match(text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            if moment.tzinfo:
                moment = moment.astimezone(UTC).replace(tzinfo=None)
            return str(moment).removesuffix(" 00:00:00")
    return TRUTH_VALUES.get(text.casefold(), text if keep_case else text.casefold())


def lookalike_form(text: str, *, keep_case: bool = False) -> str:
    """What values that only look like one value share: `high risk`, `high_risk.`; `0.5`, `0.50`."""
    text = re.sub(r"^(-?[0-9]+\.[0-9]*[1-9])0+$", r"\1", fold(text, keep_case=keep_case))
    return fold(re.sub(r"[\s_]|\.$", "", text), keep_case=keep_case)


def natural_order(value: str | None) -> tuple[int, float, bool, str, str]:
    """A sort key: numbers and bands by size, then words, then the missing value."""
    if value is None:
        return 2, 0, False, "", ""
    if number := _LEADING_NUMBER.match(value):
        return 0, float(number[2]), number[1] != "<", value.casefold(), value
    return 1, 0, False, value.casefold(), value


def matching(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands in `names`: exactly, or else in another spelling."""
    exact = [position for position, other in enumerate(names) if other == name]
    wanted = fold(name)
    return exact or [position for position, other in enumerate(names) if fold(other) == wanted]


def find(name: str, names: Sequence[str], kind: str) -> int:
    """The position of the one `kind` of thing called `name`."""
    found = matching(name, names)
    if len(found) != 1:
        raise FairsectError(f"there is no {kind} {quote(name)}.", suggestion(name, names))
    return found[0]


def suggestion(name: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A hint that offers the nearest choice, or else lists them and says what `otherwise` helps."""
    by_folded = {plain(choice): choice for choice in choices if choice}
    if "," in name and all(plain(part) in by_folded for part in name.split(",")):
        return "give one at a time: repeat the option, or in Python pass a list."
    if nearest := difflib.get_close_matches(plain(name), by_folded, n=1):
        return f"did you mean {quote(by_folded[nearest[0]])}?"
    return f"choose from {listing(by_folded.values(), most=20)}. {otherwise}".rstrip()


def quote(text: str, longest: int = 200) -> str:
    """Text in quotes, with control characters made visible."""
    return repr(text if len(text) <= longest else text[:longest] + "...")


def listing(values: Iterable[str], most: int = 6) -> str:
    """The first few values, quoted."""
    values = list(values)
    shown = ", ".join(quote(value, longest=60) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(number: float, one: str, many: str | None = None) -> str:
    """A number with its noun: "1 row", "1,200 rows"."""
    return f"{number:,.0f} {one if round(number) == 1 else many or one + 's'}"


def as_tuple(value: object) -> tuple[Any, ...]:
    """The values of an option that may be given once, several times or not at all.

    A mapping is one value, since its keys alone would lose what it says. A set is sorted, or its
    order would change from run to run.
    """
    if value is None:
        return ()
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=lambda item: natural_order(str(item))))
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return tuple(value)
    return (value,)


def as_ordered_tuple(values: object, name: str) -> tuple[Any, ...]:
    """As `as_tuple`, for values whose position has a meaning."""
    if isinstance(values, set | frozenset | Mapping) or hasattr(values, "columns"):
        raise FairsectError(
            f"{name} cannot be a {type(values).__name__}.", "give a list, in the order you mean."
        )
    return as_tuple(values)


def assignments(value: object, option: str, example: str) -> dict[str, Any]:
    """An option given as a mapping, or as one or more `NAME=VALUE` texts."""
    if isinstance(value, Mapping):
        return {str(name): item for name, item in value.items()}
    assigned = {}
    for text in map(str, as_tuple(value)):
        name, equals, item = text.partition("=")
        if not equals or name in assigned:
            raise FairsectError(
                f"{option_name(option)} cannot take {quote(text)}.",
                f"give it once for each column, as in {option_with(option, example)}.",
            )
        assigned[name] = item
    return assigned


def split_renaming(text: str) -> tuple[str, str]:
    """`COL:OLD=NEW` as `COL:OLD` and `NEW`. Either name may be a band, such as `>=45`."""
    parts = re.fullmatch(r"(.*:.*[^<>])=(.*)", text, re.S) or re.fullmatch(r"(.*:.*)=(.*)", text)
    if not parts:
        raise FairsectError(
            f"{option_name('map')} cannot take {quote(text)}.",
            f"give a column, a value and its new name, as in {option_with('map', 'sex:1=Male')}.",
        )
    return parts[1], parts[2]


def whole_number(value: Any, option: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FairsectError(
            f"{option} cannot be {value!r}.", f"give a whole number, {least} or more."
        )
    return int(value)
