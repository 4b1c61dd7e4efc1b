"""An audit's long table, from which its frames, its CSV and its flat dict are made.

Every audit has frames of "subgroups" and "scores". Controls add "pooled" and "pooled_scores", a
score with a label adds "calibration" or "by_score", and `every_cutoff` adds "cutoffs". Rows of
the other kinds, such as a result's overall rate, are only in the flat dict.
"""

from collections.abc import Iterator

from fairsect._core.subgroups import NamedKey, describe
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.results import ModelComparison
from fairsect.auditing.results import Calibration, Result
from fairsect.render.exports import Frame, KeyPath, LongTable, Row, figures_of, value_and_interval
from fairsect.reporting.findings import lowest_impact_ratio
from fairsect.reporting.long_table import (
    key_name,
    rate_figures,
    scope_frame,
    scope_path,
    scope_row,
    stratum_and_class_path,
)

_SUBGROUP_FIGURES = (
    "excluded",
    "impact_ratio",
    "below_four_fifths",
    "four_fifths",
    "adverse_impact",
    "p_value",
    "shortfall",
    "reference",
    "reference_chosen",
    "withheld",
)
_POOLED_SUBGROUP_FIGURES = ("raw_value", "people_compared", "excluded", "withheld")
_ESTIMATE_FIGURES = ("meta", "value", "low", "high")
_TEST_FIGURES = ("noise_floor", "p_value", "undefined")
_CALIBRATION_FIGURES = (
    "people",
    "expected",
    "observed",
    "observed_over_expected",
    "low",
    "high",
    "calibration_error",
    "miscalibrated",
)
_BY_SCORE_FIGURES = ("score_from", "score_to", "people", "observed", "low", "high")
_CUTOFF_FIGURES = (
    "cutoff",
    "share_selected",
    "accuracy",
    "lowest_impact_ratio",
    "lowest_sizeable_ratio",
    "breach",
)


def audit_long_table(audit: Audit) -> LongTable:
    """Return all of an audit's figures. The like-for-like ones have keys under "pooled"."""
    rows: list[Row] = []
    for pooled in audit.pooled or ():
        rows += _result_rows(pooled, ("pooled",), "pooled", "pooled_scores")
    for comparison in audit.pooled_comparisons or ():
        rows += _comparison_rows(comparison, ("pooled",))
    for result in audit.results:
        rows += _result_rows(result, (), "subgroups", "scores")
    for comparison in audit.comparisons:
        rows += _comparison_rows(comparison, ())
    rows += _calibration_rows(audit)
    rows += _by_score_rows(audit)
    rows += _cutoff_rows(audit)
    return LongTable(_frames(audit), rows)


def _frames(audit: Audit) -> dict[str, Frame]:
    rate = rate_figures(audit)
    all_attributes = (*audit.control, *audit.sensitive)
    frames = {
        "subgroups": scope_frame(audit, (*rate, *_SUBGROUP_FIGURES), attributes=all_attributes),
        "scores": scope_frame(
            audit, (*_ESTIMATE_FIGURES, *_TEST_FIGURES), attributes=audit.control
        ),
    }
    if audit.pooled:
        frames["pooled"] = scope_frame(
            audit, (*rate, *_POOLED_SUBGROUP_FIGURES), attributes=audit.sensitive
        )
        frames["pooled_scores"] = scope_frame(
            audit, (*_ESTIMATE_FIGURES, "raw_value", *_TEST_FIGURES)
        )

    checks = audit.score_checks or ()
    if any(check.calibration for check in checks):
        is_by_stratum = any(result.calibration for result in audit.results)
        attributes = all_attributes if is_by_stratum else audit.sensitive
        frames["calibration"] = _score_frame(attributes, _CALIBRATION_FIGURES)
    if any(check.by_score for check in checks):
        frames["by_score"] = _score_frame(audit.sensitive, _BY_SCORE_FIGURES)

    if audit.every_cutoff:
        first_points = [curve.points[0] for curve in audit.every_cutoff.curves if curve.points]
        metas = dict.fromkeys(meta for point in first_points for meta in point.scores)
        frames["cutoffs"] = scope_frame(audit, (*_CUTOFF_FIGURES, *metas))
    return frames


