"""Posterior draws of the subgroups' true rates or means, under a Bayesian hierarchical model.

A score of the observed rates is biased upward, because sampling noise looks like disparity. The
posterior median of the score, taken over these draws, has far less error in small samples.

**The model.** Subgroup i has the true value θᵢ, which is a log odds or a standardised mean:

    θᵢ = c + xᵢβ + uᵢ,    βⱼ ~ N(0, ω²sⱼ²),    uᵢ ~ N(0, τ²)

The intercept c has a flat prior. The row xᵢ has an indicator for each level of each attribute, so β
holds the main effects, and uᵢ is the interaction. The standard deviations ω and τ have a discrete
prior on a grid. The relative scale sⱼ of each attribute's effects is an empirical Bayes estimate.

A subgroup may instead be an *outlier*, whose value has a wide prior that is independent of the
other subgroups. Without outliers, the model would shrink away a harm to a single subgroup whenever
all the other subgroups are alike.

**The computation** needs no Markov chain:

1. Each subgroup's likelihood is replaced by a normal one, with an observation y and a precision w.
   For a rate, this is a quadratic approximation of the log likelihood near the posterior mode.
2. The model is then a linear mixed model. `_GridFit` computes its marginal likelihood in closed
   form at every grid point, both without an outlier and with each subgroup as the outlier.
3. If one subgroup is a likely outlier, the fit is repeated without it, to allow a further outlier.
4. Each draw picks a grid point and the outliers by their posterior probability, and then the θᵢ.
5. A subgroup is an outlier in every draw if its own data reject the median of its shrunken draws,
   at a Bonferroni-corrected 5% level. This keeps a significant harm that the prior would outweigh,
   such as 33 hits among 100 beside rates of ½, and any harms beyond the limit on step 3's refits.

The posterior is approximate, and its credible intervals have no guarantee of coverage. Use the
draws for point estimates only, and clip each estimate to its confidence interval.

The posterior does not depend on the order of the subgroups or on how their levels are coded. Random
numbers are assigned to the subgroups by position, so identical draws also need the same order.
"""

from enum import Enum, auto
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import clopper_pearson

# The Monte Carlo error of a median of this many draws is a tenth of a posterior standard deviation.
POSTERIOR_DRAWS = 200
# Time and memory grow in proportion to the number of subgroups, and stay small up to this limit.
MAX_SUBGROUPS = 2_000

# The grids of ω and τ. The prior is uniform over ω, and proportional to √τ over τ.
_MAIN_SDS = np.array([0.01, 0.1, 0.2, 0.35, 0.7, 1.5])
_INTERACTION_SDS = np.array([0.01, 0.05, 0.1, 0.16, 0.25, 0.4, 0.65, 1.0, 1.6, 2.6])
_LOG_PRIOR = np.log(_INTERACTION_SDS)[:, None] / 2
# The attributes with the fewest levels get main effects, up to this number of levels in all.
_MAX_MAIN_EFFECTS = 64
# The attributes' relative scales come from this many fixed-point steps, at this value of τ.
_SCALING_STEPS = 3
_SCALING_INTERACTION_SD = 0.25

# The prior expects about this many outliers in a table, whatever its number of subgroups.
_EXPECTED_OUTLIERS = 0.4
_MAX_OUTLIERS = 5
# A further outlier is allowed beside a subgroup that is an outlier with at least this probability.
_LIKELY_OUTLIER = 0.08
# The family-wise error rate of the tests that make a subgroup an outlier in every draw.
_CONFLICT_ALPHA = 0.05
# The prior variance of an outlier's standardised mean.
_OUTLIER_VARIANCE = 9.0

# The binomial likelihood is expanded around the posterior mode for this ω, and at least this τ.
_EXPANSION_MAIN_SD = 0.6
_EXPANSION_INTERACTION_SD = 0.3
_MAX_NEWTON_STEPS = 100
# In log odds. The expansion is accurate near the mode, so the mode need not be found precisely.
_NEWTON_TOLERANCE = 0.05
# A smaller distance in log odds could be rounding error.
_NEGLIGIBLE_LOG_ODDS = 1e-4
# A drawn rate is kept within the subgroup's Clopper–Pearson interval at this error rate.
_RULED_OUT_ALPHA = 1e-6

# A subgroup's variance is averaged with the pooled variance, which gets these degrees of freedom.
_POOLED_VARIANCE_DF = 10
# A smaller relative size is treated as rounding error.
_TINY = 1e-12


