"""Cut-offs by subgroup, on top of any scorer."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from fairsect.base_metrics import ACCURACY, RateMetric
from fairsect.errors import FairsectError, FairsectWarning
from fairsect.inference import shapes
from fairsect.inference.counts import divide
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.part import checked
from fairsect.mitigation.cutoffs import Curves, Search
from fairsect.mitigation.estimator import two_classes, warn_if_constant
from fairsect.mitigation.goal import Goal, People, check_aligned, check_length
from fairsect.mitigation.measuring import Fairness, measure
from fairsect.sources.rows import subgroups_of_rows
from fairsect.subgroups import Floats, Key, describe, folded
from fairsect.text import counted, listing, whole_number

CUTOFFS = 512
# Subgroups × the terms of one score.
MAX_SEARCH_TERMS = 1_000_000


class FairThresholds(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The most accurate deterministic cut-offs by subgroup whose score is at most a limit.

    It uses the sensitive attributes at decision time, which the law forbids in some fields, such
    as US lending and hiring. A subgroup not seen in `fit` gets the common cut-off.

    Args:
        estimator: A fitted classifier with `predict_proba` or `decision_function`. One that is not
            fitted is fitted here, and scored by cross-validation. With None, X holds the scores.
        meta: The meta-metric, as a name or an object.
        at_most: The limit on the rows given to `fit`. New rows add their own noise.
        metric: The base metric.
        shrinkage: How many correct decisions a subgroup must gain to move its cut-off across all
            the scores. Small subgroups have few to gain, so they stay near the common cut-off.
        min_size: Subgroups with fewer people take no part in the limit. One person's rate is 0 or
            1, which would force the same decision on everybody.
        reference: The subgroup for one-vs-reference.
        pos_label: The positive class, where that is unclear and matters.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        meta: str | MetaMetric,
        at_most: float,
        metric: str = "selection_rate",
        shrinkage: float = 50.0,
        min_size: int = 20,
        reference: object = None,
        pos_label: object = None,
    ) -> None:
        self.estimator = estimator
        self.meta = meta
        self.at_most = at_most
        self.metric = metric
        self.shrinkage = shrinkage
        self.min_size = min_size
        self.reference = reference
        self.pos_label = pos_label

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Set `thresholds_` by subgroup key, `common_threshold_` and `fairness_`.

        Use rows that the estimator was not fitted on. A limit that cannot be met is an error.
        """
        goal = Goal.read(self.metric, self.meta, self.reference)
        limit = checked(self.at_most, lambda limit: limit >= 0, "at_most", "of 0 or more")
        shrinkage = checked(self.shrinkage, lambda s: s >= 0, "shrinkage", "of 0 or more")
        min_size = whole_number(self.min_size, "min_size")
        _require(sensitive_features)
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        y = column_or_1d(y)
        self.classes_ = two_classes(y)
        self._last_is_positive = (
            goal.positive_class(self.classes_, self.pos_label) == self.classes_[1]
        )
        people = People.read(
            sensitive_features, (y == self.classes_[1]) == self._last_is_positive, sample_weight
        )
        scores, are_probabilities = self._fit_scores(X, y, sample_weight)
        check_length("X", len(scores), len(y))

        cutoffs = _cutoffs(scores)
        confusion, heads = (
            _confusions(people, scores, cutoffs, w) for w in (people.weights, np.ones(len(y)))
        )
        correct = ACCURACY.sides(confusion)[0] / people.weights.mean()
        common = int(correct.sum(axis=0).argmax())
        selected = heads[..., 1].sum(axis=(0, 2)) / len(y)
        utility = correct - (shrinkage + 1e-6) * np.abs(selected - selected[common])
        curves = [
            _curves(goal, metric, people, confusion, heads, min_size) for metric in goal.metrics
        ]
        search = Search(utility, curves, goal.meta, limit)
        choice, lowest = search.best()
        if not search.is_within(lowest):
            raise FairsectError(
                f"no cut-offs were found with {goal.meta.name} at most {limit:g}: "
                f"the lowest is {lowest:.4g}.",
                "raise at_most or min_size.",
            )

        self.attributes_ = people.subgroups.attributes
        self.common_threshold_ = float(cutoffs[common])
        self.thresholds_ = dict(zip(people.subgroups.keys, cutoffs[choice].tolist(), strict=True))
        decisions = scores >= cutoffs[choice][people.subgroup_of]
        chances = scores if are_probabilities else decisions
        self.fairness_ = Fairness(
            *(measure(goal, people, each, min_size=min_size) for each in (decisions, chances))
        )
        if excluded := self.fairness_.decisions.excluded:
            names = listing(describe(key.values()) for key in excluded)
            count = counted(len(excluded), "subgroup")
            message = f"{count} had too few people to take part in the limit: {names}."
            warnings.warn(message, FairsectWarning, stacklevel=2)
        warn_if_constant(decisions, "raise at_most or min_size")
        return self

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Positive where the score is at least the subgroup's cut-off."""
        check_is_fitted(self, "thresholds_")
        _require(sensitive_features)
        check_aligned(sensitive_features, X=X)
        subgroup_of, subgroups = subgroups_of_rows(sensitive_features, check=False)
        names, known = subgroups.attributes, self.attributes_
        unnamed = any(name.startswith("sensitive_feature_") for name in (*names, *known))
        if len(names) != len(known) or not (unnamed or set(names) == set(known)):
            raise FairsectError(
                f"the attributes are {listing(names)}, and were {listing(known)} in fit.",
                "pass the same ones.",
            )
        order = range(len(names)) if unnamed else [names.index(name) for name in known]
        by_key: dict[Key, float] = {folded(key): cutoff for key, cutoff in self.thresholds_.items()}
        keys = [folded(tuple(key[place] for place in order)) for key in subgroups.keys]
        cutoffs = np.array([by_key.get(key, self.common_threshold_) for key in keys])
        if np.array([key not in by_key for key in keys])[subgroup_of].mean() > 0.5:
            message = (
                "Most rows are in subgroups that fit did not see, and get the common cut-off. "
                "Check the attributes' order and spelling."
            )
            warnings.warn(message, FairsectWarning, stacklevel=2)
        scores = self._scores(X)
        check_length("sensitive_features", len(subgroup_of), len(scores))
        predictions: NDArray[Any] = self.classes_[
            1 * ((scores >= cutoffs[subgroup_of]) == self._last_is_positive)
        ]
        return predictions

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """The accuracy."""
        predictions = self.predict(X, sensitive_features=sensitive_features)
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _fit_scores(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, bool]:
        self.estimator_ = self.estimator
        try:
            if hasattr(self.estimator, "fit"):
                check_is_fitted(self.estimator)
        except NotFittedError:
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            self.estimator_ = clone(self.estimator).fit(X, y, **weights)
            # A model is too sure of the rows that it was fitted on.
            output = cross_val_predict(self.estimator, X, y, method=self._method, params=weights)
            scores = self._of_positive(output)
        else:
            if not np.array_equal(
                getattr(self.estimator, "classes_", self.classes_), self.classes_
            ):
                raise FairsectError("the estimator was fitted on other classes.", "pass y as then.")
            scores = self._scores(X)
        return scores, bool(scores.min() >= 0 and scores.max() <= 1)

    @property
    def _method(self) -> str:
        for method in ("predict_proba", "decision_function"):
            if hasattr(self.estimator_, method):
                return method
        raise FairsectError(
            "the estimator has neither predict_proba nor decision_function.",
            "leave it out, and pass its scores as X.",
        )

    def _scores(self, X: Any) -> Floats:
        if self.estimator_ is None:
            return self._of_positive(column_or_1d(check_array(X, ensure_2d=False, dtype=float)))
        return self._of_positive(getattr(self.estimator_, self._method)(X))

    def _of_positive(self, output: Any) -> Floats:
        output = check_array(output, ensure_2d=False, dtype=float, input_name="scores")
        if output.ndim == 2:
            output = output[:, int(self._last_is_positive)]
        elif self.estimator_ is not None and not self._last_is_positive:
            output = -output
        scores: Floats = output
        return scores


