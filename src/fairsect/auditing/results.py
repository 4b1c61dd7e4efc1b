"""`Result`, which is what an audit finds for one model and base metric, and its parts.

These are frozen dataclasses with no statistics of their own. Their fields, in order, are the keys
of the JSON, which docs/json.md describes. A field declared with `optional()` is left out of the
JSON when it is None.

Throughout, "clear" means statistically significant, a `key` maps each attribute to a group's value
of that attribute, and an interval is (low, high) at the audit's confidence level. With clusters,
`people` counts clusters.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.inference.patterns import Shape
from fairsect.inference.verdict import RawScore
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Scope, Side

ResultConclusion = Literal["gap", "no_clear_gap", "cannot_compare"]
# Whether an impact ratio's interval is wholly below 0.8, nowhere below 0.8, or on both sides.
FourFifths = Literal["breach", "met", "inconclusive"]
# "uneven" means that the probabilities are not significantly wrong on average, but are at some
# scores.
Miscalibration = Literal["overstated", "understated", "uneven"]


def plain_number(number: float) -> float:
    """Return a sum as a Python int if it is whole, and otherwise as a Python float."""
    is_exact_integer = float(number).is_integer() and number < 2**53
    return int(number) if is_exact_integer else float(number)


@dataclass(frozen=True)
class Subgroup:
    """One subgroup's value of the base metric. A withheld subgroup has only its `key`.

    Attributes:
        numerator: The rate's numerator, which is a sum of weights if there are sample weights. It
            is None for a metric that is not a rate.
        denominator: The rate's denominator, in the same unit.
        people: The number of people in the denominator.
        value: The rate or mean, or None if it is undefined.
        excluded: Why the subgroup is excluded from the scores, or None if it is included.
        estimate: The estimate of the true rate or mean, which borrows strength from the other
            subgroups. It is None for an excluded subgroup, for a `distribution`, and if the result
            has no estimates.
        distribution: For all classes together, the share of each class. It replaces `value`.
        rows: With clusters, the number of rows in the denominator.
        withheld: True if the subgroup's figures are suppressed.
        error_bound: For a ROC AUC computed from score bins, the largest possible error of `value`.
    """

    key: NamedKey
    numerator: float | None
    denominator: float | None
    people: float | None
    value: float | None
    interval: Interval | None
    excluded: str | None
    estimate: float | None = field(default=None, kw_only=True)
    distribution: dict[str, float | None] | None = optional()
    rows: float | None = optional()
    withheld: bool | None = optional()
    error_bound: float | None = optional()

    @property
    def is_ranked(self) -> bool:
        """Whether the subgroup is included in the scores, and has figures to show."""
        return not (self.excluded or self.withheld)


@dataclass(frozen=True)
class SelectedSubgroup(Subgroup):
    """A subgroup's selection rate, with its standing under the 80% (four-fifths) rule.

    Attributes:
        impact_ratio: The subgroup's rate of the favourable decision, divided by the reference's.
        below_four_fifths: Whether that observed ratio is below 0.8.
        four_fifths: The verdict from `impact_interval`.
        adverse_impact: Whether the ratio is below 0.8 and the gap is significant.
        p_value: The two-sided p-value of Fisher's exact test against the reference.
        shortfall: How many more people would have had the favourable decision at the reference's
            rate.
    """

    impact_ratio: float | None = None
    below_four_fifths: bool | None = None
    impact_interval: Interval | None = None
    four_fifths: FourFifths | None = None
    adverse_impact: bool | None = None
    p_value: float | None = None
    shortfall: float | None = None


@dataclass(frozen=True)
class ImpactReference:
    """The subgroup whose rate of the favourable decision the impact ratios divide by.

    Attributes:
        undefined: Why there are no impact ratios, or None if there are.
        chosen: "named" if the user named the reference, or "highest" if it has the highest rate
            among the subgroups that qualify.
        rows: With clusters, the reference's number of rows.
    """

    key: NamedKey | None
    favourable_rate: float | None
    people: float | None
    undefined: str | None
    chosen: Literal["named", "highest"] | None = None
    rows: float | None = optional()


@dataclass(frozen=True)
class Contributor:
    """A subgroup, and the share of a score that is due to that subgroup."""

    key: NamedKey
    share: float


@dataclass(frozen=True)
class ExtremePair:
    """The outcome that attains ε, and the subgroups least and most likely to get that outcome."""

    outcome: str
    lower: NamedKey
    higher: NamedKey


@dataclass(frozen=True)
class GroupScore:
    """One group's ε or γ (`value`), and the group's `share` of the denominator."""

    key: NamedKey
    share: float
    value: float
    # If a user-defined group is a union of several keys, these are the keys after the first.
    or_keys: tuple[NamedKey, ...] | None = optional()


@dataclass(frozen=True)
class Amplification:
    """Bias amplification: ε of the predictions minus ε of the `labels`.

    A `value` above 0 means that the model's decisions are more unequal than the true outcomes.
    """

    value: float | None
    labels: float | None
    undefined: str | None


@dataclass(frozen=True)
class WideInterval:
    """The subgroups that make a score's interval wide or infinite, and what would narrow it."""

    subgroups: tuple[NamedKey, ...]
    remedy: str


