"""Coverage of scores' intervals, and false-alarm rates, in a quick slice of the coverage suite.

The tolerances allow for the small number of replications.
"""

import numpy as np
import pytest
from statistical.coverage.impact import REAL_SIZES, ImpactScenario, replicate_impact
from statistical.coverage.rates import META_METRICS, WEIGHTS, Scenario, replicate

SLICE = [
    Scenario(4, "50", "fair"),
    Scenario(10, "skewed", "fair"),
    Scenario(4, "1000", "blocks"),
    Scenario(10, "skewed", "small off"),
    Scenario(10, "50", "rare"),
    Scenario(10, "1000", "spread"),
]


@pytest.fixture(scope="module")
def measured():
    return [replicate(scenario, 40) for scenario in SLICE]


def mean(measured, measure, name):
    return np.mean([shares[measure, name] for shares in measured if (measure, name) in shares])


@pytest.mark.parametrize("name", [family.name for family in META_METRICS])
def test_coverage(measured, name):
    assert mean(measured, "auto covers", name) >= 0.95
    assert min(shares["auto covers", name] for shares in measured) >= 0.875
    assert mean(measured[:2], "auto excludes 0", name) <= 0.05


def test_the_percentile_bootstrap_fails_the_same_check(measured):
    assert mean(measured, "bootstrap covers", "mean:one-vs-all") < 0.7
    assert mean(measured[:2], "bootstrap excludes 0", "mean:one-vs-all") > 0.9


@pytest.mark.parametrize(
    ("name", "max_ratio"),
    [("mean:one-vs-all", 0.45), ("mean:one-vs-mean:size", 0.35), ("mutual-information", 0.25)],
)
def test_width(name, max_ratio):
    families = [family for family in META_METRICS if family.name == name]
    shares = replicate(Scenario(40, "50", "spread"), 10, families, bootstrap=False)
    assert shares["auto width", name] / shares["exact width", name] <= max_ratio


def test_false_alarms():
    measured = [replicate(scenario, 250, meta_metrics=[]) for scenario in SLICE[:2]]
    for test in ("equality test", "search"):
        assert 0.01 <= mean(measured, "alarm", test) <= 0.07


@pytest.mark.parametrize("kind", ["classes", "soft", "weights"])
def test_other_kinds_of_count(kind):
    shares = replicate(Scenario(4, "50", "blocks", kind), 40, META_METRICS[:8])
    assert min(value for (measure, _), value in shares.items() if measure == "auto covers") >= 0.875


@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_cover_a_rare_outcome(kind):
    information = [family for family in META_METRICS if family.name == "mutual-information"]
    shares = replicate(Scenario(4, "50", "fair and rare", kind), 100, information)
    assert shares["auto covers", "mutual-information"] >= 0.93
    assert max(shares["alarm", "finding"], shares["alarm", "search"]) <= 0.07


@pytest.mark.parametrize(
    "scenario",
    [
        ImpactScenario((10_000,) * 2, 0.6, "the rest", named=True),
        ImpactScenario((30,) * 10, 0.3, "one"),
        ImpactScenario(REAL_SIZES["Adult"], 0.3, "the rest"),
    ],
    ids=str,
)
def test_false_verdicts_of_the_80_percent_rule(scenario):
    shares = replicate_impact(scenario, 500)
    assert shares["breach"] <= 0.05
    assert shares["met"] <= 0.07


@pytest.mark.parametrize("sizes", ["Adult", "COMPAS"])
def test_a_fair_model_seldom_has_adverse_impact(sizes):
    shares = replicate_impact(ImpactScenario(REAL_SIZES[sizes], 0.24, "nobody"), 300)
    assert shares["adverse_impact"] <= 0.05