class NoPosterior(Enum):
    """Why there are no posterior draws."""

    TOO_MANY_SUBGROUPS = auto()
    # There is no subgroup, a size is not positive, or a value is missing or out of range.
    UNDEFINED_INPUT = auto()
    NO_CONVERGENCE = auto()


def rate_draws(
    hits: Floats, sizes: Floats, levels: Indices, rng: Generator, draws: int = POSTERIOR_DRAWS
) -> Floats | NoPosterior:
    """Draw the subgroups' true rates, shaped (draw, subgroup), under a binomial likelihood.

    If everyone has the same outcome, every draw equals the observed rates.

    Args:
        hits: The rates' numerators, shaped (subgroup,). They may be fractional or effective counts.
        sizes: The rates' denominators, shaped (subgroup,).
        levels: A code for each subgroup's level of each attribute, shaped (subgroup, attribute).
        rng: The source of all random numbers.
        draws: The number of draws.
    """
    from scipy.special import betaln, expit, log_expit  # Slow to import.

    if len(sizes) > MAX_SUBGROUPS:
        return NoPosterior.TOO_MANY_SUBGROUPS
    if not _are_sizes(sizes) or not np.all((hits >= 0) & (hits <= sizes * (1 + _TINY))):
        return NoPosterior.UNDEFINED_INPUT
    misses = np.maximum(sizes - hits, 0)
    if min(hits.sum(), misses.sum()) <= _TINY * sizes.sum():
        return np.tile(hits / (hits + misses), (draws, 1))

    # An outlier's rate has a beta prior. That is Jeffreys' prior if the pooled odds are even, and
    # otherwise its mean lies halfway between even odds and the pooled odds, in log odds.
    tilt = np.sqrt((hits.sum() + 0.5) / (misses.sum() + 0.5))
    prior_hits, prior_misses = max(tilt, 1) / 2, max(1 / tilt, 1) / 2
    alpha, beta = hits + prior_hits, misses + prior_misses
    if len(sizes) == 1:
        return rng.beta(hits + 0.5, misses + 0.5, (draws, 1))

    main_effects = _main_effects(levels)
    mode = _binomial_mode(hits, misses, main_effects.design)
    if mode is None:
        return NoPosterior.NO_CONVERGENCE
    observed, precisions = _normal_approximation(hits, misses, mode)
    # The approximate log likelihood equals the true one at the mode, and has this maximum at θ = y.
    peak = hits * log_expit(mode) + misses * log_expit(-mode)
    peak += precisions * (observed - mode) ** 2 / 2
    outlier_evidence = betaln(alpha, beta) - betaln(prior_hits, prior_misses) - peak

    likelihood = _NormalLikelihood(observed, precisions, outlier_evidence)
    log_odds, is_outlier = _posterior_draws(likelihood, main_effects, rng, draws)
    rates: Floats = expit(log_odds)
    counts = np.stack([hits, misses], axis=-1)
    low, high = clopper_pearson(counts, _CONFLICT_ALPHA / len(sizes))
    rows, outliers = np.nonzero(is_outlier | _is_median_outside(rates, low[:, 0], high[:, 0]))
    rates[rows, outliers] = rng.beta(alpha[outliers], beta[outliers])

    # Far from the mode, the normal likelihood can allow rates that the counts rule out. That
    # happens if many large subgroups have rates of exactly 0 or 1.
    low, high = clopper_pearson(counts, _RULED_OUT_ALPHA)
    return np.clip(rates, low[:, 0], high[:, 0])


