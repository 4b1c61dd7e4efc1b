"""`Tradeoff`, the result of a search for a fairer model, and `Point`, one of its fitted models.

A candidate's figures are declared once, in `Candidate`. `Point` extends that class with what must
never be published: the model, and its output for each reporting row.

A `Tradeoff` ranks its points when it is created, and takes its verdict from the chosen point. Every
output (text, HTML, JSON, the chart) is made from the `Alternatives` record that `_record` builds,
after small subgroups have been withheld for that audience.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairsect._core.allowlist import carry_over
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, describe
from fairsect._core.text import as_text, counted, listing
from fairsect._core.version import VERSION
from fairsect.analyses.audit.report import Report
from fairsect.auditing.results import Withheld
from fairsect.inference.verdict import Judgement, RawScore, Verdict, judge
from fairsect.mitigation.alternatives.held_out import Decisions, HeldOut
from fairsect.mitigation.alternatives.results import (
    Alternatives,
    Candidate,
    ChoiceRule,
    RowsUsed,
    Standing,
    Trial,
)
from fairsect.mitigation.alternatives.sections import OUTLINE, TITLE, subtitle
from fairsect.mitigation.goal import People
from fairsect.mitigation.measuring import Measurement
from fairsect.render.blocks import Words
from fairsect.render.exports import Frame, LongTable, Row
from fairsect.reporting.documents import Audience, Shareable
from fairsect.reporting.withheld import CHOOSING_ROWS, reason_among_the_shown, withheld_note

# The fields of a `Point` that are always copied. They hold no subgroup's figures.
_SETTING_FIELDS = "name strength limit model limit_met choosing_shown standing verdict"
# The fields that are copied only if no subgroup of the reporting rows is small.
_MEASURED_FIELDS = """
    accuracy accuracy_interval accuracy_change accuracy_change_interval score change probabilities
    selected recall auc lowest_impact_ratio decides_nothing levels_down row_decisions row_scores
    on_frontier same_as notes
