"""Several models side by side: their ranks, and how far those can be trusted."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, compress

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.analyses.comparison.results import (
    ClearlyFairer,
    LevelledDown,
    ModelComparison,
    MoreAccurate,
    Preference,
    Ranking,
    Reversal,
    ScoreDifference,
    SubgroupChange,
    SubgroupChanges,
    WinnersAt,
)
from fairsect.auditing.evaluation import Evaluation, accuracy_of, share_selected
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.missing_data import MAX_MISSING_SHARE
from fairsect.inference.paired import ModelPair, score_changes
from fairsect.inference.paired.rate_changes import (
    is_fairer_by_levelling_down,
    significant_rate_changes,
    significantly_higher_pairs,
)
from fairsect.inference.ranking import first_place_shares, kendall_taus, ranks, why_not_resampled
from fairsect.meta import MetaMetric
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Side
from fairsect.metrics.rates import ACCURACY, constant_decision
from fairsect.table.statistics import MISSING, PEOPLE, WEIGHT
from fairsect.table.sums import Table

# MERGED from auditing.model_changes:
# What changes from one model to another: the scores, and who gains and loses.


# With more models and no baseline, only the first model's pairs are listed.
MOST_MODELS_ALL_LISTED = 12


class ModelChanges:
    """The pairs of one comparison. Under each meta-metric, all their intervals hold at once."""

    def __init__(self, compared: Sequence[Evaluation], table: Table, settings: Settings) -> None:
        self._entries = {settings.evidence(entry.rates): entry for entry in compared}
        self._metas, self._worse = compared[0].metas, compared[0].result.worse
        by_model = self._by_model = {each.rates.model: each for each in self._entries}
        self.baseline = settings.baseline if settings.baseline in by_model else None
        if self.baseline is None:
            names, count = combinations(by_model, 2), math.comb(len(by_model), 2)
            first = compared[0].rates.model
            listed = [n for n in names if n[0] == first or len(by_model) <= MOST_MODELS_ALL_LISTED]
        else:
            listed = [(self.baseline, model) for model in by_model if model != self.baseline]
            count = len(listed)
        self._alpha = settings.alpha / count
        self._metric_share = settings.finding_alpha / settings.alpha
        self._pairs = [ModelPair.in_table(table, by_model[m], by_model[b]) for b, m in listed]
        self.differences = tuple(each for meta in self._metas for each in self._differences(meta))
        self.subgroup_changes = tuple(map(self._subgroup_changes, self._pairs))

    def clearly_fairer(self) -> tuple[ClearlyFairer, ...]:
        """The leads count only if one of them survives the correction for the base metrics."""
        leads = tuple(self._leads())
        return leads if self._has_lead_among_all(leads) else ()

    def _leads(self) -> Iterator[ClearlyFairer]:
        models = [each.rates.model for each in self._entries]
        place = {model: index for index, model in enumerate(models)}
        for name in (meta.name for meta in self._metas):
            # The pairs that are not listed have only the models' own intervals.
            own = (entry.bonferroni_scores[name].interval for entry in self._entries.values())
            low, high = np.array([interval or (math.nan,) * 2 for interval in own]).T
            fairer = (high[:, None] < low) & (self.baseline is None)
            for each in self.differences:
                if each.meta == name and each.interval:
                    fairer[place[each.model], place[each.baseline]] = each.interval[1] < 0
                    fairer[place[each.baseline], place[each.model]] = each.interval[0] > 0
            for first, second in np.argwhere(fairer).tolist():
                yield ClearlyFairer(name, models[first], models[second])

    def _has_lead_among_all(self, leads: Sequence[ClearlyFairer]) -> bool:
        """Whether some lead stays clear when Bonferroni-corrected for the base metrics too."""
        if self._metric_share == 1:
            return bool(leads)
        alpha = self._alpha * self._metric_share
        listed = {frozenset((p.model.rates.model, p.baseline.rates.model)): p for p in self._pairs}
        metas = {meta.name: meta for meta in self._metas}
        for lead in leads:
            meta, both = metas[lead.meta], (self._by_model[lead.fairer], self._by_model[lead.than])
            pair = listed.get(frozenset((lead.fairer, lead.than))) or ModelPair(*both)
            scores = {}
            for model in both:
                read = model.for_rates(model.rates.for_meta_metrics([meta]))
                value, undefined = read.rates.score(meta)
                scores[model] = read.interval_estimate(meta, value, undefined, alpha / 2)
            [change] = score_changes([pair], meta, alpha, scores)
            if change.interval and not change.interval[0] <= 0 <= change.interval[1]:
                return True
        return False

    def levelled_down(self) -> tuple[LevelledDown, ...]:
        return tuple(self._leads_by_loss(self._worse)) if self._worse else ()

    def may_level_down(self) -> tuple[LevelledDown, ...]:
        """Where a side would be the worse if only the decision's direction were known."""
        rates = next(iter(self._entries)).rates
        if self._worse or rates.worse(adverse=False) is None:
            return ()
        return (*self._leads_by_loss("lower"), *self._leads_by_loss("higher"))

    def _leads_by_loss(self, worse: Side) -> Iterator[LevelledDown]:
        for pair, changed, metas in self._pairs_with_leads():
            changes = (*changed.gained, *changed.lost, *changed.moved)
            are_losses = {(change.value > 0) == (worse == "higher") for change in changes}
            if len(are_losses) != 1:
                continue
            model, than = pair.model.rates, pair.baseline.rates
            if are_losses == {False}:
                model, than = than, model
            if names := [
                meta.name for meta in metas if is_fairer_by_levelling_down(meta, model, than, worse)
            ]:
                yield LevelledDown(model.model, than.model, tuple(names))

    def _pairs_with_leads(
        self,
    ) -> Iterator[tuple[ModelPair, SubgroupChanges, Sequence[MetaMetric]]]:
        """The listed pairs under every meta-metric, and the others where one has a clear lead."""
        for pair, changed in zip(self._pairs, self.subgroup_changes, strict=True):
            yield pair, changed, self._metas
        listed = {frozenset((changed.model, changed.baseline)) for changed in self.subgroup_changes}
        leads: dict[tuple[str, str], set[str]] = {}
        for lead in self._leads():
            if frozenset((lead.fairer, lead.than)) not in listed:
                leads.setdefault((lead.fairer, lead.than), set()).add(lead.meta)
        for (fairer, than), names in leads.items():
            pair = ModelPair(self._by_model[fairer], self._by_model[than])
            metas = [meta for meta in self._metas if meta.name in names]
            yield pair, self._subgroup_changes(pair), metas

    def _differences(self, meta: MetaMetric) -> Iterator[ScoreDifference]:
        own = {each: entry.bonferroni_scores[meta.name] for each, entry in self._entries.items()}
        changes = score_changes(self._pairs, meta, self._alpha, own)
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
        rates, worse = pair.model.rates, self._worse
        # The comparison's other findings have the other half of this base metric's share.
        found = significant_rate_changes(pair, self._alpha * self._metric_share / 2)
        people = np.minimum(rates.people, pair.baseline.rates.people)
        by_side: Mapping[Side | None, list[SubgroupChange]] = {"lower": [], "higher": [], None: []}
        columns = (each.tolist() for each in (found.places, found.values, found.low, found.high))
        for place, value, low, high in zip(*columns, strict=True):
            key = rates.subgroups.named(place)
            change = SubgroupChange(key, value, (low, high), plain_number(people[place]))
            by_side[worse and ("higher" if value > 0 else "lower")].append(change)
        lost, gained = by_side["lower"], by_side["higher"]
        if worse == "higher":
            lost, gained = gained, lost
        return SubgroupChanges(
            rates.model, pair.baseline.rates.model, tuple(gained), tuple(lost), tuple(by_side[None])
        )


