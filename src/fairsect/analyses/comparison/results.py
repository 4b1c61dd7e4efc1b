"""What a comparison of models finds. The fields are keys of the audit's JSON.

There is one `ModelComparison` for each topic (a base metric, stratum and class) that at least two
models share. In the field names, "clearly" means statistically significant. The functions at the
end look up the other parts of an audit that belong to a comparison.
"""

from dataclasses import dataclass
from typing import Literal

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import find_position
from fairsect.analyses.scores.results import ScoreAudit
from fairsect.auditing.results import Result, Score
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Topic

ReversalStatus = Literal["real", "persists", "vanishes", "no_estimate"]


@dataclass(frozen=True)
class Ranking(Topic):
    """The models' ranks under one meta-metric, from 1 for the fairest.

    Attributes:
        ranks: The ranks of the raw scores, with None for an undefined score.
        estimated_ranks: The ranks of the scores' estimates, with None for a model that has none.
    """

    meta: str
    ranks: dict[str, int | None]
    estimated_ranks: dict[str, int | None]


@dataclass(frozen=True)
class ScoreDifference:
    """A model's score minus the baseline's. Above 0, the model is less fair.

    A `paired` interval uses the two models' joint decisions. An unpaired interval is usually wider,
    and `interval_note` says why it was used. `undefined` says why there is no value.

    The `estimate` is the model's estimate minus the baseline's, clipped to the `interval`. It is
    None unless both models have an estimate and the difference has a value.
    """

    meta: str
    model: str
    baseline: str
    value: float | None
    interval: Interval | None
    paired: bool
    undefined: str | None
    interval_note: str | None
    estimate: float | None


@dataclass(frozen=True)
class ClearlyFairer:
    """Two models whose difference in one meta-metric has an interval that excludes 0."""

    meta: str
    fairer: str
    than: str


@dataclass(frozen=True)
class MoreAccurate:
    """A `model` whose accuracy is significantly higher `than` another's."""

    model: str
    than: str


@dataclass(frozen=True)
class SubgroupChange:
    """A subgroup's rate under the model, minus its rate under the baseline."""

    key: NamedKey
    value: float
    interval: Interval
    people: float


@dataclass(frozen=True)
class SubgroupChanges:
    """The subgroups whose rate changes significantly from the baseline to the model.

    They have `gained` or `lost` if the base metric has a worse side, and otherwise `moved`.
    """

    model: str
    baseline: str
    gained: tuple[SubgroupChange, ...]
    lost: tuple[SubgroupChange, ...]
    moved: tuple[SubgroupChange, ...]


@dataclass(frozen=True)
class LevelledDown:
    """A `model` that beats another under some `metas` by making subgroups worse off."""

    model: str
    than: str
    metas: tuple[str, ...]


@dataclass(frozen=True)
class Preference:
    """One side of a `Reversal`.

    Attributes:
        model: The preferred model.
        metas: The meta-metrics that prefer it, starting with the one that does so most strongly.
        because_of: The subgroups that add most to the other model's excess under that meta-metric.
        real_under: The meta-metrics whose preference is significant after the correction in
            `reversals`. It is empty unless the reversal is real.
    """

    model: str
    metas: tuple[str, ...]
    because_of: tuple[NamedKey, ...]
    real_under: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reversal:
    """Two models that some meta-metrics put in one order, and others in the opposite order.

    The orders are those of the raw scores. The `status` says whether the true scores are known to
    be reversed too and, if not, what the estimates show. The module `reversals` has the rule.
    """

    first: Preference
    second: Preference
    status: ReversalStatus


@dataclass(frozen=True)
class WinnersAt:
    """Each meta-metric's winners at another `min_size`, and the meta-metrics with a new winner."""

    min_size: int
    winners: dict[str, tuple[str, ...]]
    changed: tuple[str, ...]


