"""Sampling models: how the subgroups' figures would vary from one sample to the next."""

from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.sampling.calibration import calibration_model
from fairsect.inference.sampling.counts import (
    ClusteredCounts,
    CountModel,
    PlainCounts,
    SoftCounts,
    WeightedCounts,
)
from fairsect.inference.sampling.model import NormalMeans, NoStandardErrors, SamplingModel
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import Values


def sampling_model(rates: Disaggregated) -> SamplingModel:
    if isinstance(rates, Adjusted):
        return AdjustedRatesModel(rates)
    if not isinstance(rates, Values):
        return count_model(rates)
    if rates.risks is not None:
        return calibration_model(rates)
    return NoStandardErrors(rates) if rates.errors is None else NormalMeans(rates)


def count_model(rates: Disaggregated) -> CountModel:
    """For a base metric that is a share of people."""
    counted: CountModel
    if rates.clustering:
        counted = ClusteredCounts(rates)
    else:
        counted = WeightedCounts(rates) if rates.unequal_weights else PlainCounts(rates)
    return SoftCounts(counted) if rates.soft else counted
