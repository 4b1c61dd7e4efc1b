"""Rows that a model did not learn from, and what they show of its decisions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect.analyses.audit.report import Report, audit
from fairsect.auditing.direction import OutcomeDirection
from fairsect.auditing.impact import MIN_PEOPLE, ratios_of
from fairsect.inference.counts import clopper_pearson, effective_counts
from fairsect.inference.estimate import Estimate
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired import Change, ModelPair, score_changes
from fairsect.inference.paired.rate_changes import (
    bonett_price_interval,
    is_fairer_by_levelling_down,
    significant_rate_changes,
)
from fairsect.meta.box import Interval
from fairsect.metrics.rates import ACCURACY, SELECTION_RATE, RateMetric
from fairsect.mitigation.alternatives.results import Trial
from fairsect.mitigation.goal import Goal, People
from fairsect.mitigation.measuring import Measurement, measure, subgroup_rates
from fairsect.mitigation.performance import Performance, auc
from fairsect.options.declarations import ScoreOptions
from fairsect.table.statistics import MEASURES

Decisions = NDArray[np.bool_]


class Label(NamedTuple):
    """The name of y and its positive class, by which an audit words the outcome."""

    name: str
    positive: str


@dataclass(frozen=True, eq=False)
class HeldOut:
    goal: Goal
    people: People
    options: ScoreOptions
    label: Label
    outcome_direction: OutcomeDirection
    share_is_set: bool
    # If so, nothing is known of which decision is the good one.
    positive_is_guessed: bool = False

    def withheld_below(self, default: int) -> int:
        return default if self.options.hide_below is None else self.options.hide_below

    def small_subgroups(self, below: int, decisions: Iterable[Decisions]) -> NDArray[np.bool_]:
        """Those with too few people to show, in all or in a denominator under any `decisions`."""
        goal = replace(self.goal, metrics=(*self.goal.metrics, SELECTION_RATE))
        people = np.array(
            [
                subgroup_rates(
                    goal, metric, self.people, self.people.confusion_sums(decided), 1
                ).people
                for decided in decisions
                for metric in goal.metrics
            ]
        )
        return np.asarray(((people > 0) & (people < below)).any(axis=0))

    def without(self, subgroups: NDArray[np.bool_]) -> tuple["HeldOut", Indices]:
        """The rows of the other subgroups, and their places among these."""
        rows = np.flatnonzero(~subgroups[self.people.subgroup_of])
        return replace(self, people=self.people.take(rows)), rows

    def performance(self, decisions: Decisions) -> Performance:
        return Performance.of(self.people, decisions, self.share_is_set)

    def score(self, selected: Any) -> Measurement:
        options = self.options
        return measure(
            self.goal, self.people, selected, min_size=options.min_size, alpha=options.alpha
        )

    def trial(self, decisions: Decisions, plain: Decisions | None = None) -> Trial:
        min_size, done = self.options.min_size, self.performance(decisions)
        score = measure(self.goal, self.people, decisions, min_size=min_size, method="none")
        value = None if score.undefined else score.value
        tests = (
            self._evidence(m, decisions, "model").equality_test()[0] for m in self.goal.metrics
        )
        within_chance = all(p is not None and p > self.options.alpha for p in tests)
        is_constant = bool(done.decides_nothing)
        levels_down = plain is not None and self.levels_down(decisions, plain)
        return Trial(done.accuracy, done.selected, value, is_constant, within_chance, levels_down)

    def trials_shown(self, decisions: Sequence[Decisions], below: int) -> list[Trial | None]:
        """Each model's trial without the small subgroups, if others remain. Plain comes first."""
        shown, rows = self.without(self.small_subgroups(below, decisions))
        plain = decisions[0][rows]
        return [shown.trial(decided[rows], plain) if len(rows) else None for decided in decisions]

    def figures(
        self, decisions: Decisions, scores: Floats, plain: Decisions | None, *, probabilities: bool
    ) -> dict[str, Any]:
        """The fields of a `Point` that these rows give, with the changes from any `plain` model."""
        performance = self.performance(decisions)
        figures = {
            "accuracy": performance.accuracy,
            "accuracy_interval": self.accuracy_interval(decisions),
            "decisions": self.score(decisions),
            "probabilities": self.score(scores) if probabilities else None,
            "selected": performance.selected,
            "recall": float(performance.recalls[1]),
            "auc": auc(self.people, scores),
            "lowest_impact_ratio": self.lowest_impact_ratio(decisions),
            "decides_nothing": performance.decides_nothing,
            "decided": decisions,
            "scores": scores,
        }
        if plain is not None:
            figures["change"] = self.change(decisions, plain)
            figures["levels_down"] = self.levels_down(decisions, plain)
            figures["accuracy_change_interval"] = self.accuracy_change_interval(decisions, plain)
        return figures

    def accuracy_interval(self, decisions: Decisions) -> Interval:
        right, weights = decisions == self.people.positive, self.people.weights
        sums = np.array([[weights**power @ side for side in (right, ~right)] for power in MEASURES])
        low, high = clopper_pearson(effective_counts(sums), self.options.alpha)
        return float(low[0]), float(high[0])

    def accuracy_change_interval(self, decisions: Decisions, plain: Decisions) -> Interval | None:
        everyone = replace(
            self.people, subgroups=Subgroups((), ((),)), subgroup_of=0 * self.people.subgroup_of
        )
        goal = Goal.read(ACCURACY.name, "max:one-vs-all")  # The user's may name subgroups.
        pair = replace(self, people=everyone, goal=goal)._pair(ACCURACY, decisions, plain)
        if pair.why_unpaired:
            return None
        low, high = bonett_price_interval(pair.counts, self.options.alpha)
        return float(low[0]), float(high[0])

    def change(self, decisions: Decisions, plain: Decisions) -> Change:
        """The score minus the plain model's, as an audit of the two gives it."""
        meta, alpha = self.goal.meta, self.options.alpha / len(self.goal.metrics)
        pairs = [self._pair(metric, decisions, plain) for metric in self.goal.metrics]
        own = {}
        for each in (each for pair in pairs for each in (pair.model, pair.baseline)):
            value, undefined = each.rates.score(meta)
            own[each] = each.interval_estimate(meta, value, undefined, alpha / 2)
        changes = [score_changes([pair], meta, alpha, own)[0] for pair in pairs]
        if len(pairs) == 1:
            return changes[0]
        return _change_in_the_larger(
            changes, [own[p.model] for p in pairs], [own[p.baseline] for p in pairs]
        )

    def levels_down(self, decisions: Decisions, plain: Decisions) -> bool:
        """Whether an audit of the two would find levelling down in a rate that is searched on."""
        if self.positive_is_guessed:
            return False
        # The level at which that audit names the subgroups that gain and lose.
        alpha = self.options.alpha / len(self._audited_metrics) / 2
        for metric in self.goal.metrics:
            pair = self._pair(metric, decisions, plain)
            model, baseline = pair.model.rates, pair.baseline.rates
            if (
                (worse := model.worse(adverse=self.outcome_direction.harms_under(metric)))
                and significant_rate_changes(pair, alpha).are_all_losses(worse)
                and is_fairer_by_levelling_down(self.goal.meta, model, baseline, worse)
            ):
                return True
        return False

    @property
    def _audited_metrics(self) -> list[str]:
        return list(dict.fromkeys(m.name for m in (*self.goal.metrics, SELECTION_RATE)))

    @property
    def impact_min_size(self) -> int:
        """The ratio of a few people is mostly luck, and may be one that is to be withheld."""
        return max(MIN_PEOPLE, self.options.min_size, self.options.hide_below or 0)

    def lowest_impact_ratio(self, decisions: Decisions) -> float | None:
        if self.positive_is_guessed or self.outcome_direction.harms is None:
            return None
        evidence = self._evidence(SELECTION_RATE, decisions, "model")
        ratios = ratios_of(evidence, adverse=self.outcome_direction.harms)
        if isinstance(ratios, str):
            return None
        is_large = evidence.rates.people[evidence.rates.included] >= self.impact_min_size
        if is_large.sum() < 2 or not is_large[ratios.reference]:
            return None
        return float(ratios.values[is_large].min())

    def audited(self, models: dict[str, Decisions]) -> Report:
        """With the first model as the baseline."""
        if self.positive_is_guessed:
            raise FairsectError(
                "an audit says who is harmed, and the labels do not say which class is positive.",
                "name it with pos_label in tradeoff.",
            )
        frame, options = self.people.attribute_columns(), self.options
        sensitive = list(frame.columns)

        def column(name: str, values: Any) -> str:
            while name.casefold() in map(str.casefold, frame.columns):
                name += "_"
            frame[name] = values
            return name

        names = [column(name, decisions) for name, decisions in models.items()]
        # The other class is renamed, since an audit would take one such as "NA" as missing.
        positive = self.label.positive
        classes = np.where(self.people.positive, positive, f"not {positive}")
        label = column(self.label.name, classes)
        weight = column("sample_weight", self.people.weights) if self.people.weighted else None
        return audit(
            frame,
            sensitive=sensitive,
            categorical=sensitive,
            label=label,
            label_positive=positive,
            prediction=names,
            weight=weight,
            baseline=names[0] if names[1:] else None,
            metric=self._audited_metrics,
            meta=self.goal.meta,
            reference=self.goal.reference or None,
            adverse=options.adverse,
            favourable=self.outcome_direction.direction == "favourable",
            confidence=options.confidence,
            min_size=options.min_size,
            hide_below=options.hide_below,
        )

    def _evidence(self, metric: RateMetric, decisions: Decisions, name: str) -> Evidence:
        goal = replace(self.goal, metrics=(metric,))
        sums = self.people.confusion_sums(decisions)
        rates = subgroup_rates(goal, metric, self.people, sums, self.options.min_size, model=name)
        return Evidence(rates, alpha=self.options.alpha)

    def _pair(self, metric: RateMetric, decisions: Decisions, plain: Decisions) -> ModelPair:
        # By label and decision: 0 in the numerator, 1 in the rest, and 2 outside the denominator.
        outcomes = np.full((2, 2), 2)
        for outcome, cells in enumerate((metric.numerator, metric.rest)):
            outcomes[tuple(zip(*cells, strict=True))] = outcome
        people = self.people
        first, second = (outcomes[1 * people.positive, 1 * each] for each in (decisions, plain))
        places = 9 * people.subgroup_of + 3 * first + second
        joint = np.bincount(places, people.weights, 9 * len(people.subgroups)).reshape(-1, 3, 3)
        both = (
            self._evidence(metric, decisions, "candidate"),
            self._evidence(metric, plain, "plain"),
        )
        squares = people.by_cell(people.weights**2 * (first + second == 1)).sum(axis=1)
        return ModelPair(*both, joint[:, :2, :2].astype(float), squares)


def _change_in_the_larger(
    changes: list[Change], own: list[Estimate], plain: list[Estimate]
) -> Change:
    """Of two rates' scores. max(a) − max(b) is the greatest, over i, of the least aᵢ − bⱼ."""
    if unscored := next((each for each in changes if each.value is None), None):
        return unscored
    value = max(each.value or 0 for each in own) - max(each.value or 0 for each in plain)
    if unbounded := next((each for each in changes if each.interval is None), None):
        return replace(unbounded, value=value)
    a, b = (np.array([each.interval for each in side]) for side in (own, plain))
    ends = a[:, None] - b[None, :, ::-1]
    ends[[0, 1], [0, 1]] = [each.interval for each in changes]
    low, high = ends.min(axis=1).max(axis=0).tolist()
    least_sure = min(changes, key=lambda each: each.paired)
    return replace(least_sure, value=value, interval=(min(low, value), max(high, value)))
