"""How far a subgroup's outcomes can stray from its probabilities by chance."""

import numpy as np

from fairsect._core.arithmetic import ALPHA, divide, korn_graubard_factor, z_above
from fairsect._core.subgroups import Floats
from fairsect.inference.counts import Ends
from fairsect.metrics.clustering import Clustering, moderated
from fairsect.metrics.risk_sums import RangeSums

# The people of unexplained outcome that every subgroup is taken to have, so that a few who all
# match their scores prove little.
_PSEUDO_PEOPLE = 2
# The rows of a cluster that could well be one person with one outcome.
_SMALL_CLUSTER = 10
# The part of a person by which each range is given the benefit of the doubt, for counts are whole.
_CONTINUITY = 0.25


def outcome_counts(risks: RangeSums, alpha: float, clustering: Clustering | None = None) -> Floats:
    """The plain counts of either outcome that are as precise as `observed` is beside `expected`.

    Scores that tell people apart leave less to chance than a binomial has. The variance is the
    larger of the one that they claim, Σs(1 − s), and the one that is seen.
    """
    rates, scores, squares = risks.observed_rates, risks.mean_scores, risks.squared_weight
    claimed = divide(risks.variance, squares * scores * (1 - scores))
    pseudo = _PSEUDO_PEOPLE * divide(squares, risks.people)
    sizes = _seen_sizes(risks.weight, squares, risks.scatter, pseudo, rates)
    sizes = np.minimum(sizes, divide(risks.weight**2, squares * np.maximum(claimed, 1e-9)))
    if clustering:
        clusters, mm = clustering.moments[-1, :, 0, :2].T
        scatter, pseudo = _cluster_scatter(risks, clustering)
        # What the scores claim if a cluster's rows were alike, scaled to what all subgroups show.
        alike = risks.variance * divide(mm, squares)
        shared = alike * divide(scatter.sum(keepdims=True), alike.sum(keepdims=True))
        scatter = moderated(scatter, shared, clusters, clustering.least_sizes)
        scatter *= clustering.gap_inflation * divide(clusters, clusters - 1)
        allowance = korn_graubard_factor(np.maximum(clusters - 1, 1), alpha)
        by_cluster = _seen_sizes(risks.weight, mm, scatter, pseudo, rates) * allowance
        sizes = np.minimum(sizes, np.maximum(by_cluster, clustering.least_sizes))
    return np.stack([rates * sizes, (1 - rates) * sizes], axis=-1)


def _seen_sizes(
    weight: Floats, squares: Floats, scatter: Floats, pseudo: Floats, rates: Floats
) -> Floats:
    left_to_chance = divide(np.maximum(scatter, 0) + pseudo, squares * rates * (1 - rates) + pseudo)
    return divide(weight**2, squares * left_to_chance)


def _cluster_scatter(whole: RangeSums, clustering: Clustering) -> tuple[Floats, Floats]:
    """The sum of the clusters' squared residuals, and what the pseudo-clusters add to it.

    A pseudo-cluster's rows all have the outcome. Two such hospitals would swamp the evidence of
    forty real ones, so a large one shrinks as outcomes are seen to be spread over many clusters.
    """
    clusters, mm, ym, yy = clustering.moments[-1, :, 0].T
    scatter = np.maximum(yy - 2 * whole.gaps * ym + whole.gaps**2 * mm, 0)
    rarer = np.minimum(whole.observed, whole.weight - whole.observed)
    holders = np.minimum(
        divide(rarer**2, scatter), divide(rarer * whole.weight, whole.squared_weight)
    )
    typical = divide(mm, clusters)
    small = _SMALL_CLUSTER**2 * divide(whole.squared_weight, whole.people)
    shrunk = np.maximum(typical * np.exp(-holders / _SMALL_CLUSTER), np.minimum(typical, small))
    return scatter, _PSEUDO_PEOPLE * shrunk


def range_design_effects(risks: RangeSums, clustering: Clustering) -> Floats:
    """The most that clusters plausibly multiply each range's variance by: Kish's 1 + ρ(b − 1).

    A table keeps no sums by cluster and range. So ρ is an upper limit of the residuals' intra-class
    correlation in the whole subgroup, and b is as large as the clusters' sizes allow.
    """
    from scipy.special import chdtri  # Slow to import.

    whole, (clusters, mm) = risks.whole, clustering.moments[-1, :, 0, :2].T
    between, pseudo = _cluster_scatter(whole, clustering)
    between *= clusters / chdtri(np.maximum(clusters - 1, 1), 1 - ALPHA)
    # The pseudo-clusters pull ρ toward 1 where outcomes are few.
    mean_sizes = divide(mm, whole.squared_weight)
    seen = divide(between + pseudo, whole.scatter + divide(pseudo, mean_sizes))
    correlation = np.clip(divide(seen - 1, mean_sizes - 1), 0, 1)
    sizes = divide(most_squared_weights(risks, clustering), risks.squared_weight)
    effects: Floats = 1 + correlation[:, None] * np.maximum(sizes - 1, 0)
    return effects


