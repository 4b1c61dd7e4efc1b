"""Numerical helpers that the metrics and the statistical inference share.

- **Reproducible rounding.** The last digits of a floating-point sum depend on the order of
  addition, which differs between engines. Rounding those digits away makes results identical.
- **Critical values.** The normal critical value, and the Korn–Graubard degrees-of-freedom
  adjustment of an effective sample size.
- **Alignment.** A check that pandas inputs can safely be paired by position.

The numerical functions work element by element, on arrays of any shape.
"""

import sys
from collections.abc import Iterable
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats
from fairsect._core.text import quote

# The default significance level, which gives 95% confidence intervals.
ALPHA = 0.05
# In a sum of a million fractions, this many significant digits do not depend on the order of
# addition.
STABLE_DIGITS = 10


def divide(numerators: Floats, denominators: Floats) -> Floats:
    """Divide element by element, giving 0 where the denominator is not positive."""
    ratios: Floats = numerators / np.where(denominators > 0, denominators, np.inf)
    return ratios


def round_significant(numbers: Floats, digits: int) -> Floats:
    """Round to `digits` significant digits, but leave whole numbers unchanged."""
    is_fraction = numbers != np.round(numbers)
    if not is_fraction.any():
        return numbers
    magnitudes = np.abs(np.where(is_fraction, numbers, 1.0))
    decimal_places = np.clip(digits - 1 - np.floor(np.log10(magnitudes)), 0, 300)
    scale = 10.0**decimal_places
    return np.where(is_fraction, np.round(numbers * scale) / scale, numbers)


def strip_summation_error(sums: Floats) -> Floats:
    """Round away the last digits of floating-point sums, which depend on the order of addition.

    Those digits would otherwise decide ties: 1.4999999999999998 rounds to 1, but 1.5 rounds to 2.
    A sum is rounded to `STABLE_DIGITS` digits if that changes it by a relative 1e-13 at most, and
    otherwise to 14 digits. Both changes are below the tolerance for equality used elsewhere.
    """
    rounded = round_significant(sums, STABLE_DIGITS)
    is_close = np.abs(rounded - sums) <= 1e-13 * np.abs(sums)
    return np.where(is_close, rounded, round_significant(sums, 14))


def round_half_stably(numbers: Floats) -> Floats:
    """Round to whole numbers, treating a value within summation error of a half as that half."""
    return np.round(round_significant(np.asarray(numbers), STABLE_DIGITS))


@cache
def z_critical(tail_probability: float) -> float:
    """Return the normal critical value z with P(Z > z) = `tail_probability`: 1.96 for 0.025."""
    from scipy.special import ndtri  # Slow to import.

    return float(-ndtri(tail_probability))


def korn_graubard_factor(df: Floats, alpha: float) -> Floats:
    """Return (z / t)², the degrees-of-freedom adjustment of Korn and Graubard (1998).

    z and t are the two-sided critical values at level `alpha` of the normal distribution and of
    Student's t with `df` degrees of freedom. Multiplying an effective sample size by this factor,
    which is below 1, allows for its variance having been estimated from few clusters.
    """
    from scipy.special import stdtrit  # Slow to import.

    factor: Floats = (z_critical(alpha / 2) / stdtrit(df, alpha / 2)) ** 2
    return factor


def check_same_order(arrays: Iterable[tuple[str, Any]]) -> None:
    """Raise an error if two pandas inputs have the same index labels in different orders.

    fairsect pairs the rows of its inputs by position, whereas pandas would pair them by label.
    `arrays` holds (name, array) pairs, and the names appear in the error.
    """
    pd = sys.modules.get("pandas")
    if pd is None:  # No input can be a pandas object unless pandas has been imported.
        return
    indexes = [
        (name, array.index) for name, array in arrays if isinstance(array, pd.Series | pd.DataFrame)
    ]
    for (first_name, first), (second_name, second) in combinations(indexes, 2):
        if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
            continue
        if first.isin(second).all() and second.isin(first).all():
            raise FairsectError(
                f"{quote(first_name)} and {quote(second_name)} have the same index labels in "
                "different orders, so it is unclear which rows belong together.",
                "align them with .reindex(), or pass .to_numpy() to pair them by position.",
            )
