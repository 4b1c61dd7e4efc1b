"""Sentences about one result that several analyses use, and plain names for its scores.

The sentences cover a group's figures, the gaps that a result does not rule out, the direction that
was assumed, the people whom the figures leave out, and the subgroups behind a score. A function
that yields sentences yields nothing if it has nothing to say.

A `Measure`, at the end, names a meta-metric for a reader who is not a statistician. For example,
"max:one-vs-all" on a rate is "the largest gap between two subgroups", and its score of 0.125 is
written as "12.5 points".
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import counted
from fairsect.auditing.base_report import BaseAudit, Provenance
from fairsect.auditing.provenance import describe_left_out, left_out_totals
from fairsect.auditing.results import MeasuredRates, Result, Score, Subgroup
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import FOUR_FIFTHS
from fairsect.render.answer import KeyPoint, capitalised, join_sentences, sentence
from fairsect.render.notation import (
    SizedGroup,
    format_count,
    format_gap,
    format_number,
    format_percent,
    format_points,
    format_ratio,
    format_value,
    group_size,
    join_at_most,
    key_conditions,
    ratio_decimals,
    scope_title,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions
from fairsect.reporting.findings import below_min_size
from fairsect.reporting.phrases import Phrases, phrases_for, stratum_clause
from fairsect.reporting.withheld import result_withheld_note

NOT_RULED_OUT = "Not ruled out"
# What the 80% rule asks that every subgroup gets.
FOUR_FIFTHS_REQUIREMENT = "the good outcome at least 80% as often as the best placed"

# Losing this share of a result's people to missing values could well change what it shows.
_SUBSTANTIAL_LOSS = 0.05
# Fewer lost people than this show no pattern.
_MIN_LOST_FOR_PATTERN = 10
_MAX_NAMED = 3
_MAX_UNSCORED_NAMED = 5


def result_title(result: Result) -> str:
    """A result's technical title, such as "Selection rate of hired, like for like"."""
    title = scope_title(result)
    if result.is_pooled:
        return f"{title}, like for like"
    return f"{title}, all classes together" if result.is_all_classes else title


class RatedGroup(SizedGroup, Protocol):
    """Any group with a value of a base metric, and the count behind that value."""

    @property
    def value(self) -> float | None: ...

    @property
    def numerator(self) -> float | None: ...


def group_figures(group: RatedGroup, words: Phrases, *, weighted: bool) -> str:
    """A group's value and size: "805 of 1,795 (44.8%)", or "at 0.310 (1,795 people)"."""
    value, people = format_value(words.metric, group.value), words.count(group.people)
    if weighted:
        return f"at a weighted {value} ({people})"
    if not words.metric.is_rate:
        return f"at {value} ({people})"
    numerator = format_count(group.numerator)
    if group.rows is not None:
        return f"{numerator} of {counted(group.rows, 'row')} ({value}) in {people}"
    return f"{numerator} of {format_count(group.people)} ({value})"


def excess_phrase(excess: float, side: str | None, words: Phrases, *, rows: bool) -> str:
    """As in "224 more defendants", or "" if it rounds to 0. With `rows`, it counts rows."""
    count = round(excess)
    if not count:
        return ""
    singular, plural = ("row", "rows") if rows else ("person", words.people)
    return f"{excess_without_unit(excess, side)} {singular if count == 1 else plural}"


def excess_without_unit(excess: float, side: str | None) -> str:
    """As in "224 more", or "" if it rounds to 0."""
    count = round(excess)
    return f"{count:,} {'more' if side == 'higher' else 'fewer'}" if count else ""


def ratio_as_percent(impact_ratio: float | None, limit: float = FOUR_FIFTHS) -> str:
    """An impact ratio as a percentage, such as "67%". It is never rounded up to `limit`."""
    if impact_ratio == math.inf:
        return "infinity"
    ratio = impact_ratio or 0
    return f"{100 * round(ratio, ratio_decimals(ratio, limit)):g}%"


def not_ruled_out(result: MeasuredRates, words: Phrases) -> KeyPoint:
    """For a result with no clear gap: how large a gap remains possible, and for whom.

    Finding nothing is never an all-clear, so even a compact summary keeps this point.
    """
    sentences = _possible_gap_sentences(result, words)
    return KeyPoint(NOT_RULED_OUT, join_sentences(sentences), is_vital=True)


