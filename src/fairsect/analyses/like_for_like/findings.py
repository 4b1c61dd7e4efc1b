"""Work out what the controls do to a gap: how much they account for, and whether strata differ.

`explained_gap` compares one subgroup's gap to everyone else, before and after adjustment. The share
that the controls account for is 1 − adjusted / raw, as in the difference method of mediation
analysis. It is descriptive, and says nothing about causes.

`disagreement_of` reports the test of heterogeneity, because one pooled gap can hide gaps that
differ between the strata.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.like_for_like.results import (
    Change,
    ExplainedGap,
    PooledResult,
    StrataDisagreement,
    StratumGap,
)
from fairsect.auditing.results import plain_number
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.stratified_tests import heterogeneity
from fairsect.metrics.adjusted import Adjusted

# A gap "stays" if adjustment changes it by less than this fraction.
_NEGLIGIBLE_CHANGE = 0.02


def explained_gap(
    result: PooledResult, evidence: Evidence, raw: Evidence | None, alpha: float
) -> ExplainedGap | None:
    """Return the raw and the adjusted gap of the subgroup that matters most, if there is one.

    A subgroup with a share s of the weight, and a difference d from the overall rate, differs from
    everyone else by d / (1 − s). For the adjusted gap, d is the subgroup's fitted effect.

    Args:
        result: The pooled result, with its conclusion.
        evidence: The evidence on the adjusted rates.
        raw: The evidence on the same subgroups without the controls, if it can be had.
        alpha: The family-wise error rate for the tests of the raw gaps.
    """
    model = evidence.sampling
    assert isinstance(model, AdjustedRatesModel)
    rates = model.rates
    if len(rates.included) < 2:
        return None
    keys = [rates.named(index) for index in range(len(rates.included))]
    has_clear_raw_gap = _significant_raw_gaps(raw, keys, alpha)
    index = _subgroup_to_explain(result, rates, keys, has_clear_raw_gap)
    if index is None:
        return None

    fit = rates.fit
    share_of_others = float(np.delete(fit.shares, index).sum())
    raw_gap = float(rates.raw_values[rates.included[index]] - fit.overall) / share_of_others
    if abs(raw_gap) < 1e-12 * np.abs(fit.values).max():  # This is only rounding error.
        raw_gap = 0.0
    adjusted_gap = float(fit.effects[index]) / share_of_others
    interval = None
    if evidence.method != "none" and not model.unavailable_reason:
        margin = float(model.effect_margins(evidence.alpha)[index]) / share_of_others
        interval = adjusted_gap - margin, adjusted_gap + margin

    raw_is_clear = bool(has_clear_raw_gap[index] and raw_gap)
    adjusted_is_clear = result.conclusion == "gap" and evidence.subgroup_tests().significant[index]
    remaining = adjusted_gap / raw_gap if raw_gap else math.inf
    change = _change(remaining)
    return ExplainedGap(
        keys[index],
        raw=raw_gap,
        raw_is_clear=raw_is_clear,
        adjusted=adjusted_gap,
        adjusted_is_clear=bool(adjusted_is_clear),
        interval=interval,
        change=change,
        share=max(1 - remaining, 0) if raw_is_clear and change in ("narrows", "stays") else None,
    )


def _change(remaining: float) -> Change:
    """Classify the ratio of the adjusted gap to the raw gap."""
    if abs(remaining - 1) < _NEGLIGIBLE_CHANGE:
        return "stays"
    if remaining < 0:
        return "reverses"
    return "widens" if remaining > 1 else "narrows"


def _significant_raw_gaps(
    raw: Evidence | None, keys: Sequence[NamedKey], alpha: float
) -> NDArray[np.bool_]:
    """Return whether each key's subgroup differs significantly from the rest, without controls."""
    if raw is None or raw.sampling.unavailable_reason or len(raw.rates.included) < 2:
        return np.zeros(len(keys), bool)
    significant = np.flatnonzero(raw.subgroup_tests(alpha).significant).tolist()
    significant_keys = {tuple(raw.rates.named(index).values()) for index in significant}
    return np.array([tuple(key.values()) in significant_keys for key in keys])


def _subgroup_to_explain(
    result: PooledResult,
    rates: Adjusted,
    keys: list[NamedKey],
    has_clear_raw_gap: NDArray[np.bool_],
) -> int | None:
    """Choose the included subgroup whose gap is explained, and return its position in `keys`.

    The first choice is the subgroup that the headline names for a significant adjusted gap. The
    second is the subgroup whose significant raw gap affects the most people. Failing those, it is
    the strongest finding, or the subgroup with the largest raw excess.
    """
    people = rates.people[rates.included]
    if result.most_affected and result.most_affected.clear:
        return keys.index(result.most_affected.key)
    clear_findings = [keys.index(finding.key) for finding in result.findings if finding.clear]
    if clear_findings:
        return max(clear_findings, key=lambda index: people[index] * abs(rates.fit.effects[index]))
    if result.other_end and result.other_end.clear:
        return keys.index(result.other_end.key)

    raw_excess = (rates.raw_values[rates.included] - rates.fit.overall) * people
    if result.worse != "higher":  # If neither side is worse, the lower side is used.
        raw_excess = -raw_excess
    # One person's outcome says nothing about a subgroup.
    candidates = np.flatnonzero(has_clear_raw_gap & (people > 1))
    if len(candidates):
        return int(candidates[raw_excess[candidates].argmax()])
    if result.findings:
        return keys.index(result.findings[0].key)
    return int(raw_excess.argmax()) if raw_excess.max() > 1e-9 else None


def disagreement_of(model: AdjustedRatesModel, alpha: float) -> StrataDisagreement | None:
    """Test whether the gaps differ between strata, or return None if the strata are too small.

    The test combines Cochran's Q with the largest standardised residual. Each outlying cell is
    reported as that subgroup's gap to the rest of its stratum.
    """
    test = heterogeneity(model.cells, alpha)
    if test is None:
        return None
    rates, fit = model.rates, model.rates.fit
    people = rates.fitted_cells(lambda stratum: stratum.people)  # Shaped (stratum, subgroup).
    outliers = []
    for stratum, subgroup in test.outliers:
        share_of_others = np.delete(fit.mix[stratum], subgroup).sum()
        mean, size = fit.stratum_means[stratum], people[stratum, subgroup]
        outlier = StratumGap(
            stratum=rates.strata[rates.fitted_strata[stratum]].stratum,
            key=rates.named(subgroup),
            gap=float((fit.values[stratum, subgroup] - mean) / share_of_others),
            expected=float((fit.fitted[stratum, subgroup] - mean) / share_of_others),
            people=plain_number(size),
            others=plain_number(round(people[stratum].sum() - size, 6)),
        )
        outliers.append(outlier)
    return StrataDisagreement(test.p_value, test.p_value <= alpha, tuple(outliers))
