"""`FairBoostingClassifier`, the scikit-learn estimator for fair gradient boosting.

This module validates the input, picks the adapter for LightGBM or XGBoost, and runs the training
loop in `rounds.py`. It then builds the decision cut-off into the booster's intercept, so that the
booster can be served without fairsect, and measures the result on the training rows.
"""

import sys
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
from threadpoolctl import threadpool_limits

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats
from fairsect._core.text import listing, whole_number
from fairsect.meta import MetaMetric
from fairsect.mitigation.boosting.library import FittedBooster, Library, LogLoss
from fairsect.mitigation.boosting.rounds import (
    ANY_SHARE,
    BoostingResult,
    Costs,
    fit_within_limit,
    large_enough_cells,
)
from fairsect.mitigation.estimator import (
    DTYPES,
    FairClassifier,
    require_attributes,
    warn_of_attributes,
)
from fairsect.mitigation.fitted import Fairness, Performance, warn_of_excluded, warn_of_misses
from fairsect.mitigation.goal import Goal, People, cutoff_for_share_range, non_negative, read_share
from fairsect.mitigation.objective import require_score
from fairsect.sources.row_arrays import check_aligned, check_length, take_rows

# The default `min_size` for a score that one small subgroup could determine, such as a maximum.
MIN_SIZE = 20
# A distance in logits that is far larger than any single-precision rounding error in a margin.
NEAR_THE_CUTOFF = 0.01


