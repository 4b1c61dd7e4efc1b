"""A preliminary fit that estimates how the plain booster would behave on new rows.

Trees that memorise their training labels treat those rows unlike new ones: every true positive rate
is 1, and the share selected equals the base rate. A limit or a share that holds on such rows says
nothing about new people.

The remedy is *cross-fitting*. The plain model is fitted by K-fold cross-validation, and the fair
model then learns each row's calibrated out-of-fold probability in place of its label, as in model
distillation. That probability does not depend on the row's own label, so it cannot be memorised.

Cross-fitting takes K extra fits. With plenty of rows, a short *pilot* fit first tests whether the
trees overfit enough to need it.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from fairsect._core.subgroups import Floats, Indices
from fairsect.mitigation.boosting.loss import LogLoss, sigmoid
from fairsect.mitigation.goal import People
from fairsect.mitigation.share import share_above_zero

N_FOLDS = 4
# The out-of-fold loss is evaluated at this many rounds, spaced geometrically.
N_CHECKPOINTS = 12
# Cross-fitting needs MIN_CLASS_ROWS rows in each class. With plenty, a pilot fit decides.
MIN_CLASS_ROWS = 20
PLENTY_OF_CLASS_ROWS = 5000

# The *length* of a fit is its learning rate × its rounds. The pilot covers the full fit's length,
# up to PILOT_MAX_LENGTH, at PILOT_SPEEDUP times the learning rate, up to PILOT_MAX_RATE.
PILOT_SPEEDUP = 5
PILOT_MAX_RATE = 0.5
PILOT_MAX_LENGTH = 8.0
# Bounds the pilot's Newton steps, which would diverge on a rare class at so high a learning rate.
PILOT_MAX_STEP = 4.0
# The trees count as memorising if the training loss is below this fraction of the held-out loss.
MEMORISED_LOSS_RATIO = 0.7


@dataclass(frozen=True, eq=False)
class PlainEstimate:
    """What the preliminary fit found.

    Attributes:
        share: The share that the plain model selects.
        margin_deviation: The weighted standard deviation of the plain model's margins.
        loss: The loss for the fair model to minimise. Cross-fitting replaces its targets.
        out_of_fold_decisions: The plain model's decisions, shaped (row,), if it was cross-fitted.
    """

    share: float
    margin_deviation: float
    loss: LogLoss
    out_of_fold_decisions: NDArray[np.bool_] | None = None


def estimate_plain_model(loss: LogLoss, people: People, cross_fit: bool | None) -> PlainEstimate:
    """Estimate the plain model by cross-fitting, or else by a pilot fit.

    If `cross_fit` is None, it is used when a class has few rows or the pilot shows memorisation.
    """
    if cross_fit is False or _rarer_class_rows(people) < MIN_CLASS_ROWS:
        margins, _ = _pilot_fit(loss)
    else:
        folds = _stratified_folds(people)
        if cross_fit or not has_plenty_of_rows(people):
            return _cross_fit(loss, people, folds)
        training, held_out = loss.restricted_to(folds > 0), loss.restricted_to(folds == 0)
        margins, fraction_fitted = _pilot_fit(training)
        # The full fit overfits more than a pilot that stops early. The power is a rule of thumb.
        loss_ratio = (training(margins) / held_out(margins)) ** (1 / math.sqrt(fraction_fitted))
        if loss_ratio < MEMORISED_LOSS_RATIO:
            return _cross_fit(loss, people, folds)
    share = share_above_zero(margins, people.weights)
    return PlainEstimate(share, _standard_deviation(margins, people), loss)


def has_plenty_of_rows(people: People) -> bool:
    """Return whether both classes are large enough that memorisation is not the default worry."""
    return _rarer_class_rows(people) >= PLENTY_OF_CLASS_ROWS


def _rarer_class_rows(people: People) -> int:
    return int(np.bincount(people.positive[people.weights > 0], minlength=2).min())


def _stratified_folds(people: People) -> Indices:
    """Assign each row a fold, stratified by subgroup, label and whether the row has any weight."""
    n_rows = len(people.weights)
    shuffled = np.random.default_rng(0).permutation(n_rows)
    strata = people.subgroup_of + len(people.subgroups) * (
        people.positive + 2 * (people.weights > 0)
    )
    folds = np.empty(n_rows, np.intp)
    folds[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(n_rows) % N_FOLDS
    return folds


def _pilot_fit(loss: LogLoss) -> tuple[Floats, float]:
    """Return a quick fit's margins, and the fraction of the full fit's length that it covered."""
    library = loss.library
    full_length = library.learning_rate * library.rounds
    if library.drops_trees:
        # DART shrinks its trees in every round, so fewer and longer rounds give a different model.
        length, rounds = full_length, library.rounds
    else:
        length = min(full_length, PILOT_MAX_LENGTH)
        faster_rate = min(PILOT_SPEEDUP * library.learning_rate, PILOT_MAX_RATE)
        rounds = math.ceil(round(length / max(library.learning_rate, faster_rate), 6))
    bounded = replace(loss, max_step=PILOT_MAX_STEP)
    margins_by_round = bounded.boost(bounded.start(length / rounds), rounds)
    final_margins = deque(margins_by_round, maxlen=1).pop()
    return final_margins, length / full_length


def _cross_fit(loss: LogLoss, people: People, folds: Indices) -> PlainEstimate:
    """Boost one model per fold in step, and make their out-of-fold predictions the new targets.

    The targets come from the checkpoint with the lowest calibrated loss. The share and the
    decisions come from the last round, because the plain model runs all its rounds.
    """
    fold_losses = [loss.restricted_to(folds != fold) for fold in range(N_FOLDS)]
    fits = [fold_loss.boost(fold_loss.start()) for fold_loss in fold_losses]
    checkpoints = set(np.geomspace(1, loss.library.rounds, N_CHECKPOINTS).round().tolist())
    lowest_loss = math.inf
    for round_number, margins_by_fold in enumerate(zip(*fits, strict=True), start=1):
        if round_number in checkpoints:
            out_of_fold = np.choose(folds, margins_by_fold)
            calibrated = _platt_scale(out_of_fold, loss)
            calibrated_loss = loss(calibrated)
            if calibrated_loss < lowest_loss:
                lowest_loss, best_margins = calibrated_loss, calibrated

    targets = sigmoid(best_margins)
    # A row's own class weight would reveal its label, so it gets the expected class weight.
    weights = (people.weights * loss.mean_class_weight(targets)).astype(np.float32)
    return PlainEstimate(
        share=share_above_zero(out_of_fold, people.weights),
        margin_deviation=_standard_deviation(best_margins, people),
        loss=replace(loss, targets=targets, weights=weights),
        out_of_fold_decisions=out_of_fold > 0,
    )


def _platt_scale(margins: Floats, loss: LogLoss) -> Floats:
    """Calibrate margins by Platt scaling: a logistic regression of the labels on the margins.

    Early rounds are underconfident and late rounds overconfident, so their losses are comparable
    only after calibration.
    """
    # Large weights make the L2 penalty negligible. The parameter that would turn the penalty off
    # differs between versions of scikit-learn.
    weights = 100 * loss.weights / loss.weights.mean()
    regression = LogisticRegression().fit(margins[:, None], loss.targets, weights)
    slope, intercept = regression.coef_.item(), regression.intercept_.item()
    if slope > 0:
        calibrated: Floats = slope * margins + intercept
        return calibrated
    # If the features carry no signal, out-of-fold margins correlate negatively with the labels.
    return np.full(len(margins), loss.constant_margin)


def _standard_deviation(margins: Floats, people: People) -> float:
    return math.sqrt(people.shares @ (margins - people.shares @ margins) ** 2)
