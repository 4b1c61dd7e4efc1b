"""The hiring audit, from an applicant export to the summary that is published."""

import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import LevelRules
from fairsect._core.saving import StrPath, write_atomically
from fairsect._core.subgroups import Subgroups
from fairsect._core.text import as_tuple, fold, quote
from fairsect.analyses.hiring import exports, funnel, public_summary
from fairsect.analyses.hiring.assessments import Assessment, AssessmentCounts, Mask
from fairsect.analyses.hiring.compute import ScoreWithout, audit_hiring
from fairsect.analyses.hiring.funnel import FunnelStage, is_refusal
from fairsect.analyses.hiring.options import ExportOptions, HiringCall
from fairsect.analyses.hiring.results import HiringAudit
from fairsect.analyses.hiring.sections import (
    each_assessment,
    each_job,
    hiring_in_short,
    hiring_method,
    three_tables,
)
from fairsect.analyses.hiring.suppression import (
    for_the_public,
    public_minimum,
    without_small_categories,
)
from fairsect.auditing.direction import connotation_of, split_into_words
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.blocks import Heading, Words
from fairsect.render.exports import LongTable
from fairsect.render.markdown import render_markdown
from fairsect.render.outline import Outline
from fairsect.reporting.documents import Audience, Outputs, Shareable
from fairsect.sources.files.paths import File
from fairsect.sources.inputs import Input, as_parts
from fairsect.sources.layout import Layout
from fairsect.sources.layout_rules import read_layout
from fairsect.sources.outcomes import is_standard_binary
from fairsect.sources.renaming import unmatched_renames
from fairsect.sources.reopening import readable_twice
from fairsect.sources.tabulate import read_table, read_table_cut_without
from fairsect.table.sums import Table

# MERGED from api.hiring_direction:
# Refusals of scores and statuses that could be read backward.
#
# Read backward, the worst-placed category becomes the reference and the best-placed is reported as
# harmed. So a name never reverses the direction: it only asks the user to state it.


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
    usual = [
        n for n in call.score if n not in doubtful and _HIGH_IS_GOOD.search(split_into_words(n))
    ]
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
            is_named = any(is_standard_binary([value]) for value in (*named, *passing))
            _check_statuses(column, selected, is_named=is_named)


def _check_statuses(column: str, positive: Collection[str], *, is_named: bool) -> None:
    if not is_standard_binary(positive):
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
    return is_refusal(re.sub(r"^(?:is|was|got) ", "", split_into_words(name)))


def _sounds_like_a_refusal(status: str) -> bool:
    is_harm = connotation_of(status) == "harm" and not _MAY_BE_SELECTED.search(
        split_into_words(status)
    )
    return is_harm or _is_plain_refusal(status)


def _may_be_best_when_low(score: str) -> bool:
    return bool(_RANK.search(split_into_words(score))) or connotation_of(score) == "harm"


# MERGED from api.hiring_call:
# The hiring audit, from an applicant export to the summary that is published.


OUTLINE = Outline(
    summary=[hiring_in_short, each_assessment, three_tables, hiring_method], details=[each_job]
)


