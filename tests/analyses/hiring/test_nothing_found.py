"""A hiring audit that finds nothing says what remains possible."""

import numpy as np
import pandas as pd
import pytest
from applicants import audit, headline, hired
from media import in_order
from statsmodels.stats.proportion import confint_proportions_2indep

from fairsect.analyses.hiring.findings import Verdict, conclude


def test_the_headline_gives_the_lowest_ratio_that_remains_possible():
    cells = {("Female", "White"): (180, 400), ("Male", "White"): (200, 400)}
    report = audit(hired(cells), prediction="hired")
    low, _ = confint_proportions_2indep(180, 400, 200, 400, compare="ratio", method="score")
    assert low - 0.01 < report.tables[0].ratio_allowed <= low
    assert conclude(report).lowest_bound_table is report.tables[0]
    assert in_order(headline(report), "0.77", "possible", "sex")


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


@pytest.mark.parametrize(("selected", "is_told"), [(20, True), (150, False), (300, False)])
def test_it_says_when_people_of_unknown_race_are_selected_far_less_often(selected, is_told):
    cells = {"White": (320, 800), "Black": (160, 400), "Declined": (selected, 400)}
    report = audit(hired(cells), prediction="hired")
    text = report.to_text(width=2000)
    assert [table.unknown_is_lower for table in report.tables] == [None, is_told or None, None]
    assert ("Unknown categories" in text, "5.0% of 400, against 40.0%" in text) == (is_told,) * 2


def test_withholding_keeps_that_finding_without_its_rates():
    cells = {"White": (320, 800), "Black": (160, 400), "Asian": (40, 100), "AIAN": (2, 8)}
    report = audit(hired(cells | {"Declined": (20, 400)}), prediction="hired", hide_below=10)
    text = report.to_text(width=2000)
    assert report.tables[1].unknown_is_lower
    assert in_order(text, "unknown race", "less often")
    assert "5.0%" not in text


def test_opposite_gaps_that_cancel_out_are_found_in_their_jobs():
    jobs = {"Driver": (60, 120), "Nurse": (120, 60), "Clerk": (90, 90)}
    frame = pd.concat(
        hired({("Female", "White"): (women, 200), ("Male", "White"): (men, 200)}).assign(job=job)
        for job, (women, men) in jobs.items()
    )
    report = audit(frame, prediction="hired", job="job")
    assert [line.impact_ratio for line in report.tables[0].categories] == [1, 1]
    assert conclude(report).verdict is Verdict.ADVERSE_IN_SOME_JOBS
    assert in_order(headline(report), "adverse impact", "Driver", "Nurse")
    assert "Clerk" not in headline(report)
