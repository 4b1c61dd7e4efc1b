"""The table of sums: the sufficient statistics of an audit, by subgroup.

The rows are read once, into a `Table`. Every later step works on the table, so its cost does not
depend on the number of rows. Because a table holds only sums:

- the tables of several parts of the data add up to the table of the whole (`merge`);
- a table can be aggregated to fewer attributes (`Table.roll_up`);
- its hash does not depend on the order of the rows (`Table.sha256`).

`statistics` declares the arrays in a table. Hashes are stored in users' reports, so the hash of a
given table must never change.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from fairsect._core.arrays import strip_summation_error
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, Mask, Subgroups
from fairsect._core.text import Names, as_tuple, find_position, fold, listing, natural_order, quote
from fairsect.table.design import (
    ONE_CLASS,
    AttributeType,
    Design,
    Intake,
    add_attribute_types,
    add_intakes,
    at_first_subgroups,
    axis_lengths,
    check_levels,
    check_size,
    levels_for,
)
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    CLUSTER_RESIDUALS,
    CONFUSION,
    INCOMPLETE,
    MISSING,
    NEGATIVE,
    PARTIAL_CONFUSION,
    PARTIAL_TOTALS,
    PEOPLE,
    POSITIVE,
    ROWS,
    STATISTICS,
    TOTALS,
    WITH_ANY_ROW,
    Bands,
    Joint,
    Rows,
    Statistic,
)

# The fields of `Design` in which tables may differ and still be added.
_MAY_DIFFER = ("varying", "calibrated")
# A hash keeps this many leading bits of a fractional sum. The last bits depend on the rows' order.
_HASHED_BITS = 24


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The sums that an audit needs, for every subgroup and model. `fairsect.tabulate` makes one.

    A table can replace the rows in `audit`, `search` and `check`. Tables are added with `+` or
    `sum`, which raises a `FairsectError` unless they were read with the same options. Tables with a
    `cluster` can be added only by `fairsect.tabulate([a, b], disjoint=True)`.

    Examples:
        >>> import fairsect
        >>> monday = {"sex": ["F", "M"], "hired": [0, 1]}
        >>> tuesday = {"sex": ["F", "F"], "hired": [1, 1]}
        >>> columns = {"sensitive": "sex", "prediction": "hired"}
        >>> week = fairsect.tabulate(monday, **columns) + fairsect.tabulate(tuesday, **columns)
        >>> week.people.tolist()
        [3.0, 1.0]
    """

    design: Design
    # The combinations of attribute values that occur, in sorted order.
    subgroups: Subgroups
    classes: tuple[str, ...]
    # The dense arrays of sums. Read one as `table[statistic]`, which gives zeros if it is absent.
    statistics: Mapping[Statistic, Floats]
    intake: Intake
    # The models' joint decisions, if there are two to eight models with hard decisions.
    joint: Joint | None = None
    # The rows, if a base metric needs them.
    rows: Rows | None = None
    # For each score, its sums by score bin.
    bands: Mapping[str, Bands] = field(default_factory=dict)
    # The original values of the attributes that were not plain text. A saved table has none.
    attribute_types: Mapping[str, AttributeType] | None = None

    # The remaining fields are only for small-cell suppression.

    # A mask of the cells that were emptied, shaped (subgroup, class).
    withheld: Mask | None = None
    # This table lacks every cell that any base metric withholds. For each metric's name, here is
    # the table that lacks only the cells which that metric withholds.
    by_metric: Mapping[str, "Table"] = field(default_factory=dict)
    # With `select`, the table in which the top share is taken among the large subgroups only. With
    # a share of everyone, a reader could work out how many of the withheld people were selected.
    cut_without_small: "Table | None" = None
    # The same, with the share taken among the people who count in a report that pools the strata.
    cut_for_pooling: "Table | None" = None

    def __getitem__(self, statistic: Statistic) -> Floats:
        if statistic in self.statistics:
            return self.statistics[statistic]
        shape = statistic.shape(axis_lengths(self.design, self.subgroups.keys, self.classes))
        return np.broadcast_to(0.0, shape)

    @property
    def people(self) -> Floats:
        """The number of people in each subgroup, with or without missing values.

        With a `cluster`, each cluster counts as one person.
        """
        if CLUSTER_PEOPLE in self.statistics:
            return self[CLUSTER_PEOPLE][-1, :, WITH_ANY_ROW]
        return self.expanded_rows

    @property
    def expanded_rows(self) -> Floats:
        """The number of rows in each subgroup. A row with a count stands for that many rows."""
        rows: Floats = (self[TOTALS][PEOPLE] + self[INCOMPLETE][:, 1]).round()
        return rows

    def confusion(self, model: str, members: Indices | slice = slice(None)) -> Floats:
        """Return one model's confusion matrices, for all subgroups or those at indices `members`.

        The result is shaped (measure, subgroup, class, label, prediction). The measures are the
        number of people, Σw, Σw² and the number of incomplete rows. A label or a prediction is
        negative, positive or missing, for that class against the rest. A binary problem has one
        class. If the data has no labels, everyone is counted under the negative label.
        """
        index = self.design.models.index(model)
        sums = self[PARTIAL_CONFUSION][:, index][:, members].copy()
        sums[:ROWS, ..., :MISSING, :MISSING] += self[CONFUSION][:, index][:, members]
        return sums

    @cached_property
    def unsummed(self) -> Floats:
        """The totals of the incomplete rows that are counted but are in no PARTIAL statistic.

        Only a file of format version 1 has such rows. The result is shaped (measure, subgroup),
        with ROWS as the last measure. Their sample weights are not known, and so are NaN.
        """
        rows, people = (self[INCOMPLETE].T - self[PARTIAL_TOTALS][[ROWS, PEOPLE]]).round()
        weight = np.where(people > 0, np.nan, 0) if self.design.weighted else people
        return np.stack([people, weight, weight, rows])

    def for_metric(self, name: str) -> "Table":
        """Return the table that a base metric may read. Without suppression, that is this table."""
        return self.by_metric.get(name, self)

    def withheld_among(self, members: Indices, class_: str | None) -> Mask:
        """Return which of these subgroups were emptied in the given class, or in any if None."""
        if self.withheld is None:
            return np.zeros(len(members), bool)
        if class_ is None:
            return np.asarray(self.withheld[members].any(axis=1))
        return np.asarray(self.withheld[members, self.classes.index(class_)])

    def roll_up(self, sensitive: Names = None, *, control: Names = None) -> "Table":
        """Aggregate the table to fewer attributes.

        Args:
            sensitive: The sensitive attributes to keep. By default, all that are not controls.
            control: The controls to keep. By default, all that are not named as sensitive.

        Returns:
            The table that the same rows would have given for these attributes.

        Raises:
            FairsectError: If the table has no such attribute, or no sensitive one is left.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M"], "race": ["A", "B", "A"], "hired": [1, 0, 1]}
            >>> table = fairsect.tabulate(rows, sensitive=["sex", "race"], prediction="hired")
            >>> table.roll_up("sex")
            <Table of 2 subgroups by 'sex', for 'hired'>
        """
        new_sensitive, new_control = _resolve_attributes(self.design, sensitive, control)
        # Dropping attributes leaves repeated keys, whose sums `merge` then adds up.
        narrowed = _with_attributes(self, new_sensitive, new_control)
        merged = merge([narrowed])
        if self.withheld is None:
            return merged
        return replace(
            merged,
            withheld=_wholly_withheld(narrowed, self.withheld, merged.subgroups),
            by_metric={
                name: table.roll_up(new_sensitive, control=new_control)
                for name, table in self.by_metric.items()
            },
        )

    def sha256(self) -> str:
        """Return a hash of the design, the complete rows' sums and the count of incomplete rows."""
        if self.design.calibrated:
            return _without_calibration(self).sha256()
        if self.rows is not None and self.design.band_metrics == ("roc_auc",):
            # An exact ROC AUC does not read the score bins, and stored hashes do not include them.
            design = replace(self.design, keeps_rows=True, banded=(), band_metrics=())
            return replace(self, design=design, bands={}).sha256()
        sums = self._stored_statistics(of_incomplete_rows=False)
        classes = self.classes
        if self.design.multiclass and self.design.models:
            # Leave out the classes that no complete row has, which have only true negatives.
            cells_by_class = sums[CONFUSION][PEOPLE].sum(axis=(0, 1)).reshape(-1, 4)
            occurs = cells_by_class[:, 1:].any(axis=1)
            sums[CONFUSION] = sums[CONFUSION][:, :, :, occurs]
            classes = tuple(compress(classes, occurs))
        arrays = list(sums.values())
        for bands in self.bands.values():
            arrays += [np.asarray(array, float) for array in bands.arrays]
        return self._digest(classes, arrays)

    def incomplete_sha256(self) -> str | None:
        """Return a hash of the incomplete rows' sums, or None if the table has no such sums."""
        if not self[PARTIAL_TOTALS].any():
            return None
        return self._digest(self.classes, self._stored_statistics(of_incomplete_rows=True).values())

    def _stored_statistics(self, *, of_incomplete_rows: bool) -> dict[Statistic, Floats]:
        """Return the arrays to hash, in the order of their declarations.

        Absent statistics are skipped, so that declaring a new statistic changes no existing hash.
        """
        return {
            statistic: self.statistics[statistic]
            for statistic in STATISTICS.values()
            if statistic in self.statistics and statistic.of_incomplete_rows == of_incomplete_rows
        }

    def _digest(self, classes: Sequence[str], arrays: Iterable[Floats]) -> str:
        """Return the SHA-256 of the design, the keys, the classes and these arrays."""
        # Optional features' fields are hashed only where they are used, to match stored hashes.
        design = asdict(self.design)
        del design["calibrated"]
        if not self.design.cluster:
            del design["cluster"], design["varying"]
        if not self.design.banded:
            del design["banded"], design["band_metrics"]
        header = json.dumps([design, self.subgroups.keys, classes], sort_keys=True)
        digest = hashlib.sha256(header.encode())
        has_fractions = self.design.weighted or self.design.soft_models or self.design.measured
        for array in arrays:
            numbers = _leading_bits(array) if has_fractions else array
            digest.update(np.ascontiguousarray(numbers, "<f8").tobytes())
        return digest.hexdigest()

    def __add__(self, other: "Table") -> "Table":
        return merge([self, other]) if isinstance(other, Table) else NotImplemented

    def __radd__(self, other: int) -> "Table":
        """Accept 0 + table, which is the first step of `sum(tables)`."""
        return self if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return False
        if self.design.calibrated != other.design.calibrated:
            return _without_calibration(self) == _without_calibration(other)
        return (
            (self.design, self.subgroups) == (other.design, other.subgroups)
            and self.classes == other.classes
            # The last digits of a sum of weights depend on the order of the rows.
            and all(
                np.allclose(self[statistic], other[statistic], rtol=1e-10, atol=0)
                for statistic in STATISTICS.values()
            )
            and (self.joint, self.bands) == (other.joint, other.bands)
        )

    def __repr__(self) -> str:
        return (
            f"<Table of {len(self.subgroups):,} subgroups by {listing(self.design.attributes)}, "
            f"for {listing(self.design.models or self.design.measured)}>"
        )


