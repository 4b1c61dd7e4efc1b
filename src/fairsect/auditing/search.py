"""The search for groups whose rate really differs from everyone else's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fairsect._core import progress
from fairsect._core.subgroups import Floats, NamedKey
from fairsect._core.text import counted
from fairsect.auditing.left_out import left_out_of
from fairsect.auditing.provenance import provenance
from fairsect.auditing.results import LeftOut, Provenance, optional, plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference import draws
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.groups import Groups
from fairsect.inference.sampling import count_model
from fairsect.inference.standouts import against_the_rest
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Side
from fairsect.metrics.scope import Scope
from fairsect.table.statistics import PEOPLE, WEIGHT
from fairsect.table.sums import Table

# The G statistic of a single test at the 1% level.
_ONE_TEST = 6.63


@dataclass(frozen=True)
class Group(Scope):
    """A group that differs from the `rest`, and the narrower ones that add nothing to it."""

    key: NamedKey
    numerator: float
    denominator: float
    people: float
    value: float
    interval: Interval
    rest: float
    side: Side
    worse_off: bool | None
    statistic: float
    p_value: float
    folded: tuple["Group", ...] = ()
    # With clusters: the rows that its people have in the denominator.
    rows: float | None = optional()


@dataclass(frozen=True)
class Searched(Scope):
    """One set of rates that was searched."""

    overall: float | None
    tried: int
    left_out: tuple[LeftOut, ...]
    people: float | None


@dataclass(frozen=True)
class Search(Provenance):
    depth: int
    searched: tuple[Searched, ...]
    groups: tuple[Group, ...]


def search_table(table: Table, settings: Settings, depth: int) -> Search:
    rng = np.random.default_rng(settings.seed)
    searched, candidates, too_small = [], [], 0
    notes: dict[str, None] = {}
    # The largest over all models, metrics and strata, so that the correction covers them all.
    by_chance = np.zeros(draws.DRAWS)
    every_rates = list(settings.rates(table))
    for rates in progress.through("Searching", every_rates):
        if rates.all_classes or not rates.metric.is_rate:
            continue
        sampling = count_model(rates)
        groups = None if sampling.unavailable_reason else Groups(sampling, depth)
        tried, people = len(groups or ()), plain_number(rates.everyone_counted)
        searched.append(
            Searched(*rates.scope_fields, rates.overall, tried, left_out_of(rates), people)
        )
        if rates.unjudged:
            notes[f"Error rates cannot be judged, because {rates.unjudged}."] = None
        if groups is None:
            notes[f"Some rates were not searched, because {sampling.unavailable_reason}."] = None
            continue
        too_small += groups.too_small
        if len(groups):
            by_chance = np.maximum(by_chance, groups.largest_by_chance(rng))
            candidates.append(groups)
        if approximation := groups.sampling.approximation:
            notes[f"The p-values and intervals are approximate: {approximation}."] = None
    if too_small:
        notes[f"--min-size kept {counted(too_small, 'group')} from being tested."] = None
    found = [g for groups in candidates for g in _significant(groups, by_chance, settings)]
    return Search(
        **vars(provenance(table, settings, every_rates, notes)),
        depth=depth,
        searched=tuple(searched),
        groups=tuple(sorted(found, key=_strongest_first)),
    )


def _strongest_first(group: Group) -> tuple[float, bool, int]:
    return -round(group.statistic, 6), not group.worse_off, len(group.key)


def _significant(groups: Groups, by_chance: Floats, settings: Settings) -> Iterator[Group]:
    p_values = draws.p_values(np.abs(groups.signed_statistics), by_chance)
    significant = np.flatnonzero(p_values <= settings.alpha).tolist()
    found = {
        index: _group(groups, index, float(p_values[index]), settings) for index in significant
    }
    by_key = {tuple(group.key.items()): index for index, group in found.items()}
    critical = draws.quantile(by_chance, 1 - settings.alpha)

    folded: dict[int, list[Group]] = {}
    root_of: dict[int, int] = {}
    # Broader groups come first, so each one's own place is settled before it is needed.
    for index, group in found.items():
        items = tuple(group.key.items())
        keys = (key for size in range(1, len(items)) for key in combinations(items, size))
        broader = [by_key[key] for key in keys if key in by_key]
        covering = [b for b in broader if _adds_nothing(groups, index, b, critical)]
        if covering:
            root_of[index] = root_of[max(covering, key=lambda each: found[each].statistic)]
            folded[root_of[index]].append(group)
        else:
            root_of[index], folded[index] = index, []
    for index, narrower in folded.items():
        yield replace(found[index], folded=tuple(sorted(narrower, key=_strongest_first)))


def _adds_nothing(groups: Groups, narrow: int, broad: int, critical: float) -> bool:
    """Whether a group is on the broader one's side, and no further out than the rest of it."""
    own, other = groups.signed_statistics[[narrow, broad]]
    if own * other < 0:
        return False
    within = against_the_rest(
        groups.sampling.counts_of, groups.sums[:, narrow], groups.sums[:, broad]
    )
    # Stronger evidence than the broader group's is not hidden under it lightly.
    return bool(np.sign(own) * within <= (_ONE_TEST if abs(own) > abs(other) else critical))


def _group(groups: Groups, index: int, p_value: float, settings: Settings) -> Group:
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
        rows=rows,
    )
