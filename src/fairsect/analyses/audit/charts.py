"""The Matplotlib charts of one result. `fairsect.charts` exports the four public functions.

    subgroup_rates    a dot plot of the subgroups' values, with their intervals
    attribute_grid    a heat map of one attribute against another
    meta_scores       each meta-metric's estimate and raw score, with its interval and noise floor
    group_scores      each group's own ε or γ against its size

Importing this module loads Matplotlib, so the sections import it only when they build a page.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import describe
from fairsect._core.text import counted, natural_order
from fairsect.analyses.audit.results import PanelRow, group_level_scores, panel_of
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
from fairsect.reporting.findings import extreme_subgroups, worst_first

# A grid's cell with fewer people is not shaded, so that noise does not draw the eye.
MIN_PEOPLE_TO_SHADE = 20
_MAX_GRID_ROWS, _MAX_GRID_COLUMNS = 14, 5
# In points: two lines of text, and padding.
_CELL_HEIGHT = 2 * LINE_HEIGHT + 6
_MAX_GROUPS_PLOTTED = 2000

# One value of an attribute. None is the missing value.
Level = str | None


def subgroup_rates(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each subgroup's rate and interval against the overall rate, the worst first.

    Of more than 20 subgroups, it draws the findings, and the subgroups whose intervals put them
    most certainly at either end.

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
    metric = result.base_metric
    shown = extreme_subgroups(result, worst_first(result))
    finding_keys = [finding.key for finding in result.findings if finding.clear]
    are_findings = [subgroup.key in finding_keys for subgroup in shown]
    ax, rows = labelled_rows(
        ax,
        f"{notation.scope_title(result)}: a dot for each of {counted(len(shown), 'subgroup')}",
        [notation.subgroup_name(subgroup.key) for subgroup in shown],
        [notation.format_value(metric, subgroup.value) for subgroup in shown],
        bold=are_findings,
    )
    for row, subgroup, is_finding in zip(rows, shown, are_findings, strict=True):
        colour, marker = (ORANGE, "D") if is_finding else (BLUE, "o")
        if subgroup.interval:
            ax.plot(subgroup.interval, (row, row), color=colour, linewidth=2)
        ax.plot(subgroup.value or 0, row, marker, color=colour, clip_on=False)
    if shown and shown[0].interval:
        # An empty line makes an entry in the legend.
        ax.plot([], [], "o-", color=BLUE, label=f"{metric.noun} and its interval")
    if result.overall is not None:
        # Each row gets a stroke, because one line down the chart would run through the names.
        label = f"overall, {notation.format_value(metric, result.overall)}"
        overall = [result.overall] * len(rows)
        ax.plot(overall, rows, "|", color=INK, markersize=10, label=label, zorder=1, clip_on=False)
    legend_above(ax)
    worse = f" ({result.worse} is worse)" if result.worse else ""
    metric_axis(ax, metric, notation.topic_title(result) + worse)
    return ax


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
    # Widths are in ems. On the axes, x counts columns, and y is in points from the top.
    full_width = (CHART_WIDTH - 2 * SIDE_MARGIN) / FONT_SIZE
    cell_width = full_width / len(grid.columns) - 0.3
    column_names = [describe([level]) for level in grid.columns]
    column_labels = distinct_labels(column_names, cell_width, lines=3)
    row_names = [f"{shorten(down, 8)}: {describe([level])}" for level in grid.rows]
    row_labels = distinct_labels(row_names, full_width)
    header_height = LINE_HEIGHT * (2 + max(label.count("\n") for label in column_labels)) + 4
    row_height = _CELL_HEIGHT + LINE_HEIGHT + 6
    height = header_height + row_height * len(grid.rows)
    ax = prepare_axes(ax, f"{notation.scope_title(result)}: a grid of {down} by {across}", height)

    shaded = [cell.value or 0 for cell in grid.cells.values() if _is_shaded(cell)]
    value_range = min(shaded, default=0), max(shaded, default=0)
    for index, row in enumerate(grid.rows):
        y = header_height + row_height * (index + 1) - _CELL_HEIGHT
        draw_text(ax, 0, y - 2, row_labels[index], va="bottom")
        for x, column in enumerate(grid.columns):
            cell = grid.cells.get((row, column))
            _draw_cell(ax, (x, y), cell, result.base_metric, value_range, cell_width)

    for x, label in enumerate(column_labels):
        for line_number, line in enumerate(label.split("\n"), 1):
            draw_text(ax, x + 0.5, LINE_HEIGHT * line_number + 2, line, ha="center", va="top")
    heading = shorten(across, full_width / BOLD_FACTOR)
    draw_text(ax, len(grid.columns) / 2, 0, heading, ha="center", va="top", weight="bold")
    ax.set(xlim=(0, len(grid.columns)), ylim=(height + 1, 0))
    ax.set_axis_off()
    return ax


def meta_scores(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each score's estimate, raw value, interval and noise floor, on a scale of its own from 0.

    The estimates are drawn only if the result has a gap, because a fair model's estimates are above
    0 too. An arrow at the right edge stands for infinity.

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
        ['max:one-vs-all', 'raw 0.500']
    """
    panel = panel_of(result)
    defined = [row for row in panel.rows if row.score.value is not None]
    scores = [row.score for row in defined]
    figures = []
    for row in defined:
        figure = notation.format_number(row.leading_figure)
        figures.append(figure if row.leads_with_estimate else f"{panel.value_name} {figure}")
    ax, heights = labelled_rows(
        ax,
        f"{notation.scope_title(result)}: {counted(len(scores), 'score')}, each on its own scale",
        [score.meta for score in scores],
        figures,
    )
    for row, height in zip(defined, heights, strict=True):
        _draw_score(ax, row, height)
    # An empty line makes an entry in the legend.
    if panel.leads_with_estimates:
        ax.plot([], [], "s", color=BLUE, label="estimate")
    ax.plot([], [], "o", color=BLUE, markerfacecolor="white", label=f"{panel.value_name} score")
    if any(score.interval for score in scores):
        ax.plot([], [], color=BLUE, linewidth=2, label="interval")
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
    groups = group_level_scores(result, measure)[:_MAX_GROUPS_PLOTTED]
    symbol = "ε" if measure == "epsilon" else "γ"
    name = f"{notation.scope_title(result)}: each group's own {symbol} against its size"
    ax = prepare_axes(ax, name, 170, left=68)
    largest = max((group.value for group in groups if math.isfinite(group.value)), default=0) or 1
    # Infinite scores are drawn in a shaded band above the end of the scale.
    infinity = 1.4 * largest
    intersections = [group for group in groups if len(group.key) > 1]
    single_attribute = [group for group in groups if len(group.key) <= 1]
    for label, series, marker, colour, face in (
        ("intersection", intersections, "o", BLUE, BLUE),
        ("one attribute", single_attribute, "s", ORANGE, "none"),
    ):
        if series:
            x = [group.share for group in series]
            y = [min(group.value, infinity) for group in series]
            ax.plot(x, y, marker, color=colour, markerfacecolor=face, alpha=0.75, label=label)

    top = 1.08 * largest
    ticks = [tick for tick in MaxNLocator(4).tick_values(0, largest) if 0 <= tick <= top]
    labels = [f"{tick:.3g}" for tick in ticks]
    if any(math.isinf(group.value) for group in groups):
        ax.spines["left"].set_bounds(0, top)
        top = 1.5 * largest
        ax.axhspan(1.3 * largest, top, color=GUIDE, linewidth=0, zorder=0)
        ticks.append(infinity)
        labels.append("infinite")
    ax.set_yticks(ticks, labels)
    smallest_share = min((group.share for group in groups), default=0.1)
    ax.set(xscale="log", xlim=(min(smallest_share / 1.5, 0.09), 1), ylim=(-0.04 * largest, top))
    ax.locator_params(axis="x", numticks=5)
    ax.xaxis.set_minor_locator(NullLocator())
    side_label(ax, f"its own {symbol}")
    value_axis(ax, "the group's share of those counted", is_rate=True)
    legend_above(ax)
    return ax


