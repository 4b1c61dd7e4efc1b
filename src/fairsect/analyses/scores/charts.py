"""The charts of a score: its reliability curves, and its figures at every cut-off.

Both are public, through `fairsect.charts`, and both are drawn in an audit's page.
"""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fairsect._core.errors import FairsectError
from fairsect._core.text import find_position
from fairsect.analyses.scores.findings import ModelCalibration, calibrations
from fairsect.analyses.scores.results import CutoffPoint, ScoreAudit
from fairsect.auditing.results import CalibrationCheck
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.rates import FOUR_FIFTHS
from fairsect.render.canvas import (
    GREY,
    INK,
    SERIES,
    add_margin,
    legend_above,
    percent_tick,
    prepare_axes,
    side_label,
    value_axis,
)
from fairsect.render.notation import subgroup_name

_MAX_SUBGROUP_CURVES = 3
# The labels of the figures at a cut-off that are not meta-metrics.
_FIGURE_LABELS = {"lowest_impact_ratio": "lowest ratio", "accuracy": "accuracy"}


def reliability_curves(
    report: ScoreAudit, model: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the outcome rate against the mean score, for everyone and for up to three subgroups.

    A calibrated score lies on the diagonal. The subgroups are the most clearly miscalibrated ones,
    or else the largest.

    Args:
        report: An audit with `calibration_gap` or `calibration_error`.
        model: The score's column. By default, the first that is miscalibrated.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Raises:
        FairsectError: If the audit has no calibration, or no such model.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("aabb"), "risk": [0.5] * 4, "y": [1, 0, 1, 0], "n": [50, 50, 10, 90]}
        >>> report = fairsect.audit(rows, sensitive="g", score="risk", label="y", count="n")
        >>> ax = charts.reliability_curves(report)
        >>> [line.get_xydata().tolist() for line in ax.get_legend_handles_labels()[0]]
        [[[0.5, 0.1]], [[0.5, 0.5]], [[0.5, 0.3]]]
    """
    scores = calibrations(report)
    if not scores:
        raise FairsectError(
            "this audit has no calibration.", "audit with metric='calibration_gap'."
        )
    score = scores[0]
    if model is not None:
        score = scores[find_position(model, [candidate.model for candidate in scores], "model")]
    title = f"{score.model}: the share with the outcome against the score"
    ax = prepare_axes(ax, title, 240, left=66)

    subgroups = _subgroups_to_draw(score)
    checks = [*subgroups, score.calibration.overall]
    styles = [*SERIES[: len(subgroups)], (GREY, ".")]
    largest_rate = 0.0
    for check, (colour, marker) in zip(checks, styles, strict=True):
        expected = [point.expected for point in check.curve]
        observed = [point.observed for point in check.curve]
        label = f" {subgroup_name(check.key) or 'everyone'}"
        ax.plot(
            expected, observed, color=colour, marker=marker, markersize=5, linewidth=1, label=label
        )
        for point in check.curve:
            if point.interval:
                ax.plot([point.expected] * 2, point.interval, color=colour, alpha=0.35)
        largest_rate = max([largest_rate, *expected, *observed])

    top = min(1.1 * largest_rate, 1.02) or 1
    ax.plot([0, top], [0, top], color=INK, linestyle="--", linewidth=1, zorder=1)
    ax.set(xlim=(0, top), ylim=(0, top))
    ax.locator_params(nbins=5)
    ax.yaxis.set_major_formatter(FuncFormatter(percent_tick))
    side_label(ax, "observed")
    value_axis(ax, "expected: the mean score", is_rate=True)
    legend_above(ax)
    return ax


def against_share_selected(
    report: ScoreAudit,
    figure: str | None = None,
    metric: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw one figure against the share selected, with a line for each of the first eight scores.

    Args:
        report: An audit with `every_cutoff`.
        figure: A meta-metric's name, "lowest_impact_ratio" or "accuracy". By default, the
            meta-metric that the report compares the models by. The ratio leaves out subgroups of
            under 30 people, if at least two subgroups are larger.
        metric: The base metric. By default, the first.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Raises:
        FairsectError: If the audit has no cut-offs, or no such figure or base metric.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("abab"), "s": [1, 2, 3, 4], "y": [0, 0, 1, 1]}
        >>> report = fairsect.audit(rows, sensitive="g", score="s", label="y", every_cutoff=True)
        >>> charts.against_share_selected(report, "accuracy").lines[0].get_xydata().tolist()
        [[0.25, 0.75], [0.5, 1.0], [0.75, 0.75]]
    """
    cutoffs = report.every_cutoff
    curves = [curve for curve in cutoffs.curves if curve.points] if cutoffs else []
    if not (cutoffs and curves):
        raise FairsectError("this audit has no cut-offs.", "audit a score with every_cutoff=True.")
    metrics = list(dict.fromkeys(curve.metric for curve in curves))
    index = find_position(read_metrics(metric)[0].name, metrics, "base metric") if metric else 0
    figures = [*curves[0].points[0].scores, *_FIGURE_LABELS]
    figure = figures[find_position(figure or cutoffs.meta, figures, "figure")]
    curves = [curve for curve in curves if curve.metric == metrics[index]]

    name = _FIGURE_LABELS.get(figure, figure)
    ax = prepare_axes(ax, f"{curves[0].base_metric.title}: {name} at every cut-off", 150, left=66)
    for curve, (colour, marker) in zip(curves, SERIES, strict=False):
        values = [figure_at(point, figure) for point in curve.points]
        ax.plot(
            [point.share_selected for point in curve.points],
            [math.nan if value is None else value for value in values],
            color=colour,
            marker=marker,
            markersize=4,
            markevery=max(len(values) // 12, 1),
            linewidth=1.5,
            label=f" {curve.model}" if len(curves) > 1 else None,
            clip_on=False,
        )
    if figure == "lowest_impact_ratio":
        ax.axhline(FOUR_FIFTHS, color=INK, linestyle="--", linewidth=1)
        ax.set_ylim(top=1)
    ax.set_xlim(0, 1)
    add_margin(ax, above=4)  # For the top tick, where there is no legend.
    ax.locator_params(nbins=5)
    if figure == "accuracy":
        ax.yaxis.set_major_formatter(FuncFormatter(percent_tick))
    else:
        ax.set_ylim(bottom=0)
    side_label(ax, _FIGURE_LABELS.get(figure, "score"))
    value_axis(ax, "share selected", is_rate=True)
    legend_above(ax)
    return ax


def figure_at(point: CutoffPoint, figure: str) -> float | None:
    """A figure's value at one cut-off, or None if it is undefined or infinite."""
    value = {
        "accuracy": point.accuracy,
        "lowest_impact_ratio": point.reported_ratio,
        **point.scores,
    }[figure]
    return value if value is not None and math.isfinite(value) else None


def _subgroups_to_draw(score: ModelCalibration) -> list[CalibrationCheck]:
    """The worst subgroups, with the last place kept for the largest one that is not off."""
    largest_first = sorted(score.calibration.subgroups, key=lambda check: -check.people)
    not_off = [check for check in largest_first if not check.miscalibrated]
    off, reserved = score.miscalibrated, _MAX_SUBGROUP_CURVES - 1
    candidates = [*off[:reserved], *not_off, *off[reserved:]]
    return [check for check in candidates if check.curve][:_MAX_SUBGROUP_CURVES]
