"""A policy: the audit's options, and the rules that a model must meet."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.saving import StrPath
from fairsect._core.text import as_tuple, listing, matching_positions, quote, suggestion
from fairsect.analyses.gate.rules import RULE_KINDS
from fairsect.analyses.gate.rules.base import Rule
from fairsect.auditing.settings import Settings
from fairsect.meta import MetaMetric
from fairsect.options.declarations import PolicyOptions, WordOptions
from fairsect.options.mechanism import Given

# MERGED from policy.reading:
# A policy: the audit's options, and the rules that a model must meet.


@dataclass(frozen=True)
class Policy:
    options: Mapping[str, Any]
    rules: tuple["Rule", ...]

    @property
    def metrics(self) -> list[Any]:
        """Every base metric that it names anywhere."""
        return [*(rule.metric for rule in self.rules), *as_tuple(self.options.get("metric"))]

    @property
    def metas(self) -> list[MetaMetric]:
        """Those that its rules need."""
        return [meta for rule in self.rules for meta in rule.metas]

    def as_data(self) -> dict[str, Any]:
        """The policy as plain data, which `read_policy` takes back."""
        return {**_plain(self.options), "rule": [rule.as_data() for rule in self.rules]}

    def as_toml(self) -> str:
        import tomli_w

        options = {name: value for name, value in _plain(self.options).items() if value is not None}
        rules = [f"[[rule]]\n{tomli_w.dumps(rule)}" for rule in self.as_data()["rule"]]
        comment = "# A policy for fairsect check. Rewrite the rationale in your own words.\n"
        return "\n".join([comment + tomli_w.dumps(options), *rules])


def load_policy(source: StrPath | Mapping[str, Any]) -> dict[str, Any]:
    """Its keys as they were written, not yet checked."""
    return dict(source) if isinstance(source, Mapping) else _load(Path(source))


def read_policy(
    source: Mapping[str, Any],
    known_options: Iterable[str],
    *,
    baseline: str | None = None,
) -> Policy:
    """A `baseline` replaces that of every rule which takes one."""
    options = dict(source)
    _check_keys(options, [*known_options, "rule"], "the policy")
    rules = options.pop("rule", None)
    if not rules or not isinstance(rules, list | tuple):
        raise FairsectError(
            "the policy has no rules.",
            "add one or more [[rule]] tables, each with metric, meta, at_most and rationale.",
        )
    default = options.get("baseline")
    checked = (_rule(rule, number, baseline, default) for number, rule in enumerate(rules, 1))
    return Policy(options, tuple(checked))


def _load(path: Path) -> dict[str, Any]:
    name = f"the policy {quote(str(path))}"
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FairsectError(
            f"{name} cannot be opened: {error.strerror}.", "give the path of a TOML file."
        ) from None
    except UnicodeDecodeError:
        raise FairsectError(f"{name} is not UTF-8 text.", "save it in UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise FairsectError(
            f"{name} is not valid TOML: {error}.", 'put text in straight quotes, as in label = "y".'
        ) from None


def _check_keys(table: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    known = list(known)
    for key in table:
        if key not in known:
            raise FairsectError(f"{where} has an unknown key {quote(key)}.", suggestion(key, known))


def _rule(table: Any, number: int, baseline: Any, default_baseline: Any) -> "Rule":
    where = f"rule {number} of the policy"
    if not isinstance(table, Mapping):
        raise FairsectError(f"{where} is not a table.", "start each rule with a line [[rule]].")
    kinds = RULE_KINDS
    _check_keys(table, {key: None for kind in kinds.values() for key in kind.model_fields}, where)
    given = {key: value for key, value in table.items() if value is not None and str(value).strip()}
    limits = [key for key in kinds if key in given]
    if len(limits) != 1:
        problem = f"has both {' and '.join(limits)}" if limits else f"has no {' or '.join(kinds)}"
        hints = (kinds[key].model_fields[key].description or "" for key in kinds)
        raise FairsectError(
            f"{where} {problem}.", "give each rule one limit." if limits else " Or ".join(hints)
        )
    kind = kinds[limits[0]]
    baseline = baseline or table.get("baseline", default_baseline)
    if baseline and "baseline" in kind.model_fields:
        given["baseline"] = baseline
    _check_keys(given, kind.model_fields, f"{where}, with {limits[0]},")
    try:
        return kind.model_validate({"name": f"rule {number}"} | given)
    except ValidationError as error:
        first = error.errors()[0]
    key, cause = str(first["loc"][0]), first.get("ctx", {}).get("error")
    if isinstance(cause, FairsectError):
        raise FairsectError(f"in {where}, {cause.problem}", cause.hint)
    problem = (
        f"in {where}, {key} cannot be {given[key]!r}." if key in given else f"{where} has no {key}."
    )
    raise FairsectError(problem, kind.model_fields[key].description or "")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Iterable):
        return [_plain(item) for item in as_tuple(value)]
    return value.item() if hasattr(value, "item") else str(value)


# MERGED from policy.overrides:
# Options that are given beside a policy. Each takes effect or is refused.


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
                not matching_positions(model, written_columns)
                if matching_positions(model, columns)
                else has_new_scores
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
