"""The coverage suite fails for a broken promise, and not for Monte Carlo error."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from statistical.coverage import __main__ as suite
from statistical.coverage import rates
from statistical.coverage.promises import ErrorRate, broken_promises


@pytest.mark.parametrize(
    ("errors", "worst_of", "is_broken"),
    [(11, 1, False), (12, 1, True), (13, 10, False), (14, 10, True)],
)
def test_a_promise_is_broken_only_beyond_monte_carlo_error(errors, worst_of, is_broken):
    """For Binomial(100, 0.05), the tails from 11 to 14 are 0.0115, 0.0043, 0.0015 and 0.0005."""
    rate = ErrorRate.from_coverage("an interval", 1 - errors / 100, 100, worst_of)
    assert broken_promises([rate]) == ([rate] if is_broken else [])


def test_the_correction_counts_every_error_rate_of_a_part():
    high, low = ErrorRate("high", 0.12, 100), ErrorRate("low", 0.02, 100)
    assert broken_promises([high, low]) == [high]
    assert broken_promises([high, low, low]) == []


def test_the_exit_status_is_1_only_if_the_intervals_undercover(monkeypatch, capsys):
    """The planted fault counts every row 25 times, so the intervals are a fifth as wide."""
    monkeypatch.setattr(suite, "ProcessPoolExecutor", ThreadPoolExecutor)
    monkeypatch.setattr(rates, "grid", lambda *_: [rates.Scenario(4, "50", "spread", "soft")])
    arguments = ["soft", "--replications", "2"]
    assert suite.main(arguments) == 0

    row_sums = rates._sample_row_sums
    monkeypatch.setattr(rates, "_sample_row_sums", lambda *args: 25 * row_sums(*args))
    assert suite.main(arguments) == 1
    assert "Broken: soft: non-coverage of a subgroup" in capsys.readouterr().out
