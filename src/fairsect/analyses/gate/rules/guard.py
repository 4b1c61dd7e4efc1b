"""The guard of a no-worse rule: no group, at any depth, may be newly harmed by more than a limit.

A mean gap barely moves when a small group is shut out. A group is newly harmed by more than L if
its gap on the worse side of the overall rate is above L, and has grown by more than L. Both are
one-sided tests, Bonferroni-corrected for the number of groups. Since both must reject, they need
no correction between them (an intersection–union test).

A group whose rate of the good outcome is below L cannot lose that much. So the default guard also
fails a group whose rate is clearly under half of the overall one, and of its own as it was.

`min_size` keeps noise out of a score. A test allows for noise itself, so every group is tested.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.analyses.gate.results import Guard, NewHarm, UnjudgedGroup
from fairsect.auditing.affected import MAX_ATTRIBUTE_SETS
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence
from fairsect.inference.groups import MAX_GROUPS
from fairsect.inference.paired import ModelPair
from fairsect.inference.paired.rate_changes import GapChanges, gap_changes
from fairsect.inference.verdict import exceeds
from fairsect.metrics.adjusted import Adjusted, adjust_for_strata, possible_sums
from fairsect.metrics.catalogue import measure
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Metric, Side
from fairsect.metrics.rates import RateMetric
from fairsect.options.declarations import Method
from fairsect.table.statistics import WEIGHT
from fairsect.table.sums import Table

_SIGNS: dict[Side, int] = {"lower": -1, "higher": 1}


class GroupRates:
    """Every model's rates for the groups of each set of attributes, which a rule's cases share."""

    def __init__(
        self, table: Table, metrics: Sequence[Metric], settings: Settings, *, pooled: bool
    ) -> None:
        self.settings = settings
        self._levels: list[tuple[Table, dict[Hashable, list[Disaggregated]]]] = []
        for attributes in _attribute_sets(table.design.sensitive, len(table.subgroups)):
            level = table if attributes == table.design.sensitive else table.roll_up(attributes)
            by_scope: dict[Hashable, list[Disaggregated]] = {}
            every_rates = (
                _pooled_rates(level, metrics, settings)
                if pooled
                else measure(level, metrics, alpha=settings.alpha)
            )
            for rates in every_rates:
                if not rates.all_classes:
                    by_scope.setdefault(_scope(rates), []).append(rates)
            self._levels.append((level, by_scope))

    def pairs(self, model: Disaggregated, baseline: Disaggregated) -> Iterator[ModelPair]:
        """For each set of attributes. A distribution over the classes goes class by class."""
        for table, by_scope in self._levels:
            both = (by_scope[_scope(rates)] for rates in (model, baseline))
            for new, old in zip(*both, strict=True):
                if model.all_classes or new.class_ == model.class_:
                    yield ModelPair.in_table(table, self._evidence(new), self._evidence(old))

    def _evidence(self, rates: Disaggregated) -> Evidence:
        """Even a rule on estimates is guarded by a test, or one person's decision could fail it."""
        method: Method = "exact" if self.settings.uncertainty == "exact" else "auto"
        return Evidence(rates, method, self.settings.seed, self.settings.alpha)


def guard_of(
    groups: GroupRates,
    model: Disaggregated,
    baseline: Disaggregated,
    limit: float | None,
    alpha: float,
    *,
    tests_halving: bool,
) -> Guard:
    """With no `limit` nothing fails, and clear new harms are still found."""
    settings = groups.settings
    worse = settings.worse(model)
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    tests_halving = tests_halving and worse is not None
    levels = [
        _Level(pair, sides, settings.min_size, tests_halving)
        for pair in groups.pairs(model, baseline)
    ]
    levels = [level for level in levels if np.count_nonzero(level.everyone) > 1]
    error = alpha / max(len(sides) * sum(level.groups_tested for level in levels), 2)
    bound = math.inf if limit is None else limit

    harms: list[NewHarm] = []
    unjudged: list[tuple[float, UnjudgedGroup]] = []
    hidden: list[NamedKey] = []
    vanished: list[NamedKey] = []
    for level in levels:
        changes = gap_changes(level.pair, error)
        harms += level.clear_harms(changes, error, bound)
        if limit is not None:
            unjudged += level.unjudged(changes, limit)
            hidden += level.harmed_if_left_out_rows_were(error, limit)
            vanished += level.vanished(error)
    harms.sort(key=lambda harm: (not harm.fails, -harm.at_least))
    unjudged.sort(key=lambda ranked: (-ranked[0], -ranked[1].people))
    # A group has an entry for each class, and is named once.
    named_once = {tuple(group.key.items()): group for _, group in unjudged}
    return Guard(
        limit,
        harms=tuple(harms),
        too_small=tuple(named_once.values()),
        hidden=tuple(hidden),
        vanished=tuple(vanished),
        tests_halving=tests_halving,
    )


