"""What a comparison of models finds. The fields are keys of the audit's JSON."""

from dataclasses import dataclass

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import find_position
from fairsect.analyses.scores.results import ScoreAudit
from fairsect.auditing.results import Score
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Topic

# MERGED from auditing.comparison_results:
# What a comparison of models finds. The fields are keys of the audit's JSON.


@dataclass(frozen=True)
class Ranking(Topic):
    """The models under one meta-metric. Rank 1 is the fairest; an undefined score has none."""

    meta: str
    ranks: dict[str, int | None]


@dataclass(frozen=True)
class ScoreDifference:
    """The model's score minus the baseline's: above 0, the model is less fair.

    An interval that is not `paired` is the wider kind, and `interval_note` says why.
    """

    meta: str
    model: str
    baseline: str
    value: float | None
    interval: Interval | None
    paired: bool
    undefined: str | None
    interval_note: str | None


@dataclass(frozen=True)
class ClearlyFairer:
    """Two models for which the interval of the difference leaves out 0."""

    meta: str
    fairer: str
    than: str


@dataclass(frozen=True)
class MoreAccurate:
    """A model whose accuracy is higher `than` another's by more than chance."""

    model: str
    than: str


@dataclass(frozen=True)
class SubgroupChange:
    """A subgroup's rate under the model, minus that under the baseline."""

    key: NamedKey
    value: float
    interval: Interval
    people: float


@dataclass(frozen=True)
class SubgroupChanges:
    """The subgroups whose rate clearly changes. Where neither side is worse, they have `moved`."""

    model: str
    baseline: str
    gained: tuple[SubgroupChange, ...]
    lost: tuple[SubgroupChange, ...]
    moved: tuple[SubgroupChange, ...]


@dataclass(frozen=True)
class LevelledDown:
    """A model that scores better `than` another only because subgroups are worse off under it."""

    model: str
    than: str
    metas: tuple[str, ...]


@dataclass(frozen=True)
class Preference:
    """The meta-metrics that prefer `model` to another, the keenest first, and that one's reasons.

    `because_of` are the subgroups that add most to the other model's score.
    """

    model: str
    metas: tuple[str, ...]
    because_of: tuple[NamedKey, ...]


@dataclass(frozen=True)
class Reversal:
    """Two models that some meta-metrics put in one order, and some in the other."""

    first: Preference
    second: Preference


@dataclass(frozen=True)
class WinnersAt:
    """Each meta-metric's winners at another `min_size`, and those whose winner has `changed`."""

    min_size: int
    winners: dict[str, tuple[str, ...]]
    changed: tuple[str, ...]


@dataclass(frozen=True)
class ModelComparison(Topic):
    """How far the meta-metrics agree on the models, for one metric, stratum and class."""

    accuracy: dict[str, float | None]
    share_selected: dict[str, float | None]
    winners: dict[str, tuple[str, ...]]
    # The models that give everyone the same decision, which is fair but useless.
    constant: tuple[str, ...]
    # The models with no defined score.
    unscored: tuple[str, ...]
    # The models that lack clearly more values than another does. With any, no lead is clear.
    incomplete: tuple[str, ...]
    # The models that rank first under every meta-metric.
    unbeaten: tuple[str, ...]
    # The model that --baseline names, if it is among these.
    baseline: str | None
    differences: tuple[ScoreDifference, ...]
    clearly_fairer: tuple[ClearlyFairer, ...]
    # None within a stratum, where the accuracies are not tested.
    clearly_more_accurate: tuple[MoreAccurate, ...] | None
    # Those of them that come of missing more of a rare outcome, and so are no advantage.
    accurate_by_missing_more: tuple[MoreAccurate, ...]
    subgroup_changes: tuple[SubgroupChanges, ...]
    levelled_down: tuple[LevelledDown, ...]
    # Where the direction is unknown: what would be levelling down under one of the two.
    may_level_down: tuple[LevelledDown, ...]
    reversals: tuple[Reversal, ...]
    kendall_tau: dict[str, dict[str, float | None]]
    share_first: dict[str, dict[str, float]]
    share_first_undefined: str | None
    by_min_size: tuple[WinnersAt, ...]


def rankings_in(audit: "ComparisonAudit", comparison: ModelComparison) -> list[Ranking]:
    return [each for each in audit.rankings if each.topic_key == comparison.topic_key]


def scores_by_model(
    audit: "ComparisonAudit", comparison: ModelComparison, meta: str
) -> dict[str, Score]:
    find_position(meta, list(comparison.winners), "meta-metric")
    compared = (result for result in audit.results if result.topic_key == comparison.topic_key)
    return {result.model: s for result in compared for s in result.scores if s.meta == meta}


class ComparisonAudit(ScoreAudit):
    """An audit with its comparisons of models, which are empty for one model."""

    rankings: tuple[Ranking, ...]
    comparisons: tuple[ModelComparison, ...]
    # With controls: the comparisons of the like-for-like results.
    pooled_comparisons: tuple[ModelComparison, ...] | None
