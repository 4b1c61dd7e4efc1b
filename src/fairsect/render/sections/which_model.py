"""Several models: one table, and which to choose or whether the new one is less fair."""

import math
from collections.abc import Iterator
from dataclasses import replace

from fairsect._core.text import counted
from fairsect.auditing.comparison_results import ModelComparison
from fairsect.auditing.results import Audit, Finding, Result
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
from fairsect.render.concluding.conclusions import RuleStanding, clear_findings
from fairsect.render.concluding.model_choice import (
    advised_meta,
    against_baseline,
    calibration_conflict,
    choose,
    edges_in,
    incomplete_models,
    is_untested,
    results_in,
    rule_standings,
    strata_by_pair,
    tempting_by_loss,
)
from fairsect.render.concluding.risk_findings import calibration_leads
from fairsect.render.concluding.selection import (
    compares_models,
    is_about_calibration,
    scores_by_model,
)
from fairsect.render.sections import Room, section
from fairsect.render.wording import baseline_answer, models_answer, sentences
from fairsect.render.wording.answer import KeyPoint, said, sentence, stance
from fairsect.render.wording.audit_answer import assumed_direction
from fairsect.render.wording.measures import measure_of
from fairsect.render.wording.notation import joined, percent, value_of, who
from fairsect.render.wording.phrases import capitalised, phrases

MOST_MODELS, MOST_TOPICS = 12, 4
_STANDINGS: dict[RuleStanding, Words] = {
    "breach": Span("breach", "flag"),
    "adverse impact": Span("at risk", "flag"),
    "inconclusive": "unclear",
    "met": "met",
}


@section("", Audit, place=8)
def which_model(audit: Audit, room: Room) -> Blocks:
    if is_about_calibration(audit) and not any(each.baseline for each in audit.comparisons):
        return
    if compares_models(audit):
        yield _answer(audit, room)
    elif audit.pooled_comparisons:
        card = _answer(_as_if_unstratified(audit), room, says_who_is_behind=False)
        same = f"Like for like, with the same {joined(audit.control)}"
        yield replace(card, title=f"{same}: {card.title}")


def _as_if_unstratified(audit: Audit) -> Audit:
    """With the pooled results in place of the strata's."""
    results, comparisons = audit.pooled or (), audit.pooled_comparisons or ()
    return replace(audit, results=results, comparisons=comparisons, pooled=None, control=())


def _answer(audit: Audit, room: Room, *, says_who_is_behind: bool = True) -> Card:
    first, standings = audit.comparisons[0], rule_standings(audit.results)
    if named := incomplete_models(audit):
        headline = "The models cannot be compared: they do not cover the same people."
        points = list(models_answer.incomplete_points(named, room.telling))
    elif conflict := calibration_conflict(audit):
        headline, named = (
            models_answer.conflict_headline(conflict),
            [conflict.calibrated, conflict.rival],
        )
        points = [
            *models_answer.conflict_points(conflict, audit),
            *models_answer.harms(named, audit, room.telling),
            models_answer.decide(room.telling),
        ]
    elif first.baseline:
        headline, points, named = _against(first.baseline, audit, room)
        if breach := models_answer.all_breach(standings, audit):
            headline += f" {sentence(breach)}"
    else:
        choice = choose(audit)
        headline, named = models_answer.headline(choice, audit, standings), choice.offered
        points = [
            *models_answer.reasons(choice, audit),
            *models_answer.levelling_down(tempting_by_loss(audit, named), audit, named),
            *models_answer.harms(named[: room.most(2, page=4)], audit, room.telling),
            *models_answer.not_ruled_out(named, audit),
            models_answer.next_step(choice, audit, room.telling),
        ]
    # On a page the other base metrics come after the next step, which must be on the first screen.
    behind = list(_who_is_behind(audit, room)) if says_who_is_behind else []
    before = 1 if room.is_page else len(behind)
    points[-1:-1] = _assumed_direction(audit, named, room)
    points = [*points[:-1], *behind[:before], points[-1], *behind[before:]]
    if not first.base_metric.is_rate and (audit.every_cutoff or calibration_leads(audit)):
        # Another card has the answer and the next step, and this one must not seem to overrule it.
        headline = f"As to {first.base_metric.words} alone: {headline}"
        points = [point for point in points if point.label != "Next"]
    small = [*models_answer.legend(first, audit, standings.values()), *_caveats(audit, room)]
    blocks: list[Block] = [
        _table(first, audit, room, named),
        Paragraph(Span(said(small), "soft")),
        Bullets([point.words for point in points]),
    ]
    return Card(
        headline, blocks, "alert" if any(r.conclusion == "gap" for r in audit.results) else None
    )


