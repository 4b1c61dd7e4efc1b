"""What the controls do to a gap: how much of it they account for, and where it is different."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.pooled_results import (
    Change,
    ExplainedGap,
    PooledResult,
    StrataDisagreement,
    StratumGap,
)
from fairsect.auditing.results import plain_number
from fairsect.inference.across_strata.heterogeneity import heterogeneity
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.adjusted_noise import AdjustedNoise
from fairsect.metrics.adjusted import Adjusted

Flags = NDArray[np.bool_]

# A gap that moves by less than this part of itself stays as it is.
_UNMOVED = 0.02


def explained_gap(
    result: PooledResult, evidence: Evidence, raw: Evidence | None, alpha: float
) -> ExplainedGap | None:
    """For the subgroup in the headline or, if none is, the one whose raw gap affects most people.

    `alpha` is this result's share of the chance of a false finding.
    """
    noise = evidence.sampling
    assert isinstance(noise, AdjustedNoise)
    if len(noise.rates.included) < 2:
        return None
    rates, fit = noise.rates, noise.rates.fit
    keys = [rates.named(place) for place in range(len(rates.included))]
    is_clear_raw = _clear_raw_gaps(raw, keys, alpha)
    place = _place_to_explain(result, rates, keys, is_clear_raw)
    if place is None:
        return None
    rest = float(np.delete(fit.shares, place).sum())
    before = float(rates.raw_values[rates.included[place]] - fit.overall) / rest
    before = 0.0 if abs(before) < 1e-12 * np.abs(fit.values).max() else before
    after = float(fit.effects[place]) / rest
    is_clear = bool(is_clear_raw[place] and before)
    interval = None
    if evidence.method != "none" and not noise.unavailable_reason:
        margin = float(noise.effect_margins(evidence.alpha)[place]) / rest
        interval = after - margin, after + margin
    left = after / before if before else math.inf
    change: Change = "reverses" if left < 0 else "widens" if left > 1 else "narrows"
    change = "stays" if abs(left - 1) < _UNMOVED else change
    return ExplainedGap(
        keys[place],
        raw=before,
        raw_is_clear=is_clear,
        adjusted=after,
        adjusted_is_clear=result.conclusion == "gap"
        and bool(evidence.standouts().significant[place]),
        interval=interval,
        change=change,
        share=max(1 - left, 0) if is_clear and change in ("narrows", "stays") else None,
    )


def _clear_raw_gaps(raw: Evidence | None, keys: Sequence[NamedKey], alpha: float) -> Flags:
    """Whether each of these subgroups clearly differs from everyone else, with no controls."""
    if raw is None or raw.sampling.unavailable_reason or len(raw.rates.included) < 2:
        return np.zeros(len(keys), bool)
    places = np.flatnonzero(raw.standouts(alpha).significant).tolist()
    clear = {tuple(raw.rates.named(place).values()) for place in places}
    return np.array([tuple(key.values()) in clear for key in keys])


def _place_to_explain(
    result: PooledResult, rates: Adjusted, keys: list[NamedKey], is_clear_raw: Flags
) -> int | None:
    if result.most_affected and result.most_affected.clear:
        return keys.index(result.most_affected.key)
    people = rates.people[rates.included]
    if headlined := [keys.index(finding.key) for finding in result.findings if finding.clear]:
        return max(headlined, key=lambda place: people[place] * abs(rates.fit.effects[place]))
    if result.other_end and result.other_end.clear:
        return keys.index(result.other_end.key)
    excess = (rates.raw_values[rates.included] - rates.fit.overall) * people
    # Where neither side is worse, the lower one stands for both.
    excess = excess if result.worse == "higher" else -excess
    # One person's outcome says nothing of a subgroup.
    if len(clear := np.flatnonzero(is_clear_raw & (people > 1))):
        return int(clear[excess[clear].argmax()])
    if result.findings:
        return keys.index(result.findings[0].key)
    return int(excess.argmax()) if excess.max() > 1e-9 else None


def disagreement_of(noise: AdjustedNoise, alpha: float) -> StrataDisagreement | None:
    if (found := heterogeneity(noise.cells, alpha)) is None:
        return None
    rates, fit = noise.rates, noise.rates.fit
    people = rates.fitted_cells(lambda each: each.people)

    def gap(row: int, place: int) -> StratumGap:
        rest, own = np.delete(fit.mix[row], place).sum(), people[row, place]
        return StratumGap(
            stratum=rates.strata[rates.fitted_strata[row]].stratum,
            key=rates.named(place),
            gap=float((fit.values[row, place] - fit.stratum_means[row]) / rest),
            expected=float((fit.fitted[row, place] - fit.stratum_means[row]) / rest),
            people=plain_number(own),
            others=plain_number(round(people[row].sum() - own, 6)),
        )

    strata = tuple(gap(*cell) for cell in found.outliers)
    return StrataDisagreement(found.p_value, found.p_value <= alpha, strata)