@dataclass(frozen=True)
class Grid:
    """The subgroups of two attributes, arranged in rows and columns.

    Attributes:
        attributes: The attribute of the rows, and the attribute of the columns.
        rows: The levels of the first attribute, in natural order.
        columns: The levels of the second attribute, in natural order.
        cells: The subgroup for each pair of levels. A pair that nobody has is absent.
        is_cut: Whether there are too many levels, so that only the most common are kept.
    """

    attributes: tuple[str, str]
    rows: list[Level]
    columns: list[Level]
    cells: dict[tuple[Level, Level], Subgroup]
    is_cut: bool


def grid_of(result: Result, attributes: Sequence[str] | None = None) -> Grid | None:
    """Arrange a result's rates by two attributes, or return None if it has no such rates.

    By default these are the first two attributes, and the one with more levels makes the rows.
    """
    pair = tuple(attributes or list(result.subgroups[0].key)[:2])
    groupings = (result.subgroups, *(subset.subgroups for subset in result.subsets))
    subgroups = next((groups for groups in groupings if set(groups[0].key) == set(pair)), None)
    if subgroups is None or len(pair) != 2 or result.is_all_classes:
        return None
    people_by_level: dict[str, Counter[Level]] = {attribute: Counter() for attribute in pair}
    for subgroup in subgroups:
        for attribute in pair:
            people_by_level[attribute][subgroup.key[attribute]] += round(subgroup.people or 0)
    down, across = pair
    if not attributes and len(people_by_level[across]) > len(people_by_level[down]):
        down, across = across, down

    def most_common_levels(attribute: str, count: int) -> list[Level]:
        levels = [level for level, _ in people_by_level[attribute].most_common(count)]
        return sorted(levels, key=natural_order)

    rows = most_common_levels(down, _MAX_GRID_ROWS)
    columns = most_common_levels(across, _MAX_GRID_COLUMNS)
    cells = {(subgroup.key[down], subgroup.key[across]): subgroup for subgroup in subgroups}
    is_cut = len(rows) < len(people_by_level[down]) or len(columns) < len(people_by_level[across])
    return Grid((down, across), rows, columns, cells, is_cut)


