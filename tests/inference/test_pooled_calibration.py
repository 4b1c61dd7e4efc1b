"""A quick slice of the coverage suite's `pooled` part. The margins allow for its few samples."""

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
    found = replicate_pooled(scenario, replications, METAS[::3])
    for what in ("subgroup", "score"):
        assert np.mean([share for (its, _), share in found.items() if its == what]) >= 0.92
    assert all(share <= 0.1 for (its, _), share in found.items() if its == "alarm")
