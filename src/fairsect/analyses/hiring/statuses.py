"""Decide which statuses in an applicant export mean selected, and which mean rejected.

An export's statuses are free text, such as "Hired", "Rejected - skills" or "On hold".
`read_statuses` sorts one column's statuses by these rules:

- A status means selected if the user names it with `positive`, or if it is 1, true or yes in a
  column of such values.
- A blank means that there is no result, unless the user says that it means not selected.
- Every other status counts as not selected. If it is neither a plain rejection nor named with
  `not_selected`, it is also reported as unclear, which keeps the public summary a draft.

`check_not_reversed` then guards against reading a column backward, which would report the best-off
category as harmed. A column's name never reverses the direction. It can only raise an error that
asks the user to state the direction.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.text import listing, natural_order, quote, suggestion
from fairsect.auditing.direction import connotation_of, split_into_words
from fairsect.sources.missing_values import is_missing_word
from fairsect.sources.outcomes import (
    OutcomeColumn,
    is_standard_binary,
    outcome_token,
    resolve_positives,
)

_REJECTION = re.compile(
    r"0|-1|no|false|no (?:hire|offer)|(?:auto ?)?"
    r"(?:reject(?:ed)?|fail(?:ed)?|unsuccessful|denied|disqualified|regret(?:ted)?"
    r"|(?:screened|knocked) out|(?:not|non|did not|do not) (?:select(?:ed)?|hired?|pass(?:ed)?"
    r"|advanced?|shortlisted|offered|invited|recommended|qualified|successful|a fit"
    r"|proceed(?:ing)?|progress(?:ed|ing)?|moving forward))\b.*"
)
# In "Rejected offer" or "Rejected by candidate", the applicant rejected the employer.
_BY_THE_APPLICANT = re.compile(
    r"reject.*offer|candidate|applicant|withdr|\bus\b|to (?:attend|show)"
)
# Words that let a status mean selected although it mentions something bad, as in "Low risk",
# "Passed criminal check" and "Declined by candidate".
_MAY_BE_SELECTED = re.compile(
    r"\b(?:low|medium|moderate|pass|clear|approv|accept|advanc|hired|offer|candidate|applicant)"
)
_DASHES = re.compile("[-\u2013\u2014]+")


@dataclass(frozen=True)
class StatusMeanings:
    """What one column's statuses mean. A status in neither set is no result."""

    selected: frozenset[str]
    # This includes None if a blank means not selected.
    rejected: frozenset[str | None]
    # The statuses in `rejected` that are there only by default.
    unclear: frozenset[str]


def read_statuses(
    column: str, values: Collection[str], positive: Sequence[str], not_selected: Sequence[str]
) -> StatusMeanings:
    """Sort a column's statuses into selected, rejected and unclear.

    Args:
        column: The column's name, for error messages.
        values: The distinct values in the column.
        positive: The statuses that the user named as selected. Any that this column lacks are
            taken to be meant for other columns.
        not_selected: The statuses that the user named as not selected. "" stands for a blank.

    Raises:
        FairsectError: If it is unclear who was selected, or a status is named in both ways.
    """
    positive_tokens = set(map(outcome_token, positive))
    negative_tokens = set(map(outcome_token, not_selected))
    named_tokens = positive_tokens | negative_tokens
    blanks = {
        value for value in values if _is_blank(value) and outcome_token(value) not in named_tokens
    }
    statuses = frozenset(values) - blanks
    known_rejections = {
        status
        for status in statuses
        if outcome_token(status) in negative_tokens or is_rejection(status)
    }
    named_selected = tuple(
        status for status in statuses if outcome_token(status) in positive_tokens
    )
    no_means_selected = any(
        is_standard_binary([value]) and is_rejection(value) for value in positive
    )

    selected: frozenset[str] = frozenset()
    if is_standard_binary(statuses) and no_means_selected:
        # As in a column named "rejected", where 0 is selected and 1 is certainly a rejection.
        selected = frozenset(filter(is_rejection, statuses))
        known_rejections = set(statuses)
    elif named_selected or is_standard_binary(statuses):
        outcome_column = OutcomeColumn(column, "", statuses, named_selected, "positive")
        [meaning] = resolve_positives([outcome_column], DEFAULT_RULES)
        selected = meaning.positive
    elif unexplained := sorted(statuses - known_rejections, key=natural_order):
        raise FairsectError(
            f"column {quote(column)} holds {listing(sorted(statuses, key=natural_order), 12)}, so "
            "it is unclear who was selected.",
            "name each status that means selected, as in "
            f"{option_with('positive', unexplained[0])}. Or audit each class with "
            f"{option_name('multiclass')}, or numbers with {option_name('score')}.",
        )
    if conflicting := [status for status in selected if outcome_token(status) in negative_tokens]:
        raise FairsectError(
            f"{listing(conflicting)} is named both as selected and as not.",
            "name it as one of the two.",
        )

    rejected: frozenset[str | None] = statuses - selected
    if "" in negative_tokens:
        rejected |= {None, *blanks}
    return StatusMeanings(selected, rejected, unclear=statuses - selected - known_rejections)


