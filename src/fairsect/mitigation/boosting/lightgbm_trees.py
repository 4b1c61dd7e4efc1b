"""The adapter that lets fair training drive LightGBM.

`LightGBM` applies the settings that `lightgbm_settings.py` reads. `LightGBMEnsemble` grows a
booster from custom gradients, and `DartEnsemble` does so with dropout.
`library.py` documents their methods.

Two features of LightGBM shape the code. A model has no intercept, so the initial margin and the
cut-off are added to every leaf of the first tree. And a model trained on custom gradients has no
link function, so its saved text is edited to declare the ordinary binary objective.
"""

import copy
import re
from collections.abc import Iterable
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.utils.class_weight import compute_class_weight

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import whole_number
from fairsect.mitigation.boosting import library
from fairsect.mitigation.boosting.library import (
    Ensemble,
    FittedBooster,
    Library,
    positive_setting,
    unsupported_setting,
)
from fairsect.mitigation.boosting.lightgbm_settings import (
    MAIN_NAMES,
    boosting_type,
    is_on,
    read_categorical,
    read_seed,
    read_settings,
    read_threads,
)


class LightGBM(Library):
    """LightGBM, configured with the settings of an `LGBMClassifier`."""

    keeps_exact_margins = True
    errors = (lightgbm.basic.LightGBMError, ValueError)

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        params = read_settings(estimator)
        self.rounds = whole_number(params.pop("num_iterations", None), "n_estimators", least=1)
        self.learning_rate = positive_setting(params.pop("learning_rate", 0.1), "learning_rate")
        self.drops_trees = boosting_type(params) == "dart"
        self._class_weight = params.pop("class_weight", None)
        self._is_unbalanced = is_on(params, "is_unbalance")
        self._scale_pos_weight = positive_setting(
            params.get("scale_pos_weight", 1), "scale_pos_weight"
        )
        if self._is_unbalanced and self._scale_pos_weight != 1:
            raise unsupported_setting(
                "scale_pos_weight with is_unbalance", "LightGBM takes only one"
            )
        # A logit is this many times LightGBM's raw score.
        self._sigmoid = positive_setting(params.get("sigmoid", 1), "sigmoid")
        self._starts_at_average = is_on(params, "boost_from_average", default=True)
        self._categorical = read_categorical(params.pop("categorical_feature", "auto"))
        self._monotone = params.get("monotone_constraints", ())
        params.pop("importance_type", None)
        if "seed" in params:
            params["seed"] = read_seed(params["seed"])
        # By default LightGBM times two histogram layouts and keeps the faster, which is not
        # reproducible. `_machine` holds the settings that make every fit quiet and repeatable.
        layout = {} if is_on(params, "force_col_wise") else {"force_row_wise": True}
        self._machine = {"verbosity": -1, "deterministic": True, "metric": "None", **layout}
        threads = {"num_threads": read_threads(params.get("num_threads", 0))}
        self._machine |= threads
        self._params = self._machine | params | threads | {"objective": "none", "metric": "None"}

    def plain_fit(self, X: Any, y: NDArray[Any], weights: Floats | None) -> FittedBooster:
        params: dict[str, Any] = {
            name: value
            for name, value in copy.deepcopy(self._estimator.get_params()).items()
            if MAIN_NAMES.get(name) != "categorical_feature"  # This one is passed to `fit`.
        }
        params |= {name: self._params[name] for name in self._machine}
        estimator = lightgbm.LGBMClassifier(**params)
        self._check_monotone_constraints(X)
        # Validate class_weight first. For an unknown class, LightGBM raises a bare KeyError.
        self._given_class_weights(y)
        estimator.fit(X, y, sample_weight=weights, categorical_feature=self._categorical_in(X))
        booster = estimator.booster_
        margins = self._sigmoid * self.predict(booster, X)
        return FittedBooster(booster, booster.current_iteration(), margins)

    def class_weights(self, y: NDArray[Any], is_second_class: NDArray[np.bool_]) -> Floats:
        if self._is_unbalanced:
            counts = np.bincount(is_second_class)
            balancing = counts.max() / counts
        else:
            balancing = np.array([1, self._scale_pos_weight])
        weights: Floats = self._given_class_weights(y) * balancing
        return weights

    def initial_margin(
        self, y: NDArray[Any], is_second_class: NDArray[np.bool_], weights: Floats
    ) -> float | None:
        if not self._starts_at_average:
            return 0.0
        if not self._is_unbalanced and self._scale_pos_weight == 1:
            return None
        # LightGBM starts from an average that ignores is_unbalance and scale_pos_weight.
        weights = weights * self._given_class_weights(y)[is_second_class.astype(int)]
        return float(logit(np.average(is_second_class, weights=weights)))

    def dataset(self, X: Any, is_second_class: NDArray[np.bool_], weights: Floats) -> Any:
        """Return the binned rows, and X itself, which DART needs to predict its final margins."""
        self._check_monotone_constraints(X)
        options = {"categorical_feature": self._categorical_in(X), "params": self._params}
        return lightgbm.Dataset(X, is_second_class.astype(np.float32), **options), X

    def start(self, dataset: Any, margin: float, learning_rate: float) -> Ensemble:
        binned, X = dataset
        booster = lightgbm.Booster(self._params | {"learning_rate": learning_rate}, binned)
        if self.drops_trees:
            return DartEnsemble(booster, margin, self._sigmoid, X)
        return LightGBMEnsemble(booster, margin, self._sigmoid)

    def membership_margins(self, X: Any, codes: Indices, weights: Floats) -> NDArray[Any]:
        params = self._machine | {
            "objective": "multiclass",
            "num_class": int(codes.max()) + 1,
            "learning_rate": library.MEMBERSHIP_RATE,
            "num_leaves": library.MEMBERSHIP_LEAVES,
            "min_data_in_leaf": library.MEMBERSHIP_LEAF_ROWS,
            "lambda_l2": 1.0,
            "max_delta_step": 3.0,
            "max_bin": 63,
            "feature_pre_filter": False,
        }
        rows = lightgbm.Dataset(
            X, codes, weight=weights, categorical_feature=self._categorical, params=params
        )
        booster = lightgbm.Booster(params, rows)
        for _ in range(library.MEMBERSHIP_ROUNDS):
            booster.update()
        return np.log(_training_output(booster) + 1e-300)

    def with_cutoff(self, booster: Any, cutoff: float) -> Any:
        text = _with_intercept(booster.model_to_string(), -cutoff / self._sigmoid)
        return lightgbm.Booster(model_str=text)

    def predict(self, booster: Any, X: Any) -> Floats:
        threads = self._machine["num_threads"]
        margins: Floats = booster.predict(X, raw_score=True, num_threads=threads)
        return margins

    def _given_class_weights(self, y: NDArray[Any]) -> Floats:
        """Return the two classes' weights under the `class_weight` setting alone."""
        weights: Floats = compute_class_weight(self._class_weight, classes=np.unique(y), y=y)
        return weights

    def _check_monotone_constraints(self, X: Any) -> None:
        """Refuse constraints of the wrong length, or on a categorical column.

        For a constraint on a categorical column, LightGBM would terminate the whole process.
        """
        signs = re.findall(r"-?\d+(?:\.\d*)?", ",".join(map(str, np.ravel(self._monotone))))
        if not signs:
            return
        columns = list(X.columns if isinstance(X, pd.DataFrame) else range(X.shape[1]))
        if len(signs) != len(columns):
            raise FairsectError(
                f"monotone_constraints has a length of {len(signs)}, and X a width of "
                f"{len(columns)}.",
                "give 1, -1 or 0 for each column, in order.",
            )
        if self._categorical == "auto":
            categorical = _unordered_categories(X)
        else:
            categorical = _column_names(self._categorical, columns)
        for column, sign in zip(columns, signs, strict=True):
            if float(sign) and column in categorical:
                raise FairsectError(
                    f"the categorical column {column!r} cannot have a monotone constraint.",
                    "give it 0 in monotone_constraints, or make it a column of numbers.",
                )

    def _categorical_in(self, X: Any) -> Any:
        """Return `categorical_feature`, after checking that it agrees with a frame's dtypes."""
        if self._categorical != "auto" and isinstance(X, pd.DataFrame):
            by_dtype = _unordered_categories(X)
            if by_dtype and by_dtype != _column_names(self._categorical, X.columns):
                raise unsupported_setting(
                    "a categorical_feature that differs from X's columns of type category",
                    "LightGBM would go by the types alone",
                )
        return self._categorical


