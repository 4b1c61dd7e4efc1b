"""The points and sentences that more than one kind of answer on the models uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairsect.analyses.comparison.findings import clearly_behind
from fairsect.analyses.comparison.leads import FairnessLead, four_fifths_by_model
from fairsect.analyses.comparison.results import ComparisonAudit, results_by_model, scores_by_model
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.auditing.results import Result, Subgroup
from fairsect.render.answer import KeyPoint, join_sentences, sentence
from fairsect.render.notation import format_count, format_value, join_at_most, subgroup_name
from fairsect.render.outline import RenderOptions
from fairsect.reporting.measures import Measure, measure_of
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import widest_not_ruled_out

# A sentence names this many models, and counts the rest.
MAX_MODELS_NAMED = 5
DO_NOT_CHOOSE = "Do not choose on these figures alone."


@dataclass(frozen=True)
class WordedDecision:
    """A decision in words, before `answer` adds what every answer on the models has.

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


def measure_of_lead(lead: FairnessLead, audit: ComparisonAudit) -> Measure:
    """The plain name and the unit of a lead's meta-metric."""
    score = scores_by_model(audit, lead.comparison, lead.meta)[lead.fairer]
    return measure_of(score, lead.comparison.base_metric)


def lead_sentence(subject: str, lead: FairnessLead, audit: ComparisonAudit) -> str:
    """Say that the fairer model, called `subject`, is clearly fairer, and give both scores."""
    scores = scores_by_model(audit, lead.comparison, lead.meta)
    measure = measure_of_lead(lead, audit)
    fairer, other = scores[lead.fairer].value, scores[lead.than].value
    figures = (
        f"{measure.name} is {measure.amount(fairer, beside=other)} against "
        f"{measure.number(other, beside=fairer)}"
    )
    if lead.comparison is audit.comparisons[0]:  # The table's legend names this base metric.
        return f"{subject} is clearly fairer than {lead.than}: {figures}."
    metric = phrases_for(audit, lead.comparison).figure
    return f"{subject} is clearly fairer than {lead.than}: in {metric}, {figures}."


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
            f"{fairer} scores better than {than} only because people are worse off under it, so "
            "that played no part in this answer."
        )
    else:
        explanation = (
            f"{fairer} scores better than {than} only because people are worse off under it, so "
            "that is no reason to choose it."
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


def decide_the_trade_off(options: RenderOptions) -> str:
    """The next step after a trade-off."""
    return f"Decide which matters more, and record why{options.hint('fairsect advise')}."


def state_the_direction(options: RenderOptions) -> str:
    """The next step if the answer depends on the decision's direction, which is unknown."""
    hint = options.hint("--favourable or --adverse")
    return f"Say whether the decision is good or bad for the person{hint}, and compare again."