def _require(sensitive_features: Any) -> None:
    if sensitive_features is None:
        raise FairsectError(
            "FairThresholds needs sensitive_features, to fit and to predict.", "pass them by name."
        )


def _cutoffs(scores: Floats) -> Floats:
    """Points between neighbouring scores, evenly spread over the rows, and the two infinities."""
    distinct = np.unique(scores)
    above = np.searchsorted(
        distinct, np.quantile(scores, np.linspace(0, 1, CUTOFFS), method="higher")
    )
    above = np.arange(1, len(distinct)) if len(distinct) <= CUTOFFS else np.unique(above[above > 0])
    return np.concatenate([[-np.inf], (distinct[above - 1] + distinct[above]) / 2, [np.inf]])


def _confusions(people: People, scores: Floats, cutoffs: Floats, weights: Floats) -> Floats:
    """Shaped (subgroup, cut-off, label, prediction)."""
    passed = np.searchsorted(cutoffs, scores, side="right")
    shape = (len(people.subgroups), 2, len(cutoffs))
    counts = np.bincount(people.cell_of * shape[2] + passed, weights, np.prod(shape)).reshape(shape)
    below = counts.cumsum(axis=2)
    confusions: Floats = np.stack([below, below[..., -1:] - below], axis=-1).swapaxes(1, 2)
    return confusions


def _curves(
    goal: Goal, metric: RateMetric, people: People, confusion: Floats, heads: Floats, min_size: int
) -> Curves:
    hits, rest = metric.sides(confusion)
    sizes, persons = hits + rest, np.add(*metric.sides(heads))
    members = np.flatnonzero((persons.max(axis=1) >= max(min_size, 1)) & sizes.any(axis=1))
    subgroups, key = people.subgroups.take(members), goal.reference_in(people.subgroups)
    if len(members) < 2 or (goal.meta.needs_reference and key not in subgroups.keys):
        raise FairsectError(
            f"too few subgroups have {counted(min_size, 'person', 'people')} for a score.",
            "lower min_size, or give more rows.",
        )
    reference = subgroups.keys.index(key) if key in subgroups.keys else None
    profile = Profile(np.zeros((len(members), 1)), np.ones(len(members)), subgroups, reference)
    if len(people.subgroups) * shapes.terms(goal.meta, profile) > MAX_SEARCH_TERMS:
        raise FairsectError(
            f"{len(people.subgroups):,} subgroups are too many to search under {goal.meta.name}.",
            "use fewer attributes, or compare with one-vs-mean.",
        )
    # As in an audit, sizes are in people whatever the weights' unit.
    in_people = sizes[members] * divide(persons[members].sum(axis=0), sizes[members].sum(axis=0))
    # A predictive value's denominator shrinks with the cut-off, and must not shrink out of sight.
    in_people[persons[members] < min_size] = 0
    return Curves(members, divide(hits, sizes)[members], in_people, subgroups, reference)
