"""`Tradeoff`, the result of a search for a fairer model.

A `Tradeoff` ranks its points when it is created, and takes its verdict from the chosen point. Every
output (text, HTML, JSON, the chart) is made from the `Alternatives` record that `_record` builds,
after small subgroups have been withheld for that audience.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fairsect._core.subgroups import describe
from fairsect._core.text import as_text, counted, listing
from fairsect._core.version import VERSION
from fairsect.analyses.audit.report import Report
from fairsect.auditing.results import Withheld
from fairsect.inference.verdict import Judgement, Verdict
from fairsect.mitigation.alternatives.choice import ChoiceRule
from fairsect.mitigation.alternatives.held_out import HeldOut
from fairsect.mitigation.alternatives.points import Point, pareto_frontier, rank_points
from fairsect.mitigation.alternatives.results import Alternatives, RowsUsed
from fairsect.mitigation.alternatives.sections import OUTLINE, TITLE, subtitle
from fairsect.mitigation.alternatives.suppression import withhold_small_subgroups
from fairsect.render.blocks import Words
from fairsect.render.exports import Frame, LongTable, Row
from fairsect.reporting.documents import Audience, Shareable
from fairsect.reporting.withheld import CHOOSING_ROWS, reason_among_the_shown, withheld_note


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
        ranked = rank_points(self.plain, self.points, ChoiceRule(self.at_most, self.cost_at_most))
        object.__setattr__(self, "points", tuple(ranked[point] for point in self.points))
        object.__setattr__(self, "plain", ranked[self.plain])

    @property
    def frontier(self) -> tuple[Point, ...]:
        """The Pareto frontier of score and accuracy, from the fairest to the most accurate."""
        return pareto_frontier(self.points)

    @property
    def best(self) -> Point | None:
        """The point that was chosen, on the choosing rows, if any qualified.

        It is the most accurate whose score is at most the limit or, with no limit, the fairest
        that costs at most `cost_at_most`. It is never one that levels down, or that clearly costs
        more than that on the reporting rows.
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
        return withhold_small_subgroups(self.plain, self.points, self._reporting, below)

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
