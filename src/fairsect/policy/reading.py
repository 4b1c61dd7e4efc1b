"""A policy: the audit's options, and the rules that a model must meet."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairsect._core.errors import FairsectError
from fairsect._core.saving import StrPath
from fairsect._core.text import as_tuple, quote, suggestion
from fairsect.meta import MetaMetric

if TYPE_CHECKING:
    from fairsect.policy.rule import Rule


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
    # pydantic's models are slow to import, and an audit needs none.
    from pydantic import ValidationError

    from fairsect.policy.kinds import rule_kinds

    where = f"rule {number} of the policy"
    if not isinstance(table, Mapping):
        raise FairsectError(f"{where} is not a table.", "start each rule with a line [[rule]].")
    kinds = rule_kinds()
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
