"""The sentences that stand beside a result's tables."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Protocol

from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey
from fairsect._core.text import counted
from fairsect.auditing.provenance import how_many, totals_of
from fairsect.auditing.results import (
    BaseAudit,
    MeasuredRates,
    Provenance,
    Result,
    Score,
)
from fairsect.render import notation
from fairsect.render.answer import KeyPoint, join_sentences, sentence
from fairsect.render.notation import (
    format_count,
    format_gap,
    format_number,
    format_percent,
    format_ratio,
    format_value,
    group_size,
    join_words,
    key_conditions,
    subgroup_name,
)
from fairsect.render.outline import (
    RenderOptions,
)
from fairsect.reporting.findings import (
    below_min_size,
    equality_is_rejected,
)
from fairsect.reporting.phrases import (
    Phrases,
    phrases_for,
    stratum_clause,
)
from fairsect.reporting.withheld import result_withheld_note

# MERGED from render.wording.sentences:
# The sentences that stand beside a result's tables.


# From this share of a result's people, those left out could well change what it shows.
_MANY = 0.05
_MOST_NAMED = 3
# Fewer lost rows than this show no pattern.
_FEWEST_LOST = 10


def result_title(result: Result) -> str:
    words = notation.scope_title(result)
    if result.is_pooled:
        return f"{words}, like for like"
    return f"{words}, all classes together" if result.is_all_classes else words


def omitted_subgroup_sentences(result: Result) -> Iterator[str]:
    """The subgroups that are too small to be spoken of."""
    if result.withheld:
        yield result_withheld_note(result.withheld)
    if small := below_min_size(result).subgroups:
        yield f"{counted(len(small), 'subgroup was', 'subgroups were')} set aside as too small."


def missing_value_sentences(result: Result) -> Iterator[str]:
    if not result.left_out:
        return
    counted_in = {tuple(each.key.values()) for each in result.subgroups if each.people != 0}
    wholly = [
        subgroup_name(each.key)
        for each in result.left_out
        if tuple(each.key.values()) not in counted_in
    ]
    emptied = notation.join_at_most(wholly, _MOST_NAMED, "other subgroup")
    among = (
        f", which leaves nobody in {emptied}"
        if wholly and counted_in and not result.unjudged
        else ""
    )
    rows, people = totals_of(result.left_out)
    if not among and (shared := _shared_by_the_lost(result, people)):
        among = f", mostly where {notation.key_conditions(shared)}"
    yield f"It leaves out {how_many(result.left_out)} with a missing value{among}."
    seen = sum(subgroup.rows or subgroup.people or 0 for subgroup in result.subgroups)
    is_clustered = any(subgroup.rows for subgroup in result.subgroups)
    if seen and (rows if is_clustered else people) >= _MANY * seen:
        if not among and (uneven := _uneven_loss(result, seen)):
            yield f"That is enough to make or hide a gap, and the loss is uneven: {uneven}."
        else:
            yield "That is enough to make or hide a gap, unless they are missing at random."


def _uneven_loss(result: Result, seen: float) -> str:
    """Of the subgroup that loses most beyond its share, if at twice the others' rate or more."""
    if Phrases(result.base_metric).condition:  # A lost row may lie outside the denominator.
        return ""
    kept = {tuple(s.key.values()): s.rows or s.people or 0 for s in result.subgroups}
    all_lost = sum(lost.size for lost in result.left_out)
    losses = [(lost, kept.get(tuple(lost.key.values()), 0)) for lost in result.left_out]
    worst, its_kept = max(losses, key=lambda loss: loss[0].size - all_lost * loss[1] / seen)
    if worst.size < _FEWEST_LOST or its_kept == seen:
        return ""
    others_lost = all_lost - worst.size
    share = worst.size / (worst.size + its_kept)
    others = others_lost / (others_lost + seen - its_kept)
    if share < 2 * others:
        return ""
    return f"{notation.format_percent(share)} of {subgroup_name(worst.key)}, and {notation.format_percent(others)} of the rest"


