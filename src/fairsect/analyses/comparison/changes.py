"""Test what changes between two models: their scores, and the rates of single subgroups.

The intervals themselves come from `inference.paired`. This module chooses the pairs of models, and
applies the Bonferroni corrections:

- A difference in score is corrected for the number of pairs, so that under each meta-metric all the
  intervals hold at once.
- The significant differences are reported only if at least one of them also survives a correction
  for the audit's other base metrics.
- A change in a subgroup's rate is corrected for the pairs, the base metrics and the subgroups.

It also detects *levelling down*: a lower score that comes from making some subgroups worse off.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from fairsect.analyses.comparison.results import (
    ClearlyFairer,
    LevelledDown,
    ScoreDifference,
    SubgroupChange,
    SubgroupChanges,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.paired import ModelPair, score_changes
from fairsect.inference.paired.rate_changes import (
    is_fairer_by_levelling_down,
    significant_rate_changes,
)
from fairsect.meta import MetaMetric
from fairsect.metrics.metric import Side
from fairsect.table.sums import Table

# With more models than this and no baseline, only the pairs with the first model are listed.
_MAX_MODELS_FOR_ALL_PAIRS = 12


class ModelChanges:
    """The tests between pairs of models, for one base metric, stratum and class.

    A *listed* pair gets an interval for each difference in score, paired where that is possible.
    Without a baseline, any other pair differs only if its two models' simultaneous intervals are
    disjoint. With a baseline, the other pairs are not compared.

    Attributes:
        baseline: The user's baseline, if it is among these models.
        differences: The difference in score for each meta-metric and listed pair.
        subgroup_changes: The significant changes in subgroups' rates, for each listed pair.
    """

    def __init__(self, compared: Sequence[Evaluation], table: Table, settings: Settings) -> None:
        self._metas = compared[0].metas
        self._worse = compared[0].result.worse
        self._evaluations = {evaluation.rates.model: evaluation for evaluation in compared}
        self._evidence = {
            model: settings.evidence(evaluation.rates)
            for model, evaluation in self._evaluations.items()
        }
        self.baseline = settings.baseline if settings.baseline in self._evidence else None

        listed, n_pairs = _listed_pairs(list(self._evidence), self.baseline)
        self._pairs = [
            ModelPair.in_table(table, self._evidence[model], self._evidence[baseline])
            for baseline, model in listed
        ]
        self._pair_alpha = settings.alpha / n_pairs
        # The fraction of the audit's α that one base metric gets.
        self._metric_fraction = settings.finding_alpha / settings.alpha
        self.differences = tuple(
            difference for meta in self._metas for difference in self._score_differences(meta)
        )
        self.subgroup_changes = tuple(self._subgroup_changes(pair) for pair in self._pairs)

    def clearly_fairer(self) -> tuple[ClearlyFairer, ...]:
        """The significant leads, or none unless one survives the correction for base metrics."""
        leads = tuple(self._significant_leads())
        return leads if self._any_survives_correction(leads) else ()

    def levelled_down(self) -> tuple[LevelledDown, ...]:
        """The leads in score that come from making subgroups worse off."""
        return tuple(self._levelling_down(self._worse)) if self._worse else ()

    def may_level_down(self) -> tuple[LevelledDown, ...]:
        """The leads that would level down in either direction, if the direction is unknown."""
        rates = next(iter(self._evaluations.values())).rates
        has_no_worse_side = rates.worse(adverse=False) is None
        if self._worse or has_no_worse_side:
            return ()
        return (*self._levelling_down("lower"), *self._levelling_down("higher"))

    def _score_differences(self, meta: MetaMetric) -> Iterator[ScoreDifference]:
        estimates = {
            self._evidence[model]: evaluation.bonferroni_scores[meta.name]
            for model, evaluation in self._evaluations.items()
        }
        changes = score_changes(self._pairs, meta, self._pair_alpha, estimates)
        for pair, change in zip(self._pairs, changes, strict=True):
            yield ScoreDifference(
                meta=meta.name,
                model=pair.model.rates.model,
                baseline=pair.baseline.rates.model,
                value=change.value,
                interval=change.interval,
                paired=change.paired,
                undefined=change.undefined,
                interval_note=change.interval_note,
            )

    def _subgroup_changes(self, pair: ModelPair) -> SubgroupChanges:
        """Sort the significant changes in subgroups' rates into gains, losses and neutral moves."""
        rates, baseline = pair.model.rates, pair.baseline.rates
        # The comparison's other findings have the other half of this base metric's α.
        significant = significant_rate_changes(pair, self._pair_alpha * self._metric_fraction / 2)
        people = np.minimum(rates.people, baseline.people)
        gained, lost, moved = [], [], []
        for row, subgroup in enumerate(significant.places.tolist()):
            change = SubgroupChange(
                key=rates.subgroups.named(subgroup),
                value=float(significant.values[row]),
                interval=(float(significant.low[row]), float(significant.high[row])),
                people=plain_number(people[subgroup]),
            )
            if self._worse is None:
                moved.append(change)
            elif _is_loss(change, self._worse):
                lost.append(change)
            else:
                gained.append(change)
        return SubgroupChanges(
            rates.model, baseline.model, tuple(gained), tuple(lost), tuple(moved)
        )

    def _significant_leads(self) -> Iterator[ClearlyFairer]:
        """The leads under each meta-metric, corrected for the number of pairs only."""
        models = list(self._evaluations)
        index_of = {model: index for index, model in enumerate(models)}
        for meta in self._metas:
            intervals = [
                evaluation.bonferroni_scores[meta.name].interval or (math.nan, math.nan)
                for evaluation in self._evaluations.values()
            ]
            lows, highs = np.array(intervals).T
            # is_fairer[i, j] says that model i is fairer than model j. It starts from disjoint
            # intervals, and the listed pairs' intervals then override it.
            is_fairer = (highs[:, None] < lows) & (self.baseline is None)
            for difference in self.differences:
                if difference.meta == meta.name and difference.interval:
                    model, baseline = index_of[difference.model], index_of[difference.baseline]
                    is_fairer[model, baseline] = difference.interval[1] < 0
                    is_fairer[baseline, model] = difference.interval[0] > 0
            for fairer, other in np.argwhere(is_fairer).tolist():
                yield ClearlyFairer(meta.name, models[fairer], models[other])

    def _any_survives_correction(self, leads: Sequence[ClearlyFairer]) -> bool:
        """Whether some lead stays significant when Bonferroni-corrected for the base metrics."""
        if self._metric_fraction == 1:
            return bool(leads)
        alpha = self._pair_alpha * self._metric_fraction
        metas = {meta.name: meta for meta in self._metas}
        listed = {_model_names(pair): pair for pair in self._pairs}
        for lead in leads:
            meta = metas[lead.meta]
            both = self._evidence[lead.fairer], self._evidence[lead.than]
            pair = listed.get(frozenset((lead.fairer, lead.than))) or ModelPair(*both)
            # An unpaired interval combines the two models' intervals, which get α/2 each.
            estimates = {}
            for evidence in both:
                for_meta = evidence.for_rates(evidence.rates.for_meta_metrics([meta]))
                value, undefined = for_meta.rates.score(meta)
                estimates[evidence] = for_meta.interval_estimate(meta, value, undefined, alpha / 2)
            [change] = score_changes([pair], meta, alpha, estimates)
            if change.interval and not change.interval[0] <= 0 <= change.interval[1]:
                return True
        return False

    def _levelling_down(self, worse: Side) -> Iterator[LevelledDown]:
        """Find the models that level down, if `worse` is the worse side.

        Under such a model some subgroup loses significantly, none gains significantly, and the
        losses explain most of the lower score.
        """
        for pair, changed, metas in self._pairs_to_check():
            changes = (*changed.gained, *changed.lost, *changed.moved)
            n_losses = sum(_is_loss(change, worse) for change in changes)
            if changes and n_losses == len(changes):
                loser, other = pair.model.rates, pair.baseline.rates
            elif changes and n_losses == 0:
                loser, other = pair.baseline.rates, pair.model.rates
            else:
                continue
            names = tuple(
                meta.name
                for meta in metas
                if is_fairer_by_levelling_down(meta, loser, other, worse)
            )
            if names:
                yield LevelledDown(loser.model, other.model, names)

    def _pairs_to_check(self) -> Iterator[tuple[ModelPair, SubgroupChanges, Sequence[MetaMetric]]]:
        """The listed pairs under every meta-metric, and other pairs where a lead is significant."""
        for pair, changed in zip(self._pairs, self.subgroup_changes, strict=True):
            yield pair, changed, self._metas
        listed = {_model_names(pair) for pair in self._pairs}
        metas_by_pair: dict[tuple[str, str], set[str]] = {}
        for lead in self._significant_leads():
            if frozenset((lead.fairer, lead.than)) not in listed:
                metas_by_pair.setdefault((lead.fairer, lead.than), set()).add(lead.meta)
        for (fairer, other), names in metas_by_pair.items():
            pair = ModelPair(self._evidence[fairer], self._evidence[other])
            metas = [meta for meta in self._metas if meta.name in names]
            yield pair, self._subgroup_changes(pair), metas


def _listed_pairs(models: Sequence[str], baseline: str | None) -> tuple[list[tuple[str, str]], int]:
    """Return the (baseline, model) pairs to list, and the number of pairs to correct for."""
    if baseline is not None:
        return [(baseline, model) for model in models if model != baseline], len(models) - 1
    n_pairs = math.comb(len(models), 2)
    if len(models) > _MAX_MODELS_FOR_ALL_PAIRS:
        return [(models[0], model) for model in models[1:]], n_pairs
    return list(combinations(models, 2)), n_pairs


def _model_names(pair: ModelPair) -> frozenset[str]:
    return frozenset((pair.model.rates.model, pair.baseline.rates.model))


def _is_loss(change: SubgroupChange, worse: Side) -> bool:
    return (change.value > 0) == (worse == "higher")
