"""The rule that each subgroup's own value lies within a range."""

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect._core.text import counted
from fairsect.analyses.gate.results import Case, Failing, with_reason
from fairsect.analyses.gate.rules.base import (
    Audited,
    Rule,
    absent_from,
    lost_by,
    remedy,
    split_among,
    untested,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import plain_number
from fairsect.inference.counts import Ends
from fairsect.inference.evidence import Evidence
from fairsect.inference.failures import fail_alpha
from fairsect.inference.missing_data import (
    MAX_MISSING_SHARE,
    subgroups_with_missing_rows,
    too_many_missing,
)
from fairsect.inference.sample_size import growth_needed
from fairsect.inference.subgroup_bounds import value_intervals, worst_case_value_intervals
from fairsect.inference.verdict import Verdict, verdict_within, worst
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.calibration import ObservedOverExpected
from fairsect.metrics.disaggregated import Disaggregated


def _read_range(given: Any) -> list[float]:
    """Two numbers that rise. Anything else is a `ValueError`."""
    ends = given if isinstance(given, list | tuple) else ()
    low, high = map(_read_end, ends)
    if not low < high:
        raise ValueError("the ends do not rise")
    return [low, high]


def _read_end(end: object) -> float:
    # Strict JSON has no infinite numbers, so a stored check holds them as text.
    if isinstance(end, bool) or not (isinstance(end, Real) or end in ("inf", "-inf")):
        raise ValueError("an end is not a number")
    return float(str(end))


class ValueRange(Rule):
    limit_key = "each_between"

    each_between: Annotated[list[float], BeforeValidator(_read_range)] = Field(
        description="give the lowest and the highest value that a subgroup may have, as in "
        "each_between = [0.8, 1.25]. Either may be inf."
    )

    @property
    def statement(self) -> str:
        return f"every subgroup's {self.metric} is {self._range}"

    @property
    def _range(self) -> str:
        low, high = self.each_between
        if math.isinf(low) == math.isinf(high):
            return f"from {low:g} to {high:g}"
        return f"at least {low:g}" if math.isinf(high) else f"at most {high:g}"

    def cases(self, audited: Audited) -> Iterator[Case]:
        for entry in audited.entries:
            if not entry.rates.all_classes:
                yield with_reason(self._case(entry, audited))

    def _case(self, entry: Evaluation, audited: Audited) -> Case:
        rates, on_estimate = _as_judged(entry.rates), self.judge == "estimate"
        evidence = audited.evidence(rates, on_estimate=on_estimate)
        # A model that treats everyone alike can break a floor, so it may fail, but cannot pass.
        idle = audited.decides_nothing(entry)
        case = Case(
            *rates.scope_fields,
            value=None,
            interval=None,
            verdict="inconclusive",
            left_out=lost_by(entry),
            decides_nothing=bool(idle),
        )
        if obstacle := _why_not_judged(evidence):
            cure = remedy(rates, idle, bool(case.left_out) and not len(rates.included))
            return replace(case, grounds=obstacle, obstacle=obstacle, remedy=cure)

        values, people = rates.profile.rates, rates.people[rates.included]
        verdicts, ends = self._verdicts(evidence, audited)
        seen, possible = worst(verdicts), worst_case_value_intervals(evidence)
        empty = idle or untested(rates) or self._why_empty(rates)
        missing = self._why_missing_rows_matter(evidence, possible, too_wide=seen != "pass")
        verdict: Verdict = "inconclusive" if seen == "pass" and (empty or missing) else seen

        # The surest to fail comes first or, if none fails, the least sure to pass.
        outside = self._outside(ends[1], ends[0]) if seen == "fail" else self._outside(*ends)
        order = np.argsort(-outside, kind="stable")
        subgroups, share_cleared = split_among(
            rates,
            self._allowing_for(possible, verdicts),
            values,
            None if on_estimate else ends,
            whole=verdict,
            can_pass=not (empty or _lost_too_many_to_bound(rates, possible)),
        )
        case = replace(
            case,
            value=float(values[order[0]]),
            interval=subgroups[order[0]].interval,
            verdict=verdict,
            failing=tuple(
                Failing(rates.named(place), float(values[place]), plain_number(people[place]))
                for place in order
                if verdicts[place] == "fail"
            ),
            worst_case=self._furthest(*possible) if case.left_out and possible else None,
            subgroups=subgroups,
            share_cleared=share_cleared,
            grounds=self._grounds(verdicts, empty or missing),
            absent=absent_from(rates),
        )
        if verdict != "inconclusive":
            return case
        growth = None
        if not (empty or missing or audited.is_trial):
            growth = growth_needed(evidence, lambda grown: worst(self._verdicts(grown, audited)[0]))
        return replace(
            case,
            rows_needed=audited.further_rows(growth),
            too_wide=seen == "inconclusive",
            obstacle=empty or missing,
            remedy=remedy(rates, idle, bool(missing) and not empty),
        )

    def _verdicts(self, evidence: Evidence, audited: Audited) -> tuple[list[Verdict], Ends]:
        """Each subgroup's verdict on the rows that were seen, and the interval behind it.

        A pass must hold for every subgroup, so it needs no correction. The end that would decide
        a fail is Bonferroni-corrected for the subgroups and the cases.
        """
        floor, ceiling = self.each_between
        lows, highs = value_intervals(evidence, evidence.alpha)
        strict = fail_alpha(evidence.alpha, audited.chances * len(lows))
        strict_lows, strict_highs = value_intervals(evidence, strict)
        lows = np.where(lows > ceiling, strict_lows, lows)
        highs = np.where(highs < floor, strict_highs, highs)
        return list(map(self._verdict, lows, highs)), (lows, highs)

    def _verdict(self, low: float, high: float) -> Verdict:
        floor, ceiling = self.each_between
        return verdict_within(floor, ceiling, low, high)

    def _allowing_for(self, possible: Ends | None, verdicts: list[Verdict]) -> list[Verdict]:
        """A subgroup is not cleared if its left-out rows could take it outside the range."""
        if possible is None:
            return verdicts
        at_worst = map(self._verdict, *possible)
        return [
            "inconclusive" if seen == "pass" and worst_case != "pass" else seen
            for seen, worst_case in zip(verdicts, at_worst, strict=True)
        ]

    def _outside(self, lows: Floats, highs: Floats) -> Floats:
        """How far `lows` are under the floor, or `highs` over the ceiling. Negative within."""
        floor, ceiling = self.each_between
        with np.errstate(invalid="ignore"):  # An infinite end at an infinite limit is no distance.
            return np.fmax(floor - lows, highs - ceiling)

    def _furthest(self, lows: Floats, highs: Floats) -> float:
        ends = np.concatenate([lows, highs])
        return float(ends[np.nan_to_num(self._outside(ends, ends), nan=-np.inf).argmax()])

    def _why_empty(self, rates: Disaggregated) -> str | None:
        """Why being within the range shows nothing."""
        floor, ceiling = self.each_between
        lowest, highest = rates.metric.span
        if floor <= lowest and highest <= ceiling:
            return f"every possible value is {self._range}, so that range tests nothing"
        if unbounded := sum(map(Why.NOT_FINITE.explains, rates.excluded)):
            return f"there is no finite value for {counted(unbounded, 'subgroup')}"
        return None

    def _why_missing_rows_matter(
        self, evidence: Evidence, possible: Ends | None, *, too_wide: bool
    ) -> str | None:
        """Where the intervals are `too_wide` too, only if more rows would not outweigh them."""
        rates = evidence.rates
        losing = subgroups_with_missing_rows(rates)
        if unseen := len(np.setdiff1d(losing, rates.included)):
            return f"the rows left out leave {counted(unseen, 'subgroup')} with no value to judge"
        if _lost_too_many_to_bound(rates, possible):
            return f"a subgroup lost more than {MAX_MISSING_SHARE:.0%} of its people"
        if possible is None or not len(losing):
            return None
        ends = np.array(value_intervals(evidence, evidence.alpha))
        shifts = np.array(possible) - ends
        if too_wide:
            ends = np.array([rates.profile.rates] * 2)
        seen = list(map(self._verdict, *ends))
        if seen == self._allowing_for((ends[0] + shifts[0], ends[1] + shifts[1]), seen):
            return None
        return "the rows left out could take a subgroup outside the range"

    def _grounds(self, verdicts: list[Verdict], doubt: str | None) -> str:
        on_estimate = self.judge == "estimate"
        figure = "point estimate" if on_estimate else "interval"
        allowed = f"what is allowed ({self._range})"
        if failed := verdicts.count("fail"):
            return f"for {counted(failed, 'subgroup')}, the {figure} lies outside {allowed}"
        if undecided := verdicts.count("inconclusive"):
            return f"for {counted(undecided, 'subgroup')}, the interval is only partly in {allowed}"
        within = f"each subgroup's {figure} lies within {allowed}"
        return f"{within}, but {doubt}" if doubt else within


def _lost_too_many_to_bound(rates: Disaggregated, possible: Ends | None) -> bool:
    is_bounded = rates.metric.is_rate and possible is not None
    return not is_bounded and too_many_missing(rates)


def _as_judged(rates: Disaggregated) -> Disaggregated:
    if not isinstance(rates, Adjusted):
        return rates
    # What the scores expect already allows for each person's stratum.
    if isinstance(rates.metric, ObservedOverExpected) and rates.raw:
        return rates.raw
    return rates.within_span


def _why_not_judged(evidence: Evidence) -> str | None:
    if not len(evidence.rates.included):
        causes = " or ".join(dict.fromkeys(filter(None, evidence.rates.excluded)))
        return f"no subgroup has a value to judge: they have {causes}"
    if evidence.method != "none" and (why := evidence.sampling.unavailable_reason):
        return f"the values have no intervals, because {why}"
    return None
