"""What both the metrics and the inference on them need."""

import sys
from collections.abc import Iterable
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats
from fairsect._core.text import quote

# MERGED from _core.arithmetic:
# What both the metrics and the inference on them need.


# One minus the default confidence.
ALPHA = 0.05
# The digits of a sum of a million fractions that do not depend on the order of adding.
STABLE_DIGITS = 10


def divide(numerators: Floats, denominators: Floats) -> Floats:
    """Ratios, with 0 for an empty denominator."""
    ratios: Floats = numerators / np.where(denominators > 0, denominators, np.inf)
    return ratios


def round_significant(numbers: Floats, digits: int) -> Floats:
    """Fractions rounded to so many significant digits. Whole numbers stay as they are."""
    is_fraction = numbers != np.round(numbers)
    if not is_fraction.any():
        return numbers
    sizes = np.abs(np.where(is_fraction, numbers, 1.0))
    scale = 10.0 ** np.clip(digits - 1 - np.floor(np.log10(sizes)), 0, 300)
    return np.where(is_fraction, np.round(numbers * scale) / scale, numbers)


def strip_summation_error(sums: Floats) -> Floats:
    """Sums of fractions, without the last digits, which depend on the order of adding.

    Those digits would decide ties, as where 1.4999999999999998 rounds to 1 and 1.5 to 2. No sum
    moves by more than 1e-13 of itself, which is well within what counts as equal elsewhere.
    """
    short = round_significant(sums, STABLE_DIGITS)
    return np.where(
        np.abs(short - sums) <= 1e-13 * np.abs(sums), short, round_significant(sums, 14)
    )


def round_half_stably(numbers: Floats) -> Floats:
    """Rounding that takes a half the same way, whatever error a long sum has left in it."""
    return np.round(round_significant(np.asarray(numbers), STABLE_DIGITS))


@cache
def z_above(error: float) -> float:
    """The normal quantile that leaves this much above it."""
    from scipy.special import ndtri  # Slow to import.

    return float(-ndtri(error))


def korn_graubard_factor(freedom: Floats, alpha: float) -> Floats:
    """(z/t)²: the part of an effective size that is left where its variance is itself estimated."""
    from scipy.special import stdtrit  # Slow to import.

    factor: Floats = (z_above(alpha / 2) / stdtrit(freedom, alpha / 2)) ** 2
    return factor


# MERGED from _core.pairing:
# Arrays are paired by position, which pandas objects must not contradict.


def check_same_order(arrays: Iterable[tuple[str, Any]]) -> None:
    """Refuse named arrays that pandas would pair one way and their positions another."""
    if (pd := sys.modules.get("pandas")) is None:
        return
    indexed = [(name, a.index) for name, a in arrays if isinstance(a, pd.Series | pd.DataFrame)]
    for (name, a), (other, b) in combinations(indexed, 2):
        comparable = len(a) == len(b) and a.nlevels == b.nlevels
        if comparable and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
            raise FairsectError(
                f"{quote(name)} and {quote(other)} have the same index labels in different "
                "orders, so it is unclear which rows belong together.",
                "align them with .reindex(), or pass .to_numpy() to pair them by position.",
            )
