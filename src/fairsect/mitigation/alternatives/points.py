"""`Point`, a candidate together with its fitted model, and the ranking of a search's points.

A candidate's figures are declared once, in `Candidate`. `Point` extends that class with what must
never be published: the model, and its output for each reporting row. The JSON record and the data
frame are both views of a point.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect.inference.estimate import Estimate
from fairsect.inference.verdict import Judgement, Verdict, judge
from fairsect.mitigation.alternatives.choice import ChoiceRule
from fairsect.mitigation.alternatives.held_out import Decisions
from fairsect.mitigation.alternatives.results import Candidate, Standing, Trial
from fairsect.mitigation.measuring import Measurement


@dataclass(frozen=True, eq=False, kw_only=True)
class Point(Candidate):
    """One setting's fitted model, with its figures on the reporting rows."""

    model: Any
    # The score of the predicted probabilities. A booster has no probabilities, and so has None.
    probabilities: Measurement | None
    # The model's decision and score for each reporting row.
    row_decisions: Decisions = field(repr=False)
    row_scores: Floats = field(repr=False)
    # `choosing`, measured without the small subgroups that a published record withholds.
    choosing_shown: Trial | None = field(default=None, repr=False)

    # On a point, these are NaN when they are undefined. The record has None.
    score: Measurement
    recall: float
    auc: float

    # These depend on the other points. `rank_points` sets them.
    standing: Standing | None = None
    verdict: Verdict | None = None
    on_frontier: bool = False
    same_as: str | None = None

    @property
    def decisions(self) -> Measurement:
        """The fairness score of the model's decisions, as opposed to its `probabilities`."""
        return self.score

    @cached_property
    def trial(self) -> Trial:
        """The figures to choose by: from the choosing rows, or else from the reporting rows."""
        if self.choosing is not None:
            return self.choosing
        return Trial(
            accuracy=self.accuracy,
            selected=self.selected,
            score=None if self.score.undefined else self.score.value,
            decides_nothing=bool(self.decides_nothing),
            levels_down=self.levels_down,
        )

    def judge(self, at_most: float | None, doubt: str | None = None) -> Judgement:
        """Judge the score against a limit, as a gate would. A `doubt` prevents a pass."""
        if at_most is None:
            return Judgement("inconclusive", "no limit was given")
        return judge(at_most, self.score, decides_nothing=self.decides_nothing, doubt=doubt)

    def as_candidate(self) -> Candidate:
        """Return the publishable fields alone, in the types of the JSON record."""
        score = Estimate(**_values_of(Estimate, self.score))
        return replace(
            Candidate(**_values_of(Candidate, self)),
            strength=None if self.strength is None else float(self.strength),
            limit=None if self.limit is None else float(self.limit),
            recall=None if math.isnan(self.recall) else self.recall,
            auc=None if math.isnan(self.auc) else self.auc,
            score=replace(score, value=None) if score.undefined else score,
        )

    def as_row(self) -> dict[str, Any]:
        """Return the point's row of `Tradeoff.to_pandas`."""
        row: dict[str, Any] = {}
        if self.strength is None:
            row["limit"] = self.limit
        else:
            row["strength"] = self.strength
        row.update(accuracy=self.accuracy, selected=self.selected, recall=self.recall, auc=self.auc)
        row["decisions"] = self.score.value
        row["low"], row["high"] = self.score.interval or (None, None)
        row["noise_floor"] = self.score.noise_floor
        if self.probabilities:
            row["probabilities"] = self.probabilities.value
        row["on_frontier"] = self.on_frontier
        row["change"] = self.change.value if self.change else None
        change_interval = self.change.interval if self.change else None
        row["change_low"], row["change_high"] = change_interval or (None, None)
        row.update(lowest_impact_ratio=self.lowest_impact_ratio, standing=self.standing)
        if self.verdict is not None:
            row["verdict"] = self.verdict
        return row


def rank_points(plain: Point, points: Sequence[Point], rule: ChoiceRule) -> dict[Point, Point]:
    """Map the plain point and each other point to a copy that holds its place in the ranking.

    `points` are the settings that the user asked for, which may or may not include the plain one.
    """
    contenders = list(points)
    if rule.at_most is None:
        # With no limit to meet, keeping the plain model is always an option.
        contenders = list(dict.fromkeys([plain, *points]))
    trials = [point.trial for point in contenders]
    vetoes = [rule.veto(point.levels_down, point.accuracy_change_interval) for point in contenders]
    standings = dict(zip(contenders, rule.standings(trials, plain.trial, vetoes), strict=True))

    ranked = {}
    for point, compared in compare_points(plain, points).items():
        verdict = None if rule.at_most is None else point.judge(rule.at_most).verdict
        ranked[point] = replace(compared, standing=standings.get(point), verdict=verdict)
    return ranked


def compare_points(plain: Point, points: Sequence[Point]) -> dict[Point, Point]:
    """Map the plain point and each other point to a copy with `on_frontier` and `same_as` set."""
    all_points = list(dict.fromkeys([plain, *points]))
    frontier = pareto_frontier(points)
    compared = {}
    for index, point in enumerate(all_points):
        identical = (
            earlier.name
            for earlier in all_points[:index]
            if np.array_equal(earlier.row_scores, point.row_scores)
        )
        compared[point] = replace(
            point, on_frontier=point in frontier, same_as=next(identical, None)
        )
    return compared


def pareto_frontier(points: Iterable[Point]) -> tuple[Point, ...]:
    """Return the points that are more accurate than every fairer point, fairest first."""
    scored = [point for point in points if not point.score.undefined]
    frontier: list[Point] = []
    for point in sorted(scored, key=lambda point: (point.score.value, -point.accuracy)):
        if not frontier or point.accuracy > frontier[-1].accuracy:
            frontier.append(point)
    return tuple(frontier)


def _values_of(base: type, instance: object) -> dict[str, Any]:
    """Return the values of only those fields that the dataclass `base` declares."""
    return {declared.name: getattr(instance, declared.name) for declared in fields(base)}
