"""What is summed within each cluster, for each of the table's statistics over clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from fairsect.metrics.rates import CLUSTERED_RATES
from fairsect.sources.clusters.coded_rows import Amount
from fairsect.table.joint import model_pairs
from fairsect.table.statistics import (
    ANY_LABEL,
    CLUSTER_DISAGREEMENTS,
    CLUSTER_MEANS,
    CLUSTER_PEOPLE,
    CLUSTER_RATES,
    CLUSTER_RESIDUALS,
    INCOMPLETE,
    NEGATIVE,
    PEOPLE,
    POSITIVE,
    WITH_ANY_ROW,
    WITH_COMPLETE_ROW,
    WITH_INCOMPLETE_ROW,
    Statistic,
)
from fairsect.table.sums import Table

# More than this take further queries, which bounds the memory that each cluster needs.
MAX_AMOUNTS = 20

EVERYONE: Amount = methodcaller("people")


@dataclass(frozen=True, eq=False)
class Wanted:
    """The moments over clusters of y and m, which are sums of amounts. Without y, only a count."""

    statistic: Statistic
    # Where it goes, after the level and the subgroup.
    place: tuple[int | slice, ...]
    m: tuple[Amount, ...]
    y: tuple[Amount, ...] | None = None


def queries(table: Table) -> Iterator[list[Wanted]]:
    """What each query is for. The first counts everyone."""
    query: list[Wanted] = []
    for block in (_people(table), *_rates(table), *_disagreements(table), *_means(table)):
        if query and len(amounts_of([*query, *block])) > MAX_AMOUNTS:
            yield query
            query = []
        query += block
    yield query


def amounts_of(wanted: Sequence[Wanted]) -> dict[Amount, str]:
    """Each with a name for its column."""
    amounts = dict.fromkeys(amount for each in wanted for amount in (*each.m, *(each.y or ())))
    return {amount: f"x{index}" for index, amount in enumerate(amounts)}


def _people(table: Table) -> list[Wanted]:
    counted = {WITH_ANY_ROW: EVERYONE, WITH_COMPLETE_ROW: EVERYONE}
    if table[INCOMPLETE].any():
        counted[WITH_COMPLETE_ROW] = methodcaller("completeness", complete=True)
        counted[WITH_INCOMPLETE_ROW] = methodcaller("completeness", complete=False)
    return [Wanted(CLUSTER_PEOPLE, (place,), (amount,)) for place, amount in counted.items()]


def _rates(table: Table) -> Iterator[list[Wanted]]:
    design = table.design
    for index, model in enumerate(design.models):
        occurs = table.confusion(model)[PEOPLE].any(axis=0)
        for place, class_ in enumerate(table.classes):
            cells = {
                (label, decision): methodcaller("cell", model, class_, label, decision)
                for label, decision in np.argwhere(occurs[place]).tolist()
            }
            block = []
            for slot, rate in enumerate(CLUSTERED_RATES):
                y, rest = (tuple(cells[c] for c in rate.cells_of(o) if c in cells) for o in (0, 1))
                if not (design.multiclass and rate.correct_outcome is not None):
                    block.append(Wanted(CLUSTER_RATES, (index, place, slot), y + rest, y))
            yield block
        for slot, rate in enumerate(CLUSTERED_RATES):
            # A class is right or wrong as a whole, and not against the rest.
            if design.multiclass and rate.correct_outcome is not None:
                right, wrong = (methodcaller("correctness", model, right=r) for r in (True, False))
                yield [Wanted(CLUSTER_RATES, (index, slice(None), slot), (right, wrong), (right,))]


def _disagreements(table: Table) -> Iterator[list[Wanted]]:
    """For paired intervals, which take plain counts of binary decisions."""
    design = table.design
    if design.multiclass or design.weighted or design.soft_models:
        return
    labels = (NEGATIVE, POSITIVE) if design.labelled else ()
    for index, models in enumerate(model_pairs(design.models)):
        for slot in (*labels, ANY_LABEL):
            rows = (methodcaller("disagreement", models, None if slot == ANY_LABEL else slot),)
            yield [Wanted(CLUSTER_DISAGREEMENTS, (index, slot), rows, rows)]


def _means(table: Table) -> Iterator[list[Wanted]]:
    for index in range(len(table.design.means)):
        m, y = (methodcaller(f"mean_{part}", index) for part in ("denominator", "numerator"))
        yield [Wanted(CLUSTER_MEANS, (index,), (m,), (y,))]
    for index in range(len(table.design.calibrated)):
        m, y = (methodcaller(f"residual_{part}", index) for part in ("denominator", "numerator"))
        yield [Wanted(CLUSTER_RESIDUALS, (index,), (m,), (y,))]
