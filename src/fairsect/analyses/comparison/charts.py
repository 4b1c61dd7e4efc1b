"""The charts of several models."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fairsect._core.errors import FairsectError
from fairsect.analyses.comparison.choice import advised_meta
from fairsect.analyses.comparison.results import (
    ComparisonAudit,
    ModelComparison,
    rankings_in,
    scores_by_model,
)
from fairsect.render import notation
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

# The width that the names of the meta-metrics take.
_NAMES = 130


def model_ranks(
    report: ComparisonAudit, comparison: ModelComparison | None = None, *, ax: Axes | None = None
) -> Axes:
    """How the models' ranks cross from one meta-metric to the next. The best eight are named.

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
    comparison = _comparison(report, comparison)
    rankings, models = rankings_in(report, comparison), list(comparison.accuracy)
    named = _named_models(report, comparison)
    metas = distinct_labels(
        [ranking.meta for ranking in rankings], (_NAMES - 8) / FONT_SIZE, lines=3
    )
    step = LINE_HEIGHT * max([2, *(1 + meta.count("\n") for meta in metas)]) + 10
    name = f"{notation.topic_title(comparison)}: each model's rank under each meta-metric"
    ax = prepare_axes(ax, name, step * len(rankings), left=_NAMES)
    for model in models:
        places = []
        for ranking in rankings:
            rank = ranking.ranks[model]
            tied = [other for other in models if ranking.ranks[other] == rank]
            # Tied models stand side by side, or they would hide one another.
            places.append(
                rank + (tied.index(model) - (len(tied) - 1) / 2) * min(0.2, 0.8 / len(tied))
                if rank
                else math.nan
            )
        colour, marker = SERIES[named.index(model)] if model in named else ("#CCC", ".")
        label = f" {model}" if model in named else None
        ax.plot(places, range(len(rankings)), color=colour, marker=marker, linewidth=1, label=label)
    edge = (4 - _NAMES) / (CHART_WIDTH - SIDE_MARGIN - _NAMES)
    for row, meta in enumerate(metas):
        draw_text(ax, edge, row, meta, va="center", transform=ax.get_yaxis_transform())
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
    """Each model's accuracy against its score under one meta-metric.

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
    comparison = _comparison(report, comparison)
    meta = meta or advised_meta(report, comparison)
    named = _named_models(report, comparison)
    name = f"{notation.topic_title(comparison)}: each model's accuracy against its score"
    ax = prepare_axes(ax, name, 190, left=72)
    for model, score in scores_by_model(report, comparison, meta).items():
        accuracy = comparison.accuracy[model]
        if accuracy is not None and score.value is not None and math.isfinite(score.value):
            colour, marker = SERIES[named.index(model)] if model in named else ("#CCC", ".")
            if score.interval and math.isfinite(score.interval[1]):
                ax.plot(score.interval, (accuracy, accuracy), color=colour, linewidth=1, alpha=0.6)
            label = f" {model}" if model in named else None
            ax.plot(score.value, accuracy, marker, color=colour, label=label, clip_on=False)
    ax.set_xlim(left=0)
    ax.locator_params(nbins=4)
    ax.xaxis.set_major_formatter("{x:,.6g}")
    ax.yaxis.set_major_formatter(FuncFormatter(percent_tick))
    side_label(ax, "accuracy")
    value_axis(ax, f"{shorten(meta, 22)} (lower is fairer)")
    legend_above(ax)
    return ax


def _comparison(report: ComparisonAudit, comparison: ModelComparison | None) -> ModelComparison:
    if not report.comparisons:
        raise FairsectError("this audit compares no models.", "audit two or more.")
    return comparison or report.comparisons[0]


def _named_models(report: ComparisonAudit, comparison: ModelComparison) -> list[str]:
    """As many as there are colours and shapes for, in their own order."""
    rankings, models = rankings_in(report, comparison), list(comparison.accuracy)
    best = sorted(models, key=lambda m: sum(each.ranks[m] or len(models) for each in rankings))
    return [model for model in models if model in best[: len(SERIES)]]
