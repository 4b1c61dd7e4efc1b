"""Rank several models under each meta-metric, and measure how far the ranks can be trusted.

`compared_models` groups the evaluations by topic, and `comparisons_of` builds a `ModelComparison`
for each group. Beside the tests of fairness between pairs, which are in `changes`, it has:

- McNemar's test of the differences in accuracy;
- how often each model ranks first in a bootstrap;
- Kendall's τ-b between the meta-metrics' rankings, and the pairs of models that they reverse;
- a sensitivity analysis of the winners under other values of `min_size`;
- a check that no model has more missing values than the others, which would bias all the rest.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.analyses.comparison.changes import ModelChanges
from fairsect.analyses.comparison.results import (
    ModelComparison,
    MoreAccurate,
    Preference,
    Ranking,
    Reversal,
    WinnersAt,
)
from fairsect.auditing.evaluation import Evaluation, accuracy_of, share_selected
from fairsect.auditing.settings import Settings
from fairsect.inference.missing_data import MAX_MISSING_SHARE
from fairsect.inference.paired.rate_changes import significantly_higher_pairs
from fairsect.inference.ranking import first_place_shares, kendall_taus, ranks, why_not_resampled
from fairsect.meta import MetaMetric
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import ACCURACY, constant_decision
from fairsect.table.statistics import MISSING, PEOPLE, WEIGHT
from fairsect.table.sums import Table

_OTHER_MIN_SIZES = (1, 10, 30, 100)
_MAX_SUBGROUPS_BEHIND_A_REVERSAL = 3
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
    """Rank one topic's models under each meta-metric."""
    topic, models = compared[0].result.topic_fields(), _model_names(compared)
    for meta, row in zip(compared[0].metas, ranks(_score_matrix(compared)).tolist(), strict=True):
        by_model = {
            model: None if math.isnan(rank) else int(rank)
            for model, rank in zip(models, row, strict=True)
        }
        yield Ranking(**topic, meta=meta.name, ranks=by_model)


def comparisons_of(
    topics: Sequence[Sequence[Evaluation]], table: Table, settings: Settings
) -> tuple[ModelComparison, ...]:
    """Compare each group from `compared_models`. Either all the groups are in strata, or none."""
    is_unstratified = any(not compared[0].result.stratum for compared in topics)
    more_accurate = _test_accuracies(table, settings) if is_unstratified else None
    misleading = _misleading_accuracy_leads(table, more_accurate or ())
    return tuple(
        _compare(compared, table, settings, more_accurate, misleading) for compared in topics
    )


def _compare(
    compared: Sequence[Evaluation],
    table: Table,
    settings: Settings,
    more_accurate: tuple[MoreAccurate, ...] | None,
    accurate_by_missing_more: tuple[MoreAccurate, ...],
) -> ModelComparison:
    """Compare one topic's models."""
    metas, models = compared[0].metas, _model_names(compared)
    every_rates = [evaluation.rates for evaluation in compared]
    scores = _score_matrix(compared)
    rank_matrix = ranks(scores)
    winners = _winners(metas, models, rank_matrix)
    is_undefined = np.isnan(rank_matrix)
    is_ranking = ~is_undefined.all(axis=1)
    is_unbeaten = (rank_matrix[is_ranking] == 1).all(axis=0) & is_ranking.any()

    if settings.uncertainty == "none":
        not_resampled: str | None = Why.NO_UNCERTAINTY()
    else:
        not_resampled = why_not_resampled(table, every_rates)
    share_first = {}
    if not not_resampled:
        for name, shares in first_place_shares(table, every_rates, metas, settings.seed).items():
            share_first[name] = dict(zip(models, shares.tolist(), strict=True))

    changes = ModelChanges(compared, table, settings)
    comparison = ModelComparison(
        **compared[0].result.topic_fields(),
        accuracy={rates.model: accuracy_of(table, rates) for rates in every_rates},
        share_selected={rates.model: share_selected(table, rates) for rates in every_rates},
        winners=winners,
        constant=tuple(
            rates.model
            for rates in every_rates
            if constant_decision(table, rates.model, rates.places_in_table)
        ),
        unscored=tuple(compress(models, np.asarray(is_undefined.all(axis=0)))),
        incomplete=_incomplete_models(table, every_rates),
        unbeaten=tuple(compress(models, is_unbeaten)),
        baseline=changes.baseline,
        differences=changes.differences,
        clearly_fairer=changes.clearly_fairer(),
        clearly_more_accurate=more_accurate,
        accurate_by_missing_more=accurate_by_missing_more,
        subgroup_changes=changes.subgroup_changes,
        levelled_down=changes.levelled_down(),
        may_level_down=changes.may_level_down(),
        reversals=tuple(_reversals(compared, scores, rank_matrix)),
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
    by_decision = table.confusion(rates.model, rates.places_in_table)[PEOPLE, :, 0].sum(axis=1)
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


def _reversals(
    compared: Sequence[Evaluation], scores: Floats, rank_matrix: Floats
) -> Iterator[Reversal]:
    """Find the pairs of models that one meta-metric orders one way, and another the other way.

    For each order, the strongest meta-metric is the one with the lowest ratio of the two scores.
    Its scores are split by subgroup, to name the subgroups that add most to the difference. The
    scores and the ranks are shaped (meta-metric, model).
    """
    metas, subgroups = compared[0].metas, compared[0].rates.subgroups
    names = [meta.name for meta in metas]

    @cache
    def contributions(meta: int, model: int) -> Floats:
        return compared[model].score_by_subgroup(metas[meta])

    def preferences(model: int, rivals: Indices) -> Iterator[Preference]:
        """Why `model` is preferred to each rival. All the rivals go at once, for speed."""
        prefers = rank_matrix[:, model, None] < rank_matrix[:, rivals]  # (meta-metric, rival)
        ratios = np.full(prefers.shape, np.inf)
        np.divide(scores[:, model, None], scores[:, rivals], out=ratios, where=prefers)
        strongest = ratios.argmin(axis=0).tolist()
        # How much more each subgroup adds to the rival's score, shaped (rival, subgroup).
        excess = np.array(
            [
                contributions(meta, rival) - contributions(meta, model)
                for meta, rival in zip(strongest, rivals.tolist(), strict=True)
            ]
        )
        largest = np.argsort(-excess, kind="stable")[:, :_MAX_SUBGROUPS_BEHIND_A_REVERSAL]
        # A subgroup is named only if it adds over a third as much as the first.
        n_named = (excess > excess.max(axis=1, keepdims=True, initial=0) / 3).sum(axis=1)
        for row, is_preferring in enumerate(prefers.T.tolist()):
            preferring = dict.fromkeys([names[strongest[row]], *compress(names, is_preferring)])
            because_of = tuple(map(subgroups.named, largest[row, : n_named[row]].tolist()))
            yield Preference(compared[model].result.model, tuple(preferring), because_of)

    # beats[i, j] says that some meta-metric ranks model i before model j.
    beats: NDArray[np.bool_] = np.logical_or.reduce(rank_matrix[:, :, None] < rank_matrix[:, None])
    by_pair: dict[tuple[int, int], Preference] = {}
    for model in range(len(compared)):
        rivals = np.flatnonzero(beats[model] & beats[:, model])
        if len(rivals):
            for rival, preference in zip(rivals.tolist(), preferences(model, rivals), strict=True):
                by_pair[model, rival] = preference
    for model, rival in by_pair:
        if model < rival:
            yield Reversal(by_pair[model, rival], by_pair[rival, model])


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
