"""Which small cells can count in figures that are pooled over the strata, and stay hidden there.

Raw and adjusted rates depend on the outcomes only through two kinds of total: each subgroup's, and
that of all the strata that have one mix of subgroups. Take those subgroups and mixes as the nodes
of a graph, with an edge for each person. Adding and subtracting the totals can isolate only the
people on a cut of that graph, so cells are set aside until no cut has too few.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from fairsect._core.subgroups import Floats, Indices
from fairsect.table.emptying import Mask
from fairsect.table.sums import Table

# The most strata × subgroups × subgroups that are searched for cuts.
_MOST_LINKS = 200_000_000


def strata_and_subgroups(table: Table) -> tuple[Indices, Indices]:
    """The number of each cell's stratum, and of its subgroup over all the strata."""
    controls, attributes = len(table.design.control), len(table.design.attributes)
    stratum_of, _ = table.subgroups.partition(range(controls))
    subgroup_of, _ = table.subgroups.partition(range(controls, attributes))
    return stratum_of, subgroup_of


def can_hide_in_pooling(table: Table) -> bool:
    """Not where a cluster spans strata, since one person could then pass for many."""
    design = table.design
    if not design.control or set(design.control) & set(design.varying):
        return False
    strata, subgroups = (len(np.unique(numbers)) for numbers in strata_and_subgroups(table))
    return strata * subgroups**2 <= _MOST_LINKS


def exposed_by_pooling(table: Table, people: Floats, below: int) -> Mask:
    """The cells to leave out, where `people` is how many each has in a denominator."""
    stratum_of, subgroup_of = strata_and_subgroups(table)
    counts = np.zeros((stratum_of.max() + 1, subgroup_of.max() + 1))
    counts[stratum_of, subgroup_of] = people
    while (exposed := _on_a_small_cut(counts, below)).any():
        counts[exposed] = 0
    return np.asarray((people > 0) & (counts[stratum_of, subgroup_of] == 0))


def _on_a_small_cut(counts: Floats, below: int) -> Mask:
    """Both are shaped (stratum, subgroup). Emptying these cells may expose others."""
    is_held = counts > 0
    if (of_small_subgroups := is_held & (counts.sum(axis=0) < below)).any():
        return np.asarray(of_small_subgroups)
    # A cut between two subgroups has at least the people who can be paired off within strata.
    pairs = np.stack([np.minimum(counts, own[:, None]).sum(axis=0) for own in counts.T])
    _, component_of = connected_components(pairs >= below, directed=False)
    main_component = component_of[counts.argmax(axis=1)]
    if (weakly_linked := is_held & (component_of != main_component[:, None])).any():
        return np.asarray(weakly_linked)
    sizes = counts.sum(axis=1)
    mixes = (counts / np.where(sizes > 0, sizes, 1)[:, None]).round(9)
    mix_of = np.unique(mixes, axis=0, return_inverse=True)[1].ravel()
    return np.asarray(is_held & (np.bincount(mix_of, sizes)[mix_of] < below)[:, None])
