"""Word a `ModelChoice` or a `CalibrationConflict`, both of which `choice` decides.

The headline names the best model, a shortlist or a trade-off. The points give the reasons, the
leads that were set aside, and the subgroups that are still behind under the offered models.
`baseline_answer` uses the points at the end of this module too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairsect.analyses.comparison.choice import (
    Advantages,
    CalibrationConflict,
    ChoiceAdvice,
    ChoiceKind,
    FairnessLead,
    ModelChoice,
    accuracy_advantages,
    choice_advice,
    four_fifths_by_model,
    largest_possible_lead,
)
from fairsect.analyses.comparison.findings import (
    advised_meta,
    clearly_behind,
    levelling_down_to_mention,
)
from fairsect.analyses.comparison.results import ComparisonAudit, results_by_model, scores_by_model
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.calibration_answer import calibration_headline
from fairsect.analyses.scores.findings import calibration_by_model
from fairsect.auditing.results import Result, Subgroup
from fairsect.render.answer import KeyPoint, join_sentences, sentence
from fairsect.render.notation import (
    format_count,
    format_percent,
    format_value,
    join_at_most,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions
from fairsect.reporting.phrases import next_step_without_gap, phrases_for
from fairsect.reporting.sentences import Measure, measure_of, widest_not_ruled_out

# A sentence names this many models, and counts the rest.
MAX_MODELS_NAMED = 5
DO_NOT_CHOOSE = "Do not choose on these figures alone."


@dataclass(frozen=True)
class WordedDecision:
    """A decision in words, before answer.py adds the points common to all comparisons.

    Attributes:
        headline: The decision.
        evidence: The points that support it.
        next_step: What the reader should do.
        models: The models that the words are about.
    """

    headline: str
    evidence: Sequence[KeyPoint]
    next_step: str
    models: Sequence[str]


def word_choice(
    choice: ModelChoice, audit: ComparisonAudit, options: RenderOptions
) -> WordedDecision:
    """Word the choice among models."""
    writer, offered = _ChoiceWriter(choice, audit), choice.offered
    evidence = [
        *writer.reasons(),
        *writer.set_aside(),
        *levelling_down(writer.levelling_leads, audit, offered),
        *subgroups_behind(offered[: options.row_limit(2, page=4)], audit, options),
        *gaps_not_ruled_out(offered, audit),
    ]
    return WordedDecision(writer.headline(), evidence, writer.next_step(options), offered)


def word_conflict(
    conflict: CalibrationConflict, audit: ComparisonAudit, options: RenderOptions
) -> WordedDecision:
    """Word a conflict between calibration and the decisions."""
    headline = (
        f"Choose between calibration ({conflict.calibrated}) and {conflict.ahead_in} "
        f"({conflict.rival}): the data recommends neither."
    )
    models = [conflict.calibrated, conflict.rival]
    evidence = [*_conflict_points(conflict, audit), *subgroups_behind(models, audit, options)]
    return WordedDecision(headline, evidence, _decide_the_trade_off(options), models)


def _conflict_points(conflict: CalibrationConflict, audit: ComparisonAudit) -> Iterator[KeyPoint]:
    """What speaks for each of the two models."""
    calibration, rival = calibration_by_model(audit), conflict.rival
    better = calibration[conflict.calibrated]
    sentences = [calibration_headline(calibration[rival], audit, names_model=True)]
    if better.is_off:
        sentences.append(f"The score “{better.model}” is off by less.")
    else:
        sentences.append(f"The score “{better.model}” shows no clear error.")
    yield KeyPoint("Calibration", join_sentences(sentences))

    if conflict.ahead_in == "accuracy":
        accuracy = audit.comparisons[0].accuracy
        higher, lower = (format_percent(accuracy[name]) for name in (rival, conflict.calibrated))
        yield KeyPoint("Accuracy", f"{rival} is right {higher} of the time, against {lower}.")
        return
    if conflict.lead is None:
        text = f"{rival} meets the 80% rule, which {conflict.calibrated} breaches."
        yield KeyPoint("Parity", text)
    elif conflict.lead.levels_down:
        yield from levelling_down([conflict.lead], audit)
    else:
        yield KeyPoint("Parity", _lead_sentence(rival, conflict.lead, audit))
    yield KeyPoint(
        "Why",
        "Where outcomes differ between subgroups, a score that is right for each selects them at "
        "different rates, and equal rates can hide a wrong score.",
    )


class _ChoiceWriter:
    """Writes the sentences of one `ModelChoice`."""

    def __init__(self, choice: ModelChoice, audit: ComparisonAudit) -> None:
        self.choice = choice
        self.audit = audit
        self.comparison = audit.comparisons[0]
        self.statuses = four_fifths_by_model(audit.results)
        self.nearly_constant = Advantages(audit).nearly_constant
        self.levelling_leads = levelling_down_to_mention(audit, choice.offered)

    def headline(self) -> str:
        """The choice, and a warning if it leaves the reader with a breach of the 80% rule."""
        sentences = [self._choice_sentence()]
        if all_breach := all_breach_clause(self.audit):
            sentences.append(f"But {all_breach}.")
        elif not self.choice.rival and self.statuses.get(self.choice.model) == "breach":
            sentences.append("But it breaches the 80% rule.")
        return join_sentences(sentences)

    def reasons(self) -> Iterator[KeyPoint]:
        """Why the model or the shortlist was chosen, or what each side of a trade-off offers."""
        if self.choice.kind is ChoiceKind.ONE_BEST:
            yield KeyPoint("Why", join_sentences(self._why_best()))
        elif self.choice.kind is ChoiceKind.SHORTLIST:
            yield KeyPoint("Why", join_sentences(self._why_undecided()))
        elif self.choice.rival:
            yield self._case_for_model()
            yield self._case_for_rival()

    def set_aside(self) -> Iterator[KeyPoint]:
        """The leads and the models that played no part in the choice, and why."""
        comparison = self.comparison
        if comparison.accurate_by_missing_more:
            lead = comparison.accurate_by_missing_more[0]
            yield KeyPoint(
                "Accuracy misleads here",
                f"{lead.model} is more accurate than {lead.than}, but misses more of the rarer "
                "outcome. Giving everyone one decision would be at least as accurate as "
                f"{lead.than}, so that lead played no part. Weigh what each kind of error costs.",
            )
        if self.nearly_constant:
            fairer, than = self.nearly_constant[0]
            yield KeyPoint(
                "Smaller gaps mislead here",
                f"{fairer} gives almost everyone the same decision, which narrows most gaps by "
                f"itself. So its lead in fairness over {than} played no part.",
            )
        if comparison.constant:
            names = join_words(comparison.constant)
            give = "gives" if len(comparison.constant) == 1 else "give"
            text = f"{names} {give} everyone the same decision, which is equal but useless."
            yield KeyPoint("Set aside", text)
        if comparison.unscored:
            names = join_words(comparison.unscored)
            yield KeyPoint("Set aside", f"No score is defined for {names}.")

    def next_step(self, options: RenderOptions) -> str:
        match choice_advice(self.choice, self.audit):
            case ChoiceAdvice.DO_NOT_CHOOSE:
                return DO_NOT_CHOOSE
            case ChoiceAdvice.STATE_THE_DIRECTION:
                return state_the_direction(options)
            case ChoiceAdvice.DECIDE_THE_TRADE_OFF:
                return _decide_the_trade_off(options)
            case ChoiceAdvice.REVIEW_THE_GAP:
                with_gaps = dict.fromkeys(
                    result.model
                    for result in self.audit.results
                    if result.conclusion == "gap" and result.model in self.choice.offered
                )
                names = join_at_most(list(with_gaps), MAX_MODELS_NAMED)
                return f"A gap remains under {names}. Review or correct it before use."
            case ChoiceAdvice.GATHER_MORE_DATA:
                return next_step_without_gap().text
            case ChoiceAdvice.DRAW_NO_CONCLUSION:
                return "Take these figures as proof of neither a gap nor its absence."

    def _choice_sentence(self) -> str:
        model, rival, shortlist = self.choice.model, self.choice.rival, self.choice.shortlist
        n_models = len(self.comparison.accuracy)
        match self.choice.kind:
            case ChoiceKind.NOTHING_TO_RANK:
                return "The models cannot be ranked."
            case ChoiceKind.UNTESTED:
                return "The models' differences are untested, so none is recommended."
            case ChoiceKind.ONLY_ONE_DECIDES:
                return f"Only {model} tells people apart."
            case ChoiceKind.ONE_BEST:
                return f"Of the {n_models:,} models, {model} is the best choice."
            case ChoiceKind.SHORTLIST:
                if len(shortlist) < min(n_models, MAX_MODELS_NAMED):
                    return f"The data cannot tell which of {join_words(shortlist)} is best."
                return "The data cannot tell which model is best."
            case ChoiceKind.ACCURACY_OR_FAIRNESS:
                return f"Choose between accuracy ({model}) and fairness ({rival})."
            case ChoiceKind.ONE_MEASURE_OR_ANOTHER:
                return f"Choose which gap matters more: {model} narrows one, and {rival} another."

    def _why_best(self) -> Iterator[str]:
        """The best model's accuracy, its fairness, and how much fairer another could still be."""
        model, lead = self.choice.model, self.choice.lead
        accuracy = self.comparison.accuracy.get(model)
        beaten = [than for ahead, than in accuracy_advantages(self.comparison) if ahead == model]
        is_most_accurate = len(beaten) == len(self.comparison.accuracy) - 1
        if is_most_accurate:
            yield f"It is clearly the most accurate ({format_percent(accuracy)})."
        elif beaten:
            names = join_at_most(beaten, MAX_MODELS_NAMED)
            yield f"At {format_percent(accuracy)}, it is clearly more accurate than {names}."
        elif accuracy is None:
            yield "Accuracy could not be checked."
        else:
            yield "Accuracy does not settle it."

        wins_by_rule = self.statuses.get(model) == "met" and "breach" in self.statuses.values()
        if lead:
            yield _lead_sentence("It", lead, self.audit)
        elif wins_by_rule and not is_most_accurate:
            yield "It meets the 80% rule, which another breaches."

        if any(than == model for _, than in self.nearly_constant):
            yield "No other has a lead in fairness that counts."
        elif any(levelling.than == model for levelling in self.levelling_leads):
            yield "Levelling down aside, no other is clearly fairer."
        elif amount := self._possible_lead():
            yield f"No other is clearly fairer, but one could be, by up to {amount}."
        else:
            yield "No other is clearly fairer."

    def _why_undecided(self) -> Iterator[str]:
        """That no model is ahead, how far apart they could still be, and which are ruled out."""
        comparison = self.comparison
        aside = "levelling down aside" if self.levelling_leads else ""
        has_accuracy = any(accuracy is not None for accuracy in comparison.accuracy.values())
        if comparison.accurate_by_missing_more or self.nearly_constant:
            yield sentence(aside, "none has a clear advantage over the rest")
            if not has_accuracy:
                yield "Accuracy could not be checked."
        elif has_accuracy:
            yield sentence(aside, "none is clearly ahead of the rest in accuracy or in fairness")
        else:
            yield sentence(
                aside, "no model is clearly the fairest, and accuracy could not be checked"
            )

        if amount := self._possible_lead():
            yield (
                f"That does not make them equally fair: their scores could differ by up to "
                f"{amount}."
            )
        else:
            yield "That does not make them equally fair."
        not_beaten = {*self.choice.shortlist, *comparison.constant, *comparison.unscored}
        if beaten := [model for model in comparison.accuracy if model not in not_beaten]:
            yield f"Clearly less accurate or less fair: {join_at_most(beaten, MAX_MODELS_NAMED)}."

    def _possible_lead(self) -> str:
        """The most by which the table's score could favour a rival, or "" if that is unknown."""
        meta = advised_meta(self.audit, self.comparison)
        lead = largest_possible_lead(self.comparison, meta, self.choice.offered)
        if lead is None or not 0 < lead < math.inf:
            return ""
        score = next(iter(scores_by_model(self.audit, self.comparison, meta).values()))
        return measure_of(score, self.comparison.base_metric).amount(lead)

    def _case_for_model(self) -> KeyPoint:
        """When to take the first side of a trade-off."""
        model, lead = self.choice.model, self.choice.lead
        if lead:
            label = f"If {_measure_of_lead(lead, self.audit).name} matters more"
            return KeyPoint(label, f"Choose {model}. {_lead_sentence('It', lead, self.audit)}")
        accuracy = self.comparison.accuracy
        higher, lower = format_percent(accuracy[model]), format_percent(accuracy[self.choice.rival])
        return KeyPoint("If accuracy matters more", f"Choose {model}: {higher} against {lower}.")

    def _case_for_rival(self) -> KeyPoint:
        """When to take the second side of a trade-off."""
        rival, lead = self.choice.rival, self.choice.rivals_lead
        if lead is None:
            return KeyPoint("If the 80% rule must hold", f"Choose {rival}, which meets it.")
        aim = _measure_of_lead(lead, self.audit).name if self.choice.lead else "fairness"
        text = f"Choose {rival}. {_lead_sentence('It', lead, self.audit)}"
        return KeyPoint(f"If {aim} matters more", text)


