"""The guard of a no-worse rule, which tests that no group is newly harmed.

A mean gap barely moves when one small group is shut out, so the guard tests each group separately.
It covers the groups of every set of attributes: for example women, Black people and Black women.

A group fails in either of two ways:

- Its gap on the worse side of the overall rate is above the limit, and has grown by more than the
  limit since the baseline. These are two one-sided tests, each Bonferroni-corrected for the number
  of groups. Both must reject, so they need no correction between them (an intersection–union
  test). The bounds come from `gap_changes`, which combines profile-likelihood intervals by MOVER.
- Its rate of the good outcome is significantly under half of the overall rate, and under half of
  its rate with the baseline. This protects a group whose rate is too low to fall by the limit, such
  as one that goes from 8% to 2%. Only the default guard makes this test.

`min_size` does not apply, because each test already allows for the size of its group.

Gaps and their growth are arrays of shape (3, groups), holding the lower bound, the estimate and the
upper bound for the groups that have a rate under both models.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.analyses.gate.results import Guard, NewHarm, UnjudgedGroup
from fairsect.auditing.findings import MAX_ATTRIBUTE_SETS
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence
from fairsect.inference.groups import MAX_GROUPS
from fairsect.inference.paired import ModelPair
from fairsect.inference.paired.changes import GapChanges, gap_changes
from fairsect.inference.verdict import exceeds
from fairsect.metrics.adjusted import Adjusted, adjust_for_strata, possible_sums
from fairsect.metrics.catalogue import measure
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Metric, Side
from fairsect.metrics.rates import RateMetric
from fairsect.options.declarations import Method
from fairsect.table.statistics import PARTIAL_TOTALS, TOTALS, WEIGHT
from fairsect.table.sums import Table

# The rows of an array of bounds.
_LOWER, _ESTIMATE, _UPPER = range(3)
_SIGNS: dict[Side, int] = {"lower": -1, "higher": 1}


class GroupRates:
    """Every model's rates for the groups of each set of attributes, shared by a rule's cases."""

    def __init__(
        self, table: Table, metrics: Sequence[Metric], settings: Settings, *, pooled: bool
    ) -> None:
        self.table = table
        self.settings = settings
        # For each set of attributes: its table, and its rates by model, metric and stratum.
        self._groupings: list[tuple[Table, dict[Hashable, list[Disaggregated]]]] = []
        sensitive = table.design.sensitive
        for attributes in _attribute_sets(sensitive, len(table.subgroups)):
            rolled_up = table if attributes == sensitive else table.roll_up(attributes)
            if pooled:
                all_rates = _adjusted_rates(rolled_up, metrics, settings.alpha)
            else:
                all_rates = list(measure(rolled_up, metrics, alpha=settings.alpha))
            by_scope: dict[Hashable, list[Disaggregated]] = {}
            for rates in all_rates:
                if not rates.all_classes:
                    by_scope.setdefault(_scope_without_class(rates), []).append(rates)
            self._groupings.append((rolled_up, by_scope))

    def pairs(self, model: Disaggregated, baseline: Disaggregated) -> Iterator[ModelPair]:
        """Yield the two models' rates for each set of attributes.

        If `model` is a distribution over all the classes, each class has a pair.
        """
        for table, by_scope in self._groupings:
            new_by_class = by_scope[_scope_without_class(model)]
            old_by_class = by_scope[_scope_without_class(baseline)]
            for new, old in zip(new_by_class, old_by_class, strict=True):
                if model.all_classes or new.class_ == model.class_:
                    yield ModelPair.in_table(table, self._evidence(new), self._evidence(old))

    def _evidence(self, rates: Disaggregated) -> Evidence:
        # The guard allows for sampling error even in a rule that is judged on estimates.
        # Otherwise the decision for one person could fail a release.
        method: Method = "exact" if self.settings.uncertainty == "exact" else "auto"
        return Evidence(rates, method, self.settings.seed, self.settings.alpha)


def run_guard(
    groups: GroupRates,
    model: Disaggregated,
    baseline: Disaggregated,
    limit: float | None,
    alpha: float,
    *,
    worse: Side | None,
    tests_halving: bool,
) -> Guard:
    """Test every group for a new harm under `model`.

    Args:
        groups: The rates of all the groups.
        model: The rates of the case that is guarded.
        baseline: The baseline's rates for the same metric, stratum and class.
        limit: The largest acceptable new harm. If it is None, nothing fails, but significant new
            harms are still listed.
        alpha: The probability of any false harm in this case, which is divided among the groups.
        worse: The side of the overall rate that is worse. If it is None, both sides are tested.
        tests_halving: Whether to test for a halved rate, if one side is known to be worse.
    """
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    tests_halving = tests_halving and worse is not None
    models_agree = agree_on_every_row(groups.table, model, baseline)
    groupings = [
        _Grouping(pair, sides, groups.settings.min_size, tests_halving, models_agree)
        for pair in groups.pairs(model, baseline)
    ]
    groupings = [grouping for grouping in groupings if np.count_nonzero(grouping.sizes) > 1]
    n_tests = len(sides) * sum(grouping.n_groups for grouping in groupings)
    one_sided_alpha = alpha / max(n_tests, 2)

    harms: list[NewHarm] = []
    too_small: list[tuple[float, UnjudgedGroup]] = []
    hidden: list[NamedKey] = []
    vanished: list[NamedKey] = []
    for grouping in groupings:
        changes = gap_changes(grouping.pair, one_sided_alpha)
        harms += grouping.significant_harms(changes, one_sided_alpha, limit)
        if limit is not None:
            too_small += grouping.too_small(changes, limit)
            hidden += grouping.hidden_by_missing_rows(one_sided_alpha, limit)
            vanished += grouping.vanished(one_sided_alpha)
    harms.sort(key=lambda harm: (not harm.fails, -harm.at_least))
    return Guard(
        limit,
        harms=tuple(harms),
        too_small=_likeliest_harms_first(too_small),
        hidden=tuple(hidden),
        vanished=tuple(vanished),
        tests_halving=tests_halving,
    )


def agree_on_every_row(table: Table, model: Disaggregated, baseline: Disaggregated) -> bool:
    """Return whether the table shows that two models have equal rates whatever the labels are.

    That is so if both made a decision on every row, labelled or not, and always the same one.
    """
    table = table.for_metric(model.metric.name)
    if table.joint is None or not isinstance(model.metric, RateMetric):
        return False
    decisions = table.joint.codes[:, 2:]
    new = decisions[:, table.design.models.index(model.model)]
    old = decisions[:, table.design.models.index(baseline.model)]
    if (new != old).any() or (new < 0).any():
        return False
    # The joint counts omit rows with no decision at all, and an old file's incomplete rows.
    total = (table[TOTALS][WEIGHT] + table[PARTIAL_TOTALS][WEIGHT] + table.unsummed[WEIGHT]).sum()
    return math.isclose(table.joint.weights.sum(), total, rel_tol=1e-12)


@dataclass(frozen=True)
class _Grouping:
    """The guard's tests on the groups of one set of attributes.

    In the methods, `alpha` is the error probability of each one-sided bound.
    """

    pair: ModelPair
    # The sides of the overall rate on which a gap counts. Both count if neither is known as worse.
    sides: tuple[Side, ...]
    min_size: int
    tests_halving: bool
    # Whether the models made the same decision on every row, so that no left-out row is a harm.
    models_agree: bool

    @property
    def sizes(self) -> Floats:
        """Each group's people, including left-out rows, under the model that counts more."""
        new, old = self.pair.model.rates, self.pair.baseline.rates
        return np.maximum(new.people + new.people_left_out, old.people + old.people_left_out)

    @property
    def n_groups(self) -> int:
        """The number of groups that count in the Bonferroni correction."""
        return int(np.count_nonzero(self.sizes >= 1))

    def significant_harms(
        self, changes: GapChanges, alpha: float, limit: float | None
    ) -> Iterator[NewHarm]:
        """Yield the groups whose gap and its growth are both significant, or whose rate halved."""
        new, old = self.pair.model.rates, self.pair.baseline.rates
        halved = self._is_halved(self.pair, changes, alpha)
        for side in self.sides:
            gaps = _toward(side, changes.gaps)[_ESTIMATE]
            growths = _toward(side, changes.changes)[_ESTIMATE]
            lower_bounds = _harm_bounds(side, changes)[_LOWER]
            for index in np.flatnonzero((lower_bounds > 0) | halved):
                group = changes.places[index]
                value, before = float(new.shares[group, 0]), float(old.shares[group, 0])
                gap, growth = float(gaps[index]), float(growths[index])
                at_least = float(lower_bounds[index])
                yield NewHarm(
                    key=new.subgroups.named(group),
                    class_=new.class_,
                    side=side,
                    people=plain_number(new.people[group]),
                    # An adjusted rate can be fitted outside the metric's range.
                    value=float(np.clip(value, *new.metric.span)),
                    baseline_value=float(np.clip(before, *new.metric.span)),
                    overall=value - _SIGNS[side] * gap,
                    baseline_overall=before - _SIGNS[side] * (gap - growth),
                    gap=gap,
                    growth=growth,
                    at_least=at_least,
                    beyond_limit=exceeds(at_least, math.inf if limit is None else limit),
                    halved=bool(halved[index]),
                )

    def too_small(self, changes: GapChanges, limit: float) -> Iterator[tuple[float, UnjudgedGroup]]:
        """Yield the groups whose harm could be 0, and could also be beyond the limit.

        Each group comes after the lower bound of its harm, by which the groups are later sorted.
        """
        rates, sizes = self.pair.model.rates, self.sizes
        bounds = np.max([_harm_bounds(side, changes) for side in self.sides], axis=0)
        # A group that lacks a rate under either model has no bounds.
        lower, upper = np.full(len(sizes), -np.inf), np.full(len(sizes), np.inf)
        lower[changes.places] = bounds[_LOWER]
        upper[changes.places] = bounds[_UPPER]
        if rates.metric.is_rate and not self.models_agree:
            left_out = np.maximum(rates.people_left_out, self.pair.baseline.rates.people_left_out)
            upper += divide(left_out, sizes)
        limits = np.full(len(sizes), limit)
        if self.tests_halving:
            halves = _halving_thresholds(self.pair, changes, self.sides[0])
            limits[changes.places] = np.where(halves > 0, np.minimum(halves, limit), limit)
        for group in np.flatnonzero((sizes > 0) & (lower <= 0) & (upper > limits)).tolist():
            # A group with no weight is not small, and the case already lists it as excluded.
            if not Why.NO_WEIGHT.explains(rates.excluded[group]):
                unjudged = UnjudgedGroup(rates.subgroups.named(group), plain_number(sizes[group]))
                yield float(lower[group]), unjudged

    def vanished(self, alpha: float) -> Iterator[NamedKey]:
        """Yield the groups with nobody left in their denominator, by an exact sign test.

        If all n people of the baseline's denominator left it and nobody entered, then p = 2⁻ⁿ.
        """
        new, old = self.pair.model.rates, self.pair.baseline.rates
        is_empty = new.people + new.people_left_out == 0
        for group in np.flatnonzero(is_empty & (old.people >= -math.log2(alpha))).tolist():
            yield new.subgroups.named(group)

    def hidden_by_missing_rows(self, alpha: float, limit: float) -> Iterator[NamedKey]:
        """Yield the groups that would fail the guard only if their left-out rows went against them.

        Only the rows on which the models could differ count, as when one model gives a group no
        decisions. A group under `min_size` is not listed.
        """
        new, old = _unadjusted(self.pair.model.rates), _unadjusted(self.pair.baseline.rates)
        if not new.metric.is_rate or not (new.left_out or old.left_out):
            return
        for side in self.sides:
            # The last axis of a rate's sums holds its numerator, and then the rest.
            bad, good = (1, 0) if side == "lower" else (0, 1)
            worst_new = _with_missing_rows_as(bad, new, old)
            best_old = _with_missing_rows_as(good, old, new)
            as_observed = self._failing(new, old, side, alpha, limit)
            at_worst = self._failing(worst_new, best_old, side, alpha, limit)
            for group in at_worst - as_observed:
                if self.sizes[group] >= self.min_size:
                    yield new.subgroups.named(group)

    def _failing(
        self, new: Disaggregated, old: Disaggregated, side: Side, alpha: float, limit: float
    ) -> set[int]:
        """Return the indices of the groups that would fail the guard with these rates."""
        pair = ModelPair(self.pair.model.for_rates(new), self.pair.model.for_rates(old))
        changes = gap_changes(pair, alpha)
        is_beyond_limit = _harm_bounds(side, changes)[_LOWER] > limit
        fails = is_beyond_limit | self._is_halved(pair, changes, alpha)
        return set(changes.places[fails].tolist())

    def _is_halved(self, pair: ModelPair, changes: GapChanges, alpha: float) -> NDArray[np.bool_]:
        """Return whether each group is significantly behind, and under its halving threshold."""
        if not self.tests_halving or len(changes.places) == 0:
            return np.zeros(len(changes.places), bool)
        worse = self.sides[0]
        lows, highs = pair.model.sampling.subgroup_intervals(2 * alpha)
        at_best = _good_outcome_rates(worse, highs if worse == "lower" else lows)[changes.places]
        is_behind = _toward(worse, changes.gaps)[_LOWER] > 0
        halved: NDArray[np.bool_] = is_behind & (
            at_best < _halving_thresholds(pair, changes, worse)
        )
        return halved


