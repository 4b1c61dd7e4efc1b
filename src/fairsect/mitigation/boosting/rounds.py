"""The boosting loop: log loss, plus each row's cost of being selected.

A decision has no slope, so a row counts as selected by a sigmoid about the cut-off. The costs then
bear on the people near it, and the ranking of the others is left to the log loss.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from fairsect.mitigation.boosting.costs import Costs
from fairsect.mitigation.boosting.cross_fitting import has_plenty_of_rows, preview
from fairsect.mitigation.boosting.library import FittedBooster
from fairsect.mitigation.boosting.loss import LogLoss, sigmoid
from fairsect.mitigation.boosting.membership import Membership, affordable
from fairsect.mitigation.share import cutoff_within, near

# The slope of that sigmoid, in logits. A gentle one makes the most accurate decisions, and a sharp
# one keeps more of the ranking, which is what those who select a set share go by.
SHARPNESS, SHARPNESS_AT_A_SHARE = 1.5, 2.0
# It is sharper where the margins' deviation is under this, or it would take in everyone.
USUAL_SPREAD = 1.5
# The part of a cost's slope that is added to the Hessian, so that no leaf leaps.
DAMPING = 0.15
# The errors that a round may make, for each decision that it is nearer to a limit that none meets.
PRICE_OF_DISTANCE = 3.0


ANY_SHARE = (0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Boosted:
    # Its margins are logits of the positive class.
    fitted: FittedBooster
    # The least and the greatest share that it may select.
    shares: tuple[float, float]
    # The plain model's, as estimated, if that is what is held.
    plain_share: float | None = None
    cross_fitted: bool = False


def fair_fit(
    loss: LogLoss,
    costs: Costs,
    X: Any,
    share: float | None,
    plain_fit: Callable[[], FittedBooster],
    *,
    soft_costs: bool | None,
    cross_fit: bool | None,
) -> Boosted:
    """Train within the costs' limit. A switch that is None is set to suit the rows."""
    people = costs.people
    plain = preview(loss, people, cross_fit)
    cross_fitted = plain.out_of_fold is not None
    if share is None and plain.out_of_fold is not None and costs.allow(plain.out_of_fold):
        fitted = plain_fit()
        if costs.allow(fitted.margins > 0):  # There is nothing to mend.
            return Boosted(fitted, ANY_SHARE)
    if soft_costs is None:
        # Trees cannot memorise large subgroups, and small ones hardly count in such a score.
        own_will_do = costs.goal.meta.counts_by_size and has_plenty_of_rows(people)
        soft_costs = affordable(people) and (cross_fitted or not own_will_do)
    soft = Membership.learn(plain.loss, X, people, costs.goal) if soft_costs else None
    held = plain.share if share is None else share
    # Where trees memorise, new rows stray from the share as it is, so there is no leeway to spend.
    shares = near(held) if share is None and not cross_fitted else (held, held)
    sharpness = SHARPNESS if share is None else SHARPNESS_AT_A_SHARE
    sharpness /= min(max(plain.spread / USUAL_SPREAD, 0.2), 1)
    fitted = _best_round(plain.loss, costs, soft, shares, sharpness)
    return Boosted(fitted, shares, plain.share if share is None else None, cross_fitted)


def _best_round(
    loss: LogLoss,
    costs: Costs,
    soft: Membership | None,
    shares: tuple[float, float],
    sharpness: float,
) -> FittedBooster:
    """The most accurate round of the later half that is within the limit, or else the nearest."""
    people, rounds, ensemble = costs.people, loss.library.rounds, loss.start()
    first = rounds if loss.library.drops_trees else (rounds + 1) // 2
    weights = people.weights.astype(np.float32)
    error_weights = people.shares * loss.class_weights[people.positive.astype(int)]
    error_weights /= error_weights.sum()

    margins, cutoff, lowest = loss.margins(ensemble), loss.base, (True, math.inf)
    for place in range(1, rounds + 1):
        gradient, hessian = loss.derivatives(margins)
        if is_pushed := costs.by_cell.any():
            # At the cut-off, a cost of 1 offsets the log loss's pull over 1 logit.
            chance = min(max(float(expit(cutoff)), 0.02), 0.98)
            by_cell = costs.by_cell * 4 * chance * (1 - chance) * loss.mean_class_weight(chance)
            slope = (
                soft.spread(by_cell) if soft else by_cell.astype(np.float32).take(people.cell_of)
            )
            selected = sigmoid(sharpness * (margins - cutoff))
            slope *= weights * selected * (1 - selected)
            gradient += slope
            hessian += DAMPING * np.abs(slope)
        ensemble.grow(loss.sign * gradient, hessian)
        margins = loss.margins(ensemble, finished=place == rounds)
        cutoff = cutoff_within(margins, people.weights, *shares)
        decisions = margins > cutoff
        distance = costs.update(decisions, np.array(loss.label_chances(expit(cutoff))))
        if place >= first:
            # Until a push there is no swing to choose from, and the latest is the plain model.
            errors = error_weights @ (decisions != people.positive) if is_pushed else 0.0
            if (rank := (distance > 0, errors + PRICE_OF_DISTANCE * distance)) <= lowest:
                lowest, best_size, best_margins = rank, ensemble.size, margins
    return FittedBooster(ensemble.export(best_size), best_size, best_margins)
