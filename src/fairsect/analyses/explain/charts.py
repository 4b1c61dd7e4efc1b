"""A horizontal bar chart of one subgroup's gap in score, and of each feature's part of it."""

from matplotlib.axes import Axes

from fairsect._core.errors import FairsectError
from fairsect.analyses.explain.answer import ScoreFormat, shortened_parts
from fairsect.analyses.explain.results import Explanation, SubgroupGap
from fairsect.render.canvas import BLUE, GREY, INK, ORANGE, labelled_rows, legend_above, value_axis
from fairsect.render.notation import subgroup_name

# The smaller parts are summed into one more bar.
_MAX_FEATURE_BARS = 7
_BAR_HEIGHT = 0.3


def gap_parts(
    report: Explanation, subgroup: SubgroupGap | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one subgroup's gap in score, and under it each feature's part of that gap.

    The bars of the features that are possible proxies are hatched.

    Args:
        report: What `fairsect.explain` returns.
        subgroup: One of its `subgroups`. By default, the subgroup that the report opens with.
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
    parts, scores = shortened_parts(subgroup, _MAX_FEATURE_BARS), ScoreFormat(report)
    name = subgroup_name(subgroup.key)
    ax, rows = labelled_rows(
        ax,
        f"The gap in score of {name}, by feature",
        [f"Whole gap: {name}", *(part.feature for part in parts)],
        [scores.signed(value) for value in (subgroup.gap, *(part.value for part in parts))],
        bold=[True] + [False] * len(parts),
    )
    gap_row, *part_rows = rows
    ax.barh(gap_row, subgroup.gap, _BAR_HEIGHT, color=INK)
    label = "possible proxy"
    for row, part in zip(part_rows, parts, strict=True):
        if part.possible_proxy:
            ax.barh(row, part.value, _BAR_HEIGHT, color=ORANGE, hatch="///", ec="w", label=label)
            label = ""  # The legend needs only one entry.
        else:
            ax.barh(row, part.value, _BAR_HEIGHT, color=BLUE)
    # The zero line is drawn in pieces, so that it does not cross the labels between the bars.
    for row in rows:
        ax.plot([0, 0], [row - 0.2, row + 0.2], color=GREY, linewidth=1)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=4)
    value_axis(ax, f"against everyone's mean, in {scores.unit}")
    legend_above(ax)
    return ax