@dataclass(frozen=True)
class _Level:
    """Two models' rates for the groups of one set of attributes."""

    pair: ModelPair
    sides: tuple[Side, ...]
    min_size: int
    tests_halving: bool

    @property
    def everyone(self) -> Floats:
        """Each group's people under either model, with those whose rows were left out."""
        both = self.pair.model.rates, self.pair.baseline.rates
        people: Floats = np.max([rates.people + rates.people_left_out for rates in both], axis=0)
        return people

    @property
    def groups_tested(self) -> int:
        return int(np.count_nonzero(self.everyone >= 1))

    def clear_harms(self, changes: GapChanges, error: float, limit: float) -> Iterator[NewHarm]:
        new, old = self.pair.model.rates, self.pair.baseline.rates
        halved = self._halved(self.pair, changes, error)
        for side in self.sides:
            gaps, growth = (_toward(side, ends) for ends in (changes.gaps, changes.changes))
            least = np.minimum(gaps[0], growth[0])
            for index in np.flatnonzero((least > 0) | halved):
                place, sign = changes.places[index], _SIGNS[side]
                value, before = float(new.shares[place, 0]), float(old.shares[place, 0])
                yield NewHarm(
                    key=new.subgroups.named(place),
                    class_=new.class_,
                    side=side,
                    people=plain_number(new.people[place]),
                    # An adjusted rate can be fitted below 0.
                    value=float(np.clip(value, *new.metric.span)),
                    baseline_value=float(np.clip(before, *new.metric.span)),
                    overall=value - sign * float(gaps[1, index]),
                    baseline_overall=before - sign * float(gaps[1, index] - growth[1, index]),
                    gap=float(gaps[1, index]),
                    growth=float(growth[1, index]),
                    at_least=float(least[index]),
                    beyond_limit=exceeds(least[index], limit),
                    halved=bool(halved[index]),
                )

    def unjudged(self, changes: GapChanges, limit: float) -> Iterator[tuple[float, UnjudgedGroup]]:
        """Those with no clear harm, where one beyond the limit cannot be ruled out either.

        Each comes with the least that its harm can be, so that the likeliest can be named first.
        """
        rates, everyone = self.pair.model.rates, self.everyone
        lost = np.maximum(rates.people_left_out, self.pair.baseline.rates.people_left_out)
        harms = np.max(
            [
                np.minimum(_toward(side, changes.gaps), _toward(side, changes.changes))
                for side in self.sides
            ],
            axis=0,
        )
        least, most = np.full(len(everyone), -np.inf), np.full(len(everyone), np.inf)
        least[changes.places], _, most[changes.places] = harms
        if rates.metric.is_rate:
            most += divide(lost, everyone)
        limits = np.full(len(everyone), limit)
        if self.tests_halving:
            half = _half_rates(self.pair, changes, self.sides[0])
            limits[changes.places] = np.where(half > 0, np.minimum(half, limit), limit)
        for place in np.flatnonzero((everyone > 0) & (least <= 0) & (most > limits)).tolist():
            if Why.NO_WEIGHT.explains(rates.excluded[place]):
                continue  # It is not small: the weights leave it out, and the case says so.
            group = UnjudgedGroup(rates.subgroups.named(place), plain_number(everyone[place]))
            yield float(least[place]), group

    def vanished(self, error: float) -> Iterator[NamedKey]:
        """The groups that the model leaves with nobody in the denominator, by a sign test."""
        new, old = self.pair.model.rates, self.pair.baseline.rates
        is_empty = new.people + new.people_left_out == 0
        for place in np.flatnonzero(is_empty & (old.people >= -math.log2(error))).tolist():
            yield new.subgroups.named(place)

    def harmed_if_left_out_rows_were(self, error: float, limit: float) -> Iterator[NamedKey]:
        """The groups that would fail the guard if their left-out rows went against them.

        Only the rows on which the models may differ count, as when one gives a group no decision.
        """
        new, old = (
            _without_controls(evidence.rates) for evidence in (self.pair.model, self.pair.baseline)
        )
        if not new.metric.is_rate or not (new.left_out or old.left_out):
            return
        for side in self.sides:
            bad, good = (1, 0) if side == "lower" else (0, 1)
            at_worst = _with_excess(new, old, bad), _with_excess(old, new, good)
            as_seen = self._failing(new, old, side, error, limit)
            for place in self._failing(*at_worst, side, error, limit) - as_seen:
                if self.everyone[place] >= self.min_size:
                    yield new.subgroups.named(place)

    def _failing(
        self, new: Disaggregated, old: Disaggregated, side: Side, error: float, limit: float
    ) -> set[int]:
        pair = ModelPair(self.pair.model.for_rates(new), self.pair.model.for_rates(old))
        changes = gap_changes(pair, error)
        least = np.minimum(_toward(side, changes.gaps), _toward(side, changes.changes))[0]
        return set(changes.places[(least > limit) | self._halved(pair, changes, error)].tolist())

    def _halved(self, pair: ModelPair, changes: GapChanges, error: float) -> NDArray[np.bool_]:
        """Whether each group is clearly behind, with its whole interval under its half rate."""
        if not (self.tests_halving and len(changes.places)):
            return np.zeros(len(changes.places), bool)
        [side] = self.sides
        lows, highs = pair.model.sampling.subgroup_intervals(2 * error)
        at_best = _good(side, highs if side == "lower" else lows)[changes.places]
        is_behind = _toward(side, changes.gaps)[0] > 0
        halved: NDArray[np.bool_] = is_behind & (at_best < _half_rates(pair, changes, side))
        return halved


