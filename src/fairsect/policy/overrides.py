"""Options that are given beside a policy. Each takes effect or is refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.saving import StrPath
from fairsect._core.text import as_tuple, listing, matching
from fairsect.auditing.settings import Settings
from fairsect.options.declarations import PolicyOptions, WordOptions
from fairsect.options.mechanism import Given
from fairsect.policy.reading import Policy, load_policy, read_policy

_OPPOSITES = {"adverse": "favourable", "favourable": "adverse"}


@dataclass(frozen=True)
class Overrides:
    """A policy as it was written, and the options that add to it or replace its own."""

    written: Mapping[str, Any]
    given: Given

    @classmethod
    def of(cls, source: StrPath | Mapping[str, Any], given: Given) -> "Overrides":
        options = PolicyOptions.among(given)
        # No rule can do without its baseline, so None can only mean that none was given.
        if options.get("baseline") is None:
            options.pop("baseline", None)
        return cls(load_policy(source), options)

    @cached_property
    def policy(self) -> Policy:
        """The policy as it is applied."""
        options = {**self.written, **self.given}
        for name, opposite in _OPPOSITES.items():
            if self.given.get(name) and opposite not in self.given:
                options.pop(opposite, None)
        return read_policy(options, PolicyOptions.declared, baseline=self.given.get("baseline"))

    @property
    def removes_an_option(self) -> bool:
        """Whether one of the policy's own is turned off or emptied, which no flag can say."""
        return any(
            self.given[name] is False or not as_tuple(self.given[name])
            for name in self._changed
            if name in self.written
        )

    def notes(self) -> Iterator[str]:
        for name in self._changed:
            if name in WordOptions.declared:
                continue
            given = f"{name} = {self.given[name]!r} was given beside the policy"
            note = f"{given}, and replaced its own." if self._written_values(name) else f"{given}."
            if not self._bears_on_a_rule(name):
                note += " No rule uses it: it changes only the audit that comes with the check."
            yield note

    def refuse_unused_reference(self, settings: Settings) -> None:
        has_ratios = any(metric.has_impact_ratios for metric in settings.metrics)
        is_used = has_ratios or any(meta.needs_reference for meta in settings.metas)
        if self.given.get("reference") and not is_used:
            raise FairsectError(
                f"{option_name('reference')} would have no effect on this policy.",
                "leave it out. Only impact_at_least and one-vs-reference have a reference.",
            )

    def refuse_unjudged_models(self, unjudged: Sequence[str]) -> None:
        """A pass on the policy's own models must not be taken for a pass on one that was added."""
        written_columns = self._names_in(self.written, "prediction")
        if not written_columns and not self.written.get("score"):
            return
        columns = self._names_in(self.policy.options, "prediction")
        had_decisions = any(self.written.get(key) for key in ("prediction", "threshold", "select"))
        has_new_cuts = had_decisions and bool({"threshold", "select"} & {*self._changed})
        has_new_scores = has_new_cuts or "score" in self._changed
        added = [
            model
            for model in unjudged
            if (
                not matching(model, written_columns) if matching(model, columns) else has_new_scores
            )
        ]
        if added:
            raise FairsectError(
                f"the options beside the policy add {listing(added)}, which no rule would judge.",
                "change the model key of a rule in the policy, or add a rule for that model.",
            )

    @staticmethod
    def _names_in(options: Given, name: str) -> list[str]:
        return list(map(str, as_tuple(options.get(name))))

    @cached_property
    def _changed(self) -> list[str]:
        """The options that say something other than the policy does."""
        return [
            name
            for name, value in self.given.items()
            if any(not _same(written, value) for written in self._written_values(name) or [None])
        ]

    def _written_values(self, name: str) -> list[Any]:
        """What the policy says of an option, at its top or in a rule."""
        tables = [self.written, *(self.written["rule"] if name == "baseline" else ())]
        written = [table[name] for table in tables if name in table]
        if self.given[name] and name in _OPPOSITES and self.written.get(_OPPOSITES[name]):
            written.append(False)
        return written

    def _bears_on_a_rule(self, name: str) -> bool:
        if name == "baseline":
            return any(rule.baseline_model for rule in self.policy.rules)
        if name == "reference":
            return any(rule.uses_reference for rule in self.policy.rules)
        return name not in ("metric", "meta", "subsets")


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    return as_tuple(first) == as_tuple(second)
