"""Count who was assessed and who was selected, by subgroup, for each assessment.

The input is a `Table` of sums. A column of statuses is tabulated as classes, so that each status
keeps its own count. The output is one `AssessmentCounts` for each assessment:

- `count_scores`: a score that is better than the median, or that meets a pass mark.
- `count_classes`: each class of a tool that sorts people into classes.
- `count_statuses`: each decision by itself, each stage among the people who reached it, and then
  the funnel, which is all the stages together.

An export's statuses are free text, such as "Hired", "Rejected - skills" or "On hold".
`_read_statuses` decides which of them mean selected. `check_not_reversed` then guards against
reading a column backward, which would report the best-off category as harmed.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.subgroups import Floats, Indices, Subgroups, sum_by_bin
from fairsect._core.text import (
    SPACES,
    as_text,
    find_position,
    listing,
    natural_order,
    quote,
    suggestion,
)
from fairsect.analyses.hiring.results import Assessment, AssessmentKind
from fairsect.auditing.direction import connotation_of, split_into_words
from fairsect.sources.expressions import is_missing_word
from fairsect.sources.outcomes import (
    OutcomeColumn,
    is_standard_binary,
    outcome_token,
    resolve_positives,
)
from fairsect.table.statistics import MAX_JOINT_MODELS, MISSING, PEOPLE, POSITIVE
from fairsect.table.sums import Table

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

Mask = NDArray[np.bool_]

FUNNEL_NAME = "all the stages"
MAX_CLASSES = 50


@dataclass(frozen=True, eq=False)
class AssessmentCounts:
    """An assessment, with its numbers of people in each subgroup of the table."""

    assessment: Assessment
    subgroups: Subgroups
    # Shaped (subgroup, 2): the people who were selected, and the people who were not.
    counts: Floats
    # Shaped (subgroup,): the people who reached the assessment but have no result.
    no_result: Floats
    # For each status, shaped (subgroup,): the people who reached the assessment and have it.
    statuses: Mapping[str, Floats] = field(default_factory=dict)

    def without(self, is_removed: Mask) -> Self:
        """Return the counts and totals as they would be if some subgroups were not in the data."""
        is_kept = ~is_removed
        counts = self.counts * is_kept[:, None]
        no_result = self.no_result * is_kept
        statuses = {status: people * is_kept for status, people in self.statuses.items()}
        totals = {status: int(people.sum()) for status, people in statuses.items()}
        original = self.assessment
        assessment = replace(
            original,
            assessed=int(counts.sum()),
            selected=int(counts[:, 0].sum()),
            no_result=int(no_result.sum()),
            positive=tuple(status for status in original.positive if totals[status]),
            negative=tuple(status for status in original.negative if not status or totals[status]),
            unclear={status: totals[status] for status in original.unclear if totals[status]},
        )
        return replace(
            self, assessment=assessment, counts=counts, no_result=no_result, statuses=statuses
        )


@dataclass(frozen=True)
class Stage:
    """One stage of a hiring process, as the `stage` option names it."""

    column: str
    # The statuses that pass the stage. If there are none, the `positive` option decides.
    passing: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse "screen", or "status=Offered|Hired"."""
        column, _, statuses = text.partition("=")
        passing = tuple(filter(None, map(as_text, statuses.split("|"))))
        return cls(column.strip(SPACES), passing)


def count_scores(table: Table, *, lower_is_better: bool) -> Iterator[AssessmentCounts]:
    """Yield the counts for each score against its median, and then for each pass mark.

    The table's models are the scores, already cut into 1 and 0. A model is named for its cut, with
    ">" after the column for the median, and as in "score>=7" for a pass mark.
    """
    medians = table.intake.cutoffs
    for model in sorted(table.design.models, key=lambda model: model not in medians):
        kind: AssessmentKind
        if model in medians:
            name = column = model.rpartition(">")[0]
            kind, cutoff = "median", {"median": medians[model]}
        else:
            column, _, pass_mark = model.rpartition(">=")
            name = f"{column}<={pass_mark}" if lower_is_better else model
            kind, cutoff = "decision", {"pass_mark": float(pass_mark)}
        cells = _StatusCells(table, [model])
        yield cells.tally(
            name,
            kind,
            reached=cells.everyone,
            selected=cells.having(model, frozenset(["1"])),
            rejected=cells.having(model, frozenset(["0"])),
            column=column,
            lower_is_better=lower_is_better,
            **cutoff,
        )