def most_squared_weights(risks: RangeSums, clustering: Clustering) -> Floats:
    """A bound on x = Σmᵣ², where mᵣ is the part of a cluster's weight m that is in one range.

    As mᵣ ≤ m, Cauchy–Schwarz gives x ≤ m̄Σmᵣ + √(xΣ(m − m̄)²). Nor can a range hold more of the
    pairs of rows that share a cluster than there are.
    """
    clusters, mm = clustering.moments[-1, :, 0, :2].T[..., None]
    mean = divide(risks.whole.weight[:, None], clusters)
    spread = np.maximum(mm - clusters * mean**2, 0)
    by_spread = (np.sqrt(spread) + np.sqrt(spread + 4 * mean * risks.weight)) ** 2 / 4
    by_pairs = risks.squared_weight + np.maximum(mm - risks.whole.squared_weight[:, None], 0)
    bound: Floats = np.minimum(np.minimum(by_spread, by_pairs), risks.weight**2)
    return bound


def error_intervals(risks: RangeSums, alpha: float, clustering: Clustering | None = None) -> Ends:
    """Of each subgroup's calibration error θ.

    The squared gaps of its ranges add up to θ², the noise that calibrated scores would have, and a
    cross term whose deviation is at most 2θ√λ. That noise is taken to be a gamma with the mean and
    variance that binomial outcomes give it. Draws would not reach far enough into its tail. With
    clusters, it lies between that of independent rows and that of `range_design_effects`.
    """
    from scipy.special import gammainccinv, gammaincinv  # Slow to import.

    noisiest = risks.inflated(range_design_effects(risks, clustering)) if clustering else risks
    whole = noisiest.whole
    shares = divide(risks.weight, whole.weight[:, None])
    sizes = divide(risks.weight**2, noisiest.squared_weight)
    gaps = np.abs(risks.gaps)
    seen = (shares * gaps**2).sum(axis=1)
    surely = (shares * np.maximum(gaps - divide(np.array(_CONTINUITY), sizes), 0) ** 2).sum(axis=1)
    rates = (risks.observed_rates * sizes + 1) / (sizes + 2)
    of_outcomes = divide(shares * rates * (1 - rates), sizes).max(axis=1)
    # Another sample would also put other shares of the people in the ranges.
    of_shares = divide((shares * gaps**4).sum(axis=1), seen) - seen
    lambda_ = of_outcomes + np.maximum(of_shares, 0) * divide(
        whole.squared_weight, 4 * whole.weight**2
    )
    reach = z_above(alpha / 2) * np.sqrt(lambda_)
    shape, scale = _noise_gamma(noisiest)
    least = np.maximum(surely - scale * gammainccinv(shape, alpha / 2), 0)
    shape, scale = _noise_gamma(risks)
    most = np.maximum(seen - scale * gammaincinv(shape, alpha / 2), 0)
    low = np.where(least > 0, np.sqrt(reach**2 + least) - reach, 0)
    value = np.sqrt(np.maximum(risks.squared_error, 0))
    return np.minimum(low, value), np.clip(np.sqrt(reach**2 + most) + reach, value, 1)


def _noise_gamma(risks: RangeSums) -> tuple[Floats, Floats]:
    """The shape and scale of the mean squared gap, if the scores are calibrated."""
    shares = divide(risks.weight, risks.whole.weight[:, None])
    sizes = divide(risks.weight**2, risks.squared_weight)
    noise, scores = divide(risks.variance, risks.weight**2), risks.mean_scores
    fourth_cumulant = divide(noise * (1 - 6 * scores * (1 - scores)), sizes**2)
    mean = (shares * noise).sum(axis=1)
    variance = (shares**2 * (2 * noise**2 + fourth_cumulant)).sum(axis=1)
    scale = divide(np.maximum(variance, 1e-6 * mean**2), mean)
    return np.maximum(divide(mean, scale), 1e-300), scale