# MERGED from auditing.comparison:
# Several models side by side: their ranks, and how far those can be trusted.


OTHER_MIN_SIZES = (1, 10, 30, 100)
MOST_BLAMED = 3
# The standard errors by which two models' counts of blanks must differ, among many subgroups.
_BEYOND_CHANCE = 4


def compared_models(entries: Iterable[Evaluation]) -> list[list[Evaluation]]:
    """The entries of different models on the same metric, stratum and class."""
    compared: dict[object, list[Evaluation]] = {}
    for entry in entries:
        compared.setdefault(entry.result.topic_key, []).append(entry)
    return [each for each in compared.values() if len(each) > 1 and each[0].metas]


def rankings_of(compared: Sequence[Evaluation]) -> Iterator[Ranking]:
    first = compared[0].result
    for meta, places in zip(compared[0].metas, ranks(_scores(compared)).tolist(), strict=True):
        by_model = {
            entry.result.model: None if math.isnan(place) else int(place)
            for entry, place in zip(compared, places, strict=True)
        }
        yield Ranking(**first.topic_fields(), meta=meta.name, ranks=by_model)


def comparisons_of(
    topics: Sequence[Sequence[Evaluation]], table: Table, settings: Settings
) -> tuple[ModelComparison, ...]:
    """One for each set of `compared_models`, all within strata or all over everyone."""
    is_of_everyone = any(not compared[0].result.stratum for compared in topics)
    more_accurate = _clearly_more_accurate(table, settings) if is_of_everyone else None
    misleading = _by_missing_more(table, more_accurate or ())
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
    first, metas = compared[0].result, compared[0].metas
    names, models = [meta.name for meta in metas], [entry.result.model for entry in compared]
    scores = _scores(compared)
    places = ranks(scores)
    winners = _winners(names, models, places)
    decided = ~np.isnan(places).all(axis=1)
    unbeaten = (places[decided] == 1).all(axis=0) & decided.any()

    every_rates = [entry.rates for entry in compared]
    unsampled: str | None = Why.NO_UNCERTAINTY() if settings.uncertainty == "none" else None
    unsampled = unsampled or why_not_resampled(table, every_rates)
    shares = {} if unsampled else first_place_shares(table, every_rates, metas, settings.seed)
    changes = ModelChanges(compared, table, settings)
    comparison = ModelComparison(
        **first.topic_fields(),
        accuracy={entry.result.model: accuracy_of(table, entry.rates) for entry in compared},
        share_selected={rates.model: share_selected(table, rates) for rates in every_rates},
        winners=winners,
        constant=tuple(
            r.model for r in every_rates if constant_decision(table, r.model, r.places_in_table)
        ),
        unscored=tuple(compress(models, np.isnan(places).sum(axis=0) == len(metas))),
        incomplete=_incomplete(table, every_rates),
        unbeaten=tuple(compress(models, unbeaten)),
        baseline=changes.baseline,
        differences=changes.differences,
        clearly_fairer=changes.clearly_fairer(),
        clearly_more_accurate=more_accurate,
        accurate_by_missing_more=accurate_by_missing_more,
        subgroup_changes=changes.subgroup_changes,
        levelled_down=changes.levelled_down(),
        may_level_down=changes.may_level_down(),
        reversals=tuple(_reversals(compared, scores, places)),
        kendall_tau={
            name: {
                other: None if math.isnan(tau) else tau
                for other, tau in zip(names, row, strict=True)
            }
            for name, row in zip(names, kendall_taus(scores).tolist(), strict=True)
        },
        share_first={
            name: dict(zip(models, own.tolist(), strict=True)) for name, own in shares.items()
        },
        share_first_undefined=unsampled,
        by_min_size=tuple(_at_other_min_sizes(compared, winners)),
    )
    return _without_leads(comparison) if comparison.incomplete else comparison