def merge(tables: Sequence[Table], *, disjoint: bool = False) -> Table:
    """Add up tables, or raise a `FairsectError` if they were not made in the same way.

    The result's subgroups and classes are distinct and sorted, and each value has its commonest
    spelling. Merging a single table therefore normalises it. Tables with clusters can be added only
    if the caller declares them `disjoint`, which means that no cluster is in two tables.
    """
    if len({table.design.calibrated for table in tables}) > 1:
        tables = [_without_calibration(table) for table in tables]
    design = shared_design(tables)
    is_clustered = CLUSTER_PEOPLE in tables[0].statistics
    if is_clustered:
        _check_clusters_add(tables, disjoint)
        # An attribute varies within clusters if it does so in any of the tables.
        varying = {name for table in tables for name in table.design.varying}
        design = replace(design, varying=tuple(n for n in design.attributes if n in varying))
        tables = [_with_varying(table, design.varying) for table in tables]

    rules = design.level_rules
    intake = add_intakes([table.intake for table in tables], rules)
    new_indices, keys = rules.distinct_keys(
        [key for table in tables for key in table.subgroups.keys],
        [intake.spellings[name] for name in design.attributes],
    )
    class_spelling = rules.display_spellings(intake.class_spellings)
    classes = tuple(sorted(set(class_spelling.values()), key=natural_order)) or ONE_CLASS
    check_size(design, keys, classes)
    subgroups = Subgroups(design.attributes, keys)
    if is_clustered:
        check_levels(design, subgroups, classes)

    ends = np.cumsum([len(table.subgroups) for table in tables])
    parts = [
        _Part(table, indices, [class_spelling.get(name, name) for name in table.classes])
        for table, indices in zip(tables, np.split(new_indices, ends[:-1]), strict=True)
    ]
    total = Table(
        design,
        subgroups,
        classes,
        statistics=_add_statistics(parts, design, subgroups, classes),
        intake=intake,
        joint=_add_joints(parts, classes),
        bands=_add_bands(parts, design),
        attribute_types=add_attribute_types([table.attribute_types or {} for table in tables]),
    )
    return _without_summation_error(total) if design.weighted or design.soft_models else total


