"""Logistic regression with an L2 penalty and a fairness penalty, fitted by L-BFGS without torch.

L-BFGS runs twice. The first run solves ordinary L2-regularised logistic regression. The second adds
the fairness penalty, which is not convex, and starts from that solution. Both runs are
preconditioned by the Hessian of the ordinary loss.

The optimiser is written here because the penalty has kinks, from its maxima and absolute values.
SciPy's L-BFGS requires the strong Wolfe condition, which need not be attainable at a kink, and so
stops early. With the weak Wolfe condition, BFGS keeps making progress along the kink: see Lewis and
Overton (2013), "Nonsmooth optimization via quasi-Newton methods". The optimiser's points, steps and
gradients are all shaped (parameter,).
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from fairsect._core.subgroups import Floats, factorize_rows, sum_by_bin
from fairsect._core.text import whole_number
from fairsect.meta import MetaMetric
from fairsect.mitigation.estimator import PenalisedClassifier
from fairsect.mitigation.goal import People, above_zero
from fairsect.mitigation.objective import FairObjective
from fairsect.mitigation.penalty import Target

ValueAndGradient = Callable[[Floats], tuple[float, Floats]]
# Multiplies a vector by a fixed approximation of the inverse Hessian.
Preconditioner = Callable[[Floats], Floats]
# Curvature pairs (s, y), oldest first: a step, and the change in the gradient over that step.
History = deque[tuple[Floats, Floats]]

# The number of curvature pairs that L-BFGS remembers.
HISTORY_SIZE = 100
# Convergence is judged over this many steps, because a single step along a kink can gain little.
CONVERGENCE_WINDOW = 10
MAX_LINE_SEARCH_TRIALS = 30
# The constants c₁ and c₂ of the Wolfe conditions.
SUFFICIENT_DECREASE = 1e-4
CURVATURE = 0.9

# With more features than this, the preconditioner is the Hessian's diagonal alone.
MAX_DENSE_FEATURES = 1500


class FairLogisticRegression(PenalisedClassifier):
    """Logistic regression that minimises mean log loss + strength · max(0, score − tolerance).

    That is `fair_objective`, plus scikit-learn's L2 penalty. It needs no attributes to predict.

    Args:
        metric: The base metric, which must be a rate of decisions.
        meta: The meta-metric, as a name or an object.
        strength: λ. At 0 this is scikit-learn's `LogisticRegression`.
        tolerance: The score up to which there is no penalty.
        target: Penalise the score of the "decisions", or of the "probabilities".
        selection_share: The share of people to select, such as 0.3. By default, a penalty on the
            decisions keeps the plain model's.
        reference: The subgroup for one-vs-reference.
        pos_label: The positive class, where that is unclear and matters.
        C: The inverse of the L2 penalty's strength, as in scikit-learn.
        max_iter: The most iterations in each of the two L-BFGS runs: one without the fairness
            penalty, and then one with it.
        tol: The fit has converged once ten iterations lower the objective by less than this.
        random_state: Unused, since the fit draws nothing at random.

    Attributes:
        coef_: The coefficients, shaped (1, feature).
        intercept_: The intercept, shaped (1,).
        n_iter_: The total number of L-BFGS iterations, without the fairness penalty and with it.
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
        """Fit the coefficients. `sign` is +1 if `classes_[1]` is the positive class, else −1."""
        X, people = _merge_duplicate_rows(X.astype(np.float64, copy=False), objective.people)
        # scikit-learn's C applies to the summed loss, and this objective is the mean loss.
        ridge = 1 / above_zero(self.C, "C") / people.weights.sum()
        max_iter = whole_number(self.max_iter, "max_iter", least=1)
        plain = _RidgeObjective(X, replace(objective, people=people, strength=0.0), ridge)
        # The plain loss is smooth and convex, so it is cheap to solve precisely.
        stages = [(plain, self.tol / 1e5)]
        if objective.strength:
            objective.cell_penalty.check_gradient_size()
            penalised = _RidgeObjective(X, replace(objective, people=people), ridge)
            stages.append((penalised, self.tol))

        parameters = np.zeros(X.shape[1] + 1)
        self.n_iter_ = 0
        for stage, tolerance in stages:
            preconditioner = plain.preconditioner(parameters)
            minimum = _lbfgs(stage, parameters, preconditioner, max_iter, tolerance)
            parameters = minimum.point
            self.n_iter_ += minimum.iterations
        self.coef_ = sign * parameters[None, :-1]
        self.intercept_ = sign * parameters[-1:]
        return None if minimum.converged else "raise max_iter or tol"


def _merge_duplicate_rows(X: Any, people: People) -> tuple[Any, People]:
    """Merge identical rows into one row with their total weight, and sort the rows canonically.

    Optimising along kinks amplifies rounding errors. Without this step, shuffling the rows, or
    repeating a row in place of weighting it, would change the fitted model.
    """
    rows = np.flatnonzero(people.weights)
    codes = [people.cell_of[rows]]
    # Two fixed random projections identify a row's features, without a sort on every column.
    for seed in (0, 1):
        axis = np.random.default_rng(seed).random(X.shape[1])
        projection = X @ axis if sparse.issparse(X) else np.einsum("ij,j->i", X, axis)
        codes.append(np.unique(projection[rows], return_inverse=True)[1])
    merged_row_of, first_copy = factorize_rows(codes, len(rows))
    weights = sum_by_bin(merged_row_of, people.weights[rows], len(first_copy))
    return X[rows[first_copy]], replace(people.take(rows[first_copy]), weights=weights)