def _toward(side: Side, bounds: Floats) -> Floats:
    """Convert signed bounds of shape (3, groups) into distances toward one side."""
    return bounds if side == "higher" else -bounds[::-1]


def _harm_bounds(side: Side, changes: GapChanges) -> Floats:
    """Return the bounds of each group's new harm: the smaller of its gap and its growth."""
    return np.minimum(_toward(side, changes.gaps), _toward(side, changes.changes))


def _good_outcome_rates(worse: Side, rates: Floats) -> Floats:
    """Return the good outcome's rates, clipped since an adjusted rate can be outside 0 to 1."""
    return np.clip(rates if worse == "lower" else 1 - rates, 0, 1)


def _halving_thresholds(pair: ModelPair, changes: GapChanges, worse: Side) -> Floats:
    """Return the rate of the good outcome under which each group counts as shut out.

        threshold = min(baseline rate × scale, overall rate) / 2

    The scale is the overall rate divided by the baseline's overall rate, and is at most 1. It
    keeps a fall that everyone shares in proportion from being held against a model.
    """
    new = pair.model.rates.shares[changes.places, 0]
    old = pair.baseline.rates.shares[changes.places, 0]
    gaps = changes.gaps[_ESTIMATE]
    old_gaps = gaps - changes.changes[_ESTIMATE]
    overall = _good_outcome_rates(worse, new - gaps)
    old_overall = _good_outcome_rates(worse, old - old_gaps)
    scale = divide(overall, np.maximum(overall, old_overall))
    thresholds: Floats = np.minimum(_good_outcome_rates(worse, old) * scale, overall) / 2
    return thresholds


