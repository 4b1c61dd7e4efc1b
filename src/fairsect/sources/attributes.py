"""Refusing a sensitive attribute that is a measurement, such as an age, rather than a category.

Every distinct value becomes a subgroup, so a continuous attribute would give many tiny subgroups
and a meaningless audit. The user must cut it with `bin`, or declare it `categorical`.
"""

from collections.abc import Collection, Mapping

from fairsect._core.dates import date_binning_hint, looks_like_date
from fairsect._core.errors import FairsectError, option_with
from fairsect._core.text import counted, number_text, quote
from fairsect.sources.missing_values import is_missing_word
from fairsect.sources.number_parsing import finite_number

MAX_NUMERIC_LEVELS = 20


def check_not_continuous(name: str, people_by_value: Mapping[str, float]) -> str | None:
    """Refuse an attribute of many dates, or of numbers that look like measurements.

    Numbers look like measurements if there are more than `MAX_NUMERIC_LEVELS` and they are not
    codes counted from 0 or 1. They also do if no two people share a number, and the numbers are
    many or have fractions.

    Returns:
        A note for the report if many numbers were accepted as codes, and otherwise None.
    """
    _check_not_dates(name, people_by_value)
    people_by_number: dict[float, float] = {}
    for value, people in people_by_value.items():
        number = finite_number(value)
        if number is not None:
            people_by_number[number] = people_by_number.get(number, 0) + people
        elif not is_missing_word(value):
            return None
    numbers = sorted(people_by_number)
    if len(numbers) < 3:
        return None

    are_many = len(numbers) > MAX_NUMERIC_LEVELS
    are_whole = all(number.is_integer() for number in numbers)
    # Categories are often numbered from 0 or 1, with few numbers unused.
    are_codes = are_whole and numbers[0] in (0, 1) and numbers[-1] <= 2 * len(numbers)
    are_unique = max(people_by_number.values()) <= 1
    if (are_many and not are_codes) or (are_unique and (are_many or not are_whole)):
        tertiles = dict.fromkeys(number_text(numbers[len(numbers) * i // 3]) for i in (1, 2))
        example = option_with("bin", f"{name}={','.join(tertiles)}")
        raise FairsectError(
            f"attribute {quote(name)} looks continuous: it holds "
            f"{counted(len(numbers), 'number')} from {numbers[0]:g} to {numbers[-1]:g}.",
            f"cut it into bands, as in {example}, "
            f"or keep each value apart with {option_with('categorical', name)}.",
        )
    if are_many:
        return (
            f"{quote(name)} holds {len(numbers):,} numbers. If it is a quantity, cut it with --bin."
        )
    return None


def _check_not_dates(name: str, values: Collection[str]) -> None:
    """Refuse a column of many dates. A few, such as three hiring rounds' days, are categories."""
    if len(values) <= MAX_NUMERIC_LEVELS:
        return
    dates = sum(map(looks_like_date, values))
    if dates > max(MAX_NUMERIC_LEVELS, len(values) / 2):
        raise FairsectError(
            f"column {quote(name)} holds {dates:,} dates, and each would be a group of its own.",
            f"{date_binning_hint(name)}, "
            f"or keep each date apart with {option_with('categorical', name)}.",
        )
