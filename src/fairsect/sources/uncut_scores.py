"""What is read of a score itself: its usual base metrics, and whether it can have them."""

from dataclasses import replace

from fairsect.metrics.calibration import CALIBRATION_ERROR, CALIBRATION_GAP, require_probabilities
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
    return replace(layout, metrics=usual, may_skip_calibration=True)


def with_calibration(layout: Layout) -> Layout:
    """Scores are set against the label, whatever else is audited."""
    is_asked = any(metric.is_calibration for metric in layout.metrics)
    is_read = layout.cuts_scores or layout.soft or layout.measured_scores or layout.every_cutoff
    if is_asked or not (is_read and layout.label_is_class):
        return layout
    return replace(layout, calibrated=layout.scores)


def for_clustered_points(layout: Layout) -> Layout:
    """Points have no calibration gap and clusters no ROC AUC, which leaves the mean score."""
    return replace(layout, metrics=read_metrics("mean_score"), calibrated=layout.scores)


def with_calibration_checked(table: Table, layout: Layout) -> Table:
    """Refuse to calibrate what is no probability or, where that was not asked for, leave it out.

    This goes by the subgroups that a page shows, so that it tells nothing of the others' scores.
    """
    wanted = [metric.name for metric in layout.metrics if metric.is_calibration]
    shown = _large_subgroups(table, layout.withhold_below) if wanted else table
    others = [s for s, bands in shown.bands.items() if wanted and not bands.are_probabilities]
    for score in others:
        is_faulty = shown.bands[score].are_stray_probabilities and not layout.every_cutoff
        if is_faulty or layout.needs_probabilities:
            require_probabilities(shown, score)
    if not others:
        return table
    kept = tuple(name for name in table.design.band_metrics if name not in wanted)
    return replace(table, design=replace(table.design, band_metrics=kept))


def _large_subgroups(table: Table, below: int) -> Table:
    """With only their bands, unless that leaves too few to tell probabilities from points."""
    is_large = table.people >= below
    if is_large.all() or table.people[is_large].sum() < table.people[~is_large].sum():
        return table
    bands = {score: each.take(is_large[each.subgroups]) for score, each in table.bands.items()}
    return replace(table, bands=bands)
