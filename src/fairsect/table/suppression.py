"""The operations on a table of sums that small-cell suppression needs.

**Emptying cells.** A report that withholds small subgroups is the ordinary analysis, run on a table
in which their sums are zero. No figure in that report can then depend on their outcomes.
`fairsect.reporting.suppression` chooses the cells, and `emptied` sets them to zero.

**Disclosure control for pooled figures.** With controls, a cell is one subgroup in one stratum. A
small cell's outcomes may not be shown, but they may still count in figures that are pooled over the
strata, provided that no reader can recover them by differencing.

The raw and the adjusted rates depend on the outcomes through only two kinds of total: the total of
each subgroup, and the total of all the strata that have the same mix of subgroups. Consider a graph
whose nodes are those subgroups and mixes, with one edge for each person. Adding and subtracting the
totals can isolate only the people on a cut of that graph. So `exposed_by_pooling` removes cells
until no cut has fewer people than the suppression threshold.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices, Mask, sum_by_bin
from fairsect.table.design import grouping_positions, levels
from fairsect.table.statistics import CLUSTER_PEOPLE, WITH_ANY_ROW, Joint, Statistic
from fairsect.table.sums import Table

# The search for cuts takes time in proportion to strata × subgroups², which has this limit.
_MAX_SEARCH_SIZE = 200_000_000


def emptied(table: Table, cells: Mask) -> Table:
    """Return the table with the sums of these cells, shaped (subgroup, class), set to zero.

    Sums that are not split by class are removed only if all of a subgroup's classes are emptied.
    The subgroups keep their keys and indices, so that a result can list them as withheld.
    """
    is_removed = np.asarray(cells.all(axis=1))
    is_affected = np.asarray(cells.any(axis=1))
    statistics = {}
    for statistic, sums in table.statistics.items():
        statistics[statistic] = _zeroed(statistic, sums, cells)
        if statistic.by_level:
            _rebuild_coarser_levels(statistic, statistics[statistic], table, is_affected)
    joint, rows = table.joint, table.rows
    if joint is not None:
        is_kept = ~is_removed[joint.codes[:, 0]]
        joint = Joint(joint.codes[is_kept], joint.weights[is_kept])
    if rows is not None:
        rows = rows.take(~is_removed[rows.subgroups])
    bands = {score: sums.take(~is_removed[sums.subgroups]) for score, sums in table.bands.items()}
    # The fields are listed, and not copied with `replace`. A new field of `Table` is therefore
    # dropped, rather than disclosed, until it is handled here.
    return Table(
        table.design,
        table.subgroups,
        table.classes,
        statistics,
        table.intake,
        joint=joint,
        rows=rows,
        bands=bands,
        withheld=cells if table.withheld is None else cells | table.withheld,
    )


def with_classes(table: Table, classes: tuple[str, ...]) -> Table:
    """Return the table with only these classes. Nobody who is left in it may have another class."""
    statistics = {
        statistic: statistic.for_classes(sums, table.classes, classes)
        for statistic, sums in table.statistics.items()
    }
    joint, withheld = table.joint, table.withheld
    if joint is not None:
        class_indices = [classes.index(name) if name in classes else -1 for name in table.classes]
        joint = joint.renumbered(np.arange(len(table.subgroups)), class_indices)
    if withheld is not None:
        withheld = np.repeat(withheld.any(axis=1, keepdims=True), len(classes), axis=1)
    return replace(table, classes=classes, statistics=statistics, joint=joint, withheld=withheld)


def can_hide_in_pooling(table: Table) -> bool:
    """Return whether small cells may count in this table's pooled figures at all.

    They may not if there are no strata, or if the table is too large to search. Nor may they if a
    cluster spans strata, because one person would then be counted as several.
    """
    design = table.design
    if not design.control or set(design.control) & set(design.varying):
        return False
    stratum_of, subgroup_of = strata_and_subgroups(table)
    return len(np.unique(stratum_of)) * len(np.unique(subgroup_of)) ** 2 <= _MAX_SEARCH_SIZE


def exposed_by_pooling(table: Table, people: Floats, below: int) -> Mask:
    """Return a mask of the cells that must be left out even of pooled figures.

    `people` is each cell's number of people in the denominator, and `below` is the suppression
    threshold. Removing cells can expose others, so the search repeats until it finds none.
    """
    stratum_of, subgroup_of = strata_and_subgroups(table)
    counts = np.zeros((stratum_of.max() + 1, subgroup_of.max() + 1))
    counts[stratum_of, subgroup_of] = people
    while (exposed := _on_a_small_cut(counts, below)).any():
        counts[exposed] = 0
    return np.asarray((people > 0) & (counts[stratum_of, subgroup_of] == 0))


def strata_and_subgroups(table: Table) -> tuple[Indices, Indices]:
    """Return the index of each cell's stratum, and of its combination of sensitive values."""
    control_count, attribute_count = len(table.design.control), len(table.design.attributes)
    stratum_of, _ = table.subgroups.partition(range(control_count))
    subgroup_of, _ = table.subgroups.partition(range(control_count, attribute_count))
    return stratum_of, subgroup_of


