"""From the table of sums to the subgroups' rates under one base metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fairsect._core.arrays import ALPHA, divide
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Key, Subgroups
from fairsect._core.text import listing, natural_order
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.disaggregated import Disaggregated, LeftOutRows, strata
from fairsect.metrics.rates import CLUSTERED_RATES, Cell, RateMetric, unlabelled_decision
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    CLUSTER_RATES,
    MISSING,
    PEOPLE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT,
    WEIGHT,
    WITH_INCOMPLETE_ROW,
)
from fairsect.table.sums import Table

# MERGED from metrics.cluster_sums:
# From a table's sums over clusters to the rates and values that allow for them.


D = TypeVar("D", bound=Disaggregated)


def with_rate_clusters(rates: D, metric: RateMetric, table: Table, alpha: float) -> D:
    """The rates, with sums that count clusters for people and hold the design effects."""
    moments = _rate_moments(table, metric, table.design.models.index(rates.model))
    numerators = rates.sums[WEIGHT]
    if not rates.all_classes:
        place = 0 if rates.class_ is None else table.classes.index(rates.class_)
        moments, numerators = moments[:, :, place, None], numerators[:, :1]
    clustering = Clustering.within_stratum(
        table.design, rates.members, moments, numerators, rates.sums, alpha
    )
    return with_clustering(rates, table, clustering, clustering.effective_sums)


def with_clustering(rates: D, table: Table, clustering: Clustering, sums: Floats) -> D:
    left_out = rates.left_out
    if left_out is not None:
        people = table[CLUSTER_PEOPLE][-1, rates.members, WITH_INCOMPLETE_ROW]
        left_out = _left_out(left_out, people, sums)
    return replace(rates, sums=sums, clustering=clustering, left_out=left_out)


def _rate_moments(table: Table, metric: RateMetric, model: int) -> Floats:
    """Shaped (level, subgroup, class, moment)."""
    sides = set(metric.numerator), set(metric.rest)
    for slot, kept in enumerate(CLUSTERED_RATES):
        moments, own = table[CLUSTER_RATES][:, :, model, :, slot], (kept.numerator, kept.rest)
        if tuple(map(set, own)) == sides:
            return moments
        if tuple(map(set, own)) == sides[::-1]:  # Its y is m − y.
            clusters, mm, ym, yy = np.moveaxis(moments, -1, 0)
            return np.stack([clusters, mm, mm - ym, mm - 2 * ym + yy], axis=-1)
    raise FairsectError(
        f"a table keeps no sums over clusters for {metric.name}.",
        f"use another metric with {option_name('cluster')}.",
    )


def _left_out(rows: LeftOutRows, people: Floats, seen: Floats) -> LeftOutRows:
    """They are of at most the `people` with an incomplete row, and tell no more than those seen."""
    totals = rows.totals.copy()
    totals[PEOPLE] = np.minimum(people, totals[PEOPLE])
    weights, squares = (seen[measure].sum(axis=-1) for measure in (WEIGHT, SQUARED_WEIGHT))
    heaviness = np.maximum(divide(squares, weights), divide(totals[WEIGHT], totals[PEOPLE]))
    totals[SQUARED_WEIGHT] = totals[WEIGHT] * heaviness
    if rows.possible is None:
        return LeftOutRows(totals)
    possible = rows.possible.copy()
    possible[PEOPLE] = np.minimum(people[:, None], possible[PEOPLE])
    possible[SQUARED_WEIGHT] = possible[WEIGHT] * heaviness[:, None]
    return LeftOutRows(totals, possible)


# MERGED from metrics.confusion_sums:
# From the table of sums to the subgroups' rates under one base metric.


@dataclass(frozen=True, eq=False, kw_only=True)
class Rates(Disaggregated):
    """The outcomes are the numerator and the rest or, with `all_classes`, every class."""

    metric: RateMetric

    @cached_property
    def shares(self) -> Floats:
        """Each outcome's share of each subgroup's denominator, or NaN where that is 0."""
        denominators = np.where(self.denominators > 0, self.denominators, np.nan)
        shares: Floats = self.sums[WEIGHT] / denominators[:, None]
        return shares

    @property
    def overall(self) -> float | None:
        if self.all_classes or not self.denominators.any():
            return None
        return float(self.sums[WEIGHT, :, 0].sum() / self.denominators.sum())

    @property
    def moments(self) -> Floats:
        """v is 0 or 1. For a soft count, that overstates the last."""
        squares = self.sums[SQUARED_WEIGHT]
        return np.stack([squares.sum(axis=1), squares[:, 0], squares[:, 0]])

    def roll_up(self, positions: Sequence[int]) -> "Rates":
        """The same rates for the groups that fix only the attributes at these positions."""
        group_of, members = self.subgroups.partition(positions)
        keys = [tuple(self.subgroups.keys[member][p] for p in positions) for member in members]
        order = sorted(range(len(keys)), key=lambda index: tuple(map(natural_order, keys[index])))
        attributes = tuple(self.subgroups.attributes[position] for position in positions)

        def add_up(by_subgroup: Floats) -> Floats:
            sums = np.zeros((len(keys), *by_subgroup[:, 0].shape))
            np.add.at(sums, group_of, by_subgroup.swapaxes(0, 1))
            return sums[order].swapaxes(0, 1)

        clustering = self.clustering and self.clustering.rolled_up(attributes, add_up)
        withheld = self.withheld
        if withheld is not None:
            has_withheld, has_shown = add_up(np.stack([withheld, self.people])) > 0
            withheld = has_withheld & ~has_shown
        return replace(
            self,
            withheld=withheld,
            subgroups=Subgroups(attributes, tuple(keys)).take(order),
            sums=clustering.effective_sums if clustering else add_up(self.sums),
            clustering=clustering,
            left_out=self.left_out and self.left_out.rolled_up(add_up),
            reference=None,
        )


def rates_of(
    table: Table,
    metrics: Sequence[RateMetric],
    min_size: int = 1,
    reference: Key | None = None,
    *,
    paired: bool = False,
    trusting_labels: bool = False,
    alpha: float = ALPHA,
) -> Iterator[Rates]:
    """The rates of every model, under every metric, in every stratum.

    With `paired`, a row counts only if it has both its label and that model's decision. `alpha`
    bears only on the effective sizes of clusters. With `trusting_labels`, a stratum keeps its rates
    even if only one decision has labels there, as happens by chance in a tiny one.
    """
    design = table.design
    every_stratum = list(strata(table))
    if design.multiclass and len(table.classes) < 2 and table.withheld is None:
        raise FairsectError(
            f"there is only one class, {listing(table.classes)}.",
            f"{option_name('multiclass')} needs two or more.",
        )
    for model in design.models:
        for metric in metrics:
            # Paired rates read both the label and the decision, whatever the metric.
            sums = table if paired else table.for_metric(metric.name)
            for stratum, members, subgroups in every_stratum:
                confusion, unsummed = sums.confusion(model, members), sums.unsummed[:, members]
                for view in _views(table, metric, confusion, unsummed, paired, trusting_labels):
                    rates = Rates(
                        model=model,
                        metric=metric,
                        stratum=stratum,
                        subgroups=subgroups,
                        weighted=design.weighted,
                        soft=model in design.soft_models and metric.reads_decisions,
                        min_size=min_size,
                        reference=reference,
                        members=members,
                        withheld=sums.withheld_among(members, view["class_"]),
                        **view,
                    )
                    yield (
                        with_rate_clusters(rates, metric, sums, alpha) if design.cluster else rates
                    )


def _views(
    table: Table,
    metric: RateMetric,
    confusion: Floats,
    unsummed: Floats,
    paired: bool,
    trusting: bool,
) -> Iterator[dict[str, Any]]:
    """The fields of each `Rates` that a metric has: one, or with many classes one for each."""

    def total(cells: Sequence[Cell]) -> Floats:
        """Shaped (measure, subgroup, class)."""
        return sum((confusion[..., *cell] for cell in cells), np.zeros(confusion.shape[:3]))

    sides = (metric.numerator, metric.rest) if paired else map(metric.cells_of, (0, 1))
    sums = np.stack([total(cells)[:ROWS] for cells in sides], axis=-1)
    lost, *possible = (total(metric.open_cells(o)) + unsummed[..., None] for o in (None, 0, 1))

    def view(own: Floats, place: int = 0, **fields: Any) -> dict[str, Any]:
        left_out = None
        if lost[ROWS, :, place].any():
            # With many classes, a missing one could have been any.
            outcomes = possible if own.shape[-1] == 2 else possible[:1] * own.shape[-1]
            could = np.stack([each[:ROWS, :, place] for each in outcomes], axis=-1)
            left_out = LeftOutRows(lost[..., place], None if np.isnan(could).any() else could)
        usual = {"class_": None, "all_classes": False, "outcomes": metric.outcomes}
        return usual | {"sums": own, "left_out": left_out} | fields

    def against_the_rest(place: int, class_: str | None) -> dict[str, Any]:
        unlabelled = None if trusting else unlabelled_decision(confusion[PEOPLE, :, place])
        if unlabelled is None or (MISSING, unlabelled) not in metric.open_cells():
            return view(sums[:, :, place], place, class_=class_)
        decision = "negative" if unlabelled == POSITIVE else "positive"
        hardly = confusion[PEOPLE, :, place, :MISSING, unlabelled].any()
        reason = Why.SELECTIVE_LABELS(only="almost only" if hardly else "only", decision=decision)
        return view(0 * sums[:, :, place], place, class_=class_, unjudged=reason)

    if not table.design.multiclass:
        yield against_the_rest(0, None)
    elif metric.correct_outcome is not None:
        # A correct prediction is a true positive of one class, and a wrong one a false positive.
        wrong_right = confusion[:ROWS, ..., :MISSING, POSITIVE].sum(axis=2)
        yield view(wrong_right[..., :: 1 if metric.correct_outcome else -1])
    else:
        if metric.is_distribution:
            yield view(sums[..., 0], all_classes=True, outcomes=table.classes)
        yield from map(against_the_rest, range(len(table.classes)), table.classes)
