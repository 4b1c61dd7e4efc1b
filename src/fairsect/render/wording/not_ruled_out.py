"""What a result with no clear gap leaves open. Finding nothing is never an all-clear."""

import math
from collections.abc import Iterator, Sequence

from fairsect._core.text import counted
from fairsect.auditing.results import Audit, Provenance, Result
from fairsect.auditing.search import Searched
from fairsect.render.wording.answer import KeyPoint, Telling, said, sentence, within
from fairsect.render.wording.notation import gap, joined, percent, ratio
from fairsect.render.wording.phrases import Phrases, phrases

LABEL = "Not ruled out"


def not_ruled_out(result: Result | Searched, words: Phrases) -> KeyPoint:
    """How large a gap remains possible, and whom that does not cover."""
    return KeyPoint(LABEL, said(_possible_gaps(result, words)), is_vital=True)


def least_certain(results: Sequence[Result | Searched], report: Provenance) -> KeyPoint:
    """The same for the one of several results with no clear gap that allows the largest."""
    widest = max(results, key=lambda result: (result.base_metric.is_rate, result.gap_allowed or 0))
    words = phrases(report, widest)
    sentences = list(_possible_gaps(widest, words))
    if len({result.topic_key for result in results}) > 1:
        sentences.insert(0, sentence(f"the least certain figure is {words.figure}", within(widest)))
    return KeyPoint(LABEL, said(sentences), is_vital=True)


def largest_allowed(results: Sequence[Result]) -> str:
    """A sentence for several results with no clear gap, which may be in different units."""
    bounded = [result for result in results if result.gap_allowed is not None]
    is_one_unit = len({result.base_metric.is_rate or result.metric for result in bounded}) == 1
    if len(bounded) < len(results) or not is_one_unit:
        return "That does not rule a gap out."
    widest = max(bounded, key=lambda result: result.gap_allowed or 0)
    if math.isinf(widest.gap_allowed or 0):
        return "Gaps of any size remain possible."
    return f"Gaps of up to {gap(widest.base_metric, widest.gap_allowed or 0)} remain possible."


def not_checked(audit: Audit, telling: Telling) -> KeyPoint:
    """What the audit did not look at, where a gap could lie."""
    unchecked = [f"attributes other than {joined(audit.sensitive)}"]
    metrics = list(dict.fromkeys(result.base_metric for result in audit.results))
    has_model = not (audit.labels_alone or all(getattr(m, "column", None) for m in metrics))
    if has_model and audit.label is None:
        unchecked.append(f"error rates, which need the true outcomes{telling.option('--label')}")
    elif has_model:
        unchecked.append(f"measures other than {joined([metric.words for metric in metrics])}")
    return KeyPoint("Not checked", f"{'; '.join(unchecked)}.")


def _possible_gaps(result: Result | Searched, words: Phrases) -> Iterator[str]:
    if result.gap_allowed is None:
        yield "No intervals were asked for, so no size of gap is ruled out."
        return
    if math.isinf(result.gap_allowed):
        yield "A gap of any size between a subgroup and everyone else remains possible."
    else:
        size = gap(result.base_metric, result.gap_allowed)
        yield f"Gaps of up to {size} between a subgroup and everyone else remain possible."
    if result.ratio_allowed:
        low, high = result.ratio_allowed
        rare = words.share if (result.overall or 0) < 0.5 else words.opposite_share
        times = "many" if math.isinf(high) else f"{ratio(low, limit=1)} to {ratio(high, limit=1)}"
        yield f"In a subgroup, {rare} could be {times} times that of everyone else."
    if (rest := result.not_covered) and rest.subgroups:
        subgroups = counted(rest.subgroups, "small subgroup")
        yield f"Nothing can be said of {subgroups} ({percent(rest.share)} of {words.units})."
