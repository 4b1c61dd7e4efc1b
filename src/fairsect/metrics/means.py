"""The means: each averages a value that every row has. The table keeps their sums.

To add one, write its value for a row and put it in `MEAN_METRICS`.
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

# A Narwhals expression, which the engine that holds the rows works out.
Column = Any

# Below this many people, a subgroup's own variance is too often far too small to be trusted.
SMALL_SAMPLE_SIZE = 30
_EPSILON = 2.0**-52


@dataclass(frozen=True, kw_only=True)
class MeanMetric(ValueMetric):
    """The mean of `row_value(score, label)`, which must be finite for all finite arguments.

    The label is a column of numbers, or 0 or 1 for a class, or None, as `label_use` asks.
    """

    row_value: Callable[[Column, Any], Column]
    # The same, as text.
    row_formula: str
    label_use: LabelUse = "none"
    # Whether a score outside 0 to 1 is refused.
    reads_probabilities: bool = False
    # The column that it is the mean of, where it is not a function of the models' scores.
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

    def means(self, scores: Sequence[str]) -> list[tuple[str, "MeanMetric"]]:
        return [(column, self) for column in ([self.column] if self.column else scores)]

    def require(self, design: Design) -> None:
        if not any(name == self.name for _, name in design.means):
            raise FairsectError(
                f"{self.name} is not in this table of sums.",
                f"tabulate with that {option_name('metric')}.",
            )

    def models(self, table: Table) -> Sequence[str]:
        return [model for model, name in table.design.means if name == self.name]

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        index = table.design.means.index((model, self.name))
        seen, lost = np.moveaxis(table[PARTIAL_MEANS][:, index], -1, 0)
        return table[TOTALS] + seen[:ROWS], lost + table.unsummed

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        index = table.design.means.index((model, self.name))
        moments = table[MEAN_MOMENTS][:, index] + table[PARTIAL_MOMENTS][:, index]
        for members in strata:
            if not table.design.cluster:
                yield _means(totals[:, members], moments[:, members])
                continue
            by_cluster = table[CLUSTER_MEANS][:, :, index, None]
            numerators, row_sums = moments[0, members, None], totals[:, members, None]
            yield _clustered_means(
                Clustering.within_stratum(table.design, members, by_cluster, numerators, row_sums)
            )


def _score(score: Column, label: None) -> Column:
    return score


def _absolute_error(score: Column, label: Column) -> Column:
    return (score - label).abs()


def _squared_error(score: Column, label: Column | int) -> Column:
    return (score - label) * (score - label)


def _log_loss(chance: Column, label: int) -> Column:
    # As in scikit-learn, a certain mistake costs much, but not infinitely much.
    return (chance if label else 1 - chance).clip(_EPSILON, 1 - _EPSILON).log() * -1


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
    return MeanMetric(f"mean={column}", row_value=_score, row_formula=column, column=column)


def _clustered_means(clustering: Clustering) -> Computed:
    """Each cluster is one observation: its own mean, with its rows' weight."""
    clusters, mm, ym, yy = clustering.moments[-1, :, 0].T
    totals = np.stack([clusters, clustering.row_sums[WEIGHT, :, 0], mm])
    computed = _means(totals, np.stack([clustering.numerators[:, 0], ym, yy]))
    if computed.errors is None or clustering.too_few:
        return replace(computed, errors=None, df=None, clustering=clustering)
    errors = computed.errors * math.sqrt(clustering.gap_inflation)
    return replace(computed, errors=errors, clustering=clustering)


def _means(totals: Floats, moments: Floats) -> Computed:
    """`moments` are the sums of w·v, w²·v and w²·v²."""
    weights, squares = (
        np.where(totals[WEIGHT] > 0, totals[m], np.nan) for m in (WEIGHT, SQUARED_WEIGHT)
    )
    means, sizes = moments[0] / weights, weights**2 / squares
    # The weighted squared deviations, in the unit of one person of average weight.
    deviations = np.maximum(moments[2] - 2 * means * moments[1] + means**2 * squares, 0)
    # The last term allows for rounding where the values are far larger than their spread.
    scatter = (deviations + 1e-14 * moments[2]) * sizes / squares
    df = np.nan_to_num(sizes - 1).round(9)
    variances = scatter / np.where(df > 0, df, np.inf)
    overall = float(moments[0].sum() / (totals[WEIGHT].sum() or math.nan))
    kept = np.vstack([totals[SQUARED_WEIGHT], moments[1:]])
    computed = Computed(means, overall, undefined=(None,) * len(means), mean_moments=kept)
    if df.sum() < 1:
        return computed
    shared = np.nansum(scatter) / df.sum()
    few = sizes < SMALL_SAMPLE_SIZE
    variances = np.where(
        few,
        np.maximum(variances, shared),
        moderate_variances(variances, shared, totals[PEOPLE], sizes),
    )
    # People who all agree do not prove that everyone would: allow for one who is like the others.
    total_variance = np.nansum(scatter + sizes * (means - overall) ** 2) / np.nansum(sizes)
    variances = np.where(
        deviations > 1e-14 * moments[2], variances, np.maximum(variances, total_variance / sizes)
    )
    # One person who is far out may only show that the values have a long tail.
    alone = np.maximum(variances, (means - overall) ** 2)
    variances = np.where(df > 0, variances, alone)
    df = np.where(few, np.maximum(df, min(df.sum(), 5)), df)
    return replace(computed, errors=np.sqrt(variances / sizes), df=df)
