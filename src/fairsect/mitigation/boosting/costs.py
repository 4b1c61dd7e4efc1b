"""The costs of selection that push a booster's decisions toward the fairness limit.

A *cell* is one subgroup and one label, and each cell has a cost of selecting one of its people. The
unit is the logit: a cost of 1 has about the effect of raising that cell's cut-off by 1.

`Costs` updates the costs after every round, by a heuristic akin to dual ascent on Lagrange
multipliers. `Membership` optionally spreads the cells' costs over the rows by predicted subgroup.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.evidence import Evidence
from fairsect.inference.verdict import exceeds
from fairsect.mitigation.boosting.library import Library
from fairsect.mitigation.boosting.loss import LogLoss, Singles
from fairsect.mitigation.goal import Goal, People, denominator_labels
from fairsect.mitigation.measuring import measure_evidence, subgroup_rates
from fairsect.mitigation.penalty import Penalty
from fairsect.table.statistics import WEIGHT

# The multiplier is the mean absolute cost, among the people at the cut-off, that the costs would
# approach if the limit were never met. It changes by MULTIPLIER_GROWTH × the step size per round.
MIN_MULTIPLIER = 4.0
MAX_MULTIPLIER = 100.0
MULTIPLIER_GROWTH = 0.5

# The costs' step size is this multiple of the learning rate, up to a maximum.
STEP_PER_LEARNING_RATE = 0.2
MAX_STEP_SIZE = 0.25

# By default, soft costs are used only up to this many subgroups, and this many rows × subgroups.
MAX_MEMBERSHIP_SUBGROUPS = 200
MAX_MEMBERSHIP_ENTRIES = 40_000_000


class Costs:
    """Each cell's cost of selection, as an exponential moving average over the rounds.

        costs ← (1 − step) × costs + step × multiplier × direction

    While the score is over the limit, the direction is the normalised gradient of the score in the
    cells' selected weights, and the multiplier grows. Within the limit, the direction is 0, so the
    costs decay. Averaging is needed because costs that follow one round's gradient oscillate.

    Attributes:
        by_cell: The current costs, shaped (subgroup, label). They start at 0.
    """

    def __init__(
        self, goal: Goal, people: People, at_most: float, min_size: int, library: Library
    ) -> None:
        self.goal = goal
        self.people = people
        self.at_most = at_most
        self.min_size = min_size
        self.by_cell: Floats = np.zeros_like(people.cell_weights)
        # With few rounds, the step must be large enough for the average to be renewed twice.
        step_size = max(STEP_PER_LEARNING_RATE * library.learning_rate, 2 / library.rounds)
        self._step_size = min(step_size, MAX_STEP_SIZE)
        self._multiplier = MIN_MULTIPLIER
        self._largest_norm = 0.0
        self._rng = np.random.default_rng(0)
        self._penalty = Penalty.of(goal, people.subgroups, 0.0, "decisions")
        self._penalty.check_gradient_size()
        # Converts a cell's weight to people, the unit of the penalty's smoothing. It is 0 for the
        # cells that do not count toward the limit.
        self._people_per_weight = large_enough_cells(goal, people, min_size) / people.person_weight

    def meets_limit(self, decisions: NDArray[np.bool_]) -> bool:
        """Return whether the score of these decisions is within the limit."""
        return not exceeds(self._score(self.people.confusion_sums(decisions)), self.at_most)

    def update(self, decisions: NDArray[np.bool_], labels_at_cutoff: Floats) -> float:
        """Update the costs from one round's decisions, and return their distance from the limit.

        Args:
            decisions: Each row's decision, shaped (row,).
            labels_at_cutoff: The probability of each label for a row at the cut-off, shaped (2,).

        Returns:
            0 within the limit. Otherwise, a first-order estimate of the share of decisions that
            would have to change to meet the limit.
        """
        sums = self.people.confusion_sums(decisions)
        score = self._score(sums)
        growth = MULTIPLIER_GROWTH * self._step_size
        if exceeds(score, self.at_most):
            selected = sums[WEIGHT, ..., 1] * self._people_per_weight
            everyone = self.people.cell_weights * self._people_per_weight
            gradient = self._gradient(selected, everyone)
            if not np.isfinite(score):  # The penalty is smoothed, and so is always finite.
                score = self.at_most + float(self._penalty(selected, everyone))
            target = self._target_costs(gradient, labels_at_cutoff)
            change_if_all_flipped = (everyone * np.abs(gradient)).sum()
            distance = max((score - self.at_most) / (change_if_all_flipped or 1.0), 1e-12)
            self._multiplier = min(self._multiplier * (1 + growth), MAX_MULTIPLIER)
        else:
            target, distance = np.zeros_like(self.by_cell), 0.0
            self._multiplier = max(self._multiplier * (1 - growth), MIN_MULTIPLIER)
        self.by_cell = (1 - self._step_size) * self.by_cell + self._step_size * target
        return distance

    def _score(self, sums: Floats) -> float:
        """Return the score that an audit would give, without the penalty's smoothing."""
        evidence = [
            Evidence(subgroup_rates(self.goal, metric, self.people, sums, self.min_size), "none")
            for metric in self.goal.metrics
        ]
        return measure_evidence(self.goal.meta, evidence).value

    def _gradient(self, selected: Floats, everyone: Floats) -> Floats:
        """Return the score's gradient in each cell's selected count, shaped (subgroup, label).

        The gradient of a maximum falls wholly on the worst subgroup, although on new rows a close
        rival could be worst. So unless the score is size-weighted, the gradient is averaged over
        an antithetic pair of random perturbations (randomised smoothing). The perturbations have
        the binomial standard error of each cell's count.
        """
        if self.goal.meta.counts_by_size:
            return self._penalty.cell_gradient(selected, everyone)
        pooled_rates = selected.sum(axis=0) / np.maximum(everyone.sum(axis=0), 1)
        standard_errors = np.sqrt(everyone * pooled_rates * (1 - pooled_rates))
        noise = self._rng.normal(size=selected.shape) * standard_errors
        gradients = [
            self._penalty.cell_gradient(np.clip(selected + shift, 0, everyone), everyone)
            for shift in (noise, -noise)
        ]
        gradient: Floats = np.mean(gradients, axis=0)
        return gradient

    def _target_costs(self, gradient: Floats, labels_at_cutoff: Floats) -> Floats:
        """Return the gradient, centred and rescaled so that its mean size is the multiplier.

        Both means are over the people at the cut-off. Centring removes a common cost, which would
        only move the share selected. Rescaling removes the unit of the meta-metric.
        """
        cell_weights = self.people.cell_weights
        shares_at_cutoff = cell_weights / cell_weights.sum(axis=0) * labels_at_cutoff
        centred = gradient - (shares_at_cutoff * gradient).sum()
        norm = (shares_at_cutoff * np.abs(centred)).sum()
        if not (self.goal.meta.is_relative or self.goal.meta.is_quadratic):
            # The large subgroups' gradients can cancel in one round. Dividing by that round's small
            # norm would magnify the costs of the small subgroups.
            norm = self._largest_norm = max(norm, self._largest_norm)
        if norm > 0:
            target: Floats = self._multiplier * centred / norm
            return target
        return np.zeros_like(gradient)


