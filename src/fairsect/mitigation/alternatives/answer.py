"""The answer of a search for a fairer model, in sentences."""

from collections.abc import Collection, Iterator
from typing import Literal

from fairsect._core.text import counted, quote
from fairsect.analyses.comparison import answer
from fairsect.analyses.comparison.results import ModelComparison
from fairsect.auditing.impact import is_below_four_fifths
from fairsect.auditing.results import SelectedSubgroup
from fairsect.meta.box import Interval
from fairsect.mitigation.alternatives.results import LEVELS_DOWN, Alternatives, Candidate, Standing
from fairsect.render.answer import capitalised, interval_header
from fairsect.render.blocks import Span, Words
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
from fairsect.render.outline import (
    RenderOptions,
)
from fairsect.reporting.findings import adversely_affected

Tone = Literal["alert", "pass", "fail", "inconclusive"]
MOST_NAMED = 3
MORE_TREES = (
    "Where training missed a limit, the rounds ran out first. More trees (n_estimators) may reach "
    "it, which a lower limit will not."
)


def headline(record: Alternatives) -> tuple[str, Tone | None]:
    best, tone = record.best, None if record.at_most is None else record.verdict
    if best is None:
        if record.at_most is None:
            return "No model was chosen, because the score is undefined.", "inconclusive"
        return "No candidate qualified, so none was chosen.", tone
    if best.decides_nothing:
        return f"The chosen model, {best.name}, is as good as constant.", "inconclusive"
    if best is record.plain:
        return _why_kept(record), tone
    if not best.is_clearly_fairer:
        said = f"The chosen model, {best.name}, is not clearly fairer than the plain one."
        return said, tone or "inconclusive"
    if best.levels_down:  # The choice rests on everyone, and these figures do not.
        said = (
            f"The chosen model, {best.name}, has smaller gaps, but among the subgroups shown that "
            "is mostly by making people worse off."
        )
        return said, "fail" if tone == "fail" else "alert"
    lost = -100 * (best.accuracy_change or 0)
    cost = (
        f"at a cost of {lost:.1f} points of accuracy"
        if lost >= 0.05
        else "with no loss of accuracy seen"
    )
    missed = {"fail": ", but it fails the limit", "inconclusive": ", but it may not meet the limit"}
    found = "A less discriminatory alternative was found"
    if not record.knows_direction:  # It may have got there by making people worse off.
        found = f"The chosen model, {best.name}, has clearly smaller gaps"
    return f"{found}, {cost}{missed.get(tone or '', '')}.", tone


def _why_kept(record: Alternatives) -> str:
    if _needs_no_mending(record):
        reason = "its gaps could be chance on the choosing rows"
    elif record.at_most is None and any(_ruled_out(record)):
        reason = "no fairer model qualified"
    elif record.at_most is None:
        rows = "choosing" if record.rows.choosing else "held-out"
        reason = f"on the {rows} rows, no useful model was fairer at the cost allowed"
    else:
        return "The plain model was kept, as the most accurate that qualified."
    results = record.audit.results if record.audit else ()
    if rates := [result.base_metric.words for result in results if result.conclusion == "gap"]:
        gap = f"a clear gap in the {join_words(rates)}"
        return f"The plain model was kept: {reason}. But the reporting rows show {gap}."
    return f"The plain model was kept: {reason}."


def _ruled_out(record: Alternatives) -> Iterator[str]:
    """Why models that met the rule's limits on the choosing rows were not chosen."""
    reasons: dict[str, Collection[Standing]] = {
        "For narrowing the gaps mostly by making people worse off": LEVELS_DOWN,
        "For clearly costing more accuracy than allowed, on the reporting rows": {
            "ruled out: too costly"
        },
    }
    for reason, standings in reasons.items():
        if names := [f"“{c.name}”" for c in record.candidates if c.standing in standings]:
            yield f"{reason}: {join_at_most(names, MOST_NAMED)}."


