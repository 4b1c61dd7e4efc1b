"""Every option, declared once. A class's options follow those of its bases, last base first."""

from typing import Any, Literal

from fairsect.options.kinds import (
    AttributeValues,
    Choice,
    ColumnNames,
    Conditions,
    Destination,
    EdgesByColumn,
    HeaderNames,
    Level,
    MetaNames,
    MetricNames,
    NewNames,
    Numbers,
    OneName,
    Phrase,
    PositiveValues,
    Shares,
    Switch,
    Unchecked,
    ValueByColumn,
    Whole,
)
from fairsect.options.mechanism import Options, option

# MERGED from options.declarations:
# Every option, declared once. A class's options follow those of its bases, last base first.


Method = Literal["auto", "exact", "none"]
SubsetChoice = Literal["auto", "all", "none"]

# The headings of `--help`, in order.
GROUPS = ("Answers", "Columns", "Reading values", "Scoring", "Your words", "Output")
ANSWERS, COLUMNS, VALUES, SCORING, WORDS, OUTPUT = GROUPS


def alpha_of(confidence: float) -> float:
    """Rounded, since 1 − 0.95 is a little over 0.05."""
    return round(1 - confidence, 12)


class ReadOptions(Options):
    """How rows become a table of sums. `Layout` has each as an attribute."""

    sensitive: ColumnNames = option(
        "A sensitive attribute. Several are intersected.", default=None, group=COLUMNS
    )
    label: OneName = option(
        "The true outcome. With no model, the labels themselves are audited.",
        default=None,
        group=COLUMNS,
        in_table="must agree",
    )
    predictions: ColumnNames = option(
        "One model's decisions.",
        alias="prediction",
        default=None,
        group=COLUMNS,
        in_table="recorded",
    )
    scores: ColumnNames = option(
        "One model's scores. A rate of them needs `threshold`, `select` or `soft`.",
        alias="score",
        default=None,
        group=COLUMNS,
        in_table="recorded",
    )
    thresholds: Numbers = option(
        "The score from which a decision is positive.",
        alias="threshold",
        default=None,
        metavar="T",
        group=VALUES,
        in_table="recorded",
    )
    shares: Shares = option(
        "Positive means among this top share of each score, such as 0.3.",
        alias="select",
        default=None,
        group=VALUES,
        in_table="recorded",
    )
    soft: Switch = option(
        "Read scores as probabilities, for expected rates.",
        default=False,
        group=VALUES,
        in_table="recorded",
    )
    positive: PositiveValues = option(
        "A positive value, unless that is 1, true or yes.",
        default=None,
        group=VALUES,
        in_table="recorded",
    )
    label_positive: PositiveValues = option(
        "The same for labels, where they use other words than the predictions.",
        default=None,
        group=VALUES,
        in_table="recorded",
    )
    multiclass: Switch = option(
        "Audit each class against the rest, and all classes together.",
        default=False,
        group=VALUES,
        in_table="recorded",
    )
    weight: OneName = option("Sample weights.", default=None, group=COLUMNS, in_table="must agree")
    count: OneName = option(
        "How many people each row stands for.", default=None, group=COLUMNS, in_table="recorded"
    )
    cluster: OneName = option(
        "Rows with the same value here, such as a person's, are not independent.",
        default=None,
        group=COLUMNS,
        in_table="recorded",
    )
    control: ColumnNames = option(
        "Compare subgroups only within this column's values.", default=None, group=COLUMNS
    )
    bins: EdgesByColumn = option(
        "Cut numbers at edges, which belong to the band above, or dates by day, week, month, "
        "quarter or year.",
        in_python='As in `{"age": [25, 45], "applied": "month"}`.',
        alias="bin",
        default=None,
        group=VALUES,
    )
    categorical: ColumnNames = option(
        "Take this column's values as they stand: many numbers, Total, or blanks.",
        default=None,
        group=VALUES,
    )
    keep_case: Switch = option(
        "Keep values apart that differ only in letter case.",
        default=False,
        group=VALUES,
        in_table="recorded",
    )
    conditions: Conditions = option(
        "Keep only these rows, as in status!=withdrawn or age>=18.",
        alias="where",
        default=None,
        group=VALUES,
        in_table="must agree",
    )
    unknown: AttributeValues = option(
        "A value that means not known: in one attribute, as in sex=3, or in any.",
        in_python='May be a list, or a dict such as `{"sex": [3, 9]}`.',
        default=None,
        group=VALUES,
        in_table="must agree",
    )
    mappings: NewNames = option(
        "Rename a value of an attribute or control, as in sex:1=Male. Values that get one name "
        "become one.",
        in_python='May be a dict, such as `{"sex": {"1": "Male"}}`.',
        alias="map",
        default=None,
        group=VALUES,
        in_table="must agree",
    )
    disjoint: Switch = option(
        "No cluster is in two of the tables of sums, so they may be added.",
        default=False,
        group=VALUES,
    )
    decimal: Choice[Literal[".", ","] | None] = option(
        "The decimal mark, . or , where a file leaves it open.",
        default=None,
        metavar="MARK",
        group=VALUES,
    )
    header: HeaderNames = option(
        "The names of all the columns, for a file with no header.",
        alias="columns",
        default=None,
        group=VALUES,
    )
    sheet: OneName = option(
        "The sheet of a workbook, where more than one would fit.",
        default=None,
        metavar="NAME",
        group=VALUES,
    )