def mean_draws(
    means: Floats,
    errors: Floats,
    sizes: Floats,
    levels: Indices,
    rng: Generator,
    draws: int = POSTERIOR_DRAWS,
) -> Floats | NoPosterior:
    """Draw the subgroups' true means, shaped (draw, subgroup), under a normal likelihood.

    The means are standardised by half the standard deviation of all people's values. That gives ω
    and τ the meaning that they have in log odds for a rate of ½. If no value varies within a
    subgroup, every draw equals the observed means. The draws may leave the metric's range.

    Args:
        means: The observed means, shaped (subgroup,).
        errors: Their standard errors, which are taken to be independent.
        sizes: The subgroups' sample sizes, or effective sample sizes.
        levels: A code for each subgroup's level of each attribute, shaped (subgroup, attribute).
        rng: The source of all random numbers.
        draws: The number of draws.
    """
    if len(sizes) > MAX_SUBGROUPS:
        return NoPosterior.TOO_MANY_SUBGROUPS
    is_defined = np.isfinite(means) & np.isfinite(errors) & (errors >= 0)
    if not (_are_sizes(sizes) and is_defined.all()):
        return NoPosterior.UNDEFINED_INPUT
    centre = np.average(means, weights=sizes)
    # Dividing by the largest deviation first keeps the squares from overflowing or underflowing.
    magnitude = max(np.abs(means - centre).max(), errors.max())
    if errors.max() <= _TINY * magnitude:
        return np.tile(means, (draws, 1))
    if len(sizes) == 1:
        return rng.normal(means, errors, (draws, 1))

    deviations = (means - centre) / magnitude
    variances = _moderated_variances(sizes * (errors / magnitude) ** 2, sizes)
    unit = np.sqrt(np.average(variances + deviations**2, weights=sizes)) / 2
    observed, precisions = deviations / unit, sizes * unit**2 / variances

    # An outlier has the conjugate prior N(0, v), and keeps this share of its observed deviation.
    kept = 1 / (1 + 1 / (precisions * _OUTLIER_VARIANCE))
    outlier_evidence = -(
        np.log1p(precisions * _OUTLIER_VARIANCE) + kept * observed**2 / _OUTLIER_VARIANCE
    )
    likelihood = _NormalLikelihood(observed, precisions, outlier_evidence / 2)
    values, is_outlier = _posterior_draws(likelihood, _main_effects(levels), rng, draws)
    margins = NormalDist().inv_cdf(1 - _CONFLICT_ALPHA / len(sizes) / 2) / np.sqrt(precisions)
    in_conflict = _is_median_outside(values, observed - margins, observed + margins)
    rows, outliers = np.nonzero(is_outlier | in_conflict)
    values[rows, outliers] = rng.normal(
        (kept * observed)[outliers], np.sqrt(kept / precisions)[outliers]
    )
    rescaled: Floats = centre + magnitude * unit * values
    return rescaled


def _are_sizes(sizes: Floats) -> bool:
    return len(sizes) > 0 and bool(np.all(np.isfinite(sizes) & (sizes > 0)))


def _is_median_outside(draws: Floats, low: Floats, high: Floats) -> NDArray[np.bool_]:
    """Return whether most of each subgroup's draws lie below `low`, or most lie above `high`."""
    beyond = np.maximum((draws < low).sum(axis=0), (draws > high).sum(axis=0))
    return np.asarray(beyond > len(draws) / 2)


def _moderated_variances(variances: Floats, sizes: Floats) -> Floats:
    """Shrink each subgroup's variance s² toward the pooled s₀²: (df·s² + d₀·s₀²) / (df + d₀).

    A small subgroup's sample variance is often far too small, above all for skewed values, and its
    mean would then escape shrinkage.
    """
    df = np.maximum(sizes - 1, _TINY)
    pooled = np.average(variances, weights=df)
    moderated: Floats = (df * variances + _POOLED_VARIANCE_DF * pooled) / (df + _POOLED_VARIANCE_DF)
    return moderated


class _MainEffects(NamedTuple):
    """The indicators X, shaped (subgroup, effect), and the attribute of each column."""

    design: Floats
    attributes: Indices


def _main_effects(levels: Indices) -> _MainEffects:
    """Return an indicator for each level of each attribute.

    An attribute is left out if it has one level, or a different level in every subgroup, because
    its effects would only repeat the intercept or the interactions. The columns are ordered by
    first appearance, so that they do not depend on the codes.
    """
    n_subgroups = len(levels)
    blocks = []
    for codes in levels.T:
        distinct = list(dict.fromkeys(codes.tolist()))
        if 1 < len(distinct) < min(n_subgroups, _MAX_MAIN_EFFECTS + 1):
            blocks.append(codes[:, None] == distinct)
    design, attributes = np.empty((n_subgroups, 0)), []
    for attribute, block in enumerate(sorted(blocks, key=lambda block: block.shape[1])):
        if design.shape[1] + block.shape[1] <= _MAX_MAIN_EFFECTS:
            design = np.hstack([design, block])
            attributes += [attribute] * block.shape[1]
    return _MainEffects(design, np.array(attributes, dtype=np.intp))


