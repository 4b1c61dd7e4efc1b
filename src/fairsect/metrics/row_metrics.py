"""A user's own function as a base metric, which needs the rows in memory."""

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


@dataclass(frozen=True)
class FunctionMetric(ValueMetric):
    """A function of (y_true, y_pred), such as scikit-learn's."""

    function: Callable[..., float] | None
    # A dict may have given the metric another `name`.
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
        # A lambda would keep a report from being pickled.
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
            *own, (everyone, _) = (self._call(rows, model, span) for span in _spans(rows, members))
            values, undefined = zip(*own, strict=True)
            if totals[PEOPLE, members].any() and all(undefined) and math.isnan(everyone):
                raise FairsectError(
                    f"{self.name} works on no subgroup, which all have {undefined[0]}.",
                    "give a function of (y_true, y_pred), and any sample_weight, that gives a "
                    "number.",
                )
            yield Computed(np.array(values), everyone, undefined)

    def _call(self, rows: Rows, model: str, span: slice) -> tuple[float, str | None]:
        assert self.function is not None
        if span.start == span.stop:
            return math.nan, Why.NOBODY(among="")
        each = np.repeat(np.arange(span.start, span.stop), rows.counts[span])
        weights = {"sample_weight": rows.weights[each]} if rows.weighted else {}
        try:
            with warnings.catch_warnings():
                # scikit-learn warns, and then returns 0, where a metric is undefined.
                warnings.filterwarnings("error", ".*(ill-defined|not well-defined|not defined)")
                labels, outputs = rows.labels[each], rows.outputs[model][each]
                value = float(self.function(labels, outputs, **weights))
        except (ValueError, TypeError, ArithmeticError, Warning) as error:
            first_line = str(error).partition("\n")[0]
            return math.nan, Why.FUNCTION_FAILED(error=first_line[:120].rstrip("."))
        return (value, None) if math.isfinite(value) else (math.nan, Why.NOT_FINITE())


def function_metric(function: Callable[..., float], name: str | None = None) -> FunctionMetric:
    function_name = getattr(function, "__name__", None) or getattr(
        getattr(function, "func", None), "__name__", "metric"
    )
    # A function called mean_squared_error need not be ours, so it takes that name only if asked.
    return FunctionMetric(name or f"{function_name}()", function, function_name)


def named_functions(functions: Mapping[object, object]) -> Iterator[FunctionMetric]:
    """A dict of metrics, as fairlearn takes it."""
    for name, function in functions.items():
        if not (callable(function) and isinstance(name, str) and name.strip()):
            raise FairsectError(
                f"a dict of metrics holds functions by name, and not {name!r}: {function!r}.",
                "give built-in metrics beside it, as in metric=['tpr', {'mine': function}].",
            )
        yield function_metric(function, name)


def totals_of_rows(table: Table, model: str) -> tuple[Floats, Floats]:
    """Of the rows that have a label and this model's output, and of the others."""
    rows = _rows(table).of(model)
    size = len(table.subgroups)
    seen = [np.bincount(rows.subgroups, rows.counts * rows.weights**m, size) for m in MEASURES]
    lost = np.empty((ROWS + 1, size))
    lost[:ROWS] = np.maximum(table[TOTALS] + table[PARTIAL_TOTALS][:ROWS] - seen, 0)
    lost[ROWS] = table[INCOMPLETE][:, 0] - np.bincount(rows.subgroups, ~rows.complete, size)
    return np.array(seen, float), lost


def _rows(table: Table) -> Rows:
    assert table.rows is not None
    return table.rows


def _spans(rows: Rows, members: Indices) -> list[slice]:
    """The rows of each of a stratum's subgroups, and then those of all of them."""
    starts, ends = (np.searchsorted(rows.subgroups, members, side) for side in ("left", "right"))
    return [*map(slice, starts, ends), slice(starts[0], ends[-1])]