@dataclass(frozen=True)
class ModelComparison(Topic):
    """The models compared under one base metric, stratum and class.

    Attributes:
        accuracy: Each model's accuracy, or None without labels. Its keys are the models compared.
        share_selected: Each model's share of positive decisions.
        winners: For each meta-metric, the models with the lowest score.
        constant: The models that give everyone the same decision, which is equal but useless.
        unscored: The models with no defined score.
        incomplete: The models that have significantly more missing values than another model. If
            there are any, no lead of any kind is reported.
        unbeaten: The models that rank first under every meta-metric that has a defined score.
        baseline: The model that `--baseline` names, if it is among these.
        differences: The differences in score, for each meta-metric and each listed pair.
        clearly_fairer: The significant differences in score.
        clearly_more_accurate: The significant differences in accuracy, or None within a stratum,
            where they are not tested.
        accurate_by_missing_more: Those leads in accuracy that come from missing more of a rare
            outcome, and so are no advantage.
        subgroup_changes: The subgroups that gain and lose, for each listed pair.
        levelled_down: The leads in score that come from making subgroups worse off.
        may_level_down: If the decision's direction is unknown, the leads that would be levelling
            down under one of the two directions.
        reversals: The pairs of models on whose order the meta-metrics disagree.
        kendall_tau: Kendall's τ-b between every two meta-metrics' rankings.
        share_first: By meta-metric, the share of bootstrap resamples in which a model ranks first.
        share_first_undefined: Why there was no bootstrap.
        by_min_size: The winners at other values of `min_size`.
    """

    accuracy: dict[str, float | None]
    share_selected: dict[str, float | None]
    winners: dict[str, tuple[str, ...]]
    constant: tuple[str, ...]
    unscored: tuple[str, ...]
    incomplete: tuple[str, ...]
    unbeaten: tuple[str, ...]
    baseline: str | None
    differences: tuple[ScoreDifference, ...]
    clearly_fairer: tuple[ClearlyFairer, ...]
    clearly_more_accurate: tuple[MoreAccurate, ...] | None
    accurate_by_missing_more: tuple[MoreAccurate, ...]
    subgroup_changes: tuple[SubgroupChanges, ...]
    levelled_down: tuple[LevelledDown, ...]
    may_level_down: tuple[LevelledDown, ...]
    reversals: tuple[Reversal, ...]
    kendall_tau: dict[str, dict[str, float | None]]
    share_first: dict[str, dict[str, float]]
    share_first_undefined: str | None
    by_min_size: tuple[WinnersAt, ...]


class ComparisonAudit(ScoreAudit):
    """An audit with its comparisons of models, which are empty if it has only one model.

    Attributes:
        rankings: One for each comparison and meta-metric.
        comparisons: One for each topic. With controls, each is within a stratum.
        pooled_comparisons: With controls, the comparisons of the like-for-like results.
        pooled_rankings: With controls, the rankings of the like-for-like results.
    """

    rankings: tuple[Ranking, ...]
    comparisons: tuple[ModelComparison, ...]
    pooled_comparisons: tuple[ModelComparison, ...] | None
    pooled_rankings: tuple[Ranking, ...] | None


def compared_names(audit: ComparisonAudit) -> list[str]:
    """Every model that is in some comparison."""
    names = (model for comparison in audit.comparisons for model in comparison.accuracy)
    return list(dict.fromkeys(names))


def rankings_in(audit: ComparisonAudit, comparison: ModelComparison) -> list[Ranking]:
    """A comparison's ranking under each meta-metric."""
    return [ranking for ranking in audit.rankings if ranking.topic_key == comparison.topic_key]


def results_by_model(audit: ComparisonAudit, comparison: ModelComparison) -> dict[str, Result]:
    """Each compared model's result."""
    topic = comparison.topic_key
    return {result.model: result for result in audit.results if result.topic_key == topic}


def scores_by_model(
    audit: ComparisonAudit, comparison: ModelComparison, meta: str
) -> dict[str, Score]:
    """Each compared model's score under one meta-metric."""
    find_position(meta, list(comparison.winners), "meta-metric")  # Refuses an unknown name.
    return {
        model: score
        for model, result in results_by_model(audit, comparison).items()
        for score in result.scores
        if score.meta == meta
    }
