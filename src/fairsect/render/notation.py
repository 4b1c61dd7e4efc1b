"""Formats for numbers, subgroups and lists, so that every report writes them the same way.

A rate is a percentage with one decimal (44.8%), and a score has three decimals (0.448). A tiny
value gets up to two significant digits (0.0014), and a large value gets four (123.5).

Rounding must never change what a figure says. More decimals are therefore added where the usual
number would put a value on, or across, a threshold: a rate of 0.99971 is "99.97%" and not "100.0%",
and an impact ratio of 0.7996 is "0.7996" and not "0.80".
"""

import math
import re
from collections.abc import Sequence
from datetime import date
from typing import Protocol

from fairsect._core.subgroups import NamedKey, describe
from fairsect._core.text import counted
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Metric, Scope, Topic
from fairsect.metrics.rates import FOUR_FIFTHS

# Decimals are counted on the scale of 0 to 1, so three decimals are one decimal of a percentage.
_DECIMALS = 3
# A difference beyond this many decimals is floating-point error.
_MAX_DECIMALS = 11
# Values that mean nothing without their attribute: numbers, numeric bins, and yes or no.
_BARE_VALUE = re.compile(
    r"(?i)[-0-9.]+|[<>]=?[-0-9.]+|[-0-9.]+ to <[-0-9.]+|yes|no|true|false|[ynt]"
)


def format_percent(rate: float | None, *, limit: float | None = None) -> str:
    """A rate as a percentage, never rounded to 0% or 100%, nor onto or across `limit`."""
    return "undefined" if rate is None else f"{format_points(rate, limit=limit)}%"


def format_points(rate: float, *, limit: float | None = None) -> str:
    """A rate or a difference in rates, in percentage points and without a unit: "3.2"."""
    usual = max(_usual_decimals(rate), _DECIMALS)
    return _times_100(rate, _decimals_to_separate(rate, [1, limit], usual))


def format_number(value: float | None, *, limit: float | None = None) -> str:
    """A score or any other plain number, never rounded onto or across `limit`."""
    if value is None:
        return "undefined"
    if math.isinf(value):
        return "infinite" if value > 0 else "-infinite"
    return _fixed_point(value, _decimals_to_separate(value, [limit], _usual_decimals(value)))


def format_if_any(value: float | None) -> str:
    """A plain number, or "" for a figure that does not apply, such as an absent noise floor."""
    return "" if value is None else format_number(value)


def format_change(value: float | None) -> str:
    """A change in a score, with a plus sign if it is positive."""
    sign = "+" if value is not None and value > 0 else ""
    return sign + format_number(value)


def format_value(metric: Metric, value: float | None) -> str:
    """A base metric's value: a percentage for a rate, and otherwise a plain number."""
    return format_percent(value) if metric.is_rate else format_number(value)


def format_gap(metric: Metric, difference: float) -> str:
    """The absolute size of a difference in a base metric: "3.2 points" for a rate."""
    size = abs(difference)
    return f"{format_points(size)} points" if metric.is_rate else format_number(size)


def above_or_below(metric: Metric, difference: float) -> str:
    """A difference with its direction: "3.2 points below"."""
    return f"{format_gap(metric, difference)} {'above' if difference > 0 else 'below'}"


def format_interval(metric: Metric, interval: Interval | None) -> str:
    """The interval of a base metric's value, or "" if there is none."""
    return format_rate_interval(interval) if metric.is_rate else format_score_interval(interval)


def format_rate_interval(interval: Interval | None) -> str:
    """As in "56.8-81.2%", or "" if there is no interval."""
    if interval is None:
        return ""
    usual = max(_interval_decimals(interval), _DECIMALS)
    low, high = (_times_100(end, _decimals_to_separate(end, [0, 1], usual)) for end in interval)
    return f"{low}-{high}%"


def format_score_interval(interval: Interval | None, *, limit: float | None = None) -> str:
    """As in "0.004 to 0.038", or "". No end is rounded onto or across 0 or `limit`."""
    if interval is None:
        return ""
    usual = _interval_decimals(interval)
    ends = []
    for end in interval:
        if math.isinf(end):
            ends.append("infinity" if end > 0 else "-infinity")
        else:
            ends.append(_fixed_point(end, _decimals_to_separate(end, [0, limit], usual)))
    return " to ".join(ends)


def format_ratio(value: float, *, limit: float = FOUR_FIFTHS) -> str:
    """A ratio, never rounded down to 0 or up to `limit`."""
    if math.isinf(value):
        return "infinity"
    return f"{value:.{ratio_decimals(value, limit)}f}"


def ratio_decimals(value: float, limit: float) -> int:
    """The decimals to show of a ratio: two, or more if that would give 0 or reach `limit`."""
    # A ratio that equals the limit meets it, so only a ratio below the limit needs more decimals.
    return _decimals_to_separate(value, [0, limit if value < limit else None], 2)


def format_count(number: float | None) -> str:
    """A count, or a sum of weights or probabilities. None stands for a withheld count."""
    if number is None:
        return "withheld"
    return f"{number:,.0f}" if float(number).is_integer() or number >= 1000 else f"{number:.4g}"


def format_p_value(value: float) -> str:
    return "p < 0.001" if value < 0.0005 else f"p = {value:.3f}"


