"""Each small-sample correction, checked against its formula on data where it matters.

A simulation of coverage would seldom notice that one correction is missing.
"""

import numpy as np
import pandas as pd
import pytest
from samples import counts, result
from scipy import stats

import fairsect
from fairsect.inference import draws
from fairsect.inference.counts import design_effects, effective_counts
from fairsect.inference.draws import unadjusted_p_values
from fairsect.inference.paired.changes import bonett_price_interval
from fairsect.inference.paired.model_pair import clustered_paired_sizes, weighted_paired_sizes

MEAN_GAP = "mean:one-vs-mean:size"
DRAWS = 10_000


def score(selected, size, meta=MEAN_GAP):
    """Return the score of equally large subgroups with these numbers selected."""
    keys = [(f"g{place}",) for place in range(len(selected))]
    frame = counts(keys, selected, [size] * len(selected), attributes=["g"])
    report = fairsect.audit(frame, sensitive="g", prediction="p", count="n", meta=meta)
    return result(report).scores[0]


def mean_gap(rates):
    return np.abs(rates - rates.mean(axis=-1, keepdims=True)).mean(axis=-1)


def plausible_rates(selected, size):
    """Draw from an equal mixture of Beta(k, n − k + 1) and Beta(k + 1, n − k). Beta(0, n) is 0."""
    rng = np.random.default_rng(1)
    first = selected + rng.integers(2, size=(DRAWS, len(selected)))
    return rng.beta(np.maximum(first, 1e-9), np.maximum(size + 1 - first, 1e-9))


def error_quantiles(selected, size):
    """The 1 − α/4 quantile of the mean gap's error: from binomial draws, and from beta draws."""
    truth = (selected + 1) / (size + 2)
    binomial = np.random.default_rng(2).binomial(size, truth, (DRAWS, len(selected))) / size
    errors = binomial - truth, plausible_rates(selected, size) - selected / size
    return [np.quantile(mean_gap(error), 1 - 0.05 / 4) for error in errors]


def test_the_lower_end_allows_for_binomial_errors_where_rates_are_all_or_none():
    selected = np.repeat([0, 10], 100)
    by_binomial, by_beta = error_quantiles(selected, 10)
    assert by_binomial > by_beta + 0.015
    assert score(selected, 10).interval[0] == pytest.approx(0.5 - by_binomial, abs=0.003)


def test_the_lower_end_allows_for_beta_errors_where_those_are_larger():
    selected = np.array([0, 30])
    by_binomial, by_beta = error_quantiles(selected, 30)
    assert by_beta > by_binomial + 0.025
    assert score(selected, 30).interval[0] == pytest.approx(0.5 - by_beta, abs=0.012)


def test_the_upper_end_is_raised_by_the_shortfall_of_the_plausible_scores():
    selected = np.repeat([1, 9], 100)
    drawn = mean_gap(plausible_rates(selected, 10))
    shortfall = 0.4 - drawn.mean()
    assert shortfall > 0.03
    expected = np.quantile(drawn, 0.975) + shortfall
    assert score(selected, 10).interval[1] == pytest.approx(expected, abs=0.003)


def test_mutual_information_loses_its_noise_on_the_square_root_scale():
    """Under equality, 2N times the mutual information has a χ² distribution."""
    estimate = score(np.repeat([400, 600], 20), 1000, "mutual-information")
    information = stats.entropy([0.4, 0.6], [0.5, 0.5])
    noise = stats.chi2.isf(0.05 / 4, 39) / (2 * 40_000)
    assert estimate.interval[0] == pytest.approx((information**0.5 - noise**0.5) ** 2, rel=0.02)


def test_one_heavy_disagreement_is_averaged_with_two_of_typical_weight():
    """Of 1,000 people, 999 weigh 1. The models differ only on the one who weighs 21."""
    cells = np.array([[500, 21], [0, 499.0]])
    sums = np.array([[501, 499], [521, 499], [941, 499.0]])
    kish, typical = 1020**2 / 1440, 1440 / 1020
    weights = np.array([21, typical, typical])
    expected = 1020 / np.average(weights, weights=weights)
    assert weighted_paired_sizes(cells, sums, np.array(kish), np.array(441.0)) == pytest.approx(
        expected
    )