@dataclass(frozen=True)
class Score(RawScore):
    """A meta-metric's raw score and its estimate, with the subgroups behind the raw score.

    Attributes:
        estimate: The estimate of the true score, which allows for the sampling noise that inflates
            `value`. It lies within `interval`. A fair model's estimate is small, but is not 0.
        estimate_undefined: Why there is no estimate, or None if there is one.
        wide: The causes of a wide interval, or None if the interval is not wide.
        contributors: The few subgroups with the largest shares of the score.
        pair: For ε, the outcome and the two subgroups that attain it.
        groups: For ε and γ, each group's value, largest first.
        bias_amplification: For ε of a selection rate, its comparison with ε of the labels.
    """

    estimate: float | None = field(default=None, kw_only=True)
    estimate_undefined: str | None = field(default=None, kw_only=True)
    wide: WideInterval | None = None
    contributors: tuple[Contributor, ...] = ()
    pair: ExtremePair | None = optional()
    groups: tuple[GroupScore, ...] | None = optional()
    bias_amplification: Amplification | None = optional()


@dataclass(frozen=True)
class Finding:
    """The subgroup to look at first on one `side` of the pooled rate.

    Attributes:
        pooled: The rate of all the included subgroups together.
        difference: The subgroup's rate minus `pooled`.
        clear: Whether the subgroup differs significantly from everyone else, or None if untested.
        more_extreme: The subgroups whose rate is further out, but on weaker evidence.
        ties: How many other subgroups have the same rate and size.
        also: The other subgroups that are significantly on the same side, largest first.
    """

    key: NamedKey
    side: Side
    pooled: float
    difference: float
    clear: bool | None
    more_extreme: tuple[NamedKey, ...]
    ties: int
    also: tuple[NamedKey, ...]


@dataclass(frozen=True)
class AffectedGroup:
    """A group defined by any of the attributes, with the number of its people who are affected.

    Attributes:
        excess: How many more of the group fare badly than would at the overall rate. With
            clusters, this counts rows.
        clear: Whether the group differs significantly from everyone else, or None if untested.

    The other fields are as in `Subgroup`.
    """

    key: NamedKey
    excess: float
    numerator: float
    denominator: float
    people: float
    value: float
    interval: Interval | None
    clear: bool | None
    rows: float | None = optional()


@dataclass(frozen=True)
class HiddenIntersection:
    """A `group` that is significantly worse off, although no single attribute shows its gap.

    For the group "Black women", `alone` holds the groups "Black" and "women".
    """

    group: AffectedGroup
    alone: tuple[AffectedGroup, ...]


@dataclass(frozen=True)
class PatternRole:
    """The subgroups that have one `role` in a pattern, such as "isolated", and their joint rate."""

    role: str
    rate: float
    subgroups: tuple[NamedKey, ...]


@dataclass(frozen=True)
class Pattern:
    """The shape of a disparity. The shape is `sure` if no other shape fits nearly as well."""

    name: Shape
    sure: bool
    roles: tuple[PatternRole, ...]


