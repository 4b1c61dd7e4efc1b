"""The figures of Monnier et al., sections 4.2 and 4.3, as reconstructed over 30 seeds."""

import numpy as np
import pytest
from statistical.coverage.rates import Variance

from fairsect import FairsectError, meta_metric, study

TAUS = {
    ("l1:one-vs-all", "l1:one-vs-mean"): (0.856, 0.840),
    ("l1:one-vs-all", "max:one-vs-all"): (0.868, 0.639),
    ("l2:one-vs-all", "max:one-vs-mean"): (0.785, 0.501),
    ("l1:one-vs-mean", "max:one-vs-mean"): (0.686, 0.379),
    ("l2:one-vs-all", "l2:one-vs-mean"): (1, 1),
}


@pytest.mark.parametrize(("pair", "expected"), TAUS.items())
def test_kendalls_tau(pair, expected):
    trends = [study.correlation_trend(pair, (4, 8), random_state=seed) for seed in range(5)]
    taus = np.mean([[trend[4][0, 1], trend[8][1, 0]] for trend in trends], axis=0)
    assert taus == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("other", "expected"), [("l1:one-vs-all", 291), ("max:one-vs-mean", 866)])
def test_the_largest_rank_differences(other, expected):
    def largest(seed):
        profiles = study.random_profiles(8, random_state=seed)
        return max(
            s.rank_differences[0] for s in study.disagreements("l1:one-vs-mean", other, profiles)
        )

    assert np.mean([largest(seed) for seed in range(10)]) == pytest.approx(expected, abs=31)


def test_tau_by_hand_with_a_tie_that_rounding_must_not_break():
    profiles = [[0.9, 0.8, 0.7], [0.1, 0.1, 0.3], [0.1, 0.25, 0.4]]
    # Ranges 0.2, 0.2, 0.3 and distances from the mean 0.1, 0.133, 0.15: two pairs agree, one ties.
    taus = study.rank_correlation(
        ["max:one-vs-all", "max:one-vs-mean", "threshold=1:one-vs-all"], profiles
    )
    assert taus[0, 1] == pytest.approx(2 / np.sqrt(2 * 3))
    assert np.isnan(taus[2]).all()


def test_the_trend_takes_every_kind_of_meta_metric():
    metas = [
        Variance(),
        "l2:one-vs-all",
        "max:one-vs-reference:distance",
        "differential-fairness=1",
    ]
    trend = study.correlation_trend(metas, count=50)
    assert list(trend) == list(range(2, 21))
    # The variance is a rising function of the L2 norm of the pairs.
    assert {taus[0, 1] for taus in trend.values()} == {1}
    assert trend[2][1, 2] == 1


PROFILES = np.array([[0.5] * 4, [0.1, 0.9, 0.9, 0.9], [0.1, 0.1, 0.9, 0.9], [0.1, 0.3, 0.7, 0.8]])


def test_worst_profiles():
    assert (study.worst_profiles("max:one-vs-mean", PROFILES, 2) == PROFILES[[1, 2]]).all()
    assert (study.worst_profiles(meta_metric("l1:one-vs-mean"), PROFILES, 1) == PROFILES[[2]]).all()


def test_disagreements():
    kind_to_isolated, kind_to_blocks = study.disagreements(
        "l1:one-vs-mean", "max:one-vs-mean", PROFILES
    )
    assert (kind_to_isolated.profiles == PROFILES[[1]]).all()
    assert (kind_to_blocks.profiles == PROFILES[[2]]).all()
    assert kind_to_blocks.rank_differences.tolist() == [1]


def test_bad_input():
    with pytest.raises(FairsectError, match=r"(?s)subgroups.* 1.*hint:.*2"):
        study.random_profiles(1)
    with pytest.raises(FairsectError, match=r"\(profile, subgroup\)"):
        study.worst_profiles("max:one-vs-all", [0.1, 0.2])
