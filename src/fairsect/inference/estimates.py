"""Estimates of the true scores and of the subgroups' true values, from the posterior draws.

An estimate is a posterior median under the model of `hierarchical`, clipped to the confidence
interval of the same quantity. No test, interval, finding or verdict depends on an estimate.
"""

import math

import numpy as np

from fairsect._core.reasons import Why
from fairsect.inference.evidence import Evidence
from fairsect.inference.verdict import RawScore
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval


def estimate_score(
    evidence: Evidence, meta: MetaMetric, score: RawScore | None = None
) -> tuple[float, None] | tuple[None, str]:
    """Return (the estimate of a meta-metric's true score, None), or (None, why there is none).

    `score` is the raw score with its interval, if the caller has already computed it.
    """
    if score is None:
        score = evidence.with_interval(meta, *evidence.rates.score(meta), evidence.alpha)
    if score.undefined:
        return None, score.undefined
    posterior = evidence.posterior
    if isinstance(posterior, str):
        return None, posterior
    median = float(np.median(meta.evaluate(posterior)))
    if not math.isfinite(median):
        return None, Why.UNDEFINED_ON_DRAWS()
    low, high = score.interval or (-math.inf, math.inf)
    return min(max(median, low), high), None


def estimate_subgroups(evidence: Evidence, intervals: list[Interval]) -> dict[int, float]:
    """Return the estimate of each included subgroup's true value, by the subgroup's index."""
    posterior, rates = evidence.posterior, evidence.rates
    if isinstance(posterior, str) or rates.all_classes:
        return {}
    lows, highs = np.array(intervals)[rates.included].T
    estimates = np.clip(np.median(posterior.rates, axis=0), lows, highs)
    return dict(zip(rates.included.tolist(), estimates.tolist(), strict=True))
