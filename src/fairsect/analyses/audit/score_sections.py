"""The panel of meta-metrics at one line each, with a word on whether each is beyond noise."""

from collections.abc import Sequence
from functools import partial

from fairsect._core.text import counted
from fairsect.analyses.audit.findings import reading_of, summary_results
from fairsect.analyses.audit.result_sections import result_section
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.choice import (
    compares_models,
    edges_in,
    is_untested,
    shares_metric_with_other_models,
)
from fairsect.analyses.comparison.results import ModelComparison, rankings_in, scores_by_model
from fairsect.auditing.results import Result, Score
from fairsect.render.answer import capitalised, interval_header, join_sentences
from fairsect.render.blocks import (
    Blocks,
    Chart,
    Definitions,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import format_number, format_score_interval, join_words
from fairsect.render.outline import (
    RenderOptions,
    section,
)
from fairsect.reporting import sentences
from fairsect.reporting.findings import ScoreReading
from fairsect.reporting.measures import READINGS, key_to, measure_of

# MERGED from render.sections.scores_in_short:
# The panel of meta-metrics at one line each, with a word on whether each is beyond noise.


def _intro(_: Audit) -> Blocks:
    yield Paragraph(
        "A score folds all the subgroups into one number. There is no single right way to do that, "
        "so each measure, or meta-metric, cares about something else."
    )


@section("The scores", intro=_intro)
def scores_in_short(audit: Audit, options: RenderOptions) -> Blocks:
    if options.is_full_text:
        return
    if compares_models(audit):
        yield from _of_models(audit.comparisons[0], audit, options)
    results = [r for r in summary_results(audit) if any(s.value is not None for s in r.scores)]
    if not results:
        return
    headers = ["meta-metric (0 is equal)", *(_header(result, audit) for result in results)]
    if len(results) == 1:
        headers += [interval_header(audit), "noise floor"]
    named = {score.meta: (score, result) for result in results for score in result.scores}
    rows = [
        TextRow([_name(score, result, options), *_cells(meta, results)])
        for meta, (score, result) in named.items()
    ]
    yield TextTable(headers, rows)
    key = key_to({reading_of(score, result) for result in results for score in result.scores})
    if len(results) == 1 and any(score.noise_floor is not None for score in results[0].scores):
        key += " The noise floor is what a fair model would typically score."
    reasons = dict.fromkeys(s.undefined for r in results for s in r.scores if s.undefined)
    if words := join_sentences(
        [key, *(f"A score is undefined because {reason}." for reason in reasons)]
    ):
        yield Paragraph(Span(words, "soft"), attached=True)


def _header(result: Result, audit: Audit) -> str:
    parts = (
        result.model * shares_metric_with_other_models(result, audit),
        result.metric if getattr(result.base_metric, "column", None) else result.base_metric.words,
        f"class {result.class_}" * (result.class_ is not None),
        " / ".join(map(str, result.stratum.values())),
    )
    return ", ".join(filter(None, parts))


def _name(score: Score, result: Result, options: RenderOptions) -> Words:
    if not options.is_page:
        return score.meta
    name = capitalised(measure_of(score, result.base_metric).name.removeprefix("the "))
    return f"{name} ", Span(f"({score.meta})", "soft")


def _cells(meta: str, results: Sequence[Result]) -> list[Words]:
    cells: list[Words] = []
    for result in results:
        score = next((each for each in result.scores if each.meta == meta), None)
        if score is None:
            cells.append("")
            continue
        reading = reading_of(score, result)
        word = Span(READINGS[reading], "flag" if reading is ScoreReading.REAL else "soft")
        cells.append((word, " " * bool(word.text), format_number(score.value)))
        if len(results) == 1:
            floor = "" if score.noise_floor is None else format_number(score.noise_floor)
            cells += [format_score_interval(score.interval), floor]
    return cells


def _of_models(comparison: ModelComparison, audit: Audit, options: RenderOptions) -> Blocks:
    """Under each meta-metric, which model scores best, and whether any lead is beyond noise."""
    rows, result = [], next(r for r in audit.results if r.topic_key == comparison.topic_key)
    for ranking in rankings_in(audit, comparison):
        meta, scores = ranking.meta, scores_by_model(audit, comparison, ranking.meta)
        ranks = {
            m: rank for m, rank in ranking.ranks.items() if rank and m not in comparison.constant
        }
        if not ranks:
            continue
        winners = [model for model, rank in ranks.items() if rank == min(ranks.values())]
        values = [scores[model].value or 0 for model in ranks]
        leads = [e for e in edges_in([comparison]) if e.meta == meta and e.fairer in winners]
        beaten = sorted({edge.than for edge in leads if not edge.levels_down})
        if beaten:
            lead = counted(len(beaten), "model") if beaten[1:] else beaten[0]
        elif leads:
            lead = "may level down" if leads[0].needs_direction else "levels down"
        else:
            lead = "untested" if is_untested(audit) else "none"
        best = join_words(winners) if len(winners) < 3 else f"{len(winners)} tie"
        cells = [best, format_number(min(values)), format_number(max(values)), lead]
        rows.append(TextRow([_name(next(iter(scores.values())), result, options), *cells]))
    if rows:
        headers = [f"meta-metric, {result.base_metric.words}", "lowest", "its score", "highest"]
        yield TextTable([*headers, "clearly beats"], rows)


# MERGED from render.sections.score_panel:
# Each meta-metric's score, with its interval, its noise floor and the subgroups behind it.


def _intro_score_panel(audit: Audit) -> Blocks:
    if audit.uncertainty != "none":
        yield Paragraph(
            (
                "Chance alone lifts scores above 0: the ",
                Span("noise floor", "strong"),
                " is what a perfectly fair model would typically score on this many people. A gap "
                "is called real where the interval leaves out 0.",
            )
        )


@result_section("Every score", intro=_intro_score_panel)
def score_panel(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    if pattern := " ".join(sentences.pattern_sentences(result)):
        yield Paragraph(pattern)
    if not result.scores:
        return
    reasons = {score.undefined for score in result.scores}
    if len(reasons) == 1 and (reason := reasons.pop()):
        yield Paragraph(f"Every score is undefined, because {reason}.")
        return
    if options.is_page and any(score.value is not None for score in result.scores):
        yield _chart(result)
    rows = [_row(score, result, options) for score in result.scores]
    yield TextTable(["meta-metric", "score", interval_header(audit), "noise floor"], rows)
    if key := key_to({reading_of(score, result) for score in result.scores}):
        yield Paragraph(Span(key, "soft"), attached=True)
    for remark in sentences.wide_interval_sentences(result, result.scores):
        yield Paragraph(Span(remark, "soft"))


@section("What the scores measure")
def glossary(audit: Audit, options: RenderOptions) -> Blocks:
    meanings = {score.meta: score.description for r in audit.every_result for score in r.scores}
    if any(result.subsets for result in audit.results):
        meanings["epsilon, gamma, impact"] = (
            "differential-fairness, subgroup-fairness, and the lowest impact ratio."
        )
    if audit.pooled:
        meanings["adjusted"] = "What a subgroup would have with everyone's mix of the strata."
    if audit.uncertainty != "none":
        meanings["noise floor"] = "What a fair model would typically score on these sizes."
    if not options.is_page:
        yield Heading("What the scores measure (0 is parity)")
    yield Definitions(meanings)


def _chart(result: Result) -> Chart:
    from fairsect.analyses.audit.charts import meta_scores

    return Chart(
        partial(meta_scores, result),
        "Each row has its own scale, so compare a dot with its own line and cross, and not with "
        "other rows. An arrow runs to infinity.",
    )


def _row(score: Score, result: Result, options: RenderOptions) -> TextRow:
    cells = [
        score.meta,
        format_number(score.value),
        ("about " if options.is_page else "~ ") * (score.interval_basis == "approximate")
        + format_score_interval(score.interval),
        "" if score.noise_floor is None else format_number(score.noise_floor),
    ]
    reading = reading_of(score, result)
    word = capitalised(READINGS[reading])
    lead = Span(word and f"{word}. ", "flag" if reading is ScoreReading.REAL else "strong")
    return TextRow(cells, (lead, " ".join(sentences.score_driver_sentences(score))))
