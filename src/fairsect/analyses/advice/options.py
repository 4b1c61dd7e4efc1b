"""The options of `fairsect.advise`: the answers to its questions, and the limits of its rules."""

from collections.abc import Iterable
from typing import Any

from fairsect.options.declarations import ANSWERS, JsonOptions, PolicyOptions
from fairsect.options.kinds import Destination, Limit, Switch, Unchecked
from fairsect.options.mechanism import Options, option


class AnswerOptions(Options):
    """What `advise` asks, and the rules that it drafts."""

    harm: Unchecked[str | None] = option(
        "The harm at stake: unequal-access, denied, flagged, both-errors, unreliable or "
        "worse-service.",
        default=None,
        metavar="WORD",
        group=ANSWERS,
    )
    pattern: Unchecked[str | None] = option(
        "The pattern to prevent: isolated, blocks or spread.",
        default=None,
        metavar="WORD",
        group=ANSWERS,
    )
    gap: Unchecked[str | None] = option(
        "Whether a gap is absolute or relative.", default=None, metavar="WORD", group=ANSWERS
    )
    size: Unchecked[str | None] = option(
        "How a small subgroup counts: equal, by-size or favour-small.",
        default=None,
        metavar="WORD",
        group=ANSWERS,
    )
    distance: Switch = option(
        "Pairs that differ on more attributes count more.", default=False, group=ANSWERS
    )
    at_most: Limit = option("A rule: the largest acceptable score.", default=None, group=ANSWERS)
    worse_by_at_most: Limit = option(
        "A rule: how far the score may exceed that of the `baseline`.", default=None, group=ANSWERS
    )
    impact_at_least: Limit = option(
        "A rule: the lowest acceptable impact ratio, such as 0.8.", default=None, group=ANSWERS
    )
    each_between: Unchecked[str | Iterable[float] | None] = option(
        "A rule for a score: the range of each subgroup's observed over expected outcomes. For a "
        "score that is not cut, the default is 0.8,1.25.",
        default=None,
        metavar="LOW,HIGH",
        group=ANSWERS,
    )
    policy: Destination = option(
        "Write a policy for fairsect check here.", default=None, group=ANSWERS
    )
    overwrite: Switch = option("Let the policy replace a file.", default=False, group=ANSWERS)


class AdviseCall(JsonOptions, PolicyOptions, AnswerOptions):
    data: Unchecked[Any] = option(
        "As for `audit`. With it, the advice says whether its sizes can settle the rule.",
        default=None,
        kw_only=False,
    )
