"""Deciding whether a simulated error rate breaks what the docs promise.

The promise is the nominal level: a 95% interval misses the truth, and a 5% test rejects a true
null hypothesis, in at most 5% of samples. Widths, power and the bootstrap are only reported.
"""

from dataclasses import dataclass

from scipy.stats import binom

NOMINAL_ERROR_RATE = 0.05
# The largest probability that Monte Carlo error alone makes a part fail.
FAMILYWISE_LEVEL = 0.01


@dataclass(frozen=True)
class ErrorRate:
    """The share of independent samples in which an interval or a test was wrong."""

    description: str
    share: float
    samples: int
    # The number of error rates of which this is the largest. They all count in the correction.
    worst_of: int = 1

    @classmethod
    def from_coverage(cls, description: str, coverage: float, samples: int, worst_of: int = 1):
        """Return the rate at which an interval with this coverage misses the truth."""
        return cls(f"non-coverage of {description}", 1 - coverage, samples, worst_of)

    @property
    def p_value(self) -> float:
        """The one-sided exact binomial test that the true error rate is at most nominal."""
        errors = round(self.share * self.samples)
        return float(binom.sf(errors - 1, self.samples, NOMINAL_ERROR_RATE))

    def __str__(self) -> str:
        return f"{self.description}: {self.share:.1%} of {self.samples:,} samples"


def broken_promises(error_rates: list[ErrorRate]) -> list[ErrorRate]:
    """Return the error rates that are significantly above nominal.

    A part measures up to thousands of error rates, and the largest of those is high by chance.
    The tests are therefore Bonferroni-corrected for the number of error rates.
    """
    tests = sum(rate.worst_of for rate in error_rates)
    return [rate for rate in error_rates if rate.p_value * tests < FAMILYWISE_LEVEL]
