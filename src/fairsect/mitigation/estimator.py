"""The scikit-learn base classes of the in-processing classifiers.

`FairClassifier` reads the labels and attributes, and predicts with one cut-off for everyone. The
boosted classifier extends it directly. `PenalisedClassifier` adds the `fit` that the linear and
neural classifiers share:

1. Choose the share to select: the user's, or else that of a first fit without the penalty.
2. Minimise the `FairObjective`, by the subclass's optimiser.
3. Shift the logits so that a cut-off of 0 selects that share.
4. Measure the result, and warn if the model has become useless.

Training works with logits of the positive class, and scikit-learn with logits of `classes_[1]`.
`sign` converts either to the other: it is 1 if those are the same class, and otherwise −1.

`attributes_among` detects sensitive attributes among the features, which would let a model treat
people differently by an attribute. The law forbids that in some fields.
"""

import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import listing
from fairsect.analyses.explain.contributions import column_names
from fairsect.meta import MetaMetric
from fairsect.mitigation.fitted import Fairness, Performance, warn_of_misses
from fairsect.mitigation.goal import (
    Goal,
    People,
    binary_classes,
    cutoff_for_share_range,
    non_negative,
    read_share,
    share_above_zero,
)
from fairsect.mitigation.objective import FairObjective, require_score
from fairsect.mitigation.penalty import Penalty, Target
from fairsect.sources.row_arrays import check_aligned

# The search for attributes among the features first tests about this many rows. Few columns pass,
# so all of X seldom has to be read.
SCREENING_ROWS = 500
# A dependence that rests on fewer rows than this could be chance.
MIN_ROWS = 10

# The arguments that `fit` requests from scikit-learn's metadata routing.
FIT_METADATA = {"sensitive_features": True, "sample_weight": True}
# Features of any other type are converted to the first of these.
DTYPES = [np.float64, np.float32]


class FairClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A binary classifier that needs the sensitive attributes to learn, and never to decide."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = FIT_METADATA
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    metric: str
    meta: str | MetaMetric
    selection_share: float | None
    reference: object
    pos_label: object

    classes_: NDArray[Any]
    pos_label_: Any
    fairness_: Fairness | None

    @abstractmethod
    def decision_function(self, X: Any) -> Floats:
        """Each row's score, which is above 0 for `classes_[1]`."""

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's class, at the cut-off that was fixed in training.

        Args:
            X: The features.

        Returns:
            One of `classes_` for each row.
        """
        is_second_class = self.decision_function(X) > 0
        predictions: NDArray[Any] = self.classes_[is_second_class.astype(int)]
        return predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read_rows(
        self, goal: Goal, y: NDArray[Any], sample_weight: Any, sensitive_features: Any
    ) -> tuple[People, float]:
        """Set `classes_` and `pos_label_`, and return the rows and the logits' `sign`."""
        self.classes_ = binary_classes(y)
        # `selection_share` is a share of the positive class, so that class must not be guessed.
        guess = self.selection_share is None
        positive = goal.positive_class(self.classes_, self.pos_label, guess=guess)
        self.pos_label_ = positive
        people = People.read(sensitive_features, y == positive, sample_weight)
        people.require_both_classes()
        return people, 1.0 if positive == self.classes_[1] else -1.0


