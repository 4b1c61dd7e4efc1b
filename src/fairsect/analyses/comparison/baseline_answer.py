"""Word a `BaselineComparison`, which answers "is the new model less fair than the old one?".

The headline gives each model's `ChangeKind`. The points give the change in score with its interval,
and the subgroups that gain and lose. `findings` decides the kinds and the next step.
"""

from collections.abc import Iterator, Sequence

from fairsect._core.text import counted
from fairsect.analyses.comparison.choice import is_untested
from fairsect.analyses.comparison.choice_answer import (
    DO_NOT_CHOOSE,
    WordedDecision,
    all_breach_clause,
    gaps_not_ruled_out,
    levelling_down,
    state_the_direction,
    subgroups_behind,
)
from fairsect.analyses.comparison.findings import (
    AgainstBaseline,
    BaselineAdvice,
    BaselineComparison,
    ChangeKind,
    advised_meta,
    baseline_advice,
    is_lost_to_correction,
    levelling_down_to_mention,
)
from fairsect.analyses.comparison.results import (
    ComparisonAudit,
    ModelComparison,
    ScoreDifference,
    SubgroupChange,
    SubgroupChanges,
    scores_by_model,
)
from fairsect.metrics.metric import Metric
from fairsect.render.answer import KeyPoint, join_sentences, sentence, with_confidence
from fairsect.render.notation import format_gap, join_at_most, join_words, subgroup_name
from fairsect.render.outline import RenderOptions
from fairsect.reporting.phrases import phrases_for
from fairsect.reporting.sentences import Measure, measure_of

_MAX_MODELS_NAMED = 4

# The placeholder `models_are` has both the subject and the verb: "new is", or "a and b are".
_HEADLINES = {
    ChangeKind.LESS_FAIR: "{models_are} clearly less fair than {baseline}.",
    ChangeKind.FAIRER: "{models_are} clearly fairer than {baseline}.",
    ChangeKind.CONSTANT: "{models_are} equal for all only by giving everyone the same decision.",
    ChangeKind.NEARLY_CONSTANT: (
        "{models_are} more even than {baseline}, while giving almost everyone one decision."
    ),
    ChangeKind.LEVELS_DOWN: (
        "{models_are} more even than {baseline}, but only because people are worse off."
    ),
    ChangeKind.MORE_EVEN_WITH_UNKNOWN_DIRECTION: (
        "{models_are} more even than {baseline}, which may be a gain or levelling down."
    ),
    ChangeKind.LESS_EVEN_WITH_UNKNOWN_DIRECTION: (
        "{models_are} less even than {baseline}, though perhaps only because some subgroups gain."
    ),
    ChangeKind.GAINS_AND_LOSSES: (
        "{models_are} less even than {baseline}, because some subgroups gain. But some clearly "
        "lose in another figure."
    ),
    ChangeKind.ONLY_GAINS: (
        "{models_are} less even than {baseline}, because some subgroups gain. None clearly loses."
    ),
}
_NEXT_STEPS = {
    BaselineAdvice.DO_NOT_CHOOSE: DO_NOT_CHOOSE,
    BaselineAdvice.BASELINE_IS_CONSTANT: (
        "{baseline} gives everyone the same decision, so judge each model by its own gaps."
    ),
    BaselineAdvice.BASELINE_IS_NEARLY_CONSTANT: (
        "{baseline} gives almost everyone one decision, so judge each model by its gaps."
    ),
    BaselineAdvice.REJECT_CONSTANT_MODELS: "Do not switch to a model that tells nobody apart.",
    BaselineAdvice.KEEP_THE_BASELINE: (
        "Keep {baseline}, unless something else outweighs the wider gap."
    ),
    BaselineAdvice.CHECK_BEFORE_SWITCHING: (
        "A smaller gap is not always a gain: check the accuracy, and who loses."
    ),
    BaselineAdvice.DECIDE_THE_TRADE_OFF: "Decide which gap matters more, and record why.",
    BaselineAdvice.WEIGH_THE_ERRORS: (
        "Do not switch for smaller gaps alone: weigh what each kind of error costs."
    ),
    BaselineAdvice.REVIEW_THE_LOSSES: (
        "Some subgroups clearly lose under {with_losers}. Review that before any switch."
    ),
    BaselineAdvice.WEIGH_THE_GAINS: (
        "Before keeping {baseline} for its smaller gap, weigh what people would gain."
    ),
    BaselineAdvice.JUDGE_THE_POSSIBLE_CHANGE: (
        "Decide whether the largest plausible change is acceptable. If not, gather more data."
    ),
}