def shared_design(tables: Sequence[Table]) -> Design:
    """Return the first table's design, and refuse any table whose design conflicts with it."""
    design = tables[0].design
    for table in tables[1:]:
        for name, value in vars(design).items():
            other = getattr(table.design, name)
            if other != value and name not in _MAY_DIFFER:
                raise FairsectError(
                    f"the tables do not match: {name} is {value!r} in one "
                    f"and {other!r} in another.",
                    "make every table with the same options.",
                )
    return design


@dataclass(frozen=True, eq=False)
class _Part:
    """One of the tables being added, with its subgroups' indices and class names in the total."""

    table: Table
    subgroup_indices: Indices
    classes: Sequence[str]


def _add_statistics(
    parts: Sequence[_Part], design: Design, subgroups: Subgroups, classes: Sequence[str]
) -> dict[Statistic, Floats]:
    """Return the sum of every dense statistic that any of the parts has."""
    lengths = axis_lengths(design, subgroups, classes)
    totals = {
        statistic: np.zeros(statistic.shape(lengths))
        for statistic in STATISTICS.values()
        if any(statistic in part.table.statistics for part in parts)
    }
    for part in parts:
        for statistic, sums in part.table.statistics.items():
            aligned = statistic.by_subgroup(statistic.for_classes(sums, part.classes, classes))
            np.add.at(statistic.by_subgroup(totals[statistic]), part.subgroup_indices, aligned)
    if design.varying:
        populated = np.flatnonzero(totals[TOTALS][PEOPLE] + totals[INCOMPLETE][:, 1])
        for statistic, sums in totals.items():
            if statistic.by_level:
                totals[statistic] = at_first_subgroups(
                    statistic, sums, design, subgroups, populated
                )
    return totals