class PenalisedClassifier(FairClassifier):
    """A classifier that minimises a `FairObjective`. Subclasses supply the model and optimiser."""

    _accept_sparse: ClassVar[str | bool] = False

    strength: float
    tolerance: float
    target: Target

    # The amount subtracted from the logits to select `selection_share`. `predict_proba` adds it
    # back, so that the share changes the decisions and not the probabilities.
    _cutoff = 0.0

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Fit, and set `fairness_` to the score on these rows, of decisions and of probabilities.

        Args:
            X: The features.
            y: Labels of two classes.
            sample_weight: A weight for each row, which counts like that many copies of it.
            sensitive_features: As for `fairsect.score`. Needed unless `strength` is 0.

        Returns:
            The fitted classifier.

        Raises:
            FairsectError: A parameter or an array is invalid, or these rows have no score.

        Warns:
            FairsectWarning: The model is constant or as good as constant, or the share was not
                held.
            ConvergenceWarning: The fit ran out of steps.
        """
        goal = Goal.read(self.metric, self.meta, self.reference)
        strength = non_negative(self.strength, "strength")
        requested_share = read_share(self.selection_share)
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        X, y = validate_data(self, X, y, accept_sparse=self._accept_sparse, dtype=DTYPES)
        people, sign = self._read_rows(goal, y, sample_weight, sensitive_features)
        if strength:
            require_attributes(sensitive_features, "a strength above 0")
            require_score(goal, people)

        share, plain_share = requested_share, None
        if strength and requested_share is None and self.target == "decisions":
            self._train(X, self._objective(goal, people, 0.0, None), sign)
            plain_share = share_above_zero(sign * self._logits(X), people.weights)
            share = plain_share if 0 < plain_share < 1 else None

        objective = self._objective(goal, people, strength, share)
        advice = self._train(X, objective, sign)
        if advice:
            warnings.warn(f"The fit did not converge: {advice}.", ConvergenceWarning, stacklevel=2)

        cutoff = 0.0
        if share is not None:
            positive_logits = sign * self._logits(X)
            cutoff = sign * cutoff_for_share_range(positive_logits, people.weights, share, share)
            self._shift(-cutoff)
        self._cutoff = 0.0 if requested_share is None else cutoff
        if strength and requested_share is None:
            self._fall_back_to_constant(sign * self._logits(X), objective, sign)

        logits = self._logits(X)
        decisions = (logits > 0) == (sign > 0)
        self.fairness_ = None
        if sensitive_features is not None:
            self.fairness_ = Fairness.of(
                goal,
                people,
                decisions,
                scores=sign * logits,
                probabilities=expit(sign * (logits + self._cutoff)),
                selection_share=requested_share,
                plain_selected=plain_share,
            )
        if strength:
            performance = Performance.of(people, decisions, requested_share is not None)
            performance.warn_if_degraded("lower strength, or raise tolerance")
        if self.fairness_ and decisions.any() and not decisions.all():
            warn_of_misses(self.fairness_, remedy=None)
        return self

    @property
    def threshold_(self) -> float:
        """The probability above which `classes_[1]` is predicted: ½, unless a share was set."""
        return float(expit(self._cutoff))

    def decision_function(self, X: Any) -> Floats:
        """The logit of `classes_[1]`, less the cut-off. It needs no sensitive attributes.

        Args:
            X: The features.

        Returns:
            One logit for each row.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse=self._accept_sparse, dtype=DTYPES)
        return self._logits(X)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability. The penalty can bias it: see `fairness_.calibration_gap`.

        `selection_share` moves the decisions' `threshold_`, and leaves the probabilities alone.

        Args:
            X: The features.

        Returns:
            An array shaped (row, class), in the order of `classes_`.
        """
        logits = self.decision_function(X) + self._cutoff
        return np.column_stack([expit(-logits), expit(logits)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = bool(self._accept_sparse)
        return tags

    def _objective(
        self, goal: Goal, people: People, strength: float, share: float | None
    ) -> FairObjective:
        penalty = Penalty.of(goal, people.subgroups, self.tolerance, self.target, share)
        return FairObjective(people, penalty, strength)

    def _fall_back_to_constant(self, logits: Floats, objective: FairObjective, sign: float) -> None:
        """Replace the model by the best constant model, if that has a lower objective.

        A strong penalty can trap the optimiser near logits of 0, where decisions are arbitrary.
        A constant model gives up the share selected, so a model that holds a share is replaced
        only if it is also no better than random selection.
        """
        people = objective.people
        constant = float(logit(people.shares @ people.positive))
        constant_logits = np.full(len(logits), constant)
        performance = Performance.of(people, logits > 0, share_is_set=True)
        may_replace = objective.cell_penalty.share is None or performance.decides_nothing
        if may_replace and objective.value(constant_logits) < objective.value(logits):
            self._make_constant(sign * constant)
        elif performance.accuracy < performance.constant_accuracy - 0.01:
            message = "The model is less accurate than one decision for everyone: lower strength."
            warnings.warn(message, FairsectWarning, stacklevel=3)

    @abstractmethod
    def _shift(self, amount: float) -> None:
        """Add `amount` to the model's intercept."""

    @abstractmethod
    def _make_constant(self, logit: float) -> None:
        """Change the model to give every row this logit."""

    @abstractmethod
    def _train(self, X: Any, objective: FairObjective, sign: float) -> str | None:
        """Fit the model's parameters. Return advice for the user if the fit did not converge."""

    @abstractmethod
    def _logits(self, X: Any) -> Floats:
        """Return the logits of `classes_[1]` for validated features, shaped (row,)."""