def word_baseline_comparison(
    compared: BaselineComparison, audit: ComparisonAudit, options: RenderOptions
) -> WordedDecision:
    """Word the comparison of every other model with the baseline."""
    others = compared.others
    shown = others[: options.row_limit(3, page=6)]
    evidence: list[KeyPoint] = []
    for other in shown:
        evidence += _change_points(other, audit, options, is_only_model=len(others) == 1)
    if hidden := others[len(shown) :]:
        n_less_fair = sum(other.is_less_fair for other in hidden) or "None"
        text = f"{n_less_fair} clearly less fair. See {options.elsewhere}."
        evidence.append(KeyPoint(counted(len(hidden), "more model"), text))
    if is_lost_to_correction(audit):
        text = "An interval leaves out 0, but among this many figures luck could give that."
        evidence.append(KeyPoint("How sure", text))
    models = [other.model for other in shown]
    fairer = [other.model for other in shown if other.is_fairer]
    evidence += levelling_down(levelling_down_to_mention(audit), audit)
    evidence += subgroups_behind(fairer, audit, options)
    evidence += gaps_not_ruled_out(models, audit)

    headline = _headline(compared, audit)
    if all_breach := all_breach_clause(audit):
        headline = join_sentences([headline, sentence(all_breach)])
    next_step = _next_step(compared, audit, options)
    return WordedDecision(headline, evidence, next_step, [compared.baseline, *models])


