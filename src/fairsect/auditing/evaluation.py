"""Evaluate a table: build a `Result` for each model, base metric, stratum and class.

`evaluations_of` is the audit's main loop. It measures each set of rates, and has the other modules
of this package compute the parts of the result. Each result is wrapped in an `Evaluation`, which
also keeps what a comparison of models or a policy rule needs. The sets of rates are processed in
batches, only for speed. No result depends on its batch.

`with_conclusion` then decides between a gap, no clear gap, and no possible comparison. A result has
several tests, and an audit has several results. If each test were run at 5%, a fair model would be
accused far more than 5% of the time. The conclusion therefore rests on a weighted Bonferroni
correction over all the tests. Only if that finds a gap do the individual tests, which are less
strict, say which groups are behind it. This is the logic of Fisher's protected procedure.

Finding no gap is not evidence of fairness, so such a result also reports the largest gap that its
confidence intervals still allow (`not_ruled_out`).
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairsect._core import progress
from fairsect._core.subgroups import Floats, Indices
from fairsect.auditing.calibration import calibration_of
from fairsect.auditing.findings import findings_of, other_end_of, pattern_of, people_affected
from fairsect.auditing.impact import subgroups_of
from fairsect.auditing.provenance import left_out_of
from fairsect.auditing.results import (
    Finding,
    NotCovered,
    Pattern,
    Result,
    Score,
    SelectedSubgroup,
    Subgroup,
    plain_number,
)
from fairsect.auditing.scores import AmplificationRates, scores_of, with_subsets
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence, in_batches
from fairsect.inference.subgroup_bounds import gap_bounds
from fairsect.inference.verdict import RawScore
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import BASE_RATE, SELECTION_RATE, unlabelled_decision
from fairsect.table.statistics import MISSING, PEOPLE, POSITIVE, TOTALS, WEIGHT
from fairsect.table.sums import Table

# `gap_allowed` covers the subgroups with at least this share of the people. A bound that covered
# smaller subgroups would be so wide that it only reflected their size.
_MIN_COVERED_SHARE = 0.05
# If fewer than two subgroups are that large, it covers this many of the largest.
_FALLBACK_COVERED = 3

R = TypeVar("R", bound=Result)

# Stands in for an infinite score when the score is split, since infinity times 0 is NaN.
_LARGEST_SPLIT_SCORE = 1e100


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A result, with the objects that it was computed from.

    Attributes:
        rates: The base metric in every subgroup.
        result: What the audit reports.
        metas: The meta-metrics of the result's scores, in the same order.
        bonferroni_scores: By meta-metric, the score with an interval at level 1 − α/m, for m
            models. The m intervals therefore hold simultaneously. It is empty for a single model.
    """

    rates: Disaggregated
    result: Result
    metas: Sequence[MetaMetric]
    bonferroni_scores: Mapping[str, RawScore]

    def score(self, meta: MetaMetric) -> Score:
        """Return the result's score under one of its meta-metrics."""
        return next(score for score in self.result.scores if score.meta == meta.name)

    def score_by_subgroup(self, meta: MetaMetric) -> Floats:
        """Split a score into the subgroups' contributions, shaped (subgroup,).

        An excluded subgroup contributes 0. So does every subgroup if the score is undefined.
        """
        parts = np.zeros(len(self.rates.subgroups))
        if score := self.score(meta).value:
            contributions = meta.contributions(self.rates.for_meta_metrics([meta]).profile)
            shares = contributions / (contributions.sum() or 1)
            parts[self.rates.included] = shares * min(score, _LARGEST_SPLIT_SCORE)
        return parts


class NotRuledOut(NamedTuple):
    """The fields of a `Result` that say how large a gap remains possible."""

    gap_allowed: float
    ratio_allowed: Interval | None
    not_covered: NotCovered


