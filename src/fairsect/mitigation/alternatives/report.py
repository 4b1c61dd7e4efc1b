"""What a sweep found: its models, the choice among them, and its record."""

import math
from collections.abc import Iterable, Mapping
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
from fairsect.inference.estimate import Estimate
from fairsect.inference.paired import Change
from fairsect.inference.verdict import Judgement, Verdict, judge
from fairsect.meta.box import Interval
from fairsect.mitigation.alternatives import sections
from fairsect.mitigation.alternatives.held_out import Decisions, HeldOut
from fairsect.mitigation.alternatives.results import (
    Alternatives,
    Candidate,
    ChoiceRule,
    RowsUsed,
    Standing,
    Trial,
)
from fairsect.mitigation.alternatives.sections import (
    alternatives_tried,
    chosen_alternative,
    many_rows_are_withheld,
    search_method,
    subgroups_before_and_after,
    the_choice,
)
from fairsect.mitigation.measuring import Measurement
from fairsect.render.blocks import Words
from fairsect.render.exports import Frame, LongTable, Row
from fairsect.render.outline import Outline
from fairsect.reporting.documents import Audience, Shareable
from fairsect.reporting.withheld import CHOOSING_ROWS, reason_among_the_shown, withheld_note

# The allowlists by which a `Point` is copied into a record that withholds small subgroups. The
# fields of the setting hold no subgroup's figures. Those of the reporting rows are kept only if
# no subgroup of those rows is small.
_SETTING_FIELDS = "name strength limit model limit_met choosing_shown"
_REPORTING_FIELDS = """
    accuracy accuracy_interval decisions probabilities selected recall auc lowest_impact_ratio
    decides_nothing decided scores change accuracy_change_interval levels_down
"""
# The plain model is compared with no other.
_NO_CHANGE: dict[str, Any] = {
    "change": None,
    "accuracy_change_interval": None,
    "levels_down": False,
}


@dataclass(frozen=True, eq=False)
class Point:
    """One setting's model, measured on the reporting rows."""

    name: str
    # A penalised classifier has a strength, and a booster that is not plain has a limit.
    strength: float | None
    limit: float | None
    model: Any
    # Its first fit, on the choosing rows. With one candidate there is nothing to choose.
    choosing: Trial | None
    accuracy: float
    accuracy_interval: Interval
    decisions: Measurement
    # None for a booster, which has no probabilities.
    probabilities: Measurement | None
    # The share of people who get the positive decision.
    selected: float
    recall: float
    auc: float
    lowest_impact_ratio: float | None
    # Why the model is constant or as good as constant, if it is.
    decides_nothing: str | None
    # What training fell short of.
    notes: tuple[str, ...]
    limit_met: bool | None
    decided: Decisions = field(repr=False)
    scores: Floats = field(repr=False)
    # From the plain model's score, and from its accuracy.
    change: Change | None = None
    accuracy_change_interval: Interval | None = None
    # Whether it scores lower than the plain model mostly by making subgroups worse off.
    levels_down: bool = False
    # `choosing`, without the subgroups that a record withholds.
    choosing_shown: Trial | None = field(default=None, repr=False)

    @cached_property
    def trial(self) -> Trial:
        """The figures that the choice goes by."""
        score = None if self.decisions.undefined else self.decisions.value
        is_constant = bool(self.decides_nothing)
        own = Trial(self.accuracy, self.selected, score, is_constant, levels_down=self.levels_down)
        return self.choosing or own

    def judged(self, at_most: float | None, doubt: str | None = None) -> Judgement:
        """The verdict on the decisions, by the rule of `check`."""
        if at_most is None:
            return Judgement("inconclusive", "no limit was given")
        return judge(at_most, self.decisions, decides_nothing=self.decides_nothing, doubt=doubt)


@dataclass(frozen=True)
class Setup:
    """What the record says of how the sweep was run."""

    estimator: str
    features: tuple[str, ...]
    sensitive_in_features: tuple[str, ...]
    metric: str
    selection_share: float | None
    rows: RowsUsed
    random_state: int | None


