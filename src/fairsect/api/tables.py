"""The public functions that return a table of sums or a number, rather than a report.

`tabulate` reads rows into a table, `differential_fairness` gives ε over several such tables, and
`score` gives one fairness score from arrays, in the style of a scikit-learn metric.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fairsect._core.errors import FairsectError, FairsectWarning, naming_options
from fairsect._core.text import Names, as_tuple
from fairsect.auditing.distributions import Epsilon, epsilon_over
from fairsect.auditing.provenance import left_out_anywhere, left_out_note, reading_notes
from fairsect.auditing.settings import read_settings
from fairsect.inference.estimates import estimate_score
from fairsect.meta import MetaMetric
from fairsect.metrics.catalogue import read_metrics
from fairsect.options.declarations import (
    ReadOptions,
    ScoreOptions,
    TabulateCall,
)
from fairsect.options.mechanism import Given
from fairsect.options.signatures import repeatable, takes
from fairsect.options.validation import checked_switch
from fairsect.sources.inputs import Input
from fairsect.sources.source import array_source, feature_columns
from fairsect.table.sums import Table


@takes(TabulateCall)
def tabulate(call: TabulateCall, given: Given) -> Table:
    """Read the rows once into a table of sums, which can be added, rolled up and audited.

    Returns:
        The table, which the other functions take in place of the rows.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
        >>> table = fairsect.tabulate(rows, sensitive="sex", prediction="hired")
        >>> int((table + table).people.sum())
        8
    """
    for metric in read_metrics(call.metric):
        if metric.needs_rows:
            raise FairsectError(
                f"{metric.name} needs the rows, so no table of sums can keep it.", "audit the rows."
            )
    return Input(call.data, given, call.metric, of_scores=True).read(only_sums=True)


def differential_fairness(
    tables: Table | Iterable[Table],
    *,
    metric: str = "selection_rate",
    smoothing: float = 0.0,
    model: str | None = None,
    min_size: int = ScoreOptions.min_size,
) -> Epsilon:
    """Return the ε of differential fairness (Foulds et al., 2020) over a set of distributions.

    ε is the largest absolute log ratio between two subgroups' probabilities of one outcome. Each
    table is one distribution. The tables are never pooled, and the largest ε of any is returned.

    Args:
        tables: One table of sums for each distribution, from `tabulate` with the same options.
        metric: The base metric, whose outcomes are compared.
        smoothing: The total pseudo-count c of additive smoothing, split among the outcomes.
        model: Which model, where the tables hold several.
        min_size: Leave out subgroups whose denominator holds fewer people.

    Returns:
        ε, which is 0 at parity, and where it was found.

    Raises:
        FairsectError: If the tables were not read alike, or lack the metric or the model.

    Examples:
        F is hired at 1/4 and M at 1/2, so ε is log 2.

        >>> import fairsect
        >>> rows = {"sex": list("FFFFMM"), "hired": [1, 0, 0, 0, 1, 0]}
        >>> table = fairsect.tabulate(rows, sensitive="sex", prediction="hired")
        >>> round(fairsect.differential_fairness([table]).value, 4)
        0.6931
    """
    return epsilon_over(as_tuple(tables), metric, smoothing, model, min_size)


@naming_options(positive="pos_label", label="y_true", prediction="y_pred", score="y_pred")
def score(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    meta: str | MetaMetric,
    metric: str | Callable[..., float] | Mapping[str, Callable[..., float]] = "selection_rate",
    sample_weight: Any = None,
    pos_label: object = None,
    threshold: float | None = None,
    soft: bool = ReadOptions.soft,
    multiclass: bool = ReadOptions.multiclass,
    bin: Mapping[str, Iterable[float]] | None = None,
    categorical: Names = None,
    keep_case: bool = ReadOptions.keep_case,
    reference: Mapping[str, object] | Names = None,
    min_size: int = ScoreOptions.min_size,
    estimate: bool = False,
) -> float:
    """Return one model's score under one meta-metric: 0 at parity, and larger is less fair.

    An undefined score is NaN, with a warning that gives the reason. So is an estimate that cannot
    be made. Where the metric has several scores (`equalized_odds`, or one for each class), the
    result is the largest.

    Args:
        y_true: The labels, or None for a selection rate.
        y_pred: The decisions or, with `threshold` or `soft`, the scores. None audits the labels.
        sensitive_features: One attribute, or several as a frame, a dict or a 2-D array.
        meta: The meta-metric, as a name or an object. There is no default.
        metric: The base metric, by name or as a function of (y_true, y_pred).
        sample_weight: A weight for each row.
        pos_label: The positive value or values, unless they are 1, true or yes.
        threshold: The score from which a decision is positive.
        soft: Read the scores as probabilities, for expected rates.
        multiclass: Take every class, and not one positive value.
        bin: The edges at which to cut numeric attributes, by name.
        categorical: Numeric attributes whose every value is a level of its own.
        keep_case: Keep values apart that differ only in letter case.
        reference: The subgroup for one-vs-reference, such as `{"sex": "Male"}`.
        min_size: Leave out subgroups whose denominator holds fewer people.
        estimate: Return the estimate of the true score, as an audit of these rows gives it, in
            place of the raw score. Small subgroups inflate the estimate far less. A fair model's
            estimate is still above 0, so use it to compare models and not to pass or fail one.

    Returns:
        The raw score, or its estimate.

    Raises:
        FairsectError: If the arrays do not pair up, or an option is wrong.

    Examples:
        F is selected at 1/2 and M at 2/2.

        >>> import fairsect
        >>> sex = ["F", "F", "M", "M"]
        >>> fairsect.score(None, [1, 0, 1, 1], sensitive_features=sex, meta="max:one-vs-all")
        0.5
    """
    estimate = checked_switch(estimate, "estimate")
    features = feature_columns(sensitive_features)
    named = {"y_true": y_true, "y_pred": y_pred, "sample_weight": sample_weight}
    arrays = {name: array for name, array in named.items() if array is not None}
    model_option = "score" if soft or threshold is not None else "prediction"
    given = {
        "sensitive": [name for name, _ in features],
        "label": "y_true" if "y_true" in arrays else None,
        model_option: "y_pred" if "y_pred" in arrays else None,
        "threshold": threshold,
        "soft": soft,
        "positive": pos_label,
        "multiclass": multiclass,
        "weight": "sample_weight" if "sample_weight" in arrays else None,
        "bin": bin,
        "categorical": categorical,
        "keep_case": keep_case,
    }
    metric, meta = repeatable(metric), repeatable(meta)
    source = Input(array_source([*features, *arrays.items()]), repeatable(given), metric)
    if len(as_tuple(meta)) != 1 or _count_metrics(metric) != 1 or len(source.design.models) > 1:
        raise FairsectError(
            "score takes one metric, one meta-metric and one model.", "use audit for several."
        )
    settings = read_settings(
        source.design, metric=metric, meta=meta, reference=reference, min_size=min_size
    )
    table = source.read()
    every_rates = list(settings.rates(table))

    # There is no report to hold these notes, so they become warnings.
    notes = list(reading_notes(table, "keep_case=True"))
    if left_out := left_out_anywhere(table, every_rates):
        notes.insert(0, left_out_note(left_out, table.design))
    for note in notes:
        warnings.warn(note, FairsectWarning, stacklevel=2)

    meta_metric = settings.metas[0]
    values = []
    for rates in every_rates:
        if not rates.supports(meta_metric):
            continue
        value, undefined = rates.score(meta_metric)
        message = f"The score of {rates.metric.name} is undefined, because {undefined}."
        if estimate and value is not None:
            value, undefined = estimate_score(settings.evidence(rates), meta_metric)
            message = f"The score of {rates.metric.name} has no estimate, because {undefined}."
        if value is None:
            warnings.warn(message, FairsectWarning, stacklevel=2)
            return math.nan
        values.append(value)
    return max(values)


def _count_metrics(metric: object) -> int:
    """Return how many base metrics were given. A dict holds one function under each name."""
    return sum(len(item) if isinstance(item, Mapping) else 1 for item in as_tuple(metric))
