"""The audit of a table of sums."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairsect.auditing.findings import findings_of
from fairsect.auditing.impact import with_impact_ratios
from fairsect.auditing.provenance import provenance
from fairsect.auditing.rankings import rankings_of
from fairsect.auditing.results import Audit, Result, Subgroup
from fairsect.auditing.scores import score_of
from fairsect.auditing.settings import Settings
from fairsect.base_metrics import BASE_RATE, SELECTION_RATE
from fairsect.rates import Rates
from fairsect.table import WEIGHT, Table


def audit_table(table: Table, settings: Settings) -> Audit:
    design = table.design
    # Base rates come in the same order as selection rates, so the two pair off.
    has_labels = design.labelled and not design.labels_alone
    labels = replace(settings, metrics=(BASE_RATE,)).rates(table) if has_labels else None
    results = tuple(
        _result(
            rates, settings, next(labels) if labels and rates.metric == SELECTION_RATE else None
        )
        for rates in settings.rates(table)
    )
    return Audit(
        **vars(provenance(table, adverse=settings.adverse, notes=settings.notes)),
        results=results,
        rankings=tuple(rankings_of(results)),
    )


def _result(rates: Rates, settings: Settings, labels: Rates | None) -> Result:
    subgroups: Sequence[Subgroup] = list(_subgroups(rates))
    impact_reference = None
    if rates.metric == SELECTION_RATE:
        subgroups, impact_reference = with_impact_ratios(rates, subgroups, adverse=settings.adverse)
    worse = rates.worse(adverse=settings.adverse)
    return Result(
        model=rates.model,
        metric=rates.metric.name,
        stratum=rates.stratum,
        class_=rates.class_,
        overall=rates.overall,
        worse=worse,
        findings=findings_of(rates, worse),
        subgroups=tuple(subgroups),
        scores=tuple(score_of(rates, meta, labels) for meta in settings.metas if rates.takes(meta)),
        impact_reference=impact_reference,
    )


def _subgroups(rates: Rates) -> Iterator[Subgroup]:
    numerators, denominators = rates.sums[WEIGHT, :, 0].tolist(), rates.denominators.tolist()
    people = rates.people.tolist()
    for index, shares in enumerate(rates.shares.tolist()):
        defined = [None if math.isnan(share) else share for share in shares]
        by_class = dict(zip(rates.outcomes, defined, strict=True)) if rates.all_classes else None
        yield Subgroup(
            key=rates.subgroups.named(index),
            numerator=None if rates.all_classes else _plain(numerators[index]),
            denominator=_plain(denominators[index]),
            people=_plain(people[index]),
            value=None if rates.all_classes else defined[0],
            excluded=rates.excluded[index],
            distribution=by_class,
        )


def _plain(number: float) -> float:
    """Counts as integers."""
    return int(number) if number.is_integer() and number < 2**53 else number
