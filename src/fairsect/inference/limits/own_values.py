"""The bounds on each subgroup's own value, and how far its left-out rows could move them."""

import numpy as np

from fairsect._core.arithmetic import divide
from fairsect._core.subgroups import Floats
from fairsect.inference.across_strata.unseen import possible_shifts
from fairsect.inference.counts import Ends
from fairsect.inference.evidence import Evidence
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.calibration import ObservedOverExpected
from fairsect.metrics.values import Values
from fairsect.table.statistics import WEIGHT


def value_ends(evidence: Evidence, alpha: float) -> Ends:
    """Of the subgroups that take part. Without uncertainty, both ends are the value."""
    lows, highs = _ends_of_all(evidence, alpha)
    return lows[evidence.rates.included], highs[evidence.rates.included]


def possible_ends(evidence: Evidence) -> Ends | None:
    """The same, whatever the left-out rows held. None if nothing bounds those."""
    rates, alpha = evidence.rates, evidence.alpha
    lows, highs = value_ends(evidence, alpha)
    if rates.left_out is None:
        return lows, highs
    if isinstance(rates, Values) and rates.risks and isinstance(rates.metric, ObservedOverExpected):
        # Each could be an outcome that nobody expected, or an expected one that did not come.
        lost = divide(rates.left_out.totals[WEIGHT], rates.risks.whole.expected)[rates.included]
        return lows / (1 + lost), highs + lost
    if rates.left_out.possible is None:
        return None
    if isinstance(rates, Adjusted):
        shifts = possible_shifts(rates)
        lows, highs = np.clip([lows + shifts.low[:, 0], highs + shifts.high[:, 0]], *rates.span)
        return lows, highs
    # A rate is lowest where its left-out rows all had the second outcome.
    lowest = _ends_of_all(evidence.of(rates.completed(1)), alpha)[0]
    highest = _ends_of_all(evidence.of(rates.completed(0)), alpha)[1]
    return np.minimum(lows, lowest[rates.included]), np.maximum(highs, highest[rates.included])


def _ends_of_all(evidence: Evidence, alpha: float) -> Ends:
    values: Floats = evidence.rates.shares[:, 0]
    if evidence.method == "none":
        return values, values
    lows, highs = evidence.sampling.subgroup_intervals(alpha)
    return np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)
