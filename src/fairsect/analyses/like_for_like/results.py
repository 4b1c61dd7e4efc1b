"""The like-for-like result of an audit with controls, and what the controls do to a gap.

The dataclasses' fields are the keys of the JSON, which docs/json.md describes. A *raw* figure
ignores the controls, and an *adjusted* figure comes from the two-way fixed-effects model of
`metrics.adjusted`. "Clear" means statistically significant.

`explained_gap` compares one subgroup's gap to everyone else, before and after adjustment. The share
that the controls account for is 1 − adjusted / raw, as in the difference method of mediation
analysis. It is descriptive, and says nothing about causes.

`disagreement_of` reports the test of heterogeneity, because one pooled gap can hide gaps that
differ between the strata.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import BaseAudit
from fairsect.auditing.impact import has_intervals
from fairsect.auditing.results import Result, Score, Subgroup, plain_number
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.stratified_tests import PooledTest, heterogeneity
from fairsect.meta.box import Interval
from fairsect.metrics.adjusted import Adjusted

# How the estimate of a gap changes when it is adjusted, whether or not the change is significant.
Change = Literal["narrows", "stays", "widens", "reverses"]

# A gap "stays" if adjustment changes it by less than this fraction.
_NEGLIGIBLE_CHANGE = 0.02


class ControlEffect(Enum):
    """What the evidence shows about the controls' effect on one subgroup's gap."""

    # The raw gap is not significant, so there is nothing to account for.
    NO_RAW_GAP = auto()
    # Only the adjusted gap is significant, and it is wider than the raw gap or on the other side.
    HIDES = auto()

    # In the remaining cases, the raw gap is significant.
    # The gap stays or widens.
    ACCOUNTS_FOR_NONE = auto()
    # The gap narrows, but what remains is significant.
    ACCOUNTS_FOR_PART = auto()
    # The adjusted gap is not significant, and its interval excludes the raw gap.
    ACCOUNTS_FOR_MUCH = auto()
    # The data is consistent both with no adjusted gap and with the whole of the raw gap.
    UNSETTLED = auto()
    # The adjusted gap is significant and on the other side, as in Simpson's paradox.
    REVERSES = auto()


@dataclass(frozen=True, kw_only=True)
class AdjustedSubgroup(Subgroup):
    """A subgroup whose `value` and `interval` are adjusted. Its counts belong to `raw_value`."""

    raw_value: float | None
    raw_interval: Interval | None
    # How many of its people share a stratum with another subgroup.
    people_compared: float | None


@dataclass(frozen=True, kw_only=True)
class AdjustedScore(Score):
    """A score of the adjusted rates. `raw_value` is the score of the same subgroups' raw rates."""

    raw_value: float | None


@dataclass(frozen=True)
class ExplainedGap:
    """One subgroup's rate minus everyone else's, before and after adjusting for the controls.

    Attributes:
        raw_is_clear: Whether the raw gap is significant, corrected for the number of subgroups.
        adjusted_is_clear: The same for the adjusted gap.
        interval: The interval of the adjusted gap.
        share: The share of the raw gap that the controls account for. It is None unless the raw
            gap is significant, and narrows or stays.
    """

    key: NamedKey
    raw: float
    raw_is_clear: bool
    adjusted: float
    adjusted_is_clear: bool
    interval: Interval | None
    change: Change
    share: float | None

    @property
    def effect(self) -> ControlEffect:
        """The conclusion about the controls. Every sentence on the gap follows from this."""
        if not self.raw_is_clear:
            is_hidden = self.adjusted_is_clear and self.change in ("widens", "reverses")
            return ControlEffect.HIDES if is_hidden else ControlEffect.NO_RAW_GAP
        if self.change in ("stays", "widens"):
            return ControlEffect.ACCOUNTS_FOR_NONE
        if self.adjusted_is_clear:
            is_reversed = self.change == "reverses"
            return ControlEffect.REVERSES if is_reversed else ControlEffect.ACCOUNTS_FOR_PART
        if self.interval is None or self.interval[0] <= self.raw <= self.interval[1]:
            return ControlEffect.UNSETTLED
        return ControlEffect.ACCOUNTS_FOR_MUCH


@dataclass(frozen=True)
class StratumGap:
    """A subgroup's rate minus everyone else's, within one stratum.

    Attributes:
        gap: The observed gap.
        expected: The gap that the pooled fit predicts for this stratum.
        people: The subgroup's size in this stratum.
        others: The size of the rest of the stratum.
    """

    stratum: NamedKey
    key: NamedKey
    gap: float
    expected: float
    people: float
    others: float


@dataclass(frozen=True)
class StrataDisagreement:
    """The test of heterogeneity, whose null hypothesis is that all strata have the same gaps.

    `strata` lists the gaps that are significantly out of line with the pooled fit.
    """

    p_value: float
    clear: bool
    strata: tuple[StratumGap, ...]


@dataclass(frozen=True, kw_only=True)
class PooledResult(Result):
    """One model under one base metric, over all the strata. Its `stratum` is empty.

    Attributes:
        undefined: Why no subgroup has an adjusted rate, or None if some have.
        strata: The number of strata.
        strata_compared: The number of strata that contain at least two included subgroups.
        test: The test behind `p_value`, such as Cochran–Mantel–Haenszel.
        explained: How much of one subgroup's gap the controls account for.
        disagreement: The test of whether the gaps differ between strata, if that can be tested.
        clipped: Whether the linear fit put some rate outside its possible range. Such a rate is
            shown at the nearest end of the range.
    """

    subgroups: tuple[AdjustedSubgroup, ...]
    scores: tuple[AdjustedScore, ...]
    undefined: str | None
    strata: int
    strata_compared: int
    test: PooledTest | None
    explained: ExplainedGap | None
    disagreement: StrataDisagreement | None
    clipped: bool

    @property
    def is_pooled(self) -> bool:
        return True


class PooledAudit(BaseAudit):
    """An audit with its like-for-like results, which are None without controls."""

    pooled: tuple[PooledResult, ...] | None

    @property
    def every_result(self) -> tuple[Result, ...]:
        """The pooled results, and then those of the single strata unless they are withheld."""
        if self.withheld and self.withheld.pooled_only:
            return self.results  # The pooled results have replaced those of the strata.
        return (*(self.pooled or ()), *self.results)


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
    if has_intervals(evidence):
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
