"""The rule that turns a confidence interval and a limit into a verdict.

The verdict is "pass" if the whole interval is within the limit, as in an equivalence or
non-inferiority test. It is "fail" if the whole interval is beyond the limit, and "inconclusive"
otherwise. The gate and training both use this rule.

`verdict_of` applies the rule to two numbers. `judge` applies it to an `Estimate`, handles a missing
score or interval, and gives the reason in words.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fairsect.inference.estimate import Estimate
from fairsect.meta.arrays import ROUNDING

Verdict = Literal["pass", "fail", "inconclusive"]

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")


@dataclass(frozen=True)
class Judgement:
    """A verdict with its reason.

    Attributes:
        verdict: Pass, fail or inconclusive.
        reason: A clause that explains the verdict, with no capital letter or full stop.
        obstacle: Why the verdict is inconclusive, unless the interval simply contains the limit.
    """

    verdict: Verdict
    reason: str
    obstacle: str | None = None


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
    return min(verdicts, key=_WORST_FIRST.index)


def exceeds(score: float, limit: float) -> bool:
    """Return whether a score is NaN, or is above the limit by more than a rounding error.

    For example, 0.9 − 0.7 does not exceed 0.2.
    """
    return not score <= limit + ROUNDING * max(1, limit)


def judge(
    limit: float,
    score: Estimate,
    *,
    at_least: bool = False,
    what: str = "score",
    on_estimate: bool = False,
    decides_nothing: str | None = None,
    doubt: str | None = None,
) -> Judgement:
    """Judge a score against a limit, and explain the verdict.

    Args:
        limit: The highest acceptable score, or the lowest if `at_least`.
        score: The score and its interval.
        at_least: Whether the limit is a lower limit.
        what: What to call the score when it is judged by its point estimate.
        on_estimate: Whether to judge the point estimate, ignoring its uncertainty.
        decides_nothing: Why the model is practically constant, if so. It then neither passes nor
            fails.
        doubt: A reason that turns a pass into "inconclusive", but does not affect a fail.
    """
    if decides_nothing:
        return _cannot_judge(decides_nothing)
    if score.value is None or score.undefined:
        return _cannot_judge(f"the score is undefined, because {score.undefined}")

    limit_text = f"the limit of {limit:g}"
    if on_estimate:
        verdict = verdict_of(limit, score.value, score.value, at_least=at_least)
        reason = (
            f"judged on the point estimate alone, the {what} of {beside(score.value, limit)} "
            f"is {_side_of_limit(verdict, at_least)} {limit_text}"
        )
    elif score.interval is None:
        return _cannot_judge(f"the score has no interval, because {score.interval_note}")
    else:
        verdict = verdict_of(limit, *score.interval, at_least=at_least)
        kind = "approximate interval" if score.interval_basis == "approximate" else "interval"
        ends = _describe_interval(*score.interval, limit)
        if verdict == "inconclusive":
            reason = f"the {kind}, {ends}, reaches both sides of {limit_text}"
        else:
            reason = f"the {kind}, {ends}, lies {_side_of_limit(verdict, at_least)} {limit_text}"

    if verdict == "pass" and doubt:
        return Judgement("inconclusive", f"{reason}, but {doubt}", obstacle=doubt)
    return Judgement(verdict, reason)


def beside(number: float, limit: float) -> str:
    """Format a number that is shown beside a limit, with enough digits to tell the two apart."""
    if math.isinf(number):
        return "infinity" if number > 0 else "minus infinity"
    for digits in (3, 6, 12):
        text = f"{number:.{digits}g}"
        if float(text) != limit:
            return text
    return f"{number:g}"


def _cannot_judge(obstacle: str) -> Judgement:
    return Judgement("inconclusive", reason=obstacle, obstacle=obstacle)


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
