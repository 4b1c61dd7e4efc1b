"""A model's score on some rows, as an audit would give it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import ALPHA
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.inference.estimate import Estimate
from fairsect.inference.evidence import Evidence
from fairsect.metrics.confusion_sums import Rates
from fairsect.mitigation.goal import Goal, People
from fairsect.options.declarations import Method
from fairsect.table.statistics import MEASURES


@dataclass(frozen=True)
class Measurement(Estimate):
    """A score, which is NaN if it is `undefined`. For equalized odds it is the larger of two.

    Attributes:
        value: The score. Lower is fairer.
        interval: Its confidence interval, if it has one.
        noise_floor: The median score of a fair model on subgroups of these sizes.
        undefined: Why there is no score, or None.
        excluded: The subgroups that took no part.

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
    """`selected` is each row's decision, or its probability of a positive one."""
    selected = np.asarray(selected)
    soft = selected.dtype != bool and bool(((selected > 0) & (selected < 1)).any())
    return measure_sums(goal, people, sums_of(people, selected), soft, min_size, method, alpha)


def sums_of(people: People, selected: NDArray[Any]) -> Floats:
    """Shaped (measure, subgroup, label, decision)."""
    if people.weighted:
        return np.stack([people.confusion(selected, power) for power in MEASURES])
    return np.stack([people.confusion(selected)] * len(MEASURES))


def measure_sums(
    goal: Goal,
    people: People,
    confusion: Floats,
    soft: bool,
    min_size: int,
    method: Method,
    alpha: float = ALPHA,
) -> Measurement:
    parts = []
    for rates in rates_under(goal, people, confusion, soft, min_size):
        found = Evidence(rates, method, alpha=alpha).score(goal.meta)
        excluded = tuple(rates.subgroups.named(i) for i, why in enumerate(rates.excluded) if why)
        if found.value is None:
            return replace(Measurement(**vars(found), excluded=excluded), value=math.nan)
        parts.append(Measurement(**vars(found), excluded=excluded))
    return parts[0] if len(parts) == 1 else _larger(*parts)


def rates_under(
    goal: Goal, people: People, confusion: Floats, soft: bool, min_size: int, model: str = "model"
) -> Iterator[Rates]:
    reference = goal.reference_in(people.subgroups)
    for metric in goal.metrics:
        yield Rates(
            model=model,
            metric=metric,
            stratum={},
            outcomes=metric.outcomes,
            subgroups=people.subgroups,
            sums=metric.split(confusion),
            weighted=people.weighted,
            soft=soft,
            min_size=min_size,
            reference=reference,
        )


def _larger(a: Measurement, b: Measurement) -> Measurement:
    interval = (
        a.interval
        and b.interval
        and (max(a.interval[0], b.interval[0]), max(a.interval[1], b.interval[1]))
    )
    floor = (
        None
        if a.noise_floor is None or b.noise_floor is None
        else max(a.noise_floor, b.noise_floor)
    )
    excluded = (*a.excluded, *(key for key in b.excluded if key not in a.excluded))
    return replace(
        a if a.interval_note else b,
        value=max(a.value, b.value),
        interval=interval,
        noise_floor=floor,
        excluded=excluded,
    )
