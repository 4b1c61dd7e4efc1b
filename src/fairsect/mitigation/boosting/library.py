"""The interface between fair training and a boosting library, and the loss that they minimise.

Fair training computes its own gradients and runs its own loop, so it needs more than the library's
`fit`. `Library` reads the user's estimator and provides those operations, and `Ensemble` is a
booster that grows one round at a time. `lightgbm_trees` and `xgboost_trees` implement both.
`LogLoss` reproduces the libraries' built-in binary objective, with its class weights and its
initial score, and runs plain Newton boosting on it.

Every setting of the user's estimator is either obeyed or refused. The errors that refuse a setting
are built here, so that both libraries word them alike.

A *margin* is a booster's raw score, which is a logit. For `Library` and `Ensemble` it is the logit
of the second class in sorted order, and for `LogLoss` the logit of the positive class.
`LogLoss.sign` converts between them. Margins, gradients, labels and weights are shaped (row,).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.mitigation.goal import People

# The multiclass booster that predicts each row's subgroup is too small to memorise rows.
MEMBERSHIP_ROUNDS = 16
MEMBERSHIP_RATE = 0.3
MEMBERSHIP_LEAVES = 8
MEMBERSHIP_LEAF_ROWS = 50

# Reasons for `unsupported_setting` that apply to both libraries.
NO_EARLY_STOPPING = "fair training has no validation rows, and takes its rounds from n_estimators"
NOT_BOOSTED_TREES = "fair training adds trees one round after another"

# Both libraries take gradients in single precision.
Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class FittedBooster:
    """An ordinary binary booster, with its number of rounds and its training rows' margins."""

    booster: Any
    rounds: int
    margins: Floats


