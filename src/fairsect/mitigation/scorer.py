"""A fairness score as a scikit-learn scorer, for cross-validation and parameter searches.

The scorer returns minus the score, because scikit-learn maximises. It scores the model's own
predictions, or the decisions from cutting the model's scores at a threshold or at a share. The
score is the raw one or, on request, the estimate of the true score. The sensitive attributes reach
the scorer through metadata routing.
"""

import math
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
from fairsect.mitigation.base_model import SCORE_METHODS, positive_scores, raw_output
from fairsect.mitigation.fitted import SHARE_SLACK, Performance
from fairsect.mitigation.goal import Goal, People, cutoff_for_share, read_share, require_labels
from fairsect.mitigation.measuring import estimate_true_score, measure
from fairsect.options.validation import checked_switch
from fairsect.sources.row_arrays import check_aligned, check_length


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
    estimate: bool = False,
) -> "FairnessScorer":
    """Make a scorer that returns minus the fairness score, so that higher is fairer.

    It asks for `sensitive_features` through metadata routing and, if `weighted`, for any
    `sample_weight`.

    Args:
        meta: The meta-metric, as a name or an object.
        metric: The base metric, which must be a rate of decisions.
        threshold: Select the rows whose score is at least this, in place of using `predict`. The
            score is `predict_proba` or, if the model has none, `decision_function`.
        selection_share: Select this share of the scored rows, those with the highest scores.
            Equal scores are treated alike. Models are then compared at the same approval rate.
        pos_label: The positive class, where that is unclear and matters.
        reference: The subgroup for one-vs-reference.
        min_size: Subgroups with fewer people take no part.
        weighted: Whether to ask for `sample_weight`.
        estimate: Use the estimate of the true score, as an audit of the scored rows gives it, in
            place of the raw score. With small subgroups, a search then chooses less on noise.

    Returns:
        A scorer for `scoring=`, called as `scorer(model, X, y, sensitive_features=...)`. Where the
        score is undefined, or has no estimate when one is asked for, it warns and gives NaN.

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
    estimate = checked_switch(estimate, "estimate")
    return FairnessScorer(goal, pos_label, min_size, weighted, threshold, share, estimate)


@dataclass(frozen=True)
class FairnessScorer:
    """The callable that `fairness_scorer` returns. That function documents the fields."""

    goal: Goal
    pos_label: object
    min_size: int
    weighted: bool
    threshold: float | None = None
    selection_share: float | None = None
    # A scorer pickled by 0.2.0 has no such attribute, and reads this default from the class.
    estimate: bool = False

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """Return minus the fairness score of the estimator's decisions, or NaN if it has none."""
        if sensitive_features is None:
            raise FairsectError(
                "the scorer was given no sensitive_features.",
                "pass them to fit, after sklearn.set_config(enable_metadata_routing=True).",
            )
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        estimator = getattr(estimator, "best_estimator_", estimator)
        # Some estimators, such as FairThresholds, need the attributes to predict.
        requested = get_routing_for_object(estimator).consumes("predict", ["sensitive_features"])
        predictions = np.ravel(estimator.predict(X, **dict.fromkeys(requested, sensitive_features)))
        # The selection rate ignores the labels, so y may be missing and the predictions stand in.
        labels = np.ravel(y) if self.goal.needs_labels else predictions
        require_labels(labels)
        classes = _classes(estimator, y, predictions, labels)

        # A cut-off applies to the scores of the positive class, so that class must not be guessed.
        has_cutoff = self.threshold is not None or self.selection_share is not None
        positive = self.goal.positive_class(classes, self.pos_label, guess=not has_cutoff)
        people = People.read(sensitive_features, labels == positive, sample_weight)
        check_length("X", len(predictions), len(labels))
        if has_cutoff:
            decisions = self._cut_scores(_scores(estimator, X, classes, positive), people)
        else:
            decisions = predictions == positive

        score = measure(self.goal, people, decisions, min_size=self.min_size, method="none")
        if decisions.all() or not decisions.any():
            Performance.of(people, decisions).warn_if_degraded("choose models by accuracy too")
        if score.undefined:
            message = f"The score is undefined, because {score.undefined}."
            warnings.warn(message, FairsectWarning, stacklevel=2)
            return math.nan
        if not self.estimate:
            return -score.value
        estimate, reason = estimate_true_score(self.goal, people, decisions, min_size=self.min_size)
        if estimate is None:
            message = f"The score has no estimate, because {reason}."
            warnings.warn(message, FairsectWarning, stacklevel=2)
            return math.nan
        return -estimate

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn which arguments to route to the scorer."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sensitive_features", alias=True)
        request.score.add_request(param="sample_weight", alias=self.weighted)
        return request

    def _cut_scores(self, scores: Floats, people: People) -> NDArray[np.bool_]:
        """Return the decisions at `threshold` or at `selection_share`, whichever is set."""
        share = self.selection_share
        if share is None:
            assert self.threshold is not None
            return scores >= self.threshold
        decisions = scores > cutoff_for_share(scores, people.weights, share)
        selected = float(people.shares @ decisions)
        # Missing the share by one row's weight is unavoidable, and is not due to ties.
        if abs(selected - share) > max(SHARE_SLACK, people.shares.max()):
            message = (
                f"The scorer selects {selected:.1%}, not {share:.1%}: equal scores are treated "
                "alike."
            )
            warnings.warn(message, FairsectWarning, stacklevel=3)
        return decisions


def _classes(
    estimator: Any, y: Any, predictions: NDArray[Any], labels: NDArray[Any]
) -> NDArray[Any]:
    """Return the classes of the model and the labels, sorted. More than two is an error."""
    if hasattr(estimator, "classes_"):
        declared = estimator.classes_
    else:
        declared = pd.Series(np.ravel(y)).dropna()
    classes = {*declared, *np.unique(predictions), *np.unique(labels)}
    if len(classes) > 2:
        raise FairsectError(
            f"the scorer takes two classes, and the model and y have "
            f"{listing(sorted(map(str, classes)))}.",
            "spell y as the model does, or use fairsect.score for more classes.",
        )
    return np.array(sorted(classes, key=str), object)


def _scores(estimator: Any, X: Any, classes: NDArray[Any], positive: Any) -> Floats:
    """Return the estimator's score of the positive class for each row."""
    if not any(hasattr(estimator, method) for method in SCORE_METHODS):
        raise FairsectError(
            "the estimator has neither predict_proba nor decision_function, so no scores to cut.",
            "leave out threshold and selection_share, to score what it predicts.",
        )
    return positive_scores(estimator, raw_output(estimator, X), classes, positive)
