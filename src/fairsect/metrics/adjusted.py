"""Each subgroup's rate pooled over the strata: what it would be with everyone's mix of them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect._core.text import natural_order
from fairsect.meta import MetaMetric
from fairsect.metrics.disaggregated import Disaggregated, LeftOutRows
from fairsect.metrics.metric import Side
from fairsect.table.statistics import PEOPLE

# MERGED from metrics.two_way:
# The linear model with an effect for each stratum and each subgroup, by weighted least squares.
#
# Every array of cells is shaped (stratum, subgroup), with a weight of 0 where a cell is empty.


def largest_connected_subgroups(weights: Floats, sizes: Floats) -> Indices:
    """The subgroups that shared strata join, directly or through others, with the most people."""
    present = (weights > 0).astype(np.float32)
    meet = present.T @ present > 0
    unseen, best = meet.sum(axis=1) > 1, np.empty(0, np.intp)
    while unseen.any():
        reached = newly = np.arange(len(unseen)) == unseen.argmax()
        while (newly := meet[newly].any(axis=0) & ~reached).any():
            reached = reached | newly
        unseen &= ~reached
        if sizes[reached].sum() > sizes[best].sum():
            best = np.flatnonzero(reached)
    return best


def laplacian(weights: Floats, scale: Floats) -> Floats:
    """Σ scale · (diag(n) − n nᵀ / N) over the strata, without the loss of digits in that form."""
    totals = weights.sum(axis=1)
    links = (weights * (scale / np.where(totals > 0, totals, 1))[:, None]).T @ weights
    np.fill_diagonal(links, 0)
    matrix: Floats = np.diag(links.sum(axis=1)) - links
    return matrix


class TwoWayFit:
    """Of linked subgroups, and strata that are not empty.

    The effects are linear in the cells: a unit of weighted value in cell (s, g) moves them by
    `pull[:, g] − stratum_pull[s]`. Their size-weighted mean is 0.
    """

    def __init__(self, weights: Floats, values: Floats) -> None:
        self.weights, self.values = weights, values
        self.total = float(weights.sum())
        self.mix = weights / weights.sum(axis=1, keepdims=True)
        self.shares = weights.sum(axis=0) / self.total
        self.stratum_means = (self.mix * values).sum(axis=1)
        self.overall = float((weights * values).sum() / self.total)

    @cached_property
    def pull(self) -> Floats:
        information = laplacian(self.weights, np.ones(len(self.weights)))
        # Only differences are identified, so the best known subgroup is held at 0 for now.
        others = np.delete(np.arange(len(information)), information.diagonal().argmax())
        inverse, free = np.zeros_like(information), np.ix_(others, others)
        inverse[free] = np.linalg.inv(information[free])
        pull: Floats = inverse - self.shares @ inverse
        return pull

    @cached_property
    def stratum_influence(self) -> Floats:
        pull: Floats = self.mix @ self.pull.T
        return pull

    @cached_property
    def effects(self) -> Floats:
        excess = (self.weights * (self.values - self.stratum_means[:, None])).sum(axis=0)
        effects: Floats = self.pull @ excess
        # What rounding leaves of parity.
        return np.where(np.abs(effects) < 1e-13 * np.abs(self.values).max(), 0, effects)

    @cached_property
    def fitted(self) -> Floats:
        fitted: Floats = (self.stratum_means - self.mix @ self.effects)[:, None] + self.effects
        return fitted

    @cached_property
    def self_influence(self) -> Floats:
        """How far a unit of weighted value in each cell moves its own subgroup's adjusted rate."""
        own: Floats = self.pull.diagonal() - self.stratum_influence + 1 / self.total
        return own

    @cached_property
    def leverage(self) -> Floats:
        """How far a unit of weighted value in each cell moves its own fitted value."""
        by_stratum = (self.mix * self.stratum_influence).sum(axis=1) + 1 / self.weights.sum(axis=1)
        crossed = self.stratum_influence + self.mix @ self.pull
        leverage: Floats = self.pull.diagonal() - crossed + by_stratum[:, None]
        return leverage

    def covariance(self, variances: Floats, *, with_overall: bool = False) -> Floats:
        """Of the effects or the adjusted rates, from the variances of the cells' weighted sums."""
        by_stratum = self.stratum_influence - with_overall / self.total
        crossed = self.pull @ (variances.T @ by_stratum)
        own = (self.pull * variances.sum(axis=0)) @ self.pull.T
        shared = (by_stratum.T * variances.sum(axis=1)) @ by_stratum
        covariance: Floats = own - crossed - crossed.T + shared
        return covariance


# MERGED from metrics.adjusted:
# Each subgroup's rate pooled over the strata: what it would be with everyone's mix of them.


