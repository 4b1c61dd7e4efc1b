"""A table with some subgroups emptied, so that nothing worked out from it depends on their rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices, sum_by_bin
from fairsect.table.design import levels
from fairsect.table.statistics import CLUSTER_PEOPLE, WITH_ANY_ROW, Joint, Statistic
from fairsect.table.sums import Table

Mask = NDArray[np.bool_]


def emptied(table: Table, cells: Mask) -> Table:
    """The table without the sums of these cells, which are shaped (subgroup, class).

    The subgroups keep their keys and places, so that a result still lists them. The table is built
    field by field: one that is added later is left out until it is emptied here too.
    """
    gone, touched = np.asarray(cells.all(axis=1)), np.asarray(cells.any(axis=1))
    statistics = {
        statistic: _zeroed(statistic, sums, cells) for statistic, sums in table.statistics.items()
    }
    for statistic, sums in statistics.items():
        if statistic.by_level:
            _rebuild_coarser_levels(statistic, sums, table, touched)
    joint = table.joint
    if joint is not None:
        kept = ~gone[joint.codes[:, 0]]
        joint = Joint(joint.codes[kept], joint.weights[kept])
    return Table(
        table.design,
        table.subgroups,
        table.classes,
        statistics,
        table.intake,
        joint=joint,
        rows=table.rows and table.rows.take(~gone[table.rows.subgroups]),
        bands={score: bands.take(~gone[bands.subgroups]) for score, bands in table.bands.items()},
        withheld=cells if table.withheld is None else cells | table.withheld,
    )


def with_classes(table: Table, classes: tuple[str, ...]) -> Table:
    """The table with only these classes. Nobody in it may have any other."""
    statistics = {
        statistic: statistic.for_classes(sums, table.classes, classes)
        for statistic, sums in table.statistics.items()
    }
    places = [classes.index(name) if name in classes else -1 for name in table.classes]
    joint = table.joint and table.joint.renumbered(np.arange(len(table.subgroups)), places)
    withheld = table.withheld
    if withheld is not None:
        withheld = np.repeat(withheld.any(axis=1, keepdims=True), len(classes), axis=1)
    return replace(table, classes=classes, statistics=statistics, joint=joint, withheld=withheld)


def _zeroed(statistic: Statistic, sums: Floats, cells: Mask) -> Floats:
    shape = [1] * sums.ndim
    shape[statistic.axes.index("subgroup")] = len(cells)
    if "class" not in statistic.axes:
        return np.where(cells.all(axis=1).reshape(shape), 0.0, sums)
    shape[statistic.axes.index("class")] = cells.shape[1]
    return np.where(cells.reshape(shape), 0.0, sums)


def _rebuild_coarser_levels(statistic: Statistic, sums: Floats, table: Table, gone: Mask) -> None:
    """Replace, in place, the sums over clusters of each group that had an emptied subgroup.

    Where a cluster spans subgroups, one subgroup's part cannot be subtracted from a sum of
    squares. So the group's sums are rebuilt from its other subgroups', as if the k subgroups that
    a cluster has on average were perfectly correlated. That multiplies the second moments by k.
    """
    design = table.design
    clusters = table[CLUSTER_PEOPLE][..., WITH_ANY_ROW]
    for level, apart in enumerate(levels(design.varying)[:-1]):
        told = [name in apart or name not in design.varying for name in design.attributes]
        group_of, first = table.subgroups.partition(np.flatnonzero(told).tolist())
        distinct = sum_by_bin(group_of, clusters[level], len(first))
        spanned = divide(sum_by_bin(group_of, clusters[-1], len(first)), distinct)
        by_group = np.zeros((len(first), *sums.shape[2:]))
        np.add.at(by_group, group_of, sums[-1])
        per_group = (-1, *[1] * (by_group.ndim - 1))
        counts = slice(None) if statistic is CLUSTER_PEOPLE else slice(1)
        rebuilt = by_group * spanned.reshape(per_group)
        rebuilt[..., counts] = np.minimum(by_group[..., counts], distinct.reshape(per_group))
        stale = np.bincount(group_of, gone) > 0
        sums[level, stale[group_of]] = 0
        sums[level, _first_kept(group_of, gone | (clusters[-1] == 0))[stale]] = rebuilt[stale]


def _first_kept(group_of: Indices, empty: Mask) -> Indices:
    """Each group's first subgroup that is not empty, or else its first."""
    order = np.lexsort((empty, group_of))
    return order[np.unique(group_of[order], return_index=True)[1]]
