"""The record of how a table's rows were read, and the checks that tables were read alike.

An `Intake` holds what a report must disclose about the reading: how many rows there were, which
values counted as positive, and which options applied. `add_intakes` combines those records when
tables are added. It refuses tables whose sums mean different things, such as a table in which
"denied" is positive and a table in which "denied" is negative.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.text import as_tuple, fold, listing, lookalike_form, number_text, quote

# The options with which a user says which values are positive.
_POSITIVE_OPTIONS = ("positive", "label_positive")
# Words that mean the same as 1 or 0 when two tables' positive values are compared.
_SYNONYMS = {
    **dict.fromkeys(["true", "yes", "t", "y"], "1"),
    **dict.fromkeys(["false", "no", "f", "n"], "0"),
}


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
