"""How a table of sums was made, which decides its shape and whether it can be added to another.

- `Design` holds the columns and settings behind the sums. It sets the lengths of the arrays' axes,
  which `check_size` and `check_levels` keep within limits.
- `Intake` holds what a report must disclose about the reading: how many rows there were, which
  values counted as positive, and which options applied.
- `AttributeType` holds the original values behind an attribute's keys, which are text.
- `add_intakes` combines the `Intake` records when tables are added. It refuses tables whose sums
  mean different things, such as one in which "denied" is positive and one in which it is negative.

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

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import combinations
from numbers import Number

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups
from fairsect._core.text import (
    Cut,
    as_tuple,
    date_binning_hint,
    fold,
    listing,
    lookalike_form,
    looks_like_date,
    number_text,
    quote,
)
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

# The options with which a user says which values are positive.
_POSITIVE_OPTIONS = ("positive", "label_positive")
# Words that mean the same as 1 or 0 when two tables' positive values are compared.
_SYNONYMS = {
    **dict.fromkeys(["true", "yes", "t", "y"], "1"),
    **dict.fromkeys(["false", "no", "f", "n"], "0"),
}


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


@dataclass(frozen=True)
class Meaning:
    """The values of one label or prediction column that counted as positive and as negative."""

    positive: frozenset[str] = frozenset()
    negative: frozenset[str] = frozenset()

    def union(self, other: "Meaning") -> "Meaning":
        """Return the values that counted as positive, and as negative, in either part."""
        return Meaning(self.positive | other.positive, self.negative | other.negative)


@dataclass(frozen=True)
class Intake:
    """What was read into a table. The fields' names are part of the file format.

    Attributes:
        rows: The number of rows that were read, without the blank and the removed rows.
        blank_rows: The number of blank rows, which were skipped.
        meanings: For each label or prediction column, its positive and negative values.
        spellings: For each attribute, how many people had each spelling of a value, such as "Male"
            and "male". A sum of tables uses these counts to show the commonest spelling.
        class_spellings: The same counts for the classes of a multiclass problem.
        options: The reading options that all parts of the data shared.
        notes: Remarks about the data, for the report.
        rows_removed: The number of rows that the `where` option filtered out.
        graded_labels: Whether a label that is read as a number has values other than 0 and 1.
        off_scale: The models with a threshold under 1 but with nearly every score above 1.
        cutoffs: For each model whose cut-off was computed from the data, that cut-off. It is the
            lowest score selected, or the median.
        must_agree: The options that another table must share before it can be added. The default
            applies to saved tables that lack this field.
    """

    rows: int
    blank_rows: int
    meanings: Mapping[str, Meaning]
    spellings: Mapping[str, Counter[str]]
    class_spellings: Counter[str]
    options: Mapping[str, object]
    notes: tuple[str, ...]
    rows_removed: int = 0
    graded_labels: bool = False
    off_scale: tuple[str, ...] = ()
    cutoffs: Mapping[str, float] = field(default_factory=dict)
    must_agree: tuple[str, ...] = ("label", "weight", "where", "unknown")


@dataclass(frozen=True)
class AttributeType:
    """The original values of an attribute that is not plain text, such as integers or dates.

    Only `Report.by_group` uses these. They are not hashed, saved or compared, so the same rows give
    equal tables from a CSV file and from a data frame.

    Attributes:
        values: The value that each key's text stands for, such as `{"1": 1, "2": 2}`.
        categories: For a categorical attribute, its categories in order. Otherwise None.
        ordered: Whether the categories have a meaningful order.
    """

    values: Mapping[str, object]
    categories: tuple[object, ...] | None = None
    ordered: bool = False

    @property
    def kinds(self) -> set[type]:
        """The types of the values, with all numbers and Booleans counted as one type."""
        types = {type(value) for value in self.values.values()}
        return {Number if issubclass(type_, Number) else type_ for type_ in types}


# The axes and the size limits.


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


# The levels of cluster sums.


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


# Adding the records of several tables.


def add_attribute_types(parts: Sequence[Mapping[str, AttributeType]]) -> dict[str, AttributeType]:
    """Return the types of the attributes that have the same kind of value in all the parts.

    Any other attribute is left out, and so is text. An attribute stays categorical only if it is
    categorical in every part, and ordered only if every part has the same ordered categories.
    """
    combined = {}
    for attribute, first in parts[0].items():
        if not all(attribute in part for part in parts):
            continue
        types = [part[attribute] for part in parts]
        if len(set().union(*(type_.kinds for type_ in types))) > 1:
            continue
        values = {text: value for type_ in types for text, value in type_.values.items()}
        categories = None
        if all(type_.categories is not None for type_ in types):
            listed = (category for type_ in types for category in type_.categories or ())
            categories = tuple(dict.fromkeys(listed))
        ordered = all(type_.ordered and type_.categories == first.categories for type_ in types)
        combined[attribute] = AttributeType(values, categories, ordered)
    return combined


def add_intakes(intakes: Sequence[Intake], rules: LevelRules) -> Intake:
    """Return the record for a sum of tables, or raise a `FairsectError` if they conflict."""
    must_agree = tuple(dict.fromkeys(name for intake in intakes for name in intake.must_agree))
    _check_options_agree(intakes, must_agree)
    _check_cutoffs_agree(intakes)
    meanings: dict[str, Meaning] = {}
    spellings: dict[str, Counter[str]] = {}
    class_spellings: Counter[str] = Counter()
    for intake in intakes:
        class_spellings.update(intake.class_spellings)
        for attribute, counts in intake.spellings.items():
            spellings.setdefault(attribute, Counter()).update(counts)
        for column, meaning in intake.meanings.items():
            meanings[column] = meanings.get(column, Meaning()).union(meaning)
    _check_no_value_is_both(meanings, rules)
    _check_positive_values_agree(intakes)
    shared_options = {
        name: value
        for name, value in intakes[0].options.items()
        if name in must_agree or all(intake.options.get(name) == value for intake in intakes)
    }
    return Intake(
        rows=sum(intake.rows for intake in intakes),
        blank_rows=sum(intake.blank_rows for intake in intakes),
        meanings=meanings,
        spellings=spellings,
        class_spellings=class_spellings,
        options=shared_options,
        notes=tuple(dict.fromkeys(note for intake in intakes for note in intake.notes)),
        rows_removed=sum(intake.rows_removed for intake in intakes),
        graded_labels=any(intake.graded_labels for intake in intakes),
        off_scale=tuple(sorted({model for intake in intakes for model in intake.off_scale})),
        cutoffs=intakes[0].cutoffs,
        must_agree=must_agree,
    )


def _check_options_agree(intakes: Sequence[Intake], names: Iterable[str]) -> None:
    """Refuse tables that differ in one of these options. Order and letter case are ignored."""
    for name in names:
        first = _option_values(intakes[0], name)
        for intake in intakes[1:]:
            other = _option_values(intake, name)
            if set(map(fold, other)) != set(map(fold, first)):
                raise FairsectError(
                    f"the tables do not match: {name} is {listing(first) or 'not given'} in one "
                    f"and {listing(other) or 'not given'} in another.",
                    "make every table with the same options.",
                )


def _option_values(intake: Intake, name: str) -> list[str]:
    return [str(value) for value in as_tuple(intake.options.get(name) or None)]


def _check_cutoffs_agree(intakes: Sequence[Intake]) -> None:
    """Refuse tables in which a cut-off computed from the data has different values."""
    for model, cutoff in intakes[0].cutoffs.items():
        for intake in intakes:
            other = intake.cutoffs.get(model, cutoff)
            if other != cutoff:
                raise FairsectError(
                    f"the tables do not add: {quote(model)} is cut at {number_text(cutoff)} in one "
                    f"and at {number_text(other)} in another.",
                    "this cut-off depends on all the data: read all the rows together, or make "
                    f"every table with the same {option_name('threshold')}.",
                )


def _check_no_value_is_both(meanings: Mapping[str, Meaning], rules: LevelRules) -> None:
    """Refuse a value that is positive in one part of the data and negative in another."""
    for column, meaning in meanings.items():
        positive = {rules.fold(value) for value in meaning.positive}
        both = [value for value in meaning.negative if rules.fold(value) in positive]
        if both:
            raise FairsectError(
                f"in column {quote(column)}, {listing(sorted(both))} is positive in one part "
                "of the data and negative in another.",
                _same_values_hint(),
            )


def _check_positive_values_agree(intakes: Sequence[Intake]) -> None:
    """Refuse tables that were read with different `positive` options, if their values conflict."""
    # Tables that were read with the same options cannot conflict, so they are pooled first.
    pooled: dict[tuple[str, object], Meaning] = defaultdict(Meaning)
    for intake in intakes:
        options = tuple(intake.options.get(name) for name in _POSITIVE_OPTIONS)
        for column, meaning in intake.meanings.items():
            key = fold(column), options
            pooled[key] = pooled[key].union(meaning)
    for first_key, second_key in combinations(pooled, 2):
        column, first, second = first_key[0], pooled[first_key], pooled[second_key]
        if column == second_key[0] and _conflict(first, second):
            raise FairsectError(
                f"in column {quote(column)}, positive is "
                f"{listing(sorted(first.positive)) or 'none'} in one table and "
                f"{listing(sorted(second.positive)) or 'none'} in another.",
                _same_values_hint(),
            )


def _conflict(first: Meaning, second: Meaning) -> bool:
    """Return whether a value changes sides, or the two have no positive value in common."""
    first_positive, second_positive = _canonical(first.positive), _canonical(second.positive)
    if first_positive & _canonical(second.negative) or second_positive & _canonical(first.negative):
        return True
    return bool(first_positive and second_positive and first_positive.isdisjoint(second_positive))


def _canonical(values: Iterable[str]) -> set[str]:
    """Return the values in a form in which "Yes" equals "1", and ">50K." equals ">50K"."""
    forms = [lookalike_form(value) for value in values]
    return {_SYNONYMS.get(form, form) for form in forms}


def _same_values_hint() -> str:
    return f"use the same values, and the same {option_name('positive')}, throughout."