@dataclass(frozen=True, eq=False)
class _RidgeObjective:
    """objective(X·w + b) + ridge·‖w‖² / 2, as a function of the parameters [w, b].

    X is dense or sparse, and shaped (row, feature). The parameters are shaped (feature + 1,).
    """

    X: Any
    objective: FairObjective
    ridge: float

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the value and its gradient in the parameters."""
        coefficients, intercept = parameters[:-1], parameters[-1]
        value, logit_gradient = self.objective(self.X @ coefficients + intercept)
        value += float(self.ridge / 2 * coefficients @ coefficients)
        coefficient_gradient = self.X.T @ logit_gradient + self.ridge * coefficients
        return value, np.append(coefficient_gradient, logit_gradient.sum())

    def preconditioner(self, parameters: Floats) -> Preconditioner:
        """Return a solver for the Hessian of the regularised log loss at these parameters.

        The Hessian is [X 1]ᵀ·D·[X 1] plus the ridge, where D is diagonal and holds each row's
        share of the weight × p·(1 − p). It makes the steps independent of the features' units.
        """
        X = self.X
        probabilities = expit(X @ parameters[:-1] + parameters[-1])
        # The added 0.01 keeps the Hessian well conditioned where probabilities are near 0 or 1.
        curvatures = self.objective.people.shares * (probabilities * (1 - probabilities) + 0.01)
        ridge = np.append(np.full(X.shape[1], self.ridge), 0)
        weighted = sparse.diags_array(curvatures) @ X

        if X.shape[1] > MAX_DENSE_FEATURES:  # Jacobi preconditioner.
            squares = X.multiply(weighted) if sparse.issparse(X) else X * weighted
            diagonal = np.append(np.ravel(squares.sum(axis=0)), curvatures.sum()) + ridge
            return lambda gradient: gradient / diagonal

        gram = X.T @ weighted
        if sparse.issparse(gram):
            gram = gram.toarray()
        intercept_column = np.ravel(weighted.sum(axis=0))[:, None]
        hessian = np.block([[gram, intercept_column], [intercept_column.T, curvatures.sum()]])
        cholesky = linalg.cho_factor(hessian + np.diag(ridge + 1e-10 * hessian.diagonal()))
        return lambda gradient: linalg.cho_solve(cholesky, gradient)


class _Minimum(NamedTuple):
    point: Floats
    iterations: int
    converged: bool


def _lbfgs(
    objective: ValueAndGradient,
    point: Floats,
    precondition: Preconditioner,
    max_iterations: int,
    tolerance: float,
) -> _Minimum:
    """Minimise `objective` by preconditioned L-BFGS, starting from `point`.

    The search has converged when the line search finds no lower point, or when the last
    CONVERGENCE_WINDOW steps together lowered the objective by less than `tolerance`.
    """
    value, gradient = objective(point)
    history: History = deque(maxlen=HISTORY_SIZE)
    recent_values = deque([value], maxlen=CONVERGENCE_WINDOW + 1)
    for iteration in range(1, max_iterations + 1):
        direction = _search_direction(gradient, history, precondition)
        accepted = _weak_wolfe_search(objective, point, value, gradient, direction)
        if accepted is None:
            return _Minimum(point, iteration, converged=True)
        step, value, new_gradient = accepted
        gradient_change = new_gradient - gradient
        # Only a pair with positive curvature keeps the Hessian estimate positive definite.
        if step @ gradient_change > 0:
            history.append((step, gradient_change))
        point, gradient = point + step, new_gradient
        recent_values.append(value)
        if len(recent_values) > CONVERGENCE_WINDOW and recent_values[0] - value < tolerance:
            return _Minimum(point, iteration, converged=True)
    return _Minimum(point, max_iterations, converged=False)


def _search_direction(gradient: Floats, history: History, precondition: Preconditioner) -> Floats:
    """Return −H·gradient by the two-loop recursion (Nocedal and Wright, Algorithm 7.4).

    H is the L-BFGS estimate of the inverse Hessian, with the preconditioner as its initial matrix.
    """
    alphas = []
    for step, change in reversed(history):
        alpha = step @ gradient / (step @ change)
        gradient = gradient - alpha * change
        alphas.append(alpha)
    direction = precondition(gradient)
    for (step, change), alpha in zip(history, reversed(alphas), strict=True):
        beta = change @ direction / (step @ change)
        direction = direction + (alpha - beta) * step
    return -direction


def _weak_wolfe_search(
    objective: ValueAndGradient, point: Floats, value: float, gradient: Floats, direction: Floats
) -> tuple[Floats, float, Floats] | None:
    """Find a step length t by doubling and then bisection, for a direction d from the point x.

    The step must meet the Armijo condition, f(x + t·d) < f(x) + c₁·t·∇f(x)·d. The search ends
    early once the step also meets the weak Wolfe condition, ∇f(x + t·d)·d ≥ c₂·∇f(x)·d.

    Returns:
        The step t·d, and the value and gradient at its end. None if no step meets Armijo's.
    """
    slope = gradient @ direction
    if not slope < -1e-15:
        return None
    lower, upper, length = 0.0, np.inf, 1.0
    accepted = None
    for _ in range(MAX_LINE_SEARCH_TRIALS):
        new_value, new_gradient = objective(point + length * direction)
        if new_value < value + SUFFICIENT_DECREASE * length * slope:
            lower = length
            accepted = (length * direction, new_value, new_gradient)
            if new_gradient @ direction >= CURVATURE * slope:
                break
        else:
            upper = length
        length = 2 * length if upper == np.inf else (lower + upper) / 2
    return accepted
