"""The rule that a score is at most a limit."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer

from fairsect.analyses.gate.results import Case, Failing, with_reason
from fairsect.analyses.gate.rules.base import (
    Audited,
    Rule,
    absent_from,
    beyond_reach,
    lost_by,
    needs_missing_values,
    overturned,
    remedy,
    split_among,
    untested,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import Score, plain_number
from fairsect.inference.estimate import Estimate
from fairsect.inference.evidence import Evidence
from fairsect.inference.failures import corrected_lower_bound, failing_subgroups
from fairsect.inference.missing_data import worst_case_score
from fairsect.inference.sample_size import growth_needed
from fairsect.inference.subgroup_bounds import SubgroupScores, subgroup_scores
from fairsect.inference.verdict import Verdict, exceeds, judge, verdict_of
from fairsect.meta import MetaMetric, meta_metric

S = TypeVar("S", bound=Estimate)


class ScoreLimit(Rule):
    limit_key = "at_most"

    meta: Annotated[MetaMetric, BeforeValidator(meta_metric), PlainSerializer(str)] = Field(
        description='no meta-metric is the default. Name one, as in meta = "max:one-vs-mean".'
    )
    at_most: float = Field(
        ge=0,
        allow_inf_nan=False,
        description="give the largest score that is acceptable, as in at_most = 0.1.",
    )

    @property
    def metas(self) -> tuple[MetaMetric, ...]:
        return (self.meta,)

    @property
    def statement(self) -> str:
        return f"{self.meta.name} of {self.metric} is at most {self.at_most:g}"

    def cases(self, audited: Audited) -> Iterator[Case]:
        for entry in audited.entries:
            for score in entry.result.scores:
                if score.meta == self.meta.name:
                    yield self._case(entry, score, audited)

    def _case(self, entry: Evaluation, score: Score, audited: Audited) -> Case:
        rates, on_estimate = entry.rates, self.judge == "estimate"
        evidence = audited.evidence(rates, on_estimate=on_estimate)
        gaps = self._own_gaps(evidence, audited) if score.value is not None else None
        usual, score = score, self._allowing_for_cases(score, evidence, audited)
        is_stricter = score.interval != usual.interval
        score = self._with_surest_gap(score, gaps)
        left_out, idle = lost_by(entry), audited.decides_nothing(entry)
        is_judged = score.value is not None and bool(on_estimate or score.interval)
        worst_case = doubt = None
        if left_out and is_judged and score.value is not None:
            upper_end = None if on_estimate or not score.interval else score.interval[1]
            worst_case = worst_case_score(rates, self.meta, score.value, upper_end, evidence.alpha)
            doubt = overturned(self.at_most, worst_case, rates)
        empty = None
        if score.value is not None:
            empty = untested(rates) or beyond_reach(self.at_most, rates, self.meta)
        judged = judge(
            self.at_most, score, on_estimate=on_estimate, decides_nothing=idle, doubt=doubt or empty
        )
        case = Case(
            *rates.scope_fields,
            value=score.value,
            interval=score.interval,
            verdict=judged.verdict,
            left_out=left_out,
            worst_case=worst_case,
            decides_nothing=bool(idle),
            grounds=judged.reason + audited.allowance(is_stricter and not idle),
            absent=() if score.value is None else absent_from(rates),
            obstacle=judged.obstacle,
        )
        # Left-out rows without a bound could do anything.
        can_pass = not (idle or empty or (doubt and worst_case is None))
        if is_judged and gaps:
            case = self._split(case, evidence, gaps, can_pass)
        if case.verdict == "fail":
            case = self._blamed(case, evidence)
        elif case.verdict == "inconclusive" and not audited.is_trial:
            case = self._with_cures(
                case, evidence, audited, can_pass, idle, None if empty else doubt
            )
        return with_reason(case)

    def _allowing_for_cases(self, score: S, evidence: Evidence, audited: Audited) -> S:
        """With the lower end that decides a fail."""
        if self.judge == "estimate" or not (score.value and score.interval):
            return score
        low, high = score.interval
        if exceeds(low, self.at_most):
            low = corrected_lower_bound(evidence, self.meta, score.value, low, audited.fail_alpha)
        return replace(score, interval=(low, high))

    def _own_gaps(self, evidence: Evidence, audited: Audited) -> SubgroupScores | None:
        if evidence.method != "none" and evidence.sampling.unavailable_reason:
            return None
        return subgroup_scores(evidence, self.meta, evidence.alpha / audited.chances)

    def _with_surest_gap(self, score: S, gaps: SubgroupScores | None) -> S:
        """The largest gap is at least any one subgroup's, so one that fails by itself fails it.

        The score's own lower end can be far lower, since it allows for every tiny subgroup's noise.
        """
        if self.judge == "estimate" or gaps is None or score.interval is None:
            return score
        (low, high), surest = score.interval, float(gaps.lows.max())
        if not exceeds(surest, self.at_most):
            return score
        return replace(score, interval=(min(max(low, surest), high), high))

    def _split(self, case: Case, evidence: Evidence, gaps: SubgroupScores, can_pass: bool) -> Case:
        # What bounds the largest gap bounds each, and must not be contradicted.
        low, high = case.interval or (math.inf, math.inf)
        lows = gaps.lows if case.verdict == "fail" else np.minimum(gaps.lows, low)
        highs = np.minimum(gaps.highs, case.worst_case or high)
        subgroups, share = split_among(
            evidence.rates,
            [verdict_of(self.at_most, *ends) for ends in zip(lows, highs, strict=True)],
            gaps.values,
            None if self.judge == "estimate" else (lows, highs),
            whole=case.verdict,
            can_pass=can_pass,
        )
        return replace(case, subgroups=subgroups, share_cleared=share)

    def _blamed(self, case: Case, evidence: Evidence) -> Case:
        rates, on_estimate = evidence.rates, self.judge == "estimate"
        own = case.subgroups or ()
        surest = sorted(
            (place for place, each in enumerate(own) if each.verdict == "fail"),
            key=lambda place: -(own[place].interval or (own[place].value or 0,))[0],
        )
        places = surest or failing_subgroups(
            evidence, self.meta, self.at_most, on_estimate=on_estimate
        )
        if not places:
            together = "the subgroups show this together, and none can be singled out"
            return replace(case, grounds=f"{case.grounds}; {together}")
        failing = (
            Failing(
                rates.named(place),
                None if rates.all_classes else float(rates.profile.rates[place]),
                plain_number(rates.people[rates.included[place]]),
            )
            for place in places
        )
        return replace(case, failing=tuple(failing))

    def _with_cures(
        self,
        case: Case,
        evidence: Evidence,
        audited: Audited,
        can_pass: bool,
        idle: str | None,
        doubt: str | None,
    ) -> Case:
        low, high = case.interval or (0, 0)
        is_open = self.judge == "interval" and not case.decides_nothing
        too_wide = is_open and low <= self.at_most < high
        # More rows lose the same share, so the left-out ones keep their sway.
        sway = case.worst_case - high if case.worst_case and math.isfinite(high) else 0

        def verdict_on(grown: Evidence) -> Verdict:
            value = grown.rates.score(self.meta)[0]
            interval = value is not None and grown.score_bounds(self.meta, value).interval
            then = Estimate("", "", value, None, interval or None)
            then = self._allowing_for_cases(then, grown, audited)
            if then.interval and then.value and exceeds(then.value, self.at_most):
                then = self._with_surest_gap(then, self._own_gaps(grown, audited))
            ends = then.interval or (0, math.inf)
            verdict = verdict_of(self.at_most, ends[0], ends[1] + sway)
            return verdict if can_pass or verdict == "fail" else "inconclusive"

        growth = growth_needed(evidence, verdict_on) if too_wide else None
        bounded_sway = None if case.worst_case is None else sway
        for_want_of_values = (case.value is None and bool(case.left_out)) or needs_missing_values(
            self.at_most, case.value, bounded_sway, doubt, too_wide=too_wide
        )
        return replace(
            case,
            rows_needed=audited.further_rows(growth),
            too_wide=too_wide,
            remedy=remedy(evidence.rates, idle, for_want_of_values),
        )
