"""The account of what was read, used and left out."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from fairsect._core.subgroups import Floats, Subgroups, describe
from fairsect._core.text import (
    counted,
    listing,
)
from fairsect.auditing.results import LeftOut
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Scope
from fairsect.table.design import Design
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    INCOMPLETE,
    PEOPLE,
    ROWS,
    WITH_INCOMPLETE_ROW,
)
from fairsect.table.sums import Table

# MERGED from auditing.left_out:
# The account of the rows that lacked a value.


_SHOWN = 5


def left_out_of(rates: Disaggregated) -> tuple[LeftOut, ...]:
    if rates.left_out is None:
        return ()
    return _by_subgroup(rates.subgroups, rates.left_out.totals[[ROWS, PEOPLE]].T)


def left_out_anywhere(
    table: Table, every_rates: Sequence[Disaggregated] | None
) -> tuple[LeftOut, ...]:
    """The incomplete rows, but no more of them than these results lost between them."""
    lost = table[INCOMPLETE]
    if table.design.cluster:
        lost = np.column_stack([lost[:, 0], table[CLUSTER_PEOPLE][-1, :, WITH_INCOMPLETE_ROW]])
    if every_rates is not None:
        needed = np.where(table.people[:, None] > 0, 0, lost)
        for rates in every_rates:
            if rates.left_out is not None:
                needed[rates.members] += rates.left_out.totals[[ROWS, PEOPLE]].T
        lost = np.minimum(lost, needed)
    return _by_subgroup(table.subgroups, lost)


def left_out_totals(left_out: Iterable[LeftOut]) -> tuple[int, int]:
    """The rows, and the people."""
    amounts = [(each.rows, each.people) for each in left_out]
    return sum(rows for rows, _ in amounts), sum(people for _, people in amounts)


def fewest_rows_lost(losses: Iterable[tuple[Scope, Iterable[LeftOut]]], anywhere: int) -> int:
    """By any one model, metric and class, over its strata. It is at most those lost `anywhere`."""
    rows = Counter[tuple[str, str, str | None]]()
    for scope, left_out in losses:
        rows[scope.model, scope.metric, scope.class_] += left_out_totals(left_out)[0]
    return min([anywhere, *rows.values()])


def sum_over_strata(left_out: Iterable[LeftOut], sensitive: Sequence[str]) -> tuple[LeftOut, ...]:
    """By subgroup alone, the largest first."""
    cells: dict[tuple[str | None, ...], list[LeftOut]] = {}
    for cell in left_out:
        cells.setdefault(tuple(cell.key[name] for name in sensitive), []).append(cell)
    summed = (
        LeftOut(dict(zip(sensitive, values, strict=True)), *left_out_totals(parts))
        for values, parts in cells.items()
    )
    return tuple(sorted(summed, key=lambda subgroup: -subgroup.size))


def describe_left_out(left_out: Iterable[LeftOut]) -> str:
    """The people are told where a row stands for several. Clusters are never more than rows."""
    rows, people = left_out_totals(left_out)
    if people <= rows:
        return counted(rows, "row")
    return f"{counted(rows, 'row')}, for {counted(people, 'person', 'people')},"


def left_out_note(left_out: tuple[LeftOut, ...], design: Design) -> str:
    shown = [f"{lost.size:,} from {describe(lost.key.values())}" for lost in left_out[:_SHOWN]]
    if rest := left_out[_SHOWN:]:
        shown.append(
            f"{sum(lost.size for lost in rest):,} from {counted(len(rest), 'other subgroup')}"
        )
    averaged = [column for column, metric in design.means if metric.startswith("mean=")]
    what = f"label, prediction or {listing(averaged)}" if averaged else "label or prediction"
    return f"Left out {describe_left_out(left_out)} with a missing {what}: {'; '.join(shown)}."


def _by_subgroup(subgroups: Subgroups, lost: Floats) -> tuple[LeftOut, ...]:
    """From rows and people shaped (subgroup, 2), the largest first."""
    whole = np.ceil(lost.round(6))  # A soft count can lose part of a row.
    order = np.lexsort([*-whole.T, -whole.max(axis=1)])[: np.count_nonzero(whole[:, 0])]
    return tuple(LeftOut(subgroups.named(index), *map(int, whole[index])) for index in order)
