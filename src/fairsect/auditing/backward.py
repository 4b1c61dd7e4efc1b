"""Models whose positive decision goes against the positive label, as approval does with default."""

from collections.abc import Iterator

from fairsect.auditing.results import Backward
from fairsect.inference.counts import clopper_pearson, effective_counts
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    MISSING,
    NEGATIVE,
    POSITIVE,
    ROWS,
    WEIGHT,
    WITH_ANY_ROW,
)
from fairsect.table.sums import Table

# A model that is merely useless is not backward: the odds of the label must fall by this factor,
# from one end of an interval with this chance of error to the other.
_ODDS_RATIO, _ERROR = 1.25, 0.01


def backward_models(table: Table) -> Iterator[Backward]:
    """Compares Clopper and Pearson's intervals for the label's rate under the two decisions."""
    design = table.design
    if not design.labelled or design.labels_alone or design.multiclass or not table.people.any():
        return
    # The cautious reading of clusters is that each one's rows are all alike.
    clusters = table[CLUSTER_PEOPLE][0, :, WITH_ANY_ROW].sum() if design.cluster else None
    rows_each = max(table.people.sum() / clusters, 1) if clusters else 1
    for model in design.models:
        by_label = table.confusion(model)[:ROWS, ..., :MISSING, :MISSING].sum(axis=(1, 2))
        by_decision = by_label.swapaxes(-2, -1)
        if not by_decision[WEIGHT].any(axis=-1).all():
            continue
        low, high = clopper_pearson(effective_counts(by_decision) / rows_each, _ERROR)
        at_most, at_least = high[POSITIVE, POSITIVE], low[NEGATIVE, POSITIVE]
        if at_least * (1 - at_most) > _ODDS_RATIO * at_most * (1 - at_least):
            rates = by_decision[WEIGHT, :, POSITIVE] / by_decision[WEIGHT].sum(axis=-1)
            yield Backward(model, float(rates[POSITIVE]), float(rates[NEGATIVE]))
