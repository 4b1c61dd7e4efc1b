"""The catalogue of built-in base metrics, and the lookup from a user's argument to metrics.

`read_metrics` turns names and functions into `Metric` objects, `choose_metrics` checks them against
a table's design, and `measure` computes them for every subgroup.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from fairsect._core.arrays import ALPHA
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key
from fairsect._core.text import as_tuple, fold, quote, suggestion
from fairsect.metrics.calibration import (
    CALIBRATION_ERROR,
    CALIBRATION_GAP,
    MEAN_RESIDUAL,
    OBSERVED_OVER_EXPECTED,
    MeanCalibration,
)
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import FPR, RATE_METRICS, SELECTION_RATE, TPR, RateMetric
from fairsect.metrics.row_metrics import ROC_AUC, FunctionMetric, function_metric, named_functions
from fairsect.metrics.values import MEAN_METRICS, MeanMetric, ValueMetric, mean_of, values_of
from fairsect.table.design import Design
from fairsect.table.sums import Table

# The docs list the metrics in this order.
BAND_METRICS = (CALIBRATION_GAP, CALIBRATION_ERROR, OBSERVED_OVER_EXPECTED, ROC_AUC)
METRICS: tuple[Metric, ...] = (*RATE_METRICS, *MEAN_METRICS, *BAND_METRICS)

_BY_NAME: dict[str, tuple[Metric, ...]] = {
    **{name: (metric,) for metric in METRICS for name in (metric.name, *metric.aliases)},
    "equalized_odds": (TPR, FPR),
}


def read_metrics(metrics: Any) -> tuple[Metric, ...]:
    """Return the distinct metrics that a `metric` argument asks for, in the order given.

    The argument is a name, a function, a dict of functions by name, a `Metric`, or a list of these.
    """
    requested = (metric for item in as_tuple(metrics) for metric in _read_item(item))
    distinct = tuple(dict.fromkeys(requested))
    _check_names_differ(distinct)
    return distinct


def require_rate(metrics: object, who_takes: str) -> tuple[RateMetric, ...]:
    """Read a `metric` argument as `read_metrics` does, and refuse any metric that is not a rate.

    `who_takes` is the subject and verb for the error message, such as "a search takes".
    """
    rates = []
    for metric in read_metrics(metrics):
        if not isinstance(metric, RateMetric):
            name = "a function" if isinstance(metric, FunctionMetric) else metric.name
            raise FairsectError(
                f"{name} is not a rate of decisions, and {who_takes} only those.",
                "use a rate such as tpr. audit, check and score take every kind of metric.",
            )
        rates.append(metric)
    return tuple(rates)


def choose_metrics(metrics: Any, design: Design) -> tuple[Metric, ...]:
    """Return the requested metrics, after checking that a table of this design supports them.

    With none requested, return the default rates and the metrics that the table was made for.
    """
    requested = read_metrics(metrics)
    if requested:
        for metric in requested:
            metric.require(design)
        return requested
    rates = default_rates(design) if design.models else ()
    mean_names = [name for _, name in design.means]
    return rates + read_metrics([*mean_names, *design.band_metrics])


def default_rates(design: Design) -> tuple[RateMetric, ...]:
    """Return the selection rate, with TPR and FPR if there are both labels and decisions."""
    has_both = design.labelled and not design.labels_alone
    return (SELECTION_RATE, TPR, FPR) if has_both else (SELECTION_RATE,)


def means_to_sum(
    metrics: Iterable[Metric], scores: Sequence[str], *, clustered: bool
) -> list[tuple[str, MeanMetric]]:
    """Return the distinct (column, mean) pairs that a table must sum to support these metrics.

    `scores` are the models' score columns. Calibration normally reads the sums by score bin, but
    with clusters it also needs the residual, score − label, summed within each cluster.
    """
    means: list[tuple[str, MeanMetric]] = []
    for metric in metrics:
        if isinstance(metric, MeanMetric):
            columns = [metric.column] if metric.column else scores
            means += [(column, metric) for column in columns]
        elif clustered and isinstance(metric, MeanCalibration):
            means += [(score, MEAN_RESIDUAL) for score in scores]
    return list(dict.fromkeys(means))


def measure(
    table: Table,
    metrics: Sequence[Metric],
    min_size: int = 1,
    reference: Key | None = None,
    alpha: float = ALPHA,
) -> Iterator[Disaggregated]:
    """Yield the subgroups' values for every model, metric and stratum. Rates come first."""
    rates = [metric for metric in metrics if isinstance(metric, RateMetric)]
    value_metrics = [metric for metric in metrics if isinstance(metric, ValueMetric)]
    values = [values_of(table, metric, min_size, reference) for metric in value_metrics]
    return chain(rates_of(table, rates, min_size, reference, alpha=alpha), *values)


def _read_item(item: Any) -> tuple[Metric, ...]:
    """Return the metrics for one item of a `metric` argument. `equalized_odds` gives two."""
    if isinstance(item, Metric):
        return (item,)
    if isinstance(item, Mapping):
        return tuple(named_functions(item))
    if callable(item):
        return (function_metric(item),)
    name = str(item)
    prefix, equals_sign, column = name.partition("=")
    if equals_sign and _normalised(prefix) == "mean":
        return (mean_of(column),)
    if _normalised(name) not in _BY_NAME:
        hint = suggestion(name, [*_BY_NAME, "mean=COLUMN"])
        raise FairsectError(f"there is no base metric {quote(name)}.", hint)
    return _BY_NAME[_normalised(name)]


def _check_names_differ(metrics: Sequence[Metric]) -> None:
    """Refuse two metrics of one name, or a function named after a built-in metric in the list."""
    hint = "give each function a different name, as in metric={'mine': function}."
    for metric in metrics:
        namesakes = _BY_NAME.get(_normalised(metric.name), ())
        if isinstance(metric, FunctionMetric) and any(other in metrics for other in namesakes):
            raise FairsectError(
                f"{quote(metric.name)} names a function, and also a built-in metric that an "
                "option or a rule asks for. Rules judge only built-in metrics.",
                hint,
            )
    if len({metric.name for metric in metrics}) < len(metrics):
        raise FairsectError("two metrics have the same name.", hint)


def _normalised(name: str) -> str:
    """Return a metric's name in lower case, with underscores for hyphens and spaces."""
    return re.sub("[- ]", "_", fold(name))