@section("The models under the other figures", Audit, place=12)
def other_tables(audit: Audit, room: Room) -> Blocks:
    if compares_models(audit) and room.is_page and not is_about_calibration(audit):
        for comparison in audit.comparisons[1:MOST_TOPICS]:
            yield Heading(capitalised(phrases(audit, comparison).measure), minor=True)
            yield _table(comparison, audit, room, [])


@section("", Audit, place=9)
def stratum_by_stratum(audit: Audit, room: Room) -> Blocks:
    """The pooled difference can hide what single strata show."""
    if not audit.comparisons or compares_models(audit) or is_about_calibration(audit):
        return
    control, pairs = joined(audit.control), strata_by_pair(audit)
    strata = len({tuple(each.stratum.values()) for each in audit.comparisons})
    found = [
        f"{worse} is clearly less fair than {fairer} for {n:,} of {strata:,} values of {control}"
        for (worse, fairer), n in pairs.most_common()
    ]
    if audit.pooled_comparisons:
        if found:
            alone = f"Taking each {control} by itself, and not allowing for their number"
            yield Paragraph(f"{alone}: {room.telling.listed(found)}. See {room.elsewhere}.")
        return
    headline = found[0] if found else f"Within each {control}, no model is clearly the fairer"
    if is_untested(audit):
        headline = "The differences between the models are untested"
    points = [KeyPoint("Also", f"{room.telling.listed(found[1:])}.")] * (len(found) > 1)
    points.append(
        KeyPoint(
            "Bear in mind",
            f"The models are set against each other only within each {control}, not allowing for "
            f"the number of those (see {room.elsewhere}). For one choice among them, audit all the "
            "people together.",
        )
    )
    yield Card(f"{headline}.", [Bullets([point.words for point in points])])


def _against(baseline: str, audit: Audit, room: Room) -> tuple[str, list[KeyPoint], list[str]]:
    others = against_baseline(audit, baseline)
    shown = others[: room.most(3, page=6)]
    points = [
        point
        for other in shown
        for point in baseline_answer.changes(other, audit, room.telling, is_alone=len(others) == 1)
    ]
    if hidden := others[len(shown) :]:
        worse = sum(other.is_step_back for other in hidden)
        more = f"{worse or 'none'} clearly less fair. See {room.elsewhere}."
        points.append(KeyPoint(counted(len(hidden), "more model"), capitalised(more)))
    intervals = (change.interval for topic in audit.comparisons for change in topic.differences)
    if not edges_in(audit.comparisons) and any(i and not i[0] <= 0 <= i[1] for i in intervals):
        doubt = "An interval leaves out 0, but among this many figures luck could give that."
        points.append(KeyPoint("How sure", doubt))
    points += models_answer.levelling_down(tempting_by_loss(audit), audit)
    fairer = [other.model for other in shown if other.is_step_forward]
    points += models_answer.harms(fairer, audit, room.telling)
    points += models_answer.not_ruled_out([other.model for other in shown], audit)
    points.append(baseline_answer.next_step(others, baseline, audit, room.telling))
    named = [baseline, *(other.model for other in shown)]
    return baseline_answer.headline(others, baseline, audit), points, named


