"""The options of `fairsect.hiring_audit` and of the `fairsect hiring` command.

Each option is declared once, with its type, default and help. `HiringCall` combines the four
groups: what to audit, how to read the export, what the summary discloses, and which files to write.
`same_as` reuses the declaration of an option that `fairsect.audit` also has.
"""

from typing import Any, Literal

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
from fairsect.options.mechanism import Command, Options, option, same_as


class HiringFiles(JsonOptions):
    """The files to write, and what to withhold from them."""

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
    """The items of the public summary that cannot be computed from the data."""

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
    """How the export's rows are read. These mean the same as in `fairsect.audit`."""

    count: OneName = same_as(ReadOptions, "count")
    where: Conditions = same_as(ReadOptions, "where")
    mappings: NewNames = same_as(ReadOptions, "map")
    categorical: ColumnNames = same_as(ReadOptions, "categorical")
    decimal: Choice[Literal[".", ","] | None] = same_as(ReadOptions, "decimal")
    columns: HeaderNames = same_as(ReadOptions, "columns")
    sheet: OneName = same_as(ReadOptions, "sheet")


class AssessmentOptions(Options):
    """The data, the columns to audit, and the meaning of their values."""

    data: Unchecked[Any] = option(TabulateCall.declared["data"].help, kw_only=False)
    sex: OneName = option("Each applicant's sex.", group=COLUMNS)
    race: OneName = option("Each applicant's race or ethnicity.", group=COLUMNS)
    ethnicity: OneName = option(
        "Whether each applicant is Hispanic or Latino, if that was asked separately from race.",
        default=None,
        group=COLUMNS,
    )
    prediction: ColumnNames = option(
        "The tool's decision or, with `multiclass`, the class that it assigns.",
        default=None,
        group=COLUMNS,
    )
    score: ColumnNames = option(
        "The tool's score. A category's rate is its share above the median.",
        default=None,
        group=COLUMNS,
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
        "The job applied for. Adds each job's tables, and a test stratified by job.",
        default=None,
        group=COLUMNS,
    )
    positive: PositiveValues = option(
        "A status that means selected. Not needed for 1, true or yes.", default=None, group=VALUES
    )
    not_selected: ValuesOrBlank = option(
        "A status that means not selected. Not needed for a plain rejection. An empty value means "
        "a blank.",
        default=None,
        group=VALUES,
    )
    leave_out_blanks: Switch = option(
        "Confirm that people with a blank result or score were not assessed, so are left out.",
        default=False,
        group=VALUES,
    )
    multiclass: Switch = option(
        "The tool sorts people into classes. Each class is audited.", default=False, group=VALUES
    )
    threshold: Numbers = option(
        "A pass mark. Meeting it is audited too.", default=None, metavar="T", group=VALUES
    )
    unknown: AttributeValues = option(
        "A value of sex or race that means unknown, besides blanks and the usual wordings. Write "
        "sex=9 to limit it to one column.",
        in_python='May be a list, or a dict such as `{"sex": [3, 9]}`.',
        default=None,
        group=VALUES,
    )
    exclude_small: Switch = option(
        "Leave categories under 2% of the data out of the ratios.", default=False, group=VALUES
    )
    confidence: Level = same_as(FrameOptions, "confidence")


class HiringCall(HiringFiles, SummaryOptions, ExportOptions, AssessmentOptions):
    """All the options of a hiring audit."""


COMMAND = Command(
    name="hiring",
    function="hiring_audit",
    options=HiringCall,
    help=(
        "Audit a hiring tool under New York City's Local Law 144, and write the summary to publish."
    ),
    files_help="The applicants, as for audit.",
)
