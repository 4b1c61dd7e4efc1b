"""The classical stratified tests, against statsmodels and exact enumeration."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.stats import chi2_contingency, hypergeom
from statsmodels.stats.contingency_tables import StratifiedTable
from strata_samples import BERKELEY, JOBS, as_counts

from fairsect.inference.mantel_haenszel import (
    breslow_day,
    cochran_mantel_haenszel,
    odds_ratio,
    permutation_p_value,
)

RANDOM = [np.random.default_rng(seed).integers(1, 40, (7, 2, 2)) for seed in range(3)]


@pytest.mark.parametrize("counts", [as_counts(BERKELEY), as_counts(JOBS), *RANDOM])
def test_two_subgroups_agree_with_statsmodels(counts):
    reference, test = StratifiedTable(list(counts)), cochran_mantel_haenszel(counts)
    null = reference.test_null_odds(correction=False)
    assert (test.statistic, test.p_value) == pytest.approx((null.statistic, null.pvalue))
    ratio, interval = odds_ratio(counts, 0.1)
    assert ratio == pytest.approx(reference.oddsratio_pooled)
    assert interval == pytest.approx(reference.oddsratio_pooled_confint(0.1))
    ours, theirs = breslow_day(counts), reference.test_equal_odds(adjust=False)
    assert (ours.statistic, ours.p_value) == pytest.approx(
        (theirs.statistic, theirs.pvalue), abs=1e-9
    )


def test_many_subgroups_in_one_stratum_give_pearsons_statistic():
    table = np.array([[10, 20], [15, 9], [3, 30], [8, 8]])
    test, people = cochran_mantel_haenszel(table[None]), table.sum()
    assert test.df == 3
    assert test.statistic == pytest.approx(chi2_contingency(table)[0] * (people - 1) / people)


def test_uninformative_strata_change_nothing():
    counts = as_counts(BERKELEY)
    uninformative = [[[5, 3], [0, 0]], [[4, 0], [9, 0]], [[1, 0], [0, 0]], [[0, 0], [0, 0]]]
    padded = np.concatenate([counts, uninformative])
    assert (odds_ratio(padded), breslow_day(padded)) == (odds_ratio(counts), breslow_day(counts))
    assert cochran_mantel_haenszel(padded).p_value == pytest.approx(0.217, abs=5e-4)
    assert (odds_ratio(uninformative), breslow_day(uninformative)) == ((None, None), None)
    assert cochran_mantel_haenszel(uninformative).p_value == 1
    assert odds_ratio([[[3, 0], [1, 2]]]) == (math.inf, None)


def test_the_permutation_test_is_near_the_exact_one():
    counts = np.array([[[3, 1], [1, 3]], [[2, 0], [1, 4]], [[1, 2], [1, 2]]], float)
    laws = [
        hypergeom(int(table.sum()), int(table[:, 0].sum()), int(table[0].sum())) for table in counts
    ]
    centre, masses = sum(law.mean() for law in laws), [law.pmf(range(5)) for law in laws]
    exact = sum(
        math.prod(mass[k] for mass, k in zip(masses, hits, strict=True))
        for hits in product(range(5), repeat=3)
        if abs(sum(hits) - centre) >= 6 - centre - 1e-9
    )
    assert permutation_p_value(counts, np.random.default_rng(0)) == pytest.approx(exact, abs=0.03)
