"""The table of sums: all that fairsect keeps of the rows."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairsect.errors import FairsectError
from fairsect.joint import Joint
from fairsect.subgroups import Floats, Indices, Key, Subgroups, combine, factorize
from fairsect.text import (
    Names,
    as_tuple,
    commonest_spellings,
    find,
    fold,
    listing,
    natural_order,
    quote,
)

MAX_SUBGROUPS = 100_000
MAX_CLASSES = 1_000
# Subgroups × models × classes.
MAX_CONFUSION_MATRICES = 5_000_000

# The classes of a binary problem, and of a table that holds nobody.
ONE_CLASS = ("",)

# The first axis of `Table.sums`.
PEOPLE, WEIGHT, SQUARED_WEIGHT = MEASURES = range(3)
# The first axis of `Table.moments`: the sums of w·v, w²·v and w²·v².
MOMENTS = 3


@dataclass(frozen=True)
class Design:
    """What the sums are of. Only tables of one design can be added."""

    sensitive: tuple[str, ...]
    control: tuple[str, ...]
    models: tuple[str, ...]
    soft_models: tuple[str, ...]
    bins: Mapping[str, tuple[float, ...]]
    labelled: bool
    labels_alone: bool
    multiclass: bool
    weighted: bool
    keep_case: bool
    # Each model and base metric whose mean is kept.
    means: tuple[tuple[str, str], ...] = ()
    keeps_rows: bool = False

    @property
    def attributes(self) -> tuple[str, ...]:
        return self.control + self.sensitive


@dataclass(frozen=True)
class Meaning:
    """The values of one label or prediction column that counted as positive and as negative."""

    positive: frozenset[str] = frozenset()
    negative: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Intake:
    """What was read, so that no row and no decision about a value goes unreported."""

    rows: int
    blank_rows: int
    meanings: Mapping[str, Meaning]
    # How many people had each spelling, so that a sum of tables still shows the commonest.
    spellings: Mapping[str, Counter[str]]
    class_spellings: Counter[str]
    # The reading options that all its parts share.
    options: Mapping[str, object]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Rows:
    """The complete rows, in order of subgroup, for one audit with a metric that needs them."""

    subgroups: Indices
    labels: NDArray[Any]
    positive: NDArray[np.bool_]
    # By column: every model's output, and those of them that are numbers.
    outputs: Mapping[str, NDArray[Any]]
    scores: Mapping[str, Floats]
    weights: Floats
    weighted: bool
    counts: Indices


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Each observed subgroup's confusion sums for each model. Make one with `fairsect.tabulate`.

    `sums` is shaped (measure, model, subgroup, class, label, prediction). The last two axes are
    negative and positive, for that class against the rest; a binary problem has one class.
    Without a label, everyone is under the negative one. `left_out` is shaped (subgroup, 2): the
    rows, and the people, that lacked a label or a prediction.
    """

    design: Design
    subgroups: Subgroups
    classes: tuple[str, ...]
    # Everyone, shaped (measure, subgroup).
    heads: Floats
    sums: Floats
    # Shaped (moment, mean, subgroup).
    moments: Floats
    left_out: Floats
    intake: Intake
    # For two to eight models with hard decisions.
    joint: Joint | None = None
    rows: Rows | None = None

    @property
    def people(self) -> Floats:
        """How many people each subgroup holds."""
        people: Floats = self.heads[PEOPLE].round()
        return people

    def roll_up(self, sensitive: Names = None, *, control: Names = None) -> "Table":
        """The table for fewer attributes. Whichever of the two is not given stays as it is."""
        known = self.design.attributes

        def resolve(names: Names) -> tuple[str, ...]:
            found = (known[find(name, known, "attribute")] for name in as_tuple(names))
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
        narrowed = replace(
            self,
            design=replace(self.design, sensitive=kept, control=strata, bins=bins),
            subgroups=Subgroups(names, keys),
            intake=replace(self.intake, spellings=spellings),
        )
        return merge([narrowed])

    def sha256(self) -> str:
        """A hash of what the sums are of, and of the sums. The order of the rows has no say."""
        about = [asdict(self.design), self.subgroups.keys, self.classes]
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
        for numbers in (self.heads, self.sums, self.moments, self.left_out):
            # Fractions keep 24 bits, since their last ones depend on the order of adding.
            mantissas, exponents = np.frexp(numbers)
            rounded = np.ldexp(np.round(mantissas * 2**24), exponents - 24)
            exact = not (self.design.weighted or self.design.soft_models or self.design.means)
            digest.update(np.ascontiguousarray(numbers if exact else rounded, "<f8").tobytes())
        return digest.hexdigest()

    def __add__(self, other: "Table") -> "Table":
        return merge([self, other]) if isinstance(other, Table) else NotImplemented

    def __radd__(self, other: int) -> "Table":
        """Lets `sum(tables)` start from 0."""
        return self if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Table)
            and (self.design, self.subgroups) == (other.design, other.subgroups)
            and self.classes == other.classes
            and np.array_equal(self.left_out, other.left_out)
            # Sums of weights depend, in their last digits, on the order of the rows.
            and all(
                np.allclose(getattr(self, name), getattr(other, name), rtol=1e-10, atol=0)
                for name in ("heads", "sums", "moments")
            )
        )

    def __repr__(self) -> str:
        return (
            f"<Table of {len(self.subgroups):,} subgroups by {listing(self.design.attributes)}, "
            f"for {listing(self.design.models or (model for model, _ in self.design.means))}>"
        )