def _working_response(hits: Floats, misses: Floats, log_odds: Floats) -> tuple[Floats, Floats]:
    """Expand the binomial log likelihood to second order around `log_odds`, and return y and w.

    With k hits among n people at the rate p, w = np(1 − p) and y = θ + (k − np) / w.
    """
    rates, complements = 1 / (1 + np.exp(-log_odds)), 1 / (1 + np.exp(log_odds))
    precisions = (hits + misses) * rates * complements
    return log_odds + (hits * complements - misses * rates) / precisions, precisions


def _normal_approximation(hits: Floats, misses: Floats, mode: Floats) -> tuple[Floats, Floats]:
    """Return the y and w of a normal likelihood that has the binomial one's slope at `mode`.

    Usually y is the working response. But that can lie far beyond the observed log odds: for 3 hits
    among 20 people at a mode of 0.5%, it is a rate of almost 100%. In that case y is the observed
    log odds, and w is raised to keep the slope w(y − mode).
    """
    working, curvatures = _working_response(hits, misses, mode)
    with np.errstate(divide="ignore"):
        observed_log_odds = np.log(hits) - np.log(misses)
    distances = np.maximum(np.abs(observed_log_odds - mode), _NEGLIGIBLE_LOG_ODDS)
    overshoot = np.maximum(np.abs(working - mode) / distances, 1)
    return mode + (working - mode) / overshoot, curvatures * overshoot


def _binomial_mode(hits: Floats, misses: Floats, design: Floats) -> Floats | None:
    """Find the posterior mode of the log odds for a single ω and τ, by damped Newton steps.

    Each step may raise τ² to the sum of the squared interactions over their effective degrees of
    freedom, plus 1. Large interactions would otherwise leave the mode far from the posterior.

    Returns an array shaped (subgroup,), or None if the steps do not converge.
    """
    predictors = np.hstack([np.ones((len(design), 1)), design])
    penalty = np.eye(predictors.shape[1]) / _EXPANSION_MAIN_SD**2
    penalty[0, 0] = 0
    variance = _EXPANSION_INTERACTION_SD**2
    # Start from the observed rates, shrunk as by the interactions' prior alone.
    pooled_odds = hits.sum() / misses.sum()
    log_odds: Floats = np.log(
        (hits + (1 + pooled_odds) / variance) / (misses + (1 + 1 / pooled_odds) / variance)
    )
    for _ in range(_MAX_NEWTON_STEPS):
        observed, precisions = _working_response(hits, misses, log_odds)
        shrinkage = 1 / (1 + precisions * variance)
        weighted = predictors.T * (precisions * shrinkage)
        fitted = predictors @ np.linalg.solve(weighted @ predictors + penalty, weighted @ observed)
        step = shrinkage * fitted + precisions * variance * shrinkage * observed - log_odds
        interactions = log_odds + step - fitted
        estimated = interactions @ interactions / (1 + np.sum(1 - shrinkage))
        variance = min(max(variance, estimated), _INTERACTION_SDS[-1] ** 2)
        longest = np.abs(step).max()
        log_odds = log_odds + step / max(longest, 1)
        if longest < _NEWTON_TOLERANCE:
            return np.asarray(log_odds)
    return None


class _NormalLikelihood(NamedTuple):
    """Each subgroup's likelihood, exp(−w(y − θ)² / 2). The arrays are shaped (subgroup,).

    Attributes:
        observed: The observations y.
        precisions: Their precisions w.
        outlier_evidence: The log marginal likelihood of the subgroup's data if it is an outlier,
            on the same scale, where the likelihood above has the maximum 1.
    """

    observed: Floats
    precisions: Floats
    outlier_evidence: Floats


