"""The charts of one result, and of a search."""

import math
from collections.abc import Sequence
from typing import Literal

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import describe
from fairsect._core.text import counted
from fairsect.analyses.audit.findings import grid_of
from fairsect.auditing.results import Result, Subgroup
from fairsect.metrics.metric import Metric
from fairsect.render import notation
from fairsect.render.canvas import (
    BLUE,
    BOLD_FACTOR,
    CHART_WIDTH,
    FONT_SIZE,
    GUIDE,
    INK,
    LINE_HEIGHT,
    ORANGE,
    SIDE_MARGIN,
    distinct_labels,
    draw_text,
    labelled_rows,
    legend_above,
    metric_axis,
    prepare_axes,
    shorten,
    side_label,
    text_width,
    value_axis,
)
from fairsect.reporting.findings import extreme_subgroups, group_level_scores, worst_first

# A cell with fewer people is not shaded, or noise would draw the eye.
_FEW = 20
_CELL = 2 * LINE_HEIGHT + 6


def subgroup_rates(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each subgroup's rate and interval against the overall rate, the worst first.

    Of more than 20 subgroups, it draws those that are surest to be at either end.

    Args:
        result: One of an audit's `results`.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("aaaabbbb"), "p": [1, 0, 0, 0, 1, 1, 1, 0]}
        >>> report = fairsect.audit(rows, sensitive="g", prediction="p")
        >>> [text.get_text() for text in charts.subgroup_rates(report.results[0]).texts]
        ['a', '25.0%', 'b', '75.0%']
    """
    shown, metric = extreme_subgroups(result, worst_first(result)), result.base_metric
    found = [finding.key for finding in result.findings if finding.clear]
    stands_out = [subgroup.key in found for subgroup in shown]
    ax, rows = labelled_rows(
        ax,
        f"{notation.scope_title(result)}: a dot for each of {counted(len(shown), 'subgroup')}",
        [notation.subgroup_name(subgroup.key) for subgroup in shown],
        [notation.format_value(metric, subgroup.value) for subgroup in shown],
        stands_out,
    )
    for row, subgroup, is_named in zip(rows, shown, stands_out, strict=True):
        colour, marker = (ORANGE, "D") if is_named else (BLUE, "o")
        if subgroup.interval:
            ax.plot(subgroup.interval, (row, row), color=colour, linewidth=2)
        ax.plot(subgroup.value or 0, row, marker, color=colour, clip_on=False)
    if shown and shown[0].interval:
        ax.plot([], [], "o-", color=BLUE, label=f"{metric.noun} and its interval")
    if result.overall is not None:
        overall = f"overall, {notation.format_value(metric, result.overall)}"
        _reference(ax, [result.overall] * len(rows), rows, overall)
    legend_above(ax)
    worse = f" ({result.worse} is worse)" if result.worse else ""
    metric_axis(ax, metric, notation.topic_title(result) + worse)
    return ax


def _reference(ax: Axes, values: Sequence[float], rows: Sequence[float], label: str) -> None:
    """A stroke on each row, since one line down the chart would run through the names."""
    ax.plot(values, rows, "|", color=INK, markersize=10, label=label, zorder=1, clip_on=False)


def attribute_grid(
    result: Result, attributes: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The rates by two attributes, as a grid. A cell with no rate is hatched.

    Args:
        result: One of an audit's `results`.
        attributes: The attribute of the rows, and that of the columns. By default, the first two.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Raises:
        FairsectError: If the result has no rates by those two attributes.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"sex": list("FFM"), "race": list("ABA"), "p": [1, 0, 1]}
        >>> report = fairsect.audit(rows, sensitive=["sex", "race"], prediction="p")
        >>> ax = charts.attribute_grid(report.results[0])
        >>> [bool(cell.get_hatch()) for cell in ax.patches]  # Nobody is M / B.
        [False, False, False, True]
    """
    grid = grid_of(result, attributes)
    if grid is None:
        raise FairsectError(
            "this result has no rates by two such attributes.",
            "audit by two or more, with their subsets.",
        )
    down, across = grid.attributes
    whole = (CHART_WIDTH - 2 * SIDE_MARGIN) / FONT_SIZE
    room = whole / len(grid.columns) - 0.3
    columns = distinct_labels([describe([column]) for column in grid.columns], room, lines=3)
    rows = distinct_labels([f"{shorten(down, 8)}: {describe([row])}" for row in grid.rows], whole)
    head = LINE_HEIGHT * (2 + max(column.count("\n") for column in columns)) + 4
    step = _CELL + LINE_HEIGHT + 6
    height = head + step * len(rows)
    ax = prepare_axes(ax, f"{notation.scope_title(result)}: a grid of {down} by {across}", height)
    shaded = [cell.value or 0 for cell in grid.cells.values() if _is_shaded(cell)]
    low, high = min(shaded, default=0), max(shaded, default=0)
    for place, row in enumerate(grid.rows):
        y = head + step * (place + 1) - _CELL
        draw_text(ax, 0, y - 2, rows[place], va="bottom")
        for x, column in enumerate(grid.columns):
            cell = grid.cells.get((row, column))
            depth = (((cell and cell.value) or 0) - low) / ((high - low) or 1)
            _cell(ax, (x, y), cell, result.base_metric, depth, room)
    for x, name in enumerate(columns):
        for line, words in enumerate(name.split("\n"), 1):
            draw_text(ax, x + 0.5, LINE_HEIGHT * line + 2, words, ha="center", va="top")
    heading = shorten(across, whole / BOLD_FACTOR)
    draw_text(ax, len(columns) / 2, 0, heading, ha="center", va="top", weight="bold")
    ax.set(xlim=(0, len(columns)), ylim=(height + 1, 0))
    ax.set_axis_off()
    return ax


def _cell(
    ax: Axes,
    corner: tuple[float, float],
    cell: Subgroup | None,
    metric: Metric,
    depth: float,
    room: float,
) -> None:
    x, y = corner[0] + 0.5, corner[1] + _CELL / 2
    centred = {"ha": "center", "va": "center"}
    if cell is None or cell.value is None:
        ax.add_patch(Rectangle(corner, 1, _CELL, facecolor="white", edgecolor="#BBB", hatch="///"))
        why = ("withheld" if cell.withheld else "undefined") if cell else "nobody"
        draw_text(
            ax, x, y, why, bbox={"facecolor": "white", "edgecolor": "none", "pad": 1}, **centred
        )
        return
    shade = colormaps["Blues"](0.12 + 0.4 * depth) if _is_shaded(cell) else "white"
    ax.add_patch(Rectangle(corner, 1, _CELL, facecolor=shade, edgecolor=GUIDE))
    size = f"of {notation.format_count(cell.people)}"
    if text_width(size) > room:
        size = f"of {EngFormatter(places=0, sep='')(cell.people or 0).replace('G', 'bn')}"
    draw_text(
        ax,
        x,
        y - LINE_HEIGHT / 2 + 1,
        notation.format_value(metric, cell.value),
        weight="bold",
        **centred,
    )
    draw_text(ax, x, y + LINE_HEIGHT / 2 + 1, size, **centred)


def _is_shaded(cell: Subgroup) -> bool:
    return cell.value is not None and (cell.people or 0) >= _FEW


def meta_scores(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each score with its interval and noise floor. Each row has its own scale, from 0.

    An arrow at the right edge stands for infinity.

    Args:
        result: One of an audit's `results`.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("aaaabbbb"), "p": [1, 0, 0, 0, 1, 1, 1, 0]}
        >>> report = fairsect.audit(rows, sensitive="g", prediction="p", meta="max:one-vs-all")
        >>> [text.get_text() for text in charts.meta_scores(report.results[0]).texts]
        ['max:one-vs-all', '0.500']
    """
    scores = [score for score in result.scores if score.value is not None]
    ax, rows = labelled_rows(
        ax,
        f"{notation.scope_title(result)}: {counted(len(scores), 'score')}, each on its own scale",
        [score.meta for score in scores],
        [notation.format_number(score.value) for score in scores],
    )
    for row, score in zip(rows, scores, strict=True):
        marks = (score.value or 0, score.noise_floor or 0, *(score.interval or ()))
        # Finite marks keep well away from the edge, where an arrow may be.
        reach = 0.9 if all(map(math.isfinite, marks)) else 0.6
        unit = max((mark for mark in marks if math.isfinite(mark)), default=0) / reach or 1
        value, floor, *ends = (min(mark / unit, 1) for mark in marks)
        if ends:
            ax.plot(ends, (row, row), color=BLUE, linewidth=2)
        if value < 1:
            ax.plot(value, row, "o", color=BLUE, clip_on=False)
        if 1 in (value, *ends):
            ax.plot(1, row, ">", color=BLUE, clip_on=False)
        if score.noise_floor is not None:
            ax.plot(floor, row, "x", color=ORANGE, clip_on=False, markeredgewidth=1.5)
    if any(score.interval for score in scores):
        ax.plot([], [], "o-", color=BLUE, label="score and its interval")
    if any(score.noise_floor is not None for score in scores):
        ax.plot([], [], "x", color=ORANGE, markeredgewidth=1.5, label="noise floor")
    if any(line.get_marker() == ">" for line in ax.lines):
        ax.plot([], [], ">", color=BLUE, label="infinite")
    legend_above(ax)
    ax.set(xlim=(0, 1), xticks=[0])
    value_axis(ax, "more unequal →")
    return ax


def group_scores(
    result: Result, measure: Literal["epsilon", "gamma"] = "epsilon", *, ax: Axes | None = None
) -> Axes:
    """Each group's own ε or γ against its size, with intersections and single attributes apart.

    Args:
        result: One of an audit's `results`.
        measure: "epsilon" for differential fairness, or "gamma" for subgroup fairness.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Raises:
        FairsectError: If there is no such measure.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("aaaabbbb"), "p": [1, 0, 0, 0, 1, 1, 1, 0]}
        >>> report = fairsect.audit(rows, sensitive="g", prediction="p")
        >>> ax = charts.group_scores(report.results[0], "gamma")
        >>> ax.lines[0].get_xydata().tolist()  # Half of the people, 0.25 from the overall rate.
        [[0.5, 0.125], [0.5, 0.125]]
    """
    groups = group_level_scores(result, measure)[:2000]
    letter = "ε" if measure == "epsilon" else "γ"
    name = f"{notation.scope_title(result)}: each group's own {letter} against its size"
    ax = prepare_axes(ax, name, 170, left=68)
    most = max((group.value for group in groups if math.isfinite(group.value)), default=0) or 1
    # Infinite scores have a band of their own, above the end of the scale.
    band = 1.4 * most
    for kind, marker, colour, face in (
        ("intersection", "o", BLUE, BLUE),
        ("one attribute", "s", ORANGE, "none"),
    ):
        if own := [group for group in groups if (len(group.key) > 1) == (kind == "intersection")]:
            points = [group.share for group in own], [min(group.value, band) for group in own]
            ax.plot(*points, marker, color=colour, markerfacecolor=face, alpha=0.75, label=kind)
    ticks = [tick for tick in MaxNLocator(4).tick_values(0, most) if 0 <= tick <= 1.08 * most]
    labels, top = [f"{tick:.3g}" for tick in ticks], 1.08 * most
    if any(math.isinf(group.value) for group in groups):
        ax.spines["left"].set_bounds(0, top)
        ax.axhspan(1.3 * most, top := 1.5 * most, color=GUIDE, linewidth=0, zorder=0)
        ticks, labels = [*ticks, band], [*labels, "infinite"]
    ax.set_yticks(ticks, labels)
    smallest = min((group.share for group in groups), default=0.1)
    ax.set(xscale="log", xlim=(min(smallest / 1.5, 0.09), 1), ylim=(-0.04 * most, top))
    ax.locator_params(axis="x", numticks=5)
    ax.xaxis.set_minor_locator(NullLocator())
    side_label(ax, f"its own {letter}")
    value_axis(ax, "the group's share of those counted", is_rate=True)
    legend_above(ax)
    return ax