def large_enough_cells(goal: Goal, people: People, min_size: int) -> NDArray[np.bool_]:
    """Return which cells count toward the limit, shaped (subgroup, label).

    A cell does not count if it is part of a rate whose denominator has under `min_size` rows.
    """
    row_counts = people.by_cell((people.weights > 0).astype(float))
    is_large = np.ones(row_counts.shape, bool)
    for metric in goal.metrics:
        labels = denominator_labels(metric)
        is_small = row_counts[:, labels].sum(axis=1) < min_size
        is_large[np.ix_(is_small, labels)] = False
    return is_large


@dataclass(frozen=True, eq=False)
class Membership:
    """The probability that each row is in each cell, given its features. Used for soft costs.

    If each row bears the cost of its true cell, trees can meet the limit by memorising who is in a
    small subgroup, which does nothing for new people. With soft costs, a row bears its expected
    cost, Σ P(cell | features) × cost of the cell. The probabilities are used only in training.

    Attributes:
        cells: The flat indices of the cells that are modelled.
        probabilities: Shaped (row, modelled cell).
    """

    cells: Indices
    probabilities: Singles

    @staticmethod
    def is_affordable(people: People) -> bool:
        """Return whether the matrix of probabilities is small enough to compute by default."""
        n_subgroups = len(people.subgroups)
        return (
            n_subgroups <= MAX_MEMBERSHIP_SUBGROUPS
            and n_subgroups * len(people.weights) <= MAX_MEMBERSHIP_ENTRIES
        )

    @classmethod
    def learn(cls, loss: LogLoss, X: Any, people: People, goal: Goal) -> Self:
        """Estimate P(cell | features) as P(label | features) × P(subgroup | label, features).

        The first factor comes from the loss's targets. The second comes from a small multiclass
        booster for each label that the base metric uses.
        """
        weights = people.weights / people.person_weight
        # Each model has a label, the weights of the rows that it learns from, and P(label | row).
        if goal.needs_labels:
            labels = sorted({label for rate in goal.metrics for label in denominator_labels(rate)})
            by_label = loss.label_probabilities(loss.targets)
            models = [
                (label, weights * (people.positive == label), by_label[label]) for label in labels
            ]
        else:
            # Both labels of a subgroup have the same gradient, so one model covers all the rows.
            models = [(1, weights, np.ones(len(weights)))]

        cells, columns = [], []
        for label, model_weights, label_probabilities in models:
            subgroups = np.unique(people.subgroup_of[model_weights > 0])
            codes = np.searchsorted(subgroups, people.subgroup_of) * (model_weights > 0)
            probabilities = label_probabilities[:, None] * np.ones(len(subgroups), np.float32)
            if len(subgroups) > 1:
                margins = loss.library.membership_margins(X, codes, model_weights)
                probabilities *= softmax(margins, axis=1)
            # Rescale each column, so that a cell's cost falls on as much weight as the cell has.
            probabilities *= np.bincount(codes, model_weights) / (weights @ probabilities)
            cells.append(2 * subgroups + label)
            columns.append(probabilities.astype(np.float32))
        return cls(np.concatenate(cells), np.hstack(columns))

    def expected_costs(self, cell_costs: Floats) -> Singles:
        """Return each row's expected cost, from costs shaped (subgroup, label)."""
        return self.probabilities @ cell_costs.ravel()[self.cells].astype(np.float32)
