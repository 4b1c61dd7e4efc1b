"""How an explanation withholds small subgroups: it is computed again without their rows.

No field of the new explanation can then depend on the withheld people. Only their keys and their
head counts are added to it afterwards.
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
    """What `explain` makes of the rows of the large subgroups, or None if all are large."""
    people = scored.people
    left_out = small = (people > 0) & (people < below)
    if not small.any():
        return None
    if np.count_nonzero(people >= below) < 2:  # One subgroup's gap would be from the withheld.
        left_out = people > 0

    def keys(subgroups: NDArray[np.bool_]) -> tuple[NamedKey, ...]:
        return tuple(map(scored.subgroups.named, np.flatnonzero(subgroups).tolist()))

    withheld = Withheld(
        below,
        subgroups=int(left_out.sum()),
        rows_left_out=int(people[left_out].sum()),
        share=float(people[left_out].sum() / people.sum()),
        keys=keys(left_out),
        partly=keys(left_out & ~small),
    )
    shown = explain(scored.without(left_out))
    gaps = {tuple(gap.key.values()): gap for gap in shown.subgroups}
    subgroups = (
        gaps.get(tuple(key.values())) or SubgroupGap(key, withheld=True) for key in keys(people > 0)
    )
    notes = (
        f"{withheld_note(withheld, names=False)} Everyone's mean is that of the others.",
        *shown.notes,
    )
    return replace(shown, subgroups=tuple(subgroups), notes=notes, withheld=withheld)