def _with_missing_rows_as(
    outcome: int, rates: Disaggregated, other: Disaggregated
) -> Disaggregated:
    """Add the left-out rows that could have an outcome under this model and not under the other."""
    possible = possible_sums(rates)[..., outcome]
    possible_in_other = possible_sums(other)[..., outcome]
    excess = np.maximum(possible[WEIGHT] - possible_in_other[WEIGHT], 0)
    sums = rates.sums.copy()
    sums[..., outcome] += divide(excess, possible[WEIGHT]) * possible
    return replace(rates, sums=sums, left_out=None)


def _likeliest_harms_first(
    groups: Sequence[tuple[float, UnjudgedGroup]],
) -> tuple[UnjudgedGroup, ...]:
    """Sort groups by their harm's lower bound and then by size, with one entry for all classes."""
    ranked = sorted(groups, key=lambda item: (-item[0], -item[1].people))
    by_key = {tuple(group.key.items()): group for _, group in ranked}
    return tuple(by_key.values())


def _attribute_sets(attributes: tuple[str, ...], n_subgroups: int) -> list[tuple[str, ...]]:
    """Return all the attributes together, and then as many subsets as an audit would search.

    Subsets are taken by size, from single attributes up, while all those of a size fit the limit.
    """
    max_subsets = min(MAX_ATTRIBUTE_SETS, MAX_GROUPS // n_subgroups)
    subsets: list[tuple[str, ...]] = []
    for size in range(1, len(attributes)):
        if len(subsets) + math.comb(len(attributes), size) > max_subsets:
            break
        subsets += combinations(attributes, size)
    return [attributes, *subsets]


def _adjusted_rates(table: Table, metrics: Sequence[Metric], alpha: float) -> list[Disaggregated]:
    """Return every model's rates, adjusted for the controls as in a like-for-like audit."""
    rate_metrics = [metric for metric in metrics if isinstance(metric, RateMetric)]
    all_strata: Iterable[Disaggregated]
    if rate_metrics:
        # Selective labels are detected over all the strata together, and not within each.
        all_strata = rates_of(table, rate_metrics, trusting_labels=True, alpha=alpha)
    else:
        all_strata = measure(table, metrics, alpha=alpha)
    strata: dict[Hashable, list[Disaggregated]] = {}
    for rates in all_strata:
        strata.setdefault((rates.model, rates.metric.name, rates.class_), []).append(rates)
    return [
        adjust_for_strata(strata[raw.model, raw.metric.name, raw.class_], raw)
        for raw in measure(table.roll_up(control=()), metrics, alpha=alpha)
        if not raw.all_classes
    ]


def _unadjusted(rates: Disaggregated) -> Disaggregated:
    return rates.raw if isinstance(rates, Adjusted) and rates.raw else rates


def _scope_without_class(rates: Disaggregated) -> Hashable:
    return rates.model, rates.metric.name, tuple(rates.stratum.values())
