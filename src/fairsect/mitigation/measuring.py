"""Score a model's decisions with the audit's own statistics.

This module computes no statistic itself. It wraps confusion sums in the audit's `Rates`, and takes
the score, its interval, its noise floor and its estimate from the audit's `Evidence`. It adds only
the rule for equalized odds, which training treats as one score: the larger of two rates' scores.

The sums come from `People.confusion_sums` and not from a `Table`. Training rows are already coded
and complete, and boosting needs a score in every round, which is too often to tabulate them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import ALPHA
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.inference.estimates import estimate_score
from fairsect.inference.evidence import Evidence
from fairsect.inference.verdict import RawScore
from fairsect.meta import MetaMetric
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.rates import RateMetric
from fairsect.mitigation.goal import Goal, People
from fairsect.options.declarations import Method


@dataclass(frozen=True)
class Measurement(RawScore):
    """A model's fairness score on some rows. For equalized odds it is the larger of two scores.

    Attributes:
        value: The score, or NaN if it is undefined. Lower is fairer.
        interval: Its confidence interval, if it has one.
        noise_floor: The median score of a fair model on subgroups of these sizes.
        undefined: Why there is no score, or None.
        excluded: The subgroups that were left out of the score.

    Examples:
        The model selects 2 of 2 in group a, and 1 of 2 in group b.

        >>> from fairsect.mitigation import FairLogisticRegression
        >>> X, y, group = [[9], [9], [9], [-9]], [1, 1, 1, 0], list("aabb")
        >>> model = FairLogisticRegression(meta="max:one-vs-all", strength=0)
        >>> measured = model.fit(X, y, sensitive_features=group).fairness_.decisions
        >>> measured.value, measured.excluded
        (0.5, ())
    """

    value: float
    excluded: tuple[NamedKey, ...] = ()


def measure(
    goal: Goal,
    people: People,
    selected: Any,
    *,
    min_size: int = 1,
    method: Method = "auto",
    alpha: float = ALPHA,
) -> Measurement:
    """Return the goal's score of a model's decisions, as an audit of these rows would give it.

    Args:
        goal: What to measure.
        people: The rows.
        selected: Each row's decision, or its probability of a positive decision, shaped (row,).
        min_size: Subgroups with fewer people are left out of the score.
        method: How to compute the interval. "none" skips the interval and the noise floor.
        alpha: One minus the confidence level.
    """
    selected = np.asarray(selected)
    soft = selected.dtype != bool and bool(((selected > 0) & (selected < 1)).any())
    sums = people.confusion_sums(selected)
    evidence = [
        Evidence(
            subgroup_rates(goal, metric, people, sums, min_size, soft=soft), method, alpha=alpha
        )
        for metric in goal.metrics
    ]
    return measure_evidence(goal.meta, evidence)


def estimate_true_score(
    goal: Goal,
    people: People,
    decisions: NDArray[np.bool_],
    *,
    min_size: int = 1,
    alpha: float = ALPHA,
) -> tuple[float, None] | tuple[None, str]:
    """Return (the estimate of the goal's true score, None), or (None, why there is none).

    The estimate is the one that an audit of these rows gives, at the default seed.
    """
    sums = people.confusion_sums(decisions)
    estimates = []
    for metric in goal.metrics:
        evidence = Evidence(subgroup_rates(goal, metric, people, sums, min_size), alpha=alpha)
        outcome = estimate_score(evidence, goal.meta)
        if outcome[0] is None:
            return outcome
        estimates.append(outcome[0])
    return max(estimates), None


def measure_evidence(meta: MetaMetric, evidence: Sequence[Evidence]) -> Measurement:
    """Return the score of one base metric, or for two the larger score.

    If either of two scores is undefined, so is the result.
    """
    measurements = []
    for metric_evidence in evidence:
        rates, raw = metric_evidence.rates, metric_evidence.score(meta)
        excluded = tuple(
            rates.subgroups.named(index) for index, reason in enumerate(rates.excluded) if reason
        )
        measurement = Measurement(**vars(raw), excluded=excluded)
        if raw.value is None:
            return replace(measurement, value=math.nan)
        measurements.append(measurement)
    return reduce(_larger_of, measurements)


def subgroup_rates(
    goal: Goal,
    metric: RateMetric,
    people: People,
    sums: Floats,
    min_size: int,
    *,
    soft: bool = False,
    model: str = "model",
) -> Rates:
    """Return the audit's `Rates` for one base metric.

    Args:
        goal: Gives the reference subgroup.
        metric: The base metric, which need not be one of the goal's.
        people: The rows.
        sums: The result of `people.confusion_sums`, shaped (measure, subgroup, label, decision).
        min_size: Subgroups with fewer people are left out of any score.
        soft: Whether the sums are of probabilities and not of decisions.
        model: The model's name, for messages.
    """
    return Rates(
        model=model,
        metric=metric,
        stratum={},
        outcomes=metric.outcomes,
        subgroups=people.subgroups,
        sums=metric.split(sums),
        weighted=people.weighted,
        soft=soft,
        min_size=min_size,
        reference=goal.reference_in(people.subgroups),
    )


def _larger_of(first: Measurement, second: Measurement) -> Measurement:
    """Return the maximum of two scores, of their intervals' ends and of their noise floors."""
    interval = noise_floor = None
    if first.interval and second.interval:
        interval = (
            max(first.interval[0], second.interval[0]),
            max(first.interval[1], second.interval[1]),
        )
    if first.noise_floor is not None and second.noise_floor is not None:
        noise_floor = max(first.noise_floor, second.noise_floor)
    only_in_second = [key for key in second.excluded if key not in first.excluded]
    return replace(
        first if first.interval_note else second,  # Keep any caveat about the interval.
        value=max(first.value, second.value),
        interval=interval,
        noise_floor=noise_floor,
        excluded=(*first.excluded, *only_in_second),
    )
