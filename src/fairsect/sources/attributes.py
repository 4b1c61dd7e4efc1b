"""RenderOptions an attribute that is a category from one that is a measurement."""

from collections.abc import Collection, Mapping

from fairsect._core.dates import date_binning_hint, looks_like_date
from fairsect._core.errors import FairsectError, option_with
from fairsect._core.text import counted, number_text, quote
from fairsect.sources.missing_values import is_missing_word
from fairsect.sources.number_parsing import number_in

MAX_NUMERIC_LEVELS = 20


def check_not_continuous(name: str, people_by_value: Mapping[str, float]) -> str | None:
    """Refuse ages, dates, incomes and the like, whose every value would be a tiny subgroup.

    Many numbers that may be codes pass, with the note that this returns.
    """
    _check_not_dates(name, people_by_value)
    people: dict[float, float] = {}
    for value, count in people_by_value.items():
        number = number_in(value)
        if number is not None:
            people[number] = people.get(number, 0) + count
        elif not is_missing_word(value):
            return None
    if len(people) < 3:
        return None
    low, high = min(people), max(people)
    many = len(people) > MAX_NUMERIC_LEVELS
    whole = all(number.is_integer() for number in people)
    # Categories are often numbered from 0 or 1, with few numbers unused.
    codes = whole and low in (0, 1) and high <= 2 * len(people)
    nobody_shares = max(people.values()) <= 1
    if (many and not codes) or (nobody_shares and (many or not whole)):
        ordered = sorted(people)
        edges = dict.fromkeys(number_text(ordered[len(ordered) * i // 3]) for i in (1, 2))
        example = option_with("bin", f"{name}={','.join(edges)}")
        raise FairsectError(
            f"attribute {quote(name)} looks continuous: it holds "
            f"{counted(len(people), 'number')} from {low:g} to {high:g}.",
            f"cut it into bands, as in {example}, "
            f"or keep each value apart with {option_with('categorical', name)}.",
        )
    if many:
        return (
            f"{quote(name)} holds {len(people):,} numbers. If it is a quantity, cut it with --bin."
        )
    return None


def _check_not_dates(name: str, values: Collection[str]) -> None:
    """A few dates are categories, such as the days of three hiring rounds."""
    if len(values) <= MAX_NUMERIC_LEVELS:
        return
    dates = sum(map(looks_like_date, values))
    if dates > max(MAX_NUMERIC_LEVELS, len(values) / 2):
        raise FairsectError(
            f"column {quote(name)} holds {dates:,} dates, and each would be a group of its own.",
            f"{date_binning_hint(name)}, "
            f"or keep each date apart with {option_with('categorical', name)}.",
        )
