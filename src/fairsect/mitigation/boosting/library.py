"""The interface between fair training and a boosting library.

Fair training computes its own gradients and runs its own loop, so it needs more than the library's
`fit`. `Library` reads the user's estimator and provides those operations, and `Ensemble` is a
booster that grows one round at a time. `lightgbm_trees` and `xgboost_trees` implement both.

Every setting of the user's estimator is either obeyed or refused. The errors that refuse a setting
are built here, so that both libraries word them alike.

A *margin* is a booster's raw score. In this interface it is the logit of the second class, in
sorted order. Margins, gradients, labels and weights are shaped (row,).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.meta.part import checked_number

# The multiclass booster that predicts each row's subgroup is too small to memorise rows.
MEMBERSHIP_ROUNDS = 16
MEMBERSHIP_RATE = 0.3
MEMBERSHIP_LEAVES = 8
MEMBERSHIP_LEAF_ROWS = 50

# Reasons for `unsupported_setting` that apply to both libraries.
NO_EARLY_STOPPING = "fair training has no validation rows, and takes its rounds from n_estimators"
NOT_BOOSTED_TREES = "fair training adds trees one round after another"


@dataclass(frozen=True, eq=False)
class FittedBooster:
    """An ordinary binary booster, with its number of rounds and its training rows' margins."""

    booster: Any
    rounds: int
    margins: Floats


class Ensemble(ABC):
    """A booster that is being trained, one round at a time."""

    @abstractmethod
    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        """Add one round of trees, fitted to these derivatives of the loss in the margins."""

    @abstractmethod
    def margins(self, *, finished: bool) -> Floats:
        """Return the training rows' margins. Unless `finished`, `grow` must be called next.

        With DART (boosting with dropout), reading unfinished margins drops some trees, and only
        the next round restores them.
        """

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rounds so far."""

    @abstractmethod
    def export(self, size: int) -> Any:
        """Return the first `size` rounds as an ordinary binary booster."""


class Library(ABC):
    """A boosting library, configured with the settings of a user's estimator. It holds no data.

    Attributes:
        keeps_exact_margins: Whether `Ensemble.margins` are as precise as the exported booster's
            predictions.
        errors: The exceptions that the library raises for invalid settings or features.
        rounds: The number of boosting rounds.
        learning_rate: The shrinkage applied to each round.
        drops_trees: Whether a round rescales earlier trees, as DART does. If so, training cannot
            go back to an earlier round.
    """

    keeps_exact_margins: ClassVar[bool]
    errors: ClassVar[tuple[type[Exception], ...]]

    rounds: int
    learning_rate: float
    drops_trees: bool

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Re-raise the library's errors as `FairsectError`, without their native stack traces."""
        try:
            yield
        except FairsectError:
            raise
        except self.errors as error:
            reason = str(error).partition("Stack trace:")[0].strip().rstrip(".")
            raise FairsectError(
                f"the estimator cannot be fitted: {reason}.",
                "check that the estimator's own fit takes its settings and these features.",
            ) from error

    @abstractmethod
    def plain_fit(self, X: Any, y: NDArray[Any], weights: Floats | None) -> FittedBooster:
        """Fit a copy of the estimator with its own `fit`, without regard to fairness."""

    @abstractmethod
    def class_weights(self, y: NDArray[Any], is_second_class: NDArray[np.bool_]) -> Floats:
        """Return the factors that the settings apply to the loss of the first and second class."""

    @abstractmethod
    def initial_margin(
        self, y: NDArray[Any], is_second_class: NDArray[np.bool_], weights: Floats
    ) -> float | None:
        """Return the margin that the estimator's `fit` starts from, or None for the usual start.

        The usual start is the constant margin with the lowest loss.
        """

    @abstractmethod
    def dataset(self, X: Any, is_second_class: NDArray[np.bool_], weights: Floats) -> Any:
        """Convert the rows to the library's format once, for every ensemble of one fit to share."""

    @abstractmethod
    def start(self, dataset: Any, margin: float, learning_rate: float) -> Ensemble:
        """Return an ensemble with no trees, which gives every row this margin."""

    @abstractmethod
    def membership_margins(self, X: Any, codes: Indices, weights: Floats) -> NDArray[Any]:
        """Fit a small multiclass booster to `codes`, and return its margins, as (row, code)."""

    @abstractmethod
    def with_cutoff(self, booster: Any, cutoff: float) -> Any:
        """Return a copy of an ordinary booster, with `cutoff` subtracted from every margin."""

    @abstractmethod
    def predict(self, booster: Any, X: Any) -> Floats:
        """Return an ordinary booster's raw scores."""


def positive_setting(value: object, name: str) -> float:
    """Validate a setting that must be above 0. Both libraries also accept numbers as text."""
    return checked_number(value, lambda number: number > 0, name, "above 0")


def unsupported_objective(objective: object, default: str) -> FairsectError:
    """Return the error for an estimator whose objective is not the binary log loss."""
    name = getattr(objective, "__name__", objective)
    return FairsectError(
        f"the estimator has an objective of its own, {name!r}, which fair training would replace.",
        f"leave objective at its default, {default!r}.",
    )


def unsupported_setting(setting: str, reason: str) -> FairsectError:
    """Return the error for a setting that fair training is known not to obey."""
    return FairsectError(
        f"the estimator cannot have {setting}: {reason}.", "leave that setting out."
    )


def unknown_setting(name: str, library: str) -> FairsectError:
    """Return the error for a setting that is on none of the adapter's lists."""
    return FairsectError(
        f"the estimator cannot have {name}: it is not among the settings of {library} that fair "
        "training is known to obey.",
        "check its spelling, or leave it out.",
    )
