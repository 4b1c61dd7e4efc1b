"""Posterior draws under the hierarchical model, against direct integration and known limits."""

from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from fairsect.inference import hierarchical
from fairsect.inference.hierarchical import MAX_SUBGROUPS, NoPosterior, mean_draws, rate_draws

pytestmark = pytest.mark.filterwarnings("error")

CROSSED = np.array(list(np.ndindex(2, 5, 3)))
# Only the first attribute has main effects, because the second differs in every subgroup.
NESTED = np.array([[0, 0], [0, 1], [0, 2], [1, 3], [1, 4]])
QUARTILES = [0.25, 0.5, 0.75]
TAUS = hierarchical._INTERACTION_SDS
OMEGAS = hierarchical._MAIN_SDS
OUTLIERS = hierarchical._EXPECTED_OUTLIERS


def seeded(seed=0):
    return np.random.default_rng(seed)


def one_attribute(count):
    return np.arange(count)[:, None]


def rates(hits, sizes, levels=None, draws=200, seed=0):
    hits, sizes = np.array(hits, float), np.array(sizes, float)
    levels = one_attribute(len(sizes)) if levels is None else levels
    return rate_draws(hits, sizes, levels, seeded(seed), draws)


def means(values, errors, sizes, levels=None, draws=200):
    arrays = (np.array(array, float) for array in (values, errors, sizes))
    levels = one_attribute(len(sizes)) if levels is None else levels
    return mean_draws(*arrays, levels, seeded(), draws)


def largest_gap(draws):
    return np.median(np.ptp(draws, axis=1))


def exact_normal_moments(observed, variances, attribute):
    """Return the posterior means and standard deviations, by enumerating every set of outliers."""
    count = len(observed)
    same_level = attribute[:, None] == attribute
    weights, firsts, seconds = [], [], []
    for tau, omega, is_outlier in product(TAUS, OMEGAS, product([False, True], repeat=count)):
        is_outlier = np.array(is_outlier)
        if is_outlier.all():
            continue
        # A very wide normal prior stands for the intercept's flat prior.
        prior = 1e4 + omega**2 * same_level + tau**2 * np.eye(count)
        prior = prior * np.outer(~is_outlier, ~is_outlier) + np.diag(9.0 * is_outlier)
        marginal = prior + np.diag(variances)
        inverse = np.linalg.inv(marginal)
        density = np.exp(-observed @ inverse @ observed / 2) / np.sqrt(np.linalg.det(marginal))
        odds = OUTLIERS / (count - OUTLIERS)
        weights.append(np.sqrt(tau) * odds ** is_outlier.sum() * density)
        firsts.append(prior @ inverse @ observed)
        seconds.append(firsts[-1] ** 2 + (prior - prior @ inverse @ prior).diagonal())
    first, second = (np.average(moment, axis=0, weights=weights) for moment in (firsts, seconds))
    return first, np.sqrt(second - first**2)


@pytest.mark.parametrize(
    "values", [[0.1, -0.2, 0.0, 0.9, 0.6], [0.0, 0.05, -2.5, 0.0, -0.05], [0.0, 0.1, 0.0, 0.1, 0.0]]
)
def test_means_match_the_enumerated_posterior(values):
    values, sizes = np.array(values), np.array([200.0, 60, 12, 100, 20])
    errors = 1 / np.sqrt(sizes)  # Every subgroup has the variance 1.
    centre = np.average(values, weights=sizes)
    unit = np.sqrt(1 + np.average((values - centre) ** 2, weights=sizes)) / 2
    mean, sd = exact_normal_moments((values - centre) / unit, (errors / unit) ** 2, NESTED[:, 0])

    draws = (means(values, errors, sizes, NESTED, draws=20_000) - centre) / unit
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.05
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.05)


# The normal approximation is coarser for a count as small as 2. The error allowed there is still
# less than half of that subgroup's posterior standard deviation, which is about 0.08.
@pytest.mark.parametrize(
    ("hits", "tolerance"), [([50, 22, 8], 0.02), ([60, 10, 12], 0.02), ([55, 21, 2], 0.035)]
)
def test_rates_match_importance_sampling_with_the_binomial_likelihood(hits, tolerance):
    hits, sizes, count, rng = np.array(hits), np.array([100, 40, 20]), 400_000, seeded(1)
    taus = rng.choice(TAUS, (count, 1), p=np.sqrt(TAUS) / np.sqrt(TAUS).sum())
    prior = expit(rng.uniform(-3, 3, (count, 1)) + taus * rng.standard_normal((count, 3)))
    # The pooled rate is near ½, so an outlier has nearly Jeffreys' prior.
    prior = np.where(rng.random((count, 3)) < OUTLIERS / 3, rng.beta(0.5, 0.5, (count, 3)), prior)
    prior = np.clip(prior, 1e-12, 1 - 1e-12)
    log_weights = np.log(prior) @ hits + np.log1p(-prior) @ (sizes - hits)
    weights = np.exp(log_weights - log_weights.max())
    posterior = rng.choice(prior, 20_000, p=weights / weights.sum())

    draws = rates(hits, sizes, draws=20_000)
    expected = np.quantile(posterior, QUARTILES, axis=0)
    assert np.quantile(draws, QUARTILES, axis=0) == pytest.approx(expected, abs=tolerance)
    assert largest_gap(draws) == pytest.approx(largest_gap(posterior), abs=tolerance)


