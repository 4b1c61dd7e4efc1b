"""What every kind of rule has. The kinds are in kinds/, one to a file."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from fairsect._core.errors import FairsectError
from fairsect._core.levels import is_unknown
from fairsect._core.subgroups import Floats, NamedKey
from fairsect._core.text import as_tuple, counted, find_position, quote
from fairsect.analyses.gate.results import Case, Remedy, SubgroupVerdict
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import LeftOut, plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.counts import Ends
from fairsect.inference.evidence import Evidence
from fairsect.inference.failures import fail_alpha
from fairsect.inference.missing_data import (
    MAX_MISSING_SHARE,
    cannot_exceed_one,
    mostly_unknown_attribute,
    subgroups_with_missing_rows,
    too_many_missing,
)
from fairsect.inference.sample_size import further_rows
from fairsect.inference.verdict import Verdict, beside, exceeds
from fairsect.meta import MetaMetric
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import degenerate_decisions_reason
from fairsect.table.design import Design
from fairsect.table.sums import Table

# MERGED from policy.audited:
# What a rule is judged on.


@dataclass(frozen=True)
class Audited:
    """What a rule is judged on: the table, and each result under the rule's base metrics."""

    table: Table
    settings: Settings
    # Of the models that the rule judges, and of every model.
    entries: Sequence[Evaluation]
    all_entries: Sequence[Evaluation]
    # The chance of a false fail is split evenly among the rules, and then among each rule's cases.
    chances: int = 1
    # Whether only the verdict is wanted, as when a remedy is being tried.
    is_trial: bool = False

    @property
    def fail_alpha(self) -> float:
        """The α of the interval that decides a fail. A pass is decided at `settings.alpha`."""
        return fail_alpha(self.settings.alpha, self.chances)

    def evidence(self, rates: Disaggregated, *, on_estimate: bool) -> Evidence:
        method = "none" if on_estimate else self.settings.uncertainty
        return Evidence(rates, method, self.settings.seed, self.settings.alpha)

    def allowance(self, is_stricter: bool) -> str:
        """What a reason adds where its interval is not the audit's own."""
        return f", allowing for {self.chances:,} chances to fail" * is_stricter

    def further_rows(self, growth: float | None) -> int | None:
        """A row that stands for several people counts as that many."""
        return further_rows(growth, float(self.table.expanded_rows.sum()))

    @cached_property
    def _idle_models(self) -> Mapping[str, str | None]:
        return {
            model: degenerate_decisions_reason(self.table, model)
            for model in self.table.design.models
        }

    def decides_nothing(self, entry: Evaluation) -> str | None:
        """Why a result's model can neither pass nor fail, if so."""
        rates = entry.rates
        of_decisions = rates.metric.reads_decisions
        why = self._idle_models[rates.model] if of_decisions else None
        return why and f"the model decides nothing: it {why}"


# MERGED from policy.rule:
# What every kind of rule has. The kinds are in kinds/, one to a file.


def _canonical_name(metric: str) -> str:
    first, *others = read_metrics(metric)
    return "equalized_odds" if others else first.name


def _names(models: Any) -> Any:
    return list(models) if isinstance(models, tuple) else models


class Rule(BaseModel, ABC):
    """Its fields are the keys of a `[[rule]]`. Each one's description is the hint for a mistake."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )
    # The key that makes a rule of this kind.
    limit_key: ClassVar[str]
    # What to write in its place, if this kind cannot be judged on adjusted rates.
    instead_of_pooling: ClassVar[str | None] = None
    direction_hint: ClassVar[str] = (
        "at the top of the policy, write adverse = true if the positive decision harms the person, "
        "or favourable = true if it is good for them. As options, they are --adverse and "
        "--favourable."
    )

    name: Annotated[str, BeforeValidator(str)]
    metric: Annotated[str, AfterValidator(_canonical_name)] = Field(
        description='name the base metric, as in metric = "true_positive_rate".'
    )
    model: Annotated[
        str | Annotated[list[str], Field(min_length=1)] | None, BeforeValidator(_names)
    ] = Field(None, description='name one model or several, as in model = ["old", "new"].')
    pooled: bool | None = Field(
        None, description="write pooled = true to judge the rates pooled over the strata."
    )
    rationale: Annotated[str, AfterValidator(str.strip)] = Field(
        description="say in a sentence why this metric, meta-metric and limit fit the decision."
    )
    judge: Literal["interval", "estimate"] = Field(
        "interval", description='write "interval" or "estimate".'
    )

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return read_metrics(self.metric)

    @property
    def metas(self) -> tuple[MetaMetric, ...]:
        """The meta-metrics whose scores it needs."""
        return ()

    @property
    def baseline_model(self) -> str | None:
        """The model that it compares the others with."""
        return None

    @property
    def uses_reference(self) -> bool:
        return any(meta.needs_reference for meta in self.metas)

    @property
    @abstractmethod
    def statement(self) -> str:
        """What must hold, in words."""

    def models(self, design: Design) -> Sequence[str]:
        """Those that it judges. It is asked before any row is read, so a wrong name shows early."""
        known = design.models
        return [
            known[find_position(name, known, "model")] for name in as_tuple(self.model)
        ] or known

    def check_pooling(self, design: Design) -> None:
        if self.pooled and self.instead_of_pooling:
            raise FairsectError(f"{self.limit_key} cannot be pooled.", self.instead_of_pooling)
        if self.pooled and not design.control:
            raise FairsectError(
                "pooled = true needs strata to pool over, and there is no control.",
                'name their column at the top of the policy, as in control = "job".',
            )

    @property
    def directed_metrics(self) -> tuple[Metric, ...]:
        """Its base metrics for which it must know whether the positive outcome is good or bad."""
        return ()

    def check_direction(self, settings: Settings) -> None:
        if any(
            settings.outcome_direction.harms_under(metric) is None
            for metric in self.directed_metrics
        ):
            word = settings.outcome_direction.harm_word
            cause = (
                f"{quote(word)} sounds like a harm" if word else "the label's name leaves it open"
            )
            raise FairsectError(
                f"{self.limit_key} must know which outcome is the good one, and {cause}.",
                self.direction_hint,
            )

    @abstractmethod
    def cases(self, audited: Audited) -> Iterator[Case]:
        """Its verdict on each result that it covers."""

    def as_data(self) -> dict[str, Any]:
        """Its keys as a policy writes them, with the kind's own after the metric."""
        keys, last = self.model_dump(exclude_none=True), ("model", "pooled", "rationale", "judge")
        return dict(sorted(keys.items(), key=lambda item: item[0] in last))


