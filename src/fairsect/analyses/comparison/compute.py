"""Rank several models under each meta-metric, and test the differences between them.

`compared_models` groups the evaluations by topic, and `comparisons_of` builds a `ModelComparison`
for each group. A comparison has:

- for pairs of models, intervals for the differences in score and in subgroups' rates;
- a check for *levelling down*: a lower score that comes from making some subgroups worse off;
- McNemar's test of the differences in accuracy;
- how often each model ranks first in a bootstrap;
- Kendall's τ-b between the meta-metrics' rankings, and the pairs of models that they reverse (see
  `reversals`);
- a sensitivity analysis of the winners under other values of `min_size`;
- a check that no model has more missing values than the others, which would bias all the rest.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.analyses.comparison.results import (
    ClearlyFairer,
    LevelledDown,
    ModelComparison,
    MoreAccurate,
    Ranking,
    ScoreDifference,
    SubgroupChange,
    SubgroupChanges,
    WinnersAt,
)
from fairsect.analyses.comparison.reversals import reversals_of
from fairsect.auditing.evaluation import Evaluation, accuracy_of, share_selected
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.missing_data import MAX_MISSING_SHARE
from fairsect.inference.paired import ModelPair, score_changes
from fairsect.inference.paired.changes import (
    is_fairer_by_levelling_down,
    significant_rate_changes,
    significantly_higher_pairs,
)
from fairsect.inference.ranking import first_place_shares, kendall_taus, ranks, why_not_resampled
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Side
from fairsect.metrics.rates import ACCURACY, constant_decision
from fairsect.table.statistics import MISSING, PEOPLE, WEIGHT
from fairsect.table.sums import Table

# With more models than this and no baseline, only the pairs with the first model are listed.
_MAX_MODELS_FOR_ALL_PAIRS = 12

_OTHER_MIN_SIZES = (1, 10, 30, 100)
# Two models' counts of missing values must differ by this many standard errors. The number is large
# because every subgroup is checked.
_MISSING_STANDARD_ERRORS = 4


def compared_models(evaluations: Iterable[Evaluation]) -> list[list[Evaluation]]:
    """Group the evaluations by topic, keeping the groups with two models and a meta-metric."""
    by_topic: dict[object, list[Evaluation]] = {}
    for evaluation in evaluations:
        by_topic.setdefault(evaluation.result.topic_key, []).append(evaluation)
    return [group for group in by_topic.values() if len(group) > 1 and group[0].metas]


def rankings_of(compared: Sequence[Evaluation]) -> Iterator[Ranking]:
    """Rank one topic's models under each meta-metric, by their raw scores and by the estimates."""
    topic, models = compared[0].result.topic_fields(), _model_names(compared)

    def by_model(row: Floats) -> dict[str, int | None]:
        return {
            model: None if math.isnan(rank) else int(rank)
            for model, rank in zip(models, row.tolist(), strict=True)
        }

    raw, estimated = ranks(_score_matrix(compared)), ranks(_estimate_matrix(compared))
    for index, meta in enumerate(compared[0].metas):
        yield Ranking(
            **topic,
            meta=meta.name,
            ranks=by_model(raw[index]),
            estimated_ranks=by_model(estimated[index]),
        )


def comparisons_of(
    topics: Sequence[Sequence[Evaluation]], table: Table, settings: Settings
) -> tuple[ModelComparison, ...]:
    """Compare each group from `compared_models`. Either all the groups are in strata, or none."""
    is_unstratified = any(not compared[0].result.stratum for compared in topics)
    more_accurate = _test_accuracies(table, settings) if is_unstratified else None
    misleading = _misleading_accuracy_leads(table, more_accurate or ())
    return tuple(
        _compare(compared, table, settings, more_accurate, misleading, len(topics))
        for compared in topics
    )


