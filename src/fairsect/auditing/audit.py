"""The audit of a table of sums."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fairsect._core import progress
from fairsect.auditing.affected import harm_in_people
from fairsect.auditing.comparison import compared_models, comparisons_of, rankings_of
from fairsect.auditing.conclusion import concluded
from fairsect.auditing.entry import Entry
from fairsect.auditing.every_cutoff import every_cutoff
from fairsect.auditing.findings import findings_of, other_end_of
from fairsect.auditing.left_out import left_out_of
from fairsect.auditing.patterns import pattern_of
from fairsect.auditing.pooled import pooled_entries
from fairsect.auditing.pooled_results import PooledResult
from fairsect.auditing.provenance import provenance
from fairsect.auditing.results import Audit, Result
from fairsect.auditing.risk_checks import calibration_of
from fairsect.auditing.score_checks import score_checks, with_calibrations
from fairsect.auditing.scores import Labels, scores_of
from fairsect.auditing.settings import Settings
from fairsect.auditing.subgroup_rates import subgroups_of
from fairsect.auditing.subsets import with_subsets
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling import sampling_model
from fairsect.inference.stacking import in_batches
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.rates import BASE_RATE, SELECTION_RATE
from fairsect.options.declarations import Method
from fairsect.table.statistics import PEOPLE, TOTALS
from fairsect.table.sums import Table


def audit_table(table: Table, settings: Settings) -> Audit:
    settings = settings.for_table(table)
    entries = list(entries_of(table, settings))
    return as_audit(table, settings, entries, list(pooled_entries(table, settings, entries)))


def as_audit(
    table: Table,
    settings: Settings,
    entries: Sequence[Entry],
    pooled: Sequence[Entry],
    notes: Iterable[str] = (),
) -> Audit:
    results, topics = tuple(entry.result for entry in entries), compared_models(entries)
    notes = [*settings.notes(table.design), *_interval_notes(entries, settings.uncertainty), *notes]
    notes += _band_notes(results)
    defined = [entry for entry in pooled if len(entry.rates.included)]
    pooled_results = tuple(cast(PooledResult, entry.result) for entry in pooled)
    checks = score_checks(table, settings, [*pooled_results, *results])
    return Audit(
        **vars(provenance(table, settings, [entry.rates for entry in entries], notes)),
        uncertainty=settings.uncertainty,
        min_size=settings.min_size,
        pooled=with_calibrations(pooled_results, checks) or None,
        pooled_comparisons=comparisons_of(compared_models(defined), table, settings) or None,
        every_cutoff=every_cutoff(table, settings),
        score_checks=checks or None,
        results=with_calibrations(results, checks),
        rankings=tuple(ranking for compared in topics for ranking in rankings_of(compared)),
        comparisons=comparisons_of(topics, table, settings),
    )


def entries_of(table: Table, settings: Settings) -> Iterator[Entry]:
    design = table.design
    # For bias amplification. They come in the order of the selection rates, so the two pair off.
    has_labels = design.models and design.labelled and not design.labels_alone
    both = (
        rates_of(table, [m], settings.min_size, paired=True) for m in (SELECTION_RATE, BASE_RATE)
    )
    labels = zip(*both, strict=True) if has_labels else None
    every_rates = list(settings.rates(table))
    models = Counter(metric for metric, _ in {(r.metric.name, r.model) for r in every_rates})
    # The results that share a base metric's chance of error: its models × strata × classes.
    peers = Counter(rates.metric.name for rates in every_rates)
    for batch in progress.through("Scoring", list(in_batches(every_rates))):
        evidences = [settings.evidence(rates, peers[rates.metric.name]) for rates in batch]
        own_labels = [
            next(labels) if labels and rates.metric.has_impact_ratios else None for rates in batch
        ]
        results = _results(evidences, settings, own_labels, table[TOTALS][PEOPLE] > 0)
        yield from map(partial(_entry, settings, models), evidences, results)


def _entry(
    settings: Settings, models: Mapping[str, int], evidence: Evidence, result: Result
) -> Entry:
    metas = list(filter(evidence.rates.takes, settings.metas_for(evidence.rates.metric)))
    count = models[result.metric]
    strict = {
        meta.name: evidence.bounded(meta, score.value, score.undefined, evidence.alpha / count)
        for meta, score in zip(metas, result.scores, strict=True)
        if count > 1
    }
    return Entry(evidence.rates, result, metas, strict)


def _results(
    evidences: Sequence[Evidence],
    settings: Settings,
    labels: Sequence[Labels | None],
    has_complete_rows: NDArray[np.bool_],
) -> list[Result]:
    """Each step is taken for the whole batch before the next."""
    tables = [subgroups_of(each, adverse=settings.harms) for each in evidences]
    tests = [each.equality() for each in evidences]
    sides = [settings.worse(each.rates) for each in evidences]
    findings = list(map(tuple, map(findings_of, evidences, sides)))
    patterns = list(map(pattern_of, evidences, [p_value for p_value, _ in tests], findings))
    scores = scores_of(evidences, settings.metas, labels)
    harms = list(map(harm_in_people, evidences, sides, findings))
    results = []
    for place, rates in enumerate(each.rates for each in evidences):
        (subgroups, impact_reference), (p_value, untested) = tables[place], tests[place]
        # A subgroup of which nothing is known stands under `left_out` alone.
        known = has_complete_rows[rates.members] | (rates.people > 0)
        if rates.withheld is not None:
            known |= rates.withheld
        suited = {meta.name for meta in settings.metas_for(rates.metric)}
        result = Result(
            *rates.scope_fields,
            overall=rates.overall,
            p_value=p_value,
            p_value_undefined=untested,
            worse=sides[place],
            findings=findings[place],
            pattern=patterns[place],
            subgroups=tuple(compress(subgroups, known)) or subgroups,
            scores=tuple(score for score in scores[place] if score.meta in suited),
            impact_reference=impact_reference,
            left_out=left_out_of(rates),
            unjudged=rates.unjudged,
            most_affected=harms[place].most_affected,
            hidden_intersection=harms[place].hidden_intersection,
            other_end=other_end_of(evidences[place], sides[place]),
            calibration=calibration_of(
                evidences[place], peers=evidences[place].peers, hide_below=settings.hide_below
            ),
            error_bound=None if rates.error_bounds is None else float(rates.error_bounds[-1]),
        )
        results.append(result)
    results = with_subsets(evidences, results, settings.largest_subset, settings.harms)
    return [
        concluded(
            result,
            evidence,
            alpha=settings.results_alpha / evidence.peers,
            broader_p_value=harm.broader_p_value,
        )
        for result, evidence, harm in zip(results, evidences, harms, strict=True)
    ]


def _band_notes(results: Iterable[Result]) -> Iterator[str]:
    if bounds := [result.error_bound for result in results if result.error_bound]:
        unit = 10 ** math.floor(math.log10(max(bounds)) - 1)
        yield (
            "ROC AUC is taken from bands of the score. At worst the overall figure is "
            f"{math.ceil(max(bounds) / unit) * unit:.2g} from the exact one. Each subgroup's "
            "interval allows for its own such bound."
        )


def _interval_notes(entries: Iterable[Entry], method: Method) -> Iterator[str]:
    """Each reason why some interval is not the usual one."""
    general: dict[str, None] = {}
    particular: dict[tuple[str | None, str], dict[str, None]] = {}
    for entry in entries if method != "none" else ():
        if approximation := sampling_model(entry.rates).approximation:
            general[approximation] = None
        for score in entry.result.scores:
            if score.interval_note and score.interval_note != approximation:
                particular.setdefault((score.interval_basis, score.interval_note), {})[
                    score.meta
                ] = None
    if general:
        yield f"Intervals, and all that rests on them, are approximate: {'; '.join(general)}."
    for (basis, note), metas in particular.items():
        state = {"approximate": "approximate", "exact": "wider than usual"}.get(basis or "")
        yield f"Intervals for {', '.join(metas)} are {state or 'left out'}: {note}."
