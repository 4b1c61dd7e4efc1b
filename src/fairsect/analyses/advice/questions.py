"""From what is at stake to a base metric and a meta-metric (Monnier et al., Figure 1)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import as_tuple, fold, listing
from fairsect.meta import Composed, meta_metric


@dataclass(frozen=True)
class Question:
    """`name` is the option that answers it. Each choice has its meaning in plain words."""

    name: str
    text: str
    choices: Mapping[str, str]

    def read(self, answer: object) -> str:
        choice = fold(str(answer)).replace("_", "-")
        if answer is None or choice not in self.choices:
            problem = "is missing" if answer is None else f"cannot be {answer!r}"
            raise FairsectError(
                f"{option_name(self.name)} {problem}. {self.text}",
                f"choose from {listing(self.choices)}.",
            )
        return choice


HARM = Question(
    "harm",
    "What harm is at stake?",
    {
        "unequal-access": "Some subgroups get the good outcome less often, whatever their labels.",
        "denied": "People who qualify for a benefit are refused it.",
        "flagged": "People are wrongly flagged, accused or held.",
        "both-errors": "Both kinds of mistake hurt: missed positives and false alarms.",
        "unreliable": "A positive decision is less often right for some subgroups.",
        "worse-service": "The model is simply wrong more often for some subgroups.",
    },
)
PATTERN = Question(
    "pattern",
    "Which pattern of disparity matters most to prevent?",
    {
        "isolated": "One subgroup is left far from all the others.",
        "blocks": "The subgroups split into blocks that are treated differently.",
        "spread": "Small differences run through all the subgroups.",
    },
)
GAP = Question(
    "gap",
    "Is a gap absolute or relative?",
    {
        "absolute": "In points: 2% against 4% is a small gap, like 50% against 52%.",
        "relative": "In proportion: 2% against 4% is a large gap, like 25% against 50%.",
    },
)
SIZE = Question(
    "size",
    "How should a small subgroup count?",
    {
        "equal": "As much as a large one.",
        "by-size": "In proportion to its size, so that every person counts alike.",
        "favour-small": "More than a large one, since it is easily overlooked.",
    },
)
DISTANCE = Question(
    "distance",
    "Should a gap count more between subgroups that differ on more attributes?",
    {"no": "Every pair counts alike.", "yes": "Distant pairs count more."},
)
QUESTIONS = (HARM, PATTERN, GAP, SIZE)


@dataclass(frozen=True)
class Alternative:
    meta: str
    difference: str


@dataclass(frozen=True)
class Recommendation:
    answers: dict[str, str]
    metric: str
    adverse: bool
    # None for a score whose subgroups are each held to a range, and not compared.
    meta: str | None
    description: str
    why: tuple[str, ...]
    blind_to: tuple[str, ...]
    alternatives: tuple[Alternative, ...]


@dataclass(frozen=True)
class _Step:
    """What one answer adds: a word for the name, why that fits, and what it then misses."""

    word: str
    why: str
    blind_to: str


_HARMS = {
    "unequal-access": _Step(
        "selection_rate",
        "The selection rate is who gets the decision, without trusting the labels.",
        "whether the decisions are right",
    ),
    "denied": _Step(
        "true_positive_rate",
        "The true positive rate is how many of those who qualify get the benefit.",
        "false positives, and any bias in the labels",
    ),
    "flagged": _Step(
        "false_positive_rate",
        "The false positive rate is how many of those who should not be flagged are.",
        "missed positives, and any bias in the labels",
    ),
    "both-errors": _Step(
        "equalized_odds",
        "Equalized odds holds both the true and the false positive rate to the limit.",
        "any bias in the labels",
    ),
    "unreliable": _Step(
        "positive_predictive_value",
        "The positive predictive value is how often a positive decision is right.",
        "everyone who gets the negative decision",
    ),
    "worse-service": _Step(
        "error_rate",
        "The error rate is how often the model is wrong, in either direction.",
        "which way the mistakes go",
    ),
}
_PATTERNS = {
    "isolated": _Step(
        "max:one-vs-mean",
        "Among subgroups of like size, an isolated one lies further from the pooled rate than any "
        "member of a block or a spread of the same range, and the maximum takes the furthest.",
        "every subgroup but the furthest, and a subgroup so large that it sets the pooled rate",
    ),
    "blocks": _Step(
        "mean:one-vs-mean",
        "Blocks put every subgroup far from the pooled rate at once, so they give the largest "
        "average distance for their range.",
        "one badly treated subgroup among many, which the average dilutes",
    ),
    "spread": _Step(
        "threshold={epsilon}:one-vs-all",
        "In a spread nearly every pair of subgroups differs, and a low threshold counts how many "
        "do, however little.",
        "how large the gaps are, and all gaps of {epsilon} or less",
    ),
}
_GAPS = {
    "absolute": _Step(
        "difference",
        "Differences count the share of a subgroup that is affected.",
        "large proportions between rare outcomes",
    ),
    "relative": _Step(
        "ratio",
        "Ratios see a gap between rare outcomes.",
        "gaps between rates near 100%, much of a gap above the others' rate, and the 80% rule, "
        "which holds favourable rates against the highest one",
    ),
}
_SIZES = {
    "equal": _Step(
        "",
        "Without weights, a subgroup's claim does not depend on its size.",
        "how many people a gap affects",
    ),
    "by-size": _Step(
        "size",
        "Size weights count people, and quiet the noise of small subgroups.",
        "a small subgroup that is treated badly, even an isolated one",
    ),
    "favour-small": _Step(
        "inverse-size",
        "Inverse-size weights put the smallest subgroups first.",
        "gaps in large subgroups, which the noise of the smallest can drown",
    ),
}
_DISTANT = _Step(
    "distance",
    "Distance weights stress gaps between subgroups that differ on several attributes.",
    "part of a gap that one attribute causes alone",
)
# For a score that makes no decision, by the kind of gap.
_OF_SCORES = {
    "absolute": _Step(
        "calibration_gap",
        "The calibration gap is how far the average probability is above what happened.",
        "an error that all the subgroups share, and errors that cancel within one",
    ),
    "relative": _Step(
        "observed_over_expected",
        "Observed over expected is how many times as often the outcome happens as predicted.",
        "errors that cancel within a subgroup, and how well the scores rank people",
    ),
}
RANGE_RATIONALE = (
    "In each subgroup, the outcome must happen about as often as its probabilities say. A ratio "
    "sees that however rare the outcome is."
)
_EPSILONS = {"absolute": "0.05", "relative": "0.1"}

# The first of each is hardest on the same pattern.
_ALTERNATIVES = {
    "isolated": (
        ("top=0.05:one-vs-mean", "averages the furthest twentieth, for when there are many"),
        ("max:one-vs-all", "takes the largest gap of any pair, which says nothing of the pattern"),
    ),
    "blocks": (
        ("l1:one-vs-mean", "is the same as a sum, which grows with the number of subgroups"),
        ("mean:one-vs-all", "compares pairs, and so needs no pooled rate"),
    ),
    "spread": (
        ("power-mean=0.25:one-vs-all", "also sees how large the gaps are, and needs no threshold"),
        ("mean:one-vs-all", "has much tighter intervals, but is harder on blocks than on a spread"),
    ),
}


def is_uncut_score(options: Mapping[str, object]) -> bool:
    """Whether the model gives probabilities of the label, and makes no decision."""
    decides = any(as_tuple(options.get(name)) for name in ("prediction", "threshold", "select"))
    return bool(options.get("score") and options.get("label")) and not (
        decides or options.get("soft")
    )


def stated_direction(options: Mapping[str, object]) -> bool | None:
    """Whether the user called the positive decision a harm, or None if they did not say."""
    if options.get("adverse") is None:
        return False if options.get("favourable") else None
    return bool(options["adverse"])


def recommend(answers: Mapping[str, object], *, adverse: bool | None = None) -> Recommendation:
    """`adverse` is what the user said of the positive decision, if anything."""
    harm = HARM.read(answers.get("harm"))
    _check_direction(harm, adverse)
    advice = _with_meta_metric(_HARMS[harm], answers, adverse=harm == "flagged" or bool(adverse))
    return replace(advice, answers={"harm": harm} | advice.answers)


def recommend_for_score(answers: Mapping[str, object], *, adverse: bool | None) -> Recommendation:
    """Calibration needs no answers, unless the subgroups are also to be compared by a score."""
    harm = None if answers.get("harm") is None else HARM.read(answers["harm"])
    _check_direction(harm, adverse)
    is_adverse = harm == "flagged" or bool(adverse)
    asks_for_a_score = ("pattern", "gap", "size", "at_most", "worse_by_at_most")
    if answers.get("distance") or any(answers.get(name) is not None for name in asks_for_a_score):
        metric = _OF_SCORES[GAP.read(answers.get("gap"))]
        advice = _with_meta_metric(metric, answers, adverse=is_adverse)
    else:
        metric = _OF_SCORES["relative"]
        why, blind_to = (RANGE_RATIONALE,), (metric.blind_to,)
        advice = Recommendation({}, metric.word, is_adverse, None, metric.why, why, blind_to, ())
    if harm is None:
        return advice
    needs_a_cut = (
        f"the {_HARMS[harm].word.replace('_', ' ')} that this harm is about, which needs "
        f"decisions: add {option_name('threshold')} or {option_name('select')} for a rule on it"
    )
    blind_to_more = (needs_a_cut, *advice.blind_to)
    return replace(advice, answers={"harm": harm} | advice.answers, blind_to=blind_to_more)


def _with_meta_metric(
    metric: _Step, answers: Mapping[str, object], *, adverse: bool
) -> Recommendation:
    chosen = {each.name: each.read(answers.get(each.name)) for each in (PATTERN, GAP, SIZE)}
    pattern, gap, size = chosen.values()
    distant = bool(answers.get("distance"))
    _check_distance(pattern, distant)
    modifiers = [_GAPS[gap], _SIZES[size], *([_DISTANT] if distant else [])]
    steps = [metric, _PATTERNS[pattern], *modifiers]

    def named(core: str) -> Composed:
        words = [core.format(epsilon=_EPSILONS[gap]), *(step.word for step in modifiers)]
        meta = meta_metric(":".join(filter(None, words)))
        assert isinstance(meta, Composed)
        return meta

    meta = named(_PATTERNS[pattern].word)
    return Recommendation(
        answers=chosen | {"distance": "yes" if distant else "no"},
        metric=metric.word,
        adverse=adverse,
        meta=meta.name,
        description=meta.description,
        why=tuple(step.why for step in steps),
        blind_to=tuple(step.blind_to.format(epsilon=_EPSILONS[gap]) for step in steps),
        alternatives=tuple(
            Alternative(named(core).name, how) for core, how in _ALTERNATIVES[pattern]
        ),
    )


def _check_distance(pattern: str, distant: bool) -> None:
    if distant and pattern != "spread":
        raise FairsectError(
            f"{option_name('distance')} weighs pairs of subgroups, but "
            f"{option_with('pattern', pattern)} is seen against the "
            "pooled rate.",
            f"leave out {option_name('distance')}, or choose {option_with('pattern', 'spread')}.",
        )


def _check_direction(harm: str | None, adverse: bool | None) -> None:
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
