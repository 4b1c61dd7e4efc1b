"""The estimator's own log loss, and plain boosting on it."""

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
    """Margins here are logits of the positive class: `sign` times those of the library."""

    library: Library
    dataset: Any
    sign: float
    # The estimator's own, by label.
    class_weights: Floats
    # Each row's label or, once cross-fitted, its predicted chance of a positive one.
    targets: Singles
    weights: Singles
    # Where boosting starts, if the estimator's settings put that elsewhere than at `base`.
    first_margin: float | None
    # The most that a leaf may move, before the learning rate, if there is such a bound.
    max_step: float | None = None

    @classmethod
    def of(cls, library: Library, X: Any, y: NDArray[Any], people: People, sign: float) -> Self:
        last = people.positive == (sign > 0)
        by_label = library.class_weights(y, last)[:: int(sign)]
        weights = people.weights * by_label[people.positive.astype(int)]
        rows = (people.positive.astype(np.float32), weights.astype(np.float32))
        first = library.first_margin(y, last, people.weights)
        dataset = library.dataset(X, last, people.weights)
        return cls(library, dataset, sign, by_label, *rows, None if first is None else sign * first)

    @cached_property
    def base(self) -> float:
        """The best margin for everyone."""
        return float(logit(np.average(self.targets, weights=self.weights.astype(float))))

    def mean_class_weight(self, chances: Any) -> Any:
        """Of the people to whom the weighted loss gives these chances."""
        return 1 / ((1 - chances) / self.class_weights[0] + chances / self.class_weights[1])

    def label_chances(self, chances: Any) -> tuple[Any, Any]:
        """Their true chances of a negative and of a positive label."""
        positive = chances / self.class_weights[1] * self.mean_class_weight(chances)
        return 1 - positive, positive

    def on(self, rows: NDArray[np.bool_]) -> Self:
        """The loss of these rows. The others get margins, and teach the trees nothing."""
        return replace(self, weights=self.weights * rows)

    def __call__(self, margins: Floats) -> float:
        losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        losses -= self.targets * margins
        return float(self.weights @ losses / self.weights.sum())

    def derivatives(self, margins: Floats) -> tuple[Singles, Singles]:
        """The gradient and the Hessian."""
        chances = sigmoid(margins)
        gradient, hessian = chances - self.targets, chances * (1 - chances) + 1e-7
        if self.max_step:
            hessian = np.maximum(hessian, np.abs(gradient) / self.max_step)
        return self.weights * gradient, self.weights * hessian

    def start(self, learning_rate: float | None = None) -> Ensemble:
        rate = learning_rate or self.library.learning_rate
        margin = self.base if self.first_margin is None else self.first_margin
        return self.library.start(self.dataset, self.sign * margin, rate)

    def margins(self, ensemble: Ensemble, *, finished: bool = False) -> Floats:
        return self.sign * ensemble.margins(finished=finished)

    def boost(self, ensemble: Ensemble, rounds: int | None = None) -> Iterator[Floats]:
        """Grow it, and give the margins after each round."""
        margins, rounds = self.margins(ensemble), rounds or self.library.rounds
        for place in range(1, rounds + 1):
            gradient, hessian = self.derivatives(margins)
            ensemble.grow(self.sign * gradient, hessian)
            yield (margins := self.margins(ensemble, finished=place == rounds))


def sigmoid(logits: Floats) -> Singles:
    """Several times as fast as SciPy's, which would take as long as growing the trees."""
    chances: Singles = 0.5 + 0.5 * np.tanh(0.5 * logits.astype(np.float32))
    return chances