def evaluations_of(table: Table, settings: Settings) -> Iterator[Evaluation]:
    """Yield an evaluation for each model, base metric, stratum and class of the table."""
    every_rates = list(settings.rates(table))
    metrics_and_models = {(rates.metric.name, rates.model) for rates in every_rates}
    # For the Bonferroni corrections, count each base metric's models, and its results.
    n_models = Counter(metric for metric, _ in metrics_and_models)
    n_results = Counter(rates.metric.name for rates in every_rates)
    amplification_rates = _amplification_rates(table, settings.min_size)
    has_complete_rows = table[TOTALS][PEOPLE] > 0

    for batch in progress.track("Scoring", list(in_batches(every_rates))):
        evidences = [settings.evidence(rates, n_results[rates.metric.name]) for rates in batch]
        for_amplification = [
            next(amplification_rates, None) if rates.metric.has_impact_ratios else None
            for rates in batch
        ]
        results = _results_of_batch(evidences, settings, for_amplification, has_complete_rows)
        for evidence, result in zip(evidences, results, strict=True):
            yield evaluation_of(result, evidence, settings, n_models[result.metric])


def evaluation_of(
    result: Result, evidence: Evidence, settings: Settings, n_models: int
) -> Evaluation:
    """Wrap a finished result, and correct its scores' intervals for `n_models` models."""
    rates = evidence.rates
    metas = [meta for meta in settings.metas_for(rates.metric) if rates.supports(meta)]
    corrected = {}
    if n_models > 1:
        alpha = evidence.alpha / n_models
        for meta, score in zip(metas, result.scores, strict=True):
            scored = rates.for_meta_metrics([meta])  # Adjusted rates may need clipping.
            for_meta = evidence if scored is rates else settings.evidence(scored)
            raw = for_meta.with_interval(meta, score.value, score.undefined, alpha)
            corrected[meta.name] = raw
    return Evaluation(rates, result, metas, corrected)


def _amplification_rates(table: Table, min_size: int) -> Iterator[AmplificationRates]:
    """Yield the rates for bias amplification, in the order of the table's selection rates.

    There are none unless the table has both decisions and labels.
    """
    design = table.design
    if not design.models or not design.labelled or design.labels_alone:
        return
    decisions = rates_of(table, [SELECTION_RATE], min_size, paired=True)
    labels = rates_of(table, [BASE_RATE], min_size, paired=True)
    for pair in zip(decisions, labels, strict=True):
        yield AmplificationRates(*pair)


def _results_of_batch(
    evidences: Sequence[Evidence],
    settings: Settings,
    amplification_rates: Sequence[AmplificationRates | None],
    has_complete_rows: NDArray[np.bool_],
) -> list[Result]:
    """Build the results of one batch. `has_complete_rows` has a flag for each of the table's cells.

    Each step is taken for the whole batch before the next, so each list below has one entry for
    each of the `evidences`.
    """
    subgroup_tables = [subgroups_of(evidence, adverse=settings.harms) for evidence in evidences]
    equality_tests = [evidence.equality_test() for evidence in evidences]
    p_values = [p_value for p_value, _ in equality_tests]
    worse_sides = [settings.worse(evidence.rates) for evidence in evidences]
    findings = list(map(findings_of, evidences, worse_sides))
    patterns = list(map(pattern_of, evidences, p_values, findings))
    scores = scores_of(evidences, settings.metas, amplification_rates)
    affected = list(map(people_affected, evidences, worse_sides, findings))

    results = []
    for index, evidence in enumerate(evidences):
        rates = evidence.rates
        subgroups, impact_reference = subgroup_tables[index]
        p_value, p_value_undefined = equality_tests[index]
        meta_names = {meta.name for meta in settings.metas_for(rates.metric)}
        result = Result(
            *rates.scope_fields,
            overall=rates.overall,
            p_value=p_value,
            p_value_undefined=p_value_undefined,
            worse=worse_sides[index],
            findings=findings[index],
            pattern=patterns[index],
            subgroups=_listed_subgroups(subgroups, rates, has_complete_rows),
            scores=tuple(score for score in scores[index] if score.meta in meta_names),
            impact_reference=impact_reference,
            left_out=left_out_of(rates),
            unjudged=rates.unjudged,
            most_affected=affected[index].most_affected,
            hidden_intersection=affected[index].hidden_intersection,
            other_end=other_end_of(evidence, worse_sides[index]),
            calibration=calibration_of(
                evidence, n_results=evidence.n_results, hide_below=settings.hide_below
            ),
            error_bound=None if rates.error_bounds is None else float(rates.error_bounds[-1]),
            estimate_undefined=evidence.estimate_undefined,
        )
        results.append(result)

    # The subsets come before the conclusion, because a breach of the 80% rule in any is a gap.
    results = with_subsets(evidences, results, settings.largest_subset, settings.harms)
    return [
        with_conclusion(
            result,
            evidence,
            alpha=settings.results_alpha / evidence.n_results,
            marginal_p_value=groups.marginal_p_value,
        )
        for result, evidence, groups in zip(results, evidences, affected, strict=True)
    ]