"""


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

    # These depend on the other points. `_rank_points` sets them.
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
        score = RawScore(**_values_of(RawScore, self.score))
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


@dataclass(frozen=True)
class Setup:
    """How the search was run. These fields are copied to the fields of `Alternatives`."""

    estimator: str
    features: tuple[str, ...]
    sensitive_in_features: tuple[str, ...]
    metric: str
    selection_share: float | None
    rows: RowsUsed
    random_state: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff(Shareable):
    """What `tradeoff` returns. Print it, or write its record with `to_html` or `to_json`.

    Attributes:
        points: One for each setting, with its `name`, `strength` or `limit`, and fitted `model`. On
            the reporting rows it has its `accuracy`, `accuracy_interval`, share `selected`,
            `recall`, `auc` and `lowest_impact_ratio`, a `Measurement` of its `decisions` and of
            any `probabilities`, and the `change` from the plain model's score.
        plain: The point of the model that was not made fair.
        measured: The meta-metric and the base metric, in words.
        at_most: The limit, or None.
        cost_at_most: The accuracy that the best model may cost, or None.
        pos_label: The positive class.

    Examples:
        With no limit, nothing passes.

        >>> from fairsect.mitigation import FairLogisticRegression, tradeoff
        >>> X, y, sex = [[-1], [1]] * 500, [0, 1] * 500, list("FFMM") * 250
        >>> model = FairLogisticRegression(meta="max:one-vs-all")
        >>> result = tradeoff(model, X, y, sensitive_features=sex, strengths=[0])
        >>> result.best.accuracy, result.verdict
        (1.0, 'inconclusive')
    """

    _outline = OUTLINE

    points: tuple[Point, ...]
    measured: str
    at_most: float | None
    pos_label: Any
    plain: Point
    cost_at_most: float | None
    _setup: Setup
    _reporting: HeldOut

    def __post_init__(self) -> None:
        """Rank the points, so that their standings always follow from this result's limits."""
        ranked = _rank_points(self.plain, self.points, ChoiceRule(self.at_most, self.cost_at_most))
        object.__setattr__(self, "points", tuple(ranked[point] for point in self.points))
        object.__setattr__(self, "plain", ranked[self.plain])

    @property
    def frontier(self) -> tuple[Point, ...]:
        """The Pareto frontier of score and accuracy, from the fairest to the most accurate."""
        return _pareto_frontier(self.points)

    @property
    def best(self) -> Point | None:
        """The point that was chosen, on the choosing rows, if any qualified.

        It is the most accurate whose score is at most the limit or, with no limit, the fairest
        that costs at most `cost_at_most`, going by the estimate of the true score. It is never one
        that levels down, or that clearly costs more than that on the reporting rows.
        """
        for point in (self.plain, *self.points):
            if point.standing == "chosen":
                return point
        return None

    @property
    def verdict(self) -> Verdict:
        """The verdict of `check` on the best point. Without one, fail only if all points fail."""
        return self._judge(self._deciding_point).verdict

    @property
    def reason(self) -> str:
        """Why the verdict is what it is."""
        point = self._deciding_point
        reason = self._judge(point).reason
        if excluded := point.score.excluded:
            names = listing(describe(key.values()) for key in excluded)
            return f"{reason}; {counted(len(excluded), 'subgroup')} took no part: {names}"
        return reason

    @cached_property
    def audit(self) -> Report:
        """The full audit of the plain model and the best one, on the reporting rows.

        It says who is harmed, so labels such as approved/denied need `pos_label`.
        """
        compared = (self.plain, self.best or self.plain)
        report = self._reporting.audit({point.name: point.row_decisions for point in compared})
        return replace(report, command=None)

    def to_pandas(self, rows: str | None = None) -> Any:
        """The points as a table.

        Args:
            rows: Only "points", which is the default.

        Returns:
            A pandas frame with a row for each point, and its verdict if there is a limit.
        """
        return super().to_pandas(rows)

    def plot(self, ax: Any = None) -> Any:
        """Draw accuracy against the decisions' score, with their intervals.

        Args:
            ax: The Matplotlib axes to draw on. By default, those of a new figure.

        Returns:
            The axes.
        """
        from fairsect.mitigation.alternatives.charts import accuracy_against_score

        return accuracy_against_score(self._content(Audience.CALLER), ax=ax)

    @property
    def _deciding_point(self) -> Point:
        """The point that the verdict is about: the chosen one, or else the nearest to a pass."""

        def distance_from_a_pass(point: Point) -> tuple[bool, bool, float]:
            return point.verdict == "fail", bool(point.score.undefined), point.score.value

        return self.best or min(self.points, key=distance_from_a_pass)

    def _judge(self, point: Point) -> Judgement:
        """Judge a point against the limit, and name it. Only a chosen point can pass."""
        judgement = point.judge(self.at_most, doubt=None if self.best else "it was not chosen")
        if point.strength is not None:
            reason = f"at strength {point.strength:g}, {judgement.reason}"
        elif point.limit is not None:
            reason = f"for the model {point.name}, {judgement.reason}"
        else:
            reason = f"for the plain model, {judgement.reason}"
        return replace(judgement, reason=reason)

    def _points_shown(self, audience: Audience) -> tuple[dict[Point, Point], Withheld | None]:
        below = self._reporting.withheld_below(audience.value)
        return _withhold_small_subgroups(self.plain, self.points, self._reporting, below)

    def _content(self, audience: Audience) -> Alternatives:
        return self._callers_record if audience is Audience.CALLER else self._record(audience)

    @cached_property
    def _callers_record(self) -> Alternatives:
        return self._record(Audience.CALLER)

    def _record(self, audience: Audience) -> Alternatives:
        """Build the record. Its figures may leave out small subgroups, but not its verdicts."""
        reporting = self._reporting
        shown, withheld = self._points_shown(audience)
        deciding = shown[self._deciding_point]
        judgement = self._judge(deciding)
        reason = judgement.reason

        notes = []
        withheld_keys = withheld.keys if withheld else ()
        excluded = [key for key in deciding.score.excluded if key not in withheld_keys]
        if excluded:
            # The record may be passed on, so unlike `Tradeoff.reason` it does not name them.
            subgroups = counted(len(excluded), "subgroup")
            notes.append(f"{subgroups} had too few reporting rows to take part in the score.")
        if withheld:
            notes.append(withheld_note(withheld, names=False))
            reason = reason_among_the_shown(reason, self.verdict, judgement.verdict)
        if any(point.choosing != copy.choosing for point, copy in shown.items()):
            notes.append(CHOOSING_ROWS)

        return Alternatives(
            **vars(self._setup),
            sensitive=reporting.people.subgroups.attributes,
            meta=reporting.goal.meta.name,
            positive=as_text(self.pos_label) or "",
            at_most=self.at_most,
            cost_at_most=self.cost_at_most,
            impact_min_size=reporting.impact_min_size,
            confidence=reporting.options.confidence,
            version=VERSION,
            chosen=self.best.name if self.best else None,
            verdict=self.verdict,
            reason=reason,
            notes=tuple(notes),
            candidates=tuple(point.as_candidate() for point in shown.values()),
            audit=None if reporting.positive_is_guessed else self.audit._content(audience),
            withheld=withheld,
        )

    def _heading(self, content: Alternatives) -> tuple[str, Words]:
        return TITLE, subtitle(content)

    def _long_table(self) -> LongTable:
        shown, _ = self._points_shown(Audience.CALLER)
        rows = [Row("points", shown[point].as_row()) for point in self.points]
        return LongTable({"points": Frame(figures=list(rows[0].figures))}, rows)


