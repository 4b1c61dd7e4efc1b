"""The mutual information between a person's subgroup S and their outcome Y.

    I(S; Y) = Σₛ P(s) · KL(P(Y | s) ‖ P(Y))

KL is the Kullback–Leibler divergence. The score is 0 exactly when the outcome is independent of the
subgroup. It is the independence criterion of Monnier et al. (2026), section 3.3.4, computed from
the observed proportions (the plug-in estimate).
"""

import math
from dataclasses import dataclass

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect.meta.base import MetaMetric
from fairsect.meta.box import Box, Interval, closest_points
from fairsect.meta.contrasts import ScoreForm
from fairsect.meta.profile import Array, Profile, log, namespace, same, zero_where


@dataclass(frozen=True)
class MutualInformation(MetaMetric):
    """`mutual-information`: I(subgroup; outcome), in nats. Lower is fairer.

    The score is Σₛ P(s) · KL(P(Y | s) ‖ P(Y)): the size-weighted mean of the Kullback–Leibler
    divergences of the subgroups' outcome distributions from the pooled distribution.

    Examples:
        >>> from fairsect import meta
        >>> round(meta.MutualInformation()([0, 1]), 4)  # The subgroup fixes the outcome: ln 2.
        0.6931
    """

    description = "How much a person's subgroup reveals about their outcome, in nats."
    has_exact_bounds = True
    can_tighten = True
    counts_by_size = True
    is_quadratic = True
    is_symmetric = True
    has_form = True
    form = ScoreForm.INFORMATION

    def evaluate(self, profile: Profile) -> Array:
        return namespace(profile.shares).sum(self._subgroup_terms(profile), axis=-1)

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        """Bound each subgroup's divergence terms, and sum the bounds with the weights P(s).

        A term is smallest at the closest points of the subgroup's interval and the pooled interval,
        and largest at their opposite ends. With K outcomes, the score is also at most ln K.
        """
        n_outcomes = box.low.shape[1]
        shares = profile.population_shares
        closest = closest_points((box.low, box.high), (box.pooled_low, box.pooled_high))
        lower = float(shares @ _divergence_terms(*closest).sum(axis=1))
        ceiling = math.log(n_outcomes)
        if not box.pooled_low.all():
            # A pooled probability may be 0, and then the terms have no finite upper bound.
            return lower, ceiling
        if_below_pooled = _divergence_terms(box.low, box.pooled_high)
        if_above_pooled = _divergence_terms(box.high, box.pooled_low)
        if n_outcomes == 2:
            # When one outcome is below its pooled probability, the other must be above.
            largest = (if_below_pooled + if_above_pooled[:, ::-1]).max(axis=1)
        else:
            largest = np.maximum(if_below_pooled, if_above_pooled).sum(axis=1)
        return lower, min(float(shares @ largest), ceiling)

    def contributions(self, profile: Profile) -> Floats:
        contributions: Floats = self._subgroup_terms(profile)
        return contributions

    def _subgroup_terms(self, profile: Profile) -> Array:
        """Return each subgroup's term P(s) · KL(P(Y | s) ‖ P(Y)), shaped (..., subgroup)."""
        outcomes = profile.outcomes
        terms = _divergence_terms(outcomes, profile.pooled(outcomes))
        return profile.population_shares * namespace(terms).sum(terms, axis=-1)


def _divergence_terms(p: Array, q: Array) -> Array:
    """Return p ln(p/q) − p + q element by element. It requires q > 0 wherever p > 0.

    Summed over the outcomes these terms give KL(p ‖ q), because the extra q − p sums to 0. Unlike
    p ln(p/q) alone, no term is negative, so the terms can be bounded one at a time.
    """
    terms = p * (log(p) - log(q)) - p + q
    return zero_where(same(p, q) | (terms < 0), terms)