OUTLINE: Outline[Alternatives] = Outline(
    summary=[
        many_rows_are_withheld,
        chosen_alternative,
        alternatives_tried,
        subgroups_before_and_after,
        the_choice,
        search_method,
    ]
)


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
        >>> found = tradeoff(model, X, y, sensitive_features=sex, strengths=[0])
        >>> found.best.accuracy, found.verdict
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

    @property
    def frontier(self) -> tuple[Point, ...]:
        """The points that no other beats on both counts, from the fairest to the most accurate."""
        return _frontier(self.points)

    @property
    def best(self) -> Point | None:
        """The point that was chosen, on the choosing rows, if any qualified.

        It is the most accurate whose score is at most the limit or, with no limit, the fairest
        that costs at most `cost_at_most`. It is never one that levels down, or that clearly costs
        more than that on the reporting rows.
        """
        return next((point for point, own in self._standings.items() if own == "chosen"), None)

    @property
    def verdict(self) -> Verdict:
        """That of `check` on the best point. Without one, fail only if every point fails."""
        return self._judgement.verdict

    @property
    def reason(self) -> str:
        """Why the verdict is what it is."""
        reason = self._judgement.reason
        if absent := self._deciding.decisions.excluded:
            names = listing(describe(key.values()) for key in absent)
            reason += f"; {counted(len(absent), 'subgroup')} took no part: {names}"
        return reason

    @cached_property
    def audit(self) -> Report:
        """The full audit of the plain model and the best one, on the reporting rows.

        It says who is harmed, so labels such as approved/denied need `pos_label`.
        """
        shown = (self.plain, self.best or self.plain)
        audited = self._reporting.audited({point.name: point.decided for point in shown})
        return replace(audited, command=None)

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

    @cached_property
    def _standings(self) -> dict[Point, Standing]:
        # Where only the cost is bounded, the plain model is always there to fall back on.
        points = dict.fromkeys([self.plain] * (self.at_most is None) + list(self.points))
        choice = ChoiceRule(self.at_most, self.cost_at_most)
        vetoes = [choice.veto(p.levels_down, p.accuracy_change_interval) for p in points]
        standings = choice.standings([point.trial for point in points], self.plain.trial, vetoes)
        return dict(zip(points, standings, strict=True))

    @property
    def _deciding(self) -> Point:
        def distance_from_a_pass(point: Point) -> tuple[bool, bool, float]:
            fails = point.judged(self.at_most).verdict == "fail"
            return fails, bool(point.decisions.undefined), point.decisions.value

        return self.best or min(self.points, key=distance_from_a_pass)

    @property
    def _judgement(self) -> Judgement:
        return self._judged(self._deciding)

    def _judged(self, point: Point) -> Judgement:
        found = point.judged(self.at_most, None if self.best else "it was not chosen")
        where = f"for the model {point.name}" if point.limit is not None else "for the plain model"
        if point.strength is not None:
            where = f"at strength {point.strength:g}"
        return replace(found, reason=f"{where}, {found.reason}")

    def _content(self, audience: Audience) -> Alternatives:
        return self._callers_record if audience is Audience.CALLER else self._record(audience)

    @cached_property
    def _callers_record(self) -> Alternatives:
        return self._record(Audience.CALLER)

    def _record(self, audience: Audience) -> Alternatives:
        """The record. The choice and the verdicts rest on everyone, and the figures need not."""
        reporting = self._reporting
        shown, withheld = self._measured(reporting.withheld_below(audience.value))
        deciding = shown[self._deciding]
        judgement, notes = self._judged(deciding), []
        reason = judgement.reason
        # Unlike `reason`, the record may be handed on, so it does not name them.
        hidden = withheld.keys if withheld else ()
        if absent := [key for key in deciding.decisions.excluded if key not in hidden]:
            few = counted(len(absent), "subgroup")
            notes.append(f"{few} had too few reporting rows to take part in the score.")
        if withheld:
            notes.append(withheld_note(withheld, names=False))
            reason = reason_among_the_shown(reason, self.verdict, judgement.verdict)
        if any(point.choosing != measured.choosing for point, measured in shown.items()):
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
            candidates=tuple(self._candidate(point, shown) for point in shown),
            audit=None if reporting.positive_is_guessed else self.audit._content(audience),
            withheld=withheld,
        )

    def _measured(self, below: int) -> tuple[dict[Point, Point], Withheld | None]:
        """Each point, the plain one first, as it is measured without the small subgroups."""
        points = {point: point for point in (self.plain, *self.points)}
        if not below:
            return points, None
        small = self._reporting.small_subgroups(below, (point.decided for point in points))
        held, rows = self._reporting.without(small)
        if not len(rows):
            raise FairsectError(
                f"every subgroup's figures rest on fewer than {below:,} reporting rows.",
                "give more rows, or a lower hide_below.",
            )
        for point in points:
            choosing = point.choosing_shown
            if not small.any():
                allowed = f"{_SETTING_FIELDS} {_REPORTING_FIELDS} notes"
                points[point] = carry_over(point, allowed, choosing=choosing)
                continue
            plain = None if point is self.plain else self.plain.decided[rows]
            decided, scores = point.decided[rows], point.scores[rows]
            probabilities = point.probabilities is not None
            figures = _NO_CHANGE | held.figures(decided, scores, plain, probabilities=probabilities)
            # The notes give a score on the training rows, which may be a few people's.
            points[point] = carry_over(
                point, _SETTING_FIELDS, **figures, choosing=choosing, notes=()
            )
        return points, self._withheld(small, below) if small.any() else None

    def _withheld(self, small: NDArray[np.bool_], below: int) -> Withheld:
        people = self._reporting.people
        sizes = np.bincount(people.subgroup_of, minlength=len(small))
        keys, partly = (
            tuple(map(people.subgroups.named, np.flatnonzero(subgroups).tolist()))
            for subgroups in (small, small & (sizes >= below))
        )
        rows = int(sizes[small].sum())
        return Withheld(below, len(keys), rows, rows / int(sizes.sum()), keys, partly)

    def _candidate(self, whole: Point, shown: Mapping[Point, Point]) -> Candidate:
        point, plain = shown[whole], shown[self.plain]
        score = Estimate(**{f.name: getattr(point.decisions, f.name) for f in fields(Estimate)})
        first = next((p for p in shown.values() if np.array_equal(p.scores, point.scores)), point)
        return Candidate(
            name=point.name,
            strength=None if point.strength is None else float(point.strength),
            limit=None if point.limit is None else float(point.limit),
            choosing=point.choosing,
            standing=self._standings.get(whole),
            accuracy=point.accuracy,
            accuracy_interval=point.accuracy_interval,
            accuracy_change=None if point is plain else point.accuracy - plain.accuracy,
            accuracy_change_interval=point.accuracy_change_interval,
            selected=point.selected,
            recall=None if math.isnan(point.recall) else point.recall,
            auc=None if math.isnan(point.auc) else point.auc,
            score=replace(score, value=None) if score.undefined else score,
            change=point.change,
            lowest_impact_ratio=point.lowest_impact_ratio,
            verdict=None if self.at_most is None else whole.judged(self.at_most).verdict,
            on_frontier=point in _frontier(shown[each] for each in self.points),
            decides_nothing=point.decides_nothing,
            levels_down=point.levels_down,
            limit_met=point.limit_met,
            same_as=None if first is point else first.name,
            notes=point.notes,
        )

    def _heading(self, content: Alternatives) -> tuple[str, Words]:
        return sections.TITLE, sections.summary(content)

    def _long_table(self) -> LongTable:
        shown, _ = self._measured(self._reporting.withheld_below(Audience.CALLER.value))
        rows = [Row("points", self._row(point, shown)) for point in self.points]
        return LongTable({"points": Frame(figures=list(rows[0].figures))}, rows)

    def _row(self, whole: Point, shown: Mapping[Point, Point]) -> dict[str, Any]:
        def ends(prefix: str, estimate: Estimate | None) -> dict[str, float | None]:
            low, high = (estimate and estimate.interval) or (None, None)
            return {f"{prefix}low": low, f"{prefix}high": high}

        point = shown[whole]
        is_boosted = point.strength is None
        return {
            **({"limit": point.limit} if is_boosted else {"strength": point.strength}),
            "accuracy": point.accuracy,
            "selected": point.selected,
            "recall": point.recall,
            "auc": point.auc,
            "decisions": point.decisions.value,
            **ends("", point.decisions),
            "noise_floor": point.decisions.noise_floor,
            **({"probabilities": point.probabilities.value} if point.probabilities else {}),
            "on_frontier": point in _frontier(shown[each] for each in self.points),
            "change": point.change.value if point.change else None,
            **ends("change_", point.change),
            "lowest_impact_ratio": point.lowest_impact_ratio,
            "standing": self._standings[whole],
            **({} if self.at_most is None else {"verdict": whole.judged(self.at_most).verdict}),
        }


def _frontier(points: Iterable[Point]) -> tuple[Point, ...]:
    defined = (point for point in points if not point.decisions.undefined)
    kept: list[Point] = []
    for point in sorted(defined, key=lambda point: (point.decisions.value, -point.accuracy)):
        if not kept or point.accuracy > kept[-1].accuracy:
            kept.append(point)
    return tuple(kept)
