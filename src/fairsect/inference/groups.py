"""Tests of marginal groups, which fix some of the attributes and pool over the others.

In an audit by sex, race and age, "women" is a marginal group of depth 1, and "Black women" is one
of depth 2. Each group is compared with everyone else by the G statistic. The groups overlap, so
their statistics are dependent. `MarginalGroups.null_max_statistics` draws the null distribution of
the largest statistic, for a single-step max-T correction (Westfall and Young, 1993) that allows
for this dependence.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from numpy.random import Generator

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, NamedKey
from fairsect.inference import draws
from fairsect.inference.draws import max_g_statistics, signed_g_statistics
from fairsect.inference.sampling.counts import CountModel
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import PEOPLE, SQUARED_WEIGHT

# The limit on the number of subgroups times the number of sets of attributes that can be fixed.
MAX_MEMBERSHIPS = 40_000_000
MAX_GROUPS = 1_000_000


class MarginalGroups:
    """The testable groups of one set of rates that fix up to `depth` attributes.

    A group is testable if it has at least `min_size` people and someone is outside it. A subgroup
    that is below `min_size` still counts toward the groups that contain it.

    Attributes:
        sampling: The sampling model of the rates.
        sums: The testable groups' sums, shaped (measure, group, outcome).
        everyone: The sums of each group together with the rest, in the same shape.
        too_small: How many groups are not tested because they are below `min_size`.
    """

    def __init__(self, sampling: CountModel, depth: int) -> None:
        rates = sampling.rates
        self.sampling = sampling
        defined = np.flatnonzero(rates.denominators)
        self._subgroups = rates.subgroups.take(defined)
        self._subgroup_sums = rates.sums[:, defined]

        # A group is identified by the positions of the attributes that it fixes, and by any one of
        # its subgroups.
        groups: list[tuple[tuple[int, ...], int]] = []
        # For each set of fixed attributes, the index of each subgroup's group.
        self._memberships: list[Indices] = []
        plain_sums, clustered_sums, subgroups_per_group = [], [], []
        for fixed in self._attribute_sets(depth):
            group_of, examples = self._subgroups.partition(fixed)
            self._memberships.append(group_of + len(groups))
            groups += [(fixed, example) for example in examples.tolist()]
            if len(groups) > MAX_GROUPS:
                raise _too_large_error(depth)
            plain_sums.append(_sum_by_group(self._subgroup_sums, group_of, len(examples)))
            subgroups_per_group.append(np.bincount(group_of))
            if rates.clustering:
                clustered_sums.append(
                    _clustered_sums(rates, rates.clustering, fixed, defined[examples])
                )

        if clustered_sums:
            sums, everyone = np.concatenate(clustered_sums, axis=2)
        else:
            sums = np.concatenate(plain_sums, axis=1)
            everyone = np.broadcast_to(self._subgroup_sums.sum(axis=1, keepdims=True), sums.shape)
        people = sums[PEOPLE].sum(axis=-1).round(6)
        has_rest = np.concatenate(subgroups_per_group) < len(defined)
        self._testable = np.flatnonzero(has_rest & ~rates.is_too_small(people))
        self._groups = [groups[index] for index in self._testable]
        self.too_small = int(has_rest.sum()) - len(self._testable)
        self.sums: Floats = sums[:, self._testable]
        self.everyone: Floats = everyone[:, self._testable]

    def __len__(self) -> int:
        return len(self._groups)

    def key(self, index: int) -> NamedKey:
        """Return the attributes that a group fixes, with their values."""
        fixed, example = self._groups[index]
        return self._subgroups.named(example, fixed)

    @cached_property
    def signed_statistics(self) -> Floats:
        """Each group's G statistic against the rest, positive where the group's rate is higher."""
        return signed_g_statistics(self.sampling.counts_of, self.sums, self.everyone)

    def null_max_statistics(self, rng: Generator) -> Floats:
        """Return the largest G statistic of any group in each null draw, shaped (draw,).

        The subgroups' counts are drawn under the hypothesis of equal rates, and are then added up
        into the groups.
        """
        from scipy import sparse  # Slow to import.

        groups = np.concatenate(self._memberships)
        subgroups = np.tile(np.arange(len(self._subgroups)), len(self._memberships))
        incidence = sparse.csr_array((np.ones(len(groups)), (groups, subgroups)))
        membership = incidence[self._testable].tocsc()  # Shaped (group, subgroup).
        counts = self.sampling.counts_of(self._subgroup_sums)
        sampler = self.sampling.null_sampler(self._subgroup_sums)
        people = draws.rounded_sizes(counts).astype(float)
        sizes = membership @ people
        largest = []
        for drawn in draws.in_chunks(sampler, counts, rng, max(counts.size, len(self))):
            hits = np.ascontiguousarray(drawn[..., 0].T)  # Shaped (subgroup, draw).
            group_hits = (membership @ hits).T
            largest.append(max_g_statistics(group_hits, sizes, hits.sum(axis=0), people.sum()))
        return np.concatenate(largest)

    def _attribute_sets(self, depth: int) -> Iterator[tuple[int, ...]]:
        """Yield every set of 1 to `depth` attribute positions, or raise if there are too many."""
        n_attributes = len(self._subgroups.attributes)
        set_sizes = range(1, min(depth, n_attributes) + 1)
        n_sets = sum(math.comb(n_attributes, size) for size in set_sizes)
        if len(self._subgroups) * n_sets > MAX_MEMBERSHIPS:
            raise _too_large_error(depth)
        for size in set_sizes:
            yield from combinations(range(n_attributes), size)


def _sum_by_group(by_subgroup: Floats, group_of: Indices, n_groups: int) -> Floats:
    """Add up an array shaped (any, subgroup, ...) into one shaped (any, group, ...)."""
    sums = np.zeros((len(by_subgroup), n_groups, *by_subgroup.shape[2:]))
    np.add.at(sums.swapaxes(0, 1), group_of, by_subgroup.swapaxes(0, 1))
    return sums


def _clustered_sums(
    rates: Disaggregated, clustering: Clustering, fixed: tuple[int, ...], examples: Indices
) -> Floats:
    """Return the effective sums of the groups that contain the subgroups in `examples`.

    A cluster can span subgroups, so the subgroups' effective sums cannot be added up. The
    clustering is rolled up to the `fixed` attributes instead.

    Returns:
        An array shaped (2, measure, group, outcome): the groups' sums, and then everyone's.
    """
    group_of, all_examples = rates.subgroups.partition(fixed)
    add_up = partial(_sum_by_group, group_of=group_of, n_groups=len(all_examples))
    attributes = [rates.subgroups.attributes[position] for position in fixed]
    group_clustering = clustering.rolled_up(attributes, add_up)
    sums = group_clustering.effective_sums[:, group_of[examples]]
    everyone = sums.sum(axis=1, keepdims=True)
    everyone[SQUARED_WEIGHT] *= group_clustering.pooled_inflation
    return np.stack(np.broadcast_arrays(sums, everyone))


def _too_large_error(depth: int) -> FairsectError:
    return FairsectError(
        f"a search to depth {depth} is past the limit of {MAX_GROUPS:,} groups, "
        f"or of {MAX_MEMBERSHIPS:,} for subgroups × sets of attributes.",
        f"lower {option_name('depth')}, or name fewer attributes.",
    )
