"""A hiring audit that finds nothing says what remains possible."""

import numpy as np
import pytest
from applicants import audit, headline, hired
from statsmodels.stats.proportion import confint_proportions_2indep


def test_the_headline_gives_the_lowest_ratio_that_remains_possible():
    cells = {("Female", "White"): (180, 400), ("Male", "White"): (200, 400)}
    report = audit(hired(cells), prediction="hired")
    low, _ = confint_proportions_2indep(180, 400, 200, 400, compare="ratio", method="score")
    assert low - 0.01 < report.tables[0].ratio_allowed <= low
    assert "a true ratio as low as 0.77 remains possible" in headline(report)


def test_it_names_whom_the_bound_does_not_cover():
    cells = dict.fromkeys(["White", "Black", "Asian"], (200, 400))
    report = audit(hired(cells | {"AIAN": (4, 10), "Declined": (5, 30)}), prediction="hired")
    [point] = [line for line in report.to_text(width=2000).splitlines() if "Not covered" in line]
    assert "Alaska Native (10)" in point
    assert "30 people of an unknown category" in point
    assert report.tables[1].ratio_allowed > 0.8


@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_the_true_ratio_is_seldom_under_the_bound(rate):
    rng, sizes = np.random.default_rng(0), {"White": 200, "Black": 60, "Asian": 40}
    rates, misses = {"White": rate, "Black": 0.7 * rate, "Asian": rate}, 0
    for _ in range(40):
        cells = {race: (rng.binomial(n, rates[race]), n) for race, n in sizes.items()}
        misses += (audit(hired(cells), prediction="hired").tables[1].ratio_allowed or 0) > 0.7
    assert misses <= 3
