"""The fields that reports share: the data that was read, and the options that were used.

`Provenance` is the base class of an audit, a search, a check and a piece of advice. Its fields open
their JSON, which docs/json.md describes. `provenance.provenance_of` fills them in. `BaseAudit` adds
an audit's results.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fairsect._core.strict_json import OPTIONAL
from fairsect.auditing.direction import BackwardModel, DecisionDirection, OutcomeDirection
from fairsect.auditing.results import LeftOut, MeasuredRates, Result, Withheld
from fairsect.options.declarations import Method, alpha_of


@dataclass(frozen=True)
class UsageCounts:
    """How many rows or people were `read`, and how many were `used` by every result."""

    read: int
    used: int


@dataclass(frozen=True)
class RowFilter:
    """The conditions of the `where` option, and how many rows they removed."""

    tests: tuple[str, ...]
    rows_removed: int


@dataclass(frozen=True)
class ColumnValues:
    """The values of a label or prediction column that were read as positive and as negative."""

    column: str
    positive: tuple[str, ...]
    negative: tuple[str, ...]


@dataclass(frozen=True)
class Cutoff:
    """Under the `select` option, the lowest score that a model selects, and the share selected."""

    model: str
    cutoff: float
    share: float


@dataclass(frozen=True)
class UserWording:
    """The user's words for the report, the people, the decision and the label, where given."""

    title: str | None = None
    people: str | None = None
    decision_means: str | None = None
    label_means: str | None = None
    prepared_by: str | None = None
    purpose: str | None = None


@dataclass(frozen=True)
class Provenance:
    """What a report says about the data and the options behind it.

    Attributes:
        sensitive: The columns that define the subgroups.
        control: The columns that define the strata.
        left_out: For each subgroup, the rows that some result lost to missing values.
        classes: The classes of multiclass data, or None for binary data.
        weighted: Whether there are sample weights.
        cluster: The column that identifies the independent units, or None if each row is one.
        labels_alone: Whether there is no model, so that the recorded outcomes are audited.
        adverse: Whether the user stated that the positive decision is bad for the person.
        favourable: Whether the user stated that it is good.
        direction: The direction that follows from those two options and from the columns' names.
        hide_below: The user's threshold for small-cell suppression, if any.
        notes: Sentences about anything that was left out, merged or approximated.
        outcome_direction: `direction`, with the evidence for it. This is not part of the JSON.
        label: The column of the true outcomes.
        withheld: The small subgroups that were suppressed, if any.
        backward: The models whose positive decision makes the positive label less likely, if any.
        cutoffs: The cut-offs that the `select` option led to, if any.
    """

    sensitive: tuple[str, ...]
    control: tuple[str, ...]
    rows: UsageCounts
    people: UsageCounts
    left_out: tuple[LeftOut, ...]
    where: RowFilter | None
    values: tuple[ColumnValues, ...]
    classes: tuple[str, ...] | None
    weighted: bool
    cluster: str | None
    labels_alone: bool
    adverse: bool
    favourable: bool
    direction: DecisionDirection
    seed: int
    confidence: float
    hide_below: int | None
    notes: tuple[str, ...]
    outcome_direction: OutcomeDirection = field(kw_only=True, compare=False, repr=False)
    label: str | None = field(default=None, kw_only=True)
    words: UserWording = field(default=UserWording(), kw_only=True)
    withheld: Withheld | None = field(default=None, kw_only=True, metadata={OPTIONAL: True})
    backward: tuple[BackwardModel, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    cutoffs: tuple[Cutoff, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )

    @property
    def alpha(self) -> float:
        """The significance level, which is 1 − `confidence`."""
        return alpha_of(self.confidence)

    @property
    def measured_rates(self) -> Sequence[MeasuredRates]:
        """Each set of rates that the report measured. A bare `Provenance` has none."""
        return ()


class BaseAudit(Provenance):
    """The part of an audit that every analysis of it can read.

    The like-for-like, score and comparison analyses each extend this interface with their own
    fields, so that none of them depends on the `Audit` that brings them together.

    Attributes:
        uncertainty: How the intervals were made.
        min_size: The fewest people that a subgroup needs to be included in the scores.
        results: One for each model, base metric, stratum and class.
    """

    uncertainty: Method
    min_size: int
    results: tuple[Result, ...]

    @property
    def measured_rates(self) -> tuple[Result, ...]:
        """The same as `results`."""
        return self.results
