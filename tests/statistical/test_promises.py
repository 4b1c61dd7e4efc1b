"""A slice of every scenario. `make test-statistical` runs them in full."""

import pytest

from statistical.promises import SLICE, broken, measure
from statistical.scenarios import SCENARIOS


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_no_promise_is_broken(scenario):
    assert [str(tally) for tally in broken(measure(scenario, SLICE))] == []
