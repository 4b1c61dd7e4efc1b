"""The base metric observed_over_expected."""

import numpy as np
import pandas as pd
import pytest
from samples import GAP, by_key
from scipy.stats import binomtest

import fairsect

OPTIONS = {"sensitive": "g", "score": "s", "label": "y", "metric": "observed_over_expected"}
# Both are scored 1%, and 3% of b have the outcome.
RARE = {"g": list("aabb"), "s": [0.01] * 4, "y": [1, 0] * 2, "n": [100, 9900, 300, 9700]}


def test_a_rare_outcome_has_the_exact_binomial_interval():
    [found] = fairsect.audit(RARE, **OPTIONS, count="n", meta=GAP).results
    assert by_key(found) == pytest.approx({"a": 1, "b": 3})
    assert found.overall == pytest.approx(2)
    for name, events in (("a", 100), ("b", 300)):
        exact = np.array(binomtest(events, 10_000).proportion_ci()) / 0.01
        assert by_key(found, "interval")[name] == pytest.approx(exact)


def test_it_is_a_ratio_of_weighted_sums_from_rows_and_from_added_tables(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.choice(list("ab"), 2000), "s": rng.random(2000) / 10})
    frame = frame.assign(y=rng.random(2000) < 2 * frame.s, w=rng.uniform(0.1, 3, 2000))
    sums = frame[["y", "s"]].mul(frame.w, axis=0).groupby(frame.g).sum()
    parts = (fairsect.tabulate(part, **OPTIONS, weight="w") for part in (frame[:700], frame[700:]))
    fairsect.save_table(sum(parts), tmp_path / "table.json")
    for report in (
        fairsect.audit(frame, **OPTIONS, weight="w", meta=GAP),
        fairsect.audit(tmp_path / "table.json", meta=GAP),
    ):
        assert by_key(report.results[0]) == pytest.approx((sums.y / sums.s).to_dict())


def test_repeating_each_persons_row_does_not_narrow_it():
    frame = pd.DataFrame(RARE).loc[np.repeat(range(4), [10, 990, 30, 970])].assign(id=range(2000))
    once = fairsect.audit(frame, **OPTIONS, meta=GAP).results[0]
    both = OPTIONS | {"metric": ["observed_over_expected", "calibration_gap"]}
    repeated = fairsect.audit(pd.concat([frame] * 4), **both, cluster="id", meta=GAP).results[0]
    assert by_key(repeated, "interval")["b"] == pytest.approx(by_key(once, "interval")["b"], 0.01)


def test_it_is_undefined_where_no_outcome_is_expected():
    rows = RARE | {"s": [0.01, 0.01, 0, 0]}
    [found] = fairsect.audit(rows, **OPTIONS, count="n").results
    assert by_key(found) == {"a": pytest.approx(1), "b": None}
    assert by_key(found, "excluded")["b"]
    assert [check.miscalibrated for check in found.calibration.subgroups] == [None, "understated"]
