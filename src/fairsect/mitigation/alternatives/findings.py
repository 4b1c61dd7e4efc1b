"""The decisions behind the report of a search. `answer` and `sections` only word and lay them out.

`choice` has already chosen a candidate, on the choosing rows. This module decides what the
reporting rows show about that choice:

- `outcome_of` decides the headline: whether a less discriminatory alternative was found.
- `why_plain_was_kept` gives the reason if the choice fell on the plain model.
- The other functions select the models, subgroups and metrics that the answer names.
"""

from dataclasses import dataclass
from enum import Enum, auto

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.comparison.results import ModelComparison
from fairsect.auditing.results import Result, SelectedSubgroup
from fairsect.mitigation.alternatives.results import LEVELS_DOWN, Alternatives, Candidate
from fairsect.reporting.findings import adversely_affected


class Outcome(Enum):
    """What a search found. Of the cases that apply, the first in this order counts."""

    # No candidate was chosen. Without a limit, that happens only if the score is undefined.
    SCORE_UNDEFINED = auto()
    NONE_QUALIFIED = auto()
    # The chosen model gives nearly everyone the same decision.
    CONSTANT = auto()
    PLAIN_KEPT = auto()
    # The interval of the chosen model's change in score does not lie wholly below 0.
    NOT_CLEARLY_FAIRER = auto()
    # The chosen model levels down among the subgroups shown. Such a model is never chosen on all
    # the rows, so this happens only when small subgroups are withheld.
    LEVELS_DOWN_AMONG_SHOWN = auto()
    # The gaps are significantly smaller, but the direction is unknown, so it may be levelling down.
    SMALLER_GAPS = auto()
    ALTERNATIVE_FOUND = auto()


class KeptBecause(Enum):
    """Why the choice fell on the plain model."""

    # Its subgroups' rates do not differ significantly on the choosing rows.
    GAPS_WITHIN_CHANCE = auto()
    # The user gave a limit, and it is the most accurate model within that limit.
    MOST_ACCURATE = auto()
    # A model was ruled out, for levelling down or for its cost on the reporting rows.
    OTHERS_RULED_OUT = auto()
    # No model within the allowed cost was fairer, apart from nearly constant models.
    NONE_FAIRER = auto()


@dataclass(frozen=True)
class NewAdverseImpact:
    """A subgroup with adverse impact under the chosen model only, and its two impact ratios."""

    key: NamedKey
    plain_ratio: float
    chosen_ratio: float


def outcome_of(record: Alternatives) -> Outcome:
    """Decide what the search found."""
    best = record.best
    if best is None:
        return Outcome.SCORE_UNDEFINED if record.at_most is None else Outcome.NONE_QUALIFIED
    if best.decides_nothing:
        return Outcome.CONSTANT
    if best is record.plain:
        return Outcome.PLAIN_KEPT
    if not best.is_clearly_fairer:
        return Outcome.NOT_CLEARLY_FAIRER
    if best.levels_down:
        return Outcome.LEVELS_DOWN_AMONG_SHOWN
    return Outcome.ALTERNATIVE_FOUND if record.knows_direction else Outcome.SMALLER_GAPS


def why_plain_was_kept(record: Alternatives) -> KeptBecause:
    """Decide why the plain model was chosen, given that it was."""
    if plain_is_within_chance(record):
        return KeptBecause.GAPS_WITHIN_CHANCE
    if record.at_most is not None:
        return KeptBecause.MOST_ACCURATE
    if ruled_out_for_levelling_down(record) or ruled_out_for_cost(record):
        return KeptBecause.OTHERS_RULED_OUT
    return KeptBecause.NONE_FAIRER


def plain_is_within_chance(record: Alternatives) -> bool:
    """Whether candidates were passed over because the plain model had no significant gap."""
    return any(candidate.standing == "not needed" for candidate in record.candidates)


def ruled_out_for_levelling_down(record: Alternatives) -> list[Candidate]:
    """Return the candidates that narrow the gaps mostly by making people worse off."""
    return [candidate for candidate in record.candidates if candidate.standing in LEVELS_DOWN]


def ruled_out_for_cost(record: Alternatives) -> list[Candidate]:
    """Return the candidates that won on the choosing rows, but whose refit clearly cost more."""
    return [
        candidate
        for candidate in record.candidates
        if candidate.standing == "ruled out: too costly"
    ]


def fairer_unchosen_model(record: Alternatives) -> Candidate | None:
    """Return a model that is significantly fairer on the reporting rows, if the chosen one is not.

    Of several, it is the most accurate. A model that is nearly constant or levels down is ignored.
    """
    if record.best and record.best.is_clearly_fairer:
        return None
    fairer = [
        candidate
        for candidate in record.candidates
        if candidate.is_clearly_fairer
        and not candidate.decides_nothing
        and not candidate.levels_down
        and candidate.standing not in LEVELS_DOWN
    ]
    return max(fairer, key=lambda candidate: candidate.accuracy, default=None)


def training_missed_a_limit(record: Alternatives) -> bool:
    """Whether any booster ran out of rounds before it reached its training limit."""
    return any(candidate.limit_met is False for candidate in record.candidates)


def more_trees_may_help(record: Alternatives) -> bool:
    """Whether the chosen model missed its training limit, or some did and none was chosen."""
    if record.best is None:
        return training_missed_a_limit(record)
    return record.best.limit_met is False


def costs_more_than_allowed(record: Alternatives, candidate: Candidate) -> bool:
    """Whether the estimated loss of accuracy on the reporting rows is over the allowed cost."""
    loss = -(candidate.accuracy_change or 0)
    return record.cost_at_most is not None and loss > record.cost_at_most


def results_with_a_gap(record: Alternatives) -> list[Result]:
    """Return the results of the reporting rows' audit that have a significant gap."""
    if record.audit is None:
        return []
    return [result for result in record.audit.results if result.conclusion == "gap"]


def searched_comparisons(record: Alternatives) -> list[ModelComparison]:
    """Return the comparisons of the plain and the chosen model on the metrics of the search.

    The audit always has the selection rate too, for its impact ratios. That comparison is left out
    unless the search was on the selection rate.
    """
    comparisons = list(record.audit.comparisons) if record.audit else []
    on_other_metrics = [
        comparison for comparison in comparisons if not comparison.base_metric.has_impact_ratios
    ]
    return on_other_metrics or comparisons


def new_adverse_impacts(record: Alternatives) -> list[NewAdverseImpact]:
    """Return the subgroups whose impact ratio fell, into adverse impact, under the chosen model.

    The chosen model must not be the plain one.
    """
    if record.audit is None:
        return []
    plain, chosen = (
        result for result in record.audit.results if result.base_metric.has_impact_ratios
    )
    impacts = []
    for after in adversely_affected(chosen.subgroups):
        before = plain.subgroup(after.key)
        if not isinstance(before, SelectedSubgroup) or before.adverse_impact:
            continue
        if before.impact_ratio is None or after.impact_ratio is None:
            continue
        if after.impact_ratio < before.impact_ratio:
            impacts.append(NewAdverseImpact(after.key, before.impact_ratio, after.impact_ratio))
    return impacts