def _measure_of_lead(lead: FairnessLead, audit: ComparisonAudit) -> Measure:
    """The plain name and the unit of a lead's meta-metric."""
    score = scores_by_model(audit, lead.comparison, lead.meta)[lead.fairer]
    return measure_of(score, lead.comparison.base_metric)


def _lead_sentence(subject: str, lead: FairnessLead, audit: ComparisonAudit) -> str:
    """Say that the fairer model, called `subject`, is clearly fairer, and give both scores."""
    scores = scores_by_model(audit, lead.comparison, lead.meta)
    measure = _measure_of_lead(lead, audit)
    fairer, other = scores[lead.fairer].value, scores[lead.than].value
    figures = (
        f"{measure.name} is {measure.amount(fairer, beside=other)} against "
        f"{measure.number(other, beside=fairer)}"
    )
    if lead.comparison is audit.comparisons[0]:  # The table's legend names this base metric.
        return f"{subject} is clearly fairer than {lead.than}: {figures}."
    metric = phrases_for(audit, lead.comparison).figure
    return f"{subject} is clearly fairer than {lead.than}: in {metric}, {figures}."


def _decide_the_trade_off(options: RenderOptions) -> str:
    """The next step after a trade-off."""
    return f"Decide which matters more, and record why{options.hint('fairsect advise')}."


