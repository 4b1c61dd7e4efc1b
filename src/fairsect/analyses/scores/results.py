"""What an audit finds of the score itself. The fields are keys of its JSON."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.like_for_like.results import PooledAudit
from fairsect.auditing.results import Calibration
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Metric, Side

if TYPE_CHECKING:
    from fairsect.analyses.like_for_like.results import PooledResult


@dataclass(frozen=True)
class OutcomeRate:
    """The share with the outcome among the `people` whose scores are from `low` to `high`."""

    low: float
    high: float
    people: float
    observed: float
    interval: Interval | None


@dataclass(frozen=True)
class OutcomeCurve:
    key: NamedKey
    points: tuple[OutcomeRate, ...]


@dataclass(frozen=True)
class OutcomesByScore:
    """For points, which claim no probability: whether one score means the same for everyone."""

    overall: OutcomeCurve
    subgroups: tuple[OutcomeCurve, ...]
    # How many others have too few people with a score and a label.
    subgroups_excluded: int
    # The base rate, with the score as the control.
    same_score: "PooledResult"


@dataclass(frozen=True)
class ScoreCheck:
    """One score set against the label, over all the strata. It has one of the last three fields."""

    score: str
    # Those of the audit's models that are this score, or a cut of it.
    models: tuple[str, ...]
    calibration: Calibration | None = None
    by_score: OutcomesByScore | None = None
    unchecked: str | None = None


@dataclass(frozen=True)
class CutoffPoint:
    """What an audit at this threshold gives. `scores` are by meta-metric."""

    cutoff: float
    share_selected: float
    accuracy: float | None
    lowest_impact_ratio: float | None
    # Among the subgroups of 30 people or more, if there are two. A tiny one's is mostly chance.
    lowest_sizeable_ratio: float | None
    # Whether some ratio is clearly under four-fifths, allowing for the number of cut-offs.
    breach: bool | None
    scores: dict[str, float | None]

    @property
    def telling_ratio(self) -> float | None:
        """The lowest impact ratio that is worth showing."""
        sizeable = self.lowest_sizeable_ratio
        return self.lowest_impact_ratio if sizeable is None else sizeable


@dataclass(frozen=True)
class CutoffFinding:
    """A subgroup, and the ranges of the share selected where it is clearly on either side."""

    key: NamedKey
    # The fewest that its rate is ever out of.
    people: float
    lower: tuple[Interval, ...]
    higher: tuple[Interval, ...]
    # The side of everyone else that it is on wherever it was tested, clearly or not.
    always: Side | None


@dataclass(frozen=True)
class CutoffCurve:
    """One score under one base metric, from the smallest share selected up."""

    model: str
    metric: str
    base_metric: Metric = field(compare=False, repr=False)
    worse: Side | None
    points: tuple[CutoffPoint, ...]
    # The range of the share selected that the findings are of, or else why there are none.
    tested: Interval | None
    untested: str | None
    findings: tuple[CutoffFinding, ...]


@dataclass(frozen=True)
class Lead:
    """A range of the share selected where one model is clearly `fairer` `than` another."""

    metric: str
    meta: str
    fairer: str
    than: str
    shares: Interval


@dataclass(frozen=True)
class EveryCutoff:
    curves: tuple[CutoffCurve, ...]
    # The meta-metric that the models are compared by, and that the charts show.
    meta: str
    leads: tuple[Lead, ...]


class ScoreAudit(PooledAudit):
    """An audit with what it finds of the scores themselves, which is None without scores."""

    every_cutoff: EveryCutoff | None
    score_checks: tuple[ScoreCheck, ...] | None
