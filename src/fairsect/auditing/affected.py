"""Which subgroup to look at first, going by the evidence and not by the most extreme rate."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, NamedKey
from fairsect.auditing.results import (
    AffectedGroup,
    Finding,
    HiddenIntersection,
    plain_number,
)
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.groups import MAX_GROUPS, MarginalGroups
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.subgroup_tests import unadjusted_p_values
from fairsect.metrics.metric import Side
from fairsect.table.statistics import PEOPLE, WEIGHT

# MERGED from auditing.affected:
# Harm counted in people: the group, at any depth, that the most of it falls on.


# All the sets of 8 attributes. With more, only the smallest sets and the whole are tried.
MAX_ATTRIBUTE_SETS = 254
# An attribute hides an intersection's gap if it shows at most the first part of it, or at most the
# second and that could be chance.
_HIDES, _HIDES_IF_UNCLEAR = 0.25, 0.5


class Harm(NamedTuple):
    most_affected: AffectedGroup | None = None
    hidden_intersection: HiddenIntersection | None = None
    # The least p-value of a group by fewer attributes against the rest, Bonferroni-corrected.
    broader_p_value: float | None = None


def harm_in_people(evidence: Evidence, worse: Side | None, findings: Sequence[Finding]) -> Harm:
    """Only a share of people has an excess, and only where one side is the worse."""
    rates = evidence.rates
    if not rates.metric.is_rate or rates.all_classes or len(rates.included) < 2:
        return Harm()
    candidates = _Candidates(evidence, worse, findings)
    if worse is None:
        return Harm(broader_p_value=candidates.broader_p_value)
    hidden = next(candidates.hidden_intersections(), None)
    return Harm(candidates.most_affected(), hidden, candidates.broader_p_value)


class _Candidates:
    """The subgroups that take part, and after them the groups by fewer attributes.

    Adjusted rates do not add up, so they have only their subgroups.
    """

    def __init__(self, evidence: Evidence, worse: Side | None, findings: Sequence[Finding]) -> None:
        rates, sampling = evidence.rates, evidence.sampling
        self._evidence, self._subgroups = evidence, len(rates.included)
        self._sums, self._values = rates.sums[:, rates.included], rates.profile.rates
        found = {tuple(k.values()) for f in findings if f.clear for k in (f.key, *f.also)}
        self._clear = np.array([rates.subgroups.keys[each] in found for each in rates.included])
        self._p_values = np.ones(self._subgroups)
        self._groups: MarginalGroups | None = None
        self.broader_p_value: float | None = None
        depth = _depth(len(rates.subgroups.attributes), len(rates.subgroups))
        if isinstance(sampling, CountModel) and depth:
            self._add(MarginalGroups(sampling, depth), sampling)
        self._gaps = (1 if worse == "higher" else -1) * (self._values - (rates.overall or 0))
        self._people: Floats = self._sums[PEOPLE].sum(axis=-1).round(6)
        # Weights are scaled to add up to the people, or with clusters to the rows.
        everyone = rates.clustering.rows.sum() if rates.clustering else rates.people.sum()
        sizes = self._sums[WEIGHT].sum(axis=-1) * everyone / rates.denominators.sum()
        self._excess: Floats = (self._gaps * sizes).round(6)
        # One person's outcome says nothing of a group, however rare that outcome is.
        self._harmed: NDArray[np.bool_] = (self._excess > 0) & (self._people > 1)

    def _add(self, groups: MarginalGroups, sampling: CountModel) -> None:
        self._groups, weights = groups, groups.sums[WEIGHT]
        own, everyone = map(sampling.counts_of, (groups.sums, groups.everyone))
        p_values = unadjusted_p_values(groups.signed_statistics, own, everyone)
        self._sums = np.concatenate([self._sums, groups.sums], axis=1)
        self._values = np.concatenate([self._values, weights[:, 0] / weights.sum(axis=-1)])
        self._p_values = np.concatenate([self._p_values, p_values])
        if len(groups):
            self.broader_p_value = float(p_values.min()) * len(groups)
        clear = p_values * len(groups) <= self._evidence.alpha / self._evidence.n_results
        self._clear = np.concatenate([self._clear, clear & (not sampling.unavailable_reason)])

    def most_affected(self) -> AffectedGroup | None:
        """Those that are clear of chance come first. Of two that tie, it is the narrower."""
        order = np.lexsort((self._people, -self._excess, ~self._clear))
        order = order[self._harmed[order]]
        return self._affected(int(order[0])) if len(order) else None

    def hidden_intersections(self) -> Iterator[HiddenIntersection]:
        """The groups that are clearly worse off, though no attribute of theirs shows it alone."""
        clear = np.flatnonzero(self._clear & self._harmed)
        if self._groups is None or not len(clear):
            return
        singles: dict[tuple[str, str | None], int] = {}
        for place in range(self._subgroups, len(self._values)):
            item, *more = self._key(place).items()
            if more:
                break
            singles[item] = place
        for place in clear[np.argsort(-self._excess[clear], kind="stable")].tolist():
            alone = [singles[item] for item in self._key(place).items() if item in singles]
            is_unclear = self._p_values[alone] > self._evidence.alpha
            most = np.where(is_unclear, _HIDES_IF_UNCLEAR, _HIDES) * self._gaps[place]
            if len(alone) > 1 and (self._gaps[alone] <= most).all():
                yield HiddenIntersection(self._affected(place), tuple(map(self._affected, alone)))

    def _key(self, place: int) -> NamedKey:
        if self._groups is None or place < self._subgroups:
            return self._evidence.rates.named(place)
        return self._groups.key(place - self._subgroups)

    def _affected(self, place: int) -> AffectedGroup:
        evidence, key, sums = self._evidence, self._key(place), self._sums[:, place]
        rates, is_tested = evidence.rates, not evidence.sampling.unavailable_reason
        interval = rows = None
        if is_tested and evidence.method != "none" and isinstance(evidence.sampling, CountModel):
            low, high = clopper_pearson(evidence.sampling.counts_of(sums), evidence.alpha)
            interval = float(low[0]), float(high[0])
        if rates.clustering:
            rows = plain_number(rates.clustering.rows[rates.subgroups.where(key)].sum())
        return AffectedGroup(
            key=key,
            excess=plain_number(self._excess[place]),
            numerator=plain_number(sums[WEIGHT, 0]),
            denominator=plain_number(sums[WEIGHT].sum()),
            people=plain_number(self._people[place]),
            value=float(np.clip(self._values[place], 0, 1)),
            interval=interval,
            clear=bool(self._clear[place]) if is_tested else None,
            rows=rows,
        )


def _depth(attributes: int, subgroups: int) -> int:
    """How many attributes the coarser groups fix at most, so that they cost little."""
    sets = accumulate(math.comb(attributes, size) for size in range(1, attributes))
    return sum(each <= min(MAX_ATTRIBUTE_SETS, MAX_GROUPS // subgroups) for each in sets)
