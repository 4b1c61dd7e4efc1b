"""Parsing the name of a meta-metric, and the default panel of meta-metrics.

A composed meta-metric is named `AGGREGATE:COMPARISON[:GAP][:WEIGHT]...`, as in
`max:one-vs-mean:ratio`. The aggregator comes first, and the other parts follow in any order. A
direct meta-metric has a name without colons, such as `mutual-information`. Some words take an
argument after "=", as in `threshold=0.1`.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect._core.text import quote, suggestion
from fairsect.meta.aggregators import (
    OWA,
    Aggregator,
    Max,
    Mean,
    Min,
    Norm,
    PowerMean,
    Threshold,
    Top,
)
from fairsect.meta.base import MetaMetric
from fairsect.meta.comparisons import (
    Comparison,
    OneVsAll,
    OneVsMean,
    OneVsReference,
    OneVsUnweightedMean,
)
from fairsect.meta.composed import Composed
from fairsect.meta.direct import direct_meta_classes
from fairsect.meta.gaps import Difference, Gap, LogRatio, Ratio
from fairsect.meta.part import Part
from fairsect.meta.weights import BySubgroup, Distance, InverseSize, Size, Weight

PANEL_THRESHOLD = "threshold=0.1:one-vs-all"
PANEL = (
    "max:one-vs-all",
    "mean:one-vs-all",
    PANEL_THRESHOLD,
    "max:one-vs-mean",
    "mean:one-vs-mean:size",
    "mutual-information",
    "differential-fairness",
    "subgroup-fairness",
)
"""The meta-metrics that an audit shows side by side when the user does not choose any."""

# Of the panel's scores that are in percentage points, this one is the least sensitive to sampling
# noise in tiny subgroups.
MOST_STABLE_META = "mean:one-vs-mean:size"

_DIRECT_METAS = [meta_class() for meta_class in direct_meta_classes()]

# The parts whose names need no argument.
_PARTS_BY_NAME: dict[str, Part] = {
    part.name: part
    for part in (
        Max(),
        Min(),
        Mean(),
        Norm(1),
        Norm(2),
        OneVsAll(),
        OneVsMean(),
        OneVsUnweightedMean(),
        OneVsReference(),
        Difference(),
        Ratio(),
        LogRatio(),
        Size(),
        InverseSize(),
        Distance(),
        *_DIRECT_METAS,
    )
}

# For each word that takes an argument: the function that builds the part, and an example argument.
_WITH_ARGUMENT: dict[str, tuple[Callable[[Any], Part], str]] = {
    "power-mean": (PowerMean, "2"),
    "owa": (lambda argument: OWA(argument.split(",")), "0.2,0.3,0.5"),
    "top": (Top, "0.25"),
    "threshold": (Threshold, "0.1"),
    "distance": (Distance.parse, "race@2"),
    "by-subgroup": (BySubgroup.parse, "F&A@2"),
    **{
        meta.name.partition("=")[0]: (meta.parse, meta.example_argument)
        for meta in _DIRECT_METAS
        if meta.example_argument
    },
}

_GRAMMAR_HINT = "write AGGREGATE:COMPARISON[:GAP][:WEIGHT], such as max:one-vs-mean:ratio."


def meta_metric(name: str | MetaMetric, *, parts: Iterable[Part] = ()) -> MetaMetric:
    """Build a meta-metric from its name, such as `AGGREGATE:COMPARISON[:GAP][:WEIGHT]...`.

    Args:
        name: A name such as `l2:one-vs-mean:size` or `mutual-information`. A `MetaMetric` is
            returned unchanged.
        parts: Parts that you have defined, so that the name can refer to them.

    Returns:
        The meta-metric, which can be called on rates or passed to an audit.

    Raises:
        FairsectError: If the name is unknown, or its parts cannot be combined.

    Examples:
        >>> import fairsect
        >>> widest = fairsect.meta_metric("max:one-vs-all")
        >>> widest.description
        'The largest difference between two subgroups.'
        >>> widest([0.25, 0.5, 1.0])
        0.75
    """
    if isinstance(name, MetaMetric):
        return name
    if not isinstance(name, str):
        raise FairsectError(
            f"{name!r} is not a meta-metric or the name of one.",
            "for one of your own, subclass fairsect.meta.MetaMetric or a part.",
        )
    known = _PARTS_BY_NAME | {part.name: part for part in parts}
    first, *rest = (_parse_part(word.strip(), known) for word in name.split(":"))
    if isinstance(first, MetaMetric):
        if rest:
            raise FairsectError(
                f"{first.name} is a direct meta-metric, which takes no other parts.",
                f"write {first.name} alone.",
            )
        return first
    if not isinstance(first, Aggregator):
        raise FairsectError(f"{quote(name)} does not start with an aggregator.", _GRAMMAR_HINT)
    return _compose(name, first, rest)


def _compose(name: str, aggregator: Aggregator, rest: list[Part]) -> Composed:
    """Check that the parts after the aggregator fit the grammar, and build the meta-metric."""
    for part in rest:
        if not isinstance(part, Comparison | Gap | Weight):
            raise FairsectError(
                f"in {quote(name)}, {part.name} can only come first.", _GRAMMAR_HINT
            )
    comparisons = [part for part in rest if isinstance(part, Comparison)]
    gaps = [part for part in rest if isinstance(part, Gap)] or [Difference()]
    if not comparisons:
        raise FairsectError(
            f"{quote(name)} does not say what the subgroups are compared with.",
            f"add a comparison, as in {aggregator.name}:one-vs-all "
            f"or {aggregator.name}:one-vs-mean.",
        )
    if len(comparisons) > 1 or len(gaps) > 1:
        kind = "comparison" if len(comparisons) > 1 else "gap"
        raise FairsectError(f"{quote(name)} has more than one {kind}.", _GRAMMAR_HINT)
    weights = [part for part in rest if isinstance(part, Weight)]
    return Composed(aggregator, comparisons[0], gaps[0], weights)


def _parse_part(text: str, known: dict[str, Part]) -> Part:
    """Return the part that one colon-separated word of a name stands for.

    Letter case is ignored in the word, though not in its argument, and "_" may stand for "-".
    """
    if text in known:
        return known[text]
    word, equals, argument = text.partition("=")
    word = word.strip().lower().replace("_", "-")
    if not equals and word in known:
        return known[word]
    if word in _WITH_ARGUMENT:
        build, example = _WITH_ARGUMENT[word]
        if not argument.strip():
            raise FairsectError(f"{word} needs a value.", f"write it as in {word}={example}.")
        return build(argument)
    if word == "linf":
        return Max()
    if not equals and re.fullmatch("l-?[0-9.].*", word):
        # Norm converts the text to a number, and explains what is wrong with an invalid order.
        return Norm(word[1:])  # type: ignore[arg-type]
    raise FairsectError(
        f"{quote(text)} is not a meta-metric or a part of one.",
        suggestion(word, [*known, *_WITH_ARGUMENT]),
    )
