"""A meta-metric as a scikit-learn scorer."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.subgroups import Floats
from fairsect._core.text import listing
from fairsect.meta import MetaMetric
from fairsect.meta.part import checked_number
from fairsect.mitigation.base_model import METHODS, output_of, positive_scores
from fairsect.mitigation.fitted import SHARE_SLACK
from fairsect.mitigation.goal import Goal, People, check_labelled
from fairsect.mitigation.measuring import measure
from fairsect.mitigation.performance import Performance
from fairsect.mitigation.share import cutoff_at, read_share
from fairsect.sources.row_arrays import check_aligned, check_length


@dataclass(frozen=True)
class FairnessScorer:
    goal: Goal
    pos_label: object
    min_size: int
    weighted: bool
    threshold: float | None = None
    selection_share: float | None = None

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        if sensitive_features is None:
            raise FairsectError(
                "the scorer was given no sensitive_features.",
                "pass them to fit, after sklearn.set_config(enable_metadata_routing=True).",
            )
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        estimator = getattr(estimator, "best_estimator_", estimator)
        needed = get_routing_for_object(estimator).consumes("predict", ["sensitive_features"])
        predictions = np.ravel(estimator.predict(X, **dict.fromkeys(needed, sensitive_features)))
        # A selection rate needs no label.
        labels = np.ravel(y) if any(m.label != "none" for m in self.goal.metrics) else predictions
        check_labelled(labels)
        known = (
            estimator.classes_
            if hasattr(estimator, "classes_")
            else pd.Series(np.ravel(y)).dropna()
        )
        classes = {*known, *np.unique(predictions), *np.unique(labels)}
        if len(classes) > 2:
            raise FairsectError(
                f"the scorer takes two classes, and the model and y have "
                f"{listing(sorted(map(str, classes)))}.",
                "spell y as the model does, or use fairsect.score for more classes.",
            )
        in_order = np.array(sorted(classes, key=str), object)
        # A cut-off is on one class's scores, so that class cannot be left to a guess.
        is_as_predicted = self.threshold is None and self.selection_share is None
        positive = self.goal.positive_class(in_order, self.pos_label, guess=is_as_predicted)
        people = People.read(sensitive_features, labels == positive, sample_weight)
        check_length("X", len(predictions), len(labels))
        if is_as_predicted:
            decisions = predictions == positive
        else:
            decisions = self._decided(_scores(estimator, X, in_order, positive), people)
        found = measure(self.goal, people, decisions, min_size=self.min_size, method="none")
        if decisions.all() or not decisions.any():
            Performance.of(people, decisions).warn_of_faults("choose models by accuracy too")
        if found.undefined:
            warnings.warn(f"The score is undefined, because {found.undefined}.", FairsectWarning, 2)
        return -found.value

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sensitive_features", alias=True)
        request.score.add_request(param="sample_weight", alias=self.weighted)
        return request

    def _decided(self, scores: Floats, people: People) -> NDArray[np.bool_]:
        if (share := self.selection_share) is None:
            assert self.threshold is not None
            return scores >= self.threshold
        decisions = scores > cutoff_at(scores, people.weights, share)
        selected = float(people.shares @ decisions)
        if abs(selected - share) > max(SHARE_SLACK, people.shares.max()):
            message = (
                f"The scorer selects {selected:.1%}, not {share:.1%}: equal scores are treated "
                "alike."
            )
            warnings.warn(message, FairsectWarning, stacklevel=3)
        return decisions


def _scores(estimator: Any, X: Any, classes: NDArray[Any], positive: Any) -> Floats:
    if not any(hasattr(estimator, method) for method in METHODS):
        raise FairsectError(
            "the estimator has neither predict_proba nor decision_function, so no scores to cut.",
            "leave out threshold and selection_share, to score what it predicts.",
        )
    return positive_scores(estimator, output_of(estimator, X), classes, positive)


def fairness_scorer(
    meta: str | MetaMetric,
    *,
    metric: str = "selection_rate",
    threshold: float | None = None,
    selection_share: float | None = None,
    pos_label: object = None,
    reference: object = None,
    min_size: int = 1,
    weighted: bool = True,
) -> FairnessScorer:
    """A scorer of a binary classifier's decisions: minus the score, so that higher is fairer.

    It asks for `sensitive_features` through metadata routing and, if `weighted`, for any
    `sample_weight`.

    Args:
        meta: The meta-metric, as a name or an object.
        metric: The base metric, which must be a rate of decisions.
        threshold: Decide for the positive class from this score up, in place of `predict`. The
            score is `predict_proba` or, if the model has none, `decision_function`.
        selection_share: Decide for this share of the scored rows, those with the highest scores.
            Equal scores are treated alike. Models are then compared at the same approval rate.
        pos_label: The positive class, where that is unclear and matters.
        reference: The subgroup for one-vs-reference.
        min_size: Subgroups with fewer people take no part.
        weighted: Whether to ask for `sample_weight`.

    Returns:
        A scorer for `scoring=`, called as `scorer(model, X, y, sensitive_features=...)`. Where the
        score is undefined, it warns and gives NaN.

    Raises:
        FairsectError: The meta-metric or the metric is unknown, a reference is needed, the share is
            not between 0 and 1, or both a threshold and a share are given.

    Examples:
        The model selects 2 of 2 in group a, and 1 of 2 in group b.

        >>> from sklearn.linear_model import LogisticRegression
        >>> from fairsect.mitigation import fairness_scorer
        >>> X, y = [[9], [9], [9], [-9]], [1, 1, 1, 0]
        >>> model = LogisticRegression().fit(X, y)
        >>> fairness_scorer("max:one-vs-all")(model, X, y, sensitive_features=list("aabb"))
        -0.5
    """
    if threshold is not None:
        threshold = checked_number(threshold, lambda _: True, "threshold", "such as 0.3")
        if selection_share is not None:
            raise FairsectError("threshold and selection_share both set the cut-off.", "give one.")
    goal, share = Goal.read(metric, meta, reference), read_share(selection_share)
    return FairnessScorer(goal, pos_label, min_size, weighted, threshold, share)
