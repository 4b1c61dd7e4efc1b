"""Subgroup rates and means adjusted for the controls, by a two-way fixed-effects model.

The model is value = stratum effect + subgroup effect, fitted by weighted least squares to the cells
of the stratum × subgroup table. For a rate, this is a linear probability model. A subgroup's
adjusted value is the overall value plus its effect: the value that it would have if it were spread
over the strata as everyone is. With two subgroups, the difference between the adjusted rates is the
Mantel–Haenszel risk difference.

`adjust_for_strata` combines the strata's results into an `Adjusted`, which decides which subgroups
can be compared. `TwoWayFit` does the linear algebra.
"""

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

# The fit inverts a subgroup × subgroup matrix, and holds dense stratum × subgroup arrays.
MAX_POOLED_SUBGROUPS = 1_000
MAX_POOLED_CELLS = 5_000_000

# A function that picks an array shaped (..., subgroup) from one stratum's results.
_Figure = Callable[[Disaggregated], Floats]


class TwoWayFit:
    """The weighted least-squares fit of value = stratum effect + subgroup effect.

    The subgroups must be connected (see `largest_connected_subgroups`), and no stratum may be
    empty. The subgroup effects are constrained to a weighted mean of 0.

    The effects are linear in the data. Adding 1 to the weighted sum of the cell (s, g) changes them
    by `subgroup_influence[:, g] − stratum_influence[s]`.

    Attributes:
        weights: The cells' total weights, shaped (stratum, subgroup). An empty cell has weight 0.
        values: The cells' rates or means, in the same shape.
        total: The sum of all the weights.
        mix: Each cell's share of its stratum's weight, shaped (stratum, subgroup).
        shares: Each subgroup's share of the total weight.
        stratum_means: The weighted mean value in each stratum.
        overall: The weighted mean of all the values.
    """

    def __init__(self, weights: Floats, values: Floats) -> None:
        self.weights, self.values = weights, values
        self.total = float(weights.sum())
        self.mix = weights / weights.sum(axis=1, keepdims=True)
        self.shares = weights.sum(axis=0) / self.total
        self.stratum_means = (self.mix * values).sum(axis=1)
        self.overall = float((weights * values).sum() / self.total)

    @cached_property
    def subgroup_influence(self) -> Floats:
        """The influence matrix: a generalised inverse of the information matrix of the effects.

        It is shaped (subgroup, subgroup), and its columns have a weighted mean of 0.
        """
        information = laplacian(self.weights, np.ones(len(self.weights)))
        # Only differences between effects are identified. Fix the best-estimated effect at 0,
        # invert for the others, and then centre the result.
        others = np.delete(np.arange(len(information)), information.diagonal().argmax())
        block = np.ix_(others, others)
        inverse = np.zeros_like(information)
        inverse[block] = np.linalg.inv(information[block])
        centred: Floats = inverse - self.shares @ inverse
        return centred

    @cached_property
    def stratum_influence(self) -> Floats:
        """`subgroup_influence` averaged over each stratum's mix, shaped (stratum, subgroup)."""
        influence: Floats = self.mix @ self.subgroup_influence.T
        return influence

    @cached_property
    def effects(self) -> Floats:
        """The subgroup effects, shaped (subgroup,)."""
        deviations = (self.weights * (self.values - self.stratum_means[:, None])).sum(axis=0)
        effects: Floats = self.subgroup_influence @ deviations
        # Exact parity must give effects of exactly 0, and not rounding error.
        return np.where(np.abs(effects) < 1e-13 * np.abs(self.values).max(), 0, effects)

    @cached_property
    def fitted(self) -> Floats:
        """The fitted values, shaped (stratum, subgroup)."""
        stratum_effects = self.stratum_means - self.mix @ self.effects
        fitted: Floats = stratum_effects[:, None] + self.effects
        return fitted

    @cached_property
    def self_influence(self) -> Floats:
        """The change in a subgroup's adjusted value per unit of a cell's weighted sum.

        It is shaped (stratum, subgroup). Each entry is for the subgroup that the cell belongs to.
        """
        influence: Floats = (
            self.subgroup_influence.diagonal() - self.stratum_influence + 1 / self.total
        )
        return influence

    @cached_property
    def leverage(self) -> Floats:
        """The hat value of a row of weight 1 in each cell, shaped (stratum, subgroup).

        This is the change in the cell's fitted value per unit of its weighted sum.
        """
        stratum_weights = self.weights.sum(axis=1)
        stratum_terms = (self.mix * self.stratum_influence).sum(axis=1) + 1 / stratum_weights
        cross_terms = self.stratum_influence + self.mix @ self.subgroup_influence
        leverage: Floats = self.subgroup_influence.diagonal() - cross_terms + stratum_terms[:, None]
        return leverage

    def covariance(self, variances: Floats, *, with_overall: bool = False) -> Floats:
        """Return the sandwich covariance matrix of the effects, shaped (subgroup, subgroup).

        `variances` are those of the cells' weighted sums, shaped (stratum, subgroup). The result is
        Σ variance·a·aᵀ over the cells, where a is the cell's influence on the effects. With
        `with_overall`, it is the covariance of the adjusted values, overall + effects, instead.
        """
        by_stratum = self.stratum_influence - with_overall / self.total
        by_subgroup = self.subgroup_influence
        cross_terms = by_subgroup @ (variances.T @ by_stratum)
        subgroup_terms = (by_subgroup * variances.sum(axis=0)) @ by_subgroup.T
        stratum_terms = (by_stratum.T * variances.sum(axis=1)) @ by_stratum
        covariance: Floats = subgroup_terms - cross_terms - cross_terms.T + stratum_terms
        return covariance


