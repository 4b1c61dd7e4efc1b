"""The paired interval, against a second implementation and in a quick simulation of coverage."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import norm
from statistical.coverage.paired import (
    FORMS,
    MAX_TYPE,
    MEAN_TYPE,
    PairedScenario,
    RepeatScenario,
    compare_with_unpaired,
    coverage_with_missing_decisions,
    joint_chances,
    pair_of,
    paired_coverage,
    power_to_detect_change,
    replicate_repeats,
    sample_cells,
    true_change,
)

from fairsect import meta, meta_metric
from fairsect.inference.paired import score_change
from fairsect.inference.paired.model_pair import complete_joint_counts
from fairsect.inference.paired.score_bounds import paired_interval
from fairsect.meta.contrasts import ScoreForm

CELLS = PairedScenario(4, (30, 10_000), "spread", 0.05, "half").cells(np.random.default_rng(0), 3)


def moments(cells):
    """Return the shares, the observed and smoothed rates, and the variances of a, b and a − b."""
    (both, a_only), (b_only, _) = cells.transpose(1, 2, 0)
    n = cells.sum(axis=(1, 2))
    a, b = (both + a_only + 1) / (n + 2), (both + b_only + 1) / (n + 2)
    v_d = ((a_only + b_only + 2) / (n + 2) - (a - b) ** 2) / (n + 2)
    observed = (both + a_only) / n, (both + b_only) / n
    return n / n.sum(), *observed, a, b, a * (1 - a) / (n + 2), b * (1 - b) / (n + 2), v_d


def upper_end_of_the_largest(cells, name):
    w, observed_a, observed_b, a, b, v_a, v_b, v_d = moments(cells)
    unit = np.eye(len(w))
    contrasts = [i - j for i, j in permutations(unit, 2)]
    if name == "max:one-vs-mean":
        contrasts = [sign * (row - w) for row in unit for sign in (1, -1)]
    h = max(contrasts, key=lambda c: c @ b - norm.isf(0.025 / 4) * np.sqrt(c**2 @ v_b))

    def bound(c):
        by_change = max(c @ (a - b), c @ (observed_a - observed_b)) + norm.isf(0.02) * np.sqrt(
            c**2 @ v_d
        )
        variance = c**2 @ v_a + h**2 @ v_b - c * h @ (v_a + v_b - v_d)
        return min(by_change, c @ a - h @ b + norm.isf(0.005 / len(contrasts)) * np.sqrt(variance))

    return max(map(bound, contrasts))


def upper_end_of_the_weighted_mean(cells, _):
    w, a, b, smooth_a, smooth_b, v_a, v_b, v_d = moments(cells)
    v_m = np.maximum((v_a + v_b) / 2 - v_d / 4, v_d / 4)
    change, midpoint = a - b - w @ (a - b), (a + b - w @ (a + b)) / 2
    error = np.sqrt((1 - 2 * w) * v_m + w**2 @ v_m)
    unclipped = 2 * (midpoint * np.sign(change) + norm.isf(0.025 / 4) * error)
    signs = np.sign(change * unclipped)
    n = cells.sum(axis=(1, 2))
    observed = (cells[:, 0, 1] + cells[:, 1, 0]) / n**2 - (smooth_a - smooth_b) ** 2 / (n + 2)
    variance = max(
        min(c**2 @ v_d, c**2 @ observed + 4 * max(c**2 / n**2))
        for c in (w * (signs - w @ signs), np.minimum(w, 2 * w * (1 - w)))
    )
    return w @ np.clip(unclipped, -abs(change), abs(change)) + norm.isf(0.025) * np.sqrt(variance)


@pytest.mark.parametrize(
    ("name", "upper_end"),
    [
        ("max:one-vs-all", upper_end_of_the_largest),
        ("max:one-vs-mean", upper_end_of_the_largest),
        ("mean:one-vs-mean:size", upper_end_of_the_weighted_mean),
    ],
)
def test_the_ends_follow_the_formulas(name, upper_end):
    low, high = paired_interval(
        meta_metric(name), pair_of(CELLS[0]).model.rates.profile, CELLS, 0.05
    )
    assert high == pytest.approx([upper_end(cells, name) for cells in CELLS])
    assert low == pytest.approx([-upper_end(cells.swapaxes(1, 2), name) for cells in CELLS])


@pytest.mark.parametrize(
    "name",
    [
        *(family.name for family in FORMS if family.form is not ScoreForm.INFORMATION),
        *("l1:one-vs-mean:size", "l1:one-vs-all", "max:one-vs-unweighted-mean:inverse-size"),
    ],
)
def test_the_contrasts_make_the_score(name):
    family, profile = meta_metric(name), pair_of(CELLS[0]).model.rates.profile
    rates = profile.rates
    plain, logs, others = abs(
        family.contrasts(profile).of(np.array([rates, np.log(rates), np.log(1 - rates)]))
    )
    scores = {
        ScoreForm.LARGEST: plain.max(),
        ScoreForm.TOTAL: plain.sum(),
        ScoreForm.LARGEST_LOG: logs.max(),
        ScoreForm.LARGEST_LOG_OF_EITHER: max(logs.max(), others.max()),
        ScoreForm.LARGEST_SHORTFALL: 1 - np.exp(-logs.max()),
    }
    assert scores[family.form] == pytest.approx(float(family.evaluate(profile)))


def test_a_subclass_does_not_inherit_a_paired_method():
    class Doubled(meta.MutualInformation):
        def evaluate(self, profile):
            return 2 * super().evaluate(profile)

    assert not score_change(pair_of(CELLS[0]), Doubled(), 0.05).paired


@pytest.mark.parametrize("name", [*meta.PANEL, "l2:one-vs-mean"])
def test_the_paired_interval_lies_within_the_unpaired_and_grows_with_the_level(name):
    pair, family = pair_of(CELLS[0]), meta_metric(name)
    at_95, at_99 = (score_change(pair, family, alpha).interval for alpha in (0.05, 0.01))
    unpaired = score_change(replace(pair, cells=None), family, 0.05).interval
    for outer in (unpaired, at_99):
        assert outer[0] <= at_95[0] <= at_95[1] <= outer[1]


def test_people_whom_only_one_model_decided_leave_both_rates_unchanged():
    both = np.array([[[30.0, 5], [2, 63]]])
    cells = complete_joint_counts(
        both, np.array([[45.0, 65]]), np.array([[32.0, 88]]), np.array([110.0])
    )
    assert cells.sum(axis=2)[0] == pytest.approx([45, 65])
    assert cells.sum(axis=1)[0] == pytest.approx(np.array([32, 88]) * 110 / 120)


@pytest.mark.parametrize(
    "scenario",
    [
        PairedScenario(2, (2, 2600), "spread", 0.1, "nobody"),
        PairedScenario(4, (3000, 3000), "blocks", 0.01, "half"),
        PairedScenario(4, (3000, 3000), "spread", 0.1, "the lowest"),
        PairedScenario(10, (50, 50), "rare", 0.01, "the largest"),
        PairedScenario(10, (30, 10_000), "fair", 0.05, "nobody"),
    ],
    ids=str,
)
def test_coverage_of_a_difference(scenario):
    assert min(paired_coverage(scenario, 400).values()) >= 0.93
    assert min(coverage_with_missing_decisions(scenario, 400).values()) >= 0.93


def test_width_and_passes_with_no_true_change():
    shares = compare_with_unpaired(PairedScenario(10, (300, 300), "blocks", 0.05, "nobody"), 10)
    assert max(shares["width", name] for name in MEAN_TYPE) <= 0.45
    assert max(shares["width", name] for name in MAX_TYPE) <= 0.6
    assert shares["unpaired passes", MEAN_TYPE[0]] < 0.3 < 0.8 <= shares["passes", MEAN_TYPE[0]]
    assert shares["covers", "l2:one-vs-mean"] >= 0.9


def test_pairing_has_the_power_to_tell_a_gap_of_0_213_from_0_168():
    paired, unpaired = power_to_detect_change(6, 0.05, 20)
    assert unpaired <= 0.2 < 0.9 <= paired


@pytest.mark.parametrize("alike", ["half of the people", "only regulars disagree"])
def test_coverage_where_people_repeat(alike):
    plain = PairedScenario(4, (200, 200), "spread", 0.1, "half")
    shares = replicate_repeats(RepeatScenario(plain, "geometric", alike), 200)
    assert shares["covers without clustering"] < 0.8 < 0.93 <= shares["covers"]
    assert shares["width"] <= 0.45


@pytest.mark.parametrize("people", [8, 30])
@pytest.mark.parametrize("name", ["differential-fairness", "max:one-vs-all:ratio"])
def test_a_ratio_is_covered_where_a_small_subgroups_rate_collapses(name, people):
    """From 26% to 1%, which a sample of few people shows as one hit or none."""
    family, chances = (
        meta_metric(name),
        joint_chances(np.array([0.01, 0.26]), np.full(2, 0.26), 0.1),
    )
    cells = sample_cells(np.full(2, people), chances, np.random.default_rng(0), 1000)
    # With no hit, ε itself is infinite, and so is the upper end that is given.
    is_finite = cells[..., 0, :].sum(axis=-1).all(axis=-1) | (name != "differential-fairness")
    profile = pair_of(cells[0]).model.rates.profile
    _, high = paired_interval(family, profile, cells[is_finite], 0.05)
    assert np.sum(high < true_change(family, profile, chances)) <= 70