def _draw_cell(
    ax: Axes,
    corner: tuple[float, float],
    cell: Subgroup | None,
    metric: Metric,
    value_range: tuple[float, float],
    width: float,
) -> None:
    """Draw one cell of a grid, `width` ems wide, shaded by its value's place in `value_range`."""
    x, y = corner[0] + 0.5, corner[1] + _CELL_HEIGHT / 2
    centred = {"ha": "center", "va": "center"}
    if cell is None or cell.value is None:
        reason = "nobody"
        if cell is not None:
            reason = "withheld" if cell.withheld else "undefined"
        hatched = Rectangle(
            corner, 1, _CELL_HEIGHT, facecolor="white", edgecolor="#BBB", hatch="///"
        )
        ax.add_patch(hatched)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        draw_text(ax, x, y, reason, bbox=backing, **centred)
        return
    low, high = value_range
    depth = (cell.value - low) / ((high - low) or 1)
    # Only the lighter half of the colour map is used, so that dark text stays legible.
    shade = colormaps["Blues"](0.12 + 0.4 * depth) if _is_shaded(cell) else "white"
    ax.add_patch(Rectangle(corner, 1, _CELL_HEIGHT, facecolor=shade, edgecolor=GUIDE))
    size = f"of {notation.format_count(cell.people)}"
    if text_width(size) > width:
        abbreviated = EngFormatter(places=0, sep="")(cell.people or 0)  # 12k, 3M or 1G.
        size = f"of {abbreviated.replace('G', 'bn')}"
    value = notation.format_value(metric, cell.value)
    draw_text(ax, x, y - LINE_HEIGHT / 2 + 1, value, weight="bold", **centred)
    draw_text(ax, x, y + LINE_HEIGHT / 2 + 1, size, **centred)


def _is_shaded(cell: Subgroup) -> bool:
    return cell.value is not None and (cell.people or 0) >= MIN_PEOPLE_TO_SHADE


def _draw_score(ax: Axes, row: PanelRow, y: float) -> None:
    """Draw one score's marks at height `y`, rescaled so that x = 1 means infinity."""
    score = row.score
    marks = (score.value or 0, score.estimate or 0, score.noise_floor or 0, *(score.interval or ()))
    finite = [mark for mark in marks if math.isfinite(mark)]
    # If there is an arrow for infinity, the finite marks keep well away from it.
    reach = 0.9 if len(finite) == len(marks) else 0.6
    scale = max(finite, default=0) / reach or 1
    value, estimate, floor, *ends = (min(mark / scale, 1) for mark in marks)
    if ends:
        ax.plot(ends, (y, y), color=BLUE, linewidth=2)
    if row.leads_with_estimate:
        ax.plot(estimate, y, "s", color=BLUE, markersize=8, clip_on=False)
    if value < 1:
        ax.plot(value, y, "o", color=BLUE, markerfacecolor="white", clip_on=False)
    if 1 in (value, *ends):
        ax.plot(1, y, ">", color=BLUE, clip_on=False)
    if score.noise_floor is not None:
        ax.plot(floor, y, "x", color=ORANGE, clip_on=False, markeredgewidth=1.5)
