"""What an audit finds. The fields are the keys of its JSON, which docs/json.md describes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fairsect._core.strict_json import OPTIONAL
from fairsect.auditing.direction import BackwardModel, DecisionDirection, OutcomeDirection
from fairsect.auditing.results import LeftOut, MeasuredRates, Result, Withheld
from fairsect.options.declarations import Method, alpha_of


@dataclass(frozen=True)
class UsageCounts:
    read: int
    used: int


@dataclass(frozen=True)
class RowFilter:
    """The tests that chose the rows, and how many rows they removed."""

    tests: tuple[str, ...]
    rows_removed: int


@dataclass(frozen=True)
class ColumnValues:
    """What counted as positive and as negative in one column."""

    column: str
    positive: tuple[str, ...]
    negative: tuple[str, ...]


@dataclass(frozen=True)
class Cutoff:
    """The lowest score that a model of `select` selects, and the share that results."""

    model: str
    cutoff: float
    share: float


@dataclass(frozen=True)
class UserWording:
    """What the user calls the report, the people, the decision and the label."""

    title: str | None = None
    people: str | None = None
    decision_means: str | None = None
    label_means: str | None = None
    prepared_by: str | None = None
    purpose: str | None = None


@dataclass(frozen=True)
class Provenance:
    """What every output says of the data behind it."""

    sensitive: tuple[str, ...]
    control: tuple[str, ...]
    rows: UsageCounts
    people: UsageCounts
    left_out: tuple[LeftOut, ...]
    where: RowFilter | None
    values: tuple[ColumnValues, ...]
    classes: tuple[str, ...] | None
    weighted: bool
    # The column whose every value is one person. Without it, every row is.
    cluster: str | None
    # Whether there is no model, and the recorded outcomes are audited.
    labels_alone: bool
    # The two options as given, and what they and the names come to.
    adverse: bool
    favourable: bool
    direction: DecisionDirection
    seed: int
    confidence: float
    hide_below: int | None
    notes: tuple[str, ...]
    # How the direction was found. It is no part of the JSON.
    outcome_direction: OutcomeDirection = field(kw_only=True, compare=False, repr=False)
    # The column of the true outcomes.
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
        """The chance of error that the `confidence` allows."""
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
        min_size: The fewest people that a subgroup needs to take part in the scores.
        results: One for each model, base metric, stratum and class.
    """

    uncertainty: Method
    min_size: int
    results: tuple[Result, ...]

    @property
    def measured_rates(self) -> tuple[Result, ...]:
        """The same as `results`."""
        return self.results
