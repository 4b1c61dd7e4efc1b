"""The chart of a search: a dot plot of each group's rate and interval, beside everyone else's rate.

This module imports Matplotlib, so it is imported only when a chart is needed.
"""

from collections.abc import Sequence

from matplotlib.axes import Axes

from fairsect._core.text import counted
from fairsect.analyses.search.results import Group
from fairsect.render import notation
from fairsect.render.canvas import BLUE, ORANGE, labelled_rows, legend_above, metric_axis

_MAX_GROUPS = 15


def found_groups(groups: Sequence[Group], *, ax: Axes | None = None) -> Axes:
    """Plot the groups that a search found, each against everyone else.

    Args:
        groups: Some of a search's `groups`, all of one base metric. The first 15 are drawn.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("aabb"), "p": [1, 0, 1, 0], "n": [20, 80, 60, 40]}
        >>> found = fairsect.search(rows, sensitive="g", prediction="p", count="n")
        >>> sorted(text.get_text() for text in charts.found_groups(found.groups).texts)
        ['20.0%', '60.0%', 'g = a', 'g = b']
    """
    groups = groups[:_MAX_GROUPS]
    subject = notation.topic_title(groups[0]) if groups else "No group"
    ax, rows = labelled_rows(
        ax,
        f"{subject}: {counted(len(groups), 'group')}, each against everyone else",
        [notation.key_conditions(group.key) for group in groups],
        [notation.format_value(group.base_metric, group.value) for group in groups],
    )
    for row, group in zip(rows, groups, strict=True):
        ax.plot(group.interval, (row, row), color=BLUE, linewidth=2)
        ax.plot(group.value, row, "o", color=BLUE, clip_on=False)
    if groups:
        # An empty line gives the legend one entry for the dot and the interval together.
        ax.plot([], [], "o-", color=BLUE, label="group and its interval")
        others = [group.rest for group in groups]
        ax.plot(others, rows, "x", color=ORANGE, clip_on=False, label="everyone else")
        legend_above(ax)
        metric_axis(ax, groups[0].base_metric, subject)
    return ax
