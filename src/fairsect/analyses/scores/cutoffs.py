"""The audit of a score at every cut-off: who is behind where, and where two models cross."""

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
from fairsect.auditing.impact import FOUR_FIFTHS, MIN_PEOPLE, ratios_of
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence, estimate_batch
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.meta.names import MOST_STABLE_META
from fairsect.metrics.confusion_sums import Rates, rates_of
from fairsect.metrics.disaggregated import find_reference, sensitive_subgroups
from fairsect.metrics.metric import Side
from fairsect.metrics.rates import SELECTION_RATE, RateMetric
from fairsect.table.bands import OFFSET, Bands
from fairsect.table.statistics import (
    INCOMPLETE,
    MISSING,
    NEGATIVE,
    PARTIAL_CONFUSION,
    PARTIAL_TOTALS,
    POSITIVE,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table

# MERGED from auditing.cutoff_grid:
# From the sums by band of a score to the table that some thresholds would have given.


# Up to so many cut-offs are all taken. Of more, there is one in each step of the share selected.
MOST_CUTOFFS, STEP = 120, 0.02
# Cut-offs × subgroups, past which there are fewer cut-offs.
MOST_CELLS, FEWEST_CUTOFFS = 200_000, 5


def cutoffs_of(table: Table, score: str) -> Floats:
    """The edges of bands that select some but not all, the highest first. Round ones come first."""
    bands = table.bands[score].scored
    edges, place = np.unique(bands.edges, return_inverse=True)
    weights = np.bincount(place, bands.sums[WEIGHT])
    if np.count_nonzero(weights) < 2:
        return np.empty(0)
    edges, weights = edges[weights > 0], weights[weights > 0]
    hundredths = np.arange(1, 101 if bands.are_probabilities else 1) / 100
    shortened = [_shortened(edge, digits) for digits in (1, 2) for edge in edges.tolist()]
    cutoffs = np.unique(np.concatenate([edges, shortened, hundredths, [0]]))
    cutoffs = cutoffs[(cutoffs > edges[0]) & (cutoffs <= edges[-1])]
    most = max(MOST_CELLS // len(table.subgroups), FEWEST_CUTOFFS)
    if len(cutoffs) > min(MOST_CUTOFFS, most):
        shares = weights[::-1].cumsum()[::-1][np.searchsorted(edges, cutoffs)] / weights.sum()
        digits = np.array(
            [len(Decimal(repr(c)).normalize().as_tuple().digits) for c in cutoffs.tolist()]
        )
        typed = np.isin(cutoffs, hundredths)
        if not bands.are_probabilities:
            typed = (digits <= 2) & (np.abs(shares - 0.5) < 0.49)
        typed &= typed.sum() <= min(MOST_CUTOFFS, most // 2)
        typed |= np.isin(cutoffs, as_tuple(table.intake.options.get("threshold")))
        roundest_first = np.lexsort((digits, ~typed))
        steps = (shares // max(STEP, 2 / most))[roundest_first]
        typed[roundest_first[np.unique(steps, return_index=True)[1]]] = True
        cutoffs = cutoffs[typed]
    return np.array(cutoffs[::-1] + 0.0)


def cut_at(table: Table, score: str, cutoffs: Floats) -> Table:
    """With one model for each of the `cutoffs`, and without clusters."""
    bands, count = table.bands[score], len(table.subgroups)
    if not table.design.labelled:
        bands = replace(bands, labels=np.full_like(bands.labels, NEGATIVE))
    scored = bands.scored
    # How many of the cut-offs, from the highest down, a band does not reach.
    missed = np.searchsorted(-cutoffs, -scored.edges)
    sums = _by_label(scored, missed, len(cutoffs) + 1, count)
    confusion = np.empty((OFFSET, len(cutoffs), count, 1, 3, 3))
    confusion[..., 0, :, POSITIVE] = sums.cumsum(axis=1)[:, :-1]
    confusion[..., 0, :, NEGATIVE] = sums[:, ::-1].cumsum(axis=1)[:, -2::-1]
    confusion[..., 0, :, MISSING] = _by_label(bands.take(~bands.has_score), 0, 1, count)
    models = tuple(map(repr, cutoffs.tolist()))
    design = replace(table.design, models=models, soft_models=(), cluster=None, varying=())
    statistics = {each: table[each] for each in (TOTALS, INCOMPLETE, PARTIAL_TOTALS)}
    statistics[PARTIAL_CONFUSION] = confusion
    # Any other rate reads the labels too, and so shows only what the table itself does.
    by_metric = {
        name: cut_at(view, score, cutoffs)
        for name, view in table.by_metric.items()
        if name == SELECTION_RATE.name
    }
    return replace(table, design=design, statistics=statistics, joint=None, by_metric=by_metric)


def _by_label(bands: Bands, step: Indices | int, steps: int, count: int) -> Floats:
    """Shaped (measure, step, subgroup, label)."""
    bins = 3 * (step * count + bands.subgroups) + bands.labels
    sums = [np.bincount(bins, each, 3 * steps * count) for each in bands.sums[:OFFSET]]
    return np.array(sums, float).reshape(OFFSET, steps, count, 3)


def _shortened(edge: float, digits: int) -> float:
    """An edge that is rounded down to one or two digits is an edge too."""
    return float(Context(digits, ROUND_FLOOR).create_decimal(repr(edge)))


# MERGED from auditing.every_cutoff:
# The audit of a score at every cut-off: who is behind where, and where two models cross.


# Findings are of the shares selected between these. Beyond them, too few are on one side.
TESTED = (0.05, 0.95)
# Neighbouring cut-offs share most of their noise. Over that range, a fair model has about five
# times the false alarms that Chernoff's bound allows at one, and 25 times an exact test's.
_LOOKS, _EXACT_LOOKS = 5, 25
_PLACES_OF_NOISE, _DRAWS = 5, 200


def every_cutoff(table: Table, settings: Settings) -> EveryCutoff | None:
    if not settings.every_cutoff:
        return None
    table = table.roll_up(control=()) if table.design.control else table
    metas = settings.cutoff_metas
    shown = next((meta for meta in metas if meta.name == MOST_STABLE_META), metas[0])
    sweeps = []
    for score in table.design.banded:
        cutoffs = cutoffs_of(table, score)
        cut = cut_at(table, score, cutoffs)
        sweeps += [
            _Sweep(score, metric, cutoffs, cut, settings, bool(table.design.cluster))
            for metric in settings.cutoff_metrics
        ]
    leads = (
        lead
        for first, second in combinations(sweeps, 2)
        if first.metric is second.metric
        for lead in _leads(first, second, shown)
    )
    return EveryCutoff(tuple(sweep.curve for sweep in sweeps), shown.name, tuple(leads))


@dataclass(frozen=True, eq=False)
class _Sweep:
    """One score under one base metric. The `table` has a model for each cut-off."""

    score: str
    metric: RateMetric
    cutoffs: Floats
    table: Table
    settings: Settings
    is_clustered: bool

    @cached_property
    def rates(self) -> list[Rates]:
        named = self.settings.reference
        reference = find_reference(sensitive_subgroups(self.table), named) if named else None
        return list(rates_of(self.table, [self.metric], self.settings.min_size, reference))

    @cached_property
    def evidences(self) -> list[Evidence]:
        return [Evidence(each, "none", alpha=self.settings.alpha / _LOOKS) for each in self.rates]

    @cached_property
    def shares(self) -> Floats:
        return np.array([share_selected(self.table, each) for each in self.rates], float)

    @cached_property
    def scores(self) -> dict[str, list[float | None]]:
        return {
            meta.name: [each.value for each in estimate_batch(self.evidences, meta)]
            for meta in self.settings.cutoff_metas
        }

    @cached_property
    def tested(self) -> Indices:
        compared = np.array([len(each.included) > 1 for each in self.rates], bool)
        usual = compared & (self.shares >= TESTED[0]) & (self.shares <= TESTED[1])
        return np.flatnonzero((usual if usual.any() else compared) & (not self.is_clustered))

    @cached_property
    def curve(self) -> CutoffCurve:
        shares = self.shares[self.tested].tolist()
        untested: str | None = None
        if not self.rates:
            untested = Why.ONE_SCORE()
        elif not shares:
            untested = Why.CLUSTERS_BY_BAND() if self.is_clustered else self.rates[0].too_few
        return CutoffCurve(
            model=self.score,
            metric=self.metric.name,
            base_metric=self.metric,
            worse=self.metric.worse(
                adverse=self.settings.outcome_direction.harms_under(self.metric)
            ),
            points=tuple(map(self._point, range(len(self.rates)))),
            tested=(shares[0], shares[-1]) if shares else None,
            untested=untested,
            findings=tuple(self._findings()),
        )

    def noise(self, meta: MetaMetric, shares: Floats) -> Floats:
        """The standard error of the score at these shares, from draws at a few cut-offs."""
        spaced = np.unique(np.linspace(0, len(self.tested) - 1, _PLACES_OF_NOISE).round())
        places, errors = self.tested[spaced.astype(np.intp)], []
        for place in places:
            plausible = self.evidences[place].sampling.plausible_rates(self.settings.seed)
            drawn = self.evidences[place].profile_with_rates(plausible[:_DRAWS])
            errors.append(np.std(np.nan_to_num(meta.evaluate(drawn), nan=1e50, posinf=1e50)))
        noise: Floats = np.interp(shares, self.shares[places], errors)
        return noise

    def _point(self, place: int) -> CutoffPoint:
        rates, settings = self.rates[place], self.settings
        lowest = sizeable = breach = None
        if self.metric.has_impact_ratios:
            evidence = Evidence(rates, settings.uncertainty, alpha=settings.alpha / _EXACT_LOOKS)
            if not isinstance(ratios := ratios_of(evidence, adverse=settings.harms), str):
                lowest = float(ratios.values.min())
                large = ratios.values[rates.people[rates.included] >= MIN_PEOPLE]
                sizeable = float(large.min()) if len(large) > 1 else None
                if place in self.tested and settings.uncertainty != "none":
                    breach = lowest < FOUR_FIFTHS and exceeds(FOUR_FIFTHS, ratios.highs.min())
        return CutoffPoint(
            cutoff=float(self.cutoffs[place]),
            share_selected=float(self.shares[place]),
            accuracy=accuracy_of(self.table, rates),
            lowest_impact_ratio=lowest,
            lowest_sizeable_ratio=sizeable,
            breach=breach,
            scores={meta: values[place] for meta, values in self.scores.items()},
        )

    def _findings(self) -> Iterator[CutoffFinding]:
        """The subgroups that are clear of chance over the widest range come first."""
        if not len(self.tested):
            return
        shape = len(self.tested), len(self.rates[0].subgroups)
        signed, clear, people = np.zeros(shape), np.zeros(shape, bool), np.zeros(shape)
        for row, place in enumerate(self.tested):
            rates, found = self.rates[place], self.evidences[place].subgroup_tests()
            people[row] = rates.people
            signed[row, rates.included] = found.signed_statistic
            clear[row, rates.included] = found.significant & (rates.people[rates.included] > 1)
        shares = self.shares[self.tested]
        order = np.lexsort((-np.abs(signed).sum(axis=0), -clear.sum(axis=0)))
        for each in order[clear.sum(axis=0)[order] > 0].tolist():
            own = signed[:, each]
            always: Side | None = (
                "lower" if (own < 0).all() else "higher" if (own > 0).all() else None
            )
            yield CutoffFinding(
                key=self.rates[0].subgroups.named(each),
                people=plain_number(people[clear[:, each], each].min()),
                lower=tuple(_runs(shares, clear[:, each] & (own < 0), own < 0)),
                higher=tuple(_runs(shares, clear[:, each] & (own > 0), own > 0)),
                always=always,
            )


def _leads(first: _Sweep, second: _Sweep, meta: MetaMetric) -> Iterator[Lead]:
    """At equal shares selected. Between its cut-offs, a model's score is taken to run straight."""
    if not (first.curve.tested and second.curve.tested):
        return
    low, high = zip(first.curve.tested, second.curve.tested, strict=True)
    shares = np.arange(math.ceil(100 * max(low) - 0.5), math.floor(100 * min(high) + 0.5) + 1) / 100
    own, other = (
        np.interp(shares, each.shares, np.array(each.scores[meta.name], float).clip(max=1e50))
        for each in (first, second)
    )
    # Two models' errors are taken to be independent, which overstates that of their difference.
    z = math.sqrt(2 * math.log(2 * _LOOKS / first.settings.alpha))
    margin = z * np.hypot(first.noise(meta, shares), second.noise(meta, shares))
    leads = [
        Lead(first.metric.name, meta.name, fairer.score, than.score, run)
        for fairer, than, lead in ((first, second, other - own), (second, first, own - other))
        for run in _runs(shares, lead > margin + 1e-9, lead > 0)
    ]
    yield from sorted(leads, key=lambda lead: lead.shares)


def _runs(
    shares: Floats, is_clear: NDArray[np.bool_], has_sign: NDArray[np.bool_]
) -> Iterator[Interval]:
    """From the first clear share to the last, for each stretch over which the sign holds."""
    stretch = np.cumsum(~has_sign)
    for each in np.unique(stretch[is_clear]):
        own = shares[is_clear & (stretch == each)]
        yield float(own[0]), float(own[-1])