def _toward(side: Side, ends: Floats) -> Floats:
    """A lower end, a value and an upper end, as distances toward this side."""
    return ends if side == "higher" else -ends[::-1]


def _good(worse: Side, rates: Floats) -> Floats:
    """The rates of the good outcome. An adjusted rate can be fitted outside 0 to 1."""
    return np.clip(rates if worse == "lower" else 1 - rates, 0, 1)


def _half_rates(pair: ModelPair, changes: GapChanges, worse: Side) -> Floats:
    """For each group, half of its good outcome's rate under the baseline, or of the overall rate
    now if that is less. A fall that everyone shares, in proportion, is not held against a model.
    """
    new, old = (
        evidence.rates.shares[changes.places, 0] for evidence in (pair.model, pair.baseline)
    )
    overall = _good(worse, new - changes.gaps[1])
    overall_before = _good(worse, old - (changes.gaps[1] - changes.changes[1]))
    kept = divide(overall, np.maximum(overall, overall_before))
    half: Floats = np.minimum(_good(worse, old) * kept, overall) / 2
    return half


def _with_excess(rates: Disaggregated, other: Disaggregated, outcome: int) -> Disaggregated:
    """With the left-out rows that could have this outcome under one model and not the other."""
    possible, in_other = (possible_sums(model)[..., outcome] for model in (rates, other))
    share = divide(np.maximum(possible[WEIGHT] - in_other[WEIGHT], 0), possible[WEIGHT])
    sums = rates.sums.copy()
    sums[..., outcome] += share * possible
    return replace(rates, sums=sums, left_out=None)


def _without_controls(rates: Disaggregated) -> Disaggregated:
    return rates.raw if isinstance(rates, Adjusted) and rates.raw else rates


def _attribute_sets(attributes: tuple[str, ...], subgroups: int) -> list[tuple[str, ...]]:
    """All the attributes together, and as many of the smaller sets as an audit would try."""
    sizes, most = range(1, len(attributes)), min(MAX_ATTRIBUTE_SETS, MAX_GROUPS // subgroups)
    totals = accumulate(math.comb(len(attributes), size) for size in sizes)
    tried = (size for size, total in zip(sizes, totals, strict=True) if total <= most)
    return [attributes, *(names for size in tried for names in combinations(attributes, size))]


def _scope(rates: Disaggregated) -> Hashable:
    return rates.model, rates.metric.name, tuple(rates.stratum.values())


def _pooled_rates(table: Table, metrics: Sequence[Metric], settings: Settings) -> list[Adjusted]:
    alpha = settings.alpha
    rate_metrics = [metric for metric in metrics if isinstance(metric, RateMetric)]
    # Whether only one decision has labels is asked of all the strata together.
    in_strata = (
        rates_of(table, rate_metrics, trusting_labels=True, alpha=alpha)
        if rate_metrics
        else measure(table, metrics, alpha=alpha)
    )
    strata: dict[Hashable, list[Disaggregated]] = {}
    for rates in in_strata:
        strata.setdefault((rates.model, rates.metric.name, rates.class_), []).append(rates)
    return [
        adjust_for_strata(strata[raw.model, raw.metric.name, raw.class_], raw)
        for raw in measure(table.roll_up(control=()), metrics, alpha=alpha)
        if not raw.all_classes
    ]
