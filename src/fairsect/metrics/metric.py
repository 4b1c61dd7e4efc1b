"""The interface of a base metric, and the keys that identify a result.

A `Metric` states its name, its range, which direction is better and what data it needs. Other code
asks for these properties instead of testing the metric's class or name.

`Topic` and `Scope` are the base classes of results. They say which metric, stratum, class and model
a result is about.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import KW_ONLY, dataclass, field, fields
from enum import Enum, auto
from typing import Any, Literal

from fairsect._core.subgroups import NamedKey
from fairsect.table.design import Design

Side = Literal["lower", "higher"]
# How a metric reads the label: not at all, as a number, as positive or negative, or unconverted.
LabelUse = Literal["none", "number", "class", "as it is"]
# A check of the options: whether it failed, then the problem and the hint to report if it did.
Refusal = tuple[bool, str, str]


class Direction(Enum):
    """Which values of a metric are better for the people in a subgroup."""

    HIGHER = auto()
    LOWER = auto()
    # The metric rises with positive outcomes, so higher is better unless that outcome is adverse.
    WITH_POSITIVES = auto()
    # The metric rises with negative outcomes, so lower is better unless positives are adverse.
    WITH_NEGATIVES = auto()
    # The metric is a signed error, and is best at 0.
    ZERO = auto()
    NEITHER = auto()


@dataclass(frozen=True)
class Metric(ABC):
    """A base metric: a number that is computed for every subgroup, such as a rate or a mean.

    Attributes:
        name: The metric's name in options and in JSON.
        aliases: Other names that users may give.
        better: Which values are better for the people in a subgroup.
        description: One sentence that explains the metric to a reader who is not a statistician.
        span: The smallest and largest possible values. Intervals are clipped to this range.
        among: Who is in the denominator, as words that follow "people", such as "labelled
            positive". It is empty if everyone is in the denominator.
    """

    name: str
    _: KW_ONLY
    aliases: tuple[str, ...] = ()
    better: Direction = Direction.NEITHER
    description: str = ""
    span: tuple[float, float] = (-math.inf, math.inf)
    among: str = ""

    # How reports refer to the metric.

    @property
    @abstractmethod
    def formula(self) -> str:
        """The metric's definition as text, such as "TP / (TP + FN)"."""

    @property
    def words(self) -> str:
        """The metric's name as it is written inside a sentence."""
        return self.name.replace("_", " ")

    @property
    def title(self) -> str:
        """The metric's name as it is written at the start of a heading."""
        return self.words[:1].upper() + self.words[1:]

    @property
    def noun(self) -> str:
        """The word for one subgroup's figure: "rate" or "value"."""
        return "rate" if self.is_rate else "value"

    def for_results(self) -> "Metric":
        """Return the metric in the form that a result stores, without any user's function."""
        return self

    # Which side is worse.

    def worse(self, *, adverse: bool | None) -> Side | None:
        """Return whether a lower or a higher value is worse for a subgroup, or None if unknown.

        `adverse` says whether the positive outcome harms the person, and is None if that is not
        known. For example, a lower selection rate is worse for a loan but better for an arrest.
        """
        if self.better is Direction.HIGHER:
            return "lower"
        if self.better is Direction.LOWER:
            return "higher"
        if adverse is None:
            return None
        if self.better is Direction.WITH_POSITIVES:
            return "higher" if adverse else "lower"
        if self.better is Direction.WITH_NEGATIVES:
            return "lower" if adverse else "higher"
        return None

    @property
    def needs_direction(self) -> bool:
        """Whether the worse side depends on whether the positive outcome is good or bad."""
        return self.better in (Direction.WITH_POSITIVES, Direction.WITH_NEGATIVES)

    # What kind of quantity the metric is.

    @property
    def is_rate(self) -> bool:
        """Whether the metric is a proportion of people, which is shown as a percentage."""
        return False

    @property
    def counts_labels(self) -> bool:
        """Whether the metric is a proportion of true outcomes that ignores the decisions."""
        return self.is_rate and not self.reads_decisions

    @property
    def has_fixed_denominator(self) -> bool:
        """Whether the denominator is the same for every model: true of TPR, but not of PPV."""
        return True

    @property
    def has_impact_ratios(self) -> bool:
        """Whether the metric is the proportion of people who get the positive decision."""
        return False

    @property
    def is_distribution(self) -> bool:
        """Whether a subgroup's values for all the classes add up to 1."""
        return False

    @property
    def is_loss(self) -> bool:
        """Whether the metric is a mean prediction error, such as the Brier score."""
        return False

    @property
    def is_calibration(self) -> bool:
        """Whether the metric compares predicted probabilities with observed outcomes."""
        return False

    @property
    def is_average(self) -> bool:
        """Whether the metric is a ratio of sums, as clustering and adjusting for strata require."""
        return not (self.needs_rows or self.reads_bands)

    # What data the metric needs.

    @property
    def label(self) -> LabelUse:
        """How the metric reads the true outcome."""
        return "none"

    @property
    def reads_decisions(self) -> bool:
        """Whether the metric reads a model's outputs as classes."""
        return False

    @property
    def reads_scores(self) -> bool:
        """Whether the metric reads a model's outputs as numbers."""
        return False

    @property
    def reads_bands(self) -> bool:
        """Whether the metric reads the table's sums by score bin."""
        return False

    @property
    def needs_rows(self) -> bool:
        """Whether the metric needs the rows in memory, and so cannot come from a table of sums."""
        return False

    @property
    def prefers_rows(self) -> bool:
        """Whether the metric is exact from the rows but only approximate from a table of sums."""
        return False

    def refusals(
        self, *, outputs: bool, scores: bool, label: bool, multiclass: bool
    ) -> Iterator[Refusal]:
        """Yield the checks that must pass before rows are read for this metric.

        The arguments say whether the user named model outputs of any kind, numeric scores and a
        label, and whether the problem is multiclass.
        """
        return iter(())

    @abstractmethod
    def require(self, design: Design) -> None:
        """Raise a `FairsectError` if a table of this design lacks what the metric needs."""


@dataclass(frozen=True)
class Topic:
    """The subject on which models are compared: a base metric, a stratum and perhaps a class.

    `metric` is the metric's name, and `base_metric` is the object of that name. `class_` is None
    unless the result is for one class of a multiclass problem.
    """

    metric: str
    stratum: NamedKey
    class_: str | None
    base_metric: Metric = field(compare=False, repr=False)

    @property
    def topic_key(self) -> Hashable:
        """A hashable key that is equal for all results on the same topic."""
        return self.metric, tuple(self.stratum.values()), self.class_

    def topic_fields(self) -> dict[str, Any]:
        """Return the keyword arguments that give another result the same topic."""
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(Topic)}


@dataclass(frozen=True)
class _ModelField:
    """A base class that makes `model` the first field of `Scope`, and so the first key in JSON."""

    model: str


@dataclass(frozen=True)
class Scope(Topic, _ModelField):
    """The subject of one model's result: the model's name and a topic."""

    @property
    def scope_key(self) -> Hashable:
        """A hashable key that is equal for all results on the same model and topic."""
        return self.model, self.topic_key
