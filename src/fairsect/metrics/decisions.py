"""Signs, in the sums, that a model's decisions cannot be judged."""

from itertools import compress

from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import quote
from fairsect.metrics.rates import SELECTION_RATE
from fairsect.table.statistics import (
    MISSING,
    POSITIVE,
    WEIGHT,
)
from fairsect.table.sums import Table

# Labels follow the decision where they are this many times rarer on one side than on the other.
SELECTIVE_LABELS = 20


def sole_decision(table: Table, model: str, members: Indices | slice = slice(None)) -> str | None:
    """The decision that a model gives everyone, if there is such a one."""
    if model not in table.design.models:
        return None
    table = table.for_metric(SELECTION_RATE.name)
    by_decision = table.confusion(model, members)[WEIGHT].sum(axis=(0, 2))
    if table.design.multiclass:
        given = list(map(quote, compress(table.classes, by_decision[:, POSITIVE])))
    else:
        given = list(compress(["negative", "positive"], by_decision[0]))
    return given[0] if len(given) == 1 else None


def why_it_decides_nothing(table: Table, model: str) -> str | None:
    """Treating everyone alike scores as perfectly fair, and is usually a mistaken threshold."""
    if decision := sole_decision(table, model):
        return f"is {decision} for everyone"
    if model in table.intake.off_scale:
        return "has a threshold for probabilities, on a file whose scores are nearly all above 1"
    return None


def unlabelled_decision(confusion: Floats) -> int | None:
    """The decision, if any, after which the label is all but never known, as it is after a refusal.

    The sums are shaped (subgroup, label, prediction).
    """
    decided = confusion.sum(axis=0)[:, :MISSING]
    if not decided.sum(axis=0).all():
        return None
    labelled = decided[:MISSING].sum(axis=0) / decided.sum(axis=0)
    return int(labelled.argmin()) if labelled.min() * SELECTIVE_LABELS < labelled.max() else None
