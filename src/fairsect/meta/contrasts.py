"""Meta-metrics expressed through linear contrasts of the subgroups' rates.

A *contrast* is a linear combination c · r of the rates r whose coefficients sum to 0, so it is 0
when all the rates are equal. The difference between two subgroups' rates is an example.

Many scores are the maximum or the sum of some absolute contrasts. `ScoreForm` says which, and
`Contrasts` holds the coefficients. From these, `fairsect.inference.paired` builds a paired
confidence interval for the difference between two models' scores.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np

from fairsect._core.subgroups import Floats, Indices, sum_by_bin


class ScoreForm(Enum):
    """How a score is computed from its contrasts c and the rates r.

    Each form has a method of its own for the paired interval.
    """

    # max |c · r|
    LARGEST = auto()
    # Σ |c · r|
    TOTAL = auto()
    # max |c · ln r|
    LARGEST_LOG = auto()
    # The larger of max |c · ln r| and max |c · ln(1 − r)|
    LARGEST_LOG_OF_EITHER = auto()
    # 1 − exp(−max |c · ln r|)
    LARGEST_SHORTFALL = auto()
    # Mutual information, which has no contrasts.
    INFORMATION = auto()


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A matrix C of contrasts, shaped (contrast, subgroup), stored as sparse minus rank one.

    Contrast j involves a few subgroups directly, and may subtract a multiple of a weighted mean of
    all the rates r:

        (C r)ⱼ = (A r)ⱼ − bⱼ · (w · r)

    C itself would be dense, and too large when there are many subgroups.

    Attributes:
        rows: The contrast of each non-zero entry of the sparse matrix A, shaped (entry,).
        columns: The subgroup of each entry, shaped (entry,).
        coefficients: The value of each entry, shaped (entry,).
        mean_multiples: b, the multiple of the mean in each contrast, shaped (contrast,).
        mean_weights: w, each subgroup's weight in the mean, shaped (subgroup,).
        all_pairs: Whether the contrasts compare every subgroup with every other.
    """

    rows: Indices
    columns: Indices
    coefficients: Floats
    mean_multiples: Floats
    mean_weights: Floats
    all_pairs: bool = False

    @classmethod
    def of_pairs(cls, first: Indices, second: Indices, subgroups: int) -> Self:
        """Build the pairwise differences r[first] − r[second] among `subgroups` subgroups."""
        return cls(
            rows=np.tile(np.arange(len(first)), 2),
            columns=np.concatenate([first, second]),
            coefficients=np.repeat([1.0, -1.0], len(first)),
            mean_multiples=np.zeros(len(first)),
            mean_weights=np.zeros(subgroups),
        )

    @classmethod
    def around_mean(cls, mean_weights: Floats) -> Self:
        """Build each subgroup's deviation from the weighted mean, rᵢ − w · r."""
        positions = np.arange(len(mean_weights))
        ones = np.ones(len(mean_weights))
        return cls(positions, positions, ones, ones, mean_weights)

    @classmethod
    def of_groups(cls, members: Indices, member_counts: Indices, shares: Floats) -> Self:
        """Build P(g) · (the rate in g − the pooled rate) for each group g of subgroups.

        Args:
            members: The positions of the groups' subgroups, concatenated group by group.
            member_counts: The number of subgroups in each group, shaped (group,).
            shares: Each subgroup's share of the population, shaped (subgroup,).
        """
        rows = np.repeat(np.arange(len(member_counts)), member_counts)
        group_shares = sum_by_bin(rows, shares[members], len(member_counts))
        return cls(rows, members, shares[members], group_shares, shares)

    def __len__(self) -> int:
        return len(self.mean_multiples)

    def scaled(self, factors: Floats) -> Self:
        """Multiply each contrast by its factor. `factors` is shaped (contrast,)."""
        return replace(
            self,
            coefficients=self.coefficients * factors[self.rows],
            mean_multiples=self.mean_multiples * factors,
        )

    def of(self, rates: Floats) -> Floats:
        """Evaluate C r for rates shaped (sample, subgroup), giving (sample, contrast)."""
        means = rates @ self.mean_weights
        values: Floats = (self._sparse @ rates.T).T - np.outer(means, self.mean_multiples)
        return values

    def variances(self, variances: Floats) -> Floats:
        """Return each contrast's variance, Σᵢ Cⱼᵢ² vᵢ, for independent rates with variances v.

        `variances` is shaped (sample, subgroup), and the result (sample, contrast).
        """
        # Var(X − bM) = Var(X) − b · (2 Cov(X, M) − b Var(M)), where X = A r and M is the mean.
        sparse_variance = (self._sparse_squared @ variances.T).T
        covariance = (self._sparse @ (variances * self.mean_weights).T).T
        mean_variance = (variances @ self.mean_weights**2)[:, None]
        b = self.mean_multiples
        total: Floats = np.maximum(sparse_variance - b * (2 * covariance - b * mean_variance), 0)
        return total

    def combined(self, multiples: Floats) -> Floats:
        """Return Cᵀ m, each subgroup's coefficient in the linear combination Σⱼ mⱼ · contrastⱼ.

        `multiples` is shaped (sample, contrast), and the result (sample, subgroup).
        """
        sparse_part: Floats = (self._sparse_transposed @ multiples.T).T
        return sparse_part - np.outer(multiples @ self.mean_multiples, self.mean_weights)

    @cached_property
    def leverage(self) -> Floats:
        """Each subgroup's total absolute coefficient, shaped (subgroup,).

        For subgroup i this is the smaller of Σⱼ |Aⱼᵢ| and Σⱼ |Cⱼᵢ|. The second sum is smaller for
        a subgroup that dominates the mean, because a change in its rate moves the mean too.
        """
        subgroups = len(self.mean_weights)
        sparse_total = sum_by_bin(self.columns, np.abs(self.coefficients), subgroups)
        # |Cⱼᵢ| is bⱼwᵢ wherever A has no entry. So sum bⱼwᵢ over all j, and correct the entries.
        in_mean = self.mean_multiples[self.rows] * self.mean_weights[self.columns]
        corrections = sum_by_bin(
            self.columns, np.abs(self.coefficients - in_mean) - in_mean, subgroups
        )
        full_total = corrections + self.mean_weights * self.mean_multiples.sum()
        leverage: Floats = np.minimum(sparse_total, full_total)
        return leverage

    @cached_property
    def _sparse(self) -> Any:
        return self._sparse_matrix(self.coefficients)

    @cached_property
    def _sparse_squared(self) -> Any:
        return self._sparse_matrix(self.coefficients**2)

    @cached_property
    def _sparse_transposed(self) -> Any:
        return self._sparse.T

    def _sparse_matrix(self, entries: Floats) -> Any:
        """Return a SciPy sparse matrix that has these values at the entries of A."""
        from scipy import sparse  # Slow to import.

        shape = len(self), len(self.mean_weights)
        return sparse.csr_array((entries, (self.rows, self.columns)), shape)
