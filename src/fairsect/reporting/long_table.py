"""Results as columns for a data frame."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from fairsect._core.subgroups import NamedKey, describe
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.results import ModelComparison
from fairsect.analyses.gate.results import Check
from fairsect.analyses.search.compute import Search
from fairsect.auditing.results import Provenance, Result
from fairsect.metrics.metric import Scope, Topic
from fairsect.render.exports import Columns, Kinds
from fairsect.reporting.findings import lowest_impact_ratio

# MERGED from render.exports.records:
# Results as columns for a data frame.

# What a row is about, its key, and the objects that its figures are fields of.
Row = tuple[Any, Mapping[str, str | None], Sequence[object]]

_RATE = ("numerator", "denominator", "people", "value", "low", "high")
_IMPACT = (
    *("impact_ratio", "below_four_fifths", "four_fifths"),
    *("adverse_impact", "p_value", "shortfall"),
)


def kinds(report: object) -> Kinds:
    if isinstance(report, Search):
        return {"groups": _groups}
    audit: dict[str, Callable[[Any], Columns]] = {"subgroups": _subgroups, "scores": _scores}
    if isinstance(report, Audit) and report.pooled:
        audit |= {"pooled": _pooled, "pooled_scores": _pooled_scores}
    checks = (report.score_checks or ()) if isinstance(report, Audit) else ()
    if any(check.calibration for check in checks):
        audit["calibration"] = _calibration
    if any(check.by_score for check in checks):
        audit["by_score"] = _by_score
    if isinstance(report, Audit) and report.every_cutoff:
        audit["cutoffs"] = _cutoffs
    return {"rules": _rules, **audit} if isinstance(report, Check) else audit


def _subgroups(audit: Audit) -> Columns:
    rows = (
        (result, subgroup.key, [subgroup, reference])
        for result in audit.results
        for reference in [_reference(result)]
        for subgroup in result.subgroups
        # The results for each class hold the same rates, one to a row.
        if subgroup.distribution is None
    )
    figures = (*_rate(audit), "excluded", *_IMPACT, "reference", "reference_chosen", "withheld")
    return _columns(audit, rows, audit.sensitive, figures)


def _reference(result: Result) -> SimpleNamespace:
    divisor = result.impact_reference
    if divisor is None or divisor.key is None:
        return SimpleNamespace()
    name = describe(divisor.key.values())
    return SimpleNamespace(reference=name, reference_chosen=divisor.chosen)


def _scores(audit: Audit) -> Columns:
    rows: list[Row] = [(r, {}, [score, r]) for r in audit.results for score in r.scores]
    figures = ("meta", "value", "low", "high", "noise_floor", "p_value", "undefined")
    return _columns(audit, rows, (), figures)


def _pooled(audit: Audit) -> Columns:
    rows = ((r, each.key, [each]) for r in audit.pooled or () for each in r.subgroups)
    figures = (*_rate(audit), "raw_value", "people_compared", "excluded", "withheld")
    return _columns(audit, rows, audit.sensitive, figures, by_stratum=False)


def _pooled_scores(audit: Audit) -> Columns:
    rows: list[Row] = [(r, {}, [score, r]) for r in audit.pooled or () for score in r.scores]
    figures = ("meta", "value", "low", "high", "raw_value", "noise_floor", "p_value", "undefined")
    return _columns(audit, rows, (), figures, by_stratum=False)


def _calibration(audit: Audit) -> Columns:
    # Where metrics asked for it, each stratum has its own, which all those metrics carry.
    by_scope = {
        (result.calibration.score, *result.stratum.values()): (result.stratum, result.calibration)
        for result in audit.results
        if result.calibration
    }
    every = list(by_scope.values()) or [
        ({}, check.calibration) for check in audit.score_checks or () if check.calibration
    ]
    rows = (
        (_of_score(calibration.score, stratum), check.key, [check])
        for stratum, calibration in every
        for check in calibration.subgroups
    )
    ratio = ("observed_over_expected", "low", "high")
    figures = ("people", "expected", "observed", *ratio, "calibration_error", "miscalibrated")
    columns = _columns(audit, rows, audit.sensitive, figures, by_stratum=bool(by_scope))
    del columns["metric"]
    return columns


def _by_score(audit: Audit) -> Columns:
    rows = (
        (_of_score(check.score, {}), curve.key, [point, scores])
        for check in audit.score_checks or ()
        for curve in (check.by_score.subgroups if check.by_score else ())
        for point in curve.points
        for scores in [SimpleNamespace(score_from=point.low, score_to=point.high)]
    )
    figures = ("score_from", "score_to", "people", "observed", "low", "high")
    columns = _columns(audit, rows, audit.sensitive, figures, by_stratum=False)
    del columns["metric"]
    return columns


def _of_score(score: str, stratum: Mapping[str, str | None]) -> SimpleNamespace:
    return SimpleNamespace(model=score, metric=None, stratum=stratum)


def _cutoffs(audit: Audit) -> Columns:
    curves = audit.every_cutoff.curves if audit.every_cutoff else ()
    rows: list[Row] = [
        (curve, {}, [point, SimpleNamespace(**point.scores)])
        for curve in curves
        for point in curve.points
    ]
    metas = dict.fromkeys(meta for curve in curves for p in curve.points[:1] for meta in p.scores)
    ratios = ("lowest_impact_ratio", "lowest_sizeable_ratio", "breach")
    figures = ("cutoff", "share_selected", "accuracy", *ratios, *metas)
    return _columns(audit, rows, (), figures, by_stratum=False)


def _groups(search: Search) -> Columns:
    # Null is the missing value, so an attribute that a group leaves free needs a word.
    free = dict.fromkeys(search.sensitive, "(any)")
    rows = ((group, free | group.key, [group]) for group in search.groups)
    figures = (*_rate(search), "rest", "worse_off", "p_value")
    return _columns(search, rows, search.sensitive, figures)


def _rate(data: Provenance) -> tuple[str, ...]:
    return (*_RATE, "rows") if data.cluster else _RATE


def _rules(check: Check) -> Columns:
    rows: list[Row] = [(case, {}, [case, rule]) for rule in check.rules for case in rule.cases]
    terms = dict.fromkeys(key for rule in check.rules for key in rule.terms)
    own = (key for key in terms if key not in ("metric", "model", "rationale", "judge"))
    figures = (*own, "value", "low", "high", "verdict", "reason", "share_cleared", "rows_needed")
    return _columns(check, rows, (), figures)


def _columns(
    data: Provenance,
    rows: Iterable[Row],
    attributes: Sequence[str],
    figures: Sequence[str],
    *,
    by_stratum: bool = True,
) -> Columns:
    rows = list(rows)
    topics = ("model", "metric", "class_") if data.classes else ("model", "metric")
    columns = {name.rstrip("_"): [getattr(row[0], name) for row in rows] for name in topics}
    for name in (*(data.control if by_stratum else ()), *attributes):
        values = [(about.stratum | key).get(name) for about, key, _ in rows]
        # An attribute called "model" or "value" must not overwrite that column.
        while name in columns or name in figures:
            name += "_"
        columns[name] = values
    return columns | {name: [figure_of(name, row[2]) for row in rows] for name in figures}


def figure_of(name: str, holders: Sequence[Any]) -> object:
    if name in ("low", "high"):
        return (holders[0].interval or (None, None))[name == "high"]
    figure = next((getattr(each, name) for each in holders if hasattr(each, name)), None)
    return str(figure) if isinstance(figure, str) else figure


# MERGED from render.exports.flat_numbers:
# A report's figures as one flat dict, under keys that experiment trackers such as MLflow take.


LONGEST_KEY = 250
_SIGNS = {">=": "_ge_", "<=": "_le_", ">": "_gt_", "<": "_lt_"}

Parts = tuple[str, ...]
Figures = Iterator[tuple[Parts, float | None]]


def flat_numbers(report: object) -> dict[str, float]:
    """An undefined figure has no key, so that no tracker draws it as 0."""
    figures = dict(_figures(report))
    keys = {parts: "/".join(map(_safe, parts)) for parts in figures}
    uses = Counter(keys.values())

    def unique(parts: Parts) -> str:
        if uses[key := keys[parts]] == 1 and len(key) <= LONGEST_KEY:
            return key
        return f"{key[: LONGEST_KEY - 9]}_{zlib.crc32(ascii(parts).encode()):08x}"

    return {unique(parts): float(value) for parts, value in figures.items() if value is not None}


def _safe(part: str) -> str:
    """A key may be used as a file's path, so no part is empty or starts with a dot."""
    part = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]], part)
    return re.sub(r"[^\w.-]+|^\.+|^$", "_", part)