@dataclass(frozen=True)
class Subset:
    """The rates, ε and γ when the subgroups are defined by only these `attributes`."""

    attributes: tuple[str, ...]
    # The worst of the subgroups' verdicts under the 80% rule.
    four_fifths: FourFifths | None
    scores: tuple[Score, ...]
    subgroups: tuple[Subgroup, ...]
    impact_reference: ImpactReference | None = optional()


@dataclass(frozen=True)
class CurvePoint:
    """A point of a reliability curve, for the people in one range of the predicted probability.

    `expected` is their mean probability, `observed` is the share of them with the outcome, and
    `interval` is the interval of that share.
    """

    people: float
    expected: float
    observed: float
    interval: Interval | None


@dataclass(frozen=True)
class CalibrationCheck:
    """The observed against the expected outcomes of one subgroup, or of everyone if `key` is {}.

    Attributes:
        people_left_out: How many further people lack a score or a label.
        expected: The mean predicted probability.
        observed: The share of the people with the outcome.
        observed_over_expected: The O/E ratio, or None if no outcomes are expected.
        interval: The interval of the O/E ratio.
        calibration_error: The debiased binned calibration error. It is None with clusters.
        error_interval: The interval of the calibration error.
        miscalibrated: The kind of significant miscalibration, or None if there is none.
        stands_out: Whether the subgroup's value of the metric differs significantly from the other
            subgroups'. This is tested only if some miscalibration was found.
        curve: The reliability curve, from the lowest probabilities up.
    """

    key: NamedKey
    people: float
    people_left_out: float
    expected: float
    observed: float
    observed_over_expected: float | None
    interval: Interval | None
    calibration_error: float | None
    error_interval: Interval | None
    miscalibrated: Miscalibration | None
    stands_out: bool
    curve: tuple[CurvePoint, ...]


@dataclass(frozen=True)
class Calibration:
    """The calibration of one column of probabilities, overall and within each subgroup.

    Attributes:
        score: The name of the column.
        untested: Why the checks have no tests or intervals, or None if they have.
        subgroups_excluded: How many subgroups are empty or too small to be checked.
    """

    score: str
    overall: CalibrationCheck
    subgroups: tuple[CalibrationCheck, ...]
    untested: str | None
    subgroups_excluded: int


@dataclass(frozen=True)
class LeftOut:
    """How many rows and people one subgroup lost because a needed value was missing."""

    key: NamedKey
    rows: int
    people: int

    @property
    def size(self) -> int:
        """The number of rows or, if a row stands for several people, the number of people."""
        return max(self.rows, self.people)


@dataclass(frozen=True)
class NotCovered:
    """The number of small `subgroups` that `gap_allowed` does not cover, and their people."""

    subgroups: int
    people: float
    share: float


@dataclass(frozen=True)
class Withheld:
    """What small-cell suppression left out of a result or of a whole report.

    Attributes:
        below: The threshold. No figure that is shown rests on fewer people than this.
        subgroups: How many subgroups are withheld.
        rows_left_out: Their number of rows, where a row with a count stands for that many.
        share: Their share of all the rows.
        keys: Their keys.
        partly: For a whole report, the `keys` that are large enough to count in some figures.
        too_fine: For a whole report, an attribute without which few people would be left out.
        mostly_lost: With controls, the subgroups that are large in total, but lose most of their
            rows in small strata.
        pooled_only: With controls, true if no figure of a single stratum is given. The `keys` then
            have no controls.
    """

    # If more than this share of the rows is withheld, an answer may well not hold for everyone.
    MUCH: ClassVar[float] = 0.05

    below: int
    subgroups: int
    rows_left_out: int
    share: float
    keys: tuple[NamedKey, ...]
    partly: tuple[NamedKey, ...] | None = optional()
    too_fine: str | None = optional()
    mostly_lost: tuple[NamedKey, ...] | None = optional()
    pooled_only: bool | None = optional()

    @property
    def is_much(self) -> bool:
        """Whether so much is withheld that the reader needs a warning."""
        return self.share > self.MUCH or bool(self.mostly_lost)


