"""The torch training loop of `FairMLPClassifier`: minibatch Adam with warm-up and early stopping.

The first epochs minimise the log loss alone. Later epochs add the fairness penalty, computed on a
moving average of the subgroups' counts, because one minibatch holds too few rows of a small
subgroup. Training stops when the objective has not improved for `patience` epochs, and the weights
of the best epoch are returned.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.mitigation.objective import FairObjective
from fairsect.mitigation.torch import RunningTotals

# If fewer rows than this would be held out, early stopping uses the training rows instead.
MIN_VALIDATION_ROWS = 20
# An epoch that lowers the best objective by less than this counts against the patience.
MIN_IMPROVEMENT = 1e-4
# An epoch repeats its pass over a small data set until it has taken this many steps. One or two
# steps are too few to judge progress by.
MIN_STEPS_PER_EPOCH = 4
# The least weight of a new batch in the moving average of the subgroups' counts.
MIN_RHO = 0.1


@dataclass(frozen=True)
class Hyperparameters:
    """The validated parameters of `FairMLPClassifier`, which documents them."""

    hidden_layer_sizes: Sequence[int]
    batch_size: int
    learning_rate: float
    weight_decay: float
    warmup_epochs: int
    max_epochs: int
    validation_fraction: float
    patience: int


@dataclass(frozen=True, eq=False)
class Network:
    """A trained network. Each layer has weights shaped (input, output) and biases (output,)."""

    weights: list[Floats]
    biases: list[Floats]
    epochs: int
    converged: bool


def train_network(
    X: Floats, objective: FairObjective, settings: Hyperparameters, device: Any, random_state: Any
) -> Network:
    """Train a ReLU network on standardised features, shaped (row, feature)."""
    rng, people = check_random_state(random_state), objective.people
    model = _Perceptron(_to_tensor(X, device), settings.hidden_layer_sizes, rng)
    optimiser = torch.optim.Adam(
        model.parameters, settings.learning_rate, weight_decay=settings.weight_decay
    )
    training, validation = _split_rows(people.weights, settings.validation_fraction, rng)
    n_batches = math.ceil(len(training) / settings.batch_size)
    running_totals = RunningTotals(
        len(people.subgroups), people.weights[training].sum(), max(MIN_RHO, 1 / n_batches)
    ).to(model.features)
    on_validation, on_training = objective.take(validation), objective.take(training)

    def run_epoch(epoch_objective: FairObjective) -> None:
        for _ in range(math.ceil(MIN_STEPS_PER_EPOCH / n_batches)):
            for batch in np.array_split(rng.permutation(training), n_batches):
                optimiser.zero_grad()
                value = epoch_objective.take(batch).value(model(batch), running_totals.update)
                value.backward()
                optimiser.step()

    def stopping_criterion() -> float:
        """Return the validation loss plus the penalty on the training rows.

        The validation rows are too few to estimate the rates of small subgroups.
        """
        with torch.no_grad():
            value: float = on_validation.loss(model(validation)).item()
            if objective.strength:
                value += objective.strength * on_training.penalty(model(training)).item()
        if not math.isfinite(value):
            raise FairsectError("the training diverged.", "lower learning_rate or strength.")
        return value

    warmup_epochs = settings.warmup_epochs if objective.strength else 0
    for _ in range(warmup_epochs):
        run_epoch(replace(objective, strength=0.0))

    best_parameters, best_value = model.parameters, math.inf
    epochs = stalled_epochs = 0
    while epochs < settings.max_epochs and stalled_epochs < settings.patience:
        run_epoch(objective)
        epochs += 1
        value = stopping_criterion()
        stalled_epochs = 0 if value < best_value - MIN_IMPROVEMENT else stalled_epochs + 1
        if value < best_value:
            best_value = value
            best_parameters = [parameter.detach().clone() for parameter in model.parameters]

    arrays = [parameter.cpu().numpy().astype(np.float64) for parameter in best_parameters]
    n_layers = len(model.weights)
    return Network(
        weights=arrays[:n_layers],
        biases=arrays[n_layers:],
        epochs=warmup_epochs + epochs,
        converged=stalled_epochs >= settings.patience,
    )


class _Perceptron:
    """A ReLU network with one output, bound to the features that it is trained on."""

    def __init__(
        self, features: Tensor, hidden_layer_sizes: Sequence[int], rng: np.random.RandomState
    ) -> None:
        self.features = features
        self.weights: list[Tensor] = []
        self.biases: list[Tensor] = []
        for n_inputs, n_outputs in pairwise([features.shape[1], *hidden_layer_sizes, 1]):
            # LeCun normal initialisation. NumPy draws it, so that it is the same on every device.
            initial = rng.normal(0, math.sqrt(1 / n_inputs), (n_inputs, n_outputs))
            self.weights.append(features.new_tensor(initial, requires_grad=True))
            self.biases.append(features.new_zeros(n_outputs, requires_grad=True))
        self.parameters = [*self.weights, *self.biases]

    def __call__(self, rows: Indices) -> Tensor:
        """Return the logits of the rows at these positions."""
        layer = self.features.index_select(0, torch.as_tensor(rows, device=self.features.device))
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            layer = torch.relu(layer @ weights + biases)
        return (layer @ self.weights[-1] + self.biases[-1])[:, 0]


def _split_rows(
    weights: Floats, validation_fraction: float, rng: np.random.RandomState
) -> tuple[Indices, Indices]:
    """Split the rows that have any weight, at random, into training and validation rows."""
    rows = rng.permutation(np.flatnonzero(weights))
    n_validation = round(validation_fraction * len(rows))
    if n_validation < MIN_VALIDATION_ROWS:
        return rows, rows
    return rows[n_validation:], rows[:n_validation]


def _to_tensor(X: Floats, device: Any) -> Tensor:
    """Copy the features to the device, in double precision only if that device is the CPU."""
    try:
        resolved = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError):
        raise FairsectError(f"torch cannot use the device {device!r}.", "try 'cpu'.") from None
    # Accelerators are slow in double precision, or lack it.
    use_double = X.dtype == np.float64 and resolved.type == "cpu"
    return torch.tensor(X, dtype=torch.float64 if use_double else torch.float32, device=resolved)