def _figures(report: object) -> Figures:
    if isinstance(report, Check):
        yield from _of_check(report)
    if isinstance(report, Audit):
        for pooled in report.pooled or ():
            yield from ((("pooled", *parts), number) for parts, number in _of_result(pooled))
        for each in report.pooled_comparisons or ():
            yield from ((("pooled", *parts), number) for parts, number in _of_comparison(each))
        for result in report.results:
            yield from _of_result(result)
        for comparison in report.comparisons:
            yield from _of_comparison(comparison)
    if isinstance(report, Search):
        yield ("groups_found",), len(report.groups)
        for group in report.groups:
            yield from _estimate((*_scope(group), _named(group.key)), group)


def _of_check(check: Check) -> Figures:
    yield ("passed",), check.verdict == "pass"
    yield ("failed",), check.verdict == "fail"
    uses = Counter(rule.name for rule in check.rules)
    for number, rule in enumerate(check.rules, 1):
        name = rule.name if uses[rule.name] == 1 else f"{rule.name} {number}"
        yield (name, "passed"), rule.verdict == "pass"
        yield (name, "failed"), rule.verdict == "fail"
        for case in rule.cases:
            about = (name, *_scope(case))
            yield from _estimate(about, case)
            yield (*about, "share_cleared"), case.share_cleared
            yield (*about, "rows_needed"), case.rows_needed