def _shared_by_the_lost(result: Result, people: float) -> NamedKey:
    """The values that nearly all the left-out people have, and at most half of the others."""
    lost = Counter[tuple[str, str | None]]()
    for each in result.left_out:
        lost.update(dict.fromkeys(each.key.items(), each.people))
    everyone = sum(each.people or 0 for each in result.subgroups)
    return {
        name: value
        for (name, value), count in lost.items()
        if count >= max(0.9 * people, _FEWEST_LOST)
        and 2 * sum(s.people or 0 for s in result.subgroups if s.key[name] == value) <= everyone
    }


def worse_side_sentences(result: Result, words: Phrases) -> Iterator[str]:
    """Which side is worse, and whether that is only the default."""
    if result.worse:
        is_assumed = words.direction_clause and words.valence.direction == "assumed"
        proviso = ", if positive is the good outcome" if is_assumed else ""
        yield f"{result.worse.capitalize()} is worse{proviso}."


def equality_test_sentences(result: Result, alpha: float) -> Iterator[str]:
    if result.p_value is not None:
        test = notation.format_p_value(result.p_value)
        if equality_is_rejected(result, alpha):
            yield f"Taken together, the subgroups differ by more than chance ({test})."
        elif result.conclusion == "gap":
            yield f"The test of all the subgroups at once does not show the gap ({test})."
        else:
            among = ", which is one of several tests" if result.p_value <= alpha else ""
            yield f"Taken together, the subgroups' differences could be chance ({test}{among})."
    elif Why.NO_EXACT_TEST.explains(result.p_value_undefined):
        yield f"There is no p-value, since {result.p_value_undefined}."


def pattern_sentences(result: Result) -> Iterator[str]:
    """The shape of the disparity, and who plays which part in it."""
    if (found := result.pattern) is None:
        return
    if found.name == "noise":
        yield "Pattern: nothing that can be told from noise."
        return
    shape = {
        "isolated": "an isolated subgroup",
        "blocks": "blocks",
        "spread": "a continuous spread",
    }
    parts = []
    for role in found.roles:
        keys = role.subgroups
        names = "; ".join(map(subgroup_name, keys[:4])) + (
            f"; and {len(keys) - 4:,} more" if keys[4:] else ""
        )
        level = format_value(result.base_metric, role.rate)
        if role.role in ("block", "isolated"):
            parts.append(f"{role.role.capitalize()} at {level}: {names}.")
        elif role.role in ("low end", "high end"):
            parts.append(f"The {role.role} is {names} ({level}).")
        elif role.role == "unplaced":
            parts.append(f"Too small to place: {counted(len(keys), 'subgroup')}.")
        elif found.name == "isolated":
            parts.append(f"The other {len(keys):,} are near {level}.")
    if sum(len(role.subgroups) for role in found.roles if role.role == "isolated") > 1:
        shape["isolated"] = "isolated subgroups"
    yield f"Pattern: {'' if found.sure else 'most likely '}{shape[found.name]}."
    yield from parts


def score_driver_sentences(score: Score) -> Iterator[str]:
    """The subgroups behind a score, or why there is no score."""
    if score.undefined:
        yield f"Because {score.undefined}."
    elif pair := score.pair:
        how_often = "never" if score.value == math.inf else "least often"
        yield f"Set by {subgroup_name(pair.lower)} ({how_often} {pair.outcome}) against {subgroup_name(pair.higher)}."
    elif score.groups and score.value:
        group = score.groups[0]
        yield f"Set by the group {' or '.join(map(key_conditions, (group.key, *(group.or_keys or ()))))}."
    elif score.contributors:
        shares = (
            f"{subgroup_name(each.key)} ({notation.format_percent(each.share)} of it)"
            for each in score.contributors[:2]
        )
        yield f"Most from {' and '.join(shares)}."
    if amplification := score.bias_amplification:
        if amplification.undefined:
            yield f"Bias amplification is undefined: {amplification.undefined}."
        else:
            yield (
                f"The labels score {format_number(amplification.labels)}, "
                f"so bias amplification is {format_number(amplification.value)}."
            )


