"""The training loop of fair boosting: Newton boosting on the log loss plus costs of selection.

`fit_within_limit` is the entry point. It first estimates how the plain model would behave on new
rows (`_estimate_plain_model`). Then each round does four things:

1. It adds each row's cost of being selected to the gradient of the log loss.
2. It grows trees on that gradient.
3. It moves the cut-off, if necessary, to hold the share selected.
4. It scores the resulting decisions, and updates the costs.

`Costs` keeps one cost for each *cell*, which is one subgroup and one label. The costs play the part
of Lagrange multipliers, and their update is a heuristic akin to dual ascent. Their unit is the
logit: a cost of 1 has about the effect of raising that cell's cut-off by 1. `Membership` optionally
spreads the cells' costs over the rows by predicted subgroup.

A hard decision has no gradient, so a row counts as selected by s = sigmoid(k·(margin − cut-off)),
where k is the sharpness. A cost's gradient is proportional to s·(1 − s). It therefore moves the
rows near the cut-off, and leaves the ranking of the other rows to the log loss.

Margins are logits of the positive class, shaped (row,).
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.evidence import Evidence
from fairsect.inference.verdict import exceeds
from fairsect.mitigation.boosting.library import FittedBooster, Library, LogLoss, Singles, sigmoid
from fairsect.mitigation.goal import (
    Goal,
    People,
    cutoff_for_share_range,
    denominator_labels,
    share_above_zero,
    share_range_around,
)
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

# The number of folds in cross-fitting.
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
    plain = _estimate_plain_model(loss, people, cross_fit)
    out_of_fold = plain.out_of_fold_decisions
    cross_fitted = out_of_fold is not None
    if share is None and out_of_fold is not None and costs.meets_limit(out_of_fold):
        fitted = plain_fit()
        if costs.meets_limit(fitted.margins > 0):
            return BoostingResult(fitted, ANY_SHARE)

    if soft_costs is None:
        # Trees cannot memorise a large subgroup, and a size-weighted score hardly counts the rest.
        hard_costs_suffice = (
            goal.meta.counts_by_size and _has_plenty_of_rows(people) and not cross_fitted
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


def _estimate_plain_model(loss: LogLoss, people: People, cross_fit: bool | None) -> PlainEstimate:
    """Estimate the plain model by cross-fitting, or else by a pilot fit.

    Trees that memorise their training labels treat those rows unlike new ones: every true positive
    rate is 1, and the share selected equals the base rate. A limit or a share that holds on such
    rows says nothing about new people.

    The remedy is *cross-fitting*. The plain model is fitted by K-fold cross-validation, and the
    fair model then learns each row's calibrated out-of-fold probability in place of its label, as
    in model distillation. That probability comes from trees that never saw the row's label.

    Cross-fitting takes K extra fits. So if `cross_fit` is None, it is used only when a class has
    few rows, or when a short *pilot* fit shows that the trees overfit.
    """
    if cross_fit is False or _rarer_class_rows(people) < MIN_CLASS_ROWS:
        margins, _ = _pilot_fit(loss)
    else:
        folds = _stratified_folds(people)
        if cross_fit or not _has_plenty_of_rows(people):
            return _cross_fit(loss, people, folds)
        training, held_out = loss.restricted_to(folds > 0), loss.restricted_to(folds == 0)
        margins, fraction_fitted = _pilot_fit(training)
        # The full fit overfits more than a pilot that stops early. The power is a rule of thumb.
        loss_ratio = (training(margins) / held_out(margins)) ** (1 / math.sqrt(fraction_fitted))
        if loss_ratio < MEMORISED_LOSS_RATIO:
            return _cross_fit(loss, people, folds)
    share = share_above_zero(margins, people.weights)
    return PlainEstimate(share, _standard_deviation(margins, people), loss)


def _has_plenty_of_rows(people: People) -> bool:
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
    final_margins = deque(margins_by_round, maxlen=1).pop()  # Keeps only the last round's.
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