def _compare(
    compared: Sequence[Evaluation],
    table: Table,
    settings: Settings,
    more_accurate: tuple[MoreAccurate, ...] | None,
    accurate_by_missing_more: tuple[MoreAccurate, ...],
    n_topics: int,
) -> ModelComparison:
    """Compare the models in one of the `n_topics` topics."""
    metas, models = compared[0].metas, _model_names(compared)
    every_rates = [evaluation.rates for evaluation in compared]
    scores = _score_matrix(compared)
    rank_matrix = ranks(scores)
    winners = _winners(metas, models, rank_matrix)
    is_undefined = np.isnan(rank_matrix)
    has_ranks = ~is_undefined.all(axis=1)
    is_unbeaten = (rank_matrix[has_ranks] == 1).all(axis=0) & has_ranks.any()

    not_resampled: str | None = Why.NO_UNCERTAINTY()
    if settings.uncertainty != "none":
        not_resampled = why_not_resampled(table, every_rates)
    share_first = {}
    if not not_resampled:
        for name, shares in first_place_shares(table, every_rates, metas, settings.seed).items():
            share_first[name] = dict(zip(models, shares.tolist(), strict=True))

    pairs = _PairTests(compared, table, settings)
    incomplete = _incomplete_models(table, every_rates)
    opposing_leads = [] if incomplete else pairs.opposing_leads(n_topics)
    reversals = reversals_of(
        compared, scores, _estimate_matrix(compared), pairs.differences, opposing_leads
    )
    comparison = ModelComparison(
        **compared[0].result.topic_fields(),
        accuracy={rates.model: accuracy_of(table, rates) for rates in every_rates},
        share_selected={rates.model: share_selected(table, rates) for rates in every_rates},
        winners=winners,
        constant=tuple(
            rates.model
            for rates in every_rates
            if constant_decision(table, rates.model, rates.table_indices)
        ),
        unscored=tuple(compress(models, np.asarray(is_undefined.all(axis=0)))),
        incomplete=incomplete,
        unbeaten=tuple(compress(models, is_unbeaten)),
        baseline=pairs.baseline,
        differences=pairs.differences,
        clearly_fairer=pairs.clearly_fairer(),
        clearly_more_accurate=more_accurate,
        accurate_by_missing_more=accurate_by_missing_more,
        subgroup_changes=pairs.subgroup_changes,
        levelled_down=pairs.levelled_down(),
        may_level_down=pairs.may_level_down(),
        reversals=tuple(reversals),
        kendall_tau=_kendall_table(metas, scores),
        share_first=share_first,
        share_first_undefined=not_resampled,
        by_min_size=tuple(_winners_at_other_min_sizes(compared, winners)),
    )
    return _without_leads(comparison) if comparison.incomplete else comparison


def _model_names(compared: Sequence[Evaluation]) -> list[str]:
    return [evaluation.result.model for evaluation in compared]


def _score_matrix(compared: Sequence[Evaluation]) -> Floats:
    """The scores, shaped (meta-metric, model), with NaN where a score is undefined."""
    by_model = [[score.value for score in evaluation.result.scores] for evaluation in compared]
    return np.array(by_model, float).T


def _estimate_matrix(compared: Sequence[Evaluation]) -> Floats:
    """The scores' estimates, shaped (meta-metric, model), with NaN where there is none."""
    by_model = [[score.estimate for score in evaluation.result.scores] for evaluation in compared]
    return np.array(by_model, float).T


def _winners(
    metas: Sequence[MetaMetric], models: Sequence[str], rank_matrix: Floats
) -> dict[str, tuple[str, ...]]:
    """The models of rank 1 under each meta-metric. The ranks are shaped (meta-metric, model)."""
    return {
        meta.name: tuple(compress(models, row == 1))
        for meta, row in zip(metas, rank_matrix, strict=True)
    }


def _kendall_table(
    metas: Sequence[MetaMetric], scores: Floats
) -> dict[str, dict[str, float | None]]:
    """Kendall's τ-b between every two meta-metrics, with None where it is undefined."""
    names, table = [meta.name for meta in metas], {}
    for name, row in zip(names, kendall_taus(scores).tolist(), strict=True):
        taus = [None if math.isnan(tau) else tau for tau in row]
        table[name] = dict(zip(names, taus, strict=True))
    return table


