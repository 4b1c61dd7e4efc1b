"""The answer to "is the new model less fair?", and who gains and loses."""

from collections.abc import Iterator, Sequence

from fairsect._core.text import counted
from fairsect.analyses.comparison.answer import state_the_direction
from fairsect.analyses.comparison.choice import (
    AgainstBaseline,
    advised_meta,
    has_clear_losers,
    is_untested,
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
from fairsect.render.notation import format_value, join_at_most, join_words, subgroup_name
from fairsect.render.outline import (
    RenderOptions,
)
from fairsect.reporting.measures import measure_of
from fairsect.reporting.phrases import phrases_for


def headline(others: Sequence[AgainstBaseline], baseline: str, audit: ComparisonAudit) -> str:
    which = "any model" if others[1:] else others[0].model
    if is_untested(audit):
        return f"Whether {which} is less fair than {baseline} is untested."
    if len(others) == 1 and others[0].is_step_back and others[0].is_step_forward:
        return f"{which} is clearly less fair than {baseline} in one way, and fairer in another."
    clauses = {
        "back": f"clearly less fair than {baseline}.",
        "forward": f"clearly fairer than {baseline}.",
        "constant": "equal for all only by giving everyone the same decision.",
        "nearly constant": f"more even than {baseline}, while giving almost everyone one decision.",
        "levels down": f"more even than {baseline}, but only because people are worse off.",
        "more even": f"more even than {baseline}, which may be a gain or levelling down.",
        "less even": f"less even than {baseline}, though perhaps only because some subgroups gain.",
        "gains and losses": f"less even than {baseline}, because some subgroups gain. But some "
        "clearly lose in another figure.",
        "some gain": f"less even than {baseline}, because some subgroups gain. None clearly loses.",
    }
    models: dict[str, list[str]] = {step: [] for step in clauses}
    for other in others:
        if other.is_constant:
            models["constant"].append(other.model)
        elif other.is_step_back:
            models["back"].append(other.model)
        elif other.is_step_forward:
            models["forward"].append(other.model)
        elif other.better and other.better.is_nearly_constant:
            models["nearly constant"].append(other.model)
        elif other.better:
            models["more even" if other.better.needs_direction else "levels down"].append(
                other.model
            )
        elif other.worse and other.worse.needs_direction:
            models["less even"].append(other.model)
        elif other.worse:
            has_losers = has_clear_losers(other.model, audit)
            models["gains and losses" if has_losers else "some gain"].append(other.model)
    found = join_sentences(
        f"{_subject(names)} {clauses[step]}" for step, names in models.items() if names
    )
    return found or f"The data cannot tell whether {which} is less fair than {baseline}."


def _subject(models: Sequence[str]) -> str:
    names = join_words(models) if len(models) <= 4 else counted(len(models), "model")
    return f"{names} {'are' if models[1:] else 'is'}"


def changes(
    other: AgainstBaseline, audit: ComparisonAudit, options: RenderOptions, *, is_alone: bool
) -> Iterator[KeyPoint]:
    """How much one model differs from the baseline, and for whom."""
    first = audit.comparisons[0]
    grounds = {}
    if edge := other.worse:
        grounds["less even" if edge.levels_down else "less fair"] = edge.comparison, edge.meta
    if edge := other.better:
        grounds["fairer" if other.is_step_forward else "more even"] = edge.comparison, edge.meta
    for how, (comparison, meta) in (grounds or {"": (first, advised_meta(audit, first))}).items():
        label = f"How much {how}" if is_alone else f"{other.model}, {how or 'no clear change'}"
        yield KeyPoint(
            label.strip(), join_sentences(_change(other.model, comparison, meta, audit, options))
        )
    if is_alone:
        yield from _gains_and_losses(next(iter(grounds.values()), (first,))[0], audit, options)


def _gains_and_losses(
    comparison: ModelComparison, audit: ComparisonAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """In the figure that the answer rests on and, if nobody loses there, in one where some do."""
    in_turn = sorted(
        (comparison, *audit.comparisons),
        key=lambda topic: not any(pair.lost for pair in topic.subgroup_changes),
    )
    for pair in comparison.subgroup_changes:
        yield from who_changed(pair, comparison.base_metric, options)
    if (losing := in_turn[0]) is not comparison:
        for pair in losing.subgroup_changes:
            named = options.listed([_with_change(lost, losing.base_metric) for lost in pair.lost])
            figure = phrases_for(audit, losing).figure
            yield KeyPoint(f"Worse off under {pair.model}", f"In {figure}: {named}.")


def _change(
    model: str,
    comparison: ModelComparison,
    meta: str,
    audit: ComparisonAudit,
    options: RenderOptions,
) -> Iterator[str]:
    scores = scores_by_model(audit, comparison, meta)
    for each in comparison.differences:
        if (each.model, each.meta) != (model, meta):
            continue
        by = measure_of(scores[model], comparison.base_metric)
        old, new = scores[each.baseline].value, scores[model].value
        goes = f"goes from {by.number(old, beside=new)} to {by.amount(new, beside=old)}"
        is_tabled = comparison is audit.comparisons[0]
        figure = f"in {phrases_for(audit, comparison).figure}" * (not is_tabled)
        yield sentence(figure, f"{by.name} {goes}")
        if each.interval:
            low, high = ("+" * (end > 0) + by.number(end) for end in each.interval)
            yield sentence(with_confidence(audit), f"the true change is {low} to {high}")
        yield from wider_kind([each]) if options.is_technical else ()


def next_step(
    others: Sequence[AgainstBaseline], baseline: str, audit: ComparisonAudit, options: RenderOptions
) -> KeyPoint:
    edges = [edge for other in others for edge in (other.worse, other.better) if edge]
    with_losers = [other.model for other in others if has_clear_losers(other.model, audit)]
    if is_untested(audit):
        step = "Do not choose on these figures alone."
    elif baseline in audit.comparisons[0].constant:
        step = f"{baseline} gives everyone the same decision, so judge each model by its own gaps."
    elif all(other.is_constant for other in others):
        step = "Do not switch to a model that tells nobody apart."
    elif any(other.worse and other.worse.is_nearly_constant for other in others):
        step = f"{baseline} gives almost everyone one decision, so judge each model by its gaps."
    elif all(other.is_step_back and not other.is_step_forward for other in others):
        step = f"Keep {baseline}, unless something else outweighs the wider gap."
    elif any(other.is_step_forward and not other.is_step_back for other in others):
        step = "A smaller gap is not always a gain: check the accuracy, and who loses."
    elif any(other.is_step_forward for other in others):
        step = "Decide which gap matters more, and record why."
    elif any(edge.is_nearly_constant for edge in edges):
        step = "Do not switch for smaller gaps alone: weigh what each kind of error costs."
    elif any(edge.needs_direction for edge in edges):
        step = state_the_direction(options)
    elif with_losers:
        losing = join_at_most(with_losers, 4)
        step = f"Some subgroups clearly lose under {losing}. Review that before any switch."
    elif any(other.worse for other in others):
        step = f"Before keeping {baseline} for its smaller gap, weigh what people would gain."
    else:
        step = (
            "Decide whether the largest plausible change is acceptable. If not, gather more data."
        )
    return KeyPoint("Next", step)


def who_changed(
    changed: SubgroupChanges, metric: Metric, options: RenderOptions
) -> Iterator[KeyPoint]:
    lists = {"Worse off": changed.lost, "Better off": changed.gained, "Changed": changed.moved}
    for word, subgroups in lists.items():
        if named := [_with_change(each, metric) for each in subgroups]:
            yield KeyPoint(f"{word} under {changed.model}", f"{options.listed(named)}.")


def wider_kind(differences: Sequence[ScoreDifference]) -> Iterator[str]:
    """Each reason why some of these intervals are not paired."""
    bounded = [each for each in differences if each.interval]
    by_reason: dict[str | None, list[str]] = {}
    for each in bounded:
        if not each.paired:
            by_reason.setdefault(each.interval_note, []).append(each.meta)
    for reason, metas in by_reason.items():
        which = "Each interval" if len(metas) == len(bounded) else f"For {join_words(metas)}, it"
        which = which if bounded[1:] else "The interval"
        yield f"{which} is the wider kind: {reason}."


def _with_change(change: SubgroupChange, metric: Metric) -> str:
    size = format_value(metric, abs(change.value)).replace("%", " points")
    return f"{subgroup_name(change.key)} ({'+' if change.value > 0 else '-'}{size})"
