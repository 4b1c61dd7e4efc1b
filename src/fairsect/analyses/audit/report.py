"""`fairsect.audit`, and the report that it returns, with its withholding and its exports.

**Withholding** (`reporting.redaction` has the method). Each result still lists a withheld subgroup,
with its key and no figure. Where the strata of the controls are too small to show, the audit keeps
only its like-for-like results, which are copied through allowlists.

**Exports.** The frames, the CSV and the flat dict are views of one long table. Every audit has
frames of "subgroups" and "scores". Controls add "pooled" and "pooled_scores", a score with a label
adds "calibration" or "by_score", and `every_cutoff` adds "cutoffs". Rows of the other kinds, such
as a result's overall rate, are only in the flat dict.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, TypeVar

from fairsect._core.allowlist import carry_over
from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey, describe
from fairsect._core.text import natural_order
from fairsect.analyses.audit.compute import audit_table
from fairsect.analyses.audit.options import AuditCall
from fairsect.analyses.audit.outline import OUTLINE
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.results import ModelComparison
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.auditing.provenance import left_out_note, sum_over_strata
from fairsect.auditing.results import Calibration, Result, Subgroup
from fairsect.auditing.settings import read_settings
from fairsect.options.mechanism import Given
from fairsect.options.signatures import command_line, takes
from fairsect.render.exports import Frame, KeyPath, LongTable, Row, figures_of, value_and_interval
from fairsect.reporting.documents import Audience, Outputs, Tabular
from fairsect.reporting.findings import lowest_impact_ratio
from fairsect.reporting.long_table import (
    key_name,
    rate_figures,
    scope_frame,
    scope_path,
    scope_row,
    stratum_and_class_path,
)
from fairsect.reporting.redaction import Redactor, WithheldTally
from fairsect.sources.inputs import Input
from fairsect.table.design import AttributeType
from fairsect.table.sums import Table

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
    "estimate",
)
_POOLED_SUBGROUP_FIGURES = ("raw_value", "people_compared", "excluded", "withheld", "estimate")
_SCORE_FIGURES = ("meta", "value", "low", "high")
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

A = TypeVar("A", bound=Audit)
R = TypeVar("R", bound=Result)

# The allowlists of the fields that hold no figure of a single stratum. A new field of one of these
# classes must be added here too, once it is known to hold no such figure.
POOLED_AUDIT_FIELDS = """
    sensitive control rows people where values classes weighted cluster labels_alone adverse
    favourable direction outcome_direction seed confidence hide_below label words withheld backward
    cutoffs uncertainty min_size pooled_comparisons pooled_rankings every_cutoff score_checks
"""
_POOLED_RESULT_FIELDS = """
    model metric stratum class_ base_metric overall p_value p_value_undefined worse findings
    pattern subgroups scores impact_reference subsets left_out unjudged withheld most_affected
    hidden_intersection calibration error_bound other_end conclusion gap_allowed ratio_allowed
    not_covered undefined strata strata_compared test explained clipped estimate_undefined