def levelling_down(
    leads: Sequence[FairnessLead], audit: ComparisonAudit, offered: Sequence[str] = ()
) -> Iterator[KeyPoint]:
    """Explain the first of these leads by levelling down, and name the models of the others."""
    if not leads:
        return
    lead, *others = leads
    fairer, than = lead.fairer, lead.than
    if lead.needs_direction:
        explanation = (
            f"{fairer} scores better than {than}, with every clear change going one way. Whether "
            "that helps people or levels them down depends on whether the decision is good for "
            "them, so it played no part in this answer."
        )
    elif fairer in offered:
        explanation = (
            f"{fairer} scores better than {than} mainly because some people are worse off under "
            "it, so that played no part in this answer."
        )
    else:
        explanation = (
            f"{fairer} scores better than {than} mainly because some people are worse off under "
            "it, so that is no reason to choose it."
        )
    results, words = results_by_model(audit, lead.comparison), phrases_for(audit, lead.comparison)
    levelled, other = (format_value(words.metric, results[name].overall) for name in (fairer, than))
    sentences = [explanation, sentence(f"{words.figure} is {levelled} against {other}")]
    if others:
        names = join_at_most([other_lead.fairer for other_lead in others], MAX_MODELS_NAMED)
        sentences.append(f"The same goes for {names}.")
    label = "Perhaps levelling down" if lead.needs_direction else "Levelling down"
    yield KeyPoint(label, join_sentences(sentences))


