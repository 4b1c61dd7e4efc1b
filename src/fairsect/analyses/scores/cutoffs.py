"""Audit a score at every cut-off, from the table's score bins and without reading the rows again.

1. `_choose_cutoffs` picks a grid of thresholds, each of which is the edge of a bin.
2. `_table_at_cutoffs` takes cumulative sums over the bins, which give a confusion matrix for each
   threshold. Each threshold then counts as one model.
3. `_Sweep` computes the figures at each threshold, and tests each subgroup against everyone else.
4. `_leads` compares two scores at equal shares selected, with a z test on a meta-metric.

Neighbouring cut-offs share most of their noise, so a Bonferroni correction for all of them would be
far too strict. The tests divide α by an effective number of independent tests instead.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context, Decimal
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import as_tuple
from fairsect.analyses.scores.results import (
    CutoffCurve,
    CutoffFinding,
    CutoffPoint,
    EveryCutoff,
    Lead,
)
from fairsect.auditing.evaluation import accuracy_of, share_selected
from fairsect.auditing.impact import MIN_PEOPLE, ratios_of
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence, raw_scores_of
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.meta.names import MOST_STABLE_META
from fairsect.metrics.confusion_sums import Rates, rates_of
from fairsect.metrics.disaggregated import find_reference, sensitive_subgroups
from fairsect.metrics.metric import Side
from fairsect.metrics.rates import FOUR_FIFTHS, SELECTION_RATE, RateMetric
from fairsect.table.statistics import (
    INCOMPLETE,
    MISSING,
    NEGATIVE,
    OFFSET,
    PARTIAL_CONFUSION,
    PARTIAL_TOTALS,
    POSITIVE,
    TOTALS,
    WEIGHT,
    Bands,
)
from fairsect.table.sums import Table

# The range of the share selected that is tested. Outside it, too few people are on one side.
TESTED_SHARES = (0.05, 0.95)

# A grid with more cut-offs is thinned, to about one in each step of the share selected.
_MAX_CUTOFFS = 120
_SHARE_STEP = 0.02
# With many subgroups the grid is thinned further, to limit cut-offs × subgroups.
_MAX_CELLS = 200_000
_MIN_CUTOFFS = 5

# The effective numbers of independent tests over `TESTED_SHARES`. Over that range, a fair model has
# about 5 times the false alarms that Chernoff's bound allows at one cut-off, and about 25 times
# those of an exact test.
_EFFECTIVE_TESTS_CHERNOFF = 5
_EFFECTIVE_TESTS_EXACT = 25

# A meta-metric's standard error is simulated at this many cut-offs, with this many draws at each.
_SIMULATED_CUTOFFS = 5
_DRAWS = 200
# A finite stand-in for an infinite or undefined score, whose square does not overflow.
_HUGE = 1e50


def every_cutoff(table: Table, settings: Settings) -> EveryCutoff | None:
    """Audit each score at every cut-off, over all the strata, if the settings ask for that."""
    if not settings.every_cutoff:
        return None
    if table.design.control:
        table = table.roll_up(control=())
    metas = settings.cutoff_metas
    main_meta = next((meta for meta in metas if meta.name == MOST_STABLE_META), metas[0])

    sweeps = []
    for score in table.design.banded:
        cutoffs = _choose_cutoffs(table, score)
        decisions = _table_at_cutoffs(table, score, cutoffs)
        for metric in settings.cutoff_metrics:
            sweeps.append(
                _Sweep(score, metric, cutoffs, decisions, settings, bool(table.design.cluster))
            )
    curves = tuple(sweep.curve for sweep in sweeps)
    leads: list[Lead] = []
    for first, second in combinations(sweeps, 2):
        if first.metric is second.metric:
            leads += _leads(first, second, main_meta)
    return EveryCutoff(curves, main_meta.name, tuple(leads))


def _choose_cutoffs(table: Table, score: str) -> Floats:
    """Return edges of bins that select some people but not all, from the highest down.

    If there are too many, the grid keeps the user's thresholds, the round numbers that a user might
    type, and the roundest cut-off in each step of the share selected.
    """
    bands = table.bands[score].scored
    edges, bin_of_cell = np.unique(bands.edges, return_inverse=True)
    weights = np.bincount(bin_of_cell, bands.sums[WEIGHT])
    if np.count_nonzero(weights) < 2:
        return np.empty(0)
    edges, weights = edges[weights > 0], weights[weights > 0]

    hundredths = np.arange(1, 101) / 100 if bands.are_probabilities else np.empty(0)
    rounded = [_round_down(edge, digits) for digits in (1, 2) for edge in edges.tolist()]
    cutoffs = np.unique(np.concatenate([edges, rounded, hundredths, [0]]))
    cutoffs = cutoffs[(cutoffs > edges[0]) & (cutoffs <= edges[-1])]

    budget = max(_MAX_CELLS // len(table.subgroups), _MIN_CUTOFFS)
    if len(cutoffs) > min(_MAX_CUTOFFS, budget):
        weight_at_or_above = weights[::-1].cumsum()[::-1]
        shares = weight_at_or_above[np.searchsorted(edges, cutoffs)] / weights.sum()
        n_digits = np.array([_count_digits(cutoff) for cutoff in cutoffs.tolist()])
        if bands.are_probabilities:
            keep = np.isin(cutoffs, hundredths)
        else:  # Short numbers that select between 1% and 99%.
            keep = (n_digits <= 2) & (np.abs(shares - 0.5) < 0.49)
        if keep.sum() > min(_MAX_CUTOFFS, budget // 2):
            keep[:] = False
        keep |= np.isin(cutoffs, as_tuple(table.intake.options.get("threshold")))
        roundest_first = np.lexsort((n_digits, ~keep))
        steps = (shares // max(_SHARE_STEP, 2 / budget))[roundest_first]
        first_in_each_step = np.unique(steps, return_index=True)[1]
        keep[roundest_first[first_in_each_step]] = True
        cutoffs = cutoffs[keep]
    return np.array(cutoffs[::-1] + 0.0)  # Adding 0.0 turns a negative zero into zero.


def _round_down(edge: float, digits: int) -> float:
    """Round a bin's edge down to so many significant digits, which gives another bin's edge."""
    return float(Context(digits, ROUND_FLOOR).create_decimal(repr(edge)))


def _count_digits(number: float) -> int:
    """The number of significant digits: 1 for 500, and 2 for 0.025."""
    return len(Decimal(repr(number)).normalize().as_tuple().digits)


def _table_at_cutoffs(table: Table, score: str, cutoffs: Floats) -> Table:
    """Build a table with one model for each cut-off, highest first. It has no cluster sums."""
    bands, n_subgroups = table.bands[score], len(table.subgroups)
    if not table.design.labelled:
        bands = replace(bands, labels=np.full_like(bands.labels, NEGATIVE))
    scored, unscored = bands.scored, bands.take(~bands.has_score)
    # A cell's step is the index of the highest cut-off that selects it, or one past the last.
    steps = np.searchsorted(-cutoffs, -scored.edges)
    by_step = _sum_by_step(scored, steps, len(cutoffs) + 1, n_subgroups)

    # The axes are measure, cut-off, subgroup, class, label and decision. The measures are the rows
    # of `Bands.sums` before OFFSET.
    confusion = np.empty((OFFSET, len(cutoffs), n_subgroups, 1, 3, 3))
    confusion[..., 0, :, POSITIVE] = by_step.cumsum(axis=1)[:, :-1]
    confusion[..., 0, :, NEGATIVE] = by_step[:, ::-1].cumsum(axis=1)[:, -2::-1]
    confusion[..., 0, :, MISSING] = _sum_by_step(unscored, 0, 1, n_subgroups)

    models = tuple(map(repr, cutoffs.tolist()))
    design = replace(table.design, models=models, soft_models=(), cluster=None, varying=())
    statistics = {name: table[name] for name in (TOTALS, INCOMPLETE, PARTIAL_TOTALS)}
    statistics[PARTIAL_CONFUSION] = confusion
    # Only the selection rate keeps a separate view. Any other rate reads the labels too, and so
    # must show no more than the table itself does.
    by_metric = {
        name: _table_at_cutoffs(view, score, cutoffs)
        for name, view in table.by_metric.items()
        if name == SELECTION_RATE.name
    }
    return replace(table, design=design, statistics=statistics, joint=None, by_metric=by_metric)


def _sum_by_step(bands: Bands, steps: Indices | int, n_steps: int, n_subgroups: int) -> Floats:
    """Add up the cells by their `steps`, into an array shaped (measure, step, subgroup, label)."""
    flat_index = 3 * (steps * n_subgroups + bands.subgroups) + bands.labels
    size = 3 * n_steps * n_subgroups
    sums = [np.bincount(flat_index, measure, size) for measure in bands.sums[:OFFSET]]
    return np.array(sums, float).reshape(OFFSET, n_steps, n_subgroups, 3)


@dataclass(frozen=True, eq=False)
class _Sweep:
    """One score under one base metric. The `table` and each list have one entry per cut-off."""

    score: str
    metric: RateMetric
    cutoffs: Floats
    table: Table
    settings: Settings
    is_clustered: bool

    @cached_property
    def curve(self) -> CutoffCurve:
        """The figures at every cut-off, and the significant subgroups."""
        shares = self.shares[self.tested].tolist()
        untested: str | None = None
        if not self.rates:
            untested = Why.ONE_SCORE()
        elif not shares:
            untested = (
                Why.CLUSTERS_BY_BAND()
                if self.is_clustered
                else self.rates[0].too_few_subgroups_reason
            )
        return CutoffCurve(
            model=self.score,
            metric=self.metric.name,
            base_metric=self.metric,
            worse=self.metric.worse(
                adverse=self.settings.outcome_direction.harms_under(self.metric)
            ),
            points=tuple(self._point(index) for index in range(len(self.rates))),
            tested=(shares[0], shares[-1]) if shares else None,
            untested=untested,
            findings=tuple(self._findings()),
        )

    @cached_property
    def rates(self) -> list[Rates]:
        name = self.settings.reference
        reference = find_reference(sensitive_subgroups(self.table), name) if name else None
        return list(rates_of(self.table, [self.metric], self.settings.min_size, reference))

    @cached_property
    def evidences(self) -> list[Evidence]:
        """Each cut-off's tests of the subgroups, by Chernoff's bound and with no random draws."""
        alpha = self.settings.alpha / _EFFECTIVE_TESTS_CHERNOFF
        return [Evidence(rates, "none", alpha=alpha) for rates in self.rates]

    @cached_property
    def shares(self) -> Floats:
        """The share selected, which rises as the cut-off falls."""
        return np.array([share_selected(self.table, rates) for rates in self.rates], float)

    @cached_property
    def meta_scores(self) -> dict[str, list[float | None]]:
        return {
            meta.name: [score.value for score in raw_scores_of(self.evidences, meta)]
            for meta in self.settings.cutoff_metas
        }

    @cached_property
    def tested(self) -> Indices:
        """The indices of the cut-offs to test: those within `TESTED_SHARES`, or else all.

        A cut-off needs two subgroups to compare. With clusters none is tested, since the bins have
        no cluster sums.
        """
        if self.is_clustered:
            return np.empty(0, np.intp)
        is_comparable = np.array([len(rates.included) > 1 for rates in self.rates], bool)
        low, high = TESTED_SHARES
        is_in_range = is_comparable & (self.shares >= low) & (self.shares <= high)
        return np.flatnonzero(is_in_range if is_in_range.any() else is_comparable)

    def standard_errors(self, meta: MetaMetric, shares: Floats) -> Floats:
        """Estimate a meta-metric's standard error at each of these shares selected.

        At a few evenly spaced cut-offs, it is the standard deviation of the meta-metric over
        simulated rates. Between those cut-offs it is interpolated linearly.
        """
        spaced = np.unique(np.linspace(0, len(self.tested) - 1, _SIMULATED_CUTOFFS).round())
        indices = self.tested[spaced.astype(np.intp)]
        errors = []
        for index in indices:
            evidence = self.evidences[index]
            draws = evidence.sampling.plausible_rates(self.settings.seed)[:_DRAWS]
            scores = meta.evaluate(evidence.profile_with_rates(draws))
            errors.append(np.std(np.nan_to_num(scores, nan=_HUGE, posinf=_HUGE)))
        interpolated: Floats = np.interp(shares, self.shares[indices], errors)
        return interpolated

    def _point(self, index: int) -> CutoffPoint:
        """The figures at one cut-off. A breach needs a ratio's upper bound to be under 0.8."""
        rates, settings = self.rates[index], self.settings
        lowest = lowest_sizeable = breach = None
        if self.metric.has_impact_ratios:
            alpha = settings.alpha / _EFFECTIVE_TESTS_EXACT
            evidence = Evidence(rates, settings.uncertainty, alpha=alpha)
            ratios = ratios_of(evidence, adverse=settings.harms)
            if not isinstance(ratios, str):  # A string says why there are no ratios.
                lowest = float(ratios.values.min())
                sizeable = ratios.values[rates.people[rates.included] >= MIN_PEOPLE]
                lowest_sizeable = float(sizeable.min()) if len(sizeable) > 1 else None
                if index in self.tested and settings.uncertainty != "none":
                    breach = lowest < FOUR_FIFTHS and exceeds(FOUR_FIFTHS, ratios.highs.min())
        return CutoffPoint(
            cutoff=float(self.cutoffs[index]),
            share_selected=float(self.shares[index]),
            accuracy=accuracy_of(self.table, rates),
            lowest_impact_ratio=lowest,
            lowest_sizeable_ratio=lowest_sizeable,
            breach=breach,
            scores={meta: scores[index] for meta, scores in self.meta_scores.items()},
        )

    def _findings(self) -> Iterator[CutoffFinding]:
        """Test each subgroup against everyone else at each cut-off, and yield the significant."""
        if not len(self.tested):
            return
        subgroups = self.rates[0].subgroups
        # These three arrays are shaped (tested cut-off, subgroup).
        shape = len(self.tested), len(subgroups)
        statistics, people, significant = np.zeros(shape), np.zeros(shape), np.zeros(shape, bool)
        for row, index in enumerate(self.tested):
            rates, tests = self.rates[index], self.evidences[index].subgroup_tests()
            included = rates.included
            people[row] = rates.people
            statistics[row, included] = tests.signed_statistic
            significant[row, included] = tests.significant & (rates.people[included] > 1)

        shares, n_significant = self.shares[self.tested], significant.sum(axis=0)
        # Subgroups are ordered by their number of significant cut-offs, then by total statistic.
        order = np.lexsort((-np.abs(statistics).sum(axis=0), -n_significant))
        for subgroup in order[n_significant[order] > 0].tolist():
            is_lower, is_higher = statistics[:, subgroup] < 0, statistics[:, subgroup] > 0
            is_significant = significant[:, subgroup]
            always: Side | None = None
            if is_lower.all():
                always = "lower"
            elif is_higher.all():
                always = "higher"
            lower = _significant_ranges(shares, is_significant & is_lower, is_lower)
            higher = _significant_ranges(shares, is_significant & is_higher, is_higher)
            yield CutoffFinding(
                key=subgroups.named(subgroup),
                people=plain_number(people[is_significant, subgroup].min()),
                lower=lower,
                higher=higher,
                always=always,
                has_dips=any(_dips(extent, shares, is_significant) for extent in lower + higher),
            )