class _PairTests:
    """The tests between pairs of models, for one base metric, stratum and class.

    The intervals come from `inference.paired`. This class chooses the pairs, and applies the
    Bonferroni corrections:

    - A difference in score is corrected for the number of pairs, so that under each meta-metric all
      the intervals hold at once.
    - The significant differences are reported only if at least one of them also survives a
      correction for the audit's other base metrics.
    - A change in a subgroup's rate is corrected for the pairs, the base metrics and the subgroups.
    - The leads behind a real reversal are corrected for the pairs, the meta-metrics and the topics.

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
        self._listed = {_pair_names(pair): pair for pair in self._pairs}
        self._pair_alpha = settings.alpha / n_pairs
        # The fraction of the audit's α that one base metric gets.
        self._metric_fraction = settings.finding_alpha / settings.alpha
        self.differences = tuple(
            difference for meta in self._metas for difference in self._score_differences(meta)
        )
        self.subgroup_changes = tuple(self._subgroup_changes(pair) for pair in self._pairs)
        self._leads = tuple(self._significant_leads())

    def clearly_fairer(self) -> tuple[ClearlyFairer, ...]:
        """The significant leads, or none unless one survives the correction for base metrics."""
        return self._leads if self._any_survives_correction() else ()

    def opposing_leads(self, n_topics: int) -> list[ClearlyFairer]:
        """The leads that are significant after correcting for the meta-metrics and topics too.

        Only the pairs in which each model has a lead over the other are tested again, since no
        other pair can be a real reversal.
        """
        ordered_pairs = {(lead.fairer, lead.than) for lead in self._leads}
        alpha = self._pair_alpha / (len(self._metas) * n_topics)
        return [
            lead
            for lead in self._leads
            if (lead.than, lead.fairer) in ordered_pairs and self._is_significant(lead, alpha)
        ]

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
        raw_scores = {
            self._evidence[model]: evaluation.bonferroni_scores[meta.name]
            for model, evaluation in self._evaluations.items()
        }
        changes = score_changes(self._pairs, meta, self._pair_alpha, raw_scores)
        for pair, change in zip(self._pairs, changes, strict=True):
            model, baseline = pair.model.rates.model, pair.baseline.rates.model
            estimate = None
            if change.value is not None:
                estimate = _estimated_difference(
                    self._evaluations[model].score(meta).estimate,
                    self._evaluations[baseline].score(meta).estimate,
                    change.interval,
                )
            yield ScoreDifference(
                meta=meta.name,
                model=model,
                baseline=baseline,
                value=change.value,
                interval=change.interval,
                paired=change.paired,
                undefined=change.undefined,
                interval_note=change.interval_note,
                estimate=estimate,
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

    def _any_survives_correction(self) -> bool:
        """Whether some lead stays significant when Bonferroni-corrected for the base metrics."""
        if self._metric_fraction == 1:
            return bool(self._leads)
        alpha = self._pair_alpha * self._metric_fraction
        return any(self._is_significant(lead, alpha) for lead in self._leads)

    def _is_significant(self, lead: ClearlyFairer, alpha: float) -> bool:
        """Whether the 1 − alpha interval for a lead's difference in score excludes 0."""
        meta = next(meta for meta in self._metas if meta.name == lead.meta)
        both = self._evidence[lead.fairer], self._evidence[lead.than]
        pair = self._listed.get(frozenset((lead.fairer, lead.than))) or ModelPair(*both)
        # An unpaired interval combines the two models' intervals, which get α/2 each.
        scores = {}
        for evidence in both:
            for_meta = evidence.for_rates(evidence.rates.for_meta_metrics([meta]))
            value, undefined = for_meta.rates.score(meta)
            scores[evidence] = for_meta.with_interval(meta, value, undefined, alpha / 2)
        [change] = score_changes([pair], meta, alpha, scores)
        return change.interval is not None and not change.interval[0] <= 0 <= change.interval[1]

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
        metas_by_pair: dict[tuple[str, str], set[str]] = {}
        for lead in self._leads:
            if frozenset((lead.fairer, lead.than)) not in self._listed:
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


def _estimated_difference(
    estimate: float | None, baseline: float | None, interval: Interval | None
) -> float | None:
    """One estimate minus the baseline's, clipped to the interval for the difference.

    Each model's estimate comes from that model's counts alone. A paired interval also uses the
    joint decisions, and so can exclude the plain difference of the two estimates.
    """
    if estimate is None or baseline is None:
        return None
    low, high = interval or (-math.inf, math.inf)
    # Estimates that tie in the ranking differ by exactly 0.
    is_tie = (ranks(np.array([estimate, baseline])) == 1).all()
    return min(max(0.0 if is_tie else estimate - baseline, low), high)


def _pair_names(pair: ModelPair) -> frozenset[str]:
    return frozenset((pair.model.rates.model, pair.baseline.rates.model))


def _is_loss(change: SubgroupChange, worse: Side) -> bool:
    return (change.value > 0) == (worse == "higher")


def _test_accuracies(table: Table, settings: Settings) -> tuple[MoreAccurate, ...]:
    """Find the significant differences in accuracy, by McNemar's test over all the strata."""
    if not table.design.labelled or settings.uncertainty == "none":
        return ()
    everyone = table.roll_up(control=()) if table.design.control else table
    accuracies = rates_of(everyone, [ACCURACY], alpha=settings.alpha)
    models = [settings.evidence(rates) for rates in accuracies if rates.overall is not None]
    testable = [model for model in models if not model.sampling.unavailable_reason]
    # The choice of a model rests on the tests of fairness too, so these tests get half of α.
    pairs = significantly_higher_pairs(everyone, testable, settings.alpha / 2)
    return tuple(MoreAccurate(*pair) for pair in pairs)


