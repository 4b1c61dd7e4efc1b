"""The charts of several models: their ranks, and their accuracy against their fairness.

Both are public, through `fairsect.charts`, and both are drawn in the appendix of an audit's page.
"""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fairsect._core.errors import FairsectError
from fairsect.analyses.comparison.findings import advised_meta
from fairsect.analyses.comparison.results import (
    ComparisonAudit,
    ModelComparison,
    Ranking,
    rankings_in,
    scores_by_model,
)
from fairsect.render.canvas import (
    CHART_WIDTH,
    FONT_SIZE,
    GUIDE,
    LINE_HEIGHT,
    SERIES,
    SIDE_MARGIN,
    distinct_labels,
    draw_text,
    legend_above,
    percent_tick,
    prepare_axes,
    shorten,
    side_label,
    value_axis,
)
from fairsect.render.notation import topic_title

# The width of the margin that holds the meta-metrics' names.
_LABEL_WIDTH = 130
# The colour and the marker of a model that the legend has no room for.
_UNNAMED_STYLE = ("#CCC", ".")


def model_ranks(
    report: ComparisonAudit, comparison: ModelComparison | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each model's rank under each meta-metric. The legend names the best eight models.

    Args:
        report: An audit of two or more models.
        comparison: One of its `comparisons`. By default, the first.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Raises:
        FairsectError: If the audit compares no models.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("aabb"), "y": [1, 1, 1, 0], "old": [1, 1, 0, 0], "new": [1, 0, 1, 0]}
        >>> options = {"sensitive": "g", "label": "y", "prediction": ["old", "new"]}
        >>> report = fairsect.audit(rows, metric="selection_rate", meta="max:one-vs-all", **options)
        >>> old, new, *_ = charts.model_ranks(report).lines
        >>> old.get_xdata().tolist(), new.get_xdata().tolist()
        ([2.0], [1.0])
    """
    comparison = _comparison_or_first(report, comparison)
    rankings, models = rankings_in(report, comparison), list(comparison.accuracy)
    styles = _legend_styles(report, comparison)
    metas = [ranking.meta for ranking in rankings]
    labels = distinct_labels(metas, (_LABEL_WIDTH - 8) / FONT_SIZE, lines=3)
    row_height = LINE_HEIGHT * max([2, *(1 + text.count("\n") for text in labels)]) + 10
    title = f"{topic_title(comparison)}: each model's rank under each meta-metric"
    ax = prepare_axes(ax, title, row_height * len(rankings), left=_LABEL_WIDTH)

    rows = range(len(rankings))
    for model in models:
        positions = [_rank_position(model, ranking) for ranking in rankings]
        colour, marker = styles.get(model, _UNNAMED_STYLE)
        label = f" {model}" if model in styles else None
        ax.plot(positions, rows, color=colour, marker=marker, linewidth=1, label=label)
    # The labels start at the figure's left edge, which is given as a share of the axes' width.
    left_edge = (4 - _LABEL_WIDTH) / (CHART_WIDTH - SIDE_MARGIN - _LABEL_WIDTH)
    for row, text in enumerate(labels):
        draw_text(ax, left_edge, row, text, va="center", transform=ax.get_yaxis_transform())
        ax.axhline(row, color=GUIDE, linewidth=1, zorder=0)
    ax.spines["left"].set_visible(False)
    ax.set(ylim=(len(rankings) - 0.5, -0.5), yticks=[], xlim=(0.5, len(models) + 0.5))
    ax.set_xticks(range(1, len(models) + 1, math.ceil(len(models) / 9)))
    value_axis(ax, "rank (1 is the fairest)")
    legend_above(ax)
    return ax


def accuracy_against_fairness(
    report: ComparisonAudit,
    comparison: ModelComparison | None = None,
    *,
    meta: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each model's accuracy against its score under one meta-metric.

    Args:
        report: An audit of two or more models.
        comparison: One of its `comparisons`. By default, the first.
        meta: The name of one of the audit's meta-metrics. By default, the one that the report's
            advice rests on.
        ax: The Matplotlib axes to draw on. Without them, a new figure is made.

    Returns:
        The axes.

    Raises:
        FairsectError: If the audit compares no models, or has no such meta-metric.

    Examples:
        >>> import fairsect
        >>> from fairsect import charts
        >>> rows = {"g": list("aabb"), "y": [1, 1, 1, 0], "old": [1, 1, 0, 0], "new": [1, 0, 1, 0]}
        >>> options = {"sensitive": "g", "label": "y", "prediction": ["old", "new"]}
        >>> report = fairsect.audit(rows, metric="selection_rate", meta="max:one-vs-all", **options)
        >>> ax = charts.accuracy_against_fairness(report)
        >>> [dot.get_xydata().tolist() for dot in ax.get_legend_handles_labels()[0]]
        [[[1.0, 0.75]], [[0.0, 0.75]]]
    """
    comparison = _comparison_or_first(report, comparison)
    meta = meta or advised_meta(report, comparison)
    styles = _legend_styles(report, comparison)
    title = f"{topic_title(comparison)}: each model's accuracy against its score"
    ax = prepare_axes(ax, title, 190, left=72)
    for model, score in scores_by_model(report, comparison, meta).items():
        accuracy = comparison.accuracy[model]
        if accuracy is None or score.value is None or not math.isfinite(score.value):
            continue
        colour, marker = styles.get(model, _UNNAMED_STYLE)
        if score.interval and math.isfinite(score.interval[1]):
            ax.plot(score.interval, (accuracy, accuracy), color=colour, linewidth=1, alpha=0.6)
        label = f" {model}" if model in styles else None
        ax.plot(score.value, accuracy, marker, color=colour, label=label, clip_on=False)
    ax.set_xlim(left=0)
    ax.locator_params(nbins=4)
    ax.xaxis.set_major_formatter("{x:,.6g}")
    ax.yaxis.set_major_formatter(FuncFormatter(percent_tick))
    side_label(ax, "accuracy")
    value_axis(ax, f"{shorten(meta, 22)} (lower is fairer)")
    legend_above(ax)
    return ax


def _comparison_or_first(
    report: ComparisonAudit, comparison: ModelComparison | None
) -> ModelComparison:
    if not report.comparisons:
        raise FairsectError("this audit compares no models.", "audit two or more.")
    return comparison or report.comparisons[0]


def _legend_styles(
    report: ComparisonAudit, comparison: ModelComparison
) -> dict[str, tuple[str, str]]:
    """A colour and a marker for as many models as there are styles, by the lowest sum of ranks."""
    rankings, models = rankings_in(report, comparison), list(comparison.accuracy)

    def rank_sum(model: str) -> int:
        return sum(ranking.ranks[model] or len(models) for ranking in rankings)

    best = sorted(models, key=rank_sum)[: len(SERIES)]
    return dict(zip([model for model in models if model in best], SERIES, strict=False))


def _rank_position(model: str, ranking: Ranking) -> float:
    """A model's rank, shifted so that tied models stand side by side, or NaN if it has none."""
    rank = ranking.ranks[model]
    if rank is None:
        return math.nan
    tied = [other for other, other_rank in ranking.ranks.items() if other_rank == rank]
    spacing = min(0.2, 0.8 / len(tied))
    return rank + (tied.index(model) - (len(tied) - 1) / 2) * spacing