class LightGBMEnsemble(Ensemble):
    """A LightGBM booster that is being trained on custom gradients.

    A margin is `sigmoid` × LightGBM's raw score, plus the initial margin `start`.
    """

    def __init__(self, booster: lightgbm.Booster, start: float, sigmoid: float) -> None:
        self._booster, self._start, self._sigmoid = booster, start, sigmoid
        # The initial raw score, until it has been added to the leaves of the first tree.
        self._intercept = start / sigmoid
        # With custom gradients, LightGBM fails if there is no feature that it can split on.
        rows = booster.train_set
        self._can_split = any(map(rows.feature_num_bin, range(rows.num_feature())))

    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        if self._can_split:
            in_raw_scores = self._sigmoid * gradient, self._sigmoid**2 * hessian
            self._booster.update(fobj=lambda *_: in_raw_scores)

    def margins(self, *, finished: bool) -> Floats:
        return self._sigmoid * _training_output(self._booster) + self._start

    @property
    def size(self) -> int:
        return self._booster.current_iteration()

    def export(self, size: int) -> Any:
        booster = self._booster
        if size == 0:
            # The intercept needs a tree to hold it, so a tree of one leaf is grown and set to 0.
            booster = lightgbm.Booster(booster.params | {"objective": "binary"}, booster.train_set)
            booster.update()
            booster.set_leaf_output(0, 0, 0.0)
        text = _with_intercept(booster.model_to_string(num_iteration=size), self._intercept)
        objective = f"\nobjective=binary sigmoid:{self._sigmoid:.17g}\nfeature_names="
        text = re.sub(r"(?m)^objective=.*\n", "", text, count=1)
        text = text.replace("\nfeature_names=", objective, 1)
        text = text.replace("[objective: custom]", "[objective: binary]", 1)
        return lightgbm.Booster(model_str=text)


