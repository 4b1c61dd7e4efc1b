"""Read a policy, which holds the audit's options and the rules that a model must meet.

`read_policy` validates the keys of a TOML file or a dict, and builds a `Policy`. `Overrides`
applies the options that were given beside the policy. Each such option either takes effect and is
reported in a note, or is refused.
"""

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

# Turning on either of these options turns off the other.
_OPPOSITES = {"adverse": "favourable", "favourable": "adverse"}
# The options that change only the audit that comes with a check.
_AUDIT_ONLY_OPTIONS = ("metric", "meta", "subsets")


@dataclass(frozen=True)
class Policy:
    """A validated policy: its top-level options, and its rules."""

    options: Mapping[str, Any]
    rules: tuple[Rule, ...]

    @property
    def metrics(self) -> list[Any]:
        """The base metrics of the rules, followed by any that the options add."""
        return [*(rule.metric for rule in self.rules), *as_tuple(self.options.get("metric"))]

    @property
    def metas(self) -> list[MetaMetric]:
        """The meta-metrics of the rules."""
        return [meta for rule in self.rules for meta in rule.metas]

    def as_data(self) -> dict[str, Any]:
        """Return the policy as plain data, which `read_policy` accepts."""
        return {**_as_plain_data(self.options), "rule": [rule.as_data() for rule in self.rules]}

    def as_toml(self) -> str:
        """Return the text of a policy file."""
        import tomli_w

        # TOML has no null.
        options = {
            name: value for name, value in _as_plain_data(self.options).items() if value is not None
        }
        rules = [f"[[rule]]\n{tomli_w.dumps(rule.as_data())}" for rule in self.rules]
        comment = "# A policy for fairsect check. Rewrite the rationale in your own words.\n"
        return "\n".join([comment + tomli_w.dumps(options), *rules])


def read_policy(
    source: Mapping[str, Any], known_options: Iterable[str], *, baseline: str | None = None
) -> Policy:
    """Validate a policy's keys and rules.

    Args:
        source: The policy's top-level keys, with its list of rules under "rule".
        known_options: The names of the options that a policy may set.
        baseline: A model that replaces the baseline of every rule that takes one.
    """
    options = dict(source)
    _refuse_unknown_keys(options, [*known_options, "rule"], "the policy")
    tables = options.pop("rule", None)
    if not tables or not isinstance(tables, list | tuple):
        raise FairsectError(
            "the policy has no rules.",
            "add one or more [[rule]] tables, each with metric, meta, at_most and rationale.",
        )
    rules = tuple(
        _read_rule(table, number, baseline, default_baseline=options.get("baseline"))
        for number, table in enumerate(tables, 1)
    )
    return Policy(options, rules)


@dataclass(frozen=True)
class Overrides:
    """A policy as it was written, and the options that were given beside it."""

    written: Mapping[str, Any]
    given: Given

    @classmethod
    def of(cls, source: StrPath | Mapping[str, Any], given: Given) -> "Overrides":
        """Load a policy from a path or a dict, and pick the policy's options out of `given`."""
        options = PolicyOptions.among(given)
        # A rule cannot do without its baseline, so None can only mean that none was given.
        if options.get("baseline") is None:
            options.pop("baseline", None)
        written = dict(source) if isinstance(source, Mapping) else _load_toml(Path(source))
        return cls(written, options)

    @cached_property
    def policy(self) -> Policy:
        """The policy with the overrides applied."""
        options = {**self.written, **self.given}
        for name, opposite in _OPPOSITES.items():
            if self.given.get(name) and opposite not in self.given:
                options.pop(opposite, None)
        return read_policy(options, PolicyOptions.declared, baseline=self.given.get("baseline"))

    @property
    def removes_an_option(self) -> bool:
        """Whether an option of the policy is turned off or emptied, which no command can do."""
        return any(
            self.given[name] is False or not as_tuple(self.given[name])
            for name in self._changed_options
            if name in self.written
        )

    def notes(self) -> Iterator[str]:
        """Yield a note for each option that changes the policy, unless it changes only words."""
        for name in self._changed_options:
            if name in WordOptions.declared:
                continue
            option = f"{name} = {self.given[name]!r}"
            if self._written_values(name):
                note = f"{option} was given beside the policy, and replaced its own."
            else:
                note = f"{option} was given beside the policy."
            if not self._affects_a_rule(name):
                note += " No rule uses it: it changes only the audit that comes with the check."
            yield note

    def refuse_unused_reference(self, settings: Settings) -> None:
        """Raise an error if a reference was given, and neither a rule nor the audit uses one."""
        has_ratios = any(metric.has_impact_ratios for metric in settings.metrics)
        is_used = has_ratios or any(meta.needs_reference for meta in settings.metas)
        if self.given.get("reference") and not is_used:
            raise FairsectError(
                f"{option_name('reference')} would have no effect on this policy.",
                "leave it out. Only impact_at_least and one-vs-reference have a reference.",
            )

    def refuse_unjudged_models(self, unjudged: Sequence[str]) -> None:
        """Raise an error if the options added a model that no rule judges.

        Otherwise a pass for the policy's models could be taken for a pass for the added one.
        """
        if not as_tuple(self.written.get("prediction")) and not self.written.get("score"):
            return
        if added := [model for model in unjudged if self._adds_model(model)]:
            raise FairsectError(
                f"the options beside the policy add {listing(added)}, which no rule would judge.",
                "change the model key of a rule in the policy, or add a rule for that model.",
            )

    def _adds_model(self, model: str) -> bool:
        """Whether a model comes from the given options, and not from the written policy."""
        if matching_positions(model, _prediction_columns(self.policy.options)):
            return not matching_positions(model, _prediction_columns(self.written))
        # The model is a score, or a cut-off on a score. A first cut-off on a score whose
        # calibration is judged is accepted, and the report lists it as not judged.
        changed = self._changed_options
        had_decisions = any(self.written.get(key) for key in ("prediction", "threshold", "select"))
        has_new_cut_offs = "threshold" in changed or "select" in changed
        return "score" in changed or (had_decisions and has_new_cut_offs)

    @cached_property
    def _changed_options(self) -> list[str]:
        """The names of the given options that differ from what the policy says."""
        changed = []
        for name, value in self.given.items():
            written_values = self._written_values(name) or [None]
            if not all(_is_same_value(written, value) for written in written_values):
                changed.append(name)
        return changed

    def _written_values(self, name: str) -> list[Any]:
        """Return the policy's values for an option. A baseline may also be set in each rule."""
        tables = [self.written]
        if name == "baseline":
            tables += self.written["rule"]
        values = [table[name] for table in tables if name in table]
        # A policy with favourable = true implies adverse = false, and the reverse.
        if self.given[name] and name in _OPPOSITES and self.written.get(_OPPOSITES[name]):
            values.append(False)
        return values

    def _affects_a_rule(self, name: str) -> bool:
        if name == "baseline":
            return any(rule.baseline_model for rule in self.policy.rules)
        if name == "reference":
            return any(rule.uses_reference for rule in self.policy.rules)
        return name not in _AUDIT_ONLY_OPTIONS


