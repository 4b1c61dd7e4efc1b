"""The audit of a table of sums."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.compute import compared_models, comparisons_of, rankings_of
from fairsect.analyses.like_for_like.compute import pooled_entries
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.checks import score_checks, with_calibrations
from fairsect.analyses.scores.cutoffs import every_cutoff
from fairsect.auditing.evaluation import Evaluation, evaluations_of
from fairsect.auditing.provenance import provenance
from fairsect.auditing.results import Result
from fairsect.auditing.settings import Settings
from fairsect.inference.sampling import sampling_model
from fairsect.options.declarations import Method
from fairsect.table.sums import Table


def audit_table(table: Table, settings: Settings) -> Audit:
    settings = settings.for_table(table)
    entries = list(evaluations_of(table, settings))
    return as_audit(table, settings, entries, list(pooled_entries(table, settings, entries)))


def as_audit(
    table: Table,
    settings: Settings,
    entries: Sequence[Evaluation],
    pooled: Sequence[Evaluation],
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


def _band_notes(results: Iterable[Result]) -> Iterator[str]:
    if bounds := [result.error_bound for result in results if result.error_bound]:
        unit = 10 ** math.floor(math.log10(max(bounds)) - 1)
        yield (
            "ROC AUC is taken from bands of the score. At worst the overall figure is "
            f"{math.ceil(max(bounds) / unit) * unit:.2g} from the exact one. Each subgroup's "
            "interval allows for its own such bound."
        )


def _interval_notes(entries: Iterable[Evaluation], method: Method) -> Iterator[str]:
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
