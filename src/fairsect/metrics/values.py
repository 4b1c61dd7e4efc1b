"""The subgroups' values under a base metric that is not a rate."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, Key
from fairsect.meta import MetaMetric
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.confusion_sums import with_clustering
from fairsect.metrics.disaggregated import Disaggregated, LeftOutRows, strata
from fairsect.metrics.metric import LabelUse, Metric, Refusal, Side
from fairsect.metrics.risk_sums import RiskSums
from fairsect.table.bands import Bands
from fairsect.table.design import Design
from fairsect.table.statistics import MISSING, ROWS
from fairsect.table.sums import Table

# MERGED from metrics.values:
# The subgroups' values under a base metric that is not a rate.


@dataclass(frozen=True, eq=False)
class Computed:
    """What a metric works out for the subgroups of one stratum. `Values` has the same fields."""

    values: Floats
    everyone: float
    undefined: tuple[str | None, ...]
    errors: Floats | None = None
    df: Floats | None = None
    mean_moments: Floats | None = None
    clustering: Clustering | None = None
    risks: RiskSums | None = None
    error_bounds: Floats | None = None


@dataclass(frozen=True)
class ValueMetric(Metric):
    """A metric that works out each subgroup's value, and perhaps its standard error."""

    @property
    def why_no_errors(self) -> str:
        """Why it may have no standard errors."""
        return "no subgroup has two people, to show how the values vary"

    def refusals(
        self, *, outputs: bool, scores: bool, label: bool, multiclass: bool
    ) -> Iterator[Refusal]:
        yield (
            (self.reads_scores and not scores) or (self.needs_rows and not outputs),
            f"{self.name} needs a model's scores.",
            f"name their column with {option_name('score')}.",
        )
        yield (
            self.label != "none" and not label,
            f"{self.name} needs the true outcomes.",
            f"name them with {option_name('label')}.",
        )
        yield (
            self.label == "class" and multiclass,
            f"{self.name} is for two classes.",
            f"leave out {option_name('multiclass')}.",
        )

    @abstractmethod
    def models(self, table: Table) -> Sequence[str]:
        """The columns that it is taken of."""

    @abstractmethod
    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        """The totals, by measure and subgroup, of the rows that it counts and of the others."""

    @abstractmethod
    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        """The values in each stratum, given its subgroups' places in the table."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Values(Disaggregated):
    """`sums` has a single outcome, which is everyone."""

    metric: ValueMetric
    values: Floats
    # Standard errors and their degrees of freedom, where they can be had.
    errors: Floats | None = None
    df: Floats | None = None
    undefined: tuple[str | None, ...] = ()
    everyone: float = math.nan
    mean_moments: Floats | None = None
    # Of a calibration metric.
    risks: RiskSums | None = None
    # Whether it is the loss of a probability.
    follows_prevalence: bool = False

    @cached_property
    def shares(self) -> Floats:
        return self.values[:, None]

    @property
    def overall(self) -> float | None:
        return self.everyone if math.isfinite(self.everyone) else None

    @property
    def moments(self) -> Floats | None:
        return self.mean_moments

    @cached_property
    def excluded(self) -> list[str | None]:
        usual = self._usual_exclusions()
        both = zip(self.undefined, usual, self.people, strict=True)
        return [own if own and people else other for own, other, people in both]

    def worse(self, *, adverse: bool | None) -> Side | None:
        # Even the true risk loses more where the outcome varies more: its Brier score is 0.25
        # where half are positive, and 0.09 where a tenth are.
        return None if self.follows_prevalence else super().worse(adverse=adverse)

    def why_unscored(self, meta: MetaMetric) -> str | None:
        if meta.direct:
            return Why.NO_PROBABILITIES(metric=self.metric.name)
        if meta.is_relative and (self.values[self.included] < 0).any():
            return Why.NEGATIVE_VALUE()
        return super().why_unscored(meta)


def values_of(
    table: Table, metric: ValueMetric, min_size: int, reference: Key | None
) -> Iterator[Values]:
    """The values of every model, in every stratum."""
    table = table.for_metric(metric.name)
    every_stratum = list(strata(table))
    has_two_classes = metric.label == "class" or not table.intake.graded_labels
    for model in metric.models(table):
        totals, lost = metric.totals(table, model)
        computed = metric.compute(
            table, model, totals, [members for _, members, _ in every_stratum]
        )
        for (stratum, members, subgroups), own in zip(every_stratum, computed, strict=True):
            values = Values(
                model=model,
                metric=metric,
                stratum=stratum,
                subgroups=subgroups,
                members=members,
                withheld=table.withheld_among(members, None),
                sums=totals[:, members, None],
                left_out=LeftOutRows(lost[:, members]) if lost[ROWS, members].any() else None,
                follows_prevalence=metric.is_loss and has_two_classes,
                weighted=table.design.weighted,
                min_size=min_size,
                reference=reference,
                **vars(own),
            )
            if clustering := own.clustering:
                values = with_clustering(values, table, clustering, clustering.counted_sums)
            yield values


# MERGED from metrics.of_bands:
# What the metrics share that are read from the sums by band of a score.


@dataclass(frozen=True)
class BandMetric(ValueMetric):
    """A function of the scores and the labels of two classes."""

    @property
    def label(self) -> LabelUse:
        return "class"

    @property
    def reads_scores(self) -> bool:
        return True

    @property
    def reads_bands(self) -> bool:
        return True

    def require(self, design: Design) -> None:
        if not (design.banded and design.labelled):
            lacks = "no labels" if design.banded else "no sums by band of a score for base metrics"
            raise FairsectError(
                f"this table of sums has {lacks}, which {self.name} needs.",
                f"tabulate the rows again with {option_with('metric', self.name)}.",
            )

    def models(self, table: Table) -> Sequence[str]:
        return table.design.banded

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        bands, count = table.bands[model], len(table.subgroups)
        lacking = bands.take(~bands.has_score | (bands.labels == MISSING))
        return bands.labelled.by_subgroup(count)[:ROWS], lacking.by_subgroup(count)


def within(bands: Bands, members: Indices) -> Bands:
    """The cells of one stratum, whose subgroups are numbered by their place in it."""
    start, stop = np.searchsorted(bands.subgroups, [members[0], members[-1] + 1])
    own = bands.take(slice(start, stop))
    return Bands(np.searchsorted(members, own.subgroups), own.edges, own.labels, own.sums)