def test_huge_samples_give_the_observed_values_and_their_standard_errors():
    truth, sizes = seeded(2).uniform(0.02, 0.98, 30), np.full(30, 1e7)
    errors = np.sqrt(truth * (1 - truth) / sizes)
    draws = rates(truth * sizes, sizes, CROSSED, draws=2000)
    assert draws.mean(axis=0) == pytest.approx(truth, abs=2e-5)
    assert draws.std(axis=0) == pytest.approx(errors, rel=0.1)
    draws = means(truth, errors, sizes, CROSSED, draws=2000)
    assert draws.mean(axis=0) == pytest.approx(truth, abs=2e-5)
    assert draws.std(axis=0) == pytest.approx(errors, rel=0.1)


def test_one_subgroup_has_the_textbook_posterior():
    expected = stats.beta(3.5, 7.5).ppf(QUARTILES)
    draws = rates([3], [10], draws=20_000)
    assert np.quantile(draws, QUARTILES) == pytest.approx(expected, abs=0.005)
    draws = means([5], [2], [10], draws=20_000)
    assert np.quantile(draws, QUARTILES) == pytest.approx(stats.norm(5, 2).ppf(QUARTILES), abs=0.06)


def test_the_noise_of_a_fair_model_is_mostly_removed():
    rng, sizes = seeded(3), np.tile([3, 10, 100], 10)
    samples = rng.binomial(sizes, 0.4, (20, 30))
    estimates = [largest_gap(rates(hits, sizes, CROSSED)) for hits in samples]
    assert np.mean(estimates) < 0.3 * np.ptp(samples / sizes, axis=1).mean()


@pytest.mark.parametrize("harmed", [[7], [7, 24], [4, 9, 22]])
def test_harmed_subgroups_are_not_shrunk_toward_the_others(harmed):
    hits, sizes = np.full(30, 500), np.full(30, 1000)
    hits[harmed], sizes[harmed] = 3, 40
    medians = np.median(rates(hits, sizes, CROSSED), axis=0)
    assert medians[harmed] == pytest.approx(3 / 40, abs=0.03)
    assert np.delete(medians, harmed) == pytest.approx(0.5, abs=0.01)


def grid_draws(shape, harmed, hits, size, kind):
    """Draw a grid whose subgroups have 500 hits among 1,000, except for the `harmed` ones."""
    levels = np.array(list(np.ndindex(shape)))
    is_harmed = np.isin(np.arange(len(levels)), harmed)
    all_hits, sizes = np.where(is_harmed, hits, 500.0), np.where(is_harmed, size, 1000.0)
    if kind == "rates":
        return rates(all_hits, sizes, levels)
    observed = all_hits / sizes
    return means(observed, np.sqrt(observed * (1 - observed) / sizes), sizes, levels)


@pytest.mark.parametrize("kind", ["rates", "means"])
def test_equal_harms_get_equal_estimates_however_many_there_are(kind):
    diagonal = np.arange(6) * 7
    medians = np.median(grid_draws((6, 6), diagonal, 2, 20, kind), axis=0)
    assert medians[diagonal] == pytest.approx(2 / 20, abs=0.04)


@pytest.mark.parametrize("kind", ["rates", "means"])
def test_a_harm_that_is_barely_significant_is_kept(kind):
    assert stats.binomtest(33, 100, 0.5).pvalue < 0.05 / 20
    assert largest_gap(grid_draws((4, 5), [7], 33, 100, kind)) == pytest.approx(0.17, abs=0.03)


def test_a_rare_outcome_that_is_common_in_small_subgroups_is_not_exaggerated():
    hits, sizes = np.full(30, 1), np.full(30, 1000)
    hits[[7, 24]], sizes[[7, 24]] = 3, 20
    medians = np.median(rates(hits, sizes, CROSSED, draws=4000), axis=0)
    assert medians[[7, 24]] == pytest.approx(3 / 20, abs=0.06)


def test_a_rule_that_decides_by_subgroup_alone_keeps_its_gap():
    selected, sizes = seeded(7).random(30) < 0.5, np.full(30, 200)
    draws = rates(selected * sizes, sizes, CROSSED)
    assert np.median(draws, axis=0) == pytest.approx(1.0 * selected, abs=0.03)


def test_a_subgroup_of_one_person_takes_the_rate_that_its_attributes_predict():
    truth = expit(-1 + 1.5 * CROSSED[:, 0] + 0.3 * CROSSED[:, 1])
    sizes = np.where(np.arange(30) == 29, 1.0, 2000)
    hits = np.where(np.arange(30) == 29, 0, truth * sizes)
    assert np.median(rates(hits, sizes, CROSSED)[:, 29]) == pytest.approx(truth[29], abs=0.02)


@pytest.fixture
def sample():
    rng = seeded(4)
    sizes = rng.integers(1, 80, 30)
    return rng.binomial(sizes, expit(logit(0.3) + CROSSED[:, 0])), sizes


