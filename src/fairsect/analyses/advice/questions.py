"""The questions that `advise` asks, and how the answers select a base metric and a meta-metric.

This follows the decision chart of Monnier et al. (FAccT 2026, Figure 1). The harm at stake selects
the base metric. Each other answer adds a part to the meta-metric's name: the pattern gives the
aggregation and the comparison, the gap gives differences or ratios, and the size gives the weights.

For example, the answers "denied", "blocks", "relative" and "by-size" select
`mean:one-vs-mean:ratio:size` on `true_positive_rate`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import as_tuple, fold, listing
from fairsect.analyses.advice.results import Alternative, Recommendation
from fairsect.meta import Composed, meta_metric
from fairsect.render.answer import sentence


@dataclass(frozen=True)
class Question:
    """A multiple-choice question.

    Attributes:
        name: The option that answers the question.
        text: The question as it is asked.
        meanings: What each choice means, as a clause with no capital letter or full stop.
    """

    name: str
    text: str
    meanings: Mapping[str, str]

    @property
    def choices(self) -> dict[str, str]:
        """What each choice means, as a sentence."""
        return {choice: sentence(meaning) for choice, meaning in self.meanings.items()}

    def read(self, answer: object) -> str:
        """Return the choice that an answer names, ignoring case, or raise an error."""
        choice = fold(str(answer)).replace("_", "-")
        if answer is None or choice not in self.meanings:
            problem = "is missing" if answer is None else f"cannot be {answer!r}"
            raise FairsectError(
                f"{option_name(self.name)} {problem}. {self.text}",
                f"choose from {listing(self.meanings)}.",
            )
        return choice


@dataclass(frozen=True)
class _Component:
    """What one answer contributes to the recommendation.

    Attributes:
        name: A base metric, or a part of a meta-metric's name. It is empty for a default.
        why: Why it fits the answer.
        blind_to: What it cannot detect.
    """

    name: str
    why: str
    blind_to: str


HARM = Question(
    "harm",
    "What harm is at stake?",
    {
        "unequal-access": "some subgroups get the good outcome less often, whatever their labels",
        "denied": "people who qualify for a benefit are refused it",
        "flagged": "people are wrongly flagged, accused or held",
        "both-errors": "both kinds of mistake hurt: missed positives and false alarms",
        "unreliable": "a positive decision is less often right for some subgroups",
        "worse-service": "the model is simply wrong more often for some subgroups",
    },
)
PATTERN = Question(
    "pattern",
    "Which pattern of disparity matters most to prevent?",
    {
        "isolated": "one subgroup is left far from all the others",
        "blocks": "the subgroups split into blocks that are treated differently",
        "spread": "small differences run through all the subgroups",
    },
)
GAP = Question(
    "gap",
    "Is a gap absolute or relative?",
    {
        "absolute": "in points: 2% against 4% is a small gap, like 50% against 52%",
        "relative": "in proportion: 2% against 4% is a large gap, like 25% against 50%",
    },
)
SIZE = Question(
    "size",
    "How should a small subgroup count?",
    {
        "equal": "as much as a large one",
        "by-size": "in proportion to its size, so that every person counts alike",
        "favour-small": "more than a large one, since it is easily overlooked",
    },
)
DISTANCE = Question(
    "distance",
    "Should a gap count more between subgroups that differ on more attributes?",
    {"no": "every pair counts alike", "yes": "distant pairs count more"},
)
# The questions that are always asked. `DISTANCE` applies only to the pattern "spread".
QUESTIONS = (HARM, PATTERN, GAP, SIZE)

_HARMS = {
    "unequal-access": _Component(
        "selection_rate",
        "The selection rate is the share who get the positive decision. It does not rely on the "
        "labels.",
        "whether the decisions are right",
    ),
    "denied": _Component(
        "true_positive_rate",
        "The true positive rate is the share of qualified people who get the benefit.",
        "false positives, and any bias in the labels",
    ),
    "flagged": _Component(
        "false_positive_rate",
        "The false positive rate measures wrong flags: among people who should not be flagged, it "
        "is the share who are flagged.",
        "missed positives, and any bias in the labels",
    ),
    "both-errors": _Component(
        "equalized_odds",
        "Equalized odds limits the gaps in both the true and the false positive rate.",
        "any bias in the labels",
    ),
    "unreliable": _Component(
        "positive_predictive_value",
        "The positive predictive value is how often a positive decision is right.",
        "everyone who gets the negative decision",
    ),
    "worse-service": _Component(
        "error_rate",
        "The error rate is how often the model is wrong, in either direction.",
        "whether the mistakes are false positives or false negatives",
    ),
}
_PATTERNS = {
    "isolated": _Component(
        "max:one-vs-mean",
        "One isolated subgroup lies far from the pooled rate, unless it is much larger than the "
        "others. The maximum reports that distance undiluted.",
        "every subgroup but the furthest, and a subgroup so large that the pooled rate is close "
        "to its rate",
    ),
    "blocks": _Component(
        "mean:one-vs-mean",
        "When the subgroups split into a high block and a low block, many of them are far from "
        "the pooled rate, so the average gap is large.",
        "one badly treated subgroup among many, which the average dilutes",
    ),
    "spread": _Component(
        "threshold={threshold}:one-vs-all",
        "When the rates are spread out, nearly every pair of subgroups differs. This score is the "
        "share of pairs that differ by more than a small threshold.",
        "how large the gaps are, and all gaps of {threshold} or less",
    ),
}
_GAPS = {
    "absolute": _Component(
        "difference",
        "A difference in rates is the share of a subgroup that the gap affects.",
        "large ratios between low rates, such as 1% against 3%",
    ),
    "relative": _Component(
        "ratio",
        "A ratio detects a gap between low rates, such as 1% against 3%.",
        "gaps between rates near 100%. A gap above the others' rate also scores less than an "
        "equal gap below it. This ratio does not test the 80% rule, which divides each favourable "
        "rate by the highest",
    ),
}
_SIZES = {
    "equal": _Component(
        "",
        "Without weights, a small subgroup counts as much as a large one.",
        "how many people a gap affects",
    ),
    "by-size": _Component(
        "size",
        "Weighting by size counts every person equally, and reduces the noise from small "
        "subgroups.",
        "a small subgroup that is treated badly, even an isolated one",
    ),
    "favour-small": _Component(
        "inverse-size",
        "Weighting by inverse size makes the smallest subgroups count the most.",
        "gaps in large subgroups, which the noise of the smallest can hide",
    ),
}
_DISTANCE_WEIGHTS = _Component(
    "distance",
    "Distance weights stress gaps between subgroups that differ on several attributes.",
    "part of a gap that one attribute causes alone",
)
# The base metrics for a score that makes no decision, by the kind of gap.
_CALIBRATION_METRICS = {
    "absolute": _Component(
        "calibration_gap",
        "The calibration gap is the average probability minus the observed rate of the outcome.",
        "an error that all the subgroups share, and errors that cancel within a subgroup",
    ),
    "relative": _Component(
        "observed_over_expected",
        "Observed over expected is the number of outcomes that happened, divided by the number "
        "that the probabilities predict.",
        "errors that cancel within a subgroup, and how well the scores rank people",
    ),
}
RANGE_RATIONALE = (
    "In each subgroup, the outcome must happen about as often as the probabilities predict. A "
    "ratio detects an error even if the outcome is rare."
)
# The smallest gap that the threshold meta-metric counts, by the kind of gap.
_THRESHOLDS = {"absolute": "0.05", "relative": "0.1"}

# Nearby meta-metrics and how they differ, by pattern. The first of each pair is most sensitive to
# the same pattern as the recommended one.
_ALTERNATIVES = {
    "isolated": (
        ("top=0.05:one-vs-mean", "averages the largest 5% of the gaps, which suits many subgroups"),
        ("max:one-vs-all", "takes the largest gap of any pair, whatever the pattern"),
    ),
    "blocks": (
        ("l1:one-vs-mean", "adds up the gaps, and so grows with the number of subgroups"),
        ("mean:one-vs-all", "compares pairs of subgroups, and so needs no pooled rate"),
    ),
    "spread": (
        ("power-mean=0.25:one-vs-all", "reflects how large the gaps are, and needs no threshold"),
        ("mean:one-vs-all", "has much narrower intervals, but scores blocks higher than a spread"),
    ),
}


def recommend(answers: Mapping[str, object], *, adverse: bool | None = None) -> Recommendation:
    """Return the recommendation for a model that makes decisions.

    `adverse` is the result of `stated_direction`.
    """
    harm = HARM.read(answers.get("harm"))
    _check_direction(harm, adverse)
    is_adverse = harm == "flagged" or bool(adverse)
    advice = _with_meta_metric(_HARMS[harm], answers, adverse=is_adverse)
    return replace(advice, answers={"harm": harm} | advice.answers)


def recommend_for_score(answers: Mapping[str, object], *, adverse: bool | None) -> Recommendation:
    """Return the recommendation for probabilities that make no decision.

    By default, each subgroup's calibration is held to a range, which needs no answers. If answers
    or limits for a meta-metric are given, the subgroups' calibration is also compared.
    """
    harm = None if answers.get("harm") is None else HARM.read(answers["harm"])
    _check_direction(harm, adverse)
    is_adverse = harm == "flagged" or bool(adverse)
    if _asks_for_meta_metric(answers):
        metric = _CALIBRATION_METRICS[GAP.read(answers.get("gap"))]
        advice = _with_meta_metric(metric, answers, adverse=is_adverse)
    else:
        metric = _CALIBRATION_METRICS["relative"]
        advice = Recommendation(
            answers={},
            metric=metric.name,
            adverse=is_adverse,
            meta=None,
            description=metric.why,
            why=(RANGE_RATIONALE,),
            blind_to=(metric.blind_to,),
            alternatives=(),
        )
    if harm is None:
        return advice
    metric_of_harm = _HARMS[harm].name.replace("_", " ")
    blind_spot = (
        f"the {metric_of_harm} that this harm is about, which needs decisions: add "
        f"{option_name('threshold')} or {option_name('select')} for a rule on it"
    )
    return replace(
        advice, answers={"harm": harm} | advice.answers, blind_to=(blind_spot, *advice.blind_to)
    )


def is_uncut_score(options: Mapping[str, object]) -> bool:
    """Return whether the model gives probabilities of the label, with no cut-off or decisions."""
    has_decisions = any(
        as_tuple(options.get(name)) for name in ("prediction", "threshold", "select")
    )
    if has_decisions or options.get("soft"):
        return False
    return bool(options.get("score") and options.get("label"))


def stated_direction(options: Mapping[str, object]) -> bool | None:
    """Return whether the user called the positive decision a harm, or None if they did not say."""
    if options.get("adverse") is not None:
        return bool(options["adverse"])
    if options.get("favourable"):
        return False
    return None


def _asks_for_meta_metric(answers: Mapping[str, object]) -> bool:
    names = ("pattern", "gap", "size", "at_most", "worse_by_at_most")
    return bool(answers.get("distance")) or any(answers.get(name) is not None for name in names)


def _with_meta_metric(
    metric: _Component, answers: Mapping[str, object], *, adverse: bool
) -> Recommendation:
    """Recommend the base metric, with the meta-metric that the other answers select."""
    pattern = PATTERN.read(answers.get("pattern"))
    gap = GAP.read(answers.get("gap"))
    size = SIZE.read(answers.get("size"))
    weighs_distance = bool(answers.get("distance"))
    _check_distance(pattern, weighs_distance)

    modifiers = [_GAPS[gap], _SIZES[size]]
    if weighs_distance:
        modifiers.append(_DISTANCE_WEIGHTS)
    components = [metric, _PATTERNS[pattern], *modifiers]
    threshold = _THRESHOLDS[gap]

    def with_modifiers(stem: str) -> Composed:
        parts = [stem.format(threshold=threshold), *(modifier.name for modifier in modifiers)]
        meta = meta_metric(":".join(part for part in parts if part))
        assert isinstance(meta, Composed)
        return meta

    meta = with_modifiers(_PATTERNS[pattern].name)
    distance = "yes" if weighs_distance else "no"
    return Recommendation(
        answers={"pattern": pattern, "gap": gap, "size": size, "distance": distance},
        metric=metric.name,
        adverse=adverse,
        meta=meta.name,
        description=meta.description,
        why=tuple(component.why for component in components),
        blind_to=tuple(component.blind_to.format(threshold=threshold) for component in components),
        alternatives=tuple(
            Alternative(with_modifiers(stem).name, difference)
            for stem, difference in _ALTERNATIVES[pattern]
        ),
    )


def _check_distance(pattern: str, weighs_distance: bool) -> None:
    """Refuse distance weights for a pattern whose meta-metric does not compare pairs."""
    if weighs_distance and pattern != "spread":
        raise FairsectError(
            f"{option_name('distance')} weighs pairs of subgroups, but "
            f"{option_with('pattern', pattern)} compares each subgroup with the pooled rate.",
            f"leave out {option_name('distance')}, or choose {option_with('pattern', 'spread')}.",
        )


def _check_direction(harm: str | None, adverse: bool | None) -> None:
    """Refuse a harm that contradicts what the user said of the positive decision."""
    if harm == "denied" and adverse:
        raise FairsectError(
            f"{option_with('harm', 'denied')} takes the positive decision for a benefit, and "
            f"{option_name('adverse')} for a harm.",
            f"choose {option_with('harm', 'flagged')}, or leave out {option_name('adverse')}.",
        )
    if harm == "flagged" and adverse is False:
        raise FairsectError(
            f"{option_with('harm', 'flagged')} takes the positive decision for a harm, but "
            f"{option_name('adverse')} is off or {option_name('favourable')} is on.",
            f"choose {option_with('harm', 'denied')}, or leave out both options.",
        )
