"""Sample the rows whose TreeSHAP values are computed, since all the rows would take too long.

The design is stratified by subgroup. Within a subgroup it is a systematic sample from the rows in
order of score, with probability proportional to weight. Every row's score is known, so the sample
is then calibrated to reproduce the subgroup's exact mean score. As a result the gaps have no
sampling error, and only their split among the features does.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from fairsect._core.subgroups import Floats, Indices

# A subgroup that has this many rows gets at least this many, even if the total passes `max_rows`.
MIN_ROWS_PER_SUBGROUP = 30


def allocate_sample(subgroup_sizes: Indices, max_rows: int | None) -> Indices:
    """Return how many rows to draw from each subgroup, shaped (subgroup,).

    Half of `max_rows` is split equally among the subgroups. The rest is split in proportion to the
    square root of each subgroup's remaining rows (a square-root allocation), because the overall
    mean depends mostly on the large subgroups. With `max_rows=None`, every row is used.
    """
    if max_rows is None or subgroup_sizes.sum() <= max_rows:
        return subgroup_sizes
    equal_share = max(max_rows // (2 * len(subgroup_sizes)), MIN_ROWS_PER_SUBGROUP)
    base = np.minimum(subgroup_sizes, equal_share)
    roots = np.sqrt(subgroup_sizes - base)
    extra = max(max_rows - base.sum(), 0) * roots / (roots.sum() or 1)
    sample_sizes: Indices = np.minimum(subgroup_sizes, base + extra.astype(np.intp))
    return sample_sizes


@dataclass(frozen=True, eq=False)
class RowSample:
    """A weighted sample of one subgroup's rows, whose mean score equals the whole subgroup's.

    Attributes:
        rows: Positions in the data. Unless the sample is the whole subgroup, these are the
            systematic draws in order of score, followed by one calibration row.
        weights: The weight of each of `rows`. The weights sum to 1.
        unsampled_share: The share of the subgroup's total weight that was not drawn. It is the
            finite population correction of the variance.
    """

    rows: Indices
    weights: Floats
    unsampled_share: float = 0.0

    @classmethod
    def draw(
        cls, rows: Indices, scores: Floats, weights: Floats, size: int, rng: np.random.Generator
    ) -> Self:
        """Draw `size` of a subgroup's `rows`, or take them all if there are no more than that.

        `scores` and `weights` are those of the whole data set, shaped (row,).
        """
        row_shares = weights[rows] / weights[rows].sum()
        if len(rows) <= size:
            return cls(rows, row_shares)

        # Step evenly through the cumulative weight, from a random start.
        n_draws = size - 1
        by_score = np.argsort(scores[rows], kind="stable")
        quantiles = (np.arange(n_draws) + rng.random()) / n_draws
        drawn = rows[by_score[np.searchsorted(row_shares[by_score].cumsum()[:-1], quantiles)]]

        # Calibrate: add the highest or lowest row, with the weight that makes the mean score exact.
        true_mean, sample_mean = row_shares @ scores[rows], scores[drawn].mean()
        extreme_row = rows[by_score[-1 if true_mean > sample_mean else 0]]
        extreme_weight = 0.0
        if scores[extreme_row] != sample_mean:
            needed = (true_mean - sample_mean) / (scores[extreme_row] - sample_mean)
            extreme_weight = np.clip(needed, 0, 1)

        drawn_weights = np.full(n_draws, (1 - extreme_weight) / n_draws)
        return cls(
            rows=np.append(drawn, extreme_row),
            weights=np.append(drawn_weights, extreme_weight),
            unsampled_share=1 - row_shares[np.isin(rows, drawn)].sum(),
        )

    def variance_of_means(self, contributions: Any) -> Floats:
        """Estimate the sampling variance of each feature's mean contribution, shaped (feature,).

        This is the successive-difference estimator for a systematic sample of n rows,
        (1 - f) Σ (y[i + 1] - y[i])² / (2n (n - 1)), where 1 - f is `unsampled_share`.
        `contributions` is dense or sparse, and shaped (sampled row, feature).
        """
        if not self.unsampled_share:
            return np.zeros(contributions.shape[1])
        drawn = sparse.csr_array(contributions)[:-1]  # The last row is the calibration row.
        differences, n = drawn[1:] - drawn[:-1], drawn.shape[0]
        sum_of_squares = (differences * differences).sum(axis=0)
        variances: Floats = self.unsampled_share * sum_of_squares / (2 * n * (n - 1))
        return variances