def _load_toml(path: Path) -> dict[str, Any]:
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


def _read_rule(table: Any, number: int, baseline: Any, *, default_baseline: Any) -> Rule:
    """Validate one `[[rule]]` table. A key that is None or blank counts as absent."""
    where = f"rule {number} of the policy"
    if not isinstance(table, Mapping):
        raise FairsectError(f"{where} is not a table.", "start each rule with a line [[rule]].")
    keys_of_any_kind = (key for kind in RULE_KINDS.values() for key in kind.model_fields)
    _refuse_unknown_keys(table, dict.fromkeys(keys_of_any_kind), where)
    given = {key: value for key, value in table.items() if value is not None and str(value).strip()}
    kind = _kind_from_limit(given, where)
    baseline = baseline or table.get("baseline", default_baseline)
    if baseline and "baseline" in kind.model_fields:
        given["baseline"] = baseline
    _refuse_unknown_keys(given, kind.model_fields, f"{where}, with {kind.limit_key},")
    try:
        return kind.model_validate({"name": f"rule {number}"} | given)
    except ValidationError as error:
        raise _rule_error(error, kind, given, where) from None


def _kind_from_limit(given: Mapping[str, Any], where: str) -> type[Rule]:
    """Return the kind of rule that the table's one limit key selects."""
    limit_keys = [key for key in RULE_KINDS if key in given]
    if len(limit_keys) > 1:
        raise FairsectError(
            f"{where} has both {' and '.join(limit_keys)}.", "give each rule one limit."
        )
    if not limit_keys:
        hints = [kind.hint_for(key) for key, kind in RULE_KINDS.items()]
        raise FairsectError(f"{where} has no {' or '.join(RULE_KINDS)}.", " Or ".join(hints))
    return RULE_KINDS[limit_keys[0]]


def _rule_error(
    error: ValidationError, kind: type[Rule], given: Mapping[str, Any], where: str
) -> FairsectError:
    """Turn pydantic's first complaint about a rule into an error with a hint."""
    first = error.errors()[0]
    key = str(first["loc"][0])
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, FairsectError):
        return FairsectError(f"in {where}, {cause.problem}", cause.hint)
    if key in given:
        return FairsectError(f"in {where}, {key} cannot be {given[key]!r}.", kind.hint_for(key))
    return FairsectError(f"{where} has no {key}.", kind.hint_for(key))


def _refuse_unknown_keys(table: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    known = list(known)
    for key in table:
        if key not in known:
            raise FairsectError(f"{where} has an unknown key {quote(key)}.", suggestion(key, known))


def _prediction_columns(options: Given) -> list[str]:
    return [str(name) for name in as_tuple(options.get("prediction"))]


def _is_same_value(first: Any, second: Any) -> bool:
    """Compare two values of an option, where "sex" is the same as ["sex"]."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(
            _is_same_value(first[key], second[key]) for key in first
        )
    return as_tuple(first) == as_tuple(second)


def _as_plain_data(value: Any) -> Any:
    """Convert an option's value to the dicts, lists and scalars that TOML and JSON can hold."""
    if isinstance(value, Mapping):
        return {str(key): _as_plain_data(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Iterable):
        return [_as_plain_data(item) for item in as_tuple(value)]
    if hasattr(value, "item"):  # A NumPy scalar.
        return value.item()
    return str(value)
