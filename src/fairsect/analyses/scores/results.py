"""What an audit finds about a model's score.

A `ScoreCheck` compares one score with the true outcomes. `EveryCutoff` holds the fairness of the
decisions that each possible threshold would give. `ScoreAudit` is the audit's interface to both.

The fields are the keys of the audit's JSON, except for those with `compare=False`.
"""

from dataclasses import dataclass, field

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.like_for_like.results import PooledAudit, PooledResult
from fairsect.auditing.results import Calibration
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Metric, Side


@dataclass(frozen=True)
class OutcomeRate:
    """The `observed` outcome rate of the `people` whose scores are from `low` to `high`."""

    low: float
    high: float
    people: float
    observed: float
    interval: Interval | None


@dataclass(frozen=True)
class OutcomeCurve:
    """One subgroup's outcome rates, from the lowest score up. An empty key stands for everyone."""

    key: NamedKey
    points: tuple[OutcomeRate, ...]


@dataclass(frozen=True)
class OutcomesByScore:
    """The check of a score that is not a probability, such as points or deciles.

    Attributes:
        overall: The outcome rate at each score, for the subgroups below taken together.
        subgroups: The same for each subgroup.
        subgroups_excluded: How many subgroups have too few people with a score and a label.
        same_score: The test of whether the subgroups' outcome rates differ at the same score. It is
            the like-for-like result for the base rate, with the score as the control.
    """

    overall: OutcomeCurve
    subgroups: tuple[OutcomeCurve, ...]
    subgroups_excluded: int
    same_score: PooledResult


@dataclass(frozen=True)
class ScoreCheck:
    """One score compared with the label, over all the strata. One of the last three fields is set.

    Attributes:
        score: The score's column.
        models: The audit's models that are this score, or decisions cut from it.
        calibration: The check of a probability.
        by_score: The check of any other score.
        unchecked: Why neither check was possible.
    """

    score: str
    models: tuple[str, ...]
    calibration: Calibration | None = None
    by_score: OutcomesByScore | None = None
    unchecked: str | None = None


@dataclass(frozen=True)
class CutoffPoint:
    """The figures that an audit with this threshold would give.

    Attributes:
        cutoff: The threshold. People with at least this score are selected.
        share_selected: The weighted share of people who are selected.
        accuracy: The share of decisions that are right, or None without labels.
        lowest_impact_ratio: The lowest impact ratio of any subgroup, if the base metric has them.
        lowest_sizeable_ratio: The lowest ratio among subgroups of 30 people or more, if there are
            at least two of them.
        breach: Whether some ratio is significantly under four-fifths, corrected for the number of
            cut-offs. It is None if that was not tested.
        scores: Each meta-metric's score, by name.
    """

    cutoff: float
    share_selected: float
    accuracy: float | None
    lowest_impact_ratio: float | None
    lowest_sizeable_ratio: float | None
    breach: bool | None
    scores: dict[str, float | None]

    @property
    def reported_ratio(self) -> float | None:
        """The ratio that reports show. They avoid a tiny subgroup's, which is mostly noise."""
        if self.lowest_sizeable_ratio is None:
            return self.lowest_impact_ratio
        return self.lowest_sizeable_ratio


@dataclass(frozen=True)
class CutoffFinding:
    """A subgroup whose rate differs significantly from everyone else's at some cut-offs.

    Attributes:
        key: The subgroup.
        people: The smallest denominator of its rate at those cut-offs.
        lower: The ranges of the share selected over which its rate is significantly lower.
        higher: The ranges over which its rate is significantly higher.
        always: Its side, if that is the same at every cut-off tested, significantly or not.
        has_dips: Whether the gap is not significant at some cut-off inside a range. A range runs
            from the first to the last significant cut-off over which the gap keeps its sign.
    """

    key: NamedKey
    people: float
    lower: tuple[Interval, ...]
    higher: tuple[Interval, ...]
    always: Side | None
    has_dips: bool = field(compare=False)


@dataclass(frozen=True)
class CutoffCurve:
    """One score under one base metric, at every cut-off.

    Attributes:
        model: The score's column.
        metric: The name of `base_metric`.
        worse: The side on which a subgroup is worse off, if that is known.
        points: One for each cut-off, from the smallest share selected up.
        tested: The range of the share selected in which subgroups were tested.
        untested: Why they were not tested, if `tested` is None.
        findings: The significant subgroups, starting with the one significant at most cut-offs.
    """

    model: str
    metric: str
    base_metric: Metric = field(compare=False, repr=False)
    worse: Side | None
    points: tuple[CutoffPoint, ...]
    tested: Interval | None
    untested: str | None
    findings: tuple[CutoffFinding, ...]


@dataclass(frozen=True)
class Lead:
    """A range of `shares` selected where one model is significantly `fairer` `than` another.

    If it `has_dips`, the difference is not significant at some shares inside the range.
    """

    metric: str
    meta: str
    fairer: str
    than: str
    shares: Interval
    has_dips: bool = field(compare=False)


@dataclass(frozen=True)
class EveryCutoff:
    """The audit of every score at every cut-off.

    Attributes:
        curves: One for each score and base metric.
        meta: The meta-metric by which the models are compared, and which the charts show.
        leads: Where one model is significantly fairer than another.
    """

    curves: tuple[CutoffCurve, ...]
    meta: str
    leads: tuple[Lead, ...]


class ScoreAudit(PooledAudit):
    """An audit with its analyses of the scores. Each is None if it was not made."""

    every_cutoff: EveryCutoff | None
    score_checks: tuple[ScoreCheck, ...] | None