def wide_interval_sentences(result: Result, scores: Sequence[Score]) -> Iterator[str]:
    """Which intervals are wide, whose doing that is, and what would help."""
    by_remedy: dict[str, list[Score]] = {}
    for score in scores:
        if score.wide:
            by_remedy.setdefault(score.wide.remedy, []).append(score)
    for remedy, wide in by_remedy.items():
        blamed = Counter(tuple(k.items()) for s in wide if s.wide for k in s.wide.subgroups)
        names = "; ".join(_with_size(result, dict(key)) for key, _ in blamed.most_common(3))
        if not all(score.wide and score.wide.subgroups for score in wide):
            names = "; ".join(filter(None, ("subgroups too small to show", names)))
        metas = ", ".join(score.meta for score in wide)
        yield (
            f"The interval is wide for {metas}, most of all because of {names}. "
            f"What would help: {remedy}."
        )


def _with_size(result: Result, key: NamedKey) -> str:
    return f"{subgroup_name(key)} ({group_size(result.subgroup(key), result.base_metric)})"


# MERGED from render.wording.not_ruled_out:
# What a result with no clear gap leaves open. Finding nothing is never an all-clear.


NOT_RULED_OUT = "Not ruled out"


def not_ruled_out(result: MeasuredRates, words: Phrases) -> KeyPoint:
    """How large a gap remains possible, and whom that does not cover."""
    return KeyPoint(NOT_RULED_OUT, join_sentences(_possible_gaps(result, words)), is_vital=True)


def widest_not_ruled_out(results: Sequence[MeasuredRates], report: Provenance) -> KeyPoint:
    """The same for the one of several results with no clear gap that allows the largest."""
    widest = max(results, key=lambda result: (result.base_metric.is_rate, result.gap_allowed or 0))
    words = phrases_for(report, widest)
    sentences = list(_possible_gaps(widest, words))
    if len({result.topic_key for result in results}) > 1:
        sentences.insert(
            0, sentence(f"the least certain figure is {words.figure}", stratum_clause(widest))
        )
    return KeyPoint(NOT_RULED_OUT, join_sentences(sentences), is_vital=True)


def largest_possible_gap_sentence(results: Sequence[Result]) -> str:
    """A sentence for several results with no clear gap, which may be in different units."""
    bounded = [result for result in results if result.gap_allowed is not None]
    is_one_unit = len({result.base_metric.is_rate or result.metric for result in bounded}) == 1
    if len(bounded) < len(results) or not is_one_unit:
        return "That does not rule a gap out."
    widest = max(bounded, key=lambda result: result.gap_allowed or 0)
    if math.isinf(widest.gap_allowed or 0):
        return "Gaps of any size remain possible."
    return (
        f"Gaps of up to {format_gap(widest.base_metric, widest.gap_allowed or 0)} remain possible."
    )


def not_checked(audit: BaseAudit, options: RenderOptions) -> KeyPoint:
    """What the audit did not look at, where a gap could lie."""
    unchecked = [f"attributes other than {join_words(audit.sensitive)}"]
    metrics = list(dict.fromkeys(result.base_metric for result in audit.results))
    has_model = not (audit.labels_alone or all(getattr(m, "column", None) for m in metrics))
    if has_model and audit.label is None:
        unchecked.append(f"error rates, which need the true outcomes{options.hint('--label')}")
    elif has_model:
        unchecked.append(f"measures other than {join_words([metric.words for metric in metrics])}")
    return KeyPoint("Not checked", f"{'; '.join(unchecked)}.")


