"""Calibration metrics: whether 30% of the people given a probability of 30% have the outcome.

With O the observed number of outcomes among N people and E the sum of their probabilities:

- The calibration gap, (E − O) / N, and the ratio O / E measure calibration in the large.
- The calibration error is the root of the debiased binned estimate of the mean squared difference
  between the predicted and the true probability.

This module computes the point estimates from the sums in `risk_sums`. Their intervals are in
`fairsect.inference`.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import quote
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.metric import Direction
from fairsect.metrics.risk_sums import RangeSums, RiskSums
from fairsect.metrics.values import BandMetric, Column, Computed, MeanMetric
from fairsect.table.design import Design
from fairsect.table.statistics import CLUSTER_MEANS, CLUSTER_RESIDUALS, OFFSET, WEIGHT, Bands
from fairsect.table.sums import Table

# A smaller mean probability is treated as 0, since a ratio to it could overflow.
MIN_MEAN_SCORE = 1e-100


@dataclass(frozen=True)
class CalibrationMetric(BandMetric):
    """A metric that compares predicted probabilities with observed outcomes."""

    is_calibration = True

    def risks(self, table: Table, model: str, strata: Sequence[Indices]) -> Iterator[RiskSums]:
        """Return each stratum's observed and expected outcomes. Scores must be probabilities."""
        require_probabilities(table, model)
        cells = table.bands[model].labelled
        return (RiskSums.of(cells.within(members), len(members)) for members in strata)


@dataclass(frozen=True)
class MeanCalibration(CalibrationMetric):
    """A measure of calibration in the large, which compares two means and ignores the bins.

    Its sampling error is that of the mean residual, probability − label, so it supports clusters.
    """

    is_average = True

    def require(self, design: Design) -> None:
        super().require(design)
        if design.cluster and not any(name == MEAN_RESIDUAL.name for _, name in design.means):
            raise FairsectError(
                f"this table of sums has no sums over clusters for {self.name}.",
                f"tabulate the rows again with {option_with('metric', self.name)}.",
            )

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        moments = residual_moments(table, model) if table.design.cluster else None
        for members, risks in zip(strata, self.risks(table, model, strata), strict=True):
            clustering = None
            if moments is not None:
                clustering = Clustering.within_stratum(
                    table.design,
                    members,
                    moments=moments[:, :, None],
                    numerators=(risks.totals.expected - risks.totals.observed)[:, None],
                    row_sums=totals[:, members, None],
                )
            yield replace(self.values(risks), clustering=clustering, risks=risks)

    @abstractmethod
    def values(self, risks: RiskSums) -> Computed:
        """Return the metric's values for the subgroups of one stratum."""


@dataclass(frozen=True)
class CalibrationGap(MeanCalibration):
    """The mean probability minus the observed rate, (E − O) / N."""

    formula = "mean of probability − label"

    def values(self, risks: RiskSums) -> Computed:
        sums = risks.totals
        return Computed(
            values=_nan_if_empty(sums.gaps, risks),
            everyone=_nan_if_empty(risks.everyone.totals.gaps, risks.everyone).item(),
            undefined=(None,) * len(sums.weight),
            mean_moments=np.stack([sums.squared_weight, sums.errors, sums.squared_errors]),
        )


@dataclass(frozen=True)
class AutomaticCalibration(CalibrationGap):
    """The calibration gap that an audit checks for every probability score, without being asked."""

    def models(self, table: Table) -> Sequence[str]:
        design = table.design
        scores = []
        for score, bands in table.bands.items():
            has_labels = design.labelled or score in design.calibrated
            lacks_cluster_sums = design.cluster and residual_moments(table, score) is None
            if has_labels and bands.are_probabilities and not lacks_cluster_sums:
                scores.append(score)
        return scores


@dataclass(frozen=True)
class ObservedOverExpected(MeanCalibration):
    """The ratio of observed to expected outcomes, O / E. It is undefined where E is 0."""

    formula = "share positive / mean probability"

    def values(self, risks: RiskSums) -> Computed:
        ratios = _observed_over_expected(risks)
        expects_no_outcome = np.isnan(ratios) & (risks.totals.weight > 0)
        return Computed(
            values=ratios,
            everyone=_observed_over_expected(risks.everyone).item(),
            undefined=tuple(Why.NOT_FINITE() if flag else None for flag in expects_no_outcome),
        )


