"""The two base metrics that read individual rows: a user's function, and ROC AUC.

A **user's function**, such as one from `sklearn.metrics`, is called as `function(y_true, y_pred)`
once for each subgroup, and once for the whole stratum. It needs the rows in memory (`Table.rows`),
and it has no standard errors. If the function fails on a subgroup, that subgroup's value is
undefined and the error is the reason.

**ROC AUC** is computed as the Mann–Whitney statistic: the weighted share of (positive, negative)
pairs in which the positive has the higher score, with ties counted as ½. Its standard error is that
of Hanley and McNeil (1982). If the table has the rows, the AUC is exact. Otherwise it comes from
the sums by score bin. Pairs from different bins are still ordered exactly, but the order within a
bin has to be estimated, so the result then includes a bound on that error.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, factorize_rows
from fairsect.metrics.metric import Direction
from fairsect.metrics.values import BandMetric, Computed, ValueMetric
from fairsect.table.design import Design
from fairsect.table.statistics import (
    INCOMPLETE,
    MEASURES,
    NEGATIVE,
    OFFSET,
    PARTIAL_TOTALS,
    PEOPLE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
    Bands,
    Rows,
    band_widths,
)
from fairsect.table.sums import Table

# Where a metric is undefined, scikit-learn gives a warning like these and then returns 0.
_UNDEFINED_WARNING = ".*(ill-defined|not well-defined|not defined)"
# A reason quotes at most this many characters of the function's error.
_MAX_ERROR_LENGTH = 120
# An AUC's t interval has as many degrees of freedom as there are people, but at least this many.
_MIN_DF = 5


@dataclass(frozen=True)
class FunctionMetric(ValueMetric):
    """A base metric that calls a user's function of (y_true, y_pred).

    Attributes:
        function: The function, or None in the copy that a result stores.
        function_name: The function's name in Python. The metric's `name` may be a dict's key.
    """

    function: Callable[..., float] | None
    function_name: str

    needs_rows = True
    label = "as it is"
    why_no_errors = "nothing is known of a function's sampling error"

    @property
    def formula(self) -> str:
        return f"{self.function_name}(y_true, y_pred)"

    @property
    def words(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        return self.name

    def for_results(self) -> "FunctionMetric":
        # A report that held a lambda could not be pickled.
        return replace(self, function=None)

    def require(self, design: Design) -> None:
        if not design.keeps_rows:
            raise FairsectError(
                f"{self.name} needs the rows, and a table has only sums.", "audit the rows."
            )

    def models(self, table: Table) -> Sequence[str]:
        return list(_rows(table).outputs)

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        return _totals_of_rows(table, model)

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        rows = _rows(table).of(model)
        for members in strata:
            # The rows are sorted by subgroup, so each subgroup and each stratum is one slice.
            starts = np.searchsorted(rows.subgroups, members, "left")
            stops = np.searchsorted(rows.subgroups, members, "right")
            values, reasons = [], []
            for start, stop in zip(starts, stops, strict=True):
                value, reason = self._evaluate(rows, model, start, stop)
                values.append(value)
                reasons.append(reason)
            overall, _ = self._evaluate(rows, model, starts[0], stops[-1])
            if totals[PEOPLE, members].any() and all(reasons) and math.isnan(overall):
                raise FairsectError(
                    f"{self.name} works on no subgroup, which all have {reasons[0]}.",
                    "give a function that takes (y_true, y_pred) and returns a number. With "
                    "weights, it must also take sample_weight.",
                )
            yield Computed(np.array(values), overall, tuple(reasons))

    def _evaluate(self, rows: Rows, model: str, start: int, stop: int) -> tuple[float, str | None]:
        """Return (the function's value on these rows, None), or (NaN, why it is undefined)."""
        assert self.function is not None
        if start == stop:
            return math.nan, Why.NOBODY(among="")
        # A row with a count is passed that many times.
        indices = np.repeat(np.arange(start, stop), rows.counts[start:stop])
        labels, outputs = rows.labels[indices], rows.outputs[model][indices]
        keywords = {"sample_weight": rows.weights[indices]} if rows.weighted else {}
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", _UNDEFINED_WARNING)
                value = float(self.function(labels, outputs, **keywords))
        except (ValueError, TypeError, ArithmeticError, Warning) as error:
            first_line = str(error).partition("\n")[0]
            return math.nan, Why.FUNCTION_FAILED(error=first_line[:_MAX_ERROR_LENGTH].rstrip("."))
        if not math.isfinite(value):
            return math.nan, Why.NOT_FINITE()
        return value, None


def function_metric(function: Callable[..., float], name: str | None = None) -> FunctionMetric:
    """Return a user's function as a metric.

    The default name ends in "()", so that a function called `log_loss` is not mistaken for the
    built-in metric of that name.
    """
    function_name = getattr(function, "__name__", None)
    if not function_name:
        # A `functools.partial` keeps the function that it wraps in `func`.
        function_name = getattr(getattr(function, "func", None), "__name__", "metric")
    return FunctionMetric(name or f"{function_name}()", function, str(function_name))


def named_functions(functions: Mapping[object, object]) -> Iterator[FunctionMetric]:
    """Yield the metrics in a dict from names to functions, as fairlearn takes them."""
    for name, function in functions.items():
        if not (callable(function) and isinstance(name, str) and name.strip()):
            raise FairsectError(
                f"a dict of metrics holds functions by name, and not {name!r}: {function!r}.",
                "list built-in metrics outside the dict, as in metric=['tpr', {'mine': function}].",
            )
        yield function_metric(function, name)


@dataclass(frozen=True)
class RocAuc(BandMetric):
    """The probability that a random positive has a higher score than a random negative."""

    formula = "P(a positive's score > a negative's), with ties counted as ½"
    words = "ROC AUC"
    prefers_rows = True

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        return _totals_of_rows(table, model) if table.rows else super().totals(table, model)

    def compute(
        self, table: Table, model: str, totals: Floats, strata: Sequence[Indices]
    ) -> Iterator[Computed]:
        all_cells = _rows_as_cells(table.rows, model) if table.rows else table.bands[model].labelled
        for members in strata:
            cells = all_cells.within(members)
            estimates = _estimate_auc(cells, len(members))
            overall = _estimate_auc(replace(cells, subgroups=np.zeros_like(cells.subgroups)), 1)
            bounds = np.append(estimates.error_bounds, overall.error_bounds)
            yield Computed(
                values=estimates.auc,
                everyone=overall.auc.item(),
                undefined=tuple(map(_why_undefined, estimates.auc, estimates.positives)),
                # An interval extends about two standard errors, so this widens it by the bound.
                errors=_hanley_mcneil_errors(estimates) + estimates.error_bounds / 2,
                df=np.maximum(totals[PEOPLE, members], _MIN_DF),
                error_bounds=None if table.rows else bounds,
            )


ROC_AUC = RocAuc(
    "roc_auc",
    aliases=("auc",),
    description="How often the model scores a positive case above a negative one.",
    span=(0, 1),
    better=Direction.HIGHER,
)


def _totals_of_rows(table: Table, model: str) -> tuple[Floats, Floats]:
    """Return the totals of the rows that have a label and this model's output, and of the others.

    Both are shaped (measure, subgroup). The second has ROWS as an extra measure.
    """
    rows = _rows(table).of(model)
    count = len(table.subgroups)
    # The measures PEOPLE, WEIGHT and SQUARED_WEIGHT are the weight to the powers 0, 1 and 2.
    used = np.array(
        [
            np.bincount(rows.subgroups, rows.counts * rows.weights**power, count)
            for power in MEASURES
        ],
        float,
    )
    left_out = np.empty((ROWS + 1, count))
    left_out[:ROWS] = np.maximum(table[TOTALS] + table[PARTIAL_TOTALS][:ROWS] - used, 0)
    incomplete_but_used = np.bincount(rows.subgroups, ~rows.complete, count)
    left_out[ROWS] = table[INCOMPLETE][:, 0] - incomplete_but_used
    return used, left_out


def _rows(table: Table) -> Rows:
    assert table.rows is not None
    return table.rows


class _Estimates(NamedTuple):
    """The subgroups' AUCs, and what their standard errors need. Each is shaped (subgroup,)."""

    # NaN for a subgroup that lacks one of the classes.
    auc: Floats
    # The largest error that binning can cause.
    error_bounds: Floats
    # Kish's effective sample sizes of the two classes.
    negatives: Floats
    positives: Floats


def _rows_as_cells(rows: Rows, model: str) -> Bands:
    """Return one cell for every row, with the rank of its score as the edge and with no offsets."""
    rows = rows.of(model)
    ranks = np.unique(rows.outputs[model], return_inverse=True)[1]
    measures = np.stack([rows.counts * rows.weights**power for power in MEASURES])
    return Bands(rows.subgroups, ranks, rows.positive.astype(np.intp), measures)  # type: ignore[arg-type]


def _estimate_auc(cells: Bands, subgroup_count: int) -> _Estimates:
    """Return each subgroup's AUC by the Mann–Whitney formula.

    Let p and q be a bin's shares of the subgroup's positives and negatives, and Q the share of
    negatives in lower bins. Then AUC = Σ p·(Q + q·c) over the bins, where c is the concordance of
    the pairs within the bin. If the cells are single rows, a bin holds only ties, and c is ½.
    """
    is_exact = len(cells.sums) <= OFFSET
    ranks = cells.edges if is_exact else np.unique(cells.edges, return_inverse=True)[1]
    # Number the (subgroup, bin) combinations in ascending order.
    bin_of_cell, first_cell = factorize_rows([cells.subgroups, ranks], len(ranks))  # type: ignore[list-item]
    subgroup_of_bin = cells.subgroups[first_cell]
    bin_count = len(first_cell)

    def by_label_and_bin(measure: int) -> Floats:
        sums = np.bincount(2 * bin_of_cell + cells.labels, cells.sums[measure], 2 * bin_count)
        return np.asarray(sums, float).reshape(-1, 2).T

    def by_subgroup(by_bin: Floats) -> Floats:
        return np.asarray(np.bincount(subgroup_of_bin, by_bin, subgroup_count), float)

    weights = by_label_and_bin(WEIGHT)
    class_weights = np.stack([by_subgroup(by_bin) for by_bin in weights])
    # One cumulative sum runs over all subgroups. Using shares rather than weights keeps a heavy
    # subgroup from costing a light one its precision. Each earlier subgroup with negatives adds 1.
    negative_shares, positive_shares = divide(weights, class_weights[:, subgroup_of_bin])
    has_negatives = class_weights[NEGATIVE] > 0
    earlier_subgroups = (np.cumsum(has_negatives) - has_negatives)[subgroup_of_bin]
    negatives_below = np.cumsum(negative_shares) - negative_shares - earlier_subgroups

    if is_exact:
        concordance, max_error = np.full(bin_count, 0.5), np.zeros(bin_count)
    else:
        edges = cells.edges[first_cell]
        widths = band_widths(edges)
        positions = np.clip(divide(by_label_and_bin(OFFSET), weights) / widths, 0, 1)
        concordance, max_error = _concordance_within_bins(positions, by_label_and_bin(ROWS))
        # Just under 1, a bin spans so few floats that the positions within it are unreliable.
        is_unreliable = widths < 1e-13 * edges
        max_error = np.where(is_unreliable, np.maximum(concordance, 1 - concordance), max_error)

    auc = by_subgroup(positive_shares * (negatives_below + negative_shares * concordance))
    squared_weights = np.stack([by_subgroup(by_bin) for by_bin in by_label_and_bin(SQUARED_WEIGHT)])
    kish_sizes = divide(class_weights**2, squared_weights)
    return _Estimates(
        auc=np.where(class_weights.all(axis=0), np.clip(auc.round(12), 0, 1), np.nan),
        error_bounds=by_subgroup(positive_shares * negative_shares * max_error),
        negatives=kish_sizes[NEGATIVE],
        positives=kish_sizes[POSITIVE],
    )


def _concordance_within_bins(positions: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Estimate how often a positive outranks a negative in the same bin, and bound the error.

    `positions` is each class's mean position in the bin, from 0 at its lower edge to 1 at its upper
    edge, and `rows` is the number of rows. Both are shaped (label, bin).

    If the positives' mean exceeds the negatives' mean by d, the concordance must lie between
    max(d, 0) and min(1 + d, 1). The estimate is a tanh curve in d, which is about ½ + d when both
    classes have many rows. The error bound is its distance to the further limit.
    """
    difference = (positions[POSITIVE] - positions[NEGATIVE]).round(9)
    spread = np.sqrt(np.maximum(2 - divide(np.ones(1), rows).sum(axis=0), 0) / 8)
    advantage = np.where(spread > 0, np.tanh(divide(difference, spread)), np.sign(difference))
    lowest, highest = np.maximum(difference, 0), np.minimum(1 + difference, 1)
    concordance = np.clip(0.5 + 0.5 * advantage, lowest, highest)
    # The order is known if each class has a single score in the bin. That is so if the class has
    # one row there, or if its mean is the bin's lower edge.
    is_known = ((rows <= 1) | (positions == 0)).all(axis=0)
    concordance = np.where(is_known, 0.5 + 0.5 * np.sign(difference), concordance)
    max_error = np.maximum(concordance - lowest, highest - concordance)
    return concordance, np.where(is_known, 0, max_error)


def _hanley_mcneil_errors(estimates: _Estimates) -> Floats:
    """Return the standard errors of Hanley and McNeil (1982), at the effective sample sizes.

    For an AUC of A from m positives and n negatives, with Q₁ = A/(2 − A) and Q₂ = 2A²/(1 + A):

        variance = (A(1 − A) + (m − 1)(Q₁ − A²) + (n − 1)(Q₂ − A²)) / (mn)
    """
    negatives, positives = estimates.negatives, estimates.positives
    # Shrink the AUC toward ½, so that an AUC of 0 or 1 from a few people has a non-zero error.
    smaller_class = np.minimum(negatives, positives)
    auc = (estimates.auc * smaller_class + 1) / (smaller_class + 2)
    # The formula assumes an AUC of at least ½. Reversing the score does not change its precision.
    auc = np.maximum(auc, 1 - auc)
    q1 = auc / (2 - auc)
    q2 = 2 * auc * auc / (1 + auc)
    numerator = (
        auc * (1 - auc) + (positives - 1) * (q1 - auc * auc) + (negatives - 1) * (q2 - auc * auc)
    )
    return np.sqrt(divide(numerator, positives * negatives))


def _why_undefined(auc: float, positives: float) -> str | None:
    """Return which class a subgroup lacks if its AUC is undefined, or else None."""
    if not np.isnan(auc):
        return None
    return Why.NOBODY(among=" labelled negative" if positives else " labelled positive")
