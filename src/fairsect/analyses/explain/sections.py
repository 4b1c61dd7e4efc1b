"""The sections of an explanation's report, and their order.

The report opens with the answer, and with the leading subgroup's parts as a chart or a table. Then
come a table of the subgroups' gaps, and notes on how to read the figures. The full text and the
page also list the parts of the other subgroups, and describe the method.
"""

from collections.abc import Iterator
from functools import partial

from fairsect._core.text import counted, quote
from fairsect._core.version import VERSION
from fairsect.analyses.explain.answer import ScoreFormat, explanation_answer, shortened_parts
from fairsect.analyses.explain.results import PROXY_AUC, Explanation, SubgroupGap
from fairsect.render.answer import interval_header, join_sentences
from fairsect.render.blocks import Blocks, Bullets, Chart, Fold, Paragraph, Span, TextRow, TextTable
from fairsect.render.notation import format_count, join_attributes, subgroup_name
from fairsect.render.outline import Outline, RenderOptions, section
from fairsect.reporting.withheld import withheld_rows_warning

TITLE = "Where the gaps in score come from"

# The limits on the rows of a table. The full text has none.
_MAX_SUBGROUPS_IN_SUMMARY = 10
_MAX_SUBGROUPS_ON_PAGE = 40
_MAX_PARTS_IN_SUMMARY = 6
_MAX_PARTS_ON_PAGE = 20


def subtitle(explanation: Explanation) -> str:
    """Say which rows were explained, and what the score is."""
    of_class = "" if explanation.class_ is None else f" of {quote(explanation.class_)}"
    score = {
        "log-odds": f"the log-odds{of_class}",
        "margin": f"the model's raw score{of_class}, which is not a probability",
        "prediction": "the model's prediction",
        "as given": "the sum of the contributions that were given",
    }[explanation.scale]
    definition = f"The score is {score}."
    if explanation.direction in ("adverse", "favourable"):
        effect = "harmful" if explanation.adverse else "good"
        definition = f"The score is {score}, and a high one is {effect}."
    attributes = join_attributes(explanation.sensitive)
    mean = "weighted mean" if explanation.weighted else "mean"
    return (
        f"{counted(explanation.rows, 'row')}, in subgroups by {attributes}. {definition} "
        f"Gaps are in its {mean}, not in decisions."
    )


@section()
def withheld_warning(explanation: Explanation, options: RenderOptions) -> Blocks:
    """A warning, if a large share of the people are in withheld subgroups."""
    return withheld_rows_warning(explanation.withheld, "the people")


@section()
def answer_and_parts(explanation: Explanation, options: RenderOptions) -> Blocks:
    """The answer, and the leading subgroup's parts: a chart on a page, or a table in a summary."""
    yield explanation_answer(explanation).card()
    subgroup = explanation.leading
    if subgroup is None:
        return
    if options.is_page:
        from fairsect.analyses.explain.charts import gap_parts  # It loads Matplotlib.

        caption = (
            "The features' bars add up to the whole gap. A bar that points left lowers the score."
        )
        yield Chart(partial(gap_parts, explanation, subgroup), caption)
    elif options.is_text_summary:
        yield _parts_table(subgroup, ScoreFormat(explanation), _MAX_PARTS_IN_SUMMARY)


