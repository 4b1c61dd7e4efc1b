"""The charts of a score itself: its reliability, and its figures at every cut-off."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fairsect._core.errors import FairsectError
from fairsect._core.text import find_position
from fairsect.analyses.scores.findings import calibrations
from fairsect.analyses.scores.results import CutoffPoint, ScoreAudit
from fairsect.auditing.impact import FOUR_FIFTHS
from fairsect.metrics.catalogue import read_metrics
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

MOST_CURVES = 3
_OWN_FIGURES = {"lowest_impact_ratio": "lowest ratio", "accuracy": "accuracy"}


def reliability_curves(
    report: ScoreAudit, model: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The share with the outcome against the mean score, for everyone and three subgroups.

    Those are the ones surest to be miscalibrated, or else the largest.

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
    if not (every := calibrations(report)):
        raise FairsectError(
            "this audit has no calibration.", "audit with metric='calibration_gap'."
        )
    own = every[
        0 if model is None else find_position(model, [each.model for each in every], "model")
    ]
    largest = sorted(own.calibration.subgroups, key=lambda each: -each.people)
    others = (each for each in largest if not each.miscalibrated)
    # One that is not clearly off stays in view, for the others to be held against.
    checks = [*own.miscalibrated[: MOST_CURVES - 1], *others, *own.miscalibrated[MOST_CURVES - 1 :]]
    checks = [each for each in checks if each.curve][:MOST_CURVES]
    ax = prepare_axes(
        ax, f"{own.model}: the share with the outcome against the score", 240, left=66
    )
    top = 0.0
    styles = [*SERIES[: len(checks)], (GREY, ".")]
    for check, (colour, marker) in zip([*checks, own.calibration.overall], styles, strict=True):
        x, y = [p.expected for p in check.curve], [p.observed for p in check.curve]
        label = f" {subgroup_name(check.key) or 'everyone'}"
        ax.plot(x, y, color=colour, marker=marker, markersize=5, linewidth=1, label=label)
        for point in (each for each in check.curve if each.interval):
            ax.plot([point.expected] * 2, point.interval or (), color=colour, alpha=0.35)
        top = max([top, *x, *y])
    top = min(1.1 * top, 1.02) or 1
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
    """One figure at every cut-off, with a line for each of the first eight scores.

    Args:
        report: An audit with `every_cutoff`.
        figure: A meta-metric's name, "lowest_impact_ratio" or "accuracy". By default, the
            meta-metric that the report compares the models by. The ratio leaves out subgroups of
            under 30 people, unless hardly any are larger.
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
    curves = (
        [each for each in report.every_cutoff.curves if each.points] if report.every_cutoff else []
    )
    if not (report.every_cutoff and curves):
        raise FairsectError("this audit has no cut-offs.", "audit a score with every_cutoff=True.")
    metrics = list(dict.fromkeys(curve.metric for curve in curves))
    metric = metrics[
        find_position(read_metrics(metric)[0].name, metrics, "base metric") if metric else 0
    ]
    figures = [*curves[0].points[0].scores, *_OWN_FIGURES]
    figure = figures[find_position(figure or report.every_cutoff.meta, figures, "figure")]
    curves = [curve for curve in curves if curve.metric == metric]
    name = _OWN_FIGURES.get(figure, figure)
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
    side_label(ax, _OWN_FIGURES.get(figure, "score"))
    value_axis(ax, "share selected", is_rate=True)
    legend_above(ax)
    return ax


def figure_at(point: CutoffPoint, figure: str) -> float | None:
    """None where it is undefined or infinite, which no line can show."""
    value = {
        "accuracy": point.accuracy,
        "lowest_impact_ratio": point.telling_ratio,
        **point.scores,
    }[figure]
    return value if value is not None and math.isfinite(value) else None
