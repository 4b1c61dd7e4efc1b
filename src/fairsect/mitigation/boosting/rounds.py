"""The boosting loop: log loss, plus each row's cost of being selected.

A decision has no slope, so a row counts as selected by a sigmoid about the cut-off. The costs then
bear on the people near it, and the ranking of the others is left to the log loss.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.verdict import exceeds
from fairsect.mitigation.boosting.library import FittedBooster, Library, LogLoss, Singles, sigmoid
from fairsect.mitigation.goal import Goal, People, labels_read
from fairsect.mitigation.measuring import measure_sums, sums_of
from fairsect.mitigation.penalty import Penalty
from fairsect.mitigation.share import cutoff_within, near, share_above_zero
from fairsect.table.statistics import WEIGHT

# MERGED from mitigation.boosting.membership:
# Soft costs: a row bears each subgroup's cost by the chance, given its features, that it is one.
#
# With its own subgroup's cost, trees can meet a limit by memorising who is in a small subgroup,
# which
# does nothing for new people. The chances serve training alone, and are no part of the booster.


# The most subgroups, and the most rows × subgroups, whose chances are worked out by default.
MAX_SUBGROUPS, MAX_CHANCES = 200, 40_000_000


@dataclass(frozen=True, eq=False)
class Membership:
    """Each row's chance of being in each of some cells, shaped (row, cell)."""

    cells: Indices
    chances: Singles

    @classmethod
    def learn(cls, loss: LogLoss, X: Any, people: People, goal: Goal) -> Self:
        """A model for each label that the rate reads, or one for all where it reads none."""
        weights = people.weights / people.person
        if all(metric.label == "none" for metric in goal.metrics):
            views = [(1, weights, np.ones(len(weights)))]
        else:
            labels = sorted({label for rate in goal.metrics for label in labels_read(rate)})
            by_label = loss.label_chances(loss.targets)
            views = [(y, weights * (people.positive == y), by_label[y]) for y in labels]
        cells, columns = [], []
        for label, own, of_label in views:
            subgroups = np.unique(people.subgroup_of[own > 0])
            codes = np.searchsorted(subgroups, people.subgroup_of) * (own > 0)
            chances = of_label[:, None] * np.ones(len(subgroups), np.float32)
            if len(subgroups) > 1:
                chances *= softmax(loss.library.membership_margins(X, codes, own), axis=1)
            # Each cell's cost then falls on as much weight as it has.
            chances *= np.bincount(codes, own) / (weights @ chances)
            cells.append(2 * subgroups + label)
            columns.append(chances.astype(np.float32))
        return cls(np.concatenate(cells), np.hstack(columns))

    def spread(self, costs: Floats) -> Singles:
        """The rows' costs, from the cells'."""
        return self.chances @ costs.ravel()[self.cells].astype(np.float32)


def affordable(people: People) -> bool:
    count = len(people.subgroups)
    return count <= MAX_SUBGROUPS and count * len(people.weights) <= MAX_CHANCES


# MERGED from mitigation.boosting.costs:
# What it costs to select a person of each cell, learned from the decisions of each round.
#
# A cell is a subgroup and a label. A cost is in logits: it is how far that cell's cut-off would
# have
# to move. While the score is over the limit the costs follow its slopes, and within it they fade.


# What the costs would settle at, on average over the people at the cut-off, if the limit were never
# met, and how fast that grows for as long as it is not.
FIRST_PUSH, PUSH_GROWTH, MAX_PUSH = 4.0, 0.5, 100.0
# The costs' pace is this times the learning rate, or enough to turn over twice in the rounds.
PACE, MAX_PACE = 0.2, 0.25


