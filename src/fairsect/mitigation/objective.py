"""The penalised log loss that the linear and neural classifiers minimise.

    objective(z) = weighted mean of [log(1 + exp(z)) − y·z] + λ · max(0, score(z) − tolerance)

Here z holds one logit per row, y is 1 for the positive class, and λ is the strength. The objective
is a function of the logits alone, so any model can use it. `penalty.py` defines the second term:
decisions are relaxed by a sigmoid, and with NumPy the score's gradient in the subgroups' totals
comes from central finite differences.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import column_or_1d

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect.meta import MetaMetric
from fairsect.meta.profile import Array, asarray_like
from fairsect.mitigation.goal import Goal, People, binary_classes, non_negative, read_share
from fairsect.mitigation.measuring import measure
from fairsect.mitigation.penalty import Penalty, Target, logit_vector
from fairsect.sources.row_arrays import check_aligned, check_length


def fair_objective(
    y: Any,
    *,
    sensitive_features: Any,
    metric: str = "selection_rate",
    meta: str | MetaMetric = "differential-fairness",
    strength: float = 0.1,
    tolerance: float = 0.0,
    target: Target = "decisions",
    selection_share: float | None = None,
    reference: object = None,
    pos_label: object = None,
    sample_weight: Any = None,
) -> "FairObjective":
    """Build the objective that the fair classifiers minimise, for your own model and optimiser.

    It needs no torch. Multiply its gradient by your model's Jacobian: for logits `X @ w`, the
    gradient in `w` is `X.T @ gradient`.

    Args:
        y: Labels of two classes.
        sensitive_features: Each row's attributes, as for `fairsect.score`.
        metric: The base metric, which must be a rate of decisions.
        meta: The meta-metric, as a name or an object.
        strength: λ, the weight of the penalty.
        tolerance: The score up to which there is no penalty.
        target: Penalise the score of the "decisions", or of the "probabilities".
        selection_share: Cut the decisions where they select this share, such as 0.3, rather than at
            a logit of 0. Cut your fitted model there too. The classifiers set it, by default to the
            plain model's share.
        reference: The subgroup for one-vs-reference.
        pos_label: The class whose logits you give, where that is unclear.
        sample_weight: A weight for each row, which counts like that many copies of it.

    Returns:
        A function of the logits, which gives the value and the gradient.

    Raises:
        FairsectError: An argument is invalid, or these rows have no score.

    Examples:
        Each group has one row of each class, so equal logits are perfectly fair.

        >>> from fairsect.mitigation import fair_objective
        >>> objective = fair_objective([0, 1, 0, 1], sensitive_features=["a", "a", "b", "b"])
        >>> float(objective.penalty([0, 0, 0, 0])), round(float(objective.value([0, 0, 0, 0])), 3)
        (0.0, 0.693)
    """
    goal = Goal.read(metric, meta, reference)
    strength = non_negative(strength, "strength")
    check_aligned(sensitive_features, y=y, sample_weight=sample_weight)
    y = column_or_1d(y)
    positive = goal.positive_class(binary_classes(y), pos_label, guess=False)
    people = People.read(sensitive_features, y == positive, sample_weight)
    people.require_both_classes()
    require_score(goal, people)
    penalty = Penalty.of(goal, people.subgroups, tolerance, target, read_share(selection_share))
    return FairObjective(people, penalty, strength)


@dataclass(frozen=True, eq=False, repr=False)
class FairObjective:
    """Mean log loss + strength · max(0, score − tolerance), as a function of each row's logit.

    `fair_objective` makes one. Lower is better. Call it for the value and the gradient.
    `value`, `loss` and `penalty` also take a torch tensor, and keep its graph.

    Attributes:
        strength: λ, the weight of the penalty.

    Examples:
        >>> from fairsect.mitigation import fair_objective
        >>> objective = fair_objective([0, 1], sensitive_features=["a", "b"], strength=0)
        >>> value, gradient = objective([0, 0])
        >>> round(value, 3), gradient.tolist()  # log 2, and (p − y) / n
        (0.693, [0.25, -0.25])
    """

    people: People
    cell_penalty: Penalty
    strength: float

    @property
    def subgroups(self) -> Subgroups:
        """The subgroups, whose `keys` are in the order of their codes."""
        return self.people.subgroups

    @property
    def codes(self) -> Indices:
        """Each row's index into `subgroups`."""
        return self.people.subgroup_of

    def __call__(self, logits: Any) -> tuple[float, Floats]:
        """The value and its gradient, as `scipy.optimize.minimize(jac=True)` takes them.

        Args:
            logits: The positive class's logit for each row, not its probability.

        Returns:
            The value, and its derivative in each row's logit.

        Raises:
            FairsectError: There is not one logit for each row, or the subgroups are too many.
        """
        people, penalty = self.people, self.cell_penalty
        logits = self._read(np.asarray(logits))
        value = self.loss(logits)
        gradient = people.shares * (expit(logits) - people.positive)
        if self.strength:
            centred = penalty.centre_on_cutoff(logits, people.weights)
            temperature = penalty.temperature(centred, people.weights)
            selected = expit(centred / temperature)
            excess, costs = self._costs(selected)
            # Chain rule: the cell's cost × the row's weight × the slope of the row's sigmoid.
            row_costs = costs.ravel()[people.cell_of] * people.weights
            partials = row_costs * selected * (1 - selected) / temperature
            value += self.strength * excess
            gradient += self.strength * penalty.logit_gradient(partials, centred, people)
        return float(value), gradient

    def value(self, logits: Any, running: Callable[[Array], Array] | None = None) -> Array:
        """The loss plus the strength times the penalty.

        Args:
            logits: The positive class's logit for each row.
            running: As for `penalty`.

        Returns:
            A scalar, which is a tensor if the logits are.
        """
        loss = self.loss(logits)
        return loss + self.strength * self.penalty(logits, running) if self.strength else loss

    def loss(self, logits: Any) -> Array:
        """The weighted mean of log(1 + exp(z)) − y·z, for logits z and labels y of 0 or 1.

        Args:
            logits: The positive class's logit for each row.

        Returns:
            A scalar, which is a tensor if the logits are.
        """
        logits, shares, labels = self._read(logits), self.people.shares, self.people.positive
        if isinstance(logits, np.ndarray):
            return shares @ (np.logaddexp(0, logits) - labels * logits)
        # torch's built-in log loss is a single graph node, which speeds up a small network a lot.
        from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

        return log_loss(
            logits, logits.new_tensor(labels), logits.new_tensor(shares), reduction="sum"
        )

    def penalty(self, logits: Any, running: Callable[[Array], Array] | None = None) -> Array:
        """max(0, score − tolerance), before it is multiplied by the strength.

        Args:
            logits: The positive class's logit for each row.
            running: For minibatches: turns these rows' totals into running ones. Totals are the
                selected weight and all weight, shaped (2, subgroup, label).

        Returns:
            A scalar, which is a tensor if the logits are.
        """
        logits, people = self._read(logits), self.people
        totals = self.cell_penalty.cell_totals(
            logits, people.cell_of, asarray_like(people.weights, logits)
        )
        return self.cell_penalty(*(running(totals) if running else totals))

    def costs(self, selected: Any) -> tuple[float, Floats]:
        """The penalty of given decisions, and what selecting one more person would add to it.

        Cost-sensitive learners, such as boosting on hard decisions, need these costs.

        Args:
            selected: Each row's decision, or its probability of a positive one.

        Returns:
            The penalty, and its derivative in the selected weight of each cell, shaped
            (subgroup, label). A row's cost is `costs[codes, y]`, with 1 for the positive class.

        Raises:
            FairsectError: There is not one value from 0 to 1 for each row, or the subgroups are
                too many.

        Examples:
            Each rate is smoothed by adding one person at the pooled rate of ½, which gives 2.5/4
            and 1.5/4.

            >>> from fairsect.mitigation import fair_objective
            >>> objective = fair_objective(
            ...     [0, 1, 1, 0, 0, 1], sensitive_features=list("aaabbb"), meta="max:one-vs-all"
            ... )
            >>> penalty, costs = objective.costs([0, 1, 1, 0, 0, 1])
            >>> round(penalty, 2), costs.round(2).tolist()
            (0.25, [[0.25, 0.25], [-0.25, -0.25]])
        """
        selected = np.ravel(np.asarray(selected, float))
        check_length("selected", len(selected), len(self.codes))
        if not (selected.min() >= 0 and selected.max() <= 1):
            raise FairsectError(
                "selected is missing or outside 0 to 1.", "give decisions or probabilities."
            )
        return self._costs(selected)

    def take(self, rows: Indices) -> "FairObjective":
        """The same objective on some of the rows, such as a minibatch.

        Args:
            rows: Their positions.

        Returns:
            An objective that takes one logit for each of those rows.
        """
        return FairObjective(self.people.take(rows), self.cell_penalty, self.strength)

    def _costs(self, selected: Floats) -> tuple[float, Floats]:
        """Compute `costs` for a `selected` that is known to be valid."""
        selected_weights = self.people.by_cell(self.people.weights * selected)
        everyone = self.people.cell_weights
        penalty = float(self.cell_penalty(selected_weights, everyone))
        return penalty, self.cell_penalty.cell_gradient(selected_weights, everyone)

    def _read(self, logits: Any) -> Array:
        logits = logit_vector(logits)
        check_length("logits", len(logits), len(self.codes))
        return logits


def require_score(goal: Goal, people: People, min_size: int = 1) -> None:
    """Raise an error if no model has a score on these rows, so that the penalty is always 0."""
    # A probability of ½ puts every row in every denominator that it could be in.
    even_odds = np.full(len(people.positive), 0.5)
    undefined = measure(goal, people, even_odds, min_size=min_size, method="none").undefined
    if undefined:
        raise FairsectError(
            f"the penalty is undefined, because {undefined}.", "check sensitive_features."
        )