def points(record: Alternatives, options: RenderOptions) -> Iterator[Words]:
    best, plain = record.best, record.plain
    if record.sensitive_in_features:
        said = (
            f"The features include {join_words(record.sensitive_in_features)}, so any of these models "
            "may treat people differently by that, which the law forbids in some fields."
        )
        yield Span("Sensitive features. ", "strong"), said
    if best and best is not plain:
        yield Span("Fairness. ", "strong"), _fairness(record, best)
        yield Span("The cost. ", "strong"), _cost(record, best)
        if said := " ".join(_gains_and_losses(record)):
            yield Span("Who gains and loses. ", "strong"), said
    else:
        said = f"It scores {format_number(plain.score.value)}, and is {format_percent(plain.accuracy)} accurate."
        if plain.score.interval:
            said += f" Its true score could be as high as {format_number(plain.score.interval[1])}."
        if plain.score.undefined:
            said = f"Its score is undefined, because {plain.score.undefined}."
        yield Span("The plain model. ", "strong"), said
    if record.audit:
        for point in answer.harms([record.audit.results[-1].model], record.audit, options):
            yield Span(f"{point.label}. ", "strong"), point.text
    if said := _direction(record):
        yield Span("Who is harmed. ", "strong"), said
    if said := " ".join(_ruled_out(record)):
        yield Span("Ruled out. ", "strong"), said
    if not (best and best.is_clearly_fairer):
        fairer = (
            candidate
            for candidate in record.candidates
            if candidate.is_clearly_fairer and candidate.standing not in LEVELS_DOWN
            if not (candidate.decides_nothing or candidate.levels_down)
        )
        if other := max(fairer, key=lambda each: each.accuracy, default=None):
            said = (
                f"On the reporting rows, the model “{other.name}” has clearly smaller gaps: it "
                f"scores {format_number(other.score.value)}, and is {format_percent(other.accuracy)} accurate."
            )
            yield Span("Not chosen. ", "strong"), said
    if record.at_most is not None:
        within = f"The limit of {record.at_most:g} ({record.verdict}). "
        yield Span(within, "strong"), f"{capitalised(record.reason)}."
    if ran_out(record) and (best is None or best.limit_met is False):
        yield Span("What may help. ", "strong"), MORE_TREES
    if record.withheld:
        rows = counted(record.withheld.rows_left_out, "reporting row")
        said = (
            f"These figures leave out {rows} of subgroups that are too small to show. The choice "
            "and any verdict rest on everyone, and so may not follow from the figures."
        )
        yield Span("Withheld. ", "strong"), said
    yield Span("The rule. ", "strong"), rule(record)


def _direction(record: Alternatives) -> str:
    """What is not known, or only assumed, of which decision is the good one."""
    unknown = (
        "so this has no impact ratios, and cannot tell whether gaps close by making people "
        "worse off"
    )
    if record.audit is None:
        return f"The labels do not say which class is positive, {unknown}. Name it with pos_label."
    if record.audit.direction == "unknown":
        harm = quote(record.audit.outcome_direction.harm_word or "")
        return f"{harm} sounds like a harm, {unknown}. Give adverse=True or favourable=True."
    if record.audit.direction == "assumed":
        positive = quote(record.positive)
        return f"A prediction of {positive} is taken as good. If it is not, give adverse=True."
    return ""


def ran_out(record: Alternatives) -> bool:
    return any(each.limit_met is False for each in record.candidates)


def impact_ratio(record: Alternatives) -> str:
    return "impact ratio" + " of those not selected" * record.adverse


def rule(record: Alternatives) -> str:
    tests = [] if record.at_most is None else [f"scores at most {record.at_most:g}"]
    if record.cost_at_most is not None:
        cost = f"{100 * record.cost_at_most:.3g}"
        tests.append(f"costs at most {cost} point{'s' * (cost != '1')} of accuracy")
    wanted = (
        f"the {'fairest' if record.at_most is None else 'most accurate'} that {join_words(tests)}"
    )
    if _needs_no_mending(record):
        wanted += ", if the plain model has a clear gap"
    reporting = counted(record.rows.reporting, "held-out row")
    if not record.rows.choosing:
        return f"Choose {wanted}. With one candidate, all is judged on the same {reporting}."
    return (
        f"Choose {wanted}, going by {counted(record.rows.choosing, 'held-out row')}. The figures "
        f"here are of another {record.rows.reporting:,}, which can only rule a model out."
    )


