"""Lay out the comparison of models. The audit's outline places these sections.

The summary is the answer's card, with a table that has a row for each model: its accuracy, the
group that stands out most, its status under the 80% rule, and its score. A second table has the
model with the lowest raw score, and with the lowest estimate, under each meta-metric.

The details, in the full text and in a page's appendix, say whether the meta-metrics agree on a
winner. They then give the differences in score, the raw and estimated ranks, and the pairs of
models that the meta-metrics reverse. Text shows the ranks, the bootstrap and Kendall's τ in grids,
where a letter stands for each meta-metric. A page has charts instead.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from string import ascii_uppercase

from fairsect._core.text import counted
from fairsect.analyses.comparison.answer import (
    MAX_COMPARISONS_IN_SUMMARY,
    models_answer,
    strata_answer,
    strata_note,
)
from fairsect.analyses.comparison.baseline_answer import subgroup_change_points, unpaired_sentences
from fairsect.analyses.comparison.choice import (
    FairnessLead,
    fairness_leads,
    four_fifths_by_model,
    is_untested,
)
from fairsect.analyses.comparison.findings import (
    advised_meta,
    compares_models,
    is_about_calibration,
    pooled_view,
)
from fairsect.analyses.comparison.ranking_answer import (
    STATUS_WORDS,
    agreement_sentences,
    estimate_caveats,
    estimated_winners,
    reversal_caveats,
    reversal_sentence,
    reversal_summary,
)
from fairsect.analyses.comparison.results import (
    ComparisonAudit,
    ModelComparison,
    Ranking,
    Reversal,
    ScoreDifference,
    rankings_in,
    results_by_model,
    scores_by_model,
)
from fairsect.auditing.results import Finding, Result, Score
from fairsect.render.answer import capitalised, interval_header, join_sentences
from fairsect.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Chart,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import (
    format_change,
    format_if_any,
    format_number,
    format_percent,
    format_score_interval,
    format_value,
    join_words,
    subgroup_name,
    topic_title,
)
from fairsect.render.outline import APPENDIX, MOST_RESULTS_ON_A_PAGE, RenderOptions, section
from fairsect.reporting.findings import FourFifthsStatus, clear_findings
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import measure_of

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

_RANGE_HEADERS = ("meta-metric", "best score", "worst score")

# How many meta-metrics fit side by side in a grid.
_MAX_GRID_COLUMNS = 8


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


def best_models_table(audit: ComparisonAudit, options: RenderOptions) -> Blocks:
    """By meta-metric: the raw winner, whom it significantly beats, and the estimated winner."""
    comparison = audit.comparisons[0]
    rankings = rankings_in(audit, comparison)
    # A model that gives everyone the same decision is trivially fair, so it is not ranked here.
    candidates = [model for model in comparison.accuracy if model not in comparison.constant]
    by_estimate = {ranking.meta: estimated_winners(ranking, candidates) for ranking in rankings}
    has_estimates = any(by_estimate.values())
    # A terminal has no room for both the highest score and the estimated winner.
    shows_highest = options.is_page or not has_estimates
    rows = []
    for ranking in rankings:
        ranks = {model: rank for model in candidates if (rank := ranking.ranks[model])}
        if not ranks:
            continue
        scores = scores_by_model(audit, comparison, ranking.meta)
        values = [scores[model].value or 0 for model in ranks]
        winners = [model for model, rank in ranks.items() if rank == min(ranks.values())]
        label: Words = ranking.meta
        if options.is_page:
            measure = measure_of(scores[winners[0]], comparison.base_metric)
            label = f"{measure.label} ", Span(f"({ranking.meta})", "soft")
        cells = [
            label,
            _winners_cell(winners),
            format_number(min(values)),
            format_number(max(values)) if shows_highest else "",
            _models_beaten(winners, ranking.meta, comparison, audit),
            _winners_cell(by_estimate[ranking.meta]) if has_estimates else "",
        ]
        rows.append(TextRow(cells))
    if not rows:
        return
    first_header = f"meta-metric, {comparison.base_metric.words}"
    yield TextTable(
        [first_header, "lowest", "score", "highest", "clearly beats", "by estimate"], rows
    )
    notes = []
    if has_estimates:
        notes.append("The last column has the model with the lowest estimate.")
        notes += estimate_caveats(comparison, rankings)
    notes += [*reversal_summary(comparison), *reversal_caveats(comparison)]
    if notes:
        yield Paragraph(Span(join_sentences(notes), "soft"), attached=True)


def _winners_cell(winners: Sequence[str]) -> str:
    if not winners:
        return "-"
    return join_words(winners) if len(winners) < 3 else f"{len(winners)} tie"


def _models_beaten(
    winners: Sequence[str], meta: str, comparison: ModelComparison, audit: ComparisonAudit
) -> str:
    """The models that the winners significantly beat. A lead by levelling down does not count."""
    leads = [
        lead
        for lead in fairness_leads([comparison])
        if lead.meta == meta and lead.fairer in winners
    ]
    beaten = sorted({lead.than for lead in leads if not lead.levels_down})
    if len(beaten) > 1:
        return counted(len(beaten), "model")
    if beaten:
        return beaten[0]
    if leads:
        return "may level down" if leads[0].needs_direction else "levels down"
    return "untested" if is_untested(audit) else "none"


def _details_intro(audit: ComparisonAudit) -> Blocks:
    yield Paragraph(
        "Which model looks fairest can depend on the meta-metric. A model that gives everyone the "
        "same decision can rank first under all of them, so read the ranks together with the "
        "accuracy."
    )


@section("The models in detail", intro=_details_intro)
def model_details(audit: ComparisonAudit, options: RenderOptions) -> Blocks:
    """A fold for each like-for-like ranking, and then for each comparison."""
    for comparison in (audit.pooled_comparisons or ())[: options.row_limit()]:
        view = pooled_view(audit)
        blocks = [*_ranks_in_words(view, comparison), *_reversals(comparison, options)]
        yield Fold(
            f"{topic_title(comparison)}: the models ranked like for like", blocks, major=True
        )
    shown = audit.comparisons[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]
    for index, comparison in enumerate(shown):
        blocks = []
        if agreement := join_sentences(agreement_sentences(comparison)):
            blocks.append(Paragraph(agreement))
        if options.is_page:
            blocks += _details_on_a_page(audit, comparison)
        else:
            blocks += _details_in_text(audit, comparison, options)
        title = f"{topic_title(comparison)}: the models compared"
        yield Fold(title, blocks, open=index == 0, major=True)
    yield from map(Paragraph, options.more(shown, audit.comparisons))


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
        cells += _accuracy_cells(comparison, model) if is_first else ["", ""]
        cells += [
            _standout_cell(results[model]),
            _STATUS_CELLS[statuses[model]] if model in statuses else "",
            measure_of(score, comparison.base_metric).number(score.value),
        ]
        rows.append(TextRow(cells, strong=highlights and model in featured))
    headers = ["model", "accuracy", "selected", "group that stands out", "80% rule", "score"]
    return TextTable(headers, [*rows, *options.more_rows(shown, models)])


def _accuracy_cells(comparison: ModelComparison, model: str) -> list[str]:
    """A model's accuracy and its share selected, each blank if it is undefined."""
    shares = comparison.accuracy[model], comparison.share_selected[model]
    return ["" if share is None else format_percent(share) for share in shares]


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


