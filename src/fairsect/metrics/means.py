"""Mean metrics, such as the mean score and the Brier score, with their standard errors.

Every row has a value v, and a subgroup's metric is the weighted mean Σwv / Σw. The table stores
Σwv, Σw²v and Σw²v², which also give the standard error for a Student's t interval. To add a mean,
write the function that gives a row's value, and put a `MeanMetric` in `MEAN_METRICS`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices
from fairsect.metrics.clustering import Clustering, moderate_variances
from fairsect.metrics.metric import Direction, LabelUse
from fairsect.metrics.values import Computed, ValueMetric
from fairsect.table.design import Design
from fairsect.table.statistics import (
    CLUSTER_MEANS,
    MEAN_MOMENTS,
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
    if result.errors is None or clustering.too_few:
        return replace(result, errors=None, df=None, clustering=clustering)
    errors = result.errors * math.sqrt(clustering.gap_inflation)
    return replace(result, errors=errors, clustering=clustering)
