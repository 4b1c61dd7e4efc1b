"""The scikit-learn base classes of the in-processing classifiers.

`FairClassifier` reads the labels and attributes, and predicts with one cut-off for everyone. The
boosted classifier extends it directly. `PenalisedClassifier` adds the `fit` that the linear and
neural classifiers share:

1. Choose the share to select: the user's, or else that of a first fit without the penalty.
2. Minimise the `FairObjective`, by the subclass's optimiser.
3. Shift the logits so that a cut-off of 0 selects that share.
4. Measure the result, and warn if the model has become useless.

Training works with logits of the positive class, and scikit-learn with logits of `classes_[1]`.
`sign` converts either to the other: it is 1 if those are the same class, and otherwise −1.
"""

import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.subgroups import Floats
from fairsect.meta import MetaMetric
from fairsect.meta.part import checked_number
from fairsect.mitigation.fitted import Fairness, warn_of_misses
from fairsect.mitigation.goal import Goal, People, binary_classes
from fairsect.mitigation.objective import FairObjective, require_score
from fairsect.mitigation.penalty import Penalty, Target
from fairsect.mitigation.performance import Performance
from fairsect.mitigation.share import cutoff_for_share_range, read_share, share_above_zero
from fairsect.sources.row_arrays import check_aligned

# The arguments that `fit` requests from scikit-learn's metadata routing.
FIT_METADATA = {"sensitive_features": True, "sample_weight": True}


class FairClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A binary classifier that needs the sensitive attributes to learn, and never to decide."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = FIT_METADATA
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    metric: str
    meta: str | MetaMetric
    selection_share: float | None
    reference: object
    pos_label: object

    classes_: NDArray[Any]
    pos_label_: Any
    fairness_: Fairness | None

    @abstractmethod
    def decision_function(self, X: Any) -> Floats:
        """Each row's score, which is above 0 for `classes_[1]`."""

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's class, at the cut-off that was fixed in training.

        Args:
            X: The features.

        Returns:
            One of `classes_` for each row.
        """
        is_second_class = self.decision_function(X) > 0
        predictions: NDArray[Any] = self.classes_[is_second_class.astype(int)]
        return predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read_rows(
        self, goal: Goal, y: NDArray[Any], sample_weight: Any, sensitive_features: Any
    ) -> tuple[People, float]:
        """Set `classes_` and `pos_label_`, and return the rows and the logits' `sign`."""
        self.classes_ = binary_classes(y)
        # `selection_share` is a share of the positive class, so that class must not be guessed.
        guess = self.selection_share is None
        positive = goal.positive_class(self.classes_, self.pos_label, guess=guess)
        self.pos_label_ = positive
        people = People.read(sensitive_features, y == positive, sample_weight)
        people.require_both_classes()
        return people, 1.0 if positive == self.classes_[1] else -1.0


def require_attributes(sensitive_features: Any, needed_by: str) -> None:
    """Raise an error if `sensitive_features` was not given. `needed_by` names what needs it."""
    if sensitive_features is None:
        raise FairsectError(
            f"{needed_by} needs sensitive_features, or the model would not be made fair.",
            "pass them to fit. In a Pipeline or a search, turn on metadata routing with "
            "sklearn.set_config(enable_metadata_routing=True).",
        )