def _listed_subgroups(
    subgroups: tuple[Subgroup, ...], rates: Disaggregated, has_complete_rows: NDArray[np.bool_]
) -> tuple[Subgroup, ...]:
    """Drop the subgroups with no usable row, unless that would leave none.

    Such a subgroup is reported under the result's `left_out` instead.
    """
    is_listed = has_complete_rows[rates.members] | (rates.people > 0)
    if rates.withheld is not None:
        is_listed |= rates.withheld
    return tuple(compress(subgroups, is_listed)) or subgroups


def with_conclusion(
    result: R,
    evidence: Evidence,
    *,
    alpha: float,
    marginal_p_value: float | None = None,
    heterogeneity_p_value: float | None = None,
) -> R:
    """Return the result with its `conclusion`, and with no finding marked clear unless it is "gap".

    Args:
        result: A result whose tests have each been run individually.
        evidence: The evidence that the result was made from.
        alpha: This result's share of the audit's family-wise error rate.
        marginal_p_value: The smallest corrected p-value of a group defined by fewer attributes.
        heterogeneity_p_value: For a pooled result, the p-value of the test that the gaps are the
            same in all strata.
    """
    rates = evidence.rates
    if len(rates.included) < 2 or rates.unjudged or evidence.sampling.unavailable_reason:
        return replace(result, conclusion="cannot_compare")
    if rates.all_classes and result.p_value is None:
        return replace(result, conclusion="cannot_compare")

    # With two subgroups, these two tests would only repeat the test of one against the other.
    p_values = [result.p_value, marginal_p_value] if len(rates.included) > 2 else []
    p_values.append(heterogeneity_p_value)
    available = [p_value for p_value in p_values if p_value is not None]
    is_breach = any(group.four_fifths == "breach" for group in _selected_groups(result))
    if is_breach or _rejects_equality(result, evidence, available, alpha):
        return replace(result, conclusion="gap")

    result = replace(_without_clear_findings(result), conclusion="no_clear_gap")
    if evidence.method == "none":
        return result
    return replace(result, **not_ruled_out(evidence)._asdict())


def not_ruled_out(evidence: Evidence) -> NotRuledOut:
    """Return simultaneous confidence bounds on the gap between each large subgroup and the rest."""
    rates = evidence.rates
    covered = large_subgroups(rates.people[rates.included], float(rates.people.sum()))
    bounds = gap_bounds(evidence, covered)
    return NotRuledOut(bounds.difference, bounds.ratio, _not_covered(rates, covered))


def large_subgroups(people: Floats, everyone: float) -> Indices:
    """Return the positions in `people`, shaped (subgroup,), that a bound on the gap covers."""
    large = np.flatnonzero(people >= round(_MIN_COVERED_SHARE * everyone, 6))
    if len(large) >= 2:
        return large
    return np.argsort(-people, kind="stable")[:_FALLBACK_COVERED]


def _not_covered(rates: Disaggregated, covered: Indices) -> NotCovered:
    """Count the non-empty subgroups outside `covered`, which indexes the included subgroups."""
    is_uncovered = rates.people > 0
    is_uncovered[rates.included[covered]] = False
    people = float(rates.people[is_uncovered].sum().round(6))
    share = people / float(rates.people.sum())
    return NotCovered(int(is_uncovered.sum()), plain_number(people), share)