@dataclass(frozen=True)
class CalibrationError(CalibrationMetric):
    """The debiased root mean squared calibration error. See `RangeSums.squared_error`."""

    formula = (
        "root of the mean (probability − share positive)² over ranges of the score, less its noise"
    )

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        for members, risks in zip(strata, self.risks(table, model, strata), strict=True):
            yield Computed(
                values=_calibration_errors(risks),
                everyone=_calibration_errors(risks.everyone).item(),
                undefined=(None,) * len(members),
                risks=risks,
            )


def _residual(score: Column, label: int) -> Column:
    return score - label


CALIBRATION_GAP = CalibrationGap(
    "calibration_gap",
    description="How far the average probability is above the share of people with the outcome.",
    span=(-1, 1),
    better=Direction.ZERO,
)
AUTOMATIC_CALIBRATION = AutomaticCalibration("calibration", span=(-1, 1), better=Direction.ZERO)
CALIBRATION_ERROR = CalibrationError(
    "calibration_error",
    description="How far the probabilities typically are from the true chance. 0 is perfect.",
    span=(0, 1),
    better=Direction.LOWER,
)
OBSERVED_OVER_EXPECTED = ObservedOverExpected(
    "observed_over_expected",
    description="How many times as often the outcome happens as the probabilities expect.",
    span=(0, math.inf),
)
# The mean that a table sums within each cluster for calibration. Saved tables store its name.
MEAN_RESIDUAL = MeanMetric(
    CALIBRATION_GAP.name, row_value=_residual, row_formula="", label_use="class"
)


def require_probabilities(table: Table, model: str) -> None:
    """Raise a `FairsectError` if any of the model's scores is outside 0 to 1."""
    bands = table.bands[model]
    if bands.are_probabilities:
        return
    if bands.are_stray_probabilities:
        hint = (
            "clip scores that rounding has put out of range, and leave a cell empty where a code "
            "stands for a missing score. If the scores are not probabilities, use "
            f"{option_with('metric', 'auc')}."
        )
    else:
        hint = (
            "divide percentages by 100, and take the sigmoid of logits. With no "
            f"{option_name('metric')}, points are audited as they are."
        )
    raise FairsectError(
        f"calibration needs probabilities from 0 to 1, and column {quote(model)} holds "
        f"{describe_out_of_range_scores(bands)}.",
        hint,
    )


def describe_out_of_range_scores(bands: Bands) -> str:
    """Return words for scores that are not probabilities, such as "scores from about 1 to 10"."""
    cells = bands.scored
    if not bands.are_stray_probabilities:
        return f"scores from about {cells.edges.min():g} to {cells.edges.max():g}"
    mean_scores = cells.edges + divide(cells.sums[OFFSET], cells.sums[WEIGHT])
    if mean_scores.min() < 0:
        return f"a score under 0, of about {mean_scores.min():.6g}"
    # Scores of exactly 1 share a bin with scores just above 1, so the bin's mean is a lower bound.
    excess = float(f"{mean_scores.max() - 1:.3g}")
    return f"a score above 1, of at least {1 + excess:.15g}"


def residual_moments(table: Table, score: str) -> Floats | None:
    """Return the cluster moments of score − label, shaped (level, subgroup, 4), or None if absent.

    They are among the table's means if a base metric asked for them. Otherwise the table may have
    them for the automatic calibration check.
    """
    design = table.design
    if (score, MEAN_RESIDUAL.name) in design.means:
        return table[CLUSTER_MEANS][:, :, design.means.index((score, MEAN_RESIDUAL.name))]
    if score in design.calibrated:
        return table[CLUSTER_RESIDUALS][:, :, design.calibrated.index(score)]
    return None


def _observed_over_expected(risks: RangeSums) -> Floats:
    """Return O / E for each subgroup, or NaN where E is 0."""
    sums = risks.totals
    mean_scores = np.where(sums.mean_scores > MIN_MEAN_SCORE, sums.mean_scores, np.nan)
    return sums.observed_rates / mean_scores


def _calibration_errors(risks: RangeSums) -> Floats:
    """Return the root of each subgroup's debiased squared error, or 0 where that is negative."""
    return _nan_if_empty(np.sqrt(np.maximum(risks.squared_error, 0)), risks)


def _nan_if_empty(values: Floats, risks: RangeSums) -> Floats:
    return np.where(risks.totals.weight > 0, values, np.nan)