class FrameOptions(Options):
    """What every analysis of a table takes."""

    adverse: Switch = option(
        "The positive decision harms the person.", default=False, group=SCORING
    )
    favourable: Switch = option(
        "The positive decision is good for the person, whatever its name suggests.",
        default=False,
        group=SCORING,
    )
    min_size: Whole[int] = option(
        "Leave out subgroups whose denominator holds fewer people.", default=1, group=SCORING
    )
    confidence: Level = option(
        "The level of intervals, tests and verdicts.", default=0.95, group=SCORING
    )
    seed: Whole[int] = option("Fixes the random draws.", default=0, group=SCORING)

    @property
    def alpha(self) -> float:
        """The chance of error that every interval and test is allowed."""
        return alpha_of(self.confidence)


class WordOptions(Options):
    """The report's words, which change no figure."""

    title: Phrase = option("The report's title.", default=None, group=WORDS)
    people: Phrase = option(
        'Who the people are, in the plural, as in "applicants".', default=None, group=WORDS
    )
    decision_means: Phrase = option(
        'What a positive decision means, as in "given a loan".', default=None, group=WORDS
    )
    label_means: Phrase = option(
        'What a positive label means, as in "repaid the loan".', default=None, group=WORDS
    )
    prepared_by: Phrase = option("Who made the report.", default=None, group=WORDS)
    purpose: Phrase = option("What the report is for.", default=None, group=WORDS)


class RateOptions(WordOptions, FrameOptions):
    """What an audit and a search share."""

    metric: MetricNames = option(
        "A base metric, such as tpr, auc, calibration_gap or mean=COL. The default is the "
        "selection rate, with TPR and FPR if there is a label; for a score that is not cut, "
        "calibration and AUC.",
        in_python="May be a function of (y_true, y_pred), a dict of them by name, or a list.",
        default=None,
        group=SCORING,
    )
    hide_below: Whole[int | None] = option(
        "Withhold the figures of subgroups of fewer people. The default is 5 in HTML and "
        "Markdown, else 0.",
        default=None,
        group=OUTPUT,
    )


class BaselineOptions(Options):
    baseline: Unchecked[str | None] = option(
        "The model that the others are compared with.", default=None, metavar="MODEL", group=SCORING
    )


class ScoreOptions(BaselineOptions, RateOptions):
    """How a table of sums is scored. `Settings` has each as an attribute."""

    meta: MetaNames = option(
        "A meta-metric, such as max:one-vs-mean:ratio or mutual-information. The default is a "
        "panel of eight.",
        in_python="May be an object of `fairsect.meta`, or a list.",
        default=None,
        group=SCORING,
    )
    reference: ValueByColumn = option(
        "The subgroup for the 80% rule and one-vs-reference, by its value of each attribute.",
        in_python='As in `{"sex": "Male"}`.',
        default=None,
        group=SCORING,
    )
    uncertainty: Choice[Method] = option(
        "How intervals are found: exact gives wider ones that rest on no simulation.",
        default="auto",
        metavar="HOW",
        group=SCORING,
    )
    subsets: Choice[SubsetChoice] = option(
        "The subsets of the attributes to audit too: auto takes all of up to six.",
        default="auto",
        metavar="WHICH",
        group=SCORING,
    )


class CutoffOptions(Options):
    every_cutoff: Switch = option(
        "Also audit each score at every threshold, against the share selected.",
        default=False,
        group=SCORING,
    )


class PolicyOptions(ScoreOptions, ReadOptions):
    """What a policy may set beside its rules."""


class JsonOptions(Options):
    json: Destination = option(
        "Also write JSON here.",
        on_command_line="With -, JSON is all that goes to standard output.",
        default=None,
        group=OUTPUT,
    )


class FileOptions(JsonOptions):
    html: Destination = option(
        "Also write a report here, as one page that needs nothing else.", default=None, group=OUTPUT
    )


class MarkdownOptions(Options):
    markdown: Destination = option(
        "Also write a summary here, for a pull request.",
        on_command_line="With -, it is all that goes to standard output.",
        default=None,
        group=OUTPUT,
    )


class TerminalOptions(Options):
    all: Switch = option("Show every subgroup of every result.", default=False, group=OUTPUT)


class DataOptions(Options):
    data: Unchecked[Any] = option(
        "A file, folder or pattern; a frame of pandas, Polars, Arrow, DuckDB, Ibis or PySpark; a "
        "dict of arrays by column name; a table of sums; or a list of any one of these kinds.",
        kw_only=False,
    )


class TabulateCall(CutoffOptions, ReadOptions, DataOptions):
    metric: MetricNames = option(
        "A base metric that is no rate, such as auc, brier or mean=COL. With only those, "
        "predictions are read as numbers.",
        default=None,
    )


class AuditedOptions(FileOptions, PolicyOptions, DataOptions):
    pass


# The threshold in a page, which is made to be handed on, unless --hide-below gives another.
PAGE_HIDE_BELOW = 5
