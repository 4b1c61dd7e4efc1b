"""Which values of the label and prediction columns count as positive."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import DEFAULT_RULES, LevelRules
from fairsect._core.text import (
    counted,
    fold,
    listing,
    natural_order,
    normalise_text,
    number_text,
    quote,
)
from fairsect.sources.number_parsing import number_in
from fairsect.table.intake import Meaning

# MERGED from sources.outcomes:
# Which values of the label and prediction columns count as positive.


_YES = frozenset({"1", "true", "yes"})
_NO = frozenset({"0", "false", "no"})
_SHORT = {"y": "yes", "n": "no", "t": "true", "f": "false"}


@dataclass(frozen=True)
class OutcomeColumn:
    """The values of one label or prediction column in one source."""

    name: str
    source: str
    values: frozenset[str]
    # The positive values that the user named for it, and the option that named them.
    named: tuple[str, ...]
    option: str

    def __str__(self) -> str:
        return f"column {quote(self.name)}{self.source and ' of ' + self.source}"

    @property
    def contents(self) -> str:
        ordered = sorted(self.values, key=natural_order)
        return f"{counted(len(ordered), 'value')} ({listing(ordered)})"


def check_not_scores(column: OutcomeColumn) -> None:
    if _has_fraction(column.values) and not _has_fraction(column.named):
        raise FairsectError(
            f"{column} holds {column.contents}, and fractions are not classes.",
            f"read a model's scores with {option_name('score')}, and {option_name('threshold')} or "
            f"{option_name('soft')}. Where the label is an amount, use "
            f"{option_with('metric', 'mean_absolute_error')}.",
        )


def check_classes_spelled_alike(classes: Iterable[str], rules: LevelRules) -> None:
    """Labels `01` against predictions `1` would make a perfect model wrong."""
    seen: dict[str, str] = {}
    for name in classes:
        spelling = rules.lookalike_form(token_of(name, rules))
        if (other := seen.setdefault(spelling, name)) != name:
            raise FairsectError(
                f"the classes {quote(other)} and {quote(name)} look like two spellings of one.",
                "write each class in one way in every column and file, "
                "or give different classes names that are less alike.",
            )


def resolve(columns: Sequence[OutcomeColumn], rules: LevelRules) -> list[Meaning]:
    """Each column's meaning. One that holds none of its named positives leans on the others."""

    token = partial(token_of, rules=rules)

    def matched(column: OutcomeColumn, named: Iterable[str]) -> frozenset[str]:
        wanted = set(map(token, named))
        if is_standard(column.values):
            wanted.update(*(family for family in (_YES, _NO) if wanted & family))
        return frozenset(value for value in column.values if token(value) in wanted)

    for column in columns:
        check_not_scores(column)
    positives = [matched(column, column.named) for column in columns]
    for option, value in dict.fromkeys((c.option, v) for c in columns for v in c.named):
        searched = [column for column in columns if column.option == option]
        if not any(matched(column, [value]) for column in searched):
            raise FairsectError(
                f"{option_name(option)} names {quote(value)}, but "
                + ", and ".join(f"{column} holds {column.contents}" for column in searched[:3])
                + ".",
                "name a value that is in the data.",
            )
    negatives = {
        token(value)
        for column, positive in zip(columns, positives, strict=True)
        if positive
        for value in column.values - positive
    }

    meanings = []
    for column, positive in zip(columns, positives, strict=True):
        tokens, named = set(map(token, column.values)), set(map(token, column.named))
        known_negative = negatives | (_YES if named & (_NO | {"-1"}) else set())
        if positive:
            _check_no_near_miss(column, positive, rules=rules)
        elif named and tokens <= known_negative:
            pass
        elif is_standard(column.values):
            positive = frozenset(value for value in column.values if token(value) in _YES)
        else:
            raise _unclear(column)
        meanings.append(Meaning(positive, column.values - positive))
    return meanings


@lru_cache(maxsize=4096)  # Each of many files asks about the same few values.
def token_of(value: str, rules: LevelRules = DEFAULT_RULES) -> str:
    """What the spellings of one number, or of one of the words yes, no, true, false, share."""
    number = number_in(value)
    if number is not None:
        return number_text(number)
    word = _SHORT.get(normalise_text(value), normalise_text(value))
    return word if word in _YES | _NO else rules.fold(value)


def is_standard(values: Collection[str]) -> bool:
    """Whether the values say by themselves which is positive."""
    tokens, letters = set(map(token_of, values)), set(map(fold, values)) & _SHORT.keys()
    # F beside N is more likely a pair of grades than two ways to say no.
    one_pair = letters <= {"y", "n"} or letters <= {"t", "f"}
    return (tokens <= _YES | _NO and one_pair) or tokens <= {"1", "-1"}


def _has_fraction(values: Collection[str]) -> bool:
    return any((number_in(value) or 0) % 1 for value in values)


def _check_no_near_miss(column: OutcomeColumn, positive: frozenset[str], rules: LevelRules) -> None:
    """Refuse to count `>50K.` as negative beside a positive `>50K`."""
    stems = {rules.lookalike_form(value) for value in positive}
    for value in sorted(column.values - positive):
        if rules.lookalike_form(value) in stems:
            raise FairsectError(
                f"{column} holds {column.contents}, and {quote(value)} looks like another "
                "spelling of the positive one.",
                f"add {_naming(column, value)}, or spell the two alike.",
            )


def _unclear(column: OutcomeColumn) -> FairsectError:
    ordered = sorted(column.values, key=natural_order)
    example = _naming(column, ordered[-1])
    if column.named:
        return FairsectError(
            f"{column} holds {column.contents}, and none is the positive {listing(column.named)}.",
            f"name its own positive value too, with {option_name('label_positive')} for labels "
            f"or another {option_name('positive')} for predictions.",
        )
    odd = [
        value for value in ordered if number_in(value) is None and token_of(value) not in _YES | _NO
    ]
    if 0 < len(odd) <= len(ordered) - 2 and is_standard(set(ordered) - set(odd)):
        return FairsectError(
            f"{column} holds {column.contents}, so the positive one is unclear.",
            f"mend or blank {listing(odd)}, or name the positive value with "
            f"{option_name(column.option)}, or audit each class with {option_name('multiclass')}.",
        )
    hint = f"name it, as in {example}, or audit each class with {option_name('multiclass')}."
    if len(ordered) > 2 and all(number_in(value) is not None for value in ordered):
        hint += f" If these are scores, use {option_name('score')} and {option_name('threshold')}."
    return FairsectError(f"{column} holds {column.contents}, so the positive one is unclear.", hint)


def _naming(column: OutcomeColumn, value: str) -> str:
    return option_with(column.option, value if value.isprintable() and len(value) < 60 else "VALUE")
