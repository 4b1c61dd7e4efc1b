"""A scatter plot of each model's accuracy against its fairness score, with the Pareto frontier.

The figures are those of the reporting rows. Each model has a marker, with a grey cross for its two
confidence intervals. The plot also marks each model's noise floor, and any limit on the score.
"""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fairsect.mitigation.alternatives.results import Alternatives, Candidate
from fairsect.render.canvas import (
    BLUE,
    GREY,
    GUIDE,
    INK,
    ORANGE,
    draw_text,
    legend_above,
    percent_tick,
    prepare_axes,
    side_label,
    value_axis,
)

# The height of a line of text, as a fraction of the vertical axis.
_LABEL_HEIGHT = 0.07


def accuracy_against_score(record: Alternatives, *, ax: Axes | None = None) -> Axes:
    """Plot every distinct model that has a score, on `ax` or on a new figure."""
    ax = prepare_axes(ax, "Each model's accuracy against its score", 220, left=72)
    models = [model for model in record.distinct if model.score.value is not None]
    x_max = _right_edge(models, record.at_most)

    frontier = [model for model in models if _is_on_frontier(model, record)]
    frontier.sort(key=lambda model: _x_position(model, x_max))
    ax.plot(
        [_x_position(model, x_max) for model in frontier],
        [model.accuracy for model in frontier],
        color=BLUE,
        linewidth=1,
        label="frontier",
    )
    for model in models:
        _draw_model(ax, model, record, x_max)
    _label_frontier(ax, frontier, record, x_max)

    if with_floor := [model for model in models if model.score.noise_floor is not None]:
        floors = [min(model.score.noise_floor or 0, x_max) for model in with_floor]
        accuracies = [model.accuracy for model in with_floor]
        ax.plot(floors, accuracies, "x", color=GREY, label="noise floor")
    if record.at_most is not None:
        ax.axvline(record.at_most, color=INK, linestyle="--", linewidth=1, label="limit")

    ax.set_xlim(0, x_max)
    ax.locator_params(nbins=4)
    ax.yaxis.set_major_formatter(FuncFormatter(percent_tick))
    side_label(ax, "accuracy")
    value_axis(ax, f"{record.meta} (lower is fairer)")
    legend_above(ax)
    return ax


def _right_edge(models: Sequence[Candidate], limit: float | None) -> float:
    """Return an end for the score axis that has room for every finite score, interval and limit."""
    values = [0.01, limit or 0]
    for model in models:
        values += [model.score.value or 0, *(model.score.interval or ())]
    return 1.1 * max(filter(math.isfinite, values))


def _x_position(model: Candidate, x_max: float) -> float:
    """Return the model's score, or the right edge if the score is infinite."""
    return min(model.score.value or 0, x_max)


def _is_on_frontier(model: Candidate, record: Alternatives) -> bool:
    """Whether any of the settings that gave this model is on the frontier."""
    return any(candidate.on_frontier for candidate in (model, *record.alike(model)))


def _draw_model(ax: Axes, model: Candidate, record: Alternatives, x_max: float) -> None:
    """Draw one model's marker and intervals. An infinite score is an arrow at the right edge."""
    x, y = _x_position(model, x_max), model.accuracy
    score_interval = [min(end, x_max) for end in model.score.interval or (x, x)]
    ax.plot(score_interval, [y, y], color=GUIDE, zorder=1)
    ax.plot([x, x], model.accuracy_interval, color=GUIDE, zorder=1)

    if model is record.best:
        colour, marker, label = ORANGE, "D", f"chosen: {model.name}"
    elif model is record.plain:
        colour, marker, label = INK, "s", "plain"
    else:
        colour, marker, label = BLUE, "o", ""
    if model.score.value == math.inf:
        marker = ">"
    ax.plot(x, y, marker, color=colour, label=label, clip_on=False, zorder=3)


def _label_frontier(
    ax: Axes, frontier: Sequence[Candidate], record: Alternatives, x_max: float
) -> None:
    """Write each frontier model's strength or limit beside it, unless it would cover another label.

    The chosen model goes first, so that its label is never the one left out.
    """
    bottom, top = ax.get_ylim()
    min_distance = _LABEL_HEIGHT * (top - bottom)
    labelled_heights: list[float] = []
    for model in sorted(frontier, key=lambda model: model is not record.best):
        is_crowded = any(abs(model.accuracy - y) <= min_distance for y in labelled_heights)
        if model is record.plain or is_crowded:
            continue
        labelled_heights.append(model.accuracy)
        setting = model.limit if model.strength is None else model.strength
        x = min(_x_position(model, x_max) + 0.04 * x_max, 0.85 * x_max)
        draw_text(ax, x, model.accuracy, f"{setting:.12g}", va="top", color=GREY)
