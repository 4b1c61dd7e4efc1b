"""The options of a hiring audit. Those that it shares with an audit are declared there."""

from typing import Any, Literal

from fairsect.options.commands import Command
from fairsect.options.declarations import (
    COLUMNS,
    OUTPUT,
    VALUES,
    WORDS,
    FrameOptions,
    JsonOptions,
    ReadOptions,
    TabulateCall,
    WordOptions,
)
from fairsect.options.kinds import (
    AttributeValues,
    Choice,
    ColumnNames,
    Conditions,
    Day,
    Destination,
    HeaderNames,
    Level,
    NewNames,
    Numbers,
    OneName,
    OrderedColumnNames,
    Phrase,
    PositiveValues,
    Switch,
    Unchecked,
    ValuesOrBlank,
    Whole,
)
from fairsect.options.mechanism import Options, option, same_as


class HiringFiles(JsonOptions):
    html: Destination = option(
        "Also write the summary to publish here, as one page.", default=None, group=OUTPUT
    )
    findings: Destination = option(
        "Also write the auditor's own page here, with the tests and the jobs.",
        default=None,
        group=OUTPUT,
    )
    xlsx: Destination = option(
        "Also write all the tables here, as a workbook.", default=None, group=OUTPUT
    )
    hide_below: Whole[int | None] = option(
        "Withhold the figures of categories of fewer people in every output, even those that the "
        "rule asks for. With 0, the summary to publish withholds nobody.",
        default=None,
        group=OUTPUT,
    )


class SummaryOptions(Options):
    """What the summary says that the data cannot."""

    auditor: Phrase = option("The independent auditor.", default=None, group=WORDS)
    audit_date: Day = option("The date of this audit.", default=None, group=WORDS)
    distribution_date: Day = option(
        "The date on which the tool was first used.", default=None, group=WORDS
    )
    data_source: Phrase = option("Where the data came from.", default=None, group=WORDS)
    data_explanation: Phrase = option(
        "What the data covers. For test data, also why it was used and how it was made.",
        default=None,
        group=WORDS,
    )
    justification: Phrase = option(
        "Why `exclude_small` leaves the small categories out.", default=None, group=WORDS
    )
    tool: Phrase = option("The tool that is audited.", default=None, group=WORDS)
    employer: Phrase = option("Who uses the tool.", default=None, group=WORDS)
    title: Phrase = same_as(WordOptions, "title")
    people: Phrase = same_as(WordOptions, "people")
    decision_means: Phrase = same_as(WordOptions, "decision_means")
    prepared_by: Phrase = same_as(WordOptions, "prepared_by")
    purpose: Phrase = same_as(WordOptions, "purpose")


class ExportOptions(Options):
    """How the rows are read, as for an audit."""

    count: OneName = same_as(ReadOptions, "count")
    where: Conditions = same_as(ReadOptions, "where")
    mappings: NewNames = same_as(ReadOptions, "map")
    categorical: ColumnNames = same_as(ReadOptions, "categorical")
    decimal: Choice[Literal[".", ","] | None] = same_as(ReadOptions, "decimal")
    columns: HeaderNames = same_as(ReadOptions, "columns")
    sheet: OneName = same_as(ReadOptions, "sheet")


class _Assessed(Options):
    data: Unchecked[Any] = option(TabulateCall.declared["data"].help, kw_only=False)
    sex: OneName = option("Each applicant's sex.", group=COLUMNS)
    race: OneName = option("Each applicant's race or ethnicity.", group=COLUMNS)
    ethnicity: OneName = option(
        "Whether each is Hispanic or Latino, where that was asked apart from race.",
        default=None,
        group=COLUMNS,
    )
    prediction: ColumnNames = option(
        "A decision, or with `multiclass` a class.", default=None, group=COLUMNS
    )
    score: ColumnNames = option(
        "A score. Its rate is the share above the median.", default=None, group=COLUMNS
    )
    lower_is_better: Switch = option(
        "A low score is the good one, as with a rank.", default=False, group=VALUES
    )
    higher_is_better: Switch = option(
        "A high score is the good one, although its name suggests otherwise.",
        default=False,
        group=VALUES,
    )
    stage: OrderedColumnNames = option(
        "A stage's result, in order. COL=A|B names the statuses that pass it.",
        default=None,
        group=COLUMNS,
    )
    job: OneName = option(
        "The job applied for. Each gets its tables, and all get one answer.",
        default=None,
        group=COLUMNS,
    )
    positive: PositiveValues = option(
        "A status that means selected, unless that is 1, true or yes.", default=None, group=VALUES
    )
    not_selected: ValuesOrBlank = option(
        "A status that means not selected, unless it plainly does. An empty one means a blank.",
        default=None,
        group=VALUES,
    )
    leave_out_blanks: Switch = option(
        "Those with a blank result or score were not assessed, and are rightly left out.",
        default=False,
        group=VALUES,
    )
    multiclass: Switch = option(
        "The tool sorts people into classes, and each gets its tables.", default=False, group=VALUES
    )
    threshold: Numbers = option(
        "A pass mark. Scores that meet it get tables too.", default=None, metavar="T", group=VALUES
    )
    unknown: AttributeValues = option(
        "A sex or race that means not known, beside blanks and the usual wordings: in one column, "
        "as in sex=9, or in any.",
        in_python='May be a list, or a dict such as `{"sex": [3, 9]}`.',
        default=None,
        group=VALUES,
    )
    exclude_small: Switch = option(
        "Leave categories under 2% of the data out of the ratios.", default=False, group=VALUES
    )
    confidence: Level = same_as(FrameOptions, "confidence")


class HiringCall(HiringFiles, SummaryOptions, ExportOptions, _Assessed):
    pass


COMMAND = Command(
    name="hiring",
    function="hiring_audit",
    options=HiringCall,
    help=(
        "Audit a hiring tool under New York City's Local Law 144, and write the summary to publish."
    ),
    files_help="The applicants, as for audit.",
)