class PenalisedClassifier(FairClassifier):
    """A classifier that minimises a `FairObjective`. Subclasses supply the model and optimiser."""

    _accept_sparse: ClassVar[str | bool] = False

    strength: float
    tolerance: float
    target: Target

    # The amount subtracted from the logits to select `selection_share`. `predict_proba` adds it
    # back, so that the share changes the decisions and not the probabilities.
    _cutoff = 0.0

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Fit, and set `fairness_` to the score on these rows, of decisions and of probabilities.

        Args:
            X: The features.
            y: Labels of two classes.
            sample_weight: A weight for each row, which counts like that many copies of it.
            sensitive_features: As for `fairsect.score`. Needed unless `strength` is 0.

        Returns:
            The fitted classifier.

        Raises:
            FairsectError: A parameter or an array is invalid, or these rows have no score.

        Warns:
            FairsectWarning: The model is constant or as good as constant, or the share was not
                held.
            ConvergenceWarning: The fit ran out of steps.
        """
        goal = Goal.read(self.metric, self.meta, self.reference)
        strength = checked_number(
            self.strength, lambda value: value >= 0, "strength", "of 0 or more"
        )
        requested_share = read_share(self.selection_share)
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        X, y = validate_data(
            self, X, y, accept_sparse=self._accept_sparse, dtype=[np.float64, np.float32]
        )
        people, sign = self._read_rows(goal, y, sample_weight, sensitive_features)
        if strength:
            require_attributes(sensitive_features, "a strength above 0")
            require_score(goal, people)

        share, plain_share = requested_share, None
        if strength and requested_share is None and self.target == "decisions":
            self._train(X, self._objective(goal, people, 0.0, None), sign)
            plain_share = share_above_zero(sign * self._logits(X), people.weights)
            share = plain_share if 0 < plain_share < 1 else None

        objective = self._objective(goal, people, strength, share)
        advice = self._train(X, objective, sign)
        if advice:
            warnings.warn(f"The fit did not converge: {advice}.", ConvergenceWarning, stacklevel=2)

        cutoff = 0.0
        if share is not None:
            positive_logits = sign * self._logits(X)
            cutoff = sign * cutoff_for_share_range(positive_logits, people.weights, share, share)
            self._shift(-cutoff)
        self._cutoff = 0.0 if requested_share is None else cutoff
        if strength and requested_share is None:
            self._fall_back_to_constant(sign * self._logits(X), objective, sign)

        logits = self._logits(X)
        decisions = (logits > 0) == (sign > 0)
        self.fairness_ = None
        if sensitive_features is not None:
            self.fairness_ = Fairness.of(
                goal,
                people,
                decisions,
                scores=sign * logits,
                probabilities=expit(sign * (logits + self._cutoff)),
                selection_share=requested_share,
                plain_selected=plain_share,
            )
        if strength:
            performance = Performance.of(people, decisions, requested_share is not None)
            performance.warn_if_degraded("lower strength, or raise tolerance")
        if self.fairness_ and decisions.any() and not decisions.all():
            warn_of_misses(self.fairness_, remedy=None)
        return self

    @property
    def threshold_(self) -> float:
        """The probability above which `classes_[1]` is predicted: ½, unless a share was set."""
        return float(expit(self._cutoff))

    def decision_function(self, X: Any) -> Floats:
        """The logit of `classes_[1]`, less the cut-off. It needs no sensitive attributes.

        Args:
            X: The features.

        Returns:
            One logit for each row.
        """
        check_is_fitted(self)
        accepted = {"accept_sparse": self._accept_sparse, "dtype": [np.float64, np.float32]}
        return self._logits(validate_data(self, X, reset=False, **accepted))

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability. The penalty can bias it: see `fairness_.calibration_gap`.

        `selection_share` moves the decisions' `threshold_`, and leaves the probabilities alone.

        Args:
            X: The features.

        Returns:
            An array shaped (row, class), in the order of `classes_`.
        """
        logits = self.decision_function(X) + self._cutoff
        return np.column_stack([expit(-logits), expit(logits)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = bool(self._accept_sparse)
        return tags

    def _objective(
        self, goal: Goal, people: People, strength: float, share: float | None
    ) -> FairObjective:
        penalty = Penalty.of(goal, people.subgroups, self.tolerance, self.target, share)
        return FairObjective(people, penalty, strength)

    def _fall_back_to_constant(self, logits: Floats, objective: FairObjective, sign: float) -> None:
        """Replace the model by the best constant model, if that has a lower objective.

        A strong penalty can trap the optimiser near logits of 0, where decisions are arbitrary.
        A constant model gives up the share selected, so a model that holds a share is replaced
        only if it is also no better than random selection.
        """
        people = objective.people
        constant = float(logit(people.shares @ people.positive))
        constant_logits = np.full(len(logits), constant)
        performance = Performance.of(people, logits > 0, share_is_set=True)
        may_replace = objective.cell_penalty.share is None or performance.decides_nothing
        if may_replace and objective.value(constant_logits) < objective.value(logits):
            self._make_constant(sign * constant)
        elif performance.accuracy < performance.constant_accuracy - 0.01:
            message = "The model is less accurate than one decision for everyone: lower strength."
            warnings.warn(message, FairsectWarning, stacklevel=3)

    @abstractmethod
    def _shift(self, amount: float) -> None:
        """Add `amount` to the model's intercept."""

    @abstractmethod
    def _make_constant(self, logit: float) -> None:
        """Change the model to give every row this logit."""

    @abstractmethod
    def _train(self, X: Any, objective: FairObjective, sign: float) -> str | None:
        """Fit the model's parameters. Return advice for the user if the fit did not converge."""

    @abstractmethod
    def _logits(self, X: Any) -> Floats:
        """Return the logits of `classes_[1]` for validated features, shaped (row,)."""