def change_interval(interval: Interval | None) -> str:
    return format_score_interval(interval, limit=0)


def _fairness(record: Alternatives, best: Candidate) -> str:
    plain, change = record.plain, best.change
    said = (
        f"With the chosen model, {best.name}, the score of unfairness goes from "
        f"{format_number(plain.score.value)} to {format_number(best.score.value)}"
    )
    if change and change.interval:
        said += (
            f", a change of {format_change(change.value)} ({interval_header(record)} "
            f"{change_interval(change.interval)})"
        )
    if plain.lowest_impact_ratio is not None and best.lowest_impact_ratio is not None:
        before, after = (
            format_ratio(plain.lowest_impact_ratio),
            format_ratio(best.lowest_impact_ratio),
        )
        below = ", which is below the 0.8 of the 80% rule" * (
            is_below_four_fifths(best.lowest_impact_ratio)
        )
        said += f". The lowest {impact_ratio(record)} goes from {before} to {after}{below}"
    if change and change.interval and change.interval_note and not best.is_clearly_fairer:
        said += f". The interval is the wider kind, because {change.interval_note}"
    return f"{said}."


def _cost(record: Alternatives, best: Candidate) -> str:
    plain = record.plain
    said = f"Accuracy goes from {format_percent(plain.accuracy)} to {format_percent(best.accuracy)}"
    if ends := best.accuracy_change_interval:
        said += f" (a change of {100 * ends[0]:+.1f} to {100 * ends[1]:+.1f} points)"
    is_dearer = (
        record.cost_at_most is not None and -(best.accuracy_change or 0) > record.cost_at_most
    )
    said += ", a greater loss than the rule allowed on the choosing rows" * is_dearer
    selected = "selected" if record.audit else f"of {quote(record.positive)}"
    return (
        f"{said}. The AUC goes from {format_number(plain.auc)} to {format_number(best.auc)}, and the share "
        f"{selected} from {format_percent(plain.selected)} to {format_percent(best.selected)}."
    )


def _gains_and_losses(record: Alternatives) -> Iterator[str]:
    if record.audit is None:
        return
    for comparison in _searched(record):
        for changes in comparison.subgroup_changes:
            sides = {"better off": changes.gained, "worse off": changes.lost}
            for side, changed in (sides | {"changed": changes.moved}).items():
                if changed:
                    names = [
                        f"{subgroup_name(each.key)} ({100 * each.value:+.1f})" for each in changed
                    ]
                    unit = f"in points of {comparison.base_metric.words}"
                    yield f"Clearly {side}, {unit}: {join_at_most(names, MOST_NAMED)}."
    before, after = (r for r in record.audit.results if r.base_metric.has_impact_ratios)
    names = [
        f"{subgroup_name(new.key)} ({format_ratio(old.impact_ratio)} to {format_ratio(new.impact_ratio)})"
        for new in adversely_affected(after.subgroups)
        if isinstance(old := before.subgroup(new.key), SelectedSubgroup) and not old.adverse_impact
        if old.impact_ratio and new.impact_ratio is not None and new.impact_ratio < old.impact_ratio
    ]
    if names:
        whom = join_at_most(names, MOST_NAMED)
        yield f"The {impact_ratio(record)} newly shows adverse impact for {whom}."


def _needs_no_mending(record: Alternatives) -> bool:
    return any(each.standing == "not needed" for each in record.candidates)


def _searched(record: Alternatives) -> list[ModelComparison]:
    """The audit has the selection rate too, even where the search was for another."""
    every = record.audit.comparisons if record.audit else ()
    return [each for each in every if not each.base_metric.has_impact_ratios] or list(every)
