"""Compute an `Audit` from a table of sums.

`auditing` evaluates each model, base metric, stratum and class. This module runs those evaluations,
and adds the analyses that build on them: the like-for-like results, the comparisons of models, the
checks of the scores, and the curves over every cut-off. It has no statistics of its own.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from fairsect._core.reasons import Why
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.compute import compared_models, comparisons_of, rankings_of
from fairsect.analyses.like_for_like.compute import pooled_evaluations
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.compute import score_checks, with_calibrations
from fairsect.analyses.scores.cutoffs import every_cutoff
from fairsect.auditing.evaluation import Evaluation, evaluations_of
from fairsect.auditing.provenance import provenance_of
from fairsect.auditing.results import Result
from fairsect.auditing.settings import Settings
from fairsect.inference.sampling import sampling_model
from fairsect.options.declarations import Method
from fairsect.table.sums import Table

# What a score's note says of its interval. An exact interval has a note only if it is a fallback.
_INTERVAL_STATES: dict[str | None, str] = {
    "approximate": "approximate",
    "exact": "wider than usual",
}


def audit_table(table: Table, settings: Settings) -> Audit:
    """Audit a table under these settings."""
    settings = settings.for_table(table)
    evaluations = list(evaluations_of(table, settings))
    pooled = list(pooled_evaluations(table, settings, evaluations))
    return assemble_audit(table, settings, evaluations, pooled)


def assemble_audit(
    table: Table,
    settings: Settings,
    evaluations: Sequence[Evaluation],
    pooled: Sequence[Evaluation],
    notes: Iterable[str] = (),
) -> Audit:
    """Assemble an `Audit` from finished evaluations.

    A check calls this directly, because it evaluates only what its rules need.

    Args:
        table: The table that was evaluated.
        settings: The settings, already resolved for that table.
        evaluations: One for each model, base metric, stratum and class.
        pooled: The like-for-like evaluations, which exist only with controls.
        notes: The caller's own notes for the reader.
    """
    results = tuple(evaluation.result for evaluation in evaluations)
    topics = compared_models(evaluations)
    notes = [
        *settings.notes(table.design),
        *_interval_notes(evaluations, settings.uncertainty),
        *_estimate_notes(results),
        *notes,
        *_auc_error_notes(results),
    ]
    # A pooled result has no subgroups if no stratum holds two of them.
    comparable = [evaluation for evaluation in pooled if len(evaluation.rates.included)]
    pooled_topics = compared_models(comparable)
    pooled_rankings = [ranking for compared in pooled_topics for ranking in rankings_of(compared)]
    pooled_results = tuple(cast(PooledResult, evaluation.result) for evaluation in pooled)
    checks = score_checks(table, settings, [*pooled_results, *results])
    every_rates = [evaluation.rates for evaluation in evaluations]
    return Audit(
        **vars(provenance_of(table, settings, every_rates, notes)),
        uncertainty=settings.uncertainty,
        min_size=settings.min_size,
        pooled=with_calibrations(pooled_results, checks) or None,
        pooled_comparisons=comparisons_of(pooled_topics, table, settings) or None,
        pooled_rankings=tuple(pooled_rankings) or None,
        every_cutoff=every_cutoff(table, settings),
        score_checks=checks or None,
        results=with_calibrations(results, checks),
        rankings=tuple(ranking for compared in topics for ranking in rankings_of(compared)),
        comparisons=comparisons_of(topics, table, settings),
    )


def _auc_error_notes(results: Iterable[Result]) -> Iterator[str]:
    """State the largest error that computing ROC AUC from binned scores can have caused."""
    largest = max((result.error_bound or 0 for result in results), default=0)
    if not largest:
        return
    # Round up to two significant digits, so that the figure shown is still an upper bound.
    unit = 10 ** math.floor(math.log10(largest) - 1)
    bound = math.ceil(largest / unit) * unit
    yield (
        f"ROC AUC is taken from bands of the score. At worst the overall figure is {bound:.2g} "
        "from the exact one. Each subgroup's interval allows for its own such bound."
    )


def _estimate_notes(results: Iterable[Result]) -> Iterator[str]:
    """Say so if some results are too large to have estimates."""
    for reason in dict.fromkeys(result.estimate_undefined for result in results):
        if Why.TOO_MANY_TO_ESTIMATE.explains(reason):
            yield f"Estimates are left out where {reason}. The raw figures are not affected."


def _interval_notes(evaluations: Iterable[Evaluation], method: Method) -> Iterator[str]:
    """Explain which intervals are approximate, wider than usual or missing, and why."""
    if method == "none":
        return
    # Dicts with no values serve as ordered sets.
    approximations: dict[str, None] = {}
    metas_by_reason: dict[tuple[str | None, str], dict[str, None]] = {}
    for evaluation in evaluations:
        approximation = sampling_model(evaluation.rates).approximation
        if approximation:
            approximations[approximation] = None
        for score in evaluation.result.scores:
            if score.interval_note and score.interval_note != approximation:
                reason = score.interval_basis, score.interval_note
                metas_by_reason.setdefault(reason, {})[score.meta] = None
    if approximations:
        reasons = "; ".join(approximations)
        yield f"Intervals, and all that rests on them, are approximate: {reasons}."
    for (basis, note), metas in metas_by_reason.items():
        state = _INTERVAL_STATES.get(basis, "left out")
        yield f"Intervals for {', '.join(metas)} are {state}: {note}."
