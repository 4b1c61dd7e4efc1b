"""What every base metric says of itself: its words, range and direction, and what it needs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal

from fairsect._core.subgroups import NamedKey
from fairsect.table.design import Design

if TYPE_CHECKING:
    from fairsect.metrics.means import MeanMetric


# MERGED from metrics.metric:
# What every base metric says of itself: its words, range and direction, and what it needs.


Side = Literal["lower", "higher"]
LabelUse = Literal["none", "number", "class", "as it is"]
# Whether something is amiss, and if so the problem and the hint.
Refusal = tuple[bool, str, str]


class Direction(Enum):
    """Which way is better for the people of a subgroup."""

    HIGHER = auto()
    LOWER = auto()
    # It counts positives, or negatives: so it depends on whether the positive outcome is adverse.
    WITH_POSITIVES = auto()
    WITH_NEGATIVES = auto()
    # It is an error either way.
    ZERO = auto()
    NEITHER = auto()


@dataclass(frozen=True)
class Metric(ABC):
    """A number that each subgroup gets, such as a rate or a mean."""

    name: str
    _: KW_ONLY
    aliases: tuple[str, ...] = ()
    better: Direction = Direction.NEITHER
    # One sentence for a reader who is no statistician.
    description: str = ""
    # Its values lie between these, and so do the ends of their intervals.
    span: tuple[float, float] = (-math.inf, math.inf)
    # Who is in its denominator, if not everyone, as it follows "people".
    among: str = ""

    @property
    @abstractmethod
    def formula(self) -> str:
        """Its definition, as text."""

    @property
    def words(self) -> str:
        """Its name inside a sentence."""
        return self.name.replace("_", " ")

    @property
    def title(self) -> str:
        """Its name at the start of a heading."""
        return self.words[:1].upper() + self.words[1:]

    @property
    def noun(self) -> str:
        """What one subgroup's figure is called."""
        return "rate" if self.is_rate else "value"

    def for_results(self) -> "Metric":
        """The form that a result carries, which holds none of a user's code."""
        return self

    def worse(self, *, adverse: bool | None) -> Side | None:
        """The side on which a subgroup is worse off, if there is one.

        `adverse` is whether the positive outcome is a harm, or None if that is not known.
        """
        sides: dict[Direction, Side] = {Direction.HIGHER: "lower", Direction.LOWER: "higher"}
        if adverse is not None:
            sides[Direction.WITH_POSITIVES] = "higher" if adverse else "lower"
            sides[Direction.WITH_NEGATIVES] = "lower" if adverse else "higher"
        return sides.get(self.better)

    @property
    def needs_direction(self) -> bool:
        """Whether its worse side depends on whether the positive outcome is good or bad."""
        return self.better in (Direction.WITH_POSITIVES, Direction.WITH_NEGATIVES)

    @property
    def counts_labels(self) -> bool:
        """Whether it is a share of the true outcomes, whatever was decided."""
        return self.is_rate and not self.reads_decisions

    @property
    def is_rate(self) -> bool:
        """Whether it is a share of people, which is shown as a percentage."""
        return False

    @property
    def has_fixed_denominator(self) -> bool:
        """Whether every model takes it of the same people, whatever it decides."""
        return True

    @property
    def is_loss(self) -> bool:
        """Whether it is a mean error, which even the true risk has where the outcome varies."""
        return False

    @property
    def has_impact_ratios(self) -> bool:
        """Whether it is the share who get the positive decision."""
        return False

    @property
    def is_distribution(self) -> bool:
        """Whether a subgroup's values for all the classes add up to 1."""
        return False

    @property
    def label(self) -> LabelUse:
        """How it reads the true outcome."""
        return "none"

    @property
    def reads_decisions(self) -> bool:
        """Whether it reads a model's outputs as classes."""
        return False

    @property
    def reads_scores(self) -> bool:
        """Whether it reads a model's outputs as numbers."""
        return False

    @property
    def needs_rows(self) -> bool:
        """Whether it needs the rows in memory, so that no table of sums can keep it."""
        return False

    @property
    def prefers_rows(self) -> bool:
        """Whether it is exact from the rows, and only close from a table of sums."""
        return False

    @property
    def reads_bands(self) -> bool:
        """Whether it reads the sums by band of a score."""
        return False

    @property
    def is_calibration(self) -> bool:
        """Whether it sets the outcomes against the probabilities that they were given."""
        return False

    @property
    def is_average(self) -> bool:
        """Whether it is a ratio of sums, which can allow for clusters and be pooled over strata."""
        return not (self.needs_rows or self.reads_bands)

    def means_by_cluster(self, scores: Sequence[str]) -> list[tuple[str, "MeanMetric"]]:
        """What `means` gives, for a table that has clusters."""
        return self.means(scores)

    def means(self, scores: Sequence[str]) -> list[tuple[str, "MeanMetric"]]:
        """The means that the table must sum for it, by column, given the models' scores."""
        return []

    def refusals(
        self, *, outputs: bool, scores: bool, label: bool, multiclass: bool
    ) -> Iterator[Refusal]:
        """What stops it from being read from rows that have, or lack, such columns."""
        return iter(())

    @abstractmethod
    def require(self, design: Design) -> None:
        """Refuse a table that lacks what it needs."""


# MERGED from metrics.scope:
# What a figure is about.


@dataclass(frozen=True)
class Topic:
    """One base metric in one stratum, and for multiclass data one class. Models meet on a topic."""

    metric: str
    stratum: NamedKey
    class_: str | None
    # The metric of that name, which knows its own range, direction and words.
    base_metric: Metric = field(compare=False, repr=False)

    @property
    def topic_key(self) -> Hashable:
        """Equal for all figures on one topic."""
        return self.metric, tuple(self.stratum.values()), self.class_

    def topic_fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Topic)}


@dataclass(frozen=True)
class _OfModel:
    model: str


@dataclass(frozen=True)
class Scope(Topic, _OfModel):
    """One model on one topic."""

    @property
    def scope_key(self) -> Hashable:
        """Equal for all figures of one scope."""
        return self.model, self.topic_key
