"""What the text of a cell means: which number it spells, and whether it is a positive outcome.

**Numbers.** Python and every engine run the same regular expressions, so a cell has the same value
wherever it is read. The grammar accepts either decimal mark, a sign, an exponent, infinity, and
thousands separators (1,234.5, 1.234,5, 1 234 and the Indian 12,34,567). A cell such as "12.000" is
ambiguous: twelve, or twelve thousand. `MarkUse` classifies each cell, so that the other cells of
the column can settle the question.

**Positive outcomes.** A *standard binary* column of labels or predictions needs no option: it holds
0 and 1, −1 and 1, true and false, or yes and no. Any other column needs `positive` or
`label_positive`. A wrong guess would invert every rate, so an unclear column is refused, and so is
a value that looks like a misspelling of the positive one.
"""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import DEFAULT_RULES, LevelRules
from fairsect._core.text import (
    SPACES,
    counted,
    listing,
    natural_order,
    normalise_text,
    number_text,
    quote,
)
from fairsect.table.design import Meaning

MINUS = "\u2212"
_OTHER_MARK = {".": ",", ",": "."}
# Spaces and apostrophes never mark decimals, so they separate thousands under either mark.
_THOUSANDS_SEPARATORS = " \u00a0\u2009\u202f'\u2019"

_YES = frozenset({"1", "true", "yes"})
_NO = frozenset({"0", "false", "no"})
_ABBREVIATIONS = {"y": "yes", "n": "no", "t": "true", "f": "false"}


def _whole_cell(pattern: str) -> str:
    """Anchor a pattern to the whole cell, allowing a sign and surrounding spaces."""
    return f"^[{SPACES}]*[-+{MINUS}]?(?:{pattern})[{SPACES}]*$"


def _number_pattern(mark: str) -> str:
    """The pattern of a cell that is a number with this decimal mark."""
    other_mark = _OTHER_MARK[mark]
    fraction = f"(?:[{mark}][0-9]*)?"
    ungrouped = f"(?:[0-9]+{fraction}|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    groups = f"(?:[{other_mark}][0-9]{{3}})+|(?:[{_THOUSANDS_SEPARATORS}][0-9]{{3}})+"
    if other_mark == ",":  # In India the groups before the last have two digits.
        groups += "|(?:,[0-9]{2})+,[0-9]{3}"
    return _whole_cell(f"{ungrouped}|[1-9][0-9]{{0,2}}(?:{groups}){fraction}|(?i:inf|infinity)")


# By decimal mark: the cells that are numbers, and the characters that add nothing to their value.
NUMBER_PATTERNS = {mark: _number_pattern(mark) for mark in _OTHER_MARK}
PADDING_PATTERNS = {
    mark: f"[{SPACES}{_THOUSANDS_SEPARATORS}{other_mark}]"
    for mark, other_mark in _OTHER_MARK.items()
}
AMBIGUOUS_PATTERN = _whole_cell("[1-9][0-9]{0,2}[.,][0-9]{3}")


class MarkUse(IntEnum):
    """What one cell shows about its column's decimal mark. A whole number shows nothing."""

    POINT = 1  # 0.125, 12.5 or 1,234,567
    COMMA = 2  # 0,125, 12,5 or 1.234.567
    AMBIGUOUS_POINT = 3  # 12.000
    AMBIGUOUS_COMMA = 4  # 12,000


@dataclass(frozen=True)
class OutcomeColumn:
    """The values of one label or prediction column in one source.

    Attributes:
        name: The column's name.
        source: The source's name for messages, or "" if there is only one source.
        values: The distinct values that are not missing.
        named: The values that the user named as positive.
        option: The option that names the positive values of this column.
    """

    name: str
    source: str
    values: frozenset[str]
    named: tuple[str, ...]
    option: str

    def __str__(self) -> str:
        if self.source:
            return f"column {quote(self.name)} of {self.source}"
        return f"column {quote(self.name)}"

    @property
    def contents(self) -> str:
        """The values for a message, as in "2 values ('a', 'b')"."""
        ordered = sorted(self.values, key=natural_order)
        return f"{counted(len(ordered), 'value')} ({listing(ordered)})"