def test_draws_depend_on_the_seed_but_not_on_the_codes_or_on_rounding_error(sample):
    hits, sizes = sample
    draws = rates(hits, sizes, CROSSED)
    assert np.array_equal(draws, rates(hits, sizes, 100 - 7 * CROSSED))
    assert rates(hits * (1 - 1e-14), sizes, CROSSED) == pytest.approx(draws, abs=1e-9)
    assert not np.allclose(draws, rates(hits, sizes, CROSSED, seed=1))


def test_the_posterior_does_not_depend_on_the_order_or_on_which_outcome_is_counted(sample):
    (hits, sizes), order = sample, seeded(5).permutation(30)
    expected = rates(hits, sizes, CROSSED, draws=10_000).mean(axis=0)
    shuffled = rates(hits[order], sizes[order], CROSSED[order, ::-1], draws=10_000)
    assert shuffled.mean(axis=0) == pytest.approx(expected[order], abs=0.006)
    complement = rates(sizes - hits, sizes, CROSSED, draws=10_000)
    assert 1 - complement.mean(axis=0) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("unit", [1e-200, 1000, 1e200])
def test_means_do_not_depend_on_their_unit_or_origin(sample, unit):
    hits, sizes = sample
    values, errors = hits / sizes, 0.5 / np.sqrt(sizes)
    converted = means(unit * (values + 3), unit * errors, sizes, CROSSED)
    assert converted / unit - 3 == pytest.approx(means(values, errors, sizes, CROSSED), abs=1e-8)


def test_values_without_variation_are_returned_as_they_are():
    assert (rates([0, 0, 0], [1, 50, 1e7]) == 0).all()
    assert (rates([1, 2.5], [1, 2.5]) == 1).all()
    assert (means([4, 4], [0, 0], [5, 9]) == 4).all()
    assert (means([1, 4], [0, 0], [5, 9]) == [1, 4]).all()


def test_extreme_tables_give_finite_draws():
    rng = seeded(6)
    for _ in range(300):
        count = rng.choice([1, 2, 3, 8, 30])
        levels = CROSSED[rng.permutation(30)[:count]]
        sizes = rng.choice([1e-3, 0.4, 1, 2, 30, 1e4, 1e7], count)
        shares = rng.choice(rng.choice([0, 1e-7, 0.01, 0.5, 1 - 1e-7, 1], 3), count)
        draws = rates(shares * sizes, sizes, levels, draws=50)
        assert ((draws >= 0) & (draws <= 1)).all()
        # The standard error of a rate is at most 0.5 / √n.
        assert (np.abs(np.median(draws, axis=0) - shares) <= 3 / np.sqrt(sizes)).all()
        errors = rng.choice([0, 1e-9, 1, 1e6], count) / np.sqrt(sizes)
        assert np.isfinite(means(shares, errors, sizes, levels, draws=50)).all()


def test_the_largest_table_is_drawn_and_a_larger_one_is_refused():
    index = np.arange(MAX_SUBGROUPS + 1)
    levels, sizes = np.c_[index % 2, index % 61, index // 2], np.full(len(index), 3)
    draws = rates(index[1:] % 4, sizes[1:], levels[1:], draws=10)
    assert draws.shape == (10, MAX_SUBGROUPS)
    assert rates(index % 4, sizes, levels) is NoPosterior.TOO_MANY_SUBGROUPS
    assert means(index, sizes, sizes, levels) is NoPosterior.TOO_MANY_SUBGROUPS


@pytest.mark.parametrize(
    ("hits", "sizes"),
    [([], []), ([0, 1], [0, 2]), ([3, 1], [2, 2]), ([-1, 1], [2, 2]), ([np.nan, 1], [2, 2])],
)
def test_impossible_counts_are_refused(hits, sizes):
    assert rates(hits, sizes) is NoPosterior.UNDEFINED_INPUT


@pytest.mark.parametrize(
    ("values", "errors"), [([1, np.inf], [1, 1]), ([1, 2], [1, np.nan]), ([1, 2], [1, -1])]
)
def test_undefined_means_are_refused(values, errors):
    assert means(values, errors, [5, 5]) is NoPosterior.UNDEFINED_INPUT


def test_a_fit_that_does_not_converge_is_reported(monkeypatch):
    monkeypatch.setattr(hierarchical, "_MAX_NEWTON_STEPS", 1)
    assert rates([0, 5e6], [1e7, 1e7]) is NoPosterior.NO_CONVERGENCE


@pytest.mark.parametrize("people", [300, 5_000])
def test_the_benchmark_measures_the_estimate_that_an_audit_reports(monkeypatch, people):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = import_module("estimate")
    for truth in benchmark.real_truths([("models", "sex race marital_status", "boost bag|1")]):
        drawn = benchmark.draw_sample(truth, people, seeded())
        [result] = benchmark.audit(drawn).results
        [score] = [score for score in result.scores if score.meta == benchmark.LARGEST_GAP.name]
        assert benchmark.estimated_gap(drawn) == pytest.approx(score.estimate, rel=1e-9)
