"""The rule that a model's score is at most a margin above a baseline's, with its guard."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationInfo, field_validator

from fairsect._core.errors import FairsectError
from fairsect._core.text import find_position, listing, matching_positions, quote
from fairsect.analyses.gate.results import Case, Failing, Guard, Remedy, with_reason
from fairsect.analyses.gate.rules.base import (
    Audited,
    Rule,
    absent_from,
    beyond_reach,
    lost_by,
    needs_missing_values,
    overturned,
    remedy,
    untested,
)
from fairsect.analyses.gate.rules.guard import GroupRates, guard_of
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import LeftOut, plain_number
from fairsect.inference.missing_data import (
    best_case_score,
    subgroups_with_missing_rows,
    worst_case_score,
)
from fairsect.inference.paired import Change, ModelPair, score_change
from fairsect.inference.paired.changes import missing_data_widening
from fairsect.inference.paired.rate_changes import (
    is_fairer_by_levelling_down,
    significant_rate_changes,
)
from fairsect.inference.sample_size import least_growth
from fairsect.inference.verdict import exceeds, judge, verdict_of
from fairsect.meta import MetaMetric, meta_metric
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.metric import Metric, Side
from fairsect.table.design import Design

# The guard's limit for a rate, unless the rule gives its own.
DEFAULT_GUARD = 0.1


def _guard_limit(given: Any) -> Any:
    is_number = isinstance(given, int | float) and not isinstance(given, bool)
    if given is False or (is_number and 0 <= given < math.inf):
        return given
    raise ValueError("it is neither false nor a number of 0 or more")


class NoWorse(Rule):
    limit_key = "worse_by_at_most"
    direction_hint = f"{Rule.direction_hint} Only its guard, group_loses_at_most, needs that."

    meta: Annotated[MetaMetric, BeforeValidator(meta_metric), PlainSerializer(str)] = Field(
        description='name the meta-metric, as in meta = "mean:one-vs-mean:size".'
    )
    baseline: str = Field(
        description='name the model to compare with, as in baseline = "production".'
    )
    worse_by_at_most: float = Field(
        ge=0,
        allow_inf_nan=False,
        description="give the most that the score may exceed a baseline's, as in "
        "worse_by_at_most = 0.02.",
    )
    group_loses_at_most: Annotated[float | bool | None, BeforeValidator(_guard_limit)] = Field(
        None,
        description="give the most that a group may newly fall behind, as in "
        "group_loses_at_most = 0.1, or false to turn that guard off.",
    )

    @field_validator("group_loses_at_most")
    @classmethod
    def _fits_the_metric(cls, limit: float | bool, info: ValidationInfo) -> float | bool:
        for metric in () if limit is False else read_metrics(info.data.get("metric")):
            if metric.is_rate and limit >= 1:
                raise FairsectError(
                    f"no rate can lose more than {limit:g}, so group_loses_at_most tests nothing.",
                    "ten points are 0.1. To turn the guard off, write false.",
                )
            if metric.reads_bands or not metric.is_average:
                raise FairsectError(
                    f"group_loses_at_most is for rates and means, and not for {metric.name}.",
                    "limit each subgroup's own value with each_between, in another rule.",
                )
        return limit

    @property
    def guard_limit(self) -> float | None:
        """None where there is no guard. No one default would suit the scale of every mean."""
        if self.group_loses_at_most is None:
            return DEFAULT_GUARD if self.metrics[0].is_rate else None
        return None if self.group_loses_at_most is False else float(self.group_loses_at_most)

    @property
    def _tests_halving(self) -> bool:
        """A limit that the user wrote is the whole of the guard."""
        return self.group_loses_at_most is None and self.metrics[0].is_rate

    @property
    def directed_metrics(self) -> tuple[Metric, ...]:
        if self.guard_limit is None:
            return ()
        # A share of the labels is the same under every model, so its direction decides nothing.
        return tuple(m for m in self.metrics if m.needs_direction and not m.counts_labels)

    @property
    def metas(self) -> tuple[MetaMetric, ...]:
        return (self.meta,)

    @property
    def baseline_model(self) -> str:
        return self.baseline

    @property
    def statement(self) -> str:
        margin = f"at most {self.worse_by_at_most:g} above that of {self.baseline}"
        statement = f"{self.meta.name} of {self.metric} is {margin}"
        if self.guard_limit is None:
            return statement
        harmed = f"{statement}, and no group is clearly newly harmed by over {self.guard_limit:g}"
        return f"{harmed} or shut out" if self._tests_halving else harmed

    def models(self, design: Design) -> Sequence[str]:
        baseline = design.models[find_position(self.baseline, design.models, "baseline model")]
        if others := [model for model in super().models(design) if model != baseline]:
            return others
        raise FairsectError(
            f"there is no other model to compare with the baseline {quote(baseline)}.",
            f'name both, as in prediction = ["{baseline}", "candidate"], and judge the other one.',
        )

    def cases(self, audited: Audited) -> Iterator[Case]:
        models = list(dict.fromkeys(entry.rates.model for entry in audited.all_entries))
        found = matching_positions(self.baseline, models)
        if not found or not audited.entries:
            raise FairsectError(
                f"{quote(self.name)} needs the {self.metric} of {quote(self.baseline)} and of "
                "another model.",
                f"it is known only for {listing(models)}.",
            )
        baselines = {
            entry.result.topic_key: entry
            for entry in audited.all_entries
            if entry.rates.model == models[found[0]]
        }
        groups = None
        if self.guard_limit is not None or self.metrics[0].is_rate:
            pooled = bool(self.pooled)
            groups = GroupRates(audited.table, self.metrics, audited.settings, pooled=pooled)
        for entry in (entry for entry in audited.entries if entry.rates.takes(self.meta)):
            baseline = baselines[entry.result.topic_key]
            case = self._case(entry, baseline, audited)
            if groups and not case.decides_nothing:
                alpha = audited.settings.alpha / audited.chances
                guard = guard_of(
                    groups,
                    entry.rates,
                    baseline.rates,
                    self.guard_limit,
                    alpha,
                    tests_halving=self._tests_halving,
                )
                case = _guarded(case, guard)
            yield with_reason(case)

    def _case(self, entry: Evaluation, baseline: Evaluation, audited: Audited) -> Case:
        rates, limit, on_estimate = entry.rates, self.worse_by_at_most, self.judge == "estimate"
        both = (audited.evidence(each.rates, on_estimate=on_estimate) for each in (entry, baseline))
        pair = ModelPair.in_table(audited.table, *both)
        usual = score_change(pair, self.meta, audited.settings.alpha)
        change = self._allowing_for_cases(usual, pair, audited)
        idle = audited.decides_nothing(entry)
        if not idle and (why := audited.decides_nothing(baseline)):
            idle = f"as for the baseline {quote(baseline.rates.model)}, {why}"
        left_out, judged_end = _lost_by_either(entry, baseline), _judged_end(change, on_estimate)
        worst_case = doubt = None
        if left_out and judged_end is not None:
            sway = self._sway(entry, baseline, audited.settings.alpha)
            if sway is not None and change.paired:
                sway += missing_data_widening(pair, self.meta, audited.settings.alpha)
            worst_case = None if sway is None else judged_end + sway
            doubt = overturned(limit, worst_case, rates, baseline.rates)
        empty, levels_down = None, not idle and self._levels_down(pair, entry.result.worse)
        if change.value is not None:
            empty = untested(rates) or beyond_reach(limit, rates, self.meta, is_margin=True)
        if levels_down and not empty and _has_collapsed(entry, baseline):
            empty = "it gives almost nobody the good outcome, which leaves no room for a gap"
        elif not empty and _may_have_collapsed(entry, baseline):
            empty = "it gives almost everyone one decision, which leaves no room for a gap"
        judged = judge(
            limit,
            change,
            what="difference",
            on_estimate=on_estimate,
            decides_nothing=idle,
            doubt=doubt or empty,
        )
        grounds = judged.reason
        if judged_end is not None and not idle:
            grounds = f"for its score minus that of {baseline.rates.model}, {grounds}"
            grounds += audited.allowance(change.interval != usual.interval)
            if not (change.paired or on_estimate):
                grounds += f"; that interval is the wider kind, because {change.interval_note}"
        if levels_down:
            grounds += "; it scores better only because people are worse off, and no subgroup "
            grounds += "clearly gains"
        case = Case(
            *rates.scope_fields,
            value=change.value,
            interval=change.interval,
            verdict=judged.verdict,
            left_out=left_out,
            worst_case=worst_case,
            decides_nothing=bool(idle),
            grounds=grounds,
            absent=() if change.value is None else absent_from(rates),
            levels_down=levels_down,
            obstacle=judged.obstacle,
        )
        if case.verdict == "fail":
            case = replace(case, failing=tuple(self._failing(entry, baseline, pair)))
        elif case.verdict == "inconclusive":
            too_wide = not idle and verdict_of(limit, *change.interval or (0, 0)) == "inconclusive"
            can_pass = not (empty or (doubt and worst_case is None))
            growth = self._growth_needed(case, pair, audited, can_pass) if too_wide else None
            sway = None if worst_case is None or judged_end is None else worst_case - judged_end
            for_want_of_values = (case.value is None and bool(left_out)) or needs_missing_values(
                limit, case.value, sway, None if empty else doubt, too_wide=too_wide
            )
            case = replace(
                case,
                rows_needed=audited.further_rows(growth),
                too_wide=too_wide,
                remedy=remedy(rates, idle, for_want_of_values),
            )
        return case

    def _allowing_for_cases(self, change: Change, pair: ModelPair, audited: Audited) -> Change:
        """With the lower end that decides a fail."""
        low, high = change.interval or (0, 0)
        if not exceeds(low, self.worse_by_at_most) or audited.fail_alpha >= pair.model.alpha:
            return change
        strict = score_change(pair, self.meta, audited.fail_alpha).interval or (-math.inf, math.inf)
        return replace(change, interval=(min(low, strict[0]), high))

    def _sway(self, entry: Evaluation, baseline: Evaluation, alpha: float) -> float | None:
        """How far the left-out rows could raise the model's score and lower the baseline's."""
        total = 0.0
        for each in (entry, baseline):
            rates, score = each.rates, each.score(self.meta)
            if score.value is None or not len(subgroups_with_missing_rows(rates)):
                continue
            upper_end = score.interval[1] if score.interval and self.judge == "interval" else None
            highest = worst_case_score(rates, self.meta, score.value, upper_end, alpha)
            lowest = best_case_score(rates, self.meta, score.value)
            if highest is None or lowest is None:
                return None
            rise, fall = highest - (upper_end or score.value), score.value - lowest
            if each is entry:
                total += rise
            else:
                # The true score may have further to fall than the one that was seen.
                total += fall if upper_end is None else min(max(fall, rise), upper_end)
        return math.inf if math.isnan(total) else float(total)

    def _levels_down(self, pair: ModelPair, worse: Side | None) -> bool:
        return (
            worse is not None
            and is_fairer_by_levelling_down(self.meta, pair.model.rates, pair.baseline.rates, worse)
            and significant_rate_changes(pair, pair.model.alpha).are_all_losses(worse)
        )

    def _failing(
        self, entry: Evaluation, baseline: Evaluation, pair: ModelPair
    ) -> Iterator[Failing]:
        """Of the subgroups whose rate clearly changed, those that add most to the difference."""
        rates = entry.rates
        added = entry.score_by_subgroup(self.meta) - baseline.score_by_subgroup(self.meta)
        changed = significant_rate_changes(pair, pair.model.alpha).places
        places = changed[added[changed] > added.max() / 3].tolist()
        # A gap also widens where the favoured gain, but it is those who lost that matter.
        rose = rates.shares[:, 0] > baseline.rates.shares[:, 0]
        for place in sorted(places, key=lambda p: rose[p] != (entry.result.worse == "higher")):
            value, people = float(rates.shares[place, 0]), plain_number(rates.people[place])
            yield Failing(rates.subgroups.named(place), value, people)

    def _growth_needed(
        self, case: Case, pair: ModelPair, audited: Audited, can_pass: bool
    ) -> float | None:
        """If the difference stayed, and the interval closed in on it as the root of the rows."""
        value, limit = case.value, self.worse_by_at_most
        if value is None or case.interval is None or not math.isfinite(value):
            return None
        low, high = case.interval
        if exceeds(value, limit):
            low = (score_change(pair, self.meta, audited.fail_alpha).interval or (low,))[0]
        # More rows lose the same share, so the left-out ones keep their sway.
        sway = 0 if case.worst_case is None else case.worst_case - high

        def is_settled(growth: float) -> bool:
            ends = [value + (end - value) / math.sqrt(growth) for end in (low, high)]
            verdict = verdict_of(limit, ends[0], ends[1] + sway)
            return verdict == "fail" or (verdict == "pass" and can_pass)

        return least_growth(is_settled)


def _guarded(case: Case, guard: Guard) -> Case:
    """Too few people to judge never stop a pass. Left-out rows that could hide a harm do."""
    case = replace(case, guard=guard)
    harm = f"newly harmed by more than {guard.limit}"
    if guard.tests_halving:
        harm += ", or by over half its chance of the good outcome"
    if guard.failures:
        harmed = {tuple(h.key.items()): Failing(h.key, h.value, h.people) for h in guard.failures}
        others = (group for group in case.failing if tuple(group.key.items()) not in harmed)
        return replace(
            case,
            verdict="fail",
            grounds=f"a group is {harm}; {case.grounds}",
            failing=(*harmed.values(), *others),
            rows_needed=None,
            levels_down=False,
            too_wide=False,
            obstacle=None,
            remedy=None,
        )
    if case.verdict == "fail" or not (guard.hidden or guard.vanished):
        return case
    if guard.hidden:
        obstacle = f"the rows left out could hide a group that is {harm}"
    else:
        obstacle = "a group that had this rate under the baseline has none now, and may be shut out"
    return replace(
        case,
        verdict="inconclusive",
        grounds=f"{case.grounds}; {obstacle}",
        rows_needed=None,
        obstacle=obstacle,
        remedy=Remedy.SUPPLY_VALUES if guard.hidden else None,
    )


def _has_collapsed(entry: Evaluation, baseline: Evaluation) -> bool:
    """Whether under a tenth as many get the good outcome as under the baseline."""
    if not entry.rates.metric.is_rate:
        return False
    new, old = (each.result.overall or 0 for each in (entry, baseline))
    return (1 - new) < (1 - old) / 10 if entry.result.worse == "higher" else new < old / 10


def _may_have_collapsed(entry: Evaluation, baseline: Evaluation) -> bool:
    """The same for either outcome, where it is not known which is the good one."""
    rates, new, old = entry.rates, entry.result.overall, baseline.result.overall
    is_open = rates.metric.needs_direction and rates.class_ is None and not entry.result.worse
    if not (is_open and rates.metric.is_rate) or new is None or old is None:
        return False
    return new < old / 10 or (1 - new) < (1 - old) / 10


def _judged_end(change: Change, on_estimate: bool) -> float | None:
    """What a pass needs to be within the margin."""
    return change.value if on_estimate else change.interval and change.interval[1]


def _lost_by_either(entry: Evaluation, baseline: Evaluation) -> tuple[LeftOut, ...]:
    """For each subgroup, the loss of the model that lost more."""
    lost: dict[object, LeftOut] = {}
    for each in (*lost_by(entry), *lost_by(baseline)):
        key = tuple(each.key.values())
        lost[key] = max(lost.get(key, each), each, key=lambda own: own.people)
    return tuple(lost.values())
