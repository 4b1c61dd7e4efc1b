"""Test whether a single feature is a proxy for a subgroup, by its cross-fitted ROC AUC.

The AUC measures how well the feature alone separates the subgroup from everyone else:

1. The feature is made discrete, as quantile bins or as categories.
2. The rows are split into two folds, stratified by subgroup.
3. In each fold, every value of the feature is target-encoded: it gets the subgroup's share among
   the rows with that value, smoothed towards the subgroup's share of the fold.
4. Each fold is ranked by the other fold's encoding, and the two AUCs are averaged.

Cross-fitting gives a feature of pure noise an AUC of about 0.5, however many values it takes. The
feature is a possible proxy if its AUC is at least `PROXY_AUC` and is also significant in a
one-sided Mann-Whitney test, with a Bonferroni correction.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairsect._core.arrays import divide, z_critical
from fairsect._core.subgroups import Floats, Indices
from fairsect.analyses.explain.results import PROXY_AUC

N_FOLDS = 2
N_QUANTILE_BINS = 16
# Categories rarer than this many others are pooled.
MAX_CATEGORIES = 2000
# The weight of the prior in the target encoding, in rows.
SMOOTHING_ROWS = 10
# A numeric feature is also tried as categories if it has this many rows per distinct value.
MIN_ROWS_PER_CATEGORY = 10
# A feature is tried as bins, as categories, or as both. The correction allows for both.
MAX_DISCRETISATIONS = 2


class ProxyTest:
    """One random split of the rows into folds, on which any number of features can be tested.

    Args:
        subgroup_of_row: Each row's subgroup, numbered from 0 without gaps, shaped (row,).
        weights: Each row's positive weight, shaped (row,).
        rng: The source of the random split.
    """

    def __init__(self, subgroup_of_row: Indices, weights: Floats, rng: np.random.Generator) -> None:
        n_rows = len(weights)
        self._n_subgroups = int(subgroup_of_row.max()) + 1
        self._weights = weights / weights.mean()
        # Shuffle the rows within each subgroup, and deal them to the folds in turn.
        shuffled = np.lexsort((rng.random(n_rows), subgroup_of_row))
        fold_of_row = np.empty(n_rows, np.intp)
        fold_of_row[shuffled] = np.arange(n_rows) % N_FOLDS
        # A cell is one subgroup's rows in one fold.
        self._cell_of_row = fold_of_row * self._n_subgroups + subgroup_of_row

    def aucs(self, values: Any) -> Floats:
        """Return the cross-fitted AUC of a feature's `values` for each subgroup.

        If the feature is tried both as bins and as categories, the higher AUC counts. The AUC is
        NaN for a subgroup that is too small to have rows in both folds.
        """
        aucs = [self._cross_fitted_aucs(codes) for codes in _discretisations(values)]
        highest: Floats = np.max(aucs, axis=0)
        return highest

    def critical_aucs(self, n_features: int, alpha: float) -> Floats:
        """Return the lowest AUC that makes a possible proxy, shaped (subgroup,).

        The null variance of an AUC (Mann-Whitney) is about (1/n₁ + 1/n₀) / 12. Here n₁ and n₀ are
        Kish's effective sample sizes of the subgroup and of everyone else, within a fold. `alpha`
        is Bonferroni-corrected over the features, their discretisations and the subgroups.
        """
        # These four are shaped (fold, subgroup).
        totals = self._sum_by_cell(self._weights)[..., 0]
        squares = self._sum_by_cell(self._weights**2)[..., 0]
        rest_totals = totals.sum(axis=1, keepdims=True) - totals
        rest_squares = squares.sum(axis=1, keepdims=True) - squares
        variances = (divide(squares, totals**2) + divide(rest_squares, rest_totals**2)) / 12
        # The folds' AUCs are correlated. To be conservative, take the correlation to be perfect.
        standard_errors = np.sqrt(variances).mean(axis=0)
        n_tests = MAX_DISCRETISATIONS * n_features * self._n_subgroups
        critical: Floats = np.maximum(
            0.5 + z_critical(alpha / n_tests) * standard_errors, PROXY_AUC
        )
        return critical

    def _cross_fitted_aucs(self, codes: Indices) -> Floats:
        """Return each subgroup's AUC for a discrete feature, as the mean over the two folds.

        The AUC is the weighted share of (member, non-member) pairs in which the member has the
        higher encoding. A tie counts as half.
        """
        # Shaped (fold, subgroup, value), and `everyone` (fold, 1, value).
        members = self._sum_by_cell(self._weights, codes, n_values=int(codes.max()) + 1)
        everyone = members.sum(axis=1, keepdims=True)
        prior = divide(members.sum(axis=2, keepdims=True), everyone.sum(axis=2, keepdims=True))
        encoding = (members + SMOOTHING_ROWS * prior) / (everyone + SMOOTHING_ROWS)

        other_fold_encoding = encoding[::-1]
        inside, outside = _sum_by_rank(other_fold_encoding, members, everyone - members)
        pairs = inside.sum(axis=-1) * outside.sum(axis=-1)
        concordant = (inside * (outside.cumsum(axis=-1) - outside / 2)).sum(axis=-1)
        aucs: Floats = (concordant / np.where(pairs > 0, pairs, np.nan)).mean(axis=0)
        return aucs

    def _sum_by_cell(self, weights: Floats, codes: Indices | int = 0, n_values: int = 1) -> Floats:
        """Sum the rows' weights into an array shaped (fold, subgroup, value of the feature)."""
        n_bins = N_FOLDS * self._n_subgroups * n_values
        sums: Any = np.bincount(self._cell_of_row * n_values + codes, weights, n_bins)
        by_cell: Floats = sums.reshape(N_FOLDS, self._n_subgroups, n_values)
        return by_cell


