"""The panel of meta-metrics at one line each, with a word on whether each is beyond noise."""

from collections.abc import Sequence

from fairsect._core.text import counted
from fairsect.auditing.comparison_results import ModelComparison
from fairsect.auditing.results import Audit, Result, Score
from fairsect.render.blocks import Blocks, Paragraph, Span, TextRow, TextTable, Words
from fairsect.render.concluding.conclusions import ScoreReading, reading_of
from fairsect.render.concluding.model_choice import edges_in, is_untested
from fairsect.render.concluding.selection import (
    compares_models,
    is_one_of_several,
    leading,
    rankings_in,
    scores_by_model,
)
from fairsect.render.sections import Room, section
from fairsect.render.wording.answer import interval_header, said
from fairsect.render.wording.measures import READINGS, key_to, measure_of
from fairsect.render.wording.notation import figure, joined, score_interval
from fairsect.render.wording.phrases import capitalised


def _intro(_: Audit) -> Blocks:
    yield Paragraph(
        "A score folds all the subgroups into one number. There is no single right way to do that, "
        "so each measure, or meta-metric, cares about something else."
    )


@section("The scores", Audit, place=18, intro=_intro)
def scores_in_short(audit: Audit, room: Room) -> Blocks:
    if room is Room.EVERYTHING:
        return
    if compares_models(audit):
        yield from _of_models(audit.comparisons[0], audit, room)
    results = [r for r in leading(audit) if any(s.value is not None for s in r.scores)]
    if not results:
        return
    headers = ["meta-metric (0 is equal)", *(_header(result, audit) for result in results)]
    if len(results) == 1:
        headers += [interval_header(audit), "noise floor"]
    named = {score.meta: (score, result) for result in results for score in result.scores}
    rows = [
        TextRow([_name(score, result, room), *_cells(meta, results)])
        for meta, (score, result) in named.items()
    ]
    yield TextTable(headers, rows)
    key = key_to({reading_of(score, result) for result in results for score in result.scores})
    if len(results) == 1 and any(score.noise_floor is not None for score in results[0].scores):
        key += " The noise floor is what a fair model would typically score."
    reasons = dict.fromkeys(s.undefined for r in results for s in r.scores if s.undefined)
    if words := said([key, *(f"A score is undefined because {reason}." for reason in reasons)]):
        yield Paragraph(Span(words, "soft"), attached=True)


def _header(result: Result, audit: Audit) -> str:
    parts = (
        result.model * is_one_of_several(result, audit),
        result.metric if getattr(result.base_metric, "column", None) else result.base_metric.words,
        f"class {result.class_}" * (result.class_ is not None),
        " / ".join(map(str, result.stratum.values())),
    )
    return ", ".join(filter(None, parts))


def _name(score: Score, result: Result, room: Room) -> Words:
    if not room.is_page:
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
        cells.append((word, " " * bool(word.text), figure(score.value)))
        if len(results) == 1:
            floor = "" if score.noise_floor is None else figure(score.noise_floor)
            cells += [score_interval(score.interval), floor]
    return cells


def _of_models(comparison: ModelComparison, audit: Audit, room: Room) -> Blocks:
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
        best = joined(winners) if len(winners) < 3 else f"{len(winners)} tie"
        cells = [best, figure(min(values)), figure(max(values)), lead]
        rows.append(TextRow([_name(next(iter(scores.values())), result, room), *cells]))
    if rows:
        headers = [f"meta-metric, {result.base_metric.words}", "lowest", "its score", "highest"]
        yield TextTable([*headers, "clearly beats"], rows)
