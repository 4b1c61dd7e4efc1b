"""One answer across the strata, for each model and base metric."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key, NamedKey
from fairsect.analyses.like_for_like.results import (
    AdjustedScore,
    AdjustedSubgroup,
    Change,
    ExplainedGap,
    PooledResult,
    StrataDisagreement,
    StratumGap,
)
from fairsect.auditing.affected import harm_in_people
from fairsect.auditing.calibration import calibration_of
from fairsect.auditing.conclusion import with_conclusion
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.findings import findings_of, other_end_of
from fairsect.auditing.left_out import left_out_of
from fairsect.auditing.results import Score, plain_number
from fairsect.auditing.scores import score_of
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.stratified_tests import PooledTest, heterogeneity, pooled_test
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.metrics.adjusted import Adjusted, adjust_for_strata
from fairsect.metrics.catalogue import measure
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import RateMetric
from fairsect.table.statistics import WEIGHT
from fairsect.table.sums import Table

# MERGED from auditing.controls:
# What the controls do to a gap: how much of it they account for, and where it is different.


Flags = NDArray[np.bool_]

# A gap that moves by less than this part of itself stays as it is.
_UNMOVED = 0.02


def explained_gap(
    result: PooledResult, evidence: Evidence, raw: Evidence | None, alpha: float
) -> ExplainedGap | None:
    """For the subgroup in the headline or, if none is, the one whose raw gap affects most people.

    `alpha` is this result's share of the chance of a false finding.
    """
    noise = evidence.sampling
    assert isinstance(noise, AdjustedRatesModel)
    if len(noise.rates.included) < 2:
        return None
    rates, fit = noise.rates, noise.rates.fit
    keys = [rates.named(place) for place in range(len(rates.included))]
    is_clear_raw = _clear_raw_gaps(raw, keys, alpha)
    place = _place_to_explain(result, rates, keys, is_clear_raw)
    if place is None:
        return None
    rest = float(np.delete(fit.shares, place).sum())
    before = float(rates.raw_values[rates.included[place]] - fit.overall) / rest
    before = 0.0 if abs(before) < 1e-12 * np.abs(fit.values).max() else before
    after = float(fit.effects[place]) / rest
    is_clear = bool(is_clear_raw[place] and before)
    interval = None
    if evidence.method != "none" and not noise.unavailable_reason:
        margin = float(noise.effect_margins(evidence.alpha)[place]) / rest
        interval = after - margin, after + margin
    left = after / before if before else math.inf
    change: Change = "reverses" if left < 0 else "widens" if left > 1 else "narrows"
    change = "stays" if abs(left - 1) < _UNMOVED else change
    return ExplainedGap(
        keys[place],
        raw=before,
        raw_is_clear=is_clear,
        adjusted=after,
        adjusted_is_clear=result.conclusion == "gap"
        and bool(evidence.subgroup_tests().significant[place]),
        interval=interval,
        change=change,
        share=max(1 - left, 0) if is_clear and change in ("narrows", "stays") else None,
    )


def _clear_raw_gaps(raw: Evidence | None, keys: Sequence[NamedKey], alpha: float) -> Flags:
    """Whether each of these subgroups clearly differs from everyone else, with no controls."""
    if raw is None or raw.sampling.unavailable_reason or len(raw.rates.included) < 2:
        return np.zeros(len(keys), bool)
    places = np.flatnonzero(raw.subgroup_tests(alpha).significant).tolist()
    clear = {tuple(raw.rates.named(place).values()) for place in places}
    return np.array([tuple(key.values()) in clear for key in keys])


def _place_to_explain(
    result: PooledResult, rates: Adjusted, keys: list[NamedKey], is_clear_raw: Flags
) -> int | None:
    if result.most_affected and result.most_affected.clear:
        return keys.index(result.most_affected.key)
    people = rates.people[rates.included]
    if headlined := [keys.index(finding.key) for finding in result.findings if finding.clear]:
        return max(headlined, key=lambda place: people[place] * abs(rates.fit.effects[place]))
    if result.other_end and result.other_end.clear:
        return keys.index(result.other_end.key)
    excess = (rates.raw_values[rates.included] - rates.fit.overall) * people
    # Where neither side is worse, the lower one stands for both.
    excess = excess if result.worse == "higher" else -excess
    # One person's outcome says nothing of a subgroup.
    if len(clear := np.flatnonzero(is_clear_raw & (people > 1))):
        return int(clear[excess[clear].argmax()])
    if result.findings:
        return keys.index(result.findings[0].key)
    return int(excess.argmax()) if excess.max() > 1e-9 else None


def disagreement_of(noise: AdjustedRatesModel, alpha: float) -> StrataDisagreement | None:
    if (found := heterogeneity(noise.cells, alpha)) is None:
        return None
    rates, fit = noise.rates, noise.rates.fit
    people = rates.fitted_cells(lambda each: each.people)

    def gap(row: int, place: int) -> StratumGap:
        rest, own = np.delete(fit.mix[row], place).sum(), people[row, place]
        return StratumGap(
            stratum=rates.strata[rates.fitted_strata[row]].stratum,
            key=rates.named(place),
            gap=float((fit.values[row, place] - fit.stratum_means[row]) / rest),
            expected=float((fit.fitted[row, place] - fit.stratum_means[row]) / rest),
            people=plain_number(own),
            others=plain_number(round(people[row].sum() - own, 6)),
        )

    strata = tuple(gap(*cell) for cell in found.outliers)
    return StrataDisagreement(found.p_value, found.p_value <= alpha, strata)


# MERGED from auditing.pooled:
# One answer across the strata, for each model and base metric.


def pooled_evaluations(
    table: Table, settings: Settings, entries: Sequence[Evaluation]
) -> Iterator[Evaluation]:
    """From the entries of all the strata. Without controls there are none."""
    if not table.design.control:
        return
    averages = [each for each in settings.metrics if not (each.needs_rows or each.prefers_rows)]
    size, alpha = settings.min_size, settings.alpha
    without_controls = _by_scope(measure(table.roll_up(control=()), averages, size, alpha=alpha))
    by_stratum = _by_scope(entry.rates for entry in entries)
    # Whether only one decision has labels is asked of all the strata together.
    if unjudged := [entry.rates for entry in entries if entry.rates.unjudged]:
        metrics = [m for m in averages if isinstance(m, RateMetric) and m.label != "none"]
        reference = unjudged[0].reference
        by_stratum |= _by_scope(rates_of(table, metrics, size, reference, trusting_labels=True))
    models = Counter((each[0].metric.name, each[0].class_) for each in by_stratum.values())
    n_results = Counter(each[0].metric.name for each in by_stratum.values())
    for scope, strata in by_stratum.items():
        raw = without_controls[scope][0] if scope in without_controls else None
        rates = adjust_for_strata(strata, raw)
        raw_evidence = settings.evidence(raw) if raw else None
        result = pooled_result(rates, settings, raw_evidence, n_results[rates.metric.name])
        count, strict = models[rates.metric.name, rates.class_], {}
        metas = settings.metas_for(rates.metric)
        for meta, score in zip(metas, result.scores, strict=True) if count > 1 else ():
            evidence = settings.evidence(rates.for_meta_metrics([meta]))
            strict[meta.name] = evidence.interval_estimate(
                meta, score.value, score.undefined, alpha / count
            )
        yield Evaluation(rates, result, metas, strict)


def for_meta_metrics(metas: Sequence[MetaMetric], pooled: Sequence[Evaluation]) -> list[Evaluation]:
    """The pooled entries, with the rates that these meta-metrics were taken of."""
    return [replace(each, rates=each.rates.for_meta_metrics(metas)) for each in pooled]


def _by_scope(every_rates: Iterable[Disaggregated]) -> dict[object, list[Disaggregated]]:
    alike: dict[object, list[Disaggregated]] = {}
    for rates in (each for each in every_rates if not each.all_classes):
        alike.setdefault((rates.model, rates.metric.name, rates.class_), []).append(rates)
    return alike


def pooled_result(
    rates: Adjusted, settings: Settings, raw: Evidence | None, n_results: int
) -> PooledResult:
    evidence, shown = settings.evidence(rates, n_results), settings.evidence(rates.within_span)
    noise, worse = evidence.sampling, settings.worse(rates)
    assert isinstance(noise, AdjustedRatesModel)
    is_pooled, findings = bool(len(rates.included)), tuple(findings_of(evidence, worse))
    untested = noise.why_no_exact_test(drawing=settings.uncertainty != "none")
    test: PooledTest | None = None
    p_value = None
    if not untested:
        test, p_value = pooled_test(noise, settings.seed)
    alpha = None if noise.unavailable_reason or settings.uncertainty == "none" else settings.alpha
    result = PooledResult(
        *rates.scope_fields,
        overall=rates.overall,
        p_value=p_value,
        p_value_undefined=untested,
        worse=worse,
        findings=findings,
        pattern=None,
        subgroups=tuple(_subgroups(rates.within_span, _intervals(shown), _intervals(raw))),
        scores=tuple(
            _score(evidence if rates.for_meta_metrics([meta]) is rates else shown, meta, rates)
            for meta in settings.metas_for(rates.metric)
        ),
        left_out=left_out_of(rates),
        unjudged=rates.unjudged,
        calibration=calibration_of(raw, n_results=n_results, hide_below=settings.hide_below)
        if raw
        else None,
        most_affected=harm_in_people(evidence, worse, findings).most_affected,
        other_end=other_end_of(evidence, worse),
        undefined=None if is_pooled else rates.too_few,
        strata=len(rates.strata),
        strata_compared=int(np.sum((rates.fit.weights > 0).sum(axis=1) > 1)) if is_pooled else 0,
        test=test,
        explained=None,
        disagreement=disagreement_of(noise, alpha) if alpha else None,
        clipped=bool((np.abs(rates.shares - rates.within_span.shares) > 1e-9).any()),
    )
    result = with_conclusion(result, evidence, alpha=settings.results_alpha / n_results)
    # Whose gap is explained depends on the conclusion.
    return replace(result, explained=explained_gap(result, evidence, raw, settings.finding_alpha))


def _intervals(evidence: Evidence | None) -> dict[Key, Interval]:
    if evidence is None or evidence.method == "none" or evidence.sampling.unavailable_reason:
        return {}
    lows, highs = (ends.tolist() for ends in evidence.sampling.subgroup_intervals(evidence.alpha))
    return dict(zip(evidence.rates.subgroups.keys, zip(lows, highs, strict=True), strict=True))


def _subgroups(
    rates: Adjusted, intervals: dict[Key, Interval], raw_intervals: dict[Key, Interval]
) -> Iterator[AdjustedSubgroup]:
    for place, key in enumerate(rates.subgroups.keys):
        value, raw = _defined(rates.shares[place, 0]), _defined(rates.raw_values[place])
        yield AdjustedSubgroup(
            key=rates.subgroups.named(place),
            numerator=plain_number(rates.sums[WEIGHT, place, 0]) if rates.metric.is_rate else None,
            denominator=plain_number(rates.denominators[place]),
            people=plain_number(rates.people[place]),
            value=value,
            interval=None if value is None else intervals.get(key),
            excluded=rates.excluded[place],
            rows=plain_number(rates.clustering.rows[place]) if rates.clustering else None,
            raw_value=raw,
            raw_interval=None if raw is None else raw_intervals.get(key),
            people_compared=plain_number(rates.people_compared[place]),
        )


def _score(evidence: Evidence, meta: MetaMetric, rates: Adjusted) -> AdjustedScore:
    try:
        score = score_of(evidence, meta)
    except FairsectError as error:  # OWA weights that fit each stratum may not fit them all.
        score = Score(meta.name, meta.description, None, error.problem.rstrip("."))
    raw = rates.raw_values[rates.included]
    if score.value is None or (raw < meta.span[0]).any():
        return AdjustedScore(**vars(score), raw_value=None)
    value = meta.evaluate(replace(rates.profile, shares=raw[:, None]))
    return AdjustedScore(**vars(score), raw_value=_defined(value))


def _defined(number: float) -> float | None:
    return None if math.isnan(number) else float(number)
