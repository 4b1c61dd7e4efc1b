"""The weighted log loss that the user's estimator would minimise, and plain boosting on it.

Fair training supplies its own gradients to LightGBM or XGBoost, so it must reproduce their built-in
binary objective, with its class weights and its initial score.

A *margin* is a booster's raw score, which is a logit. In this module margins are logits of the
positive class. The libraries use logits of the second class, and `LogLoss.sign` converts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from fairsect._core.subgroups import Floats
from fairsect.mitigation.boosting.library import Ensemble, Library
from fairsect.mitigation.goal import People

# Both libraries take gradients in single precision.
Singles = NDArray[np.float32]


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
