"""Each row's band of a score, worked out inside the query. `table.bands` describes the bands."""

import narwhals as nw

from fairsect.sources.source import Frame
from fairsect.table.bands import FINEST_NEAR_0, FINEST_NEAR_1, LARGEST_SCORE, MORE_DIGITS_FROM

SCORE, EDGE, STEPS = "score", "edge", "steps"
# A score's place in its band is a whole number of steps. Whole numbers add up to the same in any
# order, so an engine may use all its threads.
STEPS_IN_A_BAND = 1_000_000

# From, to, and the bands in one unit. The first that fits holds, and spares the row a logarithm.
_USUAL = ((0.1, 0.9, 100.0), (0.01, 0.99, 1000.0))
# So that a logarithm's last digit cannot put a score in the bands of the wrong decade.
_NUDGE = 1e-12


def with_band(rows: Frame, *, single_precision: bool, weight: nw.Expr | None) -> Frame:
    """The rows with their EDGE and their weighted STEPS above it, from the column SCORE.

    An edge is a whole number over the bands in one unit. That is the very float which its decimal
    spells, so a score reaches an edge just when it reaches that threshold.
    """
    names = (SCORE, "per_unit", "scaled", "nearest", "whole")
    score, per_unit, scaled, nearest, whole = map(nw.col, names)
    large = score.clip(-LARGEST_SCORE, LARGEST_SCORE)
    edge = nearest / per_unit
    steps = _rounded((scaled - whole) * STEPS_IN_A_BAND)
    if single_precision:  # As for a threshold: 0.7 is 0.69999999, which must still reach 0.7.
        edge = edge.clip(-3e38, 3e38).cast(nw.Float32).cast(nw.Float64)
        steps = nw.when(score == edge).then(0.0).otherwise(steps)
    else:  # No float holds a tenth, so an edge of 1,000 or more may be a last digit too high.
        large = large + large.abs() * 5e-16
    rows = rows.with_columns(nw.when(score.abs() >= 1000).then(large).otherwise(score).alias(SCORE))
    distance = _distance(score)
    # An eager engine would work it out at each use, and a lazy one only for the rows that need it.
    if isinstance(rows, nw.DataFrame):
        rows, distance = rows.with_columns(distance=distance), nw.col("distance")
    for name, column in {
        "per_unit": _bands_in_a_unit(score, distance),
        "scaled": score * per_unit,
        "nearest": _rounded(scaled),
        "whole": nearest - (score < edge).cast(nw.Float64),
        STEPS: steps if weight is None else steps * weight,
        EDGE: whole / per_unit,
    }.items():
        rows = rows.with_columns(**{name: column})
    return rows


def _distance(score: nw.Expr) -> nw.Expr:
    """From 0 or, just under 1, from 1."""
    under_one = (1 - score) * (1 + _NUDGE) + FINEST_NEAR_1 * (score > 1 - 1e-15).cast(nw.Float64)
    from_zero = (score - score.abs() * _NUDGE).abs() + FINEST_NEAR_0
    return nw.when((score >= 0.5) & (score < 1)).then(under_one).otherwise(from_zero)


def _bands_in_a_unit(score: nw.Expr, distance: nw.Expr) -> nw.Expr:
    power = distance.log(10).floor().cast(nw.Float64) * -1
    for least in MORE_DIGITS_FROM:
        power = power + (distance >= 10.0**least).cast(nw.Float64)
    bands = 10.0**power
    for low, high, usual in reversed(_USUAL):
        bands = nw.when((score >= low) & (score < high)).then(usual).otherwise(bands)
    return bands


def _rounded(numbers: nw.Expr) -> nw.Expr:
    return (numbers + 0.5).floor().cast(nw.Float64)
