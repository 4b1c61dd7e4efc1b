"""All the groups that fix up to some number of attributes, each tested against everyone else."""

import math
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from numpy.random import Generator

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, NamedKey
from fairsect.inference import draws
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.subgroup_tests import max_g_statistics, signed_g_statistics
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import PEOPLE, SQUARED_WEIGHT

# Subgroups × the sets of attributes that a group can fix.
MAX_MEMBERSHIPS = 40_000_000
MAX_GROUPS = 1_000_000


class MarginalGroups:
    """The groups of one set of rates. Small subgroups count inside them, whatever `min_size`."""

    def __init__(self, sampling: CountModel, depth: int) -> None:
        rates = sampling.rates
        self.sampling = sampling
        defined = np.flatnonzero(rates.denominators)
        self._subgroups = rates.subgroups.take(defined)
        self._subgroup_sums = rates.sums[:, defined]
        attributes = len(self._subgroups.attributes)
        depths = range(1, min(depth, attributes) + 1)
        if len(defined) * sum(math.comb(attributes, each) for each in depths) > MAX_MEMBERSHIPS:
            raise _too_large(depth)

        # Each group is the attributes that it fixes, and one of its subgroups.
        self._groups: list[tuple[tuple[int, ...], int]] = []
        # For each set of attributes, each subgroup's group.
        self._groups_of: list[Indices] = []
        plain, clustered, sizes = [], [], []
        for fixed in (c for each in depths for c in combinations(range(attributes), each)):
            group_of, members = self._subgroups.partition(fixed)
            self._groups_of.append(group_of + len(self._groups))
            self._groups += [(fixed, member) for member in members.tolist()]
            if len(self._groups) > MAX_GROUPS:
                raise _too_large(depth)
            plain.append(_added_up(self._subgroup_sums, group_of, len(members)))
            sizes.append(np.bincount(group_of))
            if rates.clustering:
                clustered.append(_by_cluster(rates, rates.clustering, fixed, defined[members]))

        sums = np.concatenate(plain, axis=1)
        everyone = np.broadcast_to(self._subgroup_sums.sum(axis=1, keepdims=True), sums.shape)
        if clustered:
            sums, everyone = np.concatenate(clustered, axis=2)
        people = sums[PEOPLE].sum(axis=-1).round(6)
        has_rest = np.concatenate(sizes) < len(defined)
        tried = np.flatnonzero(has_rest & ~rates.is_too_small(people))
        self.too_small = int(has_rest.sum()) - len(tried)
        self._groups = [self._groups[index] for index in tried]
        self._tried = tried
        # Shaped (measure, group, outcome).
        self.sums: Floats = sums[:, tried]
        # The same shape: each group together with the rest.
        self.everyone: Floats = everyone[:, tried]

    def __len__(self) -> int:
        return len(self._groups)

    def key(self, index: int) -> NamedKey:
        fixed, member = self._groups[index]
        return self._subgroups.named(member, fixed)

    @cached_property
    def signed_statistics(self) -> Floats:
        return signed_g_statistics(self.sampling.counts_of, self.sums, self.everyone)

    def null_max_statistics(self, rng: Generator) -> Floats:
        """The largest statistic of any group, in each draw of a fair model."""
        from scipy import sparse  # Slow to import.

        groups = np.concatenate(self._groups_of)
        places = np.tile(np.arange(len(self._subgroups)), len(self._groups_of))
        membership = sparse.csr_array((np.ones(len(groups)), (groups, places)))[self._tried].tocsc()
        counts = self.sampling.counts_of(self._subgroup_sums)
        sampler = self.sampling.null_sampler(self._subgroup_sums)
        people = draws.rounded_sizes(counts).astype(float)
        sizes = membership @ people
        largest = []
        for drawn in draws.in_chunks(sampler, counts, rng, max(counts.size, len(self))):
            hits = np.ascontiguousarray(drawn[..., 0].T)
            in_groups = (membership @ hits).T
            largest.append(max_g_statistics(in_groups, sizes, hits.sum(axis=0), people.sum()))
        return np.concatenate(largest)


def _added_up(by_subgroup: Floats, group_of: Indices, groups: int) -> Floats:
    """Over the second axis."""
    sums = np.zeros((len(by_subgroup), groups, *by_subgroup.shape[2:]))
    np.add.at(sums.swapaxes(0, 1), group_of, by_subgroup.swapaxes(0, 1))
    return sums


def _by_cluster(
    rates: Disaggregated, clustering: Clustering, fixed: tuple[int, ...], members: Indices
) -> Floats:
    """The sums of these subgroups' groups, and everyone's beside each. Clusters do not add up."""
    group_of, firsts = rates.subgroups.partition(fixed)
    add_up = partial(_added_up, group_of=group_of, groups=len(firsts))
    groups = clustering.rolled_up([rates.subgroups.attributes[p] for p in fixed], add_up)
    sums = groups.effective_sums[:, group_of[members]]
    everyone = sums.sum(axis=1, keepdims=True)
    everyone[SQUARED_WEIGHT] *= groups.pooled_inflation
    return np.stack(np.broadcast_arrays(sums, everyone))


def _too_large(depth: int) -> FairsectError:
    return FairsectError(
        f"a search to depth {depth} is past the limit of {MAX_GROUPS:,} groups, "
        f"or of {MAX_MEMBERSHIPS:,} for subgroups × sets of attributes.",
        f"lower {option_name('depth')}, or name fewer attributes.",
    )