def _zeroed(statistic: Statistic, sums: Floats, cells: Mask) -> Floats:
    """Return a copy of one statistic's sums, with zeros in these cells."""
    mask_shape = [1] * sums.ndim
    mask_shape[statistic.axes.index("subgroup")] = len(cells)
    if "class" not in statistic.axes:
        return np.where(cells.all(axis=1).reshape(mask_shape), 0.0, sums)
    mask_shape[statistic.axes.index("class")] = cells.shape[1]
    return np.where(cells.reshape(mask_shape), 0.0, sums)


def _rebuild_coarser_levels(
    statistic: Statistic, sums: Floats, table: Table, is_affected: Mask
) -> None:
    """Replace, in place, the cluster sums of every coarser group that has an affected subgroup.

    `sums` is shaped (level, subgroup, ...), and its finest level has already been emptied.
    `fairsect.table.design` explains the levels.

    If clusters span subgroups, one subgroup's part cannot be subtracted from a group's sum of
    squares. The group's sums are therefore rebuilt conservatively from its remaining subgroups. If
    a cluster spans k subgroups on average, they are assumed to be perfectly correlated, which
    multiplies the second moments by k. The counts of clusters are capped at the original count.
    """
    design = table.design
    clusters = table[CLUSTER_PEOPLE][..., WITH_ANY_ROW]
    is_empty = is_affected | (clusters[-1] == 0)
    # The part of the last axis that holds counts of clusters, and not second moments.
    counts = slice(None) if statistic is CLUSTER_PEOPLE else slice(1)
    for index, level in enumerate(levels(design.varying)[:-1]):
        group_of, first = table.subgroups.partition(grouping_positions(design, level))
        group_count = len(first)
        distinct_clusters = sum_by_bin(group_of, clusters[index], group_count)
        mean_span = divide(sum_by_bin(group_of, clusters[-1], group_count), distinct_clusters)

        remaining = np.zeros((group_count, *sums.shape[2:]))
        np.add.at(remaining, group_of, sums[-1])
        along_groups = (group_count,) + (1,) * (remaining.ndim - 1)
        rebuilt = remaining * mean_span.reshape(along_groups)
        rebuilt[..., counts] = np.minimum(
            remaining[..., counts], distinct_clusters.reshape(along_groups)
        )

        is_stale = np.bincount(group_of, is_affected) > 0
        sums[index, is_stale[group_of]] = 0
        sums[index, _first_nonempty(group_of, is_empty)[is_stale]] = rebuilt[is_stale]


def _first_nonempty(group_of: Indices, is_empty: Mask) -> Indices:
    """Return each group's first subgroup that is not empty, or its first if all are empty."""
    order = np.lexsort((is_empty, group_of))
    _, group_starts = np.unique(group_of[order], return_index=True)
    return order[group_starts]


def _on_a_small_cut(counts: Floats, below: int) -> Mask:
    """Return a mask of some cells that may lie on a cut of fewer than `below` people.

    Three kinds of cut are tried in turn, and the first that is found is returned. `counts` and the
    result are shaped (stratum, subgroup).
    """
    has_people = counts > 0

    # A cut around one subgroup, which is small over all the strata together.
    in_small_subgroup = has_people & (counts.sum(axis=0) < below)
    if in_small_subgroup.any():
        return np.asarray(in_small_subgroup)

    # A cut between subgroups. Any cut that separates two subgroups has at least as many people as
    # can be paired off between them within strata. Link the subgroups with enough pairs, and keep
    # in each stratum only the cells that are connected to its largest subgroup.
    pairs = np.stack([np.minimum(counts, column[:, None]).sum(axis=0) for column in counts.T])
    _, component_of = connected_components(pairs >= below, directed=False)
    main_component = component_of[counts.argmax(axis=1)]
    weakly_linked = has_people & (component_of != main_component[:, None])
    if weakly_linked.any():
        return np.asarray(weakly_linked)

    # A cut around one mix: the strata with that mix of subgroups have too few people in total.
    stratum_sizes = counts.sum(axis=1)
    mixes = (counts / np.where(stratum_sizes > 0, stratum_sizes, 1)[:, None]).round(9)
    mix_of = np.unique(mixes, axis=0, return_inverse=True)[1].ravel()
    has_rare_mix = np.bincount(mix_of, stratum_sizes)[mix_of] < below
    return np.asarray(has_people & has_rare_mix[:, None])