@dataclass(frozen=True, eq=False, kw_only=True)
class Adjusted(Disaggregated):
    """One model's values for every subgroup, adjusted for the controls.

    `shares` holds the adjusted values. `sums` and `left_out` are plain totals over the strata. The
    adjusted values are correlated, so the subgroups must not be treated as independent.

    Attributes:
        strata: The results in each stratum.
        places: For every subgroup of every stratum in turn, its index in `subgroups`.
        clipped: Whether the values are clipped to the metric's range. A linear model can give a
            rate below 0, which is valid in a difference but not in a ratio.
        raw: The same people's results without the controls, if they were computed.
    """

    strata: Sequence[Disaggregated]
    places: Indices
    clipped: bool = False
    raw: Disaggregated | None = None

    @property
    def table_indices(self) -> Indices:
        return np.concatenate([stratum.members for stratum in self.strata])

    def worse(self, *, adverse: bool | None) -> Side | None:
        return self.strata[0].worse(adverse=adverse)

    # The stratum × subgroup table, and the fit.

    @cached_property
    def rows(self) -> Indices:
        """For each item of `places`, the index of its stratum."""
        subgroup_counts = [len(stratum.subgroups) for stratum in self.strata]
        return np.repeat(np.arange(len(self.strata)), subgroup_counts)

    def cells(self, figure: _Figure) -> Floats:
        """Return a figure from every stratum, shaped (..., stratum, included subgroup).

        For example, `cells(lambda stratum: stratum.people)` counts the people in each cell. Empty
        cells and undefined figures are 0.
        """
        return self._cells_of(self.included, figure)

    def fitted_cells(self, figure: _Figure) -> Floats:
        """Return the result of `cells` for only the strata that are in the fit."""
        return self.cells(figure)[..., self.fitted_strata, :]

    def _cells_of(self, subgroups: Indices, figure: _Figure) -> Floats:
        figures = np.concatenate([figure(stratum) for stratum in self.strata], axis=-1)
        is_wanted = np.isin(self.places, subgroups)
        columns = np.searchsorted(subgroups, self.places[is_wanted])
        cells = np.zeros((*figures.shape[:-1], len(self.strata), len(subgroups)))
        cells[..., self.rows[is_wanted], columns] = np.nan_to_num(figures[..., is_wanted])
        return cells

    @cached_property
    def fitted_strata(self) -> Indices:
        """The indices of the strata in which some included subgroup has weight."""
        return np.flatnonzero(self.cells(lambda stratum: stratum.denominators).any(axis=1))

    @cached_property
    def fit(self) -> TwoWayFit:
        """The fit to the included subgroups. Use it only if some subgroup is included."""
        weights = self.fitted_cells(lambda stratum: stratum.denominators)
        return TwoWayFit(weights, self.fitted_cells(lambda stratum: stratum.shares[:, 0]))

    # Which subgroups get an adjusted value.

    @cached_property
    def why_not_pooled(self) -> str | None:
        """The reason why no subgroup's value can be adjusted, or None."""
        if self.unjudged:
            return self.unjudged
        if self.strata[0].moments is None:
            return Why.NO_AVERAGE(metric=self.metric.name)
        count = len(self._large_enough)
        if count > MAX_POOLED_SUBGROUPS or count * len(self.strata) > MAX_POOLED_CELLS:
            return Why.TOO_MANY_TO_POOL(subgroups=MAX_POOLED_SUBGROUPS, cells=MAX_POOLED_CELLS)
        return None

    @cached_property
    def _large_enough(self) -> Indices:
        """The indices of the subgroups that are not excluded for their size."""
        return np.flatnonzero([reason is None for reason in self._exclusions_by_size()])

    @cached_property
    def excluded(self) -> list[str | None]:
        """The reasons for exclusion. A subgroup must also be connected to the others by strata."""
        reasons, candidates = self._exclusions_by_size(), self._large_enough
        if self.why_not_pooled or len(candidates) < 2:
            return [reason or Why.NOT_ADJUSTED() for reason in reasons]
        weights = self._cells_of(candidates, lambda stratum: stratum.denominators)
        connected = candidates[largest_connected_subgroups(weights, self.people[candidates])]
        for index in np.setdiff1d(candidates, connected):
            reasons[index] = Why.NO_SHARED_STRATUM()
        return reasons

    @property
    def too_few_subgroups_reason(self) -> str:
        if self.why_not_pooled:
            return self.why_not_pooled
        if len(self._large_enough) >= 2:
            return Why.NOTHING_SHARED()
        return self._too_few_reason(self._exclusions_by_size())

    @cached_property
    def people_compared(self) -> Floats:
        """How many of each subgroup's people share a stratum with another included subgroup."""
        compared = np.zeros(len(self.subgroups))
        if len(self.included):
            people = self.fitted_cells(lambda stratum: stratum.people)
            is_mixed_stratum = (self.fit.weights > 0).sum(axis=1) > 1
            compared[self.included] = people[is_mixed_stratum].sum(axis=0)
            # A cluster that spans several strata is counted in each, so scale the counts back.
            compared[self.included] *= self.people[self.included] / people.sum(axis=0)
        return compared.round(6 if self.clustering is None else 0)

    @property
    def people_unadjusted(self) -> float:
        """The number of people whose subgroup is large enough but has no adjusted value.

        People with left-out rows count, both in this number and toward the subgroup's size.
        """
        everyone = self.people + self.people_left_out
        has_rows = (self.denominators > 0) | (everyone > self.people)
        is_eligible = ~self.is_too_small(everyone) & has_rows
        return float(np.delete(everyone * is_eligible, self.included).sum())

    # The adjusted and the unadjusted values.

    @property
    def span(self) -> tuple[float, float]:
        """The range to which the adjusted values and their intervals are clipped."""
        return self.metric.span if self.clipped else (-math.inf, math.inf)

    @cached_property
    def shares(self) -> Floats:
        """The adjusted values, shaped (subgroup, outcome). An excluded subgroup has NaN."""
        values = np.full(len(self.subgroups), np.nan)
        if len(self.included):
            values[self.included] = np.clip(self.fit.overall + self.fit.effects, *self.span)
        return np.column_stack([values, 1 - values] if self.metric.is_rate else [values])

    @cached_property
    def raw_values(self) -> Floats:
        """Each subgroup's unadjusted value over all the strata."""
        if self.unjudged or self.strata[0].moments is None:
            return np.full(len(self.subgroups), np.nan)
        numerators = np.concatenate(
            [np.nan_to_num(stratum.shares[:, 0]) * stratum.denominators for stratum in self.strata]
        )
        denominators = np.where(self.denominators > 0, self.denominators, np.nan)
        values = np.bincount(self.places, numerators, len(self.subgroups)) / denominators
        # The two sums add the weights in different orders, so a rate of 1 can come out above 1.
        clipped: Floats = np.clip(values, *self.metric.span)
        return clipped

    @property
    def overall(self) -> float | None:
        known = ~np.isnan(self.raw_values)
        if not known.any():
            return None
        return float(np.average(self.raw_values[known], weights=self.denominators[known]))

    # Scoring with a meta-metric.

    @cached_property
    def within_span(self) -> "Adjusted":
        """A copy whose values are clipped to the metric's range."""
        return replace(self, clipped=True)

    def for_meta_metrics(self, metas: Iterable[MetaMetric]) -> "Adjusted":
        """Return the clipped values if any meta-metric needs valid rates, as a ratio does."""
        needs_clipping = any(math.isfinite(meta.span[0]) for meta in metas)
        return self.within_span if needs_clipping and not self.clipped else self

    def supports(self, meta: MetaMetric) -> bool:
        """Return True. Classes are adjusted one at a time, so every meta-metric applies to each."""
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
    """Combine one model's results for one base metric in all the strata into adjusted values.

    `raw` holds the same people's results without the controls. If it is given, the totals come from
    it, because adding up the strata would count a cluster once for every stratum that it spans.
    """
    first = strata[0]
    cell_keys = [key for stratum in strata for key in stratum.subgroups.keys]
    if raw:
        keys = list(raw.subgroups.keys)
    else:
        keys = sorted(set(cell_keys), key=lambda key: tuple(map(natural_order, key)))
    index_of = {key: index for index, key in enumerate(keys)}
    places = np.array([index_of[key] for key in cell_keys], np.intp)

    def add_up(figure: _Figure) -> Floats:
        """Sum the strata's arrays, which are shaped (measure, subgroup, ...), by subgroup."""
        cells = np.concatenate([figure(stratum) for stratum in strata], axis=1).swapaxes(0, 1)
        sums = np.zeros((len(keys), *cells.shape[1:]))
        np.add.at(sums, places, cells)
        return sums.swapaxes(0, 1)

    if raw:
        sums, left_out = raw.sums, raw.left_out
    else:
        sums, left_out = add_up(lambda stratum: stratum.sums), None
        if parts := [stratum.left_out for stratum in strata if stratum.left_out]:
            is_bounded = all(part.possible is not None for part in parts)
            possible = add_up(possible_sums) if is_bounded else None
            left_out = LeftOutRows(add_up(left_out_totals), possible)
    withheld_cells = [
        np.zeros(len(stratum.subgroups)) if stratum.withheld is None else stratum.withheld
        for stratum in strata
    ]
    has_withheld_cell = np.bincount(places, np.concatenate(withheld_cells), len(keys)) > 0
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
        withheld=has_withheld_cell & ~sums[PEOPLE].any(axis=-1),
        strata=strata,
        places=places,
        raw=raw,
    )


