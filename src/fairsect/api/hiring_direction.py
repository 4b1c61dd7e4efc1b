"""Refusals of scores and statuses that could be read backward.

Read backward, the worst-placed category becomes the reference and the best-placed is reported as
harmed. So a name never reverses the direction: it only asks the user to state it.
"""

import re
from collections.abc import Collection, Sequence

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name, option_with
from fairsect._core.text import as_tuple, quote
from fairsect.auditing.direction import connotation_of, words_of
from fairsect.options.hiring_options import HiringCall
from fairsect.sources.funnel import FunnelStage
from fairsect.sources.outcomes import is_standard
from fairsect.sources.statuses import is_refusal
from fairsect.table.assessments import Assessment
from fairsect.table.sums import Table

_RANK = re.compile(
    r"rank(?:s|ed|ings?)?\b|\b(?:rnk|pos|position|place|placing|placement|order|priority|tier"
    r"|standing|errors?|mistakes?)\b"
)
# As in "Low risk", "Passed criminal check" and "Declined by candidate".
_MAY_BE_SELECTED = re.compile(
    r"\b(?:low|medium|moderate|pass|clear|approv|accept|advanc|hired|offer|candidate|applicant)"
)
_HIGH_IS_GOOD = re.compile(r"\b(?:score|match|fit|rating|points|probability)\b")


def check_direction_options(call: HiringCall) -> None:
    lower, higher = option_name("lower_is_better"), option_name("higher_is_better")
    if call.lower_is_better and call.higher_is_better:
        raise FairsectError(f"{lower} and {higher} contradict each other.", "give one of them.")
    if (call.lower_is_better or call.higher_is_better) and not call.score:
        raise FairsectError(
            f"{lower if call.lower_is_better else higher} applies to scores, and none is named.",
            f"name their column with {option_name('score')}.",
        )


def check_score_direction(call: HiringCall) -> None:
    """Ask once the scores have been read, since a column that has no numbers has no direction."""
    lower, higher = option_name("lower_is_better"), option_name("higher_is_better")
    doubtful = [name for name in call.score if _may_be_best_when_low(name)]
    if doubtful and not (call.lower_is_better or call.higher_is_better):
        raise FairsectError(
            f"score {quote(doubtful[0])} is named as a rank or a harm, so its lowest values may "
            "be the best.",
            f"add {lower} if they are, or else {higher}.",
        )
    usual = [n for n in call.score if n not in doubtful and _HIGH_IS_GOOD.search(words_of(n))]
    if call.lower_is_better and doubtful and usual:
        raise FairsectError(
            f"{lower} would apply to {quote(usual[0])} as well as to {quote(doubtful[0])}.",
            "audit each of them by itself, with its own direction.",
        )


def check_means_selected(
    table: Table,
    assessments: Sequence[Assessment],
    stages: Sequence[FunnelStage],
    positive: Sequence[str],
) -> None:
    """Refuse to count as selected a status that sounds like a refusal, by itself or its column."""
    named = [*positive, *as_tuple(table.intake.options.get("positive"))]
    for assessment in assessments:
        if (column := assessment.column) is None:
            continue
        # A saved table of decisions has only 0 and 1, and records what they stand for.
        meaning = table.intake.meanings.get(column)
        passing = [value for stage in stages if stage.column == column for value in stage.passing]
        if selected := meaning.positive if meaning else assessment.positive:
            is_named = any(is_standard([value]) for value in (*named, *passing))
            _check_statuses(column, selected, is_named=is_named)


def _check_statuses(column: str, positive: Collection[str], *, is_named: bool) -> None:
    if not is_standard(positive):
        # Beside "Hired", a status such as "Offer declined" is that of someone who was selected.
        harms = [value for value in sorted(positive) if _sounds_like_a_refusal(value)]
        refusals = harms if len(harms) == len(positive) else [*filter(_is_plain_refusal, harms)]
        if refusals:
            raise FairsectError(
                f"{quote(refusals[0])} in column {quote(column)} would count as selected, and it "
                "sounds like a refusal.",
                f"name with {option_name('positive')} the statuses of those who moved on.",
            )
        return
    value, sounds = min(positive), connotation_of(column)
    if is_refusal(value):  # 0, no or false.
        is_backward, instead = sounds == "benefit", "1"
    else:
        is_backward, instead = _is_plain_refusal(column) or (sounds == "harm" and not is_named), "0"
    if is_backward:
        hint = (
            f"if {instead} means selected, give {option_with('positive', instead)}, or for one of "
            f"several stages {option_with('stage', f'{column}={instead}')}."
        )
        if instead == "0" and not _is_plain_refusal(column):
            hint += f" If {value} does, give {option_with('positive', value)}."
        raise FairsectError(
            f"{quote(value)} in column {quote(column)} would count as selected, and by the "
            "column's name it means the opposite.",
            hint,
        )


def _is_plain_refusal(name: str) -> bool:
    """Not "Declined", which is as often what the applicant did with an offer."""
    return is_refusal(re.sub(r"^(?:is|was|got) ", "", words_of(name)))


def _sounds_like_a_refusal(status: str) -> bool:
    is_harm = connotation_of(status) == "harm" and not _MAY_BE_SELECTED.search(words_of(status))
    return is_harm or _is_plain_refusal(status)


def _may_be_best_when_low(score: str) -> bool:
    return bool(_RANK.search(words_of(score))) or connotation_of(score) == "harm"