class MeasuredRates(Scope):
    """The fields that an audit's `Result` and a search's `Searched` have in common."""

    overall: float | None
    left_out: tuple[LeftOut, ...]
    withheld: Withheld | None
    gap_allowed: float | None
    ratio_allowed: Interval | None
    not_covered: NotCovered | None


@dataclass(frozen=True)
class Result(MeasuredRates):
    """What an audit finds for one model under one base metric.

    With controls there is a result for each stratum, and with multiclass data one for each class.
    The attributes `model`, `metric`, `stratum` and `class_` say which result this is.

    Attributes:
        overall: The rate of everyone, including the subgroups that are excluded from the scores.
        p_value: The p-value of the test that all subgroups have the same rate.
        p_value_undefined: Why there is no such p-value, or None if there is one.
        worse: Whether a "lower" or a "higher" rate is worse for a person. It is None if neither
            is, or if the direction of the decision is unknown.
        findings: The subgroup to look at first on the worse side or, if neither side is worse, on
            each side.
        pattern: The shape of the disparity: isolated subgroups, blocks, a spread, or only noise.
        subgroups: Each subgroup's rate, with its counts and its interval.
        scores: Each meta-metric's score, with its interval and noise floor.
        impact_reference: For a selection rate, the subgroup that the impact ratios divide by.
        subsets: The rates, ε and γ for each subset of the attributes, with the full set last.
        left_out: The rows that each subgroup lost because a needed value was missing.
        unjudged: If labels exist after only one of the two decisions, the reason why no subgroup
            has a rate. Otherwise None.
        withheld: The small subgroups whose figures are withheld, if any.
        most_affected: The group, defined by any of the attributes, with the most people who fare
            badly beyond the number expected at the overall rate. Significant groups come first.
        hidden_intersection: A group that is significantly worse off, although none of its
            attributes shows that gap alone.
        calibration: For predicted probabilities, the observed and the expected outcomes.
        error_bound: For a ROC AUC computed from score bins, the largest possible error of
            `overall`.
        other_end: If one side is worse, the subgroup to look at first on the better side.
        conclusion: "gap", "no_clear_gap" or "cannot_compare", after correcting for multiple tests.
            Unless it is "gap", no finding or group is marked as `clear`.
        gap_allowed: With no clear gap, the largest difference between a large subgroup and
            everyone else that the intervals still allow.
        ratio_allowed: With no clear gap and a rare outcome, the range of ratios that the intervals
            still allow.
        not_covered: The small subgroups that those two bounds do not cover.
        estimate_undefined: Why no score or subgroup has an `estimate`, or None if estimates were
            made. A single score may still have none, for a reason of its own.
    """

    overall: float | None
    p_value: float | None
    p_value_undefined: str | None
    worse: Side | None
    findings: tuple[Finding, ...]
    pattern: Pattern | None
    subgroups: tuple[Subgroup, ...]
    scores: tuple[Score, ...]
    impact_reference: ImpactReference | None = optional()
    subsets: tuple[Subset, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    unjudged: str | None = None
    withheld: Withheld | None = optional()
    most_affected: AffectedGroup | None = None
    hidden_intersection: HiddenIntersection | None = None
    calibration: Calibration | None = None
    error_bound: float | None = optional()
    other_end: Finding | None = None
    conclusion: ResultConclusion = "cannot_compare"
    gap_allowed: float | None = None
    ratio_allowed: Interval | None = None
    not_covered: NotCovered | None = None
    estimate_undefined: str | None = None

    @property
    def is_pooled(self) -> bool:
        """Whether this is a like-for-like result, which pools the strata of the controls."""
        return False

    @property
    def is_all_classes(self) -> bool:
        """Whether this is a multiclass distribution as a whole, which has no single rate."""
        return self.subgroups[0].distribution is not None

    def subgroup(self, key: NamedKey) -> Subgroup:
        """Return the subgroup with exactly this key.

        Args:
            key: The subgroup's value of each sensitive attribute, as text.

        Returns:
            The subgroup's rate, with its counts and its interval.

        Raises:
            KeyError: No subgroup has that key.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.results[0].subgroup({"sex": "F"}).value
            0.5
        """
        for subgroup in self.subgroups:
            if subgroup.key == key:
                return subgroup
        raise KeyError(key)
