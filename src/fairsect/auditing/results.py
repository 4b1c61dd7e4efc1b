"""What an audit finds. The fields are the keys of its JSON, which docs/json.md describes."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.inference.estimate import Estimate
from fairsect.inference.patterns import Shape
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Scope, Side

# "uneven" is right on average, and wrong at some scores.
Miscalibration = Literal["overstated", "understated", "uneven"]


@dataclass(frozen=True)
class CurvePoint:
    """The people in one range of the score: their mean score, and the share with the outcome."""

    people: float
    expected: float
    observed: float
    interval: Interval | None


@dataclass(frozen=True)
class CalibrationCheck:
    """The share of some people that their scores `expected` to have the outcome, and that did."""

    key: NamedKey
    people: float
    # How many more lack a score or a label.
    people_left_out: float
    expected: float
    observed: float
    observed_over_expected: float | None
    # Of that ratio.
    interval: Interval | None
    calibration_error: float | None
    error_interval: Interval | None
    # What is more than chance, allowing for the number of subgroups.
    miscalibrated: Miscalibration | None
    # Where there is miscalibration: whether its figure is clearly unlike the other subgroups'.
    stands_out: bool
    curve: tuple[CurvePoint, ...]


@dataclass(frozen=True)
class Calibration:
    """Of everyone, and of each subgroup that takes part. Each is set against its own scores."""

    # The column of the probabilities.
    score: str
    overall: CalibrationCheck
    subgroups: tuple[CalibrationCheck, ...]
    untested: str | None
    # How many subgroups take no part.
    subgroups_excluded: int


# MERGED from auditing.results:
# What an audit finds. The fields are the keys of its JSON, which docs/json.md describes.


FourFifths = Literal["breach", "met", "inconclusive"]
ResultConclusion = Literal["gap", "no_clear_gap", "cannot_compare"]


def plain_number(number: float) -> float:
    """A sum for a result, as an integer if it is a count."""
    return int(number) if float(number).is_integer() and number < 2**53 else float(number)


@dataclass(frozen=True)
class Withheld:
    """The `subgroups` that figures leave out, where those would rest on fewer than `below`."""

    # Past this share, an answer may well not hold for everyone.
    MUCH: ClassVar[float] = 0.05

    below: int
    subgroups: int
    # Their rows, where one with a count stands for that many, and their share of all the rows.
    rows_left_out: int
    share: float
    keys: tuple[NamedKey, ...]
    # For a whole report: those of the `keys` that are large enough to count in some figures, and
    # an attribute without which few would be left out.
    partly: tuple[NamedKey, ...] | None = optional()
    too_fine: str | None = optional()
    # With controls: the subgroups that are large in all, and yet lose most of their rows.
    mostly_lost: tuple[NamedKey, ...] | None = optional()
    # With controls: no figure of a single stratum is given, and the `keys` have no controls.
    pooled_only: bool | None = optional()

    @property
    def is_much(self) -> bool:
        return self.share > self.MUCH or bool(self.mostly_lost)


@dataclass(frozen=True)
class Subgroup:
    """One subgroup's rate. `excluded` is the reason why it takes no part in the scores.

    One that is `withheld` has only its key.
    """

    key: NamedKey
    numerator: float | None
    denominator: float | None
    people: float | None
    value: float | None
    interval: Interval | None
    excluded: str | None
    distribution: dict[str, float | None] | None = optional()
    # With clusters: the rows that its people have in the denominator.
    rows: float | None = optional()
    withheld: bool | None = optional()
    # For a value from the bands of a score: the most that the exact one can differ by.
    error_bound: float | None = optional()

    @property
    def is_ranked(self) -> bool:
        """Whether it takes part in the scores, and has figures to show."""
        return not (self.excluded or self.withheld)


@dataclass(frozen=True)
class SelectedSubgroup(Subgroup):
    """A subgroup's selection rate, with its standing under the 80% rule."""

    impact_ratio: float | None = None
    below_four_fifths: bool | None = None
    impact_interval: Interval | None = None
    four_fifths: FourFifths | None = None
    # Below four-fifths, and significantly below the reference.
    adverse_impact: bool | None = None
    # Fisher's two-sided test against the reference.
    p_value: float | None = None
    # How many more would have had the favourable decision at the reference's rate.
    shortfall: float | None = None


@dataclass(frozen=True)
class ImpactReference:
    """The subgroup whose rate of the favourable decision the ratios divide by."""

    key: NamedKey | None
    favourable_rate: float | None
    people: float | None
    undefined: str | None
    # "named" by the user, or with the "highest" rate of those that are large enough and known.
    chosen: Literal["named", "highest"] | None = None
    # With clusters: the rows that its people have.
    rows: float | None = optional()


@dataclass(frozen=True)
class Contributor:
    """A subgroup, and the share of a score that is due to it."""

    key: NamedKey
    share: float


@dataclass(frozen=True)
class ExtremePair:
    """The outcome that sets ε, and the subgroups least and most likely to get it."""

    outcome: str
    lower: NamedKey
    higher: NamedKey


