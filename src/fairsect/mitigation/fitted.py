"""What a fit reached on its training rows: the score, beside what was paid for it."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectWarning
from fairsect._core.subgroups import Floats, describe
from fairsect._core.text import counted, listing
from fairsect.inference.verdict import beside, exceeds
from fairsect.mitigation.goal import Goal, People
from fairsect.mitigation.measuring import Measurement, measure
from fairsect.mitigation.performance import Performance, auc

# How far the share selected may be from the one asked for, and from the plain model's.
SHARE_SLACK, PLAIN_SHARE_SLACK = 0.01, 0.05


class MissedTargetWarning(FairsectWarning):
    """Training did not meet its limit, or did not hold the share selected."""


@dataclass(frozen=True, repr=False)
class Fairness:
    """A fit's score on its training rows, beside the share selected, the accuracy and the AUC.

    New rows add their own noise, so take verdicts from held-out rows, as `tradeoff` does.

    Attributes:
        decisions: The score of what `predict` gives.
        probabilities: The score with each person counted by `predict_proba`, or None if the model
            has none. Fair probabilities are not fair decisions.
        selected: The share of people who get the positive decision.
        accuracy: The share of decisions that match the label.
        auc: The area under the ROC curve of the model's scores.
        at_most: The limit that training aimed at, or None.
        selection_share: The share that was asked for, or None.
        plain_selected: The share that the model selects without fairness, if that was to be held.
            A booster's is an estimate, for new rows.
        calibration_gap: How far a subgroup's mean `predict_proba` is from its share of positive
            labels, on average over people. It grows as the probabilities are bent toward parity.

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
        """Measure a model's output on its training rows. All of it is of the positive class."""
        performance, soft, gap = Performance.of(people, decisions), None, None
        if probabilities is not None:
            soft = measure(goal, people, probabilities, min_size=min_size)
            errors = people.by_cell(people.shares * (probabilities - people.positive))
            gap = float(np.abs(errors.sum(axis=1)).sum())
        hard = measure(goal, people, decisions, min_size=min_size)
        figures = (performance.selected, performance.accuracy, auc(people, scores))
        return cls(hard, soft, *figures, at_most, selection_share, plain_selected, gap)

    @property
    def limit_met(self) -> bool | None:
        """Whether the decisions' score is within `at_most`, or None if there is no limit."""
        return None if self.at_most is None else not exceeds(self.decisions.value, self.at_most)

    @property
    def missed_limit(self) -> str | None:
        """A sentence that says so, if the limit was not met."""
        if self.at_most is None or self.limit_met:
            return None
        score = f"{self.decisions.meta} is {beside(self.decisions.value, self.at_most)}"
        return f"Training did not meet the limit of {self.at_most:g}: {score}."

    @property
    def missed_share(self) -> str | None:
        """A sentence that says so, if the share selected was not held."""
        selects = f"The model selects {self.selected:.1%}"
        if self.selection_share is not None:
            if abs(self.selected - self.selection_share) > SHARE_SLACK:
                return f"{selects}, not {self.selection_share:.1%}: equal scores are treated alike."
        elif (plain := self.plain_selected) is not None and (
            abs(self.selected - plain) > PLAIN_SHARE_SLACK
        ):
            return f"{selects}, and the plain model {plain:.1%}. Set selection_share to hold it."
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
        if self.probabilities is not None:
            lines.append(
                f"predict_proba scores {self.probabilities.value:.3g}, and misses a subgroup's "
                f"share of positive labels by {self.calibration_gap:.3f} on average."
            )
        return "\n".join(filter(None, lines))


def warn_of_excluded(fairness: Fairness) -> None:
    if fairness.at_most is not None and (excluded := fairness.decisions.excluded):
        names = listing(describe(key.values()) for key in excluded)
        count = counted(len(excluded), "subgroup")
        message = f"{count} had too few people to take part in the limit: {names}."
        warnings.warn(message, FairsectWarning, stacklevel=3)


def warn_of_misses(fairness: Fairness, remedy: str | None) -> None:
    """`remedy` is for a missed limit. Without one, the result alone says that it was missed."""
    limit = remedy and fairness.missed_limit and f"{fairness.missed_limit} To mend that, {remedy}."
    for message in filter(None, (limit, fairness.missed_share)):
        warnings.warn(message, MissedTargetWarning, stacklevel=3)
