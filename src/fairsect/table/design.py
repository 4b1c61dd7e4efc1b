"""What a table's sums are of, and how large it may be."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from fairsect._core.dates import Cut, date_binning_hint, looks_like_date
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups
from fairsect._core.text import as_tuple, fold, listing, lookalike_form, number_text, quote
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


# MERGED from table.intake:
# The record of how rows were read, and whether two such records can be added.


_NAMING_POSITIVES = ("positive", "label_positive")
_SYNONYMS = {
    **dict.fromkeys(["true", "yes", "t", "y"], "1"),
    **dict.fromkeys(["false", "no", "f", "n"], "0"),
}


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
    # Those that `where` did not keep. They are not among `rows`.
    rows_removed: int = 0
    # Whether a label that is read as a number is ever other than 0 or 1.
    graded_labels: bool = False
    # The models whose threshold is under 1, in a source where nearly every score is above 1.
    off_scale: tuple[str, ...] = ()
    # By model, the cuts that were found in the data: the lowest score selected, or the median.
    cutoffs: Mapping[str, float] = field(default_factory=dict)
    # The options that another table must share to be added. The default is that of older files.
    must_agree: tuple[str, ...] = ("label", "weight", "where", "unknown")


def add_intakes(intakes: Sequence[Intake], rules: LevelRules) -> Intake:
    must_agree = tuple(dict.fromkeys(name for intake in intakes for name in intake.must_agree))
    _check_options_agree(intakes, must_agree)
    _check_cutoffs_agree(intakes)
    meanings: dict[str, Meaning] = {}
    spellings: dict[str, Counter[str]] = {}
    class_spellings: Counter[str] = Counter()
    for intake in intakes:
        class_spellings.update(intake.class_spellings)
        for name, counts in intake.spellings.items():
            spellings.setdefault(name, Counter()).update(counts)
        for column, new in intake.meanings.items():
            old = meanings.get(column, Meaning())
            meanings[column] = Meaning(old.positive | new.positive, old.negative | new.negative)
    _check_meanings_agree(intakes, meanings, rules)
    return Intake(
        rows=sum(intake.rows for intake in intakes),
        blank_rows=sum(intake.blank_rows for intake in intakes),
        meanings=meanings,
        spellings=spellings,
        class_spellings=class_spellings,
        options={
            name: value
            for name, value in intakes[0].options.items()
            if name in must_agree or all(intake.options.get(name) == value for intake in intakes)
        },
        notes=tuple(dict.fromkeys(note for intake in intakes for note in intake.notes)),
        cutoffs=intakes[0].cutoffs,
        must_agree=must_agree,
        rows_removed=sum(intake.rows_removed for intake in intakes),
        graded_labels=any(intake.graded_labels for intake in intakes),
        off_scale=tuple(sorted({model for intake in intakes for model in intake.off_scale})),
    )


def _check_options_agree(intakes: Sequence[Intake], must_agree: Iterable[str]) -> None:
    for name in must_agree:
        first, *others = ([*map(str, as_tuple(each.options.get(name) or None))] for each in intakes)
        for other in others:
            if set(map(fold, other)) != set(map(fold, first)):
                raise FairsectError(
                    f"the tables do not match: {name} is {listing(first) or 'not given'} in one "
                    f"and {listing(other) or 'not given'} in another.",
                    "tabulate each with the same options.",
                )


def _check_cutoffs_agree(intakes: Sequence[Intake]) -> None:
    for model, cutoff in intakes[0].cutoffs.items():
        for other in (each.cutoffs.get(model, cutoff) for each in intakes):
            if other != cutoff:
                raise FairsectError(
                    f"the tables do not add: {quote(model)} is cut at {number_text(cutoff)} in one "
                    f"and at {number_text(other)} in another.",
                    "a cut-off is of the whole data: read all their rows together, or give each "
                    f"the same {option_name('threshold')}.",
                )


def _check_meanings_agree(
    intakes: Sequence[Intake], meanings: Mapping[str, Meaning], rules: LevelRules
) -> None:
    hint = f"use the same values, and the same {option_name('positive')}, throughout."
    for column, meaning in meanings.items():
        positive = {rules.fold(value) for value in meaning.positive}
        if both := [v for v in meaning.negative if rules.fold(v) in positive]:
            raise FairsectError(
                f"in column {quote(column)}, {listing(sorted(both))} is positive in one part "
                "of the data and negative in another.",
                hint,
            )
    # Parts that were read with the same positive values mean the same by them.
    readings: dict[tuple[str, object], Meaning] = {}
    for intake in intakes:
        named = tuple(intake.options.get(name) for name in _NAMING_POSITIVES)
        for column, new in intake.meanings.items():
            old = readings.get((fold(column), named), Meaning())
            readings[fold(column), named] = Meaning(
                old.positive | new.positive, old.negative | new.negative
            )
    for ((column, _), a), ((other, _), b) in combinations(readings.items(), 2):
        if column == other and _contradict(a, b):
            raise FairsectError(
                f"in column {quote(column)}, positive is {listing(sorted(a.positive)) or 'none'} "
                f"in one table and {listing(sorted(b.positive)) or 'none'} in another.",
                hint,
            )


def _contradict(a: Meaning, b: Meaning) -> bool:
    def senses(values: Iterable[str]) -> set[str]:
        return {_SYNONYMS.get(lookalike_form(value), lookalike_form(value)) for value in values}

    a_yes, a_no, b_yes, b_no = map(senses, (a.positive, a.negative, b.positive, b.negative))
    return bool(a_yes & b_no or b_yes & a_no or (a_yes and b_yes and not a_yes & b_yes))