@section("Each subgroup")
def subgroup_gaps(explanation: Explanation, options: RenderOptions) -> Blocks:
    """A table of the gaps, worst first. Outside a summary, each subgroup's parts follow it."""
    ranked = explanation.worst_first
    if not ranked:
        return
    limit = _MAX_SUBGROUPS_IN_SUMMARY if options.is_text_summary else None
    shown = ranked[:_MAX_SUBGROUPS_ON_PAGE] if options.is_page else ranked[:limit]
    scores, leading = ScoreFormat(explanation), explanation.leading

    rows = []
    for subgroup in shown:
        mark = "*" if subgroup.clear else " "
        cells = [
            subgroup_name(subgroup.key),
            format_count(subgroup.people),
            scores.signed(subgroup.gap or 0) + mark,
            scores.interval(subgroup),
        ]
        rows.append(TextRow(cells, strong=subgroup is leading))
    yield TextTable(["subgroup", "people", "gap ", interval_header(explanation)], rows, stacked=[3])

    footnotes = ["* More than chance explains, allowing for the number of subgroups."]
    if n_hidden := len(ranked) - len(shown):
        elsewhere = "the JSON" if options.is_page else "to_text(all=True)"
        footnotes.append(f"{counted(n_hidden, 'more subgroup')}: see {elsewhere}.")
    yield Paragraph(Span(join_sentences(footnotes), "soft"), attached=True)

    if not options.is_text_summary:
        for subgroup in shown:
            table = _parts_table(subgroup, scores, _MAX_PARTS_ON_PAGE if options.is_page else None)
            yield Fold(f"{subgroup_name(subgroup.key)}, by feature", [table])


@section("How to read this")
def reading_notes(explanation: Explanation, options: RenderOptions) -> Blocks:
    """The limits of the explanation and, outside a summary, its method."""
    notes = [
        "This describes how the model scores people, and shows no cause. Features overlap, so a "
        "part is not what would change without that feature: others often carry the same "
        "information."
    ]
    if not options.is_page:  # A page has the subtitle under its title.
        notes.append(subtitle(explanation))
    if explanation.rows_explained < explanation.rows:
        notes.append(_sampling_note(explanation))
    notes += explanation.notes
    if not options.is_text_summary:
        notes += _method_notes(explanation)
    yield Bullets(notes)


OUTLINE: Outline[Explanation] = Outline(
    summary=[withheld_warning, answer_and_parts, subgroup_gaps, reading_notes]
)


def _parts_table(subgroup: SubgroupGap, scores: ScoreFormat, limit: int | None) -> TextTable:
    """Tabulate one subgroup's parts and proxy tests, with the whole gap as the last row."""
    rows = [
        TextRow(
            [
                part.feature,
                scores.signed(part.value),
                "" if part.reveals is None else f"{part.reveals:.2f}",
                Span("possible proxy", "flag") if part.possible_proxy else "",
            ]
        )
        for part in shortened_parts(subgroup, limit)
    ]
    rows.append(TextRow(["whole gap", scores.signed(subgroup.gap or 0)], strong=True))
    return TextTable(["feature", "part", "reveals (AUC)", ""], rows, stacked=[3])


def _sampling_note(explanation: Explanation) -> str:
    """Give the largest sampling error of any part, and the leading subgroup's if that is less."""
    largest = max(subgroup.sampling_error or 0 for subgroup in explanation.subgroups)
    error, leading = f"{largest:.1g}", explanation.leading
    if leading and 0 < (leading.sampling_error or 0) < largest:
        error = f"{largest:.1g} ({leading.sampling_error:.1g} for {subgroup_name(leading.key)})"
    return (
        "The gaps are of all the rows. Their parts come from a sample of "
        f"{explanation.rows_explained:,}, and may be off by up to about {error}. "
        "max_rows=None uses every row."
    )


def _method_notes(explanation: Explanation) -> Iterator[str]:
    """Define a part and a possible proxy, and say how the report was made."""
    contribution = {
        "coefficients": "its coefficient times its value",
        "TreeSHAP": "its TreeSHAP value",
        "given": "as given",
    }[explanation.attribution]
    yield (
        "A feature's part is its mean contribution in the subgroup, minus its mean contribution in "
        f"everyone. Its contribution to a row's score is {contribution}."
    )
    yield (
        "“Reveals” is how well the feature alone tells the subgroup from everyone else, on rows "
        "that it did not learn from: 0.5 is a coin toss, and 1 is certainty. A possible proxy "
        f"has {PROXY_AUC:g} or more, and more than chance would give any feature here. It may also "
        "be a sound reason for a decision. Several features together may reveal more than any one."
    )
    yield (
        f"Each row is assumed to be a different person. Made by fairsect {VERSION}, with the "
        f"random seed {explanation.seed}."
    )
