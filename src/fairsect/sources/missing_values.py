"""The words that stand for a missing label, prediction or number, such as "NA" and "#N/A".

These words do not apply to an attribute that is read as categories, where "NA" may be North
America. Such a value is missing only if its cell is empty or `unknown` names it: see `LevelRules`.
"""

from collections.abc import Iterable, Sequence

from fairsect._core.errors import FairsectError
from fairsect._core.text import listing, quote
from fairsect.sources.layout import Layout
from fairsect.sources.number_parsing import parse_number

# In lower case.
MISSING_WORDS = frozenset(
    {
        *("", "?", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "none", "<nil>"),
        *("null", "(null)", "<null>", "[null]", "\\n", "undefined", "missing", "(blank)"),
        # Spreadsheets' errors, in English and then in other common languages.
        *("#n/a", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
        *("#error!", "#nv", "#wert!", "#bezug!", "#valeur!", "#n/d", "#¡valor!", "#valor!", "#n/b"),
    }
)
# Among numbers a dash may be an accountant's zero, so a dash is missing only among classes.
_DASHES = frozenset({"-", "--", "\u2013", "\u2014"})
# The words that usually mean missing, but may also be the name of a class.
_POSSIBLE_CLASSES = _DASHES | {"none", "missing", "undefined"}
_USUAL_POSITIVES = frozenset({"1", "true", "yes", "y"})


def is_missing_word(value: str | None, words: frozenset[str] = MISSING_WORDS) -> bool:
    """Whether a value is None, empty, or one of the words for missing, in any letter case."""
    return (value or "").lower() in words


def missing_words_for_classes(layout: Layout) -> frozenset[str]:
    """The words that mean missing in a column of labels or predictions.

    A word is a class instead if the user named it as positive, if it is a dash and "+" is the
    positive value, or if it is like "None" beside "Mild" and "Severe" in a multiclass audit.
    """
    positives = _named_positives(layout)
    words = (MISSING_WORDS | _DASHES) - positives
    if layout.multiclass:
        words -= _POSSIBLE_CLASSES
    elif "+" in positives:
        words -= _DASHES
    return words | {""}


def read_classes(column: str, values: Sequence[str | None], layout: Layout) -> list[str | None]:
    """The values of a label or prediction column, with None in place of the missing words."""
    distinct, words = set(values), missing_words_for_classes(layout)
    missing = {value for value in distinct if is_missing_word(value, words)}
    if any(missing):
        _check_negative_class_is_not_lost(column, distinct, layout)
    return [None if value in missing else value for value in values]


def _check_negative_class_is_not_lost(
    column: str, values: Iterable[str | None], layout: Layout
) -> None:
    """Refuse a column of only "Flagged" and "None", where "None" may be negative or missing."""
    missing_words = missing_words_for_classes(layout)
    spelling_of = {value.lower(): value for value in values if value}
    classes = spelling_of.keys() - missing_words
    suspects = spelling_of.keys() & missing_words & _POSSIBLE_CLASSES
    if all(value in _USUAL_POSITIVES or parse_number(value) is not None for value in classes):
        suspects &= _DASHES  # Beside 1 or True, "None" is a program's word for missing.
    if suspects and classes and classes <= (_named_positives(layout) or _USUAL_POSITIVES):
        word = quote(spelling_of[min(suspects)])
        positives = sorted(spelling_of[name] for name in classes)
        raise FairsectError(
            f"column {quote(column)} holds no class but the positive {listing(positives)}, "
            f"so {word} may mean negative or missing.",
            f"write 'no' in place of {word} if it is negative, or else leave those cells empty.",
        )


def _named_positives(layout: Layout) -> set[str]:
    return {value.lower() for value in layout.positive + layout.label_positive}
