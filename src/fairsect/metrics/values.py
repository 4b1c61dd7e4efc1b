"""The subgroups' values under a base metric that is not a rate, and the metrics that are means.

A `ValueMetric` computes the values, and their standard errors where it can, one stratum at a time.
`values_of` combines those with the sample sizes into `Values`, the counterpart of `Rates`.
`BandMetric` is the base class of the metrics that are computed from the sums by score bin.

A `MeanMetric`, such as the mean score or the Brier score, gives every row a value v, and a subgroup
the weighted mean Σwv / Σw. The table stores Σwv, Σw²v and Σw²v², which also give the standard error
for a Student's t interval. To add a mean, write the function that gives a row's value, and put a
`MeanMetric` in `MEAN_METRICS`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, Key
from fairsect.meta import MetaMetric
from fairsect.metrics.clustering import Clustering, moderate_variances
from fairsect.metrics.disaggregated import Disaggregated, LeftOutRows, strata
from fairsect.metrics.metric import Direction, LabelUse, Metric, Refusal, Side
from fairsect.metrics.risk_sums import RiskSums
from fairsect.table.design import Design
from fairsect.table.statistics import (
    CLUSTER_MEANS,
    MEAN_MOMENTS,
    MISSING,
    PARTIAL_MEANS,
    PARTIAL_MOMENTS,
    PEOPLE,
    ROWS,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table

# A Narwhals expression, which is evaluated by the engine that holds the rows.
Column = Any

# With a smaller effective sample size, a subgroup's sample variance is too often far too small.
SMALL_SAMPLE_SIZE = 30
# A small subgroup borrows the pooled variance, and with it up to this many degrees of freedom.
_BORROWED_DF = 5
# The rounding error in a sum of squared deviations, as a share of the raw sum of squares.
_RELATIVE_ROUNDING = 1e-14
# The log loss keeps probabilities this far from 0 and from 1.
_MACHINE_EPSILON = 2.0**-52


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
        return "there are too few people to estimate the variance within a subgroup"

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


@dataclass(frozen=True, kw_only=True)
class MeanMetric(ValueMetric):
    """The weighted mean of a value that is computed for every row.

    Attributes:
        row_value: A function from (score, label) to the row's value. It must be finite whenever
            its arguments are.
        row_formula: The same function as text.
        label_use: What `row_value` gets as its label: a column for "number", the integer 0 or 1
            for "class", or None for "none".
        reads_probabilities: Whether a score outside 0 to 1 is refused.
        column: For `mean=COLUMN`, the column to average in place of the models' scores.
    """

    row_value: Callable[[Column, Any], Column]
    row_formula: str
    label_use: LabelUse = "none"
    reads_probabilities: bool = False
    column: str | None = None

    @property
    def formula(self) -> str:
        return f"mean of {self.row_formula}"

    @property
    def words(self) -> str:
        return "mean" if self.column else super().words

    @property
    def is_loss(self) -> bool:
        return self.better is Direction.LOWER and self.label != "none"

    @property
    def label(self) -> LabelUse:
        return self.label_use

    @property
    def reads_scores(self) -> bool:
        return not self.column

    def require(self, design: Design) -> None:
        if not any(name == self.name for _, name in design.means):
            raise FairsectError(
                f"{self.name} is not in this table of sums.",
                f"tabulate the rows again with that {option_name('metric')}.",
            )

    def models(self, table: Table) -> Sequence[str]:
        return [model for model, name in table.design.means if name == self.name]

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        index = table.design.means.index((model, self.name))
        # An incomplete row still counts if it has the values that this mean needs.
        with_value, without_value = np.moveaxis(table[PARTIAL_MEANS][:, index], -1, 0)
        return table[TOTALS] + with_value[:ROWS], without_value + table.unsummed

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        index = table.design.means.index((model, self.name))
        moments = table[MEAN_MOMENTS][:, index] + table[PARTIAL_MOMENTS][:, index]
        for members in strata:
            if table.design.cluster:
                clustering = Clustering.within_stratum(
                    table.design,
                    members,
                    moments=table[CLUSTER_MEANS][:, :, index, None],
                    numerators=moments[0, members, None],
                    row_sums=totals[:, members, None],
                )
                yield _clustered_means(clustering)
            else:
                yield _weighted_means(totals[:, members], moments[:, members])


def _score(score: Column, label: None) -> Column:
    return score


def _absolute_error(score: Column, label: Column) -> Column:
    return (score - label).abs()


def _squared_error(score: Column, label: Column | int) -> Column:
    return (score - label) * (score - label)


def _log_loss(probability: Column, label: int) -> Column:
    of_true_class = probability if label else 1 - probability
    # As in scikit-learn, clipping keeps the loss of a confident mistake finite.
    return of_true_class.clip(_MACHINE_EPSILON, 1 - _MACHINE_EPSILON).log() * -1


MEAN_METRICS = (
    MeanMetric(
        "mean_score",
        description="The model's average score.",
        row_value=_score,
        row_formula="the score",
        better=Direction.WITH_POSITIVES,
    ),
    MeanMetric(
        "mean_absolute_error",
        aliases=("absolute_error", "mae"),
        description="How far the model's numbers are from the truth, on average.",
        row_value=_absolute_error,
        row_formula="|score − label|",
        label_use="number",
        span=(0, math.inf),
        better=Direction.LOWER,
    ),
    MeanMetric(
        "mean_squared_error",
        aliases=("squared_error", "mse"),
        description="The average of the squared errors, which stresses large ones.",
        row_value=_squared_error,
        row_formula="(score − label)²",
        label_use="number",
        span=(0, math.inf),
        better=Direction.LOWER,
    ),
    MeanMetric(
        "brier_score",
        aliases=("brier",),
        description="How far the model's probabilities are from what happened. 0 is perfect.",
        row_value=_squared_error,
        row_formula="(probability − label)², for a label of 0 or 1",
        label_use="class",
        reads_probabilities=True,
        span=(0, math.inf),
        better=Direction.LOWER,
    ),
    MeanMetric(
        "log_loss",
        description="How surprised the model is by what happened. 0 is perfect.",
        row_value=_log_loss,
        row_formula="−ln of the probability given to the true class, kept 2⁻⁵² from 0 and 1",
        label_use="class",
        reads_probabilities=True,
        span=(0, math.inf),
        better=Direction.LOWER,
    ),
)


def mean_of(column: str) -> MeanMetric:
    """Return the metric `mean=COLUMN`, which averages any numeric column."""
    return MeanMetric(f"mean={column}", row_value=_score, row_formula=column, column=column)


def _weighted_means(totals: Floats, moments: Floats) -> Computed:
    """Return each subgroup's weighted mean, with its standard error and degrees of freedom.

    `totals` holds the number of people, Σw and Σw², and `moments` holds Σwv, Σw²v and Σw²v². Both
    are shaped (3, subgroup). The standard error is √(variance / n), where n = (Σw)² / Σw² is Kish's
    effective sample size, and it has n − 1 degrees of freedom.

    A subgroup's sample variance can be far too small, so it has these floors:

    - With n below 30, it is at least the pooled within-subgroup variance.
    - Otherwise, very unequal weights move it toward the pooled variance (`moderate_variances`).
    - If the subgroup's values are all equal, it is at least the total variance divided by n.
    - With a single person, it is at least the squared distance from the overall mean.
    """
    sum_wv, sum_w2v, sum_w2v2 = moments
    has_weight = totals[WEIGHT] > 0
    weights = np.where(has_weight, totals[WEIGHT], np.nan)
    squared_weights = np.where(has_weight, totals[SQUARED_WEIGHT], np.nan)
    means = sum_wv / weights
    overall = float(sum_wv.sum() / (totals[WEIGHT].sum() or math.nan))
    result = Computed(
        means,
        overall,
        undefined=(None,) * len(means),
        mean_moments=np.vstack([totals[SQUARED_WEIGHT], sum_w2v, sum_w2v2]),
    )
    sizes = weights**2 / squared_weights
    df = np.nan_to_num(sizes - 1).round(9)
    if df.sum() < 1:
        return result

    # Σw²(v − mean)², which loses digits if the values are far larger than their spread.
    deviations = np.maximum(sum_w2v2 - 2 * means * sum_w2v + means**2 * squared_weights, 0)
    rounding_error = _RELATIVE_ROUNDING * sum_w2v2
    # The same sum, rescaled to n people with a weight of 1.
    sums_of_squares = (deviations + rounding_error) * sizes / squared_weights
    variances = sums_of_squares / np.where(df > 0, df, np.inf)

    pooled_variance = np.nansum(sums_of_squares) / df.sum()
    is_small = sizes < SMALL_SAMPLE_SIZE
    variances = np.where(
        is_small,
        np.maximum(variances, pooled_variance),
        moderate_variances(variances, pooled_variance, totals[PEOPLE], sizes),
    )
    # Equal values in a sample do not show a variance of 0. Allow for one person among the n whose
    # value varies as much as in the whole stratum.
    total_variance = np.nansum(sums_of_squares + sizes * (means - overall) ** 2) / np.nansum(sizes)
    has_spread = deviations > rounding_error
    variances = np.where(has_spread, variances, np.maximum(variances, total_variance / sizes))
    # A single extreme person may show only that the values have a long tail.
    variances = np.where(df > 0, variances, np.maximum(variances, (means - overall) ** 2))

    df = np.where(is_small, np.maximum(df, min(df.sum(), _BORROWED_DF)), df)
    return replace(result, errors=np.sqrt(variances / sizes), df=df)


def _clustered_means(clustering: Clustering) -> Computed:
    """Return each subgroup's mean with a cluster-robust standard error.

    Each cluster is one observation, whose value is its mean y/m and whose weight is m. The sums
    Σm², Σym and Σy² are then the Σw², Σw²v and Σw²v² that `_weighted_means` needs.
    """
    clusters, mm, ym, yy = clustering.moments[-1, :, 0].T
    totals = np.stack([clusters, clustering.row_sums[WEIGHT, :, 0], mm])
    result = _weighted_means(totals, np.stack([clustering.numerators[:, 0], ym, yy]))
    if result.errors is None or clustering.too_few_clusters_reason:
        return replace(result, errors=None, df=None, clustering=clustering)
    errors = result.errors * math.sqrt(clustering.gap_inflation)
    return replace(result, errors=errors, clustering=clustering)
