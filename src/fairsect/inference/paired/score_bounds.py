"""Paired confidence bounds on score(a) − score(b), where a and b are two models' vectors of rates.

A percentile bootstrap fails here. For a nearly fair model, noise determines the signs of the gaps,
and the bootstrap interval misses the true difference in most samples. The bounds in this module
allow for the signs being unknown. They are fairsect's own constructions from Wald bounds, the delta
method and Bonferroni's inequality. They are approximate, and their coverage is measured rather than
proven.

A *contrast* c is one weighted gap, written as a linear combination of the rates: for example,
c·a = a₁ − a₂. There is one method for each form of score:

    score                          function                 method
    largest |c·a|                  _largest_difference      Wald bounds, screened by Bonferroni
    largest |c·ln a|               _largest_log_ratio       the same, by the delta method
    ε: ln a and ln(1 − a)          _largest_log_of_either   the same, on both scales
    1 − smallest ratio             _largest_shortfall       converted from the log scale
    Σ|c·a|                         _sum_of_gaps             Wald bound at the least favourable signs
    mutual information             _mutual_information      jackknife, second-order delta method
    any other seminorm             _seminorm_radius         triangle inequality, Dirichlet draws

Each method but the last returns an upper bound for every sample of a `JointCounts`, shaped
(sample,), with the one-sided error probability `error`. The lower bound is minus the upper bound
with the models swapped. Below, z(t) is the normal quantile with upper-tail probability t.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.arrays import z_critical
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import Ends
from fairsect.inference.paired.model_pair import JointCounts
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.contrasts import Contrasts, ScoreForm

# A score with more contrasts than this is not paired. It is the number of pairs of 1,000 subgroups.
MAX_CONTRASTS = 500_000
# The limit on samples × contrasts that are processed at once.
_BLOCK_SIZE = 1 << 19


def why_no_paired_method(meta: MetaMetric, profile: Profile, alpha: float) -> str | None:
    """Return why `paired_interval` does not apply to this score, or None if it does."""
    if meta.has_form:
        is_too_large = meta.count_contrasts(profile) > MAX_CONTRASTS
    elif not meta.is_seminorm:
        return Why.NO_PAIRING_FOR(what="this meta-metric")
    elif alpha / 2 < 1 / draws.DRAWS:
        return Why.LEVEL_TOO_HIGH()
    else:
        is_too_large = (
            meta.count_terms(profile) > draws.MAX_SIMULATED_TERMS
            or len(profile) > draws.MAX_SIMULATED_SUBGROUPS
        )
    return Why.TOO_MANY_TO_PAIR() if is_too_large else None


def paired_interval(
    meta: MetaMetric, profile: Profile, cells: Floats, alpha: float, seed: int = 0
) -> Ends:
    """Return the lower and upper ends of a 1 − alpha interval for each sample of joint counts.

    Args:
        meta: A meta-metric that `why_no_paired_method` accepts.
        profile: The subgroups and their sizes. Its rates are not used.
        cells: Effective joint counts, shaped (sample, subgroup, 2, 2).
        alpha: One minus the confidence level.
        seed: The seed, which only the method for other seminorms uses.
    """
    error = alpha / 2
    form = meta.form if meta.has_form else None
    if form is None:
        radius = np.array([_seminorm_radius(meta, profile, pair, error, seed) for pair in cells])
        return -radius, radius

    contrasts = None if form is ScoreForm.INFORMATION else meta.contrasts(profile)
    n_blocks = math.ceil(len(cells) * meta.count_contrasts(profile) / _BLOCK_SIZE)
    bounds = []
    for block in np.array_split(cells, min(n_blocks, len(cells))):
        counts = JointCounts(block).both_ways()
        if contrasts is None:
            upper = _mutual_information(counts, profile.population_shares, error)
        else:
            upper = _CONTRAST_METHODS[form](counts, contrasts, error)
        bounds.append(upper.reshape(2, -1))
    high, high_if_swapped = np.hstack(bounds)
    return -high_if_swapped, high


@dataclass(frozen=True, eq=False)
class _Scale:
    """Both models' rates on the scale where contrasts are taken, with delta-method variances.

    Attributes:
        counts: The joint counts.
        values: The transformed smoothed rates, shaped (model, sample, subgroup).
        slopes: The derivatives of the transform at those rates, in the same shape.
        changes: Two estimates of a − b on this scale, each shaped (sample, subgroup). The first is
            from the smoothed rates. A bound uses whichever is less favourable.
        is_logarithmic: Whether the transform is a logarithm.
    """

    counts: JointCounts
    values: Floats
    slopes: Floats
    changes: Sequence[Floats]
    is_logarithmic: bool = False

    @property
    def variances(self) -> Floats:
        return self.slopes**2 * self.counts.variances

    @property
    def change_variance(self) -> Floats:
        covariance = self.slopes.prod(axis=0) * self.counts.covariance
        variance: Floats = self.variances.sum(axis=0) - 2 * covariance
        return variance


def _identity_scale(counts: JointCounts) -> _Scale:
    rates = counts.smoothed
    return _Scale(counts, rates, np.ones_like(rates), (rates[0] - rates[1], counts.change))


def _log_scale(counts: JointCounts, *, of_complement: bool = False) -> _Scale:
    """Return the scale ln(rate), or ln(1 − rate) if `of_complement`."""
    rates = 1 - counts.smoothed if of_complement else counts.smoothed
    logs = np.log(rates)
    # Smoothing hides much of a large ratio between small counts. So the second estimate of the
    # change subtracts 0.6 from each observed count instead of adding 1, down to a minimum of 0.3.
    sharpened = np.log(np.maximum(rates * (counts.sizes + 2) - 1.6, 0.3))
    changes = (logs[0] - logs[1], sharpened[0] - sharpened[1])
    slopes = (-1 if of_complement else 1) / rates
    return _Scale(counts, logs, slopes, changes, is_logarithmic=True)


def _largest_contrast(scales: Sequence[_Scale], contrasts: Contrasts, error: float) -> Floats:
    """Bound the difference between two maxima over the same J signed contrasts.

    score(a) equals c·a for some unknown contrast c, and score(b) is at least any contrast of b. So
    the difference is at most both of these, where h is chosen by `_leading_contrast`:

    1. The change in c itself, c·(a − b), with a Wald bound at z(0.8·error). Only the true c
       matters, so this needs no correction for multiplicity.
    2. The excess c·a − h·b, with a Wald bound at z(0.2·error / J). This screens out the contrasts
       that are too small to be the largest under a.

    The result is the largest, over all c, of the smaller of the two bounds.
    """
    h_value, h_variance, h_covariances = _leading_contrast(scales, contrasts, error)
    z_change = z_critical(0.8 * error)
    # Each contrast has two signs, so J = 2 × contrasts × scales.
    z_excess = z_critical(0.1 * error / len(contrasts) / len(scales))

    bounds = []
    for scale in scales:
        # Shaped (estimate, sample, contrast). The arrays after it are shaped (sample, contrast).
        changes = np.array([contrasts.of(change) for change in scale.changes])
        change_margin = z_change * np.sqrt(contrasts.variances(scale.change_variance))
        value, variance = contrasts.of(scale.values[0]), contrasts.variances(scale.variances[0])
        covariance = contrasts.of(h_covariances * scale.slopes[0])
        for sign in (1, -1):
            change = (sign * changes).max(axis=0)
            excess_error = np.sqrt(np.maximum(variance + h_variance - 2 * sign * covariance, 0))
            # On the log scale, smoothing hides as much of the excess as it hides of the change.
            hidden = change - sign * changes[0] if scale.is_logarithmic else 0
            by_excess = sign * value + hidden - h_value + z_excess * excess_error
            bounds.append(np.minimum(change + change_margin, by_excess).max(axis=1))
    upper: Floats = np.max(bounds, axis=0)
    return upper


def _leading_contrast(
    scales: Sequence[_Scale], contrasts: Contrasts, error: float
) -> tuple[Floats, Floats, Floats]:
    """Choose h, the signed contrast of b with the highest lower bound, h·b − z(error / 4)·se.

    Returns:
        The value of h·b and its variance, each shaped (sample, 1), and its covariance with each of
        the first model's untransformed rates, shaped (sample, subgroup).
    """
    values = np.hstack([contrasts.of(scale.values[1]) for scale in scales])
    variances = np.hstack([contrasts.variances(scale.variances[1]) for scale in scales])
    lower_bounds = np.abs(values) - z_critical(error / 4) * np.sqrt(variances)
    best = lower_bounds.argmax(axis=1, keepdims=True)
    # ±1 at the chosen contrast, and 0 at all the others.
    selector = (np.arange(values.shape[1]) == best) * _sign(values)
    gradient = sum(
        contrasts.combined(selected) * scale.slopes[1]
        for selected, scale in zip(np.hsplit(selector, len(scales)), scales, strict=True)
    )
    value = np.take_along_axis(values, best, axis=1)
    variance = np.take_along_axis(variances, best, axis=1)
    return np.abs(value), variance, gradient * scales[0].counts.covariance


def _largest_difference(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    return _largest_contrast([_identity_scale(counts)], contrasts, error)


def _largest_log_ratio(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    return _largest_contrast([_log_scale(counts)], contrasts, error)


def _largest_log_of_either(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    scales = [_log_scale(counts), _log_scale(counts, of_complement=True)]
    return _largest_contrast(scales, contrasts, error)


def _largest_shortfall(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    """Bound the difference of two scores of the form 1 − exp(−L), for the largest log ratio L.

    The difference is exp(−L_b) · (1 − exp(−(L_a − L_b))). Four fifths of the error go to an upper
    bound on L_a − L_b. The rest goes to a Bonferroni bound on L_b, in whichever direction makes the
    difference larger.
    """
    scale = _log_scale(counts)
    increase = _largest_contrast([scale], contrasts, 0.8 * error)
    # A rate with no hits may be any fraction of another rate.
    increase = np.where(counts.hits[0].all(axis=1), increase, np.inf)
    errors = np.sqrt(contrasts.variances(scale.variances[1]))
    margins = z_critical(0.1 * error / len(contrasts)) * errors
    log_ratios = np.abs(contrasts.of(scale.values[1])) - _sign(increase)[:, None] * margins
    upper: Floats = np.exp(-np.maximum(log_ratios.max(axis=1), 0)) * -np.expm1(-increase)
    return upper


def _sum_of_gaps(counts: JointCounts, contrasts: Contrasts, error: float) -> Floats:
    """Bound Σ|c·a| − Σ|c·b|.

    For one contrast, let D = c·(a − b) be its change and E = c·(a + b) / 2 its midpoint. Then
    |c·a| − |c·b| equals 2E·sign(D), clipped to ±|D|.

    1. Move each E by z(error / 4) standard errors in the direction that increases this term, and
       add up the terms at the observed D.
    2. Add z(error) standard errors of the sum of the changes. The variance is the larger of two:
       with the observed signs, and with signs under which no subgroup's terms cancel.
    """
    change_variance = counts.change_variance
    # Var((a + b) / 2), with a floor of Var(a − b) / 4.
    midpoint_variance = np.maximum(
        counts.variances.mean(axis=0) - change_variance / 4, change_variance / 4
    )
    change = contrasts.of(counts.change)
    midpoint = contrasts.of(counts.hits.mean(axis=0) / counts.sizes)
    margin = z_critical(error / 4) * np.sqrt(contrasts.variances(midpoint_variance))
    unclipped = 2 * (midpoint * _sign(change) + margin)
    total = np.clip(unclipped, -np.abs(change), np.abs(change)).sum(axis=1)

    observed_coefficients = contrasts.combined(_sign(change) * _sign(unclipped))
    worst_coefficients = contrasts.leverage
    if contrasts.all_pairs:
        # Over all pairs, a subgroup's coefficient is the number of subgroups below it minus the
        # number above it. The noisiest subgroups are given the most extreme ranks.
        by_rank = np.sort(np.abs(np.linspace(-1, 1, change_variance.shape[1])))
        noise_ranks = (worst_coefficients**2 * change_variance).argsort().argsort()
        worst_coefficients = worst_coefficients * by_rank[noise_ranks]
    variance = np.maximum(
        counts.variance_of_sum(observed_coefficients), counts.variance_of_sum(worst_coefficients)
    )
    upper: Floats = total + z_critical(error) * np.sqrt(variance)
    return upper


_CONTRAST_METHODS: dict[ScoreForm, Callable[[JointCounts, Contrasts, float], Floats]] = {
    ScoreForm.LARGEST: _largest_difference,
    ScoreForm.TOTAL: _sum_of_gaps,
    ScoreForm.LARGEST_LOG: _largest_log_ratio,
    ScoreForm.LARGEST_LOG_OF_EITHER: _largest_log_of_either,
    ScoreForm.LARGEST_SHORTFALL: _largest_shortfall,
}


def _mutual_information(counts: JointCounts, shares: Floats, error: float) -> Floats:
    """Return a Wald bound on the difference of the two jackknife estimates of mutual information.

    Mutual information is the entropy of the pooled rate minus the mean entropy of the subgroups'
    rates, weighted by their population `shares`. Its gradient is 0 when all rates are equal, so the
    variance comes from the second-order delta method.
    """
    from scipy.special import logit  # Slow to import.

    sizes = counts.sizes
    pooled_size = 1 / (shares**2 / sizes).sum(axis=-1)
    pooled_hits = (counts.hits / sizes) @ shares * pooled_size
    pooled_entropy = _jackknife_entropy(pooled_hits, pooled_size)
    first, second = pooled_entropy - _jackknife_entropy(counts.hits, sizes) @ shares

    # These variances and this covariance are those of one person's two outcomes.
    rates = counts.smoothed
    variances = rates * (1 - rates)
    covariance = (counts.cells[..., 0, 0] + 0.5) / (sizes + 2) - rates.prod(axis=0)
    slopes = logit(rates) - logit((pooled_hits + 1) / (pooled_size + 2))[..., None]
    first_order = (slopes**2 * variances).sum(axis=0) - 2 * slopes.prod(axis=0) * covariance
    second_order = 1 - covariance**2 / variances.prod(axis=0)
    # The second-order term uses n − 1, because the jackknife of a few people is noisier.
    variance = (first_order / sizes + second_order / np.maximum(sizes - 1, 1) ** 2) @ shares**2
    upper: Floats = first - second + z_critical(error) * np.sqrt(variance)
    return upper


def _jackknife_entropy(hits: Floats, sizes: Floats) -> Floats:
    """Return the jackknife estimate of a rate's entropy: nH − (n − 1) × the leave-one-out mean."""
    from scipy.special import entr  # Slow to import.

    def plug_in(k: Floats, n: Floats) -> Floats:
        rates = np.clip(k / np.maximum(n, 1), 0, 1)
        entropy: Floats = entr(rates) + entr(1 - rates)
        return entropy

    leave_one_out = hits * plug_in(hits - 1, sizes - 1) + (sizes - hits) * plug_in(hits, sizes - 1)
    return sizes * plug_in(hits, sizes) - (sizes - 1) * leave_one_out / sizes


def _seminorm_radius(
    meta: MetaMetric, profile: Profile, cells: Floats, error: float, seed: int
) -> float:
    """Return an upper bound on |score(a) − score(b)|, from counts shaped (subgroup, 2, 2).

    By the triangle inequality, that difference is at most score(a − b). The bound is the
    1 − error quantile of score(a − b) over the Jeffreys posterior, Dirichlet(counts + ½), of each
    subgroup's joint table. The interval that results always contains 0.
    """

    def draw_changes(counts: Floats, rng: np.random.Generator, n_draws: int) -> Floats:
        gammas = rng.standard_gamma(counts + 0.5, (n_draws, *counts.shape))
        changes: Floats = (gammas[..., 1] - gammas[..., 2]) / gammas.sum(axis=-1)
        return changes

    drawn = draws.draw(draw_changes, cells.reshape(-1, 4), draws.Stream.PAIRED(seed), draws.DRAWS)
    return draws.quantile(meta.evaluate(replace(profile, shares=drawn[..., None])), 1 - error)


def _sign(values: Floats) -> Floats:
    """Return −1 for a negative value, and +1 for any other, including 0."""
    return np.where(values < 0, -1.0, 1.0)