def _details_in_text(
    audit: ComparisonAudit, comparison: ModelComparison, options: RenderOptions
) -> Blocks:
    rankings, models = rankings_in(audit, comparison), list(comparison.accuracy)
    letters = {ranking.meta: _letter(index) for index, ranking in enumerate(rankings)}
    differences = list(_differences(audit, comparison, options))
    yield from differences
    rows = [
        TextRow([f"{letter}  {meta}", *_score_range(scores_by_model(audit, comparison, meta))])
        for meta, letter in letters.items()
    ]
    yield TextTable(_RANGE_HEADERS, rows, attached=not differences)

    ranks = {}
    for model in models:
        cells = [str(ranking.ranks[model] or "-") for ranking in rankings]
        ranks[model] = [*_accuracy_cells(comparison, model), *cells]
    yield from _grid(
        ["raw rank (1 is fairest)", "accuracy", "selected"], list(letters.values()), ranks
    )

    if _has_estimates(rankings):
        estimated = {
            model: [str(ranking.estimated_ranks[model] or "-") for ranking in rankings]
            for model in models
        }
        yield from _grid(["rank by the estimate"], list(letters.values()), estimated)
        caveats = join_sentences(estimate_caveats(comparison, rankings))
        yield Paragraph(Span(caveats, "soft"), attached=True)

    if share_first := comparison.share_first:
        shares = {
            model: [format_percent(by_model[model]) for by_model in share_first.values()]
            for model in models
        }
        yield from _grid(["first in resamples"], [letters[meta] for meta in share_first], shares)
    elif comparison.share_first_undefined and audit.uncertainty != "none":
        text = f"The rows were not resampled: {comparison.share_first_undefined}."
        yield Paragraph(text, attached=True)

    # A meta-metric that ties all the models has no τ, even with itself.
    if sum(row[meta] is not None for meta, row in comparison.kendall_tau.items()) > 1:
        taus = {
            letters[meta]: ["-" if tau is None else f"{tau:.2f}" for tau in row.values()]
            for meta, row in comparison.kendall_tau.items()
        }
        yield from _grid(["Kendall's tau"], list(letters.values()), taus)

    yield from _reversals(comparison, options)
    for at_size in comparison.by_min_size:
        if at_size.changed:
            winners = "; ".join(
                f"{letters[meta]} {join_words(at_size.winners[meta])}" for meta in at_size.changed
            )
            text = f"With --min-size {at_size.min_size}, the new winners are: {winners}."
            yield Paragraph(text, attached=True)


