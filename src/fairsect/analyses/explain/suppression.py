"""Small-cell suppression for an explanation: compute it again without the small subgroups' rows.

Blanking the small subgroups would not be enough. The subgroups' gaps, weighted by size, sum to 0,
so a blanked gap could be recovered from the others. After recomputing, no figure depends on the
withheld people. Only their subgroups' keys and their total head count are added afterwards.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.explain.compute import ScoredRows
from fairsect.analyses.explain.results import Explanation, SubgroupGap
from fairsect.auditing.results import Withheld
from fairsect.reporting.withheld import withheld_note


def withheld_explanation(
    explain: Callable[[ScoredRows], Explanation], scored: ScoredRows, below: int
) -> Explanation | None:
    """Run `explain` without the subgroups of fewer than `below` people, and list those as withheld.

    Returns None if no subgroup is that small.
    """
    people = scored.people
    is_present = people > 0
    is_small = is_present & (people < below)
    if not is_small.any():
        return None
    # A single large subgroup could only be compared with the withheld people, so it goes too.
    is_withheld = is_small if np.count_nonzero(people >= below) >= 2 else is_present

    def keys(is_selected: NDArray[np.bool_]) -> tuple[NamedKey, ...]:
        return tuple(map(scored.subgroups.named, np.flatnonzero(is_selected).tolist()))

    withheld = Withheld(
        below,
        subgroups=int(is_withheld.sum()),
        rows_left_out=int(people[is_withheld].sum()),
        share=float(people[is_withheld].sum() / people.sum()),
        keys=keys(is_withheld),
        partly=keys(is_withheld & ~is_small),
    )
    explanation = explain(scored.without(is_withheld))
    shown = {tuple(subgroup.key.values()): subgroup for subgroup in explanation.subgroups}
    subgroups = tuple(
        shown.get(tuple(key.values())) or SubgroupGap(key, withheld=True)
        for key in keys(is_present)
    )
    note = f"{withheld_note(withheld, names=False)} Everyone's mean is that of the others."
    notes = (note, *explanation.notes)
    return replace(explanation, subgroups=subgroups, notes=notes, withheld=withheld)
