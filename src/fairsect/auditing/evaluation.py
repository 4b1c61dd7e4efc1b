"""Evaluate a table: build a `Result` for each model, base metric, stratum and class.

`evaluations_of` is the audit's main loop. It measures each set of rates, has the other modules of
this package compute the parts of the result, and finishes with the result's conclusion. Each result
is wrapped in an `Evaluation`, which also keeps what a comparison of models or a policy rule needs.

The sets of rates are processed in batches, only for speed. No result depends on its batch.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fairsect._core import progress
from fairsect._core.subgroups import Floats
from fairsect.auditing.affected import people_affected
from fairsect.auditing.calibration import calibration_of
from fairsect.auditing.conclusion import with_conclusion
from fairsect.auditing.findings import findings_of, other_end_of, pattern_of
from fairsect.auditing.impact import subgroups_of
from fairsect.auditing.left_out import left_out_of
from fairsect.auditing.results import Result, Score, Subgroup
from fairsect.auditing.scores import AmplificationRates, scores_of, with_subsets
from fairsect.auditing.settings import Settings
from fairsect.inference.estimate import Estimate
from fairsect.inference.evidence import Evidence, in_batches
from fairsect.meta import MetaMetric
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import BASE_RATE, SELECTION_RATE, unlabelled_decision
from fairsect.table.statistics import MISSING, PEOPLE, POSITIVE, TOTALS, WEIGHT
from fairsect.table.sums import Table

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
    bonferroni_scores: Mapping[str, Estimate]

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
            metas = list(filter(evidence.rates.takes, settings.metas_for(evidence.rates.metric)))
            simultaneous = _bonferroni_scores(evidence, metas, result, n_models[result.metric])
            yield Evaluation(evidence.rates, result, metas, simultaneous)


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


def _bonferroni_scores(
    evidence: Evidence, metas: Sequence[MetaMetric], result: Result, n_models: int
) -> dict[str, Estimate]:
    """Return the result's scores with intervals that are corrected for the number of models."""
    if n_models == 1:
        return {}
    alpha = evidence.alpha / n_models
    return {
        meta.name: evidence.interval_estimate(meta, score.value, score.undefined, alpha)
        for meta, score in zip(metas, result.scores, strict=True)
    }


def accuracy_of(table: Table, rates: Disaggregated) -> float | None:
    """Return the weighted accuracy of the model behind `rates`, in the same stratum.

    It is None if the model makes no decisions, or if labels are absent or exist after only one of
    the two decisions.
    """
    design = table.design
    if rates.model not in design.models:
        return None
    sums = table.confusion(rates.model, rates.places_in_table)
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
    sums = table.for_metric(SELECTION_RATE.name).confusion(rates.model, rates.places_in_table)
    by_decision = sums[WEIGHT, :, class_index, :, :MISSING].sum(axis=(0, 1))
    return float(by_decision[POSITIVE] / by_decision.sum()) if by_decision.any() else None
