"""The table of sums: all that fairsect keeps of the rows."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import strip_summation_error
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect._core.text import (
    Names,
    as_tuple,
    find_position,
    fold,
    listing,
    natural_order,
    quote,
)
from fairsect.table.bands import Bands
from fairsect.table.design import (
    ONE_CLASS,
    Design,
    at_first_subgroups,
    axis_lengths,
    check_levels,
    check_size,
    levels_for,
)
from fairsect.table.intake import Intake, add_intakes
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    CLUSTER_RESIDUALS,
    CONFUSION,
    INCOMPLETE,
    MISSING,
    PARTIAL_CONFUSION,
    PARTIAL_TOTALS,
    PEOPLE,
    ROWS,
    STATISTICS,
    TOTALS,
    WITH_ANY_ROW,
    Joint,
    Rows,
    Statistic,
)

_MAY_DIFFER = ("varying", "calibrated")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Each observed subgroup's sums for each model. Make one with `fairsect.tabulate`.

    A table stands in for the rows in `audit`, `search` and `check`. Tables add with `+` or `sum`,
    which raises a `FairsectError` unless they were read with the same options. Those with a
    `cluster` add only by `fairsect.tabulate([a, b], disjoint=True)`.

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
    subgroups: Subgroups
    classes: tuple[str, ...]
    statistics: Mapping[Statistic, Floats]
    intake: Intake
    # For two to eight models with hard decisions.
    joint: Joint | None = None
    rows: Rows | None = None
    # By score. They are too sparse for an array.
    bands: Mapping[str, Bands] = field(default_factory=dict)
    # For a report that withholds: the cells that were emptied, shaped (subgroup, class), and by
    # the name of a base metric, the table with those of them that this metric may show.
    withheld: NDArray[np.bool_] | None = None
    by_metric: Mapping[str, "Table"] = field(default_factory=dict)
    # For the same: the table with the scores cut at a share of only the large subgroups. At a
    # share of everyone, the others' decisions would tell how many of the withheld were selected.
    cut_without_small: "Table | None" = None
    # And cut at a share of those who count in a report that shows no single stratum.
    cut_for_pooling: "Table | None" = None

    def __getitem__(self, statistic: Statistic) -> Floats:
        if statistic in self.statistics:
            return self.statistics[statistic]
        shape = statistic.shape(axis_lengths(self.design, self.subgroups.keys, self.classes))
        return np.broadcast_to(0.0, shape)

    @property
    def people(self) -> Floats:
        """How many people each subgroup holds, whatever their rows lack. A cluster counts once."""
        if CLUSTER_PEOPLE in self.statistics:
            return self[CLUSTER_PEOPLE][-1, :, WITH_ANY_ROW]
        return self.expanded_rows

    @property
    def expanded_rows(self) -> Floats:
        """How many rows each subgroup has, where one with a count stands for that many."""
        rows: Floats = (self[TOTALS][PEOPLE] + self[INCOMPLETE][:, 1]).round()
        return rows

    def confusion(self, model: str, members: Indices | slice = slice(None)) -> Floats:
        """One model's sums, shaped (measure, subgroup, class, label, prediction).

        The last two axes are negative, positive and missing, for that class against the rest. A
        binary problem has one class, and without a label everyone is under the negative one.
        The measure ROWS counts only incomplete rows.
        """
        index = self.design.models.index(model)
        sums = self[PARTIAL_CONFUSION][:, index][:, members].copy()
        sums[:ROWS, ..., :MISSING, :MISSING] += self[CONFUSION][:, index][:, members]
        return sums

    def for_metric(self, name: str) -> "Table":
        """The sums that a base metric is taken of. They differ only in a report that withholds."""
        return self.by_metric.get(name, self)

    def withheld_among(self, members: Indices, class_: str | None) -> NDArray[np.bool_]:
        """Which of these subgroups were emptied, in one class or else in any."""
        if self.withheld is None:
            return np.zeros(len(members), bool)
        if class_ is None:
            return np.asarray(self.withheld[members].any(axis=1))
        return np.asarray(self.withheld[members, self.classes.index(class_)])

    @cached_property
    def unsummed(self) -> Floats:
        """The incomplete rows that format 1 only counted, shaped (measure, subgroup).

        Their sample weights are not known, and so are NaN.
        """
        rows, people = (self[INCOMPLETE].T - self[PARTIAL_TOTALS][[ROWS, PEOPLE]]).round()
        weight = np.where(people > 0, np.nan, 0) if self.design.weighted else people
        return np.stack([people, weight, weight, rows])

    def roll_up(self, sensitive: Names = None, *, control: Names = None) -> "Table":
        """The table for fewer attributes.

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
        known = self.design.attributes

        def resolve(names: Names) -> tuple[str, ...]:
            found = (known[find_position(name, known, "attribute")] for name in as_tuple(names))
            return tuple(dict.fromkeys(found))

        kept, strata = resolve(sensitive), resolve(control)
        if sensitive is None:
            kept = tuple(name for name in self.design.sensitive if name not in strata)
        if control is None:
            strata = tuple(name for name in self.design.control if name not in kept)
        if not kept or set(kept) & set(strata):
            raise FairsectError(
                "a table needs a sensitive attribute, and none can be a control as well.",
                f"share out {listing(known)} between the two.",
            )
        names = strata + kept
        positions = [known.index(name) for name in names]
        bins = {name: edges for name, edges in self.design.bins.items() if name in names}
        keys = tuple(tuple(key[p] for p in positions) for key in self.subgroups.keys)
        spellings = {name: self.intake.spellings[name] for name in names}
        table = _with_varying(self, tuple(name for name in names if name in self.design.varying))
        narrowed = replace(
            table,
            design=replace(table.design, sensitive=kept, control=strata, bins=bins),
            subgroups=Subgroups(names, keys),
            intake=replace(self.intake, spellings=spellings),
        )
        merged = merge([narrowed])
        if self.withheld is None:
            return merged
        return replace(
            merged,
            withheld=_wholly_withheld(narrowed, self.withheld, merged.subgroups),
            by_metric={
                name: view.roll_up(kept, control=strata) for name, view in self.by_metric.items()
            },
        )

    def sha256(self) -> str:
        """A hash of what the sums are of, of the complete rows' sums, and of how many are not."""
        if self.design.calibrated:
            return _without_calibration(self).sha256()
        if self.rows is not None and self.design.band_metrics == ("roc_auc",):
            # An exact ROC AUC does not read the bands, and stored checks have a hash without them.
            design = replace(self.design, keeps_rows=True, banded=(), band_metrics=())
            return replace(self, design=design, bands={}).sha256()
        sums = self._held(of_incomplete_rows=False)
        classes = self.classes
        if self.design.multiclass and self.design.models:
            occurs = sums[CONFUSION][PEOPLE].sum(axis=(0, 1)).reshape(-1, 4)[:, 1:].any(axis=1)
            sums[CONFUSION] = sums[CONFUSION][:, :, :, occurs]
            classes = tuple(compress(classes, occurs))
        by_band = (np.asarray(own, float) for each in self.bands.values() for own in each.arrays)
        return self._digest(classes, [*sums.values(), *by_band])

    def incomplete_sha256(self) -> str | None:
        """A hash of the incomplete rows' sums, if there are any."""
        if not self[PARTIAL_TOTALS].any():
            return None
        return self._digest(self.classes, self._held(of_incomplete_rows=True).values())

    def _held(self, *, of_incomplete_rows: bool) -> dict[Statistic, Floats]:
        """Only what it holds enters a hash, so that a new statistic moves no stored table's."""
        return {
            each: self[each]
            for each in STATISTICS.values()
            if each in self.statistics and each.of_incomplete_rows == of_incomplete_rows
        }

    def _digest(self, classes: Sequence[str], arrays: Iterable[Floats]) -> str:
        """The order of the rows has no say."""
        design = asdict(self.design)
        del design["calibrated"]
        if not self.design.cluster:  # As in the tables that were stored before there were any.
            del design["cluster"], design["varying"]
        if not self.design.banded:
            del design["banded"], design["band_metrics"]
        about = [design, self.subgroups.keys, classes]
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
        exact = not (self.design.weighted or self.design.soft_models or self.design.measured)
        for numbers in arrays:
            # Fractions keep 24 bits, since their last ones depend on the order of adding.
            mantissas, exponents = np.frexp(numbers)
            rounded = np.ldexp(np.round(mantissas * 2**24), exponents - 24)
            digest.update(np.ascontiguousarray(numbers if exact else rounded, "<f8").tobytes())
        return digest.hexdigest()

    def __add__(self, other: "Table") -> "Table":
        return merge([self, other]) if isinstance(other, Table) else NotImplemented

    def __radd__(self, other: int) -> "Table":
        """Lets `sum(tables)` start from 0."""
        return self if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Table) and self.design.calibrated != other.design.calibrated:
            return _without_calibration(self) == _without_calibration(other)
        return (
            isinstance(other, Table)
            and (self.design, self.subgroups) == (other.design, other.subgroups)
            and self.classes == other.classes
            # Sums of weights depend, in their last digits, on the order of the rows.
            and all(np.allclose(self[s], other[s], rtol=1e-10, atol=0) for s in STATISTICS.values())
            and (self.joint, self.bands) == (other.joint, other.bands)
        )

    def __repr__(self) -> str:
        return (
            f"<Table of {len(self.subgroups):,} subgroups by {listing(self.design.attributes)}, "
            f"for {listing(self.design.models or self.design.measured)}>"
        )


