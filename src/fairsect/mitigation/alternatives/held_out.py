"""Measure a model's decisions on held-out rows, and compare them with the plain model's.

The statistics are the audit's own. `Evidence` gives scores, intervals and the test of equal rates,
`ratios_of` gives impact ratios, and `inference.paired` gives changes between two models and the
test for levelling down. This module turns rows into the inputs of those functions.

A search does not simply run `audit` on every candidate, for two reasons:

- With sample weights, the variance of a paired change depends on Σw² over the rows where the two
  models disagree. A `Table` does not keep that sum, so an audit must use an upper bound and gets a
  wider interval. Here the rows are at hand, so `HeldOut._pair` passes the exact sum.
- An audit reports the two rates of equalized odds separately, but the choice needs one score.

Decisions and scores are shaped (row,).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.analyses.audit.report import Report, audit
from fairsect.auditing.direction import OutcomeDirection
from fairsect.auditing.impact import MIN_PEOPLE, ratios_of
from fairsect.inference.counts import clopper_pearson, effective_counts
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired import Change, ModelPair, score_change, score_changes
from fairsect.inference.paired.changes import bonett_price_interval, is_levelling_down
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.metrics.rates import ACCURACY, SELECTION_RATE, RateMetric
from fairsect.mitigation.alternatives.results import Trial
from fairsect.mitigation.fitted import Performance, auc
from fairsect.mitigation.goal import Goal, People
from fairsect.mitigation.measuring import Measurement, estimate_true_score, measure, subgroup_rates
from fairsect.options.declarations import ScoreOptions
from fairsect.table.statistics import MEASURES

Decisions = NDArray[np.bool_]


class Label(NamedTuple):
    """The name of y and of its positive class, which an audit uses to describe the outcome."""

    name: str
    positive: str


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that the candidates did not learn from, with the settings to measure them by.

    Attributes:
        goal: The fairness score to measure.
        people: The rows.
        options: The confidence level, the minimum subgroup size and the withholding threshold.
        label: How to name the outcome.
        outcome_direction: Whether the positive decision helps or harms the person.
        share_is_set: Whether the user fixed the share selected.
        positive_is_guessed: Whether the positive class was guessed. If so, nothing is reported
            about who is harmed.
    """

    goal: Goal
    people: People
    options: ScoreOptions
    label: Label
    outcome_direction: OutcomeDirection
    share_is_set: bool
    positive_is_guessed: bool = False

    def trial(self, decisions: Decisions, plain: Decisions | None = None) -> Trial:
        """Return the figures that a choice needs."""
        performance = Performance.of(self.people, decisions, self.share_is_set)
        min_size, alpha = self.options.min_size, self.options.alpha
        score = measure(self.goal, self.people, decisions, min_size=min_size, method="none")
        estimate, _ = estimate_true_score(
            self.goal, self.people, decisions, min_size=min_size, alpha=alpha
        )
        p_values = (
            self._evidence(metric, decisions).equality_test()[0] for metric in self.goal.metrics
        )
        return Trial(
            accuracy=performance.accuracy,
            selected=performance.selected,
            score=None if score.undefined else score.value,
            decides_nothing=bool(performance.decides_nothing),
            within_chance=all(p is not None and p > alpha for p in p_values),
            levels_down=plain is not None and self.levels_down(decisions, plain),
            estimate=estimate,
        )

    def figures(
        self,
        decisions: Decisions,
        scores: Floats,
        plain: Decisions | None,
        *,
        scores_are_probabilities: bool,
    ) -> dict[str, Any]:
        """Return the fields of a `Point` that are measured on these rows.

        `plain` holds the plain model's decisions, or is None when that model itself is measured.
        """
        performance = Performance.of(self.people, decisions, self.share_is_set)
        figures: dict[str, Any] = {
            "accuracy": performance.accuracy,
            "accuracy_interval": self._accuracy_interval(decisions),
            "score": self._measure(decisions),
            "probabilities": self._measure(scores) if scores_are_probabilities else None,
            "selected": performance.selected,
            "recall": float(performance.recalls[1]),
            "auc": auc(self.people, scores),
            "lowest_impact_ratio": self._lowest_impact_ratio(decisions),
            "decides_nothing": performance.decides_nothing,
            "row_decisions": decisions,
            "row_scores": scores,
            "change": None,
            "levels_down": False,
            "accuracy_change": None,
            "accuracy_change_interval": None,
        }
        if plain is not None:
            figures.update(
                change=self._score_change(decisions, plain),
                levels_down=self.levels_down(decisions, plain),
                accuracy_change=performance.accuracy - Performance.of(self.people, plain).accuracy,
                accuracy_change_interval=self._accuracy_change_interval(decisions, plain),
            )
        return figures

    def levels_down(self, decisions: Decisions, plain: Decisions) -> bool:
        """Return whether an audit of both models would find levelling down in the goal's rates."""
        if self.positive_is_guessed:
            return False
        # This is the Bonferroni-corrected level at which that audit names gains and losses.
        alpha = self.options.alpha / len(self._audited_metrics) / 2
        for metric in self.goal.metrics:
            pair = self._pair(metric, decisions, plain)
            worse = pair.model.rates.worse(adverse=self.outcome_direction.harms_under(metric))
            if is_levelling_down(pair, self.goal.meta, worse, alpha):
                return True
        return False

    def audit(self, models: dict[str, Decisions]) -> Report:
        """Run the full audit of these models' decisions, with the first as the baseline."""
        if self.positive_is_guessed:
            raise FairsectError(
                "an audit says who is harmed, and the labels do not say which class is positive.",
                "name it with pos_label in tradeoff.",
            )
        frame, options = self.people.attribute_columns(), self.options
        sensitive = list(frame.columns)

        def add_column(name: str, values: Any) -> str:
            """Add a column under a name that is not yet taken, and return that name."""
            while name.casefold() in map(str.casefold, frame.columns):
                name += "_"
            frame[name] = values
            return name

        predictions = [add_column(name, decisions) for name, decisions in models.items()]
        # The negative class is renamed, because an audit would read a name such as "NA" as missing.
        positive = self.label.positive
        classes = np.where(self.people.positive, positive, f"not {positive}")
        label = add_column(self.label.name, classes)
        weight = add_column("sample_weight", self.people.weights) if self.people.weighted else None
        return audit(
            frame,
            sensitive=sensitive,
            categorical=sensitive,
            label=label,
            label_positive=positive,
            prediction=predictions,
            weight=weight,
            baseline=predictions[0] if len(predictions) > 1 else None,
            metric=self._audited_metrics,
            meta=self.goal.meta,
            reference=self.goal.reference or None,
            adverse=options.adverse,
            favourable=self.outcome_direction.direction == "favourable",
            confidence=options.confidence,
            min_size=options.min_size,
            hide_below=options.hide_below,
        )

    @property
    def impact_min_size(self) -> int:
        """The fewest people in a subgroup that counts toward the lowest impact ratio.

        A smaller subgroup's ratio is mostly noise, and may have to be withheld.
        """
        return max(MIN_PEOPLE, self.options.min_size, self.options.hide_below or 0)

    def withheld_below(self, default: int) -> int:
        """Return the user's `hide_below`, or the default if the user gave none."""
        return default if self.options.hide_below is None else self.options.hide_below

    def small_subgroups(self, below: int, models: Iterable[Decisions]) -> NDArray[np.bool_]:
        """Return which subgroups must be withheld, shaped (subgroup,).

        A subgroup is small if, under any of the models, its size or the denominator of one of the
        goal's rates is above 0 and under `below`.
        """
        is_small = np.zeros(len(self.people.subgroups), bool)
        for decisions in models:
            sums = self.people.confusion_sums(decisions)
            for metric in (*self.goal.metrics, SELECTION_RATE):
                sizes = subgroup_rates(self.goal, metric, self.people, sums, min_size=1).people
                is_small |= (sizes > 0) & (sizes < below)
        return is_small

    def without(self, subgroups: NDArray[np.bool_]) -> tuple["HeldOut", Indices]:
        """Drop the rows of these subgroups. Return the remaining rows, and their positions."""
        rows = np.flatnonzero(~subgroups[self.people.subgroup_of])
        return replace(self, people=self.people.take(rows)), rows

    def publishable_trials(self, models: Sequence[Decisions], below: int) -> list[Trial | None]:
        """Return each model's trial without the small subgroups, or None if no rows remain.

        The plain model must come first.
        """
        remaining, rows = self.without(self.small_subgroups(below, models))
        if not len(rows):
            return [None] * len(models)
        plain = models[0][rows]
        return [remaining.trial(decisions[rows], plain) for decisions in models]

    @property
    def _audited_metrics(self) -> list[str]:
        """The goal's base metrics, and the selection rate, which the impact ratios need."""
        return list(dict.fromkeys(metric.name for metric in (*self.goal.metrics, SELECTION_RATE)))

    def _measure(self, selected: Any) -> Measurement:
        options = self.options
        return measure(
            self.goal, self.people, selected, min_size=options.min_size, alpha=options.alpha
        )

    def _lowest_impact_ratio(self, decisions: Decisions) -> float | None:
        """Return the lowest impact ratio among subgroups of at least `impact_min_size` people."""
        if self.positive_is_guessed or self.outcome_direction.harms is None:
            return None
        evidence = self._evidence(SELECTION_RATE, decisions)
        ratios = ratios_of(evidence, adverse=self.outcome_direction.harms)
        if isinstance(ratios, str):  # The reason why there are no ratios.
            return None
        is_large = evidence.rates.people[evidence.rates.included] >= self.impact_min_size
        if is_large.sum() < 2 or not is_large[ratios.reference]:
            return None
        return float(ratios.values[is_large].min())

    def _accuracy_interval(self, decisions: Decisions) -> Interval:
        """Return the Clopper–Pearson interval of the accuracy, at Kish's effective sample size."""
        is_correct, weights = decisions == self.people.positive, self.people.weights
        sums = np.array(
            [[weights**power @ is_correct, weights**power @ ~is_correct] for power in MEASURES]
        )
        low, high = clopper_pearson(effective_counts(sums), self.options.alpha)
        return float(low[0]), float(high[0])

    def _accuracy_change_interval(self, decisions: Decisions, plain: Decisions) -> Interval | None:
        """Return the paired (Bonett–Price) interval of the change in overall accuracy."""
        # The user's goal is replaced, because it may name subgroups, and pooled rows have none.
        goal = Goal.read(ACCURACY.name, "max:one-vs-all")
        pooled = replace(self, people=self.people.pooled(), goal=goal)
        pair = pooled._pair(ACCURACY, decisions, plain)
        if pair.why_unpaired:
            return None
        low, high = bonett_price_interval(pair.counts, self.options.alpha)
        return float(low[0]), float(high[0])

    def _score_change(self, decisions: Decisions, plain: Decisions) -> Change:
        """Return the score minus the plain model's score, with its interval."""
        pairs = [self._pair(metric, decisions, plain) for metric in self.goal.metrics]
        if len(pairs) == 1:
            return score_change(pairs[0], self.goal.meta, self.options.alpha)
        return _change_in_larger_score(pairs, self.goal.meta, self.options.alpha)

    def _evidence(self, metric: RateMetric, decisions: Decisions, model: str = "model") -> Evidence:
        sums = self.people.confusion_sums(decisions)
        rates = subgroup_rates(
            self.goal, metric, self.people, sums, self.options.min_size, model=model
        )
        return Evidence(rates, alpha=self.options.alpha)

    def _pair(self, metric: RateMetric, decisions: Decisions, plain: Decisions) -> ModelPair:
        """Cross-tabulate two models' outcomes in each subgroup, for the paired intervals.

        Unlike `ModelPair.in_table`, this gives the exact Σw² over the rows where the models differ.
        """
        people = self.people
        # A row's outcome, by its label and its decision, is 0 if the row is in the rate's
        # numerator, 1 if it is in the rest of the denominator, and 2 if it is in neither.
        outcome_of = np.full((2, 2), 2)
        for outcome, cells in enumerate((metric.numerator, metric.rest)):
            for label, decision in cells:
                outcome_of[label, decision] = outcome
        labels = people.positive.astype(int)
        new = outcome_of[labels, decisions.astype(int)]
        old = outcome_of[labels, plain.astype(int)]

        bins = 9 * people.subgroup_of + 3 * new + old
        joint = np.bincount(bins, people.weights, 9 * len(people.subgroups)).reshape(-1, 3, 3)
        disagree = new + old == 1
        squared_weights = people.by_cell(people.weights**2 * disagree).sum(axis=1)
        return ModelPair(
            self._evidence(metric, decisions, "candidate"),
            self._evidence(metric, plain, "plain"),
            joint[:, :2, :2].astype(float),
            squared_weights,
        )