# MERGED from policy.doubts:
# What stands in the way of a pass under any kind of rule, and what would remove it.


def lost_by(entry: Evaluation) -> tuple[LeftOut, ...]:
    """The left-out rows of the subgroups that take part or would have, the largest share first."""
    lost = {tuple(each.key.values()): each for each in entry.result.left_out}
    return tuple(
        lost[entry.rates.subgroups.keys[place]]
        for place in subgroups_with_missing_rows(entry.rates)
    )


def absent_from(rates: Disaggregated) -> tuple[tuple[NamedKey, str], ...]:
    return tuple((rates.subgroups.named(i), why) for i, why in enumerate(rates.excluded) if why)


def untested(rates: Disaggregated) -> str | None:
    """Why being within any limit shows nothing."""
    if isinstance(rates, Adjusted) and (people := rates.people_unadjusted):
        return f"it could not judge {counted(people, 'person', 'people')} with no adjusted rate"
    name = mostly_unknown_attribute(rates)
    hides = "is not known for half of the people or more, which can hide any gap"
    return name and f"{quote(name)} {hides}"


def beyond_reach(
    limit: float, rates: Disaggregated, meta: MetaMetric, *, is_margin: bool = False
) -> str | None:
    if meta.is_quadratic and rates.direct_is_elsewhere:
        return "classes are pooled one at a time, and this score of them all together may be higher"
    if (limit >= 1 if is_margin else limit > 1) and cannot_exceed_one(rates, meta):
        return "this score is never above 1, so that limit tests nothing (10 points are 0.1)"
    return None


def overturned(limit: float, worst_case: float | None, *every_rates: Disaggregated) -> str | None:
    """How the left-out rows could take a figure past its limit. `worst_case` is their bound."""
    if worst_case is None:
        share = f"{MAX_MISSING_SHARE:.0%}"
        too_many = f"a subgroup lost more than {share} of its people, who could overturn that"
        return too_many if any(map(too_many_missing, every_rates)) else None
    if not exceeds(worst_case, limit):
        return None
    height = beside(worst_case, limit) if math.isfinite(worst_case) else "any height"
    return f"the rows left out could raise it to {height}"


def needs_missing_values(
    limit: float, value: float | None, sway: float | None, doubt: str | None, *, too_wide: bool
) -> bool:
    """Whether the left-out rows stand in the way of a pass, however many more rows there were.

    Their `sway` is the most that they could add to the value, or None if nothing bounds that.
    """
    if not doubt or value is None:
        return False
    if not too_wide:
        return True
    return not exceeds(value, limit) and (sway is None or exceeds(value + sway, limit))


def remedy(
    rates: Disaggregated, decides_nothing: str | None, for_want_of_values: bool
) -> Remedy | None:
    if decides_nothing:
        return Remedy.CHECK_THE_MODEL
    if rates.unjudged:
        return Remedy.FIND_OUTCOMES
    if isinstance(rates, Adjusted) and rates.people_unadjusted and not for_want_of_values:
        return Remedy.COARSER_CONTROLS
    if rates.clustering and rates.clustering.too_few:
        return Remedy.MORE_CLUSTERS
    if for_want_of_values:
        return Remedy.SUPPLY_VALUES
    if mostly_unknown_attribute(rates, is_unknown):
        return Remedy.SUPPLY_ATTRIBUTE
    return Remedy.RENAME_A_CODE if mostly_unknown_attribute(rates) else None


# MERGED from policy.subgroup_verdicts:
# Each subgroup's own verdict, where a rule limits something that each has.


def split_among(
    rates: Disaggregated,
    verdicts: Sequence[Verdict],
    values: Floats,
    intervals: Ends | None,
    *,
    whole: Verdict,
    can_pass: bool,
) -> tuple[tuple[SubgroupVerdict, ...], float]:
    """The subgroups that take part, and the share of everyone who is in one that passes.

    The verdict on the `whole` case comes first: a pass clears them all, and only in a fail does
    one fail. Its interval holds for all the subgroups at once, and so may be the narrower.
    """
    subgroups = []
    for place, own in enumerate(verdicts):
        stands = whole == "fail" if own == "fail" else can_pass
        verdict: Verdict = "pass" if whole == "pass" else own if stands else "inconclusive"
        interval = intervals and (float(intervals[0][place]), float(intervals[1][place]))
        people = plain_number(rates.people[rates.included[place]])
        subgroups.append(
            SubgroupVerdict(rates.named(place), verdict, float(values[place]), interval, people)
        )
    everyone = rates.people + rates.people_left_out
    cleared = everyone[rates.included][[each.verdict == "pass" for each in subgroups]]
    return tuple(subgroups), float(cleared.sum() / everyone.sum())