@dataclass(frozen=True, repr=False)
class HiringReport(Shareable, HiringAudit):
    """What `fairsect.hiring_audit` returns.

    Its frames have rows of "categories", "jobs" or "across_jobs". `to_html` and `to_markdown` give
    the summary to publish, which leaves out categories outside EEO-1 of fewer than 5 people. Its
    other forms are for the auditor, and withhold nothing unless `hide_below` was given.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "race": ["Asian"] * 4, "hired": [1, 0, 1, 1]}
        >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", prediction="hired")
        >>> report.draft, report.missing[0]
        (True, 'auditor')
    """

    _outline = OUTLINE

    def to_findings(self, path: StrPath | None = None) -> str:
        """The auditor's own page, with the tests, their reading and the jobs.

        Args:
            path: Where to write it too, whole or not at all.

        Returns:
            The page, as text.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": list("FFMM"), "race": ["Asian"] * 4, "hired": [1, 0, 1, 1]}
            >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", prediction="hired")
            >>> "too few to tell" in report.to_findings()
            True
        """
        page = self._page(Audience.CALLER)
        if path is not None:
            write_atomically(path, page)
        return page

    def to_xlsx(self, path: StrPath | None = None) -> bytes:
        """The summary's items and all the tables as a workbook, in which no text is a formula.

        Args:
            path: Where to write it too, whole or not at all.

        Returns:
            The workbook's bytes.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": list("FFMM"), "race": ["Asian"] * 4, "hired": [1, 0, 1, 1]}
            >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", prediction="hired")
            >>> report.to_xlsx()[:2]
            b'PK'
        """
        from fairsect.render.spreadsheet import write_sheets

        write_sheets(exports.sheets(self), content := io.BytesIO())
        if path is not None:
            write_atomically(path, content.getvalue())
        return content.getvalue()

    def _content(self, audience: Audience) -> HiringAudit:
        return for_the_public(self) if audience is Audience.PUBLIC else self

    def _page(self, audience: Audience) -> str:
        """Return the summary to publish or, for the caller, the auditor's page."""
        from fairsect.render.html import render_page

        if audience is Audience.CALLER:
            return super()._page(audience)
        public = self._content(audience)
        return render_page(*public_summary.heading(public), public_summary.blocks(public))

    def _markdown(self) -> str:
        public = self._content(Audience.PUBLIC)
        title, _ = public_summary.heading(public)
        return render_markdown([Heading(title), *public_summary.blocks(public)])

    def _heading(self, content: HiringAudit) -> tuple[str, Words]:
        return public_summary.heading_of_findings(content)

    def _long_table(self) -> LongTable:
        return exports.hiring_long_table(self)


@takes(HiringCall)
def hiring_audit(call: HiringCall, given: Given) -> HiringReport:
    """The bias audit of New York City's Local Law 144, with the Uniform Guidelines' tests.

    It computes figures, and gives no legal advice.

    Returns:
        The report. Its `tables` are by sex, by race or ethnicity, and by both, for each score,
        decision, class and stage in turn.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        The median is 3, and only a score above it counts.

        >>> import fairsect
        >>> rows = {"sex": list("MMMFFF"), "race": ["Asian"] * 6, "score": [4, 3, 2] * 2}
        >>> rows["n"] = [400, 400, 200, 200, 600, 200]
        >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", score="score", count="n")
        >>> [(each.rate, each.impact_ratio) for each in report.tables[0].categories]
        [(0.4, 1.0), (0.2, 0.5)]
    """
    _check_columns(call)
    check_direction_options(call)
    parts = as_parts(call.data)
    others = {"findings": call.findings, "xlsx": call.xlsx}
    outputs = Outputs(call.json, call.html, inputs=parts, others=others)
    options = ExportOptions.among(given) | {
        "sensitive": [name for name in (call.sex, call.race, call.ethnicity) if name],
        "control": [call.job] if call.job else [],
    }
    if call.mappings:
        options["map"] = _mappings_of_known_values(call)
    is_saved = any(isinstance(p, Table) or (isinstance(p, File) and p.is_table) for p in parts)
    audit = (_from_sums if is_saved or not parts else _from_rows)(parts, call, options)
    return outputs.write(HiringReport(**vars(without_small_categories(audit))))


def _check_columns(call: HiringCall) -> None:
    prediction, score, stage = map(option_name, ("prediction", "score", "stage"))
    attributes = [fold(name) for name in (call.sex, call.race, call.ethnicity, call.job) if name]
    for broken, problem, hint in (
        (
            not (call.sex and call.race) or len(set(attributes)) < len(attributes),
            "sex, race and any ethnicity or job each need a column of their own.",
            f"name them with {option_name('sex')} and {option_name('race')}.",
        ),
        (
            not (call.prediction or call.score or call.stage),
            "there is nothing to audit.",
            f"name the tool's decision with {prediction}, its score with {score}, or each stage "
            f"with {stage}.",
        ),
        (
            call.multiclass and not call.prediction,
            f"{option_name('multiclass')} applies to a column of classes, and none is named.",
            f"name it with {prediction}.",
        ),
        (
            call.threshold and not call.score,
            f"{option_name('threshold')} applies to scores, and none is named.",
            f"name their column with {score}.",
        ),
        (
            (call.positive or call.not_selected)
            and not (call.stage or (call.prediction and not call.multiclass)),
            f"{option_name('positive')} and {option_name('not_selected')} apply to no column.",
            "leave them out: a score counts above its median, and each class in turn.",
        ),
        (
            call.leave_out_blanks and "" in call.not_selected and not call.score,
            f"{option_name('leave_out_blanks')} and {option_with('not_selected', '')} read a blank "
            "in two different ways.",
            "give one of them.",
        ),
    ):
        if broken:
            raise FairsectError(problem, hint)


