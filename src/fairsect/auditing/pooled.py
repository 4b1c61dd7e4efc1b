"""One answer across the strata, for each model and base metric."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key
from fairsect.auditing.affected import harm_in_people
from fairsect.auditing.conclusion import concluded
from fairsect.auditing.controls import disagreement_of, explained_gap
from fairsect.auditing.entry import Entry
from fairsect.auditing.findings import findings_of, other_end_of
from fairsect.auditing.left_out import left_out_of
from fairsect.auditing.pooled_results import AdjustedScore, AdjustedSubgroup, PooledResult
from fairsect.auditing.results import Score, plain_number
from fairsect.auditing.risk_checks import calibration_of
from fairsect.auditing.scores import score_of
from fairsect.auditing.settings import Settings
from fairsect.inference.across_strata.equality import PooledTest, pooled_test
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.adjusted_noise import AdjustedNoise
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.metrics.adjusted import Adjusted, adjusted_over
from fairsect.metrics.catalogue import measure
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import RateMetric
from fairsect.table.statistics import WEIGHT
from fairsect.table.sums import Table


def pooled_entries(table: Table, settings: Settings, entries: Sequence[Entry]) -> Iterator[Entry]:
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
    peers = Counter(each[0].metric.name for each in by_stratum.values())
    for scope, strata in by_stratum.items():
        raw = without_controls[scope][0] if scope in without_controls else None
        rates = adjusted_over(strata, raw)
        raw_evidence = settings.evidence(raw) if raw else None
        result = pooled_result(rates, settings, raw_evidence, peers[rates.metric.name])
        count, strict = models[rates.metric.name, rates.class_], {}
        metas = settings.metas_for(rates.metric)
        for meta, score in zip(metas, result.scores, strict=True) if count > 1 else ():
            evidence = settings.evidence(rates.as_read_by([meta]))
            strict[meta.name] = evidence.bounded(meta, score.value, score.undefined, alpha / count)
        yield Entry(rates, result, metas, strict)


def as_read_by(metas: Sequence[MetaMetric], pooled: Sequence[Entry]) -> list[Entry]:
    """The pooled entries, with the rates that these meta-metrics were taken of."""
    return [replace(each, rates=each.rates.as_read_by(metas)) for each in pooled]


def _by_scope(every_rates: Iterable[Disaggregated]) -> dict[object, list[Disaggregated]]:
    alike: dict[object, list[Disaggregated]] = {}
    for rates in (each for each in every_rates if not each.all_classes):
        alike.setdefault((rates.model, rates.metric.name, rates.class_), []).append(rates)
    return alike


def pooled_result(
    rates: Adjusted, settings: Settings, raw: Evidence | None, peers: int
) -> PooledResult:
    evidence, shown = settings.evidence(rates, peers), settings.evidence(rates.within_span)
    noise, worse = evidence.sampling, settings.worse(rates)
    assert isinstance(noise, AdjustedNoise)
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
            _score(evidence if rates.as_read_by([meta]) is rates else shown, meta, rates)
            for meta in settings.metas_for(rates.metric)
        ),
        left_out=left_out_of(rates),
        unjudged=rates.unjudged,
        calibration=calibration_of(raw, peers=peers, hide_below=settings.hide_below)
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
    result = concluded(result, evidence, alpha=settings.results_alpha / peers)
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