def count_classes(table: Table, column: str) -> Iterator[AssessmentCounts]:
    """Yield the counts for each class in a column, taking that class as selected (one-vs-rest)."""
    cells = _StatusCells(table, [column])
    classes = frozenset(cells.people_by_status(column))
    if len(classes) > MAX_CLASSES:
        raise FairsectError(
            f"column {quote(column)} holds {len(classes):,} classes, and the limit is "
            f"{MAX_CLASSES}.",
            f"if they are scores, read them with {option_name('score')}.",
        )
    for class_ in sorted(classes, key=natural_order):
        tally = cells.tally(
            f"{column} = {class_}",
            "class",
            reached=cells.everyone,
            selected=cells.having(column, frozenset([class_])),
            rejected=cells.having(column, classes - {class_}),
            positive=(class_,),
            column=column,
        )
        yield replace(tally, statuses={class_: tally.counts[:, 0]})


def count_statuses(
    table: Table,
    decisions: Sequence[str],
    stages: Sequence[Stage],
    positive: Sequence[str],
    not_selected: Sequence[str],
) -> Iterator[AssessmentCounts]:
    """Yield the counts for each decision column, then for each stage, then for the funnel.

    `positive` and `not_selected` are the statuses that the user named with those options.
    """
    if table.design.multiclass:
        _check_statuses_occur(positive, "positive", table.classes)
    else:  # A saved table of decisions has already turned the statuses into 1 and 0.
        positive = ()
        stages = [replace(stage, passing=()) for stage in stages]
    for column in decisions:
        cells = _StatusCells(table, [column])
        meanings = _read_statuses(column, cells.people_by_status(column), positive, not_selected)
        yield _count_column(cells, column, "decision", column, meanings, cells.everyone)
    if stages:
        cells = _StatusCells(table, [stage.column for stage in stages])
        yield from _count_stages(cells, stages, positive, not_selected)


def passing_statuses(stages: Sequence[Stage], column: str) -> list[str]:
    """Return the statuses that any of these stages names as passing in a column."""
    return [status for stage in stages if stage.column == column for status in stage.passing]


def check_not_reversed(column: str, selected: Collection[str], named: Sequence[str]) -> None:
    """Raise an error if the statuses that count as selected seem to mean rejected.

    A column's name never reverses the direction. It can only lead to this error, which asks the
    user to state the direction.

    Args:
        column: The column's name, which suggests what 1 and 0 mean.
        selected: The column's statuses that count as selected. There is at least one.
        named: The statuses that the user named as selected.
    """
    if is_standard_binary(selected):
        is_stated = any(is_standard_binary([status]) for status in named)
        _check_binary_column(column, min(selected), is_stated=is_stated)
        return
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


@dataclass(frozen=True)
class StatusMeanings:
    """What one column's statuses mean. A status in neither set is no result."""

    selected: frozenset[str]
    # This includes None if a blank means not selected.
    rejected: frozenset[str | None]
    # The statuses in `rejected` that are there only by default.
    unclear: frozenset[str]


