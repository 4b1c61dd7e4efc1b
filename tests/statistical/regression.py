"""What an analyst would run in place of fairsect: least squares on one subgroup's indicator."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from statistical.populations import members


def fit(sample, outcome, design):
    """The first column's coefficient, with its sandwich and its pooled standard error.

    The sandwich is HC0, or CR0 where a person has several rows. Alone it would not keep its level,
    since it takes a group's few events for precision. The pooled error gives all rows one variance,
    and all of a person's rows one covariance (Moulton's).
    """
    is_seen = outcome.notna().to_numpy()
    sample, outcome, design = sample[is_seen], outcome[is_seen].to_numpy(), design[is_seen]
    count = sample.n.to_numpy()
    weight = np.asarray(sample.get("weight", np.ones(len(sample))))
    # Each coefficient is the sum over people of their outcome times their influence.
    influence = np.linalg.pinv(design.T * (weight * count) @ design) @ design.T * weight
    coefficients = influence @ (count * outcome)
    residuals = outcome - design @ coefficients
    terms = influence[0] * residuals
    sandwich = count @ terms**2
    pooled = count @ influence[0] ** 2 * np.average(residuals**2, weights=weight * count)
    if "person" in sample:

        def over_pairs(values):
            """The sum of products over the pairs of rows that are one person's."""
            return np.sum(np.bincount(sample.person, values) ** 2) - values @ values

        covariance = over_pairs(residuals) / over_pairs(np.ones(len(sample)))
        sandwich += over_pairs(terms)
        pooled += over_pairs(influence[0]) * covariance
    return coefficients[0], np.sqrt(sandwich), np.sqrt(pooled)


def finds_gap(sample, outcome, key, side, *, tests, beyond=0, adjusted=False):
    """Whether the gap is clearly `beyond` on that side: at 5%, two-sided, shared among `tests`."""
    if not members(sample[outcome.notna()], key).any():
        return False
    controls = pd.get_dummies(sample.job) if adjusted else np.ones(len(sample))
    design = np.column_stack([members(sample, key), controls]).astype(float)
    gap, *errors = fit(sample, outcome, design)
    toward_side = gap if side == "higher" else -gap
    return toward_side - beyond > norm.isf(0.025 / tests) * max(errors)


def finds_mean_above_zero(sample, outcome, *, tests):
    """The same for a regression on a constant alone."""
    mean, *errors = fit(sample, outcome, np.ones((len(sample), 1)))
    return mean > norm.isf(0.025 / tests) * max(errors)
