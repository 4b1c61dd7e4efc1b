"""The answer for several models: which to choose, and who is behind under them."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from fairsect._core.text import counted
from fairsect.analyses.comparison.choice import (
    CalibrationConflict,
    ChoiceKind,
    Edge,
    ModelChoice,
    advised_meta,
    clearly_behind,
    edges_in,
    less_accurate_than,
    nearly_constant_leads,
    possible_lead,
    results_in,
    rule_standings,
    tempting_by_loss,
)
from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison, scores_by_model
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores import calibration_answer
from fairsect.analyses.scores.findings import calibration_by_model
from fairsect.auditing.results import Result, Subgroup
from fairsect.metrics.rates import SELECTION_RATE
from fairsect.render.answer import KeyPoint, join_sentences, sentence
from fairsect.render.notation import (
    format_count,
    format_percent,
    format_value,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    RenderOptions,
)
from fairsect.reporting.findings import (
    FourFifthsStatus,
    clear_most_affected,
    first_adverse_impact,
    standouts,
)
from fairsect.reporting.measures import Measure, measure_of
from fairsect.reporting.phrases import (
    among_clause,
    disparity_clause,
    next_step_without_gap,
    phrases_for,
)
from fairsect.reporting.sentences import (
    FOUR_FIFTHS_REQUIREMENT,
    excess_phrase,
    widest_not_ruled_out,
)

MOST_NAMED = 5


def headline(
    choice: ModelChoice, audit: ComparisonAudit, standings: dict[str, FourFifthsStatus]
) -> str:
    model, rival, count = choice.model, choice.rival, len(audit.comparisons[0].accuracy)
    undecided = "which model is best"
    if 1 < len(choice.shortlist) < min(count, MOST_NAMED):
        undecided = f"which of {join_words(choice.shortlist)} is best"
    answer = {
        ChoiceKind.NOTHING_TO_RANK: "The models cannot be ranked.",
        ChoiceKind.UNTESTED: "The models' differences are untested, so none is recommended.",
        ChoiceKind.ONLY_ONE_DECIDES: f"Only {model} tells people apart.",
        ChoiceKind.ONE: f"Of the {count:,} models, {model} is the best choice.",
        ChoiceKind.ANY: f"The data cannot tell {undecided}.",
        ChoiceKind.ACCURACY_OR_FAIRNESS: f"Choose between accuracy ({model}) and "
        f"fairness ({rival}).",
        ChoiceKind.ONE_MEASURE_OR_ANOTHER: f"Choose which gap matters more: {model} narrows one, "
        f"and {rival} another.",
    }[choice.kind]
    if breach := all_breach(standings, audit):
        return f"{answer} But {breach}."
    if not rival and standings.get(model) == "breach":
        return f"{answer} But it breaches the 80% rule."
    return answer


def conflict_headline(conflict: CalibrationConflict) -> str:
    return (
        f"Choose between calibration ({conflict.calibrated}) and {conflict.ahead_in} "
        f"({conflict.rival}): the data recommends neither."
    )


def conflict_points(conflict: CalibrationConflict, audit: ComparisonAudit) -> Iterator[KeyPoint]:
    """What speaks for either model."""
    by_model, rival = calibration_by_model(audit), conflict.rival
    better = by_model[conflict.calibrated]
    standing = "is off by less" if better.is_off else "shows no clear error"
    wrong = calibration_answer.calibration_headline(by_model[rival], audit, names_model=True)
    yield KeyPoint("Calibration", f"{wrong} The score “{better.model}” {standing}.")
    if conflict.edge and conflict.edge.levels_down:
        yield from levelling_down([conflict.edge], audit)
    elif conflict.edge:
        yield KeyPoint("Parity", f"{rival} is {clearly_fairer(conflict.edge, audit)}.")
    elif conflict.ahead_in == "parity":
        yield KeyPoint(
            "Parity", f"{rival} meets the 80% rule, which {conflict.calibrated} breaches."
        )
    else:
        accuracy = audit.comparisons[0].accuracy
        ahead, behind = (format_percent(accuracy[model]) for model in (rival, conflict.calibrated))
        yield KeyPoint("Accuracy", f"{rival} is right {ahead} of the time, against {behind}.")
    if conflict.ahead_in == "parity":
        why = "Where outcomes differ between subgroups, a score that is right for each selects them"
        yield KeyPoint("Why", f"{why} at different rates, and equal rates can hide a wrong score.")


def incomplete_points(models: Sequence[str], options: RenderOptions) -> Iterator[KeyPoint]:
    yield KeyPoint(
        "Why",
        f"Clearly more values are missing under {join_at_most(models, MOST_NAMED)} than under another "
        "model, in at least one subgroup. That alone can make it look fairer or more accurate.",
    )
    how = options.hint("--where 'COLUMN!='")
    yield KeyPoint(
        "Next",
        "Supply the missing values or, if they are missing at random, keep only the rows that "
        f"every model covers{how}.",
    )


def decide(options: RenderOptions) -> KeyPoint:
    how = options.hint("fairsect advise")
    return KeyPoint("Next", f"Decide which matters more, and record why{how}.")


def all_breach(standings: dict[str, FourFifthsStatus], audit: ComparisonAudit) -> str:
    breaching = [model for model, standing in standings.items() if standing == "breach"]
    if len(breaching) < len(audit.comparisons[0].accuracy):
        return ""
    return f"{'both' if len(breaching) == 2 else 'all of them'} breach the 80% rule"


def reasons(choice: ModelChoice, audit: ComparisonAudit) -> Iterator[KeyPoint]:
    """Why that model or, where the reader must choose, what follows from each answer."""
    first, model, rival = audit.comparisons[0], choice.model, choice.rival
    if choice.kind is ChoiceKind.ONE:
        yield KeyPoint("Why", join_sentences(_why_one(choice, audit)))
    elif choice.kind is ChoiceKind.ANY:
        yield KeyPoint("Why", join_sentences(_why_none(choice, audit)))
    elif rival:
        if choice.edge:
            yield KeyPoint(
                f"If {measure(choice.edge, audit).name} matters more", _take(choice.edge, audit)
            )
        else:
            accurate, other = (format_percent(first.accuracy[name]) for name in (model, rival))
            yield KeyPoint(
                "If accuracy matters more", f"Choose {model}: {accurate} against {other}."
            )
        if edge := choice.rivals_edge:
            what = measure(edge, audit).name if choice.edge else "fairness"
            yield KeyPoint(f"If {what} matters more", _take(edge, audit))
        else:
            yield KeyPoint("If the 80% rule must hold", f"Choose {rival}, which meets it.")
    if lead := next(iter(first.accurate_by_missing_more), None):
        yield KeyPoint(
            "Accuracy misleads here",
            f"{lead.model} is more accurate than {lead.than}, but misses more of the rarer "
            f"outcome. Giving everyone one decision would be at least as accurate as {lead.than}, "
            "so that lead played no part. Weigh what each kind of error costs.",
        )
    for fairer, than in nearly_constant_leads(audit)[:1]:
        yield KeyPoint(
            "Smaller gaps mislead here",
            f"{fairer} gives almost everyone the same decision, which narrows most gaps by itself. "
            f"So its lead in fairness over {than} played no part.",
        )
    if first.constant:
        idle = f"{join_words(first.constant)} {'give' if first.constant[1:] else 'gives'} everyone"
        yield KeyPoint("Set aside", f"{idle} the same decision, which is equal but useless.")
    if first.unscored:
        yield KeyPoint("Set aside", f"No score is defined for {join_words(first.unscored)}.")


def _why_one(choice: ModelChoice, audit: ComparisonAudit) -> Iterator[str]:
    first, model = audit.comparisons[0], choice.model
    accuracy, beaten = first.accuracy.get(model), less_accurate_than(model, audit)
    if len(beaten) == len(first.accuracy) - 1:
        yield f"It is clearly the most accurate ({format_percent(accuracy)})."
    elif beaten:
        others = join_at_most(beaten, MOST_NAMED)
        yield f"At {format_percent(accuracy)}, it is clearly more accurate than {others}."
    elif accuracy is None:
        yield "Accuracy could not be checked."
    else:
        yield "Accuracy does not settle it."
    if choice.edge:
        yield f"It is {clearly_fairer(choice.edge, audit)}."
    elif len(beaten) < len(first.accuracy) - 1 and _alone_meets_rule(model, audit):
        yield "It meets the 80% rule, which another breaches."
    if any(than == model for _, than in nearly_constant_leads(audit)):
        yield "No other has a lead in fairness that counts."
    elif any(edge.than == model for edge in tempting_by_loss(audit, [model])):
        yield "Levelling down aside, no other is clearly fairer."
    elif lead := _possible_lead(choice, audit):
        yield f"No other is clearly fairer, but one could be, by up to {lead}."
    else:
        yield "No other is clearly fairer."


def _alone_meets_rule(model: str, audit: ComparisonAudit) -> bool:
    standings = rule_standings(audit.results)
    return standings.get(model) == "met" and "breach" in standings.values()


def _why_none(choice: ModelChoice, audit: ComparisonAudit) -> Iterator[str]:
    first = audit.comparisons[0]
    aside = "levelling down aside" if tempting_by_loss(audit, choice.shortlist) else ""
    is_unchecked = all(accuracy is None for accuracy in first.accuracy.values())
    if first.accurate_by_missing_more or nearly_constant_leads(audit):
        yield sentence(aside, "none has a clear advantage over the rest")
        if is_unchecked:
            yield "Accuracy could not be checked."
    elif is_unchecked:
        yield sentence(aside, "no model is clearly the fairest, and accuracy could not be checked")
    else:
        yield sentence(aside, "none is clearly ahead of the rest in accuracy or in fairness")
    if lead := _possible_lead(choice, audit):
        yield f"That does not make them equally fair: their scores could differ by up to {lead}."
    else:
        yield "That does not make them equally fair."
    not_beaten = {*choice.shortlist, *first.constant, *first.unscored}
    if beaten := [model for model in first.accuracy if model not in not_beaten]:
        yield f"Clearly less accurate or less fair: {join_at_most(beaten, MOST_NAMED)}."


def _possible_lead(choice: ModelChoice, audit: ComparisonAudit) -> str:
    """The most by which the table's score could favour another model than those offered."""
    first = audit.comparisons[0]
    meta = advised_meta(audit, first)
    lead = possible_lead(first, meta, choice.offered)
    if lead is None or not 0 < lead < math.inf:
        return ""
    score = next(iter(scores_by_model(audit, first, meta).values()))
    return measure_of(score, first.base_metric).amount(lead)


