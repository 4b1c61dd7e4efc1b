"""Read an applicant export, or a saved table of sums, and audit it.

`check_options` rejects contradictory options before any data is read. `audit_export` then reads the
input into a `Table` by job, sex and race, counts each assessment, and calls `compute_audit`.

Rows may need several passes: one for the scores, one for the statuses, and another for a score
whose median must be found again without the people whom the public summary leaves out.

If a score were read in the wrong direction, the worst-off category would become the reference. So
a score whose name suggests that low is good, such as "rank" or "risk", is refused until the user
states its direction. The name alone never reverses it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import LevelRules
from fairsect._core.subgroups import Subgroups
from fairsect._core.text import as_tuple, fold, quote
from fairsect.analyses.hiring.assessments import (
    AssessmentCounts,
    Mask,
    Stage,
    check_not_reversed,
    count_classes,
    count_scores,
    count_statuses,
    passing_statuses,
)
from fairsect.analyses.hiring.compute import RecountScores, compute_audit
from fairsect.analyses.hiring.options import ExportOptions, HiringCall
from fairsect.analyses.hiring.results import Assessment, HiringAudit
from fairsect.auditing.direction import connotation_of, split_into_words
from fairsect.options.mechanism import Given
from fairsect.sources.files.paths import File
from fairsect.sources.inputs import Input
from fairsect.sources.layout import Layout, read_layout
from fairsect.sources.renaming import unmatched_renames
from fairsect.sources.reopening import readable_twice
from fairsect.sources.tabulate import read_table, read_table_cut_without
from fairsect.table.sums import Table

# Words in a score's name that suggest that low is good, and words that suggest that high is good.
_LOW_IS_GOOD = re.compile(
    r"rank(?:s|ed|ings?)?\b|\b(?:rnk|pos|position|place|placing|placement|order|priority|tier"
    r"|standing|errors?|mistakes?)\b"
)
_HIGH_IS_GOOD = re.compile(r"\b(?:score|match|fit|rating|points|probability)\b")


def check_options(call: HiringCall) -> None:
    """Raise an error if the options contradict each other, or one of them would have no effect."""
    prediction, score, stage = map(option_name, ("prediction", "score", "stage"))
    attributes = [fold(column) for column in _attribute_columns(call)]
    if not (call.sex and call.race) or len(set(attributes)) < len(attributes):
        raise FairsectError(
            "sex, race and any ethnicity or job each need a column of their own.",
            f"name them with {option_name('sex')} and {option_name('race')}.",
        )
    if not (call.prediction or call.score or call.stage):
        raise FairsectError(
            "there is nothing to audit.",
            f"name the tool's decision with {prediction}, its score with {score}, or each stage "
            f"with {stage}.",
        )
    if call.multiclass and not call.prediction:
        raise FairsectError(
            f"{option_name('multiclass')} applies to a column of classes, and none is named.",
            f"name it with {prediction}.",
        )
    has_statuses = call.stage or (call.prediction and not call.multiclass)
    if (call.positive or call.not_selected) and not has_statuses:
        raise FairsectError(
            f"{option_name('positive')} and {option_name('not_selected')} apply to no column.",
            "leave them out: a score counts above its median, and each class in turn.",
        )
    if call.leave_out_blanks and "" in call.not_selected and not call.score:
        raise FairsectError(
            f"{option_name('leave_out_blanks')} and {option_with('not_selected', '')} read a blank "
            "in two different ways.",
            "give one of them.",
        )
    if call.lower_is_better and call.higher_is_better:
        raise FairsectError(
            f"{option_name('lower_is_better')} and {option_name('higher_is_better')} contradict "
            "each other.",
            "give one of them.",
        )
    for option in ("threshold", "lower_is_better", "higher_is_better"):
        if getattr(call, option) and not call.score:
            raise FairsectError(
                f"{option_name(option)} applies to scores, and none is named.",
                f"name their column with {score}.",
            )


def audit_export(parts: Sequence[Any], call: HiringCall, given: Given) -> HiringAudit:
    """Read the inputs and return their audit, before `hide_below` is applied.

    Args:
        parts: The files, frames or saved tables to read.
        call: All the options, with their defaults.
        given: Only the options that the user gave.
    """
    read_options = ExportOptions.among(given) | {
        "sensitive": [column for column in (call.sex, call.race, call.ethnicity) if column],
        "control": [call.job] if call.job else [],
    }
    if call.mappings:
        read_options["map"] = _mappings_of_known_values(call)
    if not parts or any(map(_is_saved_table, parts)):
        return _audit_saved_table(parts, call, read_options)
    return _audit_rows(parts, call, read_options)


def _audit_rows(
    parts: Sequence[Any], call: HiringCall, read_options: dict[str, Any]
) -> HiringAudit:
    options = dict(read_options)
    if call.job and not call.count:
        # Jobs are often numbered, and must not be refused as a continuous column. A table of counts
        # keeps the usual checks, so that a row called "Total" is still caught.
        options["categorical"] = [*call.categorical, call.job]
    status_columns = [*call.prediction, *(Stage.parse(stage).column for stage in call.stage)]

    def score_layout(**score_options: Any) -> Layout:
        layout = read_layout(options | score_options, at_median=True)
        return replace(layout, lower_is_better=call.lower_is_better)

    with readable_twice(parts) as inputs:

        def recount_scores(
            column: str, is_left_out: Callable[[Subgroups], Mask]
        ) -> AssessmentCounts:
            recut = read_table_cut_without(inputs, score_layout(score=[column]), is_left_out)
            return next(count_scores(recut, lower_is_better=call.lower_is_better))

        tallies: list[AssessmentCounts] = []
        if call.score:
            table = read_table(inputs, score_layout(score=call.score, threshold=call.threshold))
            # This follows the reading, so that a column with no numbers gets that error instead.
            _check_score_direction(call)
            tallies += count_scores(table, lower_is_better=call.lower_is_better)
        if status_columns:
            layout = read_layout(options | {"prediction": status_columns, "multiclass": True})
            table = read_table(inputs, layout)
            tallies += _count_status_columns(table, call)
        return _audit_table(table, tallies, call, recount_scores)


def _audit_saved_table(
    parts: Sequence[Any], call: HiringCall, read_options: dict[str, Any]
) -> HiringAudit:
    table = Input(parts, read_options).read()
    design = table.design
    if call.score or design.weighted or design.soft_models or design.cluster:
        raise FairsectError(
            "a hiring audit counts people, and this table of sums has no median or plain counts.",
            "audit the rows, or tabulate their decisions with no weights, soft counts or clusters.",
        )
    if not design.multiclass and (call.positive or call.not_selected or call.multiclass):
        raise FairsectError(
            "this table of sums has settled which statuses are positive.",
            f"leave out {option_name('positive')}, {option_name('not_selected')} and "
            f"{option_name('multiclass')}, or audit the rows.",
        )
    return _audit_table(table, _count_status_columns(table, call), call, recount_scores=None)


def _audit_table(
    table: Table,
    tallies: Sequence[AssessmentCounts],
    call: HiringCall,
    recount_scores: RecountScores | None,
) -> HiringAudit:
    """Compute the audit, with a note for each `unknown` value that matched nobody.

    `unknown` is applied here and not during the reading, because the summary must count the people
    with each unknown value.
    """
    columns, intake = table.design.sensitive, table.intake
    rules = LevelRules.from_options(columns, unknown=call.unknown)
    matches = {
        match for column in columns for match in rules.matches(column, intake.spellings[column])
    }
    applied_when_saved = set(map(fold, as_tuple(intake.options.get("unknown"))))
    notes = [
        f"--unknown {quote(rename.text)} matched nobody."
        for rename in unmatched_renames(rules, matches)
        if fold(rename.text) not in applied_when_saved
    ]
    table = replace(table, intake=replace(intake, notes=(*intake.notes, *notes)))
    unknown = {column: rules.unknown_values(column) for column in columns}
    return compute_audit(table, tallies, call, unknown=unknown, recount_scores=recount_scores)


def _count_status_columns(table: Table, call: HiringCall) -> list[AssessmentCounts]:
    """Return the counts for each class or decision, and then for the stages."""
    stages = [Stage.parse(stage) for stage in call.stage]
    decisions = () if call.multiclass else call.prediction
    tallies = list(count_statuses(table, decisions, stages, call.positive, call.not_selected))
    for tally in tallies:
        _check_status_direction(table, tally.assessment, stages, call.positive)
    class_columns = call.prediction if call.multiclass else ()
    classes = [tally for column in class_columns for tally in count_classes(table, column)]
    return classes + tallies


def _check_status_direction(
    table: Table, assessment: Assessment, stages: Sequence[Stage], positive: Sequence[str]
) -> None:
    """Raise an error if what counts as selected in a decision or a stage seems to be rejection."""
    column = assessment.column
    if column is None:
        return
    # A saved table of decisions has only 0 and 1, and records the statuses that they stand for.
    saved_meaning = table.intake.meanings.get(column)
    selected = saved_meaning.positive if saved_meaning else assessment.positive
    if selected:
        named_when_saved = as_tuple(table.intake.options.get("positive"))
        named = [*positive, *named_when_saved, *passing_statuses(stages, column)]
        check_not_reversed(column, selected, named)


def _check_score_direction(call: HiringCall) -> None:
    """Raise an error if a score's direction is in doubt, or the scores seem to differ in it."""
    lower, higher = option_name("lower_is_better"), option_name("higher_is_better")
    maybe_low = [
        name
        for name in call.score
        if _LOW_IS_GOOD.search(split_into_words(name)) or connotation_of(name) == "harm"
    ]
    if maybe_low and not (call.lower_is_better or call.higher_is_better):
        raise FairsectError(
            f"score {quote(maybe_low[0])} is named as a rank or a harm, so its lowest values may "
            "be the best.",
            f"add {lower} if they are, or else {higher}.",
        )
    likely_high = [
        name
        for name in call.score
        if name not in maybe_low and _HIGH_IS_GOOD.search(split_into_words(name))
    ]
    if call.lower_is_better and maybe_low and likely_high:
        raise FairsectError(
            f"{lower} would apply to {quote(likely_high[0])} as well as to {quote(maybe_low[0])}.",
            "audit each of them by itself, with its own direction.",
        )


def _mappings_of_known_values(call: HiringCall) -> list[str]:
    """Return the `map` option without any renaming of a value that `unknown` names.

    Unknown values keep their original names, under which the summary counts them.
    """
    columns = _attribute_columns(call)
    unknown_rules = LevelRules.from_options(columns, unknown=call.unknown)
    renames = LevelRules.from_options(columns, mappings=call.mappings).renames
    return [
        rename.text
        for rename in renames
        if unknown_rules.rename(rename.attribute or "", rename.old)
    ]


def _attribute_columns(call: HiringCall) -> tuple[str, ...]:
    return tuple(column for column in (call.sex, call.race, call.ethnicity, call.job) if column)


def _is_saved_table(part: object) -> bool:
    return isinstance(part, Table) or (isinstance(part, File) and part.is_table)