def _possible_gaps(result: MeasuredRates, words: Phrases) -> Iterator[str]:
    if result.gap_allowed is None:
        yield "No intervals were asked for, so no size of gap is ruled out."
        return
    if math.isinf(result.gap_allowed):
        yield "A gap of any size between a subgroup and everyone else remains possible."
    else:
        size = format_gap(result.base_metric, result.gap_allowed)
        yield f"Gaps of up to {size} between a subgroup and everyone else remain possible."
    if result.ratio_allowed:
        low, high = result.ratio_allowed
        rare = words.share if (result.overall or 0) < 0.5 else words.opposite_share
        times = (
            "many"
            if math.isinf(high)
            else f"{format_ratio(low, limit=1)} to {format_ratio(high, limit=1)}"
        )
        yield f"In a subgroup, {rare} could be {times} times that of everyone else."
    if (rest := result.not_covered) and rest.subgroups:
        subgroups = counted(rest.subgroups, "small subgroup")
        yield f"Nothing can be said of {subgroups} ({format_percent(rest.share)} of {words.units})."


def assumed_direction(
    result: Result, audit: BaseAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """Where nothing shows that the positive outcome is good: that, and who is at the other end."""
    words, end = phrases_for(audit, result), result.other_end
    if audit.direction != "assumed" or not (words.direction_clause and result.worse):
        return
    text = sentence(words.direction_clause)
    if_a_harm = f"If it is a harm{options.hint('--adverse')}"
    if end is None:
        yield KeyPoint("Assumed", f"{text} {if_a_harm}, the two ends change places.", is_vital=True)
        return
    value = format_value(words.metric, result.subgroup(end.key).value)
    if end.clear:
        worse_off = "among those worse off" if end.also else "the one worse off"
        text += f" {if_a_harm}, then {subgroup_name(end.key)} ({value}) is {worse_off}."
    else:
        doubt = "is untested" if end.clear is None else "could be chance"
        text += f" {if_a_harm}, look at {subgroup_name(end.key)} ({value}), whose gap {doubt}."
    yield KeyPoint("Assumed", text, is_vital=True)


class RatedGroup(notation.SizedGroup, Protocol):
    """Any group with a rate and the count behind it."""

    @property
    def value(self) -> float | None: ...

    @property
    def numerator(self) -> float | None: ...


def group_figures(of: RatedGroup, words: Phrases, *, weighted: bool) -> str:
    """As in "805 of 1,795 (44.8%)", where the sentence has said who is counted."""
    value, people = format_value(words.metric, of.value), words.count(of.people)
    if weighted or not words.metric.is_rate:
        return f"at {'a weighted ' * weighted}{value} ({people})"
    if of.rows is not None:
        return f"{format_count(of.numerator)} of {counted(of.rows, 'row')} ({value}) in {people}"
    return f"{format_count(of.numerator)} of {format_count(of.people)} ({value})"


def excess_phrase(excess: float, side: str | None, words: Phrases, *, rows: bool) -> str:
    """As in "224 more defendants", or nothing if that rounds to none."""
    count, how = round(excess), "more" if side == "higher" else "fewer"
    unit = ("row", "rows") if rows else ("person", words.people)
    return f"{count:,} {how} {unit[count != 1]}" if count else ""


MOST_UNSCORED = 5


def unscored_sentences(result: Result, options: RenderOptions) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for subgroup in result.subgroups:
        if subgroup.withheld:
            by_reason.setdefault("Withheld", []).append(subgroup_name(subgroup.key))
        elif subgroup.excluded:
            undefined = subgroup.value is None
            rate = "" if undefined else f" ({format_value(result.base_metric, subgroup.value)})"
            status = "Undefined and not scored" if undefined else "Not scored"
            reason = f"{status}, having {subgroup.excluded}"
            by_reason.setdefault(reason, []).append(subgroup_name(subgroup.key) + rate)
    for reason, names in by_reason.items():
        if not options.is_full_text and (hidden := names[MOST_UNSCORED:]):
            names[MOST_UNSCORED:] = [f"and {len(hidden):,} more (see {options.elsewhere})"]
        yield f"{reason}: {'; '.join(names)}."
