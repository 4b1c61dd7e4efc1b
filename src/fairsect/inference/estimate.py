"""A score with its uncertainty, in the form that audits, gates and training all report."""

from dataclasses import dataclass
from typing import Literal

from fairsect.meta.box import Interval

# The guarantee behind an interval. The docstring of `fairsect.inference` explains the three.
Basis = Literal["exact", "simulated", "approximate"]


@dataclass(frozen=True)
class Estimate:
    """One meta-metric's score, or the reason why it is undefined.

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