def left_out_totals(rates: Disaggregated) -> Floats:
    """Return `rates.left_out.totals`, or zeros of that shape if no row is left out."""
    if rates.left_out is None:
        return np.zeros((len(rates.sums) + 1, len(rates.subgroups)))
    return rates.left_out.totals


def possible_sums(rates: Disaggregated) -> Floats:
    """Return `rates.left_out.possible`, or zeros of that shape if there are no such sums."""
    if rates.left_out is None or rates.left_out.possible is None:
        return np.zeros_like(rates.sums)
    return rates.left_out.possible


def largest_connected_subgroups(weights: Floats, sizes: Floats) -> Indices:
    """Return the indices of the connected set of subgroups that has the most people.

    Two subgroups are connected if they share a stratum, directly or through other subgroups. Only
    the effects within a connected set can be compared. The result is empty if no two subgroups
    share a stratum. `weights` is shaped (stratum, subgroup), and `sizes` is shaped (subgroup,).
    """
    is_present = (weights > 0).astype(np.float32)
    shares_a_stratum = is_present.T @ is_present > 0
    unvisited = shares_a_stratum.sum(axis=1) > 1
    largest = np.empty(0, np.intp)
    while unvisited.any():
        # Search breadth first from the first unvisited subgroup.
        frontier = np.arange(len(unvisited)) == unvisited.argmax()
        component = frontier
        while frontier.any():
            frontier = shares_a_stratum[frontier].any(axis=0) & ~component
            component = component | frontier
        unvisited &= ~component
        if sizes[component].sum() > sizes[largest].sum():
            largest = np.flatnonzero(component)
    return largest


def laplacian(weights: Floats, scale: Floats) -> Floats:
    """Return Σ scale·(diag(n) − n·nᵀ / N) over the strata, shaped (subgroup, subgroup).

    Here n is a stratum's row of `weights`, which is shaped (stratum, subgroup), and N = Σn. With a
    scale of 1, the result is the information matrix of the subgroup effects. It is a graph
    Laplacian, so its diagonal is computed from the other entries, which avoids cancellation.
    """
    stratum_totals = weights.sum(axis=1)
    factors = scale / np.where(stratum_totals > 0, stratum_totals, 1)
    links = (weights * factors[:, None]).T @ weights
    np.fill_diagonal(links, 0)
    matrix: Floats = np.diag(links.sum(axis=1)) - links
    return matrix