def parse_number(text: str, decimal: str | None = None) -> float | None:
    """The number that a text spells, or None if it spells none.

    With no `decimal` mark, either mark is accepted. A single text has no column to settle an
    ambiguity, so "1.000" is one, as in Python, and "1,000" is not a number.
    """
    if decimal is None and "," in text and re.match(AMBIGUOUS_PATTERN, text):
        return None
    for mark in decimal or _OTHER_MARK:
        if re.match(NUMBER_PATTERNS[mark], text):
            digits = re.sub(PADDING_PATTERNS[mark], "", text)
            return float(digits.replace(mark, ".").replace(MINUS, "-"))
    return None


@lru_cache(maxsize=4096)
def finite_number(value: str) -> float | None:
    """The finite number that a value spells, in any Unicode form, or None."""
    number = parse_number(normalise_text(value))
    return number if number is not None and math.isfinite(number) else None


def resolve_positives(columns: Sequence[OutcomeColumn], rules: LevelRules) -> list[Meaning]:
    """Split each column's values into positive and negative.

    A column may hold none of the named positives, for example a model that approves nobody. That
    column is all negative if its values are negative in the other columns. Otherwise it must be
    standard binary.
    """
    for column in columns:
        check_not_scores(column)
    _check_named_values_occur(columns, rules)
    positives = [_matching_values(column, column.named, rules) for column in columns]
    negatives: set[str] = set()
    for column, positive in zip(columns, positives, strict=True):
        if positive:
            negatives |= _tokens(column.values - positive, rules)

    meanings = []
    for column, positive in zip(columns, positives, strict=True):
        if positive:
            _check_no_misspelled_positive(column, positive, rules)
        elif not _is_all_negative(column, negatives, rules):
            if not is_standard_binary(column.values):
                raise _unclear_positive_error(column)
            positive = frozenset(v for v in column.values if outcome_token(v, rules) in _YES)
        meanings.append(Meaning(positive, column.values - positive))
    return meanings


@lru_cache(maxsize=4096)  # Each of many files asks about the same few values.
def outcome_token(value: str, rules: LevelRules = DEFAULT_RULES) -> str:
    """The canonical form of an outcome: "01" and "1.0" give "1", and "Y" gives "yes"."""
    number = finite_number(value)
    if number is not None:
        return number_text(number)
    word = _ABBREVIATIONS.get(normalise_text(value), normalise_text(value))
    return word if word in _YES | _NO else rules.fold(value)


def is_standard_binary(values: Collection[str]) -> bool:
    """Whether the values show by themselves which is positive, as 0 and 1 or yes and no do."""
    tokens = _tokens(values, DEFAULT_RULES)
    letters = {DEFAULT_RULES.fold(value) for value in values} & _ABBREVIATIONS.keys()
    # F beside N is more likely a pair of grades than two ways to say no.
    is_one_pair = letters <= {"y", "n"} or letters <= {"t", "f"}
    return (tokens <= _YES | _NO and is_one_pair) or tokens <= {"1", "-1"}


def check_not_scores(column: OutcomeColumn) -> None:
    """Refuse a column of fractions as classes, unless the user named a fraction as positive."""
    if _has_fraction(column.values) and not _has_fraction(column.named):
        raise FairsectError(
            f"{column} holds {column.contents}, and fractions are not classes.",
            f"read a model's scores with {option_name('score')}, and {option_name('threshold')} or "
            f"{option_name('soft')}. Where the label is an amount, use "
            f"{option_with('metric', 'mean_absolute_error')}.",
        )


def check_classes_spelled_alike(classes: Iterable[str], rules: LevelRules) -> None:
    """Refuse look-alike classes. Labels "01" and predictions "1" would make any model wrong."""
    first_with_form: dict[str, str] = {}
    for name in classes:
        first = first_with_form.setdefault(rules.lookalike_form(outcome_token(name, rules)), name)
        if first != name:
            raise FairsectError(
                f"the classes {quote(first)} and {quote(name)} look like two spellings of one.",
                "write each class in one way in every column and file, "
                "or give different classes names that are less alike.",
            )


