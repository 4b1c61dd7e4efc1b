"""Predictive performance: accuracy, recall and AUC, and the check for a nearly constant model.

A model that gives everyone the same decision has no gaps under any meta-metric, and is useless.
Training therefore checks that the fair model still tells the two classes apart.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from fairsect._core.errors import FairsectWarning
from fairsect._core.subgroups import Floats
from fairsect.mitigation.goal import People
from fairsect.render.answer import capitalised

# The thresholds of the check for a nearly constant model. See `Performance.decides_nothing`.
MIN_ACCURACY_GAIN = 0.01
MIN_USE_OF_RARER_DECISION = 0.5
MIN_INFORMEDNESS = 0.05
# The user is warned if the rarer class keeps less than this fraction of its recall.
MIN_RECALL_KEPT = 0.7


class ConstantModelWarning(FairsectWarning):
    """The model is constant, or as good as constant."""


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
