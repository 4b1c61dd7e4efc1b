"""Post-processing: a separate decision threshold for each subgroup, on top of any model's scores.

This is the group-specific thresholding of Hardt, Price and Srebro (2016), with two differences.
The thresholds are deterministic, and the constraint is a limit on any meta-metric and not exact
parity. They maximise the number of correct decisions, minus a shrinkage penalty for moving away
from the best common threshold. `cutoffs.py` holds the search, and this module the estimator.
"""

import copy
import warnings
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import _num_samples, check_is_fitted, column_or_1d

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups, describe
from fairsect._core.text import counted, listing, whole_number
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric
from fairsect.meta.part import checked_number
from fairsect.mitigation.base_model import (
    check_ranking,
    fit_on,
    is_unlabelled_score,
    original_decisions,
    output_if_fitted,
    positive_scores,
    raw_output,
)
from fairsect.mitigation.cutoffs import CutoffSearch, RateCurves, confusions_at, cutoff_grid
from fairsect.mitigation.estimator import FIT_METADATA
from fairsect.mitigation.fitted import Fairness, Performance, warn_of_excluded
from fairsect.mitigation.goal import Goal, People, binary_classes, non_negative
from fairsect.sources.row_arrays import check_aligned, check_length, subgroups_of_rows, take_rows
from fairsect.sources.source import feature_columns

# `predict` warns if more than this share of its rows are in subgroups that were too small in `fit`.
MAX_SHARE_EXEMPT = 0.1


