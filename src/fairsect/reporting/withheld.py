"""Whom a report leaves out because they are too few to show, and what would bring them in."""

from collections.abc import Sequence

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import counted
from fairsect.analyses.gate.results import Check
from fairsect.auditing.results import Provenance, Withheld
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
from fairsect.render.outline import (
    RenderOptions,
    section,
)
from fairsect.reporting.findings import partly_withheld_metrics

# MERGED from render.wording.withheld:
# Whom a report leaves out because they are too few to show, and what would bring them in.


_MOST_NAMED = 4

COUNTED_ROWS = "In the totals here, a row with a count is taken as that many rows."
IN_A_CHECK = (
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


def note(withheld: Withheld, *, clusters: bool = False, names: bool = True) -> str:
    """For a whole report. With clusters it counts rows, since a cluster may be on both sides."""
    partly = withheld.partly or ()
    is_partly = {tuple(key.values()) for key in partly}
    wholly = [key for key in withheld.keys if tuple(key.values()) not in is_partly]
    rows, few = withheld.rows_left_out, _few(withheld, clusters)
    how_many = counted(rows, "row") if clusters else count_people(rows)

    sentences = [f"Figures are withheld for {how_many} ({format_percent(withheld.share)})."]
    if wholly and names:
        sentences.append(f"Left out of every figure, for having {few}: {_named(wholly)}.")
    elif wholly:
        sentences.append(f"Every figure leaves out {counted(len(wholly), 'subgroup')} of {few}.")
    if partly:
        listed = _named(partly) if names else counted(len(partly), "larger subgroup")
        sentences.append(
            f"Left out of each figure that would rest on {few}, and of any that would reveal "
            f"one: {listed}."
        )
    if withheld.pooled_only:
        sentences.append(
            "Anyone whose result could be worked out from the pooled figures is left out."
        )
    return " ".join(sentences)


def no_single_stratum(withheld: Withheld, control: tuple[str, ...]) -> str:
    return (
        f"This report gives no figure for any one {join_attributes(control)}, since many would rest on "
        f"fewer than {withheld.below:,} people. It compares like with like over all of them."
    )


def left_out_of_a_result(withheld: Withheld) -> str:
    if withheld.pooled_only:
        among = f", including all of {_named(withheld.keys)}" if withheld.keys else ""
        return f"This leaves out {count_people(withheld.rows_left_out)} for their privacy{among}."
    return f"This leaves out those whose figures are withheld: {_named(withheld.keys)}."


def left_out_of_a_search(metrics: Sequence[Metric]) -> str:
    """The `metrics` are those that leave out a subgroup which others include."""
    return f"Some larger subgroups are withheld from the tests of {_metric_names(metrics)}."


def in_a_verdict(withheld: Withheld, *, is_pooled: bool) -> str:
    """A pooled rule loses parts of its subgroups, so it counts people."""
    if is_pooled:
        people = count_people(withheld.rows_left_out)
        return f"The verdict also covers {people} whom its figures leave out."
    return f"The verdict also covers {counted(withheld.subgroups, 'subgroup')} too small to name."


def headline(withheld: Withheld, everyone: str, metrics: Sequence[Metric] = ()) -> str:
    """The `metrics` are those that leave out more people than the others."""
    share = f"{format_percent(withheld.share)} of {everyone} ({withheld.rows_left_out:,})"
    if metrics:
        return f"The figures for {_metric_names(metrics)} leave out up to {share}."
    if withheld.partly:
        return f"Some of these figures leave out up to {share}."
    return f"This report leaves out {share}."


def why(withheld: Withheld, *, clusters: bool = False, control: tuple[str, ...] = ()) -> str:
    within = f" within one {join_attributes(control)}" if control else ""
    reason = f"Their subgroups' figures would rest on {_few(withheld, clusters)}{within}."
    if withheld.pooled_only:
        reason = f"With them, the figures of {_few(withheld, clusters)} could be worked out."
    if withheld.mostly_lost:
        return f"{reason} That takes out most of {_named(withheld.mostly_lost)}."
    return reason


def remedy(withheld: Withheld, show_everyone: str) -> str:
    everyone = f"{show_everyone} shows everyone, for readers who may see one person's result."
    if withheld.too_fine is None:
        return everyone
    coarser = f"Without {withheld.too_fine}, nearly everyone would be in a large enough subgroup."
    return f"{coarser} {everyone}"


def reason_among_the_shown(reason: str, verdict: Verdict, shown: Verdict) -> str:
    """The `verdict` is on everyone. The `reason` is for the one that those `shown` would get."""
    if verdict == shown:
        return f"among those who are shown, {reason}"
    return (
        f"the verdict is {verdict} with the people who are withheld, and would be {shown} "
        f"without them: among those who are shown, {reason}"
    )


def _few(withheld: Withheld, clusters: bool) -> str:
    return f"fewer than {withheld.below:,} {'clusters' if clusters else 'people'}"


def _metric_names(metrics: Sequence[Metric]) -> str:
    return join_words([f"the {metric.words}" for metric in metrics])


def _named(keys: Sequence[NamedKey]) -> str:
    return join_at_most([subgroup_name(key) for key in keys], _MOST_NAMED, "other subgroup")


# MERGED from render.sections.people_withheld:
# The warning that a report leaves out so many people that its answer may not hold for everyone.

_UNSEEN = "A gap among them would go unseen here."


@section()
def many_are_withheld(data: Provenance, options: RenderOptions) -> Blocks:
    if (withheld := data.withheld) and withheld.is_much:
        sentences = [
            why(withheld, clusters=bool(data.cluster), control=data.control),
            "The verdicts still rest on everyone." if isinstance(data, Check) else _UNSEEN,
            remedy(withheld, "--hide-below 0"),
        ]
        everyone = "the rows" if data.cluster else "the people"
        title = headline(withheld, everyone, partly_withheld_metrics(data))
        yield Card(title, [Paragraph(join_sentences(sentences))], "alert")


@section()
def strata_are_withheld(data: Provenance, options: RenderOptions) -> Blocks:
    if options.is_page and data.withheld and data.withheld.pooled_only:
        yield Paragraph(no_single_stratum(data.withheld, data.control))


def withheld_rows_warning(withheld: Withheld | None, everyone: str) -> Blocks:
    """The warning of a report that was measured again without the withheld rows."""
    if withheld and withheld.is_much:
        sentences = [why(withheld), _UNSEEN, remedy(withheld, "hide_below=0")]
        yield Card(headline(withheld, everyone), [Paragraph(join_sentences(sentences))], "alert")
