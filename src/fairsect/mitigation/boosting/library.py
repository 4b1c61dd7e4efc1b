"""What training needs of a boosting library. Margins here are logits of the last class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.meta.part import checked

# The model of each row's subgroup is kept small, so that it cannot memorise anyone.
MEMBERSHIP_ROUNDS, MEMBERSHIP_RATE, MEMBERSHIP_LEAVES, MEMBERSHIP_LEAF_ROWS = 16, 0.3, 8, 50


@dataclass(frozen=True, eq=False)
class FittedBooster:
    """An ordinary binary booster, with its number of rounds and its training rows' margins."""

    booster: Any
    rounds: int
    margins: Floats


class Ensemble(ABC):
    """A booster while it grows."""

    @abstractmethod
    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        """Add a round."""

    @abstractmethod
    def margins(self, *, finished: bool) -> Floats:
        """Of the training rows. Unless `finished`, another round must follow.

        That is because DART drops trees here, and only the next round puts them back.
        """

    @property
    @abstractmethod
    def size(self) -> int:
        """The rounds so far."""

    @abstractmethod
    def export(self, size: int) -> Any:
        """The first rounds, as an ordinary binary booster."""


class Library(ABC):
    """A user's estimator, as the settings of its library. It holds no data."""

    # Whether `Ensemble.margins` are as precise as the exported booster's predictions.
    keeps_exact_margins: ClassVar[bool]
    # What the library raises at a setting or at features that it does not take.
    errors: ClassVar[tuple[type[Exception], ...]]

    rounds: int
    learning_rate: float
    # Whether a round rescales earlier trees, as DART does, so that only the last can be kept.
    drops_trees: bool

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Raise the library's own refusals as fairsect's, without their native stack traces."""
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
        """The estimator's own `fit`, on a copy."""

    @abstractmethod
    def class_weights(self, y: NDArray[Any], last: NDArray[np.bool_]) -> Floats:
        """What the settings multiply each class's loss by."""

    @abstractmethod
    def first_margin(
        self, y: NDArray[Any], last: NDArray[np.bool_], weights: Floats
    ) -> float | None:
        """Where the estimator's own `fit` starts, or None if at the margin with the least loss."""

    @abstractmethod
    def dataset(self, X: Any, last: NDArray[np.bool_], weights: Floats) -> Any:
        """The rows, binned once for every ensemble."""

    @abstractmethod
    def start(self, dataset: Any, margin: float, learning_rate: float) -> Ensemble:
        """An ensemble with no trees, which gives everyone this margin."""

    @abstractmethod
    def membership_margins(self, X: Any, codes: Indices, weights: Floats) -> NDArray[Any]:
        """A small multiclass booster's margins on its own rows, shaped (row, code)."""

    @abstractmethod
    def with_cutoff(self, booster: Any, cutoff: float) -> Any:
        """A copy of an ordinary booster, whose margin is 0 at this cut-off."""

    @abstractmethod
    def predict(self, booster: Any, X: Any) -> Floats:
        """An ordinary booster's raw scores."""


def above_zero(value: object, name: str) -> float:
    """A number, or one given as text, as both libraries allow."""
    return checked(value, lambda number: number > 0, name, "above 0")


def refuse_objective(objective: object, usual: str) -> FairsectError:
    name = getattr(objective, "__name__", objective)
    return FairsectError(
        f"the estimator has an objective of its own, {name!r}, which fair training would replace.",
        f"leave objective at its default, {usual!r}.",
    )


def refuse_setting(setting: str, why: str) -> FairsectError:
    return FairsectError(f"the estimator cannot have {setting}: {why}.", "leave that setting out.")


def refuse_unchecked(name: str, library: str) -> FairsectError:
    return FairsectError(
        f"the estimator cannot have {name}: it is not among the settings of {library} that fair "
        "training is known to obey.",
        "check its spelling, or leave it out.",
    )


NO_EARLY_STOPPING = "fair training has no validation rows, and takes its rounds from n_estimators"
NOT_BOOSTED_TREES = "fair training adds trees one round after another"