def _incomplete(table: Table, every_rates: Sequence[Disaggregated]) -> tuple[str, ...]:
    """The models that lack values for clearly more of some subgroup, or of all, than another."""
    counts = np.stack([_blanks_and_people(table, rates) for rates in every_rates], axis=1)
    # Each is shaped (model, subgroup), with everyone as one more subgroup.
    blanks, people = np.concatenate([counts, counts.sum(axis=2, keepdims=True)], axis=2)
    fewest = blanks.min(axis=0)
    allowed = np.maximum(MAX_MISSING_SHARE * people, _BEYOND_CHANCE * np.sqrt(blanks + fewest))
    lacks_more = (blanks - fewest > allowed).any(axis=1)
    return tuple(rates.model for rates in compress(every_rates, lacks_more))


def _blanks_and_people(table: Table, rates: Disaggregated) -> Floats:
    """Shaped (2, subgroup). A rate's own left-out rows also depend on the labels."""
    if not rates.metric.is_rate:
        return np.stack([rates.people_left_out, rates.people + rates.people_left_out])
    by_decision = table.confusion(rates.model, rates.places_in_table)[PEOPLE, :, 0].sum(axis=1)
    return np.stack([by_decision[:, MISSING], by_decision.sum(axis=1)])


def _without_leads(comparison: ModelComparison) -> ModelComparison:
    """A model that leaves its refusals blank would otherwise seem the fairer and more accurate."""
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


def _by_missing_more(table: Table, leads: Sequence[MoreAccurate]) -> tuple[MoreAccurate, ...]:
    """The leads over a model that has the higher balanced accuracy, and yet is no more accurate
    than one decision for all. Accuracy then rewards little but missing the rarer outcome.
    """
    if table.design.multiclass:
        return ()
    balanced_accuracy, beats_a_constant = {}, {}
    for model in {name for lead in leads for name in (lead.model, lead.than)}:
        confusion = table.confusion(model)[WEIGHT, :, 0, :MISSING, :MISSING].sum(axis=0)
        by_label = confusion.sum(axis=1)
        balanced_accuracy[model] = divide(confusion.diagonal(), by_label).mean()
        beats_a_constant[model] = confusion.trace() > by_label.max()
    return tuple(
        lead
        for lead in leads
        if balanced_accuracy[lead.model] < balanced_accuracy[lead.than]
        and not beats_a_constant[lead.than]
    )