def _details_on_a_page(audit: ComparisonAudit, comparison: ModelComparison) -> Blocks:
    # Matplotlib is slow to import, and only a page needs it.
    from fairsect.analyses.comparison.charts import accuracy_against_fairness, model_ranks

    yield from _differences(audit, comparison, APPENDIX)
    yield Chart(
        partial(model_ranks, audit, comparison),
        "Each line is a model. Where two lines cross, two meta-metrics disagree about which is "
        "fairer. Models that tie stand close together.",
    )
    yield from _ranks_in_words(audit, comparison)
    yield from _reversals(comparison, APPENDIX)
    if any(accuracy is not None for accuracy in comparison.accuracy.values()):
        yield Heading("Accuracy against fairness", minor=True)
        yield Chart(
            partial(accuracy_against_fairness, audit, comparison),
            f"The best corner is the top left. Each line is the {interval_header(audit)} of a "
            "model's score. Two models may clearly differ on the same rows even where their lines "
            "overlap.",
        )
    yield from _advised_scores(audit, comparison)


def _advised_scores(audit: ComparisonAudit, comparison: ModelComparison) -> Blocks:
    """Each model's score under the meta-metric that the decision rests on, with its interval."""
    meta = advised_meta(audit, comparison)
    share_first = comparison.share_first.get(meta, {})
    legend = [f"Under {meta}."]
    if share_first:
        legend.append(
            "The last column is how often the model ranks first when the people are drawn again at "
            "random."
        )
    yield Paragraph(Span(join_sentences(legend), "soft"))
    rows = []
    for model, score in scores_by_model(audit, comparison, meta).items():
        cells = [
            model,
            *_accuracy_cells(comparison, model),
            format_number(score.value),
            format_if_any(score.estimate),
            format_score_interval(score.interval),
            format_percent(share_first[model]) if share_first else "",
        ]
        rows.append(TextRow(cells))
    headers = [
        "model",
        "accuracy",
        "selected",
        "score",
        "estimate",
        interval_header(audit),
        "first",
    ]
    yield TextTable(headers, rows)


def _differences(
    audit: ComparisonAudit, comparison: ModelComparison, options: RenderOptions
) -> Blocks:
    """For each listed pair, a table of the differences in score, and who gains and loses."""
    pairs = comparison.subgroup_changes
    # Without a baseline, the pairs of three or more models are too many for a page.
    if len(pairs) > 1 and comparison.baseline is None and not options.is_full_text:
        return
    leads = {(lead.meta, lead.fairer, lead.than): lead for lead in fairness_leads([comparison])}
    shown = pairs[: options.row_limit(appendix=20)]
    for index, pair in enumerate(shown):
        differences = [
            difference
            for difference in comparison.differences
            if (difference.model, difference.baseline) == (pair.model, pair.baseline)
        ]
        title = f"{pair.model} minus {pair.baseline}"
        headers = [title, "raw", "estimate", interval_header(audit), "clearly"]
        rows = [_difference_row(difference, leads) for difference in differences]
        yield TextTable(headers, rows, attached=index == 0)
        points = subgroup_change_points(pair, comparison.base_metric, options)
        notes = [f"{point.label}: {point.text}" for point in points]
        notes += unpaired_sentences(differences)
        if notes:
            yield Paragraph(join_sentences(notes), attached=True)
    if len(pairs) > 1 and audit.uncertainty != "none":
        notes = ["The intervals allow for the number of pairs.", *options.more(shown, pairs)]
        yield Paragraph(Span(join_sentences(notes), "soft"), attached=True)