def merge(tables: Sequence[Table]) -> Table:
    """Add tables into one, whose subgroups and classes are distinct, sorted and spelled one way."""
    design = shared_design(tables)
    intake = _add_intakes([table.intake for table in tables], design)
    targets, keys = _distinct_keys(
        [key for table in tables for key in table.subgroups.keys], design, intake
    )
    class_of = commonest_spellings(intake.class_spellings, keep_case=design.keep_case)
    classes = tuple(sorted(set(class_of.values()), key=natural_order)) or ONE_CLASS
    check_size(design, keys, classes)

    sums = np.zeros((len(MEASURES), len(design.models), len(keys), len(classes), 2, 2))
    left_out = np.zeros((len(keys), 2))
    heads, moments = (
        np.zeros((len(MEASURES), len(keys))),
        np.zeros((MOMENTS, len(design.means), len(keys))),
    )
    ends = np.cumsum([len(table.subgroups) for table in tables])
    joints = []
    for table, target in zip(tables, np.split(targets, ends[:-1]), strict=True):
        np.add.at(left_out, target, table.left_out)
        np.add.at(heads.T, target, table.heads.T)
        np.add.at(moments.T, target, table.moments.T)
        if table.sums.any():
            own_classes = [class_of.get(name, name) for name in table.classes]
            aligned = _for_classes(table.sums, own_classes, classes)
            np.add.at(np.moveaxis(sums, 2, 0), target, np.moveaxis(aligned, 2, 0))
            places = [classes.index(name) for name in own_classes] if design.multiclass else [0, 1]
            joints.append(table.joint and table.joint.renumbered(target, np.array(places)))
    kept = [joint for joint in joints if joint]
    joint = Joint.add(kept) if kept and len(kept) == len(joints) else None
    subgroups = Subgroups(design.attributes, keys)
    return Table(design, subgroups, classes, heads, sums, moments, left_out, intake, joint)