class _StatusCells:
    """A contingency table of subgroup by the statuses in one or more columns, as a list of cells.

    A cell is one combination of a subgroup and a status in each column. Every `Mask` here has one
    entry for each cell, and so picks out a set of people.
    """

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self._subgroups = table.subgroups
        self._columns = list(dict.fromkeys(columns))
        self._statuses = table.classes if table.design.multiclass else ("0", "1")
        codes, people = _cells_with_a_status(table, self._columns)

        # Add a cell for each subgroup's remaining people, who are blank (-1) in every column.
        n_subgroups = len(table.subgroups)
        blank_codes = np.column_stack(
            [np.arange(n_subgroups), np.full((n_subgroups, len(self._columns)), -1)]
        )
        blank_people = table.people - sum_by_bin(codes[:, 0], people, n_subgroups)
        self._codes = np.concatenate([codes, blank_codes])
        self._people = np.append(people, blank_people).round()

    @property
    def everyone(self) -> Mask:
        return np.ones(len(self._people), bool)

    def having(self, column: str, statuses: frozenset[str | None]) -> Mask:
        """Return the cells that have one of these statuses in a column. None is a blank."""
        # A blank's code is -1, which picks the last entry.
        is_wanted = np.array([status in statuses for status in (*self._statuses, None)])
        return is_wanted[self._status_codes(column)]

    def count(self, cells: Mask) -> int:
        return int(self._people[cells].sum())

    def people_by_subgroup(self, cells: Mask) -> Floats:
        return sum_by_bin(self._codes[cells, 0], self._people[cells], len(self._subgroups))

    def people_by_status(self, column: str, among: Mask | bool = True) -> dict[str, int]:
        """Return the number of people with each status that occurs in a column."""
        codes = self._status_codes(column)
        cells = among & (codes >= 0)
        people = sum_by_bin(codes[cells], self._people[cells], len(self._statuses))
        return {status: int(n) for status, n in zip(self._statuses, people, strict=True) if n}

    def tally(
        self,
        name: str,
        kind: AssessmentKind,
        *,
        reached: Mask,
        selected: Mask,
        rejected: Mask,
        **details: Any,
    ) -> AssessmentCounts:
        """Return an assessment's counts. `details` are further fields of its `Assessment`."""
        counts = np.column_stack(
            [self.people_by_subgroup(selected), self.people_by_subgroup(rejected)]
        )
        no_result = self.people_by_subgroup(reached & ~selected & ~rejected)
        assessment = Assessment(
            name,
            kind,
            assessed=int(counts.sum()),
            selected=self.count(selected),
            no_result=int(no_result.sum()),
            **details,
        )
        return AssessmentCounts(assessment, self._subgroups, counts, no_result)

    def _status_codes(self, column: str) -> Indices:
        return self._codes[:, 1 + self._columns.index(column)]


def _cells_with_a_status(table: Table, columns: Sequence[str]) -> tuple[Indices, Floats]:
    """Return the codes and the people of the cells that the table records for these columns.

    The codes are shaped (cell, 1 + column): the subgroup, and then the status in each column. The
    numbers of people are shaped (cell,).
    """
    models = table.design.models
    positions = [find_position(column, models, "model") for column in columns]
    if len(positions) == 1:
        sums = table.confusion(models[positions[0]])[PEOPLE].sum(axis=2)
        # Shaped (subgroup, status).
        people = sums[..., POSITIVE] if table.design.multiclass else sums[:, 0, :MISSING]
        return np.argwhere(people > 0), people[people > 0]
    if table.joint:
        # The joint codes are the subgroup, the label, and then one for each model.
        wanted = [0, *(position + 2 for position in positions)]
        return table.joint.codes[:, wanted], table.joint.weights
    raise FairsectError(
        "there are too many columns or statuses to follow people through the stages.",
        f"name at most {MAX_JOINT_MODELS} columns with {option_name('stage')} and "
        f"{option_name('prediction')}, each with few statuses.",
    )


def _count_stages(
    cells: _StatusCells,
    stages: Sequence[Stage],
    positive: Sequence[str],
    not_selected: Sequence[str],
) -> Iterator[AssessmentCounts]:
    """Yield the counts for each stage among the people who reached it, and then for the funnel.

    An applicant rejected at one stage is left out of later stages, unless a later column shows that
    they passed. A blank is not a rejection, because some applicants skip a stage. The funnel
    compares the people who passed the last stage with the people who were rejected on the way.
    """
    passed_previous = cells.everyone
    rejected_so_far = ~cells.everyone
    for position, stage in enumerate(stages):
        meanings = _stage_meanings(cells, stages, position, positive, not_selected)
        passed = cells.having(stage.column, meanings.selected)
        rejected = cells.having(stage.column, meanings.rejected)
        reached = passed_previous | passed | (rejected & ~rejected_so_far)

        name = stage.column
        shares_column = sum(other.column == stage.column for other in stages) > 1
        if shares_column and stage.passing:
            name = f"{stage.column} = {stage.passing[0]}"
        tally = _count_column(cells, name, "stage", stage.column, meanings, reached)
        readmitted = cells.count(passed & rejected_so_far)
        yield replace(tally, assessment=replace(tally.assessment, passed_after_refusal=readmitted))

        rejected_so_far = (rejected_so_far | rejected) & ~passed
        passed_previous = passed
    if len(stages) > 1:
        yield cells.tally(
            FUNNEL_NAME,
            "funnel",
            reached=cells.everyone,
            selected=passed_previous,
            rejected=rejected_so_far,
        )


