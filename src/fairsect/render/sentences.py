"""Results in plain words, for any medium."""

import math
import re
from collections.abc import Iterator

from fairsect.auditing.results import Finding, Provenance, Result, Score, Subgroup
from fairsect.base_metrics import named_metrics
from fairsect.subgroups import NamedKey, describe
from fairsect.text import counted, listing


def percent(rate: float | None) -> str:
    return "undefined" if rate is None else f"{rate:.2%}"


def figure(value: float | None) -> str:
    """A score. It is never shown as a percentage, since a weighted one is not a rate."""
    if value is None:
        return "undefined"
    if math.isinf(value):
        return "infinite" if value > 0 else "-infinite"
    return f"{value:.4f}" if value == 0 or 1e-4 <= abs(value) < 1e5 else f"{value:.1e}"


def amount(number: float) -> str:
    """A count, or a sum of weights or probabilities."""
    return f"{number:,.0f}" if float(number).is_integer() or number >= 1000 else f"{number:.4g}"


def who(key: NamedKey) -> str:
    """A subgroup. A value that says nothing by itself, such as 1 or yes, gets its attribute."""
    return " / ".join(
        f"{name} {describe([value])}" if _needs_attribute(value) else describe([value])
        for name, value in key.items()
    )


def where(key: NamedKey) -> str:
    """A stratum, or a group that fixes only some attributes."""
    return ", ".join(f"{name} = {describe([value])}" for name, value in key.items())


def topic(result: Result, *, with_model: bool = True) -> str:
    """What a result is about, as in "False positive rate of model_a, where region = North"."""
    words = named_metrics(result.metric)[0].words.capitalize()
    if with_model:
        words += f" of {result.model}"
    if result.class_ is not None:
        words += f", class {describe([result.class_])}"
    elif is_all_classes(result):
        words += ", all classes"
    return f"{words}, where {where(result.stratum)}" if result.stratum else words


def is_all_classes(result: Result) -> bool:
    return result.subgroups[0].distribution is not None


def finding(result: Result, *, weighted: bool) -> str:
    """Who is worst off, by how much, and out of how many people."""
    if result.findings:
        return " ".join(_finding(result, each, weighted) for each in result.findings)
    taking_part = [subgroup for subgroup in result.subgroups if subgroup.excluded is None]
    if len(taking_part) < 2:
        return "Fewer than two subgroups take part, so there is nothing to compare."
    people = _people(sum(subgroup.people for subgroup in taking_part), result)
    return (
        f"All {len(taking_part):,} subgroups that take part have the same rate, "
        f"{percent(taking_part[0].value)} ({people})."
    )


def drivers(score: Score) -> Iterator[str]:
    """The subgroups behind a score, or why there is no score."""
    if score.undefined:
        yield f"Because {score.undefined}."
    elif pair := score.pair:
        gets = "never" if score.value == math.inf else "least often"
        yield f"Set by {who(pair.lower)} ({gets} {pair.outcome}) against {who(pair.higher)}."
    elif score.groups and score.value:
        group = score.groups[0]
        keys = " or ".join(map(where, (group.key, *(group.or_keys or ()))))
        yield f"Set by the group {keys}."
    elif score.contributors:
        shares = (f"{who(each.key)} ({_share(each.share)})" for each in score.contributors)
        yield f"Most from {'; '.join(shares)}."
    if amplification := score.bias_amplification:
        if amplification.undefined:
            yield f"Bias amplification is undefined: {amplification.undefined}."
        else:
            yield (
                f"The labels score {figure(amplification.labels)}, "
                f"so bias amplification is {figure(amplification.value)}."
            )


def impact(result: Result) -> Iterator[str]:
    """What the impact ratios divide by."""
    reference = result.impact_reference
    if reference is None or result.worse is None:
        return
    if reference.key is None:
        yield f"Impact ratios are undefined: {reference.undefined}."
    else:
        yield (
            f"An impact ratio is a subgroup's rate of the favourable decision over the highest: "
            f"{percent(reference.favourable_rate)}, in {who(reference.key)} "
            f"({_people(reference.people or 0, result)}). * marks a ratio below four-fifths."
        )


def data_summary(data: Provenance) -> Iterator[str]:
    """What was read and how."""
    used = "all" if data.rows.used == data.rows.read else f"{data.rows.used:,}"
    people = "" if data.people == data.rows else f", for {_persons(data.people.used)}"
    within = f", within each {' × '.join(data.control)}" if data.control else ""
    yield (
        f"Read {counted(data.rows.read, 'row')} and used {used}{people}. "
        f"Subgroups are by {' × '.join(data.sensitive)}{within}."
    )
    for values in data.values:
        positive, negative = (listing(v, 20) or "none" for v in (values.positive, values.negative))
        yield f"In {values.column}, positive is {positive} and negative is {negative}."
    if data.classes:
        yield f"The classes are {listing(data.classes, 20)}."
    if data.adverse:
        yield "A positive decision is adverse: it harms the person."
    if data.weighted:
        yield "Rates are weighted by the sample weights."


def _finding(result: Result, each: Finding, weighted: bool) -> str:
    subgroup = result.subgroup(each.key)
    standing = "worst off" if result.worse else {"lower": "lowest", "higher": "highest"}[each.side]
    direction = "above" if each.difference > 0 else "below"
    return (
        f"{who(each.key)} is {standing}, at {percent(subgroup.value)} "
        f"({_tally(subgroup, result, weighted)}): {100 * abs(each.difference):.1f} points "
        f"{direction} the overall {percent(result.overall)}."
    )


def _tally(subgroup: Subgroup, result: Result, weighted: bool) -> str:
    people = _people(subgroup.people, result)
    return (
        f"weighted, of {people}" if weighted else f"{amount(subgroup.numerator or 0)} of {people}"
    )


def _people(count: float, result: Result) -> str:
    return f"{_persons(count)} {named_metrics(result.metric)[0].among}".rstrip()


def _persons(count: float) -> str:
    return f"{amount(count)} {'person' if count == 1 else 'people'}"


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _needs_attribute(value: str | None) -> bool:
    return value is None or bool(re.fullmatch(r"(?i)[-0-9.]+|.*[<>].*|yes|no|true|false", value))
