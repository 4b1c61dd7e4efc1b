"""The chart of a gap by feature."""

from matplotlib.axes import Axes

from fairsect._core.errors import FairsectError
from fairsect.analyses.explain.gap_words import UNITS, Amounts, first_parts
from fairsect.analyses.explain.results import Explanation, SubgroupGap
from fairsect.render.canvas import BLUE, GREY, INK, ORANGE, labelled_rows, legend_above, value_axis
from fairsect.render.notation import subgroup_name

MOST_BARS, THICKNESS = 7, 0.3


def gap_parts(
    report: Explanation, subgroup: SubgroupGap | None = None, *, ax: Axes | None = None
) -> Axes:
    """One subgroup's gap in score, and the features' parts of it. Possible proxies are marked.

    Args:
        report: What `fairsect.explain` returns.
        subgroup: One of its `subgroups`. By default, the one that its text leads with.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Raises:
        FairsectError: If the subgroup's figures are withheld.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> shap_values, sex = [[1, 2], [1, 0], [-1, 0], [-1, 0]], list("MMFF")
        >>> report = fairsect.explain(shap_values, sensitive_features=sex)
        >>> [float(bar.get_width()) for bar in charts.gap_parts(report).patches]
        [-1.5, -1.0, -0.5]
    """
    subgroup = subgroup or report.leading
    if subgroup is None or subgroup.gap is None:
        raise FairsectError("the subgroup's figures are withheld.", "lower hide_below.")
    parts, amounts = first_parts(subgroup, MOST_BARS), Amounts.of(report)
    name = subgroup_name(subgroup.key)
    ax, (first, *rows) = labelled_rows(
        ax,
        f"The gap in score of {name}, by feature",
        [f"Whole gap: {name}", *(part.feature for part in parts)],
        [amounts.signed(value) for value in (subgroup.gap, *(part.value for part in parts))],
        bold=[True] + [False] * len(parts),
    )
    ax.barh(first, subgroup.gap, THICKNESS, color=INK)
    label = "possible proxy"
    for row, part in zip(rows, parts, strict=True):
        if part.possible_proxy:
            ax.barh(row, part.value, THICKNESS, color=ORANGE, hatch="///", ec="w", label=label)
            label = ""
        else:
            ax.barh(row, part.value, THICKNESS, color=BLUE)
    for row in (first, *rows):  # In pieces, so that it crosses no name.
        ax.plot([0, 0], [row - 0.2, row + 0.2], color=GREY, linewidth=1)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=4)
    value_axis(ax, f"against everyone's mean, in {UNITS[report.scale]}")
    legend_above(ax)
    return ax
