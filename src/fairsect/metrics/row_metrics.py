"""A user's function as a base metric, such as one from `sklearn.metrics`.

The function is called as `function(y_true, y_pred)` once for each subgroup, and once for the whole
stratum. It therefore needs the rows in memory (`Table.rows`), and it has no standard errors. If the
function fails on a subgroup, that subgroup's value is undefined and the error is the reason.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.metrics.values import Computed, ValueMetric
from fairsect.table.design import Design
from fairsect.table.statistics import (
    INCOMPLETE,
    MEASURES,
    PARTIAL_TOTALS,
    PEOPLE,
    ROWS,
    TOTALS,
    Rows,
)
from fairsect.table.sums import Table

# Where a metric is undefined, scikit-learn gives a warning like these and then returns 0.
_UNDEFINED_WARNING = ".*(ill-defined|not well-defined|not defined)"
# A reason quotes at most this many characters of the function's error.
_MAX_ERROR_LENGTH = 120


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
        return totals_of_rows(table, model)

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


def totals_of_rows(table: Table, model: str) -> tuple[Floats, Floats]:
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