class Ensemble(ABC):
    """A booster that is being trained, one round at a time."""

    @abstractmethod
    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        """Add one round of trees, fitted to these derivatives of the loss in the margins."""

    @abstractmethod
    def margins(self, *, finished: bool) -> Floats:
        """Return the training rows' margins. Unless `finished`, `grow` must be called next.

        With DART (boosting with dropout), reading unfinished margins drops some trees, and only
        the next round restores them.
        """

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rounds so far."""

    @abstractmethod
    def export(self, size: int) -> Any:
        """Return the first `size` rounds as an ordinary binary booster."""


class Library(ABC):
    """A boosting library, configured with the settings of a user's estimator. It holds no data.

    Attributes:
        keeps_exact_margins: Whether `Ensemble.margins` are as precise as the exported booster's
            predictions.
        errors: The exceptions that the library raises for invalid settings or features.
        rounds: The number of boosting rounds.
        learning_rate: The shrinkage applied to each round.
        drops_trees: Whether a round rescales earlier trees, as DART does. If so, training cannot
            go back to an earlier round.
    """

    keeps_exact_margins: ClassVar[bool]
    errors: ClassVar[tuple[type[Exception], ...]]

    rounds: int
    learning_rate: float
    drops_trees: bool

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Re-raise the library's errors as `FairsectError`, without their native stack traces."""
        try:
            yield
        except FairsectError:
            raise
        except self.errors as error:
            reason = str(error).partition("Stack trace:")[0].strip().rstrip(".")
            raise FairsectError(
                f"the estimator cannot be fitted: {reason}.",
                "check that the estimator's own fit takes its settings and these features.",
            ) from error

    @abstractmethod
    def plain_fit(self, X: Any, y: NDArray[Any], weights: Floats | None) -> FittedBooster:
        """Fit a copy of the estimator with its own `fit`, without regard to fairness."""

    @abstractmethod
    def class_weights(self, y: NDArray[Any], is_second_class: NDArray[np.bool_]) -> Floats:
        """Return the factors that the settings apply to the loss of the first and second class."""

    @abstractmethod
    def initial_margin(
        self, y: NDArray[Any], is_second_class: NDArray[np.bool_], weights: Floats
    ) -> float | None:
        """Return the margin that the estimator's `fit` starts from, or None for the usual start.

        The usual start is the constant margin with the lowest loss.
        """

    @abstractmethod
    def dataset(self, X: Any, is_second_class: NDArray[np.bool_], weights: Floats) -> Any:
        """Convert the rows to the library's format once, for every ensemble of one fit to share."""

    @abstractmethod
    def start(self, dataset: Any, margin: float, learning_rate: float) -> Ensemble:
        """Return an ensemble with no trees, which gives every row this margin."""

    @abstractmethod
    def membership_margins(self, X: Any, codes: Indices, weights: Floats) -> NDArray[Any]:
        """Fit a small multiclass booster to `codes`, and return its margins, as (row, code)."""

    @abstractmethod
    def with_cutoff(self, booster: Any, cutoff: float) -> Any:
        """Return a copy of an ordinary booster, with `cutoff` subtracted from every margin."""

    @abstractmethod
    def predict(self, booster: Any, X: Any) -> Floats:
        """Return an ordinary booster's raw scores."""


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The weighted mean of log(1 + exp(m)) − t·m, for margins m and targets t shaped (row,).

    Attributes:
        library: The boosting library, with the user's settings.
        dataset: The features, binned by that library.
        sign: 1 if the positive class is the second class, and otherwise −1.
        class_weights: The estimator's weights for the negative and the positive class.
        targets: Each row's label or, after cross-fitting, its out-of-fold probability.
        weights: Each row's sample weight times its class weight.
        initial_margin: The margin that boosting starts from, if the settings override the default,
            which is `constant_margin`.
        max_step: If set, a bound on each leaf's Newton step, before the learning rate.
    """

    library: Library
    dataset: Any
    sign: float
    class_weights: Floats
    targets: Singles
    weights: Singles
    initial_margin: float | None
    max_step: float | None = None

    @classmethod
    def of(cls, library: Library, X: Any, y: NDArray[Any], people: People, sign: float) -> Self:
        is_second_class = people.positive == (sign > 0)
        class_weights = library.class_weights(y, is_second_class)
        if sign < 0:
            class_weights = class_weights[::-1]
        weights = people.weights * class_weights[people.positive.astype(int)]
        initial_margin = library.initial_margin(y, is_second_class, people.weights)
        return cls(
            library=library,
            dataset=library.dataset(X, is_second_class, people.weights),
            sign=sign,
            class_weights=class_weights,
            targets=people.positive.astype(np.float32),
            weights=weights.astype(np.float32),
            initial_margin=None if initial_margin is None else sign * initial_margin,
        )

    def __call__(self, margins: Floats) -> float:
        losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        losses -= self.targets * margins
        return float(self.weights @ losses / self.weights.sum())

    def derivatives(self, margins: Floats) -> tuple[Singles, Singles]:
        """Return each row's gradient w·(p − t) and Hessian w·p·(1 − p), where p = sigmoid(m)."""
        probabilities = sigmoid(margins)
        gradient = probabilities - self.targets
        hessian = probabilities * (1 - probabilities) + 1e-7
        if self.max_step:
            hessian = np.maximum(hessian, np.abs(gradient) / self.max_step)
        return self.weights * gradient, self.weights * hessian

    @cached_property
    def constant_margin(self) -> float:
        """The single margin with the lowest loss: the logit of the weighted mean target."""
        return float(logit(np.average(self.targets, weights=self.weights.astype(float))))

    def mean_class_weight(self, probabilities: Any) -> Any:
        """Return the expected class weight of a row that the model gives this probability.

        Class weights c₀ and c₁ bias a fitted probability q toward the heavier class. The expected
        weight, under the row's true probabilities, is 1 / ((1 − q) / c₀ + q / c₁).
        """
        negative_weight, positive_weight = self.class_weights
        return 1 / ((1 - probabilities) / negative_weight + probabilities / positive_weight)

    def label_probabilities(self, probabilities: Any) -> tuple[Any, Any]:
        """Undo the class weights' bias (prior correction), and return P(y = 0) and P(y = 1)."""
        positive = probabilities / self.class_weights[1] * self.mean_class_weight(probabilities)
        return 1 - positive, positive

    def restricted_to(self, rows: NDArray[np.bool_]) -> Self:
        """Return the loss with the other rows' weights set to 0. Those rows still get margins."""
        return replace(self, weights=self.weights * rows)

    def start(self, learning_rate: float | None = None) -> Ensemble:
        """Return an ensemble with no trees, by default at the estimator's learning rate."""
        margin = self.constant_margin if self.initial_margin is None else self.initial_margin
        return self.library.start(
            self.dataset, self.sign * margin, learning_rate or self.library.learning_rate
        )

    def margins(self, ensemble: Ensemble, *, finished: bool = False) -> Floats:
        """Return `Ensemble.margins` as logits of the positive class."""
        return self.sign * ensemble.margins(finished=finished)

    def boost(self, ensemble: Ensemble, rounds: int | None = None) -> Iterator[Floats]:
        """Run ordinary Newton boosting on this loss, and yield the margins after each round."""
        rounds = rounds or self.library.rounds
        margins = self.margins(ensemble)
        for round_number in range(1, rounds + 1):
            gradient, hessian = self.derivatives(margins)
            ensemble.grow(self.sign * gradient, hessian)
            margins = self.margins(ensemble, finished=round_number == rounds)
            yield margins


def sigmoid(logits: Floats) -> Singles:
    """Return the sigmoid in single precision. SciPy's would take as long as growing the trees."""
    probabilities: Singles = 0.5 + 0.5 * np.tanh(0.5 * logits.astype(np.float32))
    return probabilities


def unsupported_objective(objective: object, default: str) -> FairsectError:
    """Return the error for an estimator whose objective is not the binary log loss."""
    name = getattr(objective, "__name__", objective)
    return FairsectError(
        f"the estimator has an objective of its own, {name!r}, which fair training would replace.",
        f"leave objective at its default, {default!r}.",
    )


def unsupported_setting(setting: str, reason: str) -> FairsectError:
    """Return the error for a setting that fair training is known not to obey."""
    return FairsectError(
        f"the estimator cannot have {setting}: {reason}.", "leave that setting out."
    )


def unknown_setting(name: str, library: str) -> FairsectError:
    """Return the error for a setting that is on none of the adapter's lists."""
    return FairsectError(
        f"the estimator cannot have {name}: it is not among the settings of {library} that fair "
        "training is known to obey.",
        "check its spelling, or leave it out.",
    )
