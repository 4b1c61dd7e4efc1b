"""A sensitivity analysis of blank results: could their meaning change a finding?

People with a blank result are left out of the tables, as if they were never assessed. But many
exports record only one of the two outcomes, and leave the other blank. So the tables are computed
twice more, with every blank as not selected and with every blank as selected. If any category's
reading changes, the public summary stays a draft until the user says what a blank means.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect.analyses.hiring.assessments import AssessmentCounts
from fairsect.analyses.hiring.results import (
    BlankEffect,
    BlankOutcome,
    Category,
    GuidelineReading,
    ImpactTable,
    RatioTable,
)

# What one blank adds to the counts of (selected, not selected).
_IMPUTATIONS: dict[BlankOutcome, tuple[int, int]] = {"not_selected": (0, 1), "selected": (1, 0)}


class _Rank(NamedTuple):
    """The sort key of a changed reading. The change with the lowest key is the one to report."""

    is_never_flagged: bool
    counts_blanks_as_selected: bool
    has_tiny_reference: bool
    is_tiny: bool
    n_attributes: int
    negated_change_in_ratio: float


def find_blank_effect(
    tally: AssessmentCounts,
    tables: Sequence[ImpactTable],
    make_tables: Callable[[Floats], Sequence[ImpactTable]],
) -> BlankEffect | None:
    """Return the most telling change that an assessment's blanks could make, or None.

    Args:
        tally: The assessment's counts.
        tables: Its three tables, with the blanks left out.
        make_tables: Makes the same tables from other counts, shaped (subgroup, 2).
    """
    if not tally.no_result.any():
        return None
    changes: list[tuple[_Rank, BlankEffect]] = []
    for outcome, increment in _IMPUTATIONS.items():
        imputed_tables = make_tables(tally.counts + np.outer(tally.no_result, increment))
        for table, imputed in zip(tables, imputed_tables, strict=True):
            changes += _changes(table.for_findings, imputed.for_findings, table.assessment, outcome)
            if table.without_tiny_reference or imputed.without_tiny_reference:
                changes += _changes(table, imputed, table.assessment, outcome, tiny_reference=True)
    if not changes:
        return None
    _, effect = min(changes, key=lambda change: change[0])
    return effect


def _changes(
    before: RatioTable,
    after: RatioTable,
    assessment: str,
    outcome: BlankOutcome,
    *,
    tiny_reference: bool = False,
) -> Iterator[tuple[_Rank, BlankEffect]]:
    """Yield each category whose reading changes when the blanks are counted as `outcome`."""
    for new in after.categories:
        # A category whose results are all blank has no row in `before`.
        old = next((row for row in before.categories if row.key == new.key), None)
        if _concern(old) == _concern(new):
            continue
        old_ratio = old.impact_ratio if old else None
        was_flagged = old is not None and old.is_flagged
        rank = _Rank(
            is_never_flagged=not (was_flagged or new.is_flagged),
            counts_blanks_as_selected=outcome == "selected",
            has_tiny_reference=tiny_reference,
            is_tiny=new.is_tiny,
            n_attributes=len(new.key),
            negated_change_in_ratio=-abs((new.impact_ratio or 0) - (old_ratio or 0)),
        )
        effect = BlankEffect(
            assessment,
            counted_as=outcome,
            key=new.key,
            reference=before.reference,
            impact_ratio=old_ratio,
            reference_with_blanks=after.reference,
            impact_ratio_with_blanks=new.impact_ratio,
        )
        yield rank, effect


def _concern(category: Category | None) -> GuidelineReading | None:
    """Return a category's reading if it is below four-fifths or significantly lower, or None."""
    if category is None or category.reading in ("reference", "not_below"):
        return None
    return category.reading
