"""What the penalised classifiers share: their input, their predictions and their report."""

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
from fairsect.mitigation.goal import Goal, People, two_classes
from fairsect.mitigation.objective import FairObjective, require_score
from fairsect.mitigation.penalty import Penalty, Target
from fairsect.mitigation.performance import Performance
from fairsect.mitigation.share import cutoff_within, read_share, share_above_zero
from fairsect.sources.row_arrays import check_aligned

# MERGED from mitigation.classifier:
# What every fair classifier shares: one cut-off for everyone, at a score of 0.


# What `fit` asks of metadata routing.
REQUESTS = {"sensitive_features": True, "sample_weight": True}


class FairClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A binary classifier that needs the sensitive attributes to learn, and never to decide."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = REQUESTS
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
        """The decision. Its cut-off was fixed in training, so no row's depends on the others.

        Args:
            X: The features.

        Returns:
            One of `classes_` for each row.
        """
        last = self.decision_function(X) > 0
        predictions: NDArray[Any] = self.classes_[last.astype(int)]
        return predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _people(
        self, goal: Goal, y: NDArray[Any], sample_weight: Any, sensitive_features: Any
    ) -> tuple[People, float]:
        """Set `classes_` and `pos_label_`, and read the rows. The sign is −1 if that is the first.

        Training sees logits of the positive class, and scikit-learn those of the last class.
        """
        self.classes_ = two_classes(y)
        # A share is of one class, so that class cannot be left to a guess.
        guess = self.selection_share is None
        positive = goal.positive_class(self.classes_, self.pos_label, guess=guess)
        self.pos_label_ = positive
        people = People.read(sensitive_features, y == positive, sample_weight)
        people.require_both_classes()
        return people, 1.0 if positive == self.classes_[1] else -1.0


def require_attributes(sensitive_features: Any, needed_by: str) -> None:
    if sensitive_features is None:
        raise FairsectError(
            f"{needed_by} needs sensitive_features, or the model would not be made fair.",
            "pass them to fit. In a Pipeline or a search, turn on metadata routing with "
            "sklearn.set_config(enable_metadata_routing=True).",
        )


# MERGED from mitigation.estimator:
# What the penalised classifiers share: their input, their predictions and their report.


class PenalisedClassifier(FairClassifier):
    """Minimises a `FairObjective` over the parameters of its logits."""

    _accept_sparse: ClassVar[str | bool] = False

    strength: float
    tolerance: float
    target: Target

    # What `selection_share` took from the logits, which the probabilities keep.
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
        strength = checked_number(self.strength, lambda s: s >= 0, "strength", "of 0 or more")
        asked = read_share(self.selection_share)
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        X, y = validate_data(
            self, X, y, accept_sparse=self._accept_sparse, dtype=[np.float64, np.float32]
        )
        people, sign = self._people(goal, y, sample_weight, sensitive_features)
        if strength:
            require_attributes(sensitive_features, "a strength above 0")
            require_score(goal, people)

        def train(strength: float, share: float | None) -> tuple[FairObjective, str | None]:
            penalty = Penalty.of(goal, people.subgroups, self.tolerance, self.target, share)
            objective = FairObjective(people, penalty, strength)
            return objective, self._train(X, objective, sign)

        share, plain = asked, None
        if strength and asked is None and self.target == "decisions":
            train(0.0, None)
            plain = share_above_zero(sign * self._logits(X), people.weights)
            share = plain if 0 < plain < 1 else None
        objective, advice = train(strength, share)
        if advice:
            warnings.warn(f"The fit did not converge: {advice}.", ConvergenceWarning, stacklevel=2)

        cutoff = 0.0
        if share is not None:
            cutoff = sign * cutoff_within(sign * self._logits(X), people.weights, share, share)
            self._shift(-cutoff)
        self._cutoff = 0.0 if asked is None else cutoff
        if strength and asked is None:
            self._fall_back_to_constant(sign * self._logits(X), objective, sign)

        logits = self._logits(X)
        decisions = (logits > 0) == (sign > 0)
        self.fairness_ = None
        if sensitive_features is not None:
            outputs = (decisions, sign * logits, expit(sign * (logits + self._cutoff)))
            self.fairness_ = Fairness.of(
                goal, people, *outputs, selection_share=asked, plain_selected=plain
            )
        if strength:
            performance = Performance.of(people, decisions, asked is not None)
            performance.warn_of_faults("lower strength, or raise tolerance")
        if self.fairness_ and decisions.any() and not decisions.all():
            warn_of_misses(self.fairness_, None)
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
        """Each class's probability. The penalty bends it: see `fairness_.calibration_gap`.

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

    def _fall_back_to_constant(self, logits: Floats, objective: FairObjective, sign: float) -> None:
        """A strong penalty can strand a descent near logits of 0, where decisions are arbitrary."""
        people = objective.people
        constant = float(logit(people.shares @ people.positive))
        performance = Performance.of(people, logits > 0, share_is_set=True)
        # A constant gives up the share, so a model that holds it need only beat a lottery.
        may_fall = objective.cell_penalty.share is None or performance.decides_nothing
        if may_fall and objective.value(np.full(len(logits), constant)) < objective.value(logits):
            self._make_constant(sign * constant)
        elif performance.accuracy < performance.constant_accuracy - 0.01:
            message = "The model is less accurate than one decision for everyone: lower strength."
            warnings.warn(message, FairsectWarning, stacklevel=3)

    @abstractmethod
    def _shift(self, amount: float) -> None:
        """Add this to every logit."""

    @abstractmethod
    def _make_constant(self, logit: float) -> None: ...

    @abstractmethod
    def _train(self, X: Any, objective: FairObjective, sign: float) -> str | None:
        """Set the fitted attributes. If the fit did not converge, say what would help."""

    @abstractmethod
    def _logits(self, X: Any) -> Floats: ...
