"""From a table of sums to the people who were assessed and selected, stage by stage.

Columns of statuses are read as classes, so that each status keeps its own count.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.subgroups import Floats, sum_by_bin
from fairsect._core.text import (
    SPACES,
    as_text,
    find_position,
    fold,
    listing,
    natural_order,
    quote,
    suggestion,
)
from fairsect.analyses.hiring.assessments import Assessment, AssessmentCounts, AssessmentKind, Mask
from fairsect.sources.missing_values import is_missing_word
from fairsect.sources.outcomes import (
    OutcomeColumn,
    is_standard_binary,
    outcome_token,
    resolve_positives,
)
from fairsect.table.statistics import MAX_JOINT_MODELS, MISSING, PEOPLE, POSITIVE
from fairsect.table.sums import Table

# MERGED from sources.statuses:
# Which of an applicant export's statuses mean selected, and which plainly mean refused.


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
    named, confirmed = set(map(outcome_token, positive)), set(map(outcome_token, not_selected))
    blanks = {v for v in values if _is_blank(v) and outcome_token(v) not in named | confirmed}
    held = frozenset(values) - blanks
    refusals = {v for v in held if outcome_token(v) in confirmed or is_refusal(v)}
    own = tuple(value for value in held if outcome_token(value) in named)
    selected: frozenset[str] = frozenset()
    if is_standard_binary(held) and any(
        is_standard_binary([value]) and is_refusal(value) for value in positive
    ):
        # 0 or no means selected, as in a column named "rejected".
        selected, refusals = frozenset(filter(is_refusal, held)), set(held)
    elif own or is_standard_binary(held):
        [meaning] = resolve_positives(
            [OutcomeColumn(column, "", held, own, "positive")], DEFAULT_RULES
        )
        selected = meaning.positive
    elif others := sorted(held - refusals, key=natural_order):
        raise FairsectError(
            f"column {quote(column)} holds {listing(sorted(held, key=natural_order), 12)}, so "
            "it is unclear who was selected.",
            f"name each status that means selected, as in {option_with('positive', others[0])}. "
            f"Or audit each class with {option_name('multiclass')}, or numbers with "
            f"{option_name('score')}.",
        )
    if both := [value for value in selected if outcome_token(value) in confirmed]:
        raise FairsectError(
            f"{listing(both)} is named both as selected and as not.", "name it as one of the two."
        )
    refused: frozenset[str | None] = held - selected
    if "" in confirmed:
        refused |= {None, *blanks}
    return Statuses(selected, refused, held - selected - refusals)


def check_named_occur(named: Sequence[str], option: str, values: Collection[str]) -> None:
    """A status that nobody has is most likely mistyped, unless everyone was plainly refused."""
    held = set(map(outcome_token, values))
    if all(is_refusal(value) or _is_blank(value) for value in values):
        return
    for value in named:
        if outcome_token(value) not in held and not (
            is_standard_binary([value]) and is_standard_binary(values)
        ):
            raise FairsectError(
                f"{option_name(option)} names {quote(value)}, which nobody has.",
                suggestion(value, sorted(values, key=natural_order)),
            )


def is_refusal(value: str) -> bool:
    """Whether a status plainly says that the employer or its tool refused the applicant."""
    words = re.sub(r"(?<=.)[-_\s]+", " ", outcome_token(value))
    return bool(_REFUSAL.fullmatch(words)) and not _BY_THE_APPLICANT.search(words)


def _is_blank(value: str) -> bool:
    return is_missing_word(fold(value)) or bool(_DASHES.fullmatch(value))


# MERGED from sources.funnel:
# From a table of sums to the people who were assessed and selected, stage by stage.


FUNNEL = "all the stages"
MAX_CLASSES = 50


@dataclass(frozen=True)
class FunnelStage:
    column: str
    # The statuses that pass it, if it names its own.
    passing: tuple[str, ...] = ()

    @classmethod
    def read(cls, text: str) -> "FunnelStage":
        column, _, values = text.partition("=")
        return cls(column.strip(SPACES), tuple(filter(None, map(as_text, values.split("|")))))


class _Combinations:
    """The people with each combination of a subgroup and some columns' statuses."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self.table, models = table, table.design.models
        self.columns = list(dict.fromkeys(columns))
        places = [find_position(column, models, "model") for column in self.columns]
        self.classes = table.classes if table.design.multiclass else ("0", "1")
        size = len(table.subgroups)
        if len(places) == 1:
            sums = table.confusion(models[places[0]])[PEOPLE].sum(axis=2)
            sums = sums[..., POSITIVE] if table.design.multiclass else sums[:, 0, :MISSING]
            codes, people = np.argwhere(sums > 0), sums[sums > 0]
        elif table.joint:
            codes, people = table.joint.codes[:, [0, *np.add(places, 2)]], table.joint.weights
        else:
            raise FairsectError(
                "there are too many columns or statuses to follow people through the stages.",
                f"name at most {MAX_JOINT_MODELS} columns with {option_name('stage')} and "
                f"{option_name('prediction')}, each with few statuses.",
            )
        blank = np.column_stack([np.arange(size), np.full((size, len(places)), -1)])
        self._codes = np.concatenate([codes, blank])
        self.people = np.append(
            people, table.people - sum_by_bin(codes[:, 0], people, size)
        ).round()

    def held(self, column: str, among: Mask | bool = True) -> dict[str, int]:
        codes = self._of(column)
        kept = among & (codes >= 0)
        people = sum_by_bin(codes[kept], self.people[kept], len(self.classes))
        return {name: int(n) for name, n in zip(self.classes, people, strict=True) if n}

    def having(self, column: str, values: frozenset[str | None]) -> Mask:
        return np.array([name in values for name in (*self.classes, None)])[self._of(column)]

    def count(self, chosen: Mask) -> int:
        return int(self.people[chosen].sum())

    def counted(
        self, name: str, kind: AssessmentKind, reached: Mask, sides: tuple[Mask, Mask], **more: Any
    ) -> AssessmentCounts:
        """The `sides` are the selected and the refused."""
        counts = np.column_stack([self.by_subgroup(side) for side in sides])
        no_result = self.by_subgroup(reached & ~sides[0] & ~sides[1])
        assessed, selected = int(counts.sum()), self.count(sides[0])
        account = Assessment(name, kind, assessed, selected, int(no_result.sum()), **more)
        return AssessmentCounts(account, self.table.subgroups, counts, no_result)

    def by_subgroup(self, chosen: Mask) -> Floats:
        return sum_by_bin(self._codes[chosen, 0], self.people[chosen], len(self.table.subgroups))

    @property
    def everyone(self) -> Mask:
        return np.ones(len(self.people), bool)

    def _of(self, column: str) -> NDArray[np.intp]:
        return self._codes[:, 1 + self.columns.index(column)]