def _mappings_of_known_values(call: HiringCall) -> list[str]:
    """Unknown values keep their names, by which the summary counts them."""
    columns = tuple(name for name in (call.sex, call.race, call.ethnicity, call.job) if name)
    unknown = LevelRules.from_options(columns, unknown=call.unknown)
    mappings = LevelRules.from_options(columns, mappings=call.mappings).renames
    return [each.text for each in mappings if unknown.rename(each.attribute or "", each.old)]


def _from_rows(parts: Sequence[Any], call: HiringCall, options: dict[str, Any]) -> HiringAudit:
    # Jobs often have numbers. In a table of counts, a job called Total must still be caught.
    if call.job and not call.count:
        options = options | {"categorical": [*call.categorical, call.job]}
    statuses = [*call.prediction, *(funnel.FunnelStage.read(each).column for each in call.stage)]
    assessed: list[AssessmentCounts] = []
    with readable_twice(parts) as parts:
        if call.score:
            scored = options | {"score": call.score, "threshold": call.threshold}
            table = read_table(parts, _score_layout(scored, call))
            check_score_direction(call)
            assessed += funnel.of_scores(table, lower_is_better=call.lower_is_better)
        if statuses:
            layout = read_layout(options | {"prediction": statuses, "multiclass": True})
            table = read_table(parts, layout)
            assessed += _of_statuses(table, call)
        return _audited(table, assessed, call, partial(_score_without, parts, call, options))


def _score_layout(options: dict[str, Any], call: HiringCall) -> Layout:
    return replace(read_layout(options, at_median=True), lower_is_better=call.lower_is_better)


def _score_without(
    parts: Sequence[Any],
    call: HiringCall,
    options: dict[str, Any],
    column: str,
    left_out: Callable[[Subgroups], Mask],
) -> AssessmentCounts:
    layout = _score_layout(options | {"score": [column]}, call)
    table = read_table_cut_without(parts, layout, left_out)
    return next(funnel.of_scores(table, lower_is_better=call.lower_is_better))


def _from_sums(parts: Sequence[Any], call: HiringCall, options: dict[str, Any]) -> HiringAudit:
    table = Input(parts, options).read()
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
    return _audited(table, _of_statuses(table, call), call, None)


def _audited(
    table: Table,
    assessed: Sequence[AssessmentCounts],
    call: HiringCall,
    score_without: ScoreWithout | None,
) -> HiringAudit:
    columns, intake = table.design.sensitive, table.intake
    unknown = LevelRules.from_options(columns, unknown=call.unknown)
    matches = {match for name in columns for match in unknown.matches(name, intake.spellings[name])}
    applied_when_saved = set(map(fold, as_tuple(intake.options.get("unknown"))))
    notes = [
        f"--unknown {quote(rename.text)} matched nobody."
        for rename in unmatched_renames(unknown, matches)
        if fold(rename.text) not in applied_when_saved
    ]
    return audit_hiring(
        replace(table, intake=replace(intake, notes=(*intake.notes, *notes))),
        assessed,
        call,
        unknown={name: unknown.unknown_values(name) for name in columns},
        public_minimum=public_minimum(call.hide_below),
        score_without=score_without,
    )


def _of_statuses(table: Table, call: HiringCall) -> list[AssessmentCounts]:
    classes, decisions = (call.prediction, ()) if call.multiclass else ((), call.prediction)
    stages = [*map(funnel.FunnelStage.read, call.stage)]
    steps = list(funnel.of_statuses(table, decisions, stages, call.positive, call.not_selected))
    check_means_selected(table, [step.assessment for step in steps], stages, call.positive)
    return [*(each for column in classes for each in funnel.of_classes(table, column)), *steps]
