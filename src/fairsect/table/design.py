"""What a table's sums are of, and how large it may be."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass

import numpy as np

from fairsect._core.dates import Cut, date_binning_hint, looks_like_date
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups
from fairsect._core.text import listing, quote
from fairsect.table.statistics import STATISTICS, Axis, Statistic, model_pairs

# MERGED from table.design:
# What a table's sums are of, and how large it may be.


MAX_SUBGROUPS = 100_000
MAX_CLASSES = 1_000
# Subgroups × models × classes.
MAX_CONFUSION_MATRICES = 5_000_000

# The classes of a binary problem, and of a table that holds nobody.
ONE_CLASS = ("",)


@dataclass(frozen=True)
class Design:
    """What the sums are of. Only tables of one design can be added."""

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
    # Each model and base metric whose mean is kept.
    means: tuple[tuple[str, str], ...] = ()
    keeps_rows: bool = False
    # The column of the clusters, and the attributes that the rows of some cluster differ in.
    cluster: str | None = None
    varying: tuple[str, ...] = ()
    # The scores whose sums by band are kept, and the base metrics that they were kept for.
    banded: tuple[str, ...] = ()
    band_metrics: tuple[str, ...] = ()
    # The scores that are set against the label though no base metric asks for it. Their sums enter
    # no hash, and tables add without them unless all have them.
    calibrated: tuple[str, ...] = ()

    @property
    def attributes(self) -> tuple[str, ...]:
        return self.control + self.sensitive

    @property
    def level_rules(self) -> LevelRules:
        """How to compare a value with the table's keys, which are already renamed."""
        return LevelRules(self.attributes, keep_case=self.keep_case)

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns that are read as numbers, whether or not they make a decision."""
        return tuple(dict.fromkeys([*(column for column, _ in self.means), *self.banded]))

    @property
    def shares_clusters(self) -> bool:
        """Whether some cluster is in two subgroups of one stratum, or may be."""
        return not set(self.varying).isdisjoint(self.sensitive)


def axis_lengths(design: Design, keys: Sized, classes: Sized) -> dict[Axis, int]:
    sized: dict[Axis, Sized] = {
        "model": design.models,
        "pair": model_pairs(design.models),
        "mean": design.means,
        "score": design.calibrated,
        "subgroup": keys,
        "class": classes,
    }
    levels: dict[Axis, int] = {"level": 2 ** len(design.varying) if design.cluster else 0}
    return levels | {axis: len(items) for axis, items in sized.items()}


def fewer_values_hint(attribute: str, values: Iterable[object]) -> str:
    if looks_like_date(next(filter(None, values), None)):
        return date_binning_hint(attribute) + "."
    return f"leave it out if it identifies people, or cut it into bands with {option_name('bin')}."


def check_size(design: Design, keys: Sequence[Key], classes: Sequence[str]) -> None:
    """Refuse a table past the limits, before any room is made for it."""
    if len(keys) > MAX_SUBGROUPS:
        levels = [len(set(values)) for values in zip(*keys, strict=True)]
        place = levels.index(max(levels))
        widest = design.attributes[place]
        raise FairsectError(
            f"there are more than {MAX_SUBGROUPS:,} subgroups, which is the limit: "
            f"column {quote(widest)} holds {max(levels):,} values.",
            fewer_values_hint(widest, (key[place] for key in keys)),
        )
    if len(classes) > MAX_CLASSES:
        raise FairsectError(
            f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.",
            f"if the predictions are scores, read them with {option_name('score')} and "
            f"{option_name('threshold')}.",
        )
    if (size := len(keys) * len(design.models) * len(classes)) > MAX_CONFUSION_MATRICES:
        raise FairsectError(
            f"subgroups × models × classes is {size:,}, "
            f"and the limit is {MAX_CONFUSION_MATRICES:,}.",
            "audit fewer models or attributes at a time.",
        )


# MERGED from table.cluster_levels:
# How a table keeps its sums over clusters, so that they roll up exactly.
#
# Such sums add only over groups that share no cluster. So they are kept at one *level* for each
# subset of the attributes that vary within a cluster: bit i of a level says whether it tells the
# values of `varying[i]` apart. A group's sums stand at its first subgroup.


MAX_VARYING = 6
MAX_CLUSTER_SUMS = 50_000_000


def levels(varying: Sequence[str]) -> list[tuple[str, ...]]:
    """For each level, the varying attributes that it tells apart."""
    return [
        tuple(name for bit, name in enumerate(varying) if level >> bit & 1)
        for level in range(2 ** len(varying))
    ]


def levels_for(
    varying: Sequence[str], wanted: Sequence[str], apart: Collection[str] = ()
) -> list[int]:
    """Where the levels of `wanted` are among those of `varying`. All tell `apart` apart too."""
    return [
        sum(1 << bit for bit, name in enumerate(varying) if name in own or name in apart)
        for own in levels(wanted)
    ]


def at_first_subgroups(
    statistic: Statistic, sums: Floats, design: Design, subgroups: Subgroups, populated: Indices
) -> Floats:
    """Each group's sums, moved from any of its subgroups to the first that holds someone."""
    moved = np.zeros_like(sums)
    for level, apart in enumerate(levels(design.varying)):
        told = [n in apart or n not in design.varying for n in design.attributes]
        group_of, first = subgroups.take(populated).partition(np.flatnonzero(told).tolist())
        own, target = (statistic.by_subgroup(each)[:, level] for each in (sums, moved))
        np.add.at(target, populated[first[group_of]], own[populated])
    return moved


def check_levels(design: Design, subgroups: Subgroups, classes: Sequence[str]) -> None:
    """Refuse more levels than there is time or room for."""
    lengths = axis_lengths(design, subgroups, classes)
    size = sum(np.prod(s.shape(lengths), dtype=float) for s in STATISTICS.values() if s.by_level)
    if len(design.varying) > MAX_VARYING:
        raise FairsectError(
            f"{len(design.varying)} attributes vary within a cluster of "
            f"{quote(design.cluster or '')} ({listing(design.varying)}), and the limit is "
            f"{MAX_VARYING}.",
            "audit fewer of them at a time.",
        )
    if size > MAX_CLUSTER_SUMS:
        raise FairsectError(
            f"{option_name('cluster')} would need {size:,.0f} sums, and the limit is "
            f"{MAX_CLUSTER_SUMS:,}.",
            "audit fewer models or attributes at a time.",
        )
