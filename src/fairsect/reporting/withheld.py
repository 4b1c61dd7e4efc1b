"""The sentences that say whom a report withholds, and what would bring those people in.

Every report that withholds anyone has a `withheld_note`. One that withholds many people also opens
with a warning, since its answer may then not hold for everyone. The counts in these sentences come
from the `Withheld` record that `reporting.redaction` makes.
"""

from collections.abc import Sequence

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import counted
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.results import Withheld
from fairsect.inference.verdict import Verdict
from fairsect.metrics.metric import Metric
from fairsect.render.answer import join_sentences
from fairsect.render.blocks import Blocks, Card, Paragraph
from fairsect.render.notation import (
    count_people,
    format_percent,
    join_at_most,
    join_attributes,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions, Section, section
from fairsect.reporting.findings import partly_withheld_metrics

UNSEEN_GAP = "A gap among them would go unseen here."

# Notes on the ways in which withholding changes the figures that remain.
COUNTED_ROWS = "In the totals here, a row with a count is taken as that many rows."
ADVICE_NOTE = (
    "A check's verdict rests on the withheld people too, and so few can keep a rule from being "
    "settled. Advice without --hide-below allows for them."
)
CHOOSING_ROWS = (
    "The figures of the choosing rows leave out subgroups that are too small to show there. The "
    "choice itself rests on all those rows."
)
OTHER_CUTOFFS = (
    "The share selected is of the subgroups that are large enough to show, so a few people near "
    "the cut-off may have another decision than in the full report."
)
SPANNING_CLUSTERS = (
    "Some clusters span subgroups or strata, and withheld rows cannot be taken out of their sums "
    "exactly. Intervals that span them are approximate, and may be wider than in the full report."
)

# The most subgroups that one sentence names.
_MOST_NAMED = 4


def withheld_warning(consequence: str = UNSEEN_GAP) -> Section[Provenance]:
    """Return the section that warns when a report on a table of sums withholds many people.

    Args:
        consequence: A sentence on what their absence means for the report's answer.
    """

    def build(data: Provenance, options: RenderOptions) -> Blocks:
        withheld = data.withheld
        if withheld is None or not withheld.is_much:
            return
        everyone = "the rows" if data.cluster else "the people"
        title = _warning_title(withheld, everyone, partly_withheld_metrics(data))
        cause = _cause(withheld, clusters=bool(data.cluster), control=data.control)
        sentences = [cause, consequence, _remedy(withheld, "--hide-below 0")]
        yield Card(title, [Paragraph(join_sentences(sentences))], "alert")

    return Section(build)


def withheld_rows_warning(withheld: Withheld | None, everyone: str) -> Blocks:
    """Yield the same warning for a report that is computed from rows, and has no command line.

    Args:
        withheld: Whom the report leaves out, if anyone.
        everyone: What to call all the rows, such as "the reporting rows".
    """
    if withheld is None or not withheld.is_much:
        return
    sentences = [_cause(withheld), UNSEEN_GAP, _remedy(withheld, "hide_below=0")]
    yield Card(_warning_title(withheld, everyone), [Paragraph(join_sentences(sentences))], "alert")


@section()
def pooled_only_notice(data: Provenance, options: RenderOptions) -> Blocks:
    """Say near the top of a page that it gives no figure of a single stratum."""
    if options.is_page and data.withheld and data.withheld.pooled_only:
        yield Paragraph(pooled_only_note(data.withheld, data.control))


def withheld_note(withheld: Withheld, *, clusters: bool = False, names: bool = True) -> str:
    """Return the note on how many people a whole report leaves out, and from which figures.

    Args:
        withheld: Whom the report leaves out.
        clusters: Whether the data has clusters. The note then counts rows, since one cluster may
            have both shown and withheld rows.
        names: Whether to name the withheld subgroups, rather than count them.
    """
    partly = withheld.partly or ()
    partly_values = {tuple(key.values()) for key in partly}
    wholly = [key for key in withheld.keys if tuple(key.values()) not in partly_values]
    rows = withheld.rows_left_out
    how_many = counted(rows, "row") if clusters else count_people(rows)
    too_few = _fewer_than_threshold(withheld, clusters)

    sentences = [f"Figures are withheld for {how_many} ({format_percent(withheld.share)})."]
    if wholly and names:
        sentences.append(f"Left out of every figure, for having {too_few}: {_names(wholly)}.")
    elif wholly:
        subgroups = counted(len(wholly), "subgroup")
        sentences.append(f"Every figure leaves out {subgroups} of {too_few}.")
    if partly:
        subgroups = _names(partly) if names else counted(len(partly), "larger subgroup")
        sentences.append(
            f"Left out of each figure that would rest on {too_few}, and of any that would reveal "
            f"one: {subgroups}."
        )
    if withheld.pooled_only:
        sentences.append(
            "Anyone whose result could be worked out from the pooled figures is left out."
        )
    return join_sentences(sentences)


def pooled_only_note(withheld: Withheld, control: tuple[str, ...]) -> str:
    """Return the note that a report gives only figures pooled over the controls' strata."""
    return (
        f"This report gives no figure for any one {join_attributes(control)}, since many would "
        f"rest on fewer than {withheld.below:,} people. It compares like with like over all of "
        "them."
    )


def result_withheld_note(withheld: Withheld) -> str:
    """Return the sentence on whom one result of an audit leaves out."""
    if not withheld.pooled_only:
        return f"This leaves out those whose figures are withheld: {_names(withheld.keys)}."
    people = count_people(withheld.rows_left_out)
    if not withheld.keys:
        return f"This leaves out {people} for their privacy."
    return f"This leaves out {people} for their privacy, including all of {_names(withheld.keys)}."


def search_withheld_note(metrics: Sequence[Metric]) -> str:
    """Return the sentence that these metrics leave out subgroups which other metrics include."""
    return f"Some larger subgroups are withheld from the tests of {_metric_names(metrics)}."


def verdict_coverage_note(withheld: Withheld, *, is_pooled: bool) -> str:
    """Return the sentence that a rule's verdict covers the withheld people too.

    A pooled rule loses parts of subgroups rather than whole ones, so its sentence counts people.
    """
    if is_pooled:
        people = count_people(withheld.rows_left_out)
        return f"The verdict also covers {people} whom its figures leave out."
    return f"The verdict also covers {counted(withheld.subgroups, 'subgroup')} too small to name."


def reason_among_the_shown(reason: str, verdict: Verdict, shown: Verdict) -> str:
    """Return a verdict's reason, qualified as applying only to the people who are shown.

    Args:
        reason: The reason for the `shown` verdict.
        verdict: The verdict on everyone.
        shown: The verdict that the people who are shown would get by themselves.
    """
    if verdict == shown:
        return f"among those who are shown, {reason}"
    return (
        f"the verdict is {verdict} with the people who are withheld, and would be {shown} "
        f"without them: among those who are shown, {reason}"
    )


def _warning_title(withheld: Withheld, everyone: str, metrics: Sequence[Metric] = ()) -> str:
    """Return how many people are left out. The `metrics` leave out more than the others do."""
    share = f"{format_percent(withheld.share)} of {everyone} ({withheld.rows_left_out:,})"
    if metrics:
        return f"The figures for {_metric_names(metrics)} leave out up to {share}."
    if withheld.partly:
        return f"Some of these figures leave out up to {share}."
    return f"This report leaves out {share}."


def _cause(withheld: Withheld, *, clusters: bool = False, control: tuple[str, ...] = ()) -> str:
    """Return why those people are left out, and which sizeable subgroups lose most of theirs."""
    too_few = _fewer_than_threshold(withheld, clusters)
    if withheld.pooled_only:
        cause = f"With them, the figures of {too_few} could be worked out."
    elif control:
        stratum = join_attributes(control)
        cause = f"Their subgroups' figures would rest on {too_few} within one {stratum}."
    else:
        cause = f"Their subgroups' figures would rest on {too_few}."
    if withheld.mostly_lost:
        return f"{cause} That takes out most of {_names(withheld.mostly_lost)}."
    return cause


def _remedy(withheld: Withheld, option: str) -> str:
    """Return how to bring those people in: by dropping an attribute, or with this option."""
    show_everyone = f"{option} shows everyone, for readers who may see one person's result."
    if withheld.too_fine is None:
        return show_everyone
    coarser = f"Without {withheld.too_fine}, nearly everyone would be in a large enough subgroup."
    return f"{coarser} {show_everyone}"


def _fewer_than_threshold(withheld: Withheld, clusters: bool) -> str:
    unit = "clusters" if clusters else "people"
    return f"fewer than {withheld.below:,} {unit}"


def _metric_names(metrics: Sequence[Metric]) -> str:
    return join_words([f"the {metric.words}" for metric in metrics])


def _names(keys: Sequence[NamedKey]) -> str:
    return join_at_most([subgroup_name(key) for key in keys], _MOST_NAMED, "other subgroup")
