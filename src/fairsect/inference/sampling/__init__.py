"""Sampling models: how the subgroups' rates would vary from one sample to the next.

Every interval and test in `Evidence` comes from a `SamplingModel`. `sampling_model` chooses it:

    the rates are                 model                 method                          guarantee
    counts of people              PlainCounts           Clopper–Pearson, permutation    exact
    weighted counts               WeightedCounts        Kish's effective sample size    approximate
    clustered counts              ClusteredCounts       Korn–Graubard                   approximate
    sums of probabilities         SoftCounts            treated as counts               approximate
    means or ROC AUCs             NormalMeans           Student's t                     approximate
    calibration metrics           see `calibration`     Clopper–Pearson, gamma          approximate
    adjusted for controls         AdjustedRatesModel    fixed effects, HC2 covariance   approximate
    values of a Python function   NoStandardErrors      none                            none

One normal model with a covariance matrix cannot replace these: with small subgroups, its intervals
cover far less often than they claim.

To add a model, subclass `SamplingModel`, or `CountModel` if it has effective counts, and choose it
in this module.
"""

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
    """Return the sampling model that suits a set of rates."""
    if isinstance(rates, Adjusted):
        return AdjustedRatesModel(rates)
    if not isinstance(rates, Values):
        return count_model(rates)
    if rates.risks is not None:
        return calibration_model(rates)
    return NoStandardErrors(rates) if rates.errors is None else NormalMeans(rates)


def count_model(rates: Disaggregated) -> CountModel:
    """Return the sampling model for a base metric that is a share of people."""
    model: CountModel
    if rates.clustering:
        model = ClusteredCounts(rates)
    elif rates.unequal_weights:
        model = WeightedCounts(rates)
    else:
        model = PlainCounts(rates)
    return SoftCounts(model) if rates.soft else model
