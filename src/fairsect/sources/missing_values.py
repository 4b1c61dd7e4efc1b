"""How one column's cells are read inside a query, in the same way by every engine."""

from collections.abc import Iterable, Sequence

from fairsect._core.errors import FairsectError
from fairsect._core.text import listing, quote
from fairsect.sources.layout import Layout
from fairsect.sources.number_parsing import parse_number

# MERGED from sources.missing:
# The words that stand for a missing label, prediction or number. In attributes they are values.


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
# Among numbers a dash may be an accountant's zero, so it is missing only among classes.
_DASHES = frozenset({"-", "--", "\u2013", "\u2014"})
_POSSIBLE_CLASSES = _DASHES | {"none", "missing", "undefined"}
_YES = frozenset({"1", "true", "yes", "y"})


def is_missing_word(value: str | None, words: frozenset[str] = MISSING_WORDS) -> bool:
    return (value or "").lower() in words


def missing_among_classes(layout: Layout) -> frozenset[str]:
    """Not `None` beside `Mild` and `Severe` under --multiclass, `-` beside `+`, or a positive."""
    named = _named(layout)
    classes = _POSSIBLE_CLASSES if layout.multiclass else _DASHES if "+" in named else frozenset()
    return (MISSING_WORDS | _DASHES) - classes - named | {""}


def read_classes(column: str, values: Sequence[str | None], layout: Layout) -> list[str | None]:
    """A label's or prediction's values, with None for those that are missing."""
    distinct, words = set(values), missing_among_classes(layout)
    missing = {value for value in distinct if is_missing_word(value, words)}
    if any(missing):
        _check_no_class_is_lost(column, distinct, layout)
    return [None if value in missing else value for value in values]


def _check_no_class_is_lost(column: str, values: Iterable[str | None], layout: Layout) -> None:
    """In a column of only `Flagged` and `None`, None is as likely the negative as missing."""
    missing = missing_among_classes(layout)
    spelled = {value.lower(): value for value in values if value}
    classes = spelled.keys() - missing
    suspects = spelled.keys() & missing & _POSSIBLE_CLASSES
    if all(value in _YES or parse_number(value) is not None for value in classes):
        suspects &= _DASHES  # Beside 1 or True, None is a program's word for missing.
    if suspects and classes and classes <= (_named(layout) or _YES):
        word = quote(spelled[min(suspects)])
        raise FairsectError(
            f"column {quote(column)} holds no class but the positive "
            f"{listing(sorted(map(spelled.__getitem__, classes)))}, "
            f"so {word} may mean negative or missing.",
            f"write 'no' in place of {word} if it is negative, or else leave those cells empty.",
        )


def _named(layout: Layout) -> set[str]:
    return {value.lower() for value in layout.positive + layout.label_positive}