# The fit inverts a matrix of subgroups, and keeps every stratum × subgroup.
MAX_POOLED_SUBGROUPS, MAX_POOLED_CELLS = 1_000, 5_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Adjusted(Disaggregated):
    """`sums` and `left_out` are the totals over the strata, and `shares` the adjusted rates."""

    strata: Sequence[Disaggregated]
    # For each stratum in turn, its subgroups' places here.
    places: Indices
    # A linear model can put a rate below 0. That is still the right gap, but it has no ratio.
    clipped: bool = False
    # The same people's rates without the controls.
    raw: Disaggregated | None = None

    @property
    def places_in_table(self) -> Indices:
        return np.concatenate([each.members for each in self.strata])

    @cached_property
    def rows(self) -> Indices:
        """The stratum of each of `places`."""
        return np.repeat(np.arange(len(self.strata)), [len(s.subgroups) for s in self.strata])

    def cells(self, of: Callable[[Disaggregated], Floats]) -> Floats:
        """A figure of each stratum's subgroups, shaped (..., stratum, subgroup that takes part)."""
        return self._spread(of, self.included)

    def fitted_cells(self, of: Callable[[Disaggregated], Floats]) -> Floats:
        """The same, in the strata of the `fit`."""
        return self.cells(of)[..., self.fitted_strata, :]

    def _spread(self, of: Callable[[Disaggregated], Floats], subgroups: Indices) -> Floats:
        figures = np.concatenate([of(each) for each in self.strata], axis=-1)
        kept = np.isin(self.places, subgroups)
        cells = np.zeros((*figures.shape[:-1], len(self.strata), len(subgroups)))
        columns = np.searchsorted(subgroups, self.places[kept])
        cells[..., self.rows[kept], columns] = np.nan_to_num(figures[..., kept])
        return cells

    @cached_property
    def why_not_pooled(self) -> str | None:
        if self.unjudged:
            return self.unjudged
        if self.strata[0].moments is None:
            return Why.NO_AVERAGE(metric=self.metric.name)
        count = len(self._candidates)
        if count > MAX_POOLED_SUBGROUPS or count * len(self.strata) > MAX_POOLED_CELLS:
            return Why.TOO_MANY_TO_POOL(subgroups=MAX_POOLED_SUBGROUPS, cells=MAX_POOLED_CELLS)
        return None

    @cached_property
    def _candidates(self) -> Indices:
        return np.flatnonzero([reason is None for reason in self._usual_exclusions()])

    @cached_property
    def excluded(self) -> list[str | None]:
        usual, candidates = self._usual_exclusions(), self._candidates
        if self.why_not_pooled or len(candidates) < 2:
            return [reason or Why.NOT_ADJUSTED() for reason in usual]
        weights = self._spread(lambda each: each.denominators, candidates)
        linked = candidates[largest_connected_subgroups(weights, self.people[candidates])]
        for place in np.setdiff1d(candidates, linked):
            usual[place] = Why.NO_SHARED_STRATUM()
        return usual

    @property
    def too_few(self) -> str:
        if self.why_not_pooled:
            return self.why_not_pooled
        if len(self._candidates) >= 2:
            return Why.NOTHING_SHARED()
        if len(self.subgroups) < 2:
            return Why.ONE_SUBGROUP()
        causes = dict.fromkeys(filter(None, self._usual_exclusions()))
        return Why.TOO_FEW_SUBGROUPS(causes=" or ".join(causes))

    @cached_property
    def fitted_strata(self) -> Indices:
        return np.flatnonzero(self.cells(lambda each: each.denominators).any(axis=1))

    @cached_property
    def fit(self) -> TwoWayFit:
        """Of the subgroups that take part, if there are any."""
        weights = self.fitted_cells(lambda each: each.denominators)
        return TwoWayFit(weights, self.fitted_cells(lambda each: each.shares[:, 0]))

    @property
    def span(self) -> tuple[float, float]:
        """What its rates, and the ends of their intervals, are held within."""
        return self.metric.span if self.clipped else (-math.inf, math.inf)

    @cached_property
    def shares(self) -> Floats:
        values = np.full(len(self.subgroups), np.nan)
        if len(self.included):
            values[self.included] = np.clip(self.fit.overall + self.fit.effects, *self.span)
        return np.column_stack([values, 1 - values] if self.metric.is_rate else [values])

    @cached_property
    def raw_values(self) -> Floats:
        """Each subgroup's value over all the strata, with nothing held equal."""
        if self.unjudged or self.strata[0].moments is None:
            return np.full(len(self.subgroups), np.nan)
        sums = np.concatenate([np.nan_to_num(s.shares[:, 0]) * s.denominators for s in self.strata])
        denominators = np.where(self.denominators > 0, self.denominators, np.nan)
        values = np.bincount(self.places, sums, len(self.subgroups)) / denominators
        # Weights added in another order can put a rate of 1 just above it.
        within: Floats = np.clip(values, *self.metric.span)
        return within

    @property
    def overall(self) -> float | None:
        known = ~np.isnan(self.raw_values)
        if not known.any():
            return None
        return float(np.average(self.raw_values[known], weights=self.denominators[known]))

    @cached_property
    def people_compared(self) -> Floats:
        """How many of each subgroup are in a stratum with another subgroup that takes part."""
        compared = np.zeros(len(self.subgroups))
        if len(self.included):
            people = self.fitted_cells(lambda each: each.people)
            compared[self.included] = people[(self.fit.weights > 0).sum(axis=1) > 1].sum(axis=0)
            # A cluster may be counted in several strata.
            compared[self.included] *= self.people[self.included] / people.sum(axis=0)
        return compared.round(6 if self.clustering is None else 0)

    @property
    def people_unadjusted(self) -> float:
        """Those with no adjusted rate, whose subgroup is large enough with its left-out rows."""
        everyone = self.people + self.people_left_out
        is_due = ~self.is_too_small(everyone) & ((self.denominators > 0) | (everyone > self.people))
        return float(np.delete(everyone * is_due, self.included).sum())

    @cached_property
    def within_span(self) -> "Adjusted":
        return replace(self, clipped=True)

    def for_meta_metrics(self, metas: Iterable[MetaMetric]) -> "Adjusted":
        """Differences are taken as they are fitted. Other scores need rates that could be real."""
        needs_span = any(math.isfinite(meta.span[0]) for meta in metas)
        return self.within_span if needs_span and not self.clipped else self

    def worse(self, *, adverse: bool | None) -> Side | None:
        return self.strata[0].worse(adverse=adverse)

    def takes(self, meta: MetaMetric) -> bool:
        """Classes are pooled one by one, so a direct meta-metric sees each against the rest."""
        return True

    def why_unscored(self, meta: MetaMetric) -> str | None:
        if meta.direct and not self.metric.is_rate:
            return Why.NO_PROBABILITIES(metric=self.metric.name)
        if meta.is_relative and (self.shares[self.included] < 0).any():
            return Why.NEGATIVE_VALUE()
        return super().why_unscored(meta)