def _take(edge: Edge, audit: ComparisonAudit) -> str:
    return f"Choose {edge.fairer}. It is {clearly_fairer(edge, audit)}."


def measure(edge: Edge, audit: ComparisonAudit) -> Measure:
    score = scores_by_model(audit, edge.comparison, edge.meta)[edge.fairer]
    return measure_of(score, edge.comparison.base_metric)


def clearly_fairer(edge: Edge, audit: ComparisonAudit) -> str:
    scores, by = scores_by_model(audit, edge.comparison, edge.meta), measure(edge, audit)
    own, other = scores[edge.fairer].value, scores[edge.than].value
    figure = phrases_for(audit, edge.comparison).figure
    is_tabled = edge.comparison is audit.comparisons[0]
    return (
        f"clearly fairer than {edge.than}: {f'in {figure}, ' * (not is_tabled)}{by.name} is "
        f"{by.amount(own, beside=other)} against {by.number(other, beside=own)}"
    )


def levelling_down(
    edges: Sequence[Edge], audit: ComparisonAudit, offered: Sequence[str] = ()
) -> Iterator[KeyPoint]:
    """The first in full, and the other models by name."""
    if not edges:
        return
    edge, others = edges[0], [edge.fairer for edge in edges[1:]]
    results, metric = results_in(audit, edge.comparison), edge.comparison.base_metric
    after, before = (
        format_value(metric, results[name].overall) for name in (edge.fairer, edge.than)
    )
    if edge.needs_direction:
        lead = (
            f"{edge.fairer} scores better than {edge.than}, with every clear change going one way. "
            "Whether that helps people or levels them down depends on whether the decision is good "
            "for them, so it played no part in this answer."
        )
    else:
        counts = (
            "played no part in this answer"
            if edge.fairer in offered
            else "is no reason to choose it"
        )
        lead = (
            f"{edge.fairer} scores better than {edge.than} only because people are worse off under "
            f"it, so that {counts}."
        )
    sentences = [
        lead,
        sentence(f"{phrases_for(audit, edge.comparison).figure} is {after} against {before}"),
    ]
    if others:
        sentences.append(f"The same goes for {join_at_most(others, MOST_NAMED)}.")
    label = "Perhaps levelling down" if edge.needs_direction else "Levelling down"
    yield KeyPoint(label, join_sentences(sentences))