def _stage_meanings(
    cells: _StatusCells,
    stages: Sequence[Stage],
    position: int,
    positive: Sequence[str],
    not_selected: Sequence[str],
) -> StatusMeanings:
    """Return what the statuses mean at the stage in this position.

    Several stages may share a column that says how far each applicant got. With the stages
    "status=Interviewed" and "status=Hired", the status "Hired" passes both, and "Interviewed" is a
    rejection at the second.
    """
    stage = stages[position]
    values = cells.people_by_status(stage.column)
    _check_statuses_occur(stage.passing, "stage", values)
    passing = passing_statuses(stages[position:], stage.column) or positive
    passing_tokens = set(map(outcome_token, passing))
    stopped_earlier = [
        status
        for status in passing_statuses(stages[:position], stage.column)
        if outcome_token(status) not in passing_tokens
    ]
    return _read_statuses(stage.column, values, passing, [*not_selected, *stopped_earlier])


def _count_column(
    cells: _StatusCells,
    name: str,
    kind: AssessmentKind,
    column: str,
    meanings: StatusMeanings,
    reached: Mask,
) -> AssessmentCounts:
    """Return the counts for one column of statuses, among the people who reached it."""
    people = cells.people_by_status(column, among=reached)
    statuses = sorted(people, key=natural_order)
    negative = [status for status in statuses if status in meanings.rejected]
    if None in meanings.rejected:
        negative.append("")
    tally = cells.tally(
        name,
        kind,
        reached=reached,
        selected=reached & cells.having(column, meanings.selected),
        rejected=reached & cells.having(column, meanings.rejected),
        column=column,
        positive=tuple(status for status in statuses if status in meanings.selected),
        negative=tuple(negative),
        unclear={status: people[status] for status in statuses if status in meanings.unclear},
    )
    by_status = {
        status: cells.people_by_subgroup(reached & cells.having(column, frozenset([status])))
        for status in people
    }
    return replace(tally, statuses=by_status)


def _read_statuses(
    column: str, values: Collection[str], positive: Sequence[str], not_selected: Sequence[str]
) -> StatusMeanings:
    """Sort a column's statuses into selected, rejected and unclear.

    - A status means selected if the user names it with `positive`, or if it is 1, true or yes in a
      column of such values.
    - A blank means that there is no result, unless the user says that it means not selected.
    - Every other status counts as not selected. If it is neither a plain rejection nor named with
      `not_selected`, it is also reported as unclear, which keeps the public summary a draft.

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
        if outcome_token(status) in negative_tokens or _is_rejection(status)
    }
    named_selected = tuple(
        status for status in statuses if outcome_token(status) in positive_tokens
    )
    no_means_selected = any(
        is_standard_binary([value]) and _is_rejection(value) for value in positive
    )

    selected: frozenset[str] = frozenset()
    if is_standard_binary(statuses) and no_means_selected:
        # As in a column named "rejected", where 0 is selected and 1 is certainly a rejection.
        selected = frozenset(filter(_is_rejection, statuses))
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


def _is_rejection(status: str) -> bool:
    """Return whether a status plainly says that the employer or its tool rejected the applicant."""
    words = re.sub(r"(?<=.)[-_\s]+", " ", outcome_token(status))
    return bool(_REJECTION.fullmatch(words)) and not _BY_THE_APPLICANT.search(words)


def _check_statuses_occur(named: Sequence[str], option: str, values: Collection[str]) -> None:
    """Raise an error if an option names a status that nobody has, since it is probably mistyped.

    There is no error if everyone was plainly rejected, or if the status and the column are both
    of the standard kind (1 and 0, yes and no, true and false).
    """
    if all(_is_rejection(value) or _is_blank(value) for value in values):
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


def _check_binary_column(column: str, value: str, *, is_stated: bool) -> None:
    """Raise an error if the name of a yes/no column contradicts the value that counts as selected.

    By stating the value, the user can overrule a name that merely sounds bad ("risk_check"), but
    not a name that is plainly a rejection ("rejected").
    """
    if _is_rejection(value):  # The value is 0, no or false.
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
    return _is_rejection(re.sub(r"^(?:is|was|got) ", "", split_into_words(name)))


def _sounds_like_rejection(status: str) -> bool:
    """Return whether a status is plainly a rejection, or names a harm, as "Flagged" does."""
    is_harm = connotation_of(status) == "harm" and not _MAY_BE_SELECTED.search(
        split_into_words(status)
    )
    return is_harm or _names_rejection(status)


def _is_blank(value: str) -> bool:
    return is_missing_word(DEFAULT_RULES.fold(value)) or bool(_DASHES.fullmatch(value))