def of_scores(table: Table, *, lower_is_better: bool) -> Iterator[AssessmentCounts]:
    """Each score where it is better than its median, and then where it meets each pass mark."""
    medians = table.intake.cutoffs
    for model in sorted(table.design.models, key=lambda model: model not in medians):
        cells = _Combinations(table, [model])
        sides = cells.having(model, frozenset("1")), cells.having(model, frozenset("0"))
        if model in medians:
            name = column = model.rpartition(">")[0]
            cut = {"median": medians[model]}
        else:
            column, _, mark = model.rpartition(">=")
            name = f"{column}<={mark}" if lower_is_better else model
            cut = {"pass_mark": float(mark)}
        kind: AssessmentKind = "median" if model in medians else "decision"
        yield cells.counted(
            name, kind, cells.everyone, sides, column=column, lower_is_better=lower_is_better, **cut
        )


def of_classes(table: Table, column: str) -> Iterator[AssessmentCounts]:
    cells = _Combinations(table, [column])
    classes = frozenset(cells.held(column))
    if len(classes) > MAX_CLASSES:
        raise FairsectError(
            f"column {quote(column)} holds {len(classes):,} classes, and the limit is "
            f"{MAX_CLASSES}.",
            f"if they are scores, read them with {option_name('score')}.",
        )
    for class_ in sorted(classes, key=natural_order):
        sides = cells.having(column, frozenset([class_])), cells.having(column, classes - {class_})
        name = f"{column} = {class_}"
        step = cells.counted(
            name, "class", cells.everyone, sides, positive=(class_,), column=column
        )
        yield replace(step, statuses={class_: step.counts[:, 0]})