def _misleading_accuracy_leads(
    table: Table, leads: Sequence[MoreAccurate]
) -> tuple[MoreAccurate, ...]:
    """Find the leads in accuracy that mostly reward missing the rarer outcome.

    In such a lead, the less accurate model has the higher balanced accuracy (the mean of the true
    positive and true negative rates), yet is no more accurate than always predicting the majority.
    """
    if table.design.multiclass:
        return ()
    balanced_accuracy, beats_majority = {}, {}
    for model in {name for lead in leads for name in (lead.model, lead.than)}:
        # The weighted confusion matrix of everyone, shaped (label, decision).
        confusion = table.confusion(model)[WEIGHT, :, 0, :MISSING, :MISSING].sum(axis=0)
        by_label = confusion.sum(axis=1)
        balanced_accuracy[model] = divide(confusion.diagonal(), by_label).mean()
        beats_majority[model] = confusion.trace() > by_label.max()
    return tuple(
        lead
        for lead in leads
        if balanced_accuracy[lead.model] < balanced_accuracy[lead.than]
        and not beats_majority[lead.than]
    )


def _incomplete_models(table: Table, every_rates: Sequence[Disaggregated]) -> tuple[str, ...]:
    """Find the models with clearly more missing values than another, in a subgroup or overall.

    With m missing values against the fewest m₀ of any model, the excess m − m₀ must be over both
    `MAX_MISSING_SHARE` of the people and four Poisson standard errors, 4·√(m + m₀).
    """
    counts = np.stack([_missing_and_total(table, rates) for rates in every_rates], axis=1)
    # Both are shaped (model, subgroup), with everyone as one more subgroup.
    missing, total = np.concatenate([counts, counts.sum(axis=2, keepdims=True)], axis=2)
    fewest = missing.min(axis=0)
    noise = _MISSING_STANDARD_ERRORS * np.sqrt(missing + fewest)
    is_incomplete = (missing - fewest > np.maximum(MAX_MISSING_SHARE * total, noise)).any(axis=1)
    return tuple(rates.model for rates in compress(every_rates, is_incomplete))


def _missing_and_total(table: Table, rates: Disaggregated) -> Floats:
    """Count each subgroup's people with a missing value, and in all, shaped (2, subgroup)."""
    if not rates.metric.is_rate:
        return np.stack([rates.people_left_out, rates.people + rates.people_left_out])
    # A rate's left-out rows also depend on the labels, so this counts missing decisions instead.
    by_decision = table.confusion(rates.model, rates.table_indices)[PEOPLE, :, 0].sum(axis=1)
    return np.stack([by_decision[:, MISSING], by_decision.sum(axis=1)])


def _without_leads(comparison: ModelComparison) -> ModelComparison:
    """Remove every lead, since a model that leaves its refusals blank would seem the better."""
    return replace(
        comparison,
        clearly_fairer=(),
        clearly_more_accurate=None if comparison.clearly_more_accurate is None else (),
        accurate_by_missing_more=(),
        subgroup_changes=tuple(
            replace(pair, gained=(), lost=(), moved=()) for pair in comparison.subgroup_changes
        ),
        levelled_down=(),
        may_level_down=(),
    )


def _winners_at_other_min_sizes(
    compared: Sequence[Evaluation], winners: Mapping[str, tuple[str, ...]]
) -> Iterator[WinnersAt]:
    """Rank the models again at each usual `min_size` that changes which subgroups are included."""
    metas, models = compared[0].metas, _model_names(compared)
    seen = [[len(evaluation.rates.included) for evaluation in compared]]
    for min_size in _OTHER_MIN_SIZES:
        every_rates = [replace(evaluation.rates, min_size=min_size) for evaluation in compared]
        n_included = [len(rates.included) for rates in every_rates]
        if n_included in seen or max(n_included) < 2:
            continue
        seen.append(n_included)
        scores = [[_score_or_none(rates, meta) for rates in every_rates] for meta in metas]
        new_winners = _winners(metas, models, ranks(np.array(scores, float)))
        # A winner has changed only if there are winners at both sizes, and none in common.
        changed = tuple(
            name
            for name, new in new_winners.items()
            if new and winners[name] and set(new).isdisjoint(winners[name])
        )
        yield WinnersAt(min_size, new_winners, changed)


def _score_or_none(rates: Disaggregated, meta: MetaMetric) -> float | None:
    try:
        return rates.for_meta_metrics([meta]).score(meta)[0]
    except FairsectError:  # An ordered weighted average fits only one number of subgroups.
        return None