def _leads(first: _Sweep, second: _Sweep, meta: MetaMetric) -> list[Lead]:
    """Find the ranges of the share selected over which one score is significantly the fairer.

    Each model's meta-metric is interpolated linearly to every whole percentage that both were
    tested at. A difference is significant if it exceeds z·√(se₁² + se₂²), where z = √(2·ln(2k/α))
    is Chernoff's two-sided bound for k effective tests. This treats the two models as independent,
    which is conservative if their errors are positively correlated, as on the same rows is usual.
    """
    if not (first.curve.tested and second.curve.tested):
        return []
    low = max(first.curve.tested[0], second.curve.tested[0])
    high = min(first.curve.tested[1], second.curve.tested[1])
    shares = np.arange(math.ceil(100 * low - 0.5), math.floor(100 * high + 0.5) + 1) / 100

    def interpolated_scores(sweep: _Sweep) -> Floats:
        scores = np.array(sweep.meta_scores[meta.name], float).clip(max=_HUGE)
        interpolated: Floats = np.interp(shares, sweep.shares, scores)
        return interpolated

    # A lower score is fairer, so this is positive where the first model is the fairer.
    difference = interpolated_scores(second) - interpolated_scores(first)
    z = math.sqrt(2 * math.log(2 * _EFFECTIVE_TESTS_CHERNOFF / first.settings.alpha))
    margin = z * np.hypot(first.standard_errors(meta, shares), second.standard_errors(meta, shares))
    leads = []
    for fairer, other, advantage in ((first, second, difference), (second, first, -difference)):
        is_significant = advantage > margin + 1e-9
        for extent in _significant_ranges(shares, is_significant, advantage > 0):
            has_dips = _dips(extent, shares, is_significant)
            leads.append(
                Lead(first.metric.name, meta.name, fairer.score, other.score, extent, has_dips)
            )
    return sorted(leads, key=lambda lead: lead.shares)


def _significant_ranges(
    shares: Floats, is_significant: NDArray[np.bool_], has_sign: NDArray[np.bool_]
) -> tuple[Interval, ...]:
    """Return the first and last significant share of each stretch over which a gap keeps its sign.

    A range is thus not broken where the gap only dips below significance. The three arrays have
    one entry for each share.
    """
    stretch_of_share = np.cumsum(~has_sign)
    ranges = []
    for stretch in np.unique(stretch_of_share[is_significant]):
        significant = shares[is_significant & (stretch_of_share == stretch)]
        ranges.append((float(significant[0]), float(significant[-1])))
    return tuple(ranges)


def _dips(extent: Interval, shares: Floats, is_significant: NDArray[np.bool_]) -> bool:
    """Whether the gap is not significant at some share within a range."""
    low, high = extent
    return not is_significant[(low <= shares) & (shares <= high)].all()
