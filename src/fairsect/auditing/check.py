"""The gate: each rule's verdict on a table of sums."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from fairsect.auditing.audit import as_audit, entries_of
from fairsect.auditing.comparison import Entry
from fairsect.auditing.policy import Judge, Policy, Rule
from fairsect.auditing.results import Audit, Result, Score
from fairsect.auditing.settings import SCORING_OPTIONS, Settings, read_settings
from fairsect.errors import FairsectError
from fairsect.inference.bounds import Interval
from fairsect.meta.arrays import ROUNDING
from fairsect.subgroups import NamedKey, describe
from fairsect.table import Design, Table
from fairsect.text import as_tuple, counted
from fairsect.version import VERSION

Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Case:
    """One rule on one result."""

    model: str
    metric: str
    stratum: NamedKey
    class_: str | None
    value: float | None
    interval: Interval | None
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class RuleVerdict:
    """A rule must hold for every model, stratum and class, and for both rates of equalized odds."""

    name: str
    metric: str
    meta: str
    at_most: float
    rationale: str
    judge: Judge
    verdict: Verdict
    reason: str
    cases: tuple[Case, ...]


@dataclass(frozen=True)
class Check(Audit):
    verdict: Verdict
    rules: tuple[RuleVerdict, ...]
    policy: dict[str, Any]
    version: str
    table_sha256: str


def policy_settings(policy: Policy, design: Design) -> Settings:
    """The audit's settings, with every metric and meta-metric that the policy names anywhere."""
    options = {name: policy.options[name] for name in SCORING_OPTIONS if name in policy.options}
    options["metric"] = policy.metrics
    options["meta"] = [*(rule.meta for rule in policy.rules), *as_tuple(options.get("meta"))]
    settings = read_settings(design, **options)
    if settings.uncertainty == "none" and any(rule.judge == "interval" for rule in policy.rules):
        raise FairsectError(
            "uncertainty is none, but a rule is judged on its interval.",
            'leave uncertainty out, or give each rule judge = "estimate".',
        )
    return settings


def check_table(table: Table, policy: Policy, settings: Settings, notes: Iterable[str]) -> Check:
    in_rules = [rule.meta for rule in policy.rules]
    entries: list[Entry] = []
    for metric in settings.metrics:
        # A rule's meta-metric may not fit another metric's subgroups, as with OWA weights.
        own = [rule.meta for rule in policy.rules if metric in rule.metrics]
        metas = tuple(meta for meta in settings.metas if meta in own or meta not in in_rules)
        entries += entries_of(table, replace(settings, metrics=(metric,), metas=metas))
    audit = as_audit(table, settings, entries, notes)
    rules = tuple(_rule_verdict(rule, audit) for rule in policy.rules)
    return Check(
        **vars(audit),
        verdict=_worst(rule.verdict for rule in rules),
        rules=rules,
        policy=policy.as_data(),
        version=VERSION,
        table_sha256=table.sha256(),
    )


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=("fail", "inconclusive", "pass").index)


def _rule_verdict(rule: Rule, audit: Audit) -> RuleVerdict:
    cases = tuple(_cases(rule, audit))
    verdict = _worst(case.verdict for case in cases)
    deciding = max((c for c in cases if c.verdict == verdict), key=lambda case: case.value or 0)
    fields: dict[str, Any] = vars(rule) | {"meta": rule.meta.name}
    return RuleVerdict(**fields, verdict=verdict, reason=deciding.reason, cases=cases)


def _cases(rule: Rule, audit: Audit) -> Iterator[Case]:
    metrics = [metric.name for metric in rule.metrics]
    for result in audit.results:
        for score in result.scores:
            if result.metric in metrics and score.meta == rule.meta.name:
                verdict, reason = _judge(rule, score)
                if score.value is not None and (absent := _absent(result, audit)):
                    names = ", ".join(absent[:3]) + (", and more" if absent[3:] else "")
                    reason += f"; {counted(len(absent), 'subgroup')} took no part: {names}"
                about = (result.model, result.metric, result.stratum, result.class_)
                yield Case(*about, score.value, score.interval, verdict, reason)


def _absent(result: Result, audit: Audit) -> list[str]:
    """The stratum's subgroups that the score says nothing of, each with the reason."""
    reasons = {tuple(subgroup.key.values()): subgroup.excluded for subgroup in result.subgroups}
    for lost in audit.left_out:
        if result.stratum.items() <= lost.key.items():
            reasons.setdefault(
                tuple(lost.key[name] for name in audit.sensitive), "every row left out"
            )
    return [f"{describe(key)} ({reason})" for key, reason in reasons.items() if reason]


def _judge(rule: Rule, score: Score) -> tuple[Verdict, str]:
    limit = f"the limit of {rule.at_most:g}"
    allowed = rule.at_most + ROUNDING * max(1, rule.at_most)

    def shown(number: float) -> str:
        """With enough digits to tell it from the limit."""
        texts = (f"{number:.{digits}g}" for digits in (3, 6, 12))
        return next((text for text in texts if float(text) != rule.at_most), f"{number:g}")

    if score.value is None:
        return "inconclusive", f"the score is undefined, because {score.undefined}"
    if rule.judge == "estimate":
        estimate = f"judged on the point estimate alone, the score of {shown(score.value)} is"
        if score.value > allowed:
            return "fail", f"{estimate} above {limit}"
        return "pass", f"{estimate} within {limit}"
    if score.interval is None:
        return "inconclusive", f"the score has no interval, because {score.interval_note}"
    low, high = score.interval
    kind = "approximate interval" if score.interval_basis == "approximate" else "interval"
    interval = f"the {kind}, {shown(low)} to {shown(high)},"
    if high <= allowed:
        return "pass", f"{interval} lies within {limit}"
    if low > allowed:
        return "fail", f"{interval} lies above {limit}"
    return "inconclusive", f"{interval} reaches both sides of {limit}"