def _change_in_larger_score(pairs: Sequence[ModelPair], meta: MetaMetric, alpha: float) -> Change:
    """Return the change in the equalized-odds score, which is the larger of two rates' scores.

    With the new model's scores aᵢ and the plain model's bⱼ, max(a) − max(b) = maxᵢ minⱼ (aᵢ − bⱼ).
    Applying that formula to the lower and to the upper ends of the differences gives the interval.
    A difference in the same rate (i = j) has the audit's interval, and the others come from the
    models' separate intervals. The level is Bonferroni-corrected over the two rates.
    """
    alpha /= len(pairs)
    raw_scores = {}
    for pair in pairs:
        for evidence in (pair.model, pair.baseline):
            score, undefined = evidence.rates.score(meta)
            raw_scores[evidence] = evidence.with_interval(meta, score, undefined, alpha / 2)
    changes = [score_changes([pair], meta, alpha, raw_scores)[0] for pair in pairs]
    new = [raw_scores[pair.model] for pair in pairs]
    old = [raw_scores[pair.baseline] for pair in pairs]

    for change in changes:
        if change.value is None:
            return change
    value = max(score.value or 0 for score in new) - max(score.value or 0 for score in old)
    for change in changes:
        if change.interval is None:
            return replace(change, value=value)

    new_ends = np.array([score.interval for score in new])
    old_ends = np.array([score.interval for score in old])
    # Shaped (i, j, end). The lower end of aᵢ − bⱼ uses the upper end of bⱼ, and vice versa.
    differences = new_ends[:, None] - old_ends[None, :, ::-1]
    for index, change in enumerate(changes):
        differences[index, index] = change.interval
    low, high = differences.min(axis=1).max(axis=0).tolist()
    # If either change is unpaired, the result carries its note.
    template = min(changes, key=lambda change: change.paired)
    return replace(template, value=value, interval=(min(low, value), max(high, value)))