def _add_joints(parts: Sequence[_Part], classes: Sequence[str]) -> Joint | None:
    """Return the sum of the joint counts, or None unless every part with people has them."""
    joints = []
    for part in parts:
        if not part.table.people.any():
            continue
        if part.table.joint is None:
            return None
        # A binary problem has no named classes, and its codes stay as they are.
        class_indices = [classes.index(name) for name in part.classes if name]
        codes = class_indices or [NEGATIVE, POSITIVE]
        joints.append(part.table.joint.renumbered(part.subgroup_indices, codes))
    return Joint.add(joints) if joints else None


def _add_bands(parts: Sequence[_Part], design: Design) -> dict[str, Bands]:
    """Return the sums by score bin of every score for which all the parts have them."""
    totals = {}
    for score in dict.fromkeys([*design.banded, *design.calibrated]):
        if all(score in part.table.bands for part in parts):
            renumbered = [
                part.table.bands[score].renumbered(part.subgroup_indices) for part in parts
            ]
            totals[score] = Bands.add(renumbered)
    return totals


def _check_clusters_add(tables: Sequence[Table], disjoint: bool) -> None:
    """Refuse clustered tables that may share a cluster, or that have different classes."""
    cluster = quote(tables[0].design.cluster or "")
    if len(tables) > 1 and not disjoint:
        raise FairsectError(
            f"the tables may share clusters of {cluster}, which would then count twice.",
            "read all their rows together or, if no cluster is in two tables, give them all to "
            f"tabulate or audit with {option_name('disjoint')}.",
        )
    class_lists = {tuple(fold(name) for name in table.classes) for table in tables}
    if len(class_lists) > 1:
        raise FairsectError(
            f"the tables have clusters of {cluster} and different classes, so they do not add.",
            "read all their rows together.",
        )


