"""A table's design: the columns and settings behind its sums, their axes and their size limits.

Levels of cluster sums
----------------------

A sum of squares over clusters, such as Σm², can be added across subgroups only if they share no
cluster. Suppose that the clusters are sites, and that a site has both women and men. Then Σm² for
everyone is not Σm² for women plus Σm² for men. To roll up exactly, a table therefore stores its
cluster sums once for every subset of the attributes that vary within a cluster (`Design.varying`).

Each such subset is a *level*. Bit i of a level's index says whether the level distinguishes the
values of `varying[i]`. Attributes that are constant within clusters are distinguished at all
levels. So level 0 is the coarsest, and the last level has the table's subgroups. At a coarser level
a group spans several subgroups. Its sums are stored at the first of them that has people, and the
others hold zeros.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass

import numpy as np

from fairsect._core.dates import Cut, date_binning_hint, looks_like_date
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups
from fairsect._core.text import listing, quote
from fairsect.table.statistics import STATISTICS, Axis, Statistic, model_pairs

MAX_SUBGROUPS = 100_000
MAX_CLASSES = 1_000
# The limit on subgroups × models × classes.
MAX_CONFUSION_MATRICES = 5_000_000
# Each attribute that varies within a cluster doubles the number of levels.
MAX_VARYING = 6
MAX_CLUSTER_SUMS = 50_000_000

# The `classes` of a binary problem, which needs one confusion matrix, and of an empty table.
ONE_CLASS = ("",)


@dataclass(frozen=True)
class Design:
    """The columns and settings that a table was made with.

    Tables can be added only if their designs are equal, apart from `varying` and `calibrated`. The
    fields' names are part of the file format and of the table's hash.

    Attributes:
        sensitive: The sensitive attributes.
        control: The attributes that define the strata.
        models: The names of the models that have a confusion matrix.
        soft_models: The models whose confusion matrices are sums of probabilities.
        bins: For each binned attribute, its edges or its period of time.
        labelled: Whether the data has true outcomes.
        labels_alone: Whether there is no model, so that the labels stand in for the decisions.
        multiclass: Whether every class has a confusion matrix against the other classes.
        weighted: Whether the rows have sample weights.
        keep_case: Whether values that differ only in letter case are different values.
        means: The (column, name of a base metric) pairs whose sums are stored.
        keeps_rows: Whether the rows were kept for a metric that is a user's function.
        cluster: The column that identifies clusters.
        varying: The attributes that take several values within some cluster.
        banded: The scores whose sums by score bin were stored for a base metric.
        band_metrics: The names of those base metrics.
        calibrated: The scores whose sums were stored only for the automatic calibration check.
            Those sums are not hashed, and adding tables drops them unless every table has them.
    """

    sensitive: tuple[str, ...]
    control: tuple[str, ...]
    models: tuple[str, ...]
    soft_models: tuple[str, ...]
    bins: Mapping[str, Cut]
    labelled: bool
    labels_alone: bool
    multiclass: bool
    weighted: bool
    keep_case: bool
    means: tuple[tuple[str, str], ...] = ()
    keeps_rows: bool = False
    cluster: str | None = None
    varying: tuple[str, ...] = ()
    banded: tuple[str, ...] = ()
    band_metrics: tuple[str, ...] = ()
    calibrated: tuple[str, ...] = ()

    @property
    def attributes(self) -> tuple[str, ...]:
        """All the attributes, in the order of a subgroup's key. The controls come first."""
        return self.control + self.sensitive

    @property
    def level_rules(self) -> LevelRules:
        """The rules for comparing a value with the table's keys, which are already renamed."""
        return LevelRules(self.attributes, keep_case=self.keep_case)

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns that a base metric reads as numbers."""
        mean_columns = [column for column, _ in self.means]
        return tuple(dict.fromkeys([*mean_columns, *self.banded]))

    @property
    def shares_clusters(self) -> bool:
        """Whether a sensitive attribute varies within a cluster, so that subgroups may share it."""
        return not set(self.varying).isdisjoint(self.sensitive)


def axis_lengths(design: Design, keys: Sized, classes: Sized) -> dict[Axis, int]:
    """Return the length of each named axis of the statistics, given the subgroups and classes."""
    return {
        "level": 2 ** len(design.varying) if design.cluster else 0,
        "model": len(design.models),
        "pair": len(model_pairs(design.models)),
        "mean": len(design.means),
        "score": len(design.calibrated),
        "subgroup": len(keys),
        "class": len(classes),
    }


def check_size(design: Design, keys: Sequence[Key], classes: Sequence[str]) -> None:
    """Refuse too many subgroups, classes or confusion matrices, before any array is allocated."""
    if len(keys) > MAX_SUBGROUPS:
        value_counts = [len(set(values)) for values in zip(*keys, strict=True)]
        position = value_counts.index(max(value_counts))
        attribute = design.attributes[position]
        raise FairsectError(
            f"there are more than {MAX_SUBGROUPS:,} subgroups, which is the limit: "
            f"column {quote(attribute)} holds {value_counts[position]:,} values.",
            fewer_values_hint(attribute, (key[position] for key in keys)),
        )
    if len(classes) > MAX_CLASSES:
        raise FairsectError(
            f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.",
            f"if the predictions are scores, read them with {option_name('score')} and "
            f"{option_name('threshold')}.",
        )
    matrix_count = len(keys) * len(design.models) * len(classes)
    if matrix_count > MAX_CONFUSION_MATRICES:
        raise FairsectError(
            f"subgroups × models × classes is {matrix_count:,}, "
            f"and the limit is {MAX_CONFUSION_MATRICES:,}.",
            "audit fewer models or attributes at a time.",
        )


def fewer_values_hint(attribute: str, values: Iterable[object]) -> str:
    """Return advice for an attribute that has too many distinct values."""
    first_value = next(filter(None, values), None)
    if looks_like_date(first_value):
        return date_binning_hint(attribute) + "."
    return f"leave it out if it identifies people, or cut it into bands with {option_name('bin')}."


def check_levels(design: Design, subgroups: Subgroups, classes: Sequence[str]) -> None:
    """Refuse cluster sums that would take too much time or memory."""
    if len(design.varying) > MAX_VARYING:
        raise FairsectError(
            f"{len(design.varying)} attributes vary within a cluster of "
            f"{quote(design.cluster or '')} ({listing(design.varying)}), and the limit is "
            f"{MAX_VARYING}.",
            "audit fewer of them at a time.",
        )
    lengths = axis_lengths(design, subgroups, classes)
    size = sum(
        np.prod(statistic.shape(lengths), dtype=float)
        for statistic in STATISTICS.values()
        if statistic.by_level
    )
    if size > MAX_CLUSTER_SUMS:
        raise FairsectError(
            f"{option_name('cluster')} would need {size:,.0f} sums, and the limit is "
            f"{MAX_CLUSTER_SUMS:,}.",
            "audit fewer models or attributes at a time.",
        )


def levels(varying: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the varying attributes that each level distinguishes.

    For ("sex", "age"), the levels are (), ("sex",), ("age",) and ("sex", "age").
    """
    return [
        tuple(name for bit, name in enumerate(varying) if (level >> bit) & 1)
        for level in range(2 ** len(varying))
    ]


