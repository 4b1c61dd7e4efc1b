"""Which subgroup to look at first, going by the evidence and not by the most extreme rate."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices, NamedKey
from fairsect.auditing.results import (
    AffectedGroup,
    Finding,
    HiddenIntersection,
    Pattern,
    PatternRole,
    plain_number,
)
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.groups import MAX_GROUPS, MarginalGroups
from fairsect.inference.patterns import PatternFit, fit_shape
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.subgroup_tests import unadjusted_p_values
from fairsect.meta import Difference, OneVsMean
from fairsect.metrics.metric import Direction, Side
from fairsect.table.statistics import PEOPLE, WEIGHT

# MERGED from auditing.findings:
# Which subgroup to look at first, going by the evidence and not by the most extreme rate.


def findings_of(evidence: Evidence, worse: Side | None) -> Iterator[Finding]:
    """One subgroup on the worse side or, where neither side is worse, one on each."""
    rates = evidence.rates
    if rates.all_classes or len(rates.included) < 2:
        return
    values = rates.profile.rates
    if Difference()(values.max(), values.min()) == 0:
        return
    pooled = float(OneVsMean().baseline(rates.profile)[0])
    tested = evidence.subgroup_tests()
    # One person's outcome says nothing of a subgroup, however rare that outcome is.
    people = rates.people[rates.included]
    several = people > 1
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    for side in sides:
        sign = 1 if side == "higher" else -1
        strength = sign * tested.signed_statistic
        candidates = several & (strength > 0)
        surely = tested.lows if side == "higher" else -tested.highs
        significant = tested.significant
        if rates.metric.better is Direction.ZERO:
            # One that differs from the others only by being right is no finding.
            candidates &= sign * values > abs(pooled)
            significant = significant & (surely > 0)
        if not candidates.any():
            continue
        clear = candidates & significant
        if clear.any():
            place = int(np.where(clear, surely, -np.inf).argmax())
        else:
            place = int(np.where(candidates, strength, -np.inf).argmax())
        beyond = np.flatnonzero(sign * (values - values[place]) > 1e-12)
        beyond = beyond[np.argsort(-sign * values[beyond], kind="stable")]
        also = [
            each for each in np.argsort(-people, kind="stable") if clear[each] and each != place
        ]
        yield Finding(
            key=rates.named(place),
            side=side,
            pooled=pooled,
            difference=float(values[place]) - pooled,
            clear=None if evidence.sampling.unavailable_reason else bool(clear.any()),
            more_extreme=tuple(map(rates.named, beyond.tolist())),
            also=tuple(rates.named(int(each)) for each in also),
            ties=int(np.sum((values == values[place]) & (people == people[place]))) - 1,
        )


def other_end_of(evidence: Evidence, worse: Side | None) -> Finding | None:
    """The subgroup to look at first on the better side, where one side is the worse."""
    if worse is None:
        return None
    return next(findings_of(evidence, "higher" if worse == "lower" else "lower"), None)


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


# MERGED from auditing.patterns:
# The pattern of a result's disparity, with the subgroups in each role.


def pattern_of(
    evidence: Evidence, p_value: float | None, findings: Sequence[Finding]
) -> Pattern | None:
    rates = evidence.rates
    if rates.all_classes or evidence.sampling.unavailable_reason or len(rates.included) < 2:
        return None
    unequal = evidence.sampling.rejects_equality() if p_value is None else p_value <= evidence.alpha
    if not unequal and not any(finding.clear for finding in findings):
        return Pattern("noise", True, ())
    fit = fit_shape(*evidence.sampling.variance_stabilised())
    roles = []
    for role, places in _members(fit, evidence):
        if len(places):
            pooled = np.average(rates.profile.rates[places], weights=rates.profile.sizes[places])
            roles.append(PatternRole(role, float(pooled), tuple(map(rates.named, places.tolist()))))
    return Pattern(fit.shape, fit.sure, tuple(roles))


def _members(fit: PatternFit, evidence: Evidence) -> Iterator[tuple[str, Indices]]:
    """Each role from the lowest rate up, with its largest subgroups first."""
    rates, noise = evidence.sampling.variance_stabilised()
    order = np.argsort(-evidence.rates.profile.sizes, kind="stable")
    if fit.shape == "spread":
        # The ends are those surest to be there, and not the smallest with the most extreme rates.
        margins = 2 * noise
        low = int((rates + margins).argmin())
        high = int(np.where(np.arange(len(rates)) == low, -np.inf, rates - margins).argmax())
        yield "low end", np.array([low])
        yield "others", order[~np.isin(order, [low, high])]
        yield "high end", np.array([high])
        return
    levels = [order[fit.levels[order] == level] for level in range(fit.levels.max() + 1)]
    main = max(levels, key=len)
    for members in levels:
        yield (
            "block" if fit.shape == "blocks" else "others" if members is main else "isolated",
            members,
        )
    yield "unplaced", order[fit.levels[order] < 0]
