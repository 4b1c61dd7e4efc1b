"""The subgroups' rates, computed from the confusion matrices in a table of sums.

`rates_of` yields one `Rates` for every model, rate metric and stratum. A multiclass problem gets
one `Rates` for each class against the rest, and for some metrics another for all classes together.

A row with a missing label or decision still counts if the missing value cannot change its outcome.
For example, the selection rate needs no label. The other incomplete rows go into `LeftOutRows`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairsect._core.arrays import ALPHA
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Key, Subgroups
from fairsect._core.text import listing, natural_order
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.disaggregated import Disaggregated, LeftOutRows, strata
from fairsect.metrics.rates import (
    CLUSTERED_RATES,
    NUMERATOR,
    REST,
    Cell,
    RateMetric,
    unlabelled_decision,
)
from fairsect.table.statistics import (
    CLUSTER_RATES,
    MISSING,
    PEOPLE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT,
    WEIGHT,
)
from fairsect.table.sums import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class Rates(Disaggregated):
    """One model's rates for the subgroups of one stratum.

    The outcomes are the rate's numerator and its rest. With `all_classes`, they are the classes.
    """

    metric: RateMetric

    @cached_property
    def shares(self) -> Floats:
        """Each outcome's share of the denominator, shaped (subgroup, outcome). NaN if empty."""
        denominators = np.where(self.denominators > 0, self.denominators, np.nan)
        shares: Floats = self.sums[WEIGHT] / denominators[:, None]
        return shares

    @property
    def overall(self) -> float | None:
        if self.all_classes or not self.denominators.any():
            return None
        return float(self.sums[WEIGHT, :, NUMERATOR].sum() / self.denominators.sum())

    @property
    def moments(self) -> Floats:
        """Σw², Σw²v and Σw²v², shaped (3, subgroup), where v is 1 in the numerator and else 0.

        Since v² = v, the last two are equal. For soft counts, this overstates Σw²v².
        """
        squares = self.sums[SQUARED_WEIGHT]
        return np.stack([squares.sum(axis=1), squares[:, NUMERATOR], squares[:, NUMERATOR]])

    def roll_up(self, positions: Sequence[int]) -> "Rates":
        """Return the rates of the coarser groups defined by the attributes at these positions."""
        group_of, members = self.subgroups.partition(positions)
        keys = [tuple(self.subgroups.keys[member][p] for p in positions) for member in members]
        order = sorted(range(len(keys)), key=lambda index: tuple(map(natural_order, keys[index])))
        attributes = tuple(self.subgroups.attributes[position] for position in positions)

        def add_up(by_subgroup: Floats) -> Floats:
            """Sum an array shaped (any, subgroup, ...) into one shaped (any, group, ...)."""
            sums = np.zeros((len(keys), *by_subgroup[:, 0].shape))
            np.add.at(sums, group_of, by_subgroup.swapaxes(0, 1))
            return sums[order].swapaxes(0, 1)

        clustering = self.clustering.rolled_up(attributes, add_up) if self.clustering else None
        withheld = None
        if self.withheld is not None:
            # A group counts as withheld only if none of its people are left.
            has_withheld, has_shown = add_up(np.stack([self.withheld, self.people])) > 0
            withheld = has_withheld & ~has_shown
        return replace(
            self,
            withheld=withheld,
            subgroups=Subgroups(attributes, tuple(keys)).take(order),
            sums=clustering.effective_sums if clustering else add_up(self.sums),
            clustering=clustering,
            left_out=self.left_out.rolled_up(add_up) if self.left_out else None,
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
    """Yield the rates for every model, metric and stratum, nested in that order.

    Args:
        table: The table of sums.
        metrics: The rates to compute.
        min_size: Subgroups with fewer people in the denominator are excluded from the scores.
        reference: The key of the reference subgroup.
        paired: Count only the rows that have both a label and the model's decision.
        trusting_labels: Skip the check for selective labels. In a tiny stratum, the labels can
            follow only one decision by chance.
        alpha: The significance level, which affects only the effective sizes of clustered rows.
    """
    design = table.design
    all_strata = list(strata(table))
    if design.multiclass and len(table.classes) < 2 and table.withheld is None:
        raise FairsectError(
            f"there is only one class, {listing(table.classes)}.",
            f"{option_name('multiclass')} needs two or more.",
        )
    for model in design.models:
        for metric in metrics:
            # Paired rates read both the label and the decision whatever the metric, so they may
            # use only the cells that no metric suppresses.
            source = table if paired else table.for_metric(metric.name)
            for stratum, members, subgroups in all_strata:
                counter = _OutcomeCounter(
                    metric,
                    source.confusion(model, members),
                    source.unsummed[:, members],
                    paired=paired,
                    trusting_labels=trusting_labels,
                )
                for counts in counter.counts(table.classes, multiclass=design.multiclass):
                    rates = Rates(
                        model=model,
                        metric=metric,
                        stratum=stratum,
                        outcomes=table.classes if counts.all_classes else metric.outcomes,
                        subgroups=subgroups,
                        weighted=design.weighted,
                        soft=model in design.soft_models and metric.reads_decisions,
                        min_size=min_size,
                        reference=reference,
                        members=members,
                        withheld=source.withheld_among(members, counts.class_),
                        **vars(counts),
                    )
                    yield _with_design_effects(rates, source, alpha) if design.cluster else rates


@dataclass(frozen=True, eq=False)
class _OutcomeCounts:
    """The fields of a `Rates` that come from the confusion matrices. See `Disaggregated`."""

    sums: Floats
    left_out: LeftOutRows | None
    class_: str | None = None
    all_classes: bool = False
    unjudged: str | None = None


class _OutcomeCounter:
    """Adds up the cells of one model's confusion matrices in one stratum into a rate's outcomes.

    `confusion` is shaped (measure, subgroup, class, label, prediction). `unsummed` is shaped
    (measure, subgroup), and holds left-out rows of which nothing more is known.
    """

    def __init__(
        self,
        metric: RateMetric,
        confusion: Floats,
        unsummed: Floats,
        *,
        paired: bool,
        trusting_labels: bool,
    ) -> None:
        self.metric = metric
        self.confusion = confusion
        self.trusting_labels = trusting_labels
        sides: Sequence[Sequence[Cell]]
        if paired:
            sides = [metric.numerator, metric.rest]
        else:
            sides = [metric.cells_of(NUMERATOR), metric.cells_of(REST)]
        # Shaped (measure, subgroup, class, outcome).
        self.sums = np.stack([self._total(cells)[:ROWS] for cells in sides], axis=-1)
        # The left-out rows, and those of them that could have had each outcome.
        self.left_out_totals = self._total(metric.open_cells()) + unsummed[..., None]
        self.left_out_by_outcome = [
            self._total(metric.open_cells(outcome)) + unsummed[..., None]
            for outcome in (NUMERATOR, REST)
        ]

    def counts(self, classes: Sequence[str], *, multiclass: bool) -> Iterator[_OutcomeCounts]:
        """Yield the counts for every `Rates` that the metric has."""
        if not multiclass:
            yield self._one_vs_rest(0, None)
        elif self.metric.correct_outcome is not None:
            yield self._correct_vs_wrong()
        else:
            if self.metric.is_distribution:
                left_out = self._left_out(0, outcome_count=self.sums.shape[2])
                yield _OutcomeCounts(self.sums[..., NUMERATOR], left_out, all_classes=True)
            for class_index, class_ in enumerate(classes):
                yield self._one_vs_rest(class_index, class_)

    def _one_vs_rest(self, class_index: int, class_: str | None) -> _OutcomeCounts:
        """Return the counts with one class as positive, or zeros if the labels are selective."""
        sums = self.sums[:, :, class_index]
        reason = None if self.trusting_labels else self._selective_labels_reason(class_index)
        if reason:
            sums = 0 * sums
        return _OutcomeCounts(sums, self._left_out(class_index), class_, unjudged=reason)

    def _correct_vs_wrong(self) -> _OutcomeCounts:
        """Return the counts for multiclass accuracy or error rate.

        A correct prediction is a true positive of the predicted class, and a wrong prediction is a
        false positive of that class.
        """
        wrong_then_correct = self.confusion[:ROWS, ..., :MISSING, POSITIVE].sum(axis=2)
        if self.metric.correct_outcome == NUMERATOR:
            return _OutcomeCounts(wrong_then_correct[..., ::-1], self._left_out(0))
        return _OutcomeCounts(wrong_then_correct, self._left_out(0))

    def _selective_labels_reason(self, class_index: int) -> str | None:
        """Return a reason if the rate needs labels after a decision that almost never has them."""
        people = self.confusion[PEOPLE, :, class_index]
        unlabelled = unlabelled_decision(people)
        if unlabelled is None or (MISSING, unlabelled) not in self.metric.open_cells():
            return None
        has_a_few_labels = people[:, :MISSING, unlabelled].any()
        return Why.SELECTIVE_LABELS(
            only="almost only" if has_a_few_labels else "only",
            decision="negative" if unlabelled == POSITIVE else "positive",
        )

    def _left_out(self, class_index: int, outcome_count: int = 2) -> LeftOutRows | None:
        """Return the sums over the left-out rows, or None if no row is left out."""
        totals = self.left_out_totals[..., class_index]
        if not totals[ROWS].any():
            return None
        by_outcome = self.left_out_by_outcome
        if outcome_count != 2:
            # The outcomes are the classes, and a missing class could have been any of them.
            by_outcome = [by_outcome[NUMERATOR]] * outcome_count
        possible = np.stack([sums[:ROWS, :, class_index] for sums in by_outcome], axis=-1)
        return LeftOutRows(totals, None if np.isnan(possible).any() else possible)

    def _total(self, cells: Sequence[Cell]) -> Floats:
        """Return the sum of these cells, shaped (measure, subgroup, class)."""
        total = np.zeros(self.confusion.shape[:3])
        for label, decision in cells:
            total = total + self.confusion[..., label, decision]
        return total


def _with_design_effects(rates: Rates, table: Table, alpha: float) -> Rates:
    """Return the rates of clustered rows, with sums that give their effective sample sizes."""
    moments = _cluster_moments(table, rates.metric, table.design.models.index(rates.model))
    numerators = rates.sums[WEIGHT]
    if not rates.all_classes:
        class_index = 0 if rates.class_ is None else table.classes.index(rates.class_)
        moments, numerators = moments[:, :, class_index, None], numerators[:, :1]
    clustering = Clustering.within_stratum(
        table.design, rates.members, moments, numerators, rates.sums, alpha
    )
    return rates.with_clustering(table, clustering, clustering.effective_sums)


def _cluster_moments(table: Table, metric: RateMetric, model_index: int) -> Floats:
    """Return the number of clusters, Σm², Σym and Σy², shaped (level, subgroup, class, 4).

    In each cluster, y is the rate's numerator and m is its denominator.
    """
    for slot, stored_rate in enumerate(CLUSTERED_RATES):
        moments = table[CLUSTER_RATES][:, :, model_index, :, slot]
        if stored_rate.cell_sets == metric.cell_sets:
            return moments
        if stored_rate.cell_sets == metric.cell_sets[::-1]:
            # The metric is the stored rate's complement, whose numerator is m − y.
            clusters, mm, ym, yy = np.moveaxis(moments, -1, 0)
            return np.stack([clusters, mm, mm - ym, mm - 2 * ym + yy], axis=-1)
    raise FairsectError(
        f"a table keeps no sums over clusters for {metric.name}.",
        f"use another metric with {option_name('cluster')}.",
    )