def _scores(compared: Sequence[Evaluation]) -> Floats:
    """Shaped (meta-metric, model), with NaN for undefined."""
    return np.array([[score.value for score in e.result.scores] for e in compared], float).T


def _winners(
    names: Sequence[str], models: Sequence[str], places: Floats
) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(models[index] for index in np.flatnonzero(row == 1).tolist())
        for name, row in zip(names, places, strict=True)
    }


def _clearly_more_accurate(table: Table, settings: Settings) -> tuple[MoreAccurate, ...]:
    if not table.design.labelled or settings.uncertainty == "none":
        return ()
    everyone = table.roll_up(control=()) if table.design.control else table
    accuracies = rates_of(everyone, [ACCURACY], alpha=settings.alpha)
    models = [settings.evidence(rates) for rates in accuracies if rates.overall is not None]
    tested = [model for model in models if not model.sampling.unavailable_reason]
    # The choice of a model rests on the tests of fairness too, which take the rest of α.
    pairs = significantly_higher_pairs(everyone, tested, settings.alpha / 2)
    return tuple(MoreAccurate(*pair) for pair in pairs)


def _reversals(
    compared: Sequence[Evaluation], scores: Floats, places: Floats
) -> Iterator[Reversal]:
    metas, subgroups = compared[0].metas, compared[0].rates.subgroups
    names = [meta.name for meta in metas]

    @cache
    def parts(meta: int, model: int) -> Floats:
        return compared[model].score_by_subgroup(metas[meta])

    def preferences(fairer: int, others: Indices) -> Iterator[Preference]:
        agreeing = places[:, fairer, None] < places[:, others]
        ratios = np.full(agreeing.shape, np.inf)
        np.divide(scores[:, fairer, None], scores[:, others], out=ratios, where=agreeing)
        keenest, pairs = ratios.argmin(axis=0).tolist(), others.tolist()
        excess = np.array([parts(*each) for each in zip(keenest, pairs, strict=True)])
        excess -= np.array([parts(meta, fairer) for meta in keenest])
        largest = np.argsort(-excess, kind="stable")[:, :MOST_BLAMED]
        # Those that add at least a third as much as the first.
        blamed = (excess > excess.max(axis=1, keepdims=True, initial=0) / 3).sum(axis=1)
        for row, (meta, agree) in enumerate(zip(keenest, agreeing.T.tolist(), strict=True)):
            ordered = dict.fromkeys([names[meta], *compress(names, agree)])
            because = tuple(map(subgroups.named, largest[row, : blamed[row]].tolist()))
            yield Preference(compared[fairer].result.model, tuple(ordered), because)

    beats: NDArray[np.bool_] = np.logical_or.reduce(places[:, :, None] < places[:, None])
    found: dict[tuple[int, int], Preference] = {}
    for model in range(len(compared)):
        if len(others := np.flatnonzero(beats[model] & beats[:, model])):
            keys = ((model, other) for other in others.tolist())
            found.update(zip(keys, preferences(model, others), strict=True))
    return (Reversal(own, found[b, a]) for (a, b), own in found.items() if a < b)


def _at_other_min_sizes(
    compared: Sequence[Evaluation], winners: Mapping[str, tuple[str, ...]]
) -> Iterator[WinnersAt]:
    """The winners at each usual `min_size` that changes who takes part."""
    metas, models = compared[0].metas, [entry.result.model for entry in compared]
    seen = [[len(entry.rates.included) for entry in compared]]
    for min_size in OTHER_MIN_SIZES:
        every_rates = [replace(entry.rates, min_size=min_size) for entry in compared]
        taking_part = [len(rates.included) for rates in every_rates]
        if taking_part in seen or max(taking_part) < 2:
            continue
        seen.append(taking_part)
        scores = np.array([[_score(rates, meta) for rates in every_rates] for meta in metas], float)
        there = _winners(list(winners), models, ranks(scores))
        # A meta-metric that tied all the models had no winner to change.
        changed = tuple(
            name
            for name, now in there.items()
            if now and winners[name] and not set(now) & set(winners[name])
        )
        yield WinnersAt(min_size, there, changed)


def _score(rates: Disaggregated, meta: MetaMetric) -> float | None:
    try:
        return rates.for_meta_metrics([meta]).score(meta)[0]
    except FairsectError:  # OWA weights fit only one number of subgroups.
        return None
