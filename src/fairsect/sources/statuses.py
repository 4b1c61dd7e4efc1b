"""Which of an applicant export's statuses mean selected, and which plainly mean refused."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name, option_with
from fairsect._core.text import fold, listing, natural_order, quote, suggestion
from fairsect.sources.missing import is_missing_word
from fairsect.sources.outcomes import OutcomeColumn, is_standard, resolve, token_of

_REFUSAL = re.compile(
    r"0|-1|no|false|no (?:hire|offer)|(?:auto ?)?"
    r"(?:reject(?:ed)?|fail(?:ed)?|unsuccessful|denied|disqualified|regret(?:ted)?"
    r"|(?:screened|knocked) out|(?:not|non|did not|do not) (?:select(?:ed)?|hired?|pass(?:ed)?"
    r"|advanced?|shortlisted|offered|invited|recommended|qualified|successful|a fit"
    r"|proceed(?:ing)?|progress(?:ed|ing)?|moving forward))\b.*"
)
# In "Rejected offer" or "Rejected by candidate" it is the applicant who refuses.
_BY_THE_APPLICANT = re.compile(
    r"reject.*offer|candidate|applicant|withdr|\bus\b|to (?:attend|show)"
)
_DASHES = re.compile("[-\u2013\u2014]+")


@dataclass(frozen=True)
class Statuses:
    """What one column's statuses mean. Any other, and None, is no result."""

    selected: frozenset[str]
    refused: frozenset[str | None]
    # Those of the refused that nothing says are refusals.
    unclear: frozenset[str]


def read_statuses(
    column: str,
    values: Collection[str],
    positive: Sequence[str],
    not_selected: Sequence[str],
) -> Statuses:
    """Of the `positive` values, those that the column lacks are taken to be for other columns."""
    named, confirmed = set(map(token_of, positive)), set(map(token_of, not_selected))
    blanks = {v for v in values if _is_blank(v) and token_of(v) not in named | confirmed}
    held = frozenset(values) - blanks
    refusals = {v for v in held if token_of(v) in confirmed or is_refusal(v)}
    own = tuple(value for value in held if token_of(value) in named)
    selected: frozenset[str] = frozenset()
    if is_standard(held) and any(is_standard([value]) and is_refusal(value) for value in positive):
        # 0 or no means selected, as in a column named "rejected".
        selected, refusals = frozenset(filter(is_refusal, held)), set(held)
    elif own or is_standard(held):
        [meaning] = resolve([OutcomeColumn(column, "", held, own, "positive")], keep_case=False)
        selected = meaning.positive
    elif others := sorted(held - refusals, key=natural_order):
        raise FairsectError(
            f"column {quote(column)} holds {listing(sorted(held, key=natural_order), 12)}, so "
            "it is unclear who was selected.",
            f"name each status that means selected, as in {option_with('positive', others[0])}. "
            f"Or audit each class with {option_name('multiclass')}, or numbers with "
            f"{option_name('score')}.",
        )
    if both := [value for value in selected if token_of(value) in confirmed]:
        raise FairsectError(
            f"{listing(both)} is named both as selected and as not.", "name it as one of the two."
        )
    refused: frozenset[str | None] = held - selected
    if "" in confirmed:
        refused |= {None, *blanks}
    return Statuses(selected, refused, held - selected - refusals)


def check_named_occur(named: Sequence[str], option: str, values: Collection[str]) -> None:
    """A status that nobody has is most likely mistyped, unless everyone was plainly refused."""
    held = set(map(token_of, values))
    if all(is_refusal(value) or _is_blank(value) for value in values):
        return
    for value in named:
        if token_of(value) not in held and not (is_standard([value]) and is_standard(values)):
            raise FairsectError(
                f"{option_name(option)} names {quote(value)}, which nobody has.",
                suggestion(value, sorted(values, key=natural_order)),
            )


def is_refusal(value: str) -> bool:
    """Whether a status plainly says that the employer or its tool refused the applicant."""
    words = re.sub(r"(?<=.)[-_\s]+", " ", token_of(value))
    return bool(_REFUSAL.fullmatch(words)) and not _BY_THE_APPLICANT.search(words)


def _is_blank(value: str) -> bool:
    return is_missing_word(fold(value)) or bool(_DASHES.fullmatch(value))