def _of_result(result: Result) -> Figures:
    about = _scope(result)
    yield (*about, "overall"), result.overall
    yield (*about, "p_value"), result.p_value
    yield (*about, "lowest_impact_ratio"), lowest_impact_ratio(result.subgroups)
    if result.calibration:
        checks = (result.calibration.overall, *result.calibration.subgroups)
        for each in checks:
            whose = [_named(each.key)] if each.key else []
            yield (*about, *whose, "observed_over_expected"), each.observed_over_expected
    if result.most_affected:
        yield (*about, "most_affected_excess"), result.most_affected.excess
    for score in result.scores:
        yield from _estimate((*about, score.meta), score)
    for subgroup in result.subgroups:
        yield (*about, _named(subgroup.key), "value"), subgroup.value


def _of_comparison(comparison: ModelComparison) -> Figures:
    topic = _topic(comparison)
    for model, accuracy in comparison.accuracy.items():
        yield (model, *topic[1:], "accuracy"), accuracy
        yield (model, *topic[1:], "share_selected"), comparison.share_selected[model]
    for each in comparison.differences:
        yield from _estimate((each.model, *topic, each.meta, f"minus {each.baseline}"), each)


def _estimate(about: Parts, figure: Any) -> Figures:
    """Each number ends a path, since a tracker may keep one file for each key."""
    yield (*about, "value"), figure.value
    for end, number in zip(("low", "high"), figure.interval or (), strict=False):
        yield (*about, end), number


def _scope(scope: Scope) -> Parts:
    return scope.model, *_topic(scope)


def _topic(topic: Topic) -> Parts:
    class_ = () if topic.class_ is None else (f"class {topic.class_}",)
    return topic.metric, *([_named(topic.stratum)] if topic.stratum else ()), *class_


def _named(key: NamedKey) -> str:
    return "__".join(f"{name} {describe([value])}" for name, value in key.items())
