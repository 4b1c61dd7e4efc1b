"""The trade-off between accuracy and fairness, over a range of strengths."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from fairsect.errors import FairsectError, FairsectWarning
from fairsect.inference.bounds import Interval
from fairsect.inference.counts import ALPHA, clopper_pearson, effective_counts
from fairsect.meta import MetaMetric
from fairsect.meta.arrays import ROUNDING
from fairsect.meta.part import checked
from fairsect.mitigation.estimator import PenalisedClassifier
from fairsect.mitigation.goal import Goal, People, check_aligned
from fairsect.mitigation.measuring import Measurement, fairness
from fairsect.subgroups import Indices
from fairsect.table import MEASURES

STRENGTHS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


@dataclass(frozen=True, eq=False)
class Point:
    """One strength's model, measured on the held-out rows."""

    strength: float
    model: Any
    accuracy: float
    accuracy_interval: Interval
    decisions: Measurement
    probabilities: Measurement


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff:
    """What `tradeoff` returns. Choosing on the held-out rows flatters the choice a little."""

    points: tuple[Point, ...]
    measured: str
    at_most: float | None

    @property
    def frontier(self) -> tuple[Point, ...]:
        """The points that no other beats on both counts, from the fairest to the most accurate."""
        defined = (point for point in self.points if not point.decisions.undefined)
        kept: list[Point] = []
        for point in sorted(defined, key=lambda point: (point.decisions.value, -point.accuracy)):
            if not kept or point.accuracy > kept[-1].accuracy:
                kept.append(point)
        return tuple(kept)

    @property
    def best(self) -> Point | None:
        """The most accurate point whose decisions score at most the limit, if any does."""
        limit = math.inf if self.at_most is None else self.at_most + ROUNDING
        return next((p for p in reversed(self.frontier) if p.decisions.value <= limit), None)

    @property
    def verdict(self) -> Literal["pass", "inconclusive", "fail"]:
        """Fail if no point is within the limit, and pass only if the best one's interval is too."""
        if self.best is None:
            return "fail"
        high = (self.best.decisions.interval or (0, math.inf))[1]
        return "pass" if self.at_most is None or high <= self.at_most else "inconclusive"

    def to_pandas(self) -> Any:
        """A row for each strength."""
        import pandas as pd

        frontier = self.frontier
        return pd.DataFrame(
            {
                "strength": point.strength,
                "accuracy": point.accuracy,
                "decisions": point.decisions.value,
                **dict(zip(("low", "high"), point.decisions.interval or (None, None), strict=True)),
                "noise_floor": point.decisions.noise_floor,
                "probabilities": point.probabilities.value,
                "on_frontier": point in frontier,
            }
            for point in self.points
        )

    def plot(self, ax: Any = None) -> Any:
        """Accuracy against the decisions' score, with their intervals, on Matplotlib axes."""
        from fairsect.mitigation.plotting import plot_tradeoff

        return plot_tradeoff(self.points, self.frontier, self.measured, self.at_most, ax)

    def _repr_html_(self) -> str:
        return str(self.to_pandas().to_html(index=False, float_format="{:.3f}".format))

    def __repr__(self) -> str:
        table = self.to_pandas().to_string(index=False, float_format="{:.3f}".format)
        chosen = "none" if self.best is None else f"strength {self.best.strength:g}"
        limit = (
            "" if self.at_most is None else f"\nWithin {self.at_most:g}: {chosen} ({self.verdict})."
        )
        return f"{self.measured}, on held-out rows\n{table}{limit}"


def tradeoff(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    strengths: Iterable[float] = STRENGTHS,
    at_most: float | None = None,
    meta: str | MetaMetric | None = None,
    sample_weight: Any = None,
    test_size: float = 0.3,
    random_state: Any = 0,
) -> Tradeoff:
    """Fit the estimator at each strength, and measure each model on the same held-out rows.

    Args:
        estimator: A `FairLogisticRegression` or `FairMLPClassifier`, alone or in a Pipeline.
        X: The features. This, `y`, `sensitive_features` and `sample_weight` are as for `fit`.
        strengths: Those to try.
        at_most: The limit for `best`. If no model meets it, there is a warning.
        meta: The meta-metric to measure by, if not the one that is trained on.
        test_size: The share of the rows to hold out.
        random_state: Fixes which rows those are.
    """
    parts = {"": estimator, **{f"{name}__": part for name, part in estimator.get_params().items()}}
    fair = {prefix: part for prefix, part in parts.items() if isinstance(part, PenalisedClassifier)}
    if len(fair) != 1:
        raise FairsectError(
            "the estimator has no single strength to sweep.",
            "pass a FairLogisticRegression or a FairMLPClassifier, alone or in a Pipeline.",
        )
    [(prefix, inner)] = fair.items()
    if at_most is not None:
        at_most = checked(at_most, lambda limit: limit >= 0, "at_most", "of 0 or more")
    goal = Goal.read(inner.metric, meta or inner.meta, inner.reference)
    check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
    y = np.ravel(y)
    positive = goal.positive_class(np.unique(y), inner.pos_label)
    people = People.read(sensitive_features, y == positive, sample_weight)
    train, test = train_test_split(
        np.arange(len(y)), test_size=test_size, random_state=random_state, stratify=y
    )
    given = {"sensitive_features": _attributes(people, train)}
    if people.weighted:
        given["sample_weight"] = people.weights[train]

    points = []
    for strength in strengths:
        model = clone(estimator).set_params(**{f"{prefix}strength": strength})
        with config_context(enable_metadata_routing=True), warnings.catch_warnings():
            # The far end of a sweep is expected to be constant, and its accuracy shows that.
            warnings.filterwarnings("ignore", "The model gives everyone", FairsectWarning)
            model.fit(_safe_indexing(X, train), y[train], **given)
        held_out = _safe_indexing(X, test)
        chances = model.predict_proba(held_out)[:, list(model.classes_).index(positive)]
        points.append(
            _point(
                strength,
                model,
                goal,
                people.take(test),
                model.predict(held_out) == positive,
                chances,
            )
        )
    result = Tradeoff(tuple(points), f"{goal.meta.name} of {inner.metric}", at_most)
    if at_most is not None and result.best is None:
        message = f"No strength brought {result.measured} down to {at_most:g} on the held-out rows."
        warnings.warn(message, FairsectWarning, stacklevel=2)
    return result


def _attributes(people: People, rows: Indices) -> Any:
    import pandas as pd

    keys = pd.DataFrame(
        people.subgroups.keys, columns=people.subgroups.attributes, dtype="category"
    )
    return keys.iloc[people.subgroup_of[rows]].reset_index(drop=True).to_dict("series")


def _point(
    strength: float, model: Any, goal: Goal, people: People, decisions: Any, chances: Any
) -> Point:
    right = decisions == people.positive
    sums = np.array(
        [[people.weights**power @ side for side in (right, ~right)] for power in MEASURES]
    )
    low, high = clopper_pearson(effective_counts(sums), ALPHA)
    accuracy = float(np.average(right, weights=people.weights))
    scores = fairness(goal, people, decisions, chances)
    return Point(strength, model, accuracy, (float(low[0]), float(high[0])), **vars(scores))