def format_date(day: date) -> str:
    """As in "1 January 1971"."""
    return f"{day.day} {day:%B %Y}"


class SizedGroup(Protocol):
    """Any group with a size. If `rows` is not None, `people` counts clusters."""

    @property
    def people(self) -> float | None: ...

    @property
    def rows(self) -> float | None: ...


def count_people(count: float | None, metric: Metric | None = None) -> str:
    """As in "12 people". A metric adds the condition for being in its denominator."""
    people = f"{format_count(count)} {'person' if count == 1 else 'people'}"
    return f"{people} {metric.among}" if metric and metric.among else people


def group_size(group: SizedGroup, metric: Metric | None = None) -> str:
    """A group's size as `count_people` gives it or, with clusters, "900 rows in 30 clusters"."""
    if group.rows is None:
        return count_people(group.people, metric)
    rows = counted(group.rows, "row")
    if metric and metric.among:
        rows += f" {metric.among}"
    return f"{rows} in {counted(group.people or 0, 'cluster')}"


def size_header(metric: Metric, *, clustered: bool) -> str:
    """The header of a column of sizes. A conditional rate is "out of" only some of the people."""
    if clustered:
        return "clusters"
    return "out of" if metric.among else "people"


def subgroup_name(key: NamedKey) -> str:
    """As in "Female / age <25". A value such as 1, yes or missing is preceded by its attribute."""
    parts = []
    for attribute, value in key.items():
        if value is None or _BARE_VALUE.fullmatch(value):
            parts.append(f"{attribute} {describe([value])}")
        else:
            parts.append(describe([value]))
    return " / ".join(parts)


def key_conditions(key: NamedKey) -> str:
    """A stratum or a group as the conditions that define it: "sex = F, region = North"."""
    return ", ".join(f"{attribute} = {describe([value])}" for attribute, value in key.items())


def scope_title(scope: Scope) -> str:
    """As in "False positive rate of model_a, where region = North"."""
    return topic_title(scope, f" of {scope.model}")


def topic_title(topic: Topic, of_model: str = "") -> str:
    """As in "False positive rate, class B, where region = North"."""
    parts = [topic.base_metric.title + of_model]
    if topic.class_ is not None:
        parts.append(f"class {describe([topic.class_])}")
    if topic.stratum:
        parts.append(f"where {key_conditions(topic.stratum)}")
    return ", ".join(parts)


def join_words(words: Sequence[str], last: str = "and") -> str:
    """As in "a, b and c", with `last` as the conjunction."""
    if len(words) <= 1:
        return "".join(words)
    *others, final = words
    return f"{', '.join(others)} {last} {final}"


def join_at_most(names: Sequence[str], most: int, other: str | None = None) -> str:
    """The first `most` names and a count of the rest.

    It gives "a, b and 3 more" or, with `other="other model"`, "a, b and 3 other models".
    """
    hidden = len(names) - most
    if hidden <= 0:
        return join_words(names)
    return join_words([*names[:most], counted(hidden, other) if other else f"{hidden:,} more"])


def join_attributes(attributes: tuple[str, ...]) -> str:
    """As in "sex × race"."""
    return " × ".join(attributes)


def _times_100(rate: float, decimals: int) -> str:
    # Adding 0.0 turns a negative zero into zero.
    return f"{round(100 * rate, decimals - 2) + 0.0:.{decimals - 2}f}"


def _fixed_point(value: float, decimals: int) -> str:
    if abs(value) >= 1e12:
        return f"{value:.2e}"
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def _usual_decimals(value: float) -> int:
    """Three decimals, but four significant digits of a large value, and two of a tiny value."""
    if not math.isfinite(value) or round(value, _MAX_DECIMALS) == 0:
        return _DECIMALS
    exponent = math.floor(math.log10(abs(value)))
    decimals = max(min(_DECIMALS, 3 - exponent), 0)
    for_two_digits = 1 - exponent
    if for_two_digits <= decimals:
        return decimals
    if round(value, for_two_digits) == round(value, for_two_digits - 1):
        for_two_digits -= 1  # The second digit is a zero: "0.008" and not "0.0080".
    return min(for_two_digits, _MAX_DECIMALS)


def _decimals_to_separate(value: float, thresholds: Sequence[float | None], least: int) -> int:
    """The fewest decimals, from `least` up, that keep a value on its side of every threshold."""
    limits = [round(limit, _MAX_DECIMALS) for limit in thresholds if limit is not None]

    def sides(decimals: int) -> list[tuple[bool, bool]]:
        rounded = round(value, decimals)
        return [(rounded < limit, rounded > limit) for limit in limits]

    true_sides = sides(_MAX_DECIMALS)
    for decimals in range(least, _MAX_DECIMALS):
        if sides(decimals) == true_sides:
            return decimals
    return _MAX_DECIMALS


def _interval_decimals(interval: Interval) -> int:
    """The usual decimals of the larger end, or more if the two ends would look equal."""
    larger = max((abs(end) for end in interval if math.isfinite(end)), default=0)
    decimals = _usual_decimals(larger)
    width = round(interval[1] - interval[0], _MAX_DECIMALS)
    if 0 < width < math.inf:
        return max(decimals, -math.floor(math.log10(width)))
    return decimals
