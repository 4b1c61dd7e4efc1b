"""The paired interval with sample weights."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from statistical.coverage.paired import FORMS, PairedScenario, WeightedScenario, weighted_coverage

import fairsect
from fairsect._core.reasons import Why
from fairsect.inference.paired.model_pair import max_squared_weights, weighted_paired_sizes


def test_no_rows_have_more_squared_weight_than_the_bound_and_some_reach_it():
    subsets = np.array(list(product([0, 1], repeat=8)))
    for weights in (np.random.default_rng(0).lognormal(size=8), np.array([3.0] * 3 + [1] * 5)):
        totals = np.array([8, weights.sum(), weights @ weights])
        assert (max_squared_weights(subsets @ weights, totals) >= subsets @ weights**2 - 1e-9).all()
    assert max_squared_weights(np.array(9.0), totals) == pytest.approx(27)


def test_heavy_disagreements_keep_their_variance():
    """Of 10,000 people, the models differ on the 400 who weigh 5."""
    cells = np.array([[4800, 1000], [1000, 4800.0]])
    sums = np.array([[5000.0] * 2, [5800] * 2, [9800] * 2])
    for squares in (None, np.array(400 * 25.0)):
        size = weighted_paired_sizes(cells, sums, np.array(11_600**2 / 19_600), squares)
        assert 2000 / 11_600 / size == pytest.approx(400 * 25 / 11_600**2, rel=0.01)


def rows():
    rng = np.random.default_rng(0)
    g, z, merit = rng.integers(3, size=4000), rng.integers(2, size=4000), rng.random(4000)
    models = {"old": merit < 0.3 + g / 10, "new": merit < 0.33 + g / 15}
    return pd.DataFrame({"g": g, "z": z, "w": rng.uniform(990, 1010, 4000), **models})


def audited(**options):
    models = {"prediction": ["old", "new"], "baseline": "old", "meta": "mean:one-vs-mean:size"}
    return fairsect.audit(rows(), sensitive="g", **models, **options)


def test_nearly_equal_weights_give_nearly_the_same_interval():
    [plain], [weighted] = (audited(weight=w).comparisons[0].differences for w in (None, "w"))
    assert weighted.paired
    assert weighted.interval == pytest.approx(plain.interval, abs=0.0005)
    assert weighted.interval[1] < 0


def test_adjusted_rates_with_weights_are_unpaired():
    reason = Why.NO_PAIRING_FOR(what="adjusted rates with sample weights")
    assert reason in audited(weight="w", control="z").to_json()


@pytest.mark.parametrize("weighting", ["log-normal 1", "tied to the outcome", "heavy losses"])
def test_coverage_with_weights(weighting):
    scenario = WeightedScenario(PairedScenario(2, (300, 300), "fair", 0.05, "half"), weighting)
    assert min(weighted_coverage(scenario, 150, FORMS[:4]).values()) >= 0.93
