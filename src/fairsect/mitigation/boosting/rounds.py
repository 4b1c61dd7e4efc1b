"""The training loop of fair boosting: Newton boosting on the log loss plus costs of selection.

Each round does four things:

1. It adds each row's cost of being selected to the gradient of the log loss.
2. It grows trees on that gradient.
3. It moves the cut-off, if necessary, to hold the share selected.
4. It scores the resulting decisions, and updates the costs (see `costs.py`).

A hard decision has no gradient, so a row counts as selected by s = sigmoid(k·(margin − cut-off)),
where k is the sharpness. A cost's gradient is proportional to s·(1 − s). It therefore moves the
rows near the cut-off, and leaves the ranking of the other rows to the log loss.

Margins are logits of the positive class, shaped (row,).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from fairsect._core.subgroups import Floats
from fairsect.mitigation.boosting.costs import Costs, Membership
from fairsect.mitigation.boosting.cross_fitting import estimate_plain_model, has_plenty_of_rows
from fairsect.mitigation.boosting.library import FittedBooster
from fairsect.mitigation.boosting.loss import LogLoss, Singles, sigmoid
from fairsect.mitigation.share import cutoff_for_share_range, share_range_around

# The sharpness k. A lower value gives more accurate decisions. A higher value disturbs the ranking
# less, which matters more to a user who selects a fixed share.
SHARPNESS = 1.5
SHARPNESS_AT_FIXED_SHARE = 2.0
# If the margins' standard deviation is below this, k is raised in proportion, up to five times.
# Otherwise every row would count as near the cut-off.
TYPICAL_MARGIN_DEVIATION = 1.5
# This fraction of the size of a cost's gradient is added to the Hessian, to damp the Newton step.
DAMPING = 0.15
# Rounds that miss the limit are ranked by error rate + DISTANCE_WEIGHT × distance from the limit.
DISTANCE_WEIGHT = 3.0

ANY_SHARE = (0.0, 1.0)


@dataclass(frozen=True, eq=False)
class BoostingResult:
    """A trained booster, before its cut-off is built in.

    Attributes:
        fitted: The booster, with its margins as logits of the positive class.
        share_range: The lowest and highest shares that the cut-off may select.
        plain_share: The plain model's estimated share, if that is the share that was held.
        cross_fitted: Whether the trees learned out-of-fold predictions in place of the labels.
    """

    fitted: FittedBooster
    share_range: tuple[float, float]
    plain_share: float | None = None
    cross_fitted: bool = False


def fit_within_limit(
    loss: LogLoss,
    costs: Costs,
    X: Any,
    share: float | None,
    plain_fit: Callable[[], FittedBooster],
    *,
    soft_costs: bool | None,
    cross_fit: bool | None,
) -> BoostingResult:
    """Train a booster whose decisions aim to meet the limit of `costs`.

    Args:
        loss: The estimator's log loss on the training rows.
        costs: The costs of selection, which this function updates.
        X: The features, from which soft costs predict the subgroups.
        share: The share to select, or None to keep the plain model's share.
        plain_fit: Fits the plain model, which is returned if it is shown to meet the limit already.
        soft_costs: Whether to use `Membership`, or None to decide from the data.
        cross_fit: Whether to cross-fit, or None to decide from the data.
    """
    goal, people = costs.goal, costs.people
    plain = estimate_plain_model(loss, people, cross_fit)
    out_of_fold = plain.out_of_fold_decisions
    cross_fitted = out_of_fold is not None
    if share is None and out_of_fold is not None and costs.meets_limit(out_of_fold):
        fitted = plain_fit()
        if costs.meets_limit(fitted.margins > 0):
            return BoostingResult(fitted, ANY_SHARE)

    if soft_costs is None:
        # Trees cannot memorise a large subgroup, and a size-weighted score hardly counts the rest.
        hard_costs_suffice = (
            goal.meta.counts_by_size and has_plenty_of_rows(people) and not cross_fitted
        )
        soft_costs = Membership.is_affordable(people) and not hard_costs_suffice
    membership = Membership.learn(plain.loss, X, people, goal) if soft_costs else None

    if share is not None:
        share_range = (share, share)
    elif cross_fitted:
        # When trees memorise, the share on new rows drifts anyway, so no leeway is allowed here.
        share_range = (plain.share, plain.share)
    else:
        share_range = share_range_around(plain.share)
    sharpness = SHARPNESS if share is None else SHARPNESS_AT_FIXED_SHARE
    sharpness /= min(max(plain.margin_deviation / TYPICAL_MARGIN_DEVIATION, 0.2), 1)

    fitted = _boost(plain.loss, costs, membership, share_range, sharpness)
    return BoostingResult(fitted, share_range, plain.share if share is None else None, cross_fitted)


def _boost(
    loss: LogLoss,
    costs: Costs,
    membership: Membership | None,
    share_range: tuple[float, float],
    sharpness: float,
) -> FittedBooster:
    """Run every round, and return the booster as it stood at the best round of the second half.

    The costs oscillate around the limit, so the last round need not be the best. The best round is
    the most accurate that meets the limit. If none does, accuracy is traded against distance from
    the limit. DART cannot go back to an earlier round, so it keeps the last.
    """
    people, n_rounds = costs.people, loss.library.rounds
    first_eligible_round = n_rounds if loss.library.drops_trees else (n_rounds + 1) // 2
    weights = people.weights.astype(np.float32)
    error_weights = people.shares * loss.class_weights[people.positive.astype(int)]
    error_weights /= error_weights.sum()

    ensemble = loss.start()
    margins, cutoff = loss.margins(ensemble), loss.constant_margin
    best_rank = (True, math.inf)
    for round_number in range(1, n_rounds + 1):
        gradient, hessian = loss.derivatives(margins)
        has_costs = costs.by_cell.any()
        if has_costs:
            selected = sigmoid(sharpness * (margins - cutoff))
            cost_gradient = _row_costs(loss, costs, membership, cutoff)
            cost_gradient *= weights * selected * (1 - selected)
            gradient += cost_gradient
            hessian += DAMPING * np.abs(cost_gradient)
        ensemble.grow(loss.sign * gradient, hessian)

        margins = loss.margins(ensemble, finished=round_number == n_rounds)
        cutoff = cutoff_for_share_range(margins, people.weights, *share_range)
        decisions = margins > cutoff
        distance = costs.update(decisions, np.array(loss.label_probabilities(expit(cutoff))))

        if round_number >= first_eligible_round:
            # While there are no costs, rounds tie and the latest wins, as in plain boosting.
            error_rate = error_weights @ (decisions != people.positive) if has_costs else 0.0
            rank = (distance > 0, error_rate + DISTANCE_WEIGHT * distance)
            if rank <= best_rank:
                best_rank, best_size, best_margins = rank, ensemble.size, margins
    return FittedBooster(ensemble.export(best_size), best_size, best_margins)


def _row_costs(
    loss: LogLoss, costs: Costs, membership: Membership | None, cutoff: float
) -> Singles:
    """Return each row's cost of selection in the units of the loss's gradient, shaped (row,).

    At the cut-off, where the probability is p, the log loss has curvature p·(1 − p) times the class
    weight, and s·(1 − s) is ¼. Multiplying the costs by four times that curvature makes a cost of 1
    balance the log loss's gradient over one logit.
    """
    p = min(max(float(expit(cutoff)), 0.02), 0.98)
    cell_costs: Floats = costs.by_cell * 4 * p * (1 - p) * loss.mean_class_weight(p)
    if membership is not None:
        return membership.expected_costs(cell_costs)
    return cell_costs.astype(np.float32).take(costs.people.cell_of)
