"""A score that makes no decision: its usual base metrics, and whether it can have them."""

from dataclasses import replace

from fairsect._core.text import listing
from fairsect.metrics.calibration import (
    CALIBRATION_ERROR,
    CALIBRATION_GAP,
    CalibrationMetric,
    require_probabilities,
)
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.sources.layout import Layout
from fairsect.table.sums import Table

_USUAL = (CALIBRATION_GAP, CALIBRATION_ERROR, ROC_AUC)


def for_uncut_scores(layout: Layout) -> Layout:
    """Calibration and ROC AUC. Any rates that are named are left to the curve of every cut-off."""
    if not layout.scores or layout.predictions or layout.cuts_scores or layout.soft:
        return layout
    named = tuple(each for each in layout.metrics if not (layout.every_cutoff and each.is_rate))
    if named or not (layout.label or layout.every_cutoff):
        return replace(layout, metrics=named)
    usual = tuple(metric for metric in _USUAL if metric.is_average or not layout.cluster)
    if layout.every_cutoff and (layout.cluster or not layout.label):
        return replace(layout, metrics=read_metrics("mean_score"))
    return replace(layout, metrics=usual, may_skip_calibration=layout.every_cutoff)


def with_calibration_checked(table: Table, layout: Layout) -> Table:
    """Refuse to calibrate what is no probability or, where that was not asked for, leave it out."""
    wanted = [each.name for each in layout.metrics if isinstance(each, CalibrationMetric)]
    others = [s for s, bands in table.bands.items() if wanted and not bands.are_probabilities]
    if not others:
        return table
    if layout.needs_probabilities:
        require_probabilities(table, others[0])
    kept = tuple(name for name in table.design.band_metrics if name not in wanted)
    note = f"Calibration is left out: the scores in {listing(others)} are not all from 0 to 1."
    intake = replace(table.intake, notes=(*table.intake.notes, note))
    return replace(table, design=replace(table.design, band_metrics=kept), intake=intake)