def subgroups_behind(
    models: Sequence[str], audit: ComparisonAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """For each model, the subgroups that are significantly behind under it, with their figures."""
    # To save room, only a model's first base metric lists as many subgroups as usual.
    briefly = replace(options, name_limit=1) if options.name_limit else options
    for model in models:
        sentences: list[str] = []
        for result in audit.results:
            if result.model != model or not (behind := clearly_behind(result)):
                continue
            figures = [_subgroup_figure(subgroup, result, audit) for subgroup in behind]
            listed = briefly.listed(figures) if sentences else options.listed(figures)
            overall = format_value(result.base_metric, result.overall)
            metric = phrases_for(audit, result).figure
            sentences.append(sentence(f"{metric} is {overall} overall, but {listed}"))
        if sentences:
            label = f"Clearly behind other groups under {model}"
            yield KeyPoint(label, join_sentences(sentences[: options.name_limit]))


def _subgroup_figure(subgroup: Subgroup, result: Result, audit: ComparisonAudit) -> str:
    """As in "12.5% for a". A rate of 0 or 1 is given in counts, as in "0 of 66 for a"."""
    name = subgroup_name(subgroup.key)
    is_adjusted = audit.weighted or audit.cluster or isinstance(result, PooledResult)
    if result.base_metric.is_rate and not is_adjusted and subgroup.value in (0, 1):
        return f"{format_count(subgroup.numerator)} of {format_count(subgroup.people)} for {name}"
    return f"{format_value(result.base_metric, subgroup.value)} for {name}"


def gaps_not_ruled_out(models: Sequence[str], audit: ComparisonAudit) -> Iterator[KeyPoint]:
    """How large a gap remains possible, if none is significant under any of these models."""
    results = [result for result in audit.results if result.model in models]
    unclear = [result for result in results if result.conclusion == "no_clear_gap"]
    if unclear and not any(result.conclusion == "gap" for result in results):
        point = widest_not_ruled_out(unclear, audit)
        yield replace(point, label=f"{point.label} under {join_at_most(models, MAX_MODELS_NAMED)}")


def all_breach_clause(audit: ComparisonAudit) -> str:
    """A clause saying that every model breaches the 80% rule, or "" if that is not so."""
    n_breaching = list(four_fifths_by_model(audit.results).values()).count("breach")
    if n_breaching < len(audit.comparisons[0].accuracy):
        return ""
    return "both breach the 80% rule" if n_breaching == 2 else "all of them breach the 80% rule"


def state_the_direction(options: RenderOptions) -> str:
    """The next step if the answer depends on the decision's direction, which is unknown."""
    hint = options.hint("--favourable or --adverse")
    return f"Say whether the decision is good or bad for the person{hint}, and compare again."