def _posterior_draws(
    likelihood: _NormalLikelihood, main_effects: _MainEffects, rng: Generator, draws: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return draws of θ and a mask of the outliers, both shaped (draw, subgroup).

    The outliers' entries are shrunk like any other. The caller must replace them with draws under
    the outliers' prior.
    """
    design = _scaled_design(likelihood, main_effects)
    fits = _fits_with_outliers(likelihood, design)
    log_weights = np.stack([fit.log_weights for fit in fits])
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    # Systematic sampling gives each hypothesis its share of the draws, with no Monte Carlo error.
    chosen = np.searchsorted(cumulative, (np.arange(draws) + 0.5) / draws * cumulative[-1])
    fit_index, outlier, tau_index, omega_index = np.unravel_index(chosen, log_weights.shape)

    values = np.empty((draws, len(design)))
    is_outlier = outlier[:, None] == np.arange(len(design))
    for index, fit in enumerate(fits):
        rows = np.flatnonzero(fit_index == index)
        values[rows] = fit.draw(tau_index[rows], omega_index[rows], outlier[rows], rng)
        is_outlier[rows] |= fit.is_left_out
    return values, is_outlier


def _scaled_design(likelihood: _NormalLikelihood, main_effects: _MainEffects) -> Floats:
    """Multiply each attribute's indicators by its relative scale s, so that one ω serves them all.

    Marital status, for example, may matter far more than race. An attribute's variance is estimated
    by the fixed-point iteration of Schall (1991): the sum of its squared effects, divided by their
    effective degrees of freedom. The variance of all the attributes together is added as one more
    degree of freedom, and s² is the ratio of the two variances.
    """
    design, attributes = main_effects
    if not attributes.any():  # Fewer than two attributes have main effects.
        return design
    weights = 1 / (1 / likelihood.precisions + _SCALING_INTERACTION_SD**2)
    centred = design - weights @ design / weights.sum()
    weighted = centred.T * weights
    information, projections = weighted @ centred, weighted @ likelihood.observed

    variances = np.full(len(attributes), _EXPANSION_MAIN_SD**2)
    for _ in range(_SCALING_STEPS):
        covariance = np.linalg.inv(information + np.diag(1 / variances))
        squares = np.bincount(attributes, (covariance @ projections) ** 2)
        df = np.bincount(attributes, 1 - covariance.diagonal() / variances)
        # Half a degree of freedom at a variance of 0.1 keeps the common variance above 0.
        common = (squares.sum() + 0.5 * 0.1) / (df.sum() + 0.5)
        variances = ((squares + common) / (df + 1))[attributes]
    scaled: Floats = design * np.sqrt(variances / common)
    return scaled


def _fits_with_outliers(likelihood: _NormalLikelihood, design: Floats) -> list["_GridFit"]:
    """Fit the model, and refit it without the likeliest outlier for as long as there is one.

    This is a forward search over the sets of outliers. No set is counted in two of the fits.
    """
    fits = [_GridFit(likelihood, design, np.zeros(len(design), dtype=bool))]
    # A fit needs two subgroups, so that either can be predicted from the other.
    while len(fits) < min(_MAX_OUTLIERS, len(design) - 1):
        fit = fits[-1]
        weights = np.exp(fit.log_weights - fit.log_weights.max()).sum(axis=(1, 2))
        suspect = weights[:-1].argmax()
        if weights[suspect] < _LIKELY_OUTLIER * weights.sum():
            break
        fit.log_weights[suspect] = -np.inf  # The next fit covers this hypothesis.
        is_left_out = fit.is_left_out.copy()
        is_left_out[suspect] = True
        fits.append(_GridFit(likelihood, design, is_left_out))
    return fits


class _GridFit:
    """The linear mixed model at every grid point, with some subgroups left out as known outliers.

    Given c and β, the observation yᵢ has the marginal precision qᵢ = 1 / (1/wᵢ + τ²). Centring X
    and y on their q-weighted means removes the intercept. With the eigendecomposition
    XᵀQX = UΛUᵀ, the rotated effects Uᵀβ are independent in the posterior, with the variances
    1 / (λ + 1/ω²). One decomposition for each τ therefore serves every ω.

    Attributes:
        is_left_out: A mask of the known outliers, shaped (subgroup,).
        log_weights: The unnormalised log posterior probabilities, shaped (subgroup + 1, τ, ω).
            Entry i is the hypothesis that subgroup i is one further outlier, and the last entry
            is the hypothesis that there is no further outlier.
    """

    def __init__(
        self, likelihood: _NormalLikelihood, design: Floats, is_left_out: NDArray[np.bool_]
    ) -> None:
        self.is_left_out = is_left_out
        self._likelihood, self._design = likelihood, design
        observed, precisions, outlier_evidence = likelihood

        # These are shaped (τ, subgroup). The shrinkage q/w is the weight of c + xβ in θ's mean.
        self._shrinkage = 1 / (1 + precisions * _INTERACTION_SDS[:, None] ** 2)
        self._weights = weights = precisions * self._shrinkage * ~is_left_out
        self._total_weight = total_weight = weights.sum(axis=1, keepdims=True)
        centred = observed - (weights @ observed)[:, None] / total_weight

        self._design_means = weights @ design / total_weight
        centred_design = design - self._design_means[:, None]  # (τ, subgroup, effect)
        eigenvalues, self._rotation = np.linalg.eigh(
            centred_design.mT * weights[:, None] @ centred_design
        )
        rotated_design = (centred_design @ self._rotation).mT  # (τ, effect, subgroup)

        # These are shaped (τ, ω, effect).
        precision_ratios = 1 + np.maximum(eigenvalues, 0)[:, None] * _MAIN_SDS[:, None] ** 2
        self._effect_variances = _MAIN_SDS[:, None] ** 2 / precision_ratios
        effects = self._effect_variances * (rotated_design @ (weights * centred)[..., None]).mT

        # These are shaped (τ, ω, subgroup).
        residuals = centred[:, None] - effects @ rotated_design
        fitted_variances = self._effect_variances @ rotated_design**2 + 1 / total_weight[:, None]
        leverages = weights[:, None] * fitted_variances

        # The log of the prior times the marginal likelihood, shaped (τ, ω).
        deviance = (residuals @ (weights * centred)[..., None])[..., 0]
        deviance += np.log(precision_ratios).sum(axis=-1) + np.log(total_weight)
        deviance -= (np.log(self._shrinkage) @ ~is_left_out)[:, None]
        outlier_terms = outlier_evidence + np.log(
            _EXPECTED_OUTLIERS / (len(design) - _EXPECTED_OUTLIERS)
        )
        no_further_outlier = _LOG_PRIOR - deviance / 2 + outlier_terms[is_left_out].sum()

        # With the leverage h, the other subgroups predict yᵢ with the error residual / (1 − h) and
        # the precision q(1 − h). An outlier's evidence takes the place of that predictive density.
        unexplained = np.maximum(1 - leverages, _TINY)
        relative_precisions = self._shrinkage[:, None] * unexplained
        self._prediction_errors = residuals / unexplained
        self._prediction_precisions = precisions * relative_precisions
        log_predictive = (
            np.log(relative_precisions) - self._prediction_precisions * self._prediction_errors**2
        ) / 2
        outlier_odds = np.where(is_left_out, -np.inf, outlier_terms) - log_predictive
        self.log_weights: Floats = np.concatenate(
            [no_further_outlier + outlier_odds.transpose(2, 0, 1), no_further_outlier[None]]
        )

    def draw(self, tau: Indices, omega: Indices, outlier: Indices, rng: Generator) -> Floats:
        """Draw θ once for each hypothesis, shaped (draw, subgroup).

        The arguments are shaped (draw,), and index the axes of `log_weights`.
        """
        n_draws, (n_subgroups, n_effects) = len(tau), self._design.shape

        # Replacing an outlier's observation by a draw from its leave-one-out predictive
        # distribution has the same effect on the other subgroups as leaving the outlier out.
        observed = np.tile(self._likelihood.observed, (n_draws, 1))
        rows = np.flatnonzero(outlier < n_subgroups)
        cells = tau[rows], omega[rows], outlier[rows]
        noise = rng.standard_normal(n_draws)[rows] / np.sqrt(self._prediction_precisions[cells])
        observed[rows, outlier[rows]] += noise - self._prediction_errors[cells]

        weights, total_weight = self._weights[tau], self._total_weight[tau]
        mean = (weights * observed).sum(axis=1, keepdims=True) / total_weight
        projections = (weights * (observed - mean)) @ self._design

        # The noise is rotated too, so that the draws do not depend on the choice of eigenvectors.
        rotation, variances = self._rotation[tau], self._effect_variances[tau, omega][:, None]
        rotated = variances * (projections[:, None] @ rotation)
        rotated += np.sqrt(variances) * (rng.standard_normal((n_draws, 1, n_effects)) @ rotation)
        effects = (rotated @ rotation.mT)[:, 0]

        intercept = mean + rng.standard_normal((n_draws, 1)) / np.sqrt(total_weight)
        intercept -= (effects * self._design_means[tau]).sum(axis=1, keepdims=True)
        fitted = intercept + effects @ self._design.T

        # Given c and β, θ has the mean y + (q/w)(c + xβ − y) and the variance τ²q/w.
        sds = _INTERACTION_SDS[:, None] * np.sqrt(self._shrinkage)
        values: Floats = observed + self._shrinkage[tau] * (fitted - observed)
        values += sds[tau] * rng.standard_normal((n_draws, n_subgroups))
        return values