def merge(tables: Sequence[Table], *, disjoint: bool = False) -> Table:
    """Add tables into one, whose subgroups and classes are distinct, sorted and spelled one way.

    Sums over clusters add only if the tables are `disjoint`: no cluster is in two of them.
    """
    if len({table.design.calibrated for table in tables}) > 1:
        tables = list(map(_without_calibration, tables))
    design = shared_design(tables)
    if is_clustered := CLUSTER_PEOPLE in tables[0].statistics:
        _check_clusters_add(tables, disjoint)
        varying = (n for n in design.attributes if any(n in t.design.varying for t in tables))
        design = replace(design, varying=tuple(varying))
        tables = [_with_varying(table, design.varying) for table in tables]
    rules = design.level_rules
    intake = add_intakes([table.intake for table in tables], rules)
    targets, keys = rules.distinct_keys(
        [key for table in tables for key in table.subgroups.keys],
        [intake.spellings[name] for name in design.attributes],
    )
    class_of = rules.display_spellings(intake.class_spellings)
    classes = tuple(sorted(set(class_of.values()), key=natural_order)) or ONE_CLASS
    check_size(design, keys, classes)
    subgroups = Subgroups(design.attributes, keys)
    if is_clustered:
        check_levels(design, subgroups, classes)

    lengths = axis_lengths(design, keys, classes)
    statistics = {
        statistic: np.zeros(statistic.shape(lengths))
        for statistic in STATISTICS.values()
        if any(statistic in table.statistics for table in tables)
    }
    ends = np.cumsum([len(table.subgroups) for table in tables])
    joints, placed = [], list(zip(tables, np.split(targets, ends[:-1]), strict=True))
    bands = {
        score: Bands.add([table.bands[score].renumbered(target) for table, target in placed])
        for score in dict.fromkeys([*design.banded, *design.calibrated])
        if all(score in table.bands for table in tables)
    }
    for table, target in placed:
        own_classes = [class_of.get(name, name) for name in table.classes]
        for statistic, values in table.statistics.items():
            aligned = statistic.for_classes(values, own_classes, classes)
            np.add.at(
                statistic.by_subgroup(statistics[statistic]), target, statistic.by_subgroup(aligned)
            )
        if table.people.any():
            places = [classes.index(name) for name in own_classes if name] or [0, 1]
            joints.append(table.joint and table.joint.renumbered(target, places))
    kept = [joint for joint in joints if joint]
    joint = Joint.add(kept) if kept and len(kept) == len(joints) else None
    if design.varying:
        populated = np.flatnonzero(statistics[TOTALS][PEOPLE] + statistics[INCOMPLETE][:, 1])
        for each in [each for each in statistics if each.by_level]:
            sums = statistics[each]
            statistics[each] = at_first_subgroups(each, sums, design, subgroups, populated)
    table = Table(design, subgroups, classes, statistics, intake, joint, bands=bands)
    return _without_summing_error(table) if design.weighted or design.soft_models else table