def harms(
    models: Sequence[str], audit: ComparisonAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The subgroups that each of these models clearly leaves behind, with their figures."""
    for model in models:
        sentences: list[str] = []
        for result in (result for result in audit.results if result.model == model):
            words = phrases_for(audit, result)
            if behind := clearly_behind(result):
                named = [_with_figures(subgroup, result, audit) for subgroup in behind]
                overall = format_value(result.base_metric, result.overall)
                listed = (
                    replace(options, name_limit=options.name_limit and 1) if sentences else options
                )
                sentences.append(
                    sentence(f"{words.figure} is {overall} overall, but {listed.listed(named)}")
                )
        if sentences:
            label = f"Clearly behind other groups under {model}"
            yield KeyPoint(label, join_sentences(sentences[: options.name_limit]))


def _with_figures(subgroup: Subgroup, result: Result, audit: ComparisonAudit) -> str:
    value, name = format_value(result.base_metric, subgroup.value), subgroup_name(subgroup.key)
    is_counted = result.base_metric.is_rate and not (audit.weighted or audit.cluster)
    if is_counted and subgroup.value in (0, 1) and not isinstance(result, PooledResult):
        return f"{format_count(subgroup.numerator)} of {format_count(subgroup.people)} for {name}"
    return f"{value} for {name}"


def who_is_behind(
    comparison: ModelComparison, audit: ComparisonAudit, options: RenderOptions
) -> Iterator[str]:
    """Every model with a finding is named, so that none looks clean for being left out."""
    results, words = results_in(audit, comparison), phrases_for(audit, comparison)
    by_clause: dict[str, list[Result]] = {}
    for result in results.values():
        if found := standouts(result):
            clause = ", and ".join(
                disparity_clause(words, group.key, group.side) for group in found
            )
        elif (group := first_adverse_impact(result)) and result.worse:
            clause = disparity_clause(words, group.key, result.worse)
        elif result.conclusion == "gap":
            clause = f"the subgroups differ in {words.share}"
        else:
            continue
        by_clause.setdefault(clause, []).append(result)
    ordered = sorted(by_clause.items(), key=lambda item: -len(item[1]))
    for place, (clause, own) in enumerate(ordered[: options.name_limit]):
        models = [result.model for result in own]
        others, under = [model for model in results if model not in models], _names(models, options)
        if len(others) < min(len(models) - 1, 4) or not others:
            under = "every model" + f" but {join_words(others)}" * bool(others)
        clause += _how_many(own, audit)
        yield sentence(among_clause(words) * (not place), f"under {under}", clause)
    if rest := [r.model for _, own in ordered[len(ordered[: options.name_limit]) :] for r in own]:
        yield f"Other groups stand out under {_names(rest, options)}."


def _names(models: Sequence[str], options: RenderOptions) -> str:
    if options.name_limit is None or len(models) <= 8:
        return join_words(models)
    return f"{counted(len(models), 'model')} (see {options.elsewhere})"


def _how_many(results: Sequence[Result], audit: ComparisonAudit) -> str:
    excess = [most.excess for result in results if (most := clear_most_affected(result))]
    if len(excess) < len(results) or audit.weighted or round(min(excess)) < 1:
        return ""
    words, side = phrases_for(audit, results[0]), results[0].worse
    if words.counts_a_negative:  # The clause before it is about the opposite outcome.
        side = "lower" if side == "higher" else "higher"
    least = f"{round(min(excess)):,} to " * (round(min(excess)) < round(max(excess)))
    most_of_all = excess_phrase(max(excess), side, words, rows=bool(audit.cluster))
    return f": {least}{most_of_all} than at the overall rate"


def not_ruled_out(models: Collection[str], audit: ComparisonAudit) -> Iterator[KeyPoint]:
    """How large a gap remains possible, where none is clear under any of these models."""
    results = [result for result in audit.results if result.model in models]
    unclear = [result for result in results if result.conclusion == "no_clear_gap"]
    if unclear and not any(result.conclusion == "gap" for result in results):
        point = widest_not_ruled_out(unclear, audit)
        yield replace(point, label=f"{point.label} under {join_at_most(list(models), MOST_NAMED)}")


def next_step(choice: ModelChoice, audit: ComparisonAudit, options: RenderOptions) -> KeyPoint:
    results = [result for result in audit.results if result.model in choice.offered]
    gaps = [result for result in results if result.conclusion == "gap"]
    with_gaps = join_at_most(list(dict.fromkeys(result.model for result in gaps)), MOST_NAMED)
    if choice.kind in (ChoiceKind.NOTHING_TO_RANK, ChoiceKind.UNTESTED):
        step = "Do not choose on these figures alone."
    elif any(edge.needs_direction for edge in edges_in(audit.comparisons)):
        step = state_the_direction(options)
    elif choice.rival:
        return decide(options)
    elif gaps:
        step = f"A gap remains under {with_gaps}. Review or correct it before use."
    elif any(result.gap_allowed is not None for result in results):
        return next_step_without_gap()
    else:
        step = "Take these figures as proof of neither a gap nor its absence."
    return KeyPoint("Next", step)


def state_the_direction(options: RenderOptions) -> str:
    how = options.hint("--favourable or --adverse")
    return f"Say whether the decision is good or bad for the person{how}, and compare again."


def legend(
    comparison: ModelComparison, audit: ComparisonAudit, standings: Collection[FourFifthsStatus]
) -> Iterator[str]:
    """What the table of models holds."""
    meta = advised_meta(audit, comparison)
    score = next(iter(scores_by_model(audit, comparison, meta).values()))
    by, words = measure_of(score, comparison.base_metric), phrases_for(audit, comparison)
    figure, selected = words.figure, replace(words, metric=SELECTION_RATE).figure
    if any(share is not None for share in comparison.share_selected.values()):
        yield f"Selected is {selected}."
        figure = "that share" if figure == selected else figure
    yield f"The group is the one that most surely stands out in {figure}, with its own figure."
    yield f"The score is {by.name}{', in points' * by.in_points}. Lower is fairer."
    if standings:
        yield f"The 80% rule asks that each subgroup gets {FOUR_FIFTHS_REQUIREMENT}."
    if "adverse impact" in standings:
        yield "At risk means a real gap that may be a breach."
