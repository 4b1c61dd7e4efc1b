"""The search for groups whose rate really differs from everyone else's."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from fairsect._core import progress
from fairsect._core.arrays import z_above
from fairsect._core.subgroups import Floats, NamedKey
from fairsect._core.text import counted
from fairsect.analyses.search.results import Group, Search, Searched
from fairsect.auditing.conclusion import not_ruled_out
from fairsect.auditing.findings import findings_of
from fairsect.auditing.left_out import left_out_of
from fairsect.auditing.provenance import provenance_of
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference import draws
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.groups import MarginalGroups
from fairsect.inference.sampling import count_model
from fairsect.inference.subgroup_tests import signed_g_statistics
from fairsect.meta.arrays import ROUNDING
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Side
from fairsect.table.statistics import PEOPLE, WEIGHT
from fairsect.table.sums import Table


def search_table(table: Table, settings: Settings, depth: int) -> Search:
    settings = settings.for_table(table)
    rng = np.random.default_rng(settings.seed)
    searched: dict[Disaggregated, Searched] = {}
    candidates, too_small = [], 0
    notes: dict[str, None] = {}
    # The largest over all models, metrics and strata, so that the correction covers them all.
    by_chance = np.zeros(draws.DRAWS)
    every_rates = list(settings.rates(table))
    for rates in progress.track("Searching", every_rates):
        if rates.all_classes or not rates.metric.is_rate:
            continue
        sampling = count_model(rates)
        groups = None if sampling.unavailable_reason else MarginalGroups(sampling, depth)
        tried, people = len(groups or ()), plain_number(rates.everyone_counted)
        searched[rates] = Searched(
            *rates.scope_fields, rates.overall, tried, left_out_of(rates), people
        )
        if rates.unjudged:
            notes[f"Error rates cannot be judged, because {rates.unjudged}."] = None
        if groups is None:
            notes[f"Some rates were not searched, because {sampling.unavailable_reason}."] = None
            continue
        too_small += groups.too_small
        if len(groups):
            by_chance = np.maximum(by_chance, groups.null_max_statistics(rng))
            candidates.append(groups)
        if approximation := groups.sampling.approximation:
            notes[f"The p-values and intervals are approximate: {approximation}."] = None
    if too_small:
        notes[f"--min-size kept {counted(too_small, 'group')} from being tested."] = None
    found: list[Group] = []
    for groups in candidates:
        rates, significant = groups.sampling.rates, list(_significant(groups, by_chance, settings))
        found += significant
        # One person's outcome says nothing of a group.
        if len(rates.included) > 1 and not any(group.people > 1 for group in significant):
            possible = not_ruled_out(settings.evidence(rates))
            searched[rates] = replace(searched[rates], **possible._asdict())
    return Search(
        **vars(provenance_of(table, settings, every_rates, notes)),
        depth=depth,
        searched=tuple(searched.values()),
        groups=tuple(sorted(found, key=_strongest_first)),
    )


def _strongest_first(group: Group) -> tuple[float, bool, int]:
    return -round(group.statistic, 6), not group.worse_off, len(group.key)


def _significant(groups: MarginalGroups, by_chance: Floats, settings: Settings) -> Iterator[Group]:
    p_values = draws.monte_carlo_p_values(np.abs(groups.signed_statistics), by_chance)
    significant = np.flatnonzero(p_values <= settings.alpha).tolist()
    if not significant:
        return
    severe = _most_severe(groups.sampling.rates, settings)
    found = {
        index: _group(groups, index, float(p_values[index]), severe, settings)
        for index in significant
    }
    by_key = {tuple(group.key.items()): index for index, group in found.items()}
    critical = draws.quantile(by_chance, 1 - settings.alpha)

    def can_fold(narrow: int, broad: int) -> bool:
        group, broader = found[narrow], found[broad]
        if group.side != broader.side:
            return False
        sums = groups.sums[:, narrow], groups.sums[:, broad]
        within = float(signed_g_statistics(groups.sampling.counts_of, *sums))
        further_out = within if group.side == "higher" else -within
        # A needless line costs less than a hidden harm, so this test is one-sided and uncorrected.
        one_test = z_above(settings.alpha) ** 2
        if group.worse_off is False:
            # A favoured group is listed if it is far more favoured, or has the stronger evidence.
            most = one_test if group.statistic > broader.statistic else critical
            return -one_test <= further_out <= most
        if group.most_severe:  # Only a tie leaves nothing to say of it.
            return abs(further_out) <= ROUNDING
        return further_out <= one_test

    # Broader groups come first, so each one's own place is settled before it is needed.
    folded: dict[int, list[Group]] = {}
    for index, group in found.items():
        items = tuple(group.key.items())
        keys = (key for size in range(1, len(items)) for key in combinations(items, size))
        listed = [by_key[key] for key in keys if by_key.get(key) in folded]
        if covering := [broad for broad in listed if can_fold(index, broad)]:
            folded[max(covering, key=lambda broad: found[broad].statistic)].append(group)
        else:
            folded[index] = []
    for index, narrower in folded.items():
        yield replace(found[index], folded=tuple(sorted(narrower, key=_strongest_first)))


def _most_severe(rates: Disaggregated, settings: Settings) -> list[NamedKey]:
    """The subgroup that an audit names first or, where neither side is worse, one on each."""
    findings = findings_of(settings.evidence(rates), settings.worse(rates))
    return [finding.key for finding in findings if finding.clear]


def _group(
    groups: MarginalGroups, index: int, p_value: float, severe: list[NamedKey], settings: Settings
) -> Group:
    rates, sums = groups.sampling.rates, groups.sums[:, index]
    own, rest = sums[WEIGHT], groups.everyone[WEIGHT, index] - sums[WEIGHT]
    low, high = clopper_pearson(groups.sampling.counts_of(sums), settings.alpha)
    signed = float(groups.signed_statistics[index])
    side: Side = "higher" if signed > 0 else "lower"
    worse = settings.worse(rates)
    rows = None
    if rates.clustering:
        inside = rates.subgroups.where(groups.key(index))
        rows = plain_number(rates.clustering.rows[inside].sum())
    return Group(
        *rates.scope_fields,
        key=groups.key(index),
        numerator=plain_number(own[0]),
        denominator=plain_number(own.sum()),
        people=plain_number(sums[PEOPLE].sum().round(6)),
        value=float(own[0] / own.sum()),
        interval=(float(low[0]), float(high[0])),
        rest=float(rest[0] / rest.sum()),
        side=side,
        worse_off=None if worse is None else side == worse,
        statistic=abs(signed),
        p_value=p_value,
        most_severe=groups.key(index) in severe,
        rows=rows,
    )