def levels_for(
    varying: Sequence[str], wanted: Sequence[str], apart: Collection[str] = ()
) -> list[int]:
    """Return the index, among the levels of `varying`, of each level of `wanted`.

    The selected levels also distinguish the attributes in `apart`. A name that is not in `varying`
    is ignored, because every level already distinguishes it.
    """
    indices = []
    for level in levels(wanted):
        bits = [bit for bit, name in enumerate(varying) if name in level or name in apart]
        indices.append(sum(1 << bit for bit in bits))
    return indices


def grouping_positions(design: Design, level: Collection[str]) -> list[int]:
    """Return the positions in a key of all the attributes that define one level's groups."""
    return [
        position
        for position, name in enumerate(design.attributes)
        if name in level or name not in design.varying
    ]


def at_first_subgroups(
    statistic: Statistic, sums: Floats, design: Design, subgroups: Subgroups, populated: Indices
) -> Floats:
    """Return cluster sums with each group's total stored at its first populated subgroup.

    After tables are added, a group's sums may be spread over several of its subgroups. `populated`
    holds the indices of the subgroups that have people.
    """
    moved = np.zeros_like(sums)
    source, target = statistic.by_subgroup(sums), statistic.by_subgroup(moved)
    for index, level in enumerate(levels(design.varying)):
        group_of, first = subgroups.take(populated).partition(grouping_positions(design, level))
        np.add.at(target[:, index], populated[first[group_of]], source[populated, index])
    return moved