def _tokens(values: Iterable[str], rules: LevelRules) -> set[str]:
    return {outcome_token(value, rules) for value in values}


def _has_fraction(values: Collection[str]) -> bool:
    return any((finite_number(value) or 0) % 1 for value in values)


def _matching_values(
    column: OutcomeColumn, named: Iterable[str], rules: LevelRules
) -> frozenset[str]:
    """The column's values that are among `named`. In a standard column "yes" matches 1 too."""
    wanted = _tokens(named, rules)
    if is_standard_binary(column.values):
        for synonyms in (_YES, _NO):
            if wanted & synonyms:
                wanted |= synonyms
    return frozenset(value for value in column.values if outcome_token(value, rules) in wanted)


def _is_all_negative(column: OutcomeColumn, negatives: set[str], rules: LevelRules) -> bool:
    """Whether a column that lacks its named positives holds only values known to be negative."""
    named = _tokens(column.named, rules)
    if named & (_NO | {"-1"}):
        negatives = negatives | _YES
    return bool(named) and _tokens(column.values, rules) <= negatives


def _check_named_values_occur(columns: Sequence[OutcomeColumn], rules: LevelRules) -> None:
    """Refuse a positive value that is in none of the columns that its option applies to."""
    named = dict.fromkeys((column.option, value) for column in columns for value in column.named)
    for option, value in named:
        searched = [column for column in columns if column.option == option]
        if not any(_matching_values(column, [value], rules) for column in searched):
            held = ", and ".join(f"{column} holds {column.contents}" for column in searched[:3])
            raise FairsectError(
                f"{option_name(option)} names {quote(value)}, but {held}.",
                "name a value that is in the data.",
            )


def _check_no_misspelled_positive(
    column: OutcomeColumn, positive: frozenset[str], rules: LevelRules
) -> None:
    """Refuse to count ">50K." as negative beside a positive ">50K"."""
    positive_forms = {rules.lookalike_form(value) for value in positive}
    for value in sorted(column.values - positive):
        if rules.lookalike_form(value) in positive_forms:
            raise FairsectError(
                f"{column} holds {column.contents}, and {quote(value)} looks like another "
                "spelling of the positive one.",
                f"add {_option_example(column, value)}, or spell the two alike.",
            )


def _unclear_positive_error(column: OutcomeColumn) -> FairsectError:
    """The error for a column with no evident positive value, with the likeliest remedy."""
    if column.named:
        return FairsectError(
            f"{column} holds {column.contents}, and none is the positive {listing(column.named)}.",
            f"name its own positive value too, with {option_name('label_positive')} for labels "
            f"or another {option_name('positive')} for predictions.",
        )
    problem = f"{column} holds {column.contents}, so the positive one is unclear."
    values = sorted(column.values, key=natural_order)
    strays = [v for v in values if finite_number(v) is None and outcome_token(v) not in _YES | _NO]
    if 0 < len(strays) <= len(values) - 2 and is_standard_binary(set(values) - set(strays)):
        return FairsectError(
            problem,
            f"mend or blank {listing(strays)}, or name the positive value with "
            f"{option_name(column.option)}, or audit each class with {option_name('multiclass')}.",
        )
    example = _option_example(column, values[-1])
    hint = f"name it, as in {example}, or audit each class with {option_name('multiclass')}."
    if len(values) > 2 and all(finite_number(value) is not None for value in values):
        hint += f" If these are scores, use {option_name('score')} and {option_name('threshold')}."
    return FairsectError(problem, hint)


def _option_example(column: OutcomeColumn, value: str) -> str:
    """The option that would name this value as positive, for a hint."""
    can_be_typed = value.isprintable() and len(value) < 60
    return option_with(column.option, value if can_be_typed else "VALUE")