def require_attributes(sensitive_features: Any, needed_by: str) -> None:
    """Raise an error if `sensitive_features` was not given. `needed_by` names what needs it."""
    if sensitive_features is None:
        raise FairsectError(
            f"{needed_by} needs sensitive_features, or the model would not be made fair.",
            "pass them to fit. In a Pipeline or a search, turn on metadata routing with "
            "sklearn.set_config(enable_metadata_routing=True).",
        )


def warn_of_attributes(X: Any, people: People) -> None:
    """Warn if any sensitive attribute is among the features."""
    if attributes := attributes_among(X, people):
        message = (
            f"X holds the sensitive {listing(attributes)}, so the model may treat people "
            "differently by that, which the law forbids in some fields. Fair training needs the "
            "attributes only as sensitive_features: leave them out of X."
        )
        warnings.warn(message, FairsectWarning, stacklevel=3)


def attributes_among(X: Any, people: People, columns: Indices | None = None) -> tuple[str, ...]:
    """Return the names of the attributes that are among these columns of X, by default all.

    An attribute counts as a feature in two cases:

    - A column has the attribute's name, ignoring case.
    - A column is functionally dependent on the attribute: it is constant within each level, but not
      constant overall. This finds a renamed copy, a recoding and one-hot columns.

    Columns that are merely correlated with an attribute (proxies) are not detected.
    """
    names, table = column_names(X) or [], _as_table(X)
    if columns is None:
        columns = np.arange(table.shape[1])
    # A frame's default column names are only positions, so they are not compared.
    feature_names = {
        names[column].casefold() for column in columns if names and not names[column].isdigit()
    }
    attributes = []
    for position, attribute in enumerate(people.subgroups.attributes):
        levels = np.array([key[position] for key in people.subgroups.keys], object)
        codes = pd.factorize(levels)[0][people.subgroup_of]
        if attribute.casefold() in feature_names or _determines_a_column(codes, table, columns):
            attributes.append(attribute)
    return tuple(attributes)


def _determines_a_column(codes: Indices, table: Any, columns: Indices) -> bool:
    """Return whether any of these columns is a non-constant function of the attribute.

    `codes` holds each row's level of the attribute. Rows with a missing level (−1) are ignored.
    """
    known = np.flatnonzero(codes >= 0)
    n_levels = codes.max() + 1
    # The first row of a level can take any value, so only the other rows are evidence.
    if len(known) - n_levels < MIN_ROWS:
        return False
    screening_rows = known[:: max(len(known) // SCREENING_ROWS, 1)]
    for rows in (screening_rows, known):
        values = _comparable_values(table, rows, columns)
        _, first_of_level, level_of = np.unique(codes[rows], return_index=True, return_inverse=True)
        is_determined = _count_mismatches(values, first_of_level[level_of]) == 0
        columns = columns[is_determined]
        if not len(columns):
            return False
    # A constant column is determined by anything, so enough rows must match the first row's value
    # and enough must differ from it.
    differing = _count_mismatches(values, np.zeros(len(known), np.intp))[is_determined]
    return bool((np.minimum(differing, len(known) - differing) >= MIN_ROWS).any())


def _count_mismatches(values: Any, partners: Indices) -> Any:
    """For each column of `values`, count the rows i that differ from row partners[i]."""
    return np.ravel((values != values[partners]).sum(axis=0))


def _as_table(X: Any) -> Any:
    """Return X as a CSR array, a pandas frame or a two-dimensional NumPy array."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()})
    table = np.asarray(X) if hasattr(X, "shape") else np.array(X, object)
    return table.reshape(len(table), -1)


def _comparable_values(table: Any, rows: Indices, columns: Indices) -> Any:
    """Return these rows and columns as numbers, which are equal where the original values are."""
    if sparse.issparse(table):
        return table[:, columns][rows]
    is_frame = isinstance(table, pd.DataFrame)
    values = table.iloc[rows, columns] if is_frame else table[np.ix_(rows, columns)]
    if not is_frame and values.dtype.kind in "biuf":
        return values
    # A pipeline may take columns of lists or mappings, which cannot be factorised. Such a column
    # keeps these initial codes, which differ in every row.
    codes = np.repeat(np.arange(len(rows))[:, None], len(columns), axis=1)
    for position, (_, column) in enumerate(pd.DataFrame(values).items()):
        with suppress(TypeError):
            codes[:, position] = pd.factorize(column)[0]
    return codes