class DartEnsemble(LightGBMEnsemble):
    """A LightGBM booster with dropout (DART).

    Reading the training scores has a side effect: LightGBM draws the next round's dropped trees and
    negates them. So the final margins are predicted from X, which leaves the booster unchanged.
    """

    def __init__(self, booster: lightgbm.Booster, start: float, sigmoid: float, X: Any) -> None:
        super().__init__(booster, start, sigmoid)
        self._X = X

    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        super().grow(gradient, hessian)
        if self._intercept and self.size:
            # As in LightGBM's own fit, the intercept is dropped and rescaled with the first tree.
            for leaf in range(self._booster.dump_model()["tree_info"][0]["num_leaves"]):
                value = self._booster.get_leaf_output(0, leaf) + self._intercept
                self._booster.set_leaf_output(0, leaf, value)
            self._intercept = 0.0

    def margins(self, *, finished: bool) -> Floats:
        if self.size == 0:
            return np.full(self._booster.train_set.num_data(), self._start)
        if not finished:
            return super().margins(finished=False)
        threads = self._booster.params["num_threads"]
        scores = self._booster.predict(self._X, raw_score=True, num_threads=threads)
        return self._sigmoid * np.asarray(scores, np.float64)


def _column_names(named_or_numbered: Iterable[Any], columns: Iterable[Any]) -> set[Any]:
    """Return the names of columns that were given by name or by position."""
    by_position = dict(enumerate(columns))
    return {by_position.get(column, column) for column in named_or_numbered}


def _unordered_categories(X: Any) -> set[Any]:
    """Return the columns that LightGBM treats as categorical because of their dtype."""
    if not isinstance(X, pd.DataFrame):
        return set()
    return {name for name, kind in X.select_dtypes("category").dtypes.items() if not kind.ordered}


def _with_intercept(model: str, intercept: float) -> str:
    """Add a constant to every prediction of a model that is saved as text.

    As in LightGBM's own fits, the constant is added to the values of the first tree. The header's
    `tree_sizes`, which gives each tree's length in bytes, is then wrong, and so is removed.
    """

    def shifted(line: re.Match[str]) -> str:
        return line[1] + " ".join(repr(float(value) + intercept) for value in line[2].split())

    head, rest = model.split("\nTree=0\n", 1)
    first, rest = rest.split("\n\n", 1)
    first = re.sub(r"(?m)^((?:leaf_value|internal_value|leaf_const)=)(.*)", shifted, first)
    head = re.sub(r"(?m)^tree_sizes=.*\n", "", head)
    return f"{head}\nTree=0\n{first}\n\n{rest}"


def _training_output(booster: lightgbm.Booster) -> Floats:
    """Return the booster's cached output for its training rows, without predicting them again.

    LightGBM exposes that cache only to evaluation metrics, so a dummy metric captures it.
    """
    captured = []

    def capture(output: Floats, _: object) -> tuple[str, float, bool]:
        captured.append(output)
        return "", 0.0, False

    booster.eval_train(capture)
    return captured[0]