def _score_frame(attributes: tuple[str, ...], figures: tuple[str, ...]) -> Frame:
    """Return a frame about the scores themselves, which have no base metric."""
    # An attribute called "metric" gets the same column here as in the other frames.
    return Frame(labels=["model"], attributes=attributes, figures=figures, reserved=["metric"])


def _result_rows(
    result: Result, prefix: KeyPath, subgroup_kind: str, score_kind: str
) -> Iterator[Row]:
    """Yield a result's overall figures, then its scores, then its subgroups."""
    path = (*prefix, *scope_path(result))
    yield from _overall_rows(result, path)

    for score in result.scores:
        yield scope_row(
            score_kind,
            result,
            figures_of(score, p_value=result.p_value),
            path=(*path, score.meta),
            tracked=value_and_interval(score),
        )

    reference = _reference_figures(result)
    for subgroup in result.subgroups:
        # A frame has no row for a distribution, since the results for each class hold its rates.
        kind = subgroup_kind if subgroup.distribution is None else "distributions"
        yield scope_row(
            kind,
            result,
            figures_of(subgroup, **reference),
            key=subgroup.key,
            path=(*path, key_name(subgroup.key)),
            tracked=("value",),
        )


def _overall_rows(result: Result, path: KeyPath) -> Iterator[Row]:
    yield _tracked_row(
        path,
        overall=result.overall,
        p_value=result.p_value,
        lowest_impact_ratio=lowest_impact_ratio(result.subgroups),
    )
    if result.calibration:
        for check in (result.calibration.overall, *result.calibration.subgroups):
            check_path = (*path, key_name(check.key)) if check.key else path
            yield _tracked_row(check_path, observed_over_expected=check.observed_over_expected)
    if result.most_affected:
        yield _tracked_row(path, most_affected_excess=result.most_affected.excess)


def _reference_figures(result: Result) -> dict[str, str | None]:
    """Return which subgroup the impact ratios divide by, and how it was chosen."""
    reference = result.impact_reference
    if reference is None or reference.key is None:
        return {}
    return {"reference": describe(reference.key.values()), "reference_chosen": reference.chosen}


def _comparison_rows(comparison: ModelComparison, prefix: KeyPath) -> Iterator[Row]:
    within = stratum_and_class_path(comparison)
    for model, accuracy in comparison.accuracy.items():
        yield _tracked_row(
            (*prefix, model, *within),
            accuracy=accuracy,
            share_selected=comparison.share_selected[model],
        )
    for difference in comparison.differences:
        scope = (*prefix, difference.model, comparison.metric, *within)
        yield Row(
            "differences",
            figures_of(difference),
            path=(*scope, difference.meta, f"minus {difference.baseline}"),
            tracked=value_and_interval(difference),
        )


def _tracked_row(path: KeyPath, **figures: float | None) -> Row:
    return Row("summaries", figures, path=path, tracked=tuple(figures))


def _calibration_rows(audit: Audit) -> Iterator[Row]:
    for stratum, calibration in _calibrations(audit):
        for check in calibration.subgroups:
            figures = figures_of(check, model=calibration.score)
            yield Row("calibration", figures, {**stratum, **check.key})


def _calibrations(audit: Audit) -> list[tuple[NamedKey, Calibration]]:
    """Return each score's calibration in each stratum or, if no metric asked for that, overall."""
    # Several metrics of one score carry the same calibration, which is listed once.
    by_score_and_stratum = {
        (result.calibration.score, *result.stratum.values()): (result.stratum, result.calibration)
        for result in audit.results
        if result.calibration
    }
    if by_score_and_stratum:
        return list(by_score_and_stratum.values())
    return [({}, check.calibration) for check in audit.score_checks or () if check.calibration]


def _by_score_rows(audit: Audit) -> Iterator[Row]:
    for check in audit.score_checks or ():
        if check.by_score is None:
            continue
        for curve in check.by_score.subgroups:
            for point in curve.points:
                figures = figures_of(
                    point, model=check.score, score_from=point.low, score_to=point.high
                )
                yield Row("by_score", figures, curve.key)


def _cutoff_rows(audit: Audit) -> Iterator[Row]:
    if audit.every_cutoff is None:
        return
    for curve in audit.every_cutoff.curves:
        for point in curve.points:
            figures = figures_of(point, model=curve.model, metric=curve.metric)
            yield Row("cutoffs", point.scores | figures)
