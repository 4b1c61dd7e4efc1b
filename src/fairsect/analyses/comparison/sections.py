"""Lay out the summary of several models: the answer's card, with its table of the models.

The table has a row for each model, with its accuracy, the group that stands out most, its status
under the 80% rule, and its score. The audit's outline places these sections.
"""

import math
from collections.abc import Sequence

from fairsect.analyses.comparison.answer import (
    MAX_COMPARISONS_IN_SUMMARY,
    models_answer,
    strata_answer,
    strata_note,
)
from fairsect.analyses.comparison.findings import (
    advised_meta,
    compares_models,
    is_about_calibration,
    pooled_view,
)
from fairsect.analyses.comparison.leads import four_fifths_by_model
from fairsect.analyses.comparison.results import (
    ComparisonAudit,
    ModelComparison,
    results_by_model,
    scores_by_model,
)
from fairsect.auditing.results import Finding, Result
from fairsect.render.answer import capitalised
from fairsect.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import format_percent, format_value, subgroup_name
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting.findings import FourFifthsStatus, clear_findings
from fairsect.reporting.measures import measure_of
from fairsect.reporting.phrases import phrases_for

_STATUS_CELLS: dict[FourFifthsStatus, Words] = {
    "breach": Span("breach", "flag"),
    "adverse impact": Span("at risk", "flag"),
    "inconclusive": "unclear",
    "met": "met",
}
# What the table says in place of a group, by the result's conclusion.
_NO_GROUP_CELLS = {
    "gap": "no single one",
    "no_clear_gap": "none clear",
    "cannot_compare": "untested",
}


def models_card(audit: ComparisonAudit, options: RenderOptions, *, scores_lead: bool) -> Blocks:
    """The answer on the models. With `scores_lead`, calibration or the cut-offs answer first."""
    has_baseline = any(comparison.baseline for comparison in audit.comparisons)
    if is_about_calibration(audit) and not has_baseline:
        return
    if compares_models(audit):
        view = audit
    elif audit.pooled_comparisons:
        view = pooled_view(audit)
    else:
        return
    answer = models_answer(view, options, scores_lead=scores_lead, controls=audit.control)
    # Unlike in other cards, the small print comes before the points, since it explains the table.
    blocks: list[Block] = [
        _table_of_models(view.comparisons[0], view, options, answer.models),
        Paragraph(Span(answer.small_print, "soft")),
        Bullets([point.words for point in answer.points]),
    ]
    yield Card(answer.headline, blocks, answer.tone)


@section()
def models_within_strata(audit: ComparisonAudit, options: RenderOptions) -> Blocks:
    """The comparisons within strata: a note after a pooled answer, or else an answer itself."""
    if not audit.comparisons or compares_models(audit) or is_about_calibration(audit):
        return
    if not audit.pooled_comparisons:
        yield strata_answer(audit, options).card()
    elif note := strata_note(audit, options):
        yield Paragraph(note)


@section("The models under the other figures")
def models_under_other_metrics(audit: ComparisonAudit, options: RenderOptions) -> Blocks:
    """On a page, the table of models for the next few base metrics."""
    if compares_models(audit) and options.is_page and not is_about_calibration(audit):
        for comparison in audit.comparisons[1:MAX_COMPARISONS_IN_SUMMARY]:
            yield Heading(capitalised(phrases_for(audit, comparison).measure), minor=True)
            yield _table_of_models(comparison, audit, options, featured=())


def accuracy_cells(comparison: ModelComparison, model: str) -> list[str]:
    """A model's accuracy and its share selected, each blank if it is undefined."""
    shares = comparison.accuracy[model], comparison.share_selected[model]
    return ["" if share is None else format_percent(share) for share in shares]


def _table_of_models(
    comparison: ModelComparison,
    audit: ComparisonAudit,
    options: RenderOptions,
    featured: Sequence[str],
) -> TextTable:
    """The models, the most accurate first. If rows must be cut, the `featured` models stay."""
    results = results_by_model(audit, comparison)
    scores = scores_by_model(audit, comparison, advised_meta(audit, comparison))
    # Accuracy, the share selected and the 80% rule would only repeat in the later tables.
    is_first = comparison is audit.comparisons[0]
    not_constant = [result for result in audit.results if result.model not in comparison.constant]
    statuses = four_fifths_by_model(not_constant) if is_first else {}

    models = sorted(results, key=lambda model: -(comparison.accuracy[model] or 0))
    featured_first = sorted(models, key=lambda model: model not in featured)
    shown = featured_first[: options.row_limit(12, page=20)]
    highlights = not comparison.baseline and len(featured) < len(models)
    rows = []
    for model in models:
        if model not in shown:
            continue
        score = scores[model]
        cells: list[Words] = [f"{model} (baseline)" if model == comparison.baseline else model]
        cells += accuracy_cells(comparison, model) if is_first else ["", ""]
        cells += [
            _standout_cell(results[model]),
            _STATUS_CELLS[statuses[model]] if model in statuses else "",
            measure_of(score, comparison.base_metric).number(score.value),
        ]
        rows.append(TextRow(cells, strong=highlights and model in featured))
    headers = ["model", "accuracy", "selected", "group that stands out", "80% rule", "score"]
    return TextTable(headers, [*rows, *options.more_rows(shown, models)])


def _standout_cell(result: Result) -> str:
    """The group that most surely stands out, with its value, or else why there is none."""

    def strength(finding: Finding) -> float:
        """The gap times the square root of the size, which grows like a z statistic."""
        return abs(finding.difference) * math.sqrt(result.subgroup(finding.key).people or 0)

    if finding := max(clear_findings(result), key=strength, default=None):
        value = format_value(result.base_metric, result.subgroup(finding.key).value)
        return f"{subgroup_name(finding.key)} at {value}"
    group = result.most_affected
    if group and group.clear:
        return f"{subgroup_name(group.key)} at {format_percent(group.value)}"
    return "" if result.is_all_classes else _NO_GROUP_CELLS[result.conclusion]
