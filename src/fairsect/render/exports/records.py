"""Results as columns for a data frame."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from fairsect._core.subgroups import describe
from fairsect.auditing.results import Audit, Provenance, Result
from fairsect.auditing.search import Search
from fairsect.policy.check import Check

Columns = dict[str, list[Any]]
# The kinds of row that a report has, the default first.
Kinds = Mapping[str, Callable[[Any], Columns]]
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


def as_csv(columns: Columns) -> str:
    """A spreadsheet runs text that starts like a formula, so such text gets a leading quote."""

    def inert(cell: object) -> object:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
            else cell
        )

    page = io.StringIO()
    rows = (columns, *zip(*columns.values(), strict=True))
    csv.writer(page).writerows(map(inert, row) for row in rows)
    return page.getvalue()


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
