"""Cut-offs by subgroup, on top of any scorer."""

import copy
import warnings
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import _num_samples, check_is_fitted, column_or_1d

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.subgroups import Indices, Key, describe
from fairsect._core.text import counted, listing, whole_number
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric
from fairsect.meta.part import checked_number
from fairsect.mitigation.base_model import (
    check_ranking,
    fit_on,
    is_bare,
    output_if_fitted,
    output_of,
    own_decisions,
    positive_scores,
)
from fairsect.mitigation.cutoffs import CutoffSearch, candidate_cutoffs, confusions_at, curves_of
from fairsect.mitigation.estimator import REQUESTS
from fairsect.mitigation.fitted import Fairness, warn_of_excluded
from fairsect.mitigation.goal import Goal, People, two_classes
from fairsect.mitigation.performance import Performance
from fairsect.sources.row_arrays import check_aligned, check_length, subgroups_of_rows, take_rows
from fairsect.sources.source import feature_columns

# Rows of subgroups that took no part in the limit are reported once they are this share of a batch.
MAX_SHARE_EXEMPT = 0.1


class FairThresholds(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The most accurate deterministic cut-offs by subgroup whose score is at most a limit.

    It uses the sensitive attributes at decision time, which the law forbids in some fields, such
    as US lending and hiring. A subgroup not seen in `fit` gets the common cut-off.

    Args:
        estimator: Anything with `predict_proba` or `decision_function`. A fitted one is used as it
            is, in clones too. One that is not fitted learns here from a part of the rows, and the
            rest set the cut-offs. With None, X holds the positive class's scores.
        meta: The meta-metric, as a name or an object.
        at_most: The limit on the rows that set the cut-offs. New rows add their own noise.
        metric: The base metric.
        objective: What the cut-offs maximise: "accuracy", or "balanced_accuracy", which counts
            both classes alike and so keeps the recall of a rare one.
        shrinkage: How many correct decisions a subgroup must gain to move its cut-off across all
            the scores. Small subgroups have few to gain, so they stay near the common cut-off.
        min_size: Subgroups with fewer people take no part in the limit. One person's rate is 0 or
            1, which would force the same decision on everybody.
        reference: The subgroup for one-vs-reference.
        pos_label: The positive class, where that is unclear and matters.
        validation_fraction: The share of the rows that an unfitted estimator does not learn from.
        random_state: Fixes which rows those are.

    Attributes:
        thresholds_: Each subgroup's cut-off, by its key.
        common_threshold_: The best single cut-off for everyone.
        fairness_: The `Fairness` of the rows that set the cut-offs.
        validation_rows_: The positions of those rows.
        estimator_: The fitted estimator, or None.
        attributes_: The names of the sensitive attributes.
        classes_: The two classes, sorted.
        pos_label_: The positive class.

    Examples:
        Group b's scores run 2 higher, so its cut-off does too, and half of each is selected.

        >>> from fairsect.mitigation import FairThresholds
        >>> scores, y, group = [1, 2, 3, 4, 3, 4, 5, 6], [0, 0, 1, 1] * 2, list("aaaabbbb")
        >>> model = FairThresholds(meta="max:one-vs-all", at_most=0, shrinkage=0, min_size=1)
        >>> model.fit(scores, y, sensitive_features=group).thresholds_
        {('a',): 2.5, ('b',): 4.5}
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = REQUESTS
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = REQUESTS

    def __init__(
        self,
        estimator: Any = None,
        *,
        meta: str | MetaMetric,
        at_most: float,
        metric: str = "selection_rate",
        objective: Literal["accuracy", "balanced_accuracy"] = "accuracy",
        shrinkage: float = 50.0,
        min_size: int = 20,
        reference: object = None,
        pos_label: object = None,
        validation_fraction: float = 0.5,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.meta = meta
        self.at_most = at_most
        self.metric = metric
        self.objective = objective
        self.shrinkage = shrinkage
        self.min_size = min_size
        self.reference = reference
        self.pos_label = pos_label
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Set `thresholds_` by subgroup key, `common_threshold_` and `fairness_`.

        The limit and `fairness_` are of `predict` on the rows at `validation_rows_`. For a fitted
        estimator those are all of them, so give rows that it did not learn from.

        Args:
            X: The estimator's features or, with no estimator, the positive class's scores.
            y: Labels of two classes.
            sample_weight: A weight for each row.
            sensitive_features: Each row's attributes, as for `fairsect.score`.

        Returns:
            The fitted classifier.

        Raises:
            FairsectError: The limit cannot be met, the scores run the wrong way, or a parameter or
                an array is invalid.

        Warns:
            FairsectWarning: A subgroup is too small to take part, the estimator seems to have
                learned from these rows, or the cut-offs cost most of the model's use.
        """
        goal = Goal.read(self.metric, self.meta, self.reference)
        limit = checked_number(self.at_most, lambda limit: limit >= 0, "at_most", "of 0 or more")
        shrinkage = checked_number(self.shrinkage, lambda s: s >= 0, "shrinkage", "of 0 or more")
        min_size = whole_number(self.min_size, "min_size")
        if self.objective not in ("accuracy", "balanced_accuracy"):
            raise FairsectError(
                f"objective cannot be {self.objective!r}.",
                "give 'accuracy' or 'balanced_accuracy'.",
            )
        _require(sensitive_features)
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        y = column_or_1d(y)
        check_length("X", _num_samples(X), len(y))
        self.classes_ = two_classes(y)
        self.estimator_ = self.estimator
        output = output_if_fitted(self.estimator, X)
        bare = output is not None and is_bare(self.estimator, output)
        self.pos_label_ = goal.positive_class(self.classes_, self.pos_label, guess=not bare)
        people = People.read(sensitive_features, y == self.pos_label_, sample_weight)
        people.require_both_classes()
        self.attributes_ = people.subgroups.attributes
        self._attributes_are_features = self._are_features(people, X)

        self.validation_rows_ = np.arange(len(y))
        if output is None:
            self.validation_rows_ = self._fit_estimator(X, y, people)
            X, people = take_rows(X, self.validation_rows_), people.take(self.validation_rows_)
            output = output_of(self.estimator_, X)
        scores = positive_scores(self.estimator_, output, self.classes_, self.pos_label_)
        check_length("the estimator's output", len(scores), len(people.positive))
        came_fitted = self.estimator is not None and self.estimator_ is self.estimator
        check_ranking(people, scores, self.pos_label_, came_fitted=came_fitted)

        cutoffs = candidate_cutoffs(scores)
        confusion, counts = (
            confusions_at(people, scores, cutoffs, w)
            for w in (people.weights, np.ones(len(scores)))
        )
        right = confusion.diagonal(axis1=2, axis2=3)
        balanced = right @ (len(scores) / 2 / people.cell_weights.sum(axis=0))
        plain = right.sum(axis=2) / people.weights.mean()
        correct = plain if self.objective == "accuracy" else balanced
        common = int(correct.sum(axis=0).argmax())
        selected = counts[..., 1].sum(axis=(0, 2)) / len(scores)
        utility = correct - (shrinkage + 1e-6) * np.abs(selected - selected[common])
        curves = [
            curves_of(goal, metric, people, confusion, counts, min_size) for metric in goal.metrics
        ]
        choice, lowest = CutoffSearch(utility, curves, goal.meta, limit).best()
        if exceeds(lowest, limit):
            raise FairsectError(
                f"no cut-offs were found with {goal.meta.name} at most {limit:g}: "
                f"the lowest is {lowest:.4g}.",
                "raise at_most or min_size.",
            )

        self.common_threshold_ = float(cutoffs[common])
        self.thresholds_ = dict(zip(people.subgroups.keys, cutoffs[choice].tolist(), strict=True))
        decisions = scores >= cutoffs[choice][people.subgroup_of]
        are_probabilities = scores.min() >= 0 and scores.max() <= 1
        probabilities = scores if are_probabilities else decisions.astype(float)
        self.fairness_ = Fairness.of(
            goal, people, decisions, scores, probabilities, min_size=min_size, at_most=limit
        )
        warn_of_excluded(self.fairness_)
        usual = 0.5 if are_probabilities else cutoffs[balanced.sum(axis=0).argmax()]
        before = own_decisions(self.estimator_, X, self.pos_label_, default=scores >= usual)
        remedy = "raise at_most or min_size"
        if self.objective == "accuracy":
            remedy = f"pass objective='balanced_accuracy', or {remedy}"
        Performance.of(people, decisions).warn_of_faults(remedy, Performance.of(people, before))
        return self

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Positive where the score is at least the subgroup's cut-off.

        Args:
            X: The estimator's features or, with no estimator, the positive class's scores.
            sensitive_features: Each row's attributes, unless they were columns of X in `fit`.

        Returns:
            One of `classes_` for each row.

        Raises:
            FairsectError: The attributes are absent, or are not those of `fit`.

        Warns:
            FairsectWarning: Rows are of subgroups for which the limit does not hold.
        """
        check_is_fitted(self, "thresholds_")
        if sensitive_features is None and self._attributes_are_features:
            sensitive_features = self._attributes_in(X)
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
        keys = [tuple(key[place] for place in order) for key in subgroups.keys]
        by_key = {DEFAULT_RULES.fold_key(key): cutoff for key, cutoff in self.thresholds_.items()}
        cutoffs = np.array(
            [by_key.get(DEFAULT_RULES.fold_key(key), self.common_threshold_) for key in keys]
        )
        output = output_of(self.estimator_, X)
        scores = positive_scores(self.estimator_, output, self.classes_, self.pos_label_)
        check_length("sensitive_features", len(subgroup_of), len(scores))
        self._warn_of_rows_outside_limit(dict(zip(keys, np.bincount(subgroup_of), strict=True)))
        last = (scores >= cutoffs[subgroup_of]) == (self.pos_label_ == self.classes_[1])
        predictions: NDArray[Any] = self.classes_[last.astype(int)]
        return predictions

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """The accuracy, or the balanced accuracy if that is the objective.

        Args:
            X: The estimator's features or, with no estimator, the positive class's scores.
            y: Labels of two classes.
            sample_weight: A weight for each row.
            sensitive_features: As for `predict`.

        Returns:
            A number from 0 to 1. Higher is better.
        """
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        predictions = self.predict(X, sensitive_features=sensitive_features)
        metric = accuracy_score if self.objective == "accuracy" else balanced_accuracy_score
        return float(metric(y, predictions, sample_weight=sample_weight))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Setting the estimator's own replaces it with an unfitted copy.

        Args:
            **params: Such as `at_most`, or `estimator__max_depth`.

        Returns:
            This classifier.
        """
        if "estimator" not in params and any(name.startswith("estimator__") for name in params):
            self.estimator = clone(self.estimator)
        super().set_params(**params)
        return self

    def __sklearn_clone__(self) -> Any:
        """Clones share the estimator, which nothing here alters: `clone` would unfit it."""
        bare = copy.copy(self)
        bare.estimator = None
        twin = BaseEstimator.__sklearn_clone__(bare)
        twin.estimator = self.estimator
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _fit_estimator(self, X: Any, y: NDArray[Any], people: People) -> Indices:
        """Fit a copy on a part of each subgroup and class, and return the other rows.

        It is never refitted on them all: cut-offs hold only for the model whose scores set them.
        """
        share = checked_number(
            self.validation_fraction, lambda f: 0 < f < 1, "validation_fraction", "between 0 and 1"
        )
        shuffled = check_random_state(self.random_state).permutation(len(y))
        order = np.lexsort((shuffled, people.subgroup_of, people.positive))
        is_held = np.diff(np.floor(share * np.arange(len(y) + 1))) > 0
        training, held = np.sort(order[~is_held]), np.sort(order[is_held])
        if not all(people.take(rows).has_both_classes for rows in (training, held)):
            raise FairsectError(
                "a class has too few rows both to fit the estimator and to set the cut-offs.",
                "give more rows, or an estimator that is already fitted.",
            )
        self.estimator_ = clone(self.estimator, safe=False)
        fit_on(self.estimator_, take_rows(X, training), y[training], people.take(training))
        return held

    def _warn_of_rows_outside_limit(self, rows: dict[Key, int]) -> None:
        seen = set(map(DEFAULT_RULES.fold_key, self.thresholds_))
        exempt = {
            DEFAULT_RULES.fold_key(tuple(key.values())) for key in self.fairness_.decisions.excluded
        }
        kinds = (
            ([key for key in rows if DEFAULT_RULES.fold_key(key) not in seen], 0, "did not see"),
            (
                [key for key in rows if DEFAULT_RULES.fold_key(key) in exempt],
                MAX_SHARE_EXEMPT,
                "saw too little of",
            ),
        )
        for keys, allowed, why in kinds:
            count, total = sum(rows[key] for key in keys), sum(rows.values())
            if count > allowed * total:
                message = (
                    f"The limit does not hold for {count:,} of {counted(total, 'row')} "
                    f"({100 * count / total:.3g}%), in subgroups that fit {why}: "
                    f"{listing(map(describe, keys))}. "
                    "Check the attributes' order and spelling, or fit on more such rows."
                )
                warnings.warn(message, FairsectWarning, stacklevel=3)

    def _attributes_in(self, X: Any) -> dict[str, Any] | None:
        columns = dict(feature_columns(X)) if hasattr(X, "columns") else {}
        if not columns.keys() >= set(self.attributes_):
            return None
        return {name: columns[name] for name in self.attributes_}

    def _are_features(self, people: People, X: Any) -> bool:
        """Whether X holds the attributes themselves, and not just columns of the same names."""
        if (columns := self._attributes_in(X)) is None:
            return False
        subgroup_of, subgroups = subgroups_of_rows(columns, check=False)
        return subgroups == people.subgroups and np.array_equal(subgroup_of, people.subgroup_of)


def _require(sensitive_features: Any) -> None:
    if sensitive_features is None:
        raise FairsectError(
            "FairThresholds needs sensitive_features, to fit and to predict.",
            "pass them by name, or keep them among the columns of X. In a search, turn on metadata "
            "routing and use scoring=None for accuracy: named scorers do not hand them on.",
        )