def _rejects_equality(
    result: Result, evidence: Evidence, other_p_values: list[float], alpha: float
) -> bool:
    """Run the weighted Bonferroni test over all of a result's tests.

    Half of `alpha` goes to the tests of each subgroup against the rest, and the other half is split
    evenly among `other_p_values`. If there are none, the subgroup tests get the whole of `alpha`.
    A distribution over all classes has only its test of equality.
    """
    if result.is_all_classes:
        return result.p_value is not None and result.p_value <= alpha
    if other_p_values and min(other_p_values) <= alpha / 2 / len(other_p_values):
        return True
    if not any(finding and finding.clear for finding in (*result.findings, result.other_end)):
        return False  # No subgroup is significant even at the less strict level.
    subgroup_alpha = alpha / 2 if other_p_values else alpha
    return bool(evidence.subgroup_tests(subgroup_alpha).significant.any())


def _selected_groups(result: Result) -> Iterator[SelectedSubgroup]:
    """Yield every group that the 80% rule applies to, in any subset of the attributes."""
    for groups in (result.subgroups, *(subset.subgroups for subset in result.subsets)):
        yield from (group for group in groups if isinstance(group, SelectedSubgroup))


def _without_clear_findings(result: R) -> R:
    """Return the result with nothing marked as significant. Its p-values are unchanged."""

    def not_clear(finding: Finding) -> Finding:
        return replace(finding, clear=False, also=())

    def without_adverse_impact(groups: tuple[Subgroup, ...]) -> tuple[Subgroup, ...]:
        return tuple(
            replace(group, adverse_impact=False)
            if isinstance(group, SelectedSubgroup) and group.adverse_impact
            else group
            for group in groups
        )

    return replace(
        result,
        findings=tuple(map(not_clear, result.findings)),
        other_end=not_clear(result.other_end) if result.other_end else None,
        most_affected=replace(result.most_affected, clear=False) if result.most_affected else None,
        hidden_intersection=None,
        pattern=Pattern("noise", sure=True, roles=()) if result.pattern else None,
        subgroups=without_adverse_impact(result.subgroups),
        subsets=tuple(
            replace(subset, subgroups=without_adverse_impact(subset.subgroups))
            for subset in result.subsets
        ),
    )


def accuracy_of(table: Table, rates: Disaggregated) -> float | None:
    """Return the weighted accuracy of the model behind `rates`, in the same stratum.

    It is None if the model makes no decisions, or if labels are absent or exist after only one of
    the two decisions.
    """
    design = table.design
    if rates.model not in design.models:
        return None
    sums = table.confusion(rates.model, rates.table_indices)
    if not design.multiclass and unlabelled_decision(sums[PEOPLE, :, 0]) is not None:
        return None
    # One-against-the-rest confusion matrices, shaped (class, label, decision).
    confusion = sums[WEIGHT, ..., :MISSING, :MISSING].sum(axis=0)
    total = confusion[0].sum()
    if not design.labelled or total == 0:
        return None
    correct = confusion[:, POSITIVE, POSITIVE].sum() if design.multiclass else confusion[0].trace()
    return float(correct / total)


def share_selected(table: Table, rates: Disaggregated) -> float | None:
    """Return the weighted share of the stratum's decisions that are positive, or for this class.

    It is None if the model makes no decisions, or if `rates` covers all classes together.
    """
    if rates.model not in table.design.models or (table.design.multiclass and rates.class_ is None):
        return None
    class_index = 0 if rates.class_ is None else table.classes.index(rates.class_)
    sums = table.for_metric(SELECTION_RATE.name).confusion(rates.model, rates.table_indices)
    by_decision = sums[WEIGHT, :, class_index, :, :MISSING].sum(axis=(0, 1))
    return float(by_decision[POSITIVE] / by_decision.sum()) if by_decision.any() else None