def _without_summing_error(table: Table) -> Table:
    """The same soft counts and weights in any order of the rows.

    The sums behind a mean keep every digit, which the variance of large values needs.
    """
    statistics = {
        statistic: strip_summation_error(sums) if {"model", "pair"} & {*statistic.axes} else sums
        for statistic, sums in table.statistics.items()
    }
    joint = table.joint and replace(table.joint, weights=strip_summation_error(table.joint.weights))
    bands = {
        score: replace(cells, sums=strip_summation_error(cells.sums))
        for score, cells in table.bands.items()
    }
    return replace(table, statistics=statistics, joint=joint, bands=bands)


def _wholly_withheld(
    table: Table, withheld: NDArray[np.bool_], groups: Subgroups
) -> NDArray[np.bool_]:
    """Of the groups that the table's keys repeat, those in which everyone was withheld."""
    places = {key: place for place, key in enumerate(groups.keys)}
    group_of = [places[key] for key in table.subgroups.keys]
    has_withheld, has_shown = np.zeros((2, len(groups), len(table.classes)), bool)
    np.logical_or.at(has_withheld, group_of, withheld)
    np.logical_or.at(has_shown, group_of, ~withheld & (table.people > 0)[:, None])
    return np.asarray(has_withheld & ~has_shown)


