"""The 80% rule: every subgroup's impact ratio is at least a limit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import Field, field_validator

from fairsect._core.errors import FairsectError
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
from fairsect.auditing.impact import ImpactRatios, ratios_of
from fairsect.auditing.results import plain_number
from fairsect.inference.estimate import Estimate
from fairsect.inference.evidence import Evidence
from fairsect.inference.sample_size import growth_needed
from fairsect.inference.verdict import Verdict, beside, judge, verdict_of
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.metric import Metric


class ImpactFloor(Rule):
    limit_key = "impact_at_least"
    instead_of_pooling = (
        'for ratios of the adjusted rates, use meta = "max:one-vs-all:ratio" with at_most = 0.2. '
        "That ignores adverse, so make the good outcome the positive one."
    )

    impact_at_least: float = Field(
        gt=0,
        le=1,
        description="give the lowest impact ratio that is acceptable, as in impact_at_least = 0.8.",
    )

    @field_validator("metric")
    @classmethod
    def _has_impact_ratios(cls, metric: str) -> str:
        if not all(each.has_impact_ratios for each in read_metrics(metric)):
            raise FairsectError(
                f"impact_at_least is for the selection rate, and the metric is {metric}.",
                'for the ratios of another, use meta = "max:one-vs-all:ratio" with at_most = 0.2.',
            )
        return metric

    @property
    def uses_reference(self) -> bool:
        return True

    @property
    def directed_metrics(self) -> tuple[Metric, ...]:
        return self.metrics

    @property
    def statement(self) -> str:
        return f"every subgroup's impact ratio is at least {self.impact_at_least:g}"

    def cases(self, audited: Audited) -> Iterator[Case]:
        for entry in audited.entries:
            yield with_reason(self._case(entry, audited))

    def _ratios(self, evidence: Evidence, audited: Audited) -> ImpactRatios | str:
        # Its upper ends spend the whole of α, so every further chance to fail takes its share.
        strict = audited.settings.alpha / audited.chances
        return ratios_of(evidence, adverse=audited.settings.harms, breach_alpha=strict)

    def _case(self, entry: Evaluation, audited: Audited) -> Case:
        rates, limit, on_estimate = entry.rates, self.impact_at_least, self.judge == "estimate"
        evidence = audited.evidence(rates, on_estimate=on_estimate)
        ratios, idle = self._ratios(evidence, audited), audited.decides_nothing(entry)
        case = Case(
            *rates.scope_fields,
            value=None,
            interval=None,
            verdict="inconclusive",
            left_out=lost_by(entry),
            decides_nothing=bool(idle),
        )
        if isinstance(ratios, str):
            grounds = idle or f"there are no impact ratios, because {ratios}"
            cure = remedy(rates, idle, bool(case.left_out))
            return replace(case, grounds=grounds, obstacle=grounds, remedy=cure)

        value, worst_case = float(ratios.values.min()), ratios.lowest_possible
        ends = float(ratios.seen_lows.min()), float(ratios.highs.min())
        unbounded = evidence.sampling.unavailable_reason
        interval = None if on_estimate or unbounded else ends
        lowest = Estimate("", "", value, None, interval, interval_note=unbounded)
        empty = untested(rates)
        lost = verdict_of(limit, worst_case, np.inf, at_least=True) != "pass"
        lowered = f"the rows left out could lower it to {beside(worst_case, limit)}"
        judged = judge(
            limit,
            lowest,
            at_least=True,
            what="lowest impact ratio",
            on_estimate=on_estimate,
            decides_nothing=idle,
            doubt=empty or (lowered if lost else None),
        )
        bounds = ratios.lows, ratios.highs
        own = [verdict_of(limit, *each, at_least=True) for each in zip(*bounds, strict=True)]
        subgroups, share_cleared = split_among(
            rates,
            own,
            ratios.values,
            None if interval is None else bounds,
            whole=judged.verdict,
            can_pass=not (idle or empty),
        )
        people = rates.people[rates.included]
        failing = (
            Failing(rates.named(place), float(ratios.values[place]), plain_number(people[place]))
            for place in np.argsort(ratios.highs, kind="stable")
            if judged.verdict == "fail" and own[place] == "fail"
        )
        is_open = judged.verdict == "inconclusive"
        too_wide = is_open and not idle and interval is not None and ends[0] < limit
        growth = None
        if too_wide and not (empty or audited.is_trial):
            margin = ends[0] - worst_case

            def verdict_on(grown: Evidence) -> Verdict:
                then = self._ratios(grown, audited)
                if isinstance(then, str):
                    return "inconclusive"
                low, high = then.lows.min() - margin, then.highs.min()
                return verdict_of(limit, low, high, at_least=True)

            growth = growth_needed(evidence, verdict_on)
        # Where the interval is too wide as well, they matter only if they would outlast it.
        lasting = value - (ends[0] - worst_case) < limit <= value
        for_want_of_values = bool(case.left_out) and not empty and (lasting if too_wide else lost)
        return replace(
            case,
            value=value,
            interval=lowest.interval,
            verdict=judged.verdict,
            failing=tuple(failing),
            worst_case=worst_case if case.left_out else None,
            subgroups=subgroups,
            share_cleared=share_cleared,
            rows_needed=audited.further_rows(growth),
            grounds=judged.reason
            + audited.allowance(
                audited.chances > 1 and value < limit and not (idle or on_estimate)
            ),
            absent=absent_from(rates),
            obstacle=judged.obstacle,
            too_wide=too_wide,
            remedy=remedy(rates, idle, for_want_of_values) if is_open else None,
        )