"""
_DISAGREEMENT_FIELDS = "p_value clear"


class AuditRedactor(Redactor[A]):
    """Marks the withheld subgroups in each result, and can keep the pooled results alone."""

    lists_withheld_keys = True
    names_withheld_subgroups = True

    def mark_results(self, result: A, tally: WithheldTally) -> A:
        results: tuple[Any, ...] = tuple(_marked(item, tally) for item in result.results)
        pooled = result.pooled
        if tally.pooled_only:
            pooled = results
        elif pooled:
            pooled = tuple(_marked(item, tally) for item in pooled)
        return replace(result, results=results, pooled=pooled)

    def pooled_only(self, result: A) -> A | None:
        return self.keep_pooled_figures(result, POOLED_AUDIT_FIELDS)

    def keep_pooled_figures(self, audit: A, allowed: str, **changes: Any) -> A | None:
        """Return the audit with its pooled results as its only ones, or None if none is defined.

        Args:
            audit: An audit of a table that has small cells.
            allowed: The allowlist of its fields, which a subclass of `Audit` extends.
            **changes: The values of that subclass's other fields.
        """
        if all(result.undefined for result in audit.pooled or ()):
            return None
        pooled = tuple(_without_strata(result) for result in audit.pooled or ())

        # A label may be missing because of the decision, so the number of incomplete rows in a
        # small cell could reveal a decision. Those rows are counted over all the strata instead.
        left_out = sum_over_strata(audit.left_out, audit.sensitive)
        note_by_cell = left_out_note(audit.left_out, self.table.design)
        note_by_subgroup = left_out_note(left_out, self.table.design)
        notes = tuple(note_by_subgroup if note == note_by_cell else note for note in audit.notes)
        return carry_over(
            audit,
            allowed,
            left_out=left_out,
            notes=notes,
            pooled=pooled,
            results=pooled,
            rankings=(),
            comparisons=(),
            **changes,
        )


@dataclass(frozen=True, repr=False)
class Report(Tabular, Audit):
    """What `fairsect.audit` returns. Its frames have rows of "subgroups" or of "scores".

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired", count="n")
        >>> report.results[0].overall
        0.5
    """

    _outline = OUTLINE
    _redactor = AuditRedactor

    # The types of the keys in `by_group`. An attribute that has no entry is text.
    _attribute_types: Mapping[str, AttributeType] | None = field(default=None, compare=False)

    @property
    def by_group(self) -> Any:
        """The raw values as a pandas frame, like `by_group` of fairlearn's `MetricFrame`.

        There is a row for each subgroup that occurs, in sorted order. The index has a level for
        each control and then for each sensitive attribute. Its keys keep the types that they have
        in a data frame, in arrays or in a Parquet file. The keys of a CSV file or of a saved table
        are text.

        There is a column for each base metric. Several models add a first level, "model", to the
        columns, and multiclass data adds a last level, "class". A value that is undefined or
        withheld is NaN.

        Examples:
            >>> import fairsect
            >>> rows = {"site": [1, 1, 1, 2], "sex": list("FFMM"), "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive=["site", "sex"], prediction="hired")
            >>> float(report.by_group.loc[(1, "F"), "selection_rate"])
            0.5
        """
        from fairsect.analyses.audit.by_group import by_group_frame  # pandas is slow to import.

        return by_group_frame(self._content(Audience.CALLER), self._attribute_types or {})

    def _long_table(self) -> LongTable:
        return audit_long_table(self)


@takes(AuditCall)
def audit(call: AuditCall, given: Given) -> Report:
    """Each subgroup's rate, and the fairness score under each meta-metric.

    Returns:
        The report, with one result for each model, base metric, stratum and class.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
        >>> gap = "max:one-vs-all"
        >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired", meta=gap)
        >>> [result] = report.results
        >>> [subgroup.value for subgroup in result.subgroups], result.scores[0].value
        ([0.5, 1.0], 0.5)
    """
    source = Input(call.data, given, call.metric, of_scores=True)
    settings = read_settings(source.design, **{**source.outcome_options, **given})
    # The settings and the destinations are checked before the slow step of reading the rows.
    outputs = Outputs(call.json, call.html, inputs=source.parts)
    table = source.read()
    if table.design.band_metrics != source.design.band_metrics:
        # Reading showed that the scores are not probabilities, which changes the default metrics.
        settings = read_settings(table.design, **given)
    analyse = partial(audit_table, settings=settings)
    command = command_line("audit", call, given)
    report = Report._from_table(analyse, table, settings, command)
    return outputs.write(replace(report, _attribute_types=_key_types(table)))


def _key_types(table: Table) -> dict[str, AttributeType]:
    """Return the table's attribute types, with the bins of a binned one as ordered categories."""
    types = dict(table.attribute_types or {})
    for attribute in table.design.bins:
        position = table.subgroups.position(attribute)
        names = filter(None, {key[position] for key in table.subgroups.keys})
        bins = tuple(sorted(names, key=natural_order))
        types[attribute] = AttributeType({name: name for name in bins}, bins, ordered=True)
    return types


def _without_strata(result: PooledResult) -> PooledResult:
    """Return a pooled result that does not list the strata whose gaps are out of line."""
    disagreement = result.disagreement
    if disagreement is not None:
        disagreement = carry_over(disagreement, _DISAGREEMENT_FIELDS, strata=())
    return carry_over(result, _POOLED_RESULT_FIELDS, disagreement=disagreement)


def _marked(result: R, tally: WithheldTally) -> R:
    """Return a result with its withheld subgroups marked as such, and counted."""
    withheld = tally.for_scope(result)
    if withheld is None:
        return result
    subsets = (replace(subset, subgroups=_blanked(subset.subgroups)) for subset in result.subsets)
    return replace(
        result, subgroups=_blanked(result.subgroups), subsets=tuple(subsets), withheld=withheld
    )


def _blanked(subgroups: Iterable[Subgroup]) -> tuple[Subgroup, ...]:
    """Replace each emptied subgroup, whose counts of 0 are not its real ones, by its key alone."""
    return tuple(
        _key_only(subgroup) if Why.WITHHELD.explains(subgroup.excluded) else subgroup
        for subgroup in subgroups
    )


def _key_only(subgroup: Subgroup) -> Subgroup:
    values: dict[str, Any] = {declared.name: None for declared in fields(subgroup)}
    values.update(key=subgroup.key, withheld=True)
    if subgroup.distribution is not None:
        values["distribution"] = dict.fromkeys(subgroup.distribution)
    return type(subgroup)(**values)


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
            audit, (*_SCORE_FIGURES, *_TEST_FIGURES, "estimate"), attributes=audit.control
        ),
    }
    if audit.pooled:
        frames["pooled"] = scope_frame(
            audit, (*rate, *_POOLED_SUBGROUP_FIGURES), attributes=audit.sensitive
        )
        frames["pooled_scores"] = scope_frame(
            audit, (*_SCORE_FIGURES, "raw_value", *_TEST_FIGURES, "estimate")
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
            tracked=(*value_and_interval(score), "estimate"),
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
            tracked=("value", "estimate"),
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
        estimate = () if difference.estimate is None else ("estimate",)
        yield Row(
            "differences",
            figures_of(difference),
            path=(*scope, difference.meta, f"minus {difference.baseline}"),
            tracked=(*value_and_interval(difference), *estimate),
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
