"""Measure a fitted model on its training rows, and warn if training went wrong.

`Fairness` is the summary that an estimator keeps as `fairness_`. It holds the fairness score, the
accuracy and the AUC, and the limit and share that training aimed at, in order to report a miss.

`Performance` gives accuracy, recall and Youden's J from the overall confusion matrix. A model that
gives everyone the same decision has no gaps under any meta-metric, and is useless. So `Performance`
also checks that the fair model still tells the two classes apart.
"""

import math
import warnings
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from fairsect._core.errors import FairsectWarning
from fairsect._core.subgroups import Floats, describe
from fairsect._core.text import counted, listing
from fairsect.inference.verdict import beside, exceeds
from fairsect.mitigation.goal import Goal, People
from fairsect.mitigation.measuring import Measurement, measure
from fairsect.render.answer import capitalised

# The thresholds of the check for a nearly constant model. See `Performance.decides_nothing`.
MIN_ACCURACY_GAIN = 0.01
MIN_USE_OF_RARER_DECISION = 0.5
MIN_INFORMEDNESS = 0.05
# The user is warned if the rarer class keeps less than this fraction of its recall.
MIN_RECALL_KEPT = 0.7

# A miss is reported if the share selected is further than this from the share that the user asked
# for or, when none was asked for, from the plain model's share.
SHARE_SLACK = 0.01
PLAIN_SHARE_SLACK = 0.05


class ConstantModelWarning(FairsectWarning):
    """The model is constant, or as good as constant."""


class MissedTargetWarning(FairsectWarning):
    """Training did not meet its limit, or did not hold the share selected."""