class FairBoostingClassifier(FairClassifier):
    """Your LightGBM or XGBoost classifier, trained so that its decisions' score is within a limit.

    The result is one ordinary booster, which needs neither the attributes nor fairsect to predict.
    Its scores rank people, but are not calibrated, so there is no `predict_proba`.

    Args:
        estimator: An `LGBMClassifier` or `XGBClassifier`, whose settings are obeyed or refused.
            It is never altered. By default, `LGBMClassifier()`, which needs the lightgbm extra.
        metric: The base metric, which must be a rate of decisions.
        meta: The meta-metric, as a name or an object.
        at_most: The limit on the training rows. New rows add their own noise. With None, this is
            the plain model, from the estimator's own `fit`.
        selection_share: The share of people to select, such as 0.3. By default it is kept near the
            plain model's.
        reference: The subgroup for one-vs-reference.
        pos_label: The positive class, where that is unclear and matters.
        min_size: Subgroups with fewer people take no part in the limit. The default is 1 for a
            size-weighted meta-metric, and otherwise 20.
        soft_costs: Whether a row's cost of selection is averaged over the subgroups that its
            features predict, in place of its true subgroup's cost. That is slower, and generalises
            better. "auto" does so unless the score is size-weighted and there are plenty of rows.
        cross_fit: Whether the trees learn the plain model's out-of-fold predictions, rather than
            the labels. That takes four more fits, and keeps trees that would memorise their rows
            from meeting the limit on those rows alone. "auto" does so if a class has under 5,000
            rows, or a pilot fit shows memorising. It needs 20 rows of each class.

    Attributes:
        booster_: A `lightgbm.Booster` or `xgboost.Booster`. It decides for `classes_[1]` where its
            margin is above 0, which is where its `predict` is above 0.5.
        n_iter_: The number of rounds kept. It is the best round in the second half of training.
        cross_fitted_: Whether it learned from out-of-fold predictions.
        classes_: The two classes, sorted.
        pos_label_: The positive class. The share selected is the share predicted to be in it.
        fairness_: The training rows' `Fairness`, or None if no attributes were given.

    Examples:
        Men's feature runs higher, and so the plain model selects more of them.

        >>> import numpy as np
        >>> from lightgbm import LGBMClassifier
        >>> from fairsect.mitigation import FairBoostingClassifier
        >>> rng = np.random.default_rng(0)
        >>> male, merit, luck = rng.integers(2, size=2000), *rng.normal(size=(2, 2000))
        >>> X, y = np.column_stack([merit, male + luck / 4]), merit + male + luck > 1
        >>> trees = LGBMClassifier(num_leaves=4, n_jobs=1)
        >>> model = FairBoostingClassifier(trees, at_most=0.02, selection_share=0.3)
        >>> model.fit(X, y, sensitive_features=male).fairness_.limit_met
        True
        >>> round(float(np.mean(model.booster_.predict(X) > 0.5)), 2)
        0.3
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        metric: str = "selection_rate",
        meta: str | MetaMetric = "mean:one-vs-mean:size",
        at_most: float | None = 0.02,
        selection_share: float | None = None,
        reference: object = None,
        pos_label: object = None,
        min_size: int | None = None,
        soft_costs: bool | Literal["auto"] = "auto",
        cross_fit: bool | Literal["auto"] = "auto",
    ) -> None:
        self.estimator = estimator
        self.metric = metric
        self.meta = meta
        self.at_most = at_most
        self.selection_share = selection_share
        self.reference = reference
        self.pos_label = pos_label
        self.min_size = min_size
        self.soft_costs = soft_costs
        self.cross_fit = cross_fit

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Fit, and set `fairness_` to the score on these rows.

        Args:
            X: The features, as the library takes them: values may be missing, and a pandas frame's
                columns may be categorical.
            y: Labels of two classes.
            sample_weight: A weight for each row, in the loss, the score and the share selected.
            sensitive_features: As for `fairsect.score`. Needed unless `at_most` is None.

        Returns:
            The fitted classifier.

        Raises:
            FairsectError: The estimator is of another kind or has a setting that fair training
                cannot obey, a parameter or an array is invalid, or these rows have no score.

        Warns:
            FairsectWarning: The limit was not met, the share was not held, a subgroup is too small
                to take part, a sensitive attribute is among the features, or the model is as good
                as constant.
        """
        library = _library_for(self.estimator)
        goal = Goal.read(self.metric, self.meta, self.reference)
        share, limit = read_share(self.selection_share), self.at_most
        if limit is not None:
            limit = non_negative(limit, "at_most")
        soft_costs = _read_switch(self.soft_costs, "soft_costs")
        cross_fit = _read_switch(self.cross_fit, "cross_fit")
        check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
        X = self._validate_features(X, y=y, reset=True)
        y = column_or_1d(y, warn=True)
        check_length("X", X.shape[0], len(y))
        people, sign = self._read_rows(goal, y, sample_weight, sensitive_features)
        min_size = self._min_size(goal, people)

        def plain_fit() -> FittedBooster:
            fitted = library.plain_fit(X, y, people.weights if people.weighted else None)
            return replace(fitted, margins=sign * fitted.margins)

        if limit is None:
            with library.reporting_errors():
                result = BoostingResult(plain_fit(), ANY_SHARE if share is None else (share, share))
        else:
            require_attributes(sensitive_features, "a limit")
            require_score(goal, people, min_size)
            warn_of_attributes(X, people)
            costs = Costs(goal, people, limit, min_size, library)
            # Between rounds, idle BLAS threads would spin and take cores from the tree builder.
            with threadpool_limits(1, "blas"), library.reporting_errors():
                loss = LogLoss.of(library, X, y, people, sign)
                result = fit_within_limit(
                    loss, costs, X, share, plain_fit, soft_costs=soft_costs, cross_fit=cross_fit
                )

        booster, margins = result.fitted.booster, result.fitted.margins
        cutoff = cutoff_for_share_range(margins, people.weights, *result.share_range)
        self._library = library
        self.n_iter_ = result.fitted.rounds
        self.cross_fitted_ = result.cross_fitted
        self.booster_ = library.with_cutoff(booster, sign * cutoff) if cutoff else booster
        margins = margins - cutoff
        if not library.keeps_exact_margins:
            margins = sign * self._margins_as_predicted(sign * margins, X)
        decisions = (sign * margins > 0) == (sign > 0)

        self.fairness_ = None
        if sensitive_features is not None:
            self.fairness_ = Fairness.of(
                goal,
                people,
                decisions,
                margins,
                min_size=min_size,
                at_most=limit,
                selection_share=share,
                plain_selected=result.plain_share,
            )
            warn_of_excluded(self.fairness_)
            warn_of_misses(self.fairness_, "raise at_most, min_size or n_estimators")
        if limit is not None:
            remedy = "raise at_most" if share else "raise at_most, or set selection_share"
            Performance.of(people, decisions, share is not None).warn_if_degraded(remedy)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The booster's margin, which is above 0 for `classes_[1]`. It is not calibrated.

        Args:
            X: The features.

        Returns:
            One margin for each row.
        """
        check_is_fitted(self)
        return self._library.predict(self.booster_, self._validate_features(X, reset=False))

    @property
    def predict_proba(self) -> Any:
        """Not available, because fair training distorts the scores near the cut-off."""
        raise AttributeError(
            "FairBoostingClassifier has no predict_proba, because its scores are not calibrated. "
            "Rank by decision_function. CalibratedClassifierCV can give probabilities, but keep "
            "deciding with this model's predict: the calibrated one's has another cut-off, and "
            "holds neither the share nor the limit."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _margins_as_predicted(self, margins: Floats, X: Any) -> Floats:
        """Correct the training margins, so that their signs match what `booster_` predicts.

        Rounding can change a decision only near the cut-off, so only those rows are predicted.
        """
        rows = np.flatnonzero(np.abs(margins) <= np.abs(margins).min() + NEAR_THE_CUTOFF)
        corrected = margins.copy()
        corrected[rows] = self._library.predict(self.booster_, take_rows(X, rows))
        if np.abs(corrected - margins).max() < NEAR_THE_CUTOFF / 100:
            return corrected
        # An extreme cut-off loses precision inside the booster, which shifts every row.
        return self._library.predict(self.booster_, X)

    def _validate_features(self, X: Any, **options: Any) -> Any:
        """Validate X. A pandas frame stays a frame, so that its categorical columns survive."""
        if isinstance(X, pd.DataFrame):
            text = X.select_dtypes(exclude=["number", "bool", "category"]).columns
            if len(text):
                raise FairsectError(
                    f"X has columns of neither numbers nor categories: {listing(map(str, text))}.",
                    "convert text with astype('category'), and dates to numbers.",
                )
            features = X
        else:
            features = check_array(
                X, accept_sparse="csr", dtype=DTYPES, ensure_all_finite="allow-nan", estimator=self
            )
            if sparse.issparse(features):
                features = sparse.csr_matrix(features)  # LightGBM rejects sparse arrays.
        validate_data(self, X, skip_check_array=True, **options)
        return features

    def _min_size(self, goal: Goal, people: People) -> int:
        """Return the user's `min_size`, or the default.

        A tiny subgroup's rate is near 0 or 1 under any useful model. So by default it is left out,
        unless the score is size-weighted or fewer than two subgroups would remain.
        """
        if self.min_size is not None:
            return whole_number(self.min_size, "min_size", least=1)
        n_large_subgroups = large_enough_cells(goal, people, MIN_SIZE).all(axis=1).sum()
        return 1 if goal.meta.counts_by_size or n_large_subgroups < 2 else MIN_SIZE


def _read_switch(value: object, name: str) -> bool | None:
    """Validate a parameter that is True, False or "auto". "auto" is returned as None."""
    if value not in (True, False, "auto"):
        raise FairsectError(f"{name} cannot be {value!r}.", "give True, False or 'auto'.")
    return None if value == "auto" else bool(value)


def _library_for(estimator: Any) -> Library:
    """Return the adapter for the user's estimator, or for a default `LGBMClassifier`."""
    if estimator is None:
        try:
            from lightgbm import LGBMClassifier
        except ImportError:
            raise FairsectError(
                "LightGBM is not installed.",
                "install fairsect with its lightgbm extra, or with its xgboost extra and pass an "
                "XGBClassifier.",
            ) from None
        estimator = LGBMClassifier()
    # The estimator's library is already imported. The other library may not even be installed.
    if isinstance(estimator, getattr(sys.modules.get("lightgbm"), "LGBMClassifier", ())):
        from fairsect.mitigation.boosting.lightgbm_trees import LightGBM

        return LightGBM(estimator)
    if isinstance(estimator, getattr(sys.modules.get("xgboost"), "XGBClassifier", ())):
        from fairsect.mitigation.boosting.xgboost_trees import XGBoost

        return XGBoost(estimator)
    kind = "the class itself" if isinstance(estimator, type) else f"a {type(estimator).__name__}"
    raise FairsectError(
        f"the estimator must be an LGBMClassifier or an XGBClassifier, and is {kind}.",
        "pass one, as in LGBMClassifier(), from fairsect's lightgbm or xgboost extra. In a "
        "Pipeline, wrap only the last step.",
    )
