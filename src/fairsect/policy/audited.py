"""What a rule is judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from fairsect.auditing.entry import Entry
from fairsect.auditing.settings import Settings
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits.many_cases import fail_alpha
from fairsect.inference.limits.more_rows import further_rows
from fairsect.metrics.decisions import why_it_decides_nothing
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.sums import Table


@dataclass(frozen=True)
class Audited:
    """What a rule is judged on: the table, and each result under the rule's base metrics."""

    table: Table
    settings: Settings
    # Of the models that the rule judges, and of every model.
    entries: Sequence[Entry]
    all_entries: Sequence[Entry]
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
            model: why_it_decides_nothing(self.table, model) for model in self.table.design.models
        }

    def decides_nothing(self, entry: Entry) -> str | None:
        """Why a result's model can neither pass nor fail, if so."""
        rates = entry.rates
        of_decisions = rates.metric.reads_decisions
        why = self._idle_models[rates.model] if of_decisions else None
        return why and f"the model decides nothing: it {why}"