def widest_not_ruled_out(results: Sequence[MeasuredRates], report: Provenance) -> KeyPoint:
    """`not_ruled_out` for the result that allows the largest gap, preferring a rate."""
    widest = max(results, key=lambda result: (result.base_metric.is_rate, result.gap_allowed or 0))
    words = phrases_for(report, widest)
    sentences = []
    if len({result.topic_key for result in results}) > 1:
        which = f"the least certain figure is {words.figure}"
        sentences.append(sentence(which, stratum_clause(widest)))
    sentences += _possible_gap_sentences(widest, words)
    return KeyPoint(NOT_RULED_OUT, join_sentences(sentences), is_vital=True)


def _possible_gap_sentences(result: MeasuredRates, words: Phrases) -> Iterator[str]:
    if result.gap_allowed is None:
        yield "No intervals were asked for, so no size of gap is ruled out."
        return
    if math.isinf(result.gap_allowed):
        yield "A gap of any size between a subgroup and everyone else remains possible."
    else:
        size = format_gap(result.base_metric, result.gap_allowed)
        yield f"Gaps of up to {size} between a subgroup and everyone else remain possible."
    if result.ratio_allowed:
        # A few points can be a large factor for the rarer of the two outcomes.
        rarer = words.share if (result.overall or 0) < 0.5 else words.opposite_share
        low, high = result.ratio_allowed
        times = "many"
        if not math.isinf(high):
            times = f"{format_ratio(low, limit=1)} to {format_ratio(high, limit=1)}"
        yield f"In a subgroup, {rarer} could be {times} times that of everyone else."
    if result.not_covered and result.not_covered.subgroups:
        subgroups = f"the other {result.not_covered.subgroups:,}"
        share = format_percent(result.not_covered.share)
        yield f"That covers only the largest subgroups, not {subgroups} ({share} of {words.units})."


def worse_side_sentences(result: Result, words: Phrases) -> Iterator[str]:
    """Say whether a higher or a lower value is worse, and whether that rests on an assumption."""
    if not result.worse:
        return
    if words.direction_clause and words.outcome_direction.direction == "assumed":
        yield f"{result.worse.capitalize()} is worse, if positive is the good outcome."
    else:
        yield f"{result.worse.capitalize()} is worse."