def _rank_points(plain: Point, points: Sequence[Point], rule: ChoiceRule) -> dict[Point, Point]:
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
    for point, compared in _compare_points(plain, points).items():
        verdict = None if rule.at_most is None else point.judge(rule.at_most).verdict
        ranked[point] = replace(compared, standing=standings.get(point), verdict=verdict)
    return ranked


def _compare_points(plain: Point, points: Sequence[Point]) -> dict[Point, Point]:
    """Map the plain point and each other point to a copy with `on_frontier` and `same_as` set."""
    all_points = list(dict.fromkeys([plain, *points]))
    frontier = _pareto_frontier(points)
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


def _pareto_frontier(points: Iterable[Point]) -> tuple[Point, ...]:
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


def _withhold_small_subgroups(
    plain: Point, points: Sequence[Point], reporting: HeldOut, below: int
) -> tuple[dict[Point, Point], Withheld | None]:
    """Withhold the subgroups of fewer than `below` people (small-cell suppression).

    Overall figures such as accuracy would reveal a withheld subgroup's figures by subtraction. So
    each point is measured again on the reporting rows that remain without the small subgroups. The
    standings and the verdicts are not recomputed: they still rest on all the rows.

    Returns:
        A map from each point, the plain one first, to its publishable copy. Then a summary of what
        was withheld from the reporting rows, or None if nothing was.
    """
    shown = {point: point for point in (plain, *points)}
    if not below:
        return shown, None

    is_small = reporting.small_subgroups(below, [point.row_decisions for point in shown])
    if not is_small.any():
        # The choosing rows may still have small subgroups.
        allowed = f"{_SETTING_FIELDS} {_MEASURED_FIELDS}"
        for point in shown:
            shown[point] = carry_over(point, allowed, choosing=point.choosing_shown)
        return shown, None

    remaining, rows = reporting.without(is_small)
    if not len(rows):
        raise FairsectError(
            f"every subgroup's figures rest on fewer than {below:,} reporting rows.",
            "give more rows, or a lower hide_below.",
        )
    for point in shown:
        figures = remaining.figures(
            point.row_decisions[rows],
            point.row_scores[rows],
            plain=None if point is plain else plain.row_decisions[rows],
            scores_are_probabilities=point.probabilities is not None,
        )
        shown[point] = carry_over(
            point,
            _SETTING_FIELDS,
            **figures,
            choosing=point.choosing_shown,
            notes=(),  # A note gives a score on the training rows, which a few people could set.
            on_frontier=False,
            same_as=None,
        )
    compared = _compare_points(shown[plain], [shown[point] for point in points])
    shown = {point: compared[measured] for point, measured in shown.items()}
    return shown, _withheld_summary(reporting.people, is_small, below)


def _withheld_summary(people: People, is_small: NDArray[np.bool_], below: int) -> Withheld:
    """Return the record of which subgroups were withheld, and how many rows they have."""
    sizes = np.bincount(people.subgroup_of, minlength=len(is_small))
    keys = tuple(map(people.subgroups.named, np.flatnonzero(is_small).tolist()))
    # These subgroups are large enough overall, but one of their rates has a small denominator.
    only_a_rate = np.flatnonzero(is_small & (sizes >= below)).tolist()
    partly_small = tuple(map(people.subgroups.named, only_a_rate))
    n_rows = int(sizes[is_small].sum())
    return Withheld(below, len(keys), n_rows, n_rows / int(sizes.sum()), keys, partly_small)
