"""Logistic regression under a fairness penalty, without torch."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from fairsect._core.subgroups import Floats, factorize_rows, sum_by_bin
from fairsect._core.text import whole_number
from fairsect.meta import MetaMetric
from fairsect.meta.part import checked_number
from fairsect.mitigation.estimator import PenalisedClassifier
from fairsect.mitigation.goal import People
from fairsect.mitigation.objective import FairObjective
from fairsect.mitigation.penalty import Target

# MERGED from mitigation.descent:
# L-BFGS for objectives with kinks, which a maximum or an absolute gap always has.
#
# SciPy's line search wants the strong Wolfe condition, which never holds at a kink, and so gives up
# early. With the weak Wolfe condition BFGS follows the kink (Lewis and Overton, 2013).


ValueAndGradient = Callable[[Floats], tuple[float, Floats]]
Preconditioner = Callable[[Floats], Floats]

MEMORY = 100
WINDOW = 10
MAX_TRIALS = 30


def descend(
    objective: ValueAndGradient,
    point: Floats,
    precondition: Preconditioner,
    max_steps: int,
    tolerance: float,
) -> tuple[Floats, int, bool]:
    """The point reached, the steps taken, and whether it converged."""
    value, gradient = objective(point)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    values = deque([value], maxlen=WINDOW + 1)
    for step in range(1, max_steps + 1):
        direction = _direction(gradient, history, precondition)
        found = _line_search(objective, point, value, gradient, direction)
        if found is None:
            return point, step, True
        move, value, new_gradient = found
        if move @ (new_gradient - gradient) > 0:
            history.append((move, new_gradient - gradient))
        point, gradient = point + move, new_gradient
        values.append(value)
        if len(values) > WINDOW and values[0] - value < tolerance:
            return point, step, True
    return point, max_steps, False


def _direction(
    gradient: Floats, history: deque[tuple[Floats, Floats]], precondition: Preconditioner
) -> Floats:
    """The two-loop recursion."""
    alphas = []
    for move, change in reversed(history):
        alphas.append(move @ gradient / (move @ change))
        gradient = gradient - alphas[-1] * change
    direction = precondition(gradient)
    for (move, change), alpha in zip(history, reversed(alphas), strict=True):
        direction = direction + (alpha - change @ direction / (move @ change)) * move
    return -direction


def _line_search(
    objective: ValueAndGradient, point: Floats, value: float, gradient: Floats, direction: Floats
) -> tuple[Floats, float, Floats] | None:
    """A step that meets the Armijo condition and, if one can be found, the weak Wolfe one."""
    slope = gradient @ direction
    short, long, length, best = 0.0, np.inf, 1.0, None
    for _ in range(MAX_TRIALS if slope < -1e-15 else 0):
        new_value, new_gradient = objective(point + length * direction)
        if not new_value < value + 1e-4 * length * slope:
            long = length
        else:
            short, best = length, (length * direction, new_value, new_gradient)
            if new_gradient @ direction >= 0.9 * slope:
                break
        length = 2 * length if long == np.inf else (short + long) / 2
    return best


# MERGED from mitigation.linear:
# Logistic regression under a fairness penalty, without torch.


# With more features than this, the preconditioner is the Hessian's diagonal alone.
MAX_DENSE_FEATURES = 1500


class FairLogisticRegression(PenalisedClassifier):
    """Logistic regression that minimises mean log loss + strength · max(0, score − tolerance).

    That is `fair_objective`, plus scikit-learn's L2 penalty. It needs no attributes to predict.

    Args:
        metric: The base metric, which must be a rate of decisions.
        meta: The meta-metric, as a name or an object.
        strength: λ. At 0 this is scikit-learn's `LogisticRegression`.
        tolerance: ε₁, the score up to which there is no penalty.
        target: Penalise the score of the "decisions", or of the "probabilities".
        selection_share: The share of people to select, such as 0.3. By default, a penalty on the
            decisions keeps the plain model's.
        reference: The subgroup for one-vs-reference.
        pos_label: The positive class, where that is unclear and matters.
        C: The inverse of the L2 penalty's strength, as in scikit-learn.
        max_iter: The most steps of the descent.
        tol: The descent has converged once ten steps gain less than this.
        random_state: Unused, since the fit draws nothing at random.

    Attributes:
        coef_: The coefficients, shaped (1, feature).
        intercept_: The intercept, shaped (1,).
        n_iter_: The steps of the descent, without the penalty and then with it.
        threshold_: The probability of `classes_[1]` above which it is predicted.
        classes_: The two classes, sorted.
        fairness_: The training rows' `Fairness`, or None if no attributes were given.

    Examples:
        Half of each sex is selected, so the gap is 0.

        >>> from fairsect.mitigation import FairLogisticRegression
        >>> X, y, sex = [[-2], [-1], [1], [2]] * 2, [0, 0, 1, 1] * 2, list("FFFFMMMM")
        >>> model = FairLogisticRegression(meta="max:one-vs-all").fit(X, y, sensitive_features=sex)
        >>> model.predict([[-3], [3]]).tolist(), model.fairness_.decisions.value
        ([0, 1], 0.0)
    """

    _accept_sparse = "csr"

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
        C: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-4,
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
        self.C = C
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _logits(self, X: Any) -> Floats:
        logits: Floats = X @ self.coef_[0] + self.intercept_[0]
        return logits

    def _shift(self, amount: float) -> None:
        self.intercept_ += amount

    def _make_constant(self, logit: float) -> None:
        self.coef_: Floats = np.zeros_like(self.coef_)
        self.intercept_: Floats = np.array([logit])

    def _train(self, X: Any, objective: FairObjective, sign: float) -> str | None:
        X, people = _distinct_rows(X.astype(np.float64, copy=False), objective.people)
        ridge = 1 / checked_number(self.C, lambda c: c > 0, "C", "above 0") / people.weights.sum()
        steps = whole_number(self.max_iter, "max_iter", least=1)
        plain = _RidgeObjective(X, replace(objective, people=people, strength=0.0), ridge)
        stages = [(plain, self.tol / 1e5)]
        if objective.strength:
            objective.cell_penalty.check_differences_affordable()
            stages.append((replace(plain, on_logits=replace(objective, people=people)), self.tol))

        parameters, self.n_iter_ = np.zeros(X.shape[1] + 1), 0
        for stage, tol in stages:
            preconditioner = plain.preconditioner(parameters)
            parameters, taken, converged = descend(stage, parameters, preconditioner, steps, tol)
            self.n_iter_ += taken
        self.coef_, self.intercept_ = sign * parameters[None, :-1], sign * parameters[-1:]
        return None if converged else "raise max_iter or tol"


def _distinct_rows(X: Any, people: People) -> tuple[Any, People]:
    """Equal rows as one weighted row, in a fixed order.

    A descent along kinks magnifies rounding, so the order of the rows would change the model.
    """
    rows = np.flatnonzero(people.weights)
    # Two random projections tell rows apart, without sorting on every column.
    axes = [np.random.default_rng(seed).random(X.shape[1]) for seed in (0, 1)]
    projections = [X @ a if sparse.issparse(X) else np.einsum("ij,j->i", X, a) for a in axes]
    codes = [np.unique(each[rows], return_inverse=True)[1] for each in projections]
    distinct, first = factorize_rows([people.cell_of[rows], *codes], len(rows))
    weights = sum_by_bin(distinct, people.weights[rows], len(first))
    return X[rows[first]], replace(people.take(rows[first]), weights=weights)


@dataclass(frozen=True, eq=False)
class _RidgeObjective:
    """The objective plus an L2 penalty, in the coefficients followed by the intercept."""

    X: Any
    on_logits: FairObjective
    ridge: float

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        coefficients = parameters[:-1]
        value, by_logit = self.on_logits(self.X @ coefficients + parameters[-1])
        value += float(self.ridge / 2 * coefficients @ coefficients)
        return value, np.append(self.X.T @ by_logit + self.ridge * coefficients, by_logit.sum())

    def preconditioner(self, parameters: Floats) -> Preconditioner:
        """The inverse Hessian of the plain loss, which makes the features' units irrelevant."""
        probabilities = expit(self.X @ parameters[:-1] + parameters[-1])
        curvatures = self.on_logits.people.shares * (probabilities * (1 - probabilities) + 0.01)
        ridge = np.append(np.full(self.X.shape[1], self.ridge), 0)
        weighted = sparse.diags_array(curvatures) @ self.X
        if self.X.shape[1] > MAX_DENSE_FEATURES:
            squares = self.X.multiply(weighted) if sparse.issparse(self.X) else self.X * weighted
            diagonal = np.append(np.ravel(squares.sum(axis=0)), curvatures.sum()) + ridge
            return lambda gradient: gradient / diagonal
        inner, edge = self.X.T @ weighted, np.ravel(weighted.sum(axis=0))[:, None]
        inner = inner.toarray() if sparse.issparse(inner) else inner
        hessian = np.block([[inner, edge], [edge.T, curvatures.sum()]])
        factor = linalg.cho_factor(hessian + np.diag(ridge + 1e-10 * hessian.diagonal()))
        return lambda gradient: linalg.cho_solve(factor, gradient)
