"""Pool the strata of an audit with controls into one result for each model, base metric and class.

The subgroups' rates are adjusted by a two-way fixed-effects model (`metrics.adjusted`). With two
subgroups, the adjusted gap is the Mantel–Haenszel risk difference. Equality within every stratum is
tested by the Cochran–Mantel–Haenszel test, or by a Wald test for weights, clusters and means
(`inference.stratified_tests`). The findings, scores and conclusion then come from the same code as
for an ordinary result. That code must not treat the subgroups as independent, since their adjusted
rates come from one fit.

A linear fit can put a rate below 0 or above 1. The tests and the scores of differences use the
fitted values as they are. The rates that are shown, and the scores that need valid rates, use
values clipped to the metric's range.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.reasons import refusal_reason
from fairsect.analyses.like_for_like.results import (
    AdjustedScore,
    AdjustedSubgroup,
    PooledResult,
    disagreement_of,
    explained_gap,
)
from fairsect.auditing.calibration import calibration_of
from fairsect.auditing.evaluation import Evaluation, evaluation_of, with_conclusion
from fairsect.auditing.findings import findings_of, other_end_of, people_affected
from fairsect.auditing.impact import subgroup_intervals
from fairsect.auditing.provenance import left_out_of
from fairsect.auditing.results import Score, plain_number
from fairsect.auditing.scores import score_of, with_estimate
from fairsect.auditing.settings import Settings
from fairsect.inference.estimates import estimate_subgroups
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.stratified_tests import pooled_test
from fairsect.meta import MetaMetric
from fairsect.metrics.adjusted import Adjusted, adjust_for_strata
from fairsect.metrics.catalogue import measure
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import RateMetric
from fairsect.table.statistics import WEIGHT
from fairsect.table.sums import Table

# The model, base metric and class that one pooled result is about.
_Subject = tuple[str, str, str | None]


def pooled_evaluations(
    table: Table, settings: Settings, evaluations: Sequence[Evaluation]
) -> Iterator[Evaluation]:
    """Pool the `evaluations` of the single strata. Without controls, this yields nothing."""
    if not table.design.control:
        return
    # Only a metric that is computed from sums can be measured again with the strata merged.
    summed_metrics = [m for m in settings.metrics if not (m.needs_rows or m.prefers_rows)]
    merged = table.roll_up(control=())
    raw_rates = _by_subject(
        measure(merged, summed_metrics, settings.min_size, alpha=settings.alpha)
    )
    strata_rates = _by_subject(evaluation.rates for evaluation in evaluations)
    unjudged = [evaluation.rates for evaluation in evaluations if evaluation.rates.unjudged]
    if unjudged:
        # A stratum has no error rates if its labels follow only one decision. For pooling, that
        # question is asked of all the strata together, so measure the strata again without it.
        metrics = [m for m in summed_metrics if isinstance(m, RateMetric) and m.label != "none"]
        reference = unjudged[0].reference
        strata_rates |= _by_subject(
            rates_of(table, metrics, settings.min_size, reference, trusting_labels=True)
        )

    # These counts are for the Bonferroni corrections.
    n_models = Counter((metric, class_) for _, metric, class_ in strata_rates)
    n_results = Counter(metric for _, metric, _ in strata_rates)
    for subject, strata in strata_rates.items():
        _, metric, class_ = subject
        raw = raw_rates[subject][0] if subject in raw_rates else None
        rates = adjust_for_strata(strata, raw)
        raw_evidence = settings.evidence(raw) if raw else None
        result = pooled_result(rates, settings, raw_evidence, n_results[metric])
        yield evaluation_of(result, settings.evidence(rates), settings, n_models[metric, class_])


def for_meta_metrics(metas: Sequence[MetaMetric], pooled: Sequence[Evaluation]) -> list[Evaluation]:
    """Return the pooled evaluations, with their rates clipped if these meta-metrics need that."""
    return [
        replace(evaluation, rates=evaluation.rates.for_meta_metrics(metas)) for evaluation in pooled
    ]


def pooled_result(
    rates: Adjusted, settings: Settings, raw: Evidence | None, n_results: int
) -> PooledResult:
    """Build the result for one set of adjusted rates.

    Args:
        rates: The adjusted rates.
        settings: The audit's settings.
        raw: The evidence on the same subgroups without the controls, if it can be had.
        n_results: The number of pooled results that the tests are Bonferroni-corrected for.
    """
    evidence = settings.evidence(rates, n_results)
    clipped_evidence = settings.evidence(rates.within_span)
    model, worse = evidence.sampling, settings.worse(rates)
    assert isinstance(model, AdjustedRatesModel)
    findings = findings_of(evidence, worse)

    has_uncertainty = settings.uncertainty != "none"
    p_value_undefined = model.why_no_exact_test(drawing=has_uncertainty)
    test, p_value = (None, None) if p_value_undefined else pooled_test(model, settings.seed)
    disagreement = None
    if has_uncertainty and not model.unavailable_reason:
        disagreement = disagreement_of(model, settings.alpha)

    metas = settings.metas_for(rates.metric)
    scores = [_score(meta, rates, evidence, clipped_evidence) for meta in metas]
    calibration = None
    if raw:  # Calibration compares people with their own scores, so it needs no adjustment.
        calibration = calibration_of(raw, n_results=n_results, hide_below=settings.hide_below)

    has_fit = len(rates.included) > 0
    result = PooledResult(
        *rates.scope_fields,
        overall=rates.overall,
        p_value=p_value,
        p_value_undefined=p_value_undefined,
        worse=worse,
        findings=findings,
        pattern=None,
        subgroups=tuple(_subgroups(rates.within_span, evidence, clipped_evidence, raw)),
        scores=tuple(scores),
        left_out=left_out_of(rates),
        unjudged=rates.unjudged,
        calibration=calibration,
        most_affected=people_affected(evidence, worse, findings).most_affected,
        other_end=other_end_of(evidence, worse),
        estimate_undefined=evidence.estimate_undefined,
        undefined=None if has_fit else rates.too_few_subgroups_reason,
        strata=len(rates.strata),
        strata_compared=int(np.sum((rates.fit.weights > 0).sum(axis=1) > 1)) if has_fit else 0,
        test=test,
        explained=None,
        disagreement=disagreement,
        clipped=bool((np.abs(rates.shares - rates.within_span.shares) > 1e-9).any()),
    )
    result = with_conclusion(
        result,
        evidence,
        alpha=settings.results_alpha / n_results,
        heterogeneity_p_value=disagreement.p_value if disagreement else None,
    )
    if disagreement and result.conclusion == "no_clear_gap":
        # Like any other single test, this one is a finding only if the result has a gap.
        result = replace(result, disagreement=replace(disagreement, clear=False, strata=()))
    # This comes last, because the choice of whose gap to explain depends on the conclusion.
    return replace(result, explained=explained_gap(result, evidence, raw, settings.finding_alpha))


def _by_subject(every_rates: Iterable[Disaggregated]) -> dict[_Subject, list[Disaggregated]]:
    """Collect the strata of each model, metric and class. All classes together are not pooled."""
    strata: dict[_Subject, list[Disaggregated]] = {}
    for rates in every_rates:
        if not rates.all_classes:
            strata.setdefault((rates.model, rates.metric.name, rates.class_), []).append(rates)
    return strata


def _subgroups(
    rates: Adjusted, evidence: Evidence, clipped_evidence: Evidence, raw: Evidence | None
) -> Iterator[AdjustedSubgroup]:
    """Yield every subgroup's adjusted and raw figures."""
    intervals = subgroup_intervals(clipped_evidence)
    estimates = estimate_subgroups(evidence, intervals)
    raw_intervals = {}
    if raw:
        raw_intervals = dict(zip(raw.rates.subgroups.keys, subgroup_intervals(raw), strict=False))
    for index, key in enumerate(rates.subgroups.keys):
        value = _nan_to_none(rates.shares[index, 0])
        raw_value = _nan_to_none(rates.raw_values[index])
        yield AdjustedSubgroup(
            key=rates.subgroups.named(index),
            numerator=plain_number(rates.sums[WEIGHT, index, 0]) if rates.metric.is_rate else None,
            denominator=plain_number(rates.denominators[index]),
            people=plain_number(rates.people[index]),
            value=value,
            interval=intervals[index] if intervals and value is not None else None,
            excluded=rates.excluded[index],
            estimate=estimates.get(index),
            rows=plain_number(rates.clustering.rows[index]) if rates.clustering else None,
            raw_value=raw_value,
            raw_interval=None if raw_value is None else raw_intervals.get(key),
            people_compared=plain_number(rates.people_compared[index]),
        )


def _score(
    meta: MetaMetric, rates: Adjusted, evidence: Evidence, clipped_evidence: Evidence
) -> AdjustedScore:
    """Return a meta-metric's score of the adjusted rates, with its score of the raw rates."""
    needs_clipping = rates.for_meta_metrics([meta]) is not rates
    try:
        score = score_of(clipped_evidence if needs_clipping else evidence, meta)
    except FairsectError as error:
        # OWA weights that fit each stratum's subgroups may not fit all the subgroups together.
        score = Score(meta.name, meta.description, None, refusal_reason(error))
    score = with_estimate(score, evidence, meta)
    raw_rates = rates.raw_values[rates.included]
    if score.value is None or (raw_rates < meta.span[0]).any():
        return AdjustedScore(**vars(score), raw_value=None)
    raw_score = meta.evaluate(replace(rates.profile, shares=raw_rates[:, None]))
    return AdjustedScore(**vars(score), raw_value=_nan_to_none(raw_score))


def _nan_to_none(number: float) -> float | None:
    return None if math.isnan(number) else float(number)