def subgroup_change_points(
    changes: SubgroupChanges, metric: Metric, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The subgroups whose rate changes significantly, the losers first."""
    by_label = {"Worse off": changes.lost, "Better off": changes.gained, "Changed": changes.moved}
    for label, subgroups in by_label.items():
        if subgroups:
            listed = _list_changes(subgroups, metric, options)
            yield KeyPoint(f"{label} under {changes.model}", f"{listed}.")


def unpaired_sentences(differences: Sequence[ScoreDifference]) -> Iterator[str]:
    """A sentence for each reason why some of these differences have unpaired intervals."""
    with_intervals = [difference for difference in differences if difference.interval]
    metas_by_reason: dict[str | None, list[str]] = {}
    for difference in with_intervals:
        if not difference.paired:
            metas_by_reason.setdefault(difference.interval_note, []).append(difference.meta)
    for reason, metas in metas_by_reason.items():
        if len(with_intervals) == 1:
            yield f"The interval is unpaired: {reason}."
        elif len(metas) == len(with_intervals):
            yield f"Each interval is unpaired: {reason}."
        else:
            yield f"For {join_words(metas)}, the interval is unpaired: {reason}."


def _headline(compared: BaselineComparison, audit: ComparisonAudit) -> str:
    """A sentence for each kind of change that some model shows."""
    baseline, others = compared.baseline, compared.others
    model = others[0].model if len(others) == 1 else "any model"
    if is_untested(audit):
        return f"Whether {model} is less fair than {baseline} is untested."
    if len(others) == 1 and others[0].is_less_fair and others[0].is_fairer:
        return f"{model} is clearly less fair than {baseline} in one way, and fairer in another."
    if all(other.kind is ChangeKind.NO_CLEAR_CHANGE for other in others):
        return f"The data cannot tell whether {model} is less fair than {baseline}."
    sentences = []
    for kind, template in _HEADLINES.items():
        if models := [other.model for other in others if other.kind is kind]:
            sentences.append(template.format(models_are=_models_are(models), baseline=baseline))
    return join_sentences(sentences)


def _models_are(models: Sequence[str]) -> str:
    if len(models) == 1:
        return f"{models[0]} is"
    if len(models) <= _MAX_MODELS_NAMED:
        return f"{join_words(models)} are"
    return f"{counted(len(models), 'model')} are"


def _next_step(compared: BaselineComparison, audit: ComparisonAudit, options: RenderOptions) -> str:
    advice = baseline_advice(compared, audit)
    if advice is BaselineAdvice.STATE_THE_DIRECTION:
        return state_the_direction(options)
    with_losers = [other.model for other in compared.others if other.has_losers]
    return _NEXT_STEPS[advice].format(
        baseline=compared.baseline, with_losers=join_at_most(with_losers, _MAX_MODELS_NAMED)
    )


def _change_points(
    other: AgainstBaseline, audit: ComparisonAudit, options: RenderOptions, *, is_only_model: bool
) -> Iterator[KeyPoint]:
    """How much one model's score differs from the baseline's and, for an only model, for whom."""
    for lead, change in (
        (other.worse, "less fair" if other.is_less_fair else "less even"),
        (other.better, "fairer" if other.is_fairer else "more even"),
    ):
        if lead:
            label = f"How much {change}" if is_only_model else f"{other.model}, {change}"
            sentences = _score_change(other.model, lead.comparison, lead.meta, audit, options)
            yield KeyPoint(label, join_sentences(sentences))

    if main_lead := other.worse or other.better:
        comparison = main_lead.comparison
    else:
        comparison = audit.comparisons[0]
        label = "How much" if is_only_model else f"{other.model}, no clear change"
        meta = advised_meta(audit, comparison)
        sentences = _score_change(other.model, comparison, meta, audit, options)
        yield KeyPoint(label, join_sentences(sentences))
    if is_only_model:
        yield from _gains_and_losses(comparison, audit, options)


def _score_change(
    model: str,
    comparison: ModelComparison,
    meta: str,
    audit: ComparisonAudit,
    options: RenderOptions,
) -> Iterator[str]:
    """The baseline's and the model's scores, and the interval of their difference."""
    scores = scores_by_model(audit, comparison, meta)
    for difference in comparison.differences:
        if (difference.model, difference.meta) != (model, meta):
            continue
        measure = measure_of(scores[model], comparison.base_metric)
        old, new = scores[difference.baseline].value, scores[model].value
        old_text, new_text = measure.number(old, beside=new), measure.amount(new, beside=old)
        # The table's legend names the first comparison's base metric.
        is_in_table = comparison is audit.comparisons[0]
        in_metric = "" if is_in_table else f"in {phrases_for(audit, comparison).figure}"
        yield sentence(in_metric, f"{measure.name} goes from {old_text} to {new_text}")
        if difference.interval:
            low, high = (_signed(end, measure) for end in difference.interval)
            yield sentence(with_confidence(audit), f"the true change is {low} to {high}")
        if options.is_technical:
            yield from unpaired_sentences([difference])


def _signed(change: float, measure: Measure) -> str:
    return f"+{measure.number(change)}" if change > 0 else measure.number(change)


def _gains_and_losses(
    comparison: ModelComparison, audit: ComparisonAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The changes in this comparison and, if nobody loses there, the losses in another."""
    for changes in comparison.subgroup_changes:
        yield from subgroup_change_points(changes, comparison.base_metric, options)
    if _has_losers(comparison):
        return
    if losing := next(filter(_has_losers, audit.comparisons), None):
        metric = phrases_for(audit, losing).figure
        for changes in losing.subgroup_changes:
            listed = _list_changes(changes.lost, losing.base_metric, options)
            yield KeyPoint(f"Worse off under {changes.model}", f"In {metric}: {listed}.")


def _has_losers(comparison: ModelComparison) -> bool:
    return any(changes.lost for changes in comparison.subgroup_changes)


def _list_changes(changes: Sequence[SubgroupChange], metric: Metric, options: RenderOptions) -> str:
    """As in "a (+5.0 points); b (-3.2 points)"."""
    items = []
    for change in changes:
        sign = "+" if change.value > 0 else "-"
        items.append(f"{subgroup_name(change.key)} ({sign}{format_gap(metric, change.value)})")
    return options.listed(items)
