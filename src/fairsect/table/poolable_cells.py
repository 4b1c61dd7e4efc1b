"""Disclosure control for figures that are pooled over the strata.

A cell here is one subgroup in one stratum. A small cell's outcomes may not be shown, but they may
still count in pooled figures, provided that no reader can recover them by differencing.

The raw and the adjusted rates depend on the outcomes through only two kinds of total: the total of
each subgroup, and the total of all the strata that have the same mix of subgroups. Consider a graph
whose nodes are those subgroups and mixes, with one edge for each person. Adding and subtracting the
totals can isolate only the people on a cut of that graph. So cells are removed until no cut has
fewer people than the suppression threshold.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from fairsect._core.subgroups import Floats, Indices
from fairsect.table.emptying import Mask
from fairsect.table.sums import Table

# The search for cuts takes time in proportion to strata × subgroups², which has this limit.
_MAX_SEARCH_SIZE = 200_000_000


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
