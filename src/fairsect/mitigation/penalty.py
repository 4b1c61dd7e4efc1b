"""The penalty max(0, score − tolerance): from logits to each cell's totals, and on to the score.

A cell is a subgroup and a label. The arithmetic runs on NumPy arrays and on torch tensors.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
from array_api_compat import is_torch_array
from scipy.special import expit

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Subgroups
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.arrays import Array, asarray_like, namespace, one_where
from fairsect.meta.part import checked_number
from fairsect.metrics.rates import RateMetric
from fairsect.mitigation.goal import Goal, People, labels_read
from fairsect.mitigation.share import soft_cutoff

Target = Literal["decisions", "probabilities"]

# Keeps rates off 0 and 1 by the same amount in every subgroup, so that logarithms stay finite.
MARGIN = 1e-4
# The temperature of the sigmoid that stands in for a decision, in the `logit_unit`. A lower one
# fits the training rows' decisions more closely, but new rows' no better, and takes far longer.
DECISION_TEMPERATURE = 0.2
# Subgroups × the terms of one score, for a gradient by finite differences.
MAX_GRADIENT_TERMS = 10_000_000
# Stands in for the weight near a cut-off that nobody is near.
TINY = 1e-20


@dataclass(frozen=True)
class Penalty:
    metrics: tuple[RateMetric, ...]
    meta: MetaMetric
    subgroups: Subgroups
    reference: int | None
    tolerance: float
    target: Target
    # How many people at the pooled rate are added to each subgroup. Smoothing toward ½, as
    # `differential-fairness=c` does, would punish a constant classifier for unequal sizes.
    smoothing: float
    # If set, the decisions are cut where they select this share, and not at a logit of 0.
    share: float | None = None

    @classmethod
    def of(
        cls,
        goal: Goal,
        subgroups: Subgroups,
        tolerance: float,
        target: Target,
        share: float | None = None,
    ) -> "Penalty":
        if target not in ("decisions", "probabilities"):
            raise FairsectError(
                f"target cannot be {target!r}.", "give 'decisions' or 'probabilities'."
            )
        meta, smoothing = goal.meta.relaxed().unsmoothed()
        tolerance = checked_number(tolerance, lambda t: t >= 0, "tolerance", "of 0 or more")
        # A model of strength 0 may be fitted without any attribute.
        key = goal.reference_in(subgroups) if subgroups.attributes else None
        reference = None if key is None else subgroups.keys.index(key)
        # No cut-off bears on the probabilities.
        share = share if target == "decisions" else None
        parts = (goal.metrics, meta, subgroups, reference, tolerance, target)
        return cls(*parts, smoothing or 1.0, share)

    def from_cutoff(self, logits: Array, weights: Array) -> Array:
        """The logits less the cut-off, which follows them so that the share selected never moves.

        With a cut-off of 0, the penalty is cheapest to shed by selecting nearly everyone or no one.
        """
        if self.share is None:
            return logits
        temperature = self.temperature(logits, weights)
        if not is_torch_array(logits):
            return logits - soft_cutoff(logits, weights, self.share, temperature)
        plain = [each.detach().cpu().double().numpy() for each in (logits, weights, temperature)]
        cutoff = soft_cutoff(plain[0], plain[1], self.share, float(plain[2]))
        # A Newton step of length 0, which gives the cut-off its gradient.
        selected = ((logits - cutoff) / temperature).sigmoid()
        slope = (weights @ (selected * (1 - selected)) / temperature).detach()
        return logits - cutoff - weights @ (selected - selected.detach()) / (slope + TINY)

    def temperature(self, logits: Array, weights: Array) -> Array:
        """A row counts as selected by sigmoid(logit / temperature)."""
        if self.target == "probabilities":
            return 1.0
        return DECISION_TEMPERATURE * self._unit(logits, weights)

    def in_logits(self, slopes: Floats, logits: Floats, people: People) -> Floats:
        """The whole gradient in the logits, from the `slopes` at a fixed temperature and cut-off.

        The logits are those `from_cutoff`.
        """
        if self.target == "probabilities":
            return slopes
        if self.share is not None:
            # Whoever a move selects takes the place of someone else at the cut-off.
            selected = expit(logits / self.temperature(logits, people.weights))
            near = people.weights * selected * (1 - selected)
            slopes = slopes - slopes.sum() * near / (near.sum() + TINY)
        # Each logit also moves the temperature, and through it all the others.
        unit, shares = self._unit(logits, people.weights), people.shares
        growth = (1 - unit**2) ** 2 / unit**2
        gradient: Floats = slopes - (slopes @ logits) * shares * (logits - shares @ logits) * growth
        return gradient

    def totals(self, logits: Array, cells: Array, weights: Array) -> Array:
        """The selected weight and all weight, shaped (2, subgroup, label)."""
        xp, count = namespace(logits), 2 * len(self.subgroups)
        sharpened = self.from_cutoff(logits, weights) / self.temperature(logits, weights)
        # The array API has neither a sigmoid nor a sum by group.
        if xp is np:
            amounts = (weights * expit(sharpened), weights)
            totals: Array = np.stack([np.bincount(cells, each, count) for each in amounts])
        else:
            stacked = xp.stack([weights * sharpened.sigmoid(), weights])
            cells = xp.asarray(cells, device=logits.device)
            totals = stacked.new_zeros(2, count).index_add(1, cells, stacked)
        return totals.reshape(2, -1, 2)

    def __call__(self, selected: Array, everyone: Array) -> Array:
        """From the weight that is predicted positive, and all weight, by (..., subgroup, label)."""
        xp = namespace(selected)
        confusion = xp.stack([everyone - selected, selected], axis=-1)
        score = reduce(xp.maximum, (self._score(m, confusion, everyone) for m in self.metrics))
        return xp.maximum(score - self.tolerance, asarray_like(0, score))

    def slopes(self, selected: Floats, everyone: Floats) -> Floats:
        """The gradient in `selected`, by central differences: any NumPy part will do."""
        self.check_differences_affordable()
        cells = np.flatnonzero(everyone)
        steps = np.zeros((len(cells), everyone.size))
        steps[np.arange(len(cells)), cells] = 1e-7 * everyone.ravel()[cells]
        shifts = steps.reshape(-1, *everyone.shape)
        above, below = self(selected + np.stack([shifts, -shifts]), everyone)
        slopes = np.zeros(everyone.size)
        slopes[cells] = (above - below) / (2 * steps.sum(axis=1))
        return slopes.reshape(everyone.shape)

    def check_differences_affordable(self) -> None:
        count = len(self.subgroups)
        profile = Profile(np.zeros((count, 1)), np.ones(count), self.subgroups, self.reference)
        if count * self.meta.count_terms(profile) > MAX_GRADIENT_TERMS:
            raise FairsectError(
                f"{count:,} subgroups are too many to train on {self.meta.name} without torch.",
                "use fewer, or FairMLPClassifier(hidden_layer_sizes=()), which is linear too.",
            )

    def _unit(self, logits: Array, weights: Array) -> Array:
        # Cut at a share, even the tiniest logits still decide.
        return logit_unit(logits, weights, 1e-4 if self.share is None else 1e-10)

    def _score(self, metric: RateMetric, confusion: Array, everyone: Array) -> Array:
        xp = namespace(confusion)
        hits, rest = metric.sides(confusion)
        sizes = hits + rest
        total = xp.sum(sizes, axis=-1, keepdims=True)
        pooled = xp.sum(hits, axis=-1, keepdims=True) / one_where(total == 0, total)
        rates = (hits + self.smoothing * pooled) / (sizes + self.smoothing)
        rates = MARGIN + (1 - 2 * MARGIN) * rates
        # A subgroup takes part if it has anyone who could be in the denominator.
        possible: Array = sum(everyone[:, label] for label in labels_read(metric))
        present = np.flatnonzero((possible > 0).tolist())
        profile = Profile(
            rates[..., None],
            xp.maximum(sizes, asarray_like(1e-6, sizes)),
            self.subgroups,
            self.reference,
        )
        profile = profile if len(present) == len(profile) else profile.only(present)
        if len(profile) < 2 or (self.meta.needs_reference and profile.reference is None):
            return 0 * pooled[..., 0]
        return self.meta.evaluate(profile)


def logit_vector(logits: Any) -> Array:
    """One logit for each row: a tensor as it came, and anything else as a NumPy array."""
    vector: Array = logits
    if not is_torch_array(logits):
        vector = np.asarray(logits, float)
    elif not vector.is_floating_point() or vector.element_size() < 4:
        vector = vector.float()  # Half precision cannot count past a few hundred.
    if vector.ndim > 1 and vector.squeeze().ndim > 1:
        raise FairsectError(
            f"the logits are shaped {tuple(vector.shape)}.",
            "give one for each row. From two columns, take logits[:, 1] - logits[:, 0].",
        )
    return vector if vector.ndim == 1 else vector.reshape(-1)


def logit_unit(logits: Array, weights: Array, least_variance: float) -> Array:
    """1, or the logits' standard deviation where that is much smaller.

    In a fixed unit, a model could look fair by shrinking all its logits and leave its decisions as
    they were. In plain standard deviations, it could do so by sending a few of them far out.
    """
    xp = namespace(logits)
    shares = weights / one_where(xp.sum(weights) == 0, xp.sum(weights))
    variance = xp.sum(shares * (logits - xp.sum(shares * logits)) ** 2) + least_variance
    return xp.sqrt(variance / (1 + variance))