def assumed_direction(
    result: Result, audit: BaseAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """Say that the positive outcome was assumed to be good, and who is worse off if it is not."""
    words = phrases_for(audit, result)
    if audit.direction != "assumed" or not (words.direction_clause and result.worse):
        return
    end = result.other_end
    if end is None:
        consequence = "the two ends change places"
    else:
        value = format_value(words.metric, result.subgroup(end.key).value)
        group = f"{subgroup_name(end.key)} ({value})"
        if end.clear is None:
            consequence = f"look at {group}, whose gap is untested"
        elif not end.clear:
            consequence = f"look at {group}, whose gap could be chance"
        elif end.also:
            consequence = f"then {group} is among those worse off"
        else:
            consequence = f"then {group} is the one worse off"
    if_a_harm = f"If it is a harm{options.hint('--adverse')}, {consequence}."
    yield KeyPoint("Assumed", f"{sentence(words.direction_clause)} {if_a_harm}", is_vital=True)


def omitted_subgroup_sentences(result: Result) -> Iterator[str]:
    """Mention the subgroups that are withheld, and count the subgroups below the minimum size."""
    if result.withheld:
        yield result_withheld_note(result.withheld)
    if small := below_min_size(result).subgroups:
        yield f"{counted(len(small), 'subgroup was', 'subgroups were')} set aside as too small."


def unscored_sentences(result: Result, options: RenderOptions) -> Iterator[str]:
    """List the subgroups that take no part in the scores, in one sentence for each reason."""
    names_by_reason: dict[str, list[str]] = {}
    for subgroup in result.subgroups:
        if not (subgroup.withheld or subgroup.excluded):
            continue
        name = subgroup_name(subgroup.key)
        if subgroup.withheld:
            reason = "Withheld"
        elif subgroup.value is None:
            reason = f"Undefined and not scored, having {subgroup.excluded}"
        else:
            reason = f"Not scored, having {subgroup.excluded}"
            name += f" ({format_value(result.base_metric, subgroup.value)})"
        names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        hidden = 0 if options.is_full_text else len(names) - _MAX_UNSCORED_NAMED
        if hidden > 0:
            names = [*names[:_MAX_UNSCORED_NAMED], f"and {hidden:,} more (see {options.elsewhere})"]
        yield f"{reason}: {'; '.join(names)}."


def subgroup_estimate(subgroup: Subgroup, metric: Metric) -> str:
    """A subgroup's estimate as a table's cell, which is empty if the subgroup has no estimate."""
    return "" if subgroup.estimate is None else format_value(metric, subgroup.estimate)


def subgroup_estimate_sentences(result: Result) -> Iterator[str]:
    """Explain the column of estimates in a table of subgroups, if the table has that column."""
    if any(subgroup.estimate is not None for subgroup in result.subgroups):
        yield (
            f"An estimate moves a small subgroup's {result.base_metric.noun} toward those of "
            "similar subgroups, and can understate a harm. No finding rests on an estimate."
        )


def missing_value_sentences(result: Result) -> Iterator[str]:
    """Say how many rows lack a value, whose rows they are, and whether the loss could matter."""
    if not result.left_out:
        return
    rows_lost, people_lost = left_out_totals(result.left_out)
    leaves_out = f"It leaves out {describe_left_out(result.left_out)} with a missing value"
    is_concentrated = True
    if emptied := _emptied_subgroups(result):
        names = join_at_most(emptied, _MAX_NAMED, "other subgroup")
        yield f"{leaves_out}, which leaves nobody in {names}."
    elif shared := _values_shared_by_the_lost(result, people_lost):
        yield f"{leaves_out}, mostly where {key_conditions(shared)}."
    else:
        is_concentrated = False
        yield f"{leaves_out}."

    # With clusters, `people` counts clusters, so the loss is measured in rows.
    is_clustered = any(subgroup.rows for subgroup in result.subgroups)
    lost = rows_lost if is_clustered else people_lost
    used = sum(subgroup.rows or subgroup.people or 0 for subgroup in result.subgroups)
    if not used or lost < _SUBSTANTIAL_LOSS * used:
        return
    if not is_concentrated and (uneven := _uneven_loss(result, used)):
        key, share, others_share = uneven
        yield (
            "The loss is uneven, which may bias the figures: "
            f"{format_percent(share)} of {subgroup_name(key)}, and {format_percent(others_share)} "
            "of the rest."
        )
    else:
        yield "The figures may be biased, unless those values are missing at random."


def _emptied_subgroups(result: Result) -> list[str]:
    """The names of the subgroups that lost all their rows, provided that others kept some."""
    non_empty = {tuple(group.key.values()) for group in result.subgroups if group.people != 0}
    if not non_empty or result.unjudged:
        return []
    return [
        subgroup_name(lost.key)
        for lost in result.left_out
        if tuple(lost.key.values()) not in non_empty
    ]


def _values_shared_by_the_lost(result: Result, people_lost: float) -> NamedKey:
    """The attribute values that 90% of the lost people have, and at most half of the others."""
    lost_by_value = Counter[tuple[str, str | None]]()
    for lost in result.left_out:
        for attribute, value in lost.key.items():
            lost_by_value[attribute, value] += lost.people
    everyone = sum(subgroup.people or 0 for subgroup in result.subgroups)
    shared = {}
    for (attribute, value), count in lost_by_value.items():
        if count >= max(0.9 * people_lost, _MIN_LOST_FOR_PATTERN):
            with_value = (group for group in result.subgroups if group.key[attribute] == value)
            if 2 * sum(group.people or 0 for group in with_value) <= everyone:
                shared[attribute] = value
    return shared


def _uneven_loss(result: Result, used: float) -> tuple[NamedKey, float, float] | None:
    """Find the subgroup that lost the most rows beyond its proportional share.

    Returns:
        Its key, the share of its rows that it lost, and the share that everyone else lost. None if
        it lost too few rows to tell, or lost them at less than twice the rate of everyone else.
    """
    if Phrases(result.base_metric).condition:  # A lost row may lie outside the denominator.
        return None
    sizes = {
        tuple(group.key.values()): group.rows or group.people or 0 for group in result.subgroups
    }
    total_lost = sum(lost.size for lost in result.left_out)

    def size_used(key: NamedKey) -> float:
        return sizes.get(tuple(key.values()), 0)

    worst = max(
        result.left_out, key=lambda lost: lost.size - total_lost * size_used(lost.key) / used
    )
    worst_used = size_used(worst.key)
    if worst.size < _MIN_LOST_FOR_PATTERN or worst_used == used:
        return None
    others_lost = total_lost - worst.size
    share = worst.size / (worst.size + worst_used)
    others_share = others_lost / (others_lost + used - worst_used)
    return (worst.key, share, others_share) if share >= 2 * others_share else None


def score_driver_sentences(score: Score) -> Iterator[str]:
    """Name the subgroups behind a score, or say why it is undefined. Add any bias amplification."""
    if score.undefined:
        yield f"Because {score.undefined}."
    elif pair := score.pair:
        how_often = "never" if score.value == math.inf else "least often"
        lower, higher = subgroup_name(pair.lower), subgroup_name(pair.higher)
        yield f"Set by {lower} ({how_often} {pair.outcome}) against {higher}."
    elif score.groups and score.value:
        group = score.groups[0]
        keys = [group.key, *(group.or_keys or ())]
        yield f"Set by the group {' or '.join(map(key_conditions, keys))}."
    elif score.contributors:
        shares = [
            f"{subgroup_name(contributor.key)} ({format_percent(contributor.share)} of it)"
            for contributor in score.contributors[:2]
        ]
        yield f"Most from {' and '.join(shares)}."
    amplification = score.bias_amplification
    if amplification and amplification.undefined:
        yield f"Bias amplification is undefined: {amplification.undefined}."
    elif amplification:
        yield (
            f"The labels score {format_number(amplification.labels)}, "
            f"so bias amplification is {format_number(amplification.value)}."
        )


def wide_interval_sentences(result: Result, scores: Sequence[Score]) -> Iterator[str]:
    """Say which scores have wide intervals, which subgroups cause that, and what would help."""
    wide = [(score.meta, score.wide) for score in scores if score.wide]
    for remedy in dict.fromkeys(cause.remedy for _, cause in wide):
        metas = [meta for meta, cause in wide if cause.remedy == remedy]
        causes = [cause for _, cause in wide if cause.remedy == remedy]
        names = []
        if not all(cause.subgroups for cause in causes):  # Their keys were withheld.
            names.append("subgroups too small to show")
        times_blamed = Counter(tuple(key.items()) for cause in causes for key in cause.subgroups)
        for items, _ in times_blamed.most_common(_MAX_NAMED):
            subgroup = result.subgroup(dict(items))
            size = group_size(subgroup, result.base_metric)
            names.append(f"{subgroup_name(subgroup.key)} ({size})")
        yield (
            f"The interval is wide for {', '.join(metas)}, most of all because of "
            f"{'; '.join(names)}. What would help: {remedy}."
        )


class _PlainName(NamedTuple):
    """Templates in which `{noun}` is the base metric's noun, such as "rate"."""

    article: str
    name: str
    # With the exact name in brackets after it, this must fit 42 columns for the default panel.
    short: str
    # What a `{limit}` on the score demands, where that is plainer than the name.
    demand: str = ""


# The meta-metrics whose score is a gap, in the unit of the base metric.
_GAPS = {
    "max:one-vs-all": _PlainName(
        "the",
        "largest gap between two subgroups",
        "largest gap",
        "no two subgroups may be more than {limit} apart",
    ),
    "max:one-vs-mean": _PlainName(
        "the",
        "largest gap from the overall {noun}",
        "largest gap from overall",
        "no subgroup may be more than {limit} from the overall {noun}",
    ),
    "max:one-vs-reference": _PlainName(
        "the",
        "largest gap from the reference subgroup",
        "largest gap from reference",
        "no subgroup may be more than {limit} from the reference subgroup",
    ),
    "mean:one-vs-all": _PlainName("the", "average gap between two subgroups", "average gap"),
    "mean:one-vs-mean": _PlainName(
        "a", "subgroup's average gap from the overall {noun}", "average gap from overall"
    ),
    "mean:one-vs-mean:size": _PlainName(
        "the",
        "typical gap from the overall {noun}",
        "typical gap",
        "the typical person's subgroup may be at most {limit} from the overall {noun}",
    ),
}


# The meta-metrics whose score has a scale of its own.
_OTHER_SCALES = {
    "threshold=0.1:one-vs-all": _PlainName(
        "the", "share of pairs of subgroups that are over 0.1 apart", "pairs far apart"
    ),
    "mutual-information": _PlainName(
        "the", "amount that a person's subgroup tells of their outcome", "subgroup–outcome link"
    ),
    "differential-fairness": _PlainName(
        "the", "largest log ratio between two subgroups", "largest log ratio"
    ),
    "subgroup-fairness": _PlainName(
        "the", "largest of any group's gap times its share of everyone", "largest gap × size"
    ),
}


@dataclass(frozen=True)
class Measure:
    """How to write about one meta-metric of one base metric.

    Attributes:
        name: A noun phrase for use in a sentence: "the largest gap between two subgroups".
        metric: The base metric.
        is_gap: Whether the score is in the base metric's unit.
        demand: A template for what a limit demands, or "" if the name says it well enough.
        bounds_each: Whether a limit on the score bounds every subgroup, unlike a limit on a mean.
        label: The name as a table's row shows it: "Largest gap between two subgroups".
        short_label: A few words that fit beside the meta-metric's exact name, or "" if there are
            none: "largest gap".
    """

    name: str
    metric: Metric
    is_gap: bool = False
    demand: str = ""
    bounds_each: bool = False
    label: str = ""
    short_label: str = ""

    @property
    def in_points(self) -> bool:
        """Whether the score is a gap between rates, and so is written in percentage points."""
        return self.is_gap and self.metric.is_rate

    def number(self, score: float | None, *, beside: float | None = None) -> str:
        """The score without its unit, in enough digits to tell it from the limit `beside`."""
        if score is not None and beside is not None and math.isclose(score, beside, abs_tol=1e-9):
            beside = None
        if self.in_points and score is not None and math.isfinite(score):
            return format_points(score, limit=beside)
        return format_number(score, limit=beside)

    def amount(self, score: float | None, *, beside: float | None = None) -> str:
        """The score with its unit, if it has a unit: "12.5 points"."""
        number = self.number(score, beside=beside)
        if self.in_points and score is not None and math.isfinite(score):
            return f"{number} points"
        return number

    def limit(self, limit: float) -> str:
        """A user's limit, without trailing zeros: "5 points" or "0.22"."""
        if not self.in_points:
            return f"{limit:g}"
        return f"{100 * limit:g} {'point' if math.isclose(limit, 0.01) else 'points'}"

    def at_most(self, limit: float) -> str:
        """A clause that states a limit: "no two subgroups may be more than 5 points apart"."""
        if self.demand:
            return self.demand.format(limit=self.limit(limit), noun=self.metric.noun)
        return f"{self.name} may be at most {self.limit(limit)}"


def measure_of(score: Score, metric: Metric) -> Measure:
    """The `Measure` for this score's meta-metric."""
    return measure_named(score.meta, metric, score.description)


def measure_named(meta: str, metric: Metric, description: str = "") -> Measure:
    """The `Measure` for a meta-metric. One that has no plain name goes by its `description`."""
    bounds_each = meta.startswith(("max:", "differential-fairness")) and "size" not in meta
    plain = _GAPS.get(meta) or _OTHER_SCALES.get(meta)
    if plain is None:
        name = _noun_phrase(description) or f"the score called {meta}"
        return Measure(name, metric, bounds_each=bounds_each, label=capitalised(name))
    bare_name = plain.name.format(noun=metric.noun)
    name = f"{plain.article} {bare_name}"
    label = capitalised(bare_name if plain.article == "the" else name)
    return Measure(name, metric, meta in _GAPS, plain.demand, bounds_each, label, plain.short)


def _noun_phrase(description: str) -> str:
    """A description such as "The largest ratio." as "the largest ratio", or "" for another form.

    A description may be a user's own text, so its parts are not available separately. Only one
    that is a single phrase with an article can stand inside a sentence.
    """
    match = re.fullmatch(r"(?i)(the|an?) ((?:(?!\. ).)+?)\.?", description)
    return f"{match[1].lower()} {match[2]}" if match else ""
