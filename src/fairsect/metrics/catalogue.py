"""Every built-in base metric, and the one place where a name becomes a metric."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from fairsect._core.arrays import ALPHA
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key
from fairsect._core.text import as_tuple, fold, quote, suggestion
from fairsect.metrics.calibration import CALIBRATION_ERROR, CALIBRATION_GAP, OBSERVED_OVER_EXPECTED
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.means import MEAN_METRICS, mean_of
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import FPR, RATE_METRICS, SELECTION_RATE, TPR, RateMetric
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.metrics.row_metrics import FunctionMetric, function_metric, named_functions
from fairsect.metrics.values import ValueMetric, values_of
from fairsect.table.design import Design
from fairsect.table.sums import Table

# In the order in which the docs list them.
BAND_METRICS = (CALIBRATION_GAP, CALIBRATION_ERROR, OBSERVED_OVER_EXPECTED, ROC_AUC)
METRICS: tuple[Metric, ...] = (*RATE_METRICS, *MEAN_METRICS, *BAND_METRICS)

_BY_NAME: dict[str, tuple[Metric, ...]] = {
    **{name: (metric,) for metric in METRICS for name in (metric.name, *metric.aliases)},
    "equalized_odds": (TPR, FPR),
}


def read_metrics(metrics: Any) -> tuple[Metric, ...]:
    """The metrics of any kind that some names, functions and dicts of functions stand for."""
    found = tuple(dict.fromkeys(each for metric in as_tuple(metrics) for each in _read(metric)))
    hint = "give each function a name of its own, as in metric={'mine': function}."
    for function in (metric for metric in found if isinstance(metric, FunctionMetric)):
        if any(built_in in found for built_in in _BY_NAME.get(_normal_name(function.name), ())):
            raise FairsectError(
                f"{quote(function.name)} names a function, and also a built-in metric that an "
                "option or a rule asks for. Rules judge only built-in metrics.",
                hint,
            )
    if len({metric.name for metric in found}) < len(found):
        raise FairsectError("two metrics have the same name.", hint)
    return found


def require_rate(metrics: object, who_takes: str) -> tuple[RateMetric, ...]:
    """The same, where only rates will do."""
    rates = []
    for each in read_metrics(metrics):
        if not isinstance(each, RateMetric):
            name = "a function" if isinstance(each, FunctionMetric) else each.name
            raise FairsectError(
                f"{name} is not a rate of decisions, and {who_takes} only those.",
                "use a rate such as tpr. audit, check and score take every kind of metric.",
            )
        rates.append(each)
    return tuple(rates)


def choose_metrics(metrics: Any, design: Design) -> tuple[Metric, ...]:
    """The metrics asked for, or the default ones, checked against what the data holds."""
    chosen = read_metrics(metrics)
    if not chosen:
        kept = read_metrics([*(name for _, name in design.means), *design.band_metrics])
        return (default_rates(design) if design.models else ()) + kept
    for metric in chosen:
        metric.require(design)
    return chosen


def default_rates(design: Design) -> tuple[RateMetric, ...]:
    has_both = design.labelled and not design.labels_alone
    return (SELECTION_RATE, TPR, FPR) if has_both else (SELECTION_RATE,)


def measure(
    table: Table,
    metrics: Sequence[Metric],
    min_size: int = 1,
    reference: Key | None = None,
    alpha: float = ALPHA,
) -> Iterator[Disaggregated]:
    """Every model's rates in every stratum, and then the values of the other metrics."""
    rates = [metric for metric in metrics if isinstance(metric, RateMetric)]
    others = (metric for metric in metrics if isinstance(metric, ValueMetric))
    values = (values_of(table, metric, min_size, reference) for metric in others)
    return chain(rates_of(table, rates, min_size, reference, alpha=alpha), *values)


def _read(metric: Any) -> tuple[Metric, ...]:
    if isinstance(metric, Metric):
        return (metric,)
    if isinstance(metric, Mapping):
        return tuple(named_functions(metric))
    if callable(metric):
        return (function_metric(metric),)
    word, equals, column = str(metric).partition("=")
    if equals and _normal_name(word) == "mean":
        return (mean_of(column),)
    if _normal_name(str(metric)) not in _BY_NAME:
        hint = suggestion(str(metric), [*_BY_NAME, "mean=COLUMN"])
        raise FairsectError(f"there is no base metric {quote(str(metric))}.", hint)
    return _BY_NAME[_normal_name(str(metric))]


def _normal_name(name: str) -> str:
    return re.sub("[- ]", "_", fold(name))
