"""Whether the meaning of a blank result could change a reading.

Blanks are left out of the tables, as if those people were never assessed. But many exports record
only one of the outcomes. So the tables are worked out again with every blank as each outcome.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect.auditing.hiring.hiring_results import BlankEffect, Category, Compared, ImpactTable
from fairsect.table.assessments import AssessmentCounts

_OUTCOMES: dict[Literal["not_selected", "selected"], list[int]] = {
    "not_selected": [0, 1],
    "selected": [1, 0],
}


def blank_effect(
    counted: AssessmentCounts,
    tables: Sequence[ImpactTable],
    tables_of: Callable[[Floats], Sequence[ImpactTable]],
) -> BlankEffect | None:
    """The clearest change, if there is any. `tables_of` makes the `tables` from other counts."""
    found = []
    for outcome, column in _OUTCOMES.items() if counted.no_result.any() else ():
        completed = tables_of(counted.counts + np.outer(counted.no_result, column))
        for table, other in zip(tables, completed, strict=True):
            for before, after in ((table.steady, other.steady), (table, other)):
                for old, new in _changed(before, after):
                    effect = BlankEffect(
                        counted.assessment.name,
                        outcome,
                        new.key,
                        before.reference,
                        old.impact_ratio if old else None,
                        after.reference,
                        new.impact_ratio,
                    )
                    is_finding = new.is_flagged or bool(old and old.is_flagged)
                    shift = abs((new.impact_ratio or 0) - (effect.impact_ratio or 0))
                    is_by_tiny = after is not other.steady or before is not table.steady
                    order = not is_finding, outcome, is_by_tiny, new.is_tiny, len(new.key), -shift
                    found.append((order, effect))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _changed(before: Compared, after: Compared) -> Iterator[tuple[Category | None, Category]]:
    """A category all of whose results are blank has no line `before`."""
    for new in after.categories:
        old = next((line for line in before.categories if line.key == new.key), None)
        if _concern(old) != _concern(new):
            yield old, new


def _concern(line: Category | None) -> str | None:
    """A reading, unless it is that nothing is amiss."""
    return None if line is None or line.reading in ("reference", "not_below") else line.reading
