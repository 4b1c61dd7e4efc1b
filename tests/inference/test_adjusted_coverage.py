"""Coverage and false-alarm rates for adjusted rates, in a quick slice of the coverage suite.

The tolerances allow for the small number of replications.
"""

import numpy as np
import pytest
from statistical.coverage.pooled import METAS, PooledScenario, replicate_pooled


@pytest.mark.parametrize(
    ("scenario", "replications"),
    [
        (PooledScenario(5, 600, 8, "rare"), 40),
        (PooledScenario(30, 1200, 2, "fair"), 60),
        (PooledScenario(200, 600, 8, "fair"), 20),
        (PooledScenario(30, 1200, 2, "gaps", "tied weights"), 60),
        (PooledScenario(5, 600, 8, "fair", "means"), 40),
        (PooledScenario(4, 200, 4, "fair", "people in many strata"), 25),
    ],
    ids=str,
)
def test_coverage_and_false_alarms(scenario, replications):
    shares = replicate_pooled(scenario, replications, METAS[::3])
    for interval in ("subgroup", "score"):
        assert (
            np.mean([share for (measure, _), share in shares.items() if measure == interval])
            >= 0.92
        )
    assert all(share <= 0.1 for (measure, _), share in shares.items() if measure == "alarm")