@dataclass(eq=False)
class Costs:
    goal: Goal
    people: People
    at_most: float
    min_size: int
    # Each round's part in the costs. Following one round's slopes alone, they swing wildly.
    pace: float

    by_cell: Floats = field(init=False)

    def __post_init__(self) -> None:
        people = self.people
        self.by_cell, self._push = np.zeros_like(people.cell_weights), FIRST_PUSH
        self._size, self._random = 0.0, np.random.default_rng(0)
        self._penalty = Penalty.of(self.goal, people.subgroups, 0.0, "decisions")
        self._penalty.check_differences_affordable()
        # Multiplies the weights, to count in people: the penalty smooths by one of them.
        self._taking_part = cells_taking_part(self.goal, people, self.min_size) / people.person

    def allow(self, decisions: NDArray[np.bool_]) -> bool:
        return not exceeds(self._score(sums_of(self.people, decisions)), self.at_most)

    def update(self, decisions: NDArray[np.bool_], at_cutoff: Floats) -> float:
        """Take in a round's decisions, and say how far they are from the limit.

        `at_cutoff` is each label's share of the people at the cut-off. The distance is 0 within the
        limit, and otherwise roughly the share of decisions that must change.
        """
        people, push = self.people, np.zeros_like(self.by_cell)
        sums = sums_of(people, decisions)
        score, distance = self._score(sums), 0.0
        if exceeds(score, self.at_most):
            selected = sums[WEIGHT, ..., 1] * self._taking_part
            everyone = people.cell_weights * self._taking_part
            slopes = self._slopes(selected, everyone)
            if not np.isfinite(score):
                score = self.at_most + float(self._penalty(selected, everyone))
            # Scores come in many units, so only the slopes' proportions are kept. What they have in
            # common would only move the share selected.
            near = people.cell_weights / people.cell_weights.sum(axis=0) * at_cutoff
            centred = slopes - (near * slopes).sum()
            size = (near * np.abs(centred)).sum()
            if not (self.goal.meta.is_relative or self.goal.meta.is_quadratic):
                # Where large subgroups' slopes cancel, the small ones' must not be magnified.
                size = self._size = max(size, self._size)
            if size > 0:
                push = self._push * centred / size
            reach = (everyone * np.abs(slopes)).sum()
            distance = max((score - self.at_most) / (reach or 1.0), 1e-12)
            self._push = min(self._push * (1 + PUSH_GROWTH * self.pace), MAX_PUSH)
        else:
            self._push = max(self._push * (1 - PUSH_GROWTH * self.pace), FIRST_PUSH)
        self.by_cell = (1 - self.pace) * self.by_cell + self.pace * push
        return distance

    def _score(self, sums: Floats) -> float:
        """As an audit would give it."""
        return measure_sums(self.goal, self.people, sums, False, self.min_size, "none").value

    def _slopes(self, selected: Floats, everyone: Floats) -> Floats:
        """A maximum's slope is all on one subgroup, though on new rows its rivals could set it.

        So the slopes are taken with the rates moved both ways by a draw of their sampling error.
        """
        if self.goal.meta.counts_by_size:
            return self._penalty.slopes(selected, everyone)
        rates = selected.sum(axis=0) / np.maximum(everyone.sum(axis=0), 1)
        errors = self._random.normal(size=selected.shape) * np.sqrt(everyone * rates * (1 - rates))
        moved = (np.clip(selected + each, 0, everyone) for each in (errors, -errors))
        slopes: Floats = np.mean([self._penalty.slopes(each, everyone) for each in moved], axis=0)
        return slopes


def pace_of(library: Library) -> float:
    return min(max(PACE * library.learning_rate, 2 / library.rounds), MAX_PACE)


def cells_taking_part(goal: Goal, people: People, min_size: int) -> NDArray[np.bool_]:
    """All but the cells of rates with too few people, shaped (subgroup, label)."""
    rows = people.by_cell((people.weights > 0).astype(float))
    taking_part = np.ones(rows.shape, bool)
    for rate in goal.metrics:
        small = rows[:, labels_read(rate)].sum(axis=1) < min_size
        taking_part[np.ix_(small, labels_read(rate))] = False
    return taking_part


# MERGED from mitigation.boosting.cross_fitting:
# What the plain model does with rows that it has not seen.
#
# Trees that memorise their labels decide their own rows unlike any others: every true positive rate
# is 1, and every share is the base rate. A limit or a share held on those rows says nothing of new
# ones. So they learn each row's out-of-fold prediction instead, which knows nothing of its own
# label.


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


# MERGED from mitigation.boosting.rounds:
# The boosting loop: log loss, plus each row's cost of being selected.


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
