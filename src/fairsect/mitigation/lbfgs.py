"""Preconditioned L-BFGS with a weak Wolfe line search, for objectives that are not smooth.

The fairness penalty has kinks, because it is built from maxima and absolute values. SciPy's L-BFGS
requires the strong Wolfe condition, which cannot hold at a kink, and so stops early. With the weak
Wolfe condition, BFGS keeps making progress along the kink: see Lewis and Overton (2013),
"Nonsmooth optimization via quasi-Newton methods".

Points, steps and gradients are all shaped (parameter,).
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairsect._core.subgroups import Floats

ValueAndGradient = Callable[[Floats], tuple[float, Floats]]
# Multiplies a vector by a fixed approximation of the inverse Hessian.
Preconditioner = Callable[[Floats], Floats]
# Curvature pairs (s, y), oldest first: a step, and the change in the gradient over that step.
History = deque[tuple[Floats, Floats]]

HISTORY_SIZE = 100
# Convergence is judged over this many steps, because a single step along a kink can gain little.
CONVERGENCE_WINDOW = 10
MAX_LINE_SEARCH_TRIALS = 30
# The constants c₁ and c₂ of the Wolfe conditions.
SUFFICIENT_DECREASE = 1e-4
CURVATURE = 0.9


class Minimum(NamedTuple):
    point: Floats
    iterations: int
    converged: bool


def minimise(
    objective: ValueAndGradient,
    point: Floats,
    precondition: Preconditioner,
    max_iterations: int,
    tolerance: float,
) -> Minimum:
    """Minimise `objective`, starting from `point`.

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
            return Minimum(point, iteration, converged=True)
        step, value, new_gradient = accepted
        gradient_change = new_gradient - gradient
        # Only a pair with positive curvature keeps the Hessian estimate positive definite.
        if step @ gradient_change > 0:
            history.append((step, gradient_change))
        point, gradient = point + step, new_gradient
        recent_values.append(value)
        if len(recent_values) > CONVERGENCE_WINDOW and recent_values[0] - value < tolerance:
            return Minimum(point, iteration, converged=True)
    return Minimum(point, max_iterations, converged=False)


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