def _without_calibration(table: Table) -> Table:
    """With only the sums that its base metrics read."""
    return replace(
        table,
        design=replace(table.design, calibrated=()),
        statistics={s: sums for s, sums in table.statistics.items() if s is not CLUSTER_RESIDUALS},
        bands={score: own for score, own in table.bands.items() if score in table.design.banded},
    )


def _with_varying(table: Table, varying: tuple[str, ...]) -> Table:
    """The table with the levels of these attributes."""
    places = levels_for(table.design.varying, varying)
    statistics = {s: sums[places] if s.by_level else sums for s, sums in table.statistics.items()}
    return replace(table, design=replace(table.design, varying=varying), statistics=statistics)


def _check_clusters_add(tables: Sequence[Table], disjoint: bool) -> None:
    cluster = quote(tables[0].design.cluster or "")
    if len(tables) > 1 and not disjoint:
        raise FairsectError(
            f"the tables may share clusters of {cluster}, which would then count twice.",
            "read all their rows together or, if no cluster is in two tables, give them all to "
            f"tabulate or audit with {option_name('disjoint')}.",
        )
    if len({len(table.classes) for table in tables}) > 1 or any(
        fold(own) != fold(first)
        for table in tables
        for own, first in zip(table.classes, tables[0].classes, strict=True)
    ):
        raise FairsectError(
            f"the tables have clusters of {cluster} and different classes, so they do not add.",
            "read all their rows together.",
        )


def shared_design(tables: Sequence[Table]) -> Design:
    design = tables[0].design
    for table in tables[1:]:
        for name, value in vars(design).items():
            if (other := getattr(table.design, name)) != value and name not in _MAY_DIFFER:
                raise FairsectError(
                    f"the tables do not match: {name} is {value!r} in one "
                    f"and {other!r} in another.",
                    "tabulate each with the same options.",
                )
    return design
