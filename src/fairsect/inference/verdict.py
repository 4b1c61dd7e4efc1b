"""The one rule that turns a score and a limit into a verdict, for the gate and for training."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fairsect.inference.estimate import Estimate
from fairsect.meta.arrays import ROUNDING

Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    # If it is inconclusive: what stands in the way, other than an interval on both sides.
    obstacle: str | None = None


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
    """Pass if the whole interval is within the limit, and fail if all of it is beyond.

    Args:
        at_least: The limit is a floor.
        what: The figure's name in a sentence.
        on_estimate: Judge the value itself, noise and all.
        decides_nothing: Why the model is as good as constant, and so neither passes nor fails.
        doubt: What stands in the way of a pass, but not of a fail.
    """
    if decides_nothing:
        return Judgement("inconclusive", decides_nothing, decides_nothing)
    value, interval = score.value, score.interval
    if value is None or score.undefined:
        undefined = f"the score is undefined, because {score.undefined}"
        return Judgement("inconclusive", undefined, undefined)
    if on_estimate:
        low = high = value
        evidence = f"judged on the point estimate alone, the {what} of {beside(value, limit)} is"
    elif interval is None:
        unbounded = f"the score has no interval, because {score.interval_note}"
        return Judgement("inconclusive", unbounded, unbounded)
    else:
        low, high = interval
        kind = "approximate interval" if score.interval_basis == "approximate" else "interval"
        evidence = f"the {kind}, {_ends(low, high, limit)},"
    lies = evidence if on_estimate else f"{evidence} lies"
    the_limit = f"the limit of {limit:g}"
    beyond, within = ("below", "at or above") if at_least else ("above", "within")
    verdict = verdict_of(limit, low, high, at_least=at_least)
    if verdict == "fail":
        return Judgement("fail", f"{lies} {beyond} {the_limit}")
    if verdict == "inconclusive":
        return Judgement("inconclusive", f"{evidence} reaches both sides of {the_limit}")
    if doubt:
        return Judgement("inconclusive", f"{lies} {within} {the_limit}, but {doubt}", doubt)
    return Judgement("pass", f"{lies} {within} {the_limit}")


def _ends(low: float, high: float, limit: float) -> str:
    if math.isinf(low) and math.isinf(high) and low < high:
        return "which has no end on either side"
    if math.isinf(low):
        return (
            "which is infinite" if low == high else f"up to {beside(high, limit)} with no lower end"
        )
    if math.isinf(high):
        return f"from {beside(low, limit)} with no upper end"
    return f"{beside(low, limit)} to {beside(high, limit)}"


def verdict_of(limit: float, low: float, high: float, *, at_least: bool = False) -> Verdict:
    """What an interval alone shows."""
    if at_least:
        limit, low, high = -limit, -high, -low
    return "fail" if exceeds(low, limit) else "inconclusive" if exceeds(high, limit) else "pass"


def verdict_within(floor: float, ceiling: float, low: float, high: float) -> Verdict:
    """The same against a range, either end of which may be infinite."""
    return worst([verdict_of(floor, low, high, at_least=True), verdict_of(ceiling, low, high)])


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict on several things that must all hold."""
    return min(verdicts, key=("fail", "inconclusive", "pass").index)


def exceeds(score: float, limit: float) -> bool:
    """Rounding decides nothing: 0.9 − 0.7 is not above 0.2."""
    return not score <= limit + ROUNDING * max(1, limit)


def beside(number: float, limit: float) -> str:
    """A number with enough digits to tell it from the limit."""
    if math.isinf(number):
        return "infinity" if number > 0 else "minus infinity"
    texts = (f"{number:.{digits}g}" for digits in (3, 6, 12))
    return next((text for text in texts if float(text) != limit), f"{number:g}")
