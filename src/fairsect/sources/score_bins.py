"""Finding each row's score bin inside the query.

Calibration, ROC AUC and the curve of every cut-off are computed from a fine histogram of each
score, which the table keeps as `Bands`. The bins do not depend on the data, so that tables can be
added. Each bin starts at a round decimal, its *edge*, and the bins narrow toward 0 and toward 1:

    … 0.0011  0.0012 … 0.099  0.1  0.11 … 0.9  0.901 … 0.99  0.9901 … 1  1.01 … 849  850 …

The query also sums each score's distance above its edge, which gives the mean score of every bin.
"""

import narwhals as nw

from fairsect.sources.source import Frame
from fairsect.table.bands import FINEST_NEAR_0, FINEST_NEAR_1, LARGEST_SCORE, MORE_DIGITS_FROM

# The columns that `with_score_bin` reads and adds.
SCORE, EDGE, STEPS = "score", "edge", "steps"
# A score's distance above its edge is a whole number of steps. Whole numbers have the same sum in
# any order, so an engine may use all its threads.
STEPS_PER_BIN = 1_000_000

# The lowest score, the upper limit and the bins per unit of the ranges where most scores lie. The
# first range that fits applies, and spares the row a logarithm.
_COMMON_RANGES = ((0.1, 0.9, 100.0), (0.01, 0.99, 1000.0))
# Stops the rounding error of a logarithm from putting a score in the bins of the wrong decade.
_NUDGE = 1e-12


def with_score_bin(rows: Frame, *, single_precision: bool, weight: nw.Expr | None) -> Frame:
    """Add the columns `EDGE` and `STEPS` (times the weight) for the column `SCORE`.

    With b bins per unit, the edge is floor(score × b) / b. That quotient is exactly the float that
    its decimal spells. The floor is found by rounding and then comparing the score with the edge,
    so a score reaches an edge exactly when it would reach that number as a threshold.
    """
    score, per_unit, scaled = nw.col(SCORE), nw.col("per_unit"), nw.col("scaled")
    nearest, floor = nw.col("nearest"), nw.col("floor")
    large_score = score.clip(-LARGEST_SCORE, LARGEST_SCORE)
    nearest_edge = nearest / per_unit
    steps = _round_half_up((scaled - floor) * STEPS_PER_BIN)
    if single_precision:  # As for a threshold: 0.7 is 0.69999999, which must still reach 0.7.
        nearest_edge = nearest_edge.clip(-3e38, 3e38).cast(nw.Float32).cast(nw.Float64)
        steps = nw.when(score == nearest_edge).then(0.0).otherwise(steps)
    else:  # No float holds a tenth, so an edge of 1,000 or more may be a last digit too high.
        large_score = large_score + large_score.abs() * 5e-16
    adjusted = nw.when(score.abs() >= 1000).then(large_score).otherwise(score)
    rows = rows.with_columns(adjusted.alias(SCORE))

    distance = _distance_from_0_or_1(score)
    # An eager engine would compute it at each use, and a lazy one only for the rows that need it.
    if isinstance(rows, nw.DataFrame):
        rows = rows.with_columns(distance=distance)
        distance = nw.col("distance")
    # Each of these columns uses those before it.
    columns = {
        "per_unit": _bins_per_unit(score, distance),
        "scaled": score * per_unit,
        "nearest": _round_half_up(scaled),
        "floor": nearest - (score < nearest_edge).cast(nw.Float64),
        STEPS: steps if weight is None else steps * weight,
        EDGE: floor / per_unit,
    }
    for name, column in columns.items():
        rows = rows.with_columns(**{name: column})
    return rows


def _distance_from_0_or_1(score: nw.Expr) -> nw.Expr:
    """The distance that sets a bin's width: from 1 for scores in [0.5, 1), and otherwise from 0."""
    from_one = (1 - score) * (1 + _NUDGE) + FINEST_NEAR_1 * (score > 1 - 1e-15).cast(nw.Float64)
    from_zero = (score - score.abs() * _NUDGE).abs() + FINEST_NEAR_0
    return nw.when((score >= 0.5) & (score < 1)).then(from_one).otherwise(from_zero)


def _bins_per_unit(score: nw.Expr, distance: nw.Expr) -> nw.Expr:
    """One over the bin's width: the power of ten that keeps 1 to 3 digits of the distance."""
    power = distance.log(10).floor().cast(nw.Float64) * -1
    for exponent in MORE_DIGITS_FROM:
        power = power + (distance >= 10.0**exponent).cast(nw.Float64)
    per_unit = 10.0**power
    for low, high, common in reversed(_COMMON_RANGES):
        per_unit = nw.when((score >= low) & (score < high)).then(common).otherwise(per_unit)
    return per_unit


def _round_half_up(numbers: nw.Expr) -> nw.Expr:
    return (numbers + 0.5).floor().cast(nw.Float64)