def _without_summation_error(table: Table) -> Table:
    """Round weighted and soft counts, so that they are the same for any order of the rows.

    The moments of a mean are not rounded, because the variance of large values needs every digit.
    """
    statistics = dict(table.statistics)
    for statistic, sums in table.statistics.items():
        if "model" in statistic.axes or "pair" in statistic.axes:
            statistics[statistic] = strip_summation_error(sums)
    joint = table.joint
    if joint is not None:
        joint = replace(joint, weights=strip_summation_error(joint.weights))
    bands = {
        score: replace(cells, sums=strip_summation_error(cells.sums))
        for score, cells in table.bands.items()
    }
    return replace(table, statistics=statistics, joint=joint, bands=bands)


def _without_calibration(table: Table) -> Table:
    """Return the table without the sums that serve only the automatic calibration check."""
    statistics = dict(table.statistics)
    statistics.pop(CLUSTER_RESIDUALS, None)
    return replace(
        table,
        design=replace(table.design, calibrated=()),
        statistics=statistics,
        bands={
            score: cells for score, cells in table.bands.items() if score in table.design.banded
        },
    )


def _with_varying(table: Table, varying: tuple[str, ...]) -> Table:
    """Return the table with its cluster sums arranged by the levels of these attributes."""
    levels = levels_for(table.design.varying, varying)
    statistics = {
        statistic: sums[levels] if statistic.by_level else sums
        for statistic, sums in table.statistics.items()
    }
    return replace(table, design=replace(table.design, varying=varying), statistics=statistics)


def _resolve_attributes(
    design: Design, sensitive: Names, control: Names
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the sensitive attributes and the controls that the arguments of `roll_up` select."""

    def resolve(names: Names) -> tuple[str, ...]:
        positions = [
            find_position(name, design.attributes, "attribute") for name in as_tuple(names)
        ]
        return tuple(design.attributes[position] for position in dict.fromkeys(positions))

    new_sensitive, new_control = resolve(sensitive), resolve(control)
    if sensitive is None:
        new_sensitive = tuple(name for name in design.sensitive if name not in new_control)
    if control is None:
        new_control = tuple(name for name in design.control if name not in new_sensitive)
    if not new_sensitive or set(new_sensitive) & set(new_control):
        raise FairsectError(
            "a table needs a sensitive attribute, and none can be a control as well.",
            f"use each of {listing(design.attributes)} in at most one of the two roles.",
        )
    return new_sensitive, new_control


def _with_attributes(table: Table, sensitive: tuple[str, ...], control: tuple[str, ...]) -> Table:
    """Return the table with its keys cut down to these attributes, so that keys may repeat."""
    names = control + sensitive
    positions = [table.design.attributes.index(name) for name in names]
    keys = tuple(tuple(key[position] for position in positions) for key in table.subgroups.keys)
    bins = {name: edges for name, edges in table.design.bins.items() if name in names}
    spellings = {name: table.intake.spellings[name] for name in names}
    table = _with_varying(table, tuple(name for name in names if name in table.design.varying))
    return replace(
        table,
        design=replace(table.design, sensitive=sensitive, control=control, bins=bins),
        subgroups=Subgroups(names, keys),
        intake=replace(table.intake, spellings=spellings),
    )


def _wholly_withheld(table: Table, withheld: Mask, groups: Subgroups) -> Mask:
    """Return a mask, shaped (group, class), of the groups in which everyone was withheld.

    Each of the table's keys is the key of one group. `withheld` is shaped (subgroup, class).
    """
    index_of = {key: index for index, key in enumerate(groups.keys)}
    group_of = [index_of[key] for key in table.subgroups.keys]
    has_withheld = np.zeros((len(groups), len(table.classes)), bool)
    has_shown = np.zeros_like(has_withheld)
    np.logical_or.at(has_withheld, group_of, withheld)
    np.logical_or.at(has_shown, group_of, ~withheld & (table.people > 0)[:, None])
    return np.asarray(has_withheld & ~has_shown)


def _leading_bits(numbers: Floats) -> Floats:
    """Return the numbers rounded to `_HASHED_BITS` significant bits."""
    mantissas, exponents = np.frexp(numbers)
    rounded: Floats = np.ldexp(np.round(mantissas * 2**_HASHED_BITS), exponents - _HASHED_BITS)
    return rounded
