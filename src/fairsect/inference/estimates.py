"""Estimates of the true scores and of the subgroups' true values.

A raw score is biased upward, because sampling noise looks like disparity. Its *estimate* is the
median of the score over the posterior draws of `Evidence.posterior`, clipped to the score's
confidence interval. Every meta-metric scores the same draws. A draw is a whole profile of rates, so
a pooled rate or a coarser group's rate inside a meta-metric is computed from the drawn rates.

The clipping keeps the hierarchical model from hiding a gap that the interval shows. A fair model's
estimate is small, but is not 0, so no test, interval, finding or verdict depends on an estimate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference.evidence import Evidence
from fairsect.inference.verdict import RawScore
from fairsect.meta import Composed, DifferentialFairness, LogRatio, MetaMetric, Profile
from fairsect.meta.box import Interval
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import PEOPLE

# A costly meta-metric scores fewer draws, to keep draws × terms within this limit. If that leaves
# fewer than MIN_SCORED_DRAWS, the score has no estimate.
MAX_SCORED_TERMS = 5_000_000
MIN_SCORED_DRAWS = 20
# ε and log ratios have an estimate only if every outcome occurs this many times, and at least once
# per subgroup on average. With fewer, the logarithm of a rate would mostly reflect the prior.
MIN_OUTCOME_COUNT = 30


def estimate_score(
    evidence: Evidence, meta: MetaMetric, score: RawScore | None = None
) -> tuple[float, None] | tuple[None, str]:
    """Return (the estimate of a meta-metric's true score, None), or (None, why there is none).

    `score` is the raw score with its interval, if the caller has already computed it.
    """
    if score is None:
        value, undefined = evidence.rates.score(meta)
        score = evidence.with_interval(meta, value, undefined, evidence.alpha)
    if score.undefined:
        return None, score.undefined
    posterior = evidence.posterior
    if isinstance(posterior, str):
        return None, posterior
    if _uses_log_ratios(meta) and _has_rare_outcome(evidence.rates):
        return None, Why.RARE_OUTCOME()
    if score.interval is None:
        return None, Why.NO_INTERVAL_TO_CLIP()
    max_draws = MAX_SCORED_TERMS // meta.count_terms(posterior)
    if max_draws < MIN_SCORED_DRAWS:
        return None, Why.TOO_MANY_TERMS()

    drawn = _draws_to_score(posterior, max_draws, meta, evidence.rates.metric.span)
    # A smoothed score estimates the unsmoothed one, and true rates need no smoothing.
    unsmoothed, _ = meta.unsmoothed()
    try:
        with np.errstate(all="ignore"):
            median = float(_median(np.asarray(unsmoothed.evaluate(drawn), dtype=float)))
    except Exception as error:  # A user's meta-metric may raise anything. Its raw score stands.
        return None, Why.FAILED_ON_DRAWS(error=type(error).__name__)
    if not math.isfinite(median):
        return None, Why.UNDEFINED_ON_DRAWS()
    low, high = score.interval
    return min(max(median, low), high), None


def estimate_subgroups(evidence: Evidence, intervals: Sequence[Interval]) -> dict[int, float]:
    """Return each included subgroup's posterior median rate or mean, by the subgroup's index.

    Each median is clipped to the subgroup's entry in `intervals`, which covers every subgroup. The
    result is empty if there are no draws, or if a subgroup has a distribution and no single rate.
    """
    rates = evidence.rates
    if rates.all_classes or isinstance(evidence.posterior, str):
        return {}
    lows, highs = np.array(intervals)[rates.included].T
    estimates = np.clip(_median(evidence.posterior.rates), lows, highs)
    return dict(zip(rates.included.tolist(), estimates.tolist(), strict=True))


def _uses_log_ratios(meta: MetaMetric) -> bool:
    if isinstance(meta, Composed):
        return isinstance(meta.gap, LogRatio)
    return isinstance(meta, DifferentialFairness)


def _has_rare_outcome(rates: Disaggregated) -> bool:
    """Return whether too few people have some outcome for the log of its rates to be estimated."""
    if not rates.metric.is_rate:
        return False
    rarest = rates.sums[PEOPLE, rates.included].sum(axis=0).min()
    return bool(rarest.round(6) < max(MIN_OUTCOME_COUNT, len(rates.included)))


def _draws_to_score(
    posterior: Profile, max_draws: int, meta: MetaMetric, metric_span: Interval
) -> Profile:
    """Return at most `max_draws` of the draws, with values that the meta-metric accepts."""
    # The draws are sorted by the hypothesis that they come from, so they must be thinned evenly.
    shares = posterior.shares[:: math.ceil(len(posterior.shares) / max_draws)]
    lowest, _ = meta.span
    if math.isfinite(lowest):  # A draw of a mean or of an adjusted rate may be out of range.
        shares = np.clip(shares, max(lowest, metric_span[0]), metric_span[1])
    return replace(posterior, shares=shares)


def _median(draws: Floats) -> Floats:
    """Return the median along the first axis, or NaN where any draw is NaN.

    This equals `np.median`, which is several times slower on arrays of this size.
    """
    ordered = np.sort(draws, axis=0)  # NaN sorts last.
    middle = (ordered[(len(draws) - 1) // 2] + ordered[len(draws) // 2]) / 2
    return np.where(np.isnan(ordered[-1]), np.nan, middle)
