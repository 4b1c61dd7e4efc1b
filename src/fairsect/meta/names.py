"""From a meta-metric's name to the object."""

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
from fairsect.meta.direct import direct_kinds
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
"""No meta-metric is the default, so an audit that names none shows these side by side."""

# Of the panel, it is the one that tiny subgroups unsettle least and that reads in points.
STEADIEST = "mean:one-vs-mean:size"

_DIRECT = [kind() for kind in direct_kinds()]

_PLAIN: dict[str, Part] = {
    part.name: part
    for part in (
        *(Max(), Min(), Mean(), Norm(1), Norm(2)),
        *(OneVsAll(), OneVsMean(), OneVsUnweightedMean(), OneVsReference()),
        *(Difference(), Ratio(), LogRatio()),
        *(Size(), InverseSize(), Distance()),
        *_DIRECT,
    )
}

# Each word that takes an argument: what builds the part from it, and an example.
_WITH_ARGUMENT: dict[str, tuple[Callable[[Any], Part], str]] = {
    "power-mean": (PowerMean, "2"),
    "owa": (lambda argument: OWA(argument.split(",")), "0.2,0.3,0.5"),
    "top": (Top, "0.25"),
    "threshold": (Threshold, "0.1"),
    "distance": (Distance.parse, "race@2"),
    "by-subgroup": (BySubgroup.parse, "F&A@2"),
    **{
        each.name.partition("=")[0]: (each.parse, each.example_argument)
        for each in _DIRECT
        if each.example_argument
    },
}

_GRAMMAR = "write AGGREGATE:COMPARISON[:GAP][:WEIGHT], such as max:one-vs-mean:ratio."


def meta_metric(name: str | MetaMetric, *, parts: Iterable[Part] = ()) -> MetaMetric:
    """The meta-metric called `AGGREGATE:COMPARISON[:GAP][:WEIGHT]...`, or a direct one.

    Args:
        name: Such as `l2:one-vs-mean:size` or `mutual-information`. An object is passed through.
        parts: Parts of your own, which the name may then use.

    Returns:
        The meta-metric, which can be called on rates or given to an audit.

    Raises:
        FairsectError: If the name is unknown, or its parts do not fit together.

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
    known = _PLAIN | {part.name: part for part in parts}
    first, *rest = (_part(word.strip(), known) for word in name.split(":"))
    if isinstance(first, MetaMetric):
        if rest:
            raise FairsectError(
                f"{first.name} is a direct meta-metric, which takes no other parts.",
                f"write {first.name} alone.",
            )
        return first
    if not isinstance(first, Aggregator):
        raise FairsectError(f"{quote(name)} does not start with an aggregator.", _GRAMMAR)
    for part in rest:
        if not isinstance(part, Comparison | Gap | Weight):
            raise FairsectError(f"in {quote(name)}, {part.name} can only come first.", _GRAMMAR)
    comparisons = [part for part in rest if isinstance(part, Comparison)]
    gaps = [part for part in rest if isinstance(part, Gap)] or [Difference()]
    if not comparisons:
        raise FairsectError(
            f"{quote(name)} does not say what the subgroups are compared with.",
            f"add a comparison, as in {first.name}:one-vs-all or {first.name}:one-vs-mean.",
        )
    if len(comparisons) > 1 or len(gaps) > 1:
        kind = "comparison" if len(comparisons) > 1 else "gap"
        raise FairsectError(f"{quote(name)} has more than one {kind}.", _GRAMMAR)
    return Composed(first, comparisons[0], gaps[0], [p for p in rest if isinstance(p, Weight)])


def _part(text: str, known: dict[str, Part]) -> Part:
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
        return Norm(word[1:])  # type: ignore[arg-type]
    raise FairsectError(
        f"{quote(text)} is not a meta-metric or a part of one.",
        suggestion(word, [*known, *_WITH_ARGUMENT]),
    )
