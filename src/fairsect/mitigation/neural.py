"""A multilayer perceptron trained with the fairness penalty.

This module holds the scikit-learn estimator: it validates the parameters, standardises the features
and predicts with NumPy. Only fitting needs torch, and its loop is in `training.py`.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect._core.text import as_ordered_tuple, whole_number
from fairsect.meta import MetaMetric
from fairsect.meta.part import checked_number
from fairsect.mitigation.estimator import PenalisedClassifier
from fairsect.mitigation.goal import above_zero, non_negative
from fairsect.mitigation.objective import FairObjective
from fairsect.mitigation.penalty import Target


class FairMLPClassifier(PenalisedClassifier):
    """A ReLU network, trained by Adam on mean log loss + strength · max(0, score − tolerance).

    That is `fair_objective`, on minibatches. It trains without the penalty at first. It stops once
    the held-out loss plus the penalty has not improved for `patience` epochs, and keeps the best
    weights. Features are standardised. Fitting needs the torch extra.

    Args:
        metric: The base metric, which must be a rate of decisions.
        meta: The meta-metric, as a name or an object.
        strength: λ, the weight of the penalty.
        tolerance: The score up to which there is no penalty.
        target: Penalise the score of the "decisions", or of the "probabilities".
        selection_share: The share of people to select, such as 0.3. By default, a penalty on the
            decisions keeps the plain model's.
        reference: The subgroup for one-vs-reference.
        pos_label: The positive class, where that is unclear and matters.
        hidden_layer_sizes: The width of each hidden layer.
        batch_size: The rows in a minibatch.
        learning_rate: Adam's step size.
        alpha: The weight decay.
        warmup_epochs: The number of epochs without the penalty, at the start.
        max_epochs: The most epochs after the warm-up.
        validation_fraction: The share of rows held out for early stopping, if at least 20 rows.
        patience: How many epochs without improvement end the training.
        device: The torch device to train on. The fitted model predicts with NumPy.
        random_state: Seeds the initial weights, the held-out rows and the batches.

    Attributes:
        coefs_: Each layer's weights, shaped (input, output).
        intercepts_: Each layer's biases.
        mean_: Each feature's weighted mean, which is subtracted from it.
        scale_: Each feature's weighted standard deviation, or 1 for a constant feature.
        n_iter_: The epochs of training, with the warm-up.
        threshold_: The probability of `classes_[1]` above which it is predicted.
        classes_: The two classes, sorted.
        fairness_: The training rows' `Fairness`, or None if no attributes were given.

    Examples:
        >>> from fairsect.mitigation import FairMLPClassifier
        >>> X, y, sex = [[-2], [-1], [1], [2]] * 2, [0, 0, 1, 1] * 2, list("FFFFMMMM")
        >>> model = FairMLPClassifier(learning_rate=0.1, patience=1, random_state=0)
        >>> model.fit(X, y, sensitive_features=sex).predict([[-3], [3]]).tolist()
        [0, 1]
    """

    def __init__(
        self,
        *,
        metric: str = "selection_rate",
        meta: str | MetaMetric = "differential-fairness",
        strength: float = 0.1,
        tolerance: float = 0.0,
        target: Target = "decisions",
        selection_share: float | None = None,
        reference: object = None,
        pos_label: object = None,
        hidden_layer_sizes: Sequence[int] = (16, 16, 16),
        batch_size: int = 256,
        learning_rate: float = 0.003,
        alpha: float = 1e-4,
        warmup_epochs: int = 10,
        max_epochs: int = 500,
        validation_fraction: float = 0.1,
        patience: int = 15,
        device: Any = "cpu",
        random_state: Any = None,
    ) -> None:
        self.metric = metric
        self.meta = meta
        self.strength = strength
        self.tolerance = tolerance
        self.target = target
        self.selection_share = selection_share
        self.reference = reference
        self.pos_label = pos_label
        self.hidden_layer_sizes = hidden_layer_sizes
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.warmup_epochs = warmup_epochs
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.device = device
        self.random_state = random_state

    def _logits(self, X: Any) -> Floats:
        layer = (X - self.mean_) / self.scale_
        for weights, biases in zip(self.coefs_[:-1], self.intercepts_[:-1], strict=True):
            layer = np.maximum(layer @ weights + biases, 0)
        logits: Floats = layer @ self.coefs_[-1][:, 0] + self.intercepts_[-1]
        return logits

    def _shift(self, amount: float) -> None:
        self.intercepts_[-1] += amount

    def _make_constant(self, logit: float) -> None:
        self.coefs_[-1] = 0 * self.coefs_[-1]
        self.intercepts_[-1] = np.array([logit])

    def _train(self, X: Any, objective: FairObjective, sign: float) -> str | None:
        import_module("fairsect.mitigation.torch")  # Says what to install if torch is missing.
        from fairsect.mitigation.training import Hyperparameters, train_network

        layer_sizes = as_ordered_tuple(self.hidden_layer_sizes, "hidden_layer_sizes")
        hyperparameters = Hyperparameters(
            hidden_layer_sizes=[whole_number(size, "a layer's size", 1) for size in layer_sizes],
            batch_size=whole_number(self.batch_size, "batch_size", 1),
            learning_rate=above_zero(self.learning_rate, "learning_rate"),
            weight_decay=non_negative(self.alpha, "alpha"),
            warmup_epochs=whole_number(self.warmup_epochs, "warmup_epochs"),
            max_epochs=whole_number(self.max_epochs, "max_epochs", 1),
            validation_fraction=checked_number(
                self.validation_fraction,
                lambda fraction: 0 <= fraction < 1,
                "validation_fraction",
                "from 0 to below 1",
            ),
            patience=whole_number(self.patience, "patience", 1),
        )
        standardised = self._fit_standardisation(X, objective.people.weights)
        network = train_network(
            standardised, objective, hyperparameters, self.device, self.random_state
        )
        self.coefs_: list[Floats] = network.weights
        self.intercepts_: list[Floats] = network.biases
        self.n_iter_ = network.epochs
        # The network learned logits of the positive class, which may not be `classes_[1]`.
        self.coefs_[-1] = sign * self.coefs_[-1]
        self.intercepts_[-1] = sign * self.intercepts_[-1]
        return None if network.converged else "raise max_epochs or learning_rate"

    def _fit_standardisation(self, X: Any, weights: Floats) -> Any:
        """Set `mean_` and `scale_`, and return the standardised features."""
        self.mean_ = np.average(X, axis=0, weights=weights)
        deviation = np.sqrt(np.average((X - self.mean_) ** 2, axis=0, weights=weights))
        # A deviation this small is only the rounding error of a constant feature.
        self.scale_ = np.where(deviation > 1e-12 * np.abs(self.mean_), deviation, 1.0)
        return ((X - self.mean_) / self.scale_).astype(X.dtype)
