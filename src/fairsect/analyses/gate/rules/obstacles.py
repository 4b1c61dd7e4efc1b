"""What can stop a case from passing although its interval is within the limit, and the remedies.

A pass must be evidence about everyone. It is not, if the figures leave people out, if no model
could break the limit, or if the rows with a missing value could change the verdict. For those rows
the rules use worst-case bounds (Manski, 1989), which assume nothing about why a value is missing.

An obstacle never prevents a failure, which rests on the observed rows.
"""

from fairsect._core.levels import is_unknown
from fairsect._core.subgroups import NamedKey
from fairsect.analyses.gate.results import Obstacle, ObstacleCode, Remedy
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import LeftOut
from fairsect.inference.missing_data import (
    cannot_exceed_one,
    mostly_unknown_attribute,
    subgroups_with_missing_rows,
    too_many_missing,
)
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.disaggregated import Disaggregated


def left_out_rows(evaluation: Evaluation) -> tuple[LeftOut, ...]:
    """Return the rows with a missing value, by subgroup, with the largest share lost first.

    Only the subgroups that are included, or would be with those rows, are listed.
    """
    rates = evaluation.rates
    by_key = {tuple(loss.key.values()): loss for loss in evaluation.result.left_out}
    return tuple(by_key[rates.subgroups.keys[i]] for i in subgroups_with_missing_rows(rates))


def excluded_subgroups(rates: Disaggregated) -> tuple[tuple[NamedKey, str], ...]:
    """Return each subgroup that is not in the figures, with the cause."""
    return tuple(
        (rates.subgroups.named(index), cause) for index, cause in enumerate(rates.excluded) if cause
    )


def coverage_obstacle(rates: Disaggregated) -> Obstacle | None:
    """Return an obstacle if people were never compared, so that being within a limit shows nothing.

    That happens if some people have no adjusted rate, or an attribute is mostly unknown.
    """
    if isinstance(rates, Adjusted) and rates.people_unadjusted:
        return Obstacle(ObstacleCode.UNADJUSTED_PEOPLE, {"people": rates.people_unadjusted})
    if attribute := mostly_unknown_attribute(rates):
        return Obstacle(ObstacleCode.UNKNOWN_ATTRIBUTE, {"attribute": attribute})
    return None


def vacuous_score_obstacle(
    limit: float, rates: Disaggregated, meta: MetaMetric, *, is_margin: bool = False
) -> Obstacle | None:
    """Return an obstacle if a score within the limit would show nothing.

    If `is_margin`, the limit is on the difference between two models' scores.
    """
    if obstacle := coverage_obstacle(rates):
        return obstacle
    if meta.is_quadratic and rates.direct_is_elsewhere:
        return Obstacle(ObstacleCode.POOLED_BY_CLASS)
    is_too_high = limit >= 1 if is_margin else limit > 1
    if is_too_high and cannot_exceed_one(rates, meta):
        return Obstacle(ObstacleCode.LIMIT_ABOVE_ANY_SCORE)
    return None


def missing_data_obstacle(
    limit: float, worst_case: float | None, *rates_of_models: Disaggregated
) -> Obstacle | None:
    """Return an obstacle if the left-out rows could take a figure above its limit.

    `worst_case` is their bound, or None if they have none, as for a mean. Without a bound, each
    subgroup may lose only a small share of its people.
    """
    if worst_case is None:
        if any(too_many_missing(rates) for rates in rates_of_models):
            return Obstacle(ObstacleCode.TOO_MANY_MISSING)
    elif exceeds(worst_case, limit):
        details = {"worst_case": worst_case, "limit": limit}
        return Obstacle(ObstacleCode.MISSING_COULD_RAISE, details)
    return None


def missing_values_are_needed(
    limit: float, value: float, missing_data_bound: float | None, *, too_wide: bool
) -> bool:
    """Return whether a `missing_data_obstacle` would remain, however many more rows there were.

    More rows shrink the interval to the value, but they lose the same share to missing values.

    Args:
        limit: The highest acceptable value.
        value: The point estimate.
        missing_data_bound: The most that the left-out rows could add, or None if it is unbounded.
        too_wide: Whether the interval contains the limit even without those rows.
    """
    if not too_wide:
        return True
    if exceeds(value, limit):
        return False  # More rows would settle the case as a failure.
    return missing_data_bound is None or exceeds(value + missing_data_bound, limit)


def choose_remedy(
    rates: Disaggregated, *, is_degenerate: bool, needs_missing_values: bool
) -> Remedy | None:
    """Return the first thing to do about an inconclusive case, other than gathering more rows."""
    if is_degenerate:
        return Remedy.CHECK_THE_MODEL
    if rates.unjudged:
        return Remedy.FIND_OUTCOMES
    if isinstance(rates, Adjusted) and rates.people_unadjusted and not needs_missing_values:
        return Remedy.COARSER_CONTROLS
    if rates.clustering and rates.clustering.too_few:
        return Remedy.MORE_CLUSTERS
    if needs_missing_values:
        return Remedy.SUPPLY_VALUES
    if mostly_unknown_attribute(rates, is_unknown):
        return Remedy.SUPPLY_ATTRIBUTE
    # The attribute is mostly unknown only if a level such as NA is taken to mean unknown.
    if mostly_unknown_attribute(rates):
        return Remedy.RENAME_A_CODE
    return None
