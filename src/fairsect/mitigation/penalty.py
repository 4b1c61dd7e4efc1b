"""The fairness penalty max(0, score − tolerance), as a differentiable function of the logits.

The penalty is that of Foulds et al. (2020), "An Intersectional Definition of Fairness", extended
to any meta-metric. It is computed in three steps:

1. **Sigmoid relaxation.** A hard decision has no gradient, so a row with logit z counts as
   selected by sigmoid((z − c) / T), for a cut-off c and a temperature T.
2. **Cell totals.** Those soft decisions are summed, with weights, by subgroup and label.
3. **Score.** The totals give each subgroup's rate, with additive smoothing toward the pooled rate,
   and the meta-metric reduces the rates to one score.

These steps run on NumPy arrays and on torch tensors. torch differentiates them automatically. For
NumPy, `Penalty.cell_gradient` differentiates step 3 by finite differences, and
`Penalty.logit_gradient` adds the chain-rule terms for c and T, which both depend on the logits.

Logits and weights are shaped (row,), and arrays over cells are shaped (subgroup, label).
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, Self

import numpy as np
from array_api_compat import is_torch_array
from scipy.special import expit

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Subgroups
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.profile import Array, asarray_like, namespace, one_where
from fairsect.metrics.rates import RateMetric
from fairsect.mitigation.goal import Goal, People, denominator_labels, non_negative, soft_cutoff

Target = Literal["decisions", "probabilities"]

# Rates are rescaled to [RATE_MARGIN, 1 − RATE_MARGIN], so that their logarithms are finite.
RATE_MARGIN = 1e-4
# The sigmoid's temperature, as a multiple of the logits' scale. A lower temperature matches the
# training decisions more closely, but does no better on new rows and converges far more slowly.
DECISION_TEMPERATURE = 0.2
# The most work allowed for one finite-difference gradient: subgroups × terms in the score.
MAX_GRADIENT_TERMS = 10_000_000
# The finite-difference step, as a fraction of the cell's weight.
RELATIVE_STEP = 1e-7
# Prevents a division by zero when no row is near the cut-off.
TINY = 1e-20


@dataclass(frozen=True)
class Penalty:
    """The penalty for a fixed set of subgroups. Call it on the output of `cell_totals`.

    Attributes:
        metrics: The base metric, or the two of equalized odds.
        meta: The meta-metric, in its differentiable form and without smoothing of its own.
        subgroups: The subgroups, in the order of the cell arrays.
        reference: The index of the reference subgroup, if there is one.
        tolerance: The score up to which there is no penalty.
        target: Whether the "decisions" are scored, through a steep sigmoid, or the "probabilities".
        smoothing: The pseudo-count added to each subgroup, at the pooled rate. Smoothing toward ½,
            as `differential-fairness=c` does, would penalise even a constant classifier whenever
            the subgroups differ in size.
        share: If set, the cut-off is placed to select this share. Otherwise it is a logit of 0.
    """

    metrics: tuple[RateMetric, ...]
    meta: MetaMetric
    subgroups: Subgroups
    reference: int | None
    tolerance: float
    target: Target
    smoothing: float
    share: float | None = None

    @classmethod
    def of(
        cls,
        goal: Goal,
        subgroups: Subgroups,
        tolerance: float,
        target: Target,
        share: float | None = None,
    ) -> Self:
        """Validate the parameters, and build the penalty for this goal."""
        if target not in ("decisions", "probabilities"):
            raise FairsectError(
                f"target cannot be {target!r}.", "give 'decisions' or 'probabilities'."
            )
        meta, smoothing = goal.meta.relaxed().unsmoothed()
        tolerance = non_negative(tolerance, "tolerance")
        # A model of strength 0 may be fitted without any attribute.
        key = goal.reference_in(subgroups) if subgroups.attributes else None
        return cls(
            metrics=goal.metrics,
            meta=meta,
            subgroups=subgroups,
            reference=None if key is None else subgroups.keys.index(key),
            tolerance=tolerance,
            target=target,
            smoothing=smoothing or 1.0,
            # Probabilities do not depend on a cut-off.
            share=share if target == "decisions" else None,
        )

    def __call__(self, selected: Array, everyone: Array) -> Array:
        """Return max(0, score − tolerance).

        Args:
            selected: Each cell's selected weight, shaped (..., subgroup, label). The result has
                the shape of the leading axes.
            everyone: Each cell's total weight, shaped (subgroup, label).
        """
        xp = namespace(selected)
        confusion = xp.stack([everyone - selected, selected], axis=-1)
        scores = [self._score(metric, confusion, everyone) for metric in self.metrics]
        score = reduce(xp.maximum, scores)
        return xp.maximum(score - self.tolerance, asarray_like(0, score))

    def cell_totals(self, logits: Array, cells: Array, weights: Array) -> Array:
        """Return each cell's softly selected weight and total weight, as (2, subgroup, label).

        `cells` holds each row's flat cell index, 2 × subgroup + label.
        """
        xp, n_cells = namespace(logits), 2 * len(self.subgroups)
        scaled = self.centre_on_cutoff(logits, weights) / self.temperature(logits, weights)
        # The array API standard has neither a sigmoid nor a grouped sum.
        if xp is np:
            selected = np.bincount(cells, weights * expit(scaled), n_cells)
            totals: Array = np.stack([selected, np.bincount(cells, weights, n_cells)])
        else:
            by_row = xp.stack([weights * scaled.sigmoid(), weights])
            cells = xp.asarray(cells, device=logits.device)
            totals = by_row.new_zeros(2, n_cells).index_add(1, cells, by_row)
        return totals.reshape(2, -1, 2)

    def centre_on_cutoff(self, logits: Array, weights: Array) -> Array:
        """Return z − c, where the cut-off c softly selects `share`, or is 0 if that is not set.

        With a fixed cut-off, the cheapest way to lower the penalty is to select almost everyone or
        almost no one. A cut-off that moves with the logits rules that out.
        """
        if self.share is None:
            return logits
        temperature = self.temperature(logits, weights)
        if not is_torch_array(logits):
            return logits - soft_cutoff(logits, weights, self.share, temperature)
        cutoff = soft_cutoff(
            _to_numpy(logits), _to_numpy(weights), self.share, float(_to_numpy(temperature))
        )
        # Implicit differentiation: torch cannot see through the root finder, so one Newton step is
        # taken from the root. The step's value is 0, and its gradient is that of the cut-off.
        selected = ((logits - cutoff) / temperature).sigmoid()
        slope = (weights @ (selected * (1 - selected)) / temperature).detach()
        newton_step = weights @ (selected - selected.detach()) / (slope + TINY)
        return logits - cutoff - newton_step

    def temperature(self, logits: Array, weights: Array) -> Array:
        """Return the sigmoid's temperature T. For probabilities it is 1."""
        if self.target == "probabilities":
            return 1.0
        return DECISION_TEMPERATURE * self._logit_scale(logits, weights)

    def cell_gradient(self, selected: Floats, everyone: Floats) -> Floats:
        """Return ∂penalty/∂selected by central finite differences, shaped (subgroup, label).

        Finite differences work for any meta-metric written in NumPy, including a user's own. All
        the cells are perturbed in one batched call. An empty cell has a gradient of 0.
        """
        self.check_gradient_size()
        cells = np.flatnonzero(everyone)
        # Row i of `steps` perturbs only the i-th non-empty cell.
        steps = np.zeros((len(cells), everyone.size))
        steps[np.arange(len(cells)), cells] = RELATIVE_STEP * everyone.ravel()[cells]
        shifts = steps.reshape(-1, *everyone.shape)
        above, below = self(selected + np.stack([shifts, -shifts]), everyone)
        gradient = np.zeros(everyone.size)
        gradient[cells] = (above - below) / (2 * steps.sum(axis=1))
        return gradient.reshape(everyone.shape)

    def logit_gradient(self, partials: Floats, logits: Floats, people: People) -> Floats:
        """Return the total derivative of the penalty in each logit, by the chain rule.

        Args:
            partials: The partial derivatives g, with the cut-off and the temperature held fixed.
            logits: The logits z, already centred on the cut-off.
            people: The rows, for their weights w.
        """
        if self.target == "probabilities":
            return partials
        if self.share is not None:
            # By the implicit function theorem, ∂c/∂zᵢ is proportional to wᵢ·sᵢ·(1 − sᵢ), where s
            # is the soft decision. These derivatives sum to 1, and ∂penalty/∂c = −Σg.
            selected = expit(logits / self.temperature(logits, people.weights))
            density = people.weights * selected * (1 - selected)
            partials = partials - partials.sum() * density / (density.sum() + TINY)
        # With u the logits' scale, ∂penalty/∂log T = −g·z and
        # ∂log T/∂zᵢ = (wᵢ / Σw)·(zᵢ − mean z)·(1 − u²)² / u².
        scale, shares = self._logit_scale(logits, people.weights), people.shares
        deviations = logits - shares @ logits
        sensitivity = (1 - scale**2) ** 2 / scale**2
        gradient: Floats = partials - (partials @ logits) * shares * deviations * sensitivity
        return gradient

    def check_gradient_size(self) -> None:
        """Raise an error if there are too many subgroups for `cell_gradient`."""
        count = len(self.subgroups)
        profile = Profile(np.zeros((count, 1)), np.ones(count), self.subgroups, self.reference)
        if count * self.meta.count_terms(profile) > MAX_GRADIENT_TERMS:
            raise FairsectError(
                f"{count:,} subgroups are too many to train on {self.meta.name} without torch.",
                "use fewer, or FairMLPClassifier(hidden_layer_sizes=()), which is linear too.",
            )

    def _logit_scale(self, logits: Array, weights: Array) -> Array:
        """Return u = √(v / (1 + v)), where v is the weighted variance of the logits.

        u is near the standard deviation when that is small, and near 1 when it is large. With a
        fixed scale, a model could lower its penalty by shrinking all its logits, which changes no
        decision. With the plain standard deviation, it could do so by making a few logits huge.
        """
        xp = namespace(logits)
        # At a fixed share only the ranking matters, so even tiny logits must give sharp decisions.
        min_variance = 1e-4 if self.share is None else 1e-10
        shares = weights / one_where(xp.sum(weights) == 0, xp.sum(weights))
        variance = xp.sum(shares * (logits - xp.sum(shares * logits)) ** 2) + min_variance
        return xp.sqrt(variance / (1 + variance))

    def _score(self, metric: RateMetric, confusion: Array, everyone: Array) -> Array:
        """Return the meta-metric of one base metric's smoothed rates, or 0 if it is undefined.

        A subgroup's rate is (numerator + smoothing × pooled rate) / (denominator + smoothing).
        `confusion` is shaped (..., subgroup, label, decision).
        """
        xp = namespace(confusion)
        numerators, rest = metric.sides(confusion)
        denominators = numerators + rest
        total = xp.sum(denominators, axis=-1, keepdims=True)
        pooled = xp.sum(numerators, axis=-1, keepdims=True) / one_where(total == 0, total)
        rates = (numerators + self.smoothing * pooled) / (denominators + self.smoothing)
        rates = RATE_MARGIN + (1 - 2 * RATE_MARGIN) * rates
        sizes = xp.maximum(denominators, asarray_like(1e-6, denominators))
        profile = Profile(rates[..., None], sizes, self.subgroups, self.reference)

        # A subgroup takes part only if it has someone who could be in the denominator.
        eligible: Array = sum(everyone[:, label] for label in denominator_labels(metric))
        present = np.flatnonzero((eligible > 0).tolist())
        if len(present) < len(profile):
            profile = profile.only(present)
        if len(profile) < 2 or (self.meta.needs_reference and profile.reference is None):
            return 0 * pooled[..., 0]  # Keeps the batch shape, and torch's graph.
        return self.meta.evaluate(profile)


def logit_vector(logits: Any) -> Array:
    """Return the logits shaped (row,). A tensor stays a tensor, and anything else becomes NumPy."""
    vector: Array = logits
    if not is_torch_array(logits):
        vector = np.asarray(logits, float)
    elif not vector.is_floating_point() or vector.element_size() < 4:
        vector = vector.float()  # Half precision cannot sum more than a few hundred rows.
    if vector.ndim > 1 and vector.squeeze().ndim > 1:
        raise FairsectError(
            f"the logits are shaped {tuple(vector.shape)}.",
            "give one for each row. From two columns, take logits[:, 1] - logits[:, 0].",
        )
    return vector if vector.ndim == 1 else vector.reshape(-1)


def _to_numpy(tensor: Any) -> Any:
    return tensor.detach().cpu().double().numpy()