def is_rejection(status: str) -> bool:
    """Return whether a status plainly says that the employer or its tool rejected the applicant."""
    words = re.sub(r"(?<=.)[-_\s]+", " ", outcome_token(status))
    return bool(_REJECTION.fullmatch(words)) and not _BY_THE_APPLICANT.search(words)


def check_statuses_occur(named: Sequence[str], option: str, values: Collection[str]) -> None:
    """Raise an error if an option names a status that nobody has, since it is probably mistyped.

    There is no error if everyone was plainly rejected, or if the status and the column are both
    of the standard kind (1 and 0, yes and no, true and false).
    """
    if all(is_rejection(value) or _is_blank(value) for value in values):
        return
    tokens = set(map(outcome_token, values))
    for status in named:
        if outcome_token(status) not in tokens and not (
            is_standard_binary([status]) and is_standard_binary(values)
        ):
            raise FairsectError(
                f"{option_name(option)} names {quote(status)}, which nobody has.",
                suggestion(status, sorted(values, key=natural_order)),
            )


def check_not_reversed(column: str, selected: Collection[str], named: Sequence[str]) -> None:
    """Raise an error if the statuses that count as selected seem to mean rejected.

    Args:
        column: The column's name, which suggests what 1 and 0 mean.
        selected: The column's statuses that count as selected. There is at least one.
        named: The statuses that the user named as selected.
    """
    if is_standard_binary(selected):
        is_stated = any(is_standard_binary([status]) for status in named)
        _check_binary_column(column, min(selected), is_stated=is_stated)
    else:
        _check_worded_statuses(column, selected)


def _check_worded_statuses(column: str, selected: Collection[str]) -> None:
    suspects = [status for status in sorted(selected) if _sounds_like_rejection(status)]
    if len(suspects) < len(selected):
        # Beside "Hired", a status such as "Offer declined" belongs to someone who was selected.
        suspects = [status for status in suspects if _names_rejection(status)]
    if suspects:
        raise FairsectError(
            f"{quote(suspects[0])} in column {quote(column)} would count as selected, and it "
            "sounds like a refusal.",
            f"name with {option_name('positive')} the statuses of those who moved on.",
        )


def _check_binary_column(column: str, value: str, *, is_stated: bool) -> None:
    """Raise an error if the name of a yes/no column contradicts the value that counts as selected.

    By stating the value, the user can overrule a name that merely sounds bad ("risk_check"), but
    not a name that is plainly a rejection ("rejected").
    """
    if is_rejection(value):  # The value is 0, no or false.
        opposite = "1"
        is_reversed = connotation_of(column) == "benefit"
        can_overrule = False
    else:
        opposite = "0"
        can_overrule = not _names_rejection(column)
        is_reversed = not can_overrule or (connotation_of(column) == "harm" and not is_stated)
    if not is_reversed:
        return
    hint = (
        f"if {opposite} means selected, give {option_with('positive', opposite)}, or for one of "
        f"several stages {option_with('stage', f'{column}={opposite}')}."
    )
    if can_overrule:
        hint += f" If {value} does, give {option_with('positive', value)}."
    raise FairsectError(
        f"{quote(value)} in column {quote(column)} would count as selected, and by the "
        "column's name it means the opposite.",
        hint,
    )


def _names_rejection(name: str) -> bool:
    """Return whether a status or a column's name is plainly a rejection, as "IsDisqualified" is.

    "Declined" is not, since it is just as often what the applicant did with an offer.
    """
    return is_rejection(re.sub(r"^(?:is|was|got) ", "", split_into_words(name)))


def _sounds_like_rejection(status: str) -> bool:
    """Return whether a status is plainly a rejection, or names a harm, as "Flagged" does."""
    is_harm = connotation_of(status) == "harm" and not _MAY_BE_SELECTED.search(
        split_into_words(status)
    )
    return is_harm or _names_rejection(status)


def _is_blank(value: str) -> bool:
    return is_missing_word(DEFAULT_RULES.fold(value)) or bool(_DASHES.fullmatch(value))