def of_statuses(
    table: Table,
    decisions: Sequence[str],
    stages: Sequence[FunnelStage],
    positive: Sequence[str],
    not_selected: Sequence[str],
) -> Iterator[AssessmentCounts]:
    """Each decision by itself, then each stage among those who reached it, then the funnel."""
    if table.design.multiclass:
        check_named_occur(positive, "positive", table.classes)
    else:  # A saved table has settled what is positive.
        positive, stages = (), [replace(stage, passing=()) for stage in stages]
    for column in decisions:
        cells = _Combinations(table, [column])
        statuses = read_statuses(column, cells.held(column), positive, not_selected)
        yield _step(cells, column, "decision", column, statuses, cells.everyone)
    if stages:
        yield from _stages(
            _Combinations(table, [s.column for s in stages]), stages, positive, not_selected
        )


def _stages(
    cells: _Combinations,
    stages: Sequence[FunnelStage],
    positive: Sequence[str],
    not_selected: Sequence[str],
) -> Iterator[AssessmentCounts]:
    # Those refused so far. A blank is no refusal, since some skip a stage.
    out, waiting = ~cells.everyone, cells.everyone
    for place, stage in enumerate(stages):
        column, held = stage.column, cells.held(stage.column)
        check_named_occur(stage.passing, "stage", held)
        # Where one column says how far each got, a later stage's status passes this one too.
        earlier, later = (
            [value for each in part if each.column == column for value in each.passing]
            for part in (stages[:place], stages[place:])
        )
        passing = later or positive
        stopped = [v for v in earlier if outcome_token(v) not in set(map(outcome_token, passing))]
        statuses = read_statuses(column, held, passing, [*not_selected, *stopped])
        passed, refused = (cells.having(column, v) for v in (statuses.selected, statuses.refused))
        is_shared = sum(each.column == column for each in stages) > 1
        name = f"{column} = {stage.passing[0]}" if is_shared and stage.passing else column
        reached = waiting | passed | (refused & ~out)
        step = _step(cells, name, "stage", column, statuses, reached)
        account = replace(step.assessment, passed_after_refusal=cells.count(passed & out))
        yield replace(step, assessment=account)
        out, waiting = (out | refused) & ~passed, passed
    if len(stages) > 1:
        yield cells.counted(FUNNEL, "funnel", cells.everyone, (waiting, out))


def _step(
    cells: _Combinations,
    name: str,
    kind: AssessmentKind,
    column: str,
    statuses: Statuses,
    reached: Mask,
) -> AssessmentCounts:
    passed, refused = (
        reached & cells.having(column, v) for v in (statuses.selected, statuses.refused)
    )
    held = cells.held(column, reached)
    in_order = sorted(held, key=natural_order)
    step = cells.counted(
        name,
        kind,
        reached,
        (passed, refused),
        column=column,
        positive=tuple(v for v in in_order if v in statuses.selected),
        negative=tuple(v for v in in_order if v in statuses.refused)
        + ("",) * (None in statuses.refused),
        unclear={value: held[value] for value in in_order if value in statuses.unclear},
    )
    statuses_held = {
        status: cells.by_subgroup(reached & cells.having(column, frozenset([status])))
        for status in held
    }
    return replace(step, statuses=statuses_held)
