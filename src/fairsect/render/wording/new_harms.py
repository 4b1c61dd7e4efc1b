"""What the guard of a no-worse rule found, in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairsect._core.text import counted
from fairsect.auditing.results import Provenance
from fairsect.metrics.metric import Metric
from fairsect.policy.cases import Case, Guard, NewHarm
from fairsect.render.wording.answer import Telling
from fairsect.render.wording.measures import Measure
from fairsect.render.wording.notation import gap, persons, value_of
from fairsect.render.wording.phrases import Phrases, phrases

# Longer than other lists, since a group that was shut out may be any one of them.
_MOST_TOO_SMALL = 16
_HALF = "over half its chance of the good outcome"


def limit_of(limit: float, metric: Metric) -> str:
    return Measure("", metric, is_gap=True).limit(limit)


def demand(guard: Guard, metric: Metric, *, has_direction: bool) -> str | None:
    """What the guard asks, if it is on."""
    if guard.limit is None:
        return None
    further = "further behind" if has_direction else "further out"
    limited = f"no group may clearly be over {limit_of(guard.limit, metric)} {further}"
    return f"{limited} or lose {_HALF}" if guard.tests_halving else limited


def size_of(people: float, words: Phrases) -> str:
    """Under a condition it is not all of the group's people, and the rule has said which."""
    if not words.condition:
        return words.count(people)
    return f"{words.count(people) if words.clustered else persons(people)} counted"


def distinct(harms: Sequence[NewHarm]) -> list[NewHarm]:
    """Without the groups that hold, or are part of, one whose harm is surer."""
    kept: list[NewHarm] = []
    for harm in harms:
        key = harm.key.items()
        if not any(key <= surer.key.items() or key >= surer.key.items() for surer in kept):
            kept.append(harm)
    return kept


def change(harm: NewHarm, case: Case, data: Provenance) -> str:
    """A group's rate before and after, beside everyone's: its own may not have moved at all."""
    metric, words = case.base_metric, phrases(data, case)
    before, after, overall_before, overall = (
        value_of(metric, value)
        for value in (harm.baseline_value, harm.value, harm.baseline_overall, harm.overall)
    )
    group = f"{words.name(harm.key)} ({size_of(harm.people, words)})"
    if harm.class_ != case.class_:
        group += f", for class {harm.class_},"
    return f"{group} goes from {before} to {after}, and everyone from {overall_before} to {overall}"


def failures(guard: Guard, case: Case, data: Provenance, telling: Telling) -> Iterator[str]:
    if guard.limit is None or not (harms := distinct(guard.failures)):
        return
    metric, words, (first, *others) = case.base_metric, phrases(data, case), harms
    side = "below" if first.side == "lower" else "above"
    yield f"{change(first, case, data)}."
    yield f"It is now {gap(metric, first.gap)} {side} the overall {metric.noun}."
    if first.beyond_limit:
        limit = limit_of(guard.limit, metric)
        yield f"That gap and its growth are both clearly over the limit of {limit}."
    else:
        yield f"It has clearly lost {_HALF}, and has under half of everyone's."
    if others:
        named = [words.name(harm.key) for harm in others]
        yield f"The guard also fails for {telling.listed(named)}."


def too_small(
    guard: Guard, case: Case, data: Provenance, telling: Telling, withheld: int
) -> Iterator[str]:
    """`withheld` is the number of subgroups that the report may not name."""
    if guard.limit is None:
        return
    words, limit = phrases(data, case), limit_of(guard.limit, case.base_metric)
    telling = replace(telling, most=telling.most and max(telling.most, _MOST_TOO_SMALL))
    if named := [f"{words.name(g.key)} ({size_of(g.people, words)})" for g in guard.too_small]:
        harm = "that would fail the guard" if guard.tests_halving else f"of over {limit}"
        yield f"A new harm {harm} cannot be ruled out for {telling.listed(named)}."
    if withheld:
        yield f"The guard can say little of the {counted(withheld, 'subgroup')} too small to name."