def check_size(design: Design, keys: Sequence[Key], classes: Sequence[str]) -> None:
    """Refuse a table past the limits, before any room is made for it."""
    if len(keys) > MAX_SUBGROUPS:
        levels = [len(set(values)) for values in zip(*keys, strict=True)]
        widest = design.attributes[levels.index(max(levels))]
        raise FairsectError(
            f"there are more than {MAX_SUBGROUPS:,} subgroups, which is the limit: "
            f"column {quote(widest)} holds {max(levels):,} values.",
            "leave it out if it identifies people, or cut it into bands with --bin.",
        )
    if len(classes) > MAX_CLASSES:
        raise FairsectError(
            f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.",
            "if the predictions are scores, read them with --score and --threshold.",
        )
    if (size := len(keys) * len(design.models) * len(classes)) > MAX_CONFUSION_MATRICES:
        raise FairsectError(
            f"subgroups × models × classes is {size:,}, "
            f"and the limit is {MAX_CONFUSION_MATRICES:,}.",
            "audit fewer models or attributes at a time.",
        )


def shared_design(tables: Sequence[Table]) -> Design:
    design = tables[0].design
    for table in tables[1:]:
        for field, value in vars(design).items():
            if (other := getattr(table.design, field)) != value:
                raise FairsectError(
                    f"the tables do not match: {field} is {value!r} in one "
                    f"and {other!r} in another.",
                    "tabulate each with the same options.",
                )
    return design


def _add_intakes(intakes: Sequence[Intake], design: Design) -> Intake:
    meanings: dict[str, Meaning] = {}
    spellings: dict[str, Counter[str]] = {name: Counter() for name in design.attributes}
    class_spellings: Counter[str] = Counter()
    for intake in intakes:
        class_spellings.update(intake.class_spellings)
        for name, counts in intake.spellings.items():
            spellings[name].update(counts)
        for column, new in intake.meanings.items():
            old = meanings.get(column, Meaning())
            meanings[column] = Meaning(old.positive | new.positive, old.negative | new.negative)
    for column, meaning in meanings.items():
        positive = {fold(value, keep_case=design.keep_case) for value in meaning.positive}
        both = [v for v in meaning.negative if fold(v, keep_case=design.keep_case) in positive]
        if both:
            raise FairsectError(
                f"in column {quote(column)}, {listing(sorted(both))} is positive in one part "
                "of the data and negative in another.",
                "use the same values, and the same --positive, throughout.",
            )
    rows = sum(intake.rows for intake in intakes)
    blank_rows = sum(intake.blank_rows for intake in intakes)
    options = {
        name: value
        for name, value in intakes[0].options.items()
        if all(intake.options.get(name) == value for intake in intakes)
    }
    notes = tuple(dict.fromkeys(note for intake in intakes for note in intake.notes))
    return Intake(rows, blank_rows, meanings, spellings, class_spellings, options, notes)


def _distinct_keys(
    keys: Sequence[Key], design: Design, intake: Intake
) -> tuple[Indices, tuple[Key, ...]]:
    """The sorted, respelled, distinct keys, and the place of each given key among them."""
    ranks = np.empty((len(keys), len(design.attributes)), np.intp)
    levels = []
    for position, name in enumerate(design.attributes):
        spelled = commonest_spellings(intake.spellings[name], keep_case=design.keep_case)
        codes, values = factorize([key[position] for key in keys])
        values = [value and spelled[value] for value in values]
        levels.append(sorted(set(values), key=natural_order))
        rank = {value: place for place, value in enumerate(levels[-1])}
        ranks[:, position] = np.array([rank[value] for value in values], np.intp)[codes]
    targets, first = combine(ranks.T, len(keys))
    return targets, tuple(
        tuple(level[rank] for level, rank in zip(levels, row, strict=True))
        for row in ranks[first].tolist()
    )


def _for_classes(sums: Floats, own: Sequence[str], wanted: Sequence[str]) -> Floats:
    """Sums by the `wanted` classes. For a class that a table never saw, everyone is negative."""
    if tuple(own) == tuple(wanted):
        return sums
    aligned = np.zeros((*sums.shape[:3], len(wanted), 2, 2))
    aligned[..., 0, 0] = sums[:, :, :, :1].sum(axis=(-2, -1))
    aligned[:, :, :, [wanted.index(name) for name in own]] = sums
    return aligned
