"""What a table's sums are of, and how large it may be."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.text import as_tuple, fold, listing, lookalike_form, number_text, quote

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