def _difference_row(
    difference: ScoreDifference, leads: Mapping[tuple[str, str, str], FairnessLead]
) -> TextRow:
    """One difference and its verdict. The `leads` are by (meta-metric, fairer, less fair)."""
    verdict: Words = ""
    if lead := leads.get((difference.meta, difference.baseline, difference.model)):
        verdict = "less even" if lead.levels_down else Span("less fair", "flag")
    elif lead := leads.get((difference.meta, difference.model, difference.baseline)):
        verdict = "more even" if lead.levels_down else "fairer"
    value, interval = format_change(difference.value), format_score_interval(difference.interval)
    estimate = "" if difference.estimate is None else format_change(difference.estimate)
    return TextRow([difference.meta, value, estimate, interval, verdict])


def _ranks_in_words(audit: ComparisonAudit, comparison: ModelComparison) -> Blocks:
    """Each meta-metric's range of scores, with the models in order below it."""
    rankings, rows = rankings_in(audit, comparison), []
    for ranking in rankings:
        scores = scores_by_model(audit, comparison, ranking.meta)
        order = _fairest_first(ranking.ranks, {model: scores[model].value for model in scores})
        estimates = {model: scores[model].estimate for model in scores}
        if by_estimate := _fairest_first(ranking.estimated_ranks, estimates):
            order += [Span("By estimate: ", "soft"), *by_estimate]
        rows.append(TextRow([ranking.meta, *_score_range(scores)], order))
    legend = ["Under each meta-metric are the models, from the lowest raw score to the highest."]
    if _has_estimates(rankings):
        legend += estimate_caveats(comparison, rankings)
    yield Paragraph(Span(join_sentences(legend), "soft"))
    yield TextTable(_RANGE_HEADERS, rows, attached=True)


def _has_estimates(rankings: Sequence[Ranking]) -> bool:
    return any(any(ranking.estimated_ranks.values()) for ranking in rankings)


def _score_range(scores: Mapping[str, Score]) -> list[str]:
    """The best and the worst of the raw scores."""
    values = [score.value for score in scores.values() if score.value is not None]
    return [format_number(min(values, default=None)), format_number(max(values, default=None))]


def _fairest_first(
    ranks: Mapping[str, int | None], figures: Mapping[str, float | None]
) -> list[Span]:
    """The ranked models with their figures, spaced so that lines break only between models."""
    spans = []
    for rank, model in sorted((rank, model) for model, rank in ranks.items() if rank):
        text = f"{rank}.\N{NBSP}{model}\N{NBSP}({format_number(figures[model])})\N{EN SPACE}"
        spans.append(Span(text, "strong" if rank == 1 else None))
    return spans


def _reversals(comparison: ModelComparison, options: RenderOptions) -> Blocks:
    """The reversed pairs by status. Pairs of winners come first, since they bear on the choice."""
    if summary := join_sentences([*reversal_summary(comparison), *reversal_caveats(comparison)]):
        yield Paragraph(summary)
    wins = Counter(model for models in comparison.winners.values() for model in models)

    def wins_of_both(reversal: Reversal) -> list[int]:
        return sorted([wins[reversal.first.model], wins[reversal.second.model]])

    ordered = sorted(comparison.reversals, key=wins_of_both, reverse=True)
    for status, words in STATUS_WORDS.items():
        if reversals := [reversal for reversal in ordered if reversal.status == status]:
            shown = reversals[: options.row_limit(appendix=200)]
            items = [*map(reversal_sentence, shown), *options.more(shown, reversals)]
            yield Fold(words.title, [Paragraph(words.meaning), Bullets(items)])


def _grid(fixed: Sequence[str], letters: Sequence[str], rows: Mapping[str, list[str]]) -> Blocks:
    """A table with a column for each letter, split into several if they do not fit side by side.

    Args:
        fixed: The headers of the first columns, which every part repeats.
        letters: The headers of the other columns.
        rows: The cells after the first column, by the text of the first column.
    """
    lines = [[*fixed, *letters], *([name, *cells] for name, cells in rows.items())]
    for start in range(len(fixed), len(fixed) + len(letters), _MAX_GRID_COLUMNS):
        part = [line[: len(fixed)] + line[start : start + _MAX_GRID_COLUMNS] for line in lines]
        yield TextTable(part[0], [TextRow(line) for line in part[1:]])


def _letter(index: int) -> str:
    """A meta-metric's short name: A to Z, then A1 to Z1, and so on."""
    cycle, position = divmod(index, len(ascii_uppercase))
    return f"{ascii_uppercase[position]}{cycle}" if cycle else ascii_uppercase[position]
