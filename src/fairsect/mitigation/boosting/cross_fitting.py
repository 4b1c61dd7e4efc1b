"""What the plain model does with rows that it has not seen.

Trees that memorise their labels decide their own rows unlike any others: every true positive rate
is 1, and every share is the base rate. A limit or a share held on those rows says nothing of new
ones. So they learn each row's out-of-fold prediction instead, which knows nothing of its own label.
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

FOLDS, ROUNDS_TRIED = 4, 12
# The fewest rows of each class that are worth dealing into folds, and that make folds needless.
MIN_CLASS_ROWS, PLENTY_OF_CLASS_ROWS = 20, 5000
# The pilot has this many times fewer rounds, each that much longer, up to this learning rate. It
# stops at this sum of learning rates. Long steps would run away on a rare class without a bound.
PILOT_SPEEDUP, PILOT_MAX_RATE, PILOT_MAX_LENGTH, PILOT_MAX_STEP = 5, 0.5, 8.0, 4.0
# Trees memorise if their own rows' loss is under this part of other rows'.
MEMORISED_LOSS = 0.7


@dataclass(frozen=True, eq=False)
class Preview:
    """The plain model's share selected and its margins' deviation, and the loss to train on."""

    share: float
    spread: float
    loss: LogLoss
    # The plain model's decisions out of fold, if the loss was cross-fitted.
    out_of_fold: NDArray[np.bool_] | None = None


def preview(loss: LogLoss, people: People, cross_fit: bool | None) -> Preview:
    """With `cross_fit` None, the rows and a quick pilot fit decide."""
    if cross_fit is False or _rarer_class_rows(people) < MIN_CLASS_ROWS:
        margins, _ = _pilot(loss)
    else:
        folds = _folds(people)
        if cross_fit or not has_plenty_of_rows(people):
            return _cross_fit(loss, people, folds)
        seen, unseen = loss.on(folds > 0), loss.on(folds == 0)
        margins, length = _pilot(seen)
        # The whole fit memorises more than a pilot that stops early, roughly by this power.
        if (seen(margins) / unseen(margins)) ** (1 / math.sqrt(length)) < MEMORISED_LOSS:
            return _cross_fit(loss, people, folds)
    return Preview(share_above_zero(margins, people.weights), _spread(margins, people), loss)


def has_plenty_of_rows(people: People) -> bool:
    return _rarer_class_rows(people) >= PLENTY_OF_CLASS_ROWS


def _rarer_class_rows(people: People) -> int:
    return int(np.bincount(people.positive[people.weights > 0], minlength=2).min())


def _folds(people: People) -> Indices:
    """Each row's fold, with the classes and the subgroups spread evenly."""
    rows = len(people.weights)
    shuffled = np.random.default_rng(0).permutation(rows)
    kinds = people.subgroup_of + len(people.subgroups) * (
        people.positive + 2 * (people.weights > 0)
    )
    folds = np.empty(rows, np.intp)
    folds[shuffled[np.argsort(kinds[shuffled], kind="stable")]] = np.arange(rows) % FOLDS
    return folds


def _pilot(loss: LogLoss) -> tuple[Floats, float]:
    """A quick fit's margins, and the part of the whole fit's length that it covers."""
    rate = loss.library.learning_rate
    whole = rate * loss.library.rounds
    length = min(whole, PILOT_MAX_LENGTH)
    rounds = math.ceil(round(length / max(rate, min(PILOT_SPEEDUP * rate, PILOT_MAX_RATE)), 6))
    if loss.library.drops_trees:  # Dropout shrinks trees by the round, so none can be saved.
        length, rounds = whole, loss.library.rounds
    bounded = replace(loss, max_step=PILOT_MAX_STEP)
    [margins] = deque(bounded.boost(bounded.start(length / rounds), rounds), maxlen=1)
    return margins, length / whole


def _cross_fit(loss: LogLoss, people: People, folds: Indices) -> Preview:
    """The targets are the calibrated out-of-fold predictions of the round where those are best."""
    parts = [loss.on(folds != fold) for fold in range(FOLDS)]
    tried = set(np.geomspace(1, loss.library.rounds, ROUNDS_TRIED).round().tolist())
    lowest = math.inf
    for size, by_fold in enumerate(zip(*(p.boost(p.start()) for p in parts), strict=True), 1):
        if size in tried:
            margins = np.choose(folds, by_fold)
            calibrated = _calibrated(margins, loss)
            if (value := loss(calibrated)) < lowest:
                lowest, best = value, calibrated
    # A row's class weight would give its label away.
    chances = sigmoid(best)
    weights = (people.weights * loss.mean_class_weight(chances)).astype(np.float32)
    share, spread = share_above_zero(margins, people.weights), _spread(best, people)
    return Preview(share, spread, replace(loss, targets=chances, weights=weights), margins > 0)


def _calibrated(margins: Floats, loss: LogLoss) -> Floats:
    """Platt scaling, since early rounds are too timid and late ones too sure."""
    # Heavy rows weaken the L2 penalty, whose own parameter differs by scikit-learn's version.
    weights = 100 * loss.weights / loss.weights.mean()
    line = LogisticRegression().fit(margins[:, None], loss.targets, weights)
    # With nothing to learn, predictions out of fold run slightly the wrong way.
    slope, intercept = line.coef_.item(), line.intercept_.item()
    return slope * margins + intercept if slope > 0 else np.full(len(margins), loss.base)


def _spread(margins: Floats, people: People) -> float:
    return math.sqrt(people.shares @ (margins - people.shares @ margins) ** 2)
