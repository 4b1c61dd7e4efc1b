"""The options that several analyses share, each declared once.

Every class here is a group of options (see `mechanism`). An analysis combines the groups that it
takes, and adds any options of its own, in its folder. The help texts appear both in `--help` and in
the docstrings of the Python functions. A field of `ReadOptions` or `ScoreOptions` also becomes a
key of a policy, and the program reads it from a `Layout` or from `Settings`.

The order of a class's bases sets the order of its options: the options of the last base come first,
and the class's own options come last.
"""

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

# The values of the options `uncertainty` and `subsets`.
Method = Literal["auto", "exact", "none"]
SubsetChoice = Literal["auto", "all", "none"]

# The headings of `--help`, in order.
GROUPS = ("Answers", "Columns", "Reading values", "Scoring", "Your words", "Output")
ANSWERS, COLUMNS, VALUES, SCORING, WORDS, OUTPUT = GROUPS

# The default of `hide_below` in HTML and Markdown, which are made to be shared.
PAGE_HIDE_BELOW = 5


def alpha_of(confidence: float) -> float:
    """Return 1 − confidence, rounded because 1 − 0.95 is slightly over 0.05 in floating point."""
    return round(1 - confidence, 12)


class ReadOptions(Options):
    """The options for reading rows into a table of sums. `Layout` inherits them."""

    sensitive: ColumnNames = option(
        "A sensitive attribute. With several, each combination of values is a subgroup.",
        default=None,
        group=COLUMNS,
    )
    label: OneName = option(
        "The column of true outcomes. With no model, the labels themselves are audited.",
        default=None,
        group=COLUMNS,
        in_table="must agree",
    )
    predictions: ColumnNames = option(
        "The column of one model's decisions.",
        alias="prediction",
        default=None,
        group=COLUMNS,
        in_table="recorded",
    )
    scores: ColumnNames = option(
        "The column of one model's scores. To get rates from scores, add `threshold`, `select` or "
        "`soft`.",
        alias="score",
        default=None,
        group=COLUMNS,
        in_table="recorded",
    )
    thresholds: Numbers = option(
        "A decision is positive if the score is at least this value.",
        alias="threshold",
        default=None,
        metavar="T",
        group=VALUES,
        in_table="recorded",
    )
    shares: Shares = option(
        "A decision is positive if the score is in this top share, such as 0.3.",
        alias="select",
        default=None,
        group=VALUES,
        in_table="recorded",
    )
    soft: Switch = option(
        "Treat scores as probabilities, and compute rates from expected counts.",
        default=False,
        group=VALUES,
        in_table="recorded",
    )
    positive: PositiveValues = option(
        "A value that counts as positive. It is not needed for 1, true or yes.",
        default=None,
        group=VALUES,
        in_table="recorded",
    )
    label_positive: PositiveValues = option(
        "A positive value of the labels, if they use other values than the predictions.",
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
    weight: OneName = option(
        "The column of sample weights.", default=None, group=COLUMNS, in_table="must agree"
    )
    count: OneName = option(
        "The column that says how many people each row stands for.",
        default=None,
        group=COLUMNS,
        in_table="recorded",
    )
    cluster: OneName = option(
        "A cluster identifier, such as a customer number. Rows that share it are not treated as "
        "independent.",
        default=None,
        group=COLUMNS,
        in_table="recorded",
    )
    control: ColumnNames = option(
        "A column to stratify by. Subgroups are compared only within each of its values.",
        default=None,
        group=COLUMNS,
    )
    bins: EdgesByColumn = option(
        "Cut a numeric attribute into bins, each of which includes its lower edge. For dates, "
        "give day, week, month, quarter or year.",
        in_python='As in `{"age": [25, 45], "applied": "month"}`.',
        alias="bin",
        default=None,
        group=VALUES,
    )
    categorical: ColumnNames = option(
        "Treat every value of this column as a category, even many distinct numbers, Total or "
        "blanks.",
        default=None,
        group=VALUES,
    )
    keep_case: Switch = option(
        "Treat values that differ only in letter case as different.",
        default=False,
        group=VALUES,
        in_table="recorded",
    )
    conditions: Conditions = option(
        "Keep only the rows that pass this test, such as status!=withdrawn or age>=18.",
        alias="where",
        default=None,
        group=VALUES,
        in_table="must agree",
    )
    unknown: AttributeValues = option(
        "Treat this value as missing: in one attribute, as in sex=3, or in every attribute.",
        in_python='May be a list, or a dict such as `{"sex": [3, 9]}`.',
        default=None,
        group=VALUES,
        in_table="must agree",
    )
    mappings: NewNames = option(
        "Rename a value of an attribute or control, as in sex:1=Male. Values that are given the "
        "same name are merged.",
        in_python='May be a dict, such as `{"sex": {"1": "Male"}}`.',
        alias="map",
        default=None,
        group=VALUES,
        in_table="must agree",
    )
    disjoint: Switch = option(
        "Declare that no cluster occurs in two of the tables of sums, so that they can be added.",
        default=False,
        group=VALUES,
    )
    decimal: Choice[Literal[".", ","] | None] = option(
        "The decimal mark (. or ,) for a file whose numbers are ambiguous.",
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
        "The sheet to read, if several sheets of a workbook have the columns.",
        default=None,
        metavar="NAME",
        group=VALUES,
    )


class FrameOptions(Options):
    """The options that frame an analysis: its direction, minimum size, confidence and seed."""

    adverse: Switch = option(
        "The positive decision harms the person.", default=False, group=SCORING
    )
    favourable: Switch = option(
        "The positive decision is good for the person, whatever its name suggests.",
        default=False,
        group=SCORING,
    )
    min_size: Whole[int] = option(
        "Exclude from the scores any subgroup with fewer people than this in its denominator.",
        default=1,
        group=SCORING,
    )
    confidence: Level = option(
        "The confidence level of intervals, tests and verdicts.", default=0.95, group=SCORING
    )
    seed: Whole[int] = option("The seed of the simulations.", default=0, group=SCORING)

    @property
    def alpha(self) -> float:
        """The significance level of every interval and test."""
        return alpha_of(self.confidence)


class WordOptions(Options):
    """The user's own words for a report. They change no figure."""

    title: Phrase = option("The report's title.", default=None, group=WORDS)
    people: Phrase = option(
        'What to call the people, in the plural, as in "applicants".', default=None, group=WORDS
    )
    decision_means: Phrase = option(
        'What a positive decision means, as in "given a loan".', default=None, group=WORDS
    )
    label_means: Phrase = option(
        'What a positive label means, as in "repaid the loan".', default=None, group=WORDS
    )
    prepared_by: Phrase = option("The report's author.", default=None, group=WORDS)
    purpose: Phrase = option("What the report is for.", default=None, group=WORDS)


class RateOptions(WordOptions, FrameOptions):
    """The options that an audit and a search share."""

    metric: MetricNames = option(
        "A base metric, such as tpr, auc, calibration_gap or mean=COL. The default is the "
        "selection rate, plus TPR and FPR if there is a label. For a score with no cut-off, the "
        "default is calibration and AUC.",
        in_python="May be a function of (y_true, y_pred), a dict of them by name, or a list.",
        default=None,
        group=SCORING,
    )
    hide_below: Whole[int | None] = option(
        "Withhold the figures of subgroups with fewer people than this. The default is 5 in HTML "
        "and Markdown, and 0 elsewhere.",
        default=None,
        group=OUTPUT,
    )


class BaselineOptions(Options):
    """The option that names the baseline in a comparison of models."""

    baseline: Unchecked[str | None] = option(
        "The model that the others are compared with.", default=None, metavar="MODEL", group=SCORING
    )


class ScoreOptions(BaselineOptions, RateOptions):
    """The options for scoring a table of sums. `Settings` inherits them."""

    meta: MetaNames = option(
        "A meta-metric, such as max:one-vs-mean:ratio or mutual-information. The default is a "
        "panel of eight.",
        in_python="May be an object of `fairsect.meta`, or a list.",
        default=None,
        group=SCORING,
    )
    reference: ValueByColumn = option(
        "The reference subgroup for the 80% rule and one-vs-reference. Give its value of each "
        "attribute.",
        in_python='As in `{"sex": "Male"}`.',
        default=None,
        group=SCORING,
    )
    uncertainty: Choice[Method] = option(
        "How intervals are computed: auto tightens exact bounds by simulation, exact keeps the "
        "wider bounds, and none omits intervals.",
        default="auto",
        metavar="HOW",
        group=SCORING,
    )
    subsets: Choice[SubsetChoice] = option(
        "Which subsets of the attributes to audit as well. With up to six attributes, auto takes "
        "every subset.",
        default="auto",
        metavar="WHICH",
        group=SCORING,
    )


class CutoffOptions(Options):
    """The option that audits scores at every threshold."""

    every_cutoff: Switch = option(
        "Also audit each score at every threshold, by the share of people selected.",
        default=False,
        group=SCORING,
    )


class PolicyOptions(ScoreOptions, ReadOptions):
    """The options that a policy file may set, in addition to its rules."""


class JsonOptions(Options):
    """The option that writes JSON."""

    json: Destination = option(
        "Also write the results to this file, as JSON.",
        on_command_line="With -, print only the JSON to standard output.",
        default=None,
        group=OUTPUT,
    )


class FileOptions(JsonOptions):
    """The options that write JSON and HTML."""

    html: Destination = option(
        "Also write the report to this file, as one self-contained HTML page.",
        default=None,
        group=OUTPUT,
    )


class MarkdownOptions(Options):
    """The option that writes Markdown."""

    markdown: Destination = option(
        "Also write a Markdown summary to this file, such as for a pull request.",
        on_command_line="With -, print only the summary to standard output.",
        default=None,
        group=OUTPUT,
    )


class TerminalOptions(Options):
    """The options that only the command line has."""

    all: Switch = option("Show every subgroup of every result.", default=False, group=OUTPUT)


class DataOptions(Options):
    """The data to read, which is the first positional argument."""

    data: Unchecked[Any] = option(
        "A file, folder or glob pattern; a data frame of pandas, Polars, Arrow, DuckDB, Ibis or "
        "PySpark; a dict of arrays by column name; a table of sums; or a list of any one of these "
        "kinds.",
        kw_only=False,
    )


class TabulateCall(CutoffOptions, ReadOptions, DataOptions):
    """The arguments of `fairsect.tabulate`."""

    metric: MetricNames = option(
        "A base metric that is not a rate, such as auc, brier or mean=COL. If no rate is "
        "requested, predictions are read as numbers.",
        default=None,
    )


class AuditedOptions(FileOptions, PolicyOptions, DataOptions):
    """The options that an audit and a check share."""
