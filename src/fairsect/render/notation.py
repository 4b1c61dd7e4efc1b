"""Numbers and subgroups as people read them."""

import math
import re
from collections.abc import Sequence
from datetime import date
from typing import Protocol

from fairsect._core.subgroups import NamedKey, describe
from fairsect._core.text import counted
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Metric, Scope, Topic

# A rate has one decimal as a percentage, which is as fine as the three of a score.
_DECIMALS = 3
# Past this, a difference is the arithmetic's and not the data's.
_MOST_DECIMALS = 11


def format_percent(rate: float | None, *, limit: float | None = None) -> str:
    """A rate. It is never rounded to none or all, nor onto or across the `limit`."""
    return "undefined" if rate is None else f"{_hundredths(rate, limit)}%"


def format_number(value: float | None, *, limit: float | None = None) -> str:
    """A score. It is never shown as a percentage, since a weighted one is not a rate."""
    if value is None:
        return "undefined"
    if math.isinf(value):
        return "infinite" if value > 0 else "-infinite"
    return _plain(value, _to_keep_apart(value, [limit], _decimals(value)))


def format_change(value: float | None) -> str:
    """A change in a score."""
    return "+" * ((value or 0) > 0) + format_number(value)


def format_value(metric: Metric, value: float | None) -> str:
    """A rate as a percentage, and any other metric's value as it is."""
    return (format_percent if metric.is_rate else format_number)(value)


def format_gap(metric: Metric, difference: float) -> str:
    """The size of a difference: "3.2 points"."""
    size = abs(difference)
    return f"{_hundredths(size, None)} points" if metric.is_rate else format_number(size)


def above_or_below(metric: Metric, difference: float) -> str:
    return f"{format_gap(metric, difference)} {'above' if difference > 0 else 'below'}"


def format_interval(metric: Metric, interval: Interval | None) -> str:
    return (format_rate_interval if metric.is_rate else format_score_interval)(interval)


def format_rate_interval(interval: Interval | None) -> str:
    if interval is None:
        return ""
    shared = max(_for_both_ends(interval), _DECIMALS)
    low, high = (_times_100(end, _to_keep_apart(end, [0, 1], shared)) for end in interval)
    return f"{low}-{high}%"


def format_score_interval(interval: Interval | None, *, limit: float | None = None) -> str:
    if interval is None:
        return ""
    ends = {math.inf: "infinity", -math.inf: "-infinity"}
    shared = _for_both_ends(interval)
    return " to ".join(
        ends.get(end) or _plain(end, _to_keep_apart(end, [0, limit], shared)) for end in interval
    )


def format_ratio(value: float, *, limit: float = 0.8) -> str:
    """An impact ratio. One just below four-fifths is not rounded up to it."""
    if math.isinf(value):
        return "infinity"
    # To reach the limit is to meet it, so only a ratio under it needs more decimals.
    return f"{value:.{_to_keep_apart(value, [0, limit if value < limit else None], 2)}f}"


def format_count(number: float | None) -> str:
    """A count, or a sum of weights or probabilities. Only withholding leaves one out."""
    if number is None:
        return "withheld"
    return f"{number:,.0f}" if float(number).is_integer() or number >= 1000 else f"{number:.4g}"


def count_people(count: float | None, metric: Metric | None = None) -> str:
    """Some people and, given a metric, what puts them in its denominator."""
    among = metric.among if metric else ""
    return f"{format_count(count)} {'person' if count == 1 else 'people'} {among}".rstrip()


class SizedGroup(Protocol):
    """Any group with a size. Where it has `rows`, its `people` are clusters."""

    @property
    def people(self) -> float | None: ...

    @property
    def rows(self) -> float | None: ...


def group_size(group: SizedGroup, metric: Metric | None = None) -> str:
    """As `persons` or, with clusters, as in "900 rows in 30 clusters"."""
    if group.rows is None:
        return count_people(group.people, metric)
    rows = f"{counted(group.rows, 'row')} {metric.among if metric else ''}".rstrip()
    return f"{rows} in {counted(group.people or 0, 'cluster')}"