def _who_is_behind(audit: Audit, room: Room) -> Iterator[KeyPoint]:
    alarming = {result.topic_key for result in audit.results if result.conclusion == "gap"}
    in_turn = sorted(audit.comparisons, key=lambda each: each.topic_key not in alarming)
    shown = in_turn[: room.most(MOST_TOPICS)]
    found = [said(models_answer.who_is_behind(each, audit, room.telling)) for each in shown]
    labels = ("Who is behind", "Also behind")
    if any(result.conclusion == "gap" and not result.worse for result in audit.results):
        labels = ("Who stands out", "Also")
    for place, words in enumerate(filter(None, found)):
        yield KeyPoint(labels[bool(place)], words)
    if not any(found) and not is_untested(audit):
        yield KeyPoint(labels[0], "No group is clearly behind under any of the models.")
    if hidden := in_turn[len(shown) :]:
        gaps = sum(each.topic_key in alarming for each in hidden)
        more = f"{counted(len(hidden), 'more comparison')}, {gaps or 'none'} with a clear gap"
        yield KeyPoint("Not shown", f"{more} (see {room.elsewhere}).")
    for reason in dict.fromkeys(result.unjudged for result in audit.results if result.unjudged):
        yield KeyPoint("Not judged", f"Error rates cannot be judged, because {reason}.")


def _assumed_direction(audit: Audit, named: list[str], room: Room) -> Iterator[KeyPoint]:
    """With the other end under a model that the answer names."""
    sided = [result for result in audit.results if result.worse and phrases(audit, result).stance]
    for result in sorted(sided, key=lambda result: result.model not in named[-1:])[:1]:
        yield from assumed_direction(result, audit, room.telling)


def _caveats(audit: Audit, room: Room) -> Iterator[str]:
    first = audit.comparisons[0]
    stances = (stance(phrases(audit, each), room.telling) for each in audit.comparisons)
    # An assumed direction is a point of the answer, and an unknown one stands above it.
    if audit.direction in ("adverse", "favourable"):
        yield next(filter(None, stances), "")
    yield from sentences.unmentioned(next(iter(results_in(audit, first).values())))


def _table(comparison: ModelComparison, audit: Audit, room: Room, named: list[str]) -> TextTable:
    """The most accurate first. Of too many, those that the answer `named` are kept."""
    results, is_first = results_in(audit, comparison), comparison is audit.comparisons[0]
    scores = scores_by_model(audit, comparison, advised_meta(audit, comparison))
    deciding = [result for result in audit.results if result.model not in comparison.constant]
    standings = rule_standings(deciding) if is_first else {}
    models = sorted(results, key=lambda model: -(comparison.accuracy[model] or 0))
    kept = sorted(models, key=lambda model: model not in named)[: room.most(MOST_MODELS, page=20)]

    is_singled_out = not comparison.baseline and len(named) < len(models)

    def row(model: str) -> TextRow:
        shares = comparison.accuracy[model], comparison.share_selected[model]
        cells: list[Words] = [
            model + " (baseline)" * (model == comparison.baseline),
            *(percent(share) if is_first and share is not None else "" for share in shares),
            _clearest_gap(results[model]),
            _STANDINGS[standings[model]] if model in standings else "",
            measure_of(scores[model], comparison.base_metric).number(scores[model].value),
        ]
        return TextRow(cells, strong=is_singled_out and model in named)

    rows = [*(row(model) for model in models if model in kept), *room.more_rows(kept, models)]
    headers = ["model", "accuracy", "selected", "group that stands out", "80% rule", "score"]
    return TextTable(headers, rows)


def _clearest_gap(result: Result) -> str:
    def strength(finding: Finding) -> float:
        return abs(finding.difference) * math.sqrt(result.subgroup(finding.key).people or 0)

    if finding := max(clear_findings(result), key=strength, default=None):
        value = value_of(result.base_metric, result.subgroup(finding.key).value)
        return f"{who(finding.key)} at {value}"
    most = result.most_affected
    if most and most.clear:
        return f"{who(most.key)} at {percent(most.value)}"
    if result.is_all_classes:
        return ""
    return {"gap": "no single one", "no_clear_gap": "none clear"}.get(result.conclusion, "untested")
