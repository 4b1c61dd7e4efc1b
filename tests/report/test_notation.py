"""One rule of rounding for rates, and one for scores."""

import math

import numpy as np
import pytest

from fairsect.render.notation import (
    format_number,
    format_percent,
    format_rate_interval,
    format_ratio,
    format_score_interval,
)


@pytest.mark.parametrize(
    ("value", "as_rate", "as_score"),
    [
        (0, "0.0%", "0.000"),
        (-1e-17, "0.0%", "0.000"),
        (0.00034, "0.034%", "0.00034"),
        (0.00143, "0.14%", "0.0014"),
        (0.008, "0.8%", "0.008"),
        (0.00999, "1.0%", "0.010"),
        (0.7, "70.0%", "0.700"),
        (0.9959, "99.6%", "0.996"),
        (0.99906, "99.9%", "0.999"),
        (0.99971, "99.97%", "1.000"),
        (1, "100.0%", "1.000"),
    ],
)
def test_rounding(value, as_rate, as_score):
    assert (format_percent(value), format_number(value)) == (as_rate, as_score)


def test_large_scores_keep_four_digits():
    assert [*map(format_number, (12.3456, -123.456, 12345.6))] == ["12.35", "-123.5", "12,346"]


def test_intervals():
    assert format_rate_interval((0.5679, 0.8115)) == "56.8-81.2%"
    assert format_rate_interval((0.24688, 0.24695)) == "24.688-24.695%"
    assert format_rate_interval((0.0048, 0.135)) == "0.5-13.5%"
    assert format_rate_interval((0.00038, 0.082)) == "0.04-8.2%"
    assert format_rate_interval((0.97, 0.99996)) == "97.0-99.996%"
    assert format_score_interval((-math.inf, 0.25)) == "-infinity to 0.250"
    assert format_score_interval((0.25, math.inf)) == "0.250 to infinity"


def test_nothing_is_rounded_onto_or_across_a_limit():
    random = np.random.default_rng(0)
    for _ in range(500):
        limit = round(random.uniform(0.1, 0.9), random.integers(1, 6))
        value = limit + random.choice([-1, 1]) * 10 ** random.uniform(-9, -2)
        for shown in (
            float(format_number(value, limit=limit)),
            round(float(format_percent(value, limit=limit)[:-1]) / 100, 12),
            float(format_score_interval((0, value), limit=limit).split()[-1]),
        ):
            assert np.sign(shown - limit) == np.sign(value - limit)
            assert shown == pytest.approx(value, abs=5.1e-4)
    assert format_number(0.1 + 0.05, limit=0.15) == "0.150"
    assert [*map(format_ratio, (0.7996, 0.8, 0.803, 0.001))] == ["0.7996", "0.80", "0.80", "0.001"]