def format_p_value(value: float) -> str:
    return "p < 0.001" if value < 0.0005 else f"p = {value:.3f}"


def format_date(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def subgroup_name(key: NamedKey) -> str:
    """A subgroup. A value that says nothing by itself, such as 1 or yes, gets its attribute."""
    return " / ".join(
        f"{name} {describe([value])}" if _needs_attribute(value) else describe([value])
        for name, value in key.items()
    )


def key_conditions(key: NamedKey) -> str:
    """A stratum, or a group that fixes only some attributes."""
    return ", ".join(f"{name} = {describe([value])}" for name, value in key.items())


def join_words(words: Sequence[str], last: str = "and") -> str:
    return (
        f" {last} ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)
    )


def join_at_most(names: Sequence[str], most: int, other: str | None = None) -> str:
    """As in "a, b and 3 more" or, given what one `other` is called, "a, b and 3 others"."""
    if (rest := len(names) - most) <= 0:
        return join_words(names)
    return join_words([*names[:most], counted(rest, other) if other else f"{rest:,} more"])


def join_attributes(attributes: tuple[str, ...]) -> str:
    return " × ".join(attributes)


def scope_title(about: Scope) -> str:
    """As in "False positive rate of model_a, where region = North"."""
    return topic_title(about, f" of {about.model}")


def topic_title(about: Topic, of_model: str = "") -> str:
    words = about.base_metric.title + of_model
    if about.class_ is not None:
        words += f", class {describe([about.class_])}"
    return f"{words}, where {key_conditions(about.stratum)}" if about.stratum else words


def _hundredths(rate: float, limit: float | None) -> str:
    return _times_100(rate, _to_keep_apart(rate, [1, limit], max(_decimals(rate), _DECIMALS)))


def _times_100(rate: float, decimals: int) -> str:
    return f"{round(100 * rate, decimals - 2) + 0.0:.{decimals - 2}f}"


def _plain(value: float, decimals: int) -> str:
    if abs(value) >= 1e12:
        return f"{value:.2e}"
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def _decimals(value: float) -> int:
    """Three, but no more than four digits of a large value and up to two of a tiny one."""
    if not math.isfinite(value) or round(value, _MOST_DECIMALS) == 0:
        return _DECIMALS
    power = math.floor(math.log10(abs(value)))
    decimals = max(min(_DECIMALS, 3 - power), 0)
    if 1 - power > decimals:
        ends_in_zero = round(value, 1 - power) == round(value, -power)
        decimals = min(1 - power - ends_in_zero, _MOST_DECIMALS)
    return decimals


def _to_keep_apart(value: float, marks: Sequence[float | None], least: int) -> int:
    """The decimals that leave a value on its own side of each mark."""

    def sides(decimals: int) -> list[tuple[bool, bool]]:
        shown = round(value, decimals)
        exact = (round(mark, _MOST_DECIMALS) for mark in marks if mark is not None)
        return [(shown < mark, shown > mark) for mark in exact]

    enough = (each for each in range(least, _MOST_DECIMALS) if sides(each) == sides(_MOST_DECIMALS))
    return next(enough, _MOST_DECIMALS)


def _for_both_ends(interval: Interval) -> int:
    """The decimals of the larger end, or enough to show a narrow interval's width."""
    larger = max((abs(end) for end in interval if math.isfinite(end)), default=0)
    width = round(interval[1] - interval[0], _MOST_DECIMALS)
    return max(_decimals(larger), -math.floor(math.log10(width)) if 0 < width < math.inf else 0)


def _needs_attribute(value: str | None) -> bool:
    return value is None or bool(
        re.fullmatch(
            r"(?i)[-0-9.]+|[<>]=?[-0-9.]+|[-0-9.]+ to <[-0-9.]+|yes|no|true|false|[ynt]", value
        )
    )