@dataclass(frozen=True, repr=False)
class Fairness:
    """A fit's score on its training rows, beside the share selected, the accuracy and the AUC.

    These figures can flatter the model, so take verdicts from held-out rows, as `tradeoff` does.

    Attributes:
        decisions: The score of what `predict` gives.
        probabilities: The score with each person counted by `predict_proba`, or None if the model
            has none. Fair probabilities are not fair decisions. `FairThresholds` uses its
            estimator's scores here, or its own decisions if those scores are not from 0 to 1.
        selected: The share of people who get the positive decision.
        accuracy: The share of decisions that match the label.
        auc: The area under the ROC curve of the model's scores.
        at_most: The limit that training aimed at, or None.
        selection_share: The share that was asked for, or None.
        plain_selected: The share that the model selects without fairness, if that was to be held.
            For a booster it is an estimate of the share on new rows.
        calibration_gap: The absolute difference between a subgroup's mean `predict_proba` and its
            share of positive labels, averaged over subgroups by their size. It grows as training
            moves the probabilities toward parity.

    Examples:
        Group a's probabilities are near 1 and 1, and group b's near 1 and 0.

        >>> from fairsect.mitigation import FairLogisticRegression
        >>> X, y, group = [[9], [9], [9], [-9]], [1, 1, 1, 0], list("aabb")
        >>> model = FairLogisticRegression(meta="max:one-vs-all", strength=0)
        >>> fairness = model.fit(X, y, sensitive_features=group).fairness_
        >>> fairness.decisions.value, round(fairness.probabilities.value, 1)
        (0.5, 0.5)
        >>> fairness.selected, fairness.accuracy, fairness.auc
        (0.75, 1.0, 1.0)
    """

    decisions: Measurement
    probabilities: Measurement | None
    selected: float
    accuracy: float
    auc: float
    at_most: float | None = None
    selection_share: float | None = None
    plain_selected: float | None = None
    calibration_gap: float | None = None
    # Hard decisions stand in for the probabilities, so the text does not mention `predict_proba`.
    _probabilities_are_decisions: bool = field(default=False, compare=False)

    @classmethod
    def of(
        cls,
        goal: Goal,
        people: People,
        decisions: NDArray[np.bool_],
        scores: Floats,
        probabilities: Floats | None = None,
        *,
        min_size: int = 1,
        at_most: float | None = None,
        selection_share: float | None = None,
        plain_selected: float | None = None,
    ) -> Self:
        """Measure a model's decisions, scores and probabilities of the positive class."""
        of_probabilities = calibration_gap = None
        if probabilities is not None:
            of_probabilities = measure(goal, people, probabilities, min_size=min_size)
            residuals = people.by_cell(people.shares * (probabilities - people.positive))
            calibration_gap = float(np.abs(residuals.sum(axis=1)).sum())
        performance = Performance.of(people, decisions)
        return cls(
            decisions=measure(goal, people, decisions, min_size=min_size),
            probabilities=of_probabilities,
            selected=performance.selected,
            accuracy=performance.accuracy,
            auc=auc(people, scores),
            at_most=at_most,
            selection_share=selection_share,
            plain_selected=plain_selected,
            _probabilities_are_decisions=probabilities is not None
            and np.array_equal(probabilities, decisions),
            calibration_gap=calibration_gap,
        )

    @property
    def limit_met(self) -> bool | None:
        """Whether the decisions' score is within `at_most`, or None if there is no limit."""
        return None if self.at_most is None else not exceeds(self.decisions.value, self.at_most)

    @property
    def missed_limit(self) -> str | None:
        """A sentence reporting that the limit was not met, or None."""
        if self.at_most is None or self.limit_met:
            return None
        score = f"{self.decisions.meta} is {beside(self.decisions.value, self.at_most)}"
        return f"Training did not meet the limit of {self.at_most:g}: {score}."

    @property
    def missed_share(self) -> str | None:
        """A sentence reporting that the share selected was not held, or None."""
        selected, requested, plain = self.selected, self.selection_share, self.plain_selected
        if requested is not None:
            if abs(selected - requested) > SHARE_SLACK:
                return (
                    f"The model selects {selected:.1%}, not {requested:.1%}: equal scores are "
                    "treated alike."
                )
        elif plain is not None and abs(selected - plain) > PLAIN_SHARE_SLACK:
            return (
                f"The model selects {selected:.1%}, and the plain model {plain:.1%}. "
                "Set selection_share to hold it."
            )
        return None

    def __repr__(self) -> str:
        score = self.decisions
        shown = f"undefined, because {score.undefined}" if score.undefined else f"{score.value:.3g}"
        if score.interval:
            shown += " ({:.3g} to {:.3g})".format(*score.interval)
        if score.noise_floor is not None:
            shown += f", noise floor {score.noise_floor:.3g}"
        plain = "" if self.plain_selected is None else f" (plain model {self.plain_selected:.1%})"
        lines = [
            f"On the training rows, {score.meta} is {shown}.",
            f"Selected {self.selected:.1%}{plain}, accuracy {self.accuracy:.1%}, "
            f"AUC {self.auc:.3f}.",
            self.missed_limit,
            self.missed_share,
        ]
        if self.probabilities is not None and not self._probabilities_are_decisions:
            lines.append(
                f"predict_proba scores {self.probabilities.value:.3g}, and misses a subgroup's "
                f"share of positive labels by {self.calibration_gap:.3f} on average."
            )
        return "\n".join(filter(None, lines))


def warn_of_excluded(fairness: Fairness) -> None:
    """Warn of subgroups that were too small to count toward the limit, if there is a limit."""
    if fairness.at_most is not None and (excluded := fairness.decisions.excluded):
        names = listing(describe(key.values()) for key in excluded)
        count = counted(len(excluded), "subgroup")
        message = f"{count} had too few people to take part in the limit: {names}."
        warnings.warn(message, FairsectWarning, stacklevel=3)


def warn_of_misses(fairness: Fairness, remedy: str | None) -> None:
    """Warn if training missed its share and, where a `remedy` is given, if it missed its limit."""
    if remedy and fairness.missed_limit:
        message = f"{fairness.missed_limit} To fix that, {remedy}."
        warnings.warn(message, MissedTargetWarning, stacklevel=3)
    if fairness.missed_share:
        warnings.warn(fairness.missed_share, MissedTargetWarning, stacklevel=3)


