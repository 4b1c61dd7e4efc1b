"""A score with its uncertainty (`RawScore`), and the rule that judges it against a limit.

The verdict is "pass" if the whole confidence interval is within the limit, as in an equivalence or
non-inferiority test. It is "fail" if the whole interval is beyond the limit, and "inconclusive"
otherwise. The gate and training both use this rule.

`verdict_of` applies the rule to two numbers, and `interval_clause` and `estimate_clause` put the
comparison in words. `judge` does both for the `RawScore` of a trained model.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fairsect.meta.box import Interval
from fairsect.meta.profile import ROUNDING

# The guarantee behind an interval. The docstring of `fairsect.inference` explains the three.
Basis = Literal["exact", "simulated", "approximate"]

Verdict = Literal["pass", "fail", "inconclusive"]
WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")


@dataclass(frozen=True)
class RawScore:
    """One meta-metric's score of the observed rates, or the reason why it is undefined.

    Attributes:
        meta: The meta-metric's name.
        description: The meta-metric in words.
        value: The score, or None if it is undefined.
        undefined: Why the score is undefined, if it is.
        interval: The confidence interval for the true score.
        interval_basis: Whether the interval is exact, simulated or approximate.
        interval_note: Why the interval is absent, or is not the usual one.
        noise_floor: The median score of a perfectly fair model at these sample sizes.
    """

    meta: str
    description: str
    value: float | None
    undefined: str | None
    interval: Interval | None = None
    interval_basis: Basis | None = None
    interval_note: str | None = None
    noise_floor: float | None = None


@dataclass(frozen=True)
class Judgement:
    """A verdict with its reason.

    Attributes:
        verdict: Pass, fail or inconclusive.
        reason: A clause that explains the verdict, with no capital letter or full stop.
    """

    verdict: Verdict
    reason: str


def verdict_of(limit: float, low: float, high: float, *, at_least: bool = False) -> Verdict:
    """Judge the interval [low, high] against an upper limit, or a lower limit if `at_least`."""
    if at_least:
        limit, low, high = -limit, -high, -low
    if exceeds(low, limit):
        return "fail"
    if exceeds(high, limit):
        return "inconclusive"
    return "pass"


def verdict_within(floor: float, ceiling: float, low: float, high: float) -> Verdict:
    """Judge the interval [low, high] against a range, either end of which may be infinite."""
    return worst([verdict_of(floor, low, high, at_least=True), verdict_of(ceiling, low, high)])


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine the verdicts on conditions that must all hold (an intersection–union test)."""
    return min(verdicts, key=WORST_FIRST.index)


def exceeds(score: float, limit: float) -> bool:
    """Return whether a score is NaN, or is above the limit by more than a rounding error.

    For example, 0.9 − 0.7 does not exceed 0.2.
    """
    return not score <= limit + ROUNDING * max(1, limit)


def judge(
    limit: float, score: RawScore, *, decides_nothing: str | None = None, doubt: str | None = None
) -> Judgement:
    """Judge a score's interval against an upper limit, and explain the verdict.

    Args:
        limit: The highest acceptable score.
        score: The score and its interval.
        decides_nothing: Why the model is practically constant, if so. It then neither passes nor
            fails.
        doubt: A reason that turns a pass into "inconclusive", but does not affect a fail.
    """
    if decides_nothing:
        return Judgement("inconclusive", decides_nothing)
    if score.value is None or score.undefined:
        return Judgement("inconclusive", undefined_clause(score.undefined))
    if score.interval is None:
        return Judgement("inconclusive", no_interval_clause(score.interval_note))

    verdict = verdict_of(limit, *score.interval)
    is_approximate = score.interval_basis == "approximate"
    reason = interval_clause(score.interval, limit, is_approximate=is_approximate)
    if verdict == "pass" and doubt:
        return Judgement("inconclusive", f"{reason}, but {doubt}")
    return Judgement(verdict, reason)


def interval_clause(
    interval: Interval, limit: float, *, at_least: bool = False, is_approximate: bool = False
) -> str:
    """Return a clause such as "the interval, 0.02 to 0.07, lies within the limit of 0.1"."""
    verdict = verdict_of(limit, *interval, at_least=at_least)
    kind = "approximate interval" if is_approximate else "interval"
    ends = _describe_interval(*interval, limit)
    if verdict == "inconclusive":
        return f"the {kind}, {ends}, reaches both sides of the limit of {limit:g}"
    return f"the {kind}, {ends}, lies {_side_of_limit(verdict, at_least)} the limit of {limit:g}"


def estimate_clause(quantity: str, value: float, limit: float, *, at_least: bool = False) -> str:
    """Return the clause that compares a point estimate with a limit. `quantity` names the value."""
    side = _side_of_limit(verdict_of(limit, value, value, at_least=at_least), at_least)
    return (
        f"judged on the point estimate alone, the {quantity} of {beside(value, limit)} is {side} "
        f"the limit of {limit:g}"
    )


def undefined_clause(cause: str | None) -> str:
    """Return the clause that says why there is no score to judge."""
    return f"the score is undefined, because {cause}"


def no_interval_clause(cause: str | None) -> str:
    """Return the clause that says why a score has no interval to judge."""
    return f"the score has no interval, because {cause}"


def beside(number: float, limit: float) -> str:
    """Format a number that is shown beside a limit, with enough digits to tell the two apart."""
    if math.isinf(number):
        return "infinity" if number > 0 else "minus infinity"
    for digits in (3, 6, 12):
        text = f"{number:.{digits}g}"
        if float(text) != limit:
            return text
    return f"{number:g}"


def _side_of_limit(verdict: Verdict, at_least: bool) -> str:
    """Return the preposition that places a passing or failing score relative to its limit."""
    if verdict == "fail":
        return "below" if at_least else "above"
    return "at or above" if at_least else "within"


def _describe_interval(low: float, high: float, limit: float) -> str:
    """Return the phrase that follows "the interval," and gives its ends."""
    if math.isinf(low) and low == high:
        return "which is infinite"
    if math.isinf(low) and math.isinf(high) and low < high:
        return "which has no end on either side"
    if math.isinf(low):
        return f"up to {beside(high, limit)} with no lower end"
    if math.isinf(high):
        return f"from {beside(low, limit)} with no upper end"
    return f"{beside(low, limit)} to {beside(high, limit)}"
