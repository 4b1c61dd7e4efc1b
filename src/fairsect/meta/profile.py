"""The input of every meta-metric: the subgroups' rates and sizes, called a profile.

Monnier et al. (2026) call the rates the "benefit vector". A `Profile` may also hold a batch of such
vectors along leading axes, such as the draws of a simulation, which are then scored together.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Indices, Subgroups
from fairsect.meta.arrays import Array, namespace, take, weighted_mean


@dataclass(frozen=True, eq=False)
class Profile:
    """The rates and sizes of two or more subgroups, or a batch of these along leading axes.

    Args:
        shares: The rates, shaped (..., subgroup, class), with none undefined. The last axis has
            length 1 for a single rate. For a multiclass prediction it holds each class's share.
        sizes: The rates' denominators, shaped (subgroup,) or (..., subgroup).
        subgroups: The subgroups' keys, if they are known.
        reference: The position of the reference subgroup, for one-vs-reference.

    Examples:
        >>> from fairsect import meta
        >>> import numpy as np
        >>> profile = meta.Profile(np.array([[0.25], [0.5]]), np.array([30.0, 10.0]))
        >>> profile.rates.tolist(), profile.population_shares.tolist()
        ([0.25, 0.5], [0.75, 0.25])
        >>> profile.outcomes.tolist()
        [[0.25, 0.75], [0.5, 0.5]]
    """

    shares: Array
    sizes: Array
    subgroups: Subgroups | None = None
    reference: int | None = None

    def __len__(self) -> int:
        """Return the number of subgroups."""
        return int(self.shares.shape[-2])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the leading axes, which is () for a single profile."""
        return tuple(self.shares.shape[:-2])

    @property
    def rates(self) -> Array:
        """The subgroups' rates, shaped (..., subgroup). A multiclass profile raises an error."""
        if self.shares.shape[-1] != 1:
            raise FairsectError(
                "this meta-metric compares one rate, and cannot take several classes at once.",
                "score each class against the rest, or use a direct meta-metric.",
            )
        return self.shares[..., 0]

    @property
    def outcomes(self) -> Array:
        """Each subgroup's distribution of outcomes, shaped (..., subgroup, outcome).

        A single rate r gives the two outcomes (r, 1 − r).
        """
        if self.shares.shape[-1] > 1:
            return self.shares
        # Stacking along the first axis keeps each outcome contiguous in memory. NumPy's reductions
        # would be slow if the two outcomes were interleaved.
        xp = namespace(self.shares)
        return xp.moveaxis(xp.stack([self.rates, 1 - self.rates]), 0, -1)

    @cached_property
    def population_shares(self) -> Array:
        """Each subgroup's size as a fraction of the total, shaped like `sizes`."""
        return self.sizes / namespace(self.sizes).sum(self.sizes, axis=-1, keepdims=True)

    @cached_property
    def _pooled_shares(self) -> Array:
        return weighted_mean(self.shares, self.sizes[..., None], axis=-2)

    def pooled(self, by_outcome: Array) -> Array:
        """Average over the subgroups, weighting them by size.

        `by_outcome` is shaped (..., subgroup, outcome), and the result (..., 1, outcome).
        """
        if by_outcome is self.shares:  # Cached, since several meta-metrics need it.
            return self._pooled_shares
        return weighted_mean(by_outcome, self.sizes[..., None], axis=-2)

    def keyed(self, needed_by: str) -> Subgroups:
        """Return the subgroups' keys, or raise an error saying that `needed_by` requires them."""
        if self.subgroups is None:
            raise FairsectError(
                f"{needed_by} needs to know which subgroup is which.",
                "pass keys=[{'sex': 'F', 'race': 'A'}, ...] with the rates.",
            )
        return self.subgroups

    def flat(self) -> "Profile":
        """Return the same profiles as a batch with exactly one leading axis."""
        if len(self.batch_shape) == 1:
            return self
        xp = namespace(self.shares)
        shares = xp.reshape(self.shares, (-1, *self.shares.shape[-2:]))
        sizes = self.sizes if self.sizes.ndim == 1 else xp.reshape(self.sizes, (-1, len(self)))
        return replace(self, shares=shares, sizes=sizes)

    def rows(self, rows: Indices) -> "Profile":
        """Select profiles by position from a batch with one leading axis."""
        sizes = self.sizes if self.sizes.ndim == 1 else take(self.sizes, rows, axis=0)
        return replace(self, shares=take(self.shares, rows, axis=0), sizes=sizes)

    def only(self, indices: Indices) -> "Profile":
        """Select subgroups by position. If the reference is not selected, it becomes None."""
        selected = indices.tolist()
        return Profile(
            take(self.shares, indices, axis=-2),
            take(self.sizes, indices),
            None if self.subgroups is None else self.subgroups.take(selected),
            selected.index(self.reference) if self.reference in selected else None,
        )
