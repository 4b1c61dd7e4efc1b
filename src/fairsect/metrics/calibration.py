"""Calibration: whether a probability of 30% comes true for 30% of those who are given it."""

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
from fairsect.metrics.means import Column, MeanMetric
from fairsect.metrics.metric import Direction
from fairsect.metrics.risk_sums import RangeSums, RiskSums
from fairsect.metrics.values import BandMetric, Computed, within
from fairsect.table.bands import OFFSET, Bands
from fairsect.table.design import Design
from fairsect.table.statistics import CLUSTER_MEANS, CLUSTER_RESIDUALS, WEIGHT
from fairsect.table.sums import Table

# A mean score under this expects no outcome, and a ratio to it would overflow.
MIN_MEAN_SCORE = 1e-100


@dataclass(frozen=True)
class CalibrationMetric(BandMetric):
    """It sets the outcomes against the probabilities that they were given."""

    is_calibration = True

    def risks(self, table: Table, model: str, strata: Sequence[Indices]) -> Iterator[RiskSums]:
        require_probabilities(table, model)
        cells = table.bands[model].labelled
        return (RiskSums.of(within(cells, members), len(members)) for members in strata)


@dataclass(frozen=True)
class MeanCalibration(CalibrationMetric):
    """Calibration in the large. Its noise is that of the mean of probability − label."""

    is_average = True

    def means_by_cluster(self, scores: Sequence[str]) -> list[tuple[str, MeanMetric]]:
        return [(column, MEAN_RESIDUAL) for column in scores]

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
                residuals = (risks.whole.expected - risks.whole.observed)[:, None]
                clustering = Clustering.within_stratum(
                    table.design, members, moments[:, :, None], residuals, totals[:, members, None]
                )
            yield replace(self.values(risks), clustering=clustering, risks=risks)

    @abstractmethod
    def values(self, risks: RiskSums) -> Computed:
        """Those of one stratum's subgroups."""


@dataclass(frozen=True)
class CalibrationGap(MeanCalibration):
    formula = "mean of probability − label"

    def values(self, risks: RiskSums) -> Computed:
        whole = risks.whole
        return Computed(
            _where_anyone(whole.gaps, risks),
            float(_where_anyone(risks.everyone.whole.gaps, risks.everyone)[0]),
            undefined=(None,) * len(whole.weight),
            mean_moments=np.stack([whole.squared_weight, whole.errors, whole.squared_errors]),
        )


@dataclass(frozen=True)
class UnaskedCalibration(CalibrationGap):
    """The gap of every score that a table can check, whichever metrics it was made for."""

    def models(self, table: Table) -> Sequence[str]:
        return [
            score
            for score, bands in table.bands.items()
            if table.design.labelled or score in table.design.calibrated
            if bands.are_probabilities
            if not table.design.cluster or residual_moments(table, score) is not None
        ]


@dataclass(frozen=True)
class ObservedOverExpected(MeanCalibration):
    formula = "share positive / mean probability"

    def values(self, risks: RiskSums) -> Computed:
        ratios, [everyone] = (
            sums.observed_rates
            / np.where(sums.mean_scores > MIN_MEAN_SCORE, sums.mean_scores, np.nan)
            for sums in (risks.whole, risks.everyone.whole)
        )
        expects_none = np.isnan(ratios) & (risks.whole.weight > 0)
        undefined = tuple(Why.NOT_FINITE() if none else None for none in expects_none)
        return Computed(ratios, float(everyone), undefined)


@dataclass(frozen=True)
class CalibrationError(CalibrationMetric):
    formula = (
        "root of the mean (probability − share positive)² over ranges of the score, less its noise"
    )

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        for members, risks in zip(strata, self.risks(table, model, strata), strict=True):
            own, [everyone] = (
                _where_anyone(np.sqrt(np.maximum(sums.squared_error, 0)), sums)
                for sums in (risks, risks.everyone)
            )
            yield Computed(own, float(everyone), (None,) * len(members), risks=risks)


CALIBRATION_GAP = CalibrationGap(
    "calibration_gap",
    description="How far the average probability is above the share of people with the outcome.",
    span=(-1, 1),
    better=Direction.ZERO,
)
AUTOMATIC_CALIBRATION = UnaskedCalibration("calibration", span=(-1, 1), better=Direction.ZERO)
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


def require_probabilities(table: Table, model: str) -> None:
    bands = table.bands[model]
    if bands.are_probabilities:
        return
    hint = (
        "divide percentages by 100, and take the sigmoid of logits. With no "
        f"{option_name('metric')}, points are audited as they are."
    )
    if bands.are_stray_probabilities:
        hint = (
            "clip what rounding has put outside, and leave a cell empty where a code stands for no "
            f"score. If these are no probabilities, use {option_with('metric', 'auc')}."
        )
    raise FairsectError(
        f"calibration needs probabilities from 0 to 1, and column {quote(model)} holds "
        f"{describe_out_of_range_scores(bands)}.",
        hint,
    )


def describe_out_of_range_scores(bands: Bands) -> str:
    """What makes these scores no probabilities, as in "a score above 1, of about 1.00001"."""
    cells = bands.scored
    means = cells.edges + divide(cells.sums[OFFSET], cells.sums[WEIGHT])
    if not bands.are_stray_probabilities:
        return f"scores from about {cells.edges.min():g} to {cells.edges.max():g}"
    if means.min() < 0:
        return f"a score under 0, of about {means.min():.6g}"
    # Scores of just 1 share their band with those a little above it.
    return f"a score above 1, of at least {1 + float(f'{means.max() - 1:.3g}'):.15g}"


def residual_moments(table: Table, score: str) -> Floats | None:
    """The moments over clusters of score − label, shaped (level, subgroup, moment), if kept."""
    design = table.design
    if (score, MEAN_RESIDUAL.name) in design.means:
        return table[CLUSTER_MEANS][:, :, design.means.index((score, MEAN_RESIDUAL.name))]
    if score in design.calibrated:
        return table[CLUSTER_RESIDUALS][:, :, design.calibrated.index(score)]
    return None


def _excess(score: Column, label: int) -> Column:
    return score - label


# What is summed within each cluster. Saved tables know it by this name.
MEAN_RESIDUAL = MeanMetric(
    CALIBRATION_GAP.name, row_value=_excess, row_formula="", label_use="class"
)


def _where_anyone(values: Floats, risks: RangeSums) -> Floats:
    return np.where(risks.whole.weight > 0, values, np.nan)