def _sum_by_rank(scores: Floats, *weight_arrays: Floats) -> Iterator[Floats]:
    """Reorder each weight array by ascending score along the last axis, and add up the ties.

    Every array has the shape of `scores`. For example, the scores [0.7, 0.2, 0.7] turn the weights
    [1, 2, 4] into [2, 5, 0]. Ties must not be broken by position: categories are numbered in the
    order of the rows, and the rows may be sorted by subgroup.
    """
    order = np.argsort(scores, axis=-1)
    sorted_scores = np.take_along_axis(scores, order, -1)
    is_new_score = np.diff(sorted_scores, axis=-1, prepend=sorted_scores[..., :1]) > 0
    dense_ranks = is_new_score.cumsum(axis=-1)
    # Offset each row of ranks by its start in the flattened array, so that one bincount does all.
    offsets = np.arange(scores.size).reshape(scores.shape)[..., :1]
    bins = (dense_ranks + offsets).ravel()
    for weights in weight_arrays:
        sums = np.bincount(bins, np.take_along_axis(weights, order, -1).ravel(), scores.size)
        yield sums.astype(float).reshape(scores.shape)


def _discretisations(values: Any) -> Iterator[Indices]:
    """Yield a feature as integer codes, shaped (row,): as quantile bins, as categories, or both.

    A missing value is treated as a value, since missingness can itself reveal a subgroup.
    """
    column = pd.Series(values).infer_objects()
    is_ordered = column.dtype.kind in "iufmM"  # Numbers, dates and durations.
    codes, distinct_values = pd.factorize(column, sort=is_ordered)
    codes = codes + 1  # The code of a missing value becomes 0.
    counts = np.bincount(codes)

    if is_ordered:
        # Bin by mid-rank. Equal values stay together, so a very common one gets a bin to itself.
        shares = counts[1:] / max(counts[1:].sum(), 1)
        mid_ranks = shares.cumsum() - shares / 2
        _, bin_of_value = np.unique((N_QUANTILE_BINS * mid_ranks).astype(int), return_inverse=True)
        yield np.append(0, bin_of_value + 1)[codes]

    # Numbers that often repeat may be labels, such as postcodes, whose order means nothing.
    if not is_ordered or len(distinct_values) <= len(codes) / MIN_ROWS_PER_CATEGORY:
        is_common = counts > np.sort(counts)[:-MAX_CATEGORIES].max(initial=0)
        category_of_code = np.where(is_common, is_common.cumsum(), 0)
        yield category_of_code[codes]