@dataclass(frozen=True, eq=False)
class Performance:
    """A model's weighted confusion matrix over all subgroups, and the figures that follow from it.

    Attributes:
        shares: The confusion matrix, shaped (label, decision) and normalised to a sum of 1.
        share_is_set: Whether the user fixed the share selected. Such a share can make even a good
            model less accurate than a constant decision.
    """

    shares: Floats
    share_is_set: bool = False

    @classmethod
    def of(cls, people: People, decisions: NDArray[np.bool_], share_is_set: bool = False) -> Self:
        sums = np.bincount(2 * people.positive + decisions, people.weights, 4)
        return cls(sums.reshape(2, 2) / (sums.sum() or math.nan), share_is_set)

    @property
    def accuracy(self) -> float:
        return float(self.shares.trace())

    @property
    def constant_accuracy(self) -> float:
        """The accuracy of always predicting the majority class."""
        return float(self.shares.sum(axis=1).max())

    @property
    def selected(self) -> float:
        """The share of people who get the positive decision."""
        return float(self.shares[:, 1].sum())

    @property
    def recalls(self) -> Floats:
        """The recalls of the negative and the positive class. An absent class has NaN."""
        by_label = self.shares.sum(axis=1)
        recalls: Floats = self.shares.diagonal() / np.where(by_label > 0, by_label, np.nan)
        return recalls

    @property
    def informedness(self) -> float:
        """Youden's J: the true positive rate minus the false positive rate."""
        return float(self.recalls.sum() - 1)

    @property
    def decides_nothing(self) -> str | None:
        """The reason why the model is constant or nearly constant, or None if it is useful.

        A model that makes both decisions is useful if either of these holds:

        - It beats the majority class's accuracy by MIN_ACCURACY_GAIN.
        - Its informedness is at least MIN_INFORMEDNESS, and it makes its rarer decision at least
          MIN_USE_OF_RARER_DECISION times as often as that label occurs.

        At a fixed share, accuracy is ignored. The informedness must then be at least
        MIN_INFORMEDNESS times the largest that is possible at that share.
        """
        by_label, by_decision = self.shares.sum(axis=1), self.shares.sum(axis=0)
        rarer = by_decision.argmin()
        if by_decision[rarer] == 0:
            return "the model gives everyone the same decision"
        if self.share_is_set:
            max_informedness = (by_decision / by_label).min()
            if self.informedness >= MIN_INFORMEDNESS * max_informedness:
                return None
            return f"the model is no better than selecting {self.selected:.1%} at random"
        if self.accuracy >= self.constant_accuracy + MIN_ACCURACY_GAIN:
            return None
        uses_rarer_decision = by_decision[rarer] >= MIN_USE_OF_RARER_DECISION * by_label[rarer]
        if uses_rarer_decision and self.informedness >= MIN_INFORMEDNESS:
            return None
        return (
            "the model is no better than giving everyone the same decision: it selects "
            f"{self.selected:.1%} and is {self.accuracy:.1%} accurate, "
            f"against {self.constant_accuracy:.1%}"
        )

    def warn_if_degraded(self, remedy: str, before: "Performance | None" = None) -> None:
        """Warn if the model is nearly constant, or has lost much of the recall it had `before`."""
        constant = self.decides_nothing
        recall_loss = self._recall_loss(before) if before else None
        problems = [problem for problem in (constant, recall_loss) if problem]
        if problems:
            message = f"{capitalised(', and '.join(problems))}. To fix that, {remedy}."
            category = ConstantModelWarning if constant else FairsectWarning
            warnings.warn(message, category, stacklevel=3)

    def _recall_loss(self, before: "Performance") -> str | None:
        """Describe a steep fall in the rarer class's recall, which accuracy would hide."""
        rarer = self.shares.sum(axis=1).argmin()
        if self.recalls[rarer] < MIN_RECALL_KEPT * before.recalls[rarer]:
            return (
                f"the recall of the {'positive' if rarer else 'negative'} class falls from "
                f"{before.recalls[rarer]:.2f} to {self.recalls[rarer]:.2f}"
            )
        return None


def auc(people: People, scores: Floats) -> float:
    """Return the weighted area under the ROC curve, or NaN if a class is absent."""
    if not people.has_both_classes:
        return math.nan
    return float(roc_auc_score(people.positive, scores, sample_weight=people.weights))
