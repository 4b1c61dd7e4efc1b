"""Word the outcome of a search for a less discriminatory alternative as an `Answer`.

The headline says whether an alternative was found, and at what cost in accuracy. The points then
compare the chosen model with the plain one on the reporting rows: the fairness score, the accuracy,
and the subgroups that gain or lose. They end with the models that were passed over, the verdict on
any limit, and the rule that made the choice. `results` decides which of these apply.
"""

from collections.abc import Iterator, Sequence

from fairsect._core.text import counted, quote
from fairsect.analyses.comparison.choice_answer import subgroups_behind
from fairsect.auditing.impact import is_below_four_fifths
from fairsect.meta.box import Interval
from fairsect.mitigation.alternatives import results
from fairsect.mitigation.alternatives.results import Alternatives, Candidate, KeptBecause, Outcome
from fairsect.render.answer import (
    Answer,
    KeyPoint,
    capitalised,
    interval_header,
    join_sentences,
    sentence,
)
from fairsect.render.blocks import Tone
from fairsect.render.notation import (
    format_change,
    format_number,
    format_percent,
    format_ratio,
    format_score_interval,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions

MORE_TREES_ADVICE = (
    "Where training missed a limit, the rounds ran out first. More trees (n_estimators) may reach "
    "it, which a lower limit will not."
)
# One sentence names at most this many models or subgroups.
_MAX_NAMED = 3
# A smaller loss of accuracy, in percentage points, would be printed as 0.0.
_SMALLEST_PRINTED_LOSS = 0.05
# Two weighted accuracies that are equal can differ by up to this many percentage points.
_ROUNDING_ERROR = 1e-9


def search_answer(record: Alternatives, options: RenderOptions) -> Answer:
    """Return the answer that opens the report of a search."""
    outcome = results.outcome_of(record)
    points = [*_model_points(record, options), *_choice_points(record)]
    return Answer(_headline(outcome, record), points, tone=_tone(outcome, record))


def impact_ratio_name(record: Alternatives) -> str:
    """Name the impact ratio, which is of the people not selected if selection is harmful."""
    return "impact ratio of those not selected" if record.adverse else "impact ratio"


def format_change_interval(interval: Interval | None) -> str:
    """Format the interval of a change in score, with enough digits to tell its ends from 0."""
    return format_score_interval(interval, limit=0)


def quoted_names(candidates: Sequence[Candidate]) -> list[str]:
    """Put the models' names in quotation marks, since a name can be a phrase."""
    return [f"“{candidate.name}”" for candidate in candidates]


def _tone(outcome: Outcome, record: Alternatives) -> Tone | None:
    """Mark the card with the verdict on the limit, unless the outcome calls for more caution."""
    verdict = None if record.at_most is None else record.verdict
    match outcome:
        case Outcome.SCORE_UNDEFINED | Outcome.CONSTANT:
            return "inconclusive"
        case Outcome.NOT_CLEARLY_FAIRER:
            return verdict or "inconclusive"
        case Outcome.LEVELS_DOWN_AMONG_SHOWN:
            return "fail" if verdict == "fail" else "alert"
        case _:
            return verdict


def _headline(outcome: Outcome, record: Alternatives) -> str:
    best = record.best
    if best is None:
        if outcome is Outcome.SCORE_UNDEFINED:
            return "No model was chosen, because the score is undefined."
        return "No candidate qualified, so none was chosen."
    match outcome:
        case Outcome.PLAIN_KEPT:
            return _plain_kept_headline(record)
        case Outcome.CONSTANT:
            return f"The chosen model, {best.name}, is as good as constant."
        case Outcome.NOT_CLEARLY_FAIRER:
            return f"The chosen model, {best.name}, is not clearly fairer than the plain one."
        case Outcome.LEVELS_DOWN_AMONG_SHOWN:
            return (
                f"The chosen model, {best.name}, has smaller gaps, but among the subgroups shown "
                "that is mostly by making people worse off."
            )
        case Outcome.SMALLER_GAPS:
            claim = f"The chosen model, {best.name}, has clearly smaller gaps"
        case _:
            claim = "A less discriminatory alternative was found"
    return sentence(claim, _cost_clause(best), _missed_limit_clause(record))


def _cost_clause(best: Candidate) -> str:
    loss = -100 * (best.accuracy_change or 0)
    if loss >= _SMALLEST_PRINTED_LOSS:
        return f"at a cost of {loss:.1f} points of accuracy"
    if loss > _ROUNDING_ERROR:
        return "at a cost of under 0.1 points of accuracy"
    return "with no loss of accuracy seen"


def _missed_limit_clause(record: Alternatives) -> str:
    if record.at_most is None or record.verdict == "pass":
        return ""
    return "but it fails the limit" if record.verdict == "fail" else "but it may not meet the limit"


def _plain_kept_headline(record: Alternatives) -> str:
    """Say why the plain model was kept. Without a limit, warn if it has a gap all the same."""
    match results.why_plain_was_kept(record):
        case KeptBecause.MOST_ACCURATE:
            return "The plain model was kept, as the most accurate that qualified."
        case KeptBecause.GAPS_WITHIN_CHANCE:
            kept = "The plain model was kept: its gaps could be chance on the choosing rows."
        case KeptBecause.OTHERS_RULED_OUT:
            kept = "The plain model was kept: no fairer model qualified."
        case KeptBecause.NONE_FAIRER:
            rows = "choosing" if record.rows.choosing else "held-out"
            kept = (
                f"The plain model was kept: on the {rows} rows, no useful model was fairer at the "
                "cost allowed."
            )
    if metrics := [result.base_metric.words for result in results.results_with_a_gap(record)]:
        return f"{kept} But the reporting rows show a clear gap in the {join_words(metrics)}."
    return kept


def _model_points(record: Alternatives, options: RenderOptions) -> Iterator[KeyPoint]:
    """Describe the chosen model on the reporting rows, or else the plain one."""
    if record.sensitive_in_features:
        yield KeyPoint(
            "Sensitive features",
            f"The features include {join_words(record.sensitive_in_features)}, so any of these "
            "models may treat people differently by that, which the law forbids in some fields.",
        )
    best = record.best
    if best is None or best is record.plain:
        yield KeyPoint("The plain model", join_sentences(_plain_model_sentences(record.plain)))
    else:
        yield KeyPoint("Fairness", join_sentences(_fairness_sentences(record, best)))
        yield KeyPoint("The cost", join_sentences(_cost_sentences(record, best)))
        if changes := join_sentences(_subgroup_change_sentences(record)):
            yield KeyPoint("Who gains and loses", changes)
    if record.audit:
        # The audit's last model is the chosen one, if there is one.
        yield from subgroups_behind([record.audit.results[-1].model], record.audit, options)
    if caveat := _direction_caveat(record):
        yield KeyPoint("Who is harmed", caveat)


def _choice_points(record: Alternatives) -> Iterator[KeyPoint]:
    """Describe the choice: the models passed over, the verdict on any limit, and the rule."""
    if ruled_out := join_sentences(_ruled_out_sentences(record)):
        yield KeyPoint("Ruled out", ruled_out)
    if other := results.fairer_unchosen_model(record):
        yield KeyPoint(
            "Not chosen",
            f"On the reporting rows, the model “{other.name}” has clearly smaller gaps: it scores "
            f"{format_number(other.score.value)}, and is {format_percent(other.accuracy)} "
            "accurate.",
        )
    if record.at_most is not None:
        label = f"The limit of {record.at_most:g} ({record.verdict})"
        yield KeyPoint(label, f"{capitalised(record.reason)}.")
    if results.more_trees_may_help(record):
        yield KeyPoint("What may help", MORE_TREES_ADVICE)
    if record.withheld:
        rows = counted(record.withheld.rows_left_out, "reporting row")
        yield KeyPoint(
            "Withheld",
            f"These figures leave out {rows} of subgroups that are too small to show. The choice "
            "and any verdict rest on everyone, and so may not follow from the figures.",
        )
    yield KeyPoint("The rule", _rule_sentences(record))


def _plain_model_sentences(plain: Candidate) -> Iterator[str]:
    """Give the plain model's figures, with the upper bound that stops them being an all-clear."""
    if plain.score.undefined:
        yield f"Its score is undefined, because {plain.score.undefined}."
        return
    score, accuracy = format_number(plain.score.value), format_percent(plain.accuracy)
    yield f"It scores {score}, and is {accuracy} accurate."
    if plain.score.interval:
        yield f"Its true score could be as high as {format_number(plain.score.interval[1])}."


def _fairness_sentences(record: Alternatives, best: Candidate) -> Iterator[str]:
    """Compare the two models' fairness scores, and their lowest impact ratios."""
    plain, change = record.plain, best.change
    scores = (
        f"With the chosen model, {best.name}, the score of unfairness goes from "
        f"{format_number(plain.score.value)} to {format_number(best.score.value)}"
    )
    if change and change.interval:
        interval = f"{interval_header(record)} {format_change_interval(change.interval)}"
        yield f"{scores}, a change of {format_change(change.value)} ({interval})."
        if change.interval_note and not best.is_clearly_fairer:
            yield f"The interval is unpaired, and so wider, because {change.interval_note}."
    else:
        yield f"{scores}."

    before, after = plain.lowest_impact_ratio, best.lowest_impact_ratio
    if before is not None and after is not None:
        yield sentence(
            f"The lowest {impact_ratio_name(record)} goes from {format_ratio(before)} to "
            f"{format_ratio(after)}",
            "which is below the 0.8 of the 80% rule" if is_below_four_fifths(after) else "",
        )


def _cost_sentences(record: Alternatives, best: Candidate) -> Iterator[str]:
    """Compare the two models' accuracy, AUC and share selected."""
    plain = record.plain
    accuracy = (
        f"Accuracy goes from {format_percent(plain.accuracy)} to {format_percent(best.accuracy)}"
    )
    if best.accuracy_change_interval:
        low, high = best.accuracy_change_interval
        accuracy += f" (a change of {100 * low:+.1f} to {100 * high:+.1f} points)"
    if results.costs_more_than_allowed(record, best):
        yield f"{accuracy}, a greater loss than the rule allowed on the choosing rows."
    else:
        yield f"{accuracy}."

    # Without an audit, the positive class is only a guess, so nobody is called "selected".
    share = "the share selected" if record.audit else f"the share of {quote(record.positive)}"
    yield (
        f"The AUC goes from {format_number(plain.auc)} to {format_number(best.auc)}, and {share} "
        f"from {format_percent(plain.selected)} to {format_percent(best.selected)}."
    )


def _subgroup_change_sentences(record: Alternatives) -> Iterator[str]:
    """Name the subgroups whose rates change significantly, and any with new adverse impact."""
    for comparison in results.searched_comparisons(record):
        metric = comparison.base_metric.words
        for changes in comparison.subgroup_changes:
            by_side = {
                "better off": changes.gained,
                "worse off": changes.lost,
                "changed": changes.moved,
            }
            for side, subgroups in by_side.items():
                named = [
                    f"{subgroup_name(subgroup.key)} ({100 * subgroup.value:+.1f})"
                    for subgroup in subgroups
                ]
                if named:
                    listed = join_at_most(named, _MAX_NAMED)
                    yield f"Clearly {side}, in points of {metric}: {listed}."

    newly_affected = [
        f"{subgroup_name(impact.key)} "
        f"({format_ratio(impact.plain_ratio)} to {format_ratio(impact.chosen_ratio)})"
        for impact in results.new_adverse_impacts(record)
    ]
    if newly_affected:
        listed = join_at_most(newly_affected, _MAX_NAMED)
        yield f"The {impact_ratio_name(record)} newly shows adverse impact for {listed}."


def _direction_caveat(record: Alternatives) -> str:
    """Say if it is unknown, or only assumed, which decision is the good one. Else return ""."""
    consequence = (
        "this report has no impact ratios, and cannot tell whether gaps close by making people "
        "worse off"
    )
    if record.audit is None:
        return (
            f"The labels do not say which class is positive, so {consequence}. "
            "Name it with pos_label."
        )
    if record.audit.direction == "unknown":
        harm = quote(record.audit.outcome_direction.harm_word or "")
        return f"{harm} sounds like a harm, so {consequence}. Give adverse=True or favourable=True."
    if record.audit.direction == "assumed":
        positive = quote(record.positive)
        return f"A prediction of {positive} is taken as good. If it is not, give adverse=True."
    return ""


def _ruled_out_sentences(record: Alternatives) -> Iterator[str]:
    """Name the models that met the rule's limits on the choosing rows, yet were ruled out."""
    if candidates := results.ruled_out_for_levelling_down(record):
        names = join_at_most(quoted_names(candidates), _MAX_NAMED)
        yield f"For narrowing the gaps mostly by making people worse off: {names}."
    if candidates := results.ruled_out_for_cost(record):
        names = join_at_most(quoted_names(candidates), _MAX_NAMED)
        yield f"For clearly costing more accuracy than allowed, on the reporting rows: {names}."


def _rule_sentences(record: Alternatives) -> str:
    """State the rule of the choice, and the rows that it was applied to."""
    conditions = []
    if record.at_most is not None:
        conditions.append(f"scores at most {record.at_most:g}")
    if record.cost_at_most is not None:
        cost = f"{100 * record.cost_at_most:.3g}"
        unit = "point" if cost == "1" else "points"
        conditions.append(f"costs at most {cost} {unit} of accuracy")
    goal = "fairest" if record.at_most is None else "most accurate"
    rule = f"Choose the {goal} that {join_words(conditions)}"
    if results.plain_is_within_chance(record):
        rule += ", if the plain model has a clear gap"

    if not record.rows.choosing:
        reporting = counted(record.rows.reporting, "held-out row")
        return f"{rule}. With one candidate, everything is judged on the same {reporting}."
    return (
        f"{rule}, going by {counted(record.rows.choosing, 'held-out row')}. The figures here are "
        f"from another {record.rows.reporting:,}, which can only rule a model out."
    )
