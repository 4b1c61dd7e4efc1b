"""What changes from one model to another: the scores, and who gains and loses."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from fairsect.auditing.comparison_results import (
    ClearlyFairer,
    LevelledDown,
    ScoreDifference,
    SubgroupChange,
    SubgroupChanges,
)
from fairsect.auditing.entry import Entry
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.paired import ModelPair, changes_of
from fairsect.inference.paired.rate_changes import clear_rate_changes, fairer_by_loss
from fairsect.meta import MetaMetric
from fairsect.metrics.metric import Side
from fairsect.table.sums import Table

# With more models and no baseline, only the first model's pairs are listed.
MOST_MODELS_ALL_LISTED = 12


class ModelChanges:
    """The pairs of one comparison. Under each meta-metric, all their intervals hold at once."""

    def __init__(self, compared: Sequence[Entry], table: Table, settings: Settings) -> None:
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
            own = (entry.strict_scores[name].interval for entry in self._entries.values())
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
                read = model.of(model.rates.as_read_by([meta]))
                value, undefined = read.rates.score(meta)
                scores[model] = read.bounded(meta, value, undefined, alpha / 2)
            [change] = changes_of([pair], meta, alpha, scores)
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
            if names := [meta.name for meta in metas if fairer_by_loss(meta, model, than, worse)]:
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
        own = {each: entry.strict_scores[meta.name] for each, entry in self._entries.items()}
        changes = changes_of(self._pairs, meta, self._alpha, own)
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
        found = clear_rate_changes(pair, self._alpha * self._metric_share / 2)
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