@dataclass(frozen=True)
class GroupScore:
    """One group's own ε or γ, and its share of the denominator."""

    key: NamedKey
    share: float
    value: float
    # The further keys of a group of your own that is a union.
    or_keys: tuple[NamedKey, ...] | None = optional()


@dataclass(frozen=True)
class Amplification:
    """ε of the predictions minus ε of the labels: above 0, the model adds to the data's bias."""

    value: float | None
    labels: float | None
    undefined: str | None


@dataclass(frozen=True)
class WideInterval:
    """The subgroups that make an interval wide or infinite, and what would narrow it."""

    subgroups: tuple[NamedKey, ...]
    remedy: str


@dataclass(frozen=True)
class Score(Estimate):
    """An estimate, with the subgroups behind it."""

    wide: WideInterval | None = None
    contributors: tuple[Contributor, ...] = ()
    pair: ExtremePair | None = optional()
    groups: tuple[GroupScore, ...] | None = optional()
    bias_amplification: Amplification | None = optional()


@dataclass(frozen=True)
class Finding:
    """The subgroup to look at first, on one `side` of the pooled rate."""

    key: NamedKey
    side: Side
    # The rate of all who take part, and this subgroup's rate minus that.
    pooled: float
    difference: float
    # Whether it differs from everyone else by more than chance, if that can be tested.
    clear: bool | None
    # Those with a rate further out, but on weaker evidence.
    more_extreme: tuple[NamedKey, ...]
    # How many others have the very same counts.
    ties: int
    # The others that are clearly on the same side, the largest first.
    also: tuple[NamedKey, ...]


@dataclass(frozen=True)
class AffectedGroup:
    """A group by any of the attributes, and how many more of it fare badly than at everyone's rate.

    With clusters, the `excess` is in rows.
    """

    key: NamedKey
    excess: float
    numerator: float
    denominator: float
    people: float
    value: float
    interval: Interval | None
    # Whether it differs from everyone else by more than chance, if that can be tested.
    clear: bool | None
    rows: float | None = optional()


@dataclass(frozen=True)
class HiddenIntersection:
    """A `group` that is clearly worse off, and those that share one of its attributes `alone`."""

    group: AffectedGroup
    alone: tuple[AffectedGroup, ...]


@dataclass(frozen=True)
class PatternRole:
    """The subgroups that play one part in a pattern, and their pooled rate."""

    role: str
    rate: float
    subgroups: tuple[NamedKey, ...]


@dataclass(frozen=True)
class Pattern:
    """The shape of a disparity. It is `sure` where no other shape fits nearly as well."""

    name: Shape
    sure: bool
    roles: tuple[PatternRole, ...]


@dataclass(frozen=True)
class Subset:
    """ε, γ and the rates when only some of the attributes make the subgroups."""

    attributes: tuple[str, ...]
    # The worst of the subgroups' verdicts.
    four_fifths: FourFifths | None
    scores: tuple[Score, ...]
    subgroups: tuple[Subgroup, ...]
    impact_reference: ImpactReference | None = optional()


@dataclass(frozen=True)
class LeftOut:
    """The rows of one subgroup that lacked a value that was needed."""

    key: NamedKey
    rows: int
    people: int

    @property
    def size(self) -> int:
        """The rows or, where a row stands for several, the people. It is never the clusters."""
        return max(self.rows, self.people)


@dataclass(frozen=True)
class NotCovered:
    """The subgroups that `gap_allowed` says nothing of, and their `share` of the people."""

    subgroups: int
    people: float
    share: float


class MeasuredRates(Scope):
    """What an audit's `Result` and a search's `Searched` both say of one set of rates."""

    overall: float | None
    left_out: tuple[LeftOut, ...]
    withheld: Withheld | None
    gap_allowed: float | None
    ratio_allowed: Interval | None
    not_covered: NotCovered | None


@dataclass(frozen=True)
class Result(MeasuredRates):
    """One model under one base metric in one stratum, and for multiclass data one class."""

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
    # Why nobody has a rate, where the labels exist for only one decision.
    unjudged: str | None = None
    withheld: Withheld | None = optional()
    most_affected: AffectedGroup | None = None
    hidden_intersection: HiddenIntersection | None = None
    calibration: Calibration | None = None
    # That of `overall`.
    error_bound: float | None = optional()
    # Where one side is the worse: the subgroup to look at first on the other.
    other_end: Finding | None = None
    conclusion: ResultConclusion = "cannot_compare"
    # With no clear gap: the largest difference between a large subgroup and everyone else that
    # remains possible and, for a rare outcome, the range of their ratio.
    gap_allowed: float | None = None
    ratio_allowed: Interval | None = None
    not_covered: NotCovered | None = None

    @property
    def is_pooled(self) -> bool:
        """Whether this is a like-for-like result, which pools the strata of the controls."""
        return False

    @property
    def is_all_classes(self) -> bool:
        """Whether this is a multiclass distribution as a whole, which has no single rate."""
        return self.subgroups[0].distribution is not None

    def subgroup(self, key: NamedKey) -> Subgroup:
        """The subgroup with exactly this key.

        Args:
            key: Its value of each sensitive attribute, as text.

        Returns:
            Its rate, with the counts and the interval.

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
