"""Small-cell suppression for the record of a search.

Overall figures such as accuracy would let a reader work out a withheld subgroup's figures by
subtraction. So each point is measured again on the reporting rows that remain without the small
subgroups. The standings and the verdicts are not recomputed: they still rest on all the rows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairsect._core.allowlist import carry_over
from fairsect._core.errors import FairsectError
from fairsect.auditing.results import Withheld
from fairsect.mitigation.alternatives.held_out import HeldOut
from fairsect.mitigation.alternatives.points import Point, compare_points
from fairsect.mitigation.goal import People

# The fields of a `Point` that are always copied. They hold no subgroup's figures.
_SETTING_FIELDS = "name strength limit model limit_met choosing_shown standing verdict"
# The fields that are copied only if no subgroup of the reporting rows is small.
_MEASURED_FIELDS = """
    accuracy accuracy_interval accuracy_change accuracy_change_interval score change probabilities
    selected recall auc lowest_impact_ratio decides_nothing levels_down row_decisions row_scores
    on_frontier same_as notes
"""


def withhold_small_subgroups(
    plain: Point, points: Sequence[Point], reporting: HeldOut, below: int
) -> tuple[dict[Point, Point], Withheld | None]:
    """Withhold the subgroups of fewer than `below` people.

    Returns:
        A map from each point, the plain one first, to its publishable copy. Then a summary of what
        was withheld from the reporting rows, or None if nothing was.
    """
    shown = {point: point for point in (plain, *points)}
    if not below:
        return shown, None

    is_small = reporting.small_subgroups(below, [point.row_decisions for point in shown])
    if not is_small.any():
        # The choosing rows may still have small subgroups.
        allowed = f"{_SETTING_FIELDS} {_MEASURED_FIELDS}"
        for point in shown:
            shown[point] = carry_over(point, allowed, choosing=point.choosing_shown)
        return shown, None

    remaining, rows = reporting.without(is_small)
    if not len(rows):
        raise FairsectError(
            f"every subgroup's figures rest on fewer than {below:,} reporting rows.",
            "give more rows, or a lower hide_below.",
        )
    for point in shown:
        figures = remaining.figures(
            point.row_decisions[rows],
            point.row_scores[rows],
            plain=None if point is plain else plain.row_decisions[rows],
            scores_are_probabilities=point.probabilities is not None,
        )
        shown[point] = carry_over(
            point,
            _SETTING_FIELDS,
            **figures,
            choosing=point.choosing_shown,
            notes=(),  # A note gives a score on the training rows, which a few people could set.
            on_frontier=False,
            same_as=None,
        )
    compared = compare_points(shown[plain], [shown[point] for point in points])
    shown = {point: compared[measured] for point, measured in shown.items()}
    return shown, _summarise(reporting.people, is_small, below)


def _summarise(people: People, is_small: NDArray[np.bool_], below: int) -> Withheld:
    """Say which subgroups were withheld, and how many rows they have."""
    sizes = np.bincount(people.subgroup_of, minlength=len(is_small))
    keys = tuple(map(people.subgroups.named, np.flatnonzero(is_small).tolist()))
    # These subgroups are large enough overall, but one of their rates has a small denominator.
    only_a_rate = np.flatnonzero(is_small & (sizes >= below)).tolist()
    partly_small = tuple(map(people.subgroups.named, only_a_rate))
    n_rows = int(sizes[is_small].sum())
    return Withheld(below, len(keys), n_rows, n_rows / int(sizes.sum()), keys, partly_small)
