"""Count the rows that were left out because a needed value was missing, and describe them.

A row is left out only of the results that need its missing value. For example, a row with no label
still counts in the selection rate, but not in the error rates. So each result has its own count
(`left_out_of`), and a report has a count over all its results (`left_out_anywhere`).
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from fairsect._core.subgroups import Floats, Subgroups, describe
from fairsect._core.text import counted, listing
from fairsect.auditing.results import LeftOut
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Scope
from fairsect.table.design import Design
from fairsect.table.statistics import CLUSTER_PEOPLE, INCOMPLETE, PEOPLE, ROWS, WITH_INCOMPLETE_ROW
from fairsect.table.sums import Table

_MAX_NAMED_SUBGROUPS = 5


def left_out_of(rates: Disaggregated) -> tuple[LeftOut, ...]:
    """Return what each subgroup lost from one set of rates, with the largest loss first."""
    if rates.left_out is None:
        return ()
    return _by_subgroup(rates.subgroups, rates.left_out.totals[[ROWS, PEOPLE]].T)


def left_out_anywhere(
    table: Table, every_rates: Sequence[Disaggregated] | None
) -> tuple[LeftOut, ...]:
    """Return an upper bound on what each subgroup lost from any of these sets of rates.

    The bound is the smaller of the subgroup's incomplete rows and the sum of its losses over the
    sets of rates. If `every_rates` is None, every incomplete row counts.
    """
    losses = table[INCOMPLETE]  # The rows and the people, shaped (subgroup, 2).
    if table.design.cluster:
        clusters = table[CLUSTER_PEOPLE][-1, :, WITH_INCOMPLETE_ROW]
        losses = np.column_stack([losses[:, 0], clusters])
    if every_rates is not None:
        # A subgroup with nobody in the table's sums has lost its rows from every result.
        summed = np.where(table.people[:, None] > 0, 0, losses)
        for rates in every_rates:
            if rates.left_out is not None:
                summed[rates.members] += rates.left_out.totals[[ROWS, PEOPLE]].T
        losses = np.minimum(losses, summed)
    return _by_subgroup(table.subgroups, losses)


def left_out_totals(left_out: Iterable[LeftOut]) -> tuple[int, int]:
    """Return the total number of rows, and of people."""
    rows = people = 0
    for loss in left_out:
        rows += loss.rows
        people += loss.people
    return rows, people


def fewest_rows_lost(losses: Iterable[tuple[Scope, Iterable[LeftOut]]], anywhere: int) -> int:
    """Return the fewest rows that any model, metric and class lost, summed over its strata.

    The answer is at most `anywhere`, which is the number of rows that the whole report lost.
    """
    rows_lost = Counter[tuple[str, str, str | None]]()
    for scope, left_out in losses:
        rows, _ = left_out_totals(left_out)
        rows_lost[scope.model, scope.metric, scope.class_] += rows
    return min([anywhere, *rows_lost.values()])


def sum_over_strata(left_out: Iterable[LeftOut], sensitive: Sequence[str]) -> tuple[LeftOut, ...]:
    """Add up the losses that differ only in their controls. The largest total comes first."""
    by_subgroup: dict[tuple[str | None, ...], list[LeftOut]] = {}
    for loss in left_out:
        by_subgroup.setdefault(tuple(loss.key[name] for name in sensitive), []).append(loss)
    totals = [
        LeftOut(dict(zip(sensitive, values, strict=True)), *left_out_totals(losses))
        for values, losses in by_subgroup.items()
    ]
    return tuple(sorted(totals, key=lambda loss: -loss.size))


def describe_left_out(left_out: Iterable[LeftOut]) -> str:
    """Return "3 rows" or, if rows stand for several people, "3 rows, for 40 people,"."""
    rows, people = left_out_totals(left_out)
    if people <= rows:  # This includes clusters, which never outnumber their rows.
        return counted(rows, "row")
    return f"{counted(rows, 'row')}, for {counted(people, 'person', 'people')},"


def left_out_note(left_out: tuple[LeftOut, ...], design: Design) -> str:
    """Return a report's note on the left-out rows, which names the subgroups that lost the most."""
    named, others = left_out[:_MAX_NAMED_SUBGROUPS], left_out[_MAX_NAMED_SUBGROUPS:]
    losses = [f"{loss.size:,} from {describe(loss.key.values())}" for loss in named]
    if others:
        total = sum(loss.size for loss in others)
        losses.append(f"{total:,} from {counted(len(others), 'other subgroup')}")
    averaged = [column for column, metric in design.means if metric.startswith("mean=")]
    value = f"label, prediction or {listing(averaged)}" if averaged else "label or prediction"
    return f"Left out {describe_left_out(left_out)} with a missing {value}: {'; '.join(losses)}."


def _by_subgroup(subgroups: Subgroups, losses: Floats) -> tuple[LeftOut, ...]:
    """List the subgroups that lost rows, largest first, from rows and people as (subgroup, 2)."""
    whole = np.ceil(losses.round(6))  # With soft counts, a rate can lose a fraction of a row.
    rows, people = whole.T
    order = np.lexsort((-rows, -people, -whole.max(axis=1)))[: np.count_nonzero(rows)]
    return tuple(LeftOut(subgroups.named(i), int(rows[i]), int(people[i])) for i in order)
