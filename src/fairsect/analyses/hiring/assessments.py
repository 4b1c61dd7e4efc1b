"""What a hiring audit counts: who was assessed, and who of them was selected."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Subgroups

Mask = NDArray[np.bool_]

# "median" is a score better than the median, and "funnel" is all the stages together.
AssessmentKind = Literal["median", "decision", "class", "stage", "funnel"]


@dataclass(frozen=True)
class Assessment:
    """One way of being selected, and the account of the people who faced it."""

    name: str
    kind: AssessmentKind
    # These two and the median are None where they are withheld.
    assessed: int | None
    selected: int | None
    # Those who reached it and have no result. They are in none of its tables.
    no_result: int
    median: float | None = None
    # The statuses that counted as selected and as not.
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    # The people with each negative status that is not plainly a refusal, nor named as one.
    unclear: Mapping[str, int] = field(default_factory=dict)
    # Those who passed this stage although an earlier one had refused them.
    passed_after_refusal: int = 0
    # The column that it is read from, and for a score's decision, the worst score that passes.
    column: str | None = None
    pass_mark: float | None = None
    lower_is_better: bool = False


@dataclass(frozen=True, eq=False)
class AssessmentCounts:
    assessment: Assessment
    subgroups: Subgroups
    # Shaped (subgroup, 2): the people selected, and those not.
    counts: Floats
    # By subgroup, those who reached it and have no result.
    no_result: Floats
    # By status and subgroup, those who reached it.
    statuses: Mapping[str, Floats] = field(default_factory=dict)

    def without(self, subgroups: Mask) -> Self:
        """The counts and the account as if these subgroups were not in the data."""
        kept, whole = ~subgroups, self.assessment
        counts, no_result = self.counts * kept[:, None], self.no_result * kept
        statuses = {status: people * kept for status, people in self.statuses.items()}
        held = {status: int(people.sum()) for status, people in statuses.items()}
        assessment = replace(
            whole,
            assessed=int(counts.sum()),
            selected=int(counts[:, 0].sum()),
            no_result=int(no_result.sum()),
            positive=tuple(status for status in whole.positive if held[status]),
            negative=tuple(status for status in whole.negative if not status or held[status]),
            unclear={status: held[status] for status in whole.unclear if held[status]},
        )
        return replace(
            self, assessment=assessment, counts=counts, no_result=no_result, statuses=statuses
        )