class _Cutoffs(NamedTuple):
    """The result of the search for cut-offs."""

    by_subgroup: Floats
    # The best single cut-off under the estimator's objective, and under balanced accuracy.
    common: float
    common_balanced: float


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

    __metadata_request__fit: ClassVar[dict[str, bool]] = FIT_METADATA
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = FIT_METADATA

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
                learned from these rows, or the cut-offs make the model much less useful.
        """
        goal = Goal.read(self.metric, self.meta, self.reference)
        limit = non_negative(self.at_most, "at_most")
        shrinkage = non_negative(self.shrinkage, "shrinkage")
        min_size = whole_number(self.min_size, "min_size")
        if self.objective not in ("accuracy", "balanced_accuracy"):
            raise FairsectError(
                f"objective cannot be {self.objective!r}.",
                "give 'accuracy' or 'balanced_accuracy'.",
            )
        _require_attributes(sensitive_features)
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        y = column_or_1d(y)
        check_length("X", _num_samples(X), len(y))

        self.classes_ = binary_classes(y)
        self.estimator_ = self.estimator
        output = output_if_fitted(self.estimator, X)
        # Scores that do not say which class they are for rule out a guess at the positive class.
        may_guess = output is None or not is_unlabelled_score(self.estimator, output)
        self.pos_label_ = goal.positive_class(self.classes_, self.pos_label, guess=may_guess)
        people = People.read(sensitive_features, y == self.pos_label_, sample_weight)
        people.require_both_classes()
        self.attributes_ = people.subgroups.attributes
        self._attributes_are_features = self._has_attribute_columns(X, people)

        self.validation_rows_ = np.arange(len(y))
        if output is None:
            self.validation_rows_ = self._fit_estimator(X, y, people)
            X, people = take_rows(X, self.validation_rows_), people.take(self.validation_rows_)
            output = raw_output(self.estimator_, X)
        scores = positive_scores(self.estimator_, output, self.classes_, self.pos_label_)
        check_length("the estimator's output", len(scores), len(people.positive))
        came_fitted = self.estimator is not None and self.estimator_ is self.estimator
        check_ranking(people, scores, self.pos_label_, came_fitted=came_fitted)

        cutoffs = self._search_cutoffs(goal, people, scores, limit, shrinkage, min_size)
        self.common_threshold_ = cutoffs.common
        self.thresholds_ = dict(
            zip(people.subgroups.keys, cutoffs.by_subgroup.tolist(), strict=True)
        )

        decisions = scores >= cutoffs.by_subgroup[people.subgroup_of]
        are_probabilities = scores.min() >= 0 and scores.max() <= 1
        probabilities = scores if are_probabilities else decisions.astype(float)
        self.fairness_ = Fairness.of(
            goal, people, decisions, scores, probabilities, min_size=min_size, at_most=limit
        )
        warn_of_excluded(self.fairness_)

        # Compare the new decisions with those that the user would have made without these cut-offs.
        usual_cutoff = 0.5 if are_probabilities else cutoffs.common_balanced
        before = original_decisions(self.estimator_, X, self.pos_label_, scores >= usual_cutoff)
        remedy = "raise at_most or min_size"
        if self.objective == "accuracy":
            remedy = "pass objective='balanced_accuracy', or raise at_most or min_size"
        Performance.of(people, decisions).warn_if_degraded(remedy, Performance.of(people, before))
        return self

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Predict the positive class where a row's score is at least its subgroup's cut-off.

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
            sensitive_features = self._attribute_columns(X)
        _require_attributes(sensitive_features)
        check_aligned(sensitive_features, X=X)
        subgroup_of, subgroups = subgroups_of_rows(sensitive_features, check=False)
        keys = self._keys_in_fitted_order(subgroups)
        fitted = {DEFAULT_RULES.fold_key(key): cutoff for key, cutoff in self.thresholds_.items()}
        cutoffs = np.array(
            [fitted.get(DEFAULT_RULES.fold_key(key), self.common_threshold_) for key in keys]
        )
        output = raw_output(self.estimator_, X)
        scores = positive_scores(self.estimator_, output, self.classes_, self.pos_label_)
        check_length("sensitive_features", len(subgroup_of), len(scores))
        self._warn_of_rows_outside_limit(dict(zip(keys, np.bincount(subgroup_of), strict=True)))
        is_positive = scores >= cutoffs[subgroup_of]
        is_second_class = is_positive == (self.pos_label_ == self.classes_[1])
        predictions: NDArray[Any] = self.classes_[is_second_class.astype(int)]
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
        """Set parameters. An `estimator__` parameter replaces the estimator by an unfitted copy.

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
        """Return a clone that shares the inner estimator, so that a fitted one stays fitted.

        Sharing is safe because this class never modifies the inner estimator.
        """
        without_estimator = copy.copy(self)
        without_estimator.estimator = None
        cloned = BaseEstimator.__sklearn_clone__(without_estimator)
        cloned.estimator = self.estimator
        return cloned

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _search_cutoffs(
        self,
        goal: Goal,
        people: People,
        scores: Floats,
        limit: float,
        shrinkage: float,
        min_size: int,
    ) -> _Cutoffs:
        """Find the cut-offs with the highest total utility whose score is within the limit.

        A subgroup's utility at the cut-off c is

            correct decisions at c − shrinkage × |S(c) − S(best common cut-off)|

        where S(c) is the share of all rows that c would select. Measuring distance by S makes the
        shrinkage independent of the scores' scale.
        """
        grid = cutoff_grid(scores)
        weighted = confusions_at(people, scores, grid, people.weights)
        counts = confusions_at(people, scores, grid, np.ones(len(scores)))

        # Correct decisions in people, shaped (subgroup, cut-off). For balanced accuracy, each class
        # is reweighted to half of the rows.
        correct_by_label = weighted.diagonal(axis1=2, axis2=3)
        balanced = correct_by_label @ (len(scores) / 2 / people.cell_weights.sum(axis=0))
        if self.objective == "accuracy":
            correct = correct_by_label.sum(axis=2) / people.weights.mean()
        else:
            correct = balanced
        common = int(correct.sum(axis=0).argmax())
        selected = counts[..., 1].sum(axis=(0, 2)) / len(scores)
        # The added 1e-6 breaks ties in favour of the common cut-off.
        utility = correct - (shrinkage + 1e-6) * np.abs(selected - selected[common])

        curves = [
            RateCurves.of(goal, metric, people, weighted, counts, min_size)
            for metric in goal.metrics
        ]
        choice, score = CutoffSearch(utility, curves, goal.meta, limit).best()
        if exceeds(score, limit):
            raise FairsectError(
                f"no cut-offs were found with {goal.meta.name} at most {limit:g}: "
                f"the lowest is {score:.4g}.",
                "raise at_most or min_size.",
            )
        common_balanced = int(balanced.sum(axis=0).argmax())
        return _Cutoffs(grid[choice], float(grid[common]), float(grid[common_balanced]))

    def _fit_estimator(self, X: Any, y: NDArray[Any], people: People) -> Indices:
        """Fit a copy of the estimator on some of the rows, and return the positions of the rest.

        The split is a systematic sample, stratified by class and subgroup. The copy is never
        refitted on all the rows, because cut-offs hold only for the model whose scores set them.
        """
        fraction = checked_number(
            self.validation_fraction, lambda f: 0 < f < 1, "validation_fraction", "between 0 and 1"
        )
        shuffled = check_random_state(self.random_state).permutation(len(y))
        order = np.lexsort((shuffled, people.subgroup_of, people.positive))
        is_validation = np.diff(np.floor(fraction * np.arange(len(y) + 1))) > 0
        training, validation = np.sort(order[~is_validation]), np.sort(order[is_validation])
        if not all(people.take(rows).has_both_classes for rows in (training, validation)):
            raise FairsectError(
                "a class has too few rows both to fit the estimator and to set the cut-offs.",
                "give more rows, or an estimator that is already fitted.",
            )
        self.estimator_ = clone(self.estimator, safe=False)
        fit_on(self.estimator_, take_rows(X, training), y[training], people.take(training))
        return validation

    def _keys_in_fitted_order(self, subgroups: Subgroups) -> list[Key]:
        """Return the subgroups' keys, with their attributes in the order that `fit` saw.

        Attributes are matched by name, or by position if either call gave them without names.
        """
        names, fitted = subgroups.attributes, self.attributes_
        unnamed = any(name.startswith("sensitive_feature_") for name in (*names, *fitted))
        if len(names) != len(fitted) or not (unnamed or set(names) == set(fitted)):
            raise FairsectError(
                f"the attributes are {listing(names)}, and were {listing(fitted)} in fit.",
                "pass the same ones.",
            )
        order = range(len(names)) if unnamed else [names.index(name) for name in fitted]
        return [tuple(key[position] for position in order) for key in subgroups.keys]

    def _warn_of_rows_outside_limit(self, row_counts: dict[Key, int]) -> None:
        """Warn of rows in subgroups that `fit` never saw, or left out of the limit as too small."""
        fold = DEFAULT_RULES.fold_key
        seen = {fold(key) for key in self.thresholds_}
        exempt = {fold(tuple(key.values())) for key in self.fairness_.decisions.excluded}
        unseen_keys = [key for key in row_counts if fold(key) not in seen]
        exempt_keys = [key for key in row_counts if fold(key) in exempt]
        total = sum(row_counts.values())
        for keys, allowed_share, subgroups in (
            (unseen_keys, 0, "subgroups that fit did not see"),
            (exempt_keys, MAX_SHARE_EXEMPT, "subgroups that fit saw too little of"),
        ):
            count = sum(row_counts[key] for key in keys)
            if count > allowed_share * total:
                message = (
                    f"The limit does not hold for {count:,} of {counted(total, 'row')} "
                    f"({100 * count / total:.3g}%), in {subgroups}: "
                    f"{listing(map(describe, keys))}. "
                    "Check the attributes' order and spelling, or fit on more such rows."
                )
                warnings.warn(message, FairsectWarning, stacklevel=3)

    def _attribute_columns(self, X: Any) -> dict[str, Any] | None:
        """Return the columns of X that are named like the attributes, or None if any is missing."""
        columns = dict(feature_columns(X)) if hasattr(X, "columns") else {}
        if not columns.keys() >= set(self.attributes_):
            return None
        return {name: columns[name] for name in self.attributes_}

    def _has_attribute_columns(self, X: Any, people: People) -> bool:
        """Return whether X holds the attributes themselves, and not just columns of their names."""
        columns = self._attribute_columns(X)
        if columns is None:
            return False
        subgroup_of, subgroups = subgroups_of_rows(columns, check=False)
        return subgroups == people.subgroups and np.array_equal(subgroup_of, people.subgroup_of)


def _require_attributes(sensitive_features: Any) -> None:
    if sensitive_features is None:
        raise FairsectError(
            "FairThresholds needs sensitive_features, to fit and to predict.",
            "pass them by name, or keep them among the columns of X. In a search, turn on metadata "
            "routing and use scoring=None for accuracy: named scorers do not hand them on.",
        )
