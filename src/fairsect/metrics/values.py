"""The subgroups' values under a base metric that is not a rate, such as a mean or ROC AUC.

A `ValueMetric` computes the values, and their standard errors where it can, one stratum at a time.
`values_of` combines those with the sample sizes into `Values`, the counterpart of `Rates`.
`BandMetric` is the base class of the metrics that are computed from the sums by score bin.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, Key
from fairsect.meta import MetaMetric
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.disaggregated import Disaggregated, LeftOutRows, strata
from fairsect.metrics.metric import LabelUse, Metric, Refusal, Side
from fairsect.metrics.risk_sums import RiskSums
from fairsect.table.design import Design
from fairsect.table.statistics import MISSING, ROWS
from fairsect.table.sums import Table


@dataclass(frozen=True, eq=False)
class Computed:
    """What a `ValueMetric` computes for the subgroups of one stratum.

    Attributes:
        values: Each subgroup's value, or NaN where it is undefined.
        everyone: The value for the whole stratum, or NaN.
        undefined: For each subgroup, the metric's reason why its value is undefined, or None.
        errors: Each subgroup's standard error, if the metric has standard errors.
        df: The degrees of freedom of those standard errors.
        mean_moments: Σw², Σw²v and Σw²v², shaped (3, subgroup), if the metric is the mean of v.
        clustering: The cluster sums, if rows are clustered.
        risks: The observed and expected outcomes, for a calibration metric.
        error_bounds: The largest error that score bins can cause in each subgroup's value,
            followed by the same for the whole stratum.
    """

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
    """A base metric that is not a rate, and that computes its subgroups' values itself."""

    @property
    def why_no_errors(self) -> str:
        """The reason to report if `compute` gives no standard errors."""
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
        """Return the columns of the table for which the metric can be computed."""

    @abstractmethod
    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        """Return the totals of the rows that the metric uses, and of the rows that it leaves out.

        Both are shaped (measure, subgroup). The second has ROWS as an extra measure.
        """

    @abstractmethod
    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        """Yield the values for each stratum in turn.

        `totals` are those of the rows that the metric uses. Each item of `strata` holds the
        indices of one stratum's subgroups in the table.
        """


@dataclass(frozen=True)
class BandMetric(ValueMetric):
    """A metric of scores and binary labels that is computed from the sums by score bin."""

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
        hint = f"tabulate the rows again with {option_with('metric', self.name)}."
        if not design.banded:
            raise FairsectError(
                "this table of sums has no sums by band of a score for base metrics, "
                f"which {self.name} needs.",
                hint,
            )
        if not design.labelled:
            raise FairsectError(f"this table of sums has no labels, which {self.name} needs.", hint)

    def models(self, table: Table) -> Sequence[str]:
        return table.design.banded

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        bands, subgroup_count = table.bands[model], len(table.subgroups)
        incomplete = bands.take(~bands.has_score | (bands.labels == MISSING))
        used = bands.labelled.by_subgroup(subgroup_count)[:ROWS]
        return used, incomplete.by_subgroup(subgroup_count)


@dataclass(frozen=True, eq=False, kw_only=True)
class Values(Disaggregated):
    """One model's values of a `ValueMetric` for the subgroups of one stratum.

    `sums` has a single outcome, which holds everyone. `Computed` describes most of the other
    fields. `follows_prevalence` is true for the loss of a predicted probability, which depends on
    the subgroup's base rate as well as on the model.
    """

    metric: ValueMetric
    values: Floats
    errors: Floats | None = None
    df: Floats | None = None
    undefined: tuple[str | None, ...] = ()
    everyone: float = math.nan
    mean_moments: Floats | None = None
    risks: RiskSums | None = None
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
        """The reasons for exclusion. The metric's reason comes first unless a subgroup is empty."""
        reasons = self._exclusions_by_size()
        for index, (undefined, people) in enumerate(zip(self.undefined, self.people, strict=True)):
            if undefined and people:
                reasons[index] = undefined
        return reasons

    def worse(self, *, adverse: bool | None) -> Side | None:
        # A higher loss need not mean a worse model. Even the true probabilities have a Brier score
        # of 0.25 where half the people are positive, and of 0.09 where a tenth are.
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
    """Yield the metric's values for every model and stratum, nested in that order."""
    table = table.for_metric(metric.name)
    all_strata = list(strata(table))
    has_binary_labels = metric.label == "class" or not table.intake.graded_labels
    for model in metric.models(table):
        totals, left_out = metric.totals(table, model)
        results = metric.compute(table, model, totals, [members for _, members, _ in all_strata])
        for (stratum, members, subgroups), computed in zip(all_strata, results, strict=True):
            has_left_out = left_out[ROWS, members].any()
            values = Values(
                model=model,
                metric=metric,
                stratum=stratum,
                subgroups=subgroups,
                members=members,
                withheld=table.withheld_among(members, None),
                sums=totals[:, members, None],
                left_out=LeftOutRows(left_out[:, members]) if has_left_out else None,
                follows_prevalence=metric.is_loss and has_binary_labels,
                weighted=table.design.weighted,
                min_size=min_size,
                reference=reference,
                **vars(computed),
            )
            if clustering := computed.clustering:
                values = values.with_clustering(table, clustering, clustering.counted_sums)
            yield values