def test_weighted_models_that_never_disagree_keep_their_effective_size():
    cells = np.array([[521, 0], [0, 499.0]])
    sums = np.array([[501, 499], [521, 499], [941, 499.0]])
    assert weighted_paired_sizes(cells, sums, np.array(700.0), None) == pytest.approx(700)


def test_few_clustered_disagreements_are_averaged_with_two_whole_clusters():
    """100 people have 10 rows each. The models differ on one row of 4 people, 3 in one way."""
    cells = np.array([[500, 3], [1, 496.0]])
    per_cluster = np.array([1, 1, 1, 1, 10, 10])
    design_effect = (per_cluster @ per_cluster + (3 - 1) ** 2 / 100) / per_cluster.sum()
    size = clustered_paired_sizes(cells, np.array(4.0), np.array(100.0))
    assert size == pytest.approx(1000 / design_effect)


def test_a_change_in_a_rate_keeps_a_margin_where_the_models_never_disagree():
    """Bonett and Price add one disagreement each way."""
    low, high = bonett_price_interval(np.array([[[40, 0], [0, 58.0]]]), 0.05)
    margin = stats.norm.isf(0.025) * np.sqrt((1 / 100 + 1 / 100) / 100)
    assert (low[0], high[0]) == pytest.approx((-margin, margin))


@pytest.mark.parametrize(("lost", "is_named"), [(9, False), (13, True)])
def test_a_subgroups_change_is_bonferroni_corrected(lost, is_named):
    """z is 9/√11 = 2.71 or 13/√15 = 3.36, where one of 20 subgroups needs 3.02."""
    cells = [(f"g{place}", decision, decision, 100) for place in range(20) for decision in (0, 1)]
    frame = pd.DataFrame([*cells, ("g0", 1, 0, lost)], columns=["g", "old", "new", "n"])
    models = {"prediction": ["old", "new"], "baseline": "old"}
    report = fairsect.audit(frame, sensitive="g", count="n", meta=MEAN_GAP, **models)
    changes = report.comparisons[0].subgroup_changes
    named = [subgroup.key for pair in changes for subgroup in pair.lost]
    assert named == ([{"g": "g0"}] if is_named else [])


def sums_of(*weights_by_outcome):
    """People, Σw and Σw² of one subgroup, by outcome."""
    return [[np.sum(np.power(w, power)) for w in weights_by_outcome] for power in range(3)]


def test_a_subgroup_that_shows_no_events_borrows_the_weight_that_events_have_elsewhere():
    """Events weigh 9 in the first subgroup, whose mean weight is 1.8. The second has none."""
    subgroups = sums_of([9.0] * 100, [1.0] * 900), sums_of([], [1.0] * 96)
    sums = np.stack(subgroups, axis=1)
    of_events = 9 / 1.8
    others = np.repeat([1 / 1.8, 1], [900, 96])
    of_others = others @ others / others.sum()
    rate = 2 / (96 + 4)  # Agresti and Coull's.
    expected = 96 / ((1 - rate) * of_events + rate * of_others)
    assert effective_counts(sums)[1] == pytest.approx([0, expected], rel=0.05)


def test_the_weights_of_a_few_events_are_taken_to_vary_as_much_as_everyones():
    """The two events weigh 1. The other 98 weigh 0.5 or 1.5, for a design effect of 1.25."""
    of_events = design_effects(np.array(sums_of([1.0, 1.0], [0.5, 1.5] * 49)))[0, 0]
    assert of_events == pytest.approx((2 * 1 + 98 * 1.25) / 100)


def test_null_draws_of_an_outcome_that_was_never_seen_keep_some_noise():
    """Laplace's rule of succession gives it a chance of 1 in 100."""
    observed = np.array([[0, 49.0], [0, 49.0]])
    drawn = draws.parametric_bootstrap(
        observed, np.random.default_rng(0), DRAWS, pooled=observed.sum(axis=0)
    )
    assert drawn[..., 0].mean() == pytest.approx(49 / 100, rel=0.05)


def test_a_small_groups_p_value_is_never_below_fishers():
    """All 3 of a group are selected, against 300 of 997 others. χ² would give 0.007."""
    table = np.array([[3, 0], [300, 697.0]])
    statistic = stats.chi2_contingency(table, correction=False, lambda_=0).statistic
    [p_value] = unadjusted_p_values(
        np.array([statistic]), table[:1], table.sum(axis=0, keepdims=True)
    )
    assert p_value >= stats.fisher_exact(table).pvalue