def adjust_for_strata(
    strata: Sequence[Disaggregated], raw: Disaggregated | None = None
) -> Adjusted:
    """From one model's rates under one base metric in every stratum.

    The `raw` rates are those without the controls. Only they count each cluster once.
    """
    first, every_key = strata[0], [key for each in strata for key in each.subgroups.keys]
    keys = sorted(set(every_key), key=lambda key: tuple(map(natural_order, key)))
    keys = list(raw.subgroups.keys) if raw else keys
    place_of = {key: place for place, key in enumerate(keys)}
    places = np.array([place_of[key] for key in every_key], np.intp)

    def add_up(by_stratum: Iterable[Floats]) -> Floats:
        cells = np.concatenate(list(by_stratum), axis=1).swapaxes(0, 1)
        sums = np.zeros((len(keys), *cells.shape[1:]))
        np.add.at(sums, places, cells)
        return sums.swapaxes(0, 1)

    sums, left_out = add_up(each.sums for each in strata), None
    if losing := [each.left_out for each in strata if each.left_out]:
        is_bounded = all(each.possible is not None for each in losing)
        possible = add_up(map(possible_sums, strata)) if is_bounded else None
        left_out = LeftOutRows(add_up(map(left_out_totals, strata)), possible)
    if raw:
        sums, left_out = raw.sums, raw.left_out
    emptied = [np.zeros(len(s.subgroups)) if s.withheld is None else s.withheld for s in strata]
    has_withheld = np.bincount(places, np.concatenate(emptied), len(keys)) > 0
    return Adjusted(
        model=first.model,
        metric=first.metric,
        stratum={},
        class_=first.class_,
        outcomes=first.outcomes,
        subgroups=Subgroups(first.subgroups.attributes, tuple(keys)),
        sums=sums,
        weighted=first.weighted,
        soft=first.soft,
        min_size=first.min_size,
        reference=first.reference,
        left_out=left_out,
        unjudged=raw.unjudged if raw else None,
        clustering=raw.clustering if raw else None,
        withheld=has_withheld & ~sums[PEOPLE].any(axis=-1),
        strata=strata,
        places=places,
        raw=raw,
    )


def left_out_totals(rates: Disaggregated) -> Floats:
    none = np.zeros((len(rates.sums) + 1, len(rates.subgroups)))
    return rates.left_out.totals if rates.left_out else none


def possible_sums(rates: Disaggregated) -> Floats:
    possible = rates.left_out.possible if rates.left_out else None
    return np.zeros_like(rates.sums) if possible is None else possible
