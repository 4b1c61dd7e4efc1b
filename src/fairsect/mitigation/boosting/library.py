"""What training needs of a boosting library. Margins here are logits of the last class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.meta.part import checked_number
from fairsect.mitigation.goal import People

# MERGED from mitigation.boosting.library:
# What training needs of a boosting library. Margins here are logits of the last class.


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
    return checked_number(value, lambda number: number > 0, name, "above 0")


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


# MERGED from mitigation.boosting.loss:
# The estimator's own log loss, and plain boosting on it.


# Both libraries take gradients in single precision.
Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class LogLoss:
    """Margins here are logits of the positive class: `sign` times those of the library."""

    library: Library
    dataset: Any
    sign: float
    # The estimator's own, by label.
    class_weights: Floats
    # Each row's label or, once cross-fitted, its predicted chance of a positive one.
    targets: Singles
    weights: Singles
    # Where boosting starts, if the estimator's settings put that elsewhere than at `base`.
    first_margin: float | None
    # The most that a leaf may move, before the learning rate, if there is such a bound.
    max_step: float | None = None

    @classmethod
    def of(cls, library: Library, X: Any, y: NDArray[Any], people: People, sign: float) -> Self:
        last = people.positive == (sign > 0)
        by_label = library.class_weights(y, last)[:: int(sign)]
        weights = people.weights * by_label[people.positive.astype(int)]
        rows = (people.positive.astype(np.float32), weights.astype(np.float32))
        first = library.first_margin(y, last, people.weights)
        dataset = library.dataset(X, last, people.weights)
        return cls(library, dataset, sign, by_label, *rows, None if first is None else sign * first)

    @cached_property
    def base(self) -> float:
        """The best margin for everyone."""
        return float(logit(np.average(self.targets, weights=self.weights.astype(float))))

    def mean_class_weight(self, chances: Any) -> Any:
        """Of the people to whom the weighted loss gives these chances."""
        return 1 / ((1 - chances) / self.class_weights[0] + chances / self.class_weights[1])

    def label_chances(self, chances: Any) -> tuple[Any, Any]:
        """Their true chances of a negative and of a positive label."""
        positive = chances / self.class_weights[1] * self.mean_class_weight(chances)
        return 1 - positive, positive

    def on(self, rows: NDArray[np.bool_]) -> Self:
        """The loss of these rows. The others get margins, and teach the trees nothing."""
        return replace(self, weights=self.weights * rows)

    def __call__(self, margins: Floats) -> float:
        losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        losses -= self.targets * margins
        return float(self.weights @ losses / self.weights.sum())

    def derivatives(self, margins: Floats) -> tuple[Singles, Singles]:
        """The gradient and the Hessian."""
        chances = sigmoid(margins)
        gradient, hessian = chances - self.targets, chances * (1 - chances) + 1e-7
        if self.max_step:
            hessian = np.maximum(hessian, np.abs(gradient) / self.max_step)
        return self.weights * gradient, self.weights * hessian

    def start(self, learning_rate: float | None = None) -> Ensemble:
        rate = learning_rate or self.library.learning_rate
        margin = self.base if self.first_margin is None else self.first_margin
        return self.library.start(self.dataset, self.sign * margin, rate)

    def margins(self, ensemble: Ensemble, *, finished: bool = False) -> Floats:
        return self.sign * ensemble.margins(finished=finished)

    def boost(self, ensemble: Ensemble, rounds: int | None = None) -> Iterator[Floats]:
        """Grow it, and give the margins after each round."""
        margins, rounds = self.margins(ensemble), rounds or self.library.rounds
        for place in range(1, rounds + 1):
            gradient, hessian = self.derivatives(margins)
            ensemble.grow(self.sign * gradient, hessian)
            yield (margins := self.margins(ensemble, finished=place == rounds))


def sigmoid(logits: Floats) -> Singles:
    """Several times as fast as SciPy's, which would take as long as growing the trees."""
    chances: Singles = 0.5 + 0.5 * np.tanh(0.5 * logits.astype(np.float32))
    return chances
